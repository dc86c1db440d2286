"""Flows as workflows see them: the one step of a flow's own run, and the step that runs a registered flow.

Both are stored as `single` steps, which the plugin can list, cancel and resume without knowing more.
"""

import math
from collections.abc import Iterable
from typing import Any

from .. import store
from ..runtime.unit import Unit
from ..values import clock, phpjson
from ..values.errors import DoNotRetry, InvalidArgument, InvalidState
from ..values.statuses import WorkflowStatus
from ..workflows.attempt import StepAttempt
from ..workflows.enqueue import add_jobs
from ..workflows.run import Run, public
from ..workflows.step import Step
from ..workflows.steps.run_workflow import RunWorkflow
from ..workflows.steps.single import require_handler
from . import catalog

HANDLER = "__queuety_flow"

IS_A_COPY = "A flow's run cannot be forked, rewound or replayed: its state lacks its visits. Start the flow again."


class FlowStep(Step):
    type = "single"
    handler_prefix = HANDLER
    bars_time_travel = IS_A_COPY

    def handlers(self) -> Iterable[str]:
        return self.hooks()

    def hooks(self) -> Iterable[str]:
        """What a worker must have to drive the run."""
        return map(str, phpjson.as_list(self.raw.get("needs")))

    def enqueue(self, unit: Unit, run: Run) -> None:
        if store.flows.digest(unit.tx, run.id) is None:
            raise InvalidState(IS_A_COPY)
        self.schedule(unit, run)

    def schedule(self, unit: Unit, run: Run, at: float = 0) -> None:
        """Give the run a job that is due at a Unix time, in place of any that are pending."""
        store.flows.drop_pending_jobs(unit.tx, run.id, unit.now)
        delay = max(0, math.ceil(at - clock.unix(unit.now)))
        add_jobs(unit, run, HANDLER, self.options._replace(delay=delay), [{}])

    def resume(self, unit: Unit, run: Run) -> bool:
        if store.jobs.step_is_open(unit.tx, run.id, self.index) or store.workflows.active_children(unit.tx, run.id):
            return False
        self.schedule(unit, run)
        return True

    def prepare(self, unit: Unit, run: Run, attempt: StepAttempt) -> None:
        attempt.problem = f"Workflow #{run.id} is a flow's run, which only {HANDLER} can move."

    def child_ended(self, unit: Unit, run: Run, child: Run) -> None:
        if run.is_moving:
            self.schedule(unit, run)

    def stopped(self, run: Run) -> None:
        if run.status is WorkflowStatus.CANCELLED or run.state.get("outcome") is None:
            run.set_state(run.state | {"outcome": outcome_by_status(run.status)})

    def explain(self, unit: Unit, run: Run) -> str | None:
        children = store.workflows.active_children(unit.tx, run.id)
        return f"Waiting for its subflow, run #{children[-1]}." if children else None


class FlowCall(RunWorkflow):
    """`flow:<name>`: the state is the flow's input, and the step's output has its `result` and `outcome`."""

    type = "single"
    handler_prefix = catalog.PREFIX

    @property
    def handler(self) -> str:
        return self.text("class") or ""

    def nested(self) -> None:  # type: ignore[override]
        return None

    def handlers(self) -> Iterable[str]:
        return [self.handler]

    def enqueue(self, unit: Unit, run: Run) -> None:
        add_jobs(unit, run, self.handler, self.options, [phpjson.as_map(self.raw.get("payload"))])

    def prepare(self, unit: Unit, run: Run, attempt: StepAttempt) -> None:
        attempt.input = attempt.state_text
        require_handler(attempt)

    def start_child(self, unit: Unit, run: Run, attempt: StepAttempt) -> None:
        from . import start

        name = self.handler.removeprefix(catalog.PREFIX)
        flow = catalog.find(unit.registry, name)
        if flow is None:
            raise DoNotRetry(f"Names that start with {catalog.PREFIX} are for app.flows.register. Rename the step.")
        try:
            variables = start.variables(flow, public(run.state))
        except InvalidArgument as error:
            raise DoNotRetry(str(error)) from None
        queue = catalog.queue_of(unit.registry, name) or attempt.job.queue
        start.child(unit, flow, variables, run, queue)

    def output(self, child: Run) -> dict[str, Any]:
        return {key: child.state.get(key) for key in ("result", "outcome")}


def callers(run: Run) -> list[int]:
    """The flows' runs that a subflow is part of, the outermost first."""
    return phpjson.as_list(run.note("callers"))


def outcome_by_status(status: WorkflowStatus) -> str | None:
    """The outcome of a run that was ended from outside, by an operator or by the plugin."""
    return {"completed": "success", "failed": "failure", "cancelled": "cancelled"}.get(status)
