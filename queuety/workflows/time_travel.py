"""Taking a run back to an earlier step, and copying it as it is."""

from collections.abc import Iterable
from typing import Any

from .. import store
from ..runtime.unit import Unit
from ..values import clock, limits, phpjson
from ..values.errors import InvalidState
from ..values.statuses import WorkflowStatus
from . import control, ending, hooks, start
from .run import Run, Runs
from .step import Step
from .steps.item_book import ItemBook
from .steps.repeat import COUNTS_KEY


def rewind(unit: Unit, workflow_id: int, to_step: int) -> None:
    """Restore the public state that a step left, and go on from the next. The budget that was spent stays spent."""
    run = unit.part(Runs).require(workflow_id)
    check_steps(run.steps())
    snapshot = phpjson.decode_or_text(store.history.state_after(unit.tx, run.id, to_step))
    if not isinstance(snapshot, (dict, list)) or run.problem:
        raise InvalidState(f"Workflow #{run.id} has no state on record for step {to_step}. See `workflow timeline`.")
    if hooks.unschedule(unit, run):
        raise control.refusal(run, "Its hooks are running. Try again when they have finished.")
    private = {key: value for key, value in run.state.items() if key[:1] == "_"}
    run.set_state(phpjson.as_map(snapshot) | private)
    _revive(run)
    _forget_steps_after(run, to_step)
    child = store.workflows.last_child(unit.tx, run.id)
    run.set_note("rewound", {"job": store.jobs.last_of_run(unit.tx, run.id), "child": child[0] if child else 0})
    run.set(status=WorkflowStatus.RUNNING, current_step=to_step + 1, failed_at=None, error_message=None)
    unit.changes.bury_open_jobs(run.id, f"The workflow was rewound to step {to_step}.", None)
    store.dependencies.remove(unit.tx, run.id)
    ending.cancel_children(unit, run)
    run.log(unit, "workflow_rewound", context=phpjson.encode({"rewound_to_step": to_step}))
    go_on(unit, run)


def fork(unit: Unit, workflow_id: int) -> int:
    """A new run with the same state and position. It has no parent, deadline, key, signals or history."""
    source = unit.part(Runs).require(workflow_id)
    if source.problem:
        raise control.refusal(source, source.problem)
    check_steps(source.steps())
    position = {"current_step": source.current_step, "total_steps": source.total_steps, "deadline_at": None}
    name = copy_name(unit, source.name, "fork")
    copy = unit.part(Runs).adopt(start.insert(unit, {"name": name}, portable_state(unit, source.id), **position))
    _revive(copy)
    forget_source(copy)
    source.log(unit, "workflow_forked", context=phpjson.encode({"forked_workflow_id": copy.id}))
    copy.log(unit, "workflow_forked", context=phpjson.encode({"forked_from_workflow_id": source.id}))
    if source.status is WorkflowStatus.FAILED and (book := ItemBook.of(unit, copy, copy.current_step)):
        book.forget_failures()
    go_on(unit, copy)
    return copy.id


def check_steps(steps: Iterable[Step]) -> None:
    for step in steps:
        if step.bars_time_travel:
            raise InvalidState(step.bars_time_travel)


def portable_state(unit: Unit, workflow_id: int) -> dict[str, Any]:
    """A run's whole state, with nothing that is kept outside it."""
    run = Run(store.workflows.find(unit.tx, [workflow_id])[0])
    if book := ItemBook.of(unit, run, run.current_step):
        book.bring_inside(unit)
    return run.state


def copy_name(unit: Unit, name: str, kind: str) -> str:
    suffix = f"_{kind}_{int(clock.unix(unit.now))}"
    return name[: limits.NAME - len(suffix)] + suffix


def forget_source(copy: Run) -> None:
    """Drop the notes that refer to the jobs and children of the run that was copied."""
    for note in ("branches", "child", "rewound"):
        copy.set_note(note, None)


def go_on(unit: Unit, run: Run) -> None:
    if run.current_step >= run.total_steps:
        ending.complete(unit, run)
    else:
        run.step.enqueue(unit, run)


def _revive(run: Run) -> None:
    """Clear what an ending or a wait left. Steps that were compensated must not be compensated again."""
    done = phpjson.as_list(run.note("hooks_done"))
    if stack := phpjson.as_list(run.state.get("_compensation_stack")):
        left = [] if run.state.get("_compensated") else [e for place, e in enumerate(stack) if str(place) not in done]
        run.set_private("_compensation_stack", left or None)
    for key in ("_wait", "_waiting_for_signal", "_compensated", "_compensation_cause"):
        run.set_private(key, None)
    for note in ("ended_by", "hooks_done", "cancelled_overdue"):
        run.set_note(note, None)


def _forget_steps_after(run: Run, last: int) -> None:
    for step in run.steps():
        if step.index > last:
            step.forget(run)
    for key in (COUNTS_KEY, "_step_outputs"):
        if key in run.state:
            by_step = phpjson.as_map(run.state[key])
            run.set_private(
                key, {step: kept for step, kept in by_step.items() if step.isdecimal() and int(step) <= last}
            )
    stack = list(phpjson.as_list(run.state.get("_compensation_stack")))
    while stack and type(index := phpjson.as_map(stack[-1]).get("step_index")) is int and index > last:
        stack.pop()
    run.set_private("_compensation_stack", stack or None)
