"""How bad input is refused, and the words that messages share."""

import importlib
import itertools
import re
import textwrap
from collections.abc import Iterable, Mapping
from typing import Any


class InputError(ValueError):
    """Input that cannot be scored. The message says what is wrong and what to do."""


def require(condition: Any, message: str) -> None:
    """Refuse the input unless `condition` holds. Options are named in `backticks`."""
    if not condition:
        raise InputError(message)


def optional(module: str, extra: str) -> Any:
    """Import a module that is not installed by default."""
    try:
        return importlib.import_module(module)
    except ImportError:
        package = module.split(".")[0]
        raise ImportError(f"{extra} needs {package}: pip install {package}") from None


def cause_of(error: Exception) -> str:
    """Another library's error in a line. Its backticks would be taken for our options."""
    return textwrap.shorten(f"{type(error).__name__}: {error}", 400).replace("`", "'")


def listing(values: Iterable[Any], most: int = 8) -> str:
    shown = [repr(str(value)[:60]) for value in itertools.islice(values, most + 1)]
    return ", ".join(shown[:most]) + (", ..." if len(shown) > most else "")


def counted(number: int, noun: str) -> str:
    return f"{number:,} {noun}" if number == 1 else f"{number:,} {noun}s"


def left_out(dropped: Mapping[str, int]) -> str:
    return "left out: " + ", ".join(f"{counted(n, 'row')} with {why}" for why, n in dropped.items())


def one_line(text: str) -> str:
    """A user's label without the control characters that would break a line or a terminal."""
    return re.sub(r"[\x00-\x1f\x7f-\x9f]", " ", text)
