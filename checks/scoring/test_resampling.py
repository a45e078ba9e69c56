"""Deletions, draws and threads."""

from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack
from unittest import mock

import numpy as np
from numpy.testing import assert_allclose

import two_numbers as tn
from _two_numbers.base.arrays import ratio
from _two_numbers.inputs.options import Sampling
from _two_numbers.scoring.metrics import mean_of
from _two_numbers.scoring.resampling import Counted, resample
from checks.support import Case, judged, random_votes, ready, recorded_draws


def counted_mean(values):
    return Counted(lambda rows: lambda counts: ratio(values[rows] @ counts, counts.sum(0)))


class Resamples(Case):
    def setUp(self):
        super().setUp()
        self.values = np.random.default_rng(0).normal(size=30)
        self.strata = np.repeat([0, 1, 2], [14, 13, 3])
        self.units = np.minimum(np.arange(30) // 2, 13) + (self.strata == 2)
        self.statistics = mean_of(self.values[:, None]), counted_mean(self.values)

    def mean_over_strata(self, rows):
        values, strata = self.values[rows], self.strata[rows]
        return np.mean([values[strata == number].mean() for number in np.unique(strata)])

    def test_each_stratum_has_its_own_jackknife_and_a_lone_unit_is_left_out_whole(self):
        variance = 0
        for number in (0, 1):
            own = self.strata == number
            deleted = [
                self.values[own & (self.units != unit)].mean() for unit in set(self.units[own])
            ]
            variance += (len(deleted) - 1) * np.var(deleted) / 3**2
        whole = self.mean_over_strata(...)
        for statistic in self.statistics:
            draws = resample(statistic, 30, Sampling(), self.units, self.strata)
            self.assertAlmostEqual(draws.estimate, whole)
            self.assertAlmostEqual(draws.resampled[-1], self.mean_over_strata(self.strata < 2))
            self.assertAlmostEqual(14 / 15 * np.sum((draws.resampled[:-1] - whole) ** 2), variance)

    def test_draws_of_a_mean_over_strata_are_centred_on_its_estimate(self):
        self.strata = np.arange(30) // 15
        for statistic in self.statistics:
            with recorded_draws() as counts:
                draws = resample(
                    statistic, 30, Sampling(9, 0, 0.9, "percentile"), None, self.strata
                )
            plain = [self.mean_over_strata(np.repeat(np.arange(30), each)) for each in counts[30]]
            assert_allclose(draws.resampled, plain - np.median(plain) + self.values.mean())

    def test_deleting_blocks_of_many_rows_finds_the_standard_error(self):
        """From 200 blocks, an error is known to within a twentieth."""
        values = np.sort(np.random.default_rng(0).normal(size=4000))
        deleted = resample(counted_mean(values), 4000, Sampling()).resampled
        self.assertEqual(len(deleted), 200)
        assert_allclose(deleted.std() * np.sqrt(199), values.std() / np.sqrt(4000), 0.15)

    def test_one_cluster_gives_no_interval(self):
        call = ready()
        for intervals in ("calibrated", "percentile"):
            R = tn.report(**call, clusters=call["train"], intervals=intervals)
            self.near(R, B_ci=[np.nan] * 2, CPG_ci_rows=[np.nan] * 2, resolved=False)

    def test_a_count_that_would_never_finish_is_refused(self):
        for name in ("n_boot", "n_perm"):
            self.refused(f"`{name}` may be at most 1,000,000", **ready(), **{name: 10**12})
        with self.assertRaisesRegex(tn.InputError, "`n_boot` may be at most 1,000,000"):
            judged(random_votes(), n_boot=10**12)

    def test_reports_in_threads_leave_the_threads_of_blas_as_they_were(self):
        """A stand-in for BLAS, as only some releases of threadpoolctl guard the real count."""
        call = ready(rows=3000, axes=1) | {"intervals": "percentile", "n_perm": 0}
        alone, counts = tn.report(**call), [8]

        def limit(limits, user_api):
            restore = ExitStack()
            restore.callback(counts.append, counts[-1])
            counts.append(limits)
            return restore

        with (
            mock.patch("threadpoolctl.ThreadpoolController.limit", staticmethod(limit)),
            ThreadPoolExecutor(2) as pool,
        ):
            reports = list(pool.map(lambda _: tn.report(**call), range(4)))
        self.assertEqual(counts, [8] + [1, 8] * max(len(counts) // 2, 4))
        for R in reports:
            self.same(R, alone)
