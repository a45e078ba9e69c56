"""Ridge regressions with more rows than columns, from Gram matrices."""

from collections.abc import Iterator
from dataclasses import dataclass

import numpy as np

from _two_numbers.base import arrays
from _two_numbers.base.arrays import Floats, Ints, blocks, sum_by
from _two_numbers.fitting.ridge.linalg import (
    Spectrum,
    add_gram,
    cholesky,
    dot,
    mirror,
    subtract_both_ways,
    thin_dot,
    triangular_solve,
)
from _two_numbers.fitting.ridge.routes import DenseRoute, penalty_blocks
from _two_numbers.fitting.ridge.systems import Ridge, System
from _two_numbers.inputs.features import Features


@dataclass
class GramSystem(System):
    """X'X and X'targets, for what the baseline leaves of X.

    That X'X is matrix - U'U on the fitted rows, and held_matrix - C'R - R'C on the held ones.
    """

    terms: Floats  # U
    held_matrix: Floats
    held_terms: Floats  # C
    held_rest: Floats  # R
    held_rhs: Floats

    def correction(self, vectors: Floats) -> Floats:
        return thin_dot(self.terms.T, thin_dot(self.terms, vectors))

    def dense(self) -> Floats:
        matrix = self.matrix.copy(order="F")
        add_gram(matrix, self.terms, -1)
        return matrix

    def inverse_update(self, lower: Floats) -> tuple[Floats, float]:
        """By Woodbury's identity, Y Y' = Z (I - Z'Z)^-1 Z', with Z = L^-1 U'."""
        if not self.terms.size:
            return self.terms.T, 1
        whitened = triangular_solve(lower, self.terms.T)
        return triangular_solve(cholesky(-dot(whitened.T, whitened), 1), whitened.T).T, 1

    def held_images(self, vectors: Floats) -> Floats:
        return thin_dot(self.held_matrix.T, vectors)

    def held_moments(self, vectors: Floats, images: Floats) -> tuple[Floats, Floats]:
        gram = dot(vectors.T, images)
        if self.held_terms.size:
            explained = dot(dot(self.held_terms, vectors).T, dot(self.held_rest, vectors))
            gram -= explained + explained.T
        return gram, dot(vectors.T, self.held_rhs)


def _add_by(sums: Floats, codes: Ints, block: Floats) -> None:
    """Add each row of `block` to the row of `sums` that its code names."""
    if len(sums) <= len(block):
        sums += sum_by(codes, block, len(sums))
    else:  # touch only the rows that change
        present, slots = np.unique(codes, return_inverse=True)
        sums[present] += sum_by(slots, block, len(present))


def _without_held(by_fold: Floats, ridge: Ridge) -> Floats:
    first, second, *rest = (part for fold, part in enumerate(by_fold) if fold != ridge.held)
    total = first + second
    for part in rest:
        total += part
    return total


class GramRoute(DenseRoute):
    """One pass gives X'X, the group sums of X, and X'(series) for each inner fold.

    The series are all targets and covariate bases. A fit's statistics are the total less its held
    fold. Group sums are kept if they are small, and otherwise read again a few groups at a time.
    """

    def __init__(self, features: Features, inner: Ints, ridges: list[Ridge]) -> None:
        self.features, self.inner, self.n_folds = features, inner, inner.max() + 1
        self.design = max((r.baseline.design for r in ridges), key=lambda d: len(d.parents))
        self.groups_at_once = max(1, 4 * arrays.BLOCK // (self.n_folds * features.width))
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
        self.grams = [np.zeros((width, width), order="F") for _ in range(self.n_folds)]
        self.total = np.zeros((width, width), order="F")
        size = max(512, arrays.BLOCK // (width + edges[-1]))
        for fold, gram in enumerate(self.grams):
            members = np.flatnonzero(self.inner == fold)
            if kept:  # in order of group, so that a block adds to few sums
                members = members[np.argsort(self.design.groups[members], kind="stable")]
            for rows, block in features.scan(members, size):
                add_gram(gram, block)
                together = np.hstack([values.take(rows, 0) for values in series.values()])
                self.crosses[fold] += dot(block.T, together).T
                if self.sums is not None:
                    _add_by(self.sums[fold], self.design.groups[rows], block)
            mirror(gram)
            self.total += gram
        features.check(self.total.diagonal())

    def column_squares(self) -> Floats:
        sums = self.coarse[:, 0].sum(0)
        return np.maximum(self.total.diagonal() - sums**2 / len(self.inner), 0)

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
                _add_by(sums, self.inner[rows] * count + codes[rows] - groups.start, block)
            yield groups, sums.reshape(self.n_folds, count, -1)

    def _group_means(self, ridge: Ridge) -> Iterator[tuple[slice, Floats, Floats]]:
        """Yield a range of the ridge's groups, their fitted means, and their sums by fold."""
        baseline, whole = ridge.baseline, [(slice(0, 1), self.coarse[:, :1])]
        for groups, sums in self._group_sums() if len(baseline.counts) > 1 else whole:
            counts = baseline.counts[groups]
            means = _without_held(sums, ridge)
            means /= np.maximum(counts, 1)[:, None]
            if not counts.all():
                sizes = np.append(len(baseline.fit), np.maximum(baseline.parent_counts[1:], 1))
                coarse = _without_held(self.coarse, ridge) / sizes[:, None]
                means[counts == 0] = coarse[baseline.fallback[groups][counts == 0]]
            yield groups, means, sums

    def _crosses(self, series: Floats) -> Floats:
        """(inner folds, columns, d): series' X."""
        return self.crosses[:, self.places[id(series)]]

    def _loadings(self, ridge: Ridge) -> Floats:
        """Q'X on the fitted rows, where Q is the baseline's basis of the covariates."""
        return _without_held(self._crosses(ridge.baseline.basis), ridge)

    def _terms(self, ridge: Ridge) -> Iterator[tuple[Floats, Floats, Floats, Floats]]:
        """Yield some rows of U, and of C, R and D'targets, for the baseline's terms.

        The baseline predicts X by M[group] + Q L, with M the group means and L = Q'X. On the
        fitted rows that is a projection: with N the counts, X'X loses U'U = M'N M + L'L, and
        X'targets stays, as the targets are residuals. On the held rows, write it as D C with
        D = (dummies, Q) and C = (M, L). Then X'X loses C'R + R'C with R = D'X - D'D C / 2, and
        X'targets loses C'D'targets.
        """
        baseline, rows, loadings = ridge.baseline, ridge.held_rows, self._loadings(ridge)
        codes, basis = baseline.design.groups[rows], baseline.basis[rows]
        held, targets = ridge.held or 0, ridge.stacked(rows)
        counts = np.bincount(codes, minlength=len(baseline.counts))
        target_sums = sum_by(codes, targets, len(counts))
        if loadings.size:
            basis_sums = sum_by(codes, basis, len(counts))
            rest = self._crosses(baseline.basis)[held] - dot(dot(basis.T, basis), loadings) / 2
            used = slice(None if len(rows) else 0)
            yield loadings, loadings[used], rest[used], dot(basis.T, targets)[used]
        for groups, means, sums in self._group_means(ridge):
            some = np.flatnonzero(counts[groups])
            rest = sums[held, some] - counts[groups][some, None] / 2 * means[some]
            if loadings.size:  # both halves of the term between dummies and Q
                rest -= dot(basis_sums[groups][some], loadings)
            terms = means * np.sqrt(baseline.counts[groups])[:, None]
            yield terms, means[some], rest, target_sums[groups][some]

    def systems(self, ridges: list[Ridge]) -> list[System]:
        held = ridges[0].held
        matrix = self.total if held is None else self.total - self.grams[held]
        return [self._system(ridge, matrix) for ridge in ridges]

    def _system(self, ridge: Ridge, matrix: Floats) -> System:
        crosses = [self._crosses(targets) for targets in ridge.targets.values()]
        rhs = np.concatenate([_without_held(cross, ridge) for cross in crosses]).T
        held = ridge.held or 0  # with no held fold, the held parts are never read
        held_matrix, held_rhs = self.grams[held], np.vstack([cross[held] for cross in crosses]).T
        # With many terms, a matrix and a factor of its own cost less than the corrections.
        apart = self.iteration and ridge.n_terms <= len(matrix) / 2
        if not apart:
            matrix = matrix.copy(order="F")
            held_matrix = held_matrix if ridge.held is None else held_matrix.copy(order="F")
        kept = [(matrix[:0],) * 3]
        for terms, held_terms, rest, target_sums in self._terms(ridge):
            held_rhs -= dot(held_terms.T, target_sums)
            if apart:
                kept.append((terms, held_terms, rest))
            else:
                add_gram(matrix, terms, -1)
                subtract_both_ways(held_matrix, held_terms, rest)
        if not apart and ridge.held is not None:
            mirror(matrix)
            mirror(held_matrix)
        terms, held_terms, rest = map(np.vstack, zip(*kept))
        return GramSystem(ridge, matrix, rhs, terms, held_matrix, held_terms, rest, held_rhs)

    def fit(self, ridges: list[Ridge], penalties: dict[str, float]) -> tuple[Floats, Floats]:
        weights, scores = [], []
        for ridge in ridges:
            solved = self._system(ridge, self.total).solve(penalties)
            table = np.vstack([dot(means, solved) for _, means, _ in self._group_means(ridge)])
            slopes = dot(self._loadings(ridge), solved)
            weights.append(solved)
            scores.append(table[ridge.baseline.codes] + dot(ridge.baseline.basis, slopes))
        return np.hstack(weights), np.hstack(scores)

    def leave_one_out(self, ridge: Ridge, spectrum: Spectrum, penalties: Floats) -> Floats:
        """Leaving row i out turns its residual into residual_i / (1 - leverage_i)."""
        baseline, loadings, dof = ridge.baseline, self._loadings(ridge), ridge.residual_dof()
        codes, (size, width) = baseline.codes, spectrum.loadings.shape
        at_once = max(256, arrays.BLOCK // max(size, width * len(penalties)))
        losses = np.zeros((len(penalties), width))
        for groups, means, _ in self._group_means(ridge):
            members = np.flatnonzero((codes >= groups.start) & (codes < groups.stop) & (dof > 0))
            for rows, block in self.features.scan(members, at_once):
                block -= means[codes[rows] - groups.start] + dot(baseline.basis[rows], loadings)
                rotated, targets = dot(block, spectrum.vectors), ridge.stacked(rows)[:, None]
                left = dof[rows, None] - dot(rotated**2, spectrum.filters(penalties))
                for some in penalty_blocks(len(penalties), width * max(size, len(rows))):
                    fitted = dot(rotated, spectrum.coordinates(penalties[some]))
                    errors = (targets - fitted.reshape(len(rows), -1, width)) / left[:, some, None]
                    losses[some] += (errors**2).sum(0)
        return ridge.by_loss(losses)
