"""The three ways in which a run ends."""

from ..engine.changes import CancelChildren, Context
from ..engine.run import Run
from ..values import limits
from ..values.rows import Job, Log
from ..values.statuses import WorkflowStatus
from . import hooks
from .rules import rules_for


def complete(ctx: Context, run: Run, queue: str | None = None) -> None:
    run.set(status=WorkflowStatus.COMPLETED, completed_at=ctx.now, current_step=run.total_steps)
    ctx.changes.logs.append(run.log("workflow_completed", queue=queue))
    ctx.changes.ended_runs.append(run)


def fail(ctx: Context, run: Run, message: str, *, job: Job | None = None, cause: hooks.Cause = "failure") -> None:
    """Fail an active run. `job` is the one to blame, which its attempt has already ended."""
    message, changes = limits.error_text(message), ctx.changes
    run.set(status=WorkflowStatus.FAILED, failed_at=ctx.now, error_message=message)
    changes.bury_open_jobs(run.id, message, ctx.now)
    changes.logs.append(Log("workflow_failed", job_id=job.id if job else 0, workflow_id=run.id, error_message=message))
    blame = {"job_id": job and job.id, "handler": job and job.handler}
    changes.webhooks.append(("workflow.failed", {"workflow_id": run.id, **blame, "error_message": message}))
    if cause == "deadline":
        changes.logs.append(run.log("workflow_deadline_exceeded"))
    _stop(ctx, run, cause)


def miss_deadline(ctx: Context, run: Run) -> None:
    fail(ctx, run, "The workflow did not complete before its deadline.", cause="deadline")


def cancel(ctx: Context, run: Run, reason: str | None = None) -> None:
    run.set(status=WorkflowStatus.CANCELLED, completed_at=ctx.now)
    if reason:
        run.set(error_message=limits.error_text(reason))
    ctx.changes.bury_open_jobs(run.id, "The workflow was cancelled.", ctx.now)
    ctx.changes.logs.append(run.log("workflow_cancelled"))
    _stop(ctx, run, "cancel")


def cancel_as_child(ctx: Context, child: Run) -> None:
    cancel(ctx, child, f"Its parent, workflow #{child.parent_id}, no longer waits for it.")


def _stop(ctx: Context, run: Run, cause: hooks.Cause) -> None:
    rules_for(run.step).stopped(run, cause)
    ctx.changes.writes.append(CancelChildren(run.id))
    hooks.schedule(ctx, run, cause)
    ctx.changes.ended_runs.append(run)
