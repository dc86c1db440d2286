"""Questions and assertions about what an app has dispatched."""

from collections.abc import Callable, Mapping, Sequence
from typing import Any

from ..app import Queuety
from ..compat.job_views import JobInfo
from ..compat.payloads import has_values
from ..values import limits

Named = Callable[..., Any] | str

_SHOWN = 20


class Assertions:
    """The assertions cover every job and run in the database, whether or not it has run."""

    def __init__(self, app: Queuety) -> None:
        self.app = app

    def dispatched(
        self,
        handler: Named | None = None,
        payload: Mapping[str, Any] | None = None,
        *,
        queue: str | None = None,
        where: Callable[[JobInfo], object] | None = None,
    ) -> list[JobInfo]:
        """The jobs that match all that is given, oldest first. A job's payload may have more keys than `payload`."""
        name = None if handler is None else self._name(handler)
        return [
            job
            for job in reversed(self.app.jobs.list(queue=queue, limit=limits.ID))
            if name in (None, job.handler) and has_values(job.payload, payload) and (where is None or where(job))
        ]

    def assert_dispatched(
        self,
        handler: Named,
        payload: Mapping[str, Any] | None = None,
        *,
        queue: str | None = None,
        where: Callable[[JobInfo], object] | None = None,
        times: int | None = None,
    ) -> None:
        """At least one job matches, or exactly `times` do."""
        __tracebackhide__ = True
        found = self.dispatched(handler, payload, queue=queue, where=where)
        wanted = self._name(handler) + (f" with {dict(payload)}" if payload else "") + (f" on {queue}" if queue else "")
        _expect(len(found), times, f"job(s) {wanted}", self._jobs_shown)

    def assert_not_dispatched(
        self,
        handler: Named,
        payload: Mapping[str, Any] | None = None,
        *,
        queue: str | None = None,
        where: Callable[[JobInfo], object] | None = None,
    ) -> None:
        __tracebackhide__ = True
        self.assert_dispatched(handler, payload, queue=queue, where=where, times=0)

    def assert_nothing_dispatched(self) -> None:
        __tracebackhide__ = True
        _expect(len(self.dispatched()), 0, "job(s)", self._jobs_shown)

    def assert_batched(
        self, name: str | None = None, *, where: Callable[[Any], object] | None = None, times: int | None = None
    ) -> None:
        """At least one batch has this name and passes `where`, or exactly `times` do."""
        __tracebackhide__ = True
        batches = self.app.batches.list(limit=limits.ID)[::-1]
        found = [each for each in batches if name in (None, each.name) and (where is None or where(each))]
        wanted = "batch(es)" if name is None else f"batch(es) {name}"
        _expect(len(found), times, wanted, lambda: [f"{each.name} of {each.total_jobs} job(s)" for each in batches])

    def assert_workflow_started(
        self, name: str, state: Mapping[str, Any] | None = None, *, times: int | None = None
    ) -> None:
        """At least one run has this name and, by now, these keys in its state, or exactly `times` do."""
        __tracebackhide__ = True
        runs = self.app.workflows.list(limit=limits.ID)[::-1]
        found = [run for run in runs if run.name == name and has_values(run.state, state)]
        wanted = f"run(s) of {name}" + (f" with {dict(state)}" if state else "")
        _expect(len(found), times, wanted, lambda: [f"{run.name} {run.state}" for run in runs])

    def assert_nothing_buried(self) -> None:
        """No job has failed for good."""
        __tracebackhide__ = True
        buried = self.dispatched(where=lambda job: job.status == "buried")
        _expect(len(buried), 0, "buried job(s)", lambda: [f"{job.handler}: {job.error_message}" for job in buried])

    def _name(self, handler: Named) -> str:
        return handler if isinstance(handler, str) else self.app._hub.registry.adopt(handler, "step").name

    def _jobs_shown(self) -> list[str]:
        return [f"{job.handler} {job.payload} on {job.queue}" for job in self.dispatched()]


def _expect(count: int, times: int | None, what: str, present: Callable[[], Sequence[str]]) -> None:
    __tracebackhide__ = True
    if count > 0 if times is None else count == times:
        return
    lines = present()
    head = f"Expected {'1 or more' if times is None else times} {what}, and found {count}."
    if not lines:
        raise AssertionError(f"{head} The database has none.")
    shown = [f"  {line:.300}" for line in lines[:_SHOWN]]
    if len(lines) > _SHOWN:
        shown.append(f"  and {len(lines) - _SHOWN} more")
    raise AssertionError("\n".join([f"{head} The database has:", *shown]))
