"""A machine's data, the payload of a state's action job, and the reserved keys of events and of actions' outputs."""

from typing import Any

from ..values import codec, limits
from ..values.machines import Trigger
from ..values.rows import MachineRow
from .arrays import as_map, read_map, require_map
from .options import whole
from .state import public

ACTION_HANDLER = "__queuety_state_machine_action"
DIRECTIONS = ("_event", "_event_payload")
"""The keys of an output that the engine acts on."""


def for_action(machine_id: int, state_name: str, trigger: Trigger) -> str:
    event = {"event_name": trigger.name, "event_payload": trigger.payload}
    return codec.encode({"machine_id": machine_id, "state_name": state_name} | event)


def of_action(payload: dict[str, Any]) -> tuple[int, str, Trigger]:
    """The machine's id, the state's name, and the event that led to that state."""
    event = payload.get("event_name")
    trigger = Trigger(None if event is None else str(event), as_map(payload.get("event_payload")))
    return whole(payload.get("machine_id"), 1) or 0, str(payload.get("state_name")), trigger


def for_kept(trigger: Trigger) -> str:
    """The payload of the task that delivers a kept event."""
    return codec.encode({"event": trigger.name, "payload": trigger.payload, "by": trigger.by})


def of_kept(text: str) -> Trigger:
    stored = read_map(text)
    return Trigger(stored["event"], as_map(stored["payload"]), stored.get("by"))


def event_payload(text: str | None) -> dict[str, Any]:
    """Out of an action job's payload, or the input of its `action_enqueued` row."""
    return as_map(read_map(text).get("event_payload"))


def output(returned: Any) -> dict[str, Any]:
    return codec.normalize_map({"_event": returned} if isinstance(returned, str) else returned, what="output")


def emitted(output: dict[str, Any]) -> Trigger | None:
    """The event that an action's output names."""
    event = output.get("_event")
    name = event.strip(limits.BLANKS) if isinstance(event, str) else ""
    return Trigger(name, as_map(output.get("_event_payload")) or public(output)) if name else None


def data_of(row: MachineRow, *, strict: bool = False) -> dict[str, Any]:
    """Data that cannot be read counts as empty, or raises if `strict`."""
    return require_map(row.state, "machine's data") if strict else read_map(row.state)


def argument(value: Any) -> dict[str, Any]:
    """A copy of the data or a payload, which the user's code may change."""
    return as_map(codec.copy_of(codec.encode(value)))
