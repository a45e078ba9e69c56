"""Array types, blocks of work, and sums by code."""

import itertools
import math
import re
from collections.abc import Iterator
from numbers import Real
from typing import Any

import numpy as np
import pandas as pd
from numpy.typing import NDArray

Floats = NDArray[np.float64]
Ints = NDArray[np.intp]
Mask = NDArray[np.bool_]
Counts = NDArray[np.uint8]  # (draws, units): how often a draw picked a unit
Numbers = dict[str, Any]

ALL = slice(None)
BLOCK = 2**22  # numbers in one block of work: 32 MB as float64


def blocks(length: int, size: int) -> Iterator[slice]:
    size = max(1, size)
    return (slice(start, min(start + size, length)) for start in range(0, length, size))


def indicator(codes: Ints, n_codes: int) -> Any:
    """The sparse (n_codes, n) matrix that sums rows by their code."""
    from scipy.sparse import csc_matrix

    n_rows = len(codes)
    return csc_matrix((np.ones(n_rows), codes, np.arange(n_rows + 1)), (n_codes, n_rows))


def sum_by(codes: Ints, values: Floats, n_codes: int) -> Floats:
    """Sum the rows of `values` that share a code: (n, ...) -> (n_codes, ...)."""
    flat = values.reshape(len(values), math.prod(values.shape[1:]))
    width = flat.shape[1]
    if width > 4 and flat.size > 2**15:  # worth importing SciPy and building a matrix
        sums = indicator(codes, n_codes) @ flat
    elif width > 4:
        slots = codes[:, None] * width + np.arange(width)
        sums = np.bincount(slots.ravel(), flat.ravel(), n_codes * width)
    else:
        sums = np.array([np.bincount(codes, column, n_codes) for column in flat.T]).T
    return sums.reshape(n_codes, *values.shape[1:])


def mean_by(codes: Ints, values: Floats, n_codes: int) -> Floats:
    """Like `sum_by`, for means. A code with no rows gets zero."""
    counts = np.maximum(np.bincount(codes, minlength=n_codes), 1)
    return (sum_by(codes, values, n_codes).T / counts).T


def own_means(codes: Ints, values: Floats) -> Floats:
    """For each row, the mean of the rows that share its code."""
    return mean_by(codes, values, codes.max() + 1)[codes]


def aggregate_by(how: str, codes: Ints, values: Floats, n_codes: int) -> Floats:
    """The "mean" or "median" by code. pandas' compensated sums keep equal means tied."""
    found = pd.DataFrame(values, copy=False).groupby(codes, sort=False).agg(how)
    table = np.zeros((n_codes, values.shape[1]))
    table[found.index] = found.to_numpy()
    return table


def column_dots(left: Floats, right: Floats) -> Floats:
    return np.einsum("ij,ij->j", left, right)


def count_labels(codes: Ints) -> int:
    return int(np.count_nonzero(np.bincount(codes)))


def pair_codes(first: Ints, second: Ints) -> Ints:
    return pd.factorize(first * (second.max() + 1) + second)[0]


def mid_ranks(columns: Floats) -> Floats:
    """Each column's ranks, between 0 and 1. Ties share theirs, and NaN has none."""
    ranks = pd.DataFrame(columns).rank()
    return ((ranks - 0.5) / ranks.count()).to_numpy()


def normal_scores(columns: Floats) -> Floats:
    from scipy.special import ndtri

    return ndtri(mid_ranks(columns))


def ratio(numerator: Any, denominator: Any) -> Any:
    """A quotient that is NaN where the denominator is not positive."""
    return numerator / np.where(denominator > 0, denominator, np.nan)


def nothing() -> None:
    """The callback for a caller that wants none."""


def runs_of(ordered: Ints) -> list[slice]:
    """The stretches over which an ordered array is constant."""
    edges = [0, *(np.flatnonzero(np.diff(ordered)) + 1), len(ordered)]
    return [slice(start, stop) for start, stop in itertools.pairwise(edges)]


def take_rows(values: Any, rows: Ints) -> Any:
    """Some rows of any container, in a container of its own kind."""
    if hasattr(values, "iloc"):
        return values.iloc[rows]
    if isinstance(values, (list, tuple, range)):
        return [values[row] for row in rows]
    if type(values).__module__.startswith("pyarrow"):
        return values.take(rows)
    return (values.tocsr() if hasattr(values, "tocsr") else values)[rows]


def count_rows(values: Any) -> int:
    return values.shape[0] if hasattr(values, "shape") else len(values)


def without_rounding(differences: Floats, source: Floats) -> Floats:
    """Differences, with zero for those that are only the rounding of the columns of `source`."""
    return np.where(np.abs(differences) > 1e-12 * np.abs(source).max(0), differences, 0)


def natural_order(label: Any) -> tuple[float, list[Any]]:
    """A sort key that puts 2 before 10, in numbers and inside names."""
    if isinstance(label, Real):
        return float(label), []
    parts = re.split(r"(\d+)", str(label))
    return math.inf, [int(part) if i % 2 else part for i, part in enumerate(parts)]
