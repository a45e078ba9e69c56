"""A benchmark: each task on its own rows, and every model's means over the tasks."""

import math
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from statistics import fmean
from typing import Any

import numpy as np

from _two_numbers.analyses.evaluation import BaselineScores, Evaluation, read_together
from _two_numbers.analyses.report import baselines_of, scope_of
from _two_numbers.analyses.study import Study
from _two_numbers.base.errors import InputError, require
from _two_numbers.base.parallel import Workers
from _two_numbers.base.result import (
    EXCEEDS,
    NOT_COMPUTED,
    REACHES,
    Baselines,
    Claim,
    Estimate,
    Gain,
    Headline,
    Result,
    Scope,
    TaskCounts,
)
from _two_numbers.inputs.columns import as_labels
from _two_numbers.inputs.options import Sampling
from _two_numbers.inputs.published import read_published
from _two_numbers.inputs.rows import Rows
from _two_numbers.inputs.splits import holds_index_pairs
from _two_numbers.inputs.targets import Classes
from _two_numbers.scoring.claim import gap, verdict
from _two_numbers.scoring.headlines import check_headline, read_headlines
from _two_numbers.scoring.intervals import estimate
from _two_numbers.scoring.metrics import Metric, mean_of
from _two_numbers.scoring.resampling import Draws, resample


def _with_shared_classes(rows: Rows) -> Rows:
    """Predictions may cover all tasks' classes, though a task lacks some."""
    if rows.kind is not Classes or not rows.pred:
        return rows
    y, pred = rows.columns["y"].iloc[:, 0], next(iter(rows.pred.values())).frame
    is_labels = pred.shape[1] == 1 and pred.iloc[:, 0].dropna().isin(y.unique()).mean() > 0.5
    if is_labels or pred.shape[1] == y.nunique():
        return replace(rows, shared_classes=Classes.read(rows.columns["y"]))
    return rows


def _studies_by_task(study: Study, task: Any) -> dict[Any, Study]:
    """Each task's name, in order of appearance, and the study of its rows."""
    require(study.options.repeats == 1, "tasks use one partition each, so they take no `repeats`")
    require(not study.rows.given("levels"), "`levels` profile one report, not tasks")
    is_pairs = holds_index_pairs(study.rows.fold_rule)
    require(not is_pairs, "with tasks, `folds` cannot be row positions")
    rows, tasks = _with_shared_classes(study.rows), as_labels(task, "task", len(study.rows))
    members = np.split(np.argsort(tasks.codes, kind="stable"), np.bincount(tasks.codes).cumsum())
    return {
        name: replace(study, rows=rows.take(positions), workers=Workers(progress=False))
        for name, positions in zip(tasks.names.tolist(), members)
    }


def _model_name(rows: Rows, name: Any) -> Any:
    if name is not None:
        return name
    return "the model" if rows.X else rows.candidates[None].title


def _score_task(task: Any, study: Study, published: Mapping[Any, float]) -> Result | str:
    """One task's baselines and models, or why it cannot be scored."""
    try:
        baseline = study.fit_baseline()
        fitted = {_model_name(study.rows, n): m for n, m in study.fit_models(baseline).items()}
        baseline = baseline.allowing_for_time([model.output for model in fitted.values()])
        scores = BaselineScores(baseline, study.options)
        require(scores.B.defined, scores.B.undefined)
        models = {
            name: Evaluation(scores, model).result(published.get(name), over_groups=False)
            for name, model in fitted.items()
        }
    except InputError as error:
        return str(error)
    for name, headline in published.items():
        check_headline(headline, study.metric, f" (for {name!r} on {task!r})")
        if name not in models:
            models[name] = scores.against_published(headline)
    return Result(
        scope=scope_of(baseline),
        baselines=baselines_of(baseline, scores),
        models=read_together(models, study.options),
        notes=study.notes,
        settings=study.settings,
    )


@dataclass(frozen=True)
class _OverTasks:
    """Means over tasks, with intervals that resample them."""

    metric: Metric
    sampling: Sampling

    def draws(self, each: Sequence[Estimate]) -> Draws:
        return resample(mean_of(np.array([[e.value] for e in each])), len(each), self.sampling)

    def score(self, each: Sequence[Estimate]) -> Estimate:
        return estimate(self.draws(each), self.sampling, bounds=self.metric.bounds)

    def gain(self, each: Sequence[Estimate]) -> Gain:
        CPG = estimate(self.draws(each), self.sampling, bounds=(-math.inf, 1))
        return Gain(replace(CPG, over_rows=False))

    def baselines(self, tasks: Sequence[Result]) -> Baselines:
        strong = fmean([task.baselines.B_strong.value for task in tasks])
        return Baselines(self.score([task.baselines.B for task in tasks]), Estimate(strong))

    def headline(self, tasks: Sequence[Result]) -> Headline:
        scores = [task.headline.H for task in tasks]
        H, B = self.draws(scores), self.draws([task.baselines.B for task in tasks])
        strong = self.draws([task.baselines.B_strong for task in tasks])
        own = [t.headline.H_computed.value for t in tasks if t.headline.H_computed.computed]
        return Headline(
            H_computed=Estimate(fmean(own)) if own else NOT_COMPUTED,
            H=self.score(scores),
            gap=gap(H, B, self.sampling),
            gap_strong=gap(H, strong, self.sampling),
        )

    def model(self, tasks: Sequence[Result]) -> Result:
        """One model's means over those of its tasks on which it has an H."""
        tasks = [task for task in tasks if task.claim.verdict]
        resolved = [task.claim.verdict for task in tasks if task.claim.resolved]
        sides = resolved.count(EXCEEDS), resolved.count(REACHES), len(tasks) - len(resolved)
        if not tasks:
            headline = Headline(H=Estimate(math.nan), gap=Estimate(math.nan))
            scope, claim, counts = Scope(n_tasks=0), Claim(resolved=False), TaskCounts(*sides)
            return Result(scope=scope, headline=headline, claim=claim, task_counts=counts)
        headline, gains = self.headline(tasks), [task for task in tasks if task.gain.CPG.defined]
        n_gain = sum(task.claim.reading == "gain" for task in gains) if gains else None
        return Result(
            scope=Scope(n_tasks=len(tasks), n_test=_total_rows(tasks)),
            baselines=self.baselines(tasks),
            headline=headline,
            gain=self.gain([task.gain.CPG for task in gains]) if gains else Gain(),
            joint=self.gain([t.CPG_joint for t in gains]) if gains and gains[0].joint else None,
            claim=verdict(headline, self.metric.sign),
            task_counts=TaskCounts(*sides, n_gain),
        )


def _total_rows(tasks: Sequence[Result]) -> int:
    return sum(task.scope.n_test or 0 for task in tasks)


def _with_model(task: Result, name: Any) -> Result:
    """A task with that model's numbers as its own, if the model has the task."""
    own = (task.models or {}).get(name, Result())
    return replace(own, scope=task.scope, baselines=task.baselines, models=task.models)


def audit_tasks(study: Study, task: Any, headline: Any) -> Result:
    require(headline is None or study.options.metric, "a `headline` needs its `metric` named")
    studies = _studies_by_task(study, task)
    published, extra = ({}, []) if headline is None else read_published(headline, list(studies))
    published, notes = read_headlines(published, study.options.metric)
    jobs = ((name, each, published.get(name, {})) for name, each in studies.items())
    outcomes = dict(zip(studies, study.workers.run(_score_task, jobs, len(studies))))
    skipped = {name: why for name, why in outcomes.items() if isinstance(why, str)}
    tasks = {name: result for name, result in outcomes.items() if name not in skipped}
    name, first = next(iter((tasks or outcomes).items()))
    require(tasks, f"no task can be scored; for {name!r}: {first}")

    every, means = list(tasks.values()), _OverTasks(studies[name].metric, study.options)
    names = dict.fromkeys(model for each in every for model in each.models)
    models = {model: means.model([_with_model(each, model) for each in every]) for model in names}
    order = means.metric.best_first({model: own.headline.gap for model, own in models.items()})
    sole = order[0] if len(order) == 1 else None
    return Result(
        kind="tasks",
        scope=Scope(
            metric=first.scope.metric,
            lower_is_better=first.scope.lower_is_better,
            oracle=first.scope.oracle,
            n_tasks=len(tasks),
            n_test=_total_rows(every),
        ),
        baselines=means.baselines(every),
        models={model: models[model] for model in order},
        tasks={name: _with_model(each, sole) for name, each in tasks.items()},
        skipped=skipped,
        published_only=extra,
        data_only=[name for name in studies if headline is not None and name not in published],
        notes=[*dict.fromkeys(note for each in every for note in each.notes), *notes],
        settings=first.settings,
    )
