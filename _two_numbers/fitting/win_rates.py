"""The baseline of a judge: the stronger model wins, by the human votes on other questions."""

from __future__ import annotations

from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np

from _two_numbers.base.arrays import (
    Floats,
    Ints,
    count_labels,
    indicator,
    pair_codes,
    ratio,
)
from _two_numbers.inputs.design import Design
from _two_numbers.inputs.splits import deal
from _two_numbers.inputs.votes import Votes, agreement, side_favoured
from _two_numbers.scoring.held_out import HeldOut
from _two_numbers.scoring.metrics import Metric, mean_of
from _two_numbers.scoring.resampling import Sums

_FOLDS = 5


def _logistic_weights(inputs: Any, won: Any, lost: Any) -> Floats:
    """A logistic model of rows that A `won` and `lost` so often.

    It has no intercept, since sides A and B are arbitrary. A penalty of 0.01 keeps it finite when
    an input separates the outcomes.
    """
    from sklearn.linear_model import LogisticRegression

    if not (won + lost).any():
        return np.zeros(inputs.shape[1])
    wins, losses = np.flatnonzero(won), np.flatnonzero(lost)
    rows = np.concatenate([[0, 0], wins, losses])  # two rows of no weight: both outcomes must occur
    outcomes = np.repeat([0, 1, 1, 0], [1, 1, len(wins), len(losses)])
    weights = np.concatenate([[0, 0], won[wins], lost[losses]])
    solver = "newton-cg" if inputs.shape[1] > 500 else "newton-cholesky"
    model = LogisticRegression(C=100, fit_intercept=False, solver=solver, tol=1e-9, max_iter=500)
    return model.fit(inputs[rows], outcomes, weights).coef_[0]


def _strength_gap(votes: Votes, usable: Any = True) -> Floats:
    """A's win rate less B's, over the usable votes on other questions. No record counts 0.5."""
    games = usable & ~np.isnan(votes.human)
    wins = np.where(games, [votes.human, 1 - votes.human], 0).ravel()
    models, own = votes.models.ravel(), votes.appearances
    wins, games = (
        np.bincount(models, v)[models] - np.bincount(own, v)[own] for v in (wins, np.tile(games, 2))
    )
    first, second = np.nan_to_num(ratio(wins, games), nan=0.5).reshape(2, -1)
    return first - second


def _bradley_terry_gap(votes: Votes, seed: int) -> Floats:
    """A's Bradley-Terry strength less B's, fitted on the other nine tenths of the questions."""
    n_models, n_pairs = votes.models.max() + 1, votes.pair.max() + 1
    members = np.empty((2, n_pairs), np.intp)
    members[:, votes.pair] = votes.models
    contrasts = (indicator(members[0], n_models) - indicator(members[1], n_models)).T.tocsr()
    fold = deal(len(votes.human), 10, np.random.default_rng(seed), votes.question)
    outcomes, gaps = np.nan_to_num([votes.human, 1 - votes.human]), np.empty(len(fold))
    for number in np.unique(fold):
        held = fold == number
        won, lost = (np.bincount(votes.pair[~held], o[~held], n_pairs) for o in outcomes)
        gaps[held] = (contrasts @ _logistic_weights(contrasts, won, lost))[votes.pair[held]]
    return gaps.round(5)  # equal strengths stay equal


def half_split(votes: Votes, seed: int) -> tuple[float, float]:
    """The agreement of win rates and of each pair's majority, calibrated on the other half.

    Both are means over 20 splits of the questions.
    """
    rng, results = np.random.default_rng(seed), []
    leads, differ = np.nan_to_num(votes.human - 0.5), votes.models[0] != votes.models[1]
    for _ in range(20):
        half = deal(len(votes.human), 2, rng, votes.question) == 0
        gaps, majorities = np.empty((2, len(half)))
        for usable in (half, ~half):
            gaps[~usable] = _strength_gap(votes, usable)[~usable]
            by_pair = np.bincount(votes.pair, leads * usable)
            majorities[~usable] = (by_pair[votes.pair] * differ)[~usable]
        results.append([votes.agreement(g)[votes.retained].mean() for g in (gaps, majorities)])
    by_win_rate, by_majority = np.mean(results, 0)
    return by_win_rate, by_majority


def _agreement(y: Floats, margin: Floats, strata: Ints) -> Sums:
    return mean_of(agreement(margin, y))


@dataclass(frozen=True)
class Strengths:
    """Model A's strength less B's on every vote, and the folds of whole questions."""

    gaps: Floats  # by win rates
    strong_gaps: Floats  # by Bradley and Terry's model
    fold: Ints

    @classmethod
    def of(cls, votes: Votes, seed: int) -> Strengths:
        fold = deal(len(votes.human), _FOLDS, np.random.default_rng(seed), votes.question)
        return cls(_strength_gap(votes), _bradley_terry_gap(votes, seed), fold)


@dataclass(frozen=True)
class WinRates:
    """A `Baseline` on the votes `rows`. It predicts a margin for model A, and a pair is a group."""

    votes: Votes
    strengths: Strengths
    rows: Ints
    has_chances: bool = True  # without them, there are scores but no CPG

    by_order: bool = True  # whether a judge could share the voters' bias for A

    metric = Metric("agreement", _agreement, scales=(), bounds=(0, 1))
    copied = None

    def predict(self, strong: bool = False) -> Floats:
        return (self.strengths.strong_gaps if strong else self.strengths.gaps)[self.rows, None]

    def predict_constant(self) -> Floats:
        return np.zeros((len(self.rows), 1))

    @cached_property
    def _gaps_by_fold(self) -> dict[int, Floats]:
        fold = self.strengths.fold
        return {
            k: _strength_gap(self.votes, fold != k)[self.rows] for k in np.unique(fold[self.rows])
        }

    def chances(self, margin: Floats | None = None) -> Floats:
        """(rows, 1): the probability that A wins, from the strength gap and any judge's margin.

        Neither the strengths nor the logistic model have seen a vote's own fold.
        """
        from scipy.special import expit

        human, found = self.votes.human[self.rows], np.empty((len(self.rows), 1))
        for number, gap in self._gaps_by_fold.items():
            held, inputs = self.strengths.fold[self.rows] == number, gap[:, None]
            if margin is not None:
                size = 1 if held.all() else np.sqrt(np.mean(margin[~held] ** 2))
                inputs = np.column_stack([gap, margin / size])
            weights = _logistic_weights(inputs[~held], human[~held], 1 - human[~held])
            found[held, 0] = expit(inputs[held] @ weights)
        return found

    @cached_property
    def table(self) -> HeldOut:
        votes, rows = self.votes, self.rows
        return HeldOut(
            rows=rows,
            y=votes.human[rows, None],
            reduced=self.chances() if self.has_chances else side_favoured(self.predict()),
            terms=Design.of(votes.pair[rows]),
            fold=self.strengths.fold[rows],
            strata=np.zeros_like(rows),
            cluster=votes.question[rows],
            seen=np.ones(len(rows), bool),
            trains_on_all_others=True,
        )

    @cached_property
    def terms(self) -> Design:
        """Ordered pairs, so that to share the voters' bias for A earns nothing."""
        if not self.by_order:
            return self.table.terms
        return Design.of(pair_codes(self.votes.pair, self.votes.turned.astype(np.intp))[self.rows])

    @property
    def n_questions(self) -> int:
        return count_labels(self.votes.question[self.rows])

    @property
    def why_no_gain(self) -> str:
        if self.n_questions < _FOLDS or agreement(self.predict(), self.table.y).min() == 1:
            return "it needs five questions, and some vote that the baseline gets wrong"
        return ""
