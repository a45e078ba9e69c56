"""Numbers, dates and missing values as people write them."""

import re
import string
import unicodedata
from collections.abc import Iterable

import numpy as np
import pandas as pd

from _two_numbers.inputs.columns import QUARTER, iso_dates, reject

LETTERED_MISSING = {f".{letter}" for letter in string.ascii_lowercase + "_"}  # Stata's and SAS's
MISSING = {"na", "n/a", "nan", "null", "none", "#n/a", "#null!", "<na>", "\\n", "-", ".", "?"}
MISSING |= LETTERED_MISSING
_THOUSANDS = {".": ",", ",": "."}
_DAY_AND_MONTH = r"^(\d\d?)[./-](\d\d?)[./-](\d{4}|\d\d)\b"
_MONTH = (
    r"\b(?:jan(?:uary)?|feb(?:ruary)?|mar(?:ch)?|apr(?:il)?|may|june?|july?|aug(?:ust)?"
    r"|sept?|oct(?:ober)?|(?:sept|nov|dec)(?:ember)?)\b"
)
_YEAR_FIRST = r"\d{4}(?:[./-]\d\d?[./-]\d|-\d\d$)"
_DATE = rf"(?i){_DAY_AND_MONTH}|{_YEAR_FIRST}|{QUARTER}|(?=.*\d\d).{{0,15}}{_MONTH}"


def _number_pattern(decimal: str) -> str:
    whole = rf"\d*|[1-9]\d{{0,2}}(?:[{_THOUSANDS[decimal]}' ]\d{{3}})+"
    return rf"[+-]?(?=[{decimal}]?\d)(?:{whole})(?:[{decimal}]\d*)?(?:[eE][+-]?\d+)?"


def decimal_mark(cells: Iterable[tuple[int, str]], separator: str) -> str | None:
    """The decimal mark that (column, text) cells prove, or None if 1.234 could be either.

    The search ends at the first proof. A later cell that goes against it is then not a number,
    so no order of the rows gives another reading.
    """
    patterns = {mark: re.compile(_number_pattern(mark)) for mark in ".,"}
    columns_with: dict[str, set[int]] = {".": set(), ",": set(), "": set()}
    seen = set()
    for cell in cells:
        if cell in seen:
            continue
        seen.add(cell)
        column, text = cell[0], unicodedata.normalize("NFKC", cell[1]).strip().replace("−", "-")
        fitting = [mark for mark, pattern in patterns.items() if pattern.fullmatch(text)]
        if len(fitting) == 1:
            return fitting[0]
        if fitting:
            columns_with[re.sub("[^.,]", "", text)].add(column)
    # Whoever writes three decimals every time writes 57.000, not 57.
    points, commas, whole = columns_with.values()
    doubtful = commas or (points and separator == ";") or points & whole
    return None if doubtful else "."


def read_numbers(text: pd.Series, mark: str | None, certain: bool) -> pd.Series:
    """Numbers as people type them. A thousands mark counts only if it cannot be a decimal."""
    plain, thousands = text.str.replace("−", "-"), _THOUSANDS[mark or "."]
    bad, hint = ~plain.str.fullmatch(_number_pattern(mark or "."), na=True), ""
    if bad.any() and thousands in text[bad].iloc[0]:
        hint = f"; pass --decimal {thousands} if that is the decimal mark"
    reject(bad, text, "{} is not a number" + hint)
    marked = plain.str.contains(f"[{thousands}]" if mark else "[.,]", na=False)
    if not certain and not plain[marked].str.contains(f"[{thousands}].*[.,]").any():
        ask = "pass --decimal . or --decimal , to name the decimal mark"
        reject(marked, text, f"{{}} could hold decimals or thousands; {ask}")
    for separator in (thousands, "'", " "):
        plain = plain.str.replace(separator, "")
    digits = plain.str.replace(",", ".").to_numpy(object, na_value=np.nan)
    return pd.Series(digits.astype(float), text.index, name=text.name)


def read_dates(text: pd.Series) -> pd.Series:
    """Dates in any order of day and month that the column itself settles."""
    parts, ask = text.str.extract(_DAY_AND_MONTH), "write dates as YYYY-MM-DD"
    first, second = parts[0].astype(float), parts[1].astype(float)
    day_first, month_first = (first > 12).any(), (second > 12).any()
    short = text.notna() & ~text.str.contains(r"\d{4}", na=False)
    reject(short, text, f"{{}} is not a date with a year of four digits; {ask}")
    if day_first == month_first:
        reject(np.abs(first - second) > 0, text, f"day and month are ambiguous in {{}}; {ask}")
    iso = text.str.replace(_DAY_AND_MONTH, r"\3-\2-\1" if day_first else r"\3-\1-\2", regex=True)
    dates = iso_dates(iso)
    worded = iso[iso.str.contains(_MONTH, case=False, na=False)]
    if len(worded):
        dates = dates.fillna(pd.to_datetime(worded, format="mixed", errors="coerce", utc=True))
    reject(dates.isna() & text.notna(), text, f"{{}} is not a date; {ask}")
    return dates


def looks_like(text: pd.Series, classes: bool) -> str:
    """Whether a column of text is mostly "numbers", "dates" or "flags", or else "labels"."""
    counts = text.value_counts()
    if counts.empty:
        return "numbers"
    cells = counts.index.tolist()

    def share(pattern: str) -> float:
        matches = [bool(found) for found in map(re.compile(pattern).match, cells)]
        return counts[matches].sum() / counts.sum()

    if share("(?i)(true|false)$") == 1:
        return "flags"
    numeric = share(r"[+−-]?[\d.,' ]+(?:[eE][+−-]?\d{1,3})?$")
    if classes:  # 1, 2 and "other" are classes; 0.1, 0.2 and "0.3x" are spoilt probabilities
        return "numbers" if numeric == 1 or share(r"[+−-]?\d*[.,]\d+$") > 0.5 else "labels"
    if share(_DATE) >= 0.5:
        return "dates"
    return "numbers" if numeric >= 0.5 else "labels"


def rounded_identifiers(labels: list[str]) -> list[str]:
    """The labels that are long numbers whose last digits a spreadsheet or a float has lost."""
    scientific = re.compile(r"-?\d(?:[.,]\d+)?(?:E\+0?[5-9]|[Ee]\+[1-9]\d)")
    long = [label for label in labels if len(label) > 16 and label.isdecimal()]
    cut = len(long) > 1 and all(len(label.strip("0")) <= 15 and label[-1] == "0" for label in long)
    return long if cut else list(filter(scientific.fullmatch, labels))
