"""Bootstrap draws, in batches and threads."""

from __future__ import annotations

import importlib
import itertools
import math
import os
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from functools import cache
from typing import Any

import numpy as np
import pandas as pd

from _two_numbers.arrays import Counts, Floats, Ints, blocks, runs_of, sum_by
from _two_numbers.options import Sampling

MIN_GROUPS = 20  # the fewest groups that are resampled, or recalibrated, whole


# ---- The bootstrap -------------------------------------------------------------------------------
# A draw is a vector of counts: how often each unit was picked. Rows, clusters, groups, cells and
# questions are all this one bootstrap, with different units.


@dataclass(frozen=True)
class Sums:
    """A statistic of weighted sums. `finish` gets each term's sums, as (draws, strata, ...)."""

    terms: tuple[Floats, ...]
    finish: Callable[..., Floats]


Statistic = Sums | Callable[[Counts], Floats]  # or any function of (draws, rows) counts


def _draw_counts(rng: np.random.Generator, n_draws: int, n_units: int) -> Counts:
    """Pick `n_units` units with replacement, `n_draws` times, and count the picks.

    A multinomial shares each draw's picks among tiles of 256 units; then one random byte picks a
    unit in its tile. That is an exact resample, with few random bits and no cache misses.
    """
    n_tiles, rest = divmod(n_units, 256)
    picks = rng.multinomial(n_units, np.append(np.full(n_tiles, 256), rest) / n_units, n_draws)
    tile_picks = picks[:, :-1].ravel()
    tiles, starts = (
        np.zeros((len(tile_picks), 256), np.uint8),
        np.arange(0, 2**16, 256, dtype=np.uint16),
    )
    for part in blocks(len(tiles), 256):
        places = np.repeat(starts[: part.stop - part.start], tile_picks[part])
        places += rng.bit_generator.random_raw(len(places) // 8 + 1).view(np.uint8)[: len(places)]
        np.add.at(tiles[part].ravel(), places.astype(np.intp), np.uint8(1))
    slots = np.repeat(np.arange(n_draws) * rest, picks[:, -1])
    slots += rng.integers(max(rest, 1), size=len(slots))
    last = np.bincount(slots, minlength=n_draws * rest).astype(np.uint8)
    return np.hstack([tiles.reshape(n_draws, 256 * n_tiles), last.reshape(n_draws, rest)])


@cache
def _thread_pools() -> Any:
    return importlib.import_module("threadpoolctl").ThreadpoolController()


@contextmanager
def serial_blas() -> Iterator[None]:
    """Scoring brings its own threads, which BLAS's would slow down even while idle."""
    with _thread_pools().limit(limits=1, user_api="blas"):
        yield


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
    batches = list(blocks(n_draws, min(max(2**20 // n_units, smallest), 500)))

    def run(batch: slice) -> Any:
        return work(np.random.default_rng([*seed, batch.start]), batch.stop - batch.start)

    if not threads or n_draws * n_units < 2**20:
        return [run(batch) for batch in batches]
    from concurrent.futures import ThreadPoolExecutor

    with ThreadPoolExecutor(min(4, os.cpu_count() or 1)) as pool:
        return list(pool.map(run, batches))


def _weighted_sums(
    counts: Counts, matrix: Floats, runs: list[slice], shapes: list[tuple[int, ...]]
) -> Iterator[Floats]:
    """counts @ matrix within each run, cut into one (draws, runs, *shape) array for each term."""
    sums = np.zeros((len(counts), len(runs), matrix.shape[1]))
    for number, run in enumerate(runs):
        for part in blocks(run.stop - run.start, 2**16 // len(counts)):
            sums[:, number] += counts[:, run][:, part].astype(float) @ matrix[run][part]
    for shape, term in zip(shapes, np.split(sums, np.cumsum([*map(math.prod, shapes)]), axis=2)):
        yield term.reshape(*sums.shape[:2], *shape)


def bootstrap(
    statistics: Mapping[str, Statistic],
    strata: Ints,
    units: Ints | None = None,
    sampling: Sampling | None = None,
    *,
    threads: bool = True,
) -> dict[str, Floats]:
    """Each statistic on the data (entry 0), then on each of the draws that they all share.

    `strata` is ordered and each unit lies in one stratum. Units are rows unless given.
    """
    n_rows, linear = len(strata), [s for s in statistics.values() if isinstance(s, Sums)]
    terms = [term for statistic in linear for term in statistic.terms]
    matrix = np.hstack([np.empty((n_rows, 0)), *(term.reshape(n_rows, -1) for term in terms)])
    if units is not None:
        units = pd.factorize(units)[0]
        matrix = sum_by(units, matrix, units.max() + 1)
        strata = strata[np.unique(units, return_index=True)[1]]
    runs = runs_of(strata)

    def evaluate(counts: Counts) -> dict[str, Floats]:
        sums = _weighted_sums(counts, matrix, runs, [term.shape[1:] for term in terms])
        return {
            name: s.finish(*itertools.islice(sums, len(s.terms)))
            if isinstance(s, Sums)
            else s(counts if units is None else counts[:, units])
            for name, s in statistics.items()
        }

    def resample(rng: np.random.Generator, size: int) -> dict[str, Floats]:
        return evaluate(_draw_counts(rng, size, len(matrix)))

    results = [evaluate(np.ones((1, len(matrix)), np.uint8))]
    if sampling and sampling.n_boot:
        seed = (sampling.seed, 1)
        results += in_batches(
            resample, sampling.n_boot, len(matrix), seed, smallest=32, threads=threads
        )
    draws = {name: np.concatenate([result[name] for result in results]) for name in statistics}
    if len(matrix) == 1:  # one unit always draws itself, which would look like certainty
        for values in draws.values():
            values[1:] = np.nan
    return draws
