"""Metric functions and scorers, published scores, and the draws that intervals need."""

import warnings
from functools import partial

import numpy as np
import pandas as pd
from scipy import special, stats
from sklearn import metrics as mt
from sklearn.linear_model import LogisticRegression, Ridge
from sklearn.svm import SVC

import two_numbers as tn
from _two_numbers.inputs.scorers import CLASS_METRICS, NUMBER_METRICS
from _two_numbers.scoring.metrics import METRICS
from checks.support import QUICK, Case, judged, random_votes, ready


class Data(Case):
    def setUp(self):
        super().setUp()
        rng = np.random.default_rng(0)
        self.g, self.x = rng.integers(5, size=300), rng.normal(size=300)
        self.p = special.expit(self.g - 2 + 2 * self.x)
        self.y, self.test = 1 * (rng.random(300) < self.p), np.arange(300) % 2 == 0
        self.call = {"y": self.y, "g": self.g, "train": ~self.test, "pred": self.p, **QUICK}

    def report(self, **changes):
        return tn.report(**self.call | changes)


class Functions(Data):
    def test_the_names_are_those_of_the_metrics(self):
        self.assertCountEqual((*CLASS_METRICS, *NUMBER_METRICS), METRICS)

    def test_what_is_built_in_is_used(self):
        for name, function, scorer in (
            ("auroc", mt.roc_auc_score, "roc_auc"),
            ("log_loss", mt.log_loss, "neg_log_loss"),
            ("brier", mt.brier_score_loss, "neg_brier_score"),
            ("average_precision", mt.average_precision_score, "average_precision"),
            ("f1_macro", partial(mt.f1_score, average="macro"), "f1_macro"),
            ("mae", mt.mean_absolute_error, "neg_mean_absolute_error"),
        ):
            known = self.report(metric=name, n_boot=20)
            for metric in (function, scorer, mt.get_scorer(scorer)):
                self.assertEqual(self.report(metric=metric, n_boot=20).to_json(), known.to_json())

    def test_a_function_of_probabilities_gets_them(self):
        for name, function in (
            ("auroc", lambda y, p: mt.roc_auc_score(y, p)),
            ("auroc", lambda y, p: mt.roc_auc_score(y == y.max(), p)),
            ("log_loss", partial(mt.log_loss, normalize=True)),
        ):
            for y in (self.y, self.y + 1, self.y > 0):
                known = self.report(y=y, metric=name)
                self.near(self.report(y=y, metric=function), B=known["B"], H=known["H"])
        words, H = np.array(["no", "yes"])[self.y], self.report(metric="auroc")["H"]
        self.near(self.report(y=words, metric=lambda y, p: mt.roc_auc_score(y, p)), H=H)

    def test_a_function_may_name_the_first_class(self):
        R = self.report(metric=partial(mt.average_precision_score, pos_label=0))
        self.near(R, H=mt.average_precision_score(1 - self.y[self.test], -self.p[self.test]))
        self.assertIn("is of class 2", str(self.report(y=self.y + 1, metric="average_precision")))

    def test_a_function_of_ranks_takes_margins_too(self):
        for model in (LogisticRegression(), SVC()):
            call = {"pred": None, "X": self.x, "model": model}
            R = self.report(**call, metric=lambda y, p: mt.roc_auc_score(y, p))
            self.near(R, H=self.report(**call, metric="auroc")["H"])

    def test_a_regressor_keeps_its_target_as_numbers(self):
        R = self.report(
            pred=None, X=self.x, model=Ridge(), metric=lambda y, p: mt.roc_auc_score(y, p)
        )
        self.near(R, H=mt.roc_auc_score(self.y[self.test], self.x[self.test]))

    def test_a_function_of_labels_makes_whole_numbers_classes(self):
        for function in (mt.cohen_kappa_score, mt.f1_score, lambda y, p: np.mean(y == p)):
            H = function(self.y[self.test], 1 * (self.p[self.test] > 0.5))
            self.near(self.report(metric=function), H=H)
        y, pred = self.y + self.g, self.g + (self.p > 0.5)
        R = self.report(y=y, pred=pred, metric=mt.cohen_kappa_score)
        self.near(R, H=mt.cohen_kappa_score(y[self.test], pred[self.test]))

    def test_a_function_of_amounts_leaves_them_amounts(self):
        for y, pred in ((self.y + self.g, self.p + self.g), (self.y + 1, self.p + 1)):
            for function in (mt.median_absolute_error, lambda y, p: np.mean(y == p.round())):
                R = self.report(y=y, pred=pred, metric=function)
                self.near(R, H=function(y[self.test], pred[self.test]))

    def test_a_function_that_could_take_either_is_told_what_it_got(self):
        call = {"pred": None, "X": self.x, "model": "logistic"}
        R = self.report(**call, metric=lambda y, p: np.mean(p[y == 1]))
        self.near(R, H=self.report(**call, metric="recall")["H"])
        self.assertIn("was given predicted labels", str(R))

    def test_a_function_written_by_hand_is_known_by_what_it_does(self):
        def auc(y, p):
            return np.mean(np.sign(p[y == 1, None] - p[y == 0]) + 1) / 2

        def cross_entropy(y, p):
            return -np.mean(y * np.log(p) + (1 - y) * np.log(1 - p))

        call = {"pred": None, "X": self.x, "model": "logistic"}
        for name, function in (("auroc", auc), ("log_loss", cross_entropy)):
            self.near(self.report(**call, metric=function), H=self.report(**call, metric=name)["H"])

    def test_a_result_must_be_one_number(self):
        for function in (np.corrcoef, lambda y, p: (1, 2), lambda y, p: None, stats.linregress):
            self.refused("must return one number", **ready(), metric=function)
        H = tn.report(**ready(), metric="pearson", **QUICK)["H"]
        self.near(tn.report(**ready(), metric=stats.pearsonr, **QUICK), H=H)

    def test_a_scorer_may_use_only_predictions(self):
        self.refused("only the estimator's pred", **self.call, metric=lambda m, X, y: m.score(X, y))

    def test_a_resample_on_which_a_function_fails_is_undefined(self):
        y = 1 * np.isin(np.arange(40), (0, 1, 2, 3))

        def recall(y, p):
            return int(p[y == 1].sum()) / int(y.sum())

        R = tn.report(y, np.arange(40) % 3, np.arange(40) % 2, pred=y, metric=recall, n_boot=1)
        self.near(R, 0.07, H=1, ci_scores_undefined_share=0.9**20)

    def test_the_command_takes_a_scorers_name(self):
        pd.DataFrame({"y": self.y, "g": self.g, "t": self.test, "p": self.p}).to_csv("t.csv")
        R = self.numbers("t.csv --y y --group g --test t --pred p --n-boot 0 --metric recall")
        self.near(R, H=mt.recall_score(self.y[self.test], self.p[self.test] > 0.5))


class Draws(Case):
    def test_a_functions_interval_is_real_whatever_n_boot(self):
        call = ready(axes=1, rows=300) | {"n_boot": 1, "n_perm": 0}
        found = tn.report(**call, metric=lambda y, p: np.abs(y - p).mean())["B_ci"]
        known = tn.report(**call, metric="mae")["B_ci"]
        np.testing.assert_allclose(np.ptp(found), np.ptp(known), rtol=0.25)

    def test_so_is_the_bootstrap_over_groups(self):
        R = tn.report(**ready(rows=600, groups=40), n_boot=1, n_perm=0)
        np.testing.assert_allclose(
            *(np.ptp(R[f"CPG_ci_{k}"]) for k in ("groups", "jackknife")), 0.3
        )

    def test_percentiles_of_a_few_draws_are_refused(self):
        self.refused("at least 20", **ready(), n_boot=19, intervals="percentile")
        with self.assertRaisesRegex(tn.InputError, "at least 20"):
            judged(random_votes(), n_boot=1, intervals="percentile")


class Headlines(Data):
    def test_one_better_than_perfect_is_refused(self):
        def rmse(y, p):
            return np.sqrt(np.mean((y - p) ** 2))

        self.refused("better than", **self.call, metric=rmse, headline=-0.3)
        self.refused("better than", **self.call, metric=lambda y, p: -rmse(y, p), headline=0.3)
        self.refused("better than", **self.call, metric=mt.cohen_kappa_score, headline=60)
        self.refused("minus sign", **self.call, metric="neg_log_loss", headline=-0.3)
        R = self.report(metric=lambda y, p: -rmse(y, p), headline=-0.01)
        self.assertEqual(R["verdict"], "H exceeds B")

    def test_percentages(self):
        for metric, headline, H in (
            ("accuracy", 87.5, 0.875),
            (mt.roc_auc_score, "87.5 %", 0.875),
            ("pearson", -42, -0.42),
            ("accuracy", "0.9%", 0.009),
            ("r2", 45, 0.45),
        ):
            R = self.report(metric=metric, headline=headline)
            self.assertEqual(R["H"], H)
            self.assertIn("read as a percentage", str(R))
        for metric, headline in (("accuracy", 1), ("r2", -5), ("rmse", 87.5), ("brier", 1.5)):
            self.assertEqual(self.report(metric=metric, headline=headline)["H"], headline)
        self.refused("not 875", **self.call, metric="accuracy", headline=875)
        self.refused("without a %", **self.call, metric="rmse", headline="12%")
        self.refused("is one number", **self.call, metric="r2", headline=[[1, 2], [3]])

    def benchmark(self, headline):
        warnings.simplefilter("error")
        call = self.call | {"pred": None, "metric": "accuracy"}
        return tn.by_task(**call, task=np.repeat(list("abc"), 100), headline=headline)

    def test_a_benchmark_is_read_model_by_model(self):
        scores = {"big": [80, 70, 0.9], "plain": [0.8, 0.7, 0.9], "marked": ["80%", "70%", "0.9%"]}
        wide = pd.DataFrame(scores, index=pd.Index(list("abc"), name="task"))
        for table in (wide, wide.T, wide.reset_index().melt("task")):
            R = self.benchmark(table)
            found = {name: model["H"] for name, model in R["models"].items()}
            self.near(found, big=0.503, plain=0.8, marked=0.503)
            self.assertIn("'big', 'marked' were read as percentages", str(R))
        with self.assertRaisesRegex(tn.InputError, "not 8"):
            self.benchmark({"slip": {"a": 0.8, "b": 0.7, "c": 8}})
        for ragged in ({"m": [1, 2], "n": [1]}, {"m": {"a": 1}, "n": 1}, {"m": {"a": [1, 2]}}):
            with self.assertRaises(tn.InputError):
                self.benchmark(ragged)

    def test_on_the_command_line(self):
        table = pd.DataFrame({"y": self.y, "g": self.g, "t": self.test})
        table.assign(task=np.repeat(list("abc"), 100)).to_csv("t.csv")
        line = "t.csv --y y --group g --test t --metric accuracy --headline"
        self.near(self.numbers(f"{line} 87.5%"), H=0.875)
        pd.DataFrame({"task": list("abc"), "m": ["80%", "70%", "0.9%"]}).to_csv(
            "h.csv", index=False
        )
        self.near(self.numbers(f"{line} h.csv --task task")["models"]["m"], H=0.503)
