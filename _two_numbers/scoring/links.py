"""Predictions that are one function of the baseline's additive terms.

User and item biases clipped to a scale, a Poisson model of main effects and a Rasch model all vary
within groups, and track the target there, yet they know nothing of single rows.
"""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from functools import cached_property, partial
from typing import Any

import numpy as np

from _two_numbers.base.arrays import (
    Floats,
    Mask,
    column_dots,
    indicator,
    normal_scores,
    pair_codes,
    ratio,
    runs_of,
    without_rounding,
)
from _two_numbers.scoring.within import Within, bases_by_block

_NOTHING_LEFT = 0.02  # of what the linear terms leave
_STEPS = 12
_MOST_PIECES = 12
_DOF_A_PIECE = 15  # so that the spline cannot explain a real signal by having room to spare
_CURVE_PIECES = 5, 30  # of a numeric covariate's spline: few, and as many as ample rows allow


def _knots(values: Floats, pieces: int) -> Floats:
    """The knots of a cubic spline whose pieces hold equal shares of the distinct `values`."""
    edges = np.quantile(np.unique(values), np.linspace(0, 1, pieces + 1))
    return np.concatenate([edges[:1].repeat(3), edges, edges[-1:].repeat(3)])


def _curves(amounts: Sequence[Floats], room: float) -> Floats | None:
    """Splines of the numeric covariates, with at most `room` more columns than those have."""
    from scipy.interpolate import BSpline

    amounts = [values for values in amounts if len(np.unique(values)) > 2]
    if not amounts or room < len(amounts):
        return None
    each, (few, most) = int(room // len(amounts)), _CURVE_PIECES
    pieces = min(each - 1, max(few, min(each // 3, 2 * most // len(amounts), most)))
    if not pieces:
        return np.column_stack(amounts) ** 2
    bases = (BSpline.design_matrix(values, _knots(values, pieces), 3) for values in amounts)
    return np.hstack([basis.toarray() for basis in bases])


class _Terms:
    """The baseline's terms, with numeric covariates as splines as far as the rows leave room."""

    def __init__(self, within: Within) -> None:
        self.within, self.runs = within, runs_of(within.block)
        self.dof = within.shares_left.sum()
        self.curves = _curves(within.design.amounts, self.dof / len(self.runs) / 4)
        self.bases = []
        if self.curves is not None:
            self.bases = bases_by_block(within(self.curves), within.block)

    def less_curves(self, left: Floats) -> Floats:
        """What the splines leave of what the linear terms left."""
        left = left.copy()
        for run, basis in self.bases:
            left[run] -= basis @ (basis.T @ left[run])
        return left

    def left_of(self, values: Floats) -> Floats:
        return self.less_curves(self.within(values))

    @cached_property
    def matrix(self) -> Any:
        """Sparse (rows, columns), with columns of its own for each block."""
        from scipy import sparse

        within, design = self.within, self.within.design
        factors = [pair_codes(within.block, codes) for codes in design.factors]
        parts = [indicator(c, c.max() + 1).T for c in (within.cell, *within.crossed, *factors)]
        if amounts := [*design.amounts, *([] if self.curves is None else self.curves.T)]:
            dense = np.column_stack(amounts)
            parts.append(sparse.block_diag([dense[run] for run in self.runs]))
        return sparse.hstack(parts, format="csr")


@dataclass(frozen=True, order=True)
class _Curve:
    """An increasing spline of an output on an index. The better of two is the lesser."""

    error: float
    index: Floats = field(compare=False)
    fitted: Floats = field(compare=False)
    slope: Floats = field(compare=False)

    @classmethod
    def fit(cls, index: Floats, output: Floats, pieces: int, clips: bool = False) -> "_Curve":
        """No spline follows the corner of a clipped output. So if it `clips`, rows tied at either
        end do not shape it, and it is clipped in the same way.
        """
        from scipy.interpolate import BSpline
        from scipy.optimize import isotonic_regression

        low, high = output.min(), output.max()
        free = clips & (output > low) & (output < high)
        if free.sum() < 10 * pieces or not (np.ptp(output[free]) and np.ptp(index[free])):
            free[:] = True
        knots = _knots(index[free], pieces)
        inside = np.clip(index, knots[0], knots[-1])
        basis = BSpline.design_matrix(inside[free], knots, 3)
        normal = (basis.T @ basis).toarray()
        heights = np.linalg.lstsq(normal, basis.T @ output[free], 1e-12)[0]
        # A curve that may turn back would take a real interaction, such as an XOR, for a link.
        heights = isotonic_regression(heights, weights=normal.diagonal() + 1e-9).x
        spline = BSpline(knots, heights, 3)
        slope = spline(inside, 1)
        fitted = spline(inside) + slope * (index - inside)
        is_clipped = ((fitted <= low) & (output == low)) | ((fitted >= high) & (output == high))
        fitted, slope = np.where(is_clipped, output, fitted), np.where(is_clipped, 0, slope)
        return cls(np.sum((output - fitted) ** 2), index, fitted, slope)


def _fit_link(terms: _Terms, output: Floats, pieces: int, clips: bool) -> _Curve:
    """`output` as a spline of an index that is additive in the terms, by Gauss-Newton steps.

    They start from the additive fit of the output or of its normal scores, whichever is nearer.
    """
    from scipy import sparse
    from scipy.sparse.linalg import lsmr

    scales = np.column_stack([output, normal_scores(output[:, None])])
    starts = [
        each
        for each in (scales - terms.left_of(scales)).T
        if np.ptp(each) > 1e-9 * np.abs(each).max()
    ]
    if not starts:
        return _Curve(np.inf, *np.zeros((3, len(output))))
    fit, matrix = partial(_Curve.fit, output=output, pieces=pieces, clips=clips), terms.matrix
    best = min(map(fit, starts))
    for _ in range(_STEPS):
        # The damping holds back labels on whose rows the spline is nearly flat.
        weights = best.slope**2 + 1e-3 * np.mean(best.slope**2)
        lengths = np.sqrt(matrix.power(2).T @ weights + 1e-300)
        jacobian = sparse.diags(best.slope) @ matrix @ sparse.diags(1 / lengths)
        step = matrix @ (lsmr(jacobian, output - best.fitted, damp=0.03, maxiter=30)[0] / lengths)
        trials = (fit(best.index + size * step) for size in (1, 0.3))
        better = next((trial for trial in trials if trial.error < 0.97 * best.error), None)
        if better is None:
            break
        best = better
    return best


def _best_link(terms: _Terms, output: Floats, pieces: int, enough: float) -> _Curve:
    """Ties at either end come from clipping or from rounding, and each needs its own curve."""
    curve = _fit_link(terms, output, pieces, clips=True)
    if curve.error < enough or np.isin(output, (output.min(), output.max())).mean() < 0.01:
        return curve
    return min(curve, _fit_link(terms, output, pieces, clips=False))


def _softmax_odds(terms: _Terms, output: Floats) -> Floats:
    """Each class's log odds under the softmax of additive indices that is nearest to `output`."""
    from scipy.optimize import minimize
    from scipy.special import log_softmax

    shares = output - output.min() + 1e-300
    shares /= shares.sum(1, keepdims=True)
    logs = np.log(shares + 1e-3)
    start, matrix = logs - terms.left_of(logs), terms.matrix
    scales = np.sqrt(matrix.power(2).T @ (shares * (1 - shares) + 0.01) + 1e-300)

    def fitted(effects: Floats) -> Floats:
        return log_softmax(start + matrix @ (effects.reshape(scales.shape) / scales), axis=1)

    def loss(effects: Floats) -> tuple[float, Floats]:
        logs = fitted(effects)
        return -np.vdot(shares, logs), (matrix.T @ (np.exp(logs) - shares) / scales).ravel()

    how = {"jac": True, "method": "L-BFGS-B", "options": {"maxiter": 2 * _STEPS}}
    logs = fitted(minimize(loss, np.zeros(scales.size), **how).x)
    return logs - np.log(1e-12 - np.expm1(logs))


def _leaves(amounts: Sequence[Floats], left: Floats, pieces: int) -> Floats:
    """The leaves of a small tree on the numeric covariates, one-hot, as no spline can jump."""
    from sklearn.tree import DecisionTreeRegressor

    tree = DecisionTreeRegressor(max_leaf_nodes=2 + pieces // 2, random_state=0)
    columns = np.column_stack(amounts)
    leaves = tree.fit(columns, left / left.std()).apply(columns)
    return 1.0 * (leaves[:, None] == np.unique(leaves))


def _shapes(terms: _Terms, curve: _Curve, linear: Floats, pieces: int) -> Floats:
    """An orthonormal basis of what the link and its neighbours add to the terms.

    The target may bend otherwise than the model does, so the index's square and cube are in it.
    """
    index = curve.index - curve.index.mean()
    columns = [np.column_stack([curve.fitted - curve.fitted.mean(), index**2, index**3])]
    if amounts := terms.within.design.amounts:
        columns.append(_leaves(amounts, linear, pieces))
    shapes = np.hstack(columns)
    left = terms.left_of(np.nan_to_num(ratio(shapes, np.linalg.norm(shapes, axis=0))))
    vectors, spread, _ = np.linalg.svd(left, full_matrices=False)
    return vectors[:, spread > 1e-6]


def _without(shapes: Mapping[int, Floats], step: Floats) -> Floats:
    step = step.copy()
    for axis, basis in shapes.items():
        step[:, axis] -= basis @ (basis.T @ step[:, axis])
    return step


@dataclass(frozen=True)
class Link:
    """What a function of the baseline's terms explains of a model's output within groups."""

    terms: _Terms
    shapes: dict[int, Floats]  # for each axis that needs them
    is_all: Mask  # (axes,): whether it leaves nothing

    @classmethod
    def fit(cls, within: Within, output: Floats, of_classes: bool) -> "Link":
        terms, linear = _Terms(within), without_rounding(within(output), output)
        left, least = terms.less_curves(linear), _NOTHING_LEFT * column_dots(linear, linear)
        pieces, shapes = min(int(terms.dof) // _DOF_A_PIECE, _MOST_PIECES), {}
        axes = np.flatnonzero((column_dots(left, left) > least) & (pieces > 0)).tolist()
        odds = _softmax_odds(terms, output) if of_classes and axes else None
        for axis in axes:
            if odds is None:
                curve = _best_link(terms, output[:, axis], pieces, least[axis])
            else:
                curve = _Curve.fit(odds[:, axis], output[:, axis], pieces)
            shapes[axis] = _shapes(terms, curve, linear[:, axis], pieces)
        rest = _without(shapes, left)
        return cls(terms, shapes, column_dots(rest, rest) < least)

    def remove_shape(self, step: Floats) -> Floats:
        return _without(self.shapes, self.terms.less_curves(step))


@dataclass(frozen=True)
class Links:
    """One output's link under each way of centring, fitted once."""

    output: Floats
    of_classes: bool  # over two, so that each has an index of its own
    _found: dict[Within, Link] = field(default_factory=dict)

    def under(self, within: Within) -> Link:
        if within not in self._found:
            self._found[within] = Link.fit(within, self.output, self.of_classes)
        return self._found[within]
