"""The `py_bridge` table, which PHP writes, and the jobs and tasks that pass between the two languages."""

from collections.abc import Sequence
from typing import Any

from ..values.rows import Job, Row
from . import jobs
from .keys import exact
from .tx import Tx


def descriptions(tx: Tx) -> Sequence[tuple[Any, ...]]:
    return tx.all("SELECT name, description FROM {py_bridge}")


def forget(tx: Tx) -> None:
    tx.execute("DELETE FROM {py_bridge}")


def request(tx: Tx, handler: str, key: str) -> Row | None:
    """The job that was queued under this key, whatever its status."""
    sql = "SELECT id, status, error_message, created_at FROM {jobs:idx_unique} WHERE handler = ? AND payload_hash = ?"
    return tx.row(sql + " ORDER BY id LIMIT 1", handler, key)


def lock_pending(tx: Tx, queue: str, handler: str, limit: int) -> list[Job]:
    sql = f"SELECT id FROM {{jobs}} WHERE queue = ? AND status = 'pending' AND {exact(tx, 'handler')} = ? LIMIT ?"
    locking = "SELECT id FROM {jobs:PRIMARY} WHERE id IN (??) AND queue = ? AND status = 'pending' {for_update}"
    return jobs.find(tx, tx.column(locking, tx.column(sql, queue, handler, limit), queue))


def tasks_before(tx: Tx, kind: str, subject: int, task_id: int) -> Sequence[tuple[Any, ...]]:
    """The `payload` and `needs` of a subject's earlier tasks, and whether a process is working on each."""
    sql = "SELECT payload, needs, owner IS NOT NULL AND due > ? FROM {py_tasks:idx_subject}"
    return tx.all(sql + " WHERE subject = ? AND kind = ? AND id < ?", tx.server_time(), subject, kind, task_id)


def sites(tx: Tx, table: str) -> Sequence[tuple[Any, ...]]:
    """The id and the address of each live site in a network's `blogs` table."""
    sql = f"SELECT blog_id, domain, path FROM `{table}` WHERE deleted = 0 AND archived = 0 AND spam = 0 ORDER BY 1"
    return tx.all(sql)
