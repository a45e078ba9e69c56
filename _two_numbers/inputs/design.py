"""What a baseline may know of each row: its group, parent, crossed labels and covariates."""

from __future__ import annotations

from collections.abc import Mapping
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
import pandas as pd

from _two_numbers.base.arrays import Floats, Ints
from _two_numbers.base.errors import listing, require
from _two_numbers.base.memory import require_memory
from _two_numbers.inputs.columns import Labels, as_finite, as_labels, columns_of, kind_of, one_hot
from _two_numbers.inputs.splits import straddles
from _two_numbers.inputs.targets import MAX_CLASSES, count_of_codes


@dataclass(frozen=True)
class Design:
    """What a baseline may know of each row."""

    groups: Ints  # (n,)
    parents: Ints  # for each group, its parent counted from 1, or 0 for none
    covariates: Floats  # (n, c), with labels one-hot
    crossed: tuple[Ints, ...] = ()  # further groupings, whose effects add to the group's
    # The same covariates one by one, for fits that shrink each: codes of labels, and amounts.
    factors: tuple[Ints, ...] = ()
    amounts: tuple[Floats, ...] = ()

    @classmethod
    def of(cls, groups: Ints) -> Design:
        return cls(groups, np.zeros(groups.max() + 1, np.intp), np.empty((len(groups), 0)))

    @property
    def knows_more(self) -> bool:
        """Whether the baseline has terms besides the group."""
        return bool(self.covariates.size or self.crossed)

    def without_covariates(self) -> Design:
        return replace(self, covariates=self.covariates[:, :0], factors=(), amounts=())

    def groups_alone(self) -> Design:
        return replace(self.without_covariates(), crossed=())

    def regrouped(self, groups: Ints) -> Design:
        return replace(self, groups=groups, parents=np.zeros(groups.max() + 1, np.intp))

    def take(self, rows: Any) -> Design:
        return Design(
            self.groups[rows],
            self.parents,
            self.covariates[rows],
            tuple(codes[rows] for codes in self.crossed),
            tuple(codes[rows] for codes in self.factors),
            tuple(values[rows] for values in self.amounts),
        )


def _with_parents(design: Design, groups: Labels, parent: Labels) -> Design:
    labelled = parent.codes >= 0
    codes, parents = groups.codes[labelled], parent.codes[labelled]
    require(labelled.any(), "`parent` holds no labels")
    torn = np.unique(codes[straddles(codes, parents)])
    require(
        not torn.size,
        f"each group needs one `parent`, but {listing(groups.names[torn])} has several; "
        "key the groups by both columns",
    )
    table = design.parents.copy()
    table[codes] = parents + 1
    return replace(design, parents=table)


def _with_crossed(design: Design, frame: pd.DataFrame) -> Design:
    crossed = tuple(as_labels(column, "crossed").codes for column in columns_of(frame))
    lone = [name for name, codes in zip(frame, crossed) if codes.max() + 1 == len(frame)]
    require(
        not lone, f"no label of `crossed` {listing(lone)} occurs twice; amounts go in `covariates`"
    )
    return replace(design, crossed=crossed)


def _standardised(matrix: Floats) -> Floats:
    """In place. The first row is taken off first, so that a constant becomes exactly zero."""
    matrix -= matrix[0].copy()
    matrix -= matrix.mean(0)
    matrix /= np.where(matrix.any(0), matrix.std(0), 1)
    return matrix


def _dummies(labels: Labels) -> Floats:
    what = f"covariate {labels.title!r} with {len(labels.names):,} labels"
    require(
        len(labels.names) <= min(MAX_CLASSES, max(2, len(labels.codes) / 2)),
        f"{what} has too many to one-hot encode; pass it as `crossed`, or convert it if it "
        "holds numbers",
    )
    return one_hot(labels.codes, len(labels.names), what, "pass it as `crossed`")


def _with_covariates(design: Design, frame: pd.DataFrame) -> Design:
    factors, amounts, parts = [], [], []
    for column in columns_of(frame):
        if kind_of(column) == "labels":
            labels = as_labels(column, "covariates")
            factors.append(labels.codes)
            parts.append(_dummies(labels))
        else:
            parts.append(_standardised(as_finite(column.to_frame(), "covariate")))
            amounts.append(parts[-1][:, 0])
    # The joined matrix, and the copy that its standard deviation takes.
    require_memory(2 * sum(p.nbytes for p in parts), "the covariates", "pass labels as `crossed`")
    matrix = _standardised(np.hstack(parts))
    return replace(design, covariates=matrix, factors=tuple(factors), amounts=tuple(amounts))


def with_amounts(design: Design, amounts: Floats) -> Design:
    """With further numeric covariates, in which a blank counts as the mean."""
    amounts = _standardised(np.where(np.isfinite(amounts), amounts, np.nanmean(amounts, 0)))
    covariates = np.hstack([design.covariates, amounts])
    return replace(design, covariates=covariates, amounts=(*design.amounts, *amounts.T))


def read_design(groups: Labels, columns: Mapping[str, pd.DataFrame]) -> Design:
    """From the groups, and those of a call's other arguments that were given."""
    design = Design.of(groups.codes)
    if "parent" in columns:
        parent = as_labels(columns["parent"], "parent", complete=False)
        design = _with_parents(design, groups, parent)
    if "covariates" in columns:
        design = _with_covariates(design, columns["covariates"])
    return _with_crossed(design, columns["crossed"]) if "crossed" in columns else design


def covariate_notes(frame: pd.DataFrame) -> list[str]:
    """A sentence on the covariates that were read as amounts and could be codes for labels."""
    coded = [column.name for column in columns_of(frame) if count_of_codes(column) > 2]
    note = f"The whole numbers in {listing(coded)} were read as amounts; "
    return [note + "if they are labels, pass them as `crossed`."] if coded else []
