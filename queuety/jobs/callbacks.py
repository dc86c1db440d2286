"""A batch's callbacks: on record from the commit that makes them due, and run in order by one task.

Each is struck off once it has run, so a crash repeats at most the one in hand.
"""

from collections.abc import Collection, Mapping
from dataclasses import dataclass
from datetime import datetime
from functools import partial
from typing import Any

from .. import store
from ..runtime.core import Runtime
from ..runtime.unit import Unit
from ..values import clock, phpjson
from ..values.rows import Row, Task
from .hooks import call_hook

CALLBACKS = "batch_callbacks"

CATCH, THEN, FINALLY = ORDER = ("catch", "then", "finally")


@dataclass(frozen=True)
class Batch:
    """A row of `batches`."""

    id: int
    name: str | None
    total_jobs: int
    pending_jobs: int
    failed_jobs: int
    failed_job_ids: list[int]
    options: dict[str, Any]
    cancelled_at: datetime | None
    created_at: datetime
    finished_at: datetime | None

    @property
    def progress(self) -> int:
        """The percentage of its jobs that have ended, well or badly."""
        return 100 * max(self.total_jobs - self.pending_jobs, 0) // self.total_jobs if self.total_jobs else 100

    @property
    def finished(self) -> bool:
        return self.finished_at is not None

    @property
    def cancelled(self) -> bool:
        return self.cancelled_at is not None

    @classmethod
    def from_row(cls, row: Row) -> "Batch":
        decoded: Row = {"failed_job_ids": failed_ids(row), "options": options_of(row)}
        return cls(**clock.all_aware(row) | decoded)


def failed_ids(row: Row) -> list[int]:
    return [each for each in phpjson.as_list(phpjson.decode_or_text(row["failed_job_ids"])) if type(each) is int]


def options_of(row: Row) -> dict[str, Any]:
    return phpjson.as_map(phpjson.decode_or_text(row["options"]))


def hook_name(options: Mapping[str, Any], kind: str) -> str | None:
    name = options.get(kind)
    return name if name and isinstance(name, str) else None


def schedule(unit: Unit, batch_id: int, options: Mapping[str, Any], due: Collection[str], *, is_finished: bool) -> None:
    """Make these callbacks of a locked batch due, and make sure that a task will run them."""
    named = [kind for kind in due if hook_name(options, kind)]
    for kind in named:
        store.batches.note_callback(unit.tx, batch_id, kind, is_due=True)
    if is_finished:
        store.batches.drop_callbacks_not_due(unit.tx, batch_id)
    if not named:
        return
    # One task to a batch, or `finally` could overtake a slow `catch`.
    tasks = store.tasks.about(unit.tx, CALLBACKS, batch_id)
    if not any(is_held for _, is_held in tasks):
        for task, _ in tasks:
            store.tasks.delete(unit.tx, task.id)
        _add_task(unit, batch_id, _due(unit, batch_id, options))


def run(runtime: Runtime, task: Task) -> None:
    done = None
    while found := runtime.transact(partial(_next, task=task, done=done)):
        done, batch = found
        call_hook(runtime.registry.get(batch.options[done]), f"batch #{batch.id}", batch)


def _next(unit: Unit, task: Task, done: str | None) -> tuple[str, Batch] | None:
    for row in store.batches.lock(unit.tx, [task.subject or 0]):
        batch = Batch.from_row(row)
        if done:
            store.batches.drop_callback(unit.tx, batch.id, done)
        due = _due(unit, batch.id, batch.options)
        for kind, name in due.items():
            if name in unit.registry:
                return kind, batch
        _add_task(unit, batch.id, due)
    store.tasks.delete(unit.tx, task.id)  # Under the batch's lock, so that `schedule` cannot count on it in vain.
    return None


def _due(unit: Unit, batch_id: int, options: Mapping[str, Any]) -> dict[str, str]:
    recorded = store.batches.callbacks(unit.tx, batch_id)
    return {kind: name for kind in ORDER if recorded.get(kind) and (name := hook_name(options, kind))}


def _add_task(unit: Unit, batch_id: int, due: Mapping[str, str]) -> None:
    if due:
        unit.follow_up(Task(CALLBACKS, batch_id, needs=tuple(dict.fromkeys(due.values()))))
