"""Groups that are cut from numbers: the columns of a scan, and resolution oracles."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from _two_numbers.base.arrays import Floats, Ints, column_dots, count_labels, ratio, sum_by
from _two_numbers.base.errors import listing, require
from _two_numbers.inputs.columns import (
    ORACLE_PREFIX,
    as_frame,
    as_labels,
    as_numbers,
    columns_of,
    is_tensor,
    kind_of,
    local_time,
)

MANY_NUMBERS = 20  # a column with more distinct numbers than this is cut
_BINS = 10


def _left_out_error(codes: Ints, y: Floats) -> float:
    """The leave-one-out error of group means, as a share of the variance and averaged over axes."""
    sizes, centred = np.bincount(codes)[codes, None], y - y.mean(0)
    others = sum_by(codes, centred, codes.max() + 1)[codes] - centred
    errors = centred - others / np.maximum(sizes - 1, 1) * (sizes > 1)
    return np.nan_to_num(ratio(column_dots(errors, errors), column_dots(centred, centred))).mean()


@dataclass(frozen=True)
class Grouping:
    """A column's labels, with blank as one more, and its numbers if they are many."""

    labels: Ints
    numbers: Floats | None

    @property
    def size(self) -> int:
        """How many of its groups have more than one row."""
        return int(np.sum(np.bincount(self.labels) > 1)) if self.numbers is None else _BINS

    @property
    def repeats(self) -> bool:
        """Whether its values occur twice on average, and so could serve as labels."""
        return 2 * (self.labels.max() + 1) <= len(self.labels)

    def codes(self, y: Floats, fit: Ints) -> Ints:
        """The groups for a fold. Many numbers are cut at the quantiles of its training rows.

        They may be codes instead, and stay labels if that does better on the training rows.
        """
        if self.numbers is None:
            return self.labels
        blank = np.isnan(self.numbers)
        known = self.numbers[fit][np.isfinite(self.numbers[fit])]
        edges = np.quantile(known, np.arange(1, _BINS) / _BINS) if len(known) else np.empty(0)
        bins = np.where(blank, _BINS, np.searchsorted(edges, self.numbers))
        if self.repeats:
            as_labels, cut = (_left_out_error(codes[fit], y[fit]) for codes in (self.labels, bins))
            if as_labels < cut:
                return _BINS + 1 + self.labels
        return bins

    def usual_form(self, codes: Ints) -> tuple[bool, int]:
        """Whether most rows' folds cut the column, and how many groups those rows have."""
        is_bin = (codes <= _BINS) & (self.numbers is not None)
        cut = bool(is_bin.mean() >= 0.5)
        return cut, count_labels(codes[is_bin == cut])


def _grouping(column: pd.Series) -> Grouping:
    if column.dtype.kind == "m":
        column = column.dt.total_seconds()
    if column.dtype == "O":
        is_label = column.map(pd.api.types.is_hashable).all()
        require(is_label, f"column {column.name!r} holds lists, which cannot be groups; drop it")
    labels = as_labels(column, "groups", complete=False)
    is_cut = kind_of(column) != "labels" and len(labels.names) > MANY_NUMBERS
    codes = np.where(labels.codes < 0, len(labels.names), labels.codes)
    return Grouping(codes, as_numbers(column) if is_cut else None)


def read_groupings(groups: Any, n_rows: int) -> dict[str, Grouping]:
    frame = as_frame(groups, "groups", n_rows)
    twice = frame.columns[frame.columns.duplicated()]
    require(not len(twice), f"several of the `groups` are named {listing(twice)}")
    return {column.name: _grouping(column) for column in columns_of(frame)}


def _as_written(column: pd.Series) -> Floats:
    """Numbers by their digits, and dates by their local time.

    A float32 0.7 is just below 0.7, and New Year in Tokyo is still the old year in UTC. Either
    would fall into the cell before.
    """
    stored: Any = getattr(column.dtype, "numpy_dtype", column.dtype)
    if stored in ("f2", "f4"):
        return column.to_numpy(stored, na_value=np.nan).astype(str).astype(float)
    return as_numbers(local_time(column))


def oracle_labels(y: Any, width: float | Sequence[float]) -> NDArray[np.object_]:
    """The cell of a grid that each row of `y` lies in."""
    if is_tensor(y) and str(y.dtype) in ("torch.float16", "torch.float32"):
        y = y.detach().cpu().numpy()  # in its own precision
    values = np.column_stack([_as_written(column) for column in columns_of(as_frame(y, "y"))])
    try:
        widths = np.atleast_1d(np.asarray(width, float))
    except (TypeError, ValueError):
        widths = np.empty(0)
    require(
        widths.shape in ((1,), values.shape[1:]) and np.all((widths > 0) & np.isfinite(widths)),
        "an oracle's width must be a positive number, or one for each axis",
    )
    steps = np.floor(np.round(values / widths, 9)) + 0.0  # 0.3 / 0.1 is just below 3; no -0
    codes = as_labels(steps, "y", complete=False).codes
    corners = np.empty((codes.max() + 1, steps.shape[1]))
    corners[codes[codes >= 0]] = steps[codes >= 0]
    names = [
        ORACLE_PREFIX + " x [".join(f"{low:.15g}, {high:.15g})" for low, high in zip(*cell))
        for cell in zip(corners * widths, (corners + 1) * widths)
    ]
    return np.array([*names, None], object)[codes]
