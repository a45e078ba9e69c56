"""Tables that would give a confident and wrong report, refused by name."""

import math
from collections.abc import Sequence
from contextlib import suppress

import numpy as np
import pandas as pd

from _two_numbers.base.arrays import Floats, Ints, column_dots, pair_codes
from _two_numbers.base.errors import InputError, require
from _two_numbers.fitting.baselines import GroupMeans
from _two_numbers.fitting.leaks import SUSPECT, is_own_mean, standardised
from _two_numbers.fitting.least_squares import LeastSquares
from _two_numbers.inputs.outputs import Output
from _two_numbers.inputs.rows import Rows
from _two_numbers.scoring.relation import Relation


def _is_tiled(key: Ints, times: int) -> bool:
    """Whether the table is that many stretches, which all hold the same rows in any order."""
    if len(key) % times:
        return False
    stretches = np.sort(key.reshape(times, -1), axis=1)
    return bool((stretches == stretches[0]).all())


def _times_stacked(y: Floats, groups: Ints, crossed: tuple[Ints, ...]) -> int:
    """How many times over the table holds each of its rows, if luck and design cannot explain it.

    In a stack of r repeats, every count of a target in a group is a multiple of r. A design can do
    that too, but with the same few proportions in every group. So each count that differs from
    those, and each target that no other group has, is a chance of 1 / r for the pattern to fail.
    Few groups with few targets give few chances. There the repeats must also follow each other,
    and the groups differ in proportions that are too odd for a design.
    """
    value = np.zeros_like(groups)
    for column in y.T:
        value = pair_codes(value, pd.factorize(column)[0])
        if value.max() + 1 > len(value) / 2:
            return 1
    key = pair_codes(groups, value)
    for codes in crossed:
        key = pair_codes(key, codes)
    counts, first = np.bincount(key), np.empty(key.max() + 1, np.intp)
    first[key] = np.arange(len(key))
    usual = int(np.bincount(counts).argmax())
    divisors = (r for r in range(min(usual, 1000), 1, -1) if usual % r == 0)
    times = next((r for r in divisors if np.mean(counts % r == 0) >= 0.98), 1)
    if times == 1:
        return 1
    by_group = pd.Series(counts).groupby(groups[first]).unique()
    patterns = {frozenset(own // np.gcd.reduce(own)) for own in by_group}
    unshared = np.sum(np.bincount(value[first]) == 1)
    chances = sum(len(pattern) - 1 for pattern in patterns) + (unshared if unshared > 20 else 0)
    if chances * math.log10(times) >= 9:
        return times
    if sum(sum(pattern) > 12 for pattern in patterns) < 2:
        return 1
    return next((r for r in range(times, 1, -1) if _is_tiled(key, r)), 1)


def refuse_stacked_repeats(rows: Rows, others: Sequence[Ints] = ()) -> None:
    """`others` are further columns in which rows may differ."""
    if rows.clusters:
        return
    times = _times_stacked(rows.target.values, rows.groups.codes, (*rows.design.crossed, *others))
    require(
        times == 1,
        f"the table holds each row {times} times (same group, same target), as when repeats of a "
        "cross-validation are stacked, so its intervals would be far too narrow; keep one repeat, "
        "or name the exact copies with `clusters`",
    )


def refuse_copies(baseline: GroupMeans) -> None:
    if baseline.rows.clusters or not (baseline.rows.candidates or len(baseline.trainings) > 1):
        return
    copied = baseline.copied
    require(
        copied.mean() <= 0.5,
        f"{copied.sum():,} of the {len(copied):,} test rows have an exact copy in training (same "
        "group, same target), which a model can memorise; name the copies with `clusters`, or "
        "keep one repeat if the table holds several of a cross-validation",
    )


def _refuse_the_target(baseline: GroupMeans, values: Floats, what: str) -> None:
    table = baseline.table
    errors = ((table.y - values) ** 2).sum(0)
    for axis in np.flatnonzero(errors < 1e-6 * (table.error**2).sum(0)):
        require(
            len(np.unique(table.y[:, axis])) <= 20,
            f"{what} equals the target {baseline.rows.target.labels[axis]!r} on the test rows; "
            "give the model's held-out predictions, not a copy of `y`",
        )


def _variance_of_mean(values: Floats, units: Ints | None) -> float:
    """Over the units, or else the rows. One unit tells nothing of it."""
    sums = values - values.mean()
    if units is not None:
        sums = np.bincount(pd.factorize(units)[0], sums)
    return sums @ sums / len(values) ** 2 / (1 - 1 / len(sums)) if len(sums) > 1 else math.inf


def _refuse_inverted_split(baseline: GroupMeans, output: Output, tested: Floats, what: str) -> None:
    """A model fits its own training rows best, so one that fits the test rows best saw them.

    It then follows them closely within groups too, which a lucky shift of the test rows does not.
    """
    rows, fit, table = baseline.rows, baseline.trainings[0].fold.fit, baseline.table
    fit = fit[output.frame.iloc[fit].notna().all(axis=1)]
    trained = None
    with suppress(InputError):  # on training rows, `pred` may hold anything
        if len(fit) >= 20:
            trained = rows.target.read_prediction(
                output.take(fit, baseline.partition.tested)
            ).values
    if trained is None:
        return
    y, means = rows.y[fit], LeastSquares(rows.design.groups_alone(), fit)
    own = ((y - table.kind.aligned(trained, y)) ** 2).sum(1)
    is_filler = np.allclose(trained, means.predict(trained, fit), rtol=1e-9, atol=0)
    if is_filler or own.mean() > 2 * y.var(0).sum():
        return
    other, left = ((table.y - tested) ** 2).sum(1), ((y - means.predict(y, fit)) ** 2).sum(1)
    easier = min(1, (table.error**2).sum(1).mean() / max(left.mean(), 1e-300))
    clusters = rows.clusters.codes[fit] if rows.clusters else None
    margin = 4 * math.sqrt(
        _variance_of_mean(own, clusters) + _variance_of_mean(other, table.cluster)
    )
    if other.mean() >= 0.5 * easier * own.mean() or own.mean() - other.mean() < margin:
        return
    relation = Relation(table.cells, table.cells.left_of(tested))
    require(
        table.cells.dof and relation.terms.sum(0).mean() < 0.5,
        f"{what} fits the test rows far better than the training rows (mean squared error "
        f"{other.mean():.3g} against {own.mean():.3g}), as if it had been fitted on them; check "
        "that the split is not the wrong way round, or else give it for the test rows only",
    )


def refuse_mistaken_output(baseline: GroupMeans, output: Output, values: Floats) -> None:
    """Check a `pred` or a `score`, which was read as `values` on the scored rows."""
    rows, table = baseline.rows, baseline.table
    what = f"`{output.argument}`" + (f" ({output.title})" if output.names else "")
    _refuse_the_target(baseline, values, what)
    for axis in np.flatnonzero(column_dots(*map(standardised, (values, table.reduced))) < -SUSPECT):
        turned = np.zeros(len(rows))
        turned[table.rows] = -values[:, axis]
        require(
            not is_own_mean(
                turned, rows.y[:, axis], baseline.trainings[0].design.groups, table.rows
            ),
            f"{what} is the target's own out-of-fold group mean, turned round, which leaks the "
            "held-out targets; give a model's output instead",
        )
    is_whole = output.argument == "pred" and len(output.frame) == len(rows)
    if is_whole and len(baseline.trainings) == 1:
        _refuse_inverted_split(baseline, output, values, what)
