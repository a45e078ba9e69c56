"""A report as a figure."""

from __future__ import annotations

import itertools
import math
import textwrap
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from functools import partial
from typing import Any

import numpy as np

from _two_numbers.base.keys import interval_of, is_interval, is_number, upgraded
from _two_numbers.inputs.columns import natural_order
from _two_numbers.render.grids import grouping_rows, level_name
from _two_numbers.render.words import (
    Fields,
    baseline_name,
    candidate_name,
    differ,
    digits,
    judges_of,
    metric_with_direction,
    one_line,
    times_picked,
)

# Okabe and Ito's colours. Each series also has its own marker or line, so no colour is needed.

_INK, _BLUE, _ORANGE, _GREY = "#000000", "#0072B2", "#D55E00", "#777777"
_Mark = tuple[str, Any, Any, Any]  # label, value, interval, and a style or its name
_SERIES = list(zip((_BLUE, _ORANGE, "#009E73", "#CC79A7", "#E69F00", "#56B4E9"), "oD^vPX"))
_STYLES = {  # colour, marker, and offset in a shared row
    "B": (_INK, "s", 0),
    "H": (_ORANGE, "o", 0),
    "full": (_BLUE, "D", 0.15),
    "part": (_GREY, "^", -0.15),
}
_Panel = tuple[float, Callable[[Any], None]]  # height in inches, and what draws it


def _literal(label: Any, width: int = 22) -> str:
    """A user's label as matplotlib shows it unchanged, wrapped to fit."""
    text = textwrap.fill(one_line(str(label)), width).replace("$", r"\$")
    return f" {text}" if text.startswith("_") else text  # or a legend would leave it out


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
            colour, marker, offset = _STYLES[style] if isinstance(style, str) else style
            row = rows.index(label) + (offset if legend else 0)
            if is_interval(bounds):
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

    lines = max([2 if legend else 1, *(label.count("\n") + 1 for label in labels)])
    return (0.85 if legend else 0.55) + len(rows) * (0.09 + 0.11 * lines), draw


def _mark(label: str, numbers: Fields, key: str, style: Any) -> _Mark:
    return label, numbers.get(key), interval_of(numbers, key), style


def _profile_panels(R: Fields) -> Iterator[_Panel]:
    def marks(**keys: str) -> list[_Mark]:
        levels = R["profile"].items()
        return [_mark(level_name(n, v), v, keys[style], style) for n, v in levels for style in keys]

    ratios = marks(B="error_ratio", part="error_ratio_group", full="error_ratio_full")
    legend: dict[str, Any] = {
        "B": "level's means",
        "part": "main baseline",
        "full": "full predictor",
    }
    yield _dot_panel("error relative to the global mean", ratios, log=True, **legend)
    parts = marks(part="between_cell_part", full="within_cell_part")
    if any(is_number(part[1]) for part in parts):
        legend = {"part": "between cells", "full": "within cells"}
        yield _dot_panel("gain over the main baseline", parts, zero=True, **legend)


def _metric_label(R: Fields) -> str:
    return metric_with_direction(R).replace("R2", "R²")


def _score_panels(R: Fields) -> Iterator[_Panel]:
    """H and B, then their paired gap. B's own interval beside H would invite the wrong test."""
    has_h, strong = "verdict" in R, differ(R, "B_strong", "B")
    scores: list[_Mark] = [
        (
            "H, model" if R["settings"]["headline"] is None else "H, published",
            R.get("H"),
            None,
            "H",
        ),
        (f"B, {baseline_name(R)}", R["B"], None if has_h else R.get("B_ci"), "B"),
        ("strong baseline", R["B_strong"] if strong else None, None, "B"),
        ("model with group", R.get("H_full"), None, "full"),
    ]
    yield _dot_panel(_metric_label(R), scores)
    if has_h:
        gaps = [_mark("H − B", R, "gap", "H")]
        if strong:
            gaps.append(_mark("H − strong", R, "gap_strong", "H"))
        yield _dot_panel(f"gap, {'resolved' if R['resolved'] else 'unresolved'}", gaps, zero=True)


def _report_panels(R: Fields) -> Iterator[_Panel]:
    yield from _score_panels(R)
    if is_number(R.get("CPG")):
        gains = [_mark("CPG", R, "CPG", "full")]
        if "CPG_ci_jackknife" in R:
            gains.append(("over whole groups", R["CPG"], R["CPG_ci_jackknife"], "full"))
        gains.append(_mark("within cells", R, "within_cell_part", "part"))
        gains.append(_mark("in cell means", R, "between_cell_part", "part"))
        gains.append(_mark("joint fit", R.get("joint", {}), "CPG", "full"))
        gains.append(_mark("joint, within cells", R.get("joint", {}), "within_cell_part", "part"))
        if R["reading"] == "signal":
            gains.append(_mark("recalibrated", R, "CPG_recalibrated", "full"))
        yield _dot_panel("share of B's error removed", gains, zero=True)
    if "profile" in R:
        yield from _profile_panels(R)


def _series() -> Iterator[tuple[str, str]]:
    """Colours and markers, in pairs that do not repeat for a long time."""
    colours, markers = zip(*_SERIES)
    return zip(itertools.cycle(colours), itertools.cycle((*markers, "<")))


@dataclass(frozen=True)
class _Sweep:
    """A comparison's candidates as one line for each model, over shared places, and its control."""

    lines: dict[str, dict[int, Fields]]  # model -> place -> numbers
    places: list[str]
    picked: list[tuple[int, Fields]]
    control: tuple[str, Fields] | None

    @classmethod
    def of(cls, R: Fields) -> _Sweep:
        named = [(candidate_name(name, C), C) for name, C in R["candidates"].items()]
        control = named.pop(0) if R["settings"].get("control") else None
        places = list(dict.fromkeys(str(C.get("layer", name)) for name, C in named))
        if "models" in R:
            places.sort(key=natural_order)
        picks = {n for M in (R, *R.get("models", {}).values()) for n in times_picked(R, M)}
        sweep = cls({}, places, [], control)
        for name, C in named:
            place = places.index(str(C.get("layer", name)))
            sweep.lines.setdefault(str(C.get("model", "")), {})[place] = C
            if name in picks:
                sweep.picked.append((place, C))
        return sweep

    def label_places(self, ax: Any) -> None:
        ticks = range(0, len(self.places), math.ceil(len(self.places) / 9))
        labels = [_literal(self.places[tick]) for tick in ticks]
        crowded = len(labels) * max(map(len, labels)) > 45
        ax.set_xticks(ticks, labels, **{"rotation": 40, "ha": "right"} if crowded else {})
        ax.set(xlim=(-0.5, len(self.places) - 0.5))

    def line(self, ax: Any, places: list[int], values: list[Any], **style: Any) -> None:
        if len(self.places) > 40:
            style |= {"linestyle": "none", "ms": 1.5}
        ax.plot(places, np.array(values, float), **{"ms": 3, "lw": 1} | style)


def _bounds(numbers: Fields) -> Any:
    return np.array(interval_of(numbers, "CPG") or [np.nan] * 2, float)


def _draw_sweep_scores(R: Fields, sweep: _Sweep, ax: Any) -> None:
    if is_number(R["B"]):
        ax.axhline(R["B"], color=_INK, linestyle="--", linewidth=1, label="B")
    if sweep.control and is_number(sweep.control[1]["H_computed"]):
        name, numbers = sweep.control
        ax.axhline(numbers["H_computed"], color=_GREY, linewidth=1, label=_literal(f"H, {name}"))
    for (model, line), (colour, marker) in zip(sweep.lines.items(), _series()):
        places, label = sorted(line), _literal(f"H, {model}" if model else "H")
        scores = [line[place]["H_computed"] for place in places]
        sweep.line(ax, places, scores, color=colour, marker=marker, label=label)
    sweep.label_places(ax)
    ax.set(ylabel=_literal(_metric_label(R), 30))


def _draw_sweep_gains(sweep: _Sweep, ax: Any) -> None:
    ax.axhline(0, color=_GREY, linewidth=0.7)
    if sweep.control and is_number(sweep.control[1]["CPG"]):
        name, numbers = sweep.control
        ax.axhline(numbers["CPG"], color=_GREY, linewidth=1)
        if is_interval(interval_of(numbers, "CPG")):
            ax.axhspan(*_bounds(numbers), color=_GREY, alpha=0.2, lw=0, label=_literal(name))
    for (model, line), (colour, marker) in zip(sweep.lines.items(), _series()):
        places = sorted(line)
        rows, label = [line[place] for place in places], _literal(model or "CPG")
        ax.vlines(places, *np.transpose([_bounds(C) for C in rows]), color=colour, alpha=0.4, lw=1)
        sweep.line(ax, places, [C["CPG"] for C in rows], color=colour, marker=marker, label=label)
        if "joint" in rows[0]:
            joint, style = [C["joint"]["CPG"] for C in rows], {"linestyle": ":", "marker": "x"}
            sweep.line(ax, places, joint, color=colour, label=f"{label}, joint", **style)
    if sweep.picked:
        picked = np.array([(place, C["CPG"]) for place, C in sweep.picked], float)
        ring = {"color": _INK, "mfc": "none", "ms": 8, "label": "chosen in training"}
        ax.plot(*picked.T, "o", **ring)
    sweep.label_places(ax)
    ax.set(ylabel="CPG, with its interval")


def _ready_panels(R: Fields) -> Iterator[_Panel]:
    """Predictions and scores have no order, so they are rows and not a line."""
    rows = [(candidate_name(name, C), C) for name, C in R["candidates"].items()]
    scores: list[_Mark] = [(name, C["H_computed"], None, "H") for name, C in rows]
    yield _dot_panel(_metric_label(R), [(f"B, {baseline_name(R)}", R["B"], None, "B"), *scores])
    yield _dot_panel("H − B", [_mark(name, C, "gap", "H") for name, C in rows], zero=True)
    if any(is_number(C["CPG"]) for _, C in rows):
        yield _dot_panel("CPG", [_mark(name, C, "CPG", "full") for name, C in rows], zero=True)


def _comparison_panels(R: Fields) -> Iterator[_Panel]:
    is_sweep = len(R["candidates"]) > 12 or any("layer" in C for C in R["candidates"].values())
    if not R["settings"]["features"] and not is_sweep:
        yield from _ready_panels(R)
        return
    sweep = _Sweep.of(R)
    yield 2.0, partial(_draw_sweep_scores, R, sweep)
    yield 2.5, partial(_draw_sweep_gains, sweep)


def _scan_panels(R: Fields) -> Iterator[_Panel]:
    rows = grouping_rows(R)
    if "verdict" not in R["together"]:
        yield _dot_panel(f"B, {_metric_label(R)}", [_mark(n, G, "B", "B") for n, G in rows])
        return
    scores: list[_Mark] = [(name, G["B"], None, "B") for name, G in rows]
    yield _dot_panel(
        f"B, {_metric_label(R)}", [("H, model", R["together"]["H"], None, "H"), *scores]
    )
    yield _dot_panel("H − B", [_mark(name, G, "gap", "H") for name, G in rows], zero=True)
    if is_number(R["together"].get("CPG")):
        yield _dot_panel("CPG", [_mark(name, G, "CPG", "full") for name, G in rows], zero=True)


def _draw_tasks(R: Fields, ax: Any) -> None:
    """H against B, a point a task. The panel below is the key to the models' markers."""
    for model, (colour, marker) in zip(R["models"], _series()):
        found = [(T["B"], T["models"][model]) for T in R["tasks"].values() if model in T["models"]]
        B, H = np.array([(B, M["H"]) for B, M in found], float).T
        fills = [colour if M["resolved"] else "none" for _, M in found]
        ax.scatter(B, H, 12, marker=marker, edgecolors=colour, facecolors=fills, linewidths=0.6)
    for name, T in R["tasks"].items() if len(R["tasks"]) <= 8 else ():
        place = {"xycoords": ("data", "axes fraction"), "rotation": 90, "fontsize": 6}
        ax.annotate(_literal(name, 30), (T["B"], 0.02), ha="right", color=_GREY, **place)
    limits = min(ax.get_xlim()[0], ax.get_ylim()[0]), max(ax.get_xlim()[1], ax.get_ylim()[1])
    ax.plot(limits, limits, "--", color=_INK, linewidth=0.8, zorder=0)
    ax.set(xlim=limits, ylim=limits, ylabel="H; filled where the gap is resolved")
    ax.set(xlabel=_literal(f"B, {_metric_label(R)} from {baseline_name(R)}", 45))


def _task_panels(R: Fields) -> Iterator[_Panel]:
    if not R["models"]:
        marks = [_mark(str(name), T, "B", "B") for name, T in R["tasks"].items()]
        yield _dot_panel(f"B, {_metric_label(R)}", marks)
        return
    yield 3.6, partial(_draw_tasks, R)
    models = zip(R["models"].items(), _series())
    gaps = [_mark(str(name), M, "gap", (*look, 0)) for (name, M), look in models]
    yield _dot_panel("mean H − B", gaps, zero=True)


def _draw_quintiles(R: Fields, ax: Any) -> None:
    judges = judges_of(R)
    bins = next(iter(judges.values()))["quintiles"]
    gaps = [part["strength_gap"] for part in bins]
    ax.plot(gaps, [part["B"] for part in bins], "s--", color=_INK, ms=4, label="B, stronger model")
    for (name, judge), (colour, marker) in zip(judges.items(), _series()):
        scores = [part["H"] for part in judge["quintiles"]]
        ax.plot(gaps, scores, marker + "-", color=colour, ms=4, label=_literal(f"H, {name}"))
    ax.set(xlabel="gap between the models' win rates, by quintile", ylabel="agreement with humans")


def _judge_panels(R: Fields) -> Iterator[_Panel]:
    yield 2.6, partial(_draw_quintiles, R)
    gaps = []
    for name, J in judges_of(R).items():
        gaps.append(_mark(f"{name} − B", J, "gap", "H"))
        if differ(J, "B_strong", "B"):
            gaps.append(_mark(f"{name} − strong", J, "gap_strong", "H"))
    yield _dot_panel("gap in agreement", gaps, zero=True)


_BY_KIND = {
    "report": _report_panels,
    "compare": _comparison_panels,
    "scan": _scan_panels,
    "tasks": _task_panels,
    "judge": _judge_panels,
}


def draw_report(R: Fields, ax: Any, new_figure: Callable[..., Any]) -> Any:
    """Stack the report's panels in the place of `ax`, or in a new figure."""
    R = upgraded(R)
    heights, painters = zip(*_BY_KIND[R["kind"]](R))
    if ax is None:
        width = 5 if R["kind"] == "tasks" else 3.5
        ax = new_figure(figsize=(width, sum(heights)), layout="constrained", dpi=150).add_subplot()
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
