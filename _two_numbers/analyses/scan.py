"""Each of many columns as the group, and all of them crossed."""

import itertools
import math
from collections.abc import Mapping, Sequence
from dataclasses import replace

import numpy as np

from _two_numbers.analyses.evaluation import BaselineScores, Evaluation, read_together
from _two_numbers.analyses.mistakes import refuse_stacked_repeats
from _two_numbers.analyses.report import model_or_published
from _two_numbers.analyses.study import Study
from _two_numbers.base.arrays import Ints
from _two_numbers.base.errors import require
from _two_numbers.base.result import NOT_COMPUTED, WITHIN_GROUPS, Baselines, Result, Scope
from _two_numbers.fitting.baselines import GroupMeans
from _two_numbers.inputs.design import Design, with_amounts
from _two_numbers.inputs.groupings import Grouping
from _two_numbers.inputs.splits import Fold
from _two_numbers.scoring.units import held_out_whole


def _scored(study: Study, baseline: GroupMeans) -> tuple[Result, GroupMeans]:
    model = study.fit_model(baseline)
    baseline = baseline.allowing_for_time([model.output] if model else [])
    scores = BaselineScores(baseline, study.options)
    own = Evaluation(scores, model) if model else None
    result = model_or_published(scores, own, study.options.headline, over_groups=False)
    strong = scores.B_strong if result.headline.H.computed else NOT_COMPUTED
    return replace(result, baselines=Baselines(scores.B, strong)), baseline


def _crossing(design: Design, groupings: Sequence[Ints]) -> Design:
    """With the first grouping as the group, and the others crossed with it."""
    groups, *crossed = groupings
    return replace(design.regrouped(groups), crossed=(*crossed, *design.crossed))


def _grouped_by(study: Study, baseline: GroupMeans, groupings: Sequence[Grouping]) -> Result:
    def design_of(fold: Fold) -> Design:
        return _crossing(study.rows.design, [g.codes(study.rows.y, fold.fit) for g in groupings])

    result, baseline = _scored(study, baseline.with_design(design_of))
    if len(groupings) > 1:
        return result
    cut, n_groups = groupings[0].usual_form(baseline.terms.groups)
    scope = Scope(n_groups_test=n_groups, unseen_test_rows=(~baseline.seen).sum(), cut=cut)
    return replace(result, scope=scope)


def _uncut(study: Study, baseline: GroupMeans, groupings: Sequence[Grouping]) -> Result:
    """With each value as a label or, where the values hardly repeat, as an amount."""
    design = study.rows.design
    labels = [g.labels for g in groupings if g.numbers is None or g.repeats]
    labels.sort(key=np.max, reverse=True)
    if amounts := [g.numbers for g in groupings if g.numbers is not None and not g.repeats]:
        design = with_amounts(design, np.column_stack(amounts))
    design = _crossing(design, labels or [design.groups])
    return _scored(study, baseline.with_design(lambda fold: design))[0]


def _explains_the_model(result: Result) -> bool:
    """Whether the rows could be compared within these groups, and the model knew nothing there."""
    evidence = result.claim.evidence
    return (
        bool(evidence and not math.isnan(evidence.z)) and result.claim.reading not in WITHIN_GROUPS
    )


def _withheld(result: Result) -> Result:
    if result.claim.reading not in WITHIN_GROUPS:
        return result
    return replace(result, claim=replace(result.claim, reading="unresolved", withheld="columns"))


def scan_groupings(study: Study, groupings: Mapping[str, Grouping]) -> Result:
    rows, options = study.rows, study.options
    require(
        not rows.given("levels") and not rows.given("parent") and options.unseen == "global",
        "`levels`, `parent` and `unseen` describe one grouping, so a scan does not take them",
    )
    require(options.repeats == 1, "a scan uses one partition, so it does not take `repeats`")
    metric, partition = study.metric, study.partitions[0]
    units = [held_out_whole(name, each.labels, partition) for name, each in groupings.items()]
    baseline = replace(study.group_means(partition), more_units=tuple(units))
    refuse_stacked_repeats(rows, [each.labels for each in groupings.values()])
    found = {name: _grouped_by(study, baseline, [grouping]) for name, grouping in groupings.items()}
    B = {name: result.baselines.B for name, result in found.items()}
    reason = next(iter(B.values())).undefined
    require(any(each.defined for each in B.values()), f"no column can be scored: {reason}")
    # The grouping with most labels goes first: it is the one that is projected out exactly.
    finest_first = sorted(groupings.values(), key=lambda grouping: -grouping.size)
    repeating = [grouping for grouping in finest_first if grouping.size]  # a row id has no effects
    together = _grouped_by(study, baseline, repeating or finest_first[:1])
    # Knowledge of rows is claimed only if no column explains it: cut, uncut or with the others.
    cut = [[each] for each in repeating if each.numbers is not None]
    if cut and len(repeating) > 1:
        cut.append(repeating)
    uncut = (_uncut(study, baseline, some) for some in cut)
    is_claimed = any(each.claim.reading in WITHIN_GROUPS for each in (*found.values(), together))
    if is_claimed and any(
        map(_explains_the_model, itertools.chain(found.values(), [together], uncut))
    ):
        found, together = {name: _withheld(own) for name, own in found.items()}, _withheld(together)
    found = read_together(found, options)
    return Result(
        kind="scan",
        scope=Scope(
            metric=metric.name,
            lower_is_better=metric.sign < 0,
            n_test=len(partition.held),
            n_folds=None if partition.names is None else len(partition.folds),
            resampled=baseline.units and baseline.units.name,
        ),
        groupings={name: found[name] for name in metric.best_first(B)},
        together=together,
        notes=study.notes,
        settings=study.settings | {"group": ", ".join(groupings)},
    )
