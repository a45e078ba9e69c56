"""A result as the documented dict and as JSON, and such a dict of any release as a result."""

import math
from collections.abc import Iterator, Mapping
from dataclasses import Field, fields, is_dataclass, replace
from functools import cache
from types import NoneType, UnionType
from typing import Any, get_args, get_origin, get_type_hints

import numpy as np

from _two_numbers.base.errors import InputError, require
from _two_numbers.base.result import NOT_COMPUTED, Estimate, Gain, Interval, Result

_NOT_A_REPORT = "this is not a report, nor the JSON of one"


def interval_key(field: Field[Any], over_rows: bool) -> str:
    usual = field.metadata.get("interval", f"{field.name}_ci")
    return field.metadata.get("interval_over_rows", usual) if over_rows else usual


def keyed_fields(part: Any) -> Iterator[tuple[Field[Any], Any]]:
    """Yield the fields of a result or a part that have a key, those of its sections included."""
    for field in fields(part):
        value = getattr(part, field.name)
        if field.metadata.get("section"):
            yield from keyed_fields(value)
        elif isinstance(value, Estimate):
            if value.computed:
                yield field, value
        elif value is not None and field.metadata.get("key", True):
            yield field, value


# ---- Writing -------------------------------------------------------------------------------------


def keyed_values(part: Any) -> Iterator[tuple[str, Any]]:
    """Yield each key of a result or a part, with what it holds."""
    for field, value in keyed_fields(part):
        if not isinstance(value, Estimate):
            yield field.name, value
            continue
        yield field.name, value.value
        if value.interval:
            yield interval_key(field, value.over_rows), value.interval
        if value.undefined:
            yield field.metadata["undefined"], value.undefined
        if value.undefined_share is not None:
            yield field.metadata["undefined_share"], value.undefined_share


def as_plain(value: Any) -> Any:
    """A result, or anything inside one, as built-in Python values."""
    if is_dataclass(value):
        return {key: as_plain(item) for key, item in keyed_values(value)}
    if isinstance(value, Mapping):
        return {as_plain(key): as_plain(item) for key, item in value.items()}
    if isinstance(value, (list, Interval)):
        return [as_plain(item) for item in value]
    if type(value) is tuple:
        return tuple(as_plain(item) for item in value)
    return value.tolist() if isinstance(value, (np.ndarray, np.generic)) else value


def as_strict(value: Any) -> Any:
    """Plain values as JSON allows them: no NaN, and names of any type as text."""
    if isinstance(value, dict):
        return {
            str(as_strict(key) if isinstance(key, tuple) else key): as_strict(item)
            for key, item in value.items()
        }
    if isinstance(value, list):
        return [as_strict(item) for item in value]
    if isinstance(value, tuple):
        return "/".join(map(str, value))
    if isinstance(value, float):
        return value if math.isfinite(value) else None
    return value if value is None or isinstance(value, int) else str(value)


# ---- Reading -------------------------------------------------------------------------------------


@cache
def _types(kind: type) -> dict[str, Any]:
    """The type of each field, when it is not None."""
    return {
        name: next(each for each in get_args(hint) if each is not NoneType)
        if isinstance(hint, UnionType)
        else hint
        for name, hint in get_type_hints(kind).items()
    }


def _read_value(kind: Any, value: Any) -> Any:
    if kind is float:
        return math.nan if value is None else float(value)
    if kind is Interval:
        return Interval(*(_read_value(float, end) for end in value))
    if get_origin(kind) is dict:
        return {name: _read_value(get_args(kind)[1], item) for name, item in value.items()}
    if get_origin(kind) is list:
        return [_read_value(get_args(kind)[0], item) for item in value]
    return _read_part(kind, value) if is_dataclass(kind) else value


def _read_estimate(field: Field[Any], record: Mapping[str, Any]) -> Estimate:
    if field.name not in record:
        return NOT_COMPUTED
    over_rows = interval_key(field, True) in record or interval_key(field, False) not in record
    ends = record.get(interval_key(field, over_rows))
    return Estimate(
        _read_value(float, record[field.name]),
        ends and _read_value(Interval, ends),
        record.get(field.metadata.get("undefined", ""), ""),
        record.get(field.metadata.get("undefined_share", "")),
        over_rows,
    )


def _read_part(kind: Any, record: Mapping[str, Any]) -> Any:
    values = {}
    for field in fields(kind):
        own = _types(kind)[field.name]
        if field.metadata.get("section"):
            values[field.name] = _read_part(own, record)
        elif own is Estimate:
            values[field.name] = _read_estimate(field, record)
        elif field.name in record:
            values[field.name] = _read_value(own, record[field.name])
    return kind(**values)


def is_report(value: Any) -> bool:
    settings = value.get("settings") if isinstance(value, Mapping) else None
    return isinstance(settings, Mapping) and "version" in settings


def read_result(report: Any) -> Result:
    """The result behind a report that any release made or stored."""
    require(is_report(report), _NOT_A_REPORT)
    try:
        result = _read_part(Result, report)
    except (TypeError, ValueError, AttributeError) as error:
        raise InputError(f"{_NOT_A_REPORT}: {error}") from error
    return result if result.kind else _from_first_release(result)


# ---- Reports of 0.1.0 ----------------------------------------------------------------------------

_NOTE = "Made by 0.1.0, so not checked against the strong baseline or by the reading's later rules."


def _first_reading(gain: Gain) -> str:
    between, within = gain.between_cell_part, gain.within_cell_part
    if gain.CPG.side > 0 and within.side > 0:
        return "gain"
    if gain.CPG.side > 0 and between.value > max(within.value, 0):
        return "averages"
    return "worse" if gain.CPG.side < 0 else "unresolved"


def _with_claims(part: Result) -> Result:
    """A part with the claims that 0.1.0 made only in its text."""

    def each(table: dict[Any, Result] | None) -> Any:
        return table and {name: _with_claims(row) for name, row in table.items()}

    claim = replace(
        part.claim,
        resolved=part.headline.gap.side != 0 if part.claim.verdict else None,
        reading=_first_reading(part.gain) if part.gain.CPG.computed else None,
    )
    return replace(
        part,
        claim=claim,
        joint=Gain(part.CPG_joint) if part.CPG_joint.computed else None,
        candidates=each(part.candidates),
        judges=each(part.judges),
        ties=each(part.ties),
    )


def _from_first_release(old: Result) -> Result:
    lower_is_better = None if old.retention else old.scope.metric in ("rmse", "mae", "km")
    return replace(
        _with_claims(old),
        kind="judge" if old.retention else "compare" if old.candidates else "report",
        scope=replace(old.scope, lower_is_better=lower_is_better),
        selected=old.selected and _from_first_release(old.selected),
        notes=[*(old.notes or []), _NOTE],
        settings={"intervals": "percentile", **(old.settings or {})},
    )
