"""Asks PHP for something by a job on its queue. The task that asks snoozes until that job has ended."""

import hashlib
import logging
from collections.abc import Mapping
from functools import partial
from typing import Any

from .. import store
from ..compat import payloads
from ..compat.bridge import HOOK_FAILED, NO_RELAY, NOT_CALLED, RELAY
from ..values.errors import InvalidState, Snooze
from ..values.failure import Failure
from ..values.rows import NewJob, Row
from ..values.statuses import OPEN_JOB_STATUSES, JobStatus, Priority
from .core import Runtime, Unit

log = logging.getLogger("queuety")

_SHORTEST_WAIT, _LONGEST_WAIT = 0.25, 10


def ask(runtime: Runtime, name: str, occasion: str, call: Mapping[str, Any]) -> Failure | None:
    """Have PHP describe a class and, if there is a `call`, call it. Returns once it has, with the hook's error."""
    key = hashlib.sha256(f"{name} {occasion}".encode()).hexdigest()
    job, waited = runtime.transact(partial(_request, key=key, payload={"class": name, **call}))
    if job is None:
        raise Snooze(min(_SHORTEST_WAIT + waited / 10, _LONGEST_WAIT))
    runtime.caches.bridge.forget()
    if job["status"] == JobStatus.COMPLETED:
        return None
    error = job["error_message"] or ""
    if error.startswith(HOOK_FAILED):
        log.error("The PHP hook %s of %s failed: %s", name, occasion, error.removeprefix(HOOK_FAILED))
        return Failure(error.removeprefix(HOOK_FAILED))
    if error.startswith((NOT_CALLED, NO_RELAY)):
        log.warning("PHP did not act on %s, so job #%d is buried: %s", name, job["id"], error)
        raise Snooze(0)  # The task looks again at what PHP can call.
    raise InvalidState(f"Job #{job['id']}, which asked PHP for {name}, was buried: {error}")


def _request(unit: Unit, key: str, payload: Mapping[str, Any]) -> tuple[Row | None, float]:
    """The job if it has ended, which frees its key. Otherwise how long it has been waited for."""
    job = store.bridge.request(unit.tx, RELAY, key)
    if job is None:
        queue, text = next(iter(unit.settings.php_queues), "default"), payloads.write(payload)
        unit.changes.new_jobs.append(NewJob(queue, RELAY, text, unit.now, int(Priority.HIGH), 1, 0, payload_hash=key))
        return None, 0
    if job["status"] in OPEN_JOB_STATUSES:
        return None, max((unit.now - job["created_at"]).total_seconds(), 0)
    unit.changes.job_updates[job["id"]] = {"payload_hash": None}
    if (job["error_message"] or "").startswith(NO_RELAY):
        store.bridge.forget(unit.tx)  # The bridge has been removed. If it comes back, it says so.
    return job, 0
