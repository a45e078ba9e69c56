"""Which rows train and which are held out."""

from __future__ import annotations

import warnings
from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from _two_numbers.base.arrays import Ints, Mask
from _two_numbers.base.errors import InputError, cause_of, require
from _two_numbers.inputs.columns import as_labels, reject, spelling

INNER_FOLDS = 5  # of the training rows, for every choice that is made on them
NOT_A_MASK = "`train` must be a boolean mask with one value for each row, not row numbers or names"


@dataclass(frozen=True, eq=False)
class Fold:
    """Rows that are held out together, and the rows that train the fits which score them."""

    held: Ints
    n_rows: int
    only: Ints | None = None  # the training rows, where they are not all the others
    order: Ints | None = None  # the same rows as a splitter gave them, if that is not ascending

    @property
    def fit(self) -> Ints:
        if self.only is not None:
            return self.only
        others = np.ones(self.n_rows, bool)
        others[self.held] = False
        return np.flatnonzero(others)

    @property
    def fit_in_order(self) -> Ints:
        """For an estimator, whose fit may depend on the order of its rows."""
        return self.fit if self.order is None else self.order


@dataclass(frozen=True)
class Partition:
    """Folds that hold no row out twice."""

    folds: list[Fold]
    names: NDArray[Any] | None = None  # None for one split

    @classmethod
    def of(cls, fold: Ints, names: NDArray[Any] | None = None) -> Partition:
        """From each row's fold, or -1 for a row that only ever trains."""
        order = np.argsort(fold, kind="stable")
        _, *held = np.split(order, np.cumsum(np.bincount(fold + 1))[:-1])
        return cls([Fold(rows, len(fold)) for rows in held], names)

    @cached_property
    def held(self) -> Ints:
        """The held-out rows, fold by fold."""
        return np.concatenate([fold.held for fold in self.folds])

    @cached_property
    def fold_of_held(self) -> Ints:
        return np.repeat(np.arange(len(self.folds)), [len(fold.held) for fold in self.folds])

    @cached_property
    def tested(self) -> Mask:
        return np.bincount(self.held, minlength=self.folds[0].n_rows) > 0

    @property
    def trains_on_all_others(self) -> bool:
        """Whether there are several folds, and each trains all the others."""
        return len(self.folds) > 1 and all(fold.only is None for fold in self.folds)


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


def training_mask(frame: pd.DataFrame) -> Mask:
    column = frame.iloc[:, 0]
    reject(column.isna(), column, "the flag is missing")
    require(frame.shape[1] == 1 and set(column.unique()) <= {0, 1}, NOT_A_MASK)
    mask = column.to_numpy(bool)
    require(mask.any(), "there are no training rows")
    require(not mask.all(), "there are no test rows")
    return mask


def labelled_partition(folds: pd.DataFrame) -> Partition:
    """Each label is a fold. Rows labelled -1 only ever train, as in `PredefinedSplit`."""
    labels = as_labels(folds, "folds").sorted()
    require(len(labels.names) > 1, "`folds` holds a single label; it needs at least two")
    scored = np.array([spelling(name) != "-1" for name in labels.names])
    fold = np.where(scored, np.cumsum(scored) - 1, -1)[labels.codes]
    return Partition.of(fold, labels.names[scored])


def is_splitter(folds: Any) -> bool:
    return hasattr(folds, "split") and not isinstance(folds, (str, pd.Series, pd.DataFrame))


def holds_index_pairs(folds: Any) -> bool:
    if isinstance(folds, Iterator):
        return True
    first = folds[0] if isinstance(folds, (list, tuple)) and folds else None
    return isinstance(first, (list, tuple)) and len(first) == 2 and np.ndim(first[0]) == 1


def _row_numbers(rows: Any, n_rows: int) -> Ints:
    rows = np.asarray(rows)
    if rows.dtype == bool and rows.shape == (n_rows,):
        rows = np.flatnonzero(rows)
    require(rows.size, "a split in `folds` has no training rows or no test rows")
    require(
        rows.ndim == 1 and rows.dtype.kind in "iu" and rows.min() >= 0 and rows.max() < n_rows,
        f"the index pairs in `folds` must hold row positions from 0 to {n_rows - 1:,}",
    )
    require(len(np.unique(rows)) == len(rows), "a split in `folds` names a row twice")
    return rows.astype(np.intp)


def paired_partitions(pairs: Iterable[Any], n_rows: int) -> list[Partition]:
    """From (training rows, test rows) pairs. A row held out again starts another partition."""
    found: list[list[Fold]] = [[]]
    tested = np.zeros(n_rows, bool)
    for pair in pairs:
        require(hasattr(pair, "__len__") and len(pair) == 2, "`folds` must be (train, test) pairs")
        given, held = (_row_numbers(rows, n_rows) for rows in pair)
        fit, held = np.sort(given), np.sort(held)
        require(not np.isin(held, fit).any(), "a split in `folds` trains on its own test rows")
        if tested[held].any():
            found.append([])
            tested[:] = False
        tested[held] = True
        only = None if len(fit) + len(held) == n_rows else fit
        found[-1].append(Fold(held, n_rows, only, None if np.array_equal(given, fit) else given))
    require(found[0], "`folds` holds no splits; a generator can be used only once")
    partitions = [Partition(folds, np.arange(len(folds))) for folds in found]
    if all(np.array_equal(each.tested, partitions[0].tested) for each in partitions):
        return partitions
    return [Partition([fold]) for folds in found for fold in folds]  # splits drawn one by one


def splitter_partitions(splitter: Any, X: Any, y: Any, groups: Any) -> list[Partition]:
    """The folds that scikit-learn's cross-validation would get from these arguments."""
    with warnings.catch_warnings():
        warnings.filterwarnings("ignore", "The groups parameter is ignored")
        try:
            return paired_partitions(splitter.split(X, y, groups), len(y))
        except InputError:
            raise
        except (ValueError, TypeError, IndexError) as error:
            raise InputError(f"the splitter in `folds` failed: {cause_of(error)}") from error
