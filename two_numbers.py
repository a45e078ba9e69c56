"""Check a fine-grained claim against what each unit's group alone would score.

**B** is the score of a predictor that knows only the group, in the metric and split of the
headline H. **CPG** is the share of that predictor's remaining squared error which the model
removes. The method is that of Elboim (2026), "What Aggregate Scores Hide".

This module holds the public calls and the command's flags. `_two_numbers` does the work, and
imports what only some calls need where it is used, so that the command starts fast.
"""

import argparse
import io
import json
import os
import sys
from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import replace
from functools import partial
from pathlib import Path
from typing import Any

try:
    import numpy as np
    import pandas as pd

    from _two_numbers.analyses.compare import compare_candidates
    from _two_numbers.analyses.judges import audit_judges
    from _two_numbers.analyses.report import score_report
    from _two_numbers.analyses.scan import scan_groupings
    from _two_numbers.analyses.study import read_study
    from _two_numbers.analyses.tasks import audit_tasks
    from _two_numbers.base.errors import InputError, listing, one_line, optional, require
    from _two_numbers.base.records import as_plain, as_strict, is_report, read_result
    from _two_numbers.base.result import Result
    from _two_numbers.cli.arguments import report_arguments, several
    from _two_numbers.cli.judge_arguments import judge_arguments
    from _two_numbers.cli.outputs import check_outputs, write_outputs
    from _two_numbers.cli.parser import Parser, as_flags, float_list, vote_map
    from _two_numbers.fitting.models import MODELS
    from _two_numbers.inputs.columns import as_frame
    from _two_numbers.inputs.groupings import oracle_labels, read_groupings
    from _two_numbers.inputs.options import CHOICES, Options, Sampling
    from _two_numbers.inputs.votes import read_votes
    from _two_numbers.render import frames
    from _two_numbers.render.formats import FORMATS, as_html, write, write_several
    from _two_numbers.scoring.metrics import METRICS
except KeyboardInterrupt:  # these imports are most of a short command, so Ctrl-C often lands here
    if Path(sys.argv[0]).stem in ("two-numbers", "two_numbers"):
        sys.exit(130)
    raise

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


class Report(dict[str, Any]):
    """The result of an analysis: a dict of plain values that prints as its text.

    An undefined number is NaN. What was not computed has no key. `predictions` is the held-out
    table, indexed by each scored row's position in the input; a scan or a benchmark has none.
    """

    def __init__(self, numbers: Mapping[str, Any], predictions: Any = None) -> None:
        super().__init__(numbers)
        self.predictions = predictions

    def __repr__(self) -> str:
        return format_report(self)

    def _repr_pretty_(self, printer: Any, cycle: bool) -> None:
        printer.text(repr(self))

    def _repr_html_(self) -> str:
        return as_html(read_result(self))

    def sentence(self) -> str:
        """One or two sentences for a paper: the numbers, and no more than they allow."""
        return format_report(self, "sentence")

    def to_frame(self) -> pd.DataFrame:
        """A row for the report, or for each of its parts. Intervals end in _lo and _hi."""
        return frames.as_frame(read_result(self))

    def to_json(self) -> str:
        """Strict JSON, with null for an undefined number."""
        return json.dumps(as_strict(self), indent=2)

    def plot(self, ax: Any = None) -> Any:
        """Draw the report in the place of `ax`, or in a new figure, and return its first axes."""
        from _two_numbers.render.figures import draw_report

        return draw_report(read_result(self), ax, optional("matplotlib.pyplot", "plotting").figure)


def format_report(R: Mapping[str, Any] | Iterable[Mapping[str, Any]], format: str = "text") -> str:
    """Write a report, or one read back from its JSON.

    Parameters
    ----------
    R : report, or a list or mapping of reports
        Several give one table, whose rows are named by their keys or numbered from 1.
    format : {"text", "markdown", "latex", "csv", "sentence"}
    """
    require(format in FORMATS, f"`format` must be one of {listing(FORMATS)}")
    if is_report(R):
        return write(read_result(R), format)
    require(isinstance(R, Iterable), "this is not a report, nor the JSON of one")
    named = R.items() if isinstance(R, Mapping) else enumerate(R, 1)
    results = {str(name): read_result(each) for name, each in named}
    require(results, "there are no reports to write")
    return write_several(results, format)


def report(
    y: Any,
    g: Any,
    train: Any = None,
    X: Any = None,
    pred: Any = None,
    metric: str | Callable[..., float] | None = None,
    headline: float | str | None = None,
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
        balanced_accuracy, f1_macro, auroc, average_precision, log_loss or brier; a scikit-learn
        scorer or its name; or a function ``(y, p)`` of one axis, of labels or of probabilities.
        The default is r2 or accuracy.
    headline : float or str
        A published score to use as H, such as 0.875 or "87.5%". It needs its `metric`.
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
    study = read_study(locals())  # every argument, by its name
    require(
        n_jobs is None or model is not None,
        "`n_jobs` spreads a `model`'s folds, tasks or candidates, so it needs several of those",
    )
    baseline = study.fit_baseline()
    predictions = study.fit_model(baseline)
    return _as_report(score_report(study, baseline, predictions))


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
    study = read_study({"y": y, "g": g, "train": train, "X": X, **options}, several=True)
    return _as_report(compare_candidates(study, control))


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
    n_rows = len(as_frame(y, "y"))
    one_group = {"y": y, "g": np.zeros(n_rows, int), "train": train, **options}
    study = read_study(one_group, split_by_default=True, aligned_with={"groups": groups})
    return _as_report(scan_groupings(study, read_groupings(groups, n_rows)))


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
    keywords = {"y": y, "g": g, "train": train, **options}
    study = read_study(keywords, several=True, aligned_with={"task": task})
    return _as_report(audit_tasks(study, task, headline))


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
    sampling.require_enough_draws()
    columns = {
        "human": human, "judge": judge, "scores": scores, "model_a": model_a, "model_b": model_b,
        "question": question, "turn": turn, "annotator": annotator,
    }  # fmt: skip
    read = read_votes(columns, votes, swapped)
    several = len(read.judges) > 1 or isinstance(judge, Mapping) or isinstance(scores, Mapping)
    return _as_report(audit_judges(read, sampling, several))


def oracle(y: Any, width: float | Sequence[float]) -> np.ndarray:
    """Cut the target itself into groups: decades, or squares of 5 degrees.

    Such a *resolution oracle* asks how much of a score remains once the coarse value is given
    away. Its labels say what they are, so a report names it wherever it is used.

    Parameters
    ----------
    y : array-like, (n,) or (n, k)
        Numbers or dates.
    width : float, or one for each axis
        Each axis is cut at the multiples of its width, in years for dates.

    Returns
    -------
    labels : ndarray, (n,)
        To pass as `g` or as a level. None where the target is missing.

    Examples
    --------
    >>> oracle([1951, 1959, 1960], 10).tolist()
    ['oracle [1950, 1960)', 'oracle [1950, 1960)', 'oracle [1960, 1970)']
    """
    return oracle_labels(y, width)


def _as_report(result: Result) -> Report:
    settings = {"version": __version__, **(result.settings or {})}
    R = Report(as_plain(replace(result, settings=settings, selected=None)), result.predictions)
    if result.selected:
        R["selected"] = _as_report(result.selected)
    return R


# ---- The command line ----------------------------------------------------------------------------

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
        parser.set_defaults(group=None, oracle=None, levels=None, parent=None, task=None)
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
    if scanning:
        parser.set_defaults(control=None)
    else:
        add("--control", metavar="NAME", help="the candidate that differences are taken from")
    add("--model", choices=MODELS, help="fit this to the features, not ridge readouts")
    add("--metric", metavar="NAME", help=f"{', '.join(METRICS)}, or scikit-learn's name (r2)")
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
    parser = Parser(f"two-numbers {command}".strip(), usage, description, examples)
    parser.add_argument("file", metavar="FILE", help="CSV, TSV, Parquet, .xlsx, JSON Lines, or -")
    parser.add_argument("--version", action="version", version=f"two-numbers {__version__}")
    if command == "judge":
        _judge_flags(parser)
    else:
        for flags in (_group_flags, _split_flags, _model_flags):
            flags(parser, command == "scan")
    _common_flags(parser)
    return parser


def _run(argv: list[str]) -> None:
    command = argv[0] if argv and argv[0] in _HELP else ""
    args = _parser(command).parse_args((argv[1:] if command else argv) or ["--help"])
    check_outputs(args)
    arguments = judge_arguments(args) if command == "judge" else report_arguments(args)
    analysis: Callable[..., Report] = judge_report if command == "judge" else scan
    if not command:
        analysis = by_task if args.task else compare if several(arguments.call) else report
    R = analysis(**arguments.call)
    for part in (R, R.get("selected", R)):
        part["dropped_rows"], part["notes"] = arguments.dropped, [*map(as_flags, part["notes"])]
        part["settings"] |= arguments.settings | {"command": argv}
    write_outputs(args, read_result(R), R.to_json(), arguments.notes)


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
