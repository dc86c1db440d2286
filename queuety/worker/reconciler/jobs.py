"""The repairs of jobs, and of the batches, machines and locks that a lost job leaves behind."""

from collections.abc import Iterator
from datetime import datetime, timedelta
from functools import partial

from ... import store
from ...compat import machine_definition, payloads
from ...compat.batches import Batch
from ...engine.registry import RESERVED_PREFIX
from ...jobs.batch import BatchCounts
from ...runtime.core import Unit
from ...runtime.machines import control
from ...store import locks, server, stranded
from ...values import clock
from ...values.rows import Job
from .. import kinds, recovery
from .repair import JobRepair, Ownership, Problem, Repair, lacking


class StaleJobs(JobRepair):
    """A job whose PHP worker is silent for `stale_timeout`. `wp queuety work` recovers it. WP-Cron does not."""

    kind = "stale_job"
    why_left_to_php = "Prefer `wp queuety recover`, which can see the class's $tries. By the row's own limit,"

    def candidates(self, since: datetime) -> Iterator[list[int]]:
        jobs = self.runtime.read(recovery.abandoned)
        yield [job.id for job in jobs if not recovery.is_ours(job, self.runtime.registry)]

    def examine(self, unit: Unit, subject: int) -> Problem | None:
        job = next(iter(recovery.abandoned(unit, [subject])), None)
        if job is None or job.lease:
            return None
        # Outside a transaction, the lock that `missing_hooks` takes ends with its statement.
        (attempt,) = kinds.load(unit, store.jobs.find(unit.tx, [subject]))
        return Problem(
            f"Job #{subject} ({job.handler}) is held by a PHP worker that has gone silent.",
            job.reserved_at,
            obstacle=lacking(attempt.missing_hooks(unit.ctx, kinds.owner(unit, attempt))) if attempt.is_last else None,
        )

    def is_ours(self, unit: Unit, subject: int) -> bool:
        """Even in a run of ours, only if we know how many attempts PHP would allow."""
        jobs = store.jobs.find(unit.tx, [subject])
        return super().is_ours(unit, subject) and all(_has_known_limit(unit, job) for job in jobs)

    def mend(self, unit: Unit, subject: int) -> None:
        recovery.recover_in(unit, [subject])


def _has_known_limit(unit: Unit, job: Job) -> bool:
    """A limit in the payload outranks the class's in PHP too, and a control step has no class."""
    if job.handler.startswith(RESERVED_PREFIX) or payloads.read(job.payload).options.max_attempts:
        return True
    return unit.ctx.bridge().get(job.handler).language == "php"


class LeftoverJobs(JobRepair):
    """A pending job of a run that is over. The plugin's retry does not look at the row, so it revives ended jobs."""

    kind = "leftover_job"
    revives_work = False
    scans = (stranded.leftover_jobs,)

    def examine(self, unit: Unit, subject: int) -> Problem | None:
        row = stranded.leftover_job(unit.tx, subject)
        if row is None:
            return None
        is_gone = row["status"] == "gone"
        problem = f"Job #{subject} is pending, though its run, workflow #{row['workflow_id']}, is {row['status']}."
        return Problem(problem, row["created_at"] if is_gone else stranded.ended_at(unit.tx, row["workflow_id"]))

    def mend(self, unit: Unit, subject: int) -> None:
        unit.changes.bury(subject, "The workflow had already ended.", unit.now)


class OrphanedDependants(JobRepair):
    """A due job that waits for one whose row is gone. The plugin's purge does not look for dependants."""

    kind = "orphaned_dependant"
    scans = (stranded.orphaned_dependants,)

    def examine(self, unit: Unit, subject: int) -> Problem | None:
        row = stranded.orphaned_dependant(unit.tx, subject, unit.now)
        if row is None:
            return None
        has_completed = store.history.logs(unit.tx, {"job_id": row["depends_on"], "event": "completed"}, limit=1)
        return Problem(
            f"Job #{subject} waits for job #{row['depends_on']}, which is gone.",
            row["available_at"],
            doubt=None if has_completed else "The log does not show that it completed.",
        )

    def mend(self, unit: Unit, subject: int) -> None:
        unit.changes.job_updates[subject] = {"depends_on": None}


class UnfinishedBatches(Repair):
    """An unfinished batch with no job left to finish it: the plugin counts a job after the commit that ends it."""

    kind = "unfinished_batch"
    noun = "batch"

    def candidates(self, since: datetime) -> Iterator[list[int]]:
        # Young ones are left out, since PHP inserts a batch before its jobs, with no transaction.
        created_before = clock.now() - timedelta(seconds=self.runtime.settings.reconcile_grace)
        return self.pages(partial(stranded.stalled_batches, created_before=created_before))

    def examine(self, unit: Unit, subject: int) -> Problem | None:
        batch, counts = _read(unit, subject), store.batches.job_counts(unit.tx, subject)
        if batch is None or batch.finished_at or counts.keys() & {"pending", "processing"}:
            return None
        failed, obstacle = len(_failed(unit, batch)), None
        if (missing := batch.total - counts.get("completed", 0) - failed) > 0:
            obstacle = f"{missing} of its jobs have no row, so nobody can tell whether they ran. Cancel the batch."
        elif names := unit.ctx.cannot_call(*batch.hooks_of(failed, finishing=True)):
            obstacle = f"Finishing it calls for {', '.join(names)}, which this process does not have."
        problem = f"Batch #{subject} is unfinished, but has no job left to run."
        return Problem(problem, stranded.last_batch_activity(unit.tx, subject), batch.pending, obstacle)

    def is_ours(self, unit: Unit, subject: int) -> bool:
        hooks = batch.hooks.values() if (batch := _read(unit, subject)) else ()
        return Ownership(unit).has_any([*hooks, *stranded.batch_handlers(unit.tx, subject)])

    def lock(self, unit: Unit, subject: int) -> None:
        unit.batches.lock(subject)

    def mend(self, unit: Unit, subject: int) -> None:
        batch = unit.batches.require(subject)
        batch.finish(unit.now, _failed(unit, batch))


def _read(unit: Unit, batch_id: int) -> BatchCounts | None:
    row = store.batches.get(unit.tx, batch_id)
    return BatchCounts(Batch.from_row(row)) if row else None


def _failed(unit: Unit, batch: BatchCounts) -> list[int]:
    """By the jobs' rows, and those that were counted as failed and have been deleted since."""
    deleted = batch.failed.keys() - {job.id for job in store.jobs.find(unit.tx, batch.failed)}
    return sorted([*store.batches.unsuccessful_jobs(unit.tx, batch.id), *deleted])


class IdleMachines(Repair):
    """A running state machine whose action has no job."""

    kind = "idle_machine"
    noun = "machine"
    scans = (stranded.idle_machines,)

    def examine(self, unit: Unit, subject: int) -> Problem | None:
        if not control.is_stranded(unit, subject):
            return None
        job_id = store.machines.last_jobs(unit.tx, [subject]).get(subject)
        since = stranded.last_machine_activity(unit.tx, subject, job_id)
        return Problem(f"State machine #{subject} is running, but its action has no job.", since, job_id)

    def is_ours(self, unit: Unit, subject: int) -> bool:
        rows = store.machines.find(unit.tx, [subject])
        states = (state for row in rows for state in machine_definition.read(row.definition).states.values())
        return Ownership(unit).has_any(state.action.name for state in states if state.action)

    def lock(self, unit: Unit, subject: int) -> None:
        unit.machines.lock(subject)

    def mend(self, unit: Unit, subject: int) -> None:
        control.mend(unit, subject)


class OrphanedLocks(Repair):
    """A lock without an expiry whose worker has died. The plugin's `UniqueJob` would skip its job for ever."""

    kind = "orphaned_lock"
    noun = "lock"
    scans = (stranded.locks_without_expiry,)

    def examine(self, unit: Unit, subject: str) -> Problem | None:
        """A lock does not name its job, so it stays for as long as any job could be its holder."""
        row = stranded.lock_without_expiry(unit.tx, subject)
        if row is None or stranded.has_job_running_since(unit.tx, row["acquired_at"]):
            return None
        since = server.utc_converter(unit.tx)(row["acquired_at"])
        if unit.now - since < timedelta(seconds=unit.settings.stale_timeout):
            return None
        return Problem(f"The lock {subject!r} is held by no running job.", since, row["owner"])

    def is_ours(self, unit: Unit, subject: str) -> bool:
        """Python's locks all expire, but by default `UniqueJob` names its lock after the handler in both languages."""
        return Ownership(unit).has_any([subject])

    def lock(self, unit: Unit, subject: str) -> None:
        locks.lock_row(unit.tx, subject)

    def mend(self, unit: Unit, subject: str) -> None:
        locks.delete(unit.tx, subject)
