"""Runs an isolated app's work, and moves its clock."""

from contextlib import nullcontext
from datetime import UTC, datetime, timedelta
from functools import partial

from ..api.builder_base import total_seconds
from ..runtime.core import Unit
from ..store import agenda
from ..values import clock
from ..values.errors import InvalidState
from ..worker import kinds
from ..worker.limits import Limits, LimitUsage
from ..worker.recorder import Listener
from ..worker.worker import Worker
from .assertions import Assertions
from .errors import raising_first

_MOST_WAITS = 1000


class Sandbox(Assertions):
    """Made by `isolated()`. The clock is Queuety's, for the whole process; `datetime.now()` does not move."""

    @property
    def now(self) -> datetime:
        """The time as the app sees it."""
        return clock.now().replace(tzinfo=UTC)

    def advance(self, seconds: float | timedelta = 0, *, minutes: float = 0, hours: float = 0, days: float = 0) -> None:
        """Move the clock forward, and run nothing."""
        clock.advance(total_seconds(seconds, minutes, hours, days))

    def drain(self, *, raise_errors: bool = False) -> int:
        """Run all that is due, on every queue, and return the number of attempts made.

        With `raise_errors`, it then raises the first error of a handler or hook, even if the job will be retried.
        """
        __tracebackhide__ = True
        with raising_first(self.app._hub.registry) if raise_errors else nullcontext() as listener:
            return self._drain(listener)

    def _drain(self, listener: Listener | None) -> int:
        runtime = self.app._hub.worker_runtime
        read, attempts = runtime.db.read, 0
        served: list[str] = []
        # A job can dispatch to a queue that was empty until then.
        while queues := [name for name in dict.fromkeys(["default", *read(agenda.open_queues)]) if name not in served]:
            served += queues
            attempts += Worker(runtime, served, on_result=listener, handle_signals=False).flush()
        return attempts

    def run_for(
        self,
        seconds: float | timedelta = 0,
        *,
        minutes: float = 0,
        hours: float = 0,
        days: float = 0,
        raise_errors: bool = False,
    ) -> int:
        """Let time pass as if a worker were running: whatever waits for a time comes in its order."""
        end = clock.precise() + timedelta(seconds=total_seconds(seconds, minutes, hours, days))
        attempts = 0
        while True:
            began = clock.precise()
            self.app.schedules.run()
            attempts += self.drain(raise_errors=raise_errors)
            if began >= end:
                return attempts
            _move_to(min(self._next(began, schedules=True) or end, end))

    def run_to_end(self, *, raise_errors: bool = False) -> int:
        """Drain, and skip ahead until no job has a time to wait for. Schedules do not tick."""
        attempts = 0
        for _ in range(_MOST_WAITS):
            began = clock.precise()
            attempts += self.drain(raise_errors=raise_errors)
            if not self.app._hub.runtime.read(partial(_job_waits, after=began)):
                return attempts
            _move_to(self._next(began, schedules=False) or began)
        raise InvalidState(f"The work has not ended after {_MOST_WAITS} waits. If it never does, use run_for().")

    def _next(self, after: datetime, *, schedules: bool) -> datetime | None:
        def first(unit: Unit) -> datetime | None:
            moments = agenda.next_moment(unit.tx, after, schedules=schedules), _rate_frees(unit, after)
            return min(filter(None, moments), default=None)

        return self.app._hub.runtime.read(first)


def _job_waits(unit: Unit, after: datetime) -> bool:
    return bool(agenda.next_job(unit.tx, after) or _rate_frees(unit, after))


def _rate_frees(unit: Unit, after: datetime) -> datetime | None:
    """When a rate limit next lets in a job that it held back at `after`."""
    limits, attempts = Limits(unit.settings), kinds.load(unit, agenda.due_jobs(unit.tx, after))
    demands = {demand for attempt in attempts if attempt.rate_limit for demand in limits.demands(attempt)}
    moments = map(LimitUsage(unit, demands, after).full_until, demands)
    return min((moment for moment in moments if moment > after), default=None)


def _move_to(moment: datetime) -> None:
    clock.advance(max(0, (moment - clock.precise()).total_seconds()))
