"""`Run` and `AsyncRun`: what a durable function gets as its first argument."""

import inspect
import threading
from collections import deque
from collections.abc import Awaitable, Callable, Coroutine, Iterable, Mapping, Sequence
from datetime import datetime, timedelta
from functools import wraps
from queue import SimpleQueue
from types import CoroutineType
from typing import Any, ParamSpec, TypeVar, cast, overload
from uuid import UUID

from ..engine.calling import resolve
from ..engine.journal import Entry
from ..engine.registry import Handler
from ..jobs import arguments
from ..values import codec
from ..values.errors import InvalidState, Snooze
from ..values.reporting import current_call, report
from . import operations, races
from .execution import Execution, Suspended
from .operations import Decision, Operation

P = ParamSpec("P")
R = TypeVar("R")
T = TypeVar("T")
F = TypeVar("F", bound=Callable[..., Any])

Duration = float | timedelta
Fields = Mapping[str, Any] | Sequence[str] | None

_SETTLING_STEPS = 8


def run_function(handler: Handler, state: dict[str, Any], execution: Execution) -> Any:
    """Call a durable function from its start, and return its result as a JSON value."""
    is_async = any(map(inspect.iscoroutinefunction, (handler.function, inspect.unwrap(handler.function))))
    run = (AsyncRun if is_async else Run)(execution)
    for warning in races.warnings(handler) if is_async else ():
        report(warning)
    try:
        returned = handler.function(run, **arguments.from_payload(handler, state))
        returned = resolve(run._until_end(returned) if isinstance(run, AsyncRun) else returned)
    except Snooze:
        raise InvalidState("A durable function cannot raise Snooze. Use run.sleep.") from None
    if isinstance(run, AsyncRun):
        current_call.set(execution.current)  # Its operations have set that only within its task.
        run._report_unawaited(handler.name)
    return codec.normalize(arguments.dump_result(handler, returned), what="result")


class _Base:
    def __init__(self, execution: Execution) -> None:
        self._execution = execution
        self.id: int = execution.current.workflow_id
        """The run's id."""


class Run(_Base):
    """Each method is journalled. When the function runs again, it gives what it gave the first time."""

    @overload
    def call(self, job: Callable[P, Coroutine[Any, Any, R]], /, *args: P.args, **kwargs: P.kwargs) -> R: ...
    @overload
    def call(self, job: Callable[P, R], /, *args: P.args, **kwargs: P.kwargs) -> R: ...
    def call(self, job: Any, /, *args: Any, **kwargs: Any) -> Any:
        """The result of a job or a durable function. Raises `CallFailed` once that is out of attempts."""
        return self._do(operations.call(job, args, kwargs))

    @overload
    def map(self, job: Callable[..., Coroutine[Any, Any, R]], items: Iterable[Any], /, **kwargs: Any) -> list[R]: ...
    @overload
    def map(self, job: Callable[..., R], items: Iterable[Any], /, **kwargs: Any) -> list[R]: ...
    def map(self, job: Any, items: Iterable[Any], /, **kwargs: Any) -> list[Any]:
        """`job(item, **kwargs)` for each item, on all workers. Once all have ended, the first failure raises."""
        return self._do(operations.call_each(job, items, kwargs))

    def sleep(self, seconds: Duration) -> None:
        """Go on after this long, and hold no worker meanwhile."""
        return self._do(operations.sleep(seconds))

    def wait_for_signal(self, name: str, *, expires_in: Duration | None = None) -> Any:
        """The data of the oldest unused signal of this name. Raises `WaitExpired` if none comes in time."""
        return self._do(operations.wait_for_signal(name, expires_in))

    def wait_for_decision(
        self, *, title: str | None = None, show: Any = None, expires_in: Duration | None = None
    ) -> Decision:
        """Ask a person for a yes or a no about `show`. Raises `WaitExpired` if nobody answers in time."""
        return self._do(operations.wait_for_decision(title, show, expires_in))

    def wait_for_input(
        self, *, title: str | None = None, show: Any = None, fields: Fields = None, expires_in: Duration | None = None
    ) -> Any:
        """Ask a person for data. Raises `WaitExpired` if nobody answers in time."""
        return self._do(operations.wait_for_input(title, show, fields, expires_in))

    def now(self) -> datetime:
        """The time in UTC, in whole seconds."""
        return self._do(operations.now())

    def uuid(self) -> UUID:
        """A random UUID."""
        return self._do(operations.random_uuid())

    def _do(self, operation: Operation[T]) -> T:
        execution = self._execution
        if threading.current_thread() is not execution.thread:
            raise InvalidState("Only the function's own thread may use `run`. For calls side by side, use run.map.")
        replies: SimpleQueue[Sequence[Entry] | None] = SimpleQueue()
        execution.ask(operation.request, replies.put)
        if (entries := replies.get()) is None:
            raise Suspended
        current_call.set(execution.current)
        return operation.finish(entries)


def _noted(method: F) -> F:
    """Have the run keep each coroutine of this method until it has been awaited."""

    @wraps(method)
    def note(self: "AsyncRun", /, *args: Any, **kwargs: Any) -> Any:
        coroutine = method(self, *args, **kwargs)
        self._unawaited.append(coroutine)
        return coroutine

    return cast(F, note)


class AsyncRun(_Base):
    """`Run`, for an `async def`. Operations that are awaited together take place one after another."""

    def __init__(self, execution: Execution) -> None:
        import asyncio  # Only programs with async code pay for importing it.

        super().__init__(execution)
        self._one_at_a_time = asyncio.Lock()
        self._unawaited: deque[CoroutineType[Any, Any, Any]] = deque()
        self._has_ended = self._has_failed = False
        self._first_left: str | None = None
        """The name of the first operation that had not taken place at the function's end."""

    @overload
    async def call(self, job: Callable[P, Awaitable[R]], /, *args: P.args, **kwargs: P.kwargs) -> R: ...
    @overload
    async def call(self, job: Callable[P, R], /, *args: P.args, **kwargs: P.kwargs) -> R: ...
    @_noted
    async def call(self, job: Any, /, *args: Any, **kwargs: Any) -> Any:
        return await self._do(operations.call(job, args, kwargs))

    @overload
    async def map(self, job: Callable[..., Awaitable[R]], items: Iterable[Any], /, **kwargs: Any) -> list[R]: ...
    @overload
    async def map(self, job: Callable[..., R], items: Iterable[Any], /, **kwargs: Any) -> list[R]: ...
    @_noted
    async def map(self, job: Any, items: Iterable[Any], /, **kwargs: Any) -> list[Any]:
        return await self._do(operations.call_each(job, items, kwargs))

    @_noted
    async def sleep(self, seconds: Duration) -> None:
        return await self._do(operations.sleep(seconds))

    @_noted
    async def wait_for_signal(self, name: str, *, expires_in: Duration | None = None) -> Any:
        return await self._do(operations.wait_for_signal(name, expires_in))

    @_noted
    async def wait_for_decision(
        self, *, title: str | None = None, show: Any = None, expires_in: Duration | None = None
    ) -> Decision:
        return await self._do(operations.wait_for_decision(title, show, expires_in))

    @_noted
    async def wait_for_input(
        self, *, title: str | None = None, show: Any = None, fields: Fields = None, expires_in: Duration | None = None
    ) -> Any:
        return await self._do(operations.wait_for_input(title, show, fields, expires_in))

    @_noted
    async def now(self) -> datetime:
        return await self._do(operations.now())

    @_noted
    async def uuid(self) -> UUID:
        return await self._do(operations.random_uuid())

    async def _do(self, operation: Operation[T]) -> T:
        import asyncio

        loop = asyncio.get_running_loop()
        replies: asyncio.Queue[Sequence[Entry] | None] = asyncio.Queue()
        async with self._one_at_a_time:
            # The function's other tasks line up first, so their order does not depend on how soon the answer comes.
            for _ in range(_SETTLING_STEPS):
                await asyncio.sleep(0)
            if self._has_ended:
                raise asyncio.CancelledError
            self._execution.ask(operation.request, lambda each: loop.call_soon_threadsafe(replies.put_nowait, each))
            if (entries := await replies.get()) is None:
                raise asyncio.CancelledError
        current_call.set(self._execution.current)
        self._forget_awaited()
        self._has_failed |= any(entry.error for entry in entries)
        return operation.finish(entries)

    async def _until_end(self, function: Any) -> Any:
        """Await the function. The tasks that it leaves behind take no more operations."""
        import asyncio

        try:
            returned = await function if inspect.isawaitable(function) else function
        finally:
            self._has_ended = True
        await asyncio.sleep(0)  # The tasks that it has cancelled end.
        # After a failure, `gather` leaves its other operations behind, although they were awaited.
        states = (inspect.CORO_CREATED,) if self._has_failed else (inspect.CORO_CREATED, inspect.CORO_SUSPENDED)
        self._first_left = next(
            (each.__name__ for each in self._unawaited if inspect.getcoroutinestate(each) in states), None
        )
        return returned

    def _forget_awaited(self) -> None:
        ended = inspect.CORO_RUNNING, inspect.CORO_CLOSED
        while self._unawaited and inspect.getcoroutinestate(self._unawaited[0]) in ended:
            self._unawaited.popleft()

    def _report_unawaited(self, name: str) -> None:
        for each in self._unawaited:
            if inspect.getcoroutinestate(each) == inspect.CORO_CREATED:
                each.close()
        if self._first_left and not self._execution.is_closed:
            report(f"{name} has not awaited run.{self._first_left}(...), so that has not taken place. Add `await`.")
