"""PHP's operators and casts."""

import math
import operator
from collections.abc import Callable
from functools import partial
from typing import Any

from tree_sitter import Node

from .interpreter import Interpreter, NodeRule
from .syntax import part, parts, text
from .values import (
    INT64,
    Unknown,
    Unsupported,
    compare,
    concatenate,
    identical,
    to_bool,
    to_int,
    to_number,
    to_string,
    truth,
    unknown_in,
)
from .variables import assign

Operation = Callable[[Any, Any], Any]


def _arithmetic(operation: Operation, left: Any, right: Any) -> Any:
    result = operation(to_number(left), to_number(right))
    if not math.isfinite(result) or int(result) not in INT64:
        raise Unsupported
    return result


def _combine_flags(left: Any, right: Any) -> Any:
    if not type(left) is type(right) is int:
        raise Unsupported
    return left | right


_BINARY: dict[str, Operation] = {
    ".": concatenate,
    "+": partial(_arithmetic, operator.add),
    "-": partial(_arithmetic, operator.sub),
    "*": partial(_arithmetic, operator.mul),
    "|": _combine_flags,
    "===": identical,
    "!==": lambda left, right: not identical(left, right),
    "==": lambda left, right: compare(left, right) == 0,
    "!=": lambda left, right: compare(left, right) != 0,
    "<>": lambda left, right: compare(left, right) != 0,
    "<": lambda left, right: compare(left, right) < 0,
    "<=": lambda left, right: compare(left, right) <= 0,
    ">": lambda left, right: compare(left, right) > 0,
    ">=": lambda left, right: compare(left, right) >= 0,
}
_UNARY: dict[str, Callable[[Any], Any]] = {
    "!": lambda value: not to_bool(value),
    "-": partial(_BINARY["*"], -1),
    **dict.fromkeys(("int", "integer"), to_int),
    **dict.fromkeys(("bool", "boolean"), to_bool),
    "string": to_string,
}


def apply(php: Interpreter, symbol: str, left: Any, right: Any) -> Any:
    """The result of an operator that needs both of its operands."""
    try:
        return (symbol != "." and unknown_in(left, right)) or _BINARY[symbol](left, right)
    except (Unsupported, KeyError):
        return php.unknown(f"the {symbol} operator")


def _binary(php: Interpreter, node: Node) -> Any:
    is_assignment = node.type == "augmented_assignment_expression"
    symbol = text(part(node, "operator")).lower().removesuffix("=" if is_assignment else "")
    operand, right = part(node, "left"), partial(php.run, part(node, "right"))
    while operand is not None and operand.type == "parenthesized_expression":
        operand = parts(operand)[0]
    is_variable = is_assignment or (operand is not None and operand.type == "variable_name")
    if is_variable and symbol in _BINARY:
        # PHP reads a variable on the left only after the right has had its effects.
        value = right()
        return apply(php, symbol, php.run(operand), value)
    left = php.run(operand)
    if symbol in ("&&", "and"):
        return php.choose(left, lambda: truth(right()), lambda: False)
    if symbol in ("||", "or"):
        return php.choose(left, lambda: True, lambda: truth(right()))
    if symbol == "??":
        return php.choose(left if isinstance(left, Unknown) else left is None, right, lambda: left)
    return apply(php, symbol, left, right())


def _augmented_assignment(php: Interpreter, node: Node) -> Any:
    value = _binary(php, node)
    assign(php, part(node, "left"), value)
    return value


def _unary(php: Interpreter, node: Node) -> Any:
    symbol = text(part(node, "type") or node.children[0]).lower()
    value = php.run(parts(node)[-1])
    if symbol in ("array", "object") and isinstance(value, dict):
        return value  # An object that holds only data reads as an array does.
    if symbol == "array" and not isinstance(value, Unknown):
        return {} if value is None else {0: value}
    if symbol not in _UNARY:
        return unknown_in(value) or php.unknown("the operator")
    return unknown_in(value) or _UNARY[symbol](value)


def _update(php: Interpreter, node: Node) -> Any:
    target = part(node, "argument")
    before = php.run(target)
    step = -1 if any(child.type == "--" for child in node.children) else 1
    after = apply(php, "+", before, step) if type(before) is int else php.unknown("the counter")
    assign(php, target, after)
    return before if node.children[0].is_named else after


def _conditional(php: Interpreter, node: Node) -> Any:
    condition, body = php.run(part(node, "condition")), part(node, "body")
    then = partial(php.run, body) if body else lambda: condition
    return php.choose(condition, then, partial(php.run, part(node, "alternative")))


def _last(php: Interpreter, node: Node) -> Any:
    return [None, *(php.run(child) for child in parts(node))][-1]


RULES: dict[str, NodeRule] = {
    "binary_expression": _binary,
    "augmented_assignment_expression": _augmented_assignment,
    "unary_op_expression": _unary,
    "cast_expression": _unary,
    "update_expression": _update,
    "conditional_expression": _conditional,
    "parenthesized_expression": _last,
    "error_suppression_expression": _last,
    "sequence_expression": _last,
    "print_intrinsic": lambda php, node: (_last(php, node), 1)[1],
}
