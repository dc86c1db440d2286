"""The three ways in which a run ends, and whom that concerns: its parent, its children, its waiters and its hooks."""

from .. import store
from ..jobs.webhooks import Outbox
from ..runtime.unit import Unit
from ..values import limits
from ..values.rows import Log, Task
from ..values.statuses import WorkflowStatus
from . import hooks
from .run import Run, Runs

CANCEL_CHILD = "cancel_child"


def complete(unit: Unit, run: Run, queue: str | None = None) -> None:
    run.set(status=WorkflowStatus.COMPLETED, completed_at=unit.now, current_step=run.total_steps)
    run.log(unit, "workflow_completed", queue=queue or run.queue)
    _announce(unit, run)


def fail(unit: Unit, run: Run, message: str, *, job_id: int = 0, cause: hooks.Cause = "failure") -> None:
    """Fail an active run. `job_id` is the job to blame, which its attempt has already ended."""
    message = limits.error_text(message)
    run.set(status=WorkflowStatus.FAILED, failed_at=unit.now, error_message=message)
    unit.changes.bury_open_jobs(run.id, message, unit.now)
    unit.changes.logs.append(Log("workflow_failed", job_id=job_id, workflow_id=run.id, error_message=message))
    if "workflow.failed" in (outbox := unit.part(Outbox)).listeners:
        handler = next((job.handler for job in store.jobs.find(unit.tx, [job_id])), None)
        blame = {"job_id": job_id or None, "handler": handler}
        outbox.send("workflow.failed", workflow_id=run.id, **blame, error_message=message)
    if cause == "deadline":
        run.log(unit, "workflow_deadline_exceeded")
    _stop(unit, run, cause)


def cancel(unit: Unit, run: Run, reason: str | None = None) -> None:
    run.set(status=WorkflowStatus.CANCELLED, completed_at=unit.now)
    if reason:
        run.set(error_message=limits.error_text(reason))
    unit.changes.bury_open_jobs(run.id, "The workflow was cancelled.", unit.now)
    run.log(unit, "workflow_cancelled")
    _stop(unit, run, "cancel")


def cancel_as_child(unit: Unit, child: Run) -> None:
    cancel(unit, child, f"Its parent, workflow #{child.parent_id}, no longer waits for it.")


def cancel_children(unit: Unit, run: Run) -> None:
    """A child is locked before its parent, never after. So each is cancelled in a transaction of its own."""
    for child_id in store.workflows.active_children(unit.tx, run.id):
        unit.follow_up(Task(CANCEL_CHILD, child_id))


def _stop(unit: Unit, run: Run, cause: hooks.Cause) -> None:
    run.step.stopped(run)
    cancel_children(unit, run)
    hooks.schedule(unit, run, cause)
    _announce(unit, run)


def _announce(unit: Unit, run: Run) -> None:
    runs = unit.part(Runs)
    runs.ended.append(run.id)
    parent = runs.lock(run.parent_id) if run.parent_id else None
    if parent and parent.current_step == run.parent_step:
        parent.step.child_ended(unit, parent, run)
