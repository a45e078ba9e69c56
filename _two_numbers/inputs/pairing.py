"""Which column of predictions belongs to which axis or class.

One rule serves both. If the columns' names say which is which, they decide. If they say nothing,
the order does. A name that only resembles a label decides nothing: where it speaks against the
order, the predictions are refused.
"""

import itertools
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
    return tuple(map(spelling, found))


def _join(words: Sequence[str]) -> str:
    """Words run together, so that `non_toxic` is `nontoxic`, though `1_2` is not `12`."""
    return re.sub(r"(?<!\d) | (?!\d)", "", " ".join(words))


@dataclass(frozen=True)
class _Name:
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


def _parsed(texts: Sequence[str], labels: Sequence[str]) -> list[_Name]:
    signed = any(re.match(r"[-−]\d", label) for label in labels)
    return [_Name(words_of(text, signed)) for text in texts]


def _own_words(names: list[_Name]) -> list[_Name]:
    """Each name without the first and last words that all of them share. None is left empty."""
    parts = [list(name.words) for name in names]
    room = max(min(map(len, parts)) - 1, 0)
    start = min(len(os.path.commonprefix(parts)), room)
    end = min(len(os.path.commonprefix([part[::-1] for part in parts])), room - start)
    return [_Name(tuple(part[start : len(part) - end])) for part in parts]


def _shared_start(column: _Name, label: _Name) -> int:
    """The letters by which a word of the column abbreviates the label, or the label a word."""
    if not label.joined.isalpha():
        return 0
    alike = [w for w in column.telling if w.startswith(label.joined) or label.joined.startswith(w)]
    return min(max(map(len, alike), default=0), len(label.joined))


def _named(column: _Name, labels: list[_Name]) -> list[int]:
    """The places of the labels that a column spells out or, failing that, abbreviates."""
    held = {i: label.joined for i, label in enumerate(labels) if label.joined in column.runs}
    if held:  # `p_not_spam` holds `spam` too, but only as a part of `not spam`
        longest = max(held.values(), key=len)
        return [i for i, text in held.items() if text == longest or text not in longest]
    return [i for i, label in enumerate(labels) if _shared_start(column, label) >= 3]


def _resembles(column: _Name, label: _Name, two_classes: bool) -> bool:
    """Whether a name might mean a label: by an initial, inside a word, or as a yes or a no."""
    text, whole = label.joined, _join(column.telling)
    if len(text) > 2:
        inside = any(text in word for word in column.telling)
    else:
        inside = text.isalpha() and whole[1:] == text
    initial = len(column.telling) == 1 and _shared_start(column, label) > 0
    return inside or initial or (two_classes and any({text, whole} <= s for s in (_YES, _NO)))


def _places_by_prefix(columns: Sequence[str], labels: Sequence[str]) -> list[int] | None:
    """Where the columns are exactly the labels behind one prefix, as `p_A` and `p_A+` are."""
    prefix = columns[0][: max(min(map(len, columns)) - min(map(len, labels)), 0)]
    places = {prefix + label: place for place, label in enumerate(labels)}
    return [places[name] for name in columns] if sorted(places) == sorted(columns) else None


def _places_by_count(columns: list[_Name]) -> list[int] | None:
    """Where the names only count the columns, from 0 or from 1."""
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
    problem = (
        f"cannot tell which of the columns {listing(columns)} belongs to which of "
        f"{listing(labels)}; name each column for one of them, or pass a bare array in that order"
    )
    whole = _parsed(columns, labels), _parsed(labels, labels)
    own = _own_words(whole[0]), _own_words(whole[1])
    by_name, by_count = _places_by_prefix(columns, labels), _places_by_count(whole[0])
    hints: set[tuple[int, int]] = set()
    for names, known in () if by_name else (own, whole):
        found = [_named(name, known) for name in names]
        if not by_name and sorted(found) == [[place] for place in in_order]:
            by_name = [place for (place,) in found]
        hints |= {(i, place) for i, places in enumerate(found) for place in places}
    if by_name:
        # With the text classes "0" to "11", column 2 of predict_proba is the class "10".
        require(by_name == in_order or not (classes and by_count == in_order), problem)
        return by_name
    if by_count:
        require(by_count == in_order, problem)
        return in_order
    hints |= {
        (i, place)
        for (i, name), (place, label) in itertools.product(enumerate(own[0]), enumerate(own[1]))
        if _resembles(name, label, classes and len(labels) == 2)
    }
    # Axes that stand in their places leave only one place for the last.
    enough = len(hints) >= len(labels) - (0 if classes else 1)
    require(not hints or (enough and all(i == place for i, place in hints)), problem)
    return in_order


def _surely_means(column: _Name, label: _Name) -> bool:
    """Whether a name that holds a label must mean it. The 0 in `model_0` need not."""
    if _shared_start(column, label) > 2 or (column == label and label.joined.isalpha()):
        return bool(column.telling)
    if len(label.joined) > 2:
        return not re.fullmatch(r"[-.\d]+", label.joined)
    marked = re.findall(rf"\b(?:{'|'.join(_CHANCE)}) (?=(?:y = )?(\S+))", " ".join(column.words))
    return label.joined in marked


def class_of_column(column: str, classes: Sequence[str]) -> int:
    """Which of two classes a single column scores: the one it names, or else the second."""
    (name,), labels = _parsed([column], classes), _parsed(classes, classes)
    if not any(label.joined in name.runs for label in labels):  # `p_high` for `risk high`
        labels = _own_words(labels)
    named = _named(name, labels)
    found = named or [i for i, label in enumerate(labels) if _resembles(name, label, True)]
    if not found:
        return 1
    label = labels[found[0]]
    is_label = len(name.telling) == 1 or _join(name.telling) == label.joined
    is_negated = not is_label and _NEGATIONS.intersection(name.words).difference(label.words)
    is_inside = any(label.joined in word[1:] for word in name.telling)  # as in `abnormal`
    if found == [1] and not is_negated and (named or not is_inside):
        return 1
    if named == [0] and not is_negated and _surely_means(name, label):
        return 0
    raise InputError(
        f"cannot tell whether column {column!r} scores the class {classes[0]!r} or "
        f"{classes[1]!r}; name it 'p_{classes[0]}' or 'p_{classes[1]}', or give a column for each"
    )
