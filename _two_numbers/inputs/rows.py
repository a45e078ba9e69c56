"""Every input that has a value for each row."""

from __future__ import annotations

import os
from collections.abc import Iterator, Mapping
from dataclasses import dataclass, field, replace
from functools import cached_property
from numbers import Number
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

from _two_numbers.base.arrays import ALL, Floats, Ints, Mask, count_rows, take_rows
from _two_numbers.base.errors import require
from _two_numbers.inputs import splits
from _two_numbers.inputs.columns import (
    Labels,
    as_frame,
    as_labels,
    check_alignment,
    indexes_of,
    is_mapping,
    named_columns,
    native,
)
from _two_numbers.inputs.design import Design, covariate_notes, read_design
from _two_numbers.inputs.features import Stored
from _two_numbers.inputs.outputs import Output
from _two_numbers.inputs.splits import NOT_A_MASK, Partition
from _two_numbers.inputs.targets import Classes, Target, target_kind

COLUMNS = ("y", "g", "train", "folds", "clusters", "covariates", "crossed", "parent")
ARGUMENTS = (*COLUMNS, "levels", "X", "pred", "score")


@dataclass(frozen=True)
class Rows:
    """The data of a call. Each column is parsed when it is first needed, and so a task's alone.

    `X`, `pred` and `score` map names to candidates. A model that is given alone is named None.
    """

    kind: type[Target]
    columns: dict[str, pd.DataFrame]  # those of `COLUMNS` that were given
    fold_rule: Any = None  # `folds` as a count, a splitter or index pairs
    level_columns: dict[Any, pd.DataFrame] = field(default_factory=dict)
    X: Mapping[Any, Any] = field(default_factory=dict)
    pred: dict[Any, Output] = field(default_factory=dict)
    score: dict[Any, Output] = field(default_factory=dict)
    indexes: dict[str, pd.Index] = field(default_factory=dict)  # of the pandas arguments
    shared_classes: Classes | None = None  # a benchmark's, of which a task may lack some

    def __len__(self) -> int:
        return len(self.columns["y"])

    def given(self, argument: str) -> bool:
        if argument == "folds" and self.fold_rule is not None:
            return True
        others = {"levels": self.level_columns, "X": self.X, "pred": self.pred, "score": self.score}
        return argument in self.columns or bool(others.get(argument))

    @property
    def candidates(self) -> Mapping[Any, Any]:
        """What gives CPG: the features, or else the scores, or else the predictions."""
        return self.X or self.score or self.pred

    @cached_property
    def target(self) -> Target:
        return self.shared_classes or self.kind.read(self.columns["y"])

    @cached_property
    def y(self) -> Floats:
        return self.target.for_means(self.groups.codes, ALL)

    @cached_property
    def groups(self) -> Labels:
        return as_labels(self.columns["g"], "g")

    @cached_property
    def clusters(self) -> Labels | None:
        return as_labels(self.columns["clusters"], "clusters") if self.given("clusters") else None

    @cached_property
    def levels(self) -> dict[Any, Labels]:
        columns = self.level_columns.items()
        return {name: as_labels(frame, str(name), complete=False) for name, frame in columns}

    @cached_property
    def design(self) -> Design:
        return read_design(self.groups, self.columns)

    @property
    def groupings(self) -> Iterator[tuple[str, Ints]]:
        """Yield the name and codes of every grouping of the call, with -1 for no label."""
        design = self.design
        yield self.groups.title, design.groups
        yield from zip(self.names_of("crossed") or (), design.crossed)
        yield from (("a covariate's labels", codes) for codes in design.factors)
        yield from ((str(name), labels.codes) for name, labels in self.levels.items())
        if parent := self.names_of("parent"):
            yield " + ".join(parent), design.parents[design.groups] - 1

    @cached_property
    def partition(self) -> Partition | None:
        """The split, if a column gives it."""
        if self.given("train"):
            return Partition.of(-splits.training_mask(self.columns["train"]).astype(np.intp))
        return splits.labelled_partition(self.columns["folds"]) if "folds" in self.columns else None

    @property
    def notes(self) -> list[str]:
        if self.given("covariates"):
            return [*self.target.notes, *covariate_notes(self.columns["covariates"])]
        return list(self.target.notes)

    def names_of(self, argument: str) -> list[str] | None:
        return list(self.columns[argument].columns) if argument in self.columns else None

    def check_order(self, name: str, values: Any, positions: Any = ALL) -> None:
        """Refuse `values`, given on the rows at `positions`, if their index has another order."""
        own = {key: index[positions] for key, index in self._whole_indexes.items()}
        check_alignment(own | indexes_of({name: values}))

    @property
    def _whole_indexes(self) -> dict[str, pd.Index]:
        return {name: index for name, index in self.indexes.items() if len(index) == len(self)}

    def take(self, positions: Ints) -> Rows:
        every = np.ones(len(self), bool)
        tested = self.partition.tested if self.pred and self.partition else every
        return replace(
            self,
            columns={name: frame.iloc[positions] for name, frame in self.columns.items()},
            level_columns={name: f.iloc[positions] for name, f in self.level_columns.items()},
            X={name: _take_features(X, positions, every) for name, X in self.X.items()},
            pred={name: output.take(positions, tested) for name, output in self.pred.items()},
            score={name: output.take(positions, every) for name, output in self.score.items()},
            indexes={name: index[positions] for name, index in self._whole_indexes.items()},
            shared_classes=self.shared_classes and self.shared_classes.take(positions),
        )


def _take_features(X: Any, positions: Ints, every: Mask) -> Any:
    """Some rows of features. A file is not opened for that."""
    if isinstance(X, (str, os.PathLike, Stored)):
        stored = X if isinstance(X, Stored) else Stored(Path(X))
        kept = every if stored.keep is None else stored.keep
        keep = np.zeros(len(kept), bool)
        keep[np.flatnonzero(kept)[positions]] = True
        return replace(stored, path=stored.path.absolute(), keep=keep)
    require(np.iterable(X), "`X` must hold rows")
    require(count_rows(X) == len(every), f"`X` has {count_rows(X):,} rows, not {len(every):,}")
    return take_rows(native(X), positions)


def _by_name(values: Any, argument: str) -> Mapping[Any, Any]:
    if not is_mapping(values):
        return {} if values is None else {None: values}
    require(values, f"`{argument}` names no candidates")
    return values


def read_rows(
    arguments: Mapping[str, Any], metric: Any, classifier: bool | None, several: bool = False
) -> Rows:
    """Check that the arguments describe the same rows. Those not in `ARGUMENTS` are only aligned.

    If `several` models may be given, each column of a frame can be one.
    """
    given = {name: values for name, values in arguments.items() if values is not None}
    levels: Any = given.pop("levels", {})
    levels = named_columns(levels) or levels
    require(isinstance(levels, (Mapping, pd.DataFrame)), "`levels` must map names to labels")
    indexes = indexes_of({**given, "levels": dict(levels.items())})
    check_alignment(indexes)
    y = as_frame(arguments["y"], "y")
    kind = target_kind(y, metric, classifier, zero_shot="score" in given)
    folds = given.get("folds")
    is_rule = (
        isinstance(folds, Number) or splits.is_splitter(folds) or splits.holds_index_pairs(folds)
    )
    fold_rule = given.pop("folds") if is_rule else None
    columns = {"y": y, "g": as_frame(arguments["g"], "g", len(y))}
    if "train" in given:
        columns["train"] = train = as_frame(given["train"], "train")
        require(len(train) == len(y), f"{NOT_A_MASK}: it has {len(train):,} rows, `y` {len(y):,}")
    for name in COLUMNS:
        if name in given and name not in columns:
            columns[name] = as_frame(given[name], name, len(y))

    def outputs(argument: str) -> dict[Any, Output]:
        values: Any = given.get(argument)
        each = named_columns(values) if several and "X" not in given else None
        if each and kind.splits_into_models(y, len(each), argument == "score"):
            require(len(each) == values.shape[1], f"two columns of `{argument}` have the same name")
            values = each
        return {name: Output.of(v, argument) for name, v in _by_name(values, argument).items()}

    return Rows(
        kind,
        columns,
        fold_rule,
        level_columns={name: as_frame(v, str(name), len(y)) for name, v in levels.items()},
        X=_by_name(given.get("X"), "X"),
        pred=outputs("pred"),
        score=outputs("score"),
        indexes=indexes,
    )
