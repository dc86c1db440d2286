"""Calls that need nothing of the queue. The function's own job makes their first attempt, and they get no row."""

from copy import copy
from dataclasses import replace

from ..compat import payloads
from ..compat.events import Trace
from ..engine.changes import Context
from ..engine.run import Run
from ..values.options import JobOptions
from ..workflows.attempt import StepAttempt
from ..workflows.enqueue import resolve
from ..workflows.step_job import StepJob
from . import calls, turns
from .requests import Calls

_FOR_THE_ATTEMPT = {"queue", "priority", "max_attempts", "backoff", "timeout", "cost_units"}
_OWN_COLUMNS = ("handler", "max_attempts", "cost_units")


class InlineCalls:
    """Makes the attempts for the inline calls of one turn."""

    def __init__(self, ctx: Context, run: Run, job: StepJob) -> None:
        self._ctx, self._run, self._job = ctx, run, job
        self._turn = turns.get(run, "turn")
        self._templates: dict[tuple[str, JobOptions], StepAttempt | None] = {}

    def attempt(self, request: Calls, position: int) -> StepAttempt | None:
        """None if the call needs the queue."""
        if request.is_map:
            return None
        if (key := (request.handler, request.options)) not in self._templates:
            self._templates[key] = self._template(request) if self._is_possible(request) else None
        if (template := self._templates[key]) is None:
            return None
        attempt = copy(template)
        attempt.trace = Trace()
        attempt.payload = calls.payload(request, 0, self._turn, position)
        calls.open_with_arguments(attempt)
        return attempt

    def _is_possible(self, request: Calls) -> bool:
        ctx, run = self._ctx, self._run
        options = resolve(ctx, request.handler, request.options, run.defaults)
        is_limited = run.workflow.limits or self._job.payers or ctx.settings.resource_queue_cost_budgets
        return (
            request.handler in ctx.registry
            and not is_limited
            and options.as_dict().keys() <= _FOR_THE_ATTEMPT
            and (options.queue, options.priority) == (self._job.job.queue, run.defaults.priority)
            # Nothing is stored before it starts, so after a crash it would not be known to have had its only attempt.
            and options.max_attempts != 1
        )

    def _template(self, request: Calls) -> StepAttempt:
        job, (row,) = self._job, calls.rows(self._ctx, self._run, request, 0, [0])
        # A call is queued after one crash, so any others were in the function's own code.
        stored = replace(row.as_stored(job.job.id), attempts=min(job.job.attempts, 2))
        attempt = StepAttempt(self._ctx, stored, self._run)
        attempt.lease, attempt.heartbeat = job.lease, job.heartbeat
        attempt.mistakes, attempt.meters = job.mistakes, job.meters
        return attempt


def take_over_row(ctx: Context, attempt: StepJob) -> None:
    """Make the function's job that of a call which began inline, so that the queue sees to the rest."""
    if update := ctx.changes.job_updates.get(attempt.job.id):
        # The handler may have changed the arguments that it was given.
        arguments = payloads.read(attempt.opening.input or "{}").values
        given = payloads.with_durable_mark(arguments, payloads.durable_mark(attempt.payload))
        update["payload"] = payloads.write_for_step(given, payloads.read(attempt.job.payload).options)
        update |= {column: getattr(attempt.job, column) for column in _OWN_COLUMNS}
