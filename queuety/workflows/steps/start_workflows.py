"""Starts an independent run for each item of a list, in the transaction that finishes the step."""

from collections.abc import Iterable
from typing import Any

from ...jobs.results import Result, Verdict
from ...runtime.unit import Unit
from ...values import phpjson
from ...values.errors import BudgetExceeded, DoNotRetry
from .. import advance, budgets, start
from ..attempt import StepAttempt
from ..run import Run, public
from .control import Control
from .run_workflow import nested_handlers


class StartWorkflows(Control):
    type = "start_workflows"

    @property
    def result_key(self) -> str:
        return self.text("result_key") or "started_workflow_ids"

    def nested(self) -> dict[str, Any]:
        return {"steps": [], "queue": None} | phpjson.as_map(self.raw.get("workflow_definition"))

    def handlers(self) -> Iterable[str]:
        return nested_handlers(self.nested())

    def perform(self, unit: Unit, run: Run, attempt: StepAttempt, result: Result) -> Verdict:
        items, bundle = self.items(run.state), self.nested()
        budgets.check(run.state, "max_started_workflows", budgets.counters(run.state)["started_workflows"] + len(items))
        origin = {"_started_by_workflow_id": run.id, "_started_by_step_index": self.index}
        private = start.private_state(bundle) | origin | start.inherited_notes(run)
        states = [self._child_state(run, item, index) for index, item in enumerate(items)]
        for index, state in enumerate(states):
            _check_child(bundle, state, index)
        # The ids are part of the output, so a budget can still refuse the step once the rows are there.
        with unit.tx.savepoint():
            children = [start.insert(unit, bundle, state | private) for state in states]
            output = self._output(run, [child.id for child in children])
            decided = advance.decide(run, output, cost=attempt.job.cost_units)
        for child in children:
            start.launch(unit, child)
        return attempt.apply(unit, run, result, output, decided)

    def _child_state(self, run: Run, item: Any, index: int) -> dict[str, Any]:
        state = {}
        if self.raw.get("inherit_state"):
            left_out = (self.text("items_key"), self.result_key)
            state = {key: value for key, value in public(run.state).items() if key not in left_out}
        if isinstance(item, dict):
            state |= {key: value for key, value in public(item).items() if not key.isdecimal()}
        elif item != []:  # That is also how an empty dict is stored.
            state[self.text("payload_key") or "item"] = item
        return state | {"start_item_index": index}

    def _output(self, run: Run, ids: list[int]) -> dict[str, Any]:
        output: dict[str, Any] = {self.result_key: ids}
        if group := self.text("group_key"):
            output["_workflow_groups"] = phpjson.as_map(run.state.get("_workflow_groups")) | {group: ids}
        if ids:
            output["_workflow_budget_delta"] = {"started_workflows": len(ids)}
        return output


def _check_child(bundle: dict[str, Any], state: dict[str, Any], index: int) -> None:
    try:
        start.check_size(bundle, state)
    except BudgetExceeded as error:  # Not the parent's budget, so raising that would not help.
        raise DoNotRetry(
            f"The child for item {index} would start with {error.value} bytes of state, over its own max_state_bytes "
            f"of {error.limit}. Raise that in the child's definition, or give it less, as with inherit_state=False."
        ) from None
