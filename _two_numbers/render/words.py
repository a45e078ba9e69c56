"""Numbers and names as every part of a report writes them."""

import math
from collections import Counter
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, fields
from typing import Any

from _two_numbers.base.errors import counted
from _two_numbers.base.result import Estimate, Interval, Result

Named = list[tuple[str, Result]]  # the parts of a result, under the names that they are shown by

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


@dataclass(frozen=True)
class Settings:
    """The settings that words depend on. A default stands where a kind or a release has none."""

    y: Sequence[str] = ()
    classes: Sequence[Any] | None = None
    group: str = ""
    parent: Any = None
    crossed: Sequence[str] | None = None
    covariates: Any = None
    clusters: Any = None
    folds: Any = None
    average: str = ""
    unseen: str = ""
    headline: Any = None
    pred: Any = None
    score: Any = None
    features: Any = None
    model: Any = None
    readout: str = ""
    alphas: Any = None
    control: str | None = None
    judge: Sequence[str] = ()
    n_boot: int = 0
    confidence: float = 0.95
    intervals: str = ""


def settings_of(result: Result) -> Settings:
    names = {field.name for field in fields(Settings)}
    return Settings(**{k: v for k, v in (result.settings or {}).items() if k in names})


# ---- Numbers -------------------------------------------------------------------------------------


def digits(value: float, sign: str = "") -> str:
    """Three decimals, or more for a small number and where three would round to 1."""
    if not math.isfinite(value):
        return "undefined"
    if abs(value) >= 1000:
        return f"{value:{sign},.0f}"
    if 0 < abs(value) < 0.01:
        return f"{value:{sign}#.2g}"
    places = next((d for d in range(3, 7) if abs(round(value, d)) != 1), 3)
    return f"{value:{sign}.{places}f}"


def bracketed(interval: Interval | None) -> str:
    if interval and interval.defined:
        return f"[{digits(interval.low)}, {digits(interval.high)}]"
    return ""


def shown(estimate: Estimate, sign: str = "") -> str:
    """A number with its interval."""
    if not estimate.computed:
        return ""
    return f"{digits(estimate.value, sign)} {bracketed(estimate.interval)}".strip()


def differs(estimate: Estimate, other: Estimate) -> bool:
    """Whether both were computed, and differ in the printed digits."""
    return estimate.computed and other.computed and digits(estimate.value) != digits(other.value)


def strong_differs(part: Result) -> bool:
    return differs(part.baselines.B_strong, part.baselines.B)


def how_many(count: int | None, noun: str) -> str:
    return counted(count or 0, noun)


def confidence_level(result: Result) -> str:
    return f"{100 * settings_of(result).confidence:g}%"


# ---- Names ---------------------------------------------------------------------------------------


def metric_name(result: Result) -> str:
    metric = result.scope.metric or ""
    return _METRIC_NAMES.get(metric, metric)


def metric_with_direction(result: Result) -> str:
    name = metric_name(result)
    return f"{name} (lower is better)" if result.scope.lower_is_better else name


def loss_name(result: Result) -> str:
    if result.kind == "judge" or settings_of(result).classes:
        return "Brier loss"
    return "squared error"


def parent_in_use(result: Result) -> str | None:
    """The parent's name, if no test row's own group was trained on."""
    scopes = [part.scope for part in (result.tasks or {"": result}).values()]
    unseen = all(scope.n_test and scope.unseen_test_rows == scope.n_test for scope in scopes)
    return settings_of(result).parent if unseen else None


def baseline_name(result: Result, group: str | None = None) -> str:
    """All that the baseline knows."""
    settings = settings_of(result)
    if group is None:
        group = "the resolution oracle" if result.scope.oracle else settings.group
    parts = [parent_in_use(result) or group, *(settings.crossed or [])]
    if settings.covariates:
        parts.append("covariates")
    return " plus ".join(parts)


def level_name(name: Any, level: Result) -> str:
    return f"{name} (resolution oracle)" if level.scope.oracle else str(name)


def candidate_name(name: Any, part: Result) -> str:
    if part.candidate.layer is None:
        return str(name)
    return f"{part.candidate.model}/{part.candidate.layer}"


# ---- A result's parts ----------------------------------------------------------------------------


def named(parts: Mapping[Any, Result] | None) -> Named:
    return [(str(name), part) for name, part in (parts or {}).items()]


def levels_of(result: Result) -> Named:
    return [(level_name(name, level), level) for name, level in named(result.profile)]


def candidates_of(result: Result) -> Named:
    return [(candidate_name(name, part), part) for name, part in named(result.candidates)]


def judges_of(result: Result) -> Named:
    return named(result.judges or {settings_of(result).judge[0]: result})


def columns_of(scan: Result) -> Named:
    """A scan's columns, best first, and then all of them together."""
    rows = [
        (f"deciles of {name}" if part.scope.cut else name, part)
        for name, part in named(scan.groupings)
    ]
    return [*rows, ("all together", scan.together)] if scan.together else rows


def times_picked(result: Result, selection: Result) -> Counter[str]:
    """In how many folds each candidate was chosen, by the whole result or by one of its models."""
    names = {name: candidate_name(name, part) for name, part in named(result.candidates)}
    return Counter(names[str(name)] for name in selection.selected_names or [])
