"""Check a fine-grained claim against what each unit's group alone would score.

**B** is the score of a predictor that knows only the group, in the metric and split of the
headline H. **CPG** is the share of that predictor's remaining squared error which the model
removes. The method is that of Elboim (2026), "What Aggregate Scores Hide".

Start at `report`, `compare` or `judge_report`. A section calls only the sections above it:

1. Inputs        arrays, frames and tensors -> checked floats, group codes, splits
2. Baselines     what the group alone predicts
3. Readouts      ridge regressions from features
4. Scoring       the held-out table -> B, H, CPG, the bootstrap, the permutation null
5. Reports       numbers -> text, tables, figures, JSON
6. Analyses      `report`, `compare` and `judge_report`
7. Files         a table as people save it -> clean columns
8. Command line  flags -> one analysis

Everything but NumPy and pandas is imported where it is used, so that the command starts fast.
"""

from __future__ import annotations

import argparse
import csv
import difflib
import fnmatch
import glob
import html
import importlib
import inspect
import io
import itertools
import json
import math
import os
import re
import sys
import textwrap
import unicodedata
import warnings
import zipfile
from collections import Counter
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from contextlib import contextmanager, suppress
from dataclasses import dataclass, field, fields, replace
from functools import cache, cached_property, partial
from numbers import Integral, Real
from pathlib import Path
from typing import Any, NoReturn

try:
    import numpy as np
    import pandas as pd
    from numpy.typing import NDArray
except KeyboardInterrupt:  # these imports are most of a short command, so Ctrl-C often lands here
    if Path(sys.argv[0]).stem in ("two-numbers", "two_numbers"):
        sys.exit(130)
    raise

__all__ = ["InputError", "Report", "compare", "format_report", "judge_report", "oracle", "report"]
__version__ = "0.1.0"

Floats = NDArray[np.float64]
Ints = NDArray[np.intp]
Mask = NDArray[np.bool_]
Counts = NDArray[np.uint8]  # (draws, units): how often a draw picked a unit
Numbers = dict[str, Any]

_ALL = slice(None)
_BLOCK = 2**22  # numbers in one block of work: 32 MB as float64


# ==================================================================================================
# 1. Inputs
# ==================================================================================================

_MAX_CLASSES = 1000
_ORACLE_PREFIX = "oracle ["


class InputError(ValueError):
    """Input that cannot be scored. The message says what is wrong and what to do."""


def _require(condition: Any, message: str) -> None:
    """Refuse the input unless `condition` holds. Options are named in `backticks`."""
    if not condition:
        raise InputError(message)


def _optional(module: str, extra: str) -> Any:
    """Import a module that is not installed by default."""
    try:
        return importlib.import_module(module)
    except ImportError:
        package = module.split(".")[0]
        raise ImportError(f"{extra} needs {package}: pip install {package}") from None


def _listing(values: Iterable[Any], most: int = 8) -> str:
    shown = [repr(str(value)[:60]) for value in itertools.islice(values, most + 1)]
    return ", ".join(shown[:most]) + (", ..." if len(shown) > most else "")


def _natural_order(label: Any) -> tuple[float, list[Any]]:
    """A sort key that puts 2 before 10, in numbers and inside names."""
    if isinstance(label, Real):
        return float(label), []
    parts = re.split(r"(\d+)", str(label))
    return math.inf, [int(part) if i % 2 else part for i, part in enumerate(parts)]


def _blocks(length: int, size: int) -> Iterator[slice]:
    size = max(1, size)
    return (slice(start, min(start + size, length)) for start in range(0, length, size))


# ---- Columns -------------------------------------------------------------------------------------


def _is_tensor(values: Any) -> bool:
    return "torch" in sys.modules and isinstance(values, sys.modules["torch"].Tensor)


def _dense(values: Any) -> Any:
    """A tensor, a list of them or a sparse matrix as a NumPy array; anything else as it is."""
    if isinstance(values, (list, tuple)) and values and _is_tensor(values[0]):
        return np.array([_dense(row) for row in values])
    if _is_tensor(values):
        values = values.detach().cpu()
        values = values.dequantize() if values.is_quantized else values.to_dense()
        return (values.double() if values.is_floating_point() else values).numpy()
    return values.toarray() if hasattr(values, "tocsr") else values


def _frame(values: Any, name: str, n_rows: int | None = None) -> pd.DataFrame:
    """Any one- or two-dimensional array-like as a frame whose columns have names."""
    _require(
        hasattr(values, "__len__") and not isinstance(values, (str, bytes, set)),
        f"`{name}` must hold one value for each row; it is a single {type(values).__name__}",
    )
    values = _dense(values)
    _require(getattr(values, "ndim", 1) in (1, 2), f"`{name}` must have one or two dimensions")
    if hasattr(values, "get_columns"):  # a Polars frame
        values = {column.name: column.to_numpy() for column in values.get_columns()}
    elif hasattr(values, "to_numpy") and not type(values).__module__.startswith("pandas"):
        values = {getattr(values, "name", "") or name: np.asarray(values)}
    frame = pd.DataFrame(values)
    _require(frame.size, f"`{name}` is empty")
    _require(
        n_rows in (None, len(frame)), f"`{name}` has {len(frame):,} rows; expected {n_rows or 0:,}"
    )
    if not all(isinstance(column, str) for column in frame.columns):
        width = frame.shape[1]
        frame = frame.set_axis([f"{name}{i}" if width > 1 else name for i in range(width)], axis=1)
    return frame


def _columns(frame: pd.DataFrame) -> list[pd.Series]:
    return [column for _, column in frame.items()]


def _reject(bad: Any, column: pd.Series, problem: str) -> None:
    """Refuse a column at its first bad row. `{}` in `problem` stands for the value there."""
    if np.any(bad):
        first, count = int(np.argmax(bad)), int(np.sum(bad))
        place = f"column {column.name!r}, {column.index.name or 'row'} {column.index[first]}"
        problem = problem.replace("{}", _listing([column.iloc[first]]))
        raise InputError(f"{place}: {problem}" + (f" ({count:,} rows in all)" if count > 1 else ""))


def _check_alignment(arguments: Mapping[str, Any]) -> None:
    """Rows are paired by position, so refuse pandas indexes that suggest another pairing."""
    flat = dict(arguments)
    for name, values in arguments.items():
        if isinstance(values, dict):
            flat |= {f"{name}[{key!r}]": part for key, part in values.items()}
    indexes = {k: v.index for k, v in flat.items() if isinstance(v, (pd.Series, pd.DataFrame))}
    for (name, index), (other_name, other) in itertools.combinations(indexes.items(), 2):
        _require(
            len(index) != len(other)
            or index.equals(other)
            or not (index.isin(other).all() and other.isin(index).all()),
            f"`{name}` and `{other_name}` hold the same index labels in different orders; align "
            "them with .loc or .reindex, or pair them by position with .to_numpy()",
        )


def _fractional_years(dates: pd.Series) -> Floats:
    stamps = pd.to_datetime(dates, utc=True).dt.tz_localize(None).to_numpy().astype("M8[us]")
    year = stamps.astype("M8[Y]")
    start, end = year.astype("M8[us]"), (year + np.timedelta64(1, "Y")).astype("M8[us]")
    return 1970 + year.astype(np.int64) + (stamps - start) / (end - start)


def _kind(column: pd.Series) -> str:
    """Whether a column holds "numbers", "dates" or "labels"."""
    if column.dtype.kind in "iuf":
        return "numbers"
    present = column.dropna()
    inferred = pd.api.types.infer_dtype(present)
    if inferred in ("integer", "floating", "mixed-integer-float", "decimal", "empty"):
        return "numbers"
    if column.dtype.kind == "M" or inferred in ("datetime", "datetime64", "date", "period"):
        return "dates"
    if inferred == "string" and present.head(100).str.match(r"\d{4}-\d\d-\d\d").all():
        return "dates"
    return "labels"


def _numbers(column: pd.Series) -> Floats:
    """A column as floats, with NaN where it is missing. Dates become fractional years."""
    _require(column.dtype.kind not in "cm", f"column {column.name!r} must hold real numbers")
    if column.dtype.kind in "biuf":
        return column.to_numpy(float, na_value=np.nan)
    if isinstance(column.dtype, pd.PeriodDtype):
        column = column.dt.to_timestamp()
    if _kind(column) == "dates":
        dates = pd.to_datetime(column, utc=True, format="ISO8601", errors="coerce")
        _reject(dates.isna() & column.notna(), column, "{} is not a date")
        return _fractional_years(dates)
    present = column.notna() & (column.astype(object).where(column.notna()) != "")
    numbers = pd.to_numeric(column.astype(object).where(present), errors="coerce")
    _reject(numbers.isna() & present, column, "{} is not a number")
    return numbers.to_numpy(float)


def _finite(frame: pd.DataFrame, what: str) -> Floats:
    """A frame as an (n, k) array of floats in which nothing is missing."""
    matrix = np.empty(frame.shape)
    for i, column in enumerate(_columns(frame)):
        matrix[:, i] = numbers = _numbers(column)
        _reject(np.isnan(numbers), column, f"the {what} is missing")
        _reject(np.abs(numbers) > 1e100, column, f"the {what} is infinite, or beyond 1e100")
    return matrix


@dataclass(frozen=True)
class _Labels:
    """A column of labels as integer codes into `names`, with -1 where a label is missing."""

    codes: Ints
    names: NDArray[Any]
    title: str
    oracle: bool

    def sorted(self, key: Callable[[Any], Any] = _natural_order) -> _Labels:
        order = sorted(range(len(self.names)), key=lambda i: key(self.names[i]))
        codes = np.append(np.argsort(order), -1)[self.codes]
        return replace(self, codes=codes, names=self.names[order])


def _labels(values: Any, name: str, n_rows: int | None, *, complete: bool = True) -> _Labels:
    """Code one column of labels, or several that make a key together. A blank is missing."""
    frame = _frame(values, name, n_rows)
    key, is_oracle = np.zeros(len(frame), np.intp), False
    for column in _columns(frame):
        codes, distinct = pd.factorize(column.astype(float) if column.dtype == "f2" else column)
        listed = distinct.tolist()
        blank = [isinstance(label, str) and not label.strip() for label in listed]
        missing = np.array([*blank, True])[codes]
        if complete:
            _reject(missing, column, f"the `{name}` label is missing; fill it or drop the row")
        is_oracle |= any(str(label).startswith(_ORACLE_PREFIX) for label in listed[:1])
        present = ~missing & (key >= 0)
        key[present] = pd.factorize((key * len(listed) + codes)[present])[0]
        key[~present] = -1
    # Codes are in order of appearance, so each label first stands where their maximum rises.
    first = frame.iloc[np.flatnonzero(np.diff(np.maximum.accumulate(key), prepend=-1))]
    names = first.iloc[:, 0].to_numpy(object)
    if frame.shape[1] > 1:
        names = np.array([" + ".join(map(str, row)) for row in first.to_numpy(object)], object)
    return _Labels(key, names, " + ".join(frame.columns), is_oracle)


def _codes(labels: _Labels | None) -> Ints | None:
    return labels.codes if labels else None


def oracle(y: Any, width: float | Sequence[float]) -> NDArray[np.object_]:
    """Cut the target itself into groups: decades, or squares of 5 degrees.

    Such a *resolution oracle* asks how much of a score remains once the coarse value is given
    away. Its labels say what they are, so a report names it wherever it is used.

    Parameters
    ----------
    y : array-like, (n,) or (n, k)
        Numbers or dates.
    width : float, or one for each axis
        Each axis is cut at the multiples of its width, in years for dates.

    Returns
    -------
    labels : ndarray, (n,)
        To pass as `g` or as a level. None where the target is missing.

    Examples
    --------
    >>> oracle([1951, 1959, 1960], 10).tolist()
    ['oracle [1950, 1960)', 'oracle [1950, 1960)', 'oracle [1960, 1970)']
    """
    # A float32 0.7 is just below 0.7, and would fall into the cell before: go by its digits.
    columns = [c.astype(str) if c.dtype in ("f2", "f4") else c for c in _columns(_frame(y, "y"))]
    values = np.column_stack([_numbers(column.mask(column.isin(["nan"]))) for column in columns])
    widths = np.atleast_1d(np.asarray(width, float))
    _require(
        len(widths) in (1, values.shape[1]) and np.all((widths > 0) & np.isfinite(widths)),
        "an oracle's width must be a positive number, or one for each axis",
    )
    steps = np.floor(np.round(values / widths, 9)) + 0.0  # 0.3 / 0.1 is just below 3; no -0
    codes = _labels(steps, "y", None, complete=False).codes
    corners = np.empty((codes.max() + 1, steps.shape[1]))
    corners[codes[codes >= 0]] = steps[codes >= 0]
    names = [
        _ORACLE_PREFIX + " x [".join(f"{low:.15g}, {high:.15g})" for low, high in zip(*cell))
        for cell in zip(corners * widths, (corners + 1) * widths)
    ]
    return np.array([*names, None], object)[codes]


# ---- Targets, predictions and covariates ---------------------------------------------------------


@dataclass(frozen=True)
class _Target:
    """The target as an (n, k) array. Classes are one-hot, in the sorted order of `classes`."""

    values: Floats
    names: list[str]
    classes: _Labels | None


def _target(y: Any, metric: Any) -> _Target:
    frame = _frame(y, "y")
    column = frame.iloc[:, 0]
    wants_classes = _kind(column) == "labels" and not (metric and column.dtype.kind == "b")
    if isinstance(metric, str):
        wants_classes = metric in ("accuracy", "auroc")
    if frame.shape[1] > 1 or not wants_classes:
        _require(metric != "accuracy", "for accuracy, `y` must be one column of class labels")
        values = _finite(frame, "target")
        _require(
            metric != "auroc" or np.isin(values, (0, 1)).all(),
            "for auroc, `y` must be one column of class labels, or columns of 0 and 1",
        )
        _require(
            metric != "km" or (values.shape[1] == 2 and np.abs(values[:, 0]).max() <= 90),
            "for km, `y` must be two columns in degrees: latitude, then longitude",
        )
        return _Target(values, list(frame.columns), None)
    classes = _labels(frame, "y", None).sorted(lambda c: (1, c) if isinstance(c, str) else (0, c))
    _require(
        metric or len(classes.names) <= max(10, len(frame) / 2),
        f"`y` is not numeric, and nearly every value is new ({_listing(classes.names, 3)}); "
        "convert it to numbers, or pass `metric=accuracy` if these are classes",
    )
    fractions = pd.to_numeric(pd.Series(classes.names), errors="coerce").astype(float) % 1 > 0
    _require(
        len(classes.names) <= (2 if fractions.mean() > 0.5 else _MAX_CLASSES),
        f"`y` is read as classes, but its {len(classes.names):,} values ({_listing(classes.names)})"
        f" are fractions or over {_MAX_CLASSES:,}; to score it as numbers, pass `metric=r2`",
    )
    return _Target(np.eye(len(classes.names))[classes.codes], list(frame.columns), classes)


def _class_scores(frame: pd.DataFrame, classes: _Labels) -> tuple[Floats, bool]:
    """One score for each class, and whether the scores were given as probabilities."""
    n_classes, column = len(classes.names), frame.iloc[:, 0]
    if frame.shape[1] == 1:
        _reject(column.isna(), column, "the prediction is missing")
        lookup = {key: code for code, name in enumerate(classes.names) for key in (name, str(name))}
        given, distinct = pd.factorize(column)
        codes = np.array([lookup.get(v, lookup.get(str(v), -1)) for v in distinct.tolist()])[given]
        if (codes >= 0).all() or _kind(column) == "labels" or n_classes > 2:
            known = f"{{}} is none of the classes {_listing(classes.names)}"
            _reject(codes < 0, column, known + "; give labels, or one probability for each class")
            return np.eye(n_classes)[codes], False
        second = _finite(frame, "prediction")
        if second.min() >= 0 and second.max() <= 1:
            return np.hstack([1 - second, second])[:, -n_classes:], bool((second % 1).any())
        return np.hstack([-second, second])[:, -n_classes:], False
    _require(
        frame.shape[1] == n_classes,
        f"`pred` has {frame.shape[1]} columns; give one for each of {_listing(classes.names)}",
    )
    scores = _finite(frame, "prediction")
    if scores.min() < 0 or scores.max() > 1:  # logits rank rows only once they are normalised
        return scores - np.logaddexp.reduce(scores, 1, keepdims=True), False
    rounding = min(0.005 * n_classes + 1e-6, 0.1)  # probabilities saved with two decimals
    return scores, bool(np.abs(scores.sum(1) - 1).max() <= rounding)


def _in_order_of(axes: list[str], frame: pd.DataFrame) -> pd.DataFrame:
    """Reorder columns whose names each hold one axis or class, as p_lat and lon_hat do."""
    places = []
    for axis in axes:
        word = re.compile(rf"(?<![^\W_]){re.escape(axis)}(?![^\W_])", re.IGNORECASE)
        found = [(len(name), i) for i, name in enumerate(frame.columns) if word.search(name)]
        places.append(min(found, default=(0, -1))[1])
    return frame.iloc[:, places] if sorted(places) == list(range(frame.shape[1])) else frame


def _ready_predictions(pred: Any, target: _Target, test: Mask, rows: Ints) -> tuple[Floats, bool]:
    """`pred` on the scored `rows`, and whether squared error makes sense for it."""
    frame = _frame(pred.rename(columns=str) if isinstance(pred, pd.DataFrame) else pred, "pred")
    _require(
        len(frame) in (len(test), test.sum()),
        f"`pred` has {len(frame):,} rows; give all {len(test):,} or the {test.sum():,} test rows",
    )
    frame = frame.iloc[rows if len(frame) == len(test) else np.cumsum(test)[rows] - 1]
    axes = [str(name) for name in target.classes.names] if target.classes else target.names
    frame = _in_order_of(axes, frame)
    if target.classes:
        return _class_scores(frame, target.classes)
    _require(frame.shape[1] == len(axes), f"`pred` has {frame.shape[1]} columns, `y` {len(axes)}")
    return _finite(frame, "prediction"), True


def _covariates(frame: pd.DataFrame) -> Floats:
    """Covariates as columns of unit variance. Labels are one-hot encoded."""
    parts = []
    for column in _columns(frame):
        if _kind(column) != "labels":
            parts.append(_finite(column.to_frame(), "covariate"))
            continue
        labels = _labels(column, "covariates", None)
        _require(
            len(labels.names) <= min(_MAX_CLASSES, max(2, len(column) / 2)),
            f"covariate {column.name!r} is text with {len(labels.names):,} values, too many to "
            "one-hot encode; convert it if it holds numbers",
        )
        parts.append(np.eye(len(labels.names))[labels.codes])
    matrix = np.hstack(parts)
    matrix -= matrix[0].copy()
    matrix -= matrix.mean(0)
    return matrix / np.where(matrix.any(0), matrix.std(0), 1)


# ---- Features ------------------------------------------------------------------------------------

_ARRAY_SUFFIXES = (".npy", ".npz", ".pt", ".pth")


def _load_array(path: Path) -> Any:
    """Open an array file without reading it whole, and without running code from it."""
    _require(path.is_file(), f"no such file: {path}")
    suffix = path.suffix.lower()
    _require(suffix in _ARRAY_SUFFIXES, f"{path}: features must be .npy, .pt or sparse .npz")
    torch = _optional("torch", "reading .pt files") if suffix in (".pt", ".pth") else None
    try:
        if suffix == ".npz":
            return importlib.import_module("scipy.sparse").load_npz(path)
        if torch is None:
            return np.lib.format.open_memmap(path, mode="r")
        with warnings.catch_warnings():
            warnings.simplefilter("ignore")
            mapped = zipfile.is_zipfile(path)
            loaded = torch.load(path, map_location="cpu", weights_only=True, mmap=mapped)
    except Exception as error:  # each loader has its own errors for a damaged or pickled file
        raise InputError(
            f"{path} is damaged, or is not one array (an .npz must be a sparse matrix); pickled "
            "objects are never loaded"
        ) from error
    if isinstance(loaded, dict) and len(loaded) == 1:
        (loaded,) = loaded.values()
    _require(_is_tensor(loaded), f"{path} holds a {type(loaded).__name__}; save a single tensor")
    return loaded


@dataclass(frozen=True)
class _Stored:
    """Features in a file, as sent to a worker: a slice along one axis, and the rows to keep."""

    path: Path
    index: tuple[Any, ...] = ()
    keep: Mask | None = None


@dataclass(frozen=True)
class _Features:
    """Rows of a feature matrix, read a block at a time as (data - shift) * scale in float64."""

    data: Any
    rows: Ints
    shift: Floats
    scale: Floats | None = None

    @property
    def width(self) -> int:
        return len(self.shift)

    def read(self, positions: Any, columns: slice = _ALL) -> Floats:
        rows = self.rows[positions]
        if isinstance(self.data, pd.DataFrame):
            raw = self.data.iloc[rows, columns].to_numpy(float, na_value=np.nan)
        else:
            raw = _dense((self.data if columns == _ALL else self.data[:, columns])[rows])
        block = np.subtract(
            np.asarray(np.ma.filled(raw, np.nan)), self.shift[columns], dtype=float, order="C"
        )
        if self.scale is not None:
            block *= self.scale[columns]
        return block

    def scan(self, positions: Ints | None = None, size: int = 0) -> Iterator[tuple[Ints, Floats]]:
        """Yield (positions, their features), in blocks that by default fit the CPU's cache."""
        positions = np.arange(len(self.rows)) if positions is None else positions
        for part in _blocks(len(positions), size or _BLOCK // 16 // self.width):
            yield positions[part], self.read(positions[part])

    def check(self, result: Floats) -> None:
        """Name the bad row when a result is not finite: cheaper than checking every block."""
        if np.isfinite(result).all():
            return
        for positions, block in replace(self, shift=np.zeros(self.width), scale=None).scan():
            for row, column in np.argwhere(~np.isfinite(block))[:1]:
                place = f"row {self.rows[positions[row]]}, column {column} (counting from 0)"
                raise InputError(f"the features are missing or infinite in {place}")
        raise InputError("the features are too large to square; rescale them")


def _indexable(data: Any) -> Any:
    """Features in a form whose rows can be taken a block at a time."""
    if _is_tensor(data):
        _require(not data.is_complex(), "the features must be real numbers")
        data, torch = data.detach(), sys.modules["torch"]
        if data.layout != torch.strided and data.ndim == 2:
            data = data.cpu().to_sparse_coo().coalesce()
            entries = (_dense(data.values()), tuple(_dense(data.indices())))
            return importlib.import_module("scipy.sparse").csr_matrix(entries, tuple(data.shape))
        by_channel = data.is_quantized and data.qscheme() != torch.per_tensor_affine
        return data.dequantize() if by_channel else data
    if hasattr(data, "tocsr"):
        return data.tocsr()
    if isinstance(data, list):
        _require(len({np.shape(row) for row in data}) == 1, "the rows of `X` differ in length")
        data = np.asarray(_dense(data))
    if isinstance(data, np.ndarray) and (data.dtype.kind in "biuf" or data.ndim > 2):
        return data.astype(float) if np.ma.isMaskedArray(data) else data
    frame = _frame(data, "X")
    return frame if all(t.kind in "biuf" for t in frame.dtypes) else _finite(frame, "feature")


def _features(X: Any, n_rows: int) -> _Features:
    source = _Stored(Path(X)) if isinstance(X, (str, os.PathLike)) else X
    name, keep = "`X`", None
    if isinstance(source, _Stored):
        name, keep = str(source.path), source.keep
        data = _indexable(_load_array(source.path))
        data = data[source.index] if source.index else data
    else:
        _require(not isinstance(X, Mapping), "`X` holds several candidates; pass it to compare()")
        data = _indexable(X)
    data = data[:, None] if data.ndim == 1 else data
    _require(
        data.ndim == 2 and data.shape[1],
        f"{name} has shape {tuple(data.shape)}, not (rows, features); pass its layers or heads "
        "to compare(), or name their axis with --compare-axis",
    )
    keep = np.ones(n_rows, bool) if keep is None else keep
    _require(data.shape[0] == len(keep), f"{name} has {data.shape[0]:,} rows, not {len(keep):,}")
    return _Features(data, np.flatnonzero(keep), np.zeros(data.shape[1]))


# ---- Splits and options --------------------------------------------------------------------------
# A partition gives each row the fold that holds it out, or -1 if it only ever trains.


def _deal(n_rows: int, n_folds: int, rng: np.random.Generator, units: Ints | None = None) -> Ints:
    """Deal rows, or whole units, into folds at random."""
    codes = np.arange(n_rows) if units is None else np.unique(units, return_inverse=True)[1]
    fold = np.empty(codes.max() + 1, np.intp)
    for number, members in enumerate(np.array_split(rng.permutation(len(fold)), n_folds)):
        fold[members] = number
    return fold[codes]


def _straddles(inner: Ints, outer: Ints) -> Mask:
    """The rows that show a label of `inner` to lie in more than one label of `outer`."""
    owner = np.empty(inner.max() + 1, np.intp)
    owner[inner] = outer
    return owner[inner] != outer


def _train_partition(train: Any, n_rows: int) -> Ints:
    frame = _frame(train, "train")
    ask = "`train` must be a boolean mask with one value for each row, not row numbers or names"
    _require(frame.shape == (n_rows, 1), f"{ask}: it has {len(frame):,} rows, `y` {n_rows:,}")
    column = frame.iloc[:, 0]
    _reject(column.isna(), column, "the flag is missing")
    _require(set(column.unique()) <= {0, 1}, ask)
    mask = column.to_numpy(bool)
    _require(mask.any(), "there are no training rows")
    _require(not mask.all(), "there are no test rows")
    return -mask.astype(np.intp)


def _splitter_partition(splitter: Any, strata: Ints, units: Ints) -> Ints:
    fold, times = np.zeros(len(units), np.intp), np.zeros(len(units), np.intp)
    ask = "a splitter in `folds` must hold each row out once and train on all the others"
    with warnings.catch_warnings():
        warnings.filterwarnings("ignore", "The groups parameter is ignored")
        for number, (fit, held) in enumerate(splitter.split(fold[:, None], strata, units)):
            _require(len(fit) + len(held) == len(fold), ask + "; see also `repeats`")
            fold[held] = number
            times[held] += 1
    _require((times == 1).all(), ask + "; see also `repeats`")
    return fold


def _check_count(name: str, value: Any, least: int) -> None:
    _require(
        isinstance(value, Integral) and not isinstance(value, bool) and int(value) >= least,
        f"`{name}` must be a whole number of at least {least}, not {value!r}",
    )


@dataclass(frozen=True)
class _Sampling:
    """The options of the bootstrap."""

    n_boot: int
    seed: int
    confidence: float

    def __post_init__(self) -> None:
        _check_count("n_boot", self.n_boot, 0)
        _check_count("seed", self.seed, 0)
        _require(
            isinstance(self.confidence, Real) and 0 < self.confidence < 1,
            f"`confidence` must lie between 0 and 1, such as 0.95, not {self.confidence!r}",
        )


_CHOICES = {
    "average": ("folds", "pooled"),
    "unseen": ("global", "drop"),
    "tuning": ("kfold", "loo"),
}


@dataclass(frozen=True)
class _Options(_Sampling):
    """The options of `report` that are not data."""

    metric: Any
    headline: float | None
    n_perm: int
    repeats: int
    average: str
    unseen: str
    min_cell: int
    tuning: str
    alphas: Any
    standardize: bool

    def __post_init__(self) -> None:
        super().__post_init__()
        for name, least in (("n_perm", 0), ("repeats", 1), ("min_cell", 1)):
            _check_count(name, getattr(self, name), least)
        for name, choices in _CHOICES.items():
            _require(getattr(self, name) in choices, f"`{name}` must be one of {_listing(choices)}")
        if self.alphas is not None:
            alphas = _finite(_frame(np.ravel(self.alphas), "alphas"), "penalty")
            _require(alphas.min() >= 0, "`alphas` must not be negative")
            object.__setattr__(self, "alphas", np.unique(alphas).tolist())


# ==================================================================================================
# 2. Baselines
# ==================================================================================================


def _indicator(codes: Ints, n_codes: int) -> Any:
    """The sparse (n_codes, n) matrix that sums rows by their code."""
    from scipy.sparse import csc_matrix

    n_rows = len(codes)
    return csc_matrix((np.ones(n_rows), codes, np.arange(n_rows + 1)), (n_codes, n_rows))


def _sum_by(codes: Ints, values: Floats, n_codes: int) -> Floats:
    """Sum the rows of `values` that share a code: (n, ...) -> (n_codes, ...)."""
    flat = values.reshape(len(values), math.prod(values.shape[1:]))
    width = flat.shape[1]
    if width > 4 and flat.size > 2**15:  # worth importing SciPy and building a matrix
        sums = _indicator(codes, n_codes) @ flat
    elif width > 4:
        slots = codes[:, None] * width + np.arange(width)
        sums = np.bincount(slots.ravel(), flat.ravel(), n_codes * width)
    else:
        sums = np.array([np.bincount(codes, column, n_codes) for column in flat.T]).T
    return sums.reshape(n_codes, *values.shape[1:])


def _mean_by(codes: Ints, values: Floats, n_codes: int) -> Floats:
    """Like `_sum_by`, for means. A code with no rows gets zero."""
    counts = np.maximum(np.bincount(codes, minlength=n_codes), 1)
    return (_sum_by(codes, values, n_codes).T / counts).T


def _careful_by(how: str, codes: Ints, values: Floats, n_codes: int) -> Floats:
    """The "mean" or "median" by code. pandas' compensated sums keep equal means tied."""
    found = pd.DataFrame(values, copy=False).groupby(codes, sort=False).agg(how)
    table = np.zeros((n_codes, values.shape[1]))
    table[found.index] = found.to_numpy()
    return table


@dataclass(frozen=True)
class _Design:
    """What a baseline may know of each row."""

    groups: Ints  # (n,)
    parents: Ints  # for each group, its parent counted from 1, or 0 for none
    covariates: Floats  # (n, c)

    @classmethod
    def of(cls, groups: Ints) -> _Design:
        return cls(groups, np.zeros(groups.max() + 1, np.intp), np.empty((len(groups), 0)))

    def groups_alone(self) -> _Design:
        return replace(self, covariates=self.covariates[:, :0])

    def take(self, rows: Ints) -> _Design:
        return _Design(self.groups[rows], self.parents, self.covariates[rows])


class _Baseline:
    """Least squares on group intercepts and covariates, fitted on the rows `fit`.

    The prediction for any columns V is  means(V)[group] + Q Q[fit]' V[fit],  where `basis` Q
    spans the group-centred covariates and is orthonormal on the fitted rows. A group with no
    fitted row takes its parent's mean, or else the global one. Being linear in V, the same
    baseline centres targets, features and kernels.
    """

    def __init__(self, design: _Design, fit: Ints) -> None:
        self.design, self.fit = design, fit
        self.codes = design.groups[fit]
        self.counts = np.bincount(self.codes, minlength=len(design.parents))
        self.parent_counts = np.bincount(design.parents, self.counts)
        # Where each group turns if it is unseen: to its parent, or to 0 for the global mean.
        self.fallback = np.where(self.parent_counts[design.parents] > 0, design.parents, 0)
        self.basis = design.covariates
        if self.basis.size:
            centred = self.basis - self.means(self.basis[fit])[design.groups]
            _, spread, directions = np.linalg.svd(centred[fit], full_matrices=False)
            varying = spread > 1e-9 * math.sqrt(len(fit))
            self.basis = centred @ (directions[varying].T / spread[varying])

    def means(self, values: Floats, average: Callable[..., Floats] = _mean_by) -> Floats:
        """One row for each group, from `values` on the fitted rows."""
        table, unseen = average(self.codes, values, len(self.counts)), self.counts == 0
        if unseen.any():
            coarse = average(np.zeros_like(self.codes), values, len(self.parent_counts))
            if self.fallback[unseen].any():
                coarse[1:] = average(self.design.parents[self.codes], values, len(coarse))[1:]
            table[unseen] = coarse[self.fallback[unseen]]
        return table

    def predict(
        self, values: Floats, rows: Any = _ALL, average: Callable[..., Floats] = _mean_by
    ) -> Floats:
        """Predictions at `rows`, from `values` on the fitted rows."""
        table = self.means(values, average)
        predicted = table[self.design.groups[rows]]
        if self.basis.size:
            predicted += self.basis[rows] @ (self.basis[self.fit].T @ (values - table[self.codes]))
        return predicted

    def residuals(self, values: Floats, rows: Any = _ALL) -> Floats:
        """What the baseline leaves at `rows` of `values`, which are given on all rows."""
        return values[rows] - self.predict(values[self.fit], rows)


def _folds_of(partition: Ints) -> Iterator[tuple[Ints, Ints]]:
    """Yield the training rows and the held-out rows of each fold."""
    for number in range(partition.max() + 1):
        yield np.flatnonzero(partition != number), np.flatnonzero(partition == number)


def _held_out_baseline(
    y: Floats, design: _Design, partition: Ints, how: str = "mean"
) -> tuple[Floats, Mask, Mask]:
    """Each held-out row's baseline, whether its group was seen, and whether a parent stood in."""
    predicted = np.zeros_like(y)
    seen, by_parent = np.zeros((2, len(y)), bool)
    for fit, held in _folds_of(partition):
        baseline, groups = _Baseline(design, fit), design.groups[held]
        predicted[held] = baseline.predict(y[fit], held, partial(_careful_by, how))
        seen[held], by_parent[held] = baseline.counts[groups] > 0, baseline.fallback[groups] > 0
    return predicted, seen, by_parent


# ==================================================================================================
# 3. Readouts
# ==================================================================================================
# Symmetric matrices are Fortran-ordered and only their lower triangle is kept. Large products go
# through SciPy's BLAS: NumPy ships a second one, whose idle threads would compete for the cores.

_INNER_FOLDS = 5
_KRYLOV_FROM = 700  # narrower matrices are reduced faster than they are iterated on


def _linalg() -> Any:
    import scipy.linalg

    return scipy.linalg


def _dot(left: Floats, right: Floats) -> Floats:
    """left @ right, copying neither whether it is stored by rows or by columns."""
    blas, flip = _linalg().blas, not left.flags.f_contiguous
    left = left.T if flip else left
    if 0 < right.shape[1] <= 4 and left.size > 2**14:  # gemm would spend its time repacking `left`
        return np.array([blas.dgemv(1.0, left, column, trans=flip) for column in right.T]).T
    flip_right = not right.flags.f_contiguous
    return blas.dgemm(1.0, left, right.T if flip_right else right, trans_a=flip, trans_b=flip_right)


def _add_gram(matrix: Floats, rows: Floats, sign: float = 1.0) -> None:
    """matrix += sign * rows' rows, in place."""
    if rows.size:
        _linalg().blas.dsyrk(sign, rows.T, 1.0, matrix, lower=True, overwrite_c=True)


def _symmetric_dot(matrix: Floats, columns: Floats) -> Floats:
    blas = _linalg().blas
    if columns.shape[1] > 6:
        return blas.dsymm(1.0, matrix, columns, lower=True)
    return np.array([blas.dsymv(1.0, matrix, column, lower=True) for column in columns.T]).T


def _column_dots(left: Floats, right: Floats) -> Floats:
    return np.einsum("ij,ij->j", left, right)


# ---- Solving for every penalty at once -----------------------------------------------------------


def _cholesky_solve(matrix: Floats, rhs: Floats, penalty: float) -> tuple[Floats, int]:
    """The solution for one penalty, and whether rounding made the factorisation fail."""
    shifted = matrix.copy(order="F")
    shifted[np.diag_indices(len(matrix))] += penalty
    return _linalg().lapack.dposv(shifted, rhs, lower=True, overwrite_a=True)[1:]


def _spectrum(matrix: Floats, rhs: Floats, penalties: Floats) -> tuple[Floats, Floats, Floats]:
    """Eigenvectors, 1 / (eigenvalue + penalty), and each solution in those coordinates."""
    driver = "evd" if len(matrix) > 1 else "ev"  # older SciPy's evd fails on one column
    values, vectors = _linalg().eigh(matrix, overwrite_a=True, check_finite=False, driver=driver)
    inverse = 1 / (np.maximum(values, 0)[:, None] + penalties)
    solutions = inverse[:, :, None] * _dot(vectors.T, rhs)[:, None]
    return vectors, inverse, solutions.reshape(len(values), -1)


def _solve_path(matrix: Floats, rhs: Floats, penalties: Floats) -> Floats:
    """Solve (matrix + a I) w = rhs for each penalty a, destroying `matrix`.

    One reduction, matrix = Q T Q', leaves a tridiagonal system for each penalty; stacked, they
    are one. Returns (d, penalties * columns), with the columns of one penalty together.
    """
    lapack, (size, width) = _linalg().lapack, rhs.shape
    if len(penalties) <= 2:  # a final fit: factorising is cheaper than reducing
        fits = [_cholesky_solve(matrix, rhs, penalty) for penalty in penalties]
        if not any(failed for _, failed in fits):
            return np.hstack([solution for solution, _ in fits])
    if width * len(penalties) > 2 * size or size == 1:  # so many solutions repay eigenvectors
        vectors, _, solutions = _spectrum(matrix, rhs, penalties)
        return _dot(vectors, solutions)
    packed, diagonal, beside, scales, _ = lapack.dsytrd(matrix, 1, 32 * size, overwrite_a=True)
    reflectors = np.asfortranarray(packed[1:, :-1])

    def rotate(columns: Floats, transpose: str) -> Floats:
        count = columns.shape[1]
        work = 64 * (count + 65) if min(count, size // 8) > 12 else count  # blocked only if it pays
        rest = lapack.dormqr("L", transpose, reflectors, scales, columns[1:], work)[0]
        return np.vstack([columns[:1], rest])

    beside = np.tile(np.append(beside, 0), len(penalties))[:-1]
    diagonals = (diagonal + penalties[:, None]).ravel()
    stacked = np.tile(rotate(rhs, "T").T, len(penalties)).T
    solved = lapack.dgtsv(beside, diagonals, beside, stacked, overwrite_b=True)[3]
    return rotate(solved.reshape(-1, size, width).transpose(1, 0, 2).reshape(size, -1), "N")


def _krylov(
    matrix: Floats, rhs: Floats, penalty: float, tolerance: Floats
) -> tuple[Floats, Floats] | None:
    """Find by block Lanczos a basis V that holds the solution for `penalty` and all larger ones.

    Returns V and V' matrix V once each column's squared residual is within `tolerance`, which
    bounds the squared error of the fitted values by tolerance / penalty. Returns None when
    reducing the whole matrix has become the cheaper way.
    """
    (size, width), lapack = rhs.shape, _linalg().lapack
    limit = size // 4

    def orthonormal(columns: Floats) -> Floats:
        return lapack.dorgqr(*lapack.dgeqrf(columns)[:2], overwrite_a=True)[0]

    basis, projected = np.empty((size, limit), order="F"), np.zeros((limit, limit))
    block = orthonormal(rhs)
    small_rhs = np.zeros((limit, width))
    small_rhs[:width] = _dot(block.T, rhs)
    for step, stop in enumerate(range(width, limit + 1, width)):
        known, newest = basis[:, :stop], slice(stop - width, stop)
        basis[:, newest] = block
        image = _symmetric_dot(matrix, block)
        overlap = _dot(known.T, image)
        projected[newest, :stop] = overlap.T
        image -= _dot(known, overlap)
        if step % 4 == 3:
            solution = _cholesky_solve(projected[:stop, :stop], small_rhs[:stop], penalty)[0]
            if ((_dot(image, solution[newest]) ** 2).sum(0) <= tolerance).all():
                weights = _dot(known, solution)  # trust the true residual, not the recurrence
                residual = _symmetric_dot(matrix, weights) + penalty * weights - rhs
                if ((residual**2).sum(0) <= tolerance).all():
                    return known, np.asfortranarray(projected[:stop, :stop])
        block = orthonormal(image)
        block = orthonormal(block - _dot(known, _dot(known.T, block)))
    return None


@dataclass(frozen=True, eq=False)
class _Ridge:
    """One regression of `targets` on what `baseline` leaves of the features.

    Both are given on all training rows and fitted on those outside the inner fold `held`.
    """

    baseline: _Baseline
    targets: Floats
    joint: bool
    held: int | None = None

    def series(self, rows: Ints) -> Floats:
        return np.hstack([self.targets[rows], self.baseline.basis[rows]])


class _Route:
    """Ridge regressions on one training set. A subclass says how the features are summarised."""

    trace: float  # of the centred Gram matrix
    residual_unit = 1.0  # a squared residual of the system, for each unit of the targets' squares
    stalled = 0.0  # a penalty that Lanczos did not reach, and is not asked for again

    def system(self, ridge: _Ridge) -> tuple[Floats, Floats]:
        """The matrix and the right-hand sides of the normal equations."""
        raise NotImplementedError

    def held_losses(self, ridge: _Ridge, solutions: Floats) -> Floats:
        """The squared error of each solution on the inner fold that was held out."""
        raise NotImplementedError

    def weights(self, ridge: _Ridge, solutions: Floats) -> tuple[Floats, Floats]:
        """The coefficients w, and X w on the training rows or the baseline's fit to that."""
        raise NotImplementedError

    def smoothed(self, ridge: _Ridge, penalties: Floats) -> Iterator[tuple[Floats, Floats]]:
        """Yield, in blocks of rows, the residuals of each solution and 1 - leverage."""
        raise NotImplementedError

    def usable(self, penalties: Floats) -> Floats:
        """Penalties raised just above rounding error, so that zero works with collinear columns."""
        return np.maximum(penalties, 1e-13 * self.trace)

    def solve(self, ridge: _Ridge, penalties: Floats) -> Floats:
        (matrix, rhs), penalties = self.system(ridge), self.usable(penalties)
        smallest = penalties.min()
        least = _KRYLOV_FROM * (2 if ridge.held is None else 1)  # a final fit is only factorised
        if len(matrix) >= max(least, 100 * rhs.shape[1]) and smallest > self.stalled:
            # While tuning, this leaves at most 1e-4 of the squares unresolved at the smallest
            # penalty of the lattice, and ten times less with each decade above it.
            precision = 1e-20 if ridge.held is None else min(1e-14, 1e-4 * smallest / self.trace)
            squares = (ridge.targets[ridge.baseline.fit] ** 2).sum(0)
            found = _krylov(matrix, rhs, smallest, precision * self.residual_unit * squares)
            if found:
                basis, projected = found
                return _dot(basis, _solve_path(projected, _dot(basis.T, rhs), penalties))
            self.stalled = smallest
        return _solve_path(matrix, rhs, penalties)

    def spectrum(self, ridge: _Ridge, penalties: Floats) -> tuple[Floats, Floats, Floats]:
        return _spectrum(*self.system(ridge), self.usable(penalties))

    def losses(self, ridge: _Ridge, penalties: Floats) -> Floats:
        """(penalties, targets): the error on the held fold or, with none, by leave-one-out.

        Leaving row i out turns its residual into residual_i / (1 - leverage_i).
        """
        if ridge.held is not None:
            return self.held_losses(ridge, self.solve(ridge, penalties)).reshape(len(penalties), -1)
        total = np.zeros((len(penalties), ridge.targets.shape[1]))
        for residuals, slack in self.smoothed(ridge, penalties):
            errors = residuals.reshape(len(slack), *total.shape) / slack[:, :, None]
            total += (errors**2).sum(0)
        return total


def _baseline_slack(baseline: _Baseline) -> Floats:
    """1 - leverage under the baseline alone. Zero where a row cannot be left out."""
    slack = 1 - 1 / baseline.counts[baseline.codes] - (baseline.basis**2).sum(1)
    return np.where(slack > 1e-9, slack, 0)


class _GramRoute(_Route):
    """For more rows than columns: one pass gives X'X and X'(series) for each inner fold.

    A fit's statistics are the total less its held fold. With group means M and counts N,
    centring on the baseline turns X'X into X'X - M'NM - (Q'X)'(Q'X). Group sums are kept if they
    are small, and otherwise read again a few groups at a time.
    """

    def __init__(self, features: _Features, inner: Ints, ridges: list[_Ridge]) -> None:
        self.features, self.inner = features, inner
        self.design = next(ridge for ridge in ridges if ridge.joint).baseline.design
        width, n_groups = features.width, len(self.design.parents)
        self.groups_at_once = max(1, 4 * _BLOCK // (_INNER_FOLDS * width))
        kept = n_groups <= self.groups_at_once
        self.sums = np.zeros((_INNER_FOLDS, n_groups, width)) if kept else None
        self.grams = [np.zeros((width, width), order="F") for _ in range(_INNER_FOLDS)]
        edges = np.cumsum([ridge.series(inner[:0]).shape[1] for ridge in ridges])
        crosses = np.zeros((_INNER_FOLDS, edges[-1], width))
        size = max(2048, _BLOCK // 2 // (width + edges[-1]))
        for fold, gram in enumerate(self.grams):
            for rows, block in features.scan(np.flatnonzero(inner == fold), size):
                _add_gram(gram, block)
                crosses[fold] += _dot(block.T, np.hstack([r.series(rows) for r in ridges])).T
                if self.sums is not None:
                    self.sums[fold] += _sum_by(self.design.groups[rows], block, n_groups)
        self.crosses = dict(zip(ridges, np.split(crosses, edges[:-1], axis=1)))
        self.total, self.workspace = self.grams[0].copy(order="F"), np.empty_like(self.grams[0])
        for gram in self.grams[1:]:
            self.total += gram
        features.check(self.total.diagonal())
        self.coarse = np.zeros((_INNER_FOLDS, self.design.parents.max() + 1, width))
        for groups, sums in self.group_sums():
            for coarse, fine in zip(self.coarse, sums):
                coarse += _sum_by(self.design.parents[groups], fine, len(coarse))
        self.coarse[:, 0] = self.coarse.sum(1)  # slot 0 is all rows; the others are the parents
        trace = np.trace(self.total) - (self.coarse[:, 0].sum(0) ** 2).sum() / len(inner)
        self.trace = self.residual_unit = float(trace) if trace > 0 else 1.0

    def group_sums(self) -> Iterator[tuple[slice, Floats]]:
        """Yield a range of groups and their (inner folds, groups, d) sums."""
        if self.sums is not None:
            yield slice(0, self.sums.shape[1]), self.sums
            return
        codes = self.design.groups
        for groups in _blocks(len(self.design.parents), self.groups_at_once):
            count = groups.stop - groups.start
            sums = np.zeros((count * _INNER_FOLDS, self.features.width))
            members = np.flatnonzero((codes >= groups.start) & (codes < groups.stop))
            for rows, block in self.features.scan(members):
                slots = self.inner[rows] * count + codes[rows] - groups.start
                present, slots = np.unique(slots, return_inverse=True)
                sums[present] += _sum_by(slots, block, len(present))
            yield groups, sums.reshape(_INNER_FOLDS, count, -1)

    @staticmethod
    def fitted(by_fold: Floats, ridge: _Ridge) -> Floats:
        first, second, *rest = (part for fold, part in enumerate(by_fold) if fold != ridge.held)
        total = first + second
        for part in rest:
            total += part
        return total

    def group_means(self, ridge: _Ridge) -> Iterator[tuple[slice, Floats, Floats]]:
        """Yield a range of the ridge's groups, their fitted means, and their sums by fold."""
        baseline = ridge.baseline
        sizes = np.append(len(baseline.fit), np.maximum(baseline.parent_counts[1:], 1))
        coarse = self.fitted(self.coarse[:, : len(sizes)], ridge) / sizes[:, None]
        whole = [(slice(0, 1), self.coarse[:, :1])]
        for groups, sums in self.group_sums() if ridge.joint else whole:
            counts = baseline.counts[groups]
            means = self.fitted(sums, ridge) / np.maximum(counts, 1)[:, None]
            means[counts == 0] = coarse[baseline.fallback[groups][counts == 0]]
            yield groups, means, sums

    def products(self, ridge: _Ridge) -> list[Floats]:
        """targets'X and Q'X on the fitted rows."""
        return np.split(self.fitted(self.crosses[ridge], ridge), [ridge.targets.shape[1]])

    def system(self, ridge: _Ridge) -> tuple[Floats, Floats]:
        held = 0 if ridge.held is None else self.grams[ridge.held]
        matrix = np.subtract(self.total, held, out=self.workspace)
        for groups, means, _ in self.group_means(ridge):
            counts = ridge.baseline.counts[groups]
            _add_gram(matrix, (means * np.sqrt(counts)[:, None])[counts > 0], -1)
        rhs, loadings = self.products(ridge)  # the targets are residuals: X needs no centring here
        _add_gram(matrix, loadings, -1)
        return matrix, rhs.T

    def held_losses(self, ridge: _Ridge, solutions: Floats) -> Floats:
        """Expand |S c - X w + (M w)[group]|^2, with S the series and c = (one target, Q'X w)."""
        assert ridge.held is not None
        rows, width = np.flatnonzero(self.inner == ridge.held), ridge.targets.shape[1]
        series, codes = ridge.series(rows), ridge.baseline.design.groups[rows]
        picks = np.tile(np.eye(width), solutions.shape[1] // width)
        mix = np.vstack([picks, _dot(self.products(ridge)[1], solutions)])
        cross = _dot(self.crosses[ridge][ridge.held], solutions)
        losses = _column_dots(mix, _dot(_dot(series.T, series), mix) - 2 * cross)
        losses += _column_dots(solutions, _symmetric_dot(self.grams[ridge.held], solutions))
        counts = np.bincount(codes, minlength=len(ridge.baseline.counts))
        series_sums = _sum_by(codes, series, len(counts))
        for groups, means, sums in self.group_means(ridge):
            present = np.flatnonzero(counts[groups])
            for part in _blocks(len(present), _BLOCK // 16 // len(losses)):
                some = present[part]
                # Over groups, the sum of 2 (M w) (S c - (sum X - n M / 2) w).
                rest = sums[ridge.held, some] - counts[groups][some, None] * means[some] / 2
                errors = _dot(series_sums[groups][some], mix) - _dot(rest, solutions)
                losses += 2 * _column_dots(_dot(means[some], solutions), errors)
        return losses

    def weights(self, ridge: _Ridge, solutions: Floats) -> tuple[Floats, Floats]:
        table = np.vstack([_dot(means, solutions) for _, means, _ in self.group_means(ridge)])
        slopes = _dot(self.products(ridge)[1], solutions)
        return solutions, table[ridge.baseline.codes] + ridge.baseline.basis @ slopes

    def smoothed(self, ridge: _Ridge, penalties: Floats) -> Iterator[tuple[Floats, Floats]]:
        vectors, inverse, solutions = self.spectrum(ridge, penalties)
        baseline, loadings = ridge.baseline, self.products(ridge)[1]
        codes, slack = baseline.codes, _baseline_slack(baseline)
        size = _BLOCK // max(solutions.shape)
        for groups, means, _ in self.group_means(ridge):
            members = np.flatnonzero((codes >= groups.start) & (codes < groups.stop) & (slack > 0))
            for rows, block in self.features.scan(members, size):
                block -= means[codes[rows] - groups.start] + baseline.basis[rows] @ loadings
                rotated = _dot(block, vectors)
                residuals = np.tile(ridge.targets[rows], len(penalties)) - _dot(rotated, solutions)
                yield residuals, slack[rows, None] - _dot(rotated**2, inverse)


def _kernel(features: _Features) -> Floats:
    """X X', with both triangles."""
    kernel = np.zeros((len(features.rows),) * 2, order="F")
    for columns in _blocks(features.width, _BLOCK // len(kernel)):
        _add_gram(kernel, features.read(_ALL, columns).T)
    features.check(kernel.diagonal())
    kernel += np.tril(kernel, -1).T
    return kernel.T


class _KernelRoute(_Route):
    """For more columns than rows: with K = X X' and P the baseline's residual maker, solve
    (P K P + a I) u = targets. The coefficients are X' P u.
    """

    # Here a squared residual itself bounds the squared error of the fitted values, at any penalty.
    residual_unit = 1e4

    def __init__(self, features: _Features, inner: Ints, kernel: Floats) -> None:
        self.features, self.inner, self.kernel = features, inner, kernel
        trace = np.trace(self.kernel) - self.kernel.sum() / len(inner)
        self.trace = float(trace) if trace > 0 else 1.0

    def system(self, ridge: _Ridge) -> tuple[Floats, Floats]:
        """P K P = K - U W' - W U', with U an orthonormal basis of the baseline's columns."""
        baseline, fit = ridge.baseline, ridge.baseline.fit
        matrix, seen = self.kernel.take(fit, 0).take(fit, 1).T, np.flatnonzero(baseline.counts)
        dummies = (baseline.codes[:, None] == seen) / np.sqrt(baseline.counts[seen])
        span = np.hstack([dummies, baseline.basis[fit]])
        image = _symmetric_dot(matrix, span)
        image -= _dot(span, _dot(span.T, image)) / 2
        matrix = _linalg().blas.dsyr2k(-1.0, span, image, 1.0, matrix, lower=1, overwrite_c=1)
        return matrix, ridge.targets[fit]

    @staticmethod
    def project(ridge: _Ridge, columns: Floats) -> Floats:
        return columns - ridge.baseline.predict(columns, ridge.baseline.fit)

    def held_losses(self, ridge: _Ridge, solutions: Floats) -> Floats:
        duals = np.zeros((len(self.inner), solutions.shape[1]))
        duals[ridge.baseline.fit] = self.project(ridge, solutions)
        rows = np.flatnonzero(self.inner == ridge.held)
        errors = ridge.baseline.residuals(_dot(duals.T, self.kernel).T, rows)
        errors -= np.tile(ridge.targets[rows], solutions.shape[1] // ridge.targets.shape[1])
        return _column_dots(errors, errors)

    def weights(self, ridge: _Ridge, solutions: Floats) -> tuple[Floats, Floats]:
        duals = self.project(ridge, solutions)
        weights = sum(_dot(block.T, duals[rows]) for rows, block in self.features.scan())
        return np.asarray(weights), _dot(self.kernel, duals)

    def smoothed(self, ridge: _Ridge, penalties: Floats) -> Iterator[tuple[Floats, Floats]]:
        """I - hat = a P (P K P + a I)^-1 P. The factor a cancels between the two results."""
        vectors, inverse, solutions = self.spectrum(ridge, penalties)
        vectors = self.project(ridge, vectors)[_baseline_slack(ridge.baseline) > 0]
        yield _dot(vectors, solutions), _dot(vectors**2, inverse)


# ---- The three readouts --------------------------------------------------------------------------


def _is_wide(n_train: int, width: int) -> bool:
    """Whether the kernel route is the cheaper one. Refuses a shape that cannot fit in memory."""
    wide = width > 0.8 * n_train
    needed = 8 * (5 * n_train**2 if wide else (_INNER_FOLDS + 3) * width**2)
    if needed > 2**28:
        available = importlib.import_module("psutil").virtual_memory().available
        _require(
            needed <= available,
            f"{width:,} features on {n_train:,} training rows need {needed / 1e9:,.1f} GB of "
            f"memory for their Gram matrices, and {available / 1e9:,.1f} GB is free; use fewer "
            "features (a random projection) or fewer rows",
        )
    return wide


def _normalised(features: _Features, standardize: bool) -> _Features:
    """Shift features near their mean, so that an offset costs no digits, and scale if asked."""
    n_rows = len(features.rows)
    sample = features.read(np.arange(0, n_rows, max(1, n_rows // 32)))
    features.check(sample)
    features = replace(features, shift=sample[0] + (sample - sample[0]).mean(0))
    if not standardize:
        return features
    moments = np.zeros((2, features.width))
    for _, block in features.scan():
        moments += block.sum(0), _column_dots(block, block)
    features.check(moments)
    variance = moments[1] / n_rows - (moments[0] / n_rows) ** 2
    return replace(features, scale=1 / np.sqrt(np.where(variance > 0, variance, np.inf)))


def _ridge_pairs(y: Floats, design: _Design, inner: Ints, loo: bool) -> list[tuple[_Ridge, _Ridge]]:
    """The (plain, joint) regressions of each inner fold, then those of all training rows.

    The plain one has the standard and the additive targets side by side: they share a matrix.
    Under `loo` only the last pair is needed, and its additive targets are cross-fitted.
    """
    pairs, ungrouped = [], _Design.of(np.zeros(len(y), np.intp))
    crossed, width = np.empty_like(y), y.shape[1]
    for held in (*range(_INNER_FOLDS), None):
        fit = np.flatnonzero(inner != held) if held is not None else np.arange(len(y))
        mean, baseline = _Baseline(ungrouped, fit), _Baseline(design, fit)
        targets = np.hstack([mean.residuals(y), baseline.residuals(y)])
        joint = _Ridge(baseline, targets[:, width:], True, held)
        if loo and held is not None:
            crossed[inner == held] = joint.targets[inner == held]
            continue
        if loo:
            targets = np.hstack([targets[:, :width], crossed])
        pairs.append((_Ridge(mean, targets, False, held), joint))
    return pairs


@dataclass(frozen=True)
class _Readouts:
    """One fold's readouts at its held-out rows. `additive` and `joint` add to the baseline."""

    standard: Floats
    additive: Floats
    joint: Floats
    alpha_additive: float
    alpha_joint: float
    alpha_at_edge: bool
    inner_loss: float


@dataclass(frozen=True)
class _Task:
    """All that a worker needs to fit readouts, other than the features."""

    y: Floats
    design: _Design
    clusters: Ints | None
    partitions: list[Ints]
    options: _Options


def _tune(
    route: _Route, pairs: list[tuple[_Ridge, _Ridge]], alphas: Any, tick: Callable[[], Any]
) -> tuple[Floats, Floats]:
    """The penalties tried, and their (penalties, 3) errors: standard, additive and joint."""
    top = round(3 * math.log10(route.trace))
    penalties = 10 ** (np.arange(top - 30, top + 10) / 3) if alphas is None else np.array(alphas)
    losses = np.zeros((len(penalties), 3))
    for pair in pairs:
        by_target = np.hstack([route.losses(ridge, penalties) for ridge in pair])
        losses += by_target.reshape(len(penalties), 3, -1).sum(2)
        tick()
    return penalties, losses


def _fit_fold(
    features: _Features,
    kernel: Floats | None,
    task: _Task,
    fit: Ints,
    held: Ints,
    tick: Callable[[], Any],
) -> _Readouts:
    """Tune and fit the three readouts on the rows `fit`. No other row's target is read.

    `kernel`, if the folds share one, is that of all rows of `features` as they stand.
    """
    options, width = task.options, task.y.shape[1]
    training = replace(features, rows=features.rows[fit])
    if kernel is None:
        wide = _is_wide(len(fit), features.width)
        training = _normalised(training, options.standardize)
        kernel = _kernel(training) if wide else None
    else:
        kernel = kernel.take(fit, 0).take(fit, 1)
    units = None if task.clusters is None else task.clusters[fit]
    inner = _deal(len(fit), _INNER_FOLDS, np.random.default_rng(options.seed), units)
    centre = task.y[fit].mean(0)
    y = task.y[fit] - centre
    *tuning, (plain, joint) = _ridge_pairs(y, task.design.take(fit), inner, options.tuning == "loo")
    intercept = plain.targets.mean(0)  # not zero for cross-fitted residuals
    plain = replace(plain, targets=plain.targets - intercept)
    route = (
        _GramRoute(training, inner, [*itertools.chain(*tuning), plain, joint])
        if kernel is None
        else _KernelRoute(training, inner, kernel)
    )

    penalties, losses = _tune(route, tuning or [(plain, joint)], options.alphas, tick)
    best = losses.argmin(0)
    both = route.solve(plain, penalties[best[:2]])
    plain_fit = route.weights(plain, np.hstack([both[:, :width], both[:, -width:]]))
    joint_fit = route.weights(joint, route.solve(joint, penalties[best[2:]]))

    scores = np.empty((len(task.y), 3 * width))
    weights, scores[fit] = map(np.hstack, zip(plain_fit, joint_fit))
    for rows, block in replace(training, rows=features.rows).scan(held):
        scores[rows] = _dot(block, weights)
    features.check(scores)
    centred = scores[held, : 2 * width] - scores[fit, : 2 * width].mean(0) + intercept
    return _Readouts(
        standard=centre + centred[:, :width],
        additive=centred[:, width:],
        joint=_Baseline(task.design, fit).residuals(scores[:, 2 * width :], held),
        alpha_additive=penalties[best[1]],
        alpha_joint=penalties[best[2]],
        alpha_at_edge=len(penalties) > 1 and bool({0, len(penalties) - 1} & set(best[1:])),
        inner_loss=losses[best[1], 1],
    )


def _fit_readouts(X: Any, task: _Task, tick: Callable[[], Any] = bool) -> list[list[_Readouts]]:
    """Open one candidate's features and fit each fold of each partition."""
    features = _features(X, len(task.y))
    n_rows, kernel = len(task.y), None
    shared = task.partitions[0].min() == 0 and not task.options.standardize  # every row trains
    with np.errstate(invalid="ignore", over="ignore"):  # `check` names the row behind these
        if shared and _is_wide(n_rows, features.width):
            features = _normalised(features, standardize=False)
            kernel = _kernel(features)
        return [
            [_fit_fold(features, kernel, task, *rows, tick) for rows in _folds_of(partition)]
            for partition in task.partitions
        ]


# ==================================================================================================
# 4. Scoring
# ==================================================================================================

_MIN_GROUPS = 20  # the fewest groups that are resampled, or recalibrated, whole


@dataclass(frozen=True)
class _HeldOut:
    """The held-out table: one entry for each scored row, ordered by fold.

    Predictions are (rows, candidates, axes). The target and `reduced` are (rows, 1, axes).
    """

    rows: Ints
    y: Floats
    reduced: Floats
    group: Ints
    fold: Ints
    cluster: Ints | None = None
    full: Floats | None = None
    pooled: bool = False  # whether the axes are classes, whose errors add up to one Brier loss

    def take(self, kept: Any) -> _HeldOut:
        arrays = {name: v[kept] for name, v in vars(self).items() if isinstance(v, np.ndarray)}
        return replace(self, **arrays)

    def snapped(self, differences: Floats) -> Floats:
        """Differences, with those that are mere rounding of the target set to zero."""
        return np.where(np.abs(differences) > self.rounding, differences, 0)

    def loss(self, terms: Floats) -> Floats:
        return terms.sum(-1, keepdims=True) if self.pooled else terms

    def centred(self, values: Floats) -> Floats:
        """Values less their cell's mean. The second pass removes the rounding of the first."""
        for _ in range(2):
            values = values - _mean_by(self.cell, values, self.cell.max() + 1)[self.cell]
        return self.snapped(values)

    def gain(self, step: Floats) -> Floats:
        """How much each row's squared error falls when `step` is added to the baseline."""
        return self.loss(step * (2 * self.error - step))

    @cached_property
    def rounding(self) -> Floats:
        return 1e-13 * np.abs(self.y).max(0)

    @cached_property
    def cell(self) -> Ints:
        return _pair_codes(self.fold, self.group)

    @cached_property
    def error(self) -> Floats:
        return self.snapped(self.y - self.reduced)

    @cached_property
    def squares(self) -> Floats:
        return self.loss(self.error**2)

    @cached_property
    def step(self) -> Floats:
        assert self.full is not None
        return self.snapped(self.full - self.reduced)

    @cached_property
    def error_within(self) -> Floats:
        return self.centred(self.error)

    @cached_property
    def step_within(self) -> Floats:
        return self.centred(self.step)


def _pair_codes(first: Ints, second: Ints) -> Ints:
    return pd.factorize(first * (second.max() + 1) + second)[0]


def _ratio(numerator: Any, denominator: Any) -> Any:
    """A quotient that is NaN where the denominator is not positive."""
    return numerator / np.where(denominator > 0, denominator, np.nan)


# ---- The bootstrap -------------------------------------------------------------------------------
# A draw is a vector of counts: how often each unit was picked. Rows, clusters, groups, cells and
# questions are all this one bootstrap, with different units.


@dataclass(frozen=True)
class _Sums:
    """A statistic of weighted sums. `finish` gets each term's sums, as (draws, strata, ...)."""

    terms: tuple[Floats, ...]
    finish: Callable[..., Floats]


_Statistic = _Sums | Callable[[Counts], Floats]  # or any function of (draws, rows) counts


def _draw_counts(rng: np.random.Generator, n_draws: int, n_units: int) -> Counts:
    """Pick `n_units` units with replacement, `n_draws` times, and count the picks.

    A multinomial shares each draw's picks among tiles of 256 units; then one random byte picks a
    unit in its tile. That is an exact resample, with few random bits and no cache misses.
    """
    n_tiles, rest = divmod(n_units, 256)
    picks = rng.multinomial(n_units, np.append(np.full(n_tiles, 256), rest) / n_units, n_draws)
    tile_picks = picks[:, :-1].ravel()
    tiles, starts = (
        np.zeros((len(tile_picks), 256), np.uint8),
        np.arange(0, 2**16, 256, dtype=np.uint16),
    )
    for part in _blocks(len(tiles), 256):
        places = np.repeat(starts[: part.stop - part.start], tile_picks[part])
        places += rng.bit_generator.random_raw(len(places) // 8 + 1).view(np.uint8)[: len(places)]
        np.add.at(tiles[part].ravel(), places.astype(np.intp), np.uint8(1))
    slots = np.repeat(np.arange(n_draws) * rest, picks[:, -1])
    slots += rng.integers(max(rest, 1), size=len(slots))
    last = np.bincount(slots, minlength=n_draws * rest).astype(np.uint8)
    return np.hstack([tiles.reshape(n_draws, 256 * n_tiles), last.reshape(n_draws, rest)])


@cache
def _thread_pools() -> Any:
    return importlib.import_module("threadpoolctl").ThreadpoolController()


@contextmanager
def _serial_blas() -> Iterator[None]:
    """Scoring brings its own threads, which BLAS's would slow down even while idle."""
    with _thread_pools().limit(limits=1, user_api="blas"):
        yield


def _in_batches(
    work: Callable[[np.random.Generator, int], Any],
    n_draws: int,
    n_units: int,
    seed: Sequence[int],
    *,
    smallest: int = 1,
    threads: bool = True,
) -> list[Any]:
    """Call work(generator, size) for batches that make up `n_draws`.

    Each batch has its own generator, so the results do not depend on the number of threads.
    """
    batches = list(_blocks(n_draws, min(max(2**20 // n_units, smallest), 500)))

    def run(batch: slice) -> Any:
        return work(np.random.default_rng([*seed, batch.start]), batch.stop - batch.start)

    if not threads or n_draws * n_units < 2**20:
        return [run(batch) for batch in batches]
    from concurrent.futures import ThreadPoolExecutor

    with ThreadPoolExecutor(min(4, os.cpu_count() or 1)) as pool:
        return list(pool.map(run, batches))


def _runs(ordered: Ints) -> list[slice]:
    """The stretches over which an ordered array is constant."""
    edges = [0, *(np.flatnonzero(np.diff(ordered)) + 1), len(ordered)]
    return [slice(start, stop) for start, stop in itertools.pairwise(edges)]


def _weighted_sums(
    counts: Counts, matrix: Floats, runs: list[slice], shapes: list[tuple[int, ...]]
) -> Iterator[Floats]:
    """counts @ matrix within each run, cut into one (draws, runs, *shape) array for each term."""
    sums = np.zeros((len(counts), len(runs), matrix.shape[1]))
    for number, run in enumerate(runs):
        for part in _blocks(run.stop - run.start, 2**16 // len(counts)):
            sums[:, number] += counts[:, run][:, part].astype(float) @ matrix[run][part]
    for shape, term in zip(shapes, np.split(sums, np.cumsum([*map(math.prod, shapes)]), axis=2)):
        yield term.reshape(*sums.shape[:2], *shape)


def _bootstrap(
    statistics: Mapping[str, _Statistic],
    strata: Ints,
    units: Ints | None = None,
    sampling: _Sampling | None = None,
    *,
    threads: bool = True,
) -> dict[str, Floats]:
    """Each statistic on the data (entry 0), then on each of the draws that they all share.

    `strata` is ordered and each unit lies in one stratum. Units are rows unless given.
    """
    n_rows, linear = len(strata), [s for s in statistics.values() if isinstance(s, _Sums)]
    terms = [term for statistic in linear for term in statistic.terms]
    matrix = np.hstack([np.empty((n_rows, 0)), *(term.reshape(n_rows, -1) for term in terms)])
    if units is not None:
        units = pd.factorize(units)[0]
        matrix = _sum_by(units, matrix, units.max() + 1)
        strata = strata[np.unique(units, return_index=True)[1]]
    runs = _runs(strata)

    def evaluate(counts: Counts) -> dict[str, Floats]:
        sums = _weighted_sums(counts, matrix, runs, [term.shape[1:] for term in terms])
        return {
            name: s.finish(*itertools.islice(sums, len(s.terms)))
            if isinstance(s, _Sums)
            else s(counts if units is None else counts[:, units])
            for name, s in statistics.items()
        }

    def resample(rng: np.random.Generator, size: int) -> dict[str, Floats]:
        return evaluate(_draw_counts(rng, size, len(matrix)))

    results = [evaluate(np.ones((1, len(matrix)), np.uint8))]
    if sampling and sampling.n_boot:
        seed = (sampling.seed, 1)
        results += _in_batches(
            resample, sampling.n_boot, len(matrix), seed, smallest=32, threads=threads
        )
    draws = {name: np.concatenate([result[name] for result in results]) for name in statistics}
    if len(matrix) == 1:  # one unit always draws itself, which would look like certainty
        for values in draws.values():
            values[1:] = np.nan
    return draws


def _interval(key: str, values: Floats, sampling: _Sampling) -> Numbers:
    """{key: percentile interval} from one result of `_bootstrap`; nothing if it made no draws."""
    defined, tail = values[1:][np.isfinite(values[1:])], (1 - sampling.confidence) / 2
    if len(values) == 1:
        return {}
    if len(defined) == 0 or np.isnan(values[0]):
        return {key: [math.nan, math.nan]}
    return {key: np.quantile(defined, [tail, 1 - tail]).tolist()}


def _estimate(key: str, values: Floats, sampling: _Sampling) -> Numbers:
    return {key: values[0]} | _interval(f"{key}_ci", values, sampling)


# ---- Headline metrics ----------------------------------------------------------------------------
# Each takes y (rows, 1, axes), predictions (rows, m, axes) and strata, and gives a statistic with
# one value for each prediction: the mean over strata and axes.


def _from_typical(values: Floats) -> Floats:
    values = values - values[0]
    return values - values.mean(0)


def _spread(count: Floats, total: Floats, squares: Floats) -> Floats:
    """The sum of squares about the mean; NaN where that is only rounding."""
    spread = squares - _ratio(total**2, count)
    return np.where(spread > 1e-11 * squares, spread, np.nan)


def _r2(y: Floats, predicted: Floats, strata: Ints) -> _Statistic:
    def finish(count: Floats, total: Floats, squares: Floats, errors: Floats) -> Floats:
        return (1 - errors / _spread(count, total, squares)).mean((1, 3))

    centred = _from_typical(y)
    return _Sums((np.ones((len(y), 1, 1)), centred, centred**2, (y - predicted) ** 2), finish)


def _pearson(y: Floats, predicted: Floats, strata: Ints) -> _Statistic:
    def finish(n: Floats, a: Floats, aa: Floats, b: Floats, bb: Floats, ab: Floats) -> Floats:
        scale = np.sqrt(_spread(n, a, aa)) * np.sqrt(_spread(n, b, bb))
        return ((ab - _ratio(a * b, n)) / scale).mean((1, 3))

    a, b = _from_typical(y), _from_typical(predicted)
    return _Sums((np.ones((len(y), 1, 1)), a, a**2, b, b**2, a * b), finish)


def _mean_of(terms: Floats, power: float = 1.0) -> _Sums:
    def finish(count: Floats, total: Floats) -> Floats:
        return (_ratio(total, count) ** power).mean((1, 3))

    return _Sums((np.ones((len(terms), 1, 1)), terms), finish)


def _accuracy(y: Floats, predicted: Floats, strata: Ints) -> _Statistic:
    """Classes that tie for the top share the credit, so their names cannot matter."""
    top = predicted == predicted.max(-1, keepdims=True)
    return _mean_of((top * y).sum(-1, keepdims=True) / top.sum(-1, keepdims=True))


def _km(y: Floats, predicted: Floats, strata: Ints) -> _Statistic:
    true, guess = np.radians(y), np.radians(predicted)
    halves = np.sin((true - guess) / 2) ** 2
    haversine = halves[..., :1] + np.cos(true[..., :1]) * np.cos(guess[..., :1]) * halves[..., 1:]
    return _mean_of(2 * 6371.0088 * np.arcsin(np.sqrt(np.clip(haversine, 0, 1))))


class _Ranker:
    """Ranks of one column under any counts, from a single sort."""

    def __init__(self, values: Floats) -> None:
        distinct, self.codes = np.unique(values, return_inverse=True)
        self.ties = _indicator(self.codes, len(distinct)).tocsr()

    def __call__(self, counts: Floats) -> tuple[Floats, Floats]:
        """From (rows, draws) counts: each row's centred mid-rank, and their sum of squares."""
        sizes = self.ties @ counts
        ranks = np.cumsum(sizes, 0)
        ranks -= (sizes + ranks[-1]) / 2
        return ranks.take(self.codes, 0), np.einsum("ij,ij,ij->j", sizes, ranks, ranks)


def _by_stratum(
    prepare: Callable[[Floats, Floats], Callable[[Floats], Floats]],
    y: Floats,
    predicted: Floats,
    strata: Ints,
) -> _Statistic:
    """A metric that is no function of sums. `prepare` gives a map from counts to (m, draws)."""
    scorers = [(run, prepare(y[run, 0], predicted[run])) for run in _runs(strata)]

    def statistic(counts: Counts) -> Floats:
        total = np.zeros((len(counts), predicted.shape[1]))
        for run, scorer in scorers:
            for part in _blocks(len(counts), max(4, 2**16 // (run.stop - run.start))):
                total[part] += scorer(counts[part, run].T.astype(float, order="C")).T
        return total / len(scorers)

    return statistic


def _spearman(y: Floats, predicted: Floats) -> Callable[[Floats], Floats]:
    rankers = [
        (_Ranker(y[:, axis]), [_Ranker(column) for column in predicted[..., axis].T])
        for axis in range(y.shape[1])
    ]

    def score(counts: Floats) -> Floats:
        total = np.zeros((predicted.shape[1], counts.shape[1]))
        for truth, guesses in rankers:
            weighted, squares = truth(counts)
            weighted *= counts
            for row, guess in zip(total, guesses):
                ranks, others = guess(counts)
                row += _ratio(_column_dots(weighted, ranks), np.sqrt(squares * others))
        return total / len(rankers)

    return score


def _auroc(y: Floats, predicted: Floats) -> Callable[[Floats], Floats]:
    """One class against the rest, averaged over the classes that the rows can tell apart."""
    binary = y.shape[1] == 2 and (y.sum(1) == 1).all() and np.ptp(predicted.sum(-1), 0).max() < 1e-9
    axes = [1] if binary else range(y.shape[1])
    rankers = [(y[:, [a]], [_Ranker(column) for column in predicted[..., a].T]) for a in axes]

    def score(counts: Floats) -> Floats:
        total, defined = np.zeros((predicted.shape[1], counts.shape[1])), np.zeros(counts.shape[1])
        for truth, guesses in rankers:
            positive = counts * truth
            pairs = positive.sum(0) * (counts.sum(0) - positive.sum(0))
            defined += pairs > 0
            for row, guess in zip(total, guesses):
                row += _column_dots(positive, guess(counts)[0]) / np.maximum(pairs, 1)
        return 0.5 + _ratio(total, defined)

    return score


def _custom(
    function: Callable[..., Any], classes: _Labels | None, y: Floats, predicted: Floats
) -> Callable[[Floats], Floats]:
    """A user's metric, called on each axis in turn, or on the true and the predicted labels."""
    truths, guesses = y.T, predicted.transpose(1, 2, 0)
    if classes:
        names = np.array(classes.names.tolist())
        truths, guesses = names[y.argmax(-1)][None], names[predicted.argmax(-1).T][:, None]

    def value(truth: Any, guess: Any) -> float:
        result = function(truth, guess)
        return result[0] if isinstance(result, tuple) else result  # SciPy adds a p-value

    def score(counts: Floats) -> Floats:
        total = np.full((len(guesses), counts.shape[1]), np.nan)
        for draw in np.flatnonzero(counts.any(0)):
            rows = np.repeat(np.arange(len(y)), counts[:, draw].astype(int))
            for row, guess in zip(total, guesses):
                row[draw] = np.mean([value(t[rows], p[rows]) for t, p in zip(truths, guess)])
        return total

    return score


@dataclass(frozen=True)
class _Metric:
    name: str
    statistic: Callable[[Floats, Floats, Ints], _Statistic]
    bounds: tuple[float, float] = (-math.inf, math.inf)
    sign: int = 1  # -1 where lower is better
    typical: str = "mean"  # the best guess for a group under this metric
    undefined: str = "it is not finite on the test rows"

    def score(self, y: Floats, predicted: Floats, strata: Ints) -> Floats:
        return _bootstrap({"score": self.statistic(y, predicted, strata)}, strata)["score"][0]


_CONSTANT = "the target or the prediction is constant on the test rows"
_METRICS = {
    metric.name: metric
    for metric in (
        _Metric("r2", _r2, (-math.inf, 1), undefined="the target is constant on the test rows"),
        _Metric("pearson", _pearson, (-1, 1), undefined=_CONSTANT),
        _Metric("spearman", partial(_by_stratum, _spearman), (-1, 1), undefined=_CONSTANT),
        _Metric(
            "auroc", partial(_by_stratum, _auroc), (0, 1), undefined="one class fills the test rows"
        ),
        _Metric("accuracy", _accuracy, (0, 1)),
        _Metric("rmse", lambda y, p, _: _mean_of((y - p) ** 2, 0.5), (0, math.inf), -1),
        _Metric("mae", lambda y, p, _: _mean_of(np.abs(y - p)), (0, math.inf), -1, "median"),
        _Metric("km", _km, (0, 20_016), -1, "median"),
    )
}


def _metric(options: _Options, target: _Target) -> _Metric:
    """The metric that the options ask for, with the published headline checked against it."""
    chosen, headline = options.metric, options.headline
    if callable(chosen):
        statistic = partial(_by_stratum, partial(_custom, chosen, target.classes))
        metric = _Metric(getattr(chosen, "__name__", "custom"), statistic)
    else:
        name = ("accuracy" if target.classes else "r2") if chosen is None else chosen
        _require(
            name in list(_METRICS), f"`metric` must be a function or one of {_listing(_METRICS)}"
        )
        metric = _METRICS[name]
    if headline is not None:
        _require(chosen, "a `headline` needs its `metric` named: r = 0.42 is not an R2 of 0.42")
        low, high = metric.bounds
        _require(
            isinstance(headline, Real) and math.isfinite(headline) and low <= headline <= high,
            f"a `headline` in {metric.name} lies between {low} and {high}, not {headline!r}",
        )
    return metric


def _gap_numbers(scores: Floats, baseline: Floats, sign: int, sampling: _Sampling) -> Numbers:
    """H, its gap to B and the verdict, from the draws of both."""
    gaps = np.where(np.abs(scores - baseline) <= 1e-12 * np.abs(scores), 0, scores - baseline)
    numbers = {"H": scores[0]} | _estimate("gap", gaps, sampling)
    if np.isfinite(gaps[0]):
        numbers["verdict"] = "H exceeds B" if sign * gaps[0] > 0 else "B reaches H"
    return numbers


def _centred_on_estimates(draws: Floats, undefined: float) -> Floats:
    """Correct the draws of means over folds.

    Resampling a small fold biases its score. A mean over folds keeps that bias but not the
    spread, so the interval could miss its own estimate. And if most draws leave some fold
    undefined, the rest are not typical and give no interval.
    """
    middle = pd.DataFrame(draws[1:]).median().to_numpy() if undefined <= 0.5 else np.nan
    return np.vstack([draws[0], draws[1:] - middle + draws[0]])


def _headline_numbers(draws: Floats, metric: _Metric, options: _Options, folded: bool) -> Numbers:
    """B, H and their gap, from the draws of B and, if there is a model, of its score."""
    undefined = np.isnan(draws[1:, np.isfinite(draws[0])].sum(1)).sum() / max(len(draws) - 1, 1)
    draws = _centred_on_estimates(draws, undefined) if folded else draws
    numbers, scores = _estimate("B", draws[:, 0], options), None
    if options.n_boot:
        numbers["ci_scores_undefined_share"] = undefined
    if draws.shape[1] > 1:
        numbers["H_computed"], scores = draws[0, 1], draws[:, 1]
    if options.headline is not None:
        scores = np.full(len(draws), float(options.headline))
    reason = f"{metric.name} is undefined: {metric.undefined}"
    reason += " of some fold; try the pooled average" if folded else ""
    if not np.isfinite(numbers["B"]):
        numbers["B_undefined"] = reason
    if scores is not None:
        numbers |= _gap_numbers(scores, draws[:, 0], metric.sign, options)
        if not np.isfinite(scores[0]):
            numbers["H_undefined"] = reason
    return numbers


# ---- The conditional predictive gain -------------------------------------------------------------


def _share(table: _HeldOut, gains: Floats) -> _Sums:
    """Gains as a share of the baseline's squared error, for each candidate, averaged over axes."""
    return _Sums((gains, table.squares), lambda a, b: _ratio(a.sum(1), b.sum(1)).mean(-1))


def _point(table: _HeldOut, gains: Floats) -> Floats:
    return _ratio(gains.sum(0), table.squares.sum(0)).mean(-1)


def _within_gains(table: _HeldOut, step_within: Floats, units: Ints | None) -> Floats:
    """Each row's part of the within-cell gain, spread so that resampling `units` is calibrated.

    Centring on a cell's mean hides a share h of a unit's variance, h being its share of the cell:
    the two rows of a cell of two carry the same term. Stretching the terms by 1 / sqrt(1 - h)
    about their mean restores that variance and keeps their total.
    """
    gains = table.loss(step_within * (2 * table.error_within - step_within))
    piece = np.arange(len(gains)) if units is None else _pair_codes(table.cell, units)
    shares = np.bincount(piece)[piece] / np.bincount(table.cell)[table.cell]
    partial_cell = shares < 1
    if partial_cell.any():
        stretch = 1 / np.sqrt(1 - shares[partial_cell, None, None]) - 1
        extra = stretch * (gains[partial_cell] - gains[partial_cell].mean(0))
        gains[partial_cell] += extra - extra.mean(0)
    return gains


def _recalibrated(table: _HeldOut, resampled: Ints | None, seed: int) -> _Sums:
    """The CPG of reduced + slope * (step within cells), each slope fitted on other rows."""
    units = table.cluster
    nested = units is None or not _straddles(units, table.group).any()
    if nested and len(np.unique(table.group)) >= _MIN_GROUPS:
        units = table.group
    fold, step = _deal(len(table.y), 10, np.random.default_rng(seed), units), table.step_within
    others = 1 - np.eye(10)
    products = np.tensordot(others, _sum_by(fold, step * table.error, 10), 1)
    squares = np.tensordot(others, _sum_by(fold, step**2, 10), 1)
    step = np.nan_to_num(_ratio(products, squares))[fold] * step
    within = table.centred(step)
    between = (step - within) * (2 * (table.error - table.error_within) - (step - within))
    return _share(table, table.loss(between) + _within_gains(table, within, resampled))


def _gain_statistics(table: _HeldOut, units: Ints | None) -> dict[str, _Statistic]:
    return {
        "CPG": _share(table, table.gain(table.step)),
        "within": _share(table, _within_gains(table, table.step_within, units)),
    }


def _split_numbers(cpg: Floats, within: Floats, sampling: _Sampling) -> Numbers:
    """CPG and its two parts, from one candidate's draws."""
    parts = {"between_cell_part": cpg[0] - within[0], "within_cell_part": within[0]}
    return {"CPG": cpg[0]} | parts | _interval("within_ci", within, sampling)


def _resampled_numbers(units: str, cpg: Floats, sampling: _Sampling) -> Numbers:
    numbers = _interval(f"CPG_ci_{units}", cpg, sampling)
    return numbers and numbers | {f"ci_{units}_undefined_share": np.isnan(cpg[1:]).mean()}


def _effective_groups(table: _HeldOut) -> float:
    """How many groups of equal weight would carry the baseline's error, on the worst axis."""
    squares = _sum_by(table.group, table.squares, table.group.max() + 1)
    return float(1 / (_ratio(squares, squares.sum(0)) ** 2).sum(0).max())


def _group_intervals(table: _HeldOut, sampling: _Sampling) -> list[Numbers]:
    """For each candidate, the whole-group bootstrap and the delete-one-group jackknife."""
    groups, gains = pd.factorize(table.group)[0], table.gain(table.step)
    n_groups = groups.max() + 1
    if n_groups < _MIN_GROUPS or not sampling.n_boot:
        return [{}] * gains.shape[1]
    from scipy.special import stdtrit

    draws = _bootstrap({"CPG": _share(table, gains)}, 0 * groups, groups, sampling)["CPG"]
    gains, squares = _sum_by(groups, gains, n_groups), _sum_by(groups, table.squares, n_groups)
    deleted = _ratio(gains.sum(0) - gains, squares.sum(0) - squares).mean(-1)
    freedom = max(1, _effective_groups(table) - 1)
    margins = (
        stdtrit(freedom, (1 + sampling.confidence) / 2) * deleted.std(0) * (n_groups - 1) ** 0.5
    )
    return [
        _resampled_numbers("groups", cpg, sampling)
        | {"CPG_ci_jackknife": [cpg[0] - margin, np.minimum(cpg[0] + margin, 1)]}
        for cpg, margin in zip(draws.T, margins)
    ]


def _permutation_null(table: _HeldOut, cpg: float, options: _Options) -> Numbers:
    """Shuffle the first candidate's steps inside cells. That changes only sum(error * step)."""
    squares = table.squares.sum(0)[0]
    weights, steps = 2 * table.error_within[:, 0] / squares / len(squares), table.step_within[:, 0]
    sizes = np.bincount(table.cell)[table.cell]
    order = np.lexsort((table.cell, sizes))
    weights, steps, sizes = weights[order], steps[order], sizes[order]
    runs = [run for run in _runs(sizes) if sizes[run.start] > 1]
    observed = np.vdot(weights, steps)

    def shuffle(rng: np.random.Generator, size: int) -> Floats:
        rows = np.tile(np.arange(len(steps)), (size, 1))
        for run in runs:  # all the cells of one size at once
            cells = rows[:, run].reshape(size, -1, sizes[run.start])
            rng.permuted(cells, axis=2, out=cells)
        return np.array([np.vdot(weights, steps.take(row, 0)) for row in rows]) - observed

    changes = np.concatenate(
        _in_batches(shuffle, options.n_perm, 4 * len(steps), (options.seed, 2))
    )
    ties = 1e-11 * np.linalg.norm(weights) * np.linalg.norm(steps)
    return {
        "null_95": cpg + np.quantile(changes, 0.95),
        "null_p": (1 + np.sum(changes >= -ties)) / (1 + len(changes)),
    }


def _gain_details(table: _HeldOut, seen: Mask) -> Numbers:
    """The variants of the first candidate's CPG that have no interval."""
    gains, error, step = table.gain(table.step)[:, 0], table.error_within, table.step_within
    scale = np.sqrt(table.loss(error**2).sum(0)) * np.sqrt(table.loss(step**2).sum(0))
    return {
        "CPG_pooled": gains.sum() / table.squares.sum(),
        "CPG_seen": _ratio(gains[seen].sum(0), table.squares[seen].sum(0)).mean(),
        "within_correlation": _ratio(table.loss(error * step).sum(0), scale)[0].mean(),
        "n_rows_within": np.sum(np.bincount(table.cell)[table.cell] > 1),
    }


# ==================================================================================================
# 5. Reports
# ==================================================================================================

_Line = tuple[str, str]  # a label, and what is said under it
_Grid = list[list[str]]  # a header, then rows


def _plain(value: Any) -> Any:
    """Nested results as built-in Python values."""
    if isinstance(value, Mapping):
        return {_plain(key): _plain(item) for key, item in value.items()}
    if isinstance(value, list):
        return [_plain(item) for item in value]
    return value.tolist() if isinstance(value, (np.ndarray, np.generic)) else value


def _strict(value: Any) -> Any:
    """Plain values as JSON allows them: no NaN, and names of any type as text."""
    if isinstance(value, dict):
        return {str(key): _strict(item) for key, item in value.items()}
    if isinstance(value, list):
        return [_strict(item) for item in value]
    if isinstance(value, float):
        return value if math.isfinite(value) else None
    return value if value is None or isinstance(value, int) else str(value)


def _is_number(value: Any) -> bool:
    return value is not None and math.isfinite(value)


def _figure(value: Any, sign: str = "") -> str:
    """Three decimals, or more for a small number and where three would round to 1."""
    if not _is_number(value):
        return "undefined"
    if abs(value) >= 1000:
        return f"{value:{sign},.0f}"
    if 0 < abs(value) < 0.01:
        return f"{value:{sign}#.2g}"
    digits = next((d for d in range(3, 7) if abs(round(value, d)) != 1), 3)
    return f"{value:{sign}.{digits}f}"


def _span(bounds: Any) -> str:
    defined = bounds and all(map(_is_number, bounds))
    return f"[{_figure(bounds[0])}, {_figure(bounds[1])}]" if defined else ""


def _interval_of(numbers: Mapping[str, Any], key: str) -> Any:
    """The main interval of a key, if it has one."""
    stem = key.removesuffix("_cell_part")
    return numbers.get(f"{stem}_ci", numbers.get(f"{stem}_ci_rows"))


def _shown(numbers: Mapping[str, Any], key: str, sign: str = "") -> str:
    """A number with its interval."""
    if key not in numbers:
        return ""
    return f"{_figure(numbers[key], sign)} {_span(_interval_of(numbers, key))}".strip()


def _side(bounds: Any) -> int:
    """1 for an interval above zero, -1 for one below, and 0 for any other."""
    return (bounds[0] > 0) - (bounds[1] < 0) if _span(bounds) else 0


def _count(number: int, noun: str) -> str:
    return f"{number:,} {noun}{'s' * (number != 1)}"


def _metric_name(R: Mapping[str, Any]) -> str:
    names = {"r2": "R2", "pearson": "Pearson r", "spearman": "Spearman rho", "km": "error in km"}
    name = R["metric"]
    return names.get(name, name.upper() if name in ("auroc", "rmse", "mae") else name)


def _lower_is_better(R: Mapping[str, Any]) -> bool:
    return R["metric"] in _METRICS and _METRICS[R["metric"]].sign < 0


def _picks(R: Mapping[str, Any]) -> Counter[str]:
    return Counter(map(str, R["selected_names"]))


def _judges(R: Mapping[str, Any]) -> Mapping[str, Any]:
    return R.get("judges") or {R["settings"]["judge"][0]: R}


# ---- What a report says --------------------------------------------------------------------------


def _left_out(dropped: Mapping[str, int]) -> str:
    return "left out: " + ", ".join(f"{_count(n, 'row')} with {why}" for why, n in dropped.items())


def _scope_lines(R: Mapping[str, Any]) -> Iterator[_Line]:
    settings = R["settings"]
    grouping = "a resolution oracle, cut from the target" if R["oracle"] else settings["group"]
    folds = f", over {R['n_folds']} folds" if "n_folds" in R else ""
    classes = f" (classes {_listing(settings['classes'], 4)})" if settings["classes"] else ""
    yield "Target", f"{', '.join(settings['y'])}{classes}, grouped by {grouping}"
    yield (
        "Rows",
        f"{_count(R['n_test'], 'test row')} in {_count(R['n_groups_test'], 'group')}{folds}",
    )
    if R["unseen_test_rows"]:
        fate = "its parent's or the global mean" if settings["parent"] else "the global mean"
        fate = "left out" if settings["unseen"] == "drop" else f"given {fate}"
        yield "", f"{_count(R['unseen_test_rows'], 'row')} with a group unseen in training, {fate}"
    if R.get("dropped_rows"):
        yield "", _left_out(R["dropped_rows"])
    if "repeats" in R:
        repeats = R["repeats"]
        medians = [
            f"{key} {_figure(repeats[key + '_median'])}, range {_span(repeats[key + '_range'])}"
            for key in ("B", "CPG")
            if key + "_median" in repeats
        ]
        yield "Medians", "; ".join(medians)
        yield "", f"over {repeats['n']} partitions; what follows is the first of them"


def _verdict(R: Mapping[str, Any]) -> str:
    verdict = f"{R['verdict']}: H - B = {_shown(R, 'gap', '+')}"
    return verdict if _side(R.get("gap_ci")) else verdict + "; the gap is unresolved"


def _undefined_draws(R: Mapping[str, Any], *kinds: str) -> Iterator[_Line]:
    for kind in kinds:
        if share := R.get(f"ci_{kind}_undefined_share"):
            yield "", f"{share:.2%} of the draws of {kind} were undefined and are left out"
            if kind == "scores" and share > 0.5 and "n_folds" in R:
                yield "", "the folds are too small for an interval; try the pooled average"


def _headline_lines(R: Mapping[str, Any]) -> Iterator[_Line]:
    metric = _metric_name(R) + (" (lower is better)" if _lower_is_better(R) else "")
    knows = "the resolution oracle" if R["oracle"] else "the group"
    source = f"{knows} plus covariates" if "B_group" in R else f"{knows} alone"
    yield "B", R.get("B_undefined") or f"{_shown(R, 'B')}  {metric} from {source}"
    if "B_group" in R:
        yield "", f"{_figure(R['B_group'])} from {knows} alone"
    if R["settings"]["headline"] is not None:
        here = f"; {_figure(R['H_computed'])} as computed here" if "H_computed" in R else ""
        yield "H", f"{_figure(R['H'])}  as published{here}"
    elif "H" in R:
        source = "the predictions" if R["settings"]["pred"] else "a ridge probe on the features"
        yield "H", R.get("H_undefined") or f"{_figure(R['H'])}  {metric} from {source}"
    if "verdict" in R:
        yield "Verdict", _verdict(R)
    yield from _undefined_draws(R, "scores")
    pooled = [
        f"{key} {_figure(R[key + '_pooled'])} pooled, {_figure(R[key + '_folds'])} as a mean"
        for key in ("B", "H")
        if key + "_pooled" in R and _figure(R[key + "_pooled"]) != _figure(R[key + "_folds"])
    ]
    if pooled:
        yield "Folds", "; ".join(pooled)
    if R.get("pred_loses_to_mean"):
        yield "Note", "the predictions lose to the global mean; if they are on another scale,"
        yield "", "pass them as features too (X=, or --features)"


def _claims_gain_within(R: Mapping[str, Any]) -> bool:
    return _side(_interval_of(R, "CPG")) > 0 and _side(R.get("within_ci")) > 0


def _reading(R: Mapping[str, Any]) -> Iterator[str]:
    """What may be claimed from CPG. Nothing here may call information absent."""
    side = _side(_interval_of(R, "CPG"))
    if _claims_gain_within(R):
        yield "There is a gain below the group."
    elif side > 0 and R["between_cell_part"] > max(R["within_cell_part"], 0):
        yield "The gain is read as better group averages; none is resolved within cells."
    elif side > 0:
        yield "The baseline is improved on, but where is unresolved."
    elif side < 0:
        yield "The model does worse than the baseline on squared error."
    else:
        yield "No improvement is resolved on these rows, which does not rule one out."
    if side > 0 and _side(R.get("CPG_ci_jackknife")) > 0:
        yield "The gain should hold for other groups."
    elif side > 0 and "CPG_ci_jackknife" in R:
        yield "Whether it carries over to new groups is unresolved."
    elif side > 0:
        yield f"With under {_MIN_GROUPS} groups, this speaks of these groups only."


def _gain_lines(R: Mapping[str, Any]) -> Iterator[_Line]:
    if "CPG_undefined" in R:
        yield "CPG", f"undefined: {R['CPG_undefined']}"
        return
    loss = "Brier loss" if R["settings"]["classes"] else "squared error"
    yield "CPG", f"{_shown(R, 'CPG')}  share of the baseline's {loss} that the model removes"
    variants = {"joint": "joint fit", "pooled": "axes pooled", "seen": "seen groups"}
    others = [
        f"{name} {_figure(R['CPG_' + key])}"
        for key, name in variants.items()
        if "CPG_" + key in R and (key == "joint" or _figure(R["CPG_" + key]) != _figure(R["CPG"]))
    ]
    others += [f"recalibrated {_shown(R, 'CPG_recalibrated')}"] * ("CPG_recalibrated" in R)
    if others:
        yield "", "; ".join(others)
    if "CPG_ci_groups" in R:
        spans = [_span(R[f"CPG_ci_{key}"]) or "undefined" for key in ("groups", "jackknife")]
        effective = f"{R['n_groups_effective']:.1f} effective groups"
        yield "", f"over groups: bootstrap {spans[0]}, jackknife {spans[1]} ({effective})"
    yield from _undefined_draws(R, "rows", "groups")
    between = _figure(R["between_cell_part"], "+")
    yield "Split", f"{_shown(R, 'within_cell_part', '+')} within cells, {between} in cell means"
    if not R["n_rows_within"]:
        yield "Shuffle", "each cell has one test row, so nothing within cells could be tested"
    elif "null_p" in R:
        yield "Shuffle", f"p = {R['null_p']:.3g} for association within cells, not for a gain"
    elif R["settings"]["clusters"]:
        yield "Shuffle", "no permutation test: the rows of clusters cannot be exchanged"
    if R["settings"]["alphas"] and np.any(R.get("alpha_at_edge")):
        yield "Note", "a chosen penalty is at the edge of those given"
    if "CPG_ci_rows" in R:
        yield from zip(("Reading", ""), _reading(R))


def _selection_lines(R: Mapping[str, Any]) -> Iterator[_Line]:
    picks = _picks(R)
    folded = len(R["selected_names"]) > 1
    names = [f"{name} ({_count(n, 'fold')})" if folded else name for name, n in picks.items()]
    yield "Selected", f"{', '.join(names)}, chosen on training rows only"
    yield "", "Quote the selected result below: the best CPG in the table is optimistic."


def _retention(retention: Mapping[str, int]) -> str:
    return (
        f"{retention['retained']:,} of {_count(retention['votes'], 'vote')} retained; left out: "
        f"{retention['human_ties']:,} human ties, {retention['missing']:,} missing, "
        f"{retention['judge_ties']:,} judge ties"
    )


def _judge_lines(J: Mapping[str, Any]) -> Iterator[_Line]:
    yield "B", f"{_shown(J, 'B')}  agreement from picking the stronger model, answers unseen"
    yield "H", f"{_shown(J, 'H')}  agreement of the judge with the human vote"
    yield "Verdict", _verdict(J)
    kept = {"judge_ties_kept": "judge ties kept at half credit", "all_kept": "every vote kept"}
    for key, name in kept.items():
        ties = J["ties"][key]
        if np.sign(ties["gap"]) != np.sign(J["gap"]):
            yield "Ties", f"the gap changes sign with {name} ({_count(ties['n'], 'vote')}):"
            yield "", f"H {_figure(ties['H'])}, B {_figure(ties['B'])}; {_verdict(ties)}"
    yield "RDR", f"{_shown(J, 'RDR')}  share of the baseline's disagreement that the judge removes"
    if "CPG_undefined" in J:
        yield "CPG", f"undefined: {J['CPG_undefined']}"
    else:
        yield "CPG", f"{_shown(J, 'CPG')}  share of the Brier loss removed by adding the judge"
        yield "", f"{_shown(J, 'within_cell_part', '+')} of it lies within model pairs"
        if _claims_gain_within(J):
            yield "Reading", "The judge adds to what the models' identity tells."
        elif _side(J.get("CPG_ci")) > 0:
            yield "Reading", "No gain is resolved within pairs; identity alone could give the rest."
    if "half_split" in J:
        gap, majority = _figure(J["half_split"]["gap"], "+"), J["half_split"]["pair_majority"]
        yield "Halves", f"gap {gap} with held-apart calibration; pair majority {_figure(majority)}"
    if J.get("triads", {}).get("n"):
        judge, human = (_figure(J["triads"][f"RDR_{who}"]) for who in ("judge", "second_human"))
        triads = _count(J["triads"]["n"], "triad")
        yield "Triads", f"RDR {judge} for the judge, {human} for a second human, on {triads}"


def _grid(title: str, rows: Mapping[Any, Mapping[str, Any]], columns: Mapping[str, str]) -> _Grid:
    """A table of the `columns` (key -> heading) that any of the named rows has."""

    def cell(numbers: Mapping[str, Any], key: str) -> str:
        if key.startswith("n_") or "_ci" in key:
            value = numbers.get(key)
            return f"{value:,}" if isinstance(value, int) else _span(value)
        return _shown(numbers, key)

    keys = [key for key in columns if any(key in numbers for numbers in rows.values())]
    body = [[str(name), *(cell(numbers, key) for key in keys)] for name, numbers in rows.items()]
    return [[title, *(columns[key] for key in keys)], *body]


def _level_name(name: Any, level: Mapping[str, Any]) -> str:
    return f"{name} (resolution oracle)" if level["oracle"] else str(name)


def _profile_grids(R: Mapping[str, Any]) -> list[_Grid]:
    levels = {_level_name(name, level): level for name, level in R.get("profile", {}).items()}
    sizes = {"n_test": "rows", "n_cells": "cells", "B": "B", "B_group": "B, main group"}
    sizes |= {"error_ratio": "error ratio", "error_ratio_full": "with the model"}
    gains = {"between_cell_part": "gain between cells", "within_cell_part": "gain within cells"}
    gains |= {"CPG_fixed_predictions": "CPG over level", "CPG_recalibrated": "recalibrated"}
    grids = [_grid("Level", levels, sizes), _grid("Level", levels, gains)]
    return [grid for grid in grids if len(grid[0]) > 1]


def _main_grid(R: Mapping[str, Any]) -> _Grid:
    """One row for the report, or for each of its candidates or judges."""
    gain = {"CPG": "CPG", "within_cell_part": "within cells"}
    if "retention" in R:
        columns = {"n_test": "votes", "H": "H", "B": "B", "gap": "H - B", "RDR": "RDR"}
        return _grid("Judge", _judges(R), columns | {"CPG": "CPG", "H_vs_first": "H vs first"})
    if "candidates" in R:
        columns = {"H_computed": "H", **gain, "CPG_joint": "joint", "CPG_vs_first": "CPG vs first"}
        return _grid("Candidate", R["candidates"], columns)
    name = R["settings"]["group"] + " plus covariates" * ("B_group" in R)
    metric = _metric_name(R)
    columns = {"n_test": "rows", "H": f"H ({metric})", "B": f"B ({metric})", "gap": "H - B"}
    columns |= gain | {"CPG_ci_jackknife": "CPG over groups"}
    return _grid("Group", {_level_name(name, R): R}, columns)


def _paper_grids(R: Mapping[str, Any]) -> list[_Grid]:
    if "candidates" not in R:
        return [_main_grid(R), *_profile_grids(R)]
    selected = _paper_grids(R["selected"])
    selected[0][0][0] = "Selected candidate, by group"
    return [_main_grid(R), *selected]


def _paragraphs(R: Mapping[str, Any]) -> Iterator[list[_Line] | _Grid]:
    """The whole text, as paragraphs of labelled lines (tuples) and tables (lists)."""
    settings = R["settings"]
    if "retention" in R:
        units = "questions"
        questions = f"on {_count(R['n_questions'], 'question')}, among {R['n_models']:,} models"
        dropped = [("", _left_out(R["dropped_rows"]))] if R.get("dropped_rows") else []
        yield [("Votes", _retention(R["retention"])), ("", questions), *dropped]
        if "judges" in R:
            yield _main_grid(R)
        for name, judge in _judges(R).items():
            own = [("Judge", str(name)), ("", f"on its own: {_retention(judge['retention'])}")]
            yield own * ("judges" in R) + list(_judge_lines(judge))
        yield [("Note", note) for note in R.get("notes", [])]
    else:
        units, main = "clusters" if settings["clusters"] else "rows", R.get("selected", R)
        yield list(_scope_lines(main))
        if "candidates" in R:
            yield _main_grid(R)
            yield list(_selection_lines(R))
        yield list(_headline_lines(main))
        yield list(_gain_lines(main)) if "CPG" in main else []
        yield from _profile_grids(main)
        yield [
            ("Note", f"{name} has under {_MIN_GROUPS} cells, too few for reliable intervals")
            for name, level in main.get("profile", {}).items()
            if "within_ci" in level and level["n_cells"] < _MIN_GROUPS
        ]
        units += " (whole cells for levels)" * ("profile" in main and "CPG" in main)
    if settings["n_boot"]:
        level = f"{100 * settings['confidence']:g}%"
        yield [("", f"Brackets: {level} intervals over {units}, with predictions held fixed.")]


# ---- Formats -------------------------------------------------------------------------------------


def _one_line(text: str) -> str:
    """A user's label without the control characters that would break a line or a terminal."""
    return re.sub(r"[\x00-\x1f\x7f-\x9f]", " ", text)


def _as_text(R: Mapping[str, Any]) -> str:
    def aligned(rows: Sequence[Sequence[str]]) -> str:
        widths = [max(9, *(len(cell) + 2 for cell in column)) for column in zip(*rows)]
        lines = ("".join(cell.ljust(width) for cell, width in zip(row, widths)) for row in rows)
        return "\n".join(_one_line(line).rstrip() for line in lines)

    return "\n\n".join(aligned(paragraph) for paragraph in _paragraphs(R) if paragraph)


def _as_markdown(R: Mapping[str, Any]) -> str:
    def row(cells: list[str], n_labels: int) -> str:
        labels = [re.sub(r"([\\`*_\[\]|$~])", r"\\\1", _one_line(c)) for c in cells[:n_labels]]
        escaped = [html.escape(label, quote=False) for label in labels]
        return "| " + " | ".join(escaped + cells[n_labels:]) + " |"

    return "\n\n".join(
        "\n".join([row(head, len(head)), "|---" * len(head) + "|", *(row(r, 1) for r in body)])
        for head, *body in _paper_grids(R)
    )


_LATEX_NAMES = ("backslash", "asciitilde", "asciicircum", "less", "greater", "bar")
_LATEX = {ord(mark): "\\" + mark for mark in "&%$#_{}"}
_LATEX |= {ord(mark): f"\\text{name}{{}}" for mark, name in zip("\\~^<>|", _LATEX_NAMES)}


def _as_latex(R: Mapping[str, Any]) -> str:
    def row(cells: list[str]) -> str:
        first, *rest = (_one_line(cell).translate(_LATEX) for cell in cells)
        guard = "{}" * first.startswith(("[", "*"))  # or it would be an argument of the \\ above
        return " & ".join([guard + first, *(cell.replace("-", "$-$") for cell in rest)]) + r" \\"

    def table(head: list[str], *body: list[str]) -> str:
        start = r"\begin{tabular}{l" + "r" * (len(head) - 1) + "}"
        rule = r"\hline"
        return "\n".join([start, rule, row(head), rule, *map(row, body), rule, r"\end{tabular}"])

    return "\n\n".join(table(*grid) for grid in _paper_grids(R))


def _as_html(R: Mapping[str, Any]) -> str:
    def row(cells: Sequence[str], tags: str) -> str:
        texts = [html.escape(cell).replace("$", "<span>$</span>") for cell in cells]
        cell = '<t{0} style="text-align:left">{1}</t{0}>'.format
        return "<tr>" + "".join(map(cell, itertools.chain(tags, "d" * len(cells)), texts)) + "</tr>"

    def table(rows: Sequence[Sequence[str]]) -> str:
        header = row(rows[0], "h" * (len(rows[0]) if isinstance(rows[0], list) else 1))
        return f"<table>{header}{''.join(row(cells, 'h') for cells in rows[1:])}</table>"

    tables = "".join(table(paragraph) for paragraph in _paragraphs(R) if paragraph)
    return f'<div class="tex2jax_ignore mathjax_ignore">{tables}</div>'


def _flat(numbers: Mapping[str, Any], prefix: str = "") -> Numbers:
    """The scalars of a report, with each interval as a _lo and a _hi column."""
    flat: Numbers = {}
    for key, value in numbers.items():
        if key in ("repeats", "retention", "half_split", "triads", "ties") or key.endswith("_kept"):
            flat |= _flat(value, f"{prefix}{key}_")
        elif isinstance(value, list) and ("_ci" in key or key.endswith("_range")):
            stem = prefix + key.replace("_ci_rows", "").replace("_ci", "")
            flat[stem + "_lo"], flat[stem + "_hi"] = value
        elif not isinstance(value, (list, dict)):
            flat[prefix + key] = value
    return flat


def _as_frame(R: Mapping[str, Any]) -> pd.DataFrame:
    if "retention" in R:
        return pd.DataFrame([{"judge": name} | _flat(J) for name, J in _judges(R).items()])
    shared = {"target": ", ".join(R["settings"]["y"]), "group": R["settings"]["group"]} | _flat(R)
    if "candidates" not in R:
        return pd.DataFrame([shared])
    return pd.DataFrame(
        {"candidate": name, "times_selected": _picks(R)[str(name)]} | shared | _flat(C)
        for name, C in R["candidates"].items()
    )


def _as_csv(R: Mapping[str, Any]) -> str:
    def inert(cell: Any) -> Any:
        formula = isinstance(cell, str) and re.match(r"[\t\r]|\s*[=+\-@]", cell)
        return "'" + cell if formula else cell

    return _as_frame(R).map(inert).to_csv(index=False, lineterminator="\n").rstrip("\n")


_FORMATS = {"text": _as_text, "markdown": _as_markdown, "latex": _as_latex, "csv": _as_csv}


def format_report(R: Mapping[str, Any], format: str = "text") -> str:
    """Write a report, or one read back from its JSON, as "text", "markdown", "latex" or "csv"."""
    _require(format in _FORMATS, f"`format` must be one of {_listing(_FORMATS)}")
    return _FORMATS[format](R)


# ---- Figures -------------------------------------------------------------------------------------
# Okabe and Ito's colours. Each series also has its own marker or line, so no colour is needed.

_INK, _BLUE, _ORANGE, _GREY = "#000000", "#0072B2", "#D55E00", "#777777"
_Mark = tuple[str, Any, Any, str]  # label, value, interval, style
_STYLES = {  # colour, marker, and offset in a shared row
    "B": (_INK, "s", 0),
    "H": (_ORANGE, "o", 0),
    "full": (_BLUE, "D", 0.15),
    "part": (_GREY, "^", -0.15),
}
_Panel = tuple[float, Callable[[Any], None]]  # height in inches, and what draws it


def _literal(label: Any, width: int = 22) -> str:
    """A user's label as matplotlib shows it unchanged, wrapped to fit."""
    return textwrap.fill(_one_line(str(label)), width).replace("$", r"\$")


def _dot_panel(
    title: str, marks: list[_Mark], *, zero: bool = False, log: bool = False, **legend: str
) -> _Panel:
    """Values on one scale, with their intervals. Marks that share a label share a row."""
    marks = [mark for mark in marks if _is_number(mark[1]) and (mark[1] > 0 or not log)]
    rows = list(dict.fromkeys(mark[0] for mark in marks))
    labels = [_literal(label) for label in rows]

    def draw(ax: Any) -> None:
        unlisted = dict(legend)
        for label, value, bounds, style in marks:
            colour, marker, offset = _STYLES[style]
            row = rows.index(label) + offset * bool(legend)
            if _span(bounds):
                ax.plot(bounds, [row, row], color=colour, linewidth=1.3)
            ax.plot(value, row, marker, color=colour, ms=4.5, label=unlisted.pop(style, None))
            if not legend:
                place = {"xycoords": ("axes fraction", "data"), "va": "center", "fontsize": 7}
                ax.annotate(_figure(value), (1.03, row), **place)
        if zero:
            ax.axvline(0, color=_GREY, linewidth=0.7, zorder=0)
        if log:
            ax.set_xscale("log")
            ax.tick_params(which="minor", labelbottom=False)
        else:
            ax.locator_params(axis="x", nbins=4)
        ax.set_yticks(range(len(rows)), labels)
        ax.set(ylim=(max(len(rows), 1) - 0.4, -0.6), xlabel=_literal(title, 36))
        ax.margins(x=0.1)

    lines = max([1 + bool(legend), *(label.count("\n") + 1 for label in labels)])
    return 0.55 + 0.3 * bool(legend) + len(rows) * (0.09 + 0.11 * lines), draw


def _mark(label: str, numbers: Mapping[str, Any], key: str, style: str) -> _Mark:
    return label, numbers.get(key), _interval_of(numbers, key), style


def _profile_panels(R: Mapping[str, Any]) -> Iterator[_Panel]:
    def marks(**keys: str) -> list[_Mark]:
        levels = R["profile"].items()
        return [
            _mark(_level_name(n, v), v, keys[style], style) for n, v in levels for style in keys
        ]

    ratios = marks(B="error_ratio", part="error_ratio_group", full="error_ratio_full")
    legend: Numbers = {"B": "level's means", "part": "main baseline", "full": "full predictor"}
    yield _dot_panel("error relative to the global mean", ratios, log=True, **legend)
    parts = marks(part="between_cell_part", full="within_cell_part")
    if any(_is_number(part[1]) for part in parts):
        legend = {"part": "between cells", "full": "within cells"}
        yield _dot_panel("gain over the main baseline", parts, zero=True, **legend)


def _report_panels(R: Mapping[str, Any]) -> Iterator[_Panel]:
    knows = "resolution oracle" if R["oracle"] else R["settings"]["group"]
    scores = [
        _mark("H, model" if R["settings"]["headline"] is None else "H, published", R, "H", "H"),
        _mark(f"B, {knows}" + " + covariates" * ("B_group" in R), R, "B", "B"),
        _mark("full predictor", R, "H_full", "full"),
    ]
    yield _dot_panel(
        _metric_name(R).replace("R2", "R²") + " (lower is better)" * _lower_is_better(R), scores
    )
    if _is_number(R.get("CPG")):
        gains = [_mark("CPG", R, "CPG", "full")]
        if "CPG_ci_groups" in R:
            gains += [("whole groups", R["CPG"], R["CPG_ci_groups"], "full")]
            gains += [("jackknife", R["CPG"], R["CPG_ci_jackknife"], "full")]
        gains += [_mark("within cells", R, "within_cell_part", "part")]
        gains += [_mark("in cell means", R, "between_cell_part", "part")]
        yield _dot_panel("share of B's error removed", gains, zero=True)
    if "profile" in R:
        yield from _profile_panels(R)


def _draw_candidates(R: Mapping[str, Any], ax: Any) -> None:
    names, rows = list(R["candidates"]), list(R["candidates"].values())
    cpg, places = np.array([row["CPG"] for row in rows], float), np.arange(len(rows))
    bands = np.array([row.get("CPG_ci_rows", [np.nan] * 2) for row in rows], float)
    few = len(rows) <= 40
    ax.axhline(0, color=_GREY, linewidth=0.7)
    ax.fill_between(places, *bands.T, color=_BLUE, alpha=0.2, lw=0, step=None if few else "mid")
    ax.plot(places, cpg, "o-" if few else "o", color=_BLUE, ms=3 if few else 1.5, lw=1, label="CPG")
    picks = [i for i, name in enumerate(names) if str(name) in _picks(R)]
    ax.plot(picks, cpg[picks], "D", color=_ORANGE, mfc="none", ms=7, label="chosen in training")
    ticks = places[:: math.ceil(len(rows) / 9)]
    labels = [_literal(names[i]) for i in ticks]
    slanted = {"rotation": 40, "ha": "right"} if len(labels) * max(map(len, labels)) > 45 else {}
    ax.set_xticks(ticks, labels, **slanted)
    ax.set(xlabel="candidate", ylabel="CPG, with its interval")


def _draw_quintiles(R: Mapping[str, Any], ax: Any) -> None:
    judges = _judges(R)
    bins = next(iter(judges.values()))["quintiles"]
    gaps = [part["strength_gap"] for part in bins]
    ax.plot(gaps, [part["B"] for part in bins], "s--", color=_INK, ms=4, label="B, stronger model")
    styles = zip(itertools.cycle((_ORANGE, _BLUE, "#009E73", "#CC79A7")), itertools.cycle("oD^vP"))
    for (name, judge), (colour, marker) in zip(judges.items(), styles):
        scores = [part["H"] for part in judge["quintiles"]]
        ax.plot(gaps, scores, marker + "-", color=colour, ms=4, label=_literal(f"H, {name}"))
    ax.set(xlabel="gap between the models' win rates, by quintile", ylabel="agreement with humans")


def _panels(R: Mapping[str, Any]) -> list[_Panel]:
    if "retention" in R:
        return [(2.6, partial(_draw_quintiles, R))]
    return [(2.6, partial(_draw_candidates, R))] if "candidates" in R else list(_report_panels(R))


def _draw(R: Mapping[str, Any], ax: Any, new_figure: Callable[..., Any]) -> Any:
    """Stack the report's panels in the place of `ax`, or in a new figure one column wide."""
    heights, painters = zip(*_panels(R))
    if ax is None:
        ax = new_figure(figsize=(3.5, sum(heights)), layout="constrained", dpi=150).add_subplot()
    axes = [ax]
    if len(painters) > 1 and ax.get_subplotspec():
        ratios = [height - 0.45 for height in heights]
        spacing = {} if ax.figure.get_constrained_layout() else {"hspace": 0.7}
        first, *rest = ax.get_subplotspec().subgridspec(
            len(ratios), 1, height_ratios=ratios, **spacing
        )
        ax.set_subplotspec(first)
        axes += [ax.figure.add_subplot(place) for place in rest]
    for panel, paint in zip(axes, painters):
        paint(panel)
        panel.spines[["top", "right"]].set_visible(False)
        panel.tick_params(labelsize=7)
        for label in (panel.xaxis.label, panel.yaxis.label):
            label.set_size(8)
        if panel.get_legend_handles_labels()[1]:
            panel.legend(
                loc="lower right", bbox_to_anchor=(1, 1), ncols=2, fontsize=7, frameon=False
            )
    return ax


class Report(dict[str, Any]):
    """The result of an analysis: a dict of plain values that prints as its text.

    An undefined number is NaN. What was not computed has no key. `predictions` is the held-out
    table, indexed by each scored row's position in the input.
    """

    def __init__(self, numbers: Mapping[str, Any], predictions: pd.DataFrame) -> None:
        super().__init__(_plain(numbers))
        self.predictions = predictions

    def __repr__(self) -> str:
        return _as_text(self)

    def _repr_pretty_(self, printer: Any, cycle: bool) -> None:
        printer.text(repr(self))

    def _repr_html_(self) -> str:
        return _as_html(self)

    def to_frame(self) -> pd.DataFrame:
        """One row for the report, or for each candidate or judge. Intervals end in _lo and _hi."""
        return _as_frame(self)

    def to_json(self) -> str:
        """Strict JSON, with null for an undefined number."""
        return json.dumps(_strict(self), indent=2)

    def plot(self, ax: Any = None) -> Any:
        """Draw the report in the place of `ax`, or in a new figure, and return its first axes."""
        return _draw(self, ax, _optional("matplotlib.pyplot", "plotting").figure)


# ==================================================================================================
# 6. Analyses
# ==================================================================================================

# ---- Reading a call ------------------------------------------------------------------------------


@dataclass(frozen=True)
class _Study:
    """A checked call of `report` or `compare`."""

    task: _Task
    target: _Target
    metric: _Metric
    groups: _Labels
    clusters: _Labels | None
    levels: dict[Any, _Labels]
    fold_names: NDArray[Any] | None  # None for one split
    pred: Any
    settings: Numbers

    def strata(self, table: _HeldOut) -> Ints:
        """The parts over which B and H are averaged."""
        return table.fold if self.task.options.average == "folds" else 0 * table.fold


def _check_combination(given: set[str], options: _Options, folds: Any) -> None:
    """Refuse options that contradict each other or would have no effect."""
    counted, loo = isinstance(folds, Integral), options.tuning == "loo"
    shuffles = getattr(folds, "shuffle", False) and not isinstance(
        getattr(folds, "random_state", 0), Integral
    )
    conflicts = {
        "no split was given: name the test rows, or cross-validate with `folds=10, repeats=20`": (
            not given & {"train", "folds"}
        ),
        "give one train/test split or `folds`, not both": {"train", "folds"} <= given,
        "`repeats` draws new partitions, so it needs `folds` as a count": (
            options.repeats > 1 and not counted
        ),
        "out-of-fold `pred` needs the fold labels that made it; new `folds` would leak": (
            "pred" in given and (counted or shuffles)
        ),
        "`average=pooled` needs `folds`": options.average == "pooled" and "folds" not in given,
        "`tuning`, `alphas` and `standardize` shape the readouts, so they need features (`X`)": (
            "X" not in given and (loo or options.alphas is not None or options.standardize)
        ),
        "`tuning=loo` leaves out single rows, which would cut `clusters` in two": (
            loo and "clusters" in given
        ),
        "`min_cell` applies to `levels`, and none were given": (
            options.min_cell > 1 and "levels" not in given
        ),
        "`unseen=drop` leaves out the rows that `parent` is for; choose one": (
            options.unseen == "drop" and "parent" in given
        ),
    }
    for message, conflict in conflicts.items():
        _require(not conflict, message)


def _partitions(
    call: Mapping[str, Any], target: _Target, groups: _Labels, clusters: _Labels | None
) -> tuple[list[Ints], NDArray[Any] | None]:
    """The partitions of a call, and the names of their folds."""
    folds, n_rows, units = call["folds"], len(target.values), _codes(clusters)
    if folds is None:
        return [_train_partition(call["train"], n_rows)], None
    if isinstance(folds, (int, float, np.number)):
        _check_count("folds", folds, 2)
        count, n_units = int(folds), len(clusters.names) if clusters else n_rows
        _require(count <= n_units, f"`folds` exceeds the {n_units:,} rows or clusters to share out")
        rng = np.random.default_rng(call["seed"])
        return [_deal(n_rows, count, rng, units) for _ in range(call["repeats"])], np.arange(count)
    if hasattr(folds, "get_n_splits"):
        strata = (target.classes or groups).codes
        partition = _splitter_partition(folds, strata, (clusters or groups).codes)
        return [partition], np.arange(partition.max() + 1)
    labels = _labels(folds, "folds", n_rows).sorted()
    _require(len(labels.names) > 1, "`folds` holds a single label; it needs at least two")
    return [labels.codes], labels.names


def _design(groups: _Labels, parent: _Labels | None, covariates: pd.DataFrame | None) -> _Design:
    design = _Design.of(groups.codes)
    if parent:
        labelled = parent.codes >= 0
        codes, parents = groups.codes[labelled], parent.codes[labelled]
        _require(labelled.any(), "`parent` holds no labels")
        torn = np.unique(codes[_straddles(codes, parents)])
        _require(
            not torn.size,
            f"each group needs one `parent`, but {_listing(groups.names[torn])} has several; "
            "key the groups by both columns",
        )
        design.parents[codes] = parents + 1
    return design if covariates is None else replace(design, covariates=_covariates(covariates))


def _check_partitions(task: _Task, clusters: _Labels | None, readouts: bool) -> None:
    if clusters:
        torn = np.unique(clusters.codes[_straddles(clusters.codes, task.partitions[0])])
        _require(
            not torn.size,
            f"the split cuts `clusters` in two ({_listing(clusters.names[torn])}); keep each whole",
        )
    for partition in task.partitions if readouts else []:
        for fit, _ in _folds_of(partition):
            _require(len(fit) >= 10, f"a readout needs at least 10 training rows, not {len(fit)}")
            _require(
                clusters is None or len(np.unique(clusters.codes[fit])) >= _INNER_FOLDS,
                f"a readout needs at least {_INNER_FOLDS} `clusters` among its training rows",
            )


def _study(call: Mapping[str, Any]) -> _Study:
    """Check the arguments of `report`, once. Everything below trusts the result."""
    options = _Options(**{option.name: call[option.name] for option in fields(_Options)})
    levels = {} if call["levels"] is None else call["levels"]
    _require(isinstance(levels, (Mapping, pd.DataFrame)), "`levels` must map names to labels")
    given = {name for name, value in call.items() if value is not None}
    _check_combination(given if len(levels) else given - {"levels"}, options, call["folds"])
    _check_alignment({**call, "levels": dict(levels.items())})
    target = _target(call["y"], options.metric)
    metric, n_rows = _metric(options, target), len(target.values)
    groups = _labels(call["g"], "g", n_rows)
    clusters = _labels(call["clusters"], "clusters", n_rows) if "clusters" in given else None
    parent = (
        _labels(call["parent"], "parent", n_rows, complete=False) if "parent" in given else None
    )
    covariates = _frame(call["covariates"], "covariates", n_rows) if "covariates" in given else None
    partitions, fold_names = _partitions(call, target, groups, clusters)
    for name in ("y", "g", "train"):  # `pred` may hold the test rows alone
        if isinstance(call[name], (pd.Series, pd.DataFrame)) and "pred" in given:
            _check_alignment({name: call[name][partitions[0] >= 0], "pred": call["pred"]})
    design = _design(groups, parent, covariates)
    task = _Task(target.values, design, _codes(clusters), partitions, options)
    _check_partitions(task, clusters, "X" in given)
    folds = call["folds"]
    settings = {"version": __version__, **vars(options), "metric": metric.name} | {
        "y": target.names,
        "classes": target.classes and [str(name) for name in target.classes.names],
        "group": groups.title,
        "folds": folds if folds is None or isinstance(folds, Integral) else _describe(folds),
        "clusters": clusters and clusters.title,
        "parent": parent and parent.title,
        "covariates": None if covariates is None else list(covariates.columns),
        "levels": [str(name) for name in levels],
        "pred": "pred" in given,
        "features": _describe(call["X"]),
    }
    coded = {n: _labels(level, str(n), n_rows, complete=False) for n, level in levels.items()}
    return _Study(task, target, metric, groups, clusters, coded, fold_names, call["pred"], settings)


def _describe(source: Any) -> Any:
    """What a report's settings record of data that they cannot hold."""
    if isinstance(source, (str, os.PathLike, _Stored)):
        return str(source.path if isinstance(source, _Stored) else source)
    if hasattr(source, "get_n_splits"):
        return repr(source)
    return None if source is None else "given"


@contextmanager
def _progress(wanted: bool | None, total: int) -> Iterator[Callable[[], Any]]:
    """Yield a function that advances a bar. By default it shows on a screen, for slow work."""
    in_notebook = type(sys.stderr).__module__.startswith("ipykernel")
    on_screen = in_notebook or (sys.stdout.isatty() and sys.stderr.isatty())
    if not (on_screen if wanted is None else wanted):
        yield bool
        return
    from tqdm import tqdm

    with tqdm(total=total, desc="fitting", delay=0 if wanted else 2, leave=False) as bar:
        yield bar.update


# ---- Filling the held-out table ------------------------------------------------------------------


@dataclass(frozen=True)
class _Filled:
    """The held-out table of one partition, with the predictions behind B, H and the joint CPG."""

    table: _HeldOut
    seen: Mask
    n_unseen: int
    behind_b: Floats
    behind_h: Floats | None = None
    joint: Floats | None = None
    undefined: str = ""  # why there is no CPG


def _baseline_guess(
    study: _Study, design: _Design, partition: Ints, rows: Ints, how: str
) -> Floats:
    return _held_out_baseline(study.task.y, design, partition, how)[0][rows, None]


def _fill_baseline(study: _Study, partition: Ints) -> _Filled:
    y, design, drop = study.task.y, study.task.design, study.task.options.unseen == "drop"
    reduced, seen, by_parent = _held_out_baseline(y, design, partition)
    _require(
        (seen | by_parent).any(),
        "no test row's group was seen in training, so B would say nothing; give a coarser "
        "grouping as `parent`",
    )
    held = np.argsort(partition, kind="stable")[np.sum(partition < 0) :]
    rows = held[seen[held]] if drop else held
    table = _HeldOut(
        rows,
        y[rows, None],
        reduced[rows, None],
        design.groups[rows],
        partition[rows],
        study.clusters.codes[rows] if study.clusters else None,
        pooled=bool(study.target.classes),
    )
    behind_b = table.reduced
    if study.metric.typical != "mean" and not design.covariates.size:
        behind_b = _baseline_guess(study, design, partition, rows, study.metric.typical)
    filled = _Filled(table, seen[rows], int(np.sum(~seen[held])), behind_b)
    if not table.squares.any(0).all():
        reason = "the baseline is already exact on an axis, so no error is left to remove"
        filled = replace(filled, undefined=reason)
    if study.pred is None:
        return filled
    ready, scaled = _ready_predictions(study.pred, study.target, partition >= 0, rows)
    if not scaled or (study.metric.name == "auroc" and (ready.min() < 0 or ready.max() > 1)):
        reason = "the predictions are hard labels or logits; give probabilities for a Brier gain"
        filled = replace(filled, undefined=filled.undefined or reason)
    return replace(filled, table=replace(table, full=ready[:, None]), behind_h=ready[:, None])


def _add_readouts(filled: _Filled, partition: Ints, fits: Sequence[list[_Readouts]]) -> _Filled:
    """Put in each candidate's readouts, one list of folds for each."""
    table = filled.table
    kept = np.isin(np.concatenate([held for _, held in _folds_of(partition)]), table.rows)

    def stacked(name: str) -> Floats:
        return np.stack([np.vstack([getattr(f, name) for f in folds])[kept] for folds in fits], 1)

    return replace(
        filled,
        table=replace(table, full=table.reduced + stacked("additive")),
        behind_h=stacked("standard") if filled.behind_h is None else filled.behind_h,
        joint=stacked("joint"),
        undefined="" if table.squares.any(0).all() else filled.undefined,
    )


def _predictions_frame(study: _Study, filled: _Filled) -> pd.DataFrame:
    table, classes = filled.table, study.target.classes
    columns = {"group": study.groups.names[table.group], "seen": filled.seen}
    columns["fold"] = table.fold if study.fold_names is None else study.fold_names[table.fold]
    if study.clusters:
        columns["cluster"] = study.clusters.names[table.cluster]
    arrays = {"y": table.y, "reduced": table.reduced, "full": table.full}
    if filled.joint is not None:
        arrays["joint"] = table.reduced + filled.joint
        arrays["standard" if study.pred is None else "pred"] = filled.behind_h
    axes = list(classes.names) if classes else study.target.names
    for name, values in arrays.items():
        for axis, column in zip(axes, [] if values is None else values[:, 0].T):
            columns[f"{name}_{axis}" if len(axes) > 1 else name] = column
    return pd.DataFrame(columns, index=pd.Index(table.rows, name="row")).sort_index()


# ---- Scoring it ----------------------------------------------------------------------------------


def _score_numbers(study: _Study, filled: _Filled, draws: Floats) -> Numbers:
    """Everything in the headline's metric, for the first candidate."""
    table, metric, design = filled.table, study.metric, study.task.design
    strata, partition = study.strata(table), study.task.partitions[0]
    numbers = _headline_numbers(draws, metric, study.task.options, bool(strata.any()))
    if design.covariates.size:
        guess = _baseline_guess(study, design.groups_alone(), partition, table.rows, metric.typical)
        numbers["B_group"] = metric.score(table.y, guess, strata)[0]
    if filled.joint is not None and table.full is not None:
        numbers["H_full"] = metric.score(table.y, table.full[:, :1], strata)[0]
    elif table.full is not None and not filled.undefined:
        overall = _baseline_guess(study, _Design.of(0 * partition), partition, table.rows, "mean")
        errors = [((table.y - guess) ** 2).sum() for guess in (table.full, overall)]
        numbers["pred_loses_to_mean"] = errors[0] > errors[1]
    if study.fold_names is not None:
        numbers["n_folds"] = len(study.fold_names)
        for name, parts in (("folds", table.fold), ("pooled", 0 * table.fold)):
            scores = metric.score(table.y, _contenders(filled), parts)
            numbers |= {f"{key}_{name}": score for key, score in zip("BH", scores)}
    return numbers


def _contenders(filled: _Filled) -> Floats:
    """The predictions behind B and, if there is a model, behind the first candidate's H."""
    if filled.behind_h is None:
        return filled.behind_b
    return np.hstack([filled.behind_b, filled.behind_h[:, :1]])


def _candidate_numbers(
    study: _Study, filled: _Filled, draws: Mapping[str, Floats]
) -> list[Numbers]:
    """Each candidate's CPG, with its split and its intervals."""
    table, options = filled.table, study.task.options
    assert table.full is not None
    if filled.undefined:
        return [{"CPG": math.nan, "CPG_undefined": filled.undefined}] * table.full.shape[1]
    results = [
        _split_numbers(cpg, within, options) | _resampled_numbers("rows", cpg, options) | by_group
        for cpg, within, by_group in zip(
            draws["CPG"].T, draws["within"].T, _group_intervals(table, options)
        )
    ]
    if filled.joint is not None:
        for numbers, cpg in zip(results, _point(table, table.gain(table.snapped(filled.joint)))):
            numbers["CPG_joint"] = cpg
    return results


def _level_numbers(study: _Study, filled: _Filled, level: _Labels) -> Numbers:
    """One level of the resolution profile, for the first candidate."""
    task, metric, main = study.task, study.metric, filled.table
    partition, design = task.partitions[0], _Design.of(level.codes + 1)  # 0: no label
    means, seen, _ = _held_out_baseline(task.y, design, partition)
    main = replace(main, group=design.groups[main.rows])
    large = np.bincount(main.cell)[main.cell] >= task.options.min_cell
    kept = seen[main.rows] & (main.group > 0) & large
    if not kept.any():
        return {"n_test": 0, "n_cells": 0, "oracle": level.oracle}
    scored = main.full is not None and not filled.undefined
    main = replace(main, full=main.full[:, :1] if main.full is not None else None).take(kept)
    fine = replace(main, reduced=means[main.rows, None])
    guess = partial(_baseline_guess, study, partition=partition, rows=main.rows)
    guesses = np.hstack(
        [guess(d, how=metric.typical) for d in (design, task.design.groups_alone())]
    )
    numbers = {"n_test": len(main.y), "n_cells": main.cell.max() + 1, "oracle": level.oracle}
    numbers |= dict(zip(("B", "B_group"), metric.score(main.y, guesses, study.strata(main))))
    overall = replace(main, reduced=guess(_Design.of(0 * partition), how="mean"))
    numbers["error_ratio"] = _point(overall, fine.squares)[0]
    numbers["error_ratio_group"] = _point(overall, main.squares)[0]
    if not scored:
        return numbers
    numbers["error_ratio_full"] = _point(overall, main.squares - main.gain(main.step))[0]
    numbers["CPG_fixed_predictions"] = _point(fine, fine.gain(fine.step))[0]
    statistics = _gain_statistics(main, main.group)
    statistics["recalibrated"] = _recalibrated(fine, fine.group, task.options.seed)
    draws = _bootstrap(statistics, 0 * main.fold, main.group, task.options)
    cpg, within, recalibrated = (values[:, 0] for values in draws.values())
    numbers |= _split_numbers(cpg, within, task.options)
    numbers |= _interval("between_ci", cpg - within, task.options)
    return numbers | _estimate("CPG_recalibrated", recalibrated, task.options)


def _repeat_numbers(study: _Study, fits: list[list[_Readouts]] | None) -> Numbers:
    """The medians and ranges of B and CPG over the partitions."""
    values: dict[str, list[float]] = {"B": []} | ({"CPG": []} if fits else {})
    for number, partition in enumerate(study.task.partitions):
        filled = _fill_baseline(study, partition)
        strata = study.strata(filled.table)
        values["B"].append(study.metric.score(filled.table.y, filled.behind_b, strata)[0])
        if fits:
            table = _add_readouts(filled, partition, [fits[number]]).table
            values["CPG"].append(_point(table, table.gain(table.step))[0])
    numbers: Numbers = {"n": len(study.task.partitions)}
    for key, found in values.items():
        numbers |= {
            f"{key}_median": np.median(found),
            f"{key}_range": [np.min(found), np.max(found)],
        }
    return numbers


@_serial_blas()
def _score(
    study: _Study, filled: _Filled, fits: list[list[_Readouts]] | None
) -> tuple[Report, list[Numbers], Floats | None]:
    """The first candidate's report, from its `fits`; then each candidate's numbers and draws."""
    table, options = filled.table, study.task.options
    strata, gains = study.strata(table), table.full is not None and not filled.undefined
    statistics = {"scores": study.metric.statistic(table.y, _contenders(filled), strata)}
    if gains:
        statistics |= _gain_statistics(table, table.cluster)
    if gains and not fits:
        statistics["recalibrated"] = _recalibrated(table, table.cluster, options.seed)
    draws = _bootstrap(
        statistics, strata, table.cluster, options, threads=not callable(options.metric)
    )
    numbers: Numbers = {
        "metric": study.metric.name,
        "oracle": study.groups.oracle,
        "n_test": len(table.y),
        "n_groups_test": np.count_nonzero(np.bincount(table.group)),
        "n_groups_effective": _effective_groups(table),
        "unseen_test_rows": filled.n_unseen,
    } | _score_numbers(study, filled, draws["scores"])
    candidates = [] if table.full is None else _candidate_numbers(study, filled, draws)
    numbers |= candidates[0] if candidates else {}
    if gains:
        numbers |= _gain_details(table, filled.seen)
    if "recalibrated" in draws:
        numbers |= _estimate("CPG_recalibrated", draws["recalibrated"][:, 0], options)
    if gains and options.n_perm and not study.clusters:
        numbers |= _permutation_null(table, numbers["CPG"], options)
    if fits:
        for key in ("alpha_additive", "alpha_joint", "alpha_at_edge"):
            by_fold = [getattr(fold, key) for fold in fits[0]]
            numbers[key] = by_fold[0] if study.fold_names is None else by_fold
    if options.repeats > 1:
        numbers["repeats"] = _repeat_numbers(study, fits)
    if study.levels:
        numbers["profile"] = {n: _level_numbers(study, filled, v) for n, v in study.levels.items()}
    result = Report(numbers | {"settings": study.settings}, _predictions_frame(study, filled))
    return result, candidates, draws.get("CPG")


def report(
    y: Any,
    g: Any,
    train: Any = None,
    X: Any = None,
    pred: Any = None,
    metric: str | Callable[[Any, Any], float] | None = None,
    headline: float | None = None,
    levels: Mapping[str, Any] | None = None,
    n_boot: int = 2000,
    n_perm: int = 200,
    seed: int = 0,
    *,
    folds: Any = None,
    repeats: int = 1,
    average: str = "folds",
    clusters: Any = None,
    covariates: Any = None,
    unseen: str = "global",
    parent: Any = None,
    min_cell: int = 1,
    tuning: str = "kfold",
    alphas: Sequence[float] | None = None,
    standardize: bool = False,
    confidence: float = 0.95,
    progress: bool | None = None,
) -> Report:
    """Score the group-only baseline (B), and what a model adds to it (CPG).

    Parameters
    ----------
    y : array-like, (n,) or (n, k)
        Numbers, dates, or one column of classes.
    g : array-like, (n,) or (n, m)
        Group labels. Several columns make one key together.
    train : boolean array-like, (n,)
        True on training rows. Give this or `folds`.
    X : array, tensor, sparse matrix or path, (n, d)
        Features, from which ridge readouts are fitted.
    pred : array-like, (n, k) or (test rows, k)
        Ready predictions of `y`; for classes, one probability for each, in sorted order. With
        `X` too, H is `pred`'s and CPG the readout's. With neither, only B is scored.
    metric : str or callable
        For B and H: r2, pearson, spearman, auroc, accuracy, rmse, mae, km, or a function
        ``(y, p)`` of one axis (for classes, of labels) where higher is better. The default is r2,
        or accuracy for classes.
    headline : float
        A published score to use as H. It needs its `metric`.
    levels : mapping of name to labels
        Other groupings, for the resolution profile. Labels may be missing.
    n_boot, n_perm, seed : int
        Bootstrap draws and permutations (0 for none), and the seed of all randomness.
    folds : int, labels or scikit-learn splitter
        Cross-validation, in place of `train`.
    repeats : int
        Random partitions to draw, when `folds` is a count.
    average : {"folds", "pooled"}
        Whether B and H are means over folds, or scores of all the held-out rows.
    clusters : array-like, (n,)
        Labels of rows that stay together in every split and resample.
    covariates : array-like, (n, c)
        More that the baseline knows. Text is one-hot encoded.
    unseen : {"global", "drop"}
        Give test rows of a group absent from training a coarser mean, or leave them out.
    parent : array-like, (n,)
        A coarser grouping, whose mean stands in for an unseen group's.
    min_cell : int
        The fewest test rows in a scored cell of `levels`.
    tuning : {"kfold", "loo"}
        Choose penalties on five inner folds, or by leave-one-out.
    alphas : sequence of float
        Penalties to try, in place of a range that follows the features' scale.
    standardize : bool
        Scale each feature to unit variance on the training rows.
    confidence : float
        The level of all intervals.
    progress : bool
        Force the progress bar on or off.

    Returns
    -------
    Report

    Examples
    --------
    >>> y = [1, 3, 1, 3, 11, 13, 11, 13]
    >>> R = report(y, list("aaaabbbb"), [True, True, False, False] * 2, pred=[1.5, 2.5, 11.5, 12.5])
    >>> round(R["B"], 3), R["CPG"]
    (0.962, 0.75)
    """
    study = _study(locals())
    task, fits = study.task, None
    filled = _fill_baseline(study, task.partitions[0])
    if X is not None:
        steps = repeats * (task.partitions[0].max() + 1) * (1 if tuning == "loo" else _INNER_FOLDS)
        with _progress(progress, steps) as tick:
            fits = _fit_readouts(X, task, tick)
        filled = _add_readouts(filled, task.partitions[0], fits[:1])
    return _score(study, filled, fits)[0]


# ---- Comparing representations -------------------------------------------------------------------


def _fit_candidate(name: Any, X: Any, task: _Task) -> list[list[_Readouts]]:
    try:
        return _fit_readouts(X, task)
    except InputError as error:
        raise InputError(f"candidate {name!r}: {error}") from None


def _fit_candidates(
    X: Mapping[Any, Any], call: Mapping[str, Any], task: _Task, n_jobs: int | None
) -> list[list[list[_Readouts]]]:
    """Fit the candidates through joblib, opening each only when its turn comes."""
    from joblib import Parallel, delayed

    def portable(name: Any) -> Any:
        source = X[name]
        _check_alignment({**call, "X": {name: source}})  # a lazy mapping was not opened before
        source = _Stored(Path(source)) if isinstance(source, (str, os.PathLike)) else source
        if isinstance(source, _Stored):  # a worker may have another working directory
            return replace(source, path=source.path.absolute())
        return source

    for source in X.values() if isinstance(X, dict) else []:
        path = source.path if isinstance(source, _Stored) else source
        if isinstance(path, (str, os.PathLike)):
            _require(Path(path).is_file(), f"no such file: {path}")
    _require(n_jobs is None or (isinstance(n_jobs, Integral) and n_jobs), "`n_jobs` must not be 0")
    jobs = (delayed(_fit_candidate)(name, portable(name), task) for name in X)
    fits = []
    with _progress(call["progress"], len(X)) as tick:
        for fit in Parallel(n_jobs, return_as="generator", pre_dispatch="n_jobs")(jobs):
            fits.append(fit)
            tick()
    return fits


def compare(
    y: Any,
    g: Any,
    train: Any = None,
    X: Mapping[Any, Any] | None = None,
    *,
    n_jobs: int | None = None,
    **options: Any,
) -> Report:
    """Compare layers, heads or embeddings on one split, one baseline and the same draws.

    Parameters
    ----------
    y, g, train
        As in `report`.
    X : mapping of name to features
        The candidates, in order. Paths are opened one at a time.
    n_jobs : int
        Candidates fitted at once, through joblib.
    **options
        Any option of `report` but `pred`.

    Returns
    -------
    Report
        `candidates` maps each name to its numbers. `selected` is the full report of the candidate
        chosen on training rows, afresh in each fold, and `selected_names` lists the choices.

    Examples
    --------
    >>> y, noise = np.random.default_rng(0).normal(size=(2, 60))
    >>> R = compare(y, np.arange(60) % 3, folds=2, X={"noise": noise, "signal": y + noise})
    >>> R["selected_names"]
    ['signal', 'signal']
    """
    if not isinstance(X, Mapping) or not X:
        raise InputError('`X` maps names to features, as in {"layer 0": features, ...}')
    _require(options.get("pred") is None, "candidates are features; score `pred` on its own")
    call = inspect.signature(report).bind(y, g, train, X, **options)
    call.apply_defaults()
    study, names = _study(call.arguments), _plain(list(X))
    partition, sampling = study.task.partitions[0], study.task.options
    filled = _fill_baseline(study, partition)
    fits = _fit_candidates(X, call.arguments, study.task, n_jobs)
    picks = np.argmin([[[f.inner_loss for f in folds] for folds in fit] for fit in fits], axis=0)
    selected = [[fits[c][p][f] for f, c in enumerate(chosen)] for p, chosen in enumerate(picks)]
    filled = _add_readouts(filled, partition, [selected[0], *(fit[0] for fit in fits)])
    best, (_, *gains), draws = _score(study, filled, selected)
    assert filled.behind_h is not None
    scores = study.metric.score(filled.table.y, filled.behind_h[:, 1:], study.strata(filled.table))
    candidates = {}
    for place, (name, score, numbers) in enumerate(zip(names, scores, gains), 1):
        candidates[name] = {"H_computed": score} | numbers
        if draws is not None:
            candidates[name] |= _estimate("CPG_vs_first", draws[:, place] - draws[:, 1], sampling)
    shared = ("metric", "oracle", "n_", "unseen", "B", "settings")
    result = Report(
        {key: best[key] for key in best if key.startswith(shared)} | {"candidates": candidates},
        best.predictions,
    )
    result.update(selected=best, selected_names=[names[pick] for pick in picks[0]])
    return result


# ---- LLM judges ----------------------------------------------------------------------------------
# A vote is the share that goes to model A: 1, 0, or 0.5 for a tie. NaN is a missing vote.

_SHARES = {"a": 1.0, "b": 0.0, "tie": 0.5, "missing": math.nan}
_SPELLINGS = {
    "a": r"(model[ _]?)?a|model[ _]?1",
    "b": r"(model[ _]?)?b|model[ _]?2",
    "tie": r"tie( ?\(.*\))?|both[ _]?bad",
    "missing": r"|error|n/?a|nan|null",
}
_NUMBER = r"[+-]?(?:\d+\.?\d*|\.\d+)(?:[eE][+-]?\d{1,3})?"


def _spelling(label: Any) -> str:
    """A label without the differences of case, Unicode form, spacing and number format."""
    text = " ".join(unicodedata.normalize("NFKC", str(label)).casefold().split())
    if text.isascii() and text.isdigit():
        return text.lstrip("0") or "0"
    if re.fullmatch(_NUMBER, text) and len(text) < 17:
        return repr(float(text) + 0.0).removesuffix(".0")
    return text


def _spelled(column: pd.Series) -> NDArray[np.object_]:
    codes, distinct = pd.factorize(column)
    return np.array([*map(_spelling, distinct), ""], object)[codes]


def _read_vote(column: pd.Series, models: Sequence[pd.Series], votes: Mapping[str, str]) -> Floats:
    """One column of votes, spelled as a side, as the winner's name, or as `votes` says."""
    words = _spelled(column)
    codes, distinct = pd.factorize(words)
    meanings = [
        votes.get(word) or next((m for m, p in _SPELLINGS.items() if re.fullmatch(p, word)), "")
        for word in distinct
    ]
    by_side = np.array([_SHARES.get(meaning, -1) for meaning in meanings])[codes]
    nameable = np.array([w not in votes and not re.fullmatch(_NUMBER, w) for w in distinct])[codes]
    winners = [nameable & (words == _spelled(model)) for model in models]
    by_name = np.select(winners, [1.0, 0.0], by_side)
    if (by_side == -1).any():
        unknown = _listing(pd.unique(column[by_name == -1]))
        ask = "say what each means, as in `votes=1=a,2=b,0=tie` (a, b, tie or missing)"
        _reject(by_name == -1, column, f"unknown votes {unknown}, which name neither model; {ask}")
        return by_name
    if (winners[0] | winners[1])[np.isin(by_side, (0, 1))].all():
        ask = "{} could be a side or a model's name; rename the models, or map it with `votes`"
        _reject(np.abs(by_name - by_side) > 0, column, ask)
    return by_side


def _both_orders(first: Floats, second: Floats) -> Floats:
    """A verdict from two presentation orders. Disagreement is a tie."""
    return np.where(np.isnan(first + second), np.nan, np.where(first == second, first, 0.5))


def _read_votes(frame: pd.DataFrame, models: Sequence[pd.Series], votes: Any) -> Floats:
    """Votes from one column, from two presentation orders, or from one-hot (a, b, tie)."""
    _require(votes is None or isinstance(votes, Mapping), "`votes` maps spellings to meanings")
    votes = {_spelling(word): _spelling(meaning) for word, meaning in (votes or {}).items()}
    _require(set(votes.values()) <= set(_SHARES), f"`votes` must map to {_listing(_SHARES)}")
    _require(frame.shape[1] <= 3, "a vote is one column, two orders, or one-hot a, b and tie")
    if frame.shape[1] < 3:
        orders = [_read_vote(column, models, votes) for column in _columns(frame)]
        return _both_orders(orders[0], orders[-1])
    for place, ending in enumerate(("a", "b", "tie")):
        found = [bool(re.search(rf"(^|[\W_]){ending}$", name.lower())) for name in frame.columns]
        _require(found[place] or not any(found), "one-hot votes go in the order a, b, tie")
    words = np.column_stack([_spelled(column) for column in _columns(frame)])
    marks = np.isin(words, ("1", "true"))
    bad = (marks.sum(1) > 1) | ~(marks | np.isin(words, ("0", "false", ""))).all(1)
    _reject(bad, frame.iloc[:, 0], "one-hot votes need a single 1 among their three columns")
    return np.where(marks.any(1), marks @ np.array([1, 0, 0.5]), np.nan)


@dataclass(frozen=True)
class _Votes:
    """Human votes and the judges' verdicts, with each pair of models turned to one order."""

    human: Floats  # (n,)
    verdicts: Floats  # (n, judges)
    models: Ints  # (2, n)
    question: Ints
    turned: Mask

    @cached_property
    def pair(self) -> Ints:
        return _pair_codes(*self.models)

    @cached_property
    def appearances(self) -> Ints:
        """A code for each model on each question: no table of questions by models is needed."""
        return _pair_codes(np.tile(self.question, 2), self.models.ravel())

    @cached_property
    def retained(self) -> Mask:
        return np.isin(self.human, (0, 1)) & np.isin(self.verdicts, (0, 1)).all(1)

    def strength_gap(self, usable: Any = True) -> Floats:
        """A's win rate less B's, over the usable votes on other questions. No record counts 0.5."""
        games = usable & ~np.isnan(self.human)
        wins = np.where(games, [self.human, 1 - self.human], 0).ravel()
        models, own = self.models.ravel(), self.appearances
        wins, games = (
            np.bincount(models, v)[models] - np.bincount(own, v)[own]
            for v in (wins, np.tile(games, 2))
        )
        first, second = np.nan_to_num(_ratio(wins, games), nan=0.5).reshape(2, -1)
        return first - second

    def agreement(self, gap: Floats) -> Floats:
        """(n, 1 + judges): agreement of the side that `gap` favours, then of each judge."""
        guesses = np.column_stack([(1 + np.sign(gap)) / 2, self.verdicts])
        return 1 - np.abs(guesses - self.human[:, None])


def _retention_counts(human: Floats, verdicts: Floats) -> Numbers:
    causes = {
        "human_ties": human == 0.5,
        "missing": np.isnan(human) | np.isnan(verdicts).any(1),
        "judge_ties": (verdicts == 0.5).any(1),
    }
    first = np.select(list(causes.values()), [0, 1, 2], 3)
    return {"votes": len(human)} | dict(zip([*causes, "retained"], np.bincount(first, minlength=4)))


def _logistic(inputs: Floats, outcome: Floats, fit: Mask) -> Floats:
    """Probabilities from a logistic model with no intercept, since sides A and B are arbitrary.

    A slight penalty keeps Newton's method finite when an input separates the outcomes.
    """
    weights, penalty, known = np.zeros(inputs.shape[1]), 0.01, inputs[fit]
    for _ in range(100):
        chance = (1 + np.tanh(known @ weights / 2)) / 2
        curvature = (known.T * chance * (1 - chance)) @ known + penalty * np.eye(len(weights))
        step = np.linalg.solve(curvature, known.T @ (outcome[fit] - chance) - penalty * weights)
        weights += step
        if np.abs(step).max() < 1e-9:
            break
    return (1 + np.tanh(inputs @ weights / 2)) / 2


def _judge_table(votes: _Votes, seed: int) -> _HeldOut:
    """Cross-fitted probabilities from the strength gap, without and with each judge's vote."""
    fold = _deal(len(votes.human), 5, np.random.default_rng(seed), votes.question)
    rows = np.flatnonzero(votes.retained)
    rows = rows[np.argsort(fold[rows], kind="stable")]
    human, signs = votes.human[rows], 2 * votes.verdicts[rows] - 1
    chances = np.empty((len(rows), 1 + signs.shape[1], 1))
    for number in np.unique(fold[rows]):
        gap, held = votes.strength_gap(fold != number)[rows], fold[rows] == number
        models = [gap[:, None], *(np.column_stack([gap, sign]) for sign in signs.T)]
        chances[held, :, 0] = np.column_stack([_logistic(m, human, ~held)[held] for m in models])
    pair, question = votes.pair[rows], votes.question[rows]
    y = human[:, None, None]
    return _HeldOut(rows, y, chances[:, :1], pair, fold[rows], question, chances[:, 1:])


def _half_split(votes: _Votes, seed: int) -> list[Numbers]:
    """Calibrate on half of the questions and score the other half, both ways, for 20 splits."""
    rng, results = np.random.default_rng(seed), []
    for _ in range(20):
        half = _deal(len(votes.human), 2, rng, votes.question) == 0
        gaps, majorities = np.empty((2, len(half)))
        for usable in (half, ~half):
            leads = np.bincount(votes.pair, np.nan_to_num(votes.human - 0.5) * usable)
            gaps[~usable] = votes.strength_gap(usable)[~usable]
            majorities[~usable] = (leads[votes.pair] * np.sign(np.ptp(votes.models, 0)))[~usable]
        results.append([votes.agreement(g)[votes.retained].mean(0) for g in (gaps, majorities)])
    (baseline, *judges), (majority, *_) = np.mean(results, 0)
    return [{"gap": judge - baseline, "pair_majority": majority} for judge in judges]


def _quintiles(gaps: Floats, agreement: Floats) -> list[list[Numbers]]:
    """For each judge, H and B in fifths of the strength gap. Equal gaps stay together."""
    fifth = np.searchsorted(np.quantile(gaps, [0.2, 0.4, 0.6, 0.8]), gaps)
    means = _mean_by(fifth, np.column_stack([gaps, agreement]), 5)
    parts = [(n, row) for n, row in zip(np.bincount(fifth), means) if n]
    return [
        [{"n": n, "strength_gap": row[0], "H": row[judge], "B": row[1]} for n, row in parts]
        for judge in range(2, means.shape[1])
    ]


def _tie_numbers(votes: _Votes, agreement: Floats, sampling: _Sampling) -> list[Numbers]:
    """For each judge, H against B when ties are kept."""
    valid = ~np.isnan(agreement.sum(1))
    keep = {"judge_ties_kept": votes.human[valid] != 0.5, "all_kept": valid[valid]}
    statistics = {
        name: _Sums((agreement[valid] * kept[:, None], 1.0 * kept[:, None]), _ratio)
        for name, kept in keep.items()
    }
    draws = _bootstrap(statistics, np.zeros(valid.sum(), np.intp), votes.question[valid], sampling)
    return [
        {
            name: {"n": keep[name].sum(), "B": scores[0, 0, 0]}
            | _gap_numbers(scores[:, 0, judge], scores[:, 0, 0], 1, sampling)
            for name, scores in draws.items()
        }
        for judge in range(1, agreement.shape[1])
    ]


def _rdr(agreement: Any, baseline: Any) -> Any:
    return 1 - _ratio(1 - agreement, 1 - baseline)


def _triads(votes: _Votes, agreement: Floats, item: Ints, ballot: Ints) -> list[Numbers]:
    """Set each retained vote beside every other annotator's decisive vote on the same item."""
    sides = np.column_stack([votes.human == 0, votes.human == 1]).astype(float)
    others = _sum_by(item, sides, len(item))[item] - _sum_by(ballot, sides, len(item))[ballot]
    others, sides = others[votes.retained], sides[votes.retained]
    counts = others.sum(1)
    baseline, *judges = _ratio(counts @ agreement[votes.retained], counts.sum())
    shared = {"n": int(counts.sum()), "n_votes": np.count_nonzero(counts)}
    second = _rdr(_ratio((others * sides).sum(), counts.sum()), baseline)
    return [shared | {"RDR_judge": _rdr(h, baseline), "RDR_second_human": second} for h in judges]


@_serial_blas()
def _judge_numbers(
    votes: _Votes, table: _HeldOut, gaps: Floats, sampling: _Sampling
) -> list[Numbers]:
    """Each judge's scores and checks, on the votes that all of them retain."""
    agreement = votes.agreement(gaps)
    statistics = _gain_statistics(table, table.cluster)
    statistics["scores"] = _mean_of(agreement[table.rows, :, None])
    draws = _bootstrap(statistics, 0 * table.fold, table.cluster, sampling)
    baseline, *scores = draws["scores"].T
    n_questions = len(np.unique(votes.question[table.rows]))
    checks: dict[str, list[Any]] = {
        "half_split": _half_split(votes, sampling.seed),
        "quintiles": _quintiles(np.abs(gaps[table.rows]), agreement[table.rows]),
        "ties": _tie_numbers(votes, agreement, sampling),
    }
    results = []
    for judge, (score, cpg, within) in enumerate(zip(scores, draws["CPG"].T, draws["within"].T)):
        numbers = {"metric": "agreement", "n_test": len(table.y), "n_questions": n_questions}
        numbers |= _estimate("B", baseline, sampling) | _estimate("H", score, sampling)
        numbers |= _gap_numbers(score, baseline, 1, sampling)
        numbers |= _estimate("RDR", _rdr(score, baseline), sampling)
        if len(scores) > 1:
            numbers |= _estimate("H_vs_first", score - scores[0], sampling)
        if n_questions < 5 or baseline[0] == 1:
            reason = "it needs five questions, and some vote that the baseline gets wrong"
            numbers |= {"CPG": math.nan, "CPG_undefined": reason}
        else:
            numbers |= _split_numbers(cpg, within, sampling) | _interval("CPG_ci", cpg, sampling)
        numbers["retention"] = _retention_counts(votes.human, votes.verdicts[:, [judge]])
        results.append(numbers | {name: check[judge] for name, check in checks.items()})
    return results


def _judge_predictions(
    votes: _Votes, table: _HeldOut, gaps: Floats, names: list[Any]
) -> pd.DataFrame:
    """The held-out table, with each share turned back to the caller's model A."""
    assert table.full is not None
    rows = table.rows
    shares = {"y": votes.human[rows], "baseline": (1 + np.sign(gaps[rows])) / 2}
    shares["reduced"] = table.reduced[:, 0, 0]
    for judge, name in enumerate(names):
        suffix = f"_{name}" if len(names) > 1 else ""
        shares["judge" + suffix] = votes.verdicts[rows, judge]
        shares["full" + suffix] = table.full[:, judge, 0]
    columns = {"group": table.group, "fold": table.fold, "cluster": table.cluster}
    columns |= {key: np.where(votes.turned[rows], 1 - v, v) for key, v in shares.items()}
    return pd.DataFrame(columns, index=pd.Index(rows, name="row")).sort_index()


def _gather_votes(
    human: Any, judges: Mapping[Any, Any], sides: Mapping[str, Any], question: Any, spellings: Any
) -> _Votes:
    frame = _frame(human, "human")
    n_rows = len(frame)
    _require(frame.shape[1] != 2, "`human` is one column, or three one-hot columns: a, b and tie")
    labels = [_labels(side, name, n_rows) for name, side in sides.items()]
    models = [pd.Series(side.names[side.codes]) for side in labels]
    codes = _labels(pd.concat(models), "model_a", None).sorted().codes.reshape(2, -1)
    _require((codes[0] != codes[1]).any(), "`model_a` and `model_b` are the same on every row")
    frames = [frame, *(_frame(verdicts, str(name), n_rows) for name, verdicts in judges.items())]
    shares = np.column_stack([_read_votes(frame, models, spellings) for frame in frames])
    # A model that meets itself has no order of names, so the first verdict gives it one.
    turned = (codes[0] > codes[1]) | ((codes[0] == codes[1]) & (shares[:, 1] == 0))
    shares[turned] = 1 - shares[turned]
    questions = np.arange(n_rows)
    if question is not None:
        questions = _labels(question, "question", n_rows).sorted().codes
    _require(questions.any(), "strengths come from other questions, so one question is not enough")
    votes = _Votes(shares[:, 0], shares[:, 1:], np.sort(codes, 0), questions, turned)
    retention = _retention(_retention_counts(votes.human, votes.verdicts))
    _require(votes.retained.any(), f"there is nothing to score: {retention}")
    return votes


def judge_report(
    human: Any,
    judge: Any,
    model_a: Any,
    model_b: Any,
    question: Any = None,
    *,
    turn: Any = None,
    annotator: Any = None,
    votes: Mapping[Any, str] | None = None,
    n_boot: int = 10_000,
    seed: int = 0,
    confidence: float = 0.95,
) -> Report:
    """Set a judge's agreement with human votes against picking the stronger model.

    Parameters
    ----------
    human : array-like, (n,) or (n, 3)
        Votes: ``model_a`` or ``model_b``, ``A`` or ``B``, ``model_1`` or ``model_2``, the winner's
        name, ``tie``, ``tie (...)`` or ``both_bad``. Three columns are one-hot: a, b, tie.
    judge : array-like, or mapping of name to array-like
        Verdicts, spelled the same way; blank or ``error`` is missing. Two columns are the two
        presentation orders. Several judges are scored on the votes that all of them retain.
    model_a, model_b : array-like, (n,)
        The models that wrote the answers.
    question : array-like, (n,)
        The unit that is held out and resampled. By default each vote is its own question.
    turn, annotator : array-like, (n,)
        For the comparison with a second human on the same question, turn and pair.
    votes : mapping of spelling to "a", "b", "tie" or "missing"
        Other spellings, numbers included.
    n_boot, seed, confidence
        As in `report`.

    Returns
    -------
    Report

    Examples
    --------
    >>> R = judge_report(list("AAAB"), list("AAAB"), ["big"] * 4, ["small"] * 4)
    >>> R["H"], R["B"], R["RDR"]
    (1.0, 0.75, 1.0)
    """
    sampling, several = _Sampling(n_boot, seed, confidence), isinstance(judge, Mapping)
    judges = judge if several else {" + ".join(_frame(judge, "judge").columns): judge}
    _require(judges, "`judge` holds no judges")
    sides = {"model_a": model_a, "model_b": model_b}
    keys = {"question": question, "turn": turn, "annotator": annotator}
    _check_alignment({"human": human, "judge": dict(judges), **sides, **keys})
    _require(
        question is not None or (turn is None and annotator is None),
        "`turn` and `annotator` match votes on one question, so they need `question`",
    )
    ballots = _gather_votes(human, judges, sides, question, votes)
    table, gaps, n_rows = _judge_table(ballots, seed), ballots.strength_gap(), len(ballots.human)
    results, notes = _judge_numbers(ballots, table, gaps, sampling), []
    item = _pair_codes(ballots.question, ballots.pair)
    if turn is not None:
        item = _pair_codes(item, _labels(turn, "turn", n_rows).codes)
    if annotator is not None:
        ballot = _pair_codes(item, _labels(annotator, "annotator", n_rows).codes)
        for numbers, triads in zip(
            results, _triads(ballots, ballots.agreement(gaps), item, ballot)
        ):
            numbers["triads"] = triads
        if turn is None and (repeats := n_rows - ballot.max() - 1):
            notes.append(
                f"{repeats:,} votes repeat an annotator's question and pair; name the turn"
            )
    if results[0]["n_questions"] < _MIN_GROUPS:
        notes.append(f"intervals over fewer than {_MIN_GROUPS} questions tend to be too narrow")
    numbers = results[0]
    if several:
        shared = ("metric", "n_test", "n_questions", "B", "B_ci")
        numbers = {key: numbers[key] for key in shared if key in numbers}
        numbers["retention"] = _retention_counts(ballots.human, ballots.verdicts)
        numbers["judges"] = dict(zip(judges, results))
    settings = {"version": __version__, **vars(sampling), "judge": [str(name) for name in judges]}
    settings |= {name: values is not None for name, values in keys.items()}
    settings["votes"] = votes and {str(word): meaning for word, meaning in votes.items()}
    numbers |= {"n_models": ballots.models.max() + 1, "notes": notes, "settings": settings}
    return Report(numbers, _judge_predictions(ballots, table, gaps, list(judges)))


# ==================================================================================================
# 7. Files
# ==================================================================================================

_MISSING = {"na", "n/a", "nan", "null", "none", "#n/a", "<na>", "-", ".", "?"}
_FLAGS = dict.fromkeys(("1", "true", "t", "yes", "y"), True)
_FLAGS |= dict.fromkeys(("0", "false", "f", "no", "n"), False)
_SPLIT_WORDS = {"test": True, "testing": True, "train": False, "training": False}
_THOUSANDS = {".": ",", ",": "."}
_DAY_AND_MONTH = r"^(\d\d?)[./-](\d\d?)[./-](\d{4}|\d\d)\b"
_MONTH = (
    r"\b(?:jan(?:uary)?|feb(?:ruary)?|mar(?:ch)?|apr(?:il)?|may|june?|july?|aug(?:ust)?"
    r"|sept?|oct(?:ober)?|(?:sept|nov|dec)(?:ember)?)\b"
)
_DATE = rf"(?i)\d{{4}}(?:[./-]\d\d?[./-]\d|-\d\d$|-?q\d$)|(?=.*\d\d).{{0,15}}{_MONTH}"
_WITH_UNIT = r"(?:[A-Z]{3} )?[(+\-−$€£ ]*\d[\d.,:' ]*[)\-%°€ ]*[A-Za-z/]*$"


# ---- Parsing a table -----------------------------------------------------------------------------


def _header_key(name: Any) -> str:
    return re.sub(r"[\s_.\-]+", "_", _spelling(name).lstrip("#\ufeff "))


def _named(specs: Iterable[str]) -> set[str]:
    """The keys of the columns that flags such as `lat,lon` or `state+county` may be naming."""
    names = (name for spec in specs for name in (spec, *spec.split(","), *re.split("[,+]", spec)))
    return set(map(_header_key, names))


def _number_pattern(decimal: str) -> str:
    whole = rf"\d*|[1-9]\d{{0,2}}(?:[{_THOUSANDS[decimal]}' ]\d{{3}})+"
    return rf"[+-]?(?:{whole})(?:[{decimal}]\d*)?(?:[eE][+-]?\d+)?"


def _decimal_mark(cells: Iterable[str], separator: str) -> str | None:
    """The decimal mark that these cells prove, or None if 1.234 or 1,234 could be either."""
    texts = {unicodedata.normalize("NFKC", cell).strip().replace("−", "-") for cell in cells}
    point, comma = (set(filter(re.compile(_number_pattern(m)).fullmatch, texts)) for m in ".,")
    if proof := (point ^ comma) - _MISSING:
        return "." if proof & point else ","
    marks = {mark for text in point - _MISSING for mark in ".," if mark in text}
    hundreds = any(re.fullmatch(r"-?\d{3}", text) for text in point)
    return None if "," in marks or (marks and (separator == ";" or hundreds)) else "."


@dataclass(frozen=True)
class _Reading:
    """What the user said about a file: the columns wanted as labels or as values, and options."""

    labels: list[str]
    values: list[str]
    na: list[str]
    match: str | None
    decimal: str | None

    @property
    def wanted(self) -> set[str]:
        return _named(self.labels + self.values)


def _find_header(lines: list[str], wanted: set[str]) -> tuple[int, str, int]:
    """How many wanted names the best record holds, its separator, and its place."""
    best, key = ((-1, False, 0), ",", 0), cache(_header_key)
    for separator in ",;\t| ":
        records = csv.reader(lines[:100], delimiter=separator, skipinitialspace=True)
        with suppress(csv.Error):
            for place, record in enumerate(records):
                hits = len(wanted.intersection(map(key, record)))
                score = hits, separator != " " and len(record) > 1, -place if hits else len(record)
                best = max(best, (score, separator, place), key=lambda found: found[0])
                if hits == len(wanted):
                    return hits, separator, place
    return best[0][0], best[1], best[2]


_Parsed = tuple[pd.DataFrame, str | None]  # a table indexed as errors cite it, and its decimal mark
_TOO_MANY_FIELDS = "line {} has more fields than the header; quote values that hold the separator"


@contextmanager
def _parser_errors(first_line: int) -> Iterator[None]:
    try:
        with warnings.catch_warnings():
            warnings.simplefilter("error", pd.errors.ParserWarning)
            warnings.simplefilter("ignore", pd.errors.DtypeWarning)
            yield
    except (pd.errors.ParserError, pd.errors.ParserWarning) as error:
        _require("EOF inside string" not in str(error), "a quotation mark is never closed")
        found = re.search(r"line (\d+)", str(error))
        raise InputError(_TOO_MANY_FIELDS.format(found[1] if found else first_line)) from None


def _peek(data: bytes, wanted: set[str]) -> tuple[str, list[str], list[str], list[list[str]]]:
    """The separator, the lines down to the header, the header, and the first records below it."""
    lines = list(itertools.islice(io.TextIOWrapper(io.BytesIO(data), "utf-8", newline=""), 300))
    csv.field_size_limit(2**31 - 1)
    _, separator, place = _find_header(lines, wanted)
    records = csv.reader(lines, delimiter=separator, skipinitialspace=True)
    header = [name.strip() for name in next(itertools.islice(records, place, None))]
    above = lines[: records.line_num]
    sample = [record for record in records if any(record)]
    _require(sample, "it has a header and no rows")
    # R's write.table starts each row with a name that has no heading.
    longer = all(len(row) == len(header) + 1 for row in sample) and any(row[-1] for row in sample)
    named = len({row[0] for row in sample}) == len(sample)
    if longer and named and (separator != "," or lines[len(above)].startswith('"')):
        header = ["", *header]
    return separator, above, header, sample


def _line_numbers(frame: pd.DataFrame, separator: str) -> Ints:
    """How many lines below the first each row starts, given that quoted cells may hold several.

    A cell whose lines complete whole records is the work of a stray quote, which hid those rows.
    """
    breaks, width = np.zeros(len(frame) + 1, np.intp), frame.shape[1]
    for place, column in enumerate(_columns(frame)):
        cells = [] if column.dtype.kind in "biuf" else column.tolist()
        for row, cell in enumerate(cells):
            if isinstance(cell, str) and "\n" in cell:
                counts = [line.count(separator) for line in cell.split("\n")]
                breaks[row + 1] += len(counts) - 1
                _require(
                    counts != [width - 1 - place, *[width - 1] * (len(counts) - 2), place]
                    or separator + " " in cell,
                    f"a stray quotation mark runs over several rows, from {cell[:30]!r}",
                )
    return np.arange(len(frame)) + np.cumsum(breaks[:-1])


def _parse_delimited(data: bytes, reading: _Reading, path: Path | None) -> _Parsed:
    """Parse UTF-8 text. `path`, if given, holds the same bytes: pandas reads a file faster."""
    as_labels, as_values = _named(reading.labels), _named(reading.values)
    separator, above, header, sample = _peek(data, reading.wanted)
    width = max(len(header), min(map(len, sample)))  # more if every line ends in a separator
    types, missing, cells = {}, {i: [""] for i in range(width)}, {}
    for i, key in enumerate(map(_header_key, header)):
        if key in as_labels:
            types[i] = "category"
        elif key in as_values or any(fnmatch.fnmatchcase(key, name) for name in as_values):
            cells[i] = [record[i] for record in sample if i < len(record)]
            if any(re.fullmatch(r"-?[\d.,]+", cell) for cell in cells[i]):
                missing[i] += ["NA", "NaN"]  # a column of numbers stays on pandas' fast path
    evidence = itertools.chain(*itertools.islice(cells.values(), 20))
    decimal = reading.decimal or _decimal_mark(evidence, separator)
    source: Any = path
    if not path or len(above) > 1:  # blank out a title, which may hold a stray quote
        source = io.BytesIO(b"-\n" * len(above) + data[len("".join(above).encode()) :])
    with _parser_errors(first_line=len(above) + 1):
        frame = pd.read_csv(
            source,
            skiprows=len(above),
            sep=r"\s+" if separator == " " else separator,
            names=range(width),
            index_col=False,
            dtype=types if decimal else types | dict.fromkeys(cells, "str"),
            decimal=decimal or ".",
            keep_default_na=False,
            na_values=missing,
            skip_blank_lines=False,
            skipinitialspace=reading.match != "exact",
        )
    multiline = b'"' in data and data.count(b"\n", 0, -1) >= len(above) + len(frame)
    offsets = _line_numbers(frame, separator) if multiline else pd.RangeIndex(len(frame))
    frame.index = pd.Index(offsets + len(above) + 1, name="line")
    for line in frame.iloc[:, len(header) :].dropna(how="all").index[:1]:
        raise InputError(_TOO_MANY_FIELDS.format(line))
    return frame.iloc[:, : len(header)].set_axis(header, axis=1), decimal


def _parse_workbook(data: bytes, reading: _Reading) -> _Parsed:
    """The sheet that holds the wanted columns, with its cells typed as they were saved."""
    _optional("openpyxl", "reading .xlsx")
    book = pd.read_excel(io.BytesIO(data), None, header=None, dtype=object, na_filter=False)
    headers = {
        name: _find_header(list(io.StringIO(sheet[:50].to_csv(header=False))), reading.wanted)
        for name, sheet in book.items()
    }
    most = max(hits for hits, _, _ in headers.values())
    best = [name for name, (hits, _, _) in headers.items() if hits == most]
    _require(
        len(best) == 1 or most < 1, f"sheets {_listing(best)} all hold these columns; keep one"
    )
    sheet, place = book[best[0]], headers[best[0]][2]
    _require(len(sheet), "it is empty")
    frame = sheet[place + 1 :].set_axis([str(name).strip() for name in sheet.iloc[place]], axis=1)
    return frame.mask(frame == "").set_axis((frame.index + 1).rename("row")), reading.decimal or "."


def _parse_json(data: bytes) -> pd.DataFrame:
    """JSON Lines or one document. Cells stay objects, so that long ids never become floats."""
    try:
        records = json.loads(data)
    except json.JSONDecodeError as error:
        _require(error.msg == "Extra data", f"line {error.lineno} is not valid JSON")
        records = []
        for number, line in enumerate(data.splitlines(), 1):
            try:
                records += [json.loads(line)] if line.strip() else []
            except json.JSONDecodeError:
                raise InputError(f"line {number} is not valid JSON") from None
    return pd.DataFrame(records, dtype=object)


def _parse(data: bytes, reading: _Reading, path: Path | None) -> _Parsed:
    """Parse a table in any supported format."""
    if data.startswith(b"PK\x03\x04"):
        return _parse_workbook(data, reading)
    if data.startswith(b"PAR1"):
        _optional("pyarrow", "reading Parquet")
        frame = pd.read_parquet(io.BytesIO(data))
        frame = frame.reset_index(
            [name for name in frame.index.names if name and name not in frame]
        )
    else:
        from charset_normalizer import from_bytes

        text = from_bytes(data, cp_isolation=["utf_8", "utf_16", "cp1252"], threshold=9).best()
        if text is None or text.bom or text.encoding != "utf_8":
            data, path = b"\0" if text is None else str(text).encode(), None
        _require(
            b"\0" not in data, "it is not text in UTF-8, UTF-16 or Windows-1252, or holds NULs"
        )
        _require(re.search(rb"\S", data), "it is empty")
        if not re.match(rb'(\s*(#|//|```).*\n)*\s*(\[\s*)?\{\s*"', data):
            return _parse_delimited(data, reading, path)
        frame = _parse_json(data)
    frame.index = pd.RangeIndex(1, len(frame) + 1, name="record")
    return frame.rename(columns=str), reading.decimal or "."


# ---- Cleaning its columns ------------------------------------------------------------------------


def _read_numbers(text: pd.Series, mark: str | None, certain: bool) -> pd.Series:
    """Numbers as people type them. A thousands mark counts only if it cannot be a decimal."""
    plain, thousands = text.str.replace("−", "-"), _THOUSANDS[mark or "."]
    marked = plain.str.contains(f"[{thousands}]" if mark else "[.,]", na=False)
    certain |= plain[marked].str.contains(f"[{thousands}].*[.,]").any()
    valid = plain.str.fullmatch(_number_pattern(mark or "."), na=True)
    for separator in (thousands, "'", " "):
        plain = plain.str.replace(separator, "")
    numbers = pd.to_numeric(plain.str.replace(",", "."), errors="coerce").astype(float)
    bad, hint = ~valid | (numbers.isna() & text.notna()), ""
    if bad.any() and thousands in text[bad].iloc[0]:
        hint = f"; pass --decimal {thousands} if that is the decimal mark"
    _reject(bad, text, "{} is not a number" + hint)
    ask = "pass --decimal . or --decimal , to name the decimal mark"
    _reject(marked & (not certain), text, f"{{}} could hold decimals or thousands; {ask}")
    return numbers


def _read_dates(text: pd.Series) -> pd.Series:
    """Dates in any order of day and month that the column itself settles."""
    parts, ask = text.str.extract(_DAY_AND_MONTH), "write dates as YYYY-MM-DD"
    first, second = parts[0].astype(float), parts[1].astype(float)
    day_first, month_first = (first > 12).any(), (second > 12).any()
    short = text.notna() & ~text.str.contains(r"\d{4}", na=False)
    _reject(short, text, f"{{}} is not a date with a year of four digits; {ask}")
    if day_first == month_first:
        _reject(np.abs(first - second) > 0, text, f"day and month are ambiguous in {{}}; {ask}")
    iso = text.str.replace(_DAY_AND_MONTH, r"\3-\2-\1" if day_first else r"\3-\1-\2", regex=True)
    dates = pd.to_datetime(iso, format="ISO8601", errors="coerce", utc=True)
    worded = iso[iso.str.contains(_MONTH, case=False, na=False)]
    if len(worded):
        dates = dates.fillna(pd.to_datetime(worded, format="mixed", errors="coerce", utc=True))
    _reject(dates.isna() & text.notna(), text, f"{{}} is not a date; {ask}")
    return dates


def _looks_like(sample: list[str], classes: bool) -> str:
    """Whether text is mostly "numbers", "dates" or "flags", or else "labels"."""

    def share(pattern: str) -> float:
        return sum(bool(re.match(pattern, cell)) for cell in sample) / len(sample) if sample else 1

    numeric = share(f"[+−-]?[\\d.,' ]+$|{_NUMBER}$")
    if sample and share("(?i)(true|false)$") == 1:
        return "flags"
    if classes:  # 1, 2 and "other" are classes; 0.1, 0.2 and "0.3x" are spoilt probabilities
        return "numbers" if numeric == 1 or share(r"[+−-]?\d*[.,]\d+$") > 0.5 else "labels"
    if sample and max(share(_DAY_AND_MONTH), share(_DATE)) >= 0.5:
        return "dates"
    measured = share(_WITH_UNIT) >= 0.5 and len(set(sample)) > min(10, len(sample) / 2)
    return "numbers" if numeric >= 0.5 or measured else "labels"  # "12 kg" fails; "7B" is a label


def _gaps(frame: pd.DataFrame) -> Mask:
    """(columns, rows): where a value is missing."""
    return np.array([column.isna() for column in _columns(frame)], bool, ndmin=2)


def _relabelled(column: pd.Series, rename: Callable[[Any], str | None]) -> pd.Series:
    """A column as categories, with each distinct value renamed once. None makes it missing."""
    codes, distinct = pd.factorize(column)
    recoded, names = pd.factorize(np.array([*map(rename, distinct.tolist()), None], object))
    categories = pd.Categorical.from_codes(recoded[codes], names)
    return pd.Series(categories, column.index, name=column.name)


@dataclass(frozen=True)
class _Table:
    """A user's table, whose columns are cleaned as they are asked for."""

    name: str
    frame: pd.DataFrame
    reading: _Reading
    decimal: str | None
    notes: list[str] = field(default_factory=list)

    @classmethod
    def read(cls, path: str, reading: _Reading) -> _Table:
        _require(path == "-" or os.path.exists(path), f"no such file: {path}")
        source, name = (sys.stdin.buffer, "the input") if path == "-" else (Path(path), path)
        try:
            with pd.io.common.get_handle(source, "rb", compression="infer", is_text=False) as file:
                plain = path != "-" and os.path.isfile(path) and not file.compression["method"]
                frame, decimal = _parse(file.handle.read(), reading, Path(path) if plain else None)
        except (ImportError, MemoryError):
            raise
        except Exception as error:  # each parser has its own errors for a damaged file
            raise InputError(f"cannot read {name}: {error}") from error
        return cls(name, frame, reading, decimal).take(~_gaps(frame).all(0))

    def take(self, rows: Any) -> _Table:
        return self if np.all(rows) else replace(self, frame=self.frame[np.asarray(rows)])

    @cached_property
    def headers(self) -> dict[str, list[str]]:
        found: dict[str, list[str]] = {}
        for name in self.frame.columns:
            found.setdefault(_header_key(name), []).append(name)
        return found

    def names(self, spec: str, separators: str = ",+") -> list[str]:
        """The columns that a flag names: one, or several joined by one of `separators`."""
        matches = self.headers.get(_header_key(spec), [])
        matches = [name for name in matches if name == spec] or matches
        _require(len(matches) < 2, f"several columns are named {spec!r}; rename all but one")
        if matches:
            return matches
        parts = re.split(f"[{separators}]", spec) if separators else [spec]
        if len(parts) > 1:
            return [name for part in parts for name in self.names(part, "")]
        near = difflib.get_close_matches(_header_key(spec), self.headers)
        hint = f"did you mean {_listing(self.headers[key][0] for key in near)}?"
        hint = hint if near else f"there are {_listing(self.frame, 20)}"
        raise InputError(f"no column {spec!r} in {self.name}; {hint}")

    def specs(self, spec: str | None) -> list[str]:
        """Split a list such as `state+county,zip` at its commas."""
        if not spec:
            return []
        return [spec] if _header_key(spec) in self.headers else spec.split(",")

    def text(self, name: str) -> pd.Series:
        """A column as categories of text, without the spaces around it or its Unicode form."""
        column, missing = self.frame[name], {"", *self.reading.na}

        def tidy(value: Any) -> str | None:
            text = f"{value:.0f}" if isinstance(value, float) and value % 1 == 0 else str(value)
            bare = unicodedata.normalize("NFC", text).strip("\ufeff\u200b").strip()
            return None if bare in missing else text if self.reading.match == "exact" else bare

        return _relabelled(column.map(tidy, "ignore") if column.dtype == "O" else column, tidy)

    def words(self, name: str) -> pd.Series:
        """A column whose spelling does not matter, and in which NA is missing."""
        words = _relabelled(self.text(name), _spelling)
        return words.cat.remove_categories(_MISSING.intersection(words.cat.categories))

    def unify(self, column: pd.Series, scored: Any = True) -> pd.Series:
        """Merge or refuse labels that differ only in case, a full stop or how a number is written.

        A stray spelling on no `scored` row and under a thousandth of its label's rows cannot
        matter either way, so it only gets a note.
        """
        if self.reading.match == "exact":
            return column
        counts, merged = column.value_counts(), {}
        usual: dict[str, str] = {}
        for text in counts.index.tolist():
            merged[text] = other = usual.setdefault(_spelling(text.rstrip(".") or text), text)
            if text == other or self.reading.match == "merge":
                continue
            both = f"column {column.name!r} holds both {other!r} and {text!r}"
            _require(
                1000 * counts[text] < counts[other] and not (scored & (column == text)).any(),
                f"{both}; pass --labels merge if they are one label, or --labels exact if two",
            )
            merged[text] = text
            self.notes.append(f"{both}, a rare one in training only; --labels merge joins them")
        self.notes.extend(
            f"{text!r} in column {column.name!r} was read as a label; --na {text} makes it missing"
            for text in map(usual.get, sorted(_MISSING.intersection(usual)))
        )
        return _relabelled(column, merged.get) if self.reading.match else column

    def labels(self, spec: str, scored: Any = True) -> pd.DataFrame:
        return pd.concat([self.unify(self.text(name), scored) for name in self.names(spec)], axis=1)

    def test_rows(self, spec: str, test_value: str | None, marks_test: bool) -> pd.Series:
        """A split column as 1 for test, 0 for training and NaN for neither."""
        words = self.words(self.names(spec, "")[0])
        found = list(words.cat.categories)
        meanings = {word: flag == marks_test for word, flag in _FLAGS.items()} | _SPLIT_WORDS
        if test_value is not None:
            meanings = {word: word == _spelling(test_value) for word in found}
            _require(
                any(meanings.values()), f"no {test_value!r} among {_listing(found)} in {spec!r}"
            )
        odd = words.isin([word for word in found if word not in meanings])
        ask = "name the one that marks test rows with --test-value, and the others train"
        _reject(odd, words, f"{{}} is not a yes or a no; the values are {_listing(found)}: {ask}")
        flags = np.array([*(meanings[word] for word in found), np.nan])
        return pd.Series(flags[words.cat.codes], words.index)

    def values(self, name: str, classes: bool = False) -> pd.Series:
        """A column as numbers, dates or flags if most of it looks so, and otherwise as labels."""
        column = self.frame[name]
        if column.dtype.kind not in "biufM":
            column = self.interpreted(column, classes)
        sentinels = pd.to_numeric(self.reading.na, errors="coerce")
        if column.dtype.kind not in "iuf" or not len(sentinels):
            return column
        return column.mask(column.isin(sentinels.astype("f4" if column.dtype == "f4" else float)))

    def interpreted(self, column: pd.Series, classes: bool) -> pd.Series:
        labels = self.text(column.name)
        text = labels.astype("string").str.normalize("NFKC").str.strip()
        text = text.mask(text.str.lower().isin(_MISSING))
        kind = _looks_like(text.dropna().head(1000).tolist(), classes)
        if kind == "numbers":  # a workbook or JSON has numbers as such, which need no reading
            typed = column.astype(object).map(type).isin([int, float]) & text.notna()
            numbers = _read_numbers(text.mask(typed), self.decimal, bool(self.reading.decimal))
            return numbers.fillna(column[typed].astype(float))
        if kind == "flags":
            flags = text.str.lower().map({"true": True, "false": False}).astype("boolean")
            _reject(flags.isna() & text.notna(), text, "{} is neither true nor false")
            return flags
        return _read_dates(text) if kind == "dates" else self.unify(labels).astype(object)


def _complete_rows(table: _Table, needed: Mapping[str, Any]) -> tuple[Mask, Numbers]:
    """The rows that have everything needed, and how many were dropped for each first cause."""
    keep, dropped = np.ones(len(table.frame), bool), {}
    for what, values in needed.items():
        missing = keep & _gaps(pd.DataFrame(values)).any(0)
        keep &= ~missing
        if missing.any():
            dropped[f"no {what}"] = int(missing.sum())
    _require(keep.any(), f"no row is complete: {dropped or 'the table is empty'}")
    for column in (c for values in needed.values() for c in _columns(pd.DataFrame(values))):
        last = column.iloc[-1:]
        if keep[-1] and _spelling(last.iloc[0]) in ("total", "totals", "grand total", "sum"):
            alone = table.reading.match != "exact" and (column == last.iloc[0]).sum() == 1
            _reject([alone], last, "{} looks like a total row; delete it or pass --labels exact")
    return keep, dropped


# ---- Writing -------------------------------------------------------------------------------------


def _check_outputs(outputs: Sequence[str], inputs: Iterable[Any]) -> None:
    """Refuse, before the long work, a path that cannot be written or must not be."""
    _require(len(set(map(os.path.realpath, outputs))) == len(outputs), "two outputs share a path")
    files = [0 if name == "-" else name for name in inputs]  # 0 is standard input, and 1 output
    for name in outputs:
        path = Path(os.path.realpath(name))
        _require(path.parent.is_dir(), f"cannot write {name}: there is no folder {path.parent}")
        _require(os.access(path.parent, os.W_OK), f"cannot write {name}: its folder is read-only")
        writable = not os.path.lexists(path) or (path.is_file() and os.access(path, os.W_OK))
        _require(writable and not name.endswith(os.sep), f"cannot write a file at {name}")
        for file in (*files, 1) if path.exists() else ():
            role = "where the text goes" if file == 1 else "one of the inputs"
            same = os.path.exists(file) and os.path.samestat(path.stat(), os.stat(file))
            _require(not same, f"{name} is {role}; write somewhere else")


def _write_whole(path: Path, content: bytes) -> None:
    path = path.resolve()
    draft = path.with_name(f".two-numbers-{os.getpid()}.tmp")
    try:
        draft.write_bytes(content)
        if path.exists():
            draft.chmod(path.stat().st_mode)
        draft.replace(path)
    finally:
        draft.unlink(missing_ok=True)


# ==================================================================================================
# 8. Command line
# ==================================================================================================

_REPORT_HELP = """\
Check a score against what each row's group alone would score (B), and measure
the share of the remaining error that the model removes (CPG).

examples:
  two-numbers data.csv --y lat,lon --group country --test is_test --pred p_lat,p_lon
  two-numbers data.csv --y lat,lon --group country --test is_test --features layer*.npy
  two-numbers data.csv --y rate --group state --features 'topic_*' --folds 10 --repeats 20
  two-numbers data.csv --y year --oracle 10 --test is_test --metric r2 --headline 0.788
  two-numbers judge --help
"""
_JUDGE_HELP = """\
Set an LLM judge's agreement with human votes (H) against that of always
picking the stronger model (B).

examples:
  two-numbers judge votes.csv --human human --judge gpt4 --question question_id
  two-numbers judge arena.csv --human winner_a+winner_b+winner_tie --judge first+second
  two-numbers judge human.jsonl --judge-file gpt4.jsonl --human winner --judge winner \\
      --question question_id --turn turn
"""


class _Once(argparse.Action):
    """Store a flag's value. To give it twice, or empty, would drop something in silence."""

    def __call__(self, parser: Any, namespace: Any, value: Any, flag: str | None = None) -> None:
        _require(getattr(namespace, self.dest) is None, f"{flag} is given twice; join with commas")
        _require(value != "", f"{flag or 'FILE'} is empty")
        setattr(namespace, self.dest, value)


class _Parser(argparse.ArgumentParser):
    def error(self, message: str) -> NoReturn:
        hint = "; write --flag=VALUE if it starts with a dash" * ("expected one" in message)
        raise InputError(f"{message}{hint} (see {self.prog} --help)")


def _float_list(text: str) -> list[float]:
    try:
        return [float(part) for part in text.split(",")]
    except ValueError:
        raise argparse.ArgumentTypeError(f"{text!r} is not a list of numbers") from None


def _vote_map(text: str) -> dict[str, str]:
    pairs = [part.rpartition("=") for part in text.split(",")]
    votes = {word: meaning for word, equals, meaning in pairs if equals}
    if len(votes) < len(pairs):
        raise argparse.ArgumentTypeError("give each spelling once, as in 1=a,2=b,0=tie")
    return votes


def _report_flags(parser: _Parser) -> None:
    add = parser.add_argument_group("target and groups").add_argument
    add("--y", required=True, metavar="COLS", help="numbers, dates or classes: lat,lon")
    add("--group", metavar="COLS", help="the group; state+county makes one key of two columns")
    add("--oracle", type=_float_list, metavar="WIDTHS", help="cut groups from the target itself")
    add("--covariates", metavar="COLS", help="more that the baseline knows")
    add("--parent", metavar="COLS", help="a coarser group, whose mean stands in for unseen ones")
    add("--unseen", choices=_CHOICES["unseen"], help="score unseen groups (default), or drop them")
    add("--levels", metavar="COLS", help="other groupings to profile: state+county,zip")
    add("--min-cell", type=int, metavar="N", help="fewest test rows in a level's cell (1)")
    add = parser.add_argument_group("split (one of --test, --train and --folds)").add_argument
    add("--test", metavar="COL", help="marks test rows: 1/0, true/false, yes/no or test/train")
    add("--train", metavar="COL", help="the same, marking training rows")
    add("--test-value", metavar="VALUE", help="the value of test rows; all others train")
    add("--folds", metavar="N|COL", help="cross-validate, on N random folds or a column's")
    add("--repeats", type=int, metavar="N", help="random partitions into folds (1)")
    add("--average", choices=_CHOICES["average"], help="B and H as means (default) or pooled")
    add("--clusters", metavar="COLS", help="rows that stay together, such as copies")
    add = parser.add_argument_group("model (with none, only B is scored)").add_argument
    add("--pred", metavar="COLS", help="ready predictions; for classes, a probability for each")
    add(
        "--features",
        action="extend",
        nargs="+",
        metavar="X",
        help=".npy or .pt files, or columns: 'x_*'",
    )
    add("--compare-axis", type=int, metavar="AXIS", help="the layer axis of a 3-D array")
    add("--metric", choices=_METRICS, metavar="NAME", help=f"{', '.join(_METRICS)} (r2)")
    add("--headline", type=float, metavar="H", help="a published score; needs --metric")
    add("--tuning", choices=_CHOICES["tuning"], help="how penalties are chosen (kfold)")
    add("--alphas", type=_float_list, metavar="LIST", help="penalties to try: 0.1,1,10")
    add("--standardize", action="store_true", default=None, help="scale features to unit variance")
    add("--n-perm", type=int, metavar="N", help="permutations (200)")
    add("--n-jobs", type=int, metavar="N", help="candidates fitted at once (1)")
    add("--progress", action=argparse.BooleanOptionalAction, help="force the bar on or off")


def _judge_flags(parser: _Parser) -> None:
    add = parser.add_argument_group("votes").add_argument
    add("--human", required=True, metavar="COL", help="the human vote, or one-hot a+b+tie")
    add("--judge", required=True, metavar="COLS", help="verdicts: gpt4,claude; first+second orders")
    add("--judge-file", metavar="FILE", help="a table of verdicts, joined on question, turn, pair")
    add("--model-a", metavar="COL", help="who wrote answer A (model_a or model_1)")
    add("--model-b", metavar="COL", help="who wrote answer B (model_b or model_2)")
    add("--question", metavar="COLS", help="the question (by default each vote has its own)")
    add("--turn", metavar="COL", help="the turn of a conversation")
    add("--annotator", metavar="COL", help="who voted, to compare the judge with a second human")
    add("--votes", type=_vote_map, metavar="MAP", help="other spellings: 1=a,2=b,0=tie")


def _parser(judge: bool) -> _Parser:
    description, examples = (_JUDGE_HELP if judge else _REPORT_HELP).split("\n\n", 1)
    needs = "--human COL --judge COLS" if judge else "--y COLS --group COLS --test COL"
    parser = _Parser(
        prog="two-numbers" + " judge" * judge,
        usage=f"%(prog)s FILE {needs} [options]",
        description=description,
        epilog=examples,
        formatter_class=argparse.RawDescriptionHelpFormatter,
        allow_abbrev=False,
    )
    parser.register("action", None, _Once)
    parser.add_argument("file", metavar="FILE", help="CSV, TSV, Parquet, .xlsx, JSON Lines, or -")
    parser.add_argument("--version", action="version", version=f"two-numbers {__version__}")
    (_judge_flags if judge else _report_flags)(parser)
    add = parser.add_argument_group("uncertainty").add_argument
    add("--n-boot", type=int, metavar="N", help=f"bootstrap draws ({10_000 if judge else 2000})")
    add("--confidence", type=float, metavar="LEVEL", help="of the intervals (0.95)")
    add("--seed", type=int, metavar="N", help="of all randomness (0)")
    add = parser.add_argument_group("reading the file").add_argument
    add(
        "--na",
        action="append",
        default=[],
        metavar="VALUES",
        help="more that means missing: NA,-99",
    )
    add("--labels", choices=("merge", "exact"), help="whether FR and fr are one label or two")
    add("--decimal", choices=(".", ","), metavar="MARK", help="the decimal mark: . or ,")
    add = parser.add_argument_group("output").add_argument
    add("--format", choices=_FORMATS, help="what is printed (text)")
    add("--json", metavar="PATH", help="also write JSON; - prints it in place of the text")
    add("--plot", metavar="PATH", help="also draw a .png, .svg or .pdf")
    return parser


def _given(args: argparse.Namespace, *names: str) -> Numbers:
    return {name: getattr(args, name) for name in names if getattr(args, name, None) is not None}


def _reading_of(args: argparse.Namespace, labels: Iterable[str], values: Iterable[str]) -> _Reading:
    na = [value.strip() for listed in args.na for value in listed.split(",")]
    return _Reading(list(labels), list(values), na, args.labels, args.decimal)


def _feature_files(args: argparse.Namespace) -> list[Path]:
    """The array files in --features, in natural order."""
    specs = getattr(args, "features", None) or []
    files = [
        spec for spec in specs if spec.lower().endswith((*_ARRAY_SUFFIXES, ".safetensors", ".h5"))
    ]
    _require(len(files) in (0, len(specs)), "--features takes array files or columns, not both")
    listed = [
        part for spec in files for part in ([spec] if Path(spec).exists() else spec.split(","))
    ]
    found = {
        path
        for spec in listed
        for path in glob.glob(glob.escape(spec)) or glob.glob(spec) or [spec]
    }
    return [Path(path) for path in sorted(found, key=_natural_order)]


def _stored_features(files: list[Path], axis: int | None, keep: Mask) -> Any:
    """One stored array, or a mapping of them to compare."""
    stems = [path.stem for path in files]
    names = stems if len(set(stems)) == len(stems) else [str(path) for path in files]
    if axis is None:
        stored = {name: _Stored(path, (), keep) for name, path in zip(names, files)}
        return stored if len(files) > 1 else stored[names[0]]
    _require(len(files) == 1, "--compare-axis splits one array file; several are compared anyway")
    shape = tuple(_load_array(files[0]).shape)
    _require(
        len(shape) == 3 and -3 <= axis < 3,
        f"--compare-axis {axis} needs a 3-D array with that axis, not {shape}",
    )
    return {str(i): _Stored(files[0], (*[_ALL] * (axis % 3), i), keep) for i in range(shape[axis])}


def _value_columns(
    table: _Table, specs: Iterable[str], taken: set[str], barred: set[str]
) -> list[str]:
    """Columns by name or pattern. Patterns skip those `taken`; to name one `barred` fails."""
    names: list[str] = []
    for spec in (part for listed in specs for part in table.specs(listed)):
        if glob.has_magic(spec) and _header_key(spec) not in table.headers:
            pattern = spec.strip().casefold()
            found = [n for n in table.frame if n and fnmatch.fnmatchcase(n.casefold(), pattern)]
            found = [name for name in found if name not in taken]
            _require(found, f"no unused column matches {spec!r}")
        else:
            found = table.names(spec, "")
            _require(
                found[0] not in barred, f"{spec!r} is the target or the split, so it would leak"
            )
        names += [table.names(name, "")[0] for name in found]
    return list(dict.fromkeys(names))


def _model_columns(
    args: argparse.Namespace, table: _Table, needed: Numbers, features: list[str]
) -> Numbers:
    """The arguments `pred`, `covariates` and `X` that come from the table."""

    def used(*flags: str) -> set[str]:
        specs = [part for spec in _given(args, *flags).values() for part in table.specs(spec)]
        return {name for spec in specs for name in table.names(spec)}

    barred = used("y", "test", "train", *["folds"] * ("fold" in needed))
    taken, found = barred | used("group", "parent", "clusters", "levels"), {}
    if args.pred:  # only the test rows' predictions are read
        tested = table.take(needed.get("split flag", 1) == 1)
        classes = args.metric == "accuracy" or _kind(needed["target"].iloc[:, 0]) == "labels"
        names = _value_columns(table, [args.pred], taken, set())
        found["pred"] = pd.DataFrame({name: tested.values(name, classes) for name in names})
        taken |= set(names)
    for key, specs in (("covariates", table.specs(args.covariates)), ("X", features)):
        if names := _value_columns(table, specs, taken, barred):
            found[key] = pd.DataFrame({name: table.values(name) for name in names})
            taken |= set(names)
    return found | ({"X": _finite(found["X"], "feature")} if "X" in found else {})


def _essentials(args: argparse.Namespace, table: _Table, fold: str | None) -> Numbers:
    """The columns without which a row is left out: its target, its group and its split."""
    classes, split = args.metric in ("accuracy", "auroc"), args.test or args.train
    targets = [table.values(name, classes) for name in table.names(args.y, ",")]
    test = table.test_rows(split, args.test_value, bool(args.test)) if split else None
    needed = {
        "target": pd.concat(targets, axis=1),
        "group": args.group and table.labels(args.group, test is None or test == 1),
        "split flag": test,
        "fold": fold and table.words(table.names(fold, "")[0]),
    }
    return {name: columns for name, columns in needed.items() if columns is not None}


def _report_call(args: argparse.Namespace) -> tuple[Numbers, _Table, Numbers]:
    """The arguments of `report` or `compare`, the table they came from, and its dropped rows."""
    files, split = _feature_files(args), args.test or args.train
    fold = None if (args.folds or "").isdecimal() else args.folds
    _require(args.group or args.oracle, "name the groups with --group, or cut them with --oracle")
    _require(not (args.test and args.train), "give --test or --train, not both")
    _require(split or args.test_value is None, "--test-value needs the split's column in --test")
    _require(files or args.compare_axis is None, "--compare-axis needs an array file in --features")
    features = [] if files else args.features or []
    labels = _given(args, "group", "parent", "clusters", "levels").values()
    values = filter(None, (args.y, args.pred, args.covariates, split, fold, *features))
    table = _Table.read(args.file, _reading_of(args, labels, values))
    needed = _essentials(args, table, fold)
    keep, dropped = _complete_rows(table, needed)
    if dropped:
        table, needed = table.take(keep), {name: column[keep] for name, column in needed.items()}
        one_sided = split and needed["split flag"].nunique() < 2
        _require(not one_sided, f"only one side of the split remains; {_left_out(dropped)}")

    call = _given(args, *(option.name for option in fields(_Options)), "progress")
    call |= {name: table.labels(spec) for name, spec in _given(args, "parent", "clusters").items()}
    call["folds"] = needed["fold"] if fold else args.folds and int(args.folds)
    call["train"] = needed["split flag"] == 0 if split else None
    call |= _model_columns(args, table, needed, features)
    if files:
        call["X"] = _stored_features(files, args.compare_axis, keep)
    grids = {f"{width:g}-wide grid": oracle(needed["target"], width) for width in args.oracle or []}
    g = needed["group"] if args.group else pd.Series(grids.pop(next(iter(grids))), name="grid")
    levels = {spec: table.labels(spec) for spec in table.specs(args.levels)}
    return call | {"y": needed["target"], "g": g, "levels": levels | grids}, table, dropped


def _run_report(args: argparse.Namespace) -> tuple[Report, _Table, Numbers]:
    call, table, dropped = _report_call(args)
    if isinstance(call.get("X"), dict):
        return compare(**call, n_jobs=args.n_jobs), table, dropped
    _require(args.n_jobs is None, "--n-jobs spreads candidates, so it needs several to compare")
    return report(**call), table, dropped


_Keys = dict[str, pd.DataFrame]


def _vote_keys(args: argparse.Namespace, tables: list[_Table]) -> list[_Keys]:
    """Each table's models, question and turn, spelled alike across sides and tables."""
    found: list[_Keys] = [{} for _ in tables]
    for keys, table in zip(found, tables):
        numbered = "model_a" not in table.headers and "model_1" in table.headers
        sides = {"model_a": "model_1", "model_b": "model_2"}
        specs = {side: other if numbered else side for side, other in sides.items()}
        specs |= _given(args, "model_a", "model_b", "question", "turn")
        for key, spec in specs.items():
            keys[key] = pd.concat([table.text(name) for name in table.names(spec)], axis=1)
    for roles in (("model_a", "model_b"), ("question",), ("turn",)):
        frames = [keys[role] for keys in found for role in roles if role in keys]
        for columns in zip(*map(_columns, frames)):
            stacked = pd.concat(columns, keys=range(len(columns))).rename(columns[0].name)
            settled = tables[0].unify(stacked.astype(object))
            for place, (frame, column) in enumerate(zip(frames, columns)):
                frame[column.name] = settled.loc[place].astype(object)
    return found


def _join_verdicts(
    votes: _Keys, keys: _Keys, verdicts: pd.DataFrame, spellings: Any, notes: list[str]
) -> pd.DataFrame:
    """One-hot verdicts for each vote, found by question, turn and the pair in either order."""
    sides = ("model_a", "model_b")

    def items(columns: _Keys, order: Sequence[str]) -> pd.MultiIndex:
        parts = [columns[key] for key in (*order, "question", "turn") if key in columns]
        return pd.MultiIndex.from_frame(pd.concat(parts, axis=1, ignore_index=True))

    shares = _read_votes(verdicts, [keys[side].iloc[:, 0] for side in sides], spellings)
    codes, known = items(keys, sides).factorize()
    by_item = pd.Series(shares).groupby(codes).first().to_numpy()  # a retry replaces an error
    ask = "--judge-file gives this question, --turn and pair a second, different verdict"
    _reject(np.abs(by_item[codes] - shares) > 0, verdicts.iloc[:, 0], ask)
    same, turned = (known.get_indexer(items(votes, order)) for order in (sides, sides[::-1]))
    if len(unmatched := items(votes, sides)[(same < 0) & (turned < 0)]):
        found = f"{_count(len(unmatched), 'vote')}, such as {_listing(unmatched[0])}"
        _require(len(unmatched) < len(same), f"--judge-file matches none of the {found}")
        notes.append(f"--judge-file has no row for {found}; they count as missing")
    first = np.select([same >= 0, turned >= 0], [by_item[same], 1 - by_item[turned]], np.nan)
    second = np.where((turned >= 0) & (turned != same), 1 - by_item[turned], first)
    joined = _both_orders(first, second)
    return pd.DataFrame({side: joined == _SHARES[side] for side in ("a", "b", "tie")})


def _run_judge(args: argparse.Namespace) -> tuple[Report, _Table, Numbers]:
    _require(args.question or not args.judge_file, "--judge-file is joined on --question; name it")
    flags = ("human", "judge", "model_a", "model_b", "question", "turn", "annotator")
    labels = ["model_a,model_b,model_1,model_2", *_given(args, *flags).values()]
    paths = _given(args, "file", "judge_file").values()
    tables = [_Table.read(path, _reading_of(args, labels, [])) for path in paths]
    notes, turns = tables[0].notes, ["turn" in table.headers for table in tables]
    if args.judge_file and not args.turn and any(turns):
        _require(not all(turns), "both tables have a column 'turn'; join on it with --turn turn")
        notes.append("only one table has a column 'turn', so verdicts are joined without it")
    keys, dropped = _vote_keys(args, tables), []
    for number, (table, needed) in enumerate(zip(tables, keys)):
        keep, causes = _complete_rows(table, needed)
        tables[number], keys[number] = table.take(keep), {k: v[keep] for k, v in needed.items()}
        dropped.append(causes)
    notes += [f"--judge-file: {_left_out(causes)}" for causes in dropped[1:] if causes]

    def votes(table: _Table, spec: str) -> pd.DataFrame:
        return pd.concat([table.text(name) for name in table.names(spec, "+")], axis=1)

    judges = {spec: votes(tables[-1], spec) for spec in tables[-1].specs(args.judge)}
    for name in judges if args.judge_file else ():
        judges[name] = _join_verdicts(keys[0], keys[1], judges[name], args.votes, notes)
    call = keys[0] | _given(args, "votes", "n_boot", "seed", "confidence")
    if args.annotator:
        call["annotator"] = tables[0].labels(args.annotator)
    judge = judges if len(judges) > 1 else next(iter(judges.values()))
    R = judge_report(votes(tables[0], args.human), judge, **call)
    R["settings"]["judge"] = list(judges)
    return R, tables[0], dropped[0]


def _picture(R: Report, path: str, notes: list[str]) -> bytes:
    content = io.BytesIO()
    with warnings.catch_warnings(record=True) as caught:
        warnings.simplefilter("always", UserWarning)
        figure = _draw(R, None, importlib.import_module("matplotlib.figure").Figure).figure
        figure.savefig(content, format=path[-3:].lower(), dpi=300)
    notes += [f"in the figure: {warning.message}" for warning in caught[:1]]  # such as no glyph
    return content.getvalue()


def _run(argv: list[str]) -> None:
    judge = argv[:1] == ["judge"]
    args = _parser(judge).parse_args(argv[judge:] or ["--help"])
    _require(not (args.format and args.json == "-"), "--json - and --format both print; choose one")
    if args.plot:
        _require(args.plot.lower().endswith((".png", ".svg", ".pdf")), "--plot takes png, svg, pdf")
        _optional("matplotlib", "--plot")
    outputs = [path for path in (args.json, args.plot) if path not in (None, "-")]
    _check_outputs(outputs, [*_given(args, "file", "judge_file").values(), *_feature_files(args)])
    R, table, dropped = (_run_judge if judge else _run_report)(args)
    for part in (R, R.get("selected", R)):
        part["dropped_rows"] = dropped
        part["settings"]["command"] = argv
    contents = {args.plot: _picture(R, args.plot, table.notes)} if args.plot else {}
    if args.json not in (None, "-"):
        contents[args.json] = (R.to_json() + "\n").encode()
    for path, content in contents.items():
        _write_whole(Path(path), content)
    if dropped and args.format not in (None, "text"):
        table.notes.append(_left_out(dropped))
    for note in dict.fromkeys(table.notes):
        print(f"note: {note}", file=sys.stderr)
    print(R.to_json() if args.json == "-" else format_report(R, args.format or "text"), flush=True)


def _as_flags(message: str) -> str:
    """A message with its `options` written as the command's flags."""

    def flag(option: str) -> str:
        name, _, value = option.partition("=")
        name = {"g": "group", "X": "features"}.get(name, name)
        return f"--{name.replace('_', '-')} {value}".strip()

    return re.sub(r"`([^`]+)`", lambda found: " ".join(map(flag, found[1].split(", "))), message)


def main(argv: Sequence[str] | None = None) -> int:
    """Run the command. The status is 0 for any verdict and 2 for bad input."""
    if isinstance(sys.stdout, io.TextIOWrapper):
        sys.stdout.reconfigure(errors="backslashreplace")
    try:
        _run(list(sys.argv[1:] if argv is None else argv))
    except BrokenPipeError:
        os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())  # or the exit would flush
        return 141
    except KeyboardInterrupt:
        return 130
    except (InputError, ImportError, OSError, MemoryError) as error:
        message = _one_line(_as_flags(str(error))) or "there is not enough memory"
        print(f"two-numbers: error: {message}", file=sys.stderr)
        return 2
    return 0


if __name__ == "__main__":
    sys.exit(main())
