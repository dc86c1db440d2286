"""Starting a flow's run."""

from collections.abc import Mapping
from typing import Any

from .. import store
from ..runtime.unit import Unit
from ..values import clock
from ..values.errors import InvalidArgument, InvalidState
from ..workflows import start as workflows
from ..workflows.run import NOTES, Run
from . import catalog, limits, stored
from .model import Flow, NodeType
from .position import Position
from .steps import HANDLER, FlowStep, callers

CRASHES = 10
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
            names += needs(node.flow) if isinstance(node.flow, Flow) else [f"{catalog.PREFIX}{node.flow}"]
        elif node.handler and node.type in (NodeType.TASK, NodeType.POLL, NodeType.NOTIFY):
            names.append(node.handler)
    return list(dict.fromkeys(names))


def run(unit: Unit, flow: Flow, variables: dict[str, Any], options: dict[str, Any], key: str | None) -> int:
    """Start a run and return its id, or that of the run that has used `key` before."""
    if key is not None and (known := store.keys.workflow_of(unit.tx, key)) is not None:
        if store.flows.digest(unit.tx, known) is None and not unit.tx.borrowed:
            raise InvalidState(f"The idempotency key belongs to workflow #{known}, not to a flow's run. Use another.")
        return known
    run_id = _insert(unit, flow, variables, options, key, [])
    if key is not None:
        store.keys.take(unit.tx, key, run_id, unit.now)
    return run_id


def child(unit: Unit, flow: Flow, variables: dict[str, Any], parent: Run, queue: str) -> int:
    options = {"queue": queue, "priority": parent.defaults.priority}
    link = {"parent_workflow_id": parent.id, "parent_step_index": parent.current_step}
    above = [*callers(parent), parent.id] if isinstance(parent.step, FlowStep) else []
    return _insert(unit, flow, variables, options, None, above, **link)


def _insert(
    unit: Unit,
    flow: Flow,
    variables: dict[str, Any],
    options: dict[str, Any],
    key: str | None,
    above: list[int],
    **link: int,
) -> int:
    step = {
        "type": "single",
        "name": "flow",
        "class": HANDLER,
        "queue": options["queue"],
        "needs": needs(flow),
    }
    bundle = {
        "name": flow.name,
        "steps": [step],
        "max_attempts": CRASHES,
        "definition_hash": flow.hash,
    } | options
    state = {"outcome": None} | workflows.private_state(bundle, key) | {NOTES: {"dispatched": True, "callers": above}}
    started = workflows.insert(unit, bundle, state, **link)
    place = stored.place_of(Position(started=clock.unix(clock.precise())))
    store.flows.insert(unit.tx, started.id, stored.digest(flow), flow.text, place, limits.dumps(variables))
    workflows.launch(unit, started)
    return started.id
