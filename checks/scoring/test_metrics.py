"""The headline metrics, against scikit-learn and SciPy."""

import warnings
from functools import partial

import numpy as np
import pandas as pd
from numpy.testing import assert_allclose
from scipy import special, stats
from sklearn import metrics

import two_numbers as tn
from _two_numbers.scoring.metrics import METRICS
from checks.slow import jackknife, percentiles
from checks.support import QUICK, Case, columns, ready, recorded_draws


def by_axis(function):
    return lambda y, p: np.mean([function(a, b) for a, b in zip(y.T, p.T)])


def km(y, p):
    angles = metrics.pairwise.haversine_distances(np.radians(y), np.radians(p))
    return 6371.0088 * np.diag(angles).mean()


def on_labels(function):
    return lambda y, p: function(y.argmax(1), p.argmax(1))


def one_against_rest(function):
    def score(y, p):
        classes = [1] if y.shape[1] == 2 else np.flatnonzero(y.any(0))
        return np.mean([function(y[:, k], p[:, k]) for k in classes])

    return score


def brier(y, p, labels):
    """Older scikit-learn has it for two classes only: the sum over classes, or one of two."""
    p = np.column_stack([1 - p, p]) if p.ndim == 1 else p
    each = [metrics.brier_score_loss(y == c, p[:, i], pos_label=True) for i, c in enumerate(labels)]
    return each[1] if len(each) == 2 else sum(each)


def on_probabilities(function):
    return lambda y, p: function(y.argmax(1), p, labels=range(y.shape[1]))


OF_NUMBERS = {
    "r2": metrics.r2_score,
    "pearson": by_axis(lambda y, p: stats.pearsonr(y, p)[0]),
    "spearman": by_axis(lambda y, p: stats.spearmanr(y, p)[0]),
    "kendall": by_axis(lambda y, p: stats.kendalltau(y, p)[0]),
    "mse": metrics.mean_squared_error,
    "rmse": metrics.root_mean_squared_error,
    "mae": metrics.mean_absolute_error,
    "km": km,
}
OF_CLASSES = {
    "accuracy": on_labels(metrics.accuracy_score),
    "balanced_accuracy": on_labels(metrics.balanced_accuracy_score),
    "f1_macro": on_labels(partial(metrics.f1_score, average="macro")),
    "auroc": one_against_rest(metrics.roc_auc_score),
    "average_precision": one_against_rest(metrics.average_precision_score),
    "log_loss": on_probabilities(metrics.log_loss),
    "brier": on_probabilities(brier),
}
ERRORS = {"mse", "rmse", "mae", "km", "log_loss", "brier"}


def with_ties(rows=120):
    call = ready(rows=rows)
    return call | {"y": call["y"].round(), "pred": call["pred"].round()}


def of_classes(n_classes, rows=120):
    """Probabilities that tie between rows, but not at the top of a row."""
    rng = np.random.default_rng(0)
    y = rng.integers(n_classes, size=rows)
    logits = rng.integers(3, size=(rows, n_classes)) + np.eye(n_classes)[y]
    pred = special.softmax(logits + np.arange(n_classes) / 10, 1).round(12)
    return {"y": y, "g": np.arange(rows) // 40, "train": np.arange(rows) % 3 > 0, "pred": pred}


class Agreement(Case):
    def setUp(self):
        super().setUp()
        warnings.filterwarnings("ignore", "y_pred contains classes not in y_true")

    def agrees(self, call, scores):
        """H, on the one split and as a mean over folds of unequal size."""
        y = call["y"] if call["y"].ndim > 1 else np.eye(call["pred"].shape[1])[call["y"]]
        fold, test = np.arange(len(y)) % 5 % 3, ~call["train"]
        for name, score in scores.items():
            with self.subTest(name):
                R = tn.report(**call, metric=name, **QUICK)
                self.near(R, 1e-7, H=score(y[test], call["pred"][test]))
                self.assertEqual((R["metric"], R["lower_is_better"]), (name, name in ERRORS))
                R = tn.report(**call | {"train": None}, folds=fold, metric=name, **QUICK)
                by_fold = [score(y[fold == k], call["pred"][fold == k]) for k in range(3)]
                self.near(R, 1e-7, H=np.mean(by_fold), H_pooled=score(y, call["pred"]))

    def test_every_metric_has_its_reference(self):
        self.assertEqual(set(METRICS), {*OF_NUMBERS, *OF_CLASSES})

    def test_numbers_with_ties_on_several_axes(self):
        self.agrees(with_ties(), OF_NUMBERS)

    def test_two_classes(self):
        self.agrees(of_classes(2), OF_CLASSES)

    def test_a_class_that_is_missing_from_the_test_rows_and_from_a_fold(self):
        call, rows = of_classes(4), np.arange(120)
        call["y"][(call["y"] == 2) & (~call["train"] | (rows % 5 == 2))] = 0
        self.agrees(call, OF_CLASSES)
        call["pred"][:, 2] = 0  # nor is it ever predicted
        call["pred"] /= call["pred"].sum(1, keepdims=True)
        self.agrees(call, {"f1_macro": OF_CLASSES["f1_macro"]})

    def test_several_labels_a_row(self):
        call = with_ties()
        call |= {"y": (call["y"] > 1) * 1, "pred": special.expit(call["pred"])}
        scores = {"auroc": metrics.roc_auc_score}
        self.agrees(call, scores | {"average_precision": metrics.average_precision_score})

    def test_b_is_the_metric_of_group_means_or_medians(self):
        call = with_ties()
        y, train = call["y"], call["train"]
        by_group = pd.DataFrame(y[train]).groupby(call["g"][train])
        for name, score in OF_NUMBERS.items():
            typical = by_group.median() if name in ("mae", "km") else by_group.mean()
            R = tn.report(**call, metric=name, **QUICK)
            self.near(R, 1e-7, B=score(y[~train], typical.loc[call["g"][~train]].to_numpy()))
            self.near(R, 1e-7, B_strong=score(y[~train], columns(R, "strong")))

    def test_classes_that_tie_at_the_top_share_the_credit(self):
        R = tn.report(list("abcaab"), [0] * 6, np.arange(6) < 3, **QUICK)
        self.near(R, B=1 / 3)

    def test_intervals_equal_deleting_or_drawing_the_rows(self):
        numbers = {name: score for name, score in OF_NUMBERS.items() if name != "kendall"}
        for call, scores in ((with_ties(45), numbers), (of_classes(2, 45), OF_CLASSES)):
            for name, score in scores.items():
                with self.subTest(name):
                    preds = {"first": call["pred"][::-1], "second": call["pred"]}
                    given = call | {"pred": preds, "metric": name, "n_boot": 20}
                    R = tn.compare(**given)
                    y, first, second = columns(R, "y"), *(p[::3] for p in preds.values())

                    def lead(rows, score=score, y=y, first=first, second=second):
                        return score(y[rows], second[rows]) - score(y[rows], first[rows])

                    self.near(
                        R["candidates"]["second"], 1e-7, H_vs_first_ci=jackknife(lead, range(15))
                    )
                    with recorded_draws() as draws:
                        R = tn.compare(**given, intervals="percentile")
                    ends = percentiles(lead, range(15), draws[15])
                    self.near(R["candidates"]["second"], 1e-7, H_vs_first_ci=ends)

    def test_kendalls_first_order_resamples_are_close_to_true_ones(self):
        call = with_ties(300)
        call |= {"y": call["y"][:, :1], "pred": None, "metric": "kendall"}
        R = tn.report(**call)
        y, reduced = (R.predictions[name].to_numpy() for name in ("y", "reduced"))

        def tau(rows):
            return stats.kendalltau(y[rows], reduced[rows])[0]

        true = jackknife(tau, range(100))
        self.near(R, 0.05 * np.ptp(true), B_ci=true)
        with recorded_draws() as draws:
            R = tn.report(**call, intervals="percentile", n_boot=100)
        self.near(R, 0.1 * np.ptp(true), B_ci=percentiles(tau, range(100), draws[100]))


class Functions(Case):
    def test_an_error_gives_the_verdict_of_the_built_in_one(self):
        for noise, verdict in ((0, "H exceeds B"), (9, "B reaches H")):
            call = ready(axes=1) | {"n_boot": 50, "n_perm": 0, "intervals": "percentile"}
            call["pred"] += noise * np.sin(np.arange(120))[:, None]
            R = tn.report(**call, metric=lambda y, p: np.mean((y - p) ** 2))
            built_in = tn.report(**call, metric="mse")
            self.near(R, **{key: built_in[key] for key in ("B", "H", "gap_ci")})
            claims = R["lower_is_better"], R["verdict"], R["resolved"]
            self.assertEqual(claims, (True, verdict, True))

    def test_a_functions_name_decides_nothing(self):
        def rmse(y, p):
            return -np.sqrt(np.mean((y - p) ** 2))

        def auroc(y, p):
            return rmse(y, p)

        for function in (rmse, auroc):
            R = tn.report(**ready(), metric=function, n_boot=50)
            claims = R["lower_is_better"], R["verdict"], R["resolved"], R["reading"]
            self.assertEqual(claims, (False, "H exceeds B", True, "gain"))
            self.assertNotIn("lower is better", str(R))
            self.assertIn("which is better", R.sentence())

    def test_the_direction_is_found_in_any_units(self):
        call = ready(axes=1) | QUICK
        for unit in (1e-12, 1e12):
            scaled = call | {"y": call["y"] * unit, "pred": call["pred"] * unit}
            for function in (metrics.r2_score, metrics.mean_squared_error):
                self.assertEqual(tn.report(**scaled, metric=function)["verdict"], "H exceeds B")

    def test_a_function_of_classes_gets_their_labels(self):
        call = of_classes(3)
        call["y"] = np.array(["ant", "bee", "cat"])[call["y"]]
        R = tn.report(**call, metric=lambda y, p: np.mean(p[y == "bee"] == "bee"), **QUICK)
        self.near(R, H=np.mean(call["pred"][::3].argmax(1)[call["y"][::3] == "bee"] == 1))

    def test_a_function_without_a_direction_is_refused(self):
        self.refused("direction is unknown", **ready(), metric=lambda y, p: np.mean(y - p))
        self.refused("failed: .*division", **ready(), metric=lambda y, p: 1 / 0)


class Globe(Case):
    def test_turning_the_globe_changes_nothing(self):
        call, found = ready(rows=300) | {"metric": "km", "n_perm": 0}, []
        call["y"][:, 1] += 50 * call["g"]
        call["pred"][:, 1] += 50 * call["g"]
        call["g"][0] = 9  # unseen in training
        X = call["pred"] - call["y"] + np.random.default_rng(2).normal(size=(300, 2))
        for turn in (0, 77, 130, 180):
            y, pred = (call[key] + [0, turn] for key in ("y", "pred"))
            y[:, 1], pred[:, 1] = (y[:, 1] + 180) % 360 - 180, pred[:, 1] % 360
            R = tn.report(**call | {"y": y, "pred": pred})
            self.near(R, 1e-6, H=km(y[::3], pred[::3]))
            fitted = tn.report(**call | {"y": y, "pred": None, "X": X})
            keys = ("B", "H", "CPG", "B_strong", "within_cell_part")
            found.append([each[key] for each in (R, fitted) for key in keys])
        assert_allclose(found[1:], [found[0]] * 3, rtol=1e-6)

    def test_a_group_astride_longitude_180_has_its_centre_there(self):
        y = [[0, 179], [0, -179], [0, 178], [0, -178]]
        R = tn.report(y, [0] * 4, [1, 1, 0, 0], pred=[[0, 179], [0, -179]], metric="km")
        degree = 6371.0088 * np.pi / 180
        self.near(R, 1e-6, B=2 * degree, B_strong=2 * degree, H=degree)


class Undefined(Case):
    def test_one_constant_axis_among_fifty_is_named(self):
        call = ready(axes=50)
        call["y"][:, 37] = 2
        names = [f"voxel{number}" for number in range(50)]
        R = tn.report(**call | {"y": pd.DataFrame(call["y"], columns=names)})
        self.near(R, B=np.nan, CPG=np.nan)
        self.assertRegex(R["CPG_undefined"], "exact on 'voxel37', so")
        self.assertIn("voxel37", str(R))

    def test_a_constant_prediction_has_no_correlation_and_no_verdict(self):
        for name in ("pearson", "spearman", "kendall"):
            R = tn.report(**ready(axes=1) | {"pred": np.full(120, 0.1)}, metric=name)
            self.near(R, H=np.nan, resolved=False)
            self.assertIn("prediction is constant", R["H_undefined"])
            self.assertNotIn("verdict", R)
