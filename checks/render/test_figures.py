"""Figures, by the values that they draw."""

import io
from xml.etree import ElementTree

import numpy as np
from numpy.testing import assert_allclose

import two_numbers as tn
from checks.support import MARKUP, QUICK, Case, every_kind, label, optional, sample


def squeezed(text):
    """Text without its spaces, line breaks and escapes."""
    return "".join(text.split()).replace("\\$", "$").replace("\u200b", "")


def dots(ax):
    """For each row of a dot panel, top first: its label, then its marks' ends and values."""
    rows = [[squeezed(tick.get_text())] for tick in ax.get_yticklabels()]
    for line in ax.lines:
        if np.ptp(line.get_ydata()) == 0:  # not the upright line at zero
            rows[round(line.get_ydata()[0])] += list(line.get_xdata())
    return rows


def lines(ax):
    return {squeezed(line.get_label()): line for line in ax.lines}


class Figure(Case):
    def setUp(self):
        super().setUp()
        self.plt = optional("matplotlib.pyplot")
        self.addCleanup(self.plt.close, "all")

    def drawn(self, name):
        R = every_kind()[name]
        return R, R.plot().figure.axes

    def draws(self, ax, *rows):
        self.assertEqual(dots(ax), [[squeezed(name), *np.hstack(values)] for name, *values in rows])


class Values(Figure):
    def test_a_report_draws_the_paired_gap_and_not_bs_own_interval(self):
        R, (scores, gaps, gains, ratios, parts) = self.drawn("features")
        self.draws(
            scores,
            ("H, model", R["H"]),
            (f"B, {label('group')}", R["B"]),
            ("strong baseline", R["B_strong"]),
            ("model with group", R["H_full"]),
        )
        strong = "H − strong", R["gap_strong_ci"], R["gap_strong"]
        self.draws(gaps, ("H − B", R["gap_ci"], R["gap"]), strong)
        self.draws(
            gains,
            ("CPG", R["CPG_ci_rows"], R["CPG"]),
            ("over whole groups", R["CPG_ci_jackknife"], R["CPG"]),
            ("within cells", R["within_ci"], R["within_cell_part"]),
            ("in cell means", R["between_cell_part"]),
            ("joint fit", R["joint"]["CPG_ci_rows"], R["joint"]["CPG"]),
            ("joint, within cells", R["joint"]["within_ci"], R["joint"]["within_cell_part"]),
        )
        ((name, level),) = R["profile"].items()
        self.draws(ratios, (name, *(level[f"error_ratio{end}"] for end in ("", "_group", "_full"))))
        split = ("between_ci", "between_cell_part", "within_ci", "within_cell_part")
        self.draws(parts, (name, *map(level.get, split)))
        self.assertEqual(lines(parts)["withincells"].get_xdata(), level["within_cell_part"])
        self.assertEqual(lines(ratios)["mainbaseline"].get_xdata(), level["error_ratio_group"])

    def test_the_gap_is_titled_as_the_text_has_it(self):
        for name, title in (("ready", "gap, resolved"), ("no intervals", "gap, unresolved")):
            self.assertEqual(self.drawn(name)[1][1].get_xlabel(), title)

    def test_b_without_a_model_has_its_interval(self):
        R, (ax,) = self.drawn("baseline")
        strong = "strong baseline", R["B_strong"]
        self.draws(ax, (f"B, {label('group')}", R["B_ci"], R["B"]), strong)

    def test_a_signal_shows_its_recalibrated_gain(self):
        R = tn.Report(every_kind()["ready"] | {"reading": "signal"})
        expected = ["recalibrated", *R["CPG_recalibrated_ci"], R["CPG_recalibrated"]]
        self.assertEqual(dots(R.plot().figure.axes[2])[-1], expected)

    def test_a_sweep_has_a_line_for_each_model_and_the_control_as_a_band(self):
        R, (scores, gains) = self.drawn("sweep")
        control, *layers = R["candidates"].values()
        self.assertEqual(lines(scores)["B"].get_ydata(), [R["B"]] * 2)
        own = lines(scores)[squeezed(f"H, {label('control')}")]
        self.assertEqual(own.get_ydata(), [control["H"]] * 2)
        (band,) = gains.patches
        heights = band.get_patch_transform().transform(band.get_path().vertices)[:, 1]
        assert_allclose([heights.min(), heights.max()], control["CPG_ci_rows"])
        picked = []
        for model, bars in zip(R["models"], gains.collections, strict=True):
            own, name = [C for C in layers if C["model"] == model], squeezed(model)
            for line, values in (
                (lines(scores)[f"H,{name}"], [C["H"] for C in own]),
                (lines(gains)[name], [C["CPG"] for C in own]),
                (lines(gains)[f"{name},joint"], [C["joint"]["CPG"] for C in own]),
            ):
                assert_allclose(line.get_xydata(), list(enumerate(values)))
            assert_allclose(np.array(bars.get_segments())[..., 1], [C["CPG_ci_rows"] for C in own])
            ((_, layer),) = R["models"][model]["selected_names"]
            picked += [(place, C["CPG"]) for place, C in enumerate(own) if C["layer"] == layer]
        assert_allclose(lines(gains)["chosenintraining"].get_xydata(), picked)

    def test_layers_are_in_their_natural_order_and_each_model_at_its_own(self):
        call = sample() | QUICK
        names = [("a", 10), ("a", 2), ("b", 9)]
        R = tn.compare(**call | {"X": {name: call["X"][:, k:] for k, name in enumerate(names)}})
        ax, H = R.plot(), [C["H"] for C in R["candidates"].values()]
        self.assertEqual([tick.get_text() for tick in ax.get_xticklabels()], ["2", "9", "10"])
        assert_allclose(lines(ax)["H,a"].get_xydata(), [(0, H[1]), (2, H[0])])
        assert_allclose(lines(ax)["H,b"].get_xydata(), [(1, H[2])])

    def test_ready_predictions_have_a_row_each(self):
        R, (scores, gaps, gains) = self.drawn("predictions")
        rows = R["candidates"].items()
        self.draws(scores, (f"B, {label('group')}", R["B"]), *((n, C["H"]) for n, C in rows))
        self.draws(gaps, *((name, C["gap_ci"], C["gap"]) for name, C in rows))
        self.draws(gains, *((name, C["CPG_ci_rows"], C["CPG"]) for name, C in rows))

    def test_a_scan_has_a_row_for_each_column(self):
        def rows(R):
            names = label("column"), "deciles of " + label("amount"), "all together"
            return list(zip(names, [*R["groupings"].values(), R["together"]], strict=True))

        R, (scores, gaps, gains) = self.drawn("scan")
        self.draws(scores, ("H, model", R["together"]["H"]), *((n, G["B"]) for n, G in rows(R)))
        self.draws(gaps, *((name, G["gap_ci"], G["gap"]) for name, G in rows(R)))
        self.draws(gains, *((name, G["CPG_ci_rows"], G["CPG"]) for name, G in rows(R)))
        R, (ax,) = self.drawn("bare scan")
        self.draws(ax, *((name, G["B_ci"], G["B"]) for name, G in rows(R)))

    def test_tasks_are_points_of_h_against_b_filled_where_resolved(self):
        R, (ax, means) = self.drawn("tasks")
        self.draws(means, *((name, M["gap_ci"], M["gap"]) for name, M in R["models"].items()))
        named = {squeezed(note.get_text()): note.xy[0] for note in ax.texts}
        self.assertEqual(named, {squeezed(name): T["B"] for name, T in R["tasks"].items()})
        filled = []
        for model, points in zip(R["models"], ax.collections, strict=True):
            own = [T | T["models"][model] for T in R["tasks"].values() if model in T["models"]]
            assert_allclose(points.get_offsets(), [(T["B"], T["H"]) for T in own])
            filled += [T["resolved"] for T in own]
            self.assertEqual(points.get_facecolors()[:, 3].tolist(), filled[-len(own) :])
            row = list(R["models"]).index(model)
            key = next(m.get_color() for m in means.lines if list(m.get_ydata()) == [row])
            assert_allclose(points.get_edgecolors()[0], optional("matplotlib.colors").to_rgba(key))
        self.assertEqual(set(filled), {True, False})
        R, (ax,) = self.drawn("bare tasks")
        self.draws(ax, *((name, T["B_ci"], T["B"]) for name, T in R["tasks"].items()))

    def test_judges_are_drawn_by_quintile_with_their_gaps(self):
        R, (curves, gaps) = self.drawn("judges")
        for name, J in R["judges"].items():
            for key, title in (("H", f"H, {name}"), ("B", "B, stronger model")):
                points = [(part["strength_gap"], part[key]) for part in J["quintiles"]]
                assert_allclose(lines(curves)[squeezed(title)].get_xydata(), points)
            self.assertIn([squeezed(f"{name} − B"), *J["gap_ci"], J["gap"]], dots(gaps))

    def test_what_is_undefined_is_not_drawn(self):
        self.assertEqual([dots(ax) for ax in self.drawn("undefined")[1]], [[]])

    def test_a_figure_takes_the_place_of_the_axes_given(self):
        left, right = self.plt.subplots(1, 2)[1]
        self.assertIs(every_kind()["ready"].plot(right), right)
        _, *panels = left.figure.axes
        self.assertEqual((len(panels), len(left.lines)), (3, 0))
        self.assertTrue(all(ax.get_position().x0 > left.get_position().x1 for ax in panels))


class Names(Figure):
    SEEN = {
        "features": "group level",
        "repeats": "crossed",
        "function": "metric",
        "sweep": "small large control",
        "predictions": "good poor",
        "scan": "column amount",
        "tasks": "good paper group first",
        "bare tasks": "second",
        "judges": "judge human",
    }

    def test_names_stay_text(self):
        for name, roles in self.SEEN.items():
            figure, content = every_kind()[name].plot().figure, io.BytesIO()
            figure.set_layout_engine("none")
            with self.plt.rc_context({"svg.fonttype": "none"}):
                figure.savefig(content, format="svg")
            shown = "".join("".join(ElementTree.fromstring(content.getvalue()).itertext()).split())
            for role in roles.split():
                self.assertIn(squeezed(label(role)), shown, name)
            self.assertEqual(shown.count("<script>"), shown.count(squeezed(MARKUP)), name)

    def test_a_name_that_starts_with_an_underscore_is_in_the_legend(self):
        call = sample() | QUICK
        ax = tn.compare(**call | {"X": {("_base", 0): call["X"]}}).plot().figure.axes[1]
        self.assertIn("_base", [squeezed(text.get_text()) for text in ax.get_legend().get_texts()])
