"""Checks that the app has the handlers that unfinished runs, machines and schedules still need."""

from collections import defaultdict
from collections.abc import Callable, Iterable, Iterator
from typing import TypeVar

from ... import store
from ...compat import machine_definition
from ...engine.run import Run
from ...runtime.core import Unit
from ...runtime.languages import Languages
from ...store import server
from ...store.tx import Tx
from ...values.definitions import FLOW_PREFIX
from ...values.errors import InvalidArgument
from ...values.rows import MachineRow, WorkflowRow
from ...workflows.outlook import names_ahead
from .check import Check

R = TypeVar("R", WorkflowRow, MachineRow)

_PAGE = 50
_MOST_NAMED = 3
_MOST_REPORTED = 20


def missing(unit: Unit, languages: Languages) -> Iterator[Check]:
    """Without an app, it checks against the handlers of the running workers."""
    own = {handler.name for handler in unit.registry}
    if not (known := own or languages.served):
        yield Check("handlers", "ok", "Not checked, since there is no --app and no running worker.")
        return
    counts: dict[str, int] = defaultdict(int)
    first: dict[str, list[str]] = defaultdict(list)
    for user, names in _users(unit):
        for name in set(names) - known:
            if name and (name.startswith(FLOW_PREFIX) or not languages.is_php(name)):
                counts[name] += 1
                first[name] += [user] * (counts[name] <= _MOST_NAMED)
    for name in sorted(counts)[:_MOST_REPORTED]:
        rest = counts[name] - _MOST_NAMED
        users = ", ".join(first[name]) + f" and {rest} more" * (rest > 0)
        who = "This app lacks" if own else "No running worker has"
        elsewhere = " A running worker has it." * (name in languages.served)
        advice = f"If it was renamed, register it as name={name!r} too until they end, and remove such a schedule."
        yield Check("handlers", "warning", f"{who} {name}, which is needed by {users}.{elsewhere}", advice)
    if (rest := len(counts) - _MOST_REPORTED) > 0:
        yield Check("handlers", "warning", f"{rest} more handlers are missing.")


def _users(unit: Unit) -> Iterator[tuple[str, Iterable[str]]]:
    for run in map(Run, _all(unit.tx, server.active_runs_after)):
        yield f"workflow #{run.id}", names_ahead(run.workflow, run.current_step)
    for row in _all(unit.tx, store.machines.unfinished_after):
        try:
            states = machine_definition.read(row.definition).states.values()
        except InvalidArgument:
            continue
        actions = [state.action.name for state in states if state.action]
        yield f"machine #{row.id}", [*actions, *(name for state in states for name in state.guards())]
    for schedule in store.schedules.every(unit.tx):
        if schedule.enabled:
            yield "a schedule", [schedule.timetable.handler]


def _all(tx: Tx, page_after: Callable[[Tx, int, int], list[R]]) -> Iterator[R]:
    last = 0
    while page := page_after(tx, last, _PAGE):
        yield from page
        last = page[-1].id
