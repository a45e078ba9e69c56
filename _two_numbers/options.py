"""The options that are not data."""

from __future__ import annotations

from dataclasses import dataclass
from numbers import Integral, Real
from typing import Any

import numpy as np

from _two_numbers.errors import listing, require
from _two_numbers.inputs import as_finite, as_frame


def check_count(name: str, value: Any, least: int) -> None:
    require(
        isinstance(value, Integral) and not isinstance(value, bool) and int(value) >= least,
        f"`{name}` must be a whole number of at least {least}, not {value!r}",
    )


@dataclass(frozen=True)
class Sampling:
    """The options of the bootstrap."""

    n_boot: int
    seed: int
    confidence: float

    def __post_init__(self) -> None:
        check_count("n_boot", self.n_boot, 0)
        check_count("seed", self.seed, 0)
        require(
            isinstance(self.confidence, Real) and 0 < self.confidence < 1,
            f"`confidence` must lie between 0 and 1, such as 0.95, not {self.confidence!r}",
        )


CHOICES = {
    "average": ("folds", "pooled"),
    "unseen": ("global", "drop"),
    "tuning": ("kfold", "loo"),
}


@dataclass(frozen=True)
class Options(Sampling):
    """The options of `report` that are not data."""

    metric: Any
    headline: float | None
    n_perm: int
    repeats: int
    average: str
    unseen: str
    min_cell: int
    tuning: str
    alphas: Any
    standardize: bool

    def __post_init__(self) -> None:
        super().__post_init__()
        for name, least in (("n_perm", 0), ("repeats", 1), ("min_cell", 1)):
            check_count(name, getattr(self, name), least)
        for name, choices in CHOICES.items():
            require(getattr(self, name) in choices, f"`{name}` must be one of {listing(choices)}")
        if self.alphas is not None:
            alphas = as_finite(as_frame(np.ravel(self.alphas), "alphas"), "penalty")
            require(alphas.min() >= 0, "`alphas` must not be negative")
            object.__setattr__(self, "alphas", np.unique(alphas).tolist())
