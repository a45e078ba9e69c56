"""Ready predictions of classes: one column for two, and labels that are no class."""

import numpy as np
import pandas as pd
from scipy import special
from sklearn import metrics as mt

import two_numbers as tn
from checks.scoring.test_functions import Data
from checks.support import QUICK


class OneColumn(Data):
    def setUp(self):
        super().setUp()
        self.call["metric"] = "accuracy"
        self.H = mt.accuracy_score(self.y[self.test], self.p[self.test] > 0.5)

    def test_rounding_and_percentages_are_no_logits(self):
        CPG = self.report()["CPG"]
        over, under = self.p.copy(), self.p.copy()
        over[np.argmax(self.p * self.test)] = 1.0000001
        under[np.argmax((1 - self.p) * self.test)] = -1e-9
        for pred in (over, under, 100 * self.p, 100 * over):
            R = self.report(pred=pred)
            self.near(R, H=self.H)
            self.near(R, 1e-3, CPG=CPG)
            self.assertEqual("read as percentages" in str(R), pred.max() > 2)

    def test_logits_still_are(self):
        for scale in (0.001, 0.1, 1, 15):
            self.near(self.report(pred=scale * special.logit(self.p)), H=self.H)

    def test_what_cannot_be_told_is_refused_unless_only_its_order_counts(self):
        H = mt.roc_auc_score(self.y[self.test], self.p[self.test])
        for pred in (1.3 * self.p - 0.15, 5 * self.p, 120 * self.p - 10, np.log(self.p)):
            self.refused("unclear whether it holds logits", **self.call | {"pred": pred})
            self.near(self.report(pred=pred, metric="auroc"), H=H)


class NoClass(Data):
    def setUp(self):
        super().setUp()
        self.names = ["ant", "bee", "big cat"]
        self.y = np.array(self.names)[self.y + (self.g > 2)]
        self.pred = np.where(np.arange(300) % 10 == 0, "I cannot say", np.roll(self.y, 7))
        self.pred[100:] = np.where(self.pred[100:] == "I cannot say", "dog", self.y[100:])
        self.call |= {"y": self.y, "pred": self.pred}

    def test_it_is_wrong_and_counted(self):
        y, pred = self.y[self.test], self.pred[self.test]
        for metric, H in (
            ("accuracy", mt.accuracy_score(y, pred)),
            ("balanced_accuracy", mt.recall_score(y, pred, labels=self.names, average="macro")),
            ("f1_macro", mt.f1_score(y, pred, labels=self.names, average="macro")),
            (mt.cohen_kappa_score, mt.cohen_kappa_score(y, pred)),
        ):
            R = self.report(metric=metric)
            self.near(R, H=H, n_no_class=30)
            self.assertIn("is no class, and so wrong, in 30 rows", str(R))
        self.near(self.report(X=self.x), H=np.mean(y == pred), n_no_class=30)

    def test_in_comparisons_and_benchmarks(self):
        call = self.call | {"pred": {"shy": self.pred, "sure": self.y}}
        for R in (tn.compare(**call), tn.by_task(**call, task=np.arange(300) // 150)):
            self.assertIn("label of shy is no class, and so wrong, in 30 rows", str(R))
            self.assertNotIn("of sure", str(R))

    def test_among_two_classes(self):
        y, stray = 1 * (self.y == "bee"), np.arange(300) % 10 == 0
        self.near(self.report(y=y, pred=np.where(stray, -1, y), metric="accuracy"), H=0.8)
        words = np.array(["no", "yes"])[y]
        R = self.report(y=words, pred=np.where(stray, "pass", words), metric="auroc")
        self.near(R, H=mt.roc_auc_score(y[self.test], np.where(stray, 1 - y, y)[self.test]))

    def test_what_is_more_likely_a_mistake_is_refused(self):
        for spelled in ("Bee", "bee.", " ant", "big_cat"):
            pred = np.where(np.arange(300) == 0, spelled, self.y)
            self.refused("looks like one", **self.call | {"pred": pred})
        mostly = np.where(np.arange(300) < 200, "dog", self.y)
        self.refused("none of the classes.*give labels", **self.call | {"pred": mostly})
        self.refused("missing", **self.call | {"pred": np.where(self.g == 0, "", self.y)})
        self.refused("how far off", **self.call, metric=lambda y, p: np.mean(y <= p))


class Tasks(Data):
    def setUp(self):
        super().setUp()
        self.task, self.fold = np.arange(300) // 150, np.arange(300) % 3 - 1

    def test_two_scores_of_two_classes_are_two_models(self):
        score = pd.DataFrame({"alpha": self.x, "beta": self.p})
        R = tn.by_task(self.y, self.g, self.task, ~self.test, score=score, metric="auroc", **QUICK)
        rows = self.test & (self.task == 0)
        for name in score:
            H = mt.roc_auc_score(self.y[rows], score[name][rows])
            self.near(R["tasks"][0]["models"][name], H=H)

    def test_rows_that_only_train_need_no_prediction(self):
        table = pd.DataFrame({"y": self.x + self.g, "g": self.g, "task": self.task, "f": self.fold})
        table["p"] = (self.p + self.g * 1.0) * np.where(self.fold < 0, np.nan, 1)
        table.to_csv("t.csv")
        R = self.numbers("t.csv --y y --group g --folds f --pred p --task task --average pooled")
        own = table.query("task == 1 and f >= 0")
        self.near(R["tasks"]["1"], n_test=100, H=mt.r2_score(own.y, own.p))

    def test_no_models_are_refused(self):
        with self.assertRaisesRegex(tn.InputError, "names no candidates"):
            tn.by_task(self.y, self.g, self.task, ~self.test, pred={})
