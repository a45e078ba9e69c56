"""The held-out table, which every analysis fills and one piece of code scores."""

from __future__ import annotations

from dataclasses import dataclass, fields, replace
from functools import cached_property
from typing import Any

import numpy as np
import pandas as pd

from _two_numbers.base.arrays import (
    Floats,
    Ints,
    Mask,
    column_dots,
    own_means,
    pair_codes,
    ratio,
    sum_by,
    without_rounding,
)
from _two_numbers.inputs.design import Design
from _two_numbers.inputs.targets import Target
from _two_numbers.scoring.resampling import Sums
from _two_numbers.scoring.within import Within


@dataclass(frozen=True)
class HeldOut:
    """The scored rows, ordered by fold. The target and every prediction are (rows, axes)."""

    rows: Ints  # positions in the input
    y: Floats
    reduced: Floats  # the baseline's prediction
    terms: Design  # the baseline's, which are projected out of what counts as within groups
    fold: Ints
    strata: Ints  # the parts over which B and H are averaged
    cluster: Ints | None
    seen: Mask  # whether the row's group was trained on
    kind: type[Target] = Target
    trains_on_all_others: bool = False  # whether there are folds, each trained on all the others
    # Where these rows also train other folds: the training units in each row's group.
    group_training: Floats | None = None
    test_to_train: float = 0  # the ratio of their rows

    def take(self, kept: Mask) -> HeldOut:
        if kept.all():
            return self
        values = {field.name: getattr(self, field.name) for field in fields(self)}
        by_row: dict[str, Any] = {
            name: v[kept] for name, v in values.items() if isinstance(v, np.ndarray)
        }
        return replace(self, terms=self.terms.take(kept), **by_row)

    def loss(self, terms: Floats) -> Floats:
        return self.kind.loss(terms)

    def aligned(self, predicted: Floats) -> Floats:
        return self.kind.aligned(predicted, self.y)

    @cached_property
    def _rounding(self) -> Floats:
        return 1e-13 * np.abs(self.y).max(0)

    def without_rounding(self, differences: Floats) -> Floats:
        """Differences, with those that are mere rounding of the target set to zero."""
        return np.where(np.abs(differences) > self._rounding, differences, 0)

    @cached_property
    def error(self) -> Floats:
        return self.without_rounding(self.y - self.reduced)

    @cached_property
    def squares(self) -> Floats:
        return self.loss(self.error**2)

    def gains(self, full: Floats) -> Floats:
        """How much each row's squared error falls from the baseline's to that of `full`."""
        step = self.without_rounding(full - self.reduced)
        return self.loss(step * (2 * self.error - step))

    def share(self, terms: Floats) -> Sums:
        """Terms as a share of the baseline's squared error, averaged over axes."""
        return Sums((terms, self.squares), lambda part, whole: ratio(part, whole).mean(-1))

    def share_of(self, terms: Floats) -> float:
        return ratio(terms.sum(0), self.squares.sum(0)).mean()

    @cached_property
    def cell(self) -> Ints:
        """A code for each group within each fold."""
        return pair_codes(self.fold, self.terms.groups)

    @property
    def size_of_cell(self) -> Ints:
        return np.bincount(self.cell)[self.cell]

    @cached_property
    def cells(self) -> WithinTable:
        """Within each group and fold, as in the paper."""
        return WithinTable(self, Within(self.terms, self.fold), self.reduced)

    @cached_property
    def centrings(self) -> list[WithinTable]:
        """The cells and, if they hide much, whole groups across the folds.

        Across folds it is the prediction that is centred, not its step from the baseline:
        out-of-fold means move against their own rows, so to undo them would look like a gain.
        """
        if not self.trains_on_all_others or self.cells.visible > 0.8:
            return [self.cells]
        across = Within(self.terms, np.zeros_like(self.fold))
        return [self.cells, WithinTable(self, across, np.zeros_like(self.reduced))]

    @property
    def effective_groups(self) -> float:
        """How many groups of equal weight would carry the baseline's error, on the worst axis."""
        squares = sum_by(self.terms.groups, self.squares, self.terms.groups.max() + 1)
        return float(1 / (ratio(squares, squares.sum(0)) ** 2).sum(0).max())

    @property
    def reuse(self) -> float:
        """The factor by which folds can raise the variance of sum(error * prediction).

        Each of two rows in different folds shapes the prediction that meets the other's error.
        """
        return 1 if self.group_training is None else 2

    def widening(self, guess: Floats) -> float:
        """The factor by which folds raise the variance of `guess`'s error over the baseline's.

        Under folds, each of two rows of a group trains the mean that scores the other, so the
        product of their noises enters twice. With h = 1 / a unit's training units, the second entry
        adds 4 sum(h) / sum(1 + h)^2 to the variance of the log ratio. It can at most double it.
        """
        if self.group_training is None:
            return 1.0
        units = np.arange(len(self.y)) if self.cluster is None else pd.factorize(self.cluster)[0]
        piece = pair_codes(units, self.terms.groups)
        weights = 1 / np.bincount(piece)[piece]
        leverage = self.seen / np.maximum(self.group_training, 1)
        added = float(4 * (weights @ leverage) / (weights @ (1 + leverage)) ** 2)
        errors = self.loss((self.y - guess) ** 2)
        shares = [np.nan_to_num(ratio(each, each.sum(0))) for each in (errors, self.squares)]
        own = (sum_by(units, shares[0] - shares[1], units.max() + 1) ** 2).sum(0)
        return 1 + float(np.mean(added / np.maximum(own, max(added, 1e-300))))

    def training_luck(self, difference: Floats) -> float:
        """By what factor to raise the variance of the gap between predictions that differ so.

        Of two group-only predictors fitted on the same rows, one leads by the luck of those rows.
        That adds test rows / training rows of the variance (Nadeau and Bengio, 2003), at most as
        much again, for the share of their difference that the baseline's terms can express.
        """
        if not self.test_to_train:
            return 1.0
        within = ratio((self.cells.project(difference) ** 2).sum(0), (difference**2).sum(0))
        return 1 + min(self.test_to_train, 1) * (1 - float(np.nan_to_num(within).mean()))


@dataclass(frozen=True)
class WithinTable:
    """A table with all of the baseline's terms projected out, so that what is left is within."""

    table: HeldOut
    project: Within
    origin: Floats  # what the target and the predictions are measured from

    def step_of(self, values: Floats) -> Floats:
        """What is left of a prediction, or of the target."""
        exact = self.table.without_rounding
        return exact(self.project(exact(values - self.origin)))

    def left_of(self, values: Floats) -> Floats:
        """The same for values on a scale of their own."""
        return without_rounding(self.project(values), values)

    def without_inverted_means(self, step: Floats, output: Floats) -> Floats:
        """A centred `step`, less any fall of the model's `output` with the baseline.

        Across folds, out-of-fold means turned round rise with their own rows' targets. The groups
        show the slope of that fall, and twice as much is put back, to be safe.
        """
        table = self.table
        if self is table.cells:
            return step
        reduced = table.reduced - table.reduced.mean(0)
        between = own_means(table.terms.groups, reduced)
        slopes = ratio(column_dots(between, output), column_dots(reduced, reduced))
        return step - 2 * np.fmin(slopes, 0) * self.left_of(table.reduced)

    @cached_property
    def error(self) -> Floats:
        return self.step_of(self.table.y)

    @cached_property
    def dof(self) -> float:
        return self.project.dof(self.table.cluster)

    @cached_property
    def visible(self) -> float:
        """The share of the rows' variation that is left to be seen."""
        return float(self.project.unit_shares_left(self.table.cluster).mean())

    def stretch(self, units: Ints | None) -> Floats:
        """Centring hides a share h of a unit's variance: the two rows of a cell of two carry the
        same term. Stretching the terms by 1 / sqrt(1 - h) restores it. Zero where all is hidden.
        """
        left = self.project.unit_shares_left(units)[:, None]
        return (left > 0) / np.sqrt(np.maximum(left, 0.01))

    def gains(self, step: Floats, error: Floats, units: Ints | None) -> Floats:
        """Each row's part of the gain within, stretched about the mean so that the total stays."""
        gains, stretch = self.table.loss(step * (2 * error - step)), self.stretch(units)
        partly = stretch[:, 0] > 0
        if partly.any():
            extra = (stretch[partly] - 1) * (gains[partly] - gains[partly].mean(0))
            gains[partly] += extra - extra.mean(0)
        return gains
