"""A flow's run as people and programs see it."""

import json
from dataclasses import dataclass, field
from datetime import UTC, datetime
from typing import Any

from ... import store
from ...engine import mistakes
from ...flows import rows
from ...flows.limits import shown
from ...flows.model import Flow, NodeType
from ...flows.position import OpenVisit
from ...flows.results import FlowOutcome, Notice, Visit, VisitStatus
from ...values import clock
from ...values.errors import NotFound
from ...values.rows import Row
from ...values.statuses import WorkflowStatus
from .. import facts
from ..core import Unit
from ..workflows.explain import explain
from . import stored


@dataclass(frozen=True, kw_only=True)
class FlowSummary:
    id: int
    name: str
    status: WorkflowStatus
    outcome: FlowOutcome | None
    """None until the run has ended."""
    code: str | None
    reason: str | None
    """For a run that ended early: the node, port or limit, and what to change."""
    visit_count: int
    cost_units: int
    version: str | None
    hash: str | None
    idempotency_key: str | None
    parent_id: int | None
    started_at: datetime
    ended_at: datetime | None


@dataclass(frozen=True, kw_only=True)
class FlowRun(FlowSummary):
    result: Any
    variables: dict[str, Any]
    visits: list[Visit]
    notices: list[Notice]
    notifications: list[Visit]
    """The visits of `notify` nodes. The output of each is what it notified of."""
    explanation: str | None
    """What an unfinished run is doing or waiting for."""
    warnings: list[str] = field(default_factory=list)
    """Likely mistakes, each with its cause and its fix."""


def summary(unit: Unit, row: Row) -> FlowSummary:
    run, position, end = unit.runs.of_row(row), rows.position_from(row), rows.ending_of(row)
    return FlowSummary(
        id=row["id"],
        name=row["name"],
        status=run.status,
        outcome=end.outcome if end else None,
        code=end.code if end else None,
        reason=end.reason if end else None,
        visit_count=position.visits + bool(end and position.open_visit),
        cost_units=position.cost_units,
        version=run.workflow.version,
        hash=run.workflow.hash,
        idempotency_key=run.state.idempotency_key,
        parent_id=row["parent_workflow_id"],
        started_at=row["started_at"].replace(tzinfo=UTC),
        ended_at=clock.aware(row["completed_at"] or row["failed_at"]) if end else None,
    )


def row_of(unit: Unit, run_id: int) -> Row:
    found = store.flows.runs(unit.tx, {"id": run_id}, None, 1)
    if not found:
        raise NotFound(f"There is no flow run {run_id}. `queuety flow list` shows those that exist.")
    return found[0]


def describe(unit: Unit, run_id: int) -> FlowRun:
    # The position is read after the status and before the visits, so a run in motion still adds up.
    row = row_of(unit, run_id)
    row |= store.flows.position(unit.tx, run_id) or {}
    flow, brief = stored.flow_of(unit.tx, run_id), summary(unit, row)
    position, end = rows.position_from(row), rows.ending_of(row)
    assert flow is not None
    visits = [rows.visit_from(each) for each in store.flows.visits(unit.tx, run_id, 1, position.visits)]
    notifications = [visit for visit in visits if flow.nodes[visit.node].type is NodeType.NOTIFY and visit.attempts]
    if brief.ended_at and position.open_visit:
        visits.append(_cut_short(position.open_visit, brief.visit_count, brief.ended_at))
    run = unit.runs.of_row(row)
    why = None if end else _doing(flow, position.open_visit) + (explain(unit, run, facts.read(unit.runs, run)) or "")
    return FlowRun(
        **vars(brief),
        result=end and end.result,
        variables=position.variables,
        visits=visits,
        notices=[Notice(*each) for each in store.flows.notices(unit.tx, run_id)],
        notifications=notifications,
        explanation=why,
        warnings=mistakes.of(run),
    )


def document(unit: Unit, run_id: int) -> dict[str, Any]:
    row_of(unit, run_id)
    return dict(json.loads(store.flows.document(unit.tx, run_id) or "{}"))


def _cut_short(open_visit: OpenVisit, number: int, ended_at: datetime) -> Visit:
    """The visit that was waiting when the run was ended from outside. It has no row."""
    return Visit(
        number=number,
        node=open_visit.node,
        iteration=open_visit.iteration,
        status=VisitStatus.CANCELLED,
        route="cancelled",
        attempts=open_visit.attempt - (open_visit.attempt_began is None),
        duration_ms=max(0, round((ended_at.timestamp() - open_visit.began) * 1000)),
    )


def _doing(flow: Flow, open_visit: OpenVisit | None) -> str:
    if open_visit is None:
        return ""
    attempt = f", before attempt {open_visit.attempt}" if open_visit.attempt_began is None else ""
    return f"It is at the {flow.nodes[open_visit.node].type} node {shown(open_visit.node)}{attempt}. "
