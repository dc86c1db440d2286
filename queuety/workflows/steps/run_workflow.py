"""A child workflow as one step. The parent stays `running`, with no job, until the child ends."""

from dataclasses import replace
from functools import partial
from typing import Any

from ...compat import events
from ...compat.new_state import new_state
from ...engine import budget
from ...engine.changes import Context, NewRuns
from ...engine.invoke import Result
from ...engine.run import Run
from ...jobs.attempt import COMPLETED, Verdict
from ...values.definitions import RunWorkflow
from ...values.errors import BudgetExceeded
from ...values.statuses import WorkflowStatus
from .. import advance, ending, start
from ..enqueue import outdate_php_caches
from ..facts import Child, Facts, Reads
from ..rules import S
from ..step_job import StepJob
from .control import ControlRules


class ChildRules(ControlRules[S]):
    """Starts one child, waits for it, and takes its result."""

    def start_child(self, ctx: Context, run: Run, job: StepJob) -> None:
        raise NotImplementedError

    def output(self, child: Child) -> dict[str, Any]:
        return dict(child.result)

    def reads(self, run: Run, job: StepJob | None) -> Reads:
        return Reads(child=True)

    def forget(self, run: Run) -> None:
        run.state.set_note("child", None)

    def perform(self, ctx: Context, run: Run, facts: Facts, job: StepJob, result: Result) -> Verdict:
        child = facts.child
        if child and child.id == run.state.note("child") and child.status is WorkflowStatus.COMPLETED:
            self._take(ctx, run, child)  # It completed while its parent could not take the result.
        elif child is None or child.status.finished:
            self.start_child(ctx, run, job)
            ctx.changes.new_runs.append(NewRuns([], partial(job.complete, ctx, result)))  # Logged after the start.
            return COMPLETED
        job.complete(ctx, result)
        return COMPLETED

    def resume(self, ctx: Context, run: Run, facts: Facts) -> bool:
        child = facts.child
        if child and not child.status.finished:
            return False
        if child and (child.is_of_this_pass or child.status is not WorkflowStatus.COMPLETED):
            self._take(ctx, run, child)
        else:
            self.enqueue(ctx, run)
        return True

    def child_ended(self, ctx: Context, run: Run, facts: Facts, ended: Run) -> None:
        child = facts.child
        if child is None or child.id != ended.id:
            return
        if run.is_moving:
            self._take(ctx, run, child)
        elif run.status is WorkflowStatus.FAILED and child.status is WorkflowStatus.COMPLETED:
            run.state.set_note("child", child.id)

    def explain(self, run: Run, facts: Facts) -> str | None:
        if (child := facts.child) is None or child.status.finished:
            return None
        return f"Waiting for its child, workflow #{child.id}, which is {child.status.replace('_', ' ')}."

    def _take(self, ctx: Context, run: Run, child: Child) -> None:
        """Go on with the result of a child that has ended, or fail with its error."""
        if child.status is not WorkflowStatus.COMPLETED:
            what = "failed" if child.status is WorkflowStatus.FAILED else "was cancelled"
            ending.fail(
                ctx, run, f"Its child, workflow #{child.id}, {what}{f': {child.error}' if child.error else '.'}"
            )
            return
        run.state.set_note("child", None)
        outdate_php_caches(ctx, run)
        output = self.output(child)
        try:
            decided = advance.decide(run, output, prune=False)
        except BudgetExceeded as error:
            run.state.set_note("child", child.id)
            budget.note_exceeded(run.state, error)
            ending.fail(ctx, run, str(error))
        else:
            states = run.state.public_text, decided.state.public_text
            ctx.changes.events.append(events.child_returned(run.id, self.step, output, *states))
            advance.apply(ctx, run, decided)


class RunWorkflowRules(ChildRules[RunWorkflow], of=RunWorkflow):
    def start_child(self, ctx: Context, run: Run, job: StepJob) -> None:
        child = replace(self.step.workflow, options=self.step.workflow.options.over(run.defaults))
        start.start(ctx, start.new_run(ctx, child.name, new_state(child, run.state.public), starter=run, is_child=True))
