"""A report as a figure."""

from __future__ import annotations

import itertools
import math
import textwrap
from collections.abc import Callable, Iterator
from dataclasses import dataclass, replace
from functools import partial
from typing import Any, NamedTuple

import numpy as np

from _two_numbers.base.arrays import natural_order
from _two_numbers.base.errors import one_line
from _two_numbers.base.result import Estimate, Interval, Result
from _two_numbers.render import words
from _two_numbers.render.words import Named, baseline_name, digits, named, settings_of


class _Style(NamedTuple):
    colour: str
    marker: str
    offset: float = 0  # in a row that several marks share


class _Mark(NamedTuple):
    label: str
    estimate: Estimate
    style: _Style


class _Panel(NamedTuple):
    height: float  # in inches
    draw: Callable[[Any], None]


# Okabe and Ito's colours. Each series also has its own marker or line, so no colour is needed.
_INK, _BLUE, _ORANGE, _GREY = "#000000", "#0072B2", "#D55E00", "#777777"
_B, _H = _Style(_INK, "s"), _Style(_ORANGE, "o")
_FULL, _PART = _Style(_BLUE, "D", 0.15), _Style(_GREY, "^", -0.15)


def _series() -> Iterator[_Style]:
    """Colours and markers, in pairs that do not repeat for a long time."""
    colours = (_BLUE, _ORANGE, "#009E73", "#CC79A7", "#E69F00", "#56B4E9")
    return map(_Style, itertools.cycle(colours), itertools.cycle("oD^vPX<"))


def _literal(label: str, width: int = 22) -> str:
    """A user's label as matplotlib shows it unchanged, wrapped to fit."""
    text = textwrap.fill(one_line(label), width).replace("$", r"\$")
    return f" {text}" if text.startswith("_") else text  # or a legend would leave it out


def _metric_label(result: Result) -> str:
    return words.metric_with_direction(result).replace("R2", "R²")


def _point(estimate: Estimate) -> Estimate:
    return replace(estimate, interval=None)


def _dot_panel(
    title: str,
    marks: list[_Mark],
    *,
    zero: bool = False,
    log: bool = False,
    legend: dict[_Style, str] | None = None,
) -> _Panel:
    """Values on one scale, with their intervals. Marks that share a label share a row."""
    marks = [m for m in marks if m.estimate.defined and (m.estimate.value > 0 or not log)]
    rows = list(dict.fromkeys(mark.label for mark in marks))
    labels = [_literal(label) for label in rows]

    def draw(ax: Any) -> None:
        unlisted = dict(legend or {})
        for label, estimate, style in marks:
            row = rows.index(label) + (style.offset if legend else 0)
            if estimate.interval and estimate.interval.defined:
                ax.plot(estimate.interval, [row, row], color=style.colour, linewidth=1.3)
            entry = unlisted.pop(style, None)
            ax.plot(estimate.value, row, style.marker, color=style.colour, ms=4.5, label=entry)
            if not legend:
                place = {"xycoords": ("axes fraction", "data"), "va": "center", "fontsize": 7}
                ax.annotate(digits(estimate.value), (1.03, row), **place)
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
    return _Panel((0.85 if legend else 0.55) + len(rows) * (0.09 + 0.11 * lines), draw)


# ---- One model -----------------------------------------------------------------------------------


def _score_panels(result: Result) -> Iterator[_Panel]:
    """H and B, then their paired gap. B's own interval beside H would invite the wrong test."""
    B, headline, claim = result.baselines.B, result.headline, result.claim
    source = "model" if settings_of(result).headline is None else "published"
    scores = [
        _Mark(f"H, {source}", _point(headline.H), _H),
        _Mark(f"B, {baseline_name(result)}", _point(B) if claim.verdict else B, _B),
    ]
    gaps = [_Mark("H − B", headline.gap, _H)]
    if words.strong_differs(result):
        scores.append(_Mark("strong baseline", result.baselines.B_strong, _B))
        gaps.append(_Mark("H − strong", headline.gap_strong, _H))
    scores.append(_Mark("model with group", result.details.H_full, _FULL))
    yield _dot_panel(_metric_label(result), scores)
    if claim.verdict:
        yield _dot_panel(f"gap, {'resolved' if claim.resolved else 'unresolved'}", gaps, zero=True)


def _gain_panel(result: Result) -> _Panel:
    gain = result.gain
    marks = [_Mark("CPG", gain.CPG, _FULL)]
    if gain.CPG_ci_jackknife:
        over_groups = Estimate(gain.CPG.value, gain.CPG_ci_jackknife)
        marks.append(_Mark("over whole groups", over_groups, _FULL))
    marks.append(_Mark("within cells", gain.within_cell_part, _PART))
    marks.append(_Mark("in cell means", gain.between_cell_part, _PART))
    if result.joint:
        marks.append(_Mark("joint fit", result.joint.CPG, _FULL))
        marks.append(_Mark("joint, within cells", result.joint.within_cell_part, _PART))
    if result.claim.reading == "signal":
        marks.append(_Mark("recalibrated", result.details.CPG_recalibrated, _FULL))
    return _dot_panel("share of B's error removed", marks, zero=True)


def _profile_panels(result: Result) -> Iterator[_Panel]:
    ratios, gains = [], []
    for name, part in words.levels_of(result):
        ratios.append(_Mark(name, part.level.error_ratio, _B))
        ratios.append(_Mark(name, part.level.error_ratio_group, _PART))
        ratios.append(_Mark(name, part.level.error_ratio_full, _FULL))
        gains.append(_Mark(name, part.gain.between_cell_part, _PART))
        gains.append(_Mark(name, part.gain.within_cell_part, _FULL))
    legend = {_B: "level's means", _PART: "main baseline", _FULL: "full predictor"}
    yield _dot_panel("error relative to the global mean", ratios, log=True, legend=legend)
    if any(mark.estimate.defined for mark in gains):
        legend = {_PART: "between cells", _FULL: "within cells"}
        yield _dot_panel("gain over the main baseline", gains, zero=True, legend=legend)


def _report_panels(result: Result) -> Iterator[_Panel]:
    yield from _score_panels(result)
    if result.gain.CPG.defined:
        yield _gain_panel(result)
    if result.profile:
        yield from _profile_panels(result)


# ---- Several candidates or groupings -------------------------------------------------------------


@dataclass(frozen=True)
class _Sweep:
    """A comparison's candidates as one line for each model, over shared places, and its control."""

    lines: dict[str, dict[int, Result]]  # model -> place -> candidate
    places: list[str]
    picked: list[tuple[int, Result]]
    control: tuple[str, Result] | None

    @classmethod
    def of(cls, result: Result) -> _Sweep:
        rows = words.candidates_of(result)
        control = rows.pop(0) if settings_of(result).control else None
        layers = [n if row.candidate.layer is None else str(row.candidate.layer) for n, row in rows]
        places = list(dict.fromkeys(layers))
        if result.models:
            places.sort(key=natural_order)
        selections = [result, *(result.models or {}).values()]
        picks = {name for selection in selections for name in words.times_picked(result, selection)}
        sweep = cls({}, places, [], control)
        for (name, row), layer in zip(rows, layers):
            model = "" if row.candidate.model is None else str(row.candidate.model)
            sweep.lines.setdefault(model, {})[places.index(layer)] = row
            if name in picks:
                sweep.picked.append((places.index(layer), row))
        return sweep

    def label_places(self, ax: Any) -> None:
        ticks = range(0, len(self.places), math.ceil(len(self.places) / 9))
        labels = [_literal(self.places[tick]) for tick in ticks]
        crowded = len(labels) * max(map(len, labels)) > 45
        ax.set_xticks(ticks, labels, **{"rotation": 40, "ha": "right"} if crowded else {})
        ax.set(xlim=(-0.5, len(self.places) - 0.5))

    def line(self, ax: Any, places: list[int], values: list[float], **style: Any) -> None:
        if len(self.places) > 40:
            style |= {"linestyle": "none", "ms": 1.5}
        ax.plot(places, values, **{"ms": 3, "lw": 1} | style)


def _draw_sweep_scores(result: Result, sweep: _Sweep, ax: Any) -> None:
    if result.baselines.B.defined:
        ax.axhline(result.baselines.B.value, color=_INK, linestyle="--", linewidth=1, label="B")
    if sweep.control:
        name, control = sweep.control
        if (H := control.headline.H_computed).defined:
            ax.axhline(H.value, color=_GREY, linewidth=1, label=_literal(f"H, {name}"))
    for (model, line), style in zip(sweep.lines.items(), _series()):
        places, label = sorted(line), _literal(f"H, {model}" if model else "H")
        scores = [line[place].headline.H_computed.value for place in places]
        sweep.line(ax, places, scores, color=style.colour, marker=style.marker, label=label)
    sweep.label_places(ax)
    ax.set(ylabel=_literal(_metric_label(result), 30))


def _draw_sweep_gains(sweep: _Sweep, ax: Any) -> None:
    ax.axhline(0, color=_GREY, linewidth=0.7)
    if sweep.control:
        name, control = sweep.control
        if (gain := control.gain.CPG).defined:
            ax.axhline(gain.value, color=_GREY, linewidth=1)
            if gain.interval and gain.interval.defined:
                ax.axhspan(*gain.interval, color=_GREY, alpha=0.2, lw=0, label=_literal(name))
    for (model, line), (colour, marker, _) in zip(sweep.lines.items(), _series()):
        places, label = sorted(line), _literal(model or "CPG")
        rows = [line[place] for place in places]
        ends = [row.gain.CPG.interval or Interval(math.nan, math.nan) for row in rows]
        ax.vlines(places, *np.transpose(ends), color=colour, alpha=0.4, lw=1)
        gains = [row.gain.CPG.value for row in rows]
        sweep.line(ax, places, gains, color=colour, marker=marker, label=label)
        if any(row.joint for row in rows):
            gains = [row.joint.CPG.value if row.joint else math.nan for row in rows]
            label = f"{label}, joint"
            sweep.line(ax, places, gains, color=colour, marker="x", linestyle=":", label=label)
    if sweep.picked:
        picked = np.array([(place, row.gain.CPG.value) for place, row in sweep.picked])
        ax.plot(*picked.T, "o", color=_INK, mfc="none", ms=8, label="chosen in training")
    sweep.label_places(ax)
    ax.set(ylabel="CPG, with its interval")


def _gap_and_gain_panels(rows: Named) -> Iterator[_Panel]:
    yield _dot_panel("H − B", [_Mark(name, row.headline.gap, _H) for name, row in rows], zero=True)
    if any(row.gain.CPG.defined for _, row in rows):
        yield _dot_panel("CPG", [_Mark(name, row.gain.CPG, _FULL) for name, row in rows], zero=True)


def _comparison_panels(result: Result) -> Iterator[_Panel]:
    rows = words.candidates_of(result)
    has_layers = any(row.candidate.layer is not None for _, row in rows)
    if settings_of(result).features or has_layers or len(rows) > 12:
        sweep = _Sweep.of(result)
        yield _Panel(2.0, partial(_draw_sweep_scores, result, sweep))
        yield _Panel(2.5, partial(_draw_sweep_gains, sweep))
    else:  # predictions and scores have no order, so they are rows and not a line
        scores = [_Mark(f"B, {baseline_name(result)}", _point(result.baselines.B), _B)]
        scores += [_Mark(name, row.headline.H_computed, _H) for name, row in rows]
        yield _dot_panel(_metric_label(result), scores)
        yield from _gap_and_gain_panels(rows)


def _baselines_panel(result: Result, rows: Named) -> _Panel:
    marks = [_Mark(name, row.baselines.B, _B) for name, row in rows]
    return _dot_panel(f"B, {_metric_label(result)}", marks)


def _scan_panels(result: Result) -> Iterator[_Panel]:
    rows = words.columns_of(result)
    if result.together and result.together.claim.verdict:
        scores = [_Mark("H, model", _point(result.together.headline.H), _H)]
        scores += [_Mark(name, _point(row.baselines.B), _B) for name, row in rows]
        yield _dot_panel(f"B, {_metric_label(result)}", scores)
        yield from _gap_and_gain_panels(rows)
    else:
        yield _baselines_panel(result, rows)


# ---- Tasks and judges ----------------------------------------------------------------------------


def _draw_tasks(result: Result, ax: Any) -> None:
    """H against B, a point a task. The panel below is the key to the models' markers."""
    tasks = named(result.tasks)
    for model, (colour, marker, _) in zip(result.models or {}, _series()):
        scored = [(t, t.models[model]) for _, t in tasks if t.models and model in t.models]
        B = [task.baselines.B.value for task, _ in scored]
        H = [part.headline.H.value for _, part in scored]
        fills = [colour if part.claim.resolved else "none" for _, part in scored]
        ax.scatter(B, H, 12, marker=marker, edgecolors=colour, facecolors=fills, linewidths=0.6)
    if len(tasks) <= 8:
        style = {"xycoords": ("data", "axes fraction"), "rotation": 90, "fontsize": 6}
        for name, task in tasks:
            place = task.baselines.B.value, 0.02
            ax.annotate(_literal(name, 30), place, ha="right", color=_GREY, **style)
    limits = min(ax.get_xlim()[0], ax.get_ylim()[0]), max(ax.get_xlim()[1], ax.get_ylim()[1])
    ax.plot(limits, limits, "--", color=_INK, linewidth=0.8, zorder=0)
    ax.set(xlim=limits, ylim=limits, ylabel="H; filled where the gap is resolved")
    ax.set(xlabel=_literal(f"B, {_metric_label(result)} from {baseline_name(result)}", 45))


def _benchmark_panels(result: Result) -> Iterator[_Panel]:
    if result.models:
        yield _Panel(3.6, partial(_draw_tasks, result))
        styled = zip(named(result.models), _series())
        gaps = [_Mark(name, model.headline.gap, style) for (name, model), style in styled]
        yield _dot_panel("mean H − B", gaps, zero=True)
    else:
        yield _baselines_panel(result, named(result.tasks))


def _draw_quintiles(judges: Named, ax: Any) -> None:
    _, first = judges[0]
    gaps = [fifth.strength_gap for fifth in first.quintiles or []]
    scores = [fifth.B for fifth in first.quintiles or []]
    ax.plot(gaps, scores, "s--", color=_INK, ms=4, label="B, stronger model")
    for (name, judge), (colour, marker, _) in zip(judges, _series()):
        scores = [fifth.H for fifth in judge.quintiles or []]
        ax.plot(gaps, scores, marker + "-", color=colour, ms=4, label=_literal(f"H, {name}"))
    ax.set(xlabel="gap between the models' win rates, by quintile", ylabel="agreement with humans")


def _judge_panels(result: Result) -> Iterator[_Panel]:
    judges, gaps = words.judges_of(result), []
    yield _Panel(2.6, partial(_draw_quintiles, judges))
    for name, judge in judges:
        gaps.append(_Mark(f"{name} − B", judge.headline.gap, _H))
        if words.strong_differs(judge):
            gaps.append(_Mark(f"{name} − strong", judge.headline.gap_strong, _H))
    yield _dot_panel("gap in agreement", gaps, zero=True)


_BY_KIND = {
    "compare": _comparison_panels,
    "scan": _scan_panels,
    "tasks": _benchmark_panels,
    "judge": _judge_panels,
}


def draw_report(result: Result, ax: Any, new_figure: Callable[..., Any]) -> Any:
    """Stack the report's panels in the place of `ax`, or in a new figure."""
    heights, painters = zip(*_BY_KIND.get(result.kind or "", _report_panels)(result))
    if ax is None:
        width = 5 if result.kind == "tasks" else 3.5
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
