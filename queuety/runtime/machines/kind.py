"""The jobs of states' actions, as a worker loads, locks and runs them."""

from collections.abc import Iterable, Sequence
from functools import partial

from ... import store
from ...compat import machine_payloads, payloads
from ...compat.machine_payloads import ACTION_HANDLER
from ...engine.invoke import Result
from ...engine.registry import Handler, Registry
from ...machines.attempt import ActionAttempt
from ...machines.machine import Machine
from ...values.rows import Job
from ..core import Runtime, Unit
from ..current import Current
from ..hooks import Subject
from ..kind import JobKind
from .sending import call_guard


class ActionKind(JobKind[ActionAttempt]):
    attempt_type = ActionAttempt

    def handlers(self, registry: Registry) -> Iterable[str]:
        return [ACTION_HANDLER] if registry.names("action") else []

    def owns(self, job: Job) -> bool:
        return job.handler == ACTION_HANDLER

    def load(self, unit: Unit, jobs: Sequence[Job]) -> Sequence[ActionAttempt]:
        attempts = [ActionAttempt(unit.ctx, job) for job in jobs]
        ids = {attempt.machine_id for attempt in attempts}
        rows = {row.id: row for row in store.machines.find(unit.tx, ids)}
        last_jobs = store.machines.last_jobs(unit.tx, ids)
        for attempt in attempts:
            attempt.prepare(unit.ctx, rows.get(attempt.machine_id), last_jobs.get(attempt.machine_id))
        return attempts

    def lock(self, unit: Unit, jobs: Sequence[Job]) -> None:
        unit.machines.lock_all(machine_payloads.of_action(payloads.read(job.payload)[0])[0] for job in jobs)

    def owner(self, unit: Unit, attempt: ActionAttempt) -> Machine | None:
        return unit.machines.lock(attempt.machine_id)

    def current(self, runtime: Runtime, attempt: ActionAttempt, handler: Handler | None) -> Current:
        return _CurrentAction(runtime, attempt, handler)

    def run(self, runtime: Runtime, attempt: ActionAttempt) -> Result:
        job, machine_id = attempt.job, attempt.machine_id
        subject = Subject(f"machine #{machine_id}", job.id, job.id, machine_id=machine_id, queue=job.queue)
        subject = subject._replace(charge_to=next((each.name for each in attempt.payers), None))
        return attempt.with_transition(super().run(runtime, attempt), partial(call_guard, runtime, subject))


class _CurrentAction(Current):
    _attempt: ActionAttempt

    @property
    def machine_id(self) -> int:
        return self._attempt.machine_id

    def _identity(self) -> object:
        """Not the job's id, since retrying a machine makes a new job for the same visit."""
        visit = self._runtime.db.read(lambda tx: store.machines.transition_before(tx, self.machine_id, self.job_id))
        return ACTION_HANDLER, self.machine_id, visit, self._attempt.job.payload
