"""The scan of candidate columns."""

from unittest import mock

import numpy as np
import pandas as pd
from sklearn.linear_model import Ridge
from sklearn.metrics import r2_score

import two_numbers as tn
from _two_numbers.inputs import groupings
from checks.support import QUICK, Case, ready

N = 600


class Scan(Case):
    def setUp(self):
        super().setUp()
        self.rng = rng = np.random.default_rng(0)
        town, style = rng.integers(8, size=N), rng.integers(3, size=N)
        self.table = pd.DataFrame({"style": style, "town": [f"town {code}" for code in town]})
        self.x, self.train = rng.normal(size=N), np.arange(N) % 3 > 0
        self.y = town + style + self.x + 0.3 * rng.normal(size=N)

    def scanned(self, y=None, **columns):
        y = self.y if y is None else y
        return tn.scan(y, pd.DataFrame(columns), self.train, **QUICK)["groupings"]

    def r2(self, y, labels):
        """The held-out R2 of training means."""
        labels, train = np.asarray(labels), self.train
        means = pd.Series(y[train]).groupby(labels[train]).mean()
        return r2_score(y[~train], means.reindex(labels[~train]).fillna(y[train].mean()))

    def deciles(self, values):
        edges = np.nanquantile(values[self.train], np.linspace(0.1, 0.9, 9))
        return np.nan_to_num(pd.cut(values, [-np.inf, *edges, np.inf], labels=False), nan=-1)

    def test_ids_and_noise_come_last(self):
        idle = {
            "row": np.arange(N),
            "key": [f"row {row}" for row in range(N)],
            "noise": self.rng.normal(size=N),
            "constant": "same",
            "empty": np.nan,
        }
        R = tn.scan(self.y, pd.DataFrame(idle | dict(self.table)), average="pooled")
        self.assertEqual((list(R["groupings"])[:2], R["n_folds"]), (["town", "style"], 10))
        for name in idle:
            self.near(R["groupings"][name], 0.05, B=0)
        self.near(R["groupings"]["key"], unseen_test_rows=N)
        self.assertIn("picked on these rows", str(R))
        both = tn.scan(self.y, self.table, average="pooled")
        self.near(R["together"], 0.01, B=both["together"]["B"])

    def test_each_column_scores_as_in_its_own_report(self):
        X = self.x[:, None]
        for route in ({"pred": self.y + self.x}, {"score": self.x}, {"X": X}):
            for more in ({}, {"model": Ridge()}) if "X" in route else ({},):
                call = {"folds": np.arange(N) % 3, **route, **more}
                R = tn.scan(self.y, self.table, **call)
                alone = {name: tn.report(self.y, g, **call) for name, g in self.table.items()}
                alone["all"] = tn.report(
                    self.y, self.table.town, crossed=self.table["style"], **call
                )
                for name, found in (R["groupings"] | {"all": R["together"]}).items():
                    keys = ("B", "B_ci", "B_strong", "gap_ci", "CPG", "CPG_ci_rows")
                    self.near(found, 1e-7, **{key: alone[name][key] for key in keys})
                    self.assertEqual(found["reading"], alone[name]["reading"])

    def test_a_row_id_does_not_hide_a_gain_beyond_all_columns(self):
        table = self.table.assign(key=[f"row {row}" for row in range(N)])
        R = tn.scan(self.y, table, self.train, X=self.x)
        self.assertEqual(R["together"]["reading"], "gain")

    def test_infinite_numbers_fall_in_the_last_cut(self):
        found = self.scanned(ratio=np.where(self.x > 1, np.inf, self.x))["ratio"]
        self.near(found, 0.01, B=self.r2(self.y, self.deciles(np.minimum(self.x, 1))))

    def test_the_lowest_error_comes_first(self):
        R = tn.scan(self.y, self.table, metric="rmse", **QUICK)
        self.assertEqual(list(R["groupings"]), ["town", "style"])

    def test_numbers_are_cut_at_the_training_deciles(self):
        size = np.where(self.train, self.x, self.x + 1)
        found = self.scanned(size=size)["size"]
        self.near(found, B=self.r2(self.y, self.deciles(size)), cut=True)

    def test_folds_that_differ_on_the_cut_do_not_add_up_their_groups(self):
        year, fold = np.arange(N) % 30, np.arange(N) // 30 % 3
        for errors, n_groups in (([1, 0, 1, 0, 0, 1], 10), ([0, 1, 0, 1, 1, 0], 30)):
            with mock.patch.object(groupings, "_left_out_error", side_effect=errors * 2):
                R = tn.scan(self.y, pd.DataFrame({"year": year}), folds=fold, **QUICK)
            self.near(R["groupings"]["year"], cut=n_groups == 10, n_groups_test=n_groups)

    def test_blank_is_a_label(self):
        blank = self.x > 1
        columns = {"town": self.table.town.mask(blank), "size": np.where(blank, np.nan, self.x)}
        expected = {
            "town": self.r2(self.y, columns["town"].fillna("none")),
            "size": self.r2(self.y, self.deciles(columns["size"])),
        }
        pd.DataFrame(columns).assign(y=self.y, fit=self.train).to_csv("t.csv", index=False)
        typed = self.numbers("scan t.csv --y y --groups '*' --train fit")
        self.near(typed, n_test=N / 3)
        for found in (self.scanned(**columns), typed["groupings"]):
            self.near({name: numbers["B"] for name, numbers in found.items()}, **expected)

    def test_whole_numbers_that_name_groups_stay_labels(self):
        codes = self.rng.integers(50, size=N)
        y = self.rng.normal(size=50)[codes] + self.x / 2
        for ids in (codes, 10**18 + codes):
            self.near(self.scanned(y, ids=ids)["ids"], B=self.r2(y, codes), cut=False)

    def test_one_bad_cell_among_numbers_is_named(self):
        table = pd.DataFrame({"size": ["#DIV/0!", *self.x[1:]], "y": self.y})
        table.to_csv("t.csv", index=False)
        _, out, err = self.command("scan t.csv --y y --groups size --n-boot 0")
        self.assertIn("'#DIV/0!'", out + err)

    def test_dates_are_cut_like_numbers(self):
        days = np.round(100 * self.x)
        dates = pd.Timestamp("2020-01-01") + pd.to_timedelta(days, unit="D")
        B = self.r2(self.y, self.deciles(days))
        for column in (dates, dates.tz_localize("UTC"), dates.date):
            self.near(self.scanned(sold=column)["sold"], B=B, cut=True)
        pd.DataFrame({"sold": dates, "y": self.y, "fit": self.train}).to_csv("t.csv")
        typed = self.numbers("scan t.csv --y y --groups sold --train fit")
        self.near(typed["groupings"]["sold"], B=B)

    def test_held_out_targets_do_not_decide_between_labels_and_cuts(self):
        codes = self.rng.integers(50, size=N)
        y = np.where(self.train, self.x, 100 * self.rng.normal(size=50)[codes])
        found = self.scanned(y, codes=codes)["codes"]
        self.near(found, B=self.r2(y, self.deciles(codes)), cut=True)

    def test_a_pattern_takes_no_column_with_another_role(self):
        table = self.table.assign(y=self.y, p=self.y + self.x, fit=self.train)
        table.to_csv("t.csv", index=False)
        R = self.numbers("scan t.csv --y y --groups '*' --train fit --pred p")
        self.assertEqual(list(R["groupings"]), ["town", "style"])

    def test_options_of_one_grouping_are_refused(self):
        for pattern, options in {
            "describe one grouping": {"parent": self.table.town},
            "one partition": {"repeats": 2},
            "no split": {"pred": self.y},
        }.items():
            with self.assertRaisesRegex(tn.InputError, pattern):
                tn.scan(self.y, self.table, **options)


class EachColumn(Case):
    def test_each_column_equals_its_own_report_and_together_crosses_them(self):
        call, rows = ready(), np.arange(120)
        g, amount = call.pop("g"), call["y"][:, 0] + np.sin(rows)
        frame = pd.DataFrame({"noise": rows % 5, "g": g, "amount": amount})
        bins = np.digitize(amount, np.quantile(amount[call["train"]], np.arange(1, 10) / 10))
        R = tn.scan(groups=frame, **call)
        for name, labels in (("noise", rows % 5), ("g", g), ("amount", bins)):
            own, alone = R["groupings"][name], tn.report(g=labels, **call)
            shared = ("B", "B_ci", "B_strong", "gap_ci", "CPG", "CPG_ci_rows", "n_groups_test")
            self.near(own, cut=name == "amount", **{key: alone[key] for key in shared})
        self.assertEqual(list(R["groupings"]), ["g", "amount", "noise"])
        crossed = tn.report(g=bins, crossed=frame[["g", "noise"]], **call)
        self.near(R["together"], 1e-6, B=crossed["B"], CPG=crossed["CPG"])
