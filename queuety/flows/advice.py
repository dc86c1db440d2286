"""Warnings: what a document may say, though its author hardly means it."""

from collections import defaultdict
from collections.abc import Collection, Iterator
from dataclasses import dataclass
from typing import Any

from .expressions import CONSTANTS, Expression
from .limits import shown
from .model import Edge, Flow, Node, NodeType
from .reading import Findings, Path
from .templates import Text

_BUILT_IN_NAMES = {"steps", "last", "iteration", *CONSTANTS}

# Handlers choose their own routes. Every other type has only these.
_PORTS = {
    NodeType.START: ["success"],
    NodeType.IF: ["true", "false"],
    NodeType.SLEEP: ["success"],
    NodeType.DELIVERY: ["success"],
    NodeType.NOTIFY: ["success"],
    NodeType.SUBFLOW: ["success", "failure", "timeout"],
    NodeType.STOP: [],
    NodeType.RETURN: [],
}


@dataclass(frozen=True, slots=True)
class Known:
    """The names that an app has registered."""

    handlers: Collection[str]
    flows: Collection[str]


def review(flow: Flow, path: Path, findings: Findings, known: Known | None) -> None:
    reachable = _reachable(flow)
    assigned = {*flow.variables, *(name for node in flow.nodes.values() for name in node.outputs)}
    _hidden_names(flow.variables, (*path, "variables"), findings)
    for node in flow.nodes.values():
        at = (*path, "nodes", node.index)
        if node.id not in reachable:
            findings.warn(at, f"Node {shown(node.id)} is unreachable: nothing leads to it from the start.")
        if node.type is NodeType.POLL and (node.id, "failure") not in flow.edges:
            findings.warn(at, f"Poll {shown(node.id)} has no failure edge, so finding nothing fails the run.")
        _hidden_names(node.outputs, (*at, "outputs"), findings)
        for key, template in (("params", node.params), ("outputs", node.outputs)):
            _unknown_steps(template, flow, (*at, key), findings)
        if known:
            _unregistered(node, known, at, findings)
    for edge in sorted((edge for port in flow.edges.values() for edge in port), key=lambda edge: edge.index):
        at = (*path, "edges", edge.index)
        if reason := _never_taken(edge, flow):
            findings.warn((*at, "fromPort"), f"Edge {shown(edge.id)} is never taken: {reason}.")
        _unknown_steps(edge.condition, flow, (*at, "condition"), findings)
        if edge.condition and "output" in edge.condition.names() - assigned:
            findings.warn((*at, "condition"), "Only outputs can read output. Here, write last.output.")


def _reachable(flow: Flow) -> set[str]:
    targets = defaultdict(list, {node.id: list(node.next or ()) for node in flow.nodes.values()})
    for (source, _), edges in flow.edges.items():
        targets[source].extend(edge.target for edge in edges)
    reached, frontier = {flow.start}, [flow.start]
    while frontier:
        found = set(targets[frontier.pop()]) - reached
        reached |= found
        frontier.extend(found)
    return reached


def _never_taken(edge: Edge, flow: Flow) -> str | None:
    if edge.port in ("fatal", "cancelled"):
        return f"the status {edge.port} always ends the run"
    node = flow.nodes.get(edge.source)
    if node is None or node.type not in _PORTS or edge.port in _PORTS[node.type]:
        return None
    ports = _PORTS[node.type]
    return f"a node of type {node.type} " + (f"only leaves by {' or '.join(ports)}" if ports else "ends the run")


def _hidden_names(names: Collection[str], path: Path, findings: Findings) -> None:
    for name in sorted(_BUILT_IN_NAMES.intersection(names)):
        findings.warn((*path, name), f"Expressions cannot read this variable, as {name} is built in. Rename it.")


def _unknown_steps(template: Any, flow: Flow, path: Path, findings: Findings) -> None:
    distinct = {expression.source: expression for expression in _expressions(template)}
    for name in sorted({name for expression in distinct.values() for name in expression.steps()}):
        if name not in flow.nodes:
            findings.warn(path, f"steps.{name} names no node." + findings.suggest(name, flow.nodes))


def _expressions(template: Any) -> Iterator[Expression]:
    pending = [template]
    while pending:
        match pending.pop():
            case Expression() as expression:
                yield expression
            case Text(members) | (list() as members):
                pending.extend(members)
            case dict() as mapping:
                pending.extend(mapping.values())


def _unregistered(node: Node, known: Known, path: Path, findings: Findings) -> None:
    calls = node.type in (NodeType.TASK, NodeType.POLL, NodeType.NOTIFY)
    if calls and node.handler and node.handler not in known.handlers:
        hint = findings.suggest(node.handler, known.handlers)
        findings.warn((*path, "handler"), f"This app has no @app.node named {shown(node.handler)}.{hint}")
    if isinstance(node.flow, str) and node.flow not in known.flows:
        hint = findings.suggest(node.flow, known.flows)
        findings.warn((*path, "flow"), f"This app has no flow named {shown(node.flow)}.{hint}")
