"""Measure, on simulated data, how often intervals cover the truth and the text over-claims.

    python benchmarks/calibration.py              1,000 runs of each case, as Markdown tables
    python benchmarks/calibration.py --runs 100   a quick look

docs/performance.md explains the cases and the truths.
"""

from __future__ import annotations

import argparse
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

import numpy as np
import pandas as pd
from joblib import Parallel, delayed

import two_numbers as tn

SLOPE = 0.7  # the ready predictions hold this much of the signal
Outcome = dict[str, Any]


@dataclass(frozen=True)
class Case:
    groups: int
    rows: int  # held-out rows in an average group; one split trains on as many again
    uneven: bool = False  # sizes fall as 1 / rank, and scales of signal and noise are log-normal
    heavy: bool = False  # noise from Student's t with 3 degrees of freedom
    folds: int = 0
    cluster: int = 1  # rows that share a group, a signal and half of their noise

    def __str__(self) -> str:
        traits = {
            "uneven": self.uneven,
            "heavy tails": self.heavy,
            f"{self.folds} folds": self.folds,
        }
        traits[f"clusters of {self.cluster}"] = self.cluster > 1
        return ", ".join([f"{self.groups} x {self.rows}", *filter(traits.get, traits)])


CASES = [
    Case(400, 1), Case(200, 2), Case(60, 10), Case(30, 50), Case(3, 10),
    Case(200, 2, heavy=True), Case(60, 10, heavy=True),
    Case(100, 10, uneven=True), Case(100, 10, uneven=True, heavy=True),
    Case(200, 4, folds=2), Case(30, 20, folds=5), Case(10, 50, folds=10),
    Case(50, 20, uneven=True, heavy=True, folds=5),
    Case(60, 12, cluster=3), Case(30, 30, folds=5, cluster=3),
]  # fmt: skip


class World:
    """One data set: target = group mean + signal + noise, with every moment known."""

    def __init__(self, case: Case, seed: int) -> None:
        self.case, self.rng = case, np.random.default_rng(seed)
        rng, units = self.rng, case.groups * case.rows * (1 if case.folds else 2) // case.cluster
        shares = 1 / np.arange(1, case.groups + 1) ** float(case.uneven)
        self.shares, self.means = shares / shares.sum(), 2 * rng.normal(size=case.groups)
        self.signal_sd, self.noise_sd = np.exp(
            0.7 * case.uneven * rng.normal(size=(2, case.groups))
        )
        self.unit, self.g, self.signal, self.y = self.draw(units)
        self.fold = self.unit % (case.folds or 2)
        self.call: Outcome = {"folds": self.fold} if case.folds else {"train": self.fold > 0}
        self.call |= {"y": self.y, "g": self.g, "seed": seed}
        self.call["clusters"] = self.unit if case.cluster > 1 else None

    def draw(self, units: int) -> tuple[np.ndarray, ...]:
        """New rows: their cluster, group, signal and target."""
        unit = np.repeat(np.arange(units), self.case.cluster)
        g = self.rng.choice(self.case.groups, units, p=self.shares)[unit]
        signal, noise = self.signal_sd[g] * self.rng.normal(size=units)[unit], self.noise(len(g))
        if self.case.cluster > 1:
            noise = (noise + self.noise(units)[unit]) / np.sqrt(2)
        return unit, g, signal, self.means[g] + signal + self.noise_sd[g] * noise

    def noise(self, size: int) -> np.ndarray:
        return (
            self.rng.standard_t(3, size) / 3**0.5 if self.case.heavy else self.rng.normal(size=size)
        )

    def offsets(self, fold: int) -> np.ndarray:
        """Each group's true mean less the one fitted without `fold`."""
        fit = self.fold != fold
        fitted = pd.Series(self.y[fit]).groupby(self.g[fit]).mean()
        return (
            self.means
            - fitted.reindex(range(self.case.groups), fill_value=self.y[fit].mean()).to_numpy()
        )

    def fold_scores(self, offsets: list[np.ndarray], copies: int = 100) -> np.ndarray:
        """B and H on many new folds of the same size, since a small fold's R2 depends on it."""
        scores = []
        for offset in offsets:
            fresh = self.draw(copies * np.sum(self.fold == 0) // self.case.cluster)
            g, signal, y = (values.reshape(copies, -1) for values in fresh[1:])
            errors = y - self.means[g] + np.array([offset[g], -SLOPE * signal])
            scores.append(1 - (errors**2).mean(2) / y.var(1))
        return np.mean(scores, (0, 2))

    def truths(self) -> dict[str, float]:
        """What the fitted baseline and the ready predictions would score on endless new rows."""
        shares, signal, noise = self.shares, self.signal_sd**2, self.noise_sd**2
        offsets = [self.offsets(fold) for fold in range(self.case.folds or 1)]
        reduced = np.mean([shares @ (offset**2 + signal + noise) for offset in offsets])
        full = shares @ ((1 - SLOPE) ** 2 * signal + noise)
        total = shares @ ((self.means - shares @ self.means) ** 2 + signal + noise)
        units = np.sum(self.fold == 0) / self.case.cluster
        centred = (shares - (1 - (1 - shares) ** units) / units) @ signal  # left after cell means
        B, H = (
            self.fold_scores(offsets) if self.case.folds else 1 - np.array([reduced, full]) / total
        )
        return {
            "B_ci": B,
            "gap_ci": H - B,
            "CPG_ci_rows": 1 - full / reduced,
            "within_ci": SLOPE * (2 - SLOPE) * centred / reduced,
            "CPG_recalibrated_ci": centred / reduced,
        }


def covers(interval: Any, truth: float) -> float:
    return np.nan if interval is None else float(interval[0] <= truth <= interval[1])


def one_run(case: Case, seed: int) -> Outcome:
    world = World(case, seed)
    pred = world.means[world.g] + SLOPE * world.signal
    levels = {"level": world.g} if case.groups >= 20 else None
    R = tn.report(**world.call, pred=pred, levels=levels, n_perm=0)
    outcome: Outcome = {key: covers(R[key], truth) for key, truth in world.truths().items()}
    errors = (R.predictions.y - R.predictions.reduced) ** 2
    # Over new groups, the truth is the ratio of sums over all runs: keep what that needs.
    for key in ("CPG_ci_groups", "CPG_ci_jackknife") if levels else ():
        outcome[key] = R.get(key), R["CPG"], errors.sum()
    for part in ("between", "within") if levels else ():
        level, weight = R["profile"]["level"], errors[R.predictions.seen].sum()
        outcome[f"level {part}_ci"] = level[f"{part}_ci"], level[f"{part}_cell_part"], weight

    noise = world.rng.normal(size=(len(world.g), 8))
    noise = noise[np.searchsorted(world.unit, world.unit)]  # a cluster shares its features
    codes = np.column_stack([world.means, world.rng.normal(size=(case.groups, 7))])[world.g]
    for name, X in (("noise", noise), ("group", codes + 0.1 * noise)):
        R = tn.report(**world.call, X=X)
        outcome[f"claim, {name}"] = "There is a gain below the group" in str(R)
        outcome[f"p <= 0.05, {name}"] = R["null_p"] <= 0.05 if "null_p" in R else np.nan
    return outcome


def one_comparison(case: Case, seed: int) -> Outcome:
    """Two one-column candidates, whose fitted lines give their true errors."""
    world = World(case, seed)
    X = {blur: world.signal + blur * world.rng.normal(size=len(world.g)) for blur in (1.0, 0.5)}
    offsets, errors = world.offsets(0), []
    for blur, x in X.items():
        rows = tn.report(**world.call, X=x, n_boot=0, n_perm=0).predictions
        slope, intercept = np.polyfit(x[rows.index], rows.full - rows.reduced, 1)
        errors.append(
            world.shares @ (offsets - intercept) ** 2 + (1 - slope) ** 2 + (slope * blur) ** 2
        )
    truth = (errors[0] - errors[1]) / (world.shares @ offsets**2 + 2)
    found = tn.compare(**world.call, X=X, n_perm=0)["candidates"][0.5]["CPG_vs_first_ci"]
    return {"CPG_vs_first_ci": covers(found, truth)}


@dataclass(frozen=True)
class Arena:
    models: int
    questions: int
    votes: int  # on each question

    def __str__(self) -> str:
        return f"{self.models} models, {self.questions:,} questions x {self.votes}"

    def draw(self, rng: np.random.Generator, questions: int) -> dict[str, np.ndarray]:
        """Votes on answers whose quality is the model's strength plus luck on that question."""
        question = np.repeat(np.arange(questions), self.votes)
        a = rng.integers(self.models, size=len(question))
        b = (a + rng.integers(1, self.models, len(a))) % self.models
        luck, lead = rng.normal(size=(questions, self.models)), 3 * (a - b) / self.models
        margin = lead + luck[question, a] - luck[question, b]
        seen = {"human": margin, "judge": margin, "blind": lead}
        votes = {
            who: np.where(view + rng.normal(size=len(a)) > 0, "A", "B")
            for who, view in seen.items()
        }
        return votes | {"model_a": a, "model_b": b, "question": question}


ARENAS = [Arena(6, 80, 20), Arena(6, 20, 20), Arena(20, 1000, 1)]


def one_arena(arena: Arena, seed: int) -> Outcome:
    """Every truth here is the mean estimate over all runs."""
    votes: Outcome = arena.draw(np.random.default_rng(seed), arena.questions)
    judges = {name: votes.pop(name) for name in ("judge", "blind")}
    J, blind = (tn.judge_report(**votes, judge=judge, seed=seed) for judge in judges.values())
    outcome: Outcome = {f"{k}_ci": (J[f"{k}_ci"], J[k], 1) for k in ("H", "B", "gap", "RDR", "CPG")}
    outcome["within_ci"] = J["within_ci"], J["within_cell_part"], 1
    return outcome | {"claim, blind judge": "The judge adds" in str(blind)}


def rate(results: list[Any]) -> float:
    """The share of runs that came out true, or whose interval holds the truth over all runs."""
    if isinstance(results[0], tuple):
        intervals, estimates, weights = zip(*results)
        results = [
            covers(interval, np.average(estimates, weights=weights)) for interval in intervals
        ]
    return pd.Series(results, dtype=float).mean()


def table(run: Callable[[Any, int], Outcome], cases: list[Any], runs: int) -> pd.DataFrame:
    rows = {}
    for case in cases:
        outcomes = Parallel(-1)(delayed(run)(case, seed) for seed in range(runs))
        rows[str(case)] = {key: rate([outcome[key] for outcome in outcomes]) for key in outcomes[0]}
    return pd.DataFrame(rows).T


def show(rates: pd.DataFrame) -> None:
    print("| Case | " + " | ".join(rates) + " |\n" + "|---" * (1 + rates.shape[1]) + "|")
    for case, row in rates.iterrows():
        print(
            f"| {case} | " + " | ".join("" if np.isnan(r) else f"{100 * r:.1f}" for r in row) + " |"
        )
    print(flush=True)


def main() -> None:
    parser = argparse.ArgumentParser(
        description=__doc__, formatter_class=argparse.RawTextHelpFormatter
    )
    parser.add_argument("--runs", type=int, default=1000)
    runs = parser.parse_args().runs
    rates = table(one_run, CASES, runs)
    show(rates.filter(like="_ci"))
    show(rates.filter(like=","))
    show(table(one_comparison, [Case(60, 10), Case(60, 10, heavy=True)], runs))
    show(table(one_arena, ARENAS, runs))


if __name__ == "__main__":
    main()
