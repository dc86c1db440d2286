"""Follows calls, into the file's own functions too, and includes."""

import os
import re
from collections.abc import Callable
from contextlib import suppress
from dataclasses import dataclass
from functools import partial
from itertools import count
from pathlib import Path
from typing import Any

from tree_sitter import Node

from ....values.errors import InvalidArgument
from . import builtins, libraries, system
from .interpreter import PROCESS_ENV, Bindings, Frame, Interpreter, NodeRule, SourceFile
from .syntax import error_line, parse, part, parts, text
from .values import Unknown, Unsupported, from_text, to_int, to_string, truth, unknown_in
from .variables import assign

_WRITES_ITS_ARGUMENTS = re.compile(
    r"preg_match(_all)?|(mb_)?parse_str|sscanf|exec|system|settype|shuffle|[a-z]*sort|openssl_\w+"
    r"|array_(shift|pop|push|unshift|splice|multisort)"
)
_RUNS_OTHER_CODE = re.compile(r"extract|chdir|apache_setenv|call_user_func_array|array_(map|walk\w*|reduce)")
_scopes = count(1)


@dataclass(frozen=True, eq=False, repr=False)
class Function:
    node: Node
    source: SourceFile
    captured: tuple[tuple[str, Any], ...] = ()


def run_source(php: Interpreter, path: Path, code: str) -> Any:
    """Follow a whole file in the current scope, and give what it returns."""
    if "\0" in code[:8]:
        raise InvalidArgument(f"{path} is UTF-16 or binary, which PHP cannot run. Save it as UTF-8.")
    tree = parse(code)
    if tree.has_error:
        raise InvalidArgument(f"{path} has a PHP syntax error at or after line {error_line(tree)}.")
    frame = Frame(SourceFile(path, code), php.frame.scope)

    def statements() -> int:
        # PHP declares a file's own functions and classes before it runs the first line.
        for node in sorted(parts(tree), key=lambda node: node.type not in _HOISTED):
            php.run(node)
        return 1

    with php.inside(frame):
        return php.follow_to(frame.returns, statements)


def _include(php: Interpreter, node: Node) -> Any:
    argument = parts(node)[0]
    name = php.run(argument)
    written = name if isinstance(name, str) else text(argument).rstrip("'\") \t\r\n")
    if written.endswith("wp-settings.php"):
        php.jump(php.started)
    if written.endswith("vendor/autoload.php"):
        return Unknown("Composer's autoloader")
    if not isinstance(name, Unknown):
        return _include_file(php, node, name)
    names = []
    with suppress(Unsupported):
        names = system.candidates(name)
    if not names or from_text(str(php.frame.source.path)) in names:
        return php.skip(f"{name.cause}, which picks the file included")
    ends: list[Bindings] = []

    def any_of_them() -> bool:
        for each in names:
            php.jump_if(name, ends, partial(_include_file, php, node, each))
        if node.type.startswith("require"):
            php.exit()  # PHP stops if the file is absent.
        return False

    return php.follow_to(ends, any_of_them)


def _include_file(php: Interpreter, node: Node, name: Any) -> Any:
    try:
        path = system.locate(php, name)
        beside = php.frame.source.path.parent / os.fsdecode(to_string(name).encode("latin-1"))
        path = path if system.has_kind(path) else beside
        if node.type.startswith("include") and not system.has_kind(path):
            return False
        path = Path(os.path.realpath(path))
        binding = ("included", str(path))
        seen = node.type.endswith("once_expression") and php.bindings.get(binding)
        php.bindings[binding] = True
        code = system.read(path).decode("latin-1")
        return php.choose(seen, lambda: True, partial(run_source, php, path, code))
    except InvalidArgument as error:
        return php.skip(f"a file that cannot be read ({str(error).partition('. ')[0].rstrip('.')}),")
    except Unsupported:
        return php.skip("the file included")


def _arguments(php: Interpreter, node: Node) -> tuple[list[Node], list[Any] | None]:
    """The arguments of a call and their values, which are None if they are not simply positional."""
    given = parts(next((child for child in parts(node) if child.type == "arguments"), None))
    nodes = [parts(each)[-1] for each in given if parts(each)]
    values = [php.run(each) for each in nodes]
    is_plain = all(len(parts(each)) == 1 and parts(each)[0].type != "variadic_unpacking" for each in given)
    return nodes, values if is_plain else None


def _call(php: Interpreter, node: Node) -> Any:
    callee = part(node, "function")
    is_named = callee is not None and callee.type in ("name", "qualified_name")
    target = _resolve(php, callee).rpartition("\\")[2] if is_named else php.run(callee)
    nodes, values = _arguments(php, node)
    if target == "call_user_func" and values:
        target, *values = values
        nodes = nodes[1:]
    name = target.lower() if isinstance(target, str) else ""
    if name and name not in builtins.FUNCTIONS:
        target = php.bindings.get(("function", name), target)
    if isinstance(target, Function) and values is not None:
        return _call_function(php, target, nodes, values)
    if not isinstance(target, str) or _RUNS_OTHER_CODE.fullmatch(name):
        is_harmless = name == "array_map" and values and str(values[0]) in builtins.FUNCTIONS
        return php.unknown("array_map()") if is_harmless else php.skip("the call")
    if _WRITES_ITS_ARGUMENTS.fullmatch(name):
        for each in nodes[{"preg": 2, "pars": 1}.get(name[:4], 0) :]:
            if each.type in ("variable_name", "subscript_expression"):
                assign(php, each, php.unknown(f"{name}()"))
    if values is None and name in _WITH_INTERPRETER:
        return php.skip("the call with named or unpacked arguments")
    # These are what a wrong number or type of arguments raises, on which PHP fails too.
    with suppress(Unsupported, TypeError, ValueError, IndexError, OverflowError, re.error):
        if values is not None and name in _WITH_INTERPRETER:
            return _WITH_INTERPRETER[name](php, *values)
        if values is not None and name in builtins.FUNCTIONS:
            return unknown_in(*values) or builtins.FUNCTIONS[name](*values)
    return php.unknown(f"{name}()" if is_named else "the call")


def _call_function(php: Interpreter, function: Function, nodes: list[Node], values: list[Any]) -> Any:
    frame = Frame(function.source, next(_scopes))
    parameters, body = parts(part(function.node, "parameters")), part(function.node, "body")
    with php.inside(frame):
        variables = dict(function.captured)
        for index, parameter in enumerate(parameters):
            value = values[index] if index < len(values) else php.run(part(parameter, "default_value"))
            if parameter.type == "variadic_parameter":
                value = dict(enumerate(values[index:]))
            variables[text(part(parameter, "name"))[1:]] = _coerced(php, value, part(parameter, "type"))
        php.bindings.update({(frame.scope, name): value for name, value in variables.items()})
        result = php.follow_to(frame.returns, partial(php.run, body))
    php.bindings = {key: value for key, value in php.bindings.items() if key[0] != frame.scope}
    for parameter, argument in zip(parameters, nodes, strict=False):
        if part(parameter, "reference_modifier"):
            assign(php, argument, php.unknown("the argument passed by reference"))
    return _coerced(php, result, part(function.node, "return_type"))


def _coerced(php: Interpreter, value: Any, declared: Node | None) -> Any:
    cast = {"string": to_string, "int": to_int, "bool": truth}.get(text(declared).lower().lstrip("?"))
    try:
        return (unknown_in(value) or cast(value)) if cast and value is not None else value
    except Unsupported:
        return php.unknown("the declared type")


def _declare_function(php: Interpreter, node: Node) -> None:
    php.bindings["function", text(part(node, "name")).lower()] = Function(node, php.frame.source)


def _declare_class(php: Interpreter, node: Node) -> None:
    php.bindings["class", text(part(node, "name")).lower()] = True


def _closure(php: Interpreter, node: Node) -> Any:
    used = parts(next((each for each in parts(node) if each.type == "anonymous_function_use_clause"), None))
    if any(each.type == "by_ref" for each in used):
        return php.unknown("the closure")
    names = [text(each)[1:] for each in used]
    if node.type == "arrow_function":
        names = [name for scope, name in php.bindings if scope == php.frame.scope]
    captured = tuple((name, php.lookup(php.variable(name))) for name in names)
    return Function(node, php.frame.source, captured)


def _resolve(php: Interpreter, node: Node | None) -> str:
    """A class's or a function's full name, in lower case."""
    first, slash, rest = text(node).lower().partition("\\")
    return (php.frame.source.aliases.get(first, first) + slash + rest).lstrip("\\")


def _call_static(php: Interpreter, node: Node) -> Any:
    owner = parts(node)[0]
    name, (_, values) = _resolve(php, owner), _arguments(php, node)
    if owner.type not in ("name", "qualified_name") or ("class", name.rpartition("\\")[2]) in php.bindings:
        return php.skip("the class used")
    if name == libraries.PLATFORM_CLASS and values == []:
        return libraries.PlatformConfig(php.bindings[PROCESS_ENV])
    try:
        return libraries.call_static(php, name, text(part(node, "name")).lower() or "new", values or [])
    except TypeError:
        return php.skip("the call")


def _call_method(php: Interpreter, node: Node) -> Any:
    owner, (_, values) = php.run(part(node, "object")), _arguments(php, node)
    if isinstance(owner, libraries.Loader):
        return libraries.call_method(php, owner, text(part(node, "name")).lower(), values or [])
    if isinstance(owner, libraries.PlatformConfig) and values is not None:
        return owner.call(php, text(part(node, "name")).lower(), values)
    return unknown_in(owner) or php.unknown("the method call")


def _eval(php: Interpreter, code: Any) -> Any:
    if isinstance(code, str):
        with suppress(InvalidArgument):
            return run_source(php, php.frame.source.path, "<?php " + code)
    return php.skip("eval()")


def _isset(php: Interpreter, *values: Any) -> Any:
    unknown = next((value for value in values if isinstance(value, Unknown)), None)
    return all(value is not None for value in values) and (unknown_in(unknown) or True)


def _empty(php: Interpreter, value: Any) -> Any:
    return unknown_in(truth(value)) or not truth(value)


def _function_exists(php: Interpreter, name: Any) -> Any:
    """A function that the file goes on to declare is taken to be its own, and not yet there."""
    name = to_string(name).lower().lstrip("\\")
    declared = php.bindings.get(("function", name))
    if declared or name in builtins.FUNCTIONS or name in system.FUNCTIONS:
        return unknown_in(declared) or True
    if not re.search(rf"function\s++{re.escape(name[:200])}\s*+\(", php.frame.source.code, re.IGNORECASE):
        raise Unsupported
    return False


def _class_exists(php: Interpreter, name: Any, autoload: Any = True) -> bool:
    if to_string(name).lower().lstrip("\\") not in ("dotenv\\dotenv", "roots\\wpconfig\\config"):
        raise Unsupported
    return True


_HOISTED = ("function_definition", "class_declaration")
_WITH_INTERPRETER: dict[str, Callable[..., Any]] = system.FUNCTIONS | {
    "env": libraries.env,
    "eval": _eval,
    "isset": _isset,
    "empty": _empty,
    "function_exists": _function_exists,
    "class_exists": _class_exists,
    **dict.fromkeys(("exit", "die", "wp_die"), lambda php, *message: php.exit()),
    "__halt_compiler": lambda php: php.jump(php.frame.returns, 1),
}

RULES: dict[str, NodeRule] = {
    "function_call_expression": _call,
    "function_definition": _declare_function,
    "class_declaration": _declare_class,
    "anonymous_function": _closure,
    "arrow_function": _closure,
    "scoped_call_expression": _call_static,
    "object_creation_expression": _call_static,
    "member_call_expression": _call_method,
    "nullsafe_member_call_expression": _call_method,
    "include_expression": _include,
    "include_once_expression": _include,
    "require_expression": _include,
    "require_once_expression": _include,
}
