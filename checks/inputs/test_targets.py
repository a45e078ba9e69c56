"""Classes and their predictions."""

from unittest import mock

import numpy as np
import pandas as pd
from scipy import special
from sklearn import metrics

import two_numbers as tn
from _two_numbers.inputs.columns import as_frame
from _two_numbers.inputs.design import covariate_notes
from _two_numbers.inputs.outputs import Output
from _two_numbers.inputs.scorers import CLASS_METRICS
from _two_numbers.inputs.targets import target_kind
from checks.slow import slow_baseline
from checks.support import QUICK, Case, optional, ready


def read_target(y, metric):
    frame = as_frame(y, "y")
    return target_kind(frame, metric, classifier=False, zero_shot=False).read(frame)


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

    def test_two_models_are_not_two_classes(self):
        two = pd.DataFrame({"seed0": self.chances[:, 1], "seed1": self.chances[:, 1] ** 2})
        call = self.call | {"y": (self.call["y"] == "bee") * 1, "pred": two, "metric": "auroc"}
        self.refused("do not add up to 1", **call)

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

    def test_default_column_numbers_are_no_names(self):
        rng, names = np.random.default_rng(0), np.array(sorted(map(str, range(12))))
        codes = rng.integers(12, size=600)
        chances = special.softmax(2 * np.eye(12)[codes] + rng.normal(size=(600, 12)), 1)
        H = metrics.accuracy_score(codes[self.test], chances[self.test].argmax(1))
        named = pd.DataFrame(chances, columns=names).add_prefix("p")
        for pred in (chances, pd.DataFrame(chances), named, named.iloc[:, ::-1]):
            self.near(tn.report(**self.call | {"y": names[codes], "pred": pred}, **QUICK), H=H)
        pred = optional("polars").DataFrame(chances)
        self.near(tn.report(**self.call | {"y": names[codes], "pred": pred}, **QUICK), H=H)

    def test_one_column_named_for_the_first_class(self):
        y, chance = np.where(self.call["y"] == "bee", "active", "inactive"), self.chances[:, 1]
        H = metrics.roc_auc_score(y[self.test] == "active", chance[self.test])
        for values in (chance, special.logit(chance)):
            call = self.call | {"y": y, "pred": pd.Series(values, name="p_active")}
            self.near(tn.report(**call, metric="auroc", **QUICK), H=H)
        call = self.call | {"y": (y == "active") * 1, "metric": "auroc"}
        self.refused("cannot tell whether", **call | {"pred": pd.Series(chance, name=0)})
        self.refused("could hold labels", **call | {"pred": pd.Series(call["y"], name="p_0")})

    def test_large_logits_rank_by_their_margins(self):
        y, logits = self.call["y"], 1e6 * np.log(self.chances)
        margins = [logits[:, k] - np.delete(logits, k, 1).max(1) for k in range(3)]
        each = [
            metrics.roc_auc_score(y[self.test] == name, margin[self.test])
            for name, margin in zip(self.names, margins)
        ]
        call = self.call | QUICK | {"metric": "auroc"}
        self.near(tn.report(**call | {"pred": logits}), H=np.mean(each))
        H = metrics.roc_auc_score(y[self.test] == "bee", (logits[:, 1] - logits[:, 0])[self.test])
        self.near(tn.report(**call | {"y": y == "bee", "pred": logits[:, :2]}), H=H)

    def test_percentages_are_probabilities(self):
        self.same(tn.report(**self.call | {"pred": 100 * self.chances}), tn.report(**self.call))


class Targets(Case):
    def test_every_class_metric_makes_classes(self):
        for metric in CLASS_METRICS:
            self.assertEqual(read_target([10, 2, 2], metric).labels, ["2", "10"])
        self.assertFalse(read_target(np.eye(3), "average_precision").has_classes)
        with self.assertRaisesRegex(tn.InputError, "for brier, `y` must be one column"):
            read_target(np.eye(3), "brier")

    def test_the_original_target_comes_back(self):
        for y in ([10, 2, 2], [True, False, True], [2**62 + 1, 2**62, 0], [0.0, 1.0, 0.0]):
            np.testing.assert_array_equal(read_target(y, "accuracy").original, y, strict=True)
        self.assertEqual(read_target(["b", "a"], None).original.tolist(), ["b", "a"])
        self.assertEqual(read_target([[1.5], [2]], None).original.shape, (2,))

    def test_the_pairing_is_stated(self):
        two, values = read_target(list("abab"), None), np.full((4, 2), 0.5)
        axes = read_target(pd.DataFrame(values, columns=["lat", "lon"]), None)
        for pred, target, expected in (
            (values[:, 0], two, {"pred": "b"}),
            (values, two, {"pred0": "a", "pred1": "b"}),
            (pd.DataFrame(values, columns=["p_b", "p_a"]), two, {"p_b": "b", "p_a": "a"}),
            (list("abba"), two, {}),
            (values, axes, {"pred0": "lat", "pred1": "lon"}),
            (values, read_target(values, None), {}),
            (values[:, 0], read_target(values[:, 0], None), {}),
        ):
            self.assertEqual(target.pairing(Output.of(pred, "pred")), expected)

    def test_scores_keep_their_scale(self):
        target, s = read_target(list("abab"), None), np.array([0.0, 1, 30, -4])
        for score, expected in (
            (s, [-s, s]),
            (pd.Series(s, name="p_a"), [s, -s]),
            (pd.DataFrame({"s_b": s, "s_a": 2 * s}), [2 * s, s]),
        ):
            found = target.read_score(Output.of(score, "score"))
            np.testing.assert_array_equal(found.T, expected)

    def test_logits_become_log_odds(self):
        logits = np.array([[0, 1, 2], [3, 3, -1], [5, 5, 5], [-2, 0.5, -2]])
        read = read_target(list("abca"), None).read_prediction(Output.of(logits, "pred"))
        found, scaled = read.values, read.scaled
        np.testing.assert_allclose(special.expit(found), special.softmax(logits, 1))
        self.assertFalse(scaled)

    def test_hidden_labels_are_refused(self):
        target = read_target([0, 1, -1, -1, 1], "accuracy")
        target.check_shown([0, 1], [2, 4])
        with self.assertRaisesRegex(tn.InputError, r"no test row's class \('-1'\) occurs"):
            target.check_shown([0, 1], [2, 3])

    def test_latitude_comes_first(self):
        call = ready() | QUICK | {"metric": "km"}
        for names in ("longitude,latitude", "lng,lat", "y_lon,y_lat", "decimalLongitude,b", "x,y"):
            y = pd.DataFrame(call["y"], columns=names.split(","))
            self.refused("latitude comes first", **call | {"y": y})
        turned = pd.DataFrame(call["pred"], columns=["p_lon", "p_lat"])
        self.refused("latitude comes first", **call | {"pred": turned})
        self.refused("is no latitude", **call | {"y": call["y"] + [120, 0]})
        self.assertIn("'y0' was read as latitude", read_target(call["y"], "km").notes[0])
        named = pd.DataFrame(call["y"], columns=["Colon_lat", "plate_lon"])
        self.assertEqual(read_target(named, "km").notes, [])

    def test_integers_read_as_amounts_are_noted(self):
        counting = np.arange(60)
        frame = pd.DataFrame({"site": counting % 5, "user_id": counting, "price": counting * 7})
        frame = frame.assign(flag=counting % 2, dose=counting % 4 / 2)
        frame["level"] = frame.site.astype("category")
        (note,) = covariate_notes(frame)
        self.assertRegex(note, "in 'site', 'user_id' were read as amounts.*`crossed`")
        self.assertRegex(read_target(frame.site, None).notes[0], "amounts.*`metric=accuracy`")
        for column, metric in (("price", None), ("dose", None), ("site", "accuracy")):
            self.assertEqual(read_target(frame[column], metric).notes, [])

    def test_one_hot_columns_must_fit(self):
        labels = pd.DataFrame({"site": (np.arange(20_000) % 1000).astype(str)})
        with self.assertRaisesRegex(tn.InputError, "too many to one-hot encode.*`crossed`"):
            tn.report(np.arange(1000), [0] * 1000, folds=2, covariates=labels[:1000])
        with mock.patch("_two_numbers.base.memory._rooms", return_value=[(10**8, "free")]):
            with self.assertRaisesRegex(tn.InputError, "1,000 classes would need 160 MB"):
                read_target(labels, "accuracy")
            with self.assertRaisesRegex(tn.InputError, "1,000 labels would need 160 MB"):
                tn.report(np.arange(20_000), [0] * 20_000, folds=2, covariates=labels)
