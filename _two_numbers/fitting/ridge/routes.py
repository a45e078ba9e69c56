"""What the routes to a ridge regression share. Each summarises the features in its own way."""

from abc import ABC, abstractmethod
from collections.abc import Iterator

import numpy as np

from _two_numbers.base import arrays
from _two_numbers.base.arrays import Floats, Ints, Mask, blocks
from _two_numbers.fitting.ridge.krylov import Iteration
from _two_numbers.fitting.ridge.linalg import Spectrum, dot
from _two_numbers.fitting.ridge.systems import Ridge, System, held_losses
from _two_numbers.inputs.features import Features


class Route(ABC):
    """Ridge regressions on one training set."""

    features: Features

    def column_squares(self) -> Floats:
        """(d,): each column's sum of squares about its mean."""
        return self.features.column_squares()

    @abstractmethod
    def losses(
        self, ridges: list[Ridge], penalties: Floats, contenders: dict[str, Mask] | None
    ) -> list[tuple[Floats, Floats]]:
        """Each regression's (penalties, losses) values, and their margins of error.

        They are squared errors on one held fold or, with none, by leave-one-out. `contenders` is
        as in `allowed_margins`.
        """

    @abstractmethod
    def fit(self, ridges: list[Ridge], penalties: dict[str, float]) -> tuple[Floats, Floats]:
        """The weights w of all readouts side by side, each at its own penalty, and their scores.

        The scores are X w on the training rows, or the baseline's fit to that.
        """


class DenseRoute(Route):
    """A route through a Gram or kernel matrix: by eigenvectors, unless it has an `iteration`."""

    iteration: Iteration | None = None

    @abstractmethod
    def systems(self, ridges: list[Ridge]) -> list[System]:
        """The normal equations of regressions that are fitted on the same rows."""

    @abstractmethod
    def leave_one_out(self, ridge: Ridge, spectrum: Spectrum, penalties: Floats) -> Floats:
        """(penalties, losses) sums of squared leave-one-out errors."""

    def losses(
        self, ridges: list[Ridge], penalties: Floats, contenders: dict[str, Mask] | None
    ) -> list[tuple[Floats, Floats]]:
        if self.iteration:
            return self.iteration.losses(self.systems(ridges), penalties, contenders)
        found = [self._exact_losses(ridge, penalties) for ridge in ridges]
        return [(losses, np.zeros_like(losses)) for losses in found]

    def _exact_losses(self, ridge: Ridge, penalties: Floats) -> Floats:
        (system,) = self.systems([ridge])
        spectrum = Spectrum.of(system.dense(), system.rhs)
        if ridge.held is None:
            return self.leave_one_out(ridge, spectrum, penalties)
        moments = system.held_moments(spectrum.vectors, system.held_images(spectrum.vectors))
        return held_losses(ridge, spectrum, *moments, penalties)


def penalty_blocks(n_penalties: int, numbers_each: int) -> Iterator[slice]:
    return blocks(n_penalties, arrays.BLOCK // numbers_each)


def scan_for(features: Features, factor: Floats) -> Iterator[tuple[Ints, Floats]]:
    """Blocks of rows that fit the cache, unless a wide `factor` calls for taller ones."""
    size = max(arrays.BLOCK // 16 // features.width, min(4 * factor.shape[1], 512))
    return features.scan(size=size)


def times(features: Features, weights: Floats) -> Floats:
    """X weights."""
    if features.is_sparse:
        return features.sparse() @ weights
    return np.vstack([dot(block, weights) for _, block in scan_for(features, weights)])
