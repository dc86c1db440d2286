"""Serves a lane line by line, where each concurrency group is a line and the jobs without one are another.

The lines take turns, and one that a limit holds back is not read at all. A line that has just got work takes every
second turn, the latest first, so that its first job need not wait for a round of thousands of others.
"""

import heapq
from collections import Counter, OrderedDict
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from datetime import datetime
from itertools import islice, zip_longest

from ..store import claims, jobs, lines
from ..store.keys import fold
from ..store.tx import Tx
from ..values import clock
from .line_search import LineSearch

_MOST_LINES = 128
"""How many lines' first jobs are read in one round trip."""
_MOST_JOBS = 1024
_USUAL_SECONDS = 0.002
"""Reading the head of a line takes less, unless it is read past other jobs."""


@dataclass(slots=True, eq=False)
class _Line:
    group: str | None
    cursor: int = 0
    head: int = 0
    """The first id of its last turn, which is where it goes back to if a limit refuses that."""
    is_drained: bool = False
    """Its last turn took all that it had."""
    most: int = _MOST_JOBS
    """How many jobs its next turn may have. Those that its group's limit refuses are locked for nothing."""

    def go_back(self, to: int) -> None:
        self.cursor, self.is_drained = min(self.cursor, to), False


class Turns:
    def __init__(self, place: tuple[str, int], wanted: claims.Wanted, interval: float) -> None:
        self._place = place
        self.search = LineSearch(*place, interval)
        self._round: OrderedDict[str | None, _Line] = OrderedDict()
        self._new: dict[_Line, None] = {}
        """Lines of the round that have yet to have a turn, the latest last."""
        self._is_new_next = True
        self._held: dict[str | None, _Line] = {}
        """Lines that are out of the round, since a limit holds them back."""
        self._held_until: list[tuple[datetime, str]] = []
        self._held_while_full: set[str] = set()
        self._emptied: set[str | None] = set()
        """Lines that looked empty while some jobs were excluded. They are read again when an exclusion ends."""
        self._handed_out: dict[int, _Line] = {}
        self._full: set[str] = set()
        self._wanted = claims.Wanted(wanted.handlers)
        self.want(wanted)

    @property
    def is_over(self) -> bool:
        """The lane has no groups any more."""
        return self.search.found_no_group and not self.search.is_urgent and self._round.keys() <= {None}

    def want(self, wanted: claims.Wanted) -> None:
        of_groups = {each for each in wanted.exclusions if each.column == "concurrency_group"}
        full, others = {fold(each.name) for each in of_groups}, wanted.exclusions - of_groups
        refused = full - self._full
        for line, count in Counter(self._handed_out.values()).items():
            if line.group is not None and fold(line.group) in refused:
                line.go_back(line.head)
                line.most = max(2, count // 2)
        for group in [each for each in self._held_while_full if fold(each) not in full]:
            self._held_while_full.remove(group)
            self._round[group] = self._held.pop(group)
        if self._wanted.exclusions - others:
            for each in (*self._round, *self._held, *self._emptied):
                self._add(each, 0)
            self._emptied.clear()
        self._full, self._wanted = full, wanted._replace(exclusions=others)

    def hold(self, group: str, until: datetime) -> None:
        """Leave out a line that has just been refused."""
        if line := self._round.get(group):
            line.go_back(line.head)
            self._held[group] = self._remove(line)
            heapq.heappush(self._held_until, (until, group))

    def start_over(self) -> None:
        """Rewind the cursors, since jobs that they have passed may be free again."""
        for line in self._handed_out.values():
            line.go_back(0)
        self.search.sweep_now()

    def put_back(self, ids: Iterable[int]) -> None:
        """These were not taken, so their lines keep their turn."""
        for job_id in reversed(list(ids)):
            if line := self._handed_out.get(job_id):
                line.go_back(job_id)
                if job_id == line.head and line.group in self._round:
                    self._round.move_to_end(line.group, last=False)

    def next_ids(self, tx: Tx, now: datetime, count: int) -> list[int]:
        """Up to `count` jobs that look ready, in the order in which to start them."""
        while self._held_until and self._held_until[0][0] <= clock.precise():
            _, group = heapq.heappop(self._held_until)
            self._round[group] = self._held.pop(group)
        for arrived, start in self.search.arrivals(tx, now).items():
            self._add(arrived, start, is_new=True)
        while True:
            for found in self.search.sweep(tx, now):
                self._add(found, 0)
            if (ids := self._take_turns(tx, now, count)) or not self.search.is_urgent:
                return ids

    def _add(self, group: str | None, start: int, *, is_new: bool = False) -> None:
        line = self._round.get(group) or self._held.get(group)
        if is_new and line and line.is_drained:
            self._new[line] = None
        if line is None:
            line = self._round[group] = _Line(group)
            if is_new:
                self._new[line] = None
        line.go_back(start)

    def _remove(self, line: _Line) -> _Line:
        self._new.pop(line, None)
        return self._round.pop(line.group)

    def _take_turns(self, tx: Tx, now: datetime, count: int) -> list[int]:
        width = min(count, _MOST_LINES)
        while self._round:
            began, depth = clock.monotonic(), max(1, count // len(self._round))
            asked = {
                line: lines.head(tx, line.group, self._place, line.cursor, self._wanted, now, min(depth, line.most) + 1)
                for line in self._next_lines(width)
                if self._stays(line)
            }
            heads = {line: ids for line, answer in asked.items() if (ids := lines.ids_in(answer))}
            if len(asked) > 1 and not heads and jobs.is_paused(tx, self._place[0]):
                return []
            for line in asked.keys() - heads.keys():
                self._drop(line)
            if asked:
                # A line that a sweep has put back may have had to be read past jobs that are not ready.
                wasted = sum(line not in heads or not line.cursor for line in asked) / len(asked)
                self.search.cost += max(
                    0, wasted * (clock.monotonic() - began - tx.latency) - _USUAL_SECONDS * len(heads)
                )
            if heads:
                self._handed_out = {}
                turns = [self._serve(line, ids, min(depth, line.most)) for line, ids in islice(heads.items(), count)]
                return list(dict.fromkeys(each for ids in zip_longest(*turns) for each in ids if each))
            width = min(2 * width, _MOST_LINES) if asked else width
        return []

    def _next_lines(self, count: int) -> list[_Line]:
        new, old = islice(reversed(self._new), count), islice(self._round.values(), count)
        pairs = zip_longest(new, old) if self._is_new_next else zip_longest(old, new)
        return list(dict.fromkeys(line for pair in pairs for line in pair if line))[:count]

    def _stays(self, line: _Line) -> bool:
        """Take the line out of the round if its group is full or it has no more jobs. Tells whether it is still in."""
        if line.group is not None and self._full and fold(line.group) in self._full:
            line.is_drained = False
            self._held[line.group] = self._remove(line)
            self._held_while_full.add(line.group)
        elif line.is_drained:
            self._drop(line)
        return line.group in self._round

    def _drop(self, line: _Line) -> None:
        self._remove(line)
        if self._wanted.exclusions:
            self._emptied.add(line.group)

    def _serve(self, line: _Line, head: Sequence[int], depth: int) -> Sequence[int]:
        ids, line.most = head[:depth], min(2 * line.most, _MOST_JOBS)
        self._is_new_next = line not in self._new or line is next(iter(self._round.values()))
        self._new.pop(line, None)
        self._round.move_to_end(line.group)
        line.head, line.cursor, line.is_drained = ids[0], ids[-1] + 1, len(head) <= depth
        self._handed_out |= dict.fromkeys(ids, line)
        return ids
