"""Ridge regressions on large sparse features: the kernel's system, by products with X alone."""

import itertools
from collections.abc import Callable, Iterator

import numpy as np

from _two_numbers.base.arrays import Floats, Mask, column_dots
from _two_numbers.fitting.ridge.accuracy import NotConverged, allowed_margins, error_margins
from _two_numbers.fitting.ridge.routes import Route
from _two_numbers.fitting.ridge.systems import Ridge
from _two_numbers.inputs.features import Features

_MOST_PRODUCTS = 20_000  # for one system


def conjugate_gradients(
    multiply: Callable[[Floats], tuple[Floats, Floats]], rhs: Floats, penalties: Floats
) -> Iterator[tuple[Floats, Floats]]:
    """Improve the solutions w for all penalties with one product a step, and keep no basis.

    `multiply(v)` gives A v, and F v for a linear F. Each step yields F w, with the shape
    (penalties, columns, outputs), and the (penalties, columns) squared residuals. `penalties`
    broadcasts to the latter.

    Lanczos' recurrence, beta' v' = A v - alpha v - beta v_before, is the same for every penalty.
    Factorising its tridiagonal matrix plus a I, one row a step, gives each penalty's update.
    """
    beta = np.sqrt(column_dots(rhs, rhs))
    vector, before = rhs / np.where(beta > 0, beta, 1), np.zeros_like(rhs)
    residual, pivot = beta, np.full_like(beta, np.inf)
    found = direction = np.zeros(1)
    while True:
        image, output = multiply(vector)
        image -= beta * before
        alpha = column_dots(vector, image)
        image -= alpha * vector
        pivot = alpha + penalties - beta**2 / pivot
        direction = (output.T - beta[:, None] * direction) / pivot[:, :, None]
        found = found + residual[..., None] * direction
        beta = np.sqrt(column_dots(image, image))
        residual = -beta * residual / pivot
        vector, before = image / np.where(beta > 0, beta, 1), vector
        yield found, residual**2


class SparseRoute(Route):
    """The baseline's residual maker does the centring, so X stays sparse."""

    def __init__(self, features: Features) -> None:
        self.features, self.matrix = features, features.sparse()

    def losses(
        self, ridges: list[Ridge], penalties: Floats, contenders: dict[str, Mask] | None
    ) -> list[tuple[Floats, Floats]]:
        return [self._losses(ridge, penalties, contenders) for ridge in ridges]

    def _losses(
        self, ridge: Ridge, penalties: Floats, contenders: dict[str, Mask] | None
    ) -> tuple[Floats, Floats]:
        baseline, held = ridge.baseline, ridge.held_rows
        fitted, others, targets = self.matrix[baseline.fit], self.matrix[held], ridge.stacked(held)

        def multiply(duals: Floats) -> tuple[Floats, Floats]:
            weights = fitted.T @ ridge.project(duals)
            scores = fitted @ weights
            expected = baseline.predict(scores)
            return scores - expected[baseline.fit], others @ weights - expected[held]

        steps = conjugate_gradients(multiply, ridge.stacked(baseline.fit), penalties[:, None])
        for predicted, squares in itertools.islice(steps, 0, _MOST_PRODUCTS, 5):
            losses = ridge.by_loss(((predicted - targets.T) ** 2).sum(2))
            margins = error_margins(ridge, ridge.by_loss(squares), losses)
            if (margins <= allowed_margins(ridge, losses, contenders)).all():
                return losses, margins
        raise NotConverged("conjugate gradients did not converge")

    def fit(self, ridges: list[Ridge], penalties: dict[str, float]) -> tuple[Floats, Floats]:
        weights = np.hstack([self._weights(ridge, penalties) for ridge in ridges])
        return weights, self.matrix @ weights

    def _weights(self, ridge: Ridge, penalties: dict[str, float]) -> Floats:
        def multiply(duals: Floats) -> tuple[Floats, Floats]:
            weights = self.matrix.T @ ridge.project(duals)
            return ridge.project(self.matrix @ weights), weights

        rhs = ridge.stacked()
        steps = conjugate_gradients(multiply, rhs, ridge.by_column(penalties)[None])
        enough = 1e-16 * column_dots(rhs, rhs)
        for (weights,), squares in itertools.islice(steps, _MOST_PRODUCTS):
            if (squares <= enough).all():
                return weights.T
        raise NotConverged("conjugate gradients did not converge")
