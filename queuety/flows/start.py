"""Starting a flow's run. A subflow is a run of its own, whose `parent_workflow_id` is the run that waits for it."""

import hashlib
from collections.abc import Mapping
from typing import Any, NamedTuple

from ..compat.new_state import new_state
from ..engine import mistakes
from ..engine.changes import AddFlow, Context, NewRuns
from ..engine.registry import Registry
from ..engine.run import Run
from ..values import clock
from ..values.definitions import FLOW_PREFIX, FlowDriver, Workflow
from ..values.errors import InvalidArgument, LikelyMistake
from ..values.options import JobOptions
from ..values.spending import NO_CAPS, Caps
from ..workflows.start import new_run
from . import catalog, limits, review, rows
from .model import Flow, NodeType
from .position import NodeWork, Position, WorkResult
from .results import Ending, FlowOutcome, VisitStatus
from .runs import callers, schedule

MAX_CRASHES = 10
"""How often workers may die at one node, with no progress between, before the run fails."""


def variables(flow: Flow, given: Any) -> dict[str, Any]:
    """The flow's variables with a run's input laid over them."""
    if not isinstance(given, Mapping):
        raise InvalidArgument(f"A flow's input must be an object (a dict), not {type(given).__name__}.")
    return dict(limits.checked({**flow.variables, **given}, what="input"))


def needs(flow: Flow) -> list[str]:
    """The handlers and registered flows that a flow's nodes call, with those of the flows inside it."""
    names: list[str] = []
    for node in flow.nodes.values():
        if node.type is NodeType.SUBFLOW:
            names += needs(node.flow) if isinstance(node.flow, Flow) else [f"{FLOW_PREFIX}{node.flow}"]
        elif node.handler and node.type in (NodeType.TASK, NodeType.POLL, NodeType.NOTIFY):
            names.append(node.handler)
    return list(dict.fromkeys(names))


def run(
    ctx: Context,
    flow: Flow,
    variables: dict[str, Any],
    options: JobOptions,
    version: str | None = None,
    key: str | None = None,
    parent: Run | None = None,
    caps: Caps = NO_CAPS,
) -> Run:
    """List a new run. `options` has its queue and priority."""
    step = FlowDriver(name="flow", options=JobOptions(queue=options.queue), needs=tuple(needs(flow)))
    workflow = Workflow(
        steps=(step,), options=options._replace(max_attempts=MAX_CRASHES), version=version, hash=flow.hash, caps=caps
    )
    state = new_state(workflow, {"outcome": None}, key)
    state.set_note("dispatched", True)
    state.set_note("callers", [*callers(parent), parent.id] if parent and isinstance(parent.step, FlowDriver) else [])
    started = new_run(ctx, flow.name, state, starter=parent, is_child=True)

    def launch() -> None:
        digest = hashlib.sha256(flow.text.encode()).hexdigest()
        place = rows.place_of(Position(started=clock.unix(clock.precise())))
        ctx.changes.writes.append(AddFlow(started.id, digest, flow.text, place, limits.dumps(variables)))
        ctx.changes.logs.append(started.log("workflow_started"))
        schedule(ctx, started)

    ctx.changes.new_runs.append(NewRuns([started], launch))
    return started


def child(ctx: Context, flow: Flow, variables: dict[str, Any], parent: Run, queue: str) -> Run:
    return run(ctx, flow, variables, JobOptions(queue=queue, priority=parent.defaults.priority), parent=parent)


class Launch(NamedTuple):
    work: NodeWork
    flow: Flow
    input: dict[str, Any]
    queue: str | None
    """None for that of its parent."""


def prepare_subflow(registry: Registry, work: NodeWork, depth: int) -> Launch | WorkResult:
    """The subflow to start, or why there is none."""
    name = work.node.flow if isinstance(work.node.flow, str) else None
    flow = catalog.find(registry, name) if name else work.node.flow
    if not isinstance(flow, Flow):
        return WorkResult(VisitStatus.FAILURE, error=f"No flow is registered as {name}.", final=True)
    if depth >= limits.MAX_SUBFLOW_DEPTH:
        return WorkResult(VisitStatus.FATAL, error=f"Subflows may nest {limits.MAX_SUBFLOW_DEPTH} deep.")
    try:
        for message in review.at_start(registry, flow, work.params):
            mistakes.report(message)
        return Launch(work, flow, variables(flow, work.params), name and catalog.queue_of(registry, name))
    except LikelyMistake as error:
        return WorkResult(VisitStatus.FATAL, error=str(error))
    except InvalidArgument as error:
        return WorkResult(VisitStatus.FAILURE, error=str(error), final=True)


def subflow_result(child_id: int, end: Ending) -> WorkResult:
    """What a subflow's end means for the visit that started it."""
    status = VisitStatus.TIMEOUT if end.outcome is FlowOutcome.EXPIRED else VisitStatus(end.outcome.value)
    if status is VisitStatus.SUCCESS:
        return WorkResult(output=end.result)
    how = f"{end.outcome} with {end.code}" if end.code else end.outcome
    error = f"Its subflow, run #{child_id}, ended as {how}. {end.reason}"
    if end.code in ("MAX_NODE_EXECUTIONS_EXCEEDED", "MAX_RUNTIME_DURATION_EXCEEDED"):
        error += f" To repeat none of its nodes, raise the limit with `queuety flow retry {child_id}`."
    return WorkResult(status, output=end.result, error=error)
