"""Each candidate's fit on every fold, made here or by workers."""

import itertools
import os
from collections.abc import Callable, Iterator
from pathlib import Path
from typing import Any

import numpy as np

from _two_numbers.base.arrays import Ints, nothing
from _two_numbers.base.errors import require
from _two_numbers.base.parallel import Workers
from _two_numbers.fitting.estimators import fit_estimator
from _two_numbers.fitting.leaks import refuse_own_means
from _two_numbers.fitting.scores import fit_score, ramps_of
from _two_numbers.fitting.training import Fit, Training
from _two_numbers.inputs.features import Stored, portable
from _two_numbers.inputs.rows import Rows
from _two_numbers.inputs.splits import INNER_FOLDS


def _features(rows: Rows) -> Iterator[tuple[str, Any]]:
    """Yield each candidate's label and features, ready to be sent to a worker."""
    for source in rows.X.values() if isinstance(rows.X, dict) else []:
        path = source.path if isinstance(source, Stored) else source
        if isinstance(path, (str, os.PathLike)):
            require(Path(path).is_file(), f"no such file: {path}")
    for name in rows.X:
        source = rows.X[name]
        if name is not None:
            rows.check_order(f"X[{name!r}]", source)  # a lazy mapping was not opened before
        yield "" if name is None else f"candidate {name!r}", portable(source)


def _scored_rows(trainings: list[Training]) -> Ints:
    return np.flatnonzero(np.bincount(np.concatenate([each.fold.held for each in trainings])))


def _estimator_fit(
    estimator: Any, X: Any, training: Training, place: str, label: str, scored: Ints | None
) -> Fit:
    """One job. The features are checked where they are opened, in that of the first fold."""
    if scored is not None:
        refuse_own_means(X, training, scored, label)
    return fit_estimator(estimator, X, training, f"fold {place}" + (label and f" for {label}"))


def _estimator_fits(
    rows: Rows, trainings: list[Training], estimator: Any, workers: Workers
) -> list[list[Fit]]:
    count, scored = len(trainings), _scored_rows(trainings)
    jobs = (
        (estimator, X, training, f"{number} of {count}", label, scored if number == 1 else None)
        for label, X in _features(rows)
        for number, training in enumerate(trainings, 1)
    )
    fits = iter(workers.run(_estimator_fit, jobs, len(rows.X) * count))
    return [list(itertools.islice(fits, count)) for _ in rows.X]


def _candidate_readouts(
    X: Any, trainings: list[Training], label: str = "", tick: Callable[[], Any] = nothing
) -> list[Fit]:
    from _two_numbers.fitting.readouts import fit_readouts

    refuse_own_means(X, trainings[0], _scored_rows(trainings), label)
    return fit_readouts(X, trainings, label, tick)


def _readout_fits(rows: Rows, trainings: list[Training], workers: Workers) -> list[list[Fit]]:
    if None not in rows.X:
        jobs = ((X, trainings, label) for label, X in _features(rows))
        return workers.run(_candidate_readouts, jobs, len(rows.X))
    steps = len(trainings) * (1 if trainings[0].options.tuning == "loo" else INNER_FOLDS)
    with workers.progress_bar(steps) as tick:
        return [_candidate_readouts(rows.X[None], trainings, tick=tick)]


def _score_fits(rows: Rows, trainings: list[Training]) -> Iterator[list[Fit]]:
    every = np.ones(len(rows), bool)
    for output in rows.score.values():
        score = rows.target.read_score(output.take(np.flatnonzero(every), every))
        ramps = ramps_of(score)
        yield [fit_score(score, ramps, training) for training in trainings]


def fit_candidates(
    rows: Rows, trainings: list[Training], estimator: Any, workers: Workers
) -> list[list[Fit]]:
    """For each candidate, a fit for each training: of the estimator, the score or the readouts."""
    if estimator is not None:
        return _estimator_fits(rows, trainings, estimator, workers)
    if rows.score:
        return list(_score_fits(rows, trainings))
    return _readout_fits(rows, trainings, workers)
