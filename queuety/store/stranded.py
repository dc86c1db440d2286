"""What the reconciler reads: pages of rows that may be stranded, and when each last changed.

A page is a range of one index, so a statement's cost does not grow with the table. Nothing here takes a lock.
"""

from collections.abc import Callable, Sequence
from datetime import datetime
from typing import Any, NamedTuple

from ..compat import markers
from ..values import clock
from ..values.rows import Row
from . import machines, matching, workflows
from .jobs import OPEN
from .server import utc_converter
from .tx import Tx
from .workflows import ACTIVE

PAGE_ROWS = 1000
_PAGE_BATCHES = 100
AUTHOR = "__queuety_reconciler"
"""The `handler` of the log rows that record repairs."""


class ScanPage(NamedTuple):
    candidates: list[Any]
    last: Any
    """Where the next page starts, or None after the last one."""


Scan = Callable[..., ScanPage]
"""`(tx, after)` reads the page that follows a key. The first page follows 0."""


def _has(rows: str) -> str:
    """Not EXISTS, which MariaDB may answer by reading the whole of the inner table."""
    return f"((SELECT 1 FROM {rows} LIMIT 1) IS NOT NULL)"


_HAS_JOB = _has(f"{{jobs:idx_workflow}} WHERE workflow_id = r.id AND step_index = r.current_step AND {OPEN}")
_HAS_CHILD = _has(f"{{workflows:idx_parent}} WHERE parent_workflow_id = r.id AND {ACTIVE}")
_LACKS_A_JOB = f"NOT {_HAS_JOB} AND NOT {_HAS_CHILD}"
_WAITS_FOR_SLOT = _has("{py_run_lines} WHERE workflow_id = r.id AND has_slot = 0")
_HAS_SIGNALS = _has("{signals} WHERE workflow_id = r.id")
_DEPENDENCIES = "{workflow_dependencies} d WHERE d.waiting_workflow_id = r.id"
_IS_ACTIVE = _has(f"{{workflows:PRIMARY}} WHERE id = d.dependency_workflow_id AND {ACTIVE}")
_AWAITS_ENDED_RUNS = f"(NOT {_has(_DEPENDENCIES)} OR {_has(f'{_DEPENDENCIES} AND NOT {_IS_ACTIVE}')})"
_HAS_CANCELLED_PARENT = "(SELECT p.status FROM {workflows} p WHERE p.id = r.parent_workflow_id) = 'cancelled'"
# A failed run may yet be retried.
_RUN_STATUS = "COALESCE((SELECT w.status FROM {workflows} w WHERE w.id = r.workflow_id), 'gone')"
_HAS_CLOSED_RUN = f"r.workflow_id IS NOT NULL AND {_RUN_STATUS} IN ('completed', 'cancelled', 'gone')"
_AWAITS_DELETED_JOB = (
    f"r.depends_on IS NOT NULL AND r.available_at <= ? AND NOT {_has('{jobs} d WHERE d.id = r.depends_on')}"
)
_NAMES_HOOKS = f"(r.failed_at >= ? OR r.completed_at >= ?) AND {matching.has_any('r.state', markers.HOOKS)}"


def idle_runs(tx: Tx, after: int) -> ScanPage:
    return _scan(tx, "workflows", "running", after, f"{_LACKS_A_JOB} AND NOT {_WAITS_FOR_SLOT}")


def signalled_runs(tx: Tx, after: int) -> ScanPage:
    return _scan(tx, "workflows", "waiting_for_signal", after, _HAS_SIGNALS)


def runs_awaiting_ended_runs(tx: Tx, after: int) -> ScanPage:
    return _scan(tx, "workflows", "waiting_for_workflows", after, _AWAITS_ENDED_RUNS)


def children_of_cancelled_runs(tx: Tx, after: int, *, status: str) -> ScanPage:
    return _scan(tx, "workflows", status, after, _HAS_CANCELLED_PARENT)


def ended_runs_with_hooks(tx: Tx, after: int, *, status: str, since: datetime) -> ScanPage:
    return _scan(tx, "workflows", status, after, _NAMES_HOOKS, since, since)


def leftover_jobs(tx: Tx, after: int) -> ScanPage:
    return _scan(tx, "jobs", "pending", after, _HAS_CLOSED_RUN)


def leftover_job(tx: Tx, job_id: int) -> Row | None:
    """A pending job's `workflow_id` and `created_at`, and the `status` of its run, if that is over or gone."""
    sql = f"SELECT r.workflow_id, r.created_at, {_RUN_STATUS} AS status FROM {{jobs}} r WHERE r.id = ?"
    return tx.row(f"{sql} AND r.status = 'pending' AND {_HAS_CLOSED_RUN}", job_id)


def orphaned_dependants(tx: Tx, after: int) -> ScanPage:
    return _scan(tx, "jobs", "pending", after, _AWAITS_DELETED_JOB, clock.now())


def orphaned_dependant(tx: Tx, job_id: int, now: datetime) -> Row | None:
    sql = "SELECT r.depends_on, r.available_at FROM {jobs} r WHERE r.id = ? AND r.status = 'pending' AND "
    return tx.row(sql + _AWAITS_DELETED_JOB, job_id, now)


def subjects_of_free_tasks(tx: Tx, after: int, *, kind: str) -> ScanPage:
    sql = "SELECT subject FROM {py_tasks:idx_subject} WHERE subject > ? AND kind = ? AND due <= ?"
    ids = tx.column(sql + " ORDER BY subject LIMIT ?", after, kind, tx.server_time(), PAGE_ROWS)
    return ScanPage(list(dict.fromkeys(ids)), _last(ids))


def overdue_runs(tx: Tx, after: int) -> ScanPage:
    ids = workflows.overdue(tx, clock.now(), after, PAGE_ROWS)
    return ScanPage(ids, _last(ids))


def idle_machines(tx: Tx, after: int) -> ScanPage:
    ids = machines.running_without_job(tx, after, PAGE_ROWS)
    return ScanPage(ids, _last(ids))


def stalled_batches(tx: Tx, after: int, *, created_before: datetime) -> ScanPage:
    """Unfinished batches that have no open job."""
    sql = (
        "SELECT id FROM {batches:idx_finished} WHERE finished_at IS NULL AND id > ? AND created_at <= ? AND NOT EXISTS"
        f" (SELECT 1 FROM {{jobs:idx_batch}} WHERE batch_id = {{batches}}.id AND {OPEN}) ORDER BY id LIMIT ?"
    )
    ids = tx.column(sql, after, created_before, _PAGE_BATCHES)
    return ScanPage(ids, ids[-1] if len(ids) == _PAGE_BATCHES else None)


def _scan(tx: Tx, table: str, status: str, after: int, condition: str, *params: Any) -> ScanPage:
    """Of the next rows with this status, those that meet a condition, in which the table is called `r`."""
    sql = f"SELECT id FROM {{{table}:idx_status}} WHERE status = ? AND id > ? ORDER BY id LIMIT ?"
    ids = tx.column(sql, status, after, PAGE_ROWS)
    sql = f"SELECT r.id FROM {{{table}}} r WHERE r.id IN (??) AND {condition} ORDER BY r.id"
    return ScanPage(ids and tx.column(sql, ids, *params), _last(ids))


def _last(keys: Sequence[Any]) -> Any:
    return keys[-1] if len(keys) == PAGE_ROWS else None


def lacks_a_job(tx: Tx, workflow_id: int) -> bool:
    """Whether a run has neither an open job at its step nor an active child."""
    return bool(tx.all(f"SELECT 1 FROM {{workflows}} r WHERE r.id = ? AND {_LACKS_A_JOB}", workflow_id))


def newest_job(tx: Tx, workflow_id: int) -> Row | None:
    sql = (
        "SELECT id, handler, status, step_index, failed_at, error_message FROM {jobs}"
        " WHERE id = (SELECT MAX(id) FROM {jobs:idx_workflow} WHERE workflow_id = ?)"
    )
    return tx.row(sql, workflow_id)


def last_activity(tx: Tx, workflow_id: int) -> datetime:
    """When something last happened to a run, or to what it waits for."""
    ended = "MAX(COALESCE(w.completed_at, w.failed_at))"
    sources = {
        "own": f"COALESCE({ended}, MAX(w.started_at)) FROM {{workflows}} w WHERE w.id = ?",
        "job": "MAX(COALESCE(completed_at, failed_at, created_at)) FROM {jobs:idx_workflow} WHERE workflow_id = ?",
        "log": "created_at FROM {logs:idx_workflow} WHERE workflow_id = ? ORDER BY id DESC LIMIT 1",
        "signal": "MAX(received_at) FROM {signals} WHERE workflow_id = ?",
        "child": f"{ended} FROM {{workflows}} w WHERE w.parent_workflow_id = ?",
        "dependency": f"{ended} FROM {{workflow_dependencies}} d"
        " JOIN {workflows} w ON w.id = d.dependency_workflow_id WHERE d.waiting_workflow_id = ?",
    }
    sql = "SELECT " + ", ".join(f"(SELECT {source}) AS {name}_at" for name, source in sources.items())
    return _latest(tx, tx.row(sql, *[workflow_id] * len(sources)))


def ended_at(tx: Tx, workflow_id: int) -> datetime:
    return _latest(tx, tx.row("SELECT completed_at, failed_at FROM {workflows} WHERE id = ?", workflow_id))


def last_batch_activity(tx: Tx, batch_id: int) -> datetime:
    sql = (
        "SELECT created_at, (SELECT MAX(COALESCE(completed_at, failed_at, created_at)) FROM {jobs:idx_batch}"
        " WHERE batch_id = ?) AS job_at FROM {batches} WHERE id = ?"
    )
    return _latest(tx, tx.row(sql, batch_id, batch_id))


def batch_handlers(tx: Tx, batch_id: int) -> list[str]:
    return tx.column("SELECT DISTINCT handler FROM {jobs:idx_batch} WHERE batch_id = ?", batch_id)


def last_machine_activity(tx: Tx, machine_id: int, job_id: int | None) -> datetime:
    sql = (
        "SELECT updated_at, (SELECT COALESCE(completed_at, failed_at) FROM {jobs} WHERE id = ?) AS job_at"
        " FROM {state_machines} WHERE id = ?"
    )
    return _latest(tx, tx.row(sql, job_id, machine_id))


def _latest(tx: Tx, row: Row | None) -> datetime:
    times = (value for value in (row or {}).values() if isinstance(value, datetime))
    return max(map(utc_converter(tx), times), default=datetime.min)


def repairs_at_step(tx: Tx, workflow_id: int, step_index: int) -> int:
    sql = "SELECT COUNT(*) FROM {logs:idx_workflow} WHERE workflow_id = ? AND step_index = ? AND handler = ?"
    return int(tx.value(sql, workflow_id, step_index, AUTHOR))


def missed_its_deadline(tx: Tx, workflow_id: int) -> bool:
    sql = "SELECT 1 FROM {logs:idx_workflow} WHERE workflow_id = ? AND event = 'workflow_deadline_exceeded' LIMIT 1"
    return bool(tx.all(sql, workflow_id))


def is_untouched_replay(tx: Tx, workflow_id: int) -> bool:
    """Whether a run is an imported copy to which nothing has happened since."""
    sql = "SELECT event FROM {workflow_events:idx_timeline} WHERE workflow_id = ? ORDER BY id DESC LIMIT 1"
    return bool(tx.value(sql, workflow_id) == "workflow_replayed")


def has_task(tx: Tx, kind: str, subject: int) -> bool:
    return bool(tx.all("SELECT 1 FROM {py_tasks:idx_subject} WHERE subject = ? AND kind = ? LIMIT 1", subject, kind))


def attached_at(tx: Tx) -> datetime:
    """When Python first used these tables."""
    row = tx.row("SELECT installed_at FROM {py_schema} ORDER BY version LIMIT 1")
    return row["installed_at"] if row else datetime.min


def locks_without_expiry(tx: Tx, after: str | int) -> ScanPage:
    sql = "SELECT lock_key, expires_at IS NULL FROM {locks} WHERE lock_key > ? ORDER BY lock_key LIMIT ?"
    rows = tx.all(sql, after or "", PAGE_ROWS)
    return ScanPage([key for key, has_no_expiry in rows if has_no_expiry], _last([key for key, _ in rows]))


def lock_without_expiry(tx: Tx, key: str) -> Row | None:
    return tx.row("SELECT owner, acquired_at FROM {locks} WHERE lock_key = ? AND expires_at IS NULL", key)


def has_job_running_since(tx: Tx, moment: datetime) -> bool:
    """Whether an attempt that is under way may have begun by a time that PHP wrote.

    Heartbeats move `reserved_at`, so logs tell. Python may have dispatched the job, and it writes UTC.
    """
    sql = (
        "SELECT 1 FROM {jobs} j WHERE j.status = 'processing' AND j.created_at <= ? AND NOT EXISTS"
        " (SELECT 1 FROM {logs:idx_job} WHERE job_id = j.id AND event = 'started' AND created_at > ?) LIMIT 1"
    )
    return bool(tx.all(sql, max(moment, utc_converter(tx)(moment)), moment))
