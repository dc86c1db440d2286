"""A state machine's stored definition: read in every form that the plugin accepts, written as its builder does."""

from functools import lru_cache
from typing import Any

from ..values import codec, limits
from ..values.machines import TERMINAL_STATUSES, ActionOrGuard, MachineDefinition, MachineState, Transition
from ..values.options import JobOptions
from ..values.statuses import MachineStatus
from . import options, phpjson
from .arrays import as_list, as_map, is_array, read_map


@lru_cache(maxsize=64)
def read(text: str) -> MachineDefinition:
    """Never fails: PHP stores definitions unchecked, and one bad row must not stop a worker."""
    stored = read_map(text)
    return MachineDefinition(
        _name(stored.get("name")) or "machine",
        _name(stored.get("initial_state")),
        {name: _state(name, as_map(each)) for name, each in as_map(stored.get("states")).items()},
        JobOptions(
            queue=_name(stored.get("queue")) or "default",
            priority=options.priority(stored.get("priority")) or 0,
            max_attempts=options.whole(stored.get("max_attempts"), 1) or 3,
        ),
        _name(stored.get("definition_version")) or None,
        _name(stored.get("definition_hash")) or None,
    )


def write(definition: MachineDefinition) -> dict[str, Any]:
    stored = {
        "name": definition.name,
        "initial_state": definition.initial,
        "states": {name: _stored_state(state) for name, state in definition.states.items()},
        **definition.options.as_dict(),
        "definition_version": definition.version,
    }
    return codec.normalize_map(stored, what="definition") | {"definition_hash": phpjson.digest(stored)}


def _state(name: str, stored: dict[str, Any]) -> MachineState:
    terminal = stored.get("terminal_status")
    return MachineState(
        name,
        _reference(stored, "action"),
        MachineStatus(terminal) if terminal in TERMINAL_STATUSES else None,
        tuple(_transition(as_map(each)) for each in as_list(stored.get("transitions"))),
    )


def _transition(stored: dict[str, Any]) -> Transition:
    event = _name(stored.get("event"))
    target, name = _name(stored.get("target_state")), _name(stored.get("name"))
    return Transition(event, target, _reference(stored, "guard"), name or event)


def _reference(owner: dict[str, Any], key: str) -> ActionOrGuard | None:
    stored = owner.get(key) or owner.get(f"{key}_class")
    fields = stored if isinstance(stored, dict) else {"class": stored}
    name, payload = _name(fields.get("class")), fields.get("payload", fields.get("config"))
    declared = options.of_step(as_map(fields.get("options")))
    return ActionOrGuard(name, payload if is_array(payload) else {}, declared) if name else None


def _name(value: Any) -> str:
    # PHP turns a key such as "1" into a number.
    return str(value).strip(limits.BLANKS) if type(value) in (str, int) else ""


def _stored_state(state: MachineState) -> dict[str, Any]:
    transitions = [
        {"event": each.event, "target_state": each.target, **_stored_reference("guard", each.guard), "name": each.name}
        for each in state.transitions
    ]
    action = _stored_reference("action", state.action)
    if state.action and (declared := state.action.options.columns()):
        action["action"]["options"] = declared
    return {"name": state.name, **action, "terminal_status": state.terminal_status, "transitions": transitions}


def _stored_reference(key: str, each: ActionOrGuard | None) -> dict[str, Any]:
    return {key: each and {"class": each.name, "payload": each.payload}, f"{key}_class": each and each.name}
