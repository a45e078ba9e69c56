"""What a fit is given, and what it gives back."""

from __future__ import annotations

import itertools
from collections.abc import Iterator
from dataclasses import dataclass, field

import numpy as np

from _two_numbers.base.arrays import Floats, Ints, Mask, Numbers, pair_codes
from _two_numbers.fitting.least_squares import Design
from _two_numbers.inputs.options import Options
from _two_numbers.inputs.splits import INNER_FOLDS, Fold, deal


@dataclass(frozen=True)
class Problem:
    """All that a worker needs to fit a model, other than the features."""

    y: Floats
    design: Design
    clusters: Ints | None
    folds: list[Fold]  # of every partition
    options: Options
    # Under a crossed baseline: its cross-fitted residuals on each fold's training rows.
    residuals: list[Floats] | None = None

    def folds_with_residuals(self) -> Iterator[tuple[Fold, Floats | None]]:
        return zip(self.folds, self.residuals or itertools.repeat(None))

    def inner_folds(self, fit: Ints) -> Ints:
        units = None if self.clusters is None else self.clusters[fit]
        return deal(len(fit), INNER_FOLDS, np.random.default_rng(self.options.seed), units)

    def support(self, fit: Ints, held: Ints) -> Floats:
        """For each held-out row, how many rows, or clusters, of its group are trained on."""
        groups = self.design.groups
        trained = groups[fit]
        if self.clusters is not None:
            trained = trained[
                np.unique(pair_codes(trained, self.clusters[fit]), return_index=True)[1]
            ]
        return np.bincount(trained, minlength=len(self.design.parents))[groups[held]].astype(float)

    def knows_a_level(self, fit: Ints, held: Ints) -> Mask:
        """Whether each held-out row has a parent or a crossed level that was trained on."""
        design = self.design
        parents = design.parents[design.groups]
        known = [np.isin(codes[held], codes[fit]) for codes in design.crossed]
        return np.any([*known, (parents[held] > 0) & np.isin(parents[held], parents[fit])], 0)

    def groupings(self, fit: Ints, held: Ints) -> Ints:
        """(held-out rows, groupings): the group, then each crossed label."""
        return np.column_stack(
            [codes[held] for codes in (self.design.groups, *self.design.crossed)]
        )


@dataclass(frozen=True)
class Fit:
    """What a model predicts for one fold's held-out rows. Steps add to the baseline."""

    alone: Floats  # the model by itself, which gives H
    step: Floats  # with the group, which gives CPG
    error: float  # on training rows, as a share of the baseline's; candidates are chosen by it
    joint: Floats | None = None  # a second step, shown beside the first
    best: Floats | None = None  # the step with the lower error, where there are two
    scaled: bool = True  # whether squared error makes sense for `alone`
    labels: Floats | None = None  # the classes that a classifier itself chooses, one-hot
    choices: Numbers = field(default_factory=dict)  # what was chosen on training rows, by key
