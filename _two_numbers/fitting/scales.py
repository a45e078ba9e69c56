"""Shrunken group-only guesses, on the scales that suit different metrics.

Each takes a design, the target on the rows `fit`, those rows, and the rows to predict.
"""

from collections.abc import Callable
from functools import partial

import numpy as np

from _two_numbers.base import sphere
from _two_numbers.base.arrays import Floats, Ints, aggregate_by, mean_by, own_means, sum_by
from _two_numbers.fitting.shrinkage import Shrunken
from _two_numbers.inputs.design import Design


def _means(design: Design, y: Floats, fit: Ints, rows: Ints, tied: bool = False) -> Floats:
    return Shrunken(design, y, fit, tied).predict(rows)


def _ranks(design: Design, y: Floats, fit: Ints, rows: Ints) -> Floats:
    """Ranks as normal scores, which tell groups at the extremes apart better than plain ones.

    The guesses are given as the target's values of those ranks.
    """
    from scipy.special import ndtri

    scores, ladders = np.empty_like(y), []
    for axis, column in enumerate(y.T):
        values, codes, sizes = np.unique(column, return_inverse=True, return_counts=True)
        normal = ndtri((np.cumsum(sizes) - sizes / 2) / len(y))
        scores[:, axis] = normal[codes]
        ladders.append((normal, values))
    guesses = _means(design, scores, fit, rows)
    return np.column_stack([np.interp(guess, *ladder) for guess, ladder in zip(guesses.T, ladders)])


def _lengths(values: Floats, spatial: bool) -> Floats:
    return np.linalg.norm(values, axis=1, keepdims=True) if spatial else np.abs(values)


def _spatial_medians(codes: Ints, values: Floats, n_codes: int) -> Floats:
    """The point of least total distance in each group, by Weiszfeld's iteration."""
    centres = mean_by(codes, values, n_codes)
    for _ in range(20):
        weights = 1 / np.maximum(_lengths(values - centres[codes], spatial=True), 1e-12)
        totals = np.maximum(sum_by(codes, weights, n_codes), 1e-12)
        centres = sum_by(codes, weights * values, n_codes) / totals
    return centres


def _medians(design: Design, y: Floats, fit: Ints, rows: Ints, spatial: bool = False) -> Floats:
    """Shrink stand-in values whose group means are the medians, and are as noisy as medians.

    A median moves with the signs of the errors, times about 1.86 median absolute errors. The
    baseline's other terms are fitted to the means first.
    """
    codes, n_groups = design.groups[fit], len(design.parents)
    medians = _spatial_medians if spatial else partial(aggregate_by, "median")
    fitted = _means(design, y, fit, fit, spatial)
    fitted += medians(codes, y - fitted, n_groups)[codes]
    lengths = _lengths(y - fitted, spatial)
    apart = lengths > 1e-9 * lengths.max(0)
    signs = np.divide(y - fitted, lengths, out=np.zeros_like(y), where=apart)
    signs -= own_means(codes, signs)
    typical = [np.median(size[kept]) if kept.any() else 0 for size, kept in zip(lengths.T, apart.T)]
    return _means(design, fitted + 1.86 * np.array(typical) * signs, fit, rows, spatial)


def _on_sphere(
    guess: Callable[..., Floats], design: Design, y: Floats, fit: Ints, rows: Ints
) -> Floats:
    return sphere.to_places(guess(design, sphere.to_vectors(y), fit, rows))


def as_probabilities(values: Floats, floor: float) -> Floats:
    """Linear predictions of classes, with any that are not positive raised to `floor`."""
    values = np.where(values > 1e-12, values, floor)
    return values / values.sum(1, keepdims=True)


def shares(design: Design, y: Floats, fit: Ints, rows: Ints, power: float = 0) -> Floats:
    """Shrunken class shares, over a power of the prior. A class never seen has half a row.

    A row of which nothing was seen gets the prior, as it does from the paper's baseline.
    """
    found, prior = _means(design, y, fit, rows, tied=True), y.mean(0)
    if not design.knows_more and not design.parents.any():
        found[~np.isin(design.groups[rows], design.groups[fit])] = prior
    return as_probabilities(found, 0.5 / len(y)) / np.where(prior > 0, prior, 1) ** power


SCALES: dict[str, Callable[[Design, Floats, Ints, Ints], Floats]] = {
    "means": _means,
    "ranks": _ranks,
    "medians": _medians,
    "sphere": partial(_on_sphere, partial(_means, tied=True)),
    "sphere medians": partial(_on_sphere, partial(_medians, spatial=True)),
    "shares": shares,
    "shares over root prior": partial(shares, power=0.5),
    "shares over prior": partial(shares, power=1),
}
