"""Numbers and names as every part of a report writes them."""

from __future__ import annotations

import re
from collections import Counter
from collections.abc import Mapping
from typing import Any

from _two_numbers.base.errors import counted
from _two_numbers.base.keys import EXCEEDS, interval_of, is_interval, is_number

Fields = Mapping[str, Any]  # a report, or one of its parts

_METRIC_NAMES = {
    "r2": "R2",
    "pearson": "Pearson r",
    "spearman": "Spearman rho",
    "kendall": "Kendall tau",
    "km": "error in km",
    "brier": "Brier score",
    "f1_macro": "macro F1",
    **{name: name.upper() for name in ("auroc", "mse", "rmse", "mae")},
    **{n: n.replace("_", " ") for n in ("log_loss", "balanced_accuracy", "average_precision")},
}


def digits(value: Any, sign: str = "") -> str:
    """Three decimals, or more for a small number and where three would round to 1."""
    if not is_number(value):
        return "undefined"
    if abs(value) >= 1000:
        return f"{value:{sign},.0f}"
    if 0 < abs(value) < 0.01:
        return f"{value:{sign}#.2g}"
    places = next((d for d in range(3, 7) if abs(round(value, d)) != 1), 3)
    return f"{value:{sign}.{places}f}"


def bracketed(bounds: Any) -> str:
    return f"[{digits(bounds[0])}, {digits(bounds[1])}]" if is_interval(bounds) else ""


def shown(numbers: Fields, key: str, sign: str = "") -> str:
    """A number with its interval."""
    if key not in numbers:
        return ""
    return f"{digits(numbers[key], sign)} {bracketed(interval_of(numbers, key))}".strip()


def differ(numbers: Fields, key: str, other: str) -> bool:
    """Whether `key` is there, and differs from `other` in the printed digits."""
    return key in numbers and digits(numbers[key]) != digits(numbers[other])


def one_line(text: str) -> str:
    """A user's label without the control characters that would break a line or a terminal."""
    return re.sub(r"[\x00-\x1f\x7f-\x9f]", " ", text)


def metric_name(R: Fields) -> str:
    return _METRIC_NAMES.get(R["metric"]) or R["metric"]


def metric_with_direction(R: Fields) -> str:
    return f"{metric_name(R)} (lower is better)" if R.get("lower_is_better") else metric_name(R)


def loss_name(R: Fields) -> str:
    return "Brier loss" if R["kind"] == "judge" or R["settings"]["classes"] else "squared error"


def level_of(R: Fields) -> str:
    return f"{100 * R['settings']['confidence']:g}%"


def baseline_name(R: Fields, group: str | None = None) -> str:
    """All that the baseline knows."""
    settings = R["settings"]
    if group is None:
        group = "the resolution oracle" if R.get("oracle") else settings["group"]
    parts = [group, *(settings.get("crossed") or [])]
    if settings["covariates"]:
        parts.append("covariates")
    return " plus ".join(parts)


def standing(numbers: Fields) -> str:
    """Where H stands against B, as far as that is resolved."""
    if not numbers["resolved"]:
        return "unresolved"
    return "better" if numbers["verdict"] == EXCEEDS else "worse"


def candidate_name(name: Any, numbers: Fields) -> str:
    return f"{numbers['model']}/{numbers['layer']}" if "layer" in numbers else str(name)


def times_picked(R: Fields, selection: Fields | None = None) -> Counter[str]:
    """In how many folds each candidate was chosen: overall, or for one model."""
    names = {str(name): candidate_name(name, C) for name, C in R["candidates"].items()}
    return Counter(names[str(name)] for name in (selection or R).get("selected_names", []))


def judges_of(R: Fields) -> Fields:
    return R.get("judges") or {R["settings"]["judge"][0]: R}


def left_out(dropped: Mapping[str, int]) -> str:
    return "left out: " + ", ".join(f"{counted(n, 'row')} with {why}" for why, n in dropped.items())


def retention_text(retention: Mapping[str, int]) -> str:
    return (
        f"{retention['retained']:,} of {counted(retention['votes'], 'vote')} retained; left out: "
        f"{retention['human_ties']:,} human ties, {retention['missing']:,} missing, "
        f"{retention['judge_ties']:,} judge ties"
    )
