"""Columns that are the target's own out-of-fold group mean, as a target encoder makes them.

Within a group such a mean falls just where the row's own target is high, so a model learns to turn
it round and read the held-out targets.
"""

from typing import Any

import numpy as np
import pandas as pd

from _two_numbers.base.arrays import (
    Floats,
    Ints,
    column_dots,
    mean_by,
    own_means,
    pair_codes,
    ratio,
)
from _two_numbers.base.errors import InputError, require
from _two_numbers.fitting.training import Training
from _two_numbers.inputs.features import open_features

_SAMPLE = 256  # rows that pick the few columns worth reading whole
SUSPECT = 0.6  # the correlation with the group's mean from which a column is looked into


def standardised(columns: Floats) -> Floats:
    """Centred and of unit length, or zero for a column that is constant or has gaps."""
    centred = columns - columns.mean(0)
    return np.nan_to_num(ratio(centred, np.sqrt(column_dots(centred, centred))))


def _follows(column: Floats, means: Floats, groups: Ints) -> bool:
    """Whether `column` is a line of `means`, and the same line within the groups as over them."""
    both = standardised(np.column_stack([column, means]))
    if (overall := both[:, 0] @ both[:, 1]) < 0.9:
        return False
    first, second = (both - own_means(groups, both)).T
    products, own, others = (np.bincount(groups, v) for v in (first * second, first**2, second**2))
    varies = ((own > 1e-20) & (others > 1e-20))[groups]
    if varies.mean() < 0.25:
        return False
    within, slope = (ratio(products, v)[groups[varies]] for v in (np.sqrt(own * others), others))
    return within.mean() > 0.8 and np.median(slope) < 3 * overall


def is_own_mean(column: Floats, y: Floats, groups: Ints, scored: Ints) -> bool:
    """Whether `column` rises as the group's mean of `y` without the row, or without its fold.

    The rows of a group that share a value are taken for a fold. Only `scored` rows count: where an
    encoder saw the training rows alone, it is constant on each group's test rows.
    """
    for fold in (pair_codes(groups, pd.factorize(column)[0]), np.arange(len(y))):
        sums, sizes = (
            np.bincount(groups, v)[groups] - np.bincount(fold, v)[fold] for v in (y, None)
        )
        known = scored[sizes[scored] > 0]
        if len(known) >= 20 and _follows(column[known], sums[known] / sizes[known], groups[known]):
            return True
    return False


def refuse_own_means(X: Any, training: Training, scored: Ints, label: str = "") -> None:
    y, names = training.target.values, None
    if isinstance(X, pd.DataFrame):
        X = X.select_dtypes("number")
        names = X.columns
    try:
        features = open_features(X, len(y))
    except InputError:  # text and the like are for the model, and any fault for the fit to name
        return
    sample = scored[:: max(1, len(scored) // _SAMPLE)]
    with np.errstate(all="ignore"):
        columns = standardised(features.read(sample))
    for groups in (training.design.groups, *training.design.crossed):
        means = standardised(mean_by(groups, y, groups.max() + 1)[groups[sample]])
        alike = np.einsum("rc,ra->ca", columns, means)
        for place in np.argsort(-np.abs(alike).max(1))[:3]:
            axis = np.abs(alike[place]).argmax()
            if abs(alike[place, axis]) > SUSPECT:
                column = features.read(np.arange(len(y)), slice(place, place + 1))[:, 0]
                column = np.nan_to_num(column, posinf=0, neginf=0) * np.sign(alike[place, axis])
                name = f"feature {place} (counting from 0)" if names is None else repr(names[place])
                require(
                    not is_own_mean(column, y[:, axis], groups, scored),
                    f"{label and label + ': '}{name} is the target's own out-of-fold group mean, "
                    "which leaks the held-out targets; drop it, or fit the encoder inside the "
                    "`model`, as a pipeline",
                )
