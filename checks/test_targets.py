"""Classes and their predictions."""

import numpy as np
import pandas as pd
from sklearn import metrics

import two_numbers as tn
from checks.slow import slow_baseline
from checks.support import QUICK, Case, ready


class Classes(Case):
    def setUp(self):
        super().setUp()
        call = ready(rows=600, axes=3)
        self.names, self.test = np.array(["ant", "bee", "cow"]), ~call["train"]
        self.chances = np.exp(call["pred"]) / np.exp(call["pred"]).sum(1, keepdims=True)
        self.call = call | {"y": self.names[call["y"].argmax(1)], "pred": self.chances}

    def test_accuracy_and_the_brier_gain(self):
        y, g, test = self.call["y"], self.call["g"], self.test
        onehot = (y[:, None] == self.names) * 1.0
        shares = slow_baseline(onehot, g, ~test)
        B, H = (
            metrics.accuracy_score(y[test], self.names[p[test].argmax(1)])
            for p in (shares, self.chances)
        )
        losses = [((onehot - p)[test] ** 2).sum() for p in (shares, self.chances)]
        self.near(tn.report(**self.call), B=B, H=H, CPG=1 - losses[1] / losses[0])
        auroc = metrics.roc_auc_score(y[test], self.chances[test], multi_class="ovr")
        self.near(tn.report(**self.call, metric="auroc"), H=auroc)
        self.near(tn.report(**self.call, metric=metrics.accuracy_score, **QUICK), B=B, H=H)

    def test_hard_labels_and_logits_have_no_cpg(self):
        H = tn.report(**self.call)["H"]
        for pred in (self.names[self.chances.argmax(1)], np.log(self.chances)):
            R = tn.report(**self.call | {"pred": pred})
            self.near(R, H=H)
            self.assertIn("probabilities", R["CPG_undefined"])

    def test_two_classes_take_one_column(self):
        y, chance = self.call["y"] == "bee", self.chances[:, 1]
        call = self.call | {"y": y * 1, "pred": chance}
        R, auroc = (
            tn.report(**call, metric="auroc"),
            metrics.roc_auc_score(y[self.test], chance[self.test]),
        )
        self.near(R, H=auroc, CPG=tn.report(**call)["CPG"])
        logits = tn.report(**call | {"pred": np.log(chance / (1 - chance))}, metric="auroc")
        self.near(logits, H=auroc, CPG=np.nan)

    def test_logits_are_normalised_before_ranking(self):
        logits = np.log(self.chances) + 5 * np.random.default_rng(0).normal(size=(600, 1))
        H = tn.report(**self.call, metric="auroc")["H"]
        self.near(tn.report(**self.call | {"pred": logits}, metric="auroc"), H=H)

    def test_predictions_are_matched_to_classes_by_name(self):
        y, chance = (self.call["y"] == "bee") + 1, self.chances[:, 1]
        call = self.call | {"y": y, "metric": "accuracy"}
        H = metrics.accuracy_score(y[self.test], (chance > 0.5)[self.test] + 1)
        self.near(tn.report(**call | {"pred": pd.DataFrame({2: chance, 1: 1 - chance})}), H=H)
        self.near(tn.report(**call | {"y": y.astype(str), "pred": (chance > 0.5) + 1}), H=H)

    def test_fractions_are_not_classes(self):
        self.refused("metric=r2", **ready(axes=1), metric="accuracy")
