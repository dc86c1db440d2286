"""A run that is parked although its signals have come, or the runs that it waits for have ended."""

from collections.abc import Iterator
from datetime import datetime

from ...runtime.unit import Unit
from ...store import strays
from ...values.errors import BudgetExceeded
from ...workflows import ending
from ...workflows.run import Run
from ...workflows.steps.wait import Wait
from .repair import RunRepair, Symptom, lacking_for_failure


class SatisfiedWaits(RunRepair):
    kind = "satisfied_wait"

    def suspects(self, since: datetime) -> Iterator[list[int]]:
        yield from self.pages(strays.signalled_runs)
        yield from self.pages(strays.runs_awaiting_ended_runs)

    def symptom(self, unit: Unit, run: Run) -> Symptom | None:
        step = run.step
        if not (isinstance(step, Wait) and run.status is step.parked_status and step.is_over(unit, run)):
            return None
        return Symptom(
            f"Workflow #{run.id} is waiting at step {step.label}, but what it waits for has already happened.",
            strays.last_activity(unit.tx, run.id),
            obstacle=lacking_for_failure(unit, run),
        )

    def treat(self, unit: Unit, run: Run) -> None:
        try:
            run.step.reconsider(unit, run)
        except BudgetExceeded as error:  # The signal's sender, who would have been told, is long gone.
            run.set_private("_wait", None)
            ending.fail(unit, run, str(error))
