"""How readouts, estimators and scores join the baseline."""

import itertools

import numpy as np
from numpy.testing import assert_allclose
from scipy import optimize, special, stats
from sklearn import linear_model, metrics, naive_bayes

import two_numbers as tn
from checks.slow import (
    dummies,
    gain,
    inner_folds,
    log_jackknife,
    slow_baseline,
    slow_readout,
)
from checks.support import (
    QUICK,
    Case,
    columns,
    held_out,
    sample,
)


class Readouts(Case):
    ALPHAS = [0.1, 10, 300, 1e4]

    def slow(self, call, fit):
        """For each readout: its least inner-fold error, its penalty, and its predictions."""
        X, y, g, found = call["X"], call["y"], call["g"], {}
        for kind in ("standard", "additive", "joint"):
            errors = [
                sum(
                    ((y - slow_readout(kind, X, y, g, rest, alpha))[held] ** 2).sum()
                    for rest, held in inner_folds(fit)
                )
                for alpha in self.ALPHAS
            ]
            alpha = self.ALPHAS[np.argmin(errors)]
            found[kind] = min(errors), alpha, slow_readout(kind, X, y, g, fit, alpha)
        return found

    def test_both_readouts_and_the_better_one_equal_plain_ridge(self):
        winners, calls = set(), [sample(seed, rows=60) for seed in range(6)]
        for call in calls[1:]:  # on noise, either readout may win
            call["X"] = np.random.default_rng(99).normal(size=(60, 2))
        for call in calls:
            y, g, test = call["y"], call["g"], ~call["train"]
            R, slow = (
                tn.report(**call, alphas=self.ALPHAS),
                self.slow(call, np.flatnonzero(~test)),
            )
            base = slow_baseline(y, g, ~test)[test]
            y, (alone, additive, joint) = y[test], (found[2][test] for found in slow.values())
            self.near(R, H=metrics.r2_score(y, alone), H_full=metrics.r2_score(y, additive))
            self.near(R, CPG=gain(y, base, additive), CPG_joint=gain(y, base, joint))
            self.near(R, alpha_additive=slow["additive"][1], alpha_joint=slow["joint"][1])
            best = min(("additive", "joint"), key=lambda kind: slow[kind][0])
            self.assertEqual(R["best_readout"], best)
            self.near(R["evidence"], CPG=gain(y, base, slow[best][2][test]))
            winners.add(best)
        self.assertEqual(winners, {"additive", "joint"})

    def test_joint_holds_what_its_predictions_get_as_ready_ones(self):
        call = sample(rows=300, groups=25)
        R = tn.report(**call)
        alone = tn.report(**call | {"X": None}, pred=columns(R, "joint"))
        self.assertLessEqual({"CPG", "within_ci", "CPG_ci_rows", "CPG_ci_groups"}, set(R["joint"]))
        self.near(alone, **R["joint"])

    def test_one_readout_alone_describes_everything(self):
        call = sample()
        both = tn.report(**call)
        for readout, column in (("additive", "full"), ("joint", "joint")):
            R = tn.report(**call, readout=readout)
            alone = tn.report(**call | {"X": None}, pred=columns(both, column))
            shared = ("CPG", "CPG_ci_rows", "within_ci", "CPG_recalibrated", "null_95", "CPG_seen")
            self.near(R, H=both["H"], H_full=alone["H"], **{key: alone[key] for key in shared})
            self.near(R["evidence"], **alone["evidence"])
            self.assertEqual(R["best_readout"], readout)
            self.assertFalse({"joint", "CPG_joint"} & R.keys())

    def test_a_penalty_is_at_the_edge_when_it_is_the_least_or_the_greatest(self):
        call = sample(rows=300) | QUICK
        cases = [([1e-9, 3, 1e9], False), ([1e4, 1e6, 1e9], True), ([1e-9, 1e-6, 1e-3], True)]
        for alphas, at_edge in (*cases, ([3], False)):
            R = tn.report(**call, alphas=alphas)
            self.assertIs(R["alpha_at_edge"], at_edge, alphas)
            self.assertEqual("at the edge" in str(R), at_edge)

    def test_the_edge_of_a_readout_that_is_not_shown_does_not_count(self):
        differing, call = 0, {"alphas": [1, 3, 10, 30], **QUICK}
        for seed in range(8):
            edges = set()
            for readout in ("additive", "joint"):
                R = tn.report(**sample(seed), **call, readout=readout)
                self.assertEqual(R["alpha_at_edge"], R[f"alpha_{readout}"] in (1, 30))
                edges.add(R["alpha_at_edge"])
            differing += len(edges) - 1
        self.assertTrue(differing)

    def test_a_model_alone_is_scored_on_its_own_predictions(self):
        call, model = sample(), linear_model.Ridge(alpha=30)
        R, train = tn.report(**call, model=model), call["train"]
        own = model.fit(call["X"][train], call["y"][train]).predict(call["X"][~train])
        y, reduced, full = held_out(R)
        self.near(R, H=metrics.r2_score(y, own), H_full=metrics.r2_score(y, full))
        ends = log_jackknife(lambda kept: gain(y[kept], reduced[kept], own[kept]), range(40))
        self.near(R, CPG_alone=gain(y, reduced, own), CPG_alone_ci=ends)

    def test_a_regressor_joins_the_group_by_the_better_step_and_its_slope(self):
        call = sample(axes=1)
        X, y, g, fit = call["X"], call["y"], call["g"], np.flatnonzero(call["train"])

        def steps(rows):
            own = linear_model.LinearRegression().fit(X[rows], y[rows]).predict(X)
            left = y.copy()
            for rest, held in inner_folds(rows):
                left[held] -= slow_baseline(y, g, rest)[held]
            refit = linear_model.LinearRegression().fit(X[rows], left[rows]).predict(X)
            return {"centred": own - slow_baseline(own, g, rows), "residuals": refit}

        (rest, trial), tried = inner_folds(fit)[0], {}
        for name, step in steps(rest).items():
            error = (y - slow_baseline(y, g, rest))[trial, 0]
            (slope,), norm = optimize.nnls(step[trial], error)
            tried[norm] = name, slope
        name, slope = tried[min(tried)]
        R = tn.report(**call, model=linear_model.LinearRegression(), **QUICK)
        self.assertEqual(R["combination"], name)
        self.near(R, weights=[slope])
        expected = slow_baseline(y, g, fit) + slope * steps(fit)[name]
        assert_allclose(columns(R, "full"), expected[~call["train"]])

    def test_a_classifier_is_pooled_by_the_weights_of_least_log_loss(self):
        call, model = sample(axes=3, groups=4) | QUICK, naive_bayes.GaussianNB()
        X, g, y = call["X"], call["g"], call["y"].argmax(1)
        fit, test = np.flatnonzero(call["train"]), np.flatnonzero(~call["train"])

        def opinions(rest, held):
            """The logs of the model, of the strong baseline's shares, and of the prior."""
            own = model.fit(X[rest], y[rest]).predict_proba(X[held]) + 0.1 / len(rest)
            shares = columns(tn.report(y, g, folds=[(rest, held)], metric="brier"), "strong")
            prior = np.tile(np.bincount(y[rest]) / len(rest), (len(held), 1))
            return np.log(np.stack([own, shares, prior], -1))

        rest, trial = map(np.sort, inner_folds(fit)[0])
        logs, start = opinions(rest, trial), np.array([0, 1, 0])

        def loss(weights):
            chances = special.softmax(logs @ weights, 1)[range(len(trial)), y[trial]]
            return -np.log(chances).sum() + ((weights - start) ** 2).sum() / 2

        bounds = [(0, None), (0, None), (None, None)]
        R = tn.report(**call | {"y": y}, model=model)
        self.near(R, 1e-3, weights=optimize.minimize(loss, start, bounds=bounds).x)
        assert_allclose(columns(R, "full"), special.softmax(opinions(fit, test) @ R["weights"], 1))

    def test_a_score_is_a_line_or_an_increasing_spline_of_its_normal_scores(self):
        rng, g = np.random.default_rng(0), np.arange(900) % 6
        score, train = rng.lognormal(size=900), np.arange(900) < 600
        normal = stats.norm.ppf((stats.rankdata(score) - 0.5) / 900)
        knots = [-9, -2.4, -1.3, -0.5, 0, 0.5, 1.3, 2.4, 9]
        ramps = np.column_stack([np.clip(normal, *ends) for ends in itertools.pairwise(knots)])
        for effect, basis in ((normal, normal[:, None]), (3 * np.abs(normal + 0.5), ramps)):
            y, design = g + effect + rng.normal(size=900), np.hstack([basis, dummies(g)])
            least = np.append(np.zeros(basis.shape[1]), np.full(6, -np.inf))
            weights = optimize.lsq_linear(design[train], y[train], (least, np.inf), "bvls").x
            R = tn.report(y, g, train, score=score, **QUICK)
            self.near(R, 1e-5, weights=[weights[:-6].mean()])
            assert_allclose(R.predictions.full, (design @ weights)[~train], atol=1e-5)
