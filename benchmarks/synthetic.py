"""Synthetic inputs of any size for the speed benchmarks."""

from __future__ import annotations

from typing import Any

import numpy as np
import pandas as pd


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
    """The same with float16 features that carry the group and a signal spread over all columns.

    The variance of column i is i ** -decay.
    """
    rng, call = np.random.default_rng(1), grouped(rows, axes, groups)
    scales = np.arange(1, width + 1) ** (-decay / 2)
    loadings = rng.normal(size=(width, axes)) / np.linalg.norm(scales)
    codes = rng.normal(size=(min(groups, 1000), width)) / 2
    X = np.empty((rows, width), np.float16)
    for start in range(0, rows, 2000):
        part = slice(start, start + 2000)
        block = scales * rng.standard_normal(X[part].shape, np.float32)
        call["y"][part] += block @ loadings
        X[part] = block + scales * codes[call["g"][part] % len(codes)]
    del call["pred"]
    return call | {"X": X}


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
    return table


def as_table(call: dict[str, Any]) -> pd.DataFrame:
    """The columns y0, y1, g, test and, with predictions, p0 and p1."""
    table = pd.DataFrame({"g": [f"group {g}" for g in call["g"]], "test": 1 - call["train"]})
    for key in {"y", "pred"} & set(call):
        table[[f"{key[0]}0", f"{key[0]}1"]] = call[key].round(4)
    return table
