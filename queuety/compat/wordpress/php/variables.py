"""Reads and writes variables, constants and the members of arrays."""

import os
import re
from dataclasses import replace
from typing import Any

from tree_sitter import Node

from .interpreter import ALIASED, SUPERGLOBALS, Interpreter, NodeRule
from .syntax import part, parts, text
from .values import Array, Unknown, Unsupported, from_text, next_key, to_key, to_text, unknown_in

BUILT_IN_CONSTANTS: dict[str, Any] = {
    "DIRECTORY_SEPARATOR": os.sep,
    "PHP_EOL": os.linesep,
    "PHP_INT_MAX": 2**63 - 1,
    "MYSQLI_CLIENT_COMPRESS": 32,
    "MYSQLI_CLIENT_SSL_DONT_VERIFY_SERVER_CERT": 64,
    "MYSQLI_CLIENT_SSL": 2048,
    "MYSQLI_CLIENT_SSL_VERIFY_SERVER_CERT": 1 << 30,
    "FILTER_VALIDATE_BOOL": 258,
    "FILTER_VALIDATE_BOOLEAN": 258,
    "FILE_IGNORE_NEW_LINES": 2,
    "FILE_SKIP_EMPTY_LINES": 4,
    **{
        f"PHP_URL_{name}": index
        for index, name in enumerate(("SCHEME", "HOST", "PORT", "USER", "PASS", "PATH", "QUERY", "FRAGMENT"))
    },
}
UNSET = object()
_APPEND = object()
FROM_THE_REQUEST = re.compile(
    r"(HTTP|SERVER|REQUEST|REMOTE|SCRIPT|DOCUMENT|REDIRECT|PHP|PATH|CONTENT|QUERY)_.*|HTTPS|arg[cv]"
)


def member(php: Interpreter, container: Any, key: Any) -> Any:
    """`$container[$key]`, or None if there is none."""
    if isinstance(container, Unknown) or isinstance(key, Unknown):
        return unknown_in(container if isinstance(container, Unknown) else key)
    if isinstance(container, dict):
        return container.get(to_key(key))
    if container is not None and not isinstance(container, int | float):
        raise Unsupported
    return None


def assign(php: Interpreter, target: Node | None, value: Any) -> None:
    """Store a value, or `UNSET`, in a variable, a member of one, or a list of them."""
    if target is not None and target.type in ("list_literal", "array_creation_expression"):
        _destructure(php, target, value)
        return
    value = php.bindings.get(ALIASED, value)
    if isinstance(value, Unknown):
        value = replace(value, maybe_unset=False)
    keys: list[Any] = []
    while target is not None and target.type in ("subscript_expression", "member_access_expression"):
        keys.insert(0, _key_of(php, target))
        target = parts(target)[0]
    if target is not None and target.type == "scoped_property_access_expression":
        return
    name = text(target)[1:] if target is not None and target.type == "variable_name" else None
    if name == "GLOBALS" and keys and isinstance(keys[0], str):
        binding = (0, keys.pop(0))
    elif name is None or name == "GLOBALS":
        php.skip("the assignment")
        return
    else:
        binding = php.variable(name)
    if value is UNSET and not keys:
        php.bindings[binding] = None
        return
    try:
        php.bindings[binding] = _with_member(php.lookup(binding), keys, value)
    except Unsupported:
        php.bindings[binding] = php.unknown("the assignment")
    php.count_size(php.bindings[binding])


def _with_member(container: Any, keys: list[Any], value: Any) -> Any:
    if not keys:
        return value
    if unknown := unknown_in(container if isinstance(container, Unknown) else keys[0]):
        return unknown
    if container is not None and not isinstance(container, dict):
        raise Unsupported
    array: Array = dict(container or {})
    key = next_key(array) if keys[0] is _APPEND else to_key(keys[0])
    if value is UNSET and (len(keys) == 1 or key not in array):
        array.pop(key, None)
    else:
        array[key] = _with_member(array.get(key), keys[1:], value)
    return array


def _destructure(php: Interpreter, pattern: Node, value: Any) -> None:
    if any(child.type == "=>" for child in pattern.children) or not isinstance(value, dict):
        value = unknown_in(value) or php.unknown("the list")
    position = 0
    for child in pattern.children:
        position += child.type == ","
        if child.is_named and not child.is_extra and text(child.next_sibling) != "=>":
            assign(php, child, member(php, value, position))


def _key_of(php: Interpreter, node: Node) -> Any:
    _, *index = parts(node)
    if not index:
        return _APPEND
    is_property = node.type != "subscript_expression" and index[0].type == "name"
    return text(index[0]) if is_property else php.run(index[0])


def _read_variable(php: Interpreter, node: Node) -> Any:
    name = text(node)[1:]
    if name in (*SUPERGLOBALS[2:], "GLOBALS", "argv", "argc", "this"):
        return php.unknown(f"${name}")
    return php.lookup(php.variable(name))


def _read_member(php: Interpreter, node: Node) -> Any:
    base = parts(node)[0]
    name = text(base) if base.type == "variable_name" else ""
    container, key = php.run(base), _key_of(php, node)
    if name == "$GLOBALS" and isinstance(key, str):
        return php.lookup((0, key))
    value = member(php, container, key)
    if value is None and name in ("$_SERVER", "$_ENV") and isinstance(key, str):
        if name == "$_SERVER" and FROM_THE_REQUEST.fullmatch(key):
            return php.unknown(f"$_SERVER['{key}'] (which an environment variable of that name can supply)")
        php.unset_variables[to_text(key)] = None
    return value


def _read_constant(php: Interpreter, node: Node) -> Any:
    name = text(node).removeprefix("\\")
    if name.lower() in ("exit", "die"):
        php.exit()
    path = php.frame.source.path
    magic = {"__DIR__": path.parent, "__FILE__": path}.get(name.upper())
    if magic:
        return from_text(str(magic))
    if name.lower() in ("true", "false", "null"):
        return {"true": True, "false": False}.get(name.lower())
    if name in BUILT_IN_CONSTANTS:
        return BUILT_IN_CONSTANTS[name]
    local = ("constant", f"namespace\\{name}")
    binding = local if php.frame.source.namespaced and local in php.bindings else ("constant", name)
    # An unquoted password looks like a constant, so the name stays out of the message.
    value = php.lookup(binding, UNSET)
    return php.unknown("a constant that the file does not define") if value is UNSET else value


def _declare_constants(php: Interpreter, node: Node) -> None:
    namespace = "namespace\\" if php.frame.source.namespaced else ""
    for name, value in (parts(each) for each in parts(node) if each.type == "const_element"):
        php.define(namespace + text(name), php.run(value))


def _declare_globals(php: Interpreter, node: Node) -> None:
    for variable in parts(node):
        php.bindings[f"global {php.frame.scope}", text(variable)[1:]] = True


def _declare_statics(php: Interpreter, node: Node) -> None:
    for declaration in parts(node):
        assign(php, part(declaration, "name"), php.unknown("the static variable"))


def _array(php: Interpreter, node: Node) -> Any:
    array: Array = {}
    unknown, position = None, 0
    for element in parts(node):
        *key, value = parts(element)
        name, item = php.run(key[0]) if key else position, php.run(value)
        unknown = unknown or unknown_in(name, item if value.type == "variadic_unpacking" else None)
        index = position if unknown else to_key(name)
        array[index] = Unknown(item.cause) if isinstance(item, Unknown) else item
        position = max(position, index + 1) if isinstance(index, int) else position
    return unknown or array


def _assignment(php: Interpreter, node: Node) -> Any:
    value = php.run(part(node, "right"))
    assign(php, part(node, "left"), value)
    return value


def _unset(php: Interpreter, node: Node) -> None:
    for target in parts(node):
        if target.type == "variable_name" and php.variable(text(target)[1:])[0] != php.frame.scope:
            _reference(php, node)  # `global` made one, and this only breaks it.
        else:
            assign(php, target, UNSET)


def _reference(php: Interpreter, node: Node) -> Any:
    """A write to either name would change both, so no variable is trusted from here on."""
    php.bindings[ALIASED] = php.unknown("the reference")
    return php.skip("the reference")


RULES: dict[str, NodeRule] = {
    "variable_name": _read_variable,
    "subscript_expression": _read_member,
    "member_access_expression": _read_member,
    "nullsafe_member_access_expression": _read_member,
    "name": _read_constant,
    "qualified_name": _read_constant,
    "const_declaration": _declare_constants,
    "global_declaration": _declare_globals,
    "function_static_declaration": _declare_statics,
    "array_creation_expression": _array,
    "assignment_expression": _assignment,
    "reference_assignment_expression": _reference,
    "by_ref": _reference,
    "unset_statement": _unset,
    "variadic_unpacking": lambda php, node: (php.run(parts(node)[0]), php.unknown("the ... operator"))[1],
    "dynamic_variable_name": lambda php, node: php.unknown("the variable variable"),
    "class_constant_access_expression": lambda php, node: php.unknown("the class constant"),
    "scoped_property_access_expression": lambda php, node: php.unknown("the static property"),
    "shell_command_expression": lambda php, node: php.unknown("the shell command"),
}
