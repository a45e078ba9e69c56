"""Progress bars and work spread through joblib."""

import sys
from collections.abc import Callable, Iterable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from numbers import Integral
from typing import Any

from _two_numbers.base.arrays import nothing
from _two_numbers.base.errors import require


@dataclass(frozen=True)
class Workers:
    """How many jobs run at once, and whether a bar shows their progress."""

    n_jobs: int | None = None
    progress: bool | None = None

    def __post_init__(self) -> None:
        is_count = isinstance(self.n_jobs, Integral) and self.n_jobs
        require(self.n_jobs is None or is_count, "`n_jobs` must not be 0")

    @contextmanager
    def progress_bar(self, total: int) -> Iterator[Callable[[], Any]]:
        """Yield a function that advances a bar. By default it shows on a screen, for slow work."""
        in_notebook = type(sys.stderr).__module__.startswith("ipykernel")
        on_screen = in_notebook or (sys.stdout.isatty() and sys.stderr.isatty())
        if not (on_screen if self.progress is None else self.progress):
            yield nothing
            return
        from tqdm import tqdm

        with tqdm(total=total, desc="fitting", delay=0 if self.progress else 2, leave=False) as bar:
            yield bar.update

    def run(self, work: Callable[..., Any], jobs: Iterable[Any], total: int) -> list[Any]:
        """Call `work` with each job's arguments, taking a job only when its turn comes."""
        from joblib import Parallel, delayed

        pool = Parallel(self.n_jobs, return_as="generator", pre_dispatch="n_jobs")
        results = []
        with self.progress_bar(total) as tick:
            for result in pool(delayed(work)(*job) for job in jobs):
                results.append(result)
                tick()
        return results
