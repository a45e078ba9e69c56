"""The permutation test of association within cells."""

import math

import numpy as np

from _two_numbers.base.arrays import Floats, ratio, runs_of
from _two_numbers.scoring.gain import RowGains
from _two_numbers.scoring.held_out import HeldOut
from _two_numbers.scoring.resampling import in_batches


def _shuffled(table: HeldOut, steps: list[Floats], n_perm: int, seed: int) -> tuple[Floats, Floats]:
    """How CPG changes when each of `steps` is shuffled inside cells, and the p-values of no fall.

    A shuffle changes only sum(error * step). It forgets what covariates and folds tie together,
    so its sums are spread to match. The changes are (n_perm, steps).
    """
    within, squares = table.cells.project, table.squares.sum(0)
    if not steps[0].any():
        return np.zeros((1, len(steps))), np.ones(len(steps))
    weights = np.nan_to_num(ratio(2 * table.cells.error, squares * len(squares)))
    sizes = within.size_of_cell
    order = np.lexsort((within.cell, sizes))
    order = order[sizes[order] > 1]
    weights, steps, runs = weights[order], [step[order] for step in steps], runs_of(sizes[order])

    def shuffle(rng: np.random.Generator, size: int) -> Floats:
        rows = np.tile(np.arange(len(order)), (size, 1))
        for run in runs:  # all the cells of one size at once
            cells = rows[:, run].reshape(size, -1, sizes[order[run.start]])
            rng.permuted(cells, axis=2, out=cells)
        return np.array([[np.vdot(weights, step.take(row, 0)) for step in steps] for row in rows])

    spread = math.sqrt(
        table.reuse * within.left_by_cells.sum() / max(within.shares_left.sum(), 0.5)
    )
    sums = np.concatenate(in_batches(shuffle, n_perm, 4 * len(order), (seed, 2)))
    changes = spread * sums - [np.vdot(weights, step) for step in steps]
    ties = 1e-11 * np.linalg.norm(weights) * np.array([np.linalg.norm(step) for step in steps])
    return changes, (1 + np.sum(changes >= -ties, 0)) / (1 + len(changes))


def permutation_null(gains: RowGains, n_perm: int) -> tuple[float, float]:
    """CPG's 95th percentile under the shuffle, and the p-value of all that the reading tests."""
    steps = [gains.step_in_cells]
    if gains.tests_other_than_step:
        steps.append(gains.relation_in(gains.table.cells).step)
    changes, p = _shuffled(gains.table, steps, n_perm, gains.sampling.seed)
    return gains.draws.estimate + np.quantile(changes[:, 0], 0.95), p.max()
