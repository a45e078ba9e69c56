"""Shrunken effects: a ridge regression on dummy columns, with a penalty for each term.

The terms are the group, its parent, crossed groupings and each covariate. Term f has effects of
variance t_f and the noise has variance s, so its penalty is s / t_f. Both come from moments of the
training rows, and every term is updated at once, so that their order cannot matter.
"""

from __future__ import annotations

import itertools
from collections.abc import Callable
from dataclasses import dataclass
from functools import partial
from typing import Any

import numpy as np

from _two_numbers.base.arrays import Floats, Ints, column_dots, mean_by, sum_by
from _two_numbers.fitting.least_squares import LeastSquares
from _two_numbers.inputs.design import Design

_DENSE_LEVELS = 500  # up to here a dense matrix is quicker to fill and to multiply
_ROUNDS = 5  # of estimating the penalties; they settle within a few percent in three
_PENALTIES = (1e-6, 1e12)  # from unshrunk to left out


@dataclass(frozen=True)
class _Term:
    """A grouping, or an amount: one level, with a weight on each row."""

    codes: Ints
    weights: Floats | None = None

    @property
    def n_levels(self) -> int:
        return int(self.codes.max()) + 1

    def informs(self, fit: Ints) -> bool:
        """Whether the rows can tell this term's effects from the intercept and the noise."""
        if self.weights is not None:
            return bool(np.ptp(self.weights[fit]) > 0)
        return 1 < np.bincount(self.codes[fit]).max() < len(fit)

    def take(self, rows: Ints) -> _Term:
        return _Term(self.codes[rows], None if self.weights is None else self.weights[rows])

    def weighted(self, values: Floats) -> Floats:
        return values if self.weights is None else values * self.weights[:, None]


def _terms(design: Design) -> list[_Term]:
    groupings = [design.groups, *design.crossed, *design.factors]
    if design.parents.any():
        groupings.append(design.parents[design.groups])
    one_level = np.zeros_like(design.groups)
    return [*map(_Term, groupings), *(_Term(one_level, amount) for amount in design.amounts)]


class _OneGrouping:
    """The normal equations Z'Z u = Z'y of an intercept and one grouping, in closed form."""

    def __init__(self, term: _Term, y: Floats, fit: Ints) -> None:
        codes = term.codes[fit]
        self.sizes = np.append(len(y), np.bincount(codes, minlength=term.n_levels))[:, None]
        self.sums = np.vstack([y.sum(0), sum_by(codes, y, term.n_levels)])

    def gram_times(self, effects: Floats) -> Floats:
        by_level = self.sizes[1:] * (effects[0] + effects[1:])
        return np.vstack([by_level.sum(0), by_level])

    def solve(self, penalties: Floats, start: Floats) -> Floats:
        sizes, sums, weights = self.sizes[1:], self.sums[1:], 1 / (self.sizes + penalties)[1:]
        intercept = (weights * sums).sum(0) / (weights * sizes).sum(0)
        return np.vstack([intercept, weights * (sums - sizes * intercept)])


def _cross_table(first: _Term, second: _Term, shape: tuple[int, int], dense: bool) -> Any:
    """The block of Z'Z for two terms: how often, or with what weight, their levels meet."""
    from scipy.sparse import csr_matrix

    amounts = [term.weights for term in (first, second) if term.weights is not None]
    weights = np.prod(amounts, 0) if amounts else None
    if not dense:
        weights = np.ones(len(first.codes)) if weights is None else weights
        return csr_matrix((weights, (first.codes, second.codes)), shape)
    slots = first.codes * shape[1] + second.codes
    return np.bincount(slots, weights, shape[0] * shape[1]).reshape(shape).astype(float)


class _SeveralTerms:
    """The same for any terms, by conjugate gradients on the sparse Z'Z, for all axes at once."""

    def __init__(self, terms: list[_Term], y: Floats, fit: Ints) -> None:
        from scipy import sparse

        every = [_Term(np.zeros(len(y), np.intp)), *(term.take(fit) for term in terms)]
        n_levels = [1, *(term.n_levels for term in terms)]
        self.sums = np.vstack([sum_by(t.codes, t.weighted(y), n) for t, n in zip(every, n_levels)])
        dense = sum(n_levels) <= _DENSE_LEVELS
        blocks: Any = [[None] * len(every) for _ in every]
        for a, b in itertools.combinations_with_replacement(range(len(every)), 2):
            block = _cross_table(every[a], every[b], (n_levels[a], n_levels[b]), dense)
            blocks[a][b], blocks[b][a] = block, block.T
        self.gram: Any = np.block(blocks) if dense else sparse.bmat(blocks, format="csr")
        self.sizes = self.gram.diagonal()[:, None]

    def gram_times(self, effects: Floats) -> Floats:
        return self.gram @ effects

    def solve(self, penalties: Floats, start: Floats) -> Floats:
        from scipy.sparse.linalg import LinearOperator, cg

        scale = 1 / np.sqrt(self.sizes + penalties) * np.ones_like(start)  # to a unit diagonal

        def product(flat: Floats) -> Floats:
            effects = scale * flat.reshape(start.shape)
            return (scale * (self.gram @ effects + penalties * effects)).ravel()

        system = LinearOperator((start.size,) * 2, product, dtype=float)
        rhs, guess = (scale * self.sums).ravel(), (start / scale).ravel()
        return scale * cg(system, rhs, guess, rtol=1e-10)[0].reshape(start.shape)


class Shrunken:
    """The effects of a design on `values`, which are given on the rows `fit`.

    `penalties` is (terms, axes): the group's, then those of the crossed groupings and the rest.
    Axes that are `tied`, such as classes, share their penalties. An unseen level adds zero.
    """

    def __init__(self, design: Design, values: Floats, fit: Ints, tied: bool = False) -> None:
        every = _terms(design)
        used = [term.informs(fit) for term in every]
        self.terms = [term for term, informs in zip(every, used) if informs]
        self.penalties = np.full((len(every), values.shape[1]), _PENALTIES[1])
        self.mean, self.tied = values.mean(0), tied
        centred = values - self.mean
        spread = np.sqrt(self._tie(column_dots(centred, centred)) / len(fit))
        self.spread = np.where(spread > 0, spread, 1)
        self.n_levels = [term.n_levels for term in self.terms]
        self.effects = np.zeros((1 + sum(self.n_levels), values.shape[1]))  # the intercept first
        if self.terms:
            self.penalties[used] = self._fit(centred / self.spread, fit)

    def _tie(self, by_axis: Floats) -> Floats:
        return by_axis.mean(-1, keepdims=True) if self.tied else by_axis

    def _by_level(self, penalties: Floats) -> Floats:
        return np.vstack([np.zeros_like(penalties[0]), np.repeat(penalties, self.n_levels, 0)])

    def _by_term(self, by_level: Floats) -> Floats:
        return np.add.reduceat(by_level, np.cumsum([1, *self.n_levels[:-1]]))

    def _fit(self, y: Floats, fit: Ints) -> Floats:
        simple = len(self.terms) == 1 and self.terms[0].weights is None
        system = (
            _OneGrouping(self.terms[0], y, fit) if simple else _SeveralTerms(self.terms, y, fit)
        )
        squares, penalties = column_dots(y, y), np.ones((len(self.terms), 1))
        for _ in range(_ROUNDS):
            self.effects = system.solve(self._by_level(penalties), self.effects)
            penalties = self._moments(system, penalties, squares, len(y))
        self.effects = system.solve(self._by_level(penalties), self.effects)
        return penalties

    def _moments(
        self, system: _OneGrouping | _SeveralTerms, penalties: Floats, squares: Floats, n_rows: int
    ) -> Floats:
        """New penalties s / t, by the weighted moments of Morris (1983).

        With the other terms taken out, a level of n rows has a mean m of variance t + s / n. So
        t is a mean of m^2 - s / n, weighted by the square of w = n / (n + penalty). The w's are
        also the degrees of freedom that the term takes from the estimate of s.
        """
        effects, sizes = self.effects, system.sizes
        left = system.sums - system.gram_times(effects)
        errors = squares - column_dots(effects, system.sums + left)
        kept = sizes / (sizes + self._by_level(penalties))
        dof = n_rows * np.prod(1 - self._by_term(kept) / n_rows, 0)
        noise = np.maximum(self._tie(errors), 1e-12 * n_rows) / dof
        sizes = np.where(sizes > 0, sizes, np.inf)
        excess = self._tie((effects + left / sizes) ** 2) - noise / sizes
        variances = self._by_term(kept**2 * excess) / self._by_term(kept**2)
        return np.clip(noise / np.maximum(variances, 1e-100), *_PENALTIES)

    def predict(self, rows: Ints) -> Floats:
        total = np.tile(self.effects[0], (len(rows), 1))
        by_term = np.split(self.effects[1:], np.cumsum(self.n_levels[:-1], dtype=int))
        for term, effects in zip(self.terms, by_term):
            total += term.take(rows).weighted(effects[term.codes[rows]])
        return self.mean + self.spread * total


def expected(
    design: Design,
    values: Floats,
    fit: Ints,
    rows: Ints,
    tied: bool = False,
    average: Callable[..., Floats] = mean_by,
) -> Floats:
    """The baseline at `rows`, from `values` on `fit`. Crossed effects are always shrunken."""
    if design.crossed:
        return Shrunken(design, values, fit, tied).predict(rows)
    return LeastSquares(design, fit).predict(values, rows, average)


def cross_fitted(
    guess: Callable[[Floats, Ints, Ints], Floats], values: Floats, fit: Ints, inner: Ints
) -> Floats:
    """What guess(values, their rows, other rows) gives for each inner fold from the others."""
    guesses = np.empty_like(values)
    for number in np.unique(inner):
        held = inner == number
        guesses[held] = guess(values[~held], fit[~held], fit[held])
    return guesses


def cross_fitted_residuals(
    design: Design, values: Floats, fit: Ints, inner: Ints, tied: bool = False
) -> Floats:
    return values - cross_fitted(partial(expected, design, tied=tied), values, fit, inner)
