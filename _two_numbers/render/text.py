"""What a report shows on the screen: the conclusion first, then the numbers behind it."""

from collections.abc import Iterator, Mapping
from dataclasses import replace

import numpy as np

from _two_numbers.base.errors import counted, left_out, listing
from _two_numbers.base.result import EXCEEDS, MIN_GROUPS, Gain, Repeats, Result
from _two_numbers.render import tables, words
from _two_numbers.render.claims import word_claim
from _two_numbers.render.document import Block, Line
from _two_numbers.render.words import (
    bracketed,
    columns_of,
    digits,
    how_many,
    named,
    settings_of,
    shown,
)

# ---- Lines that several kinds share --------------------------------------------------------------


def _claim_lines(part: Result, report: Result) -> Iterator[Line]:
    claim = word_claim(part, report)
    for number, sentence in enumerate(claim.reading):
        yield Line("" if number else "Reading", sentence)
    if claim.verdict:
        yield Line("Verdict", claim.verdict)


def _target_name(result: Result) -> str:
    names, classes = settings_of(result).y, settings_of(result).classes
    target = ", ".join(names)
    if len(names) > 6:
        target = f"{names[0]} to {names[-1]} ({len(names):,} axes)"
    return f"{target} (classes {listing(classes, 4)})" if classes else target


def _model_name(result: Result) -> str:
    settings = settings_of(result)
    if settings.pred:
        return "the predictions"
    if settings.score:
        return "the score"
    return "the model alone" if settings.model else "a ridge probe on the features"


def _over_folds(part: Result, report: Result) -> str:
    is_random = isinstance(settings_of(report).folds, int)
    return f"over {how_many(part.scope.n_folds, 'random fold' if is_random else 'fold')}"


def _rows_line(result: Result) -> Line:
    rows = how_many(result.scope.n_test, "test row")
    if result.scope.n_groups_test:
        rows += f" in {counted(result.scope.n_groups_test, 'group')}"
    if result.scope.n_folds:
        rows += f", {_over_folds(result, result)}"
    return Line("Rows", rows)


def _dropped_lines(result: Result) -> Iterator[Line]:
    if result.dropped_rows:
        yield Line("", left_out(result.dropped_rows))


def _strong_lines(part: Result, method: str) -> Iterator[Line]:
    if words.strong_differs(part):
        text = f"{digits(part.baselines.B_strong.value)}  from the strong baseline, {method}"
        if part.claim.verdict:
            text += f"; H - strong B = {shown(part.headline.gap_strong, '+')}"
        yield Line("", text)


def _remarks(result: Result) -> Iterator[str]:
    """What was out of the ordinary in each model's predictions, over all of its tasks."""
    parts = words.candidates_of(result) or [("", result.together or result)]
    if result.tasks:
        parts = [model for _, task in named(result.tasks) for model in named(task.models)]
    for name in dict(parts):
        own = [part.remarks for each, part in parts if each == name]
        whose = f" of {name}" if name else ""
        if count := sum(remarks.n_no_class or 0 for remarks in own):
            rows = counted(count, "row")
            yield f"The predicted label{whose} is no class, and so wrong, in {rows}."
        if any(remarks.pred_in_percent for remarks in own):
            yield f"The predictions{whose} were read as percentages."


def _notes(result: Result) -> Iterator[str]:
    settings, choices = settings_of(result), result.choices
    yield from result.notes or []
    yield from _remarks(result)
    if result.details.pred_loses_to_mean:
        yield "The predictions lose to the global mean; a zero-shot score goes in score= (--score)."
    if settings.alphas and np.any(choices.alpha_at_edge):
        yield "A chosen penalty is at the edge of those given."
    for name, level in named(result.profile):
        if level.gain.within_cell_part.interval and (level.scope.n_cells or 0) < MIN_GROUPS:
            yield f"{name} has under {MIN_GROUPS} cells, so its intervals are rough."
    for name, estimate in (("B", result.baselines.B), ("CPG", result.gain.CPG)):
        if estimate.undefined_share:
            yield f"{name} is undefined on {estimate.undefined_share:.2%} of the resamples."


def _footer(result: Result, units: str) -> Iterator[Line]:
    settings = settings_of(result)
    yield from (Line("Note", note) for note in _notes(result))
    if settings.n_boot:
        kind = "percentile intervals" if settings.intervals == "percentile" else "intervals"
        level = words.confidence_level(result)
        yield Line("", f"Brackets: {level} {kind} over {units}, with predictions held fixed.")


def _row_units(result: Result) -> str:
    units = result.scope.resampled or ("clusters" if settings_of(result).clusters else "rows")
    if result.profile and result.gain.CPG.computed:
        return f"{units} (whole cells for levels)"
    return units


def _by_chance(result: Result, count: int) -> str:
    """How many of `count` intervals would lie above zero by chance."""
    return f"{count * (1 - settings_of(result).confidence) / 2:.1f}"


# ---- One model -----------------------------------------------------------------------------------


def _pairing_line(pairing: Mapping[str, str]) -> Line:
    pairs = [f"{column} for {label}" for column, label in pairing.items()]
    if len(pairs) > 6:
        pairs[6:] = ["and so on (see the key 'pairing')"]
    return Line("Columns", ", ".join(pairs))


def _fate_of_unseen(result: Result) -> str:
    settings = settings_of(result)
    if settings.unseen == "drop":
        return "left out"
    if settings.crossed:
        return "given the other effects"
    return "given its parent's or the global mean" if settings.parent else "given the global mean"


def _repeat_lines(repeats: Repeats) -> Iterator[Line]:
    medians = f"B {digits(repeats.B_median)}, range {bracketed(repeats.B_range)}"
    if repeats.CPG_median is not None:
        medians += f"; CPG {digits(repeats.CPG_median)}, range {bracketed(repeats.CPG_range)}"
    yield Line("Medians", medians)
    yield Line("", f"over {repeats.n} partitions; the other lines are of the first")


def _scope_lines(result: Result) -> Iterator[Line]:
    grouping = settings_of(result).group
    if result.scope.oracle:
        grouping = "a resolution oracle, cut from the target"
    yield Line("Target", f"{_target_name(result)}, grouped by {grouping}")
    if result.pairing:
        yield _pairing_line(result.pairing)
    yield _rows_line(result)
    if result.scope.unseen_test_rows:
        rows = counted(result.scope.unseen_test_rows, "row")
        yield Line("", f"{rows} with a group unseen in training, {_fate_of_unseen(result)}")
    yield from _dropped_lines(result)
    if result.repeats:
        yield from _repeat_lines(result.repeats)


def _score_lines(result: Result) -> Iterator[Line]:
    baselines, metric = result.baselines, words.metric_with_direction(result)
    B, H, H_computed = baselines.B, result.headline.H, result.headline.H_computed
    group = "the resolution oracle" if result.scope.oracle else "the group"
    group = words.parent_in_use(result) or group
    source = words.baseline_name(result, group) if baselines.B_group.computed else f"{group} alone"
    yield Line("B", B.undefined or f"{shown(B)}  {metric} from {source}")
    if baselines.B_group.defined:
        yield Line("", f"{digits(baselines.B_group.value)}  from {group} alone")
    yield from _strong_lines(result, "shrunken")
    if H.computed and settings_of(result).headline is not None:
        here = f"; {digits(H_computed.value)} as computed here" if H_computed.computed else ""
        yield Line("H", f"{digits(H.value)}  as published{here}")
    elif H.computed:
        yield Line("H", H.undefined or f"{digits(H.value)}  {metric} from {_model_name(result)}")
    averages = [
        f"{name} {digits(pooled.value)} pooled, {digits(mean.value)} as a mean"
        for name, pooled, mean in (
            ("B", baselines.B_pooled, baselines.B_folds),
            ("H", result.details.H_pooled, result.details.H_folds),
        )
        if words.differs(pooled, mean)
    ]
    if averages:
        yield Line("Folds", "; ".join(averages))
    if B.undefined_share and result.scope.n_folds and not bracketed(B.interval):
        yield Line("", "the folds are too small for an interval; try the pooled average")


def _split(gain: Gain) -> str:
    between = digits(gain.between_cell_part.value, "+")
    return f"{shown(gain.within_cell_part, '+')} within cells, {between} in cell means"


def _gain_lines(result: Result) -> Iterator[Line]:
    gain, joint, details = result.gain, result.joint, result.details
    if gain.CPG.undefined:
        yield Line("CPG", f"undefined: {gain.CPG.undefined}")
    if gain.CPG.undefined or not gain.CPG.computed:
        return
    remover = "the joint fit" if settings_of(result).readout == "joint" else "the model"
    meaning = f"share of the baseline's {words.loss_name(result)} that {remover} removes"
    yield Line("CPG", f"{shown(gain.CPG)}  {meaning}")
    if details.CPG_alone.computed:
        yield Line("", f"{shown(details.CPG_alone)}  for the model alone, without the group")
    if not result.scope.n_rows_within:
        yield Line("Split", "each cell has one test row, so nothing within cells could be tested")
    elif details.null_p is None:
        yield Line("Split", _split(gain))
    else:
        yield Line("Split", f"{_split(gain)}; shuffle p = {details.null_p:.2g}")
    if joint:
        text = f"{shown(joint.CPG)}  joint fit"
        if result.scope.n_rows_within and joint.within_cell_part.computed:
            text += f": {_split(joint)}"
        yield Line("Joint", text)
    if gain.CPG_ci_jackknife and gain.CPG.side > 0:
        spread = "a few groups may carry the gain"
        if gain.CPG_ci_jackknife.side > 0:
            spread = "the gain is spread over many groups"
        interval = bracketed(gain.CPG_ci_jackknife) or "undefined"
        yield Line("Groups", f"{interval}  CPG over whole groups: {spread}")


def _report(result: Result) -> Iterator[Block]:
    yield list(_claim_lines(result, result))
    yield [*_scope_lines(result), *_score_lines(result), *_gain_lines(result)]
    yield from tables.profile_tables(result)
    yield list(_footer(result, _row_units(result)))


# ---- Several candidates, groupings or tasks ------------------------------------------------------


def _picks(result: Result, selection: Result) -> str:
    picks = words.times_picked(result, selection)
    if picks.total() == 1:
        return next(iter(picks))
    return ", ".join(f"{name} ({counted(n, 'fold')})" for name, n in picks.most_common())


def _comparison(result: Result) -> Iterator[Block]:
    main, candidates = result.selected or result, named(result.candidates)
    caution = "None is selected: the best in the table was picked on test rows, so is optimistic."
    if result.selected:
        caution = "The best CPG in the table is optimistic; quote the selected one."
        yield [
            Line("Selected", f"{_picks(result, result)}, chosen on training rows only"),
            *(Line("", f"{name}: {_picks(result, model)}") for name, model in named(result.models)),
            *_claim_lines(main, main),
        ]
    yield from tables.candidate_tables(result)
    pairings = dict.fromkeys(_pairing_line(part.pairing) for _, part in candidates if part.pairing)
    yield [*_scope_lines(main), *pairings, *_score_lines(main), *_gain_lines(main)]
    yield from tables.profile_tables(main)
    yield [Line("Note", caution), *_footer(replace(main, notes=result.notes), _row_units(main))]


def _scan(result: Result) -> Iterator[Block]:
    settings, columns = settings_of(result), columns_of(result)
    name, top = columns[0]
    B, H = top.baselines.B, top.headline.H
    best = B.undefined or f"B = {shown(B)} in {words.metric_with_direction(result)}"
    lead = [
        Line("Top", f"{name}: {best}"),
        Line("", "It was picked on these rows, so its B is optimistic."),
    ]
    yield [*lead, *_claim_lines(top, result)]
    yield tables.scan_table(result)
    lines = [Line("Target", _target_name(result)), _rows_line(result), *_dropped_lines(result)]
    if H.computed:
        source = f"from {_model_name(result)}" if settings.headline is None else "as published"
        lines.append(Line("H", f"{digits(H.value)}  {source}"))
    if settings.covariates or settings.crossed:
        lines.append(Line("B", f"from {words.baseline_name(result, 'each column')}"))
    yield [*lines, *_footer(result, _row_units(result))]


def _benchmark_lead(result: Result) -> Iterator[Line]:
    models = [model for _, model in named(result.models) if model.claim.verdict]
    if len(models) == 1:
        yield Line("Verdict", f"On average, {word_claim(models[0], result).verdict}")
    elif models:
        ahead = [model.claim.resolved for model in models if model.claim.verdict == EXCEEDS]
        behind = [model.claim.resolved for model in models if model.claim.verdict != EXCEEDS]
        verdict = f"On average, B reaches {len(behind)} of the {len(models)} models"
        if behind:
            verdict += f" ({behind.count(True)} resolved)"
        if ahead:
            verdict += f", and is exceeded by {len(ahead)} ({ahead.count(True)} resolved)"
        yield Line("Verdict", f"{verdict}.")
    score = f"{shown(result.baselines.B)}  mean {words.metric_with_direction(result)}"
    tasks = how_many(result.scope.n_tasks, "task")
    yield Line("B", f"{score} from {words.baseline_name(result)} alone, over {tasks}")
    yield from _strong_lines(result, "shrunken")


def _benchmark_lines(result: Result) -> Iterator[Line]:
    models, (_, first_task) = named(result.models), named(result.tasks)[0]
    yield Line("Target", _target_name(result))
    rows = how_many(result.scope.n_test, "test row")
    if first_task.scope.n_folds:
        how = "pooled" if settings_of(result).average == "pooled" else "averaged"
        rows += f"; in each task, scores are {how} {_over_folds(first_task, result)}"
    yield Line("Rows", rows)
    yield from _dropped_lines(result)
    if models:
        chance = _by_chance(result, result.scope.n_tasks or 0)
        counts = "Above and below count the tasks whose gap is resolved"
        yield Line("Counts", f"{counts}; chance would give about {chance} each way.")
    if any(model.task_counts.n_gain is not None for _, model in models):
        yield Line("", "Gains counts the tasks that read as a gain below the group.")
    for name, model in models:
        if words.differs(model.headline.H_computed, model.headline.H):
            own = digits(model.headline.H_computed.value)
            yield Line("Note", f"{name}'s H is as published; its predictions give {own}.")
    for name, reason in (result.skipped or {}).items():
        yield Line("Skipped", f"{name}: {reason}")
    if result.published_only:
        yield Line("Note", f"Published, but not in the data: {listing(result.published_only, 50)}")
    if result.data_only:
        yield Line("Note", f"In the data, but not published: {listing(result.data_only, 50)}")


def _benchmark(result: Result) -> Iterator[Block]:
    yield list(_benchmark_lead(result))
    if result.models:
        yield tables.benchmark_table(result)
    yield [*_benchmark_lines(result), *_footer(result, "tasks")]


# ---- Judges --------------------------------------------------------------------------------------

_TIES_KEPT = {"judge_ties_kept": "judge ties kept at half credit", "all_kept": "every vote kept"}


def _judge_lead(judge: Result, report: Result) -> Iterator[Line]:
    yield from _claim_lines(judge, report)
    for name, kept in named(judge.ties):
        if np.sign(kept.headline.gap.value) != np.sign(judge.headline.gap.value):
            votes = how_many(kept.scope.n, "vote")
            scores = f"H {digits(kept.headline.H.value)}, B {digits(kept.baselines.B.value)}"
            yield Line("Ties", f"the gap changes sign with {_TIES_KEPT[name]} ({votes}, {scores})")
            yield Line("", word_claim(kept, report).verdict)


def _judge_lines(judge: Result) -> Iterator[Line]:
    B, H, RDR, gain = judge.baselines.B, judge.headline.H, judge.headline.RDR, judge.gain
    yield Line("B", f"{shown(B)}  agreement from picking the stronger model, answers unseen")
    yield from _strong_lines(judge, "Bradley-Terry")
    yield Line("H", f"{shown(H)}  agreement of the judge with the human vote")
    yield Line("RDR", f"{shown(RDR)}  share of the baseline's disagreement that the judge removes")
    if gain.CPG.undefined:
        yield Line("CPG", f"undefined: {gain.CPG.undefined}")
    else:
        yield Line("CPG", f"{shown(gain.CPG)}  share of the Brier loss removed by adding the judge")
        yield Line("", f"{shown(gain.within_cell_part, '+')} of it lies within model pairs")
    if judge.triads and judge.triads.n:
        own, human = digits(judge.triads.RDR_judge), digits(judge.triads.RDR_second_human)
        triads = counted(judge.triads.n, "triad")
        yield Line("Triads", f"RDR {own} for the judge, {human} for a second human, on {triads}")


def _judges(result: Result) -> Iterator[Block]:
    questions = how_many(result.scope.n_questions, "question")
    scope = [
        Line("Votes", str(result.retention)),
        Line("", f"on {questions}, among {how_many(result.scope.n_models, 'model')}"),
        *_dropped_lines(result),
    ]
    if result.judges:
        yield tables.judge_table(result)
        yield scope
        for name, judge in words.judges_of(result):
            heading = [Line("Judge", name), Line("", f"on its own: {judge.retention}")]
            yield [*heading, *_judge_lead(judge, result), *_judge_lines(judge)]
    else:
        yield list(_judge_lead(result, result))
        yield [*scope, *_judge_lines(result)]
    yield list(_footer(result, "questions"))


def blocks(result: Result) -> list[Block]:
    """The whole text, as labelled lines and tables."""
    by_kind = {"compare": _comparison, "scan": _scan, "tasks": _benchmark, "judge": _judges}
    return [block for block in by_kind.get(result.kind or "", _report)(result) if block]
