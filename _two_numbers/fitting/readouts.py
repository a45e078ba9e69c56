"""The standard, additive and joint ridge readouts of one candidate's features."""

from collections.abc import Callable
from contextlib import suppress
from functools import partial
from typing import Any

import numpy as np

from _two_numbers.base.arrays import Floats, Ints, Numbers, column_dots, nothing, ratio
from _two_numbers.base.errors import InputError
from _two_numbers.base.result import Choices
from _two_numbers.fitting.least_squares import LeastSquares
from _two_numbers.fitting.ridge.systems import Ridge, balanced
from _two_numbers.fitting.ridge.tuning import Candidate, Solver, require_room_for_targets
from _two_numbers.fitting.shrinkage import cross_fitted_residuals
from _two_numbers.fitting.training import Fit, Training
from _two_numbers.inputs.design import Design
from _two_numbers.inputs.features import open_features
from _two_numbers.inputs.splits import INNER_FOLDS


def _regressions(
    training: Training, inner: Ints, balance: Floats | None
) -> tuple[list[list[Ridge]], list[Ridge], Any]:
    """The regressions of each tuning step, those of all training rows, and an additive intercept.

    The standard one fits the target on the features, and the additive one what the baseline leaves
    of it. The joint one takes the baseline from the features too.

    Every mean is recomputed without the inner fold that it scores. Leave-one-out tuning has a
    single step, whose additive readout fits residuals cross-fitted over the inner folds.
    """
    fit, residuals = training.fold.fit, training.crossed_residuals
    design, every = training.design.take(fit), np.arange(len(fit))
    y = training.y[fit] - training.y[fit].mean(0)
    loo, joint = training.options.tuning == "loo", y if residuals is None else residuals
    additive, intercept = residuals, 0.0
    if loo and residuals is None:
        additive = cross_fitted_residuals(design, y, every, inner)
        intercept = additive.mean(0)

    def without(held: int | None) -> list[Ridge]:
        rows = every if held is None else every[inner != held]
        mean = LeastSquares(Design.of(np.zeros(len(y), np.intp)), rows)
        baseline = LeastSquares(design, rows)
        within = baseline.residuals(joint)
        left = within if additive is None else mean.residuals(additive)
        return [
            Ridge(mean, {"standard": mean.residuals(y), "additive": left}, held, balance),
            Ridge(baseline, {"joint": within}, held, balance),
        ]

    final = without(None)
    return [final] if loo else [without(held) for held in range(INNER_FOLDS)], final, intercept


def _balance(training: Training) -> Floats:
    """Each axis's weight: one over the baseline's squared error on it, as in CPG."""
    errors = training.residuals(training.fold.fit)
    return np.nan_to_num(ratio(1, column_dots(errors, errors)))


def _tune_and_fit(
    solver: Solver, held: Ints, tick: Callable[[], Any]
) -> tuple[Floats, dict[str, int], dict[str, float], dict[str, Floats]]:
    """The penalties, and each readout's place among them, tuning error and scores.

    The error is the least tuning loss, as a share of that with no features.
    """
    losses = solver.tuning_losses(tick)
    chosen = {name: int(values.argmin()) for name, values in losses.items()}
    errors = {
        name: losses[name].min() / without if without else 1.0
        for name, without in zip(solver.names, solver.without_features)
    }
    return solver.penalties, chosen, errors, solver.scores(chosen, held)


def _fit_fold(
    candidate: Candidate, training: Training, compared: bool, tick: Callable[[], Any]
) -> Fit:
    """Tune and fit the three readouts on the fold's training rows. No other target is read."""
    fit, held = training.fold.fit, training.fold.held
    inner = training.inner_folds(fit)
    has_units = compared and len(training.target.names) > 1 and not training.target.has_classes
    balance = _balance(training) if has_units else None
    trials, final, intercept = _regressions(training, inner, balance)
    solver = partial(Solver, candidate, fit, inner, trials, final)
    tick_once = partial(next, (tick() for _ in trials), None)  # redone work is not counted again
    found = None
    with suppress(np.linalg.LinAlgError):  # an iteration gave up, and eigenvectors take over
        found = _tune_and_fit(solver(), held, tick_once)
    penalties, chosen, errors, scores = found or _tune_and_fit(solver(exact=True), held, tick_once)
    centred = {name: values[held] - values[fit].mean(0) for name, values in scores.items()}
    steps = {
        "additive": centred["additive"] + intercept,
        "joint": LeastSquares(training.design, fit).residuals(scores["joint"], held),
    }
    shown = list(steps) if training.options.readout == "both" else [training.options.readout]
    best, last = min(shown, key=lambda name: round(errors[name], 9)), len(penalties) - 1
    choices: Numbers = {f"alpha_{name}": penalties[chosen[name]] for name in shown}
    choices["alpha_at_edge"] = last > 0 and any(chosen[name] in (0, last) for name in shown)
    return Fit(
        alone=training.y[fit].mean(0) + centred["standard"],
        step=steps[shown[0]],
        error=min(errors[balanced(name)] for name in shown) if has_units else errors[best],
        joint=steps["joint"] if len(shown) > 1 else None,
        best=steps[best],
        choices=Choices(**choices, best_readout=best),
    )


def fit_readouts(
    X: Any, trainings: list[Training], label: str = "", tick: Callable[[], Any] = nothing
) -> list[Fit]:
    """Open one candidate's features and fit each fold.

    Only one that is compared with others has a `label`. `tick` is called after each tuning step.
    """
    first = trainings[0]
    require_room_for_targets(*first.y.shape)
    try:
        features, options = open_features(X, len(first.y)), first.options
        alphas = None if options.alphas is None else np.array(options.alphas)
        candidate = Candidate(features, len(trainings), alphas, options.standardize)
        with np.errstate(invalid="ignore", over="ignore"):  # the row behind these is named later
            return [_fit_fold(candidate, training, bool(label), tick) for training in trainings]
    except InputError as error:
        raise InputError(f"{label}: {error}" if label else str(error)) from None
