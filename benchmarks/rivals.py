"""Models that know nothing of single rows, in every setting where one might be credited.

Each maker simulates a data set and returns its report. The last few hold a real signal instead.
"""

from __future__ import annotations

from collections.abc import Callable, Mapping
from dataclasses import dataclass
from functools import partial
from typing import Any

import numpy as np
import pandas as pd
from numpy.random import Generator
from scipy.special import expit
from sklearn.linear_model import LogisticRegression, Ridge
from sklearn.model_selection import TimeSeriesSplit

import two_numbers as tn

Maker = Callable[[Generator], Mapping[str, Any]]
FEW: dict[str, Any] = {"n_boot": 20}  # no claim rests on the whole-group bootstrap


@dataclass
class Data:
    """Groups of equal size, half of each in training. The target is a group mean plus noise."""

    rng: Generator
    groups: int = 60
    size: int = 10
    spread: float = 0.7

    def __post_init__(self) -> None:
        self.n = self.groups * self.size
        self.g = np.arange(self.n) // self.size
        self.train = np.arange(self.n) % 2 == 0
        self.means = self.spread * self.rng.normal(size=self.groups)[self.g]
        self.y: Any = self.means + self.noise()

    def noise(self, *width: int) -> np.ndarray:
        return self.rng.normal(size=(self.n, *width))

    def codes(self) -> np.ndarray:
        """Features that name the group, with a little noise."""
        return np.eye(self.groups)[self.g] + 0.01 * self.noise(self.groups)

    def classes(self, shift: Any = 0) -> np.ndarray:
        """Make the target one of three unequal classes, and return it one-hot."""
        logits = self.rng.normal(size=(self.groups, 3))[self.g] + [1.5, 0, -1] + shift
        self.y = (logits + self.rng.gumbel(size=logits.shape)).argmax(1)
        return np.eye(3)[self.y]

    def trained(self, values: Any, how: str = "mean", prior: float = 0) -> np.ndarray:
        """Each row's group's training mean or median, with `prior` rows at the overall mean."""
        known = pd.DataFrame(values)[self.train]
        table, rows = known.groupby(self.g[self.train]).agg(how), self.size / 2
        return ((rows * table + prior * known.mean()) / (rows + prior)).to_numpy()[self.g]

    def report(self, **options: Any) -> tn.Report:
        train = None if "folds" in options or "score" in options else self.train
        return tn.report(self.y, self.g, train, **FEW, **options)


# ---- Predictions made of the group alone, to suit each metric ------------------------------------


def shrunken_means(rng: Generator, metric: str) -> tn.Report:
    data = Data(rng)
    return data.report(pred=data.trained(data.y, prior=1 / data.spread**2), metric=metric)


def out_of_fold_means(rng: Generator, folds: int) -> tn.Report:
    data = Data(rng, 12, 5) if folds > 10 else Data(rng)
    fold, pred = rng.permutation(data.n) % folds, np.empty(data.n)
    for number in range(folds):
        fit = fold != number
        sums, sizes = (np.bincount(data.g[fit], v, data.groups) for v in (data.y[fit], None))
        pred[~fit] = (sums / (sizes + 1 / data.spread**2))[data.g[~fit]]
    return data.report(pred=pred, folds=fold, average="pooled")


def geometric_means(rng: Generator, metric: str) -> tn.Report:
    data = Data(rng, size=20)
    pred, data.y = np.exp(data.trained(2 * data.y)), np.exp(2 * data.y)
    return data.report(pred=pred, metric=metric)


def typical_values(rng: Generator, how: str) -> tn.Report:
    """Medians of a skewed target beside a noise covariate, or means of a normal one."""
    data = Data(rng, size=20, spread=2)
    if how == "median":
        data.y = data.means + np.exp(data.noise())
    covariate = data.noise() if how == "median" else None
    return data.report(pred=data.trained(data.y, how), metric="mae", covariates=covariate)


def centroids(rng: Generator) -> tn.Report:
    data = Data(rng)
    centres = np.column_stack([rng.uniform(-60, 60, 60), rng.uniform(170, 190, 60)])[data.g]
    places = centres + 2 * data.noise(2)
    data.y = np.column_stack([places[:, 0], (places[:, 1] + 180) % 360 - 180])
    return data.report(pred=data.trained(places), metric="km")


def class_shares(rng: Generator, metric: str) -> tn.Report:
    data = Data(rng, size=20)
    onehot = data.classes()
    shares = data.trained(onehot, prior=3)
    if metric in ("balanced_accuracy", "f1_macro"):
        shares /= onehot[data.train].mean(0) ** (1 if metric == "balanced_accuracy" else 0.5)
    return data.report(pred=shares / shares.sum(1, keepdims=True), metric=metric)


def many_levelled_covariate(rng: Generator) -> tn.Report:
    data = Data(rng, 10, 120)
    return data.report(
        pred=data.trained(data.y), covariates=rng.integers(200, size=data.n).astype(str)
    )


def crossed_data(rng: Generator) -> tuple[Data, np.ndarray]:
    data, item = Data(rng, size=20), rng.integers(80, size=1200)
    data.y = data.y + rng.normal(size=80)[item]
    return data, item


def crossed_effects(rng: Generator, logistic: bool) -> tn.Report:
    """Effects fitted on training rows by one pass of shrunken means, however much is left over."""
    data, item = crossed_data(rng)
    if logistic:
        data.y = 1.0 * (data.y > 0)
    by_group = data.trained(data.y, prior=rng.uniform(0, 5))[:, 0]
    left = np.bincount(item[data.train], (data.y - by_group)[data.train], 80)
    pred = (
        by_group
        + (left / (np.bincount(item[data.train], minlength=80) + rng.uniform(0.1, 5)))[item]
    )
    if logistic:
        data.y, pred = data.y > 0, expit(6 * pred - 3)
    return data.report(pred=pred, crossed=item)


def past_means(rng: Generator) -> tn.Report:
    """A drifting target, predicted by each group's past mean under `TimeSeriesSplit`."""
    g, splitter = np.arange(600) % 60, TimeSeriesSplit(9)
    y, pred = rng.normal(size=60)[g] + np.linspace(0, 2, 600) + rng.normal(size=600), np.zeros(600)
    for fit, held in splitter.split(g):
        pred[held] = pd.Series(y[fit]).groupby(g[fit]).mean().to_numpy()[g[held]]
    return tn.report(y, g, folds=splitter, pred=pred, **FEW)


def true_means(rng: Generator) -> tn.Report:
    """No baseline can learn these from training rows, so this H does exceed B."""
    data = Data(rng)
    return data.report(pred=data.means)


GROUP_ONLY: dict[str, Maker] = {
    **{
        f"shrunken means, {m}": partial(shrunken_means, metric=m)
        for m in ("r2", "pearson", "mse", "rmse")
    },
    "shrunken means, 5 folds": partial(out_of_fold_means, folds=5),
    "shrunken means, leave-one-out": partial(out_of_fold_means, folds=60),
    **{
        f"geometric means, {m}": partial(geometric_means, metric=m) for m in ("spearman", "kendall")
    },
    "medians, a noise covariate, mae": partial(typical_values, how="median"),
    "means, mae": partial(typical_values, how="mean"),
    "centroids, km": centroids,
    **{
        f"class shares, {m}": partial(class_shares, metric=m)
        for m in (
            "accuracy",
            "balanced_accuracy",
            "f1_macro",
            "auroc",
            "average_precision",
            "log_loss",
            "brier",
        )
    },
    "group means, a covariate of 200 levels": many_levelled_covariate,
    "crossed effects": partial(crossed_effects, logistic=False),
    "crossed effects, through a logistic link": partial(crossed_effects, logistic=True),
    "past means of a drifting target": past_means,
    "the true group means": true_means,
}


# ---- Fitted models and scores with nothing to find -----------------------------------------------


def with_covariate(rng: Generator, level: bool) -> Mapping[str, Any]:
    """Features that hold the group and a real covariate, which the baseline knows too."""
    data = Data(rng, 20, 30)
    covariate = data.noise()
    data.y = data.y + covariate
    levels = {"level": 2 * data.g + (data.noise() > 0)} if level else None
    X = np.column_stack([data.codes(), covariate])
    R = data.report(X=X, covariates=covariate, levels=levels)
    if not level:
        return R
    found = R["profile"]["level"]  # it has no reading, so its intervals stand in for one
    gain, signal = (found[key][0] > 0 for key in ("within_ci", "CPG_recalibrated_ci"))
    reading = "gain" if gain else "signal" if signal else "unresolved"
    return {"reading": reading, "resolved": R["resolved"], "verdict": R["verdict"]}


def probe_of_classes(rng: Generator) -> tn.Report:
    data = Data(rng, 20, 30)
    data.classes()
    return data.report(X=data.codes(), metric="accuracy")


def leave_one_out(rng: Generator) -> tn.Report:
    data = Data(rng, 5, 10)
    return data.report(score=data.noise(), folds=data.n, average="pooled")


def copies(rng: Generator) -> tn.Report:
    data = Data(rng, 10, 20)
    rows = np.append(np.arange(data.n), rng.choice(data.n, data.n // 10, replace=False))
    return tn.report(data.y[rows], data.g[rows], folds=5, X=data.noise(768)[rows], **FEW)


def few_clusters(rng: Generator, count: int) -> tn.Report:
    """Test clusters across all groups, each with its own offsets in the target and prediction."""
    data = Data(rng, 4, 40 + 10 * count)
    cluster = np.arange(data.n) % data.size // 10
    data.y, data.train = data.y + rng.normal(size=count + 4)[cluster], cluster >= count
    pred = data.means + 0.5 * rng.normal(size=count + 4)[cluster]
    return data.report(pred=pred, clusters=cluster)


def two_shared_cells(rng: Generator) -> tn.Report:
    data = Data(rng, 100, 4)
    data.train = (np.arange(data.n) % 4 > 0) & ((data.g > 1) | (np.arange(data.n) % 4 > 1))
    return data.report(pred=data.trained(data.y, prior=1)[:, 0] + 0.3 * data.noise())


def many_candidates(rng: Generator) -> tn.Report:
    data = Data(rng, 10, 20)
    scores = dict(enumerate(data.noise(100).T))
    return tn.compare(data.y, data.g, data.train, score=scores, **FEW)["selected"]


def estimator(rng: Generator, classes: bool, **options: Any) -> tn.Report:
    data = Data(rng, 30, 20)
    if options.pop("covariate", False):
        options["covariates"] = data.noise()
    if classes:
        data.classes(np.outer(options.get("covariates", np.zeros(data.n)), [0, 1, 2]))
    return data.report(
        X=data.codes(), model=LogisticRegression() if classes else Ridge(), **options
    )


def zero_shot(rng: Generator) -> tn.Report:
    """A rating that has a rough idea of each group, and none of its rows."""
    data = Data(rng, 30, 20)
    return data.report(score=data.means + 0.5 * rng.normal(size=30)[data.g] + 0.3 * data.noise())


def crossed_features(rng: Generator, interaction: float = 0) -> tn.Report:
    data, item = crossed_data(rng)
    product = rng.normal(size=data.groups)[data.g] * rng.normal(size=80)[item]
    data.y = data.y + interaction * product
    return data.report(
        X=np.column_stack(
            [rng.normal(size=(60, 4))[data.g], rng.normal(size=(80, 4))[item], product]
        ),
        crossed=item,
    )


WITHOUT_SIGNAL: dict[str, Maker] = {
    "readouts, a real covariate": partial(with_covariate, level=False),
    "the same, below a level": partial(with_covariate, level=True),
    "readouts, three classes": probe_of_classes,
    "readouts, crossed": crossed_features,
    "768 noise features, a tenth of rows copied, 5 folds": copies,
    "a noise score, leave-one-out": leave_one_out,
    **{f"{count} test clusters": partial(few_clusters, count=count) for count in (2, 5, 8)},
    "two cells with more than one row": two_shared_cells,
    "compare, 100 noise candidates": many_candidates,
    "model=Ridge": partial(estimator, classes=False),
    "model=Ridge, 2 folds": partial(estimator, classes=False, folds=2),
    "model=LogisticRegression": partial(estimator, classes=True),
    "model=LogisticRegression, a real covariate": partial(estimator, classes=True, covariate=True),
    "score=, 10 folds": zero_shot,
}


# ---- Judges that read nothing --------------------------------------------------------------------


def blind_judge(rng: Generator, style: str) -> tn.Report:
    """Twelve models, each of which meets only its neighbours in strength."""
    lower, turned = rng.integers(11, size=1000), rng.random(1000) < 0.5
    a, b = lower + turned, lower + ~turned
    lead = (0.05 if style == "always A" else 0.6) * (a - b)
    chance = expit(lead + (0.3 if style == "always A" else 0))
    call: dict[str, Any] = {"model_a": a, "model_b": b, "question": np.arange(1000) // 5}
    if style == "scores":
        call["scores"] = np.column_stack([a, b]) + rng.normal(size=(1000, 2))
    elif style == "graded":
        call |= {"judge": 1 + expit(rng.normal(size=1000) - lead), "votes": {1: "a", 2: "b"}}
    else:
        call["judge"] = np.where((lead > 0) | (style == "always A"), "A", "B")
    return tn.judge_report(np.where(rng.random(1000) < chance, "A", "B"), **call)


BLIND_JUDGES: dict[str, Maker] = {
    "picks the stronger model": partial(blind_judge, style="stronger"),
    "always A, as voters lean": partial(blind_judge, style="always A"),
    "scores the models, with noise": partial(blind_judge, style="scores"),
    "grades the models, with noise": partial(blind_judge, style="graded"),
}


# ---- Real signals --------------------------------------------------------------------------------


def real_signal(rng: Generator, route: str) -> tn.Report:
    data = Data(rng, 5, 10) if route == "leave-one-out" else Data(rng, 30, 20)
    signal = data.noise()
    if route == "classes":
        data.classes(np.outer(signal, [0, 1, 2]))
        return data.report(X=signal[:, None], model=LogisticRegression())
    if route == "leave-one-out":
        data.y = data.y + signal
        return data.report(score=signal, folds=data.n, average="pooled")
    data.y = data.y + 0.4 * signal
    if route == "model":
        return data.report(X=np.column_stack([data.codes(), signal]), model=Ridge())
    return data.report(pred=5 * signal + 3)


WITH_SIGNAL: dict[str, Maker] = {
    "a crossed interaction": partial(crossed_features, interaction=0.4),
    "model=Ridge": partial(real_signal, route="model"),
    "model=LogisticRegression": partial(real_signal, route="classes"),
    "score=, leave-one-out": partial(real_signal, route="leave-one-out"),
    "predictions on another scale": partial(real_signal, route="pred"),
}
