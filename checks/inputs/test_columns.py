"""Arguments from Python."""

import copy
import datetime
import types

import numpy as np
import pandas as pd
from numpy.testing import assert_allclose
from scipy import sparse

import two_numbers as tn
from _two_numbers.inputs.columns import as_labels, as_numbers, kind_of
from checks.support import Case, judged, optional, random_votes, ready, sample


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

    def test_missing_is_missing_however_marked(self):
        call = ready(axes=1)
        for mark in (None, np.nan, pd.NA, pd.NaT):
            for name in ("y", "g", "train", "pred"):
                self.refused("row 0.*missing", **call | {name: [mark, *call[name].ravel()[1:]]})
        self.refused("missing", **call | {"y": np.ma.masked_greater(call["y"], 2)})
        self.refused("missing", **call | {"g": ["", *"a" * 119]})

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
            ("lies between", {"headline": 850, "metric": "pearson"}),
            ("must be a function", {"metric": "r3"}),
            ("scores a classifier", {"metric": "f1"}),
            ("between 0 and 1", {"confidence": 95}),
            ("10 training rows", {"train": np.arange(120) < 9}),
        ]
        for pattern, change in refusals:
            self.refused(pattern, **sample() | change)


class ExactLabels(Case):
    ids = [2**60 + 1, None, 2**60 + 2, 2**60 + 1]

    def are_kept(self, *forms):
        for form in forms:
            with self.subTest(form=form):
                labels = as_labels(form, "g", 4, complete=False)
                self.assertEqual(labels.codes.tolist(), [0, -1, 1, 0])

    def test_lists_and_masks(self):
        masked = np.ma.array([n or 7 for n in self.ids], mask=[n is None for n in self.ids])
        self.are_kept(
            self.ids,
            tuple(n or np.nan for n in self.ids),
            [("site", n) for n in self.ids],
            [[0.5, n] for n in self.ids],
            {"id": self.ids},
            [{"id": n} for n in self.ids],
            pd.array(self.ids, "Int64"),
            masked,
            list(masked),
            list(masked[:, None]),
            masked.astype(str),
        )
        self.assertEqual(as_labels(self.ids, "g", 4, complete=False).original.tolist(), self.ids)

    def test_arrow(self):
        pa = optional("pyarrow")
        array, words = pa.array(self.ids), pa.array(["a", None, "b", "a"])
        self.are_kept(
            array,
            list(array),
            pa.chunked_array([array[:2], array[2:]]),
            pa.table({"id": array}),
            array.dictionary_encode(),
            words.dictionary_encode(),
            pa.chunked_array([words.dictionary_encode()]),
            pd.Series(array, dtype=pd.ArrowDtype(pa.int64())),
            pd.Series(pd.arrays.ArrowExtensionArray(pa.array([1.0, np.nan, 2.0, 1.0]))),
        )

    def test_polars(self):
        pl = optional("polars")
        words = pl.Series(["a", None, "b", "a"], dtype=pl.Categorical)
        self.are_kept(pl.Series(self.ids), pl.DataFrame({"id": self.ids, "site": words}), words)

    def test_a_masked_value_is_never_read(self):
        call = ready(axes=1)
        for name in ("y", "pred", "train"):
            masked = np.ma.array(call[name].ravel(), mask=np.arange(120) == 3)
            for form in (masked, list(masked), list(masked[:, None])):
                self.refused("row 3.*missing", **call | {name: form})

    def test_labels_that_were_damaged_before_are_refused(self):
        call = ready()
        self.refused("may have merged", **call | {"g": call["g"] + 2.0**60})
        self.refused("may have merged", **call | {"g": np.float32(call["g"] + 2**25)})
        self.same(
            tn.report(**call | {"g": np.where(call["g"], call["g"], np.inf)}), tn.report(**call)
        )
        ids = 2**60 + np.arange(120) % 2
        self.refused(
            "lost a label's last digits", **call | {"y": ids, "pred": ids * 1.0}, metric="accuracy"
        )
        self.refused("as text and as a number", **call | {"g": [1, "1", 2] * 40})

    def test_text_is_read_exactly(self):
        tiny = pd.Series(["0.0000000000000000123"])
        self.assertEqual(as_numbers(tiny).tolist(), [1.23e-17])
        quarters = pd.Series(["2000Q1", "2001-q3", "2002-01-01"])
        assert_allclose(as_numbers(quarters), [2000, 2001 + 181 / 365, 2002])
        self.assertEqual(kind_of(pd.Series(["2000-01-01"] * 100 + ["a", "b"])), "labels")
