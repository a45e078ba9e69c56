"""The permutation test of association within cells."""

import math

import numpy as np

from _two_numbers.base.arrays import Floats, ratio, runs_of
from _two_numbers.scoring.gain import RowGains
from _two_numbers.scoring.held_out import HeldOut
from _two_numbers.scoring.resampling import in_batches


def _shuffled(table: HeldOut, steps: Floats, n_perm: int, seed: int) -> tuple[Floats, float]:
    """How CPG changes when `steps` are shuffled inside cells, and the p-value of no fall.

    A shuffle changes only sum(error * step). It forgets what covariates and folds tie together,
    so its sums are spread to match.
    """
    within, squares = table.cells.project, table.squares.sum(0)
    if not steps.any():
        return np.zeros(1), 1.0
    weights = np.nan_to_num(ratio(2 * table.cells.error, squares * len(squares)))
    sizes = within.size_of_cell
    order = np.lexsort((within.cell, sizes))
    order = order[sizes[order] > 1]
    weights, steps, sizes = weights[order], steps[order], sizes[order]
    runs = runs_of(sizes)

    def shuffle(rng: np.random.Generator, size: int) -> Floats:
        rows = np.tile(np.arange(len(steps)), (size, 1))
        for run in runs:  # all the cells of one size at once
            cells = rows[:, run].reshape(size, -1, sizes[run.start])
            rng.permuted(cells, axis=2, out=cells)
        return np.array([np.vdot(weights, steps.take(row, 0)) for row in rows])

    spread = math.sqrt(
        table.reuse * within.left_by_cells.sum() / max(within.shares_left.sum(), 0.5)
    )
    sums = np.concatenate(in_batches(shuffle, n_perm, 4 * len(steps), (seed, 2)))
    changes = spread * sums - np.vdot(weights, steps)
    ties = 1e-11 * np.linalg.norm(weights) * np.linalg.norm(steps)
    return changes, (1 + np.sum(changes >= -ties)) / (1 + len(changes))


def permutation_null(gains: RowGains, n_perm: int) -> tuple[float, float]:
    """CPG's 95th percentile under the shuffle, and the p-value of all that the reading tests."""
    table, seed = gains.table, gains.sampling.seed
    changes, p = _shuffled(table, gains.step_in_cells, n_perm, seed)
    if gains.tests_other_than_step:
        p = max(p, _shuffled(table, gains.tested_in(table.cells), n_perm, seed)[1])
    return gains.draws.estimate + np.quantile(changes, 0.95), p
