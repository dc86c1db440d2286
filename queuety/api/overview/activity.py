"""How many attempts ended, and how, over time.

The log has no index on event and time together. So each time interval becomes a range of ids, which the index
on the event does serve. A range that lies in the past is counted once, and remembered.
"""

from collections import Counter
from dataclasses import dataclass
from datetime import datetime, timedelta
from itertools import pairwise

from ...runtime.core import Unit
from ...store import overview
from ...values import clock

_IDS_PER_COUNT = 50_000
_REMEMBERED = 10_000
_SETTLING = timedelta(seconds=10)
"""A row's id is taken before its commit, so the newest ranges may yet gain rows."""
COUNT_SECONDS = 0.08


@dataclass(frozen=True)
class Bucket:
    start: datetime
    completed: int
    retried: int
    buried: int
    is_counted: bool
    """False if time ran out first. The next call goes on from there."""


class Activity:
    def __init__(self) -> None:
        self._known: dict[tuple[datetime, int, int], dict[str, int]] = {}
        self._firsts: dict[datetime, int] = {}

    def buckets(self, unit: Unit, seconds: int, count: int) -> list[Bucket]:
        """The last `count` intervals of `seconds` each, oldest first. The last has not ended yet."""
        tx, width = unit.tx, timedelta(seconds=seconds)
        latest = unit.now - timedelta(seconds=int(clock.unix(unit.now)) % seconds)
        starts = [latest - width * back for back in range(count)]
        bounds = [overview.last_log(tx) + 1]
        settled = overview.first_log_since(tx, unit.now - _SETTLING) or bounds[0]
        if len(self._known) + len(self._firsts) > _REMEMBERED:
            self._known, self._firsts = {}, {}
        for start in starts:
            first = self._firsts.get(start) or overview.first_log_since(tx, start) or bounds[0]
            if first < settled:
                self._firsts[start] = first
            bounds.append(min(first, bounds[-1]))  # A replayed run brings old times with new ids.
        deadline, progressed, found = clock.monotonic() + COUNT_SECONDS, False, []
        for start, (end, first) in zip(starts, pairwise(bounds), strict=True):
            total: Counter[str] = Counter()
            is_counted = True
            for low, high in pairwise([*range(first, end, _IDS_PER_COUNT), end]):
                counts = self._known.get((start, low, high))
                if counts is None and progressed and clock.monotonic() > deadline:
                    is_counted = False
                    break
                if counts is None:
                    counts = overview.endings(tx, low, high)
                    if high <= settled:
                        self._known[start, low, high], progressed = counts, True
                total.update(counts)
            found.append(Bucket(start, total["completed"], total["failed"], total["buried"], is_counted))
        return found[::-1]


def recent(unit: Unit, seconds: int) -> Bucket:
    start, end = unit.now - timedelta(seconds=seconds), overview.last_log(unit.tx) + 1
    total = Counter(overview.endings(unit.tx, overview.first_log_since(unit.tx, start) or end, end))
    return Bucket(start, total["completed"], total["failed"], total["buried"], is_counted=True)
