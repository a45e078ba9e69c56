"""Which column of predictions belongs to which axis or class.

One rule serves both. If the columns' names say which is which, they decide. If they say nothing,
the order does. If they say only part of it, the predictions are refused.
"""

from __future__ import annotations

import os
import re
import unicodedata
from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property

from _two_numbers.base.errors import InputError, listing, require
from _two_numbers.inputs.columns import spelling

_CHANCE = {"p", "pr", "prob", "probs", "proba", "probability", "logit", "logits", "class"}
_FILLERS = _CHANCE | {"pred", "preds", "predicted", "prediction", "score", "hat", "of"}
_NEGATIONS = {"not", "non", "no", "neg", "minus", "anti"}
_YES = {"1", "true", "yes", "pos", "positive"}
_NO = {"0", "-1", "false", "no", "neg", "negative"}


def words_of(name: str, signed: bool = False) -> tuple[str, ...]:
    """A name's words, numbers and symbols, without its separators, case or number format.

    A hyphen is a separator, unless `signed` makes it the sign of the number after it.
    """
    spaced = re.sub(r"(?<=[a-z])(?=[A-Z])", " ", unicodedata.normalize("NFKC", name))
    number = r"-?\d+(?:\.\d+)?" if signed else r"\d+(?:\.\d+)?"
    found = re.findall(rf"{number}|[^\W\d_]+|[<>=+#]", spaced.replace("−", "-"))
    return tuple("lon" if word == "lng" else word for word in map(spelling, found))


@dataclass(frozen=True)
class _Name:
    """A name as it was written, and the words of it that count."""

    text: str
    words: tuple[str, ...]

    @cached_property
    def joined(self) -> str:
        return _join(self.words)

    @cached_property
    def runs(self) -> set[str]:
        """Every run of neighbouring words."""
        ends = range(len(self.words) + 1)
        return {_join(self.words[start:end]) for end in ends for start in range(end)}

    @cached_property
    def telling(self) -> list[str]:
        return [word for word in self.words if word not in _FILLERS]


def _join(words: Sequence[str]) -> str:
    """Words run together, so that `non_toxic` is `nontoxic`, though `1_2` is not `12`."""
    return re.sub(r"(?<!\d) | (?!\d)", "", " ".join(words))


def _parsed(columns: Sequence[str], labels: Sequence[str]) -> tuple[list[_Name], list[_Name]]:
    signed = any(re.match(r"[-−]\d", label) for label in labels)
    return (
        [_Name(text, words_of(text, signed)) for text in columns],
        [_Name(text, words_of(text, signed)) for text in labels],
    )


def _own_parts(parts: Sequence[Sequence[str]]) -> list[Sequence[str]]:
    """Each sequence without the start and the end that all of them share. None is left empty."""
    room = max(min(map(len, parts)) - 1, 0)
    start = min(len(os.path.commonprefix([list(part) for part in parts])), room)
    end = min(len(os.path.commonprefix([list(part)[::-1] for part in parts])), room - start)
    return [part[start : len(part) - end] for part in parts]


def _own_words(names: list[_Name]) -> list[_Name]:
    parts = _own_parts([name.words for name in names])
    return [_Name(name.text, tuple(part)) for name, part in zip(names, parts)]


def _own_letters(names: list[_Name]) -> list[_Name]:
    """For names without separators, such as `px` and `py`. Numbers are never cut."""
    parts = _own_parts([re.findall(r"[-.\d]+|.", name.joined) for name in names])
    return [_Name(name.text, ("".join(part),)) for name, part in zip(names, parts)]


def _shared_start(column: _Name, label: _Name) -> int:
    """The letters by which a word of the column abbreviates the label, or the label a word."""
    if not label.joined.isalpha():
        return 0
    alike = [w for w in column.telling if w.startswith(label.joined) or label.joined.startswith(w)]
    return min(max(map(len, alike), default=0), len(label.joined))


def _named(column: _Name, labels: list[_Name], classes: bool) -> list[int]:
    """The places of the labels that a column's name could mean."""
    held = [i for i, label in enumerate(labels) if label.joined in column.runs]
    if held:  # `p_not_spam` holds `spam` too, but only as a part of `not spam`
        longest = max((labels[i] for i in held), key=lambda label: len(label.joined))
        held = [
            i
            for i in held
            if labels[i].joined == longest.joined or labels[i].joined not in longest.joined
        ]
        written = [i for i in held if labels[i].text in column.text]
        if written and len({labels[i].joined for i in held}) == 1:  # such as `A` and `A-`
            return [max(written, key=lambda i: len(labels[i].text))]
        return held
    if classes and len(labels) == 2:
        for sides in ((_NO, _YES), (_YES, _NO)):
            if all(label.joined in side for label, side in zip(labels, sides)):
                return [i for i, side in enumerate(sides) if _join(column.telling) in side]
    if not any(map(str.isalpha, column.telling)):
        return []
    least = 1 if len(column.telling) == 1 else 3  # an initial counts only if it stands alone
    return [i for i, label in enumerate(labels) if _shared_start(column, label) >= least]


def _resembles(column: _Name, label: _Name) -> bool:
    """Whether a label hides inside a word, as `normal` does in `abnormal`."""
    return len(label.joined) > 2 and any(label.joined in word for word in column.telling)


def _count_order(columns: list[_Name]) -> list[int] | None:
    """Each column's place by its number, if the names only count them, from 0 or from 1."""
    own = [column.joined for column in _own_words(columns)]
    for first in (0, 1):
        if set(own) == {str(first + i) for i in range(len(own))}:
            return [int(number) - first for number in own]
    return None


def pair_columns(columns: Sequence[str], labels: Sequence[str], classes: bool) -> list[int]:
    """The place in `labels` of each column's axis or class. There are as many of each."""
    in_order = list(range(len(labels)))
    if len(labels) == 1:
        return in_order
    whole_columns, whole_labels = _parsed(columns, labels)
    count_order = _count_order(whole_columns)
    problem = (
        f"cannot tell which of the columns {listing(columns)} belongs to which of "
        f"{listing(labels)}; name each column for one of them, or pass a bare array in that order"
    )
    hints: set[tuple[int, int]] = set()
    for trim in (_own_words, list, _own_letters):
        candidates = trim(whole_labels)
        found = [_named(column, candidates, classes) for column in trim(whole_columns)]
        if sorted(found) == [[place] for place in in_order]:
            places = [place for (place,) in found]
            # With the text classes "0" to "11", column 2 of predict_proba is the class "10".
            require(places == in_order or not (classes and count_order == in_order), problem)
            return places
        if trim is not _own_letters:
            hints |= {(i, place) for i, places in enumerate(found) for place in places}
    if count_order:
        require(count_order == in_order, problem)
        return in_order
    hints |= {
        (i, place)
        for i, column in enumerate(_own_words(whole_columns))
        for place, label in enumerate(whole_labels)
        if _resembles(column, label)
    }
    # Axes that stand in their places leave only one place for the last.
    last_axis = not classes and len(hints) == len(labels) - 1
    require(not hints or (last_axis and all(i == place for i, place in hints)), problem)
    return in_order


def _is_negated(column: _Name, label: _Name) -> bool:
    """Whether a name holds a word such as `not` that is no part of the label."""
    negations = _NEGATIONS.intersection(column.words).difference(label.words)
    is_label = len(column.telling) == 1 or _join(column.telling) == label.joined
    return bool(negations) and not is_label


def _surely_means(column: _Name, label: _Name) -> bool:
    """Whether a name that could mean a label must. The 0 in `model_0` need not, nor an initial."""
    if _shared_start(column, label) > 2 or (column.text == label.text and column.text.isalpha()):
        return bool(column.telling)
    if label.joined in column.runs and len(label.joined) > 2:
        return not re.fullmatch(r"[-.\d]+", label.joined)
    spellings = next((side for side in (_YES, _NO) if label.joined in side), {label.joined})
    marked = re.findall(rf"\b(?:{'|'.join(_CHANCE)}) (?=(?:y = )?(\S+))", " ".join(column.words))
    return not spellings.isdisjoint(marked)


def class_of_column(column: str, classes: Sequence[str]) -> int:
    """Which of two classes a single column scores: the one it names, or else the second."""
    (name,), labels = _parsed([column], classes)
    if not any(label.joined in name.runs for label in labels):  # `p_high` for `high risk`
        labels = _own_words(labels)
    found = _named(name, labels, classes=True)
    if not found and not any(_resembles(name, label) for label in labels):
        return 1
    if len(found) == 1 and not _is_negated(name, labels[found[0]]):
        if found == [1]:
            return 1
        if _surely_means(name, labels[0]):
            return 0
    raise InputError(
        f"cannot tell whether column {column!r} scores the class {classes[0]!r} or "
        f"{classes[1]!r}; name it 'p_{classes[0]}' or 'p_{classes[1]}', or give a column for each"
    )
