"""Finds the parts of asyncio that go by time or by chance in an async durable function. A replay cannot repeat them."""

import dis
import inspect
import sys
from collections.abc import Callable, Iterator
from functools import lru_cache
from types import CodeType, FunctionType, ModuleType
from typing import Any

from ..engine.registry import Handler

_NEVER_FIRES = "which does not count while the run waits. Give a wait expires_in=, or a job a timeout"
_NO_RACE = "but operations take place one after another. To limit a wait, give it expires_in="
_PROBLEMS = {
    "as_completed": "which starts its tasks in another order on each replay. Use asyncio.gather or run.map",
    **dict.fromkeys(("wait_for", "timeout", "timeout_at"), _NEVER_FIRES),
    **dict.fromkeys(("FIRST_COMPLETED", "FIRST_EXCEPTION"), _NO_RACE),
}


def warnings(handler: Handler) -> list[str]:
    return [f"{handler.name} uses asyncio.{name}, {_PROBLEMS[name]}." for name in _used_by(handler.function)]


@lru_cache(maxsize=256)
def _used_by(function: Callable[..., Any]) -> list[str]:
    """By the function, by those that it defines, and by the async helpers that it names in its own module."""
    import asyncio

    function = inspect.unwrap(function)
    if not isinstance(function, FunctionType):
        return []
    scope, codes, loaded = function.__globals__, [function.__code__], set()
    for code in codes:
        for value in _loaded(code, scope):
            is_helper = isinstance(value, FunctionType) and value.__globals__ is scope
            inner = value.__code__ if is_helper and inspect.iscoroutinefunction(value) else value
            if isinstance(inner, CodeType) and inner not in codes:
                codes.append(inner)
            elif isinstance(value, (str, FunctionType)):
                loaded.add(value)
    return [name for name in _PROBLEMS if getattr(asyncio, name) in loaded]


def _loaded(code: CodeType, scope: dict[str, Any]) -> Iterator[Any]:
    """The constants, globals and attributes of modules that the code names."""
    value = None
    for each in dis.get_instructions(code):
        if each.opname in ("LOAD_ATTR", "LOAD_METHOD"):
            value = vars(value).get(each.argval) if isinstance(value, ModuleType) else None
        elif each.argval == "asyncio":  # Also where it is imported in a function.
            value = sys.modules["asyncio"]
        elif each.opname == "LOAD_GLOBAL":
            value = scope.get(each.argval)
        else:
            value = each.argval if each.opname == "LOAD_CONST" else None
        yield value
