"""A table's columns as numbers, dates, flags and labels."""

from __future__ import annotations

import difflib
import os
import re
import sys
import unicodedata
from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import cached_property
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

from _two_numbers.base.errors import InputError, listing, require
from _two_numbers.inputs.columns import beyond_whole, local_time, reject, spelling
from _two_numbers.inputs.files import notation
from _two_numbers.inputs.files.formats import Parsed, parse
from _two_numbers.inputs.files.headers import FileOptions, header_key, repeated_headers
from _two_numbers.inputs.files.notation import LETTERED_MISSING, MISSING

_FLAGS = dict.fromkeys(("1", "true", "t", "yes", "y"), True)
_FLAGS |= dict.fromkeys(("0", "false", "f", "no", "n"), False)
_SPLIT_WORDS = {"test": True, "testing": True, "train": False, "training": False}
_MERGED = "{} looks like a long identifier that lost its last digits, so labels may have merged"


def _relabelled(column: pd.Series, rename: Callable[[Any], str | None]) -> pd.Series:
    """A column as categories, with each distinct value renamed once. None makes it missing."""
    codes, distinct = pd.factorize(column)
    recoded, names = pd.factorize(np.array([*map(rename, distinct.tolist()), None], object))
    categories = pd.Categorical.from_codes(recoded[codes], names)
    return pd.Series(categories, column.index, name=column.name)


def _plain(cell: str) -> str | None:
    """A cell that may hold a number or a date, in plain characters. None if it is missing."""
    text = unicodedata.normalize("NFKC", cell).strip()
    return None if text.lower() in MISSING else text


@dataclass(frozen=True, kw_only=True)
class Table(Parsed):
    """A user's table, whose columns are cleaned as they are asked for."""

    name: str
    reading: FileOptions

    @classmethod
    def read(cls, path: str, reading: FileOptions) -> Table:
        require(path == "-" or os.path.exists(path), f"no such file: {path}")
        name = "the input" if path == "-" else path
        try:
            data = sys.stdin.buffer.read() if path == "-" else Path(path).read_bytes()
            table = cls(**vars(parse(data, reading)), name=name, reading=reading)
            headers = repeated_headers(table.frame, reading.wanted)
        except (ImportError, MemoryError):
            raise
        except Exception as error:  # each parser has its own errors for a damaged file
            raise InputError(f"cannot read {name}: {error}") from error
        return table.take(~headers & table.frame.notna().to_numpy(bool).any(1))

    def take(self, rows: Any) -> Table:
        return self if np.all(rows) else replace(self, frame=self.frame[np.asarray(rows)])

    @cached_property
    def headers(self) -> dict[str, list[str]]:
        found: dict[str, list[str]] = {}
        for name in self.frame.columns:
            found.setdefault(header_key(name), []).append(name)
        return found

    def names(self, spec: str, separators: str = ",+") -> list[str]:
        """The columns that a flag names: one, or several joined by one of `separators`."""
        matches = self.headers.get(header_key(spec), [])
        matches = [name for name in matches if name == spec] or matches
        require(len(matches) < 2, f"several columns are named {spec!r}; rename all but one")
        if matches:
            return matches
        parts = re.split(f"[{separators}]", spec) if separators else [spec]
        if len(parts) > 1:
            return [name for part in parts for name in self.names(part, "")]
        near = difflib.get_close_matches(header_key(spec), self.headers)
        hint = f"did you mean {listing(self.headers[key][0] for key in near)}?"
        hint = hint if near else f"there are {listing(self.frame, 20)}"
        raise InputError(f"no column {spec!r} in {self.name}; {hint}")

    def specs(self, spec: str | None) -> list[str]:
        """Split a list such as `state+county,zip` at its commas."""
        if not spec:
            return []
        return [spec] if header_key(spec) in self.headers else spec.split(",")

    def text(self, name: str) -> pd.Series:
        """A column as categories of text, without the spaces around it or its Unicode form."""
        column, missing = self.frame[name], {"", *self.reading.na}

        def tidy(value: Any) -> str | None:
            text = f"{value:.0f}" if isinstance(value, float) and value % 1 == 0 else str(value)
            bare = unicodedata.normalize("NFC", text).strip("\ufeff\u200b").strip()
            return None if bare in missing else text if self.reading.match == "exact" else bare

        return _relabelled(column.map(tidy, "ignore") if column.dtype == "O" else column, tidy)

    def identifiers(self, name: str) -> pd.Series:
        """A column as text, unless it was saved as floats too large to be told apart."""
        column = self.frame[name]
        reject(beyond_whole(column), column, f"{_MERGED}; save the column as text or integers")
        return self.text(name)

    def words(self, name: str) -> pd.Series:
        """A column whose spelling does not matter, and in which NA is missing."""
        words = _relabelled(self.text(name), spelling)
        return words.cat.remove_categories(MISSING.intersection(words.cat.categories))

    def folds(self, spec: str) -> pd.Series:
        """A column of fold labels. Whole numbers stay numbers, since fold -1 has a meaning."""
        words = self.words(self.names(spec, "")[0])
        if all(re.fullmatch(r"-?\d{1,18}", word) for word in words.cat.categories):
            return words.cat.rename_categories(int)
        return words

    def check_labels(self, column: pd.Series, distinct: list[str]) -> None:
        """Refuse labels that are more likely damage or missing values than labels."""
        keep = "or pass --labels exact to keep it as a label"
        if rounded := notation.rounded_identifiers(distinct):
            reject(column.isin(rounded), column, f"{_MERGED}; export the column as text, {keep}")
        garbled = {
            text.encode().decode("cp1252", "replace") for text in distinct if not text.isascii()
        }
        if twins := garbled.intersection(distinct):
            ask = f"save the whole file in one encoding, {keep}"
            reject(column.isin(twins), column, f"{{}} is another label in another encoding; {ask}")
        if lettered := [text for text in distinct if text.lower() in LETTERED_MISSING]:
            ask = f"pass --na {','.join(lettered)} to leave such rows out, {keep}"
            reject(column.isin(lettered), column, f"{{}} is a missing value in Stata or SAS; {ask}")

    def unify(self, column: pd.Series, scored: Any = True) -> pd.Series:
        """Merge or refuse labels that differ only in case or in how a number is written.

        A stray spelling on no `scored` row and under a thousandth of its label's rows cannot
        matter either way, so it only gets a note.
        """
        if self.reading.match == "exact":
            return column
        counts, merged = column.value_counts(), {}
        counts = counts[counts > 0]
        self.check_labels(column, counts.index.tolist())
        usual: dict[str, str] = {}
        for text in counts.index.tolist():
            merged[text] = other = usual.setdefault(spelling(text), text)
            if text == other or self.reading.match == "merge":
                continue
            both = f"column {column.name!r} holds both {other!r} and {text!r}"
            require(
                1000 * counts[text] < counts[other] and not (scored & (column == text)).any(),
                f"{both}; pass --labels merge if they are one label, or --labels exact if two",
            )
            merged[text] = text
            self.notes.append(f"{both}, a rare one in training only; --labels merge joins them")
        stems = [text for text in merged if len(text) > 1 and f"{text}." in merged]
        if stems:
            pair = f"{stems[0]!r} and {stems[0] + '.'!r}"
            self.notes.append(f"{pair} in column {column.name!r} were read as two labels")
        self.notes.extend(
            f"{text!r} in column {column.name!r} was read as a label; --na {text} makes it missing"
            for text in map(usual.get, sorted(MISSING.intersection(usual)))
        )
        return _relabelled(column, merged.get) if self.reading.match else column

    def labels(self, spec: str, scored: Any = True) -> pd.DataFrame:
        columns = [self.unify(self.identifiers(name), scored) for name in self.names(spec)]
        return pd.concat(columns, axis=1)

    def test_rows(self, spec: str, test_value: str | None, marks_test: bool) -> pd.Series:
        """A split column as 1 for test, 0 for training and NaN for neither."""
        words = self.words(self.names(spec, "")[0])
        found = list(words.cat.categories)
        meanings = {word: flag == marks_test for word, flag in _FLAGS.items()} | _SPLIT_WORDS
        if test_value is not None:
            meanings = {word: word == spelling(test_value) for word in found}
            require(any(meanings.values()), f"no {test_value!r} among {listing(found)} in {spec!r}")
        odd = words.isin([word for word in found if word not in meanings])
        ask = "name the one that marks test rows with --test-value, and the others train"
        reject(odd, words, f"{{}} is not a yes or a no; the values are {listing(found)}: {ask}")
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

    def with_local_dates(self, read: pd.DataFrame) -> pd.DataFrame:
        """Columns from `values`, with their dates read again as the clock showed them there."""
        dates = [name for name in read if read[name].dtype.kind == "M"]
        local = replace(self, frame=pd.DataFrame({n: local_time(self.frame[n]) for n in dates}))
        return read.assign(**{name: local.values(name) for name in dates})

    def classes(self, name: str) -> pd.Series:
        """A column of classes, as numbers where those keep every label apart."""
        values = self.values(name, classes=True)
        if values.dtype.kind != "f":
            return values
        labels = self.unify(self.identifiers(name).where(values.notna()))
        if labels.nunique() > values.nunique() or beyond_whole(values).any():
            return labels.astype(object)
        return values.astype("Int64") if (values.dropna() % 1 == 0).all() else values

    def interpreted(self, column: pd.Series, classes: bool) -> pd.Series:
        labels = self.text(column.name)
        text = _relabelled(labels, _plain).astype("string")
        kind = notation.looks_like(text, classes)
        if kind == "numbers":  # a workbook or JSON has numbers as such, which need no reading
            typed = column.astype(object).map(type).isin([int, float]) & text.notna()
            numbers = notation.read_numbers(
                text.mask(typed), self.decimal, bool(self.reading.decimal)
            )
            return numbers.fillna(column[typed].astype(float))
        if kind == "flags":
            flags = text.str.lower().map({"true": True, "false": False}).astype("boolean")
            reject(flags.isna() & text.notna(), text, "{} is neither true nor false")
            return flags
        return notation.read_dates(text) if kind == "dates" else self.unify(labels).astype(object)
