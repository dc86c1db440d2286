"""A flow's run as a workflow: its job, its callers and its outcome."""

import math
from collections.abc import Callable
from math import inf
from typing import Any

from ..engine.changes import Context, DropPendingJobs
from ..engine.invoke import Result
from ..engine.middleware import TRACE_KEY
from ..engine.run import Run
from ..jobs.attempt import COMPLETED, DISCARDED, Attempt, Verdict
from ..values import clock
from ..values.definitions import FLOW_HANDLER
from ..values.failure import Failure
from ..values.rows import Job
from ..values.statuses import WorkflowStatus
from ..workflows import ending
from ..workflows.enqueue import add_jobs

IS_A_COPY = "A flow's run cannot be forked, rewound or replayed: its state lacks its visits. Start the flow again."

OVER_CAP = "over_cap"
"""A note: a cap on spending has failed the run, at a `node` or in a `subflow`. No edge can catch that.

A subflow's retry sets it too, so that its callers go on with it.
"""


def schedule(ctx: Context, run: Run, at: float = 0) -> None:
    """Give the run a job that is due at a Unix time, in place of any that are pending."""
    ctx.changes.writes.append(DropPendingJobs(run.id))
    delay = max(0, math.ceil(at - clock.unix(ctx.now)))
    add_jobs(ctx, run, FLOW_HANDLER, run.step.options._replace(delay=delay), [{}])


def callers(run: Run) -> list[int]:
    """The flows' runs that a subflow is part of, the outermost first."""
    return run.state.list_note("callers")


def outcome_by_status(status: WorkflowStatus) -> str | None:
    """The outcome of a run that was ended from outside, by an operator or by the plugin."""
    return {"completed": "success", "failed": "failure", "cancelled": "cancelled"}.get(status)


class FlowAttempt(Attempt[Run | None]):
    """The job that moves a flow's run. It drives for about a second, and then leaves a new job in its place.

    A run may have several jobs, since the plugin's resume always adds one. Only one is the run's `driver`.
    Another that starts while the driver is running just completes, and each driver replaces those that are pending.
    """

    output_on_timeout: Callable[[], Any] | None = None
    """Set while a node's handler runs. Its timeout ends that attempt of the node, and does not fail the job."""

    def __init__(self, ctx: Context, job: Job, run: Run | None) -> None:
        """`run` is as the claim read it, without a lock."""
        super().__init__(ctx, job)
        self.run_id = self.root_id = job.workflow_id or 0
        self.timeout = inf
        self.backoff = (1, 5, 30)
        if run:
            self.root_id = next(iter(callers(run)), run.id)
            self.is_ready = run.status is WorkflowStatus.RUNNING
            self.is_ours = not ctx.lacks(*run.step.hooks())
            self.problem = self.problem or run.problem
            self.trace_parent = run.state.note(TRACE_KEY)

    def record(self, ctx: Context, run: Run | None, result: Result) -> Verdict:
        if run is None or not run.is_moving:
            self.bury(ctx, "The flow's run had ended.")
            return DISCARDED
        return super().record(ctx, run, result)

    def succeed(self, ctx: Context, run: Run | None, result: Result) -> Verdict:
        self.complete(ctx, result)
        return COMPLETED

    def give_up(self, ctx: Context, run: Run | None, failure: Failure) -> None:
        if run and run.is_moving:
            run.state.set_note(OVER_CAP, "node" if self.refusal else None)
            ending.fail(ctx, run, failure.message, job=self.job)
