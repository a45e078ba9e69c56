"""Any container gives the plain array's result, and a cut follows what was written."""

from unittest import mock

import numpy as np
import pandas as pd
from scipy import sparse
from sklearn.linear_model import Ridge
from sklearn.model_selection import RepeatedKFold
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import FunctionTransformer, StandardScaler

import two_numbers as tn
from checks.support import QUICK, Case, optional, ready, sample


class Containers(Case):
    def setUp(self):
        super().setUp()
        self.pl, self.pa = optional("polars"), optional("pyarrow")
        self.call = sample(axes=1) | QUICK

    def each_agrees(self, call, name, forms, analysis=tn.report):
        known = analysis(**call)
        for form in forms:
            with self.subTest(name, form=type(form), dtype=getattr(form, "dtype", None)):
                self.same(analysis(**call | {name: form}), known)

    def test_features(self):
        pl, pa, X = self.pl, self.pa, self.call["X"]
        lists = pa.array(X.tolist())
        forms = (
            pd.Series(list(X)),
            pd.Series(X.tolist()).to_numpy(),
            pd.DataFrame({"e": X.tolist()}),
            pd.DataFrame({"e": list(X[:, :4]), "last": X[:, 4]}),
            pd.Series(lists, dtype=pd.ArrowDtype(lists.type)),
            pl.Series(X.tolist()),
            pl.Series(X),
            pl.DataFrame({"e": X}),
            lists,
            pa.chunked_array([lists[:9], lists[9:]]),
            pa.FixedSizeListArray.from_arrays(X.ravel(), 5),
            pa.table({"e": lists}),
            X.astype(">f8"),
            pd.DataFrame(X.astype(">f8")),
        )
        for model in (None, make_pipeline(StandardScaler(), Ridge())):
            call = self.call | {"model": model}
            self.each_agrees(call, "X", forms)
            self.each_agrees(call | {"task": np.arange(120) // 60}, "X", forms, tn.by_task)
        self.each_agrees(self.call, "X", (sparse.dok_matrix(X), sparse.dok_array(X)))
        self.refused("row 1.*not as long", **self.call | {"X": pd.Series([[1], [1, 2]] * 60)})

    def test_a_pipeline_that_stacks_its_own_column_gets_it_as_given(self):
        model = make_pipeline(FunctionTransformer(lambda frame: np.stack(frame.e)), Ridge())
        R = tn.report(**self.call | {"X": pd.DataFrame({"e": list(self.call["X"])})}, model=model)
        self.near(R, H=tn.report(**self.call, model=Ridge())["H"])

    def test_groups(self):
        g = self.call["g"]
        records = [{"high": int(code // 2), "low": {"odd": bool(code % 2)}} for code in g]
        struct = self.pa.array(records)
        forms = (
            pd.Series(pd.arrays.SparseArray(g)),
            pd.arrays.SparseArray(g.astype(float), fill_value=0),
            sparse.dok_matrix(g[:, None]),
            g.astype(">i4"),
            pd.Series(g.astype(">f8")),
            np.array(list(zip(g // 2, g % 2)), [("high", ">i8"), ("low", ">i2")]),
            pd.Series(records),
            pd.Series(struct, dtype=pd.ArrowDtype(struct.type)),
            self.pl.Series(records),
            struct,
        )
        self.each_agrees(self.call, "g", forms)
        self.refused("holds lists", **self.call | {"g": pd.Series(g[:, None].tolist())})

    def test_big_endian_everywhere(self):
        call = ready() | QUICK | {"clusters": np.arange(120), "train": np.arange(120) % 2}
        for name in ("y", "pred", "clusters", "train"):
            self.each_agrees(call, name, [call[name].astype(call[name].dtype.newbyteorder())])

    def test_a_column_of_lists_as_predictions(self):
        call = ready() | QUICK
        self.each_agrees(
            call, "pred", (self.pl.Series(call["pred"]), pd.Series(list(call["pred"])))
        )

    def test_tables_of_predictions_and_of_levels(self):
        call = ready(axes=1) | QUICK
        pred = {"near": call["pred"][:, 0], "far": 2 * call["pred"][:, 0]}
        levels = {"half": call["g"] // 3, "odd": call["g"] % 2}
        for table in (self.pl.DataFrame, self.pa.table):
            self.each_agrees(call | {"pred": pred}, "pred", [table(pred)], tn.compare)
            found, known = (tn.report(**call, levels=each) for each in (table(levels), levels))
            self.assertEqual(found.to_json(), known.to_json())

    def test_bfloat16_without_its_library_is_named(self):
        for shape in ((120, 3), (120, 2, 3)):
            np.save("x.npy", np.zeros(shape, "V2"))
            self.refused("bfloat16", **self.call | {"X": "x.npy"})

    def test_repeats_that_cannot_fit_are_refused_at_once(self):
        call = sample(rows=20_000) | {"train": None}
        with mock.patch("_two_numbers.base.memory._rooms", return_value=[(10**9, "free")]):
            self.refused("fewer `repeats`", **call, folds=5, repeats=1000)
            self.refused("fewer `repeats`", **call, folds=RepeatedKFold(n_repeats=1000))


class Oracles(Case):
    def test_a_zoned_date_lies_in_its_local_year(self):
        texts = ["2020-01-01T00:30:00+09:00", "2020-12-31T23:30:00+09:00"]
        zoned = pd.to_datetime(pd.Series(texts)).dt.tz_convert("Asia/Tokyo")
        arrow = optional("pyarrow").array(zoned)
        for dates in (
            zoned,
            zoned.tolist(),
            pd.Series(arrow, dtype=pd.ArrowDtype(arrow.type)),
            arrow,
            optional("polars").from_arrow(arrow),
            [texts[0], "2020-12-31 23:30-0800"],
        ):
            self.assertEqual(set(tn.oracle(dates, 1)), {"oracle [2020, 2021)"})
        pd.DataFrame({"y": 2 * texts, "t": [0, 0, 1, 1]}).to_csv("t.csv")
        self.near(self.numbers("t.csv --y y --oracle 1 --test t"), n_groups_test=1)

    def test_a_narrow_float_lies_where_its_digits_do(self):
        for values in (
            pd.Series([0.7, None], dtype="Float32"),
            pd.Series([0.7, None], dtype=pd.ArrowDtype(optional("pyarrow").float32())),
            np.array([0.7, np.nan], ">f4"),
            optional("torch").tensor([0.7, np.nan]),
        ):
            self.assertEqual(tn.oracle(values, 0.1).tolist(), ["oracle [0.7, 0.8)", None])

    def test_a_width_is_a_number(self):
        for width in ("a", None, [[1], [1, 2]], [[1]], {}):
            with self.assertRaisesRegex(tn.InputError, "width must be a positive number"):
                tn.oracle([1, 2], width)
