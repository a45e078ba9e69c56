"""Ridge regressions on one training set: the penalties, and the route and precision to use."""

from __future__ import annotations

import math
from collections.abc import Callable, Iterator
from dataclasses import dataclass, field, replace
from typing import Any, TypeVar

import numpy as np

from _two_numbers.base.arrays import Floats, Ints, blocks, column_dots
from _two_numbers.base.memory import require_memory
from _two_numbers.fitting.ridge.gram import GramRoute
from _two_numbers.fitting.ridge.kernel import Kernel, KernelRoute, SparseRoute
from _two_numbers.fitting.ridge.routes import MARGIN, Errors, Fitted, Ridge, Route, is_iterable
from _two_numbers.fitting.ridge.solvers import Imprecise
from _two_numbers.inputs.features import Features
from _two_numbers.inputs.options import Options
from _two_numbers.inputs.splits import INNER_FOLDS, Fold

Result = TypeVar("Result")

_RIVALS = ("additive", "joint")  # their least errors choose among readouts and among candidates
_SPARSE_FROM = 2000  # rows and columns; a smaller dense matrix is solved faster
_SPARSE_TARGETS = 200  # columns; products are paid for each, and a dense matrix once for all
_ADVICE = "use fewer features (a random projection), fewer rows, or fewer axes or classes"


def lattice(squares: Floats) -> Floats:
    """The penalties 10^(k/3) to try on columns with these sums of squares about their means.

    They run from 1e-10 to 1e3 times the total. Where some columns dwarf the others they go on
    down, to 1e-7 of what median columns would total and 1e-2 of the smallest column.
    """
    varying = np.sort(squares[squares > 0]) if squares.any() else np.ones(1)
    top = round(3 * math.log10(varying.sum()))
    faint = min(1e-7 * len(varying) * varying[(len(varying) - 1) // 2], 1e-2 * varying[0])
    bottom = min(top - 30, round(3 * math.log10(max(faint, 1e-290))))
    return 10 ** (np.arange(bottom, top + 10) / 3)


@dataclass(frozen=True)
class Method:
    """One way to solve. `tolerance` is as in `Route.errors`."""

    sparse: bool
    dtype: Any
    tolerance: float


def _is_wide(n_rows: int, width: int) -> bool:
    """Whether the kernel is cheaper than the Gram matrices of the inner folds."""
    return width > 0.8 * n_rows


@dataclass
class Source:
    """One candidate's features, and the kernel of all rows if several folds can share it."""

    features: Features
    n_folds: int
    options: Options
    _kernels: dict[Any, Kernel] = field(default_factory=dict)

    @property
    def shares_kernel(self) -> bool:
        wide = _is_wide(len(self.features.rows), self.features.width)
        return wide and self.n_folds > 1 and not self.options.standardize

    def numbers_to_build(self, dtype: Any) -> int:
        """The size of the shared kernel, or zero once it exists."""
        return 0 if dtype in self._kernels else len(self.features.rows) ** 2

    def kernel(self, dtype: Any) -> Kernel:
        if dtype not in self._kernels:
            self._kernels[dtype] = Kernel.of(self.features.centred().as_type(dtype))
        return self._kernels[dtype]


def require_room_for_targets(n_rows: int, n_axes: int) -> None:
    """Each of six fits keeps two sets of residuals, and a few more are needed in passing."""
    what = f"readouts of {n_axes:,} axes or classes on {n_rows:,} rows"
    require_memory(8 * 20 * n_rows * n_axes, what, "use fewer axes, classes or rows")


def _require_five_decimals(trained_on: Floats, predicted: Floats, errors: Floats) -> None:
    """Raise Imprecise if such `errors` in held-out predictions could move a gain by 1e-5.

    A squared error moves by 2 errors' (target - prediction). The held-out targets are not read:
    they are taken to be as large as those `trained_on`, with random signs or all on one side.
    """
    spread = np.sqrt(column_dots(trained_on, trained_on) / len(trained_on))
    with_targets = spread * (np.sqrt(column_dots(errors, errors)) + np.abs(errors.sum(0)))
    change = 2 * MARGIN * (with_targets + np.abs(column_dots(errors, predicted)))
    if (change > 1e-5 * len(errors) * spread**2).any():
        raise Imprecise("rounding could reach the fifth decimal")


class Solver:
    """Tunes and fits one fold's regressions, by the cheapest method that can vouch for them.

    `trials` holds the regressions of each tuning step, and `final` those of all training rows.
    """

    def __init__(
        self, source: Source, fold: Fold, inner: Ints, trials: list[list[Ridge]], final: list[Ridge]
    ) -> None:
        self.source, self.inner, self.trials, self.final = source, inner, trials, final
        self.fit, self.held = fold.fit, fold.held
        self.training = replace(source.features, rows=source.features.rows[self.fit]).centred()
        if source.options.standardize:
            self.training = self.training.standardized()
        self.names = [name for ridge in final for name in ridge.targets]
        self.n_columns = final[0].stacked(slice(0)).shape[1]
        self.wide = _is_wide(len(self.fit), self.training.width)
        self.methods = self._methods()
        self._routes: dict[float, Route] = {}  # of the current method, by cap
        self.squares = self._vouched(lambda method: self._route(method).column_squares())
        # A column that varies only in its last digits is constant.
        noise = len(self.fit) * (1e-15 * self.training.shift * self.training.scales) ** 2
        tried = lattice(np.where(self.squares > noise, self.squares, 0))
        self.uneven, self.cap_below = len(tried) > 40, tried[-40]
        given = source.options.alphas
        self.penalties: Floats = tried if given is None else np.array(given)
        # Just above rounding error, so that a penalty of zero works with collinear columns.
        self.usable = np.maximum(self.penalties, 1e-3 * tried[0])

    def _methods(self) -> list[Method]:
        """The methods that suit this shape, from the cheapest to the most exact."""
        direct, training = [Method(False, float, 0)], self.training
        if self.source.options.tuning == "loo":
            return direct
        n_inner = len(self.fit) - np.bincount(self.inner).max()
        methods = []
        large = min(len(self.fit), training.width) >= _SPARSE_FROM
        if training.is_sparse and large and self.n_columns <= _SPARSE_TARGETS:
            methods += [Method(True, float, 1e-6), Method(True, float, 1e-10)]
        if is_iterable(n_inner if self.wide else training.width, self.n_columns):
            if training.fits_float32():
                methods.append(Method(False, np.float32, 1e-6))
            methods.append(Method(False, float, 1e-8))
        return methods + direct

    def _vouched(self, work: Callable[[Method], Result]) -> Result:
        """Do `work` by the cheapest method that has not yet failed on this fold."""
        while len(self.methods) > 1:
            try:
                return work(self.methods[0])
            except Imprecise:
                del self.methods[0]
                self._routes.clear()
        return work(self.methods[0])

    def _bands(self) -> Iterator[tuple[Ints, float]]:
        """Yield the places of some penalties, and the sum of squares to cap columns at for them.

        No matrix can hold a small column beside one 1e12 times its size. But a penalty below
        1e-8 of a column's squares does not shrink it, whatever its units. So penalties under the
        usual lattice are taken three decades at a time, with larger columns scaled down to that.
        """
        depths = np.zeros(len(self.usable))
        if self.uneven:
            depths = np.ceil(np.log10(self.cap_below / self.usable) / 3 - 1e-9).clip(0)
        for depth in np.unique(depths):
            cap = 1e8 * self.cap_below / 1e3 ** (depth - 1) if depth else math.inf
            yield np.flatnonzero(depths == depth), cap

    def _route(self, method: Method, cap: float = math.inf) -> Route:
        if cap not in self._routes:  # keep the uncapped one, which is nearly always needed again
            self._routes = {key: route for key, route in self._routes.items() if key == math.inf}
            self._routes[cap] = self._new_route(method, cap)
        return self._routes[cap]

    def _new_route(self, method: Method, cap: float) -> Route:
        features = self.training.as_type(method.dtype)
        if cap < math.inf:
            shrinkage = np.sqrt(cap / np.maximum(self.squares, cap))
            features = replace(features, scale=features.scales * shrinkage)
        shared = self.source.shares_kernel and cap == math.inf
        self._require_room(method, shared)
        if method.sparse:
            return SparseRoute(features)
        if shared:
            return KernelRoute(features, self.source.kernel(method.dtype), self.fit)
        if self.wide:
            return KernelRoute(features, Kernel.of(features), np.arange(len(self.fit)))
        ridges = [ridge for step in (*self.trials, self.final) for ridge in step]
        return GramRoute(features, self.inner, ridges)

    def _require_room(self, method: Method, shared: bool) -> None:
        n_rows, width, columns = len(self.fit), self.training.width, self.n_columns
        if method.sparse:
            needed = 8 * columns * (40 * n_rows + 6 * width) + 36 * self.training.data.nnz
        else:
            size = n_rows if self.wide else width
            iterated = method.tolerance > 0
            # What the route keeps, and then a system with its factor or its eigenvectors.
            kept = n_rows**2 if self.wide else (INNER_FOLDS + 2) * width**2
            if shared:
                kept = self.source.numbers_to_build(method.dtype)
            needed = np.dtype(method.dtype).itemsize * (kept + (2 if iterated else 4) * size**2)
            needed += 8 * size * columns * (600 if iterated else 6 if self.wide else 36)
        what = f"readouts of {columns // 2:,} axes or classes from {width:,} features"
        require_memory(needed, f"{what} on {n_rows:,} training rows", _ADVICE)

    def _errors(self, method: Method, tick: Callable[[], Any]) -> Floats:
        total = Errors(*np.zeros((2, len(self.usable), len(self.names))))
        for places, cap in self._bands():
            route = self._route(method, cap)
            for step in self.trials:
                found = [route.errors(r, self.usable[places], method.tolerance) for r in step]
                total.losses[places] += np.hstack([errors.losses for errors in found])
                total.doubts[places] += np.hstack([errors.doubts for errors in found])
                tick()
            del route
        rivals = [self.names.index(name) for name in _RIVALS]
        if total.doubts.any() and not (total.decided() and total.comparable(rivals)):
            raise Imprecise("another choice could be the best")
        return total.losses

    def tuning_errors(self, tick: Callable[[], Any]) -> dict[str, Floats]:
        """Each readout's error at each penalty. `tick` is called once for each of `trials`."""
        ticks = (tick() for _ in self.trials)  # work that is redone is not counted again
        losses = self._vouched(lambda method: self._errors(method, lambda: next(ticks, None)))
        return dict(zip(self.names, losses.T))

    def _fits(self, method: Method, choices: dict[str, int]) -> Iterator[tuple[Ridge, Fitted]]:
        """Yield some readouts of a final regression, and their fits to the unscaled columns."""
        for places, cap in self._bands():
            for ridge in self.final:
                if targets := {k: v for k, v in ridge.targets.items() if choices[k] in places}:
                    route, part = self._route(method, cap), replace(ridge, targets=targets)
                    fit = route.fit(part, self.usable[[choices[name] for name in targets]])
                    yield part, replace(fit, weights=fit.weights * route.features.scales[:, None])

    def _scores(self, method: Method, choices: dict[str, int]) -> dict[str, Floats]:
        rows, fits = self.source.features.rows, list(self._fits(method, choices))
        held = replace(self.training, rows=rows[self.held], scale=None)
        together = held.times(np.hstack([fit.weights for _, fit in fits]))
        held.check(together)
        edges, found = np.cumsum([fit.weights.shape[1] for _, fit in fits[:-1]], dtype=int), {}
        for (ridge, fit), predicted in zip(fits, np.split(together, edges, axis=1)):
            if method.dtype is np.float32:
                centred = predicted - fit.scores.mean(0)
                _require_five_decimals(ridge.stacked(), *np.split(centred, 2, axis=1))
            for name, axes in zip(ridge.targets, blocks(predicted.shape[1], ridge.n_axes)):
                found[name] = scores = np.zeros((len(rows), ridge.n_axes))
                scores[self.fit], scores[self.held] = fit.scores[:, axes], predicted[:, axes]
        return found

    def scores(self, choices: dict[str, int]) -> dict[str, Floats]:
        """Each readout's X w on the fold's rows, at the penalty whose place `choices` gives.

        On the training rows, the baseline's fit to X w may stand for it.
        """
        return self._vouched(lambda method: self._scores(method, choices))
