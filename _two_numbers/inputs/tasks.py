"""A benchmark's call as one call for each task, and its table of published scores."""

from __future__ import annotations

import os
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import replace
from numbers import Number
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

from _two_numbers.base.arrays import Ints, Mask, take_rows
from _two_numbers.base.errors import listing, require
from _two_numbers.inputs.columns import (
    as_frame,
    as_labels,
    as_numbers,
    columns_of,
    kind_of,
    reject,
    spelling,
)
from _two_numbers.inputs.features import Stored
from _two_numbers.inputs.splits import holds_index_pairs, training_mask
from _two_numbers.inputs.study import Call
from _two_numbers.inputs.targets import CLASS_METRICS, Target, read_target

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


def _shared_classes(call: Call) -> Target | None:
    """The whole target, if predictions cover all tasks' classes, though a task may lack some."""
    first = next(iter(call.pred.values())) if isinstance(call.pred, Mapping) else call.pred
    if first is None:
        return None
    y, pred = as_frame(call.y, "y").iloc[:, 0], as_frame(first, "pred")
    if not (call.options.metric in CLASS_METRICS or kind_of(y) == "labels"):
        return None
    is_labels = pred.shape[1] == 1 and pred.iloc[:, 0].dropna().isin(y.unique()).all()
    return (
        read_target(call.y, call.options.metric)
        if is_labels or pred.shape[1] == y.nunique()
        else None
    )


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
    whole = _shared_classes(call)
    return {
        name: replace(
            call,
            **{key: _rows_of(getattr(call, key), key, rows, n_rows) for key in names},
            pred=_rows_of(call.pred, "pred", rows, n_rows, tested),
            target=whole and whole.take(rows),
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


def _hits(names: Iterable[Any], keys: Mapping[str, Any]) -> int:
    return len(keys.keys() & set(map(spelling, names)))


def _is_remark(column: pd.Series) -> bool:
    """Whether a column is text through and through, rather than scores with a typo."""
    return kind_of(column) == "labels" and not column.astype(str).str.match(r"\W?\d").all()


def _by_task(table: pd.DataFrame, keys: Mapping[str, Any]) -> tuple[pd.Series, list[pd.Series]]:
    """The column that names the tasks, and the others. A table of a row a model is turned."""
    columns = columns_of(table)
    hits = [0 if c.dtype.kind == "f" else _hits(c.astype(str).unique(), keys) for c in columns]
    if _hits(table.columns, keys) > max(hits):
        names = next((column for column in columns if kind_of(column) == "labels"), columns[0])
        scores = [c for c in columns if c is not names and not _is_row_number(c)]
        scores = [c for c in scores if spelling(c.name) in keys or kind_of(c) != "labels"]
        values = np.array([as_numbers(column) for column in scores])
        models = [pd.Series(column, name=name) for name, column in zip(names, values.T)]
        return pd.Series([column.name for column in scores], dtype=object), models
    require(max(hits), f"`headline` names none of the tasks, such as {listing(keys.values(), 3)}")
    tasks = columns.pop(int(np.argmax(hits)))
    named = tasks.notna()
    return tasks[named], [column[named] for column in columns if not _is_row_number(column)]


def _is_row_number(column: pd.Series) -> bool:
    return column.name in ("index", "") and kind_of(column) == "numbers"


def _from_long(tasks: pd.Series, others: list[pd.Series]) -> pd.DataFrame:
    """Tasks by models, from a column of models and one of scores."""
    models = [c for c in others if _is_remark(c)] or [
        c for c in others if kind_of(c) == "labels" or not (as_numbers(c) % 1).any()
    ]
    require(
        len(others) == 2 and len(models) == 1,
        f"`headline` has several rows for {listing(tasks[tasks.duplicated()].unique(), 3)}, so it "
        "must be a long table of three columns: the task, the model and the score",
    )
    reject(models[0].isna(), models[0], "the model's name is missing")
    (scores,) = (column for column in others if column is not models[0])
    keys = pd.MultiIndex.from_arrays([tasks.to_numpy(object), models[0].to_numpy(object)])
    require(keys.is_unique, f"`headline` has several scores for {listing(keys[keys.duplicated()])}")
    (rows, names), (columns, labels) = (pd.factorize(keys.get_level_values(k)) for k in (0, 1))
    table = np.full((len(names), len(labels)), np.nan)
    table[rows, columns] = as_numbers(scores)
    return pd.DataFrame(table, names, labels)


def _wide(tasks: pd.Series, others: list[pd.Series]) -> pd.DataFrame:
    """Tasks by models. Columns of remarks beside those of scores are left out."""
    one_model = len(others) == 2 and any(_is_remark(c) and c.nunique() == 1 for c in others)
    if one_model or not tasks.is_unique:
        return _from_long(tasks, others)
    has_digits = [c for c in others if c.dropna().astype(str).str.match(r"\W?\d").any()]
    require(has_digits, "`headline` holds no column of scores")
    scores = pd.DataFrame({column.name: as_numbers(column) for column in has_digits})
    require(scores.shape[1] == len(has_digits), "two models in `headline` have the same name")
    return scores.set_axis(tasks.to_numpy(object))


def read_published(
    headline: Any, tasks: Sequence[Any]
) -> tuple[dict[Any, dict[Any, float]], list[Any]]:
    """Each task's published scores by model, and the published tasks that are not in the data.

    Names match whatever their case and spacing. The table may also have a row for each model.
    """
    keys = {spelling(name): name for name in tasks}
    require(len(keys) == len(tasks), "two tasks have names that differ only in case or spacing")
    wide = _wide(*_by_task(_as_table(headline), keys))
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
