"""An operator's changes to single jobs. They go through the job's attempt, so its run or batch keeps count."""

from .. import store
from ..jobs.attempt import Attempt
from ..jobs.plain import PlainAttempt
from ..runtime.core import Unit
from ..runtime.languages import Languages
from ..values import limits
from ..values.errors import InvalidState, NotFound
from ..values.failure import Failure
from ..values.statuses import JobStatus
from . import kinds

_OPEN = (JobStatus.PENDING, JobStatus.PROCESSING)


def retry(unit: Unit, job_id: int, only: str | None = None) -> None:
    attempt, status = _require(unit, job_id)
    if status in (JobStatus.PROCESSING, JobStatus.COMPLETED):
        raise InvalidState(f"Job #{job_id} is {status}, so a retry would run it twice. Dispatch it again instead.")
    _require_status(job_id, status, only)
    if status is not JobStatus.PENDING:
        attempt.revive(unit.ctx, kinds.owner(unit, attempt))
    values = {"status": "pending", "reserved_at": None, "error_message": None, "available_at": unit.now}
    unit.changes.job_updates[job_id] = values | {"heartbeat_data": attempt.heartbeat._replace(crashes=0).released()}


def bury(unit: Unit, job_id: int, message: str, force: bool) -> None:
    attempt, status = _require(unit, job_id)
    if status not in _OPEN:
        raise InvalidState(f"Job #{job_id} is {status}. Only a pending or processing job can be buried.")
    if isinstance(attempt, PlainAttempt) and not attempt.handler:
        attempt.is_pythons = Languages(unit).is_pythons_job(attempt.job.queue, attempt.job.handler)
    _give_up(unit, attempt, message, force)


def delete(unit: Unit, job_id: int, force: bool, only: JobStatus | None = None) -> bool:
    found = _lock(unit, job_id)
    if found is None:
        return False
    attempt, status = found
    _require_status(job_id, status, only)
    if status is JobStatus.COMPLETED:
        store.jobs.release_dependants(unit.tx, job_id)
        store.results.delete(unit.tx, job_id)
    elif store.jobs.has_open_dependants(unit.tx, job_id):
        raise InvalidState(f"Other jobs are waiting for job #{job_id}, and would wait for ever. Delete those first.")
    elif status in _OPEN:
        _give_up(unit, attempt, f"Job #{job_id} was deleted.", force)
        unit.flush()
    store.jobs.delete(unit.tx, job_id)
    return True


def _give_up(unit: Unit, attempt: Attempt, message: str, force: bool) -> None:
    owner = kinds.owner(unit, attempt)
    if not force and (names := attempt.missing_hooks(unit.ctx, owner)):
        raise InvalidState(
            f"Giving up on job #{attempt.job.id} calls {', '.join(names)}, which this process does not have. "
            "Give it the app (--app), or force it (--force) to leave that to a worker."
        )
    failure = Failure(limits.error_text(message))
    attempt.bury(unit.ctx, failure.message)
    attempt.give_up(unit.ctx, owner, failure)


def _require_status(job_id: int, status: JobStatus, only: str | None) -> None:
    if only not in (None, status):
        raise InvalidState(f"Job #{job_id} is {status}, and no longer {only}.")


def _require(unit: Unit, job_id: int) -> tuple[Attempt, JobStatus]:
    found = _lock(unit, job_id)
    if found is None:
        raise NotFound(f"There is no job {job_id}. `queuety list` shows those that exist.")
    return found


def _lock(unit: Unit, job_id: int) -> tuple[Attempt, JobStatus] | None:
    kinds.lock_owners(unit, store.jobs.find(unit.tx, [job_id]))
    row = store.jobs.lock(unit.tx, job_id)
    return None if row is None else (kinds.load(unit, store.jobs.find(unit.tx, [job_id]))[0], JobStatus(row["status"]))
