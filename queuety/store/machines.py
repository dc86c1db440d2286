"""The `state_machines` and `state_machine_events` tables."""

from collections.abc import Collection, Mapping, Sequence
from datetime import datetime
from typing import Any

from ..compat import markers
from ..values.rows import MachineEvent, MachineRow, Row
from . import history, keys, matching
from .jobs import OPEN
from .tx import Tx

_COLUMNS = ", ".join(MachineRow._fields)
_SUMMARY = (
    "id, name, status, current_state, definition_hash, definition_version, idempotency_key,"
    " started_at, updated_at, completed_at, failed_at"
)
_LAST_ENQUEUED = "FROM {state_machine_events:idx_machine_event} WHERE event = 'action_enqueued' AND machine_id ="
_LAST_JOB = f"(SELECT job_id {_LAST_ENQUEUED} m.id ORDER BY id DESC LIMIT 1)"
_WITHOUT_JOB = (
    "SELECT m.id FROM {state_machines} m WHERE m.status = 'running'"
    f" AND NOT EXISTS (SELECT 1 FROM {{jobs}} j WHERE j.id = {_LAST_JOB} AND j.{OPEN})"
)

RUNS_ACTION = (
    "EXISTS (SELECT 1 FROM {state_machine_events} e"
    " WHERE e.job_id = {jobs}.id AND e.event = 'action_enqueued' AND e.handler = ?)"
)
"""A test of a row of `jobs`, where all actions have the same handler."""


def insert(tx: Tx, values: Mapping[str, Any]) -> int:
    """Raises `Duplicate` if another transaction was first with the idempotency key."""
    if key := values["idempotency_key"]:
        keys.forget_spelling(tx, "machine", key)  # That of a machine that has been deleted.
        keys.remember_spelling(tx, "machine", key)
    return tx.insert("state_machines", values)


def with_key(tx: Tx, key: str) -> int | None:
    sql = "SELECT id, idempotency_key FROM {state_machines} WHERE idempotency_key = ?"
    return keys.holder(tx, "machine", key, sql)


def find(tx: Tx, ids: Collection[int], *, lock: bool = False) -> list[MachineRow]:
    sql = f"SELECT {_COLUMNS} FROM {{state_machines:PRIMARY}} WHERE id IN (??) ORDER BY id" + " {for_update}" * lock
    rows = [MachineRow(*row) for row in tx.all(sql, ids)]
    if lock and tx.dialect.is_cluster:
        keys.enter_gates(tx, {f"machine {row.id}" for row in rows})
    return rows


def get(tx: Tx, machine_id: int) -> Row | None:
    return tx.row("SELECT * FROM {state_machines} WHERE id = ?", machine_id)


def newest(tx: Tx, filters: Row, before: int | None, limit: int) -> list[Row]:
    return matching.newest(tx, "state_machines", filters, before, limit, _SUMMARY)


def unfinished_after(tx: Tx, machine_id: int, limit: int) -> list[MachineRow]:
    unfinished = "status IN ('running', 'waiting_event', 'paused')"
    sql = f"SELECT {_COLUMNS} FROM {{state_machines:PRIMARY}} WHERE id > ? AND {unfinished} ORDER BY id LIMIT ?"
    return [MachineRow(*row) for row in tx.all(sql, machine_id, limit)]


def last_jobs(tx: Tx, ids: Collection[int]) -> dict[int, int | None]:
    """For each machine, the action job that was enqueued last, by either language."""
    return dict(tx.all(f"SELECT m.id, {_LAST_JOB} FROM {{state_machines}} m WHERE m.id IN (??)", ids))


def last_enqueued(tx: Tx, machine_id: int) -> Row | None:
    return tx.row(f"SELECT job_id, event_name, input {_LAST_ENQUEUED} ? ORDER BY id DESC LIMIT 1", machine_id)


def last_transition(tx: Tx, machine_id: int) -> int:
    """The id of the event that led to the present state, or 0. It names the machine's visit to that state."""
    sql = "SELECT MAX(id) FROM {state_machine_events:idx_machine_event} WHERE machine_id = ? AND event = 'transitioned'"
    return int(tx.value(sql, machine_id) or 0)


def transition_before(tx: Tx, machine_id: int, job_id: int) -> int | None:
    """The id of the event that led to a job's state, or None for the initial state."""
    found: int | None = tx.value(
        "SELECT MAX(id) FROM {state_machine_events:idx_machine_event} WHERE machine_id = ? AND event = 'transitioned'"
        " AND id < (SELECT MIN(id) FROM {state_machine_events:idx_job} WHERE job_id = ?)",
        machine_id,
        job_id,
    )
    return found


def running_without_job(tx: Tx, after: int, limit: int) -> list[int]:
    """Running machines whose last action job has ended or is gone."""
    return tx.column(_WITHOUT_JOB + " AND m.id > ? ORDER BY m.id LIMIT ?", after, limit)


def lacks_its_job(tx: Tx, machine_id: int) -> bool:
    return bool(tx.all(_WITHOUT_JOB + " AND m.id = ?", machine_id))


def open_job_by_payload(tx: Tx, handler: str, machine_id: int) -> int | None:
    """Searches the payloads, which is slow. For a machine whose event rows have been deleted."""
    sql = f"SELECT MAX(id) FROM {{jobs:idx_handler_status}} WHERE handler = ? AND {OPEN} AND payload LIKE ?"
    found: int | None = tx.value(sql, handler, markers.action_of(machine_id) + "%")
    return found


def add_events(tx: Tx, events: Sequence[MachineEvent], now: datetime) -> None:
    room = tx.dialect.max_statement_bytes // 2
    rows = [(*history.fit(event, room), now) for event in events]
    tx.insert_many("state_machine_events", (*MachineEvent._fields, "created_at"), rows)


def events_of(tx: Tx, machine_id: int, limit: int = 2**62, offset: int = 0) -> list[Row]:
    sql = "SELECT * FROM {state_machine_events:idx_machine} WHERE machine_id = ? ORDER BY id LIMIT ? OFFSET ?"
    return tx.rows(sql, machine_id, limit, offset)


def last_with_data(tx: Tx, machine_id: int, event_id: int) -> Row | None:
    sql = (
        "SELECT id, event, state_after FROM {state_machine_events:idx_machine}"
        " WHERE machine_id = ? AND id <= ? AND state_after IS NOT NULL ORDER BY id DESC LIMIT 1"
    )
    return tx.row(sql, machine_id, event_id)


def rejection(tx: Tx, machine_id: int, event_id: int) -> Row | None:
    """The row that rejected the event which was received at `event_id`, if one did."""
    sql = (
        "SELECT event, state_after FROM {state_machine_events:idx_machine}"
        " WHERE machine_id = ? AND id > ? AND event IN ('transitioned', 'event_rejected') ORDER BY id LIMIT 1"
    )
    row = tx.row(sql, machine_id, event_id)
    return row if row and row["event"] == "event_rejected" else None


def jobs_and_logs(tx: Tx, machine_id: int) -> tuple[list[Row], list[Row]]:
    own = "(SELECT job_id FROM {state_machine_events} WHERE machine_id = ?)"
    return (
        tx.rows(f"SELECT * FROM {{jobs}} WHERE id IN {own} ORDER BY id", machine_id),
        tx.rows(f"SELECT * FROM {{logs}} WHERE job_id IN {own} ORDER BY id", machine_id),
    )
