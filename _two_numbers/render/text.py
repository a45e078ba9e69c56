"""What a report says: the conclusion first, then the numbers behind it.

Nothing here may call information absent, or sound as if a model carried over to unseen groups.
"""

from __future__ import annotations

from collections.abc import Callable, Iterator

import numpy as np

from _two_numbers.base.errors import counted, listing
from _two_numbers.base.keys import EXCEEDS, interval_of, is_interval, side_of
from _two_numbers.base.result import MIN_GROUPS
from _two_numbers.render import grids
from _two_numbers.render.grids import Grid
from _two_numbers.render.words import (
    Fields,
    baseline_name,
    bracketed,
    differ,
    digits,
    judges_of,
    left_out,
    level_of,
    loss_name,
    metric_with_direction,
    retention_text,
    shown,
    times_picked,
)

Line = tuple[str, str]  # a label, and what is said under it
Paragraph = list[Line] | Grid


# ---- Conclusions ---------------------------------------------------------------------------------


def _verdict(R: Fields) -> str:
    gap = f"H - B = {shown(R, 'gap', '+')}"
    if R["resolved"]:
        return f"{R['verdict']}, and the gap is resolved: {gap}"
    if R["verdict"] == EXCEEDS and side_of(R.get("gap_ci")):
        ahead = side_of(R.get("gap_strong_ci")) == side_of(R["gap_ci"])
        why = "within ordered pairs" if ahead else "against the strong baseline"
        return f"{R['verdict']}, but that is unresolved {why}: {gap}"
    return f"{R['verdict']}, but the gap is unresolved: {gap}"


def _reading(R: Fields) -> Iterator[str]:
    evidence = R.get("evidence", R)
    if R["reading"] == "gain":
        yield "There is a gain below the group."
    elif R["reading"] == "signal":
        share = shown(R, "CPG_recalibrated")
        yield f"Recalibrated, the model removes {share} of the baseline's {loss_name(R)}."
        yield "It tracks the target within groups, but as it stands no gain there is resolved."
    elif R["reading"] == "averages":
        yield "The gain is read as better group averages; none is resolved within groups."
    elif R["reading"] == "worse":
        yield f"The model does worse than the baseline on {loss_name(R)}."
    elif not R["settings"]["n_boot"]:
        yield "No intervals were computed, so nothing is resolved."
    elif side_of(interval_of(evidence, "CPG")) > 0:
        yield "The baseline is improved on, but these rows cannot tell whether within groups."
    else:
        yield "No improvement is resolved on these rows, which does not rule one out."
    if differ({"basis": evidence["CPG"], **R}, "basis", "CPG") or R.get("n_copies"):
        yield f"This rests on {_basis(R)}: CPG {shown(evidence, 'CPG')}."


def _basis(R: Fields) -> str:
    """What the reading was taken from, where that is not the CPG line."""
    readouts, parts = set(np.ravel(R.get("best_readout", []))), []
    if "joint" in R and "joint" in readouts:
        parts.append("the joint fit" if len(readouts) == 1 else "each fold's better readout")
    if R.get("n_copies"):
        parts.append(f"all but the {counted(R['n_copies'], 'row')} with an exact copy in training")
    return ", on ".join(parts)


def _conclusion_lines(R: Fields) -> Iterator[Line]:
    if "reading" in R and "CPG_undefined" not in R:
        for number, sentence in enumerate(_reading(R)):
            yield "" if number else "Reading", sentence
    if "verdict" in R:
        yield "Verdict", _verdict(R)


# ---- One model -----------------------------------------------------------------------------------


def _pairs(pairing: Fields) -> str:
    pairs = [f"{column} for {label}" for column, label in pairing.items()]
    return ", ".join(pairs if len(pairs) < 7 else [*pairs[:6], "and so on (see the key 'pairing')"])


def _target_name(R: Fields) -> str:
    names, classes = R["settings"]["y"], R["settings"]["classes"]
    target = (
        ", ".join(names) if len(names) < 7 else f"{names[0]} to {names[-1]} ({len(names):,} axes)"
    )
    return f"{target} (classes {listing(classes, 4)})" if classes else target


def _over_folds(R: Fields) -> str:
    if "n_folds" not in R:
        return ""
    random = isinstance(R["settings"]["folds"], int)
    return f", over {counted(R['n_folds'], 'random fold' if random else 'fold')}"


def _dropped_lines(R: Fields) -> Iterator[Line]:
    if R.get("dropped_rows"):
        yield "", left_out(R["dropped_rows"])


def _scope_lines(R: Fields) -> Iterator[Line]:
    settings = R["settings"]
    grouping = "a resolution oracle, cut from the target" if R["oracle"] else settings["group"]
    yield "Target", f"{_target_name(R)}, grouped by {grouping}"
    if "pairing" in R:
        yield "Columns", _pairs(R["pairing"])
    rows = f"{counted(R['n_test'], 'test row')} in {counted(R['n_groups_test'], 'group')}"
    yield "Rows", rows + _over_folds(R)
    if R["unseen_test_rows"]:
        fate = (
            "given its parent's or the global mean"
            if settings["parent"]
            else "given the global mean"
        )
        if settings.get("crossed"):
            fate = "given the other effects"
        if settings["unseen"] == "drop":
            fate = "left out"
        yield "", f"{counted(R['unseen_test_rows'], 'row')} with a group unseen in training, {fate}"
    yield from _dropped_lines(R)
    if "repeats" in R:
        repeats = R["repeats"]
        medians = [
            f"{key} {digits(repeats[key + '_median'])}, range {bracketed(repeats[key + '_range'])}"
            for key in ("B", "CPG")
            if key + "_median" in repeats
        ]
        yield "Medians", "; ".join(medians)
        yield "", f"over {repeats['n']} partitions; the other lines are of the first"


def _model_name(R: Fields) -> str:
    settings = R["settings"]
    if settings["pred"]:
        return "the predictions"
    if settings.get("score"):
        return "the score"
    return "the model alone" if settings.get("model") else "a ridge probe on the features"


def _strong_lines(R: Fields, what: str) -> Iterator[Line]:
    if differ(R, "B_strong", "B"):
        gap = f"; H - strong B = {shown(R, 'gap_strong', '+')}" if "verdict" in R else ""
        yield "", f"{digits(R['B_strong'])}  from the strong baseline, {what}{gap}"


def _score_lines(R: Fields) -> Iterator[Line]:
    metric = metric_with_direction(R)
    knows = "the resolution oracle" if R["oracle"] else "the group"
    source = baseline_name(R, knows) if "B_group" in R else f"{knows} alone"
    yield "B", R.get("B_undefined") or f"{shown(R, 'B')}  {metric} from {source}"
    if "B_group" in R:
        yield "", f"{digits(R['B_group'])}  from {knows} alone"
    yield from _strong_lines(R, "shrunken")
    if R["settings"]["headline"] is not None and "H" in R:
        here = f"; {digits(R['H_computed'])} as computed here" if "H_computed" in R else ""
        yield "H", f"{digits(R['H'])}  as published{here}"
    elif "H" in R:
        yield "H", R.get("H_undefined") or f"{digits(R['H'])}  {metric} from {_model_name(R)}"
    averages = [
        f"{key} {digits(R[key + '_pooled'])} pooled, {digits(R[key + '_folds'])} as a mean"
        for key in ("B", "H")
        if differ(R, key + "_pooled", key + "_folds")
    ]
    if averages:
        yield "Folds", "; ".join(averages)
    if R.get("ci_scores_undefined_share") and "n_folds" in R and not is_interval(R["B_ci"]):
        yield "", "the folds are too small for an interval; try the pooled average"


def _split(numbers: Fields) -> str:
    between = digits(numbers["between_cell_part"], "+")
    return f"{shown(numbers, 'within_cell_part', '+')} within cells, {between} in cell means"


def _gain_lines(R: Fields) -> Iterator[Line]:
    if "CPG_undefined" in R:
        yield "CPG", f"undefined: {R['CPG_undefined']}"
    if "CPG" not in R or "CPG_undefined" in R:
        return
    remover = "the joint fit" if R["settings"].get("readout") == "joint" else "the model"
    yield "CPG", f"{shown(R, 'CPG')}  share of the baseline's {loss_name(R)} that {remover} removes"
    if "CPG_alone" in R:
        yield "", f"{shown(R, 'CPG_alone')}  for the model alone, without the group"
    if not R["n_rows_within"]:
        yield "Split", "each cell has one test row, so nothing within cells could be tested"
    else:
        yield "Split", _split(R) + (f"; shuffle p = {R['null_p']:.2g}" if "null_p" in R else "")
    if "joint" in R:
        joint = R["joint"]
        split = f": {_split(joint)}" if R["n_rows_within"] and "within_cell_part" in joint else ""
        yield "Joint", f"{shown(joint, 'CPG')}  joint fit{split}"
    if "CPG_ci_jackknife" in R and side_of(interval_of(R, "CPG")) > 0:
        many = side_of(R["CPG_ci_jackknife"]) > 0
        spread = (
            "the gain is spread over many groups" if many else "a few groups may carry the gain"
        )
        yield (
            "Groups",
            f"{bracketed(R['CPG_ci_jackknife']) or 'undefined'}  CPG over whole groups: {spread}",
        )


def _note_lines(R: Fields) -> Iterator[Line]:
    notes = list(R.get("notes", []))
    if R.get("pred_loses_to_mean"):
        notes.append(
            "The predictions lose to the global mean; a zero-shot score goes in score= (--score)."
        )
    if R["settings"].get("score") and "weights" in R and (np.array(R["weights"]) < 0).all():
        notes.append(
            "The score runs against the target within groups; if lower is better, negate it."
        )
    if R["settings"].get("alphas") and np.any(R.get("alpha_at_edge")):
        notes.append("A chosen penalty is at the edge of those given.")
    for name, level in R.get("profile", {}).items():
        if "within_ci" in level and level["n_cells"] < MIN_GROUPS:
            notes.append(f"{name} has under {MIN_GROUPS} cells, so its intervals are rough.")
    for kind, what in (("scores", "B"), ("rows", "CPG")):
        if share := R.get(f"ci_{kind}_undefined_share"):
            notes.append(f"{what} is undefined on {share:.2%} of the resamples.")
    return (("Note", note) for note in notes)


def _footer(R: Fields, units: str) -> list[Line]:
    lines = list(_note_lines(R))
    if R["settings"]["n_boot"]:
        kind = " percentile" if R["settings"]["intervals"] == "percentile" else ""
        held = f"Brackets: {level_of(R)}{kind} intervals over {units}, with predictions held fixed."
        lines.append(("", held))
    return lines


def _row_units(R: Fields) -> str:
    units = "clusters" if R["settings"]["clusters"] else "rows"
    return f"{units} (whole cells for levels)" if "profile" in R and "CPG" in R else units


def _report(R: Fields) -> Iterator[Paragraph]:
    yield list(_conclusion_lines(R))
    yield [*_scope_lines(R), *_score_lines(R), *_gain_lines(R)]
    yield from grids.profile_grids(R)
    yield _footer(R, _row_units(R))


# ---- Several candidates, groupings or tasks ------------------------------------------------------


def _by_chance(R: Fields, count: int) -> str:
    """How many of `count` intervals would lie above zero by chance."""
    return f"{count * (1 - R['settings']['confidence']) / 2:.1f}"


def _picks(R: Fields, selection: Fields) -> str:
    picks = times_picked(R, selection)
    if len(selection["selected_names"]) == 1:
        return next(iter(picks))
    return ", ".join(f"{name} ({counted(n, 'fold')})" for name, n in picks.most_common())


def _comparison(R: Fields) -> Iterator[Paragraph]:
    main = R.get("selected", R)
    if "selected" in R:
        lines = [("Selected", f"{_picks(R, R)}, chosen on training rows only")]
        lines += [("", f"{model}: {_picks(R, M)}") for model, M in R.get("models", {}).items()]
        yield [*lines, *_conclusion_lines(main)]
    yield from grids.candidate_grids(R)
    pairings = [
        ("Columns", _pairs(C["pairing"])) for C in R["candidates"].values() if "pairing" in C
    ]
    yield [*_scope_lines(main), *dict.fromkeys(pairings), *_score_lines(main), *_gain_lines(main)]
    yield from grids.profile_grids(main)
    caution = "The best CPG in the table is optimistic; quote the selected one."
    if "selected" not in R:
        caution = (
            "None is selected: the best in the table was picked on test rows, so is optimistic."
        )
    if (count := len(R["candidates"])) >= 10:
        caution += f" Noise would give about {_by_chance(R, count)} false readings."
    yield [("Note", caution), *_footer({**main, "notes": R["notes"]}, _row_units(main))]


def _scan(R: Fields) -> Iterator[Paragraph]:
    name, top = next(iter(R["groupings"].items()))
    best = top.get("B_undefined") or f"B = {shown(top, 'B')} in {metric_with_direction(R)}"
    lines = [
        ("Top", f"{name}: {best}"),
        ("", "It was picked on these rows, so its B is optimistic."),
    ]
    if "verdict" in top:
        lines.append(("Verdict", _verdict(top)))
    yield lines
    yield grids.scan_grid(R)
    lines = [
        ("Target", _target_name(R)),
        ("Rows", counted(R["n_test"], "test row") + _over_folds(R)),
    ]
    lines += _dropped_lines(R)
    if "H" in top:
        source = (
            "as published" if R["settings"]["headline"] is not None else f"from {_model_name(R)}"
        )
        lines.append(("H", f"{digits(top['H'])}  {source}"))
    if R["settings"]["covariates"] or R["settings"]["crossed"]:
        lines.append(("B", f"from {baseline_name(R, 'each column')}"))
    if any(G["cut"] for G in R["groupings"].values()):
        lines.append(("Note", "A column marked (cut) holds many numbers, cut at training deciles."))
    yield lines + _footer(R, _row_units(R))


def _benchmark_lead(R: Fields) -> Iterator[Line]:
    models = [M for M in R["models"].values() if "verdict" in M]
    if len(models) == 1:
        yield "Verdict", f"On average, {_verdict(models[0])}"
    elif models:
        ahead = [M["resolved"] for M in models if M["verdict"] == EXCEEDS]
        behind = [M["resolved"] for M in models if M["verdict"] != EXCEEDS]
        verdict = f"On average, B reaches {len(behind)} of the {len(models)} models"
        verdict += f" ({sum(behind)} resolved)" if behind else ""
        verdict += f", and is exceeded by {len(ahead)} ({sum(ahead)} resolved)" if ahead else ""
        yield "Verdict", f"{verdict}."
    source = f"{baseline_name(R)} alone, over {counted(R['n_tasks'], 'task')}"
    yield "B", f"{shown(R, 'B')}  mean {metric_with_direction(R)} from {source}"
    yield from _strong_lines(R, "shrunken")


def _task_rows(R: Fields) -> str:
    rows, first = counted(R["n_test"], "test row"), next(iter(R["tasks"].values()))
    if "n_folds" not in first:
        return rows
    how = "pooled" if R["settings"]["average"] == "pooled" else "averaged"
    return f"{rows}; in each task, scores are {how}{_over_folds({**R, **first})[1:]}"


def _benchmark(R: Fields) -> Iterator[Paragraph]:
    yield list(_benchmark_lead(R))
    lines = [
        ("Target", _target_name(R)),
        ("Rows", _task_rows(R)),
        *_dropped_lines(R),
    ]
    if R["models"]:
        yield grids.tasks_grid(R)
        chance = _by_chance(R, R["n_tasks"])
        counts = "Above and below count the tasks whose gap is resolved"
        lines.append(("Counts", f"{counts}; chance would give about {chance} each way."))
    if any("n_gain" in M for M in R["models"].values()):
        lines.append(("", "Gains counts the tasks that read as a gain below the group."))
    lines += [
        ("Note", f"{name}'s H is as published; its predictions give {digits(M['H_computed'])}.")
        for name, M in R["models"].items()
        if differ(M, "H_computed", "H")
    ]
    lines += [("Skipped", f"{name}: {reason}") for name, reason in R["skipped"].items()]
    for key, what in (
        ("published_only", "Published, but not in the data"),
        ("data_only", "In the data, but not published"),
    ):
        if R[key]:
            lines.append(("Note", f"{what}: {listing(R[key], 50)}"))
    yield lines + _footer(R, "tasks")


# ---- Judges --------------------------------------------------------------------------------------

_JUDGE_READINGS = {
    "gain": "The judge adds to what the models' identity tells.",
    "signal": "The judge tracks the human vote within ordered pairs, but no gain is resolved.",
    "averages": "No gain is resolved within ordered pairs; identity and position could give it.",
    "worse": "Adding the judge does worse than the models' identity alone.",
    "unresolved": "No gain from the judge is resolved within ordered pairs, nor ruled out.",
}


def _judge_conclusion(J: Fields) -> Iterator[Line]:
    if "CPG_undefined" not in J:
        yield "Reading", _JUDGE_READINGS[J["reading"]]
    yield "Verdict", _verdict(J)
    kept = {"judge_ties_kept": "judge ties kept at half credit", "all_kept": "every vote kept"}
    for key, name in kept.items():
        ties = J["ties"][key]
        if np.sign(ties["gap"]) != np.sign(J["gap"]):
            scores = f"H {digits(ties['H'])}, B {digits(ties['B'])}"
            yield (
                "Ties",
                f"the gap changes sign with {name} ({counted(ties['n'], 'vote')}, {scores})",
            )
            yield "", _verdict(ties)


def _judge_lines(J: Fields) -> Iterator[Line]:
    yield "B", f"{shown(J, 'B')}  agreement from picking the stronger model, answers unseen"
    yield from _strong_lines(J, "Bradley-Terry")
    yield "H", f"{shown(J, 'H')}  agreement of the judge with the human vote"
    yield "RDR", f"{shown(J, 'RDR')}  share of the baseline's disagreement that the judge removes"
    if "CPG_undefined" in J:
        yield "CPG", f"undefined: {J['CPG_undefined']}"
    else:
        yield "CPG", f"{shown(J, 'CPG')}  share of the Brier loss removed by adding the judge"
        yield "", f"{shown(J, 'within_cell_part', '+')} of it lies within model pairs"
    if J.get("triads", {}).get("n"):
        judge, human = (digits(J["triads"][f"RDR_{who}"]) for who in ("judge", "second_human"))
        triads = counted(J["triads"]["n"], "triad")
        yield "Triads", f"RDR {judge} for the judge, {human} for a second human, on {triads}"


def _judges(R: Fields) -> Iterator[Paragraph]:
    questions = f"on {counted(R['n_questions'], 'question')}, among {R['n_models']:,} models"
    scope = [("Votes", retention_text(R["retention"])), ("", questions), *_dropped_lines(R)]
    if "judges" in R:
        yield grids.judge_grid(R)
        yield scope
        for name, J in judges_of(R).items():
            own = [("Judge", str(name)), ("", f"on its own: {retention_text(J['retention'])}")]
            yield [*own, *_judge_conclusion(J), *_judge_lines(J)]
    else:
        yield list(_judge_conclusion(R))
        yield [*scope, *_judge_lines(R)]
    yield _footer(R, "questions")


_BY_KIND: dict[str, Callable[[Fields], Iterator[Paragraph]]] = {
    "report": _report,
    "compare": _comparison,
    "scan": _scan,
    "tasks": _benchmark,
    "judge": _judges,
}


def paragraphs(R: Fields) -> list[Paragraph]:
    """The whole text, as labelled lines and tables."""
    return [paragraph for paragraph in _BY_KIND[R["kind"]](R) if paragraph]
