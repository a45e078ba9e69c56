"""A zero-shot score together with the group. It has no scale, so only its ranks are used."""

import numpy as np

from _two_numbers.base.arrays import Floats, normal_scores
from _two_numbers.base.result import Choices
from _two_numbers.fitting.least_squares import LeastSquares, share_left
from _two_numbers.fitting.training import Fit, Training

_KNOTS = np.array([-2.4, -1.3, -0.5, 0, 0.5, 1.3, 2.4])  # in normal scores
_PIECES = len(_KNOTS) + 1


def ramps_of(score: Floats) -> Floats:
    """(rows, axes, pieces): ramps that add up to the normal scores of the ranks.

    Any sum of them with slopes of at least 0 is an increasing spline.
    """
    return np.clip(normal_scores(score)[:, :, None], [-np.inf, *_KNOTS], [*_KNOTS, np.inf])


def _slopes(ramps: Floats, error: Floats) -> Floats:
    """Least squares with no negative slope: one for all, unless one each is clearly better."""
    from scipy.optimize import nnls

    gram, products = ramps.T @ ramps, ramps.T @ error
    if gram.sum() <= 1e-22 * len(ramps):  # only rounding
        return np.zeros(_PIECES)
    straight = np.full(_PIECES, max(products.sum() / gram.sum(), 0))
    root = np.linalg.cholesky(gram / gram.trace() + 1e-10 * np.eye(_PIECES))
    curved = nnls(root.T, np.linalg.solve(root, products / gram.trace()))[0]
    better = (error - ramps @ straight) ** 2 - (error - ramps @ curved) ** 2
    return curved if better.sum() > 2 * np.linalg.norm(better) else straight


def fit_score(score: Floats, ramps: Floats, training: Training) -> Fit:
    """The joint fit of the target on an increasing spline, both less the baseline."""
    fit, held = training.fold.fit, training.fold.held
    baseline = LeastSquares(training.design, fit)
    target = training.y[fit] if training.crossed_residuals is None else training.crossed_residuals
    error, flat = target - baseline.predict(target, fit), ramps.reshape(len(ramps), -1)
    centred = baseline.residuals(flat).reshape(ramps.shape)
    slopes = np.array([_slopes(centred[fit, axis], error[:, axis]) for axis in range(len(error.T))])
    step = np.einsum("rap,ap->ra", centred, slopes)
    share = share_left(error, step[fit], training.target.loss)
    return Fit(score[held], step[held], share, Choices(weights=slopes.mean(1)))
