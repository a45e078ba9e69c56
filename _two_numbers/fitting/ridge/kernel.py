"""Ridge regressions solved for one coefficient a row: wide features, and sparse ones.

With K = X X' and P the baseline's residual maker, solve (P K P + a I) u = targets. The weights
are X' P u. A residual r of that system leaves them an energy of r' K (K + a I)^-1 r, which is at
most r'r at any penalty.
"""

from __future__ import annotations

import itertools
from collections.abc import Iterator
from dataclasses import dataclass
from typing import Any

import numpy as np

from _two_numbers.base import arrays
from _two_numbers.base.arrays import ALL, Floats, Ints, blocks, column_dots
from _two_numbers.fitting.ridge.blas import (
    Matrix,
    add_gram,
    dot,
    subtract_both_ways,
    subtract_product,
    symmetric_dot,
)
from _two_numbers.fitting.ridge.rounding import Products, Rotation, huge_directions
from _two_numbers.fitting.ridge.routes import (
    DenseRoute,
    Errors,
    Fitted,
    Ridge,
    Route,
    System,
    allowance,
    doubt,
    penalty_blocks,
)
from _two_numbers.fitting.ridge.solvers import Cholesky, Imprecise, Spectrum, conjugate_gradients
from _two_numbers.inputs.features import Features

_MOST_PRODUCTS = 20_000  # for one sparse system


@dataclass(frozen=True)
class Kernel:
    """X X' = matrix + huge huge'. The matrix has both triangles.

    Under float32, `huge` holds the rows' scores on a few leading directions, whose rounding would
    blur the rest. Under float64 it has no columns.
    """

    matrix: Matrix
    huge: Floats
    rounding: float

    @classmethod
    def of(cls, features: Features) -> Kernel:
        size = len(features.rows)
        matrix, products = (
            np.zeros((size, size), features.dtype, "F"),
            Products(size, features.dtype),
        )
        directions = huge_directions(features) if products.inexact else None
        huge = np.empty((size, 0)) if directions is None else features.times(directions)
        for columns in blocks(features.width, max(512, arrays.BLOCK // size)):
            block = features.read(ALL, columns)
            if directions is not None:
                subtract_product(block, huge, directions[columns].T)
            block = block.T
            add_gram(matrix, block)
            products.add(block)
        rounding = products.rounding(matrix)
        features.check(matrix.diagonal())
        for part in blocks(size, 256):
            matrix[part, part] += np.tril(matrix[part, part], -1).T
            matrix[part, part.stop :] = matrix[part.stop :, part].T
        return cls(matrix.T, huge, rounding)

    def between(self, rows: Ints, columns: Ints) -> Matrix:
        found = np.empty((len(rows), len(columns)), self.matrix.dtype)
        for part in blocks(len(rows), 2**16 // len(self.matrix)):
            self.matrix[rows[part]].take(columns, 1, out=found[part], mode="clip")
        return found


@dataclass
class KernelSystem(System):
    """`held_kernel` and `held_huge` are the held rows' parts, less the baseline's prediction."""

    matrix: Matrix
    rhs: Floats
    diagonal: Floats
    ridge: Ridge
    rotation: Rotation | None
    huge: Floats
    held_kernel: Matrix
    held_huge: Floats

    def duals(self, solutions: Floats) -> Floats:
        return self.ridge.project(self.rotation.back(solutions) if self.rotation else solutions)

    def held_moments(self, vectors: Floats) -> tuple[Floats, Floats]:
        duals, targets = self.duals(vectors), self.ridge.stacked(self.ridge.held_rows)
        predicted = dot(self.held_kernel, duals) + dot(self.held_huge, dot(self.huge.T, duals))
        return dot(predicted.T, predicted), dot(predicted.T, targets)


class KernelRoute(DenseRoute):
    """`places` says where the rows of `features` are in the kernel, which may hold others too."""

    shift = 1e-7  # the bounds here gain nothing from a lower one
    floor = 1 / 16

    def __init__(self, features: Features, kernel: Kernel, places: Ints) -> None:
        self.features, self.kernel, self.places = features, kernel, places
        self.rounding = kernel.rounding

    def system(self, ridge: Ridge) -> System:
        """P = I - U U', with U an orthonormal basis of the baseline's columns.

        So P K P + c U U' = K - U W' - W U', with W = K U - U (U'K U + c I) / 2. The term in c
        changes no solution, as P removes it, and keeps rounding from being divided by a alone.
        The huge part is added after a rotation that confines it to one corner.
        """
        baseline, fit, held = ridge.baseline, ridge.baseline.fit, ridge.held_rows
        matrix = self.kernel.between(self.places[fit], self.places[fit]).T
        seen = np.flatnonzero(baseline.counts)
        dummies = (baseline.codes[:, None] == seen) / np.sqrt(baseline.counts[seen])
        span = np.hstack([dummies, baseline.basis[fit]])
        image = symmetric_dot(matrix, span)
        held_kernel = self.kernel.between(self.places[held], self.places[fit])
        held_kernel -= dot(image, baseline.predict(span, held).T).T
        diagonal = matrix.diagonal().astype(float)
        middle = dot(span.T, image) + diagonal.mean() * np.eye(span.shape[1])
        subtract_both_ways(matrix, span.T, (image - dot(span, middle) / 2).T)

        huge = baseline.residuals(self.kernel.huge[self.places])
        rhs, rotation = ridge.stacked(fit), None
        if count := huge.shape[1]:
            rotation = Rotation.onto(huge[fit], float)
            rotation.turn_both_sides(matrix)
            rhs, corner = rotation.forth(rhs), rotation.forth(huge[fit])[:count]
            matrix[:count, :count] += dot(corner, corner.T)
            diagonal[:count] += column_dots(corner.T, corner.T)
        parts = (rotation, huge[fit], held_kernel, huge[held])
        return KernelSystem(matrix, rhs, diagonal, ridge, *parts)

    def energy(self, residuals: Floats, penalties: Floats, factor: Cholesky) -> Floats:
        return column_dots(residuals, residuals) * np.ones_like(penalties)

    def fitted(self, ridge: Ridge, system: Any, solutions: Floats) -> Fitted:
        weights = self.features.transposed_times(system.duals(solutions))
        return Fitted(weights, self.features.times(weights))

    def exact_residuals(self, ridge: Ridge, system: Any, solutions: Floats) -> Floats:
        scores = self.fitted(ridge, system, solutions).scores
        return system.rotation.forth(ridge.stacked() - ridge.project(scores))

    def left_out(self, ridge: Ridge, spectrum: Spectrum, penalties: Floats) -> Iterator[Floats]:
        """I - hat = a P (P K P + a I)^-1 P. The factor a cancels in residual / (1 - leverage)."""
        vectors = ridge.project(spectrum.vectors)[ridge.slack() > 0]
        room, (size, width) = dot(vectors**2, spectrum.filters(penalties)), spectrum.loadings.shape
        losses = np.empty((len(penalties), width))
        for some in penalty_blocks(len(penalties), size * width):
            residuals = dot(vectors, spectrum.coordinates(penalties[some]))
            errors = residuals.reshape(*room[:, some].shape, width) / room[:, some, None]
            losses[some] = (errors**2).sum(0)
        yield ridge.by_readout(losses)


class SparseRoute(Route):
    """Only products with X and X'. P does the centring, so X stays sparse."""

    def __init__(self, features: Features) -> None:
        self.features, self.matrix = features, features.sparse()

    def errors(self, ridge: Ridge, penalties: Floats, tolerance: float) -> Errors:
        baseline, held = ridge.baseline, ridge.held_rows
        fitted, others, targets = self.matrix[baseline.fit], self.matrix[held], ridge.stacked(held)

        def multiply(duals: Floats) -> tuple[Floats, Floats]:
            weights = fitted.T @ ridge.project(duals)
            scores = fitted @ weights
            expected = baseline.predict(scores)
            return scores - expected[baseline.fit], others @ weights - expected[held]

        steps = conjugate_gradients(multiply, ridge.stacked(baseline.fit), penalties[:, None])
        for predicted, squares in itertools.islice(steps, 0, _MOST_PRODUCTS, 5):
            losses = ridge.by_readout(((predicted - targets.T) ** 2).sum(2))
            doubts = doubt(ridge, ridge.by_readout(squares), losses)
            if (doubts <= allowance(losses, tolerance)).all():
                return Errors(losses, doubts)
        raise Imprecise("conjugate gradients did not converge")

    def fit(self, ridge: Ridge, penalties: Floats) -> Fitted:
        def multiply(duals: Floats) -> tuple[Floats, Floats]:
            weights = self.matrix.T @ ridge.project(duals)
            return ridge.project(self.matrix @ weights), weights

        rhs = ridge.stacked()
        by_column = np.repeat(penalties, rhs.shape[1] // len(penalties))
        steps = conjugate_gradients(multiply, rhs, by_column[None])
        enough = 1e-16 * column_dots(rhs, rhs)
        for (weights,), squares in itertools.islice(steps, _MOST_PRODUCTS):
            if (squares <= enough).all():
                return Fitted(weights.T, self.matrix @ weights.T)
        raise Imprecise("conjugate gradients did not converge")
