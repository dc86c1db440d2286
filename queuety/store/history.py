"""The `logs` and `workflow_events` tables."""

from collections.abc import Mapping, Sequence
from datetime import datetime
from itertools import chain
from operator import itemgetter
from typing import Any, TypeVar

from ..values.rows import Event, Log, MachineEvent, Row
from . import texts
from .tx import Tx

E = TypeVar("E", Event, MachineEvent)

_LOG_COLUMNS = (*Log._fields, "created_at")
_EVENT_COLUMNS = (*Event._fields, "created_at")
_EXPENDABLE = ("input", "state_before", "context", "output", "artifacts", "chunks")
_texts = itemgetter(slice(10, None))


def add_logs(tx: Tx, logs: Sequence[Log], now: datetime) -> None:
    tx.insert_many("logs", _LOG_COLUMNS, [(*log, now) for log in logs])


def add_events(tx: Tx, events: Sequence[Event], now: datetime) -> None:
    room = tx.dialect.max_statement_bytes // 2
    if _length(events) > room:
        events = [fit(event, room) for event in events]
    tx.insert_many("workflow_events", _EVENT_COLUMNS, [(*event, now) for event in events])


def fit(event: E, room: int) -> E:
    """An event has up to four copies of the state. Where they do not fit one statement, keep what rewinding needs."""
    for column in _EXPENDABLE:
        if _length([event]) <= room:
            break
        event = event._replace(**{column: None})  # type: ignore[arg-type]
    return event


def _length(events: Sequence[Event | MachineEvent]) -> int:
    return sum(map(len, filter(None, chain.from_iterable(map(_texts, events)))))


def copy_rows(tx: Tx, table: str, rows: Sequence[Row]) -> list[int]:
    """Insert rows of an export, which all have the same columns."""
    return tx.insert_many(table, list(rows[0]), [list(row.values()) for row in rows], ids=True) if rows else []


def events_of(tx: Tx, workflow_id: int, limit: int = 2**62, offset: int = 0) -> list[Row]:
    sql = "SELECT * FROM {workflow_events:idx_timeline} WHERE workflow_id = ? ORDER BY id LIMIT ? OFFSET ?"
    return texts.expand(tx, workflow_id, tx.rows(sql, workflow_id, limit, offset))


def state_after(tx: Tx, workflow_id: int, step_index: int) -> str | None:
    """The public state as the newest pass of a step left it."""
    text: str | None = tx.value(
        "SELECT state_after FROM {workflow_events:idx_workflow} WHERE workflow_id = ? AND step_index = ?"
        " AND event IN ('step_completed', 'workflow_resumed') ORDER BY id DESC LIMIT 1",
        workflow_id,
        step_index,
    )
    return texts.resolve(tx, workflow_id, [text])[0]


def last_transition(tx: Tx, workflow_id: int) -> int:
    """The id of the event that ended a run's latest step, or 0."""
    sql = (
        "SELECT id FROM {workflow_events:idx_timeline} WHERE workflow_id = ?"
        " AND event IN ('step_completed', 'workflow_resumed') ORDER BY id DESC LIMIT 1"
    )
    return int(tx.value(sql, workflow_id) or 0)


def last_error(tx: Tx, job_id: int) -> str | None:
    sql = "SELECT error_message FROM {logs:idx_job} WHERE job_id = ? AND event = 'failed' ORDER BY id DESC LIMIT 1"
    message: str | None = tx.value(sql, job_id)
    return message


def logs(tx: Tx, filters: Mapping[str, Any], since: datetime | None = None, limit: int = 2**62) -> list[Row]:
    """The newest log rows whose columns equal `filters`, oldest first."""
    where = "".join(f" AND {column} = ?" for column in filters) + (" AND created_at >= ?" if since else "")
    sql = f"SELECT * FROM {{logs}} WHERE 1 = 1{where} ORDER BY id DESC LIMIT ?"
    return tx.rows(sql, *filters.values(), *([since] if since else []), limit)[::-1]
