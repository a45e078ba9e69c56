"""Judges against picking the stronger model, on the votes that all of them retain."""

from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any

import numpy as np
import pandas as pd

from _two_numbers.analyses.evaluation import BaselineScores, Evaluation, read_together
from _two_numbers.base.arrays import Floats, Ints, Mask, mean_by, pair_codes, ratio, sum_by
from _two_numbers.base.result import (
    MIN_GROUPS,
    WITHIN_GROUPS,
    Baselines,
    Candidate,
    Claim,
    HalfSplit,
    Quintile,
    Result,
    Scope,
    Triads,
)
from _two_numbers.fitting.predictions import Predictions
from _two_numbers.fitting.win_rates import Strengths, WinRates, half_split
from _two_numbers.inputs.options import Sampling
from _two_numbers.inputs.votes import Votes, side_favoured
from _two_numbers.scoring.claim import gap
from _two_numbers.scoring.intervals import estimate, share_estimate
from _two_numbers.scoring.resampling import Draws


def _rdr(agreement: Any, baseline: Any) -> Any:
    return 1 - ratio(1 - agreement, 1 - baseline)


def _if_credited(claim: Claim, credited: bool) -> Claim:
    """A lead is resolved only for a judge that is credited within ordered pairs."""
    return claim.without_lead("order") if claim.leads and not credited else claim


def _agreement(scores: BaselineScores, H: Draws, credited: bool) -> Result:
    """H and B, with RDR."""
    found = scores.against(H)
    return Result(
        baselines=Baselines(replace(scores.B, undefined_share=None), scores.B_strong),
        headline=replace(
            found.headline,
            H=estimate(H, scores.sampling, bounds=scores.baseline.metric.bounds),
            RDR=share_estimate(H.map(_rdr, scores.b_draws), scores.sampling),
        ),
        claim=_if_credited(found.claim, credited),
    )


def _quintiles(gaps: Floats, judge: Floats, baseline: Floats) -> list[Quintile]:
    """The agreement of both in fifths of the strength gap. Equal gaps stay together."""
    fifth = np.searchsorted(np.quantile(gaps, [0.2, 0.4, 0.6, 0.8]), gaps)
    means = mean_by(fifth, np.column_stack([gaps, judge, baseline]), 5)
    return [Quintile(n, *row) for n, row in zip(np.bincount(fifth), means) if n]


def _triads(votes: Votes, judge: Floats, baseline: Floats) -> Triads | None:
    """Set each retained vote beside every other annotator's decisive vote on the same item."""
    if votes.annotator is None:
        return None
    item, ballot = votes.item, pair_codes(votes.item, votes.annotator)
    sides = np.column_stack([votes.human == 0, votes.human == 1]).astype(float)
    others = sum_by(item, sides, len(item))[item] - sum_by(ballot, sides, len(item))[ballot]
    others, sides = others[votes.retained], sides[votes.retained]
    counts = others.sum(1)
    H, B = (ratio(counts @ each[votes.retained], counts.sum()) for each in (judge, baseline))
    second_human = ratio((others * sides).sum(), counts.sum())
    return Triads(int(counts.sum()), (counts > 0).sum(), _rdr(H, B), _rdr(second_human, B))


@dataclass(frozen=True)
class _Panel:
    """What the judges share."""

    votes: Votes
    sampling: Sampling

    @cached_property
    def baseline(self) -> WinRates:
        strengths, rows = (
            Strengths.of(self.votes, self.sampling.seed),
            np.flatnonzero(self.votes.retained),
        )
        return WinRates(
            self.votes, strengths, rows[np.argsort(strengths.fold[rows], kind="stable")]
        )

    @cached_property
    def scores(self) -> BaselineScores:
        return BaselineScores(self.baseline, self.sampling)

    @cached_property
    def unordered(self) -> BaselineScores:
        return BaselineScores(replace(self.baseline, by_order=False), self.sampling)

    @cached_property
    def with_ties(self) -> dict[str, BaselineScores]:
        valid: Mask = ~np.isnan(self.votes.human + self.votes.margins.sum(1))
        kept = {"judge_ties_kept": valid & (self.votes.human != 0.5), "all_kept": valid}
        return {
            name: BaselineScores(
                replace(self.baseline, rows=np.flatnonzero(rows), has_chances=False), self.sampling
            )
            for name, rows in kept.items()
        }

    @cached_property
    def half_split(self) -> tuple[float, float]:
        return half_split(self.votes, self.sampling.seed)

    @property
    def rows(self) -> Ints:
        return self.baseline.table.rows

    @property
    def scope(self) -> Scope:
        n_questions = self.baseline.n_questions
        return Scope(self.baseline.metric.name, n_test=len(self.rows), n_questions=n_questions)

    @cached_property
    def evaluations(self) -> list[Evaluation]:
        """For each judge: its margin gives H, and with the strength gap CPG."""
        found = []
        for number, margin in enumerate(self.votes.margins[self.rows].T[:, :, None]):
            full = self.baseline.chances(margin[:, 0])
            model = Predictions("score", margin, full, full, own_output=margin)
            # Where the order gives the vote away, nothing is left to see within ordered pairs.
            is_free = self.votes.sorted_by_outcome and not self.votes.sees_order[number]
            found.append(Evaluation(self.unordered if is_free else self.scores, model))
        return found

    @cached_property
    def results(self) -> dict[int, Result]:
        found = (evaluation.result(over_groups=False) for evaluation in self.evaluations)
        return read_together(dict(enumerate(found)), self.sampling)

    def judge(self, number: int) -> Result:
        votes, rows, evaluation = self.votes, self.rows, self.evaluations[number]
        margin, gaps = votes.margins[:, number], self.baseline.strengths.gaps
        found = self.results[number]
        credited, ties = found.claim.reading in WITHIN_GROUPS, {}
        for name, scores in self.with_ties.items():
            kept = scores.baseline.table.rows
            with_ties = _agreement(scores, scores.draws(margin[kept, None]), credited)
            ties[name] = replace(with_ties, scope=Scope(n=len(kept)))
        result = _agreement(self.scores, evaluation.h_draws, credited)
        by_judge, by_strength = votes.agreement(margin), votes.agreement(gaps)
        by_win_rate, by_majority = self.half_split
        over_questions = replace(found.gain.CPG, over_rows=False, undefined_share=None)
        return replace(
            result,
            scope=self.scope,
            gain=replace(found.gain, CPG=over_questions),
            claim=_if_credited(found.claim, credited),
            retention=votes.retention([number]),
            half_split=HalfSplit(result.headline.H.value - by_win_rate, by_majority),
            quintiles=_quintiles(np.abs(gaps[rows]), by_judge[rows], by_strength[rows]),
            ties=ties,
            triads=_triads(votes, by_judge, by_strength),
        )

    def together(self) -> Result:
        """Each judge's numbers, with its difference from the first."""
        judges, first = {}, self.evaluations[0].h_draws
        for number, (name, evaluation) in enumerate(zip(self.votes.judges, self.evaluations)):
            lead = gap(evaluation.h_draws, first, self.sampling)
            judges[name] = own = replace(self.judge(number), candidate=Candidate(lead))
        retention = self.votes.retention()
        return Result(scope=own.scope, baselines=own.baselines, retention=retention, judges=judges)

    def predictions(self) -> pd.DataFrame:
        """The held-out table, with each share turned back to the caller's model A."""
        votes, table, rows = self.votes, self.baseline.table, self.rows
        shares = {"y": table.y, "baseline": side_favoured(self.baseline.predict())}
        shares |= {"strong": side_favoured(self.baseline.predict(True)), "reduced": table.reduced}
        for name, evaluation in zip(votes.judges, self.evaluations):
            suffix, model = f"_{name}" if len(votes.judges) > 1 else "", evaluation.model
            shares |= {"judge" + suffix: side_favoured(model.alone), "full" + suffix: model.full}
        frame = {"group": table.terms.groups, "fold": table.fold, "cluster": table.cluster}
        for key, share in shares.items():
            frame[key] = np.where(votes.turned[rows], 1 - share[:, 0], share[:, 0])
        return pd.DataFrame(frame, index=pd.Index(rows, name="row")).sort_index()


def audit_judges(votes: Votes, sampling: Sampling, several: bool) -> Result:
    """With `several`, even one judge is listed under `judges`."""
    panel, notes = _Panel(votes, sampling), []
    if votes.annotator is not None and votes.turn is None:
        repeats = len(votes.human) - pair_codes(votes.item, votes.annotator).max() - 1
        if repeats:
            notes.append(
                f"{repeats:,} votes repeat an annotator's question and pair; name the turn."
            )
    if votes.sorted_by_outcome and any(votes.sees_order):
        notes.append(
            "One side wins nearly every vote, so a verdict cannot be told from a bias for that "
            "side. Give the sides as the judge saw them, or its verdicts in both orders."
        )
    if panel.baseline.n_questions < MIN_GROUPS:
        notes.append(f"Intervals over fewer than {MIN_GROUPS} questions are rough.")
    result = panel.together() if several else panel.judge(0)
    return replace(
        result,
        kind="judge",
        scope=replace(result.scope, n_models=votes.models.max() + 1),
        notes=notes,
        settings={
            **vars(sampling),
            "judge": [str(name) for name in votes.judges],
            **votes.settings,
        },
        predictions=panel.predictions(),
    )
