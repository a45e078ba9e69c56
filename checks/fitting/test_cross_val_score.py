"""With `model=`, H is what `cross_val_score` gives for that estimator, metric and folds."""

import itertools
import warnings
from pathlib import Path
from unittest import mock

import numpy as np
import pandas as pd
from scipy import sparse
from sklearn import config_context, ensemble, metrics
from sklearn import linear_model as lm
from sklearn import model_selection as ms
from sklearn.base import BaseEstimator, RegressorMixin, clone
from sklearn.calibration import CalibratedClassifierCV
from sklearn.compose import TransformedTargetRegressor
from sklearn.decomposition import PCA
from sklearn.discriminant_analysis import LinearDiscriminantAnalysis
from sklearn.frozen import FrozenEstimator
from sklearn.multiclass import OneVsRestClassifier
from sklearn.naive_bayes import GaussianNB
from sklearn.neighbors import KNeighborsClassifier, KNeighborsRegressor
from sklearn.neural_network import MLPRegressor
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import FunctionTransformer, OneHotEncoder, StandardScaler, TargetEncoder
from sklearn.svm import SVC, SVR, LinearSVC
from sklearn.tree import DecisionTreeClassifier, ExtraTreeRegressor

import two_numbers as tn
from _two_numbers.fitting import models
from checks.support import QUICK, Case

N = 150
SHUFFLED = ms.ShuffleSplit(1, test_size=0.4, random_state=0)  # its training rows are in no order
SPLITTERS = (SHUFFLED, ms.KFold(2, shuffle=True, random_state=1), ms.TimeSeriesSplit(2))
# The scorers that are built in as errors, which scikit-learn negates.
ERRORS = {"neg_log_loss", "neg_brier_score", "neg_mean_absolute_error"}
ERRORS |= {"neg_mean_squared_error", "neg_root_mean_squared_error"}


class Forgetful(RegressorMixin, BaseEstimator):
    """Its `set_params` returns nothing, and nor does its `fit`."""

    def __init__(self, random_state=None):
        self.random_state = random_state

    def set_params(self, **params):
        super().set_params(**params)

    def fit(self, X, y):
        self.inner_ = KNeighborsRegressor().fit(X, y)

    def predict(self, X):
        return self.inner_.predict(X)


class Copies(RegressorMixin, BaseEstimator):
    """An ensemble that leaves it to its members to differ."""

    def __init__(self, member):
        self.member = member

    def fit(self, X, y):
        self.members_ = [clone(self.member).fit(X, y) for _ in range(10)]
        return self

    def predict(self, X):
        return np.mean([member.predict(X) for member in self.members_], 0)


class NarrowTree(DecisionTreeClassifier):
    def predict_proba(self, X):
        return super().predict_proba(X).astype(np.float32)


class Kept(lm.Ridge):
    def __sklearn_clone__(self):
        return self


class Data(Case):
    def setUp(self):
        super().setUp()
        warnings.simplefilter("ignore")
        rng = np.random.default_rng(0)
        self.g, self.X = rng.integers(6, size=N), rng.normal(size=(N, 4))
        self.y = self.g / 4 + self.X[:, 0] + self.X[:, 1] ** 2 / 2 + 0.5 * rng.normal(size=N)

    def classes(self, count):
        return pd.qcut(self.y, count, labels=False)

    def H(self, model, X=None, y=None, folds=SHUFFLED, **options):
        X, y = self.X if X is None else X, self.y if y is None else y
        return tn.report(y, self.g, X=X, model=model, folds=folds, **QUICK, **options)["H"]

    def agrees(self, model, scoring, X=None, y=None, folds=SHUFFLED, **more):
        X, y = self.X if X is None else X, self.y if y is None else y
        known = ms.cross_val_score(model, X, y, scoring=scoring, cv=folds, **more).mean()
        found = self.H(model, X, y, folds, metric=scoring)
        self.assertAlmostEqual(found, -known if scoring in ERRORS else known, 6)


class Agreement(Data):
    def sample(self, estimators, scorers, targets, each):
        """Every estimator with `each` scorers in turn, wherever scikit-learn gives a number."""
        rng, compared = np.random.default_rng(0), set()
        turns = itertools.cycle(scorers)
        for model, y in itertools.product(estimators, targets):
            for scoring in itertools.islice(turns, each):
                folds = SPLITTERS[rng.integers(len(SPLITTERS))]
                if np.isfinite(
                    ms.cross_val_score(model, self.X, y, scoring=scoring, cv=folds)
                ).all():
                    with self.subTest(model=model, scoring=scoring, folds=folds, y=y[:3]):
                        self.agrees(model, scoring, y=y, folds=folds)
                    compared.add(scoring)
        self.assertEqual(compared, set(scorers))

    def test_regressors(self):
        estimators = (
            lm.SGDRegressor(random_state=0),
            lm.LassoCV(cv=3),
            SVR(),
            make_pipeline(StandardScaler(), PCA(3), KNeighborsRegressor()),
            ensemble.RandomForestRegressor(3, random_state=0),
            TransformedTargetRegressor(lm.Ridge(), transformer=StandardScaler()),
            ms.GridSearchCV(lm.Ridge(), {"alpha": [0.1, 100]}, cv=2),
            ensemble.StackingRegressor([("ridge", lm.Ridge())], cv=2),
            Forgetful(),
        )
        scorers = [name for name in metrics.get_scorer_names() if name.endswith("_error")]
        scorers += ["r2", "explained_variance", "neg_mean_poisson_deviance"]
        scorers += [metrics.make_scorer(metrics.mean_pinball_loss, alpha=0.9)]
        self.sample(estimators, scorers, (self.y + 5, np.round(self.y + 5)), 3)

    def test_classifiers(self):
        estimators = (
            lm.LogisticRegression(),
            lm.SGDClassifier(loss="modified_huber", random_state=0),
            lm.RidgeClassifier(),
            SVC(),
            GaussianNB(),
            KNeighborsClassifier(),
            LinearDiscriminantAnalysis(),
            DecisionTreeClassifier(max_depth=3, random_state=0),
            make_pipeline(StandardScaler(), LinearSVC()),
            OneVsRestClassifier(lm.LogisticRegression()),
            CalibratedClassifierCV(LinearSVC(), cv=2),
        )
        scorers = ["accuracy", "roc_auc", "balanced_accuracy", "f1_macro", "f1", "neg_log_loss"]
        scorers += ["average_precision", "roc_auc_ovr", "roc_auc_ovo_weighted", "recall_weighted"]
        scorers += ["neg_brier_score", "matthews_corrcoef", "adjusted_rand_score", "jaccard_micro"]
        scorers += [metrics.make_scorer(metrics.cohen_kappa_score, weights="quadratic")]
        scorers += [metrics.make_scorer(metrics.roc_auc_score)]  # of labels
        scorers += [lambda model, X, y: model.predict_proba(X)[y == y.max(), -1].mean()]
        targets = self.classes(2), self.classes(3), np.array(["b", "a"])[self.classes(2)]
        self.sample(estimators, scorers, targets, 5)

    def test_ranks_come_from_the_output_that_the_scorer_takes(self):
        X, y = 100 * self.X, self.classes(2)
        for scoring in ("roc_auc", "roc_auc_ovr", "average_precision"):
            self.agrees(lm.SGDClassifier(loss="log_loss", random_state=0), scoring, X, y)
        self.agrees(GaussianNB(), "roc_auc", np.tile(self.X, 60), y)
        self.agrees(SVC(), "top_k_accuracy", y=self.classes(4))

    def test_a_scorer_may_name_the_first_class(self):
        scorer = metrics.make_scorer(
            metrics.average_precision_score, response_method="predict_proba", pos_label="a"
        )
        self.agrees(lm.LogisticRegression(), scorer, y=np.array(["a", "b"])[self.classes(2)])

    def test_the_margins_of_five_classes_whose_votes_tie(self):
        y, ((fit, held),) = np.arange(N) % 5, SHUFFLED.split(self.X)
        fitted = SVC(C=30).fit(self.X[fit], y[fit])
        margins = fitted.decision_function(self.X[held])
        self.assertTrue((margins.argmax(1) != fitted.predict(self.X[held])).any())
        known = metrics.roc_auc_score(np.eye(5)[y[held]], margins)
        self.assertAlmostEqual(self.H(SVC(C=30), y=y, metric="auroc"), known)

    def test_margins_of_pairs_are_not_those_of_three_classes(self):
        search = ms.GridSearchCV(SVC(), {"decision_function_shape": ["ovo"]}, cv=2)
        with self.assertRaisesRegex(tn.InputError, "needs probabilities or margins"):
            self.H(make_pipeline(StandardScaler(), search), y=self.classes(3), metric="auroc")

    def test_float32_probabilities_clip_at_their_own_precision(self):
        model, y = NarrowTree(random_state=0), self.classes(3)
        known = -ms.cross_val_score(model, self.X, y, scoring="neg_log_loss", cv=SHUFFLED).mean()
        self.assertAlmostEqual(self.H(model, y=y, metric="log_loss"), known, 4)

    def test_a_guess_outside_a_scorers_domain_loses_only_its_own_number(self):
        search = ms.GridSearchCV(lm.Ridge(), {"alpha": [0.1, 100]}, cv=2)
        self.agrees(search, "neg_mean_squared_log_error", y=self.y + 5, folds=SPLITTERS[1])

    def test_a_scorer_gets_all_axes_at_once(self):
        scorer = metrics.make_scorer(metrics.r2_score, multioutput="variance_weighted")
        self.agrees(lm.Ridge(), scorer, y=np.column_stack([self.y, 9 * self.X[:, 2] ** 2]))

    def test_kernels_and_distances(self):
        kernel = metrics.pairwise.rbf_kernel(self.X)
        self.agrees(SVR(kernel="precomputed"), "r2", kernel)
        self.agrees(KNeighborsRegressor(metric="precomputed"), "r2", 1 - kernel)
        search = ms.GridSearchCV(SVC(kernel="precomputed"), {"C": [1, 9]}, cv=2)
        self.agrees(search, "roc_auc", kernel, self.classes(2))
        with self.assertRaisesRegex(tn.InputError, "must be 150 by 150"):
            self.H(SVR(kernel="precomputed"))

    def test_an_inner_splitter_gets_the_groups(self):
        grid = {"n_neighbors": range(1, 20, 2)}
        search = ms.GridSearchCV(KNeighborsRegressor(), grid, cv=ms.GroupKFold(2))
        with config_context(enable_metadata_routing=True):
            known = {
                model: ms.cross_val_score(
                    model, self.X, self.y, cv=SHUFFLED, params={"groups": self.g}
                )
                for model in (
                    search,
                    make_pipeline(StandardScaler(), search),
                    lm.LassoCV(cv=search.cv),
                    TransformedTargetRegressor(search),
                )
            }
        for model, (score,) in known.items():
            self.assertAlmostEqual(self.H(model), score)
        clusters, folds = np.arange(N) % 30, ms.GroupKFold(2)
        given = {"groups": clusters, "params": {"groups": clusters}, "cv": folds}
        known = ms.cross_val_score(search, self.X, self.y, **given).mean()
        self.assertAlmostEqual(self.H(search, folds=folds, clusters=clusters), known)

    def test_a_category_that_an_inner_fold_lacks(self):
        (fit, _), model = next(SHUFFLED.split(self.X)), make_pipeline(OneHotEncoder(), lm.Ridge())
        for row in fit[:12]:
            self.agrees(model, "r2", np.where(np.arange(N) == row, 9, self.g % 2)[:, None])


class Randomness(Data):
    def test_members_left_unseeded_differ(self):
        tree, noise = ExtraTreeRegressor(), {"y": self.X[:, 0] + self.y}
        one = self.H(tree, **noise)
        voting = ensemble.VotingRegressor([(str(i), tree) for i in range(10)])
        for model in (voting, Copies(tree)):
            self.assertGreater(self.H(model, **noise), one + 0.05)

    def test_a_lone_or_top_level_state_is_the_seed(self):
        for make in (
            lambda state: make_pipeline(StandardScaler(), ExtraTreeRegressor(random_state=state)),
            lambda state: ensemble.BaggingRegressor(ExtraTreeRegressor(), 3, random_state=state),
        ):
            known = ms.cross_val_score(make(7), self.X, self.y, cv=SHUFFLED).mean()
            self.assertAlmostEqual(self.H(make(None), seed=7), known)

    def test_one_seed_gives_one_result_and_leaves_the_global_generator_alone(self):
        jitter = FunctionTransformer(lambda X: X + np.random.normal(size=X.shape))
        for model, X in (
            (lm.LassoCV(cv=ms.KFold(2, shuffle=True)), self.X),
            (make_pipeline(TargetEncoder(), lm.Ridge()), self.X.round()),
            (ms.GridSearchCV(make_pipeline(lm.Ridge()), {"ridge": [ExtraTreeRegressor()]}), self.X),
            (make_pipeline(jitter, lm.Ridge()), self.X),
        ):
            found = []
            for outside in (1, 2):
                np.random.seed(outside)
                found.append(self.H(model, X))
                self.assertEqual(np.random.rand(), np.random.RandomState(outside).rand())
            self.assertEqual(*found)


class Refusals(Data):
    def test_what_stays_fitted_at_any_depth(self):
        frozen, pca = FrozenEstimator(lm.Ridge().fit(self.X, self.y)), PCA().fit(self.X)
        for model in (
            frozen,
            Kept().fit(self.X, self.y),
            ensemble.VotingRegressor([("a", lm.Ridge()), ("b", frozen)]),
            make_pipeline(FrozenEstimator(pca), lm.Ridge()),
            make_pipeline(FunctionTransformer(pca.transform), lm.Ridge()),
            ms.GridSearchCV(make_pipeline(lm.Ridge()), {"ridge": [frozen]}),
        ):
            with self.assertRaisesRegex(tn.InputError, "may have seen the test rows.*`pred`"):
                self.H(model)
        self.agrees(lm.Ridge().fit(self.X, self.y), "r2")

    def test_ctrl_c_in_a_network_ends_the_command(self):
        pd.DataFrame({"y": self.y, "g": self.g, "x": self.X[:, 0]}).to_csv("t.csv")
        line = "t.csv --y y --group g --folds 2 --features x --model mlp --json out.json"
        with mock.patch.object(MLPRegressor, "_backprop", side_effect=KeyboardInterrupt):
            self.assertEqual(self.command(line), (130, "", ""))
            with self.assertRaises(KeyboardInterrupt):
                self.H(ms.GridSearchCV(MLPRegressor(), {"alpha": [1, 2]}))
        self.assertFalse(Path("out.json").exists())

    def test_a_failure_names_no_flag_that_is_not_ours(self):
        with self.assertRaisesRegex(tn.InputError, "pass 'with_mean=False'"):
            self.H(make_pipeline(StandardScaler(), lm.Ridge()), sparse.csr_matrix(self.X))


class NamedModels(Data):
    def test_sparse_features(self):
        X = np.maximum(self.X, 0)
        for name in models.MODELS:
            y = self.classes(2) if name == "logistic" else self.y
            dense = self.H(name, X, y)
            self.assertAlmostEqual(self.H(name, sparse.dok_matrix(X), y), dense)
            with mock.patch.object(models, "_DENSE_CELLS", 0):
                self.assertAlmostEqual(self.H(name, sparse.csc_array(X), y), dense, delta=0.1)
