"""The columns that the user asked for, and the header that names them."""

from __future__ import annotations

import csv
import fnmatch
import re
from collections.abc import Iterable
from contextlib import suppress
from dataclasses import dataclass
from functools import cache, cached_property
from typing import Any, NamedTuple

import numpy as np
import pandas as pd

from _two_numbers.arrays import Mask
from _two_numbers.errors import require
from _two_numbers.inputs import columns_of, spelling

HEADER_LINES = 100  # how far down a header is looked for


def header_key(name: Any) -> str:
    return re.sub(r"[\s_.\-]+", "_", spelling(name).lstrip("#\ufeff "))


def _named(specs: Iterable[str]) -> set[str]:
    """The keys of the columns that flags such as `lat,lon` or `state+county` may be naming."""
    names = (name for spec in specs for name in (spec, *spec.split(","), *re.split("[,+]", spec)))
    return set(map(header_key, names))


@dataclass(frozen=True)
class FileOptions:
    """What the user said about a file: the columns wanted as labels or as values, and options."""

    labels: list[str]
    values: list[str]
    na: list[str]
    match: str | None
    decimal: str | None

    @cached_property
    def label_keys(self) -> set[str]:
        return _named(self.labels)

    @cached_property
    def value_keys(self) -> set[str]:
        return _named(self.values)

    @property
    def wanted(self) -> set[str]:
        return self.label_keys | self.value_keys

    def wants_values(self, name: str) -> bool:
        key = header_key(name)
        return key in self.value_keys or any(fnmatch.fnmatchcase(key, k) for k in self.value_keys)


class Header(NamedTuple):
    """A record that could be the header."""

    hits: int  # how many of the wanted names it holds
    separator: str
    place: int


def find_header(lines: list[str], wanted: set[str]) -> Header:
    """The first record with the most wanted names. With none, the widest, for the error to list."""
    best, best_rank, key = Header(0, ",", 0), (-1, False, 0), cache(header_key)
    for separator in ",;\t| ":
        records = csv.reader(lines[:HEADER_LINES], delimiter=separator, skipinitialspace=True)
        with suppress(csv.Error):
            for place, record in enumerate(records):
                hits = len(wanted.intersection(map(key, record)))
                rank = hits, separator != " " and len(record) > 1, -place if hits else len(record)
                if rank > best_rank:
                    best, best_rank = Header(hits, separator, place), rank
                if hits == len(wanted):
                    return best
    return best


def repeated_headers(frame: pd.DataFrame, wanted: set[str]) -> Mask:
    """The rows that are the header again, as in files that were appended to each other."""
    keys, repeated = [header_key(name) for name in frame.columns], np.zeros(len(frame), bool)
    columns = [
        column
        for key, column in zip(keys, columns_of(frame))
        if key in wanted and not key.isdecimal()
    ]
    if len(columns) < 2 or any(column.dtype.kind in "biufM" for column in columns):
        return repeated
    rows = np.arange(len(frame))
    for column in sorted(columns, key=lambda column: column.dtype != "category"):  # fast ones first
        codes, distinct = pd.factorize(column.iloc[rows].astype(str))
        is_name = [header_key(cell) in keys for cell in distinct.tolist()]
        rows = rows[np.array([*is_name, False])[codes]]
    for row in rows:
        cells = [header_key(cell) for cell in frame.iloc[row]]
        require(
            all(cell == key or cell not in keys for cell, key in zip(cells, keys)),
            f"{frame.index.name} {frame.index[row]} repeats the header with its columns in "
            "another order; put every part of the table in one order",
        )
    repeated[rows] = True
    return repeated
