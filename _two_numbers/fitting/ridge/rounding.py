"""Keeping the rounding of float32 matrices small, and measuring it."""

from __future__ import annotations

from dataclasses import dataclass
from typing import Any

import numpy as np

from _two_numbers.base.arrays import Floats
from _two_numbers.fitting.ridge.blas import (
    Matrix,
    dot,
    routine,
    subtract_both_ways,
    subtract_product,
    symmetric_dot,
    triangular_solve,
)
from _two_numbers.fitting.ridge.solvers import Imprecise, Spectrum
from _two_numbers.inputs.features import Features


@dataclass(frozen=True)
class Rotation:
    """The orthogonal matrix I - left @ right, which turns some directions into the first columns.

    Ridge regression is the same in any rotation, but rounding is not. An entry of X'X is rounded
    in proportion to its two columns. A huge direction that is spread over all columns blurs every
    entry; in a column of its own it blurs nothing else. The same holds for X X' and rows.
    """

    left: Matrix
    right: Matrix

    @classmethod
    def onto(cls, directions: Floats, dtype: Any) -> Rotation:
        """The reflections Y of a QR factorisation multiply to I - Y T Y', where the inverse of T
        is the upper triangle of Y'Y with its diagonal halved.
        """
        mirrors = np.tril(routine("geqrf")(directions)[0], -1) + np.eye(*directions.shape)
        overlaps = dot(mirrors.T, mirrors)
        inverse = np.triu(overlaps) - np.diag(overlaps.diagonal()) / 2
        right = triangular_solve(inverse.T, mirrors.T, transposed=True)
        return cls(mirrors.astype(dtype), right.astype(dtype, order="C"))

    def turn(self, block: Matrix) -> None:
        subtract_product(block, dot(block, self.left), self.right)

    def turn_both_sides(self, matrix: Matrix) -> None:
        """With Y = left and Z = right, A becomes A - Z'W' - W Z, where W = A Y - Z'Y'A Y / 2."""
        image = symmetric_dot(matrix, self.left)
        image -= dot(self.right.T, dot(self.left.T, image)) / 2
        subtract_both_ways(matrix, self.right, image.T)

    def forth(self, columns: Floats) -> Floats:
        """Q' columns, where Q is this matrix."""
        return columns - dot(self.right.T.astype(float), dot(self.left.T.astype(float), columns))

    def back(self, columns: Floats) -> Floats:
        """Q columns: for one, the original weights from those for turned features."""
        return columns - dot(self.left.astype(float), dot(self.right.astype(float), columns))


def huge_directions(features: Features) -> Floats:
    """(d, a few): an orthonormal basis of the leading principal directions of a sample of rows."""
    count = min(32, max(1, min(features.width, len(features.rows)) // 96))
    sample = features.as_type(float).sample(8 * count)
    leading = Spectrum.of(dot(sample, sample.T), sample).loadings[: -count - 1 : -1]
    return routine("orgqr")(*routine("geqrf")(leading.T)[:2])[0]


class Products:
    """A sum of products block' block, with a few entries also in float64 to measure its rounding.

    Entry (i, j) of the sum S is off by about `rounding` * sqrt(S_ii S_jj).
    """

    def __init__(self, size: int, dtype: Any) -> None:
        self.inexact = dtype == np.float32
        self.picks = np.arange(0, size, max(1, size // 32))
        self.exact = np.zeros((len(self.picks),) * 2)

    def add(self, block: Matrix) -> None:
        if self.inexact:
            picked = block[:, self.picks].astype(float)
            self.exact += dot(picked.T, picked)

    def rounding(self, total: Matrix) -> float:
        if not self.inexact:
            return 0.0
        if not np.isfinite(total.diagonal()).all():
            raise Imprecise("the squares overflow")
        norms = np.sqrt(np.where(self.exact.diagonal() > 0, self.exact.diagonal(), np.inf))
        errors = (total[np.ix_(self.picks, self.picks)] - self.exact) / np.outer(norms, norms)
        measured = np.sqrt(np.mean(errors[np.tril_indices(len(norms))] ** 2))
        return max(float(measured), 2.0**-24)  # later steps round every entry again
