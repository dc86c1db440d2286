"""Stops a call that outlasts its timeout. One thread watches the timers of all calls in the process."""

import ctypes
import os
import signal
import threading
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager

from ..values import clock

WAIT_STEP_SECONDS = 0.1
"""A thread waits in steps of this length, since it cannot be interrupted during one."""

_TICK_SECONDS = 0.03
_IDLE_TICKS = 100
_MOST_DELAY = 300
"""How much longer than its timeout a call may take because other handlers or the database held it up."""
_STALL_SECONDS = 1

# Ignored by default and used by next to nothing, unlike SIGALRM.
_SIGNAL = getattr(signal, "SIGURG", None)


class Interrupted(BaseException):
    """Raised inside a handler to stop it. `except Exception` does not swallow it."""


class Timer:
    """The time limit of one call on the calling thread."""

    delay = 0.0
    is_expired = False
    _was_stalled = False

    def __init__(self, seconds: float) -> None:
        self.seconds = seconds
        self.on_expiry: Callable[[], object] | None = None
        """Called from another thread, just before this one is interrupted."""
        self.thread_id = threading.get_ident()
        self.began = clock.monotonic()

    def __enter__(self) -> None:
        with _watch.lock:
            _watch.timers.add(self)
            _watch.thread_ids.add(self.thread_id)
            if _watch.thread is None:
                _watch.thread = threading.Thread(target=_watch.run, name="queuety-timeouts", daemon=True)
                _watch.thread.start()

    def __exit__(self, *_: object) -> None:
        with _watch.lock:
            _watch.timers.discard(self)
        if self.is_expired:
            self.withdraw()

    def interrupt(self) -> None:
        interrupt(self.thread_id)

    def withdraw(self) -> None:
        withdraw_interrupt(self.thread_id)

    def add_delay(self, seconds: float) -> None:
        self.delay = min(self.delay + seconds, _MOST_DELAY)

    def is_overdue(self, now: float, stall: float) -> bool:
        elapsed = now - self.began
        if elapsed - self.delay > self.seconds and stall > _STALL_SECONDS and not self._was_stalled:
            # A neighbour may have held the GIL. It may also have been this call, so that counts only once.
            self._was_stalled = True
            self.add_delay(min(stall, elapsed))
        return elapsed - self.delay > self.seconds


class _Watch:
    def __init__(self) -> None:
        self.reset()

    def reset(self) -> None:
        self.lock = threading.Lock()
        self.timers: set[Timer] = set()
        self.thread_ids: set[int] = set()
        """Of all that have had a timer since the last tick. One that held the GIL may be gone by the next."""
        self.thread: threading.Thread | None = None
        self.signalled_thread: int | None = None
        """The main thread, while a signal can interrupt it."""
        self.is_signal_pending = False

    def run(self) -> None:
        idle, before = 0, clock.monotonic()
        while True:
            time.sleep(_TICK_SECONDS)
            with self.lock:
                now = clock.monotonic()
                stall = now - before if len(self.thread_ids) > 1 else 0
                self.thread_ids = {timer.thread_id for timer in self.timers}
                for timer in [each for each in self.timers if each.is_overdue(now, stall)]:
                    self.timers.remove(timer)
                    timer.is_expired = True
                    if timer.on_expiry:
                        timer.on_expiry()
                    timer.interrupt()
                idle, before = 0 if self.timers else idle + 1, now
                if idle > _IDLE_TICKS:
                    self.thread = None
                    return


_watch = _Watch()
if hasattr(os, "register_at_fork"):
    os.register_at_fork(after_in_child=_watch.reset)


def interrupt(thread_id: int) -> None:
    """Raise `Interrupted` in a thread: at once inside `interruptible`, else when it next runs Python code."""
    if _SIGNAL and thread_id == _watch.signalled_thread:
        _watch.is_signal_pending = True
        signal.pthread_kill(thread_id, _SIGNAL)
    else:
        ctypes.pythonapi.PyThreadState_SetAsyncExc(ctypes.c_ulong(thread_id), ctypes.py_object(Interrupted))


def withdraw_interrupt(thread_id: int) -> None:
    """An interruption that came just as a call returned must not land on what follows."""
    if thread_id == _watch.signalled_thread:
        _watch.is_signal_pending = False
    ctypes.pythonapi.PyThreadState_SetAsyncExc(ctypes.c_ulong(thread_id), None)


@contextmanager
def interruptible() -> Iterator[None]:
    """On the main thread, let `interrupt` end a blocking call too."""
    if _SIGNAL is None or threading.current_thread() is not threading.main_thread() or _watch.signalled_thread:
        yield
        return

    def on_signal(*_: object) -> None:
        if _watch.is_signal_pending:
            _watch.is_signal_pending = False
            raise Interrupted

    previous = signal.signal(_SIGNAL, on_signal)
    _watch.signalled_thread = threading.get_ident()
    try:
        yield
    finally:
        _watch.signalled_thread = None
        signal.signal(_SIGNAL, previous)
