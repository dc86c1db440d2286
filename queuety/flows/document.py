"""From a document to a compiled flow, or to the list of what is wrong with it."""

import hashlib
import json
from collections import defaultdict
from collections.abc import Collection
from dataclasses import dataclass, replace
from typing import Any

from ..engine.registry import Registry
from ..values.errors import InvalidArgument
from . import limits, review
from .expressions import Expression, kind
from .limits import shown
from .model import Edge, Flow, Node, NodeType, RunLimits, param_problem
from .reading import Fields, Findings, FlowProblem, InvalidFlow, Path
from .templates import Text

_DOCUMENT_KEYS = ("name", "start", "variables", "settings", "nodes", "edges", "layout")
_EDGE_KEYS = ("id", "fromNodeId", "fromPort", "toNodeId", "priority", "condition")
_SETTINGS = (
    "maxVisitsPerStep",
    "maxDurationSeconds",
    "maxNodeExecutions",
    "maxRuntimeDurationMs",
    "maxConsecutiveFailures",
    "maxCostUnits",
)
_NODE_KEYS = (
    *("id", "type", "handler", "flow", "params", "outputs", "next"),
    *("retry", "timeoutMs", "intervalMs", "costUnits"),
)
_USED_BY: dict[str, Collection[str]] = {
    "handler": {"task", "poll", "delivery", "notify"},
    "flow": {"subflow"},
    "retry": {"task", "poll", "subflow"},
    "timeoutMs": {"task", "poll", "notify", "subflow"},
    "intervalMs": {"poll"},
    "costUnits": {"delivery"},
    "next": set(NodeType) - {"if", "stop", "return"},
}
_REQUIRED = {"task": ["handler"], "poll": ["handler"], "delivery": ["handler"], "subflow": ["flow"]}
_OWN_PARAMS = {"if": ["condition"], "sleep": ["seconds"], "stop": ["outcome"], "return": ["outcome", "value"]}

_MOST = 1_000_000_000
_YEAR_MS = 366 * 86_400_000


@dataclass(frozen=True, slots=True)
class FlowValidation:
    """What is wrong with a document. Errors keep it from running, and warnings do not."""

    errors: tuple[FlowProblem, ...]
    warnings: tuple[FlowProblem, ...]
    name: str | None = None
    hash: str | None = None
    """The name and hash are given when the document is valid."""

    @property
    def valid(self) -> bool:
        return not self.errors


def compile_flow(document: Any) -> Flow:
    """The flow that a document describes. Raises `InvalidFlow` with every error."""
    findings = Findings()
    if (flow := _read(document, findings, None)) is None:
        raise InvalidFlow(tuple(findings.errors))
    return flow


def validate(document: Any, known: Registry | None = None) -> FlowValidation:
    """Check a document. With `known`, also warn of handlers and flows that the app lacks."""
    findings = Findings()
    flow = _read(document, findings, known)
    problems = tuple(findings.errors), tuple(findings.warnings)
    return FlowValidation(*problems, flow.name, flow.hash) if flow else FlowValidation(*problems)


def _read(document: Any, findings: Findings, known: Registry | None) -> Flow | None:
    try:
        document = limits.checked(document, what="document", limit=limits.MAX_DOCUMENT_BYTES)
    except InvalidArgument as error:
        findings.error((), str(error))
        return None
    if not isinstance(document, dict):
        findings.error((), f'A flow is an object with a list of "nodes", not {kind(document)}.')
        return None
    flow = _Reader(findings, known, depth=0).flow(document, ())
    return None if findings.errors else flow


class _Reader:
    """Reads one flow. What it builds from a document with errors is only good for finding more."""

    def __init__(self, findings: Findings, known: Registry | None, depth: int) -> None:
        self.findings = findings
        self.known = known
        self.depth = depth
        self.ids: Collection[str] = ()

    def flow(self, document: dict[str, Any], path: Path) -> Flow:
        fields = Fields(self.findings, document, path, _DOCUMENT_KEYS)
        fields.require("nodes")
        if document.get("nodes") == []:
            fields.error("nodes", "Must have at least one node.")
        node_items = fields.items("nodes", limits.MAX_NODES)
        edge_items = fields.items("edges", limits.MAX_EDGES)
        self.ids = self._unique_ids(node_items)
        self._unique_ids(edge_items)
        nodes = {node.id: node for index, item in enumerate(node_items) if (node := self._node(index, *item))}
        edges = [edge for index, item in enumerate(edge_items) if (edge := self._edge(index, *item))]
        start = self._target(document["start"], (*path, "start")) if fields.has("start") else None
        flow = Flow(
            name=fields.name("name", limits.MAX_NAME_LENGTH) or "flow",
            start=start or next(iter(self.ids), ""),
            variables=self._variables(fields),
            limits=_limits(fields.section("settings", _SETTINGS), has_edges=bool(edges)),
            nodes=nodes,
            edges=_indexed(edges),
            hash=_hash(document, nodes.values()),
            text=limits.dumps(document),
        )
        for node in nodes.values():
            if node.next is not None and (successes := flow.edges.get((node.id, "success"))):
                self.findings.error(
                    (*path, "nodes", node.index, "next"),
                    f"The node also has the success edge {shown(successes[0].id)}. Keep one or the other.",
                )
        inputs = review.of_document(flow, path, self.findings, self.known)
        # A flow within this one is warned of with the outermost, before anything runs.
        return replace(flow, inputs=inputs, mistakes=() if self.depth else tuple(map(str, self.findings.mistakes)))

    def _unique_ids(self, items: list[tuple[Path, Any]]) -> Collection[str]:
        seen: dict[str, Path] = {}
        for path, item in items:
            if isinstance(item, dict) and isinstance(name := item.get("id"), str):
                first = seen.setdefault(name, path)
                if first != path:
                    self.findings.error((*path, "id"), f"Duplicate id: {first[-2]}[{first[-1]}] is {shown(name)} too.")
        return seen

    def _target(self, value: Any, path: Path) -> str | None:
        if not isinstance(value, str):
            self.findings.error(path, f"Must be a node's id in quotes, not {kind(value)}.")
        elif value not in self.ids:
            self.findings.error(path, f"Unknown node {shown(value)}." + self.findings.suggest(value, self.ids))
        else:
            return value
        return None

    def _variables(self, fields: Fields) -> dict[str, Any]:
        variables = fields.object("variables")
        try:
            limits.checked(variables, what="variables")
        except InvalidArgument as error:
            fields.error("variables", str(error))
        return variables

    def _node(self, index: int, path: Path, value: Any) -> Node | None:
        fields = Fields(self.findings, value, path, _NODE_KEYS)
        fields.require("id", "type")
        node_id, node_type = fields.name("id"), self._type(fields)
        retry = fields.section("retry", ("maxAttempts", "backoffMs"))
        targets = [self._target(target, at) for at, target in fields.items("next", limits.MAX_TARGETS)]
        node = Node(
            index=index,
            id=node_id or "",
            type=node_type,
            handler=fields.name("handler", limits.MAX_NAME_LENGTH),
            flow=self._subflow(fields),
            params=self._params(fields, node_type),
            outputs=self.findings.template(fields.object("outputs"), (*path, "outputs")),
            next=tuple(dict.fromkeys(filter(None, targets))) if fields.has("next") else None,
            max_attempts=retry.integer_or(1, "maxAttempts", 1, 1000),
            backoff_ms=retry.integer_or(0, "backoffMs", 0, _YEAR_MS),
            timeout_ms=fields.integer("timeoutMs", 1, _YEAR_MS),
            interval_ms=fields.integer_or(500, "intervalMs", 1, _YEAR_MS),
            cost_units=fields.integer_or(1, "costUnits", 0, _MOST),
        )
        return node if node_id else None

    def _type(self, fields: Fields) -> NodeType:
        name = fields.name("type")
        types = [member.value for member in NodeType]
        if name not in types:
            if name is not None:
                hint = self.findings.suggest(name, types, f" Use {', '.join(types)}.")
                fields.error("type", f"Unknown type {shown(name)}.{hint}")
            return NodeType.START
        fields.require(*_REQUIRED.get(name, ()))
        for key, users in _USED_BY.items():
            if fields.has(key) and name not in users:
                self.findings.mistake((*fields.path, key), f"Has no effect on a node of type {name}.")
        return NodeType(name)

    def _subflow(self, fields: Fields) -> str | Flow | None:
        value = fields.values.get("flow")
        if value is None or isinstance(value, str):
            return fields.name("flow", limits.MAX_NAME_LENGTH)
        if not isinstance(value, dict):
            fields.error("flow", f"Must be a registered flow's name or a document, not {kind(value)}.")
        elif self.depth >= limits.MAX_SUBFLOW_DEPTH:
            fields.error("flow", f"Subflows may nest {limits.MAX_SUBFLOW_DEPTH} deep.")
        else:
            return _Reader(self.findings, self.known, self.depth + 1).flow(value, (*fields.path, "flow"))
        return None

    def _params(self, fields: Fields, node_type: NodeType) -> dict[str, Any]:
        path = (*fields.path, "params")
        if node_type not in _OWN_PARAMS:
            return dict(self.findings.template(fields.object("params"), path))
        own = fields.section("params", _OWN_PARAMS[node_type])
        if node_type in (NodeType.IF, NodeType.SLEEP):
            own.require(*_OWN_PARAMS[node_type])
        params: dict[str, Any] = {}
        for key in filter(own.has, _OWN_PARAMS[node_type]):
            value = own.values[key]
            if key == "condition" and isinstance(value, str) and not value.startswith("{{"):
                params[key] = self.findings.expression(value, (*path, key))
                continue
            params[key] = self.findings.template(value, (*path, key))
            computed = isinstance(params[key], (Expression, Text))
            if not computed and (problem := param_problem(node_type, key, value)):
                own.error(key, f"It {problem}.")
        return params

    def _edge(self, index: int, path: Path, value: Any) -> Edge | None:
        fields = Fields(self.findings, value, path, _EDGE_KEYS)
        fields.require("id", "fromNodeId", "fromPort", "toNodeId")
        edge_id, port = fields.name("id") or "", fields.name("fromPort")
        source, target = (
            self._target(fields.values[key], (*path, key)) if fields.has(key) else None
            for key in ("fromNodeId", "toNodeId")
        )
        priority = fields.integer_or(0, "priority", -_MOST, _MOST)
        condition = None
        if isinstance(text := fields.values.get("condition"), (str, bool)):
            condition = self.findings.expression(text if isinstance(text, str) else shown(text), (*path, "condition"))
        elif text is not None:
            fields.error("condition", f"Must be an expression in quotes, not {kind(text)}.")
        return Edge(index, edge_id, source, port, target, priority, condition) if source and port and target else None


def _limits(settings: Fields, *, has_edges: bool) -> RunLimits:
    return RunLimits(
        max_visits_per_step=settings.integer_or(25, "maxVisitsPerStep", 1, 1000),
        max_duration_seconds=settings.number("maxDurationSeconds", 0.001, _MOST),
        max_node_executions=settings.integer("maxNodeExecutions", 1, _MOST) or (1000 if has_edges else None),
        max_runtime_duration_ms=settings.integer("maxRuntimeDurationMs", 1, _MOST * 1000),
        max_consecutive_failures=settings.integer_or(10, "maxConsecutiveFailures", 0, _MOST),
        max_cost_units=settings.integer("maxCostUnits", 0, _MOST),
    )


def _indexed(edges: list[Edge]) -> dict[tuple[str, str], tuple[Edge, ...]]:
    by_port = defaultdict(list)
    for edge in sorted(edges, key=lambda edge: (edge.priority, edge.id)):
        by_port[edge.source, edge.port].append(edge)
    return {port: tuple(candidates) for port, candidates in by_port.items()}


def _hash(document: dict[str, Any], nodes: Collection[Node]) -> str:
    """SHA-256 of the document with sorted keys and no layout. A flow inside it counts by its own hash."""
    meaning = {key: value for key, value in document.items() if key != "layout"}
    meaning["nodes"] = [
        document["nodes"][node.index] | ({"flow": [node.flow.hash]} if isinstance(node.flow, Flow) else {})
        for node in nodes
    ]
    return hashlib.sha256(json.dumps(meaning, sort_keys=True, separators=(",", ":")).encode()).hexdigest()
