"""The columns that the user asked for, and the header that names them."""

import csv
import fnmatch
import re
from collections.abc import Iterable
from contextlib import suppress
from dataclasses import dataclass
from functools import cache, cached_property, partial
from typing import Any, NamedTuple

import numpy as np
import pandas as pd

from _two_numbers.base.arrays import Mask
from _two_numbers.base.errors import InputError
from _two_numbers.inputs.columns import map_distinct, spelling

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
    named = [(header_key(name), column) for name, column in frame.items() if header_key(name)]
    keys, repeated = [key for key, _ in named], np.zeros(len(frame), bool)
    asked = [(key, column) for key, column in named if key in wanted and not key.isdecimal()]
    if not asked or any(column.dtype.kind in "biufM" for _, column in asked):
        return repeated
    as_keys = partial(map_distinct, convert=header_key, missing="")
    # Labels have few distinct values, so they find the few rows worth a closer look quickly.
    labels = [(key, column) for key, column in asked if column.dtype == "category"] or asked
    found = pd.DataFrame({key: as_keys(column) for key, column in labels})
    rows = np.flatnonzero((found == found.columns).any(axis=1) | found.isin(keys).all(axis=1))
    cells = pd.DataFrame(np.column_stack([as_keys(column.iloc[rows]) for _, column in named]))
    in_place = (cells == keys).to_numpy()
    is_header = cells.isin(keys).all(axis=1).to_numpy() | (in_place.mean(1) > 0.5)
    differing = frame.index[rows[is_header & ~in_place.all(1)]]
    if len(differing):
        raise InputError(
            f"{frame.index.name} {differing[0]} is another header, whose columns differ or "
            "stand in another order; give every part of the table the same columns"
        )
    repeated[rows[is_header]] = True
    return repeated
