"""Votes, the models' strengths, and the checks on judges."""

from __future__ import annotations

import math
import re
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from _two_numbers.arrays import Floats, Ints, Mask, Numbers, mean_by, pair_codes, ratio, sum_by
from _two_numbers.errors import listing, require
from _two_numbers.inputs import NUMBER, as_frame, as_labels, columns_of, reject, spelling
from _two_numbers.splits import deal
from _two_numbers.text import retention_text

# ---- LLM judges ----------------------------------------------------------------------------------
# A vote is the share that goes to model A: 1, 0, or 0.5 for a tie. NaN is a missing vote.

SHARES = {"a": 1.0, "b": 0.0, "tie": 0.5, "missing": math.nan}
_SPELLINGS = {
    "a": r"(model[ _]?)?a|model[ _]?1",
    "b": r"(model[ _]?)?b|model[ _]?2",
    "tie": r"tie( ?\(.*\))?|both[ _]?bad",
    "missing": r"|error|n/?a|nan|null",
}


def _spelled(column: pd.Series) -> NDArray[np.object_]:
    codes, distinct = pd.factorize(column)
    return np.array([*map(spelling, distinct), ""], object)[codes]


def _read_vote(column: pd.Series, models: Sequence[pd.Series], votes: Mapping[str, str]) -> Floats:
    """One column of votes, spelled as a side, as the winner's name, or as `votes` says."""
    words = _spelled(column)
    codes, distinct = pd.factorize(words)
    meanings = [
        votes.get(word) or next((m for m, p in _SPELLINGS.items() if re.fullmatch(p, word)), "")
        for word in distinct
    ]
    by_side = np.array([SHARES.get(meaning, -1) for meaning in meanings])[codes]
    nameable = np.array([w not in votes and not re.fullmatch(NUMBER, w) for w in distinct])[codes]
    winners = [nameable & (words == _spelled(model)) for model in models]
    by_name = np.select(winners, [1.0, 0.0], by_side)
    if (by_side == -1).any():
        unknown = listing(pd.unique(column[by_name == -1]))
        ask = "say what each means, as in `votes=1=a,2=b,0=tie` (a, b, tie or missing)"
        reject(by_name == -1, column, f"unknown votes {unknown}, which name neither model; {ask}")
        return by_name
    if (winners[0] | winners[1])[np.isin(by_side, (0, 1))].all():
        ask = "{} could be a side or a model's name; rename the models, or map it with `votes`"
        reject(np.abs(by_name - by_side) > 0, column, ask)
    return by_side


def both_orders(first: Floats, second: Floats) -> Floats:
    """A verdict from two presentation orders. Disagreement is a tie."""
    return np.where(np.isnan(first + second), np.nan, np.where(first == second, first, 0.5))


def read_votes(frame: pd.DataFrame, models: Sequence[pd.Series], votes: Any) -> Floats:
    """Votes from one column, from two presentation orders, or from one-hot (a, b, tie)."""
    require(votes is None or isinstance(votes, Mapping), "`votes` maps spellings to meanings")
    votes = {spelling(word): spelling(meaning) for word, meaning in (votes or {}).items()}
    require(set(votes.values()) <= set(SHARES), f"`votes` must map to {listing(SHARES)}")
    require(frame.shape[1] <= 3, "a vote is one column, two orders, or one-hot a, b and tie")
    if frame.shape[1] < 3:
        orders = [_read_vote(column, models, votes) for column in columns_of(frame)]
        return both_orders(orders[0], orders[-1])
    for place, ending in enumerate(("a", "b", "tie")):
        found = [bool(re.search(rf"(^|[\W_]){ending}$", name.lower())) for name in frame.columns]
        require(found[place] or not any(found), "one-hot votes go in the order a, b, tie")
    words = np.column_stack([_spelled(column) for column in columns_of(frame)])
    marks = np.isin(words, ("1", "true"))
    bad = (marks.sum(1) > 1) | ~(marks | np.isin(words, ("0", "false", ""))).all(1)
    reject(bad, frame.iloc[:, 0], "one-hot votes need a single 1 among their three columns")
    return np.where(marks.any(1), marks @ np.array([1, 0, 0.5]), np.nan)


@dataclass(frozen=True)
class Votes:
    """Human votes and the judges' verdicts, with each pair of models turned to one order."""

    human: Floats  # (n,)
    verdicts: Floats  # (n, judges)
    models: Ints  # (2, n)
    question: Ints
    turned: Mask

    @cached_property
    def pair(self) -> Ints:
        return pair_codes(*self.models)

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

    def agreement(self, gap: Floats) -> Floats:
        """(n, 1 + judges): agreement of the side that `gap` favours, then of each judge."""
        guesses = np.column_stack([(1 + np.sign(gap)) / 2, self.verdicts])
        return 1 - np.abs(guesses - self.human[:, None])


def retention_counts(human: Floats, verdicts: Floats) -> Numbers:
    causes = {
        "human_ties": human == 0.5,
        "missing": np.isnan(human) | np.isnan(verdicts).any(1),
        "judge_ties": (verdicts == 0.5).any(1),
    }
    first = np.select(list(causes.values()), [0, 1, 2], 3)
    return {"votes": len(human)} | dict(zip([*causes, "retained"], np.bincount(first, minlength=4)))


def logistic(inputs: Floats, outcome: Floats, fit: Mask) -> Floats:
    """Probabilities from a logistic model with no intercept, since sides A and B are arbitrary.

    A slight penalty keeps Newton's method finite when an input separates the outcomes.
    """
    weights, penalty, known = np.zeros(inputs.shape[1]), 0.01, inputs[fit]
    for _ in range(100):
        chance = (1 + np.tanh(known @ weights / 2)) / 2
        curvature = (known.T * chance * (1 - chance)) @ known + penalty * np.eye(len(weights))
        step = np.linalg.solve(curvature, known.T @ (outcome[fit] - chance) - penalty * weights)
        weights += step
        if np.abs(step).max() < 1e-9:
            break
    return (1 + np.tanh(inputs @ weights / 2)) / 2


def half_split(votes: Votes, seed: int) -> list[Numbers]:
    """Calibrate on half of the questions and score the other half, both ways, for 20 splits."""
    rng, results = np.random.default_rng(seed), []
    for _ in range(20):
        half = deal(len(votes.human), 2, rng, votes.question) == 0
        gaps, majorities = np.empty((2, len(half)))
        for usable in (half, ~half):
            leads = np.bincount(votes.pair, np.nan_to_num(votes.human - 0.5) * usable)
            gaps[~usable] = votes.strength_gap(usable)[~usable]
            majorities[~usable] = (leads[votes.pair] * np.sign(np.ptp(votes.models, 0)))[~usable]
        results.append([votes.agreement(g)[votes.retained].mean(0) for g in (gaps, majorities)])
    (baseline, *judges), (majority, *_) = np.mean(results, 0)
    return [{"gap": judge - baseline, "pair_majority": majority} for judge in judges]


def quintile_numbers(gaps: Floats, agreement: Floats) -> list[list[Numbers]]:
    """For each judge, H and B in fifths of the strength gap. Equal gaps stay together."""
    fifth = np.searchsorted(np.quantile(gaps, [0.2, 0.4, 0.6, 0.8]), gaps)
    means = mean_by(fifth, np.column_stack([gaps, agreement]), 5)
    parts = [(n, row) for n, row in zip(np.bincount(fifth), means) if n]
    return [
        [{"n": n, "strength_gap": row[0], "H": row[judge], "B": row[1]} for n, row in parts]
        for judge in range(2, means.shape[1])
    ]


def rdr(agreement: Any, baseline: Any) -> Any:
    return 1 - ratio(1 - agreement, 1 - baseline)


def triad_numbers(votes: Votes, agreement: Floats, item: Ints, ballot: Ints) -> list[Numbers]:
    """Set each retained vote beside every other annotator's decisive vote on the same item."""
    sides = np.column_stack([votes.human == 0, votes.human == 1]).astype(float)
    others = sum_by(item, sides, len(item))[item] - sum_by(ballot, sides, len(item))[ballot]
    others, sides = others[votes.retained], sides[votes.retained]
    counts = others.sum(1)
    baseline, *judges = ratio(counts @ agreement[votes.retained], counts.sum())
    shared = {"n": int(counts.sum()), "n_votes": np.count_nonzero(counts)}
    second = rdr(ratio((others * sides).sum(), counts.sum()), baseline)
    return [shared | {"RDR_judge": rdr(h, baseline), "RDR_second_human": second} for h in judges]


def gather_votes(
    human: Any, judges: Mapping[Any, Any], sides: Mapping[str, Any], question: Any, spellings: Any
) -> Votes:
    frame = as_frame(human, "human")
    n_rows = len(frame)
    require(frame.shape[1] != 2, "`human` is one column, or three one-hot columns: a, b and tie")
    labels = [as_labels(side, name, n_rows) for name, side in sides.items()]
    models = [pd.Series(side.names[side.codes]) for side in labels]
    codes = as_labels(pd.concat(models), "model_a", None).sorted().codes.reshape(2, -1)
    require((codes[0] != codes[1]).any(), "`model_a` and `model_b` are the same on every row")
    frames = [frame, *(as_frame(verdicts, str(name), n_rows) for name, verdicts in judges.items())]
    shares = np.column_stack([read_votes(frame, models, spellings) for frame in frames])
    # A model that meets itself has no order of names, so the first verdict gives it one.
    turned = (codes[0] > codes[1]) | ((codes[0] == codes[1]) & (shares[:, 1] == 0))
    shares[turned] = 1 - shares[turned]
    questions = np.arange(n_rows)
    if question is not None:
        questions = as_labels(question, "question", n_rows).sorted().codes
    require(questions.any(), "strengths come from other questions, so one question is not enough")
    votes = Votes(shares[:, 0], shares[:, 1:], np.sort(codes, 0), questions, turned)
    retention = retention_text(retention_counts(votes.human, votes.verdicts))
    require(votes.retained.any(), f"there is nothing to score: {retention}")
    return votes
