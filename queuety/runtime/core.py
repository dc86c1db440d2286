"""The runtime of one app, and its transactions."""

import logging
from collections.abc import Callable, Mapping, Sequence
from functools import cached_property, partial
from typing import Any, TypeVar

from .. import store
from ..durable import rules as durable_rules  # noqa: F401 (as for `steps` below)
from ..engine.changes import Changes, Context
from ..engine.offloading import call_off_loop
from ..engine.registry import Registry
from ..flows import steps as flow_steps  # noqa: F401 (as for `steps` below)
from ..store.database import Database
from ..store.tx import Tx
from ..values import clock, codec
from ..values.lease import new_token
from ..values.rows import Task
from ..values.settings import Settings
from ..workflows import steps  # noqa: F401 (makes the rules of each type known)
from ..workflows.rules import rules_for
from . import facts, writer
from .accounts import Accounts
from .caches import Caches, PhpSigns
from .keeper import Keeper
from .locked import LockedBatches, LockedMachines, LockedRows
from .polling import Poller
from .runs import Runs
from .tasks import Later, TaskRunner

log = logging.getLogger("queuety")

R = TypeVar("R", bound=LockedRows[Any])
T = TypeVar("T")

WAKE = "wake"
"""A kind of task."""

TaskHandler = Callable[["Runtime", Task], Later | None]


class Unit:
    """One transaction: the rows that it has locked, and the changes that rules have listed for it."""

    def __init__(self, tx: Tx, ctx: Context, caches: Caches) -> None:
        self.tx = tx
        self.ctx = ctx
        self.now, self.registry, self.settings, self.on_commit = ctx.now, ctx.registry, ctx.settings, ctx.on_commit
        self.caches = caches
        self._in_use: list[LockedRows[Any]] = []
        ctx.has_signs_of_php = partial(caches.php_signs.are_there, tx)
        ctx.longest_state = tx.dialect.max_statement_bytes // 2  # Quotes and backslashes are doubled.
        ctx.bridge = partial(caches.bridge.get, tx)
        self.owned_tasks: list[Task] = []
        """Stored tasks that this process runs after the commit."""
        self._ended: list[int] = []

    @property
    def changes(self) -> Changes:
        return self.ctx.changes

    @cached_property
    def runs(self) -> Runs:
        return self._use(Runs(self.tx, self.ctx, self.caches.runs))

    @cached_property
    def batches(self) -> LockedBatches:
        return self._use(LockedBatches(self.tx, self.ctx))

    @cached_property
    def machines(self) -> LockedMachines:
        return self._use(LockedMachines(self.tx, self.ctx))

    @cached_property
    def accounts(self) -> Accounts:
        return Accounts(self.tx, self.ctx)

    def _use(self, rows: R) -> R:
        self._in_use.append(rows)
        return rows

    @cached_property
    def task_owner(self) -> str:
        return new_token()

    def follow_through(self) -> None:
        """Insert the runs that rules have started, and tell the parents of those that they have ended."""
        changes = self.ctx.changes
        while changes.new_runs or changes.ended_runs:
            self.runs.insert_new()
            ended, changes.ended_runs = changes.ended_runs, []
            for run in ended:
                self._ended.append(run.id)
                if (parent := self.runs.lock(run.parent_id)) and parent.current_step == run.parent_step:
                    rules_for(parent.step).child_ended(self.ctx, parent, facts.read(self.runs, parent), run)

    def send_history_ahead(self) -> None:
        """Have the server store the log rows and events that are listed, while rules go on to list more."""
        self.runs.shorten_events()
        writer.write_history(self.tx, self.changes, self.now)
        self.tx.send_ahead()

    def flush(self, *, new_jobs: bool = True) -> None:
        """Write what has been listed so far. New jobs can be left on the list."""
        self.follow_through()
        for rows in self._in_use:
            rows.save()
        if self.ctx.changes.is_empty and not self._ended and "accounts" not in vars(self):
            return
        changes, later = self.ctx.changes, Changes()
        self.ctx.changes = later
        if not new_jobs:
            later.new_jobs, changes.new_jobs = changes.new_jobs, []
        writer.write(self.tx, changes, self.now)
        if "accounts" in vars(self):
            self.accounts.settle()
            if new_jobs:  # Otherwise a claim follows, which changes them again.
                self.accounts.save()
        if self._ended or changes.parked_runs:
            changes.tasks.append(
                Task(WAKE, payload=codec.encode({"ended": self._ended, "parked": changes.parked_runs}))
            )
            self._ended = []
        if changes.webhooks:
            changes.worker_tasks += self.caches.webhooks.tasks(self.tx, changes.webhooks, self.now)
        if changes.tasks or changes.worker_tasks:
            self._store_tasks(changes)

    def _store_tasks(self, changes: Changes) -> None:
        ours: list[Task] = []
        others: list[Task] = []
        for place, task in enumerate(changes.tasks + changes.worker_tasks):
            is_able = not task.needs or any(map(self.ctx.can_call, task.needs))
            if not is_able:
                self.on_commit.append(partial(report_missing_hooks, task))
            # We never see a caller's transaction end.
            (ours if is_able and place < len(changes.tasks) and not self.tx.borrowed else others).append(task)
        now = self.tx.server_time()
        store.tasks.add(self.tx, others, None, now, self.now)
        self.owned_tasks += store.tasks.add(self.tx, ours, self.task_owner, now + self.settings.lease_seconds, self.now)


def report_missing_hooks(task: Task) -> None:
    message = "%s of #%s is waiting for %s, which this process does not have. `queuety doctor` lists what is owed."
    log.warning(message, task.kind, task.subject, ", ".join(task.needs))


class Runtime:
    """The database, handlers and settings of one app, and the way in to a transaction."""

    def __init__(
        self, db: Database, registry: Registry, settings: Settings, task_handlers: Mapping[str, TaskHandler]
    ) -> None:
        self.db = db
        self.registry = registry
        self.settings = settings
        self.keeper = Keeper(settings.lease_seconds)
        self.tasks = TaskRunner(db, self.keeper, lambda task: task_handlers[task.kind](self, task))
        self.caches = Caches(PhpSigns(db.prefix, settings))
        self.poller = Poller(db)

    def transact(self, work: Callable[[Unit], T], connection: Any = None) -> T:
        """Commit what `work` decides, then run the tasks that it left. `work` may be called more than once."""
        return self.commit(work, self._run_tasks, connection)

    def commit(
        self, work: Callable[[Unit], T], run_tasks: Callable[[Callable[[], None]], object], connection: Any = None
    ) -> T:
        """`transact` for a caller that has the tasks run elsewhere."""

        def in_transaction(tx: Tx) -> tuple[T, Unit]:
            unit = Unit(tx, self.context(), self.caches)
            result = work(unit)
            unit.flush()
            return result, unit

        result, unit = self.db.write(in_transaction, connection)
        for callback in unit.on_commit:
            callback()
        unit.on_commit.clear()  # Some refer back to the list, which would keep attempts and states until a collection.
        if unit.owned_tasks:
            run_tasks(self.tasks.hold(unit.owned_tasks, unit.task_owner))
        return result

    def _run_tasks(self, run: Callable[[], None]) -> None:
        call_off_loop(self.tasks.drive, run)

    def read(self, work: Callable[[Unit], T]) -> T:
        """Call `work` outside any transaction. Whatever changes it lists are dropped."""
        return self.db.read(lambda tx: work(Unit(tx, self.context(), self.caches)))

    def take_due_tasks(self, limit: int, kinds: Sequence[str]) -> list[Callable[[], None]]:
        """Hold tasks that this process can run, and return a function for each."""
        return self.tasks.take(self.read(lambda unit: store.tasks.due_ids(unit.tx, kinds, unit.ctx.can_call, limit)))

    def context(self) -> Context:
        return Context(clock.now(), self.registry, self.settings, may_have_php=self.db.dialect.is_server)
