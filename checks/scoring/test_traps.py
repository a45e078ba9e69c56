"""Designs that lend a model credit it has not earned, and their twins with a real effect."""

import numpy as np
import pandas as pd
from scipy import stats
from sklearn.metrics import mean_squared_error

import two_numbers as tn
from _two_numbers.base.result import NOT_COMPUTED, Claim, Evidence, Gain
from _two_numbers.inputs.options import Sampling
from _two_numbers.scoring.claim import adjusted_together
from benchmarks import traps
from checks.support import Case, held_out, real

WITHIN = ("gain", "signal")


def grouped(rows, groups=10, seed=0):
    """A generator, groups, their true means, and the mask of training rows."""
    rng, g = np.random.default_rng(seed), np.arange(rows) % groups
    return rng, g, rng.normal(size=groups)[g], rng.random(rows) < 0.5


class Twins(Case):
    def test_each_trap_rarely_earns_a_finding_and_its_twin_usually_does(self):
        runs = 8
        for name, make in traps.TRAPS.items():
            with self.subTest(name):
                false, true = (
                    sum(
                        make(np.random.default_rng(seed), effect)["reading"] in WITHIN
                        for seed in range(n)
                    )
                    for effect, n in ((False, runs), (True, 3))
                )
                self.assertLessEqual(false, stats.binom.ppf(0.99, runs, 0.05))
                self.assertGreaterEqual(true, 2)


class Floor(Case):
    def test_the_strong_baseline_is_never_worse_than_a_constant(self):
        for seed in range(5):
            R = traps.balanced(np.random.default_rng(seed), False, 20, "score")
            self.assertLess(R["B"], 0.4)
            self.assertGreater(R["gap_ci"][0], 0)
            self.near(R, B_strong=0.5, gap_strong=R["H"] - 0.5)
        for metric in ("r2", "spearman"):
            R = traps.few_groups(np.random.default_rng(0), False, 3, metric)
            self.assertLess(R["B"], 0)
            self.near(R, B_strong=0, resolved=False)

    def test_a_lead_over_the_group_must_hold_over_a_constant(self):
        """Two groups that hardly differ, and a small step that is always right."""
        rng, g = np.random.default_rng(0), np.arange(160) % 2
        train, noise = np.arange(160) < 120, rng.normal(size=160)
        noise -= pd.Series(noise).groupby([g, train]).transform("mean").to_numpy()
        y = 0.6 * g + noise
        R = tn.report(y, g, train, pred=0.6 * g + 0.02 * noise + 0.05 * (0.3 - 0.6 * g))
        self.assertGreater(min(R["gap_ci"][0], R["gap_strong_ci"][0]), 0)
        self.assertEqual((R["resolved"], R["lead_withheld"]), (False, "constant"))
        self.assertIn("unresolved against a constant", str(R))


class Units(Case):
    def test_a_few_independent_rows_before_the_test_rows_are_rarely_taken_for_time(self):
        g, train, taken = np.arange(40) % 2, np.arange(40) < 20, 0
        for seed in range(40):
            y = np.random.default_rng(seed).normal(size=40)
            taken += "resampled" in tn.report(y, g, train, pred=np.arange(40.0), n_perm=0)
        self.assertLessEqual(taken, 2)

    def test_a_grouping_that_is_held_out_whole_is_resampled_as_clusters_are(self):
        rng, g, means, _ = grouped(600)
        drug = pd.Series(np.arange(600) // 20, name="drug")
        call = {"y": means + rng.normal(size=600), "g": g, "train": drug >= 10, "crossed": drug}
        call["pred"] = means + rng.normal(size=30)[drug]
        R = tn.report(**call)
        self.same(R, tn.report(**call, clusters=drug))
        self.assertIn("intervals over drug", str(R))
        self.assertNotIn("resampled", tn.report(**call | {"train": rng.random(600) < 0.5}))

    def test_only_a_forward_split_makes_rows_a_series(self):
        R = traps.in_time(np.random.default_rng(0), False, 1, 0.9, folds=False)
        length = int(R["resampled"].split()[2])
        self.assertAlmostEqual(length / (3 * (1 + 0.9**2) / (1 - 0.9**2)), 1, delta=0.3)
        rng = np.random.default_rng(0)
        walks, noise = rng.normal(size=(2, 400)).cumsum(1), rng.normal(size=400)
        for train, score in ((np.arange(400) % 2, walks[1]), (np.arange(400) < 200, noise)):
            self.assertNotIn("resampled", tn.report(walks[0], [0] * 400, train, score=score))

    def test_a_sorted_table_keeps_its_finding(self):
        rng, g, means, train = grouped(600, 3)
        score = rng.normal(size=600)
        y = means + score + rng.normal(size=600)
        order = np.lexsort((y, ~train))
        R = tn.report(y[order], g[order], train[order], score=score[order])
        self.assertEqual((R["reading"], R.get("resampled")), ("gain", None))

    def test_real_places_keep_their_finding_however_sorted(self):
        for column in ("name", "lat", "p_lat", "p_lon"):
            t = real("usa").sort_values(["is_test", column], kind="stable")
            R = tn.report(t[["lat", "lon"]], t.state, t.is_test == 0, pred=t[["p_lat", "p_lon"]])
            self.assertEqual((R["reading"], R["resolved"]), ("gain", True), column)

    def test_a_design_that_alternates_and_a_constant_are_no_series(self):
        rng, place = np.random.default_rng(0), np.arange(400)
        call = {"g": place // 20, "train": place % 20 < 10}
        R = tn.report(place % 2, **call, score=place % 2 + rng.normal(size=400))
        self.assertEqual((R["reading"], R.get("resampled")), ("gain", None))
        R = tn.report(rng.normal(size=400).cumsum(), **call, pred=np.full(400, 0.11))
        self.assertNotIn("resampled", R)

    def test_groups_are_resampled_together_only_if_they_move_together(self):
        self.assertIn("across", traps.shared_shocks(np.random.default_rng(0), False)["resampled"])
        R = traps.in_time(np.random.default_rng(0), False, 10, 0.9, folds=False)
        self.assertNotIn("across", R["resampled"])

    def test_a_lead_must_hold_over_folds_that_disagree_in_any_metric(self):
        """The prediction knows a shift of the first fold, and nothing of the others."""
        rng, g, means, _ = grouped(1000)
        fold = np.arange(1000) // 200
        pred = means + 3 * (fold == 0)
        call = {"y": pred + 0.5 * rng.normal(size=1000), "g": g, "folds": fold, "pred": pred}
        for how in ({"metric": "mse"}, {"metric": mean_squared_error}, {"intervals": "percentile"}):
            R = tn.report(**call, **how, n_boot=50)
            self.assertEqual((R["resolved"], R.get("lead_withheld")), (False, "folds"), how)


class Links(Case):
    def test_a_link_has_no_within_part_and_the_text_says_why(self):
        for link in ("clipped", "exponential", "logistic"):
            R = traps.linked(np.random.default_rng(0), False, link)
            self.near(R, within_cell_part=0, between_cell_part=R["CPG"], null_p=1)
            self.assertEqual((R["reading"], R["withheld"]), ("averages", "link"))
            self.assertIn("one function of the baseline's own terms", str(R))

    def test_clipping_fitted_biases_to_the_scale_earns_no_lead(self):
        R = traps.linked(np.random.default_rng(0), False, "clipped", fitted=True)
        self.assertGreater(R["gap_ci"][0], 0)
        self.assertFalse(R["resolved"])

    def test_a_real_score_keeps_its_finding_where_folds_leave_little_within_cells(self):
        stories = real("stories").query("criterion == 'Coherence'")
        call = {"crossed": stories.prompt, "score": stories.chatgpt, "folds": 10, "n_perm": 0}
        for seed in range(4):
            R = tn.report(stories.human, stories.system, seed=seed, **call)
            self.assertIn(R["reading"], WITHIN)


class Sizes(Case):
    def test_a_negligible_model_is_bounded_by_its_correlation_within_groups(self):
        rng, g, means, train = grouped(40_000)
        R = tn.report(
            means + rng.normal(size=40_000), g, train, pred=means + 0.01 * rng.normal(size=40_000)
        )
        y, _, full = (pd.Series(v[:, 0]) for v in held_out(R))
        r = stats.pearsonr(*(v - v.groupby(g[~train]).transform("mean") for v in (y, full)))
        bound = np.abs(r.confidence_interval()).max() ** 2
        self.assertEqual(R["reading"], "negligible")
        self.assertAlmostEqual(R["evidence"]["within_r2_ci"][1] / bound, 1, delta=0.05)
        self.assertRegex(R.sentence(), r"negligible, at most 0\.\d+% ")

    def test_no_finding_rests_on_a_tiny_effect(self):
        rng, g, means, train = grouped(200_000)
        signal = 0.02 * rng.normal(size=200_000)
        y = means + signal + rng.normal(size=200_000)
        R = tn.report(y, g, train, score=signal, n_perm=0)
        self.assertGreater(R["evidence"]["z"], 4)
        self.assertEqual(R["reading"], "negligible")

    def test_unless_h_is_resolved_above_b_as_for_a_rare_class(self):
        rng, g, means, _ = grouped(200_000)
        score = rng.normal(size=200_000)
        y = rng.random(200_000) < np.exp(-7.7 + 0.4 * means + 0.9 * score)
        R = tn.report(y, g, score=score, folds=2, n_perm=0)
        self.assertLess(R["CPG"], 0.001)
        self.assertEqual((R["reading"], R["resolved"]), ("gain", True))

    def test_a_negated_score_is_worse_and_not_negligible(self):
        rng, g, means, _ = grouped(5000)
        score = rng.normal(size=5000)
        R = tn.report(means + score + rng.normal(size=5000), g, score=-score)
        self.assertEqual((R["reading"], R["CPG"]), ("worse", 0))
        self.assertIn("negate it", R.sentence())


class Together(Case):
    def test_readings_follow_holms_steps(self):
        rng, g, means, train = grouped(600)
        noise = rng.normal(size=600)
        scores = dict(
            enumerate(np.linspace(0, 0.3, 12)[:, None] * noise + rng.normal(size=(12, 600)))
        )
        R = tn.compare(means + noise, g, train, score=scores)["candidates"]
        alone = [tn.report(means + noise, g, train, score=score) for score in scores.values()]
        p = np.array([2 * stats.norm.sf(each["evidence"]["z"]) for each in alone])
        order = np.argsort(p)
        holm = order[np.maximum.accumulate(p[order] * np.arange(12, 0, -1)) < 0.05]
        self.assertEqual([n for n in R if R[n]["reading"] in WITHIN], sorted(holm))
        self.assertLess(len(holm), sum(each["reading"] in WITHIN for each in alone))

    def test_the_bar_falls_only_for_findings_of_the_same_kind(self):
        def readings(*found):
            claims = {
                n: Claim(reading=reading, evidence=Evidence(100, 100, z, NOT_COMPUTED, Gain()))
                for n, (reading, z) in enumerate(found)
            }
            return [claim.reading for claim in adjusted_together(claims, Sampling()).values()]

        # For three, two and one, the bars are at 2.39, 2.24 and 1.96.
        for weakest, expected in ((2.3, "gain"), (2.2, "unresolved")):
            found = readings(("gain", 9), ("gain", weakest), ("signal", 2))
            self.assertEqual([found[1], found[2] == "signal"], [expected, expected == "gain"])
        found = readings(("worse", -9), ("worse", -9), ("signal", 2.3))
        self.assertEqual(found, ["worse", "worse", "unresolved"])

    def test_integer_codes_scan_as_their_text_does(self):
        rng, g, means, _ = grouped(3000, 30)
        y = means + g / 10 + rng.normal(size=3000)
        found = tn.scan(y, pd.DataFrame({"code": g, "text": g.astype(str)}))["groupings"]
        self.near(found["code"], B=found["text"]["B"], cut=False)

    def test_a_scan_does_not_credit_a_smooth_function_of_a_cut_column(self):
        rng, g, means, train = grouped(4000)
        size = rng.normal(size=4000)
        y = 3 * size + rng.normal(size=4000)
        R = tn.scan(y, pd.DataFrame({"size": size}), train, pred=3 * size)
        self.assertGreater(R["groupings"]["size"]["within_ci"][0], 0)
        self.assertEqual(R["groupings"]["size"]["withheld"], "columns")
        self.assertIn("deciles of size", R.sentence())


class Votes(Case):
    def test_verdicts_on_votes_sorted_by_outcome_cannot_be_told_from_a_bias(self):
        rng = np.random.default_rng(0)
        a, verdicts = rng.integers(6, size=600), np.where(rng.random(600) < 0.8, "A", "B")
        R = tn.judge_report(["A"] * 600, verdicts, a, (a + rng.integers(1, 6, 600)) % 6)
        self.assertNotIn(R["reading"], WITHIN)
        self.assertIn("One side wins nearly every vote", str(R))
