"""Starting runs."""

from datetime import timedelta
from functools import partial

from ..compat.state import State
from ..engine import budget, caps
from ..engine.changes import Context, NewRuns
from ..engine.middleware import TRACE_KEY
from ..engine.run import Run
from ..values import limits
from ..values.definitions import MAX_NESTING, ChildStep, ForEach, RunWorkflow, Step, Wait, Workflow
from ..values.errors import InvalidArgument
from ..values.options import JobOptions
from ..values.rows import WorkflowRow
from . import cap_review, partition, php_reach
from .enqueue import check_lengths
from .rules import rules_for


def validate(ctx: Context, workflow: Workflow, inherited_queue: str | None = None, depth: int = 0) -> None:
    """Refuse a definition that does not fit the tables, or that could never finish."""
    if depth > MAX_NESTING:
        raise InvalidArgument(f"Child workflows can be nested at most {MAX_NESTING} levels deep.")
    if not 0 < (count := len(workflow.steps)) <= limits.STEPS:
        raise InvalidArgument(f"A workflow needs from 1 to {limits.STEPS} steps, and this one has {count}.")
    limits.text(workflow.name, "workflow's name", limits.NAME)
    if workflow.caps.problem:
        raise InvalidArgument(workflow.caps.problem)
    workflow.partitioning.check()
    limits.whole(workflow.options.max_attempts or 1, "max_attempts", 1, limits.ATTEMPTS)
    queue = limits.text(workflow.options.queue or inherited_queue or "default", "queue name", limits.QUEUE)
    for step in workflow.steps:
        try:
            limits.text(step.label.strip() or "-", "name", limits.KEY)
            check_lengths(step.options)
            if step.options.charge_to and step.is_control and not isinstance(step, ForEach):
                raise InvalidArgument("charge_to= is for a step that calls a handler. Use a builder's .charge_to().")
            rules_for(step).validate(ctx, JobOptions(queue=queue))
            php_reach.check_as_list(ctx, workflow, step, queue)
            php_reach.check_per_entry(ctx, workflow, step, queue)
            php_reach.check_partition(ctx, workflow, step, queue)
            _check_expiry(workflow, step)
            if isinstance(step, ChildStep):
                validate(ctx, step.workflow, queue if isinstance(step, RunWorkflow) else None, depth + 1)
        except InvalidArgument as error:
            raise InvalidArgument(f"Step {step.index}: {error}") from None


def _check_expiry(workflow: Workflow, step: Step) -> None:
    if not (isinstance(step, Wait) and step.on_expiry):
        return
    if step.expires_in is None:
        raise InvalidArgument("on_expiry needs expires_in, in whole seconds.")
    if all(each.name != step.on_expiry for each in workflow.steps):
        names = ", ".join(each.label for each in workflow.steps)
        raise InvalidArgument(f"on_expiry is {step.on_expiry!r}, but no step has that name. They are: {names}.")


def new_run(ctx: Context, name: str, state: State, *, starter: Run | None = None, is_child: bool = False) -> Run:
    """A run that has no row yet. `starter` is the run whose step starts it, and waits for it if it `is_child`."""
    budget.check_size(state)
    if starter is None or starter.state.note("dispatched"):
        state.set_note("dispatched", True)
    run = Run(WorkflowRow(0, name[: limits.NAME], "running", 0, len(state.workflow.steps), None, None, ""), state)
    if starter:
        caps.inherit(run, starter)
    if starter and "max_cost_units" not in run.workflow.limits:
        cap_review.note_uncounted(ctx, starter, f"the runs that step {starter.step.label} starts")
    if starter and is_child:
        run.parent_id, run.parent_step = starter.id, starter.current_step
    partition.assign(ctx, run, starter)
    if (seconds := state.workflow.deadline_seconds) is not None:
        run.set(deadline_at=ctx.now + timedelta(seconds=seconds))
    trace(ctx, run, starter)
    return run


def trace(ctx: Context, run: Run, starter: Run | None = None) -> None:
    """Give a new run a trace context, which continues that of its starter."""
    if tracer := ctx.registry.tracer:
        parent = starter.state.note(TRACE_KEY) if starter else None
        if context := tracer.dispatching(ctx.on_commit, run.name, run.queue, parent):
            run.state.set_note(TRACE_KEY, context)


def start(ctx: Context, run: Run) -> Run:
    ctx.changes.new_runs.append(NewRuns([run], partial(launch, ctx, run)))
    return run


def launch(ctx: Context, run: Run) -> None:
    """List the first job of a run that has been given its id."""
    ctx.changes.logs.append(run.log("workflow_started"))
    if not partition.is_held_back(run):
        rules_for(run.step).enqueue(ctx, run)
