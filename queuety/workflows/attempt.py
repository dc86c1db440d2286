"""An attempt at a job that belongs to a workflow. What depends on the step's type is left to the step's rules."""

from ..compat import events
from ..compat.events import Opening
from ..engine import accounts, budget
from ..engine.changes import ClearChunks, Context
from ..engine.invoke import Call, Result
from ..engine.middleware import TRACE_KEY
from ..engine.run import Run
from ..jobs.attempt import COMPLETED, DISCARDED, Verdict
from ..values.definitions import DurableCall, FlowCall, Repeat, Single
from ..values.errors import BudgetExceeded, DoNotRetry, InvalidState
from ..values.failure import Failure
from ..values.rows import Job
from ..values.statuses import WorkflowStatus
from . import cap_review, ending, hooks, partition
from .rules import rules_for
from .step_job import RunFacts, StepJob


class StepAttempt(StepJob):
    may_check_lease_late = True
    chunk_lists: tuple[list[str], ...] = ()
    """While a stream runs: the chunks that are stored, and the handler's own list of those that it began with."""
    inline: "StepAttempt | None" = None
    """The call that a durable function's job is making, until its result is in the journal."""

    def __init__(self, ctx: Context, job: Job, run: Run | None) -> None:
        """`run` is as the claim read it, without a lock."""
        super().__init__(ctx, job)
        self.is_ready = run is not None and run.status is WorkflowStatus.RUNNING
        if run is None:
            self.step = Single(index=job.step_index or 0)
        else:
            self.step = run.step if job.step_index is None else run.step_at(job.step_index)
        self.rules = rules_for(self.step)
        if run is None:
            return
        self.is_obsolete = self.step.index != run.current_step
        self.state_text, self.rewound = run.state.public_text, run.state.note("rewound")
        self.public_state = run.state.public
        self.opening, self.weight = Opening(state=self.state_text), len(self.state_text)
        self.trace_parent = run.state.note(TRACE_KEY)
        self.problem = self.problem or run.problem
        if not run.problem:
            self.rules.prepare(ctx, run, self)
        if partition.is_held_back(run):
            self.is_ready = False
            partition.notice_revival(ctx, run)
        if self.handler and not self.is_obsolete:
            self.apply_partition(self.handler, run)
        self.label = self.step.label
        if name := self.step.options.charge_to:  # PHP queues the step without it.
            self.payers = (accounts.of_budget(name),)
        if "max_transitions" in run.workflow.limits and self.is_paid and not self.is_obsolete:
            self.refusal = budget.exceeded(run.state)  # PHP has retried it as it was, and it would be paid for in vain.
        # A durable function's call was checked when it was queued.
        if "max_cost_units" in run.workflow.limits and not isinstance(self.step, DurableCall):
            has_condition = isinstance(self.step, Repeat) and self.step.condition is not None
            self.has_cost_limit = job.cost_units > 0 and (self.is_paid or has_condition)

    @property
    def is_paid(self) -> bool:
        return super().is_paid and not isinstance(self.step, FlowCall)

    @property
    def is_stream(self) -> bool:
        return self.handler is not None and self.handler.is_stream and self.step.type == Single.type

    def is_awaited_by(self, run: Run) -> bool:
        return run.is_moving and run.current_step == self.step.index

    def call(self) -> Call | None:
        return self.rules.call(self)

    def record(self, ctx: Context, owner: RunFacts, result: Result) -> Verdict:
        if owner is None or self.is_obsolete or not self.is_awaited_by(owner[0]):
            self.bury(ctx, "The workflow was no longer at this step.")
            return DISCARDED
        # The failure of a continuation is the step's to judge.
        return self.succeed(ctx, owner, result) if self.continuation else super().record(ctx, owner, result)

    def succeed(self, ctx: Context, owner: RunFacts, result: Result) -> Verdict:
        assert owner is not None
        try:
            verdict = self.rules.succeed(ctx, *owner, self, result)
        except (BudgetExceeded, DoNotRetry, InvalidState) as error:
            return self.fail(ctx, owner, result, Failure.of(error))
        if verdict is COMPLETED and self.handler and self.handler.is_stream:
            ctx.changes.writes.append(ClearChunks(self.job))
        return verdict

    def note_failure(self, ctx: Context, owner: RunFacts, result: Result | None, failure: Failure) -> None:
        if owner and self.is_paid and self.job.cost_units and not isinstance(failure.error, BudgetExceeded):
            cap_review.note_uncounted(ctx, owner[0], f"the failed attempts of step {self.step.label}")
        if result:
            event = events.failed(self.step, self.job, self.opening, self.trace, result.duration_ms, failure)
            ctx.changes.events.append(event)

    def give_up(self, ctx: Context, owner: RunFacts, failure: Failure) -> None:
        run = owner[0] if owner else None
        if run and self.is_awaited_by(run) and (run.problem or self.rules.give_up(ctx, run, self, failure)):
            budget.note_exceeded(run.state, failure.error)
            ending.fail(ctx, run, failure.message, job=self.job)

    def revive(self, ctx: Context, owner: RunFacts) -> None:
        raise InvalidState(f"Job #{self.job.id} is a step. Retry its run: `queuety workflow retry {self.run_id}`.")

    def missing_hooks(self, ctx: Context, owner: RunFacts) -> list[str]:
        return hooks.lacking(ctx, owner[0], "failure") if owner else []
