"""Test rows that have an exact copy in training, which a model may have memorised."""

import numpy as np
import pandas as pd

from _two_numbers.base.arrays import Floats, Ints, Mask, pair_codes
from _two_numbers.inputs.splits import Partition

_RARE = 0.1  # a match that has less than this chance by luck is a copy


def _by_luck(values: Floats, groups: Ints, suspects: Mask) -> Floats:
    """For each suspect, about how likely another row of its group is to share its value by luck.

    Ratings and rounded measures repeat because their grid is coarse: the step of the grid is
    near the gap to the group's next value. Zeros and round prices repeat because they are
    popular: they occur in other groups too, or far more often than other values do.
    """
    distinct, value, times = np.unique(values, return_inverse=True, return_counts=True)
    gaps = np.diff(distinct)
    gaps = gaps[gaps > 1e-12 * np.abs(distinct).max()]  # less is only another rounding
    if len(gaps) < 20:
        return np.ones(suspects.sum())
    keys, in_group = np.unique(groups * len(distinct) + value, return_counts=True)
    together = np.diff(keys // len(distinct)) == 0
    apart = np.where(together, np.diff(distinct[keys % len(distinct)]), np.inf)
    nearest = np.minimum(np.append(apart, np.inf), np.append(np.inf, apart))
    evenly = np.isclose(apart[:-1], apart[1:], rtol=1e-6, atol=0) & np.isfinite(apart[1:])
    for offset in range(3):  # three values evenly spaced: the group has a grid of its own
        nearest[offset + np.flatnonzero(evenly)] = gaps.min()
    value, groups, sizes = value[suspects], groups[suspects], np.bincount(groups)
    place = np.searchsorted(keys, groups * len(distinct) + value)
    coarse = np.where(np.isfinite(nearest[place]), gaps.min() / nearest[place], 1)
    elsewhere = (times[value] - in_group[place]) / np.maximum(len(values) - sizes[groups], 1)
    heaped = times[value] > 10 * np.median(times)
    return np.minimum(np.maximum.reduce([coarse, elsewhere * sizes[groups], heaped]), 1)


def copied_rows(y: Floats, groups: Ints, partition: Partition) -> Mask:
    """The held-out rows whose group and continuous target also occur in their training rows."""
    key = groups
    for column in y.T:
        key = pair_codes(key, pd.factorize(column)[0])
        if key.max() + 1 == len(key):
            return np.zeros(len(key), bool)
    copied, repeated = np.zeros(len(key), bool), np.bincount(key)[key] > 1
    for fold in partition.folds:
        if len(held := fold.held[repeated[fold.held]]):
            copied[held] = np.bincount(key[fold.fit], minlength=len(key))[key[held]] > 0
    unsettled = copied.copy()
    for column in y.T:  # one telling axis is enough
        if unsettled.any():
            unsettled[unsettled] = _by_luck(column, groups, unsettled) >= _RARE
    return copied & ~unsettled
