"""Judges."""

import numpy as np
import pandas as pd
from numpy.testing import assert_allclose
from scipy import optimize, special, stats
from sklearn import linear_model, metrics

import two_numbers as tn
from checks.slow import SHARE, win_rate_gaps
from checks.support import Case, judged, random_votes, swapped


class Judges(Case):
    def test_scores_equal_a_plain_loop(self):
        votes = random_votes(rows=120, questions=20)
        votes.loc[0, ["model_a", "human", "judge"]] = "seen once", "model_a", "model_a"
        human, judge = (votes[who].map(SHARE) for who in ("human", "judge"))
        R, baseline = judged(votes), (1 + np.sign(win_rate_gaps(votes))) / 2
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
            [win_rate_gaps(votes, fold != 0)[table.index], 2 * table.judge - 1]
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


class Margins(Case):
    def setUp(self):
        super().setUp()
        self.votes, rng = random_votes(), np.random.default_rng(1)
        lead = self.votes.human.map(SHARE).to_numpy() - 0.5
        self.margin = np.clip(lead + 0.4 * rng.normal(size=400), -1, 1).round(1)
        self.scores = np.column_stack([5 + self.margin, 5 - self.margin])
        self.sides = np.select([self.margin > 0, self.margin < 0], ["A", "B"], "tie")
        self.rated = judged(self.votes, judge=None, scores=self.scores)

    def test_h_uses_the_side_favoured_and_cpg_the_margin(self):
        R, plain = self.rated, judged(self.votes, judge=self.sides)
        self.near(R, **{key: plain[key] for key in ("n_test", "H", "B", "RDR")})
        self.assertEqual(R["retention"], plain["retention"])
        table = R.predictions
        fold = self.votes.question.map(table.fold.groupby(self.votes.question).first())
        held, margin = (table.fold == 0).to_numpy(), self.margin
        ranks = stats.rankdata(np.append(margin, -margin))[table.index]
        margin = stats.norm.ppf((ranks - 0.5) / 800)
        gaps = win_rate_gaps(self.votes, fold != 0)[table.index]
        X = np.column_stack([gaps, margin / np.sqrt(np.mean(margin[~held] ** 2))])
        model = linear_model.LogisticRegression(C=100, fit_intercept=False, tol=1e-10)
        chances = model.fit(X[~held], table.y[~held]).predict_proba(X[held])[:, 1]
        assert_allclose(table.full[held], chances, atol=1e-5)

    def test_the_scale_of_scores_does_not_matter(self):
        self.same(judged(self.votes, judge=None, scores=1e6 * self.scores - 3), self.rated, 1e-6)
        self.same(judged(self.votes, judge=None, scores=np.exp(9 * self.scores)), self.rated, 1e-6)

    def test_a_missing_score_is_a_missing_verdict(self):
        self.scores[:100, 1] = np.nan
        R = judged(self.votes, judge=None, scores=self.scores)
        self.near(R["retention"], missing=np.sum(self.votes.human[:100] != "tie"))

    def test_graded_votes_are_margins(self):
        for a, b in ((1, 2), (10, -10)):
            graded = (a + b) / 2 + self.margin * (a - b) / 2
            self.same(judged(self.votes, judge=graded, votes={a: "a", b: "b"}), self.rated, 1e-6)

    def test_a_graded_human_vote_counts_for_the_side_it_favours(self):
        R = judged(self.votes, human=1.5 - self.margin / 2, votes={1: "a", 2: "b"})
        self.same(R, judged(self.votes, human=self.sides))

    def test_a_graded_vote_is_on_its_side_of_the_tie(self):
        graded = np.where(self.margin < 0, 3 * self.margin, self.margin)
        R = judged(self.votes, judge=graded, votes={-3: "b", 0: "tie", 1: "a"})
        self.near(R, H=self.rated["H"], n_test=self.rated["n_test"])

    def test_bad_scores_and_grades_are_refused(self):
        backward = pd.DataFrame(self.scores, columns=["score_b", "score_a"])
        for pattern, change in (
            ("go in the order A, B", {"scores": backward}),
            ("two columns: for answer A", {"scores": self.margin}),
            ("a score is infinite", {"scores": self.scores * [np.inf, 1]}),
            ("unknown votes '2.5'", {"judge": [2.5] * 400, "votes": {1: "a", 2: "b"}}),
        ):
            with self.assertRaisesRegex(tn.InputError, pattern):
                judged(self.votes, **change)

    def test_the_command_takes_scores_and_graded_votes(self):
        table = self.votes.assign(
            sa=self.scores[:, 0], sb=self.scores[:, 1], grade=1.5 - self.margin / 2
        )
        table.to_csv("votes.csv", index=False)
        expected = {key: self.rated[key] for key in ("n_test", "H", "B", "CPG")}
        for flags in ("--scores sa+sb", "--judge grade --votes 1=a,2=b"):
            line = f"judge votes.csv --human human --question question {flags}"
            self.near(self.numbers(line), 1e-6, **expected)

    def test_a_judge_file_may_give_its_scores_and_grades_in_the_other_order(self):
        votes = self.votes.assign(question=np.arange(400))
        votes.assign(sa=self.scores[:, 0], sb=self.scores[:, 1]).to_csv("whole.csv", index=False)
        R = self.numbers("judge whole.csv --human human --question question --scores sa+sb")
        votes.drop(columns="judge").to_csv("votes.csv", index=False)
        turned = np.arange(400) % 2 == 1
        margin = np.where(turned, -self.margin, self.margin)
        table = swapped(votes, turned).assign(sa=9 * margin, sb=-9 * margin, grade=1.5 - margin / 2)
        table[::-1].to_csv("judge.csv", index=False)
        line = "judge votes.csv --judge-file judge.csv --human human --question question"
        for flags in ("--scores sa+sb", "--judge grade --votes 1=a,2=b"):
            found = self.numbers(f"{line} {flags}")
            self.near(found, 1e-6, **{key: R[key] for key in ("n_test", "H", "B", "CPG")})


class Orders(Case):
    def setUp(self):
        super().setUp()
        self.votes = random_votes().assign(question=np.arange(400))
        self.other = swapped(self.votes, np.ones(400, bool))
        self.orders = np.column_stack([self.votes.judge, self.other.judge])
        self.plain = judged(self.votes)

    def test_orders_that_mostly_disagree_are_refused_unless_explained(self):
        with self.assertRaisesRegex(tn.InputError, "two orders disagree on .*`swapped=True`"):
            judged(self.votes, judge=self.orders)
        self.same(judged(self.votes, judge=self.orders, swapped=True), self.plain)
        self.orders[:100, 1] = self.orders[:100, 0]
        R = judged(self.votes, judge=self.orders, swapped=False)
        self.same(
            R, judged(self.votes, judge=self.votes.judge.mask(self.votes.index >= 100, "tie"))
        )

    def test_a_winners_name_needs_no_swapping(self):
        names = [getattr(vote, vote.judge, "tie") for vote in self.votes.itertuples()]
        R = judged(self.votes, judge=np.column_stack([self.votes.judge, names]), swapped=True)
        self.same(R, self.plain)

    def test_swapped_needs_two_orders(self):
        with self.assertRaisesRegex(tn.InputError, "`swapped` is for a `judge` with two columns"):
            judged(self.votes, swapped=True)

    def test_the_command_and_a_judge_file_do_the_same(self):
        self.votes.assign(again=self.other.judge).to_csv("votes.csv", index=False)
        line = "judge votes.csv --human human --question question"
        expected = {key: self.plain[key] for key in ("n_test", "H", "B")}
        for flags in ("--judge judge+again", "--judge judge+again --judge-file votes.csv"):
            self.fails(f"{line} {flags}", "two orders disagree.*--swapped.*--no-swapped")
            self.near(self.numbers(f"{line} {flags} --swapped"), **expected)
        line += " --judge judge --judge-file judge.csv"
        pd.concat([self.votes, self.other]).to_csv("judge.csv", index=False)
        self.near(self.numbers(line), **expected)
        pd.concat([self.votes, self.other.assign(judge=self.votes.judge)]).to_csv("judge.csv")
        self.fails(line, "two orders disagree")
        self.fails(f"{line} --swapped", "each row of --judge-file must name its own sides")
