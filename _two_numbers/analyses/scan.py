"""Each of many columns as the group, and all of them crossed."""

from collections.abc import Mapping, Sequence
from dataclasses import replace

from _two_numbers.analyses.evaluation import BaselineScores, Evaluation
from _two_numbers.analyses.study import Study
from _two_numbers.base.arrays import count_labels
from _two_numbers.base.errors import require
from _two_numbers.base.result import NOT_COMPUTED, Baselines, Result, Scope
from _two_numbers.inputs.design import Design
from _two_numbers.inputs.groupings import Grouping
from _two_numbers.inputs.splits import Fold


def _grouped_by(study: Study, groupings: Sequence[Grouping]) -> Result:
    """With the first grouping as the group, and the others crossed with it."""
    rows, headline = study.rows, study.options.headline

    def design_of(fold: Fold) -> Design:
        groups, *crossed = (grouping.codes(rows.y, fold.fit) for grouping in groupings)
        return replace(rows.design.regrouped(groups), crossed=(*crossed, *rows.design.crossed))

    baseline = study.group_means(study.partitions[0]).with_design(design_of)
    scores, model, result = (
        BaselineScores(baseline, study.options),
        study.fit_model(baseline),
        Result(),
    )
    if model:
        result = Evaluation(scores, model).result(headline, over_groups=False)
    elif headline is not None:
        result = scores.against_published(headline)
    strong = scores.B_strong if result.headline.H.computed else NOT_COMPUTED
    result = replace(result, baselines=Baselines(scores.B, strong))
    if len(groupings) > 1:
        return result
    groups = baseline.terms.groups
    scope = Scope(
        n_groups_test=count_labels(groups),
        unseen_test_rows=(~baseline.seen).sum(),
        cut=groupings[0].was_cut(groups),
    )
    return replace(result, scope=scope)


def scan_groupings(study: Study, groupings: Mapping[str, Grouping]) -> Result:
    rows, options = study.rows, study.options
    require(
        not rows.given("levels") and not rows.given("parent") and options.unseen == "global",
        "`levels`, `parent` and `unseen` describe one grouping, so a scan does not take them",
    )
    require(options.repeats == 1, "a scan uses one partition, so it does not take `repeats`")
    metric, partition = study.metric, study.partitions[0]
    found = {name: _grouped_by(study, [grouping]) for name, grouping in groupings.items()}
    B = {name: result.baselines.B for name, result in found.items()}
    reason = next(iter(B.values())).undefined
    require(any(each.defined for each in B.values()), f"no column can be scored: {reason}")
    # The grouping with most labels goes first: it is the one that is projected out exactly.
    finest_first = sorted(groupings.values(), key=lambda grouping: -grouping.size)
    repeating = [grouping for grouping in finest_first if grouping.size]  # a row id has no effects
    return Result(
        kind="scan",
        scope=Scope(
            metric=metric.name,
            lower_is_better=metric.sign < 0,
            n_test=len(partition.held),
            n_folds=None if partition.names is None else len(partition.folds),
        ),
        groupings={name: found[name] for name in metric.best_first(B)},
        together=_grouped_by(study, repeating or finest_first[:1]),
        notes=study.notes,
        settings=study.settings | {"group": ", ".join(groupings)},
    )
