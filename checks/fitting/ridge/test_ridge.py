"""The readouts, against refitting from the rows."""

import itertools
import types
from dataclasses import replace
from unittest import mock

import numpy as np
from numpy.testing import assert_allclose, assert_array_equal
from scipy import sparse

import _two_numbers.base.arrays
import two_numbers as tn
from _two_numbers.base import memory as limits
from _two_numbers.fitting import readouts
from _two_numbers.fitting.ridge import routes, solvers
from _two_numbers.fitting.ridge import tuning as ridge
from _two_numbers.fitting.training import Training
from _two_numbers.inputs.design import Design
from _two_numbers.inputs.options import Options
from _two_numbers.inputs.splits import Fold
from _two_numbers.inputs.targets import Target
from benchmarks import synthetic, textbook
from checks.slow import inner_folds, slow_baseline, slow_readout, slow_ridge
from checks.support import QUICK, Case, columns, peak_memory, sample

READOUTS = ("standard", "additive", "joint")


def problem_of(call, **options):
    """The problem of a call with one split, for tests that look beneath a report."""
    fold = Fold(np.flatnonzero(~call["train"]), len(call["y"]))
    return Training(fold, Target(call["y"], [], []), Design.of(call["g"]), None, Options(**options))


def fit_readouts(X, *trainings):
    """Each fold's three readouts at its held-out rows, and the lower tuning error."""
    return [
        types.SimpleNamespace(
            standard=fit.alone, additive=fit.step, joint=fit.joint, error=fit.error
        )
        for fit in readouts.fit_readouts(X, list(trainings))
    ]


class Fit:
    """One fold's readouts, with the solver that made them and the errors that it chose by."""

    def __init__(self, call, problem=None, **options):
        tune = ridge.Solver.tuning_errors

        def spy(solver, tick):
            self.solver, self.errors = solver, tune(solver, tick)
            self.tuned_by = solver.methods[0]
            return self.errors

        with mock.patch.object(ridge.Solver, "tuning_errors", spy):
            (self.readouts,) = fit_readouts(call["X"], problem or problem_of(call, **options))
        self.losses = np.column_stack([self.errors[name] for name in READOUTS])
        self.fitted_by = self.solver.methods[0]


def directly(call, problem=None, **options):
    with mock.patch.object(routes, "_ITERATE_FROM", 10**9):
        dense = call["X"].toarray() if sparse.issparse(call["X"]) else call["X"]
        return Fit(call | {"X": dense.astype(float)}, problem, **options)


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
        with mock.patch.object(_two_numbers.base.arrays, "BLOCK", 32):
            self.check_against_refitting()

    def tuning_losses(self, **call):
        """The (penalties, readouts) errors on which a report chooses."""
        found, tune = [], ridge.Solver.tuning_errors
        with mock.patch.object(
            ridge.Solver, "tuning_errors", lambda *a: found.append(tune(*a)) or found[0]
        ):
            R = tn.report(**call, **QUICK)
        return R, np.column_stack([found[0][name] for name in READOUTS])

    def test_tuning_errors_equal_refitting_from_the_rows(self):
        for call, knows, fit in self.cases():
            X, y, g = call["X"], call["y"], call["g"]
            expected = np.zeros((2, 3))
            for (inner, held), (row, alpha), (column, kind) in itertools.product(
                inner_folds(fit), enumerate([0.3, 30]), enumerate(READOUTS)
            ):
                errors = slow_readout(kind, X, y, g, inner, alpha, **knows) - y
                expected[row, column] += (errors[held] ** 2).sum()
            assert_allclose(self.tuning_losses(**call, **knows, alphas=[0.3, 30])[1], expected)

    def test_error_shares_compare_with_an_infinite_penalty(self):
        for width, tuning in itertools.product((5, 200), ("kfold", "loo")):
            call = sample(width=width, groups=40)
            fit, unfitted = Fit(call, tuning=tuning), Fit(call, tuning=tuning, alphas=[1e16])
            alone = (Fit(call, tuning=tuning, readout=name) for name in READOUTS[1:])
            shares = [each.readouts.error for each in alone]
            assert_allclose(shares, (fit.losses.min(0) / unfitted.losses[0])[1:])

    def test_training_rows_may_be_any_subset(self):
        """Rows that neither train nor are scored change nothing, even in a shared kernel."""
        for width in (5, 200):
            call, folds = sample(width=width), [(40, 60), (60, 90)]
            trainings = [
                replace(problem_of(call), fold=Fold(np.arange(a, b), 120, np.arange(a)))
                for a, b in folds
            ]
            for found, (start, stop) in zip(fit_readouts(call["X"], *trainings), folds):
                past = {name: values[:stop] for name, values in call.items()}
                alone = Fit(past | {"train": np.arange(stop) < start}).readouts
                for name in READOUTS:
                    assert_allclose(getattr(found, name), getattr(alone, name), atol=1e-7)

    def test_given_residuals_replace_the_baselines(self):
        call, given = sample(), sample(1)["y"]
        X, g, train = call["X"], call["g"], call["train"]
        given, fit = given - given[train].mean(0), np.flatnonzero(train)
        with mock.patch.object(Training, "crossed_residuals", given[train]):
            found = Fit(call, alphas=[3.0]).readouts
        joint = slow_readout("joint", X, given, g, fit, 3) - slow_baseline(given, g, fit)
        assert_allclose(found.additive, slow_ridge(X, given, fit, 3)[~train])
        assert_allclose(found.joint, joint[~train])

    def test_leave_one_out_equals_removing_each_row(self):
        for (call, knows, fit), block in itertools.product(
            self.cases(), (32, _two_numbers.base.arrays.BLOCK)
        ):
            X, y, g = call["X"], call["y"], call["g"]
            with mock.patch.object(_two_numbers.base.arrays, "BLOCK", block):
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

    def test_same_numbers_as_the_textbook(self):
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
            with mock.patch.object(_two_numbers.base.arrays, "BLOCK", 2**18):
                used = peak_memory(lambda call=call: tn.report(**call | {"X": "x.npy"}, **QUICK))
            self.assertLess(used, 4 * X.size)

    def test_a_width_that_cannot_fit_is_refused(self):
        call = sample(rows=900_000, width=1, axes=1)
        self.refused(r"need [\d,.]+ GB", **call | {"X": np.broadcast_to(0.0, (900_000, 400_000))})

    def test_the_memory_check_counts_axes(self):
        with mock.patch.object(limits, "_rooms", lambda: [(7e7, "free")]):
            Fit(sample(rows=2000, width=300, axes=2))
            for rows, width, axes in ((2000, 2, 400), (600, 300, 500)):
                with self.assertRaisesRegex(tn.InputError, f"{axes} axes or classes.*70 MB"):
                    Fit(sample(rows=rows, width=width, axes=axes))

    def test_many_axes_form_no_solution_for_each_penalty(self):
        call = sample(rows=300, width=150, axes=400)
        self.assertLess(peak_memory(lambda: Fit(call)), 8 * 150 * 40 * 800 * 1.5)


class Units(Case):
    """Columns whose scales are far apart."""

    def calls(self):
        """Each shape with its signal in three columns, none of them the first."""
        for rows, width in ((300, 6), (150, 130)):
            call = sample(rows=rows, width=width, axes=1)
            call["X"][:, 4:] /= 10
            call["y"] = sample(1, rows, axes=1)["y"] / 9 + call["X"][:, 1:4].sum(1, keepdims=True)
            yield call

    def test_one_column_in_other_units(self):
        for call, tuning in itertools.product(self.calls(), ("kfold", "loo")):
            sane = tn.report(**call, tuning=tuning, **QUICK)
            self.assertGreater(sane["CPG"], 0.5)
            for column, unit in itertools.product((0, 1), (1e6, 1e12)):
                X = call["X"].copy()
                X[:, column] *= unit
                R = tn.report(**call | {"X": X}, tuning=tuning, **QUICK)
                self.near(R, 0.02, **{key: sane[key] for key in ("CPG", "CPG_joint", "H")})

    def test_the_lattice_reaches_one_small_column(self):
        call = sample(rows=300)
        call["y"] += 3 * call["X"][:, :1]
        sane = tn.report(**call, **QUICK)["CPG_joint"]
        self.near(tn.report(**call | {"X": call["X"] * [1e-12, 1, 1, 1, 1]}), 0.02, CPG_joint=sane)

    def test_capping_a_column_leaves_the_ridge_solution(self):
        """Against least squares on rescaled columns, each with its own penalty."""
        for call, alpha in itertools.product(self.calls(), (0.1, 1e8, 1e20, 1e26)):
            X, y, train = call["X"], call["y"], call["train"]
            units = np.append([1e12, 1e4], np.ones(X.shape[1] - 2))
            centred = X - X[train].mean(0)
            normal = centred[train].T @ centred[train] + np.diag(alpha / units**2)
            expected = centred[~train] @ np.linalg.solve(normal, centred[train].T @ y[train])
            found = Fit(call | {"X": X * units}, alphas=[alpha]).readouts.standard
            assert_allclose(found, expected + y[train].mean(0), atol=1e-5)

    def test_ordinary_columns_keep_the_usual_lattice(self):
        assert_allclose(ridge.lattice(np.array([0, 1, 9, 990])), 10 ** (np.arange(-21, 19) / 3))


class Shortcuts(Case):
    """Iterations, float32 and sparse products, against eigenvectors in float64."""

    def setUp(self):
        super().setUp()
        for module, name in ((routes, "_ITERATE_FROM"), (ridge, "_SPARSE_FROM")):
            patch = mock.patch.object(module, name, 100)
            patch.start()
            self.addCleanup(patch.stop)

    def agree(self, call, problem=None, **options):
        fit, exact = Fit(call, problem, **options), directly(call, problem, **options)
        assert_array_equal(fit.losses.argmin(0), exact.losses.argmin(0))
        assert_allclose(fit.losses.min(0), exact.losses.min(0), rtol=1e-5)
        for name in READOUTS:
            found, expected = getattr(fit.readouts, name), getattr(exact.readouts, name)
            assert_allclose(found, expected, atol=1e-4 * max(expected.std(), 1))
        return fit

    def test_correlated_features_are_solved_in_float32(self):
        for (rows, width), decay in itertools.product(((2000, 300), (500, 700)), (0, 1)):
            call = synthetic.with_features(rows, width, 2, 20, decay)
            self.assertIs(self.agree(call).fitted_by.dtype, np.float32)
            wider = self.agree(call | {"X": call["X"].astype(float)}).tuned_by
            self.assertTrue(wider.dtype is float and wider.tolerance)

    def test_float32_with_covariates_parents_and_streamed_groups(self):
        for rows, width in ((1500, 200), (400, 400)):
            call = synthetic.with_features(rows, width, 1, rows // 4)
            covariates = call["X"][:, :2] + sample(rows=rows, width=2)["X"]
            design = Design(call["g"], np.arange(call["g"].max() + 1) % 7, covariates)
            with mock.patch.object(_two_numbers.base.arrays, "BLOCK", 2**15):
                fit = self.agree(call, replace(problem_of(call, standardize=True), design=design))
            self.assertIs(fit.tuned_by.dtype, np.float32)

    def test_doubts_cover_the_errors(self):
        """Also when the iteration is cut short, and when some rows are far larger than others."""
        for shape, (most, tails) in itertools.product(
            ((2000, 300), (500, 700)), ((3, 0), (100, 0), (100, 2))
        ):
            call, seen = synthetic.with_features(*shape, 2, 20, 2), []
            sizes = np.random.default_rng(0).lognormal(0, tails, (shape[0], 1))
            call["X"] = (call["X"] * sizes).astype(np.float32)
            with (
                mock.patch.object(routes, "_MOST_STEPS", most),
                mock.patch.object(routes.Errors, "decided", lambda e, s=seen: not s.append(e)),
            ):
                Fit(call)
            off = np.abs(seen[0].losses - directly(call).losses)
            self.assertTrue((off <= seen[0].doubts + 1e-9 * seen[0].losses).all())

    def test_a_signal_beneath_float32s_rounding_is_found(self):
        """It is the small difference between two columns."""
        for rows, width in ((1500, 200), (400, 330)):
            call, rng = sample(rows=rows, width=width, axes=1), np.random.default_rng(1)
            X, signal = call["X"].astype(np.float32), rng.normal(size=rows)
            if width > 300:
                X[:, 5:] = X[:, 2:5] @ rng.normal(size=(3, width - 5))
            X[:, 1] = X[:, 0] + 1e-3 * signal
            fit = self.agree(call | {"X": X, "y": call["y"] + 5 * signal[:, None]})
            self.assertIs(fit.tuned_by.dtype, float)
            self.assertLess(fit.readouts.error, 0.5)

    def test_a_close_choice_is_redone(self):
        call = synthetic.with_features(2000, 300, 2, 20)
        self.assertIs(Fit(call, alphas=[10, 10.00001]).tuned_by.dtype, float)
        one_group = call | {"g": 0 * call["g"]}  # the additive and the joint readout then tie
        self.assertIs(Fit(one_group).tuned_by.dtype, float)

    def test_a_fit_that_rounding_could_spoil_is_redone(self):
        call = sample(rows=1500, width=200, axes=1)
        call["X"][:, 100:] = call["X"][:, :100] + call["X"][:, 100:] / 300
        call["X"] = call["X"].astype(np.float32)
        self.assertIs(self.agree(call, alphas=[1e-3]).tuned_by.dtype, float)
        with mock.patch.object(routes.Errors, "comparable", lambda *_: True):
            fit = Fit(call, alphas=[1e-3])
        self.assertEqual((fit.tuned_by.dtype, fit.fitted_by.dtype), (np.float32, float))

    def test_a_final_fit_is_corrected_by_its_exact_residual(self):
        for shape in ((2000, 300), (500, 700)):
            call = synthetic.with_features(*shape, 2, 20, 2)
            with mock.patch.object(routes.Errors, "comparable", lambda *_: True):
                fit, exact = Fit(call, alphas=[0.05]), directly(call, alphas=[0.05])
            self.assertIs(fit.fitted_by.dtype, np.float32)
            assert_allclose(fit.readouts.standard, exact.readouts.standard, rtol=0, atol=2e-5)

    def test_held_out_rows_that_magnify_rounding_are_redone(self):
        call = synthetic.with_features(2000, 300, 2, 20)
        self.assertIs(Fit(call).fitted_by.dtype, np.float32)
        call["X"][~call["train"]] += 10 * sample(width=300)["X"][0]
        fit = self.agree(call)
        self.assertEqual((fit.tuned_by.dtype, fit.fitted_by.dtype), (np.float32, float))

    def test_squares_beyond_float32s_range(self):
        call = sample(rows=900, width=150, axes=1)
        X = call["X"].astype(np.float32)
        spike = X.copy()
        spike[2, 0] = 1e20  # in a row that no sample reads
        for changed in (X * np.float32(1e25), X * np.float32(1e-25), spike):
            self.assertIs(self.agree(call | {"X": changed}).tuned_by.dtype, float)

    def test_deficient_ranks(self):
        """One-hot targets sum to zero, and these features span few directions or none."""
        for (rows, width), dtype in itertools.product(((900, 200), (400, 300)), ("f4", "f8")):
            call = sample(0, rows, width, 3, 5)
            call["y"], X = np.array(list("abc"))[call["y"].argmax(1)], call["X"].astype(dtype)
            for low_rank in (np.tile(X[:, :10], width // 10), X[call["g"]], 0 * X):
                R = tn.report(**call | {"X": low_rank}, **QUICK)
                with mock.patch.object(routes, "_ITERATE_FROM", 10**9):
                    exact = tn.report(**call | {"X": low_rank}, **QUICK)
                self.near(R, 1e-6, **{key: exact[key] for key in ("CPG", "CPG_joint", "H")})

    def test_sparse_features_need_only_products(self):
        for (rows, width), standardize in itertools.product(((300, 900), (900, 150)), (0, 1)):
            call = synthetic.with_words(rows, width, 60)
            offset = 1e8 + sample(rows=rows, width=1)["X"]
            call["X"] = sparse.hstack([call["X"], offset]).tocsr()[np.arange(rows) % (rows - 9)]
            design = Design(call["g"], np.arange(60) % 7, sample(1, rows, 2)["X"])
            problem = replace(problem_of(call, standardize=standardize), design=design)
            self.assertTrue(self.agree(call, problem).fitted_by.sparse)

    def test_sparse_features_with_a_column_in_other_units(self):
        call = synthetic.with_words(300, 900, 10)
        X = call["X"] @ sparse.diags(np.append(1e12, np.ones(899)))
        self.assertTrue(self.agree(call | {"X": X}).fitted_by.sparse)
        self.near(tn.report(**call | {"X": X}), 0.02, CPG=tn.report(**call)["CPG"])

    def test_test_targets_reach_no_shortcut(self):
        calls = [synthetic.with_features(*shape, 1, 20) for shape in ((900, 200), (300, 400))]
        for call in (*calls, synthetic.with_words(300, 900, 20)):
            changed = call | {"y": np.where(call["train"][:, None], call["y"], np.nan)}
            np.testing.assert_equal(vars(Fit(call).readouts), vars(Fit(changed).readouts))

    def test_the_widest_matrices_avoid_the_evd_driver(self):
        call = sample()
        expected = Fit(call, tuning="loo").losses
        with (
            mock.patch.object(solvers, "_EVD_BELOW", 5),
            mock.patch.object(solvers, "routine", wraps=solvers.routine) as routine,
        ):
            assert_allclose(Fit(call, tuning="loo").losses, expected)
        self.assertNotIn(mock.call("syevd"), routine.call_args_list)
        size = solvers._EVD_BELOW - 1
        self.assertLess(1 + 6 * size + 2 * size**2, 2**31)
