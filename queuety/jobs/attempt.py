"""One attempt at one job, and the rules for ending it. Each kind of job is a subclass.

The rules get the job's owner as it was read under its lock: its run, batch or machine.
"""

import math
import sys
import typing
from datetime import timedelta
from enum import StrEnum
from functools import lru_cache, partial
from typing import TYPE_CHECKING, Any, Generic, NamedTuple

from ..compat import payloads
from ..compat.events import Trace
from ..engine import accounts
from ..engine.changes import Context, CountCall
from ..engine.invoke import Call, Result
from ..engine.meter import DoesNotFit, Meter
from ..engine.registry import Handler
from ..engine.retry import RetryPolicy
from ..values import limits, partitions
from ..values.errors import BudgetExceeded, InvalidArgument, Snooze
from ..values.failure import Failure
from ..values.lease import Heartbeat, Lease
from ..values.options import JobOptions
from ..values.rows import Job, Log
from ..values.spending import Account
from . import partition
from .dispatch import options_of

if TYPE_CHECKING:
    from typing_extensions import TypeVar

    Owner = TypeVar("Owner", default=Any)
else:
    Owner = typing.TypeVar("Owner")


class Outcome(StrEnum):
    COMPLETED = "completed"
    RETRIED = "retried"
    BURIED = "buried"
    SNOOZED = "snoozed"
    HANDED_BACK = "handed back"
    DISCARDED = "discarded"
    """The lease was lost, or the job's run has moved on."""
    UNFINISHED = "unfinished"
    """The attempt keeps its lease, and has a continuation to run."""


class Continuation(NamedTuple):
    """A second call in the same attempt, on values that were known only under the owner's lock."""

    call: Call
    given: Any
    first_result: Result


class Verdict(NamedTuple):
    """What recording a result came to."""

    outcome: Outcome
    failure: Failure | None = None
    continuation: Continuation | None = None


COMPLETED = Verdict(Outcome.COMPLETED)
DISCARDED = Verdict(Outcome.DISCARDED)


class Attempt(Generic[Owner]):
    is_ours = True
    """False if this worker must leave the job to others."""
    is_ready = True
    """False if the job must not start just now."""
    is_obsolete = False
    """The job's batch was cancelled or its owner has moved on, so the handler is not called."""
    may_check_lease_late = False
    """`record` does not rely on the lease, so that the check can wait for the update of the job's row."""
    weight = 0
    """About how many bytes the attempt holds on to, beyond its payload."""
    lease: Lease
    """Set by the claim."""
    announced = False
    continuation: Continuation | None = None
    label: str | None = None
    """The step that its spending is listed under."""
    has_cost_limit = False
    """Its cost counts towards a `max_cost_units`."""
    meter: Meter | None = None
    """What the claim has reserved for its handler."""
    defers_reports = False
    """It is expected to end within moments, so reports that its reservation covers are stored with its result."""
    reporting_seconds = 0.0
    """How long it has taken to store reports."""
    shortfall: accounts.Shortfall | None = None
    """What the claim found lacking, if that is the reason for the `refusal`."""
    refusal: BudgetExceeded | None = None
    """Why it can never fit its budget. It then fails with this, and its handler is not called."""
    is_regrouped = False
    """Its group or limit differs from the row's, since whoever queued it did not know of its partition."""

    def __init__(self, ctx: Context, job: Job) -> None:
        self.job = job
        self.heartbeat = Heartbeat.read(job.heartbeat_data)
        self.trace = Trace()
        self.meters: list[Meter] = []
        """All that is to be settled when it ends."""
        self.mistakes: list[str] = []
        """Those reported during its calls, for its run's warnings."""
        self.payload, self._given, self.trace_parent, self.problem = payloads.read(job.payload)
        """A `problem` is why the job cannot run at all. It is then buried with this cause."""
        self.use(ctx, ctx.registry.get(job.handler))

    def use(self, ctx: Context, handler: Handler | None) -> None:
        """Run this handler, with the options that it declares."""
        given, declared = self._given, handler.options if handler else options_of(ctx, self.job.handler)
        self.handler = handler
        self.max_attempts = given.max_attempts or declared.max_attempts or self.job.max_attempts
        self.backoff = given.backoff or declared.backoff or ctx.settings.retry_backoff
        self.timeout: float = given.timeout or declared.timeout or ctx.settings.max_execution_time or math.inf
        self.rate_limit = given.rate_limit or declared.rate_limit
        budget = given.charge_to or declared.charge_to
        self.payers: tuple[Account, ...] = (accounts.of_budget(budget),) if budget else ()
        """The accounts of its named budgets, of its run and of the runs above that. Empty if nothing limits it."""

    def join_partition(self, options: JobOptions, *sources: Any) -> None:
        """Apply the partition that `options` have, unless the row has one. `sources` are as for `group_of`."""
        job = self.job
        group, limit = job.concurrency_group, job.concurrency_limit or options.concurrency_limit
        if partitions.is_debounce(group):
            group, limit = None, options.concurrency_limit
        if not partitions.scope_of(group):
            scope = options.concurrency_group if group is None or partitions.is_partition(group) else group
            try:
                group = partition.group_of(
                    job.handler, self.handler, options._replace(concurrency_group=scope), *sources
                )
            except InvalidArgument as error:
                self.problem, self.rate_limit = self.problem or str(error), None
                return
        self.is_regrouped = (group, limit) != (job.concurrency_group, job.concurrency_limit)
        job.concurrency_group, job.concurrency_limit = group, limit

    # What a kind of job defines.

    def call(self) -> Call | None:
        """The user's code to run, if there is any."""
        raise NotImplementedError

    def succeed(self, ctx: Context, owner: Owner, result: Result) -> Verdict:
        """List the changes that an output leads to."""
        raise NotImplementedError

    def note_failure(self, ctx: Context, owner: Owner, result: Result | None, failure: Failure) -> None:
        """List what a failed attempt leaves, beyond its log rows."""

    def give_up(self, ctx: Context, owner: Owner, failure: Failure) -> None:
        """List what follows from the job's burial."""

    def revive(self, ctx: Context, owner: Owner) -> None:
        """An operator retries the buried job: undo `give_up`, or refuse before listing anything."""

    def missing_hooks(self, ctx: Context, owner: Owner) -> list[str]:
        """The hooks that `give_up` would call for, and that this process does not have."""
        return []

    # What all kinds share.

    @property
    def is_last(self) -> bool:
        return self.job.attempts >= self.max_attempts

    @property
    def is_paid(self) -> bool:
        return self.handler is not None and self.handler.is_paid

    @property
    def rate_line(self) -> str | None:
        """What its calls are counted under, if its rate limit is that of a partition."""
        group = self.job.concurrency_group
        if self.rate_limit and group and partitions.scope_of(group):
            return partitions.digest(self.job.handler, group)
        return None

    def accounts(self, step: str | None) -> tuple[Account, ...]:
        """Those that a call of this attempt is charged to."""
        run_id = self.job.workflow_id
        return (*self.payers, accounts.of_step(run_id, step)) if self.payers and run_id and step else self.payers

    def announce(self, ctx: Context) -> None:
        """List the rows that say that the attempt has started."""
        self.log(ctx, "started", attempt=self.job.attempts)

    def announce_once(self, ctx: Context) -> None:
        if not self.announced:
            self.announce(ctx)
            ctx.on_commit.append(partial(setattr, self, "announced", True))

    def record(self, ctx: Context, owner: Owner, result: Result) -> Verdict:
        if result.failure is None:
            return self.succeed(ctx, owner, result)
        if isinstance(snooze := result.failure.error, Snooze):
            self.hand_back(ctx, delay=math.ceil(min(snooze.seconds, limits.SECONDS)))
            return Verdict(Outcome.SNOOZED)
        return self.fail(ctx, owner, result, result.failure)

    def complete(self, ctx: Context, result: Result, *, log: bool = True) -> None:
        self._release(ctx, {"status": "completed", "completed_at": ctx.now})
        if log:
            self.log_completed(ctx, result)

    def log_completed(self, ctx: Context, result: Result) -> None:
        attempt = None if self.job.workflow_id else self.job.attempts
        self.log(ctx, "completed", attempt=attempt, duration_ms=result.duration_ms, memory_peak_kb=_peak_kb(ctx.now))
        if self.rate_limit and (line := self.rate_line):
            ctx.changes.writes.append(CountCall(line, self.rate_limit[1]))

    def fail(
        self, ctx: Context, owner: Owner, result: Result | None, failure: Failure, *, at_once: bool = False
    ) -> Verdict:
        """Retry or bury the job. There is no `result` if its worker died. `at_once` skips the backoff."""
        if isinstance(failure.error, DoesNotFit):
            self.heartbeat = self.heartbeat._replace(need=failure.error.need)
            return self.hand_back(ctx)
        attempt, message = self.job.attempts, failure.message
        self.note_failure(ctx, owner, result, failure)
        details: dict[str, Any] = {"error_message": message}
        if result:
            details |= {"attempt": attempt, "duration_ms": result.duration_ms}
            details |= {"error_class": failure.error_class, "error_trace": failure.trace}
        delay = RetryPolicy(self.max_attempts, self.backoff).delay(attempt, final=failure.final)
        if delay is None:
            self.bury(ctx, message)
            self.log(ctx, "buried", **details)
            self.notify(ctx, "job.buried", error_message=message)
            self.give_up(ctx, owner, failure)
            return Verdict(Outcome.BURIED, failure)
        if result:
            self.log(ctx, "failed", **details)
            self.notify(ctx, "job.failed", attempt=attempt, error_message=message)
        due = ctx.now if at_once else ctx.now + timedelta(seconds=delay)
        self._release(ctx, {"status": "pending", "reserved_at": None, "error_message": None, "available_at": due})
        self.log(ctx, "retried", attempt=attempt)
        return Verdict(Outcome.RETRIED, failure)

    def bury(self, ctx: Context, message: str, **columns: Any) -> None:
        ctx.changes.bury(self.job.id, message, ctx.now, heartbeat_data=self.heartbeat.released(), **columns)

    def hand_back(self, ctx: Context, *, delay: int = 0) -> Verdict:
        """Return the job to its queue without counting this attempt."""
        values = {"status": "pending", "reserved_at": None, "attempts": max(self.job.attempts - 1, 0)}
        self._release(ctx, values | {"available_at": ctx.now + timedelta(seconds=delay)} if delay else values)
        return Verdict(Outcome.HANDED_BACK)

    def log(self, ctx: Context, event: str, **details: Any) -> None:
        job = self.job
        ctx.changes.logs.append(Log(event, job.handler, job.queue, job.id, job.workflow_id, job.step_index, **details))

    def notify(self, ctx: Context, event: str, **details: Any) -> None:
        job = self.job
        ctx.changes.webhooks.append((event, {"job_id": job.id, "handler": job.handler, "queue": job.queue, **details}))

    def _release(self, ctx: Context, values: dict[str, Any]) -> None:
        values["heartbeat_data"] = self.heartbeat.released()
        ctx.changes.job_updates[self.job.id] = values


@lru_cache(maxsize=1)
def _peak_kb(_second: object) -> int:
    """The process's peak memory, measured once a second."""
    if sys.platform == "win32":
        return 0
    import resource

    return resource.getrusage(resource.RUSAGE_SELF).ru_maxrss // (1024 if sys.platform == "darwin" else 1)
