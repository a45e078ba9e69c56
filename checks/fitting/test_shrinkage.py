"""Shrunken effects, and the strong baseline on each scale."""

from dataclasses import replace

import numpy as np
import pandas as pd
from numpy.testing import assert_allclose
from scipy import special
from sklearn import linear_model, metrics

import two_numbers as tn
from _two_numbers.fitting.shrinkage import Shrunken
from _two_numbers.inputs.design import Design
from checks.slow import dummies, slow_baseline
from checks.support import QUICK, Case, columns, ready


class Effects(Case):
    def test_effects_equal_ridge_on_dummies_at_their_penalties(self):
        rng, fit = np.random.default_rng(0), np.arange(150)
        g, item, kind = (rng.integers(size, size=200) for size in (60, 12, 4))
        amount, parents = rng.normal(size=200), 1 + np.arange(g.max() + 1) // 10
        terms = [*map(dummies, (g, item, kind, parents[g])), amount[:, None]]
        y = 50 + rng.normal(size=(200, 2))
        y += sum(term @ rng.normal(size=(term.shape[1], 2)) for term in terms)
        rich = Design(g, parents, np.empty((200, 0)), (item,), (kind,), (amount,))
        for design in (Design.of(g), rich):
            fitted = Shrunken(design, y[fit], fit)
            for axis, penalties in enumerate(fitted.penalties.T):
                Z = np.hstack([term / np.sqrt(size) for term, size in zip(terms, penalties)])
                expected = linear_model.Ridge(1).fit(Z[fit], y[fit, axis]).predict(Z)
                assert_allclose(fitted.predict(np.arange(200))[:, axis], expected, atol=1e-6)

    def test_a_balanced_penalty_is_that_of_the_analysis_of_variance(self):
        rng, g = np.random.default_rng(0), np.arange(2000) // 5
        y = rng.normal(size=400)[g] + rng.normal(size=2000)
        noise = y.reshape(400, 5).var(1, ddof=1).mean()
        between = y.reshape(400, 5).mean(1).var(ddof=1) - noise / 5
        fitted = Shrunken(Design.of(g), y[:, None], np.arange(2000))
        assert_allclose(fitted.penalties, noise / between, 0.01)

    def test_crossed_penalties_are_the_ratios_of_the_variances(self):
        rng = np.random.default_rng(0)
        g, item = rng.integers(400, size=(2, 12_000))
        effects = rng.normal(size=(2, 400))
        effects /= effects.std(1, keepdims=True)
        y = 2 * effects[0, g] + 0.5 * effects[1, item] + rng.normal(size=12_000)
        design = replace(Design.of(g), crossed=(item,))
        penalties = Shrunken(design, y[:, None], np.arange(12_000)).penalties
        assert_allclose(penalties[:, 0], [1 / 4, 4], 0.15)  # about three standard errors

    def test_a_crossed_baseline_is_the_same_in_either_order(self):
        call, item = ready() | QUICK, np.arange(120) // 7
        call["y"] += np.sin(item)[:, None]
        R, turned = (
            tn.report(**call, crossed=item),
            tn.report(**call | {"g": item}, crossed=call["g"]),
        )
        self.near(turned, 1e-7, B=R["B"], CPG=R["CPG"], B_strong=R["B"])
        alone = slow_baseline(call["y"], call["g"], call["train"])
        self.near(R, B_group=metrics.r2_score(call["y"][::3], alone[::3]))


class StrongBaseline(Case):
    """Three training rows a group, where raw means are poor and the best guess is known."""

    def setUp(self):
        super().setUp()
        self.rng, self.g = np.random.default_rng(0), np.arange(6000) // 10
        self.train = np.arange(6000) % 10 < 3

    def report(self, y, metric, **more):
        return tn.report(y, self.g, self.train, metric=metric, **QUICK, **more)

    def closes_the_gap(self, R, share=0.8):
        """The strong baseline goes most of the way from B to H, the best possible guess."""
        self.assertEqual(R["verdict"], "H exceeds B", R["metric"])
        self.assertGreater((R["B_strong"] - R["B"]) / R["gap"], share, R["metric"])

    def normal(self):
        """A target, and its posterior mean given its group's training rows."""
        y = 0.5 * self.rng.normal(size=600)[self.g] + self.rng.normal(size=6000)
        return y, y.reshape(600, 10)[:, :3].mean(1)[self.g] * 3 / (3 + 4)

    def test_errors_come_near_those_of_the_posterior_mean(self):
        y, best = self.normal()
        for metric in ("r2", "mse", "rmse", "mae"):
            self.closes_the_gap(self.report(y, metric, pred=best))

    def test_ranks_and_medians_are_not_led_by_a_long_tail(self):
        y, best = self.normal()
        for metric in ("spearman", "kendall", "mae"):
            self.closes_the_gap(self.report(np.exp(y), metric, pred=np.exp(best)), 0.5)

    def test_places_are_shrunk_on_the_sphere(self):
        y, best = np.transpose([self.normal(), self.normal()], (1, 2, 0)) + [40, 180]
        y[:, 1] = (y[:, 1] + 180) % 360 - 180
        self.closes_the_gap(self.report(y, "km", pred=best))

    def test_places_are_not_led_by_a_long_tail(self):
        y, best = np.transpose([self.normal(), self.normal()], (1, 2, 0))
        self.closes_the_gap(self.report(np.exp(y).clip(0, 90), "km", pred=np.exp(best)), 0.5)

    def test_classes_come_near_the_posterior_shares(self):
        prior = np.array([4, 1.2, 0.8])
        chances = self.rng.dirichlet(prior, 600)[self.g]
        y = self.rng.multinomial(1, chances)
        best = (y.reshape(600, 10, 3)[:, :3].sum(1)[self.g] + prior) / 9
        y = y.argmax(1)
        for metric in ("accuracy", "brier"):
            self.closes_the_gap(self.report(y, metric, pred=best))
        balanced = special.softmax(np.log(best / prior), 1)
        self.closes_the_gap(self.report(y, "balanced_accuracy", pred=balanced), 0.5)
        R = self.report(y, "log_loss", pred=best)
        self.near(R, 0.01, B=R["H"])
        self.near(
            R, B=R["B_strong"], B_strong=metrics.log_loss(y[~self.train], columns(R, "strong"))
        )

    def test_a_group_without_effect_gets_the_global_mean(self):
        y = np.tile([-1, 0, 1, 5, 5, 5, 5, 5, 5, 6], 600) + 0.01 * np.sin(self.g)
        assert_allclose(columns(self.report(y, "r2"), "strong"), y[self.train].mean(), atol=1e-6)

    def test_a_group_is_shrunk_toward_its_parent(self):
        y, best = self.normal()
        shift = 3 * (self.g % 5)
        self.closes_the_gap(self.report(y + shift, "r2", pred=best + shift, parent=self.g % 5))

    def test_covariates_count_where_they_help_and_not_where_they_hurt(self):
        (y, best), amount = self.normal(), self.rng.normal(size=6000)
        noise = self.rng.integers(300, size=6000).astype(str)
        frame = pd.DataFrame({"amount": amount, "noise": noise})
        self.closes_the_gap(
            self.report(y + amount, "r2", pred=best + amount, covariates=frame), 0.95
        )

    def test_no_test_target_reaches_it(self):
        call = ready() | QUICK | {"covariates": np.sin(np.arange(120))}
        other = np.where(call["train"][:, None], call["y"], call["y"][::-1])
        for metric in ("r2", "spearman", "mae", "km"):
            first, second = (
                tn.report(**call | {"y": y}, metric=metric) for y in (call["y"], other)
            )
            assert_allclose(columns(first, "strong"), columns(second, "strong"), err_msg=metric)
