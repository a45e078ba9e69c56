"""How a prediction and the target go together within groups."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np

from _two_numbers.base.arrays import Floats, column_dots, ratio, sum_by
from _two_numbers.base.result import Estimate, Interval
from _two_numbers.inputs.options import Sampling
from _two_numbers.scoring.held_out import WithinTable
from _two_numbers.scoring.intervals import t_quantile


@dataclass(frozen=True)
class Relation:
    within: WithinTable
    step: Floats  # the prediction, centred by `within`

    @cached_property
    def _scale(self) -> Floats:
        loss = self.within.table.loss
        return np.sqrt(loss(self.step**2).sum(0) * loss(self.within.error**2).sum(0))

    @cached_property
    def terms(self) -> Floats:
        """(rows, losses): each row's part of the correlation. Axes count alike."""
        products = self.within.table.loss(self.step * self.within.error)
        return np.nan_to_num(ratio(products, self._scale))

    @cached_property
    def _by_unit(self) -> Floats:
        cluster = self.within.table.cluster
        stretched = self.terms * self.within.stretch(cluster)
        return stretched if cluster is None else sum_by(cluster, stretched, cluster.max() + 1)

    @cached_property
    def z(self) -> float:
        """The terms' sum over the root of their units' squares: no few units can make it large."""
        units = self._by_unit.sum(1)
        error = np.sqrt(self.within.table.reuse * units @ units)
        return float(np.nan_to_num(ratio(self.terms.sum(), error)))

    def rules_out(self, other: "Relation") -> bool:
        """Whether these rows would have shown the covariance that `other` finds, and do not."""
        own, others = (each.within.project.shares_left.sum() for each in (self, other))
        weights = np.nan_to_num(ratio(self._scale, other._scale)) * others / own
        most = self.terms.sum(0) @ weights + 2 * np.linalg.norm(self._by_unit @ weights)
        return bool(other.terms.sum() > max(most, 0))

    def squared(self, sampling: Sampling) -> Estimate:
        """The squared correlation, averaged over axes. A negative one counts as fully."""
        size = np.abs(self.terms.sum(0))
        if not sampling.n_boot:
            return Estimate(np.mean(size**2))
        error = np.sqrt(self.within.table.reuse * column_dots(self._by_unit, self._by_unit))
        margin = t_quantile(max(self.within.dof, 1), sampling) * error
        ends = (np.mean(np.clip(size + side * margin, 0, 1) ** 2) for side in (-1, 1))
        return Estimate(np.mean(size**2), Interval(*ends))
