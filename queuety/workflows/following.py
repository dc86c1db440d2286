"""The events that a follower of a run gets, given its cursor and the rows that have been stored since.

A streaming step's chunks are rows of their own while it runs, and move into its event when it completes. So a cursor
holds the last event's id and, apart from that, how much of the open stream has been yielded.
"""

import zlib
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from typing import Any, Literal, NamedTuple

from ..compat.events import chunk_texts
from ..values import codec, limits
from ..values.errors import InvalidArgument
from ..values.rows import Row

EventKind = Literal["step", "item", "waiting", "chunk", "discard", "end"]

KINDS: dict[str, EventKind] = {
    "step_completed": "step",
    "workflow_resumed": "step",
    "step_item_completed": "item",
    "step_branch_completed": "item",
    "workflow_waiting": "waiting",
}
"""Both languages write these rows under the run's lock, so within a run they commit in the order of their ids.

That does not hold for `step_started`, which a claim writes.
"""


@dataclass(frozen=True)
class RunEvent:
    """Something that has happened in a run."""

    cursor: str
    """Give it as `after` to go on with the next event."""
    kind: EventKind
    step: str | None
    """The step's name. None for `end`."""
    step_index: int | None
    data: Any


class Cursor(NamedTuple):
    run_id: int
    event_id: int = 0
    step_index: int = 0
    """Of the open stream, as are the next three."""
    chunks: int = 0
    chunk_id: int = 0
    checksum: int = 0
    ending: int = 0
    """Identifies the end that has been yielded. A run that is retried has another."""

    def __str__(self) -> str:
        return "-".join(map(str, self))

    @classmethod
    def read(cls, run_id: int, text: object) -> "Cursor":
        if text is None or text == "":
            return cls(run_id)
        parts = text.strip().split("-") if isinstance(text, str) and len(text) < 200 else []
        if len(parts) != len(cls._fields) or not all(part.isdecimal() and int(part) <= limits.ID for part in parts):
            raise InvalidArgument(f"after takes the cursor of an event that follow has yielded, not {text!r:.60}.")
        if (cursor := cls(*map(int, parts))).run_id != run_id:
            raise InvalidArgument(f"This cursor belongs to workflow #{cursor.run_id}, not to #{run_id}.")
        return cursor


class Follower:
    """Each method moves the cursor as it yields."""

    def __init__(self, cursor: Cursor, step_names: Sequence[str]) -> None:
        self.cursor = cursor
        self._step_names = step_names

    def of_event(self, row: Row) -> Iterator[RunEvent]:
        """A row of `workflow_events`, after those of its chunks that have not been yielded."""
        texts = chunk_texts(row)
        if all(isinstance(text, str) for text in texts):  # The plugin stores null for each.
            if not self._has_yielded_start_of(row["step_index"], texts):
                yield from self.discard()
            for text in texts[self.cursor.chunks :]:
                yield self._chunk(row["step_index"], text, 0)
        self.cursor = Cursor(self.cursor.run_id, row["id"])
        output = codec.decode_or_text(row["output"])
        if row["step_type"] != "call":  # A durable function's call may return any value.
            output = output or {}
        yield RunEvent(str(self.cursor), KINDS[row["event"]], row["step_name"], row["step_index"], output)

    def of_chunks(self, rows: Sequence[Row]) -> Iterator[RunEvent]:
        """Rows of the open stream, beginning with the last one that has been yielded if that is still there."""
        if self.cursor.chunks and not (rows and rows[0]["id"] == self.cursor.chunk_id):
            yield from self.discard()
            return
        for row in rows[bool(self.cursor.chunks) :]:
            yield self._chunk(row["step_index"], row["content"], row["id"])

    def discard(self) -> Iterator[RunEvent]:
        before = self.cursor
        if before.chunks:
            self.cursor = Cursor(before.run_id, before.event_id)
            yield self._event("discard", before.step_index, None)

    def end(self, data: dict[str, Any], identity: object) -> Iterator[RunEvent]:
        if (ending := zlib.crc32(repr(identity).encode()) + 1) != self.cursor.ending:
            self.cursor = self.cursor._replace(ending=ending)
            yield self._event("end", None, data)

    def _has_yielded_start_of(self, step_index: int, texts: Sequence[str]) -> bool:
        before, checksum = self.cursor, 0
        for text in texts[: before.chunks]:
            checksum = _extended(checksum, text)
        return (step_index, checksum) == (before.step_index, before.checksum)

    def _chunk(self, step_index: int, text: str, chunk_id: int) -> RunEvent:
        before = self.cursor
        checksum = _extended(before.checksum, text)
        self.cursor = Cursor(before.run_id, before.event_id, step_index, before.chunks + 1, chunk_id, checksum)
        return self._event("chunk", step_index, text)

    def _event(self, kind: EventKind, step_index: int | None, data: Any) -> RunEvent:
        is_known = step_index is not None and step_index < len(self._step_names)
        name = self._step_names[step_index or 0] if is_known else None
        return RunEvent(str(self.cursor), kind, name, step_index, data)


def _extended(checksum: int, text: str) -> int:
    return zlib.crc32(f"{len(text)}:{text}".encode(errors="replace"), checksum)
