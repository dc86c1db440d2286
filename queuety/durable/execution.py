"""A durable function in progress. It has a thread of its own, so that it can outlast the job that started it.

The two sides take turns: the function `ask`s, and the job's thread takes that with `next` and gives the `answer`.
"""

import threading
from collections.abc import Callable, Sequence
from contextvars import copy_context
from queue import Empty, SimpleQueue
from typing import Any

from ..engine import timeouts
from ..engine.journal import Entry
from ..values import clock
from ..values.errors import JobTimeout
from ..values.failure import Failure
from . import outcomes
from .requests import Raised, Request, Returned

_MOST_IGNORED = 1000

Reply = Callable[[Sequence[Entry] | None], object]
"""Takes a request's entries, or None if the function is to stop."""


class Suspended(BaseException):
    """Ends a durable function for now. It runs again from its start, so let this pass."""


class Execution:
    def __init__(self, function: Callable[["Execution"], Any]) -> None:
        self.position = 1
        """That of the first entry which the function has not had."""
        self.last: Entry | None = None
        self.current: Any = None
        """What `current()` gives the function after its next answer."""
        self.is_closed = False
        self.ignored = 0
        """How many requests it has made since it was closed."""
        self._inbox: SimpleQueue[tuple[Request | Returned | Raised, Reply]] = SimpleQueue()
        self._open: tuple[Request | Returned | Raised, Reply] | None = None
        self._newest: Reply = _ignore
        self._gone = threading.Event()
        self.thread = threading.Thread(
            target=copy_context().run, args=[self._run, function], name="queuety-durable", daemon=True
        )

    # The function's side.

    def ask(self, request: Request, reply: Reply) -> None:
        self._newest = reply
        if not self.is_closed:
            self._inbox.put((request, reply))
            return
        self.ignored += 1
        if self.swallows_suspension:
            self._gone.set()  # A reply that never comes is the only way left to stop it.
        else:
            reply(None)

    def _run(self, function: Callable[["Execution"], Any]) -> None:
        try:
            self._inbox.put((Returned(function(self)), _ignore))
        except BaseException as error:
            if not self.is_closed:
                cause = outcomes.cause_of(error, self.position - 1)
                self._inbox.put((Raised(Failure.of(error, final=True), cause, self.last), _ignore))
        finally:
            self._gone.set()

    # The job's side.

    @property
    def swallows_suspension(self) -> bool:
        return self.ignored > _MOST_IGNORED

    def next(self, timeout: float) -> Request | Returned | Raised:
        """What the function is waiting at, or how it has ended."""
        if self.thread.ident is None:
            self.thread.start()
        deadline = clock.monotonic() + timeout
        while self._open is None:
            try:
                self._open = self._inbox.get(timeout=timeouts.WAIT_STEP_SECONDS)
            except Empty:
                if clock.monotonic() > deadline:
                    raise JobTimeout(
                        f"The function's own code ran for over {timeout:g} s. Move slow work into a job, "
                        "and wait with run.sleep."
                    ) from None
        return self._open[0]

    def answer(self, entries: Sequence[Entry]) -> None:
        assert self._open is not None
        (_, reply), self._open = self._open, None
        self.position += len(entries)
        self.last = entries[-1] if entries else self.last
        reply(entries)

    def close(self, patience: float = 0) -> None:
        """Stop the function, and wait up to `patience` seconds for its `finally` blocks."""
        self.is_closed = True
        self._newest(None)
        if self._open is None and self.thread.ident and not self._gone.is_set():
            timeouts.interrupt(self.thread.ident)
        deadline = clock.monotonic() + patience
        while clock.monotonic() < deadline and not self._gone.wait(timeouts.WAIT_STEP_SECONDS):
            pass


def _ignore(_: object) -> None:
    pass
