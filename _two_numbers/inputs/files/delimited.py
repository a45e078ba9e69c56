"""Text with separators as a table."""

import csv
import io
import itertools
import re
import warnings
from collections import Counter
from collections.abc import Iterator
from dataclasses import dataclass
from typing import Any

import pandas as pd

from _two_numbers.base.errors import InputError, counted, require
from _two_numbers.inputs.files.headers import HEADER_LINES, FileOptions, find_header, header_key
from _two_numbers.inputs.files.notation import decimal_mark


def _lines(data: bytes) -> Iterator[str]:
    return io.TextIOWrapper(io.BytesIO(data), "utf-8", newline="")


def _records(lines: Any, separator: str) -> Any:
    """A csv reader. If spaces separate the fields, any run of spaces and tabs does."""
    if separator == " ":
        lines = (line.replace("\t", " ").strip() for line in lines)
    return csv.reader(lines, delimiter=separator, skipinitialspace=True)


def _is_blank(record: list[str]) -> bool:
    return not "".join(record).strip()


@dataclass(frozen=True)
class _Layout:
    """Where a table's rows start, and the fields that each must have."""

    separator: str
    names: list[str]
    width: int  # more than the names if every row ends in a separator
    first_line: int
    body: bytes  # all that follows the header


def _layout(data: bytes, wanted: set[str]) -> _Layout:
    """Find the header. The first rows propose a width, to which every row is held later."""
    header = find_header(list(itertools.islice(_lines(data), HEADER_LINES)), wanted)
    records = _records(_lines(data), header.separator)
    names = [name.strip() for name in next(itertools.islice(records, header.place, None))]
    above = list(itertools.islice(_lines(data), records.line_num))
    body = data[len("".join(above).encode()) :]
    rows = list(itertools.islice(itertools.filterfalse(_is_blank, records), 200))
    require(rows, "it has a header and no rows")
    [(usual, _)] = Counter(map(len, rows)).most_common(1)
    while len(names) > usual and not names[-1]:  # the header alone ends in a separator
        names.pop()
    # R's write.table starts each row with a name that has no heading.
    longer = usual == len(names) + 1 and any(row[-1] for row in rows if len(row) == usual)
    named = len({row[0] for row in rows}) == len(rows)
    if longer and named and (header.separator != "," or body.startswith(b'"')):
        names = ["", *names]
    width = max(len(names), usual)
    return _Layout(header.separator, names, width, len(above) + 1, body)


def _count_of_regular_lines(layout: _Layout) -> int | None:
    """The number of lines, if each is one row with all its fields. It looks only at punctuation."""
    if layout.separator == " ":
        return None
    separator = layout.separator.encode()
    others = bytes(set(range(256)) - set(separator + b'"\r\n'))
    skeleton = layout.body.translate(None, others).replace(b'""', b"").replace(b"\r\n", b"\n")
    skeleton = re.sub(rb'"[^"\r\n]*"', b"", skeleton)
    if not layout.body.endswith(b"\n"):
        skeleton += b"\n"
    count, line = skeleton.count(b"\n"), separator * (layout.width - 1) + b"\n"
    return count if skeleton == line * count else None


def _row_lines(layout: _Layout, notes: list[str]) -> pd.Index:
    """The line on which each row starts. A row with too few or too many fields is refused."""
    if count := _count_of_regular_lines(layout):
        return pd.RangeIndex(layout.first_line, layout.first_line + count, name="line")
    records, starts, line = _records(_lines(layout.body), layout.separator), [], layout.first_line
    spanning = []
    for record in records:
        if len(record) != layout.width and not _is_blank(record):
            raise _wrong_width(layout, line, len(record))
        starts.append(line)
        line = layout.first_line + records.line_num
        if line > starts[-1] + 1:
            spanning.append(starts[-1])
    if spanning:
        notes.append(
            f"quoted text runs over several lines in {counted(len(spanning), 'row')}, "
            f"first from line {spanning[0]}"
        )
    return pd.Index(starts, name="line")


def _wrong_width(layout: _Layout, line: int, n_fields: int) -> InputError:
    if n_fields >= layout.width:
        return InputError(
            f"line {line} has more fields than the header; quote values that hold the separator"
        )
    return InputError(
        f"line {line} has {counted(n_fields, 'field')} where {layout.width} are expected; "
        "give every column a field, with NA for a missing number, or delete the line"
    )


def _decimal(layout: _Layout, places: list[int]) -> str | None:
    """The decimal mark of the columns at `places`."""
    commas = b'"' if layout.separator == "," else b","  # a field holds its separator in quotes
    if not places or (b"." not in layout.body and commas not in layout.body):
        return "."
    records = _records(_lines(layout.body), layout.separator)
    cells = ((i, record[i]) for record in records for i in places if i < len(record))
    return decimal_mark(cells, layout.separator)


def _read_csv(layout: _Layout, reading: FileOptions, **options: Any) -> pd.DataFrame:
    # pandas 2 reads 17 digits, leading zeros included, unless it is told to be slow.
    tiny = pd.__version__.startswith("2.") and b"0000000" in layout.body
    with warnings.catch_warnings():
        warnings.simplefilter("ignore", pd.errors.DtypeWarning)  # such columns are read again
        return pd.read_csv(
            io.BytesIO(layout.body),
            sep=r"\s+" if layout.separator == " " else layout.separator,
            names=range(layout.width),
            index_col=False,
            float_precision="round_trip" if tiny else None,
            keep_default_na=False,
            skip_blank_lines=False,
            skipinitialspace=reading.match != "exact",
            **options,
        )


def _columns(
    layout: _Layout, reading: FileOptions, values: list[int], decimal: str | None
) -> pd.DataFrame:
    """Labels as text. A column of `values` is numbers if all of it is, and otherwise text too."""
    labels = [i for i, name in enumerate(layout.names) if header_key(name) in reading.label_keys]
    values = [i for i in values if i not in labels]
    types = dict.fromkeys(labels, object)  # as "category", pandas 3.1 reads 06037 as a number
    missing = {i: [""] for i in range(layout.width)} | {i: ["", "NA", "NaN"] for i in values}
    frame = _read_csv(layout, reading, dtype=types, na_values=missing, decimal=decimal or ".")
    for i in labels:
        frame[i] = pd.Categorical.from_codes(*pd.factorize(frame[i]))
    worded = [i for i in values if not decimal or frame[i].dtype.kind not in "biuf"]
    if worded:
        frame[worded] = _read_csv(layout, reading, dtype=str, na_values=[""], usecols=worded)
    return frame


def parse_delimited(
    data: bytes, reading: FileOptions, notes: list[str]
) -> tuple[pd.DataFrame, str | None]:
    """UTF-8 text as a table indexed by line, and its decimal mark if that is known."""
    csv.field_size_limit(2**31 - 1)
    layout = _layout(data, reading.wanted)
    lines = _row_lines(layout, notes)
    values = [i for i, name in enumerate(layout.names) if reading.wants_values(name)]
    decimal = reading.decimal or _decimal(layout, values)
    frame = _columns(layout, reading, values, decimal).set_axis(lines)
    overfull = frame.index[frame.iloc[:, len(layout.names) :].notna().any(axis=1)]
    if len(overfull):
        raise _wrong_width(layout, overfull[0], layout.width)
    return frame.iloc[:, : len(layout.names)].set_axis(layout.names, axis=1), decimal
