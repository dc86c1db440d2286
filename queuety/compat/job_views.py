"""The rows of jobs, their logs and their schedules as users see them."""

from dataclasses import dataclass
from datetime import datetime
from typing import Any

from ..values import clock, codec
from ..values.lease import Heartbeat
from ..values.rows import Row, StoredSchedule
from ..values.statuses import JobStatus
from . import arrays


@dataclass(frozen=True)
class JobInfo:
    """A row of `jobs`."""

    id: int
    queue: str
    handler: str
    payload: Any
    payload_hash: str | None
    priority: int
    status: JobStatus
    attempts: int
    max_attempts: int
    available_at: datetime
    reserved_at: datetime | None
    completed_at: datetime | None
    failed_at: datetime | None
    error_message: str | None
    workflow_id: int | None
    step_index: int | None
    depends_on: int | None
    batch_id: int | None
    concurrency_group: str | None
    concurrency_limit: int | None
    cost_units: int
    progress: dict[str, Any]
    """What the handler last reported with `heartbeat`."""
    created_at: datetime
    explanation: str | None = None
    """Why it waits for a budget, if it does. Only `get` fills this in."""

    @classmethod
    def from_row(cls, row: Row) -> "JobInfo":
        values: Row = clock.all_aware(row) | {
            "status": JobStatus(row["status"]),
            "payload": arrays.shown(row["payload"]),
        }
        progress = Heartbeat.read(values.pop("heartbeat_data")).progress
        return cls(**values, progress=dict(progress))


@dataclass(frozen=True)
class LogEntry:
    """A row of `logs`."""

    id: int
    job_id: int | None
    workflow_id: int | None
    step_index: int | None
    handler: str
    queue: str
    event: str
    attempt: int | None
    duration_ms: int | None
    memory_peak_kb: int | None
    error_message: str | None
    error_class: str | None
    error_trace: str | None
    context: Any
    created_at: datetime

    @classmethod
    def from_row(cls, row: Row) -> "LogEntry":
        return cls(**clock.all_aware(row) | {"context": codec.decode_or_text(row["context"])})


@dataclass(frozen=True)
class Schedule:
    id: int
    """Counted for shared schedules and for the others apart. The handler and the key are what identifies a schedule."""
    handler: str
    payload: Any
    queue: str
    expression: str
    expression_type: str
    timezone: str | None
    overlap_policy: str
    enabled: bool
    shared: bool
    """Whether it is in the plugin's table, where PHP sees and ticks it too."""
    last_run: datetime | None
    next_run: datetime
    created_at: datetime
    key: str | None = None

    @classmethod
    def from_stored(cls, stored: StoredSchedule) -> "Schedule":
        values = clock.all_aware(stored._asdict()) | stored.timetable._asdict()
        del values["timetable"], values["options"], values["last_job"]
        values["payload"] = arrays.shown(values["payload"])
        return cls(key=values.pop("schedule_key") or None, **values)
