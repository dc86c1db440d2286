"""Deletes gates that have fallen out of use. Each unique payload makes one."""

from datetime import timedelta

from ...store import retention
from ...values import clock
from .base import Duty

_IDLE = timedelta(hours=1)


class GateSweeper(Duty):
    _deleted = 0

    def interval(self) -> float:
        return 0.2 if self._deleted == retention.PAGE else 60

    def run(self) -> int:
        db, cutoff = self.runtime.db, clock.now() - _IDLE
        gates = db.read(lambda tx: retention.old_gates(tx, cutoff))
        self._deleted = db.write(lambda tx: retention.delete_gates(tx, gates, cutoff)) if gates else 0
        return self._deleted
