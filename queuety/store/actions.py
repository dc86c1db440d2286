"""The `py_actions` table: who answered or steered a run, and when."""

from collections.abc import Sequence
from datetime import datetime
from typing import Any

from ..values import clock
from ..values.waits import WorkflowAction
from .tx import Tx

_COLUMNS = "id, workflow_id, action, actor, step_index, subject, gate, after_event, created_at"


def add(tx: Tx, action: Sequence[Any], now: datetime, signal_id: int | None = None) -> None:
    values = dict(zip(("workflow_id", "action", "step_index", "actor", "subject", "gate"), action, strict=True))
    sql = "SELECT MAX(id) FROM {workflow_events:idx_timeline} WHERE workflow_id = ?"
    after_event = tx.value(sql, values["workflow_id"]) or 0
    tx.insert("py_actions", values | {"signal_id": signal_id, "after_event": after_event, "created_at": now})


def of_run(tx: Tx, workflow_id: int, first_event: int = 0, last_event: int = 2**63 - 1) -> list[WorkflowAction]:
    """Those that came after the events from `first_event` to `last_event`, oldest first."""
    return _select(tx, "after_event BETWEEN ? AND ? ORDER BY after_event, id", workflow_id, first_event, last_event)


def last_at_gate(tx: Tx, workflow_id: int, gate: str) -> WorkflowAction | None:
    return next(iter(_select(tx, "gate = ? ORDER BY id DESC LIMIT 1 {latest}", workflow_id, gate)), None)


def last_retry(tx: Tx, workflow_id: int) -> WorkflowAction | None:
    return next(iter(_select(tx, "action = 'retried' ORDER BY id DESC LIMIT 1", workflow_id)), None)


def senders(tx: Tx, workflow_id: int, first_signal: int) -> dict[int, str]:
    """By the signal's id, for the signals whose sender gave a name."""
    sql = "SELECT signal_id, actor FROM {py_actions} WHERE workflow_id = ? AND signal_id >= ? AND actor IS NOT NULL"
    return dict(tx.all(sql + " {latest}", workflow_id, first_signal))


def _select(tx: Tx, tail: str, *params: Any) -> list[WorkflowAction]:
    rows = tx.rows(f"SELECT {_COLUMNS} FROM {{py_actions}} WHERE workflow_id = ? AND {tail}", *params)
    return [WorkflowAction(*clock.all_aware(row).values()) for row in rows]
