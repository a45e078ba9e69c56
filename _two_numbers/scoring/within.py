"""What is left of held-out columns once every term of the baseline is projected out."""

import math
from functools import cached_property
from typing import Any

import numpy as np

from _two_numbers.base.arrays import (
    Floats,
    Ints,
    column_dots,
    indicator,
    own_means,
    pair_codes,
    runs_of,
)
from _two_numbers.inputs.design import Design


def bases_by_block(columns: Floats, block: Ints) -> list[tuple[slice, Floats]]:
    """Each block's rows, and an orthonormal basis of these columns there."""
    bases = []
    for run in runs_of(block):
        vectors, spread, _ = np.linalg.svd(columns[run], full_matrices=False)
        bases.append((run, vectors[:, spread > 1e-6 * math.sqrt(len(vectors))]))
    return bases


class Within:
    """Least squares on groups, crossed groupings and covariates, apart in each block of rows.

    Blocks, which are folds, must be in order. A cell is a group within a block.
    """

    def __init__(self, design: Design, block: Ints) -> None:
        self.design, self.block = design, block
        self.cell = pair_codes(block, design.groups)
        self.size_of_cell = np.bincount(self.cell)[self.cell]  # for each row
        self.crossed = [pair_codes(block, codes) for codes in design.crossed]
        self.exact = not design.knows_more
        self.bases: list[tuple[slice, Floats]] = []  # of what groupings leave of the covariates
        if design.covariates.size:
            covariates = self._less_groupings(design.covariates)
            self.bases = bases_by_block(covariates, block)

    def _less_cell_means(self, values: Floats) -> Floats:
        return values - own_means(self.cell, values)

    def _less_groupings(self, values: Floats) -> Floats:
        # The second pass removes the rounding of the first.
        values = self._less_cell_means(self._less_cell_means(values))
        return values - self._crossed_part(values) if self.crossed else values

    @cached_property
    def _dummies(self) -> Any:
        """The crossed groupings as sparse (levels, rows), each level of unit length."""
        from scipy import sparse

        parts = [indicator(codes, codes.max() + 1) for codes in self.crossed]
        for part, codes in zip(parts, self.crossed):
            part.data /= np.sqrt(np.bincount(codes)[codes])
        return sparse.vstack(parts, format="csc")

    def _crossed_part(self, values: Floats) -> Floats:
        """The fit of cell-centred `values` on the cell-centred dummies, for all columns at once."""
        from scipy.sparse.linalg import LinearOperator, lsmr

        by_level = self._dummies
        by_row, width = by_level.T, values.shape[1]
        scale = np.sqrt(column_dots(values, values))
        scale[scale == 0] = 1

        def fitted(effects: Floats) -> Floats:
            return self._less_cell_means(by_row @ effects.reshape(-1, width)).ravel()

        def summed(errors: Floats) -> Floats:  # they are centred already
            return (by_level @ errors.reshape(-1, width)).ravel()

        shape = (values.size, by_level.shape[0] * width)
        system = LinearOperator(shape, fitted, summed, dtype=float)
        tolerances = {"atol": 1e-11, "btol": 1e-11, "maxiter": 4 * shape[1] + 100}
        effects = lsmr(system, (values / scale).ravel(), **tolerances)[0]
        return scale * fitted(effects).reshape(values.shape)

    def __call__(self, values: Floats) -> Floats:
        left = self._less_groupings(values)
        if self.exact:
            return left
        for run, basis in self.bases:
            left[run] -= basis @ (basis.T @ left[run])
        return np.where(np.abs(left) > 1e-7 * self._less_cell_means(values).std(0), left, 0)

    @cached_property
    def left_by_cells(self) -> Floats:
        return 1 - 1 / self.size_of_cell

    @cached_property
    def shares_left(self) -> Floats:
        """1 - leverage: the share of each row's noise that the projection leaves.

        With crossed groupings it is the product of each one's, scaled so that the total is what
        the projection leaves of a column of random signs.
        """
        shares = self.left_by_cells.copy()
        if self.crossed:
            signs = np.random.default_rng(0).choice([-1.0, 1.0], (len(shares), 1))
            left = self._less_groupings(signs)[:, 0] ** 2
            for codes in self.crossed:
                shares *= 1 - 1 / np.bincount(codes)[codes]
            shares *= left.sum() / (shares.sum() or 1)
        for run, basis in self.bases:
            shares[run] -= (basis**2).sum(1)
        return np.where(shares > 1e-9, np.minimum(shares, self.left_by_cells), 0)

    def unit_shares_left(self, units: Ints | None) -> Floats:
        """The same for each row's unit, whose rows in one cell may share all their noise.

        A unit that is a whole cell is centred on itself, and so is independent of all others.
        """
        if units is None:
            return self.shares_left
        piece = pair_codes(self.cell, units)
        outside = 1 - np.bincount(piece)[piece] / self.size_of_cell
        outside[outside == 0] = 1
        return outside * self.shares_left / np.maximum(self.left_by_cells, 0.5)

    def dof(self, units: Ints | None) -> float:
        """How many independent comparisons are left within cells."""
        shares = self.unit_shares_left(units)
        if units is None:
            return float(shares.sum())
        piece = pair_codes(self.cell, units)
        by_piece = (shares / np.bincount(piece)[piece]).sum()
        return float(min(by_piece, max(len(np.unique(units[shares > 0])) - 1, 0)))
