"""Symmetric systems (A + a I) w = b, solved for every penalty a at once."""

from __future__ import annotations

from collections.abc import Callable, Iterator
from dataclasses import dataclass

import numpy as np

from _two_numbers.base.arrays import Floats, column_dots
from _two_numbers.fitting.ridge.blas import Matrix, dot, routine, symmetric_dot, triangular_solve

_EVD_BELOW = 32_767  # from here on, that driver's workspace size overflows a 32-bit integer


class Imprecise(ArithmeticError):
    """This way of solving cannot vouch for its result, and a more exact one must be tried."""


@dataclass(frozen=True)
class Spectrum:
    """Eigenvectors V and eigenvalues s of A, or of A within a subspace, and the loadings V'b.

    The solution for the penalty a is V diag(1 / (s + a)) V'b.
    """

    vectors: Floats  # (size, m)
    values: Floats  # (m,)
    loadings: Floats  # (m, columns of b)

    @classmethod
    def of(cls, matrix: Floats, rhs: Floats) -> Spectrum:
        """Decompose `matrix`, destroying it."""
        if 1 < len(matrix) < _EVD_BELOW:  # older SciPy's evd also fails on one column
            values, vectors, failed = routine("syevd")(matrix, lower=True, overwrite_a=True)
        else:
            values, vectors, *_, failed = routine("syevr")(matrix, lower=True, overwrite_a=True)
        if failed:
            raise np.linalg.LinAlgError("the eigenvalues did not converge")
        return cls(vectors, np.maximum(values, 0), dot(vectors.T, rhs))

    def filters(self, penalties: Floats) -> Floats:
        """(m, penalties): 1 / (s + a)."""
        return 1 / (self.values[:, None] + penalties)

    def coordinates(self, penalties: Floats) -> Floats:
        """(m, penalties * columns): the solutions along V, one penalty's columns together."""
        scaled = self.filters(penalties)[:, :, None] * self.loadings[:, None]
        return scaled.reshape(len(scaled), -1)


@dataclass(frozen=True)
class Cholesky:
    """L, with L L' = A + shift I."""

    lower: Matrix
    shift: float

    @classmethod
    def of(cls, matrix: Matrix, shift: float) -> Cholesky:
        shifted = matrix.copy(order="F")
        np.einsum("ii->i", shifted)[:] += shift
        potrf = routine("potrf", matrix.dtype)
        lower, failed = potrf(shifted, lower=True, clean=False, overwrite_a=True)
        if failed:
            raise Imprecise("rounding outweighs the shift")
        return cls(lower, shift)

    def solve(self, columns: Floats) -> Floats:
        halfway = triangular_solve(self.lower, columns)
        return triangular_solve(self.lower, halfway, transposed=True).astype(float)

    def inverse_squares(self, columns: Floats) -> Floats:
        """r' (A + shift I)^-1 r for each column r."""
        halfway = triangular_solve(self.lower, columns).astype(float)
        return column_dots(halfway, halfway)


def solve(matrix: Floats, rhs: Floats, penalty: float) -> Floats:
    """The solutions for one penalty, even one that is lost in the matrix's rounding."""
    try:
        return Cholesky.of(matrix, penalty).solve(rhs)
    except Imprecise:
        spectrum = Spectrum.of(matrix.copy(order="F"), rhs)
        return dot(spectrum.vectors, spectrum.coordinates(np.array([penalty])))


def _orthonormal(columns: Floats, known: Floats) -> Floats:
    """A basis of what `columns` add to `known`. The second pass repairs the first's rounding."""
    for _ in range(2):
        columns = columns - dot(known, dot(known.T, columns))
        columns = routine("orgqr")(*routine("geqrf")(columns)[:2], overwrite_a=True)[0]
    return columns


class ExtendedKrylov:
    """An orthonormal basis of b, M b, A b, M^2 b, A^2 b, ..., where M = (A + shift I)^-1.

    Powers of A resolve the top of the spectrum and powers of M its bottom, so one short basis
    holds the solutions for all penalties. Only the products with A and M are in their precision.
    """

    def __init__(self, matrix: Matrix, factor: Cholesky, rhs: Floats, most_steps: int) -> None:
        self.matrix, self.factor, self.rhs = matrix, factor, rhs
        shape = (len(rhs), 2 * most_steps * rhs.shape[1])
        self.basis, self.images = np.empty(shape, order="F"), np.empty(shape, order="F")
        self.size = 0

    def _append(self, columns: Floats) -> None:
        new = slice(self.size, self.size + columns.shape[1])
        block = _orthonormal(columns, self.basis[:, : self.size]).astype(self.matrix.dtype)
        self.basis[:, new], self.images[:, new] = block, symmetric_dot(self.matrix, block)
        self.size = new.stop

    def grow_to(self, steps: int) -> None:
        width = self.rhs.shape[1]
        while self.size < 2 * steps * width:
            self._append(self._last_but_one(self.images) if self.size else self.rhs)
            first = self.size == width
            source = self.basis[:, :width] if first else self._last_but_one(self.basis)
            self._append(self.factor.solve(source))

    def _last_but_one(self, columns: Floats) -> Floats:
        width = self.rhs.shape[1]
        return columns[:, self.size - 2 * width : self.size - width]

    def solve(self, penalties: Floats) -> tuple[Spectrum, Floats, Floats]:
        """The spectrum within the basis, its solutions w, and their residuals b - (A + a I) w."""
        basis, images = self.basis[:, : self.size], self.images[:, : self.size]
        projected = dot(basis.T, images)
        small = Spectrum.of((projected + projected.T) / 2, dot(basis.T, self.rhs))
        mix = dot(small.vectors, small.coordinates(penalties))
        solutions = dot(basis, mix)
        residuals = np.tile(self.rhs.T, (len(penalties), 1)).T - dot(images, mix)
        residuals -= solutions * np.repeat(penalties, self.rhs.shape[1])
        spectrum = Spectrum(dot(basis, small.vectors), small.values, small.loadings)
        return spectrum, solutions, residuals


def conjugate_gradients(
    multiply: Callable[[Floats], tuple[Floats, Floats]], rhs: Floats, penalties: Floats
) -> Iterator[tuple[Floats, Floats]]:
    """Improve the solutions w for all penalties with one product a step, and keep no basis.

    `multiply(v)` gives A v, and F v for a linear F. Each step yields F w, with the shape
    (penalties, columns, outputs), and the (penalties, columns) squared residuals. `penalties`
    broadcasts to the latter.

    Lanczos' recurrence, beta' v' = A v - alpha v - beta v_before, is the same for every penalty.
    Factorising its tridiagonal matrix plus a I, one row a step, gives each penalty's update.
    """
    beta = np.sqrt(column_dots(rhs, rhs))
    vector, before = rhs / np.where(beta > 0, beta, 1), np.zeros_like(rhs)
    residual, pivot = beta, np.full_like(beta, np.inf)
    found = direction = np.zeros(1)
    while True:
        image, output = multiply(vector)
        image -= beta * before
        alpha = column_dots(vector, image)
        image -= alpha * vector
        pivot = alpha + penalties - beta**2 / pivot
        direction = (output.T - beta[:, None] * direction) / pivot[:, :, None]
        found = found + residual[..., None] * direction
        beta = np.sqrt(column_dots(image, image))
        residual = -beta * residual / pivot
        vector, before = image / np.where(beta > 0, beta, 1), vector
        yield found, residual**2
