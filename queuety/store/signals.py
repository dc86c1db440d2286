"""The `signals` table."""

from collections.abc import Collection, Sequence
from datetime import datetime
from typing import Any

from ..values.rows import Row
from .tx import Tx


def add(tx: Tx, workflow_id: int, name: str, payload: str, now: datetime) -> int:
    return tx.insert(
        "signals", {"workflow_id": workflow_id, "signal_name": name, "payload": payload, "received_at": now}
    )


def after(tx: Tx, workflow_id: int, names: Collection[str], floor: int, most: int) -> Sequence[tuple[Any, ...]]:
    """The id, name and payload of a run's signals above an id, oldest first. The names match whatever their case."""
    sql = "SELECT id, signal_name, payload FROM {signals:idx_workflow_signal} WHERE workflow_id = ?"
    sql += " AND signal_name IN (??) AND id > ? ORDER BY id LIMIT ? {latest}"
    return tx.all(sql, workflow_id, names, floor, most)


def with_ids(tx: Tx, workflow_id: int, ids: Collection[int]) -> Sequence[tuple[Any, ...]]:
    sql = "SELECT id, signal_name, payload FROM {signals:PRIMARY} WHERE id IN (??) AND +workflow_id = ? {latest}"
    return tx.all(sql, ids, workflow_id)


def of_run(tx: Tx, workflow_id: int) -> list[Row]:
    return tx.rows("SELECT * FROM {signals} WHERE workflow_id = ? ORDER BY id", workflow_id)
