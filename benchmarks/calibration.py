"""Measure, on simulated data, how often a report over-claims and how often its intervals cover.

    python benchmarks/calibration.py                     1,000 runs of each case, as Markdown tables
    python benchmarks/calibration.py rivals --runs 100   a quick look at one section

docs/calibration.md explains the cases and the truths.
"""

from __future__ import annotations

import argparse
import os
from collections.abc import Callable, Mapping
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
import rivals
import traps
from joblib import Parallel, delayed
from worlds import CASES, SLOPE, Arena, Case, Outcome, World

import two_numbers as tn

REFERENCE = Path(os.environ.get("TWO_NUMBERS_REFERENCE", Path(__file__).parents[2] / "shared"))
Run = Callable[[int], Outcome]
PAPER: Outcome = {"intervals": "percentile", "n_boot": 500, "n_perm": 0}


def covers(interval: Any, truth: float) -> float:
    return np.nan if interval is None else float(interval[0] <= truth <= interval[1])


def finds(R: Mapping[str, Any]) -> bool:
    return R["reading"] in ("gain", "signal")


def claims(R: Mapping[str, Any]) -> Outcome:
    """What a report claims that a model with no knowledge of single rows must not earn."""
    return {
        "gain": R["reading"] == "gain",
        "gain or signal": finds(R),
        "resolved above B": R["resolved"] and R["verdict"] == "H exceeds B",
        "p <= 0.05": R["null_p"] <= 0.05 if "null_p" in R else np.nan,
    }


def width_ratio(R: Mapping[str, Any], call: Outcome) -> float:
    """The width of CPG's interval, over that of the percentile interval."""
    return np.ptp(R["CPG_ci_rows"]) / np.ptp(tn.report(**call, **PAPER)["CPG_ci_rows"])


def coverage(case: Case, seed: int) -> Outcome:
    world = World(case, seed)
    call = world.call | {"pred": world.means[world.g] + SLOPE * world.signal}
    levels = {"level": world.g} if case.groups >= 20 else None
    R = tn.report(**call, levels=levels, n_perm=0)
    outcome: Outcome = {key: covers(R[key], truth) for key, truth in world.truths().items()}
    outcome["width"] = width_ratio(R, call) if seed < 100 else np.nan
    errors = (R.predictions.y - R.predictions.reduced) ** 2
    # Over new groups, the truth is the ratio of sums over all runs: keep what that needs.
    for key in ("CPG_ci_groups", "CPG_ci_jackknife") if levels else ():
        outcome[key] = R.get(key), R["CPG"], errors.sum()
    for part in ("between", "within") if levels else ():
        level, weight = R["profile"]["level"], errors[R.predictions.seen].sum()
        outcome[f"level {part}_ci"] = level[f"{part}_ci"], level[f"{part}_cell_part"], weight
    return outcome


def places(population: pd.DataFrame, rows: int, seed: int) -> Outcome:
    """A sample of real test rows, against the CPG of them all.

    One training row for each country, at its mean, gives the baseline of the whole training set.
    """
    sample = population.sample(rows, replace=True, random_state=seed)
    y, reduced, full = (sample.filter(like=f"{name}_") for name in ("y", "reduced", "full"))
    first = ~sample.group.duplicated().to_numpy()
    call = {
        "y": np.vstack([reduced[first], y]),
        "g": np.append(sample.group[first], sample.group),
        "train": np.arange(first.sum() + rows) < first.sum(),
        "pred": full.to_numpy(),
    }
    truth, ours = population.attrs["CPG"], tn.report(**call, n_perm=0)["CPG_ci_rows"]
    paper = tn.report(**call, **PAPER)["CPG_ci_rows"]
    width = np.ptp(ours) / np.ptp(paper)
    return {"calibrated": covers(ours, truth), "percentile": covers(paper, truth), "width": width}


def place_samples() -> dict[str, Run]:
    if not (path := REFERENCE / "data" / "world.csv").exists():
        return {}
    t = pd.read_csv(path, keep_default_na=False, na_values=[""])
    R = tn.report(t[["lat", "lon"]], t.country, t.is_test == 0, pred=t[["p_lat", "p_lon"]])
    R.predictions.attrs["CPG"] = R["CPG"]
    return {
        f"{n:,} of world.csv's test rows": partial(places, R.predictions, n) for n in (200, 1500)
    }


def readouts(case: Case, seed: int) -> Outcome:
    """Features that hold only the group and noise, and a feature with a faint real signal."""
    world = World(case, seed)
    noise = world.rng.normal(size=(len(world.g), 8))
    noise = noise[np.searchsorted(world.unit, world.unit)]  # a cluster shares its features
    codes = np.column_stack([world.means, world.rng.normal(size=(case.groups, 7))])[world.g]
    blind = claims(tn.report(**world.call, X=codes + 0.1 * noise, n_boot=20))
    outcome = {f"false {key}": blind[key] for key in ("gain", "gain or signal", "p <= 0.05")}
    # The share of signal is set so that there is doubt: about six standard errors of correlation.
    strength = min(1, 6 * (2 * case.cluster / case.groups / case.rows) ** 0.5)
    faint = strength * world.signal / world.signal.std() + (1 - strength**2) ** 0.5 * noise[:, 0]
    R = tn.report(**world.call, X=faint, n_boot=20, n_perm=0)
    paper = tn.report(**world.call, pred=R.predictions.full.to_numpy(), **PAPER)
    outcome["power"] = finds(R)
    outcome["power of percentiles"] = min(paper["CPG_ci_rows"][0], paper["within_ci"][0]) > 0
    return outcome


def difference(case: Case, seed: int) -> Outcome:
    """Two one-column candidates, whose fitted lines give their true errors."""
    world = World(case, seed)
    X = {blur: world.signal + blur * world.rng.normal(size=len(world.g)) for blur in (1.0, 0.5)}
    offsets, errors, full = world.offsets(0), [], {}
    for blur, x in X.items():
        rows = tn.report(**world.call, X=x, n_boot=0, n_perm=0).predictions
        slope, intercept = np.polyfit(x[rows.index], rows.full - rows.reduced, 1)
        errors.append(
            world.shares @ (offsets - intercept) ** 2 + (1 - slope) ** 2 + (slope * blur) ** 2
        )
        full[blur] = rows.full.to_numpy()
    truth = (errors[0] - errors[1]) / (world.shares @ offsets**2 + 2)
    found = tn.compare(**world.call, pred=full, n_boot=20)["candidates"][0.5]["CPG_vs_first_ci"]
    return {"CPG_vs_first_ci": covers(found, truth)}


def rival(make: rivals.Maker, seed: int) -> Outcome:
    return claims(make(np.random.default_rng(seed)))


def trap(make: Callable[..., Mapping[str, Any]], seed: int) -> Outcome:
    """What is claimed without a real effect, and with one. A refusal claims nothing."""
    outcome: Outcome = {}
    for real, prefix in ((False, "false "), (True, "true ")):
        try:
            found = claims(make(np.random.default_rng(seed), real))
        except tn.InputError:
            found = {}
        for key in ("gain", "gain or signal", "resolved above B"):
            outcome[prefix + key] = found.get(key, False)
    return outcome


def arena(votes: Arena, seed: int) -> Outcome:
    """Every truth here is the mean estimate over all runs."""
    call: Outcome = votes.draw(np.random.default_rng(seed), votes.questions)
    judges = {name: call.pop(name) for name in ("judge", "blind")}
    J, blind = tn.judge_report(**call, judge=judges, seed=seed)["judges"].values()
    outcome: Outcome = {f"{k}_ci": (J[f"{k}_ci"], J[k], 1) for k in ("H", "B", "gap", "RDR", "CPG")}
    outcome["within_ci"] = J["within_ci"], J["within_cell_part"], 1
    credited = finds(blind) or claims(blind)["resolved above B"]
    return outcome | {"power": finds(J), "credit to a blind judge": credited}


def each(run: Callable[[Any, int], Outcome], cases: Any) -> dict[str, Run]:
    named = cases if isinstance(cases, dict) else {str(case): case for case in cases}
    return {name: partial(run, case) for name, case in named.items()}


SECTIONS: dict[str, Callable[[], dict[str, Run]]] = {
    "rivals": lambda: each(rival, rivals.GROUP_ONLY),
    "models": lambda: each(rival, rivals.WITHOUT_SIGNAL),
    "blind": lambda: each(rival, rivals.BLIND_JUDGES),
    "traps": lambda: each(trap, traps.TRAPS),
    "signals": lambda: each(rival, rivals.WITH_SIGNAL),
    "readouts": lambda: each(readouts, CASES),
    "coverage": lambda: each(coverage, CASES),
    "places": place_samples,
    "differences": lambda: each(difference, [Case(60, 10), Case(60, 10, heavy=True)]),
    "judges": lambda: each(arena, [Arena(6, 80, 20), Arena(6, 20, 20), Arena(20, 1000, 1)]),
}


def cell(key: str, results: list[Any]) -> str:
    """The percentage of runs that came out true, or whose interval holds the truth of all runs."""
    if key == "width":
        return f"{np.nanmedian(results):.2f}"
    if isinstance(results[0], tuple):
        intervals, estimates, weights = zip(*results)
        results = [covers(ends, np.average(estimates, weights=weights)) for ends in intervals]
    rate = pd.Series(results, dtype=float).mean()
    return "" if np.isnan(rate) else f"{100 * rate:.1f}"


def show(cases: dict[str, Run], runs: int, n_jobs: int) -> None:
    columns: list[str] = []
    for name, run in cases.items():
        outcomes = Parallel(n_jobs)(delayed(run)(seed) for seed in range(runs))
        if not columns:
            columns = list(outcomes[0])
            print("\n| Case | " + " | ".join(columns) + " |\n" + "|---" * (1 + len(columns)) + "|")
        cells = [cell(key, [outcome.get(key, np.nan) for outcome in outcomes]) for key in columns]
        print(f"| {name} | {' | '.join(cells)} |", flush=True)


def main() -> None:
    parser = argparse.ArgumentParser(
        description=__doc__, formatter_class=argparse.RawTextHelpFormatter
    )
    parser.add_argument("sections", nargs="*", help=", ".join(SECTIONS))
    parser.add_argument("--runs", type=int, default=1000)
    parser.add_argument("--only", default="", help="run the cases whose names hold this text")
    parser.add_argument("--n-jobs", type=int, default=-1)
    args = parser.parse_args()
    if unknown := set(args.sections) - set(SECTIONS):
        parser.error(f"no section {unknown.pop()}")
    for section in args.sections or SECTIONS:
        cases = {name: run for name, run in SECTIONS[section]().items() if args.only in name}
        show(cases, args.runs, args.n_jobs)


if __name__ == "__main__":
    main()
