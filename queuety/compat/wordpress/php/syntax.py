"""Parses PHP, and reads its literals."""

import re
from collections.abc import Iterator
from typing import Any

import tree_sitter_php
from tree_sitter import Language, Node, Parser

from .interpreter import Interpreter, NodeRule
from .values import INT64, Unsupported, concatenate, unknown_in

_LANGUAGE = Language(tree_sitter_php.language_php())
_NUL = "\u0100"
"""Stands in for the NUL byte, which the parser takes for the end of the file."""
_NOT_CODE = ("comment", "text", "text_interpolation", "php_tag", "php_end_tag")
_INTERPOLATED = ("variable_name", "dynamic_variable_name")
_ESCAPE = re.compile(r'\\([nrtvef\\$"]|[0-7]{1,3}|x[0-9A-Fa-f]{1,2}|u\{[0-9A-Fa-f]+\})')
_ESCAPED = dict(zip('nrtvef\\$"', '\n\r\t\v\x1b\f\\$"', strict=True))


def parse(code: str) -> Node:
    """The tree of a PHP string. Each byte goes in as a character, so any encoding will parse."""
    return Parser(_LANGUAGE).parse(code.replace("\0", _NUL).encode()).root_node


def error_line(node: Node) -> int:
    while not node.is_error and (inner := next((c for c in node.children if c.has_error), None)):
        node = inner
    return node.start_point[0] + 1


def text(node: Node | None) -> str:
    return _decode(node.text or b"") if node else ""


def _decode(source: bytes) -> str:
    return source.decode().replace(_NUL, "\0")


def parts(node: Node | None) -> list[Node]:
    """The children of a node that are code."""
    return [child for child in node.named_children if child.type not in _NOT_CODE] if node else []


def part(node: Node, name: str) -> Node | None:
    return node.child_by_field_name(name)


def _number(php: Interpreter, node: Node) -> int | float:
    digits = text(node).replace("_", "")
    base = 8 if digits.isdigit() and digits[0] == "0" else 0
    try:
        number = float(digits) if node.type == "float" else int(digits, base)
    except ValueError:
        raise Unsupported from None
    if isinstance(number, int) and number not in INT64:
        raise Unsupported
    return number


def _single_quoted(php: Interpreter, node: Node) -> str:
    return re.sub(r"\\([\\'])", r"\1", text(node).lstrip("bB")[1:-1])


def _double_quoted(php: Interpreter, node: Node) -> Any:
    pieces = list(_split(node))
    pieces[0] = str(pieces[0]).lstrip("bB")[1:]
    pieces[-1] = str(pieces[-1])[:-1]
    values = [_ESCAPE.sub(_unescape, each) if isinstance(each, str) else _embedded(php, each) for each in pieces]
    return concatenate(*values)


def _split(node: Node) -> Iterator[str | Node]:
    """A string's source as raw text, alternating with the expressions in it."""
    source, position = node.text or b"", 0
    for child in node.children:
        is_expression = child.type in _INTERPOLATED or child.type.endswith("_expression")
        if is_expression or child.type == "{":
            yield _decode(source[position : child.start_byte - node.start_byte])
        if is_expression:
            yield child
        if is_expression or child.type in ("{", "}"):
            position = child.end_byte - node.start_byte
    yield _decode(source[position:])


def _unescape(match: re.Match[str]) -> str:
    escape = match[1]
    if escape[0] == "u":
        raise Unsupported
    return _ESCAPED.get(escape) or chr(int(escape[1:], 16) if escape[0] == "x" else int(escape, 8) % 256)


def _embedded(php: Interpreter, node: Node) -> Any:
    inner = parts(node)
    if node.type == "dynamic_variable_name" and inner[0].type == "name":
        value = php.lookup(php.variable(text(inner[0])))
        php.count_size(value)
        return value
    opener = node.prev_sibling
    if node.type == "subscript_expression" and inner[-1].type == "name" and text(opener) != "{":
        # In "$array[key]" the bare word is text, not a constant.
        array = php.run(inner[0])
        return array.get(text(inner[-1])) if isinstance(array, dict) else unknown_in(array)
    return php.run(node)


RULES: dict[str, NodeRule] = {
    "integer": _number,
    "float": _number,
    "boolean": lambda php, node: text(node).lower() == "true",
    "null": lambda php, node: None,
    "string": _single_quoted,
    "encapsed_string": _double_quoted,
    **dict.fromkeys(("heredoc", "nowdoc"), lambda php, node: php.unknown("the heredoc")),
}
