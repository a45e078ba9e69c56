"""The judge command's flags as the columns of a call."""

import argparse
from collections.abc import Sequence

import numpy as np
import pandas as pd

from _two_numbers.base.arrays import Floats, Numbers
from _two_numbers.base.errors import counted, left_out, listing, require
from _two_numbers.cli.arguments import Arguments, complete_rows, given_flags, reading_of
from _two_numbers.inputs.columns import columns_of, reject
from _two_numbers.inputs.files.table import Table
from _two_numbers.inputs.options import Sampling
from _two_numbers.inputs.votes import both_orders, margins_of, read_scores, read_shares

_Keys = dict[str, pd.DataFrame]
_SIDES = ("model_a", "model_b")


def _vote_keys(args: argparse.Namespace, tables: list[Table]) -> list[_Keys]:
    """Each table's models, question and turn, spelled alike across sides and tables."""
    found: list[_Keys] = [{} for _ in tables]
    for keys, table in zip(found, tables):
        numbered = "model_a" not in table.headers and "model_1" in table.headers
        specs = dict(zip(_SIDES, ("model_1", "model_2") if numbered else _SIDES))
        specs |= given_flags(args, "model_a", "model_b", "question", "turn")
        for key, spec in specs.items():
            keys[key] = pd.concat([table.identifiers(name) for name in table.names(spec)], axis=1)
    for roles in (_SIDES, ("question",), ("turn",)):
        frames = [keys[role] for keys in found for role in roles if role in keys]
        for columns in zip(*map(columns_of, frames)):
            stacked = pd.concat(columns, keys=range(len(columns))).rename(columns[0].name)
            settled = tables[0].unify(stacked.astype(object))
            for place, (frame, column) in enumerate(zip(frames, columns)):
                frame[column.name] = settled.loc[place].astype(object)
    return found


def _joined(
    votes: _Keys, keys: _Keys, shares: pd.Series, swapped: bool | None, notes: list[str]
) -> Floats:
    """A share for each vote, found by question, turn and the pair in either order."""

    def items(columns: _Keys, order: Sequence[str]) -> pd.MultiIndex:
        parts = [columns[key] for key in (*order, "question", "turn") if key in columns]
        return pd.MultiIndex.from_frame(pd.concat(parts, axis=1, ignore_index=True))

    codes, known = items(keys, _SIDES).factorize()
    by_item = shares.groupby(codes).first().to_numpy()  # a retry replaces an error
    ask = "--judge-file gives this question, --turn and pair a second, different verdict"
    reject(np.abs(by_item[codes] - shares) > 0, shares, ask)
    same, turned = (known.get_indexer(items(votes, order)) for order in (_SIDES, _SIDES[::-1]))
    if len(unmatched := items(votes, _SIDES)[(same < 0) & (turned < 0)]):
        found = f"{counted(len(unmatched), 'vote')}, such as {listing(unmatched[0])}"
        require(len(unmatched) < len(same), f"--judge-file matches none of the {found}")
        notes.append(f"--judge-file has no row for {found}; they count as missing")
    joined = np.select([same >= 0, turned >= 0], [by_item[same], 1 - by_item[turned]], np.nan)
    both = (same >= 0) & (turned >= 0) & (turned != same)
    joined[both] = both_orders(joined[both], 1 - by_item[turned[both]], swapped)
    return joined


def _from_judge_file(
    args: argparse.Namespace, keys: list[_Keys], call: Numbers, notes: list[str]
) -> Numbers:
    """The other table's verdicts and scores as scores for each vote: A's share, and B's."""
    models, scores = [keys[1][side].iloc[:, 0] for side in _SIDES], {}
    for name, frame in (call["judge"] | call["scores"]).items():
        if name in call["judge"]:
            require(
                not args.swapped or frame.shape[1] == 2,
                "--swapped is for two columns; each row of --judge-file must name its own sides",
            )
            shares = read_shares(frame, models, args.votes, args.swapped)
        else:
            shares = (1 + margins_of(read_scores(frame))) / 2
        named = pd.Series(shares, frame.index, name=frame.columns[0])
        joined = _joined(keys[0], keys[1], named, args.swapped, notes)
        scores[name] = pd.DataFrame({"a": joined, "b": 1 - joined}).round(12)
    return {"judge": {}, "scores": scores, "swapped": None}


def _complete_tables(args: argparse.Namespace) -> tuple[list[Table], list[_Keys], Numbers]:
    """The table of votes and any of verdicts, their keys, and the votes that were left out."""
    flags = ("human", "judge", "model_a", "model_b", "question", "turn", "annotator")
    labels = ["model_a,model_b,model_1,model_2", *given_flags(args, *flags).values()]
    reading = reading_of(args, labels, given_flags(args, "scores").values())
    tables = [
        Table.read(path, reading) for path in given_flags(args, "file", "judge_file").values()
    ]
    notes, turns = tables[0].notes, ["turn" in table.headers for table in tables]
    if args.judge_file and not args.turn and any(turns):
        require(not all(turns), "both tables have a column 'turn'; join on it with --turn turn")
        notes.append("only one table has a column 'turn', so verdicts are joined without it")
    keys, dropped = _vote_keys(args, tables), []
    for number, (table, needed) in enumerate(zip(tables, keys)):
        keep, causes = complete_rows(table, needed)
        tables[number], keys[number] = table.take(keep), {k: v[keep] for k, v in needed.items()}
        dropped.append(causes)
    notes += [f"--judge-file: {left_out(causes)}" for causes in dropped[1:] if causes]
    return tables, keys, dropped[0]


def judge_arguments(args: argparse.Namespace) -> Arguments:
    require(args.judge or args.scores, "name the verdicts with --judge, or scores with --scores")
    require(args.question or not args.judge_file, "--judge-file is joined on --question; name it")
    tables, keys, dropped = _complete_tables(args)
    table, judged = tables[0], tables[-1]

    def votes(source: Table, spec: str) -> pd.DataFrame:
        return pd.concat([source.text(name) for name in source.names(spec, "+")], axis=1)

    def scores(spec: str) -> pd.DataFrame:
        names = judged.names(spec, "+")
        require(len(names) == 2, "--scores joins two columns with a plus, as in score_a+score_b")
        return pd.concat([judged.values(name) for name in names], axis=1)

    call = keys[0] | given_flags(args, "votes", "swapped", *vars(Sampling()))
    call["human"] = votes(table, args.human)
    call["judge"] = {spec: votes(judged, spec) for spec in judged.specs(args.judge)}
    call["scores"] = {spec: scores(spec) for spec in judged.specs(args.scores)}
    if args.judge_file:
        call |= _from_judge_file(args, keys, call, table.notes)
    if args.annotator:
        call["annotator"] = table.labels(args.annotator)
    names = [*call["judge"], *call["scores"]]
    if len(names) == 1:  # one judge gets a report of its own
        call |= {key: call[key].get(names[0]) for key in ("judge", "scores")}
    return Arguments(call, table.notes, dropped, settings={"judge": names})
