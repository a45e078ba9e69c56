"""A baseline's scores, and one model against them. Every analysis goes through these."""

import operator
from collections.abc import Mapping
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any

import numpy as np

from _two_numbers.base.arrays import ALL, Floats
from _two_numbers.base.errors import require
from _two_numbers.base.result import (
    NOT_COMPUTED,
    Claim,
    Estimate,
    Gain,
    Headline,
    Result,
)
from _two_numbers.fitting.baselines import Baseline
from _two_numbers.fitting.predictions import Predictions
from _two_numbers.inputs.options import Sampling
from _two_numbers.inputs.scorers import quietly
from _two_numbers.scoring.claim import (
    Reading,
    adjusted_together,
    gap,
    has_folds_to_test,
    holds_over_folds,
    verdict,
)
from _two_numbers.scoring.gain import RowGains
from _two_numbers.scoring.held_out import HeldOut
from _two_numbers.scoring.intervals import estimate
from _two_numbers.scoring.links import Links
from _two_numbers.scoring.resampling import Draws, Statistic, jackknife, resample


@dataclass(frozen=True)
class BaselineScores:
    """The metric on a baseline's table. All of its draws are on the same resamples."""

    baseline: Baseline
    sampling: Sampling

    def score(self, guess: Floats) -> Estimate:
        table = self.baseline.table
        return Estimate(self.baseline.metric.score(table.y, guess, table.strata))

    def _statistic(self, guess: Floats) -> Statistic:
        table = self.baseline.table
        return self.baseline.metric.statistic(table.y, guess, table.strata)

    def draws(self, guess: Floats) -> Draws:
        table, statistic = self.baseline.table, self._statistic(guess)
        return resample(statistic, len(table.y), self.sampling, table.cluster, table.strata)

    def lead_holds_over_folds(self, guess: Floats, H: Draws) -> bool:
        """Whether that of `guess`, whose draws are `H`, over the strong baseline does."""
        table = self.baseline.table
        if not has_folds_to_test(table):
            return True
        own, other = (
            jackknife(self._statistic(each), table.fold, table.strata)
            for each in (guess, self.baseline.predict(strong=True))
        )
        by_row = H.map(operator.sub, self._unfloored_draws)
        return holds_over_folds(own.map(operator.sub, other), by_row, self.sampling)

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
    def _constant(self) -> tuple[Floats | None, float]:
        """One guess for all rows, and its score. A constant's correlation is 0 whatever it is."""
        with quietly():  # a user's correlation warns of a constant
            guess = self.baseline.predict_constant()
            score = self.score(guess)
        return (guess, score.value) if score.defined else (None, 0)

    @cached_property
    def constant_draws(self) -> Draws:
        guess, score = self._constant
        return self.b_draws.constant(score) if guess is None else self.draws(guess)

    @cached_property
    def _unfloored_draws(self) -> Draws:
        strong = self.baseline.predict(strong=True)
        return self.b_draws if strong is self.baseline.predict() else self.draws(strong)

    @cached_property
    def strong_draws(self) -> Draws:
        """The strong baseline's, or a constant's if that is better."""
        draws, sign = self._unfloored_draws, self.baseline.metric.sign
        if not self.B.defined or sign * draws.estimate >= sign * self._constant[1]:
            return draws
        return self.constant_draws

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

    def against(self, H: Draws, widening: float = 1, luck: float = 1) -> Result:
        """H, its gaps to both baselines, and the verdict. A lead must hold over a constant too."""
        headline = Headline(
            H=Estimate(H.estimate),
            gap=gap(H, self.b_draws, self.sampling, widening),
            gap_strong=gap(H, self.strong_draws, self.sampling, max(widening, luck)),
        )
        sign = self.baseline.metric.sign
        claim = verdict(headline, sign)
        if claim.leads and sign * gap(H, self.constant_draws, self.sampling, widening).side <= 0:
            claim = claim.without_lead("constant")
        return Result(headline=headline, claim=claim)

    def against_published(self, headline: float) -> Result:
        """A published H has no rows to resample, so its gaps have only B's uncertainty."""
        return self.against(self.b_draws.constant(float(headline)), self._widening)

    @property
    def claim_rows(self) -> Any:
        """Which of the table's rows are in `claim_table`."""
        return ALL if self.baseline.copied is None else ~self.baseline.copied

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

    def _against_baselines(self, published: float | None) -> tuple[Headline, Claim]:
        scores, H = self.scores, Estimate(self.h_draws.estimate)
        if published is not None:
            found = scores.against_published(published)
            return replace(found.headline, H_computed=H), found.claim
        luck = self.table.training_luck(self._on_scale - scores.baseline.predict(strong=True))
        found = scores.against(self.h_draws, self.h_widening, luck)
        headline, claim = replace(found.headline, H_computed=H, H=scores.explained(H)), found.claim
        if claim.leads and not scores.lead_holds_over_folds(self.model.for_metric, self.h_draws):
            claim = claim.without_lead("folds")
        return headline, claim

    @cached_property
    def why_no_gain(self) -> str:
        unscaled = self.model.source == "pred" and not self.model.scaled
        reason = "the predictions are hard labels or logits; give probabilities for a Brier gain"
        return self.scores.baseline.why_no_gain or (reason if unscaled else "")

    def _links_on(self, kept: Any) -> Links | None:
        terms, output = self.scores.baseline.terms, self.model.output
        of_classes = self.table.kind.has_classes and output.shape[1] > 2
        return Links(output[kept], of_classes) if terms.knows_more else None

    @cached_property
    def _links(self) -> Links | None:
        return self._links_on(ALL)

    @cached_property
    def _claim_links(self) -> Links | None:
        return self._links_on(self.scores.claim_rows)

    def gains_of(self, full: Floats) -> RowGains:
        table, sampling, own = self.table, self.scores.sampling, self.model.own_output
        return RowGains(table, full, table.cluster, sampling, own, self._links)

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

    def for_claims(self, gains: RowGains) -> RowGains:
        """These gains on the table that claims rest on."""
        table, kept = self.scores.claim_table, self.scores.claim_rows
        if table is gains.table:
            return gains
        own = None if gains.own_output is None else gains.own_output[kept]
        return RowGains(
            table, gains.full[kept], table.cluster, gains.sampling, own, self._claim_links
        )

    def _with_reading(self, claim: Claim) -> Claim:
        claim = replace(claim, reading="unresolved")
        if self.why_no_gain:
            return claim
        if (copied := self.scores.baseline.copied) is not None:
            claim = replace(claim, n_copies=copied.sum())
            if copied.all():
                return claim
        gains, model = self.for_claims(self.best_gains), self.model
        is_joined = model.own_output is None and model.source != "pred"
        alone = model.alone[self.scores.claim_rows] if is_joined else None
        reading = Reading(gains, model.source == "score", alone)
        return reading.added_to(claim)

    def result(self, published: float | None = None, *, over_groups: bool = True) -> Result:
        """H, its gaps, CPG and the claim. A `published` score takes the place of H."""
        headline, claim = self._against_baselines(published)
        result = Result(
            headline=headline,
            claim=self._with_reading(claim),
            choices=self.model.choices,
            remarks=self.model.remarks,
        )
        if self.why_no_gain:
            return replace(result, gain=Gain(Estimate(np.nan, undefined=self.why_no_gain)))
        joint = self.joint_gains.summary(over_groups) if self.joint_gains else None
        return replace(
            result,
            gain=self.gains.summary(over_groups),
            joint=joint,
            CPG_joint=Estimate(joint.CPG.value) if joint else NOT_COMPUTED,
        )


def read_together(results: Mapping[Any, Result], sampling: Sampling) -> dict[Any, Result]:
    """Results that were tried side by side, with their readings adjusted for that."""
    tried = {name: result.claim for name, result in results.items() if result.claim.reading}
    claims = adjusted_together(tried, sampling)
    return {name: replace(own, claim=claims.get(name, own.claim)) for name, own in results.items()}
