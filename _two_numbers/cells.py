"""A table's columns as numbers, dates, flags and labels."""

from __future__ import annotations

import difflib
import os
import re
import sys
import unicodedata
from collections.abc import Callable
from dataclasses import dataclass, field, replace
from functools import cached_property
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

from _two_numbers.errors import InputError, listing, require
from _two_numbers.inputs import NUMBER, reject, spelling
from _two_numbers.tables import (
    MISSING,
    THOUSANDS,
    FileOptions,
    blanks,
    header_key,
    number_pattern,
    parse,
)

_FLAGS = dict.fromkeys(("1", "true", "t", "yes", "y"), True)
_FLAGS |= dict.fromkeys(("0", "false", "f", "no", "n"), False)
_SPLIT_WORDS = {"test": True, "testing": True, "train": False, "training": False}
_DAY_AND_MONTH = r"^(\d\d?)[./-](\d\d?)[./-](\d{4}|\d\d)\b"
_MONTH = (
    r"\b(?:jan(?:uary)?|feb(?:ruary)?|mar(?:ch)?|apr(?:il)?|may|june?|july?|aug(?:ust)?"
    r"|sept?|oct(?:ober)?|(?:sept|nov|dec)(?:ember)?)\b"
)
_DATE = rf"(?i)\d{{4}}(?:[./-]\d\d?[./-]\d|-\d\d$|-?q\d$)|(?=.*\d\d).{{0,15}}{_MONTH}"
_WITH_UNIT = r"(?:[A-Z]{3} )?[(+\-−$€£ ]*\d[\d.,:' ]*[)\-%°€ ]*[A-Za-z/]*$"


# ---- Cleaning its columns ------------------------------------------------------------------------


def _read_numbers(text: pd.Series, mark: str | None, certain: bool) -> pd.Series:
    """Numbers as people type them. A thousands mark counts only if it cannot be a decimal."""
    plain, thousands = text.str.replace("−", "-"), THOUSANDS[mark or "."]
    marked = plain.str.contains(f"[{thousands}]" if mark else "[.,]", na=False)
    certain |= plain[marked].str.contains(f"[{thousands}].*[.,]").any()
    valid = plain.str.fullmatch(number_pattern(mark or "."), na=True)
    for separator in (thousands, "'", " "):
        plain = plain.str.replace(separator, "")
    numbers = pd.to_numeric(plain.str.replace(",", "."), errors="coerce").astype(float)
    bad, hint = ~valid | (numbers.isna() & text.notna()), ""
    if bad.any() and thousands in text[bad].iloc[0]:
        hint = f"; pass --decimal {thousands} if that is the decimal mark"
    reject(bad, text, "{} is not a number" + hint)
    ask = "pass --decimal . or --decimal , to name the decimal mark"
    reject(marked & (not certain), text, f"{{}} could hold decimals or thousands; {ask}")
    return numbers


def _read_dates(text: pd.Series) -> pd.Series:
    """Dates in any order of day and month that the column itself settles."""
    parts, ask = text.str.extract(_DAY_AND_MONTH), "write dates as YYYY-MM-DD"
    first, second = parts[0].astype(float), parts[1].astype(float)
    day_first, month_first = (first > 12).any(), (second > 12).any()
    short = text.notna() & ~text.str.contains(r"\d{4}", na=False)
    reject(short, text, f"{{}} is not a date with a year of four digits; {ask}")
    if day_first == month_first:
        reject(np.abs(first - second) > 0, text, f"day and month are ambiguous in {{}}; {ask}")
    iso = text.str.replace(_DAY_AND_MONTH, r"\3-\2-\1" if day_first else r"\3-\1-\2", regex=True)
    dates = pd.to_datetime(iso, format="ISO8601", errors="coerce", utc=True)
    worded = iso[iso.str.contains(_MONTH, case=False, na=False)]
    if len(worded):
        dates = dates.fillna(pd.to_datetime(worded, format="mixed", errors="coerce", utc=True))
    reject(dates.isna() & text.notna(), text, f"{{}} is not a date; {ask}")
    return dates


def _looks_like(sample: list[str], classes: bool) -> str:
    """Whether text is mostly "numbers", "dates" or "flags", or else "labels"."""

    def share(pattern: str) -> float:
        return sum(bool(re.match(pattern, cell)) for cell in sample) / len(sample) if sample else 1

    numeric = share(f"[+−-]?[\\d.,' ]+$|{NUMBER}$")
    if sample and share("(?i)(true|false)$") == 1:
        return "flags"
    if classes:  # 1, 2 and "other" are classes; 0.1, 0.2 and "0.3x" are spoilt probabilities
        return "numbers" if numeric == 1 or share(r"[+−-]?\d*[.,]\d+$") > 0.5 else "labels"
    if sample and max(share(_DAY_AND_MONTH), share(_DATE)) >= 0.5:
        return "dates"
    measured = share(_WITH_UNIT) >= 0.5 and len(set(sample)) > min(10, len(sample) / 2)
    return "numbers" if numeric >= 0.5 or measured else "labels"  # "12 kg" fails; "7B" is a label


def _relabelled(column: pd.Series, rename: Callable[[Any], str | None]) -> pd.Series:
    """A column as categories, with each distinct value renamed once. None makes it missing."""
    codes, distinct = pd.factorize(column)
    recoded, names = pd.factorize(np.array([*map(rename, distinct.tolist()), None], object))
    categories = pd.Categorical.from_codes(recoded[codes], names)
    return pd.Series(categories, column.index, name=column.name)


@dataclass(frozen=True)
class Table:
    """A user's table, whose columns are cleaned as they are asked for."""

    name: str
    frame: pd.DataFrame
    reading: FileOptions
    decimal: str | None
    notes: list[str] = field(default_factory=list)

    @classmethod
    def read(cls, path: str, reading: FileOptions) -> Table:
        require(path == "-" or os.path.exists(path), f"no such file: {path}")
        source, name = (sys.stdin.buffer, "the input") if path == "-" else (Path(path), path)
        try:
            with pd.io.common.get_handle(source, "rb", compression="infer", is_text=False) as file:
                plain = path != "-" and os.path.isfile(path) and not file.compression["method"]
                frame, decimal = parse(file.handle.read(), reading, Path(path) if plain else None)
        except (ImportError, MemoryError):
            raise
        except Exception as error:  # each parser has its own errors for a damaged file
            raise InputError(f"cannot read {name}: {error}") from error
        return cls(name, frame, reading, decimal).take(~blanks(frame).all(0))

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

    def words(self, name: str) -> pd.Series:
        """A column whose spelling does not matter, and in which NA is missing."""
        words = _relabelled(self.text(name), spelling)
        return words.cat.remove_categories(MISSING.intersection(words.cat.categories))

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
            merged[text] = other = usual.setdefault(spelling(text.rstrip(".") or text), text)
            if text == other or self.reading.match == "merge":
                continue
            both = f"column {column.name!r} holds both {other!r} and {text!r}"
            require(
                1000 * counts[text] < counts[other] and not (scored & (column == text)).any(),
                f"{both}; pass --labels merge if they are one label, or --labels exact if two",
            )
            merged[text] = text
            self.notes.append(f"{both}, a rare one in training only; --labels merge joins them")
        self.notes.extend(
            f"{text!r} in column {column.name!r} was read as a label; --na {text} makes it missing"
            for text in map(usual.get, sorted(MISSING.intersection(usual)))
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

    def interpreted(self, column: pd.Series, classes: bool) -> pd.Series:
        labels = self.text(column.name)
        text = labels.astype("string").str.normalize("NFKC").str.strip()
        text = text.mask(text.str.lower().isin(MISSING))
        kind = _looks_like(text.dropna().head(1000).tolist(), classes)
        if kind == "numbers":  # a workbook or JSON has numbers as such, which need no reading
            typed = column.astype(object).map(type).isin([int, float]) & text.notna()
            numbers = _read_numbers(text.mask(typed), self.decimal, bool(self.reading.decimal))
            return numbers.fillna(column[typed].astype(float))
        if kind == "flags":
            flags = text.str.lower().map({"true": True, "false": False}).astype("boolean")
            reject(flags.isna() & text.notna(), text, "{} is neither true nor false")
            return flags
        return _read_dates(text) if kind == "dates" else self.unify(labels).astype(object)
