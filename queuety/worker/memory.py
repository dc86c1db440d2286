"""How much memory this process uses, and how much is free."""

import os
import re
import sys
from collections.abc import Iterator
from contextlib import suppress
from pathlib import Path

# For each version of cgroups: its mount, the files of the limit and the use, and the cache that can be dropped.
_CGROUPS = {
    "": ("sys/fs/cgroup", "memory.max", "memory.current", "inactive_file"),
    "memory": ("sys/fs/cgroup/memory", "memory.limit_in_bytes", "memory.usage_in_bytes", "total_inactive_file"),
}


def used_mb() -> float:
    """Resident memory now, or its peak on systems that tell no more."""
    try:
        return int(Path("/proc/self/statm").read_text().split()[1]) * os.sysconf("SC_PAGE_SIZE") / 2**20
    except OSError:
        if sys.platform == "win32":
            return 0
        import resource

        return resource.getrusage(resource.RUSAGE_SELF).ru_maxrss / (2**20 if sys.platform == "darwin" else 2**10)


def is_over(limit_mb: int | None) -> bool:
    return limit_mb is not None and used_mb() >= limit_mb


def free_mb(root: Path = Path("/")) -> float | None:
    """The least that the machine, or any cgroup that this process is in, has left. None where that is unknown."""
    amounts = list(_free_in_cgroups(root))
    with suppress(OSError, ValueError):
        amounts.append(_entry(root / "proc/meminfo", "MemAvailable:") * 1024)
    return max(min(amounts), 0) / 2**20 if amounts else None


def _free_in_cgroups(root: Path) -> Iterator[int]:
    try:
        memberships = re.findall(r"(?m)^\d+:(|memory):/(.*)$", (root / "proc/self/cgroup").read_text())
    except OSError:
        return
    for controller, path in memberships:
        mount, limit, use, cache = _CGROUPS[controller]
        for group in (Path(path), *Path(path).parents):
            folder = root / mount / group
            with suppress(OSError, ValueError):  # A limit of "max" is none.
                left = int((folder / limit).read_text()) - int((folder / use).read_text())
                yield left + _entry(folder / "memory.stat", cache)


def _entry(file: Path, name: str) -> int:
    words = file.read_text().split()
    return int(words[words.index(name) + 1])
