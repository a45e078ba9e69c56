"""Progress bars, work spread through joblib, and the threads of BLAS."""

import importlib
import sys
import threading
from collections.abc import Callable, Iterable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from functools import cache
from numbers import Integral
from typing import Any

from _two_numbers.base.arrays import nothing
from _two_numbers.base.errors import require

_ONE_LIMIT = threading.RLock()  # BLAS's thread count is global, so its changes must not interleave


@cache
def _thread_pools(with_scipy: bool) -> Any:
    """The libraries loaded so far, which are slow to find. SciPy brings a BLAS of its own."""
    return importlib.import_module("threadpoolctl").ThreadpoolController()


@contextmanager
def one_blas_thread() -> Iterator[None]:
    with _ONE_LIMIT, _thread_pools("scipy.linalg" in sys.modules).limit(limits=1, user_api="blas"):
        yield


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
