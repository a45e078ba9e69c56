"""One model, or the baseline alone, with everything that a report holds of it."""

import operator
from collections.abc import Mapping
from dataclasses import replace
from typing import Any

import numpy as np
import pandas as pd

from _two_numbers.analyses.evaluation import BaselineScores, Evaluation
from _two_numbers.analyses.study import Study
from _two_numbers.base.arrays import Floats, count_labels
from _two_numbers.base.result import (
    NOT_COMPUTED,
    Baselines,
    Details,
    Estimate,
    Interval,
    Level,
    Repeats,
    Result,
    Scope,
)
from _two_numbers.fitting.baselines import GroupMeans
from _two_numbers.fitting.predictions import Predictions, fitted_predictions
from _two_numbers.fitting.scales import as_probabilities
from _two_numbers.inputs.columns import Labels
from _two_numbers.inputs.options import Options
from _two_numbers.scoring.gain import RowGains
from _two_numbers.scoring.intervals import estimate
from _two_numbers.scoring.permutation import permutation_null


def scope_of(baseline: GroupMeans) -> Scope:
    table, partition = baseline.table, baseline.partition
    return Scope(
        metric=baseline.metric.name,
        lower_is_better=baseline.metric.sign < 0,
        oracle=baseline.rows.groups.oracle,
        n_test=len(table.y),
        n_groups_test=count_labels(table.terms.groups),
        n_groups_effective=table.effective_groups,
        n_rows_within=(table.size_of_cell > 1).sum(),
        unseen_test_rows=(~baseline.seen).sum(),
        n_folds=None if partition.names is None else len(partition.folds),
        resampled=baseline.units and baseline.units.name,
    )


def _both_averages(baseline: GroupMeans, guess: Floats, known: float) -> tuple[Estimate, Estimate]:
    """Under folds, a score as a mean over them and on all their rows. One of the two is known."""
    table, score = baseline.table, baseline.metric.score
    if baseline.partition.names is None:
        return NOT_COMPUTED, NOT_COMPUTED
    if table.strata.any():
        return Estimate(known), Estimate(score(table.y, guess))
    return Estimate(score(table.y, guess, table.fold)), Estimate(known)


def baselines_of(baseline: GroupMeans, scores: BaselineScores) -> Baselines:
    group_alone = NOT_COMPUTED
    if baseline.terms.knows_more:
        alone = baseline.with_design(lambda fold: baseline.rows.design.groups_alone())
        group_alone = scores.score(alone.predict()[baseline.kept])
    averages = _both_averages(baseline, baseline.predict(), scores.B.value)
    return Baselines(scores.B, scores.B_strong, group_alone, *averages)


def _details(study: Study, baseline: GroupMeans, evaluation: Evaluation) -> Details:
    model, table = evaluation.model, baseline.table
    details = Details(*_both_averages(baseline, model.for_metric, evaluation.h_draws.estimate))
    if model.fits:
        full = model.full
        if baseline.metric.needs_probabilities:
            full = as_probabilities(full, 0.5 / len(study.rows))
        details = replace(details, H_full=evaluation.scores.score(full))
    if evaluation.why_no_gain:
        return details
    if model.source == "pred":
        own, overall = (((table.y - p) ** 2).sum() for p in (model.full, baseline.overall))
        details = replace(details, pred_loses_to_mean=own > overall)
    if model.source == "estimator" and model.scaled:
        details = replace(details, CPG_alone=evaluation.gains_of(table.aligned(model.alone)).CPG)
    if study.options.n_perm and table.cluster is None:
        null_95, p = permutation_null(evaluation.for_claims(evaluation.gains), study.options.n_perm)
        details = replace(details, null_95=null_95, null_p=p)
    return replace(
        details,
        CPG_pooled=evaluation.gains.over_all_axes(),
        CPG_seen=evaluation.gains.on_seen_groups(),
        within_correlation=evaluation.gains.within_correlation(),
        CPG_recalibrated=evaluation.best_gains.recalibrated(),
    )


def _level(baseline: GroupMeans, labels: Labels, full: Floats | None, options: Options) -> Result:
    """One level of the resolution profile. Its baseline keeps the main one's other terms."""
    design = baseline.rows.design.regrouped(labels.codes + 1)  # 0 is no label
    finer = baseline.with_design(lambda fold: design)
    fine = finer.table.take(baseline.kept)
    kept = fine.seen & (fine.terms.groups > 0) & (fine.size_of_cell >= options.min_cell)
    scope = Scope(oracle=labels.oracle, n_test=kept.sum(), n_cells=count_labels(fine.cell[kept]))
    if not kept.any():
        return Result(scope=scope)
    fine = replace(fine.take(kept), trains_on_all_others=False)
    main = replace(fine, reduced=baseline.table.reduced[kept])
    overall = replace(fine, reduced=baseline.overall[kept])
    B, B_group = (
        Estimate(baseline.metric.score(fine.y, guess[kept], fine.strata))
        for guess in (finer.predict()[baseline.kept], baseline.predict())
    )
    level = Level(*(Estimate(overall.share_of(table.squares)) for table in (fine, main)))
    result = Result(scope=scope, baselines=Baselines(B, B_group=B_group), level=level)
    if full is None:
        return result
    over_main, over_level = (
        RowGains(t, full[kept], fine.terms.groups, options) for t in (main, fine)
    )
    between = estimate(over_main.draws.map(operator.sub, over_main.draws_in_cells), options)
    return replace(
        result,
        gain=replace(over_main.split, CPG=Estimate(over_main.CPG.value), between_cell_part=between),
        details=Details(CPG_recalibrated=over_level.recalibrated()),
        level=replace(
            level,
            error_ratio_full=Estimate(overall.share_of(main.squares - over_main.terms)),
            CPG_fixed_predictions=Estimate(fine.share_of(over_level.terms)),
        ),
    )


def _repeats(study: Study, model: Predictions | None) -> Repeats:
    B, CPG = [], []
    for partition in study.partitions:
        baseline = study.group_means(partition)
        B.append(BaselineScores(baseline, study.options).score(baseline.predict()).value)
        if model:
            full = fitted_predictions(baseline, model.fits, model.source).full
            CPG.append(baseline.table.share_of(baseline.table.gains(full)))

    def median_and_range(values: list[float]) -> tuple[Any, Any]:
        if not values:
            return None, None
        return np.median(values), Interval(np.min(values), np.max(values))

    return Repeats(len(B), *median_and_range(B), *median_and_range(CPG))


def predictions_frame(baseline: GroupMeans, columns: Mapping[str, Floats | None]) -> pd.DataFrame:
    """The held-out table as users get it, with these predictions among its columns."""
    rows, table, names = baseline.rows, baseline.table, baseline.partition.names
    frame = {"group": rows.groups.names[table.terms.groups], "seen": table.seen}
    frame["fold"] = table.fold if names is None else names[table.fold]
    if rows.clusters:
        frame["cluster"] = rows.clusters.names[rows.clusters.codes[table.rows]]
    strong, labels = baseline.predict(strong=True), rows.target.labels
    columns = {"y": table.y, "reduced": table.reduced, **columns, "strong": strong}
    for name, values in columns.items():
        if values is not None:
            for label, column in zip(labels, values.T):
                frame[f"{name}_{label}" if len(labels) > 1 else name] = column
    return pd.DataFrame(frame, index=pd.Index(table.rows, name="row")).sort_index()


def _model_columns(study: Study, model: Predictions | None) -> dict[str, Floats | None]:
    if model is None:
        return {}
    if model.source == "pred":
        return {"full": model.full}
    names = {"score": "score", "estimator": "alone", "readouts": "standard"}
    name = "pred" if study.rows.pred else names[model.source]
    return {"full": model.full, "joint": model.joint, name: model.alone}


def model_or_published(
    scores: BaselineScores, own: Evaluation | None, headline: float | None, over_groups: bool = True
) -> Result:
    """What there is to set against the baseline: a model, a published score, both or neither."""
    if own:
        return own.result(headline, over_groups=over_groups)
    return Result() if headline is None else scores.against_published(headline)


def score_report(study: Study, baseline: GroupMeans, model: Predictions | None) -> Result:
    """Score the baseline and any model on the held-out rows, and say what may be claimed."""
    baseline = baseline.allowing_for_time([model.output] if model else [])
    options, scores = study.options, BaselineScores(baseline, study.options)
    own = Evaluation(scores, model) if model else None
    result, full = model_or_published(scores, own, options.headline), None
    if own:
        result = replace(result, pairing=own.model.pairing, details=_details(study, baseline, own))
        full = None if own.why_no_gain else own.model.full
    levels = study.rows.levels.items()
    return replace(
        result,
        kind="report",
        scope=scope_of(baseline),
        baselines=baselines_of(baseline, scores),
        repeats=_repeats(study, model) if len(study.partitions) > 1 else None,
        profile={name: _level(baseline, labels, full, options) for name, labels in levels} or None,
        notes=study.notes,
        settings=study.settings,
        predictions=predictions_frame(baseline, _model_columns(study, model)),
    )
