"""Data and assertions that the tests share."""

import contextlib
import importlib
import io
import json
import os
import shlex
import tempfile
import tracemalloc
import unittest
import warnings
from pathlib import Path

import numpy as np
import pandas as pd
from numpy.testing import assert_allclose

import two_numbers as tn

HERE = Path(__file__).resolve().parents[1]


REFERENCE = Path(os.environ.get("TWO_NUMBERS_REFERENCE", HERE.parent / "shared"))


QUICK = {"n_boot": 0, "n_perm": 0}


CLAIM = "There is a gain below the group"


os.environ["MPLBACKEND"] = "agg"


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
