"""The two numbers computed the plain way: the baseline for speed, and a second opinion.

Every inner fold refits from the rows and every bootstrap draw re-indexes them, as a
careful analyst would write it in a notebook. It costs about as much as the paper's own
tool and gives the same point estimates. It shares no code with the library.
"""

from __future__ import annotations

from collections.abc import Callable
from typing import Any

import numpy as np
import pandas as pd
from sklearn.linear_model import RidgeCV
from sklearn.metrics import r2_score

Array = np.ndarray
PENALTIES = 10 ** (np.arange(-6, 19) / 3)


def centroids(values: Array, codes: Array, fit: Array | slice) -> Array:
    """Each row's group mean over the `fit` rows; their overall mean for other groups."""
    table = pd.DataFrame(values[fit]).groupby(codes[fit]).mean()
    slot = table.index.get_indexer(codes)
    return np.vstack([table.to_numpy(), values[fit].mean(0)])[slot]


def readouts(
    X: Array, y: Array, codes: Array, fit: Array, rows: Array, penalties: Any, joint: bool
) -> Array:
    """Group mean plus ridge readout at `rows`, for each penalty: (penalties, rows, k)."""
    base = centroids(y, codes, fit)
    Z = X - centroids(X, codes, fit) if joint else X
    middle = Z[fit].mean(0)
    A = Z[fit] - middle
    spectrum, basis = np.linalg.eigh(A.T @ A)
    loadings = basis.T @ (A.T @ (y - base)[fit])
    projected = (Z[rows] - middle) @ basis
    return np.array([base[rows] + projected @ (loadings.T / (spectrum + a)).T for a in penalties])


def tuned_readout(
    X: Array, y: Array, codes: Array, fit: Array, rows: Array, joint: bool, seed: int
) -> tuple[Array, float]:
    loss = np.zeros(len(PENALTIES))
    for held in np.array_split(np.random.default_rng(seed).permutation(fit), 5):
        guesses = readouts(X, y, codes, np.setdiff1d(fit, held), held, PENALTIES, joint)
        loss = loss + ((guesses - y[held]) ** 2).sum((1, 2))
    best = PENALTIES[np.argmin(loss)]
    return readouts(X, y, codes, fit, rows, [best], joint)[0], best


def gain(y: Array, reduced: Array, full: Array) -> float:
    return float(np.mean(1 - ((y - full) ** 2).sum(0) / ((y - reduced) ** 2).sum(0)))


def report(
    y: Any,
    g: Any,
    train: Any,
    X: Any = None,
    pred: Any = None,
    n_boot: int = 2000,
    n_perm: int = 200,
    seed: int = 0,
) -> dict[str, Any]:
    """B, H (as R²), CPG, its split, both intervals and the permutation p-value."""
    y = np.asarray(y, float).reshape(len(y), -1)
    codes = pd.factorize(np.asarray(g))[0]
    fit, test = np.flatnonzero(train), np.flatnonzero(~np.asarray(train))
    truth, reduced, cell = y[test], centroids(y, codes, fit)[test], codes[test]
    out = {"B": r2_score(truth, reduced)}
    if X is None:
        full = standard = np.asarray(pred, float).reshape(y.shape)[test]
    else:
        X = np.asarray(X, float)
        standard = RidgeCV(PENALTIES).fit(X[fit], y[fit]).predict(X[test])
        full, out["alpha_additive"] = tuned_readout(X, y, codes, fit, test, False, seed)
        joint, out["alpha_joint"] = tuned_readout(X, y, codes, fit, test, True, seed)
        out["CPG_joint"] = gain(truth, reduced, joint)
    out["H"], out["CPG"] = r2_score(truth, standard), gain(truth, reduced, full)

    def between(prediction: Array) -> Array:
        return (centroids(truth - prediction, cell, slice(None)) ** 2).sum(0)

    share = (between(reduced) - between(full)) / ((truth - reduced) ** 2).sum(0)
    out["between_cell_part"] = float(share.mean())
    out["within_cell_part"] = out["CPG"] - out["between_cell_part"]

    rng = np.random.default_rng(seed)
    members = [np.flatnonzero(cell == c) for c in np.unique(cell)]

    def interval(draw: Callable[[], Array]) -> list[float]:
        picks = (draw() for _ in range(n_boot))
        gains = [gain(truth[i], reduced[i], full[i]) for i in picks]
        return np.percentile(gains, [2.5, 97.5]).tolist()

    out["CPG_ci_rows"] = interval(lambda: rng.choice(len(test), len(test)))
    if len(members) >= 20:
        out["CPG_ci_groups"] = interval(
            lambda: np.concatenate([members[j] for j in rng.choice(len(members), len(members))])
        )
    as_large = 0
    for _ in range(n_perm):
        shuffled = full.copy()
        for rows in members:
            shuffled[rows] = full[rng.permutation(rows)]
        as_large += gain(truth, reduced, shuffled) >= out["CPG"]
    out["null_p"] = (1 + as_large) / (1 + n_perm)
    return out
