"""A report as text, Markdown, LaTeX, HTML, CSV, JSON and a data frame."""

from __future__ import annotations

import html
import math
import re
from collections.abc import Iterable, Iterator, Mapping, Sequence
from typing import Any

import numpy as np
import pandas as pd

from _two_numbers.base import keys
from _two_numbers.base.arrays import Numbers
from _two_numbers.base.errors import listing, require
from _two_numbers.render.grids import Grid, paper_grids, summary_grid
from _two_numbers.render.sentences import sentence
from _two_numbers.render.text import Paragraph, paragraphs
from _two_numbers.render.words import Fields, candidate_name, judges_of, one_line, times_picked

FORMATS = ("text", "markdown", "latex", "csv", "sentence")


def as_plain(value: Any) -> Any:
    """Nested results as built-in Python values."""
    if isinstance(value, Mapping):
        return {as_plain(key): as_plain(item) for key, item in value.items()}
    if type(value) in (list, tuple):
        return type(value)(as_plain(item) for item in value)
    return value.tolist() if isinstance(value, (np.ndarray, np.generic)) else value


def as_strict(value: Any) -> Any:
    """Plain values as JSON allows them: no NaN, and names of any type as text."""
    if isinstance(value, dict):
        return {
            str(as_strict(key) if isinstance(key, tuple) else key): as_strict(item)
            for key, item in value.items()
        }
    if isinstance(value, list):
        return [as_strict(item) for item in value]
    if isinstance(value, tuple):
        return "/".join(map(str, value))
    if isinstance(value, float):
        return value if math.isfinite(value) else None
    return value if value is None or isinstance(value, int) else str(value)


# ---- Text and tables -----------------------------------------------------------------------------


def _aligned(paragraph: Paragraph) -> str:
    rows: Sequence[Sequence[str]]
    rows = [paragraph.head, *paragraph.body] if isinstance(paragraph, Grid) else paragraph
    widths = [max(len(cell) + 2 for cell in column) for column in zip(*rows)]
    widths[0] = max(widths[0], 9)
    lines = ("".join(cell.ljust(width) for cell, width in zip(row, widths)) for row in rows)
    return "\n".join(one_line(line).rstrip() for line in lines)


def _markdown(grid: Grid) -> str:
    def row(cells: list[str]) -> str:
        # Brackets that hold an interval can start no link, so they stay readable.
        marked = (
            re.sub(r"([\\`*_|$~]|\[(?![-+\de.,; ]*\]$))", r"\\\1", one_line(c)) for c in cells
        )
        return "| " + " | ".join(html.escape(cell, quote=False) for cell in marked) + " |"

    return "\n".join([row(grid.head), "|---" * len(grid.head) + "|", *map(row, grid.body)])


_LATEX_NAMES = ("backslash", "asciitilde", "asciicircum", "less", "greater", "bar")
_LATEX = {ord(mark): "\\" + mark for mark in "&%$#_{}"}
_LATEX |= {ord(mark): f"\\text{name}{{}}" for mark, name in zip("\\~^<>|", _LATEX_NAMES)}


def _latex(grid: Grid) -> str:
    def row(cells: list[str]) -> str:
        first, *rest = (one_line(cell).translate(_LATEX) for cell in cells)
        if first.startswith(("[", "*")):  # or it would be an argument of the \\ above
            first = "{}" + first
        return " & ".join([first, *(cell.replace("-", "$-$") for cell in rest)]) + r" \\"

    start, rule = r"\begin{tabular}{l" + "r" * (len(grid.head) - 1) + "}", r"\hline"
    body = map(row, grid.body)
    return "\n".join([start, rule, row(grid.head), rule, *body, rule, r"\end{tabular}"])


def _html_row(headings: Sequence[str], cells: Sequence[str] = ()) -> str:
    def cell(tag: str, text: str) -> str:
        text = html.escape(text).replace("$", "<span>$</span>")
        return f'<{tag} style="text-align:left">{text}</{tag}>'

    row = [*(cell("th", text) for text in headings), *(cell("td", text) for text in cells)]
    return f"<tr>{''.join(row)}</tr>"


def _html_table(paragraph: Paragraph) -> str:
    head = _html_row(paragraph.head) if isinstance(paragraph, Grid) else ""
    rows: Sequence[Sequence[str]] = paragraph.body if isinstance(paragraph, Grid) else paragraph
    return f"<table>{head}{''.join(_html_row(row[:1], row[1:]) for row in rows)}</table>"


def as_html(R: Fields) -> str:
    tables = "".join(map(_html_table, paragraphs(keys.upgraded(R))))
    return f'<div class="tex2jax_ignore mathjax_ignore">{tables}</div>'


# ---- Data frames ---------------------------------------------------------------------------------


def _flat(numbers: Fields, prefix: str = "") -> Numbers:
    """The scalars of a report, with each interval as a _lo and a _hi column."""
    flat: Numbers = {}
    for key, value in numbers.items():
        if key in keys.PARTS:
            flat |= _flat(value, f"{prefix}{key}_")
        elif key in keys.RANGES:
            stem = prefix + keys.RANGES[key]
            flat[stem + "_lo"], flat[stem + "_hi"] = value
        elif not isinstance(value, (list, dict)):
            flat[prefix + key] = value
    return flat


def _frame_rows(R: Fields) -> Iterator[Numbers]:
    if R["kind"] == "judge":
        yield from ({"judge": name} | _flat(J) for name, J in judges_of(R).items())
        return
    shared = {"target": ", ".join(R["settings"]["y"]), "group": R["settings"]["group"]} | _flat(R)
    if R["kind"] == "report":
        yield shared
    elif R["kind"] == "compare":
        picks = times_picked(R)
        for name, C in R["candidates"].items():
            label = candidate_name(name, C)
            own = {"candidate": label if "layer" in C else name, "times_selected": picks[label]}
            yield own | shared | _flat(C)
    elif R["kind"] == "scan":
        for name, G in (*R["groupings"].items(), ("together", R["together"])):
            yield shared | {"group": name} | _flat(G)
    else:
        for task, T in R["tasks"].items():
            for model, M in (T["models"] or {None: {}}).items():
                yield {"task": task, "model": model} | _flat(T) | _flat(M)


def report_frame(R: Fields) -> pd.DataFrame:
    return pd.DataFrame(_frame_rows(keys.upgraded(R)))


def _csv(frame: pd.DataFrame) -> str:
    def inert(cell: Any) -> Any:
        formula = isinstance(cell, str) and re.match(r"[\t\r]|\s*[=+\-@]", cell)
        return "'" + cell if formula else cell

    return frame.map(inert).to_csv(index=False, lineterminator="\n").rstrip("\n")


# ---- One report or several -----------------------------------------------------------------------


def _one(R: Fields, format: str) -> str:
    if format == "csv":
        return _csv(report_frame(R))
    if format == "sentence":
        return sentence(R)
    if format == "text":
        return "\n\n".join(map(_aligned, paragraphs(R)))
    return "\n\n".join(map(_markdown if format == "markdown" else _latex, paper_grids(R)))


def _several(reports: Mapping[str, Fields], format: str) -> str:
    if format == "csv":
        frames = {name: report_frame(R) for name, R in reports.items()}
        return _csv(pd.concat(frames, names=["report"]).reset_index("report"))
    if format == "sentence":
        return "\n".join(f"{one_line(name)}: {sentence(R)}" for name, R in reports.items())
    return {"text": _aligned, "markdown": _markdown, "latex": _latex}[format](summary_grid(reports))


def format_report(R: Fields | Iterable[Fields], format: str = "text") -> str:
    """Write a report, or one read back from its JSON.

    Parameters
    ----------
    R : report, or a list or mapping of reports
        Several give one table, whose rows are named by their keys or numbered from 1.
    format : {"text", "markdown", "latex", "csv", "sentence"}
    """
    require(format in FORMATS, f"`format` must be one of {listing(FORMATS)}")
    if isinstance(R, Mapping) and keys.is_report(R):
        return _one(keys.upgraded(R), format)
    require(isinstance(R, Iterable), "this is not a report, nor the JSON of one")
    named = R.items() if isinstance(R, Mapping) else enumerate(R, 1)
    reports = {str(name): keys.upgraded(each) for name, each in named}
    require(reports, "there are no reports to write")
    return _several(reports, format)
