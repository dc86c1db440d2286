"""A batch's counts. They move in the commit that ends each job, and the row is written once per commit."""

from collections.abc import Iterable, Mapping, Sequence
from dataclasses import replace

from .. import store
from ..runtime.unit import Unit
from ..values import phpjson
from ..values.errors import InvalidState, NotFound
from ..values.rows import Row
from . import callbacks
from .callbacks import CATCH, FINALLY, THEN
from .dispatch import JobCall, dispatch


class Tally:
    """A locked batch."""

    def __init__(self, unit: Unit, row: Row) -> None:
        self._unit = unit
        self.id: int = row["id"]
        self.total: int = row["total_jobs"]
        self.pending: int = row["pending_jobs"]
        self.failed = dict.fromkeys(callbacks.failed_ids(row))
        self.options = callbacks.options_of(row)
        self.cancelled_at, self.finished_at = row["cancelled_at"], row["finished_at"]
        self._stored = self._columns()
        self._due: list[str] = []

    def count_success(self, job_id: int) -> None:
        self.revive(job_id)  # PHP retries a buried job without telling its batch.
        if not self.finished_at:
            self._count_down()

    def count_failure(self, job_id: int) -> None:
        if self.finished_at or job_id in self.failed:
            return
        self._due += [] if self.failed else [CATCH]
        self.failed[job_id] = None
        self._count_down()

    def revive(self, job_id: int) -> None:
        """A job that was counted as failed is pending again. A finished batch reopens, and will finish anew."""
        if job_id not in self.failed or self.cancelled_at:
            return
        del self.failed[job_id]
        self.pending += 1
        if self.finished_at:
            self.finished_at = None
            self.expect(THEN, FINALLY)
        if not self.failed:
            self.expect(CATCH)

    def finish(self) -> None:
        self.pending, self.finished_at = 0, self._unit.now
        self._due += self.closing_callbacks()

    def cancel(self) -> None:
        self.cancelled_at = self.finished_at = self._unit.now
        self._due.append(FINALLY)

    def owe(self, due: Iterable[str]) -> None:
        self._due += due

    def expect(self, *kinds: str) -> None:
        """Note the callbacks that are Python's, since PHP would pass over them in silence."""
        for kind in kinds:
            if callbacks.hook_name(self.options, kind) in self._unit.registry:
                store.batches.note_callback(self._unit.tx, self.id, kind, is_due=False)

    def closing_callbacks(self) -> list[str]:
        succeeded = not self.cancelled_at and (not self.failed or self.options.get("allow_failures"))
        return [THEN, FINALLY] if succeeded else [FINALLY]

    def lacking(self, kinds: Iterable[str]) -> list[str]:
        """The names of those of these callbacks that this process does not have."""
        names = (callbacks.hook_name(self.options, kind) for kind in kinds)
        return [name for name in names if name and name not in self._unit.registry]

    def lacking_for_failure(self) -> list[str]:
        if self.finished_at:
            return []
        closing = [THEN, FINALLY] if self.options.get("allow_failures") else [FINALLY]
        return self.lacking([CATCH] * (not self.failed) + closing * (self.pending <= 1))

    def save(self) -> None:
        columns, due, self._due = self._columns(), self._due, []
        changed = {name: value for name, value in columns.items() if value != self._stored[name]}
        self._stored = columns
        if "failed_job_ids" in changed:
            changed["failed_job_ids"] = phpjson.encode(changed["failed_job_ids"])
        if changed:
            store.batches.update(self._unit.tx, self.id, changed)
        if due and self.options:
            callbacks.schedule(self._unit, self.id, self.options, due, is_finished=bool(self.finished_at))

    def _count_down(self) -> None:
        self.pending -= 1
        if self.pending <= 0:
            self.finish()

    def _columns(self) -> Row:
        return {
            "pending_jobs": self.pending,
            "failed_jobs": len(self.failed),
            "failed_job_ids": list(self.failed),
            "cancelled_at": self.cancelled_at,
            "finished_at": self.finished_at,
        }


class Tallies:
    """The batches that a unit has locked."""

    def __init__(self, unit: Unit) -> None:
        self._unit = unit
        self._locked: dict[int, Tally | None] = {}

    def lock_all(self, ids: Iterable[int]) -> None:
        if new := set(ids) - self._locked.keys():
            self._locked |= dict.fromkeys(new)
            self._locked |= {row["id"]: Tally(self._unit, row) for row in store.batches.lock(self._unit.tx, new)}

    def lock(self, batch_id: int) -> Tally | None:
        if batch_id not in self._locked:
            self.lock_all([batch_id])
        return self._locked[batch_id]

    def flush(self) -> None:
        for tally in filter(None, self._locked.values()):
            tally.save()


def create(unit: Unit, calls: Sequence[JobCall], name: str | None, options: Mapping[str, object]) -> int:
    row = {"name": name, "total_jobs": len(calls), "pending_jobs": len(calls), "failed_job_ids": "[]"}
    batch_id = store.batches.insert(unit.tx, row | {"options": phpjson.encode(options), "created_at": unit.now})
    dispatch(unit, [replace(call, batch_id=batch_id) for call in calls])
    tally = require(unit, batch_id)
    tally.expect(*callbacks.ORDER)
    if not calls:
        tally.finish()
    return batch_id


def cancel(unit: Unit, batch_id: int, force: bool) -> bool:
    """No job's row changes here, as a batch may be huge. Each is buried when a worker comes to it."""
    tally = require(unit, batch_id)
    if tally.finished_at:
        return False
    if not force and (missing := tally.lacking([FINALLY])):
        raise InvalidState(
            f"Cancelling batch #{batch_id} calls for {missing[0]}, which this process does not have. "
            "Give it the app (--app), cancel from PHP, or force it (--force) to leave that to a worker."
        )
    tally.cancel()
    return True


def require(unit: Unit, batch_id: int) -> Tally:
    tally = unit.part(Tallies).lock(batch_id)
    if tally is None:
        raise NotFound(f"There is no batch {batch_id}. `queuety batch list` shows those that exist.")
    return tally
