"""Parses PHP, and reads its literals."""

import re
from collections.abc import Iterator
from typing import Any

import tree_sitter_php
from tree_sitter import Language, Node, Parser

from .machine import Machine, Rule
from .values import INT64, Unsupported, to_string, unknown_in

_LANGUAGE = Language(tree_sitter_php.language_php())
_NUL = "\u0100"
"""Stands in for the NUL byte, which the parser takes for the end of the file."""
_NOT_CODE = ("comment", "text", "text_interpolation", "php_tag", "php_end_tag")
_INTERPOLATED = ("variable_name", "dynamic_variable_name")
_ESCAPE = re.compile(r'\\([nrtvef\\$"]|[0-7]{1,3}|x[0-9A-Fa-f]{1,2}|u\{[0-9A-Fa-f]+\})')
_ESCAPED = dict(zip('nrtvef\\$"', '\n\r\t\v\x1b\f\\$"', strict=True))


def parse(code: str) -> Node:
    """The tree of a PHP string. Each byte goes in as a character, so the file's encoding is no matter."""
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


def _integer(machine: Machine, node: Node) -> int:
    digits = text(node).replace("_", "")
    try:
        number = int(digits, 8 if digits.isdigit() and digits[0] == "0" else 0)
    except ValueError:
        raise Unsupported from None
    if number not in INT64:
        raise Unsupported
    return number


def _float(machine: Machine, node: Node) -> float:
    try:
        return float(text(node).replace("_", ""))
    except ValueError:
        raise Unsupported from None


def _single_quoted(machine: Machine, node: Node) -> str:
    return re.sub(r"\\([\\'])", r"\1", text(node).lstrip("bB")[1:-1])


def _double_quoted(machine: Machine, node: Node) -> Any:
    pieces = list(_split(node, node))
    pieces[0] = str(pieces[0]).lstrip("bB")[1:]
    pieces[-1] = str(pieces[-1])[:-1]
    return _interpolate(machine, pieces, quoted=True)


def _heredoc(machine: Machine, node: Node) -> Any:
    pieces = list(_split(node, part(node, "value") if node.type == "heredoc" else None))
    pieces[0] = "\n" + re.split(r"\r\n?|\n", str(pieces[0]), maxsplit=1)[-1]
    body, _, closing = str(pieces[-1]).rpartition("\n")
    pieces[-1] = body.removesuffix("\r")
    indent = re.compile(rf"\n[ \t]{{0,{len(closing) - len(closing.lstrip())}}}")
    pieces = [indent.sub("\n", piece) if isinstance(piece, str) else piece for piece in pieces]
    pieces[0] = str(pieces[0])[1:]
    return pieces[0] if node.type == "nowdoc" else _interpolate(machine, pieces, quoted=False)


def _split(node: Node, body: Node | None) -> Iterator[str | Node]:
    """A string's source as raw text, alternating with the expressions in it."""
    source, position = node.text or b"", 0
    for child in body.children if body else ():
        is_expression = child.type in _INTERPOLATED or child.type.endswith("_expression")
        if is_expression or child.type == "{":
            yield _decode(source[position : child.start_byte - node.start_byte])
        if is_expression:
            yield child
        if is_expression or child.type in ("{", "}"):
            position = child.end_byte - node.start_byte
    yield _decode(source[position:])


def _interpolate(machine: Machine, pieces: list[str | Node], *, quoted: bool) -> Any:
    def unescape(match: re.Match[str]) -> str:
        escape = match[1]
        if escape in _ESCAPED:
            return _ESCAPED[escape] if quoted or escape != '"' else match[0]
        if escape[0] != "u":
            return chr(int(escape[1:], 16) if escape[0] == "x" else int(escape, 8) % 256)
        if (point := int(escape[2:-1], 16)) > 0x10FFFF:
            raise Unsupported
        return chr(point).encode("utf-8", "surrogatepass").decode("latin-1")

    values = [_ESCAPE.sub(unescape, piece) if isinstance(piece, str) else _embedded(machine, piece) for piece in pieces]
    return unknown_in(*values) or "".join(map(to_string, values))


def _embedded(machine: Machine, node: Node) -> Any:
    inner = parts(node)
    if node.type == "dynamic_variable_name" and inner[0].type == "name":
        value = machine.lookup(machine.variable(text(inner[0])))
        machine.weigh(value)
        return value
    opener = node.prev_sibling
    if node.type == "subscript_expression" and inner[-1].type == "name" and text(opener) != "{":
        # In "$array[key]" the bare word is text, not a constant.
        array = machine.run(inner[0])
        return array.get(text(inner[-1])) if isinstance(array, dict) else unknown_in(array)
    return machine.run(node)


RULES: dict[str, Rule] = {
    "integer": _integer,
    "float": _float,
    "boolean": lambda machine, node: text(node).lower() == "true",
    "null": lambda machine, node: None,
    "string": _single_quoted,
    "encapsed_string": _double_quoted,
    "heredoc": _heredoc,
    "nowdoc": _heredoc,
}
