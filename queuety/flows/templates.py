"""`{{expression}}` inside the strings of `params` and `outputs`, and the names that a visit's expressions see."""

import re
from collections import ChainMap
from collections.abc import Iterator, Mapping
from dataclasses import dataclass
from typing import Any

from . import limits
from .expressions import Expression, ExpressionError, Scope
from .model import Flow
from .position import Journal, Position
from .results import Visit

_TOKEN = re.compile(r""" "(?:[^"\\]|\\.)*+" | '(?:[^'\\]|\\.)*+' | [{}"'] """, re.VERBOSE | re.DOTALL)


@dataclass(frozen=True, slots=True)
class Text:
    """A string with expressions in it, whose values are written as text."""

    parts: tuple[str | Expression, ...]


def split(text: str) -> Iterator[tuple[str, bool]]:
    """The pieces of a string, each with whether it is an expression."""
    position = 0
    while (opening := text.find("{{", position)) >= 0:
        if opening > position:
            yield text[position:opening], False
        closing = _closing(text, opening + 2)
        yield text[opening + 2 : closing], True
        position = closing + 2
    if position < len(text):
        yield text[position:], False


def resolve(template: Any, scope: Scope, *, what: str) -> Any:
    """A private copy of a compiled template, with each expression replaced by its value."""
    return limits.checked(_fill(template, scope), what=what)


def _closing(text: str, start: int) -> int:
    """Where the expression ends. Braces in its own strings and objects do not end it."""
    depth = 0
    for token in _TOKEN.finditer(text, start):
        match token[0]:
            case "{":
                depth += 1
            case "}" if depth:
                depth -= 1
            case "}" if text.startswith("}}", token.start()):
                return token.start()
            case "}" | '"' | "'":
                break
    raise ExpressionError(
        f"{limits.shown(text[start - 2 :])} has no closing }}}}, or leaves a quote or a brace open. "
        "For the braces themselves, write {{'{{'}}."
    )


def _fill(template: Any, scope: Scope) -> Any:
    match template:
        case Expression():
            return template.evaluate(scope)
        case Text(parts):
            return _joined([_fill(part, scope) for part in parts], scope)
        case dict():
            return {key: _fill(member, scope) for key, member in template.items()}
        case list():
            return [_fill(member, scope) for member in template]
    return template


def _joined(values: list[Any], scope: Scope) -> str:
    pieces = []
    try:
        for value in values:
            scope.count_value(value)
            pieces.append(value if isinstance(value, str) else limits.dumps(value))
            scope.count_work(len(pieces[-1]))
    except ExpressionError:
        raise ExpressionError("The text would be too long.") from None
    return "".join(pieces)


def scope_of(
    flow: Flow, journal: Journal, position: Position, finished: Visit | None = None, *, strict: bool, **names: Any
) -> Scope:
    """`finished` is a visit that counts as the latest, though the journal does not have it yet."""
    last = finished or journal.last()
    names["last"] = last and _view(last)
    return Scope(ChainMap(names, position.variables), _Steps(flow, journal, finished), strict=strict)


class _Steps(Mapping[str, Any]):
    """Reads a node's latest visit only when an expression asks for it."""

    def __init__(self, flow: Flow, journal: Journal, finished: Visit | None) -> None:
        self._flow = flow
        self._journal = journal
        self._finished = finished

    def __getitem__(self, node: str) -> dict[str, Any]:
        if self._finished and self._finished.node == node:
            return _view(self._finished)
        if node in self._flow.nodes and (visit := self._journal.latest(node)):
            return _view(visit)
        raise KeyError(node)

    def __iter__(self) -> Iterator[str]:
        return (node for node in self._flow.nodes if node in self)

    def __len__(self) -> int:
        return sum(1 for _ in self)


def _view(visit: Visit) -> dict[str, Any]:
    return {
        "output": visit.output,
        "status": visit.status.value,
        "route": visit.route,
        "iteration": visit.iteration,
    }
