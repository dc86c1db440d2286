"""Finishing a step. `decide` works out the next state and may refuse; `apply` cannot fail."""

from typing import Any, NamedTuple

from ..runtime.unit import Unit
from ..values import phpjson, stored_options
from ..values.errors import InvalidState
from ..values.statuses import WorkflowStatus
from . import budgets, ending
from .merging import merge
from .run import Run, encode_public, public

_MAX_DEPTH = phpjson.MAX_DEPTH - 6
"""Each wait for workflows can nest a result deeper. This leaves room for the compensation stack and an export."""


class Advance(NamedTuple):
    state: dict[str, Any]
    public_text: str
    next_step: int


def decide(run: Run, output: dict[str, Any], *, cost: int = 0, prune: bool = True) -> Advance:
    """What the run becomes if its current step ends with `output`. Changes nothing."""
    step = run.step
    next_step = _target(run, output["_next_step"]) if output.get("_next_step") is not None else step.index + 1
    state = merge(run.state, output, step.index, prune=prune)
    text = encode_public(state, _MAX_DEPTH)
    if compensation := step.compensation:
        entry = {"step_index": step.index, "handler": compensation.name, "payload": compensation.payload}
        stack = phpjson.as_list(state.get("_compensation_stack"))
        state["_compensation_stack"] = [*stack, entry | {"state": public(state)}]
    started = stored_options.whole(phpjson.as_map(output.get("_workflow_budget_delta")).get("started_workflows"))
    if counters := budgets.charge(state, len(text), transitions=1, cost=cost, started=started or 0):
        state[budgets.COUNTERS_KEY] = counters
    if next_step < run.total_steps:
        run.step_at(next_step).check_entry(state)
    return Advance(state, text, next_step)


def apply(unit: Unit, run: Run, advance: Advance, *, queue: str | None = None) -> None:
    """Move the run on. `queue` is that of the job that ended the step, if one did."""
    run.set_state(advance.state, advance.public_text)
    run.set(current_step=advance.next_step)
    if advance.next_step >= run.total_steps:
        ending.complete(unit, run, queue)
        return
    run.step.forget(run)
    if run.status is not WorkflowStatus.PAUSED:
        if run.status is not WorkflowStatus.RUNNING:
            run.set(status=WorkflowStatus.RUNNING)
        run.step.enqueue(unit, run)


def _target(run: Run, wanted: Any) -> int:
    for step in run.steps():
        if step.name == str(wanted):
            return step.index
    names = ", ".join(step.label for step in run.steps())
    raise InvalidState(f"_next_step is {wanted!r}, but the workflow has no step of that name. It has: {names}.")
