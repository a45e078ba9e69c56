"""The three readouts and their inner folds."""

from __future__ import annotations

import itertools
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

import numpy as np

from _two_numbers.arrays import Floats, Ints, nothing
from _two_numbers.effects import Design, LeastSquares
from _two_numbers.features import open_features
from _two_numbers.options import Options
from _two_numbers.ridge import INNER_FOLDS, Solver, Source, require_room_for_targets
from _two_numbers.routes import Ridge
from _two_numbers.splits import Fold, deal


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


def _regressions(
    y: Floats, design: Design, fit: Ints, held: int | None, additive: Floats | None, joint: Floats
) -> list[Ridge]:
    """The three regressions, with every mean taken from the rows `fit`.

    The standard one fits `y` on the features. The additive one fits what the baseline leaves, or
    `additive` if that is given. The joint one takes the baseline from `joint` and the features.
    """
    mean = LeastSquares(Design.of(np.zeros(len(y), np.intp)), fit)
    baseline = LeastSquares(design, fit)
    within = baseline.residuals(joint)
    left = within if additive is None else mean.residuals(additive)
    return [
        Ridge(mean, {"standard": mean.residuals(y), "additive": left}, held),
        Ridge(baseline, {"joint": within}, held),
    ]


def _cross_fitted(y: Floats, design: Design, inner: Ints) -> Floats:
    """Each row's residual from the baseline of the other inner folds."""
    residuals = np.empty_like(y)
    for held in range(INNER_FOLDS):
        baseline = LeastSquares(design, np.flatnonzero(inner != held))
        residuals[inner == held] = baseline.residuals(y, inner == held)
    return residuals


def _error_shares(errors: dict[str, Floats], trials: list[list[Ridge]]) -> dict[str, float]:
    """Each readout's least tuning error, as a share of that with no features."""
    without = dict.fromkeys(errors, 0.0)
    for ridge in itertools.chain(*trials):
        for name, error in zip(ridge.targets, ridge.error_without_features):
            without[name] += error
    return {name: errors[name].min() / total if total else 1.0 for name, total in without.items()}


def _fit_fold(
    source: Source, task: Task, fold: Fold, residuals: Floats | None, tick: Callable[[], Any]
) -> Readouts:
    """Tune and fit the three readouts on the fold's training rows. No other target is read."""
    fit, held, loo = fold.fit, fold.held, task.options.tuning == "loo"
    centre, design, inner = task.y[fit].mean(0), task.design.take(fit), task.inner_folds(fit)
    y = task.y[fit] - centre
    joint = y if residuals is None else residuals
    additive, intercept = residuals, 0.0
    if loo and residuals is None:
        additive = _cross_fitted(y, design, inner)
        intercept = additive.mean(0)
    final = _regressions(y, design, np.arange(len(y)), None, additive, joint)
    trials = [final] if loo else [
        _regressions(y, design, np.flatnonzero(inner != number), number, additive, joint)
        for number in range(INNER_FOLDS)
    ]  # fmt: skip

    solver = Solver(source, fold, inner, trials, final)
    errors = solver.tuning_errors(tick)
    best = {name: int(by_penalty.argmin()) for name, by_penalty in errors.items()}
    scores, shares = solver.scores(best), _error_shares(errors, trials)

    def centred(name: str) -> Floats:
        return scores[name][held] - scores[name][fit].mean(0)

    last = len(solver.penalties) - 1
    return Readouts(
        standard=centre + centred("standard"),
        additive=centred("additive") + intercept,
        joint=LeastSquares(task.design, fit).residuals(scores["joint"], held),
        alpha_additive=solver.penalties[best["additive"]],
        alpha_joint=solver.penalties[best["joint"]],
        alpha_at_edge=last > 0 and bool({0, last} & {best["additive"], best["joint"]}),
        error_additive=shares["additive"],
        error_joint=shares["joint"],
    )


def fit_readouts(X: Any, task: Task, tick: Callable[[], Any] = nothing) -> list[Readouts]:
    """Open one candidate's features and fit each fold. `tick` is called after each tuning step."""
    require_room_for_targets(*task.y.shape)
    source = Source(open_features(X, len(task.y)), len(task.folds), task.options)
    residuals = task.residuals or itertools.repeat(None)
    with np.errstate(invalid="ignore", over="ignore"):  # the row behind these is named later
        return [
            _fit_fold(source, task, fold, given, tick) for fold, given in zip(task.folds, residuals)
        ]
