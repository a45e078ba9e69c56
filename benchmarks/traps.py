"""Designs that lend a model credit it has not earned, each with a twin that has a real effect.

A maker takes a generator and `real`, the size of the effect that only single rows reveal.
"""

from collections.abc import Callable, Mapping
from functools import partial
from typing import Any

import numpy as np
import pandas as pd
from numpy.random import Generator
from scipy import sparse
from scipy.signal import lfilter
from scipy.special import expit, softmax
from sklearn.linear_model import PoissonRegressor, Ridge
from sklearn.model_selection import TimeSeriesSplit

import two_numbers as tn

FEW: dict[str, Any] = {"n_boot": 20}
Found = Mapping[str, Any]


def balanced(rng: Generator, real: bool, size: int, route: str) -> Found:
    """Every group holds both classes equally often. Groups of two are matched pairs."""
    g, y = np.arange(400) // size, np.arange(400) % 2
    X = rng.normal(size=(400, 5)) + real * 0.8 * y[:, None] * [1, 0, 0, 0, 0]
    given: Any = {"score": X[:, 0]} if route == "score" else {"X": X, "folds": 5}
    return tn.report(y, g, metric="auroc", **given, **FEW)


def few_groups(rng: Generator, real: bool, groups: int, metric: str) -> Found:
    signal, noise = rng.normal(size=(2, 200))
    y, pred = real * 0.5 * signal + noise, (0.5 if real else 0.01) * signal
    call: Any = {"folds": rng.permutation(200) % 20, "average": "pooled", "metric": metric}
    return tn.report(y, np.arange(200) % groups, pred=pred, **call, **FEW)


def new_drugs(rng: Generator, real: bool, named: bool, folds: int) -> Found:
    """Folds hold out whole drugs, and the prediction adds noise that is constant for each."""
    drug, cell = np.divmod(np.arange(50 * 30), 30)
    known, signal = rng.normal(size=30)[cell], real * 0.7 * rng.normal(size=1500)
    y = known + rng.normal(size=50)[drug] + signal + 0.5 * rng.normal(size=1500)
    pred = known + 0.3 * rng.normal(size=50)[drug] + signal
    return tn.report(y, cell, folds=drug % folds, pred=pred, crossed=drug if named else None, **FEW)


def _autoregressions(rng: Generator, memory: float, *shape: int) -> Any:
    return lfilter([(1 - memory**2) ** 0.5], [1, -memory], rng.normal(size=shape))


def in_time(rng: Generator, real: bool, groups: int, memory: float, folds: bool) -> Found:
    """Target and score are independent autoregressions, in rows ordered by time."""
    steps = 2000 // groups
    own, other = _autoregressions(rng, memory, 2, groups, steps)
    g, y = np.tile(np.arange(groups), steps), (own + rng.normal(size=(groups, 1))).T.ravel()
    split: Any = {"folds": TimeSeriesSplit(4)} if folds else {"train": np.arange(2000) < 1000}
    return tn.report(y, g, score=(other + real * own).T.ravel(), **split, **FEW)


def shared_shocks(rng: Generator, real: bool) -> Found:
    """Ten groups follow one autoregression, and their scores another."""
    step, g = np.divmod(np.arange(3000), 10)
    (own, other), noises = _autoregressions(rng, 0.9, 2, 300)[:, step], rng.normal(size=(2, 3000))
    y = rng.normal(size=10)[g] + own + 0.7 * noises[0]
    return tn.report(y, g, step < 150, score=other + noises[1] / 2 + real * y, **FEW)


def last_value(rng: Generator, real: bool) -> Found:
    """A random walk, forecast by the last value of another or, in the twin, by its own."""
    own, other = rng.normal(size=(2, 401)).cumsum(1)
    pred = (own if real else other)[300:-1]
    return tn.report(own[1:], [0] * 400, np.arange(400) < 300, pred=pred, **FEW)


def linked(rng: Generator, real: bool, link: str, fitted: bool = False, blur: float = 0) -> Found:
    """User and item effects through a link. The twin also knows an interaction."""
    user, item, train = (
        rng.integers(100, size=4000),
        rng.integers(60, size=4000),
        rng.random(4000) < 0.7,
    )
    signal, noise = real * 0.5 * rng.normal(size=4000), rng.normal(size=4000)
    index = 0.9 * (rng.normal(size=100)[user] + rng.normal(size=60)[item]) + signal
    dummies = sparse.hstack(
        [sparse.eye(100, format="csr")[user], sparse.eye(60, format="csr")[item]]
    )
    X, call = sparse.hstack([dummies, signal[:, None]], "csr"), {"crossed": item, **FEW}
    if link == "logistic":
        return tn.report(
            rng.random(4000) < expit(2 * index), user, train, score=expit(2 * index), **call
        )
    if link == "exponential":
        y, pred = rng.poisson(np.exp(0.7 * index + 1)), np.exp(0.7 * index + 1)
        if fitted:
            pred = PoissonRegressor(alpha=1e-3).fit(X[train], y[train]).predict(X)
    else:
        y = np.clip(np.round(3.6 + index + 0.7 * noise), 1, 5)
        pred = np.clip(Ridge().fit(X[train], y[train]).predict(X) if fitted else 3.6 + index, 1, 5)
        pred = pred.round() if link == "rounded" else pred
    return tn.report(y, user, train, pred=pred + blur * rng.normal(size=4000), **call)


def linked_classes(rng: Generator, real: bool, ordered: bool) -> Found:
    """Three classes' chances from user and item effects: ordinal, or a smoothed softmax."""
    user, item = rng.integers(60, size=(2, 2000))
    index = rng.normal(size=(60, 3))[user] + rng.normal(size=(60, 3))[item]
    index += real * 0.7 * rng.normal(size=(2000, 3))
    if ordered:
        chances = np.diff(expit([-1, 1] - 2 * index[:, :1]), prepend=0, append=1)
    else:
        chances = 0.03 + 0.91 * softmax(1.5 * index, axis=1)
    y = np.array(list("abc"))[(rng.random((2000, 1)) > chances.cumsum(1)[:, :2]).sum(1)]
    return tn.report(y, user, rng.random(2000) < 0.6, pred=chances, crossed=item, **FEW)


def curved_covariate(rng: Generator, real: bool, curve: Callable[[Any], Any]) -> Found:
    g, (age, signal, noise) = np.arange(800) % 20, rng.normal(size=(3, 800))
    pred = rng.normal(size=20)[g] + curve(age) + real * 0.5 * signal
    return tn.report(pred + noise, g, np.arange(800) < 400, pred=pred, covariates=age, **FEW)


def own_means(rng: Generator, real: bool, turned: bool) -> Found:
    """Out-of-fold group means as a score, on the same folds; or turned round, with some noise."""
    g, fold, (signal, noise) = np.arange(600) % 40, np.arange(600) // 120, rng.normal(size=(2, 600))
    y, cell = rng.normal(size=40)[g] + real * 0.6 * signal + noise, 5 * g + fold
    means = (np.bincount(g, y)[g] - np.bincount(cell, y)[cell]) / 12
    score = (-means if turned else means) + (real or turned * 0.1) * signal
    return tn.report(y, g, folds=fold, score=score, **FEW)


def undone_means(rng: Generator, real: bool, route: str) -> Found:
    """The true group means, less the error of the out-of-fold means; or those, blurred, as `X`."""
    g, fold, (signal, noise) = np.arange(600) % 40, np.arange(600) // 120, rng.normal(size=(2, 600))
    true, cell = rng.normal(size=40)[g], 5 * g + fold
    y = true + real * 0.5 * signal + noise
    means = (np.bincount(g, y)[g] - np.bincount(cell, y)[cell]) / 12
    if route == "pred":
        return tn.report(y, g, folds=fold, pred=2 * true - means + real * 0.5 * signal, **FEW)
    X = np.column_stack([means + 0.2 * rng.normal(size=600), signal])
    return tn.report(y, g, folds=fold, X=X, **FEW)


def _strongest(parts: Mapping[Any, Found]) -> Found:
    """The most that any of several claims."""
    readings = {part["reading"] for part in parts.values()}
    leads = any(part["resolved"] and part["verdict"] == "H exceeds B" for part in parts.values())
    reading = next((each for each in ("gain", "signal") if each in readings), "unresolved")
    return {"reading": reading, "resolved": leads, "verdict": "H exceeds B"}


def many_predictions(rng: Generator, real: bool, noise: float) -> Found:
    g, train, noises = np.arange(600) % 20, np.arange(600) < 300, rng.normal(size=(30, 600))
    y = rng.normal(size=20)[g] + real * 0.5 * noises[0] + rng.normal(size=600)
    means = np.bincount(g[train], y[train])[g] / 15
    pred = dict(enumerate(means + noise * noises))
    return _strongest(tn.compare(y, g, train, pred=pred, **FEW)["candidates"])


def scanned(rng: Generator, real: bool, second: bool) -> Found:
    """The prediction is the training mean of each of sixty years, plus that of a second column."""
    year, town, train = (
        rng.integers(60, size=2000),
        rng.integers(40, size=2000),
        rng.random(2000) < 0.6,
    )
    signal = real * 0.5 * rng.normal(size=2000)
    y = (year / 20 + 0.15 * rng.normal(size=60)[year]) + signal + rng.normal(size=2000)
    y += second * (town / 10 + 0.15 * rng.normal(size=40)[town])
    pred = signal + y[train].mean()
    for codes in (year, town) if second else (year,):
        pred += pd.Series((y - pred)[train]).groupby(codes[train]).mean().to_numpy()[codes]
    frame = pd.DataFrame({"year": 1950 + year, "town": town})
    found = tn.scan(y, frame, train, pred=pred, **FEW)["groupings"]
    # To know two columns is a true lead over either of them.
    return {**_strongest(found), "resolved": False} if second else _strongest({"": found["year"]})


def chosen_first(rng: Generator, real: bool) -> Found:
    """Votes stored with the winner as A, and a reward model that knows the models' strengths."""
    a = rng.integers(6, size=1000)
    models = np.column_stack([a, (a + rng.integers(1, 6, 1000)) % 6])
    quality = rng.normal(size=(1000, 2))
    order = np.argsort(-(0.3 * models + quality + rng.normal(size=(1000, 2))), axis=1)
    scores = 0.3 * models + real * quality + rng.normal(size=(1000, 2))
    models, scores = (np.take_along_axis(each, order, 1) for each in (models, scores))
    return tn.judge_report(["A"] * 1000, None, models[:, 0], models[:, 1], scores=scores, **FEW)


TRAPS: dict[str, Callable[[Generator, bool], Found]] = {
    "balanced groups, a score": partial(balanced, size=20, route="score"),
    "balanced groups, features": partial(balanced, size=20, route="X"),
    "matched pairs, a score": partial(balanced, size=2, route="score"),
    "matched pairs, features": partial(balanced, size=2, route="X"),
    "one group, pooled, spearman": partial(few_groups, groups=1, metric="spearman"),
    "three groups, pooled, r2": partial(few_groups, groups=3, metric="r2"),
    "drugs held out, named": partial(new_drugs, named=True, folds=5),
    "drugs held out, not named, 5 folds": partial(new_drugs, named=False, folds=5),
    "drugs held out, not named, 10 folds": partial(new_drugs, named=False, folds=10),
    "one series, AR 0.9, one forward split": partial(in_time, groups=1, memory=0.9, folds=False),
    "10 series, AR 0.9, forward folds": partial(in_time, groups=10, memory=0.9, folds=True),
    "5 series, AR 0.98, one forward split": partial(in_time, groups=5, memory=0.98, folds=False),
    "10 series that share their shocks": shared_shocks,
    "a random walk, forecast by another": last_value,
    "true biases, clipped": partial(linked, link="clipped"),
    "fitted biases, clipped": partial(linked, link="clipped", fitted=True),
    "true biases, clipped, with noise": partial(linked, link="clipped", blur=0.1),
    "true biases, clipped and rounded": partial(linked, link="rounded"),
    "a Poisson model of the main effects": partial(linked, link="exponential", fitted=True),
    "true rates, with noise": partial(linked, link="exponential", blur=0.3),
    "a Rasch model as a score": partial(linked, link="logistic"),
    "an ordinal model of the main effects": partial(linked_classes, ordered=True),
    "a smoothed softmax of the main effects": partial(linked_classes, ordered=False),
    "the square of a covariate": partial(curved_covariate, curve=np.square),
    "the sine of a covariate": partial(curved_covariate, curve=lambda age: np.sin(5 * age)),
    "a step in a covariate": partial(curved_covariate, curve=lambda age: 1.0 * (age > 0.3)),
    "out-of-fold means as a score": partial(own_means, turned=False),
    "the same turned round, with noise": partial(own_means, turned=True),
    "out-of-fold means undone": partial(undone_means, route="pred"),
    "out-of-fold means, blurred, as a feature": partial(undone_means, route="X"),
    "any of 30 predictions": partial(many_predictions, noise=0.3),
    "any of 30 that are clearly worse": partial(many_predictions, noise=1),
    "a scan of 60 years": partial(scanned, second=False),
    "a scan, additive in two columns": partial(scanned, second=True),
    "the chosen answer stored first": chosen_first,
}
