"""Ridge regressions with more rows than columns, from Gram matrices."""

from __future__ import annotations

from collections.abc import Iterator
from dataclasses import dataclass

import numpy as np

from _two_numbers.base import arrays
from _two_numbers.base.arrays import Floats, Ints, blocks, column_dots, indicator, sum_by
from _two_numbers.fitting.ridge.blas import (
    Matrix,
    add_gram,
    dot,
    subtract_both_ways,
    symmetric_dot,
)
from _two_numbers.fitting.ridge.rounding import Products, Rotation, huge_directions
from _two_numbers.fitting.ridge.routes import (
    MARGIN,
    DenseRoute,
    Fitted,
    Ridge,
    System,
    penalty_blocks,
)
from _two_numbers.fitting.ridge.solvers import Cholesky, Spectrum
from _two_numbers.inputs.features import Features


@dataclass
class GramSystem(System):
    """X'X and X'targets for the baseline's residuals of X, on the fitted and the held rows."""

    matrix: Matrix
    rhs: Floats
    diagonal: Floats
    held_matrix: Matrix | None = None
    held_rhs: Floats | None = None

    def held_moments(self, vectors: Floats) -> tuple[Floats, Floats]:
        assert self.held_matrix is not None and self.held_rhs is not None
        images = symmetric_dot(self.held_matrix, vectors)
        return dot(vectors.T, images), dot(vectors.T, self.held_rhs)


def _add_by(sums: Floats, codes: Ints, block: Matrix) -> None:
    """Add each row of `block` to the row of `sums` that its code names."""
    if block.dtype == float and len(sums) <= len(block):
        sums += sum_by(codes, block, len(sums))
    else:  # touch only the rows that change, and spare float32 a copy as float64
        present, slots = np.unique(codes, return_inverse=True)
        sums[present] += indicator(slots, len(present)).astype(block.dtype) @ block


class GramRoute(DenseRoute):
    """One pass gives X'X, the group sums of X, and X'(series) for each inner fold.

    The series are all targets and covariate bases. A fit's statistics are the total less its held
    fold. Group sums are kept if they are small, and otherwise read again a few groups at a time.
    """

    def __init__(self, features: Features, inner: Ints, ridges: list[Ridge]) -> None:
        self.features, self.inner, self.n_folds = features, inner, inner.max() + 1
        self.design = max((r.baseline.design for r in ridges), key=lambda d: len(d.parents))
        self.groups_at_once = max(1, 4 * arrays.BLOCK // (self.n_folds * features.width))
        self.rotation = None
        if features.dtype == np.float32:
            self.rotation = Rotation.onto(huge_directions(features), features.dtype)
        self._read(ridges)
        self.coarse = np.zeros((self.n_folds, self.design.parents.max() + 1, features.width))
        for groups, sums in self._group_sums():
            for coarse, fine in zip(self.coarse, sums):
                coarse += sum_by(self.design.parents[groups], fine, len(coarse))
        self.coarse[:, 0] = self.coarse.sum(1)  # slot 0 is all rows; the others are the parents

    def _read(self, ridges: list[Ridge]) -> None:
        features, width, n_groups = self.features, self.features.width, len(self.design.parents)
        series = {id(s): s for r in ridges for s in (*r.targets.values(), r.baseline.basis)}
        edges = np.cumsum([0, *(values.shape[1] for values in series.values())])
        self.places = dict(zip(series, map(slice, edges, edges[1:])))
        kept = n_groups <= self.groups_at_once
        self.sums = np.zeros((self.n_folds, n_groups, width)) if kept else None
        self.crosses = np.zeros((self.n_folds, edges[-1], width))
        self.grams = [np.zeros((width, width), features.dtype, "F") for _ in range(self.n_folds)]
        self.total, products = np.zeros_like(self.grams[0]), Products(width, features.dtype)
        self.squares = np.zeros(width)
        size = max(512, arrays.BLOCK // 2 // (width + edges[-1]))
        for fold, gram in enumerate(self.grams):
            for rows, block in features.scan(np.flatnonzero(self.inner == fold), size):
                self.squares += column_dots(block, block)
                self._turn(block)
                add_gram(gram, block)
                products.add(block)
                together = np.concatenate([values[rows] for values in series.values()], axis=1)
                self.crosses[fold] += dot(block.T, together).T
                if self.sums is not None:
                    _add_by(self.sums[fold], self.design.groups[rows], block)
            self.total += gram
        self.rounding, self.diagonal = (
            products.rounding(self.total),
            self.total.diagonal().astype(float),
        )
        features.check(self.diagonal)

    def column_squares(self) -> Floats:
        sums = self.coarse[:, 0].sum(0)
        sums = self.rotation.back(sums[:, None])[:, 0] if self.rotation else sums
        return np.maximum(self.squares - sums**2 / len(self.inner), 0)

    def _turn(self, block: Matrix) -> None:
        if self.rotation:
            self.rotation.turn(block)

    def _group_sums(self) -> Iterator[tuple[slice, Floats]]:
        """Yield a range of groups and their (inner folds, groups, d) sums."""
        if self.sums is not None:
            yield slice(0, self.sums.shape[1]), self.sums
            return
        codes = self.design.groups
        for groups in blocks(len(self.design.parents), self.groups_at_once):
            count = groups.stop - groups.start
            sums = np.zeros((count * self.n_folds, self.features.width))
            members = np.flatnonzero((codes >= groups.start) & (codes < groups.stop))
            for rows, block in self.features.scan(members):
                self._turn(block)
                _add_by(sums, self.inner[rows] * count + codes[rows] - groups.start, block)
            yield groups, sums.reshape(self.n_folds, count, -1)

    @staticmethod
    def _without_held(by_fold: Floats, ridge: Ridge) -> Floats:
        first, second, *rest = (part for fold, part in enumerate(by_fold) if fold != ridge.held)
        total = first + second
        for part in rest:
            total += part
        return total

    def _group_means(self, ridge: Ridge) -> Iterator[tuple[slice, Floats, Floats]]:
        """Yield a range of the ridge's groups, their fitted means, and their sums by fold."""
        baseline, whole = ridge.baseline, [(slice(0, 1), self.coarse[:, :1])]
        for groups, sums in self._group_sums() if len(baseline.counts) > 1 else whole:
            counts = baseline.counts[groups]
            means = self._without_held(sums, ridge) / np.maximum(counts, 1)[:, None]
            if not counts.all():
                sizes = np.append(len(baseline.fit), np.maximum(baseline.parent_counts[1:], 1))
                coarse = self._without_held(self.coarse, ridge) / sizes[:, None]
                means[counts == 0] = coarse[baseline.fallback[groups][counts == 0]]
            yield groups, means, sums

    def _crosses(self, series: Floats) -> Floats:
        """(inner folds, columns, d): series' X."""
        return self.crosses[:, self.places[id(series)]]

    def _loadings(self, ridge: Ridge) -> Floats:
        """Q'X on the fitted rows, where Q is the baseline's basis of the covariates."""
        return self._without_held(self._crosses(ridge.baseline.basis), ridge)

    def system(self, ridge: Ridge) -> System:
        """The baseline predicts X by M[group] + Q L, with M the group means and L = Q'X.

        On the fitted rows that is a projection: with N the counts, X'X loses M'N M + L'L, and
        X'targets stays, as the targets are residuals. On the held rows, write it as D C with
        D = (dummies, Q) and C = (M, L). Then X'X loses C'R + R'C with R = D'X - D'D C / 2, and
        X'targets loses C'D'targets.
        """
        baseline, held, loadings = ridge.baseline, ridge.held, self._loadings(ridge)
        crosses = [self._crosses(targets) for targets in ridge.targets.values()]
        rhs = np.concatenate([self._without_held(cross, ridge) for cross in crosses]).T
        matrix = self.total.copy(order="F") if held is None else self.total - self.grams[held]
        add_gram(matrix, loadings, -1)
        if held is None:
            for groups, means, _ in self._group_means(ridge):
                add_gram(matrix, means * np.sqrt(baseline.counts[groups])[:, None], -1)
            return GramSystem(matrix, rhs, self.diagonal)

        rows = ridge.held_rows
        codes, basis, targets = (
            baseline.design.groups[rows],
            baseline.basis[rows],
            ridge.stacked(rows),
        )
        counts = np.bincount(codes, minlength=len(baseline.counts))
        target_sums = sum_by(codes, targets, len(counts))
        held_matrix = self.grams[held].copy(order="F")
        held_rhs = np.concatenate([cross[held] for cross in crosses])
        if basis.size:
            basis_sums = sum_by(codes, basis, len(counts))
            rest = self._crosses(baseline.basis)[held] - dot(dot(basis.T, basis), loadings) / 2
            subtract_both_ways(held_matrix, loadings, rest)
            held_rhs -= dot(dot(targets.T, basis), loadings)
        for groups, means, sums in self._group_means(ridge):
            add_gram(matrix, means * np.sqrt(baseline.counts[groups])[:, None], -1)
            some = np.flatnonzero(counts[groups])
            means = means[some]
            rest = sums[held, some] - counts[groups][some, None] * means / 2
            if basis.size:  # both halves of the term between dummies and Q
                rest -= dot(basis_sums[groups][some], loadings)
            subtract_both_ways(held_matrix, means, rest)
            held_rhs -= dot(target_sums[groups][some].T, means)
        return GramSystem(matrix, rhs, self.diagonal, held_matrix, held_rhs.T)

    def energy(self, residuals: Floats, penalties: Floats, factor: Cholesky) -> Floats:
        """r' (A + a I)^-1 r is at most r'r / a, and max(1, shift / a) r' (A + shift I)^-1 r."""
        by_factor = np.maximum(1, factor.shift / penalties) * factor.inverse_squares(residuals)
        return np.minimum(by_factor, column_dots(residuals, residuals) / penalties)

    def quadratic_doubt(self, solutions: Floats) -> Floats:
        """The loss includes w'H w, and the held fold's matrix H is rounded like the other."""
        return MARGIN * self.rounding * column_dots(self.diagonal[:, None] * solutions, solutions)

    def fitted(self, ridge: Ridge, system: System, solutions: Floats) -> Fitted:
        table = np.vstack([dot(means, solutions) for _, means, _ in self._group_means(ridge)])
        slopes = dot(self._loadings(ridge), solutions)
        weights = self.rotation.back(solutions) if self.rotation else solutions
        return Fitted(weights, table[ridge.baseline.codes] + dot(ridge.baseline.basis, slopes))

    def exact_residuals(self, ridge: Ridge, system: System, solutions: Floats) -> Floats:
        assert self.rotation
        scores = self.features.times(self.rotation.back(solutions))
        gradients = self.features.transposed_times(ridge.project(ridge.stacked() - scores))
        return self.rotation.forth(gradients)

    def left_out(self, ridge: Ridge, spectrum: Spectrum, penalties: Floats) -> Iterator[Floats]:
        """Leaving row i out turns its residual into residual_i / (1 - leverage_i)."""
        baseline, loadings, slack = ridge.baseline, self._loadings(ridge), ridge.slack()
        codes, (size, width) = baseline.codes, spectrum.loadings.shape
        at_once = max(256, arrays.BLOCK // max(size, width * len(penalties)))
        yield np.zeros((len(penalties), len(ridge.targets)))
        for groups, means, _ in self._group_means(ridge):
            members = np.flatnonzero((codes >= groups.start) & (codes < groups.stop) & (slack > 0))
            for rows, block in self.features.scan(members, at_once):
                block -= means[codes[rows] - groups.start] + dot(baseline.basis[rows], loadings)
                rotated, targets = dot(block, spectrum.vectors), ridge.stacked(rows)[:, None]
                room = slack[rows, None] - dot(rotated**2, spectrum.filters(penalties))
                losses = np.empty((len(penalties), width))
                for some in penalty_blocks(len(penalties), width * max(size, len(rows))):
                    fitted = dot(rotated, spectrum.coordinates(penalties[some]))
                    errors = (targets - fitted.reshape(len(rows), -1, width)) / room[:, some, None]
                    losses[some] = (errors**2).sum(0)
                yield ridge.by_readout(losses)
