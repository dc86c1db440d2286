"""Compensations and the cancel and deadline hooks: owed from the commit that ends a run, and run by a task.

Each is marked in the run's notes once it has run, so a crash repeats at most the one in hand. PHP's own
`_compensated` is no proof, since PHP sets it after skipping the hooks that it cannot load.
"""

from typing import Any, Literal, NamedTuple

from ..compat import compensations
from ..engine.changes import Context, EnsureTask
from ..engine.run import Run
from ..values import codec
from ..values.definitions import Hook
from ..values.failure import Failure
from ..values.rows import Log, Task

HOOKS = "hooks"
"""A kind of task."""

Cause = Literal["cancel", "failure", "deadline"]


class Owed(NamedTuple):
    mark: str
    """`cancel`, `deadline`, or a position in the compensation stack."""
    hook: Hook
    state: dict[str, Any]


def owed(ctx: Context, run: Run, cause: str) -> list[Owed]:
    """The hooks that an ending with this cause still calls for, in the order in which they run."""
    state, workflow, hooks = run.state, run.workflow, []
    if workflow.on_deadline and (cause == "deadline" or (cause == "cancel" and state.note("cancelled_overdue"))):
        hooks.append(Owed("deadline", workflow.on_deadline, dict(state.public)))
    if _compensates(run, cause):
        for position, (_, hook, snapshot) in reversed(list(enumerate(compensations.stack(state)))):
            if hook and (hook.name in ctx.registry or not compensations.are_done(state)):
                hooks.append(Owed(str(position), hook, snapshot))
    if workflow.on_cancel and cause == "cancel":
        hooks.append(Owed(cause, workflow.on_cancel, dict(state.public)))
    if state.note("after_php") == cause:  # PHP has called its own hooks.
        hooks = [each for each in hooks if each.hook.name in ctx.registry]
    return [each for each in hooks if each.mark not in state.list_note("hooks_done")]


def names(hooks: list[Owed]) -> tuple[str, ...]:
    return tuple(dict.fromkeys(each.hook.name for each in hooks))


def lacking(ctx: Context, run: Run, cause: Cause) -> list[str]:
    """The hooks that ending the run would call for, and that this process cannot call."""
    return ctx.cannot_call(*names(owed(ctx, run, cause)))


def schedule(ctx: Context, run: Run, cause: Cause, *, after_php: bool = False) -> None:
    """Make sure that a task will run what an ended run owes. `after_php` is for a run that the plugin ended."""
    run.state.set_note("after_php", cause if after_php else None)
    if cause == "cancel" and run.state.note("ended_by") == "deadline":
        run.state.set_note("cancelled_overdue", True)  # Its deadline hook may not have run yet.
    if pending := settle(ctx, run, cause):
        run.state.set_note("ended_by", cause)
        # One task to a run, or a cancel could run the hook that a failure's compensation is in the middle of.
        ctx.changes.writes.append(EnsureTask(Task(HOOKS, run.id, needs=names(pending))))


def mark_done(ctx: Context, run: Run, hook: Owed, failure: Failure | None) -> None:
    run.state.set_note("hooks_done", [*run.state.list_note("hooks_done"), hook.mark])
    if failure and hook.mark != "deadline":  # The plugin has no log row for that hook.
        context = {"type": "compensation_failed", "reason": run.state.note("ended_by")}
        text = codec.encode(context if hook.mark.isdecimal() else {"type": f"{hook.mark}_handler_failed"})
        entry = Log("debug", hook.hook.name, workflow_id=run.id, error_message=failure.message, context=text)
        ctx.changes.logs.append(entry)


def settle(ctx: Context, run: Run, cause: str) -> list[Owed]:
    """What is still owed. Once that has no compensation in it, the run is marked as PHP marks it."""
    pending = owed(ctx, run, cause)
    if (
        _compensates(run, cause)
        and not compensations.are_done(run.state)
        and not any(each.mark.isdecimal() for each in pending)
    ):
        compensations.set_done(run.state, cause)
    return pending


def _compensates(run: Run, cause: str) -> bool:
    return cause == "cancel" or run.workflow.compensate_on_failure
