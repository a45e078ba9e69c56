"""Crossed groupings: the baseline, and what may be claimed beyond it."""

from dataclasses import replace

import numpy as np
import pandas as pd
from numpy.testing import assert_allclose
from scipy.special import expit
from sklearn.linear_model import LogisticRegression, Ridge

import two_numbers as tn
from _two_numbers.fitting.shrinkage import Shrunken
from _two_numbers.inputs.design import Design
from checks.support import QUICK, Case, columns

WITHIN = ("gain", "signal")


def ratings(seed=0, rows=900, users=30, items=20, taste=0.0):
    """Users' and items' effects, their product times `taste`, and noise."""
    rng = np.random.default_rng(seed)
    user, item = rng.integers(users, size=rows), rng.integers(items, size=rows)
    by_user, by_item = rng.normal(size=users)[user], rng.normal(size=items)[item]
    match = rng.choice([-1, 1], users)[user] * rng.choice([-1, 1], items)[item]
    table = pd.DataFrame({"user": user, "item": item, "by_user": by_user, "by_item": by_item})
    table["y"] = by_user + by_item + taste * match + rng.normal(size=rows)
    return table.assign(match=match, fold=np.arange(rows) % 3, train=np.arange(rows) % 3 > 0)


def dummy_ridge(y, groupings, train, penalties):
    """Predictions for all rows, from a free intercept and a penalty for each grouping."""
    blocks = [pd.get_dummies(labels).to_numpy(float) for labels in groupings]
    Z = np.hstack([block / np.sqrt(penalty) for block, penalty in zip(blocks, penalties)])
    return Ridge(alpha=1, solver="svd").fit(Z[train], y[train]).predict(Z)


class Baseline(Case):
    def test_it_is_a_ridge_on_dummy_columns(self):
        for seed in range(4):
            t = ratings(seed, rows=150, items=60)
            groupings = [t.user.to_numpy(), t.item.to_numpy(), (t.y > t.y.shift()).to_numpy(int)]
            design = replace(Design.of(groupings[0]), crossed=tuple(groupings[1:]))
            y = np.column_stack([t.y, 100 * t.y + 300 * t.by_item])
            crossed = np.column_stack(groupings[1:])
            R = tn.report(y, t.user, folds=t.fold, crossed=crossed, **QUICK)
            for fold in range(3):
                train = (t.fold != fold).to_numpy()
                penalties = Shrunken(design, y[train], np.flatnonzero(train)).penalties
                for axis in range(2):
                    expected = dummy_ridge(y[:, axis], groupings, train, penalties[:, axis])
                    found = columns(R, "reduced")[~train, axis]
                    assert_allclose(found, expected[~train], atol=1e-6 * y[:, axis].std())

    def test_it_is_near_the_ridge_that_knows_the_true_variances(self):
        t = ratings(rows=3000, users=400, items=300)
        y, train = (t.y - 0.5 * t.by_item).to_numpy(), t.train.to_numpy()
        best = dummy_ridge(y, [t.user, t.item], train, [1, 1 / 0.5**2])
        R = tn.report(y, t.user, train, crossed=t.item, metric="mse", **QUICK)
        assert_allclose(R["B"], np.mean((y - best)[~train] ** 2), rtol=0.01)

    def test_the_order_of_the_groupings_does_not_matter(self):
        t = ratings(items=200)
        for y, metric in ((t.y, "r2"), (t.y, "spearman"), (t.y, "mae"), (t.y > 0, "log_loss")):
            one, other = (
                tn.report(y, t[a], folds=t.fold, crossed=t[b], metric=metric, **QUICK)
                for a, b in (("user", "item"), ("item", "user"))
            )
            self.near(one, 1e-6, B=other["B"])
            if metric != "mae":  # whose strong baseline takes medians within the first grouping
                self.near(one, 1e-6, B_strong=other["B_strong"])

    def test_an_unseen_level_adds_zero(self):
        t = ratings()
        t.loc[[0, 3, 6, 9], ["user", "item"]] = [[1, 2], [1, 99], [99, 2], [99, 99]]
        R = tn.report(t.y, t.user, t.train, crossed=t.item, **QUICK)
        both, user, item, neither = R.predictions.reduced[[0, 3, 6, 9]]
        assert_allclose(both - user, item - neither)
        self.assertGreater(min(abs(user - neither), abs(item - neither)), 1e-3)

    def test_integers_are_labels(self):
        t = ratings()
        call = {"y": t.y, "g": t.user, "train": t.train, "pred": t.y + t.match}
        R = tn.report(**call, crossed=t.item.map("film {}".format))
        self.same(R, tn.report(**call, crossed=10**18 + t.item), 1e-6)

    def test_class_shares_are_probabilities(self):
        t = ratings()
        y = pd.cut(t.y, 3, labels=["low", "mid", "high"])
        R = tn.report(y, t.user, t.train, crossed=t.item, metric="brier", **QUICK)
        assert_allclose(columns(R, "reduced").sum(1), 1)
        self.assertLess(R["B"], R["B_group"])

    def test_a_covariate_adds_its_slope(self):
        t = ratings(taste=2)
        call = {"y": t.y, "g": t.user, "train": t.train, "crossed": t.item, "metric": "mse"}
        R = tn.report(**call, covariates=1000.5 * t.match, pred=t.by_user + 2 * t.match)
        y, train = (t.y - 2 * t.match).to_numpy(), t.train.to_numpy()
        best = dummy_ridge(y, [t.user, t.item], train, [1, 1])  # knows the slope and the variances
        assert_allclose(R["B"], np.mean((y - best)[~train] ** 2), rtol=0.03)
        self.near(R, 1e-6, within_cell_part=0)

    def test_a_covariate_of_too_many_levels_points_here(self):
        t = ratings(rows=6000, items=3000)
        self.refused("crossed", y=t.y, g=t.user, train=t.train, covariates=t.item.astype(str))

    def test_amounts_are_not_a_grouping(self):
        t = ratings()
        self.refused("amounts go in", y=t.y, g=t.user, train=t.train, crossed=np.sin(t.y))

    def test_the_flag(self):
        t = ratings()
        t.to_csv("t.csv")
        R = tn.report(t.y, t.user, t.train, crossed=t[["item", "match"]], **QUICK)
        line = "t.csv --y y --group user --train train --n-boot 0 --crossed item,match"
        self.near(self.numbers(line), 1e-7, B=R["B"])


class Claims(Case):
    def splits(self, t):
        pairs = t.user * 1000 + t.item
        return {"train": t.train}, {"folds": t.fold}, {"folds": pairs % 3, "clusters": pairs}

    def readings(self, t, y, **route):
        call = {"y": y, "g": t.user, "crossed": t.item, "n_perm": 0}
        return [tn.report(**call, **split, **route)["reading"] for split in self.splits(t)]

    def test_the_effects_alone_are_no_gain_however_shrunk(self):
        for seed, (users, items) in enumerate([(1, 1), (0.5, 0.9), (0, 1), (3, 0.1)]):
            t = ratings(seed, users=100, items=80)
            guess = users * t.by_user + items * t.by_item
            found = self.readings(t, t.y, pred=guess) + self.readings(t, t.y, score=guess)
            self.assertFalse(set(found) & set(WITHIN), found)

    def test_nor_are_linear_models_of_them(self):
        t = ratings(items=150)
        X = t[["by_user", "by_item"]]
        found = self.readings(t, t.y, X=X) + self.readings(t, t.y, X=X, model=Ridge())
        found += self.readings(t, t.y > 0, X=X, model=LogisticRegression())
        found += self.readings(t, t.y > 0, pred=expit(1.7 * (t.by_user + t.by_item)))
        self.assertFalse(set(found) & set(WITHIN), found)

    def test_an_interaction_is_a_gain_by_every_route(self):
        t = ratings(taste=1)
        guess, X = t.by_user + t.by_item + t.match, t[["match"]]
        for y, route in (
            (t.y, {"pred": guess}),
            (t.y, {"score": t.match}),
            (t.y, {"X": X}),
            (t.y, {"X": X, "model": Ridge()}),
            (t.y > 0, {"pred": expit(1.7 * guess)}),
            (t.y > 0, {"X": X, "model": LogisticRegression()}),
        ):
            self.assertEqual(self.readings(t, y, **route), ["gain"] * 3, list(route))
