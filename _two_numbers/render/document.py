"""All that a report says, in no format yet. Any of its strings may hold the user's own text."""

from dataclasses import dataclass
from typing import NamedTuple


class Line(NamedTuple):
    label: str  # empty where the line above goes on
    text: str


@dataclass(frozen=True)
class Table:
    head: list[str]
    body: list[list[str]]  # the first cell of a row is its name


Block = list[Line] | Table


@dataclass(frozen=True)
class Document:
    blocks: list[Block]  # for the screen: text and HTML
    tables: list[Table]  # for a paper: Markdown and LaTeX
    sentence: str
