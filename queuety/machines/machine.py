"""One machine inside a transaction that holds its row's lock, and the moves that it can make."""

from datetime import timedelta
from typing import Any, Self

from .. import store
from ..runtime.unit import Unit
from ..values import phpjson
from ..values.errors import NotFound
from ..values.options import NO_OPTIONS
from ..values.rows import MachineEvent, MachineRow, NewJob
from ..values.statuses import MachineStatus
from . import definition
from .choice import Ruling, Trigger
from .definition import Reference, Transition

ACTION_HANDLER = "__queuety_state_machine_action"
KEPT_EVENT = "machine_event"
"""A kind of task."""

JSON_COLUMNS = frozenset({"input", "output", "state_before", "state_after", "context", "artifacts", "chunks", "error"})
_ENTRY_EVENTS = {
    MachineStatus.WAITING_EVENT: "machine_waiting",
    MachineStatus.COMPLETED: "machine_completed",
    MachineStatus.FAILED: "machine_failed",
    MachineStatus.CANCELLED: "machine_cancelled",
}


class Machine:
    """Moves are listed here, and written by `save`."""

    def __init__(self, unit: Unit, row: MachineRow) -> None:
        self.unit = unit
        self.row = row
        """As it was read."""
        self.id = row.id
        self.status = MachineStatus(row.status)
        self.definition = definition.read(row.definition)
        self.state = self.definition.state(row.current_state)
        self.data = phpjson.as_map(phpjson.decode_or_text(row.state))
        self._columns: dict[str, Any] = {}
        self._events: list[MachineEvent] = []

    @classmethod
    def lock(cls, unit: Unit, machine_id: int) -> Self | None:
        rows = store.machines.find(unit.tx, [machine_id], lock=True)
        return cls(unit, rows[0]) if rows else None

    @classmethod
    def require(cls, unit: Unit, machine_id: int) -> Self:
        machine = cls.lock(unit, machine_id)
        if machine is None:
            raise missing(machine_id)
        return machine

    @property
    def data(self) -> dict[str, Any]:
        return self._data

    @data.setter
    def data(self, data: dict[str, Any]) -> None:
        self._data, self._data_text = data, phpjson.encode(data, what="machine's data")

    def note(self, event: str, **columns: Any) -> None:
        """List an event row under the current state. Unless given, it has the data both before and after."""
        row: dict[str, Any] = {"state_before": self._data_text, "state_after": self._data_text} | {
            name: phpjson.encode(value) if name in JSON_COLUMNS and value is not None else value
            for name, value in columns.items()
        }
        self._events.append(MachineEvent(event, self.id, self.state.name, **row))

    def note_rulings(self, rulings: tuple[Ruling, ...], trigger: Trigger) -> None:
        for ruling in rulings:
            shared = {
                "handler": ruling.guard.name,
                "event_name": trigger.name,
                "transition_name": ruling.transition.name,
                "input": trigger.input(self.data, ruling.guard),
                "context": {"from": self.state.name, "to": ruling.transition.target, "event": trigger.name},
            }
            self.note("guard_started", **shared, output=trigger.payload)
            if ruling.failure:
                self.note("guard_failed", **shared, duration_ms=ruling.duration_ms, error=ruling.failure.as_json())
            else:
                output = {"allowed": ruling.allowed}
                self.note("guard_completed", **shared, duration_ms=ruling.duration_ms, output=output)

    def follow(self, transition: Transition, trigger: Trigger) -> None:
        ends = {"from": self.state.name, "to": transition.target}
        self.note(
            "transitioned",
            event_name=trigger.name,
            transition_name=transition.name,
            input=trigger.payload,
            output=ends | {"name": transition.name, "event": trigger.name},
            context=ends,
        )
        self.enter(transition.target, trigger)

    def enter(self, state_name: str, trigger: Trigger) -> None:
        self.state = state = self.definition.state(state_name)
        self.become(state.status)
        if state.action and self.status is MachineStatus.RUNNING:
            self._enqueue(state.action, trigger)
        elif event := _ENTRY_EVENTS.get(self.status):
            shown = {"status": self.status.value} if trigger.name is None else trigger.payload
            context = {"state": state.name, "event": trigger.name}
            self.note(event, event_name=trigger.name, input=shown, output=shown, context=context)

    def become(self, status: MachineStatus, error_message: str | None = None) -> None:
        """Take this status, and keep the current state and data."""
        now = self.unit.now
        self.status = status
        self._columns = {
            "status": status.value,
            "current_state": self.state.name,
            "state": self._data_text,
            "completed_at": now if status in (MachineStatus.COMPLETED, MachineStatus.CANCELLED) else None,
            "failed_at": now if status is MachineStatus.FAILED else None,
            "error_message": error_message,
            "updated_at": now,
        }

    def fail(self, message: str, **job: Any) -> None:
        """The action has failed for good."""
        self.become(MachineStatus.FAILED, message)
        self.note("machine_failed", **job, error={"message": message})

    def save(self) -> None:
        if self._columns:
            store.machines.update(self.unit.tx, self.id, self._columns)
        if self.row.status == MachineStatus.RUNNING and self.status is not MachineStatus.RUNNING:
            store.tasks.hasten(self.unit.tx, KEPT_EVENT, self.id)
        store.machines.add_events(self.unit.tx, self._events, self.unit.now)
        self._columns, self._events = {}, []

    def _enqueue(self, action: Reference, trigger: Trigger) -> None:
        unit, state_name = self.unit, self.state.name
        handler = unit.registry.get(action.name)
        options = action.options.over(handler.options if handler else NO_OPTIONS).over(self.definition.options)
        payload = {
            "machine_id": self.id,
            "state_name": state_name,
            "event_name": trigger.name,
            "event_payload": trigger.payload,
        }
        job = NewJob(
            options.queue or "default",
            ACTION_HANDLER,
            phpjson.encode(payload),
            unit.now + timedelta(seconds=options.delay or 0),
            options.priority or 0,
            options.max_attempts or 1,
            options.cost_units or 1,
            concurrency_group=options.concurrency_group,
            concurrency_limit=options.concurrency_limit,
        )
        (job_id,) = store.jobs.insert(unit.tx, [job], unit.now, ids=True)
        self.note(
            "action_enqueued",
            job_id=job_id,
            handler=action.name,
            queue=job.queue,
            event_name=trigger.name,
            input=trigger.input(self.data, action),
            output={"job_id": job_id, "handler": action.name, "queue": job.queue, "priority": job.priority},
            context={"state": state_name, "event": trigger.name},
        )


def missing(machine_id: int) -> NotFound:
    return NotFound(f"There is no state machine {machine_id}. `queuety machine list` shows those that exist.")
