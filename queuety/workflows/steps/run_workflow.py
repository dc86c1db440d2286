"""A child workflow as one step. The parent stays `running`, with no job, until the child ends."""

from collections.abc import Iterable
from typing import Any

from ... import store
from ...jobs.results import COMPLETED, Result, Verdict
from ...runtime.unit import Unit
from ...values import phpjson, stored_options
from ...values.errors import BudgetExceeded
from ...values.statuses import WorkflowStatus
from .. import advance, ending, start
from ..attempt import StepAttempt
from ..enqueue import outdate_php_caches
from ..run import Run, Runs, public
from ..step import Step
from .control import Control


class RunWorkflow(Control):
    type = "run_workflow"

    def nested(self) -> dict[str, Any]:
        keys = ("name", "steps", "queue", "priority", "max_attempts")
        return {"steps": []} | {key: value for key in keys if (value := self.raw.get(f"workflow_{key}")) is not None}

    def handlers(self) -> Iterable[str]:
        return nested_handlers(self.nested())

    def forget(self, run: Run) -> None:
        run.set_note("child", None)

    def child(self, unit: Unit, run: Run) -> tuple[int, WorkflowStatus] | None:
        """The newest child of this step, unless the run has been rewound since."""
        found = store.workflows.last_child(unit.tx, run.id, self.index)
        rewound = stored_options.whole(phpjson.as_map(run.note("rewound")).get("child")) or 0
        return (found[0], WorkflowStatus(found[1])) if found and found[0] > rewound else None

    def perform(self, unit: Unit, run: Run, attempt: StepAttempt, result: Result) -> Verdict:
        unit.flush()  # The step's last child may have started or ended in this very transaction.
        child = self.child(unit, run)
        if child and child[0] == run.note("child") and child[1] is WorkflowStatus.COMPLETED:
            # It completed while its parent could not take the result.
            self._absorb(unit, run, unit.part(Runs).peek([child[0]])[child[0]])
        elif child is None or child[1].finished:
            self.start_child(unit, run, attempt)
        attempt.complete(unit, result)
        return COMPLETED

    def start_child(self, unit: Unit, run: Run, attempt: StepAttempt) -> None:
        defaults = run.defaults
        bundle = {
            "queue": defaults.queue,
            "priority": defaults.priority,
            "max_attempts": defaults.max_attempts,
        }
        bundle |= self.nested()
        state = public(run.state) | start.private_state(bundle) | start.inherited_notes(run)
        start.launch(
            unit,
            start.insert(unit, bundle, state, parent_workflow_id=run.id, parent_step_index=self.index),
        )

    def output(self, child: Run) -> dict[str, Any]:
        return public(child.state)

    def resume(self, unit: Unit, run: Run) -> bool:
        child = self.child(unit, run)
        if (child and not child[1].finished) or store.jobs.step_is_open(unit.tx, run.id, self.index):
            return False
        if child and child[1] is not WorkflowStatus.COMPLETED:
            ending.fail(unit, run, _blame(child[0], child[1], store.workflows.error_of(unit.tx, child[0])))
        elif child and self._has_begun(unit, run):
            self._absorb(unit, run, unit.part(Runs).peek([child[0]])[child[0]])
        else:
            self.enqueue(unit, run)
        return True

    def _has_begun(self, unit: Unit, run: Run) -> bool:
        """Whether this pass has had its placeholder, so that the newest child is not that of an earlier pass."""
        return store.jobs.last_of_run(unit.tx, run.id) > store.jobs.last_of_run(unit.tx, run.id, not_at_step=self.index)

    def child_ended(self, unit: Unit, run: Run, child: Run) -> None:
        current = self.child(unit, run)
        if current is None or current[0] != child.id:
            return
        if child.status is not WorkflowStatus.COMPLETED:
            if run.is_moving:
                ending.fail(unit, run, _blame(child.id, child.status, child.changed.get("error_message")))
        elif run.is_moving:
            self._absorb(unit, run, child)
        elif run.status is WorkflowStatus.FAILED:
            run.set_note("child", child.id)

    def explain(self, unit: Unit, run: Run) -> str | None:
        child = self.child(unit, run)
        if child is None or child[1].finished:
            return None
        return f"Waiting for its child, workflow #{child[0]}, which is {child[1].replace('_', ' ')}."

    def _absorb(self, unit: Unit, run: Run, child: Run) -> None:
        run.set_note("child", None)
        outdate_php_caches(unit, run)
        try:
            decided = advance.decide(run, self.output(child), prune=False)
        except BudgetExceeded as error:
            run.set_note("child", child.id)
            ending.fail(unit, run, str(error))
        else:
            advance.apply(unit, run, decided)


def nested_handlers(bundle: dict[str, Any]) -> list[str]:
    steps = phpjson.as_list(bundle.get("steps"))
    return [name for index, stored in enumerate(steps) for name in Step.of(index, stored).handlers()]


def _blame(child_id: int, status: WorkflowStatus, cause: str | None) -> str:
    what = "failed" if status is WorkflowStatus.FAILED else "was cancelled"
    return f"Its child, workflow #{child_id}, {what}" + (f": {cause}" if cause else ".")
