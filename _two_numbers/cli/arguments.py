"""The command's flags as the columns of a call."""

import argparse
import fnmatch
import glob
import os
import re
from collections.abc import Iterable, Mapping
from contextlib import suppress
from dataclasses import dataclass, field, replace
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

from _two_numbers.base.arrays import ALL, Mask, Numbers, natural_order
from _two_numbers.base.errors import InputError, left_out, require
from _two_numbers.fitting.models import is_classifier
from _two_numbers.inputs.columns import (
    NUMBER,
    as_finite,
    beyond_whole,
    columns_of,
    kind_of,
    reject,
    spelling,
)
from _two_numbers.inputs.features import ARRAY_SUFFIXES, Stored, load_array
from _two_numbers.inputs.files.headers import FileOptions, header_key
from _two_numbers.inputs.files.table import Table
from _two_numbers.inputs.groupings import MANY_NUMBERS, oracle_labels
from _two_numbers.inputs.options import Options
from _two_numbers.inputs.published import PERCENT
from _two_numbers.inputs.targets import Target, asks_for_classes, target_kind


@dataclass(frozen=True)
class Arguments:
    """The keywords of an analysis, and what the reading of its files has to say."""

    call: Numbers
    notes: list[str]
    dropped: Numbers  # rows left out, by cause
    settings: Numbers = field(default_factory=dict)


def complete_rows(table: Table, needed: Mapping[str, Any]) -> tuple[Mask, Numbers]:
    """The rows that have everything needed, and how many were dropped for each first cause."""
    keep, dropped = np.ones(len(table.frame), bool), {}
    for what, frame in zip(needed, map(pd.DataFrame, needed.values())):
        for name, blank in zip(frame.columns, frame.isna().to_numpy(bool).T):
            cause = f"no {what}" if frame.shape[1] == 1 else f"no {what} in column {name!r}"
            if count := int(np.sum(keep & blank)):
                dropped[cause] = count
            keep &= ~blank
    require(keep.any(), f"no row is complete; {left_out(dropped) if dropped else 'there are none'}")
    if keep[-1] and table.reading.match != "exact":
        ask = "{} looks like a total row; delete it or pass --labels exact"
        for column in columns_of(table.frame):
            if spelling(last := column.iloc[-1]) in ("total", "totals", "grand total", "sum"):
                reject([(column == last).sum() == 1], column.iloc[-1:], ask)
    return keep, dropped


def given_flags(args: argparse.Namespace, *names: str) -> Numbers:
    return {name: getattr(args, name) for name in names if getattr(args, name, None) is not None}


def reading_of(
    args: argparse.Namespace, labels: Iterable[str], values: Iterable[str]
) -> FileOptions:
    na = [value.strip() for listed in args.na for value in listed.split(",")]
    return FileOptions(list(labels), list(values), na, args.labels, args.decimal)


def _numbered_in_order(paths: list[str]) -> list[str]:
    """Sort the paths that differ by numbers alone, since a shell puts layer10 before layer2."""
    families: dict[tuple[str, ...], list[str]] = {}
    for path in sorted(paths, key=natural_order):
        families.setdefault(tuple(re.split(r"\d+", path)), []).append(path)
    return [families[tuple(re.split(r"\d+", path))].pop(0) for path in paths]


def feature_files(args: argparse.Namespace) -> list[Path]:
    """The array files in --features, in the order given."""
    specs = getattr(args, "features", None) or []
    files = [spec for spec in specs if spec.lower().endswith((*ARRAY_SUFFIXES, ".h5"))]
    require(len(files) in (0, len(specs)), "--features takes array files or columns, not both")
    listed = [
        part for spec in files for part in ([spec] if Path(spec).exists() else spec.split(","))
    ]
    found = [
        path
        for spec in listed
        for path in glob.glob(glob.escape(spec)) or sorted(glob.glob(spec)) or [spec]
    ]
    return [Path(path) for path in _numbered_in_order(list(dict.fromkeys(found)))]


def _file_names(files: list[Path]) -> list[Any]:
    """Each file's stem. Files in different folders are (model, layer): their folder and stem."""
    folders = [path.absolute().parent for path in files]
    common = Path(os.path.commonpath(folders))
    names = [
        path.stem if folder == common else (folder.relative_to(common).as_posix(), path.stem)
        for path, folder in zip(files, folders)
    ]
    return names if len(set(names)) == len(names) else [str(path) for path in files]


def _stored_features(files: list[Path], axis: int | None, keep: Mask) -> Any:
    """One stored array, or a mapping of them to compare."""
    if axis is None:
        stored = [Stored(path, (), keep) for path in files]
        return dict(zip(_file_names(files), stored)) if len(files) > 1 else stored[0]
    require(len(files) == 1, "--compare-axis splits one array file; several are compared anyway")
    shape = tuple(load_array(files[0]).shape)
    require(
        len(shape) == 3 and -3 <= axis < 3,
        f"--compare-axis {axis} needs a 3-D array with that axis, not {shape}",
    )
    return {str(i): Stored(files[0], (*[ALL] * (axis % 3), i), keep) for i in range(shape[axis])}


def _control(wanted: str, candidates: Mapping[Any, Any]) -> Any:
    """The candidate that --control names: as the table would show it, or by its file."""
    for name, source in candidates.items():
        if wanted == ("/".join(name) if isinstance(name, tuple) else name):
            return name
        if isinstance(source, Stored) and not source.index and source.path == Path(wanted):
            return name
    return wanted


def _value_columns(
    table: Table, specs: Iterable[str], taken: set[str], barred: set[str]
) -> list[str]:
    """Columns by name or pattern. Patterns skip those `taken`; to name one `barred` fails."""
    names: list[str] = []
    for spec in (part for listed in specs for part in table.specs(listed)):
        if glob.has_magic(spec) and header_key(spec) not in table.headers:
            pattern = spec.strip().casefold()
            found = [n for n in table.frame if n and fnmatch.fnmatchcase(n.casefold(), pattern)]
            found = [name for name in found if name not in taken]
            require(found, f"no unused column matches {spec!r}")
        else:
            found = table.names(spec, "")
            require(
                found[0] not in barred, f"{spec!r} is the target or the split, so it would leak"
            )
        names += [table.names(name, "")[0] for name in found]
    return list(dict.fromkeys(names))


def _prediction(table: Table, tested: Any, classes: bool, name: str) -> pd.Series:
    """A column on the test rows. The others may hold anything, and come too if they are alike."""
    own = table.take(tested).values(name, classes)
    with suppress(InputError):
        rest = replace(table, notes=[]).take(~np.broadcast_to(tested, len(table.frame)))
        if len(rest.frame) and (other := rest.values(name, classes)).dtype == own.dtype:
            return pd.concat([own, other]).loc[table.frame.index]
    return own


def _candidates(
    table: Table,
    specs: list[str],
    target: pd.DataFrame,
    kind: type[Target],
    taken: set[str],
    tested: Any = None,
) -> Any:
    """The columns of --pred or --score: one model's frame, or a mapping of several models'.

    Each use of the flag is a model. So is each column, where one column predicts the target and
    the columns cannot be one model's classes. Predictions are needed on the `tested` rows only,
    and scores, which have none, on all.
    """
    zero_shot = tested is None
    require(all(specs), "--pred or --score is empty")
    models = {spec: _value_columns(table, [spec], taken, set()) for spec in specs}
    require(len(models) == len(specs), "the same --pred or --score is given twice")
    names = [name for columns in models.values() for name in columns]
    if len(specs) == 1 and kind.splits_into_models(target, len(names), zero_shot):
        models = {name: [name] for name in names}
    taken.update(names)
    read = table.values if zero_shot else partial(_prediction, table, tested, kind.has_classes)
    frames = {
        model: pd.concat(map(read, names), axis=1, join="inner") for model, names in models.items()
    }
    return frames if len(frames) > 1 else frames[specs[0]]


def _scanned_column(table: Table, name: str) -> pd.Series:
    """A column of many distinct numbers or dates as those; any other as labels."""
    text = table.text(name)
    if text.nunique() > MANY_NUMBERS:
        try:
            values = table.values(name)
        except InputError:  # a bad cell among amounts, unless these are codes, which repeat
            if text.nunique() > len(text) / 5:
                raise
        else:
            if kind_of(values) != "labels" and not beyond_whole(values).any():
                return values
    return table.unify(table.identifiers(name))


def _model_columns(
    args: argparse.Namespace, table: Table, needed: Numbers, features: list[str]
) -> Numbers:
    """The arguments that may be named by a pattern, which skips columns with another role."""

    def used(*flags: str) -> set[str]:
        specs = [part for spec in given_flags(args, *flags).values() for part in table.specs(spec)]
        return {name for spec in specs for name in table.names(spec)}

    barred = used("y", "test", "train")
    if "fold" in needed:
        barred |= used("folds")
    taken = barred | used("group", "parent", "clusters", "levels", "crossed", "task")
    target, found = needed["target"], {}
    kind = target_kind(target, args.metric, is_classifier(args.model), bool(args.score))
    if args.pred:
        tested = needed["fold"] != -1 if "fold" in needed else needed.get("split flag", 1) == 1
        found["pred"] = _candidates(table, args.pred, target, kind, taken, tested)
    if args.score:
        found["score"] = _candidates(table, args.score, target, kind, taken)
    for key, specs in (("covariates", table.specs(args.covariates)), ("X", features)):
        if names := _value_columns(table, specs, taken, barred):
            found[key] = pd.DataFrame({name: table.values(name) for name in names})
            taken |= set(names)
    if names := _value_columns(table, table.specs(args.groups), taken, barred):
        found["groups"] = pd.DataFrame({name: _scanned_column(table, name) for name in names})
    return found | ({"X": as_finite(found["X"], "feature")} if "X" in found else {})


def _essentials(args: argparse.Namespace, table: Table, fold: str | None, classes: bool) -> Numbers:
    """The columns without which a row is left out: its target, its group and its split."""
    split = args.test or args.train
    read = table.classes if classes else table.values
    targets = [read(name) for name in table.names(args.y, ",")]
    test = table.test_rows(split, args.test_value, bool(args.test)) if split else None
    needed = {
        "target": pd.concat(targets, axis=1),
        "group": args.group and table.labels(args.group, test is None or test == 1),
        "crossed label": args.crossed and table.labels(args.crossed),
        "task": args.task and table.labels(args.task),
        "split flag": test,
        "fold": fold and table.folds(fold),
    }
    return {name: columns for name, columns in needed.items() if columns is not None}


def _published(args: argparse.Namespace) -> Any:
    """--headline as a number or, with --task, as the table in that file."""
    if not args.task:
        if re.fullmatch(PERCENT, args.headline):
            return args.headline
        require(
            re.fullmatch(NUMBER, args.headline), "--headline is a number, or with --task a file"
        )
        return float(args.headline)
    require(not re.fullmatch(NUMBER, args.headline), "with --task, --headline is a file of scores")
    table = Table.read(args.headline, reading_of(args, [args.task], ["*"]))
    used = [bool(header_key(c.name) or c.notna().any()) for c in columns_of(table.frame)]
    table = replace(table, frame=table.frame.loc[:, used])
    names = list(table.frame)
    require(len(set(names)) == len(names), f"two columns of {table.name} have the same name")
    is_task = {name: header_key(name) == header_key(args.task) for name in names}
    columns = {name: table.text(name) if is_task[name] else table.values(name) for name in names}
    return pd.DataFrame(columns).reset_index(drop=True)


def _complete_table(
    args: argparse.Namespace, features: list[str], fold: str | None
) -> tuple[Table, Numbers, Mask, Numbers]:
    """The table's complete rows, their essential columns, which rows those are, and the others."""
    split = args.test or args.train
    classes = asks_for_classes(args.metric, is_classifier(args.model))
    labels = [args.group, args.groups, args.crossed, args.task, args.parent, args.clusters]
    labels += [args.levels, split, fold, args.y if classes else None]
    values = [args.y, args.covariates, args.groups, *args.pred, *args.score, *features]
    table = Table.read(args.file, reading_of(args, filter(None, labels), filter(None, values)))
    needed = _essentials(args, table, fold, classes)
    keep, dropped = complete_rows(table, needed)
    if dropped:
        table, needed = table.take(keep), {name: column[keep] for name, column in needed.items()}
        one_sided = split and needed["split flag"].nunique() < 2
        require(not one_sided, f"only one side of the split remains; {left_out(dropped)}")
    return table, needed, keep, dropped


def report_arguments(args: argparse.Namespace) -> Arguments:
    """The keywords of `report`, `compare`, `scan` or `by_task`."""
    files, split = feature_files(args), args.test or args.train
    fold = None if (args.folds or "").isdecimal() else args.folds
    grouped = args.group or args.oracle or args.groups
    require(grouped, "name the groups with --group, or cut them with --oracle")
    require(not (args.test and args.train), "give --test or --train, not both")
    require(split or args.test_value is None, "--test-value needs the split's column in --test")
    require(files or args.compare_axis is None, "--compare-axis needs an array file in --features")
    features = [] if files else args.features or []
    table, needed, keep, dropped = _complete_table(args, features, fold)
    require(
        table.order_is_known or not files,
        f"the row numbers in {table.name} are shuffled, so its rows cannot be paired with those "
        "of --features; save it as JSON Lines or CSV, in the order of the features",
    )
    call = given_flags(args, *vars(Options()), "progress", "n_jobs", "model")
    for name, spec in given_flags(args, "parent", "clusters").items():
        call[name] = table.labels(spec)
    call |= {"y": needed["target"], "crossed": needed.get("crossed label")}
    call["folds"] = needed["fold"] if fold else args.folds and int(args.folds)
    call["train"] = needed["split flag"] == 0 if split else None
    call |= _model_columns(args, table, needed, features)
    if files:
        call["X"] = _stored_features(files, args.compare_axis, keep)
    if not args.groups:
        local = table.with_local_dates(needed["target"]) if args.oracle else None
        grids = {f"{w:g}-wide grid": oracle_labels(local, w) for w in args.oracle or []}
        call["g"] = needed.get("group")
        if not args.group:
            call["g"] = pd.Series(grids.pop(next(iter(grids))), name="grid")
        call["levels"] = {spec: table.labels(spec) for spec in table.specs(args.levels)} | grids
    if args.headline:
        call["headline"] = _published(args)
    if args.task:
        call["task"] = needed["task"]
    if args.control:
        require(
            several(call) and not args.task, "--control names one of several compared candidates"
        )
        call["control"] = _control(args.control, several(call))
    return Arguments(call, table.notes, dropped)


def several(call: Numbers) -> Mapping[Any, Any]:
    """The candidates of a call, if it has several."""
    models = map(call.get, ("X", "score", "pred"))
    return next((each for each in models if isinstance(each, dict)), {})
