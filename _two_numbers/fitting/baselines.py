"""What is known of the held-out rows without the model."""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import cached_property, partial
from typing import Any, Protocol

import numpy as np

from _two_numbers.base.arrays import Floats, Ints, Mask, aggregate_by, pair_codes
from _two_numbers.base.errors import listing
from _two_numbers.base.result import Estimate
from _two_numbers.fitting.scales import SCALES
from _two_numbers.fitting.shrinkage import cross_fitted, expected
from _two_numbers.fitting.training import Training
from _two_numbers.inputs.design import Design
from _two_numbers.inputs.rows import Rows
from _two_numbers.inputs.splits import Fold, Partition
from _two_numbers.inputs.targets import Target
from _two_numbers.scoring.copies import copied_rows
from _two_numbers.scoring.held_out import HeldOut
from _two_numbers.scoring.metrics import Metric
from _two_numbers.scoring.units import Units, coarsest, held_out_whole, runs_in_time


class Baseline(Protocol):
    """A rival that any model is set against, and the held-out table that it fills."""

    @property
    def metric(self) -> Metric: ...

    @property
    def table(self) -> HeldOut: ...

    @property
    def terms(self) -> Design:
        """What is projected out before anything is claimed."""

    @property
    def copied(self) -> Mask | None:
        """The rows that a model may have memorised, on which no claim rests."""

    @property
    def why_no_gain(self) -> str:
        """Why CPG is undefined whatever the model, if it is."""

    def predict(self, strong: bool = False) -> Floats:
        """What B scores on the table's rows, or what the strong baseline does."""

    def predict_constant(self) -> Floats:
        """One guess for every row, which sets the floor of the strong baseline."""


def _typical_values(training: Training, how: str) -> Floats:
    """The paper's baseline, from group means or medians."""
    fit, held, average = training.fold.fit, training.fold.held, partial(aggregate_by, how)
    classes = training.target.has_classes
    return expected(training.design, training.y[fit], fit, held, classes, average)


def _best(rivals: list[Any], guess: Callable[[Any], Floats], y: Floats, metric: Metric) -> Any:
    if len(rivals) == 1:
        return rivals[0]
    scores = {n: Estimate(metric.score(y, guess(rival))) for n, rival in enumerate(rivals)}
    return rivals[metric.best_first(scores)[0]]


def _strong_guess(training: Training, metric: Metric) -> Floats:
    """Shrunken effects on a scale that suits the metric, with or without the covariates.

    Where there is a choice, it is made by the metric itself on inner folds of the training rows.
    """
    fit, designs = training.fold.fit, [training.design]
    if training.design.covariates.size:
        designs.append(training.design.without_covariates())
    rivals = [partial(SCALES[scale], design) for design in designs for scale in metric.scales]
    y, best = training.y[fit], rivals[0]
    if len(rivals) > 1 and (inner := training.inner_folds(fit)).any():
        best = _best(rivals, lambda rival: cross_fitted(rival, y, fit, inner), y, metric)
    return best(y, fit, training.fold.held)


def _end_of_scale(training: Training, side: int) -> Floats:
    """Where training targets heap at their extreme, as ratings and counts do, and else infinity."""
    y = side * training.y[training.fold.fit]
    is_heaped = (y == y.max(0)).sum(0) > max(1, 0.01 * len(y))
    return np.tile(side * np.where(is_heaped, y.max(0), np.inf), (len(training.fold.held), 1))


def _group_training(training: Training) -> Floats:
    """For each held-out row, how many rows, or clusters, of its group are trained on."""
    fit, groups = training.fold.fit, training.design.groups
    trained = groups[fit]
    if training.clusters is not None:
        first = np.unique(pair_codes(trained, training.clusters[fit]), return_index=True)[1]
        trained = trained[first]
    counts = np.bincount(trained, minlength=len(training.design.parents))
    return counts[groups[training.fold.held]].astype(float)


def _knows_another_label(training: Training) -> Mask:
    """Whether each held-out row has a parent or a crossed label that was trained on."""
    design, fit, held = training.design, training.fold.fit, training.fold.held
    parents = design.parents[design.groups]
    known = [np.isin(codes[held], codes[fit]) for codes in design.crossed]
    return np.any([*known, (parents[held] > 0) & np.isin(parents[held], parents[fit])], 0)


def _labels(training: Training) -> Ints:
    """(held-out rows, groupings): the group, then each crossed label."""
    groupings = (training.design.groups, *training.design.crossed)
    return np.column_stack([codes[training.fold.held] for codes in groupings])


@dataclass(frozen=True)
class GroupMeans:
    """The `Baseline` of the paper: group means, with any other terms, fitted fold by fold."""

    rows: Rows
    partition: Partition
    trainings: list[Training]  # one for each of the partition's folds
    metric: Metric
    drops_unseen: bool = False
    more_units: tuple[Units | None, ...] = ()  # to resample, beside those of the rows' groupings

    def _by_fold(self, guess: Callable[[Training], Any]) -> Any:
        return np.concatenate([guess(training) for training in self.trainings])

    def _on_table(self, guess: Callable[[Training], Floats]) -> Floats:
        return self.table.aligned(self._by_fold(guess)[self.kept])

    def with_design(self, design_of: Callable[[Fold], Design]) -> GroupMeans:
        """Another baseline, on all of the held-out rows."""
        trainings = [
            replace(training, design=design_of(training.fold)) for training in self.trainings
        ]
        return replace(self, trainings=trainings, drops_unseen=False)

    @cached_property
    def _group_training(self) -> Floats:
        return self._by_fold(_group_training)

    @property
    def seen(self) -> Mask:
        """Which of the partition's held-out rows have a group that was trained on."""
        return self._group_training > 0

    @cached_property
    def kept(self) -> Mask:
        """Which of them are scored."""
        return self.seen | (not self.drops_unseen)

    @property
    def knows_anything(self) -> bool:
        if self.seen.any():
            return True
        return not self.drops_unseen and self._by_fold(_knows_another_label).any()

    @cached_property
    def units(self) -> Units | None:
        """What is resampled, if not rows: the clusters, or a grouping that is held out whole."""
        rows, partition = self.rows, self.partition
        named = Units("clusters", rows.clusters.codes[partition.held]) if rows.clusters else None
        whole = (held_out_whole(name, codes, partition) for name, codes in rows.groupings)
        return coarsest([named, *whole, *self.more_units])

    def allowing_for_time(self, outputs: list[Floats]) -> GroupMeans:
        """The same baseline with runs of rows as its units, if models' `outputs` call for that."""
        groups = self.trainings[0].design.groups
        runs = runs_in_time(self.rows.y, groups, self.partition, self.table, outputs)
        if runs is None:
            return self
        codes = np.zeros_like(self.partition.held)
        codes[self.kept] = runs.codes
        return replace(self, more_units=(*self.more_units, Units(runs.name, codes)))

    @cached_property
    def table(self) -> HeldOut:
        partition, first, target = self.partition, self.trainings[0], self.rows.target
        held, fold = partition.held, partition.fold_of_held
        y, reduced = self.rows.y[held], self._by_fold(partial(_typical_values, how="mean"))
        # In a scan, each fold may have cut its own groups.
        groups, *crossed = np.ascontiguousarray(self._by_fold(_labels).T)
        return HeldOut(
            rows=held,
            y=y,
            reduced=target.aligned(reduced, y),
            terms=replace(first.design.take(held), groups=groups, crossed=tuple(crossed)),
            fold=fold,
            strata=fold if first.options.average == "folds" else np.zeros_like(fold),
            cluster=self.units.codes if self.units else None,
            seen=self.seen,
            kind=type(target),
            trains_on_all_others=partition.trains_on_all_others,
            group_training=self._group_training if len(partition.folds) > 1 else None,
            test_to_train=self.kept.sum() / len(first.fold.fit),
        ).take(self.kept)

    @property
    def terms(self) -> Design:
        return self.table.terms

    @cached_property
    def copied(self) -> Mask:
        groups = self.trainings[0].design.groups
        return copied_rows(self.rows.target.values, groups, self.partition)[self.table.rows]

    @property
    def why_no_gain(self) -> str:
        errors = self.table.squares.sum(0)
        exact = [label for label, error in zip(self.rows.target.labels, errors) if not error]
        where = f" on {listing(exact)}" if len(errors) > 1 else ""
        reason = f"the baseline is already exact{where}, so no error is left to remove"
        return reason if exact else ""

    def predict(self, strong: bool = False) -> Floats:
        if strong or self.metric.typical == "strong":
            return self._strong
        if self.metric.typical == "mean" or self.terms.knows_more:
            return self.table.reduced
        return self._medians

    def predict_constant(self) -> Floats:
        """Fold by fold, training means run against their held-out rows, so one serves all folds.

        Where folds train each other it is that of all rows, as in the R2 of 0 that a constant has.
        """
        first, y = self.trainings[0], self.table.y
        if not self.partition.trains_on_all_others:
            y = self.rows.y[first.fold.fit]
        rows, nothing = np.arange(len(y)), Design.of(np.zeros(len(y), np.intp))
        guesses = [SCALES[scale](nothing, y, rows, rows[:1]) for scale in self.metric.scales]
        best = _best(guesses, lambda guess: np.tile(guess, (len(y), 1)), y, self.metric)
        return self.table.aligned(np.tile(best, (len(self.table.y), 1)))

    @cached_property
    def _medians(self) -> Floats:
        return self._on_table(partial(_typical_values, how="median"))

    @cached_property
    def _strong(self) -> Floats:
        is_shrunken = self.terms.crossed and not self.terms.covariates.size
        if is_shrunken and self.metric.scales == ("means",):
            guess = self.table.reduced
        else:
            guess = self._on_table(partial(_strong_guess, metric=self.metric))
        if self.rows.kind is not Target or not self.terms.knows_more:
            return guess
        return np.clip(guess, *(self._on_table(partial(_end_of_scale, side=s)) for s in (-1, 1)))

    @cached_property
    def overall(self) -> Floats:
        """The training mean, which knows no group."""
        return self._on_table(lambda t: np.tile(t.y[t.fold.fit].mean(0), (len(t.fold.held), 1)))
