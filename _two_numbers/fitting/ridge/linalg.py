"""Products and decompositions, with no needless copies.

Symmetric matrices are Fortran-ordered, and updates write only their lower triangle. Large products
go through SciPy's BLAS: NumPy ships a second one, whose idle threads would compete for the cores.
"""

from __future__ import annotations

from dataclasses import dataclass

import numpy as np
from scipy.linalg import blas, lapack

from _two_numbers.base.arrays import Floats, blocks

_FEW = 4  # with so few columns, a matrix routine spends its time repacking the large factor
_EVD_BELOW = 32_767  # from here on, that driver's workspace size overflows a 32-bit integer


def dot(left: Floats, right: Floats) -> Floats:
    """left @ right, whether each is stored by rows or by columns."""
    if left.size * right.shape[1] < 2**16:  # too small to wake any thread
        return left @ right
    flip, flip_right = not left.flags.f_contiguous, not right.flags.f_contiguous
    left = left.T if flip else left
    if right.shape[1] <= _FEW and left.size > 2**18:
        return np.array([blas.dgemv(1.0, left, column, trans=flip) for column in right.T]).T
    right = right.T if flip_right else right
    return blas.dgemm(1.0, left, right, trans_a=flip, trans_b=flip_right)


def thin_dot(matrix: Floats, columns: Floats) -> Floats:
    """matrix @ columns. With the few columns on the left, BLAS repacks the matrix faster."""
    return dot(columns.T, matrix.T).T


def mirror(matrix: Floats) -> None:
    """Copy the lower triangle to the upper one, in tiles that fit the cache."""
    for part in blocks(len(matrix), 64):
        tile = matrix[part, part]
        np.copyto(tile, tile.T.copy(), where=~np.tri(len(tile), dtype=bool))
        matrix[part, part.stop :] = matrix[part.stop :, part].T


def triangular_solve(lower: Floats, columns: Floats, transposed: bool = False) -> Floats:
    return blas.dtrsm(1.0, lower, columns, lower=True, trans_a=transposed)


def add_gram(matrix: Floats, rows: Floats, sign: float = 1.0) -> None:
    """matrix += sign * rows' rows, in place."""
    if rows.size:
        flip = rows.flags.f_contiguous
        rows = rows if flip else rows.T
        blas.dsyrk(sign, rows, 1.0, matrix, trans=flip, lower=True, overwrite_c=True)


def subtract_both_ways(matrix: Floats, left: Floats, right: Floats) -> None:
    """matrix -= left' right + right' left, in place."""
    if left.size:
        blas.dsyr2k(-1.0, left.T, right.T, 1.0, matrix, lower=True, overwrite_c=True)


def cholesky(matrix: Floats, shift: float) -> Floats:
    """L, with L L' = matrix + shift I, in the place of `matrix`."""
    np.einsum("ii->i", matrix)[:] += shift
    lower, failed = lapack.dpotrf(matrix, lower=True, clean=False, overwrite_a=True)
    if failed:
        raise np.linalg.LinAlgError("rounding outweighs the shift")
    return lower


@dataclass(frozen=True)
class Spectrum:
    """Eigenvectors V and eigenvalues s of a matrix A, and the loadings V'b.

    The solution of (A + a I) w = b is V diag(1 / (s + a)) V'b, for any penalty a.
    """

    vectors: Floats  # (size, size)
    values: Floats  # (size,)
    loadings: Floats  # (size, columns of b)

    @classmethod
    def of(cls, matrix: Floats, rhs: Floats) -> Spectrum:
        """Decompose `matrix`, destroying it."""
        # Older SciPy's evd also fails on one column.
        driver = lapack.dsyevd if 1 < len(matrix) < _EVD_BELOW else lapack.dsyevr
        values, vectors, *_, failed = driver(matrix, lower=True, overwrite_a=True)
        if failed:
            raise np.linalg.LinAlgError("the eigenvalues did not converge")
        return cls(vectors, np.maximum(values, 0), dot(vectors.T, rhs))

    def filters(self, penalties: Floats) -> Floats:
        """(size, penalties): 1 / (s + a)."""
        return 1 / (self.values[:, None] + penalties)

    def coordinates(self, penalties: Floats) -> Floats:
        """(size, penalties * columns): the solutions along V, one penalty's columns together."""
        scaled = self.filters(penalties)[:, :, None] * self.loadings[:, None]
        return scaled.reshape(len(scaled), -1)
