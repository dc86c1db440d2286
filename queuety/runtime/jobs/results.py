"""Waits for a plain job to end, and reads what it returned."""

from typing import Any

from ... import store
from ...values import clock, codec
from ...values.errors import InvalidArgument, InvalidState, JobFailed, NotFound, WaitTimeout
from ...values.rows import Row
from ...values.statuses import OPEN_JOB_STATUSES
from ..core import Runtime


def wait(runtime: Runtime, job_id: int, seconds: float, handler: str | None = None) -> Any:
    """The result as JSON. If a `handler` is named, the job must be one of its."""
    deadline, in_time = clock.monotonic() + seconds, True
    while True:
        row = runtime.db.read(lambda tx: store.results.with_job(tx, job_id))
        if row is None:
            raise NotFound(f"There is no job {job_id}. It may have been purged.")
        if row["workflow_id"]:
            raise InvalidArgument(f"Job #{job_id} is a part of workflow #{row['workflow_id']}. Read that run instead.")
        if handler not in (None, row["handler"]):
            raise InvalidArgument(f"Job #{job_id} is a call of {row['handler']}, not of {handler}.")
        if _has_ended(row["status"]):
            return _value(job_id, row)
        if not in_time:
            raise WaitTimeout(f"Job #{job_id} is still {row['status']} after {seconds:g} s. It goes on regardless.")
        in_time = runtime.poller.wait(store.jobs.statuses, job_id, _has_ended, deadline - clock.monotonic())


def _has_ended(status: str | None) -> bool:
    return status not in OPEN_JOB_STATUSES


def _value(job_id: int, row: Row) -> Any:
    if row["status"] != "completed":
        raise JobFailed(job_id, row["error_message"] or "")
    if row["problem"]:
        raise InvalidState(f"Job #{job_id} completed, but its result could not be stored. {row['problem']}")
    return None if row["value"] is None else codec.decode(row["value"], what="job's result")
