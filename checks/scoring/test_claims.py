"""What may be claimed: cases that mislead a plain reading of H, B and CPG."""

import numpy as np
import pandas as pd
from scipy.special import expit
from scipy.stats import binom
from sklearn.datasets import load_iris

import two_numbers as tn
from checks.support import CLAIM, Case, real

WITHIN = ("gain", "signal")


def runs(make, n, analysis=tn.report):
    """A report for each of n seeds, on the call that `make` draws."""
    return [analysis(**make(np.random.default_rng(seed)), seed=seed) for seed in range(n)]


def means_of(values, g, train, how="mean"):
    """Each row's group's training mean, or the overall one for a group that has none."""
    known = pd.Series(values[train])
    return known.groupby(g[train]).agg(how).reindex(g).fillna(known.agg(how)).to_numpy()


def halves(groups, trained, tested):
    """Groups of equal size, and the mask of their training rows."""
    size = trained + tested
    return np.arange(groups * size) // size, np.arange(groups * size) % size < trained


def coherence():
    return real("stories").query("criterion == 'Coherence'").reset_index(drop=True)


class Rates(Case):
    """A rate fails when a true one at the limit would give so many runs once in a hundred."""

    def rare(self, happened, rate=0.05):
        self.assertLessEqual(sum(happened), binom.ppf(0.99, len(happened), rate))

    def usual(self, happened, rate=0.95):
        self.assertGreaterEqual(sum(happened), binom.ppf(0.01, len(happened), rate))

    def rarely_within(self, reports):
        self.rare([R["reading"] in WITHIN for R in reports])


class Readings(Rates):
    def test_features_that_also_carry_the_group_are_read_by_the_joint_fit(self):
        def call(rng):
            g, train = halves(20, 20, 10)
            y = 10 * rng.normal(size=20)[g] + rng.normal(size=600)
            return {"y": y, "g": g, "train": train, "X": y + 0.1 * rng.normal(size=600)}

        for R in runs(call, 10):
            self.assertGreater(R["B"], 0.97)
            self.assertEqual((R["reading"], R["best_readout"]), ("gain", "joint"))
            self.near(R["joint"], 0.01, CPG=1 - 0.1**2)
            self.assertLess(R["CPG"], 0.1)
            self.assertIn(CLAIM, str(R))

    def test_a_system_mean_beside_the_prompt_as_a_covariate(self):
        table = coherence()
        y, g = table.human.to_numpy(), table.system.to_numpy()

        def call(rng):
            folds = rng.permutation(len(y)) % 5
            pred = np.choose(folds, [means_of(y, g, folds != fold) for fold in range(5)])
            prompts = table.prompt.map("prompt {}".format)
            return {"y": y, "g": g, "folds": folds, "pred": pred, "covariates": prompts}

        for R in runs(call, 10):
            self.assertNotIn(R["reading"], WITHIN)
            self.near(R, within_cell_part=0)
            self.assertFalse(R["resolved"] and R["gap"] > 0)

    def test_a_group_mean_beside_an_irrelevant_covariate_of_many_levels(self):
        def call(rng):
            g, train = halves(10, 60, 60)
            y, levels = rng.normal(size=10)[g] + rng.normal(size=1200), rng.permutation(1200) % 200
            pred, covariates = means_of(y, g, train), [f"level {level}" for level in levels]
            return {"y": y, "g": g, "train": train, "pred": pred, "covariates": covariates}

        reports = runs(call, 10)
        self.assertGreater(np.mean([R["CPG"] for R in reports]), 0.2)  # B's dummies overfit
        for R in reports:
            self.assertNotIn(R["reading"], WITHIN)
            self.near(R, within_cell_part=0, null_p=1)
        self.rare([R["resolved"] for R in reports])

    def test_a_level_keeps_the_covariates(self):
        rng, (fine, train) = np.random.default_rng(0), halves(20, 50, 50)
        age, X = rng.normal(size=2000), rng.normal(size=(2000, 5))
        y = rng.normal(size=5)[fine // 4] + age + rng.normal(size=2000)
        R = tn.report(y, fine // 4, train, X, covariates=age, levels={"fine": fine})
        self.near(R["profile"]["fine"], 0.03, CPG=0, CPG_fixed_predictions=0, CPG_recalibrated=0)

    def test_the_number_of_folds_does_not_hide_a_gain(self):
        iris = load_iris()
        for folds in (5, 50, 150):
            R = tn.report(iris.data[:, 3], iris.target, X=iris.data[:, :3], folds=folds,
                          average="pooled")  # fmt: skip
            self.assertEqual(R["reading"], "gain", folds)

    def test_one_test_row_a_group_cannot_tell(self):
        rng, (g, train) = np.random.default_rng(0), halves(200, 5, 1)
        y = rng.normal(size=200)[g] + rng.normal(size=1200)
        R = tn.report(y, g, train, pred=y + 0.3 * rng.normal(size=1200))
        self.assertGreater(R["CPG_ci_rows"][0], 0.8)
        self.assertEqual(R["reading"], "unresolved")
        self.assertNotIn("better group averages", f"{R} {R.sentence()}".lower())

    def test_ratings_on_another_scale_are_a_signal(self):
        table = coherence()
        R = tn.report(table.human, table.system, folds=table.prompt % 5, pred=table.chatgpt)
        self.near(R, 0.01, CPG=-9.05)
        self.assertEqual(R["reading"], "signal")
        self.assertRegex(str(R).splitlines()[0], "Recalibrated")
        self.assertNotIn("does worse", f"{R} {R.sentence()}")

    def test_two_test_clusters_show_nothing(self):
        def call(rng):
            g, clusters = np.arange(400) % 4, np.arange(400) // 40
            shared, own = rng.normal(size=(2, 10, 4))[:, clusters, g], rng.normal(size=(2, 400))
            y, noise = shared + 0.3 * own
            y, train = y + g, clusters > 1
            pred = means_of(y, g, train) + 0.3 * noise
            return {"y": y, "g": g, "train": train, "pred": pred, "clusters": clusters}

        self.rarely_within(runs(call, 60))

    def test_two_cells_of_several_rows_show_nothing(self):
        def call(rng):
            g, train = halves(30, 5, 1)
            g, train = np.append(g, [0, 1]), np.append(train, [False, False])
            y = rng.normal(size=30)[g] + rng.normal(size=182)
            pred = means_of(y, g, train) + 0.1 * rng.normal(size=182)
            return {"y": y, "g": g, "train": train, "pred": pred}

        self.rarely_within(runs(call, 60))

    def test_copied_rows_are_counted_and_earn_nothing(self):
        def call(rng):
            rows = np.append(np.arange(300), np.arange(30))
            y, X = rows % 6 + rng.normal(size=300)[rows], rng.normal(size=(300, 768))[rows]
            return {"y": y, "g": rows % 6, "X": X, "folds": 5, "n_perm": 0}

        reports = runs(call, 16)
        self.rarely_within(reports)
        for R in reports:
            fold = R.predictions.fold.to_numpy()
            copies = 2 * np.sum(fold[:30] != fold[300:])
            self.assertTrue(0.8 * copies <= R["n_copies"] <= copies)  # a few might match by luck
            self.assertRegex(str(R), rf"{R['n_copies']} .*cop")

    def test_memorised_slopes_do_not_sound_like_transfer(self):
        rng, (g, train) = np.random.default_rng(0), halves(40, 20, 20)
        within = rng.normal(size=40)[g] * rng.normal(size=1600)
        expected = rng.normal(size=40)[g] + within
        R = tn.report(expected + rng.normal(size=1600), g, train, pred=expected)
        self.assertEqual(R["reading"], "gain")
        self.assertGreater(R["CPG_ci_jackknife"][0], 0)
        for form in ("text", "sentence", "markdown"):
            self.assertNotRegex(
                tn.format_report(R, form), "should hold|other groups|generali[sz]es|transfers"
            )


class GroupOnlyRivals(Rates):
    """Each beats the paper's B, and knows nothing but the group."""

    def beats_b_alone(self, call):
        reports = runs(lambda rng: call(rng) | {"n_perm": 0, "n_boot": 300}, 24)
        ahead = [R["verdict"] == "H exceeds B" for R in reports]
        self.usual(ahead, 0.84)
        self.rare([R["resolved"] and lead for R, lead in zip(reports, ahead)])
        self.assertFalse([R for R in reports if R["reading"] in WITHIN])

    def test_shrunken_means(self):
        def call(rng):
            g, train = halves(300, 5, 5)
            y = 0.5 * rng.normal(size=300)[g] + rng.normal(size=3000)
            pred = means_of(y, g, train) * 0.25 / (0.25 + 1 / 5)
            return {"y": y, "g": g, "train": train, "pred": pred}

        self.beats_b_alone(call)

    def test_geometric_means_of_a_skewed_target(self):
        def call(rng):
            g, train = halves(100, 20, 10)
            logs = rng.normal(size=100)[g] + 2 * rng.normal(size=3000)
            pred = np.exp(means_of(logs, g, train))
            return {"y": np.exp(logs), "g": g, "train": train, "pred": pred, "metric": "spearman"}

        self.beats_b_alone(call)

    def test_medians_beside_a_noise_covariate(self):
        def call(rng):
            g, train = halves(20, 50, 50)
            y = rng.normal(size=20)[g] + rng.lognormal(size=2000)
            pred, covariates = means_of(y, g, train, "median"), rng.normal(size=2000)
            call = {"y": y, "g": g, "train": train, "pred": pred}
            return call | {"covariates": covariates, "metric": "mae"}

        self.beats_b_alone(call)

    def test_class_shares_over_the_prior(self):
        def call(rng):
            g, train = halves(30, 50, 50)
            y = (rng.random(3000) < expit(rng.normal(size=30) - 2)[g]).astype(int)
            share, prior = means_of(y, g, train), y[train].mean()
            pred = share / prior / (share / prior + (1 - share) / (1 - prior))
            return {"y": y, "g": g, "train": train, "pred": pred, "metric": "balanced_accuracy"}

        self.beats_b_alone(call)


class Judges(Rates):
    def votes(self, rng, a, b, lead, says_a):
        human = rng.random(len(a)) < expit(lead)
        return {
            "human": np.where(human, "A", "B"),
            "judge": np.where(says_a, "A", "B"),
            "model_a": [f"m{model}" for model in a],
            "model_b": [f"m{model}" for model in b],
            "n_boot": 300,
        }

    def test_knowing_the_stronger_of_two_neighbours_is_no_gain(self):
        def call(rng):
            low = rng.integers(11, size=6000)
            a, b = rng.permuted([low, low + 1], axis=0)
            return self.votes(rng, a, b, 0.6 * (a - b), a > b)

        reports = runs(call, 8, tn.judge_report)
        for R in reports:
            self.near(R, 0.01, B_strong=R["H"])
            self.assertGreater(R["gap_ci"][0], 0)
            self.assertFalse(R["resolved"])
        self.rarely_within(reports)

    def test_the_voters_position_bias_earns_no_credit(self):
        def call(rng):
            a = rng.integers(6, size=4000)
            b = (a + rng.integers(1, 6, 4000)) % 6
            return self.votes(rng, a, b, 0.2 * (a - b) + 0.3, np.ones(4000, bool))

        for R in runs(call, 10, tn.judge_report):
            self.assertNotIn(R["reading"], WITHIN)
            self.assertFalse(R["resolved"] and R["gap"] > 0)
            self.assertNotIn(CLAIM, f"{R} {R.sentence()}")
