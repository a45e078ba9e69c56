"""Least squares on group intercepts and covariates."""

from __future__ import annotations

import math
from collections.abc import Callable
from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from _two_numbers.base.arrays import ALL, Floats, Ints, mean_by


@dataclass(frozen=True)
class Design:
    """What a baseline may know of each row."""

    groups: Ints  # (n,)
    parents: Ints  # for each group, its parent counted from 1, or 0 for none
    covariates: Floats  # (n, c), with labels one-hot
    crossed: tuple[Ints, ...] = ()  # further groupings, whose effects add to the group's
    # The same covariates one by one, for fits that shrink each: codes of labels, and amounts.
    factors: tuple[Ints, ...] = ()
    amounts: tuple[Floats, ...] = ()

    @classmethod
    def of(cls, groups: Ints) -> Design:
        return cls(groups, np.zeros(groups.max() + 1, np.intp), np.empty((len(groups), 0)))

    @property
    def knows_more(self) -> bool:
        """Whether the baseline has terms besides the group."""
        return bool(self.covariates.size or self.crossed)

    def without_covariates(self) -> Design:
        return replace(self, covariates=self.covariates[:, :0], factors=(), amounts=())

    def groups_alone(self) -> Design:
        return replace(self.without_covariates(), crossed=())

    def regrouped(self, groups: Ints) -> Design:
        return replace(self, groups=groups, parents=np.zeros(groups.max() + 1, np.intp))

    def take(self, rows: Any) -> Design:
        return Design(
            self.groups[rows],
            self.parents,
            self.covariates[rows],
            tuple(codes[rows] for codes in self.crossed),
            tuple(codes[rows] for codes in self.factors),
            tuple(values[rows] for values in self.amounts),
        )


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
