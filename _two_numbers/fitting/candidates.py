"""Each candidate's fit on every fold, made here or by workers."""

import itertools
import os
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import numpy as np

from _two_numbers.base.errors import require
from _two_numbers.base.parallel import Workers
from _two_numbers.fitting.estimators import fit_estimator
from _two_numbers.fitting.scores import fit_score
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


def _estimator_fits(
    rows: Rows, trainings: list[Training], estimator: Any, workers: Workers
) -> list[list[Fit]]:
    jobs = (
        (estimator, X, training, f"fold {number} of {len(trainings)}" + (label and f" for {label}"))
        for label, X in _features(rows)
        for number, training in enumerate(trainings, 1)
    )
    fits = iter(workers.run(fit_estimator, jobs, len(rows.X) * len(trainings)))
    return [list(itertools.islice(fits, len(trainings))) for _ in rows.X]


def _readout_fits(rows: Rows, trainings: list[Training], workers: Workers) -> list[list[Fit]]:
    from _two_numbers.fitting.readouts import fit_readouts

    if None not in rows.X:
        jobs = ((X, trainings, label) for label, X in _features(rows))
        return workers.run(fit_readouts, jobs, len(rows.X))
    steps = len(trainings) * (1 if trainings[0].options.tuning == "loo" else INNER_FOLDS)
    with workers.progress_bar(steps) as tick:
        return [fit_readouts(rows.X[None], trainings, tick=tick)]


def _score_fits(rows: Rows, trainings: list[Training]) -> Iterator[list[Fit]]:
    every = np.ones(len(rows), bool)
    for output in rows.score.values():
        score = rows.target.read_score(output.take(np.flatnonzero(every), every))
        yield [fit_score(score, training) for training in trainings]


def fit_candidates(
    rows: Rows, trainings: list[Training], estimator: Any, workers: Workers
) -> list[list[Fit]]:
    """For each candidate, a fit for each training: of the estimator, the score or the readouts."""
    if estimator is not None:
        return _estimator_fits(rows, trainings, estimator, workers)
    if rows.score:
        return list(_score_fits(rows, trainings))
    return _readout_fits(rows, trainings, workers)
