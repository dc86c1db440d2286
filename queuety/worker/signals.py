"""The signals that stop a worker or a pool."""

import os
import signal
import threading
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from functools import partial
from typing import Any

STOP_SIGNALS = (signal.SIGTERM, signal.SIGINT)

_forking = threading.local()


def handle_stop_signals(react: Callable[[], None]) -> dict[signal.Signals, Any]:
    """Call `react` at each, and return the earlier handlers. Only the main thread may, so others do nothing."""
    on_signal = partial(_on_signal, os.getpid(), react)
    is_main = threading.current_thread() is threading.main_thread()
    return {number: signal.signal(number, on_signal) for number in STOP_SIGNALS if is_main}


@contextmanager
def on_stop_signals(react: Callable[[], None]) -> Iterator[None]:
    previous = handle_stop_signals(react)
    try:
        yield
    finally:
        for number, handler in previous.items():
            signal.signal(number, handler)


def _on_signal(pid: int, react: Callable[[], None], number: int, _frame: object) -> None:
    if os.getpid() != pid:  # A handler has forked, and its child has inherited this function.
        signal.signal(number, signal.SIG_DFL)
        os.kill(os.getpid(), number)
    react()


def _before_fork() -> None:
    """Python forgets a signal that its handler catches while a child starts, so block those that we handle."""
    handled = [number for number in STOP_SIGNALS if getattr(signal.getsignal(number), "func", None) is _on_signal]
    _forking.mask = signal.pthread_sigmask(signal.SIG_BLOCK, handled)


def _after_fork() -> None:
    signal.pthread_sigmask(signal.SIG_SETMASK, _forking.mask)


if hasattr(os, "register_at_fork"):
    os.register_at_fork(before=_before_fork, after_in_parent=_after_fork, after_in_child=_after_fork)
