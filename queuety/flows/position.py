"""Where a run stands, and the values that pass between the engine and whoever drives it.

The queue is not stored. It is what the visits have queued, in their order, so a cursor into them is enough,
and a position has the same size however long the run or its queue has grown. Times are Unix seconds.
"""

from collections.abc import Sequence
from dataclasses import dataclass, field
from typing import Any, NamedTuple, Protocol

from .model import Node
from .results import Ending, Notice, Visit, VisitStatus


class Queued(NamedTuple):
    """What one visit put in the queue."""

    nodes: Sequence[str]
    through_next: bool


class Journal(Protocol):
    """A run's finished visits."""

    def queued(self, number: int) -> Queued: ...

    def last(self) -> Visit | None: ...

    def latest(self, node: str) -> Visit | None: ...


@dataclass(frozen=True, slots=True, kw_only=True)
class OpenVisit:
    """The visit that has begun and not finished."""

    node: str
    iteration: int
    through_next: bool
    began: float
    attempt: int = 1
    attempt_began: float | None = None
    """Set while an attempt goes on between calls: a poll, a sleep or a subflow."""
    wake: float | None = None
    child: int | None = None
    """The run that a subflow waits for."""


@dataclass(frozen=True, slots=True, kw_only=True)
class Position:
    started: float
    variables: dict[str, Any] = field(default_factory=dict)
    visits: int = 0
    queuer: int = 0
    taken: int = 0
    """The head of the queue is entry `taken` of what visit `queuer` queued. Visit 0 queued the start."""
    failures: int = 0
    cost_units: int = 0
    open_visit: OpenVisit | None = None


@dataclass(frozen=True, slots=True)
class NodeWork:
    """The engine needs something done: a handler called, a job queued, a subflow started or looked at."""

    position: Position
    open_visit: OpenVisit
    node: Node
    params: dict[str, Any]
    timeout: float | None
    """The seconds that it may take."""
    mistakes: tuple[str, ...] = ()
    """The likely mistakes that resolving the params found."""


@dataclass(frozen=True, slots=True)
class NotBefore:
    """Nothing can happen before this time."""

    until: float


@dataclass(frozen=True, slots=True)
class WorkResult:
    """The result of a `NodeWork`."""

    status: VisitStatus = VisitStatus.SUCCESS
    route: str | None = None
    output: Any = None
    error: str | None = None
    final: bool = False
    """Do not try again, whatever attempts remain."""


@dataclass(frozen=True, slots=True)
class Move:
    """One move of a run, which one transaction stores."""

    position: Position
    visit: Visit | None = None
    notices: tuple[Notice, ...] = ()
    ending: Ending | None = None
    delivery: tuple[str, dict[str, Any]] | None = None
    """The handler and payload of a job to queue."""
