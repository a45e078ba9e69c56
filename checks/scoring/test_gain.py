"""CPG, its variants, and the claims that rest on them."""

import itertools

import numpy as np
import pandas as pd
from numpy.testing import assert_allclose
from scipy import special, stats

import two_numbers as tn
from checks.slow import (
    annihilator,
    by_axis,
    cell_means,
    dealt,
    dummies,
    gain,
    log_jackknife,
    slow_baseline,
)
from checks.support import (
    QUICK,
    Case,
    held_out,
    ready,
)


class Verdicts(Case):
    def test_a_lead_is_resolved_only_against_both_baselines(self):
        rng, g = np.random.default_rng(0), np.repeat(np.arange(300), 6)
        y, train = 0.5 * rng.normal(size=300)[g] + rng.normal(size=1800), np.arange(1800) % 6 < 2
        base, noise = slow_baseline(y[:, None], g, train)[:, 0], rng.normal(size=1800)
        cases = [
            (y + 0.3 * noise, "H exceeds B", True),
            (base / 2, "H exceeds B", False),  # shrunken, and no more
            (base, "B reaches H", False),
            (base + noise, "B reaches H", True),
        ]
        for metric, sign in (("r2", 1), ("rmse", -1)):
            for pred, verdict, resolved in cases:
                R = tn.report(y, g, train, pred=pred, metric=metric, n_perm=0)
                self.assertEqual((R["verdict"], R["resolved"]), (verdict, resolved))
                self.assertEqual(R["lower_is_better"], sign < 0)
                self.near(R, gap=R["H"] - R["B"], gap_strong=R["H"] - R["B_strong"])
                if verdict == "H exceeds B":
                    self.assertGreater(min(sign * np.array(R["gap_ci"])), 0)

    def test_nothing_is_resolved_without_intervals(self):
        R = tn.report(**ready(), **QUICK)
        self.assertEqual((R["verdict"], R["resolved"]), ("H exceeds B", False))
        self.assertEqual(R["reading"], "unresolved")


class Gains(Case):
    def test_counts_and_variants_equal_their_definitions(self):
        call = ready(rows=150, groups=45)
        call |= {key: call[key] * [1, 20] for key in ("y", "pred")}
        call["pred"][:, 0] *= 0.6
        R, train = tn.report(**call, **QUICK), call["train"]
        (y, reduced, full), g = held_out(R), call["g"][~train]
        seen, error, step = np.isin(g, call["g"][train]), y - reduced, full - reduced
        error, step = error - cell_means(error, g), step - cell_means(step, g)
        self.assertTrue(0 < seen.sum() < 50)
        self.near(
            R,
            n_test=50,
            n_groups_test=len(set(g)),
            unseen_test_rows=np.sum(~seen),
            n_rows_within=pd.Series(g).duplicated(keep=False).sum(),
            CPG_pooled=1 - ((y - full) ** 2).sum() / ((y - reduced) ** 2).sum(),
            CPG_seen=gain(y[seen], reduced[seen], full[seen]),
            within_correlation=by_axis(lambda a, b: stats.pearsonr(a, b)[0])(error, step),
        )

    def test_classes_add_up_to_one_brier_loss(self):
        call = ready(axes=3)
        call |= {"y": call["y"].argmax(1), "pred": special.softmax(call["pred"], 1)}
        R = tn.report(**call, metric="accuracy")
        (y, reduced, full), g = held_out(R), R.predictions.group
        assert_allclose(reduced, slow_baseline(np.eye(3)[call["y"]], call["g"], call["train"])[::3])

        def cpg(kept):
            return 1 - ((y - full)[kept] ** 2).sum() / ((y - reduced)[kept] ** 2).sum()

        error, step = ((v - cell_means(v, g)).ravel() for v in (y - reduced, full - reduced))
        self.near(R, CPG=cpg(...), CPG_ci_rows=log_jackknife(cpg, range(40)))
        self.near(R, within_correlation=stats.pearsonr(error, step)[0])

    def test_predictions_that_lose_to_the_training_mean_are_flagged(self):
        call = {"y": [0, 3, 10, 11, 1, 11], "g": list("aabbab"), "train": [1, 1, 1, 1, 0, 0]}
        for miss, loses in ((4.9, False), (5.1, True)):
            self.assertIs(
                tn.report(**call, pred=[1 + miss, 11 + miss])["pred_loses_to_mean"], loses
            )

    def recalibrated(self, R, part):
        (y, reduced, full), g = held_out(R), R.predictions.group
        step, fixed = full - reduced - cell_means(full - reduced, g), reduced.copy()
        for name, axis in itertools.product(np.unique(part), range(y.shape[1])):
            own = part == name
            slope = np.linalg.lstsq(step[~own][:, [axis]], (y - reduced)[~own, axis], None)[0]
            fixed[own, axis] += slope * step[own, axis]
        return gain(y, reduced, fixed)

    def test_recalibration_is_fitted_on_other_rows_clusters_or_groups(self):
        rows = np.arange(240)
        call = ready(rows=240)
        call["pred"] *= [5, -0.2]
        R = tn.report(**call, **QUICK)
        self.near(R, CPG_recalibrated=self.recalibrated(R, dealt(np.arange(80), 10)))
        R = tn.report(**call, clusters=rows % 30, **QUICK)
        self.near(R, CPG_recalibrated=self.recalibrated(R, R.predictions.cluster.to_numpy()))
        R = tn.report(**call | {"g": rows // 12}, **QUICK)
        self.near(R, CPG_recalibrated=self.recalibrated(R, dealt(R.predictions.group, 10)))

    def test_a_levels_recalibrated_gain_is_over_that_levels_baseline(self):
        call, fine = ready(rows=240), np.arange(240) // 12
        level = tn.report(**call, levels={"fine": fine}, **QUICK)["profile"]["fine"]
        own = tn.report(**call | {"g": fine}, **QUICK)
        self.near(level, CPG_recalibrated=self.recalibrated(own, dealt(fine[::3], 10)))


class Readings(Case):
    def test_each_reading_is_given_to_the_model_that_earns_it(self):
        rng, g = np.random.default_rng(0), np.repeat(np.arange(300), 6)
        means, (signal, noise) = rng.normal(size=300)[g], rng.normal(size=(2, 1800))
        y, train = means + signal + noise, np.arange(1800) % 6 < 2
        base = slow_baseline(y[:, None], g, train)[:, 0]
        models = {
            "gain": means + signal,
            "signal": means + 10 * signal,
            "averages": means,
            "worse": base + 3 * (g % 2),
            "negligible": base,
            "unresolved": 2 * means - base,  # as far from the true means as the baseline is
        }
        for reading, pred in models.items():
            self.assertEqual(tn.report(y, g, train, pred=pred, n_perm=0)["reading"], reading)
        self.assertEqual(tn.report(y, g, train, pred=means - signal)["reading"], "worse")

    def test_too_few_comparisons_within_groups_are_not_read(self):
        rng = np.random.default_rng(0)
        for pairs, reading in ((4, "unresolved"), (60, "gain")):
            g = np.r_[np.arange(100), np.arange(100), np.arange(pairs)]
            y = rng.normal(size=len(g))
            R = tn.report(y, g, np.arange(len(g)) < 100, pred=0.9 * y)
            self.assertGreater(R["CPG_ci_rows"][0], 0)
            self.assertEqual((R["reading"], R["evidence"]["n_comparisons"]), (reading, pairs))
            self.assertEqual(np.isnan(R["evidence"]["z"]), reading == "unresolved")

    def test_z_sets_the_products_within_cells_against_their_own_spread(self):
        for split, reuse in (({}, 1), ({"train": None, "folds": np.arange(120) % 2}, 2)):
            R = tn.report(**ready(axes=1) | split)
            (y, reduced, full), table = held_out(R), R.predictions
            left = annihilator(dummies(table.group), table.fold)
            products = ((left @ (y - reduced)) * (left @ (full - reduced)))[:, 0]
            z = products.sum() / np.sqrt(reuse * (products**2 / np.diag(left)).sum())
            self.near(R["evidence"], z=z, n_comparisons=np.trace(left), n_test=len(y))
            self.near(R["evidence"], **{key: R[key] for key in ("CPG", "CPG_ci_rows", "within_ci")})

    def test_leave_one_out_finds_a_signal_and_fakes_none(self):
        rng, g = np.random.default_rng(0), np.arange(90) % 15
        means, (signal, noise) = rng.normal(size=15)[g], rng.normal(size=(2, 90))
        call = {"y": means + signal + 0.3 * noise, "g": g, "folds": np.arange(90)}
        call |= {"average": "pooled", "n_perm": 0}
        R = tn.report(**call, pred=means + signal)
        self.assertEqual((R["reading"], R["evidence"]["n_comparisons"]), ("gain", 75))
        R = tn.report(**call, pred=cell_means(call["y"], g))
        self.assertGreater(R["CPG_ci_rows"][0], 0)
        self.assertEqual((R["reading"], R["CPG_recalibrated"]), ("unresolved", 0))
