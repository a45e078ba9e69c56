"""A model's columns of the held-out table."""

from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import Any, Literal

import numpy as np

from _two_numbers.base.arrays import Floats, mid_ranks
from _two_numbers.base.result import Choices, Remarks
from _two_numbers.fitting.baselines import GroupMeans
from _two_numbers.fitting.scales import as_probabilities
from _two_numbers.fitting.training import Fit
from _two_numbers.inputs.outputs import Output
from _two_numbers.inputs.splits import Fold

Source = Literal["pred", "score", "estimator", "readouts"]


@dataclass(frozen=True)
class Predictions:
    source: Source  # of `full`
    alone: Floats  # the model by itself, which gives H
    full: Floats  # with the group, which gives CPG
    best: Floats  # what the reading rests on: `full`, or in each fold the better readout
    joint: Floats | None = None
    scaled: bool = True  # whether squared error makes sense for `alone`
    response: Floats | None = None  # gives H instead: a classifier's own labels, or its margins
    # Tested within groups instead of `full`, where joining it to the baseline could vary there.
    own_output: Floats | None = None
    fits: Mapping[Fold, Fit] = field(default_factory=dict)  # of every partition
    choices: Choices = Choices()
    pairing: dict[str, str] | None = None  # the user's columns -> axes or classes
    remarks: Remarks = Remarks()

    @property
    def output(self) -> Floats:
        """The model by itself, in the form that claims look at."""
        return self.alone if self.own_output is None else self.own_output

    @property
    def for_metric(self) -> Floats:
        return self.alone if self.response is None else self.response


def _own_output(baseline: GroupMeans, own: Floats) -> Floats | None:
    """Beside covariates or crossed effects, a classifier's own outputs are tested."""
    return own if baseline.terms.knows_more and baseline.rows.target.has_classes else None


def _choices(fits: list[Fit], has_folds: bool) -> Choices:
    if not has_folds:
        return fits[0].choices
    made = [name for name, value in vars(fits[0].choices).items() if value is not None]
    return Choices(**{name: [getattr(fit.choices, name) for fit in fits] for name in made})


def fitted_predictions(
    baseline: GroupMeans, fits: Mapping[Fold, Fit], source: Source
) -> Predictions:
    """Put the fits of the baseline's folds into its table."""
    own, metric = [fits[fold] for fold in baseline.partition.folds], baseline.metric

    def stacked(parts: list[Any]) -> Floats:
        return np.vstack(parts)[baseline.kept]

    def added(steps: list[Any]) -> Floats:
        return baseline.table.aligned(baseline.table.reduced + stacked(steps))

    alone, full = stacked([fit.alone for fit in own]), added([fit.step for fit in own])
    if source == "readouts" and metric.needs_probabilities:  # a ridge probe's are not quite
        alone = as_probabilities(alone, 0.5 / len(baseline.rows))
    own_output = _own_output(baseline, alone) if source == "estimator" else None
    if source == "score":
        own_output = mid_ranks(alone)
    has_joint, has_response = own[0].joint is not None, own[0].response is not None
    return Predictions(
        source,
        alone,
        full,
        best=added([fit.best for fit in own]) if has_joint else full,
        joint=added([fit.joint for fit in own]) if has_joint else None,
        scaled=own[0].scaled,
        response=stacked([fit.response for fit in own]) if has_response else None,
        own_output=own_output,
        fits=fits,
        choices=_choices(own, baseline.partition.names is not None),
    )


def ready_predictions(baseline: GroupMeans, output: Output) -> Predictions:
    rows, tested = baseline.rows, baseline.partition.tested
    if output.has_index:
        rows.check_order("pred", output.frame, tested)
    ranked = baseline.metric.ranks_classes
    read = rows.target.read_prediction(output.take(baseline.table.rows, tested), ranked)
    values, scaled, response = read.values, read.scaled, read.response
    if ranked:
        scaled = scaled and values.min() >= 0 and values.max() <= 1
        if response is not None:  # a label that is no class ranks on the wrong side of each
            response = np.where(np.isnan(response), 1 - baseline.table.y, response)
    values = baseline.table.aligned(values)
    return Predictions(
        "pred",
        alone=values,
        full=values,
        best=values,
        scaled=scaled,
        response=response,
        own_output=_own_output(baseline, values),
        pairing=None if read.remarks.n_no_class else rows.target.pairing(output) or None,
        remarks=read.remarks,
    )
