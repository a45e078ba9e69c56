"""A report's tables, as cells of text that every format shares."""

from __future__ import annotations

from collections.abc import Iterable, Mapping
from dataclasses import dataclass
from typing import Any

from _two_numbers.base import keys
from _two_numbers.render.words import (
    Fields,
    baseline_name,
    bracketed,
    candidate_name,
    differ,
    judges_of,
    metric_name,
    shown,
    standing,
)

Rows = Iterable[tuple[str, Fields]]


@dataclass(frozen=True)
class Grid:
    head: list[str]
    body: list[list[str]]  # the first cell of each row is a name, which may be the user's text


def _cell(numbers: Fields, key: str) -> str:
    if key not in numbers:
        return ""
    if key == "resolved":
        return standing(numbers)
    if key == "joint":
        return shown(numbers["joint"], "CPG")
    if key == "metric":
        return metric_name(numbers)
    if key in keys.WORDS:
        return str(numbers[key])
    if key in keys.COUNTS:
        return f"{numbers[key]:,}"
    return bracketed(numbers[key]) if key in keys.RANGES else shown(numbers, key)


def _grid(title: str, rows: Rows, columns: Mapping[str, str]) -> Grid:
    """A table of the `columns` (key -> heading) that any of the named rows has."""
    rows = list(rows)
    present = [key for key in columns if any(key in numbers for _, numbers in rows)]
    if not any(differ(numbers, "B_strong", "B") for _, numbers in rows if "B" in numbers):
        present = [key for key in present if key != "B_strong"]
    body = [[name, *(_cell(numbers, key) for key in present)] for name, numbers in rows]
    return Grid([title, *(columns[key] for key in present)], body)


_GAP = {"gap": "H - B", "resolved": "H against B"}
_GAINS = {"CPG": "CPG", "joint": "joint CPG", "reading": "reading"}


def level_name(name: Any, level: Fields) -> str:
    return f"{name} (resolution oracle)" if level["oracle"] else str(name)


def profile_grids(R: Fields) -> list[Grid]:
    levels = [(level_name(name, level), level) for name, level in R.get("profile", {}).items()]
    sizes = {"n_test": "rows", "n_cells": "cells", "B": "B", "B_group": "B, main group"}
    sizes |= {"error_ratio": "error ratio", "error_ratio_full": "with the model"}
    gains = {"between_cell_part": "gain between cells", "within_cell_part": "gain within cells"}
    gains |= {"CPG_fixed_predictions": "CPG over level", "CPG_recalibrated": "recalibrated"}
    grids = [_grid("Level", levels, sizes), _grid("Level", levels, gains)]
    return [grid for grid in grids if len(grid.head) > 1]


def _report_grids(R: Fields, title: str = "Group") -> list[Grid]:
    name, metric = level_name(baseline_name(R, R["settings"]["group"]), R), metric_name(R)
    columns = {"n_test": "rows", "H": f"H ({metric})", "B": f"B ({metric})", "B_strong": "strong B"}
    columns |= _GAP | {"CPG": "CPG", "within_cell_part": "within cells"}
    columns |= {"CPG_ci_jackknife": "CPG over groups"} | _GAINS
    return [_grid(title, [(name, R)], columns), *profile_grids(R)]


def _candidate_columns(R: Fields) -> dict[str, str]:
    versus = "vs control" if R["settings"].get("control") else "vs first"
    columns = {"H_computed": "H"}
    if R["settings"]["pred"] or R["settings"].get("score"):
        columns |= {"resolved": "against B", "H_vs_first": f"H {versus}"}
    return columns | {"CPG": "CPG", "joint": "joint CPG", "CPG_vs_first": f"CPG {versus}"} | _GAINS


def candidate_grids(R: Fields) -> list[Grid]:
    rows = [(candidate_name(name, C), C) for name, C in R["candidates"].items()]
    name, first = rows[0]  # which has no difference from itself to show
    rows[0] = name, {k: v for k, v in first.items() if k not in ("H_vs_first", "CPG_vs_first")}
    grids = [_grid("Candidate", rows, _candidate_columns(R))]
    if "models" in R:
        chosen = [(str(name), numbers) for name, numbers in R["models"].items()]
        grids.append(_grid("Selected, by model", chosen, _candidate_columns(R)))
    return grids


def judge_grid(R: Fields) -> Grid:
    columns = {"n_test": "votes", "H": "H", "B": "B", "B_strong": "strong B", **_GAP, "RDR": "RDR"}
    rows = [(str(name), J) for name, J in judges_of(R).items()]
    rows[0] = rows[0][0], {k: v for k, v in rows[0][1].items() if k != "H_vs_first"}
    return _grid("Judge", rows, columns | _GAINS | {"H_vs_first": "H vs first"})


def grouping_rows(R: Fields) -> list[tuple[str, Fields]]:
    rows = [(f"{name} (cut)" if G["cut"] else str(name), G) for name, G in R["groupings"].items()]
    return [*rows, ("all together", R["together"])]


def scan_grid(R: Fields) -> Grid:
    columns = {"n_groups_test": "groups", "B": f"B ({metric_name(R)})"}
    return _grid("Column", grouping_rows(R), columns | _GAP | _GAINS)


def model_rows(R: Fields) -> list[tuple[str, Fields]]:
    """The models, best first, with the baseline in its place among them."""
    # Tasks differ far more than models do, so only the paired gap is shown with its interval.
    rows: list[tuple[str, Fields]] = [
        (str(name), {**M, "H_ci": None}) for name, M in R["models"].items()
    ]
    ahead = sum(M.get("verdict") == keys.EXCEEDS for _, M in rows)
    baseline = {"H": R["B"], "n_tasks": R["n_tasks"]}
    rows.insert(ahead, (f"B: {baseline_name(R)} alone", baseline))
    return rows


def tasks_grid(R: Fields) -> Grid:
    columns = {"H": metric_name(R), "gap": "H - B", "resolved": "on average"}
    if any(M["n_tasks"] < R["n_tasks"] for M in R["models"].values()):
        columns = {"n_tasks": "tasks"} | columns
    columns |= {"n_above": "above", "n_below": "below", "n_unresolved": "unresolved"}
    return _grid("Model", model_rows(R), columns | _GAINS | {"n_gain": "gains"})


def paper_grids(R: Fields) -> list[Grid]:
    """The tables that Markdown and LaTeX show."""
    if R["kind"] == "report":
        return _report_grids(R)
    if R["kind"] == "compare":
        title = "Selected candidate, by group" if "selected" in R else "Group"
        return [*candidate_grids(R), *_report_grids(R.get("selected", R), title)]
    return [{"judge": judge_grid, "scan": scan_grid, "tasks": tasks_grid}[R["kind"]](R)]


def _parts(R: Fields) -> Rows:
    """A report's results, each with the numbers that they share."""
    if R["kind"] == "report" or "selected" in R:
        return [("", R.get("selected", R))]
    if R["kind"] == "judge":
        return [(str(name), J) for name, J in judges_of(R).items()]
    if R["kind"] == "scan":
        return [(name, {**R, **G}) for name, G in grouping_rows(R)]
    if R["kind"] == "compare":
        return [(candidate_name(name, C), {**R, **C}) for name, C in R["candidates"].items()]
    return [(str(name), {**R, **M}) for name, M in (R["models"] or {"": {}}).items()]


def summary_grid(reports: Mapping[str, Fields]) -> Grid:
    """Several reports as one table."""
    rows = [
        (f"{name}: {part}" if part else name, numbers)
        for name, R in reports.items()
        for part, numbers in _parts(R)
    ]
    columns = {"metric": "metric", "n_test": "rows", "H": "H", "B": "B", "B_strong": "strong B"}
    return _grid("Report", rows, columns | _GAP | _GAINS)
