"""The target, its predictions and the covariates as arrays."""

from __future__ import annotations

import re
from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from typing import Any

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from _two_numbers.base.arrays import Floats, Ints, Mask
from _two_numbers.base.errors import counted, listing, require
from _two_numbers.base.memory import require_memory
from _two_numbers.inputs.columns import (
    Labels,
    as_finite,
    as_frame,
    as_labels,
    as_numbers,
    beyond_whole,
    columns_of,
    is_numbered,
    kind_of,
    reject,
    to_pandas,
)
from _two_numbers.inputs.pairing import class_of_column, pair_columns, words_of

CLASS_METRICS = (
    "accuracy",
    "auroc",
    "log_loss",
    "brier",
    "f1_macro",
    "balanced_accuracy",
    "average_precision",
)
_MULTILABEL_METRICS = ("auroc", "average_precision")
_MAX_CLASSES = 1000
_IDENTIFIERS = {"id", "code", "zip", "zipcode", "postcode", "fips", "geoid", "key"}


@dataclass(frozen=True)
class Target:
    """The target as an (n, k) array. Classes are one-hot, in the sorted order of `classes`."""

    values: Floats
    names: list[str]
    classes: Labels | None
    notes: list[str] = field(default_factory=list)
    on_globe: bool = False  # whether the axes are latitude and longitude

    def take(self, rows: Ints) -> Target:
        classes = self.classes and replace(self.classes, codes=self.classes.codes[rows])
        return replace(self, values=self.values[rows], classes=classes)

    @property
    def original(self) -> NDArray[Any]:
        """The target as scikit-learn takes it: a column of labels or numbers, or several."""
        if self.classes:
            return self.classes.original
        return self.values[:, 0] if len(self.names) == 1 else self.values

    @property
    def labels(self) -> list[str]:
        """What each column of `values` stands for: a class or an axis."""
        return [str(name) for name in self.classes.names] if self.classes else self.names


def _one_hot(codes: Ints, n_labels: int, what: str, advice: str) -> Floats:
    require_memory(8 * len(codes) * n_labels, what, advice)
    matrix = np.zeros((len(codes), n_labels))
    matrix[np.arange(len(codes)), codes] = 1
    return matrix


def _count_of_codes(column: pd.Series) -> int:
    """How many distinct values a column has if they could be codes for labels, or else 0."""
    if kind_of(column) != "numbers":
        return 0
    numbers = as_numbers(column)
    if (numbers != np.floor(numbers)).any():
        return 0
    count = len(pd.unique(numbers))
    is_identifier = _IDENTIFIERS.intersection(words_of(str(column.name)))
    return count if is_identifier or count <= max(10, len(column) / 2) else 0


def _compass(names: Sequence[str]) -> list[str]:
    """What the names of two columns say of each: "lat", "lon" or nothing."""
    words = [words_of(name) for name in names]
    if [name[-1:] for name in words] == [("x",), ("y",)]:
        return ["lon", "lat"]
    found = [re.findall(r"lat(?:itude|s|\b)|lon(?:g|s|\b)", " ".join(name)) for name in words]
    return [matches[-1][:3] if matches else "" for matches in found]


def _require_latitude_first(names: Sequence[str]) -> None:
    first, second = _compass(names)
    require(
        first != "lon" and second != "lat",
        f"for km, latitude comes first and longitude second, but the columns are {listing(names)};"
        " swap them",
    )


def _read_places(frame: pd.DataFrame) -> Target:
    ask = "for km, `y` must be two columns in degrees: latitude, then longitude"
    require(frame.shape[1] == 2, ask)
    names, values, notes = list(frame.columns), as_finite(frame, "target"), []
    _require_latitude_first(names)
    reject(np.abs(values[:, 0]) > 90, frame.iloc[:, 0], f"{{}} is no latitude; {ask}")
    reject(np.abs(values[:, 1]) > 360, frame.iloc[:, 1], f"{{}} is no longitude; {ask}")
    if not any(_compass(names)) and np.abs(values[:, 1]).max() <= 90:
        notes.append(f"{names[0]!r} was read as latitude, and {names[1]!r} as longitude.")
    return Target(values, names, None, notes, on_globe=True)


def _read_amounts(frame: pd.DataFrame) -> Target:
    names, values, notes = list(frame.columns), as_finite(frame, "target"), []
    if len(names) == 1 and 1 < _count_of_codes(frame.iloc[:, 0]) <= _MAX_CLASSES:
        notes.append(
            f"The whole numbers in {names[0]!r} were read as amounts; "
            "`metric=accuracy` makes them class labels."
        )
    return Target(values, names, None, notes)


def _read_classes(frame: pd.DataFrame, metric: Any) -> Target:
    classes = as_labels(frame, "y", None).sorted(lambda c: (1, c) if isinstance(c, str) else (0, c))
    count = len(classes.names)
    require(
        metric or count <= max(10, len(frame) / 2),
        f"`y` is not numeric, and nearly every value is new ({listing(classes.names, 3)}); "
        "convert it to numbers, or pass `metric=accuracy` if these are classes",
    )
    fractions = pd.to_numeric(pd.Series(classes.names), errors="coerce").astype(float) % 1 > 0
    require(
        count <= (2 if fractions.mean() > 0.5 else _MAX_CLASSES),
        f"`y` is read as classes, but its {count:,} values ({listing(classes.names)})"
        f" are fractions or over {_MAX_CLASSES:,}; to score it as numbers, pass `metric=r2`",
    )
    values = _one_hot(classes.codes, count, f"a target of {count:,} classes", "merge rare classes")
    return Target(values, list(frame.columns), classes)


def read_target(y: Any, metric: Any) -> Target:
    """`y` as classes if the metric or its type asks for them, and otherwise as numbers."""
    frame = as_frame(y, "y")
    column, single = frame.iloc[:, 0], frame.shape[1] == 1
    if metric == "km":
        return _read_places(frame)
    if metric in CLASS_METRICS:
        if single:
            return _read_classes(frame, metric)
        ask = f"for {metric}, `y` must be one column of class labels"
        require(metric in _MULTILABEL_METRICS, ask)
        target = _read_amounts(frame)
        require(np.isin(target.values, (0, 1)).all(), f"{ask}, or columns of 0 and 1")
        return target
    as_amounts = isinstance(metric, str) or (metric and column.dtype.kind == "b")
    if single and not as_amounts and kind_of(column) == "labels":
        return _read_classes(frame, metric)
    return _read_amounts(frame)


def check_classes(target: Target, fit_rows: Any, held_rows: Any) -> None:
    """Refuse test rows none of whose classes was trained on, as when their labels are hidden."""
    if not target.classes:
        return
    names = target.classes.names
    trained, held = (np.unique(target.classes.codes[rows]) for rows in (fit_rows, held_rows))
    require(
        np.isin(held, trained).any(),
        f"no test row's class ({listing(names[held])}) occurs in training "
        f"({listing(names[trained])}); give the test rows their true labels, spelled alike",
    )


def _given_names(pred: Any) -> list[str] | None:
    """The names of the columns of `pred`, unless they have only their default numbers."""
    frame = to_pandas(pred)
    if is_numbered(frame) and getattr(pred, "name", None) != 0:
        return None
    return [str(name) for name in frame.columns]


def _places(pred: Any, width: int, target: Target, argument: str) -> list[int]:
    """For each column of `pred`, the column of the target that it predicts."""
    names, labels = _given_names(pred), target.labels
    if target.classes and width == 1 and len(labels) == 2:
        return [class_of_column(names[0], labels) if names else 1]
    require(
        width == len(labels),
        f"`{argument}` has {counted(width, 'column')}; give one for each of {listing(labels)}",
    )
    if not names:
        return list(range(width))
    places = pair_columns(names, labels, bool(target.classes))
    if target.on_globe:
        _require_latitude_first([names[i] for i in np.argsort(places)])
    return places


def _class_codes(column: pd.Series, classes: Labels) -> Ints:
    """The class that each value is, or -1."""
    lookup = {key: code for code, name in enumerate(classes.names) for key in (name, str(name))}
    given, distinct = pd.factorize(column.astype(float) if column.dtype == "f2" else column)
    found = [lookup.get(value, lookup.get(str(value), -1)) for value in distinct.tolist()]
    return np.array([*found, -1])[given]


def _holds_labels(frame: pd.DataFrame, target: Target) -> bool:
    """Whether predictions are hard labels, rather than a number for each class or axis."""
    if not target.classes or frame.shape[1] > 1:
        return False
    column = frame.iloc[:, 0].dropna()
    long_ids = all(label.isdecimal() and int(label) >= 2**53 for label in target.labels)
    if (
        len(target.labels) > 2
        or (long_ids and beyond_whole(column).any())
        or kind_of(column) == "labels"
    ):
        return True
    return bool((_class_codes(column, target.classes) >= 0).all())


def pairing(pred: Any, target: Target) -> dict[str, str]:
    """The axis or class that each column of `pred` is paired with, where there is a choice."""
    frame, names = as_frame(pred, "pred"), _given_names(pred)
    unnamed_axes = not target.classes and target.names[0] == "y0" and not names
    if len(target.labels) == 1 or unnamed_axes or _holds_labels(frame, target):
        return {}
    places = _places(pred, frame.shape[1], target, "pred")
    return {name: target.labels[place] for name, place in zip(names or frame.columns, places)}


def _scored_rows(values: Any, argument: str, test: Mask, rows: Ints) -> pd.DataFrame:
    frame = as_frame(values, argument)
    require(
        len(frame) in (len(test), test.sum()),
        f"`{argument}` has {len(frame):,} rows; "
        f"give all {len(test):,} or the {test.sum():,} test rows",
    )
    return frame.iloc[rows if len(frame) == len(test) else np.cumsum(test)[rows] - 1]


def _hard_labels(column: pd.Series, classes: Labels) -> Floats:
    reject(column.isna(), column, "the prediction is missing")
    reject(beyond_whole(column), column, "{} has lost a label's last digits; give it as text")
    codes = _class_codes(column, classes)
    known = f"{{}} is none of the classes {listing(classes.names)}"
    reject(codes < 0, column, known + "; give labels, or one probability for each class")
    return _one_hot(codes, len(classes.names), "the predicted classes", "merge rare classes")


def _log_odds(logits: Floats) -> Floats:
    """Each class's logit less the log-sum-exp of the others'. For two classes, their margin.

    This ranks rows as the softmax does, but does not round to a tie when logits are large.
    """
    shifted = logits - logits.max(1, keepdims=True)
    top = shifted == 0
    top &= top.sum(1, keepdims=True) == 1
    weights = np.exp(shifted)
    others = np.log(np.where(top, 1, weights.sum(1, keepdims=True) - weights))
    others_of_top = np.logaddexp.reduce(np.where(top, -np.inf, shifted), 1, keepdims=True)
    return shifted - np.where(top, others_of_top, others)


def _class_scores(scores: Floats) -> tuple[Floats, bool]:
    """A column for each class as probabilities or log odds, and whether they are probabilities."""
    rounding = min(0.005 * scores.shape[1] + 1e-6, 0.1)  # probabilities saved with two decimals
    for whole in (1, 100):
        if scores.min() >= 0 and np.abs(scores.sum(1) / whole - 1).max() <= rounding:
            return np.minimum(scores / whole, 1), True
    if scores.shape[1] == 1 or (scores.min() >= 0 and scores.max() <= 1):
        require(
            scores.shape[1] != 2,
            "the two columns of `pred` look like probabilities but do not add up to 1; give one "
            "class's column alone, or if they are two models, give each as its own `pred`",
        )
        return scores, False
    return _log_odds(scores), False


def _both_classes(named: Floats, other: Floats, place: int) -> Floats:
    return np.hstack([other, named] if place == 1 else [named, other])


def ready_predictions(pred: Any, target: Target, test: Mask, rows: Ints) -> tuple[Floats, bool]:
    """`pred` on the scored `rows`, and whether squared error makes sense for it.

    For classes, the columns are probabilities, one-hot labels, or the log odds of each class.
    """
    frame = _scored_rows(pred, "pred", test, rows)
    if target.classes and _holds_labels(frame, target):
        if target.labels in (["0", "1"], ["0.0", "1.0"], ["False", "True"]):
            require(
                _places(pred, 1, target, "pred") == [1],
                f"column {frame.columns[0]!r} could hold labels, or the probability of the first "
                "class; rename it, or give a column for each class",
            )
        return _hard_labels(frame.iloc[:, 0], target.classes), False
    places = _places(pred, frame.shape[1], target, "pred")
    values = as_finite(frame, "prediction")
    if len(places) == len(target.labels):
        values = values[:, np.argsort(places)]
        return _class_scores(values) if target.classes else (values, True)
    if values.min() >= 0 and values.max() <= 1:
        return _both_classes(values, 1 - values, places[0]), bool((values % 1).any())
    return _both_classes(values, -values, places[0]), False


def ready_scores(score: Any, target: Target, test: Mask, rows: Ints) -> Floats:
    """`score` on the scored `rows`, on its own scale: a column for each axis or class."""
    frame = _scored_rows(score, "score", test, rows)
    places = _places(score, frame.shape[1], target, "score")
    values = as_finite(frame, "score")
    if len(places) == len(target.labels):
        return values[:, np.argsort(places)]
    return _both_classes(values, -values, places[0])


def read_covariates(frame: pd.DataFrame) -> Floats:
    """Covariates as columns of unit variance. Labels are one-hot encoded."""
    parts = []
    for column in columns_of(frame):
        if kind_of(column) != "labels":
            parts.append(as_finite(column.to_frame(), "covariate"))
            continue
        labels = as_labels(column, "covariates", None)
        what = f"covariate {column.name!r} with {len(labels.names):,} labels"
        require(
            len(labels.names) <= min(_MAX_CLASSES, max(2, len(column) / 2)),
            f"{what} has too many to one-hot encode; pass it as `crossed`, or convert it if it "
            "holds numbers",
        )
        parts.append(_one_hot(labels.codes, len(labels.names), what, "pass it as `crossed`"))
    # The joined matrix, and the copy that its standard deviation takes.
    require_memory(2 * sum(p.nbytes for p in parts), "the covariates", "pass labels as `crossed`")
    matrix = np.hstack(parts)
    matrix -= matrix[0].copy()
    matrix -= matrix.mean(0)
    matrix /= np.where(matrix.any(0), matrix.std(0), 1)
    return matrix


def covariate_notes(frame: pd.DataFrame) -> list[str]:
    """A sentence on the covariates that were read as amounts and could be codes for labels."""
    coded = [column.name for column in columns_of(frame) if _count_of_codes(column) > 2]
    if not coded:
        return []
    return [
        f"The whole numbers in {listing(coded)} were read as amounts; "
        "if they are labels, pass them as `crossed`."
    ]
