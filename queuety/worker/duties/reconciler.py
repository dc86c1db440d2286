"""Mends stranded work, in a small share of the worker's time."""

from ...values import clock
from ..reconciler import ROUNDS_PER_GRACE, Patrol
from .base import Duty, Post

_REST_PER_SECOND_WORKED = 50


class Reconciler(Duty):
    def __init__(self, post: Post) -> None:
        super().__init__(post)
        self._patrol = Patrol(self.runtime, post.coordinator.tasks.submit)
        self._worked = 0.0

    def interval(self) -> float:
        between_rounds = max(self.runtime.settings.reconcile_grace / ROUNDS_PER_GRACE, 0.1)
        between_pages = min(self._worked * _REST_PER_SECOND_WORKED, between_rounds / 10)
        return between_pages if self._patrol.is_busy else between_rounds

    def run(self) -> int:
        began = clock.monotonic()
        try:
            return self._patrol.step()
        finally:
            self._worked = clock.monotonic() - began
