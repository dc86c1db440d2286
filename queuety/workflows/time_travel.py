"""Taking a run back to an earlier step, and copying it as it is."""

from collections.abc import Iterable, Mapping
from typing import Any

from ..compat import compensations, visits
from ..compat.items import Entry
from ..compat.state import RECORDED, State
from ..engine.changes import AwaitRuns, CancelChildren, Context, NewRuns
from ..engine.run import Run
from ..values import clock, codec, limits
from ..values.definitions import Step
from ..values.errors import InvalidState
from ..values.rows import WorkflowRow
from ..values.statuses import WorkflowStatus
from . import ending, start
from .rules import rules_for


def rewind(ctx: Context, run: Run, to_step: int, snapshot: dict[str, Any], last_job: int, last_child: int) -> None:
    """Restore the public state that a step left, and go on from the next. The budget that was spent stays spent."""
    run.state = run.state.with_public(snapshot)
    _revive(run)
    for step in run.steps()[to_step + 1 :]:
        rules_for(step).forget(run)
    run.state.forget_steps_after(to_step)
    stack = compensations.stack(run.state)
    while stack and type(index := stack[-1].step_index) is int and index > to_step:
        stack.pop()
    compensations.keep(run.state, list(range(len(stack))))
    run.state.set_note("rewound", {"job": last_job, "child": last_child})
    run.set(status=WorkflowStatus.RUNNING, current_step=to_step + 1, failed_at=None, error_message=None)
    ctx.changes.bury_open_jobs(run.id, f"The workflow was rewound to step {to_step}.", None)
    ctx.changes.writes += [AwaitRuns(run.id), CancelChildren(run.id)]
    ctx.changes.logs.append(run.log("workflow_rewound", context=codec.encode({"rewound_to_step": to_step})))
    go_on(ctx, run)


def fork(ctx: Context, source: Run, item_results: Mapping[int, Entry]) -> Run:
    """A new run with the same state and position. It has no parent, deadline, key, signals or history."""
    if source.problem:
        raise source.refusal(source.problem)
    state = portable_state(source, item_results)
    copy = copy_of(ctx, source.name, "fork", state, WorkflowStatus.RUNNING, source.current_step)
    _revive(copy)
    if source.status is WorkflowStatus.FAILED and (items := copy.items(copy.current_step)):
        items.forget_failures()

    def launch() -> None:
        ctx.changes.logs.append(source.log("workflow_forked", context=codec.encode({"forked_workflow_id": copy.id})))
        origin = codec.encode({"forked_from_workflow_id": source.id})
        ctx.changes.logs.append(copy.log("workflow_forked", context=origin))
        go_on(ctx, copy)

    ctx.changes.new_runs.append(NewRuns([copy], launch))
    return copy


def copy_of(ctx: Context, name: str, kind: str, state: State, status: WorkflowStatus, step: int) -> Run:
    """A fork or a replay that has no row yet."""
    check_steps(state.workflow.steps)
    suffix = f"_{kind}_{int(clock.unix(ctx.now))}"
    name = name[: limits.NAME - len(suffix)] + suffix
    copy = Run(WorkflowRow(0, name, status, step, len(state.workflow.steps), None, None, ""), state)
    start.trace(ctx, copy)
    # These refer to the jobs, children and end of the source.
    for note in ("branches", "child", "rewound", "ended_by"):
        state.set_note(note, None)
    if step < copy.total_steps:
        rules_for(copy.step).detach(copy)
    return copy


def check_steps(steps: Iterable[Step]) -> None:
    for step in steps:
        if reason := rules_for(step).bars_time_travel:
            raise InvalidState(reason)


def portable_state(run: Run, item_results: Mapping[int, Entry]) -> State:
    """A copy of a run's state, with the results that it keeps outside."""
    copy = Run(WorkflowRow(run.id, "", run.status, run.current_step, 0, None, None, ""), State(dict(run.state.values)))
    copy.item_marks = run.item_marks
    copy.state.set_note(RECORDED, None)
    if items := copy.items(run.current_step):
        items.move_inside(item_results)
        items.save(copy.state)
    return copy.state


def go_on(ctx: Context, run: Run) -> None:
    if run.current_step >= run.total_steps:
        ending.complete(ctx, run)
    else:
        rules_for(run.step).enqueue(ctx, run)


def _revive(run: Run) -> None:
    """Clear what an ending or a wait left. Steps that were compensated must not be compensated again."""
    state, done = run.state, run.state.list_note("hooks_done")
    left = (
        []
        if compensations.are_done(state)
        else [each for each in range(len(compensations.stack(state))) if str(each) not in done]
    )
    compensations.keep(state, left)
    visits.set_wait(state, None)
    compensations.set_done(state, None)
    for note in ("exceeded", "ended_by", "hooks_done", "cancelled_overdue", RECORDED, "expired"):
        state.set_note(note, None)
