"""What an analysis finds. Each field is the key of that name in docs/keys.md.

A field that is None, or an `Estimate` that was not computed, has no key in the report.
"""

from __future__ import annotations

import math
from dataclasses import dataclass, field, replace
from typing import Any, NamedTuple

from _two_numbers.base.errors import counted

EXCEEDS, REACHES = "H exceeds B", "B reaches H"
WITHIN_GROUPS = ("gain", "signal")  # the readings that credit knowledge of single rows
MIN_GROUPS = 20  # the fewest groups that are resampled, or recalibrated, whole


class Interval(NamedTuple):
    low: float
    high: float

    @property
    def defined(self) -> bool:
        return math.isfinite(self.low) and math.isfinite(self.high)

    @property
    def side(self) -> int:
        """1 for an interval above zero, -1 for one below, and 0 for any other."""
        return int(self.low > 0) - int(self.high < 0) if self.defined else 0


@dataclass(frozen=True)
class Estimate:
    """A value, its interval if one was asked for, and why the value is NaN if it is."""

    value: float
    interval: Interval | None = None
    undefined: str = ""
    undefined_share: float | None = None  # of the resamples, where a report gives it
    over_rows: bool = True  # or over questions or tasks, for which CPG's interval has another key
    computed: bool = True

    @property
    def defined(self) -> bool:
        return math.isfinite(self.value)

    @property
    def side(self) -> int:
        """The side of zero on which the whole interval lies, or 0."""
        return self.interval.side if self.interval else 0


NOT_COMPUTED = Estimate(math.nan, computed=False)


def _estimate(**keys: str) -> Any:
    """An estimate with other keys than `<name>_ci` for its interval, or with more of them."""
    return field(default=NOT_COMPUTED, metadata=keys)


def _section(kind: type) -> Any:
    """A group of fields whose keys stand beside those of its owner."""
    return field(default_factory=kind, metadata={"section": True})


@dataclass(frozen=True)
class Scope:
    """What was scored."""

    metric: str | None = None
    lower_is_better: bool | None = None
    oracle: bool | None = None
    n: int | None = None
    n_tasks: int | None = None
    n_test: int | None = None
    n_questions: int | None = None
    n_models: int | None = None
    n_groups_test: int | None = None
    n_groups_effective: float | None = None
    n_cells: int | None = None
    n_rows_within: int | None = None
    unseen_test_rows: int | None = None
    n_folds: int | None = None
    cut: bool | None = None
    resampled: str | None = None


@dataclass(frozen=True)
class Baselines:
    """What the group alone scores."""

    B: Estimate = _estimate(undefined="B_undefined", undefined_share="ci_scores_undefined_share")
    B_strong: Estimate = NOT_COMPUTED
    B_group: Estimate = NOT_COMPUTED
    B_folds: Estimate = NOT_COMPUTED
    B_pooled: Estimate = NOT_COMPUTED


@dataclass(frozen=True)
class Headline:
    """What the model scores, and its gaps to the baselines."""

    H_computed: Estimate = NOT_COMPUTED
    H: Estimate = _estimate(undefined="H_undefined")
    gap: Estimate = NOT_COMPUTED
    gap_strong: Estimate = NOT_COMPUTED
    RDR: Estimate = NOT_COMPUTED


@dataclass(frozen=True)
class Gain:
    """CPG, its split, and its intervals over whole groups."""

    CPG: Estimate = _estimate(
        interval="CPG_ci",
        interval_over_rows="CPG_ci_rows",
        undefined="CPG_undefined",
        undefined_share="ci_rows_undefined_share",
    )
    between_cell_part: Estimate = _estimate(interval="between_ci")
    within_cell_part: Estimate = _estimate(interval="within_ci")
    CPG_ci_groups: Interval | None = None
    ci_groups_undefined_share: float | None = None
    CPG_ci_jackknife: Interval | None = None


@dataclass(frozen=True)
class Evidence:
    """The reason for a reading: the better readout's gain, on the rows that are no copies."""

    n_test: int
    n_comparisons: int
    z: float
    within_r2: Estimate = NOT_COMPUTED
    gain: Gain = _section(Gain)

    @property
    def bound(self) -> float:
        """The most that the model could add: the larger upper end of CPG and `within_r2`."""
        intervals = self.gain.CPG.interval, self.within_r2.interval
        return max(ends.high if ends and ends.defined else math.inf for ends in intervals)


@dataclass(frozen=True)
class Claim:
    """What may be said: of H against B, and of knowledge below the group."""

    verdict: str | None = None
    resolved: bool | None = None
    lead_withheld: str | None = None
    n_copies: int | None = None
    reading: str | None = None
    withheld: str | None = None
    evidence: Evidence | None = None

    @property
    def leads(self) -> bool:
        """Whether H is resolved above B."""
        return self.verdict == EXCEEDS and bool(self.resolved)

    def without_lead(self, why: str) -> Claim:
        return replace(self, resolved=False, lead_withheld=why)


@dataclass(frozen=True)
class Choices:
    """What was chosen on training rows: one value, or under folds a list with one for each."""

    alpha_additive: Any = None
    alpha_joint: Any = None
    alpha_at_edge: Any = None
    best_readout: Any = None
    combination: Any = None
    weights: Any = None


@dataclass(frozen=True)
class Remarks:
    """What was out of the ordinary in a model's ready predictions."""

    n_no_class: int | None = None
    pred_in_percent: bool | None = None


@dataclass(frozen=True)
class Details:
    """More of one model, which only a full report holds."""

    H_folds: Estimate = NOT_COMPUTED
    H_pooled: Estimate = NOT_COMPUTED
    H_full: Estimate = NOT_COMPUTED
    pred_loses_to_mean: bool | None = None
    CPG_alone: Estimate = NOT_COMPUTED
    CPG_pooled: Estimate = NOT_COMPUTED
    CPG_seen: Estimate = NOT_COMPUTED
    within_correlation: Estimate = NOT_COMPUTED
    CPG_recalibrated: Estimate = NOT_COMPUTED
    null_95: float | None = None
    null_p: float | None = None


@dataclass(frozen=True)
class Level:
    """The errors at one level of the resolution profile."""

    error_ratio: Estimate = NOT_COMPUTED
    error_ratio_group: Estimate = NOT_COMPUTED
    error_ratio_full: Estimate = NOT_COMPUTED
    CPG_fixed_predictions: Estimate = NOT_COMPUTED


@dataclass(frozen=True)
class Candidate:
    """One of several candidates or judges: its differences from the first, and its name's parts."""

    H_vs_first: Estimate = NOT_COMPUTED
    CPG_vs_first: Estimate = NOT_COMPUTED
    model: Any = None
    layer: Any = None


@dataclass(frozen=True)
class TaskCounts:
    """A model's tasks, by what may be claimed on each."""

    n_above: int | None = None
    n_below: int | None = None
    n_unresolved: int | None = None
    n_gain: int | None = None


@dataclass(frozen=True)
class Repeats:
    """B and CPG over several partitions into folds."""

    n: int
    B_median: float
    B_range: Interval
    CPG_median: float | None = None
    CPG_range: Interval | None = None


@dataclass(frozen=True)
class Retention:
    """A judge's votes, by why they were left out."""

    votes: int
    human_ties: int
    missing: int
    judge_ties: int
    retained: int

    def __str__(self) -> str:
        return (
            f"{self.retained:,} of {counted(self.votes, 'vote')} retained; left out: "
            f"{self.human_ties:,} human ties, {self.missing:,} missing, "
            f"{self.judge_ties:,} judge ties"
        )


@dataclass(frozen=True)
class HalfSplit:
    gap: float
    pair_majority: float


@dataclass(frozen=True)
class Quintile:
    n: int
    strength_gap: float
    H: float
    B: float


@dataclass(frozen=True)
class Triads:
    n: int
    n_votes: int
    RDR_judge: float
    RDR_second_human: float


@dataclass(frozen=True)
class Result:
    """A report, or a part of one: a candidate, a level, a column, a task or a judge."""

    kind: str | None = None
    scope: Scope = _section(Scope)
    baselines: Baselines = _section(Baselines)
    headline: Headline = _section(Headline)
    gain: Gain = _section(Gain)
    CPG_joint: Estimate = NOT_COMPUTED
    joint: Gain | None = None
    claim: Claim = _section(Claim)
    choices: Choices = _section(Choices)
    pairing: dict[str, str] | None = None
    remarks: Remarks = _section(Remarks)
    details: Details = _section(Details)
    repeats: Repeats | None = None
    level: Level = _section(Level)
    profile: dict[Any, Result] | None = None
    # compare
    candidate: Candidate = _section(Candidate)
    candidates: dict[Any, Result] | None = None
    models: dict[Any, Result] | None = None  # of by_task too
    selected_names: list[Any] | None = None
    selected: Result | None = None
    # scan
    groupings: dict[str, Result] | None = None
    together: Result | None = None
    # by_task
    task_counts: TaskCounts = _section(TaskCounts)
    tasks: dict[Any, Result] | None = None
    skipped: dict[Any, str] | None = None
    published_only: list[Any] | None = None
    data_only: list[Any] | None = None
    # judge_report
    retention: Retention | None = None
    half_split: HalfSplit | None = None
    quintiles: list[Quintile] | None = None
    ties: dict[str, Result] | None = None
    triads: Triads | None = None
    judges: dict[Any, Result] | None = None
    # a whole report
    notes: list[str] | None = None
    dropped_rows: dict[str, int] | None = None
    settings: dict[str, Any] | None = None
    predictions: Any = field(default=None, compare=False, metadata={"key": False})
