"""A run's limits, and the counters that are held against them."""

from typing import Any

from ..values import phpjson, stored_options
from ..values.errors import BudgetExceeded

LIMITS = (
    "max_transitions",
    "max_for_each_items",
    "max_state_bytes",
    "max_cost_units",
    "max_started_workflows",
)
LIMITS_KEY = "_workflow_budget"
COUNTERS_KEY = "_workflow_counters"


def limits(stored: Any) -> dict[str, int]:
    """The valid limits in a stored budget, in their fixed order."""
    if not isinstance(stored, dict):
        return {}
    return {name: stored[name] for name in LIMITS if stored_options.whole(stored.get(name), 1)}


def counters(state: dict[str, Any]) -> dict[str, int]:
    stored = phpjson.as_map(state.get(COUNTERS_KEY))
    names = ("transitions", "cost_units", "started_workflows")
    return {name: stored_options.whole(stored.get(name)) or 0 for name in names}


def check(state: dict[str, Any], name: str, value: int) -> None:
    limit = limits(state.get(LIMITS_KEY)).get(name)
    if limit is not None and value > limit:
        raise BudgetExceeded(name, limit, value)


def charge(
    state: dict[str, Any], state_bytes: int, *, transitions: int = 0, cost: int = 0, started: int = 0
) -> dict[str, int] | None:
    """The counters after a transition, if it stays within every limit. None for a run without limits."""
    allowed = limits(state.get(LIMITS_KEY))
    if not allowed:
        return None
    used = counters(state)
    used["transitions"] += transitions
    used["cost_units"] += cost
    used["started_workflows"] += started
    for name, value in (
        ("max_transitions", used["transitions"]),
        ("max_state_bytes", state_bytes),
        ("max_cost_units", used["cost_units"]),
        ("max_started_workflows", used["started_workflows"]),
    ):
        if value > allowed.get(name, value):
            raise BudgetExceeded(name, allowed[name], value)
    return used


def report(state: dict[str, Any], state_bytes: int) -> dict[str, int] | None:
    """The limits and the usage, as the status shows them."""
    allowed = limits(state.get(LIMITS_KEY))
    return allowed | counters(state) | {"public_state_bytes": state_bytes} if allowed else None
