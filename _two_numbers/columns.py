"""The command's flags as the columns of a call."""

from __future__ import annotations

import argparse
import fnmatch
import glob
import re
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import fields
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

from _two_numbers.arrays import ALL, Mask, Numbers
from _two_numbers.cells import Table
from _two_numbers.errors import counted, listing, require
from _two_numbers.features import ARRAY_SUFFIXES, Stored, load_array
from _two_numbers.headers import FileOptions, header_key
from _two_numbers.inputs import (
    as_finite,
    columns_of,
    kind_of,
    natural_order,
    oracle,
    reject,
    spelling,
)
from _two_numbers.options import Options
from _two_numbers.tables import blanks
from _two_numbers.targets import CLASS_METRICS
from _two_numbers.text import left_out
from _two_numbers.votes import SHARES, both_orders, read_votes


def _refuse_total_row(column: pd.Series) -> None:
    last = column.iloc[-1:]
    if spelling(last.iloc[0]) in ("total", "totals", "grand total", "sum"):
        alone = (column == last.iloc[0]).sum() == 1
        reject([alone], last, "{} looks like a total row; delete it or pass --labels exact")


def complete_rows(table: Table, needed: Mapping[str, Any]) -> tuple[Mask, Numbers]:
    """The rows that have everything needed, and how many were dropped for each first cause."""
    keep, dropped = np.ones(len(table.frame), bool), {}
    frames = {what: pd.DataFrame(values) for what, values in needed.items()}
    for what, frame in frames.items():
        for name, blank in zip(frame.columns, blanks(frame)):
            cause = f"no {what}" if frame.shape[1] == 1 else f"no {what} in column {name!r}"
            if count := int(np.sum(keep & blank)):
                dropped[cause] = count
            keep &= ~blank
    require(keep.any(), f"no row is complete: {dropped or 'the table is empty'}")
    if keep[-1] and table.reading.match != "exact":
        for frame in frames.values():
            for column in columns_of(frame):
                _refuse_total_row(column)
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
    files = [
        spec for spec in specs if spec.lower().endswith((*ARRAY_SUFFIXES, ".safetensors", ".h5"))
    ]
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


def _stored_features(files: list[Path], axis: int | None, keep: Mask) -> Any:
    """One stored array, or a mapping of them to compare."""
    stems = [path.stem for path in files]
    names = stems if len(set(stems)) == len(stems) else [str(path) for path in files]
    if axis is None:
        stored = {name: Stored(path, (), keep) for name, path in zip(names, files)}
        return stored if len(files) > 1 else stored[names[0]]
    require(len(files) == 1, "--compare-axis splits one array file; several are compared anyway")
    shape = tuple(load_array(files[0]).shape)
    require(
        len(shape) == 3 and -3 <= axis < 3,
        f"--compare-axis {axis} needs a 3-D array with that axis, not {shape}",
    )
    return {str(i): Stored(files[0], (*[ALL] * (axis % 3), i), keep) for i in range(shape[axis])}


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


def _model_columns(
    args: argparse.Namespace, table: Table, needed: Numbers, features: list[str]
) -> Numbers:
    """The arguments `pred`, `covariates` and `X` that come from the table."""

    def used(*flags: str) -> set[str]:
        specs = [part for spec in given_flags(args, *flags).values() for part in table.specs(spec)]
        return {name for spec in specs for name in table.names(spec)}

    barred = used("y", "test", "train")
    if "fold" in needed:
        barred |= used("folds")
    taken, found = barred | used("group", "parent", "clusters", "levels"), {}
    if args.pred:  # only the test rows' predictions are read
        tested = table.take(needed.get("split flag", 1) == 1)
        classes = args.metric in CLASS_METRICS or kind_of(needed["target"].iloc[:, 0]) == "labels"
        names = _value_columns(table, [args.pred], taken, set())
        found["pred"] = pd.DataFrame({name: tested.values(name, classes) for name in names})
        taken |= set(names)
    for key, specs in (("covariates", table.specs(args.covariates)), ("X", features)):
        if names := _value_columns(table, specs, taken, barred):
            found[key] = pd.DataFrame({name: table.values(name) for name in names})
            taken |= set(names)
    return found | ({"X": as_finite(found["X"], "feature")} if "X" in found else {})


def _essentials(args: argparse.Namespace, table: Table, fold: str | None) -> Numbers:
    """The columns without which a row is left out: its target, its group and its split."""
    split = args.test or args.train
    read = table.classes if args.metric in CLASS_METRICS else table.values
    targets = [read(name) for name in table.names(args.y, ",")]
    test = table.test_rows(split, args.test_value, bool(args.test)) if split else None
    needed = {
        "target": pd.concat(targets, axis=1),
        "group": args.group and table.labels(args.group, test is None or test == 1),
        "split flag": test,
        "fold": fold and table.folds(fold),
    }
    return {name: columns for name, columns in needed.items() if columns is not None}


def report_call(args: argparse.Namespace) -> tuple[Numbers, Table, Numbers]:
    """The arguments of `report` or `compare`, the table they came from, and its dropped rows."""
    files, split = feature_files(args), args.test or args.train
    fold = None if (args.folds or "").isdecimal() else args.folds
    require(args.group or args.oracle, "name the groups with --group, or cut them with --oracle")
    require(not (args.test and args.train), "give --test or --train, not both")
    require(split or args.test_value is None, "--test-value needs the split's column in --test")
    require(files or args.compare_axis is None, "--compare-axis needs an array file in --features")
    features = [] if files else args.features or []
    labels = [args.group, args.parent, args.clusters, args.levels, split, fold]
    if args.metric in CLASS_METRICS:
        labels.append(args.y)
    values = [args.y, args.pred, args.covariates, *features]
    table = Table.read(args.file, reading_of(args, filter(None, labels), filter(None, values)))
    require(
        table.order_is_known or not files,
        f"the row numbers in {table.name} are shuffled, so its rows cannot be paired with those "
        "of --features; save it as JSON Lines or CSV, in the order of the features",
    )
    needed = _essentials(args, table, fold)
    keep, dropped = complete_rows(table, needed)
    if dropped:
        table, needed = table.take(keep), {name: column[keep] for name, column in needed.items()}
        one_sided = split and needed["split flag"].nunique() < 2
        require(not one_sided, f"only one side of the split remains; {left_out(dropped)}")

    call = given_flags(args, *(option.name for option in fields(Options)), "progress")
    call |= {
        name: table.labels(spec) for name, spec in given_flags(args, "parent", "clusters").items()
    }
    call["folds"] = needed["fold"] if fold else args.folds and int(args.folds)
    call["train"] = needed["split flag"] == 0 if split else None
    call |= _model_columns(args, table, needed, features)
    if files:
        call["X"] = _stored_features(files, args.compare_axis, keep)
    grids = {f"{width:g}-wide grid": oracle(needed["target"], width) for width in args.oracle or []}
    g = needed["group"] if args.group else pd.Series(grids.pop(next(iter(grids))), name="grid")
    levels = {spec: table.labels(spec) for spec in table.specs(args.levels)}
    return call | {"y": needed["target"], "g": g, "levels": levels | grids}, table, dropped


_Keys = dict[str, pd.DataFrame]


def vote_keys(args: argparse.Namespace, tables: list[Table]) -> list[_Keys]:
    """Each table's models, question and turn, spelled alike across sides and tables."""
    found: list[_Keys] = [{} for _ in tables]
    for keys, table in zip(found, tables):
        numbered = "model_a" not in table.headers and "model_1" in table.headers
        sides = {"model_a": "model_1", "model_b": "model_2"}
        specs = {side: other if numbered else side for side, other in sides.items()}
        specs |= given_flags(args, "model_a", "model_b", "question", "turn")
        for key, spec in specs.items():
            keys[key] = pd.concat([table.identifiers(name) for name in table.names(spec)], axis=1)
    for roles in (("model_a", "model_b"), ("question",), ("turn",)):
        frames = [keys[role] for keys in found for role in roles if role in keys]
        for columns in zip(*map(columns_of, frames)):
            stacked = pd.concat(columns, keys=range(len(columns))).rename(columns[0].name)
            settled = tables[0].unify(stacked.astype(object))
            for place, (frame, column) in enumerate(zip(frames, columns)):
                frame[column.name] = settled.loc[place].astype(object)
    return found


def join_verdicts(
    votes: _Keys, keys: _Keys, verdicts: pd.DataFrame, spellings: Any, notes: list[str]
) -> pd.DataFrame:
    """One-hot verdicts for each vote, found by question, turn and the pair in either order."""
    sides = ("model_a", "model_b")

    def items(columns: _Keys, order: Sequence[str]) -> pd.MultiIndex:
        parts = [columns[key] for key in (*order, "question", "turn") if key in columns]
        return pd.MultiIndex.from_frame(pd.concat(parts, axis=1, ignore_index=True))

    shares = read_votes(verdicts, [keys[side].iloc[:, 0] for side in sides], spellings)
    codes, known = items(keys, sides).factorize()
    by_item = pd.Series(shares).groupby(codes).first().to_numpy()  # a retry replaces an error
    ask = "--judge-file gives this question, --turn and pair a second, different verdict"
    reject(np.abs(by_item[codes] - shares) > 0, verdicts.iloc[:, 0], ask)
    same, turned = (known.get_indexer(items(votes, order)) for order in (sides, sides[::-1]))
    if len(unmatched := items(votes, sides)[(same < 0) & (turned < 0)]):
        found = f"{counted(len(unmatched), 'vote')}, such as {listing(unmatched[0])}"
        require(len(unmatched) < len(same), f"--judge-file matches none of the {found}")
        notes.append(f"--judge-file has no row for {found}; they count as missing")
    first = np.select([same >= 0, turned >= 0], [by_item[same], 1 - by_item[turned]], np.nan)
    second = np.where((turned >= 0) & (turned != same), 1 - by_item[turned], first)
    joined = both_orders(first, second)
    return pd.DataFrame({side: joined == SHARES[side] for side in ("a", "b", "tie")})
