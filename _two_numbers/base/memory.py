"""How much memory this process may still take."""

import sys
from collections.abc import Iterator
from contextlib import suppress
from pathlib import Path

from _two_numbers.base.errors import require

_ALWAYS_FITS = 2**26  # bytes; asking the system would take longer than work of this size
_MEMBERSHIPS = Path("/proc/self/cgroup")
_CGROUPS = Path("/sys/fs/cgroup")
# For each controller: the files of its cap and its usage, and the prefix of its statistics.
_CGROUP_FILES = {
    "": ("memory.max", "memory.current", ""),  # version 2
    "memory": ("memory.limit_in_bytes", "memory.usage_in_bytes", "total_"),  # version 1
}


def _cgroup_rooms() -> Iterator[int]:
    """The bytes left in this process's cgroups and their ancestors. Cached files count as free.

    A container sees its own cgroup as the root.
    """
    memberships = []
    with suppress(OSError):
        memberships = _MEMBERSHIPS.read_text().splitlines()
    for line in memberships:
        _, controllers, name = line.split(":", 2)
        own = Path(name.lstrip("/"))
        for controller in _CGROUP_FILES.keys() & controllers.split(","):
            cap, usage, prefix = _CGROUP_FILES[controller]
            for folder in (_CGROUPS / controller / group for group in (own, *own.parents)):
                with suppress(OSError, ValueError):  # no such cgroup, or a cap of "max"
                    room = int((folder / cap).read_text()) - int((folder / usage).read_text())
                    stats = dict(map(str.split, (folder / "memory.stat").read_text().splitlines()))
                    cached = (stats.get(prefix + k, 0) for k in ("active_file", "inactive_file"))
                    yield room + sum(map(int, cached))


def _rooms() -> Iterator[tuple[int, str]]:
    """Yield the bytes left under each limit, and the words that name it."""
    import psutil

    yield psutil.virtual_memory().available, "free"
    if sys.platform == "linux":  # other systems have no cgroups, and do not enforce these caps
        import resource

        for room in _cgroup_rooms():
            yield room, "left under the memory cap of this container or job"
        used = psutil.Process().memory_info()
        for kind, taken, flag in (
            (resource.RLIMIT_AS, used.vms, "-v"),
            (resource.RLIMIT_DATA, used.data, "-d"),
        ):
            cap = resource.getrlimit(kind)[0]
            if cap != resource.RLIM_INFINITY:
                yield cap - taken, f"left under ulimit {flag}"


def _size(n_bytes: float) -> str:
    return f"{n_bytes / 1e9:,.1f} GB" if n_bytes >= 1e9 else f"{max(n_bytes, 0) / 1e6:,.0f} MB"


def require_memory(n_bytes: float, what: str, advice: str) -> None:
    """Refuse work that needs `n_bytes` more than this process holds, if they cannot be had.

    The message reads "<what> would need 3.2 GB of memory, and 1.1 GB is free; <advice>".
    """
    if n_bytes > _ALWAYS_FITS:
        room, limit = min(_rooms())
        require(
            n_bytes <= room,
            f"{what} would need {_size(n_bytes)} of memory, and {_size(room)} is {limit}; {advice}",
        )
