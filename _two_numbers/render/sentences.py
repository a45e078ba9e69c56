"""A report in one or two sentences for a paper."""

from collections import Counter

from _two_numbers.base.errors import counted, one_line
from _two_numbers.base.result import Result
from _two_numbers.render.claims import standing, word_claim
from _two_numbers.render.words import (
    Named,
    baseline_name,
    candidates_of,
    columns_of,
    confidence_level,
    how_many,
    judges_of,
    metric_with_direction,
    named,
    settings_of,
    shown,
    times_picked,
)


def _b_with_level(part: Result, report: Result) -> str:
    """B's interval comes first, so it names the level of them all."""
    return shown(part.baselines.B).replace("[", f"[{confidence_level(report)} CI ")


def _baseline(part: Result, report: Result, knows: str) -> str:
    score = f"no defined {metric_with_direction(report)}"
    if part.baselines.B.defined:
        score = f"{metric_with_direction(report)} {_b_with_level(part, report)}"
    return f"Knowing only {knows} gives {score} on {how_many(report.scope.n_test, 'held-out row')}"


def _with_claim(baseline: str, part: Result, report: Result, name: str = "") -> str:
    claim = word_claim(part, report, name)
    return f"{baseline}{claim.verdict_clause}. {claim.reading_sentence}".rstrip()


def _tally(parts: Named, noun: str) -> str:
    counts = Counter(standing(part) for _, part in parts)
    tally = (
        f"Of {counted(len(parts), noun)}, the gap to this baseline is resolved as better for "
        f"{counts['better']}, resolved as worse for {counts['worse']} and unresolved for "
        f"{counts['unresolved']}"
    )
    if gains := sum(part.claim.reading == "gain" for _, part in parts):
        return f"{tally}; there is a gain below the group for {gains}."
    return f"{tally}."


def _report(result: Result, name: str = "") -> str:
    return _with_claim(_baseline(result, result, baseline_name(result)), result, result, name)


def _comparison(result: Result) -> str:
    candidates = candidates_of(result)
    if not result.selected:
        return f"{_report(result)} {_tally(candidates, 'candidate')}"
    if settings_of(result).control:
        candidates = candidates[1:]
    picks, among = list(times_picked(result, result)), f"among {len(candidates):,} on training rows"
    if len(picks) == 1:
        return _report(result.selected, f"{picks[0]}, chosen {among},")
    return _report(result.selected, f"the candidate chosen in each fold {among}")


def _scan(result: Result) -> str:
    columns = named(result.groupings)
    name, top = columns_of(result)[0]
    among = counted(len(columns), "column")
    knows = f"{baseline_name(result, name)} (the best of {among} on these rows)"
    return _with_claim(_baseline(top, result, knows), top, result)


def _benchmark(result: Result) -> str:
    baseline = (
        f"Knowing only {baseline_name(result)} gives a mean {metric_with_direction(result)} of "
        f"{_b_with_level(result, result)} over {how_many(result.scope.n_tasks, 'task')}"
    )
    models = named(result.models)
    if not models:
        return f"{baseline}."
    if len(models) > 1:
        gains = [model.task_counts.n_gain or 0 for _, model in models if model.gain.CPG.computed]
        gained = f"; at best, a model gained on {counted(max(gains), 'task')}" if gains else ""
        return f"{baseline}. {_tally(models, 'model').removesuffix('.')}{gained}."
    name, model = models[0]
    counts = model.task_counts
    by_task = (
        f"Task by task, the gap is resolved as better on {counts.n_above}, resolved as worse on "
        f"{counts.n_below} and unresolved on {counts.n_unresolved}"
    )
    if model.gain.CPG.computed:
        by_task += (
            f"; {counts.n_gain} of the {how_many(model.scope.n_tasks, 'task')} gained, and the "
            f"mean CPG is {shown(model.gain.CPG)}"
        )
    return f"{baseline}{word_claim(model, result, name).verdict_clause}. {by_task}."


def _judges(result: Result) -> str:
    baseline = (
        f"Picking the stronger model, answers unseen, agrees with {_b_with_level(result, result)} "
        f"of {how_many(result.scope.n_test, 'human vote')} without ties"
    )
    judges = judges_of(result)
    if len(judges) > 1:
        return f"{baseline}. {_tally(judges, 'judge')}"
    _, judge = judges[0]
    return _with_claim(baseline, judge, result)


def sentence(result: Result) -> str:
    by_kind = {"compare": _comparison, "scan": _scan, "tasks": _benchmark, "judge": _judges}
    return one_line(by_kind.get(result.kind or "", _report)(result))
