"""A scikit-learn model or a zero-shot score, alone and together with the group, for one fold."""

from __future__ import annotations

import os
import textwrap
from collections.abc import Callable
from contextlib import suppress
from dataclasses import dataclass
from typing import Any

import numpy as np

from _two_numbers.base.arrays import (
    ALL,
    Floats,
    Ints,
    column_dots,
    ratio,
    take_rows,
    without_rounding,
)
from _two_numbers.base.errors import InputError, listing, require
from _two_numbers.fitting.least_squares import LeastSquares
from _two_numbers.fitting.problem import Fit, Problem
from _two_numbers.fitting.scales import shares
from _two_numbers.fitting.shrinkage import cross_fitted_residuals, expected
from _two_numbers.inputs.columns import as_dense, is_tensor
from _two_numbers.inputs.features import Stored, open_features
from _two_numbers.inputs.splits import Fold
from _two_numbers.inputs.targets import Target

MODELS = ("logistic", "boosting", "mlp", "forest")


# ---- The model -----------------------------------------------------------------------------------


def wants_classes(model: Any) -> bool:
    if model is None or isinstance(model, str):
        return model == "logistic"
    from sklearn.base import is_classifier

    require(
        all(hasattr(model, name) for name in ("fit", "predict", "get_params"))
        and not isinstance(model, type),
        f"`model` must be a scikit-learn estimator, such as Ridge(), or one of {listing(MODELS)}",
    )
    return bool(is_classifier(model))


def _named_model(name: str, target: Target) -> Any:
    from sklearn import compose, ensemble, linear_model, multioutput, neural_network
    from sklearn.pipeline import make_pipeline
    from sklearn.preprocessing import StandardScaler

    require(name in MODELS, f"`model` must be an estimator or one of {listing(MODELS)}")
    if name == "logistic":
        return make_pipeline(StandardScaler(), linear_model.LogisticRegression(max_iter=1000))
    if name == "forest" and target.classes:
        return ensemble.RandomForestClassifier(min_samples_leaf=2)
    if name == "forest":
        return ensemble.RandomForestRegressor(min_samples_leaf=5, max_features=1 / 3)
    if name == "boosting" and target.classes:
        return ensemble.HistGradientBoostingClassifier(early_stopping=False, l2_regularization=1)
    if name == "boosting":
        trees = ensemble.HistGradientBoostingRegressor()
        return multioutput.MultiOutputRegressor(trees) if len(target.names) > 1 else trees
    if target.classes:
        network = neural_network.MLPClassifier(alpha=0.1, max_iter=500, tol=1e-3)
        return make_pipeline(StandardScaler(), network)
    network = neural_network.MLPRegressor(alpha=0.1, max_iter=500, tol=1e-3)
    scaled = make_pipeline(StandardScaler(), network)
    return compose.TransformedTargetRegressor(scaled, transformer=StandardScaler())


def choose_model(model: Any, target: Target, seed: int) -> Any:
    """A copy of the user's model, or a named one, with `seed` for any random state left open."""
    if model is None:
        return None
    from sklearn.base import clone

    model = _named_model(model, target) if isinstance(model, str) else clone(model)
    if wants_classes(model):
        require(target.classes, "this `model` is a classifier, so its `metric` must be of classes")
    else:
        require(not target.classes, "`y` holds classes, so the `model` must be a classifier")
    unset = [
        name
        for name, value in model.get_params().items()
        if name.split("__")[-1] == "random_state" and value is None
    ]
    return model.set_params(**dict.fromkeys(unset, seed % 2**32))


def _as_given(X: Any, n_rows: int) -> Any:
    """Features as the model is to get them. Only files and tensors need opening."""
    if isinstance(X, (str, os.PathLike, Stored)):
        features = open_features(X, n_rows)
        return (
            features.data[features.rows] if hasattr(features.data, "tocsr") else features.read(ALL)
        )
    X = as_dense(X) if is_tensor(X) else X
    found = X.shape[0] if hasattr(X, "shape") else len(X)
    require(found == n_rows, f"`X` has {found:,} rows, not {n_rows:,}")
    is_one_feature = getattr(X, "ndim", 0) == 1 and X.dtype.kind in "biuf"
    return np.asarray(X)[:, None] if is_one_feature else X


def _fitted(model: Any, X: Any, y: Any, rows: Ints) -> Any:
    from sklearn.base import clone

    return clone(model).fit(take_rows(X, rows), y)


def _slopes(step: Floats, error: Floats, pooled: bool = False) -> Floats:
    """The least-squares slope of `error` on `step`: for each axis, or one for all classes."""
    products, squares = column_dots(step, error), column_dots(step, step)
    if pooled:
        products, squares = products.sum(keepdims=True), squares.sum(keepdims=True)
    return np.nan_to_num(ratio(products, squares))


def _share_left(error: Floats, step: Floats, pooled: bool = False) -> float:
    """1 - CPG: the mean over axes, so that their units do not matter."""
    axis = None if pooled else 0
    shares = ratio(((error - step) ** 2).sum(axis), (error**2).sum(axis))
    return float(np.nan_to_num(shares, nan=1).mean())


# ---- A regressor ---------------------------------------------------------------------------------


class _Regression:
    """The two steps that a regressor can add to the baseline, from `fit` to `held` rows."""

    def __init__(self, model: Any, X: Any, problem: Problem, fit: Ints, held: Ints) -> None:
        self.model, self.X, self.problem, self.fit, self.held = model, X, problem, fit, held

    def _train(self, values: Floats) -> Callable[[Ints], Floats]:
        fitted = _fitted(
            self.model, self.X, values[:, 0] if values.shape[1] == 1 else values, self.fit
        )

        def predict(rows: Ints) -> Floats:
            found = np.asarray(fitted.predict(take_rows(self.X, rows)), float)
            if not np.isfinite(found).all():
                raise ValueError("its predictions are not finite")
            return found.reshape(len(rows), values.shape[1])

        return predict

    def own(self) -> tuple[Floats, Floats]:
        """The model's predictions, and those less the baseline of its training predictions."""
        predict = self._train(self.problem.y[self.fit])
        alone, trained = predict(self.held), predict(self.fit)
        centres = expected(self.problem.design, trained, self.fit, self.held, pooled=False)
        return alone, without_rounding(alone - centres, trained)

    def on_residuals(self) -> Floats:
        problem, fit = self.problem, self.fit
        inner = problem.inner_folds(fit)
        residuals = cross_fitted_residuals(problem.design, problem.y[fit], fit, inner, pooled=False)
        return self._train(residuals)(self.held)


def _regress(model: Any, X: Any, problem: Problem, fold: Fold) -> Fit:
    fit, trial = fold.fit, problem.inner_folds(fold.fit) == 0
    inner = _Regression(model, X, problem, fit[~trial], fit[trial])
    baseline = expected(problem.design, problem.y[inner.fit], inner.fit, inner.held, pooled=False)
    error, steps = problem.y[inner.held] - baseline, {"centred": inner.own()[1]}
    # A model of counts or of logs cannot be fitted to negative residuals.
    with suppress(ValueError), np.errstate(invalid="ignore"):
        steps["residuals"] = inner.on_residuals()
    slopes = {name: np.maximum(_slopes(step, error), 0) for name, step in steps.items()}
    errors = {name: _share_left(error, slopes[name] * step) for name, step in steps.items()}
    best, outer = (
        min(errors, key=errors.__getitem__),
        _Regression(model, X, problem, fit, fold.held),
    )
    alone, centred = outer.own()
    step = centred if best == "centred" else outer.on_residuals()
    choices = {"combination": best, "weights": slopes[best]}
    return Fit(alone, slopes[best] * step, errors[best], choices=choices)


# ---- A classifier --------------------------------------------------------------------------------


def _softmax(logits: Floats) -> Floats:
    return np.exp(logits - np.logaddexp.reduce(logits, 1, keepdims=True))


@dataclass(frozen=True)
class _Outputs:
    """A classifier's outputs, each with a column for every class of the target."""

    labels: Floats  # one-hot
    scores: Floats
    logs: Floats
    scaled: bool  # whether the scores are probabilities


def _class_outputs(model: Any, X: Any, target: Target, fit: Ints, held: Ints) -> _Outputs:
    assert target.classes
    fitted, rows = _fitted(model, X, target.original[fit], fit), take_rows(X, held)
    code_of = dict(zip(target.original.tolist(), target.classes.codes))
    known = [code_of[label] for label in fitted.classes_.tolist()]
    chosen = [code_of[label] for label in np.ravel(fitted.predict(rows)).tolist()]
    labels = np.eye(len(target.labels))[chosen]
    scores, scaled = labels.copy(), hasattr(fitted, "predict_proba")
    if scaled:
        scores[:, known] = fitted.predict_proba(rows)
    elif hasattr(fitted, "decision_function"):
        margins = fitted.decision_function(rows)
        margins = np.column_stack([-margins, margins]) if margins.ndim == 1 else margins
        # Some give a column for each pair of classes, which then does not follow their choice.
        by_class = len(known) == 2 or np.array_equal(margins.argmax(1), labels[:, known].argmax(1))
        if by_class and margins.shape[1] == len(known):
            scores[:] = margins.min() - 1
            scores[:, known] = margins
            return _Outputs(labels, scores, scores, scaled=False)
    if not np.isfinite(scores).all():
        raise ValueError("its probabilities are not finite")
    floor = 0.1 / len(fit)  # so few rows cannot rule a class out
    return _Outputs(labels, scores, np.log(scores + floor), scaled)


def _opinions(logs: Floats, problem: Problem, fit: Ints, held: Ints) -> Floats:
    """(rows, classes, 3): the logs of the model, of the group's shares, and of the prior."""
    y = problem.y[fit]
    prior = np.broadcast_to(np.log(np.maximum(y.mean(0), 0.5 / len(y))), logs.shape)
    return np.stack([logs, np.log(shares(problem.design, y, fit, held)), prior], -1)


def _pooling_weights(opinions: Floats, y: Floats) -> Floats:
    """The weights of least log loss, drawn slightly toward the group's shares alone."""
    from scipy.optimize import minimize

    group_alone = np.array([0.0, 1.0, 0.0])

    def loss(weights: Floats) -> tuple[float, Floats]:
        logits, away = opinions @ weights, weights - group_alone
        logs = logits - np.logaddexp.reduce(logits, 1, keepdims=True)
        gradient = np.tensordot(np.exp(logs) - y, opinions, 2) + away
        return (away @ away / 2 - (y * logs).sum()) / len(y), gradient / len(y)

    bounds = [(0, None), (0, None), (None, None)]
    return minimize(loss, group_alone, jac=True, method="L-BFGS-B", bounds=bounds).x


def _classify(model: Any, X: Any, problem: Problem, fold: Fold, target: Target) -> Fit:
    def baseline(fit: Ints, held: Ints) -> Floats:
        return expected(problem.design, problem.y[fit], fit, held, pooled=True)

    fit, trial = fold.fit, problem.inner_folds(fold.fit) == 0
    inner = fit[~trial], fit[trial]
    opinions = _opinions(_class_outputs(model, X, target, *inner).logs, problem, *inner)
    y, reduced = problem.y[fit[trial]], baseline(*inner)
    weights = _pooling_weights(opinions, y)
    error = _share_left(y - reduced, _softmax(opinions @ weights) - reduced, pooled=True)
    own = _class_outputs(model, X, target, fit, fold.held)
    step = _softmax(_opinions(own.logs, problem, fit, fold.held) @ weights) - baseline(
        fit, fold.held
    )
    return Fit(
        own.scores, step, error, scaled=own.scaled, labels=own.labels, choices={"weights": weights}
    )


def fit_model(model: Any, X: Any, problem: Problem, target: Target, label: str, place: str) -> Fit:
    """Fit the model on the problem's one fold, and join it to the group on the first inner fold."""
    (fold,), where = problem.folds, f"in fold {place} for {label}" if label else f"in fold {place}"
    try:
        X = _as_given(X, len(problem.y))
        if target.classes:
            return _classify(model, X, problem, fold, target)
        return _regress(model, X, problem, fold)
    except MemoryError:
        raise
    except Exception as error:  # the user's own code
        cause = textwrap.shorten(f"{type(error).__name__}: {error}", 400)
        raise InputError(f"the `model` failed {where}: {cause}") from error


# ---- A score -------------------------------------------------------------------------------------


def fit_score(
    score: Floats, problem: Problem, fold: Fold, residuals: Floats | None, pooled: bool
) -> Fit:
    """The joint fit with one unpenalised slope: of target on score, both less the baseline."""
    fit = fold.fit
    baseline = LeastSquares(problem.design, fit)
    target = problem.y[fit] if residuals is None else residuals
    error = target - baseline.predict(target, fit)
    centred = without_rounding(baseline.residuals(score), score)
    slopes = _slopes(centred[fit], error, pooled)
    share = _share_left(error, slopes * centred[fit], pooled)
    return Fit(score[fold.held], slopes * centred[fold.held], share, choices={"weights": slopes})
