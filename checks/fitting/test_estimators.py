"""Any scikit-learn model, zero-shot scores, and comparisons of them."""

import pickle
from pathlib import Path
from unittest import mock

import numpy as np
import pandas as pd
from numpy.testing import assert_allclose
from scipy import sparse
from scipy.stats import spearmanr
from sklearn.base import clone
from sklearn.compose import make_column_transformer
from sklearn.ensemble import RandomForestRegressor
from sklearn.feature_extraction.text import TfidfVectorizer
from sklearn.linear_model import (
    LinearRegression,
    LogisticRegression,
    PoissonRegressor,
    Ridge,
    RidgeClassifier,
)
from sklearn.metrics import accuracy_score, log_loss, r2_score, roc_auc_score
from sklearn.model_selection import GridSearchCV, GroupKFold, KFold, cross_val_score
from sklearn.multiclass import OutputCodeClassifier
from sklearn.neighbors import KNeighborsRegressor
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import OneHotEncoder, StandardScaler
from sklearn.svm import SVC

import two_numbers as tn
from checks.support import QUICK, Case, columns, optional, sample

N = 300
CHOICES = ("weights", "combination", "alpha_additive", "alpha_joint", "best_readout")


class Cautious(LogisticRegression):
    def predict(self, X):
        return self.predict_proba(X)[:, 1] > 0.9


class Data(Case):
    """Six groups, and features whose first column is most of what varies within them."""

    def setUp(self):
        super().setUp()
        self.rng = rng = np.random.default_rng(0)
        self.g, self.X = rng.integers(6, size=N), rng.normal(size=(N, 3))
        self.y = self.g / 2 + self.X[:, 0] + 0.5 * rng.normal(size=N)
        self.labels = np.array(["low", "mid", "high"])[np.digitize(self.y, [0.5, 2])]
        self.train = np.arange(N) % 3 > 0
        self.fit, self.held = np.flatnonzero(self.train), np.flatnonzero(~self.train)
        self.call = {"y": self.y, "g": self.g, "train": self.train}

    def own(self, model, X, y, method="predict"):
        """What the user's own fit predicts for the test rows."""
        X = np.array(X) if isinstance(X, list) else X
        fit, held = (getattr(X, "iloc", X)[rows] for rows in (self.fit, self.held))
        return getattr(clone(model).fit(fit, y[self.fit]), method)(held)

    def group_means(self, values):
        return pd.DataFrame(values[self.fit]).groupby(self.g[self.fit]).mean().to_numpy()[self.g]

    def cpg(self, y, pred, pooled=False):
        """The share of the group means' squared error that `pred` removes on the test rows."""
        y, pred = y.reshape(N, -1), pred.reshape(len(self.held), -1)
        guesses, axis = (pred, self.group_means(y)[self.held]), None if pooled else 0
        left, whole = (((y[self.held] - guess) ** 2).sum(axis) for guess in guesses)
        return np.mean(1 - left / whole)


class Models(Data):
    def agrees(self, model, X, y=None):
        y = self.y if y is None else y
        R, pred = tn.report(y, self.g, self.train, X, model=model, **QUICK), self.own(model, X, y)
        self.near(R, H=r2_score(y[self.held], pred), CPG_alone=self.cpg(y, pred))
        return R

    def test_regressors_score_as_the_users_own_fit(self):
        forest = RandomForestRegressor(5, min_samples_leaf=5, random_state=1)
        for model in (
            Ridge(),
            KNeighborsRegressor(),
            forest,
            GridSearchCV(Ridge(), {"alpha": [1]}),
        ):
            self.assertGreater(self.agrees(model, self.X)["CPG"], 0.5)

    def test_the_group_is_added_to_a_model_that_lacks_it(self):
        X = np.column_stack([self.X, np.eye(6)[self.g]])
        best = self.cpg(self.y, self.own(LinearRegression(), X, self.y))
        R = tn.report(**self.call, X=self.X, model=LinearRegression())
        self.near(R, 0.03, CPG=best)
        self.assertLess(R["CPG_alone"], best - 0.3)
        self.assertEqual(R["reading"], "gain")

    def test_several_axes(self):
        self.agrees(Ridge(), self.X, np.column_stack([self.y, 100 * self.X[:, 1] + self.y]))

    def test_the_units_of_one_axis_change_nothing(self):
        call = sample(rows=N) | {"model": Ridge(), **QUICK}
        call["X"] = call["X"] + 10 * np.eye(6)[call["g"], :5]
        gains = [tn.report(**call | {"y": call["y"] * u})["CPG"] for u in ([1e4, 1], [1, 1e4])]
        assert_allclose(gains, tn.report(**call)["CPG"])

    def test_a_model_of_counts(self):
        counts = self.rng.poisson(np.exp(self.y / 2)).astype(float)
        self.assertEqual(self.agrees(PoissonRegressor(), self.X, counts)["combination"], "centred")

    def test_one_feature_needs_no_reshaping(self):
        for X in (self.X[:, 0], pd.Series(self.X[:, 0])):
            R = tn.report(**self.call, X=X, model=Ridge(), **QUICK)
            assert_allclose(R.predictions.alone, self.own(Ridge(), self.X[:, :1], self.y))

    def test_sparse_features(self):
        for kind in (sparse.csr_matrix, sparse.csc_array, sparse.coo_matrix):
            R = tn.report(**self.call, X=kind(self.X), model=Ridge(), **QUICK)
            pred = self.own(Ridge(), sparse.csr_matrix(self.X), self.y)
            assert_allclose(R.predictions.alone, pred)

    def test_a_pipeline_gets_the_frame_with_its_names(self):
        frame = pd.DataFrame({"size": self.X[:, 0], "site": np.array(list("abcdef"))[self.g]})
        steps = make_column_transformer((OneHotEncoder(), ["site"]), (StandardScaler(), ["size"]))
        self.agrees(make_pipeline(steps, Ridge()), frame.set_axis(self.rng.permutation(N)))

    def test_a_pipeline_gets_text(self):
        texts = [f"a {'good' if x > 0 else 'bad'} film" for x in self.X[:, 0]]
        for X in (texts, pd.Series(texts), np.array(texts)):
            R = self.agrees(make_pipeline(TfidfVectorizer(), Ridge()), X)
            self.assertGreater(R["CPG"], 0.3)

    def test_classifiers_score_as_the_users_own_fit(self):
        numbered = np.array([10, 2, -1])[np.digitize(self.y, [0.5, 2])]
        for y in (self.labels, numbered, self.y > 1):
            model = LogisticRegression(class_weight={y[0]: 3})
            call = self.call | {"y": y, "X": self.X, "model": model, **QUICK}
            shares, R = self.own(model, self.X, y, "predict_proba"), tn.report(**call)
            self.near(R, H=accuracy_score(y[self.held], self.own(model, self.X, y)))
            self.near(R, CPG_alone=self.cpg(pd.get_dummies(y).to_numpy(float), shares, True))
            self.near(tn.report(**call, metric="log_loss"), H=log_loss(y[self.held], shares))
            self.assertGreater(R["CPG"], max(R["CPG_alone"], 0))

    def test_classifiers_without_probabilities(self):
        for model in (RidgeClassifier(), OutputCodeClassifier(RidgeClassifier(), random_state=0)):
            for y in (self.labels, self.y > 1):
                call = self.call | {"y": y, "X": self.X, "model": model, **QUICK}
                R = tn.report(**call)
                self.near(R, H=accuracy_score(y[self.held], self.own(model, self.X, y)))
                self.assertNotIn("CPG_alone", R)
                self.refused("needs probabilities", **call, metric="log_loss")

    def test_a_classifier_is_scored_on_its_own_decisions(self):
        for model, y in (
            (Cautious(), self.y > 1),
            (SVC(decision_function_shape="ovo"), self.labels),
        ):
            R = tn.report(y, self.g, self.train, self.X, model=model, **QUICK)
            self.near(R, H=accuracy_score(y[self.held], self.own(model, self.X, y)))

    def test_a_class_that_a_fold_never_trained_on(self):
        y, model = self.labels.copy(), LogisticRegression()
        y[self.held[:3]] = "few"
        R = tn.report(y, self.g, self.train, self.X, model=model, **QUICK)
        shares = self.own(model, self.X, y, "predict_proba")
        assert_allclose(R.predictions[["alone_high", "alone_low", "alone_mid"]], shares)
        assert_allclose(R.predictions.alone_few, 0)
        assert_allclose(columns(R, "full").sum(1), 1)

    def test_folds_and_clusters(self):
        clusters = np.arange(N) // 5
        for cv, units in ((KFold(3), None), (GroupKFold(3), clusters)):
            R = tn.report(self.y, self.g, X=self.X, model=Ridge(), folds=cv, clusters=units)
            self.near(R, H=cross_val_score(Ridge(), self.X, self.y, cv=cv, groups=units).mean())
            self.assertEqual(R["reading"], "gain")

    def test_no_fit_splits_a_cluster_and_each_fold_costs_four_at_most(self):
        X = np.column_stack([self.X, np.arange(N) // 5])
        for y, kind in ((self.y, Ridge), (self.labels, LogisticRegression)):
            with mock.patch.object(kind, "fit", autospec=True, side_effect=kind.fit) as fit:
                R = tn.report(y, self.g, X=X / 100, model=kind(), folds=3, repeats=2,
                              clusters=X[:, -1], **QUICK)  # fmt: skip
            self.assertEqual(R["repeats"]["n"], 2)
            self.assertTrue(6 < fit.call_count <= 4 * 6, fit.call_count)
            for call in fit.call_args_list:
                self.assertEqual(set(np.unique(call.args[1][:, -1], return_counts=True)[1]), {5})

    def test_the_users_estimator_is_never_changed_and_the_seed_decides(self):
        model = make_pipeline(StandardScaler(), RandomForestRegressor(3))
        before, call = pickle.dumps(model), self.call | {"X": self.X, "model": model, **QUICK}
        first, again, other = (tn.report(**call, seed=seed)["H"] for seed in (1, 1, 2))
        self.assertEqual(pickle.dumps(model), before)
        self.assertTrue(first == again != other)

    def test_workers_change_nothing(self):
        call = {"y": self.y, "g": self.g, "folds": 3, "model": RandomForestRegressor(3)}
        X = {"all": self.X, "rest": self.X[:, 1:]}
        self.same(tn.report(**call, X=self.X, n_jobs=2), tn.report(**call, X=self.X))
        self.same(tn.compare(**call, X=X, n_jobs=2), tn.compare(**call, X=X))

    def test_a_failure_names_the_fold_and_the_candidate(self):
        broken = np.where(np.arange(N)[:, None] == 100, np.nan, self.X)
        pairs = [(np.arange(50), np.arange(50, 100)), (np.arange(100), np.arange(100, N))]
        call = {"y": self.y, "g": self.g, "folds": pairs, "model": Ridge()}
        self.refused("fold 2 of 2: ValueError.*NaN", **call, X=broken)
        with self.assertRaisesRegex(tn.InputError, "fold 2 of 2 for candidate 'broken'.*NaN"):
            tn.compare(**call, X={"whole": self.X, "broken": broken})

    def test_what_cannot_be_fitted_is_refused(self):
        call = self.call | {"X": self.X}
        self.refused("estimator, such as Ridge", **call, model=Ridge)
        self.refused("one of .*boosting", **call, model="xgboost")
        self.refused("needs features", **self.call, model=Ridge())
        self.refused("must be a classifier", **call | {"y": self.labels}, model=Ridge())
        self.refused("is a classifier", **call, model=LogisticRegression(), metric="r2")
        self.refused("not both", **call, model=Ridge(), pred=self.y)
        self.refused("no `model`", **call, model=Ridge(), standardize=True)
        self.refused("299 rows", **call | {"X": self.X[1:]}, model=Ridge())

    def test_the_named_models_find_a_gain(self):
        table = pd.DataFrame(1000 * self.X).add_prefix("x")
        table.assign(y=1000 * self.y, label=self.labels, g=self.g, fit=self.train).to_csv("t.csv")
        for name in ("logistic", "boosting", "mlp", "forest"):
            for y in ("label",) if name == "logistic" else ("label", "y"):
                line = f"t.csv --y {y} --group g --train fit --features 'x?' --model {name}"
                R = self.numbers(line)
                self.assertEqual((R["reading"], R["settings"]["model"]), ("gain", name), line)


class Scores(Data):
    def test_a_score_in_line_with_the_target_earns_nearly_what_that_line_does(self):
        score = 7 + 30 * (self.X[:, 0] + self.g)
        pred = self.own(LinearRegression(), np.column_stack([score, np.eye(6)[self.g]]), self.y)
        R = tn.report(**self.call, score=score)
        self.near(R, H=spearmanr(self.y[self.held], score[self.held])[0])
        self.near(R, 0.015, CPG=self.cpg(self.y, pred))

    def test_the_default_is_ten_folds_and_the_text_says_so(self):
        R = tn.report(self.y, self.g, score=self.X[:, 0])
        self.assertEqual((R["n_folds"], R["metric"], R["reading"]), (10, "spearman", "gain"))
        self.assertIn("10 random folds", str(R))

    def test_the_scale_of_a_score_changes_nothing(self):
        R = tn.report(self.y, self.g, score=self.X[:, 0])
        self.same(R, tn.report(self.y, self.g, score=1e6 + self.X[:, 0] / 10), 1e-6)
        wild = np.where(self.X[:, 0] == self.X[:, 0].min(), -9999, np.exp(3 * self.X[:, 0]))
        self.same(R, tn.report(self.y, self.g, score=wild))

    def test_a_curved_score_earns_what_the_curve_does(self):
        rng, g = np.random.default_rng(0), np.arange(8000) % 6
        score = rng.normal(size=8000)
        curve, noise = 2 * np.maximum(score - 0.5, 0), rng.normal(size=8000)
        R = tn.report(g + curve + noise, g, score=score, **QUICK)
        self.near(R, 0.005, CPG=1 - noise.var() / (curve + noise).var())

    def test_two_classes_are_scored_by_auroc(self):
        y, score = self.y > 1, 40 * self.X[:, 0]
        for target in (y, y.astype(int), np.where(y, "yes", "no")):
            R = tn.report(target, self.g, self.train, score=score, **QUICK)
            self.near(R, H=roc_auc_score(y[self.held], score[self.held]))
        self.refused("own scale has no brier", y=y, g=self.g, score=score, metric="brier")

    def test_a_score_that_knows_only_the_group_adds_nothing(self):
        R = tn.report(self.y, self.g, score=0.1 * self.g + 0.7)
        self.near(R, CPG=0, null_p=1)
        self.assertEqual(R["reading"], "negligible")

    def test_a_score_where_lower_is_better_is_pointed_out(self):
        self.assertIn("negate it", str(tn.report(**self.call, score=-self.X[:, 0])))
        self.assertNotIn("negate it", str(tn.report(**self.call, score=self.X[:, 0])))

    def test_a_score_goes_alone_and_whole(self):
        self.refused("goes without", **self.call, score=self.y, X=self.X)
        self.refused("score.*missing", **self.call, score=np.where(self.train, np.nan, self.y))


class Comparisons(Data):
    def setUp(self):
        super().setUp()
        signal, noise = self.g / 2 + self.X[:, 0], self.rng.normal(size=(5, N))
        self.guesses = {"rough": signal + noise[0], "fine": signal}
        self.layers = {
            ("small", 0): noise[1],
            ("small", 1): self.X[:, 0] + noise[2],
            ("large", 0): self.X[:, 0] + 0.3 * noise[3],
            ("large", 1): noise[4],
            "static": self.X[:, 0],
        }

    def test_each_candidate_scores_as_in_its_own_report(self):
        features = {name: guess[:, None] for name, guess in self.guesses.items()}
        for key, given, more in (
            ("pred", self.guesses, {}),
            ("score", self.guesses, {}),
            ("X", features, {"model": Ridge()}),
        ):
            R = tn.compare(**self.call, **{key: given}, **more)
            rough, fine = (tn.report(**self.call, **{key: v}, **more) for v in given.values())
            found = R["candidates"]["fine"]
            self.near(found, **{key: fine[key] for key in ("H", "gap_ci", "CPG", "CPG_ci_rows")})
            for number in ("H", "CPG"):
                self.near(found, **{f"{number}_vs_first": fine[number] - rough[number]})
                self.assertGreater(found[f"{number}_vs_first_ci"][0], 0)
            self.assertEqual(R.get("selected_names"), None if key == "pred" else ["fine"])

    def test_the_units_of_an_axis_do_not_decide_a_models_selection(self):
        y = self.g[:, None] + self.X[:, :2] + [0.3, 2] * self.rng.normal(size=(N, 2))
        X = {"slight": self.X[:, 1:2], "strong": self.X[:, :1]}
        for units in ([1, 1], [1, 1000]):
            R = tn.compare(y * units, self.g, self.train, X, model=Ridge(), **QUICK)
            self.assertEqual(R["selected_names"], ["strong"], units)

    def test_the_columns_of_a_frame_are_candidates(self):
        R = tn.compare(**self.call, pred=pd.DataFrame(self.guesses), **QUICK)
        for name, pred in self.guesses.items():
            self.near(R["candidates"][name], CPG=self.cpg(self.y, pred[self.held]))

    def test_two_models_probabilities_are_not_two_classes(self):
        pred = pd.DataFrame(self.guesses).rank(pct=True)
        pred.assign(**self.call | {"y": 1 * (self.y > 1)}).to_csv("t.csv")
        line = "t.csv --y y --group g --train train --metric auroc --pred rough,fine"
        self.fails(line, "do not add up to 1")

    def test_differences_are_paired(self):
        pred = {"one": self.guesses["rough"], "twin": self.guesses["rough"].copy()}
        twin = tn.compare(**self.call, pred=pred)["candidates"]["twin"]
        self.near(twin, H_vs_first_ci=[0, 0], CPG_vs_first_ci=[0, 0])

    def selects_by_model(self, R, name):
        self.assertEqual(R["selected_names"], [name("large", 0)])
        control = R["candidates"]["static"]["CPG"]
        for model, layer in (("small", 1), ("large", 0)):
            self.assertEqual(R["models"][model]["selected_names"], [name(model, layer)])
            CPG = tn.report(**self.call, X=self.layers[model, layer], **QUICK)["CPG"]
            self.near(R["models"][model], CPG=CPG, CPG_vs_first=CPG - control)

    def test_a_sweep_selects_for_each_model_and_never_the_control(self):
        R = tn.compare(**self.call, X=self.layers, control="static")
        self.selects_by_model(R, lambda *pair: pair)
        with self.assertRaisesRegex(tn.InputError, "`control` must be one of"):
            tn.compare(**self.call, X=self.layers, control="random")

    def test_a_sweep_from_folders(self):
        pd.DataFrame(self.call).to_csv("t.csv")
        for name, X in self.layers.items():
            path = Path(name if name == "static" else "{}/layer{}".format(*name))
            path.parent.mkdir(exist_ok=True)
            np.save(path, X)
        line = "t.csv --y y --group g --train train --control static"
        R = self.numbers(f"{line} --features 'small/*.npy' 'large/*.npy' static.npy")
        self.selects_by_model(R, "{}/layer{}".format)

    def test_a_sweep_draws_a_line_for_each_model(self):
        self.addCleanup(optional("matplotlib.pyplot").close, "all")
        R = tn.compare(**self.call, X=self.layers, control="static")
        lines = [list(line.get_ydata()) for ax in R.plot().figure.axes for line in ax.lines]
        for model in ("small", "large"):
            self.assertIn([R["candidates"][model, layer]["H"] for layer in (0, 1)], lines)


class HeldOutTargets(Data):
    """Changing them changes no fit, weight or choice."""

    def blind(self, y, analysis=tn.report, **options):
        """On one split, and in the first of three folds."""
        other = y.copy()
        other[self.held] = y[self.rng.choice(self.fit, len(self.held))]
        if y.dtype.kind == "f":
            other[self.held] += self.rng.random(y[self.held].shape)
        for split in ({"train": self.train}, {"folds": np.arange(N) % 3}):
            reports = [analysis(v, self.g, **split, **options, **QUICK) for v in (y, other)]
            tables = [R.predictions.loc[self.held].filter(regex="^(?!y(_|$))") for R in reports]
            if options.get("metric") == "km":  # a longitude is the same after a full turn
                tables = [np.exp(1j * np.radians(t.select_dtypes(float))) for t in tables]
            pd.testing.assert_frame_equal(*tables, rtol=1e-7, atol=1e-9)
            for key in {*CHOICES, "selected_names"} & reports[0].keys():
                first, second = (R[key] if "train" in split else R[key][0] for R in reports)
                if key == "weights":
                    assert_allclose(first, second)
                else:
                    self.assertEqual(first, second, key)
            self.assertNotEqual(reports[0]["B"], reports[1]["B"])

    def routes(self, model):
        return {"X": self.X}, {"X": self.X, "model": model}

    def test_each_route_beside_each_baseline(self):
        baselines = {}, {"crossed": np.arange(N) % 7}, {"covariates": self.X[:, 1]}
        for baseline in baselines:
            for route in (*self.routes(Ridge()), {"score": self.X[:, 0]}):
                with self.subTest(baseline=list(baseline), route=list(route)):
                    self.blind(self.y, **route, **baseline)
            for route in self.routes(LogisticRegression()):
                with self.subTest(baseline=list(baseline), route=list(route), y="classes"):
                    self.blind(self.labels, **route, **baseline)

    def test_selection(self):
        noise = dict(enumerate(self.rng.normal(size=(5, N, 1))))
        for route in ({"X": noise}, {"X": noise, "model": Ridge()}, {"score": noise}):
            self.blind(self.y, tn.compare, **route)

    def test_the_strong_baseline_of_each_metric(self):
        for metric in ("r2", "pearson", "spearman", "kendall", "rmse", "mae"):
            with self.subTest(metric):
                self.blind(np.exp(self.y), metric=metric, covariates=self.X[:, 1])
        for metric in ("accuracy", "balanced_accuracy", "f1_macro", "auroc", "log_loss", "brier"):
            with self.subTest(metric):
                self.blind(self.labels, metric=metric, covariates=self.X[:, 1])

    def test_on_the_globe(self):
        longitude = (60 * self.g + 25 * self.X[:, 0] + 180) % 360 - 180
        y = np.column_stack([10 * self.y, 0.99 * longitude])
        for route in self.routes(Ridge()):
            self.blind(y, metric="km", **route)


class Bolder(Ridge):
    """Shrinks hard on fewer than 400 rows, as a search may on the trial fold and not after it."""

    def fit(self, X, y):
        self.alpha = 1e4 if len(y) < 400 else 1
        return super().fit(X, y)


class BolderClassifier(LogisticRegression):
    def fit(self, X, y):
        self.C = 2e-3 if len(y) < 400 else 1
        return super().fit(X, y)


class Retuning(Case):
    def test_a_timid_trial_fit_does_not_inflate_the_final_one(self):
        call = sample(rows=660, axes=1)
        call["X"] -= pd.DataFrame(call["X"]).groupby(call["g"]).transform("mean").to_numpy()
        y = call["X"].sum(1) + np.random.default_rng(1).normal(size=660)
        for target, steady, bolder in (
            (y, Ridge(), Bolder()),
            (y > 0, LogisticRegression(), BolderClassifier()),
        ):
            expected = tn.report(**call | {"y": target}, model=steady, **QUICK)["CPG"]
            self.assertGreater(expected, 0.3)
            self.near(tn.report(**call | {"y": target}, model=bolder, **QUICK), 0.03, CPG=expected)
