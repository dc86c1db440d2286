"""How much memory this process uses and how much is free, and which jobs may start with that."""

import logging
import os
import re
import sys
from collections.abc import Iterator
from contextlib import suppress
from dataclasses import dataclass
from datetime import timedelta
from pathlib import Path

from ..jobs.attempt import Attempt
from ..runtime.core import Unit
from ..store import jobs, usage
from ..values import clock
from ..values.settings import Settings

# For each version of cgroups: its mount, the files of the limit and the use, and the cache that can be dropped.
_CGROUPS = {
    "": ("sys/fs/cgroup", "memory.max", "memory.current", "inactive_file"),
    "memory": ("sys/fs/cgroup/memory", "memory.limit_in_bytes", "memory.usage_in_bytes", "total_inactive_file"),
}

log = logging.getLogger("queuety")

_LONGEST_WAIT = timedelta(minutes=5)
"""How long a job is left for a host with more memory. Then an idle worker tries it."""
_RECHECK_SECONDS = 0.25


def used_mb() -> float:
    """Resident memory now, or its peak on systems that report only that."""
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


@dataclass
class _Profile:
    peak_mb: float
    expires: float
    is_overdue: bool | None = None


class MemoryAdmission:
    """A job does not start where there is less memory than its handler has lately needed.

    Log rows hold the peak of a whole process, so a handler's need is what that peak adds to this process. That
    overstates it for a handler that ran after one that used more, so no job is refused for ever.
    """

    def __init__(self, settings: Settings) -> None:
        self._settings = settings
        self._idle_mb = used_mb()
        self._profiles: dict[str, _Profile] = {}
        self._admitted: set[str] = set()
        self._recheck_at = 0.0
        self.refused: set[str] = set()

    def admit(self, unit: Unit, attempts: list[Attempt], *, is_alone: bool) -> list[Attempt]:
        if not self._settings.resource_admission:
            return attempts
        if clock.monotonic() > self._recheck_at:
            self._admitted, self._recheck_at = set(), clock.monotonic() + _RECHECK_SECONDS
        for handler in {attempt.job.handler for attempt in attempts} - self._admitted - self.refused:
            if self._fits(unit, handler, is_alone):
                self._admitted.add(handler)
            else:
                self.refused.add(handler)
                log.warning("Jobs of %s wait for memory: it has needed %d MB.", handler, self._peak_mb(unit, handler))
        return [each for each in attempts if each.job.handler not in self.refused] if self.refused else attempts

    def review(self, unit: Unit, *, is_alone: bool) -> None:
        if self.refused:
            self.refused = {handler for handler in self.refused if not self._fits(unit, handler, is_alone)}

    def _fits(self, unit: Unit, handler: str, is_alone: bool) -> bool:
        settings, peak = self._settings, self._peak_mb(unit, handler)
        if peak <= self._idle_mb:
            return True
        used = used_mb()
        growth = peak - (used if is_alone else self._idle_mb)
        # On its own it starts whatever this worker's limit is, or it could never run. The worker then exits.
        limit = None if is_alone else settings.worker_max_memory
        if limit and used + growth + settings.resource_memory_headroom_mb > limit:
            return False
        free = free_mb() if growth > 0 and settings.resource_system_memory_awareness else None
        if free is None or growth + settings.resource_system_memory_headroom_mb <= free:
            return True
        return is_alone and self._is_overdue(unit, handler)

    def _peak_mb(self, unit: Unit, handler: str) -> float:
        known = self._profiles.get(handler)
        if known is None or clock.monotonic() >= known.expires:
            since = unit.now - timedelta(minutes=self._settings.resource_profile_window_minutes)
            peak = usage.peak_memory_kb(unit.tx, handler, since) / 1024
            known = self._profiles[handler] = _Profile(peak, clock.monotonic() + self._settings.resource_profile_ttl)
        return known.peak_mb

    def _is_overdue(self, unit: Unit, handler: str) -> bool:
        profile = self._profiles[handler]
        if profile.is_overdue is None:
            profile.is_overdue = jobs.has_unclaimed(unit.tx, handler, unit.now - _LONGEST_WAIT)
        return profile.is_overdue
