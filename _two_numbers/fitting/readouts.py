"""The standard, additive and joint ridge readouts of one candidate's features."""

from __future__ import annotations

import itertools
from collections.abc import Callable
from typing import Any

import numpy as np

from _two_numbers.base.arrays import Floats, Ints, Numbers, nothing
from _two_numbers.base.errors import InputError
from _two_numbers.base.result import Choices
from _two_numbers.fitting.least_squares import Design, LeastSquares
from _two_numbers.fitting.ridge.routes import Ridge
from _two_numbers.fitting.ridge.tuning import Solver, Source, require_room_for_targets
from _two_numbers.fitting.shrinkage import cross_fitted_residuals
from _two_numbers.fitting.training import Fit, Training
from _two_numbers.inputs.features import open_features
from _two_numbers.inputs.splits import INNER_FOLDS, Fold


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


def _readout_regressions(
    training: Training, fit: Ints, inner: Ints, residuals: Floats | None
) -> tuple[list[list[Ridge]], list[Ridge], Any]:
    """The regressions of each tuning step, those of all training rows, and an additive intercept.

    Every mean is recomputed without the inner fold that it scores. Leave-one-out tuning has a
    single step, whose additive readout fits residuals cross-fitted over the inner folds.
    """
    design, y, every = (
        training.design.take(fit),
        training.y[fit] - training.y[fit].mean(0),
        np.arange(len(fit)),
    )
    loo, joint = training.options.tuning == "loo", y if residuals is None else residuals
    additive, intercept = residuals, 0.0
    if loo and residuals is None:
        additive = cross_fitted_residuals(design, y, every, inner)
        intercept = additive.mean(0)
    final = _regressions(y, design, every, None, additive, joint)
    if loo:
        return [final], final, intercept
    folds = range(INNER_FOLDS)
    trials = [_regressions(y, design, every[inner != k], k, additive, joint) for k in folds]
    return trials, final, intercept


def _error_shares(errors: dict[str, Floats], trials: list[list[Ridge]]) -> dict[str, float]:
    """Each readout's least tuning error, as a share of that with no features."""
    without = dict.fromkeys(errors, 0.0)
    for ridge in itertools.chain(*trials):
        for name, error in zip(ridge.targets, ridge.error_without_features):
            without[name] += error
    return {name: errors[name].min() / total if total else 1.0 for name, total in without.items()}


def _fit_fold(
    source: Source,
    training: Training,
    fold: Fold,
    residuals: Floats | None,
    tick: Callable[[], Any],
) -> Fit:
    """Tune and fit the three readouts on the fold's training rows. No other target is read."""
    fit, held, inner = fold.fit, fold.held, training.inner_folds(fold.fit)
    trials, final, intercept = _readout_regressions(training, fit, inner, residuals)
    solver = Solver(source, fold, inner, trials, final)
    by_penalty = solver.tuning_errors(tick)
    chosen = {name: int(errors.argmin()) for name, errors in by_penalty.items()}
    scores, errors = solver.scores(chosen), _error_shares(by_penalty, trials)
    centred = {name: values[held] - values[fit].mean(0) for name, values in scores.items()}
    steps = {
        "additive": centred["additive"] + intercept,
        "joint": LeastSquares(training.design, fit).residuals(scores["joint"], held),
    }
    shown = list(steps) if training.options.readout == "both" else [training.options.readout]
    best, last = min(shown, key=lambda name: round(errors[name], 9)), len(solver.penalties) - 1
    choices: Numbers = {f"alpha_{name}": solver.penalties[chosen[name]] for name in shown}
    choices["alpha_at_edge"] = last > 0 and any(chosen[name] in (0, last) for name in shown)
    return Fit(
        alone=training.y[fit].mean(0) + centred["standard"],
        step=steps[shown[0]],
        error=errors[best],
        joint=steps["joint"] if len(shown) > 1 else None,
        best=steps[best],
        choices=Choices(**choices, best_readout=best),
    )


def fit_readouts(
    X: Any, trainings: list[Training], label: str = "", tick: Callable[[], Any] = nothing
) -> list[Fit]:
    """Open one candidate's features and fit each fold. `tick` is called after each tuning step."""
    first, n_folds = trainings[0], len(trainings)
    require_room_for_targets(*first.y.shape)
    try:
        source = Source(open_features(X, len(first.y)), n_folds, first.options)
        with np.errstate(invalid="ignore", over="ignore"):  # the row behind these is named later
            return [
                _fit_fold(source, training, training.fold, training.crossed_residuals, tick)
                for training in trainings
            ]
    except InputError as error:
        raise InputError(f"{label}: {error}" if label else str(error)) from None
