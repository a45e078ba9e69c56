"""Least squares on group intercepts and covariates."""

import math
from collections.abc import Callable
from typing import Any

import numpy as np

from _two_numbers.base.arrays import ALL, Floats, Ints, mean_by, ratio
from _two_numbers.inputs.design import Design


class LeastSquares:
    """Least squares on group intercepts and covariates, fitted on the rows `fit`.

    The prediction for any columns V is  means(V)[group] + Q Q[fit]' V[fit],  where `basis` Q
    spans the group-centred covariates and is orthonormal on the fitted rows. A group with no
    fitted row takes its parent's mean, or else the global one. Being linear in V, the same
    baseline centres targets, features and kernels.
    """

    def __init__(self, design: Design, fit: Ints) -> None:
        self.design, self.fit = design, fit
        self.codes = design.groups[fit]
        self.counts = np.bincount(self.codes, minlength=len(design.parents))
        self.parent_counts = np.bincount(design.parents, self.counts)
        # Where each group turns if it is unseen: to its parent, or to 0 for the global mean.
        self.fallback = np.where(self.parent_counts[design.parents] > 0, design.parents, 0)
        self.basis = design.covariates
        if self.basis.size:
            centred = self.basis - self.means(self.basis[fit])[design.groups]
            _, spread, directions = np.linalg.svd(centred[fit], full_matrices=False)
            varying = spread > 1e-9 * math.sqrt(len(fit))
            self.basis = centred @ (directions[varying].T / spread[varying])

    def means(self, values: Floats, average: Callable[..., Floats] = mean_by) -> Floats:
        """One row for each group, from `values` on the fitted rows."""
        table, unseen = average(self.codes, values, len(self.counts)), self.counts == 0
        if unseen.any():
            coarse = average(np.zeros_like(self.codes), values, len(self.parent_counts))
            if self.fallback[unseen].any():
                coarse[1:] = average(self.design.parents[self.codes], values, len(coarse))[1:]
            table[unseen] = coarse[self.fallback[unseen]]
        return table

    def predict(
        self, values: Floats, rows: Any = ALL, average: Callable[..., Floats] = mean_by
    ) -> Floats:
        """Predictions at `rows`, from `values` on the fitted rows."""
        table = self.means(values, average)
        predicted = table[self.design.groups[rows]]
        if self.basis.size:
            predicted += self.basis[rows] @ (self.basis[self.fit].T @ (values - table[self.codes]))
        return predicted

    def residuals(self, values: Floats, rows: Any = ALL) -> Floats:
        """What the baseline leaves at `rows` of `values`, which are given on all rows."""
        return values[rows] - self.predict(values[self.fit], rows)


def slopes(step: Floats, error: Floats, loss: Callable[[Floats], Floats]) -> Floats:
    """The least-squares slope of `error` on `step`, for each of the target's losses."""
    return np.nan_to_num(ratio(loss(step * error).sum(0), loss(step**2).sum(0)))


def share_left(error: Floats, step: Floats, loss: Callable[[Floats], Floats]) -> float:
    """1 - CPG: the mean over axes, so that their units do not matter."""
    shares = ratio(loss((error - step) ** 2).sum(0), loss(error**2).sum(0))
    return float(np.nan_to_num(shares, nan=1).mean())
