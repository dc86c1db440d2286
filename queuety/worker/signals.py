"""The signals that stop a worker or a pool."""

import os
import signal
import threading
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from typing import Any

STOP_SIGNALS = (signal.SIGTERM, signal.SIGINT)


def heed_stop_signals(react: Callable[[], None]) -> dict[signal.Signals, Any]:
    """Call `react` at each, and return the earlier handlers. Only the main thread may, so others do nothing."""
    pid = os.getpid()

    def on_signal(number: int, _frame: object) -> None:
        if os.getpid() != pid:  # A handler has forked, and its child has inherited this function.
            signal.signal(number, signal.SIG_DFL)
            os.kill(os.getpid(), number)
        react()

    is_main = threading.current_thread() is threading.main_thread()
    return {number: signal.signal(number, on_signal) for number in STOP_SIGNALS if is_main}


@contextmanager
def on_stop_signals(react: Callable[[], None]) -> Iterator[None]:
    previous = heed_stop_signals(react)
    try:
        yield
    finally:
        for number, handler in previous.items():
            signal.signal(number, handler)
