"""A machine's row and its event rows as users see them."""

from dataclasses import dataclass
from datetime import datetime
from typing import Any, Self

from ..values import clock, codec
from ..values.rows import Row
from ..values.statuses import MachineStatus
from . import machine_definition
from .arrays import as_list, as_map, read_map, shown
from .events import decoded
from .job_views import JobInfo, LogEntry
from .machine_events import OPENINGS, sender_of


@dataclass(frozen=True)
class MachineSummary:
    """A row of `state_machines`, without its large columns."""

    machine_id: int
    name: str
    status: MachineStatus
    current_state: str
    definition_version: str | None
    definition_hash: str | None
    idempotency_key: str | None
    started_at: datetime
    updated_at: datetime
    completed_at: datetime | None
    failed_at: datetime | None

    @classmethod
    def from_row(cls, row: Row) -> Self:
        values: Row = clock.all_aware(row) | {"machine_id": row["id"], "status": MachineStatus(row["status"])}
        del values["id"]
        return cls(**values)


@dataclass(frozen=True)
class MachineRun(MachineSummary):
    """A machine as it is now."""

    state: dict[str, Any]
    """Its data."""
    available_events: list[str]
    """Those that the current state has a transition for, whatever the guards and the status."""
    current_action: str | None
    terminal_status: MachineStatus | None
    error_message: str | None

    @classmethod
    def from_row(cls, row: Row) -> Self:
        values = dict(row)
        state = machine_definition.read(values.pop("definition")).state(row["current_state"])
        derived = {
            "state": read_map(row["state"]),
            "available_events": state.events,
            "current_action": state.action and state.action.name,
            "terminal_status": state.terminal_status,
        }
        return super().from_row(values | derived)


@dataclass(frozen=True)
class MachineEntry:
    """A row of `state_machine_events`."""

    id: int
    machine_id: int
    job_id: int | None
    state_name: str
    handler: str | None
    event: str
    event_name: str | None
    transition_name: str | None
    queue: str | None
    attempt: int | None
    input: Any
    output: Any
    state_before: dict[str, Any] | None
    state_after: dict[str, Any] | None
    context: Any
    artifacts: Any
    chunks: Any
    error: Any
    error_message: str | None
    duration_ms: int | None
    created_at: datetime
    by: str | None = None
    """Who sent the event, or retried or cancelled the machine."""

    @classmethod
    def from_row(cls, row: Row) -> Self:
        values = decoded(row)
        for name in ("state_before", "state_after"):
            values[name] = None if values[name] is None else as_map(values[name])
        return cls(**values, by=sender_of(values["context"]))


@dataclass(frozen=True)
class StateHistory:
    """All that happened in one state, over all visits."""

    state_name: str
    events: list[MachineEntry]
    latest: MachineEntry | None
    """The last row that tells how something turned out."""


@dataclass(frozen=True)
class MachineTrace:
    """Everything stored about one machine."""

    machine: MachineRun
    definition: Any
    states: list[StateHistory]
    events: list[MachineEntry]
    jobs: list[JobInfo]
    logs: list[LogEntry]
    artifacts: list[Any]
    chunks: list[Any]

    @classmethod
    def from_rows(cls, row: Row, events: list[Row], jobs: list[Row], logs: list[Row]) -> Self:
        entries = [MachineEntry.from_row(event) for event in events]
        return cls(
            MachineRun.from_row(row),
            codec.decode_or_text(row["definition"]),
            _by_state(entries),
            entries,
            [JobInfo.from_row(job) for job in jobs],
            [LogEntry.from_row(log) for log in logs],
            [item for entry in entries for item in as_list(entry.artifacts)],
            [item for entry in entries for item in as_list(entry.chunks)],
        )


def _by_state(events: list[MachineEntry]) -> list[StateHistory]:
    grouped: dict[str, list[MachineEntry]] = {}
    for entry in events:
        grouped.setdefault(entry.state_name, []).append(entry)
    return [
        StateHistory(name, own, next((entry for entry in reversed(own) if entry.event not in OPENINGS), None))
        for name, own in grouped.items()
    ]


def shown_data(machine: Row) -> Any:
    """For a page, which also shows data that is not a map."""
    return shown(machine["state"])
