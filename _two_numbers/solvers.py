"""Symmetric systems, solved for every penalty at once."""

from __future__ import annotations

from typing import Any

import numpy as np

from _two_numbers.arrays import Floats


def linalg() -> Any:
    import scipy.linalg

    return scipy.linalg


def dot(left: Floats, right: Floats) -> Floats:
    """left @ right, copying neither whether it is stored by rows or by columns."""
    blas, flip = linalg().blas, not left.flags.f_contiguous
    left = left.T if flip else left
    if 0 < right.shape[1] <= 4 and left.size > 2**14:  # gemm would spend its time repacking `left`
        return np.array([blas.dgemv(1.0, left, column, trans=flip) for column in right.T]).T
    flip_right = not right.flags.f_contiguous
    return blas.dgemm(1.0, left, right.T if flip_right else right, trans_a=flip, trans_b=flip_right)


def add_gram(matrix: Floats, rows: Floats, sign: float = 1.0) -> None:
    """matrix += sign * rows' rows, in place."""
    if rows.size:
        linalg().blas.dsyrk(sign, rows.T, 1.0, matrix, lower=True, overwrite_c=True)


def symmetric_dot(matrix: Floats, columns: Floats) -> Floats:
    blas = linalg().blas
    if columns.shape[1] > 6:
        return blas.dsymm(1.0, matrix, columns, lower=True)
    return np.array([blas.dsymv(1.0, matrix, column, lower=True) for column in columns.T]).T


# ---- Solving for every penalty at once -----------------------------------------------------------


def _cholesky_solve(matrix: Floats, rhs: Floats, penalty: float) -> tuple[Floats, int]:
    """The solution for one penalty, and whether rounding made the factorisation fail."""
    shifted = matrix.copy(order="F")
    shifted[np.diag_indices(len(matrix))] += penalty
    return linalg().lapack.dposv(shifted, rhs, lower=True, overwrite_a=True)[1:]


def eigen_solve(matrix: Floats, rhs: Floats, penalties: Floats) -> tuple[Floats, Floats, Floats]:
    """Eigenvectors, 1 / (eigenvalue + penalty), and each solution in those coordinates."""
    driver = "evd" if len(matrix) > 1 else "ev"  # older SciPy's evd fails on one column
    values, vectors = linalg().eigh(matrix, overwrite_a=True, check_finite=False, driver=driver)
    inverse = 1 / (np.maximum(values, 0)[:, None] + penalties)
    solutions = inverse[:, :, None] * dot(vectors.T, rhs)[:, None]
    return vectors, inverse, solutions.reshape(len(values), -1)


def solve_path(matrix: Floats, rhs: Floats, penalties: Floats) -> Floats:
    """Solve (matrix + a I) w = rhs for each penalty a, destroying `matrix`.

    One reduction, matrix = Q T Q', leaves a tridiagonal system for each penalty; stacked, they
    are one. Returns (d, penalties * columns), with the columns of one penalty together.
    """
    lapack, (size, width) = linalg().lapack, rhs.shape
    if len(penalties) <= 2:  # a final fit: factorising is cheaper than reducing
        fits = [_cholesky_solve(matrix, rhs, penalty) for penalty in penalties]
        if not any(failed for _, failed in fits):
            return np.hstack([solution for solution, _ in fits])
    if width * len(penalties) > 2 * size or size == 1:  # so many solutions repay eigenvectors
        vectors, _, solutions = eigen_solve(matrix, rhs, penalties)
        return dot(vectors, solutions)
    packed, diagonal, beside, scales, _ = lapack.dsytrd(matrix, 1, 32 * size, overwrite_a=True)
    reflectors = np.asfortranarray(packed[1:, :-1])

    def rotate(columns: Floats, transpose: str) -> Floats:
        count = columns.shape[1]
        work = 64 * (count + 65) if min(count, size // 8) > 12 else count  # blocked only if it pays
        rest = lapack.dormqr("L", transpose, reflectors, scales, columns[1:], work)[0]
        return np.vstack([columns[:1], rest])

    beside = np.tile(np.append(beside, 0), len(penalties))[:-1]
    diagonals = (diagonal + penalties[:, None]).ravel()
    stacked = np.tile(rotate(rhs, "T").T, len(penalties)).T
    solved = lapack.dgtsv(beside, diagonals, beside, stacked, overwrite_b=True)[3]
    return rotate(solved.reshape(-1, size, width).transpose(1, 0, 2).reshape(size, -1), "N")


def krylov(
    matrix: Floats, rhs: Floats, penalty: float, tolerance: Floats
) -> tuple[Floats, Floats] | None:
    """Find by block Lanczos a basis V that holds the solution for `penalty` and all larger ones.

    Returns V and V' matrix V once each column's squared residual is within `tolerance`, which
    bounds the squared error of the fitted values by tolerance / penalty. Returns None when
    reducing the whole matrix has become the cheaper way.
    """
    (size, width), lapack = rhs.shape, linalg().lapack
    limit = size // 4

    def orthonormal(columns: Floats) -> Floats:
        return lapack.dorgqr(*lapack.dgeqrf(columns)[:2], overwrite_a=True)[0]

    basis, projected = np.empty((size, limit), order="F"), np.zeros((limit, limit))
    block = orthonormal(rhs)
    small_rhs = np.zeros((limit, width))
    small_rhs[:width] = dot(block.T, rhs)
    for step, stop in enumerate(range(width, limit + 1, width)):
        known, newest = basis[:, :stop], slice(stop - width, stop)
        basis[:, newest] = block
        image = symmetric_dot(matrix, block)
        overlap = dot(known.T, image)
        projected[newest, :stop] = overlap.T
        image -= dot(known, overlap)
        if step % 4 == 3:
            solution = _cholesky_solve(projected[:stop, :stop], small_rhs[:stop], penalty)[0]
            if ((dot(image, solution[newest]) ** 2).sum(0) <= tolerance).all():
                weights = dot(known, solution)  # trust the true residual, not the recurrence
                residual = symmetric_dot(matrix, weights) + penalty * weights - rhs
                if ((residual**2).sum(0) <= tolerance).all():
                    return known, np.asfortranarray(projected[:stop, :stop])
        block = orthonormal(image)
        block = orthonormal(block - dot(known, dot(known.T, block)))
    return None
