"""One report, on one split or on folds."""

import itertools
from unittest import mock

import numpy as np
import pandas as pd
from numpy.testing import assert_allclose, assert_array_equal
from scipy import stats
from sklearn import metrics, model_selection

import two_numbers as tn
from _two_numbers.scoring import resampling
from checks.slow import (
    by_axis,
    cell_means,
    gain,
    slow_baseline,
)
from checks.support import (
    QUICK,
    Case,
    columns,
    peak_memory,
    ready,
    sample,
)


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
        draws, draw = [], resampling._draw_counts
        resampling._kept_counts.cache_clear()
        call["intervals"] = "percentile"
        with mock.patch.object(
            resampling,
            "_draw_counts",
            lambda *a: draws.append(draw(*a)) or draws[-1],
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
            counts = resampling._draw_counts(np.random.default_rng(units), 3000, units)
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
