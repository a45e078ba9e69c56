"""Several layers, models or scores on one split, one baseline and the same resamples."""

import operator
from collections.abc import Mapping
from dataclasses import replace
from typing import Any

from _two_numbers.analyses.evaluation import BaselineScores, Evaluation, read_together
from _two_numbers.analyses.report import baselines_of, predictions_frame, scope_of, score_report
from _two_numbers.analyses.study import Study
from _two_numbers.base.errors import listing, require
from _two_numbers.base.records import as_strict
from _two_numbers.base.result import Candidate, Result
from _two_numbers.fitting.baselines import GroupMeans
from _two_numbers.fitting.predictions import Predictions, fitted_predictions
from _two_numbers.scoring.claim import gap
from _two_numbers.scoring.intervals import estimate


def _names_in_order(study: Study, control: Any) -> list[Any]:
    rows, names = study.rows, list(study.rows.candidates)
    require(
        names and None not in names and not (rows.X and rows.pred),
        'one of `X`, `pred` and `score` must map names to candidates, as in {"layer 0": ..., ...}',
    )
    require(
        not rows.pred or (study.options.headline is None and not rows.given("levels")),
        "`headline` and `levels` apply to the selected candidate, and no ready `pred` is selected",
    )
    if control is None:
        return names
    require(control in names, f"the `control` must be one of the candidates: {listing(names)}")
    require(len(names) > 1, "a `control` needs another candidate beside it")
    return sorted(names, key=lambda name: name != control)


def _is_model_and_layer(name: Any) -> bool:
    return isinstance(name, tuple) and len(name) == 2


def _select(
    baseline: GroupMeans, models: Mapping[Any, Predictions]
) -> tuple[Predictions, list[Any]]:
    """The candidate of least training error in each fold, and the first partition's choices."""
    first = next(iter(models.values()))
    names = {f: min(models, key=lambda name: models[name].fits[f].error) for f in first.fits}
    fits = {fold: models[name].fits[fold] for fold, name in names.items()}
    chosen = [names[fold] for fold in baseline.partition.folds]
    return fitted_predictions(baseline, fits, first.source), chosen


def _against_first(own: Evaluation, first: Evaluation) -> Result:
    """A candidate's result, with its paired differences from the first."""
    sampling, widening = own.scores.sampling, max(own.h_widening, first.h_widening)
    candidate = Candidate(gap(own.h_draws, first.h_draws, sampling, widening))
    if not own.why_no_gain and not first.why_no_gain:
        difference = own.gains.draws.map(operator.sub, first.gains.draws)
        widening = max(own.gains.widening, first.gains.widening)
        candidate = replace(candidate, CPG_vs_first=estimate(difference, sampling, widening))
    return replace(own.result(), candidate=candidate, pairing=own.model.pairing)


def compare_candidates(study: Study, control: Any) -> Result:
    names, baseline = _names_in_order(study, control), study.fit_baseline()
    models = study.fit_models(baseline)
    timed = baseline.allowing_for_time([model.output for model in models.values()])
    scores = BaselineScores(timed, study.options)
    first, candidates = Evaluation(scores, models[names[0]]), {}
    for name in names:
        candidates[name] = own = _against_first(Evaluation(scores, models[name]), first)
        if _is_model_and_layer(name):
            named = replace(own.candidate, model=name[0], layer=name[1])
            candidates[name] = replace(own, candidate=named)
    result = Result(
        kind="compare",
        scope=scope_of(timed),
        baselines=baselines_of(baseline, scores),
        candidates=read_together(candidates, study.options),
        notes=study.notes,
        settings=study.settings
        | {"control": None if control is None else str(as_strict(names[0]))},
    )
    if study.source == "pred":  # which has no training error to select by
        columns = {f"full_{name}": models[name].full for name in names}
        return replace(result, predictions=predictions_frame(baseline, columns))

    rivals = {name: models[name] for name in (names if control is None else names[1:])}
    by_model = {}
    for model in dict.fromkeys(name[0] for name in filter(_is_model_and_layer, rivals)):
        layers = {n: rivals[n] for n in filter(_is_model_and_layer, rivals) if n[0] == model}
        best, chosen = _select(baseline, layers)
        own = _against_first(Evaluation(scores, best), first)
        by_model[model] = replace(own, selected_names=chosen)
    best, chosen = _select(baseline, rivals)
    selected = score_report(study, baseline, best)
    return replace(
        result,
        models=read_together(by_model, study.options) or None,
        selected_names=chosen,
        selected=selected,
        predictions=selected.predictions,
    )
