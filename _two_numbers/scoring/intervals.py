"""Estimates with their intervals, from a statistic's draws."""

import math

import numpy as np

from _two_numbers.base.arrays import Floats
from _two_numbers.base.result import Estimate, Interval
from _two_numbers.inputs.options import Sampling
from _two_numbers.scoring.resampling import Draws


def t_quantile(dof: float, sampling: Sampling) -> float:
    from scipy.special import stdtrit

    return float(stdtrit(dof, (1 + sampling.confidence) / 2))


def _jackknife_margin(deleted: Floats, sampling: Sampling, most_dof: float) -> float:
    """t times the jackknife's standard error.

    A variance that a few units carry is poorly known. With (sum d^2)^2 / sum d^4 effective units
    of n, Satterthwaite's degrees of freedom are 2 effective / (1 - effective / n).
    """
    n, deviations = len(deleted), deleted - deleted.mean()
    size = np.abs(deviations).max()
    if size == 0:
        return 0.0
    squares = (deviations / size) ** 2
    effective = squares.sum() ** 2 / (squares**2).sum()
    dof = min(2 * effective / max(1 - effective / n, 1e-9), n - 1, max(most_dof, 1))
    return t_quantile(dof, sampling) * size * math.sqrt((n - 1) / n * squares.sum())


def _ends(draws: Draws, sampling: Sampling, widening: float, dof: float) -> Floats:
    """The ends of an interval, with its variance times `widening` unless it is the paper's."""
    if not math.isfinite(draws.estimate) or draws.undefined_share > (0 if draws.jackknife else 0.5):
        return np.full(2, np.nan)
    if draws.jackknife:
        ends = _jackknife_margin(draws.resampled, sampling, min(dof, draws.dof)) * np.array([-1, 1])
    else:
        tail = (1 - sampling.confidence) / 2
        ends = np.quantile(draws.resampled[np.isfinite(draws.resampled)], [tail, 1 - tail])
        if sampling.intervals == "percentile":
            return ends
        ends -= draws.estimate
    return draws.estimate + math.sqrt(widening) * ends


def estimate(
    draws: Draws,
    sampling: Sampling,
    widening: float = 1,
    bounds: tuple[float, float] = (-math.inf, math.inf),
    dof: float = math.inf,
) -> Estimate:
    """The draws' estimate and, if there were resamples, its interval."""
    if not sampling.n_boot:
        return Estimate(draws.estimate)
    ends = np.clip(_ends(draws, sampling, widening, dof), *bounds)
    return Estimate(draws.estimate, Interval(*ends.tolist()))


def share_estimate(draws: Draws, sampling: Sampling, widening: float = 1) -> Estimate:
    """The same for a share of error removed. The jackknife works on the log of the share left."""
    if not (draws.jackknife and draws.estimate < 1 and np.all(draws.resampled < 1)):
        return estimate(draws, sampling, widening, (-math.inf, 1))
    ends = _ends(draws.map(lambda share: np.log1p(-share)), sampling, widening, math.inf)
    with np.errstate(over="ignore"):
        return Estimate(draws.estimate, Interval(*(0.0 - np.expm1(ends[::-1])).tolist()))
