"""The keys of a run's state that list how to undo its finished steps, and tell whether that has been done."""

from typing import Any, NamedTuple

from ..values.definitions import Hook
from . import workflow_definition
from .arrays import as_list, as_map
from .state import State

_STACK = "_compensation_stack"


class Compensation(NamedTuple):
    """How to undo a finished step."""

    step_index: Any
    hook: Hook | None
    state: dict[str, Any]


def stack(state: State) -> list[Compensation]:
    """The oldest first."""
    read = workflow_definition.read_hook
    return [
        Compensation(as_map(entry).get("step_index"), read(entry), as_map(as_map(entry).get("state")))
        for entry in as_list(state.values.get(_STACK))
    ]


def add(state: State, step_index: int, hook: Hook) -> None:
    entry = {"step_index": step_index, "handler": hook.name, "payload": hook.payload or {}, "state": state.public}
    state.set(_STACK, [*as_list(state.values.get(_STACK)), entry])


def keep(state: State, positions: list[int]) -> None:
    """Drop all but those at these positions in the stack."""
    entries = as_list(state.values.get(_STACK))
    state.set(_STACK, [entries[position] for position in positions] or None)


def are_done(state: State) -> bool:
    return bool(state.values.get("_compensated"))


def set_done(state: State, cause: str | None) -> None:
    """`cause` is why the run ended. None undoes this."""
    state.set("_compensated", cause and True)
    state.set("_compensation_cause", cause)
