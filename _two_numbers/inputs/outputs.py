"""A model's ready outputs: predictions, probabilities, logits or scores."""

from __future__ import annotations

from dataclasses import dataclass, replace
from typing import Any

import numpy as np
import pandas as pd

from _two_numbers.base.arrays import Floats, Ints, Mask
from _two_numbers.base.errors import require
from _two_numbers.inputs.columns import as_frame, is_numbered, to_pandas


@dataclass(frozen=True)
class Output:
    """The columns of one model's `pred` or `score`, on all rows or on the test rows alone."""

    frame: pd.DataFrame
    argument: str
    names: list[str] | None  # None if the columns have only their default numbers
    has_index: bool  # whether the frame's index is the user's own

    @classmethod
    def of(cls, values: Any, argument: str) -> Output:
        frame, given = as_frame(values, argument), to_pandas(values)
        is_unnamed = is_numbered(given) and getattr(values, "name", None) != 0
        names = None if is_unnamed else [str(name) for name in given.columns]
        return cls(frame, argument, names, hasattr(values, "iloc"))

    @property
    def width(self) -> int:
        return self.frame.shape[1]

    @property
    def title(self) -> str:
        return " + ".join(self.names or as_frame(np.zeros((1, self.width)), "model").columns)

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
        if scores.min() >= 0 and np.abs(scores.sum(1) / whole - 1).max() <= rounding:
            return np.minimum(scores / whole, 1), True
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
