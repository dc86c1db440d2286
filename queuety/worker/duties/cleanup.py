"""The duties that delete rows which nothing needs any more."""

import logging
from collections.abc import Callable, Iterator
from datetime import timedelta
from functools import partial
from typing import Any

from ...store import locks, rates, retention
from ...store.tx import Tx
from ...values import clock
from ..purge import pages
from .base import Duty

log = logging.getLogger("queuety")


class _Sweeper(Duty):
    pause = 60

    def _sweep(self, find: Callable[[Tx], list[Any]], delete: Callable[[Tx, list[Any]], int]) -> int:
        """Delete a page of rows. If there are none, no transaction is opened."""
        keys = self.runtime.db.read(find)
        deleted = self.runtime.db.write(lambda tx: delete(tx, keys)) if keys else 0
        self.is_busy = deleted == retention.PAGE
        return deleted


class GateSweeper(_Sweeper):
    """Deletes gates that have not been used for an hour. Each unique payload makes one."""

    busy_pause = 0.2

    def run(self) -> int:
        cutoff = clock.now() - timedelta(hours=1)
        return self._sweep(partial(retention.old_gates, cutoff=cutoff), partial(retention.delete_gates, cutoff=cutoff))


class RateSweeper(_Sweeper):
    """Deletes the calls that no longer count towards the rate limit of a partition."""

    def run(self) -> int:
        now = clock.unix(clock.now()) - 60  # Another host's clock may be behind.
        return self._sweep(partial(rates.expired, now=now), rates.delete)


class LockSweeper(_Sweeper):
    """Deletes expired locks. PHP's `UniqueJob` takes any row for held, also one that a dead Python worker left."""

    def run(self) -> int:
        before = clock.now() - timedelta(minutes=2)  # This host's clock may be ahead.
        return self._sweep(partial(locks.expired, before=before), partial(locks.delete_expired, before=before))


class Purger(Duty):
    """With the setting `auto_purge`, deletes what is older than `retention_days`, one page in each pass."""

    _sweep: Iterator[int] | None = None

    def interval(self) -> float:
        return 0.1 if self._sweep else 3600

    def run(self) -> int:
        if not self.runtime.settings.auto_purge:
            return 0
        self._sweep = self._sweep or self._all_pages()
        if (deleted := next(self._sweep, None)) is None:
            self._sweep = None
        return deleted or 0

    def _all_pages(self) -> Iterator[int]:
        for rule in retention.RULES:
            count = 0
            # The rows of deleted runs are left to a task, since other duties wait for this thread.
            for deleted in pages(self.runtime, rule, None, side_rows_here=False):
                count += deleted
                yield deleted
            if count:
                log.info("Purged old rows from %s: %d.", self.runtime.db.names[rule.table], count)
