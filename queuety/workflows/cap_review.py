"""Finds where a run's caps and limits will not do what its user expects: at dispatch, as it goes, and at a retry."""

import logging
from collections.abc import Iterator, Mapping
from difflib import get_close_matches
from functools import partial

from ..engine import budget, caps, mistakes
from ..engine.changes import Context
from ..engine.run import Run
from ..jobs.dispatch import is_for_php, php_cannot_reserve
from ..values.definitions import ChildStep, Delay, FlowCall, ForEach, Parallel, RunWorkflow, Single, Step, Workflow
from ..values.errors import BudgetExceeded
from ..values.options import JobOptions
from ..values.spending import COST_UNITS
from .enqueue import resolve
from .facts import Facts
from .rules import rules_for

log = logging.getLogger("queuety")


def budget_names(ctx: Context, workflow: Workflow) -> Iterator[str]:
    """The named budgets that a run and its children will be charged to."""
    yield from workflow.caps.charge_to
    for step in workflow.steps:
        if isinstance(step, ChildStep):
            yield from budget_names(ctx, step.workflow)
        for handler, options in _calls(step):
            if name := options.charge_to or ((known := ctx.registry.get(handler)) and known.options.charge_to):
                yield name


def warnings(ctx: Context, workflow: Workflow, queue: str = "default", *, is_capped: bool = False) -> Iterator[str]:
    defaults = JobOptions(queue=workflow.options.queue or queue)
    is_capped = is_capped or bool(workflow.caps)
    yield from _misspelt_units(ctx, workflow)
    for step in workflow.steps:
        if isinstance(step, ChildStep):
            inherited = defaults.queue if isinstance(step, RunWorkflow) else None
            yield from warnings(ctx, step.workflow, inherited or "default", is_capped=is_capped)
        for handler, options in _calls(step):
            if (is_capped or options.charge_to) and is_for_php(ctx, handler, options.over(defaults).queue):
                yield php_cannot_reserve(handler)
        for hook in filter(None, map(ctx.registry.get, step.hooks())):
            if hook.kind == "hook" and hook.options.charge_to:
                yield f"{hook.name} is charged as its step is, so its charge_to= is ignored. Use the builder's."


def note_uncounted(ctx: Context, run: Run, what: str) -> None:
    """Never an error, even under `strict`, since the plugin's limit is meant to leave this out."""
    if (limit := run.workflow.limits.get("max_cost_units")) is None:
        return
    if not any(COST_UNITS in each.caps.max_spend for each in (caps.Level.of(run), *caps.above(run))):
        message = f"max_cost_units does not count {what}. To cap those too, use max_spend(cost_units={limit})."
        mistakes.keep(run, [message])
        ctx.on_commit.append(partial(ctx.registry.warned.warn, message, f"Workflow #{run.id}"))


def raise_limits(ctx: Context, run: Run, facts: Facts, raised: Mapping[str, int]) -> None:
    """For a retry. Refuses if the limit that has failed the run must do so again, and warns if it may."""
    if raised:
        run.state.raise_limits(raised)
    certain = _bound_to_break(ctx, run, facts)
    if (error := certain or budget.exceeded(run.state)) is None:
        return
    if certain or error.budget in raised or _must_break_again(ctx, run, error.budget):
        raise run.refusal(f"It could not go on: {error.budget} must be at least {error.value}.")
    message = (
        f"It was retried with {error.budget} still at {error.limit}, and step {run.step.label} had needed "
        f"{error.value}. Unless it now needs less it will fail again, and the handlers that it calls are paid for "
        f"again. A retry can raise {error.budget}."
    )
    warn_of_retry(ctx, run, message)


def warn_of_retry(ctx: Context, run: Run, message: str) -> None:
    """Never an error, even under `strict`, since the retry may well help."""
    mistakes.keep(run, [message])
    ctx.on_commit.append(partial(log.warning, "Workflow #%d: %s", run.id, message))


def _bound_to_break(ctx: Context, run: Run, facts: Facts) -> BudgetExceeded | None:
    """A limit that would stop the step after its handlers have been paid for, whatever has failed the run."""
    step, used = rules_for(run.step).unfinished(run, facts), run.state.counters
    if run.is_durable or isinstance(step, FlowCall) or not _calls(step):
        return None
    least = {"max_transitions": used.transitions + 1}
    if isinstance(step, (Single, Parallel)):
        least["max_cost_units"] = used.cost_units + sum(_costs(ctx, run, step))
    limits = run.workflow.limits
    return next((BudgetExceeded(name, limits[name], n) for name, n in least.items() if n > limits.get(name, n)), None)


def _must_break_again(ctx: Context, run: Run, name: str) -> bool:
    """Whether nothing that the user's code now returns could keep the step within this limit."""
    step, limit = run.step, run.workflow.limits[name]
    if run.is_durable:
        return False
    if name == "max_cost_units":
        return run.state.counters.cost_units + min(_costs(ctx, run, step), default=0) > limit
    if name == "max_transitions":
        return True
    if not isinstance(step, ForEach):
        return isinstance(step, (ChildStep, FlowCall, Delay))
    if name == "max_for_each_items" and len(run.state.list_at(step.items_key)) > limit:
        return True
    return not step.reducer  # Its results and failures are kept.


def _costs(ctx: Context, run: Run, step: Step) -> list[int]:
    declared = (resolve(ctx, handler, options, run.defaults).cost_units for handler, options in _calls(step))
    return [1 if cost is None else cost for cost in declared]


def _calls(step: Step) -> list[tuple[str, JobOptions]]:
    if isinstance(step, Parallel):
        return [(branch.handler, branch.options) for branch in step.branches]
    return [] if isinstance(step, ChildStep) else [(handler, step.options) for handler in step.handlers()]


def _misspelt_units(ctx: Context, workflow: Workflow) -> Iterator[str]:
    if not (capped := workflow.caps.max_spend):
        return
    handlers = filter(None, map(ctx.registry.get, workflow.handlers()))
    reserved = {unit for each in handlers if each.reserve and not callable(each.reserve) for unit in each.reserve}
    others = {unit.lower(): unit for unit in sorted(reserved - capped.keys())}
    for unit in sorted(capped.keys() - reserved):
        for close in get_close_matches(unit.lower(), others, n=1):
            yield f"max_spend limits {unit}, but the handlers reserve {others[close]}. Use one name for the unit."
