"""The functions that this process can run, by the names that rows use. Nothing else is ever called."""

import inspect
import sys
from collections.abc import Callable, Iterator, Mapping
from dataclasses import dataclass, field
from functools import cached_property
from pathlib import Path
from typing import Any, Literal

from ..values import limits
from ..values.errors import InvalidArgument
from ..values.options import NO_OPTIONS, JobOptions
from ..values.rows import Timetable
from ..values.settings import Settings
from .calling import resolve
from .tracing import Tracer

Kind = Literal["job", "step", "item", "hook", "action", "node"]

Middleware = Callable[[Any, Callable[[], Any]], Any]
"""Takes `current()` and a function that runs the handler, and returns what that returns."""

RESERVED_PREFIX = "__queuety_"


@dataclass(frozen=True)
class Handler:
    name: str
    kind: Kind
    function: Callable[..., Any]
    options: JobOptions = NO_OPTIONS
    middleware: tuple[Middleware, ...] = ()
    companions: Mapping[str, "Handler"] = field(default_factory=dict)
    """Functions that belong to this one, such as a stream's `on_complete`."""

    @cached_property
    def signature(self) -> inspect.Signature:
        return inspect.signature(self.function)

    @cached_property
    def is_stream(self) -> bool:
        function = inspect.unwrap(self.function)
        return inspect.isgeneratorfunction(function) or inspect.isasyncgenfunction(function)

    @cached_property
    def _arity(self) -> int | None:
        kinds = [parameter.kind for parameter in self.signature.parameters.values()]
        if inspect.Parameter.VAR_POSITIONAL in kinds:
            return None
        return sum(kind <= inspect.Parameter.POSITIONAL_OR_KEYWORD for kind in kinds)

    def call(self, *args: Any) -> Any:
        """Call with as many of `args` as the function takes, and wait for it if it is async."""
        return resolve(self.function(*args[: self._arity]))


class Registry:
    def __init__(self) -> None:
        self._handlers: dict[str, Handler] = {}
        self._names: dict[Any, str] = {}
        self.middleware: list[Middleware] = []
        """Wraps every attempt, the first outermost."""
        self.tracer: Tracer | None = None
        self.schedules: dict[str, Callable[[Settings], Timetable]] = {}
        """What `@app.schedule` has declared, by handler."""

    def add(self, handler: Handler) -> Handler:
        name = limits.text(handler.name, "handler's name", limits.NAME)
        if name.startswith(RESERVED_PREFIX):
            raise InvalidArgument(f"Names that start with {RESERVED_PREFIX} are the plugin's. Choose another.")
        known = self._handlers.get(name)
        if known and _origin(known.function) != _origin(handler.function):
            raise InvalidArgument(f"Two functions are registered as {name!r}. Give one another name=.")
        self._handlers[name] = handler
        self._names[handler.function] = name
        return handler

    def adopt(self, function: Any, kind: Kind) -> Handler:
        """The handler for a function given to a builder, which registers it if no decorator has."""
        if isinstance(known := getattr(function, "_handler", None), Handler):
            function = known.function
        if not callable(function):
            raise InvalidArgument(f"A handler is a function or a name, not {type(function).__name__}.")
        if function in self._names:
            return self._handlers[self._names[function]]
        return self.add(Handler(default_name(function), kind, function))

    def get(self, name: str) -> Handler | None:
        return self._handlers.get(name)

    def names(self, *kinds: Kind) -> list[str]:
        return [handler.name for handler in self if handler.kind in kinds]

    def __contains__(self, name: object) -> bool:
        return name in self._handlers

    def __iter__(self) -> Iterator[Handler]:
        return iter(list(self._handlers.values()))


def default_name(function: Callable[..., Any]) -> str:
    """`module.function`, the same whether the module was run as a script or imported by a worker."""
    name = getattr(function, "__name__", "<unnamed>")
    if name.startswith("<"):
        raise InvalidArgument("A worker finds a handler by its name, and this one has none. Use def, or name=.")
    module = function.__module__
    if module in ("__main__", "__mp_main__"):
        main = sys.modules[module]
        spec, file = getattr(main, "__spec__", None), getattr(main, "__file__", None)
        module = spec.name if spec else _importable(Path(file)) if file else module
    return f"{module}.{name}"


def _importable(file: Path) -> str:
    parts = [file.stem]
    for folder in file.absolute().parents:
        if not (folder / "__init__.py").exists():
            break
        parts.insert(0, folder.name)
    return ".".join(parts)


def _origin(function: Callable[..., Any]) -> object:
    """Equal for a function and its later self, as after a reload."""
    code = getattr(inspect.unwrap(function), "__code__", None)
    return (code.co_filename, code.co_qualname) if code else function
