"""The duties that act when a time has come: a deadline, a wait's expiry or a schedule's next run."""

import logging

from ... import store
from ...runtime import schedules
from ...runtime.workflows import expiry
from ...values import clock
from .base import Duty

log = logging.getLogger("queuety")


class Deadlines(Duty):
    """Fails runs that have outlived their deadline."""

    on_flush = True
    _after = 0

    def run(self) -> int:
        # Runs whose hooks we lack stay overdue, so each pass starts where the last one stopped.
        count, self._after = expiry.sweep_deadlines(self.runtime, self._after)
        self.is_busy = bool(self._after)
        return count + self.is_busy


class WaitIndexer(Duty):
    """Finds the runs that the plugin has parked, so that their waits expire too."""

    on_flush = True

    def __post_init__(self) -> None:
        self._cursors: dict[str, int] = {}
        """Where to go on from, for each status that this round has not finished."""

    def interval(self) -> float:
        return 0.5 if self._cursors else 5

    def run(self) -> int:
        if not self.runtime.db.dialect.is_server:
            return 0
        cursors = self._cursors or dict.fromkeys(store.waits.STATUSES, 0)
        results = {status: expiry.search(self.runtime, status, after) for status, after in cursors.items()}
        self._cursors = {status: after for status, (_, after) in results.items() if after}
        return sum(found for found, _ in results.values()) + len(self._cursors)


class Expiries(Duty):
    """Ends the waits whose time is up."""

    on_flush = True
    busy_pause = 0

    def run(self) -> int:
        count = expiry.sweep_waits(self.runtime)
        self.is_busy = count == expiry.PER_SWEEP
        return count


class Scheduler(Duty):
    """Stores the app's declared schedules when the worker starts, and queues the jobs of all that are due."""

    def __post_init__(self) -> None:
        self._ticker = schedules.Ticker(self.runtime, ticks_php=self.runtime.settings.tick_php_schedules)
        self._synced = False

    def interval(self) -> float:
        # To just past the next whole second. An interval counts from its tick, so a late one would make it drift.
        return 1.01 - clock.precise().microsecond / 1e6

    def run(self) -> int:
        try:
            if not self._synced:
                schedules.sync(self.runtime)
                self._announce()
                self._synced = True
        finally:
            queued = self._ticker.tick()
        return queued

    def _announce(self) -> None:
        if self.runtime.db.dialect.is_server and (handlers := self._ticker.php_handlers()):
            log.warning(
                "This worker also ticks the plugin's schedules whose handlers it lacks (%d, the first for %s). "
                "Set QUEUETY_TICK_PHP_SCHEDULES=off to leave them to PHP.",
                len(handlers),
                handlers[0],
            )
