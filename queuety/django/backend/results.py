"""A task's call as a job's payload, and the job and its log as a `TaskResult`."""

import sys
from contextlib import suppress
from dataclasses import replace
from datetime import datetime
from operator import attrgetter
from typing import Any

from django.conf import settings
from django.utils import timezone

from ...compat.job_views import JobInfo, LogEntry
from ...values import clock
from .. import app
from .api import base, normalize_json

Task = base.Task
TaskResult = base.TaskResult
Status = base.TaskResultStatus

_STATUSES = {"pending": Status.READY, "processing": Status.RUNNING, "completed": Status.SUCCESSFUL}
_WORKER_ID = "queuety"
"""Rows do not say which worker made an attempt, but `TaskResult.attempts` counts `worker_ids`."""
_MOST_LOG_ROWS = 1000


class _Error(base.TaskError):
    @property
    def exception_class(self) -> type[BaseException]:
        """Imports nothing because a row names it, and finds nested classes too, such as `Order.DoesNotExist`."""
        parts = self.exception_class_path.split(".")
        for cut in range(len(parts) - 1, 0, -1):
            with suppress(KeyError, AttributeError):
                found = attrgetter(".".join(parts[cut:]))(sys.modules[".".join(parts[:cut])])
                if isinstance(found, type) and issubclass(found, BaseException):
                    return found
        raise ValueError(f"{self.exception_class_path!r} is not an exception class that this process has imported.")


def to_payload(task: "Task[Any, Any]", args: Any, kwargs: Any) -> dict[str, Any]:
    run_after = task.run_after and task.run_after.isoformat()
    using = {"backend": task.backend, "priority": task.priority, "run_after": run_after}
    enqueued_at = clock.precise().isoformat()
    return {"args": normalize_json(args), "kwargs": normalize_json(kwargs), "using": using, "enqueued_at": enqueued_at}


def enqueued(task: "Task[Any, Any]", job_id: int, queue: str, payload: dict[str, Any]) -> "TaskResult[Any, Any]":
    """The result before the first attempt."""
    using = payload["using"]
    run_after = using["run_after"] and datetime.fromisoformat(using["run_after"])
    changes = using | {"queue_name": queue, "run_after": run_after}
    if any(getattr(task, name) != value for name, value in changes.items()):
        task = replace(task, **changes)
    return TaskResult(
        task=task,
        id=str(job_id),
        status=Status.READY,
        enqueued_at=_for_django(clock.aware(datetime.fromisoformat(payload["enqueued_at"]).replace(microsecond=0))),
        started_at=None,
        last_attempted_at=None,
        finished_at=None,
        args=payload["args"],
        kwargs=payload["kwargs"] or {},
        backend=task.backend,
        errors=[],
        worker_ids=[],
    )


def stored(task: "Task[Any, Any]", job: JobInfo) -> "TaskResult[Any, Any]":
    logs = app.jobs.logs(job_id=job.id, limit=_MOST_LOG_ROWS) if job.attempts else []
    starts = [entry.created_at for entry in logs if entry.event == "started"]
    starts += filter(None, [job.reserved_at])
    status = _STATUSES.get(job.status, Status.FAILED)
    errors = [_error(entry) for entry in logs if entry.event in ("failed", "buried")]
    if status == Status.FAILED and not errors:  # It was buried by hand, or its log has been purged.
        errors = [_Error(exception_class_path="queuety.JobFailed", traceback=job.error_message or "")]
    result = replace(
        enqueued(task, job.id, job.queue, job.payload),
        status=status,
        started_at=_for_django(min(starts, default=None)),
        last_attempted_at=_for_django(max(starts, default=None)),
        finished_at=_for_django({Status.SUCCESSFUL: job.completed_at, Status.FAILED: job.failed_at}.get(status)),
        errors=errors,
        worker_ids=[_WORKER_ID] * job.attempts,
    )
    return _with_value(result, app.jobs.result(job.id, timeout=0)) if status == Status.SUCCESSFUL else result


def first_attempt(result: "TaskResult[Any, Any]") -> "TaskResult[Any, Any]":
    began = _now()
    return replace(result, status=Status.RUNNING, started_at=began, last_attempted_at=began, worker_ids=[_WORKER_ID])


def successful(result: "TaskResult[Any, Any]", value: Any) -> "TaskResult[Any, Any]":
    return _with_value(replace(result, status=Status.SUCCESSFUL, finished_at=_now()), value)


def _with_value(result: "TaskResult[Any, Any]", value: Any) -> "TaskResult[Any, Any]":
    object.__setattr__(result, "_return_value", value)  # The API gives a backend no other way.
    return result


def _error(entry: LogEntry) -> base.TaskError:
    name = entry.error_class or "queuety.JobFailed"
    path = name if "." in name else f"builtins.{name}"
    return _Error(exception_class_path=path, traceback=entry.error_trace or entry.error_message or "")


def _now() -> datetime | None:
    return _for_django(clock.aware(clock.now()))


def _for_django(moment: datetime | None) -> datetime | None:
    return moment if moment is None or settings.USE_TZ else timezone.make_naive(moment)
