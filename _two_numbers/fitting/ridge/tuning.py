"""Ridge regressions on one training set: the penalties to try, and the route to take."""

import math
from collections.abc import Callable, Iterator
from contextlib import nullcontext
from dataclasses import dataclass, replace

import numpy as np

from _two_numbers.base.arrays import Floats, Ints, Mask, blocks
from _two_numbers.base.memory import require_memory
from _two_numbers.base.parallel import one_blas_thread
from _two_numbers.fitting.ridge.accuracy import NotConverged, find_contenders
from _two_numbers.fitting.ridge.gram import GramRoute
from _two_numbers.fitting.ridge.kernel import KernelRoute, kernel_of
from _two_numbers.fitting.ridge.krylov import Iteration, pays_to_iterate
from _two_numbers.fitting.ridge.routes import DenseRoute, Route, times
from _two_numbers.fitting.ridge.sparse import SparseRoute
from _two_numbers.fitting.ridge.systems import Ridge
from _two_numbers.inputs.features import Features

_COMPARED = ("additive", "joint")  # the one with the lower least loss is the better readout
_SPARSE_FROM = 2000  # rows and columns; a smaller dense matrix is solved faster
_SPARSE_TARGETS = 200  # columns; products are paid for each, and a dense matrix once for all
_THREADS_FROM = 1200  # on smaller matrices threads gain little, and stall if a core is busy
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


def require_room_for_targets(n_rows: int, n_axes: int) -> None:
    """Each of six fits keeps two sets of residuals, and a few more are needed in passing."""
    what = f"readouts of {n_axes:,} axes or classes on {n_rows:,} rows"
    require_memory(8 * 20 * n_rows * n_axes, what, "use fewer axes, classes or rows")


def _is_wide(n_rows: int, width: int) -> bool:
    """Whether the kernel is cheaper than the Gram matrices of the inner folds."""
    return width > 0.8 * n_rows


@dataclass
class Candidate:
    """One candidate's features, and what the folds that fit them have in common."""

    features: Features
    n_folds: int
    alphas: Floats | None  # the penalties to try, in place of the lattice
    standardize: bool
    kernel: Floats | None = None  # of all rows, once a fold has needed it

    @property
    def shares_kernel(self) -> bool:
        wide = _is_wide(len(self.features.rows), self.features.width)
        return wide and self.n_folds > 1 and not self.standardize


class Solver:
    """Tunes and fits the regressions on the rows `fit`, whose inner folds are `inner`.

    `trials` holds the regressions of each tuning step, and `final` those of all training rows.
    With `exact`, nothing is iterated.
    """

    def __init__(
        self,
        candidate: Candidate,
        fit: Ints,
        inner: Ints,
        trials: list[list[Ridge]],
        final: list[Ridge],
        exact: bool = False,
    ) -> None:
        self.candidate, self.fit, self.inner = candidate, fit, inner
        self.trials, self.final = trials, final
        training = replace(candidate.features, rows=candidate.features.rows[fit]).centred()
        self.training = training.standardized() if candidate.standardize else training
        self.names = [name for ridge in final for name in ridge.loss_names]
        self.n_columns = final[0].stacked(slice(0)).shape[1]
        self.wide = _is_wide(len(fit), training.width)
        exact = exact or trials[0][0].held is None
        large = min(len(fit), training.width) >= _SPARSE_FROM and self.n_columns <= _SPARSE_TARGETS
        self.sparse = training.is_sparse and large and not exact
        size = len(fit) - np.bincount(inner).max() if self.wide else training.width
        self.iterates = pays_to_iterate(size, self.n_columns) and not exact
        is_light = size < _THREADS_FROM and self.n_columns <= 32 and not exact
        self._threads = one_blas_thread if is_light else nullcontext
        self._routes: dict[float, Route] = {}  # by cap
        self.squares = self._route(math.inf).column_squares()
        # A column that varies only in its last digits is constant.
        noise = len(fit) * (1e-15 * self.training.shift * self.training.scales) ** 2
        self.lattice = lattice(np.where(self.squares > noise, self.squares, 0))
        self.penalties = self.lattice if candidate.alphas is None else candidate.alphas
        # Just above rounding error, so that a penalty of zero works with collinear columns.
        self.usable = np.maximum(self.penalties, 1e-3 * self.lattice[0])
        self.without_features = np.sum(
            [np.hstack([ridge.loss_without_features for ridge in step]) for step in trials], axis=0
        )

    def _bands(self) -> Iterator[tuple[Ints, float]]:
        """Yield the places of some penalties, and the sum of squares to cap columns at for them.

        No eigenvectors can hold a small column beside one 1e12 times its size. But a penalty below
        1e-8 of a column's squares does not shrink it, whatever its units. So penalties under the
        usual lattice are taken three decades at a time, with larger columns scaled down to that.
        Iterations on a Gram matrix check their own residuals, and need no cap for the first three.
        """
        depths, foot = np.zeros(len(self.usable)), self.lattice[-40]
        if len(self.lattice) > 40:
            depths = np.ceil(np.log10(foot / self.usable) / 3 - 1e-9).clip(0)
        if self.iterates and not (self.wide or self.sparse):
            depths[depths == 1] = 0
        for depth in np.unique(depths):
            cap = 1e8 * foot / 1e3 ** (depth - 1) if depth else math.inf
            yield np.flatnonzero(depths == depth), cap

    def _route(self, cap: float) -> Route:
        if cap not in self._routes:  # keep the uncapped one, which is nearly always needed again
            self._routes = {key: route for key, route in self._routes.items() if key == math.inf}
            self._routes[cap] = route = self._new_route(cap)
            if self.iterates and isinstance(route, DenseRoute):
                route.iteration = Iteration(dual=isinstance(route, KernelRoute))
        return self._routes[cap]

    def _new_route(self, cap: float) -> Route:
        features, candidate = self.training, self.candidate
        if cap < math.inf:
            shrinkage = np.sqrt(cap / np.maximum(self.squares, cap))
            features = replace(features, scale=features.scales * shrinkage)
        shared = candidate.shares_kernel and cap == math.inf
        self._require_room(shared)
        if self.sparse:
            return SparseRoute(features)
        if shared:
            if candidate.kernel is None:
                candidate.kernel = kernel_of(candidate.features.centred())
            return KernelRoute(features, candidate.kernel, self.fit)
        if self.wide:
            return KernelRoute(features, kernel_of(features), np.arange(len(self.fit)))
        ridges = [ridge for step in (*self.trials, self.final) for ridge in step]
        return GramRoute(features, self.inner, ridges)

    def _require_room(self, shared: bool) -> None:
        n_rows, width, columns = len(self.fit), self.training.width, self.n_columns
        if self.sparse:
            needed = 8 * columns * (40 * n_rows + 6 * width) + 36 * self.training.data.nnz
        else:
            size = n_rows if self.wide else width
            # What the route keeps, and then a system with its factor or its eigenvectors.
            kept = n_rows**2 if self.wide else (self.inner.max() + 4) * width**2
            if shared:
                built = self.candidate.kernel is not None
                kept = 0 if built else len(self.candidate.features.rows) ** 2
            needed = 8 * (kept + (2 if self.iterates else 4) * size**2)
            needed += 8 * size * columns * (900 if self.iterates else 6 if self.wide else 36)
        what = f"readouts of {columns // 2:,} axes or classes from {width:,} features"
        require_memory(needed, f"{what} on {n_rows:,} training rows", _ADVICE)

    def _losses(self, wanted: Mask | None, tick: Callable[[], object]) -> tuple[Floats, Floats]:
        """(penalties, losses) values over all tuning steps, and their margins of error."""
        totals = np.zeros((2, len(self.usable), len(self.names)))
        for places, cap in self._bands():
            contenders = None
            if wanted is not None:
                places = places[wanted[places].any(1)]
                contenders = dict(zip(self.names, wanted[places].T))
            for step in self.trials if len(places) else ():
                route = self._route(cap)
                with self._threads():
                    found = route.losses(step, self.usable[places], contenders)
                totals[:, places] += np.concatenate(found, axis=2)
                tick()
        return totals[0], totals[1]

    def tuning_losses(self, tick: Callable[[], object]) -> dict[str, Floats]:
        """Each loss, by name, at each penalty. One that cannot be the least may be rough."""
        losses, margins = self._losses(None, tick)
        if margins.any():
            compared = [self.names.index(name) for name in _COMPARED]
            contenders = find_contenders(losses, margins, self.without_features, compared)
            refined = self._losses(contenders, tick)
            losses, margins = np.where(contenders, refined, (losses, margins))
            if find_contenders(losses, margins, self.without_features, compared).any():
                raise NotConverged("another penalty could be the best")
        return dict(zip(self.names, losses.T))

    def scores(self, choices: dict[str, int], held: Ints) -> dict[str, Floats]:
        """Each readout's X w on the rows `fit` and `held`, at the place that `choices` gives.

        On the training rows, the baseline's fit to X w may stand for it.
        """
        penalties = {name: self.usable[place] for name, place in choices.items()}
        names, weights, fitted = [], [], []
        for places, cap in self._bands():
            in_band = [name for name, place in choices.items() if place in places]
            parts = (ridge.with_only(in_band) for ridge in self.final)
            if ridges := [ridge for ridge in parts if ridge.targets]:
                route = self._route(cap)
                with self._threads():
                    found, scores = route.fit(ridges, penalties)
                names += [name for ridge in ridges for name in ridge.targets]
                weights.append(found * route.features.scales[:, None])
                fitted.append(scores)
        rows = self.candidate.features.rows
        others = replace(self.training, rows=rows[held], scale=None)
        predicted = times(others, np.hstack(weights))
        others.check(predicted)
        scores = np.zeros((len(rows), predicted.shape[1]))
        scores[self.fit], scores[held] = np.hstack(fitted), predicted
        axes = blocks(scores.shape[1], self.final[0].n_axes)
        return {name: scores[:, part] for name, part in zip(names, axes)}
