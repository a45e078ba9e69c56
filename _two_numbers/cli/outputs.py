"""The command's output files."""

from __future__ import annotations

import importlib
import io
import os
import warnings
from collections.abc import Iterable, Mapping, Sequence
from pathlib import Path
from typing import Any

from _two_numbers.base.errors import require


def check_outputs(outputs: Sequence[str], inputs: Iterable[Any]) -> None:
    """Refuse, before the long work, a path that cannot be written or must not be."""
    require(len(set(map(os.path.realpath, outputs))) == len(outputs), "two outputs share a path")
    files = [0 if name == "-" else name for name in inputs]  # 0 is standard input, and 1 output
    for name in outputs:
        path = Path(os.path.realpath(name))
        require(path.parent.is_dir(), f"cannot write {name}: there is no folder {path.parent}")
        require(os.access(path.parent, os.W_OK), f"cannot write {name}: its folder is read-only")
        writable = not os.path.lexists(path) or (path.is_file() and os.access(path, os.W_OK))
        require(writable and not name.endswith(os.sep), f"cannot write a file at {name}")
        for file in (*files, 1) if path.exists() else ():
            role = "where the text goes" if file == 1 else "one of the inputs"
            same = os.path.exists(file) and os.path.samestat(path.stat(), os.stat(file))
            require(not same, f"{name} is {role}; write somewhere else")


def write_whole(path: Path, content: bytes) -> None:
    path = path.resolve()
    draft = path.with_name(f".two-numbers-{os.getpid()}.tmp")
    try:
        draft.write_bytes(content)
        if path.exists():
            draft.chmod(path.stat().st_mode)
        draft.replace(path)
    finally:
        draft.unlink(missing_ok=True)


def picture(R: Mapping[str, Any], path: str, notes: list[str]) -> bytes:
    from _two_numbers.render.figures import draw_report

    content = io.BytesIO()
    with warnings.catch_warnings(record=True) as caught:
        warnings.simplefilter("always", UserWarning)
        figure = draw_report(R, None, importlib.import_module("matplotlib.figure").Figure).figure
        figure.savefig(content, format=path[-3:].lower(), dpi=300)
    notes += [f"in the figure: {warning.message}" for warning in caught[:1]]  # such as no glyph
    return content.getvalue()
