"""`app.jobs`: dispatching, inspecting and controlling jobs and their queues."""

import builtins
from collections.abc import Iterable, Mapping
from dataclasses import dataclass
from datetime import UTC, datetime, timedelta
from functools import partial
from typing import Any, Unpack

from .. import store
from ..compat.job_views import JobInfo, LogEntry
from ..runtime.core import Runtime, Unit
from ..runtime.jobs import results
from ..runtime.jobs.dispatch import dispatch
from ..runtime.workflows import spend
from ..store import metrics, retention
from ..store.metrics import HandlerMetrics
from ..values import clock, limits
from ..values.errors import InvalidArgument
from ..values.statuses import JobStatus
from ..worker import intervention, recovery
from ..worker.purge import OnProgress, purge
from . import buried, hints
from .batches import ChainBuilder
from .checks import handler_name, member, optional_id, optional_name, row_id, wait_seconds, without_none
from .given_jobs import GivenCall, members, to_call, to_calls
from .hub import Namespace
from .job_function import DispatchOptions, NamedJob
from .twins import twin


@dataclass(frozen=True)
class JobCounts:
    pending: int = 0
    processing: int = 0
    completed: int = 0
    failed: int = 0
    buried: int = 0


class Jobs(Namespace):
    def dispatch(
        self, handler: str, payload: Mapping[str, Any] | None = None, **options: Unpack[DispatchOptions]
    ) -> int:
        """Queue a job by its handler's name, and return its id."""
        connection = options.pop("connection", None)
        call = to_call(self._hub, {"handler": handler, "payload": payload, **options})
        return self.dispatch_many([call], connection=connection)[0]

    dispatch_async = twin(dispatch)

    def dispatch_many(
        self, calls: Iterable[GivenCall], *, connection: hints.Connection | None = None
    ) -> builtins.list[int]:
        """Queue all of these jobs or none, and return their ids in order."""
        checked = to_calls(self._hub, calls)
        return self._runtime.transact(lambda unit: dispatch(unit, checked), connection) if checked else []

    dispatch_many_async = twin(dispatch_many)

    def chain(self, jobs: Iterable[GivenCall]) -> ChainBuilder:
        """Begin a chain: jobs that run one after another, each only if the one before has completed."""
        return ChainBuilder(self._hub, members(self._hub, jobs, "chain"))

    def get(self, job_id: int) -> JobInfo | None:
        def read(unit: Unit) -> JobInfo | None:
            if (row := store.jobs.get(unit.tx, row_id(job_id))) is None:
                return None
            refusal = store.refusals.of_job(unit.tx, job_id) if row["status"] == JobStatus.PENDING else None
            return JobInfo.from_row(row | {"explanation": refusal and spend.explain(unit, refusal)})

        return self._runtime.read(read)

    get_async = twin(get)

    def result(self, job_id: int, timeout: float | None = None) -> Any:
        """Wait for a job to end, and return what it returned, as JSON. Raises `JobFailed` if it was buried."""
        return results.wait(self._runtime, row_id(job_id), wait_seconds(timeout))

    result_async = twin(result)

    def stats(self, queue: str | None = None) -> JobCounts:
        name = optional_name(queue, "queue name")
        return JobCounts(**self._runtime.db.read(lambda tx: store.jobs.counts(tx, name)))

    def logs(
        self,
        *,
        job_id: int | None = None,
        workflow_id: int | None = None,
        handler: NamedJob | None = None,
        event: str | None = None,
        since: datetime | None = None,
        limit: int = 50,
    ) -> builtins.list[LogEntry]:
        """The newest log rows that match every filter given, oldest first. A `since` with no zone is UTC."""
        filters = without_none(
            job_id=optional_id(job_id),
            workflow_id=optional_id(workflow_id),
            handler=handler and handler_name(handler),
            event=optional_name(event, "event"),
        )
        if since is not None and not isinstance(since, datetime):
            raise InvalidArgument(f"since must be a datetime, not {type(since).__name__}.")
        if since and since.tzinfo:
            since = since.astimezone(UTC).replace(tzinfo=None)
        most = limits.whole(limit, "limit", 1)
        rows = self._runtime.db.read(lambda tx: store.history.logs(tx, filters, since, most))
        return [LogEntry.from_row(row) for row in rows]

    def metrics(self, minutes: int = 60, *, handler: NamedJob | None = None) -> builtins.list[HandlerMetrics]:
        """Figures for each handler that has ended an attempt in the last `minutes`, by name."""
        since = clock.now() - timedelta(minutes=limits.whole(minutes, "minutes", 1, limits.SECONDS // 60))
        name = handler_name(handler) if handler else None
        return self._runtime.db.read(lambda tx: metrics.by_handler(tx, since, minutes, name))

    def purge(self, older_than_days: int | None = None, *, on_progress: OnProgress | None = None) -> int:
        """Delete old completed jobs that nothing needs, and return how many. The default age is `retention_days`."""
        count = purge(self._runtime, retention.JOBS, older_than_days, on_progress)
        purge(self._runtime, retention.RESULTS, older_than_days, None)
        return count

    def purge_logs(self, older_than_days: int | None = None, *, on_progress: OnProgress | None = None) -> int:
        """Delete old log rows, except those of runs that can still go on, and return how many."""
        return purge(self._runtime, retention.LOGS, older_than_days, on_progress)

    def retry(self, job_id: int) -> None:
        """Give a buried job one more attempt, or end a pending one's wait."""
        retry(self._runtime, job_id)

    def retry_buried(
        self, *, handler: NamedJob | None = None, queue: str | None = None, error: str | None = None
    ) -> int:
        """Retry the buried jobs that can still run, and return how many. Steps are retried through their workflow.

        `handler` and `queue` are full names, and `error` is any part of the message. In each, `*` is any text.
        """
        return buried.retry(self._runtime, buried.filters(handler, queue, error))

    def delete_buried(
        self, *, handler: NamedJob | None = None, queue: str | None = None, error: str | None = None
    ) -> int:
        """Delete the buried jobs that no other job waits for, and return how many. Filters as in `retry_buried`."""
        return buried.delete(self._runtime, buried.filters(handler, queue, error))

    def bury(self, job_id: int, error_message: str = "Buried by hand.", *, force: bool = False) -> None:
        """Give up on an open job, with all that follows from a last failure.

        Refuses if that calls for a hook that this process lacks. With `force`, it is left to a worker that has it.
        """
        self._runtime.transact(lambda unit: intervention.bury(unit, row_id(job_id), str(error_message), force))

    def delete(self, job_id: int, *, force: bool = False) -> bool:
        """Remove a job, and tell whether there was one. An open job is buried first."""
        return self._runtime.transact(partial(intervention.delete, job_id=row_id(job_id), force=force))

    def recover(self) -> int:
        """Free the jobs of dead workers, PHP's included, and return how many. Workers free Python's by themselves."""
        return recovery.recover(self._runtime, [job.id for job in self._runtime.read(recovery.abandoned)])

    def pause(self, queue: str) -> None:
        """Stop workers from taking jobs off a queue. Dispatching to it goes on."""
        name = limits.text(queue, "queue name", limits.QUEUE)
        self._runtime.transact(lambda unit: store.jobs.pause_queue(unit.tx, name, unit.now))

    def resume(self, queue: str) -> None:
        name = limits.text(queue, "queue name", limits.QUEUE)
        self._runtime.db.write(lambda tx: store.jobs.resume_queue(tx, name))

    def is_paused(self, queue: str) -> bool:
        name = limits.text(queue, "queue name", limits.QUEUE)
        return self._runtime.db.read(lambda tx: store.jobs.is_paused(tx, name))

    def list(
        self,
        *,
        queue: str | None = None,
        status: hints.JobStatusName | None = None,
        before: int | None = None,
        limit: int = 50,
    ) -> builtins.list[JobInfo]:
        """The newest jobs, or those older than the id `before`."""
        filters = without_none(queue=optional_name(queue, "queue name"), status=status and member(JobStatus, status))
        most = limits.whole(limit, "limit", 1)
        rows = self._runtime.db.read(lambda tx: store.matching.newest(tx, "jobs", filters, optional_id(before), most))
        return [JobInfo.from_row(row) for row in rows]


def retry(runtime: Runtime, job_id: int, *, only: str | None = None) -> None:
    """`only` is the status that the job must still have."""
    runtime.transact(partial(intervention.retry, job_id=row_id(job_id), only=only))
