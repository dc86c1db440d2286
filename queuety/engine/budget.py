"""Holds a run's counters against its limits."""

from typing import Any

from ..compat.new_state import given_bytes
from ..compat.state import Counters, State
from ..values.definitions import Workflow
from ..values.errors import BudgetExceeded

_EXCEEDED = "exceeded"


def check(state: State, name: str, value: int) -> None:
    if value > (limit := state.workflow.limits.get(name, value)):
        raise BudgetExceeded(name, limit, value)


def check_size(state: State) -> None:
    if "max_state_bytes" in state.workflow.limits:
        check(state, "max_state_bytes", state.public_bytes)


def check_given_size(workflow: Workflow, given: dict[str, Any]) -> None:
    if (limit := workflow.limits.get("max_state_bytes")) and (size := given_bytes(given)) > limit:
        raise BudgetExceeded("max_state_bytes", limit, size)


def charge(state: State, *, transitions: int = 0, cost: int = 0, started: int = 0) -> Counters | None:
    """The counters after a transition, if it stays within every limit. None for a run without limits."""
    if not state.workflow.limits:
        return None
    before = state.counters
    used = Counters(before.transitions + transitions, before.cost_units + cost, before.started_workflows + started)
    check(state, "max_transitions", used.transitions)
    check_size(state)
    check(state, "max_cost_units", used.cost_units)
    check(state, "max_started_workflows", used.started_workflows)
    return used


def note_exceeded(state: State, error: BaseException | None) -> None:
    """If it is a limit that fails the run, keep which, for its status and its retry."""
    if isinstance(error, BudgetExceeded) and error.budget in state.workflow.limits:
        state.set_note(_EXCEEDED, {error.budget: error.value})


def exceeded(state: State) -> BudgetExceeded | None:
    """The error that has failed the run, unless that limit has since been raised far enough."""
    for name, value in state.map_note(_EXCEEDED).items():
        if value > (limit := state.workflow.limits.get(name, value)):
            return BudgetExceeded(name, limit, value)
    return None


def report(state: State) -> dict[str, int] | None:
    """The limits and the usage, as the status shows them."""
    allowed = state.workflow.limits
    return {**allowed, **state.counters._asdict(), "public_state_bytes": state.public_bytes} if allowed else None
