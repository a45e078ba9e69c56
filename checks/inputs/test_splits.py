"""Splitters and index pairs give the folds of the user's own cross-validation."""

import numpy as np
import pandas as pd
from numpy.testing import assert_allclose, assert_array_equal
from sklearn import model_selection as ms
from sklearn.base import BaseEstimator, RegressorMixin
from sklearn.linear_model import Ridge
from sklearn.metrics import r2_score

import two_numbers as tn
from checks.support import QUICK, Case

N = 180


class GroupMean(RegressorMixin, BaseEstimator):
    """The baseline as a user would write it. The first column of X is the group."""

    def fit(self, X, y):
        self.means_, self.mean_ = pd.Series(np.asarray(y)).groupby(X[:, 0]).mean(), np.mean(y)
        return self

    def predict(self, X):
        return self.means_.reindex(X[:, 0]).fillna(self.mean_).to_numpy()


class Splits(Case):
    def setUp(self):
        super().setUp()
        self.rng = rng = np.random.default_rng(0)
        self.g, noise = rng.integers(5, size=N), rng.normal(size=N)
        self.X = np.column_stack([self.g, noise + rng.normal(size=N)])
        self.y = self.g + noise
        self.call = {"y": self.y, "g": self.g, **QUICK}

    def has_folds(self, R, pairs):
        found = [rows.index.tolist() for _, rows in R.predictions.groupby("fold")]
        self.assertEqual(found, [sorted(held) for _, held in pairs])

    def matches_cross_val_predict(self, splitter, y, clusters=None, **options):
        pred = ms.cross_val_predict(GroupMean(), self.X, y, groups=clusters, cv=splitter)
        R = tn.report(y, self.g, pred=pred, folds=splitter, clusters=clusters, **QUICK, **options)
        self.has_folds(R, splitter.split(self.X, y, clusters))
        self.near(R, CPG=0, gap=0)

    def scores(self, model, cv):
        return ms.cross_val_score(model, self.X, self.y, cv=cv)

    def test_group_splitters_get_the_labels_themselves(self):
        ids = self.rng.permutation(N) % 30
        kinds = {
            "text": np.array([f"patient {number}" for number in ids]),
            "digits": pd.Series(ids.astype(str)),
            "numbers": 7 * ids - 50,
            "categories": pd.Series(pd.Categorical(ids, self.rng.permutation(30))),
            "dates": pd.Series(pd.to_datetime(ids, unit="D")),
        }
        for kind, clusters in kinds.items():
            for splitter in (ms.GroupKFold(4), ms.LeaveOneGroupOut()):
                with self.subTest(kind=kind, splitter=splitter):
                    self.matches_cross_val_predict(splitter, self.y, clusters)

    def test_stratified_splitters_get_the_target(self):
        y = (self.y > 2).astype(int)
        for splitter in (
            ms.StratifiedKFold(3),
            ms.StratifiedKFold(4, shuffle=True, random_state=1),
        ):
            for metric in ("r2", "auroc"):
                for values in (y, y.astype(bool), y.astype(float)):
                    with self.subTest(splitter=splitter, metric=metric, kind=values.dtype):
                        self.matches_cross_val_predict(splitter, values, metric=metric)
        self.matches_cross_val_predict(ms.StratifiedGroupKFold(3), y, np.arange(N) // 4 * -1)

    def test_plain_splitters(self):
        for splitter in (ms.KFold(4), ms.KFold(4, shuffle=True, random_state=3)):
            self.matches_cross_val_predict(splitter, self.y)

    def test_unseeded_splitters_cannot_have_made_the_predictions(self):
        state = np.random.RandomState(0)
        for splitter in (
            ms.KFold(3, shuffle=True),
            ms.KFold(3, shuffle=True, random_state=state),
            ms.ShuffleSplit(1),
        ):
            self.refused("shuffles anew", **self.call, pred=self.y, folds=splitter)

    def test_a_continuous_target_cannot_have_been_stratified(self):
        self.refused("splitter.*continuous", **self.call, pred=self.y, folds=ms.StratifiedKFold(3))

    def test_fold_minus_one_trains_and_is_never_scored(self):
        fold = np.arange(N) % 4 - 1
        splitter = ms.PredefinedSplit(fold)
        B, H = (self.scores(model, splitter).mean() for model in (GroupMean(), Ridge()))
        for folds in (splitter, fold, fold.astype(float), fold.astype(str), fold.tolist()):
            R = tn.report(**self.call, X=self.X, model=Ridge(), folds=folds)
            self.has_folds(R, splitter.split())
            self.near(R, n_test=135, n_folds=3, B=B, H=H)

    def test_rows_that_only_train_need_no_prediction(self):
        fold = np.where(np.arange(N) < 120, -1, 0)
        pred = np.where(fold < 0, np.nan, self.X[:, 1] + self.g)
        one_split = tn.report(**self.call, train=fold < 0, pred=pred)
        for folds in (fold, ms.PredefinedSplit(fold)):
            R = tn.report(**self.call, pred=pred, folds=folds)
            self.near(R, H=r2_score(self.y[120:], pred[120:]), CPG=one_split["CPG"])

    def test_a_time_series_trains_on_the_past_alone(self):
        for splitter in (ms.TimeSeriesSplit(3), ms.TimeSeriesSplit(3, gap=10, max_train_size=40)):
            pairs, pred = list(splitter.split(self.X)), np.full(N, np.nan)
            for fit, held in pairs:
                pred[held] = GroupMean().fit(self.X[fit], self.y[fit]).predict(self.X[held])
            self.near(tn.report(**self.call, pred=pred, folds=splitter), CPG=0, n_test=135)
            R = tn.report(**self.call, X=self.X, model=Ridge(), folds=splitter)
            self.has_folds(R, pairs)
            self.near(R, H=self.scores(Ridge(), splitter).mean())

    def test_the_future_changes_no_earlier_fold(self):
        later = self.y + 50 * (np.arange(N) >= 90) * self.rng.normal(size=N)
        for route in ({"X": self.X}, {"X": self.X, "model": Ridge()}, {"score": self.X[:, 1]}):
            first, second = (
                tn.report(y, self.g, folds=ms.TimeSeriesSplit(3), **route, **QUICK).predictions
                for y in (self.y, later)
            )
            pd.testing.assert_frame_equal(*(t.loc[:134].drop(columns="y") for t in (first, second)))

    def test_overlapping_splits_become_repeats(self):
        splitters = {
            ms.ShuffleSplit(4, test_size=0.3, train_size=0.5, random_state=0): 4,
            ms.RepeatedKFold(n_splits=4, n_repeats=3, random_state=0): 3,
        }
        for splitter, n in splitters.items():
            B = self.scores(GroupMean(), splitter).reshape(n, -1).mean(1)
            R = tn.report(**self.call, X=self.X, folds=splitter)
            self.near(R, B=B[0])
            self.near(R["repeats"], n=n, B_median=np.median(B), B_range=[B.min(), B.max()])
            self.refused("more than once", **self.call, pred=self.y, folds=splitter)

    def test_random_splits_that_happen_not_to_overlap_stay_apart(self):
        splitter = ms.ShuffleSplit(20, test_size=8, random_state=0)
        B = self.scores(GroupMean(), splitter)
        self.near(tn.report(**self.call, folds=splitter)["repeats"], n=20, B_median=np.median(B))

    def test_index_pairs_in_any_container(self):
        splitter = ms.KFold(3, shuffle=True, random_state=0)
        pairs = list(splitter.split(self.X))
        pred = ms.cross_val_predict(GroupMean(), self.X, self.y, cv=splitter)
        for folds in (
            pairs,
            tuple(pairs),
            splitter.split(self.X),
            [[fit.tolist(), held[::-1].tolist()] for fit, held in pairs],
            [tuple(np.isin(np.arange(N), rows) for rows in pair) for pair in pairs],
        ):
            R = tn.report(**self.call, pred=pred, folds=folds)
            self.has_folds(R, pairs)
            assert_allclose(R.predictions.reduced, pred)

    def test_a_generator_serves_every_candidate_and_column(self):
        splitter, columns = ms.KFold(3), pd.DataFrame({"g": self.g, "other": np.arange(N) % 2})
        B = self.scores(GroupMean(), splitter).mean()
        X = {"both": self.X, "one": self.X[:, 1]}
        self.near(tn.compare(**self.call, X=X, folds=splitter.split(self.X)), B=B)
        R = tn.scan(self.y, columns, folds=splitter.split(self.X), **QUICK)
        self.near(R["groupings"]["g"], B=B)

    def test_impossible_index_pairs(self):
        rows = np.arange(N)
        for pattern, folds in {
            "its own test rows": [(rows, rows[:50])],
            "from 0 to 179": [(rows[:90] + 1, rows[90:] + 1)],
            "a row twice": [(rows[:90] // 2, rows[90:])],
            "no test rows": [(rows, [])],
            "only once": iter([]),
        }.items():
            self.refused(pattern, **self.call, folds=folds)

    def test_a_splitter_may_not_cut_clusters(self):
        self.refused("cuts `clusters`", **self.call, folds=ms.KFold(4), clusters=np.arange(N) % 20)

    def test_whole_groups_held_out_need_a_parent(self):
        self.refused("no test row's group was seen", **self.call, folds=ms.GroupKFold(5))
        R = tn.report(**self.call, folds=ms.GroupKFold(5), parent=self.g > 2, average="pooled")
        siblings = (self.g[:, None] > 2) == (self.g > 2)
        siblings &= self.g[:, None] != self.g
        assert_allclose(R.predictions.reduced, siblings @ self.y / siblings.sum(1))
        assert_array_equal(R.predictions.seen, False)

    def test_hidden_test_labels_are_refused(self):
        train = np.arange(N) < 120
        y = np.where(train, self.y > 2, -1)
        fold = np.where(train, -1, np.arange(N) % 2)
        for split in ({"train": train}, {"folds": ms.PredefinedSplit(np.minimum(fold, 0))}):
            self.refused("no test row's class .'-1'", y=y, g=self.g, metric="accuracy", **split)

    def test_hidden_test_labels_are_refused_as_amounts_and_under_folds(self):
        train = np.arange(N) < 120
        call = {"y": np.where(train, self.y > 2, -1), "g": self.g}
        self.refused("test row.*-1", **call, train=train)
        self.refused("test row.*-1", **call, train=train, metric="rmse")
        folds = np.where(train, -1, np.arange(N) % 2)
        self.refused("test row.*-1", **call, folds=folds, metric="accuracy")
