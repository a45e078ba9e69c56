"""A report as text, Markdown, LaTeX, HTML, CSV and a data frame."""

from __future__ import annotations

import html
import itertools
import math
import re
from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np
import pandas as pd

from _two_numbers.arrays import Numbers
from _two_numbers.errors import listing, require
from _two_numbers.text import judges_of, paper_grids, paragraphs, times_picked


def as_plain(value: Any) -> Any:
    """Nested results as built-in Python values."""
    if isinstance(value, Mapping):
        return {as_plain(key): as_plain(item) for key, item in value.items()}
    if isinstance(value, list):
        return [as_plain(item) for item in value]
    return value.tolist() if isinstance(value, (np.ndarray, np.generic)) else value


def as_strict(value: Any) -> Any:
    """Plain values as JSON allows them: no NaN, and names of any type as text."""
    if isinstance(value, dict):
        return {str(key): as_strict(item) for key, item in value.items()}
    if isinstance(value, list):
        return [as_strict(item) for item in value]
    if isinstance(value, float):
        return value if math.isfinite(value) else None
    return value if value is None or isinstance(value, int) else str(value)


# ---- Formats -------------------------------------------------------------------------------------


def one_line(text: str) -> str:
    """A user's label without the control characters that would break a line or a terminal."""
    return re.sub(r"[\x00-\x1f\x7f-\x9f]", " ", text)


def as_text(R: Mapping[str, Any]) -> str:
    def aligned(rows: Sequence[Sequence[str]]) -> str:
        widths = [max(9, *(len(cell) + 2 for cell in column)) for column in zip(*rows)]
        lines = ("".join(cell.ljust(width) for cell, width in zip(row, widths)) for row in rows)
        return "\n".join(one_line(line).rstrip() for line in lines)

    return "\n\n".join(aligned(paragraph) for paragraph in paragraphs(R) if paragraph)


def _as_markdown(R: Mapping[str, Any]) -> str:
    def row(cells: list[str], n_labels: int) -> str:
        labels = [re.sub(r"([\\`*_\[\]|$~])", r"\\\1", one_line(c)) for c in cells[:n_labels]]
        escaped = [html.escape(label, quote=False) for label in labels]
        return "| " + " | ".join(escaped + cells[n_labels:]) + " |"

    return "\n\n".join(
        "\n".join([row(head, len(head)), "|---" * len(head) + "|", *(row(r, 1) for r in body)])
        for head, *body in paper_grids(R)
    )


_LATEX_NAMES = ("backslash", "asciitilde", "asciicircum", "less", "greater", "bar")
_LATEX = {ord(mark): "\\" + mark for mark in "&%$#_{}"}
_LATEX |= {ord(mark): f"\\text{name}{{}}" for mark, name in zip("\\~^<>|", _LATEX_NAMES)}


def _as_latex(R: Mapping[str, Any]) -> str:
    def row(cells: list[str]) -> str:
        first, *rest = (one_line(cell).translate(_LATEX) for cell in cells)
        guard = "{}" * first.startswith(("[", "*"))  # or it would be an argument of the \\ above
        return " & ".join([guard + first, *(cell.replace("-", "$-$") for cell in rest)]) + r" \\"

    def table(head: list[str], *body: list[str]) -> str:
        start = r"\begin{tabular}{l" + "r" * (len(head) - 1) + "}"
        rule = r"\hline"
        return "\n".join([start, rule, row(head), rule, *map(row, body), rule, r"\end{tabular}"])

    return "\n\n".join(table(*grid) for grid in paper_grids(R))


def as_html(R: Mapping[str, Any]) -> str:
    def row(cells: Sequence[str], tags: str) -> str:
        texts = [html.escape(cell).replace("$", "<span>$</span>") for cell in cells]
        cell = '<t{0} style="text-align:left">{1}</t{0}>'.format
        return "<tr>" + "".join(map(cell, itertools.chain(tags, "d" * len(cells)), texts)) + "</tr>"

    def table(rows: Sequence[Sequence[str]]) -> str:
        header = row(rows[0], "h" * (len(rows[0]) if isinstance(rows[0], list) else 1))
        return f"<table>{header}{''.join(row(cells, 'h') for cells in rows[1:])}</table>"

    tables = "".join(table(paragraph) for paragraph in paragraphs(R) if paragraph)
    return f'<div class="tex2jax_ignore mathjax_ignore">{tables}</div>'


def _flat(numbers: Mapping[str, Any], prefix: str = "") -> Numbers:
    """The scalars of a report, with each interval as a _lo and a _hi column."""
    flat: Numbers = {}
    for key, value in numbers.items():
        if key in ("repeats", "retention", "half_split", "triads", "ties") or key.endswith("_kept"):
            flat |= _flat(value, f"{prefix}{key}_")
        elif isinstance(value, list) and ("_ci" in key or key.endswith("_range")):
            stem = prefix + key.replace("_ci_rows", "").replace("_ci", "")
            flat[stem + "_lo"], flat[stem + "_hi"] = value
        elif not isinstance(value, (list, dict)):
            flat[prefix + key] = value
    return flat


def report_frame(R: Mapping[str, Any]) -> pd.DataFrame:
    if "retention" in R:
        return pd.DataFrame([{"judge": name} | _flat(J) for name, J in judges_of(R).items()])
    shared = {"target": ", ".join(R["settings"]["y"]), "group": R["settings"]["group"]} | _flat(R)
    if "candidates" not in R:
        return pd.DataFrame([shared])
    return pd.DataFrame(
        {"candidate": name, "times_selected": times_picked(R)[str(name)]} | shared | _flat(C)
        for name, C in R["candidates"].items()
    )


def _as_csv(R: Mapping[str, Any]) -> str:
    def inert(cell: Any) -> Any:
        formula = isinstance(cell, str) and re.match(r"[\t\r]|\s*[=+\-@]", cell)
        return "'" + cell if formula else cell

    return report_frame(R).map(inert).to_csv(index=False, lineterminator="\n").rstrip("\n")


FORMATS = {"text": as_text, "markdown": _as_markdown, "latex": _as_latex, "csv": _as_csv}


def format_report(R: Mapping[str, Any], format: str = "text") -> str:
    """Write a report, or one read back from its JSON, as "text", "markdown", "latex" or "csv"."""
    require(format in FORMATS, f"`format` must be one of {listing(FORMATS)}")
    return FORMATS[format](R)
