"""Stores the app's declared schedules when the worker starts, and queues the jobs of all that are due."""

from ...schedules import registering
from ...schedules.ticking import Ticker
from ...values import clock
from .base import Duty, Post


class Scheduler(Duty):
    def __init__(self, post: Post) -> None:
        super().__init__(post)
        self._ticker = Ticker(post.runtime)
        self._synced = False

    def interval(self) -> float:
        # To just past the next whole second. An interval counts from its tick, so a late one would make it drift.
        return 1.01 - clock.precise().microsecond / 1e6

    def run(self) -> int:
        try:
            if not self._synced:
                registering.sync(self.runtime)
                self._synced = True
        finally:
            queued = self._ticker.tick()
        return queued
