"""Simulated data whose truths are known, for the calibration study."""

from __future__ import annotations

from dataclasses import dataclass
from typing import Any

import numpy as np
import pandas as pd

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
