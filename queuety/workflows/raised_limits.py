"""The limits that a retry gives a run, and whether its step can go on under them."""

import logging
from collections.abc import Mapping
from functools import partial

from ..engine import budget, mistakes
from ..engine.changes import Context
from ..engine.run import Run
from ..values.definitions import ChildStep, Delay, FlowCall, ForEach, Parallel, Single, Step
from ..values.errors import BudgetExceeded
from .cap_review import calls_of
from .enqueue import resolve
from .facts import Facts
from .rules import rules_for

log = logging.getLogger("queuety")


def keep(ctx: Context, run: Run, facts: Facts, raised: Mapping[str, int]) -> None:
    """Refuses if the limit that has failed the run must do so again, and warns if it may."""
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
    warn(ctx, run, message)


def warn(ctx: Context, run: Run, message: str) -> None:
    """Never an error, even under `strict`, since the retry may well help."""
    mistakes.keep(run, [message])
    ctx.on_commit.append(partial(log.warning, "Workflow #%d: %s", run.id, message))


def _bound_to_break(ctx: Context, run: Run, facts: Facts) -> BudgetExceeded | None:
    """A limit that would stop the step after its handlers have been paid for, whatever has failed the run."""
    step, used = rules_for(run.step).unfinished(run, facts), run.state.counters
    if run.is_durable or isinstance(step, FlowCall) or not calls_of(step):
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
    declared = (resolve(ctx, handler, options, run.defaults).cost_units for handler, options in calls_of(step))
    return [1 if cost is None else cost for cost in declared]
