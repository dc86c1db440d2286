"""`app.batches` and `app.jobs.chain`: jobs that are dispatched together, with hooks for how they end."""

import builtins
from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass, field, replace
from typing import Any, Self

from .. import store
from ..compat.batches import Batch
from ..jobs.dispatch import JobCall
from ..runtime.jobs.dispatch import dispatch_batch, dispatch_chain
from ..store import retention
from ..values import limits
from ..values.errors import InvalidArgument
from ..values.options import JobOptions
from ..worker.purge import OnProgress, purge
from . import dropped_builder, hints
from .checks import optional_id, row_id
from .given_jobs import GivenCall, members
from .hub import Hub, Namespace
from .twins import twin

GivenHook = Callable[..., Any] | str
"""A function, or the name of one, which may be a PHP class."""


@dataclass(frozen=True, repr=False)
class _Builder:
    """Immutable: each method returns a new builder."""

    _hub: Hub
    _calls: tuple[JobCall, ...]
    _queue: str | None = None

    def on_queue(self, queue: str) -> Self:
        """The queue for jobs that were not given one of their own."""
        return self._with(_queue=limits.text(queue, "queue name", limits.QUEUE))

    def _with(self, **changes: Any) -> Self:
        dropped_builder.check(self._hub)
        return replace(self, **changes)

    def _members(self) -> Sequence[JobCall]:
        if self._queue is None:
            return self._calls
        shared = JobOptions(queue=self._queue)
        return [replace(call, options=call.options.over(shared)) for call in self._calls]

    def _hook_name(self, hook: GivenHook) -> str:
        if isinstance(hook, str):
            return limits.text(hook, "hook's name", limits.NAME)
        return self._hub.registry.adopt(hook, "hook").name


@dataclass(frozen=True, repr=False)
class ChainBuilder(_Builder):
    """Jobs that run one after another."""

    _catch: str | None = None

    def __post_init__(self) -> None:
        if not self._calls:
            raise InvalidArgument("A chain needs at least one job.")
        if any(call.after for call in self._calls[1:]):
            raise InvalidArgument("Each job of a chain runs after the one before, so only the first can have after=.")

    def catch(self, handler: GivenHook) -> Self:
        """Called with `(job_id, error_message)` when a job is buried. The rest wait for its retry."""
        return self._with(_catch=self._hook_name(handler))

    def dispatch(self, *, connection: hints.Connection | None = None) -> int:
        """Queue all the jobs, and return the first one's id."""
        calls = self._members()
        return self._hub.runtime.transact(lambda unit: dispatch_chain(unit, calls, self._catch), connection)

    dispatch_async = twin(dispatch)


@dataclass(frozen=True, repr=False)
class BatchBuilder(_Builder):
    """Each callback gets the `Batch` as it is when called."""

    _name: str | None = None
    _options: dict[str, object] = field(default_factory=dict)

    def name(self, name: str) -> Self:
        return self._with(_name=limits.text(name, "batch's name", limits.NAME))

    def then(self, handler: GivenHook) -> Self:
        """Called when every job has completed."""
        return self._with_option("then", self._hook_name(handler))

    def catch(self, handler: GivenHook) -> Self:
        """Called when the first job is buried. The others go on."""
        return self._with_option("catch", self._hook_name(handler))

    def finally_(self, handler: GivenHook) -> Self:
        """Called last, however the batch ends."""
        return self._with_option("finally", self._hook_name(handler))

    def allow_failures(self) -> Self:
        """Call `then` even if jobs were buried."""
        return self._with_option("allow_failures", True)

    def dispatch(self, *, connection: hints.Connection | None = None) -> int:
        """Store the batch with all its jobs, and return its id."""
        calls = self._members()
        return self._hub.runtime.transact(
            lambda unit: dispatch_batch(unit, calls, self._name, self._options), connection
        )

    dispatch_async = twin(dispatch)

    def _with_option(self, key: str, value: object) -> Self:
        return self._with(_options={**self._options, key: value})


class Batches(Namespace):
    def create(self, jobs: Iterable[GivenCall]) -> BatchBuilder:
        """Begin a batch. Nothing is stored until its `dispatch`."""
        return BatchBuilder(self._hub, members(self._hub, jobs, "batch"))

    def get(self, batch_id: int) -> Batch | None:
        row = self._runtime.db.read(lambda tx: store.batches.get(tx, row_id(batch_id)))
        return None if row is None else Batch.from_row(row)

    get_async = twin(get)

    def cancel(self, batch_id: int, *, force: bool = False) -> bool:
        """Start no more of its jobs, and call `finally`. Returns False if it had already ended.

        Refuses if this process lacks that callback. With `force`, it is left to a worker that has it.
        """
        checked = row_id(batch_id)
        return self._runtime.transact(lambda unit: unit.batches.require(checked).cancel(unit.ctx, force=force))

    cancel_async = twin(cancel)

    def purge(self, older_than_days: int | None = None, *, on_progress: OnProgress | None = None) -> int:
        """Delete old finished batches that have no open job and owe no callback, and return how many."""
        return purge(self._runtime, retention.BATCHES, older_than_days, on_progress)

    def list(self, *, before: int | None = None, limit: int = 50) -> builtins.list[Batch]:
        """The newest batches, or those older than the id `before`."""
        most = limits.whole(limit, "limit", 1)
        rows = self._runtime.db.read(lambda tx: store.matching.newest(tx, "batches", {}, optional_id(before), most))
        return [Batch.from_row(row) for row in rows]
