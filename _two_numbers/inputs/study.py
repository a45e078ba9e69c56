"""The arguments of a call, checked once. Everything below trusts the result."""

from __future__ import annotations

import os
from collections.abc import Callable, Iterator, Mapping
from dataclasses import dataclass, field, fields, replace
from functools import cached_property
from numbers import Integral
from typing import Any

import numpy as np
import pandas as pd

from _two_numbers.base import sphere
from _two_numbers.base.arrays import Floats, Ints, Numbers
from _two_numbers.base.errors import listing, require
from _two_numbers.base.memory import require_memory
from _two_numbers.fitting.estimators import choose_model, wants_classes
from _two_numbers.fitting.least_squares import Design
from _two_numbers.fitting.problem import Problem
from _two_numbers.inputs.columns import (
    Labels,
    as_frame,
    as_labels,
    check_alignment,
    codes_of,
    columns_of,
    kind_of,
)
from _two_numbers.inputs.features import Stored
from _two_numbers.inputs.options import Options, check_count
from _two_numbers.inputs.splits import (
    INNER_FOLDS,
    Fold,
    Partition,
    deal,
    holds_index_pairs,
    labelled_partition,
    paired_partitions,
    splitter_partitions,
    straddles,
    training_mask,
)
from _two_numbers.inputs.targets import (
    CLASS_METRICS,
    Target,
    check_classes,
    covariate_notes,
    read_covariates,
    read_target,
)
from _two_numbers.scoring.metrics import Metric, check_headline, choose_metric

DEFAULT_FOLDS = 10
_TABLE_COPIES = 30  # arrays the size of the held-out targets that scoring holds at once


@dataclass(frozen=True)
class Call:
    """The arguments of `report`, as they were given."""

    y: Any
    g: Any
    train: Any = None
    X: Any = None
    pred: Any = None
    score: Any = None
    model: Any = None
    levels: Any = None
    folds: Any = None
    clusters: Any = None
    covariates: Any = None
    crossed: Any = None
    parent: Any = None
    n_jobs: int | None = None
    progress: bool | None = None
    options: Options = field(default_factory=Options)
    target: Target | None = (
        None  # `y` as already read, for a task that shares a benchmark's classes
    )

    @classmethod
    def of(cls, y: Any, g: Any, train: Any, **named: Any) -> Call:
        """From keywords, which may name data or options."""
        options = {f.name: named.pop(f.name) for f in fields(Options) if f.name in named}
        if unknown := named.keys() - ({f.name for f in fields(cls)} - {"options", "target"}):
            raise TypeError(f"unexpected keyword argument {listing(unknown)}")
        return cls(y, g, train, options=Options(**options), **named)

    def with_columns_as_models(self) -> Call:
        """A frame of predictions or scores of one column of numbers holds a model a column."""
        name, given = ("pred", self.pred) if self.score is None else ("score", self.score)
        if not isinstance(given, pd.DataFrame) or given.shape[1] == 1:
            return self
        y = as_frame(self.y, "y")
        is_classes = kind_of(y.iloc[:, 0]) == "labels" or self.options.metric in CLASS_METRICS
        if y.shape[1] > 1 or is_classes:
            return self
        models: Numbers = {name: dict(given.items())}
        return replace(self, **models)

    @property
    def source(self) -> Any:
        """What gives CPG: the features, or else the score, or else the predictions."""
        return next((part for part in (self.X, self.score) if part is not None), self.pred)

    @property
    def has_model(self) -> bool:
        return self.source is not None

    @property
    def has_levels(self) -> bool:
        return self.levels is not None and len(self.levels) > 0

    def check_alignment(self, **more: Any) -> None:
        """Refuse pandas indexes in different orders, among these arguments and `more`."""
        levels = {} if self.levels is None else dict(self.levels.items())
        check_alignment({**vars(self), "levels": levels, **more})


Adapt = Callable[
    [Problem, Ints], Problem
]  # a problem as it is for one fold, given its training rows


@dataclass(frozen=True)
class Study:
    """A checked call."""

    call: Call
    problem: Problem
    partitions: list[Partition]
    target: Target
    metric: Metric
    groups: Labels
    clusters: Labels | None
    levels: dict[Any, Labels]
    model: Any
    settings: Numbers
    notes: list[str]
    adapters: tuple[Adapt, ...] = ()

    @property
    def options(self) -> Options:
        return self.problem.options

    @property
    def pooled(self) -> bool:
        """Whether the axes are classes, whose errors add up to one Brier loss."""
        return self.target.classes is not None

    def check_test_rows(self, pred: Any) -> None:
        """Predictions of the test rows alone must be in those rows' order too."""
        for name, values in (("y", self.call.y), ("g", self.call.g), ("train", self.call.train)):
            if isinstance(values, (pd.Series, pd.DataFrame)) and hasattr(pred, "iloc"):
                check_alignment({name: values[self.partitions[0].tested], "pred": pred})

    @cached_property
    def _by_fold(self) -> dict[Fold, Problem]:
        problems = {fold: replace(self.problem, folds=[fold]) for fold in self.problem.folds}
        for adapt in self.adapters:
            problems = {fold: adapt(problem, fold.fit) for fold, problem in problems.items()}
        return problems

    def problem_of(self, fold: Fold) -> Problem:
        return self._by_fold[fold]

    def problems(self) -> list[Problem]:
        """The folds of every partition: in one problem, unless each has its own groups or seam."""
        return (
            [self.problem_of(fold) for fold in self.problem.folds]
            if self.adapters
            else [self.problem]
        )

    def beside(self, predicted: Floats, y: Floats) -> Floats:
        """Predictions as they are scored: on the globe, on the target's side of the seam."""
        return sphere.nearest(predicted, y) if self.target.on_globe else predicted


def _across_the_seam(problem: Problem, fit: Ints) -> Problem:
    return replace(problem, y=sphere.unwrapped(problem.y, problem.design.groups, fit))


def _conflicts(call: Call) -> Iterator[tuple[bool, str]]:
    """Options that contradict each other or would have no effect."""
    options, counted = call.options, isinstance(call.folds, Integral)
    given = {name for name, value in vars(call).items() if value is not None}
    loo, readouts = options.tuning == "loo", "X" in given and "model" not in given
    yield (
        not given & {"train", "folds"},
        "no split was given: name the test rows, or cross-validate with `folds=10, repeats=20`",
    )
    yield {"train", "folds"} <= given, "give one train/test split or `folds`, not both"
    yield (
        options.repeats > 1 and not counted,
        "`repeats` draws new partitions, so it needs `folds` as a count",
    )
    yield (
        "pred" in given and counted,
        "out-of-fold `pred` needs the fold labels that made it; new `folds` would leak. If it was "
        "never fitted on these targets, pass it as `score`",
    )
    yield options.average == "pooled" and "folds" not in given, "`average=pooled` needs `folds`"
    yield "model" in given and "X" not in given, "a `model` needs features (`X`) to be fitted on"
    yield {"model", "pred"} <= given, "give a `model` to fit, or its ready `pred`, not both"
    yield "score" in given and bool(given & {"pred", "X"}), "a `score` goes without `pred` and `X`"
    yield (
        not readouts
        and (loo or options.alphas is not None or options.standardize or options.readout != "both"),
        "`readout`, `tuning`, `alphas` and `standardize` shape the ridge readouts, so they need "
        "features (`X`) and no `model`",
    )
    yield (
        loo and "clusters" in given,
        "`tuning=loo` leaves out single rows, which would cut `clusters` in two",
    )
    yield (
        options.min_cell > 1 and not call.has_levels,
        "`min_cell` applies to `levels`, and none were given",
    )
    yield (
        options.unseen == "drop" and "parent" in given,
        "`unseen=drop` leaves out the rows that `parent` is for; choose one",
    )
    yield (
        options.headline is not None and options.metric is None,
        "a `headline` needs its `metric` named: r = 0.42 is not an R2 of 0.42",
    )


def default_metric(call: Call) -> Any:
    """The metric that the call names or implies. None leaves it to the type of the target."""
    if call.options.metric is not None:
        return call.options.metric
    if call.score is not None:
        y = as_frame(call.y, "y")
        column = y.iloc[:, 0]
        is_classes = y.shape[1] == 1 and (kind_of(column) == "labels" or column.nunique() == 2)
        return "auroc" if is_classes else "spearman"
    return "accuracy" if wants_classes(call.model) else None


def _target_and_metric(call: Call) -> tuple[Target, Metric]:
    chosen = default_metric(call)
    classifies = callable(chosen) and wants_classes(call.model)
    target = call.target or read_target(call.y, "accuracy" if classifies else chosen)
    metric = choose_metric(chosen, target)
    if call.options.headline is not None:
        check_headline(call.options.headline, metric)
    if call.score is not None and target.classes:
        ranked = metric.name in ("auroc", "average_precision")
        require(
            ranked or (len(target.labels) > 2 and not metric.needs_probabilities),
            f"a `score` on its own scale has no {metric.name}; use `metric=auroc`, or pass "
            "probabilities as `pred`",
        )
    return target, metric


def _is_continuous(target: Target) -> bool:
    return not target.classes and (len(target.names) > 1 or bool((target.values % 1).any()))


def _from_splitter(call: Call, target: Target, groups: Labels, units: Labels) -> list[Partition]:
    """The splitter gets the target and the clusters, or else the groups, under their own labels."""
    n_rows, y = len(target.values), target.original
    if _is_continuous(target) and call.pred is None:  # nothing can be stratified on it
        y = groups.original
    has_rows = isinstance(call.X, (np.ndarray, pd.DataFrame)) and len(call.X) == n_rows
    arguments = (call.X if has_rows else np.zeros((n_rows, 1)), y, units.original)
    partitions = splitter_partitions(call.folds, *arguments)
    if call.pred is not None:
        again = splitter_partitions(call.folds, *arguments)[0]
        require(
            np.array_equal(partitions[0].held, again.held),
            "this splitter shuffles anew at each call, so these are not the folds that made "
            "`pred`; give it a whole-number random_state, or pass the fold labels that made it",
        )
    return partitions


def _partitions(
    call: Call, target: Target, groups: Labels, clusters: Labels | None
) -> list[Partition]:
    folds, n_rows = call.folds, len(target.values)
    if folds is None:
        return [Partition.of(-training_mask(call.train, n_rows).astype(np.intp))]
    if isinstance(folds, (int, float, np.number)):
        check_count("folds", folds, 2)
        count, n_units = int(folds), len(clusters.names) if clusters else n_rows
        require(count <= n_units, f"`folds` exceeds the {n_units:,} rows or clusters to share out")
        rng, units = np.random.default_rng(call.options.seed), codes_of(clusters)
        dealt = (deal(n_rows, count, rng, units) for _ in range(call.options.repeats))
        return [Partition.of(fold, np.arange(count)) for fold in dealt]
    if hasattr(folds, "split") and not isinstance(folds, (str, pd.Series, pd.DataFrame)):
        return _from_splitter(call, target, groups, clusters or groups)
    if holds_index_pairs(folds):
        return paired_partitions(folds, n_rows)
    return [labelled_partition(folds, n_rows)]


def _check_partitions(
    call: Call, partitions: list[Partition], target: Target, clusters: Labels | None
) -> None:
    first = partitions[0]
    require(
        call.pred is None or len(partitions) == 1,
        "these `folds` hold some rows out more than once, but `pred` has one prediction a row",
    )
    if not first.tested.all() and (len(first.folds) == 1 or first.mutual):
        _check_labels_are_shown(target, np.flatnonzero(~first.tested), first.held)
    require_memory(
        8 * _TABLE_COPIES * len(first.held) * target.values.shape[1],
        f"scoring {len(first.held):,} test rows on {target.values.shape[1]:,} axes or classes",
        "use fewer of either",
    )
    for partition in partitions if clusters or call.X is not None else []:
        for fold in partition.folds:
            _check_fold(fold, partition, clusters, call.X is not None)


def _check_labels_are_shown(target: Target, fit: Ints, held: Ints) -> None:
    check_classes(target, fit, held)
    require(
        (target.values[held] != -1).any() or (target.values[fit] == -1).any(),
        "every test row's target is -1, which no training row has; give the hidden labels' values",
    )


def _check_fold(fold: Fold, partition: Partition, clusters: Labels | None, fitted: bool) -> None:
    fit = fold.fit
    require(not fitted or len(fit) >= 10, f"a fit needs at least 10 training rows, not {len(fit)}")
    if clusters is None:
        return
    inside = np.bincount(clusters.codes[fold.held], minlength=len(clusters.names))
    trained = np.bincount(clusters.codes[fit], minlength=len(inside)) > 0
    tested = np.bincount(clusters.codes[partition.held], minlength=len(inside))
    torn = clusters.names[(inside > 0) & (trained | (tested > inside))]
    require(not len(torn), f"the split cuts `clusters` in two ({listing(torn)}); keep each whole")
    require(
        not fitted or trained.sum() >= INNER_FOLDS,
        f"a fit needs at least {INNER_FOLDS} `clusters` among its training rows",
    )


def _with_parents(design: Design, groups: Labels, parent: Labels) -> Design:
    labelled = parent.codes >= 0
    codes, parents = groups.codes[labelled], parent.codes[labelled]
    require(labelled.any(), "`parent` holds no labels")
    torn = np.unique(codes[straddles(codes, parents)])
    require(
        not torn.size,
        f"each group needs one `parent`, but {listing(groups.names[torn])} has several; "
        "key the groups by both columns",
    )
    table = design.parents.copy()
    table[codes] = parents + 1
    return replace(design, parents=table)


def _with_covariates(design: Design, frame: pd.DataFrame) -> Design:
    factors, amounts = [], []
    for column in columns_of(frame):
        if kind_of(column) == "labels":
            factors.append(as_labels(column, "covariates", None).codes)
        else:
            amounts.append(read_covariates(column.to_frame())[:, 0])
    matrix = read_covariates(frame)
    return replace(design, covariates=matrix, factors=tuple(factors), amounts=tuple(amounts))


def _read_design(call: Call, groups: Labels) -> tuple[Design, Numbers, list[str]]:
    """What the baseline knows, its names for the settings, and notes on how it was read."""
    n_rows, design, notes = len(groups.codes), Design.of(groups.codes), []
    names: Numbers = dict.fromkeys(("parent", "covariates", "crossed"))
    if call.parent is not None:
        parent = as_labels(call.parent, "parent", n_rows, complete=False)
        design, names["parent"] = _with_parents(design, groups, parent), parent.title
    if call.covariates is not None:
        frame = as_frame(call.covariates, "covariates", n_rows)
        design, names["covariates"] = _with_covariates(design, frame), list(frame.columns)
        notes = covariate_notes(frame)
    if call.crossed is not None:
        frame = as_frame(call.crossed, "crossed", n_rows)
        crossed = tuple(as_labels(column, "crossed", None).codes for column in columns_of(frame))
        lone = [name for name, codes in zip(frame, crossed) if codes.max() + 1 == n_rows]
        require(
            not lone,
            f"no label of `crossed` {listing(lone)} occurs twice; amounts go in `covariates`",
        )
        design, names["crossed"] = replace(design, crossed=crossed), list(frame.columns)
    return design, names, notes


def _describe(source: Any) -> Any:
    """What a report's settings record of data that they cannot hold."""
    if isinstance(source, (str, os.PathLike, Stored)):
        return str(source.path if isinstance(source, Stored) else source)
    if hasattr(source, "get_n_splits") or hasattr(source, "get_params"):
        return " ".join(repr(source).split())
    return source if source is None or isinstance(source, Integral) else "given"


def with_default_split(call: Call) -> Call:
    unsplit = call.train is None and call.folds is None and call.pred is None
    return replace(call, folds=DEFAULT_FOLDS) if unsplit else call


def read_study(call: Call) -> Study:
    if call.score is not None:
        call = with_default_split(call)
    levels = {} if call.levels is None else call.levels
    require(isinstance(levels, (Mapping, pd.DataFrame)), "`levels` must map names to labels")
    for conflict, message in _conflicts(call):
        require(not conflict, message)
    call.check_alignment()
    target, metric = _target_and_metric(call)
    n_rows = len(target.values)
    groups = as_labels(call.g, "g", n_rows)
    clusters = None if call.clusters is None else as_labels(call.clusters, "clusters", n_rows)
    partitions = _partitions(call, target, groups, clusters)
    _check_partitions(call, partitions, target, clusters)
    design, design_names, design_notes = _read_design(call, groups)
    folds = [fold for partition in partitions for fold in partition.folds]
    problem = Problem(target.values, design, codes_of(clusters), folds, call.options)
    model = choose_model(call.model, target, call.options.seed)
    settings = vars(call.options) | design_names
    settings |= {
        "metric": metric.name,
        "y": target.names,
        "classes": target.labels if target.classes else None,
        "group": groups.title,
        "folds": _describe(call.folds),
        "clusters": clusters and clusters.title,
        "levels": [str(name) for name in levels],
        "pred": call.pred is not None,
        "score": call.score is not None,
        "features": _describe(call.X),
        "model": _describe(call.model),
    }
    notes = [*target.notes, *design_notes]
    if "Stratified" in type(call.folds).__name__ and _is_continuous(target):
        notes.append("The target is continuous, so the folds are stratified by the group.")
    return Study(
        call=call,
        problem=_across_the_seam(problem, np.arange(n_rows)) if target.on_globe else problem,
        partitions=partitions,
        target=target,
        metric=metric,
        groups=groups,
        clusters=clusters,
        levels={n: as_labels(v, str(n), n_rows, complete=False) for n, v in levels.items()},
        model=model,
        settings=settings,
        notes=notes,
        adapters=(_across_the_seam,) if target.on_globe else (),
    )
