"""Mends stranded work, in a small share of the worker's time."""

from ...values import clock
from ..reconciler import Patrol
from .base import Duty, Post

_REST_PER_SECOND_WORKED = 50


class Reconciler(Duty):
    def __init__(self, post: Post) -> None:
        super().__init__(post)
        self._patrol = Patrol(self.runtime)
        self._worked = 0.0

    def interval(self) -> float:
        grace = max(self.runtime.settings.reconcile_grace, 0.4)
        return min(self._worked * _REST_PER_SECOND_WORKED, grace / 40) if self._patrol.is_busy else grace / 4

    def run(self) -> int:
        began = clock.monotonic()
        try:
            return self._patrol.step()
        finally:
            self._worked = clock.monotonic() - began
