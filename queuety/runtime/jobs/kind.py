"""Plain jobs, as a worker loads and locks them, and the tasks that call their hooks and their batches' callbacks."""

import json
from collections.abc import Iterable, Sequence
from functools import partial

from ... import store
from ...compat import payloads
from ...compat.batches import Batch
from ...engine.changes import DeleteTask, SetCallback
from ...engine.registry import Handler, Registry
from ...jobs.batch import BatchCounts
from ...jobs.dispatch import options_of
from ...jobs.plain import PlainAttempt
from ...values.rows import Job, Task
from .. import relay
from ..core import Runtime, Unit
from ..hooks import Subject, call_once
from ..kind import JobKind


class PlainKind(JobKind[PlainAttempt]):
    attempt_type = PlainAttempt

    def handlers(self, registry: Registry) -> Iterable[str]:
        return registry.names("job")

    def owns(self, job: Job) -> bool:
        return True

    def load(self, unit: Unit, jobs: Sequence[Job]) -> Sequence[PlainAttempt]:
        attempts = [PlainAttempt(unit.ctx, job) for job in jobs]
        if (ids := _batch_ids(jobs)) and (cancelled := store.batches.cancelled(unit.tx, ids)):
            for attempt in attempts:
                attempt.is_obsolete = attempt.job.batch_id in cancelled
        return attempts

    def lock(self, unit: Unit, jobs: Sequence[Job]) -> None:
        unit.batches.lock_all(_batch_ids(jobs))

    def owner(self, unit: Unit, attempt: PlainAttempt) -> BatchCounts | None:
        return unit.batches.lock(attempt.job.batch_id)


def _batch_ids(jobs: Sequence[Job]) -> set[int]:
    return {job.batch_id for job in jobs if job.batch_id}


def run_failed(runtime: Runtime, task: Task) -> None:
    handler = runtime.registry.get(task.needs[0])
    if hook := handler and handler.companions.get("failed"):
        for job in runtime.db.read(lambda tx: store.jobs.find(tx, [task.subject or 0])):
            payload = payloads.read(job.payload)
            payloads.pop_chain_catch(payload.values)
            arguments = payloads.without_durable_mark(payload.values)
            budget = payload.options.charge_to or options_of(runtime.context(), job.handler).charge_to
            subject = Subject(f"job #{job.id}", task.id, job.id, job.workflow_id, queue=job.queue)
            subject = subject._replace(trace_parent=payload.trace, charge_to=budget)
            call_once(runtime, task, hook, subject, arguments, *json.loads(task.payload))


def run_chain_catch(runtime: Runtime, task: Task) -> None:
    (error,), subject = json.loads(task.payload), Subject(f"job #{task.subject}", task.id, task.subject or 0)
    if hook := runtime.registry.get(task.needs[0]):
        call_once(runtime, task, hook, subject, task.subject, error)
    else:
        relay.ask(runtime, task.needs[0], subject.label, {"job_id": task.subject, "error": error})


def run_callbacks(runtime: Runtime, task: Task) -> None:
    done = None
    while found := runtime.transact(partial(_next_callback, task=task, done=done)):
        done, batch = found
        if hook := runtime.registry.get(batch.options[done]):
            call_callback(runtime, hook, task, done, batch)
        else:
            relay.ask(runtime, batch.options[done], f"batch #{batch.id} ({done})", {"batch_id": batch.id})


def call_callback(runtime: Runtime, hook: Handler, task: Task, callback: str, batch: Batch) -> None:
    call_once(runtime, task, hook, Subject(f"batch #{batch.id}", (task.id, callback), batch_id=batch.id), batch)


def _next_callback(unit: Unit, task: Task, done: str | None) -> tuple[str, Batch] | None:
    for batch in map(Batch.from_row, store.batches.lock(unit.tx, [task.subject or 0])):
        if done:
            unit.changes.writes.append(SetCallback(batch.id, done, None))
        counts, recorded = BatchCounts(batch), unit.batches.callbacks(batch.id)
        for kind, name in counts.owed(recorded).items():
            if unit.ctx.can_call(name):
                return kind, batch
        if counts.owed(recorded):
            unit.changes.tasks.append(counts.task(recorded))
    # Under the batch's lock, so that no other commit counts on this task in vain.
    unit.changes.writes.append(DeleteTask(task.id))
    return None
