"""A scikit-learn estimator, alone and together with the group, for one fold."""

from collections.abc import Callable
from contextlib import suppress
from functools import cached_property
from typing import Any, TypeVar

import numpy as np

from _two_numbers.base.arrays import Floats, Ints, ratio, without_rounding
from _two_numbers.base.errors import InputError, cause_of, require
from _two_numbers.base.result import Choices
from _two_numbers.fitting.least_squares import share_left, slopes
from _two_numbers.fitting.models import Model, isolated
from _two_numbers.fitting.scales import shares
from _two_numbers.fitting.shrinkage import expected
from _two_numbers.fitting.training import Fit, Training
from _two_numbers.inputs.scorers import RANKING_METRICS
from _two_numbers.inputs.splits import INNER_FOLDS
from _two_numbers.inputs.targets import Classes
from _two_numbers.scoring.metrics import Metric

_Trial = TypeVar("_Trial")


def _on_trial_fold(training: Training, attempt: Callable[[Ints, Ints], _Trial]) -> _Trial:
    """Call attempt(rows to fit, rows to try on) for the first inner fold on which it works.

    A model that fits all training rows may fail on a part, which can lack a rare category.
    """
    fit = training.fold.fit
    inner = training.inner_folds(fit)
    for number in range(INNER_FOLDS - 1):
        with suppress(ValueError):
            return attempt(fit[inner != number], fit[inner == number])
    return attempt(fit[inner != INNER_FOLDS - 1], fit[inner == INNER_FOLDS - 1])


def _final_weight(weight: Floats, tried: Floats, final: Floats) -> Floats:
    """A weight that was learnt for a step of the spread `tried`, for one of the spread `final`.

    A weight above 1 makes up for a trial fit that was shrunk too far. The final one may not be.
    """
    return np.minimum(weight, np.fmax(1, weight * ratio(tried, final)))


# ---- A regressor ---------------------------------------------------------------------------------


def _predictor(model: Model, X: Any, values: Floats, fit: Ints) -> Callable[[Ints], Floats]:
    fitted = model.fitted(X, values[:, 0] if values.shape[1] == 1 else values, fit)

    def predict(rows: Ints) -> Floats:
        found = np.asarray(fitted.predict(model.rows_of(X, rows, fit)), float)
        if not np.isfinite(found).all():
            raise ValueError("its predictions are not finite")
        return found.reshape(len(rows), values.shape[1])

    return predict


def _regress(model: Model, X: Any, training: Training) -> Fit:
    """Add the better of two steps to the baseline: the model centred, or a model of residuals."""

    def own(fit: Ints, held: Ints) -> tuple[Floats, Floats]:
        """The model's predictions, and those less the baseline of its training predictions."""
        predict = _predictor(model, X, training.y[fit], fit)
        alone, trained = predict(held), predict(fit)
        centres = expected(training.design, trained, fit, held)
        return alone, without_rounding(alone - centres, trained)

    def on_residuals(fit: Ints, held: Ints) -> Floats:
        return _predictor(model, X, training.residuals(fit), fit)(held)

    def trial(fit: Ints, held: Ints) -> tuple[Floats, dict[str, Floats]]:
        steps = {"centred": own(fit, held)[1]}
        # A model of counts or of logs cannot be fitted to negative residuals.
        with suppress(ValueError), np.errstate(invalid="ignore"):
            steps["residuals"] = on_residuals(fit, held)
        return training.y[held] - training.expected(fit, held), steps

    fold, loss = training.fold, training.target.loss
    alone, centred = own(fold.fit_in_order, fold.held)
    error, steps = _on_trial_fold(training, trial)
    weights = {name: np.maximum(slopes(step, error, loss), 0) for name, step in steps.items()}
    errors = {name: share_left(error, weights[name] * step, loss) for name, step in steps.items()}
    best = min(errors, key=errors.__getitem__)
    step = centred if best == "centred" else on_residuals(fold.fit, fold.held)
    spreads = (np.sqrt(loss(each**2).mean(0)) for each in (steps[best], step))
    weight = _final_weight(weights[best], *spreads)
    return Fit(alone, weight * step, errors[best], Choices(combination=best, weights=weight))


# ---- A classifier --------------------------------------------------------------------------------


def _has_a_margin_for_each_pair(fitted: Any) -> bool:
    """With three classes there are as many pairs, so the number of columns does not tell."""
    if hasattr(fitted, "steps"):
        return _has_a_margin_for_each_pair(fitted.steps[-1][1])
    for name in ("best_estimator_", "final_estimator_", "estimator_"):
        if hasattr(fitted, name):
            return _has_a_margin_for_each_pair(getattr(fitted, name))
    return getattr(fitted, "decision_function_shape", "") == "ovo"


class _Outputs:
    """A classifier's outputs, each with a column for every class of the target, or else None."""

    def __init__(self, model: Model, X: Any, target: Classes, fit: Ints, held: Ints) -> None:
        labels = target.original
        self.fitted, self.X = model.fitted(X, labels[fit], fit), model.rows_of(X, held, fit)
        self.code_of = dict(zip(labels.tolist(), target.classes.codes))
        self.known = [self.code_of[label] for label in np.ravel(self.fitted.classes_).tolist()]
        self.shape, self.n_fitted = (len(held), len(target.labels)), len(fit)

    def _for_all_classes(self, values: Any, others: float) -> Floats:
        if not np.isfinite(values).all():
            raise ValueError("its probabilities or margins are not finite")
        columns = np.full(self.shape, others, np.result_type(values, np.float32))
        columns[:, self.known] = values
        return columns

    @cached_property
    def predict(self) -> Floats:
        chosen = [self.code_of[label] for label in np.ravel(self.fitted.predict(self.X)).tolist()]
        return np.eye(self.shape[1])[chosen]

    @cached_property
    def predict_proba(self) -> Floats | None:
        if not hasattr(self.fitted, "predict_proba"):
            return None
        return self._for_all_classes(np.asarray(self.fitted.predict_proba(self.X)), 0)

    @cached_property
    def decision_function(self) -> Floats | None:
        if not hasattr(self.fitted, "decision_function"):
            return None
        margins = np.asarray(self.fitted.decision_function(self.X), float)
        if margins.size == len(margins):
            margins = np.column_stack([-margins, margins])
        elif _has_a_margin_for_each_pair(self.fitted):
            return None
        by_class = margins.shape[1] == len(self.known)
        return self._for_all_classes(margins, margins.min() - 1) if by_class else None

    @property
    def scores(self) -> Floats:
        """The most that it tells: its probabilities, or its margins, or its labels."""
        if self.predict_proba is not None:
            return self.predict_proba.astype(float)
        return self.predict if self.decision_function is None else self.decision_function

    @property
    def logs(self) -> Floats:
        if self.predict_proba is None and self.decision_function is not None:
            return self.decision_function
        return np.log(self.scores + 0.1 / self.n_fitted)  # so few rows cannot rule a class out

    def response(self, metric: Metric) -> Floats:
        """What scikit-learn's scorer would hand to the metric."""
        given = (getattr(self, method) for method in metric.methods)
        found: Any = next((output for output in given if output is not None), None)
        require(
            found is not None,
            f"{metric.name} needs probabilities{' or margins' if metric.ranks_classes else ''} for "
            "each class, and this `model` gives none; use a `metric` of labels, such as accuracy",
        )
        if metric.name == "log_loss":  # which clips at the precision that it is given
            tiny = np.finfo(found.dtype).eps
            found = np.clip(found, tiny, 1 - tiny)
        if metric.name in RANKING_METRICS and metric.perfect is None and self.shape[1] == 2:
            # Only the second column counts, even where the first would break its ties.
            found = np.column_stack([-found[:, 1], found[:, 1]])
        return found.astype(float)


def _terms(logs: Floats, training: Training, fit: Ints, held: Ints) -> Floats:
    """(rows, classes, 3): the logs of the model, of the group's shares, and of the prior."""
    y = training.y[fit]
    prior = np.broadcast_to(np.log(np.maximum(y.mean(0), 0.5 / len(y))), logs.shape)
    return np.stack([logs, np.log(shares(training.design, y, fit, held)), prior], -1)


def _combining_weights(terms: Floats, y: Floats) -> Floats:
    """The weights of least log loss, drawn slightly toward the group's shares alone."""
    from scipy.optimize import minimize
    from scipy.special import log_softmax

    group_alone = np.array([0.0, 1.0, 0.0])

    def loss(weights: Floats) -> tuple[float, Floats]:
        logs, away = log_softmax(terms @ weights, 1), weights - group_alone
        gradient = np.tensordot(np.exp(logs) - y, terms, 2) + away
        return (away @ away / 2 - (y * logs).sum()) / len(y), gradient / len(y)

    bounds = [(0, None), (0, None), (None, None)]
    return minimize(loss, group_alone, jac=True, method="L-BFGS-B", bounds=bounds).x


def _classify(model: Model, X: Any, training: Training, target: Classes) -> Fit:
    from scipy.special import softmax

    def spread(terms: Floats) -> Floats:
        return (terms[..., 0] - terms[..., 2]).std(1).mean()

    def trial(fit: Ints, held: Ints) -> tuple[Floats, float, Floats]:
        terms = _terms(_Outputs(model, X, target, fit, held).logs, training, fit, held)
        y, reduced = training.y[held], training.expected(fit, held)
        weights = _combining_weights(terms, y)
        step = softmax(terms @ weights, 1) - reduced
        return weights, share_left(y - reduced, step, target.loss), spread(terms)

    fit, held = training.fold.fit, training.fold.held
    own = _Outputs(model, X, target, training.fold.fit_in_order, held)
    response, terms = own.response(model.metric), _terms(own.logs, training, fit, held)
    weights, error, tried = _on_trial_fold(training, trial)
    excess = weights[0] - _final_weight(weights[0], tried, spread(terms))
    weights = weights + excess * np.array([-1, 0, 1])  # from the model to the prior
    step = softmax(terms @ weights, 1) - training.expected(fit, held)
    scaled = own.predict_proba is not None
    return Fit(own.scores, step, error, Choices(weights=weights), scaled=scaled, response=response)


def fit_estimator(model: Model, X: Any, training: Training, where: str) -> Fit:
    """Fit the model on one fold, and join it to the group on an inner fold."""
    try:
        model, X = model.with_features(X, len(training.y))
        with isolated():
            if isinstance(training.target, Classes):
                return _classify(model, X, training, training.target)
            return _regress(model, X, training)
    except MemoryError:
        raise
    except Exception as error:  # the user's own code
        cause = error if isinstance(error, InputError) else cause_of(error)
        raise InputError(f"the `model` failed in {where}: {cause}") from error
