"""A subflow is a run of its own, whose `parent_workflow_id` is the run that waits for it."""

from typing import Any, NamedTuple

from .. import store
from ..runtime.registry import Registry
from ..runtime.unit import Unit
from ..store.tx import Tx
from ..values.errors import InvalidArgument
from ..values.statuses import WorkflowStatus
from ..workflows.run import Run, Runs
from . import catalog, detail, limits, start
from .model import Flow
from .position import Result, Work
from .results import FlowOutcome, VisitStatus


class Launch(NamedTuple):
    work: Work
    flow: Flow
    input: dict[str, Any]
    registered_as: str | None


def prepare(registry: Registry, work: Work, depth: int) -> Launch | Result:
    """The subflow to start, or why there is none."""
    name = work.node.flow if isinstance(work.node.flow, str) else None
    flow = catalog.find(registry, name) if name else work.node.flow
    if not isinstance(flow, Flow):
        return Result(VisitStatus.FAILURE, error=f"No flow is registered as {name}.", final=True)
    if depth >= limits.MAX_SUBFLOW_DEPTH:
        return Result(VisitStatus.FATAL, error=f"Subflows may nest {limits.MAX_SUBFLOW_DEPTH} deep.")
    try:
        return Launch(work, flow, start.variables(flow, work.params), name)
    except InvalidArgument as error:
        return Result(VisitStatus.FAILURE, error=str(error), final=True)


def result(unit: Unit, child_id: int) -> Result | None:
    """What a subflow came to, or None while it runs."""
    rows = store.flows.runs(unit.tx, {"id": child_id}, None, 1)
    if not rows:
        return Result(VisitStatus.FAILURE, error=f"Its subflow, run #{child_id}, has been deleted.")
    if (end := detail.ending_of(rows[0])) is None:
        return None
    status = VisitStatus.TIMEOUT if end.outcome is FlowOutcome.EXPIRED else VisitStatus(end.outcome.value)
    if status is VisitStatus.SUCCESS:
        return Result(output=end.result)
    how = f"{end.outcome} with {end.code}" if end.code else end.outcome
    return Result(status, output=end.result, error=f"Its subflow, run #{child_id}, ended as {how}. {end.reason}")


def ancestors(unit: Unit, run: Run) -> list[int]:
    """The runs that wait for this one, at any remove."""
    found: list[int] = []
    above: Run | None = run
    while above and above.parent_id and above.parent_id not in found:
        found.append(above.parent_id)
        above = unit.part(Runs).peek([above.parent_id]).get(above.parent_id)
    return found


def has_ended_any(tx: Tx, ids: list[int]) -> bool:
    return bool(ids) and any(WorkflowStatus(each).finished for each in store.workflows.statuses(tx, ids).values())
