"""Rows that must be resampled together, though the call names no clusters for them."""

import math
from collections.abc import Iterable, Sequence
from typing import NamedTuple

import numpy as np

from _two_numbers.base.arrays import Floats, Ints, Mask, column_dots, mean_by, pair_codes, ratio
from _two_numbers.inputs.splits import Fold, Partition


class Units(NamedTuple):
    name: str
    codes: Ints  # for each of a partition's held-out rows


def coarsest(candidates: Iterable[Units | None]) -> Units | None:
    known = (units for units in candidates if units)
    return min(known, key=lambda units: len(np.unique(units.codes)), default=None)


def held_out_whole(name: str, codes: Ints, partition: Partition) -> Units | None:
    """A grouping's labels, if the split keeps nearly all of them out of their own training rows.

    A code of -1 is no label. A label of one row is new under any split, so it tells nothing.
    """
    codes = np.where(codes < 0, codes.max() + 1 + np.arange(len(codes)), codes)
    sizes, held = np.bincount(codes), partition.held
    repeated, seen = sizes[codes[held]] > 1, 0
    if repeated.sum() < max(0.1 * len(held), 10):
        return None
    for fold in partition.folds:
        seen += (np.bincount(codes[fold.fit], minlength=len(sizes))[codes[fold.held]] > 0).sum()
        if seen > 0.1 * repeated.sum():
            return None
    return Units(name, pair_codes(partition.fold_of_held, codes[held]))


# ---- Time ----------------------------------------------------------------------------------------


def _trains_on_one_side(groups: Ints, fold: Fold) -> bool:
    """Whether in every group the training rows all come before the test rows, or all after."""
    fit, held = fold.fit, fold.held
    first, last = np.full(groups.max() + 1, len(groups)), np.full(groups.max() + 1, -1)
    first[groups[fit[::-1]]], last[groups[fit]] = fit[::-1], fit
    return bool((last[groups[held]] < held).all() or (first[groups[held]] > held).all())


class _Series:
    """Columns about their group means, with each group's rows together and in their order."""

    def __init__(self, values: Floats, groups: Ints) -> None:
        order = np.argsort(groups, kind="stable")
        self.groups, self.raw = groups[order], values[order]
        self.values = self.raw - mean_by(self.groups, self.raw, groups.max() + 1)[self.groups]

    def autocorrelation(self, lag: int) -> Floats:
        together = (self.groups[lag:] == self.groups[:-lag])[:, None]
        products = column_dots(self.values[lag:] * together, self.values[:-lag])
        return np.nan_to_num(ratio(products, column_dots(self.values, self.values)))

    def is_sorted(self) -> Mask:
        steps = np.diff(self.raw, axis=0)[np.diff(self.groups) == 0]
        return (steps >= 0).all(0) | (steps <= 0).all(0)


def _correlation_time(target: _Series, step: _Series) -> float:
    """The factor by which serial correlation raises the variance of a sum of products.

    It is 1 + 2 sum(rho(k) rho'(k)) over lags k (Bartlett, 1935), here on the worst axis.
    """
    total, lag = np.ones(step.values.shape[1]), 1
    alive = np.ones(len(total), bool)
    while alive.any() and lag < min(len(target.groups), len(step.groups)):
        product, width = target.autocorrelation(lag) * step.autocorrelation(lag), 1 + lag // 4
        alive &= product > 0.02
        total += 2 * width * product * alive
        lag += width
    return total.max()


def blocks_in_time(
    y: Floats, groups: Ints, partition: Partition, cell: Ints, outputs: Sequence[Floats]
) -> tuple[int, Ints] | None:
    """Under a forward split, runs of each cell's rows that are long enough to be independent.

    `cell` and the models' `outputs` are on the scored rows. The target is measured on training
    rows, which are more, and do not change with how the test rows were sorted.
    """
    if not outputs or not all(_trains_on_one_side(groups, fold) for fold in partition.folds):
        return None
    fit = max((fold.fit for fold in partition.folds), key=len)
    target = _Series(y[fit], groups[fit])
    if (target.is_sorted() & ~_Series(y, groups).is_sorted()).any():
        return None  # sorted by the split and then by the target, which in time would run on
    time = max(_correlation_time(target, _Series(output, cell)) for output in outputs)
    if time < 1.2:
        return None
    order, length = np.argsort(cell, kind="stable"), math.ceil(3 * time)
    place = np.empty_like(cell)
    place[order] = np.arange(len(cell)) - np.searchsorted(cell[order], cell[order])
    return length, pair_codes(cell, place // length)
