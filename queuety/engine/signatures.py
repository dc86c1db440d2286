"""What each kind of handler is called with, and whether a function's parameters fit that. It may take fewer."""

import re
from functools import lru_cache
from inspect import Parameter

from ..values.errors import InvalidArgument
from .registry import Handler

Arguments = tuple[str, ...]

STEP = ("state",)
STREAM = ("state", "chunks")
ITEM = ("state", "item", "index")
HOOK = ("state", "payload")
REDUCER = ("state", "aggregate", "payload")
ACTION = ("data", "event", "event_payload", "payload")
GUARD = ("data", "event_payload", "event", "payload")

_STATE_NAMES = ("state", "data", "context", "ctx", "input", "payload")
_NOT_A_STATE = (Parameter.empty, str, int, float, bool, "str", "int", "float", "bool")
_INDEX_NAME = re.compile(r"[ijkn]|_.*|.*(?:index|idx|pos|num).*")


@lru_cache(maxsize=4096)
def require(handler: Handler, arguments: Arguments) -> None:
    """Refuse a handler that every call would fail on."""
    if handler.is_stream and arguments is not STREAM:
        raise InvalidArgument(f"{handler.name} is a generator. Only a step that is added with then() can stream.")
    parameters = _parameters(handler)
    filled = _positional(parameters)[: len(arguments)]
    for each in parameters:
        is_required = each.default is each.empty and each.kind not in (each.VAR_POSITIONAL, each.VAR_KEYWORD)
        if is_required and each not in filled:
            raise InvalidArgument(
                f"{_usage(handler, arguments)}, so nothing would be given for {each.name}. "
                f"Read it from the {arguments[0]}, or give it a default."
            )


@lru_cache(maxsize=4096)
def misread(handler: Handler, arguments: Arguments) -> str | None:
    """The likely mistake, if a parameter would get something else than its name suggests."""
    parameters, usage = _parameters(handler), _usage(handler, arguments)
    taken = _positional(parameters)
    names = [each.name for each in taken]
    if arguments[0] in names[1 : len(arguments)]:
        return f"{usage}, so {names[0]} gets the {arguments[0]}. Put {arguments[0]} first."
    if arguments is STEP and "on_complete" in handler.companions:
        return f"{handler.name} is no generator, so its on_complete is never called. Have it yield its chunks."
    if arguments is not ITEM or any(each.kind is each.VAR_POSITIONAL for each in parameters):
        return None
    if len(names) == 1 and "state" not in names[0] and names[0][0] != "_":
        return f"{usage}, so {names[0]} gets the state and not the item. Write (state, {names[0]})."
    if len(names) > 2 and taken[2].default is not Parameter.empty and not _INDEX_NAME.fullmatch(names[2]):
        return f"{usage}, so {names[2]} gets the item's index and not its default. Put * before it."
    return None


@lru_cache(maxsize=4096)
def name_for_state(handler: Handler) -> str | None:
    """Its first parameter, if that may be meant for one value and not for the state."""
    first = next(iter(_positional(_parameters(handler))), None)
    is_plain = first and first.annotation in _NOT_A_STATE
    return first.name if first and is_plain and first.name not in _STATE_NAMES else None


def of_step(handler: Handler) -> Arguments:
    return STREAM if handler.is_stream else STEP


def _parameters(handler: Handler) -> list[Parameter]:
    """Empty for a decorated function, whose decorator may supply or reorder arguments."""
    return [] if hasattr(handler.function, "__wrapped__") else list(handler.signature.parameters.values())


def _positional(parameters: list[Parameter]) -> list[Parameter]:
    return [each for each in parameters if each.kind <= Parameter.POSITIONAL_OR_KEYWORD]


def _usage(handler: Handler, arguments: Arguments) -> str:
    return f"{handler.name} is called with ({', '.join(arguments)})"
