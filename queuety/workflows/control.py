"""What an operator can do to a run: pause, resume, retry and cancel it."""

from collections.abc import Mapping, Sequence
from datetime import datetime, timedelta
from itertools import takewhile

from ..compat import compensations, visits
from ..engine.changes import Context
from ..engine.run import Run
from ..values.errors import InvalidState
from ..values.rows import Log
from ..values.statuses import WorkflowStatus
from . import ending, hooks, raised_limits
from .facts import NO_FACTS, Facts


def pause(ctx: Context, run: Run) -> bool:
    if run.status is not WorkflowStatus.RUNNING:
        return False
    run.set(status=WorkflowStatus.PAUSED)
    ctx.changes.logs.append(Log("workflow_paused", workflow_id=run.id))
    return True


def resume(ctx: Context, run: Run) -> None:
    if run.status is not WorkflowStatus.PAUSED:
        raise run.refusal("Only a paused workflow can be resumed.")
    run.set(status=WorkflowStatus.RUNNING)
    ctx.changes.logs.append(Log("workflow_resumed", workflow_id=run.id))


def cancel(ctx: Context, run: Run, reason: str | None, needing_hooks: Sequence[Run]) -> None:
    """Refuses if this process lacks a hook of one of `needing_hooks`: the run and its active descendants."""
    if run.status in (WorkflowStatus.COMPLETED, WorkflowStatus.CANCELLED):
        raise run.refusal("There is nothing left to cancel.")
    for each in needing_hooks:
        if names := hooks.lacking(ctx, each, "cancel"):
            raise InvalidState(
                f"Cancelling workflow #{each.id} calls {', '.join(names)}, which this process does not have. "
                "Give it the app (--app), cancel from PHP, or force it (--force) to leave that to a worker."
            )
    ending.cancel(ctx, run, reason)


def retry(
    ctx: Context, run: Run, facts: Facts, above: Sequence[Run], below: Sequence[Run], raised: Mapping[str, int]
) -> Run | None:
    """Revive a failed run, and return the one whose step must run again, if any.

    A parent and the child that failed it go on together. `above` are the failed runs that wait for this one, and
    `below` those that it waits for, each with the nearest first.
    """
    # A budget that refuses a signal leaves the run waiting, so there the new limits are all that it needs.
    only_limits = bool(raised) and run.status is WorkflowStatus.WAITING_FOR_SIGNAL and not run.problem
    if not only_limits and (obstacle := obstacle_to_retry(run)):
        raise run.refusal(obstacle)
    raised_limits.keep(ctx, run, facts, raised)
    if only_limits:
        return None
    lines = (above, [run, *below])
    revived = [each for line in lines for each in takewhile(lambda one: not obstacle_to_retry(one), line)]
    for each in revived:
        if each is not run:
            raised_limits.keep(ctx, each, NO_FACTS, {})
        each.set(status=WorkflowStatus.RUNNING, failed_at=None, error_message=None)
        visits.set_wait(each.state, None)
        for note in ("exceeded", "expired", "ended_by", "hooks_done"):
            each.state.set_note(note, None)
    return revived[-1]


def renew_deadline(ctx: Context, run: Run, deadline: datetime | None) -> None:
    """Give a run that goes on after its deadline its full time again. It would otherwise fail at once."""
    if deadline and deadline <= ctx.now and not run.status.finished:
        seconds = run.workflow.deadline_seconds
        run.set(deadline_at=None if seconds is None else ctx.now + timedelta(seconds=seconds))


def obstacle_to_retry(run: Run) -> str | None:
    if run.status is not WorkflowStatus.FAILED:
        return "Only a failed workflow can be retried."
    if run.problem:
        return run.problem
    if compensations.are_done(run.state) or (run.workflow.compensate_on_failure and run.state.note("ended_by")):
        return "Its steps have been compensated, or are being, so start a new run instead."
    if run.current_step >= len(run.workflow.steps):
        return "It has no step left to run."
    return None
