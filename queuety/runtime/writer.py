"""Stores what rules have decided, in as few statements as that takes."""

from datetime import datetime
from typing import Any

from .. import store
from ..engine import changes as listed
from ..engine.changes import Changes
from ..store.tx import Tx
from ..values import clock
from ..values.rows import Task

CANCEL_CHILD = "cancel_child"
"""A kind of task."""


def write(tx: Tx, changes: Changes, now: datetime) -> None:
    """Everything but the tasks, to which it may add."""
    if changes.run_updates:
        store.workflows.update(tx, changes.run_updates)
    alike: dict[tuple[str | None, tuple[tuple[str, Any], ...]], list[int]] = {}
    for job_id, values in changes.job_updates.items():
        alike.setdefault((changes.lease_tokens.get(job_id), tuple(values.items())), []).append(job_id)
    for (token, items), ids in alike.items():
        if token is None:
            store.jobs.update(tx, ids, dict(items))
        else:
            store.claims.update_leased(tx, ids, token, tx.storable("jobs", dict(items)))
    for each in changes.writes:
        _write_one(tx, each, changes, now)
    # After the updates and before the inserts: a job that has just ended or been added is not to be buried.
    for workflow_id, (message, failed_at) in changes.burials.items():
        store.jobs.bury_open(tx, workflow_id, message, failed_at)
    if changes.linked_jobs:
        jobs, to_events = zip(*changes.linked_jobs, strict=True)
        job_ids = store.jobs.insert(tx, jobs, now, ids=True)
        changes.machine_events += [to_event(job_id) for to_event, job_id in zip(to_events, job_ids, strict=True)]
    if changes.new_jobs:
        store.jobs.insert(tx, changes.new_jobs, now)
    if changes.results:
        store.results.add(tx, changes.results)
    write_history(tx, changes, now)
    if changes.machine_events:
        store.machines.add_events(tx, changes.machine_events, now)


def write_history(tx: Tx, changes: Changes, now: datetime) -> None:
    """The log rows and the events of runs, which are taken off their lists."""
    if changes.logs:
        store.history.add_logs(tx, changes.logs, now)
        changes.logs = []
    if changes.events:
        store.history.add_events(tx, changes.events, now)
        changes.events = []


def _write_one(tx: Tx, write: listed.Write, changes: Changes, now: datetime) -> None:
    match write:
        case listed.AddSignal(run_id, name, payload, action):
            signal_id = store.signals.add(tx, run_id, name, payload, now)
            if action:
                store.actions.add(tx, action, now, signal_id)
        case listed.AddAction():
            store.actions.add(tx, write, now)
        case listed.IndexWait():
            store.waits.put(tx, *write)
        case listed.UnindexWait(run_id):
            store.waits.remove(tx, run_id)
        case listed.AwaitRuns(run_id, step_index, ids) if ids:
            store.dependencies.add(tx, run_id, step_index, ids, now)
        case listed.AwaitRuns(run_id):
            store.dependencies.remove(tx, run_id)
        case listed.AddItemResults(run_id, entries, marks):
            store.items.add(tx, run_id, entries, marks)
        case listed.ClearItemResults(run_id):
            store.items.clear(tx, run_id)
        case listed.ClearChunks(job):
            store.chunks.clear(tx, job)
        case listed.CancelChildren(run_id):
            changes.tasks += [Task(CANCEL_CHILD, child) for child in store.workflows.active_children(tx, run_id)]
        case listed.DropPendingJobs(run_id):
            store.flows.drop_pending_jobs(tx, run_id, now)
        case listed.AddFlow():
            store.flows.insert(tx, *write)
        case listed.AddVisit(run_id, visit, notices):
            if visit:
                store.flows.add_visit(tx, visit)
            store.flows.add_notices(tx, run_id, notices)
        case listed.AddEntries(run_id, entries):
            store.journal.add(tx, run_id, entries)
        case listed.ForgetEntries():
            store.journal.forget(tx, *write)
        case listed.CountCall(line, window):
            store.rates.add(tx, line, clock.unix(clock.precise()) + window)
        case listed.EnterLine():
            store.run_lines.enter(tx, *write)
        case listed.LeaveLine(run_id):
            store.run_lines.leave(tx, run_id)
        case listed.UpdateRow(table, row_id, columns):
            tx.update(table, [row_id], columns)
        case listed.SetCallback(batch_id, callback, None):
            store.batches.drop_callback(tx, batch_id, callback)
        case listed.SetCallback(batch_id, callback, is_due):
            store.batches.note_callback(tx, batch_id, callback, is_due=bool(is_due))
        case listed.EnsureTask(task):
            changes.tasks = [each for each in changes.tasks if each[:2] != task[:2]]
            changes.tasks += [task] * store.tasks.delete_unless_held(tx, task.kind, task.subject or 0)
        case listed.DeleteTask(task_id):
            store.tasks.delete(tx, task_id)
        case listed.HastenTasks(kind, subject):
            store.tasks.hasten(tx, kind, subject)
