"""The headline metrics, as functions of counts."""

from __future__ import annotations

import math
from collections.abc import Callable
from dataclasses import dataclass
from functools import partial
from numbers import Real
from typing import Any

import numpy as np

from _two_numbers.arrays import Counts, Floats, Ints, blocks, column_dots, indicator, ratio, runs_of
from _two_numbers.errors import listing, require
from _two_numbers.inputs import Labels
from _two_numbers.options import Options
from _two_numbers.resampling import Statistic, Sums, bootstrap
from _two_numbers.targets import Target

# ---- Headline metrics ----------------------------------------------------------------------------
# Each takes y (rows, 1, axes), predictions (rows, m, axes) and strata, and gives a statistic with
# one value for each prediction: the mean over strata and axes.


def _from_typical(values: Floats) -> Floats:
    values = values - values[0]
    return values - values.mean(0)


def _spread(count: Floats, total: Floats, squares: Floats) -> Floats:
    """The sum of squares about the mean; NaN where that is only rounding."""
    spread = squares - ratio(total**2, count)
    return np.where(spread > 1e-11 * squares, spread, np.nan)


def _r2(y: Floats, predicted: Floats, strata: Ints) -> Statistic:
    def finish(count: Floats, total: Floats, squares: Floats, errors: Floats) -> Floats:
        return (1 - errors / _spread(count, total, squares)).mean((1, 3))

    centred = _from_typical(y)
    return Sums((np.ones((len(y), 1, 1)), centred, centred**2, (y - predicted) ** 2), finish)


def _pearson(y: Floats, predicted: Floats, strata: Ints) -> Statistic:
    def finish(n: Floats, a: Floats, aa: Floats, b: Floats, bb: Floats, ab: Floats) -> Floats:
        scale = np.sqrt(_spread(n, a, aa)) * np.sqrt(_spread(n, b, bb))
        return ((ab - ratio(a * b, n)) / scale).mean((1, 3))

    a, b = _from_typical(y), _from_typical(predicted)
    return Sums((np.ones((len(y), 1, 1)), a, a**2, b, b**2, a * b), finish)


def mean_of(terms: Floats, power: float = 1.0) -> Sums:
    def finish(count: Floats, total: Floats) -> Floats:
        return (ratio(total, count) ** power).mean((1, 3))

    return Sums((np.ones((len(terms), 1, 1)), terms), finish)


def _accuracy(y: Floats, predicted: Floats, strata: Ints) -> Statistic:
    """Classes that tie for the top share the credit, so their names cannot matter."""
    top = predicted == predicted.max(-1, keepdims=True)
    return mean_of((top * y).sum(-1, keepdims=True) / top.sum(-1, keepdims=True))


def _km(y: Floats, predicted: Floats, strata: Ints) -> Statistic:
    true, guess = np.radians(y), np.radians(predicted)
    halves = np.sin((true - guess) / 2) ** 2
    haversine = halves[..., :1] + np.cos(true[..., :1]) * np.cos(guess[..., :1]) * halves[..., 1:]
    return mean_of(2 * 6371.0088 * np.arcsin(np.sqrt(np.clip(haversine, 0, 1))))


class _Ranker:
    """Ranks of one column under any counts, from a single sort."""

    def __init__(self, values: Floats) -> None:
        distinct, self.codes = np.unique(values, return_inverse=True)
        self.ties = indicator(self.codes, len(distinct)).tocsr()

    def __call__(self, counts: Floats) -> tuple[Floats, Floats]:
        """From (rows, draws) counts: each row's centred mid-rank, and their sum of squares."""
        sizes = self.ties @ counts
        ranks = np.cumsum(sizes, 0)
        ranks -= (sizes + ranks[-1]) / 2
        return ranks.take(self.codes, 0), np.einsum("ij,ij,ij->j", sizes, ranks, ranks)


def _by_stratum(
    prepare: Callable[[Floats, Floats], Callable[[Floats], Floats]],
    y: Floats,
    predicted: Floats,
    strata: Ints,
) -> Statistic:
    """A metric that is no function of sums. `prepare` gives a map from counts to (m, draws)."""
    scorers = [(run, prepare(y[run, 0], predicted[run])) for run in runs_of(strata)]

    def statistic(counts: Counts) -> Floats:
        total = np.zeros((len(counts), predicted.shape[1]))
        for run, scorer in scorers:
            for part in blocks(len(counts), max(4, 2**16 // (run.stop - run.start))):
                total[part] += scorer(counts[part, run].T.astype(float, order="C")).T
        return total / len(scorers)

    return statistic


def _spearman(y: Floats, predicted: Floats) -> Callable[[Floats], Floats]:
    rankers = [
        (_Ranker(y[:, axis]), [_Ranker(column) for column in predicted[..., axis].T])
        for axis in range(y.shape[1])
    ]

    def score(counts: Floats) -> Floats:
        total = np.zeros((predicted.shape[1], counts.shape[1]))
        for truth, guesses in rankers:
            weighted, squares = truth(counts)
            weighted *= counts
            for row, guess in zip(total, guesses):
                ranks, others = guess(counts)
                row += ratio(column_dots(weighted, ranks), np.sqrt(squares * others))
        return total / len(rankers)

    return score


def _auroc(y: Floats, predicted: Floats) -> Callable[[Floats], Floats]:
    """One class against the rest, averaged over the classes that the rows can tell apart."""
    binary = y.shape[1] == 2 and (y.sum(1) == 1).all() and np.ptp(predicted.sum(-1), 0).max() < 1e-9
    axes = [1] if binary else range(y.shape[1])
    rankers = [(y[:, [a]], [_Ranker(column) for column in predicted[..., a].T]) for a in axes]

    def score(counts: Floats) -> Floats:
        total, defined = np.zeros((predicted.shape[1], counts.shape[1])), np.zeros(counts.shape[1])
        for truth, guesses in rankers:
            positive = counts * truth
            pairs = positive.sum(0) * (counts.sum(0) - positive.sum(0))
            defined += pairs > 0
            for row, guess in zip(total, guesses):
                row += column_dots(positive, guess(counts)[0]) / np.maximum(pairs, 1)
        return 0.5 + ratio(total, defined)

    return score


def _custom(
    function: Callable[..., Any], classes: Labels | None, y: Floats, predicted: Floats
) -> Callable[[Floats], Floats]:
    """A user's metric, called on each axis in turn, or on the true and the predicted labels."""
    truths, guesses = y.T, predicted.transpose(1, 2, 0)
    if classes:
        names = np.array(classes.names.tolist())
        truths, guesses = names[y.argmax(-1)][None], names[predicted.argmax(-1).T][:, None]

    def value(truth: Any, guess: Any) -> float:
        result = function(truth, guess)
        return result[0] if isinstance(result, tuple) else result  # SciPy adds a p-value

    def score(counts: Floats) -> Floats:
        total = np.full((len(guesses), counts.shape[1]), np.nan)
        for draw in np.flatnonzero(counts.any(0)):
            rows = np.repeat(np.arange(len(y)), counts[:, draw].astype(int))
            for row, guess in zip(total, guesses):
                row[draw] = np.mean([value(t[rows], p[rows]) for t, p in zip(truths, guess)])
        return total

    return score


@dataclass(frozen=True)
class Metric:
    name: str
    statistic: Callable[[Floats, Floats, Ints], Statistic]
    bounds: tuple[float, float] = (-math.inf, math.inf)
    sign: int = 1  # -1 where lower is better
    typical: str = "mean"  # the best guess for a group under this metric
    undefined: str = "it is not finite on the test rows"

    def score(self, y: Floats, predicted: Floats, strata: Ints) -> Floats:
        return bootstrap({"score": self.statistic(y, predicted, strata)}, strata)["score"][0]


_CONSTANT = "the target or the prediction is constant on the test rows"
METRICS = {
    metric.name: metric
    for metric in (
        Metric("r2", _r2, (-math.inf, 1), undefined="the target is constant on the test rows"),
        Metric("pearson", _pearson, (-1, 1), undefined=_CONSTANT),
        Metric("spearman", partial(_by_stratum, _spearman), (-1, 1), undefined=_CONSTANT),
        Metric(
            "auroc", partial(_by_stratum, _auroc), (0, 1), undefined="one class fills the test rows"
        ),
        Metric("accuracy", _accuracy, (0, 1)),
        Metric("rmse", lambda y, p, _: mean_of((y - p) ** 2, 0.5), (0, math.inf), -1),
        Metric("mae", lambda y, p, _: mean_of(np.abs(y - p)), (0, math.inf), -1, "median"),
        Metric("km", _km, (0, 20_016), -1, "median"),
    )
}


def choose_metric(options: Options, target: Target) -> Metric:
    """The metric that the options ask for, with the published headline checked against it."""
    chosen, headline = options.metric, options.headline
    if callable(chosen):
        statistic = partial(_by_stratum, partial(_custom, chosen, target.classes))
        metric = Metric(getattr(chosen, "__name__", "custom"), statistic)
    else:
        name = ("accuracy" if target.classes else "r2") if chosen is None else chosen
        require(name in list(METRICS), f"`metric` must be a function or one of {listing(METRICS)}")
        metric = METRICS[name]
    if headline is not None:
        require(chosen, "a `headline` needs its `metric` named: r = 0.42 is not an R2 of 0.42")
        low, high = metric.bounds
        require(
            isinstance(headline, Real) and math.isfinite(headline) and low <= headline <= high,
            f"a `headline` in {metric.name} lies between {low} and {high}, not {headline!r}",
        )
    return metric
