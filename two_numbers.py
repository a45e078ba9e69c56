"""Check a fine-grained claim against what each unit's group alone would score.

**B** is the score of a predictor that knows only the group, in the metric and split of the
headline H. **CPG** is the share of that predictor's remaining squared error which the model
removes. The method is that of Elboim (2026), "What Aggregate Scores Hide".

This module holds the method, from the top down. The machinery is in `_two_numbers`.

1. Analyses            `report`, `compare`, `scan`, `by_task` and `judge_report`
2. The held-out table  what every analysis fills, and one piece of code scores
3. Baselines           what the group alone predicts
4. Models              readouts and the other ways to add a model to the table
5. Intervals
6. H against B
7. CPG                 its split, its variants and the permutation null
8. The reading         what may be claimed
9. Each analysis's numbers
10. Command line

What only some calls need is imported where it is used, so that the command starts fast.
"""

from __future__ import annotations

import argparse
import io
import itertools
import json
import math
import operator
import os
import sys
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property, partial
from pathlib import Path
from typing import TYPE_CHECKING, Any

try:
    import numpy as np
    import pandas as pd

    from _two_numbers.base import keys
    from _two_numbers.base.arrays import (
        Floats,
        Ints,
        Mask,
        Numbers,
        careful_by,
        pair_codes,
        ratio,
        runs_of,
        sum_by,
        without_rounding,
    )
    from _two_numbers.base.errors import InputError, listing, optional, require
    from _two_numbers.base.keys import side_of
    from _two_numbers.base.parallel import progress_bar, run_all
    from _two_numbers.cli import arguments as columns
    from _two_numbers.cli import judge_arguments as vote_columns
    from _two_numbers.cli import outputs
    from _two_numbers.cli.parser import Parser, as_flags, float_list, vote_map
    from _two_numbers.fitting import jobs, judges
    from _two_numbers.fitting.estimators import MODELS
    from _two_numbers.fitting.least_squares import Design, LeastSquares
    from _two_numbers.fitting.problem import Fit, Problem
    from _two_numbers.fitting.readouts import fit_readouts
    from _two_numbers.fitting.scales import SCALES, as_probabilities
    from _two_numbers.fitting.shrinkage import Shrunken
    from _two_numbers.inputs.columns import Labels, as_frame, check_alignment, oracle
    from _two_numbers.inputs.groupings import Grouping, read_groupings
    from _two_numbers.inputs.options import CHOICES, Options, Sampling
    from _two_numbers.inputs.splits import INNER_FOLDS, Partition, deal, straddles
    from _two_numbers.inputs.study import (
        Adapt,
        Call,
        Study,
        default_metric,
        read_study,
        with_default_split,
    )
    from _two_numbers.inputs.targets import pairing, ready_predictions
    from _two_numbers.inputs.tasks import calls_by_task, read_published
    from _two_numbers.inputs.votes import side_favoured
    from _two_numbers.render.formats import (
        FORMATS,
        as_html,
        as_plain,
        as_strict,
        format_report,
        report_frame,
    )
    from _two_numbers.render.words import left_out, one_line
    from _two_numbers.scoring.copies import copied_rows
    from _two_numbers.scoring.metrics import METRICS, check_headline, mean_of
    from _two_numbers.scoring.resampling import MIN_GROUPS, Draws, Sums, in_batches, resample
    from _two_numbers.scoring.within import Within
except KeyboardInterrupt:  # these imports are most of a short command, so Ctrl-C often lands here
    if Path(sys.argv[0]).stem in ("two-numbers", "two_numbers"):
        sys.exit(130)
    raise

if TYPE_CHECKING:
    pass

__all__ = [
    "InputError",
    "Report",
    "by_task",
    "compare",
    "format_report",
    "judge_report",
    "oracle",
    "report",
    "scan",
]
__version__ = "0.2.0"


# ==================================================================================================
# 1. Analyses
# ==================================================================================================


class Report(dict[str, Any]):
    """The result of an analysis: a dict of plain values that prints as its text.

    An undefined number is NaN. What was not computed has no key. `predictions` is the held-out
    table, indexed by each scored row's position in the input; a scan or a benchmark has none.
    """

    def __init__(self, numbers: Mapping[str, Any], predictions: Any = None) -> None:
        super().__init__(as_plain(numbers))
        self.predictions = predictions

    def __repr__(self) -> str:
        return format_report(self)

    def _repr_pretty_(self, printer: Any, cycle: bool) -> None:
        printer.text(repr(self))

    def _repr_html_(self) -> str:
        return as_html(self)

    def sentence(self) -> str:
        """One or two sentences for a paper: the numbers, and no more than they allow."""
        return format_report(self, "sentence")

    def to_frame(self) -> pd.DataFrame:
        """A row for the report, or for each of its parts. Intervals end in _lo and _hi."""
        return report_frame(self)

    def to_json(self) -> str:
        """Strict JSON, with null for an undefined number."""
        return json.dumps(as_strict(self), indent=2)

    def plot(self, ax: Any = None) -> Any:
        """Draw the report in the place of `ax`, or in a new figure, and return its first axes."""
        from _two_numbers.render.figures import draw_report

        return draw_report(self, ax, optional("matplotlib.pyplot", "plotting").figure)


def report(
    y: Any,
    g: Any,
    train: Any = None,
    X: Any = None,
    pred: Any = None,
    metric: str | Callable[[Any, Any], float] | None = None,
    headline: float | None = None,
    levels: Mapping[str, Any] | None = None,
    n_boot: int = Options.n_boot,
    n_perm: int = Options.n_perm,
    seed: int = Options.seed,
    *,
    model: Any = None,
    score: Any = None,
    folds: Any = None,
    repeats: int = Options.repeats,
    average: str = Options.average,
    clusters: Any = None,
    covariates: Any = None,
    crossed: Any = None,
    unseen: str = Options.unseen,
    parent: Any = None,
    min_cell: int = Options.min_cell,
    readout: str = Options.readout,
    tuning: str = Options.tuning,
    alphas: Sequence[float] | None = None,
    standardize: bool = Options.standardize,
    intervals: str = Options.intervals,
    confidence: float = Options.confidence,
    n_jobs: int | None = None,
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
        Features, from which ridge readouts are fitted, or whatever `model` takes.
    pred : array-like, (n, k) or (test rows, k)
        Ready predictions of `y`; for classes, one probability for each. With `X` too, H is
        `pred`'s and CPG the readout's. With no model of any kind, only B is scored.
    metric : str or callable
        For B and H: r2, pearson, spearman, kendall, mse, rmse, mae or km; for classes accuracy,
        balanced_accuracy, f1_macro, auroc, average_precision, log_loss or brier; or a function
        ``(y, p)`` of one axis (for classes, of labels). The default is r2 or accuracy.
    headline : float
        A published score to use as H. It needs its `metric`.
    levels : mapping of name to labels
        Other groupings, for the resolution profile. Labels may be missing.
    n_boot, n_perm, seed : int
        Bootstrap draws (0 for no intervals), permutations, and the seed of all randomness.
    model : scikit-learn estimator, or {"logistic", "boosting", "mlp", "forest"}
        Fitted on `X` in place of the readouts. It is cloned, never changed.
    score : array-like, (n, k)
        A zero-shot score on any scale, never fitted on these targets. The defaults are then ten
        folds, and spearman or auroc.
    folds : int, labels, scikit-learn splitter or list of index pairs
        Cross-validation, in place of `train`. Rows labelled -1 only train.
    repeats : int
        Random partitions to draw, when `folds` is a count.
    average : {"folds", "pooled"}
        Whether B and H are means over folds, or scores of all the held-out rows.
    clusters : array-like, (n,)
        Labels of rows that stay together in every split and resample.
    covariates : array-like, (n, c)
        More that the baseline knows. Text is one-hot encoded.
    crossed : array-like, (n,) or (n, m)
        Further groupings, such as the item beside the user, whose effects add to the group's.
    unseen : {"global", "drop"}
        Give test rows of a group absent from training a coarser mean, or leave them out.
    parent : array-like, (n,)
        A coarser grouping, whose mean stands in for an unseen group's.
    min_cell : int
        The fewest test rows in a scored cell of `levels`.
    readout : {"both", "additive", "joint"}
        Report both readouts, with CPG the additive one's, or one alone.
    tuning : {"kfold", "loo"}
        Choose penalties on five inner folds, or by leave-one-out.
    alphas : sequence of float
        Penalties to try, in place of a range that follows the features' scale.
    standardize : bool
        Scale each feature to unit variance on the training rows.
    intervals : {"calibrated", "percentile"}
        Jackknife t intervals, or the paper's bootstrap.
    confidence : float
        The level of all intervals.
    n_jobs : int
        Folds of a `model` fitted at once, through joblib.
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
    options = Options(
        n_boot=n_boot, seed=seed, confidence=confidence, intervals=intervals, metric=metric,
        headline=headline, n_perm=n_perm, repeats=repeats, average=average, unseen=unseen,
        min_cell=min_cell, tuning=tuning, alphas=alphas, standardize=standardize, readout=readout,
    )  # fmt: skip
    call = Call(
        y, g, train, X=X, pred=pred, score=score, model=model, levels=levels, folds=folds,
        clusters=clusters, covariates=covariates, crossed=crossed, parent=parent, n_jobs=n_jobs,
        progress=progress, options=options,
    )  # fmt: skip
    require(
        n_jobs is None or model is not None,
        "`n_jobs` spreads a `model`'s folds, tasks or candidates, so it needs several of those",
    )
    contest = _contest(read_study(call))
    return _full_report(contest, _sole_entry(contest))


def compare(
    y: Any,
    g: Any,
    train: Any = None,
    X: Mapping[Any, Any] | None = None,
    *,
    control: Any = None,
    **options: Any,
) -> Report:
    """Compare layers, models or scores on one split, one baseline and the same resamples.

    Parameters
    ----------
    y, g, train
        As in `report`.
    X, pred, score : mapping of name to features, to predictions or to scores
        The candidates, in order; give one of the three. Paths are opened one at a time. Names
        that are ``(model, layer)`` pairs give one selection for each model.
    control : name
        The candidate that differences are taken from. It is listed first, and never selected.
    **options
        Any option of `report`. `n_jobs` candidates are fitted at once.

    Returns
    -------
    Report
        `candidates` maps each name to its numbers. `selected` is the full report of the candidate
        chosen on training rows, afresh in each fold, and `selected_names` lists the choices.
        Ready predictions have no training error, so none of them is selected.

    Examples
    --------
    >>> y, noise = np.random.default_rng(0).normal(size=(2, 60))
    >>> R = compare(y, np.arange(60) % 3, folds=2, X={"noise": noise, "signal": y + noise})
    >>> R["selected_names"]
    ['signal', 'signal']
    """
    call = Call.of(y, g, train, X=X, **options).with_columns_as_models()
    given = [part for part in (call.X, call.pred, call.score) if part is not None]
    require(
        len(given) == 1 and isinstance(given[0], Mapping) and given[0],
        'one of `X`, `pred` and `score` must map names to candidates, as in {"layer 0": ..., ...}',
    )
    names = list(given[0])
    if control is not None:
        require(control in names, f"the `control` must be one of the candidates: {listing(names)}")
        require(len(names) > 1, "a `control` needs another candidate beside it")
        names.insert(0, names.pop(names.index(control)))
    require(
        call.pred is None or (call.options.headline is None and not call.has_levels),
        "`headline` and `levels` apply to the selected candidate, and no ready `pred` is selected",
    )
    contest = _contest(read_study(call))
    entries = _entries(contest, given[0])
    return _comparison(contest, {name: entries[name] for name in names}, control is not None)


def scan(y: Any, groups: Any, train: Any = None, **options: Any) -> Report:
    """Find the column whose groups explain a score.

    Parameters
    ----------
    y, train
        As in `report`. Without a split or `pred`, ten folds are used.
    groups : data frame, (n, m)
        The candidate columns. One of many distinct numbers is cut at training quantiles, and
        blank is a label of its own.
    **options
        Any option of `report` but those that describe one grouping.

    Returns
    -------
    Report
        `groupings` maps each column, best B first, to its numbers. `together` is all of them
        crossed.

    Examples
    --------
    >>> columns = pd.DataFrame({"parity": np.arange(60) % 2, "third": np.arange(60) // 20})
    >>> list(scan(columns.third + np.sin(np.arange(60)) / 4, columns)["groupings"])
    ['third', 'parity']
    """
    call = with_default_split(Call.of(y, groups, train, **options))
    require(
        not call.has_levels and call.parent is None and call.options.unseen == "global",
        "`levels`, `parent` and `unseen` describe one grouping, so a scan does not take them",
    )
    require(call.options.repeats == 1, "a scan uses one partition, so it does not take `repeats`")
    call.check_alignment()
    groupings = read_groupings(groups, len(as_frame(y, "y")))
    one_group = np.zeros_like(next(iter(groupings.values())).labels)
    return _scan_report(read_study(replace(call, g=one_group)), groupings)


def by_task(
    y: Any, g: Any, task: Any, train: Any = None, *, headline: Any = None, **options: Any
) -> Report:
    """Audit a benchmark: each task on its own rows, and every model against each task's B.

    Parameters
    ----------
    y, g, train
        As in `report`, for the rows of all tasks.
    task : array-like, (n,)
        Each row's task.
    headline : data frame, series or mapping
        Published scores: wide, with a row for each task and a column for each model, or long,
        with three columns. It needs its `metric`.
    **options
        Any option of `report` but `levels`. `X`, `pred` or `score` may map names to several
        models. `n_jobs` tasks are scored at once.

    Returns
    -------
    Report
        `B` is the mean over tasks, `tasks` holds each task's numbers, and `models` each model's
        means, with how many tasks it is resolved to be above or below B on.

    Examples
    --------
    >>> g, task = np.arange(80) % 4, np.repeat(["first", "second"], 40)
    >>> published = {"probe": {"first": 0.3, "second": 0.4}}
    >>> y = g + np.sin(np.arange(80)) / 4
    >>> R = by_task(y, g, task, folds=2, headline=published, metric="r2")
    >>> R["models"]["probe"]["n_below"]
    2
    """
    call = Call.of(y, g, train, **options).with_columns_as_models()
    require(headline is None or call.options.metric, "a `headline` needs its `metric` named")
    require(call.options.repeats == 1, "tasks use one partition each, so they take no `repeats`")
    call = replace(call, options=replace(call.options, metric=default_metric(call)))
    calls = calls_by_task(call, task)
    published, extra = ({}, []) if headline is None else read_published(headline, list(calls))
    work = ((name, each, published.get(name, {})) for name, each in calls.items())
    results = run_all(_task_numbers, work, len(calls), call.n_jobs, call.progress)
    unmatched = {
        "published_only": extra,
        "data_only": [name for name in calls if headline is not None and name not in published],
    }
    return _benchmark_report(dict(zip(calls, results)), unmatched, call.options)


def judge_report(
    human: Any,
    judge: Any = None,
    model_a: Any = None,
    model_b: Any = None,
    question: Any = None,
    *,
    scores: Any = None,
    turn: Any = None,
    annotator: Any = None,
    votes: Mapping[Any, str] | None = None,
    swapped: bool | None = None,
    n_boot: int = 10_000,
    seed: int = Sampling.seed,
    intervals: str = Sampling.intervals,
    confidence: float = Sampling.confidence,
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
    scores : array-like, (n, 2), or mapping of name to such
        A reward model's or rater's scores for A and for B, beside `judge` or in its place.
    turn, annotator : array-like, (n,)
        For the comparison with a second human on the same question, turn and pair.
    votes : mapping of spelling to "a", "b", "tie" or "missing"
        Other spellings, numbers included. A number between those for A and B is a graded vote.
    swapped : bool
        Whether a judge's second column names the answers by their swapped positions. Unless this
        is stated, two orders that mostly disagree are refused.
    n_boot, seed, intervals, confidence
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
    sampling = Sampling(n_boot, seed, confidence, intervals)
    verdicts, raters = _by_name(judge, "judge"), _by_name(scores, "scores")
    require(verdicts or raters, "give a `judge`'s verdicts, or its `scores` for both answers")
    require(not verdicts.keys() & raters.keys(), "a `judge` and some `scores` have the same name")
    sides = {"model_a": model_a, "model_b": model_b}
    items = {"question": question, "turn": turn, "annotator": annotator}
    check_alignment({"human": human, "judge": verdicts, "scores": raters, **sides, **items})
    require(
        question is not None or (turn is None and annotator is None),
        "`turn` and `annotator` match votes on one question, so they need `question`",
    )
    ballots = judges.gather_votes(human, verdicts, raters, sides, question, votes, swapped)
    names, bench = [*verdicts, *raters], _Bench(ballots, sampling)
    results = [bench.numbers(number) for number in range(len(names))]
    notes = [] if annotator is None else judges.add_triads(results, ballots, turn, annotator)
    if bench.n_questions < MIN_GROUPS:
        notes.append(f"Intervals over fewer than {MIN_GROUPS} questions are rough.")
    several = len(names) > 1 or isinstance(judge, Mapping) or isinstance(scores, Mapping)
    numbers = bench.panel(dict(zip(names, results))) if several else results[0]
    settings = {**vars(sampling), "judge": [str(name) for name in names], "swapped": swapped}
    settings |= {name: values is not None for name, values in items.items()}
    settings["votes"] = votes and {str(word): meaning for word, meaning in votes.items()}
    numbers |= {"n_models": ballots.models.max() + 1, "notes": notes}
    return _as_report("judge", numbers, settings, bench.predictions(names))


def _by_name(given: Any, default: str) -> dict[Any, Any]:
    """A mapping of names to columns as it is, or columns under their own name."""
    if given is None or isinstance(given, Mapping):
        return dict(given or {})
    return {" + ".join(as_frame(given, default).columns): given}


def _as_report(kind: str, numbers: Numbers, settings: Numbers, predictions: Any = None) -> Report:
    settings = {"version": __version__} | settings
    return Report({"kind": kind} | numbers | {"settings": settings}, predictions)


# ==================================================================================================
# 2. The held-out table
# ==================================================================================================


@dataclass(frozen=True)
class _HeldOut:
    """The scored rows, ordered by fold. The target and every prediction are (rows, axes)."""

    rows: Ints  # positions in the input
    y: Floats
    reduced: Floats  # the baseline's prediction
    design: Design
    fold: Ints
    cluster: Ints | None
    seen: Mask  # whether the row's group was trained on
    pooled: bool = False  # whether the axes are classes, whose errors add up to one Brier loss
    mutual: bool = False  # whether every fold is trained on all the others
    # Where these rows also train other folds: the training units in each row's group.
    support: Floats | None = None

    def take(self, kept: Mask) -> _HeldOut:
        if kept.all():
            return self
        values = {name: getattr(self, name) for name in self.__dataclass_fields__}
        arrays: Numbers = {name: v[kept] for name, v in values.items() if isinstance(v, np.ndarray)}
        return replace(self, design=self.design.take(kept), **arrays)

    def snapped(self, differences: Floats) -> Floats:
        """Differences, with those that are mere rounding of the target set to zero."""
        return np.where(np.abs(differences) > self.rounding, differences, 0)

    def loss(self, terms: Floats) -> Floats:
        return terms.sum(1, keepdims=True) if self.pooled else terms

    def gains(self, step: Floats) -> Floats:
        """How much each row's squared error falls when `step` is added to the baseline."""
        return self.loss(step * (2 * self.error - step))

    def share(self, terms: Floats) -> Sums:
        """Terms as a share of the baseline's squared error, averaged over axes."""
        return Sums((terms, self.squares), lambda part, whole: ratio(part, whole).mean(-1))

    def share_of(self, terms: Floats) -> float:
        return ratio(terms.sum(0), self.squares.sum(0)).mean()

    def cpg(self, full: Floats) -> float:
        return self.share_of(self.gains(self.snapped(full - self.reduced)))

    @cached_property
    def rounding(self) -> Floats:
        return 1e-13 * np.abs(self.y).max(0)

    @cached_property
    def error(self) -> Floats:
        return self.snapped(self.y - self.reduced)

    @cached_property
    def squares(self) -> Floats:
        return self.loss(self.error**2)

    @cached_property
    def cell_sizes(self) -> Ints:
        """For each row, the rows of its cell: its group within its fold."""
        cell = pair_codes(self.fold, self.design.groups)
        return np.bincount(cell)[cell]

    @cached_property
    def cells(self) -> _View:
        """Within each group and fold, as in the paper."""
        return _View(self, Within(self.design, self.fold), self.reduced)

    @cached_property
    def views(self) -> list[_View]:
        """The cells and, if they hide much, whole groups across the folds.

        Across folds it is the prediction that is centred, not its step from the baseline:
        out-of-fold means move against their own rows, so to undo them would look like a gain.
        """
        if not self.mutual or self.cells.visible > 0.8:
            return [self.cells]
        across = Within(self.design, np.zeros_like(self.fold))
        return [self.cells, _View(self, across, np.zeros_like(self.reduced))]


@dataclass(frozen=True)
class _View:
    """A table with all of the baseline's terms projected out, so that what is left is within."""

    table: _HeldOut
    within: Within
    origin: Floats  # what the target and the predictions are measured from

    def of(self, values: Floats) -> Floats:
        return self.table.snapped(self.within(self.table.snapped(values - self.origin)))

    def left_of(self, values: Floats) -> Floats:
        """The same for values on a scale of their own."""
        return without_rounding(self.within(values), values)

    @cached_property
    def error(self) -> Floats:
        return self.of(self.table.y)

    @cached_property
    def freedom(self) -> float:
        return self.within.freedom(self.table.cluster)

    @cached_property
    def visible(self) -> float:
        """The share of the rows' variation that is left to be seen."""
        return float(self.within.unit_slack(self.table.cluster).mean())

    def stretch(self, units: Ints | None) -> Floats:
        """Centring hides a share h of a unit's variance: the two rows of a cell of two carry the
        same term. Stretching the terms by 1 / sqrt(1 - h) restores it. Zero where all is hidden.
        """
        slack = self.within.unit_slack(units)[:, None]
        return (slack > 0) / np.sqrt(np.maximum(slack, 0.01))

    def gains(self, step: Floats, error: Floats, units: Ints | None) -> Floats:
        """Each row's part of the gain within, stretched about the mean so that the total stays."""
        gains, stretch = self.table.loss(step * (2 * error - step)), self.stretch(units)
        partly = stretch[:, 0] > 0
        if partly.any():
            extra = (stretch[partly] - 1) * (gains[partly] - gains[partly].mean(0))
            gains[partly] += extra - extra.mean(0)
        return gains


# ==================================================================================================
# 3. Baselines
# ==================================================================================================

_Guess = Callable[
    [Problem, Ints, Ints], Any
]  # (a fold's problem, its training rows, its held-out rows)


def _out_of_fold(study: Study, partition: Partition, guess: _Guess) -> Any:
    """What `guess` gives for each fold, in the order of the partition's held-out rows."""
    return np.concatenate([guess(study.problem_of(f), f.fit, f.held) for f in partition.folds])


def _group_means(
    problem: Problem, fit: Ints, held: Ints, pooled: bool, how: str = "mean"
) -> Floats:
    """The paper's baseline. Crossed effects are too many to fit unshrunk."""
    if problem.design.crossed:
        return Shrunken(problem.design, problem.y[fit], fit, pooled).predict(held)
    return LeastSquares(problem.design, fit).predict(problem.y[fit], held, partial(careful_by, how))


def _strong_guess(problem: Problem, fit: Ints, held: Ints, study: Study) -> Floats:
    """Shrunken effects on a scale that suits the metric, with or without the covariates.

    Where there is a choice, it is made by the metric itself on inner folds of the training rows.
    """
    metric, y = study.metric, problem.y
    designs = [problem.design]
    if problem.design.covariates.size:
        designs.append(problem.design.without_covariates())
    rivals = [partial(SCALES[scale], design) for design in designs for scale in metric.scales]
    inner = problem.inner_folds(fit) if len(rivals) > 1 else None
    if inner is None or not inner.any():
        return rivals[0](y[fit], fit, held)

    def merit(rival: Callable[[Floats, Ints, Ints], Floats]) -> float:
        guesses = np.empty_like(y[fit])
        for number in np.unique(inner):
            rest, trial = fit[inner != number], inner == number
            guesses[trial] = rival(y[rest], rest, fit[trial])
        return np.nan_to_num(metric.sign * metric.score(y[fit], guesses), nan=-np.inf)

    return max(rivals, key=merit)(y[fit], fit, held)


def _held_out_design(study: Study, partition: Partition) -> Design:
    """The design of the held-out rows. In a scan, each fold may have cut its own groups."""
    design = study.problem.design.take(partition.held)
    if not study.adapters:
        return design
    groups, *crossed = np.ascontiguousarray(_out_of_fold(study, partition, Problem.groupings).T)
    return replace(design, groups=groups, crossed=tuple(crossed))


def _held_out(study: Study, partition: Partition) -> _HeldOut:
    """The table of all of a partition's held-out rows."""
    rows, clusters = partition.held, study.problem.clusters
    y, support = study.problem.y[rows], _out_of_fold(study, partition, Problem.support)
    reduced = _out_of_fold(study, partition, partial(_group_means, pooled=study.pooled))
    return _HeldOut(
        rows=rows,
        y=y,
        reduced=study.beside(reduced, y),
        design=_held_out_design(study, partition),
        fold=partition.fold_of_held,
        cluster=None if clusters is None else clusters[rows],
        seen=support > 0,
        pooled=study.pooled,
        mutual=partition.mutual,
        support=support if len(partition.folds) > 1 else None,
    )


@dataclass(frozen=True)
class _Contest:
    """One partition's table and baselines, against which any model is set."""

    study: Study
    partition: Partition

    @cached_property
    def every_row(self) -> _HeldOut:
        return _held_out(self.study, self.partition)

    @cached_property
    def kept(self) -> Mask:
        """Which of the held-out rows are scored."""
        return self.every_row.seen | (self.study.options.unseen != "drop")

    @cached_property
    def table(self) -> _HeldOut:
        return self.every_row.take(self.kept)

    def guess(self, guess: _Guess) -> Floats:
        found = _out_of_fold(self.study, self.partition, guess)[self.kept]
        return self.study.beside(found, self.table.y)

    def with_design(self, design: Design) -> _Contest:
        """Another baseline, on all of the held-out rows."""
        problem = replace(self.study.problem, design=design)
        problem = replace(problem, options=replace(problem.options, unseen="global"))
        return _Contest(replace(self.study, problem=problem), self.partition)

    @cached_property
    def behind_b(self) -> Floats:
        typical = self.study.metric.typical
        if typical == "strong":
            return self.strong
        if typical == "mean" or self.table.design.knows_more:
            return self.table.reduced
        return self.guess(partial(_group_means, pooled=False, how=typical))

    @cached_property
    def strong(self) -> Floats:
        design, scales = self.table.design, self.study.metric.scales
        if design.crossed and not design.covariates.size and scales == ("means",):
            return self.table.reduced
        return self.guess(partial(_strong_guess, study=self.study))

    @cached_property
    def overall(self) -> Floats:
        """The training mean, which knows no group."""
        return self.guess(
            lambda problem, fit, held: np.tile(problem.y[fit].mean(0), (len(held), 1))
        )

    @cached_property
    def copied(self) -> Mask:
        """The scored rows that have an exact copy in training."""
        problem = self.study.problem_of(self.partition.folds[0])
        return copied_rows(self.study.target.values, problem.design.groups, self.partition)[
            self.table.rows
        ]

    @cached_property
    def uncopied(self) -> _HeldOut:
        return self.table.take(~self.copied)

    @cached_property
    def strata(self) -> Ints:
        """The parts over which B and H are averaged."""
        by_fold = self.study.options.average == "folds"
        return self.table.fold if by_fold else np.zeros_like(self.table.fold)

    def score(self, guess: Floats) -> float:
        return self.study.metric.score(self.table.y, guess, self.strata)

    def draws(self, guess: Floats) -> Draws:
        table, statistic = self.table, self.study.metric.statistic(self.table.y, guess, self.strata)
        return resample(statistic, len(table.y), self.study.options, table.cluster, self.strata)

    @cached_property
    def b_draws(self) -> Draws:
        return self.draws(self.behind_b)

    @cached_property
    def strong_draws(self) -> Draws:
        return self.b_draws if self.strong is self.behind_b else self.draws(self.strong)


def _contest(study: Study) -> _Contest:
    """The first partition's contest, unless its rows cannot answer the question."""
    contest = _Contest(study, study.partitions[0])
    stands_in = study.options.unseen != "drop"
    require(
        contest.every_row.seen.any()
        or (stands_in and _out_of_fold(study, contest.partition, Problem.knows_a_level).any()),
        "no test row's group was seen in training, so B would say nothing; give a coarser "
        "grouping as `parent`",
    )
    if study.call.has_model and not study.clusters:
        require(
            contest.copied.mean() <= 0.5,
            f"{contest.copied.sum():,} of the {len(contest.copied):,} test rows have an exact copy "
            "in training (same group, same target), which a model can memorise; name the copies "
            "with `clusters`, or keep one repeat if the table holds several of a cross-validation",
        )
    return contest


# ==================================================================================================
# 4. Models
# ==================================================================================================


@dataclass(frozen=True)
class _Entry:
    """A model's columns of the held-out table."""

    alone: Floats  # the model by itself, which gives H
    full: Floats  # with the group, which gives CPG
    best: Floats  # what the reading rests on: `full`, or in each fold the better readout
    joint: Floats | None = None
    scaled: bool = True  # whether squared error makes sense for `alone`
    labels: Floats | None = None  # gives H instead, where a classifier chooses its own classes
    fits: list[Fit] = field(default_factory=list)  # of every fold of every partition
    paired: dict[str, str] = field(default_factory=dict)  # the user's columns -> axes or classes

    @property
    def behind_h(self) -> Floats:
        return self.alone if self.labels is None else self.labels

    @property
    def has_cpg(self) -> bool:
        return self.scaled or bool(self.fits)


# ---- Any model -----------------------------------------------------------------------------------


def _fits(study: Study, sources: Mapping[Any, Any]) -> list[list[Fit]]:
    """For each candidate, the fit of every fold of every partition."""
    call = study.call
    if study.model is not None:
        return jobs.model_fits(study, sources)
    problems = [jobs.with_residuals(problem, study.pooled) for problem in study.problems()]
    if call.score is not None:
        return [jobs.score_fits(study, problems, score) for score in sources.values()]
    if list(sources) != [None]:
        each = ((X, problems, label) for label, X in jobs.opened(study, sources))
        return run_all(fit_readouts, each, len(sources), call.n_jobs, call.progress)
    steps = len(study.problem.folds) * (1 if study.options.tuning == "loo" else INNER_FOLDS)
    with progress_bar(call.progress, steps) as tick:
        return [fit_readouts(sources[None], problems, tick=tick)]


def _fitted_entry(contest: _Contest, fits: list[Fit]) -> _Entry:
    """Put the fits of the contest's folds into its table."""
    study, table = contest.study, contest.table
    by_fold = dict(zip(study.problem.folds, fits))
    own = [by_fold[fold] for fold in contest.partition.folds]

    def stacked(parts: list[Any]) -> Floats:
        return np.vstack(parts)[contest.kept]

    def added(steps: list[Any]) -> Floats:
        return study.beside(table.reduced + stacked(steps), table.y)

    alone, full = stacked([fit.alone for fit in own]), added([fit.step for fit in own])
    entry = _Entry(alone, full, best=full, scaled=own[0].scaled, fits=fits)
    if own[0].labels is not None and study.metric.of_labels:
        entry = replace(entry, labels=stacked([fit.labels for fit in own]))
    if own[0].joint is not None:
        joint, best = added([fit.joint for fit in own]), added([fit.best for fit in own])
        entry = replace(entry, joint=joint, best=best)
    if study.model is None and study.metric.needs_probabilities:  # a ridge probe's are not quite
        entry = replace(entry, alone=as_probabilities(alone, 0.5 / len(study.problem.y)))
    return entry


def _ready_entry(contest: _Contest, pred: Any) -> _Entry:
    study, table = contest.study, contest.table
    study.check_test_rows(pred)
    values, scaled = ready_predictions(pred, study.target, contest.partition.tested, table.rows)
    if study.options.metric in ("auroc", "average_precision"):
        scaled = scaled and values.min() >= 0 and values.max() <= 1
    values = study.beside(values, table.y)
    return _Entry(values, values, values, scaled=scaled, paired=pairing(pred, study.target))


def _entries(contest: _Contest, sources: Mapping[Any, Any]) -> dict[Any, _Entry]:
    """Each candidate's columns. The call says whether they are features, predictions or scores."""
    study, call = contest.study, contest.study.call
    if call.X is None and call.score is None:
        return {name: _ready_entry(contest, pred) for name, pred in sources.items()}
    entries = {n: _fitted_entry(contest, f) for n, f in zip(sources, _fits(study, sources))}
    if call.score is not None:
        return {n: replace(e, paired=pairing(sources[n], study.target)) for n, e in entries.items()}
    if call.pred is not None:
        ready = _ready_entry(contest, call.pred)
        own: Numbers = {"alone": ready.alone, "scaled": ready.scaled, "paired": ready.paired}
        return {name: replace(entry, **own) for name, entry in entries.items()}
    return entries


def _sole_entry(contest: _Contest) -> _Entry | None:
    call = contest.study.call
    require(
        not isinstance(call.source, Mapping),
        "one model is scored here, and these are several candidates; compare() takes them",
    )
    return _entries(contest, {None: call.source})[None] if call.has_model else None


# ==================================================================================================
# 5. Intervals
# ==================================================================================================


def _t_quantile(freedom: float, sampling: Sampling) -> float:
    from scipy.special import stdtrit

    return float(stdtrit(freedom, (1 + sampling.confidence) / 2))


def _jackknife_margin(deleted: Floats, sampling: Sampling, most_freedom: float) -> float:
    """t times the jackknife's standard error.

    A variance that a few units carry is poorly known. With (sum d^2)^2 / sum d^4 effective units
    of n, Satterthwaite's degrees of freedom are 2 effective / (1 - effective / n).
    """
    n, deviations = len(deleted), deleted - deleted.mean()
    size = np.abs(deviations).max()
    if size == 0:
        return 0.0
    squares = (deviations / size) ** 2
    effective = squares.sum() ** 2 / (squares**2).sum()
    freedom = min(2 * effective / max(1 - effective / n, 1e-9), n - 1, max(most_freedom, 1))
    return _t_quantile(freedom, sampling) * size * math.sqrt((n - 1) / n * squares.sum())


def _ends(draws: Draws, sampling: Sampling, widening: float, freedom: float) -> Floats:
    """The ends of an interval, with its variance times `widening` unless it is the paper's."""
    if not math.isfinite(draws.estimate) or draws.undefined_share > (0 if draws.jackknife else 0.5):
        return np.full(2, np.nan)
    if draws.jackknife:
        ends = _jackknife_margin(draws.resampled, sampling, freedom) * np.array([-1, 1])
    else:
        tail = (1 - sampling.confidence) / 2
        ends = np.quantile(draws.resampled[np.isfinite(draws.resampled)], [tail, 1 - tail])
        if sampling.intervals == "percentile":
            return ends
        ends -= draws.estimate
    return draws.estimate + math.sqrt(widening) * ends


def _interval(
    key: str,
    draws: Draws,
    sampling: Sampling,
    widening: float = 1,
    bounds: tuple[float, float] = (-math.inf, math.inf),
    freedom: float = math.inf,
) -> Numbers:
    """{key: [low, high]}, or nothing if there were no resamples."""
    if not sampling.n_boot:
        return {}
    return {key: np.clip(_ends(draws, sampling, widening, freedom), *bounds).tolist()}


def _share_interval(key: str, draws: Draws, sampling: Sampling, widening: float = 1) -> Numbers:
    """The same for a share of error removed. The jackknife works on the log of the share left."""
    if not (draws.jackknife and draws.estimate < 1 and np.all(draws.resampled < 1)):
        return _interval(key, draws, sampling, widening, (-math.inf, 1))
    ends = _ends(draws.map(lambda share: np.log1p(-share)), sampling, widening, math.inf)
    with np.errstate(over="ignore"):
        return {key: (0.0 - np.expm1(ends[::-1])).tolist()}


def _estimate(key: str, draws: Draws, sampling: Sampling, **how: Any) -> Numbers:
    return {key: draws.estimate} | _interval(f"{key}_ci", draws, sampling, **how)


def _widening(table: _HeldOut, guess: Floats) -> float:
    """By what factor shared training raises the variance of `guess`'s error over the baseline's.

    Under folds, each of two rows of a group trains the mean that scores the other, so the product
    of their noises enters twice. With h = 1 / a unit's training units, the second entry adds
    4 sum(h) / sum(1 + h)^2 to the variance of the log ratio. It can at most double it.
    """
    if table.support is None:
        return 1.0
    units = np.arange(len(table.y)) if table.cluster is None else pd.factorize(table.cluster)[0]
    piece = pair_codes(units, table.design.groups)
    weights, leverage = 1 / np.bincount(piece)[piece], table.seen / np.maximum(table.support, 1)
    added = float(4 * (weights @ leverage) / (weights @ (1 + leverage)) ** 2)
    errors = table.loss((table.y - guess) ** 2)
    shares = [np.nan_to_num(ratio(each, each.sum(0))) for each in (errors, table.squares)]
    own = (sum_by(units, shares[0] - shares[1], units.max() + 1) ** 2).sum(0)
    return 1 + float(np.mean(added / np.maximum(own, max(added, 1e-300))))


# ==================================================================================================
# 6. H against B
# ==================================================================================================


def _gap(scores: Floats, baseline: Floats) -> Floats:
    return np.where(np.abs(scores - baseline) <= 1e-12 * np.abs(scores), 0, scores - baseline)


def _gap_numbers(
    H: Draws,
    B: Draws,
    strong: Draws,
    sign: int,
    sampling: Sampling,
    widening: float = 1,
    strong_widening: float = 1,
) -> Numbers:
    """H, its gaps to both baselines, the verdict, and whether that is resolved."""
    numbers: Numbers = {"H": H.estimate}
    numbers |= _estimate("gap", H.map(_gap, B), sampling, widening=widening)
    widening = max(widening, strong_widening)
    numbers |= _estimate("gap_strong", H.map(_gap, strong), sampling, widening=widening)
    lead, strong_lead = (sign * side_of(numbers.get(key)) for key in ("gap_ci", "gap_strong_ci"))
    exceeds = sign * numbers["gap"] > 0
    if math.isfinite(numbers["gap"]):
        numbers["verdict"] = keys.EXCEEDS if exceeds else keys.REACHES
    return numbers | {"resolved": lead > 0 and strong_lead > 0 if exceeds else lead < 0}


def _training_luck(contest: _Contest, guess: Floats) -> float:
    """By what factor to raise the variance of the gap to the strong baseline.

    Of two group-only predictors fitted on the same rows, one leads by the luck of those rows. That
    adds test rows / training rows of the variance (Nadeau and Bengio, 2003), at most as much
    again, for the share of their difference that the baseline's terms can express.
    """
    table, apart = contest.table, guess - contest.strong
    within = ratio((table.cells.within(apart) ** 2).sum(0), (apart**2).sum(0))
    luck = min(len(table.y) / len(contest.partition.folds[0].fit), 1)
    return 1 + luck * (1 - float(np.nan_to_num(within).mean()))


def _undefined_score(contest: _Contest) -> str:
    metric = contest.study.metric
    reason = f"{metric.name} is undefined: {metric.undefined}"
    return f"{reason} of some fold; try the pooled average" if contest.strata.any() else reason


def _both_averages(contest: _Contest, key: str, guess: Floats, known: float) -> Numbers:
    """Under folds, a score as a mean over them and on all their rows. One of the two is known."""
    if contest.partition.names is None:
        return {}
    table, score = contest.table, contest.study.metric.score
    if contest.study.options.average == "folds":
        return {f"{key}_folds": known, f"{key}_pooled": score(table.y, guess)}
    return {f"{key}_folds": score(table.y, guess, table.fold), f"{key}_pooled": known}


def _b_numbers(contest: _Contest) -> Numbers:
    study, table, draws = contest.study, contest.table, contest.b_draws
    widening = _widening(table, table.y.mean(0))
    numbers = _estimate("B", draws, study.options, widening=widening, bounds=study.metric.bounds)
    if not math.isfinite(draws.estimate):
        numbers["B_undefined"] = _undefined_score(contest)
    elif study.options.n_boot:
        numbers["ci_scores_undefined_share"] = draws.undefined_share
    return numbers


def _baseline_numbers(contest: _Contest) -> Numbers:
    """What was scored, and every baseline."""
    study, table = contest.study, contest.table
    numbers: Numbers = {
        "metric": study.metric.name,
        "lower_is_better": study.metric.sign < 0,
        "oracle": study.groups.oracle,
        "n_test": len(table.y),
        "n_groups_test": np.count_nonzero(np.bincount(table.design.groups)),
        "n_groups_effective": _effective_groups(table),
        "n_rows_within": np.sum(table.cell_sizes > 1),
        "unseen_test_rows": np.sum(~contest.every_row.seen),
    }
    if contest.partition.names is not None:
        numbers["n_folds"] = len(contest.partition.folds)
    numbers |= _b_numbers(contest) | {"B_strong": contest.strong_draws.estimate}
    if table.design.knows_more:
        alone = contest.with_design(study.problem.design.groups_alone())
        numbers["B_group"] = contest.score(alone.behind_b[contest.kept])
    return numbers | _both_averages(contest, "B", contest.behind_b, numbers["B"])


def _verdict_numbers(contest: _Contest, H: Draws, *widenings: float) -> Numbers:
    study, B, strong = contest.study, contest.b_draws, contest.strong_draws
    return _gap_numbers(H, B, strong, study.metric.sign, study.options, *widenings)


def _published_numbers(contest: _Contest, headline: float) -> Numbers:
    """A published H has no rows to resample, so the gap has only B's uncertainty."""
    widening = _widening(contest.table, contest.table.y.mean(0))
    return _verdict_numbers(contest, contest.b_draws.constant(float(headline)), widening)


# ==================================================================================================
# 7. CPG
# ==================================================================================================


@dataclass(frozen=True)
class _Gain:
    """What the prediction `full` gains over a table's baseline, resampling `units` whole."""

    table: _HeldOut
    full: Floats
    units: Ints | None
    sampling: Sampling

    @cached_property
    def terms(self) -> Floats:
        return self.table.gains(self.table.snapped(self.full - self.table.reduced))

    @cached_property
    def step_within(self) -> Floats:
        return self.table.cells.of(self.full)

    def draws_of(self, terms: Floats) -> Draws:
        return resample(self.table.share(terms), len(terms), self.sampling, self.units)

    @cached_property
    def draws(self) -> Draws:
        return self.draws_of(self.terms)

    @cached_property
    def widening(self) -> float:
        return _widening(self.table, self.full)

    def step_in(self, view: _View) -> Floats:
        return self.step_within if view is self.table.cells else view.of(self.full)

    def draws_in(self, view: _View) -> Draws:
        return self.draws_of(view.gains(self.step_in(view), view.error, self.units))

    @cached_property
    def within_draws(self) -> Draws:
        return self.draws_in(self.table.cells)

    def interval(self, key: str = "CPG_ci_rows") -> Numbers:
        return _share_interval(key, self.draws, self.sampling, self.widening)

    @cached_property
    def split(self) -> Numbers:
        """CPG, and its parts between and within cells."""
        cpg, within = self.draws.estimate, self.within_draws
        parts = {"between_cell_part": cpg - within.estimate, "within_cell_part": within.estimate}
        freedom = self.table.cells.freedom
        return {"CPG": cpg} | parts | _interval("within_ci", within, self.sampling, freedom=freedom)

    def numbers(self, over_groups: bool) -> Numbers:
        """CPG with its split and its intervals."""
        numbers = self.split | self.interval()
        if self.sampling.n_boot:
            numbers["ci_rows_undefined_share"] = self.draws.undefined_share
        return numbers | _group_intervals(self) if over_groups else numbers


def _effective_groups(table: _HeldOut) -> float:
    """How many groups of equal weight would carry the baseline's error, on the worst axis."""
    squares = sum_by(table.design.groups, table.squares, table.design.groups.max() + 1)
    return float(1 / (ratio(squares, squares.sum(0)) ** 2).sum(0).max())


def _group_intervals(gain: _Gain) -> Numbers:
    """The paper's whole-group bootstrap, and the delete-one-group jackknife."""
    table, sampling, groups = gain.table, gain.sampling, gain.table.design.groups
    if not sampling.n_boot or np.count_nonzero(np.bincount(groups)) < MIN_GROUPS:
        return {}
    paper, calibrated = (replace(sampling, intervals=how) for how in ("percentile", "calibrated"))
    drawn, deleted = (
        resample(table.share(gain.terms), len(groups), how, groups) for how in (paper, calibrated)
    )
    error = deleted.resampled.std() * math.sqrt(len(deleted.resampled) - 1)
    margin = _t_quantile(max(1, _effective_groups(table) - 1), sampling) * error
    return _interval("CPG_ci_groups", drawn, paper) | {
        "ci_groups_undefined_share": drawn.undefined_share,
        "CPG_ci_jackknife": [deleted.estimate - margin, np.minimum(deleted.estimate + margin, 1)],
    }


def _recalibrated_numbers(gain: _Gain) -> Numbers:
    """The CPG of baseline + slope * (the prediction within groups), each slope from other rows."""
    table, groups = gain.table, gain.table.design.groups
    view = table.views[-1] if table.views[-1].visible > 2 * table.cells.visible else table.cells
    units = table.cluster
    nested = units is None or not straddles(units, groups).any()
    if nested and np.count_nonzero(np.bincount(groups)) >= MIN_GROUPS:
        units = groups
    part = deal(len(groups), 10, np.random.default_rng(gain.sampling.seed), units)
    step, others = gain.step_in(view), 1 - np.eye(10)
    products, squares = (others @ sum_by(part, step * v, 10) for v in (table.error, step))
    slopes = np.nan_to_num(ratio(products, squares))
    if view is not table.cells:  # a negative slope would profit from out-of-fold means
        slopes = np.maximum(slopes, 0)
    step = slopes[part] * step
    error = view.error if view is table.cells else view.within(table.error)
    within = table.snapped(view.within(step))
    between = (step - within) * (2 * (table.error - error) - (step - within))
    draws = gain.draws_of(table.loss(between) + view.gains(within, error, gain.units))
    interval = _share_interval("CPG_recalibrated_ci", draws, gain.sampling)
    return {"CPG_recalibrated": draws.estimate} | interval


def _variant_numbers(gain: _Gain) -> Numbers:
    """The variants of CPG that have no interval."""
    table, error, step = gain.table, gain.table.cells.error, gain.step_within
    scale = np.sqrt(table.loss(error**2).sum(0)) * np.sqrt(table.loss(step**2).sum(0))
    return {
        "CPG_pooled": gain.terms.sum() / table.squares.sum(),
        "CPG_seen": ratio(gain.terms[table.seen].sum(0), table.squares[table.seen].sum(0)).mean(),
        "within_correlation": ratio(table.loss(error * step).sum(0), scale).mean(),
    }


def _reuse(table: _HeldOut) -> float:
    """The factor by which folds can raise the variance of sum(error * prediction).

    Each of two rows in different folds shapes the prediction that meets the other's error.
    """
    return 1 if table.support is None else 2


def _shuffled(table: _HeldOut, steps: Floats, n_perm: int, seed: int) -> tuple[Floats, float]:
    """How CPG changes when `steps` are shuffled inside cells, and the p-value of no fall.

    A shuffle changes only sum(error * step). It forgets what covariates and folds tie together,
    so its sums are spread to match.
    """
    within, squares = table.cells.within, table.squares.sum(0)
    if not steps.any():
        return np.zeros(1), 1.0
    weights = np.nan_to_num(ratio(2 * table.cells.error, squares * len(squares)))
    sizes = table.cell_sizes
    order = np.lexsort((within.cell, sizes))
    order = order[sizes[order] > 1]
    weights, steps, sizes = weights[order], steps[order], sizes[order]
    runs = runs_of(sizes)

    def shuffle(rng: np.random.Generator, size: int) -> Floats:
        rows = np.tile(np.arange(len(steps)), (size, 1))
        for run in runs:  # all the cells of one size at once
            cells = rows[:, run].reshape(size, -1, sizes[run.start])
            rng.permuted(cells, axis=2, out=cells)
        return np.array([np.vdot(weights, steps.take(row, 0)) for row in rows])

    spread = math.sqrt(_reuse(table) * within.cell_slack.sum() / max(within.slack.sum(), 0.5))
    sums = np.concatenate(in_batches(shuffle, n_perm, 4 * len(steps), (seed, 2)))
    changes = spread * sums - np.vdot(weights, steps)
    ties = 1e-11 * np.linalg.norm(weights) * np.linalg.norm(steps)
    return changes, (1 + np.sum(changes >= -ties)) / (1 + len(changes))


def _permutation_null(gain: _Gain, witnesses: Sequence[Floats], n_perm: int) -> Numbers:
    """The test of association within cells. Any `witnesses` must pass it too (see `_reading`)."""
    table, seed = gain.table, gain.sampling.seed
    changes, p = _shuffled(table, gain.step_within, n_perm, seed)
    others = [_shuffled(table, table.cells.left_of(w), n_perm, seed)[1] for w in witnesses]
    return {
        "null_95": gain.draws.estimate + np.quantile(changes, 0.95),
        "null_p": max([p, *others]),
    }


# ==================================================================================================
# 8. The reading
# ==================================================================================================

_MIN_FREEDOM = 5  # independent comparisons within groups, below which none is read


def _relation(view: _View, step: Floats) -> float:
    """A z score for the relation of a prediction's `step` within groups to the target's.

    The sum of their products is set against the root of its units' squares, so that no few units
    can make it large. Axes count alike.
    """
    table = view.table
    products = table.loss(step * view.error)
    scale = np.sqrt(table.loss(step**2).sum(0) * table.loss(view.error**2).sum(0))
    terms = np.nan_to_num(ratio(products, scale)).sum(1)
    stretched = terms * view.stretch(table.cluster)[:, 0]
    if table.cluster is not None:
        stretched = np.bincount(table.cluster, stretched)
    return float(np.nan_to_num(ratio(terms.sum(), np.sqrt(_reuse(table) * stretched @ stretched))))


def _reading(gain: _Gain, witnesses: Sequence[Floats] = ()) -> Numbers:
    """What may be claimed, and the evidence for it.

    `witnesses` are the model's own outputs, where the way they were joined to the baseline could
    by itself vary within groups. Each must then be related to the target within groups.
    """
    table, sampling = gain.table, gain.sampling
    views = [view for view in table.views if view.freedom >= _MIN_FREEDOM]
    evidence: Numbers = {"n_test": len(table.y), "n_comparisons": round(table.views[-1].freedom)}
    evidence |= gain.split | gain.interval()

    def relation(view: _View) -> float:
        steps = [view.left_of(witness) for witness in witnesses] or [gain.step_in(view)]
        return min(_relation(view, step) for step in steps)

    def gains_within(view: _View) -> bool:
        draws = gain.within_draws if view is table.cells else gain.draws_in(view)
        return side_of(_interval("ends", draws, sampling, freedom=view.freedom)["ends"]) > 0

    evidence["z"] = max(map(relation, views), default=math.nan)
    if not sampling.n_boot:
        return {"reading": "unresolved", "evidence": evidence}
    side, cells = side_of(evidence["CPG_ci_rows"]), table.cells
    related = evidence["z"] > _t_quantile(math.inf, sampling)
    # Were the gain all within groups, the cells would show their visible share of it.
    ruled_out = evidence["within_ci"][1] < cells.visible * evidence["CPG"]
    if side > 0 and (related or not witnesses) and any(map(gains_within, views)):
        reading = "gain"
    elif related:
        reading = "signal"
    elif side > 0 and cells.freedom >= _MIN_FREEDOM and ruled_out:
        reading = "averages"
    else:
        reading = "worse" if side < 0 else "unresolved"
    return {"reading": reading, "evidence": evidence}


def _witnesses(study: Study, entry: _Entry) -> list[Floats]:
    """Probabilities are not linear in the effects that make them, though their logs may be. So
    beside covariates or crossed effects, a classifier must be related to the target on both scales.
    """
    own, y = entry.alone, study.problem.y
    is_ridge = study.model is None and bool(entry.fits)
    if is_ridge or not np.isin(y, (0, 1)).all():
        return []
    if not entry.scaled or own.min() < 0 or own.max() > 1:
        return [own]
    logs, others = np.log(np.maximum(own, 1e-12)), np.log(np.maximum(1 - own, 1e-12))
    return [own, logs - (logs.mean(1, keepdims=True) if study.pooled else others)]


# ==================================================================================================
# 9. Each analysis's numbers
# ==================================================================================================


@dataclass(frozen=True)
class _Result:
    """One model against one contest's baselines."""

    contest: _Contest
    entry: _Entry

    def _gain(self, full: Floats) -> _Gain:
        table = self.contest.table
        return _Gain(table, full, table.cluster, self.contest.study.options)

    @cached_property
    def gain(self) -> _Gain:
        return self._gain(self.entry.full)

    @cached_property
    def joint_gain(self) -> _Gain | None:
        return None if self.entry.joint is None else self._gain(self.entry.joint)

    @cached_property
    def best_gain(self) -> _Gain:
        same = (
            g for g in (self.gain, self.joint_gain) if g and np.array_equal(g.full, self.entry.best)
        )
        return next(same, None) or self._gain(self.entry.best)

    def without_copies(self, gain: _Gain) -> _Gain:
        table, kept = self.contest.uncopied, ~self.contest.copied
        return gain if kept.all() else _Gain(table, gain.full[kept], table.cluster, gain.sampling)

    @cached_property
    def h_draws(self) -> Draws:
        metric = self.contest.study.metric
        require(
            self.entry.scaled or not metric.needs_probabilities,
            f"{metric.name} needs probabilities, and these are hard labels or logits",
        )
        return self.contest.draws(self.entry.behind_h)

    @cached_property
    def on_scale(self) -> Floats:
        """What gives H, on the target's scale, which a score has only through its slope."""
        study, entry = self.contest.study, self.entry
        own = entry.alone if study.call.score is None else entry.full
        return study.beside(own, self.contest.table.y)

    @cached_property
    def h_widening(self) -> float:
        return _widening(self.contest.table, self.on_scale)

    @cached_property
    def undefined(self) -> str:
        """Why there is no CPG, if so."""
        table, labels = self.contest.table, self.contest.study.target.labels
        exact = [label for label, left in zip(labels, table.squares.sum(0)) if not left]
        if exact:
            where = f" on {listing(exact)}" if table.squares.shape[1] > 1 else ""
            return f"the baseline is already exact{where}, so no error is left to remove"
        if not self.entry.has_cpg:
            return "the predictions are hard labels or logits; give probabilities for a Brier gain"
        return ""

    def h_numbers(self, headline: float | None = None) -> Numbers:
        contest, H = self.contest, self.h_draws
        numbers: Numbers = {"H_computed": H.estimate}
        if headline is not None:
            return numbers | _published_numbers(contest, headline)
        if not math.isfinite(H.estimate):
            numbers["H_undefined"] = _undefined_score(contest)
        luck = _training_luck(contest, self.on_scale)
        return numbers | _verdict_numbers(contest, H, self.h_widening, luck)

    @cached_property
    def witnesses(self) -> list[Floats]:
        contest = self.contest
        own = _witnesses(contest.study, self.entry) if contest.table.design.knows_more else []
        return [witness[~contest.copied] for witness in own]

    def reading(self) -> Numbers:
        if self.undefined:
            return {"CPG": math.nan, "CPG_undefined": self.undefined, "reading": "unresolved"}
        numbers = {"n_copies": np.sum(self.contest.copied)}
        if self.contest.copied.all():
            return numbers | {"reading": "unresolved"}
        return numbers | _reading(self.without_copies(self.best_gain), self.witnesses)

    def choices(self) -> Numbers:
        """What was chosen on training rows: one value, or under folds a list."""
        partition = self.contest.partition
        fits = self.entry.fits[: len(partition.folds)]
        by_fold = {
            key: [fit.choices[key] for fit in fits] for key in (fits[0].choices if fits else ())
        }
        return {k: v[0] for k, v in by_fold.items()} if partition.names is None else by_fold

    def numbers(self, headline: float | None = None, *, over_groups: bool = True) -> Numbers:
        """H, its gaps, CPG and the reading."""
        numbers = self.h_numbers(headline)
        if not self.undefined:
            numbers |= self.gain.numbers(over_groups)
            if joint := self.joint_gain:
                numbers |= {"CPG_joint": joint.draws.estimate, "joint": joint.numbers(over_groups)}
        return numbers | self.reading() | self.choices()

    def details(self) -> Numbers:
        """What only a full report holds."""
        contest, entry, study = self.contest, self.entry, self.contest.study
        numbers = _both_averages(contest, "H", entry.behind_h, self.h_draws.estimate)
        if entry.paired:
            numbers["pairing"] = entry.paired
        if entry.fits:
            full = entry.full
            if study.metric.needs_probabilities:
                full = as_probabilities(full, 0.5 / len(study.problem.y))
            numbers["H_full"] = contest.score(full)
        if self.undefined:
            return numbers
        if not entry.fits:
            errors = [((contest.table.y - p) ** 2).sum() for p in (entry.full, contest.overall)]
            numbers["pred_loses_to_mean"] = errors[0] > errors[1]
        if study.model is not None and entry.scaled:
            alone = self._gain(study.beside(entry.alone, contest.table.y))
            numbers |= {"CPG_alone": alone.draws.estimate} | alone.interval("CPG_alone_ci")
        numbers |= _variant_numbers(self.gain) | _recalibrated_numbers(self.best_gain)
        if study.options.n_perm and not study.clusters:
            numbers |= _permutation_null(
                self.without_copies(self.gain), self.witnesses, study.options.n_perm
            )
        return numbers


# ---- One model -----------------------------------------------------------------------------------


def _level_numbers(contest: _Contest, level: Labels, full: Floats | None) -> Numbers:
    """One level of the resolution profile. Its baseline keeps the main one's other terms."""
    study, options = contest.study, contest.study.options
    finer = contest.with_design(study.problem.design.regrouped(level.codes + 1))  # 0: no label
    fine = finer.table.take(contest.kept)
    cell = pair_codes(fine.fold, fine.design.groups)
    kept = fine.seen & (fine.design.groups > 0) & (fine.cell_sizes >= options.min_cell)
    numbers = {"n_test": kept.sum(), "n_cells": len(np.unique(cell[kept])), "oracle": level.oracle}
    if not kept.any():
        return numbers
    fine = replace(fine.take(kept), mutual=False)
    main = replace(fine, reduced=contest.table.reduced[kept])
    overall = replace(fine, reduced=contest.overall[kept])
    for key, guess in (("B", finer.behind_b[contest.kept]), ("B_group", contest.behind_b)):
        numbers[key] = study.metric.score(fine.y, guess[kept], contest.strata[kept])
    numbers["error_ratio"] = overall.share_of(fine.squares)
    numbers["error_ratio_group"] = overall.share_of(main.squares)
    if full is None:
        return numbers
    gain, over_level = (_Gain(t, full[kept], fine.design.groups, options) for t in (main, fine))
    numbers["error_ratio_full"] = overall.share_of(main.squares - gain.terms)
    numbers["CPG_fixed_predictions"] = fine.share_of(over_level.terms)
    between = gain.draws.map(operator.sub, gain.within_draws)
    numbers |= gain.split | _interval("between_ci", between, options)
    return numbers | _recalibrated_numbers(over_level)


def _repeat_numbers(study: Study, entry: _Entry | None) -> Numbers:
    """The medians and ranges of B and CPG over the partitions."""
    values: dict[str, list[float]] = {}
    for partition in study.partitions:
        contest = _Contest(study, partition)
        values.setdefault("B", []).append(contest.score(contest.behind_b))
        if entry:
            full = _fitted_entry(contest, entry.fits).full
            values.setdefault("CPG", []).append(contest.table.cpg(full))
    numbers: Numbers = {"n": len(study.partitions)}
    for key, found in values.items():
        numbers[f"{key}_median"] = np.median(found)
        numbers[f"{key}_range"] = [np.min(found), np.max(found)]
    return numbers


def _predictions_frame(contest: _Contest, predictions: Mapping[str, Floats | None]) -> pd.DataFrame:
    study, table, names = contest.study, contest.table, contest.partition.names
    frame = {"group": study.groups.names[table.design.groups], "seen": table.seen}
    frame["fold"] = table.fold if names is None else names[table.fold]
    if study.clusters:
        frame["cluster"] = study.clusters.names[table.cluster]
    arrays = {"y": table.y, "reduced": table.reduced, **predictions, "strong": contest.strong}
    labels = study.target.labels
    for name, values in arrays.items():
        for label, column in zip(labels, [] if values is None else values.T):
            frame[f"{name}_{label}" if len(labels) > 1 else name] = column
    return pd.DataFrame(frame, index=pd.Index(table.rows, name="row")).sort_index()


def _entry_columns(call: Call, entry: _Entry | None) -> dict[str, Floats | None]:
    if entry is None:
        return {}
    if not entry.fits:
        return {"full": entry.full}
    given = {"pred": call.pred, "score": call.score, "alone": call.model}
    name = next((name for name, value in given.items() if value is not None), "standard")
    return {"full": entry.full, "joint": entry.joint, name: entry.alone}


def _full_report(contest: _Contest, entry: _Entry | None) -> Report:
    study, headline = contest.study, contest.study.options.headline
    numbers, full = _baseline_numbers(contest), None
    if entry:
        result = _Result(contest, entry)
        numbers |= result.numbers(headline) | result.details()
        full = None if result.undefined else entry.full
    elif headline is not None:
        numbers |= _published_numbers(contest, headline)
    if len(study.partitions) > 1:
        numbers["repeats"] = _repeat_numbers(study, entry)
    if study.levels:
        numbers["profile"] = {n: _level_numbers(contest, v, full) for n, v in study.levels.items()}
    predictions = _predictions_frame(contest, _entry_columns(study.call, entry))
    return _as_report("report", numbers | {"notes": study.notes}, study.settings, predictions)


# ---- Several candidates --------------------------------------------------------------------------


def _selection(contest: _Contest, entries: Mapping[Any, _Entry]) -> tuple[_Entry, list[Any]]:
    """The candidate of least training error in each fold, and the first partition's choices."""
    folds = range(len(contest.study.problem.folds))
    names = [min(entries, key=lambda name: entries[name].fits[fold].error) for fold in folds]
    fits = [entries[name].fits[fold] for fold, name in enumerate(names)]
    return _fitted_entry(contest, fits), names[: len(contest.partition.folds)]


def _versus(result: _Result, first: _Result) -> Numbers:
    """A candidate's numbers, with its paired differences from the first."""
    sampling, numbers = result.contest.study.options, result.numbers()
    difference, widening = result.h_draws.map(_gap, first.h_draws), result.h_widening
    numbers |= _estimate(
        "H_vs_first", difference, sampling, widening=max(widening, first.h_widening)
    )
    if result.undefined or first.undefined:
        return numbers
    widening = max(result.gain.widening, first.gain.widening)
    difference = result.gain.draws.map(operator.sub, first.gain.draws)
    return numbers | _estimate("CPG_vs_first", difference, sampling, widening=widening)


def _comparison(contest: _Contest, entries: dict[Any, _Entry], controlled: bool) -> Report:
    study, first_name = contest.study, next(iter(entries))
    first, candidates = _Result(contest, entries[first_name]), {}
    sweeps: dict[Any, dict[Any, _Entry]] = {}
    for name, entry in entries.items():
        candidates[name] = _versus(_Result(contest, entry), first)
        if entry.paired:
            candidates[name]["pairing"] = entry.paired
        if isinstance(name, tuple) and len(name) == 2:
            candidates[name] |= {"model": name[0], "layer": name[1]}
            if not (controlled and name == first_name):
                sweeps.setdefault(name[0], {})[name] = entry
    numbers: Numbers = _baseline_numbers(contest) | {"candidates": candidates, "notes": study.notes}
    settings = study.settings | {"control": str(as_strict(first_name)) if controlled else None}
    if not first.entry.fits:
        columns = {f"full_{name}": entry.full for name, entry in entries.items()}
        return _as_report("compare", numbers, settings, _predictions_frame(contest, columns))
    for model, layers in sweeps.items():
        entry, names = _selection(contest, layers)
        chosen = _versus(_Result(contest, entry), first) | {"selected_names": names}
        numbers.setdefault("models", {})[model] = chosen
    rivals = dict(itertools.islice(entries.items(), int(controlled), None))
    entry, numbers["selected_names"] = _selection(contest, rivals)
    selected = _full_report(contest, entry)
    result = _as_report("compare", numbers, settings, selected.predictions)
    result["selected"] = selected
    return result


# ---- Several groupings ---------------------------------------------------------------------------


def _regrouped(problem: Problem, fit: Ints, groupings: Sequence[Grouping]) -> Problem:
    """A fold's problem with the first grouping as its group, and the others crossed with it."""
    groups, *crossed = (grouping.codes(problem.y, fit) for grouping in groupings)
    design = replace(problem.design.regrouped(groups), crossed=(*crossed, *problem.design.crossed))
    return replace(problem, design=design)


def _grouping_numbers(study: Study, groupings: Sequence[Grouping]) -> Numbers:
    adapters: tuple[Adapt, ...] = (partial(_regrouped, groupings=groupings), *study.adapters)
    contest = _Contest(replace(study, adapters=adapters), study.partitions[0])
    table, headline, entry = contest.table, study.options.headline, _sole_entry(contest)
    numbers = _b_numbers(contest)
    if len(groupings) == 1:
        numbers["n_groups_test"] = np.count_nonzero(np.bincount(table.design.groups))
        numbers["unseen_test_rows"] = np.sum(~table.seen)
        numbers["cut"] = groupings[0].was_cut(table.design.groups)
    if entry:
        numbers |= _Result(contest, entry).numbers(headline, over_groups=False)
    elif headline is not None:
        numbers |= _published_numbers(contest, headline)
    if "H" in numbers:
        numbers["B_strong"] = contest.strong_draws.estimate
    return numbers


def _scan_report(study: Study, groupings: dict[str, Grouping]) -> Report:
    partition, sign = study.partitions[0], study.metric.sign
    found = {name: _grouping_numbers(study, [grouping]) for name, grouping in groupings.items()}
    reasons = [numbers.get("B_undefined", "") for numbers in found.values()]
    require(not all(reasons), f"no column can be scored: {reasons[0]}")
    order = sorted(found, key=lambda name: np.nan_to_num(-sign * found[name]["B"], nan=np.inf))
    numbers = {
        "metric": study.metric.name,
        "lower_is_better": sign < 0,
        "n_test": len(partition.held),
    }
    if partition.names is not None:
        numbers["n_folds"] = len(partition.folds)
    numbers["groupings"] = {name: found[name] for name in order}
    # The grouping with most labels goes first: it is the one that is projected out exactly.
    finest_first = sorted(groupings.values(), key=lambda grouping: -grouping.size)
    repeating = [grouping for grouping in finest_first if grouping.size]  # a row id has no effects
    numbers["together"] = _grouping_numbers(study, repeating or finest_first[:1])
    settings = study.settings | {"group": ", ".join(groupings)}
    return _as_report("scan", numbers | {"notes": study.notes}, settings)


# ---- Several tasks -------------------------------------------------------------------------------


@dataclass(frozen=True)
class _TaskResult:
    numbers: Numbers = field(default_factory=dict)
    settings: Numbers = field(default_factory=dict)
    notes: list[str] = field(default_factory=list)
    bounds: tuple[float, float] = (-math.inf, math.inf)  # of the metric
    failure: str = ""  # why the task could not be scored


def _task_numbers(task: Any, call: Call, published: Mapping[Any, float]) -> _TaskResult:
    """One task's baseline, and each model's numbers. A published score takes the place of H."""
    try:
        contest = _contest(read_study(call))
        numbers, results = _baseline_numbers(contest), {}
        require("B_undefined" not in numbers, numbers.get("B_undefined", ""))
        if call.has_model:
            given = call.source
            sources = {"the model": given} if call.X is not None else _by_name(given, "model")
            entries = _entries(contest, given if isinstance(given, Mapping) else sources)
            results = {
                n: _Result(contest, e).numbers(published.get(n), over_groups=False)
                for n, e in entries.items()
            }
    except InputError as error:
        return _TaskResult(failure=str(error))
    for name, headline in published.items():
        check_headline(headline, contest.study.metric, f" (for {name!r} on {task!r})")
        if name not in results:
            results[name] = _published_numbers(contest, headline)
    return _TaskResult(
        numbers | {"models": results},
        contest.study.settings,
        contest.study.notes,
        contest.study.metric.bounds,
    )


def _mean_over_tasks(tasks: Sequence[Numbers], key: str, sampling: Sampling) -> Draws:
    return resample(mean_of(np.array([[task[key]] for task in tasks])), len(tasks), sampling)


def _model_over_tasks(
    tasks: Sequence[Numbers], sign: int, bounds: tuple[float, float], sampling: Sampling
) -> Numbers:
    """One model's means over the tasks on which it has an H, each task's numbers with its own."""
    scored = [task for task in tasks if "verdict" in task]
    resolved = [task["verdict"] for task in scored if task["resolved"]]
    numbers: Numbers = {"n_tasks": len(scored), "n_above": resolved.count(keys.EXCEEDS)}
    numbers |= {
        "n_below": resolved.count(keys.REACHES),
        "n_unresolved": len(scored) - len(resolved),
    }
    if not scored:
        return numbers | {"H": math.nan, "gap": math.nan, "resolved": False}
    H, B, strong = (_mean_over_tasks(scored, key, sampling) for key in ("H", "B", "B_strong"))
    numbers |= _estimate("H", H, sampling, bounds=bounds) | _gap_numbers(
        H, B, strong, sign, sampling
    )
    numbers |= _estimate("B", B, sampling, bounds=bounds) | {"B_strong": strong.estimate}
    numbers["n_test"] = sum(task["n_test"] for task in scored)
    if computed := [task["H_computed"] for task in scored if "H_computed" in task]:
        numbers["H_computed"] = np.mean(computed)
    if gains := [task for task in scored if math.isfinite(task.get("CPG", math.nan))]:
        cpg = _mean_over_tasks(gains, "CPG", sampling)
        numbers |= _estimate("CPG", cpg, sampling, bounds=(-math.inf, 1))
        numbers["n_gain"] = sum(task["reading"] == "gain" for task in gains)
        if "joint" in gains[0]:
            joint = _mean_over_tasks(gains, "CPG_joint", sampling)
            numbers["joint"] = {"CPG": joint.estimate} | _interval("CPG_ci", joint, sampling)
    return numbers


def _benchmark_report(
    results: Mapping[Any, _TaskResult], unmatched: Numbers, sampling: Sampling
) -> Report:
    scored = {name: result for name, result in results.items() if not result.failure}
    name, first = next(iter((scored or results).items()))
    require(scored, f"no task can be scored; for {name!r}: {first.failure}")
    tasks = {name: result.numbers for name, result in scored.items()}
    every, lower = list(tasks.values()), first.numbers["lower_is_better"]
    by_model: dict[Any, list[Numbers]] = {}
    for task in every:
        for name, own in task["models"].items():
            by_model.setdefault(name, []).append(task | own)
    sign = -1 if lower else 1
    models = {
        name: _model_over_tasks(each, sign, first.bounds, sampling)
        for name, each in by_model.items()
    }
    order = sorted(models, key=lambda name: np.nan_to_num(-sign * models[name]["gap"], nan=np.inf))
    numbers = {"metric": first.numbers["metric"], "lower_is_better": lower, "n_tasks": len(tasks)}
    numbers |= {"oracle": first.numbers["oracle"], "n_test": sum(task["n_test"] for task in every)}
    numbers |= _estimate("B", _mean_over_tasks(every, "B", sampling), sampling, bounds=first.bounds)
    numbers["B_strong"] = np.mean([task["B_strong"] for task in every])
    numbers["models"] = {name: models[name] for name in order}
    if len(models) == 1:
        tasks = {name: task | task["models"].get(order[0], {}) for name, task in tasks.items()}
    skipped = {name: result.failure for name, result in results.items() if result.failure}
    numbers |= {"tasks": tasks, "skipped": skipped, **unmatched}
    notes = list(dict.fromkeys(note for result in scored.values() for note in result.notes))
    return _as_report("tasks", numbers | {"notes": notes}, first.settings)


# ---- Judges --------------------------------------------------------------------------------------


@dataclass(frozen=True)
class _Bench:
    """Judges against the stronger model, on the votes that all of them retain."""

    votes: judges.Votes
    sampling: Sampling

    @cached_property
    def fold(self) -> Ints:
        rng = np.random.default_rng(self.sampling.seed)
        return deal(len(self.votes.human), 5, rng, self.votes.question)

    @cached_property
    def rows(self) -> Ints:
        retained = np.flatnonzero(self.votes.retained)
        return retained[np.argsort(self.fold[retained], kind="stable")]

    @cached_property
    def n_questions(self) -> int:
        return len(np.unique(self.votes.question[self.rows]))

    @cached_property
    def chances(self) -> judges.Chances:
        return judges.cross_fitted_chances(self.votes, self.fold, self.rows)

    @cached_property
    def table(self) -> _HeldOut:
        votes, rows = self.votes, self.rows
        y, design = votes.human[rows, None], Design.of(votes.pair[rows])
        fold, question, seen = self.fold[rows], votes.question[rows], np.ones(len(rows), bool)
        return _HeldOut(rows, y, self.chances.reduced, design, fold, question, seen, mutual=True)

    @cached_property
    def by_order(self) -> _HeldOut:
        """Grouped by ordered pair, so that to share the voters' bias for A earns nothing."""
        return replace(self.table, design=Design.of(self.votes.ordered_pair[self.rows]))

    @cached_property
    def gaps(self) -> Floats:
        return self.votes.strength_gap()

    @cached_property
    def strong_gaps(self) -> Floats:
        return judges.bradley_terry_gap(self.votes, self.sampling.seed)

    @cached_property
    def half_split(self) -> tuple[float, float]:
        return judges.half_split(self.votes, self.sampling.seed)

    def agreement(self, margin: Floats, rows: Any) -> Draws:
        terms = self.votes.agreement(margin)[rows, None]
        return resample(mean_of(terms), len(terms), self.sampling, self.votes.question[rows])

    def against_baselines(self, margin: Floats, rows: Any, credited: bool) -> Numbers:
        """A lead is resolved only for a judge that is `credited` within ordered pairs."""
        H, B, strong = (self.agreement(m, rows) for m in (margin, self.gaps, self.strong_gaps))
        numbers: Numbers = _estimate("B", B, self.sampling, bounds=(0, 1)) | {
            "B_strong": strong.estimate
        }
        numbers |= _estimate("H", H, self.sampling, bounds=(0, 1))
        numbers |= _gap_numbers(H, B, strong, 1, self.sampling)
        numbers["resolved"] &= credited or numbers["verdict"] == keys.REACHES
        rdr = H.map(judges.rdr, B)
        return numbers | {"RDR": rdr.estimate} | _share_interval("RDR_ci", rdr, self.sampling)

    def gain_numbers(self, judge: int) -> Numbers:
        if self.n_questions < 5 or self.votes.agreement(self.gaps)[self.rows].min() == 1:
            reason = "it needs five questions, and some vote that the baseline gets wrong"
            return {"CPG": math.nan, "CPG_undefined": reason, "reading": "unresolved"}
        full, margin = self.chances.full[judge], self.votes.margins[self.rows, judge, None]
        gain = _Gain(self.table, full, self.table.cluster, self.sampling)
        reading = _reading(replace(gain, table=self.by_order), witnesses=[margin])
        return gain.split | gain.interval("CPG_ci") | reading

    def numbers(self, judge: int) -> Numbers:
        votes, rows, margin = self.votes, self.rows, self.votes.margins[:, judge]
        gain = self.gain_numbers(judge)
        credited = gain["reading"] in ("gain", "signal")
        numbers: Numbers = {
            "metric": "agreement",
            "n_test": len(rows),
            "n_questions": self.n_questions,
        }
        numbers |= self.against_baselines(margin, rows, credited) | gain
        numbers["retention"] = judges.retention_counts(votes.human, votes.verdicts[:, [judge]])
        by_win_rate, by_majority = self.half_split
        numbers["half_split"] = {"gap": numbers["H"] - by_win_rate, "pair_majority": by_majority}
        agreements = (votes.agreement(each)[rows] for each in (margin, self.gaps))
        numbers["quintiles"] = judges.quintile_numbers(np.abs(self.gaps[rows]), *agreements)
        valid = ~np.isnan(votes.human + votes.margins.sum(1))
        kept = {"judge_ties_kept": valid & (votes.human != 0.5), "all_kept": valid}
        numbers["ties"] = {
            name: {"n": some.sum()} | self.against_baselines(margin, some, credited)
            for name, some in kept.items()
        }
        return numbers

    def panel(self, results: dict[Any, Numbers]) -> Numbers:
        """What several judges share, and each one's numbers with its difference from the first."""
        draws = [self.agreement(margin, self.rows) for margin in self.votes.margins.T]
        for numbers, own in zip(results.values(), draws):
            numbers |= _estimate("H_vs_first", own.map(operator.sub, draws[0]), self.sampling)
        first = next(iter(results.values()))
        shared = ("metric", "n_test", "n_questions", "B", "B_ci", "B_strong")
        retention = judges.retention_counts(self.votes.human, self.votes.verdicts)
        return {k: first[k] for k in shared if k in first} | {
            "retention": retention,
            "judges": results,
        }

    def predictions(self, names: list[Any]) -> pd.DataFrame:
        """The held-out table, with each share turned back to the caller's model A."""
        votes, table, rows = self.votes, self.table, self.rows
        shares = {"y": votes.human[rows], "baseline": side_favoured(self.gaps[rows])}
        shares |= {"strong": side_favoured(self.strong_gaps[rows]), "reduced": table.reduced[:, 0]}
        for name, verdict, full in zip(names, votes.verdicts.T, self.chances.full):
            suffix = f"_{name}" if len(names) > 1 else ""
            shares |= {"judge" + suffix: verdict[rows], "full" + suffix: full[:, 0]}
        frame = {"group": table.design.groups, "fold": table.fold, "cluster": table.cluster}
        frame |= {key: np.where(votes.turned[rows], 1 - v, v) for key, v in shares.items()}
        return pd.DataFrame(frame, index=pd.Index(rows, name="row")).sort_index()


# ==================================================================================================
# 10. Command line
# ==================================================================================================

_HELP = {
    "": """\
%(prog)s FILE --y COLS --group COLS --test COL [options]

Check a score against what each row's group alone would score (B), and measure
the share of the remaining error that the model removes (CPG).

examples:
  two-numbers data.csv --y lat,lon --group country --test is_test --pred p_lat,p_lon
  two-numbers data.csv --y lat,lon --group country --test is_test --features layer*.npy
  two-numbers data.csv --y tag --group word --test is_test --features x.npy --model logistic
  two-numbers data.csv --y human --group system --score chatgpt,llama
  two-numbers data.csv --y rating --group item --crossed user --folds 10 --metric rmse
  two-numbers data.csv --y y --group site --folds fold --task assay --metric spearman \\
      --headline published.csv
  two-numbers scan --help
  two-numbers judge --help
""",
    "scan": """\
%(prog)s FILE --y COLS --groups COLS [options]

Find the column whose groups explain a score. Without a split, ten folds are used.

examples:
  two-numbers scan data.csv --y price --groups '*'
  two-numbers scan data.csv --y price --groups 'town,style,year*' --test is_test --pred p
""",
    "judge": """\
%(prog)s FILE --human COL --judge COLS [options]

Set an LLM judge's agreement with human votes (H) against that of always
picking the stronger model (B).

examples:
  two-numbers judge votes.csv --human human --judge gpt4 --question question_id
  two-numbers judge votes.csv --human human --scores reward_a+reward_b
  two-numbers judge arena.csv --human winner_a+winner_b+winner_tie --judge first+second
  two-numbers judge human.jsonl --judge-file gpt4.jsonl --human winner --judge winner \\
      --question question_id --turn turn
""",
}


def _group_flags(parser: Parser, scanning: bool) -> None:
    add = parser.add_argument_group("target and groups").add_argument
    add("--y", required=True, metavar="COLS", help="numbers, dates or classes: lat,lon")
    if scanning:
        add("--groups", required=True, metavar="COLS", help="the columns to try: 'a,b,c*'")
        parser.set_defaults(
            **dict.fromkeys(("group", "oracle", "levels", "parent", "task", "control"))
        )
    else:
        parser.set_defaults(groups=None)
        add("--group", metavar="COLS", help="the group; state+county makes one key of two columns")
        add("--oracle", type=float_list, metavar="WIDTHS", help="cut groups from the target itself")
        add(
            "--parent", metavar="COLS", help="a coarser group, whose mean stands in for unseen ones"
        )
        add(
            "--unseen",
            choices=CHOICES["unseen"],
            help="score unseen groups (default), or drop them",
        )
        add("--levels", metavar="COLS", help="other groupings to profile: state+county,zip")
        add("--min-cell", type=int, metavar="N", help="fewest test rows in a level's cell (1)")
        add("--task", metavar="COLS", help="a benchmark's tasks, each scored on its own rows")
    add("--crossed", metavar="COLS", help="more groupings, whose effects add to the group's")
    add("--covariates", metavar="COLS", help="more that the baseline knows")


def _split_flags(parser: Parser, scanning: bool) -> None:
    add = parser.add_argument_group("split (one of --test, --train and --folds)").add_argument
    add("--test", metavar="COL", help="marks test rows: 1/0, true/false, yes/no or test/train")
    add("--train", metavar="COL", help="the same, marking training rows")
    add("--test-value", metavar="VALUE", help="the value of test rows; all others train")
    add("--folds", metavar="N|COL", help="cross-validate, on N random folds or a column's")
    if not scanning:
        add("--repeats", type=int, metavar="N", help="random partitions into folds (1)")
    add("--average", choices=CHOICES["average"], help="B and H as means (default) or pooled")
    add("--clusters", metavar="COLS", help="rows that stay together, such as copies")


def _model_flags(parser: Parser, scanning: bool) -> None:
    add = parser.add_argument_group("model (with none, only B is scored)").add_argument
    each = partial(add, action="append", default=[], metavar="COLS")
    each("--pred", help="ready predictions; repeat the flag to compare models")
    each("--score", help="zero-shot scores, on any scale; likewise")
    add(
        "--features", action="extend", nargs="+", metavar="X", help="array files, or columns: 'x_*'"
    )
    add("--compare-axis", type=int, metavar="AXIS", help="the layer axis of a 3-D array")
    if not scanning:
        add("--control", metavar="NAME", help="the candidate that differences are taken from")
    add("--model", choices=MODELS, help="fit this to the features, not ridge readouts")
    add("--metric", choices=METRICS, metavar="NAME", help=f"{', '.join(METRICS)} (r2)")
    add("--headline", metavar="H", help="a published score, or with --task a file of them")
    add("--readout", choices=CHOICES["readout"], help="which ridge readouts to report (both)")
    add("--tuning", choices=CHOICES["tuning"], help="how penalties are chosen (kfold)")
    add("--alphas", type=float_list, metavar="LIST", help="penalties to try: 0.1,1,10")
    add("--standardize", action="store_true", default=None, help="scale features to unit variance")
    add("--n-perm", type=int, metavar="N", help=f"permutations ({Options.n_perm})")
    add("--n-jobs", type=int, metavar="N", help="candidates, tasks or a model's folds at once (1)")
    add("--progress", action=argparse.BooleanOptionalAction, help="force the bar on or off")


def _judge_flags(parser: Parser) -> None:
    add = parser.add_argument_group("votes").add_argument
    add("--human", required=True, metavar="COL", help="the human vote, or one-hot a+b+tie")
    add("--judge", metavar="COLS", help="verdicts: gpt4,claude; two orders: first+second")
    add("--scores", metavar="COLS", help="a rater's scores for both answers: score_a+score_b")
    add("--swapped", action=argparse.BooleanOptionalAction, help="the second order names positions")
    add("--judge-file", metavar="FILE", help="a table of verdicts, joined on question, turn, pair")
    add("--model-a", metavar="COL", help="who wrote answer A (model_a or model_1)")
    add("--model-b", metavar="COL", help="who wrote answer B (model_b or model_2)")
    add("--question", metavar="COLS", help="the question (by default each vote has its own)")
    add("--turn", metavar="COL", help="the turn of a conversation")
    add("--annotator", metavar="COL", help="who voted, to compare the judge with a second human")
    add("--votes", type=vote_map, metavar="MAP", help="other spellings: 1=a,2=b,0=tie")


def _common_flags(parser: Parser) -> None:
    add = parser.add_argument_group("uncertainty").add_argument
    add("--intervals", choices=CHOICES["intervals"], help="calibrated (default), or the paper's")
    add("--n-boot", type=int, metavar="N", help="bootstrap draws; 0 for no intervals")
    add(
        "--confidence", type=float, metavar="LEVEL", help=f"of the intervals ({Options.confidence})"
    )
    add("--seed", type=int, metavar="N", help=f"of all randomness ({Options.seed})")
    add = parser.add_argument_group("reading the file").add_argument
    add("--na", action="append", default=[], metavar="VALUES", help="more that is missing: NA,-99")
    add("--labels", choices=("merge", "exact"), help="whether FR and fr are one label or two")
    add("--decimal", choices=(".", ","), metavar="MARK", help="the decimal mark: . or ,")
    add = parser.add_argument_group("output").add_argument
    add("--format", choices=FORMATS, help="what is printed (text)")
    add("--json", metavar="PATH", help="also write JSON; - prints it in place of the text")
    add("--plot", metavar="PATH", help="also draw a .png, .svg or .pdf")


def _parser(command: str) -> Parser:
    usage, description, examples = _HELP[command].split("\n\n")
    parser = Parser(
        prog=f"two-numbers {command}".strip(),
        usage=usage,
        description=description,
        epilog=examples,
    )
    parser.add_argument("file", metavar="FILE", help="CSV, TSV, Parquet, .xlsx, JSON Lines, or -")
    parser.add_argument("--version", action="version", version=f"two-numbers {__version__}")
    if command == "judge":
        _judge_flags(parser)
    else:
        for flags in (_group_flags, _split_flags, _model_flags):
            flags(parser, command == "scan")
    _common_flags(parser)
    return parser


def _analyse(command: str, args: argparse.Namespace) -> tuple[Report, columns.Arguments]:
    if command == "judge":
        arguments = vote_columns.judge_arguments(args)
        return judge_report(**arguments.call), arguments
    arguments = columns.report_arguments(args)
    analysis: Callable[..., Report] = compare if columns.several(arguments.call) else report
    if command == "scan" or args.task:
        analysis = by_task if args.task else scan
    return analysis(**arguments.call), arguments


def _run(argv: list[str]) -> None:
    command = argv[0] if argv and argv[0] in _HELP else ""
    args = _parser(command).parse_args((argv[1:] if command else argv) or ["--help"])
    require(not (args.format and args.json == "-"), "--json - and --format both print; choose one")
    if args.plot:
        require(args.plot.lower().endswith((".png", ".svg", ".pdf")), "--plot takes png, svg, pdf")
        optional("matplotlib", "--plot")
    inputs = columns.given_flags(args, "file", "judge_file", "headline").values()
    paths = [path for path in (args.json, args.plot) if path not in (None, "-")]
    outputs.check_outputs(paths, [*inputs, *columns.feature_files(args)])
    R, arguments = _analyse(command, args)
    for part in (R, R.get("selected", R)):
        part["dropped_rows"], part["notes"] = arguments.dropped, [*map(as_flags, part["notes"])]
        part["settings"] |= arguments.settings | {"command": argv}
    notes = arguments.notes
    contents = {args.plot: outputs.picture(R, args.plot, notes)} if args.plot else {}
    if args.json not in (None, "-"):
        contents[args.json] = (R.to_json() + "\n").encode()
    for path, content in contents.items():
        outputs.write_whole(Path(path), content)
    if args.format not in (None, "text"):  # the text would have said these
        notes += [*R["notes"], left_out(arguments.dropped)] if arguments.dropped else R["notes"]
    for note in dict.fromkeys(notes):
        print(f"note: {one_line(note)}", file=sys.stderr)
    print(R.to_json() if args.json == "-" else format_report(R, args.format or "text"), flush=True)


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
        message = one_line(as_flags(str(error))) or "there is not enough memory"
        print(f"two-numbers: error: {message}", file=sys.stderr)
        return 2
    return 0


if __name__ == "__main__":
    sys.exit(main())
