"""A run's stay at a wait, and what people did to a run."""

from collections.abc import Mapping
from dataclasses import dataclass
from datetime import datetime
from typing import Any, NamedTuple

from .fields import Field


class WaitVisit(NamedTuple):
    """One stay of a run at a wait. Each pass of a loop is another."""

    token: str
    since: datetime
    expires_at: datetime | None = None
    owner: str | None = None
    """Names the rules of a wait that is not the step itself. Only such a wait has a `definition` and `show`."""
    definition: Any = None
    show: Mapping[str, Any] | None = None

    def is_overdue(self, now: datetime) -> bool:
        return self.expires_at is not None and self.expires_at <= now


@dataclass(frozen=True, eq=False)
class Gate:
    """One visit of a run to a wait for a person. Pass it, or its `id`, as the `gate` of an answer."""

    id: str
    run_id: int
    step: int
    kind: str
    """`approval`, `decision` or `input`."""
    title: str
    show: dict[str, Any]
    """The values that the person should see."""
    fields: tuple[Field, ...]
    number: int | None
    """Its place among the workflow's `total` gates, from 1. A durable function counts as it goes, with no total."""
    total: int | None
    round: int | None
    """How often the run has stopped at this step, this time included. None in a durable function."""
    since: datetime
    expires_at: datetime | None
    seconds_left: int | None
    """When it was read."""

    def __str__(self) -> str:
        return self.id

    def __eq__(self, other: object) -> bool:
        """Two readings of one visit are equal, although time has passed."""
        return isinstance(other, Gate) and other.id == self.id

    def __hash__(self) -> int:
        return hash(self.id)


@dataclass(frozen=True)
class WorkflowAction:
    """An answer, an operator's change to a run, or the expiry of a wait."""

    id: int
    workflow_id: int
    action: str
    """approved, rejected, submitted, signalled, expired, retried, paused, resumed, cancelled or rewound."""
    by: str | None
    step_index: int
    subject: str | None
    """The title of the wait, or the name of the signal."""
    gate: str | None
    """The id of the gate at which the run was."""
    after_event: int
    """The id of the run's last event before it, or 0."""
    created_at: datetime
