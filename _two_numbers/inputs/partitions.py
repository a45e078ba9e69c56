"""A call's split as partitions into folds, checked against its rows."""

import numpy as np
import pandas as pd

from _two_numbers.base.errors import listing, require
from _two_numbers.base.memory import require_memory
from _two_numbers.inputs import splits
from _two_numbers.inputs.options import Options, check_count
from _two_numbers.inputs.rows import Rows
from _two_numbers.inputs.splits import INNER_FOLDS, Fold, Partition
from _two_numbers.inputs.targets import Places


def _require_room(rows: Rows, n_partitions: int, n_folds: int) -> None:
    """The folds of all partitions, and every candidate's predictions on them, are held at once."""
    if n_partitions > 1:
        n_axes, n_fitted = len(rows.target.labels), len(rows.X or rows.score)
        numbers = 4 + 4 * n_axes * n_fitted  # for each row
        if rows.kind is Places or (n_fitted and rows.given("crossed")):  # a target for each fold
            numbers += n_folds * n_axes
        what = f"{n_partitions:,} partitions of {len(rows):,} rows"
        require_memory(8 * numbers * len(rows) * n_partitions, what, "use fewer `repeats`")


def _from_splitter(rows: Rows) -> list[Partition]:
    """The splitter gets the target and the clusters, or else the groups, under their own labels."""
    X, y = rows.X.get(None), rows.target.original
    if rows.target.is_continuous and not rows.pred:  # nothing can be stratified on it
        y = rows.groups.original
    has_rows = isinstance(X, (np.ndarray, pd.DataFrame)) and len(X) == len(rows)
    units = (rows.clusters or rows.groups).original
    arguments = (rows.fold_rule, X if has_rows else np.zeros((len(rows), 1)), y, units)
    if n_repeats := getattr(rows.fold_rule, "n_repeats", 0):
        _require_room(rows, n_repeats, rows.fold_rule.get_n_splits() // n_repeats)
    partitions = splits.splitter_partitions(*arguments)
    if rows.pred:
        require(
            np.array_equal(partitions[0].held, splits.splitter_partitions(*arguments)[0].held),
            "this splitter shuffles anew at each call, so these are not the folds that made "
            "`pred`; give it a whole-number random_state, or pass the fold labels that made it",
        )
    return partitions


def _at_random(rows: Rows, options: Options) -> list[Partition]:
    count, clusters = rows.fold_rule, rows.clusters
    check_count("folds", count, 2)
    n_units = len(clusters.names) if clusters else len(rows)
    require(count <= n_units, f"`folds` exceeds the {n_units:,} rows or clusters to share out")
    _require_room(rows, options.repeats, count)
    rng, units = np.random.default_rng(options.seed), clusters.codes if clusters else None
    dealt = (splits.deal(len(rows), count, rng, units) for _ in range(options.repeats))
    return [Partition.of(fold, np.arange(count)) for fold in dealt]


def _check_fold(fold: Fold, partition: Partition, rows: Rows) -> None:
    fit, clusters = fold.fit, rows.clusters
    require(not rows.X or len(fit) >= 10, f"a fit needs at least 10 training rows, not {len(fit)}")
    if clusters is None:
        return
    inside = np.bincount(clusters.codes[fold.held], minlength=len(clusters.names))
    trained = np.bincount(clusters.codes[fit], minlength=len(inside)) > 0
    tested = np.bincount(clusters.codes[partition.held], minlength=len(inside))
    torn = clusters.names[(inside > 0) & (trained | (tested > inside))]
    require(not len(torn), f"the split cuts `clusters` in two ({listing(torn)}); keep each whole")
    require(
        not rows.X or trained.sum() >= INNER_FOLDS,
        f"a fit needs at least {INNER_FOLDS} `clusters` among its training rows",
    )


def read_partitions(rows: Rows, options: Options) -> list[Partition]:
    """One partition, or several for repeated folds."""
    if rows.partition:
        partitions = [rows.partition]
    elif splits.is_splitter(rows.fold_rule):
        partitions = _from_splitter(rows)
    elif splits.holds_index_pairs(rows.fold_rule):
        partitions = splits.paired_partitions(rows.fold_rule, len(rows))
    else:
        partitions = _at_random(rows, options)
    first = partitions[0]
    require(
        not rows.pred or len(partitions) == 1,
        "these `folds` hold some rows out more than once, but `pred` has one prediction a row",
    )
    if not first.tested.all() and (len(first.folds) == 1 or first.trains_on_all_others):
        rows.target.check_shown(np.flatnonzero(~first.tested), first.held)
    if rows.clusters or rows.X:
        for partition in partitions:
            for fold in partition.folds:
                _check_fold(fold, partition, rows)
    return partitions
