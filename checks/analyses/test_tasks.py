"""A whole benchmark: each task on its own rows, against published scores."""

import numpy as np
import pandas as pd
from scipy import stats
from sklearn.linear_model import Ridge
from sklearn.model_selection import KFold

import two_numbers as tn
from checks.slow import jackknife
from checks.support import Case, optional, ready, sample

N, TASKS = 480, ["alpha", "beta", "gamma", "delta"]


class Benchmark(Case):
    def setUp(self):
        super().setUp()
        rng = np.random.default_rng(0)
        task, g, x = rng.integers(4, size=N), rng.integers(5, size=N), rng.normal(size=N)
        y = (
            rng.permuted(np.tile(np.arange(5), (4, 1)), axis=1)[task, g]
            + x
            + rng.normal(size=N) / 2
        )
        self.table = t = pd.DataFrame({"task": np.array(TASKS)[task], "g": g, "x": x, "y": y})
        t["p"], t["fold"], t["pair"] = (
            y + rng.normal(size=N) / 2,
            np.arange(N) % 3,
            np.arange(N) // 2,
        )
        t.to_csv("t.csv", index=False)
        self.call = {"y": t.y, "g": t.g, "task": t.task, "folds": t.fold, "metric": "r2"}
        self.line = "t.csv --y y --group g --task task --folds fold --metric r2 --n-boot 0"
        scores = {"good": [0.99, 0.98, 0.97, 0.96], "bad": [0.01, 0.04, 0.03, 0.02]}
        self.published = pd.DataFrame(scores, pd.Index(TASKS, name="task"))


class Tasks(Benchmark):
    def test_each_task_scores_as_in_its_own_report(self):
        def calls(t):
            yield {"folds": t.fold, "pred": t.p, "metric": "spearman", "average": "pooled"}
            yield {"train": t.fold > 0, "pred": t.p[t.fold == 0].to_numpy(), "covariates": t.x}
            yield {"score": t.x, "seed": 3, "clusters": t.pair}
            yield {"folds": KFold(3), "X": t[["x"]], "crossed": t.fold}
            yield {"folds": 3, "X": t[["x"]], "model": Ridge(), "intervals": "percentile"}

        t, keys = self.table, ("n_test", "B", "B_ci", "B_strong", "gap_ci", "CPG", "CPG_ci_rows")
        results = [tn.by_task(t.y, t.g, t.task, **call) for call in calls(t)]
        for name, rows in t.groupby("task"):
            for R, call in zip(results, calls(rows)):
                alone, found = tn.report(rows.y, rows.g, **call), R["tasks"][name]
                self.near(found, **{key: alone[key] for key in keys})
                self.assertEqual(found["reading"], alone["reading"])

    def test_empty_columns_beside_published_scores_are_skipped(self):
        self.table.to_csv("t.csv", index=False)
        for first in ("task", ""):
            with open("p.csv", "w") as file:
                self.published.rename_axis(first).to_csv(file, lineterminator=",,\n")
            R = self.numbers(f"{self.line} --headline p.csv")
            self.assertEqual(list(R["models"]), ["good", "bad"])
            self.near(R["models"]["good"], H=0.975)

    def test_features_in_a_file_follow_their_rows(self):
        t = self.table.assign(y=self.table.y.mask(np.arange(N) % 50 == 7))
        t.to_csv("t.csv", index=False)
        np.save("x.npy", t[["x"]])
        t = t.dropna()
        R = tn.by_task(t.y, t.g, t.task, folds=t.fold, X=t[["x"]], n_boot=0)
        typed = self.numbers(f"{self.line} --features x.npy")
        for name in TASKS:
            self.near(typed["tasks"][name], CPG=R["tasks"][name]["CPG"])

    def test_means_intervals_and_counts_are_over_tasks(self):
        R = tn.by_task(**self.call, headline=self.published, pred={"own": self.table.p})
        self.assertEqual(list(R["models"]), ["good", "own", "bad"])
        gaps = self.published.good - [R["tasks"][name]["B"] for name in TASKS]
        interval = stats.t.interval(0.95, 3, gaps.mean(), gaps.sem())
        self.near(R["models"]["good"], H=0.975, gap=gaps.mean(), gap_ci=interval, n_above=4)
        self.near(R["models"]["bad"], n_above=0, n_below=4, n_unresolved=0)
        self.assertEqual(len(R.to_frame()), 4 * 3)
        self.assertRegex(str(R), r"\ngood .*\nown .*\nB: .*\nbad ")

    def test_groups_cut_from_the_target_are_called_an_oracle(self):
        line = self.line.replace("--group g", "--oracle 1")
        for form in ("text", "sentence"):
            self.assertIn("oracle", self.command(f"{line} --format {form}")[1])

    def test_lower_errors_are_better(self):
        R = tn.by_task(**self.call | {"metric": "rmse"}, headline=3 - 3 * self.published)
        self.assertEqual(list(R["models"]), ["good", "bad"])
        self.near(R["models"]["good"], n_above=4)
        self.near(R["models"]["bad"], n_below=4)

    def test_a_task_that_cannot_be_scored_is_named_and_left_out(self):
        t = self.table
        call = self.call | {"y": t.y.mask(t.task == "beta", 1), "headline": self.published}
        R = tn.by_task(**call | {"g": t.g.mask(t.task == "gamma", t.index.to_series())})
        self.assertRegex(R["skipped"]["beta"], "constant")
        self.assertRegex(R["skipped"]["gamma"], "no test row's group was seen")
        self.near(R, n_tasks=2, B=(R["tasks"]["alpha"]["B"] + R["tasks"]["delta"]["B"]) / 2)
        self.near(R["models"]["good"], H=(0.99 + 0.96) / 2)
        self.assertRegex(str(R), "beta.*constant")
        with self.assertRaisesRegex(tn.InputError, "no task can be scored.*constant"):
            tn.by_task(**self.call | {"y": np.ones(N)})

    def test_a_task_may_lack_a_class(self):
        t = self.table
        y = np.select([(t.task == "beta") & (t.y > 3), t.y > 2], ["top", "high"], "low")
        pred = pd.DataFrame(
            {"high": 0.1 + 0.7 * (t.p > 2), "low": 0.8 - 0.7 * (t.p > 2), "top": 0.1}
        )
        R = tn.by_task(y, t.g, t.task, folds=t.fold, pred=pred, average="pooled", n_boot=0)
        self.assertEqual(R["skipped"], {})
        for name, H in (pred.idxmax(axis=1) == y).groupby(t.task).mean().items():
            self.near(R["tasks"][name], H=H)

    def random_call(self):
        return self.call | {"folds": 3, "X": self.table[["x"]], "intervals": "percentile"}

    def test_workers_change_nothing(self):
        self.same(tn.by_task(**self.random_call(), n_jobs=2), tn.by_task(**self.random_call()))

    def test_nor_does_dask(self):
        distributed = optional("distributed")
        layout = {"n_workers": 2, "processes": False, "host": "127.0.0.1", "protocol": "tcp://"}
        with (
            distributed.LocalCluster(**layout, dashboard_address=None) as cluster,
            distributed.Client(cluster),
            distributed.get_task_stream() as stream,
            optional("joblib").parallel_config(backend="dask"),
        ):
            R = tn.by_task(**self.random_call())
        self.assertTrue(stream.data)
        self.same(R, tn.by_task(**self.random_call()))


class PublishedTables(Benchmark):
    def layouts(self):
        wide = self.published[::-1].reset_index()
        long = wide.melt("task", var_name="model", value_name="r2")
        transposed = self.published.T.rename_axis(index="model", columns=None).reset_index()
        return {
            "wide": wide,
            "tasks last": wide.iloc[:, ::-1],
            "long": long,
            "long, models first": long[["model", "r2", "task"]],
            "transposed": transposed,
        }

    def holds(self, R, published=None):
        published = self.published if published is None else published
        self.assertEqual(set(R["models"]), set(published))
        for (task, model), H in published.stack().dropna().items():
            self.near(R["tasks"][task]["models"][model], H=H)

    def test_every_layout_from_python(self):
        indexed = [self.published, self.published.T, self.published.stack()]
        nested = [self.published.to_dict(), self.published.to_dict("index")]
        for number, table in enumerate([*self.layouts().values(), *indexed, *nested]):
            with self.subTest(number):
                self.holds(tn.by_task(**self.call, headline=table, n_boot=0))

    def from_files(self, suffix, write):
        for layout, table in self.layouts().items():
            with self.subTest(layout):
                write(table, f"h.{suffix}")
                self.holds(self.numbers(f"{self.line} --headline h.{suffix}"))

    def test_csv(self):
        self.from_files("csv", lambda table, path: table.to_csv(path, index=False))

    def test_csv_with_row_numbers(self):
        self.from_files("csv", pd.DataFrame.to_csv)

    def test_parquet(self):
        optional("pyarrow")
        self.from_files("parquet", pd.DataFrame.to_parquet)

    def test_excel(self):
        optional("openpyxl")
        self.from_files("xlsx", lambda table, path: table.to_excel(path, index=False))

    def test_json(self):
        self.from_files("json", lambda table, path: table.to_json(path, orient="records"))

    def test_json_keyed_by_name(self):
        for orient in ("columns", "index"):
            self.published.to_json("h.json", orient=orient)
            self.holds(self.numbers(f"{self.line} --headline h.json"))

    def test_names_on_one_side_only_are_listed(self):
        published = self.published.rename({"alpha": " ALPHA", "delta": "omega"})
        R = tn.by_task(**self.call, headline=published)
        self.assertEqual((R["published_only"], R["data_only"]), (["omega"], ["delta"]))
        self.holds(R, self.published.drop("delta"))
        B = np.mean([R["tasks"][name]["B"] for name in TASKS[:3]])
        self.near(R["models"]["good"], n_tasks=3, H=0.98, gap=0.98 - B)
        for name in ("omega", "delta"):
            self.assertIn(name, str(R))

    def test_a_published_score_beside_its_predictions_is_noted(self):
        R = tn.by_task(**self.call, headline=self.published, pred={"bad": self.table.p}, n_boot=0)
        self.holds(R)
        self.assertIn("bad's H is as published", str(R))

    def test_a_blank_score_leaves_out_one_task_for_one_model(self):
        self.published.loc["beta", "bad"] = np.nan
        self.published.to_csv("h.csv")
        R = self.numbers(f"{self.line} --headline h.csv")
        self.holds(R)
        self.near(R["models"]["bad"], n_tasks=3, H=0.02)

    def test_a_column_of_text_does_not_make_a_wide_table_long(self):
        typed = self.published.assign(bad=["0.01", "0.04", "0.03", "0.O2"])
        with self.assertRaisesRegex(tn.InputError, "'bad'.*'0.O2' is not a number"):
            tn.by_task(**self.call, headline=typed, n_boot=0)

    def test_a_row_for_each_model_may_cover_few_tasks(self):
        few = self.published.iloc[:2]
        self.holds(tn.by_task(**self.call, headline=few.T, n_boot=0), few)

    def test_what_cannot_be_read_as_scores_is_refused(self):
        long = self.layouts()["long"]
        for pattern, headline in {
            "names none of the tasks": self.published.rename("task {}".format),
            "several rows for 'alpha'": self.published.iloc[[0, 0, 1]],
            "several scores for": pd.concat([long, long]).reset_index(drop=True),
            "three columns": long.assign(error=0.01),
            "a table of scores": 0.5,
            "between -inf and 1": 1000 * self.published,
        }.items():
            with self.subTest(pattern), self.assertRaisesRegex(tn.InputError, pattern):
                tn.by_task(**self.call, headline=headline, n_boot=0)


class Means(Case):
    def test_means_over_tasks_and_their_counts(self):
        call, task = sample(rows=720, axes=1), np.arange(720) // 120
        y, X = call["y"], call.pop("X")
        pred = (
            y + np.array([0.1, 0.2, 0.3, 1.4, 5, 6])[task, None] * np.sin(np.arange(720))[:, None]
        )
        for given in ({"pred": pred}, {"X": X}):
            R = tn.by_task(**call, task=task, **given, metric="rmse")
            alone = [
                tn.report(**{k: v[task == t] for k, v in (call | given).items()}, metric="rmse")
                for t in range(6)
            ]
            table, (M,) = pd.DataFrame([dict(each) for each in alone]), R["models"].values()

            def mean(column, key, table=table):
                ends = jackknife(lambda kept: table[column][kept].mean(), range(6))
                return {key: table[column].mean(), f"{key}_ci": ends}

            self.near(R, n_tasks=6, n_test=240, B_strong=table.B_strong.mean(), **mean("B", "B"))
            self.near(M, **mean("gap", "gap"), **mean("gap_strong", "gap_strong"))
            self.near(M, H=table.H.mean())
            self.assertAlmostEqual(M["H_ci"][1], mean("H", "H")["H_ci"][1])
            gains = mean("CPG", "CPG")
            self.near(M, CPG=gains["CPG"], CPG_ci=np.minimum(gains["CPG_ci"], 1))
            self.near(M, n_gain=sum(table.reading == "gain"), n_unresolved=sum(~table.resolved))
            sides = table.gap[table.resolved]
            self.near(M, n_tasks=6, n_above=sum(sides < 0), n_below=sum(sides > 0))
        self.near(M["joint"], **mean("CPG_joint", "CPG"))

    def test_intervals_over_tasks_stay_within_the_metrics_range(self):
        call, task = ready(rows=240, axes=1), np.arange(240) // 120
        call["y"][:120] += 3 * call["g"][:120, None] ** 2
        published = {"paper": {0: 0.5, 1: 0.99}}
        R = tn.by_task(**call | {"pred": None}, task=task, headline=published, metric="pearson")
        self.assertEqual((R["B_ci"][1], R["models"]["paper"]["H_ci"]), (1, [-1, 1]))

    def test_a_model_is_set_against_b_on_its_own_tasks_only(self):
        call, task = ready(rows=480, axes=1), np.array(list("abcd")).repeat(120)
        call["y"][task == "d"] = 0
        published = {"some": {"a": 0.5, "b": 0.6, "d": 0.1, "elsewhere": 0.7}}
        R = tn.by_task(**call | {"pred": None}, task=task, headline=published, metric="r2")
        B = [R["tasks"][name]["B"] for name in "abc"]
        self.near(R, B=np.mean(B), n_tasks=3)
        self.near(R["models"]["some"], n_tasks=2, H=0.55, gap=0.55 - np.mean(B[:2]))
        lists = [list(R[key]) for key in ("skipped", "published_only", "data_only")]
        self.assertEqual(lists, [["d"], ["elsewhere"], ["c"]])
