"""Judges."""

import numpy as np
import pandas as pd
from numpy.testing import assert_allclose
from scipy import optimize, special
from sklearn import metrics

import two_numbers as tn
from checks.support import Case, judged, random_votes, swapped


class Judges(Case):
    SHARE = {"model_a": 1, "model_b": 0, "tie": 0.5}

    def slow_gaps(self, votes, usable=True):
        share = votes.human.map(self.SHARE)

        def strength(model, question):
            other = usable & (votes.question != question)
            wins = [
                *share[other & (votes.model_a == model)],
                *1 - share[other & (votes.model_b == model)],
            ]
            return np.mean(wins) if wins else 0.5

        return np.array(
            [
                strength(v.model_a, v.question) - strength(v.model_b, v.question)
                for v in votes.itertuples()
            ]
        )

    def test_scores_equal_a_plain_loop(self):
        votes = random_votes(rows=120, questions=20)
        votes.loc[0, ["model_a", "human", "judge"]] = "seen once", "model_a", "model_a"
        human, judge = (votes[who].map(self.SHARE) for who in ("human", "judge"))
        R, baseline = judged(votes), (1 + np.sign(self.slow_gaps(votes))) / 2
        subsets = [
            (R, (human != 0.5) & (judge != 0.5)),
            (R["ties"]["judge_ties_kept"], human != 0.5),
        ]
        for numbers, rows in (*subsets, (R["ties"]["all_kept"], human >= 0)):
            self.near(
                numbers,
                H=1 - abs(judge - human)[rows].mean(),
                B=1 - abs(baseline - human)[rows].mean(),
            )

    def test_brier_models_equal_a_general_optimiser(self):
        votes = random_votes(rows=100, questions=15)
        table = judged(votes).predictions
        self.assertEqual(table.groupby("cluster").fold.nunique().max(), 1)
        self.assertEqual(table.cluster.nunique(), 15)
        fold = votes.question.map(table.fold.groupby(votes.question).first())
        inputs = np.column_stack(
            [self.slow_gaps(votes, fold != 0)[table.index], 2 * table.judge - 1]
        )
        held = (table.fold == 0).to_numpy()
        for name, X in (("reduced", inputs[:, :1]), ("full", inputs)):

            def loss(w, X=X[~held], y=table.y[~held]):
                return metrics.log_loss(y, special.expit(X @ w), normalize=False) + 0.005 * w @ w

            weights = optimize.minimize(loss, np.zeros(X.shape[1])).x
            assert_allclose(table[name][held], special.expit(X[held] @ weights), atol=1e-5)

    def test_sides_names_and_order_do_not_matter(self):
        votes, rng = random_votes(), np.random.default_rng(1)
        renamed = votes.replace({"m0": "zebra", "m3": "ant"})
        for other in (
            swapped(votes, rng.random(400) < 0.5),
            renamed,
            votes.sample(frac=1, random_state=0),
        ):
            self.same(judged(other), judged(votes))

    def test_no_vote_reaches_its_own_baseline(self):
        votes = (
            random_votes(questions=6)
            .query("human != 'tie' and judge != 'tie'")
            .reset_index(drop=True)
        )
        own = votes.question == 0
        before, after = (
            judged(votes.assign(human=votes.human.mask(own, side))).predictions for side in "AB"
        )
        fitted = ["baseline", "reduced", "full"]
        pd.testing.assert_frame_equal(before.loc[own, fitted], after.loc[own, fitted])

    def test_judges_with_known_answers(self):
        votes = random_votes(rows=6000, questions=500)
        self.near(
            judged(votes, judge=np.where(votes.model_a > votes.model_b, "A", "B")),
            0.01,
            gap=0,
            CPG=0,
        )
        self.near(judged(votes, judge=votes.human), 0.001, RDR=1, CPG=1)

    def test_spellings(self):
        votes = random_votes()
        human, R = votes.human, judged(votes)
        forms = [
            human.map({"model_a": " a", "model_b": "B", "tie": "tie (bothbad)"}),
            human.map({"model_a": "model_1", "model_b": "Model_2", "tie": "both_bad"}),
            np.select(
                [human == "model_a", human == "model_b"], [votes.model_a, votes.model_b], "tie"
            ),
            pd.get_dummies(human),
        ]
        for form in forms:
            self.same(judged(votes, human=form), R)
        numbers = human.map({"model_a": 1.0, "model_b": 2, "tie": 0})
        self.same(judged(votes, human=numbers, votes={1: "a", "2": "b", 0: "tie"}), R)
        with self.assertRaisesRegex(tn.InputError, "unknown votes.*1=a,2=b,0=tie"):
            judged(votes, human=numbers)
        with self.assertRaisesRegex(tn.InputError, "side or a model's name"):
            tn.judge_report(list("AB"), list("AB"), list("AB"), list("BA"))

    def test_retention_and_both_orders(self):
        orders = [("A", "A"), ("A", "B"), ("B", "B"), ("error", "A"), (None, ""), ("tie", "A")]
        R = tn.judge_report([*"AAAA", "tie", "B"], orders, ["x"] * 6, ["y"] * 6)
        counts = {"votes": 6, "human_ties": 1, "missing": 1, "judge_ties": 2, "retained": 2}
        self.assertEqual((R["retention"], R["H"]), (counts, 0.5))

    def test_several_judges_share_their_rows(self):
        votes = random_votes()
        shy = votes.human.where(votes.index % 2 == 0)
        R = judged(votes, judge={"first": votes.judge, "shy": shy}, n_boot=200)
        common = judged(votes, judge=votes.judge.where(shy.notna()), n_boot=200)
        self.near(R["judges"]["first"], **{key: common[key] for key in ("H", "B", "CPG", "H_ci")})
        self.near(R["judges"]["shy"], H=1, H_vs_first_ci=1 - np.array(common["H_ci"][::-1]))
        self.assertEqual(R["judges"]["first"]["retention"], judged(votes)["retention"])

    def test_too_little_to_score(self):
        for pattern, change in (
            ("one question", {"question": 1}),
            ("nothing to score", {"judge": "tie"}),
        ):
            with self.assertRaisesRegex(tn.InputError, pattern):
                judged(random_votes().assign(**change))

    def test_a_perfect_baseline_leaves_nothing_to_reduce(self):
        R = tn.judge_report(["A"] * 30, ["A"] * 30, ["x"] * 30, ["y"] * 30)
        self.near(R, B=1, RDR=np.nan, CPG=np.nan)

    def test_repeats_without_a_turn_are_noted(self):
        votes = random_votes().assign(annotator=np.arange(400) % 3)
        self.assertIn("name the turn", str(judged(votes)))
        self.assertNotIn("name the turn", str(judged(votes, turn=np.arange(400))))
