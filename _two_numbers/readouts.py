"""The three readouts and their inner folds."""

from __future__ import annotations

import importlib
import itertools
import math
from collections.abc import Callable
from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from _two_numbers.arrays import Floats, Ints, column_dots
from _two_numbers.effects import Design, LeastSquares
from _two_numbers.errors import require
from _two_numbers.features import Features, open_features
from _two_numbers.options import Options
from _two_numbers.ridge import INNER_FOLDS, GramRoute, KernelRoute, Ridge, Route, kernel_of
from _two_numbers.solvers import dot
from _two_numbers.splits import deal, folds_of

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


def _ridge_pairs(y: Floats, design: Design, inner: Ints, loo: bool) -> list[tuple[Ridge, Ridge]]:
    """The (plain, joint) regressions of each inner fold, then those of all training rows.

    The plain one has the standard and the additive targets side by side: they share a matrix.
    Under `loo` only the last pair is needed, and its additive targets are cross-fitted.
    """
    pairs, ungrouped = [], Design.of(np.zeros(len(y), np.intp))
    crossed, width = np.empty_like(y), y.shape[1]
    for held in (*range(INNER_FOLDS), None):
        fit = np.flatnonzero(inner != held) if held is not None else np.arange(len(y))
        mean, baseline = LeastSquares(ungrouped, fit), LeastSquares(design, fit)
        targets = np.hstack([mean.residuals(y), baseline.residuals(y)])
        joint = Ridge(baseline, targets[:, width:], True, held)
        if loo and held is not None:
            crossed[inner == held] = joint.targets[inner == held]
            continue
        if loo:
            targets = np.hstack([targets[:, :width], crossed])
        pairs.append((Ridge(mean, targets, False, held), joint))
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
    inner_loss: float


@dataclass(frozen=True)
class Task:
    """All that a worker needs to fit readouts, other than the features."""

    y: Floats
    design: Design
    clusters: Ints | None
    partitions: list[Ints]
    options: Options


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
    fit: Ints,
    held: Ints,
    tick: Callable[[], Any],
) -> Readouts:
    """Tune and fit the three readouts on the rows `fit`. No other row's target is read.

    `kernel`, if the folds share one, is that of all rows of `features` as they stand.
    """
    options, width = task.options, task.y.shape[1]
    training = replace(features, rows=features.rows[fit])
    if kernel is None:
        wide = _is_wide(len(fit), features.width)
        training = _normalised(training, options.standardize)
        kernel = kernel_of(training) if wide else None
    else:
        kernel = kernel.take(fit, 0).take(fit, 1)
    units = None if task.clusters is None else task.clusters[fit]
    inner = deal(len(fit), INNER_FOLDS, np.random.default_rng(options.seed), units)
    centre = task.y[fit].mean(0)
    y = task.y[fit] - centre
    *tuning, (plain, joint) = _ridge_pairs(y, task.design.take(fit), inner, options.tuning == "loo")
    intercept = plain.targets.mean(0)  # not zero for cross-fitted residuals
    plain = replace(plain, targets=plain.targets - intercept)
    route = (
        GramRoute(training, inner, [*itertools.chain(*tuning), plain, joint])
        if kernel is None
        else KernelRoute(training, inner, kernel)
    )

    penalties, losses = _tune(route, tuning or [(plain, joint)], options.alphas, tick)
    best = losses.argmin(0)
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
        inner_loss=losses[best[1], 1],
    )


def fit_readouts(X: Any, task: Task, tick: Callable[[], Any] = bool) -> list[list[Readouts]]:
    """Open one candidate's features and fit each fold of each partition."""
    features = open_features(X, len(task.y))
    n_rows, kernel = len(task.y), None
    shared = task.partitions[0].min() == 0 and not task.options.standardize  # every row trains
    with np.errstate(invalid="ignore", over="ignore"):  # `check` names the row behind these
        if shared and _is_wide(n_rows, features.width):
            features = _normalised(features, standardize=False)
            kernel = kernel_of(features)
        return [
            [_fit_fold(features, kernel, task, *rows, tick) for rows in folds_of(partition)]
            for partition in task.partitions
        ]
