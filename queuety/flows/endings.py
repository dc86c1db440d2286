"""The ways in which a run ends early, each with what to change."""

from .limits import shown
from .model import Flow, Node
from .position import Position
from .results import Ending, FlowOutcome, Visit


def before_visit(flow: Flow, position: Position, node: Node, now: float) -> Ending | None:
    """The limit, if any, that refuses the next visit."""
    limits, elapsed = flow.limits, now - position.started
    where = f"before node {shown(node.id)}"
    if (deadline := deadline_of(flow, position)) is not None and now >= deadline:
        return expired(flow, where)
    if limits.max_node_executions is not None and position.visits >= limits.max_node_executions:
        return Ending(
            FlowOutcome.FATAL,
            "MAX_NODE_EXECUTIONS_EXCEEDED",
            f"The run used all {limits.max_node_executions} of its visits {where}. "
            "Raise settings.maxNodeExecutions, or give the loop a way out.",
        )
    if limits.max_runtime_duration_ms is not None and elapsed * 1000 > limits.max_runtime_duration_ms:
        return Ending(
            FlowOutcome.FATAL,
            "MAX_RUNTIME_DURATION_EXCEEDED",
            f"The run had taken {elapsed * 1000:.0f} ms of its {limits.max_runtime_duration_ms} {where}. "
            "Raise settings.maxRuntimeDurationMs, or shorten its sleeps and backoffs.",
        )
    return None


def deadline_of(flow: Flow, position: Position) -> float | None:
    seconds = flow.limits.max_duration_seconds
    return None if seconds is None else position.started + seconds


def expired(flow: Flow, where: str) -> Ending:
    return Ending(
        FlowOutcome.EXPIRED,
        reason=f"The run reached its {flow.limits.max_duration_seconds} s {where}. "
        "Raise settings.maxDurationSeconds to give it longer.",
    )


def unresolved(node: Node, key: str, error: str) -> Ending:
    return Ending(
        FlowOutcome.FATAL,
        "PARAM_EXPRESSION_INVALID" if key == "params" else "OUTPUT_EXPRESSION_INVALID",
        f"The {key} of node {shown(node.id)} do not resolve. {error} Correct the expression, or what it reads.",
    )


def invalid_condition(skipped: str) -> Ending:
    return Ending(FlowOutcome.FATAL, "CONDITION_INVALID", skipped)


def undelivered(node: Node, error: str | None) -> Ending:
    return Ending(FlowOutcome.FAILURE, "DELIVERY_FAILED", f"Node {shown(node.id)} could not deliver. {error}")


def by_status(visit: Visit) -> Ending:
    return Ending(
        FlowOutcome(visit.status.value),
        reason=f"Node {shown(visit.node)} ended with the status {visit.status}{_cause(visit)}, which no edge "
        "can catch. To recover from it, have the node end with failure.",
    )


def by_stop(node: Node, outcome: FlowOutcome, result: object) -> Ending:
    reason = f"Node {shown(node.id)} ended the run as {outcome}, as its params.outcome says."
    return Ending(outcome, reason=None if outcome is FlowOutcome.SUCCESS else reason, result=result)


def too_many_failures(flow: Flow, visit: Visit) -> Ending:
    return Ending(
        FlowOutcome.FATAL,
        "MAX_CONSECUTIVE_FAILURES_EXCEEDED",
        f"More than {flow.limits.max_consecutive_failures} visits in a row failed, the last at node "
        f"{shown(visit.node)}{_cause(visit)}. Remove the cause, or raise settings.maxConsecutiveFailures.",
    )


def no_edge(flow: Flow, visit: Visit, skipped: list[str]) -> Ending:
    left = f"Node {shown(visit.node)} left by the port {shown(visit.route)}{_cause(visit)}"
    if (visit.node, visit.route) in flow.edges:
        advice = ", and no condition on its edges was true. Add an edge with no condition."
    else:
        advice = f", which has no edge. Add an edge from it with the fromPort {shown(visit.route)}."
    code = "TRANSITION_NOT_FOUND" if flow.edges else "NODE_FAILED"
    return Ending(FlowOutcome.FAILURE, code, " ".join([left + advice, *skipped[:3]]))


def _cause(visit: Visit) -> str:
    return f" ({visit.error[:500].rstrip('.')})" if visit.error else ""
