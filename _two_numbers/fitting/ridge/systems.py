"""A ridge regression, its normal equations, and their direct solution."""

from __future__ import annotations

from abc import ABC, abstractmethod
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any

import numpy as np

from _two_numbers.base.arrays import ALL, Floats, Ints, column_dots
from _two_numbers.fitting.least_squares import LeastSquares
from _two_numbers.fitting.ridge.linalg import Spectrum, cholesky, dot, triangular_solve


def balanced(readout: str) -> str:
    """The name of a readout's tuning loss in which the axes' units do not matter."""
    return f"{readout}, balanced"


@dataclass(frozen=True, eq=False)
class Ridge:
    """Regressions on what `baseline` leaves of the features. They share one matrix.

    `targets` maps each readout to (training rows, axes) values that the baseline has been taken
    from. The fit uses the baseline's rows. The others are the inner fold `held`. With
    `balance`, each readout has a second tuning loss, in which the axes have those weights.
    """

    baseline: LeastSquares
    targets: dict[str, Floats]
    held: int | None = None
    balance: Floats | None = None

    @cached_property
    def held_rows(self) -> Ints:
        return np.delete(np.arange(len(self.baseline.design.groups)), self.baseline.fit)

    @property
    def n_axes(self) -> int:
        return next(iter(self.targets.values())).shape[1]

    @property
    def n_terms(self) -> int:
        """The groups and covariates that the baseline fits."""
        return np.count_nonzero(self.baseline.counts) + self.baseline.basis.shape[1]

    def with_only(self, readouts: list[str]) -> Ridge:
        return replace(self, targets={k: v for k, v in self.targets.items() if k in readouts})

    def stacked(self, rows: Any = ALL) -> Floats:
        """The readouts' targets side by side."""
        return np.concatenate([values[rows] for values in self.targets.values()], axis=1)

    @cached_property
    def loss_names(self) -> list[str]:
        names = list(self.targets)
        return names if self.balance is None else names + [balanced(name) for name in names]

    @cached_property
    def loss_weights(self) -> Floats:
        """(losses, columns of `stacked`)."""
        axes = [np.ones(self.n_axes)] + ([] if self.balance is None else [self.balance])
        return np.vstack([np.kron(np.eye(len(self.targets)), weights) for weights in axes])

    def by_loss(self, by_column: Floats) -> Floats:
        """Sum over axes: each penalty's columns of `stacked` -> (penalties, losses)."""
        return dot(by_column.reshape(-1, self.loss_weights.shape[1]), self.loss_weights.T)

    def by_column(self, penalties: dict[str, float]) -> Floats:
        """Each readout's penalty, for each of its columns of `stacked`."""
        return np.repeat([penalties[name] for name in self.targets], self.n_axes)

    def project(self, columns: Floats) -> Floats:
        """What the baseline leaves of columns that are given on its own rows."""
        return columns - self.baseline.predict(columns, self.baseline.fit)

    def residual_dof(self) -> Floats:
        """Each row's 1 - leverage under the baseline alone. Zero where it cannot be left out."""
        baseline = self.baseline
        dof = 1 - 1 / baseline.counts[baseline.codes] - (baseline.basis**2).sum(1)
        return np.where(dof > 1e-9, dof, 0)

    @cached_property
    def loss_without_features(self) -> Floats:
        """(losses,): the tuning loss at an infinite penalty."""
        if self.held is not None:
            errors = self.stacked(self.held_rows)
        else:
            dof = self.residual_dof()
            errors = self.stacked(dof > 0) / dof[dof > 0, None]
        return self.by_loss(column_dots(errors, errors))[0]


@dataclass
class System(ABC):
    """The normal equations (A + a I) w = rhs of one `Ridge`.

    A is `matrix` less a correction, for the baseline, whose rank is about the number of its terms.
    The regressions of one inner fold can so share `matrix`, and a factor of it.
    """

    ridge: Ridge
    matrix: Floats
    rhs: Floats

    @abstractmethod
    def correction(self, vectors: Floats) -> Floats:
        """(matrix - A) vectors."""

    @abstractmethod
    def dense(self) -> Floats:
        """A, as a new array."""

    @abstractmethod
    def inverse_update(self, lower: Floats) -> tuple[Floats, float]:
        """Y and a sign: if L L' = matrix + s I, then (A + s I)^-1 = L'^-1 (I + sign Y Y') L^-1."""

    @abstractmethod
    def held_images(self, vectors: Floats) -> Floats:
        """The costly part of `held_moments`, which is linear in each vector."""

    @abstractmethod
    def held_moments(self, vectors: Floats, images: Floats) -> tuple[Floats, Floats]:
        """Z'Z and Z'targets, where Z is what each vector predicts on the held fold."""

    def solve(self, penalties: dict[str, float]) -> Floats:
        """Each readout's solutions at its own penalty, even one lost in the matrix's rounding."""
        by_column = self.ridge.by_column(penalties)
        solutions = np.empty_like(self.rhs)
        for penalty in np.unique(by_column):
            columns = by_column == penalty
            solutions[:, columns] = self._solve(self.rhs[:, columns], penalty)
        return solutions

    def _solve(self, rhs: Floats, penalty: float) -> Floats:
        try:
            lower = cholesky(self.dense(), penalty)
        except np.linalg.LinAlgError:
            spectrum = Spectrum.of(self.dense(), rhs)
            return dot(spectrum.vectors, spectrum.coordinates(np.array([penalty])))
        return triangular_solve(lower, triangular_solve(lower, rhs), transposed=True)


def held_losses(
    ridge: Ridge, spectrum: Spectrum, gram: Floats, cross: Floats, penalties: Floats
) -> Floats:
    """(penalties, losses), summed over axes with no solution formed for any of them.

    `gram` is Z'Z and `cross` Z'T, for what the eigenvectors predict of the held targets T. With C
    the loadings and f the filters of one penalty, the prediction is Z diag(f) C, and
    |T - Z diag(f) C|^2 = |T|^2 - 2 f' diag(Z'T C') + f' (Z'Z * C C') f.
    """
    filters, changes = spectrum.filters(penalties), []
    for weights in ridge.loss_weights:
        axes = np.flatnonzero(weights)
        loadings = spectrum.loadings[:, axes]
        weighted = loadings * weights[axes]
        linear = np.einsum("ij,ij->i", cross[:, axes], weighted)
        quadratic = dot(gram * dot(loadings, weighted.T), filters)
        changes.append(column_dots(filters, quadratic - 2 * linear[:, None]))
    return ridge.loss_without_features + np.array(changes).T
