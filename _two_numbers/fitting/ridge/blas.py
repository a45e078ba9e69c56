"""Matrix products in the precision of their left factor, with no needless copies.

Symmetric matrices are Fortran-ordered, and only their lower triangle is read. Large products go
through SciPy's BLAS: NumPy ships a second one, whose idle threads would compete for the cores.
"""

from __future__ import annotations

import functools
from typing import Any

import numpy as np
from numpy.typing import NDArray

Matrix = NDArray[Any]  # of float32 or float64
_FEW = 4  # with so few columns, a matrix routine spends its time repacking the large factor


@functools.cache
def routine(name: str, dtype: Any = float) -> Any:
    """A BLAS or LAPACK routine, named without the letter of its precision."""
    from scipy.linalg import blas, lapack

    name = ("s" if dtype == np.float32 else "d") + name
    return getattr(blas if hasattr(blas, name) else lapack, name)


def dot(left: Matrix, right: Matrix) -> Matrix:
    """left @ right, whether each is stored by rows or by columns."""
    if left.size * right.shape[1] < 2**16:  # too small to wake any thread
        return left @ right
    flip, flip_right = not left.flags.f_contiguous, not right.flags.f_contiguous
    left = left.T if flip else left
    if right.shape[1] <= _FEW and left.size > 2**18:
        gemv = routine("gemv", left.dtype)
        return np.array([gemv(1.0, left, column, trans=flip) for column in right.T]).T
    right = right.T if flip_right else right
    return routine("gemm", left.dtype)(1.0, left, right, trans_a=flip, trans_b=flip_right)


def symmetric_dot(matrix: Matrix, columns: Matrix) -> Matrix:
    if columns.shape[1] > _FEW:
        return routine("symm", matrix.dtype)(1.0, matrix, columns, lower=True)
    symv = routine("symv", matrix.dtype)
    return np.array([symv(1.0, matrix, column, lower=True) for column in columns.T]).T


def triangular_solve(lower: Matrix, columns: Matrix, transposed: bool = False) -> Matrix:
    if columns.shape[1] > _FEW:
        return routine("trsm", lower.dtype)(1.0, lower, columns, lower=True, trans_a=transposed)
    trsv = routine("trsv", lower.dtype)
    return np.array([trsv(lower, column, lower=True, trans=transposed) for column in columns.T]).T


def add_gram(matrix: Matrix, rows: Matrix, sign: float = 1.0) -> None:
    """matrix += sign * rows' rows, in place."""
    if rows.size:
        flip = rows.flags.f_contiguous
        syrk = routine("syrk", matrix.dtype)
        syrk(sign, rows if flip else rows.T, 1.0, matrix, trans=flip, lower=True, overwrite_c=True)


def subtract_product(rows: Matrix, left: Matrix, right: Matrix) -> None:
    """rows -= left @ right, in place. `rows` is stored by rows."""
    if rows.size:
        routine("gemm", rows.dtype)(-1.0, right.T, left.T, 1.0, rows.T, overwrite_c=True)


def subtract_both_ways(matrix: Matrix, left: Matrix, right: Matrix) -> None:
    """matrix -= left' right + right' left, in place."""
    if left.size:
        syr2k = routine("syr2k", matrix.dtype)
        syr2k(-1.0, left.T, right.T, 1.0, matrix, lower=True, overwrite_c=True)
