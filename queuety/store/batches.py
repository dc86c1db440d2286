"""The `batches` table, and `py_callbacks`: the callbacks that Python has yet to call. Both are written under the
lock of the batch's row."""

from collections.abc import Collection, Mapping
from typing import Any

from ..values.rows import Row
from . import keys
from .tx import Tx


def insert(tx: Tx, values: Mapping[str, Any]) -> int:
    return tx.insert("batches", values)


def get(tx: Tx, batch_id: int) -> Row | None:
    return tx.row("SELECT * FROM {batches} WHERE id = ?", batch_id)


def lock(tx: Tx, ids: Collection[int]) -> list[Row]:
    rows = tx.rows("SELECT * FROM {batches:PRIMARY} WHERE id IN (??) ORDER BY id {for_update}", ids)
    if tx.dialect.is_cluster:
        keys.enter_gates(tx, {f"batch {row['id']}" for row in rows})
    return rows


def cancelled(tx: Tx, ids: Collection[int]) -> list[int]:
    return tx.column("SELECT id FROM {batches:PRIMARY} WHERE id IN (??) AND cancelled_at IS NOT NULL", ids)


def job_counts(tx: Tx, batch_id: int) -> dict[str, int]:
    return dict(tx.all("SELECT status, COUNT(*) FROM {jobs:idx_batch} WHERE batch_id = ? GROUP BY status", batch_id))


def unsuccessful_jobs(tx: Tx, batch_id: int) -> list[int]:
    sql = "SELECT id FROM {jobs:idx_batch} WHERE batch_id = ? AND status <> 'completed' ORDER BY id"
    return tx.column(sql, batch_id)


def callbacks(tx: Tx, batch_id: int) -> dict[str, bool]:
    """Each callback on record, and whether it is due."""
    rows = tx.all("SELECT callback, is_due FROM {py_callbacks} WHERE batch_id = ?", batch_id)
    return {callback: bool(is_due) for callback, is_due in rows}


def note_callback(tx: Tx, batch_id: int, callback: str, *, is_due: bool) -> None:
    """Put a callback on record. One that is due stays so."""
    values = {"batch_id": batch_id, "callback": callback, "is_due": int(is_due)}
    tx.upsert("py_callbacks", values, keys=["batch_id", "callback"], update=["is_due"] * is_due)


def drop_callback(tx: Tx, batch_id: int, callback: str) -> None:
    tx.execute("DELETE FROM {py_callbacks} WHERE batch_id = ? AND callback = ?", batch_id, callback)


def with_skipped_callbacks(tx: Tx, limit: int) -> list[int]:
    """Batches that a PHP worker has finished or failed a job of, without calling their Python callback."""
    sql = (
        "SELECT DISTINCT b.id FROM {py_callbacks} c JOIN {batches} b ON b.id = c.batch_id WHERE c.is_due = 0"
        " AND (b.finished_at IS NOT NULL OR (c.callback = 'catch' AND b.failed_jobs > 0)) ORDER BY b.id LIMIT ?"
    )
    return tx.column(sql, limit)
