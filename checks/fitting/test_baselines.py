"""What the group alone predicts."""

import numpy as np
import pandas as pd
from numpy.testing import assert_allclose
from sklearn import metrics

import two_numbers as tn
from checks.slow import (
    slow_baseline,
)
from checks.support import (
    QUICK,
    Case,
    columns,
    sample,
)


class Baselines(Case):
    def test_covariates_and_parents_equal_least_squares_on_dummies(self):
        for seed in range(5):
            call = sample(seed, groups=50, width=3)
            y, g, fit = call["y"], call["g"], np.flatnonzero(call["train"])
            frame = pd.DataFrame(call.pop("X") * [1, 1e6, 1e-3]).assign(kind=list("abcd") * 30)
            encoded = pd.get_dummies(frame, drop_first=True).to_numpy(float)
            R = tn.report(**call, covariates=frame, parent=g // 4, **QUICK)
            rows = R.predictions.index
            expected = slow_baseline(y, g, fit, encoded / encoded.std(0), g // 4)
            assert_allclose(columns(R, "reduced"), expected[rows], atol=1e-9)
            alone = slow_baseline(y, g, fit, parent=g // 4)
            self.near(R, B_group=metrics.r2_score(y[rows], alone[rows]))
        self.assertIn("plus covariates", str(R))

    def test_unseen_groups_get_the_global_mean_or_are_dropped(self):
        call = {"y": [0, 2, 10, 3, 9, 7], "g": list("aababc"), "train": [1, 1, 1, 0, 0, 0]}
        assert_allclose(tn.report(**call).predictions.reduced, [1, 10, 4])
        self.near(tn.report(**call, unseen="drop"), n_test=2, unseen_test_rows=1, B=1 - 5 / 18)

    def test_mae_uses_medians_and_cpg_means(self):
        R = tn.report([0, 1, 8, 1, 2], [0] * 5, [1, 1, 1, 0, 0], pred=[1, 1.5], metric="mae")
        self.near(R, B=0.5, H=0.25, CPG=1 - 0.25 / 5)
        self.assertEqual(R["verdict"], "H exceeds B")

    def test_a_baseline_exact_up_to_rounding_has_no_cpg(self):
        call = sample(rows=30_000, groups=2, axes=1)
        call["y"] = np.array([0.1, 0.7])[call["g"]]
        slope = {"y": call["y"] + 0.3 * call["X"][:, 0], "covariates": call["X"]}
        for change in ({}, {"X": None, "pred": call["y"] + 0.01}, slope):
            R = tn.report(**call | change, **QUICK)
            self.assertTrue(np.isnan(R["CPG"]))
            self.assertIn("exact", R["CPG_undefined"])
