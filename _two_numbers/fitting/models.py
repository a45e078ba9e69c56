"""The `model` of a call, fitted as scikit-learn's cross-validation would fit it, but seeded."""

from __future__ import annotations

import inspect
import os
import random
import threading
import warnings
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from _two_numbers.base.arrays import ALL, Ints, count_rows, take_rows
from _two_numbers.base.errors import InputError, cause_of, listing, require
from _two_numbers.base.memory import require_memory
from _two_numbers.inputs.columns import as_dense, native, stacked_lists
from _two_numbers.inputs.features import Stored, open_features
from _two_numbers.inputs.rows import Rows
from _two_numbers.inputs.splits import is_splitter
from _two_numbers.inputs.targets import Target
from _two_numbers.scoring.metrics import Metric

MODELS = ("logistic", "boosting", "mlp", "forest")
_DENSE_CELLS = 2**25  # up to here a named model gets sparse features as an array
_ONE_FIT = threading.RLock()  # the global generators and warning filters serve all threads


def _tags(model: Any) -> Any:
    from sklearn.utils import get_tags

    with suppress(AttributeError):  # it does not inherit from BaseEstimator
        return get_tags(model)
    return None


def is_classifier(model: Any) -> bool | None:
    """None where the target decides: for no model, and for a name that stands for either."""
    if model is None or isinstance(model, str):
        return model == "logistic" or None
    from sklearn.base import ClassifierMixin

    # A stack has no `predict` until it is fitted, though its class does.
    predicts = hasattr(model, "predict") or hasattr(type(model), "predict")
    require(
        _is_estimator(model) and hasattr(model, "fit") and predicts,
        f"`model` must be a scikit-learn estimator, such as Ridge(), or one of {listing(MODELS)}",
    )
    if tags := _tags(model):
        return tags.estimator_type == "classifier"
    declared = getattr(model, "_estimator_type", None)
    return declared == "classifier" or isinstance(model, ClassifierMixin)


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


def _is_estimator(part: Any) -> bool:
    return hasattr(part, "get_params") and not isinstance(part, type)


def _is_sklearns(part: Any) -> bool:
    return type(part).__module__.startswith("sklearn.")


def _parts(value: Any, foreign: bool = True) -> Iterator[Any]:
    """An estimator and all that its parameters hold, at any depth: steps, grids, splitters.

    Unless `foreign`, only scikit-learn's own estimators are opened.
    """
    if isinstance(value, (dict, list, tuple)):
        inner = list(value.values() if isinstance(value, dict) else value)
    elif inspect.ismethod(value):
        inner = [value.__self__] if _is_sklearns(value.__self__) else []
    else:
        yield value
        is_open = _is_estimator(value) and (foreign or _is_sklearns(value))
        inner = list(value.get_params(deep=False).values()) if is_open else []
    for each in inner:
        yield from _parts(each, foreign)


def _learnt(part: Any) -> set[str]:
    names = (name for name, value in getattr(part, "__dict__", {}).items() if value is not None)
    return {name for name in names if name.endswith("_") and not name.startswith("_")}


def _is_fitted(part: Any) -> bool:
    """Whether it holds more than its constructor gives it."""
    from sklearn.frozen import FrozenEstimator

    if isinstance(part, FrozenEstimator):
        return True
    if not hasattr(part, "fit") or isinstance(part, type) or not _learnt(part):
        return False
    fresh = type(part)(**part.get_params(deep=False)) if _is_estimator(part) else None
    return bool(_learnt(part) - _learnt(fresh))


def _seed(model: Any, seed: int) -> None:
    """Give `seed` to the model's own open random state, or to a lone one, and others their own.

    What another library's estimator holds stays open, since it may be copied many times over.
    That draws from the global generator, which is seeded for each fit.
    """

    def is_open(part: Any) -> bool:
        if _is_estimator(part):
            return part.get_params(deep=False).get("random_state", 0) is None
        shuffles = is_splitter(part) and getattr(part, "shuffle", True)
        return shuffles and getattr(part, "random_state", 0) is None

    unset = list(filter(is_open, _parts(model, foreign=False)))
    for part, other in zip(unset, np.random.SeedSequence(seed).generate_state(len(unset)) // 2):
        own = seed if part is model or len(unset) == 1 else int(other)
        if hasattr(part, "set_params"):
            part.set_params(random_state=own)
        else:
            part.random_state = own


def _needs_groups(part: Any) -> bool:
    declares = is_splitter(part) and hasattr(part, "get_metadata_routing")
    return declares and bool(part.get_metadata_routing().consumes("split", ["groups"]))


def _picks_its_own_columns(part: Any) -> bool:
    is_custom = hasattr(part, "transform") and not _is_sklearns(part)
    return is_custom or type(part).__name__ in ("ColumnTransformer", "FunctionTransformer")


@contextmanager
def isolated() -> Iterator[None]:
    """Restore the global generators afterwards, and let no Ctrl-C end only one fit.

    scikit-learn's networks catch it, warn, and return as if they were trained.
    """

    def show(message: Any, *details: Any) -> None:
        if str(message).startswith("Training interrupted"):
            raise KeyboardInterrupt
        usual(message, *details)

    with _ONE_FIT, warnings.catch_warnings():
        usual, states = warnings.showwarning, (np.random.get_state(), random.getstate())
        warnings.filterwarnings("always", "Training interrupted")
        warnings.showwarning = show  # type: ignore[assignment]
        try:
            yield
        finally:
            np.random.set_state(states[0])
            random.setstate(states[1])


@dataclass(frozen=True)
class Model:
    """An unfitted estimator, and all that decides how it is fitted and what is asked of it."""

    estimator: Any
    name: str | None  # of a named model
    seed: int
    metric: Metric
    groups: NDArray[Any] | None  # each row's, if a splitter inside the estimator needs them

    @property
    def is_pairwise(self) -> bool:
        """Whether the features are a kernel or distances, with a column for each row."""
        tags = _tags(self.estimator)
        return bool(tags and tags.input_tags.pairwise)

    def with_features(self, X: Any, n_rows: int) -> tuple[Model, Any]:
        """The model for these features, and the features as it is to get them."""
        if isinstance(X, (str, os.PathLike, Stored)):
            features = open_features(X, n_rows)
            X = features.data[features.rows] if features.is_sparse else features.read(ALL)
        is_sparse = hasattr(X, "tocsr")
        X = X.tocsr() if is_sparse else as_dense(X)
        require(hasattr(X, "__len__") or hasattr(X, "shape"), "`X` must hold rows")
        require(count_rows(X) == n_rows, f"`X` has {count_rows(X):,} rows, not {n_rows:,}")
        if not any(map(_picks_its_own_columns, _parts(self.estimator))):
            X = stacked_lists(X)
        X = native(X)
        if self.is_pairwise:
            X = X if is_sparse else np.asarray(X)
            require(
                X.shape == (n_rows, n_rows),
                f"this `model` takes a kernel or distances, so `X` must be {n_rows:,} by "
                f"{n_rows:,}, not {X.shape}; with tasks, report on each one's own square",
            )
        return self._with_sparse(X) if self.name and is_sparse else (self, _as_column(X))

    def _with_sparse(self, X: Any) -> tuple[Model, Any]:
        from sklearn.base import clone

        cells = X.shape[0] * X.shape[1]
        if cells <= _DENSE_CELLS or self.name == "boosting":
            require_memory(24 * cells, "boosting on sparse features", "use `model=forest`")
            return self, X.toarray()
        estimator = clone(self.estimator)  # to centre the features would make them dense
        centring = [name for name in estimator.get_params() if name.endswith("scaler__with_mean")]
        return replace(self, estimator=estimator.set_params(**dict.fromkeys(centring, False))), X

    def rows_of(self, X: Any, rows: Ints, fit: Ints) -> Any:
        """The features of some rows, for a fit on the rows `fit`."""
        return X[np.ix_(rows, fit)] if self.is_pairwise else take_rows(X, rows)

    def fitted(self, X: Any, y: Any, fit: Ints) -> Any:
        """A copy, fitted on the rows `fit`. This seeds the global generators, so be `isolated`."""
        from sklearn import config_context
        from sklearn.base import clone

        estimator, X = clone(self.estimator), self.rows_of(X, fit, fit)
        np.random.seed(self.seed)
        random.seed(self.seed)
        last = estimator
        while _is_sklearns(last) and hasattr(last, "steps"):  # every step gets all of the rows
            last = last.steps[-1][1]
        if self.groups is None:
            estimator.fit(X, y)
        elif list(filter(_needs_groups, _parts(estimator))) == [getattr(last, "cv", None)]:
            last.cv = list(last.cv.split(X, y, self.groups[fit]))
            estimator.fit(X, y)
        else:  # only the estimators between know which rows reach a splitter further down
            with config_context(enable_metadata_routing=True):
                estimator.fit(X, y, groups=self.groups[fit])
        return estimator


def _as_column(X: Any) -> Any:
    """A single numeric feature as the column that estimators take."""
    is_flat = len(getattr(X, "shape", ())) == 1 or type(X).__name__.endswith("Array")
    if isinstance(X, (list, tuple)):
        is_flat = pd.api.types.is_number(X[0])
    return np.asarray(X)[:, None] if is_flat and np.asarray(X).dtype.kind in "biuf" else X


def choose_model(given: Any, rows: Rows, metric: Metric, seed: int) -> Model | None:
    """A copy of the user's estimator or a named one, checked against the target and seeded."""
    if given is None:
        return None
    from sklearn.base import clone

    name, has_classes = given if isinstance(given, str) else None, rows.target.has_classes
    try:
        estimator = _named_model(name, rows.target) if name is not None else clone(given)
    except (TypeError, RuntimeError, AttributeError) as error:
        raise InputError(f"the `model` cannot be cloned: {cause_of(error)}") from error
    if is_classifier(estimator):
        require(
            has_classes,
            "this `model` is a classifier, so `y` must be one column and the `metric` of classes; "
            "for several labels a row, pass its probabilities as `pred`",
        )
    else:
        require(not has_classes, "`y` holds classes, so the `model` must be a classifier")
    fitted = [type(part).__name__ for part in _parts(estimator) if _is_fitted(part)]
    require(
        not fitted,
        f"{listing(fitted, 1)} in the `model` stays fitted when it is cloned, so it may have seen "
        "the test rows; pass an unfitted one, or its predictions as `pred`",
    )
    seed %= 2**32
    _seed(estimator, seed)
    needs_groups = any(map(_needs_groups, _parts(estimator)))
    groups = (rows.clusters or rows.groups).original if needs_groups else None
    return Model(estimator, name, seed, metric, groups)
