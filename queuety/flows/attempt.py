"""The job that moves a flow's run. It drives for about a second, and then leaves a new job in its place.

A run may have several jobs, since the plugin's resume adds one blindly. Only one is the run's `driver`.
Another that starts while the driver is running just completes, and each driver replaces those that wait.
"""

from collections.abc import Iterable, Sequence
from math import inf
from typing import TYPE_CHECKING, Any, Self

from ..jobs.attempt import Attempt
from ..jobs.results import COMPLETED, DISCARDED, Result, Verdict
from ..runtime.core import Runtime
from ..runtime.tracing import TRACE_KEY
from ..runtime.unit import Unit
from ..values import clock
from ..values.errors import JobTimeout
from ..values.failure import Failure
from ..values.rows import Job
from ..values.statuses import WorkflowStatus
from ..workflows import ending
from ..workflows.run import Runs
from .steps import HANDLER, callers

if TYPE_CHECKING:
    from .driver import Driver


class FlowAttempt(Attempt):
    def __init__(self, runtime: Runtime, job: Job) -> None:
        super().__init__(runtime, job)
        self.run_id = self.root_id = job.workflow_id or 0
        self.timeout = inf
        self.backoff = (1, 5, 30)
        self._loaded_at = clock.monotonic()
        self._driver: Driver | None = None

    @classmethod
    def handlers(cls, runtime: Runtime) -> Iterable[str]:
        return [HANDLER]

    @classmethod
    def owns(cls, job: Job) -> bool:
        return job.handler == HANDLER

    @classmethod
    def load(cls, unit: Unit, jobs: Sequence[Job]) -> Sequence[Self]:
        runs = unit.part(Runs).peek(job.workflow_id or 0 for job in jobs)
        attempts = [cls(unit.runtime, job) for job in jobs]
        for attempt in attempts:
            if run := runs.get(attempt.run_id):
                attempt.root_id = next(iter(callers(run)), run.id)
                attempt.is_ready = run.status is WorkflowStatus.RUNNING
                attempt.is_ours = all(name in unit.registry for name in run.step.hooks())
                attempt.problem = attempt.problem or run.problem
                attempt.trace_parent = run.note(TRACE_KEY)
        return attempts

    @classmethod
    def lock(cls, unit: Unit, jobs: Sequence[Job]) -> None:
        unit.part(Runs).lock_all(job.workflow_id or 0 for job in jobs)

    def stop_at(self, deadline: float) -> None:
        """Have the worker stop this attempt once `clock.monotonic` has passed the deadline, and no sooner."""
        self.timeout = deadline - self._loaded_at

    def call(self) -> Any:
        from .driver import Driver  # A worker that meets no flow does not load the engine.

        self._driver = Driver.take_over(self)
        return self._driver and self._driver.drive()

    def record(self, unit: Unit, result: Result) -> Verdict:
        run = unit.part(Runs).lock(self.run_id)
        if run is None or not run.is_moving:
            self.bury(unit, "The flow's run had ended.")
            return DISCARDED
        driver, parting = self._driver, result.output
        if result.failure:
            parting = driver.timed_out() if driver and isinstance(result.failure.error, JobTimeout) else None
            if parting is None:
                return super().record(unit, result)
        self.complete(unit, result)
        if driver:
            driver.part(unit, run, parting)
        return COMPLETED

    def give_up(self, unit: Unit, failure: Failure) -> None:
        run = unit.part(Runs).lock(self.run_id)
        if run and run.is_moving:
            ending.fail(unit, run, failure.message, job_id=self.job.id)
