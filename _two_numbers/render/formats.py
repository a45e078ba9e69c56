"""A result as a document, and a document as text, Markdown, LaTeX or HTML."""

import html
import re
from collections.abc import Callable, Mapping, Sequence

import pandas as pd

from _two_numbers.base.errors import one_line
from _two_numbers.base.result import Result
from _two_numbers.render.document import Block, Document, Table
from _two_numbers.render.frames import as_csv, as_frame
from _two_numbers.render.sentences import sentence
from _two_numbers.render.tables import paper_tables, summary_table
from _two_numbers.render.text import blocks

FORMATS = ("text", "markdown", "latex", "csv", "sentence")


def write(result: Result, format: str) -> str:
    """A result in one of `FORMATS`."""
    if format == "csv":
        return as_csv(as_frame(result))
    return _WRITERS[format](_document(result))


def write_several(results: Mapping[str, Result], format: str) -> str:
    """Named results as one table, or as a sentence each."""
    if format == "csv":
        frames = {name: as_frame(result) for name, result in results.items()}
        return as_csv(pd.concat(frames, names=["report"]).reset_index("report"))
    table = summary_table(results)
    sentences = (f"{one_line(name)}: {sentence(result)}" for name, result in results.items())
    return _WRITERS[format](Document([table], [table], "\n".join(sentences)))


def as_html(result: Result) -> str:
    """The text as a fragment for a notebook."""
    tables = "".join(map(_html, _document(result).blocks))
    return f'<div class="tex2jax_ignore mathjax_ignore">{tables}</div>'


def _document(result: Result) -> Document:
    return Document(blocks(result), paper_tables(result), sentence(result))


# ---- Writers -------------------------------------------------------------------------------------


def _text(block: Block) -> str:
    rows: Sequence[Sequence[str]] = [block.head, *block.body] if isinstance(block, Table) else block
    widths = [max(len(cell) + 2 for cell in column) for column in zip(*rows)]
    widths[0] = max(widths[0], 9)
    lines = ("".join(cell.ljust(width) for cell, width in zip(row, widths)) for row in rows)
    return "\n".join(one_line(line).rstrip() for line in lines)


# Brackets that hold an interval can start no link, so they stay readable.
_MARKDOWN_MARK = re.compile(r"([\\`*_|$~]|\[(?![-+\de.,; ]*\]$))")


def _markdown(table: Table) -> str:
    def row(cells: list[str]) -> str:
        escaped = (_MARKDOWN_MARK.sub(r"\\\1", one_line(cell)) for cell in cells)
        return "| " + " | ".join(html.escape(cell, quote=False) for cell in escaped) + " |"

    return "\n".join([row(table.head), "|---" * len(table.head) + "|", *map(row, table.body)])


_LATEX_NAMES = ("backslash", "asciitilde", "asciicircum", "less", "greater", "bar")
_LATEX_ESCAPES = {ord(mark): "\\" + mark for mark in "&%$#_{}"}
_LATEX_ESCAPES |= {ord(mark): f"\\text{name}{{}}" for mark, name in zip("\\~^<>|", _LATEX_NAMES)}


def _latex(table: Table) -> str:
    def row(cells: list[str]) -> str:
        first, *rest = (one_line(cell).translate(_LATEX_ESCAPES) for cell in cells)
        if first.lstrip().startswith(("[", "*")):  # or it would be an argument of the \\ above
            first = "{}" + first
        return " & ".join([first, *(cell.replace("-", "$-$") for cell in rest)]) + r" \\"

    start, rule = r"\begin{tabular}{l" + "r" * (len(table.head) - 1) + "}", r"\hline"
    body = map(row, table.body)
    return "\n".join([start, rule, row(table.head), rule, *body, rule, r"\end{tabular}"])


def _html(block: Block) -> str:
    def cells(tag: str, texts: Sequence[str]) -> str:
        escaped = (html.escape(one_line(text)).replace("$", "<span>$</span>") for text in texts)
        return "".join(f'<{tag} style="text-align:left">{text}</{tag}>' for text in escaped)

    body = block.body if isinstance(block, Table) else block
    rows = [cells("th", row[:1]) + cells("td", row[1:]) for row in body]
    if isinstance(block, Table):
        rows.insert(0, cells("th", block.head))
    return "<table>" + "".join(f"<tr>{row}</tr>" for row in rows) + "</table>"


_WRITERS: dict[str, Callable[[Document], str]] = {
    "text": lambda document: "\n\n".join(map(_text, document.blocks)),
    "markdown": lambda document: "\n\n".join(map(_markdown, document.tables)),
    "latex": lambda document: "\n\n".join(map(_latex, document.tables)),
    "sentence": lambda document: document.sentence,
}
