"""The `jobs` and `queue_states` tables, apart from claiming."""

from collections.abc import Collection, Mapping, Sequence
from dataclasses import fields
from datetime import datetime
from typing import Any

from ..values.rows import Job, NewJob, Row
from .keys import exact
from .tx import Answer, Tx

FIELDS = tuple(field.name for field in fields(Job))
COLUMNS = ", ".join(FIELDS)
OPEN = "status IN ('pending', 'processing')"

_NEW_COLUMNS = (*NewJob._fields, "created_at")
_ROWS_IN_MEMORY = 5000


def insert(tx: Tx, jobs: Sequence[NewJob], now: datetime, *, ids: bool = False) -> list[int]:
    new_ids = []
    for start in range(0, len(jobs), _ROWS_IN_MEMORY):
        rows = [(*job, now) for job in jobs[start : start + _ROWS_IN_MEMORY]]
        new_ids += tx.insert_many("jobs", _NEW_COLUMNS, rows, ids=ids)
    return new_ids


def update(tx: Tx, ids: Sequence[int], values: Mapping[str, Any]) -> None:
    """Set columns on rows that the transaction has locked."""
    tx.update("jobs", ids, values)


def get(tx: Tx, job_id: int) -> Row | None:
    return tx.row("SELECT * FROM {jobs} WHERE id = ?", job_id)


def find(tx: Tx, ids: Collection[int]) -> list[Job]:
    return [Job(*row) for row in tx.all(f"SELECT {COLUMNS} FROM {{jobs}} WHERE id IN (??) ORDER BY id", ids)]


def statuses(tx: Tx, ids: Collection[int]) -> dict[int, str]:
    return dict(tx.all("SELECT id, status FROM {jobs} WHERE id IN (??)", ids))


def lock(tx: Tx, job_id: int) -> Row | None:
    return tx.row("SELECT * FROM {jobs} WHERE id = ? {for_update}", job_id)


def delete(tx: Tx, job_id: int) -> None:
    tx.execute("DELETE FROM {jobs} WHERE id = ?", job_id)


def has_open_dependants(tx: Tx, job_id: int) -> bool:
    return bool(tx.all(f"SELECT 1 FROM {{jobs:idx_depends}} WHERE depends_on = ? AND {OPEN} LIMIT 1", job_id))


def release_dependants(tx: Tx, job_id: int) -> None:
    """For a completed job that is about to go. A job whose `depends_on` has no row is never claimed."""
    ids = tx.column("SELECT id FROM {jobs:idx_depends} WHERE depends_on = ? AND status <> 'completed'", job_id)
    if ids:
        update(tx, ids, {"depends_on": None})


def open_twin(tx: Tx, handler: str, payload_hash: str) -> int | None:
    """The open job that a unique dispatch would repeat."""
    sql = (
        f"SELECT id FROM {{jobs:idx_unique}} WHERE handler = ? AND payload_hash = ? AND {OPEN}"
        f" AND {exact(tx, 'handler')} = ? LIMIT 1 {{latest}}"
    )
    twin: int | None = tx.value(sql, handler, payload_hash, handler)
    return twin


def lock_waiting_twin(tx: Tx, job: NewJob) -> int | None:
    """The job that a debounced dispatch puts off: one like it that has not been started."""
    waiting = "status = 'pending' AND attempts = 0"
    sql = (
        f"SELECT id FROM {{jobs:idx_unique}} WHERE handler = ? AND payload_hash = ? AND {waiting}"
        f" AND {exact(tx, 'handler')} = ? AND concurrency_group = ? LIMIT 1 {{latest}}"
    )
    found = tx.value(sql, job.handler, job.payload_hash, job.handler, job.concurrency_group)
    twin: int | None = found and tx.value(f"SELECT id FROM {{jobs}} WHERE id = ? AND {waiting} {{for_update}}", found)
    return twin


def exists(tx: Tx, job_id: int) -> bool:
    """The lock keeps a purge from deleting the job before this transaction has added its dependant."""
    return bool(tx.all("SELECT 1 FROM {jobs} WHERE id = ? {for_share}", job_id))


def counts(tx: Tx, queue: str | None) -> dict[str, int]:
    if queue is None:
        return dict(tx.all("SELECT status, COUNT(*) FROM {jobs} GROUP BY status"))
    return dict(tx.all("SELECT status, COUNT(*) FROM {jobs} WHERE queue = ? GROUP BY status", queue))


def open_of_run(tx: Tx, workflow_id: int, limit: int) -> list[Row]:
    """Some of a run's open jobs, those being worked on first."""
    sql = f"SELECT * FROM {{jobs:idx_workflow}} WHERE workflow_id = ? AND {OPEN} ORDER BY reserved_at DESC, id LIMIT ?"
    return tx.rows(sql, workflow_id, limit)


def step_is_open(tx: Tx, workflow_id: int, step_index: int, other_than: int = 0) -> bool:
    sql = f"SELECT 1 FROM {{jobs:idx_workflow}} WHERE workflow_id = ? AND step_index = ? AND {OPEN} AND id <> ? LIMIT 1"
    return bool(tx.all(sql, workflow_id, step_index, other_than))


def run_is_processing(tx: Tx, workflow_id: int) -> bool:
    sql = "SELECT 1 FROM {jobs:idx_status} WHERE status = 'processing' AND workflow_id = ? LIMIT 1"
    return bool(tx.all(sql, workflow_id))


def open_payloads(tx: Tx, workflow_id: int, step_index: int) -> list[str]:
    sql = f"SELECT payload FROM {{jobs:idx_workflow}} WHERE workflow_id = ? AND step_index = ? AND {OPEN}"
    return tx.column(sql, workflow_id, step_index)


def last_of_run(tx: Tx, workflow_id: int, *, not_at_step: int = -1) -> int:
    """The highest id among a run's jobs, or 0."""
    sql = "SELECT MAX(id) FROM {jobs:idx_workflow} WHERE workflow_id = ? AND step_index <> ?"
    return int(tx.value(sql, workflow_id, not_at_step) or 0)


def completed_of_step(tx: Tx, workflow_id: int, step_index: int, after: int) -> list[Job]:
    sql = (
        f"SELECT {COLUMNS} FROM {{jobs:idx_workflow}}"
        " WHERE workflow_id = ? AND step_index = ? AND id > ? AND status = 'completed' ORDER BY id"
    )
    return [Job(*row) for row in tx.all(sql, workflow_id, step_index, after)]


def of_run(tx: Tx, workflow_id: int) -> list[Row]:
    return tx.rows("SELECT * FROM {jobs:idx_workflow} WHERE workflow_id = ? ORDER BY id", workflow_id)


def lock_open(tx: Tx, workflow_id: int) -> list[str]:
    """Keep a run's open jobs from being claimed, and return their statuses."""
    sql = "SELECT status FROM {jobs:PRIMARY} WHERE id IN (??) {for_update}"
    return [status for ids in _open_ids(tx, workflow_id) for status in tx.column(sql, ids)]


def bury_open(tx: Tx, workflow_id: int, message: str, failed_at: datetime | None) -> None:
    (message,) = tx.storable("jobs", {"error_message": message}).values()
    sql = "UPDATE {jobs:PRIMARY} SET status = 'buried', error_message = ?, failed_at = ? WHERE id IN (??) AND "
    for ids in _open_ids(tx, workflow_id):
        tx.execute(sql + OPEN, message, failed_at, ids)


def _open_ids(tx: Tx, workflow_id: int) -> list[list[int]]:
    """In pages. They are found first and then locked by primary key, so that no range of an index gets locked."""
    ids = tx.column(f"SELECT id FROM {{jobs:idx_workflow}} WHERE workflow_id = ? AND {OPEN} {{latest}}", workflow_id)
    return [ids[start : start + 5000] for start in range(0, len(ids), 5000)]


def pause_queue(tx: Tx, queue: str, now: datetime) -> None:
    values = {"queue": queue, "paused": 1, "paused_at": now}
    tx.upsert("queue_states", values, keys=["queue"], update=["paused", "paused_at"])


def resume_queue(tx: Tx, queue: str) -> None:
    tx.execute("DELETE FROM {queue_states} WHERE queue = ?", queue)


def is_paused(tx: Tx, queue: str) -> bool:
    return bool(paused_among(tx, [queue]).rows)


def paused_among(tx: Tx, queues: Collection[str]) -> Answer:
    return tx.ask("SELECT queue FROM {queue_states} WHERE queue IN (??) AND paused = 1", queues)


def has_unclaimed(tx: Tx, handler: str, due_before: datetime) -> bool:
    """Whether a job of exactly this handler was due before then, and is still pending."""
    sql = f"SELECT 1 FROM {{jobs:idx_handler_status}} WHERE handler = ? AND {exact(tx, 'handler')} = ?"
    return bool(tx.all(f"{sql} AND status = 'pending' AND available_at < ? LIMIT 1", handler, handler, due_before))
