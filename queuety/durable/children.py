"""A durable function's call of another, which has a run of its own."""

from collections.abc import Sequence
from functools import partial
from typing import Any

from ..compat import events
from ..compat.new_state import new_state
from ..engine.changes import AddEntries, Context, NewRuns
from ..engine.journal import Entry, Signature
from ..engine.run import Run
from ..values import codec
from ..values.definitions import MAX_NESTING, Durable, DurableCall
from ..values.errors import DoNotRetry
from ..values.rows import Task
from ..values.statuses import WorkflowStatus
from ..workflows import ending, start
from . import outcomes, turns
from .requests import Children

MAX_AT_ONCE = 1000

RETRY_CHILD = "retry_child"
"""A kind of task. A child is locked before its parent, never after."""


def awaited(run: Run) -> dict[str, Any]:
    """The position, digest and label of each awaited child, by id. A failed run lists those that it would retry."""
    return turns.get(run, "children") or {}


def is_awaited(run: Run | None, child: Run) -> bool:
    """A failed run still takes a result, for its retry."""
    if run is None or str(child.id) not in awaited(run):
        return False
    return run.is_moving or (run.status is WorkflowStatus.FAILED and child.status is WorkflowStatus.COMPLETED)


def awaits_only_the_newest(run: Run) -> bool:
    return list(awaited(run)) == [str(turns.get(run, "newest_child"))]


def new_runs(ctx: Context, run: Run, request: Children, first: int, indexes: Sequence[int]) -> NewRuns:
    workflow, depth = request.workflow, (turns.get(run, "depth") or 0) + 1
    if depth > MAX_NESTING:
        raise DoNotRetry(f"Durable functions can call each other at most {MAX_NESTING} levels deep. Use a loop.")
    states = (new_state(workflow, request.payloads[each], built=True) for each in indexes)
    children = [start.new_run(ctx, workflow.name, state, starter=run, is_child=True) for state in states]
    for child in children:
        turns.update(child, depth=depth)
    places = [[first + each, *request.signatures[each]] for each in indexes]
    return NewRuns(children, partial(_launch, ctx, run, children, places))


def _launch(ctx: Context, run: Run, children: list[Run], places: list[list[Any]]) -> None:
    by_id = {str(child.id): place for child, place in zip(children, places, strict=True)}
    turns.update(run, children=by_id, newest_child=children[-1].id)
    for child in children:
        start.launch(ctx, child)


def take(ctx: Context, run: Run, child: Run) -> None:
    """An awaited child has ended. Its outcome is journalled, but a cap or a mismatch fails this run too."""
    message = child.changed.get("error_message") or f"Workflow #{child.id} is {child.status}."
    if child.status is WorkflowStatus.FAILED and turns.get(child, "over_cap"):
        _fail_with(ctx, run, child, message)
        return
    position, *parts = awaited(run)[str(child.id)]
    signature, step = Signature(*parts), DurableCall(index=run.current_step, name=child.name)
    if child.status is WorkflowStatus.COMPLETED:
        entry = outcomes.succeeded(position, signature, child.state.get(Durable.RESULT))
        event = events.of_run("step_completed", run.id, step, child.name)._replace(output=entry.result)
    else:
        entry = outcomes.failed(position, signature, child.name, message, error_class(child), child.id)
        event = events.of_run("step_failed", run.id, step, child.name)._replace(
            error=codec.encode({"message": message})
        )
    ctx.changes.writes.append(AddEntries(run.id, [entry]))
    ctx.changes.events.append(event._replace(context=codec.encode({"workflow_id": child.id})))
    _drop(ctx, run, child.id, "failed" if entry.error else "succeeded")


def error_class(run: Run) -> str | None:
    """That of the error which has left the run's function, if that is how it has ended."""
    return turns.get(run, "error_class") if run.status is WorkflowStatus.FAILED else None


def await_again(run: Run, failed: Sequence[Entry]) -> None:
    """These failures end the run. Keep the children among them as awaited, so that a retry of the run retries them."""
    places = {str(child_id): list(entry[:3]) for entry in failed if (child_id := outcomes.failed_run(entry))}
    turns.update(run, children=places or None)


def retry(ctx: Context, run: Run) -> None:
    """Retry the awaited children. The count starts again, since a child that was retried alone is not among them."""
    turns.update(run, total=len(awaited(run)), succeeded=None, failed=None, over_cap=None, error_class=None)
    ctx.changes.tasks += [Task(RETRY_CHILD, int(child_id), str(run.id)) for child_id in awaited(run)]


def not_retried(ctx: Context, run: Run, child_id: int, child: Run | None, reason: str) -> None:
    """A child could not be retried. If it was cancelled or is None, the function starts a new one in its place.

    `child` is None if this run is a copy, and the child belongs to the original.
    """
    if not run.is_moving or str(child_id) not in awaited(run):
        return
    if child is None or child.status is WorkflowStatus.CANCELLED:
        _drop(ctx, run, child_id, "failed")
    elif child.status is WorkflowStatus.COMPLETED:
        take(ctx, run, child)
    elif child.status is WorkflowStatus.FAILED:
        _fail_with(ctx, run, child, reason)


def _fail_with(ctx: Context, run: Run, child: Run, message: str) -> None:
    """The run fails once its other children have ended, since failing now would cancel them."""
    turns.update(run, failure=turns.get(run, "failure") or f"Its child, workflow #{child.id}, failed: {message}")
    _count(ctx, run, "failed")


def _drop(ctx: Context, run: Run, child_id: int, outcome: str) -> None:
    turns.update(run, children={key: place for key, place in awaited(run).items() if key != str(child_id)} or None)
    _count(ctx, run, outcome)


def _count(ctx: Context, run: Run, outcome: str) -> None:
    if turns.count(run, outcome):
        if message := turns.get(run, "failure"):
            turns.update(run, over_cap=True)
            ending.fail(ctx, run, message)
        else:
            turns.begin(ctx, run)
