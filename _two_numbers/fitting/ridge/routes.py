"""What every route to a ridge regression shares: its errors, and how far they can be trusted."""

from __future__ import annotations

from collections.abc import Iterator
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any

import numpy as np

from _two_numbers.base import arrays
from _two_numbers.base.arrays import ALL, Floats, Ints, blocks, column_dots, ratio
from _two_numbers.fitting.least_squares import LeastSquares
from _two_numbers.fitting.ridge.blas import Matrix, dot
from _two_numbers.fitting.ridge.solvers import Cholesky, ExtendedKrylov, Imprecise, Spectrum, solve
from _two_numbers.inputs.features import Features

MARGIN = 4  # standard deviations allowed for an error of random sign
_TIE = 1e-9  # errors that agree this closely are equally good
# A final fit's energy of error, as a share of the targets' squares and for each row, that moves
# a gain on a quarter as many rows by 4e-7 (see `doubt`).
_HARMLESS = 1e-14
_ITERATE_FROM = 300  # smaller matrices are decomposed faster
_FIRST_STEPS, _MOST_STEPS = 8, 100


@dataclass(frozen=True, eq=False)
class Ridge:
    """Regressions on what `baseline` leaves of the features. They share one matrix.

    `targets` maps each readout to (training rows, axes) values that the baseline has been taken
    from. The fit uses the baseline's rows. The others are the inner fold `held`.
    """

    baseline: LeastSquares
    targets: dict[str, Floats]
    held: int | None = None

    @cached_property
    def held_rows(self) -> Ints:
        return np.delete(np.arange(len(self.baseline.design.groups)), self.baseline.fit)

    @property
    def n_axes(self) -> int:
        return next(iter(self.targets.values())).shape[1]

    def stacked(self, rows: Any = ALL) -> Floats:
        """The readouts' targets side by side."""
        return np.concatenate([values[rows] for values in self.targets.values()], axis=1)

    def by_readout(self, by_column: Floats) -> Floats:
        """Sum over axes: each penalty's columns of `stacked` -> (penalties, readouts)."""
        return by_column.reshape(-1, len(self.targets), self.n_axes).sum(2)

    def project(self, columns: Floats) -> Floats:
        """What the baseline leaves of columns that are given on its own rows."""
        return columns - self.baseline.predict(columns, self.baseline.fit)

    def slack(self) -> Floats:
        """1 - leverage under the baseline alone. Zero where a row cannot be left out."""
        baseline = self.baseline
        slack = 1 - 1 / baseline.counts[baseline.codes] - (baseline.basis**2).sum(1)
        return np.where(slack > 1e-9, slack, 0)

    @cached_property
    def error_without_features(self) -> Floats:
        """(readouts,): the tuning error at an infinite penalty."""
        if self.held is not None:
            errors = self.stacked(self.held_rows)
        else:
            slack = self.slack()
            errors = self.stacked(slack > 0) / slack[slack > 0, None]
        return self.by_readout(column_dots(errors, errors))[0]


@dataclass(frozen=True)
class Errors:
    """(penalties, readouts) squared tuning errors, and how far each may be from the exact one."""

    losses: Floats
    doubts: Floats

    def decided(self) -> bool:
        """Whether the exact errors would choose the same penalties, short of a tie."""
        best = self.losses.argmin(0), np.arange(self.losses.shape[1])
        lowest, highest = self.losses - self.doubts, (self.losses + self.doubts)[best]
        lowest[best] = np.inf
        return bool((highest * (1 - _TIE) <= lowest).all())

    def comparable(self, readouts: list[int]) -> bool:
        """Whether these readouts' least errors are in the right order, and good to four digits."""
        best = self.losses.argmin(0)[readouts], readouts
        order = np.argsort(self.losses[best])
        least, doubts = self.losses[best][order], self.doubts[best][order]
        ranked = (least + doubts)[:-1] * (1 - _TIE) <= (least - doubts)[1:]
        return bool(ranked.all() and (doubts <= 1e-4 * least).all())


def doubt(ridge: Ridge, energy: Floats, losses: Floats) -> Floats:
    """(penalties, readouts): how far the held fold's losses may move when the weights are off by e.

    The energy, e' (X'X + a I) e, bounds |X e|^2 on the fitted rows, and stands for it on the
    fewer held ones. A loss moves by |X e|^2 - 2 errors' X e, and the terms of that product have
    random signs. But what a loss has beyond that with no features comes from wild predictions,
    often of a few rows, and is taken to move in proportion.
    """
    without = ridge.error_without_features
    scattered = np.sqrt(energy * np.maximum(losses, 0) / len(ridge.held_rows))
    wild = np.maximum(losses - without, 0) * np.sqrt(energy / np.where(without > 0, without, 1))
    return energy + 2 * MARGIN * (scattered + wild)


def allowance(losses: Floats, tolerance: float) -> Floats:
    """The doubt that one inner fold may leave: more for penalties that are far from its best."""
    return tolerance * losses + 0.25 * np.maximum(losses - 1.01 * losses.min(0), 0)


def is_iterable(size: int, n_columns: int) -> bool:
    """Whether a Krylov basis for `n_columns` targets is cheaper than all eigenvectors."""
    return size >= max(_ITERATE_FROM, 4 * _FIRST_STEPS * n_columns)


@dataclass(frozen=True)
class Fitted:
    """Final fits w, with the columns of `Ridge.stacked`.

    Under float32 as many columns follow: a sample of what rounding may have added to each.
    """

    weights: Floats  # for the features as `Route.features` reads them
    scores: Floats  # X w on the training rows, or the baseline's fit to that


class Route:
    """Ridge regressions on one training set. A subclass says how the features are summarised."""

    features: Features

    def column_squares(self) -> Floats:
        """(d,): each column's sum of squares about its mean."""
        return self.features.column_squares()

    def errors(self, ridge: Ridge, penalties: Floats, tolerance: float) -> Errors:
        """The errors on the held fold or, with none, by leave-one-out.

        The best losses are wanted to a relative `tolerance`. Zero asks for a direct method.
        """
        raise NotImplementedError

    def fit(self, ridge: Ridge, penalties: Floats) -> Fitted:
        """Fit each readout at its own penalty."""
        raise NotImplementedError


class System:
    """The normal equations of one `Ridge`."""

    matrix: Matrix
    rhs: Floats
    diagonal: Floats  # of the matrix before any centring, which sets the size of its rounding

    def held_moments(self, vectors: Floats) -> tuple[Floats, Floats]:
        """Z'Z and Z'targets, where Z is what each vector predicts on the held fold."""
        raise NotImplementedError


class DenseRoute(Route):
    """A route through a Gram or kernel matrix."""

    rounding: float  # see `Products`
    shift = 1e-10  # of the trace, for the factor that grows a basis
    # A product with the matrix adds up `size` terms and rounds after each, so a residual's energy
    # stops falling at up to floor * size times that of the matrix's own rounding.
    floor = 1 / 2
    steps = _FIRST_STEPS  # that the last basis needed; the next is first looked at there

    def system(self, ridge: Ridge) -> System:
        raise NotImplementedError

    def energy(self, residuals: Floats, penalties: Floats, factor: Cholesky) -> Floats:
        """A bound on the energy (see `doubt`) of solutions that leave these residuals."""
        raise NotImplementedError

    def fitted(self, ridge: Ridge, system: System, solutions: Floats) -> Fitted:
        """The fits that these solutions of the system stand for."""
        raise NotImplementedError

    def exact_residuals(self, ridge: Ridge, system: System, solutions: Floats) -> Floats:
        """b - A w in float64, by products with the features instead of their matrix."""
        raise NotImplementedError

    def left_out(self, ridge: Ridge, spectrum: Spectrum, penalties: Floats) -> Iterator[Floats]:
        """Yield (penalties, readouts) sums of squared leave-one-out errors, for blocks of rows."""
        raise NotImplementedError

    def errors(self, ridge: Ridge, penalties: Floats, tolerance: float) -> Errors:
        system = self.system(ridge)
        if tolerance and ridge.held is not None and is_iterable(*system.rhs.shape):
            return self._iterated_errors(ridge, system, penalties, tolerance)
        spectrum = Spectrum.of(system.matrix, system.rhs)
        if ridge.held is None:
            losses = np.sum(list(self.left_out(ridge, spectrum, penalties)), axis=0)
        else:
            losses = _held_losses(ridge, system, spectrum, penalties)
        return Errors(losses, np.zeros_like(losses))

    def quadratic_doubt(self, solutions: Floats) -> Floats:
        """For each solution, how far rounding may move its loss when the solution is exact."""
        return np.zeros(solutions.shape[1])

    def _rounding_residuals(self, system: System, solutions: Floats) -> tuple[Floats, Floats]:
        """A column, and its multiple for each solution w, that is like the residual E w.

        With D the diagonal, the matrix is off by an E whose entries have random signs and the
        size rounding * sqrt(D_i D_j). So E w is like sqrt(D) times random signs, scaled by
        rounding * sqrt(w'D w).
        """
        diagonal = system.diagonal[:, None]
        noise = np.sqrt(diagonal) * np.random.default_rng(0).choice([-1, 1], diagonal.shape)
        return noise, self.rounding * np.sqrt(column_dots(diagonal * solutions, solutions))

    def _factor(self, system: System) -> Cholesky:
        """With a shift at the foot of the lattice if rounding allows, which tightens the bounds."""
        while True:
            try:
                return Cholesky.of(system.matrix, self.shift * system.diagonal.sum() or 1.0)
            except Imprecise:
                if self.shift > 1e-6:
                    raise
                self.shift *= 30

    def _iterated_errors(
        self, ridge: Ridge, system: System, penalties: Floats, tolerance: float
    ) -> Errors:
        """Grow a basis until its residuals are small enough, or are all due to rounding."""
        size, width = system.rhs.shape
        factor = self._factor(system)
        most = min(_MOST_STEPS, size // (3 * width))
        krylov = ExtendedKrylov(system.matrix, factor, system.rhs, most)
        steps = min(self.steps, most)
        while True:
            krylov.grow_to(steps)
            spectrum, solutions, residuals = krylov.solve(penalties)
            losses = _held_losses(ridge, system, spectrum, penalties)
            unsolved = ridge.by_readout(self.energy(residuals, np.repeat(penalties, width), factor))
            noise, sizes = self._rounding_residuals(system, solutions)
            rounded = ridge.by_readout(sizes**2) * self.energy(noise, penalties, factor)[:, None]
            solved = doubt(ridge, unsolved, losses) <= allowance(losses, tolerance)
            if (solved | (unsolved <= self.floor * size * rounded)).all() or steps == most:
                self.steps = steps
                doubts = doubt(ridge, unsolved + rounded, losses)
                return Errors(losses, doubts + ridge.by_readout(self.quadratic_doubt(solutions)))
            steps = min(steps + max(4, steps // 4), most)

    def fit(self, ridge: Ridge, penalties: Floats) -> Fitted:
        system, solutions, errors = self.system(ridge), [], []
        parts = zip(ridge.targets.items(), np.split(system.rhs, len(penalties), axis=1), penalties)
        for (name, targets), rhs, penalty in parts:
            if self.rounding:
                alone = replace(ridge, targets={name: targets})
                found, error = self._solve_rounded(alone, system, rhs, penalty)
                errors.append(error)
            else:
                found = solve(system.matrix, rhs, penalty)
            solutions.append(found)
        return self.fitted(ridge, system, np.hstack(solutions + errors))

    def _solve_rounded(
        self, ridge: Ridge, system: System, rhs: Floats, penalty: float
    ) -> tuple[Floats, Floats]:
        """The solutions of a system in float32, and a sample of errors as large as theirs.

        Errors that are likely to show in a gain are corrected once, by the exact residual. The
        correction is then wrong by about the same share as the solution was.
        """
        factor, targets = Cholesky.of(system.matrix, penalty), ridge.stacked()
        solutions = factor.solve(rhs)
        noise, sizes = self._rounding_residuals(system, solutions)
        energy = sizes**2 * self.energy(noise, np.array([penalty]), factor)
        if (energy <= _HARMLESS * len(targets) * column_dots(targets, targets)).all():
            return solutions, factor.solve(noise) * sizes
        correction = factor.solve(
            self.exact_residuals(ridge, system, solutions) - penalty * solutions
        )
        shares = ratio(column_dots(correction, correction), column_dots(solutions, solutions))
        return solutions + correction, correction * MARGIN * np.sqrt(np.nan_to_num(shares))


def _held_losses(ridge: Ridge, system: System, spectrum: Spectrum, penalties: Floats) -> Floats:
    """(penalties, readouts), summed over axes with no solution formed for any of them.

    With C the loadings and f the filters of one penalty, the prediction is Z diag(f) C, and
    |T - Z diag(f) C|^2 = |T|^2 - 2 f' diag(Z'T C') + f' (Z'Z * C C') f.
    """
    gram, cross = system.held_moments(spectrum.vectors)
    filters, changes = spectrum.filters(penalties), []
    for axes in blocks(cross.shape[1], ridge.n_axes):
        loadings = spectrum.loadings[:, axes]
        linear = np.einsum("ij,ij->i", cross[:, axes], loadings)
        quadratic = dot(gram * dot(loadings, loadings.T), filters)
        changes.append(column_dots(filters, quadratic - 2 * linear[:, None]))
    return ridge.error_without_features + np.array(changes).T


def penalty_blocks(n_penalties: int, numbers_each: int) -> Iterator[slice]:
    return blocks(n_penalties, arrays.BLOCK // numbers_each)
