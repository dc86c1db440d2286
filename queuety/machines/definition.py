"""A stored definition, read in every form that the plugin accepts."""

from collections.abc import Mapping
from dataclasses import dataclass
from functools import lru_cache
from typing import Any, NamedTuple

from ..values import limits, phpjson, stored_options
from ..values.errors import InvalidArgument
from ..values.options import NO_OPTIONS, JobOptions
from ..values.statuses import MachineStatus

TERMINAL_STATUSES = (MachineStatus.COMPLETED, MachineStatus.FAILED, MachineStatus.CANCELLED, MachineStatus.PAUSED)
VERSION_LENGTH = 64


class Reference(NamedTuple):
    """An action or a guard."""

    name: str
    payload: Any
    options: JobOptions = NO_OPTIONS
    """What a Python action declared, for the processes that enqueue it without having it."""


class Transition(NamedTuple):
    event: str
    target: str
    guard: Reference | None
    name: str


class State(NamedTuple):
    name: str
    action: Reference | None = None
    terminal_status: MachineStatus | None = None
    transitions: tuple[Transition, ...] = ()

    @property
    def status(self) -> MachineStatus:
        """That of a machine that has just entered this state."""
        return self.terminal_status or (MachineStatus.RUNNING if self.action else MachineStatus.WAITING_EVENT)

    @property
    def events(self) -> list[str]:
        return list(dict.fromkeys(transition.event for transition in self.transitions))


@dataclass(frozen=True)
class Definition:
    name: str
    initial: str
    states: Mapping[str, State]
    options: JobOptions
    """The queue, priority and attempts of actions that declare none."""
    version: str | None
    hash: str | None

    def state(self, name: str) -> State:
        """A state that the definition lacks has nothing to do and nowhere to go."""
        return self.states.get(name) or State(name)


@lru_cache(maxsize=64)
def read(text: str) -> Definition:
    """Never fails: PHP stores definitions unchecked, and one bad row must not stop a worker."""
    stored = phpjson.as_map(phpjson.decode_or_text(text))
    states = {name: _state(name, phpjson.as_map(each)) for name, each in phpjson.as_map(stored.get("states")).items()}
    options = JobOptions(
        queue=_name(stored.get("queue")) or "default",
        priority=stored_options.priority(stored.get("priority")) or 0,
        max_attempts=stored_options.whole(stored.get("max_attempts"), 1) or 3,
    )
    return Definition(
        _name(stored.get("name")) or "machine",
        _name(stored.get("initial_state")),
        states,
        options,
        _name(stored.get("definition_version")) or None,
        _name(stored.get("definition_hash")) or None,
    )


def check(definition: Definition) -> None:
    """Refuse a definition that does not hold together, or does not fit the tables."""
    if not definition.states:
        raise InvalidArgument("A state machine needs at least one state. Add one with .state(name).")
    limits.text(definition.name, "machine's name", limits.NAME)
    limits.text(definition.version or "-", "version", VERSION_LENGTH)
    limits.text(definition.hash or "-", "definition's hash", VERSION_LENGTH)
    JobOptions.checked(definition.options.as_dict())
    if definition.initial not in definition.states:
        raise InvalidArgument(f"The initial state {definition.initial!r} is not one of the machine's states.")
    for state in definition.states.values():
        limits.text(state.name, "state's name", limits.KEY)
        if state.action and state.terminal_status:
            raise InvalidArgument(f"The state {state.name!r} is terminal, so its action would never run. Remove one.")
        for transition in state.transitions:
            limits.text(transition.event, "event's name", limits.KEY)
            limits.text(transition.name, "transition's name", limits.KEY)
            if transition.target not in definition.states:
                raise InvalidArgument(
                    f"The event {transition.event!r} of the state {state.name!r} leads to {transition.target!r}, "
                    "which is not one of the machine's states."
                )
        for reference in filter(None, (state.action, *(each.guard for each in state.transitions))):
            limits.text(reference.name, "handler's name", limits.NAME)


def _state(name: str, stored: dict[str, Any]) -> State:
    terminal = stored.get("terminal_status")
    return State(
        name,
        _reference(stored, "action"),
        MachineStatus(terminal) if terminal in TERMINAL_STATUSES else None,
        tuple(_transition(phpjson.as_map(each)) for each in phpjson.as_list(stored.get("transitions"))),
    )


def _transition(stored: dict[str, Any]) -> Transition:
    event = _name(stored.get("event"))
    target, name = _name(stored.get("target_state")), _name(stored.get("name"))
    return Transition(event, target, _reference(stored, "guard"), name or event)


def _reference(owner: dict[str, Any], key: str) -> Reference | None:
    stored = owner.get(key) or owner.get(f"{key}_class")
    fields = stored if isinstance(stored, dict) else {"class": stored}
    name = _name(fields.get("class"))
    payload = fields.get("payload", fields.get("config"))
    options = stored_options.of_step(phpjson.as_map(fields.get("options")))
    return Reference(name, payload if isinstance(payload, (dict, list)) else [], options) if name else None


def _name(value: Any) -> str:
    # PHP turns a key such as "1" into a number.
    return str(value).strip(" \t\n\r\0\v") if type(value) in (str, int) else ""
