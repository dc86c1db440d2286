"""The key of a run's state that counts the jumps of its `repeat` steps."""

from typing import Any

from .arrays import as_map
from .options import whole
from .state import State

_KEY = "_repeat_steps"


def iterations(state: State, step_index: int) -> int:
    """How often the step has jumped back."""
    return whole(as_map(state.map_at(_KEY).get(str(step_index))).get("iterations")) or 0


def output(state: State, step_index: int, count: int) -> dict[str, Any]:
    """The part of the step's output that sets its count."""
    return {_KEY: state.map_at(_KEY) | {str(step_index): {"iterations": count}}}


def restart(state: State, step_index: int) -> None:
    state.set(_KEY, output(state, step_index, 0)[_KEY])
