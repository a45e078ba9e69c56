"""The held fold's losses at every penalty, from one Cholesky factor and a short basis."""

import itertools
import math
from collections.abc import Callable

import numpy as np
from scipy.linalg import lapack

from _two_numbers.base.arrays import Floats, Mask, column_dots
from _two_numbers.fitting.ridge.accuracy import NotConverged, allowed_margins, error_margins
from _two_numbers.fitting.ridge.linalg import (
    Spectrum,
    cholesky,
    dot,
    thin_dot,
    triangular_solve,
)
from _two_numbers.fitting.ridge.systems import System, held_losses

_ITERATE_FROM = 300  # smaller matrices are decomposed faster
_LEAST_WIDTH = 4  # random columns pad a narrower block: they cost little, and save steps
_FIRST_STEPS, _MOST_STEPS = 8, 100


def pays_to_iterate(size: int, n_columns: int) -> bool:
    """Whether a basis for `n_columns` targets is cheaper than all eigenvectors."""
    return size >= max(_ITERATE_FROM, 32 * n_columns)


def _in_one_pass(apply: Callable[[Floats], Floats], parts: list[Floats]) -> list[Floats]:
    """Apply a large matrix to several blocks. Reading it is the cost, and not the arithmetic."""
    edges = np.cumsum([part.shape[1] for part in parts[:-1]], dtype=int)
    return np.split(apply(np.vstack([part.T for part in parts]).T), edges, axis=1)


class Basis:
    """An orthonormal basis V of b, M b, A b, M^2 b, A^2 b, ..., where M = (A + shift I)^-1.

    Powers of A resolve the top of the spectrum and powers of M the part around the shift, so this
    extended Krylov space soon holds the solutions for all penalties.
    """

    def __init__(self, system: System, lower: Floats, shift: float, dual: bool) -> None:
        self.system, self.lower, self.shift, self.dual = system, lower, shift, dual
        self.update, self.sign = system.inverse_update(lower)
        size, width = len(system.rhs), max(system.rhs.shape[1], _LEAST_WIDTH)
        padding = np.random.default_rng(0).normal(size=(size, width - system.rhs.shape[1]))
        shape = size, 2 * width * min(_MOST_STEPS, size // (2 * width))
        self.vectors, self.images = np.empty(shape, order="F"), np.empty(shape, order="F")
        self.held_images: list[Floats] = []
        self.size, self.low_end = 0, 0.0
        self.multiplied = self.to_solve = np.hstack([system.rhs, padding])  # the latest powers

    @property
    def is_full(self) -> bool:
        return self.size == self.vectors.shape[1]

    def updated(self, halfway: Floats) -> Floats:
        """The step between the two triangular solves that makes them M."""
        return halfway + self.sign * thin_dot(self.update, thin_dot(self.update.T, halfway))

    def orthonormal(self, solved: Floats) -> Floats:
        """What the next two powers add. The second pass repairs the first's rounding."""
        known, block = self.vectors[:, : self.size], np.vstack([self.multiplied.T, solved.T]).T
        for _ in range(2):
            block -= dot(known, thin_dot(known.T, block))
            reflections = lapack.dgeqrf(block, overwrite_a=True)[:2]
            block = lapack.dorgqr(*reflections, overwrite_a=True)[0]
        return block

    def append(self, block: Floats, product: Floats) -> None:
        new, width = slice(self.size, self.size + block.shape[1]), block.shape[1] // 2
        self.vectors[:, new], self.images[:, new] = block, product - self.system.correction(block)
        self.multiplied, self.to_solve = self.images[:, new][:, :width], block[:, width:]
        self.size = new.stop

    def losses(
        self, penalties: Floats, contenders: dict[str, Mask] | None
    ) -> tuple[Floats, Floats, Floats]:
        """The losses of the best solutions within the basis, their margins, and those allowed."""
        system, ridge = self.system, self.system.ridge
        vectors, images = self.vectors[:, : self.size], self.images[:, : self.size]
        spectrum = Spectrum.of(dot(vectors.T, images), dot(vectors.T, system.rhs))
        done = sum(part.shape[1] for part in self.held_images)
        self.held_images.append(system.held_images(vectors[:, done:]))
        # Turn before squaring, or the largest directions' rounding would swamp the smallest.
        turn = spectrum.vectors
        held_images = dot(np.hstack(self.held_images), turn)
        gram, cross = system.held_moments(dot(vectors, turn), held_images)
        losses = held_losses(ridge, spectrum, gram, cross, penalties)
        allowed = allowed_margins(ridge, losses, contenders)
        self.low_end = min(spectrum.values[0], penalties[losses.argmin(0)].min())

        # The residuals r = b - (A + a I) w are computed in full, so no flaw of V can hide.
        mix, by_column = dot(turn, spectrum.coordinates(penalties)), penalties.repeat(len(cross.T))
        residuals = dot(images, mix)
        residuals += dot(vectors, mix * by_column)
        residuals -= np.tile(system.rhs.T, (len(penalties), 1)).T
        energy = column_dots(residuals, residuals)  # bounds r'K (K + a I)^-1 r, for a kernel
        if not self.dual:
            # r' (A + a I)^-1 r is at most r'r / a, and at most max(1, shift / a) r'M r.
            energy /= by_column
            loose = error_margins(ridge, ridge.by_loss(energy), losses) > allowed / 4
            if (again := (loose @ ridge.loss_weights).ravel() > 0).any():
                halfway = triangular_solve(self.lower, residuals[:, again])
                along = dot(self.update.T, halfway)
                squares = column_dots(halfway, halfway) + column_dots(along, along)
                squares *= np.maximum(1, self.shift / by_column[again])
                energy[again] = np.minimum(energy[again], squares)
        return losses, error_margins(ridge, ridge.by_loss(energy), losses), allowed


def _grow(bases: list[Basis]) -> None:
    """Add the next two powers to bases that share a matrix and its factor."""
    matrix, lower = bases[0].system.matrix, bases[0].lower
    parts = _in_one_pass(lambda b: triangular_solve(lower, b), [each.to_solve for each in bases])
    parts = [basis.updated(part) for basis, part in zip(bases, parts)]
    parts = _in_one_pass(lambda b: triangular_solve(lower, b, transposed=True), parts)
    parts = [basis.orthonormal(part) for basis, part in zip(bases, parts)]
    products = _in_one_pass(lambda b: thin_dot(matrix.T, b), parts)
    for basis, block, product in zip(bases, parts, products):
        basis.append(block, product)


def _empty_bases(systems: list[System], shift: float, dual: bool) -> list[Basis]:
    matrix = systems[0].matrix
    shift = max(shift, 1e-13 * matrix.trace())  # above the matrix's rounding
    lower = cholesky(matrix.copy(order="F"), shift)
    return [Basis(system, lower, shift, dual) for system in systems]


class Iteration:
    """Solves one inner fold after another, with a shift and a length learnt from the last."""

    def __init__(self, dual: bool) -> None:
        self.dual = dual  # whether the matrices are kernels
        self.low_end = 0.0  # the least eigenvalue, or the best penalty if that is less
        # After how many steps to test a basis, by its readouts and the round of tuning.
        self.steps: dict[tuple[object, ...], int] = {}

    def losses(
        self, systems: list[System], penalties: Floats, contenders: dict[str, Mask] | None
    ) -> list[tuple[Floats, Floats]]:
        """Each system's (penalties, losses) values and their margins of error."""
        found = []
        for _, group in itertools.groupby(systems, lambda system: id(system.matrix)):
            # Bases converge fastest with the shift just above that low end, but not below the
            # least penalty.
            shift = 10 * penalties.min()
            if contenders is not None:
                shift = math.sqrt(penalties.min()) * math.sqrt(penalties.max())
            bases = _empty_bases(list(group), max(shift, 3 * self.low_end), self.dual)
            found += self._solve(bases, penalties, contenders)
            self.low_end = min(basis.low_end for basis in bases)
        return found

    def _solve(
        self, bases: list[Basis], penalties: Floats, contenders: dict[str, Mask] | None
    ) -> list[tuple[Floats, Floats]]:
        found: dict[Basis, tuple[Floats, Floats]] = {}
        step = 0
        while growing := [basis for basis in bases if basis not in found]:
            _grow(growing)
            step += 1
            for basis in growing:
                readouts = (*basis.system.ridge.targets, contenders is None)
                if step < self.steps.get(readouts, _FIRST_STEPS) and not basis.is_full:
                    continue
                losses, margins, allowed = basis.losses(penalties, contenders)
                shortfall = np.max(margins / np.maximum(allowed, 1e-300))
                if not np.isfinite(shortfall):
                    raise NotConverged("the products overflow")
                if shortfall <= 1 or basis.is_full:  # wide margins may still settle the choice
                    found[basis] = losses, margins
                # Margins fall geometrically, by about four digits in the steps so far.
                digits = np.clip(np.log10(2 * shortfall + 1e-300), -2, 5)
                self.steps[readouts] = math.ceil(step * (1 + digits / 4))
        return [found[basis] for basis in bases]
