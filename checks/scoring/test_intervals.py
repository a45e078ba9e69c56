"""Intervals, against deleting or re-indexing the rows."""

import numpy as np
from scipy import stats

import two_numbers as tn
from checks.slow import (
    cell_means,
    gain,
    jackknife,
    log_jackknife,
    percentiles,
)
from checks.support import (
    Case,
    columns,
    held_out,
    ready,
    recorded_draws,
)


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
            call["y"] = call["y"] + 4 * np.sin(call["g"])[:, None]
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

    def test_a_mean_over_folds_is_jackknifed_in_each_fold_by_its_own_size(self):
        """Groups that no other fold holds leave nothing to widen by."""
        call, cluster = ready(rows=60, axes=1), np.arange(60) // 3
        call |= {"g": np.arange(60), "parent": call["g"], "train": None, "metric": "mse"}
        R = tn.report(**call, folds=cluster // 2, clusters=cluster)
        y, reduced, _ = held_out(R)
        errors = ((y - reduced) ** 2).reshape(10, 2, 3).mean(2)
        error = np.sqrt(np.sum(errors.var(1, ddof=1) / 2)) / 10
        dof = min(
            2
            * 20
            / (stats.kurtosis(np.r_[np.diff(errors), -np.diff(errors)], fisher=False)[0] - 1),
            10,
        )
        self.near(R, B_ci=stats.t.interval(0.95, dof, errors.mean(), error))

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
