"""CPG: its split, its intervals and its variants."""

import math
from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np

from _two_numbers.base.arrays import Floats, Ints, count_labels, ratio, sum_by
from _two_numbers.base.result import MIN_GROUPS, Estimate, Gain, Interval
from _two_numbers.inputs.options import Sampling
from _two_numbers.inputs.splits import deal, straddles
from _two_numbers.scoring.held_out import HeldOut, WithinTable
from _two_numbers.scoring.intervals import estimate, share_estimate, t_quantile
from _two_numbers.scoring.links import Links
from _two_numbers.scoring.relation import Relation
from _two_numbers.scoring.resampling import Draws, jackknife, resample


@dataclass(frozen=True)
class RowGains:
    """What the prediction `full` gains over a table's baseline, resampling `units` whole."""

    table: HeldOut
    full: Floats
    units: Ints | None
    sampling: Sampling
    # The model's own output, where the way it was joined to the baseline could by itself vary
    # within groups. It must then be related to the target there.
    own_output: Floats | None = None
    links: Links | None = None  # of the model's output, where the baseline has several terms

    @cached_property
    def terms(self) -> Floats:
        return self.table.gains(self.full)

    def _draws_of(self, terms: Floats) -> Draws:
        return resample(self.table.share(terms), len(terms), self.sampling, self.units)

    @cached_property
    def draws(self) -> Draws:
        return self._draws_of(self.terms)

    @cached_property
    def widening(self) -> float:
        return self.table.widening(self.full)

    @cached_property
    def CPG(self) -> Estimate:
        return share_estimate(self.draws, self.sampling, self.widening)

    def _unless_link(self, step: Floats, within: WithinTable) -> Floats:
        return np.where(self.links.under(within.project).is_all, 0, step) if self.links else step

    @property
    def is_link(self) -> bool:
        """Whether the model is one function of the baseline's terms, and so has no within part."""
        return bool(self.links and self.links.under(self.table.cells.project).is_all.all())

    @cached_property
    def step_in_cells(self) -> Floats:
        return self._unless_link(self.table.cells.step_of(self.full), self.table.cells)

    def step_in(self, within: WithinTable) -> Floats:
        if within is self.table.cells:
            return self.step_in_cells
        return self._unless_link(within.step_of(self.full), within)

    @property
    def tests_other_than_step(self) -> bool:
        return self.own_output is not None or self.links is not None

    def relation_in(self, within: WithinTable) -> Relation:
        """What must go with the target within groups, if the model is to be credited."""
        if self.own_output is None:
            output, step = self.full, self.step_in(within)
        else:
            output, step = self.own_output, within.left_of(self.own_output)
        if self.links:
            step = self.links.under(within.project).remove_shape(step)
        step = within.without_inverted_means(step, output)
        return Relation(within, self._unless_link(step, within))

    def _draws_in(self, within: WithinTable) -> Draws:
        return self._draws_of(within.gains(self.step_in(within), within.error, self.units))

    @cached_property
    def draws_in_cells(self) -> Draws:
        return self._draws_in(self.table.cells)

    def part_in(self, within: WithinTable) -> Estimate:
        draws = self.draws_in_cells if within is self.table.cells else self._draws_in(within)
        return estimate(draws, self.sampling, dof=within.dof)

    @cached_property
    def split(self) -> Gain:
        """CPG, and its parts between and within cells."""
        within = self.part_in(self.table.cells)
        return Gain(self.CPG, Estimate(self.CPG.value - within.value), within)

    def summary(self, over_groups: bool) -> Gain:
        """The split and, with enough groups, the paper's bootstrap and the jackknife over them."""
        table, sampling, groups = self.table, self.sampling, self.table.terms.groups
        if not sampling.n_boot:
            return self.split
        gain = replace(
            self.split, CPG=replace(self.CPG, undefined_share=self.draws.undefined_share)
        )
        if not over_groups or count_labels(groups) < MIN_GROUPS:
            return gain
        paper = replace(sampling, intervals="percentile")
        drawn = resample(table.share(self.terms), len(groups), paper, groups)
        deleted = jackknife(table.share(self.terms), groups, np.zeros_like(groups))
        error = math.sqrt(deleted.variance)
        margin = t_quantile(max(1, table.effective_groups - 1), sampling) * error
        low, high = deleted.estimate - margin, np.minimum(deleted.estimate + margin, 1)
        return replace(
            gain,
            CPG_ci_groups=estimate(drawn, paper).interval,
            ci_groups_undefined_share=drawn.undefined_share,
            CPG_ci_jackknife=Interval(low, high),
        )

    def recalibrated(self) -> Estimate:
        """The CPG of baseline + a cross-fitted slope * the prediction within groups."""
        table, groups, units = self.table, self.table.terms.groups, self.table.cluster
        across_folds = table.centrings[-1].visible > 2 * table.cells.visible
        within = table.centrings[-1] if across_folds else table.cells
        nested = units is None or not straddles(units, groups).any()
        if nested and count_labels(groups) >= MIN_GROUPS:
            units = groups
        part = deal(len(groups), 10, np.random.default_rng(self.sampling.seed), units)
        step, others = self.step_in(within), 1 - np.eye(10)
        products, squares = (others @ sum_by(part, step * v, 10) for v in (table.error, step))
        slopes = np.nan_to_num(ratio(products, squares))
        if across_folds:  # a negative slope would profit from out-of-fold means
            slopes = np.maximum(slopes, 0)
        step = slopes[part] * step
        error = within.project(table.error) if across_folds else within.error
        inside = table.without_rounding(within.project(step))
        between = (step - inside) * (2 * (table.error - error) - (step - inside))
        terms = table.loss(between) + within.gains(inside, error, self.units)
        return share_estimate(self._draws_of(terms), self.sampling)

    def over_all_axes(self) -> Estimate:
        return Estimate(self.terms.sum() / self.table.squares.sum())

    def on_seen_groups(self) -> Estimate:
        seen = self.table.seen
        return Estimate(ratio(self.terms[seen].sum(0), self.table.squares[seen].sum(0)).mean())

    def within_correlation(self) -> Estimate:
        loss, error, step = self.table.loss, self.table.cells.error, self.step_in_cells
        scale = np.sqrt(loss(error**2).sum(0)) * np.sqrt(loss(step**2).sum(0))
        return Estimate(ratio(loss(error * step).sum(0), scale).mean())
