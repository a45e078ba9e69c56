"""A judge's numbers, against loops over the votes."""

import itertools

import numpy as np
import pandas as pd
from numpy.testing import assert_allclose
from scipy import optimize, special

from checks.slow import (
    SHARE,
    annihilator,
    dealt,
    dummies,
    gain,
    jackknife,
    log_jackknife,
    percentiles,
    win_rate_gaps,
)
from checks.support import Case, judged, random_votes, recorded_draws, swapped


def agreement(margin, human):
    return 1 - np.abs((1 + np.sign(margin)) / 2 - human)


class Numbers(Case):
    def setUp(self):
        super().setUp()
        self.votes = random_votes(rows=150, questions=20)
        self.human, self.judge = (self.votes[n].map(SHARE).to_numpy() for n in ("human", "judge"))
        self.kept = (self.human != 0.5) & (self.judge != 0.5)
        self.gaps = win_rate_gaps(self.votes)
        self.H, self.B = (agreement(m, self.human) for m in (self.judge - 0.5, self.gaps))

    def statistics(self, H, B):
        return {
            "H": lambda rows: H[rows].mean(),
            "B": lambda rows: B[rows].mean(),
            "gap": lambda rows: (H - B)[rows].mean(),
            "RDR": lambda rows: (H - B)[rows].sum() / (1 - B)[rows].sum(),
        }

    def test_calibrated_intervals_delete_each_question(self):
        R, everything = judged(self.votes, n_boot=1), np.ones(150, bool)
        self.near(R, n_test=self.kept.sum(), n_questions=20, n_models=5)
        ties = [
            (R["ties"]["judge_ties_kept"], self.human != 0.5),
            (R["ties"]["all_kept"], everything),
        ]
        for numbers, rows in ((R, self.kept), *ties):
            for key, statistic in self.statistics(self.H[rows], self.B[rows]).items():
                interval = log_jackknife if key == "RDR" else jackknife
                ends = interval(statistic, self.votes.question[rows])
                self.near(numbers, **{key: statistic(...), f"{key}_ci": ends})
        for numbers, rows in ties:
            self.near(numbers, n=rows.sum())

    def test_percentile_intervals_resample_questions_whole(self):
        with recorded_draws() as draws:
            R = judged(self.votes, n_boot=60, intervals="percentile")
        table = R.predictions.sort_values("fold", kind="stable")
        statistics = self.statistics(self.H[table.index], self.B[table.index])
        y, reduced, full = table[["y", "reduced", "full"]].to_numpy().T
        statistics["CPG"] = lambda rows: gain(y[rows], reduced[rows], full[rows])
        for key, statistic in statistics.items():
            ends = percentiles(statistic, self.votes.question[table.index], draws[20])
            self.near(R, **{f"{key}_ci": ends})

    def test_cpg_splits_by_pair_and_its_evidence_by_ordered_pair(self):
        R = judged(self.votes, n_boot=1)
        table, votes = R.predictions, self.votes[self.kept]
        y, reduced, full = table[["y", "reduced", "full"]].to_numpy().T
        ends = log_jackknife(lambda k: gain(y[k], reduced[k], full[k]), votes.question)
        self.near(R, CPG=gain(y, reduced, full), CPG_ci=ends)
        side = np.where(votes.model_a < votes.model_b, 1, -1)
        ordered = (votes.model_a + votes.model_b).to_numpy()
        unordered = np.where(side > 0, ordered, votes.model_b + votes.model_a)
        for numbers, pair in ((R, unordered), (R["evidence"], ordered)):
            left = annihilator(dummies(pair), table.fold)
            before, after = (((left @ (side * (y - p))) ** 2).sum() for p in (reduced, full))
            self.near(numbers, within_cell_part=(before - after) / ((y - reduced) ** 2).sum())

    def test_quintiles_are_fifths_of_the_strength_gap(self):
        table = pd.DataFrame({"strength_gap": np.abs(self.gaps), "H": self.H, "B": self.B})[
            self.kept
        ]
        fifths = table.groupby(pd.qcut(table.strength_gap, 5, labels=False))
        expected = fifths.mean().assign(n=fifths.size())
        assert_allclose(pd.DataFrame(judged(self.votes)["quintiles"])[expected.columns], expected)

    def test_the_half_split_calibrates_on_the_other_half(self):
        votes, rng, found = self.votes, np.random.default_rng(0), []
        ordered, turned = (
            (votes[a] + votes[b]).to_numpy(object)
            for a, b in itertools.permutations(("model_a", "model_b"))
        )
        same_pair = (ordered[:, None] == ordered) * 1 - (ordered[:, None] == turned)
        for _ in range(20):
            half = dealt(votes.question, 2, rng) == 0
            gaps = np.where(half, win_rate_gaps(votes, ~half), win_rate_gaps(votes, half))
            majority = (same_pair * (half[:, None] != half)) @ (self.human - 0.5)
            found.append([agreement(m, self.human)[self.kept].mean() for m in (gaps, majority)])
        by_win_rate, by_majority = np.mean(found, 0)
        expected = {"gap": self.H[self.kept].mean() - by_win_rate, "pair_majority": by_majority}
        self.near(judged(votes)["half_split"], **expected)

    def test_triads_set_each_vote_beside_other_annotators_votes(self):
        rng = np.random.default_rng(1)
        votes = self.votes.assign(
            annotator=rng.integers(3, size=150), turn=rng.integers(2, size=150)
        )
        rows, triads = list(votes.itertuples()), []
        for one, other in itertools.product(rows, rows):
            items = [(v.question, v.turn, {v.model_a, v.model_b}) for v in (one, other)]
            if items[0] != items[1] or one.annotator == other.annotator:
                continue
            if self.kept[one.Index] and other.human != "tie":
                agree = getattr(one, one.human) == getattr(other, other.human)
                triads.append((one.Index, self.H[one.Index], self.B[one.Index], agree))
        table = pd.DataFrame(triads, columns=["vote", "judge", "baseline", "second_human"])
        wrong = 1 - table.mean()
        expected = {
            f"RDR_{who}": 1 - wrong[who] / wrong.baseline for who in ("judge", "second_human")
        }
        self.assertNotAlmostEqual(*expected.values())
        self.near(judged(votes)["triads"], n=len(table), n_votes=table.vote.nunique(), **expected)

    def test_the_strong_baseline_is_bradley_terry_on_other_questions(self):
        votes, fold, gaps = self.votes, dealt(self.votes.question, 10), np.empty(150)
        contrasts = dummies(votes.model_a) - dummies(votes.model_b)
        for number in range(10):

            def loss(strengths, fit=fold != number):
                lead = contrasts[fit] @ strengths
                penalty = 0.005 * strengths @ strengths
                return np.sum(np.logaddexp(0, lead) - self.human[fit] * lead) + penalty

            gaps[fold == number] = (
                contrasts[fold == number] @ optimize.minimize(loss, np.zeros(5)).x
            )
        R, strong = judged(votes, n_boot=1), agreement(gaps, self.human)[self.kept]
        assert_allclose(R.predictions.strong, gaps[self.kept] > 0)
        lead = self.H[self.kept] - strong
        ends = jackknife(lambda kept: lead[kept].mean(), votes.question[self.kept])
        self.near(R, B_strong=strong.mean(), gap_strong=lead.mean(), gap_strong_ci=ends)

    def test_differences_between_judges_are_paired(self):
        other = np.where(np.arange(150) % 4, self.votes.judge, "model_a")
        R = judged(self.votes, judge={"first": self.votes.judge, "other": other}, n_boot=1)
        lead = (agreement(pd.Series(other).map(SHARE) - 0.5, self.human) - self.H)[self.kept]
        ends = jackknife(lambda kept: lead[kept].mean(), self.votes.question[self.kept])
        self.near(R["judges"]["other"], H_vs_first=lead.mean(), H_vs_first_ci=ends)


class Credit(Case):
    def arena(self, a, b, lead):
        rng = np.random.default_rng(0)
        human = np.where(rng.random(len(a)) < special.expit(lead), "A", "B")
        return pd.DataFrame({"model_a": a, "model_b": b, "human": human})

    def test_a_judge_that_reads_the_answers_is_credited(self):
        votes = random_votes(rows=1000, questions=200)
        R = judged(votes, judge=votes.human.where(votes.index % 5 > 0, votes.judge), n_boot=1)
        self.assertEqual((R["reading"], R["verdict"], R["resolved"]), ("gain", "H exceeds B", True))

    def test_always_answering_a_earns_nothing_from_position_bias(self):
        a = np.arange(1000) % 2
        R = judged(self.arena(a, 1 - a, np.ones(1000)), judge=["A"] * 1000, n_boot=1)
        self.assertGreater(min(R["gap_ci"][0], R["gap_strong_ci"][0], R["CPG_ci"][0]), 0)
        self.assertEqual((R["reading"], R["resolved"]), ("averages", False))
        self.assertIn("unresolved within ordered pairs", str(R))

    def test_knowing_the_strengths_earns_nothing_when_neighbours_meet(self):
        a = np.arange(1800) % 9
        votes = self.arena(a, a + 1, np.full(1800, -1.0))
        R = judged(votes, judge=["B"] * 1800, n_boot=1)
        self.assertGreater(R["gap_ci"][0], 0)
        self.near(R, B_strong=R["H"], resolved=False)
        self.assertIn("unresolved against the strong baseline", str(R))

    def test_estimates_are_unchanged_when_a_and_b_are_swapped(self):
        rng, votes = np.random.default_rng(2), random_votes()
        votes["annotator"], scores = np.arange(400) % 5, rng.normal(size=(400, 2))
        scores[:, 0] += votes.human.map(SHARE)
        turned = rng.random(400) < 0.5
        other = np.where(turned[:, None], scores[:, ::-1], scores)
        frames = [
            judged(table, scores=rated, n_boot=1).to_frame().select_dtypes("number")
            for table, rated in ((votes, scores), (swapped(votes, turned), other))
        ]
        self.assertEqual(len(frames[0]), 2)
        pd.testing.assert_frame_equal(*frames)
