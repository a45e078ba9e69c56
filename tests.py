"""The test suite, in the module's order: python tests.py

Expected values come from the paper, closed forms, SciPy, scikit-learn, the slow loops below, or
an invariance. Tests that need the reference data or an optional package skip without it.
"""

import contextlib
import copy
import csv
import datetime
import doctest
import gzip
import importlib
import io
import itertools
import json
import os
import pickle
import re
import shlex
import subprocess
import sys
import tempfile
import tracemalloc
import types
import unittest
import warnings
import zipfile
from pathlib import Path
from unittest import mock
from xml.etree import ElementTree

import numpy as np
import pandas as pd
from numpy.testing import assert_allclose, assert_array_equal
from scipy import optimize, sparse, special, stats
from sklearn import metrics, model_selection

import examples
import two_numbers as tn

HERE = Path(__file__).resolve().parent
REFERENCE = Path(os.environ.get("TWO_NUMBERS_REFERENCE", HERE.parent / "shared"))
QUICK = {"n_boot": 0, "n_perm": 0}
CLAIM = "There is a gain below the group"
os.environ["MPLBACKEND"] = "agg"


# ---- Helpers -------------------------------------------------------------------------------------


def optional(module):
    try:
        return importlib.import_module(module)
    except ImportError:
        raise unittest.SkipTest(f"{module} is not installed") from None


def reference(name):
    if not (REFERENCE / name).exists():
        raise unittest.SkipTest(f"{name} is not in the folder that TWO_NUMBERS_REFERENCE names")
    return REFERENCE / name


def real(name):
    return pd.read_csv(reference(f"data/{name}.csv"), keep_default_na=False, na_values=[""])


def places(name, group, pred=False):
    table = real(name)
    call = {"y": table[["lat", "lon"]], "g": table[group], "train": table.is_test == 0}
    return call | ({"pred": table[["p_lat", "p_lon"]]} if pred else {})


def sample(seed=0, rows=120, width=5, axes=2, groups=6):
    """A call with features that hold signal within groups."""
    rng = np.random.default_rng(seed)
    g = rng.integers(groups, size=rows)
    X = rng.normal(size=(rows, width)) + rng.normal(size=(groups, width))[g]
    y = 3 * rng.normal(size=(groups, axes))[g] + rng.normal(size=(rows, axes))
    y += X @ rng.normal(size=(width, axes)) / width**0.5
    return {"y": y, "g": g, "train": np.arange(rows) % 3 > 0, "X": X}


def ready(seed=0, **shape):
    """A call with ready predictions."""
    call = sample(seed, **shape)
    noise = np.random.default_rng(seed + 1).normal(size=call["y"].shape)
    return call | {"X": None, "pred": call["y"] + 0.7 * noise}


def columns(R, name):
    return R.predictions.filter(regex=f"^{name}(_|$)").to_numpy()


def gain(y, reduced, full):
    return np.mean(1 - ((y - full) ** 2).sum(0) / ((y - reduced) ** 2).sum(0))


def cell_means(values, cell):
    return pd.DataFrame(values).groupby(np.asarray(cell)).transform("mean").to_numpy()


def slow_baseline(values, g, fit, covariates=None, parent=None):
    """Least squares on dummy columns; unseen groups get a coarser mean of what covariates leave."""
    explained = np.zeros_like(values)
    if covariates is not None:
        design = np.hstack([covariates[fit], pd.get_dummies(g[fit]).to_numpy(float)])
        explained = (
            covariates @ np.linalg.lstsq(design, values[fit], None)[0][: covariates.shape[1]]
        )
    rest, predicted = (values - explained)[fit], explained.copy()
    for row in range(len(g)):
        pools = [
            g[fit] == g[row],
            parent is not None and parent[fit] == parent[row],
            g[fit] == g[fit],
        ]
        predicted[row] += rest[next(pool for pool in pools if np.any(pool))].mean(0)
    return predicted


def slow_ridge(X, y, fit, alpha):
    """Ridge with an intercept, at every row."""
    X = X - X[fit].mean(0)
    u, s, vt = np.linalg.svd(X[fit], full_matrices=False)
    return y[fit].mean(0) + X @ (vt.T * (s / (s**2 + alpha))) @ u.T @ (y[fit] - y[fit].mean(0))


def slow_readout(kind, X, y, g, fit, alpha, **knows):
    if kind == "standard":
        return slow_ridge(X, y, fit, alpha)
    base = slow_baseline(y, g, fit, **knows)
    X = X - slow_baseline(X, g, fit, **knows) if kind == "joint" else X
    return base + slow_ridge(X, y - base, fit, alpha)


def inner_folds(fit, seed=0):
    held_out = np.array_split(np.random.default_rng(seed).permutation(fit), 5)
    return [(np.setdiff1d(fit, held), held) for held in held_out]


def random_votes(seed=0, rows=400, models=5, questions=30):
    """Bradley-Terry humans, a judge that shares some of their evidence, and some ties."""
    rng = np.random.default_rng(seed)
    a = rng.integers(models, size=rows)
    b = (a + rng.integers(1, models, rows)) % models
    lead = 0.5 * (a - b) + rng.normal(size=rows)
    table = pd.DataFrame({"model_a": a, "model_b": b}).map("m{}".format)
    for voter in ("human", "judge"):
        margin = lead + rng.logistic(size=rows)
        table[voter] = np.select([margin > 0.3, margin < -0.3], ["model_a", "model_b"], "tie")
    return table.assign(question=rng.integers(questions, size=rows))


def swapped(votes, rows):
    """The same votes with A and B exchanged on some rows."""
    other = votes.rename(columns={"model_a": "model_b", "model_b": "model_a"})
    other = other.replace({"model_a": "model_b", "model_b": "model_a"})
    return pd.concat([votes[~rows], other[rows]]).sort_index()


def judged(table, **options):
    return tn.judge_report(**dict(table.items()) | {"n_boot": 0} | options)


def peak_memory(work):
    tracemalloc.start()
    try:
        work()
        return tracemalloc.get_traced_memory()[1]
    finally:
        tracemalloc.stop()


class Case(unittest.TestCase):
    def setUp(self):
        stack = contextlib.ExitStack()
        self.addCleanup(stack.close)
        self.folder = Path(stack.enter_context(tempfile.TemporaryDirectory()))
        stack.enter_context(warnings.catch_warnings())
        warnings.simplefilter("error", RuntimeWarning)
        stack.callback(os.chdir, os.getcwd())
        os.chdir(self.folder)

    def near(self, R, tolerance=1e-9, **expected):
        for key, value in expected.items():
            assert_allclose(R[key], value, rtol=0, atol=tolerance, err_msg=key)

    def same(self, R, other, tolerance=1e-9):
        """Two reports agree in every number."""
        ours, theirs = (r.to_frame().select_dtypes("number") for r in (R, other))
        pd.testing.assert_frame_equal(ours, theirs, rtol=tolerance, atol=tolerance)

    def refused(self, pattern, **call):
        with self.assertRaisesRegex(tn.InputError, pattern):
            tn.report(**call)

    def command(self, line):
        out, err = io.StringIO(), io.StringIO()
        with contextlib.redirect_stdout(out), contextlib.redirect_stderr(err):
            status = tn.main(shlex.split(line))
        return status, out.getvalue(), err.getvalue()

    def numbers(self, line):
        status, out, err = self.command(line + " --json -")
        self.assertEqual(status, 0, err)
        return json.loads(out)

    def fails(self, line, pattern):
        status, out, err = self.command(line)
        self.assertEqual((status, out, err.count("\n")), (2, "", 1), err)
        self.assertRegex(err, pattern)


# ---- 1. Inputs -----------------------------------------------------------------------------------


class Inputs(Case):
    def test_array_likes_give_one_result(self):
        call = sample(axes=1)
        y, g, train, X = call["y"][:, 0], call["g"], call["train"], call["X"]
        forms = [
            {name: values.tolist() for name, values in call.items()},
            {"y": pd.Series(y, dtype="Float64"), "X": pd.DataFrame(X, dtype="Float64")},
            {"y": pd.Series(y, dtype=object), "g": pd.Series(g, dtype="string")},
            {"g": pd.Categorical(g), "train": pd.Series(train, dtype="boolean")},
            {"g": pd.DataFrame({"high": g // 2, "low": g % 2}), "train": train.astype(int)},
            {"X": sparse.coo_matrix(X), "y": np.ma.array(y)},
            {"X": np.asfortranarray(X), "g": g.astype(np.float16)},
        ]
        for form in forms:
            self.same(tn.report(**call | form), tn.report(**call))

    def test_polars(self):
        pl, call = optional("polars"), sample()
        frames = {name: pl.DataFrame(call[name]) for name in ("y", "X")}
        series = {"g": pl.Series(call["g"]).cast(pl.String), "train": pl.Series(call["train"])}
        self.same(tn.report(**frames, **series), tn.report(**call))
        self.refused("missing", **call | {"g": pl.Series([None, *"a" * 119])})

    def test_narrow_types_give_the_float64_result(self):
        call = sample()
        for dtype in (np.float16, np.float32, np.int8, bool):
            X = (10 * call["X"].clip(0)).astype(dtype)
            self.same(tn.report(**call | {"X": X}), tn.report(**call | {"X": X.astype(float)}))

    def test_tensors_in_memory_and_in_files(self):
        torch, call = optional("torch"), sample()
        X = torch.tensor(call["X"], dtype=torch.float32)
        warnings.simplefilter("ignore", UserWarning)
        by_tensor = torch.quantize_per_tensor(X, 0.1, 0, torch.qint8)
        by_column = torch.quantize_per_channel(
            X, torch.full((5,), 0.1), torch.zeros(5), 1, torch.qint8
        )
        listed = call | {"g": list(torch.tensor(call["g"]))}
        self.same(tn.report(**listed), tn.report(**call))
        pairs = [(X.bfloat16(), X.bfloat16()), (X.clone().requires_grad_(), X), (X.to_sparse(), X)]
        for tensor, values in pairs + [(q, q.dequantize()) for q in (by_tensor, by_column)]:
            expected = tn.report(**call | {"X": values.double().numpy()}, **QUICK)
            torch.save(tensor, "x.pt")
            for source in (tensor, "x.pt"):
                self.same(tn.report(**call | {"X": source}, **QUICK), expected)

    def test_files_never_run_code(self):
        class Trap:
            def __reduce__(self):
                return Path.touch, (Path("ran"),)

        np.save("x.npy", np.array([Trap()] * 120, object))
        Path("y.npy").write_bytes(pickle.dumps(Trap()))
        for path in ("x.npy", "y.npy"):
            self.refused("never loaded", **sample() | {"X": path})
        self.assertFalse(Path("ran").exists())
        optional("torch").save(Trap(), "x.pt")
        self.refused("never loaded", **sample() | {"X": "x.pt"})
        self.assertFalse(Path("ran").exists())

    def test_missing_is_missing_however_marked(self):
        call = ready(axes=1)
        for mark in (None, np.nan, pd.NA, pd.NaT):
            for name in ("y", "g", "train", "pred"):
                self.refused("row 0.*missing", **call | {name: [mark, *call[name].ravel()[1:]]})
        self.refused("missing", **call | {"y": np.ma.masked_greater(call["y"], 2)})
        self.refused("missing", **call | {"g": ["", *"a" * 119]})

    def test_bad_features_are_located(self):
        for width, row, value in itertools.product((5, 200), (30, 31), (np.nan, np.inf)):
            call = sample(width=width)
            call["X"][row, 2] = value
            self.refused(f"row {row}, column 2", **call)
        self.refused("compare", **sample() | {"X": np.zeros((120, 3, 4))})

    def test_the_callers_data_is_not_changed(self):
        call = sample() | {"pred": ready()["pred"], "covariates": sample(1)["X"]}
        before = copy.deepcopy(call)
        tn.report(**call, standardize=True)
        np.testing.assert_equal(call, before)

    def test_indexes_in_different_orders_are_refused(self):
        call = {name: pd.DataFrame(values) for name, values in ready().items() if name != "X"}
        tested = call["pred"][~call["train"][0]]
        self.same(tn.report(**call | {"pred": tested}), tn.report(**call))
        for change in (
            {"g": call["g"][::-1]},
            {"pred": tested[::-1]},
            {"levels": {"l": call["g"][::-1]}},
        ):
            self.refused("different orders", **call | change)

    def test_indexes_are_checked_in_any_mapping(self):
        call, votes = sample(axes=1), random_votes()
        call["y"] = pd.Series(call["y"][:, 0])
        turned = types.MappingProxyType({"turned": call["y"][::-1]})
        self.refused("different orders", **call, levels=turned)
        with self.assertRaisesRegex(tn.InputError, "different orders"):
            tn.compare(**call | {"X": turned})
        with self.assertRaisesRegex(tn.InputError, "different orders"):
            judged(votes, judge=types.MappingProxyType({"turned": votes.judge[::-1]}))

    def test_prediction_columns_follow_the_targets_names(self):
        call = ready()
        named = {name: pd.DataFrame(call[name], columns=["lat", "lon"]) for name in ("y", "pred")}
        named["pred"] = named["pred"][["lon", "lat"]].add_prefix("p_")
        self.same(tn.report(**call | named), tn.report(**call))

    def test_row_numbers_are_no_mask(self):
        for rows in (np.arange(80), np.arange(120)):
            self.refused("mask", **sample() | {"train": rows})

    def test_dates_become_fractional_years(self):
        dates = [datetime.date(1766, 1, 1), datetime.date(2020, 7, 2)] * 2
        for y in (dates, np.array(dates, "M8[D]")):
            R = tn.report(y, [0] * 4, [True, True, False, False])
            assert_allclose(R.predictions.y, [1766, 2020.5])

    def test_oracle_cuts_at_multiples(self):
        labels = tn.oracle([[0.3, -0.01], [0.39, -0.1], [0.29, 0], [np.nan, 0]], 0.1)
        self.assertEqual(labels[0], "oracle [0.3, 0.4) x [-0.1, 0)")
        self.assertEqual([label == labels[0] for label in labels], [True, True, False, False])
        self.assertIsNone(labels[3])
        self.assertEqual(
            list(tn.oracle(np.float32([0.7, np.nan]), 0.1)), ["oracle [0.7, 0.8)", None]
        )

    def test_options_that_cannot_go_together(self):
        pairs = np.arange(120) // 3
        refusals = [
            ("folds=10, repeats=20", {"train": None}),
            ("not both", {"folds": 3}),
            ("as a count", {"repeats": 2}),
            ("labels that made it", {"train": None, "folds": 3, "pred": np.zeros((120, 2))}),
            ("needs `folds`", {"average": "pooled"}),
            ("need features", {"X": None, "alphas": [1]}),
            ("need features", {"X": None, "standardize": True}),
            ("need features", {"X": None, "tuning": "loo"}),
            ("cut `clusters`", {"clusters": pairs, "tuning": "loo"}),
            ("cuts `clusters`", {"clusters": pairs}),
            ("applies to `levels`", {"min_cell": 2}),
            ("choose one", {"unseen": "drop", "parent": pairs}),
            ("one `parent`", {"parent": pairs}),
            ("as `parent`", {"g": np.arange(120)}),
            ("`metric` named", {"headline": 0.4}),
            ("lies between", {"headline": 85, "metric": "pearson"}),
            ("must be a function", {"metric": "f1"}),
            ("between 0 and 1", {"confidence": 95}),
            ("10 training rows", {"train": np.arange(120) < 9}),
            ("each row out once", {"train": None, "folds": model_selection.ShuffleSplit(3)}),
        ]
        for pattern, change in refusals:
            self.refused(pattern, **sample() | change)


# ---- 2. Baselines --------------------------------------------------------------------------------


class Baselines(Case):
    def test_covariates_and_parents_equal_least_squares_on_dummies(self):
        for seed in range(5):
            call = sample(seed, groups=50, width=3)
            y, g, fit = call["y"], call["g"], np.flatnonzero(call["train"])
            frame = pd.DataFrame(call.pop("X") * [1, 1e6, 1e-3]).assign(kind=list("abcd") * 30)
            dummies = pd.get_dummies(frame, drop_first=True).to_numpy(float)
            R = tn.report(**call, covariates=frame, parent=g // 4, **QUICK)
            rows = R.predictions.index
            expected = slow_baseline(y, g, fit, dummies / dummies.std(0), g // 4)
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


# ---- 3. Readouts ---------------------------------------------------------------------------------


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
        with mock.patch.object(tn, "_BLOCK", 32):
            self.check_against_refitting()

    def tuning_losses(self, **call):
        """The (penalties, readouts) errors on which a report chooses."""
        found, tune = [], tn._tune
        with mock.patch.object(tn, "_tune", lambda *a: found.append(tune(*a)) or found[0]):
            R = tn.report(**call, **QUICK)
        return R, found[0][1]

    def test_leave_one_out_equals_removing_each_row(self):
        for (call, knows, fit), block in itertools.product(self.cases(), (32, tn._BLOCK)):
            X, y, g = call["X"], call["y"], call["g"]
            with mock.patch.object(tn, "_BLOCK", block):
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

        def spy(*arguments, krylov=tn._krylov):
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
            with mock.patch.multiple(tn, _KRYLOV_FROM=0, _krylov=spy):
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
                    with mock.patch.object(tn, "_KRYLOV_FROM", start):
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
        self.assertGreater(tn.report(**twice | split)["CPG"], 0.3)  # the leak that they prevent

    def test_features_are_never_copied_whole(self):
        for groups in (10, 20_000):
            call = sample(rows=100_000, width=1, axes=1, groups=groups)
            X = np.random.default_rng(0).integers(9, size=(100_000, 160), dtype=np.int8)
            np.save("x.npy", X)
            with mock.patch.object(tn, "_BLOCK", 2**18):
                used = peak_memory(lambda call=call: tn.report(**call | {"X": "x.npy"}, **QUICK))
            self.assertLess(used, 4 * X.size)

    def test_a_width_that_cannot_fit_is_refused(self):
        call = sample(rows=900_000, width=1, axes=1)
        self.refused(r"need [\d,.]+ GB", **call | {"X": np.broadcast_to(0.0, (900_000, 400_000))})


# ---- 4. Scoring ----------------------------------------------------------------------------------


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
        draws, draw = [], tn._draw_counts
        with mock.patch.object(tn, "_draw_counts", lambda *a: draws.append(draw(*a)) or draws[-1]):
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
        self.same(tn.report(**call, metric=stats.pearsonr), tn.report(**call, metric="pearson"))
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
            counts = tn._draw_counts(np.random.default_rng(units), 3000, units)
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
            R = tn.report(**call, covariates=sample(seed + 1)["X"] if seed % 2 else None, **QUICK)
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
        self.assertIn("X=", str(R))
        shifted = call | {"y": call["y"] + 5 * ~call["train"]}
        self.near(tn.report(**shifted, pred=rng.normal(size=9000)), 0.002, CPG_recalibrated=0)

    def test_the_within_interval_allows_for_cells_of_two(self):
        """Its width is that of resampling the cells, which are independent."""
        call = ready(rows=12_000, axes=1, groups=1) | {"g": np.arange(12_000) // 6}
        R = tn.report(**call, levels={"cells": call["g"]})
        assert_allclose(np.diff(R["within_ci"]), np.diff(R["profile"]["cells"]["within_ci"]), 0.1)

    def test_undefined_metrics_give_a_reason_and_no_verdict(self):
        call = ready(axes=1)
        y = np.where(call["train"], np.arange(120) % 2, 1)
        for metric, reason in (("r2", "constant"), ("pearson", "constant"), ("auroc", "one class")):
            R = tn.report(**call | {"y": y, "pred": np.linspace(0, 1, 120)}, metric=metric)
            self.assertTrue(np.isnan(R["B"]) and "verdict" not in R)
            self.assertIn(reason, R["B_undefined"])

    def test_undefined_draws_are_counted(self):
        R = tn.report([0, 0, 0, 1], [0] * 4, [1, 0, 0, 0], pred=[0, 0, 0.5], n_boot=5000)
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


class Classes(Case):
    def setUp(self):
        super().setUp()
        call = ready(rows=600, axes=3)
        self.names, self.test = np.array(["ant", "bee", "cow"]), ~call["train"]
        self.chances = np.exp(call["pred"]) / np.exp(call["pred"]).sum(1, keepdims=True)
        self.call = call | {"y": self.names[call["y"].argmax(1)], "pred": self.chances}

    def test_accuracy_and_the_brier_gain(self):
        y, g, test = self.call["y"], self.call["g"], self.test
        onehot = (y[:, None] == self.names) * 1.0
        shares = slow_baseline(onehot, g, ~test)
        B, H = (
            metrics.accuracy_score(y[test], self.names[p[test].argmax(1)])
            for p in (shares, self.chances)
        )
        losses = [((onehot - p)[test] ** 2).sum() for p in (shares, self.chances)]
        self.near(tn.report(**self.call), B=B, H=H, CPG=1 - losses[1] / losses[0])
        auroc = metrics.roc_auc_score(y[test], self.chances[test], multi_class="ovr")
        self.near(tn.report(**self.call, metric="auroc"), H=auroc)
        self.near(tn.report(**self.call, metric=metrics.accuracy_score, **QUICK), B=B, H=H)

    def test_hard_labels_and_logits_have_no_cpg(self):
        H = tn.report(**self.call)["H"]
        for pred in (self.names[self.chances.argmax(1)], np.log(self.chances)):
            R = tn.report(**self.call | {"pred": pred})
            self.near(R, H=H)
            self.assertIn("probabilities", R["CPG_undefined"])

    def test_two_classes_take_one_column(self):
        y, chance = self.call["y"] == "bee", self.chances[:, 1]
        call = self.call | {"y": y * 1, "pred": chance}
        R, auroc = (
            tn.report(**call, metric="auroc"),
            metrics.roc_auc_score(y[self.test], chance[self.test]),
        )
        self.near(R, H=auroc, CPG=tn.report(**call)["CPG"])
        logits = tn.report(**call | {"pred": np.log(chance / (1 - chance))}, metric="auroc")
        self.near(logits, H=auroc, CPG=np.nan)

    def test_logits_are_normalised_before_ranking(self):
        logits = np.log(self.chances) + 5 * np.random.default_rng(0).normal(size=(600, 1))
        H = tn.report(**self.call, metric="auroc")["H"]
        self.near(tn.report(**self.call | {"pred": logits}, metric="auroc"), H=H)

    def test_predictions_are_matched_to_classes_by_name(self):
        y, chance = (self.call["y"] == "bee") + 1, self.chances[:, 1]
        call = self.call | {"y": y, "metric": "accuracy"}
        H = metrics.accuracy_score(y[self.test], (chance > 0.5)[self.test] + 1)
        self.near(tn.report(**call | {"pred": pd.DataFrame({2: chance, 1: 1 - chance})}), H=H)
        self.near(tn.report(**call | {"y": y.astype(str), "pred": (chance > 0.5) + 1}), H=H)

    def test_fractions_are_not_classes(self):
        self.refused("metric=r2", **ready(axes=1), metric="accuracy")


# ---- 5. Reports ----------------------------------------------------------------------------------


class Wording(Case):
    def test_shrunken_means_are_better_averages_only(self):
        rng, g = np.random.default_rng(0), np.repeat(np.arange(500), 6)
        y, train = 0.5 * rng.normal(size=500)[g] + rng.normal(size=3000), np.arange(3000) % 6 < 2
        R = tn.report(y, g, train, pred=slow_baseline(y[:, None], g, train) / 3)
        self.assertGreater(R["CPG_ci_rows"][0], 0)
        self.assertIn("better group averages", str(R))
        self.assertNotIn("below the group", str(R))

    def test_claims_follow_the_intervals(self):
        R = tn.report(**ready(rows=900, groups=30))
        needs = {"CPG_ci_rows": CLAIM, "within_ci": CLAIM, "CPG_ci_jackknife": "for other groups"}
        for key, phrase in needs.items():
            self.assertIn(phrase, str(R))
            self.assertNotIn(phrase, tn.format_report(R | {key: [-0.1, 0.9]}))
        self.assertNotIn("unresolved", str(R))
        self.assertIn("gap is unresolved", tn.format_report(R | {"gap_ci": [-0.1, 0.9]}))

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


class Outputs(Case):
    LABELS = ["<script>", "50%_a&b", "$x$", "=1+1", "a|b"]

    def reports(self):
        call, votes = sample(rows=300, groups=25), random_votes()
        g = pd.Series(call["g"], name=self.LABELS[3])
        return [
            tn.report(**call | {"g": g}, levels=dict.fromkeys(self.LABELS, g // 2)),
            tn.compare(**call | {"X": dict.fromkeys(self.LABELS, call["X"])}),
            judged(votes, judge=dict.fromkeys(self.LABELS, votes.judge), n_boot=50),
        ]

    def test_labels_stay_text(self):
        for R in self.reports():
            shown = "".join(ElementTree.fromstring(R._repr_html_()).itertext())
            self.assertTrue(all(label in shown for label in self.LABELS))
            for escaped in ("&lt;script&gt;", r"50%\_a&amp;b", r"\$x\$", r"a\|b"):
                self.assertIn(escaped, tn.format_report(R, "markdown"))
            for escaped in (r"\textless{}script", r"50\%\_a\&b", r"\$x\$"):
                self.assertIn(escaped, tn.format_report(R, "latex"))
            cells = list(itertools.chain(*csv.reader(tn.format_report(R, "csv").splitlines())))
            self.assertTrue("'=1+1" in cells and "=1+1" not in cells)

    def test_figures_show_labels_as_text(self):
        plt = optional("matplotlib.pyplot")
        self.addCleanup(plt.close, "all")
        for R in self.reports():
            with plt.rc_context({"svg.fonttype": "none"}):
                R.plot().figure.savefig("figure.svg")
            shown = "".join(ElementTree.parse("figure.svg").getroot().itertext())
            self.assertTrue(all(label in shown for label in self.LABELS))
            ax = plt.subplots(1, 2)[1][1]
            self.assertIs(R.plot(ax), ax)
            self.assertTrue(ax.lines)

    def test_json_is_strict_and_reads_back(self):
        undefined = tn.report([1, 2, 1, 2], list("abab"), [1, 1, 0, 0], pred=[1, 1])
        for R in (*self.reports(), undefined):
            stored = json.loads(R.to_json(), parse_constant=self.fail)
            for style in ("text", "markdown", "latex", "csv"):
                self.assertEqual(tn.format_report(stored, style), tn.format_report(R, style))
            self.assertEqual(str(pickle.loads(pickle.dumps(R))), str(R))
        self.assertIsNone(stored["CPG"])

    def test_settings_reproduce_the_numbers(self):
        call = sample() | {"train": None}
        R = tn.report(**call, folds=3, repeats=2, seed=7, metric="mae", n_boot=99, alphas=[1, 9])
        settings = json.loads(R.to_json())["settings"]
        names = {"folds", *tn._Options.__dataclass_fields__}
        self.same(tn.report(**call, **{name: settings[name] for name in names}), R, 0)

    def test_frames_stack_into_one_table(self):
        reports = self.reports()
        table = pd.concat([R.to_frame() for R in reports], ignore_index=True)
        self.assertEqual(len(table), 11)
        self.assertEqual(table.loc[0, ["CPG_lo", "CPG_hi"]].tolist(), reports[0]["CPG_ci_rows"])
        self.assertTrue(table[["B", "B_lo", "CPG", "CPG_hi"]].notna().all(axis=None))

    def test_progress_shows_only_when_wanted(self):
        for wanted in (None, True):
            with contextlib.redirect_stderr(io.StringIO()) as err:
                tn.report(**sample(), progress=wanted)
            self.assertEqual("fitting" in err.getvalue(), bool(wanted))


# ---- 6. Analyses ---------------------------------------------------------------------------------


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
            self.near(R, alpha_joint=[part["alpha_joint"] for part in parts])
            pooled = tn.report(**call | {"train": None}, folds=fold, average="pooled", **QUICK)
            self.near(pooled, B=R["B_pooled"], H=R["H_pooled"])

    def test_the_interval_of_a_mean_over_small_folds_holds_it(self):
        R = tn.report(**ready(rows=3000) | {"train": None, "pred": None}, folds=100)
        self.assertTrue(R["B_ci"][0] < R["B"] < R["B_ci"][1])

    def test_folds_too_small_to_resample_give_no_interval(self):
        rows = np.arange(200)
        R = tn.report(rows < 10, rows % 3, folds=rows % 10, pred=rows / 200, metric="auroc")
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
            self.near(R["repeats"], **summary)
            self.near(R, **{key: found[0]})
        self.assertLess(str(R).index("Medians"), str(R).index("Verdict"))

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
            self.near(numbers, **{k: alone[name][k] for k in numbers if "vs_first" not in k})
        self.near(
            R["candidates"]["signal"], CPG_vs_first=alone["signal"]["CPG"] - alone["noise"]["CPG"]
        )
        self.near(R["candidates"]["noise"], CPG_vs_first_ci=[0, 0])
        self.assertEqual(R["selected_names"], ["signal"] * 3)
        self.same(R["selected"], alone["signal"])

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


class Judges(Case):
    SHARE = {"model_a": 1, "model_b": 0, "tie": 0.5}

    def slow_gaps(self, votes, usable=True):
        share = votes.human.map(self.SHARE)

        def strength(model, question):
            other = usable & (votes.question != question)
            wins = [
                *share[other & (votes.model_a == model)],
                *1 - share[other & (votes.model_b == model)],
            ]
            return np.mean(wins) if wins else 0.5

        return np.array(
            [
                strength(v.model_a, v.question) - strength(v.model_b, v.question)
                for v in votes.itertuples()
            ]
        )

    def test_scores_equal_a_plain_loop(self):
        votes = random_votes(rows=120, questions=20)
        votes.loc[0, ["model_a", "human", "judge"]] = "seen once", "model_a", "model_a"
        human, judge = (votes[who].map(self.SHARE) for who in ("human", "judge"))
        R, baseline = judged(votes), (1 + np.sign(self.slow_gaps(votes))) / 2
        subsets = [
            (R, (human != 0.5) & (judge != 0.5)),
            (R["ties"]["judge_ties_kept"], human != 0.5),
        ]
        for numbers, rows in (*subsets, (R["ties"]["all_kept"], human >= 0)):
            self.near(
                numbers,
                H=1 - abs(judge - human)[rows].mean(),
                B=1 - abs(baseline - human)[rows].mean(),
            )

    def test_brier_models_equal_a_general_optimiser(self):
        votes = random_votes(rows=100, questions=15)
        table = judged(votes).predictions
        self.assertEqual(table.groupby("cluster").fold.nunique().max(), 1)
        self.assertEqual(table.cluster.nunique(), 15)
        fold = votes.question.map(table.fold.groupby(votes.question).first())
        inputs = np.column_stack(
            [self.slow_gaps(votes, fold != 0)[table.index], 2 * table.judge - 1]
        )
        held = (table.fold == 0).to_numpy()
        for name, X in (("reduced", inputs[:, :1]), ("full", inputs)):

            def loss(w, X=X[~held], y=table.y[~held]):
                return metrics.log_loss(y, special.expit(X @ w), normalize=False) + 0.005 * w @ w

            weights = optimize.minimize(loss, np.zeros(X.shape[1])).x
            assert_allclose(table[name][held], special.expit(X[held] @ weights), atol=1e-5)

    def test_sides_names_and_order_do_not_matter(self):
        votes, rng = random_votes(), np.random.default_rng(1)
        renamed = votes.replace({"m0": "zebra", "m3": "ant"})
        for other in (
            swapped(votes, rng.random(400) < 0.5),
            renamed,
            votes.sample(frac=1, random_state=0),
        ):
            self.same(judged(other), judged(votes))

    def test_no_vote_reaches_its_own_baseline(self):
        votes = (
            random_votes(questions=6)
            .query("human != 'tie' and judge != 'tie'")
            .reset_index(drop=True)
        )
        own = votes.question == 0
        before, after = (
            judged(votes.assign(human=votes.human.mask(own, side))).predictions for side in "AB"
        )
        fitted = ["baseline", "reduced", "full"]
        pd.testing.assert_frame_equal(before.loc[own, fitted], after.loc[own, fitted])

    def test_judges_with_known_answers(self):
        votes = random_votes(rows=6000, questions=500)
        self.near(
            judged(votes, judge=np.where(votes.model_a > votes.model_b, "A", "B")),
            0.01,
            gap=0,
            CPG=0,
        )
        self.near(judged(votes, judge=votes.human), 0.001, RDR=1, CPG=1)

    def test_spellings(self):
        votes = random_votes()
        human, R = votes.human, judged(votes)
        forms = [
            human.map({"model_a": " a", "model_b": "B", "tie": "tie (bothbad)"}),
            human.map({"model_a": "model_1", "model_b": "Model_2", "tie": "both_bad"}),
            np.select(
                [human == "model_a", human == "model_b"], [votes.model_a, votes.model_b], "tie"
            ),
            pd.get_dummies(human),
        ]
        for form in forms:
            self.same(judged(votes, human=form), R)
        numbers = human.map({"model_a": 1.0, "model_b": 2, "tie": 0})
        self.same(judged(votes, human=numbers, votes={1: "a", "2": "b", 0: "tie"}), R)
        with self.assertRaisesRegex(tn.InputError, "unknown votes.*1=a,2=b,0=tie"):
            judged(votes, human=numbers)
        with self.assertRaisesRegex(tn.InputError, "side or a model's name"):
            tn.judge_report(list("AB"), list("AB"), list("AB"), list("BA"))

    def test_retention_and_both_orders(self):
        orders = [("A", "A"), ("A", "B"), ("B", "B"), ("error", "A"), (None, ""), ("tie", "A")]
        R = tn.judge_report([*"AAAA", "tie", "B"], orders, ["x"] * 6, ["y"] * 6)
        counts = {"votes": 6, "human_ties": 1, "missing": 1, "judge_ties": 2, "retained": 2}
        self.assertEqual((R["retention"], R["H"]), (counts, 0.5))

    def test_several_judges_share_their_rows(self):
        votes = random_votes()
        shy = votes.human.where(votes.index % 2 == 0)
        R = judged(votes, judge={"first": votes.judge, "shy": shy}, n_boot=200)
        common = judged(votes, judge=votes.judge.where(shy.notna()), n_boot=200)
        self.near(R["judges"]["first"], **{key: common[key] for key in ("H", "B", "CPG", "H_ci")})
        self.near(R["judges"]["shy"], H=1, H_vs_first_ci=1 - np.array(common["H_ci"][::-1]))
        self.assertEqual(R["judges"]["first"]["retention"], judged(votes)["retention"])

    def test_too_little_to_score(self):
        for pattern, change in (
            ("one question", {"question": 1}),
            ("nothing to score", {"judge": "tie"}),
        ):
            with self.assertRaisesRegex(tn.InputError, pattern):
                judged(random_votes().assign(**change))

    def test_a_perfect_baseline_leaves_nothing_to_reduce(self):
        R = tn.judge_report(["A"] * 30, ["A"] * 30, ["x"] * 30, ["y"] * 30)
        self.near(R, B=1, RDR=np.nan, CPG=np.nan)

    def test_repeats_without_a_turn_are_noted(self):
        votes = random_votes().assign(annotator=np.arange(400) % 3)
        self.assertIn("name the turn", str(judged(votes)))
        self.assertNotIn("name the turn", str(judged(votes, turn=np.arange(400))))


class Published(Case):
    """The paper's numbers and its own tool's, to one unit of their last digit."""

    def test_baselines(self):
        world = places("world", "country")
        self.near(
            tn.report(**world), 1e-3, n_test=7917, n_groups_test=281, unseen_test_rows=14, B=0.962
        )
        self.near(tn.report(**world, unseen="drop"), 1e-3, n_test=7903, B=0.963)
        self.near(tn.report(**places("usa", "state")), 1e-3, n_test=5999, B=0.964)

    def test_world_predictions(self):
        call = places("world", "country", pred=True)
        line = "--y lat,lon --group country --test is_test --pred p_lat,p_lon --metric r2"
        for R in (tn.report(**call), self.numbers(f"'{reference('data/world.csv')}' {line}")):
            self.near(R, 1e-4, B=0.9618, H=0.9662, CPG=0.1158, CPG_pooled=0.1228, CPG_seen=0.1189)
            self.near(R, 1e-4, between_cell_part=-0.0032, within_cell_part=0.1189, null_p=1 / 201)
            self.near(R, 0.005, CPG_ci_rows=[0.096, 0.142])
            self.near(R, 0.02, CPG_ci_groups=[-0.036, 0.237])
        self.near(tn.report(**call, metric="pearson", **QUICK), 1e-4, B=0.9807, H=0.9829)
        self.near(tn.report(**call, metric="spearman", **QUICK), 1e-4, B=0.9734, H=0.9771)

    def test_usa_predictions(self):
        R = tn.report(**places("usa", "state", pred=True))
        self.near(
            R,
            1e-4,
            CPG=0.0391,
            CPG_pooled=0.0389,
            between_cell_part=-0.004,
            within_cell_part=0.0431,
        )
        self.near(R, 0.005, CPG_ci_rows=[0.030, 0.049])
        self.near(R, 0.02, CPG_ci_groups=[-0.016, 0.067])

    def test_gpt2_block_and_embedding(self):
        call = places("world_sample", "country")
        expected = {
            "embedding": (0.430, 0.0488, 0.0486, -0.0058, 0.0547, 4),
            "block8": (0.498, 0.0808, 0.0811, -0.0069, 0.0877, 13),
        }
        X = {name: reference(f"data/world_sample_{name}.npy") for name in expected}
        both = tn.compare(**call, X=X)
        for name, (H, CPG, joint, between, within, power) in expected.items():
            R = tn.report(**call, X=X[name], **QUICK)
            self.near(
                R,
                1e-4,
                n_test=1983,
                B=0.9583,
                alpha_additive=10 ** (power / 3),
                alpha_joint=10 ** (power / 3),
            )
            for numbers in (R, both["candidates"][name]):
                self.near(numbers, 0.003, H_computed=H)
                self.near(
                    numbers,
                    1e-4,
                    CPG=CPG,
                    CPG_joint=joint,
                    between_cell_part=between,
                    within_cell_part=within,
                )
        low, high = both["candidates"]["block8"]["CPG_vs_first_ci"]
        self.assertTrue(0 < low < 0.0808 - 0.0488 < high)

    def test_iris(self):
        R = examples.iris().report
        self.near(R, 1e-4, B=0.9357, CPG=0.3230, CPG_joint=0.3584)
        self.near(R, 0.003, H=0.934)

    def test_county_profile(self):
        call, levels = (
            places("usa", "state", pred=True),
            {"state+county": real("usa")[["state", "county"]]},
        )
        line = (
            f"'{reference('data/usa.csv')}' --y lat,lon --group state --test is_test --pred 'p_*'"
        )
        expected = {
            1: {
                "n_test": 5290,
                "n_cells": 1595,
                "between_cell_part": 0.0788,
                "within_cell_part": -0.0304,
            }
            | {"B": 0.9996, "CPG": 0.0484, "error_ratio": 0.0004, "error_ratio_full": 0.0336},
            2: {"n_test": 4565, "n_cells": 870},
            5: {
                "n_test": 3093,
                "n_cells": 309,
                "between_cell_part": 0.1242,
                "within_cell_part": -0.0399,
            },
        }
        for size, numbers in expected.items():
            typed = self.numbers(f"{line} --levels state+county --min-cell {size} --n-boot 0")
            for R in (tn.report(**call, levels=levels, min_cell=size, **QUICK), typed):
                self.near(R["profile"]["state+county"], 1e-4, **numbers)
                if size == 1:
                    self.near(R["profile"]["state+county"], 1e-3, B_group=0.965)
                    self.near(R["profile"]["state+county"], 0.01, CPG_fixed_predictions=-78.17)

    def test_party_and_heads(self):
        table = real("legislators")
        line = f"'{reference('data/legislators.csv')}' --y ideology --group party --folds fold"
        called = tn.report(
            table.ideology, table.party, folds=table.fold, metric="spearman", headline=0.854
        )
        for R in (called, self.numbers(f"{line} --metric spearman --headline 0.854")):
            self.near(R, 1e-3, B=0.864, B_pooled=0.759)
            self.assertEqual(R["verdict"], "B reaches H")
        self.assertIn("0.759 pooled", str(called))
        R = self.numbers(
            f"{line} --features '{reference('data/legislators_heads.npy')}' --compare-axis 1"
        )
        gains = [head["CPG"] for head in R["candidates"].values()]
        assert_allclose(
            [np.argmax(gains), max(gains), np.median(gains)], [71, 0.040, 0.008], atol=0.005
        )

    def test_mt_bench_from_one_table_and_from_two(self):
        votes = real("mt_bench")
        verdicts = swapped(votes, (votes.model_a > votes.model_b).to_numpy()).drop(
            columns=["human", "annotator"]
        )
        verdicts.drop_duplicates().to_json("gpt4.jsonl", orient="records", lines=True)
        votes.drop(columns="gpt4").to_csv("human.csv", index=False)
        line = "--human human --judge gpt4 --question question_id --turn turn --annotator annotator"
        for files in (f"'{reference('data/mt_bench.csv')}'", "human.csv --judge-file gpt4.jsonl"):
            R = self.numbers(f"judge {files} {line}")
            self.near(R["retention"], votes=2668, human_ties=574, judge_ties=371, retained=1723)
            self.near(R, 1e-3, n_questions=80, H=0.846, B=0.818, gap=0.028, RDR=0.156)
            self.near(R, 0.003, gap_ci=[0.009, 0.051])
            self.near(R, 0.01, RDR_ci=[0.054, 0.259])
            self.near(
                R["triads"], 1e-3, n=1598, n_votes=1074, RDR_judge=0.207, RDR_second_human=0.171
            )
            self.near(R["ties"]["judge_ties_kept"], 1e-3, n=2094, H=0.785, B=0.798)
            self.near(R["ties"]["all_kept"], 1e-3, H=0.780, B=0.734)
            self.assertTrue(0.068 <= R["CPG"] <= 0.087 and 0.047 <= R["within_cell_part"] <= 0.077)
            self.assertTrue(0.022 <= R["half_split"]["gap"] <= 0.031)
            self.assertTrue(0.810 <= R["half_split"]["pair_majority"] <= 0.828)
            self.assertIn("changes sign", tn.format_report(R))


# ---- 7. Files ------------------------------------------------------------------------------------

FLAGS = "--y y --group country --test is_test --pred pred --n-boot 20"
JUDGE_FLAGS = "--human human --judge judge --question question --n-boot 20"


def tidy_table():
    call = ready(rows=24, axes=1, groups=3)
    table = pd.DataFrame({"country": np.array(["NA", "Côte d'Ivoire", "06037"])[call["g"]]})
    return table.assign(y=call["y"].round(2), is_test=1 - call["train"], pred=call["pred"].round(2))


def resavings(table):
    """The same table as people and programs save it: (file name, bytes)."""
    text = table.to_csv(index=False, lineterminator="\n")
    header, body = text.split("\n", 1)
    german = table.to_csv(index=False, sep=";", decimal=",", lineterminator="\r\n")
    numbered = table.to_csv(sep=" ", quoting=csv.QUOTE_NONNUMERIC).split(" ", 1)[1]
    texts = [
        "\ufeffResults, spring run\n\n"
        + header.upper().replace(",", " , ")
        + "\n\n"
        + body
        + ",,,\n \n",
        "sep=;\r\n" + german,
        text.replace("\n", "\r"),
        text.replace(",", ", "),
        header + "\n" + body.replace("\n", ",\n"),
        table.to_csv(quoting=csv.QUOTE_ALL, decimal=","),
        table.iloc[:, ::-1].to_csv(index=False, sep="|"),
        numbered,
        text.replace("ô", "o\u0302", 1).replace(",-", ",\u2212"),
        table.to_json(orient="records", lines=True),
        table.to_json(orient="records"),
    ]
    yield from (("t.csv", each.encode()) for each in texts)
    yield "t.csv", german.encode("cp1252")
    yield "t.txt", table.to_csv(index=False, sep="\t").encode("utf-16")
    yield "t.csv.gz", gzip.compress(text.encode())
    with zipfile.ZipFile(packed := io.BytesIO(), "w") as archive:
        archive.writestr("t.csv", text)
    yield "t.zip", packed.getvalue()


class Files(Case):
    def setUp(self):
        super().setUp()
        self.table = t = tidy_table()
        self.clean = tn.report(t.y, t.country, t.is_test == 0, pred=t.pred, n_boot=20)

    def saved(self, table=None, flags=FLAGS, **changes):
        (self.table if table is None else table).assign(**changes).to_csv("t.csv", index=False)
        return f"t.csv {flags}"

    def edited(self, column, row, value):
        return self.saved(
            **{column: self.table[column].astype(object).mask(self.table.index == row, value)}
        )

    def is_clean(self, line):
        keys = ("n_test", "n_groups_test", "B", "H", "CPG", "CPG_ci_rows")
        self.near(self.numbers(line), **{key: self.clean[key] for key in keys})

    def test_resaved_tables(self):
        for name, content in resavings(self.table):
            with self.subTest(content=content[:70]):
                Path(name).write_bytes(content)
                self.is_clean(f"{name} {FLAGS}")

    def test_resaved_votes(self):
        votes = random_votes(rows=80).replace("m1", "modèle")
        for name, content in resavings(votes):
            with self.subTest(content=content[:70]):
                Path(name).write_bytes(content)
                R = self.numbers(f"judge {name} {JUDGE_FLAGS}")
                self.near(R, **{key: judged(votes)[key] for key in ("n_test", "H", "B", "CPG")})

    def test_parquet(self):
        optional("pyarrow")
        self.table.set_index("country").to_parquet("t.parquet")
        self.is_clean(f"t.parquet {FLAGS}")

    def test_excel_finds_the_sheet_and_the_header(self):
        optional("openpyxl")
        with pd.ExcelWriter("t.xlsx") as book:
            pd.DataFrame({"notes": ["see the next sheet"]}).to_excel(book, sheet_name="about")
            self.table.to_excel(book, sheet_name="data", startrow=2)
        self.is_clean(f"t.xlsx {FLAGS}")

    def test_a_missing_extra_gives_its_install_command(self):
        with mock.patch.dict(sys.modules, matplotlib=None):
            self.fails(self.saved() + " --plot p.png", "pip install matplotlib")

    def test_na_is_a_label_until_told_otherwise(self):
        self.assertRegex(self.command(self.saved())[2], "^note: 'NA'.*label.*--na NA[^\n]*\n$")
        R = self.numbers(self.saved() + " --na NA")
        self.assertEqual(R["dropped_rows"], {"no group": (self.table.country == "NA").sum()})

    def test_flags_in_words(self):
        test = self.table.is_test == 1
        for yes, no in (("True", "False"), ("test", "Train"), ("Y", "n"), ("1.0", "0.0")):
            self.is_clean(
                self.saved(is_test=np.where(test, yes, no), pred=self.table.pred.where(test, "x"))
            )
        self.is_clean(self.saved(flags=FLAGS.replace("--test", "--train"), is_test=~test))
        line = self.saved(is_test=np.where(test, "test", ["train", "validation"] * 12))
        self.fails(line, "'validation'.*--test-value")
        self.is_clean(line + " --test-value test")

    def test_labels_spelled_two_ways(self):
        for usual, other in (("NA", "na"), ("NA", "NA."), ("06037", "6037")):
            line = self.edited(
                "country", self.table.query("is_test == 1 and country == @usual").index[0], other
            )
            self.fails(line, f"'{usual}' and '{other}'")
            self.is_clean(line + " --labels merge")
            self.near(self.numbers(line + " --labels exact"), n_groups_test=4)
        line = self.edited("country", 0, f" {self.table.country[0]} ")
        self.is_clean(line)
        self.near(self.numbers(line + " --labels exact"), unseen_test_rows=1)

    def test_a_rare_spelling_matters_only_on_a_test_row(self):
        large = pd.concat([self.table] * 300, ignore_index=True).replace("NA", "Chad")
        line = self.saved(large, country=large.country.mask(large.index == 1, "chad"))
        self.assertRegex(self.command(line)[2], "^note: .*'Chad' and 'chad'")
        self.fails(
            self.saved(large, country=large.country.mask(large.index == 0, "chad")), "'chad'"
        )

    def test_bad_cells_are_located(self):
        self.fails(self.edited("y", 9, "3l.4"), "'y', line 11: '3l.4'")
        self.fails(self.edited("y", 9, "12,5"), "line 11: '12,5'.*--decimal ,")
        self.fails(self.edited("y", 9, "inf"), "line 11.*infinite")
        self.fails(self.edited("pred", 3, ""), "'pred', line 5.*missing")
        self.fails(self.saved(y=self.table.y.map("{} kg".format)), "kg' is not a number")
        self.fails(self.saved().replace("country", "contry"), "did you mean 'country'")

    def test_a_shifted_row_is_refused(self):
        Path("t.csv").write_text(self.table.to_csv(index=False) + "NA,12,1,0,\n", "utf-8")
        self.fails(f"t.csv {FLAGS}", "line 26 has more fields")

    def test_a_stray_quote_is_not_a_long_cell(self):
        self.is_clean(self.saved(name="two\nlines, with commas, in, one, cell"))
        self.fails(self.saved(name="a\nb", y=["x", *self.table.y[1:]][::-1]), "line 48")
        text = self.table.assign(name=["ditto", "a", "ditto", *"b" * 21]).to_csv(index=False)
        Path("t.csv").write_text(text.replace("ditto", '"'), "utf-8")
        self.fails(f"t.csv {FLAGS}", "stray quotation mark")

    def test_sentinels_match_by_value(self):
        line = self.saved(y=["n/a", "-99.00", *self.table.y[2:]]) + " --na=-99"
        self.assertEqual(self.numbers(line)["dropped_rows"], {"no target": 2})

    def test_long_ids_in_json_stay_apart(self):
        ids = 2**60 + pd.factorize(self.table.country)[0]
        lines = self.table.assign(country=ids).to_json(orient="records", lines=True)
        Path("t.jsonl").write_text(lines + '{"country": null}\n')
        self.is_clean(f"t.jsonl {FLAGS}")

    def test_classes_however_they_are_typed(self):
        t, flags = self.table, FLAGS + " --metric accuracy"
        H = ((t.y > 0) == (t.pred > 0))[t.is_test == 1].mean()
        for yes, no in (("TRUE", "FALSE"), ("1", "0"), ("7B", "13B"), ("1", "other")):
            y, pred = (np.where(column > 0, yes, no) for column in (t.y, t.pred))
            line = self.saved(flags=flags, y=y, pred=np.where(t.is_test, pred, "NA"))
            self.near(self.numbers(line), H=H)
        self.fails(self.saved(y=t.y.map("about {}".format)), "nearly every value is new")

    def test_thousands_or_decimals(self):
        large = self.table.assign(y=(self.table.y + 50) * 100, pred=(self.table.pred + 50) * 100)
        self.is_clean(self.saved(large, y=large.y.map("{:,.2f}".format)))
        line = self.saved(large, y=large.y.map("{:,.0f}".format))
        self.fails(line, "decimals or thousands")
        self.is_clean(line + " --decimal .")

    def test_dates(self):
        days = pd.Timestamp("2001-01-01") + pd.to_timedelta(np.arange(24) * 45, "D")
        B, flags = (
            tn.report(days, self.table.country, self.table.is_test == 0)["B"],
            FLAGS.split(" --pred")[0],
        )
        for style in ("%Y-%m-%d", "%d.%m.%Y", "%m/%d/%Y", "%d %b %Y", "%Y/%m/%d"):
            self.near(self.numbers(self.saved(flags=flags, y=days.strftime(style))), B=B)
        self.fails(
            self.saved(flags=flags, y=days.strftime("%m/03/%Y")), "day and month are ambiguous"
        )

    def test_incomplete_rows_leave_with_their_features(self):
        call = sample(axes=1)
        table = pd.DataFrame({"y": call["y"][:, 0], "g": call["g"], "test": 1 - call["train"]})
        table.loc[[3, 4], "y"], table.loc[50, "g"], table.loc[70, "test"] = np.nan, np.nan, np.nan
        np.save("x.npy", call["X"])
        R = self.numbers(self.saved(table, "--y y --group g --test test --features x.npy"))
        self.assertEqual(R["dropped_rows"], {"no target": 2, "no group": 1, "no split flag": 1})
        kept = table.notna().all(axis=1).to_numpy()
        self.near(R, CPG=tn.report(**{name: values[kept] for name, values in call.items()})["CPG"])

    def test_files_that_are_no_table(self):
        for content, cause in (
            (b"", "empty"),
            (b"country,y,is_test,pred\n", "no rows"),
            (bytes(range(256)), "not text"),
        ):
            Path("t.csv").write_bytes(content)
            self.fails(f"t.csv {FLAGS}", cause)
        self.fails(f"absent.csv {FLAGS}", "no such file")

    def test_the_reference_inputs(self):
        refusals = {"three_way_split": "--test-value test", "label_in_two_cases": "--labels merge"}
        for path in reference("inputs").glob("*.?sv"):
            line = f"'{path}' {FLAGS}"
            if path.stem in (*refusals, "typo_in_number"):
                self.fails(line, "'validation'|'FR' and 'fr'|'y', line 11: '3l.4'")
            if path.stem != "typo_in_number":
                R = self.numbers(f"{line} {refusals.get(path.stem, '')}")
                self.near(R, 1e-4, n_test=9, n_groups_test=3, B=0.9912, H=0.9995, CPG=0.9385)


# ---- 8. Command line -----------------------------------------------------------------------------


class CommandLine(Case):
    def setUp(self):
        super().setUp()
        self.call = call = sample(axes=1)
        table = pd.DataFrame(call["X"]).add_prefix("x_")
        table = table.assign(
            x_y=call["y"], g=call["g"], x_test=1 - call["train"], pair=np.arange(120) // 2
        )
        table.to_csv("t.csv", index=False)
        self.line = "t.csv --y x_y --group g --test x_test"

    def process(self, line, **options):
        words = [sys.executable, str(HERE / "two_numbers.py"), *shlex.split(line)]
        return subprocess.run(
            words, **{"stdout": subprocess.PIPE, "stderr": subprocess.PIPE} | options
        )

    def test_patterns_never_take_the_target_or_the_split(self):
        self.near(self.numbers(f"{self.line} --features 'x_*'"), CPG=tn.report(**self.call)["CPG"])
        self.fails(f"{self.line} --features x_0,x_y", "would leak")

    def test_flags_reach_their_options(self):
        X, g = self.call["X"], self.call["g"]
        options = {
            "folds": 3,
            "repeats": 2,
            "average": "pooled",
            "seed": 3,
            "confidence": 0.9,
            "metric": "rmse",
        }
        line = " ".join(f"--{name} {value}" for name, value in options.items())
        line += " --features 'x_?' --covariates x_0 --clusters pair --parent g"
        line += " --alphas 1,10 --standardize"
        call = self.call | {"train": None, "X": X[:, 1:], "covariates": X[:, 0], "parent": g}
        R = tn.report(
            **call, **options, clusters=np.arange(120) // 2, alphas=[1, 10], standardize=True
        )
        typed = self.numbers(f"t.csv --y x_y --group g {line}")
        self.near(typed, **{key: R[key] for key in ("B", "H", "CPG_joint", "CPG_ci_rows")})
        self.near(typed["repeats"], **R["repeats"])

    def test_oracles_as_the_group_and_as_levels(self):
        R = self.numbers("t.csv --y x_y --test x_test --oracle 5,1")
        y, train = self.call["y"], self.call["train"]
        self.near(R, oracle=True, B=tn.report(y, y // 5, train)["B"])
        self.near(
            R["profile"]["1-wide grid"],
            oracle=True,
            B=tn.report(y, y // 1, train, unseen="drop")["B"],
        )

    def test_files_are_compared_in_natural_order(self):
        layers = np.stack([sample(1)["X"], self.call["X"]])
        for name, X in zip(("layer2", "layer10", "all"), (*layers, layers)):
            np.save(name, X)
        files = self.numbers(f"{self.line} --features 'layer*.npy'")
        axis = self.numbers(f"{self.line} --features all.npy --compare-axis 0")
        self.assertEqual(list(files["candidates"]), ["layer2", "layer10"])
        self.assertEqual(list(files["candidates"].values()), list(axis["candidates"].values()))
        self.fails(f"{self.line} --features all.npy", "--compare-axis")
        done = self.process(f"{self.line} --features layer2.npy layer10.npy --n-jobs 2")
        self.assertEqual(done.stdout.decode().splitlines(), tn.format_report(files).splitlines())

    def test_errors_name_flags(self):
        self.fails("t.csv --y x_y --group g", "--folds 10 --repeats 20")
        self.fails(f"{self.line} --headline 0.5", "--metric")
        self.fails(f"{self.line} --n-jobs 2", "several")
        self.fails(f"{self.line} --n-boot many", "--n-boot")
        self.fails(f"{self.line} --y x_0", "twice")
        self.fails(f"{self.line} --pred ''", "empty")

    def test_published_vote_layouts(self):
        votes = random_votes()
        table = votes.join(pd.get_dummies(votes.human, "winner", dtype=int)).assign(
            again=votes.judge
        )
        table.assign(coded=votes.human.map({"model_a": 1, "model_b": 2, "tie": 0})).to_csv("v.csv")
        line, H = "judge v.csv --question question --n-boot 0", judged(votes)["H"]
        self.near(
            self.numbers(
                f"{line} --human winner_model_a+winner_model_b+winner_tie --judge judge+again"
            ),
            H=H,
        )
        self.fails(
            f"{line} --human winner_tie+winner_model_a+winner_model_b --judge judge", "order"
        )
        self.fails(f"{line} --human coded --judge judge", "--votes 1=a,2=b,0=tie")
        R = self.numbers(f"{line} --human coded --judge judge,again --votes 1=a,2=b,0=tie")
        self.near(R["judges"]["again"], H=H, H_vs_first=0)

    def test_a_table_of_verdicts(self):
        Path("v.csv").write_text("q,model_a,model_b,w\n1,x,y,A\n2,y,x,A\n3,x,y,B\n4,x,y,A\n")
        verdicts = "q,model_a,model_b,w\n1,y,x,B\n2,x,y,A\n3,x,y,A\n3,y,x,A\n"
        Path("j.csv").write_text(verdicts)
        line = "judge v.csv --judge-file j.csv --human w --judge w --question q"
        R = self.numbers(line)
        self.near(R["retention"], missing=1, judge_ties=1, retained=2)
        self.near(R, H=0.5)
        self.assertIn("no row for 1 vote", self.command(line)[2])
        Path("j.csv").write_text(verdicts + "1,y,x,A\n")
        self.fails(line, "line 6.*--turn")

    def test_outputs_are_checked_first_and_written_whole(self):
        before = Path("t.csv").read_bytes()
        with mock.patch.object(tn, "_run_report", side_effect=AssertionError):
            self.fails(f"{self.line} --json ./t.csv", "one of the inputs")
            self.fails(f"{self.line} --json nowhere/r.json", "no folder")
            self.fails(f"{self.line} --plot r.gif", "png")
        Path("r.json").write_text("old")
        with mock.patch.object(Path, "replace", side_effect=OSError("disk full")):
            self.fails(f"{self.line} --json r.json", "disk full")
        files = {path.name: path.read_bytes() for path in self.folder.iterdir()}
        self.assertEqual(files, {"t.csv": before, "r.json": b"old"})
        self.assertIn("Target", self.command(f"{self.line} --json r.json")[1])
        self.near(json.loads(Path("r.json").read_text()), n_test=40)

    def test_plot_formats(self):
        optional("matplotlib")
        for suffix, magic in (("png", b"\x89PNG"), ("svg", b"<?xml"), ("pdf", b"%PDF")):
            self.command(f"{self.line} --plot r.{suffix}")
            self.assertTrue(Path(f"r.{suffix}").read_bytes().startswith(magic))

    def test_standard_input_and_an_ascii_console(self):
        content = Path("t.csv").read_text().replace(",g,", ",région,").encode()
        environment = os.environ | {"PYTHONIOENCODING": "ascii"}
        done = self.process(
            "- --y x_y --group région --test x_test", input=content, env=environment
        )
        self.assertEqual((done.returncode, done.stderr), (0, b""))
        self.assertIn(rb"r\xe9gion", done.stdout)

    def test_a_closed_pipe_and_ctrl_c_are_quiet(self):
        reader, writer = os.pipe()
        os.close(reader)
        with open(writer) as pipe:
            self.assertEqual(self.process(self.line, stdout=pipe).stderr, b"")
        with mock.patch.object(tn, "_score", side_effect=KeyboardInterrupt):
            self.assertEqual(self.command(self.line), (130, "", ""))


# ---- Examples and documentation ------------------------------------------------------------------


class Documentation(Case):
    def test_examples_find_their_known_answers(self):
        for make in examples.EXAMPLES:
            for name, (known, found) in make().answers.items():
                self.assertAlmostEqual(found, known, delta=0.03, msg=f"{make.__name__}: {name}")

    def test_docstring_examples(self):
        failed, attempted = doctest.testmod(tn)
        self.assertTrue(attempted and not failed)

    def test_the_manuals_python(self):
        optional("matplotlib")
        for page in (HERE / "README.md", *sorted((HERE / "docs").glob("*.md"))):
            code = "\n".join(re.findall(r"```pycon\n(.*?)```", page.read_text("utf-8"), re.S))
            code = re.sub(r"\n\n(?=[^>\n])", "\n<BLANKLINE>\n", code)
            test = doctest.DocTestParser().get_doctest(code, {}, page.name, None, 0)
            self.assertFalse(doctest.DocTestRunner(optionflags=doctest.ELLIPSIS).run(test).failed)

    def test_the_manuals_commands(self):
        """Each `$ two-numbers` line runs on the reference data, and prints the lines under it."""
        for path in reference("data").iterdir():
            Path(path.name).symlink_to(path)
        optional("matplotlib")
        manual = "".join(
            page.read_text("utf-8") for page in (HERE / "README.md", *HERE.glob("docs/*.md"))
        )
        shown = re.findall(
            r"^\$ two-numbers (.*)\n((?:(?!\$ |```).*\n)*)", manual.replace("\\\n", ""), re.M
        )
        self.assertTrue(shown)
        for line, expected in shown:
            status, out, err = self.command(line)
            self.assertEqual(status, 0, err)
            self.assertLessEqual(
                set(expected.splitlines()) - {"...", ""}, set(out.splitlines()), line
            )

    def test_the_reference_names_every_flag(self):
        page = (HERE / "docs" / "reference.md").read_text("utf-8")
        for judge in (False, True):
            for flag in set(re.findall(r"--[a-z-]+", tn._parser(judge).format_help())):
                self.assertIn(flag, page)

    def test_the_notebook_runs_and_shows_tables_and_figures(self):
        optional("matplotlib"), optional("ipykernel")
        notebook = optional("nbformat").read(HERE / "docs" / "tour.ipynb", 4)
        environment = {
            "PYTHONPATH": str(HERE),
            "MPLBACKEND": "module://matplotlib_inline.backend_inline",
        }
        with mock.patch.dict(os.environ, environment):
            optional("nbclient").execute(notebook)
        kinds = [
            kind
            for cell in notebook.cells
            for out in cell.get("outputs", [])
            for kind in out.get("data", [])
        ]
        self.assertEqual((kinds.count("text/html"), kinds.count("image/png")), (3, 2))


if __name__ == "__main__":
    result = unittest.main(exit=False).result
    failed, skipped = len(result.failures + result.errors), len(result.skipped)
    print(f"{result.testsRun - failed - skipped} passed, {failed} failed, {skipped} skipped")
    sys.exit(not result.wasSuccessful())
