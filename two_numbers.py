"""Check a fine-grained claim against what each unit's group alone would score.

**B** is the score of a predictor that knows only the group, in the metric and split of the
headline H. **CPG** is the share of that predictor's remaining squared error which the model
removes. The method is that of Elboim (2026), "What Aggregate Scores Hide".

Start at `report`, `compare` or `judge_report`. A section calls only the sections above it:

1. Inputs        arrays, frames and tensors -> checked floats, group codes, splits
2. Baselines     what the group alone predicts
3. Readouts      ridge regressions from features
4. Scoring       the held-out table -> B, H, CPG, the bootstrap, the permutation null
5. Reports       numbers -> text, tables, figures, JSON
6. Analyses      `report`, `compare` and `judge_report`
7. Files         a table as people save it -> clean columns
8. Command line  flags -> one analysis

Everything but NumPy and pandas is imported where it is used, so that the command starts fast.
"""

from __future__ import annotations

import argparse
import importlib
import inspect
import io
import json
import math
import os
import re
import sys
import warnings
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, fields, replace
from functools import cached_property, partial
from numbers import Integral
from pathlib import Path
from typing import Any, NoReturn

try:
    import numpy as np
    import pandas as pd
    from numpy.typing import NDArray

    from _two_numbers.arrays import (
        Floats,
        Ints,
        Mask,
        Numbers,
        careful_by,
        mean_by,
        pair_codes,
        ratio,
        runs_of,
        sum_by,
    )
    from _two_numbers.cells import Table
    from _two_numbers.columns import (
        complete_rows,
        feature_files,
        given_flags,
        join_verdicts,
        reading_of,
        report_call,
        vote_keys,
    )
    from _two_numbers.effects import Design, LeastSquares
    from _two_numbers.errors import InputError, listing, optional, require
    from _two_numbers.features import Stored
    from _two_numbers.figures import draw_report
    from _two_numbers.formats import (
        FORMATS,
        as_html,
        as_plain,
        as_strict,
        as_text,
        format_report,
        one_line,
        report_frame,
    )
    from _two_numbers.inputs import Labels, as_frame, as_labels, check_alignment, codes_of, oracle
    from _two_numbers.metrics import METRICS, Metric, choose_metric, mean_of
    from _two_numbers.options import CHOICES, Options, Sampling, check_count
    from _two_numbers.outputs import check_outputs, write_whole
    from _two_numbers.parallel import progress_bar
    from _two_numbers.readouts import Readouts, Task, fit_readouts
    from _two_numbers.resampling import (
        MIN_GROUPS,
        Statistic,
        Sums,
        bootstrap,
        in_batches,
        serial_blas,
    )
    from _two_numbers.ridge import INNER_FOLDS
    from _two_numbers.splits import (
        Fold,
        deal,
        folds_of,
        splitter_partition,
        straddles,
        train_partition,
    )
    from _two_numbers.targets import Target, read_covariates, read_target, ready_predictions
    from _two_numbers.text import left_out
    from _two_numbers.votes import (
        Votes,
        gather_votes,
        half_split,
        logistic,
        quintile_numbers,
        rdr,
        retention_counts,
        triad_numbers,
    )
except KeyboardInterrupt:  # these imports are most of a short command, so Ctrl-C often lands here
    if Path(sys.argv[0]).stem in ("two-numbers", "two_numbers"):
        sys.exit(130)
    raise

__all__ = ["InputError", "Report", "compare", "format_report", "judge_report", "oracle", "report"]
__version__ = "0.1.0"


def _held_out_baseline(
    y: Floats, design: Design, partition: Ints, how: str = "mean"
) -> tuple[Floats, Mask, Mask]:
    """Each held-out row's baseline, whether its group was seen, and whether a parent stood in."""
    predicted = np.zeros_like(y)
    seen, by_parent = np.zeros((2, len(y)), bool)
    for fit, held in folds_of(partition):
        baseline, groups = LeastSquares(design, fit), design.groups[held]
        predicted[held] = baseline.predict(y[fit], held, partial(careful_by, how))
        seen[held], by_parent[held] = baseline.counts[groups] > 0, baseline.fallback[groups] > 0
    return predicted, seen, by_parent


@dataclass(frozen=True)
class _HeldOut:
    """The held-out table: one entry for each scored row, ordered by fold.

    Predictions are (rows, candidates, axes). The target and `reduced` are (rows, 1, axes).
    """

    rows: Ints
    y: Floats
    reduced: Floats
    group: Ints
    fold: Ints
    cluster: Ints | None = None
    full: Floats | None = None
    pooled: bool = False  # whether the axes are classes, whose errors add up to one Brier loss

    def take(self, kept: Any) -> _HeldOut:
        arrays = {name: v[kept] for name, v in vars(self).items() if isinstance(v, np.ndarray)}
        return replace(self, **arrays)

    def snapped(self, differences: Floats) -> Floats:
        """Differences, with those that are mere rounding of the target set to zero."""
        return np.where(np.abs(differences) > self.rounding, differences, 0)

    def loss(self, terms: Floats) -> Floats:
        return terms.sum(-1, keepdims=True) if self.pooled else terms

    def centred(self, values: Floats) -> Floats:
        """Values less their cell's mean. The second pass removes the rounding of the first."""
        for _ in range(2):
            values = values - mean_by(self.cell, values, self.cell.max() + 1)[self.cell]
        return self.snapped(values)

    def gain(self, step: Floats) -> Floats:
        """How much each row's squared error falls when `step` is added to the baseline."""
        return self.loss(step * (2 * self.error - step))

    @cached_property
    def rounding(self) -> Floats:
        return 1e-13 * np.abs(self.y).max(0)

    @cached_property
    def cell(self) -> Ints:
        return pair_codes(self.fold, self.group)

    @cached_property
    def error(self) -> Floats:
        return self.snapped(self.y - self.reduced)

    @cached_property
    def squares(self) -> Floats:
        return self.loss(self.error**2)

    @cached_property
    def step(self) -> Floats:
        assert self.full is not None
        return self.snapped(self.full - self.reduced)

    @cached_property
    def error_within(self) -> Floats:
        return self.centred(self.error)

    @cached_property
    def step_within(self) -> Floats:
        return self.centred(self.step)


def _interval(key: str, values: Floats, sampling: Sampling) -> Numbers:
    """{key: percentile interval} from one result of `bootstrap`; nothing if it made no draws."""
    defined, tail = values[1:][np.isfinite(values[1:])], (1 - sampling.confidence) / 2
    if len(values) == 1:
        return {}
    if len(defined) == 0 or np.isnan(values[0]):
        return {key: [math.nan, math.nan]}
    return {key: np.quantile(defined, [tail, 1 - tail]).tolist()}


def _estimate(key: str, values: Floats, sampling: Sampling) -> Numbers:
    return {key: values[0]} | _interval(f"{key}_ci", values, sampling)


def _gap_numbers(scores: Floats, baseline: Floats, sign: int, sampling: Sampling) -> Numbers:
    """H, its gap to B and the verdict, from the draws of both."""
    gaps = np.where(np.abs(scores - baseline) <= 1e-12 * np.abs(scores), 0, scores - baseline)
    numbers = {"H": scores[0]} | _estimate("gap", gaps, sampling)
    if np.isfinite(gaps[0]):
        numbers["verdict"] = "H exceeds B" if sign * gaps[0] > 0 else "B reaches H"
    return numbers


def _centred_on_estimates(draws: Floats, undefined: float) -> Floats:
    """Correct the draws of means over folds.

    Resampling a small fold biases its score. A mean over folds keeps that bias but not the
    spread, so the interval could miss its own estimate. And if most draws leave some fold
    undefined, the rest are not typical and give no interval.
    """
    middle = pd.DataFrame(draws[1:]).median().to_numpy() if undefined <= 0.5 else np.nan
    return np.vstack([draws[0], draws[1:] - middle + draws[0]])


def _headline_numbers(draws: Floats, metric: Metric, options: Options, folded: bool) -> Numbers:
    """B, H and their gap, from the draws of B and, if there is a model, of its score."""
    undefined = np.isnan(draws[1:, np.isfinite(draws[0])].sum(1)).sum() / max(len(draws) - 1, 1)
    draws = _centred_on_estimates(draws, undefined) if folded else draws
    numbers, scores = _estimate("B", draws[:, 0], options), None
    if options.n_boot:
        numbers["ci_scores_undefined_share"] = undefined
    if draws.shape[1] > 1:
        numbers["H_computed"], scores = draws[0, 1], draws[:, 1]
    if options.headline is not None:
        scores = np.full(len(draws), float(options.headline))
    reason = f"{metric.name} is undefined: {metric.undefined}"
    reason += " of some fold; try the pooled average" if folded else ""
    if not np.isfinite(numbers["B"]):
        numbers["B_undefined"] = reason
    if scores is not None:
        numbers |= _gap_numbers(scores, draws[:, 0], metric.sign, options)
        if not np.isfinite(scores[0]):
            numbers["H_undefined"] = reason
    return numbers


# ---- The conditional predictive gain -------------------------------------------------------------


def _share(table: _HeldOut, gains: Floats) -> Sums:
    """Gains as a share of the baseline's squared error, for each candidate, averaged over axes."""
    return Sums((gains, table.squares), lambda a, b: ratio(a.sum(1), b.sum(1)).mean(-1))


def _point(table: _HeldOut, gains: Floats) -> Floats:
    return ratio(gains.sum(0), table.squares.sum(0)).mean(-1)


def _within_gains(table: _HeldOut, step_within: Floats, units: Ints | None) -> Floats:
    """Each row's part of the within-cell gain, spread so that resampling `units` is calibrated.

    Centring on a cell's mean hides a share h of a unit's variance, h being its share of the cell:
    the two rows of a cell of two carry the same term. Stretching the terms by 1 / sqrt(1 - h)
    about their mean restores that variance and keeps their total.
    """
    gains = table.loss(step_within * (2 * table.error_within - step_within))
    piece = np.arange(len(gains)) if units is None else pair_codes(table.cell, units)
    shares = np.bincount(piece)[piece] / np.bincount(table.cell)[table.cell]
    partial_cell = shares < 1
    if partial_cell.any():
        stretch = 1 / np.sqrt(1 - shares[partial_cell, None, None]) - 1
        extra = stretch * (gains[partial_cell] - gains[partial_cell].mean(0))
        gains[partial_cell] += extra - extra.mean(0)
    return gains


def _recalibrated(table: _HeldOut, resampled: Ints | None, seed: int) -> Sums:
    """The CPG of reduced + slope * (step within cells), each slope fitted on other rows."""
    units = table.cluster
    nested = units is None or not straddles(units, table.group).any()
    if nested and len(np.unique(table.group)) >= MIN_GROUPS:
        units = table.group
    fold, step = deal(len(table.y), 10, np.random.default_rng(seed), units), table.step_within
    others = 1 - np.eye(10)
    products = np.tensordot(others, sum_by(fold, step * table.error, 10), 1)
    squares = np.tensordot(others, sum_by(fold, step**2, 10), 1)
    step = np.nan_to_num(ratio(products, squares))[fold] * step
    within = table.centred(step)
    between = (step - within) * (2 * (table.error - table.error_within) - (step - within))
    return _share(table, table.loss(between) + _within_gains(table, within, resampled))


def _gain_statistics(table: _HeldOut, units: Ints | None) -> dict[str, Statistic]:
    return {
        "CPG": _share(table, table.gain(table.step)),
        "within": _share(table, _within_gains(table, table.step_within, units)),
    }


def _split_numbers(cpg: Floats, within: Floats, sampling: Sampling) -> Numbers:
    """CPG and its two parts, from one candidate's draws."""
    parts = {"between_cell_part": cpg[0] - within[0], "within_cell_part": within[0]}
    return {"CPG": cpg[0]} | parts | _interval("within_ci", within, sampling)


def _resampled_numbers(units: str, cpg: Floats, sampling: Sampling) -> Numbers:
    numbers = _interval(f"CPG_ci_{units}", cpg, sampling)
    return numbers and numbers | {f"ci_{units}_undefined_share": np.isnan(cpg[1:]).mean()}


def _effective_groups(table: _HeldOut) -> float:
    """How many groups of equal weight would carry the baseline's error, on the worst axis."""
    squares = sum_by(table.group, table.squares, table.group.max() + 1)
    return float(1 / (ratio(squares, squares.sum(0)) ** 2).sum(0).max())


def _group_intervals(table: _HeldOut, sampling: Sampling) -> list[Numbers]:
    """For each candidate, the whole-group bootstrap and the delete-one-group jackknife."""
    groups, gains = pd.factorize(table.group)[0], table.gain(table.step)
    n_groups = groups.max() + 1
    if n_groups < MIN_GROUPS or not sampling.n_boot:
        return [{}] * gains.shape[1]
    from scipy.special import stdtrit

    draws = bootstrap({"CPG": _share(table, gains)}, 0 * groups, groups, sampling)["CPG"]
    gains, squares = sum_by(groups, gains, n_groups), sum_by(groups, table.squares, n_groups)
    deleted = ratio(gains.sum(0) - gains, squares.sum(0) - squares).mean(-1)
    freedom = max(1, _effective_groups(table) - 1)
    margins = (
        stdtrit(freedom, (1 + sampling.confidence) / 2) * deleted.std(0) * (n_groups - 1) ** 0.5
    )
    return [
        _resampled_numbers("groups", cpg, sampling)
        | {"CPG_ci_jackknife": [cpg[0] - margin, np.minimum(cpg[0] + margin, 1)]}
        for cpg, margin in zip(draws.T, margins)
    ]


def _permutation_null(table: _HeldOut, cpg: float, options: Options) -> Numbers:
    """Shuffle the first candidate's steps inside cells. That changes only sum(error * step)."""
    squares = table.squares.sum(0)[0]
    weights, steps = 2 * table.error_within[:, 0] / squares / len(squares), table.step_within[:, 0]
    sizes = np.bincount(table.cell)[table.cell]
    order = np.lexsort((table.cell, sizes))
    weights, steps, sizes = weights[order], steps[order], sizes[order]
    runs = [run for run in runs_of(sizes) if sizes[run.start] > 1]
    observed = np.vdot(weights, steps)

    def shuffle(rng: np.random.Generator, size: int) -> Floats:
        rows = np.tile(np.arange(len(steps)), (size, 1))
        for run in runs:  # all the cells of one size at once
            cells = rows[:, run].reshape(size, -1, sizes[run.start])
            rng.permuted(cells, axis=2, out=cells)
        return np.array([np.vdot(weights, steps.take(row, 0)) for row in rows]) - observed

    changes = np.concatenate(in_batches(shuffle, options.n_perm, 4 * len(steps), (options.seed, 2)))
    ties = 1e-11 * np.linalg.norm(weights) * np.linalg.norm(steps)
    return {
        "null_95": cpg + np.quantile(changes, 0.95),
        "null_p": (1 + np.sum(changes >= -ties)) / (1 + len(changes)),
    }


def _gain_details(table: _HeldOut, seen: Mask) -> Numbers:
    """The variants of the first candidate's CPG that have no interval."""
    gains, error, step = table.gain(table.step)[:, 0], table.error_within, table.step_within
    scale = np.sqrt(table.loss(error**2).sum(0)) * np.sqrt(table.loss(step**2).sum(0))
    return {
        "CPG_pooled": gains.sum() / table.squares.sum(),
        "CPG_seen": ratio(gains[seen].sum(0), table.squares[seen].sum(0)).mean(),
        "within_correlation": ratio(table.loss(error * step).sum(0), scale)[0].mean(),
        "n_rows_within": np.sum(np.bincount(table.cell)[table.cell] > 1),
    }


class Report(dict[str, Any]):
    """The result of an analysis: a dict of plain values that prints as its text.

    An undefined number is NaN. What was not computed has no key. `predictions` is the held-out
    table, indexed by each scored row's position in the input.
    """

    def __init__(self, numbers: Mapping[str, Any], predictions: pd.DataFrame) -> None:
        super().__init__(as_plain(numbers))
        self.predictions = predictions

    def __repr__(self) -> str:
        return as_text(self)

    def _repr_pretty_(self, printer: Any, cycle: bool) -> None:
        printer.text(repr(self))

    def _repr_html_(self) -> str:
        return as_html(self)

    def to_frame(self) -> pd.DataFrame:
        """One row for the report, or for each candidate or judge. Intervals end in _lo and _hi."""
        return report_frame(self)

    def to_json(self) -> str:
        """Strict JSON, with null for an undefined number."""
        return json.dumps(as_strict(self), indent=2)

    def plot(self, ax: Any = None) -> Any:
        """Draw the report in the place of `ax`, or in a new figure, and return its first axes."""
        return draw_report(self, ax, optional("matplotlib.pyplot", "plotting").figure)


# ==================================================================================================
# 6. Analyses
# ==================================================================================================

# ---- Reading a call ------------------------------------------------------------------------------


@dataclass(frozen=True)
class _Study:
    """A checked call of `report` or `compare`."""

    task: Task
    partitions: list[Ints]
    target: Target
    metric: Metric
    groups: Labels
    clusters: Labels | None
    levels: dict[Any, Labels]
    fold_names: NDArray[Any] | None  # None for one split
    pred: Any
    settings: Numbers

    def strata(self, table: _HeldOut) -> Ints:
        """The parts over which B and H are averaged."""
        return table.fold if self.task.options.average == "folds" else 0 * table.fold


def _check_combination(given: set[str], options: Options, folds: Any) -> None:
    """Refuse options that contradict each other or would have no effect."""
    counted, loo = isinstance(folds, Integral), options.tuning == "loo"
    shuffles = getattr(folds, "shuffle", False) and not isinstance(
        getattr(folds, "random_state", 0), Integral
    )
    conflicts = {
        "no split was given: name the test rows, or cross-validate with `folds=10, repeats=20`": (
            not given & {"train", "folds"}
        ),
        "give one train/test split or `folds`, not both": {"train", "folds"} <= given,
        "`repeats` draws new partitions, so it needs `folds` as a count": (
            options.repeats > 1 and not counted
        ),
        "out-of-fold `pred` needs the fold labels that made it; new `folds` would leak": (
            "pred" in given and (counted or shuffles)
        ),
        "`average=pooled` needs `folds`": options.average == "pooled" and "folds" not in given,
        "`tuning`, `alphas` and `standardize` shape the readouts, so they need features (`X`)": (
            "X" not in given and (loo or options.alphas is not None or options.standardize)
        ),
        "`tuning=loo` leaves out single rows, which would cut `clusters` in two": (
            loo and "clusters" in given
        ),
        "`min_cell` applies to `levels`, and none were given": (
            options.min_cell > 1 and "levels" not in given
        ),
        "`unseen=drop` leaves out the rows that `parent` is for; choose one": (
            options.unseen == "drop" and "parent" in given
        ),
    }
    for message, conflict in conflicts.items():
        require(not conflict, message)


def _partitions(
    call: Mapping[str, Any], target: Target, groups: Labels, clusters: Labels | None
) -> tuple[list[Ints], NDArray[Any] | None]:
    """The partitions of a call, and the names of their folds."""
    folds, n_rows, units = call["folds"], len(target.values), codes_of(clusters)
    if folds is None:
        return [train_partition(call["train"], n_rows)], None
    if isinstance(folds, (int, float, np.number)):
        check_count("folds", folds, 2)
        count, n_units = int(folds), len(clusters.names) if clusters else n_rows
        require(count <= n_units, f"`folds` exceeds the {n_units:,} rows or clusters to share out")
        rng = np.random.default_rng(call["seed"])
        return [deal(n_rows, count, rng, units) for _ in range(call["repeats"])], np.arange(count)
    if hasattr(folds, "get_n_splits"):
        strata = (target.classes or groups).codes
        partition = splitter_partition(folds, strata, (clusters or groups).codes)
        return [partition], np.arange(partition.max() + 1)
    labels = as_labels(folds, "folds", n_rows).sorted()
    require(len(labels.names) > 1, "`folds` holds a single label; it needs at least two")
    return [labels.codes], labels.names


def _design(groups: Labels, parent: Labels | None, covariates: pd.DataFrame | None) -> Design:
    design = Design.of(groups.codes)
    if parent:
        labelled = parent.codes >= 0
        codes, parents = groups.codes[labelled], parent.codes[labelled]
        require(labelled.any(), "`parent` holds no labels")
        torn = np.unique(codes[straddles(codes, parents)])
        require(
            not torn.size,
            f"each group needs one `parent`, but {listing(groups.names[torn])} has several; "
            "key the groups by both columns",
        )
        design.parents[codes] = parents + 1
    return design if covariates is None else replace(design, covariates=read_covariates(covariates))


def _check_partitions(partitions: list[Ints], clusters: Labels | None, readouts: bool) -> None:
    if clusters:
        torn = np.unique(clusters.codes[straddles(clusters.codes, partitions[0])])
        require(
            not torn.size,
            f"the split cuts `clusters` in two ({listing(clusters.names[torn])}); keep each whole",
        )
    for partition in partitions if readouts else []:
        for fit, _ in folds_of(partition):
            require(len(fit) >= 10, f"a readout needs at least 10 training rows, not {len(fit)}")
            require(
                clusters is None or len(np.unique(clusters.codes[fit])) >= INNER_FOLDS,
                f"a readout needs at least {INNER_FOLDS} `clusters` among its training rows",
            )


def _study(call: Mapping[str, Any]) -> _Study:
    """Check the arguments of `report`, once. Everything below trusts the result."""
    options = Options(**{option.name: call[option.name] for option in fields(Options)})
    levels = {} if call["levels"] is None else call["levels"]
    require(isinstance(levels, (Mapping, pd.DataFrame)), "`levels` must map names to labels")
    given = {name for name, value in call.items() if value is not None}
    _check_combination(given if len(levels) else given - {"levels"}, options, call["folds"])
    check_alignment({**call, "levels": dict(levels.items())})
    target = read_target(call["y"], options.metric)
    metric, n_rows = choose_metric(options, target), len(target.values)
    groups = as_labels(call["g"], "g", n_rows)
    clusters = as_labels(call["clusters"], "clusters", n_rows) if "clusters" in given else None
    parent = (
        as_labels(call["parent"], "parent", n_rows, complete=False) if "parent" in given else None
    )
    covariates = (
        as_frame(call["covariates"], "covariates", n_rows) if "covariates" in given else None
    )
    partitions, fold_names = _partitions(call, target, groups, clusters)
    for name in ("y", "g", "train"):  # `pred` may hold the test rows alone
        if isinstance(call[name], (pd.Series, pd.DataFrame)) and "pred" in given:
            check_alignment({name: call[name][partitions[0] >= 0], "pred": call["pred"]})
    design = _design(groups, parent, covariates)
    every = [Fold(held, n_rows) for partition in partitions for _, held in folds_of(partition)]
    task = Task(target.values, design, codes_of(clusters), every, options)
    _check_partitions(partitions, clusters, "X" in given)
    folds = call["folds"]
    settings = {"version": __version__, **vars(options), "metric": metric.name} | {
        "y": target.names,
        "classes": target.classes and [str(name) for name in target.classes.names],
        "group": groups.title,
        "folds": folds if folds is None or isinstance(folds, Integral) else _describe(folds),
        "clusters": clusters and clusters.title,
        "parent": parent and parent.title,
        "covariates": None if covariates is None else list(covariates.columns),
        "levels": [str(name) for name in levels],
        "pred": "pred" in given,
        "features": _describe(call["X"]),
    }
    coded = {n: as_labels(level, str(n), n_rows, complete=False) for n, level in levels.items()}
    return _Study(
        task,
        partitions,
        target,
        metric,
        groups,
        clusters,
        coded,
        fold_names,
        call["pred"],
        settings,
    )


def _describe(source: Any) -> Any:
    """What a report's settings record of data that they cannot hold."""
    if isinstance(source, (str, os.PathLike, Stored)):
        return str(source.path if isinstance(source, Stored) else source)
    if hasattr(source, "get_n_splits"):
        return repr(source)
    return None if source is None else "given"


# ---- Filling the held-out table ------------------------------------------------------------------


@dataclass(frozen=True)
class _Filled:
    """The held-out table of one partition, with the predictions behind B, H and the joint CPG."""

    table: _HeldOut
    seen: Mask
    n_unseen: int
    behind_b: Floats
    behind_h: Floats | None = None
    joint: Floats | None = None
    undefined: str = ""  # why there is no CPG


def _baseline_guess(study: _Study, design: Design, partition: Ints, rows: Ints, how: str) -> Floats:
    return _held_out_baseline(study.task.y, design, partition, how)[0][rows, None]


def _fill_baseline(study: _Study, partition: Ints) -> _Filled:
    y, design, drop = study.task.y, study.task.design, study.task.options.unseen == "drop"
    reduced, seen, by_parent = _held_out_baseline(y, design, partition)
    require(
        (seen | by_parent).any(),
        "no test row's group was seen in training, so B would say nothing; give a coarser "
        "grouping as `parent`",
    )
    held = np.argsort(partition, kind="stable")[np.sum(partition < 0) :]
    rows = held[seen[held]] if drop else held
    table = _HeldOut(
        rows,
        y[rows, None],
        reduced[rows, None],
        design.groups[rows],
        partition[rows],
        study.clusters.codes[rows] if study.clusters else None,
        pooled=bool(study.target.classes),
    )
    behind_b = table.reduced
    if study.metric.typical != "mean" and not design.covariates.size:
        behind_b = _baseline_guess(study, design, partition, rows, study.metric.typical)
    filled = _Filled(table, seen[rows], int(np.sum(~seen[held])), behind_b)
    if not table.squares.any(0).all():
        reason = "the baseline is already exact on an axis, so no error is left to remove"
        filled = replace(filled, undefined=reason)
    if study.pred is None:
        return filled
    ready, scaled = ready_predictions(study.pred, study.target, partition >= 0, rows)
    if not scaled or (study.metric.name == "auroc" and (ready.min() < 0 or ready.max() > 1)):
        reason = "the predictions are hard labels or logits; give probabilities for a Brier gain"
        filled = replace(filled, undefined=filled.undefined or reason)
    return replace(filled, table=replace(table, full=ready[:, None]), behind_h=ready[:, None])


def _add_readouts(filled: _Filled, partition: Ints, fits: Sequence[list[Readouts]]) -> _Filled:
    """Put in each candidate's readouts, one list of folds for each."""
    table = filled.table
    kept = np.isin(np.concatenate([held for _, held in folds_of(partition)]), table.rows)

    def stacked(name: str) -> Floats:
        return np.stack([np.vstack([getattr(f, name) for f in folds])[kept] for folds in fits], 1)

    return replace(
        filled,
        table=replace(table, full=table.reduced + stacked("additive")),
        behind_h=stacked("standard") if filled.behind_h is None else filled.behind_h,
        joint=stacked("joint"),
        undefined="" if table.squares.any(0).all() else filled.undefined,
    )


def _predictions_frame(study: _Study, filled: _Filled) -> pd.DataFrame:
    table, classes = filled.table, study.target.classes
    columns = {"group": study.groups.names[table.group], "seen": filled.seen}
    columns["fold"] = table.fold if study.fold_names is None else study.fold_names[table.fold]
    if study.clusters:
        columns["cluster"] = study.clusters.names[table.cluster]
    arrays = {"y": table.y, "reduced": table.reduced, "full": table.full}
    if filled.joint is not None:
        arrays["joint"] = table.reduced + filled.joint
        arrays["standard" if study.pred is None else "pred"] = filled.behind_h
    axes = list(classes.names) if classes else study.target.names
    for name, values in arrays.items():
        for axis, column in zip(axes, [] if values is None else values[:, 0].T):
            columns[f"{name}_{axis}" if len(axes) > 1 else name] = column
    return pd.DataFrame(columns, index=pd.Index(table.rows, name="row")).sort_index()


# ---- Scoring it ----------------------------------------------------------------------------------


def _score_numbers(study: _Study, filled: _Filled, draws: Floats) -> Numbers:
    """Everything in the headline's metric, for the first candidate."""
    table, metric, design = filled.table, study.metric, study.task.design
    strata, partition = study.strata(table), study.partitions[0]
    numbers = _headline_numbers(draws, metric, study.task.options, bool(strata.any()))
    if design.covariates.size:
        guess = _baseline_guess(study, design.groups_alone(), partition, table.rows, metric.typical)
        numbers["B_group"] = metric.score(table.y, guess, strata)[0]
    if filled.joint is not None and table.full is not None:
        numbers["H_full"] = metric.score(table.y, table.full[:, :1], strata)[0]
    elif table.full is not None and not filled.undefined:
        overall = _baseline_guess(study, Design.of(0 * partition), partition, table.rows, "mean")
        errors = [((table.y - guess) ** 2).sum() for guess in (table.full, overall)]
        numbers["pred_loses_to_mean"] = errors[0] > errors[1]
    if study.fold_names is not None:
        numbers["n_folds"] = len(study.fold_names)
        for name, parts in (("folds", table.fold), ("pooled", 0 * table.fold)):
            scores = metric.score(table.y, _contenders(filled), parts)
            numbers |= {f"{key}_{name}": score for key, score in zip("BH", scores)}
    return numbers


def _contenders(filled: _Filled) -> Floats:
    """The predictions behind B and, if there is a model, behind the first candidate's H."""
    if filled.behind_h is None:
        return filled.behind_b
    return np.hstack([filled.behind_b, filled.behind_h[:, :1]])


def _candidate_numbers(
    study: _Study, filled: _Filled, draws: Mapping[str, Floats]
) -> list[Numbers]:
    """Each candidate's CPG, with its split and its intervals."""
    table, options = filled.table, study.task.options
    assert table.full is not None
    if filled.undefined:
        return [{"CPG": math.nan, "CPG_undefined": filled.undefined}] * table.full.shape[1]
    results = [
        _split_numbers(cpg, within, options) | _resampled_numbers("rows", cpg, options) | by_group
        for cpg, within, by_group in zip(
            draws["CPG"].T, draws["within"].T, _group_intervals(table, options)
        )
    ]
    if filled.joint is not None:
        for numbers, cpg in zip(results, _point(table, table.gain(table.snapped(filled.joint)))):
            numbers["CPG_joint"] = cpg
    return results


def _level_numbers(study: _Study, filled: _Filled, level: Labels) -> Numbers:
    """One level of the resolution profile, for the first candidate."""
    task, metric, main = study.task, study.metric, filled.table
    partition, design = study.partitions[0], Design.of(level.codes + 1)  # 0: no label
    means, seen, _ = _held_out_baseline(task.y, design, partition)
    main = replace(main, group=design.groups[main.rows])
    large = np.bincount(main.cell)[main.cell] >= task.options.min_cell
    kept = seen[main.rows] & (main.group > 0) & large
    if not kept.any():
        return {"n_test": 0, "n_cells": 0, "oracle": level.oracle}
    scored = main.full is not None and not filled.undefined
    main = replace(main, full=main.full[:, :1] if main.full is not None else None).take(kept)
    fine = replace(main, reduced=means[main.rows, None])
    guess = partial(_baseline_guess, study, partition=partition, rows=main.rows)
    guesses = np.hstack(
        [guess(d, how=metric.typical) for d in (design, task.design.groups_alone())]
    )
    numbers = {"n_test": len(main.y), "n_cells": main.cell.max() + 1, "oracle": level.oracle}
    numbers |= dict(zip(("B", "B_group"), metric.score(main.y, guesses, study.strata(main))))
    overall = replace(main, reduced=guess(Design.of(0 * partition), how="mean"))
    numbers["error_ratio"] = _point(overall, fine.squares)[0]
    numbers["error_ratio_group"] = _point(overall, main.squares)[0]
    if not scored:
        return numbers
    numbers["error_ratio_full"] = _point(overall, main.squares - main.gain(main.step))[0]
    numbers["CPG_fixed_predictions"] = _point(fine, fine.gain(fine.step))[0]
    statistics = _gain_statistics(main, main.group)
    statistics["recalibrated"] = _recalibrated(fine, fine.group, task.options.seed)
    draws = bootstrap(statistics, 0 * main.fold, main.group, task.options)
    cpg, within, recalibrated = (values[:, 0] for values in draws.values())
    numbers |= _split_numbers(cpg, within, task.options)
    numbers |= _interval("between_ci", cpg - within, task.options)
    return numbers | _estimate("CPG_recalibrated", recalibrated, task.options)


def _repeat_numbers(study: _Study, fits: list[list[Readouts]] | None) -> Numbers:
    """The medians and ranges of B and CPG over the partitions."""
    values: dict[str, list[float]] = {"B": []} | ({"CPG": []} if fits else {})
    for number, partition in enumerate(study.partitions):
        filled = _fill_baseline(study, partition)
        strata = study.strata(filled.table)
        values["B"].append(study.metric.score(filled.table.y, filled.behind_b, strata)[0])
        if fits:
            table = _add_readouts(filled, partition, [fits[number]]).table
            values["CPG"].append(_point(table, table.gain(table.step))[0])
    numbers: Numbers = {"n": len(study.partitions)}
    for key, found in values.items():
        numbers |= {
            f"{key}_median": np.median(found),
            f"{key}_range": [np.min(found), np.max(found)],
        }
    return numbers


@serial_blas()
def _score(
    study: _Study, filled: _Filled, fits: list[list[Readouts]] | None
) -> tuple[Report, list[Numbers], Floats | None]:
    """The first candidate's report, from its `fits`; then each candidate's numbers and draws."""
    table, options = filled.table, study.task.options
    strata, gains = study.strata(table), table.full is not None and not filled.undefined
    statistics = {"scores": study.metric.statistic(table.y, _contenders(filled), strata)}
    if gains:
        statistics |= _gain_statistics(table, table.cluster)
    if gains and not fits:
        statistics["recalibrated"] = _recalibrated(table, table.cluster, options.seed)
    draws = bootstrap(
        statistics, strata, table.cluster, options, threads=not callable(options.metric)
    )
    numbers: Numbers = {
        "metric": study.metric.name,
        "oracle": study.groups.oracle,
        "n_test": len(table.y),
        "n_groups_test": np.count_nonzero(np.bincount(table.group)),
        "n_groups_effective": _effective_groups(table),
        "unseen_test_rows": filled.n_unseen,
    } | _score_numbers(study, filled, draws["scores"])
    candidates = [] if table.full is None else _candidate_numbers(study, filled, draws)
    numbers |= candidates[0] if candidates else {}
    if gains:
        numbers |= _gain_details(table, filled.seen)
    if "recalibrated" in draws:
        numbers |= _estimate("CPG_recalibrated", draws["recalibrated"][:, 0], options)
    if gains and options.n_perm and not study.clusters:
        numbers |= _permutation_null(table, numbers["CPG"], options)
    if fits:
        for key in ("alpha_additive", "alpha_joint", "alpha_at_edge"):
            by_fold = [getattr(fold, key) for fold in fits[0]]
            numbers[key] = by_fold[0] if study.fold_names is None else by_fold
    if options.repeats > 1:
        numbers["repeats"] = _repeat_numbers(study, fits)
    if study.levels:
        numbers["profile"] = {n: _level_numbers(study, filled, v) for n, v in study.levels.items()}
    result = Report(numbers | {"settings": study.settings}, _predictions_frame(study, filled))
    return result, candidates, draws.get("CPG")


def report(
    y: Any,
    g: Any,
    train: Any = None,
    X: Any = None,
    pred: Any = None,
    metric: str | Callable[[Any, Any], float] | None = None,
    headline: float | None = None,
    levels: Mapping[str, Any] | None = None,
    n_boot: int = 2000,
    n_perm: int = 200,
    seed: int = 0,
    *,
    folds: Any = None,
    repeats: int = 1,
    average: str = "folds",
    clusters: Any = None,
    covariates: Any = None,
    unseen: str = "global",
    parent: Any = None,
    min_cell: int = 1,
    tuning: str = "kfold",
    alphas: Sequence[float] | None = None,
    standardize: bool = False,
    confidence: float = 0.95,
    progress: bool | None = None,
) -> Report:
    """Score the group-only baseline (B), and what a model adds to it (CPG).

    Parameters
    ----------
    y : array-like, (n,) or (n, k)
        Numbers, dates, or one column of classes.
    g : array-like, (n,) or (n, m)
        Group labels. Several columns make one key together.
    train : boolean array-like, (n,)
        True on training rows. Give this or `folds`.
    X : array, tensor, sparse matrix or path, (n, d)
        Features, from which ridge readouts are fitted.
    pred : array-like, (n, k) or (test rows, k)
        Ready predictions of `y`; for classes, one probability for each, in sorted order. With
        `X` too, H is `pred`'s and CPG the readout's. With neither, only B is scored.
    metric : str or callable
        For B and H: r2, pearson, spearman, auroc, accuracy, rmse, mae, km, or a function
        ``(y, p)`` of one axis (for classes, of labels) where higher is better. The default is r2,
        or accuracy for classes.
    headline : float
        A published score to use as H. It needs its `metric`.
    levels : mapping of name to labels
        Other groupings, for the resolution profile. Labels may be missing.
    n_boot, n_perm, seed : int
        Bootstrap draws and permutations (0 for none), and the seed of all randomness.
    folds : int, labels or scikit-learn splitter
        Cross-validation, in place of `train`.
    repeats : int
        Random partitions to draw, when `folds` is a count.
    average : {"folds", "pooled"}
        Whether B and H are means over folds, or scores of all the held-out rows.
    clusters : array-like, (n,)
        Labels of rows that stay together in every split and resample.
    covariates : array-like, (n, c)
        More that the baseline knows. Text is one-hot encoded.
    unseen : {"global", "drop"}
        Give test rows of a group absent from training a coarser mean, or leave them out.
    parent : array-like, (n,)
        A coarser grouping, whose mean stands in for an unseen group's.
    min_cell : int
        The fewest test rows in a scored cell of `levels`.
    tuning : {"kfold", "loo"}
        Choose penalties on five inner folds, or by leave-one-out.
    alphas : sequence of float
        Penalties to try, in place of a range that follows the features' scale.
    standardize : bool
        Scale each feature to unit variance on the training rows.
    confidence : float
        The level of all intervals.
    progress : bool
        Force the progress bar on or off.

    Returns
    -------
    Report

    Examples
    --------
    >>> y = [1, 3, 1, 3, 11, 13, 11, 13]
    >>> R = report(y, list("aaaabbbb"), [True, True, False, False] * 2, pred=[1.5, 2.5, 11.5, 12.5])
    >>> round(R["B"], 3), R["CPG"]
    (0.962, 0.75)
    """
    study = _study(locals())
    task, fits = study.task, None
    filled = _fill_baseline(study, study.partitions[0])
    if X is not None:
        steps = repeats * (study.partitions[0].max() + 1) * (1 if tuning == "loo" else INNER_FOLDS)
        with progress_bar(progress, steps) as tick:
            fits = _by_partition(fit_readouts(X, task, tick), task)
        filled = _add_readouts(filled, study.partitions[0], fits[:1])
    return _score(study, filled, fits)[0]


# ---- Comparing representations -------------------------------------------------------------------


def _by_partition(fits: list[Readouts], task: Task) -> list[list[Readouts]]:
    size = len(fits) // task.options.repeats
    return [fits[start : start + size] for start in range(0, len(fits), size)]


def _fit_candidate(name: Any, X: Any, task: Task) -> list[list[Readouts]]:
    try:
        return _by_partition(fit_readouts(X, task), task)
    except InputError as error:
        raise InputError(f"candidate {name!r}: {error}") from None


def _fit_candidates(
    X: Mapping[Any, Any], call: Mapping[str, Any], task: Task, n_jobs: int | None
) -> list[list[list[Readouts]]]:
    """Fit the candidates through joblib, opening each only when its turn comes."""
    from joblib import Parallel, delayed

    def portable(name: Any) -> Any:
        source = X[name]
        check_alignment({**call, "X": {name: source}})  # a lazy mapping was not opened before
        source = Stored(Path(source)) if isinstance(source, (str, os.PathLike)) else source
        if isinstance(source, Stored):  # a worker may have another working directory
            return replace(source, path=source.path.absolute())
        return source

    for source in X.values() if isinstance(X, dict) else []:
        path = source.path if isinstance(source, Stored) else source
        if isinstance(path, (str, os.PathLike)):
            require(Path(path).is_file(), f"no such file: {path}")
    require(n_jobs is None or (isinstance(n_jobs, Integral) and n_jobs), "`n_jobs` must not be 0")
    jobs = (delayed(_fit_candidate)(name, portable(name), task) for name in X)
    fits = []
    with progress_bar(call["progress"], len(X)) as tick:
        for fit in Parallel(n_jobs, return_as="generator", pre_dispatch="n_jobs")(jobs):
            fits.append(fit)
            tick()
    return fits


def compare(
    y: Any,
    g: Any,
    train: Any = None,
    X: Mapping[Any, Any] | None = None,
    *,
    n_jobs: int | None = None,
    **options: Any,
) -> Report:
    """Compare layers, heads or embeddings on one split, one baseline and the same draws.

    Parameters
    ----------
    y, g, train
        As in `report`.
    X : mapping of name to features
        The candidates, in order. Paths are opened one at a time.
    n_jobs : int
        Candidates fitted at once, through joblib.
    **options
        Any option of `report` but `pred`.

    Returns
    -------
    Report
        `candidates` maps each name to its numbers. `selected` is the full report of the candidate
        chosen on training rows, afresh in each fold, and `selected_names` lists the choices.

    Examples
    --------
    >>> y, noise = np.random.default_rng(0).normal(size=(2, 60))
    >>> R = compare(y, np.arange(60) % 3, folds=2, X={"noise": noise, "signal": y + noise})
    >>> R["selected_names"]
    ['signal', 'signal']
    """
    if not isinstance(X, Mapping) or not X:
        raise InputError('`X` maps names to features, as in {"layer 0": features, ...}')
    require(options.get("pred") is None, "candidates are features; score `pred` on its own")
    call = inspect.signature(report).bind(y, g, train, X, **options)
    call.apply_defaults()
    study, names = _study(call.arguments), as_plain(list(X))
    partition, sampling = study.partitions[0], study.task.options
    filled = _fill_baseline(study, partition)
    fits = _fit_candidates(X, call.arguments, study.task, n_jobs)
    picks = np.argmin(
        [[[f.error_additive for f in folds] for folds in fit] for fit in fits], axis=0
    )
    selected = [[fits[c][p][f] for f, c in enumerate(chosen)] for p, chosen in enumerate(picks)]
    filled = _add_readouts(filled, partition, [selected[0], *(fit[0] for fit in fits)])
    best, (_, *gains), draws = _score(study, filled, selected)
    assert filled.behind_h is not None
    scores = study.metric.score(filled.table.y, filled.behind_h[:, 1:], study.strata(filled.table))
    candidates = {}
    for place, (name, score, numbers) in enumerate(zip(names, scores, gains), 1):
        candidates[name] = {"H_computed": score} | numbers
        if draws is not None:
            candidates[name] |= _estimate("CPG_vs_first", draws[:, place] - draws[:, 1], sampling)
    shared = ("metric", "oracle", "n_", "unseen", "B", "settings")
    result = Report(
        {key: best[key] for key in best if key.startswith(shared)} | {"candidates": candidates},
        best.predictions,
    )
    result.update(selected=best, selected_names=[names[pick] for pick in picks[0]])
    return result


def _judge_table(votes: Votes, seed: int) -> _HeldOut:
    """Cross-fitted probabilities from the strength gap, without and with each judge's vote."""
    fold = deal(len(votes.human), 5, np.random.default_rng(seed), votes.question)
    rows = np.flatnonzero(votes.retained)
    rows = rows[np.argsort(fold[rows], kind="stable")]
    human, signs = votes.human[rows], 2 * votes.verdicts[rows] - 1
    chances = np.empty((len(rows), 1 + signs.shape[1], 1))
    for number in np.unique(fold[rows]):
        gap, held = votes.strength_gap(fold != number)[rows], fold[rows] == number
        models = [gap[:, None], *(np.column_stack([gap, sign]) for sign in signs.T)]
        chances[held, :, 0] = np.column_stack([logistic(m, human, ~held)[held] for m in models])
    pair, question = votes.pair[rows], votes.question[rows]
    y = human[:, None, None]
    return _HeldOut(rows, y, chances[:, :1], pair, fold[rows], question, chances[:, 1:])


def _tie_numbers(votes: Votes, agreement: Floats, sampling: Sampling) -> list[Numbers]:
    """For each judge, H against B when ties are kept."""
    valid = ~np.isnan(agreement.sum(1))
    keep = {"judge_ties_kept": votes.human[valid] != 0.5, "all_kept": valid[valid]}
    statistics = {
        name: Sums((agreement[valid] * kept[:, None], 1.0 * kept[:, None]), ratio)
        for name, kept in keep.items()
    }
    draws = bootstrap(statistics, np.zeros(valid.sum(), np.intp), votes.question[valid], sampling)
    return [
        {
            name: {"n": keep[name].sum(), "B": scores[0, 0, 0]}
            | _gap_numbers(scores[:, 0, judge], scores[:, 0, 0], 1, sampling)
            for name, scores in draws.items()
        }
        for judge in range(1, agreement.shape[1])
    ]


@serial_blas()
def _judge_numbers(
    votes: Votes, table: _HeldOut, gaps: Floats, sampling: Sampling
) -> list[Numbers]:
    """Each judge's scores and checks, on the votes that all of them retain."""
    agreement = votes.agreement(gaps)
    statistics = _gain_statistics(table, table.cluster)
    statistics["scores"] = mean_of(agreement[table.rows, :, None])
    draws = bootstrap(statistics, 0 * table.fold, table.cluster, sampling)
    baseline, *scores = draws["scores"].T
    n_questions = len(np.unique(votes.question[table.rows]))
    checks: dict[str, list[Any]] = {
        "half_split": half_split(votes, sampling.seed),
        "quintiles": quintile_numbers(np.abs(gaps[table.rows]), agreement[table.rows]),
        "ties": _tie_numbers(votes, agreement, sampling),
    }
    results = []
    for judge, (score, cpg, within) in enumerate(zip(scores, draws["CPG"].T, draws["within"].T)):
        numbers = {"metric": "agreement", "n_test": len(table.y), "n_questions": n_questions}
        numbers |= _estimate("B", baseline, sampling) | _estimate("H", score, sampling)
        numbers |= _gap_numbers(score, baseline, 1, sampling)
        numbers |= _estimate("RDR", rdr(score, baseline), sampling)
        if len(scores) > 1:
            numbers |= _estimate("H_vs_first", score - scores[0], sampling)
        if n_questions < 5 or baseline[0] == 1:
            reason = "it needs five questions, and some vote that the baseline gets wrong"
            numbers |= {"CPG": math.nan, "CPG_undefined": reason}
        else:
            numbers |= _split_numbers(cpg, within, sampling) | _interval("CPG_ci", cpg, sampling)
        numbers["retention"] = retention_counts(votes.human, votes.verdicts[:, [judge]])
        results.append(numbers | {name: check[judge] for name, check in checks.items()})
    return results


def _judge_predictions(
    votes: Votes, table: _HeldOut, gaps: Floats, names: list[Any]
) -> pd.DataFrame:
    """The held-out table, with each share turned back to the caller's model A."""
    assert table.full is not None
    rows = table.rows
    shares = {"y": votes.human[rows], "baseline": (1 + np.sign(gaps[rows])) / 2}
    shares["reduced"] = table.reduced[:, 0, 0]
    for judge, name in enumerate(names):
        suffix = f"_{name}" if len(names) > 1 else ""
        shares["judge" + suffix] = votes.verdicts[rows, judge]
        shares["full" + suffix] = table.full[:, judge, 0]
    columns = {"group": table.group, "fold": table.fold, "cluster": table.cluster}
    columns |= {key: np.where(votes.turned[rows], 1 - v, v) for key, v in shares.items()}
    return pd.DataFrame(columns, index=pd.Index(rows, name="row")).sort_index()


def judge_report(
    human: Any,
    judge: Any,
    model_a: Any,
    model_b: Any,
    question: Any = None,
    *,
    turn: Any = None,
    annotator: Any = None,
    votes: Mapping[Any, str] | None = None,
    n_boot: int = 10_000,
    seed: int = 0,
    confidence: float = 0.95,
) -> Report:
    """Set a judge's agreement with human votes against picking the stronger model.

    Parameters
    ----------
    human : array-like, (n,) or (n, 3)
        Votes: ``model_a`` or ``model_b``, ``A`` or ``B``, ``model_1`` or ``model_2``, the winner's
        name, ``tie``, ``tie (...)`` or ``both_bad``. Three columns are one-hot: a, b, tie.
    judge : array-like, or mapping of name to array-like
        Verdicts, spelled the same way; blank or ``error`` is missing. Two columns are the two
        presentation orders. Several judges are scored on the votes that all of them retain.
    model_a, model_b : array-like, (n,)
        The models that wrote the answers.
    question : array-like, (n,)
        The unit that is held out and resampled. By default each vote is its own question.
    turn, annotator : array-like, (n,)
        For the comparison with a second human on the same question, turn and pair.
    votes : mapping of spelling to "a", "b", "tie" or "missing"
        Other spellings, numbers included.
    n_boot, seed, confidence
        As in `report`.

    Returns
    -------
    Report

    Examples
    --------
    >>> R = judge_report(list("AAAB"), list("AAAB"), ["big"] * 4, ["small"] * 4)
    >>> R["H"], R["B"], R["RDR"]
    (1.0, 0.75, 1.0)
    """
    sampling, several = Sampling(n_boot, seed, confidence), isinstance(judge, Mapping)
    judges = judge if several else {" + ".join(as_frame(judge, "judge").columns): judge}
    require(judges, "`judge` holds no judges")
    sides = {"model_a": model_a, "model_b": model_b}
    keys = {"question": question, "turn": turn, "annotator": annotator}
    check_alignment({"human": human, "judge": dict(judges), **sides, **keys})
    require(
        question is not None or (turn is None and annotator is None),
        "`turn` and `annotator` match votes on one question, so they need `question`",
    )
    ballots = gather_votes(human, judges, sides, question, votes)
    table, gaps, n_rows = _judge_table(ballots, seed), ballots.strength_gap(), len(ballots.human)
    results, notes = _judge_numbers(ballots, table, gaps, sampling), []
    item = pair_codes(ballots.question, ballots.pair)
    if turn is not None:
        item = pair_codes(item, as_labels(turn, "turn", n_rows).codes)
    if annotator is not None:
        ballot = pair_codes(item, as_labels(annotator, "annotator", n_rows).codes)
        for numbers, triads in zip(
            results, triad_numbers(ballots, ballots.agreement(gaps), item, ballot)
        ):
            numbers["triads"] = triads
        if turn is None and (repeats := n_rows - ballot.max() - 1):
            notes.append(
                f"{repeats:,} votes repeat an annotator's question and pair; name the turn"
            )
    if results[0]["n_questions"] < MIN_GROUPS:
        notes.append(f"intervals over fewer than {MIN_GROUPS} questions tend to be too narrow")
    numbers = results[0]
    if several:
        shared = ("metric", "n_test", "n_questions", "B", "B_ci")
        numbers = {key: numbers[key] for key in shared if key in numbers}
        numbers["retention"] = retention_counts(ballots.human, ballots.verdicts)
        numbers["judges"] = dict(zip(judges, results))
    settings = {"version": __version__, **vars(sampling), "judge": [str(name) for name in judges]}
    settings |= {name: values is not None for name, values in keys.items()}
    settings["votes"] = votes and {str(word): meaning for word, meaning in votes.items()}
    numbers |= {"n_models": ballots.models.max() + 1, "notes": notes, "settings": settings}
    return Report(numbers, _judge_predictions(ballots, table, gaps, list(judges)))


# ==================================================================================================
# 8. Command line
# ==================================================================================================

_REPORT_HELP = """\
Check a score against what each row's group alone would score (B), and measure
the share of the remaining error that the model removes (CPG).

examples:
  two-numbers data.csv --y lat,lon --group country --test is_test --pred p_lat,p_lon
  two-numbers data.csv --y lat,lon --group country --test is_test --features layer*.npy
  two-numbers data.csv --y rate --group state --features 'topic_*' --folds 10 --repeats 20
  two-numbers data.csv --y year --oracle 10 --test is_test --metric r2 --headline 0.788
  two-numbers judge --help
"""
_JUDGE_HELP = """\
Set an LLM judge's agreement with human votes (H) against that of always
picking the stronger model (B).

examples:
  two-numbers judge votes.csv --human human --judge gpt4 --question question_id
  two-numbers judge arena.csv --human winner_a+winner_b+winner_tie --judge first+second
  two-numbers judge human.jsonl --judge-file gpt4.jsonl --human winner --judge winner \\
      --question question_id --turn turn
"""


class _Once(argparse.Action):
    """Store a flag's value. To give it twice, or empty, would drop something in silence."""

    def __call__(self, parser: Any, namespace: Any, value: Any, flag: str | None = None) -> None:
        require(getattr(namespace, self.dest) is None, f"{flag} is given twice; join with commas")
        require(value != "", f"{flag or 'FILE'} is empty")
        setattr(namespace, self.dest, value)


class _Parser(argparse.ArgumentParser):
    def error(self, message: str) -> NoReturn:
        hint = "; write --flag=VALUE if it starts with a dash" * ("expected one" in message)
        raise InputError(f"{message}{hint} (see {self.prog} --help)")


def _float_list(text: str) -> list[float]:
    try:
        return [float(part) for part in text.split(",")]
    except ValueError:
        raise argparse.ArgumentTypeError(f"{text!r} is not a list of numbers") from None


def _vote_map(text: str) -> dict[str, str]:
    pairs = [part.rpartition("=") for part in text.split(",")]
    votes = {word: meaning for word, equals, meaning in pairs if equals}
    if len(votes) < len(pairs):
        raise argparse.ArgumentTypeError("give each spelling once, as in 1=a,2=b,0=tie")
    return votes


def _report_flags(parser: _Parser) -> None:
    add = parser.add_argument_group("target and groups").add_argument
    add("--y", required=True, metavar="COLS", help="numbers, dates or classes: lat,lon")
    add("--group", metavar="COLS", help="the group; state+county makes one key of two columns")
    add("--oracle", type=_float_list, metavar="WIDTHS", help="cut groups from the target itself")
    add("--covariates", metavar="COLS", help="more that the baseline knows")
    add("--parent", metavar="COLS", help="a coarser group, whose mean stands in for unseen ones")
    add("--unseen", choices=CHOICES["unseen"], help="score unseen groups (default), or drop them")
    add("--levels", metavar="COLS", help="other groupings to profile: state+county,zip")
    add("--min-cell", type=int, metavar="N", help="fewest test rows in a level's cell (1)")
    add = parser.add_argument_group("split (one of --test, --train and --folds)").add_argument
    add("--test", metavar="COL", help="marks test rows: 1/0, true/false, yes/no or test/train")
    add("--train", metavar="COL", help="the same, marking training rows")
    add("--test-value", metavar="VALUE", help="the value of test rows; all others train")
    add("--folds", metavar="N|COL", help="cross-validate, on N random folds or a column's")
    add("--repeats", type=int, metavar="N", help="random partitions into folds (1)")
    add("--average", choices=CHOICES["average"], help="B and H as means (default) or pooled")
    add("--clusters", metavar="COLS", help="rows that stay together, such as copies")
    add = parser.add_argument_group("model (with none, only B is scored)").add_argument
    add("--pred", metavar="COLS", help="ready predictions; for classes, a probability for each")
    add(
        "--features",
        action="extend",
        nargs="+",
        metavar="X",
        help=".npy or .pt files, or columns: 'x_*'",
    )
    add("--compare-axis", type=int, metavar="AXIS", help="the layer axis of a 3-D array")
    add("--metric", choices=METRICS, metavar="NAME", help=f"{', '.join(METRICS)} (r2)")
    add("--headline", type=float, metavar="H", help="a published score; needs --metric")
    add("--tuning", choices=CHOICES["tuning"], help="how penalties are chosen (kfold)")
    add("--alphas", type=_float_list, metavar="LIST", help="penalties to try: 0.1,1,10")
    add("--standardize", action="store_true", default=None, help="scale features to unit variance")
    add("--n-perm", type=int, metavar="N", help="permutations (200)")
    add("--n-jobs", type=int, metavar="N", help="candidates fitted at once (1)")
    add("--progress", action=argparse.BooleanOptionalAction, help="force the bar on or off")


def _judge_flags(parser: _Parser) -> None:
    add = parser.add_argument_group("votes").add_argument
    add("--human", required=True, metavar="COL", help="the human vote, or one-hot a+b+tie")
    add("--judge", required=True, metavar="COLS", help="verdicts: gpt4,claude; first+second orders")
    add("--judge-file", metavar="FILE", help="a table of verdicts, joined on question, turn, pair")
    add("--model-a", metavar="COL", help="who wrote answer A (model_a or model_1)")
    add("--model-b", metavar="COL", help="who wrote answer B (model_b or model_2)")
    add("--question", metavar="COLS", help="the question (by default each vote has its own)")
    add("--turn", metavar="COL", help="the turn of a conversation")
    add("--annotator", metavar="COL", help="who voted, to compare the judge with a second human")
    add("--votes", type=_vote_map, metavar="MAP", help="other spellings: 1=a,2=b,0=tie")


def _parser(judge: bool) -> _Parser:
    description, examples = (_JUDGE_HELP if judge else _REPORT_HELP).split("\n\n", 1)
    needs = "--human COL --judge COLS" if judge else "--y COLS --group COLS --test COL"
    parser = _Parser(
        prog="two-numbers" + " judge" * judge,
        usage=f"%(prog)s FILE {needs} [options]",
        description=description,
        epilog=examples,
        formatter_class=argparse.RawDescriptionHelpFormatter,
        allow_abbrev=False,
    )
    parser.register("action", None, _Once)
    parser.add_argument("file", metavar="FILE", help="CSV, TSV, Parquet, .xlsx, JSON Lines, or -")
    parser.add_argument("--version", action="version", version=f"two-numbers {__version__}")
    (_judge_flags if judge else _report_flags)(parser)
    add = parser.add_argument_group("uncertainty").add_argument
    add("--n-boot", type=int, metavar="N", help=f"bootstrap draws ({10_000 if judge else 2000})")
    add("--confidence", type=float, metavar="LEVEL", help="of the intervals (0.95)")
    add("--seed", type=int, metavar="N", help="of all randomness (0)")
    add = parser.add_argument_group("reading the file").add_argument
    add(
        "--na",
        action="append",
        default=[],
        metavar="VALUES",
        help="more that means missing: NA,-99",
    )
    add("--labels", choices=("merge", "exact"), help="whether FR and fr are one label or two")
    add("--decimal", choices=(".", ","), metavar="MARK", help="the decimal mark: . or ,")
    add = parser.add_argument_group("output").add_argument
    add("--format", choices=FORMATS, help="what is printed (text)")
    add("--json", metavar="PATH", help="also write JSON; - prints it in place of the text")
    add("--plot", metavar="PATH", help="also draw a .png, .svg or .pdf")
    return parser


def _run_report(args: argparse.Namespace) -> tuple[Report, Table, Numbers]:
    call, table, dropped = report_call(args)
    if isinstance(call.get("X"), dict):
        return compare(**call, n_jobs=args.n_jobs), table, dropped
    require(args.n_jobs is None, "--n-jobs spreads candidates, so it needs several to compare")
    return report(**call), table, dropped


def _run_judge(args: argparse.Namespace) -> tuple[Report, Table, Numbers]:
    require(args.question or not args.judge_file, "--judge-file is joined on --question; name it")
    flags = ("human", "judge", "model_a", "model_b", "question", "turn", "annotator")
    labels = ["model_a,model_b,model_1,model_2", *given_flags(args, *flags).values()]
    paths = given_flags(args, "file", "judge_file").values()
    tables = [Table.read(path, reading_of(args, labels, [])) for path in paths]
    notes, turns = tables[0].notes, ["turn" in table.headers for table in tables]
    if args.judge_file and not args.turn and any(turns):
        require(not all(turns), "both tables have a column 'turn'; join on it with --turn turn")
        notes.append("only one table has a column 'turn', so verdicts are joined without it")
    keys, dropped = vote_keys(args, tables), []
    for number, (table, needed) in enumerate(zip(tables, keys)):
        keep, causes = complete_rows(table, needed)
        tables[number], keys[number] = table.take(keep), {k: v[keep] for k, v in needed.items()}
        dropped.append(causes)
    notes += [f"--judge-file: {left_out(causes)}" for causes in dropped[1:] if causes]

    def votes(table: Table, spec: str) -> pd.DataFrame:
        return pd.concat([table.text(name) for name in table.names(spec, "+")], axis=1)

    judges = {spec: votes(tables[-1], spec) for spec in tables[-1].specs(args.judge)}
    for name in judges if args.judge_file else ():
        judges[name] = join_verdicts(keys[0], keys[1], judges[name], args.votes, notes)
    call = keys[0] | given_flags(args, "votes", "n_boot", "seed", "confidence")
    if args.annotator:
        call["annotator"] = tables[0].labels(args.annotator)
    judge = judges if len(judges) > 1 else next(iter(judges.values()))
    R = judge_report(votes(tables[0], args.human), judge, **call)
    R["settings"]["judge"] = list(judges)
    return R, tables[0], dropped[0]


def _picture(R: Report, path: str, notes: list[str]) -> bytes:
    content = io.BytesIO()
    with warnings.catch_warnings(record=True) as caught:
        warnings.simplefilter("always", UserWarning)
        figure = draw_report(R, None, importlib.import_module("matplotlib.figure").Figure).figure
        figure.savefig(content, format=path[-3:].lower(), dpi=300)
    notes += [f"in the figure: {warning.message}" for warning in caught[:1]]  # such as no glyph
    return content.getvalue()


def _run(argv: list[str]) -> None:
    judge = argv[:1] == ["judge"]
    args = _parser(judge).parse_args(argv[judge:] or ["--help"])
    require(not (args.format and args.json == "-"), "--json - and --format both print; choose one")
    if args.plot:
        require(args.plot.lower().endswith((".png", ".svg", ".pdf")), "--plot takes png, svg, pdf")
        optional("matplotlib", "--plot")
    outputs = [path for path in (args.json, args.plot) if path not in (None, "-")]
    check_outputs(
        outputs, [*given_flags(args, "file", "judge_file").values(), *feature_files(args)]
    )
    R, table, dropped = (_run_judge if judge else _run_report)(args)
    for part in (R, R.get("selected", R)):
        part["dropped_rows"] = dropped
        part["settings"]["command"] = argv
    contents = {args.plot: _picture(R, args.plot, table.notes)} if args.plot else {}
    if args.json not in (None, "-"):
        contents[args.json] = (R.to_json() + "\n").encode()
    for path, content in contents.items():
        write_whole(Path(path), content)
    if dropped and args.format not in (None, "text"):
        table.notes.append(left_out(dropped))
    for note in dict.fromkeys(table.notes):
        print(f"note: {note}", file=sys.stderr)
    print(R.to_json() if args.json == "-" else format_report(R, args.format or "text"), flush=True)


def _as_flags(message: str) -> str:
    """A message with its `options` written as the command's flags."""

    def flag(option: str) -> str:
        name, _, value = option.partition("=")
        name = {"g": "group", "X": "features"}.get(name, name)
        return f"--{name.replace('_', '-')} {value}".strip()

    return re.sub(r"`([^`]+)`", lambda found: " ".join(map(flag, found[1].split(", "))), message)


def main(argv: Sequence[str] | None = None) -> int:
    """Run the command. The status is 0 for any verdict and 2 for bad input."""
    if isinstance(sys.stdout, io.TextIOWrapper):
        sys.stdout.reconfigure(errors="backslashreplace")
    try:
        _run(list(sys.argv[1:] if argv is None else argv))
    except BrokenPipeError:
        os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())  # or the exit would flush
        return 141
    except KeyboardInterrupt:
        return 130
    except (InputError, ImportError, OSError, MemoryError) as error:
        message = one_line(_as_flags(str(error))) or "there is not enough memory"
        print(f"two-numbers: error: {message}", file=sys.stderr)
        return 2
    return 0


if __name__ == "__main__":
    sys.exit(main())
