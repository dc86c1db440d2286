"""Listings for the dashboard, in two steps: the next ids from an index, then those of their rows that match.

The plugin's tables cannot get new indexes, so this is what bounds a search: the caller decides how many ids to try.
"""

from collections.abc import Mapping, Sequence
from itertools import chain
from typing import Any, Literal

from ..compat import markers
from ..values.rows import Row
from ..values.statuses import JobStatus, Priority
from . import matching, texts
from .tx import Tx

LONGEST_TEXT = 65_536
"""A listing leaves a longer JSON column in the database, and has NULL for it."""

_ERROR = f"SUBSTR(error_message, 1, {matching.ERROR_HEAD}) AS error_message"
_IS_CANCELLED = (
    f"({matching.IN_CANCELLED_BATCH} AND (status = 'pending' OR (status = 'buried' AND error_message LIKE '%cancel%')))"
)
"""A job that its batch's cancellation keeps from running. A worker buries it when it comes to it."""
_IS_PAUSED = (
    "(status = 'pending' AND EXISTS (SELECT 1 FROM {queue_states} s WHERE s.queue = {jobs}.queue AND s.paused = 1))"
)
_AWAITED = (
    "CASE WHEN status = 'pending' AND NOT EXISTS"
    " (SELECT 1 FROM {jobs} d WHERE d.id = {jobs}.depends_on AND d.status = 'completed') THEN depends_on END"
)
_IS_CALL = "step_type = 'call'"
_IDS_PER_STATEMENT = 5000
_WAIT = f"SUBSTR(state, INSTR(state, '{markers.WAIT}'))"


def job_ids(tx: Tx, filters: Mapping[str, Any], before: int, limit: int) -> list[int]:
    """The ids of jobs that may match, by the narrowest index that the filters allow."""
    statuses = [filters["status"]] if "status" in filters else [status.value for status in JobStatus]
    filters = {name: value for name, value in filters.items() if name != "error" and not matching.is_pattern(value)}
    ranges: list[dict[str, Any]]
    if "workflow_id" in filters:
        index, ranges = "idx_workflow", [{"workflow_id": filters["workflow_id"]}]
    elif "batch_id" in filters:
        index, ranges = "idx_batch", [{"batch_id": filters["batch_id"]}]
    elif "handler" in filters:
        index, ranges = "idx_handler_status", [{"handler": filters["handler"], "status": each} for each in statuses]
    elif "queue" in filters:
        index, queue = "idx_queue_claim", filters["queue"]
        ranges = [{"queue": queue, "status": each, "priority": int(rank)} for each in statuses for rank in Priority]
    else:
        index, ranges = "idx_status" if filters else "PRIMARY", [dict(filters)]
    # The index has each range in order of id, but not their union.
    found = (each for equal in ranges for each in ids(tx, f"jobs:{index}", equal, before, limit))
    return sorted(found, reverse=True)[:limit]


def jobs(tx: Tx, among: Sequence[int], filters: Mapping[str, Any], limit: int) -> list[Row]:
    columns = (
        "id, queue, handler, status, attempts, max_attempts, available_at, created_at, workflow_id, batch_id,"
        f" {_ERROR}, {matching.CAN_RETRY} AS can_retry, {_IS_CANCELLED} AS is_cancelled,"
        f" {_IS_PAUSED} AS is_paused, {_AWAITED} AS awaited"
    )
    return _rows(tx, "jobs", columns, among, limit, matching.job_tests(filters))


def any_job_has(tx: Tx, column: Literal["handler", "queue"], name: str) -> bool:
    index = "idx_handler_status" if column == "handler" else "idx_queue_claim"
    return bool(tx.all(f"SELECT 1 FROM {{jobs:{index}}} WHERE {column} = ? LIMIT 1", name))


def run_ids(tx: Tx, status: str | None, before: int, limit: int) -> list[int]:
    if status is None:
        return ids(tx, "workflows:PRIMARY", {}, before, limit)
    return ids(tx, "workflows:idx_status", {"status": status}, before, limit)


def child_statuses(tx: Tx, parent_id: int) -> dict[int, str]:
    return dict(tx.all("SELECT id, status FROM {workflows:idx_parent} WHERE parent_workflow_id = ?", parent_id))


def run_statuses(tx: Tx, among: Sequence[int]) -> dict[int, str]:
    sql = "SELECT id, status FROM {workflows:PRIMARY} WHERE id IN (??)"
    starts = range(0, len(among), _IDS_PER_STATEMENT)
    return dict(row for start in starts for row in tx.all(sql, among[start : start + _IDS_PER_STATEMENT]))


def runs(
    tx: Tx,
    among: Sequence[int],
    limit: int,
    *,
    status: str | None = None,
    name: str | None = None,
    key: str | None = None,
    state_has: Sequence[str] = (),
) -> list[Row]:
    """`name` and `key` are any part of those, and the stored JSON must have one of the pieces in `state_has`."""
    own_key = "(SELECT dispatch_key FROM {workflow_dispatch_keys} k WHERE k.workflow_id = {workflows}.id)"
    given: dict[str, Any] = {"status = ?": status} | matching.contains("name", name) | matching.contains(own_key, key)
    given[f"({' OR '.join(_has(tx, 'state') for _ in state_has)})"] = tuple(state_has)
    columns = (
        "id, name, status, current_step, total_steps, parent_workflow_id, parent_step_index, started_at, completed_at,"
        f" failed_at, {_ERROR}, {_short('state')}"
    )
    return _rows(tx, "workflows", columns, among, limit, {test: value for test, value in given.items() if value})


def runs_at_gates(tx: Tx, among: Sequence[int], limit: int) -> list[int]:
    """Those that wait for a person."""
    return [row["id"] for row in _rows(tx, "workflows", "id", among, limit, {_has(tx, _WAIT): markers.HUMAN_WAIT})]


def run_keys(tx: Tx, workflow_ids: Sequence[int]) -> dict[int, str]:
    sql = "SELECT workflow_id, dispatch_key FROM {workflow_dispatch_keys} WHERE workflow_id IN (??)"
    return dict(tx.all(sql, workflow_ids))


def event_ids(tx: Tx, workflow_id: int, before: int, limit: int) -> list[int]:
    return ids(tx, "workflow_events:idx_timeline", {"workflow_id": workflow_id}, before, limit)


def events(tx: Tx, among: Sequence[int], limit: int) -> list[Row]:
    """Leaves out what only says that work began, and each item that went well."""
    columns = "id, job_id, step_index, step_name, handler, event, attempt, duration_ms, created_at, " + ", ".join(
        map(_short, ("state_before", "state_after", "error"))
    )
    columns += ", step_type, state_after IS NOT NULL AS has_state" + "".join(
        f", {each} IS NOT NULL AS has_{each}, {_short(each, only=_IS_CALL)}" for each in ("input", "output")
    )
    routine = {"event NOT IN (??)": ["step_started", "step_item_completed"]}
    return _rows(tx, "workflow_events", columns, among, limit, routine)


def last_events(tx: Tx, workflow_id: int) -> dict[int, Row]:
    """The newest event of each step that has any."""
    newest = tx.column(
        "SELECT MAX(id) FROM {workflow_events:idx_workflow} WHERE workflow_id = ? GROUP BY step_index", workflow_id
    )
    rows = _rows(tx, "workflow_events", "step_index, event, duration_ms, created_at", newest, len(newest))
    return {row["step_index"]: row for row in rows}


def artifacts(tx: Tx, workflow_id: int, limit: int) -> list[Row]:
    sql = "SELECT artifact_key, kind, updated_at FROM {artifacts} WHERE workflow_id = ? ORDER BY artifact_key LIMIT ?"
    return tx.rows(sql, workflow_id, limit)


def visit_counts(tx: Tx, workflow_id: int) -> dict[int, int]:
    """By the node's index."""
    sql = "SELECT node_index, COUNT(*) FROM {py_flow_visits:idx_node} WHERE workflow_id = ? GROUP BY node_index"
    return dict(tx.all(sql, workflow_id))


def visits(tx: Tx, workflow_id: int, before: int, limit: int, *, outputs: bool) -> list[Row]:
    results = f", attempts, duration_ms, error, {_short('output')}, LENGTH(output) > {LONGEST_TEXT} AS is_large"
    details = results if outputs else ", queued <> '[]' AS has_queued"
    sql = (
        f"SELECT number AS id, node, status, route, edge{details} FROM {{py_flow_visits}}"
        " WHERE workflow_id = ? AND number < ? ORDER BY number DESC LIMIT ?"
    )
    return tx.rows(sql, workflow_id, before, limit)


def notices(tx: Tx, workflow_id: int, limit: int) -> list[Row]:
    sql = (
        "SELECT id, code, node, SUBSTR(message, 1, 501) AS message FROM {py_flow_notices:idx_workflow}"
        " WHERE workflow_id = ? ORDER BY id DESC LIMIT ?"
    )
    return tx.rows(sql, workflow_id, limit)


def batches(tx: Tx, among: Sequence[int], limit: int, name: str | None = None) -> list[Row]:
    columns = "id, name, total_jobs, pending_jobs, failed_jobs, created_at, finished_at, cancelled_at"
    return _rows(tx, "batches", columns, among, limit, matching.contains("name", name))


def schedule_ids(tx: Tx, before: int, limit: int) -> list[int]:
    """Two tables each count from 1. To page through both, the plugin's rows get even numbers and ours odd ones."""
    theirs = [2 * each for each in ids(tx, "schedules", {}, (before + 1) // 2, limit)]
    ours = [2 * each + 1 for each in ids(tx, "py_schedules", {}, before // 2, limit)]
    return sorted(theirs + ours, reverse=True)[:limit]


def schedules(tx: Tx, among: Sequence[int], limit: int) -> list[Row]:
    columns = "id, handler, queue, expression, expression_type, overlap_policy, enabled, last_run, next_run"
    own = {"schedules": "NULL AS timezone, '' AS schedule_key", "py_schedules": "timezone, schedule_key"}
    found = [
        row | {"id": 2 * row["id"] + odd}
        for odd, (table, rest) in enumerate(own.items())
        for row in _rows(tx, table, f"{columns}, {rest}", [each // 2 for each in among if each % 2 == odd], limit)
    ]
    return sorted(found, key=lambda row: -row["id"])[:limit]


def machines(tx: Tx, among: Sequence[int], limit: int, status: str | None, name: str | None = None) -> list[Row]:
    columns = f"id, name, status, current_state, definition_version, started_at, updated_at, failed_at, {_ERROR}"
    tests = matching.contains("name", name) | ({"status = ?": status} if status else {})
    return _rows(tx, "state_machines", columns, among, limit, tests)


def failed_machine_ids(tx: Tx, limit: int) -> list[int]:
    return ids(tx, "state_machines:idx_status_state", {"status": "failed"}, 2**63 - 1, limit)


def machine_event_ids(tx: Tx, machine_id: int, before: int, limit: int) -> list[int]:
    return ids(tx, "state_machine_events:idx_machine", {"machine_id": machine_id}, before, limit)


def machine_events(tx: Tx, among: Sequence[int], limit: int) -> list[Row]:
    columns = "id, job_id, state_name, handler, event, event_name, attempt, duration_ms, created_at, " + ", ".join(
        map(_short, ("state_before", "state_after", "error", "context"))
    )
    return _rows(tx, "state_machine_events", columns, among, limit)


def cell(tx: Tx, table: str, column: str, key: Mapping[str, int]) -> str | None:
    where = " AND ".join(f"{name} = ?" for name in key)
    may_refer = table == "workflow_events"
    row = tx.row(f"SELECT {'id, workflow_id, ' * may_refer}{column} FROM {{{table}}} WHERE {where}", *key.values())
    if row and may_refer:
        texts.expand(tx, row["workflow_id"], [row])
    text: str | None = row[column] if row else None
    return text


def ids(tx: Tx, source: str, equal: Mapping[str, Any], before: int, limit: int) -> list[int]:
    """The ids below `before`, highest first. `source` is a table's base name, with an index or without."""
    where = "".join(f"{column} = ? AND " for column in equal)
    sql = f"SELECT id FROM {{{source}}} WHERE {where}id < ? ORDER BY id DESC LIMIT ?"
    return tx.column(sql, *equal.values(), before, limit)


def _rows(
    tx: Tx, table: str, columns: str, among: Sequence[int], limit: int, tests: Mapping[str, Any] | None = None
) -> list[Row]:
    if not among:
        return []
    where = "".join(f" AND {test}" for test in tests or {})
    sql = f"SELECT {columns} FROM {{{table}:PRIMARY}} WHERE id IN (??){where} ORDER BY id DESC LIMIT ?"
    values = (value if isinstance(value, tuple) else (value,) for value in (tests or {}).values())
    return tx.rows(sql, among, *chain.from_iterable(values), limit)


def _short(column: str, only: str = "1 = 1") -> str:
    return f"CASE WHEN {only} AND LENGTH({column}) <= {LONGEST_TEXT} THEN {column} END AS {column}"


def _has(tx: Tx, text: str) -> str:
    # A search by the collation would ignore case, and take many times as long.
    return f"INSTR(CAST({text} AS BINARY), ?) > 0" if tx.dialect.is_server else f"INSTR({text}, ?) > 0"
