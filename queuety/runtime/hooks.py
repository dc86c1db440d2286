"""Calls a function that has no job of its own: a guard, a compensation, a callback or another hook."""

import logging
import math
import threading
from collections.abc import Callable, Mapping
from contextlib import suppress
from contextvars import copy_context
from functools import partial
from queue import SimpleQueue
from typing import Any, NamedTuple

from ..engine.invoke import Call, Result, invoke, on_timeout
from ..engine.offloading import call_off_loop
from ..engine.registry import Handler
from ..engine.suspension import can_suspend
from ..engine.timeouts import Interrupted, interruptible
from ..jobs.attempt import Attempt
from ..values import clock
from ..values.errors import DatabaseUnavailable, Snooze
from ..values.failure import Failure
from ..values.rows import Job
from .core import Runtime
from .current import Current

log = logging.getLogger("queuety")


class Subject(NamedTuple):
    """What a hook is called for."""

    label: str
    """For the log, as in `batch #7`."""
    occasion: object = None
    """Tells apart the calls of one hook for one subject."""
    job_id: int = 0
    workflow_id: int | None = None
    batch_id: int | None = None
    machine_id: int | None = None
    queue: str = "default"
    trace_parent: Any = None


def call(
    runtime: Runtime, hook: Handler, subject: Subject, *args: Any, encode: Callable[[Any], Any] | None = None
) -> Result:
    timeout = hook.options.timeout or runtime.settings.max_execution_time or math.inf
    own = Call.of(hook, *args, encode=encode)._replace(keeps_traceback=True)
    work = partial(invoke, own, runtime.registry, _CurrentHook(runtime, hook, subject), timeout, subject.trace_parent)
    if clock.on_delay.get(None) or can_suspend():  # In a worker, or on an event loop.
        return call_off_loop(_on_own_thread, work)
    with interruptible():
        return work()


def call_once(runtime: Runtime, hook: Handler, subject: Subject, *args: Any) -> Failure | None:
    """For a task. A hook's error is only logged, unless it snoozed or the database let it down: then it runs again."""
    failure = call(runtime, hook, subject, *args).failure
    if failure and isinstance(failure.error, (DatabaseUnavailable, Snooze)):
        raise failure.error
    if failure:
        log.error("The hook %s of %s failed", hook.name, subject.label, exc_info=failure.error)
    return failure


def _on_own_thread(work: Callable[[], Result]) -> Result:
    """A hook that is stuck in C past its timeout then holds none of the worker's threads."""
    results: SimpleQueue[Result] = SimpleQueue()

    def run() -> None:
        on_timeout.set(results.put)
        try:
            with suppress(Interrupted):
                results.put(work())
        except BaseException as error:
            results.put(Result(failure=Failure.of(error)))

    name = f"{threading.current_thread().name}-hook"  # This tells the event loop when it is the one that waits.
    threading.Thread(target=copy_context().run, args=[run], name=name, daemon=True).start()
    return results.get()


class _CurrentHook(Current):
    def __init__(self, runtime: Runtime, hook: Handler, subject: Subject) -> None:
        ids = subject.workflow_id, None, subject.batch_id
        job = Job(subject.job_id, subject.queue, hook.name, 1, 1, *ids, None, None, 0, "[]", None)
        super().__init__(runtime, Attempt(runtime.context(), job), hook)
        self._subject = subject

    @property
    def machine_id(self) -> int | None:
        return self._subject.machine_id

    @property
    def cancelled(self) -> bool:
        return False

    def heartbeat(self, progress: Mapping[str, Any] | None = None) -> None:
        """A hook has no row to store its progress in."""

    def _identity(self) -> object:
        return "hook", self.handler, self._subject.label, self._subject.occasion
