"""What may be claimed: of H against B, and of knowledge below the group."""

import math
from collections.abc import Iterator, Mapping
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any

import numpy as np

from _two_numbers.base.arrays import Floats, count_labels
from _two_numbers.base.result import (
    EXCEEDS,
    NOT_COMPUTED,
    REACHES,
    WITHIN_GROUPS,
    Claim,
    Estimate,
    Evidence,
    Headline,
)
from _two_numbers.inputs.options import Sampling
from _two_numbers.scoring.gain import RowGains
from _two_numbers.scoring.held_out import HeldOut
from _two_numbers.scoring.intervals import estimate, t_quantile
from _two_numbers.scoring.metrics import mean_of
from _two_numbers.scoring.relation import Relation
from _two_numbers.scoring.resampling import Draws, Sums, jackknife

_MIN_DOF = 5  # independent comparisons within groups, below which none is read
_MIN_FOLDS = 5  # below which they cannot be tested against each other
_LEAST_EFFECT = 0.001  # on which a finding may rest
_NEGLIGIBLE = 0.01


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


def has_folds_to_test(table: HeldOut) -> bool:
    return _MIN_FOLDS <= count_labels(table.fold) < len(table.y)


def holds_over_folds(by_fold: Draws, by_row: Draws, sampling: Sampling) -> bool:
    """Whether an effect passes a t test over folds that disagree more than their rows allow.

    Then the rows of a fold share something that the call does not name, such as a drug.
    """
    from scipy.special import chdtri

    dof = len(by_fold.resampled) - 1
    if not dof * by_fold.variance > chdtri(dof, 0.05) * by_row.variance:
        return True
    return abs(by_fold.estimate) > t_quantile(dof, sampling) * math.sqrt(by_fold.variance)


@dataclass(frozen=True)
class _Finding:
    reading: str
    effect: float  # as a share of the baseline's error, or of that within groups
    statistic: Sums  # which must hold over the folds


@dataclass(frozen=True)
class Reading:
    """What may be claimed of knowledge below the group."""

    gains: RowGains
    is_score: bool  # so that its sign is the user's, and not fitted
    alone: Floats | None = None  # a fitted model, before it was joined to the baseline

    @cached_property
    def _relations(self) -> list[Relation]:
        """One for each way of centring that leaves enough to see."""
        cells, *across = self.gains.table.centrings
        found = [self.gains.relation_in(cells)] if cells.dof >= _MIN_DOF else []
        if not across or across[0].dof < _MIN_DOF:
            return found
        # The baseline's part of a joined model runs against each row's target across folds.
        # In groups of two or three that hides the rest, so the model is also tried alone.
        tried = [self.gains]
        if self.alone is not None:
            tried.append(replace(self.gains, own_output=self.alone))
        relations = [(gains.relation_in(across[0]), gains) for gains in tried]
        relation, gains = max(relations, key=lambda pair: pair[0].z)
        # A real relation shows in the cells too. One that does not has undone the other folds'
        # means, which is to read the held-out targets. Links stay in here, since in small cells
        # they take much of a real relation with them.
        whole = replace(gains, links=None)
        if found and whole.relation_in(cells).rules_out(whole.relation_in(across[0])):
            return found
        return [*found, relation]

    @cached_property
    def evidence(self) -> Evidence:
        table, relations = self.gains.table, self._relations
        return Evidence(
            n_test=len(table.y),
            n_comparisons=round(table.centrings[-1].dof),
            z=max((relation.z for relation in relations), default=math.nan),
            within_r2=relations[0].squared(self.gains.sampling) if relations else NOT_COMPUTED,
            gain=self.gains.split,
        )

    def _findings(self) -> Iterator[_Finding]:
        """Yield each reading whose intervals support it, the strongest first."""
        gains, table, z = self.gains, self.gains.table, self.evidence.z
        CPG, in_cells = gains.split.CPG, gains.split.within_cell_part
        critical, total = t_quantile(math.inf, gains.sampling), table.share(gains.terms)
        if self._relations:
            relation = max(self._relations, key=lambda relation: relation.z)
            products = mean_of(relation.terms)
            explained = relation.squared(gains.sampling).value
        if CPG.side > 0 and (z > critical or not gains.tests_other_than_step):
            for part in (gains.part_in(each.within) for each in self._relations):
                if part.side > 0:
                    yield _Finding("gain", min(CPG.value, part.value), products)
        if z > critical:
            yield _Finding("signal", explained, products)
        if self.is_score and z < -critical:
            yield _Finding("worse", explained, products)
        # Were the gain all within groups, the cells would show their visible share of it.
        ruled_out = in_cells.interval and in_cells.interval.high < table.cells.visible * CPG.value
        if CPG.side > 0 and table.cells.dof >= _MIN_DOF and ruled_out:
            yield _Finding("averages", CPG.value, total)
        if CPG.side < 0:
            yield _Finding("worse", -CPG.value, total)

    def _holds_over_folds(self, statistic: Sums) -> bool:
        table = self.gains.table
        if not has_folds_to_test(table):
            return True
        pooled = np.zeros_like(table.fold)
        by_fold, by_row = (
            jackknife(statistic, each, pooled) for each in (table.fold, table.cluster)
        )
        return holds_over_folds(by_fold, by_row, self.gains.sampling)

    def added_to(self, claim: Claim) -> Claim:
        """The verdict's `claim` with the reading. No effect is too small beside a resolved lead."""
        claim = replace(claim, reading="unresolved", evidence=self.evidence)
        if not self.gains.sampling.n_boot:
            return claim
        withheld = "link" if self.gains.is_link else None
        for finding in self._findings():
            if finding.effect < _LEAST_EFFECT and not claim.leads:
                withheld = withheld or "size"
            elif not self._holds_over_folds(finding.statistic):
                withheld = withheld or "folds"
            else:
                return replace(claim, reading=finding.reading, withheld=withheld)
        if not claim.leads and self.evidence.bound < _NEGLIGIBLE:
            return replace(claim, reading="negligible")
        return replace(claim, withheld=withheld)


def _strength(claim: Claim, sampling: Sampling) -> float:
    """The z score behind a finding."""
    assert claim.evidence
    CPG, z = claim.evidence.gain.CPG, claim.evidence.z
    if claim.reading in WITHIN_GROUPS or not (CPG.interval and CPG.side):
        return abs(z)
    margin = abs(CPG.value - min(CPG.interval, key=abs))
    return t_quantile(math.inf, sampling) * abs(CPG.value) / max(margin, 1e-300)


def _failing_holm(strengths: Mapping[Any, float], n_tried: int, sampling: Sampling) -> list[Any]:
    """The findings that fail Holm's (1979) steps, in which the strongest meets the highest bar."""
    names = sorted(strengths, key=strengths.__getitem__, reverse=True)
    for step, name in enumerate(names[: n_tried - 1]):  # the last of all has met its bar already
        stricter = replace(sampling, confidence=1 - (1 - sampling.confidence) / (n_tried - step))
        if not strengths[name] > t_quantile(math.inf, stricter):
            return names[step:]
    return []


def adjusted_together(claims: Mapping[Any, Claim], sampling: Sampling) -> dict[Any, Claim]:
    """Readings of several at once.

    Each kind of finding is a family of its own. A model that is clearly worse has still been tried
    for a relation within groups, so it must not lower the bar for the others.
    """
    adjusted = dict(claims)
    for family in (WITHIN_GROUPS, ("averages",), ("worse",)):
        found = {n: _strength(c, sampling) for n, c in claims.items() if c.reading in family}
        for name in _failing_holm(found, len(claims), sampling):
            adjusted[name] = replace(claims[name], reading="unresolved", withheld="several")
    return adjusted
