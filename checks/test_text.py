"""What a report says."""

import numpy as np
import pandas as pd

import two_numbers as tn
from checks.slow import slow_baseline
from checks.support import Case, ready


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
