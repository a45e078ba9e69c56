"""The headline metrics, as statistics of resampled rows.

Each takes the target (rows, axes), predictions of the same shape, and the rows' strata. Classes
are one-hot. A metric of several axes is the mean over them.
"""

import math
from collections.abc import Callable, Mapping
from contextlib import suppress
from dataclasses import dataclass
from functools import partial
from typing import Any

import numpy as np

from _two_numbers.base import sphere
from _two_numbers.base.arrays import Floats, Ints, ratio
from _two_numbers.base.errors import InputError
from _two_numbers.base.result import Estimate
from _two_numbers.scoring import ranks
from _two_numbers.scoring.resampling import Counted, Scorer, Statistic, Sums, mean_over_strata


def _ones(rows: Floats) -> Floats:
    return np.ones((len(rows), 1))


def _from_typical(values: Floats) -> Floats:
    values = values - values[0]
    return values - values.mean(0)


def _spread(count: Floats, total: Floats, squares: Floats) -> Floats:
    """The sum of squares about the mean; NaN where that is only rounding."""
    spread = squares - ratio(total**2, count)
    return np.where(spread > 1e-11 * squares, spread, np.nan)


def mean_of(terms: Floats, power: float = 1.0) -> Sums:
    def finish(count: Floats, total: Floats) -> Floats:
        return (ratio(total, count) ** power).mean(-1)

    return Sums((_ones(terms), terms), finish)


def _r2(y: Floats, predicted: Floats, strata: Ints) -> Sums:
    def finish(count: Floats, total: Floats, squares: Floats, errors: Floats) -> Floats:
        return (1 - errors / _spread(count, total, squares)).mean(-1)

    centred = _from_typical(y)
    return Sums((_ones(y), centred, centred**2, (y - predicted) ** 2), finish)


def _pearson(y: Floats, predicted: Floats, strata: Ints) -> Sums:
    def finish(n: Floats, a: Floats, aa: Floats, b: Floats, bb: Floats, ab: Floats) -> Floats:
        scale = np.sqrt(_spread(n, a, aa)) * np.sqrt(_spread(n, b, bb))
        return ((ab - ratio(a * b, n)) / scale).mean(-1)

    a, b = _from_typical(y), _from_typical(predicted)
    return Sums((_ones(y), a, a**2, b, b**2, a * b), finish)


def _mae(y: Floats, predicted: Floats, strata: Ints) -> Sums:
    return mean_of(np.abs(y - predicted))


def _km(y: Floats, predicted: Floats, strata: Ints) -> Sums:
    return mean_of(sphere.distance(y, predicted))


def _chosen(predicted: Floats) -> Floats:
    """The top class, one-hot. Classes that tie share it, so their names cannot matter.

    A row of NaN stands for a label that is no class, and chooses none.
    """
    top = predicted == predicted.max(1, keepdims=True)
    return top / np.maximum(top.sum(1, keepdims=True), 1)


def _accuracy(y: Floats, predicted: Floats, strata: Ints) -> Sums:
    return mean_of((_chosen(predicted) * y).sum(1, keepdims=True))


def _over_classes(hits: Floats, chances: Floats) -> Floats:
    """The mean of hits / chances over the classes that have any chances."""
    present = chances > 1e-9
    return ratio((present * hits / np.maximum(chances, 1e-9)).sum(-1), present.sum(-1))


def _balanced_accuracy(y: Floats, predicted: Floats, strata: Ints) -> Sums:
    return Sums((_chosen(predicted) * y, y), _over_classes)


def _f1_macro(y: Floats, predicted: Floats, strata: Ints) -> Sums:
    chosen = _chosen(predicted)
    return Sums((2 * chosen * y, chosen + y), _over_classes)


def _log_loss(y: Floats, predicted: Floats, strata: Ints) -> Sums:
    tiny = np.finfo(float).eps
    return mean_of(-np.log(np.clip((predicted * y).sum(1, keepdims=True), tiny, 1 - tiny)))


def _brier(y: Floats, predicted: Floats, strata: Ints) -> Sums:
    """Summed over classes, but halved for two, whose errors are the same one."""
    return mean_of(((y - predicted) ** 2).sum(1, keepdims=True) / (2 if y.shape[1] == 2 else 1))


def by_rows(
    prepare: Callable[[Floats, Floats], Scorer], builtin: bool = True
) -> Callable[[Floats, Floats, Ints], Counted]:
    """A metric that is no function of sums."""
    return lambda y, p, strata: Counted(lambda rows: prepare(y[rows], p[rows]), builtin)


def _one_against_rest(y: Floats, predicted: Floats, strata: Ints, precision: bool) -> Counted:
    binary = y.shape[1] == 2 and bool((y.sum(1) == 1).all())
    prepare = partial(ranks.one_against_rest, precision=precision, binary=binary)
    return by_rows(prepare)(y, predicted, strata)


@dataclass(frozen=True)
class Metric:
    name: str
    statistic: Callable[[Floats, Floats, Ints], Statistic]
    scales: tuple[str, ...]  # those of scales.py on which a group-only guess may do best
    bounds: tuple[float, float] = (-math.inf, math.inf)
    sign: int = 1  # -1 where lower is better
    typical: str = "mean"  # what B guesses for a group: "mean", "median" or the "strong" baseline
    undefined: str = "it is not finite on the test rows"
    needs_probabilities: bool = False
    ranks_classes: bool = False  # whether it looks only at how each class's scores are ordered
    methods: tuple[str, ...] = ("predict_proba",)  # it takes the first that a classifier has
    perfect: float | None = None  # what a user's function gives the truth itself
    notes: tuple[str, ...] = ()

    def score(self, y: Floats, predicted: Floats, strata: Ints | None = None) -> float:
        """NaN for a guess outside the domain of a user's function, such as a negative count."""
        strata = np.zeros(len(y), np.intp) if strata is None else strata
        with suppress(InputError):
            return mean_over_strata(self.statistic(y, predicted, strata), strata)
        return math.nan

    def best_first(self, scores: Mapping[Any, Estimate]) -> list[Any]:
        """The names of these scores or gaps, with any undefined ones last."""
        return sorted(scores, key=lambda n: np.nan_to_num(-self.sign * scores[n].value, nan=np.inf))


_error = partial(Metric, bounds=(0, math.inf), sign=-1)
_correlation = partial(
    Metric, bounds=(-1, 1), undefined="the target or the prediction is constant on the test rows"
)
_of_classes = partial(Metric, bounds=(0, 1), undefined="one class fills the test rows")
_of_labels = partial(_of_classes, methods=("predict",))
_MARGINS_FIRST = ("decision_function", "predict_proba")
_of_rankings = partial(_of_classes, scales=("means",), ranks_classes=True, methods=_MARGINS_FIRST)
_of_probabilities = partial(_error, scales=("shares",), needs_probabilities=True)

_CONSTANT = "the target is constant on the test rows"
PRIORS = ("shares", "shares over root prior", "shares over prior")
_ON_SPHERE = ("sphere medians", "sphere", "ranks")
METRICS = {
    metric.name: metric
    for metric in (
        Metric("r2", _r2, ("means",), (-math.inf, 1), undefined=_CONSTANT),
        _correlation("pearson", _pearson, ("means",)),
        _correlation("spearman", by_rows(ranks.spearman), ("ranks",)),
        _correlation("kendall", ranks.kendall, ("ranks",)),
        _error("mse", lambda y, p, strata: mean_of((y - p) ** 2), ("means",)),
        _error("rmse", lambda y, p, strata: mean_of((y - p) ** 2, 0.5), ("means",)),
        _error("mae", _mae, ("ranks", "medians", "means"), typical="median"),
        _error("km", _km, _ON_SPHERE, bounds=(0, 20_016), typical="median"),
        _of_labels("accuracy", _accuracy, ("shares",)),
        _of_labels("balanced_accuracy", _balanced_accuracy, ("shares over prior",)),
        _of_labels("f1_macro", _f1_macro, PRIORS),
        _of_rankings("auroc", partial(_one_against_rest, precision=False)),
        _of_rankings("average_precision", partial(_one_against_rest, precision=True)),
        _of_probabilities("log_loss", _log_loss, typical="strong"),
        _of_probabilities("brier", _brier, bounds=(0, 2)),
    )
}
