"""Starts a run, or finds the one that has used its idempotency key."""

from collections.abc import Callable, Sequence
from typing import Any

from ... import store
from ...compat.new_state import new_state
from ...engine import budget, mistakes
from ...engine.run import Run
from ...values.definitions import Workflow
from ...workflows import cap_review, review, start
from .. import budgets
from ..core import Unit


def dispatch(
    unit: Unit, workflow: Workflow, given: dict[str, Any], key: str | None, *, built: bool, warnings: Sequence[str] = ()
) -> int:
    """`built` tells that the definition comes from a builder, not from data."""
    start.validate(unit.ctx, workflow)
    budget.check_given_size(workflow, given)
    run = start.new_run(unit.ctx, workflow.name, new_state(workflow, given, key, built=built))
    mistakes.keep(run, warnings)
    for message in review.at_dispatch(unit.registry, workflow, given):
        mistakes.warn(unit.ctx, run, message)
    for message in cap_review.warnings(unit.ctx, workflow):
        mistakes.warn(unit.ctx, run, message)
    if names := set(cap_review.budget_names(unit.ctx, workflow)):
        budgets.require(unit, names)
    run_id, is_new = keyed(unit, key, lambda: start.start(unit.ctx, run))
    if not is_new and (owner := unit.runs.get(run_id)) and owner.name != run.name:
        problem = f"No run of {run.name!r} was started, since a run of {owner.name!r} has the idempotency key"
        mistakes.warn(unit.ctx, None, f"{problem}. All workflows share their keys, so put the name in the key.")
    return run_id


def keyed(unit: Unit, key: str | None, list_run: Callable[[], Run]) -> tuple[int, bool]:
    """The id of the run with this key, and whether it is the new one that `list_run` has listed."""
    if key is not None and (known := store.keys.workflow_of(unit.tx, key)) is not None:
        return known, False
    run = list_run()
    unit.follow_through()
    if key is not None:
        store.keys.take(unit.tx, key, run.id, unit.now)
    return run.id, True
