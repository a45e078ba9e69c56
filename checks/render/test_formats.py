"""Tables, JSON and data frames."""

import contextlib
import csv
import io
import itertools
import json
import pickle
from xml.etree import ElementTree

import numpy as np
import pandas as pd
from numpy.testing import assert_allclose

import _two_numbers.inputs.options
import two_numbers as tn
from _two_numbers.render.formats import FORMATS
from checks.support import MARKUP, QUICK, Case, every_kind, label, numbers_in, ready, sample

# Where each of a user's names must be seen: in the text, in the paper's tables, and in CSV.
SEEN = {
    "features": ("y group level", "group level", "y group"),
    "repeats": ("group crossed", "group crossed", "group"),
    "function": ("metric", "metric", "metric"),
    "classes": ("high low", "group", "group"),
    "named": ("y", "group", "y"),
    "sweep": ("small large control", "small large control group", "small large control"),
    "predictions": ("good poor", "good poor", "good poor"),
    "scan": ("column amount", "column amount", "column amount"),
    "tasks": ("good paper group more third", "good paper group", "good paper first third"),
    "bare tasks": ("first", "group", "second"),
    "judges": ("judge human", "judge human", "judge human"),
}


def harmless(R):
    """The same report, with a plain word in place of the markup in its names."""
    return json.loads(R.to_json().replace(MARKUP, "WORD"))


class Labels(Case):
    def holds(self, text, roles, markup=MARKUP):
        for role in roles.split():
            self.assertIn(f"={role} {markup}", text)

    def test_html_shows_the_text_and_no_markup_of_the_users(self):
        for name, R in every_kind().items():
            with self.subTest(name):
                root = ElementTree.fromstring(R._repr_html_())
                tags = {element.tag for element in root.iter()}
                self.assertLessEqual(tags, {"div", "table", "tr", "th", "td", "span"})
                self.assertEqual("".join("".join(root.itertext()).split()), "".join(str(R).split()))
                self.assertNotIn("$x$", R._repr_html_())
                self.holds(str(R), SEEN.get(name, [""])[0])

    def test_markdown_and_latex_escape_every_name(self):
        escaped = {
            "markdown": r"&lt;script&gt; 50%\_a&amp;b \$x\$ \[x](y) a\|b",
            "latex": r"\textless{}script\textgreater{} 50\%\_a\&b \$x\$ [x](y) a\textbar{}b",
        }
        for (name, R), (style, markup) in itertools.product(every_kind().items(), escaped.items()):
            with self.subTest(name, style=style):
                expected = tn.format_report(harmless(R), style).replace("WORD", markup)
                self.assertEqual(tn.format_report(R, style), expected)
                self.holds(expected, SEEN.get(name, ["", ""])[1], markup)
                several = tn.format_report({label("report"): R}, style)
                self.holds(several, "report", markup)
                self.assertNotIn("<script>", several)

    def test_no_name_is_a_formula_in_csv(self):
        for name, R in every_kind().items():
            for given in (R, {label("report"): R}):
                text = tn.format_report(given, "csv")
                cells = list(itertools.chain(*csv.reader(text.splitlines())))
                self.assertFalse([cell for cell in cells if cell.startswith("=")], name)
                self.holds(text, SEEN.get(name, [""])[-1])
        self.assertIn("'" + label("report"), cells)

    def test_a_name_cannot_break_a_line_or_a_latex_row(self):
        call = ready() | QUICK
        R = tn.compare(**call | {"pred": dict.fromkeys(["two\nlines", "[1em]"], call["pred"])})
        for style in ("text", "markdown", "latex"):
            self.assertIn("two lines", tn.format_report(R, style))
        self.assertIn("\n{}[1em] &", tn.format_report(R, "latex"))


class Several(Case):
    def rows(self, reports):
        lines = tn.format_report(reports, "markdown").splitlines()
        head, _, *body = ([cell.strip() for cell in line.split("|")[1:-1]] for line in lines)
        return {row[0]: dict(zip(head, row)) for row in body}

    def test_a_list_is_numbered_and_a_mapping_named(self):
        reports = [every_kind()[name] for name in ("ready", "published")]
        named = dict(zip("ab", reports))
        for given, names in ((reports, "12"), (iter(reports), "12"), (named, "ab")):
            rows = self.rows(given)
            self.assertEqual(list(rows), list(names))
            for row, R in zip(rows.values(), reports):
                self.assertEqual(row["B"], "{:.3f} [{:.3f}, {:.3f}]".format(R["B"], *R["B_ci"]))
                self.assertEqual(row["H"], f"{R['H']:.3f}")
        self.assertEqual([row["metric"] for row in rows.values()], ["R2", "MAE"])
        self.assertEqual([row["reading"] for row in rows.values()], ["gain", ""])

    def test_every_kind_shares_one_table(self):
        reports = {name: harmless(R) for name, R in every_kind().items()}
        rows = self.rows(reports)
        parts = {
            "sweep": reports["sweep"]["selected"],
            "predictions: =poor WORD": reports["predictions"]["candidates"]["=poor WORD"],
            "scan: all together": reports["scan"]["together"],
            "tasks: =good WORD": reports["tasks"]["models"]["=good WORD"],
            "judges: =human WORD": reports["judges"]["judges"]["=human WORD"],
        }
        for name, numbers in parts.items():
            self.assertAlmostEqual(float(rows[name]["H - B"].split()[0]), numbers["gap"], 3)
        self.assertEqual(len(tn.format_report(reports).splitlines()), len(rows) + 1)
        self.assertEqual(tn.format_report(reports, "latex").count(r"\\"), len(rows) + 1)
        sentences = [f"{name}: {R.sentence()}" for name, R in every_kind().items()]
        self.assertEqual(tn.format_report(every_kind(), "sentence").splitlines(), sentences)
        table = pd.read_csv(io.StringIO(tn.format_report(reports, "csv")))
        for name, R in every_kind().items():
            assert_allclose(table.B[table.report == name], R.to_frame().B)

    def test_an_undefined_gap_is_shown_as_unresolved(self):
        row = self.rows([every_kind()["undefined"]])["1"]
        self.assertEqual((row["H - B"], row["H against B"]), ("undefined", "unresolved"))

    def test_a_row_holds_no_number_but_its_own(self):
        R = every_kind()["tasks"]
        row = self.rows({"t": harmless(R)})["t: =paper WORD"]
        H, B, gap = (float(row[key].split()[0]) for key in ("H", "B", "H - B"))
        self.assertAlmostEqual(H - B, gap, 2)

    def test_what_is_no_report_is_refused(self):
        for given, pattern in (([], "no reports"), (3, "not a report"), ({"B": 1}, "not a report")):
            with self.assertRaisesRegex(tn.InputError, pattern):
                tn.format_report(given)
        with self.assertRaisesRegex(tn.InputError, "`format` must be one of 'text'"):
            tn.format_report(every_kind()["ready"], "word")


class Outputs(Case):
    def test_json_and_pickles_read_back_the_same_in_every_format(self):
        for name, R in every_kind().items():
            from_json = json.loads(R.to_json(), parse_constant=self.fail)
            for copy, style in itertools.product(
                (from_json, pickle.loads(pickle.dumps(R))), FORMATS
            ):
                self.assertEqual(tn.format_report(copy, style), tn.format_report(R, style), name)
        self.assertIsNone(json.loads(every_kind()["undefined"].to_json())["CPG"])

    def test_a_pickle_keeps_the_predictions(self):
        R = every_kind()["sweep"]
        copy = pickle.loads(pickle.dumps(R))
        pd.testing.assert_frame_equal(copy["selected"].predictions, R.predictions)

    def test_each_cell_of_a_papers_table_is_its_keys_number(self):
        R = harmless(every_kind()["features"])
        head, _, row = (
            line.split(" | ") for line in tn.format_report(R, "markdown").split("\n")[:3]
        )
        expected = {
            "H (R2)": [R["H"]],
            "B (R2)": [R["B"], *R["B_ci"]],
            "strong B": [R["B_strong"]],
            "H - B": [R["gap"], *R["gap_ci"]],
            "CPG": [R["CPG"], *R["CPG_ci_rows"]],
            "within cells": [R["within_cell_part"], *R["within_ci"]],
            "CPG over groups": R["CPG_ci_jackknife"],
            "joint CPG": [R["joint"]["CPG"], *R["joint"]["CPG_ci_rows"]],
        }
        for heading, values in expected.items():
            assert_allclose(numbers_in(row[head.index(heading)]), values, 0, 5e-4, err_msg=heading)

    def test_settings_reproduce_the_numbers(self):
        call = sample() | {"train": None}
        R = tn.report(**call, folds=3, repeats=2, seed=7, metric="mae", n_boot=99, alphas=[1, 9])
        settings = json.loads(R.to_json())["settings"]
        names = {"folds", *_two_numbers.inputs.options.Options.__dataclass_fields__}
        self.same(tn.report(**call, **{name: settings[name] for name in names}), R, 0)

    def test_frames_stack_into_one_table(self):
        reports = [every_kind()[name] for name in ("features", "sweep", "scan", "judges")]
        table = pd.concat([R.to_frame() for R in reports], ignore_index=True)
        self.assertEqual(len(table), 1 + 5 + 3 + 2)
        self.assertEqual(table.loc[0, ["CPG_lo", "CPG_hi"]].tolist(), reports[0]["CPG_ci_rows"])
        self.assertTrue(table[["B", "B_lo", "CPG", "CPG_hi"]].notna().all(axis=None))

    def test_a_frames_row_holds_its_own_parts_numbers(self):
        R = every_kind()["tasks"]
        frame = R.to_frame().set_index(["task", "model"])
        self.assertEqual(len(frame), 3 * 2 + 2)
        for (task, model), row in frame.iterrows():
            T, M = R["tasks"][task], R["tasks"][task]["models"][model]
            found = row[["B", "H", "gap_lo", "gap_hi"]].tolist()
            self.assertEqual(found, [T["B"], M["H"], *M["gap_ci"]])
        R = every_kind()["sweep"]
        for (_, row), (name, C) in zip(R.to_frame().iterrows(), R["candidates"].items()):
            found = row.H, row.joint_CPG, row.times_selected
            self.assertEqual(found, (C["H"], C["joint"]["CPG"], name in R["selected_names"]))

    def test_progress_shows_only_when_wanted(self):
        for wanted in (None, True):
            with contextlib.redirect_stderr(io.StringIO()) as err:
                tn.report(**sample(), progress=wanted)
            self.assertEqual("fitting" in err.getvalue(), bool(wanted))


class Names(Case):
    def test_a_name_is_no_command_formula_or_argument(self):
        for name in ("\x1b[2Jx", "\x1b=1+1", " [y]"):
            call = ready(axes=1)
            R = tn.compare(**call | {"pred": {"first": call["pred"], name: call["pred"]}})
            csv, latex = (tn.format_report(R, format) for format in ("csv", "latex"))
            self.assertNotIn("\x1b", csv + latex + R._repr_html_())
            self.assertNotRegex(csv, r"(?m)^\s*=")
            self.assertNotRegex(latex, r"(?m)^\s*\[")

    def test_a_parent_that_stands_in_for_every_group_is_named(self):
        call = ready(groups=12)
        call |= {"train": call["g"] < 8, "parent": pd.Series(call["g"] % 2, name="region")}
        R = tn.report(**call)
        self.assertIn("Knowing only region gives", R.sentence())
        self.assertIn("from region alone", str(R))
        call["train"] = np.arange(120) % 2
        self.assertIn("Knowing only g gives", tn.report(**call).sentence())
