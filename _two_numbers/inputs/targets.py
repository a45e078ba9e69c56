"""The kinds of target. Each says how a prediction of it is read, and what its loss is."""

from __future__ import annotations

import re
from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Any, ClassVar

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from _two_numbers.base import sphere
from _two_numbers.base.arrays import Floats, Ints
from _two_numbers.base.errors import counted, listing, require
from _two_numbers.base.result import Remarks
from _two_numbers.inputs.columns import (
    Labels,
    as_finite,
    as_labels,
    as_numbers,
    beyond_whole,
    kind_of,
    map_distinct,
    one_hot,
    reject,
    spelling,
)
from _two_numbers.inputs.outputs import Output, Ready, both_classes, class_scores, one_of_two
from _two_numbers.inputs.pairing import class_of_column, pair_columns, words_of
from _two_numbers.inputs.scorers import CLASS_METRICS, RANKING_METRICS, MetricFunction, read_metric

MAX_CLASSES = 1000
_IDENTIFIERS = {"id", "code", "zip", "zipcode", "postcode", "fips", "geoid", "key"}


def count_of_codes(column: pd.Series) -> int:
    """How many distinct values a column has if they could be codes for labels, or else 0."""
    if kind_of(column) != "numbers":
        return 0
    numbers = as_numbers(column)
    if (numbers != np.floor(numbers)).any():
        return 0
    count = len(pd.unique(numbers))
    is_identifier = _IDENTIFIERS.intersection(words_of(str(column.name)))
    return count if is_identifier or count <= max(10, len(column) / 2) else 0


@dataclass(frozen=True)
class Target:
    """Numbers on one axis or several. The other kinds differ from these where they must."""

    values: Floats  # (rows, axes)
    names: list[str]  # of the user's columns
    notes: list[str]

    has_classes: ClassVar[bool] = False
    default_metric: ClassVar[str] = "r2"
    default_score_metric: ClassVar[str] = "spearman"

    @classmethod
    def read(cls, frame: pd.DataFrame) -> Target:
        names, values, notes = list(frame.columns), as_finite(frame, "target"), []
        if len(names) == 1 and 1 < count_of_codes(frame.iloc[:, 0]) <= MAX_CLASSES:
            notes.append(
                f"The whole numbers in {names[0]!r} were read as amounts; "
                "`metric=accuracy` makes them class labels."
            )
        return cls(values, names, notes)

    @staticmethod
    def splits_into_models(y: pd.DataFrame, width: int, zero_shot: bool) -> bool:
        """Whether `width` columns of predictions or scores of `y` are a model each."""
        return width > 1 and y.shape[1] == 1

    @staticmethod
    def loss(terms: Floats) -> Floats:
        """(rows, axes) terms of squared error, as the losses whose gains are averaged."""
        return terms

    @property
    def labels(self) -> list[str]:
        """What each column of `values` stands for."""
        return self.names

    @property
    def original(self) -> NDArray[Any]:
        """The target as scikit-learn takes it."""
        return self.values[:, 0] if len(self.names) == 1 else self.values

    @property
    def is_continuous(self) -> bool:
        return len(self.names) > 1 or bool((self.values % 1).any())

    def for_means(self, groups: Ints, fit: Any) -> Floats:
        """The values, written so that their group means on the rows `fit` make sense."""
        return self.values

    @staticmethod
    def aligned(predicted: Floats, y: Floats) -> Floats:
        """Predictions, written so that their differences from `y` are their errors."""
        return predicted

    def check_shown(self, fit: Ints, held: Ints) -> None:
        """Refuse test rows whose targets are hidden behind a placeholder."""
        require(
            (self.values[held] != -1).any() or (self.values[fit] == -1).any(),
            "every test row's target is -1, which no training row has; give the hidden labels' "
            "values",
        )

    def _places(self, output: Output) -> list[int]:
        """For each column of `output`, the column of `values` that it predicts."""
        require(
            output.width == len(self.labels),
            f"`{output.argument}` has {counted(output.width, 'column')}; "
            f"give one for each of {listing(self.labels)}",
        )
        if not output.names:
            return list(range(output.width))
        return pair_columns(output.names, self.labels, self.has_classes)

    def pairing(self, output: Output) -> dict[str, str]:
        """The axis or class that each column is paired with, where there is a choice."""
        if len(self.labels) == 1 or (self.labels[0] == "y0" and not output.names):
            return {}
        labels = [self.labels[place] for place in self._places(output)]
        return dict(zip(output.names or output.frame.columns, labels))

    def read_score(self, output: Output, what: str = "score") -> Floats:
        """A column for each axis or class, on the output's own scale."""
        order = np.argsort(self._places(output))
        return as_finite(output.frame, what)[:, order]

    def read_prediction(self, output: Output, ranked: bool = False) -> Ready:
        """The same for a prediction. A `ranked` one is scored by its order alone."""
        return Ready(self.read_score(output, "prediction"))


class Indicators(Target):
    """Several columns of 0 and 1, each ranked on its own."""

    @classmethod
    def read(cls, frame: pd.DataFrame) -> Target:
        target = super().read(frame)
        require(
            np.isin(target.values, (0, 1)).all(),
            "for this `metric`, `y` must be one column of class labels, or columns of 0 and 1",
        )
        return target


def _compass(names: Sequence[str]) -> list[str]:
    """What the names of two columns say of each: "lat", "lon" or nothing."""
    words = [words_of(name) for name in names]
    if [name[-1:] for name in words] == [("x",), ("y",)]:
        return ["lon", "lat"]
    spaced = (re.sub(r"\blng\b", "lon", " ".join(name)) for name in words)
    found = [re.findall(r"lat(?:itude|s|\b)|lon(?:g|s|\b)", name) for name in spaced]
    return [matches[-1][:3] if matches else "" for matches in found]


def _require_latitude_first(names: Sequence[str]) -> None:
    first, second = _compass(names)
    require(
        first != "lon" and second != "lat",
        f"for km, latitude comes first and longitude second, but the columns are {listing(names)};"
        " swap them",
    )


class Places(Target):
    """Latitudes and longitudes, for which it must not matter where the globe is cut."""

    @classmethod
    def read(cls, frame: pd.DataFrame) -> Target:
        ask = "for km, `y` must be two columns in degrees: latitude, then longitude"
        require(frame.shape[1] == 2, ask)
        names, values, notes = list(frame.columns), as_finite(frame, "target"), []
        _require_latitude_first(names)
        reject(np.abs(values[:, 0]) > 90, frame.iloc[:, 0], f"{{}} is no latitude; {ask}")
        reject(np.abs(values[:, 1]) > 360, frame.iloc[:, 1], f"{{}} is no longitude; {ask}")
        if not any(_compass(names)) and np.abs(values[:, 1]).max() <= 90:
            notes.append(f"{names[0]!r} was read as latitude, and {names[1]!r} as longitude.")
        return cls(values, names, notes)

    def for_means(self, groups: Ints, fit: Any) -> Floats:
        return sphere.unwrapped(self.values, groups, fit)

    @staticmethod
    def aligned(predicted: Floats, y: Floats) -> Floats:
        return sphere.nearest(predicted, y)

    def _places(self, output: Output) -> list[int]:
        places = super()._places(output)
        if output.names:
            _require_latitude_first([output.names[i] for i in np.argsort(places)])
        return places


def _bare(label: Any) -> str:
    """A label's spelling, without its separators and the punctuation around it."""
    text = spelling(spelling(label).strip("\"'`*()[]{}<>:;,!? ").rstrip("."))
    text = {"true": "1", "false": "0"}.get(text, text)
    return re.sub(r"(?<=[^\W\d])[ _-]+|[ _-]+(?=[^\W\d])", "", text)


@dataclass(frozen=True)
class Classes(Target):
    """Class labels, one-hot in their sorted order. Their errors add up to one Brier loss."""

    classes: Labels

    has_classes = True
    default_metric = "accuracy"
    default_score_metric = "auroc"

    @classmethod
    def read(cls, frame: pd.DataFrame) -> Classes:
        classes = as_labels(frame, "y").sorted(lambda label: (isinstance(label, str), label))
        count = len(classes.names)
        fractions = pd.to_numeric(pd.Series(classes.names), errors="coerce").astype(float) % 1 > 0
        require(
            count <= (2 if fractions.mean() > 0.5 else MAX_CLASSES),
            f"`y` is read as classes, but its {count:,} values ({listing(classes.names)})"
            f" are fractions or over {MAX_CLASSES:,}; to score it as numbers, pass `metric=r2`",
        )
        what = f"a target of {count:,} classes"
        values = one_hot(classes.codes, count, what, "merge rare classes")
        return cls(values, list(frame.columns), [], classes)

    def take(self, positions: Ints) -> Classes:
        """Some rows, with all of the classes."""
        classes = replace(self.classes, codes=self.classes.codes[positions])
        return replace(self, values=self.values[positions], classes=classes)

    @staticmethod
    def splits_into_models(y: pd.DataFrame, width: int, zero_shot: bool) -> bool:
        """One column is enough for two classes, though two of predictions are one for each."""
        return width > (1 if zero_shot else 2) and y.iloc[:, 0].nunique() == 2

    @staticmethod
    def loss(terms: Floats) -> Floats:
        return terms.sum(1, keepdims=True)

    @property
    def labels(self) -> list[str]:
        return [str(name) for name in self.classes.names]

    @property
    def original(self) -> NDArray[Any]:
        return self.classes.original

    @property
    def is_continuous(self) -> bool:
        return False

    def check_shown(self, fit: Ints, held: Ints) -> None:
        names = self.classes.names
        trained, tested = (np.unique(self.classes.codes[rows]) for rows in (fit, held))
        require(
            np.isin(tested, trained).any(),
            f"no test row's class ({listing(names[tested])}) occurs in training "
            f"({listing(names[trained])}); give the test rows their true labels, spelled alike",
        )

    def _is_one_of_two(self, output: Output) -> bool:
        return output.width == 1 and len(self.labels) == 2

    def _places(self, output: Output) -> list[int]:
        if self._is_one_of_two(output):
            return [class_of_column(output.names[0], self.labels) if output.names else 1]
        return super()._places(output)

    def _codes(self, column: pd.Series) -> Ints:
        """The class that each value is, or -1."""
        names = enumerate(self.classes.names)
        lookup = {key: code for code, name in names for key in (name, str(name))}
        return map_distinct(column, lambda v: lookup.get(v, lookup.get(str(v), -1)), -1).astype(int)

    def _holds_labels(self, output: Output, ranked: bool = True) -> bool:
        """Whether predictions are hard labels, rather than a number for each class."""
        if output.width > 1:
            return False
        column = output.frame.iloc[:, 0].dropna()
        if len(self.labels) > 2 or kind_of(column) == "labels":
            return True
        long_ids = all(label.isdecimal() and int(label) >= 2**53 for label in self.labels)
        codes = self._codes(column)
        if (long_ids and beyond_whole(column).any()) or (codes >= 0).all():
            return True
        # Both classes and a few other whole numbers, such as -1 for no answer.
        mostly = (codes >= 0).mean() > 0.5 and {0, 1} <= set(codes)
        return bool(mostly and not ranked and not (as_numbers(column) % 1).any())

    def _read_labels(self, output: Output) -> Ready:
        """One-hot. A label that is no class chooses none, and so is wrong."""
        column = output.frame.iloc[:, 0]
        if self.labels in (["0", "1"], ["0.0", "1.0"], ["False", "True"]):
            require(
                self._places(output) == [1],
                f"column {column.name!r} could hold labels, or the probability of the first "
                "class; rename it, or give a column for each class",
            )
        blank = map_distinct(column, lambda label: not str(label).strip(), True).astype(bool)
        reject(blank, column, "the prediction is missing")
        reject(beyond_whole(column), column, "{} has lost a label's last digits; give it as text")
        codes = self._codes(column)
        values = one_hot(codes, len(self.labels), "the predicted classes", "merge rare classes")
        if not (stray := codes < 0).any():
            return Ready(values, scaled=False)
        problem = f"{{}} is none of the classes {listing(self.labels)}"
        if stray.mean() > 0.5:
            reject(stray, column, f"{problem}; give labels, or one probability for each class")
        known = set(map(_bare, self.labels)) - {""}
        alike = map_distinct(column, lambda label: _bare(label) in known, False).astype(bool)
        reject(stray & alike, column, f"{problem}, but looks like one; spell them alike")
        values[stray] = 0
        response = np.where(stray[:, None], np.nan, values)
        return Ready(values, False, response, Remarks(n_no_class=int(stray.sum())))

    def pairing(self, output: Output) -> dict[str, str]:
        return {} if self._holds_labels(output) else super().pairing(output)

    def read_score(self, output: Output, what: str = "score") -> Floats:
        values = super().read_score(output, what)
        if self._is_one_of_two(output):
            return both_classes(values, -values, *self._places(output))
        return values

    def read_prediction(self, output: Output, ranked: bool = False) -> Ready:
        """Probabilities, which are on the target's scale, or one-hot labels or log odds."""
        if self._holds_labels(output, ranked):
            return self._read_labels(output)
        if not self._is_one_of_two(output):
            return Ready(*class_scores(self.read_score(output, "prediction")))
        return one_of_two(as_finite(output.frame, "prediction"), self._places(output)[0], ranked)


def asks_for_classes(metric: Any, classifier: bool | None) -> bool:
    """Whether the target is classes whatever it holds. A built-in metric outranks the model."""
    metric = read_metric(metric)
    return metric in CLASS_METRICS if isinstance(metric, str) else bool(classifier)


def _takes_classes(function: MetricFunction, column: pd.Series) -> bool:
    """Whether flags or whole numbers are classes, because the function cannot score amounts."""
    values = np.unique(as_numbers(column.dropna()))
    if not 1 < len(values) <= MAX_CLASSES or (len(values) > 2 and (values % 1).any()):
        return False
    return function.takes(values) != "numbers"


def target_kind(
    y: pd.DataFrame, metric: Any, classifier: bool | None, zero_shot: bool
) -> type[Target]:
    """The kind of target: by the metric or the model if they tell, and else by what `y` holds."""
    column, single, given = y.iloc[:, 0], y.shape[1] == 1, metric
    metric = read_metric(given)
    if metric == "km":
        return Places
    if asks_for_classes(given, classifier):
        if not single and metric in RANKING_METRICS:
            return Indicators
        what = metric if isinstance(metric, str) else "a classifier"
        require(single, f"for {what}, `y` must be one column of class labels")
        return Classes
    if isinstance(metric, str) or not single:
        return Target
    holds_labels = kind_of(column) == "labels"
    if isinstance(metric, MetricFunction):  # which may want flags as 0 and 1
        if holds_labels and column.dtype.kind != "b":
            return Classes
        return Classes if classifier is None and _takes_classes(metric, column) else Target
    if holds_labels:
        require(
            column.nunique() <= max(10, len(y) / 2),
            f"`y` is not numeric, and nearly every value is new ({listing(column.unique(), 3)}); "
            "convert it to numbers, or pass `metric=accuracy` if these are classes",
        )
    return Classes if holds_labels or (zero_shot and column.nunique() == 2) else Target
