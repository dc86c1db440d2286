"""One go at one job. Each kind of job is a subclass, and the worker knows only this interface.

A worker claims a job and `load`s its attempt, `run`s it on a thread outside any transaction, and has it
`record` the result in a transaction that holds the row's lock and has checked the lease.
"""

import math
import sys
from collections.abc import Callable, Iterable, Sequence
from datetime import timedelta
from functools import lru_cache, partial
from typing import Any, Self, TypeVar

from .. import store
from ..runtime.calling import Interrupted
from ..runtime.core import Runtime
from ..runtime.registry import Handler
from ..runtime.tracing import TRACE_KEY
from ..runtime.unit import Unit
from ..values import clock, limits, phpjson, stored_options
from ..values.errors import DoNotRetry, InvalidArgument, Snooze
from ..values.failure import Failure
from ..values.lease import Heartbeat, Lease
from ..values.options import NO_OPTIONS
from ..values.rows import Job, Log
from . import backoff
from .current import Current, in_hand
from .dispatch import RUNTIME_KEY
from .results import COMPLETED, Outcome, Result, Verdict
from .webhooks import Outbox

T = TypeVar("T")


class Attempt:
    is_ours = True
    """False if this worker must leave the job to others."""
    is_ready = True
    """False if the job must not start just now."""
    is_obsolete = False
    """The job's batch was cancelled or its run has moved on, so the handler is not called."""
    always_ends_its_lease = False
    """`record` lists an update of the job's row for every result, and flushes nothing."""
    weight = 0
    """About how many bytes the attempt holds on to, beyond its payload."""
    lease: Lease
    """Set by the claim."""
    announced = False
    encore: Callable[[], Any] | None = None
    """More of the user's code that `succeed` has asked for, run in place of `call`."""

    def __init__(self, runtime: Runtime, job: Job) -> None:
        self.runtime = runtime
        self.job = job
        self.heartbeat = Heartbeat.read(job.heartbeat_data)
        self.trace: dict[str, Any] = {}
        """What the handler wants in its event row: `input`, `output`, `context`, `artifacts` and `chunks`."""
        self.problem: str | None = None
        """Why the job cannot run at all. It is then buried with this cause."""
        try:
            self.payload = phpjson.as_map(phpjson.decode(job.payload, what="job's payload", finite=True))
        except InvalidArgument as error:
            self.payload, self.problem = {}, str(error)
        block = self.payload.pop(RUNTIME_KEY, None)
        self._stored = stored_options.of_runtime_block(block)
        self.trace_parent = block.get(TRACE_KEY) if type(block) is dict else None
        self.use(runtime.registry.get(job.handler))

    def use(self, handler: Handler | None) -> None:
        """Run this handler, with the options that it declares."""
        self.handler, runtime, job, stored = handler, self.runtime, self.job, self._stored
        declared = handler.options if handler else NO_OPTIONS
        self.max_attempts = stored.max_attempts or declared.max_attempts or job.max_attempts
        self.backoff = stored.backoff or declared.backoff or runtime.settings.retry_backoff
        self.timeout: float = stored.timeout or declared.timeout or runtime.settings.max_execution_time or math.inf
        self.rate_limit = stored.rate_limit or declared.rate_limit

    # What a kind of job defines.

    @classmethod
    def handlers(cls, runtime: Runtime) -> Iterable[str]:
        """The values of `jobs.handler` that this process may be able to run."""
        raise NotImplementedError

    @classmethod
    def owns(cls, job: Job) -> bool:
        """Whether a row is of this kind, whether or not this process has its handler."""
        raise NotImplementedError

    @classmethod
    def load(cls, unit: Unit, jobs: Sequence[Job]) -> Sequence[Self]:
        """Attempts for these rows, with whatever else they need to read. Takes no locks."""
        return [cls(unit.runtime, job) for job in jobs]

    @classmethod
    def lock(cls, unit: Unit, jobs: Sequence[Job]) -> None:
        """Lock what these jobs belong to. That always comes before their own rows."""

    def call(self) -> Any:
        """Run the user's code, and return its output."""
        raise NotImplementedError

    def succeed(self, unit: Unit, result: Result) -> Verdict:
        """List the changes that an output leads to."""
        self.complete(unit, result)
        return COMPLETED

    def note_failure(self, unit: Unit, result: Result, failure: Failure) -> None:
        """List what a failed attempt leaves, beyond its log rows."""

    def give_up(self, unit: Unit, failure: Failure) -> None:
        """List what follows from the job's burial."""

    def revive(self, unit: Unit) -> None:
        """An operator retries the buried job: undo `give_up`, or refuse before listing anything."""

    def missing_hooks(self, unit: Unit) -> list[str]:
        """The hooks that `give_up` would call for, and that this process does not have."""
        return []

    def is_wanted(self, unit: Unit) -> bool:
        """Whether the running attempt's result still matters."""
        return store.claims.is_leased(unit.tx, self.job.id, self.lease.token)

    def context(self) -> Current:
        return Current(self)

    # What all kinds share.

    @property
    def is_last(self) -> bool:
        return self.job.attempts >= self.max_attempts

    def run(self) -> Result:
        began = clock.monotonic()
        current = self.context()
        token = in_hand.set(current)
        try:
            if self.problem:
                raise DoNotRetry(self.problem)
            call = self.encore or self.call
            if self.encore is None and not self.is_obsolete:
                own = self.handler.middleware if self.handler else ()
                for middleware in reversed((*self.runtime.registry.middleware, *own)):
                    call = partial(middleware, current, call)
            if tracer := self.runtime.registry.tracer:
                call = partial(tracer.around, current, self.trace_parent, call)
            return Result(call(), None, clock.monotonic() - began)
        except (Interrupted, KeyboardInterrupt):
            raise
        except BaseException as error:
            return Result(None, Failure.of(error), clock.monotonic() - began)
        finally:
            in_hand.reset(token)

    def announce(self, unit: Unit) -> None:
        """List the rows that say that the attempt has started."""
        self.log(unit, "started", attempt=self.job.attempts)

    def record(self, unit: Unit, result: Result) -> Verdict:
        if result.failure is None:
            return self.succeed(unit, result)
        if isinstance(snooze := result.failure.error, Snooze):
            self.hand_back(unit, delay=math.ceil(min(snooze.seconds, limits.SECONDS)))
            return Verdict(Outcome.SNOOZED)
        return self.fail(unit, result, result.failure)

    def complete(self, unit: Unit, result: Result, *, log: bool = True) -> None:
        self._end(unit, {"status": "completed", "completed_at": unit.now})
        if log:
            self.log_completed(unit, result)

    def log_completed(self, unit: Unit, result: Result) -> None:
        attempt = None if self.job.workflow_id else self.job.attempts
        self.log(
            unit,
            "completed",
            attempt=attempt,
            duration_ms=result.duration_ms,
            memory_peak_kb=_peak_kb(unit.now),
        )

    def fail(self, unit: Unit, result: Result, failure: Failure) -> Verdict:
        self.note_failure(unit, result, failure)
        details: dict[str, Any] = {
            "attempt": self.job.attempts,
            "duration_ms": result.duration_ms,
            "error_message": failure.message,
            "error_class": failure.error_class,
            "error_trace": failure.trace,
        }
        if failure.final or self.is_last:
            self.bury(unit, failure.message)
            self.log(unit, "buried", **details)
            self.notify(unit, "job.buried", error_message=failure.message)
            self.give_up(unit, failure)
            return Verdict(Outcome.BURIED, failure)
        self.log(unit, "failed", **details)
        self.notify(unit, "job.failed", attempt=self.job.attempts, error_message=failure.message)
        self._retry(unit, backoff.seconds(self.backoff, self.job.attempts))
        return Verdict(Outcome.RETRIED, failure)

    def abandon(self, unit: Unit, failure: Failure, *, wait: bool) -> None:
        """Count as failed an attempt whose worker has gone. With `wait`, the usual backoff applies."""
        if self.is_last:
            self.bury(unit, failure.message)
            self.log(unit, "buried", error_message=failure.message)
            self.notify(unit, "job.buried", error_message=failure.message)
            self.give_up(unit, failure)
        else:
            self._retry(unit, backoff.seconds(self.backoff, self.job.attempts) if wait else 0)

    def bury(self, unit: Unit, message: str) -> None:
        self._end(unit, {"status": "buried", "failed_at": unit.now, "error_message": message})

    def hand_back(self, unit: Unit, *, delay: int = 0) -> None:
        """Return the job to its queue without counting this attempt."""
        values = {"status": "pending", "reserved_at": None, "attempts": max(self.job.attempts - 1, 0)}
        self._end(unit, values | {"available_at": unit.now + timedelta(seconds=delay)} if delay else values)

    def log(self, unit: Unit, event: str, **details: Any) -> None:
        job = self.job
        unit.changes.logs.append(Log(event, job.handler, job.queue, job.id, job.workflow_id, job.step_index, **details))

    def notify(self, unit: Unit, event: str, **details: Any) -> None:
        unit.part(Outbox).send(event, job_id=self.job.id, handler=self.job.handler, queue=self.job.queue, **details)

    def add_trace(self, given: dict[str, Any]) -> None:
        for column, value in given.items():
            if not isinstance(value, (dict, list)):
                continue
            if column in ("input", "output"):
                self.trace[column] = value
            elif column == "context" and value:
                self.trace[column] = self.trace.get(column, {}) | phpjson.as_map(value)
            elif column in ("artifacts", "chunks") and value:
                self.trace[column] = self.trace.get(column, []) + phpjson.as_list(value)

    def announce_once(self, unit: Unit) -> None:
        if not self.announced:
            self.announce(unit)
            unit.on_commit.append(partial(setattr, self, "announced", True))

    def checkpoint(self, work: Callable[[Unit], T]) -> T:
        """From inside `call`: commit something if the lease still holds, and stop the handler if not."""

        def guarded(unit: Unit) -> T:
            self.lock(unit, [self.job])
            if not store.claims.leased(unit.tx, [self.job.id], self.lease.token):
                raise LeaseLost
            return work(unit)

        return self.runtime.transact(guarded)

    def renew(self, unit: Unit, others: Sequence[int] = ()) -> None:
        """Write the lease on this locked row, and on `others` that have the same lease, attempts and progress."""
        store.claims.reserve(unit.tx, [self.job.id, *others], self.job.attempts, self.lease_text(unit), unit.now)

    def lease_text(self, unit: Unit) -> str:
        expires = unit.tx.server_time() + unit.settings.lease_seconds
        return self.heartbeat.leased(self.lease, self.job.attempts, unit.now, expires)

    def _retry(self, unit: Unit, delay: int) -> None:
        due = unit.now + timedelta(seconds=delay)
        self._end(unit, {"status": "pending", "reserved_at": None, "error_message": None, "available_at": due})
        self.log(unit, "retried", attempt=self.job.attempts)

    def _end(self, unit: Unit, values: dict[str, Any]) -> None:
        values["heartbeat_data"] = self.heartbeat.released()
        unit.changes.job_updates[self.job.id] = values


class LeaseLost(BaseException):
    """The job was cancelled or given to another worker, so whatever this attempt does next is in vain."""


@lru_cache(maxsize=1)
def _peak_kb(_second: object) -> int:
    """The process's peak memory, measured once a second."""
    if sys.platform == "win32":
        return 0
    import resource

    return resource.getrusage(resource.RUSAGE_SELF).ru_maxrss // (1024 if sys.platform == "darwin" else 1)
