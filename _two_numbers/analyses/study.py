"""A call of `report`, `compare`, `scan` or `by_task`: its rows, split, metric and model."""

import os
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, fields, replace
from functools import cached_property
from numbers import Integral
from typing import Any

from _two_numbers.analyses.mistakes import (
    refuse_copies,
    refuse_mistaken_output,
    refuse_stacked_repeats,
)
from _two_numbers.base.errors import listing, require
from _two_numbers.base.memory import require_memory
from _two_numbers.base.parallel import Workers
from _two_numbers.fitting.baselines import GroupMeans
from _two_numbers.fitting.candidates import fit_candidates
from _two_numbers.fitting.models import choose_model, is_classifier
from _two_numbers.fitting.predictions import (
    Predictions,
    Source,
    fitted_predictions,
    ready_predictions,
)
from _two_numbers.fitting.training import Training
from _two_numbers.inputs.features import Stored
from _two_numbers.inputs.options import Options
from _two_numbers.inputs.partitions import read_partitions
from _two_numbers.inputs.rows import ARGUMENTS, Rows, read_rows
from _two_numbers.inputs.splits import Fold, Partition
from _two_numbers.scoring.functions import choose_metric
from _two_numbers.scoring.headlines import check_headline, read_headline
from _two_numbers.scoring.metrics import Metric

_DEFAULT_FOLDS = 10
_TABLE_COPIES = 30  # arrays the size of the held-out targets that scoring holds at once


def _describe(source: Any) -> Any:
    """What a report's settings record of data that they cannot hold."""
    if isinstance(source, (str, os.PathLike, Stored)):
        return str(source.path if isinstance(source, Stored) else source)
    if hasattr(source, "get_n_splits") or hasattr(source, "get_params"):
        return " ".join(repr(source).split())
    return source if source is None or isinstance(source, Integral) else "given"


@dataclass(frozen=True)
class Study:
    rows: Rows
    options: Options
    model: Any  # an estimator or its name, as it was given
    workers: Workers
    headline_notes: Sequence[str] = ()

    @cached_property
    def metric(self) -> Metric:
        target, chosen = self.rows.target, self.options.metric
        if chosen is None:
            chosen = target.default_score_metric if self.rows.score else target.default_metric
        metric = choose_metric(chosen, target)
        if self.options.headline is not None:
            check_headline(self.options.headline, metric)
        if self.rows.score and target.has_classes and not metric.ranks_classes:
            require(
                len(target.labels) > 2 and not metric.needs_probabilities,
                f"a `score` on its own scale has no {metric.name}; use `metric=auroc`, or pass "
                "probabilities as `pred`",
            )
        return metric

    @cached_property
    def partitions(self) -> list[Partition]:
        partitions = read_partitions(self.rows, self.options)
        n_rows, n_axes = len(partitions[0].held), len(self.rows.target.labels)
        what = f"scoring {n_rows:,} test rows on {n_axes:,} axes or classes"
        require_memory(8 * _TABLE_COPIES * n_rows * n_axes, what, "use fewer of either")
        return partitions

    @cached_property
    def trainings(self) -> dict[Fold, Training]:
        """One for each fold of every partition."""
        rows = self.rows
        shared = rows.target, rows.design, rows.clusters.codes if rows.clusters else None
        folds = (fold for partition in self.partitions for fold in partition.folds)
        return {fold: Training(fold, *shared, self.options) for fold in folds}

    @property
    def source(self) -> Source:
        if self.rows.X:
            return "readouts" if self.model is None else "estimator"
        return "score" if self.rows.score else "pred"

    @property
    def settings(self) -> dict[str, Any]:
        rows, target, parent = self.rows, self.rows.target, self.rows.names_of("parent")
        return vars(self.options) | {
            "parent": parent and " + ".join(parent),
            "covariates": rows.names_of("covariates"),
            "crossed": rows.names_of("crossed"),
            "metric": self.metric.name,
            "y": target.names,
            "classes": target.labels if target.has_classes else None,
            "group": rows.groups.title,
            "folds": _describe(rows.columns.get("folds", rows.fold_rule)),
            "clusters": rows.clusters and rows.clusters.title,
            "levels": [str(name) for name in rows.levels],
            "pred": bool(rows.pred),
            "score": bool(rows.score),
            "features": _describe(rows.X.get(None, rows.X or None)),
            "model": _describe(self.model),
        }

    @property
    def notes(self) -> list[str]:
        notes = [*self.rows.notes, *self.metric.notes, *self.headline_notes]
        if "Stratified" in type(self.rows.fold_rule).__name__ and self.rows.target.is_continuous:
            notes.append("The target is continuous, so the folds are stratified by the group.")
        return notes

    def group_means(self, partition: Partition) -> GroupMeans:
        metric, trainings = self.metric, [self.trainings[fold] for fold in partition.folds]
        return GroupMeans(self.rows, partition, trainings, metric, self.options.unseen == "drop")

    def fit_baseline(self) -> GroupMeans:
        """The first partition's baseline, unless its rows cannot answer the question."""
        baseline = self.group_means(self.partitions[0])
        require(
            baseline.knows_anything,
            "no test row's group was seen in training, so B would say nothing; give a coarser "
            "grouping as `parent`",
        )
        refuse_copies(baseline)
        refuse_stacked_repeats(self.rows)
        return baseline

    def fit_models(self, baseline: GroupMeans) -> dict[Any, Predictions]:
        """Each candidate's columns of the baseline's table."""
        rows = self.rows
        ready = {name: ready_predictions(baseline, output) for name, output in rows.pred.items()}
        for name, model in ready.items():
            refuse_mistaken_output(baseline, rows.pred[name], model.alone)
        if self.source == "pred":
            return ready
        estimator = choose_model(self.model, rows, self.metric, self.options.seed)
        repeated = [self.trainings[fold] for each in self.partitions[1:] for fold in each.folds]
        trainings = [*baseline.trainings, *repeated]
        fits = fit_candidates(rows, trainings, estimator, self.workers)
        models = {}
        for name, own in zip(rows.candidates, fits):
            model = fitted_predictions(baseline, dict(zip(self.trainings, own)), self.source)
            if rows.score:
                refuse_mistaken_output(baseline, rows.score[name], model.alone)
                model = replace(model, pairing=rows.target.pairing(rows.score[name]) or None)
            if given := ready.get(None):  # H is then the ready predictions'
                model = replace(
                    model,
                    alone=given.alone,
                    scaled=given.scaled,
                    response=given.response,
                    pairing=given.pairing,
                    remarks=given.remarks,
                )
            models[name] = model
        return models

    def fit_model(self, baseline: GroupMeans) -> Predictions | None:
        """The same for a call with one model at most."""
        require(
            all(name is None for name in self.rows.candidates),
            "one model is scored here, and these are several candidates; compare() takes them",
        )
        return self.fit_models(baseline).get(None)


def _refuse_conflicts(study: Study) -> None:
    """Options that contradict each other or would have no effect."""
    rows, options, counted = study.rows, study.options, isinstance(study.rows.fold_rule, Integral)
    given = set(filter(rows.given, ARGUMENTS)) | ({"model"} if study.model is not None else set())
    splits, loo = given & {"train", "folds"}, options.tuning == "loo"
    shaped = loo or options.alphas is not None or options.standardize or options.readout != "both"
    require(
        splits,
        "no split was given: name the test rows, or cross-validate with `folds=10, repeats=20`",
    )
    require(len(splits) == 1, "give one train/test split or `folds`, not both")
    if options.repeats > 1:
        require(counted, "`repeats` draws new partitions, so it needs `folds` as a count")
    require(
        not ("pred" in given and counted),
        "out-of-fold `pred` needs the fold labels that made it; new `folds` would leak. If it was "
        "never fitted on these targets, pass it as `score`",
    )
    if options.average == "pooled":
        require("folds" in given, "`average=pooled` needs `folds`")
    if "model" in given:
        require("X" in given, "a `model` needs features (`X`) to be fitted on")
        require("pred" not in given, "give a `model` to fit, or its ready `pred`, not both")
    if "score" in given:
        require(not given & {"pred", "X"}, "a `score` goes without `pred` and `X`")
    if "X" in given:
        require(all(name is None for name in rows.pred), "give `X` or several `pred`")
    require(
        not shaped or ("X" in given and "model" not in given),
        "`readout`, `tuning`, `alphas` and `standardize` shape the ridge readouts, so they need "
        "features (`X`) and no `model`",
    )
    if "clusters" in given:
        require(not loo, "`tuning=loo` leaves out single rows, which would cut `clusters` in two")
    if options.min_cell > 1:
        require("levels" in given, "`min_cell` applies to `levels`, and none were given")
    require(
        not (options.unseen == "drop" and "parent" in given),
        "`unseen=drop` leaves out the rows that `parent` is for; choose one",
    )
    require(
        options.headline is None or options.metric is not None,
        "a `headline` needs its `metric` named: r = 0.42 is not an R2 of 0.42",
    )


def read_study(
    keywords: Mapping[str, Any],
    *,
    several: bool = False,
    split_by_default: bool = False,
    aligned_with: Mapping[str, Any] | None = None,
) -> Study:
    """A call's keywords, which may name data, options, the model or the workers.

    `several` is as in `read_rows`. A score is always split by default. The rows of `aligned_with`
    must be in the same order as the others.
    """
    named = dict(keywords)
    options = Options(**{f.name: named.pop(f.name) for f in fields(Options) if f.name in named})
    model, workers = named.pop("model", None), [named.pop(f.name, None) for f in fields(Workers)]
    if unknown := named.keys() - set(ARGUMENTS):
        raise TypeError(f"unexpected keyword argument {listing(unknown)}")
    is_unsplit = all(named.get(name) is None for name in ("train", "folds", "pred"))
    if is_unsplit and (split_by_default or named.get("score") is not None):
        named["folds"] = _DEFAULT_FOLDS
    rows = read_rows(
        {**named, **(aligned_with or {})}, options.metric, is_classifier(model), several
    )
    options.require_enough_draws()
    headline, notes = read_headline(options.headline, options.metric)
    study = Study(rows, replace(options, headline=headline), model, Workers(*workers), notes)
    _refuse_conflicts(study)
    return study
