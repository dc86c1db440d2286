"""The job of a durable function: answers its requests from the journal, and makes the calls that need no queue."""

from collections.abc import Callable
from contextlib import suppress
from functools import partial
from math import inf

from ... import store
from ...durable import calls, turns
from ...durable.execution import Execution
from ...durable.inline import InlineCalls
from ...durable.requests import AwaitSignal, Blocked, Calls, Raised, Remember, Request, Returned, Sleep, Stop, Yielded
from ...durable.run import run_function
from ...engine import journal
from ...engine.invoke import Result
from ...engine.journal import Entry
from ...engine.run import Run
from ...engine.suspension import suspending
from ...store.tx import Tx
from ...values import clock
from ...values.errors import DatabaseError, DatabaseUnavailable, DoNotRetry, InvalidArgument, Snooze
from ...values.failure import Failure
from ...values.reporting import current_call
from ...values.rows import Event
from ...workflows.attempt import StepAttempt
from ..core import Runtime
from .reader import JournalReader, mismatch

TURN_SECONDS = 1
"""After this long the function leaves a new job, so that other work gets its turn and the worker can stop."""
_WORK_PER_REPLAY = 10
"""A turn that had to replay lasts this many times as long as that took."""


def drive(runtime: Runtime, attempt: StepAttempt, run_inline: Callable[[StepAttempt], Result]) -> Stop | Result:
    """A `Result` is that of `attempt.inline`, which is then to be recorded in its place."""
    run = runtime.read(lambda unit: unit.runs.get(attempt.run_id))
    if run is None or not turns.is_current(run, attempt):
        return Yielded()
    assert attempt.handler is not None
    cache, key = runtime.caches.executions, (run.id, turns.get(run, "epoch"), attempt.handler)
    execution = cache.take(key) or Execution(partial(run_function, attempt.handler, attempt.state()))
    driver = _Driver(runtime, attempt, run, execution, run_inline)
    try:
        stop = driver.drive()
    except BaseException:
        execution.close()
        raise
    if isinstance(stop, (Returned, Raised)) or not cache.put(key, execution, runtime.keeper):
        execution.close(driver.timeout)
    if execution.swallows_suspension:
        raise DoNotRetry("The function goes on after it was told to stop. Catch Exception, not BaseException.")
    return stop


class _Driver:
    def __init__(
        self,
        runtime: Runtime,
        attempt: StepAttempt,
        run: Run,
        execution: Execution,
        run_inline: Callable[[StepAttempt], Result],
    ) -> None:
        self._runtime = runtime
        self._attempt = attempt
        self._run = run
        self._execution = execution
        self._run_inline = run_inline
        self._journal = JournalReader(runtime.db, run.id)
        self._inline = InlineCalls(runtime.context(), run, attempt)
        self._began = clock.monotonic()
        self._ends_at: float | None = None
        self.timeout = attempt.step.options.timeout or runtime.settings.max_execution_time or inf
        execution.current = current_call.get()

    def drive(self) -> Stop | Result:
        execution = self._execution
        while isinstance(request := execution.next(self.timeout), Request):
            first = execution.position
            if first + len(request.signatures) - 1 > journal.MAX_ENTRIES:
                raise DoNotRetry(
                    f"A run's journal holds at most {journal.MAX_ENTRIES:,} operations. "
                    "Split the work among durable functions that this one calls."
                )
            signatures = enumerate(request.signatures, first)
            found = [self._journal.match(position, each, request.older_digest) for position, each in signatures]
            if missing := [index for index, entry in enumerate(found) if entry is None]:
                outcome = self._perform(Blocked(request, first, missing))
                if not isinstance(outcome, Entry):
                    return outcome
                found = [outcome]
            elif isinstance(request, Sleep) and (until := _wakes_at(found[0])) > clock.unix(clock.now()):
                return Yielded(until)
            execution.answer([entry for entry in found if entry])
        return self._checked(request)

    def _checked(self, end: Returned | Raised) -> Returned | Raised:
        if isinstance(end, Raised):
            _raise_outage(end.failure)
        if unread := self._journal.first_from(self._execution.position):
            did = "returns" if isinstance(end, Returned) else f"raises {end.failure.message!r}"
            raise mismatch(unread, did)
        return end

    def _perform(self, blocked: Blocked) -> Entry | Stop | Result:
        """Carry out a request here and journal it, if that is possible."""
        request, now = blocked.request, clock.monotonic()
        if self._ends_at is None:
            self._ends_at = now + max(TURN_SECONDS, _WORK_PER_REPLAY * (now - self._began))
        if isinstance(request, Remember):
            entry = Entry(blocked.first, *request.signatures[0], result=request.value)
            return entry if now < self._ends_at and self._add(entry) else Yielded()
        if isinstance(request, AwaitSignal):
            self._attempt.wait = request.step
        if not isinstance(request, Calls):
            return blocked
        call = self._inline.attempt(request, blocked.first)
        # With `concurrency`, an async job goes through the queue to become a task, and frees this thread.
        if call is None or (suspending.get() and call.handler and call.handler.is_async):
            return blocked
        return self._call(call) if now < self._ends_at else Yielded()

    def _call(self, call: StepAttempt) -> Entry | Result:
        attempt = self._attempt
        attempt.inline = call
        if attempt.job.attempts > 1 or attempt.heartbeat.crashes:
            # The job's last holder died in this call, so the call takes over the attempts and goes back to the queue.
            return Result(None, Failure.of(Snooze(0)))
        result = self._run_inline(call)
        if result.failure:
            _raise_outage(result.failure)
            return result
        entry, event = calls.success(call, result)
        with suppress(DatabaseUnavailable):  # The worker keeps a result until the database takes it.
            if self._add(entry, event):
                attempt.inline = None
                return entry
        return result

    def _add(self, entry: Entry, *events: Event) -> bool:
        """False if the lease is lost, the run is paused, or the entry is too large."""

        def add(tx: Tx) -> None:
            store.journal.add_if_held(tx, entry, self._attempt.job.id, self._attempt.lease.token)
            store.history.add_events(tx, events, clock.now())

        try:
            self._runtime.db.write(add)
        except DatabaseUnavailable:
            raise
        except (DatabaseError, InvalidArgument):
            # An earlier try may have been stored although its answer was lost.
            return self._runtime.db.read(lambda tx: store.journal.page(tx, self._run.id, entry.position, 1)) == [entry]
        return True


def _raise_outage(failure: Failure) -> None:
    """The worker then hands the job back, and no attempt is lost."""
    if isinstance(failure.error, DatabaseUnavailable):
        raise failure.error


def _wakes_at(entry: Entry | None) -> int:
    return int((entry and entry.result) or 0)
