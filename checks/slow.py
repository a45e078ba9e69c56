"""The plain loops that the fast code is tested against."""

import numpy as np
import pandas as pd


def gain(y, reduced, full):
    return np.mean(1 - ((y - full) ** 2).sum(0) / ((y - reduced) ** 2).sum(0))


def cell_means(values, cell):
    return pd.DataFrame(values).groupby(np.asarray(cell)).transform("mean").to_numpy()


def slow_baseline(values, g, fit, covariates=None, parent=None):
    """Least squares on dummy columns; unseen groups get a coarser mean of what covariates leave."""
    explained = np.zeros_like(values)
    if covariates is not None:
        design = np.hstack([covariates[fit], pd.get_dummies(g[fit]).to_numpy(float)])
        explained = (
            covariates @ np.linalg.lstsq(design, values[fit], None)[0][: covariates.shape[1]]
        )
    rest, predicted = (values - explained)[fit], explained.copy()
    for row in range(len(g)):
        pools = [
            g[fit] == g[row],
            parent is not None and parent[fit] == parent[row],
            g[fit] == g[fit],
        ]
        predicted[row] += rest[next(pool for pool in pools if np.any(pool))].mean(0)
    return predicted


def slow_ridge(X, y, fit, alpha):
    """Ridge with an intercept, at every row."""
    X = X - X[fit].mean(0)
    u, s, vt = np.linalg.svd(X[fit], full_matrices=False)
    return y[fit].mean(0) + X @ (vt.T * (s / (s**2 + alpha))) @ u.T @ (y[fit] - y[fit].mean(0))


def slow_readout(kind, X, y, g, fit, alpha, **knows):
    if kind == "standard":
        return slow_ridge(X, y, fit, alpha)
    base = slow_baseline(y, g, fit, **knows)
    X = X - slow_baseline(X, g, fit, **knows) if kind == "joint" else X
    return base + slow_ridge(X, y - base, fit, alpha)


def inner_folds(fit, seed=0):
    held_out = np.array_split(np.random.default_rng(seed).permutation(fit), 5)
    return [(np.setdiff1d(fit, held), held) for held in held_out]
