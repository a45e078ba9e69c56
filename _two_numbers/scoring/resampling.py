"""A statistic on the data and on its resamples: bootstrap draws, or jackknife deletions.

A resample is a vector of counts: how often each unit is in it. Rows, clusters, groups, questions
and tasks are all resampled by this one piece of code, with different units.
"""

from __future__ import annotations

import itertools
import math
import os
from collections.abc import Callable, Sequence
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass, replace
from functools import lru_cache
from typing import Any

import numpy as np
import pandas as pd

from _two_numbers.base.arrays import Counts, Floats, Ints, blocks, runs_of, sum_by
from _two_numbers.base.parallel import one_blas_thread
from _two_numbers.inputs.options import Sampling

_DELETIONS = 200  # the blocks that the jackknife deletes, for what is no function of sums

Scorer = Callable[[Floats], Floats]  # (rows, resamples) counts -> (resamples,)


@dataclass(frozen=True)
class Sums:
    """A statistic of weighted sums. Terms are (rows, k); `finish` gets each one's (..., k) sums."""

    terms: tuple[Floats, ...]
    finish: Callable[..., Floats]


@dataclass(frozen=True)
class Counted:
    """Any other statistic. `prepare` takes the rows of one stratum."""

    prepare: Callable[[slice], Scorer]
    builtin: bool = True  # a user's function may be neither smooth nor safe in threads


Statistic = Sums | Counted


@dataclass(frozen=True)
class Draws:
    """A statistic's estimate and its values on the resamples."""

    estimate: float
    resampled: Floats
    jackknife: bool = False
    dof: float = math.inf  # of the jackknife's variance

    def map(self, function: Callable[..., Any], *paired: Draws) -> Draws:
        """A function of this statistic, and of others on the same resamples."""
        both = (self, *paired)
        estimate = float(function(*(np.float64(draws.estimate) for draws in both)))
        return replace(self, estimate=estimate, resampled=function(*(d.resampled for d in both)))

    def constant(self, value: float) -> Draws:
        """A number without sampling error, to pair with these draws."""
        return replace(self, estimate=value, resampled=np.full(len(self.resampled), value))

    @property
    def variance(self) -> float:
        """Of the estimate."""
        return float(self.resampled.var()) * (len(self.resampled) - 1 if self.jackknife else 1)

    @property
    def undefined_share(self) -> float:
        return float(np.isnan(self.resampled).mean())


# ---- Random draws --------------------------------------------------------------------------------


def _draw_counts(rng: np.random.Generator, n_draws: int, n_units: int) -> Counts:
    """Pick `n_units` units with replacement, `n_draws` times, and count the picks.

    A multinomial shares each draw's picks among tiles of 256 units; then one random byte picks a
    unit in its tile. That is an exact resample, with few random bits and no cache misses.
    """
    n_tiles, rest = divmod(n_units, 256)
    picks = rng.multinomial(n_units, np.append(np.full(n_tiles, 256), rest) / n_units, n_draws)
    tile_picks = picks[:, :-1].ravel()
    tiles = np.zeros((len(tile_picks), 256), np.uint8)
    starts = np.arange(0, 2**16, 256, dtype=np.uint16)
    for part in blocks(len(tiles), 256):
        places = np.repeat(starts[: part.stop - part.start], tile_picks[part])
        places += rng.bit_generator.random_raw(len(places) // 8 + 1).view(np.uint8)[: len(places)]
        np.add.at(tiles[part].ravel(), places.astype(np.intp), np.uint8(1))
    slots = np.repeat(np.arange(n_draws) * rest, picks[:, -1])
    slots += rng.integers(max(rest, 1), size=len(slots))
    last = np.bincount(slots, minlength=n_draws * rest).astype(np.uint8)
    return np.hstack([tiles.reshape(n_draws, 256 * n_tiles), last.reshape(n_draws, rest)])


def _spread_out(work: Callable[[Any], Any], batches: list[Any], threads: bool) -> list[Any]:
    """In threads of our own, BLAS's are held at one: they would compete even while idle."""
    if not threads or len(batches) == 1:
        return [work(batch) for batch in batches]
    with one_blas_thread(), ThreadPoolExecutor(min(4, os.cpu_count() or 1)) as pool:
        return list(pool.map(work, batches))


def in_batches(
    work: Callable[[np.random.Generator, int], Any],
    n_draws: int,
    n_units: int,
    seed: Sequence[int],
    *,
    smallest: int = 1,
    threads: bool = True,
) -> list[Any]:
    """Call work(generator, size) for batches that make up `n_draws`.

    Each batch has its own generator, so the results do not depend on the number of threads.
    """

    def run(batch: slice) -> Any:
        return work(np.random.default_rng([*seed, batch.start]), batch.stop - batch.start)

    batches = list(blocks(n_draws, min(max(2**20 // n_units, smallest), 500)))
    return _spread_out(run, batches, threads and n_draws * n_units >= 2**20)


# ---- Resampling units within strata --------------------------------------------------------------


class _Units:
    """Rows in units in strata. Strata are in order, and each unit lies in one."""

    def __init__(self, strata: Ints, units: Ints | None) -> None:
        self.row_runs = runs_of(strata)
        self.of_row = np.arange(len(strata)) if units is None else pd.factorize(units)[0]
        self.count = int(self.of_row.max()) + 1
        starts = [self.of_row[run.start] for run in self.row_runs]
        self.runs = [slice(*ends) for ends in itertools.pairwise([*starts, self.count])]
        self.sizes = np.diff([*starts, self.count])
        self.stratum = np.repeat(np.arange(len(starts)), self.sizes)

    def summed(self, term: Floats) -> Floats:
        return term if self.count == len(term) else sum_by(self.of_row, term, self.count)

    def by_stratum(self, term: Floats) -> Floats:
        return sum_by(self.stratum, term, len(self.runs))

    def jackknifed(self, whole: Floats, deleted: Floats, stratum: Ints) -> Draws:
        """The mean over strata, from each one's value and its values with something deleted.

        Each stratum's variance is that of its own jackknife. To delete a stratum's only unit is to
        leave that stratum out of the mean.
        """
        mean, count, n = whole.mean(), len(whole), len(deleted)
        if count == 1:
            return Draws(float(mean), deleted if n > 1 else deleted * np.nan, jackknife=True)
        sizes = np.bincount(stratum)
        deviations = deleted - (np.bincount(stratum, deleted) / sizes)[stratum]
        values = mean + deviations / count * np.sqrt((1 - 1 / sizes[stratum]) / (1 - 1 / n))
        alone = sizes[stratum] == 1
        values[alone] = mean + (mean - whole[stratum[alone]]) / (count - 1)
        return Draws(float(mean), values, jackknife=True, dof=n - (sizes > 1).sum())


def _whole(statistic: Statistic, units: _Units) -> Floats:
    """The statistic of each stratum."""
    if isinstance(statistic, Sums):
        return statistic.finish(*(units.by_stratum(units.summed(t)) for t in statistic.terms))
    return np.concatenate(
        [statistic.prepare(run)(np.ones((run.stop - run.start, 1))) for run in units.row_runs]
    )


def _delete_units(statistic: Sums, units: _Units) -> Draws:
    terms = [units.summed(term) for term in statistic.terms]
    totals = [units.by_stratum(term) for term in terms]
    owner = units.stratum if len(units.runs) > 1 else [0]
    deleted = statistic.finish(*(total[owner] - term for total, term in zip(totals, terms)))
    return units.jackknifed(statistic.finish(*totals), deleted, units.stratum)


def _without_each_block(scorer: Scorer, block: Ints, threads: bool) -> Floats:
    """The scorer on all rows, then without the rows of each block in turn."""
    left_out = np.arange(-1, block.max() + 1)
    batches = list(blocks(len(left_out), max(4, 2**16 // len(block))))

    def run(batch: slice) -> Floats:
        return scorer((block[:, None] != left_out[batch]).astype(float))

    is_large = len(left_out) * len(block) >= 2**20
    return np.concatenate(_spread_out(run, batches, threads and is_large))


def _delete_blocks(statistic: Counted, units: _Units, seed: int) -> Draws:
    """Each deletion costs a pass over the rows, so many units are deleted in random blocks."""
    rng, most = np.random.default_rng([seed, 1]), max(20, _DELETIONS // len(units.runs))
    whole, deleted = [], []
    for rows, run, size in zip(units.row_runs, units.runs, units.sizes):
        block = (rng.permutation(size) % most)[units.of_row[rows] - run.start]
        values = _without_each_block(statistic.prepare(rows), block, statistic.builtin)
        whole.append(values[0])
        deleted.append(values[1:])
    stratum = np.repeat(np.arange(len(whole)), [len(values) for values in deleted])
    return units.jackknifed(np.array(whole), np.concatenate(deleted), stratum)


def _of_sums(statistic: Sums, units: _Units) -> Callable[[Counts], Floats]:
    matrix = units.summed(np.hstack(statistic.terms))
    edges = np.cumsum([term.shape[1] for term in statistic.terms])[:-1]

    def evaluate(counts: Counts) -> Floats:
        sums = np.zeros((len(counts), len(units.runs), matrix.shape[1]))
        for number, run in enumerate(units.runs):
            for part in blocks(run.stop - run.start, 2**16 // len(counts)):
                sums[:, number] += counts[:, run][:, part].astype(float) @ matrix[run][part]
        return statistic.finish(*np.split(sums, edges, axis=2)).mean(1)

    return evaluate


def _of_counts(statistic: Counted, units: _Units) -> Callable[[Counts], Floats]:
    scorers = [(units.of_row[rows], statistic.prepare(rows)) for rows in units.row_runs]

    def evaluate(counts: Counts) -> Floats:
        total = np.zeros(len(counts))
        for members, scorer in scorers:
            for part in blocks(len(counts), max(4, 2**16 // len(members))):
                total[part] += scorer(counts[part, members].T.astype(float, order="C"))
        return total / len(scorers)

    return evaluate


@lru_cache(maxsize=2)
def _kept_counts(seed: int, n_draws: int, n_units: int) -> list[Counts]:
    """Small draws are made once for all the statistics of a report: over rows, and over groups."""
    return _drawn(lambda counts: counts, seed, n_draws, n_units, threads=True)


def _drawn(
    use: Callable[[Counts], Any], seed: int, n_draws: int, n_units: int, threads: bool
) -> list[Any]:
    def draw(rng: np.random.Generator, size: int) -> Any:
        return use(_draw_counts(rng, size, n_units))

    return in_batches(draw, n_draws, n_units, (seed, 1), smallest=32, threads=threads)


def _bootstrap(statistic: Statistic, units: _Units, sampling: Sampling) -> Draws:
    if isinstance(statistic, Sums):
        evaluate, threads = _of_sums(statistic, units), True
    else:
        evaluate, threads = _of_counts(statistic, units), statistic.builtin
    draws, size = (sampling.seed, sampling.n_draws, units.count), sampling.n_draws * units.count
    if size <= 2**24:
        batches = _spread_out(evaluate, _kept_counts(*draws), threads and size >= 2**20)
    else:
        batches = _drawn(evaluate, *draws, threads)
    whole, values = float(_whole(statistic, units).mean()), np.concatenate(batches)
    if units.count == 1:  # one unit always draws itself, which would look like certainty
        values[:] = np.nan
    # Resampling a small stratum biases its score. A mean over strata keeps that bias but not the
    # spread, so the interval could miss its own estimate.
    if len(units.runs) > 1 and np.isfinite(values).any():
        values += whole - np.median(values[np.isfinite(values)])
    return Draws(whole, values)


def mean_over_strata(statistic: Statistic, strata: Ints) -> float:
    """A statistic's mean over the strata, which must be in order."""
    return float(_whole(statistic, _Units(strata, None)).mean())


def jackknife(statistic: Statistic, units: Ints | None, strata: Ints, seed: int = 0) -> Draws:
    """A statistic's mean over the strata, on the data and without each unit in turn."""
    layout = _Units(strata, units)
    if isinstance(statistic, Sums):
        return _delete_units(statistic, layout)
    return _delete_blocks(statistic, layout, seed)


def resample(
    statistic: Statistic,
    n_rows: int,
    sampling: Sampling,
    units: Ints | None = None,
    strata: Ints | None = None,
) -> Draws:
    """A statistic's mean over the strata, on the data and on resamples of the units.

    Units are rows unless given. Statistics of one kind get the same resamples from the same
    units and seed, so their `Draws` are paired.
    """
    strata = np.zeros(n_rows, np.intp) if strata is None else strata
    if not sampling.n_boot:
        return Draws(mean_over_strata(statistic, strata), np.empty(0))
    if sampling.intervals == "calibrated" and (isinstance(statistic, Sums) or statistic.builtin):
        return jackknife(statistic, units, strata, sampling.seed)
    return _bootstrap(statistic, _Units(strata, units), sampling)
