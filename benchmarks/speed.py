"""Time two-numbers against the plain method, in one run, and check that the numbers agree.

    python benchmarks/speed.py                             every section
    python benchmarks/speed.py split judges                some of them
    python benchmarks/speed.py wide --slow                 checked against the exact fits too
    python benchmarks/speed.py medium --kind 'decay 3'     one kind of features from the family
    python benchmarks/speed.py neurons --neurons wide.npy  the file that extract_wide.py writes

The plain method is textbook.py. Real data come from the folder that TWO_NUMBERS_REFERENCE names,
and rows that need them are left out without it. A time under five seconds is the best of three, on
either side; in the family of hard features, one under a second. The exit status is 1 if a report
disagrees with the exact fit.
"""

from __future__ import annotations

import argparse
import itertools
import os
import subprocess
import sys
import tempfile
import time
import tracemalloc
from collections.abc import Callable
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
import synthetic
import textbook
from sklearn.linear_model import LogisticRegression, Ridge, RidgeCV
from sklearn.model_selection import TimeSeriesSplit
from sklearn.preprocessing import OneHotEncoder

import two_numbers as tn
from _two_numbers.cli.arguments import report_arguments
from _two_numbers.fitting.ridge.tuning import lattice
from _two_numbers.inputs.scorers import CLASS_METRICS
from _two_numbers.scoring.metrics import METRICS

REFERENCE = Path(os.environ.get("TWO_NUMBERS_REFERENCE", Path(__file__).parents[2] / "shared"))
Call = dict[str, Any]
STORAGES = ("float16", "float32", "float64")
DISAGREEMENTS: list[str] = []


def timed(work: Callable[[], Any], short: float = 5) -> tuple[float, Any]:
    times: list[float] = []
    while len(times) < 3 and min(times, default=0) < short:
        start = time.perf_counter()
        result = work()
        times.append(time.perf_counter() - start)
    return min(times), result


def peak(work: Callable[[], Any]) -> str:
    """The most memory that `work` holds at once, beyond its inputs."""
    tracemalloc.start()
    work()
    most = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    return f"peak {most / 1e6:,.0f} MB"


def show(case: str, ours: float, plain: float = 0, *notes: str) -> None:
    against = f"{plain:,.3g} s | {plain / ours:,.3g}x" if plain else "|"
    print(f"| {case} | {ours:,.3g} s | {against} | {'; '.join(filter(None, notes))} |", flush=True)


def has_real_data() -> bool:
    found = (REFERENCE / "data").is_dir()
    if not found:
        print(f"left out: rows that need the real data in {REFERENCE / 'data'}", file=sys.stderr)
    return found


def real(name: str) -> pd.DataFrame:
    return pd.read_csv(REFERENCE / "data" / name, keep_default_na=False, na_values=[""])


def agreement(ours: Any, plain: Any) -> str:
    keys = [key for key in ("B", "CPG", "CPG_joint", "within_cell_part") if key in plain]
    note = f"differs by {max(abs(ours[key] - plain[key]) for key in keys):.0e}"
    keys = [key for key in plain if key.startswith("alpha")]
    others = [plain[key] for key in keys if not np.isclose(ours[key], plain[key])]
    if others and set(others) <= set(textbook.PENALTIES[[0, -1]]):
        return note + ", as the baseline's penalty is at the end of its fixed range"
    if not keys:
        return note
    return note + (", OTHER PENALTIES" if others else ", same penalties")


def places(name: str) -> Call:
    table = real(name)
    return {"y": table[["lat", "lon"]], "g": table.country, "train": table.is_test == 0}


def bare_product(call: Call) -> float:
    """The time of one float64 product of the training rows: X'X, or X X' if that is smaller."""
    X = call["X"][call["train"]].astype(float)
    X = X if len(X) > X.shape[1] else X.T
    return timed(lambda: X.T @ X)[0]


def in_products(call: Call, ours: float) -> str:
    if "X" not in call or call["X"].shape[1] < 500:
        return ""
    product = bare_product(call)
    return f"{ours / product:.2f} times the bare product's {product:.3g} s"


def in_ridge_cvs(call: Call, ours: float) -> str:
    """Our time in runs of scikit-learn's RidgeCV, which gives H alone."""
    y, train = np.asarray(call["y"]), np.asarray(call["train"])
    y = y if y.dtype.kind == "f" else pd.get_dummies(y).to_numpy(float)
    fit, test = (call["X"][rows].astype(float) for rows in (train, ~train))
    theirs = timed(lambda: RidgeCV(textbook.PENALTIES).fit(fit, y[train]).predict(test))[0]
    return f"{ours / theirs:.2f} times the {theirs:.3g} s of RidgeCV"


def race(
    case: str, call: Call, *, baseline: bool = True, ridge_cv: bool = False, memory: bool = False
) -> None:
    work = partial(tn.report, **call)
    ours, report = timed(work)
    plain, expected = timed(partial(textbook.report, **call)) if baseline else (0, None)
    notes = [agreement(report, expected) if baseline else "", in_products(call, ours)]
    notes += [in_ridge_cvs(call, ours) if ridge_cv else "", peak(work) if memory else ""]
    show(case, ours, plain, *notes)


def split(args: argparse.Namespace) -> None:
    if has_real_data():
        predicted = real("world.csv")[["p_lat", "p_lon"]]
        race("world.csv, ready predictions", places("world.csv") | {"pred": predicted})
        block = np.load(REFERENCE / "data" / "world_sample_block8.npy")
        race(
            "world_sample, GPT-2 block 8", places("world_sample.csv") | {"X": block}, ridge_cv=True
        )
    race("40,000 x 768", synthetic.with_features(40_000, 768), ridge_cv=True, memory=True)


def exact_fits(call: Call, targets: list[Any]) -> list[dict[str, Any]]:
    """For each target: the tuning losses and gains at every penalty, from textbook.py's fits."""
    X, codes, y = (
        call["X"].astype(float),
        pd.factorize(np.asarray(call["g"]))[0],
        np.hstack(targets),
    )
    fit, test = np.flatnonzero(call["train"]), np.flatnonzero(~np.asarray(call["train"]))
    penalties = lattice(len(fit) * X[fit].var(0))
    folds = np.array_split(np.random.default_rng(0).permutation(fit), 5)

    def squares(fitted: Any, rows: Any, joint: bool) -> Any:
        """(targets, penalties, axes)."""
        guesses = textbook.readouts(X, y, codes, fitted, rows, [*penalties, np.inf], joint)
        return np.array(np.split(((guesses - y[rows]) ** 2).sum(1), len(targets), axis=1))

    found: list[dict[str, Any]] = [{"penalties": penalties} for _ in targets]
    for name, joint in (("additive", False), ("joint", True)):
        losses = np.sum([squares(np.setdiff1d(fit, held), held, joint) for held in folds], (0, 3))
        for each, loss, errors in zip(found, losses, squares(fit, test, joint)):
            each[name] = loss[:-1] / loss[-1], (1 - errors / errors[-1]).mean(1)
    return found


def exact_agreement(report: Any, exact: dict[str, Any]) -> tuple[float, bool]:
    """The larger difference in CPG, and whether each choice is the exact one, short of a tie."""
    differences, same, least = [], [], min(exact[name][0].min() for name in ("additive", "joint"))
    for name, key in (("additive", "CPG"), ("joint", "CPG_joint")):
        losses, gains = exact[name]
        chosen = np.abs(np.log(exact["penalties"] / report[f"alpha_{name}"])).argmin()
        differences.append(abs(report[key] - gains[losses.argmin()]))
        same.append(losses[chosen] <= losses.min() * (1 + 1e-9))
    same.append(exact[report["best_readout"]][0].min() <= least + 1e-9)
    return max(differences), all(same)


def race_exact(case: str, call: Call, targets: dict[str, Any], check: bool) -> float:
    """Time a report for each target, and show the slowest. Returns its time in bare products."""
    product = bare_product(call)
    runs = [timed(partial(tn.report, **call | {"y": y}), 1) for y in targets.values()]
    ratios = ", ".join(f"{name} {run[0] / product:.2f}" for name, run in zip(targets, runs))
    notes, slowest = (
        [f"times the bare product's {product:.3g} s: {ratios}"],
        max(r[0] for r in runs),
    )
    if check:
        exact = exact_fits(call, list(targets.values()))
        differences, same = zip(*(exact_agreement(run[1], each) for run, each in zip(runs, exact)))
        notes += [
            f"CPG differs by {max(differences):.0e}",
            "same choices" if all(same) else "OTHER CHOICES",
        ]
        if max(differences) > 1e-5 or not all(same):
            DISAGREEMENTS.append(case)
    show(case, slowest, 0, *notes)
    return slowest / product


def family(args: argparse.Namespace, rows: int, width: int, check: bool = True) -> None:
    """Every kind of features with every strength of signal. The storage types take turns."""
    ratios = {}
    for kind, storage in zip(synthetic.FEATURE_KINDS, itertools.cycle(args.storage or STORAGES)):
        if args.kind and kind not in args.kind:
            continue
        call, signal = synthetic.hard_features(kind, rows, width)
        call["X"] = call["X"].astype(storage)
        targets = {name: call["y"] + v**0.5 * signal for name, v in synthetic.SIGNALS.items()}
        case = f"{rows:,} x {width:,}, {kind}, {storage}"
        ratios[case] = race_exact(case, call, targets, check)
    worst = max(ratios, key=ratios.__getitem__)
    note = f"{ratios[worst]:.2f} times the bare product; {peak(partial(tn.report, **call))}"
    print(f"| worst: {worst} | | | | {note} |", flush=True)


def narrow(args: argparse.Namespace) -> None:
    family(args, 10_000, 768)


def few_rows(args: argparse.Namespace) -> None:
    family(args, 900, 1000)


def medium(args: argparse.Namespace) -> None:
    family(args, 24_000, 2048, check=args.slow)


def wide(args: argparse.Namespace) -> None:
    family(args, 40_000, 4096, check=args.slow)


def neurons(args: argparse.Namespace) -> None:
    if args.neurons is None:
        print("left out: GPT-2's neurons, which need --neurons", file=sys.stderr)
    elif has_real_data():
        call = places("world.csv") | {"X": np.load(args.neurons)}
        race_exact("world.csv, GPT-2's 3,072 neurons", call, {"places": call["y"]}, args.slow)


def targets(args: argparse.Namespace) -> None:
    for case, call in (
        ("2,000 x 768, 1,000 axes", synthetic.with_features(2000, 768, 1000, 20)),
        ("5,000 x 768, 500 classes", synthetic.with_classes(5000, 768, 500, 20)),
    ):
        race(case, call, baseline=False, ridge_cv=True, memory=True)


def sparse(args: argparse.Namespace) -> None:
    call = synthetic.with_words(20_000, 50_000)
    work, train = partial(tn.report, **call), call["train"]
    ours, report = timed(work)
    one = timed(partial(Ridge(report["alpha_additive"]).fit, call["X"][train], call["y"][train]))[0]
    note = f"{ours / one:.0f} times the {one:.2g} s of a sparse Ridge at the chosen penalty"
    show("sparse, 20,000 x 50,000", ours, 0, note, peak(work))


def kernel(args: argparse.Namespace) -> None:
    race("20,000 x 16,384", synthetic.with_features(20_000, 16_384), baseline=False)


def predictions(args: argparse.Namespace) -> None:
    for rows, axes, groups in (
        (100, 1, 3), (2000, 1, 3), (200_000, 1, 3), (2000, 50, 30), (30_000, 50, 300),
        (300_000, 1, 100_000), (1_000_000, 2, 1000),
    ):  # fmt: skip
        case = f"predictions: {rows:,} rows, {axes} axes, {groups:,} groups"
        race(case, synthetic.grouped(rows, axes, groups))


def features(args: argparse.Namespace) -> None:
    for rows, width, axes, groups, decay in (
        (100, 5, 1, 3, 1), (300, 1000, 1, 10, 1), (5000, 300, 50, 50, 1), (200_000, 20, 1, 3, 0),
        (8000, 1600, 1, 100, 0), (8000, 1600, 2, 100, 2), (40_000, 768, 2, 20_000, 1),
    ):  # fmt: skip
        case = f"features: {rows:,} x {width:,}, {axes} axes, {groups:,} groups, decay {decay}"
        call = synthetic.with_features(rows, width, axes, groups, decay)
        race(case, call, memory=groups > 1000)


def growth(args: argparse.Namespace) -> None:
    def tenfold(case: str, rows: int, prepare: Callable[[int], Call]) -> None:
        small, large = (partial(tn.report, **prepare(n)) for n in (rows, 10 * rows))
        before, after = timed(small)[0], timed(large)[0]
        note = f"{after / before:.1f} times the {before:.2g} s of {rows:,} rows"
        show(f"{case}, {10 * rows:,} rows", after, 0, note, peak(large))

    with tempfile.TemporaryDirectory() as folder:

        def mapped(rows: int) -> Call:
            call, path = synthetic.with_features(rows, 1024), Path(folder, f"{rows}.npy")
            np.save(path, call["X"])
            return call | {"X": path}

        tenfold("memory-mapped, 1,024 columns", 40_000, mapped)
    tenfold("predictions", 100_000, synthetic.grouped)
    tenfold("spearman", 20_000, lambda rows: synthetic.grouped(rows) | {"metric": "spearman"})
    call = synthetic.grouped(1_250_000, 1)
    call["train"] = ~call["train"]
    for draws in (200, 2000):
        work = partial(tn.report, **call, n_boot=draws)
        show(f"a million test rows, {draws:,} draws", timed(work)[0], 0, peak(work))


def protocols(args: argparse.Namespace) -> None:
    county: Call = synthetic.with_features(1350, 2000, 1, 50) | {"train": np.arange(1350) % 10 > 0}
    plain = 200 * timed(partial(textbook.report, **county))[0]
    for tuning in ("kfold", "loo"):
        call: Call = county | {"train": None, "folds": 10, "repeats": 20, "tuning": tuning}
        case = f"1,350 x 2,000, 10 folds x 20 repeats, {tuning}"
        show(case, timed(partial(tn.report, **call))[0], plain, "baseline: one fold, scaled by 200")


def two_classes(call: Call) -> Call:
    chance = {"pred": 1 / (1 + np.exp(-call["pred"][:, 0]))} if "pred" in call else {}
    return call | {"y": call["y"][:, 0] > 0} | chance


def small_and_large(cases: Callable[[int], dict[str, Callable[[], Any]]]) -> None:
    """Each case at 1,000 and 100,000 rows, and against the first case."""
    first = 0.0
    for (name, small), large in zip(cases(1000).items(), cases(100_000).values()):
        before, after = timed(small)[0], timed(large)[0]
        first = first or after
        note = f"{after / first:.1f} times the first; {before:.2g} s on 1,000 rows"
        show(f"{name}, 100,000 rows", after, 0, note)


def metrics(args: argparse.Namespace) -> None:
    def cases(rows: int) -> dict[str, Callable[[], Any]]:
        numbers = synthetic.grouped(rows, 2, 40)
        calls = {
            name: two_classes(numbers) if name in CLASS_METRICS else numbers for name in METRICS
        }
        work = {name: partial(tn.report, **call, metric=name) for name, call in calls.items()}
        return work | {
            "a function": partial(tn.report, **numbers, metric=lambda y, p: np.abs(y - p).max())
        }

    small_and_large(cases)


def options(args: argparse.Namespace) -> None:
    def cases(rows: int) -> dict[str, Callable[[], Any]]:
        ready, fitted = synthetic.grouped(rows, 2, 40), synthetic.with_features(rows, 64, 2, 40)
        scored, folded = ready | {"pred": None, "score": ready["pred"]}, fitted | {"train": None}
        calls = {
            "predictions": ready,
            "percentile intervals": ready | {"intervals": "percentile"},
            "four oracle levels": ready
            | {"levels": {w: tn.oracle(ready["y"], w) for w in (30, 10, 3, 1)}},
            "a score": scored,
            "a score, 10 folds": scored | {"train": None},
            "64 features": fitted,
            "covariates": fitted | {"covariates": ready["pred"]},
            "crossed": fitted | {"crossed": np.arange(rows) % 97},
            "leave-one-out tuning": fitted | {"tuning": "loo"},
            "10 folds, clusters": folded | {"folds": 10, "clusters": np.arange(rows) // 2},
            "TimeSeriesSplit": folded | {"folds": TimeSeriesSplit()},
            "model=Ridge": fitted | {"model": Ridge()},
            "model=LogisticRegression": two_classes(fitted) | {"model": LogisticRegression()},
        }
        work = {name: partial(tn.report, **call) for name, call in calls.items()}
        several = {scale: scale * ready["pred"] for scale in (0.8, 0.9, 1, 1.1)}
        votes = synthetic.votes(rows)
        ratings = np.random.default_rng(0).normal(size=(rows, 2))
        sides = {"model_a": votes.model_a, "model_b": votes.model_b}
        return work | {
            "compare, four predictions": partial(tn.compare, **ready | {"pred": several}),
            "a judge's scores": partial(tn.judge_report, votes.human, **sides, scores=ratings),
        }

    small_and_large(cases)


def crossed(args: argparse.Namespace) -> None:
    call = synthetic.crossed(1_000_000, 100_000, 10_000)
    dummies = OneHotEncoder().fit_transform(np.column_stack([call["g"], call["crossed"]]))
    one = timed(partial(Ridge().fit, dummies[call["train"]], call["y"][call["train"]]))[0]
    for case, given in (("B alone", call | {"pred": None}), ("predictions", call)):
        work = partial(tn.report, **given)
        ours = timed(work)[0]
        note = f"{ours / one:.1f} times the {one:.2g} s of a sparse Ridge"
        show(f"a million rows, 100,000 x 10,000 levels, {case}", ours, 0, note, peak(work))


def scans(args: argparse.Namespace) -> None:
    for rows, split in ((2000, "folds"), (100_000, "folds"), (2000, "pred"), (100_000, "pred")):
        call, rng = synthetic.grouped(rows, 1, 40), np.random.default_rng(3)
        frame = pd.DataFrame({f"c{i}": rng.integers(2 + i, size=rows) for i in range(19)})
        frame["g"] = call.pop("g").astype(str)
        call = call if split == "pred" else {"y": call["y"], "folds": 10}
        reports = [partial(tn.report, g=frame[name], **call) for name in frame]
        ours = timed(partial(tn.scan, groups=frame, **call))[0]
        case = (
            f"scan of 20 columns, {rows:,} rows, {'predictions' if split == 'pred' else '10 folds'}"
        )
        show(case, ours, timed(partial(run_each, reports))[0], "baseline: 20 reports")


def run_each(work: list[Any]) -> list[Any]:
    return [each() for each in work]


def benchmark(args: argparse.Namespace) -> None:
    if not has_real_data():
        return
    how: Call = {"metric": "spearman", "average": "pooled"}
    table, published = real("proteins.csv"), real("proteins_published.csv")

    def audit(copies: int) -> Callable[[], Any]:
        rows, scores = (
            pd.concat([t.assign(assay=t.assay + f" {k}") for k in range(copies)], ignore_index=True)
            for t in (table, published)
        )
        return partial(
            tn.by_task, rows.y, rows.position, rows.assay, folds=rows.fold, headline=scores, **how
        )

    loop = [
        partial(tn.report, t.y, t.position, folds=t.fold, **how) for _, t in table.groupby("assay")
    ]
    ours, tenfold = timed(audit(1))[0], timed(audit(10))[0]
    show(
        "57 assays, 11 models", ours, timed(partial(run_each, loop))[0], "baseline: 57 reports of B"
    )
    show("570 assays", tenfold, 0, f"{tenfold / ours:.1f} times as long")


def heads(args: argparse.Namespace) -> None:
    if not has_real_data():
        return
    table, array = real("legislators.csv"), np.load(REFERENCE / "data" / "legislators_heads.npy")
    X, call = dict(enumerate(array.swapaxes(0, 1))), {"y": table.ideology, "g": table.party}
    loop = [
        call | {"train": table.fold != fold, "X": head} for head in X.values() for fold in (0, 1)
    ]
    ours = timed(lambda: tn.compare(**call, folds=table.fold, X=X))[0]
    show("144 heads, 2 folds", ours, timed(lambda: [textbook.report(**each) for each in loop])[0])


def plain_judge_time(votes: pd.DataFrame, draws: int, sample: int = 100) -> float:
    """A pandas loop over questions, then over draws: `sample` of each, timed and scaled."""
    share = votes.human.map({"model_a": 1, "model_b": 0, "tie": 0.5})
    games = pd.concat(
        pd.DataFrame({"model": votes[side], "won": won, "question": votes.question})
        for side, won in (("model_a", share), ("model_b", 1 - share))
    )
    kept = votes[(votes.human != "tie") & votes.judge.str.startswith("model")]
    hits = pd.DataFrame({"H": kept.human == kept.judge, "B": share[kept.index]})
    by_question = hits.groupby(kept.question).agg(["sum", "count"])
    questions = by_question.index[:sample]

    def strengths() -> Any:
        return [games[games.question != q].groupby("model").won.mean() for q in questions]

    def resamples() -> Any:
        return [by_question.sample(frac=1, replace=True).sum() for _ in range(sample)]

    per_question, per_draw = timed(strengths)[0] / len(questions), timed(resamples)[0] / sample
    return per_question * len(by_question) + per_draw * draws


def judge_work(votes: pd.DataFrame) -> Callable[[], Any]:
    names = ("human", "judge", "model_a", "model_b", "question")
    return partial(tn.judge_report, **{name: votes[name] for name in names})


def judges(args: argparse.Namespace) -> None:
    cases = {}
    if has_real_data():
        names = {"gpt4": "judge", "question_id": "question"}
        cases["MT-Bench"] = real("mt_bench.csv").rename(columns=names)
    cases["100,000 votes, 100 models"] = synthetic.votes(100_000)
    for case, votes in cases.items():
        work, note = judge_work(votes), "baseline: 100 questions and draws, scaled"
        show(case, timed(work)[0], plain_judge_time(votes, 10_000), note, peak(work))


def arena(args: argparse.Namespace) -> None:
    before, after = (timed(judge_work(synthetic.votes(rows)))[0] for rows in (10**5, 10**6))
    show("a million votes", after, 0, f"{after / before:.1f} times the {before:.2g} s of 100,000")


def command(args: argparse.Namespace) -> None:
    def seconds(*words: Any) -> float:
        return timed(
            partial(subprocess.run, list(map(str, words)), check=True, capture_output=True)
        )[0]

    program = Path(sys.executable).with_name("two-numbers")
    flags = ["--y", "y0,y1", "--group", "g"]
    ready = [*flags, "--test", "test", "--pred", "p0,p1"]
    with tempfile.TemporaryDirectory() as folder:
        csv, npy = Path(folder, "table.csv"), Path(folder, "features.npy")
        synthetic.as_table(synthetic.grouped(100, 2, 5)).to_csv(csv, index=False)
        for name, start in (
            ("two-numbers", [program]),
            ("python two_numbers.py", [sys.executable, tn.__file__]),
        ):
            ours, bare = (
                seconds(*start, csv, *ready),
                seconds(sys.executable, "-c", "import pandas"),
            )
            show(f"`{name}`, 100 rows", ours, 0, f"{ours / bare:.2f} times importing pandas")
        synthetic.as_table(synthetic.grouped(1_000_000)).to_csv(csv, index=False)
        typed = tn._parser("").parse_args([str(csv), *ready])
        ours, bare = timed(partial(report_arguments, typed))[0], timed(partial(pd.read_csv, csv))[0]
        show("reading and checking a million rows", ours, 0, f"{ours / bare:.2f} times read_csv")
        show("command, a million rows", seconds(program, csv, *ready))
        call = synthetic.with_features(40_000, 768)
        synthetic.as_table(call).to_csv(csv, index=False)
        np.save(npy, call["X"])
        for extra in ("--test test", "--folds 5", "--test test --oracle 10,3,1 --metric spearman"):
            case = f"command, 40,000 x 768, `{extra}`"
            show(case, seconds(program, csv, *flags, "--features", npy, *extra.split()))
        synthetic.as_table(synthetic.grouped(100_000)).assign(other=np.arange(100_000) % 50).to_csv(
            csv
        )
        for words in (
            "FILE --group g --score p0",
            "FILE --group g --crossed other --test test --pred p0",
            "FILE --group g --test test --features p0 --model boosting",
            "FILE --group g --test test --task other --pred p0",
            "scan FILE --groups g,other",
        ):
            line = words.replace("FILE", f"{csv} --y y0").split()
            show(f"command, 100,000 rows, `{words}`", seconds(program, *line))
        synthetic.votes(100_000).to_csv(csv, index=False)
        show(
            "command, 100,000 votes",
            seconds(program, "judge", csv, "--human", "human", "--judge", "judge"),
        )


SECTIONS = {
    f.__name__: f
    for f in (
        split,
        narrow,
        few_rows,
        medium,
        wide,
        neurons,
        targets,
        sparse,
        kernel,
        predictions,
        features,
        growth,
        protocols,
        metrics,
        options,
        crossed,
        scans,
        benchmark,
        heads,
        judges,
        arena,
        command,
    )
}


def main() -> None:
    parser = argparse.ArgumentParser(
        description=__doc__, formatter_class=argparse.RawTextHelpFormatter
    )
    parser.add_argument("sections", nargs="*", help=", ".join(SECTIONS))
    parser.add_argument("--slow", action="store_true", help="check the fits from 2,048 columns too")
    parser.add_argument("--kind", action="append", choices=synthetic.FEATURE_KINDS)
    parser.add_argument("--storage", action="append", choices=STORAGES)
    parser.add_argument("--neurons", type=Path, help="the file that extract_wide.py wrote")
    args = parser.parse_args()
    if unknown := set(args.sections) - set(SECTIONS):
        parser.error(f"no section {unknown.pop()}")
    print("| Case | Ours | Baseline | Ratio | Notes |\n|---|---|---|---|---|")
    for name in args.sections or SECTIONS:
        SECTIONS[name](args)
    if DISAGREEMENTS:
        sys.exit(f"not the exact fit: {'; '.join(DISAGREEMENTS)}")


if __name__ == "__main__":
    main()
