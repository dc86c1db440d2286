"""The database, handlers and settings of one app, and the way in to a transaction."""

from collections.abc import Callable, Mapping
from typing import Any, TypeVar

from ..store.database import Database
from ..store.tx import Tx
from ..values.settings import Settings
from .followups import Chore, FollowUps
from .keeper import Keeper
from .registry import Registry
from .shelf import Shelf
from .unit import Unit

T = TypeVar("T")


class Runtime:
    def __init__(self, db: Database, registry: Registry, settings: Settings, chores: Mapping[str, Chore]) -> None:
        self.db = db
        self.registry = registry
        self.settings = settings
        self.keeper = Keeper(settings.lease_seconds)
        self.followups = FollowUps(self, chores)
        self.shelf = Shelf()

    def transact(self, work: Callable[[Unit], T], connection: Any = None) -> T:
        """Commit what `work` decides, then run the tasks that it left. `work` may be called more than once."""
        result, unit = self.commit(work, connection)
        if unit.owned_tasks:
            self.followups.run(unit.owned_tasks, unit.task_owner)
        return result

    def commit(self, work: Callable[[Unit], T], connection: Any = None) -> tuple[T, Unit]:
        """The first half of `transact`, for a caller that runs the unit's tasks elsewhere."""

        def in_transaction(tx: Tx) -> tuple[T, Unit]:
            unit = Unit(self, tx)
            result = work(unit)
            unit.flush()
            return result, unit

        result, unit = self.db.write(in_transaction, connection)
        for callback in unit.on_commit:
            callback()
        return result, unit

    def read(self, work: Callable[[Unit], T]) -> T:
        """Call `work` outside any transaction. It must list no changes."""
        return self.db.read(lambda tx: work(Unit(self, tx)))

    def php_serves(self, queue: str) -> bool:
        """Whether a PHP worker might claim a job from this queue."""
        return self.db.dialect.is_server and queue.lower() in map(str.lower, self.settings.php_queues)
