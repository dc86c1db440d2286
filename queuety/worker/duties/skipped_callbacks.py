"""Calls the Python callbacks of batches that a PHP worker has ended."""

from ...jobs import batch_repair
from .base import Duty


class SkippedCallbacks(Duty):
    on_flush = True

    def interval(self) -> float:
        return 2

    def run(self) -> int:
        ids = self.runtime.read(batch_repair.skipped)
        if not ids:
            return 0
        _, unit = self.runtime.commit(lambda unit: batch_repair.owe_skipped(unit, ids))
        if unit.owned_tasks:
            self.post.coordinator.tasks.submit(self.runtime.followups.hold(unit.owned_tasks, unit.task_owner))
        return len(unit.owned_tasks)
