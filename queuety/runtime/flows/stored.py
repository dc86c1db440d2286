"""Reads a run's document and visits, and the runs above and below it."""

import json
import threading

from ... import store
from ...engine.run import Run
from ...flows import limits, raised_limits, rows, start
from ...flows.document import compile_flow
from ...flows.model import Flow
from ...flows.position import Move, Queued, WorkResult
from ...flows.results import Visit, VisitStatus
from ...flows.rows import moved_columns, position_from, visit_from
from ...flows.runs import callers
from ...store.database import Database
from ...store.tx import Tx
from ...values.rows import Row
from ...values.statuses import WorkflowStatus
from ..runs import Runs

_QUEUE_PAGE = 100
_CACHED_CHARACTERS = 2 * limits.MAX_DOCUMENT_BYTES

_compiled: dict[str, Flow] = {}
_compiled_lock = threading.Lock()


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


class StoredRun:
    """One job's view of a run. It is the engine's journal, and keeps what it has read."""

    def __init__(self, db: Database, runs: Runs, run: Run, flow: Flow, row: Row) -> None:
        self.id = run.id
        self.flow = raised_limits.applied(flow, run)
        self.position = position_from(row)
        self.revision: int = row["revision"]
        self.depth = len(callers(run))
        self.ancestors = _ancestors(runs, run)
        self._read = db.read
        self._furthest = store.flows.furthest_node(runs.tx, run.id)
        """No earlier job visited a node with a higher index, which spares a straight run all lookups."""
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

    def is_orphaned(self, tx: Tx) -> bool:
        """Whether a run above it has ended. The plugin's cancel does not reach a run's children, so they must look."""
        return any(WorkflowStatus(each).finished for each in store.workflows.statuses(tx, self.ancestors).values())

    def save(self, tx: Tx, move: Move) -> bool:
        """Store the new position. False if it is there already, as when the answer to a COMMIT was lost."""
        return store.flows.move(tx, self.id, self.revision, moved_columns(self.position, move))

    def committed(self, move: Move) -> None:
        self.position = move.position
        self.revision += 1
        if visit := move.visit:
            self._last = self._latest[visit.node] = visit
            self._queued[visit.number] = Queued(visit.queued, visit.edge is None)

    def _visit(self, number: int | None) -> Visit | None:
        return self._read(lambda tx: visit_of(tx, self.id, number)) if number else None


def visit_of(tx: Tx, run_id: int, number: int) -> Visit | None:
    """None for 0, which comes before the first."""
    return visit_from(store.flows.visits(tx, run_id, number, number)[0]) if number else None


def subflow_result(tx: Tx, child_id: int) -> WorkResult | None:
    """None while the subflow runs."""
    found = store.flows.runs(tx, {"id": child_id}, None, 1)
    if not found:
        return WorkResult(VisitStatus.FAILURE, error=f"Its subflow, run #{child_id}, has been deleted.")
    end = rows.ending_of(found[0])
    return start.subflow_result(child_id, end) if end else None


def _ancestors(runs: Runs, run: Run) -> list[int]:
    """The run's parent, that one's parent, and so on."""
    found: list[int] = []
    above: Run | None = run
    while above and above.parent_id and above.parent_id not in found:
        found.append(above.parent_id)
        above = runs.get(above.parent_id)
    return found
