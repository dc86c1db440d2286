"""State machines as typed values. `compat.machine_definition` reads and writes their stored form."""

from collections.abc import Iterable, Mapping
from dataclasses import dataclass
from typing import Any, NamedTuple

from .failure import Failure
from .options import NO_OPTIONS, JobOptions
from .statuses import MachineStatus

TERMINAL_STATUSES = (MachineStatus.COMPLETED, MachineStatus.FAILED, MachineStatus.CANCELLED, MachineStatus.PAUSED)


class ActionOrGuard(NamedTuple):
    name: str
    payload: Any = ()
    options: JobOptions = NO_OPTIONS
    """What a Python action declared, for the processes that enqueue it without having it."""
    is_function: bool = False
    """A builder was given the function, not its name. This is not stored."""


class Transition(NamedTuple):
    event: str
    target: str
    guard: ActionOrGuard | None
    name: str


class MachineState(NamedTuple):
    name: str
    action: ActionOrGuard | None = None
    terminal_status: MachineStatus | None = None
    transitions: tuple[Transition, ...] = ()

    @property
    def status(self) -> MachineStatus:
        """That of a machine that has just entered this state."""
        return self.terminal_status or (MachineStatus.RUNNING if self.action else MachineStatus.WAITING_EVENT)

    @property
    def events(self) -> list[str]:
        return list(dict.fromkeys(transition.event for transition in self.transitions))

    def guards(self, event: str | None = None) -> Iterable[str]:
        """The names of its guards, or of those for one event."""
        return (each.guard.name for each in self.transitions if each.guard and event in (None, each.event))


@dataclass(frozen=True)
class MachineDefinition:
    name: str
    initial: str
    states: Mapping[str, MachineState]
    options: JobOptions
    """The queue, priority and attempts of actions that declare none."""
    version: str | None = None
    hash: str | None = None

    def state(self, name: str) -> MachineState:
        """A state that the definition lacks has no action and no transitions."""
        return self.states.get(name) or MachineState(name)


class Trigger(NamedTuple):
    """An event with its payload. A machine that starts has neither."""

    name: str | None
    payload: dict[str, Any]
    by: str | None = None
    """Who sent it."""


class GuardAnswer(NamedTuple):
    transition: Transition
    guard: ActionOrGuard
    allowed: bool
    duration_ms: int
    failure: Failure | None
