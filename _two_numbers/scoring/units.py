"""Rows that must be resampled together, though the call names no clusters for them."""

import math
from collections.abc import Iterable, Sequence
from functools import cached_property
from typing import NamedTuple

import numpy as np

from _two_numbers.base.arrays import (
    Floats,
    Ints,
    Mask,
    column_dots,
    own_means,
    pair_codes,
    ratio,
    sum_by,
    without_rounding,
)
from _two_numbers.inputs.splits import Fold, Partition
from _two_numbers.scoring.held_out import HeldOut


class Units(NamedTuple):
    name: str
    codes: Ints  # for each held-out row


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

_LEAST_FACTOR = 1.2  # in a variance, that is worth allowing for


def _trains_on_one_side(groups: Ints, fold: Fold) -> bool:
    """Whether in every group the training rows all come before the test rows, or all after."""
    fit, held = fold.fit, fold.held
    first, last = np.full(groups.max() + 1, len(groups)), np.full(groups.max() + 1, -1)
    first[groups[fit[::-1]]], last[groups[fit]] = fit[::-1], fit
    return bool((last[groups[held]] < held).all() or (first[groups[held]] > held).all())


class _Series:
    """Columns about their group means, with each group's rows together and in their order."""

    def __init__(self, values: Floats, groups: Ints) -> None:
        self.order = np.argsort(groups, kind="stable")
        self.groups, self.raw = groups[self.order], values[self.order]
        self.values = without_rounding(self.raw - own_means(self.groups, self.raw), values)

    def autocorrelation(self, lag: int) -> Floats:
        together = (self.groups[lag:] == self.groups[:-lag])[:, None]
        products = column_dots(self.values[lag:] * together, self.values[:-lag])
        return np.nan_to_num(ratio(products, column_dots(self.values, self.values)))

    @cached_property
    def place(self) -> Ints:
        return np.arange(len(self.groups)) - np.searchsorted(self.groups, self.groups)

    @cached_property
    def moment(self) -> Ints:
        """Each row's place on one clock for all groups, which are taken to span the same time."""
        sizes = np.bincount(self.groups)[self.groups]
        return self.place * int(np.median(sizes)) // sizes

    def shared(self, fold: Ints) -> Floats:
        """The correlation between different groups of a fold at the same moment."""
        moment = pair_codes(fold, self.moment)
        pieces = (moment, pair_codes(moment, self.groups))
        every, own = (sum_by(codes, self.values, codes.max() + 1) for codes in pieces)
        pairs = np.sum(np.bincount(moment) ** 2) - np.sum(np.bincount(pieces[1]) ** 2)
        products = column_dots(every, every) - column_dots(own, own)
        return np.nan_to_num(ratio(products, pairs * self.values.var(0)))

    def is_sorted(self) -> Mask:
        steps = np.diff(self.raw, axis=0)[np.diff(self.groups) == 0]
        return (steps >= 0).all(0) | (steps <= 0).all(0)


def _correlation_time(target: _Series, step: _Series) -> float:
    """The factor by which serial correlation raises the variance of a sum of products.

    It is 1 + 2 sum(rho(k) rho'(k)) over lags k (Bartlett, 1935), here on the worst axis. A target
    that alternates is that of a balanced design, so only positive correlations count.
    """
    total, lag = np.ones(step.values.shape[1]), 1
    alive = np.ones(len(total), bool)
    while alive.any() and lag < min(len(target.groups), len(step.groups)):
        product = np.maximum(target.autocorrelation(lag), 0) * step.autocorrelation(lag)
        width = 1 + lag // 4
        alive &= product > 0.02
        total += 2 * width * product * alive
        lag += width
    return total.max()


def _noise(target: _Series, step: _Series, table: HeldOut) -> _Series:
    """The target or, where a forecast takes three quarters of its memory away, what that leaves.

    No series that is unrelated to the target can do so, however slowly both wander.
    """
    tested = _Series(table.y, table.cell)
    slopes = ratio(column_dots(tested.values, step.values), column_dots(step.values, step.values))
    left = _Series(tested.values - np.nan_to_num(slopes) * step.values, tested.groups)
    most = (left.autocorrelation(1) + 2 / math.sqrt(len(table.y))) * left.values.var(0)
    return left if (most < tested.autocorrelation(1) * tested.values.var(0) / 4).all() else target


def _move_together(target: _Series, step: _Series, fold: Ints) -> bool:
    """Whether shocks that the groups share raise the variance of a sum of products much.

    With k groups, and correlations rho and rho' between them, the factor is 1 + (k - 1) rho rho'.
    The target's must be clear: a table that is sorted by its predictions gives them one near 1.
    """
    others = len(np.unique(step.groups)) / (fold.max() + 1) - 1
    own, other = target.shared(np.zeros_like(target.groups)), step.shared(fold[step.order])
    return bool(1 + others * ((own > 0.1) * own * other).max() >= _LEAST_FACTOR)


def runs_in_time(
    y: Floats, groups: Ints, partition: Partition, table: HeldOut, outputs: Sequence[Floats]
) -> Units | None:
    """Under a forward split, runs of the table's rows that are long enough to be independent.

    The models' `outputs` are on those rows. The target is measured on training rows, which are
    more, and do not change with how the test rows were sorted.
    """
    if not outputs or not all(_trains_on_one_side(groups, fold) for fold in partition.folds):
        return None
    fit = max((fold.fit for fold in partition.folds), key=len)
    target = _Series(y[fit], groups[fit])
    if not (target.autocorrelation(1) > 2 / math.sqrt(len(fit))).any():
        return None  # no more than luck gives
    if (target.is_sorted() & ~_Series(y, groups).is_sorted()).any():
        return None  # sorted by the split and then by the target, which in time would run on
    steps = (_Series(output, table.cell) for output in outputs)
    serial = [step for step in steps if _correlation_time(target, step) >= _LEAST_FACTOR]
    time = max((_correlation_time(_noise(target, s, table), s) for s in serial), default=1)
    if time < _LEAST_FACTOR:
        return None
    length, first, fold, runs = (
        math.ceil(3 * time),
        serial[0],
        table.fold,
        np.empty_like(table.fold),
    )
    if any(_move_together(target, step, fold) for step in serial):
        runs[first.order] = pair_codes(fold[first.order], first.moment // length)
        return Units(f"runs of {length:,} steps in time, across the groups", runs)
    runs[first.order] = pair_codes(first.groups, first.place // length)
    return Units(f"runs of {length:,} rows in time", runs)
