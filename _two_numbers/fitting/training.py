"""What a fit is given for one fold, and what it gives back."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np

from _two_numbers.base.arrays import Floats, Ints
from _two_numbers.base.result import Choices
from _two_numbers.fitting.shrinkage import cross_fitted_residuals, expected
from _two_numbers.inputs.design import Design
from _two_numbers.inputs.options import Options
from _two_numbers.inputs.splits import INNER_FOLDS, Fold, deal
from _two_numbers.inputs.targets import Target


@dataclass(frozen=True, eq=False)
class Training:
    """One fold, and all that a worker needs to fit a model on it other than the features."""

    fold: Fold
    target: Target
    design: Design
    clusters: Ints | None
    options: Options

    @cached_property
    def y(self) -> Floats:
        """The target on all rows. A fit reads only the fold's training rows."""
        return self.target.for_means(self.design.groups, self.fold.fit)

    def inner_folds(self, fit: Ints) -> Ints:
        units = None if self.clusters is None else self.clusters[fit]
        return deal(len(fit), INNER_FOLDS, np.random.default_rng(self.options.seed), units)

    def expected(self, fit: Ints, rows: Ints) -> Floats:
        """The baseline at `rows`, fitted on the rows `fit`."""
        return expected(self.design, self.y[fit], fit, rows, self.target.has_classes)

    def residuals(self, fit: Ints) -> Floats:
        """What the baseline leaves on the rows `fit`, each inner fold scored by the others."""
        inner = self.inner_folds(fit)
        return cross_fitted_residuals(self.design, self.y[fit], fit, inner, self.target.has_classes)

    @cached_property
    def crossed_residuals(self) -> Floats | None:
        """What readouts and scores are fitted to under a crossed baseline, which is not linear."""
        return self.residuals(self.fold.fit) if self.design.crossed else None


@dataclass(frozen=True)
class Fit:
    """What a model predicts for one fold's held-out rows. Steps add to the baseline."""

    alone: Floats  # the model by itself, which gives H
    step: Floats  # with the group, which gives CPG
    error: float  # on training rows, as a share of the baseline's; candidates are chosen by it
    choices: Choices
    joint: Floats | None = None  # a second step, shown beside the first
    best: Floats | None = None  # the step with the lower error, where there are two
    scaled: bool = True  # whether squared error makes sense for `alone`
    response: Floats | None = None  # the output of a classifier that the metric takes
