"""A result as a data frame, and a frame as CSV."""

import re
from collections.abc import Iterator
from typing import Any

import pandas as pd

from _two_numbers.base.errors import one_line
from _two_numbers.base.records import as_plain, keyed_values
from _two_numbers.base.result import Gain, HalfSplit, Interval, Repeats, Result, Retention, Triads
from _two_numbers.render.words import candidate_name, settings_of, times_picked

Row = dict[str, Any]


def _cells(part: Any, prefix: str = "") -> Row:
    """The scalars of a result or a part, with each interval as a _lo and a _hi column."""
    cells: Row = {}
    for key, value in keyed_values(part):
        if isinstance(value, Interval):
            stem = prefix + key.removesuffix("_rows").replace("_ci", "")
            cells[f"{stem}_lo"], cells[f"{stem}_hi"] = value
        elif isinstance(value, (Gain, Repeats, Retention, HalfSplit, Triads)):
            cells |= _cells(value, f"{prefix}{key}_")
        elif key == "ties":
            for name, kept in value.items():
                cells |= _cells(kept, f"{prefix}ties_{name}_")
        elif not isinstance(value, (list, dict, Result)):
            plain = as_plain(value)
            if not isinstance(plain, (list, dict)):
                cells[prefix + key] = plain
    return cells


def _rows(result: Result) -> Iterator[Row]:
    settings = settings_of(result)
    shared = {"target": ", ".join(settings.y), "group": settings.group} | _cells(result)
    if result.kind == "judge":
        for name, judge in (result.judges or {settings.judge[0]: result}).items():
            yield {"judge": name} | _cells(judge)
    elif result.candidates:
        picks = times_picked(result, result)
        for name, part in result.candidates.items():
            label = candidate_name(name, part)
            own = name if part.candidate.layer is None else label
            yield {"candidate": own, "times_selected": picks[label]} | shared | _cells(part)
    elif result.groupings:
        for name, part in result.groupings.items():
            yield shared | {"group": name} | _cells(part)
        yield shared | {"group": "together"} | _cells(result.together)
    elif result.tasks:
        for name, task in result.tasks.items():
            for model, part in (task.models or {None: Result()}).items():
                yield {"task": name, "model": model} | _cells(task) | _cells(part)
    else:
        yield shared


def as_frame(result: Result) -> pd.DataFrame:
    """A row for the result, or for each of its parts."""
    return pd.DataFrame(_rows(result))


def as_csv(frame: pd.DataFrame) -> str:
    """CSV in which no text is a formula to a spreadsheet, or a command to a terminal."""

    def inert(cell: Any) -> Any:
        if not isinstance(cell, str):
            return cell
        is_formula = re.match(r"[\t\r]", cell) or re.match(r"\s*[=+\-@]", one_line(cell))
        return "'" + one_line(cell) if is_formula else one_line(cell)

    return frame.map(inert).to_csv(index=False, lineterminator="\n").rstrip("\n")
