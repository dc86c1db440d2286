"""The `py_tasks` table. A task is free once `due` has passed; its owner keeps postponing that time."""

import json
from collections.abc import Callable, Collection, Sequence
from datetime import datetime

from ..values.rows import Task
from .keys import exact
from .tx import Tx

_COLUMNS = "kind, subject, payload, needs, attempts, id"


def add(tx: Tx, tasks: Sequence[Task], owner: str | None, due: float, now: datetime) -> list[Task]:
    columns = ("kind", "subject", "payload", "needs", "owner", "due", "created_at")
    rows = [(task.kind, task.subject, task.payload, json.dumps(task.needs), owner, due, now) for task in tasks]
    ids = tx.insert_many("py_tasks", columns, rows, ids=True)
    return [task._replace(id=new_id) for task, new_id in zip(tasks, ids, strict=True)]


def due_ids(tx: Tx, kinds: Collection[str], can_call: Callable[[str], bool], limit: int) -> list[int]:
    """Free tasks that need no hook, or one that the caller can call."""
    now, column = tx.server_time(), exact(tx, "needs")
    needs = tx.column(f"SELECT DISTINCT {column} FROM {{py_tasks}} WHERE due <= ?", now)
    ours = [text for text in needs if text == "[]" or any(map(can_call, json.loads(text)))]
    sql = f"SELECT id FROM {{py_tasks}} WHERE due <= ? AND kind IN (??) AND {column} IN (??) ORDER BY id LIMIT ?"
    return tx.column(sql, now, kinds, ours, limit) if ours else []


def take(tx: Tx, ids: Collection[int], owner: str, seconds: float) -> list[Task]:
    now = tx.server_time()
    sql = f"SELECT {_COLUMNS} FROM {{py_tasks}} WHERE id IN (??) AND due <= ? ORDER BY id {{skip_locked}}"
    if tasks := [_task(*row) for row in tx.all(sql, ids, now)]:
        tx.update("py_tasks", [task.id for task in tasks], {"owner": owner, "due": now + seconds})
    return tasks


def renew(tx: Tx, ids: Collection[int], owner: str, seconds: float) -> None:
    sql = "UPDATE {py_tasks:PRIMARY} SET due = ? WHERE id IN (??) AND owner = ?"
    tx.execute(sql, tx.server_time() + seconds, ids, owner)


def release(tx: Tx, task: Task, owner: str, delay: float) -> None:
    """Give a task up, storing its `needs`, `payload` and `attempts`."""
    sql = "UPDATE {py_tasks} SET owner = NULL, due = ?, needs = ?, payload = ?, attempts = ? WHERE id = ? AND owner = ?"
    tx.execute(sql, tx.server_time() + delay, json.dumps(task.needs), task.payload, task.attempts, task.id, owner)


def hasten(tx: Tx, kind: str, subject: int) -> None:
    """End the wait of a subject's tasks that no process holds."""
    if ids := tx.column("SELECT id FROM {py_tasks:idx_subject} WHERE subject = ? AND kind = ?", subject, kind):
        tx.execute("UPDATE {py_tasks:PRIMARY} SET due = 0 WHERE id IN (??) AND owner IS NULL", ids)


def delete(tx: Tx, task_id: int) -> None:
    tx.send("DELETE FROM {py_tasks} WHERE id = ?", task_id)


def finish(tx: Tx, task_id: int, owner: str) -> None:
    """Delete a task, in a transaction that does nothing else."""
    tx.is_harmless_twice = True
    tx.send("DELETE FROM {py_tasks} WHERE id = ? AND owner = ?", task_id, owner)


def delete_unless_held(tx: Tx, kind: str, subject: int) -> bool:
    """Delete those of a subject's tasks that no process is working on, and tell whether that was all of them."""
    tasks = about(tx, kind, subject)
    for task, is_held in tasks:
        if not is_held:
            delete(tx, task.id)
    return not any(is_held for _, is_held in tasks)


def about(tx: Tx, kind: str, subject: int) -> list[tuple[Task, bool]]:
    """Lock the tasks of one subject. Each comes with whether a process is working on it."""
    ids = tx.column("SELECT id FROM {py_tasks:idx_subject} WHERE subject = ? AND kind = ? {latest}", subject, kind)
    if not ids:
        return []
    sql = f"SELECT {_COLUMNS}, owner IS NOT NULL AND due > ? FROM {{py_tasks}} WHERE id IN (??) {{for_update}}"
    return [(_task(*row), bool(is_held)) for *row, is_held in tx.all(sql, tx.server_time(), ids)]


def _task(kind: str, subject: int | None, payload: str, needs: str, attempts: int, task_id: int) -> Task:
    return Task(kind, subject, payload, tuple(json.loads(needs)), attempts, task_id)
