"""Test rows with an exact copy in training."""

import numpy as np

import two_numbers as tn
from checks.slow import gain, slow_baseline
from checks.support import Case, held_out


class Copies(Case):
    def setUp(self):
        super().setUp()
        self.rng, self.g = np.random.default_rng(0), np.arange(900) // 30
        self.y = self.rng.normal(size=30)[self.g] + self.rng.normal(size=900)
        self.train = np.arange(900) % 3 > 0

    def report(self, y, **more):
        return tn.report(y, self.g, self.train, **{"pred": y * 0, "n_perm": 0} | more)

    def copied(self, count):
        """The target with its first test rows made copies of their neighbours, and those rows."""
        y, rows = self.y.copy(), 3 * np.arange(count)
        y[rows] = y[rows + 1]
        return y, rows

    def test_a_model_that_only_memorises_copies_earns_no_gain(self):
        y, rows = self.copied(120)
        pred = slow_baseline(y[:, None], self.g, self.train)[:, 0]
        pred[rows] = y[rows]
        R = self.report(y, pred=pred, n_perm=99)
        self.assertGreater(R["within_ci"][0], 0)
        self.assertEqual((R["n_copies"], R["reading"], R["null_p"]), (120, "unresolved", 1))
        self.assertIn("all but the 120 rows with an exact copy in training", str(R))
        self.assertIn("without 120 rows copied in training", R.sentence())

    def test_the_evidence_is_that_of_the_other_rows(self):
        y, _ = self.copied(50)
        R = self.report(y, pred=y + self.rng.normal(size=900))
        self.near(R["evidence"], n_test=250, CPG=gain(*(part[50:] for part in held_out(R))))
        self.near(R, n_test=300, CPG=gain(*held_out(R)))

    def test_mostly_copies_are_refused_unless_only_b_is_scored(self):
        y, _ = self.copied(151)
        with self.assertRaisesRegex(tn.InputError, "151 of the 300 test rows.*clusters.*repeat"):
            self.report(y)
        self.assertEqual(self.report(y, pred=None)["n_test"], 300)
        self.assertEqual(self.report(self.copied(150)[0])["n_copies"], 150)

    def test_a_copy_needs_the_same_group_every_axis_and_a_row_in_training(self):
        elsewhere, both_tested = self.y.copy(), self.y.copy()
        elsewhere[0], both_tested[0] = self.y[31], self.y[3]
        one_axis = np.column_stack([self.copied(9)[0], self.y[::-1]])
        for y in (elsewhere, both_tested, one_axis):
            self.assertEqual(self.report(y)["n_copies"], 0)

    def test_under_folds_both_rows_of_a_pair_are_copies(self):
        y, _ = self.copied(20)
        R = tn.report(y, self.g, folds=np.arange(900) % 3, pred=self.y, n_boot=0)
        self.assertEqual(R["n_copies"], 40)

    def test_values_that_repeat_by_nature_are_not_copies(self):
        amount, heap = np.exp(self.y), self.rng.random(900) < 0.4
        targets = {
            "ratings": np.clip(self.y + 3, 1, 5).round(),
            "means of three ratings": (3 * self.y).round() / 3,
            "rounded": self.y.round(1),
            "counts": self.rng.poisson(5 * amount),
            "zero-inflated": np.where(heap, 0, amount),
            "heaped": np.where(heap, np.ceil(amount.clip(0, 5)), amount),
            "censored": np.minimum(self.y, 1),
            "zero in one group": np.where(self.g == 3, 0, amount),
        }
        for name, y in targets.items():
            with self.subTest(name):
                self.assertEqual(self.report(y, n_boot=0)["n_copies"], 0)

    def test_ratings_on_each_groups_own_scale_are_not_copies(self):
        centre, spread = self.rng.uniform(1, 3, (2, 30))[:, self.g]
        y = (self.rng.integers(5, size=900) - centre) / spread
        self.assertEqual(self.report(y)["n_copies"], 0)

    def test_copies_among_zeros_are_still_found(self):
        y, _ = self.copied(20)
        y[450:] = 0
        self.assertEqual(self.report(y)["n_copies"], 20)
