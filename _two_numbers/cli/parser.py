"""How the command's flags are parsed, and how messages name them."""

import argparse
import re
from typing import Any, NoReturn

from _two_numbers.base.errors import InputError, require


class _Once(argparse.Action):
    """Store a flag's value. To give it twice, or empty, would drop something in silence."""

    def __call__(self, parser: Any, namespace: Any, value: Any, flag: str | None = None) -> None:
        require(getattr(namespace, self.dest) is None, f"{flag} is given twice; join with commas")
        require(value != "", f"{flag or 'FILE'} is empty")
        setattr(namespace, self.dest, value)


class Parser(argparse.ArgumentParser):
    """A parser whose flags are given once and in full, and whose errors are `InputError`."""

    def __init__(self, prog: str, usage: str, description: str, epilog: str) -> None:
        raw = argparse.RawDescriptionHelpFormatter
        super().__init__(prog, usage, description, epilog, formatter_class=raw, allow_abbrev=False)
        self.register("action", None, _Once)

    def error(self, message: str) -> NoReturn:
        if "expected one" in message:
            message += "; write --flag=VALUE if it starts with a dash"
        raise InputError(f"{message} (see {self.prog} --help)")


def float_list(text: str) -> list[float]:
    try:
        return [float(part) for part in text.split(",")]
    except ValueError:
        raise argparse.ArgumentTypeError(f"{text!r} is not a list of numbers") from None


def vote_map(text: str) -> dict[str, str]:
    pairs = [part.rpartition("=") for part in text.split(",")]
    votes = {word: meaning for word, equals, meaning in pairs if equals}
    if len(votes) < len(pairs):
        raise argparse.ArgumentTypeError("give each spelling once, as in 1=a,2=b,0=tie")
    return votes


def as_flags(message: str) -> str:
    """A message with its `options` written as the command's flags."""

    def flag(option: str) -> str:
        name, _, value = option.partition("=")
        name = {"g": "group", "X": "features"}.get(name, name).replace("_", "-")
        switches = {"": f"--{name}", "True": f"--{name}", "False": f"--no-{name}"}
        return switches.get(value, f"--{name} {value}")

    return re.sub(r"`([^`]+)`", lambda found: " ".join(map(flag, found[1].split(", "))), message)
