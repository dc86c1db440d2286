"""The duties that run follow-up tasks."""

from datetime import timedelta

from ... import store
from ...jobs.batch import BatchCounts
from ...runtime.core import Unit
from ...store import server
from ...values.webhooks import WEBHOOK
from ..kinds import TASK_HANDLERS
from ..task_pool import TaskPool
from .base import Duty

_BATCHES_PER_PASS = 100
_MOST_QUEUED_TASKS = 32
_WEBHOOK_THREADS = 8


class SkippedCallbacks(Duty):
    """Calls the Python callbacks of batches that a PHP worker has ended."""

    on_flush = True
    pause = 2

    def run(self) -> int:
        ids = self.runtime.db.read(lambda tx: store.batches.with_skipped_callbacks(tx, _BATCHES_PER_PASS))

        def add_tasks(unit: Unit) -> int:
            unit.batches.lock_all(ids)
            for batch in filter(None, map(unit.batches.lock, ids)):
                if not _is_left_to_the_bridge(unit, batch):
                    batch.owe_skipped(unit.ctx, unit.batches.callbacks(batch.id))
            unit.flush()
            return len(unit.owned_tasks)

        return self.runtime.commit(add_tasks, self.coordinator.tasks.submit) if ids else 0


def _is_left_to_the_bridge(unit: Unit, batch: BatchCounts) -> bool:
    """The bridge hands over each callback at its turn. Only one that is overdue was lost to a crash."""
    names = [name for name in batch.hooks.values() if name in unit.registry]
    if not names or any(unit.ctx.bridge().get(name).language != "python" for name in names):
        return False
    grace = timedelta(seconds=unit.settings.reconcile_grace)
    return (
        batch.finished_at is None
        or unit.now - server.utc_converter(unit.tx)(batch.finished_at.replace(tzinfo=None)) < grace
    )


class TaskTaker(Duty):
    """Picks up tasks that their maker could not run, or died before it had."""

    on_flush = True
    pause, busy_pause = 0.5, 0.02

    def run(self) -> int:
        kinds = [kind for kind in TASK_HANDLERS if kind != WEBHOOK]
        return self._fill(self.coordinator.tasks, kinds, _MOST_QUEUED_TASKS)

    def _fill(self, pool: TaskPool, kinds: list[str], most: int) -> int:
        """Give the pool due tasks until it has `most`, and return how many that took."""
        if (room := most - pool.backlog) <= 0:
            return 0
        tasks = self.runtime.take_due_tasks(room, kinds)
        for task in tasks:
            pool.submit(task)
        self.is_busy = bool(tasks)
        return len(tasks)


class WebhookSender(TaskTaker):
    """Sends webhooks on threads of their own, so that a slow receiver holds up no job and no other task."""

    on_exit = True

    def __post_init__(self) -> None:
        self._pool = TaskPool(self.runtime, _WEBHOOK_THREADS)

    def run(self) -> int:
        count = self._fill(self._pool, [WEBHOOK], 2 * _WEBHOOK_THREADS)
        if not self.lasting:
            self._pool.wait()
        return count

    def stop(self) -> None:
        self._pool.close()
