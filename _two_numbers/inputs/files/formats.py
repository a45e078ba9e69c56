"""A file as a table."""

import importlib
import io
import json
import re
import warnings
from dataclasses import dataclass, field
from pathlib import PurePosixPath
from typing import Any

import numpy as np
import pandas as pd

from _two_numbers.base.errors import InputError, listing, optional, require
from _two_numbers.inputs.columns import to_pandas
from _two_numbers.inputs.files.delimited import parse_delimited
from _two_numbers.inputs.files.headers import HEADER_LINES, FileOptions, find_header

_COMPRESSED = {rb"\x1f\x8b": "gzip", rb"BZh\d1AY&SY": "bz2", rb"\xfd7zXZ\x00": "lzma"}
_ZSTANDARD, _ZIP, _PARQUET = b"\x28\xb5\x2f\xfd", b"PK\x03\x04", b"PAR1"


@dataclass(frozen=True)
class Parsed:
    """A table, indexed as errors cite its rows."""

    frame: pd.DataFrame
    decimal: str | None  # None if the file leaves it open
    notes: list[str] = field(default_factory=list)
    order_is_known: bool = True  # whether its rows can be paired with those of an array file


def _only_member(names: list[str]) -> str:
    """The one file in an archive, beside the folders and the hidden files that macOS adds."""
    files = [name for name in names if not re.search(r"/$|^__MACOSX/", name)]
    files = [name for name in files if not PurePosixPath(name).name.startswith(".")]
    require(len(files) == 1, f"the archive must hold one file, and holds {listing(files) or 0}")
    return files[0]


def _unpacked(data: bytes) -> bytes:
    """The content of a compressed file or an archive. Its first bytes tell, not its name."""
    for signature, module in _COMPRESSED.items():
        if re.match(signature, data):
            return _unpacked(importlib.import_module(module).decompress(data))
    if data.startswith(_ZSTANDARD):
        return _unpacked(optional("zstandard", "reading .zst").open(io.BytesIO(data)).read())
    if data.startswith(_ZIP):
        archive = importlib.import_module("zipfile").ZipFile(io.BytesIO(data))
        if "[Content_Types].xml" not in archive.namelist():  # which marks a workbook
            return _unpacked(archive.read(_only_member(archive.namelist())))
    if data.startswith((b"ustar\0", b"ustar  \0"), 257):
        tar = importlib.import_module("tarfile").open(fileobj=io.BytesIO(data))
        name = _only_member([member.name for member in tar if member.isfile()])
        return _unpacked(tar.extractfile(name).read())
    return data


def _sheet_cells(sheet: Any) -> pd.DataFrame:
    """A sheet's values. A merged cell gives its value to every cell that it covers."""
    rows = [[None if cell.data_type == "e" else cell.value for cell in row] for row in sheet.rows]
    cells = np.array(rows, object, ndmin=2)
    for merged in sheet.merged_cells.ranges:
        top, left = merged.min_row - 1, merged.min_col - 1
        cells[top : merged.max_row, left : merged.max_col] = cells[top, left]
    return pd.DataFrame(cells, pd.RangeIndex(1, len(cells) + 1, name="row"), dtype=object)


def _parse_workbook(data: bytes, wanted: set[str]) -> pd.DataFrame:
    """The sheet that holds the wanted columns, with its cells typed as they were saved."""
    with warnings.catch_warnings():
        warnings.simplefilter("ignore", UserWarning)  # of styles and extensions that it skips
        book = optional("openpyxl", "reading .xlsx").load_workbook(io.BytesIO(data), data_only=True)
    sheets = {sheet.title: _sheet_cells(sheet) for sheet in book.worksheets}
    headers = {
        name: find_header(list(io.StringIO(sheet[:HEADER_LINES].to_csv(header=False))), wanted)
        for name, sheet in sheets.items()
    }
    most = max(header.hits for header in headers.values())
    best = [name for name, header in headers.items() if header.hits == most]
    require(len(best) == 1 or most < 1, f"sheets {listing(best)} all hold these columns; keep one")
    sheet, place = sheets[best[0]], headers[best[0]].place
    require(sheet.size, "it is empty")
    names = ["" if name is None else str(name).strip() for name in sheet.iloc[place]]
    return sheet.iloc[place + 1 :].set_axis(names, axis=1)


def _as_records(frame: pd.DataFrame) -> pd.DataFrame:
    return frame.set_axis(pd.RangeIndex(1, len(frame) + 1, name="record")).rename(columns=str)


def _parse_parquet(data: bytes) -> pd.DataFrame:
    parquet = optional("pyarrow.parquet", "reading Parquet")
    table = parquet.ParquetFile(io.BytesIO(data)).read()
    frame = to_pandas(table)
    named = [name for name in frame.index.names if name and name not in frame]
    frame = frame.reset_index(named)
    for name in set(named).intersection(table.column_names):  # an index with a gap became floats
        if frame[name].dtype.kind == "f":
            frame[name] = to_pandas(table[name]).iloc[:, 0].to_numpy()
    return _as_records(frame)


def _json_records(data: bytes) -> Any:
    """One JSON document, or the records of JSON Lines."""
    try:
        return json.loads(data)
    except json.JSONDecodeError as error:
        require(error.msg == "Extra data", f"line {error.lineno} is not valid JSON")
    records = []
    for number, line in enumerate(data.splitlines(), 1):
        try:
            if line.strip():
                records.append(json.loads(line))
        except json.JSONDecodeError:
            raise InputError(f"line {number} is not valid JSON") from None
    return records


def _parse_json(data: bytes, decimal: str) -> Parsed:
    """Cells stay objects, so that long ids never become floats.

    JSON saved by columns keys each row by its number. A writer that sorts keys puts "10" before
    "2", which is undone. Keys in any other order may or may not be the order of the rows.
    """
    records = _json_records(data)
    columns = list(records.values()) if isinstance(records, dict) else []
    if not columns or not all(isinstance(column, dict) for column in columns):
        return Parsed(_as_records(pd.DataFrame(records, dtype=object)), decimal)
    keys = list(dict.fromkeys(key for column in columns for key in column))
    order_is_known = True
    if all(key.isdecimal() for key in keys):
        order_is_known = all(list(own) in (sorted(own), sorted(own, key=int)) for own in columns)
        if order_is_known:
            keys.sort(key=int)
    rows = [[column.get(key) for column in columns] for key in keys]
    frame = pd.DataFrame(rows, columns=list(records), dtype=object)
    if not all(key.isdecimal() for key in keys) and "index" not in frame:  # they name the rows
        frame.insert(0, "index", keys)
    return Parsed(_as_records(frame), decimal, order_is_known=order_is_known)


def parse(data: bytes, reading: FileOptions) -> Parsed:
    """Parse a table in any supported format."""
    data, decimal = _unpacked(data), reading.decimal or "."
    if data.startswith(_ZIP):
        return Parsed(_parse_workbook(data, reading.wanted), decimal)
    if data.startswith(_PARQUET):
        return Parsed(_parse_parquet(data), decimal)
    from ftfy import guess_bytes

    data = guess_bytes(data)[0].replace("\ufeff", "").encode()  # appended files each have a mark
    require(b"\0" not in data, "it is not text in UTF-8, UTF-16 or Windows-1252, or holds NULs")
    require(re.search(rb"\S", data), "it is empty")
    if re.match(rb'(\s*(#|//|```).*\n)*\s*(\[\s*)?\{\s*"', data):
        return _parse_json(data, decimal)
    notes: list[str] = []
    return Parsed(*parse_delimited(data, reading, notes), notes)
