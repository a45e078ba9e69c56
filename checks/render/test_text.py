"""What a report says."""

import numpy as np
import pandas as pd
from numpy.testing import assert_allclose

import two_numbers as tn
from _two_numbers.render.words import digits
from checks.slow import slow_baseline
from checks.support import Case, every_kind, numbers_in, ready, sample


class Wording(Case):
    def test_shrunken_means_are_better_averages_only(self):
        rng, g = np.random.default_rng(0), np.repeat(np.arange(500), 6)
        y, train = 0.5 * rng.normal(size=500)[g] + rng.normal(size=3000), np.arange(3000) % 6 < 2
        R = tn.report(y, g, train, pred=slow_baseline(y[:, None], g, train) / 3)
        self.assertGreater(R["CPG_ci_rows"][0], 0)
        self.assertIn("better group averages", str(R))
        self.assertNotIn("below the group", str(R))

    def test_one_test_row_in_each_group(self):
        R = tn.report(**ready() | {"g": np.arange(120) // 3})
        self.near(R, 0, within_cell_part=0)
        self.assertIn("nothing within cells could be tested", str(R))

    def test_oracles_are_always_named(self):
        call = ready()
        grid = pd.Series(tn.oracle(call["y"], 5))
        for R in (tn.report(**call | {"g": grid}), tn.report(**call, levels={"grid": grid})):
            for style in ("text", "markdown", "latex"):
                self.assertIn("resolution oracle", tn.format_report(R, style))
        self.assertNotIn("oracle", str(tn.report(**call)))


class Lines(Case):
    def shows(self, R, start, *values):
        (line,) = (line for line in str(R).splitlines() if line.startswith(start))
        assert_allclose(numbers_in(line), np.hstack(values), 0, 5e-4, err_msg=line)

    def test_a_usual_report_fits_in_twenty_lines_and_leads_with_its_conclusion(self):
        reports = [every_kind()[name] for name in ("ready", "classes", "model", "score", "judge")]
        reports.append(tn.report(**sample(rows=300, groups=60) | {"train": None}, folds=3))
        for R in reports:
            self.assertLessEqual(len(str(R).splitlines()), 20)
            self.assertRegex(str(R), "^Reading")

    def test_each_line_of_a_report_shows_its_keys(self):
        R = tn.report(**sample(rows=300, groups=60), n_perm=99)
        self.shows(R, "Verdict", R["gap"], R["gap_ci"])
        self.shows(R, "B ", R["B"], R["B_ci"])
        self.shows(
            R, f"         {R['B_strong']:.3f}", R["B_strong"], R["gap_strong"], R["gap_strong_ci"]
        )
        self.shows(R, "H ", R["H"])
        self.shows(R, "CPG", R["CPG"], R["CPG_ci_rows"])
        split = ("within_cell_part", "within_ci", "between_cell_part")
        self.shows(R, "Split", *map(R.get, split), R["null_p"])
        self.shows(R, "Joint", *map(R["joint"].get, ("CPG", "CPG_ci_rows", *split)))
        R = every_kind()["score"]
        self.shows(R, "Groups", R["CPG_ci_jackknife"])
        self.shows(R, "Folds", *map(R.get, ("B_pooled", "B_folds", "H_pooled", "H_folds")))

    def test_each_line_of_a_judges_report_shows_its_keys(self):
        R = every_kind()["judge"]
        for key in ("B", "H", "RDR", "CPG"):
            self.shows(R, f"{key} ", R[key], R[f"{key}_ci"])
        judge, human = (R["triads"][f"RDR_{who}"] for who in ("judge", "second_human"))
        self.assertIn(f"RDR {judge:.3f} for the judge, {human:.3f} for a second human", str(R))

    def test_the_strong_baseline_shows_only_where_its_digits_differ(self):
        R = every_kind()["ready"] | {"B": 0.5}
        for strong, shown in ((0.5004, False), (0.501, True)):
            for style in ("text", "markdown"):
                self.assertEqual(
                    "strong" in tn.format_report(R | {"B_strong": strong}, style), shown
                )

    def test_a_gain_is_called_spread_only_if_the_interval_over_groups_says_so(self):
        for ends, spread in (([0.1, 0.9], True), ([-0.1, 0.9], False), ([None, None], False)):
            text = tn.format_report(every_kind()["ready"] | {"CPG_ci_jackknife": ends})
            self.assertEqual(("many groups" in text, "a few groups" in text), (spread, not spread))

    def test_rounding_never_shows_a_false_zero_or_one(self):
        shown = [digits(value) for value in (0.99996, 1, -0.00004, 0, 0.1234, 12345.6, np.nan)]
        self.assertEqual(
            shown, ["0.99996", "1.000", "-4.0e-05", "0.000", "0.123", "12,346", "undefined"]
        )
