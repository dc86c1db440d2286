"""The limits of a flow's run that a retry has raised. They take the place of the document's settings."""

from collections.abc import Mapping
from dataclasses import replace

from ..engine.run import Run
from .model import Flow, NodeType
from .position import Position
from .results import Visit, VisitStatus

_NOTE = "flow_limits"


def applied(flow: Flow, run: Run) -> Flow:
    raised = run.state.map_note(_NOTE)
    return replace(flow, limits=replace(flow.limits, **raised)) if raised else flow


def keep(run: Run, flow: Flow, position: Position, last: Visit | None, now: float, given: Mapping[str, int]) -> None:
    """Refuses a limit at which the run would end again at once. With none given, that holds for its own."""
    node = flow.nodes[last.node] if last and last.status is not VisitStatus.SUCCESS else None
    least = {
        "max_node_executions": position.visits + 1,
        "max_runtime_duration_ms": int((now - position.started) * 1000) + 1,
        "max_cost_units": position.cost_units + (node.cost_units if node and node.type is NodeType.DELIVERY else 0),
    }
    raised, own = {}, applied(flow, run).limits
    for name, limit in (given or {each: most for each in least if (most := getattr(own, each))}).items():
        setting = "max_node_executions" if name == "max_transitions" else name
        if setting not in least:
            raise run.refusal(f"It is a flow's run, which has no {name}.")
        if limit < least[setting]:
            raise run.refusal(f"It could not go on: {name} must be at least {least[setting]}.")
        raised[setting] = limit
    run.state.set_note(_NOTE, run.state.map_note(_NOTE) | raised)
