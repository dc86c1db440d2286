"""What the decorators do: check a function and its options, and register it. Also lists what is registered."""

import inspect
from collections.abc import Callable, Iterable
from dataclasses import dataclass
from typing import Any

from ..engine.calling import is_async
from ..engine.middleware import Middleware
from ..engine.registry import Handler, HandlerKind, Registry, default_name
from ..jobs import arguments, partition
from ..jobs.dispatch import declared_options
from ..values import amounts
from ..values.errors import InvalidArgument
from ..values.options import JobOptions
from ..values.settings import Settings
from .hub import Hub
from .job_function import HandlerKeywords, JobFunction

_COMPANIONS = {"job": ("failed",), "step": ("on_complete",)}


class StepKeywords(HandlerKeywords, total=False):
    on_complete: Callable[..., Any] | None
    """For a generator: turns `(state, chunks)` into the step's output."""


def decorator(hub: Hub, kind: HandlerKind, function: Any, options: dict[str, Any], wraps: Handler | None = None) -> Any:
    """Serves both `@app.step` and `@app.step(...)`. The function keeps the options of a handler that it `wraps`."""
    if isinstance(function, str):
        raise InvalidArgument(f"Give the name by keyword: @app.{kind}(name={function!r}).")
    rest = dict(options)
    name, listed = rest.pop("name", None), rest.pop("middleware", None) or ()
    if not isinstance(listed, Iterable):
        raise InvalidArgument("middleware= takes a list, even of one.")
    middleware = tuple(map(checked_middleware, listed))
    companions = {key: given for key in _COMPANIONS.get(kind, ()) if (given := rest.pop(key, None))}
    reserve = rest.pop("reserve", None)
    if reserve is not None and not callable(reserve):
        reserve = amounts.checked(reserve, "reserve")
    checked = JobOptions.checked(rest)
    if wraps:
        checked, middleware = checked.over(wraps.options), middleware + wraps.middleware
        reserve = wraps.reserve if reserve is None else reserve

    def register(function: Any) -> Any:
        if not all(map(callable, (function, *companions.values()))):
            raise InvalidArgument(f"@app.{kind} takes functions, for the handler as for its hooks.")
        own_name = default_name(function) if name is None else name
        hooks = dict(wraps.companions) if wraps else {}
        hooks |= {key: _companion(hub, own_name, companion) for key, companion in companions.items()}
        bare = function._handler.function if isinstance(function, JobFunction) else function
        handler = Handler(own_name, kind, bare, checked, middleware, hooks, reserve)
        _check(handler)
        registered = hub.registry.add(handler, wraps=wraps)
        return JobFunction(hub, registered) if kind == "job" else function

    return register if function is None else register(function)


def _check(handler: Handler) -> None:
    partition.check_declared(handler)
    if callable(handler.reserve) and handler.kind in ("job", "node"):
        arguments.check_reserve(handler, Handler(handler.name, "hook", handler.reserve))
    if handler.kind == "job":
        arguments.check_function(handler)


def checked_middleware(given: Middleware) -> Middleware:
    """Refuse what would return without having run the handler, since its jobs would count as completed."""
    if isinstance(given, type):
        raise InvalidArgument(f"Middleware is an object, not its class. Write {given.__name__}(...).")
    if not callable(given):
        raise InvalidArgument(f"Middleware is a function of (current, proceed), not {type(given).__name__}.")
    functions = given, inspect.unwrap(given), type(given).__call__
    if any(inspect.isgeneratorfunction(each) or inspect.isasyncgenfunction(each) for each in functions):
        raise InvalidArgument("Middleware is a function that returns proceed(), or awaits it. It cannot `yield`.")
    if not any(map(is_async, functions)):
        return given
    from ..engine.async_middleware import AsyncMiddleware

    return AsyncMiddleware(given)


def _companion(hub: Hub, name: str, function: Any) -> Handler:
    """It keeps what `@app.hook` has said of its spending."""
    known = hub.registry.registered_within(function) or Handler(name, "hook", function)
    return Handler(name, "hook", function, JobOptions(charge_to=known.options.charge_to), reserve=known.reserve)


@dataclass(frozen=True)
class HandlerInfo:
    name: str
    """What rows call it."""
    kind: str
    """The decorator's name: `job`, `step`, `item`, `hook`, `action`, `node` or `durable`."""
    function: str
    queue: str | None
    """Where it runs unless a dispatch or a definition says otherwise. A hook has none."""


def describe(registry: Registry, settings: Settings) -> list[HandlerInfo]:
    return [
        HandlerInfo(
            each.name,
            each.kind,
            f"{each.function.__module__}.{getattr(each.function, '__qualname__', type(each.function).__name__)}",
            None if each.kind == "hook" else declared_options(each, settings).queue or "default",
        )
        for each in registry
    ]
