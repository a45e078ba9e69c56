"""Which rows train and which are held out."""

from __future__ import annotations

import warnings
from collections.abc import Iterator
from dataclasses import dataclass
from typing import Any

import numpy as np

from _two_numbers.arrays import Ints, Mask
from _two_numbers.errors import require
from _two_numbers.inputs import as_frame, reject

# ---- Splits and options --------------------------------------------------------------------------
# A partition gives each row the fold that holds it out, or -1 if it only ever trains.


def deal(n_rows: int, n_folds: int, rng: np.random.Generator, units: Ints | None = None) -> Ints:
    """Deal rows, or whole units, into folds at random."""
    codes = np.arange(n_rows) if units is None else np.unique(units, return_inverse=True)[1]
    fold = np.empty(codes.max() + 1, np.intp)
    for number, members in enumerate(np.array_split(rng.permutation(len(fold)), n_folds)):
        fold[members] = number
    return fold[codes]


def straddles(inner: Ints, outer: Ints) -> Mask:
    """The rows that show a label of `inner` to lie in more than one label of `outer`."""
    owner = np.empty(inner.max() + 1, np.intp)
    owner[inner] = outer
    return owner[inner] != outer


def train_partition(train: Any, n_rows: int) -> Ints:
    frame = as_frame(train, "train")
    ask = "`train` must be a boolean mask with one value for each row, not row numbers or names"
    require(frame.shape == (n_rows, 1), f"{ask}: it has {len(frame):,} rows, `y` {n_rows:,}")
    column = frame.iloc[:, 0]
    reject(column.isna(), column, "the flag is missing")
    require(set(column.unique()) <= {0, 1}, ask)
    mask = column.to_numpy(bool)
    require(mask.any(), "there are no training rows")
    require(not mask.all(), "there are no test rows")
    return -mask.astype(np.intp)


def splitter_partition(splitter: Any, strata: Ints, units: Ints) -> Ints:
    fold, times = np.zeros(len(units), np.intp), np.zeros(len(units), np.intp)
    ask = "a splitter in `folds` must hold each row out once and train on all the others"
    with warnings.catch_warnings():
        warnings.filterwarnings("ignore", "The groups parameter is ignored")
        for number, (fit, held) in enumerate(splitter.split(fold[:, None], strata, units)):
            require(len(fit) + len(held) == len(fold), ask + "; see also `repeats`")
            fold[held] = number
            times[held] += 1
    require((times == 1).all(), ask + "; see also `repeats`")
    return fold


def folds_of(partition: Ints) -> Iterator[tuple[Ints, Ints]]:
    """Yield the training rows and the held-out rows of each fold."""
    for number in range(partition.max() + 1):
        yield np.flatnonzero(partition != number), np.flatnonzero(partition == number)


@dataclass(frozen=True)
class Fold:
    """Rows that are held out together, and the rows that train the fits which score them."""

    held: Ints
    n_rows: int
    only: Ints | None = None  # the training rows, where they are not all the others

    @property
    def fit(self) -> Ints:
        return np.delete(np.arange(self.n_rows), self.held) if self.only is None else self.only
