"""Retries a flow's run with its limits raised, together with the flows that it has failed as a subflow."""

from collections.abc import Mapping
from dataclasses import replace

from ... import store
from ...engine.run import Run
from ...flows import raised_limits, rows, runs
from ...flows.position import OpenVisit, Position
from ...values import clock
from ...values.amounts import Amounts
from ...values.errors import InvalidState
from ...values.limits import error_text
from ...values.statuses import WorkflowStatus
from ..core import Unit
from ..workflows import control
from .stored import flow_of, subflow_result, visit_of


def retry(unit: Unit, run_id: int, given: Mapping[str, int], by: str | None, max_spend: Amounts) -> None:
    if (seen := unit.runs.get(run_id)) and seen.parent_id:
        _have_callers_wait(unit, unit.runs.require(run_id))
    is_revived = control.retry(unit, run_id, {}, by, max_spend)
    if not (is_revived or given):
        return
    run = unit.runs.require(run_id)
    flow, row = flow_of(unit.tx, run.id), store.flows.position(unit.tx, run.id)
    if flow is None or row is None:
        raise InvalidState(runs.IS_A_COPY)
    position = rows.position_from(row)
    last = visit_of(unit.tx, run.id, position.visits)
    raised_limits.keep(run, flow, position, last, clock.unix(clock.precise()), given)


def _have_callers_wait(unit: Unit, run: Run) -> None:
    """Make each flow that has failed with this subflow wait for it again. Refuses if one has gone on without it."""
    if run.status is not WorkflowStatus.FAILED or not run.parent_id:
        return
    parent, row = unit.runs.lock(run.parent_id), store.flows.position(unit.tx, run.parent_id)
    if parent is None or row is None:
        return
    position, has_failed = rows.position_from(row), parent.status is WorkflowStatus.FAILED
    if has_failed and (reopened := _before_last_visit(unit, parent, position, run.id)):
        store.flows.delete_visit(unit.tx, parent.id, position.visits)
        store.flows.move(unit.tx, parent.id, row["revision"], {"place": rows.place_of(position := reopened)})
    if not position.open_visit or position.open_visit.child != run.id or (parent.status.finished and not has_failed):
        raise run.refusal(f"Its parent, workflow #{parent.id}, no longer waits for it.")
    if has_failed:
        _have_callers_wait(unit, parent)
        parent.state.set_note(runs.OVER_CAP, "subflow")


def _before_last_visit(unit: Unit, run: Run, position: Position, child_id: int) -> Position | None:
    """Where the run stood while it waited for this subflow, if it is that one's end that has failed it."""
    last, end = visit_of(unit.tx, run.id, position.visits), subflow_result(unit.tx, child_id)
    if position.open_visit or last is None or last.queued or end is None or last.error != error_text(end.error or ""):
        return None
    queuer = visit_of(unit.tx, run.id, position.queuer)
    open_visit = OpenVisit(
        node=last.node,
        iteration=last.iteration,
        through_next=queuer is not None and queuer.edge is None,
        began=clock.unix(clock.precise()) - last.duration_ms / 1000,
        attempt=last.attempts,
        child=child_id,
    )
    return replace(position, visits=position.visits - 1, open_visit=open_visit)
