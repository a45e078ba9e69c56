"""Data and assertions that the tests share."""

import contextlib
import functools
import importlib
import io
import json
import os
import re
import shlex
import tempfile
import tracemalloc
import unittest
import warnings
from pathlib import Path
from unittest import mock

import numpy as np
import pandas as pd
from numpy.testing import assert_allclose
from sklearn.linear_model import Ridge

import two_numbers as tn
from _two_numbers.scoring import resampling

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


def held_out(R):
    """The target, the baseline and the full prediction on the scored rows."""
    return (columns(R, name) for name in ("y", "reduced", "full"))


@contextlib.contextmanager
def recorded_draws():
    """Yield a mapping from a number of units to the (draws, units) counts that are drawn."""
    draws, draw = {}, resampling._draw_counts

    def record(rng, n_draws, n_units):
        draws[n_units] = draw(rng, n_draws, n_units)
        return draws[n_units]

    resampling._kept_counts.cache_clear()
    with mock.patch.object(resampling, "_draw_counts", record):
        yield draws


MARKUP = "<script> 50%_a&b $x$ [x](y) a|b"


def label(role):
    """A user's name that means something to a spreadsheet, HTML, Markdown, LaTeX and figures."""
    return f"={role} {MARKUP}"


@functools.cache
def every_kind():
    """Reports of every kind and with every optional part, in which each name is a `label`."""
    call, rows, votes = sample(rows=180, groups=22, axes=1), np.arange(180), random_votes()
    X, rng, train = call["X"], np.random.default_rng(1), call["train"]
    y, g = pd.Series(call["y"][:, 0], name=label("y")), pd.Series(call["g"], name=label("group"))
    good, poor = (y.to_numpy() + size * rng.normal(size=180) for size in (0.5, 5))
    ready = {label("good"): good, label("poor"): poor}
    other = pd.Series(rows % 7, name=label("crossed"))
    classes = pd.Series(np.where(y > 0, label("high"), label("low")), name=label("y"))
    layers = {
        (label(model), f"{depth} {MARKUP}"): X[:, first : first + depth]
        for first, model in enumerate(("small", "large"))
        for depth in (1, 4)
    }
    candidates = pd.DataFrame({label("column"): g.map(str), label("amount"): X[:, 0]})
    task = np.array([label(name) for name in ("first", "second", "third")])[rows // 60]
    published = {label("paper"): {label("first"): 0.1, label("second"): 0.99, label("more"): 0.5}}
    judges = {label("judge"): votes.judge, label("human"): votes.human}
    backward = pd.DataFrame({"z": good, label("y"): good})
    leaning = np.where(rng.random(400) < 0.8, "A", "B")
    few = {"n_boot": 40, "n_perm": 20}

    def error(truth, guess):
        return np.abs(truth - guess).mean()

    error.__name__ = label("metric")
    return {
        "baseline": tn.report(y, g, train, **few),
        "ready": tn.report(y, g, train, pred=good, **few),
        "features": tn.report(y, g, train, X, levels={label("level"): g // 2}, **few),
        "repeats": tn.report(y, g, None, X, folds=2, repeats=2, crossed=other, **few),
        "published": tn.report(y, g, train, metric="mae", headline=0.4, **few),
        "function": tn.report(y, g, train, pred=good, metric=error, **few),
        "classes": tn.report(classes, g, train, X, **few),
        "no class": tn.report(classes, g, train, pred=classes.mask(rows < 9, "none"), **few),
        "percent": tn.report(y > 0, g, train, pred=100 * good.argsort() / 180, **few),
        "named": tn.report(y.to_frame().assign(z=poor), g, train, pred=backward, **few),
        "model": tn.report(y, g, train, X, model=Ridge(), **few),
        "score": tn.report(y, g, score=good, folds=3, **few),
        "link": tn.report(y, g, train, pred=np.exp(g / 9 + other / 3), crossed=other, **few),
        "new labels": tn.report(y, g, folds=rows % 5, pred=good, crossed=(rows % 30), **few),
        "blind judge": judged(votes.assign(human=leaning, judge="A"), n_boot=40),
        "no intervals": tn.report(y, g, train, pred=good, **QUICK),
        "undefined": tn.report(y * 0, g, train, pred=good, **few),
        "sweep": tn.compare(
            y, g, train, layers | {label("control"): poor}, control=label("control"), **few
        ),
        "predictions": tn.compare(y, g, train, pred=ready, **few),
        "scan": tn.scan(y, candidates, train, pred=good, **few),
        "bare scan": tn.scan(y, candidates, folds=2, **few),
        "tasks": tn.by_task(y, g, task, train, pred=ready, headline=published, metric="r2", **few),
        "one model": tn.by_task(y, g, task, train, X=X, **few),
        "bare tasks": tn.by_task(y.where(rows >= 60, 0), g, task, train, **few),
        "judge": judged(votes.assign(annotator=np.arange(400) % 9), n_boot=40),
        "judges": judged(votes, judge=judges, n_boot=40),
    }


def stored(version="0.1.0"):
    """The reports that a release wrote, by name."""
    paths = sorted((HERE / "checks" / "stored" / version).glob("*.json"))
    return {path.stem: json.loads(path.read_text()) for path in paths}


def parts_of(numbers):
    """Yield a report's own numbers, and each mapping of documented keys inside them."""
    yield numbers
    for key, value in numbers.items():
        if key in ("profile", "candidates", "judges", "groupings", "models", "tasks", "ties"):
            inner = value.values()
        elif key in ("joint", "evidence", "selected", "together"):
            inner = [value]
        else:
            inner = []
        for part in inner:
            yield from parts_of(part)


def numbers_in(text):
    """The decimal numbers that a text shows."""
    return [float(number) for number in re.findall(r"[-+]?\d+\.\d+(?:e[-+]\d+)?", text)]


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
