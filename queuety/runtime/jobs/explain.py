"""Answers "what is this job waiting for?" in a sentence or two."""

import shlex
from collections.abc import Mapping
from typing import Any

from ... import store
from ...engine.registry import RESERVED_PREFIX
from ...engine.run import Run
from ...store import server
from ...values import codec, partitions
from ...values.clock import span
from ...values.lease import Heartbeat
from ...values.rows import Row
from ...values.statuses import JobStatus
from ..core import Unit
from ..languages import Languages


def explain_job(unit: Unit, job: Row, run: Run | None) -> str:
    """For a job that is pending or processing, and the run that it is part of."""
    return _claimed(unit, job) if job["status"] == JobStatus.PROCESSING else _queued(unit, run, job)


def allowed_attempts(job: Mapping[str, Any]) -> int:
    """The limit to show. A retry by hand or the handler's own limit can allow more than the row's `max_attempts`."""
    return int(max(job["max_attempts"], job["attempts"] + (job["status"] == JobStatus.PENDING)))


def _claimed(unit: Unit, job: Row) -> str:
    heartbeat = Heartbeat.read(job["heartbeat_data"])
    what = f"Job #{job['id']} ({job['handler']}, attempt {job['attempts']})"
    if heartbeat.lease and store.claims.is_leased(unit.tx, job["id"], heartbeat.lease.token):
        if heartbeat.expires < unit.tx.server_time():
            return f"{what} was with a worker that has gone silent. Any running worker will recover it."
        progress = f" Its progress: {codec.encode(heartbeat.progress)}" if heartbeat.progress else ""
        return f"{what} is running.{progress}"
    if store.jobs.get(unit.tx, job["id"]) != job:  # Its worker ended the lease between our reads.
        return f"{what} has just moved on."
    silence = span(unit.now - server.utc_converter(unit.tx)(job["reserved_at"] or unit.now))
    return f"{what} is with a PHP worker, last heard of {silence} ago."


def _queued(unit: Unit, run: Run | None, job: Row) -> str:
    what, queue = f"Job #{job['id']} ({job['handler']})", f"the queue '{job['queue']}'"
    if store.jobs.is_paused(unit.tx, job["queue"]):
        return f"{what} is on {queue}, which is paused. Go on with `queuety resume {job['queue']}`."
    if obstacle := _earlier_job(unit, job["depends_on"]):
        return f"{what} {obstacle}"
    if job["available_at"] > unit.now:
        when = f"in {span(job['available_at'] - unit.now)}, at {job['available_at']} UTC"
        if error := job["attempts"] and store.history.last_error(unit.tx, job["id"]):
            failed = f"failed attempt {job['attempts']} of {allowed_attempts(job)}"
            return f"{what} {failed}, and will be retried {when}. Last error: {error}"
        if run and run.is_durable and job["handler"] in run.step.handlers():
            return f"Its sleep ends {when}."
        return f"The delay ends {when}." if run and run.step.type == "delay" else f"{what} is due {when}."
    waited = f"{what} has been unclaimed on {queue} for {span(unit.now - job['available_at'])}."
    return f"{waited} {_who_could_run(unit, run, job)}"


def _earlier_job(unit: Unit, job_id: int | None) -> str | None:
    if not job_id:
        return None
    match store.jobs.statuses(unit.tx, [job_id]).get(job_id):
        case JobStatus.COMPLETED:
            return None
        case None:
            return f"waits for job #{job_id}, which no longer exists, so it will never run."
        case JobStatus.BURIED:
            return f"waits for job #{job_id}, which is buried. It runs once that job is retried and has completed."
        case status:
            return f"waits for job #{job_id}, which is {status}."


def _who_could_run(unit: Unit, run: Run | None, job: Row) -> str:
    needed = list(run.step.hooks()) if run and job["handler"].startswith(RESERVED_PREFIX) else [job["handler"]]
    queue, languages = job["queue"], Languages(unit)
    serving = [handlers for queues, handlers in languages.workers if queue.lower() in queues]
    if languages.is_for_php(queue, job["handler"]):
        return f"It is for PHP. {languages.advice_for_php_job(queue, job['handler'])}"
    if not serving:
        return f"No Python worker serves that queue: start `queuety work --queue {shlex.quote(queue)}`."
    if not any(set(needed) <= handlers for handlers in serving):
        return f"No Python worker on that queue has {', '.join(needed)}."
    if partitions.is_partition(job["concurrency_group"]) and not job["concurrency_limit"]:
        return "It waits for its partition's turn, or a rate limit or cost budget holds it back."
    if partitions.is_debounce(job["concurrency_group"]):
        return "The workers are busy with other jobs, or the same job is still running from an earlier dispatch."
    if job["concurrency_group"]:
        return f"Its group '{job['concurrency_group']}' runs {job['concurrency_limit']} at a time, and may be full."
    return "The workers are busy with other jobs, or a rate limit or cost budget holds it back."
