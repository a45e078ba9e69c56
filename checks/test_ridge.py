"""The readouts, against refitting from the rows."""

import importlib
import itertools
import sys
from unittest import mock

import numpy as np
from numpy.testing import assert_allclose, assert_array_equal

import _two_numbers.arrays
import _two_numbers.readouts
import _two_numbers.ridge
import _two_numbers.solvers
import two_numbers as tn
from checks.slow import inner_folds, slow_baseline, slow_readout, slow_ridge
from checks.support import QUICK, Case, columns, peak_memory, reference, sample


class Readouts(Case):
    SHAPES = [(60, 1, 4), (70, 6, 40), (45, 90, 5), (50, 30, 25)]  # rows, width, groups
    ALPHAS = [0.01, 0.3, 3, 10, 30, 1000]

    def cases(self):
        for seed, (rows, width, groups) in enumerate(self.SHAPES):
            call = sample(seed, rows, width, 1 + seed % 2, groups)
            covariates = np.random.default_rng(seed).normal(size=(rows, 2)) + call["X"][:, :1]
            for knows in ({}, {"covariates": covariates, "parent": call["g"] // 3}):
                yield call, knows, np.flatnonzero(call["train"])

    def check_against_refitting(self):
        """Each inner fold refits everything from its own rows, so no target can leak there."""
        for call, knows, fit in self.cases():
            X, y, g = call["X"], call["y"], call["g"]
            R = tn.report(**call, **knows, alphas=self.ALPHAS, **QUICK)
            for kind, name in (("standard", "standard"), ("additive", "full"), ("joint", "joint")):
                losses = [
                    sum(
                        ((slow_readout(kind, X, y, g, inner, alpha, **knows) - y)[held] ** 2).sum()
                        for inner, held in inner_folds(fit)
                    )
                    for alpha in self.ALPHAS
                ]
                best = self.ALPHAS[np.argmin(losses)]
                expected = slow_readout(kind, X, y, g, fit, best, **knows)
                assert_allclose(columns(R, name), expected[~call["train"]], atol=1e-8)

    def test_readouts_equal_refitting_from_the_rows(self):
        self.check_against_refitting()

    def test_small_blocks_and_streamed_groups_change_nothing(self):
        with mock.patch.object(_two_numbers.arrays, "BLOCK", 32):
            self.check_against_refitting()

    def tuning_losses(self, **call):
        """The (penalties, readouts) errors on which a report chooses."""
        found, tune = [], _two_numbers.readouts._tune
        with mock.patch.object(
            _two_numbers.readouts, "_tune", lambda *a: found.append(tune(*a)) or found[0]
        ):
            R = tn.report(**call, **QUICK)
        return R, found[0][1]

    def test_leave_one_out_equals_removing_each_row(self):
        for (call, knows, fit), block in itertools.product(
            self.cases(), (32, _two_numbers.arrays.BLOCK)
        ):
            X, y, g = call["X"], call["y"], call["g"]
            with mock.patch.object(_two_numbers.arrays, "BLOCK", block):
                R, losses = self.tuning_losses(**call, **knows, tuning="loo", alphas=[0.3, 30])
            crossed = np.zeros_like(y)
            for inner, held in inner_folds(fit):
                crossed[held] = (y - slow_baseline(y, g, inner, **knows))[held]
            expected = np.zeros((2, 3))
            for (place, alpha), row in itertools.product(enumerate([0.3, 30]), fit):
                rest = fit[fit != row]
                errors = [
                    slow_ridge(X, y, rest, alpha) - y,
                    slow_ridge(X, crossed, rest, alpha) - crossed,
                    (slow_readout("joint", X, y, g, rest, alpha, **knows) - y)
                    * (g[row] in g[rest]),
                ]
                expected[place] += [(error[row] ** 2).sum() for error in errors]
            assert_allclose(losses, expected, rtol=1e-7)
            full = slow_baseline(y, g, fit, **knows) + slow_ridge(
                X, crossed, fit, R["alpha_additive"]
            )
            assert_allclose(columns(R, "full"), full[~call["train"]], atol=1e-8)

    def test_lanczos_gives_the_direct_result(self):
        """Also when the signal hides in a faint column, or decay is too fast to converge."""
        faint, steep = np.append(1e-3, np.ones(399)), np.arange(1, 401.0) ** -1.5
        runs = []

        def spy(*arguments, krylov=_two_numbers.solvers.krylov):
            runs.append(krylov(*arguments))
            return runs[-1]

        for rows, width, scales in (
            (6000, 400, 1),
            (6000, 400, faint),
            (3000, 400, steep),
            (750, 4000, 1),
        ):
            call = sample(0, rows, width, 1, 3)
            call["X"] = np.random.default_rng(1).normal(size=(rows, width))
            call["y"] += 3 * call["X"][:, :1]
            call["X"] *= scales
            direct, losses = self.tuning_losses(**call)
            with mock.patch.multiple(_two_numbers.ridge, _KRYLOV_FROM=0, krylov=spy):
                iterated, estimates = self.tuning_losses(**call)
            self.same(iterated, direct, 1e-7)
            assert_allclose(estimates, losses, rtol=1e-3)
        self.assertEqual({run is None for run in runs}, {True, False})

    def test_lanczos_survives_deficient_ranks(self):
        """One-hot targets sum to zero, and these features span few directions or none."""
        for rows, width in ((1500, 600), (1200, 1000)):
            call = sample(0, rows, width, 3, 5)
            call["y"], X = np.array(list("abc"))[call["y"].argmax(1)], call["X"]
            for low_rank in (np.tile(X[:, :10], width // 10), X[call["g"]], 0 * X):
                reports = []
                for start in (0, 10**6):
                    with mock.patch.object(_two_numbers.ridge, "_KRYLOV_FROM", start):
                        reports.append(tn.report(**call | {"X": low_rank}, **QUICK))
                self.near(reports[0], 1e-6, **{k: reports[1][k] for k in ("CPG", "CPG_joint", "H")})

    def test_same_numbers_as_the_textbook(self):
        with mock.patch.object(sys, "path", [str(reference("textbook.py").parent), *sys.path]):
            textbook = importlib.import_module("textbook")
        for seed, (rows, width, groups) in enumerate([(300, 20, 8), (90, 150, 4), (200, 8, 150)]):
            call = sample(seed, rows, width, 2, groups)
            expected = textbook.report(**call, n_boot=1, n_perm=1, seed=seed)
            R = tn.report(**call, alphas=textbook.PENALTIES, seed=seed, **QUICK)
            self.near(R, **{k: v for k, v in expected.items() if k in R and k != "H"})

    def test_test_targets_reach_no_fit(self):
        for width, tuning in itertools.product((5, 200), ("kfold", "loo")):
            call = sample(width=width, groups=30) | {"covariates": sample(1)["X"], "tuning": tuning}
            changed = np.where(call["train"][:, None], call["y"], 1e3 * sample(2)["y"])
            R, other = (tn.report(**call | {"y": y}, **QUICK) for y in (call["y"], changed))
            self.near(other, 0, alpha_additive=R["alpha_additive"], alpha_joint=R["alpha_joint"])
            for name in ("reduced", "full", "joint", "standard"):
                assert_array_equal(columns(R, name), columns(other, name))

    def test_units_and_offsets_do_not_matter(self):
        for width in (5, 200):
            call = sample(width=width)
            R, X, y = tn.report(**call, **QUICK), call["X"], call["y"]
            for change in (
                {"X": X * 1e6},
                {"X": X * 1e-6},
                {"X": X + 1e8},
                {"y": y * 1e-9},
                {"y": y + 1e8},
            ):
                other = tn.report(**call | change, **QUICK)
                self.near(other, 1e-6, **{key: R[key] for key in ("CPG", "CPG_joint", "H", "B")})

    def test_constant_and_duplicated_columns(self):
        call = sample()
        X, alone = call["X"], tn.report(**call, alphas=[0], **QUICK)
        padded = np.hstack([X, X, np.full((120, 1), 0.1)])
        self.near(tn.report(**call | {"X": padded}, alphas=[0]), 1e-6, CPG=alone["CPG"])
        for width in (1, 200):
            R = tn.report(**call | {"X": np.full((120, width), 0.1)}, standardize=True)
            self.near(R, CPG=0, CPG_joint=0, null_p=1)

    def test_one_slope_adjustment(self):
        call = sample(width=1, axes=1)
        x, y, train = call["X"][:, 0], call["y"], call["train"]
        base = slow_baseline(y, call["g"], train)
        line = np.polyval(np.polyfit(x[train], (y - base)[train, 0], 1), x)
        assert_allclose(tn.report(**call, alphas=[0]).predictions.full, (base[:, 0] + line)[~train])

    def test_standardize_uses_the_training_rows(self):
        call = sample()
        X = call["X"] * [1, 10, 100, 1e-4, 1e5]
        expected = tn.report(**call | {"X": X / X[call["train"]].std(0)})
        self.same(tn.report(**call | {"X": X}, standardize=True), expected)

    def test_copies_in_clusters_earn_nothing(self):
        call = sample(rows=200) | {"X": np.random.default_rng(5).normal(size=(200, 300))}
        twice = {name: np.repeat(values, 2, 0) for name, values in call.items()}
        for split in ({}, {"train": None, "folds": 4}):
            R = tn.report(**twice | split, clusters=np.arange(400) // 2)
            self.assertLess(R["CPG"], 0.02)
            self.assertNotIn("null_p", R)
        self.refused("exact copy in training.*`clusters`", **twice | split)

    def test_features_are_never_copied_whole(self):
        for groups in (10, 20_000):
            call = sample(rows=100_000, width=1, axes=1, groups=groups)
            X = np.random.default_rng(0).integers(9, size=(100_000, 160), dtype=np.int8)
            np.save("x.npy", X)
            with mock.patch.object(_two_numbers.arrays, "BLOCK", 2**18):
                used = peak_memory(lambda call=call: tn.report(**call | {"X": "x.npy"}, **QUICK))
            self.assertLess(used, 4 * X.size)

    def test_a_width_that_cannot_fit_is_refused(self):
        call = sample(rows=900_000, width=1, axes=1)
        self.refused(r"need [\d,.]+ GB", **call | {"X": np.broadcast_to(0.0, (900_000, 400_000))})
