"""Between a job function's arguments and result, and the JSON that stores them."""

from collections.abc import Collection, Mapping, Sequence
from functools import lru_cache
from typing import Any, NamedTuple

from ..compat import lost_maps
from ..engine import mistakes, outputs
from ..engine.annotations import is_record
from ..engine.registry import Handler
from ..values.errors import InvalidArgument
from ..values.reporting import Report


class _Shape(NamedTuple):
    positional: tuple[str, ...]
    names: frozenset[str]
    required: frozenset[str]
    maps: tuple[str, ...]
    takes_any: bool


@lru_cache(maxsize=4096)
def _shape(handler: Handler) -> _Shape:
    parameters = handler.signature.parameters.values()
    named = [each for each in parameters if each.kind in (each.POSITIONAL_OR_KEYWORD, each.KEYWORD_ONLY)]
    untyped = [each for each in named if each.annotation is each.empty]
    return _Shape(
        tuple(each.name for each in named if each.kind is each.POSITIONAL_OR_KEYWORD),
        frozenset(each.name for each in named),
        frozenset(each.name for each in named if each.default is each.empty),
        handler.types.map_names() + tuple(each.name for each in untyped if type(each.default) is dict),
        any(each.kind is each.VAR_KEYWORD for each in parameters),
    )


def check_function(handler: Handler) -> None:
    """Refuse a function that a payload could never call."""
    if isinstance(handler.function, type):
        raise InvalidArgument(f"{handler.name} is a class, and a job is a function. Its parameters are the payload.")
    for parameter in handler.signature.parameters.values():
        if parameter.kind is parameter.POSITIONAL_ONLY:
            raise InvalidArgument(f"{handler.name} gets its arguments by name, so {parameter.name} must allow that.")
    if handler.is_stream:
        raise InvalidArgument(f"{handler.name} is a generator. Only a workflow step can stream.")


def check_reserve(handler: Handler, reserve: Handler) -> None:
    """Refuse a `reserve` function that needs an argument which no call has."""
    for name in sorted(_shape(reserve).required):
        if not handler.takes(name):  # Not `_shape`: its annotations may name what is defined later.
            raise InvalidArgument(
                f"The reserve= function takes {name}, which {handler.name} does not. It gets the arguments by name."
            )


def to_payload(
    handler: Handler, args: Sequence[Any], kwargs: Mapping[str, Any], report: Report = mistakes.report
) -> Mapping[str, Any]:
    """The payload for a call, if the function would accept that call."""
    shape = _shape(handler)
    payload = dict(zip(shape.positional, args, strict=False)) | dict(kwargs) if args else kwargs
    fits = len(payload) == len(args) + len(kwargs) and shape.required <= payload.keys()
    if not fits or not (shape.takes_any or payload.keys() <= shape.names):
        try:
            handler.signature.bind(*args, **kwargs)
            problem = "give its extra arguments by name"
        except TypeError as error:
            problem = str(error)
        raise ArgumentMismatch(f"Cannot dispatch {handler.name}{handler.signature}: {problem}.")
    return handler.types.dump_named(payload, report)


def misfits(handler: Handler, names: Collection[str]) -> tuple[list[str], list[str]]:
    """Those of these names that the function does not take, and those that it needs besides."""
    shape = _shape(handler)
    unknown = [] if shape.takes_any else [name for name in names if name not in shape.names]
    return unknown, [name for name in shape.required if name not in names]


def from_payload(handler: Handler, payload: Mapping[str, Any]) -> dict[str, Any]:
    """Keyword arguments for a stored payload. As for a PHP job class, keys that it does not take are left out."""
    shape = _shape(handler)
    takes_all = shape.takes_any or payload.keys() <= shape.names
    kwargs = dict(payload) if takes_all else {key: payload[key] for key in payload.keys() & shape.names}
    if not takes_all and (lost := [key for key in payload if key not in kwargs and key[:2] != "__"]):
        mistakes.report(
            f"{handler.name} does not take {outputs.named(lost)}, so that is left out of its call. "
            "Keep a parameter until the jobs that have it are done, or take **rest."
        )
    lost_maps.restore_arguments(kwargs, shape.maps)
    return handler.types.load_named(kwargs)


def dump_result(handler: Handler, value: Any) -> Any:
    """What a job has returned, as JSON."""
    if (kind := type(value)) is not dict and not handler.types.result.converts and is_record(kind):
        mistakes.report(f"The result of {handler.name} will come back as a dict. Annotate it with -> {kind.__name__}.")
    return handler.types.dump_result(value)


def load_result(handler: Handler, data: Any) -> Any:
    return handler.types.result.load(data)


class ArgumentMismatch(InvalidArgument, TypeError):
    """A dispatch does not fit the job's signature. It is a TypeError, as the same call of the function would be."""
