"""A zero-shot score together with the group, for one fold."""

from _two_numbers.base.arrays import Floats, without_rounding
from _two_numbers.base.result import Choices
from _two_numbers.fitting.least_squares import LeastSquares, share_left, slopes
from _two_numbers.fitting.training import Fit, Training


def fit_score(score: Floats, training: Training) -> Fit:
    """The joint fit with one unpenalised slope: of target on score, both less the baseline."""
    fit, held, loss = training.fold.fit, training.fold.held, training.target.loss
    baseline = LeastSquares(training.design, fit)
    target = training.y[fit] if training.crossed_residuals is None else training.crossed_residuals
    error = target - baseline.predict(target, fit)
    centred = without_rounding(baseline.residuals(score), score)
    weights = slopes(centred[fit], error, loss)
    share = share_left(error, weights * centred[fit], loss)
    return Fit(score[held], weights * centred[held], share, Choices(weights=weights))
