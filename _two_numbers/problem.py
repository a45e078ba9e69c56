"""What a fit is given, and what it gives back."""

from __future__ import annotations

import itertools
from collections.abc import Iterator
from dataclasses import dataclass, field

import numpy as np

from _two_numbers.arrays import Floats, Ints, Numbers
from _two_numbers.effects import Design
from _two_numbers.options import Options
from _two_numbers.splits import INNER_FOLDS, Fold, deal


@dataclass(frozen=True)
class Task:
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
