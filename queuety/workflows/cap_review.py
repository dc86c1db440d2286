"""Finds where a run's caps and limits will not do what its user expects: at dispatch, and as it goes."""

from collections.abc import Iterator
from difflib import get_close_matches
from functools import partial

from ..engine import caps, mistakes
from ..engine.changes import Context
from ..engine.run import Run
from ..jobs.dispatch import is_for_php, php_cannot_reserve
from ..values.definitions import ChildStep, Parallel, RunWorkflow, Step, Workflow
from ..values.options import JobOptions
from ..values.spending import COST_UNITS


def budget_names(ctx: Context, workflow: Workflow) -> Iterator[str]:
    """The named budgets that a run and its children will be charged to."""
    yield from workflow.caps.charge_to
    for step in workflow.steps:
        if isinstance(step, ChildStep):
            yield from budget_names(ctx, step.workflow)
        for handler, options in calls_of(step):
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
        for handler, options in calls_of(step):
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


def calls_of(step: Step) -> list[tuple[str, JobOptions]]:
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
