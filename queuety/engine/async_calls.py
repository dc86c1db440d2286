"""The two ways to wait for an async handler: on a thread, or in the handler's own task."""

from collections.abc import Awaitable, Callable
from contextvars import Context
from queue import Empty, SimpleQueue
from typing import Any

from ..values import clock
from . import loop_tasks
from .event_loop import AsyncCall
from .suspension import suspend
from .timeouts import WAIT_STEP_SECONDS, Timer

Inbox = SimpleQueue[Callable[[], object] | None]
"""What a coroutine asks of the thread that waits for it, and None once it has ended."""


def wait_in_task(awaitable: Awaitable[Any], handler: str) -> Any:
    if call := loop_tasks.owner.get():
        call.name = handler  # A flow's task calls many.
    return suspend(awaitable)


def wait_on_thread(awaitable: Awaitable[Any], handler: str, context: Context, inbox: Inbox) -> Any:
    """Run it on the handlers' loop, and wait here. If this thread is interrupted, the call is cancelled."""
    report, reported, has_ended = clock.on_delay.get(lambda _: None), 0.0, False
    call = AsyncCall(lambda: awaitable, context, handler, lambda: inbox.put(None))
    try:
        while not has_ended:
            try:
                request = inbox.get(timeout=WAIT_STEP_SECONDS)
            except Empty:
                request = None
            else:
                has_ended = request is None
            if (delay := call.delay) > reported:
                report(delay - reported)
                reported = delay
            if request:
                request()
                reported = call.delay  # The loop did not hold up what ran here.
    except BaseException:
        call.cancel()
        call.loop.unblock()
        raise
    return call.result()


class TaskTimer(Timer):
    """The time limit of one call in the calling task. Time for which others block the loop does not count."""

    def __init__(self, seconds: float) -> None:
        super().__init__(seconds)
        self._call: AsyncCall = loop_tasks.owner.get()
        self._counted = self._call.delay

    def is_overdue(self, now: float, stall: float) -> bool:
        if not super().is_overdue(now, 0):
            return False
        delay = max(self._call.delay, self._counted)
        self.add_delay(delay - self._counted)
        self._counted = delay
        return super().is_overdue(now, 0)

    def interrupt(self) -> None:
        self._call.cancel()

    def withdraw(self) -> None:
        """The task ends with its call, so a late cancellation lands on nothing else."""
