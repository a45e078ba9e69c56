"""What a report says."""

from __future__ import annotations

import math
from collections import Counter
from collections.abc import Iterator, Mapping
from typing import Any

import numpy as np

from _two_numbers.errors import counted, listing
from _two_numbers.metrics import METRICS
from _two_numbers.resampling import MIN_GROUPS

_Line = tuple[str, str]  # a label, and what is said under it
_Grid = list[list[str]]  # a header, then rows


def is_number(value: Any) -> bool:
    return value is not None and math.isfinite(value)


def digits(value: Any, sign: str = "") -> str:
    """Three decimals, or more for a small number and where three would round to 1."""
    if not is_number(value):
        return "undefined"
    if abs(value) >= 1000:
        return f"{value:{sign},.0f}"
    if 0 < abs(value) < 0.01:
        return f"{value:{sign}#.2g}"
    digits = next((d for d in range(3, 7) if abs(round(value, d)) != 1), 3)
    return f"{value:{sign}.{digits}f}"


def bracketed(bounds: Any) -> str:
    defined = bounds and all(map(is_number, bounds))
    return f"[{digits(bounds[0])}, {digits(bounds[1])}]" if defined else ""


def interval_of(numbers: Mapping[str, Any], key: str) -> Any:
    """The main interval of a key, if it has one."""
    stem = key.removesuffix("_cell_part")
    return numbers.get(f"{stem}_ci", numbers.get(f"{stem}_ci_rows"))


def _shown(numbers: Mapping[str, Any], key: str, sign: str = "") -> str:
    """A number with its interval."""
    if key not in numbers:
        return ""
    return f"{digits(numbers[key], sign)} {bracketed(interval_of(numbers, key))}".strip()


def _side(bounds: Any) -> int:
    """1 for an interval above zero, -1 for one below, and 0 for any other."""
    return (bounds[0] > 0) - (bounds[1] < 0) if bracketed(bounds) else 0


def metric_name(R: Mapping[str, Any]) -> str:
    names = {"r2": "R2", "pearson": "Pearson r", "spearman": "Spearman rho", "km": "error in km"}
    name = R["metric"]
    return names.get(name, name.upper() if name in ("auroc", "rmse", "mae") else name)


def lower_is_better(R: Mapping[str, Any]) -> bool:
    return R["metric"] in METRICS and METRICS[R["metric"]].sign < 0


def times_picked(R: Mapping[str, Any]) -> Counter[str]:
    return Counter(map(str, R["selected_names"]))


def judges_of(R: Mapping[str, Any]) -> Mapping[str, Any]:
    return R.get("judges") or {R["settings"]["judge"][0]: R}


# ---- What a report says --------------------------------------------------------------------------


def left_out(dropped: Mapping[str, int]) -> str:
    return "left out: " + ", ".join(f"{counted(n, 'row')} with {why}" for why, n in dropped.items())


def _scope_lines(R: Mapping[str, Any]) -> Iterator[_Line]:
    settings = R["settings"]
    grouping = "a resolution oracle, cut from the target" if R["oracle"] else settings["group"]
    folds = f", over {R['n_folds']} folds" if "n_folds" in R else ""
    classes = f" (classes {listing(settings['classes'], 4)})" if settings["classes"] else ""
    yield "Target", f"{', '.join(settings['y'])}{classes}, grouped by {grouping}"
    yield (
        "Rows",
        f"{counted(R['n_test'], 'test row')} in {counted(R['n_groups_test'], 'group')}{folds}",
    )
    if R["unseen_test_rows"]:
        fate = "its parent's or the global mean" if settings["parent"] else "the global mean"
        fate = "left out" if settings["unseen"] == "drop" else f"given {fate}"
        yield "", f"{counted(R['unseen_test_rows'], 'row')} with a group unseen in training, {fate}"
    if R.get("dropped_rows"):
        yield "", left_out(R["dropped_rows"])
    if "repeats" in R:
        repeats = R["repeats"]
        medians = [
            f"{key} {digits(repeats[key + '_median'])}, range {bracketed(repeats[key + '_range'])}"
            for key in ("B", "CPG")
            if key + "_median" in repeats
        ]
        yield "Medians", "; ".join(medians)
        yield "", f"over {repeats['n']} partitions; what follows is the first of them"


def _verdict(R: Mapping[str, Any]) -> str:
    verdict = f"{R['verdict']}: H - B = {_shown(R, 'gap', '+')}"
    return verdict if _side(R.get("gap_ci")) else verdict + "; the gap is unresolved"


def _undefined_draws(R: Mapping[str, Any], *kinds: str) -> Iterator[_Line]:
    for kind in kinds:
        if share := R.get(f"ci_{kind}_undefined_share"):
            yield "", f"{share:.2%} of the draws of {kind} were undefined and are left out"
            if kind == "scores" and share > 0.5 and "n_folds" in R:
                yield "", "the folds are too small for an interval; try the pooled average"


def _headline_lines(R: Mapping[str, Any]) -> Iterator[_Line]:
    metric = metric_name(R) + (" (lower is better)" if lower_is_better(R) else "")
    knows = "the resolution oracle" if R["oracle"] else "the group"
    source = f"{knows} plus covariates" if "B_group" in R else f"{knows} alone"
    yield "B", R.get("B_undefined") or f"{_shown(R, 'B')}  {metric} from {source}"
    if "B_group" in R:
        yield "", f"{digits(R['B_group'])} from {knows} alone"
    if R["settings"]["headline"] is not None:
        here = f"; {digits(R['H_computed'])} as computed here" if "H_computed" in R else ""
        yield "H", f"{digits(R['H'])}  as published{here}"
    elif "H" in R:
        source = "the predictions" if R["settings"]["pred"] else "a ridge probe on the features"
        yield "H", R.get("H_undefined") or f"{digits(R['H'])}  {metric} from {source}"
    if "verdict" in R:
        yield "Verdict", _verdict(R)
    yield from _undefined_draws(R, "scores")
    pooled = [
        f"{key} {digits(R[key + '_pooled'])} pooled, {digits(R[key + '_folds'])} as a mean"
        for key in ("B", "H")
        if key + "_pooled" in R and digits(R[key + "_pooled"]) != digits(R[key + "_folds"])
    ]
    if pooled:
        yield "Folds", "; ".join(pooled)
    if R.get("pred_loses_to_mean"):
        yield "Note", "the predictions lose to the global mean; if they are on another scale,"
        yield "", "pass them as features too (X=, or --features)"


def _claims_gain_within(R: Mapping[str, Any]) -> bool:
    return _side(interval_of(R, "CPG")) > 0 and _side(R.get("within_ci")) > 0


def _reading(R: Mapping[str, Any]) -> Iterator[str]:
    """What may be claimed from CPG. Nothing here may call information absent."""
    side = _side(interval_of(R, "CPG"))
    if _claims_gain_within(R):
        yield "There is a gain below the group."
    elif side > 0 and R["between_cell_part"] > max(R["within_cell_part"], 0):
        yield "The gain is read as better group averages; none is resolved within cells."
    elif side > 0:
        yield "The baseline is improved on, but where is unresolved."
    elif side < 0:
        yield "The model does worse than the baseline on squared error."
    else:
        yield "No improvement is resolved on these rows, which does not rule one out."
    if side > 0 and _side(R.get("CPG_ci_jackknife")) > 0:
        yield "The gain should hold for other groups."
    elif side > 0 and "CPG_ci_jackknife" in R:
        yield "Whether it carries over to new groups is unresolved."
    elif side > 0:
        yield f"With under {MIN_GROUPS} groups, this speaks of these groups only."


def _gain_lines(R: Mapping[str, Any]) -> Iterator[_Line]:
    if "CPG_undefined" in R:
        yield "CPG", f"undefined: {R['CPG_undefined']}"
        return
    loss = "Brier loss" if R["settings"]["classes"] else "squared error"
    yield "CPG", f"{_shown(R, 'CPG')}  share of the baseline's {loss} that the model removes"
    variants = {"joint": "joint fit", "pooled": "axes pooled", "seen": "seen groups"}
    others = [
        f"{name} {digits(R['CPG_' + key])}"
        for key, name in variants.items()
        if "CPG_" + key in R and (key == "joint" or digits(R["CPG_" + key]) != digits(R["CPG"]))
    ]
    others += [f"recalibrated {_shown(R, 'CPG_recalibrated')}"] * ("CPG_recalibrated" in R)
    if others:
        yield "", "; ".join(others)
    if "CPG_ci_groups" in R:
        spans = [bracketed(R[f"CPG_ci_{key}"]) or "undefined" for key in ("groups", "jackknife")]
        effective = f"{R['n_groups_effective']:.1f} effective groups"
        yield "", f"over groups: bootstrap {spans[0]}, jackknife {spans[1]} ({effective})"
    yield from _undefined_draws(R, "rows", "groups")
    between = digits(R["between_cell_part"], "+")
    yield "Split", f"{_shown(R, 'within_cell_part', '+')} within cells, {between} in cell means"
    if not R["n_rows_within"]:
        yield "Shuffle", "each cell has one test row, so nothing within cells could be tested"
    elif "null_p" in R:
        yield "Shuffle", f"p = {R['null_p']:.3g} for association within cells, not for a gain"
    elif R["settings"]["clusters"]:
        yield "Shuffle", "no permutation test: the rows of clusters cannot be exchanged"
    if R["settings"]["alphas"] and np.any(R.get("alpha_at_edge")):
        yield "Note", "a chosen penalty is at the edge of those given"
    if "CPG_ci_rows" in R:
        yield from zip(("Reading", ""), _reading(R))


def _selection_lines(R: Mapping[str, Any]) -> Iterator[_Line]:
    picks = times_picked(R)
    folded = len(R["selected_names"]) > 1
    names = [f"{name} ({counted(n, 'fold')})" if folded else name for name, n in picks.items()]
    yield "Selected", f"{', '.join(names)}, chosen on training rows only"
    yield "", "Quote the selected result below: the best CPG in the table is optimistic."


def retention_text(retention: Mapping[str, int]) -> str:
    return (
        f"{retention['retained']:,} of {counted(retention['votes'], 'vote')} retained; left out: "
        f"{retention['human_ties']:,} human ties, {retention['missing']:,} missing, "
        f"{retention['judge_ties']:,} judge ties"
    )


def _judge_lines(J: Mapping[str, Any]) -> Iterator[_Line]:
    yield "B", f"{_shown(J, 'B')}  agreement from picking the stronger model, answers unseen"
    yield "H", f"{_shown(J, 'H')}  agreement of the judge with the human vote"
    yield "Verdict", _verdict(J)
    kept = {"judge_ties_kept": "judge ties kept at half credit", "all_kept": "every vote kept"}
    for key, name in kept.items():
        ties = J["ties"][key]
        if np.sign(ties["gap"]) != np.sign(J["gap"]):
            yield "Ties", f"the gap changes sign with {name} ({counted(ties['n'], 'vote')}):"
            yield "", f"H {digits(ties['H'])}, B {digits(ties['B'])}; {_verdict(ties)}"
    yield "RDR", f"{_shown(J, 'RDR')}  share of the baseline's disagreement that the judge removes"
    if "CPG_undefined" in J:
        yield "CPG", f"undefined: {J['CPG_undefined']}"
    else:
        yield "CPG", f"{_shown(J, 'CPG')}  share of the Brier loss removed by adding the judge"
        yield "", f"{_shown(J, 'within_cell_part', '+')} of it lies within model pairs"
        if _claims_gain_within(J):
            yield "Reading", "The judge adds to what the models' identity tells."
        elif _side(J.get("CPG_ci")) > 0:
            yield "Reading", "No gain is resolved within pairs; identity alone could give the rest."
    if "half_split" in J:
        gap, majority = digits(J["half_split"]["gap"], "+"), J["half_split"]["pair_majority"]
        yield "Halves", f"gap {gap} with held-apart calibration; pair majority {digits(majority)}"
    if J.get("triads", {}).get("n"):
        judge, human = (digits(J["triads"][f"RDR_{who}"]) for who in ("judge", "second_human"))
        triads = counted(J["triads"]["n"], "triad")
        yield "Triads", f"RDR {judge} for the judge, {human} for a second human, on {triads}"


def _grid(title: str, rows: Mapping[Any, Mapping[str, Any]], columns: Mapping[str, str]) -> _Grid:
    """A table of the `columns` (key -> heading) that any of the named rows has."""

    def cell(numbers: Mapping[str, Any], key: str) -> str:
        if key.startswith("n_") or "_ci" in key:
            value = numbers.get(key)
            return f"{value:,}" if isinstance(value, int) else bracketed(value)
        return _shown(numbers, key)

    keys = [key for key in columns if any(key in numbers for numbers in rows.values())]
    body = [[str(name), *(cell(numbers, key) for key in keys)] for name, numbers in rows.items()]
    return [[title, *(columns[key] for key in keys)], *body]


def level_name(name: Any, level: Mapping[str, Any]) -> str:
    return f"{name} (resolution oracle)" if level["oracle"] else str(name)


def _profile_grids(R: Mapping[str, Any]) -> list[_Grid]:
    levels = {level_name(name, level): level for name, level in R.get("profile", {}).items()}
    sizes = {"n_test": "rows", "n_cells": "cells", "B": "B", "B_group": "B, main group"}
    sizes |= {"error_ratio": "error ratio", "error_ratio_full": "with the model"}
    gains = {"between_cell_part": "gain between cells", "within_cell_part": "gain within cells"}
    gains |= {"CPG_fixed_predictions": "CPG over level", "CPG_recalibrated": "recalibrated"}
    grids = [_grid("Level", levels, sizes), _grid("Level", levels, gains)]
    return [grid for grid in grids if len(grid[0]) > 1]


def _main_grid(R: Mapping[str, Any]) -> _Grid:
    """One row for the report, or for each of its candidates or judges."""
    gain = {"CPG": "CPG", "within_cell_part": "within cells"}
    if "retention" in R:
        columns = {"n_test": "votes", "H": "H", "B": "B", "gap": "H - B", "RDR": "RDR"}
        return _grid("Judge", judges_of(R), columns | {"CPG": "CPG", "H_vs_first": "H vs first"})
    if "candidates" in R:
        columns = {"H_computed": "H", **gain, "CPG_joint": "joint", "CPG_vs_first": "CPG vs first"}
        return _grid("Candidate", R["candidates"], columns)
    name = R["settings"]["group"] + " plus covariates" * ("B_group" in R)
    metric = metric_name(R)
    columns = {"n_test": "rows", "H": f"H ({metric})", "B": f"B ({metric})", "gap": "H - B"}
    columns |= gain | {"CPG_ci_jackknife": "CPG over groups"}
    return _grid("Group", {level_name(name, R): R}, columns)


def paper_grids(R: Mapping[str, Any]) -> list[_Grid]:
    if "candidates" not in R:
        return [_main_grid(R), *_profile_grids(R)]
    selected = paper_grids(R["selected"])
    selected[0][0][0] = "Selected candidate, by group"
    return [_main_grid(R), *selected]


def paragraphs(R: Mapping[str, Any]) -> Iterator[list[_Line] | _Grid]:
    """The whole text, as paragraphs of labelled lines (tuples) and tables (lists)."""
    settings = R["settings"]
    if "retention" in R:
        units = "questions"
        questions = f"on {counted(R['n_questions'], 'question')}, among {R['n_models']:,} models"
        dropped = [("", left_out(R["dropped_rows"]))] if R.get("dropped_rows") else []
        yield [("Votes", retention_text(R["retention"])), ("", questions), *dropped]
        if "judges" in R:
            yield _main_grid(R)
        for name, judge in judges_of(R).items():
            own = [("Judge", str(name)), ("", f"on its own: {retention_text(judge['retention'])}")]
            yield own * ("judges" in R) + list(_judge_lines(judge))
        yield [("Note", note) for note in R.get("notes", [])]
    else:
        units, main = "clusters" if settings["clusters"] else "rows", R.get("selected", R)
        yield list(_scope_lines(main))
        if "candidates" in R:
            yield _main_grid(R)
            yield list(_selection_lines(R))
        yield list(_headline_lines(main))
        yield list(_gain_lines(main)) if "CPG" in main else []
        yield from _profile_grids(main)
        yield [
            ("Note", f"{name} has under {MIN_GROUPS} cells, too few for reliable intervals")
            for name, level in main.get("profile", {}).items()
            if "within_ci" in level and level["n_cells"] < MIN_GROUPS
        ]
        units += " (whole cells for levels)" * ("profile" in main and "CPG" in main)
    if settings["n_boot"]:
        level = f"{100 * settings['confidence']:g}%"
        yield [("", f"Brackets: {level} intervals over {units}, with predictions held fixed.")]
