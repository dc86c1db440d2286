"""The `workflows` table."""

from collections.abc import Collection, Mapping, Sequence
from datetime import datetime
from typing import Any

from ..values import limits
from ..values.rows import Row, WorkflowRow
from . import keys
from .tx import Answer, Tx

ACTIVE = "status IN ('running', 'paused', 'waiting_for_signal', 'waiting_for_workflows')"

_WITHOUT_STATE = f"SELECT {', '.join(WorkflowRow._fields[:-1])} FROM {{workflows:PRIMARY}} WHERE id IN (??)"
_CLUSTER_GATES = 4096
_ROWS_PER_UPDATE = 64


def insert(tx: Tx, values: Mapping[str, Any]) -> int:
    return tx.insert("workflows", values)


def lock(tx: Tx, ids: Collection[int]) -> list[WorkflowRow]:
    """Lock from the highest id down. A child's is higher than its parent's, which is the plugin's order."""
    rows = _select(tx, ids, "ORDER BY id DESC {for_update}")
    _enter_gates(tx, ids)
    return rows


def lock_without_state(tx: Tx, ids: Collection[int]) -> Answer:
    """As `lock`, for all of a `WorkflowRow` but its last field."""
    answer = tx.ask(f"{_WITHOUT_STATE} ORDER BY id DESC {{for_update}}", ids)
    _enter_gates(tx, ids)
    return answer


def find_without_state(tx: Tx, ids: Collection[int]) -> Answer:
    return tx.ask(_WITHOUT_STATE + " {latest}", ids)


def _enter_gates(tx: Tx, ids: Collection[int]) -> None:
    if tx.dialect.is_cluster:
        keys.enter_gates(tx, {f"run {each % _CLUSTER_GATES}" for each in ids})


def find(tx: Tx, ids: Collection[int]) -> list[WorkflowRow]:
    return _select(tx, ids, "{latest}")


def _select(tx: Tx, ids: Collection[int], tail: str) -> list[WorkflowRow]:
    rows = tx.packed(WorkflowRow._fields, 1, "FROM {workflows:PRIMARY} WHERE id IN (??) " + tail, ids)
    return [WorkflowRow(*row) for row in rows]


def get(tx: Tx, workflow_id: int) -> Row | None:
    return tx.row("SELECT * FROM {workflows} WHERE id = ?", workflow_id)


def update(tx: Tx, changes: Mapping[int, Mapping[str, Any]]) -> None:
    """Write the given columns of locked rows. Rows that change the same columns share a statement."""
    changes = {workflow_id: tx.storable("workflows", values) for workflow_id, values in changes.items()}
    groups: dict[tuple[str, ...], list[int]] = {}
    for workflow_id, values in changes.items():
        groups.setdefault(tuple(values), []).append(workflow_id)
    for columns, ids in groups.items():
        # A CASE is searched from its start for each row, so it stays short.
        longest = max(len(changes[each].get("state", "")) for each in ids)
        size = max(1, min(_ROWS_PER_UPDATE, tx.dialect.max_statement_bytes // 5 // (longest + limits.ERROR_BYTES)))
        for start in range(0, len(ids), size):
            _update_each(tx, columns, [(each, *changes[each].values()) for each in ids[start : start + size]])


def _update_each(tx: Tx, columns: Sequence[str], rows: Sequence[Sequence[Any]]) -> None:
    assignments, params = [], []
    for place, column in enumerate(columns, start=1):
        if all(row[place] == rows[0][place] for row in rows):
            assignments.append(f"{column} = ?")
            params.append(rows[0][place])
        else:
            assignments.append(f"{column} = CASE id{' WHEN ? THEN ?' * len(rows)} END")
            params += [value for row in rows for value in (row[0], row[place])]
    sql = f"UPDATE {{workflows:PRIMARY}} SET {', '.join(assignments)} WHERE id IN (??)"
    tx.send(sql, *params, [row[0] for row in rows])


def statuses(tx: Tx, ids: Collection[int]) -> dict[int, str]:
    return dict(tx.all("SELECT id, status FROM {workflows} WHERE id IN (??)", ids))


def error_of(tx: Tx, workflow_id: int) -> str | None:
    message: str | None = tx.value("SELECT error_message FROM {workflows} WHERE id = ?", workflow_id)
    return message


def failed_by_limit(tx: Tx, among: int, limit: int) -> list[int]:
    """Those of the newest failed runs whose error names one of the five limits, the newest first."""
    failed = "SELECT id, error_message FROM {workflows:idx_status} WHERE status = 'failed' ORDER BY id DESC LIMIT ?"
    sql = f"SELECT id FROM ({failed}) newest WHERE error_message LIKE ? ORDER BY id DESC LIMIT ?"
    return tx.column(sql, among, "%Budget max% exceeded: %", limit)


def last_child(tx: Tx, parent_id: int, step_index: int | None = None) -> tuple[int, str] | None:
    """The id and status of the newest `run_workflow` child, of one step or of any."""
    sql = (
        "SELECT id, status FROM {workflows:idx_parent} WHERE parent_workflow_id = ?"
        " AND (? IS NULL OR parent_step_index = ?) ORDER BY id DESC LIMIT 1"
    )
    rows = tx.all(sql, parent_id, step_index, step_index)
    return (rows[0][0], rows[0][1]) if rows else None


def active_children(tx: Tx, parent_id: int) -> list[int]:
    return tx.column(f"SELECT id FROM {{workflows:idx_parent}} WHERE parent_workflow_id = ? AND {ACTIVE}", parent_id)


def deadlines(tx: Tx, ids: Collection[int]) -> dict[int, datetime | None]:
    rows = tx.rows("SELECT id, deadline_at FROM {workflows:PRIMARY} WHERE id IN (??)", ids)
    return {row["id"]: row["deadline_at"] for row in rows}


def overdue(tx: Tx, now: datetime, after: int, limit: int) -> list[int]:
    sql = (
        f"SELECT id FROM {{workflows:idx_deadline}} WHERE {ACTIVE} AND deadline_at <= ? AND id > ? ORDER BY id LIMIT ?"
    )
    return tx.column(sql, now, after, limit)
