"""Flows as workflows see them: the one step of a flow's own run, and the step that runs a registered flow."""

from typing import Any

from ..compat.events import Opening
from ..engine import mistakes
from ..engine.changes import Context
from ..engine.run import Run
from ..values.definitions import FLOW_HANDLER, FLOW_PREFIX, FlowCall, FlowDriver
from ..values.errors import DoNotRetry, InvalidArgument, InvalidState
from ..values.statuses import WorkflowStatus
from ..workflows import ending
from ..workflows.enqueue import add_jobs
from ..workflows.facts import Child, Facts, Reads
from ..workflows.hooks import Cause
from ..workflows.rules import StepRules
from ..workflows.step_job import StepJob
from ..workflows.steps.run_workflow import ChildRules
from . import catalog
from .runs import IS_A_COPY, OVER_CAP, outcome_by_status, schedule


class FlowDriverRules(StepRules[FlowDriver], of=FlowDriver):
    bars_time_travel = IS_A_COPY

    def reads(self, run: Run, job: StepJob | None) -> Reads:
        # With `child`, a retry revives the subflow too, and its visit goes on.
        return Reads(flow=True, child=run.state.note(OVER_CAP) == "subflow")

    def enqueue(self, ctx: Context, run: Run) -> None:
        """Only `flows.start` gives a run its flow. Here the step was given as data."""
        raise InvalidState(IS_A_COPY)

    def retry(self, ctx: Context, run: Run, facts: Facts) -> None:
        if not facts.flow:
            raise InvalidState(IS_A_COPY)
        schedule(ctx, run)

    def resume(self, ctx: Context, run: Run, facts: Facts) -> bool:
        if not facts.children:
            schedule(ctx, run)
        return not facts.children

    def prepare(self, ctx: Context, run: Run, job: StepJob) -> None:
        job.problem = f"Workflow #{run.id} is a flow's run, which only {FLOW_HANDLER} can move."

    def child_ended(self, ctx: Context, run: Run, facts: Facts, ended: Run) -> None:
        if run.is_moving and ended.status is WorkflowStatus.FAILED and ended.state.note(OVER_CAP):
            run.state.set_note(OVER_CAP, "subflow")
            ending.fail(ctx, run, f"Its subflow, run #{ended.id}, failed: {ended.changed.get('error_message')}")
        elif run.is_moving:
            schedule(ctx, run)

    def stopped(self, run: Run, cause: Cause) -> None:
        if run.status is WorkflowStatus.CANCELLED or run.state.get("outcome") is None:
            run.state = run.state.with_values(run.state.under({"outcome": outcome_by_status(run.status)}))

    def explain(self, run: Run, facts: Facts) -> str | None:
        return f"Waiting for its subflow, run #{facts.children[-1]}." if facts.children else None


class FlowCallRules(ChildRules[FlowCall], of=FlowCall):
    """The state is the flow's input, and the step's output has its `result` and `outcome`."""

    def enqueue(self, ctx: Context, run: Run) -> None:
        add_jobs(ctx, run, self.step.handler, self.step.options, [self.step.payload])

    def prepare(self, ctx: Context, run: Run, job: StepJob) -> None:
        job.opening = Opening.of_handler(job.state_text)
        job.require_handler()

    def start_child(self, ctx: Context, run: Run, job: StepJob) -> None:
        from . import review, start  # A worker that meets no flow does not load the engine.

        name = self.step.handler.removeprefix(FLOW_PREFIX)
        flow = catalog.find(ctx.registry, name)
        if flow is None:
            raise DoNotRetry(f"Names that start with {FLOW_PREFIX} are for app.flows.register. Rename the step.")
        try:
            variables = start.variables(flow, run.state.public)
        except InvalidArgument as error:
            raise DoNotRetry(str(error)) from None
        for message in review.at_start(ctx.registry, flow, run.state.public):
            mistakes.warn(ctx, run, message)
        start.child(ctx, flow, variables, run, catalog.queue_of(ctx.registry, name) or job.job.queue)

    def output(self, child: Child) -> dict[str, Any]:
        return {key: child.result.get(key) for key in ("result", "outcome")}
