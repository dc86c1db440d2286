"""Likely mistakes: in a valid document, and in the input that a run starts with."""

from collections import defaultdict
from collections.abc import Collection, Iterator, Mapping
from itertools import islice
from typing import Any

from ..engine import mistakes, outputs
from ..engine.registry import Registry
from ..jobs import arguments
from . import catalog
from .expressions import CONSTANTS, Expression
from .limits import shown
from .model import Edge, Flow, Node, NodeType
from .reading import Findings, Path
from .templates import Text

_BUILT_IN_NAMES = {"steps", "last", "iteration", *CONSTANTS}
_NOT_VARIABLES = {"output", "len", *_BUILT_IN_NAMES}
_STATUS_PORTS = ("success", "failure", "timeout")
_NEAR = 0.8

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

_MOST_COMPARED = 50


def of_document(flow: Flow, path: Path, findings: Findings, known: Registry | None) -> Collection[str]:
    """Returns the variables that only a run's input can set. `known` has the app's handlers and flows."""
    reachable = _reachable(flow)
    assigned = {*flow.variables, *(name for node in flow.nodes.values() for name in node.outputs)}
    read: dict[str, Path] = {}
    names = (known.names("node"), catalog.names(known)) if known else None
    _hidden_names(flow.variables, (*path, "variables"), findings)
    for node in flow.nodes.values():
        at = (*path, "nodes", node.index)
        if node.id not in reachable:
            findings.warn(at, f"Node {shown(node.id)} is unreachable: nothing leads to it from the start.")
        if node.type is NodeType.POLL and (node.id, "failure") not in flow.edges:
            findings.warn(at, f"Poll {shown(node.id)} has no failure edge, so finding nothing fails the run.")
        _hidden_names(node.outputs, (*at, "outputs"), findings)
        for key, template in (("params", node.params), ("outputs", node.outputs)):
            _note_names(template, flow, (*at, key), findings, read)
        if known and names:
            _unregistered(node, *names, at, findings)
            for within, problem in misfits(node, known):
                findings.warn((*at, "params", *within), problem)
    for edge in sorted((edge for port in flow.edges.values() for edge in port), key=lambda edge: edge.index):
        at = (*path, "edges", edge.index)
        if reason := _never_taken(edge, flow):
            findings.mistake((*at, "fromPort"), f"Edge {shown(edge.id)} is never taken: {reason}.")
        elif hint := _misspelt_port(edge, findings):
            problem = f"Edge {shown(edge.id)} is taken only if a handler gives exactly the route {shown(edge.port)}."
            findings.mistake((*at, "fromPort"), problem + hint)
        _note_names(edge.condition, flow, (*at, "condition"), findings, read)
        if edge.condition and "output" in edge.condition.names() - assigned:
            findings.mistake((*at, "condition"), "Only outputs can read output. Here, write last.output.")
    inputs = {name: at for name, at in read.items() if name not in assigned and name not in _NOT_VARIABLES}
    for name, at in inputs.items():
        # A document that declares no variables takes them all from its input.
        if (hint := findings.suggest(name, assigned, cutoff=_NEAR)) or flow.variables:
            findings.warn(at, f"Nothing sets {name}.{hint or ' If the input does, declare it in variables, as null.'}")
    return inputs.keys()


def misfits(node: Node, known: Registry) -> Iterator[tuple[Path, str]]:
    """Where a node's `params` and its handler's parameters differ."""
    handler = known.get(node.handler or "")
    if handler is None or handler.kind not in ("node", "job") or hasattr(handler.function, "__wrapped__"):
        return
    unknown, missing = arguments.misfits(handler, node.params)
    for key in unknown:
        hint = outputs.suggestion(key, handler.signature.parameters) or "Remove it, or add the parameter."
        yield (key,), f"{handler.name} takes no parameter {shown(key)}. {hint}"
    if missing and not unknown:
        yield (), f"{handler.name} needs {outputs.named(missing)} in params."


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


def _misspelt_port(edge: Edge, findings: Findings) -> str:
    if edge.port in _STATUS_PORTS:
        return ""
    trimmed = f" Did you mean {shown(edge.port.strip())}?" * (edge.port != edge.port.strip())
    return findings.suggest(edge.port, _STATUS_PORTS, trimmed, cutoff=_NEAR)


def _hidden_names(names: Collection[str], path: Path, findings: Findings) -> None:
    for name in sorted(_BUILT_IN_NAMES.intersection(names)):
        findings.mistake((*path, name), f"Expressions cannot read this variable, as {name} is built in. Rename it.")


def _note_names(template: Any, flow: Flow, path: Path, findings: Findings, read: dict[str, Path]) -> None:
    """Check the nodes that a template names, and add to `read` where each other name first occurs."""
    distinct = {expression.source: expression for expression in _expressions(template)}
    for name in sorted({name for expression in distinct.values() for name in expression.names()}):
        read.setdefault(name, path)
    for name in sorted({name for expression in distinct.values() for name in expression.steps()}):
        if name not in flow.nodes:
            findings.mistake(path, f"steps.{name} names no node." + findings.suggest(name, flow.nodes))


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


def _unregistered(
    node: Node, handlers: Collection[str], flows: Collection[str], path: Path, findings: Findings
) -> None:
    calls = node.type in (NodeType.TASK, NodeType.POLL, NodeType.NOTIFY)
    if calls and node.handler and node.handler not in handlers:
        hint = findings.suggest(node.handler, handlers)
        findings.warn((*path, "handler"), f"This app has no @app.node named {shown(node.handler)}.{hint}")
    if isinstance(node.flow, str) and node.flow not in flows:
        hint = findings.suggest(node.flow, flows)
        findings.warn((*path, "flow"), f"This app has no flow named {shown(node.flow)}.{hint}")


def at_start(registry: Registry, flow: Flow, given: Mapping[str, Any]) -> list[str]:
    found = islice(_problems(registry, flow, given), mistakes.MOST)
    return [f"Flow {shown(flow.name)}: {problem}" for problem in found]


def _problems(registry: Registry, flow: Flow, given: Mapping[str, Any]) -> Iterator[str]:
    yield from flow.mistakes
    for name in (name for name in flow.inputs if name not in given):
        hint = outputs.suggestion(name, [*given, *flow.variables]) or "Give it in the input, or a default in variables."
        yield f"It reads {name}, which nothing sets. {hint}"
    defaulted = list(islice((name for name in flow.variables if name not in given), _MOST_COMPARED))
    for name in islice(
        (name for name in given if name not in flow.variables and name not in flow.inputs), _MOST_COMPARED
    ):
        if hint := outputs.suggestion(str(name), defaulted, cutoff=0.85):
            yield f"Nothing reads the input's {name!r:.60}, and a variable like it keeps its default. {hint}"
    for node in flow.nodes.values():
        for _, problem in misfits(node, registry):
            yield f"Node {shown(node.id)}: {problem}"
