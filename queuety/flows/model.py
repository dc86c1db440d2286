"""A compiled flow: its nodes, edges and limits."""

from collections.abc import Collection, Mapping
from dataclasses import dataclass, field
from enum import StrEnum
from typing import Any

from . import limits
from .expressions import Expression, kind

STOP_OUTCOMES = ("success", "failure", "cancelled")


class NodeType(StrEnum):
    START = "start"
    TASK = "task"
    POLL = "poll"
    IF = "if"
    SLEEP = "sleep"
    DELIVERY = "delivery"
    NOTIFY = "notify"
    SUBFLOW = "subflow"
    STOP = "stop"
    RETURN = "return"


@dataclass(frozen=True, slots=True, kw_only=True)
class Node:
    index: int
    id: str
    type: NodeType
    handler: str | None
    flow: "str | Flow | None"
    params: dict[str, Any]
    outputs: dict[str, Any]
    """Both are templates: JSON with an `Expression` or a `Text` in place of some strings."""
    next: tuple[str, ...] | None
    """None if the node has no `next`. An empty one ends its branch without an error."""
    max_attempts: int
    backoff_ms: int
    timeout_ms: int | None
    interval_ms: int
    cost_units: int


@dataclass(frozen=True, slots=True)
class Edge:
    index: int
    id: str
    source: str
    port: str
    target: str
    priority: int
    condition: Expression | None


@dataclass(frozen=True, slots=True, kw_only=True)
class RunLimits:
    """The document's `settings`. None is no limit."""

    max_visits_per_step: int
    max_duration_seconds: float | None
    max_node_executions: int | None
    max_runtime_duration_ms: int | None
    max_consecutive_failures: int
    max_cost_units: int | None


@dataclass(frozen=True, kw_only=True)
class Flow:
    name: str
    start: str
    variables: dict[str, Any]
    limits: RunLimits
    nodes: Mapping[str, Node]
    edges: Mapping[tuple[str, str], tuple[Edge, ...]]
    """By node and port, in the order in which they are tried."""
    hash: str
    text: str = field(repr=False)
    """The whole document as JSON, with its layout."""
    inputs: Collection[str] = ()
    """The variables that it reads, and neither declares nor assigns."""
    mistakes: tuple[str, ...] = ()
    """Those of its warnings that change what a run does."""


def param_problem(node_type: NodeType, key: str, value: Any) -> str | None:
    """What is wrong with a parameter that the engine itself reads, whether it was written or computed."""
    match node_type, key:
        case NodeType.SLEEP, "seconds":
            if type(value) not in (int, float) or not 1 <= value <= limits.MAX_SLEEP_SECONDS:
                return f"must be a number from 1 to {limits.MAX_SLEEP_SECONDS}, not {limits.shown(value)}"
        case NodeType.IF, "condition" if not isinstance(value, bool):
            return f"must be true or false, not {kind(value)}"
        case NodeType.STOP | NodeType.RETURN, "outcome" if value not in STOP_OUTCOMES:
            return f"must be success, failure or cancelled, not {limits.shown(value)}"
    return None
