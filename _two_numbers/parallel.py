"""Progress bars and work spread through joblib."""

from __future__ import annotations

import sys
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from typing import Any

from _two_numbers.arrays import nothing


@contextmanager
def progress_bar(wanted: bool | None, total: int) -> Iterator[Callable[[], Any]]:
    """Yield a function that advances a bar. By default it shows on a screen, for slow work."""
    in_notebook = type(sys.stderr).__module__.startswith("ipykernel")
    on_screen = in_notebook or (sys.stdout.isatty() and sys.stderr.isatty())
    if not (on_screen if wanted is None else wanted):
        yield nothing
        return
    from tqdm import tqdm

    with tqdm(total=total, desc="fitting", delay=0 if wanted else 2, leave=False) as bar:
        yield bar.update
