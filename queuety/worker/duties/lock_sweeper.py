"""Deletes expired locks. PHP's `UniqueJob` takes any row for held, also one that a dead Python worker left."""

from datetime import timedelta

from ...store import locks
from ...values import clock
from .base import Duty

_MARGIN = timedelta(minutes=2)  # For a host whose clock is ahead.


class LockSweeper(Duty):
    def interval(self) -> float:
        return 60

    def run(self) -> int:
        db, before = self.runtime.db, clock.now() - _MARGIN
        keys = db.read(lambda tx: locks.expired(tx, before))
        return db.write(lambda tx: locks.delete_expired(tx, keys, before)) if keys else 0
