"""The tests of the method, and the runner for all tests: python tests.py [-k PATTERN]

Expected values come from the paper, closed forms, SciPy, scikit-learn, the loops in checks/slow.py,
or an invariance. Tests that need the real data or an optional package skip without it.
"""

import itertools
import json
import sys
import unittest
from pathlib import Path
from unittest import mock

import numpy as np
import pandas as pd
from numpy.testing import assert_allclose, assert_array_equal
from scipy import optimize, special, stats
from sklearn import linear_model, metrics, model_selection, naive_bayes

import _two_numbers.resampling
import two_numbers as tn
from checks.slow import (
    annihilator,
    cell_means,
    dealt,
    dummies,
    gain,
    inner_folds,
    jackknife,
    log_jackknife,
    percentiles,
    slow_baseline,
    slow_readout,
)
from checks.support import (
    HERE,
    QUICK,
    Case,
    columns,
    held_out,
    optional,
    peak_memory,
    ready,
    recorded_draws,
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


class Readouts(Case):
    ALPHAS = [0.1, 10, 300, 1e4]

    def slow(self, call, fit):
        """For each readout: its least inner-fold error, its penalty, and its predictions."""
        X, y, g, found = call["X"], call["y"], call["g"], {}
        for kind in ("standard", "additive", "joint"):
            errors = [
                sum(
                    ((y - slow_readout(kind, X, y, g, rest, alpha))[held] ** 2).sum()
                    for rest, held in inner_folds(fit)
                )
                for alpha in self.ALPHAS
            ]
            alpha = self.ALPHAS[np.argmin(errors)]
            found[kind] = min(errors), alpha, slow_readout(kind, X, y, g, fit, alpha)
        return found

    def test_both_readouts_and_the_better_one_equal_plain_ridge(self):
        winners, calls = set(), [sample(seed, rows=60) for seed in range(6)]
        for call in calls[1:]:  # on noise, either readout may win
            call["X"] = np.random.default_rng(99).normal(size=(60, 2))
        for call in calls:
            y, g, test = call["y"], call["g"], ~call["train"]
            R, slow = (
                tn.report(**call, alphas=self.ALPHAS),
                self.slow(call, np.flatnonzero(~test)),
            )
            base = slow_baseline(y, g, ~test)[test]
            y, (alone, additive, joint) = y[test], (found[2][test] for found in slow.values())
            self.near(R, H=metrics.r2_score(y, alone), H_full=metrics.r2_score(y, additive))
            self.near(R, CPG=gain(y, base, additive), CPG_joint=gain(y, base, joint))
            self.near(R, alpha_additive=slow["additive"][1], alpha_joint=slow["joint"][1])
            best = min(("additive", "joint"), key=lambda kind: slow[kind][0])
            self.assertEqual(R["best_readout"], best)
            self.near(R["evidence"], CPG=gain(y, base, slow[best][2][test]))
            winners.add(best)
        self.assertEqual(winners, {"additive", "joint"})

    def test_joint_holds_what_its_predictions_get_as_ready_ones(self):
        call = sample(rows=300, groups=25)
        R = tn.report(**call)
        alone = tn.report(**call | {"X": None}, pred=columns(R, "joint"))
        self.assertLessEqual({"CPG", "within_ci", "CPG_ci_rows", "CPG_ci_groups"}, set(R["joint"]))
        self.near(alone, **R["joint"])

    def test_one_readout_alone_describes_everything(self):
        call = sample()
        both = tn.report(**call)
        for readout, column in (("additive", "full"), ("joint", "joint")):
            R = tn.report(**call, readout=readout)
            alone = tn.report(**call | {"X": None}, pred=columns(both, column))
            shared = ("CPG", "CPG_ci_rows", "within_ci", "CPG_recalibrated", "null_95", "CPG_seen")
            self.near(R, H=both["H"], H_full=alone["H"], **{key: alone[key] for key in shared})
            self.near(R["evidence"], **alone["evidence"])
            self.assertEqual(R["best_readout"], readout)
            self.assertFalse({"joint", "CPG_joint"} & R.keys())

    def test_a_penalty_is_at_the_edge_when_it_is_the_least_or_the_greatest(self):
        call = sample(rows=300) | QUICK
        cases = [([1e-9, 3, 1e9], False), ([1e4, 1e6, 1e9], True), ([1e-9, 1e-6, 1e-3], True)]
        for alphas, at_edge in (*cases, ([3], False)):
            R = tn.report(**call, alphas=alphas)
            self.assertIs(R["alpha_at_edge"], at_edge, alphas)
            self.assertEqual("at the edge" in str(R), at_edge)

    def test_the_edge_of_a_readout_that_is_not_shown_does_not_count(self):
        differing, call = 0, {"alphas": [1, 3, 10, 30], **QUICK}
        for seed in range(8):
            edges = set()
            for readout in ("additive", "joint"):
                R = tn.report(**sample(seed), **call, readout=readout)
                self.assertEqual(R["alpha_at_edge"], R[f"alpha_{readout}"] in (1, 30))
                edges.add(R["alpha_at_edge"])
            differing += len(edges) - 1
        self.assertTrue(differing)

    def test_a_model_alone_is_scored_on_its_own_predictions(self):
        call, model = sample(), linear_model.Ridge(alpha=30)
        R, train = tn.report(**call, model=model), call["train"]
        own = model.fit(call["X"][train], call["y"][train]).predict(call["X"][~train])
        y, reduced, full = held_out(R)
        self.near(R, H=metrics.r2_score(y, own), H_full=metrics.r2_score(y, full))
        ends = log_jackknife(lambda kept: gain(y[kept], reduced[kept], own[kept]), range(40))
        self.near(R, CPG_alone=gain(y, reduced, own), CPG_alone_ci=ends)

    def test_a_regressor_joins_the_group_by_the_better_step_and_its_slope(self):
        call = sample(axes=1)
        X, y, g, fit = call["X"], call["y"], call["g"], np.flatnonzero(call["train"])

        def steps(rows):
            own = linear_model.LinearRegression().fit(X[rows], y[rows]).predict(X)
            left = y.copy()
            for rest, held in inner_folds(rows):
                left[held] -= slow_baseline(y, g, rest)[held]
            refit = linear_model.LinearRegression().fit(X[rows], left[rows]).predict(X)
            return {"centred": own - slow_baseline(own, g, rows), "residuals": refit}

        (rest, trial), tried = inner_folds(fit)[0], {}
        for name, step in steps(rest).items():
            error = (y - slow_baseline(y, g, rest))[trial, 0]
            (slope,), norm = optimize.nnls(step[trial], error)
            tried[norm] = name, slope
        name, slope = tried[min(tried)]
        R = tn.report(**call, model=linear_model.LinearRegression(), **QUICK)
        self.assertEqual(R["combination"], name)
        self.near(R, weights=[slope])
        expected = slow_baseline(y, g, fit) + slope * steps(fit)[name]
        assert_allclose(columns(R, "full"), expected[~call["train"]])

    def test_a_classifier_is_pooled_by_the_weights_of_least_log_loss(self):
        call, model = sample(axes=3, groups=4) | QUICK, naive_bayes.GaussianNB()
        X, g, y = call["X"], call["g"], call["y"].argmax(1)
        fit, test = np.flatnonzero(call["train"]), np.flatnonzero(~call["train"])

        def opinions(rest, held):
            """The logs of the model, of the strong baseline's shares, and of the prior."""
            own = model.fit(X[rest], y[rest]).predict_proba(X[held]) + 0.1 / len(rest)
            shares = columns(tn.report(y, g, folds=[(rest, held)], metric="brier"), "strong")
            prior = np.tile(np.bincount(y[rest]) / len(rest), (len(held), 1))
            return np.log(np.stack([own, shares, prior], -1))

        rest, trial = map(np.sort, inner_folds(fit)[0])
        logs, start = opinions(rest, trial), np.array([0, 1, 0])

        def loss(weights):
            chances = special.softmax(logs @ weights, 1)[range(len(trial)), y[trial]]
            return -np.log(chances).sum() + ((weights - start) ** 2).sum() / 2

        bounds = [(0, None), (0, None), (None, None)]
        R = tn.report(**call | {"y": y}, model=model)
        self.near(R, 1e-3, weights=optimize.minimize(loss, start, bounds=bounds).x)
        assert_allclose(columns(R, "full"), special.softmax(opinions(fit, test) @ R["weights"], 1))

    def test_a_score_has_the_slope_of_least_squares_beside_the_groups(self):
        call = ready(axes=1)
        score, train = 7 - 30 * call.pop("pred"), call["train"]
        design = np.hstack([score, dummies(call["g"])])
        weights = np.linalg.lstsq(design[train], call["y"][train], None)[0]
        R = tn.report(**call, score=score, **QUICK)
        self.near(R, weights=weights[0], H=stats.spearmanr(score[~train], call["y"][~train])[0])
        assert_allclose(columns(R, "full"), (design @ weights)[~train])


class Intervals(Case):
    def expected(self, R, units, test_to_train, **how):
        y, reduced, full = held_out(R)
        strong, table = columns(R, "strong"), R.predictions
        # The luck of training adds its share for the part of the difference that lies in cells.
        in_cells = cell_means(full - strong, table.groupby(["group", "fold"]).ngroup())
        share = np.mean((in_cells**2).sum(0) / ((full - strong) ** 2).sum(0))
        luck = how | {"widening": max(how.get("widening", 1), 1 + min(test_to_train, 1) * share)}

        def r2(guess, kept):
            return gain(y[kept], y[kept].mean(0), guess[kept])

        return {
            "B_ci": jackknife(lambda k: r2(reduced, k), units, **how),
            "gap_ci": jackknife(lambda k: r2(full, k) - r2(reduced, k), units, **how),
            "gap_strong_ci": jackknife(lambda k: r2(full, k) - r2(strong, k), units, **luck),
            "CPG_ci_rows": log_jackknife(lambda k: gain(y[k], reduced[k], full[k]), units, **how),
        }

    def test_calibrated_intervals_equal_deleting_each_row(self):
        for confidence in (0.95, 0.8):
            R = tn.report(**ready(), confidence=confidence)
            self.near(R, **self.expected(R, range(40), 40 / 80, confidence=confidence))
            self.near(R, ci_scores_undefined_share=0, ci_rows_undefined_share=0)

    def test_calibrated_intervals_equal_deleting_each_cluster(self):
        clusters = np.random.default_rng(3).integers(24, size=120)
        R = tn.report(**ready() | {"train": clusters >= 9}, clusters=clusters)
        self.near(
            R,
            **self.expected(R, R.predictions.cluster, np.sum(clusters < 9) / np.sum(clusters >= 9)),
        )

    def test_an_interval_stays_within_its_metrics_range(self):
        call = {"y": [*"abab", *"aaaabbbb", "b"], "g": [*"abab", *"aaaabbbb", "a"]}
        R = tn.report(**call, train=np.arange(13) < 4)
        low, high = jackknife(lambda kept: np.mean((np.arange(9) < 8)[kept]), range(9))
        self.assertGreater(high, 1)
        self.near(R, B_ci=[low, 1])

    def test_folds_widen_intervals_by_what_shared_training_adds(self):
        rows, factors = np.arange(96), []
        for noise in (0.1, 3):
            call = ready(rows=96, axes=1) | {"g": rows // 6, "train": None, "folds": rows % 3}
            base = cell_means(call["y"], call["g"])
            call["pred"] = base + noise * np.random.default_rng(1).normal(size=(96, 1))
            R = tn.report(**call, average="pooled")
            y, reduced, full = held_out(R)
            added = 4 * (96 / 4) / (96 * (1 + 1 / 4)) ** 2  # four rows train each mean

            def factor(guess, y=y, reduced=reduced, added=added):
                first, second = ((y - p) ** 2 / ((y - p) ** 2).sum() for p in (guess, reduced))
                return min(2, 1 + added / ((first - second) ** 2).sum())

            expected = self.expected(R, rows, 96 / 64, widening=factor(full))
            expected["B_ci"] = self.expected(R, rows, 96 / 64, widening=factor(y.mean()))["B_ci"]
            self.near(R, **expected)
            factors.append(factor(full))
        self.assertTrue(1 < min(factors) < max(factors) == 2)

    def test_a_mean_over_folds_is_jackknifed_as_that_mean(self):
        """Groups that no other fold holds leave nothing to widen by."""
        call, fold = ready(rows=60, axes=1), np.arange(60) % 7 % 3
        R = tn.report(
            call["y"], np.arange(60), pred=call["pred"], folds=fold, parent=call["g"], metric="rmse"
        )
        y, reduced, full = held_out(R)

        def rmse(guess, kept):
            return np.mean([np.mean((y - guess)[kept & (fold == k)] ** 2) ** 0.5 for k in range(3)])

        self.near(R, B_ci=jackknife(lambda kept: rmse(reduced, kept), range(60)))
        self.near(R, gap_ci=jackknife(lambda k: rmse(full, k) - rmse(reduced, k), range(60)))

    def test_the_group_bootstrap_resamples_groups_whole(self):
        for intervals in ("calibrated", "percentile"):
            with recorded_draws() as draws:
                R = tn.report(**ready(rows=400, groups=25), n_boot=60, intervals=intervals)
            y, reduced, full = held_out(R)

            def cpg(rows, y=y, reduced=reduced, full=full):
                return gain(y[rows], reduced[rows], full[rows])

            groups = R.predictions.group
            ends = percentiles(cpg, groups, draws[groups.nunique()])
            self.near(R, CPG_ci_groups=ends, ci_groups_undefined_share=0)

    def test_percentile_intervals_resample_clusters_whole(self):
        clusters = np.random.default_rng(3).integers(24, size=120)
        call = ready() | {"train": clusters >= 9, "clusters": clusters, "metric": "mse"}
        with recorded_draws() as draws:
            R = tn.report(**call, n_boot=60, intervals="percentile")
        (y, reduced, full), strong = held_out(R), columns(R, "strong")
        terms = {"B_ci": (y - reduced) ** 2, "gap_strong_ci": (y - full) ** 2 - (y - strong) ** 2}
        for key, values in terms.items():
            ends = percentiles(lambda i, v=values: v[i].mean(), R.predictions.cluster, draws[9])
            self.near(R, **{key: ends})

    def test_draws_of_groups_without_any_error_are_counted(self):
        g, y = np.arange(80) % 20, np.eye(80)[60]
        with recorded_draws() as draws:
            R = tn.report(y, g, np.arange(80) < 40, pred=y / 2, n_boot=200)
        self.near(R, ci_groups_undefined_share=np.mean(draws[20][:, 0] == 0))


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
            "unresolved": base,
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


def by_axis(function):
    return lambda y, p: np.mean([function(a, b) for a, b in zip(y.T, p.T)])


class Scoring(Case):
    METRICS = {
        "r2": metrics.r2_score,
        "pearson": by_axis(lambda y, p: stats.pearsonr(y, p)[0]),
        "spearman": by_axis(lambda y, p: stats.spearmanr(y, p)[0]),
        "rmse": by_axis(metrics.root_mean_squared_error),
        "mae": metrics.mean_absolute_error,
        "km": lambda y, p: (
            6371.0088
            * np.diag(metrics.pairwise.haversine_distances(np.radians(y), np.radians(p))).mean()
        ),
        metrics.explained_variance_score: metrics.explained_variance_score,
    }

    def with_draws(self, **call):
        """A report, and the row counts of its first resample."""
        draws, draw = [], _two_numbers.resampling._draw_counts
        _two_numbers.resampling._kept_counts.cache_clear()
        call["intervals"] = "percentile"
        with mock.patch.object(
            _two_numbers.resampling, "_draw_counts", lambda *a: draws.append(draw(*a)) or draws[-1]
        ):
            return tn.report(**call, n_boot=30, n_perm=0, confidence=0.8), draws[0]

    def test_metrics_and_intervals_equal_reindexing(self):
        call = ready()
        call["pred"] = call["pred"].round()  # with ties
        binary = {"y": (call["y"] > 0) * 1, "pred": 1 / (1 + np.exp(-call["pred"]))}
        for metric, score in (self.METRICS | {"auroc": metrics.roc_auc_score}).items():
            given = call | (binary if metric == "auroc" else {})
            R, counts = self.with_draws(**given, metric=metric)
            y, reduced, full = (columns(R, name) for name in ("y", "reduced", "full"))
            guess, train = reduced, call["train"]
            if metric in ("mae", "km"):
                medians = pd.DataFrame(call["y"][train]).groupby(call["g"][train]).median()
                guess = medians.loc[call["g"][~train]].to_numpy()
            picks = [np.arange(40), *(np.repeat(np.arange(40), count) for count in counts)]
            B, H = (np.array([score(y[i], p[i]) for i in picks]) for p in (guess, full))
            CPG = [gain(y[i], reduced[i], full[i]) for i in picks]
            self.near(R, 1e-7, B=B[0], H=H[0], CPG=CPG[0])
            for key, values in (("B_ci", B), ("gap_ci", H - B), ("CPG_ci_rows", CPG)):
                self.near(R, 1e-7, **{key: np.percentile(values[1:], [10, 90])})

    def test_callables_from_scipy_and_scikit_learn(self):
        call = ready(axes=1) | QUICK
        R = tn.report(**call, metric="pearson")
        self.near(tn.report(**call, metric=stats.pearsonr), B=R["B"], H=R["H"])
        call["y"] = call["y"] > 0
        B = tn.report(**call, metric="auroc")["B"]
        self.near(tn.report(**call, metric=metrics.roc_auc_score), B=B)

    def test_clusters_are_resampled_whole(self):
        call = ready()
        thrice = {name: np.repeat(values, 3, 0) for name, values in call.items() if name != "X"}
        for metric in ("r2", "spearman"):
            R = tn.report(**call, metric=metric)
            copies = tn.report(**thrice, metric=metric, clusters=np.arange(360) // 3)
            self.near(copies, **{key: R[key] for key in ("B_ci", "CPG_ci_rows", "within_ci")})

    def test_draws_are_multinomial(self):
        for units in (3, 256, 700):
            counts = _two_numbers.resampling._draw_counts(np.random.default_rng(units), 3000, units)
            assert_array_equal(counts.sum(1), units)
            self.assertGreater(stats.chisquare(counts.sum(0)).pvalue, 1e-4)
            shares = [(counts == k).mean() for k in range(4)]
            assert_allclose(shares, stats.binom.pmf(range(4), units, 1 / units), atol=0.015)

    def test_threads_do_not_change_the_draws(self):
        call = ready(rows=6000)
        with mock.patch("os.cpu_count", return_value=1):
            serial = tn.report(**call)
        self.same(tn.report(**call), serial, 0)

    def test_the_split_follows_the_papers_formula(self):
        for seed in range(6):
            call = ready(seed, groups=3 + 15 * seed) | {"train": None, "folds": np.arange(120) % 3}
            R = tn.report(**call, **QUICK)
            y, reduced, full = (columns(R, name) for name in ("y", "reduced", "full"))
            cell = 3 * call["g"] + call["folds"]
            M = [(cell_means(y - p, cell) ** 2).sum(0) for p in (reduced, full)]
            W = [((y - p - cell_means(y - p, cell)) ** 2).sum(0) for p in (reduced, full)]
            between, within = (np.mean((a - b) / (M[0] + W[0])) for a, b in (M, W))
            self.near(R, between_cell_part=between, within_cell_part=within, CPG=between + within)

    def test_jackknife_equals_deleting_each_group(self):
        R = tn.report(**ready(rows=400, groups=25))
        y, reduced, full = (columns(R, name) for name in ("y", "reduced", "full"))
        g = R.predictions.group.to_numpy()
        deleted = [gain(y[g != k], reduced[g != k], full[g != k]) for k in set(g)]
        squares = pd.DataFrame((y - reduced) ** 2).groupby(g).sum()
        effective = (squares.sum() ** 2 / (squares**2).sum()).min()
        margin = stats.t.ppf(0.975, effective - 1) * np.sqrt((len(deleted) - 1) * np.var(deleted))
        self.near(
            R, n_groups_effective=effective, CPG_ci_jackknife=R["CPG"] + margin * np.array([-1, 1])
        )
        self.assertNotIn("CPG_ci_groups", tn.report(**ready(groups=19)))

    def test_the_null_approaches_all_permutations(self):
        y, step = np.array([1.0, -2, 0.5, 3, 0, 1]), np.array([0.2, -1, 1, 0.3, 0.5, 0])
        orders = itertools.product(
            itertools.permutations([0, 1, 2]), itertools.permutations([3, 4, 5])
        )
        null = np.array([gain(y, 0, step[[*a, *b]]) for a, b in orders])
        R = tn.report([0, 0, *y], list("abaaabbb"), np.arange(8) < 2, pred=step, n_perm=20_000)
        self.near(R, 0.012, null_p=np.mean(null >= null[0]))
        self.near(R, null_95=np.sort(null)[-2])

    def test_predictions_constant_in_cells_have_p_one(self):
        call = ready(rows=3000)
        base = slow_baseline(call["y"], call["g"], call["train"])
        for pred in (base, 0.9 * base + 0.1):
            self.near(
                tn.report(**call | {"pred": pred}), null_p=1, within_cell_part=0, CPG_recalibrated=0
            )
        self.assertEqual(tn.report(**call | {"pred": base})["verdict"], "B reaches H")

    def test_recalibration_finds_a_badly_scaled_signal(self):
        rng = np.random.default_rng(0)
        signal, g = rng.normal(size=9000), np.arange(9000) % 25
        call = {"y": g + signal + rng.normal(size=9000), "g": g, "train": np.arange(9000) < 4000}
        R = tn.report(**call, pred=40 * signal + 7)
        self.near(R, 0.03, CPG_recalibrated=0.5)
        self.assertIn("score=", str(R))
        shifted = call | {"y": call["y"] + 5 * ~call["train"]}
        self.near(tn.report(**shifted, pred=rng.normal(size=9000)), 0.002, CPG_recalibrated=0)

    def test_the_within_interval_allows_for_cells_of_two(self):
        """Its width is that of resampling the cells, which are independent."""
        call = ready(rows=12_000, axes=1, groups=1) | {"g": np.arange(12_000) // 6}
        R = tn.report(**call, levels={"cells": call["g"]}, intervals="percentile")
        assert_allclose(np.diff(R["within_ci"]), np.diff(R["profile"]["cells"]["within_ci"]), 0.1)

    def test_undefined_metrics_give_a_reason_and_no_verdict(self):
        call = ready(axes=1)
        y = np.where(call["train"], np.arange(120) % 2, 1)
        for metric, reason in (("r2", "constant"), ("pearson", "constant"), ("auroc", "one class")):
            R = tn.report(**call | {"y": y, "pred": np.linspace(0, 1, 120)}, metric=metric)
            self.assertTrue(np.isnan(R["B"]) and "verdict" not in R)
            self.assertIn(reason, R["B_undefined"])

    def test_undefined_draws_are_counted(self):
        R = tn.report(
            [0, 0, 0, 1],
            [0] * 4,
            [1, 0, 0, 0],
            pred=[0, 0, 0.5],
            n_boot=5000,
            intervals="percentile",
        )
        self.near(R, 0.02, ci_rows_undefined_share=(2 / 3) ** 3, CPG_ci_rows=[0.75, 0.75])

    def test_a_published_headline_has_only_bs_uncertainty(self):
        R = tn.report(**ready(), metric="r2", headline=0.5)
        self.near(
            R, H=0.5, gap_ci=0.5 - np.array(R["B_ci"][::-1]), H_computed=tn.report(**ready())["H"]
        )

    def test_memory_does_not_grow_with_the_draws(self):
        call = ready(rows=60_000, axes=1)
        few, many = (
            peak_memory(lambda n=n: tn.report(**call, n_boot=n, n_perm=0)) for n in (400, 4000)
        )
        self.assertLess(many, 1.5 * few)


class Folds(Case):
    def test_folds_equal_their_splits_put_together(self):
        for width in (5, 150):
            call, fold = sample(width=width, groups=20), np.arange(120) % 3
            R = tn.report(**call | {"train": None}, folds=fold, **QUICK)
            parts = [tn.report(**call | {"train": fold != k}, **QUICK) for k in range(3)]
            joined = pd.concat([part.predictions for part in parts]).sort_index()
            pd.testing.assert_frame_equal(
                R.predictions.drop(columns="fold"), joined.drop(columns="fold")
            )
            y, reduced, full = (columns(R, name) for name in ("y", "reduced", "full"))
            self.near(R, **{key: np.mean([part[key] for part in parts]) for key in "BH"})
            self.near(R, CPG=gain(y, reduced, full), B_pooled=metrics.r2_score(y, reduced))
            self.near(R, n_folds=3, B_folds=R["B"], H_folds=R["H"])
            self.near(R, H_pooled=metrics.r2_score(y, columns(R, "standard")))
            self.assertEqual(R["best_readout"], [part["best_readout"] for part in parts])
            self.near(R, alpha_joint=[part["alpha_joint"] for part in parts])
            pooled = tn.report(**call | {"train": None}, folds=fold, average="pooled", **QUICK)
            self.near(pooled, B=R["B_pooled"], H=R["H_pooled"], B_folds=R["B"], H_folds=R["H"])

    def test_the_interval_of_a_mean_over_small_folds_holds_it(self):
        R = tn.report(**ready(rows=3000) | {"train": None, "pred": None}, folds=100)
        self.assertTrue(R["B_ci"][0] < R["B"] < R["B_ci"][1])

    def test_folds_too_small_to_resample_give_no_interval(self):
        rows = np.arange(200)
        call = {"folds": rows % 10, "pred": rows / 200, "metric": "auroc"}
        self.near(tn.report(rows < 10, rows % 3, **call), gap_ci=[np.nan] * 2, resolved=False)
        R = tn.report(rows < 10, rows % 3, **call, intervals="percentile")
        self.near(R, 0.01, H=0, gap_ci=[np.nan] * 2, ci_scores_undefined_share=1 - 0.634**10)
        self.assertIn("gap is unresolved", str(R))

    def test_a_splitter_equals_its_labels(self):
        call = ready() | {"train": None}
        labelled = tn.report(**call, folds=np.arange(120) // 40)
        self.same(tn.report(**call, folds=model_selection.KFold(3)), labelled)
        self.refused("made it", **call, folds=model_selection.KFold(3, shuffle=True))

    def test_repeats_summarise_their_partitions(self):
        call, rng = sample() | {"train": None}, np.random.default_rng(0)
        R, singles = tn.report(**call, folds=4, repeats=3, **QUICK), []
        for _ in range(3):
            singles.append(tn.report(**call, folds=np.argsort(rng.permutation(120)) // 30, **QUICK))
        for key in ("B", "CPG"):
            found = [single[key] for single in singles]
            summary = {f"{key}_median": np.median(found), f"{key}_range": [min(found), max(found)]}
            self.near(R["repeats"], n=3, **summary)
            self.near(R, **{key: found[0]})
        self.assertIn(f"CPG {np.median(found):.3f}, range", str(R))

    def test_profile_equals_a_plain_computation(self):
        call = ready(rows=400, groups=4)
        fine = np.where(np.arange(400) % 11, call["g"] * 100 + np.arange(400) % 20, np.nan)
        y, pred, train = call["y"], call["pred"], call["train"]
        sizes = pd.Series(fine[~train]).value_counts()
        rows = ~train & np.isin(fine, fine[train]) & np.isin(fine, sizes.index[sizes >= 2])
        means = [
            slow_baseline(y, np.nan_to_num(g, nan=-1), train)[rows]
            for g in (fine, call["g"], 0 * call["g"])
        ]
        y, pred = y[rows], pred[rows]
        M = [(cell_means(y - p, fine[rows]) ** 2).sum(0) for p in (means[1], pred)]
        self.near(
            tn.report(**call, levels={"fine": fine}, min_cell=2)["profile"]["fine"],
            n_test=rows.sum(),
            B=metrics.r2_score(y, means[0]),
            B_group=metrics.r2_score(y, means[1]),
            error_ratio=1 - gain(y, means[2], means[0]),
            n_cells=len(np.unique(fine[rows])),
            CPG=gain(y, means[1], pred),
            error_ratio_group=1 - gain(y, means[2], means[1]),
            error_ratio_full=1 - gain(y, means[2], pred),
            CPG_fixed_predictions=gain(y, means[0], pred),
            between_cell_part=np.mean((M[0] - M[1]) / ((y - means[1]) ** 2).sum(0)),
        )


class Comparisons(Case):
    def candidates(self):
        call = sample(rows=200, groups=25) | {"train": None, "folds": 3}
        for name, X in (("noise", sample(1, 200)["X"]), ("signal", call["X"])):
            np.save(name, X)
        return call | {"X": {"noise": "noise.npy", "signal": Path("signal.npy")}}

    def test_each_candidate_equals_its_own_report(self):
        call = self.candidates()
        R = tn.compare(**call)
        alone = {name: tn.report(**call | {"X": X}) for name, X in call["X"].items()}
        for name, numbers in R["candidates"].items():
            own = {key: value for key, value in numbers.items() if "vs_first" not in key}
            np.testing.assert_equal(own, {key: alone[name][key] for key in own})
        self.near(
            R["candidates"]["signal"], CPG_vs_first=alone["signal"]["CPG"] - alone["noise"]["CPG"]
        )
        self.near(R["candidates"]["noise"], CPG_vs_first_ci=[0, 0])
        self.assertEqual(R["selected_names"], ["signal"] * 3)
        self.same(R["selected"], alone["signal"])

    def test_differences_from_the_control_are_paired(self):
        call = ready()
        first = call["pred"]
        second = first + np.random.default_rng(5).normal(size=first.shape)
        R = tn.compare(**call | {"pred": {"model": first, "control": second}}, control="control")
        y, reduced, first, second = columns(R, "y"), columns(R, "reduced"), first[::3], second[::3]
        self.assertEqual(list(R["candidates"]), ["control", "model"])
        origins = {"H_vs_first": lambda k: y[k].mean(0), "CPG_vs_first": lambda k: reduced[k]}
        for key, origin in origins.items():

            def lead(k, origin=origin):
                return gain(y[k], origin(k), first[k]) - gain(y[k], origin(k), second[k])

            expected = {key: lead(...), f"{key}_ci": jackknife(lead, range(40))}
            self.near(R["candidates"]["model"], **expected)

    def test_each_model_gets_its_own_selection_and_the_control_none(self):
        call, noise = sample(), np.random.default_rng(9).normal(size=(120, 5))
        X = call["X"]
        layers = {("a", 0): noise, ("a", 1): X + 0.3 * noise, ("b", 0): X, ("b", 1): noise}
        R = tn.compare(**call | {"X": layers | {"leak": call["y"]}}, control="leak", **QUICK)
        self.assertEqual(R["selected_names"], [("b", 0)])
        for model, layer in (("a", 1), ("b", 0)):
            own = R["candidates"][model, layer]
            self.assertEqual((own["model"], own["layer"]), (model, layer))
            self.assertEqual(R["models"][model]["selected_names"], [(model, layer)])
            self.near(R["models"][model], CPG=own["CPG"], H_vs_first=own["H_vs_first"])

    def test_selection_on_training_rows_is_not_optimistic(self):
        best, selected = [], []
        for seed in range(5):
            noise = np.random.default_rng(100 + seed).normal(size=(200, 120, 3))
            R = tn.compare(**sample(seed, axes=1) | {"X": dict(enumerate(noise))}, **QUICK)
            best.append(max(numbers["CPG"] for numbers in R["candidates"].values()))
            selected.append(R["selected"]["CPG"])
        self.assertGreater(min(best), 0)
        self.assertLess(np.mean(selected), 0)

    def test_parallel_equals_serial(self):
        call = self.candidates()
        self.same(tn.compare(**call, n_jobs=2), tn.compare(**call))

    def test_dask_equals_serial_and_only_workers_open_files(self):
        distributed, call = optional("distributed"), self.candidates()
        layout = {
            "n_workers": 2,
            "threads_per_worker": 1,
            "host": "127.0.0.1",
            "dashboard_address": None,
        }
        with (
            distributed.LocalCluster(**layout) as cluster,
            distributed.Client(cluster),
            optional("joblib").parallel_config(backend="dask"),
            mock.patch("numpy.lib.format.open_memmap", side_effect=AssertionError),
        ):
            R = tn.compare(**call)
        self.same(R, tn.compare(**call))

    def test_candidates_may_have_any_names(self):
        call = sample()
        R = tn.compare(**call | {"X": {(0, 1): call["X"], np.int64(3): 0 * call["X"]}})
        self.assertEqual(R["selected_names"], [(0, 1)])
        self.assertEqual(
            tn.format_report(json.loads(R.to_json()), "csv"), tn.format_report(R, "csv")
        )

    def test_a_bad_candidate_is_named(self):
        with self.assertRaisesRegex(tn.InputError, "candidate 'short'.*7 rows"):
            tn.compare(**sample() | {"X": {"short": np.zeros((7, 2))}})


class Scans(Case):
    def test_each_column_equals_its_own_report_and_together_crosses_them(self):
        call, rows = ready(), np.arange(120)
        g, amount = call.pop("g"), call["y"][:, 0] + np.sin(rows)
        frame = pd.DataFrame({"noise": rows % 5, "g": g, "amount": amount})
        bins = np.digitize(amount, np.quantile(amount[call["train"]], np.arange(1, 10) / 10))
        R = tn.scan(groups=frame, **call)
        for name, labels in (("noise", rows % 5), ("g", g), ("amount", bins)):
            own, alone = R["groupings"][name], tn.report(g=labels, **call)
            shared = ("B", "B_ci", "B_strong", "gap_ci", "CPG", "CPG_ci_rows", "n_groups_test")
            self.near(own, cut=name == "amount", **{key: alone[key] for key in shared})
        self.assertEqual(list(R["groupings"]), ["g", "amount", "noise"])
        crossed = tn.report(g=bins, crossed=frame[["g", "noise"]], **call)
        self.near(R["together"], 1e-6, B=crossed["B"], CPG=crossed["CPG"])


class Tasks(Case):
    def test_means_over_tasks_and_their_counts(self):
        call, task = sample(rows=720, axes=1), np.arange(720) // 120
        y, X = call["y"], call.pop("X")
        pred = (
            y + np.array([0.1, 0.2, 0.3, 1.4, 5, 6])[task, None] * np.sin(np.arange(720))[:, None]
        )
        for given in ({"pred": pred}, {"X": X}):
            R = tn.by_task(**call, task=task, **given, metric="rmse")
            alone = [
                tn.report(**{k: v[task == t] for k, v in (call | given).items()}, metric="rmse")
                for t in range(6)
            ]
            table, (M,) = pd.DataFrame([dict(each) for each in alone]), R["models"].values()

            def mean(column, key, table=table):
                ends = jackknife(lambda kept: table[column][kept].mean(), range(6))
                return {key: table[column].mean(), f"{key}_ci": ends}

            self.near(R, n_tasks=6, n_test=240, B_strong=table.B_strong.mean(), **mean("B", "B"))
            self.near(M, **mean("gap", "gap"), **mean("gap_strong", "gap_strong"))
            self.near(M, H=table.H.mean())
            self.assertAlmostEqual(M["H_ci"][1], mean("H", "H")["H_ci"][1])
            gains = mean("CPG", "CPG")
            self.near(M, CPG=gains["CPG"], CPG_ci=np.minimum(gains["CPG_ci"], 1))
            self.near(M, n_gain=sum(table.reading == "gain"), n_unresolved=sum(~table.resolved))
            sides = table.gap[table.resolved]
            self.near(M, n_tasks=6, n_above=sum(sides < 0), n_below=sum(sides > 0))
        self.near(M["joint"], **mean("CPG_joint", "CPG"))

    def test_intervals_over_tasks_stay_within_the_metrics_range(self):
        call, task = ready(rows=240, axes=1), np.arange(240) // 120
        call["y"][:120] += 3 * call["g"][:120, None] ** 2
        published = {"paper": {0: 0.5, 1: 0.99}}
        R = tn.by_task(**call | {"pred": None}, task=task, headline=published, metric="pearson")
        self.assertEqual((R["B_ci"][1], R["models"]["paper"]["H_ci"]), (1, [-1, 1]))

    def test_a_model_is_set_against_b_on_its_own_tasks_only(self):
        call, task = ready(rows=480, axes=1), np.array(list("abcd")).repeat(120)
        call["y"][task == "d"] = 0
        published = {"some": {"a": 0.5, "b": 0.6, "d": 0.1, "elsewhere": 0.7}}
        R = tn.by_task(**call | {"pred": None}, task=task, headline=published, metric="r2")
        B = [R["tasks"][name]["B"] for name in "abc"]
        self.near(R, B=np.mean(B), n_tasks=3)
        self.near(R["models"]["some"], n_tasks=2, H=0.55, gap=0.55 - np.mean(B[:2]))
        lists = [list(R[key]) for key in ("skipped", "published_only", "data_only")]
        self.assertEqual(lists, [["d"], ["elsewhere"], ["c"]])


def load_tests(loader, tests, pattern):
    tests.addTests(loader.discover(str(HERE / "checks"), top_level_dir=str(HERE)))
    return tests


if __name__ == "__main__":
    result = unittest.main(exit=False).result
    failed, skipped = len(result.failures + result.errors), len(result.skipped)
    print(f"{result.testsRun - failed - skipped} passed, {failed} failed, {skipped} skipped")
    sys.exit(not result.wasSuccessful())
