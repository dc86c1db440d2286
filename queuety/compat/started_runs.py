"""The keys that link a `start_workflows` step and the runs that it has started, in the states of both."""

from collections.abc import Mapping
from typing import Any

from .arrays import as_list, as_map, is_array
from .options import first, whole
from .state import State

_GROUPS = "_workflow_groups"
_DELTA = "_workflow_budget_delta"


def starter_id(state: State) -> int | None:
    """The run whose step started this one."""
    return whole(state.values.get("_started_by_workflow_id"), 1)


def starter_step(state: State) -> int | None:
    return whole(state.values.get("_started_by_step_index"))


def set_starter(state: State, workflow_id: int, step_index: int) -> None:
    state.values |= {"_started_by_workflow_id": workflow_id, "_started_by_step_index": step_index}


def group(state: State, key: str) -> Any:
    """The ids of the runs that were started with this `group_key`."""
    return state.map_at(_GROUPS).get(key)


def awaited(state: State, group_key: str | None, ids_key: str | None) -> list[Any]:
    """What a wait for runs takes for ids: a group's, or else the list or the one value under the key."""
    given = first(group_key and group(state, group_key), state.get(group_key or ids_key))
    return as_list(given) if is_array(given) else [given]


def output(state: State, group_key: str | None, ids: list[int]) -> dict[str, Any]:
    """The part of an output that says which runs a step has started."""
    groups = {_GROUPS: state.map_at(_GROUPS) | {group_key: ids}} if group_key else {}
    return groups | ({_DELTA: {"started_workflows": len(ids)}} if ids else {})


def count_in(output: Mapping[str, Any]) -> int:
    """How many runs an output says that its step has started."""
    return whole(as_map(output.get(_DELTA)).get("started_workflows")) or 0
