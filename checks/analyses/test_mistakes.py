"""Tables that are refused by name, and their innocent neighbours."""

import numpy as np
import pandas as pd
from sklearn.ensemble import RandomForestClassifier, RandomForestRegressor
from sklearn.linear_model import Ridge
from sklearn.preprocessing import TargetEncoder

import two_numbers as tn
from checks.support import QUICK, Case, real, sample


class Mistakes(Case):
    def setUp(self):
        super().setUp()
        call = sample(rows=600, groups=15, axes=1)
        self.y, self.g, self.X, self.train = call["y"][:, 0], call["g"], call["X"], call["train"]
        self.call = {"y": self.y, "g": self.g, "train": self.train, **QUICK}

    def test_a_copy_of_the_target(self):
        for given in ({"pred": self.y}, {"pred": self.y.round(4)}, {"score": self.y}):
            self.refused("equals the target", **self.call, **given)
        self.near(tn.report(**self.call | {"y": self.y > 0}, pred=self.y > 0), H=1)

    def test_a_split_the_wrong_way_round(self):
        forest = RandomForestRegressor(20, random_state=0).fit(
            self.X[self.train], self.y[self.train]
        )
        pred = forest.predict(self.X)
        self.refused("wrong way round", **self.call | {"train": ~self.train}, pred=pred)
        pd.DataFrame({"y": self.y, "g": self.g, "fit": self.train, "p": pred}).to_csv("t.csv")
        self.fails("t.csv --y y --group g --test fit --pred p", "wrong way round")
        H = tn.report(**self.call, pred=pred[~self.train])["H"]
        means = pd.Series(self.y).groupby(self.g).transform("mean")
        for filler in (pred, 0, np.nan, means, 1e3 * self.X[:, 0]):
            self.near(tn.report(**self.call, pred=np.where(self.train, filler, pred)), H=H)

    def test_a_good_model_or_calm_test_rows_are_no_such_split(self):
        noise = np.random.default_rng(0).normal(size=600)
        means = pd.Series(self.y).groupby(self.g).transform("mean")
        tn.report(**self.call, pred=np.where(self.train, means, self.y + 0.01 * noise))
        size, signal = np.where(self.train, 1, 0.2), 2 * noise[::-1]
        tn.report(
            **self.call | {"y": self.g + size * (signal + noise)}, pred=self.g + size * signal
        )

    def test_nor_is_a_shift_that_misses_the_training_rows_alone(self):
        noise = np.random.default_rng(0).normal(size=(2, 600))
        call = self.call | {"y": 3 * self.g + noise[0]}
        tn.report(**call, pred=3 * self.g + 0.1 * noise[1] + 3 * self.train)
        site = np.arange(600) % 2 + 2 * self.train
        tn.report(**call, pred=call["y"] + 0.5 * noise[1] + 3 * (site == 3), clusters=site)

    def test_the_same_for_classes(self):
        y = self.y > 0
        forest = RandomForestClassifier(30, random_state=0).fit(self.X[self.train], y[self.train])
        for pred in (forest.predict_proba(self.X), forest.predict(self.X)):
            self.refused("wrong way round", y=y, g=self.g, train=~self.train, pred=pred)

    def test_stacked_repeats(self):
        rng = np.random.default_rng(0)
        for times in (2, 10):
            g, folds = np.tile(self.g, times), rng.permuted(np.tile(np.arange(600) % 5, times))
            for y in (self.y, self.y.round(1), self.y.round()):
                for pred in (None, np.tile(self.y, times) + rng.normal(size=len(g))):
                    self.refused("one repeat", y=np.tile(y, times), g=g, folds=folds, pred=pred)
        same_folds = np.tile(np.arange(600) % 5, 10)
        self.refused("each row 10 times", y=np.tile(self.y, 10), g=g, folds=same_folds)

    def test_stacked_repeats_of_two_classes_in_few_groups(self):
        rng = np.random.default_rng(0)
        order = np.concatenate([rng.permutation(600) for _ in range(3)])
        y, g = (self.y > 0)[order], (self.g % 3)[order]
        self.refused("each row 3 times", y=y, g=g, folds=5)
        shuffled = rng.permutation(1800)  # the same counts, which luck could give
        self.assertIn("B", tn.report(y[shuffled], g[shuffled], folds=5, **QUICK))

    def test_a_balanced_design_is_no_stack(self):
        g = np.repeat(np.arange(12), 120 * np.arange(1, 13))
        for y in (np.arange(len(g)) % 2, np.arange(len(g)) % 12, np.arange(len(g)) % 4 == 0):
            self.assertIn("B", tn.report(y, g, folds=5, metric="accuracy", **QUICK))
        step, g = np.divmod(np.arange(400), 4)
        self.assertIn("B", tn.report(step % 10 <= g, g, folds=5, **QUICK))

    def test_a_target_encoding_of_the_group(self):
        table = real("houses")
        y, frame, train = table.log_price, table[["neighborhood"]], table.fold > 0
        encoder = TargetEncoder(target_type="continuous")
        np.random.seed(0)
        X = np.column_stack([table.gr_liv_area, encoder.fit_transform(frame, y)])
        for model in (None, Ridge()):
            self.refused("feature 1 .* out-of-fold", y=y, g=frame, X=X, folds=5, model=model)
        X[train, 1] = encoder.fit_transform(frame[train], y[train])[:, 0]
        X[~train, 1] = encoder.transform(frame[~train])[:, 0]
        self.assertEqual(tn.report(y, frame, train, X)["reading"], "gain")

    def test_an_encoder_that_saw_the_training_rows_alone_is_no_leak(self):
        train = np.arange(600) >= 60
        y = np.where(train, self.y, 0)
        sums, sizes = np.bincount(self.g, y)[self.g], np.bincount(self.g, train)[self.g]
        tn.report(self.y, self.g, train, (sums - y) / (sizes - train), **QUICK)

    def test_leave_one_out_means_as_a_feature_or_turned_round_as_a_score(self):
        means = (np.bincount(self.g, self.y)[self.g] - self.y) / (np.bincount(self.g)[self.g] - 1)
        self.refused("'mean' is the target's own", **self.call, X=pd.DataFrame({"mean": 5 - means}))
        self.refused("out-of-fold group mean, turned round", **self.call, score=-means)
        self.assertGreater(tn.report(**self.call, X=self.y)["CPG_joint"], 0.99)

    def test_a_real_feature_that_falls_within_groups_is_no_such_mean(self):
        rng, g = np.random.default_rng(0), np.arange(600) % 15
        means, signal = 5 * rng.normal(size=15)[g], rng.normal(size=600)
        y = means + signal + 0.2 * rng.normal(size=600)
        self.assertEqual(tn.report(y, g, X=means - signal, folds=5)["reading"], "gain")
