"""Starts an independent run for each item of a list, in the transaction that finishes the step."""

from typing import Any

from ...compat import started_runs
from ...compat.new_state import new_state
from ...compat.state import public
from ...engine import budget, mistakes, outputs
from ...engine.changes import Context, NewRuns
from ...engine.invoke import Result
from ...engine.run import Run
from ...jobs.attempt import COMPLETED, Verdict
from ...values.definitions import StartWorkflows
from ...values.errors import BudgetExceeded, DoNotRetry
from .. import advance, start
from ..facts import Facts
from ..step_job import StepJob
from .control import ControlRules

_DROPPED = (
    "Step {} does not give its runs the keys that start with _ ({}) of an item. "
    "Rename them, or put the item under a key of its own."
)


class StartWorkflowsRules(ControlRules[StartWorkflows], of=StartWorkflows):
    def perform(self, ctx: Context, run: Run, facts: Facts, job: StepJob, result: Result) -> Verdict:
        items = self.list_at(ctx, run, self.step.items_key)
        budget.check(run.state, "max_started_workflows", run.state.counters.started_workflows + len(items))
        children = [self._child(ctx, run, item, index) for index, item in enumerate(items)]

        def finish() -> None:
            ids = [child.id for child in children]
            output = {self.step.result_key: ids} | started_runs.output(run.state, self.step.group_key, ids)
            decided = advance.decide(run, output, cost=job.job.cost_units)
            for child in children:
                start.launch(ctx, child)
            advance.finish(ctx, run, job, result, output, decided)

        # The ids are part of the output, so a budget can still refuse the step once the rows are there.
        ctx.changes.new_runs.append(NewRuns(children, finish, may_refuse=True))
        return COMPLETED

    def _child(self, ctx: Context, run: Run, item: Any, index: int) -> Run:
        step, given = self.step, {}
        if step.inherit_state:
            left_out = (step.items_key, step.result_key)
            given = {key: value for key, value in run.state.public.items() if key not in left_out}
        if isinstance(item, dict):
            if reserved := outputs.reserved_keys(item):
                mistakes.warn(ctx, run, _DROPPED.format(step.label, reserved))
            given |= public(item)
        else:
            given[step.payload_key] = item
        state = new_state(step.workflow, given | {"start_item_index": index})
        started_runs.set_starter(state, run.id, step.index)
        try:
            return start.new_run(ctx, step.workflow.name, state, starter=run)
        except BudgetExceeded as error:  # Not the parent's budget, so raising that would not help.
            raise DoNotRetry(
                f"The child for item {index} would start with {error.value} bytes of state, over its own "
                f"max_state_bytes of {error.limit}. Raise that in the child's definition, or give it less, as with "
                "inherit_state=False."
            ) from None
