"""Votes and verdicts as people spell them.

A vote is the share that goes to model A: 1, 0, 0.5 for a tie, or a graded share between them. NaN
is a missing vote.
"""

import math
import re
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from _two_numbers.base.arrays import ALL, Floats, Ints, Mask, normal_scores, pair_codes
from _two_numbers.base.errors import listing, require
from _two_numbers.base.result import Retention
from _two_numbers.inputs.columns import (
    NUMBER,
    as_frame,
    as_labels,
    as_numbers,
    check_alignment,
    columns_of,
    indexes_of,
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


def agreement(margin: Floats, human: Floats) -> Floats:
    """How well the side that each margin favours agrees with the human vote."""
    return 1 - np.abs(side_favoured(margin) - human)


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


def read_shares(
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


def read_scores(scores: pd.DataFrame) -> Floats:
    """(votes, 2): a rater's scores for answers A and B."""
    require(scores.shape[1] == 2, "`scores` are two columns: for answer A, then for answer B")
    sides = [re.split(r"[\W_]", name.lower())[-1] for name in scores.columns]
    require(sides not in (["b", "a"], ["2", "1"]), "`scores` go in the order A, B")
    values = np.column_stack([as_numbers(column) for column in columns_of(scores)])
    reject(np.isinf(values).any(1), scores.iloc[:, 0], "a score is infinite")
    return values


def margins_of(scores: Floats) -> Floats:
    """A's score less B's. Scores have no scale, so each is the normal score of its rank."""
    first, second = normal_scores(scores.reshape(-1, 1)).reshape(scores.shape).T
    return first - second


@dataclass(frozen=True)
class Votes:
    """Human votes and the judges' margins for A, with each pair of models turned to one order."""

    human: Floats  # (n,)
    margins: Floats  # (n, judges); of one size for plain verdicts, and 0 for a tie
    models: Ints  # (2, n)
    question: Ints
    turned: Mask
    turn: Ints | None
    annotator: Ints | None
    judges: list[Any]  # their names
    sees_order: list[bool]  # for each, whether it could favour the answer that stands first
    settings: dict[str, Any]  # how the votes were read

    @cached_property
    def verdicts(self) -> Floats:
        return side_favoured(self.margins)

    @cached_property
    def pair(self) -> Ints:
        return pair_codes(*self.models)

    @cached_property
    def item(self) -> Ints:
        """What two annotators must both have voted on: the question, the turn and the pair."""
        item = pair_codes(self.question, self.pair)
        return item if self.turn is None else pair_codes(item, self.turn)

    @cached_property
    def appearances(self) -> Ints:
        """A code for each model on each question: no table of questions by models is needed."""
        return pair_codes(np.tile(self.question, 2), self.models.ravel())

    @cached_property
    def retained(self) -> Mask:
        return np.isin(self.human, (0, 1)) & np.isin(self.verdicts, (0, 1)).all(1)

    @property
    def sorted_by_outcome(self) -> bool:
        """Whether one side wins nearly every vote, as when the chosen answer is stored first."""
        return abs(np.mean((self.human != self.turned)[self.retained]) - 0.5) >= 0.45

    def agreement(self, margin: Floats) -> Floats:
        return agreement(margin, self.human)

    def retention(self, judges: Any = ALL) -> Retention:
        """The votes that these judges retain, and the first cause for leaving out each other."""
        verdicts = self.verdicts[:, judges]
        missing = np.isnan(self.human) | np.isnan(verdicts).any(1)
        cause = np.select([self.human == 0.5, missing, (verdicts == 0.5).any(1)], [0, 1, 2], 3)
        return Retention(len(cause), *np.bincount(cause, minlength=4))


def _by_name(given: Any, default: str) -> dict[Any, Any]:
    """A mapping of names to columns as it is, or columns under their own name."""
    if given is None or isinstance(given, Mapping):
        return dict(given or {})
    return {" + ".join(as_frame(given, default).columns): given}


def read_votes(columns: Mapping[str, Any], spellings: Any, swapped: bool | None) -> Votes:
    """From the per-vote arguments of `judge_report`, by name."""
    judges, raters = _by_name(columns["judge"], "judge"), _by_name(columns["scores"], "scores")
    require(judges or raters, "give a `judge`'s verdicts, or its `scores` for both answers")
    require(not judges.keys() & raters.keys(), "a `judge` and some `scores` have the same name")
    check_alignment(indexes_of({**columns, "judge": judges, "scores": raters}))
    given = {name: columns[name] is not None for name in ("question", "turn", "annotator")}
    require(
        given["question"] or not any(given.values()),
        "`turn` and `annotator` match votes on one question, so they need `question`",
    )
    human = as_frame(columns["human"], "human")
    n_rows = len(human)
    require(human.shape[1] != 2, "`human` is one column, or three one-hot columns: a, b and tie")
    labels = [as_labels(columns[side], side, n_rows) for side in ("model_a", "model_b")]
    models = [pd.Series(side.names[side.codes]) for side in labels]
    codes = as_labels(pd.concat(models), "model_a").sorted().codes.reshape(2, -1)
    require((codes[0] != codes[1]).any(), "`model_a` and `model_b` are the same on every row")
    shares = side_favoured(read_shares(human, models, spellings) - 0.5)
    frames = [as_frame(verdicts, str(name), n_rows) for name, verdicts in judges.items()]
    require(
        not swapped or any(each.shape[1] == 2 for each in frames),
        "`swapped` is for a `judge` with two columns, one for each order",
    )
    by_judge = [2 * read_shares(each, models, spellings, swapped) - 1 for each in frames]
    scores = [read_scores(as_frame(pair, "scores", n_rows)) for pair in raters.values()]
    margins = np.column_stack([*by_judge, *map(margins_of, scores)]).round(12)
    margins = normal_scores(np.vstack([margins, -margins]))[:n_rows]  # a size counts by its rank
    # Two orders cancel a bias for A, and scores have none unless they share out one verdict.
    sees_order = [each.shape[1] != 2 for each in frames]
    sees_order += [len(np.unique(np.round(s.sum(1)[np.isfinite(s).all(1)], 9))) < 2 for s in scores]
    # A model that meets itself has no order of names, so the first verdict gives it one.
    turned = (codes[0] > codes[1]) | ((codes[0] == codes[1]) & (margins[:, 0] < 0))
    shares[turned], margins[turned] = 1 - shares[turned], -margins[turned]
    items = {name: as_labels(columns[name], name, n_rows) for name in given if given[name]}
    question = items["question"].sorted().codes if items else np.arange(n_rows)
    require(question.any(), "strengths come from other questions, so one question is not enough")
    turn, annotator = (items[n].codes if given[n] else None for n in ("turn", "annotator"))
    spelled = spellings and {str(word): meaning for word, meaning in spellings.items()}
    settings = {"swapped": swapped, **given, "votes": spelled}
    names, pairs = [*judges, *raters], np.sort(codes, 0)
    votes = Votes(
        shares, margins, pairs, question, turned, turn, annotator, names, sees_order, settings
    )
    require(votes.retained.any(), f"there is nothing to score: {votes.retention()}")
    return votes
