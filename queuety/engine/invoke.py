"""Calls a user's function: a job, step, item, action, node, guard or hook. Every such call goes through `invoke`.

It runs on a thread, or in a task that it suspends wherever it would block.
"""

import math
from collections.abc import Callable
from contextvars import ContextVar, copy_context
from functools import partial
from typing import Any, NamedTuple

from ..values import clock
from ..values.errors import JobTimeout
from ..values.failure import Failure
from ..values.reporting import current_call
from . import middleware
from .registry import Handler, Registry
from .suspension import can_suspend
from .timeouts import Interrupted, Timer


class Result(NamedTuple):
    """What a call came to."""

    output: Any = None
    failure: Failure | None = None
    seconds: float = 0

    @property
    def duration_ms(self) -> int:
        return min(round(self.seconds * 1000), 2**32 - 1)


class Call(NamedTuple):
    handler: Handler | None
    """None for the engine's own work, which middleware does not see."""
    function: Callable[[], Any]
    encode: Callable[[Any], Any] | None = None
    """Turns what the function or a middleware returns into what is stored."""
    keeps_traceback: bool = False
    """For an error that is logged or raised at once. Otherwise its frames would keep the handler's locals alive."""

    @classmethod
    def of(cls, handler: Handler, *args: Any, encode: Callable[[Any], Any] | None = None) -> "Call":
        return cls(handler, partial(handler.call, *args), encode)


NO_CALL = Call(None, lambda: None)

on_timeout: ContextVar[Callable[[Result], object] | None] = ContextVar("queuety_on_timeout", default=None)
"""Where this is set, it gets the result of a call that runs out of time, and `invoke` raises `Interrupted`.

So a caller need not wait for a thread that is stuck in C.
"""


def invoke(call: Call, registry: Registry, current: Any, timeout: float, trace_parent: Any = None) -> Result:
    """Run a call in a context of its own, with `current()`, middleware, a span and a timeout."""
    function = call.function
    if call.handler and (chain := (*registry.middleware, *call.handler.middleware)):
        function = middleware.wrap(function, chain, current, call.handler.is_async)
    if registry.tracer:
        function = partial(registry.tracer.around, current, trace_parent, function)
    return copy_context().run(_run, function, call, current, timeout)


def _run(function: Callable[[], Any], call: Call, current: Any, timeout: float) -> Result:
    if call.handler and call.handler.is_async:
        _start_event_loop()
    current_call.set(current)
    report, outer_delay = on_timeout.get(), clock.on_delay.get(None)
    timer = _task_timer(timeout) if can_suspend() else Timer(timeout)
    if report:
        timer.on_expiry = lambda: report(_timed_out(timer))
    if outer_delay:
        clock.on_delay.set(partial(_delay, timer, outer_delay))
    try:
        if timeout == math.inf:
            output = function()
        else:
            with timer:
                output = function()
        if timer.is_expired:  # It caught the interruption, or returned just then.
            raise Interrupted
        return Result(call.encode(output) if call.encode else output, None, clock.monotonic() - timer.began)
    except BaseException as error:
        if timer.is_expired and report:
            raise Interrupted from None
        if timer.is_expired:
            return _timed_out(timer)
        if isinstance(error, (Interrupted, KeyboardInterrupt)):
            raise
        return Result(None, Failure.of(error, keep_traceback=call.keeps_traceback), clock.monotonic() - timer.began)
    finally:
        timer.on_expiry = None  # It refers to the timer.


def _start_event_loop() -> None:
    """Before the timer, since importing asyncio and making the loop are not the handler's doing."""
    from . import event_loop

    event_loop.start()


def _task_timer(timeout: float) -> Timer:
    from .async_calls import TaskTimer

    return TaskTimer(timeout)


def _delay(timer: Timer, outer: Callable[[float], None], seconds: float) -> None:
    timer.add_delay(seconds)
    outer(seconds)


def _timed_out(timer: Timer) -> Result:
    error = JobTimeout(f"The handler ran past its timeout of {timer.seconds:g} s. Raise timeout=, or do less.")
    return Result(None, Failure.of(error), clock.monotonic() - timer.began)
