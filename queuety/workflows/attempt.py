"""An attempt at a job that belongs to a workflow. What depends on the step's type is left to the step."""

from collections.abc import Callable, Iterable, Sequence
from copy import copy
from typing import Any, Self

from .. import store
from ..jobs.attempt import Attempt
from ..jobs.current import Current
from ..jobs.results import COMPLETED, DISCARDED, Result, Verdict
from ..runtime import tracing
from ..runtime.core import Runtime
from ..runtime.unit import Unit
from ..values import phpjson
from ..values.errors import BudgetExceeded, DoNotRetry, InvalidArgument, InvalidState
from ..values.failure import Failure
from ..values.rows import Job
from ..values.statuses import WorkflowStatus
from . import advance, ending, hooks
from .enqueue import outdate_php_caches
from .run import Run, Runs
from .step import Step

TRACE_KEY = "_queuety_trace"


class StepAttempt(Attempt):
    step: Step
    is_obsolete = False
    """The run has left the job's step, so the handler is not called."""
    state_text = "[]"
    """The public state when the job was claimed."""
    input: str | None = None
    start_context = "[]"
    is_lean = False
    """Its events leave out the state."""
    shared: Any = None
    """Whatever else the step's `prepare` leaves for its `call`."""
    before_encore: tuple[Result, Any] | None = None
    """The handler's result and what the encore was given, while an encore runs."""
    streamed = False
    rewound: Any = None
    _checked: object = object()

    @classmethod
    def handlers(cls, runtime: Runtime) -> Iterable[str]:
        placeholders = (f"__queuety_{name}" for name, kind in Step.types.items() if kind.is_control)
        return (*runtime.registry.names("step", "item"), *placeholders)

    @classmethod
    def owns(cls, job: Job) -> bool:
        return job.workflow_id is not None

    @classmethod
    def load(cls, unit: Unit, jobs: Sequence[Job]) -> Sequence[Self]:
        runs = unit.part(Runs).peek(job.workflow_id or 0 for job in jobs)
        unit.part(Runs).keep(runs.values())
        attempts = [cls(unit.runtime, job) for job in jobs]
        for attempt in attempts:
            attempt._prepare(unit, runs.get(attempt.run_id))
        return attempts

    @classmethod
    def lock(cls, unit: Unit, jobs: Sequence[Job]) -> None:
        runs, ids = unit.part(Runs), {job.workflow_id or 0 for job in jobs}
        runs.lock_all(ids)
        runs.keep(filter(None, map(runs.lock, ids)))

    @property
    def run_id(self) -> int:
        return self.job.workflow_id or 0

    def _prepare(self, unit: Unit, run: Run | None) -> None:
        self.is_ready = run is not None and run.status is WorkflowStatus.RUNNING
        if run is None:
            self.step = Step.of(self.job.step_index or 0, None)
            return
        self.step = run.step if self.job.step_index is None else run.step_at(self.job.step_index)
        self.is_obsolete = self.step.index != run.current_step
        self.state_text, self.rewound = run.public_text, run.note("rewound")
        self.weight = len(self.state_text)
        self.trace_parent = run.note(tracing.TRACE_KEY)
        self.problem = self.problem or run.problem
        if not run.problem:
            self.step.prepare(unit, run, self)

    def context(self) -> Current:
        return _CurrentStep(self)

    def state(self) -> dict[str, Any]:
        """A copy of the public state for the user's code."""
        return phpjson.as_map(phpjson.copy_of(self.state_text))

    def output_of(self, returned: Any) -> dict[str, Any]:
        """What a handler returned, as it will be stored."""
        try:
            output = phpjson.normalize_map(returned, what="output")
        except InvalidArgument as error:
            raise DoNotRetry(str(error)) from None
        if TRACE_KEY in output:
            self.add_trace(phpjson.as_map(output.pop(TRACE_KEY)))
        self._checked = output
        return output

    def run(self) -> Result:
        result = super().run()
        if result.failure or self.handler is None or self.is_obsolete or result.output is self._checked:
            return result
        try:  # A middleware has returned something of its own.
            return result._replace(output=self.output_of(result.output))
        except DoNotRetry as error:
            return result._replace(output=None, failure=Failure.of(error))

    def call(self) -> Any:
        return None if self.is_obsolete else self.step.call(self)

    def ask_encore(self, encore: Callable[[], Any], result: Result, given: Any) -> None:
        self.encore, self.before_encore = encore, (result, given)

    def own_result(self, result: Result) -> Result:
        """The handler's result, where `result` may be an encore's."""
        return self.before_encore[0] if self.before_encore else result

    def announce(self, unit: Unit) -> None:
        super().announce(unit)
        self._event(unit, "step_started", None, self.input, None, self.state_text, None, self.start_context)

    def record(self, unit: Unit, result: Result) -> Verdict:
        run = unit.part(Runs).lock(self.run_id)
        if run is None or not run.is_moving or run.current_step != self.step.index or self.is_obsolete:
            self.bury(unit, "The workflow was no longer at this step.")
            return DISCARDED
        if result.failure and not self.encore:
            return super().record(unit, result)
        try:
            verdict = self.step.succeed(unit, run, self, result)
        except (BudgetExceeded, DoNotRetry, InvalidState) as error:
            return self.fail(unit, result, Failure.of(error))
        if self.streamed and verdict is COMPLETED:
            store.chunks.clear(unit.tx, self.job)
        return verdict

    def finish(self, unit: Unit, run: Run, result: Result, output: dict[str, Any]) -> Verdict:
        """End the step with this job's output."""
        if self.job.attempts > 1:
            outdate_php_caches(unit, run)
        return self.apply(unit, run, result, output, advance.decide(run, output, cost=self.job.cost_units))

    def apply(self, unit: Unit, run: Run, result: Result, output: dict[str, Any], decided: advance.Advance) -> Verdict:
        """The second half of `finish`, for a step that has more to list in between."""
        self.complete(unit, result)
        self.traced_event(unit, "step_completed", result, output, run.public_text, decided.public_text)
        advance.apply(unit, run, decided, queue=self.job.queue)
        return COMPLETED

    def note_failure(self, unit: Unit, result: Result, failure: Failure) -> None:
        error = phpjson.encode(failure.as_json())
        text, context = self.state_text, self._traced("context", self.start_context)
        self._event(unit, "step_failed", result, self._traced("input", self.input), None, text, text, context, error)

    def give_up(self, unit: Unit, failure: Failure) -> None:
        run = unit.part(Runs).lock(self.run_id)
        if run is None or not run.is_moving or run.current_step != self.step.index:
            return
        if run.problem or self.step.give_up(unit, run, self, failure):
            ending.fail(unit, run, failure.message, job_id=self.job.id)

    def revive(self, unit: Unit) -> None:
        raise InvalidState(f"Job #{self.job.id} is a step. Retry its run: `queuety workflow retry {self.run_id}`.")

    def missing_hooks(self, unit: Unit) -> list[str]:
        run = unit.part(Runs).lock(self.run_id)
        return [] if run is None else hooks.lacking(run, "failure", unit.registry)

    def last_part_event(self, unit: Unit, result: Result, output: dict[str, Any], before: str, after: str) -> None:
        """`step_completed` for a step that this branch or item has ended. Its trace stays on its own event."""
        untraced = copy(self)
        untraced.trace = {}
        untraced.traced_event(unit, "step_completed", result, output, before, after, input=before)

    def traced_event(
        self,
        unit: Unit,
        event: str,
        result: Result,
        output: dict[str, Any],
        before: str,
        after: str,
        *,
        input: str | None = None,
        context: dict[str, Any] | None = None,
    ) -> None:
        """An event for accepted work, with whatever the handler traced."""
        traced = self.trace.get("context")
        context = (context or {}) | traced if traced else context
        self._event(
            unit,
            event,
            result,
            self._traced("input", input or self.input),
            phpjson.encode(self.trace.get("output", output) or []),
            before,
            after,
            None if context is None else phpjson.encode(context),
        )

    def _traced(self, column: str, otherwise: str | None = None) -> str | None:
        return phpjson.encode(self.trace[column]) if column in self.trace else otherwise

    def _event(
        self,
        unit: Unit,
        event: str,
        result: Result | None,
        input: str | None,
        output: str | None,
        before: str | None,
        after: str | None,
        context: str | None,
        error: str | None = None,
    ) -> None:
        job = self.job
        if self.is_lean and event != "step_completed":
            before = after = None
        lists = (self._traced("artifacts"), self._traced("chunks")) if result and self.trace else (None, None)
        duration = result and result.duration_ms
        columns = (
            job.id,
            job.queue,
            job.attempts,
            duration,
            input,
            output,
            before,
            after,
            context,
            *lists,
            error,
        )
        unit.changes.events.append(self.step.event(event, self.run_id, job.handler, *columns))


class _CurrentStep(Current):
    _attempt: StepAttempt

    def _identity(self) -> object:
        """Not the job's id, since retrying a run makes a new job for the same work."""
        attempt, index = self._attempt, self._attempt.step.index
        if attempt.step.type == "single":
            visit = attempt.runtime.db.read(lambda tx: store.history.last_transition(tx, attempt.run_id))
        else:
            visit = attempt.runtime.db.read(lambda tx: store.jobs.last_of_run(tx, attempt.run_id, not_at_step=index))
        # A reducer can send a `for_each` straight back to itself, and then only the state tells the passes apart.
        state = attempt.state_text if attempt.step.type == "for_each" else None
        return attempt.run_id, index, visit, state, attempt.rewound, self.handler, phpjson.encode(attempt.payload)
