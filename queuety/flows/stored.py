"""A run's document, position and visits, to and from their rows."""

import hashlib
import json
import threading
from collections.abc import Callable
from dataclasses import asdict, astuple
from typing import Any

from .. import store
from ..runtime.unit import Unit
from ..store.tx import Tx
from ..values.limits import error_text
from ..values.rows import Row
from . import limits
from .document import compile_flow
from .model import Flow
from .position import Changes, Hand, Position, Queued
from .results import Ending, FlowOutcome, Visit, VisitStatus

_QUEUE_PAGE = 100
_CACHED_CHARACTERS = 2 * limits.MAX_DOCUMENT_BYTES

_compiled: dict[str, Flow] = {}
_compiled_lock = threading.Lock()


def digest(flow: Flow) -> str:
    return hashlib.sha256(flow.text.encode()).hexdigest()


def flow_of(tx: Tx, run_id: int) -> Flow | None:
    """The flow that a run started with. Recent ones stay compiled, so waking up does not read them again."""
    if (key := store.flows.digest(tx, run_id)) is None:
        return None
    flow = _compiled.get(key) or compile_flow(json.loads(store.flows.document(tx, run_id) or "null"))
    with _compiled_lock:
        _compiled.pop(key, None)
        _compiled[key] = flow
        while len(_compiled) > 200 or sum(len(each.text) for each in _compiled.values()) > _CACHED_CHARACTERS:
            del _compiled[next(iter(_compiled))]
    return flow


def place_of(position: Position) -> str:
    """All of a position but its variables."""
    names = ("started", "visits", "queuer", "taken", "failures", "cost_units")
    return limits.dumps(
        {name: getattr(position, name) for name in names} | {"hand": position.hand and asdict(position.hand)}
    )


def position_from(row: Row) -> Position:
    place = json.loads(row["place"])
    place["hand"] = place["hand"] and Hand(**place["hand"])
    return Position(**place, variables=json.loads(row.get("variables", "{}")))


def ending_from(row: Row) -> Ending | None:
    if row["ending"] is None:
        return None
    outcome, *rest = json.loads(row["ending"])
    return Ending(FlowOutcome(outcome), *rest)


def visit_from(row: Row) -> Visit:
    plain = ("number", "node", "iteration", "route", "attempts", "error", "duration_ms", "edge")
    return Visit(
        **{column: row[column] for column in plain},
        status=VisitStatus(row["status"]),
        output=json.loads(row["output"]),
        queued=tuple(json.loads(row["queued"])),
    )


class StoredRun:
    """One job's view of a run. It is the engine's journal, and keeps what it has read.

    No earlier job visited a node whose index is above `furthest`, which spares a straight run all lookups.
    """

    def __init__(self, flow: Flow, row: Row, furthest: int, read: Callable[[Callable[[Tx], Any]], Any]) -> None:
        self.id: int = row["workflow_id"]
        self.flow = flow
        self.position = position_from(row)
        self.revision: int = row["revision"]
        self._read = read
        self._furthest = furthest
        self._last: Visit | None = None
        self._latest: dict[str, Visit | None] = {}
        self._queued: dict[int, Queued] = {}

    def last(self) -> Visit | None:
        self._last = self._last or self._visit(self.position.visits)
        return self._last

    def latest(self, node: str) -> Visit | None:
        index = self.flow.nodes[node].index
        if node not in self._latest and index <= self._furthest:
            self._latest[node] = self._visit(self._read(lambda tx: store.flows.latest_number(tx, self.id, index)))
        return self._latest.get(node)

    def queued(self, number: int) -> Queued:
        if number not in self._queued:
            rows = self._read(lambda tx: store.flows.queued(tx, self.id, number, number + _QUEUE_PAGE))
            self._queued |= {each: Queued(json.loads(nodes), edge is None) for each, nodes, edge in rows}
        return self._queued[number]

    def write(self, unit: Unit, changes: Changes) -> bool:
        """Store the changes. False if they are there already, as when the answer to a COMMIT was lost."""
        position, visit, ending = changes.position, changes.visit, changes.ending
        values = {"place": place_of(position)}
        if position.variables is not self.position.variables:
            values["variables"] = limits.dumps(position.variables)
        if ending:
            values["ending"] = limits.dumps([ending.outcome, ending.code, ending.reason, ending.result])
        if not store.flows.move(unit.tx, self.id, self.revision, values):
            return False
        if visit:
            store.flows.add_visit(unit.tx, self._row(visit))
        store.flows.add_notices(unit.tx, self.id, [astuple(notice) for notice in changes.notices])
        return True

    def committed(self, changes: Changes) -> None:
        self.position = changes.position
        self.revision += 1
        if visit := changes.visit:
            self._last = self._latest[visit.node] = visit
            self._queued[visit.number] = Queued(visit.queued, visit.edge is None)

    def _visit(self, number: int | None) -> Visit | None:
        if not number:
            return None
        return visit_from(self._read(lambda tx: store.flows.visits(tx, self.id, number, number))[0])

    def _row(self, visit: Visit) -> Row:
        return {
            "workflow_id": self.id,
            "number": visit.number,
            "node": visit.node,
            "node_index": self.flow.nodes[visit.node].index,
            "iteration": visit.iteration,
            "status": visit.status.value,
            "route": visit.route,
            "attempts": visit.attempts,
            "output": limits.dumps(visit.output),
            "error": visit.error and error_text(visit.error),
            "duration_ms": visit.duration_ms,
            "queued": limits.dumps(visit.queued),
            "edge": visit.edge,
        }
