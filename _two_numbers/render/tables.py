"""A report's tables, as cells of text that every format shares."""

from collections.abc import Callable, Mapping
from dataclasses import replace

from _two_numbers.base.result import EXCEEDS, Candidate, Estimate, Headline, Interval, Result, Scope
from _two_numbers.render import words
from _two_numbers.render.claims import standing
from _two_numbers.render.document import Table
from _two_numbers.render.words import Named, metric_name, named, settings_of

Value = Estimate | Interval | int | str | None
Columns = dict[str, Callable[[Result], Value]]  # a heading, and what a row shows under it

_GAP: Columns = {"H - B": lambda row: row.headline.gap, "H against B": standing}
_GAINS: Columns = {
    "CPG": lambda row: row.gain.CPG,
    "joint CPG": lambda row: row.joint.CPG if row.joint else None,
    "reading": lambda row: row.claim.reading,
}


def _is_given(value: Value) -> bool:
    return value.computed if isinstance(value, Estimate) else value is not None


def _cell(value: Value) -> str:
    if isinstance(value, Estimate):
        return words.shown(value)
    if isinstance(value, Interval):
        return words.bracketed(value)
    return f"{value:,}" if isinstance(value, int) else value or ""


def _table(title: str, rows: Named, columns: Columns) -> Table:
    """A table of those columns for which any row has a value."""
    values = {heading: [value_of(row) for _, row in rows] for heading, value_of in columns.items()}
    kept = {heading: column for heading, column in values.items() if any(map(_is_given, column))}
    body = [[name, *map(_cell, cells)] for (name, _), *cells in zip(rows, *kept.values())]
    return Table([title, *kept], body)


def _score_columns(rows: Named, unit: str = "rows", suffix: str = "") -> Columns:
    columns: Columns = {
        unit: lambda row: row.scope.n_test,
        f"H{suffix}": lambda row: row.headline.H,
        f"B{suffix}": lambda row: row.baselines.B,
    }
    if any(words.strong_differs(row) for _, row in rows):
        columns["strong B"] = lambda row: row.baselines.B_strong
    return columns | _GAP


def _first_as_reference(rows: Named) -> Named:
    """The first row has no difference from itself to show."""
    (name, first), *rest = rows
    return [(name, replace(first, candidate=Candidate())), *rest]


def profile_tables(result: Result) -> list[Table]:
    errors: Columns = {
        "rows": lambda row: row.scope.n_test,
        "cells": lambda row: row.scope.n_cells,
        "B": lambda row: row.baselines.B,
        "B, main group": lambda row: row.baselines.B_group,
        "error ratio": lambda row: row.level.error_ratio,
        "with the model": lambda row: row.level.error_ratio_full,
    }
    gains: Columns = {
        "gain between cells": lambda row: row.gain.between_cell_part,
        "gain within cells": lambda row: row.gain.within_cell_part,
        "CPG over level": lambda row: row.level.CPG_fixed_predictions,
        "recalibrated": lambda row: row.details.CPG_recalibrated,
    }
    tables = [_table("Level", words.levels_of(result), columns) for columns in (errors, gains)]
    return [table for table in tables if len(table.head) > 1]


def _report_tables(result: Result, title: str = "Group") -> list[Table]:
    rows = [
        (words.level_name(words.baseline_name(result, settings_of(result).group), result), result)
    ]
    columns = _score_columns(rows, suffix=f" ({metric_name(result)})")
    columns["CPG"] = _GAINS["CPG"]
    columns["within cells"] = lambda row: row.gain.within_cell_part
    columns["CPG over groups"] = lambda row: row.gain.CPG_ci_jackknife
    return [_table(title, rows, columns | _GAINS), *profile_tables(result)]


def candidate_tables(result: Result) -> list[Table]:
    settings = settings_of(result)
    reference = "control" if settings.control else "first"
    columns: Columns = {"H": lambda row: row.headline.H_computed}
    if settings.pred or settings.score:
        columns["against B"] = standing
        columns[f"H vs {reference}"] = lambda row: row.candidate.H_vs_first
    columns |= _GAINS
    columns[f"CPG vs {reference}"] = lambda row: row.candidate.CPG_vs_first
    columns["reading"] = columns.pop("reading")  # to the end
    tables = [_table("Candidate", _first_as_reference(words.candidates_of(result)), columns)]
    if result.models:
        tables.append(_table("Selected, by model", named(result.models), columns))
    return tables


def judge_table(result: Result) -> Table:
    rows = _first_as_reference(words.judges_of(result))
    columns = _score_columns(rows, unit="votes")
    columns["RDR"] = lambda row: row.headline.RDR
    columns |= _GAINS
    columns["H vs first"] = lambda row: row.candidate.H_vs_first
    return _table("Judge", rows, columns)


def scan_table(result: Result) -> Table:
    columns: Columns = {
        "groups": lambda row: row.scope.n_groups_test,
        f"B ({metric_name(result)})": lambda row: row.baselines.B,
    }
    return _table("Column", words.columns_of(result), columns | _GAP | _GAINS)


def benchmark_table(result: Result) -> Table:
    """The models, best first, with the baseline in its place among them."""
    rows = named(result.models)
    n_ahead = sum(model.claim.verdict == EXCEEDS for _, model in rows)
    baseline = Result(
        scope=Scope(n_tasks=result.scope.n_tasks), headline=Headline(H=result.baselines.B)
    )
    rows.insert(n_ahead, (f"B: {words.baseline_name(result)} alone", baseline))
    columns: Columns = {}
    if any(row.scope.n_tasks != result.scope.n_tasks for _, row in rows):
        columns["tasks"] = lambda row: row.scope.n_tasks
    # Tasks differ far more than models do, so only the paired gap is shown with its interval.
    columns[metric_name(result)] = lambda row: replace(row.headline.H, interval=None)
    columns |= {
        "H - B": _GAP["H - B"],
        "on average": standing,
        "above": lambda row: row.task_counts.n_above,
        "below": lambda row: row.task_counts.n_below,
        "unresolved": lambda row: row.task_counts.n_unresolved,
        **_GAINS,
        "gains": lambda row: row.task_counts.n_gain,
    }
    return _table("Model", rows, columns)


def paper_tables(result: Result) -> list[Table]:
    """The tables that Markdown and LaTeX show."""
    if result.kind == "compare":
        title = "Selected candidate, by group" if result.selected else "Group"
        return [*candidate_tables(result), *_report_tables(result.selected or result, title)]
    if result.kind == "scan":
        return [scan_table(result)]
    if result.kind == "tasks":
        return [benchmark_table(result)]
    if result.kind == "judge":
        return [judge_table(result)]
    return _report_tables(result)


# ---- Several reports -----------------------------------------------------------------------------


def _summary_parts(result: Result) -> Named:
    if result.selected:
        return [("", result.selected)]
    if result.kind == "judge":
        return words.judges_of(result)
    return (
        words.columns_of(result)
        or words.candidates_of(result)
        or named(result.models)
        or [("", result)]
    )


def _with_shared(part: Result, result: Result) -> Result:
    """A part with the metric, the count and the baselines that it shares with the others."""
    scope = Scope(metric=result.scope.metric, n_test=part.scope.n_test or result.scope.n_test)
    owner = part if part.baselines.B.computed else result
    return replace(part, scope=scope, baselines=owner.baselines)


def summary_table(results: Mapping[str, Result]) -> Table:
    rows = [
        (f"{name}: {part_name}" if part_name else name, _with_shared(part, result))
        for name, result in results.items()
        for part_name, part in _summary_parts(result)
    ]
    return _table("Report", rows, {"metric": metric_name, **_score_columns(rows), **_GAINS})
