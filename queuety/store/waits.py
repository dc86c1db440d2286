"""The `py_waits` table: an index of parked runs, by when their waits expire and whether they are gates.

The run's state is what counts. PHP parks and wakes runs without knowing this table, so a row holds only while
its run is at the same step and has had no newer job there.
"""

from collections.abc import Iterator, Sequence
from datetime import datetime
from typing import Any

from ..compat import markers
from . import texts
from .tx import Tx

STATUSES = ("waiting_for_signal", "waiting_for_workflows")

_PASSES_PER_READ = 50

_CURRENT_ROW = (
    "LEFT JOIN {py_waits} p ON p.workflow_id = w.id AND p.step_index = w.current_step AND NOT EXISTS"
    " (SELECT 1 FROM {jobs} j WHERE j.workflow_id = p.workflow_id AND j.step_index = p.step_index AND j.id > p.job_id)"
)


def put(tx: Tx, workflow_id: int, step_index: int, job_id: int, is_gate: bool, expires_at: datetime | None) -> None:
    values = {"step_index": step_index, "job_id": job_id, "is_gate": int(is_gate), "expires_at": expires_at}
    tx.upsert("py_waits", {"workflow_id": workflow_id} | values, keys=["workflow_id"], update=list(values))


def remove(tx: Tx, workflow_id: int) -> None:
    tx.send("DELETE FROM {py_waits} WHERE workflow_id = ?", workflow_id)


def due(tx: Tx, now: datetime, limit: int) -> list[int]:
    sql = "SELECT workflow_id FROM {py_waits:idx_expires} WHERE expires_at <= ? ORDER BY expires_at LIMIT ?"
    return tx.column(sql, now, limit)


def parked(tx: Tx, status: str, after: int, limit: int) -> Sequence[tuple[Any, ...]]:
    """The next runs with this status: each one's id, and whether it lacks a row that holds."""
    page = "SELECT id, current_step FROM {workflows:idx_status} WHERE status = ? AND id > ? ORDER BY id LIMIT ?"
    sql = f"SELECT w.id, p.workflow_id IS NULL FROM ({page}) w {_CURRENT_ROW} ORDER BY w.id"
    return tx.all(sql, status, after, limit)


def gate_count(tx: Tx) -> int:
    """How many runs wait for a person. Only those that lack a row have their state searched."""
    state = "CAST(w.state AS BINARY)" if tx.dialect.is_server else "w.state"
    at_gate = f"INSTR(SUBSTR({state}, INSTR({state}, '{markers.WAIT}')), '{markers.HUMAN_WAIT}') > 0"
    return int(
        tx.value(
            f"SELECT COUNT(*) FROM {{workflows}} w {_CURRENT_ROW} WHERE w.status = 'waiting_for_signal'"
            f" AND CASE WHEN p.workflow_id IS NULL THEN {at_gate} ELSE p.is_gate = 1 END"
        )
    )


def last_event(tx: Tx, workflow_id: int, step_index: int, event: str) -> tuple[int, datetime] | None:
    """The id and the time of a step's newest event of this kind."""
    row = tx.row(
        "SELECT id, created_at FROM {workflow_events:idx_workflow} WHERE workflow_id = ? AND step_index = ?"
        " AND event = ? ORDER BY id DESC LIMIT 1 {latest}",
        workflow_id,
        step_index,
        event,
    )
    return (row["id"], row["created_at"]) if row else None


def settled_passes(tx: Tx, workflow_id: int, step_index: int, after: int, *, states: bool) -> dict[int, str | None]:
    """By event, the state before each pass of a wait that settled after that event. Without `states`, only the last."""
    rows = tx.all(
        f"SELECT id, {'state_before' if states else 'NULL'} FROM {{workflow_events:idx_workflow}}"
        " WHERE workflow_id = ? AND step_index = ? AND id > ? AND event = 'workflow_resumed'"
        f" ORDER BY id {'' if states else 'DESC LIMIT 1'} {{latest}}",
        workflow_id,
        step_index,
        after,
    )
    return dict(zip((row[0] for row in rows), texts.resolve(tx, workflow_id, [row[1] for row in rows]), strict=True))


def settled_states(tx: Tx, workflow_id: int, step_index: int, after: int) -> Iterator[tuple[str | None, str | None]]:
    """The states before and after each pass of a wait that settled after that event."""
    sql = (
        "SELECT id, state_before, state_after FROM {workflow_events:idx_workflow} WHERE workflow_id = ?"
        " AND step_index = ? AND id > ? AND event = 'workflow_resumed' ORDER BY id LIMIT ? {latest}"
    )
    while rows := tx.rows(sql, workflow_id, step_index, after, _PASSES_PER_READ):
        yield from ((row["state_before"], row["state_after"]) for row in texts.expand(tx, workflow_id, rows))
        after = rows[-1]["id"]


def parkings(tx: Tx, workflow_id: int, step_index: int) -> int:
    """How often a run has been parked at a step."""
    sql = "SELECT COUNT(*) FROM {workflow_events:idx_workflow} WHERE workflow_id = ? AND step_index = ? AND event = ?"
    return int(tx.value(sql, workflow_id, step_index, "workflow_waiting"))
