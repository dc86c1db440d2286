"""A run as people and programs see it."""

from dataclasses import dataclass
from datetime import UTC, datetime
from typing import Any

from .. import store
from ..runtime.unit import Unit
from ..values import clock, phpjson, stored_options
from ..values.rows import Row
from ..values.statuses import WorkflowStatus
from . import budgets
from .explain import explain
from .export import EVENT_JSON
from .run import Run, public
from .step import Progress


@dataclass(frozen=True)
class WorkflowRun:
    """The plugin's status fields, then the error, the times, and what the run is waiting for."""

    workflow_id: int
    name: str
    status: WorkflowStatus
    current_step: int
    total_steps: int
    state: dict[str, Any]
    parent_workflow_id: int | None
    parent_step_index: int | None
    wait_type: str | None
    waiting_for: list[str] | None
    definition_version: str | None
    definition_hash: str | None
    idempotency_key: str | None
    budget: dict[str, int] | None
    """The limits that are set, then `transitions`, `cost_units`, `started_workflows` and `public_state_bytes`."""
    current_step_name: str | None
    wait_mode: str | None
    wait_details: dict[str, Any] | None
    artifact_count: int
    artifact_keys: list[str]
    error: str | None
    started_at: datetime
    completed_at: datetime | None
    failed_at: datetime | None
    deadline_at: datetime | None
    explanation: str | None
    """Why the run is where it is. Like `wait_details` and `progress`, it is None in a listing."""
    progress: Progress | None


@dataclass(frozen=True)
class WorkflowEvent:
    """One row of a run's timeline."""

    id: int
    workflow_id: int
    job_id: int | None
    parent_event_id: int | None
    step_index: int
    step_name: str | None
    step_type: str | None
    handler: str
    event: str
    queue: str | None
    attempt: int | None
    input: Any
    output: Any
    state_before: Any
    state_after: Any
    context: Any
    artifacts: Any
    chunks: Any
    error: Any
    duration_ms: int | None
    created_at: datetime
    error_message: str | None

    @classmethod
    def from_row(cls, row: Row) -> "WorkflowEvent":
        row = row | {column: phpjson.decode_or_text(row[column]) for column in EVENT_JSON}
        message = phpjson.as_map(row["error"]).get("message")
        return cls(**clock.all_aware(row), error_message=message)


def describe(unit: Unit, rows: list[Row], *, detailed: bool) -> list[WorkflowRun]:
    keys = store.artifacts.keys_of(unit.tx, [row["id"] for row in rows])
    return [_describe(unit, row, keys[row["id"]], detailed) for row in rows]


def _describe(unit: Unit, row: Row, artifact_keys: list[str], detailed: bool) -> WorkflowRun:
    run = Run.from_row(row)
    wait = phpjson.as_map(run.state.get("_wait"))
    if not wait and (name := stored_options.name(run.state.get("_waiting_for_signal"))):
        wait = {"type": "wait_for_signal", "waiting_for": [name], "wait_mode": "all"}
    details = run.step.wait_details(unit, run) if wait and detailed else None
    return WorkflowRun(
        workflow_id=run.id,
        name=run.name,
        status=run.status,
        current_step=run.current_step,
        total_steps=run.total_steps,
        state=public(run.state),
        parent_workflow_id=run.parent_id,
        parent_step_index=run.parent_step,
        wait_type=wait.get("type"),
        waiting_for=[str(each) for each in phpjson.as_list(wait.get("waiting_for"))] if wait else None,
        definition_version=stored_options.name(run.state.get("_definition_version")),
        definition_hash=stored_options.name(run.state.get("_definition_hash")),
        idempotency_key=stored_options.name(run.state.get("_idempotency_key")),
        budget=budgets.report(run.state, len(run.public_text)),
        current_step_name=run.step.name,
        wait_mode=wait.get("wait_mode"),
        wait_details=details and {key: value for key, value in details.items() if value is not None},
        artifact_count=len(artifact_keys),
        artifact_keys=artifact_keys,
        error=row["error_message"] or run.problem,
        started_at=row["started_at"].replace(tzinfo=UTC),
        # A rewind leaves the column as it is, in both languages.
        completed_at=clock.aware(row["completed_at"]) if row["status"] in ("completed", "cancelled") else None,
        failed_at=clock.aware(row["failed_at"]),
        deadline_at=clock.aware(row["deadline_at"]),
        explanation=explain(unit, run) if detailed else None,
        progress=run.step.progress(unit, run) if detailed else None,
    )
