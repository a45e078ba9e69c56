"""A benchmark's call as one call for each task, and its table of published scores."""

from __future__ import annotations

import os
from collections.abc import Mapping, Sequence
from dataclasses import replace
from numbers import Number
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

from _two_numbers.arrays import Ints, Mask, take_rows
from _two_numbers.errors import listing, require
from _two_numbers.features import Stored
from _two_numbers.inputs import (
    as_frame,
    as_labels,
    as_numbers,
    columns_of,
    kind_of,
    spelling,
)
from _two_numbers.splits import holds_index_pairs, training_mask
from _two_numbers.study import Call

_ROW_BY_ROW = ("y", "g", "train", "clusters", "covariates", "crossed", "parent")


def _length(values: Any) -> int:
    return values.shape[0] if hasattr(values, "shape") else len(values)


def _rows_of(values: Any, name: str, rows: Ints, n_rows: int, tested: Mask | None = None) -> Any:
    """An argument on one task's rows. It may be given on the `tested` rows alone."""
    if values is None:
        return None
    if isinstance(values, Mapping):
        return {key: _rows_of(part, name, rows, n_rows, tested) for key, part in values.items()}
    if name == "X" and isinstance(values, (str, os.PathLike, Stored)):
        stored = values if isinstance(values, Stored) else Stored(Path(values))
        kept = np.ones(n_rows, bool) if stored.keep is None else stored.keep
        keep = np.zeros(len(kept), bool)
        keep[np.flatnonzero(kept)[rows]] = True
        return replace(stored, path=stored.path.absolute(), keep=keep)
    require(np.iterable(values) and not isinstance(values, str), f"`{name}` must hold rows")
    if tested is not None and _length(values) == tested.sum():
        return take_rows(values, np.cumsum(tested)[rows[tested[rows]]] - 1)
    require(_length(values) == n_rows, f"`{name}` has {_length(values):,} rows, not {n_rows:,}")
    return take_rows(values, rows)


def calls_by_task(call: Call, task: Any) -> dict[Any, Call]:
    """Each task's name, in order of appearance, and the call on its rows."""
    call.check_alignment(task=task)
    require(not call.has_levels, "`levels` profile one report, not tasks")
    require(not holds_index_pairs(call.folds), "with tasks, `folds` cannot be row positions")
    tasks = as_labels(task, "task", None)
    n_rows = len(tasks.codes)
    tested = None if call.train is None else ~training_mask(call.train, n_rows)
    is_rule = isinstance(call.folds, Number) or hasattr(call.folds, "get_n_splits")
    names = [*_ROW_BY_ROW, "X", "score"] if is_rule else [*_ROW_BY_ROW, "X", "score", "folds"]
    members = np.split(np.argsort(tasks.codes, kind="stable"), np.bincount(tasks.codes).cumsum())
    return {
        name: replace(
            call,
            **{key: _rows_of(getattr(call, key), key, rows, n_rows) for key in names},
            pred=_rows_of(call.pred, "pred", rows, n_rows, tested),
            n_jobs=None,
            progress=False,
        )
        for name, rows in zip(tasks.names.tolist(), members)
    }


def _as_table(headline: Any) -> pd.DataFrame:
    """Published scores with the names of tasks in a column."""
    if isinstance(headline, Mapping):
        single = all(np.isscalar(value) for value in headline.values())
        headline = pd.Series(headline) if single else pd.DataFrame(dict(headline))
    if isinstance(headline, pd.Series):
        headline = headline.to_frame("published" if headline.name is None else headline.name)
    require(
        hasattr(headline, "columns"),
        "with tasks, `headline` is a table of scores: a row for each task, a column for each model",
    )
    if not isinstance(headline, pd.DataFrame):
        return as_frame(headline, "headline")
    has_index = not isinstance(headline.index, pd.RangeIndex) or headline.index.name
    return headline.reset_index(allow_duplicates=True) if has_index else headline


def _task_column(table: pd.DataFrame, keys: Mapping[str, Any]) -> int | None:
    """The place of the column that names the most tasks."""
    hits = [
        0 if column.dtype.kind == "f" else len(keys.keys() & map(spelling, column.unique()))
        for column in columns_of(table)
    ]
    return int(np.argmax(hits)) if max(hits) else None


def _wide(table: pd.DataFrame, place: int) -> pd.DataFrame:
    """Tasks by models, from a table that is wide already, or long: task, model and score."""
    tasks, others = table.iloc[:, place], columns_of(table)
    del others[place]
    others = [column for column in others if column.name not in ("index", "")] or others
    text = [column for column in others if kind_of(column) == "labels"]
    numbers = [column for column in others if kind_of(column) != "labels"]
    require(numbers, "`headline` holds no column of scores")
    if not text or (len(numbers) > 1 and tasks.is_unique):
        scores = pd.DataFrame({column.name: as_numbers(column) for column in others})
        require(scores.shape[1] == len(others), "two models in `headline` have the same name")
        twice = tasks[tasks.duplicated()]
        require(not len(twice), f"`headline` has several rows for {listing(twice.unique())}")
        return scores.set_axis(tasks.to_numpy(object))
    require(
        len(text) == 1 and len(numbers) == 1,
        "a long `headline` table has three columns, for the task, the model and the score, not "
        + listing(table.columns),
    )
    keys = pd.MultiIndex.from_arrays([tasks.to_numpy(object), text[0].to_numpy(object)])
    require(keys.is_unique, f"`headline` has several scores for {listing(keys[keys.duplicated()])}")
    return pd.Series(as_numbers(numbers[0]), keys).unstack(sort=False)


def read_published(
    headline: Any, tasks: Sequence[Any]
) -> tuple[dict[Any, dict[Any, float]], list[Any]]:
    """Each task's published scores by model, and the published tasks that are not in the data.

    Names match whatever their case and spacing. The table may also have a row for each model.
    """
    keys = {spelling(name): name for name in tasks}
    require(len(keys) == len(tasks), "two tasks have names that differ only in case or spacing")
    table = _as_table(headline)
    if len(keys.keys() & map(spelling, table.columns)) > len(keys) / 2:  # a row for each model
        table = table.set_index(table.columns[0]).T.infer_objects().reset_index()
    place = _task_column(table, keys)
    require(place is not None, f"`headline` names none of the tasks, such as {listing(tasks, 3)}")
    table = table[table.iloc[:, place].notna()]
    wide = _wide(table, place or 0)
    require(
        len(set(map(spelling, wide.index))) == len(wide),
        "two tasks in `headline` have names that differ only in case or spacing",
    )
    published = {
        keys[spelling(name)]: scores.dropna().to_dict()
        for name, scores in wide.iterrows()
        if spelling(name) in keys
    }
    return published, [name for name in wide.index if spelling(name) not in keys]
