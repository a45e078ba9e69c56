"""Each candidate's folds, as jobs to fit here or to send to workers."""

from __future__ import annotations

import itertools
import os
from collections.abc import Iterator, Mapping
from dataclasses import replace
from pathlib import Path
from typing import Any

import numpy as np

from _two_numbers.base.errors import require
from _two_numbers.base.parallel import run_all
from _two_numbers.fitting.estimators import fit_model, fit_score
from _two_numbers.fitting.problem import Fit, Problem
from _two_numbers.fitting.shrinkage import cross_fitted_residuals
from _two_numbers.inputs.features import Stored, portable
from _two_numbers.inputs.study import Study
from _two_numbers.inputs.targets import ready_scores


def with_residuals(problem: Problem, pooled: bool) -> Problem:
    """Under a crossed baseline, readouts and scores are fitted to its cross-fitted residuals."""
    if not problem.design.crossed:
        return problem
    residuals = [
        cross_fitted_residuals(
            problem.design, problem.y[fit], fit, problem.inner_folds(fit), pooled
        )
        for fit in (fold.fit for fold in problem.folds)
    ]
    return replace(problem, residuals=residuals)


def opened(study: Study, sources: Mapping[Any, Any]) -> Iterator[tuple[str, Any]]:
    """Yield each candidate's label and features, ready to be sent to a worker."""
    for source in sources.values() if isinstance(sources, dict) else []:
        path = source.path if isinstance(source, Stored) else source
        if isinstance(path, (str, os.PathLike)):
            require(Path(path).is_file(), f"no such file: {path}")
    for name in sources:
        source = sources[name]
        study.call.check_alignment(X={name: source})  # a lazy mapping was not opened before
        yield "" if name is None else f"candidate {name!r}", portable(source)


def model_fits(study: Study, sources: Mapping[Any, Any]) -> list[list[Fit]]:
    folds, call = study.problem.folds, study.call
    jobs = (
        (study.model, X, study.problem_of(fold), study.target, label, f"{number} of {len(folds)}")
        for label, X in opened(study, sources)
        for number, fold in enumerate(folds, 1)
    )
    fits = iter(run_all(fit_model, jobs, len(sources) * len(folds), call.n_jobs, call.progress))
    return [list(itertools.islice(fits, len(folds))) for _ in sources]


def score_fits(study: Study, problems: list[Problem], score: Any) -> list[Fit]:
    n_rows = len(study.problem.y)
    values = ready_scores(score, study.target, np.ones(n_rows, bool), np.arange(n_rows))
    return [
        fit_score(values, problem, fold, residuals, study.pooled)
        for problem in problems
        for fold, residuals in problem.folds_with_residuals()
    ]
