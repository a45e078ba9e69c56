"""The options that are not data, with their defaults."""

from dataclasses import dataclass
from numbers import Integral, Real
from typing import Any

import numpy as np

from _two_numbers.base.errors import listing, require
from _two_numbers.inputs.columns import as_finite, as_frame

MAX_DRAWS = 1_000_000
MIN_DRAWS = 20  # with fewer, the extremes of the draws are no interval
MAX_REPEATS = 1000
CHOICES = {
    "intervals": ("calibrated", "percentile"),
    "average": ("folds", "pooled"),
    "unseen": ("global", "drop"),
    "tuning": ("kfold", "loo"),
    "readout": ("both", "additive", "joint"),
}


def check_count(name: str, value: Any, least: int, most: int | None = None) -> None:
    require(
        isinstance(value, Integral) and not isinstance(value, bool) and int(value) >= least,
        f"`{name}` must be a whole number of at least {least}, not {value!r}",
    )
    if most is not None:
        require(value <= most, f"`{name}` may be at most {most:,}; {value:,} would never finish")


@dataclass(frozen=True)
class Sampling:
    """The options of the intervals."""

    n_boot: int = 2000
    seed: int = 0
    confidence: float = 0.95
    intervals: str = "calibrated"

    def __post_init__(self) -> None:
        check_count("n_boot", self.n_boot, 0, MAX_DRAWS)
        check_count("seed", self.seed, 0)
        require(
            isinstance(self.confidence, Real) and 0 < self.confidence < 1,
            f"`confidence` must lie between 0 and 1, such as 0.95, not {self.confidence!r}",
        )
        for name, value in vars(self).items():
            if name in CHOICES:
                require(value in CHOICES[name], f"`{name}` must be one of {listing(CHOICES[name])}")

    def require_enough_draws(self) -> None:
        require(
            self.intervals != "percentile" or not 0 < self.n_boot < MIN_DRAWS,
            f"percentile intervals need an `n_boot` of at least {MIN_DRAWS}, not {self.n_boot}; "
            "pass more, or 0 for no intervals",
        )

    @property
    def n_draws(self) -> int:
        """Those of a bootstrap. Calibrated intervals take `n_boot` as a switch, so it may be 1."""
        as_asked = self.intervals == "percentile" and self.n_boot >= MIN_DRAWS
        return self.n_boot if as_asked else max(self.n_boot, 200)


@dataclass(frozen=True)
class Options(Sampling):
    """The options of `report` that are not data."""

    metric: Any = None
    headline: float | None = None
    n_perm: int = 200
    repeats: int = 1
    average: str = "folds"
    unseen: str = "global"
    min_cell: int = 1
    tuning: str = "kfold"
    alphas: Any = None
    standardize: bool = False
    readout: str = "both"

    def __post_init__(self) -> None:
        super().__post_init__()
        check_count("n_perm", self.n_perm, 0, MAX_DRAWS)
        check_count("repeats", self.repeats, 1, MAX_REPEATS)
        check_count("min_cell", self.min_cell, 1)
        if self.alphas is not None:
            alphas = as_finite(as_frame(np.ravel(self.alphas), "alphas"), "penalty")
            require(alphas.min() >= 0, "`alphas` must not be negative")
            object.__setattr__(self, "alphas", np.unique(alphas).tolist())
