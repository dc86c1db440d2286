"""The `py_flow*` tables. All their writes are made under the lock of the run's `workflows` row."""

from collections.abc import Mapping, Sequence
from datetime import datetime
from typing import Any

from ..values.rows import Row
from .tx import CommitProof, Tx

_VISITS = "SELECT * FROM {py_flow_visits} WHERE workflow_id = ?"


def insert(tx: Tx, workflow_id: int, digest: str, document: str, position: str, variables: str) -> None:
    tx.insert_many("py_flows", ("workflow_id", "digest", "document"), [(workflow_id, digest, document)])
    columns = ("workflow_id", "place", "variables")
    tx.insert_many("py_flow_positions", columns, [(workflow_id, position, variables)])


def digest(tx: Tx, workflow_id: int) -> str | None:
    found: str | None = tx.value("SELECT digest FROM {py_flows} WHERE workflow_id = ?", workflow_id)
    return found


def document(tx: Tx, workflow_id: int) -> str | None:
    text: str | None = tx.value("SELECT document FROM {py_flows} WHERE workflow_id = ?", workflow_id)
    return text


def position(tx: Tx, workflow_id: int) -> Row | None:
    return tx.row("SELECT * FROM {py_flow_positions} WHERE workflow_id = ?", workflow_id)


def move(tx: Tx, workflow_id: int, revision: int, values: Mapping[str, Any]) -> bool:
    """Write the revision after this one. False if that has been done."""
    assignments = "".join(f", {column} = ?" for column in values)
    sql = f"UPDATE {{py_flow_positions}} SET revision = revision + 1{assignments}"
    return tx.execute(sql + " WHERE workflow_id = ? AND revision = ?", *values.values(), workflow_id, revision) > 0


def drop_pending_jobs(tx: Tx, workflow_id: int, now: datetime) -> None:
    """Complete a run's jobs that nobody has claimed."""
    pending = "status = 'pending'"
    if ids := tx.column(f"SELECT id FROM {{jobs:idx_workflow}} WHERE workflow_id = ? AND {pending}", workflow_id):
        sql = f"UPDATE {{jobs:PRIMARY}} SET status = 'completed', completed_at = ? WHERE id IN (??) AND {pending}"
        tx.execute(sql, now, ids)


def add_visit(tx: Tx, values: Mapping[str, Any]) -> None:
    tx.insert_many("py_flow_visits", tuple(values), [tuple(values.values())])
    tx.proof = tx.proof or CommitProof("py_flow_visits", {key: values[key] for key in ("workflow_id", "number")})


def delete_visit(tx: Tx, workflow_id: int, number: int) -> None:
    tx.execute("DELETE FROM {py_flow_visits} WHERE workflow_id = ? AND number = ?", workflow_id, number)


def visits(tx: Tx, workflow_id: int, first: int, last: int) -> list[Row]:
    return tx.rows(_VISITS + " AND number BETWEEN ? AND ? ORDER BY number", workflow_id, first, last)


def latest_number(tx: Tx, workflow_id: int, node_index: int) -> int | None:
    """The number of a node's latest visit."""
    sql = "SELECT number FROM {py_flow_visits:idx_node} WHERE workflow_id = ? AND node_index = ?"
    number: int | None = tx.value(sql + " ORDER BY iteration DESC LIMIT 1", workflow_id, node_index)
    return number


def furthest_node(tx: Tx, workflow_id: int) -> int:
    """The highest index of a node that has been visited, or -1."""
    sql = "SELECT node_index FROM {py_flow_visits:idx_node} WHERE workflow_id = ? ORDER BY node_index DESC LIMIT 1"
    return next(iter(tx.column(sql, workflow_id)), -1)


def queued(tx: Tx, workflow_id: int, first: int, last: int) -> Sequence[tuple[Any, ...]]:
    """The `number`, `queued` and `edge` of some visits, without their outputs."""
    sql = "SELECT number, queued, edge FROM {py_flow_visits} WHERE workflow_id = ? AND number BETWEEN ? AND ?"
    return tx.all(sql, workflow_id, first, last)


def add_notices(tx: Tx, workflow_id: int, notices: Sequence[tuple[str, str, str]]) -> None:
    columns = ("workflow_id", "code", "node", "message")
    tx.insert_many("py_flow_notices", columns, [(workflow_id, *notice) for notice in notices])


def notices(tx: Tx, workflow_id: int) -> Sequence[tuple[Any, ...]]:
    return tx.all("SELECT code, node, message FROM {py_flow_notices} WHERE workflow_id = ? ORDER BY id", workflow_id)


def runs(tx: Tx, filters: Mapping[str, Any], before: int | None, limit: int) -> list[Row]:
    """Flow runs whose `workflows` columns equal `filters`, newest first, each with its place and ending."""
    where = "".join(f" AND w.{column} = ?" for column in filters)
    sql = (
        "SELECT w.*, p.place, p.ending FROM {py_flow_positions} p JOIN {workflows} w ON w.id = p.workflow_id"
        f" WHERE p.workflow_id < ?{where} ORDER BY p.workflow_id DESC LIMIT ?"
    )
    return tx.rows(sql, before or 2**63 - 1, *filters.values(), limit)
