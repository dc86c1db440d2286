"""The `workflow_dependencies` table: an index from a run to those that wait for it."""

from collections.abc import Collection, Sequence
from datetime import datetime

from ..values.rows import Row
from .tx import Tx

_COLUMNS = ("waiting_workflow_id", "step_index", "dependency_workflow_id", "created_at")


def add(tx: Tx, waiter_id: int, step_index: int, ids: Sequence[int], now: datetime) -> None:
    """Add the rows that are not there yet."""
    sql = "SELECT dependency_workflow_id FROM {workflow_dependencies} WHERE waiting_workflow_id = ? AND step_index = ?"
    present = set(tx.column(sql, waiter_id, step_index))
    rows = [(waiter_id, step_index, each, now) for each in ids if each not in present]
    tx.insert_many("workflow_dependencies", _COLUMNS, rows)


def waiters_of(tx: Tx, ids: Collection[int]) -> list[int]:
    sql = "SELECT DISTINCT waiting_workflow_id FROM {workflow_dependencies} WHERE dependency_workflow_id IN (??)"
    return sorted(tx.column(sql, ids))


def satisfy(tx: Tx, waiter_id: int, completed: Collection[int], now: datetime) -> None:
    where = "waiting_workflow_id = ? AND dependency_workflow_id IN (??) AND satisfied_at IS NULL"
    if completed and (ids := _lock_skipping(tx, where, waiter_id, completed)):
        tx.update("workflow_dependencies", ids, {"satisfied_at": now})


def remove(tx: Tx, waiter_id: int) -> None:
    if ids := _lock_skipping(tx, "waiting_workflow_id = ?", waiter_id):
        tx.execute("DELETE FROM {workflow_dependencies} WHERE id IN (??)", ids)


def of_run(tx: Tx, waiter_id: int) -> list[Row]:
    return tx.rows("SELECT * FROM {workflow_dependencies} WHERE waiting_workflow_id = ? ORDER BY id", waiter_id)


def _lock_skipping(tx: Tx, where: str, *params: object) -> list[int]:
    """Passes over locked rows. PHP locks one before its waiter, so waiting would deadlock. PHP then deletes it."""
    ids = tx.column(f"SELECT id FROM {{workflow_dependencies}} WHERE {where}", *params)
    return ids and tx.column("SELECT id FROM {workflow_dependencies:PRIMARY} WHERE id IN (??) {skip_locked}", ids)
