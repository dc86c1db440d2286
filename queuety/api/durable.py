"""A function that `@app.durable` has registered."""

import inspect
from collections.abc import Callable, Coroutine, Iterable, Mapping
from copy import copy
from datetime import timedelta
from decimal import Decimal
from difflib import get_close_matches
from functools import partial, update_wrapper
from typing import Any, Concatenate, Generic, NoReturn, ParamSpec, Protocol, Self, TypedDict, TypeVar, Unpack, overload

from ..compat import workflow_definition
from ..durable import children
from ..durable.requests import Arguments, Children, signed
from ..engine.registry import Handler, default_name
from ..jobs import arguments
from ..jobs.partition import check_arguments
from ..values import limits, partitions
from ..values.definitions import LIMITS, Durable
from ..values.errors import CallFailed, InvalidArgument, InvalidState
from ..values.options import JobOptions, PriorityName
from ..values.partitions import PARTITION_KEYS, Partitioning
from ..values.reporting import report
from ..values.spending import OnExhausted
from ..values.statuses import WorkflowStatus
from . import dropped_builder, hints
from .builder import WorkflowBuilder
from .builder_base import Named
from .checks import row_id
from .hub import Hub
from .twins import twin
from .workflows import Workflows

P = ParamSpec("P")
R = TypeVar("R")

_OWN_ATTEMPTS = 3
"""The attempts of the function's own job. An error of the function is final, so only crashes use them up."""

_SETTERS = {"queue": "on_queue", "priority": "with_priority", "max_spend": "max_spend", "charge_to": "charge_to"} | {
    name: name for name in ("max_attempts", "version", "must_complete_within", "on_deadline", "on_cancel", *LIMITS)
}
"""For each setting, the method of the workflow builder that takes it."""


class DurableSettings(TypedDict, total=False):
    """The workflow builder's settings, as keyword arguments."""

    queue: str | None
    priority: PriorityName | None
    max_attempts: int | None
    """For the jobs that it calls and that set none."""
    timeout: float | timedelta | None
    """For its own code, from one operation to the next."""
    version: str | None
    must_complete_within: float | timedelta | None
    on_deadline: Named | None
    on_cancel: Named | None
    max_transitions: int | None
    max_for_each_items: int | None
    max_state_bytes: int | None
    max_cost_units: int | None
    max_started_workflows: int | None
    max_spend: Mapping[str, Decimal | float | str] | None
    on_exhausted: OnExhausted | None
    charge_to: str | None
    partition: str | None
    max_active_runs: int | None


class DurableKeywords(DurableSettings, total=False):
    name: str | None
    """What rows call the function and its runs. By default, `module.function`."""


class DurableOptions(DurableSettings, total=False):
    idempotency_key: str | None
    connection: hints.Connection | None


class DurableFunction(Generic[P, R]):
    """`dispatch` starts a run of it, and another durable function calls it with `run.call`."""

    def __init__(self, hub: Hub, handler: Handler, settings: Mapping[str, Any]) -> None:
        update_wrapper(self, handler.function)
        self.name = handler.name
        self._hub = hub
        self._handler = handler
        self._settings = settings
        self._builder = _builder(hub, handler.name, settings)
        self._connection: Any = None

    def __call__(self, *args: P.args, **kwargs: P.kwargs) -> R:
        raise InvalidState(f"{self.name} is durable. Start it with .dispatch(...), or with run.call in another.")

    def options(self, **options: Unpack[DurableOptions]) -> Self:
        """The same function, with other settings for its run."""
        dropped_builder.check(self._hub)
        other, settings = copy(self), {**self._settings, **options}
        other._connection = settings.pop("connection", self._connection)
        other._settings, other._builder = settings, _builder(self._hub, self.name, settings)
        return other

    def dispatch(self, *args: P.args, **kwargs: P.kwargs) -> int:
        """Start a run, and return its id. If the idempotency key has been used, return that run's id instead."""
        state = arguments.to_payload(self._handler, args, kwargs, self._hub.warn)
        return self._builder.dispatch(state, connection=self._connection)

    dispatch_async = twin(dispatch)

    def result(self, run_id: int, timeout: float | None = None) -> R:
        """What the function returned. Blocks until the run has ended, and raises `CallFailed` unless it completed."""
        read = partial(self._hub.runtime.read, lambda unit: unit.runs.get(row_id(run_id)))
        if (found := read()) and found.workflow.handlers() != [self.name]:
            raise InvalidArgument(f"Workflow #{run_id} is a run of {found.name}, not of {self.name}.")
        run = Workflows(self._hub).wait(run_id, timeout)
        if run.status is not WorkflowStatus.COMPLETED:
            error_class = children.error_class(found) if (found := read()) else None
            raise CallFailed(self.name, run.error or f"Workflow #{run_id} is {run.status}.", error_class, run_id)
        result: R = arguments.load_result(self._handler, run.state.get(Durable.RESULT))
        return result

    result_async = twin(result)

    def _request(self, calls: Iterable[Arguments], *, is_map: bool) -> Children:
        if self._connection is not None or self._settings.get("idempotency_key"):
            raise InvalidArgument(f"The journal sees to it that {self.name} starts once. Give it no key or connection.")
        signatures, payloads = signed(self._handler, calls)
        if len(payloads) > children.MAX_AT_ONCE:
            raise InvalidArgument(f"run.map starts at most {children.MAX_AT_ONCE:,} durable functions at once.")
        if hidden := sorted({key for payload in payloads for key in payload if key.startswith("_")}):
            report(
                f"{self.name} will not get {hidden[0]}: its arguments are its run's state, so none can start with _."
            )
        return Children(signatures, workflow_definition.read(self._builder.definition()), payloads, is_map)


class DurableDecorator(Protocol):
    @overload
    def __call__(self, function: Callable[Concatenate[Any, P], Coroutine[Any, Any, R]], /) -> DurableFunction[P, R]: ...
    @overload
    def __call__(self, function: Callable[Concatenate[Any, P], R], /) -> DurableFunction[P, R]: ...


def durable_decorator(hub: Hub, function: Any, keywords: Mapping[str, Any]) -> Any:
    """Serves both `@app.durable` and `@app.durable(...)`."""
    if isinstance(function, str):
        raise InvalidArgument(f"Give the name by keyword: @app.durable(name={function!r}).")
    if "idempotency_key" in keywords:
        raise InvalidArgument("A key belongs to one run: function.options(idempotency_key=...).dispatch(...).")
    settings = {key: value for key, value in keywords.items() if key != "name"}

    def register(function: Callable[..., Any]) -> DurableFunction[..., Any]:
        name = keywords.get("name") or default_name(function)
        handler = Handler(name, "durable", function, JobOptions.checked({"queue": settings.get("queue")}))
        _check_parameters(handler)
        if template := settings.get("partition"):
            check_arguments(handler, partitions.checked(template))
        durable: DurableFunction[..., Any] = DurableFunction(hub, handler, settings)
        hub.registry.add(handler)
        return durable

    return register if function is None else register(function)


def _check_parameters(handler: Handler) -> None:
    first = next(iter(handler.full_signature.parameters.values()), None)
    if first is None or first.kind > inspect.Parameter.POSITIONAL_OR_KEYWORD:
        raise InvalidArgument(f"{handler.name} must take the run as its first argument: def f(run, ...).")
    arguments.check_function(handler)
    for name in handler.signature.parameters:
        if name.startswith("_"):
            raise InvalidArgument(f"{handler.name}'s arguments are its run's state, so {name} cannot start with _.")


def _builder(hub: Hub, name: str, settings: Mapping[str, Any]) -> WorkflowBuilder:
    given = {key: value for key, value in settings.items() if value is not None}
    on_exhausted = given.pop("on_exhausted", None)
    if on_exhausted or "max_spend" in given:
        if not isinstance(given.get("max_spend"), Mapping):
            raise InvalidArgument('max_spend takes amounts by unit, as {"usd": "2.50"}.')
        given["max_spend"] = {"on_exhausted": on_exhausted or "fail", **given["max_spend"]}
    own = {"queue": given.get("queue"), "timeout": given.pop("timeout", None)}
    step = Durable(handler=name, options=JobOptions(workflow_definition.APP_QUEUE, None, _OWN_ATTEMPTS, cost_units=0))
    builder = WorkflowBuilder(hub, name)._add(step, None, name[: limits.KEY], own)
    if given.keys() & PARTITION_KEYS:
        template, most = (given.pop(key, None) for key in PARTITION_KEYS)
        Partitioning(template, most).check()
        builder = builder.partition(template or "", max_active_runs=most)
    for key, value in given.items():
        setter = getattr(builder, key if key == "idempotency_key" else _SETTERS.get(key) or _refuse(key))
        builder = setter(**value) if isinstance(value, Mapping) else setter(value)
    return builder


def _refuse(key: str) -> NoReturn:
    known = [*_SETTERS, "timeout", "on_exhausted", *PARTITION_KEYS]
    hint = get_close_matches(key, known, n=1) or known
    raise InvalidArgument(f"A durable function has no setting {key!r}. Use {', '.join(hint)}.")
