"""A published score, on the scale of its metric."""

import math
import re
from collections.abc import Mapping
from numbers import Real
from typing import Any

from _two_numbers.base.errors import listing, require
from _two_numbers.inputs.published import PERCENT
from _two_numbers.inputs.scorers import read_metric
from _two_numbers.scoring.metrics import METRICS, Metric


def _number(score: Any) -> tuple[float, bool]:
    """A score's number, and whether it was written with a percent sign."""
    if isinstance(score, str) and (found := re.fullmatch(PERCENT, score)):
        return float(found[1]), True
    require(
        isinstance(score, Real) and not isinstance(score, bool) and math.isfinite(score),
        f"a `headline` is one number, such as 0.875 or '87.5%', not {listing([score])}",
    )
    return score, False


def _from_percent(scores: list[Any], metric: Any, whose: str = "") -> list[float] | None:
    """One model's scores as fractions, if they are percentages. They all are, or none is."""
    numbers, marked = zip(*map(_number, scores))
    name = read_metric(metric)
    low, high = METRICS[name].bounds if name in list(METRICS) else (-math.inf, math.inf)
    if high != 1:
        ask = f"this `metric` is not known to be a share; give the `headline`{whose} without a %"
        require(not any(marked), ask)
        return None
    in_percent = [mark or not low <= n <= 1 for n, mark in zip(numbers, marked)]
    require(
        all(in_percent) or not any(marked),
        f"only some of the scores{whose} in `headline` have a %; write them all alike",
    )
    # A few large ones among fractions are slips, which `check_headline` names.
    if 2 * sum(in_percent) < len(scores) or not all(100 * low <= n <= 100 for n in numbers):
        return None
    return [float(f"{number / 100:.15g}") for number in numbers]


def read_headline(headline: Any, metric: Any) -> tuple[float | None, list[str]]:
    """A `headline` as a number, and a note if it was a percentage."""
    if headline is None or metric is None or not (found := _from_percent([headline], metric)):
        return headline, []
    return found[0], [f"The `headline` {headline} was read as a percentage: {found[0]}."]


def read_headlines(
    published: Mapping[Any, Mapping[Any, Any]], metric: Any
) -> tuple[dict[Any, dict[Any, float]], list[str]]:
    """The same for each task's scores by model."""
    read, in_percent = {task: dict(scores) for task, scores in published.items()}, []
    for model in dict.fromkeys(model for scores in read.values() for model in scores):
        own = [scores for scores in read.values() if model in scores]
        if found := _from_percent([scores[model] for scores in own], metric, f" of {model!r}"):
            in_percent.append(model)
            for scores, fraction in zip(own, found):
                scores[model] = fraction
    note = f"The published scores of {listing(in_percent)} were read as percentages."
    return read, [note] if in_percent else []


def check_headline(headline: Any, metric: Metric, whose: str = "") -> None:
    low, high = metric.bounds
    advice = "; give an error without its minus sign" if low == 0 and metric.sign < 0 else ""
    require(
        isinstance(headline, Real) and low <= float(headline) <= high,
        f"a `headline` in {metric.name} lies between {low} and {high}, not {headline!r}{whose}"
        + advice,
    )
    if metric.perfect is not None:
        require(
            metric.sign * (headline - metric.perfect) <= 1e-9 * max(abs(metric.perfect), 1e-3),
            f"the `headline` {headline!r}{whose} is better than the {metric.perfect + 0:.6g} that "
            "the `metric` function gives a perfect prediction; give it with the function's own "
            "sign and scale",
        )
