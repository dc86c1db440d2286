"""Waiting for other runs: all of them, any, or a quorum."""

from typing import Any, NamedTuple

from ... import store
from ...jobs.results import COMPLETED, Result, Verdict
from ...runtime.unit import Unit
from ...values import limits, phpjson, stored_options
from ...values.errors import BudgetExceeded, InvalidArgument
from ...values.statuses import WorkflowStatus
from .. import advance, ending
from ..attempt import StepAttempt
from ..run import Run, Runs, public
from ..step import Progress
from .wait import Wait

_NAMED_IN_A_SENTENCE = 10


class Standing(NamedTuple):
    """The awaited runs by how they stand, each in the order listed."""

    ids: list[int]
    completed: list[int]
    active: list[int]
    failed: list[int]
    missing: list[int]


class WorkflowWait(Wait):
    type = "wait_for_workflows"
    wait_type = "workflow"
    parked_status = WorkflowStatus.WAITING_FOR_WORKFLOWS

    @property
    def mode(self) -> str:
        return self.raw["wait_mode"] if self.raw.get("wait_mode") in ("any", "quorum") else "all"

    @property
    def quorum(self) -> int | None:
        return (stored_options.whole(self.raw.get("quorum"), 1) or 1) if self.mode == "quorum" else None

    def ids(self, run: Run) -> list[int]:
        stored = self.raw.get("workflow_ids")
        if not isinstance(stored, (dict, list)):
            if group := self.text("workflow_group_key"):
                groups = phpjson.as_map(run.state.get("_workflow_groups"))
                stored = stored_options.first(groups.get(group), run.state.get(group))
            else:
                stored = run.state.get(self.text("workflow_id_key") or "")
        values = phpjson.as_list(stored) if isinstance(stored, (dict, list)) else [stored]
        return list(dict.fromkeys(filter(None, map(_as_id, values))))

    def perform(self, unit: Unit, run: Run, attempt: StepAttempt, result: Result) -> Verdict:
        standing = self._standing(unit, run)
        if not self._decide(unit, run, standing):
            store.dependencies.add(unit.tx, run.id, self.index, standing.ids, unit.now)
            details = {
                "group_key": self.text("workflow_group_key"),
                "quorum": self.quorum,
                "result_key": self.result_key,
            }
            self.park(unit, run, self.mode, list(map(str, standing.ids)), details)
            unit.part(Runs).parked.append(run.id)
        attempt.complete(unit, result)
        return COMPLETED

    def is_over(self, unit: Unit, run: Run) -> bool:
        standing = self._standing(unit, run)
        completed = len(standing.completed)
        return bool(standing.missing) or not completed < self._needed(standing) <= completed + len(standing.active)

    def reconsider(self, unit: Unit, run: Run) -> bool:
        try:
            return self._decide(unit, run, self._standing(unit, run))
        except (BudgetExceeded, InvalidArgument) as error:
            self.fail(unit, run, str(error))
            return True

    def wait_details(self, unit: Unit, run: Run) -> dict[str, Any]:
        standing = self._standing(unit, run)
        ended = {*standing.completed, *standing.failed}
        return {
            "step_name": self.name,
            "group_key": self.text("workflow_group_key"),
            "result_key": self.result_key,
            "quorum": self.quorum,
            "matched": list(map(str, standing.completed)),
            "remaining": [str(each) for each in standing.ids if each not in ended],
            "failed": list(map(str, standing.failed)),
            "wait_mode": self.mode,
        }

    def progress(self, unit: Unit, run: Run) -> Progress:
        standing = self._standing(unit, run)
        return Progress(len(standing.completed), len(standing.failed), len(standing.ids))

    def explain(self, unit: Unit, run: Run) -> str | None:
        if run.status is not self.parked_status:
            return None
        standing = self._standing(unit, run)
        named = ", ".join(f"#{each}" for each in standing.active[:_NAMED_IN_A_SENTENCE]) or "none"
        more = " and others" * (len(standing.active) > _NAMED_IN_A_SENTENCE)
        lacking = f"{max(self._needed(standing) - len(standing.completed), 0)} more of {len(standing.ids)}"
        return f"Waiting for {lacking} workflows to complete. Still active: {named}{more}."

    def _needed(self, standing: Standing) -> int:
        return len(standing.ids) if self.mode == "all" else self.quorum or 1

    def _standing(self, unit: Unit, run: Run) -> Standing:
        standing = Standing(self.ids(run), [], [], [], [])
        statuses = store.workflows.statuses(unit.tx, standing.ids)
        lists = {"completed": standing.completed, "failed": standing.failed, "cancelled": standing.failed}
        for each in standing.ids:
            # A run that waits for itself would wait for ever.
            is_known = each in statuses and each != run.id
            (lists.get(statuses[each], standing.active) if is_known else standing.missing).append(each)
        return standing

    def _decide(self, unit: Unit, run: Run, standing: Standing) -> bool:
        """Settle or fail the run if the outcome is certain, and tell whether it is."""
        needed = self._needed(standing)
        if standing.missing:
            self.fail(
                unit,
                run,
                f"It waited for workflow #{standing.missing[0]}, which does not exist or is itself.",
            )
        elif len(standing.completed) >= needed:
            output = self._output(unit, standing)
            decided = advance.decide(run, output)
            store.dependencies.remove(unit.tx, run.id)
            self.settle(unit, run, output, decided)
        elif len(standing.completed) + len(standing.active) >= needed:
            return False
        elif standing.failed:
            cause = store.workflows.error_of(unit.tx, standing.failed[0]) or "It was cancelled."
            self.fail(unit, run, f"It waited for workflow #{standing.failed[0]}, which did not complete: {cause}")
        else:
            self.fail(
                unit,
                run,
                f"It needed {needed} workflows to complete, and waited for only {len(standing.ids)}.",
            )
        return True

    def _output(self, unit: Unit, standing: Standing) -> dict[str, Any]:
        counted = standing.completed[:1] if self.mode == "any" else standing.completed
        runs = unit.part(Runs).peek(counted)
        states = {str(each): public(runs[each].state) for each in counted if each in runs}
        if not self.result_key:
            return {key: value for state in states.values() for key, value in state.items()}
        return {self.result_key: next(iter(states.values()), {}) if len(standing.ids) == 1 else states}

    def fail(self, unit: Unit, run: Run, message: str) -> None:
        store.dependencies.remove(unit.tx, run.id)
        run.set_private("_wait", None)
        ending.fail(unit, run, message)


def _as_id(value: Any) -> int | None:
    if isinstance(value, str) and value.strip().isdecimal() and len(value) < 20:
        value = int(value)
    return int(value) if isinstance(value, (int, float)) and 1 <= value <= limits.ID else None
