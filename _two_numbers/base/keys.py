"""What each key of a report holds, and how a stored report is brought up to date."""

from __future__ import annotations

import math
from collections.abc import Mapping
from typing import Any

from _two_numbers.base.errors import require

EXCEEDS, REACHES = "H exceeds B", "B reaches H"

# Each number that may have an interval, and the keys under which that is looked for.
ESTIMATES = {
    "B": ("B_ci",),
    "H": ("H_ci",),
    "gap": ("gap_ci",),
    "gap_strong": ("gap_strong_ci",),
    "RDR": ("RDR_ci",),
    "CPG": ("CPG_ci", "CPG_ci_rows"),
    "CPG_alone": ("CPG_alone_ci",),
    "CPG_recalibrated": ("CPG_recalibrated_ci",),
    "between_cell_part": ("between_ci",),
    "within_cell_part": ("within_ci",),
    "H_vs_first": ("H_vs_first_ci",),
    "CPG_vs_first": ("CPG_vs_first_ci",),
}
# Each [low, high], and the stem of its two columns in a data frame.
RANGES = {interval: key for key, intervals in ESTIMATES.items() for interval in intervals} | {
    "between_ci": "between",
    "within_ci": "within",
    "CPG_ci_groups": "CPG_groups",
    "CPG_ci_jackknife": "CPG_jackknife",
    "B_range": "B_range",
    "CPG_range": "CPG_range",
}
NUMBERS = {
    *("B_strong", "B_group", "B_folds", "B_pooled", "B_median", "n_groups_effective"),
    *("H_computed", "H_full", "H_folds", "H_pooled"),
    *("CPG_joint", "CPG_pooled", "CPG_seen", "CPG_median", "CPG_fixed_predictions"),
    *("within_correlation", "null_p", "null_95", "z"),
    *("ci_scores_undefined_share", "ci_rows_undefined_share", "ci_groups_undefined_share"),
    *("error_ratio", "error_ratio_group", "error_ratio_full"),
    *("strength_gap", "pair_majority", "RDR_judge", "RDR_second_human"),
}
COUNTS = {
    *("n", "n_test", "n_groups_test", "n_folds", "n_cells", "n_rows_within", "unseen_test_rows"),
    *("n_copies", "n_comparisons", "n_tasks", "n_above", "n_below", "n_unresolved", "n_gain"),
    *("n_questions", "n_models", "n_votes", "votes", "human_ties", "missing", "judge_ties"),
    "retained",
}
WORDS = {  # and flags
    *("kind", "metric", "verdict", "reading", "model", "layer"),
    *("B_undefined", "H_undefined", "CPG_undefined"),
    *("resolved", "lower_is_better", "oracle", "pred_loses_to_mean", "cut"),
}
# What was chosen on training rows: one value, or under folds a list with one for each.
CHOSEN = {
    "alpha_additive",
    "alpha_joint",
    "alpha_at_edge",
    "best_readout",
    "combination",
    "weights",
}
# Keys whose own keys are columns of a data frame too, under their name.
PARTS = {"joint", "repeats", "retention", "half_split", "triads", "ties"}
PARTS |= {"judge_ties_kept", "all_kept"}
# Keys that map the user's names to numbers.
TABLES = {"profile", "candidates", "judges", "groupings", "models", "tasks"}
OTHERS = {
    *("evidence", "selected", "together", "quintiles", "selected_names", "pairing", "notes"),
    *("dropped_rows", "skipped", "published_only", "data_only", "settings"),
}


def is_number(value: Any) -> bool:
    return value is not None and math.isfinite(value)


def interval_of(numbers: Mapping[str, Any], key: str) -> Any:
    """The main interval of a key, if it has one."""
    return next((numbers[name] for name in ESTIMATES.get(key, ()) if name in numbers), None)


def is_interval(bounds: Any) -> bool:
    return bool(bounds) and all(map(is_number, bounds))


def side_of(bounds: Any) -> int:
    """1 for an interval above zero, -1 for one below, and 0 for any other."""
    return int(bounds[0] > 0) - int(bounds[1] < 0) if is_interval(bounds) else 0


def is_report(value: Any) -> bool:
    settings = value.get("settings") if isinstance(value, Mapping) else None
    return isinstance(settings, Mapping) and "version" in settings


# ---- Reports of 0.1.0 ----------------------------------------------------------------------------

_NOTE = "Made by 0.1.0, so not checked against the strong baseline or by the reading's later rules."


def _with_claims(numbers: Mapping[str, Any]) -> dict[str, Any]:
    """The claims that 0.1.0 made in its text, as keys."""
    new = dict(numbers)
    if "verdict" in new:
        new["resolved"] = side_of(new.get("gap_ci")) != 0
    if "CPG" in new:
        side = side_of(interval_of(new, "CPG"))
        new["reading"] = "worse" if side < 0 else "unresolved"
        if side > 0 and side_of(new.get("within_ci")) > 0:
            new["reading"] = "gain"
        elif side > 0 and new["between_cell_part"] > max(new["within_cell_part"], 0):
            new["reading"] = "averages"
    if "CPG_joint" in new:
        new["joint"] = {"CPG": new["CPG_joint"]}
    for table in new.keys() & {"candidates", "judges", "ties"}:
        new[table] = {name: _with_claims(part) for name, part in new[table].items()}
    return new


def upgraded(R: Mapping[str, Any]) -> Mapping[str, Any]:
    """A report in today's form, from one that any release made or stored."""
    require(is_report(R), "this is not a report, nor the JSON of one")
    if "kind" in R:
        return R
    kind = "judge" if "retention" in R else "compare" if "candidates" in R else "report"
    new = {"kind": kind, **_with_claims(R), "notes": [*R.get("notes", []), _NOTE]}
    new["settings"] = {"intervals": "percentile", **R["settings"]}
    if kind != "judge":
        new["lower_is_better"] = R["metric"] in ("rmse", "mae", "km")
    if kind == "compare":
        new["selected"] = upgraded(R["selected"])
    return new
