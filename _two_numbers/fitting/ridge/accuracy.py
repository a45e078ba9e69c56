"""How exact an iterated tuning loss must be. Arrays are (penalties, losses)."""

import numpy as np

from _two_numbers.base.arrays import Floats, Mask
from _two_numbers.fitting.ridge.systems import Ridge

_TIE = 1e-9  # losses that agree this closely are equally good
_ROUNDING = 1e-14  # of any loss, as a share of the loss without features


class NotConverged(np.linalg.LinAlgError):
    """An iteration could not reach the accuracy that is needed."""


def error_margins(ridge: Ridge, energy: Floats, losses: Floats) -> Floats:
    """How far the held fold's losses may be from the exact ones, when the weights are off by e.

    The energy, e' (X'X + a I) e, bounds |X e|^2 on the fitted rows, and stands for it on the
    fewer held ones. A loss moves by |X e|^2 - 2 errors' X e, and the terms of that product have
    random signs: two standard deviations in each of five folds are over four of their sum. But
    what a loss has beyond that with no features comes from wild predictions, often of a few rows,
    and is taken to move in proportion, four times over.
    """
    without = ridge.loss_without_features
    scattered = np.sqrt(energy * np.maximum(losses, 0) / len(ridge.held_rows))
    wild = np.maximum(losses - without, 0) * np.sqrt(energy / np.where(without > 0, without, 1))
    return energy + 4 * scattered + 8 * wild


def allowed_margins(ridge: Ridge, losses: Floats, contenders: dict[str, Mask] | None) -> Floats:
    """The margins at which one inner fold may stop.

    At first, losses near the fold's best need a hundredth of the gap to its neighbours, and the
    others need only stay above it. A lead of less than some rows' losses may be luck that other
    folds undo, so it counts for less.

    These rules only save time: `find_contenders` then judges the sums over all folds. The
    `contenders` that it leaves are computed again, to well within a tie.
    """
    losses, floor = np.maximum(losses, 0), _ROUNDING * ridge.loss_without_features
    if contenders is not None:
        wanted = np.column_stack([contenders[name] for name in ridge.loss_names])
        return np.where(wanted, _TIE / 4 * losses + floor, np.inf)
    excess = losses - losses.min(0)
    luck = 10 * losses.min(0) / len(ridge.held_rows)
    trusted = excess / np.where(excess > 0, excess + luck, 1)
    neighbours = np.sort(excess, axis=0)[:3][-1]
    near = np.clip(neighbours / 100, _TIE / 4 * losses, 5e-5 * losses)
    return near + floor + 0.5 * excess * trusted**2


def find_contenders(losses: Floats, margins: Floats, without: Floats, compared: list[int]) -> Mask:
    """The losses that must be known better before a choice is certain, short of a tie.

    Every penalty is tested against the best, so the curve may have any shape. The best losses must
    also have four digits, and those of the two `compared`, as shares of `without`, a certain order.
    """
    tie = _TIE * np.abs(losses).min(0) + 10 * _ROUNDING * without
    best = losses.argmin(0), np.arange(losses.shape[1])
    possible = losses - margins < (losses + margins)[best] - tie
    possible[best] = True
    uncertain = (possible.sum(0) > 1) | (margins[best] > 1e-4 * losses[best] + tie)
    scale = np.where(without > 0, without, 1)[compared]
    if np.ptp(losses[best][compared] / scale) + _TIE < (margins[best][compared] / scale).sum():
        uncertain[compared] = True
    return possible & uncertain
