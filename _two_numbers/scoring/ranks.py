"""Metrics of rank, under any counts of the rows, from a single sort."""

import numpy as np

from _two_numbers.base.arrays import Floats, Ints, column_dots, indicator, ratio, runs_of
from _two_numbers.scoring.resampling import Scorer, Sums


def _dense_ranks(values: Floats) -> Ints:
    return np.unique(values, return_inverse=True)[1]


class _Ties:
    """The runs of equal values in one column, in ascending order."""

    def __init__(self, values: Floats) -> None:
        self.codes = _dense_ranks(values)
        self.members = indicator(self.codes, self.codes.max() + 1)

    def ranks(self, counts: Floats) -> tuple[Floats, Floats]:
        """From (rows, draws) counts: each row's centred mid-rank, and their sum of squares."""
        sizes = self.members @ counts
        ranks = np.cumsum(sizes, 0)
        ranks -= (sizes + ranks[-1]) / 2
        return ranks.take(self.codes, 0), np.einsum("ij,ij,ij->j", sizes, ranks, ranks)


def spearman(y: Floats, predicted: Floats) -> Scorer:
    axes = [(_Ties(truth), _Ties(guess)) for truth, guess in zip(y.T, predicted.T)]

    def score(counts: Floats) -> Floats:
        total = np.zeros(counts.shape[1])
        for truth, guess in axes:
            (weighted, squares), (ranks, others) = truth.ranks(counts), guess.ranks(counts)
            weighted *= counts
            total += ratio(column_dots(weighted, ranks), np.sqrt(squares * others))
        return total / len(axes)

    return score


def _auroc_of_class(positive: Floats, counts: Floats, guess: _Ties) -> Floats:
    pairs = positive.sum(0) * (counts.sum(0) - positive.sum(0))
    return 0.5 + ratio(column_dots(positive, guess.ranks(counts)[0]), pairs)


def _precision_of_class(positive: Floats, counts: Floats, guess: _Ties) -> Floats:
    hits, sizes = (guess.members @ positive)[::-1], (guess.members @ counts)[::-1]
    precision = np.cumsum(hits, 0) / np.maximum(np.cumsum(sizes, 0), 1)
    return ratio(column_dots(hits, precision), hits.sum(0))


def one_against_rest(y: Floats, predicted: Floats, *, precision: bool, binary: bool) -> Scorer:
    """AUROC or average precision: of the second of two classes, or over the classes present."""
    of_class = _precision_of_class if precision else _auroc_of_class
    classes = [1] if binary else np.flatnonzero(y.any(0)).tolist()
    if binary and np.ptp(predicted.sum(1)) < 1e-9 and (predicted[:, 0] < 1e-8).any():
        # The second column is 1 - p, which ties where p is tiny; their log ratio does not.
        logs = np.log(np.maximum(predicted, 1e-300))
        predicted = logs - logs[:, ::-1] if predicted.min() >= 0 else predicted
    columns = [(y[:, [number]], _Ties(predicted[:, number])) for number in classes]

    def score(counts: Floats) -> Floats:
        values = np.array([of_class(counts * truth, counts, guess) for truth, guess in columns])
        values = values.reshape(-1, counts.shape[1])
        return ratio(np.nansum(values, 0), np.isfinite(values).sum(0))

    return score


def _concordance(first: Ints, second: Ints) -> Floats:
    """For each row i, the sum over j of sign(first_i - first_j) sign(second_i - second_j).

    Two values of `second` are ordered by the highest bit in which they differ. So for each bit,
    among rows that agree on the higher ones, each row is counted against those with the other bit.
    """
    total, span = np.zeros(len(first)), first.max() + 1
    order = np.argsort(first)
    for bit in reversed(range(int(second.max()).bit_length())):
        starts = (second[order] >> (bit + 1)) * span
        keys, is_set = starts + first[order], (second[order] >> bit) & 1 == 1
        for own, sign in ((is_set, 1), (~is_set, -1)):
            find, start, key = keys[~own].searchsorted, starts[own], keys[own]
            below, above = find(key) - find(start), find(start + span) - find(key, "right")
            total[order[own]] += sign * (below - above)
        order = order[np.argsort(second[order] >> bit, kind="stable")]
    return total


def kendall(y: Floats, predicted: Floats, strata: Ints) -> Sums:
    """Kendall's tau-b, with its change under resampling taken to first order.

    Tau is a ratio of sums over pairs. A row's share of each sum is known, and a pair has two
    rows, so a change of counts moves tau twice as far as it moves the ratio of those shares.
    """
    agree, untied_y, untied_p, tau = np.empty((4, *y.shape))
    for run in runs_of(strata):
        for axis in range(y.shape[1]):
            first, second = _dense_ranks(y[run, axis]), _dense_ranks(predicted[run, axis])
            agree[run, axis] = _concordance(first, second)
            untied_y[run, axis] = len(first) - np.bincount(first)[first]
            untied_p[run, axis] = len(first) - np.bincount(second)[second]
        scale = np.sqrt(untied_y[run].sum(0) * untied_p[run].sum(0))
        tau[run] = np.nan_to_num(ratio(agree[run].sum(0), scale))

    def finish(count: Floats, agree: Floats, first: Floats, second: Floats, tau: Floats) -> Floats:
        return (2 * ratio(agree, np.sqrt(first * second)) - ratio(tau, count)).mean(-1)

    return Sums((np.ones((len(y), 1)), agree, untied_y, untied_p, tau), finish)
