"""Ridge regressions from Gram and kernel matrices."""

from __future__ import annotations

from collections.abc import Iterator
from dataclasses import dataclass

import numpy as np

from _two_numbers import arrays
from _two_numbers.arrays import ALL, Floats, Ints, blocks, column_dots, sum_by
from _two_numbers.effects import LeastSquares
from _two_numbers.features import Features
from _two_numbers.solvers import (
    add_gram,
    dot,
    eigen_solve,
    krylov,
    linalg,
    solve_path,
    symmetric_dot,
)

# Symmetric matrices are Fortran-ordered and only their lower triangle is kept. Large products go
# through SciPy's BLAS: NumPy ships a second one, whose idle threads would compete for the cores.

INNER_FOLDS = 5
_KRYLOV_FROM = 700  # narrower matrices are reduced faster than they are iterated on


@dataclass(frozen=True, eq=False)
class Ridge:
    """One regression of `targets` on what `baseline` leaves of the features.

    Both are given on all training rows and fitted on those outside the inner fold `held`.
    """

    baseline: LeastSquares
    targets: Floats
    joint: bool
    held: int | None = None

    def series(self, rows: Ints) -> Floats:
        return np.hstack([self.targets[rows], self.baseline.basis[rows]])


class Route:
    """Ridge regressions on one training set. A subclass says how the features are summarised."""

    trace: float  # of the centred Gram matrix
    residual_unit = 1.0  # a squared residual of the system, for each unit of the targets' squares
    stalled = 0.0  # a penalty that Lanczos did not reach, and is not asked for again

    def system(self, ridge: Ridge) -> tuple[Floats, Floats]:
        """The matrix and the right-hand sides of the normal equations."""
        raise NotImplementedError

    def held_losses(self, ridge: Ridge, solutions: Floats) -> Floats:
        """The squared error of each solution on the inner fold that was held out."""
        raise NotImplementedError

    def weights(self, ridge: Ridge, solutions: Floats) -> tuple[Floats, Floats]:
        """The coefficients w, and X w on the training rows or the baseline's fit to that."""
        raise NotImplementedError

    def smoothed(self, ridge: Ridge, penalties: Floats) -> Iterator[tuple[Floats, Floats]]:
        """Yield, in blocks of rows, the residuals of each solution and 1 - leverage."""
        raise NotImplementedError

    def usable(self, penalties: Floats) -> Floats:
        """Penalties raised just above rounding error, so that zero works with collinear columns."""
        return np.maximum(penalties, 1e-13 * self.trace)

    def solve(self, ridge: Ridge, penalties: Floats) -> Floats:
        (matrix, rhs), penalties = self.system(ridge), self.usable(penalties)
        smallest = penalties.min()
        least = _KRYLOV_FROM * (2 if ridge.held is None else 1)  # a final fit is only factorised
        if len(matrix) >= max(least, 100 * rhs.shape[1]) and smallest > self.stalled:
            # While tuning, this leaves at most 1e-4 of the squares unresolved at the smallest
            # penalty of the lattice, and ten times less with each decade above it.
            precision = 1e-20 if ridge.held is None else min(1e-14, 1e-4 * smallest / self.trace)
            squares = (ridge.targets[ridge.baseline.fit] ** 2).sum(0)
            found = krylov(matrix, rhs, smallest, precision * self.residual_unit * squares)
            if found:
                basis, projected = found
                return dot(basis, solve_path(projected, dot(basis.T, rhs), penalties))
            self.stalled = smallest
        return solve_path(matrix, rhs, penalties)

    def spectrum(self, ridge: Ridge, penalties: Floats) -> tuple[Floats, Floats, Floats]:
        return eigen_solve(*self.system(ridge), self.usable(penalties))

    def losses(self, ridge: Ridge, penalties: Floats) -> Floats:
        """(penalties, targets): the error on the held fold or, with none, by leave-one-out.

        Leaving row i out turns its residual into residual_i / (1 - leverage_i).
        """
        if ridge.held is not None:
            return self.held_losses(ridge, self.solve(ridge, penalties)).reshape(len(penalties), -1)
        total = np.zeros((len(penalties), ridge.targets.shape[1]))
        for residuals, slack in self.smoothed(ridge, penalties):
            errors = residuals.reshape(len(slack), *total.shape) / slack[:, :, None]
            total += (errors**2).sum(0)
        return total


def _baseline_slack(baseline: LeastSquares) -> Floats:
    """1 - leverage under the baseline alone. Zero where a row cannot be left out."""
    slack = 1 - 1 / baseline.counts[baseline.codes] - (baseline.basis**2).sum(1)
    return np.where(slack > 1e-9, slack, 0)


class GramRoute(Route):
    """For more rows than columns: one pass gives X'X and X'(series) for each inner fold.

    A fit's statistics are the total less its held fold. With group means M and counts N,
    centring on the baseline turns X'X into X'X - M'NM - (Q'X)'(Q'X). Group sums are kept if they
    are small, and otherwise read again a few groups at a time.
    """

    def __init__(self, features: Features, inner: Ints, ridges: list[Ridge]) -> None:
        self.features, self.inner = features, inner
        self.design = next(ridge for ridge in ridges if ridge.joint).baseline.design
        width, n_groups = features.width, len(self.design.parents)
        self.groups_at_once = max(1, 4 * arrays.BLOCK // (INNER_FOLDS * width))
        kept = n_groups <= self.groups_at_once
        self.sums = np.zeros((INNER_FOLDS, n_groups, width)) if kept else None
        self.grams = [np.zeros((width, width), order="F") for _ in range(INNER_FOLDS)]
        edges = np.cumsum([ridge.series(inner[:0]).shape[1] for ridge in ridges])
        crosses = np.zeros((INNER_FOLDS, edges[-1], width))
        size = max(2048, arrays.BLOCK // 2 // (width + edges[-1]))
        for fold, gram in enumerate(self.grams):
            for rows, block in features.scan(np.flatnonzero(inner == fold), size):
                add_gram(gram, block)
                crosses[fold] += dot(block.T, np.hstack([r.series(rows) for r in ridges])).T
                if self.sums is not None:
                    self.sums[fold] += sum_by(self.design.groups[rows], block, n_groups)
        self.crosses = dict(zip(ridges, np.split(crosses, edges[:-1], axis=1)))
        self.total, self.workspace = self.grams[0].copy(order="F"), np.empty_like(self.grams[0])
        for gram in self.grams[1:]:
            self.total += gram
        features.check(self.total.diagonal())
        self.coarse = np.zeros((INNER_FOLDS, self.design.parents.max() + 1, width))
        for groups, sums in self.group_sums():
            for coarse, fine in zip(self.coarse, sums):
                coarse += sum_by(self.design.parents[groups], fine, len(coarse))
        self.coarse[:, 0] = self.coarse.sum(1)  # slot 0 is all rows; the others are the parents
        trace = np.trace(self.total) - (self.coarse[:, 0].sum(0) ** 2).sum() / len(inner)
        self.trace = self.residual_unit = float(trace) if trace > 0 else 1.0

    def group_sums(self) -> Iterator[tuple[slice, Floats]]:
        """Yield a range of groups and their (inner folds, groups, d) sums."""
        if self.sums is not None:
            yield slice(0, self.sums.shape[1]), self.sums
            return
        codes = self.design.groups
        for groups in blocks(len(self.design.parents), self.groups_at_once):
            count = groups.stop - groups.start
            sums = np.zeros((count * INNER_FOLDS, self.features.width))
            members = np.flatnonzero((codes >= groups.start) & (codes < groups.stop))
            for rows, block in self.features.scan(members):
                slots = self.inner[rows] * count + codes[rows] - groups.start
                present, slots = np.unique(slots, return_inverse=True)
                sums[present] += sum_by(slots, block, len(present))
            yield groups, sums.reshape(INNER_FOLDS, count, -1)

    @staticmethod
    def fitted(by_fold: Floats, ridge: Ridge) -> Floats:
        first, second, *rest = (part for fold, part in enumerate(by_fold) if fold != ridge.held)
        total = first + second
        for part in rest:
            total += part
        return total

    def group_means(self, ridge: Ridge) -> Iterator[tuple[slice, Floats, Floats]]:
        """Yield a range of the ridge's groups, their fitted means, and their sums by fold."""
        baseline = ridge.baseline
        sizes = np.append(len(baseline.fit), np.maximum(baseline.parent_counts[1:], 1))
        coarse = self.fitted(self.coarse[:, : len(sizes)], ridge) / sizes[:, None]
        whole = [(slice(0, 1), self.coarse[:, :1])]
        for groups, sums in self.group_sums() if ridge.joint else whole:
            counts = baseline.counts[groups]
            means = self.fitted(sums, ridge) / np.maximum(counts, 1)[:, None]
            means[counts == 0] = coarse[baseline.fallback[groups][counts == 0]]
            yield groups, means, sums

    def products(self, ridge: Ridge) -> list[Floats]:
        """targets'X and Q'X on the fitted rows."""
        return np.split(self.fitted(self.crosses[ridge], ridge), [ridge.targets.shape[1]])

    def system(self, ridge: Ridge) -> tuple[Floats, Floats]:
        held = 0 if ridge.held is None else self.grams[ridge.held]
        matrix = np.subtract(self.total, held, out=self.workspace)
        for groups, means, _ in self.group_means(ridge):
            counts = ridge.baseline.counts[groups]
            add_gram(matrix, (means * np.sqrt(counts)[:, None])[counts > 0], -1)
        rhs, loadings = self.products(ridge)  # the targets are residuals: X needs no centring here
        add_gram(matrix, loadings, -1)
        return matrix, rhs.T

    def held_losses(self, ridge: Ridge, solutions: Floats) -> Floats:
        """Expand |S c - X w + (M w)[group]|^2, with S the series and c = (one target, Q'X w)."""
        assert ridge.held is not None
        rows, width = np.flatnonzero(self.inner == ridge.held), ridge.targets.shape[1]
        series, codes = ridge.series(rows), ridge.baseline.design.groups[rows]
        picks = np.tile(np.eye(width), solutions.shape[1] // width)
        mix = np.vstack([picks, dot(self.products(ridge)[1], solutions)])
        cross = dot(self.crosses[ridge][ridge.held], solutions)
        losses = column_dots(mix, dot(dot(series.T, series), mix) - 2 * cross)
        losses += column_dots(solutions, symmetric_dot(self.grams[ridge.held], solutions))
        counts = np.bincount(codes, minlength=len(ridge.baseline.counts))
        series_sums = sum_by(codes, series, len(counts))
        for groups, means, sums in self.group_means(ridge):
            present = np.flatnonzero(counts[groups])
            for part in blocks(len(present), arrays.BLOCK // 16 // len(losses)):
                some = present[part]
                # Over groups, the sum of 2 (M w) (S c - (sum X - n M / 2) w).
                rest = sums[ridge.held, some] - counts[groups][some, None] * means[some] / 2
                errors = dot(series_sums[groups][some], mix) - dot(rest, solutions)
                losses += 2 * column_dots(dot(means[some], solutions), errors)
        return losses

    def weights(self, ridge: Ridge, solutions: Floats) -> tuple[Floats, Floats]:
        table = np.vstack([dot(means, solutions) for _, means, _ in self.group_means(ridge)])
        slopes = dot(self.products(ridge)[1], solutions)
        return solutions, table[ridge.baseline.codes] + ridge.baseline.basis @ slopes

    def smoothed(self, ridge: Ridge, penalties: Floats) -> Iterator[tuple[Floats, Floats]]:
        vectors, inverse, solutions = self.spectrum(ridge, penalties)
        baseline, loadings = ridge.baseline, self.products(ridge)[1]
        codes, slack = baseline.codes, _baseline_slack(baseline)
        size = arrays.BLOCK // max(solutions.shape)
        for groups, means, _ in self.group_means(ridge):
            members = np.flatnonzero((codes >= groups.start) & (codes < groups.stop) & (slack > 0))
            for rows, block in self.features.scan(members, size):
                block -= means[codes[rows] - groups.start] + baseline.basis[rows] @ loadings
                rotated = dot(block, vectors)
                residuals = np.tile(ridge.targets[rows], len(penalties)) - dot(rotated, solutions)
                yield residuals, slack[rows, None] - dot(rotated**2, inverse)


def kernel_of(features: Features) -> Floats:
    """X X', with both triangles."""
    kernel = np.zeros((len(features.rows),) * 2, order="F")
    for columns in blocks(features.width, arrays.BLOCK // len(kernel)):
        add_gram(kernel, features.read(ALL, columns).T)
    features.check(kernel.diagonal())
    kernel += np.tril(kernel, -1).T
    return kernel.T


class KernelRoute(Route):
    """For more columns than rows: with K = X X' and P the baseline's residual maker, solve
    (P K P + a I) u = targets. The coefficients are X' P u.
    """

    # Here a squared residual itself bounds the squared error of the fitted values, at any penalty.
    residual_unit = 1e4

    def __init__(self, features: Features, inner: Ints, kernel: Floats) -> None:
        self.features, self.inner, self.kernel = features, inner, kernel
        trace = np.trace(self.kernel) - self.kernel.sum() / len(inner)
        self.trace = float(trace) if trace > 0 else 1.0

    def system(self, ridge: Ridge) -> tuple[Floats, Floats]:
        """P K P = K - U W' - W U', with U an orthonormal basis of the baseline's columns."""
        baseline, fit = ridge.baseline, ridge.baseline.fit
        matrix, seen = self.kernel.take(fit, 0).take(fit, 1).T, np.flatnonzero(baseline.counts)
        dummies = (baseline.codes[:, None] == seen) / np.sqrt(baseline.counts[seen])
        span = np.hstack([dummies, baseline.basis[fit]])
        image = symmetric_dot(matrix, span)
        image -= dot(span, dot(span.T, image)) / 2
        matrix = linalg().blas.dsyr2k(-1.0, span, image, 1.0, matrix, lower=1, overwrite_c=1)
        return matrix, ridge.targets[fit]

    @staticmethod
    def project(ridge: Ridge, columns: Floats) -> Floats:
        return columns - ridge.baseline.predict(columns, ridge.baseline.fit)

    def held_losses(self, ridge: Ridge, solutions: Floats) -> Floats:
        duals = np.zeros((len(self.inner), solutions.shape[1]))
        duals[ridge.baseline.fit] = self.project(ridge, solutions)
        rows = np.flatnonzero(self.inner == ridge.held)
        errors = ridge.baseline.residuals(dot(duals.T, self.kernel).T, rows)
        errors -= np.tile(ridge.targets[rows], solutions.shape[1] // ridge.targets.shape[1])
        return column_dots(errors, errors)

    def weights(self, ridge: Ridge, solutions: Floats) -> tuple[Floats, Floats]:
        duals = self.project(ridge, solutions)
        weights = sum(dot(block.T, duals[rows]) for rows, block in self.features.scan())
        return np.asarray(weights), dot(self.kernel, duals)

    def smoothed(self, ridge: Ridge, penalties: Floats) -> Iterator[tuple[Floats, Floats]]:
        """I - hat = a P (P K P + a I)^-1 P. The factor a cancels between the two results."""
        vectors, inverse, solutions = self.spectrum(ridge, penalties)
        vectors = self.project(ridge, vectors)[_baseline_slack(ridge.baseline) > 0]
        yield dot(vectors, solutions), dot(vectors**2, inverse)
