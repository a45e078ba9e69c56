"""What lies within groups, once all of the baseline's terms are projected out."""

import numpy as np
import pandas as pd
from numpy.testing import assert_allclose
from sklearn import metrics

import two_numbers as tn
from _two_numbers.inputs.design import Design
from _two_numbers.scoring.within import Within
from checks.slow import (
    annihilator,
    dealt,
    dummies,
    gain,
    jackknife,
    log_jackknife,
    percentiles,
    slow_baseline,
)
from checks.support import Case, held_out, ready, recorded_draws


def within_terms(left, error, step):
    """What each row gains once the annihilator `left` has been applied."""
    return (left @ error) ** 2 - (left @ (error - step)) ** 2


def stretched(terms, slack):
    """Terms spread about their mean by 1 / sqrt(slack), with their total unchanged."""
    terms, shown = terms.copy(), slack > 1e-9
    mean = terms[shown].mean(0)
    spread = (terms[shown] - mean) / np.sqrt(slack[shown, None])
    terms[shown] = mean + spread - spread.mean(0)
    return terms


def share(terms, error):
    return lambda rows: np.mean(terms[rows].sum(0) / (error[rows] ** 2).sum(0))


class Projection(Case):
    def setUp(self):
        super().setUp()
        rng = np.random.default_rng(4)
        self.amount, self.kind = rng.normal(size=(120, 1)), rng.choice(list("abcd"), 120)
        self.item = rng.integers(9, size=120)
        self.covariates = pd.DataFrame({"amount": self.amount[:, 0] * 1e4, "kind": self.kind})
        self.encoded = np.hstack([self.amount, dummies(self.kind)])

    def baselines(self):
        yield {}, np.empty((120, 0))
        yield {"covariates": self.covariates}, self.encoded
        yield {"crossed": self.item}, dummies(self.item)
        both = np.hstack([self.encoded, dummies(self.item)])
        yield {"covariates": self.covariates, "crossed": self.item}, both

    def test_the_split_projects_on_dummies_in_each_fold(self):
        call = ready() | {"train": None, "folds": np.arange(120) % 3}
        for knows, terms in self.baselines():
            R = tn.report(**call, **knows, n_perm=0)
            y, reduced, full = held_out(R)
            left = annihilator(np.hstack([dummies(call["g"]), terms]), call["folds"])
            within = share(within_terms(left, y - reduced, full - reduced), y - reduced)(...)
            between = gain(y, reduced, full) - within
            self.near(R, 1e-7, within_cell_part=within, between_cell_part=between)

    def test_what_the_baselines_terms_can_express_has_no_within_part(self):
        call = ready()
        for knows, terms in self.baselines():
            design = np.hstack([dummies(call["g"]), terms])
            pred = design @ np.linalg.lstsq(design, call["y"], None)[0]  # it has seen the test rows
            R = tn.report(**call | {"pred": pred}, **knows)
            self.assertGreater(R["CPG"], 0)
            self.near(R, 0, within_cell_part=0, null_p=1, CPG_recalibrated=0)
            self.assertNotIn(R["reading"], ("gain", "signal"))

    def test_the_share_left_is_one_less_the_leverage(self):
        g, fold = ready(groups=25)["g"], np.arange(120) // 60
        design = Design(g, np.zeros(25, int), self.encoded)
        left = annihilator(np.hstack([dummies(g), self.encoded]), fold)
        assert_allclose(Within(design, fold).shares_left, np.diag(left), atol=1e-9)
        self.assertAlmostEqual(Within(design, fold).dof(None), np.linalg.matrix_rank(left, 1e-8))

    def test_clusters_give_no_more_comparisons_than_they_have_between_them(self):
        within = Within(Design.of(np.arange(60) // 20), np.zeros(60, int))
        for clusters, freedom in ((np.arange(60) // 5, 9), (np.arange(60) % 4, 3)):
            self.assertAlmostEqual(within.dof(clusters), freedom)
        self.assertEqual(within.dof(np.arange(60) // 20), 2)

    def test_the_within_interval_restores_what_centring_hides(self):
        call = ready(groups=14)
        for knows, terms in list(self.baselines())[:2]:
            R = tn.report(**call, **knows)
            y, reduced, full = held_out(R)
            left = annihilator(np.hstack([dummies(call["g"]), terms])[::3])
            gains = stretched(within_terms(left, y - reduced, full - reduced), np.diag(left))
            ends = jackknife(share(gains, y - reduced), range(40), freedom=np.trace(left))
            self.near(R, within_ci=ends)

    def test_the_recalibrated_interval_holds_the_slopes_fixed(self):
        R, part = tn.report(**ready(axes=1)), dealt(range(40), 10)
        y, reduced, full = held_out(R)
        left, error = annihilator(dummies(R.predictions.group)), y - reduced
        step = left @ (full - reduced)
        step *= [np.linalg.lstsq(step[part != k], error[part != k, 0], None)[0] for k in part]
        within = within_terms(left, error, step)
        means = np.eye(40) - left
        terms = within_terms(means, error, step) + stretched(within, np.diag(left))
        self.near(R, CPG_recalibrated_ci=log_jackknife(share(terms, error), range(40)))

    def test_a_levels_baseline_keeps_the_covariates(self):
        call = ready(groups=3)
        fine, train = 2 * call["g"] + np.arange(120) // 60, call["train"]
        R = tn.report(**call, covariates=self.covariates, levels={"fine": fine})
        y, reduced, full = held_out(R)
        own = slow_baseline(call["y"], fine, train, self.encoded[:, :-1])[~train]
        left = annihilator(np.hstack([dummies(fine), self.encoded])[~train])
        self.near(
            R["profile"]["fine"],
            B=metrics.r2_score(y, own),
            B_group=R["B"],
            CPG_fixed_predictions=gain(y, own, full),
            within_cell_part=share(within_terms(left, y - reduced, full - reduced), y - reduced)(
                ...
            ),
        )

    def test_a_levels_intervals_resample_its_cells(self):
        call, fine = ready(), np.arange(120) // 10
        for intervals in ("calibrated", "percentile"):
            with recorded_draws() as draws:
                R = tn.report(**call, levels={"fine": fine}, intervals=intervals, n_boot=60)
            y, reduced, full = held_out(R)
            within = within_terms(annihilator(dummies(fine[::3])), y - reduced, full - reduced)
            between = (y - reduced) ** 2 - (y - full) ** 2 - within
            for key, terms in (("within_ci", within), ("between_ci", between)):
                if intervals == "calibrated":
                    ends = jackknife(share(terms, y - reduced), fine[::3])
                else:
                    ends = percentiles(share(terms, y - reduced), fine[::3], draws[12])
                self.near(R["profile"]["fine"], **{key: ends})
