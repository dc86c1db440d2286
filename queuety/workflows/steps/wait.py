"""What the two kinds of wait share: parking a run without a job, and settling it."""

from typing import Any, ClassVar

from ...runtime.unit import Unit
from ...values import phpjson
from ...values.errors import BudgetExceeded
from ...values.failure import Failure
from ...values.statuses import WorkflowStatus
from .. import advance
from ..attempt import StepAttempt
from ..run import Run
from .control import Control


class Wait(Control):
    wait_type: ClassVar[str]
    parked_status: ClassVar[WorkflowStatus]

    @property
    def result_key(self) -> str | None:
        return self.text("result_key")

    def is_over(self, unit: Unit, run: Run) -> bool:
        """Whether `reconsider` would end the wait. Only reads."""
        raise NotImplementedError

    def give_up(self, unit: Unit, run: Run, attempt: StepAttempt, failure: Failure) -> bool:
        if isinstance(failure.error, BudgetExceeded):
            # The plugin completes a wait's job before it looks at the wait, so the buried row has both times.
            unit.changes.job_updates[attempt.job.id]["completed_at"] = unit.now
        return True

    def park(self, unit: Unit, run: Run, mode: str, waiting_for: list[str], details: dict[str, Any]) -> None:
        """`details` are in the order of the event's output."""
        wait = {
            "type": self.wait_type,
            "step_index": self.index,
            "wait_mode": mode,
            "result_key": self.result_key,
        }
        known = {key: value for key, value in {"step_name": self.name, **details}.items() if value is not None}
        run.set_private("_waiting_for_signal", None)
        run.set_private("_wait", wait | {"waiting_for": waiting_for} | known)
        run.set(status=self.parked_status)
        output = {
            "wait_type": self.wait_type,
            "waiting_for": waiting_for,
            "wait_mode": mode,
            "step_name": self.name,
        }
        context = phpjson.encode({"wait_type": self.wait_type})
        self._event(unit, run, "workflow_waiting", output | details, run.public_text, context)

    def settle(self, unit: Unit, run: Run, output: dict[str, Any], decided: advance.Advance) -> None:
        decided.state.pop("_wait", None)
        decided.state.pop("_waiting_for_signal", None)
        self._event(unit, run, "workflow_resumed", output, decided.public_text, None)
        advance.apply(unit, run, decided)

    def _event(self, unit: Unit, run: Run, event: str, output: dict[str, Any], after: str, context: str | None) -> None:
        before, text = run.public_text, phpjson.encode(output)
        columns = {
            "input": before,
            "output": text,
            "state_before": before,
            "state_after": after,
            "context": context,
        }
        unit.changes.events.append(self.event(event, run.id, self.placeholder, **columns))
