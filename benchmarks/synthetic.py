"""Synthetic inputs of any size for the speed benchmarks."""

from __future__ import annotations

from typing import Any

import numpy as np
import pandas as pd
from scipy import fft, sparse
from sklearn.feature_extraction.text import TfidfTransformer


def grouped(rows: int, axes: int = 2, groups: int = 280) -> dict[str, Any]:
    """Arguments of a call with ready predictions: uneven groups and a fifth of rows held out."""
    rng = np.random.default_rng(0)
    g = (groups * rng.random(rows) ** 2).astype(int)
    means, signal = 5 * rng.normal(size=(groups, axes))[g], rng.normal(size=(rows, axes))
    y = means + signal + rng.normal(size=(rows, axes))
    return {"y": y, "g": g, "train": rng.random(rows) < 0.8, "pred": means + 0.8 * signal}


def with_features(
    rows: int, width: int, axes: int = 2, groups: int = 280, decay: float = 1.0
) -> dict[str, Any]:
    """The same with correlated float16 features that carry the group and a signal.

    Direction i has the variance i ** -decay, and the signal is spread over all of them. As in a
    network's activations, three more directions are huge: together they hold nine tenths of the
    variance. A rotation (random signs and a cosine transform, twice) then mixes every column.
    """
    rng, call = np.random.default_rng(1), grouped(rows, axes, groups)
    scales = np.arange(1, width + 1) ** (-decay / 2)
    loadings = rng.normal(size=(width, axes)) / np.linalg.norm(scales)
    codes = rng.normal(size=(min(groups, 1000), width)) / 2
    huge = rng.normal(size=(3, width)) * np.linalg.norm(scales) * (3 * 1.25 / width) ** 0.5
    flips = rng.choice([-1.0, 1.0], (2, width))
    X = np.empty((rows, width), np.float16)
    for start in range(0, rows, 2000):
        part = slice(start, start + 2000)
        block = scales * rng.standard_normal(X[part].shape, np.float32)
        call["y"][part] += block @ loadings
        block += scales * codes[call["g"][part] % len(codes)]
        block += rng.normal(size=(len(block), 3)) @ huge
        for signs in flips:
            block = fft.dct(block * signs, norm="ortho")
        X[part] = block
    del call["pred"]
    return call | {"X": X}


FEATURE_KINDS = (
    "decay 0", "decay 1", "decay 2", "decay 3",
    "huge columns", "huge directions", "dominant groups", "large offsets",
)  # fmt: skip
SIGNALS = {"strong": 100.0, "weak": 0.05, "none": 0.0}  # variances, where the noise has 1


def hard_features(kind: str, rows: int, width: int) -> tuple[dict[str, Any], Any]:
    """A call with float64 features of one of `FEATURE_KINDS`, and a signal that they hold.

    Direction i has the variance i ** -decay, and a rotation mixes all columns. The last four kinds
    have decay 1, and three columns 1,000 times the others, three directions that hold 99.9% of the
    variance, group means 30 times the spread within groups, or offsets of 100 times the spread.
    The target is group means and noise. The signal has unit variance on each of its two axes.
    """
    rng, call = np.random.default_rng(5), grouped(rows)
    decay = float(kind.split()[1]) if kind.startswith("decay") else 1.0
    scales = np.arange(1, width + 1) ** (-decay / 2)
    scales *= width**0.5 / np.linalg.norm(scales)
    loadings = rng.normal(size=(width, 2))
    codes = rng.normal(size=(280, width)) * scales * (30 if kind == "dominant groups" else 0.5)
    huge = rng.normal(size=(3, width)) * (20 if kind == "huge directions" else 0)
    flips = rng.choice([-1.0, 1.0], (2, width))
    X, signal = np.empty((rows, width)), np.empty((rows, 2))
    for start in range(0, rows, 2000):
        part = slice(start, start + 2000)
        block = scales * rng.standard_normal(X[part].shape, np.float32)
        signal[part] = block @ loadings
        block += codes[call["g"][part]] + rng.normal(size=(len(block), 3)) @ huge
        for signs in flips:
            block = fft.dct(block * signs, norm="ortho")
        X[part] = block
    if kind == "huge columns":
        X[:, rng.choice(width, 3, replace=False)] *= 1000
    if kind == "large offsets":
        X += 100 * rng.normal(size=width)
    del call["pred"]
    return call | {"X": X}, signal / signal.std(0)


def with_classes(rows: int, width: int, classes: int, groups: int) -> dict[str, Any]:
    """The same with a class for a target: the largest of that many axes."""
    call = with_features(rows, width, classes, groups)
    return call | {"y": np.char.add("class ", call["y"].argmax(1).astype(str))}


def with_words(rows: int, width: int, groups: int = 280) -> dict[str, Any]:
    """A call with one axis and sparse TF-IDF features: about 120 words a row, by Zipf's law."""
    rng, call = np.random.default_rng(3), grouped(rows, 1, groups)
    row = np.repeat(np.arange(rows), 1 + rng.lognormal(4.6, 0.6, rows).astype(int))
    chances = 1 / np.arange(3, width + 3)
    word = rng.choice(width, len(row), p=chances / chances.sum())
    topical = rng.random(len(row)) < 0.2  # a group has favourite words of its own
    word = (word + topical * rng.integers(width, size=groups)[call["g"][row]]) % width
    counts = sparse.csr_matrix((np.ones(len(row)), (row, word)), (rows, width))
    X = TfidfTransformer().fit_transform(counts)
    del call["pred"]
    return call | {"y": call["y"] + X @ rng.normal(size=(width, 1)) * 2, "X": X}


def votes(rows: int, models: int = 100) -> pd.DataFrame:
    """Votes among models of graded strength, by a human and a judge who share some evidence."""
    rng = np.random.default_rng(2)
    first = rng.integers(models, size=rows)
    second = (first + rng.integers(1, models, rows)) % models
    lead = 2 * (first - second) / models + rng.normal(size=rows)
    table = pd.DataFrame({"model_a": first, "model_b": second}).map("m{}".format)
    for voter in ("human", "judge"):
        margin = lead + rng.normal(size=rows)
        table[voter] = np.select([margin > 0.2, margin < -0.2], ["model_a", "model_b"], "tie")
    return table.assign(question=np.arange(rows))


def as_table(call: dict[str, Any]) -> pd.DataFrame:
    """The columns y0, y1, g, test and, with predictions, p0 and p1."""
    table = pd.DataFrame({"g": [f"group {g}" for g in call["g"]], "test": 1 - call["train"]})
    for key in {"y", "pred"} & set(call):
        table[[f"{key[0]}0", f"{key[0]}1"]] = call[key].round(4)
    return table


def crossed(rows: int, users: int, items: int) -> dict[str, Any]:
    """Arguments of a call with two crossed groupings, whose items are of uneven popularity."""
    rng = np.random.default_rng(4)
    user, item = rng.integers(users, size=rows), (items * rng.random(rows) ** 2).astype(int)
    effects, signal = (
        rng.normal(size=users)[user] + rng.normal(size=items)[item],
        rng.normal(size=rows),
    )
    y, train = effects + signal + rng.normal(size=rows), rng.random(rows) < 0.8
    return {"y": y, "g": user, "crossed": item, "train": train, "pred": effects + 0.8 * signal}
