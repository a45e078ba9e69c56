"""A scikit-learn estimator, alone and together with the group, for one fold."""

import os
import textwrap
from collections.abc import Callable
from contextlib import suppress
from dataclasses import dataclass
from typing import Any

import numpy as np

from _two_numbers.base.arrays import ALL, Floats, Ints, count_rows, take_rows, without_rounding
from _two_numbers.base.errors import InputError, listing, require
from _two_numbers.base.result import Choices
from _two_numbers.fitting.least_squares import share_left, slopes
from _two_numbers.fitting.scales import shares
from _two_numbers.fitting.shrinkage import expected
from _two_numbers.fitting.training import Fit, Training
from _two_numbers.inputs.columns import as_dense, is_tensor
from _two_numbers.inputs.features import Stored, open_features
from _two_numbers.inputs.targets import Classes, Target

MODELS = ("logistic", "boosting", "mlp", "forest")


# ---- The model -----------------------------------------------------------------------------------


def is_classifier(model: Any) -> bool:
    if model is None or isinstance(model, str):
        return model == "logistic"
    from sklearn import base

    require(
        all(hasattr(model, name) for name in ("fit", "predict", "get_params"))
        and not isinstance(model, type),
        f"`model` must be a scikit-learn estimator, such as Ridge(), or one of {listing(MODELS)}",
    )
    return bool(base.is_classifier(model))


def _named_model(name: str, target: Target) -> Any:
    from sklearn import compose, ensemble, linear_model, multioutput, neural_network
    from sklearn.pipeline import make_pipeline
    from sklearn.preprocessing import StandardScaler

    require(name in MODELS, f"`model` must be an estimator or one of {listing(MODELS)}")
    if name == "logistic":
        return make_pipeline(StandardScaler(), linear_model.LogisticRegression(max_iter=1000))
    if name == "forest" and target.has_classes:
        return ensemble.RandomForestClassifier(min_samples_leaf=2)
    if name == "forest":
        return ensemble.RandomForestRegressor(min_samples_leaf=5, max_features=1 / 3)
    if name == "boosting" and target.has_classes:
        return ensemble.HistGradientBoostingClassifier(early_stopping=False, l2_regularization=1)
    if name == "boosting":
        trees = ensemble.HistGradientBoostingRegressor()
        return multioutput.MultiOutputRegressor(trees) if len(target.names) > 1 else trees
    if target.has_classes:
        network = neural_network.MLPClassifier(alpha=0.1, max_iter=500, tol=1e-3)
        return make_pipeline(StandardScaler(), network)
    network = neural_network.MLPRegressor(alpha=0.1, max_iter=500, tol=1e-3)
    scaled = make_pipeline(StandardScaler(), network)
    return compose.TransformedTargetRegressor(scaled, transformer=StandardScaler())


def choose_estimator(model: Any, target: Target, seed: int) -> Any:
    """A copy of the user's model, or a named one, with `seed` for any random state left open."""
    if model is None:
        return None
    from sklearn.base import clone

    model = _named_model(model, target) if isinstance(model, str) else clone(model)
    if is_classifier(model):
        require(
            target.has_classes, "this `model` is a classifier, so its `metric` must be of classes"
        )
    else:
        require(not target.has_classes, "`y` holds classes, so the `model` must be a classifier")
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
        return features.data[features.rows] if features.is_sparse else features.read(ALL)
    X = as_dense(X) if is_tensor(X) else X
    found = count_rows(X)
    require(found == n_rows, f"`X` has {found:,} rows, not {n_rows:,}")
    is_one_feature = getattr(X, "ndim", 0) == 1 and X.dtype.kind in "biuf"
    return np.asarray(X)[:, None] if is_one_feature else X


def _fitted(model: Any, X: Any, y: Any, rows: Ints) -> Any:
    from sklearn.base import clone

    return clone(model).fit(take_rows(X, rows), y)


# ---- A regressor ---------------------------------------------------------------------------------


def _predictor(model: Any, X: Any, values: Floats, fit: Ints) -> Callable[[Ints], Floats]:
    fitted = _fitted(model, X, values[:, 0] if values.shape[1] == 1 else values, fit)

    def predict(rows: Ints) -> Floats:
        found = np.asarray(fitted.predict(take_rows(X, rows)), float)
        if not np.isfinite(found).all():
            raise ValueError("its predictions are not finite")
        return found.reshape(len(rows), values.shape[1])

    return predict


def _regress(model: Any, X: Any, training: Training) -> Fit:
    """Add the better of two steps to the baseline: the model centred, or a model of residuals."""

    def own(fit: Ints, held: Ints) -> tuple[Floats, Floats]:
        """The model's predictions, and those less the baseline of its training predictions."""
        predict = _predictor(model, X, training.y[fit], fit)
        alone, trained = predict(held), predict(fit)
        centres = expected(training.design, trained, fit, held)
        return alone, without_rounding(alone - centres, trained)

    def on_residuals(fit: Ints, held: Ints) -> Floats:
        return _predictor(model, X, training.residuals(fit), fit)(held)

    fit, held, loss = training.fold.fit, training.fold.held, training.target.loss
    trial = training.inner_folds(fit) == 0
    inner = fit[~trial], fit[trial]
    error = training.y[fit[trial]] - training.expected(*inner)
    steps = {"centred": own(*inner)[1]}
    # A model of counts or of logs cannot be fitted to negative residuals.
    with suppress(ValueError), np.errstate(invalid="ignore"):
        steps["residuals"] = on_residuals(*inner)
    weights = {name: np.maximum(slopes(step, error, loss), 0) for name, step in steps.items()}
    errors = {name: share_left(error, weights[name] * step, loss) for name, step in steps.items()}
    best = min(errors, key=errors.__getitem__)
    alone, centred = own(fit, held)
    step = centred if best == "centred" else on_residuals(fit, held)
    choices = Choices(combination=best, weights=weights[best])
    return Fit(alone, weights[best] * step, errors[best], choices)


# ---- A classifier --------------------------------------------------------------------------------


@dataclass(frozen=True)
class _Outputs:
    """A classifier's outputs, each with a column for every class of the target."""

    labels: Floats  # one-hot
    scores: Floats
    logs: Floats
    scaled: bool  # whether the scores are probabilities


def _class_outputs(model: Any, X: Any, target: Classes, fit: Ints, held: Ints) -> _Outputs:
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


def _opinions(logs: Floats, training: Training, fit: Ints, held: Ints) -> Floats:
    """(rows, classes, 3): the logs of the model, of the group's shares, and of the prior."""
    y = training.y[fit]
    prior = np.broadcast_to(np.log(np.maximum(y.mean(0), 0.5 / len(y))), logs.shape)
    return np.stack([logs, np.log(shares(training.design, y, fit, held)), prior], -1)


def _combining_weights(opinions: Floats, y: Floats) -> Floats:
    """The weights of least log loss, drawn slightly toward the group's shares alone."""
    from scipy.optimize import minimize
    from scipy.special import log_softmax

    group_alone = np.array([0.0, 1.0, 0.0])

    def loss(weights: Floats) -> tuple[float, Floats]:
        logs, away = log_softmax(opinions @ weights, 1), weights - group_alone
        gradient = np.tensordot(np.exp(logs) - y, opinions, 2) + away
        return (away @ away / 2 - (y * logs).sum()) / len(y), gradient / len(y)

    bounds = [(0, None), (0, None), (None, None)]
    return minimize(loss, group_alone, jac=True, method="L-BFGS-B", bounds=bounds).x


def _classify(model: Any, X: Any, training: Training, target: Classes) -> Fit:
    from scipy.special import softmax

    fit, held = training.fold.fit, training.fold.held
    trial = training.inner_folds(fit) == 0
    inner = fit[~trial], fit[trial]
    opinions = _opinions(_class_outputs(model, X, target, *inner).logs, training, *inner)
    y, reduced = training.y[fit[trial]], training.expected(*inner)
    weights = _combining_weights(opinions, y)
    error = share_left(y - reduced, softmax(opinions @ weights, 1) - reduced, target.loss)
    own = _class_outputs(model, X, target, fit, held)
    full = softmax(_opinions(own.logs, training, fit, held) @ weights, 1)
    step, choices = full - training.expected(fit, held), Choices(weights=weights)
    return Fit(own.scores, step, error, choices, scaled=own.scaled, labels=own.labels)


def fit_estimator(model: Any, X: Any, training: Training, where: str) -> Fit:
    """Fit the model on one fold, and join it to the group on the first inner fold."""
    try:
        X = _as_given(X, len(training.y))
        if isinstance(training.target, Classes):
            return _classify(model, X, training, training.target)
        return _regress(model, X, training)
    except MemoryError:
        raise
    except Exception as error:  # the user's own code
        cause = textwrap.shorten(f"{type(error).__name__}: {error}", 400)
        raise InputError(f"the `model` failed in {where}: {cause}") from error
