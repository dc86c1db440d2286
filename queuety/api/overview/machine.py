"""State machines: a page of them, and one as a graph of its states."""

from dataclasses import dataclass
from functools import partial
from itertools import islice
from typing import Any

from ... import store
from ...compat import machine_definition, machine_views
from ...runtime.core import Unit
from ...store import overview
from ...store import overview_pages as pages
from ...values.machines import MachineState
from ...values.rows import Row
from ...values.statuses import MachineStatus
from ..checks import member
from .flow import MOST_NODES, MOST_ROUTES, GraphNode, Route
from .load import Count
from .paging import Page, search_named

_MOST_COUNTED = 10_000
_ENDS = ("completed", "failed", "cancelled")


@dataclass(frozen=True)
class MachineView:
    row: Row
    data: Any
    events: list[str]
    """Those that its present state takes."""
    nodes: list[GraphNode]
    routes: list[Route]
    state_count: int
    visit: int


def listing(unit: Unit, status: str | None, name: str | None, before: int | None) -> Page[Row]:
    matching = partial(pages.machines, unit.tx, status=status and member(MachineStatus, status))
    return search_named(partial(pages.ids, unit.tx, "state_machines", {}), matching, name, before)


def failed(unit: Unit, limit: int) -> tuple[list[Row], Count]:
    """The newest machines that have failed, and how many have."""
    count = overview.machines_with(unit.tx, MachineStatus.FAILED.value, _MOST_COUNTED)
    newest = pages.failed_machine_ids(unit.tx, limit) if count else []
    return pages.machines(unit.tx, newest, limit, None), Count(count, count == _MOST_COUNTED)


def view(unit: Unit, machine_id: int) -> MachineView:
    visit = store.machines.last_transition(unit.tx, machine_id)  # First, so that it is never newer than the row.
    row = store.machines.get(unit.tx, machine_id)
    if row is None:
        raise unit.machines.not_found(machine_id)
    defined, here = machine_definition.read(row["definition"]), row["current_state"]
    names = dict.fromkeys([defined.initial or here, here, *defined.states])
    states = [defined.state(name) for name in islice(names, MOST_NODES)]
    shown, standing = {state.name for state in states}, row["status"] if row["status"] in _ENDS else "current"
    routes = (
        Route(state.name, each.target, each.event, each.guard.name if each.guard else "")
        for state in states
        for each in state.transitions
        if each.target in shown
    )
    return MachineView(
        row,
        machine_views.shown_data(row),
        defined.state(here).events,
        [_node(state, standing if state.name == here else None) for state in states],
        list(islice(routes, MOST_ROUTES)),
        len(names),
        visit,
    )


def _node(state: MachineState, status: str | None) -> GraphNode:
    kind = "action" if state.action else f"ends as {state.terminal_status}" if state.terminal_status else "waits"
    return GraphNode(state.name, kind, state.action.name if state.action else "", status=status)
