"""Arrays, frames and tensors as checked numbers and coded labels."""

from __future__ import annotations

import itertools
import operator
import re
import sys
import unicodedata
from collections.abc import Callable, Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from _two_numbers.base.arrays import Floats, Ints, Mask, natural_order
from _two_numbers.base.errors import InputError, listing, require
from _two_numbers.base.memory import require_memory

ORACLE_PREFIX = "oracle ["
NUMBER = r"[+-]?(?:\d+\.?\d*|\.\d+)(?:[eE][+-]?\d{1,3})?"
QUARTER = r"^(?:(\d{4})[- ]?[Qq]([1-4])|[Qq]([1-4])[- /]?(\d{4}))$"


def is_tensor(values: Any) -> bool:
    return "torch" in sys.modules and isinstance(values, sys.modules["torch"].Tensor)


def as_dense(values: Any) -> Any:
    """A tensor, a list of them or a sparse matrix as a NumPy array; anything else as it is."""
    if isinstance(values, (list, tuple)) and values and is_tensor(values[0]):
        return np.array([as_dense(row) for row in values])
    if is_tensor(values):
        values = values.detach().cpu()
        values = values.dequantize() if values.is_quantized else values.to_dense()
        return (values.double() if values.is_floating_point() else values).numpy()
    return values.toarray() if hasattr(values, "tocsr") else values


def beyond_whole(column: pd.Series) -> Mask:
    """The floats that are too large to tell neighbouring whole numbers apart."""
    if column.dtype == "O" and pd.api.types.infer_dtype(column) != "string":
        column = pd.Series([value if isinstance(value, float) else 0.0 for value in column])
    if column.dtype.kind != "f":
        return np.zeros(len(column), bool)
    precision = np.finfo(getattr(column.dtype, "numpy_dtype", column.dtype)).nmant + 1
    sizes = np.abs(column.to_numpy(float, na_value=np.nan))
    return np.isfinite(sizes) & (sizes >= 2.0**precision)


def _can_hide_gaps(kind: type) -> bool:
    return issubclass(kind, (np.ma.MaskedArray, list, tuple)) or hasattr(kind, "as_py")


def _unwrapped(item: Any) -> Any:
    """A list or an item of one, with None for whatever NumPy or Arrow marks as missing."""
    if isinstance(item, (list, tuple)):
        wrapped = any(map(_can_hide_gaps, set(map(type, item))))
        return [_unwrapped(part) for part in item] if wrapped else item
    if np.ma.isMaskedArray(item):
        return item.tolist()
    return item.as_py() if hasattr(item, "as_py") else item


def _from_rows(rows: Sequence[Any]) -> pd.DataFrame:
    """A list of values, or of rows of them."""
    rows = _unwrapped(rows)
    frame = pd.DataFrame(rows)
    if not any(beyond_whole(column).any() for column in columns_of(frame)):
        return frame
    if pd.api.types.is_list_like(rows[0]):
        return pd.DataFrame(rows, dtype=object)
    return pd.Series(rows, dtype=object).to_frame()


def _from_polars(column: Any) -> Any:
    if hasattr(column.dtype, "fields"):  # a struct
        return pd.Series(column.to_list(), dtype=object)
    if column.dtype.is_nested():
        return pd.Series(list(column.to_numpy()), dtype=object)
    if zone := getattr(column.dtype, "time_zone", None):
        return pd.Series(column.to_numpy()).dt.tz_localize("UTC").dt.tz_convert(zone)
    if column.dtype.is_integer() and (column.null_count() or str(column.dtype).endswith("128")):
        return np.array(column.to_list(), object)
    return column.to_numpy()


def native(values: Any) -> Any:
    """An array or a frame in this machine's byte order, without which pandas cannot hash it."""

    def is_swapped(dtype: Any) -> bool:
        return isinstance(dtype, np.dtype) and not dtype.isnative

    if isinstance(values, pd.DataFrame) and any(map(is_swapped, set(values.dtypes))):
        return pd.concat(map(native, columns_of(values)), axis=1)
    if is_swapped(getattr(values, "dtype", None)):
        return values.astype(values.dtype.newbyteorder("="))
    return values


def require_known_type(values: Any, name: str) -> None:
    dtype = getattr(values, "dtype", None)
    require(
        not isinstance(dtype, np.dtype) or dtype.kind != "V" or dtype.names,
        f"`{name}` holds a type that NumPy does not know, such as bfloat16; convert it to float32, "
        "or save it as .safetensors or .pt",
    )


def to_pandas(values: Any) -> pd.DataFrame:
    """Any container as a frame, in which gaps stay gaps and long integers keep their digits.

    Left to themselves, pandas, Polars and Arrow all turn integers with a gap into floats.
    """
    values, library = as_dense(values), type(values).__module__.split(".")[0]
    if library == "pyarrow":
        return pd.DataFrame(values.to_pandas(integer_object_nulls=True))
    if library == "polars":
        columns = values.get_columns() if hasattr(values, "get_columns") else [values]
        frame = pd.DataFrame({column.name: _from_polars(column) for column in columns})
        unnamed = all(name in ("", f"column_{i}") for i, name in enumerate(frame.columns))
        return frame.set_axis(range(len(columns)), axis=1) if unnamed else frame
    if library != "pandas" and hasattr(values, "to_numpy"):
        return pd.DataFrame(np.asarray(values))
    if np.ma.isMaskedArray(values) and values.dtype.kind in "iu":
        values = values.tolist()
    if isinstance(values, dict):
        values = {key: _whole_column(column) for key, column in values.items()}
    return _from_rows(values) if isinstance(values, (list, tuple)) else pd.DataFrame(values)


def _whole_column(values: Any) -> Any:
    """One entry of a dict of columns."""
    if isinstance(values, (pd.Series, dict)) or np.isscalar(values):
        return values
    return to_pandas(values).squeeze(axis=1).to_numpy()


def _first_cell(column: pd.Series) -> Any:
    """The first that is not missing, of a column that can hold more than a number or a text."""
    can_nest = column.dtype == "O" or isinstance(column.dtype, pd.ArrowDtype)
    present = (c for c in column if not pd.api.types.is_scalar(c) or pd.notna(c))
    return next(present, None) if can_nest else None


def _plain_columns(column: pd.Series) -> list[pd.Series]:
    """A sparse column as a dense one, and a column of records as one for each field."""
    if isinstance(column.dtype, pd.SparseDtype):
        return [column.sparse.to_dense()]
    first = _first_cell(column)
    require(
        not isinstance(first, (list, set, np.ndarray)),
        f"column {column.name!r} holds lists, which cannot be labels or numbers; give each of "
        "their places a column, or drop it",
    )
    if not isinstance(first, dict):
        return [column]
    records = [cell if isinstance(cell, dict) else {} for cell in column]
    fields = pd.DataFrame(records, column.index, dtype=object)
    return [plain for field in columns_of(fields) for plain in _plain_columns(field)]


def plain_frame(values: Any) -> pd.DataFrame:
    """Any container as a frame of ordinary columns."""
    frame = native(to_pandas(native(values)))
    if all(isinstance(dtype, np.dtype) and dtype != "O" for dtype in set(frame.dtypes)):
        return frame
    given = columns_of(frame)
    plain = [each for column in given for each in _plain_columns(column)]
    return frame if all(map(operator.is_, given, plain)) else pd.concat(plain, axis=1)


def _stacked(column: pd.Series) -> NDArray[Any] | None:
    """A column of lists of numbers as their matrix. None for any other."""
    first = as_dense(_first_cell(column))
    if not isinstance(first, (list, tuple, np.ndarray)) or np.asarray(first).dtype.kind in "US":
        return None
    with suppress(ValueError, TypeError):
        matrix = np.stack([as_dense(cell) for cell in column])
        return matrix if matrix.dtype.kind in "biuf" else matrix.astype(float)
    shapes = [np.shape(np.array(cell, object)) for cell in column]
    ask = "this list is missing, or not as long as the first; every row needs as many numbers"
    reject([shape != np.shape(np.array(first, object)) for shape in shapes], column, ask)
    return None


def stacked_lists(X: Any, name: str = "X") -> Any:
    """Features or predictions with a column of lists as a matrix. Any others as they are."""
    require_known_type(X, name)
    if type(X).__module__.split(".")[0] not in ("pandas", "polars", "pyarrow"):
        is_column = isinstance(X, np.ndarray) and X.dtype == "O" and X.ndim == 1
        if not is_column:
            return X
    columns = columns_of(to_pandas(X))
    stacks = [_stacked(column) for column in columns]
    if all(stack is None for stack in stacks):
        return X
    if len(stacks) == 1:
        return stacks[0]
    return np.column_stack([as_numbers(c) if s is None else s for c, s in zip(columns, stacks)])


def as_frame(values: Any, name: str, n_rows: int | None = None) -> pd.DataFrame:
    """Any one- or two-dimensional array-like as a frame whose columns have names."""
    require(
        hasattr(values, "__len__") and not isinstance(values, (str, bytes, set)),
        f"`{name}` must hold one value for each row; it is a single {type(values).__name__}",
    )
    values = as_dense(values)
    require(getattr(values, "ndim", 1) in (1, 2), f"`{name}` must have one or two dimensions")
    require_known_type(values, name)
    frame = plain_frame(values)
    require(frame.size, f"`{name}` is empty")
    require(
        n_rows in (None, len(frame)), f"`{name}` has {len(frame):,} rows; expected {n_rows or 0:,}"
    )
    if all(isinstance(column, str) for column in frame.columns):
        return frame
    if frame.shape[1] == 1:
        return frame.set_axis([name], axis=1)
    if is_numbered(frame):
        return frame.add_prefix(name)
    return frame.set_axis([str(column) for column in frame.columns], axis=1)


def is_numbered(frame: pd.DataFrame) -> bool:
    """Whether the columns have pandas' default numbers in the place of names."""
    return frame.columns.dtype.kind != "b" and list(frame.columns) == list(range(frame.shape[1]))


def columns_of(frame: pd.DataFrame) -> list[pd.Series]:
    return [column for _, column in frame.items()]


def _factorized(column: pd.Series) -> tuple[Ints, list[Any]]:
    codes, distinct = pd.factorize(column.astype(float) if column.dtype == "f2" else column)
    return codes, distinct.tolist()


def map_distinct(column: pd.Series, convert: Callable[[Any], Any], missing: Any) -> NDArray[Any]:
    """Convert a column's cells, each distinct value once."""
    codes, distinct = _factorized(column)
    return np.array([*map(convert, distinct), missing], object)[codes]


def reject(bad: Any, column: pd.Series, problem: str) -> None:
    """Refuse a column at its first bad row. `{}` in `problem` stands for the value there."""
    if np.any(bad):
        first, count = int(np.argmax(bad)), int(np.sum(bad))
        place = f"column {column.name!r}, {column.index.name or 'row'} {column.index[first]}"
        problem = problem.replace("{}", listing([column.iloc[first]]))
        raise InputError(f"{place}: {problem}" + (f" ({count:,} rows in all)" if count > 1 else ""))


def is_mapping(values: Any) -> bool:
    """Whether names are mapped to values. SciPy's `dok_matrix` only looks as if they were."""
    return isinstance(values, Mapping) and not hasattr(values, "tocsr")


def named_columns(values: Any) -> dict[Any, Any] | None:
    """The columns of a pandas, Polars or Arrow table, each in its own container."""
    if isinstance(values, pd.DataFrame):
        return dict(values.items())
    names = getattr(values, "column_names", None) or getattr(values, "columns", None)
    return None if names is None else {name: values[name] for name in names}


def indexes_of(arguments: Mapping[str, Any]) -> dict[str, pd.Index]:
    """The pandas indexes among these arguments, and among the entries of those that are dicts."""
    flat = dict(arguments)
    for name, values in arguments.items():
        if isinstance(values, dict) and is_mapping(values):
            flat |= {f"{name}[{key!r}]": part for key, part in values.items()}
    return {k: v.index for k, v in flat.items() if isinstance(v, (pd.Series, pd.DataFrame))}


def check_alignment(indexes: Mapping[str, pd.Index]) -> None:
    """Rows are paired by position, so refuse pandas indexes that suggest another pairing."""
    for (name, index), (other_name, other) in itertools.combinations(indexes.items(), 2):
        require(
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


def local_time(column: pd.Series) -> pd.Series:
    """Dates, or their text, without a time zone: as the clock showed them there."""

    def unzoned(cell: Any) -> Any:
        if isinstance(cell, str):
            return re.sub(r"(:\d\d(?:\.\d+)?) ?(?:Z|[+-]\d\d(?::?\d\d)?)\s*$", r"\1", cell)
        return cell.replace(tzinfo=None) if getattr(cell, "tzinfo", None) else cell

    if isinstance(column.dtype, pd.DatetimeTZDtype):
        return column.dt.tz_localize(None)
    if kind_of(column) == "numbers" or isinstance(column.dtype, pd.PeriodDtype):
        return column
    return column.astype(object).map(unzoned)


def kind_of(column: pd.Series) -> str:
    """Whether a column holds "numbers", "dates" or "labels"."""
    if column.dtype.kind in "iuf":
        return "numbers"
    present = column.dropna()
    inferred = pd.api.types.infer_dtype(present)
    if inferred in ("integer", "floating", "mixed-integer-float", "decimal", "empty"):
        return "numbers"
    if column.dtype.kind == "M" or inferred in ("datetime", "datetime64", "date", "period"):
        return "dates"
    if inferred == "string":
        distinct = pd.Series(present.unique(), dtype=object)
        if distinct.str.match(rf"\d{{4}}-\d\d-\d\d|{QUARTER}").mean() > 0.5:
            return "dates"
    return "labels"


def iso_dates(column: pd.Series) -> pd.Series:
    """Dates, or their text as 2000-01-31 or 2000Q1, with NaT for anything else."""

    def first_day(found: re.Match[str]) -> str:
        year, quarter = found[1] or found[4], int(found[2] or found[3])
        return f"{year}-{3 * quarter - 2:02}-01"

    if pd.api.types.infer_dtype(column) == "string":
        column = column.str.replace(QUARTER, first_day, regex=True)
    return pd.to_datetime(column, utc=True, format="ISO8601", errors="coerce")


def as_numbers(column: pd.Series) -> Floats:
    """A column as floats, with NaN where it is missing. Dates become fractional years."""
    require(column.dtype.kind not in "cm", f"column {column.name!r} must hold real numbers")
    if column.dtype.kind in "biuf":
        return column.to_numpy(float, na_value=np.nan)
    if isinstance(column.dtype, pd.PeriodDtype):
        column = column.dt.to_timestamp()
    if kind_of(column) == "dates":
        dates = iso_dates(column)
        reject(dates.isna() & column.notna(), column, "{} is not a date")
        return _fractional_years(dates)
    present = column.notna() & (column.astype(object).where(column.notna()) != "")
    cells = column.astype(object).where(present, np.nan)
    reject(pd.to_numeric(cells, errors="coerce").isna() & present, column, "{} is not a number")
    return cells.to_numpy().astype(float)  # pandas 2 would drop the digits after many zeros


def as_finite(frame: pd.DataFrame, what: str) -> Floats:
    """A frame as an (n, k) array of floats in which nothing is missing."""
    matrix = np.empty(frame.shape)
    for i, column in enumerate(columns_of(frame)):
        matrix[:, i] = numbers = as_numbers(column)
        reject(np.isnan(numbers), column, f"the {what} is missing")
        reject(np.abs(numbers) > 1e100, column, f"the {what} is infinite, or beyond 1e100")
    return matrix


@dataclass(frozen=True)
class Labels:
    """A column of labels as integer codes into `names`, with -1 where a label is missing."""

    codes: Ints
    names: NDArray[Any]
    title: str
    oracle: bool

    def sorted(self, key: Callable[[Any], Any] = natural_order) -> Labels:
        order = sorted(range(len(self.names)), key=lambda i: key(self.names[i]))
        codes = np.append(np.argsort(order), -1)[self.codes]
        return replace(self, codes=codes, names=self.names[order])

    @property
    def original(self) -> NDArray[Any]:
        """Each row's own label, in a type that sorts as the user's did. None is missing."""
        if (self.codes < 0).any():
            return np.append(self.names, np.array([None]))[self.codes]
        names = pd.Series(self.names, dtype=object).infer_objects().to_numpy()
        if len({isinstance(name, str) for name in names}) > 1:  # numbers and text do not sort
            names = names.astype(str)
        return names[self.codes]


def _coded(column: pd.Series) -> tuple[Ints, list[Any]]:
    """A column as codes into its distinct labels, with -1 for a blank."""
    reject(
        beyond_whole(column),
        column,
        "{} is a float too large to keep an identifier's last digits, so labels may have merged; "
        "load the column as text or as integers",
    )
    codes, labels = _factorized(column)
    if column.dtype == "O":
        twice = pd.Index([str(label) for label in labels]).duplicated()
        ask = "{} is there both as text and as a number; give the column one type"
        reject(np.append(twice, False)[codes], column, ask)
    # Arrow tells NaN from null, and so gives it a code.
    blank = [not label.strip() if isinstance(label, str) else label != label for label in labels]
    return np.where(np.array([*blank, True])[codes], -1, codes), labels


def as_labels(
    values: Any, name: str, n_rows: int | None = None, *, complete: bool = True
) -> Labels:
    """Code one column of labels, or several that make a key together. A blank is missing."""
    frame = as_frame(values, name, n_rows)
    key, is_oracle = np.zeros(len(frame), np.intp), False
    for column in columns_of(frame):
        codes, listed = _coded(column)
        missing = codes < 0
        if complete:
            reject(missing, column, f"the `{name}` label is missing; fill it or drop the row")
        is_oracle |= any(str(label).startswith(ORACLE_PREFIX) for label in listed[:1])
        present = ~missing & (key >= 0)
        key[present] = pd.factorize((key * len(listed) + codes)[present])[0]
        key[~present] = -1
    # Codes are in order of appearance, so each label first stands where their maximum rises.
    first = frame.iloc[np.flatnonzero(np.diff(np.maximum.accumulate(key), prepend=-1))]
    names = first.iloc[:, 0].to_numpy(object)
    if frame.shape[1] > 1:
        names = np.array([" + ".join(map(str, row)) for row in first.to_numpy(object)], object)
    return Labels(key, names, " + ".join(frame.columns), is_oracle)


def one_hot(codes: Ints, n_labels: int, what: str, advice: str) -> Floats:
    require_memory(8 * len(codes) * n_labels, what, advice)
    matrix = np.zeros((len(codes), n_labels))
    matrix[np.arange(len(codes)), codes] = 1
    return matrix


def spelling(label: Any) -> str:
    """A label without the differences of case, Unicode form, spacing and number format."""
    text = " ".join(unicodedata.normalize("NFKC", str(label)).casefold().split())
    text = text.replace("−", "-")
    if text.isascii() and text.isdigit():
        return text.lstrip("0") or "0"
    if re.fullmatch(NUMBER, text) and len(text) < 17:
        return repr(float(text) + 0.0).removesuffix(".0")
    return text
