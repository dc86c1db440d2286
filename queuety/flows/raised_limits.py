"""The limits of a flow's run that a retry has raised. They take the place of the document's settings."""

from collections.abc import Mapping
from dataclasses import replace

from ..engine.run import Run
from ..values.errors import InvalidState
from .model import Flow, NodeType
from .position import Position
from .results import Visit, VisitStatus

_NOTE = "flow_limits"


def applied(flow: Flow, run: Run) -> Flow:
    raised = run.state.map_note(_NOTE)
    return replace(flow, limits=replace(flow.limits, **raised)) if raised else flow


def keep(run: Run, flow: Flow, position: Position, last: Visit | None, now: float, given: Mapping[str, int]) -> None:
    """Refuses if the run would end again at once, at a limit that is given or at one that stays as it is."""
    node = flow.nodes[last.node] if last and last.status is not VisitStatus.SUCCESS else None
    least = {
        "max_node_executions": position.visits + 1,
        "max_runtime_duration_ms": int((now - position.started) * 1000) + 1,
        "max_cost_units": position.cost_units + (node.cost_units if node and node.type is NodeType.DELIVERY else 0),
    }
    names = {"max_node_executions" if name == "max_transitions" else name: name for name in given}
    if unknown := sorted(names.keys() - least.keys()):
        raise InvalidState(f"Workflow #{run.id} is a flow's run, which has no {unknown[0]}.")
    raised, own = {setting: given[name] for setting, name in names.items()}, applied(flow, run).limits
    for setting, needed in () if position.open_visit else least.items():  # No limit stops a visit that has begun.
        if (limit := raised.get(setting, getattr(own, setting))) is not None and limit < needed:
            name = names.get(setting, setting)
            raise InvalidState(f"Workflow #{run.id} could not go on: {name} must be at least {needed}.")
    if raised:
        run.state.set_note(_NOTE, run.state.map_note(_NOTE) | raised)
