"""What may be claimed: of H against B, and of knowledge below the group."""

import math
from collections.abc import Sequence

import numpy as np

from _two_numbers.base.arrays import Floats, ratio
from _two_numbers.base.result import EXCEEDS, REACHES, Claim, Estimate, Evidence, Headline
from _two_numbers.inputs.options import Sampling
from _two_numbers.scoring.gain import RowGains
from _two_numbers.scoring.held_out import WithinTable
from _two_numbers.scoring.intervals import estimate, t_quantile
from _two_numbers.scoring.resampling import Draws

_MIN_DOF = 5  # independent comparisons within groups, below which none is read


def gap(first: Draws, second: Draws, sampling: Sampling, widening: float = 1) -> Estimate:
    """The paired difference of two scores. One that is only their rounding is zero."""

    def difference(own: Floats, other: Floats) -> Floats:
        return np.where(np.abs(own - other) <= 1e-12 * np.abs(own), 0, own - other)

    return estimate(first.map(difference, second), sampling, widening)


def verdict(headline: Headline, sign: int) -> Claim:
    """Whether H exceeds B. A lead is resolved only against the strong baseline too."""
    if not headline.gap.defined:
        return Claim(resolved=False)
    lead, strong_lead = sign * headline.gap.side, sign * headline.gap_strong.side
    if sign * headline.gap.value > 0:
        return Claim(EXCEEDS, resolved=lead > 0 and strong_lead > 0)
    return Claim(REACHES, resolved=lead < 0)


def _relation(within: WithinTable, step: Floats) -> float:
    """A z score for the relation of a prediction's `step` within groups to the target's.

    The sum of their products is set against the root of its units' squares, so that no few units
    can make it large. Axes count alike.
    """
    table = within.table
    products = table.loss(step * within.error)
    scale = np.sqrt(table.loss(step**2).sum(0) * table.loss(within.error**2).sum(0))
    terms = np.nan_to_num(ratio(products, scale)).sum(1)
    stretched = terms * within.stretch(table.cluster)[:, 0]
    if table.cluster is not None:
        stretched = np.bincount(table.cluster, stretched)
    return float(np.nan_to_num(ratio(terms.sum(), np.sqrt(table.reuse * stretched @ stretched))))


def reading(gains: RowGains, own_outputs: Sequence[Floats] = ()) -> tuple[str, Evidence]:
    """What may be claimed of knowledge below the group, and the evidence for it.

    The model's `own_outputs` are given where the way they were joined to the baseline could by
    itself vary within groups. Each must then be related to the target within groups.
    """
    table, split = gains.table, gains.split
    readable = [within for within in table.centrings if within.dof >= _MIN_DOF]

    def relation(within: WithinTable) -> float:
        steps = [within.left_of(own) for own in own_outputs] or [gains.step_in(within)]
        return min(_relation(within, step) for step in steps)

    z = max(map(relation, readable), default=math.nan)
    evidence = Evidence(len(table.y), round(table.centrings[-1].dof), z, split)
    if not split.within_cell_part.interval:
        return "unresolved", evidence
    improves, related = split.CPG.side > 0, z > t_quantile(math.inf, gains.sampling)
    gains_within = (gains.part_in(within).side > 0 for within in readable)
    if improves and (related or not own_outputs) and any(gains_within):
        return "gain", evidence
    if related:
        return "signal", evidence
    # Were the gain all within groups, the cells would show their visible share of it.
    ruled_out = split.within_cell_part.interval.high < table.cells.visible * split.CPG.value
    if improves and table.cells.dof >= _MIN_DOF and ruled_out:
        return "averages", evidence
    return "worse" if split.CPG.side < 0 else "unresolved", evidence
