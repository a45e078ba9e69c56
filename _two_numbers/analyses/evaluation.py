"""A baseline's scores, and one model against them. Every analysis goes through these."""

from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np

from _two_numbers.base.arrays import Floats
from _two_numbers.base.errors import require
from _two_numbers.base.result import NOT_COMPUTED, Claim, Estimate, Gain, Headline, Result
from _two_numbers.fitting.baselines import Baseline
from _two_numbers.fitting.predictions import Predictions
from _two_numbers.inputs.options import Sampling
from _two_numbers.scoring.claim import gap, reading, verdict
from _two_numbers.scoring.gain import RowGains
from _two_numbers.scoring.held_out import HeldOut
from _two_numbers.scoring.intervals import estimate
from _two_numbers.scoring.resampling import Draws, resample


@dataclass(frozen=True)
class BaselineScores:
    """The metric on a baseline's table. All of its draws are on the same resamples."""

    baseline: Baseline
    sampling: Sampling

    def score(self, guess: Floats) -> Estimate:
        table = self.baseline.table
        return Estimate(self.baseline.metric.score(table.y, guess, table.strata))

    def draws(self, guess: Floats) -> Draws:
        table = self.baseline.table
        statistic = self.baseline.metric.statistic(table.y, guess, table.strata)
        return resample(statistic, len(table.y), self.sampling, table.cluster, table.strata)

    def explained(self, score: Estimate) -> Estimate:
        """A score with the reason why it is undefined, if it is."""
        if score.defined:
            return score
        metric = self.baseline.metric
        reason = f"{metric.name} is undefined: {metric.undefined}"
        if self.baseline.table.strata.any():
            reason += " of some fold; try the pooled average"
        return replace(score, undefined=reason)

    @cached_property
    def b_draws(self) -> Draws:
        return self.draws(self.baseline.predict())

    @cached_property
    def strong_draws(self) -> Draws:
        strong = self.baseline.predict(strong=True)
        return self.b_draws if strong is self.baseline.predict() else self.draws(strong)

    @cached_property
    def _widening(self) -> float:
        table = self.baseline.table
        return table.widening(table.y.mean(0))

    @cached_property
    def B(self) -> Estimate:
        B = estimate(self.b_draws, self.sampling, self._widening, self.baseline.metric.bounds)
        if B.defined and B.interval:
            return replace(B, undefined_share=self.b_draws.undefined_share)
        return self.explained(B)

    @property
    def B_strong(self) -> Estimate:
        return Estimate(self.strong_draws.estimate)

    def against(self, H: Draws, widening: float = 1, luck: float = 1) -> Headline:
        """H and its gaps to both baselines."""
        return Headline(
            H=Estimate(H.estimate),
            gap=gap(H, self.b_draws, self.sampling, widening),
            gap_strong=gap(H, self.strong_draws, self.sampling, max(widening, luck)),
        )

    def against_published(self, headline: float) -> Result:
        """A published H has no rows to resample, so its gaps have only B's uncertainty."""
        gaps = self.against(self.b_draws.constant(float(headline)), self._widening)
        return Result(headline=gaps, claim=verdict(gaps, self.baseline.metric.sign))

    @cached_property
    def claim_table(self) -> HeldOut:
        """The table that claims rest on: without copies, and with all of the baseline's terms."""
        table, terms, copied = self.baseline.table, self.baseline.terms, self.baseline.copied
        if terms is not table.terms:
            table = replace(table, terms=terms)
        return table if copied is None else table.take(~copied)


@dataclass(frozen=True)
class Evaluation:
    """One model against one baseline."""

    scores: BaselineScores
    model: Predictions

    @property
    def table(self) -> HeldOut:
        return self.scores.baseline.table

    @cached_property
    def h_draws(self) -> Draws:
        metric = self.scores.baseline.metric
        require(
            self.model.scaled or not metric.needs_probabilities,
            f"{metric.name} needs probabilities, and these are hard labels or logits",
        )
        return self.scores.draws(self.model.for_metric)

    @property
    def _on_scale(self) -> Floats:
        """What gives H, on the target's scale, which a score has only through its slope."""
        return self.table.aligned(
            self.model.full if self.model.source == "score" else self.model.alone
        )

    @cached_property
    def h_widening(self) -> float:
        return self.table.widening(self._on_scale)

    def headline(self, published: float | None) -> Headline:
        H = Estimate(self.h_draws.estimate)
        if published is not None:
            return replace(self.scores.against_published(published).headline, H_computed=H)
        luck = self.table.training_luck(self._on_scale - self.scores.baseline.predict(strong=True))
        gaps = self.scores.against(self.h_draws, self.h_widening, luck)
        return replace(gaps, H_computed=H, H=self.scores.explained(H))

    @cached_property
    def why_no_gain(self) -> str:
        unscaled = self.model.source == "pred" and not self.model.scaled
        reason = "the predictions are hard labels or logits; give probabilities for a Brier gain"
        return self.scores.baseline.why_no_gain or (reason if unscaled else "")

    def gains_of(self, full: Floats) -> RowGains:
        return RowGains(self.table, full, self.table.cluster, self.scores.sampling)

    @cached_property
    def gains(self) -> RowGains:
        return self.gains_of(self.model.full)

    @cached_property
    def joint_gains(self) -> RowGains | None:
        return None if self.model.joint is None else self.gains_of(self.model.joint)

    @cached_property
    def best_gains(self) -> RowGains:
        for known in (self.gains, self.joint_gains):
            if known and np.array_equal(known.full, self.model.best):
                return known
        return self.gains_of(self.model.best)

    def for_claims(self, gains: RowGains) -> tuple[RowGains, list[Floats]]:
        """These gains, and the model's own outputs, on the table that claims rest on."""
        table, copied = self.scores.claim_table, self.scores.baseline.copied
        kept = slice(None) if copied is None else ~copied
        if table is not gains.table:
            gains = RowGains(table, gains.full[kept], table.cluster, gains.sampling)
        return gains, [own[kept] for own in self.model.own_outputs]

    def claim(self, headline: Headline) -> Claim:
        claim = replace(verdict(headline, self.scores.baseline.metric.sign), reading="unresolved")
        if self.why_no_gain:
            return claim
        if (copied := self.scores.baseline.copied) is not None:
            claim = replace(claim, n_copies=copied.sum())
            if copied.all():
                return claim
        found, evidence = reading(*self.for_claims(self.best_gains))
        return replace(claim, reading=found, evidence=evidence)

    def result(self, published: float | None = None, *, over_groups: bool = True) -> Result:
        """H, its gaps, CPG and the claim. A `published` score takes the place of H."""
        headline = self.headline(published)
        result = Result(headline=headline, claim=self.claim(headline), choices=self.model.choices)
        result = replace(result, remarks=self.model.remarks)
        if self.why_no_gain:
            return replace(result, gain=Gain(Estimate(np.nan, undefined=self.why_no_gain)))
        joint = self.joint_gains.summary(over_groups) if self.joint_gains else None
        return replace(
            result,
            gain=self.gains.summary(over_groups),
            joint=joint,
            CPG_joint=Estimate(joint.CPG.value) if joint else NOT_COMPUTED,
        )
