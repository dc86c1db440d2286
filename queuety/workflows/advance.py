"""Finishing a step. `decide` works out the next state and may refuse; `apply` cannot fail."""

from collections.abc import Collection
from typing import Any, NamedTuple

from ..compat import compensations, repeat_counts, started_runs
from ..compat.state import State, public
from ..engine import budget
from ..engine.changes import Context
from ..engine.invoke import Result
from ..engine.run import Run
from ..jobs.attempt import COMPLETED, Verdict
from ..values.errors import InvalidState
from ..values.statuses import WorkflowStatus
from . import ending
from .enqueue import outdate_php_caches
from .rules import rules_for
from .step_job import StepJob

Written = dict[str, list[str]]
"""By a step's index, the keys that it wrote."""


class Advance(NamedTuple):
    state: State
    next_step: int


def decide(run: Run, output: dict[str, Any], *, cost: int = 0, prune: bool = True) -> Advance:
    """What the run becomes if its current step ends with `output`. Changes nothing."""
    step = run.step
    next_step = step.index + 1 if output.get("_next_step") is None else _target(run, output["_next_step"])
    state = merge(run.state, output, step.index, prune=prune)
    if step.compensation:
        compensations.add(state, step.index, step.compensation)
    return _transition(run, state, next_step, cost, started_runs.count_in(output))


def divert(run: Run, target: str, *, without: Collection[str]) -> Advance:
    """`decide` for a step that is left undone. `without` are the keys that may hold an earlier pass's result."""
    state = run.state.with_public({key: value for key, value in run.state.public.items() if key not in without})
    return _transition(run, state, _target(run, target), 0, 0)


def _transition(run: Run, state: State, next_step: int, cost: int, started: int) -> Advance:
    for loop, inside in run.workflow.loops_counted_per_entry.items():
        if repeat_counts.iterations(state, loop) and not (run.current_step in inside and next_step in inside):
            repeat_counts.restart(state, loop)
    if state.workflow.limits:
        state.set_counters(budget.charge(state, transitions=1, cost=cost, started=started))
        if next_step < run.total_steps:
            rules_for(run.step_at(next_step)).check_entry(run, state)
    return Advance(state, next_step)


def apply(ctx: Context, run: Run, advance: Advance, *, queue: str | None = None) -> None:
    """Move the run on. `queue` is that of the job that ended the step, if one did."""
    run.state, run.open_items = advance.state, None
    run.set(current_step=advance.next_step)
    if advance.next_step >= run.total_steps:
        ending.complete(ctx, run, queue)
        return
    rules = rules_for(run.step)
    rules.forget(run)
    if run.status is not WorkflowStatus.PAUSED:
        if run.status is not WorkflowStatus.RUNNING:
            run.set(status=WorkflowStatus.RUNNING)
        rules.enqueue(ctx, run)


def finish(
    ctx: Context, run: Run, job: StepJob, result: Result, output: dict[str, Any], decided: Advance | None = None
) -> Verdict:
    """End the step with the output of its one job."""
    if decided is None:
        if job.job.attempts > 1:
            outdate_php_caches(ctx, run)
        decided = decide(run, output, cost=job.job.cost_units)
    job.complete(ctx, result)
    job.add_event(ctx, "step_completed", result, output, run.state.public_text, decided.state.public_text)
    apply(ctx, run, decided, queue=job.job.queue)
    return COMPLETED


def _target(run: Run, wanted: Any) -> int:
    for step in run.steps():
        if step.name == str(wanted):
            return step.index
    names = ", ".join(step.label for step in run.steps())
    raise InvalidState(f"_next_step is {wanted!r}, but the workflow has no step of that name. It has: {names}.")


def merge(state: State, output: dict[str, Any], step_index: int, *, prune: bool = True) -> State:
    """A new state, with the output laid over it and that of old steps dropped where the workflow asks for that.

    Without `prune`, nothing is dropped, and this output is never due to be.
    """
    values, written = state.under(output), state.written_keys
    if written is not None:
        own = list(public(output))
        if prune:
            # This entry replaces that of the step's last branch or pass.
            written = _without(written, [key for key in written.get(str(step_index), []) if key not in own])
            written = _prune(values, written | {str(step_index): own}, step_index - (state.workflow.prune_after or 0))
        else:
            written = _without(written, [key for key in own if state.get(key) != output[key]])
    merged = state.with_values(values)
    if written is not None:
        merged.set_written_keys(written)
    return merged


def _without(written: Written, unlisted: list[str]) -> Written:
    """For keys whose last writer will have no entry: an earlier writer's entry must not expire them."""
    return {step: [key for key in keys if key not in unlisted] for step, keys in written.items()}


def _prune(values: dict[str, Any], written: Written, last_expired: int) -> Written:
    kept = {step: keys for step, keys in written.items() if not step.isdecimal() or int(step) > last_expired}
    rewritten = {key for keys in kept.values() for key in keys}
    for step in written.keys() - kept.keys():
        for key in written[step]:
            if key not in rewritten and values.get(key) is not None:
                del values[key]
    return kept
