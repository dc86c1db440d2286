"""One event loop for all async handlers, so that they can share clients and connection pools.

Every task on it belongs to the `AsyncCall` that spawned it. That tells whose code is running at any moment, so a
timeout interrupts only its own call, and one call cannot cancel another's tasks.
"""

import asyncio
import logging
import math
import os
import threading
import time
from collections.abc import Awaitable, Callable
from contextlib import suppress
from contextvars import Context
from functools import partial
from typing import Any

from ..values import clock
from . import blocking, loop_tasks
from .suspension import awaiting
from .timeouts import interrupt, withdraw_interrupt

log = logging.getLogger("queuety")

_TICK_SECONDS = 0.05
_IDLE_TICKS = 60
_RESPONSE_SECONDS = 0.25
REPLACE_AFTER_SECONDS = 10
"""How long new calls wait for a loop that is stuck in C. Clients that were made on one loop fail on the next."""
_THREAD_NAME = "queuety-async"


class AsyncCall:
    """One coroutine of the user's, running as a task. It needs no thread of its own."""

    def __init__(
        self, function: Callable[[], Awaitable[Any]], context: Context, name: str, on_end: Callable[[], object]
    ) -> None:
        self.name = name
        """The handler's."""
        self.is_running = True
        self.has_started = False
        self.step_seconds = 0.0
        """How long its own tasks have kept the loop."""
        self.lag_before = 0.0
        self._value: Any = None
        self._error: BaseException | None = None
        self._task: asyncio.Task[Any] | None = None
        self._given: tuple[Callable[[], Awaitable[Any]], Context] | None = function, context
        self._on_end = on_end
        if threading.current_thread().name.startswith(_THREAD_NAME):
            # An async handler has called back into Queuety, which now has an async hook to run.
            self.queue_on(_Loop())
            self.loop.retire()
        else:
            with _choosing:
                self.queue_on(_shared_loop())

    def queue_on(self, loop: "_Loop", delay: float = 0) -> None:
        self.loop = loop
        self.lag_before = loop.add(self) - delay
        loop.asyncio.call_soon_threadsafe(self._start, loop, context=Context())

    @property
    def delay(self) -> float:
        """How long code other than the call's own has blocked the loop since it began."""
        return self.loop.delay_of(self)

    def result(self) -> Any:
        try:
            if isinstance(self._error, (KeyboardInterrupt, asyncio.CancelledError)):
                # Signals reach the main thread only, so neither is a request to stop the caller.
                raise RuntimeError(f"The handler raised {type(self._error).__name__}.") from self._error
            if self._error is not None:
                raise self._error
            return self._value
        finally:
            self._value = self._error = None  # Tasks and timers that it leaves behind keep this object alive.

    def cancel(self) -> None:
        """Returns at once. If the call blocks the loop, it is interrupted a moment later."""
        self.is_running, self.loop.may_be_blocked = False, True
        with suppress(RuntimeError):  # A retired loop has closed.
            self.loop.asyncio.call_soon_threadsafe(lambda: self._task and self._task.cancel(), context=Context())

    def _start(self, loop: "_Loop") -> None:
        with _choosing:
            if self.loop is not loop or self._given is None:
                return
            (function, context), self._given, self.has_started = self._given, None, True
        context.run(loop_tasks.owner.set, self)
        coroutine = awaiting(function())
        self._task = context.run(loop_tasks.create, loop.step, loop.asyncio, coroutine, context=context)
        self._task.add_done_callback(self._end)
        if not self.is_running:
            self._task.cancel()

    def _end(self, task: "asyncio.Task[Any]") -> None:
        try:
            self._value = task.result()
        except BaseException as error:
            self._error = error if self.is_running else None
        self.is_running, self._task = False, None
        self.loop.calls.discard(self)
        self._on_end()


class _Loop:
    def __init__(self) -> None:
        self.asyncio = asyncio.new_event_loop()
        self.asyncio.set_task_factory(partial(loop_tasks.create, self.step))
        for name in ("shutdown_asyncgens", "shutdown_default_executor"):  # Other handlers are using both.
            setattr(self.asyncio, name, lambda *_, **__: asyncio.sleep(0))
        self.calls: set[AsyncCall] = set()
        self.may_be_blocked = False
        """A call has been cancelled since the watchdog last looked."""
        self._responsive = threading.Event()
        """Not set while code that could not be interrupted blocks the loop."""
        self._responsive.set()
        self._replace_at = math.inf
        self._is_retired = False
        self._is_watched = False
        self._lock = threading.Lock()
        self._stepping: AsyncCall | None = None
        self._step_began = 0.0
        self._was_interrupted = False
        self._past_lag, self._tick_due = 0.0, math.inf
        self._thread = threading.Thread(target=self._serve, name=_THREAD_NAME, daemon=True)
        self._thread.start()

    def delay_of(self, call: AsyncCall) -> float:
        with self._lock:
            now = clock.monotonic()
            own = call.step_seconds + (now - self._step_began if self._stepping is call else 0)
            return self._lag(now) - call.lag_before - own

    def add(self, call: AsyncCall) -> float:
        """Count a call in, and return the lag so far."""
        with self._lock:
            self.calls.add(call)
            if self._tick_due == math.inf:
                self._tick_due = clock.monotonic()
                self.asyncio.call_soon_threadsafe(self._tick, context=Context())
            if not self._is_watched:
                self._is_watched = True
                threading.Thread(target=self._watch, name="queuety-watchdog", daemon=True).start()
            return self._lag(clock.monotonic())

    def step(self, owner: AsyncCall | None, resume: Callable[..., Any], *args: Any) -> Any:
        try:
            self._step_began, self._stepping = clock.monotonic(), owner
            return resume(*args)
        finally:
            with self._lock:
                self._stepping, seconds = None, clock.monotonic() - self._step_began
                if self._was_interrupted:  # If that came just as the step ended, it must not land on the next.
                    self._was_interrupted = False
                    withdraw_interrupt(threading.get_ident())
                if owner:
                    owner.step_seconds += seconds
            if owner and seconds > blocking.STALL_SECONDS:
                blocking.warn(owner.name)

    def unblock(self) -> None:
        """If code whose call is over blocks the loop, interrupt it."""
        responsive, self.may_be_blocked = threading.Event(), False
        try:
            self.asyncio.call_soon_threadsafe(responsive.set)
        except RuntimeError:  # It has retired and closed.
            return
        if responsive.wait(_RESPONSE_SECONDS):
            return
        with self._lock:
            if self._stepping and self._stepping.is_running:
                return  # It has a timeout of its own.
            if self._stepping and self._thread.ident:
                self._stepping, self._was_interrupted = None, True
                interrupt(self._thread.ident)
            if self._responsive.is_set():
                self._replace_at, self._responsive = clock.monotonic() + REPLACE_AFTER_SECONDS, responsive

    def retire(self) -> None:
        """End once the calls in hand have."""
        self._is_retired = True
        with suppress(RuntimeError):
            self.asyncio.call_soon_threadsafe(self.asyncio.stop)

    def _lag(self, now: float) -> float:
        """For how long in all the loop has been blocked, which is how late its ticks have been."""
        return self._past_lag + max(0, now - self._tick_due)

    def _tick(self) -> None:
        with self._lock:
            now = clock.monotonic()
            self._past_lag = self._lag(now)
            self._tick_due = now + _TICK_SECONDS if self.calls else math.inf
            if self.calls:
                self.asyncio.call_later(_TICK_SECONDS, self._tick)
            elif self._is_retired:
                self.asyncio.stop()

    def _serve(self) -> None:
        while self.calls or not self._is_retired:
            try:
                self.asyncio.run_forever()  # Also returns when a handler calls `stop`.
            except (SystemExit, KeyboardInterrupt) as error:
                log.warning("A handler's task raised %r. The event loop goes on.", error)
        self.asyncio.close()

    def _watch(self) -> None:
        """The watchdog's thread, which does what a blocked loop cannot."""
        idle, sightings, last_step = 0, 0, 0.0
        while True:
            time.sleep(_TICK_SECONDS)
            with self._lock:
                blocker, step = self._stepping, self._step_began
                if (idle := 0 if self.calls else idle + 1) > _IDLE_TICKS:
                    self._is_watched = False
                    return
            # Counted in ticks, which do not come while the whole process stands still.
            sightings, last_step = sightings + 1 if step == last_step else 1, step
            if blocker and sightings == round(blocking.SECONDS / _TICK_SECONDS):
                blocking.warn(blocker.name, self._thread.ident)
            if self.may_be_blocked:
                self.unblock()
            if not self._responsive.is_set() and clock.monotonic() > self._replace_at:
                self._hand_over()

    def _hand_over(self) -> None:
        """Move the calls that wait to start to a new loop."""
        with _choosing:
            waiting = [call for call in self.calls.copy() if call.is_running and not call.has_started]
            if waiting and self in _shared:
                log.warning("A handler that timed out still blocks the event loop, so a new loop takes over.")
                _shared.pop().retire()
            for call in waiting:
                self.calls.discard(call)
                call.queue_on(_shared_loop(), call.delay)


def start() -> None:
    with _choosing:
        _shared_loop()


def _shared_loop() -> _Loop:
    if not _shared:
        _shared.append(_Loop())
    return _shared[0]


def _forget() -> None:
    global _choosing
    _choosing = threading.Lock()
    _shared.clear()


_choosing = threading.Lock()
_shared: list[_Loop] = []
if hasattr(os, "register_at_fork"):
    os.register_at_fork(after_in_child=_forget)
