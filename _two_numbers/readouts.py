"""The three readouts and their inner folds."""

from __future__ import annotations

import importlib
import itertools
import math
from collections.abc import Callable
from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from _two_numbers.arrays import Floats, Ints, column_dots, nothing, ratio
from _two_numbers.effects import Design, LeastSquares
from _two_numbers.errors import require
from _two_numbers.features import Features, open_features
from _two_numbers.options import Options
from _two_numbers.ridge import INNER_FOLDS, GramRoute, KernelRoute, Ridge, Route, kernel_of
from _two_numbers.solvers import dot
from _two_numbers.splits import Fold, deal

# ---- The three readouts --------------------------------------------------------------------------


def _is_wide(n_train: int, width: int) -> bool:
    """Whether the kernel route is the cheaper one. Refuses a shape that cannot fit in memory."""
    wide = width > 0.8 * n_train
    needed = 8 * (5 * n_train**2 if wide else (INNER_FOLDS + 3) * width**2)
    if needed > 2**28:
        available = importlib.import_module("psutil").virtual_memory().available
        require(
            needed <= available,
            f"{width:,} features on {n_train:,} training rows need {needed / 1e9:,.1f} GB of "
            f"memory for their Gram matrices, and {available / 1e9:,.1f} GB is free; use fewer "
            "features (a random projection) or fewer rows",
        )
    return wide


def _normalised(features: Features, standardize: bool) -> Features:
    """Shift features near their mean, so that an offset costs no digits, and scale if asked."""
    n_rows = len(features.rows)
    sample = features.read(np.arange(0, n_rows, max(1, n_rows // 32)))
    features.check(sample)
    features = replace(features, shift=sample[0] + (sample - sample[0]).mean(0))
    if not standardize:
        return features
    moments = np.zeros((2, features.width))
    for _, block in features.scan():
        moments += block.sum(0), column_dots(block, block)
    features.check(moments)
    variance = moments[1] / n_rows - (moments[0] / n_rows) ** 2
    return replace(features, scale=1 / np.sqrt(np.where(variance > 0, variance, np.inf)))


def _ridge_pairs(
    y: Floats, design: Design, inner: Ints, loo: bool, given: Floats | None
) -> list[tuple[Ridge, Ridge]]:
    """The (plain, joint) regressions of each inner fold, then those of all training rows.

    The plain one has the standard and the additive targets side by side: they share a matrix.
    Under `loo` only the last pair is needed, and its additive targets are cross-fitted. Residuals
    that are `given` take the place of those that `design` leaves.
    """
    pairs, ungrouped = [], Design.of(np.zeros(len(y), np.intp))
    crossed = np.empty_like(y)
    for held in (*range(INNER_FOLDS), None):
        fit = np.flatnonzero(inner != held) if held is not None else np.arange(len(y))
        mean, baseline = LeastSquares(ungrouped, fit), LeastSquares(design, fit)
        within = baseline.residuals(y if given is None else given)
        additive = within if given is None else mean.residuals(given)
        if loo and held is not None:
            crossed[inner == held] = within[inner == held]
            continue
        if loo and given is None:
            additive = crossed
        plain = Ridge(mean, np.hstack([mean.residuals(y), additive]), False, held)
        pairs.append((plain, Ridge(baseline, within, True, held)))
    return pairs


@dataclass(frozen=True)
class Readouts:
    """One fold's readouts at its held-out rows. `additive` and `joint` add to the baseline."""

    standard: Floats
    additive: Floats
    joint: Floats
    alpha_additive: float
    alpha_joint: float
    alpha_at_edge: bool
    # The tuning error at the chosen penalty, as a share of that with no features at all.
    error_additive: float
    error_joint: float


@dataclass(frozen=True)
class Task:
    """All that a worker needs to fit readouts, other than the features."""

    y: Floats
    design: Design
    clusters: Ints | None
    folds: list[Fold]  # of every partition
    options: Options
    # Under a crossed baseline: its cross-fitted residuals on each fold's training rows.
    residuals: list[Floats] | None = None

    def inner_folds(self, fit: Ints) -> Ints:
        units = None if self.clusters is None else self.clusters[fit]
        return deal(len(fit), INNER_FOLDS, np.random.default_rng(self.options.seed), units)


def _tune(
    route: Route, pairs: list[tuple[Ridge, Ridge]], alphas: Any, tick: Callable[[], Any]
) -> tuple[Floats, Floats]:
    """The penalties tried, and their (penalties, 3) errors: standard, additive and joint."""
    top = round(3 * math.log10(route.trace))
    penalties = 10 ** (np.arange(top - 30, top + 10) / 3) if alphas is None else np.array(alphas)
    losses = np.zeros((len(penalties), 3))
    for pair in pairs:
        by_target = np.hstack([route.losses(ridge, penalties) for ridge in pair])
        losses += by_target.reshape(len(penalties), 3, -1).sum(2)
        tick()
    return penalties, losses


def _fit_fold(
    features: Features,
    kernel: Floats | None,
    task: Task,
    fold: Fold,
    residuals: Floats | None,
    tick: Callable[[], Any],
) -> Readouts:
    """Tune and fit the three readouts on the rows `fit`. No other row's target is read.

    `kernel`, if the folds share one, is that of all rows of `features` as they stand.
    """
    options, width, fit, held = task.options, task.y.shape[1], fold.fit, fold.held
    training = replace(features, rows=features.rows[fit])
    if kernel is None:
        wide = _is_wide(len(fit), features.width)
        training = _normalised(training, options.standardize)
        kernel = kernel_of(training) if wide else None
    else:
        kernel = kernel.take(fit, 0).take(fit, 1)
    inner = task.inner_folds(fit)
    centre = task.y[fit].mean(0)
    y = task.y[fit] - centre
    *tuning, (plain, joint) = _ridge_pairs(
        y, task.design.take(fit), inner, options.tuning == "loo", residuals
    )
    intercept = plain.targets.mean(0)  # not zero for cross-fitted residuals
    plain = replace(plain, targets=plain.targets - intercept)
    route = (
        GramRoute(training, inner, [*itertools.chain(*tuning), plain, joint])
        if kernel is None
        else KernelRoute(training, inner, kernel)
    )

    penalties, losses = _tune(route, tuning or [(plain, joint)], options.alphas, tick)
    best = losses.argmin(0)
    unfitted = _tune(route, tuning or [(plain, joint)], [1e12 * route.trace], nothing)[1][0]
    shares = np.nan_to_num(ratio(losses.min(0), unfitted), nan=1.0)
    both = route.solve(plain, penalties[best[:2]])
    plain_fit = route.weights(plain, np.hstack([both[:, :width], both[:, -width:]]))
    joint_fit = route.weights(joint, route.solve(joint, penalties[best[2:]]))

    scores = np.empty((len(task.y), 3 * width))
    weights, scores[fit] = map(np.hstack, zip(plain_fit, joint_fit))
    for rows, block in replace(training, rows=features.rows).scan(held):
        scores[rows] = dot(block, weights)
    features.check(scores)
    centred = scores[held, : 2 * width] - scores[fit, : 2 * width].mean(0) + intercept
    return Readouts(
        standard=centre + centred[:, :width],
        additive=centred[:, width:],
        joint=LeastSquares(task.design, fit).residuals(scores[:, 2 * width :], held),
        alpha_additive=penalties[best[1]],
        alpha_joint=penalties[best[2]],
        alpha_at_edge=len(penalties) > 1 and bool({0, len(penalties) - 1} & set(best[1:])),
        error_additive=shares[1],
        error_joint=shares[2],
    )


def fit_readouts(X: Any, task: Task, tick: Callable[[], Any] = nothing) -> list[Readouts]:
    """Open one candidate's features and fit each fold. `tick` is called after each tuning step."""
    features = open_features(X, len(task.y))
    n_rows, kernel = len(task.y), None
    shared = len(task.folds) > 1 and not task.options.standardize
    with np.errstate(invalid="ignore", over="ignore"):  # `check` names the row behind these
        if shared and _is_wide(n_rows, features.width):
            features = _normalised(features, standardize=False)
            kernel = kernel_of(features)
        residuals = task.residuals or itertools.repeat(None)
        return [
            _fit_fold(features, kernel, task, fold, given, tick)
            for fold, given in zip(task.folds, residuals)
        ]
