"""A running state machine whose action has no job."""

from collections.abc import Iterator
from datetime import datetime

from ... import store
from ...machines import control
from ...runtime.unit import Unit
from ...store import strays
from .repair import Repair, Symptom


class IdleMachines(Repair):
    kind = "idle_machine"
    noun = "machine"

    def suspects(self, since: datetime) -> Iterator[list[int]]:
        return self.pages_of_ids(control.stranded)

    def examine(self, unit: Unit, subject: int) -> Symptom | None:
        if not control.is_stranded(unit, subject):
            return None
        job_id = store.machines.last_jobs(unit.tx, [subject]).get(subject)
        since = strays.last_machine_activity(unit.tx, subject, job_id)
        return Symptom(f"State machine #{subject} is running, but its action has no job.", since, job_id)

    def lock(self, unit: Unit, subject: int) -> None:
        store.machines.find(unit.tx, [subject], lock=True)

    def mend(self, unit: Unit, subject: int) -> None:
        control.mend(unit, subject)
