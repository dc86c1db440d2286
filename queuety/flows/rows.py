"""How a run is stored: its position, visits and ending as rows of `py_flow*`, and all that a move changes."""

import json
from dataclasses import asdict

from ..engine import mistakes
from ..engine.changes import AddVisit, Context
from ..engine.run import Run
from ..jobs.dispatch import JobCall, to_row
from ..values import codec
from ..values.limits import error_text
from ..values.rows import Job, Row
from ..values.statuses import WorkflowStatus
from ..workflows import ending
from .limits import dumps, shown
from .model import Flow
from .position import Move, OpenVisit, Position
from .results import EDGE_SKIPPED, TEXT_FOR_VALUE, Ending, FlowOutcome, Visit, VisitStatus
from .runs import outcome_by_status

_PLACE = ("started", "visits", "queuer", "taken", "failures", "cost_units")
_VISIT = ("number", "node", "iteration", "route", "attempts", "duration_ms", "edge")


def place_of(position: Position) -> str:
    """All of a position but its variables."""
    open_visit = position.open_visit and asdict(position.open_visit)
    return dumps({name: getattr(position, name) for name in _PLACE} | {"hand": open_visit})


def position_from(row: Row) -> Position:
    place = json.loads(row["place"])
    open_visit, variables = place.pop("hand"), json.loads(row.get("variables", "{}"))
    return Position(**place, open_visit=open_visit and OpenVisit(**open_visit), variables=variables)


def moved_columns(before: Position, move: Move) -> Row:
    columns = {"place": place_of(move.position)}
    if move.position.variables is not before.variables:
        columns["variables"] = dumps(move.position.variables)
    if ending := move.ending:
        columns["ending"] = dumps([ending.outcome, ending.code, ending.reason, ending.result])
    return columns


def ending_of(row: Row) -> Ending | None:
    """How a run ended. Its status overrules the stored ending, since an operator or the plugin may have set it."""
    status = WorkflowStatus(row["status"])
    if (outcome := outcome_by_status(status)) is None:
        return None
    own = row["ending"] and json.loads(row["ending"])
    if own and (status is not WorkflowStatus.CANCELLED or own[0] == FlowOutcome.CANCELLED):
        return Ending(FlowOutcome(own[0]), *own[1:])
    open_visit = position_from(row).open_visit
    where = f" at node {shown(open_visit.node)}" if open_visit else ""
    given = None if own else row["error_message"]
    return Ending(FlowOutcome(outcome), reason=given or f"The run was {status}{where}.")


def visit_row(flow: Flow, run_id: int, visit: Visit) -> Row:
    return {column: getattr(visit, column) for column in _VISIT} | {
        "workflow_id": run_id,
        "node_index": flow.nodes[visit.node].index,
        "status": visit.status.value,
        "output": dumps(visit.output),
        "error": visit.error and error_text(visit.error),
        "queued": dumps(visit.queued),
    }


def visit_from(row: Row) -> Visit:
    return Visit(
        **{column: row[column] for column in _VISIT},
        status=VisitStatus(row["status"]),
        output=json.loads(row["output"]),
        error=row["error"],
        queued=tuple(json.loads(row["queued"])),
    )


def list_changes(ctx: Context, run: Run, flow: Flow, move: Move, job: Job) -> None:
    visit, end = move.visit, move.ending
    for notice in move.notices:
        if notice.code in (EDGE_SKIPPED, TEXT_FOR_VALUE):  # A strict engine leaves neither.
            mistakes.warn(ctx, run, f"Flow {shown(flow.name)}: {notice.message}")
    notices = [(notice.code, notice.node, notice.message) for notice in move.notices]
    ctx.changes.writes.append(AddVisit(run.id, visit_row(flow, run.id, visit) if visit else None, notices))
    if move.delivery:
        ctx.changes.new_jobs.append(to_row(ctx, JobCall(*move.delivery)))
    if end is None:
        return
    fields = {"outcome": end.outcome.value, "code": end.code, "result": end.result}
    # A parent reads this in the same commit, and must get what a later one would.
    output = codec.normalize(fields | {"variables": move.position.variables})
    run.state = run.state.with_values(run.state.under(output))
    if end.outcome in (FlowOutcome.SUCCESS, FlowOutcome.EXPIRED):
        ending.complete(ctx, run)
    elif end.outcome is FlowOutcome.CANCELLED:
        ending.cancel(ctx, run, end.reason)
    else:
        ending.fail(ctx, run, f"{end.code}: {end.reason}" if end.code else end.reason or "", job=job)
