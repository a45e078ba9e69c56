"""A `metric` that is a function, a scikit-learn scorer or a scorer's name, and what it takes."""

import inspect
import math
import warnings
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from dataclasses import dataclass
from functools import partial
from typing import Any, Literal

import numpy as np
from numpy.typing import NDArray

from _two_numbers.base.arrays import Floats, Ints
from _two_numbers.base.errors import InputError, cause_of, require

RANKING_METRICS = ("auroc", "average_precision")
CLASS_METRICS = ("accuracy", "balanced_accuracy", "f1_macro", *RANKING_METRICS, "log_loss", "brier")
NUMBER_METRICS = ("r2", "pearson", "spearman", "kendall", "mse", "rmse", "mae", "km")

# What is built in of scikit-learn's: a scorer's name -> our name, its function and its keywords.
_BUILT_IN: dict[str, tuple[str, str, dict[str, str]]] = {
    "r2": ("r2", "r2_score", {}),
    "neg_mean_squared_error": ("mse", "mean_squared_error", {}),
    "neg_root_mean_squared_error": ("rmse", "root_mean_squared_error", {}),
    "neg_mean_absolute_error": ("mae", "mean_absolute_error", {}),
    "accuracy": ("accuracy", "accuracy_score", {}),
    "balanced_accuracy": ("balanced_accuracy", "balanced_accuracy_score", {}),
    "f1_macro": ("f1_macro", "f1_score", {"average": "macro"}),
    "roc_auc": ("auroc", "roc_auc_score", {}),
    "roc_auc_ovr": ("auroc", "roc_auc_score", {"multi_class": "ovr"}),
    "average_precision": ("average_precision", "average_precision_score", {}),
    "neg_log_loss": ("log_loss", "log_loss", {}),
    "neg_brier_score": ("brier", "brier_score_loss", {}),
}
_METHODS = ("predict", "predict_proba", "decision_function")
_TRIAL_ROWS = 200

# "ranks" are probabilities or margins, of which only the order counts.
Takes = Literal["numbers", "labels", "probabilities", "ranks"]


class _StandIn:
    """An estimator whose predictions are made already. It notes what else it is asked for."""

    def __init__(self, method: str = "", answer: Any = None, classes: Any = None) -> None:
        def respond(X: Any) -> Any:
            return answer

        respond.__name__ = method  # by which a scorer knows what it got
        self.asked: list[str] = []
        self.classes_ = classes
        setattr(self, method, respond)

    def __getattr__(self, name: str) -> Any:
        self.asked.append(name)
        raise AttributeError(f"a scorer gets only predictions here, and no {name!r}")

    def __sklearn_tags__(self) -> Any:
        from sklearn.utils import Tags, TargetTags

        kind = "regressor" if self.classes_ is None else "classifier"
        return Tags(estimator_type=kind, target_tags=TargetTags(required=True))


def _parameters(function: Callable[..., Any]) -> dict[str, inspect.Parameter]:
    with suppress(TypeError, ValueError):  # compiled code may have no signature
        return dict(inspect.signature(function).parameters)
    return {}


def _methods_asked(function: Callable[..., Any]) -> tuple[str, ...]:
    """The methods that a scorer would call, the first by preference. A plain function has none."""
    parameters = _parameters(function)
    needed = [p for p in parameters.values() if p.default is p.empty and p.kind < p.VAR_POSITIONAL]
    if len(needed) < 3 and list(parameters)[:1] != ["estimator"]:
        return ()
    estimator = _StandIn()
    with suppress(Exception):
        function(estimator, None, np.arange(2))
    methods = tuple(name for name in dict.fromkeys(estimator.asked) if name in _METHODS)
    require(
        methods,
        "`metric` must be a function f(y, p), or a scorer that uses only the estimator's "
        "predictions, since the baseline is scored by it too",
    )
    return methods


@contextmanager
def quietly() -> Iterator[None]:
    """For trying a metric on guesses of our own, whose warnings are not the user's concern."""
    with warnings.catch_warnings(), np.errstate(all="ignore"):
        warnings.simplefilter("ignore")
        yield


def softened(codes: Ints, n_classes: int, doubt: Any) -> Floats:
    """Probabilities that give each row's class all but a share `doubt`, which is spread evenly."""
    return np.eye(n_classes)[codes] * (1 - doubt) + doubt / n_classes


@dataclass(frozen=True)
class MetricFunction:
    """A function f(y, p), or a scorer f(estimator, X, y), as a function of predictions."""

    name: str
    function: Callable[..., Any]
    methods: tuple[str, ...]  # those that a scorer calls

    @property
    def takes_all_axes(self) -> bool:
        return bool(self.methods) or "multioutput" in getattr(self.function, "keywords", {})

    def _column_of_two(self, classes: Any) -> int:
        """The second class's, unless the function names the first as its positive one."""
        positive = _parameters(self.function).get("pos_label")
        return 0 if positive and positive.default == classes[0] else 1

    def _result(self, truth: Any, guess: Any, classes: Any) -> Any:
        if self.methods:
            if self.methods[0] == "decision_function" and guess.shape[1] == 2:
                guess = guess[:, 1]
            return self.function(_StandIn(self.methods[0], guess, classes), None, truth)
        if classes is not None and len(classes) == 2:
            guess = guess[:, self._column_of_two(classes)]
        return self.function(truth, guess)

    def __call__(self, truth: Any, guess: Any, classes: Any = None) -> float:
        """The score of numbers or labels or, with `classes`, of a column for each of those."""
        try:
            result = self._result(truth, guess, classes)
        except MemoryError:
            raise
        except Exception as error:  # the user's own code
            raise InputError(f"the `metric` function failed: {cause_of(error)}") from error
        result = getattr(result, "statistic", result)  # SciPy adds a p-value
        value = np.asarray(None if isinstance(result, (tuple, list)) else result)
        what = f"an array of shape {value.shape}" if value.ndim else f"a {type(result).__name__}"
        require(
            value.size == 1 and value.dtype.kind in "biuf",
            f"the `metric` function must return one number, and returns {what}; wrap it in a "
            "function that picks the number",
        )
        return float(value.item())

    def tried(self, truth: Any, guess: Any, classes: Any = None) -> float:
        """The same on made-up or resampled rows: quietly, and NaN where it fails."""
        with quietly(), suppress(InputError):
            return self(truth, guess, classes)
        return math.nan

    def _lead(self, truth: Any, good: Any, classes: Any = None) -> float:
        """The side on which good guesses score, against the same on other rows; 0 for neither."""
        own, other = (self.tried(truth, guess, classes) for guess in (good, np.roll(good, 1, 0)))
        differ = math.isfinite(own - other) and not math.isclose(own, other)
        return math.copysign(1, own - other) if differ else 0

    def _rejects_fractions(self, fractions: Floats) -> bool:
        """As scikit-learn's metrics of classes do, given such a truth."""
        try:
            with quietly():
                self(fractions, fractions)
        except InputError as error:
            return isinstance(error.__cause__, ValueError)
        return False

    def takes(self, values: NDArray[Any]) -> Takes:
        """What it needs of a model of a target with these distinct values, in their order.

        No signature tells, so it is tried: it takes what it can tell good from bad guesses by.
        """
        count, rng = len(values), np.random.default_rng(0)
        codes = np.arange(max(_TRIAL_ROWS, count)) % count
        truth, noise = values[codes], rng.uniform(0.1, 0.9, len(codes))
        chances = (2 * rng.dirichlet(np.ones(count), len(codes)) + softened(codes, count, 0.5)) / 3
        plain, moved = (self.tried(truth, each, values) for each in (chances, 2 * chances - 3))
        graded: Takes = "ranks" if math.isclose(plain, moved) else "probabilities"
        if self.methods and self.methods[0] != "predict":
            return graded
        on_labels, on_numbers = self._lead(truth, truth), 0.0
        if values.dtype.kind in "biuf":
            near = truth + np.where(codes, -noise, noise) / 100  # inside the target's range
            on_numbers = self._lead(truth.astype(float), near)
        if not self.methods and (on_chances := self._lead(truth, chances, values)):
            if not on_labels and not on_numbers:
                return graded
            # Between two values, a guess is as much a number as a probability.
            agrees = on_labels * on_chances >= 0 or self._column_of_two(values) == 0
            only_ranks_classes = graded == "ranks" and not self._lead(noise, noise**1.1)
            needs_doubt = not on_labels and set(values.tolist()) == {0, 1}  # it takes their logs
            is_graded = needs_doubt or only_ranks_classes or self._rejects_fractions(noise)
            if count == 2 and agrees and is_graded:
                return graded
        return "labels" if on_labels and not on_numbers else "numbers"


def sklearn_name(metric: Any) -> str | None:
    """The name of the scorer that a name, a function or a scorer is, if we have that built in."""
    if isinstance(metric, str):
        return metric if metric in _BUILT_IN else None
    function, keywords = metric, {}
    if isinstance(metric, partial) and not metric.args:
        function, keywords = metric.func, metric.keywords
    if not str(getattr(function, "__module__", "")).startswith("sklearn.metrics"):
        return None
    from sklearn import metrics

    def same(ours: dict[str, Any], theirs: dict[str, Any]) -> bool:
        with suppress(ValueError):  # an array among the keywords
            return ours == theirs
        return False

    for name, (_, own, own_keywords) in _BUILT_IN.items():
        if function is getattr(metrics, own) and same(keywords, own_keywords):
            return name
        if same(getattr(metric, "__dict__", {}), vars(metrics.get_scorer(name))):
            return name
    return None


def read_metric(metric: Any) -> Any:
    """Our name for a metric if it is built in, or a `MetricFunction`. Anything else as it is."""
    if name := sklearn_name(metric):
        return _BUILT_IN[name][0]
    name = getattr(metric, "__name__", "custom")
    if isinstance(metric, str) and metric not in (*CLASS_METRICS, *NUMBER_METRICS):
        from sklearn.metrics import get_scorer, get_scorer_names

        if metric in get_scorer_names():
            name, metric = metric, get_scorer(metric)
    return MetricFunction(name, metric, _methods_asked(metric)) if callable(metric) else metric
