"""A report as a figure."""

from __future__ import annotations

import itertools
import math
import textwrap
from collections.abc import Callable, Iterator, Mapping
from functools import partial
from typing import Any

import numpy as np

from _two_numbers.arrays import Numbers
from _two_numbers.formats import one_line
from _two_numbers.text import (
    bracketed,
    digits,
    interval_of,
    is_number,
    judges_of,
    level_name,
    lower_is_better,
    metric_name,
    times_picked,
)

# ---- Figures -------------------------------------------------------------------------------------
# Okabe and Ito's colours. Each series also has its own marker or line, so no colour is needed.

_INK, _BLUE, _ORANGE, _GREY = "#000000", "#0072B2", "#D55E00", "#777777"
_Mark = tuple[str, Any, Any, str]  # label, value, interval, style
_STYLES = {  # colour, marker, and offset in a shared row
    "B": (_INK, "s", 0),
    "H": (_ORANGE, "o", 0),
    "full": (_BLUE, "D", 0.15),
    "part": (_GREY, "^", -0.15),
}
_Panel = tuple[float, Callable[[Any], None]]  # height in inches, and what draws it


def _literal(label: Any, width: int = 22) -> str:
    """A user's label as matplotlib shows it unchanged, wrapped to fit."""
    return textwrap.fill(one_line(str(label)), width).replace("$", r"\$")


def _dot_panel(
    title: str, marks: list[_Mark], *, zero: bool = False, log: bool = False, **legend: str
) -> _Panel:
    """Values on one scale, with their intervals. Marks that share a label share a row."""
    marks = [mark for mark in marks if is_number(mark[1]) and (mark[1] > 0 or not log)]
    rows = list(dict.fromkeys(mark[0] for mark in marks))
    labels = [_literal(label) for label in rows]

    def draw(ax: Any) -> None:
        unlisted = dict(legend)
        for label, value, bounds, style in marks:
            colour, marker, offset = _STYLES[style]
            row = rows.index(label) + offset * bool(legend)
            if bracketed(bounds):
                ax.plot(bounds, [row, row], color=colour, linewidth=1.3)
            ax.plot(value, row, marker, color=colour, ms=4.5, label=unlisted.pop(style, None))
            if not legend:
                place = {"xycoords": ("axes fraction", "data"), "va": "center", "fontsize": 7}
                ax.annotate(digits(value), (1.03, row), **place)
        if zero:
            ax.axvline(0, color=_GREY, linewidth=0.7, zorder=0)
        if log:
            ax.set_xscale("log")
            ax.tick_params(which="minor", labelbottom=False)
        else:
            ax.locator_params(axis="x", nbins=4)
        ax.set_yticks(range(len(rows)), labels)
        ax.set(ylim=(max(len(rows), 1) - 0.4, -0.6), xlabel=_literal(title, 36))
        ax.margins(x=0.1)

    lines = max([1 + bool(legend), *(label.count("\n") + 1 for label in labels)])
    return 0.55 + 0.3 * bool(legend) + len(rows) * (0.09 + 0.11 * lines), draw


def _mark(label: str, numbers: Mapping[str, Any], key: str, style: str) -> _Mark:
    return label, numbers.get(key), interval_of(numbers, key), style


def _profile_panels(R: Mapping[str, Any]) -> Iterator[_Panel]:
    def marks(**keys: str) -> list[_Mark]:
        levels = R["profile"].items()
        return [_mark(level_name(n, v), v, keys[style], style) for n, v in levels for style in keys]

    ratios = marks(B="error_ratio", part="error_ratio_group", full="error_ratio_full")
    legend: Numbers = {"B": "level's means", "part": "main baseline", "full": "full predictor"}
    yield _dot_panel("error relative to the global mean", ratios, log=True, **legend)
    parts = marks(part="between_cell_part", full="within_cell_part")
    if any(is_number(part[1]) for part in parts):
        legend = {"part": "between cells", "full": "within cells"}
        yield _dot_panel("gain over the main baseline", parts, zero=True, **legend)


def _report_panels(R: Mapping[str, Any]) -> Iterator[_Panel]:
    knows = "resolution oracle" if R["oracle"] else R["settings"]["group"]
    scores = [
        _mark("H, model" if R["settings"]["headline"] is None else "H, published", R, "H", "H"),
        _mark(f"B, {knows}" + " + covariates" * ("B_group" in R), R, "B", "B"),
        _mark("full predictor", R, "H_full", "full"),
    ]
    yield _dot_panel(
        metric_name(R).replace("R2", "R²") + " (lower is better)" * lower_is_better(R), scores
    )
    if is_number(R.get("CPG")):
        gains = [_mark("CPG", R, "CPG", "full")]
        if "CPG_ci_groups" in R:
            gains += [("whole groups", R["CPG"], R["CPG_ci_groups"], "full")]
            gains += [("jackknife", R["CPG"], R["CPG_ci_jackknife"], "full")]
        gains += [_mark("within cells", R, "within_cell_part", "part")]
        gains += [_mark("in cell means", R, "between_cell_part", "part")]
        yield _dot_panel("share of B's error removed", gains, zero=True)
    if "profile" in R:
        yield from _profile_panels(R)


def _draw_candidates(R: Mapping[str, Any], ax: Any) -> None:
    names, rows = list(R["candidates"]), list(R["candidates"].values())
    cpg, places = np.array([row["CPG"] for row in rows], float), np.arange(len(rows))
    bands = np.array([row.get("CPG_ci_rows", [np.nan] * 2) for row in rows], float)
    few = len(rows) <= 40
    ax.axhline(0, color=_GREY, linewidth=0.7)
    ax.fill_between(places, *bands.T, color=_BLUE, alpha=0.2, lw=0, step=None if few else "mid")
    ax.plot(places, cpg, "o-" if few else "o", color=_BLUE, ms=3 if few else 1.5, lw=1, label="CPG")
    picks = [i for i, name in enumerate(names) if str(name) in times_picked(R)]
    ax.plot(picks, cpg[picks], "D", color=_ORANGE, mfc="none", ms=7, label="chosen in training")
    ticks = places[:: math.ceil(len(rows) / 9)]
    labels = [_literal(names[i]) for i in ticks]
    slanted = {"rotation": 40, "ha": "right"} if len(labels) * max(map(len, labels)) > 45 else {}
    ax.set_xticks(ticks, labels, **slanted)
    ax.set(xlabel="candidate", ylabel="CPG, with its interval")


def _draw_quintiles(R: Mapping[str, Any], ax: Any) -> None:
    judges = judges_of(R)
    bins = next(iter(judges.values()))["quintiles"]
    gaps = [part["strength_gap"] for part in bins]
    ax.plot(gaps, [part["B"] for part in bins], "s--", color=_INK, ms=4, label="B, stronger model")
    styles = zip(itertools.cycle((_ORANGE, _BLUE, "#009E73", "#CC79A7")), itertools.cycle("oD^vP"))
    for (name, judge), (colour, marker) in zip(judges.items(), styles):
        scores = [part["H"] for part in judge["quintiles"]]
        ax.plot(gaps, scores, marker + "-", color=colour, ms=4, label=_literal(f"H, {name}"))
    ax.set(xlabel="gap between the models' win rates, by quintile", ylabel="agreement with humans")


def _panels(R: Mapping[str, Any]) -> list[_Panel]:
    if "retention" in R:
        return [(2.6, partial(_draw_quintiles, R))]
    return [(2.6, partial(_draw_candidates, R))] if "candidates" in R else list(_report_panels(R))


def draw_report(R: Mapping[str, Any], ax: Any, new_figure: Callable[..., Any]) -> Any:
    """Stack the report's panels in the place of `ax`, or in a new figure one column wide."""
    heights, painters = zip(*_panels(R))
    if ax is None:
        ax = new_figure(figsize=(3.5, sum(heights)), layout="constrained", dpi=150).add_subplot()
    axes = [ax]
    if len(painters) > 1 and ax.get_subplotspec():
        ratios = [height - 0.45 for height in heights]
        spacing = {} if ax.figure.get_constrained_layout() else {"hspace": 0.7}
        first, *rest = ax.get_subplotspec().subgridspec(
            len(ratios), 1, height_ratios=ratios, **spacing
        )
        ax.set_subplotspec(first)
        axes += [ax.figure.add_subplot(place) for place in rest]
    for panel, paint in zip(axes, painters):
        paint(panel)
        panel.spines[["top", "right"]].set_visible(False)
        panel.tick_params(labelsize=7)
        for label in (panel.xaxis.label, panel.yaxis.label):
            label.set_size(8)
        if panel.get_legend_handles_labels()[1]:
            panel.legend(
                loc="lower right", bbox_to_anchor=(1, 1), ncols=2, fontsize=7, frameon=False
            )
    return ax
