"""A file as a table."""

from __future__ import annotations

import csv
import fnmatch
import io
import itertools
import json
import re
import unicodedata
import warnings
from collections.abc import Iterable, Iterator
from contextlib import contextmanager, suppress
from dataclasses import dataclass
from functools import cache
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

from _two_numbers.arrays import Ints, Mask
from _two_numbers.errors import InputError, listing, optional, require
from _two_numbers.inputs import columns_of, spelling

MISSING = {"na", "n/a", "nan", "null", "none", "#n/a", "<na>", "-", ".", "?"}
THOUSANDS = {".": ",", ",": "."}


# ---- Parsing a table -----------------------------------------------------------------------------


def header_key(name: Any) -> str:
    return re.sub(r"[\s_.\-]+", "_", spelling(name).lstrip("#\ufeff "))


def _named(specs: Iterable[str]) -> set[str]:
    """The keys of the columns that flags such as `lat,lon` or `state+county` may be naming."""
    names = (name for spec in specs for name in (spec, *spec.split(","), *re.split("[,+]", spec)))
    return set(map(header_key, names))


def number_pattern(decimal: str) -> str:
    whole = rf"\d*|[1-9]\d{{0,2}}(?:[{THOUSANDS[decimal]}' ]\d{{3}})+"
    return rf"[+-]?(?:{whole})(?:[{decimal}]\d*)?(?:[eE][+-]?\d+)?"


def _decimal_mark(cells: Iterable[str], separator: str) -> str | None:
    """The decimal mark that these cells prove, or None if 1.234 or 1,234 could be either."""
    texts = {unicodedata.normalize("NFKC", cell).strip().replace("−", "-") for cell in cells}
    point, comma = (set(filter(re.compile(number_pattern(m)).fullmatch, texts)) for m in ".,")
    if proof := (point ^ comma) - MISSING:
        return "." if proof & point else ","
    marks = {mark for text in point - MISSING for mark in ".," if mark in text}
    hundreds = any(re.fullmatch(r"-?\d{3}", text) for text in point)
    return None if "," in marks or (marks and (separator == ";" or hundreds)) else "."


@dataclass(frozen=True)
class FileOptions:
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
    best, key = ((-1, False, 0), ",", 0), cache(header_key)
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
        require("EOF inside string" not in str(error), "a quotation mark is never closed")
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
    require(sample, "it has a header and no rows")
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
    for place, column in enumerate(columns_of(frame)):
        cells = [] if column.dtype.kind in "biuf" else column.tolist()
        for row, cell in enumerate(cells):
            if isinstance(cell, str) and "\n" in cell:
                counts = [line.count(separator) for line in cell.split("\n")]
                breaks[row + 1] += len(counts) - 1
                require(
                    counts != [width - 1 - place, *[width - 1] * (len(counts) - 2), place]
                    or separator + " " in cell,
                    f"a stray quotation mark runs over several rows, from {cell[:30]!r}",
                )
    return np.arange(len(frame)) + np.cumsum(breaks[:-1])


def _parse_delimited(data: bytes, reading: FileOptions, path: Path | None) -> _Parsed:
    """Parse UTF-8 text. `path`, if given, holds the same bytes: pandas reads a file faster."""
    as_labels, as_values = _named(reading.labels), _named(reading.values)
    separator, above, header, sample = _peek(data, reading.wanted)
    width = max(len(header), min(map(len, sample)))  # more if every line ends in a separator
    types, missing, cells = {}, {i: [""] for i in range(width)}, {}
    for i, key in enumerate(map(header_key, header)):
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


def _parse_workbook(data: bytes, reading: FileOptions) -> _Parsed:
    """The sheet that holds the wanted columns, with its cells typed as they were saved."""
    optional("openpyxl", "reading .xlsx")
    book = pd.read_excel(io.BytesIO(data), None, header=None, dtype=object, na_filter=False)
    headers = {
        name: _find_header(list(io.StringIO(sheet[:50].to_csv(header=False))), reading.wanted)
        for name, sheet in book.items()
    }
    most = max(hits for hits, _, _ in headers.values())
    best = [name for name, (hits, _, _) in headers.items() if hits == most]
    require(len(best) == 1 or most < 1, f"sheets {listing(best)} all hold these columns; keep one")
    sheet, place = book[best[0]], headers[best[0]][2]
    require(len(sheet), "it is empty")
    frame = sheet[place + 1 :].set_axis([str(name).strip() for name in sheet.iloc[place]], axis=1)
    return frame.mask(frame == "").set_axis((frame.index + 1).rename("row")), reading.decimal or "."


def _parse_json(data: bytes) -> pd.DataFrame:
    """JSON Lines or one document. Cells stay objects, so that long ids never become floats."""
    try:
        records = json.loads(data)
    except json.JSONDecodeError as error:
        require(error.msg == "Extra data", f"line {error.lineno} is not valid JSON")
        records = []
        for number, line in enumerate(data.splitlines(), 1):
            try:
                records += [json.loads(line)] if line.strip() else []
            except json.JSONDecodeError:
                raise InputError(f"line {number} is not valid JSON") from None
    return pd.DataFrame(records, dtype=object)


def parse(data: bytes, reading: FileOptions, path: Path | None) -> _Parsed:
    """Parse a table in any supported format."""
    if data.startswith(b"PK\x03\x04"):
        return _parse_workbook(data, reading)
    if data.startswith(b"PAR1"):
        optional("pyarrow", "reading Parquet")
        frame = pd.read_parquet(io.BytesIO(data))
        frame = frame.reset_index(
            [name for name in frame.index.names if name and name not in frame]
        )
    else:
        from charset_normalizer import from_bytes

        text = from_bytes(data, cp_isolation=["utf_8", "utf_16", "cp1252"], threshold=9).best()
        if text is None or text.bom or text.encoding != "utf_8":
            data, path = b"\0" if text is None else str(text).encode(), None
        require(b"\0" not in data, "it is not text in UTF-8, UTF-16 or Windows-1252, or holds NULs")
        require(re.search(rb"\S", data), "it is empty")
        if not re.match(rb'(\s*(#|//|```).*\n)*\s*(\[\s*)?\{\s*"', data):
            return _parse_delimited(data, reading, path)
        frame = _parse_json(data)
    frame.index = pd.RangeIndex(1, len(frame) + 1, name="record")
    return frame.rename(columns=str), reading.decimal or "."


def blanks(frame: pd.DataFrame) -> Mask:
    """(columns, rows): where a value is missing."""
    return np.array([column.isna() for column in columns_of(frame)], bool, ndmin=2)
