"""What a job's page shows beside the job itself."""

from dataclasses import dataclass

from ... import store
from ...runtime.core import Unit
from ...runtime.jobs.explain import explain_job
from ...store import overview_pages as pages
from ...values import codec
from ...values.errors import NotFound
from ...values.rows import Row
from ...values.statuses import JobStatus


@dataclass(frozen=True)
class JobView:
    line: Row
    """The job's row in a listing."""
    explanation: str | None
    """What an open job is waiting for."""


def view(unit: Unit, job_id: int) -> JobView:
    lines, row = pages.jobs(unit.tx, [job_id], {}, 1), store.jobs.get(unit.tx, job_id)
    if not lines or row is None:
        raise not_found(job_id)
    is_open = row["status"] in (JobStatus.PENDING, JobStatus.PROCESSING)
    return JobView(lines[0], _explanation(unit, row, lines[0]) if is_open else None)


def result(unit: Unit, job_id: int) -> Row:
    """What a job has returned, or why that is not stored."""
    row = store.results.with_job(unit.tx, job_id) or {}
    return {"result": codec.decode_or_text(row.get("value")), "result_error": row.get("problem")}


def not_found(job_id: int) -> NotFound:
    return NotFound(f"There is no job {job_id}. It may have been purged.")


def _explanation(unit: Unit, job: Row, line: Row) -> str:
    if line["is_cancelled"]:
        return f"Batch #{job['batch_id']} was cancelled, so a Python worker will bury this job without running it."
    return explain_job(unit, job, unit.runs.get(job["workflow_id"]))
