"""A benchmark's table of published scores."""

import re
from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from _two_numbers.base.errors import InputError, listing, require
from _two_numbers.inputs.columns import (
    NUMBER,
    as_frame,
    as_numbers,
    columns_of,
    kind_of,
    reject,
    spelling,
)

PERCENT = rf"\s*({NUMBER})\s*%\s*"


def _scores(column: pd.Series) -> NDArray[Any]:
    """A column as numbers, but for percentages, which stay as they are written."""
    cells = column.to_numpy(object)
    reject([not pd.api.types.is_scalar(cell) for cell in cells], column, "{} is not one score")
    marked = np.array([bool(re.fullmatch(PERCENT, str(cell))) for cell in cells], bool)
    return np.where(marked, cells, as_numbers(column.mask(marked)))


def _from_mapping(headline: Mapping[Any, Any]) -> pd.Series | pd.DataFrame:
    single = [pd.api.types.is_scalar(value) for value in headline.values()]
    if all(single):
        return pd.Series(headline)
    ask = "`headline` is ragged; map each model to its scores by task: {'model': {'task': 0.8}}"
    require(not any(single), ask)
    try:
        return pd.DataFrame(dict(headline))
    except (ValueError, TypeError) as error:
        raise InputError(ask) from error


def _as_table(headline: Any) -> pd.DataFrame:
    """Published scores with the names of tasks in a column."""
    if isinstance(headline, Mapping):
        headline = _from_mapping(headline)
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


def _is_remark(column: pd.Series) -> bool:
    """Whether a column is text through and through, rather than scores with a typo."""
    return kind_of(column) == "labels" and not column.dropna().astype(str).str.match(r"\W?\d").all()


def _by_task(table: pd.DataFrame, keys: Mapping[str, Any]) -> tuple[pd.Series, list[pd.Series]]:
    """The column that names the tasks, and the others. A table of a row a model is turned."""
    columns = columns_of(table)
    cells = [() if c.dtype.kind == "f" else c.astype(str).unique() for c in columns]
    in_header, *hits = (len(keys.keys() & map(spelling, names)) for names in (table, *cells))
    if in_header > max(hits):
        names = next((column for column in columns if kind_of(column) == "labels"), columns[0])
        scores = [c for c in columns if c is not names and not _is_row_number(c)]
        scores = [c for c in scores if spelling(c.name) in keys or kind_of(c) != "labels"]
        values = np.array([_scores(column) for column in scores])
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
    table = pd.Series(_scores(scores), keys).unstack()
    return table.reindex(index=keys.unique(0), columns=keys.unique(1))


def _wide(tasks: pd.Series, others: list[pd.Series]) -> pd.DataFrame:
    """Tasks by models. Columns of remarks beside those of scores are left out."""
    one_model = len(others) == 2 and any(_is_remark(c) and c.nunique() == 1 for c in others)
    if one_model or not tasks.is_unique:
        return _from_long(tasks, others)
    has_digits = [c for c in others if c.dropna().astype(str).str.match(r"\W?\d").any()]
    require(has_digits, "`headline` holds no column of scores")
    scores = pd.DataFrame({column.name: _scores(column) for column in has_digits})
    require(scores.shape[1] == len(has_digits), "two models in `headline` have the same name")
    return scores.set_axis(tasks.to_numpy(object))


def read_published(
    headline: Any, tasks: Sequence[Any]
) -> tuple[dict[Any, dict[Any, Any]], list[Any]]:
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
