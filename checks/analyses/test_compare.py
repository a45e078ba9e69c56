"""Several candidates on one split."""

import json
from pathlib import Path
from unittest import mock

import numpy as np

import two_numbers as tn
from checks.slow import (
    gain,
    jackknife,
)
from checks.support import (
    QUICK,
    Case,
    columns,
    optional,
    ready,
    sample,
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

    def test_the_units_of_an_axis_do_not_change_the_selection(self):
        """One candidate knows much of the first axis, and the other a little of the second."""
        rng = np.random.default_rng(0)
        for width, tuning in ((3, "kfold"), (3, "loo"), (330, "kfold"), (700, "kfold")):
            g, hidden = rng.integers(9, size=900), rng.normal(size=(900, 2))
            y = g[:, None] + hidden * [3, 1] + rng.normal(size=(900, 2))
            X = {
                name: signal[:, None] + rng.normal(size=(900, width))
                for name, signal in zip(("much", "little"), hidden.T)
            }
            for units in ([1, 1], [1, 1000], [1e-3, 1]):
                R = tn.compare(y * units, g, np.arange(900) < 700, X=X, tuning=tuning, **QUICK)
                self.assertEqual(R["selected_names"], ["much"])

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
