"""Progress bars and work spread through joblib."""

from __future__ import annotations

import sys
from collections.abc import Callable, Iterable, Iterator
from contextlib import contextmanager
from numbers import Integral
from typing import Any

from _two_numbers.base.arrays import nothing
from _two_numbers.base.errors import require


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


def run_all(
    work: Callable[..., Any],
    jobs: Iterable[tuple[Any, ...]],
    total: int,
    n_jobs: int | None,
    progress: bool | None,
) -> list[Any]:
    """Call `work` on each job through joblib, taking a job only when its turn comes."""
    from joblib import Parallel, delayed

    require(n_jobs is None or (isinstance(n_jobs, Integral) and n_jobs), "`n_jobs` must not be 0")
    calls, results = (delayed(work)(*job) for job in jobs), []
    with progress_bar(progress, total) as tick:
        for result in Parallel(n_jobs, return_as="generator", pre_dispatch="n_jobs")(calls):
            results.append(result)
            tick()
    return results
