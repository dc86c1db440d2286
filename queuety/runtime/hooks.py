"""Calls a function that has no job of its own: a guard, a compensation, a callback or another hook."""

import logging
import math
import threading
from collections.abc import Callable, Mapping
from contextlib import nullcontext, suppress
from contextvars import copy_context
from datetime import timedelta
from functools import partial
from queue import SimpleQueue
from typing import Any, NamedTuple

from ..engine import accounts, mistakes
from ..engine.invoke import Call, Result, invoke, on_timeout
from ..engine.meter import DoesNotFit
from ..engine.offloading import call_off_loop
from ..engine.registry import Handler
from ..engine.suspension import can_suspend
from ..engine.timeouts import Interrupted, interruptible
from ..jobs.attempt import Attempt
from ..values import clock
from ..values.errors import DatabaseUnavailable, Snooze
from ..values.failure import Failure
from ..values.lease import Lease
from ..values.rows import Job, Task
from ..values.spending import TASK_IDS, BudgetRefusal
from . import payers
from .core import Runtime, Unit
from .current import Current

log = logging.getLogger("queuety")

_WAIT_SECONDS = 1
_LOOK_AGAIN = timedelta(minutes=10)
"""For a postponed hook, in case its budget was raised while its task was still held."""


class Postponed(Snooze):
    """A hook does not fit its budget. Raising that makes its task due at once."""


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
    charge_to: str | None = None


def call(
    runtime: Runtime, hook: Handler, subject: Subject, *args: Any, encode: Callable[[Any], Any] | None = None
) -> Result:
    """For a hook whose answer is awaited, so that one which does not fit its budget fails."""
    result = _call(runtime, Call.of(hook, *args, encode=encode), hook, subject)
    if result.failure and isinstance(result.failure.error, DoesNotFit):
        return Result(failure=Failure.of(accounts.error(*result.failure.error.shortfall[1:])))
    return result


def call_once(runtime: Runtime, task: Task, hook: Handler, subject: Subject, *args: Any) -> Failure | None:
    """A hook's error is only logged. Its task runs again if it snoozed, did not fit, or the database let it down."""
    failure = _call(runtime, Call.of(hook, *args), hook, subject).failure
    if failure and isinstance(failure.error, DoesNotFit):
        if failure.error.shortfall.action is accounts.OnShortfall.WAIT:
            raise Snooze(_WAIT_SECONDS)
        runtime.registry.warned.warn(f"The hook {hook.name} of {subject.label} waits. {failure.message}")
        raise runtime.transact(partial(_postpone, task, subject, failure.error.shortfall))
    if failure and isinstance(failure.error, (DatabaseUnavailable, Snooze)):
        raise failure.error
    if failure:
        log.error("The hook %s of %s failed", hook.name, subject.label, exc_info=failure.error)
    return failure


def _postpone(task: Task, subject: Subject, lack: accounts.Shortfall, unit: Unit) -> Postponed:
    unit.accounts.lock([lack.account])  # It may have no row yet.
    review, about = accounts.next_review(unit.now), (subject.workflow_id, lack.account.key, lack.unit, lack.need)
    unit.accounts.refusals.append(BudgetRefusal(TASK_IDS + task.id, *about, review + _LOOK_AGAIN))
    return Postponed(min(review - unit.now, _LOOK_AGAIN).total_seconds())


def _call(runtime: Runtime, own: Call, hook: Handler, subject: Subject) -> Result:
    attempt = _attempt(runtime, hook, subject)
    current = _CurrentHook(runtime, attempt, hook, subject)
    if attempt.payers and hook.is_known_to_spend:
        own = current._spender.metered(own)
    own = own._replace(keeps_traceback=True)
    timeout = hook.options.timeout or runtime.settings.max_execution_time or math.inf
    work = partial(invoke, own, runtime.registry, current, timeout, subject.trace_parent)
    renew = partial(runtime.transact, lambda unit: unit.accounts.renew(attempt.meters))
    with runtime.keeper.keeping(renew) if hook.reserve else nullcontext():
        if clock.on_delay.get(None) or can_suspend():  # In a worker, or on an event loop.
            result = call_off_loop(_on_own_thread, work)
        else:
            with interruptible():
                result = work()

    def settle(unit: Unit) -> None:
        mistakes.keep(unit.runs.lock(subject.workflow_id), attempt.mistakes)
        current._spender.settle(unit, result)

    if any(each.accounts for each in attempt.meters):
        runtime.transact(settle)
    return result


def _attempt(runtime: Runtime, hook: Handler, subject: Subject) -> Attempt:
    """One that has no row, and that is charged to what the subject is."""
    ids = subject.workflow_id, None, subject.batch_id
    job = Job(subject.job_id, subject.queue, hook.name, 1, 1, *ids, None, None, 0, "[]", None)
    attempt: Attempt = Attempt(runtime.context(), job)
    attempt.lease, attempt.label = Lease.new(shared=False), hook.name
    attempt.payers = tuple(map(accounts.of_budget, filter(None, {hook.options.charge_to, subject.charge_to})))
    if (run_id := subject.workflow_id) and (hook.is_known_to_spend or attempt.payers):
        runtime.read(lambda unit: payers.attach(unit, [attempt], unit.runs.peek([run_id])))
    return attempt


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
    def __init__(self, runtime: Runtime, attempt: Attempt, hook: Handler, subject: Subject) -> None:
        super().__init__(runtime, attempt, hook)
        self._subject, self._spender.is_leased = subject, False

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
