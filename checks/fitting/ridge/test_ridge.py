"""The readouts, against refitting from the rows."""

import itertools
import types
from dataclasses import replace
from unittest import mock

import numpy as np
from numpy.testing import assert_allclose, assert_array_equal
from scipy import signal as signal_tools
from scipy import sparse

import _two_numbers.base.arrays
import two_numbers as tn
from _two_numbers.base import memory as limits
from _two_numbers.fitting import readouts
from _two_numbers.fitting.ridge import accuracy, krylov, linalg
from _two_numbers.fitting.ridge import sparse as sparse_route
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


def training_of(call, **options):
    """The fold of a call with one split, for tests that look beneath a report."""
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

    def __init__(self, call, training=None, **options):
        tune, self.attempts = ridge.Solver.tuning_losses, 0

        def spy(solver, tick):
            self.attempts += 1
            self.solver, self.errors = solver, tune(solver, tick)
            return self.errors

        with mock.patch.object(ridge.Solver, "tuning_losses", spy):
            (self.readouts,) = fit_readouts(call["X"], training or training_of(call, **options))
        self.losses = np.column_stack([self.errors[name] for name in READOUTS])


def directly(call, training=None, **options):
    with mock.patch.object(krylov, "_ITERATE_FROM", 10**9):
        dense = call["X"].toarray() if sparse.issparse(call["X"]) else call["X"]
        return Fit(call | {"X": dense.astype(float)}, training, **options)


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
        found, tune = [], ridge.Solver.tuning_losses
        with mock.patch.object(
            ridge.Solver, "tuning_losses", lambda *a: found.append(tune(*a)) or found[0]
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
                replace(training_of(call), fold=Fold(np.arange(a, b), 120, np.arange(a)))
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
    """Iterations and sparse products, against eigenvectors."""

    def setUp(self):
        super().setUp()
        for module, name in ((krylov, "_ITERATE_FROM"), (ridge, "_SPARSE_FROM")):
            patch = mock.patch.object(module, name, 100)
            patch.start()
            self.addCleanup(patch.stop)

    def agree(self, call, training=None, may_give_up=False, **options):
        fit, exact = Fit(call, training, **options), directly(call, training, **options)
        self.assertTrue(fit.solver.iterates or fit.solver.sparse or may_give_up)
        chosen = exact.losses[fit.losses.argmin(0), range(3)]
        assert_allclose(chosen, exact.losses.min(0), rtol=1e-9)
        assert_allclose(fit.losses.min(0), exact.losses.min(0), rtol=1e-5)
        for name in READOUTS:
            found, expected = getattr(fit.readouts, name), getattr(exact.readouts, name)
            assert_allclose(found, expected, atol=1e-5 * max(expected.std(), 1))
        return fit

    def first_round(self, call, **options):
        """The losses, their margins, and the contenders that are left."""
        with mock.patch.object(ridge, "find_contenders", wraps=ridge.find_contenders) as spy:
            Fit(call, **options)
        return *spy.call_args_list[0].args[:2], accuracy.find_contenders(
            *spy.call_args_list[0].args
        )

    def test_every_kind_of_features_and_signal(self):
        signals = itertools.cycle(synthetic.SIGNALS.values())
        for shape, kind in itertools.product(((1500, 200), (330, 300)), synthetic.FEATURE_KINDS):
            call, signal = synthetic.hard_features(kind, *shape)
            with self.subTest(shape=shape, kind=kind):
                self.agree(call | {"y": call["y"] + next(signals) ** 0.5 * signal})

    def test_iterated_losses_equal_refitting_from_the_rows(self):
        """With a shared factor, which few groups allow, and with a factor for each system."""
        for rows, width, groups in ((600, 130, 12), (600, 130, 200), (250, 170, 40)):
            call = sample(0, rows, width, 1, groups)
            X, y, g, fit = call["X"], call["y"], call["g"], np.flatnonzero(call["train"])
            known = X[:, :2] + sample(1, rows, 2)["X"]
            design = Design(g, 1 + np.arange(g.max() + 1) % 7, known)
            found = Fit(call, replace(training_of(call, alphas=[30.0]), design=design))
            self.assertTrue(found.solver.iterates)
            expected = np.zeros(3)
            for (inner, held), column in itertools.product(inner_folds(fit), range(3)):
                knows = {"covariates": known, "parent": g % 7}
                errors = slow_readout(READOUTS[column], X, y, g, inner, 30, **knows) - y
                expected[column] += (errors[held] ** 2).sum()
            assert_allclose(found.losses[0], expected, rtol=1e-6)

    def test_one_factor_inverts_both_systems(self):
        for shape in ((900, 150), (300, 300)):
            solver = Fit(synthetic.with_features(*shape, 1, 20)).solver
            systems = solver._route(np.inf).systems(solver.trials[0])
            self.assertIs(systems[0].matrix, systems[1].matrix)
            for basis in krylov._empty_bases(systems, 0.1, solver.wide):
                matrix, lower, rhs = basis.system.dense(), np.tril(basis.lower), basis.system.rhs
                matrix = np.tril(matrix) + np.tril(matrix, -1).T + 0.1 * np.eye(len(matrix))
                found = np.linalg.solve(lower.T, basis.updated(np.linalg.solve(lower, rhs)))
                assert_allclose(found, np.linalg.solve(matrix, rhs), atol=1e-8)

    def test_standardized_features_with_streamed_groups(self):
        for rows, width, groups in ((1500, 200, 400), (1500, 200, 60), (400, 400, 100)):
            call = synthetic.with_features(rows, width, 1, groups)
            covariates = call["X"][:, :2] + sample(rows=rows, width=2)["X"]
            design = Design(call["g"], np.arange(call["g"].max() + 1) % 7, covariates)
            with mock.patch.object(_two_numbers.base.arrays, "BLOCK", 2**13):
                self.agree(call, replace(training_of(call, standardize=True), design=design))

    def test_margins_cover_the_errors(self):
        """Also when some rows are far larger than others."""
        for shape, tails in itertools.product(((2000, 300), (500, 700)), (0, 2)):
            call = synthetic.with_features(*shape, 2, 20, 2)
            call["X"] = call["X"] * np.random.default_rng(0).lognormal(0, tails, (shape[0], 1))
            with mock.patch.object(krylov, "_FIRST_STEPS", 2):
                losses, margins, _ = self.first_round(call)
            off = np.abs(losses - directly(call).losses)
            self.assertTrue((off <= margins + 1e-8 * losses).all())

    def test_the_deeper_of_two_dips_is_found(self):
        """One signal lies along the largest direction, and one between two near copies."""
        for strength, second_is_deeper in ((0.5, False), (0.6, True)):
            call, rng = sample(rows=1800, width=300, axes=1), np.random.default_rng(1)
            X, hidden = rng.normal(size=(1800, 300)), rng.normal(size=(1800, 1))
            y = rng.normal(size=(1800, 1)) + X[:, 2:3] + strength * hidden
            X[:, 1:2], X[:, 2] = X[:, :1] + 0.1 * hidden, 100 * X[:, 2]
            curve = self.agree(call | {"X": X, "y": y}).losses[:, 0]
            dips = signal_tools.argrelmin(curve)[0]
            self.assertEqual(len(dips), 2)
            self.assertEqual(curve.argmin(), dips[0 if second_is_deeper else 1])

    def test_a_close_choice_is_computed_again(self):
        call, alphas = synthetic.with_features(2000, 300, 2, 20, 2), [1e-6, 3, 3.0003]
        rough = lambda ridge, losses, contenders: (  # noqa: E731
            accuracy.allowed_margins(ridge, losses, contenders) if contenders else losses
        )
        with (
            mock.patch.object(krylov, "allowed_margins", rough),
            mock.patch.object(krylov, "_FIRST_STEPS", 2),
        ):
            self.assertTrue(self.first_round(call, alphas=alphas)[2][1:, 1:].all())
            self.agree(call, alphas=alphas)

    def test_contenders_are_those_that_could_win(self):
        def contenders(losses, margins):
            losses, margins = (np.array([each] * 3, float).T for each in (losses, margins))
            found = accuracy.find_contenders(losses * [1, 1, 2], margins, np.ones(3), [1, 2])
            return np.flatnonzero(found[:, 0]).tolist()

        self.assertEqual(contenders([9, 5, 7], [3, 1e-5, 1]), [])
        self.assertEqual(contenders([9, 7, 5], [5, 1, 1e-5]), [0, 2])
        self.assertEqual(contenders([9, 5, 5.00001], [1, 1e-4, 0]), [1, 2])
        self.assertEqual(contenders([9, 5, 7], [1, 0.1, 1]), [1])
        self.assertEqual(contenders([5, 5, 5], [1e-12] * 3), [])
        rivals = accuracy.find_contenders(
            np.array([[1, 1, 1 + 1e-6]]), np.full((1, 3), 1e-5), np.ones(3), [1, 2]
        )
        assert_array_equal(rivals, [[False, True, True]])

    def test_eigenvectors_take_over_when_an_iteration_gives_up(self):
        for call, module, limit in (
            (synthetic.with_features(900, 200, 1, 20, 2), krylov, "_MOST_STEPS"),
            (synthetic.with_words(300, 900, 20), sparse_route, "_MOST_PRODUCTS"),
        ):
            with mock.patch.object(module, limit, 1):
                fit = Fit(call)
            self.assertEqual(fit.attempts, 2)
            assert_allclose(fit.losses, directly(call).losses, rtol=1e-7)

    def test_iterations_with_columns_in_other_units(self):
        for shape, unit in itertools.product(((900, 150), (300, 300)), (1e-8, 1e4, 1e12)):
            call = sample(0, *shape, axes=1)
            call["X"][:, :2] *= unit
            self.agree(call, may_give_up=unit == 1e12)  # where rounding can keep margins wide

    def test_storage_changes_nothing(self):
        call = synthetic.with_features(900, 200, 1, 20)
        expected = vars(Fit(call | {"X": call["X"].astype(float)}).readouts)
        np.testing.assert_equal(vars(Fit(call).readouts), expected)

    def test_deficient_ranks(self):
        """One-hot targets sum to zero, and these features span few directions or none."""
        for (rows, width), dtype in itertools.product(((900, 200), (400, 300)), ("f4", "f8")):
            call = sample(0, rows, width, 3, 5)
            call["y"], X = np.array(list("abc"))[call["y"].argmax(1)], call["X"].astype(dtype)
            for low_rank in (np.tile(X[:, :10], width // 10), X[call["g"]], 0 * X):
                R = tn.report(**call | {"X": low_rank}, **QUICK)
                with mock.patch.object(krylov, "_ITERATE_FROM", 10**9):
                    exact = tn.report(**call | {"X": low_rank}, **QUICK)
                self.near(R, 1e-6, **{key: exact[key] for key in ("CPG", "CPG_joint", "H")})

    def test_sparse_features_need_only_products(self):
        for (rows, width), standardize in itertools.product(((300, 900), (900, 150)), (0, 1)):
            call = synthetic.with_words(rows, width, 60)
            offset = 1e8 + sample(rows=rows, width=1)["X"]
            call["X"] = sparse.hstack([call["X"], offset]).tocsr()[np.arange(rows) % (rows - 9)]
            design = Design(call["g"], np.arange(60) % 7, sample(1, rows, 2)["X"])
            training = replace(training_of(call, standardize=standardize), design=design)
            self.assertTrue(self.agree(call, training).solver.sparse)

    def test_sparse_features_with_a_column_in_other_units(self):
        call = synthetic.with_words(300, 900, 10)
        X = call["X"] @ sparse.diags(np.append(1e12, np.ones(899)))
        self.assertTrue(self.agree(call | {"X": X}).solver.sparse)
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
            mock.patch.object(linalg, "_EVD_BELOW", 5),
            mock.patch.object(linalg.lapack, "dsyevd", side_effect=AssertionError),
        ):
            assert_allclose(Fit(call, tuning="loo").losses, expected)
        size = linalg._EVD_BELOW - 1
        self.assertLess(1 + 6 * size + 2 * size**2, 2**31)
