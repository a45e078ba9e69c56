"""A model's ready outputs: predictions, probabilities, logits or scores."""

from __future__ import annotations

from dataclasses import dataclass, replace
from typing import Any

import numpy as np
import pandas as pd

from _two_numbers.base.arrays import Floats, Ints, Mask
from _two_numbers.base.errors import require
from _two_numbers.base.result import Remarks
from _two_numbers.inputs.columns import as_frame, is_numbered, plain_frame, stacked_lists


@dataclass(frozen=True)
class Output:
    """The columns of one model's `pred` or `score`, on all rows or on the test rows alone."""

    frame: pd.DataFrame
    argument: str
    names: list[str] | None  # None if the columns have only their default numbers
    has_index: bool  # whether the frame's index is the user's own

    @classmethod
    def of(cls, values: Any, argument: str) -> Output:
        values = stacked_lists(values, argument)
        frame, given = as_frame(values, argument), plain_frame(values)
        is_unnamed = is_numbered(given) and getattr(values, "name", None) != 0
        names = None if is_unnamed else [str(name) for name in given.columns]
        return cls(frame, argument, names, hasattr(values, "iloc"))

    @property
    def width(self) -> int:
        return self.frame.shape[1]

    @property
    def title(self) -> str:
        numbered = ["model"] if self.width == 1 else [f"model{i}" for i in range(self.width)]
        return " + ".join(self.names or numbered)

    def take(self, positions: Ints, tested: Mask) -> Output:
        """On those of the rows at `positions` that it covers."""
        require(
            len(self.frame) in (len(tested), tested.sum()),
            f"`{self.argument}` has {len(self.frame):,} rows; "
            f"give all {len(tested):,} or the {tested.sum():,} test rows",
        )
        if len(self.frame) < len(tested):
            positions = np.cumsum(tested)[positions[tested[positions]]] - 1
        return replace(self, frame=self.frame.iloc[positions])


@dataclass(frozen=True)
class Ready:
    """Predictions as they were read, with a column for each axis or class."""

    values: Floats
    scaled: bool = True  # whether they are on the target's scale
    response: Floats | None = None  # what the metric gets instead; NaN in a row of no class
    remarks: Remarks = Remarks()


def _log_odds(logits: Floats) -> Floats:
    """Each class's logit less the log-sum-exp of the others'. For two classes, their margin.

    This ranks rows as the softmax does, but does not round to a tie when logits are large.
    """
    shifted = logits - logits.max(1, keepdims=True)
    top = shifted == 0
    top &= top.sum(1, keepdims=True) == 1
    weights = np.exp(shifted)
    others = np.log(np.where(top, 1, weights.sum(1, keepdims=True) - weights))
    others_of_top = np.logaddexp.reduce(np.where(top, -np.inf, shifted), 1, keepdims=True)
    return shifted - np.where(top, others_of_top, others)


def class_scores(scores: Floats) -> tuple[Floats, bool]:
    """A column for each class as probabilities or log odds, and whether they are probabilities."""
    rounding = min(0.005 * scores.shape[1] + 1e-6, 0.1)  # probabilities saved with two decimals
    for whole in (1, 100):
        if scores.min() >= -1e-6 * whole and np.abs(scores.sum(1) / whole - 1).max() <= rounding:
            return np.clip(scores / whole, 0, 1), True
    if scores.shape[1] == 1 or (scores.min() >= 0 and scores.max() <= 1):
        require(
            scores.shape[1] != 2,
            "the two columns of `pred` look like probabilities but do not add up to 1; give one "
            "class's column alone, or if they are two models, give each as its own `pred`",
        )
        return scores, False
    return _log_odds(scores), False


def both_classes(named: Floats, other: Floats, place: int) -> Floats:
    return np.hstack([other, named] if place == 1 else [named, other])


def _suits_another_scale(low: float, high: float) -> bool:
    """Whether a range suits something other than logits, whose classes do not part at zero."""
    overshoots = (high < 2 and -low < min(1, high * 2 / 3)) or (50 < high < 200 and -low < high / 4)
    return low >= 0 or overshoots or -0.1 < high <= 0  # the last are logs of probabilities


def one_of_two(values: Floats, place: int, ranked: bool) -> Ready:
    """One column for the class at `place`: probabilities, percentages or logits.

    A metric that is `ranked` needs only their order, so for it none is doubtful.
    """
    low, high, margins = values.min(), values.max(), both_classes(values, -values, place)
    rounding = max(0.01 * (high - low), 1e-6)
    whole = 100 if high > 50 else 1
    if low >= -rounding and high <= whole + min(rounding, whole / 100):
        chances = np.clip(values / whole, 0, 1)
        is_clipped = ranked and (low < 0 or high > whole)
        return Ready(
            both_classes(chances, 1 - chances, place),
            scaled=bool((chances % 1).any()),
            response=margins if is_clipped else None,
            remarks=Remarks(pred_in_percent=whole == 100 or None),
        )
    require(
        ranked or not _suits_another_scale(low, high),
        f"`pred` runs from {low:.6g} to {high:.6g}, so it is unclear whether it holds logits or "
        "where the classes part; give probabilities from 0 to 1, or labels, or use `metric=auroc`",
    )
    return Ready(margins, scaled=False)
