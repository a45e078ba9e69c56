"""Votes and verdicts as people spell them.

A vote is the share that goes to model A: 1, 0, 0.5 for a tie, or a graded share between them. NaN
is a missing vote.
"""

from __future__ import annotations

import math
import re
from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from _two_numbers.base.arrays import Floats
from _two_numbers.base.errors import listing, require
from _two_numbers.inputs.columns import (
    NUMBER,
    as_numbers,
    columns_of,
    reject,
    spelling,
)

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


def _graded(word: str, votes: Mapping[str, str]) -> float:
    """The share of a number between two that mean A and B, by its neighbours; otherwise -1."""
    numbers = {float(w): SHARES[m] for w, m in votes.items() if re.fullmatch(NUMBER, w)}
    ladder = sorted(number for number, share in numbers.items() if not math.isnan(share))
    shares = [numbers[number] for number in ladder]
    in_order = {0, 1} <= set(shares) and sorted(shares) in (shares, shares[::-1])
    if not in_order or not re.fullmatch(NUMBER, word):
        return -1
    return round(float(np.interp(float(word), ladder, shares, left=-1, right=-1)), 15)


def side_favoured(margin: Floats) -> Floats:
    """A margin for A as a vote: 1, 0 or a tie."""
    return (1 + np.sign(margin)) / 2


def _read_vote(column: pd.Series, models: Sequence[pd.Series], votes: Mapping[str, str]) -> Floats:
    """One column of votes, spelled as a side, as the winner's name, or as `votes` says."""
    words = _spelled(column)
    codes, distinct = pd.factorize(words)
    meanings = [
        votes.get(word) or next((m for m, p in _SPELLINGS.items() if re.fullmatch(p, word)), "")
        for word in distinct
    ]
    shares = [
        SHARES.get(meaning, _graded(word, votes)) for word, meaning in zip(distinct, meanings)
    ]
    by_side = np.array(shares)[codes]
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


def both_orders(first: Floats, second: Floats, swapped: bool | None = None) -> Floats:
    """A verdict from two presentation orders. Disagreement is a tie."""
    agreement = np.sign(first - 0.5) * np.sign(second - 0.5)
    agree, disagree = int(np.sum(agreement > 0)), int(np.sum(agreement < 0))
    require(
        swapped is not None or disagree <= max(agree, 2),
        f"the judge's two orders disagree on {disagree:,} of {agree + disagree:,} votes, "
        "as when the second game names answers by the position they were shown in; if so, pass "
        "`swapped=True`, and if the judge really is that inconsistent, `swapped=False`",
    )
    return np.where(agreement > 0, (first + second) / 2, np.where(np.isnan(agreement), np.nan, 0.5))


def read_votes(
    frame: pd.DataFrame, models: Sequence[pd.Series], votes: Any, swapped: bool | None = None
) -> Floats:
    """Votes from one column, from two presentation orders, or from one-hot (a, b, tie)."""
    require(votes is None or isinstance(votes, Mapping), "`votes` maps spellings to meanings")
    votes = {spelling(word): spelling(meaning) for word, meaning in (votes or {}).items()}
    require(set(votes.values()) <= set(SHARES), f"`votes` must map to {listing(SHARES)}")
    require(frame.shape[1] <= 3, "a vote is one column, two orders, or one-hot a, b and tie")
    if frame.shape[1] == 1:
        return _read_vote(frame.iloc[:, 0], models, votes)
    if frame.shape[1] == 2:
        first, second = columns_of(frame)
        again = _read_vote(second, models[::-1] if swapped else models, votes)
        return both_orders(
            _read_vote(first, models, votes), 1 - again if swapped else again, swapped
        )
    for place, ending in enumerate(("a", "b", "tie")):
        found = [bool(re.search(rf"(^|[\W_]){ending}$", name.lower())) for name in frame.columns]
        require(found[place] or not any(found), "one-hot votes go in the order a, b, tie")
    words = np.column_stack([_spelled(column) for column in columns_of(frame)])
    marks = np.isin(words, ("1", "true"))
    bad = (marks.sum(1) > 1) | ~(marks | np.isin(words, ("0", "false", ""))).all(1)
    reject(bad, frame.iloc[:, 0], "one-hot votes need a single 1 among their three columns")
    return np.where(marks.any(1), marks @ np.array([1, 0, 0.5]), np.nan)


def read_margins(scores: pd.DataFrame) -> Floats:
    """A rater's score for answer A less its score for answer B."""
    require(scores.shape[1] == 2, "`scores` are two columns: for answer A, then for answer B")
    sides = [re.split(r"[\W_]", name.lower())[-1] for name in scores.columns]
    require(sides not in (["b", "a"], ["2", "1"]), "`scores` go in the order A, B")
    first, second = (as_numbers(column) for column in columns_of(scores))
    reject(np.isinf(first) | np.isinf(second), scores.iloc[:, 0], "a score is infinite")
    return first - second
