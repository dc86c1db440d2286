"""A lane is one priority of one queue, read in id order from a cursor. A survey finds where each lane's jobs begin."""

from collections.abc import Collection, Mapping, Sequence
from dataclasses import dataclass, field
from datetime import datetime
from itertools import pairwise
from typing import NamedTuple

from ..store import claims
from ..store.tx import Tx
from ..values import clock
from ..values.statuses import Priority

_LONG_LANE = 200
"""From this many jobs on, it pays not to read past those that a limit holds back."""
_NO_PRIORITY = 1000
"""Beyond any that the column can hold."""

_Found = Sequence[tuple[int, int | None, int]]
"""For each priority, the first id that is due and the rows read."""


class Place(NamedTuple):
    queue: str
    priority: int


@dataclass
class Lane:
    place: Place
    cursor: int
    look_at: float
    is_long: bool
    ids: list[int] = field(default_factory=list)
    has_skipped: bool = False
    """Its cursor has been moved past the first jobs of the handlers that are excluded now."""
    fresh: bool = True
    has_more: bool = False
    """The last look stopped at its limit."""

    def __post_init__(self) -> None:
        self._as_surveyed = self.cursor, self.look_at

    def rewind(self) -> None:
        self.cursor, self.look_at = self._as_surveyed
        self.ids = []

    def unread_ids(self) -> None:
        """Drop the ids in hand, and move the cursor back to the first of them."""
        self.cursor, self.ids = min([self.cursor, *self.ids]), []

    def skip_excluded(self, tx: Tx, now: datetime, wanted: claims.Wanted, top: int) -> None:
        """The index of handlers tells where the others' jobs begin, without reading those behind a rate limit."""
        if self.has_skipped or not self.is_long or self.cursor > top:
            return
        self.has_skipped = True
        if excluded := {each.name for each in wanted.exclusions if (each.column, each.test) == ("handler", "all")}:
            others = [name for name in wanted.handlers if name not in excluded]
            first = claims.first_in_lane(tx, *self.place, others, now) if others else None
            self.cursor = max(self.cursor, top + 1 if first is None else min(first, top + 1))


class Surveyor:
    """Its surveys give new lanes, and the rows read. They read nothing of the places `with_turns`."""

    def __init__(self, handlers: Collection[str], interval: float, with_turns: Collection[Place]) -> None:
        self._handlers = handlers
        self._interval = interval
        self._with_turns = with_turns
        self.top = 0
        """The highest id of any job, at the last survey."""

    def of_queues(self, tx: Tx, now: datetime, queues: Sequence[str]) -> tuple[list[Lane], int]:
        plain = [queue for queue in queues if not self._priorities_with_turns(queue)]
        due, self.top = claims.survey(tx, plain, now)
        lanes, all_rows = [], 0
        for queue in queues:
            if queue in plain:
                starts, rows = _summary([each[1:] for each in due if plain[each.queue_position] == queue])
            else:
                starts, rows = _summary(self._between_turns(tx, now, queue, -_NO_PRIORITY))
            if rows >= claims.SURVEY_ROWS:
                first = claims.first_of_handlers(tx, self._handlers)
                starts = {} if first is None else dict.fromkeys({*map(int, Priority), *starts}, first)
            lanes += self._new_lanes(queue, starts, rows)
            all_rows += rows
        return lanes, all_rows

    def above(self, tx: Tx, now: datetime, place: Place) -> tuple[list[Lane], int]:
        """The higher priorities of its queue. Gives no lanes if they have too many jobs to tell."""
        starts, rows = _summary(self._between_turns(tx, now, *place))
        lanes = self._new_lanes(place.queue, starts, rows) if rows < claims.SURVEY_ROWS else []
        return [lane for lane in lanes if lane.place.priority > place.priority], rows

    def _between_turns(self, tx: Tx, now: datetime, queue: str, above: int) -> _Found:
        bounds = [above, *sorted(each for each in self._priorities_with_turns(queue) if each > above), _NO_PRIORITY]
        return [row for low, high in pairwise(bounds) for row in claims.survey_between(tx, queue, low, high, now)]

    def _priorities_with_turns(self, queue: str) -> list[int]:
        return [place.priority for place in self._with_turns if place.queue == queue]

    def _new_lanes(self, queue: str, starts: Mapping[int, int], rows: int) -> list[Lane]:
        later, is_long = clock.monotonic() + self._interval, rows >= _LONG_LANE
        return [
            Lane(Place(queue, each), starts.get(each, self.top + 1), 0 if each in starts else later, is_long)
            for each in sorted({*map(int, Priority), *starts, *self._priorities_with_turns(queue)}, reverse=True)
        ]


def _summary(found: _Found) -> tuple[dict[int, int], int]:
    return {priority: first for priority, first, _ in found if first is not None}, sum(rows for _, _, rows in found)
