"""A collection of votes, the models' strengths, and the checks on a judge."""

from __future__ import annotations

from collections.abc import Mapping
from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np
import pandas as pd

from _two_numbers.base.arrays import (
    Floats,
    Ints,
    Mask,
    Numbers,
    indicator,
    mean_by,
    pair_codes,
    ratio,
    sum_by,
)
from _two_numbers.base.errors import require
from _two_numbers.inputs.columns import as_frame, as_labels
from _two_numbers.inputs.splits import deal
from _two_numbers.inputs.votes import read_margins, read_votes, side_favoured
from _two_numbers.render.words import retention_text


@dataclass(frozen=True)
class Votes:
    """Human votes and the judges' margins for A, with each pair of models turned to one order."""

    human: Floats  # (n,)
    margins: Floats  # (n, judges); 1 or -1 for a plain verdict, 0 for a tie
    models: Ints  # (2, n)
    question: Ints
    turned: Mask

    @cached_property
    def verdicts(self) -> Floats:
        return side_favoured(self.margins)

    @cached_property
    def pair(self) -> Ints:
        return pair_codes(*self.models)

    @cached_property
    def ordered_pair(self) -> Ints:
        """The pair, and which of its models was shown as A."""
        return pair_codes(self.pair, self.turned.astype(np.intp))

    @cached_property
    def appearances(self) -> Ints:
        """A code for each model on each question: no table of questions by models is needed."""
        return pair_codes(np.tile(self.question, 2), self.models.ravel())

    @cached_property
    def retained(self) -> Mask:
        return np.isin(self.human, (0, 1)) & np.isin(self.verdicts, (0, 1)).all(1)

    def strength_gap(self, usable: Any = True) -> Floats:
        """A's win rate less B's, over the usable votes on other questions. No record counts 0.5."""
        games = usable & ~np.isnan(self.human)
        wins = np.where(games, [self.human, 1 - self.human], 0).ravel()
        models, own = self.models.ravel(), self.appearances
        wins, games = (
            np.bincount(models, v)[models] - np.bincount(own, v)[own]
            for v in (wins, np.tile(games, 2))
        )
        first, second = np.nan_to_num(ratio(wins, games), nan=0.5).reshape(2, -1)
        return first - second

    def agreement(self, margin: Floats) -> Floats:
        """How well the side that `margin` favours agrees with each human vote."""
        return 1 - np.abs(side_favoured(margin) - self.human)


def gather_votes(
    human: Any,
    judges: Mapping[Any, Any],
    scores: Mapping[Any, Any],
    sides: Mapping[str, Any],
    question: Any,
    spellings: Any,
    swapped: bool | None,
) -> Votes:
    frame = as_frame(human, "human")
    n_rows = len(frame)
    require(frame.shape[1] != 2, "`human` is one column, or three one-hot columns: a, b and tie")
    labels = [as_labels(side, name, n_rows) for name, side in sides.items()]
    models = [pd.Series(side.names[side.codes]) for side in labels]
    codes = as_labels(pd.concat(models), "model_a", None).sorted().codes.reshape(2, -1)
    require((codes[0] != codes[1]).any(), "`model_a` and `model_b` are the same on every row")
    shares = side_favoured(read_votes(frame, models, spellings) - 0.5)
    frames = [as_frame(verdicts, str(name), n_rows) for name, verdicts in judges.items()]
    require(
        not swapped or any(each.shape[1] == 2 for each in frames),
        "`swapped` is for a `judge` with two columns, one for each order",
    )
    by_judge = [2 * read_votes(each, models, spellings, swapped) - 1 for each in frames]
    by_judge += [read_margins(as_frame(pair, "scores", n_rows)) for pair in scores.values()]
    margins = np.column_stack(by_judge)
    # A model that meets itself has no order of names, so the first verdict gives it one.
    turned = (codes[0] > codes[1]) | ((codes[0] == codes[1]) & (margins[:, 0] < 0))
    shares[turned], margins[turned] = 1 - shares[turned], -margins[turned]
    questions = np.arange(n_rows)
    if question is not None:
        questions = as_labels(question, "question", n_rows).sorted().codes
    require(questions.any(), "strengths come from other questions, so one question is not enough")
    votes = Votes(shares, margins, np.sort(codes, 0), questions, turned)
    retention = retention_text(retention_counts(votes.human, votes.verdicts))
    require(votes.retained.any(), f"there is nothing to score: {retention}")
    return votes


def retention_counts(human: Floats, verdicts: Floats) -> Numbers:
    causes = {
        "human_ties": human == 0.5,
        "missing": np.isnan(human) | np.isnan(verdicts).any(1),
        "judge_ties": (verdicts == 0.5).any(1),
    }
    first = np.select(list(causes.values()), [0, 1, 2], 3)
    return {"votes": len(human)} | dict(zip([*causes, "retained"], np.bincount(first, minlength=4)))


# ---- Models of the human vote --------------------------------------------------------------------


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


def _chances(inputs: Floats, outcome: Floats, held: Mask) -> Floats:
    """The probability that A wins on the `held` rows, from a logistic model of the others."""
    weights = _logistic_weights(inputs[~held], outcome[~held], 1 - outcome[~held])
    return (1 + np.tanh(inputs[held] @ weights / 2)) / 2


@dataclass(frozen=True)
class Chances:
    """Probabilities that A wins, each (rows, 1)."""

    reduced: Floats  # from the strength gap alone
    full: list[Floats]  # with each judge's margin too


def cross_fitted_chances(votes: Votes, fold: Ints, rows: Ints) -> Chances:
    """On the votes `rows`. Neither the strengths nor the models have seen a vote's own fold."""
    human, margins = votes.human[rows], votes.margins[rows].T
    reduced, *full = np.empty((1 + len(margins), len(rows), 1))
    for number in np.unique(fold[rows]):
        gap, held = votes.strength_gap(fold != number)[rows], fold[rows] == number
        reduced[held, 0] = _chances(gap[:, None], human, held)
        for column, margin in zip(full, margins):
            size = 1 if held.all() else np.sqrt(np.mean(margin[~held] ** 2))
            column[held, 0] = _chances(np.column_stack([gap, margin / size]), human, held)
    return Chances(reduced, full)


def bradley_terry_gap(votes: Votes, seed: int) -> Floats:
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


# ---- Checks --------------------------------------------------------------------------------------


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
            gaps[~usable] = votes.strength_gap(usable)[~usable]
            by_pair = np.bincount(votes.pair, leads * usable)
            majorities[~usable] = (by_pair[votes.pair] * differ)[~usable]
        results.append([votes.agreement(g)[votes.retained].mean() for g in (gaps, majorities)])
    by_win_rate, by_majority = np.mean(results, 0)
    return by_win_rate, by_majority


def quintile_numbers(gaps: Floats, judge: Floats, baseline: Floats) -> list[Numbers]:
    """The agreement of both in fifths of the strength gap. Equal gaps stay together."""
    fifth = np.searchsorted(np.quantile(gaps, [0.2, 0.4, 0.6, 0.8]), gaps)
    means = mean_by(fifth, np.column_stack([gaps, judge, baseline]), 5)
    return [
        {"n": n, "strength_gap": gap, "H": H, "B": B}
        for n, (gap, H, B) in zip(np.bincount(fifth), means)
        if n
    ]


def rdr(agreement: Any, baseline: Any) -> Any:
    return 1 - ratio(1 - agreement, 1 - baseline)


def _triad_numbers(
    votes: Votes, judge: Floats, baseline: Floats, item: Ints, ballot: Ints
) -> Numbers:
    """Set each retained vote beside every other annotator's decisive vote on the same item."""
    sides = np.column_stack([votes.human == 0, votes.human == 1]).astype(float)
    others = sum_by(item, sides, len(item))[item] - sum_by(ballot, sides, len(item))[ballot]
    others, sides = others[votes.retained], sides[votes.retained]
    counts = others.sum(1)
    H, B = (ratio(counts @ each[votes.retained], counts.sum()) for each in (judge, baseline))
    return {
        "n": int(counts.sum()),
        "n_votes": np.count_nonzero(counts),
        "RDR_judge": rdr(H, B),
        "RDR_second_human": rdr(ratio((others * sides).sum(), counts.sum()), B),
    }


def add_triads(results: list[Numbers], votes: Votes, turn: Any, annotator: Any) -> list[str]:
    """Set each judge beside a second human, and return any note on how votes were matched."""
    n_rows = len(votes.human)
    item = pair_codes(votes.question, votes.pair)
    if turn is not None:
        item = pair_codes(item, as_labels(turn, "turn", n_rows).codes)
    ballot = pair_codes(item, as_labels(annotator, "annotator", n_rows).codes)
    baseline = votes.agreement(votes.strength_gap())
    for numbers, margin in zip(results, votes.margins.T):
        own = votes.agreement(margin)
        numbers["triads"] = _triad_numbers(votes, own, baseline, item, ballot)
    repeats = n_rows - ballot.max() - 1
    if turn is None and repeats:
        return [f"{repeats:,} votes repeat an annotator's question and pair; name the turn."]
    return []
