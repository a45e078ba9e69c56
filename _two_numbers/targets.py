"""The target, its predictions and the covariates as arrays."""

from __future__ import annotations

import re
from dataclasses import dataclass
from typing import Any

import numpy as np
import pandas as pd

from _two_numbers.arrays import Floats, Ints, Mask
from _two_numbers.errors import listing, require
from _two_numbers.inputs import Labels, as_finite, as_frame, as_labels, columns_of, kind_of, reject

_MAX_CLASSES = 1000


# ---- Targets, predictions and covariates ---------------------------------------------------------


@dataclass(frozen=True)
class Target:
    """The target as an (n, k) array. Classes are one-hot, in the sorted order of `classes`."""

    values: Floats
    names: list[str]
    classes: Labels | None


def read_target(y: Any, metric: Any) -> Target:
    frame = as_frame(y, "y")
    column = frame.iloc[:, 0]
    wants_classes = kind_of(column) == "labels" and not (metric and column.dtype.kind == "b")
    if isinstance(metric, str):
        wants_classes = metric in ("accuracy", "auroc")
    if frame.shape[1] > 1 or not wants_classes:
        require(metric != "accuracy", "for accuracy, `y` must be one column of class labels")
        values = as_finite(frame, "target")
        require(
            metric != "auroc" or np.isin(values, (0, 1)).all(),
            "for auroc, `y` must be one column of class labels, or columns of 0 and 1",
        )
        require(
            metric != "km" or (values.shape[1] == 2 and np.abs(values[:, 0]).max() <= 90),
            "for km, `y` must be two columns in degrees: latitude, then longitude",
        )
        return Target(values, list(frame.columns), None)
    classes = as_labels(frame, "y", None).sorted(lambda c: (1, c) if isinstance(c, str) else (0, c))
    require(
        metric or len(classes.names) <= max(10, len(frame) / 2),
        f"`y` is not numeric, and nearly every value is new ({listing(classes.names, 3)}); "
        "convert it to numbers, or pass `metric=accuracy` if these are classes",
    )
    fractions = pd.to_numeric(pd.Series(classes.names), errors="coerce").astype(float) % 1 > 0
    require(
        len(classes.names) <= (2 if fractions.mean() > 0.5 else _MAX_CLASSES),
        f"`y` is read as classes, but its {len(classes.names):,} values ({listing(classes.names)})"
        f" are fractions or over {_MAX_CLASSES:,}; to score it as numbers, pass `metric=r2`",
    )
    return Target(np.eye(len(classes.names))[classes.codes], list(frame.columns), classes)


def _class_scores(frame: pd.DataFrame, classes: Labels) -> tuple[Floats, bool]:
    """One score for each class, and whether the scores were given as probabilities."""
    n_classes, column = len(classes.names), frame.iloc[:, 0]
    if frame.shape[1] == 1:
        reject(column.isna(), column, "the prediction is missing")
        lookup = {key: code for code, name in enumerate(classes.names) for key in (name, str(name))}
        given, distinct = pd.factorize(column)
        codes = np.array([lookup.get(v, lookup.get(str(v), -1)) for v in distinct.tolist()])[given]
        if (codes >= 0).all() or kind_of(column) == "labels" or n_classes > 2:
            known = f"{{}} is none of the classes {listing(classes.names)}"
            reject(codes < 0, column, known + "; give labels, or one probability for each class")
            return np.eye(n_classes)[codes], False
        second = as_finite(frame, "prediction")
        if second.min() >= 0 and second.max() <= 1:
            return np.hstack([1 - second, second])[:, -n_classes:], bool((second % 1).any())
        return np.hstack([-second, second])[:, -n_classes:], False
    require(
        frame.shape[1] == n_classes,
        f"`pred` has {frame.shape[1]} columns; give one for each of {listing(classes.names)}",
    )
    scores = as_finite(frame, "prediction")
    if scores.min() < 0 or scores.max() > 1:  # logits rank rows only once they are normalised
        return scores - np.logaddexp.reduce(scores, 1, keepdims=True), False
    rounding = min(0.005 * n_classes + 1e-6, 0.1)  # probabilities saved with two decimals
    return scores, bool(np.abs(scores.sum(1) - 1).max() <= rounding)


def _in_order_of(axes: list[str], frame: pd.DataFrame) -> pd.DataFrame:
    """Reorder columns whose names each hold one axis or class, as p_lat and lon_hat do."""
    places = []
    for axis in axes:
        word = re.compile(rf"(?<![^\W_]){re.escape(axis)}(?![^\W_])", re.IGNORECASE)
        found = [(len(name), i) for i, name in enumerate(frame.columns) if word.search(name)]
        places.append(min(found, default=(0, -1))[1])
    return frame.iloc[:, places] if sorted(places) == list(range(frame.shape[1])) else frame


def ready_predictions(pred: Any, target: Target, test: Mask, rows: Ints) -> tuple[Floats, bool]:
    """`pred` on the scored `rows`, and whether squared error makes sense for it."""
    frame = as_frame(pred.rename(columns=str) if isinstance(pred, pd.DataFrame) else pred, "pred")
    require(
        len(frame) in (len(test), test.sum()),
        f"`pred` has {len(frame):,} rows; give all {len(test):,} or the {test.sum():,} test rows",
    )
    frame = frame.iloc[rows if len(frame) == len(test) else np.cumsum(test)[rows] - 1]
    axes = [str(name) for name in target.classes.names] if target.classes else target.names
    frame = _in_order_of(axes, frame)
    if target.classes:
        return _class_scores(frame, target.classes)
    require(frame.shape[1] == len(axes), f"`pred` has {frame.shape[1]} columns, `y` {len(axes)}")
    return as_finite(frame, "prediction"), True


def read_covariates(frame: pd.DataFrame) -> Floats:
    """Covariates as columns of unit variance. Labels are one-hot encoded."""
    parts = []
    for column in columns_of(frame):
        if kind_of(column) != "labels":
            parts.append(as_finite(column.to_frame(), "covariate"))
            continue
        labels = as_labels(column, "covariates", None)
        require(
            len(labels.names) <= min(_MAX_CLASSES, max(2, len(column) / 2)),
            f"covariate {column.name!r} is text with {len(labels.names):,} values, too many to "
            "one-hot encode; convert it if it holds numbers",
        )
        parts.append(np.eye(len(labels.names))[labels.codes])
    matrix = np.hstack(parts)
    matrix -= matrix[0].copy()
    matrix -= matrix.mean(0)
    return matrix / np.where(matrix.any(0), matrix.std(0), 1)
