"""Renews the leases of the attempts that a worker has claimed and not yet recorded."""

import threading
from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import closing, contextmanager
from math import inf

from ..jobs.attempt import Attempt
from ..runtime import leases
from ..runtime.core import Runtime, Unit
from ..runtime.keeper import RENEWALS_PER_LEASE
from ..store import claims
from ..values import clock
from .stand_in import StandIn


class LeaseRenewer:
    def __init__(self, runtime: Runtime, in_hand: Callable[[], Iterable[Attempt]]) -> None:
        """`in_hand` lists the attempts that something will still run or record. No other is renewed."""
        self._runtime = runtime
        self._in_hand = in_hand
        self._since: dict[Attempt, float] = {}
        self._lock = threading.Lock()
        self._stand_in = StandIn(runtime)
        declared = (handler.options.timeout or 0 for handler in runtime.registry)
        self._usual_timeout = self._longest_timeout = max([runtime.settings.max_execution_time or inf, *declared])
        self._renewed_at = clock.monotonic()

    @contextmanager
    def kept(self) -> Iterator[None]:
        """Renew the leases until the block ends."""
        with closing(self._stand_in), self._runtime.keeper.keeping(self._renew):
            self._stand_in.report(self._renewed_at, self._longest_timeout)
            yield

    def add(self, attempts: Sequence[Attempt]) -> None:
        with self._lock:
            self._since.update(dict.fromkeys(attempts, clock.monotonic()))
            if any(self._longest_timeout < attempt.timeout < inf for attempt in attempts):
                self._report()

    def remove(self, attempts: Iterable[Attempt]) -> None:
        with self._lock:
            for attempt in attempts:
                self._since.pop(attempt, None)

    def _renew(self) -> None:
        began, in_hand = clock.monotonic(), set(self._in_hand())
        taken_before = began - self._runtime.settings.lease_seconds / RENEWALS_PER_LEASE / 2
        with self._lock:
            old = [attempt for attempt, since in self._since.items() if since < taken_before and attempt in in_hand]
        try:
            if old:
                self._runtime.transact(lambda unit: _renew(unit, old))
        finally:
            with self._lock:
                self._renewed_at = began
                self._report()

    def _report(self) -> None:
        """A process that does not report for longer than any of its handlers may run is hung, and loses its leases."""
        timeouts = [attempt.timeout for attempt in self._since if attempt.timeout < inf]
        self._longest_timeout = max([self._usual_timeout, *timeouts])
        self._stand_in.report(self._renewed_at, self._longest_timeout)


def _renew(unit: Unit, attempts: Sequence[Attempt]) -> None:
    # A row that is locked is being recorded or buried, and must not hold up the others.
    leases.write(unit, leases.still_held(unit.tx, attempts, claims.leased_and_free))
    # Also for a job that has been buried, since its handler is still running.
    unit.accounts.renew([meter for attempt in attempts for meter in attempt.meters])
