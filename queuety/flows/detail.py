"""A flow's run as people and programs see it."""

import json
from dataclasses import dataclass
from datetime import UTC, datetime
from typing import Any

from .. import store
from ..runtime.unit import Unit
from ..values import clock, stored_options
from ..values.errors import NotFound
from ..values.rows import Row
from ..values.statuses import WorkflowStatus
from ..workflows.explain import explain
from ..workflows.run import Run
from . import stored
from .limits import shown
from .model import Flow, NodeType
from .position import Hand
from .results import Ending, FlowOutcome, Notice, Visit, VisitStatus
from .steps import outcome_by_status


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


def ending_of(row: Row) -> Ending | None:
    """How a run ended. The status has the last word, since an operator or the plugin may have set it."""
    status = WorkflowStatus(row["status"])
    if (outcome := outcome_by_status(status)) is None:
        return None
    own = stored.ending_from(row)
    if own and (status is not WorkflowStatus.CANCELLED or own.outcome is FlowOutcome.CANCELLED):
        return own
    hand = stored.position_from(row).hand
    where = f" at node {shown(hand.node)}" if hand else ""
    told = None if own else row["error_message"]
    return Ending(FlowOutcome(outcome), reason=told or f"The run was {status}{where}.")


def summary(row: Row) -> FlowSummary:
    state, position, end = Run.from_row(row).state, stored.position_from(row), ending_of(row)
    return FlowSummary(
        id=row["id"],
        name=row["name"],
        status=WorkflowStatus(row["status"]),
        outcome=end.outcome if end else None,
        code=end.code if end else None,
        reason=end.reason if end else None,
        visit_count=position.visits + bool(end and position.hand),
        cost_units=position.cost_units,
        version=stored_options.name(state.get("_definition_version")),
        hash=stored_options.name(state.get("_definition_hash")),
        idempotency_key=stored_options.name(state.get("_idempotency_key")),
        parent_id=row["parent_workflow_id"],
        started_at=row["started_at"].replace(tzinfo=UTC),
        ended_at=clock.aware(row["completed_at"] or row["failed_at"]) if end else None,
    )


def row_of(unit: Unit, run_id: int) -> Row:
    rows = store.flows.runs(unit.tx, {"id": run_id}, None, 1)
    if not rows:
        raise NotFound(f"There is no flow run {run_id}. `queuety flow list` shows those that exist.")
    return rows[0]


def describe(unit: Unit, run_id: int) -> FlowRun:
    # The position is read after the status and before the visits, so a run in motion still adds up.
    row = row_of(unit, run_id)
    row |= store.flows.position(unit.tx, run_id) or {}
    flow, position, end, brief = (
        stored.flow_of(unit.tx, run_id),
        stored.position_from(row),
        ending_of(row),
        summary(row),
    )
    assert flow is not None
    visits = [stored.visit_from(each) for each in store.flows.visits(unit.tx, run_id, 1, position.visits)]
    notifications = [visit for visit in visits if flow.nodes[visit.node].type is NodeType.NOTIFY and visit.attempts]
    if brief.ended_at and position.hand:
        visits.append(_cut_short(position.hand, brief.visit_count, brief.ended_at))
    return FlowRun(
        **vars(brief),
        result=end and end.result,
        variables=position.variables,
        visits=visits,
        notices=[Notice(*each) for each in store.flows.notices(unit.tx, run_id)],
        notifications=notifications,
        explanation=None if end else _doing(flow, position.hand) + (explain(unit, Run.from_row(row)) or ""),
    )


def document(unit: Unit, run_id: int) -> dict[str, Any]:
    row_of(unit, run_id)
    return dict(json.loads(store.flows.document(unit.tx, run_id) or "{}"))


def _cut_short(hand: Hand, number: int, ended_at: datetime) -> Visit:
    """The visit that was waiting when the run was ended from outside. No worker had it, so no row tells of it."""
    return Visit(
        number=number,
        node=hand.node,
        iteration=hand.iteration,
        status=VisitStatus.CANCELLED,
        route="cancelled",
        attempts=hand.attempt - (hand.attempt_began is None),
        output=None,
        error=None,
        duration_ms=max(0, round((ended_at.timestamp() - hand.began) * 1000)),
        queued=(),
        edge=None,
    )


def _doing(flow: Flow, hand: Hand | None) -> str:
    if hand is None:
        return ""
    attempt = f", before attempt {hand.attempt}" if hand.attempt_began is None else ""
    return f"It is at the {flow.nodes[hand.node].type} node {shown(hand.node)}{attempt}. "
