"""Ridge regressions on wide features, solved for one coefficient a row.

With K = X X' and P the baseline's residual maker, solve (P K P + a I) u = targets. The weights
are X' P u. A residual r of that system leaves them an energy of r' K (K + a I)^-1 r, which is at
most r'r at any penalty.
"""

from dataclasses import dataclass

import numpy as np

from _two_numbers.base import arrays
from _two_numbers.base.arrays import ALL, Floats, Ints, blocks
from _two_numbers.fitting.ridge.linalg import (
    Spectrum,
    add_gram,
    cholesky,
    dot,
    mirror,
    subtract_both_ways,
    thin_dot,
    triangular_solve,
)
from _two_numbers.fitting.ridge.routes import DenseRoute, penalty_blocks, scan_for, times
from _two_numbers.fitting.ridge.systems import Ridge, System
from _two_numbers.inputs.features import Features


def kernel_of(features: Features) -> Floats:
    """X X', with both triangles."""
    size = len(features.rows)
    matrix = np.zeros((size, size), order="F")
    for columns in blocks(features.width, max(512, arrays.BLOCK // size)):
        add_gram(matrix, features.read(ALL, columns).T)
    features.check(matrix.diagonal())
    mirror(matrix)
    return matrix.T


@dataclass
class KernelSystem(System):
    """P = I - U U', with U an orthonormal basis of the baseline's columns.

    So A = P K P + c U U' = K - U W' - W U', with W = K U - U (U'K U + c I) / 2. The term in c
    changes no solution, as P removes it, and keeps rounding from being divided by a alone.
    """

    held_kernel: Floats  # between the held rows and the fitted ones

    def __post_init__(self) -> None:
        baseline = self.ridge.baseline
        seen = np.flatnonzero(baseline.counts)
        dummies = (baseline.codes[:, None] == seen) / np.sqrt(baseline.counts[seen])
        self.span = span = np.hstack([dummies, baseline.basis[baseline.fit]])  # U
        self.image = dot(self.matrix, span)  # K U
        middle = dot(span.T, self.image) + self.matrix.diagonal().mean() * np.eye(span.shape[1])
        self.rest = self.image - dot(span, middle) / 2  # W
        self.held_span = baseline.predict(span, self.ridge.held_rows)

    def correction(self, vectors: Floats) -> Floats:
        first = thin_dot(self.span, thin_dot(self.rest.T, vectors))
        return first + thin_dot(self.rest, thin_dot(self.span.T, vectors))

    def dense(self) -> Floats:
        matrix = self.matrix.copy(order="F")
        subtract_both_ways(matrix, self.span.T, self.rest.T)
        return matrix

    def inverse_update(self, lower: Floats) -> tuple[Floats, float]:
        """Solutions are orthogonal to U, so Y Y' projects on Z = L^-1 U: it is Z (Z'Z)^-1 Z'."""
        whitened = triangular_solve(lower, self.span)
        return triangular_solve(cholesky(dot(whitened.T, whitened), 0), whitened.T).T, -1

    def held_images(self, vectors: Floats) -> Floats:
        """The held rows' scores X X'u, less the baseline's prediction from the fitted rows'."""
        duals = self.ridge.project(vectors)
        return thin_dot(self.held_kernel, duals) - dot(self.held_span, dot(self.image.T, duals))

    def held_moments(self, vectors: Floats, images: Floats) -> tuple[Floats, Floats]:
        return dot(images.T, images), dot(images.T, self.ridge.stacked(self.ridge.held_rows))


class KernelRoute(DenseRoute):
    """`places` says where the rows of `features` are in the kernel, which may hold others too."""

    def __init__(self, features: Features, kernel: Floats, places: Ints) -> None:
        self.features, self.kernel, self.places = features, kernel, places

    def _between(self, rows: Ints, columns: Ints) -> Floats:
        if len(rows) == len(self.kernel) and (rows == np.arange(len(rows))).all():
            return self.kernel
        found = np.empty((len(rows), len(columns)))
        for part in blocks(len(rows), 2**16 // len(self.kernel)):
            self.kernel[rows[part]].take(columns, 1, out=found[part], mode="clip")
        return found

    def systems(self, ridges: list[Ridge]) -> list[System]:
        fit, held = self.places[ridges[0].baseline.fit], self.places[ridges[0].held_rows]
        matrix, held_kernel = self._between(fit, fit).T, self._between(held, fit)
        return [KernelSystem(r, matrix, r.stacked(r.baseline.fit), held_kernel) for r in ridges]

    def fit(self, ridges: list[Ridge], penalties: dict[str, float]) -> tuple[Floats, Floats]:
        duals = np.hstack([s.ridge.project(s.solve(penalties)) for s in self.systems(ridges)])
        weights = np.zeros((self.features.width, duals.shape[1]))
        for rows, block in scan_for(self.features, duals):
            weights += dot(block.T, duals[rows])
        return weights, times(self.features, weights)

    def leave_one_out(self, ridge: Ridge, spectrum: Spectrum, penalties: Floats) -> Floats:
        """I - hat = a P (P K P + a I)^-1 P. The factor a cancels in residual / (1 - leverage)."""
        vectors = ridge.project(spectrum.vectors)[ridge.residual_dof() > 0]
        left, (size, width) = dot(vectors**2, spectrum.filters(penalties)), spectrum.loadings.shape
        losses = np.empty((len(penalties), width))
        for some in penalty_blocks(len(penalties), size * width):
            residuals = dot(vectors, spectrum.coordinates(penalties[some]))
            errors = residuals.reshape(*left[:, some].shape, width) / left[:, some, None]
            losses[some] = (errors**2).sum(0)
        return ridge.by_loss(losses)
