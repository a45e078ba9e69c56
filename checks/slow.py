"""The plain loops that the fast code is tested against."""

import numpy as np
import pandas as pd
from scipy import stats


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


def dummies(*labels):
    return np.hstack([pd.get_dummies(np.asarray(each)).to_numpy(float) for each in labels])


def annihilator(design, block=None):
    """The matrix that leaves the residuals of least squares on `design`, apart in each block."""
    block = np.zeros(len(design)) if block is None else np.asarray(block)
    matrix = np.eye(len(design))
    for name in np.unique(block):
        part = design[block == name]
        matrix[np.ix_(block == name, block == name)] -= part @ np.linalg.pinv(part, 1e-10)
    return matrix


def dealt(units, n_parts, seed=0):
    """Each row's part, when the distinct units are shuffled and cut into equal runs."""
    names = np.unique(units)
    runs = np.array_split(names[np.random.default_rng(seed).permutation(len(names))], n_parts)
    part_of = {name: number for number, run in enumerate(runs) for name in run}
    return np.array([part_of[unit] for unit in units])


def jackknife(statistic, units, confidence=0.95, widening=1, freedom=np.inf):
    """The t interval from deleting each unit in turn. `statistic` takes a mask of the rows kept.

    A variance from n values of kurtosis k has 2n / (k - 1) degrees of freedom (Satterthwaite).
    """
    units = np.asarray(units)
    deleted = np.array([statistic(units != unit) for unit in np.unique(units)])
    n, kurtosis = len(deleted), stats.kurtosis(deleted, fisher=False)
    freedom = min(2 * n / (kurtosis - 1), n - 1, freedom)
    error = np.sqrt(widening * (n - 1) * deleted.var())
    return np.array(stats.t.interval(confidence, freedom, statistic(units == units), error))


def log_jackknife(share, units, **how):
    """The same for a share of error removed, on the log of the share that is left."""
    return 1 - np.exp(jackknife(lambda kept: np.log(1 - share(kept)), units, **how)[::-1])


def percentiles(statistic, units, counts, confidence=0.95):
    """The percentile interval, from how often each draw holds each unit, in order of appearance.

    `statistic` takes row numbers.
    """
    codes = pd.factorize(np.asarray(units))[0]
    values = [statistic(np.repeat(np.arange(len(codes)), draw[codes])) for draw in counts]
    return np.quantile(values, [(1 - confidence) / 2, (1 + confidence) / 2])


SHARE = {"model_a": 1, "model_b": 0, "tie": 0.5}


def win_rate_gaps(votes, usable=True):
    """A's win rate less B's, on the usable votes of other questions."""
    a, b, question = (votes[name].to_numpy(object) for name in ("model_a", "model_b", "question"))
    share = votes.human.map(SHARE).to_numpy()

    def strength(model, own):
        other = np.asarray(usable) & (question != own)
        wins = [*share[other & (a == model)], *1 - share[other & (b == model)]]
        return np.mean(wins) if wins else 0.5

    return np.array([strength(x, q) - strength(z, q) for x, z, q in zip(a, b, question)])


def by_axis(function):
    return lambda y, p: np.mean([function(a, b) for a, b in zip(y.T, p.T)])
