"""Tables, JSON and data frames."""

import contextlib
import csv
import io
import itertools
import json
import pickle
from xml.etree import ElementTree

import pandas as pd

import _two_numbers.options
import two_numbers as tn
from checks.support import Case, judged, optional, random_votes, sample


class Outputs(Case):
    LABELS = ["<script>", "50%_a&b", "$x$", "=1+1", "a|b"]

    def reports(self):
        call, votes = sample(rows=300, groups=25), random_votes()
        g = pd.Series(call["g"], name=self.LABELS[3])
        return [
            tn.report(**call | {"g": g}, levels=dict.fromkeys(self.LABELS, g // 2)),
            tn.compare(**call | {"X": dict.fromkeys(self.LABELS, call["X"])}),
            judged(votes, judge=dict.fromkeys(self.LABELS, votes.judge), n_boot=50),
        ]

    def test_labels_stay_text(self):
        for R in self.reports():
            shown = "".join(ElementTree.fromstring(R._repr_html_()).itertext())
            self.assertTrue(all(label in shown for label in self.LABELS))
            for escaped in ("&lt;script&gt;", r"50%\_a&amp;b", r"\$x\$", r"a\|b"):
                self.assertIn(escaped, tn.format_report(R, "markdown"))
            for escaped in (r"\textless{}script", r"50\%\_a\&b", r"\$x\$"):
                self.assertIn(escaped, tn.format_report(R, "latex"))
            cells = list(itertools.chain(*csv.reader(tn.format_report(R, "csv").splitlines())))
            self.assertTrue("'=1+1" in cells and "=1+1" not in cells)

    def test_figures_show_labels_as_text(self):
        plt = optional("matplotlib.pyplot")
        self.addCleanup(plt.close, "all")
        for R in self.reports():
            with plt.rc_context({"svg.fonttype": "none"}):
                R.plot().figure.savefig("figure.svg")
            shown = "".join(ElementTree.parse("figure.svg").getroot().itertext())
            self.assertTrue(all(label in shown for label in self.LABELS))
            ax = plt.subplots(1, 2)[1][1]
            self.assertIs(R.plot(ax), ax)
            self.assertTrue(ax.lines)

    def test_json_is_strict_and_reads_back(self):
        undefined = tn.report([1, 2, 1, 2], list("abab"), [1, 1, 0, 0], pred=[1, 1])
        for R in (*self.reports(), undefined):
            stored = json.loads(R.to_json(), parse_constant=self.fail)
            for style in ("text", "markdown", "latex", "csv"):
                self.assertEqual(tn.format_report(stored, style), tn.format_report(R, style))
            self.assertEqual(str(pickle.loads(pickle.dumps(R))), str(R))
        self.assertIsNone(stored["CPG"])

    def test_settings_reproduce_the_numbers(self):
        call = sample() | {"train": None}
        R = tn.report(**call, folds=3, repeats=2, seed=7, metric="mae", n_boot=99, alphas=[1, 9])
        settings = json.loads(R.to_json())["settings"]
        names = {"folds", *_two_numbers.options.Options.__dataclass_fields__}
        self.same(tn.report(**call, **{name: settings[name] for name in names}), R, 0)

    def test_frames_stack_into_one_table(self):
        reports = self.reports()
        table = pd.concat([R.to_frame() for R in reports], ignore_index=True)
        self.assertEqual(len(table), 11)
        self.assertEqual(table.loc[0, ["CPG_lo", "CPG_hi"]].tolist(), reports[0]["CPG_ci_rows"])
        self.assertTrue(table[["B", "B_lo", "CPG", "CPG_hi"]].notna().all(axis=None))

    def test_progress_shows_only_when_wanted(self):
        for wanted in (None, True):
            with contextlib.redirect_stderr(io.StringIO()) as err:
                tn.report(**sample(), progress=wanted)
            self.assertEqual("fitting" in err.getvalue(), bool(wanted))
