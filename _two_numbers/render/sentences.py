"""A report in one or two sentences, which say no more than `resolved` and `reading` allow."""

from __future__ import annotations

from collections.abc import Callable

from _two_numbers.base.errors import counted
from _two_numbers.base.keys import EXCEEDS, is_number, side_of
from _two_numbers.render.words import (
    Fields,
    baseline_name,
    digits,
    judges_of,
    level_of,
    loss_name,
    metric_with_direction,
    one_line,
    shown,
    standing,
    times_picked,
)


def _against(numbers: Fields, who: str) -> str:
    """A clause on H and its gap to B, if there is an H."""
    if "verdict" not in numbers:
        return ""
    gap, scores = shown(numbers, "gap", "+"), f"; {who} scores {digits(numbers['H'])}"
    if numbers["resolved"]:
        return f"{scores}, which is {standing(numbers)} (difference {gap})"
    if numbers["verdict"] == EXCEEDS and side_of(numbers.get("gap_ci")):
        return f"{scores}, a difference of {gap} that is unresolved against stronger baselines"
    return f"{scores}, and the difference of {gap} is unresolved"


def _gain(numbers: Fields, loss: str, who: str, within: str = "within groups") -> str:
    """A sentence on CPG, from the numbers that the reading rests on."""
    if "reading" not in numbers or "CPG_undefined" in numbers:
        return ""
    share = f"removes {shown(numbers.get('evidence', numbers), 'CPG')} of the baseline's {loss}"
    basis = ["CPG"]
    if "joint" in numbers and "joint" in str(numbers.get("best_readout")):
        basis.append("of the better readout")
    if numbers.get("n_copies"):
        basis.append(f"without {counted(numbers['n_copies'], 'row')} copied in training")
    claim = f"{who} {share} ({' '.join(basis)})"
    recalibrated = ""
    if "CPG_recalibrated" in numbers:
        recalibrated = f" and would remove {shown(numbers, 'CPG_recalibrated')} if recalibrated"
    return {
        "gain": f"There is a gain below the group: {claim}.",
        "signal": f"As it stands {claim}, with no resolved gain {within}, though it tracks the "
        f"target there{recalibrated}.",
        "averages": f"Through better group averages, {claim}, with no resolved gain {within}.",
        "worse": f"On {loss}, {who} does worse than the baseline: it {share} ({' '.join(basis)}).",
        "unresolved": f"Whether there is any gain {within} is unresolved: {claim}.",
    }[numbers["reading"]]


def _baseline(R: Fields, numbers: Fields, knows: str) -> str:
    rows = f"on {counted(R['n_test'], 'held-out row')}"
    if not is_number(numbers["B"]):
        return f"Knowing only {knows} gives no defined {metric_with_direction(R)} {rows}"
    return f"Knowing only {knows} gives {metric_with_direction(R)} {_first(R, numbers)} {rows}"


def _first(R: Fields, numbers: Fields) -> str:
    """B, with the level of the intervals named at the first of them."""
    return shown(numbers, "B").replace("[", f"[{level_of(R)} CI ")


def _report(R: Fields, who: str = "the model") -> list[str]:
    first = _baseline(R, R, baseline_name(R)) + _against(R, who)
    return [
        f"{first}.",
        _gain(R, loss_name(R), "it" if who != "the model" and "verdict" in R else who),
    ]


def _tally(parts: list[Fields], noun: str) -> str:
    standings = [standing(numbers) for numbers in parts]
    better, worse, unresolved = map(standings.count, ("better", "worse", "unresolved"))
    return (
        f"Of {counted(len(parts), noun)}, the gap to this baseline is resolved as better for "
        f"{better}, resolved as worse for {worse} and unresolved for {unresolved}"
    )


def _with_gains(parts: list[Fields], noun: str) -> str:
    gains = sum(numbers.get("reading") == "gain" for numbers in parts)
    return _tally(parts, noun) + (
        f"; there is a gain below the group for {gains}." if gains else "."
    )


def _comparison(R: Fields) -> list[str]:
    if "selected" not in R:
        return [*_report(R), _with_gains(list(R["candidates"].values()), "candidate")]
    rivals = len(R["candidates"]) - (1 if R["settings"].get("control") else 0)
    picks, among = times_picked(R), f"among {rivals:,} on training rows"
    if len(picks) == 1:
        return _report(R["selected"], f"{next(iter(picks))}, chosen {among},")
    return _report(R["selected"], f"the candidate chosen in each fold {among}")


def _scan(R: Fields) -> list[str]:
    name, top = next(iter(R["groupings"].items()))
    among = counted(len(R["groupings"]), "column")
    knows = f"{baseline_name(R, name)} (the best of {among} on these rows)"
    return [
        f"{_baseline(R, top, knows)}{_against(top, 'the model')}.",
        _gain(top, loss_name(R), "the model"),
    ]


def _benchmark(R: Fields) -> list[str]:
    first = (
        f"Knowing only {baseline_name(R)} gives a mean {metric_with_direction(R)} of "
        f"{_first(R, R)} over {counted(R['n_tasks'], 'task')}"
    )
    if len(R["models"]) != 1:
        return [
            f"{first}.",
            _tally(list(R["models"].values()), "model") + "." if R["models"] else "",
        ]
    ((name, M),) = R["models"].items()
    counts = (
        f"Task by task, the gap is resolved as better on {M['n_above']}, resolved as worse on "
        f"{M['n_below']} and unresolved on {M['n_unresolved']}"
    )
    gain = f"; the mean CPG is {shown(M, 'CPG')}" if "CPG" in M else ""
    return [f"{first}{_against(M, str(name))}.", f"{counts}{gain}."]


def _judges(R: Fields) -> list[str]:
    first = (
        f"Picking the stronger model, answers unseen, agrees with {_first(R, R)} of "
        f"{counted(R['n_test'], 'human vote')} without ties"
    )
    judges = judges_of(R)
    if len(judges) > 1:
        return [f"{first}.", _with_gains(list(judges.values()), "judge")]
    (J,) = judges.values()
    return [
        f"{first}{_against(J, 'the judge')}.",
        _gain(J, "Brier loss", "the judge", "within ordered pairs"),
    ]


_BY_KIND: dict[str, Callable[[Fields], list[str]]] = {
    "report": _report,
    "compare": _comparison,
    "scan": _scan,
    "tasks": _benchmark,
    "judge": _judges,
}


def sentence(R: Fields) -> str:
    return one_line(" ".join(filter(None, _BY_KIND[R["kind"]](R))))
