"""What an operator can do to a run: pause, resume, retry and cancel it."""

from collections.abc import Mapping

from .. import store
from ..runtime.unit import Unit
from ..values import phpjson
from ..values.errors import InvalidState
from ..values.rows import Log
from ..values.statuses import WorkflowStatus
from . import budgets, ending, hooks
from .run import Run, Runs
from .steps.run_workflow import RunWorkflow


def pause(unit: Unit, workflow_id: int) -> bool:
    run = unit.part(Runs).require(workflow_id)
    if run.status is not WorkflowStatus.RUNNING:
        return False
    run.set(status=WorkflowStatus.PAUSED)
    unit.changes.logs.append(Log("workflow_paused", workflow_id=run.id))
    return True


def resume(unit: Unit, workflow_id: int) -> None:
    run = unit.part(Runs).require(workflow_id)
    if run.status is not WorkflowStatus.PAUSED:
        raise refusal(run, "Only a paused workflow can be resumed.")
    run.set(status=WorkflowStatus.RUNNING)
    unit.changes.logs.append(Log("workflow_resumed", workflow_id=run.id))
    move(unit, run)


def move(unit: Unit, run: Run) -> bool:
    """Give a running run whatever it lacks to move. Tells whether it lacked anything."""
    if run.current_step < run.total_steps:
        return run.step.resume(unit, run)
    ending.complete(unit, run)
    return True


def cancel(unit: Unit, run: Run, reason: str | None, *, force: bool) -> None:
    if run.status in (WorkflowStatus.COMPLETED, WorkflowStatus.CANCELLED):
        raise refusal(run, "There is nothing left to cancel.")
    if not force:
        for each in (run, *_descendants(unit, run)):
            if names := hooks.lacking(each, "cancel", unit.registry):
                raise InvalidState(
                    f"Cancelling workflow #{each.id} calls {', '.join(names)}, which this process does not have. "
                    "Give it the app (--app), cancel from PHP, or force it (--force) to leave that to a worker."
                )
    ending.cancel(unit, run, reason)


def retry(unit: Unit, workflow_id: int, raised: Mapping[str, int]) -> None:
    """Run the failed step again. A parent and the child that failed it go on together."""
    runs = unit.part(Runs)
    line = _failed_line(unit, workflow_id)
    runs.lock_all(line)
    run = runs.require(workflow_id)
    # A budget that refuses a signal leaves the run waiting, so there the new limits are all that it needs.
    only_limits = bool(raised) and run.status is WorkflowStatus.WAITING_FOR_SIGNAL and not run.problem
    if not only_limits and (obstacle := _obstacle(unit, run)):
        raise refusal(run, obstacle)
    if raised:
        allowed = budgets.limits(run.state.get(budgets.LIMITS_KEY)) | dict(raised)
        run.set_private(budgets.LIMITS_KEY, budgets.limits(allowed))
        run.set_private(budgets.COUNTERS_KEY, budgets.counters(run.state))
    if only_limits:
        return
    place = line.index(workflow_id)
    _revive_while_possible(unit, line[:place][::-1])
    lowest = _revive_while_possible(unit, line[place:])[-1]
    lowest.step.retry(unit, lowest)


def refusal(run: Run, reason: str) -> InvalidState:
    return InvalidState(f"Workflow #{run.id} is {run.status.replace('_', ' ')}. {reason}")


def _revive_while_possible(unit: Unit, ids: list[int]) -> list[Run]:
    revived = []
    for run in map(unit.part(Runs).lock, ids):
        if run is None or _obstacle(unit, run):
            break
        run.set(status=WorkflowStatus.RUNNING, failed_at=None, error_message=None)
        for key in ("_wait", "_waiting_for_signal"):
            run.set_private(key, None)
        run.set_note("ended_by", None)
        run.set_note("hooks_done", None)
        revived.append(run)
    return revived


def _obstacle(unit: Unit, run: Run) -> str | None:
    if run.status is not WorkflowStatus.FAILED:
        return "Only a failed workflow can be retried."
    if run.problem:
        return run.problem
    if run.state.get("_compensated") or (run.state.get("_compensate_on_failure") and run.note("ended_by")):
        return "Its steps have been compensated, or are being, so start a new run instead."
    if run.current_step >= len(phpjson.as_list(run.state.get("_steps"))):
        return "It has no step left to run."
    return None


def _failed_line(unit: Unit, workflow_id: int) -> list[int]:
    """The run with the failed ancestors that wait for it and the failed descendants that it waits for, top first."""

    def peek(each: int | None) -> Run | None:
        return unit.part(Runs).peek([each]).get(each) if each else None

    def failed_child(run: Run | None) -> int | None:
        child = run.step.child(unit, run) if run and isinstance(run.step, RunWorkflow) else None
        return child[0] if child and child[1] is WorkflowStatus.FAILED else None

    line = [workflow_id]
    while child_id := failed_child(peek(line[-1])):
        line.append(child_id)
    while (top := peek(line[0])) and top.parent_id and failed_child(peek(top.parent_id)) == top.id:
        line.insert(0, top.parent_id)
    return line


def _descendants(unit: Unit, run: Run) -> list[Run]:
    found: list[Run] = []
    ids = store.workflows.active_children(unit.tx, run.id)
    while ids:
        found += unit.part(Runs).peek(ids).values()
        ids = [child for each in ids for child in store.workflows.active_children(unit.tx, each)]
    return found
