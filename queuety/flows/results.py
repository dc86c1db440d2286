"""The statuses and results of visits and runs."""

from dataclasses import dataclass
from enum import StrEnum
from typing import Any

from ..values.errors import InvalidArgument
from .limits import name_problem

EDGE_SKIPPED = "EDGE_SKIPPED"
TEXT_FOR_VALUE = "TEXT_FOR_VALUE"
"""The codes of the notices that are likely mistakes."""


class VisitStatus(StrEnum):
    SUCCESS = "success"
    FAILURE = "failure"
    TIMEOUT = "timeout"
    FATAL = "fatal"
    CANCELLED = "cancelled"


class FlowOutcome(StrEnum):
    SUCCESS = "success"
    EXPIRED = "expired"
    FAILURE = "failure"
    FATAL = "fatal"
    CANCELLED = "cancelled"


@dataclass(frozen=True, slots=True)
class NodeResult:
    """What a node's handler returns to choose its status or its route. The route defaults to the status."""

    status: str = "success"
    route: str | None = None
    output: Any = None

    def __post_init__(self) -> None:
        if self.status not in tuple(VisitStatus):
            raise InvalidArgument(f"A status is one of {', '.join(VisitStatus)}, not {self.status!r:.60}.")
        if self.route is not None and (problem := name_problem(self.route)):
            raise InvalidArgument(f"A route must be {problem}, not {self.route!r:.60}.")


@dataclass(frozen=True, slots=True, kw_only=True)
class Visit:
    """One finished execution of a node."""

    number: int
    """Its place in the run, from 1."""
    node: str
    iteration: int
    status: VisitStatus
    route: str | None
    attempts: int
    output: Any = None
    error: str | None = None
    duration_ms: int
    queued: tuple[str, ...] = ()
    """The nodes that it put in the queue."""
    edge: str | None = None
    """The id of the edge that it took. Without one, `queued` came from `next`."""


@dataclass(frozen=True, slots=True)
class Notice:
    """Something that went wrong without ending the run."""

    code: str
    node: str
    message: str


@dataclass(frozen=True, slots=True)
class Ending:
    outcome: FlowOutcome
    code: str | None = None
    reason: str | None = None
    """For a run that ended early: the node, port or limit, and what to change."""
    result: Any = None
