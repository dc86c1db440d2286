"""Expressions: simpleeval, cut down to a subset of Python over JSON values.

A dot is a key lookup and never `getattr`, and the only call is `len`, so nothing leads to a Python object.
The grammar has no loops, and the data that each operator touches counts towards a fixed limit.
"""

import ast
import math
import operator
from collections.abc import Callable, Iterator, Mapping
from contextvars import ContextVar
from dataclasses import dataclass
from functools import cached_property
from typing import Any

from simpleeval import SimpleEval  # type: ignore[import-untyped]

from ..values.errors import InvalidArgument
from . import limits, quoted
from .limits import shown

CONSTANTS = {"true": True, "false": False, "null": None}

_KINDS = {
    bool: "a boolean",
    int: "a number",
    float: "a number",
    str: "text",
    list: "a list",
    dict: "an object",
}
_MOST_MISTAKES = 3
_GRAMMAR = "Use literals, dots, indexes, comparisons, and, or, not, in, + - * / % and len()"


class ExpressionError(InvalidArgument):
    """An expression does not parse, or has no value."""


class Scope:
    """The names that some expressions see, and the limit on work that they share."""

    def __init__(self, names: Mapping[str, Any], steps: Mapping[str, Any], *, strict: bool = False) -> None:
        self.names = names
        self.steps = steps
        self.mistakes: list[str] = []
        """Where an expression had a value, but probably not the one that was meant."""
        self.source = ""
        """That of the expression being evaluated."""
        self._strict = strict
        self._allowance = limits.MAX_EXPRESSION_WORK

    def report(self, problem: str | None) -> None:
        if problem is None:
            return
        problem += ". Give it without quotes"
        if self._strict:
            raise ExpressionError(problem)
        if (
            len(self.mistakes) < _MOST_MISTAKES
            and (message := f"In {shown(self.source)}, {problem}.") not in self.mistakes
        ):
            self.mistakes.append(message)

    @cached_property
    def all_steps(self) -> dict[str, Any]:
        return dict(self.steps)

    def count_value(self, value: Any, times: int = 1) -> None:
        """Count the work of reading or copying a value. Scalars and short text count as none."""
        if isinstance(value, (list, dict)) or (isinstance(value, str) and len(value) * times > 256):
            try:
                self._allowance -= times * limits.least_size(value, limit=self._allowance // times)
            except InvalidArgument:
                self.count_work(self._allowance + 1)

    def count_work(self, amount: int) -> None:
        if amount > self._allowance:
            self._allowance = 0
            raise ExpressionError("it handles too much data, which is work for a handler")
        self._allowance -= amount


@dataclass(frozen=True, slots=True)
class Expression:
    source: str
    tree: ast.expr

    def evaluate(self, scope: Scope) -> Any:
        """The value, which may share its parts with the scope's."""
        token, scope.source = _scope.set(scope), self.source
        try:
            return _evaluator.eval(self.source, self.tree)
        except ExpressionError as error:
            raise ExpressionError(f"{shown(self.source)} has no value: {error}.") from None
        finally:
            _scope.reset(token)

    def names(self) -> set[str]:
        return {node.id for node in ast.walk(self.tree) if isinstance(node, ast.Name)}

    def steps(self) -> Iterator[str]:
        """The node ids that it reads as `steps.X`."""
        for node in ast.walk(self.tree):
            if isinstance(node, ast.Attribute) and _is_name(node.value, "steps"):
                yield node.attr


def parse(source: str) -> Expression:
    """Parse an expression, refusing anything outside the grammar."""
    source = source.strip()
    try:
        if len(source) > limits.MAX_EXPRESSION_LENGTH:
            raise SyntaxError(f"it is longer than {limits.MAX_EXPRESSION_LENGTH:,} characters")
        if not source:
            raise SyntaxError("it is empty")
        tree = ast.parse(source, mode="eval").body
        _check(tree, 1)
    except (SyntaxError, ValueError, RecursionError, MemoryError) as error:
        reason = error.msg if isinstance(error, SyntaxError) else "it cannot be read"
        if isinstance(error, SyntaxError) and error.offset:
            reason += f" at character {error.offset}"
        raise ExpressionError(f"{shown(source)} is not an expression: {reason}.") from None
    return Expression(source, tree)


def kind(value: Any) -> str:
    """What to call a JSON value's type in a message."""
    return _KINDS.get(type(value), "null")


def _check(node: ast.AST, depth: int) -> None:
    if depth > limits.MAX_EXPRESSION_DEPTH:
        raise SyntaxError(f"it is nested more than {limits.MAX_EXPRESSION_DEPTH} levels deep")
    match node:
        case ast.Call(func=ast.Name(id="len"), args=[_], keywords=[]):
            pass
        case ast.Call():
            raise SyntaxError("the only function is len(value), and there are no methods")
        case ast.Set(elts=[ast.Set()]):
            raise SyntaxError("write it without the {{ }}")
        case ast.Constant(value=value) if not _is_json_scalar(value):
            raise SyntaxError("it has a literal that JSON cannot hold")
        case ast.Dict(keys=keys) if None in keys:
            raise SyntaxError(f"** is not allowed. {_GRAMMAR}")
        case _ if type(node) not in _SYNTAX:
            raise SyntaxError(f"Python's {type(node).__name__} is not allowed. {_GRAMMAR}")
    for child in ast.iter_child_nodes(node):
        _check(child, depth + 1)


def _is_json_scalar(value: Any) -> bool:
    if isinstance(value, str):
        return not any("\ud800" <= char <= "\udfff" for char in value)
    return value is None or (isinstance(value, (int, float)) and _in_range(value))


def _in_range(number: float) -> bool:
    return -(2**63) <= number < 2**63 if isinstance(number, int) else math.isfinite(number)


def _is_name(node: ast.expr, name: str) -> bool:
    return isinstance(node, ast.Name) and node.id == name


def _guarded(sign: str, function: Callable[..., Any]) -> Callable[..., Any]:
    def apply(*operands: Any) -> Any:
        for operand in operands:
            _scope.get().count_value(operand)
        if len(operands) == 2:
            _scope.get().report(quoted.problem(function, sign, *operands))
        try:
            value = function(*operands)
        except TypeError:
            raise ExpressionError(f"{sign} does not work on {' and '.join(map(kind, operands))}") from None
        except ZeroDivisionError:
            raise ExpressionError("it divides by zero") from None
        except OverflowError:
            value = math.inf
        if isinstance(value, (int, float)) and not _in_range(value):
            raise ExpressionError("the number is too large")
        return value

    return apply


def _multiply(left: Any, right: Any) -> Any:
    for repeated, times in ((left, right), (right, left)):
        if isinstance(repeated, (str, list)) and isinstance(times, int) and times > 0:
            _scope.get().count_value(repeated, times)
    return left * right


def _remainder(left: Any, right: Any) -> Any:
    if isinstance(left, str):
        raise TypeError  # Python would format it, to any width.
    return left % right


def _contains(item: Any, container: Any) -> bool:
    if isinstance(container, dict):
        return isinstance(item, str) and item in container
    found = bool(_search(item, container))
    if not found and isinstance(container, list) and container:
        _scope.get().report(quoted.problem(operator.eq, "==", item, container[0]))
    return found


def _length(value: Any) -> int:
    if not isinstance(value, (str, list, dict)):
        raise ExpressionError(f"{kind(value)} has no length")
    return len(value)


def _member(container: Any, key: Any) -> Any:
    if isinstance(container, dict) and isinstance(key, str):
        if key not in container:
            raise ExpressionError(f"there is no key {shown(key)}")
    elif isinstance(container, (list, str)) and type(key) is int:
        if not -len(container) <= key < len(container):
            raise ExpressionError(f"there is no index {key} in {kind(container)} of length {len(container)}")
    else:
        wanted = f"key {shown(key)}" if isinstance(key, str) else f"member named by {kind(key)}"
        raise ExpressionError(f"{kind(container)} has no {wanted}")
    return container[key]


_search = _guarded("in", lambda item, container: item in container)
_OPERATORS = {
    ast.Add: _guarded("+", operator.add),
    ast.Sub: _guarded("-", operator.sub),
    ast.Mult: _guarded("*", _multiply),
    ast.Div: _guarded("/", operator.truediv),
    ast.Mod: _guarded("%", _remainder),
    ast.USub: _guarded("-", operator.neg),
    ast.UAdd: _guarded("+", operator.pos),
    ast.Eq: _guarded("==", operator.eq),
    ast.NotEq: _guarded("!=", operator.ne),
    ast.Lt: _guarded("<", operator.lt),
    ast.LtE: _guarded("<=", operator.le),
    ast.Gt: _guarded(">", operator.gt),
    ast.GtE: _guarded(">=", operator.ge),
    ast.In: _contains,
    ast.NotIn: lambda item, container: not _contains(item, container),
    ast.Not: operator.not_,
}


class _Evaluator(SimpleEval):  # type: ignore[misc]
    def __init__(self) -> None:
        super().__init__(operators=_OPERATORS, functions={"len": _length}, names={})
        kept = (ast.Constant, ast.UnaryOp, ast.BinOp, ast.BoolOp, ast.Compare, ast.Call)
        self.nodes: dict[type, Callable[[Any], Any]] = {
            **{node: self.nodes[node] for node in kept},
            ast.Name: self._name,
            ast.Attribute: lambda node: self._lookup(node.value, node.attr),
            ast.Subscript: lambda node: self._lookup(node.value, self._eval(node.slice)),
            ast.List: self._list,
            ast.Tuple: self._list,
            ast.Dict: self._object,
        }

    def _check_disallowed_items(self, item: Any) -> None:
        """Skip simpleeval's search of every value for modules: JSON has none, and the walk is unmetered."""

    def _name(self, node: ast.Name) -> Any:
        scope = _scope.get()
        if node.id in CONSTANTS:
            return CONSTANTS[node.id]
        if node.id == "steps":
            return scope.all_steps
        if node.id not in scope.names:
            raise ExpressionError(f"there is no variable {shown(node.id)}")
        return scope.names[node.id]

    def _lookup(self, container: ast.expr, key: Any) -> Any:
        if not (_is_name(container, "steps") and isinstance(key, str)):
            return _member(self._eval(container), key)
        if (visit := _scope.get().steps.get(key)) is None:
            raise ExpressionError(f"node {shown(key)} has no finished visit")
        return visit

    def _list(self, node: ast.List | ast.Tuple) -> list[Any]:
        return [self._eval(item) for item in node.elts]

    def _object(self, node: ast.Dict) -> dict[str, Any]:
        keys = [self._eval(key) for key in node.keys]
        if not all(isinstance(key, str) for key in keys):
            raise ExpressionError("the keys of an object must be text")
        return {key: self._eval(value) for key, value in zip(keys, node.values, strict=True)}


# One evaluator serves all threads: what differs from call to call is in the context variable.
_scope: ContextVar[Scope] = ContextVar("flow_scope")
_evaluator = _Evaluator()
_SYNTAX = {*_evaluator.nodes, *_OPERATORS, ast.And, ast.Or, ast.Load}
