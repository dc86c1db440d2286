"""A run as people and programs see it."""

from dataclasses import dataclass, field, replace
from datetime import UTC, datetime
from typing import Any

from ... import store
from ...compat import visits
from ...engine import budget, mistakes
from ...engine.join import Progress
from ...engine.run import Run
from ...values import clock
from ...values.rows import Row
from ...values.spending import Spend
from ...values.statuses import WorkflowStatus
from ...values.waits import Gate
from ...workflows import gates, partition
from ...workflows.facts import NO_FACTS
from ...workflows.rules import rules_for
from ...workflows.steps.wait import parked_at
from .. import facts, signal_facts
from ..core import Unit
from . import spend as spend_of
from .explain import explain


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
    gate: Gate | None = None
    """This visit of the gate at which the run waits for a person, if it does."""
    warnings: list[str] = field(default_factory=list)
    """Likely mistakes, each with its cause and its fix."""
    spend: dict[str, Spend] = field(default_factory=dict)
    """By unit: its cap, and what it and all the runs below it have spent and reserved."""
    spending: spend_of.Spending | None = None
    """The same by step and by child. None in a listing."""
    exceeded: str | None = None
    """The limit in `budget` that has failed the run."""
    partition: str | None = None
    held_back: bool = False
    """Whether it waits for one of its partition's `max_active_runs` to end."""


def describe(unit: Unit, rows: list[Row], *, detailed: bool) -> list[WorkflowRun]:
    keys = store.artifacts.keys_of(unit.tx, [row["id"] for row in rows])
    runs = [unit.runs.of_row(row) for row in rows]
    totals = spend_of.totals(unit, runs)
    return [
        _describe(unit, row, run, keys[run.id], totals[run.id], detailed) for row, run in zip(rows, runs, strict=True)
    ]


def gate_of(unit: Unit, run: Run) -> Gate | None:
    if not ((wait := parked_at(run)) and wait.is_gate):
        return None
    gate = gates.current(unit.ctx, run, facts.of_visit(unit.runs, run))
    return gate if wait.owner else gate and replace(gate, round=store.waits.parkings(unit.tx, run.id, gate.step) or 1)


def _describe(
    unit: Unit, row: Row, run: Run, artifact_keys: list[str], spend: dict[str, Spend], detailed: bool
) -> WorkflowRun:
    error = budget.exceeded(run.state) if run.status is WorkflowStatus.FAILED else None
    rules, wait = rules_for(run.step), visits.wait_of(run.state)
    found = facts.read(unit.runs, run) if detailed else NO_FACTS
    details = (parked_at(run) or rules).wait_details(run, found) if detailed and wait.waiting_for is not None else None
    late = signal_facts.late(unit.runs, run) if detailed else {}
    join = rules.join(run, found) if detailed else None
    return WorkflowRun(
        workflow_id=run.id,
        name=run.name,
        status=run.status,
        current_step=run.current_step,
        total_steps=run.total_steps,
        state=dict(run.state.public),
        parent_workflow_id=run.parent_id,
        parent_step_index=run.parent_step,
        wait_type=wait.type,
        waiting_for=wait.waiting_for,
        definition_version=run.workflow.version,
        definition_hash=run.workflow.hash,
        idempotency_key=run.state.idempotency_key,
        budget=budget.report(run.state),
        current_step_name=run.step.name,
        wait_mode=wait.mode,
        wait_details=details and {key: value for key, value in details.items() if value is not None},
        artifact_count=len(artifact_keys),
        artifact_keys=artifact_keys,
        error=row["error_message"] or run.problem,
        started_at=row["started_at"].replace(tzinfo=UTC),
        # A rewind leaves the column as it is, in both languages.
        completed_at=clock.aware(row["completed_at"]) if row["status"] in ("completed", "cancelled") else None,
        failed_at=clock.aware(row["failed_at"]),
        deadline_at=clock.aware(row["deadline_at"]),
        explanation=explain(unit, run, found) if detailed else None,
        progress=join.progress if join else None,
        gate=gate_of(unit, run),
        warnings=list(dict.fromkeys([*mistakes.of(run), *late.values()])),
        spend=spend,
        spending=spend_of.parts(unit, run, spend) if detailed else None,
        exceeded=error.budget if error else None,
        partition=partition.name_of(run),
        held_back=partition.is_held_back(run),
    )
