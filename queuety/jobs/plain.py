"""A job outside any workflow: a function called with its payload as keyword arguments."""

from collections.abc import Iterable, Sequence
from typing import Any, Self

from .. import store
from ..runtime.calling import resolve
from ..runtime.core import Runtime
from ..runtime.unit import Unit
from ..values.errors import InvalidState
from ..values.failure import Failure
from ..values.rows import Job
from . import arguments, hooks
from .attempt import Attempt
from .batch import Tallies, Tally
from .dispatch import CHAIN_CATCH_KEY
from .results import COMPLETED, DISCARDED, Result, Verdict
from .webhooks import Outbox


class PlainAttempt(Attempt):
    always_ends_its_lease = True

    def __init__(self, runtime: Runtime, job: Job) -> None:
        super().__init__(runtime, job)
        catch = self.payload.pop(CHAIN_CATCH_KEY, None)
        self.chain_catch = catch if catch and isinstance(catch, str) else None
        self.is_ours = self.handler is not None
        if self.handler and self.handler.kind != "job":
            self.problem = f"{job.handler} is registered with @app.{self.handler.kind}, so it cannot run as a job."

    @classmethod
    def handlers(cls, runtime: Runtime) -> Iterable[str]:
        return runtime.registry.names("job")

    @classmethod
    def owns(cls, job: Job) -> bool:
        return True

    @classmethod
    def load(cls, unit: Unit, jobs: Sequence[Job]) -> Sequence[Self]:
        attempts = super().load(unit, jobs)
        if (ids := _batch_ids(jobs)) and (cancelled := store.batches.cancelled(unit.tx, ids)):
            for attempt in attempts:
                attempt.is_obsolete = attempt.job.batch_id in cancelled
        return attempts

    @classmethod
    def lock(cls, unit: Unit, jobs: Sequence[Job]) -> None:
        if ids := _batch_ids(jobs):
            unit.part(Tallies).lock_all(ids)

    def call(self) -> Any:
        assert self.handler is not None
        if self.is_obsolete:
            return None
        return resolve(self.handler.function(**arguments.from_payload(self.handler, self.payload)))

    def announce(self, unit: Unit) -> None:
        if not self.is_obsolete:
            super().announce(unit)

    def succeed(self, unit: Unit, result: Result) -> Verdict:
        if self.is_obsolete:
            message = f"Batch #{self.job.batch_id} was cancelled."
            self.bury(unit, message)
            unit.changes.job_updates[self.job.id]["attempts"] = self.job.attempts - 1
            return DISCARDED
        self.complete(unit, result)
        if unit.part(Outbox).listeners:
            self.notify(unit, "job.completed", duration_ms=result.duration_ms)
        if self.job.batch_id and (tally := self._tally(unit)):
            tally.count_success(self.job.id)
        return COMPLETED

    def give_up(self, unit: Unit, failure: Failure) -> None:
        job = self.job
        # Only a process that has the handler knows whether it has the hook. A lease shows that there is one.
        if "failed" in self.handler.companions if self.handler else self.heartbeat.lease:
            unit.follow_up(hooks.task(hooks.FAILED, job.id, job.handler, failure.message))
        if self.chain_catch:
            unit.follow_up(hooks.task(hooks.CHAIN_CATCH, job.id, self.chain_catch, failure.message))
        if tally := self._tally(unit):
            tally.count_failure(job.id)

    def revive(self, unit: Unit) -> None:
        if tally := self._tally(unit):
            if tally.cancelled_at:
                raise InvalidState(f"Job #{self.job.id} is of the cancelled batch #{tally.id}. Dispatch it again.")
            tally.revive(self.job.id)

    def missing_hooks(self, unit: Unit) -> list[str]:
        own = [self.chain_catch] if self.chain_catch and self.chain_catch not in unit.registry else []
        tally = self._tally(unit)
        return own + tally.lacking_for_failure() if tally else own

    def is_wanted(self, unit: Unit) -> bool:
        is_cancelled = self.job.batch_id and store.batches.cancelled(unit.tx, [self.job.batch_id])
        return not is_cancelled and super().is_wanted(unit)

    def _tally(self, unit: Unit) -> Tally | None:
        return unit.part(Tallies).lock(self.job.batch_id) if self.job.batch_id else None


def _batch_ids(jobs: Sequence[Job]) -> set[int]:
    return {job.batch_id for job in jobs if job.batch_id}
