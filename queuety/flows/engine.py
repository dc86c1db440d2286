"""The rules of a run. They read a position and the time, and return what to do or to write."""

from dataclasses import dataclass, replace
from typing import Any

from ..engine.retry import RetryPolicy
from ..values.errors import InvalidArgument
from . import endings, limits, templates
from .expressions import ExpressionError, Scope, kind
from .limits import shown
from .model import Edge, Flow, Node, NodeType, param_problem
from .position import Journal, Move, NodeWork, NotBefore, OpenVisit, Position, WorkResult
from .results import EDGE_SKIPPED, TEXT_FOR_VALUE, Ending, FlowOutcome, Notice, Visit, VisitStatus
from .templates import scope_of

POLL_TIMEOUT_MS = 30_000
POLL_GRACE = 1.0
"""Seconds that a poll's call may run past the loop's end, so that the last call does not time out at once."""

_DROPS_PER_COMMIT = 200
_SKIPS_NOTED = 3
_FAILED = (VisitStatus.FAILURE, VisitStatus.TIMEOUT)


@dataclass(frozen=True, slots=True)
class Engine:
    """Ask `decide` what comes next. Pass the result of any `NodeWork` to `settle`. Store each `Move`."""

    flow: Flow
    journal: Journal
    strict: bool = False
    """Whether a likely mistake ends the run. Otherwise it leaves a notice."""

    def decide(self, position: Position, now: float) -> Move | NodeWork | NotBefore:
        open_visit = position.open_visit
        if open_visit is None:
            taken = self._take(position, now)
            if isinstance(taken, Move):
                return taken
            position, open_visit = taken
        if open_visit.wake is not None and now < open_visit.wake:
            return NotBefore(open_visit.wake)
        node = self.flow.nodes[open_visit.node]
        try:
            params, mistakes = self._params(position, open_visit, node)
        except InvalidArgument as error:
            work = NodeWork(position, replace(open_visit, attempt=0), node, {}, None)
            result = WorkResult(VisitStatus.FATAL, error=str(error))
            return self._finish(work, result, now, endings.unresolved(node, "params", str(error)))
        began = now if open_visit.attempt_began is None else open_visit.attempt_began
        open_visit = replace(open_visit, attempt_began=began, wake=None)
        return self._act(NodeWork(position, open_visit, node, params, _time_left(node, now - began), mistakes), now)

    def settle(self, work: NodeWork, result: WorkResult, now: float) -> Move:
        """The move that an attempt's result leads to."""
        node, attempt = work.node, work.open_visit.attempt
        if node.type is NodeType.NOTIFY:
            move = self._finish(work, WorkResult(output=work.params, error=result.error), now)
            if result.status is VisitStatus.SUCCESS:
                return move
            message = result.error or f"Its handler ended with the status {result.status}."
            return replace(move, notices=(*move.notices, Notice("NOTIFY_FAILED", node.id, message)))
        if node.type is NodeType.DELIVERY:
            if result.status is not VisitStatus.SUCCESS:
                return self._finish(work, result, now, endings.undelivered(node, result.error))
            charged = replace(work.position, cost_units=work.position.cost_units + node.cost_units)
            move = self._finish(replace(work, position=charged), result, now)
            return replace(move, delivery=(node.handler or "", work.params))
        delay = RetryPolicy(node.max_attempts, [node.backoff_ms / 1000]).delay(attempt, final=result.final)
        if result.status in _FAILED and delay is not None:
            return _keep_open(work, attempt=attempt + 1, attempt_began=None, wake=now + delay, child=None)
        return self._finish(work, result, now)

    def found_nothing(self, work: NodeWork, now: float) -> Move:
        """The move when a poll's handler returns None."""
        assert work.open_visit.attempt_began is not None
        end = work.open_visit.attempt_began + (work.node.timeout_ms or POLL_TIMEOUT_MS) / 1000
        if now < end:
            return _keep_open(work, wake=min(now + work.node.interval_ms / 1000, end))
        return self._finish(work, WorkResult(route="failure"), now, mapped=False)

    def snoozed(self, work: NodeWork, until: float) -> Move:
        """The move when a handler asks to be called again later, as the same attempt."""
        return _keep_open(work, attempt_began=None, wake=until)

    def started_child(self, work: NodeWork, child: int) -> Move:
        return _keep_open(work, child=child)

    def _take(self, position: Position, now: float) -> Move | tuple[Position, OpenVisit]:
        """Begin a visit at the head of the queue, unless a limit refuses it."""
        queuer, taken = position.queuer, position.taken
        drops: list[Notice] = []
        while len(drops) < _DROPS_PER_COMMIT:
            queued, through_next = self.journal.queued(queuer) if queuer else ([self.flow.start], False)
            if taken == len(queued):
                if queuer == position.visits:
                    drained = replace(position, queuer=queuer, taken=taken)
                    return Move(drained, notices=tuple(drops), ending=Ending(FlowOutcome.SUCCESS))
                queuer, taken = queuer + 1, 0
                continue
            node = self.flow.nodes[queued[taken]]
            latest = self.journal.latest(node.id)
            iteration = latest.iteration + 1 if latest else 0
            if not through_next or iteration < self.flow.limits.max_visits_per_step:
                break
            message = f"Dropped after {iteration} visits. Raise settings.maxVisitsPerStep to allow more."
            drops.append(Notice("VISIT_LIMIT_REACHED", node.id, message))
            taken += 1
        position = replace(position, queuer=queuer, taken=taken)
        if drops:
            return Move(position, notices=tuple(drops))
        if ending := endings.before_visit(self.flow, position, node, now):
            return Move(position, ending=ending)
        return position, OpenVisit(node=node.id, iteration=iteration, through_next=through_next, began=now)

    def _params(self, position: Position, open_visit: OpenVisit, node: Node) -> tuple[dict[str, Any], tuple[str, ...]]:
        # Nothing that they read changes during a visit, so they are resolved anew and never stored.
        if not node.params:
            return {}, ()
        scope = self._scope(position, iteration=open_visit.iteration)
        params: dict[str, Any] = templates.resolve(node.params, scope, what="params")
        for key, value in params.items():
            if problem := param_problem(node.type, key, value):
                raise ExpressionError(f"Its {key} {problem}.")
        return params, tuple(scope.mistakes)

    def _scope(self, position: Position, finished: Visit | None = None, **names: Any) -> Scope:
        return scope_of(self.flow, self.journal, position, finished, strict=self.strict, **names)

    def _act(self, work: NodeWork, now: float) -> Move | NodeWork:
        """Do what the engine can do alone, and return the rest as work."""
        node, params = work.node, work.params
        match node.type:
            case NodeType.START:
                return self._finish(work, WorkResult(), now)
            case NodeType.IF:
                return self._finish(work, WorkResult(route=shown(params["condition"]), output=params["condition"]), now)
            case NodeType.SLEEP:
                return self._sleep(work, now)
            case NodeType.STOP | NodeType.RETURN:
                value = params.get("value")
                ending = endings.by_stop(node, FlowOutcome(params.get("outcome", "success")), value)
                return self._finish(work, WorkResult(output=value), now, ending)
            case NodeType.NOTIFY if node.handler is None:
                return self.settle(work, WorkResult(), now)
            case NodeType.DELIVERY:
                cost, most = work.position.cost_units + node.cost_units, self.flow.limits.max_cost_units
                if most is not None and cost > most:
                    error = f"It would bring the cost to {cost} of {most} units. Raise settings.maxCostUnits."
                    return self.settle(work, WorkResult(VisitStatus.FAILURE, error=error), now)
        return work

    def _sleep(self, work: NodeWork, now: float) -> Move:
        end = work.open_visit.began + work.params["seconds"]
        deadline = endings.deadline_of(self.flow, work.position)
        wake = end if deadline is None else min(end, deadline)
        if now < wake:
            return _keep_open(work, wake=wake)
        if wake == end:
            return self._finish(work, WorkResult(), now)
        ending = endings.expired(self.flow, f"while node {shown(work.node.id)} slept")
        return self._finish(work, WorkResult(VisitStatus.CANCELLED), now, ending)

    def _finish(
        self, work: NodeWork, result: WorkResult, now: float, ending: Ending | None = None, *, mapped: bool = True
    ) -> Move:
        """Close the visit: map its outputs, count its failure, and choose the next nodes."""
        node, open_visit, variables = work.node, work.open_visit, work.position.variables
        notices = [Notice(TEXT_FOR_VALUE, node.id, text) for text in work.mistakes]
        if mapped and node.outputs and result.status is VisitStatus.SUCCESS:
            try:
                variables = self._mapped(work, result.output, notices)
            except InvalidArgument as error:
                result = WorkResult(VisitStatus.FATAL, output=result.output, error=str(error))
                ending = endings.unresolved(node, "outputs", str(error))
        stops = node.type in (NodeType.STOP, NodeType.RETURN) and result.status is VisitStatus.SUCCESS
        visit = Visit(
            number=work.position.visits + 1,
            node=node.id,
            iteration=open_visit.iteration,
            status=result.status,
            route=None if stops else result.route or result.status.value,
            attempts=open_visit.attempt,
            output=result.output,
            error=result.error,
            duration_ms=max(0, round((now - open_visit.began) * 1000)),
        )
        failures = work.position.failures + 1 if result.status in _FAILED else 0
        position = replace(work.position, variables=variables, visits=visit.number, failures=failures, open_visit=None)
        following = ending or self._choose_next(position, open_visit, node, visit, notices)
        if isinstance(following, Ending):
            # The traversal stays at the head of the queue, so retrying a failed run visits this node again.
            return Move(replace(position, failures=0), visit, tuple(notices), following)
        return Move(replace(position, taken=position.taken + 1), following, tuple(notices))

    def _mapped(self, work: NodeWork, output: Any, notices: list[Notice]) -> dict[str, Any]:
        scope = self._scope(work.position, iteration=work.open_visit.iteration, output=output)
        assigned = templates.resolve(work.node.outputs, scope, what="outputs")
        notices += [Notice(TEXT_FOR_VALUE, work.node.id, text) for text in scope.mistakes]
        return dict(limits.checked(work.position.variables | assigned, what="variables"))

    def _choose_next(
        self, position: Position, open_visit: OpenVisit, node: Node, visit: Visit, notices: list[Notice]
    ) -> Visit | Ending:
        """The visit with what it queues, or the end of the run. Adds to `notices`."""
        if visit.status in (VisitStatus.FATAL, VisitStatus.CANCELLED):
            return endings.by_status(visit)
        if position.failures > self.flow.limits.max_consecutive_failures:
            return endings.too_many_failures(self.flow, visit)
        if visit.route == "success" and node.next is not None:
            return replace(visit, queued=node.next)
        candidates = self.flow.edges.get((node.id, visit.route or ""), ())
        scope = self._scope(position, visit, iteration=visit.iteration)
        edge, skipped = _choose(candidates, scope)
        if skipped and self.strict:
            return endings.invalid_condition(skipped[0])
        notices += [Notice(EDGE_SKIPPED, node.id, message) for message in skipped[:_SKIPS_NOTED]]
        notices += [Notice(TEXT_FOR_VALUE, node.id, text) for text in scope.mistakes]
        if edge:
            return replace(visit, queued=(edge.target,), edge=edge.id)
        if visit.route == "success" and (not self.flow.edges or (open_visit.through_next and not candidates)):
            return visit
        return endings.no_edge(self.flow, visit, skipped)


def _choose(edges: tuple[Edge, ...], scope: Scope) -> tuple[Edge | None, list[str]]:
    """The first edge that holds, and why any before it could not be judged."""
    skipped: list[str] = []
    for edge in edges:
        try:
            verdict = edge.condition is None or edge.condition.evaluate(scope)
            if not isinstance(verdict, bool):
                raise ExpressionError(f"Its condition is {kind(verdict)}, not true or false.")
        except ExpressionError as error:
            skipped.append(f"Edge {shown(edge.id)} was skipped. {error} Correct the condition, or what it reads.")
        else:
            if verdict:
                return edge, skipped
    return None, skipped


def _keep_open(work: NodeWork, **fields: Any) -> Move:
    return Move(replace(work.position, open_visit=replace(work.open_visit, **fields)))


def _time_left(node: Node, spent: float) -> float | None:
    if node.type is NodeType.POLL:
        return max(0.0, (node.timeout_ms or POLL_TIMEOUT_MS) / 1000 - spent) + POLL_GRACE
    return None if node.timeout_ms is None else node.timeout_ms / 1000 - spent
