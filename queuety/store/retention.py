"""Finds and deletes old rows, a page at a time. Rows are found without locks, and deleted by primary key."""

from collections.abc import Collection, Sequence
from datetime import datetime
from typing import NamedTuple

from ..compat import markers
from . import artifacts, matching, own_schema, texts
from .jobs import OPEN
from .tx import Tx

PAGE = 1000

_LIVE = "status NOT IN ('completed', 'cancelled')"  # A failed run can be retried.
_ENDED_BEFORE = "t.status IN ('completed', 'cancelled') AND t.completed_at < ?"
_OF_LIVE_RUN = f"EXISTS (SELECT 1 FROM {{workflows}} w WHERE w.id = t.workflow_id AND w.{_LIVE})"
_SIDE_TABLES = {
    "jobs": "workflow_id",
    "logs": "workflow_id",
    "workflow_events": "workflow_id",
    "signals": "workflow_id",
    "artifacts": "workflow_id",
    "chunks": "workflow_id",
    "py_actions": "workflow_id",
    "py_flow_notices": "workflow_id",
    "workflow_dependencies": "waiting_workflow_id",
}
_KEYED_BY_RUN = {name: each.key[:2][-1] for name, each in own_schema.TABLES.items() if each.key[0] == "workflow_id"}
"""Our tables whose key begins with a run's id, each with the column to page by."""


class Rule(NamedTuple):
    """Which rows of a table, called `t`, may go."""

    table: str
    old: str
    """Takes the cut-off."""
    needed: Sequence[str]
    """A row stays if any of these holds."""
    rate_event: str | None = None
    """The event whose rows rate limits count."""


JOBS = Rule(
    "jobs",
    "t.status = 'completed' AND t.completed_at < ?",
    [
        _OF_LIVE_RUN,
        "EXISTS (SELECT 1 FROM {batches} b WHERE b.id = t.batch_id AND b.finished_at IS NULL)",
        "EXISTS (SELECT 1 FROM {jobs} d WHERE d.depends_on = t.id AND d.status <> 'completed')",
    ],
)
# A rule of its own, since PHP purges jobs too.
RESULTS = Rule("py_results", "t.completed_at < ?", ["EXISTS (SELECT 1 FROM {jobs} j WHERE j.id = t.job_id)"])
LOGS = Rule("logs", "t.created_at < ?", [_OF_LIVE_RUN], "completed")
EVENTS = Rule("workflow_events", "t.created_at < ?", [_OF_LIVE_RUN])
BATCHES = Rule(
    "batches",
    "t.finished_at < ?",
    [
        "EXISTS (SELECT 1 FROM {py_callbacks} c WHERE c.batch_id = t.id)",
        # Only its row keeps the jobs of a cancelled batch from running.
        f"EXISTS (SELECT 1 FROM {{jobs:idx_batch}} WHERE batch_id = t.id AND {OPEN})",
    ],
)
WORKFLOWS = Rule(
    "workflows",
    "t.status = 'completed' AND t.completed_at < ?",
    [
        "EXISTS (SELECT 1 FROM {workflow_dispatch_keys} k WHERE k.workflow_id = t.id)",
        f"EXISTS (SELECT 1 FROM {{workflows}} p WHERE p.id = t.parent_workflow_id AND p.{_LIVE})",
        f"EXISTS (SELECT 1 FROM {{workflows}} c WHERE c.parent_workflow_id = t.id AND c.{_LIVE})",
        "EXISTS (SELECT 1 FROM {workflow_dependencies} d JOIN {workflows} w ON w.id = d.waiting_workflow_id"
        f" WHERE d.dependency_workflow_id = t.id AND w.{_LIVE})",
        "EXISTS (SELECT 1 FROM {jobs} j JOIN {jobs} d ON d.depends_on = j.id"
        " WHERE j.workflow_id = t.id AND d.status <> 'completed')",
        "EXISTS (SELECT 1 FROM {py_accounts} a JOIN {py_refusals} r ON r.account = a.account"
        " WHERE a.workflow_id = t.id AND r.until_at IS NOT NULL)",
    ],
)
# For workers. `app.workflows.purge` leaves cancelled runs.
ENDED_WORKFLOWS = Rule(
    "workflows", _ENDED_BEFORE, [*WORKFLOWS.needed, "EXISTS (SELECT 1 FROM {py_tasks} o WHERE o.subject = t.id)"]
)
MACHINE_EVENTS = Rule(
    "state_machine_events",
    "t.created_at < ?",
    [f"EXISTS (SELECT 1 FROM {{state_machines}} m WHERE m.id = t.machine_id AND m.{_LIVE})"],
    "action_completed",
)
MACHINES = Rule(
    "state_machines",
    _ENDED_BEFORE,
    ["t.idempotency_key IS NOT NULL", "EXISTS (SELECT 1 FROM {state_machine_events} e WHERE e.machine_id = t.id)"],
)
RULES = (JOBS, RESULTS, LOGS, EVENTS, BATCHES, ENDED_WORKFLOWS, MACHINE_EVENTS, MACHINES)


def span(tx: Tx, rule: Rule, cutoff: datetime) -> range:
    """The ids among which the old rows are."""
    ((first, last),) = tx.all(f"SELECT MIN(id), MAX(id) FROM {{{rule.table}}} t WHERE {rule.old}", cutoff)
    return range(0) if first is None else range(first, last + 1)


def page(tx: Tx, rule: Rule, cutoff: datetime, ids: range) -> list[int]:
    """The first old rows among `ids`."""
    sql = f"SELECT id FROM {{{rule.table}}} t WHERE id BETWEEN ? AND ? AND {rule.old} ORDER BY id LIMIT {PAGE}"
    return tx.column(sql, ids.start, ids.stop - 1, cutoff)


def delete(tx: Tx, rule: Rule, cutoff: datetime, ids: Collection[int]) -> list[int]:
    """Delete those of these rows that are old and not needed, and return their ids."""
    # The check follows the lock, so it sees whatever came to depend on a row before that.
    locked = tx.column(f"SELECT id FROM {{{rule.table}:PRIMARY}} WHERE id IN (??) {{skip_locked}}", ids)
    sql = f"SELECT id FROM {{{rule.table}}} t WHERE id IN (??) AND {rule.old} AND {_unneeded(rule)}"
    free = tx.column(sql, locked, cutoff)
    sql = "SELECT DISTINCT workflow_id FROM {workflow_events} WHERE id IN (??)"
    runs = tx.column(sql, free) if rule is EVENTS else []
    delete_rows(tx, rule.table, free)
    if runs:
        texts.delete_unused(tx, runs)
    return free


def count_free(tx: Tx, rule: Rule, cutoff: datetime, most: int) -> int:
    """How many of the first `most` old rows are not needed."""
    old = f"SELECT id FROM {{{rule.table}}} t WHERE {rule.old} LIMIT ?"
    sql = f"SELECT COUNT(*) FROM ({old}) o JOIN {{{rule.table}}} t ON t.id = o.id WHERE {_unneeded(rule)}"
    return int(tx.value(sql, cutoff, most))


def counted_by_rates(tx: Tx, rule: Rule, ids: Collection[int], handler: str, since: datetime) -> list[int]:
    sql = f"SELECT id FROM {{{rule.table}:PRIMARY}} WHERE id IN (??) AND handler = ? AND event = ? AND created_at >= ?"
    return tx.column(sql, ids, handler, rule.rate_event, since)


def runs_that_need_others(tx: Tx, after: int, limit: int) -> list[int]:
    """Live runs that may have a step that waits for other runs, or be under another's cap."""
    sql = f"SELECT id FROM {{workflows}} WHERE id > ? AND {_LIVE} AND {matching.has_any('state', markers.OTHER_RUNS)}"
    return tx.column(sql + " ORDER BY id LIMIT ?", after, limit)


def delete_side_rows(tx: Tx, workflow_ids: Collection[int]) -> bool:
    """Delete a page of what belonged to these runs. Tells whether there may be more."""
    for table, column in _SIDE_TABLES.items():
        if ids := tx.column(f"SELECT id FROM {{{table}}} WHERE {column} IN (??) LIMIT {PAGE}", workflow_ids):
            if table == "artifacts":
                artifacts.forget_spellings(tx, ids)
            delete_rows(tx, table, ids)
            return True
    return False


def with_own_rows(tx: Tx, workflow_ids: Collection[int]) -> dict[int, list[str]]:
    """For each of these runs that has any, the tables keyed by run in which it has rows."""
    found: dict[int, list[str]] = {}
    for table in _KEYED_BY_RUN:
        sql = f"SELECT DISTINCT workflow_id FROM {{{table}}} WHERE workflow_id IN (??)"
        for run_id in tx.column(sql, workflow_ids):
            found.setdefault(run_id, []).append(table)
    return found


def delete_own_rows(tx: Tx, workflow_id: int, tables: Sequence[str]) -> bool:
    """Delete a page of a run's rows from each of these tables. Tells whether there may be more."""
    has_more = False
    for table in tables:
        column, rows = _KEYED_BY_RUN[table], f"FROM {{{table}}} WHERE workflow_id = ?"
        if places := tx.column(f"SELECT {column} {rows} ORDER BY {column} LIMIT {PAGE}", workflow_id):
            tx.send(f"DELETE {rows} AND {column} <= ?", workflow_id, places[-1])
        has_more |= len(places) == PAGE
    return has_more


def old_gates(tx: Tx, cutoff: datetime) -> list[str]:
    return tx.column(f"SELECT gate FROM {{py_gates:idx_used}} WHERE used_at < ? LIMIT {PAGE}", cutoff)


def delete_gates(tx: Tx, gates: Collection[str], cutoff: datetime) -> int:
    sql = "SELECT gate FROM {py_gates:PRIMARY} WHERE gate IN (??) AND used_at < ? {skip_locked}"
    free = tx.column(sql, gates, cutoff)
    return tx.execute("DELETE FROM {py_gates} WHERE gate IN (??)", free) if free else 0


def _unneeded(rule: Rule) -> str:
    return " AND ".join(f"NOT ({condition})" for condition in rule.needed)


def delete_rows(tx: Tx, table: str, ids: Collection[int]) -> None:
    if ids:
        # A DELETE of one table takes no index hint, and on a small table it would scan and lock every row.
        target = f"{{{table}}} FROM {{{table}:PRIMARY}}" if tx.dialect.is_server else f"FROM {{{table}}}"
        tx.send(f"DELETE {target} WHERE id IN (??)", ids)
