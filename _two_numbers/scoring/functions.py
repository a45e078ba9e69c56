"""The metric of a call: a built-in one, or one made of a user's function or scorer."""

import math
from dataclasses import replace
from functools import partial
from typing import Any

import numpy as np
from numpy.typing import NDArray

from _two_numbers.base.arrays import Floats
from _two_numbers.base.errors import InputError, listing, require
from _two_numbers.inputs.scorers import MetricFunction, read_metric, sklearn_name, softened
from _two_numbers.inputs.targets import Classes, Target
from _two_numbers.scoring.metrics import METRICS, PRIORS, Metric, by_rows
from _two_numbers.scoring.resampling import Scorer, mean_over_strata


def _of_numbers(call: Any, y: Floats, predicted: Floats, together: bool) -> float:
    if together and y.shape[1] > 1:
        return call(y, predicted)
    return float(np.mean([call(truth, guess) for truth, guess in zip(y.T, predicted.T)]))


def _of_labels(call: Any, y: Floats, predicted: Floats, classes: NDArray[Any]) -> float:
    """A row of NaN is no class. It gets a label from outside, if it does not matter which."""
    truth, guess, stray = classes[y.argmax(1)], classes[predicted.argmax(1)], np.isnan(predicted)
    if not stray.any():
        return call(truth, guess)
    outside: Any = (" ", "\uffff")
    if classes.dtype.kind in "biuf":
        outside = int(classes.min()) - 1, int(classes.max()) + 2
    low, high = (call(truth, np.where(stray[:, 0], label, guess)) for label in outside)
    require(
        math.isclose(low, high, abs_tol=1e-12) or math.isnan(low),
        "some labels in `pred` are no class, and this `metric` function asks how far off each is; "
        "replace them with classes",
    )
    return low


def _of_columns(
    call: Any, y: Floats, predicted: Floats, classes: NDArray[Any], clip: bool
) -> float:
    if clip and (predicted.min() < 0 or predicted.max() > 1):  # a baseline with covariates
        predicted = np.clip(predicted, 0, 1)
        predicted /= predicted.sum(1, keepdims=True)
    return call(classes[y.argmax(1)], predicted, classes)


def _scorer(function: MetricFunction, score: Any, y: Floats, predicted: Floats) -> Scorer:
    """To fail on the rows as they are is an error. On a resample it is an undefined score."""

    def on_resamples(counts: Floats) -> Floats:
        values = np.full(counts.shape[1], np.nan)
        for draw in np.flatnonzero(counts.any(0)):
            rows = np.repeat(np.arange(len(y)), counts[:, draw].astype(int))
            call = function if (counts[:, draw] == 1).all() else function.tried
            values[draw] = score(call, y[rows], predicted[rows])
        return values

    return on_resamples


def _metric(function: MetricFunction, score: Any, scales: tuple[str, ...], **traits: Any) -> Metric:
    statistic = by_rows(partial(_scorer, function, score), builtin=False)
    return Metric(function.name, statistic, scales, **traits)


def _for_classes(function: MetricFunction, classes: NDArray[Any]) -> Metric:
    takes, methods = function.takes(classes), function.methods
    if takes in ("numbers", "labels"):
        notes = []
        if takes == "numbers" and len(classes) == 2 and not methods:
            notes.append(
                "The `metric` function was given predicted labels. For probabilities, pass "
                "make_scorer(f, response_method='predict_proba')."
            )
        score = partial(_of_labels, classes=classes)
        return _metric(function, score, PRIORS, methods=("predict",), notes=tuple(notes))
    score = partial(_of_columns, classes=classes, clip=takes == "probabilities")
    if takes == "ranks":
        methods = methods or ("predict_proba", "decision_function")
        return _metric(function, score, ("means",), ranks_classes=True, methods=methods)
    require(
        methods[:1] != ("decision_function",),
        "this `metric` takes margins by their size, and the baseline has none to set against "
        "them; use one of labels, probabilities or ranks",
    )
    # Like the log loss, some have no bound on a confident mistake, which a group's mean can be.
    codes = np.arange(len(classes))
    sure, surer = (
        function.tried(classes, softened(np.roll(codes, 1), len(codes), doubt), classes)
        for doubt in (1e-6, 1e-12)
    )
    typical = "mean" if math.isclose(sure, surer, rel_tol=0.01, abs_tol=1e-3) else "strong"
    return _metric(function, score, ("shares",), typical=typical, needs_probabilities=True)


def _with_direction(metric: Metric, y: Floats) -> Metric:
    """Higher is better if the truth scores higher against itself than other rows' values do."""
    right = softened(y.argmax(1), y.shape[1], 1e-12) if metric.needs_probabilities else y
    shuffled, strata = np.random.default_rng(0).permutation(right), np.zeros(len(y), np.intp)
    for wrong in (shuffled, right[::-1], np.roll(right, 1, 0)):
        with np.errstate(all="ignore"):
            perfect, other = (
                mean_over_strata(metric.statistic(y, guess, strata), strata)
                for guess in (right, wrong)
            )
        if abs(perfect - other) > 1e-9 * (min(y.var(), 1) + min(abs(perfect), abs(other))):
            return replace(metric, sign=1 if perfect > other else -1, perfect=perfect)
    raise InputError(
        "the `metric` function scores the truth no better or worse than a shuffle of it, so its "
        "direction is unknown"
    )


def _built_in(name: Any, given: Any, target: Target) -> Metric:
    require(
        isinstance(name, str) and name in METRICS,
        f"`metric` must be a function, a scikit-learn scorer or its name, or one of "
        f"{listing(METRICS, 20)}",
    )
    metric, is_binary = METRICS[name], len(target.labels) == 2
    if name == "auroc" and (not is_binary or sklearn_name(given) == "roc_auc_ovr"):
        return replace(metric, methods=("predict_proba", "decision_function"))
    if name == "average_precision" and is_binary and target.labels[0] in ("1", "1.0"):
        note = f"Average precision is of class {target.labels[1]}; scikit-learn's is of class 1."
        return replace(metric, notes=(note,))
    return metric


def choose_metric(given: Any, target: Target) -> Metric:
    """The metric of a name, a function or a scorer."""
    chosen = read_metric(given)
    if not isinstance(chosen, MetricFunction):
        return _built_in(chosen, given, target)
    if isinstance(target, Classes):
        metric = _for_classes(chosen, np.array(target.classes.names.tolist()))
    else:
        is_of_classes = isinstance(given, str) and chosen.takes(np.arange(2)) != "numbers"
        require(
            chosen.methods[:1] in ((), ("predict",)) and not is_of_classes,
            "this `metric` scores a classifier, so `y` must be one column of class labels",
        )
        score = partial(_of_numbers, together=chosen.takes_all_axes)
        metric = _metric(chosen, score, ("means", "medians", "ranks"))
    return _with_direction(metric, target.values)
