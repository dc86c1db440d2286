"""The functions that this process can run, by the names that rows use. Nothing else is ever called."""

import inspect
import sys
from collections.abc import Callable, Iterator, Mapping
from contextvars import ContextVar
from dataclasses import dataclass, field, replace
from functools import cached_property
from pathlib import Path
from types import BuiltinMethodType, MethodType
from typing import Any, Literal

from ..values import limits
from ..values.amounts import Amounts
from ..values.errors import InvalidArgument
from ..values.once import LogOnce
from ..values.options import NO_OPTIONS, JobOptions
from ..values.reporting import report
from ..values.rows import Timetable
from ..values.settings import Settings
from . import outputs
from .calling import is_async, resolve
from .identity import Origin, are_equivalent, is_reloaded, origin_of
from .middleware import Middleware, Tracer
from .typed import Types

HandlerKind = Literal["job", "step", "item", "hook", "action", "node", "durable"]

RESERVED_PREFIX = "__queuety_"

on_reserve: ContextVar[Callable[[Any], None] | None] = ContextVar("queuety_on_reserve", default=None)
"""Set in a call that has a budget. Gets what the handler's `reserve` function returns."""


@dataclass(frozen=True, eq=False)
class Handler:
    name: str
    kind: HandlerKind
    function: Callable[..., Any]
    options: JobOptions = NO_OPTIONS
    middleware: tuple[Middleware, ...] = ()
    companions: Mapping[str, "Handler"] = field(default_factory=dict)
    """Functions that belong to this one, such as a stream's `on_complete`."""
    reserve: Amounts | Callable[..., Any] | None = None
    """The most that one attempt may spend, or a function of the handler's arguments that returns that."""
    undeclared_units: set[str] = field(default_factory=set, init=False)
    """The units in which this process has seen it spend with no `reserve`."""

    @property
    def is_known_to_spend(self) -> bool:
        return bool(self.reserve or self.undeclared_units)

    @property
    def is_paid(self) -> bool:
        """Whether a cap can keep it from starting."""
        return self.kind not in ("hook", "durable") or self.is_known_to_spend

    @cached_property
    def signature(self) -> inspect.Signature:
        """What a caller passes. A durable function's first argument is its run."""
        whole = self.full_signature
        return whole.replace(parameters=[*whole.parameters.values()][1:]) if self.kind == "durable" else whole

    @cached_property
    def full_signature(self) -> inspect.Signature:
        if sys.version_info >= (3, 14):
            from annotationlib import Format

            # An annotation may name what is imported only under TYPE_CHECKING.
            return inspect.signature(self.function, annotation_format=Format.FORWARDREF)
        return inspect.signature(self.function)

    @cached_property
    def is_async(self) -> bool:
        return is_async(self.function)

    @cached_property
    def is_stream(self) -> bool:
        function = inspect.unwrap(self.function)
        return inspect.isgeneratorfunction(function) or inspect.isasyncgenfunction(function)

    def takes(self, name: str) -> bool:
        """Whether it has such a parameter, or takes any keyword. This resolves no annotation."""
        parameters = self.signature.parameters
        return name in parameters or any(each.kind is each.VAR_KEYWORD for each in parameters.values())

    @cached_property
    def _arity(self) -> int | None:
        kinds = [parameter.kind for parameter in self.signature.parameters.values()]
        if inspect.Parameter.VAR_POSITIONAL in kinds:
            return None
        return sum(kind <= inspect.Parameter.POSITIONAL_OR_KEYWORD for kind in kinds)

    @cached_property
    def types(self) -> Types:
        return Types(self.name, self.function, self.signature)

    def call(self, *args: Any) -> Any:
        """Call with as many of `args` as the function takes, as the types that it names. Wait for it if it is async."""
        return self.run(*self.types.load(args[: self._arity]))

    def output(self, *args: Any) -> Any:
        """Like `call`, for a function that is given a state, and whose result is stored."""
        loaded = self.types.load(args[: self._arity])
        if not self.types.converts:
            return self.types.dump_result(self.run(*loaded))
        before = self.types.snapshot(loaded)
        output = self.types.dump_result(self.run(*loaded))
        returned = output if isinstance(output, dict) else ()
        if before and (changed := outputs.changed_keys(self.types.snapshot(loaded), before, returned)):
            report(outputs.changed_in_place(self.name, changed, "state"))
        return output

    def run(self, /, *args: Any, **kwargs: Any) -> Any:
        """Call with exactly these, once what they may cost has been reserved."""
        if callable(self.reserve) and (take := on_reserve.get()):
            estimate = Handler(self.name, "hook", self.reserve)
            rest = [*self.signature.parameters.values()][len(args) :]
            given = {each.name: each.default for each in rest if each.default is not each.empty} | kwargs
            named = {name: value for name, value in given.items() if estimate.takes(name)}
            take(estimate.run(*args[: estimate._arity], **named))
        return resolve(self.function(*args, **kwargs))


class Registry:
    def __init__(self) -> None:
        self._handlers: dict[str, Handler] = {}
        self._origins: dict[str, Origin] = {}
        self._by_function: dict[object, Handler] = {}
        self._adopted: set[Handler] = set()
        """The handlers that builders use, which a wrapper may therefore not replace."""
        self.middleware: list[Middleware] = []
        """Wraps every attempt, the first outermost."""
        self.tracer: Tracer | None = None
        self.schedules: dict[tuple[str, str], Callable[[Settings], Timetable]] = {}
        """What `@app.schedule` has declared, by handler."""
        self.queues: list[str] = []
        """Those that a worker serves by default, besides the handlers' own."""
        self.warned = LogOnce()
        """The likely mistakes that this app has logged."""

    def add(self, handler: Handler, *, wraps: Handler | None = None) -> Handler:
        """Register a handler. It may replace an equivalent one, itself before a reload, or the one that it `wraps`."""
        name = limits.text(handler.name, "handler's name", limits.NAME)
        if name.startswith(RESERVED_PREFIX):
            raise InvalidArgument(f"Names that start with {RESERVED_PREFIX} are the plugin's. Choose another.")
        known, origin = self._handlers.get(name), origin_of(handler.function)
        if known and known is wraps and known not in self._adopted:
            origin = self._origins[name]
        elif known and not (is_reloaded(self._origins[name], origin) or _is_same(known, handler.function)):
            raise _name_taken(known, handler.function)
        self._handlers[name], self._origins[name] = handler, origin
        self._by_function[_key(handler.function)] = handler
        return handler

    def adopt(self, function: Any, kind: HandlerKind) -> Handler:
        """The handler for a function given to a builder, which registers it if no decorator has."""
        if isinstance(job := getattr(function, "_handler", None), Handler):
            function = job.function
        if not callable(function):
            raise InvalidArgument(f"A handler is a function or a name, not {type(function).__name__}.")
        inner = self.registered_within(function)
        known = self._handlers.get(inner.name if inner else default_name(function))
        if known and _is_same(known, function):
            handler = known
        elif inner is None:
            handler = self.add(Handler(default_name(function), kind, function))
        elif _is_same(inner, function):
            handler = self._handlers[inner.name]  # It has been reloaded since, or wrapped.
            if inspect.unwrap(handler.function) is inspect.unwrap(function):
                raise _name_taken(handler, function)
        else:
            handler = self.add(replace(inner, function=function), wraps=inner)
            # Runs that release 0.1.0 stored call a wrapper by its default name, whatever name= said.
            if getattr(function, "__name__", "").isidentifier() and (former := default_name(function)) not in self:
                self._handlers[former], self._origins[former] = replace(handler, name=former), origin_of(function)
        self._adopted.add(handler)
        return handler

    def registered_within(self, function: Any) -> Handler | None:
        """The handler of this function, or of one that it wraps or binds to an object."""
        for each in (function, getattr(function, "__func__", function)):
            if found := self._by_function.get(_key(inspect.unwrap(each, stop=lambda f: _key(f) in self._by_function))):
                return found
        return None

    def get(self, name: str) -> Handler | None:
        return self._handlers.get(name)

    def names(self, *kinds: HandlerKind) -> list[str]:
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


def _key(function: Any) -> object:
    """A bound method is a new object at each access. Other callables may be unhashable."""
    return function if isinstance(function, MethodType | BuiltinMethodType) else id(function)


def _is_same(handler: Handler, function: Any) -> bool:
    return are_equivalent(handler.function, function)


def _name_taken(known: Handler, function: Any) -> InvalidArgument:
    def shown(each: Any) -> str:
        code = getattr(inspect.unwrap(each), "__code__", None)
        return f"{code.co_qualname} at {code.co_filename}:{code.co_firstlineno}" if code else type(each).__name__

    first, second = shown(known.function), shown(function)
    both = f"both are {first}, with different values or wrappers" if first == second else f"{first} and {second}"
    return InvalidArgument(
        f"Two functions are registered as {known.name!r}: {both}. Give one another name=."
        " A decorator keeps its function's name if it uses functools.wraps."
    )
