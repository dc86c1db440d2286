"""The rows of `state_machine_events`, with the columns that the plugin gives each kind of event."""

from collections.abc import Iterator, Sequence
from typing import Any, NamedTuple

from ..values import codec
from ..values.failure import Failure
from ..values.machines import ActionOrGuard, GuardAnswer, Transition, Trigger
from ..values.rows import Job, MachineEvent, NewJob
from ..values.statuses import MachineStatus
from . import options
from .arrays import as_map, read_map
from .events import JSON_COLUMNS, Trace

OPENINGS = ("machine_started", "event_received", "action_enqueued", "action_started", "guard_started")
"""The events that record a start and not a result."""

_ENTRY_EVENTS = {
    MachineStatus.WAITING_EVENT: "machine_waiting",
    MachineStatus.COMPLETED: "machine_completed",
    MachineStatus.FAILED: "machine_failed",
    MachineStatus.CANCELLED: "machine_cancelled",
}

Rows = list[MachineEvent]


class ActionRecord(NamedTuple):
    """What the rows of one attempt at an action show."""

    action: ActionOrGuard
    trigger: Trigger
    job: Job
    trace: Trace
    duration_ms: int


class Snapshot(NamedTuple):
    """A machine at one moment. Each method gives the rows for something that happens at that moment."""

    machine_id: int
    state_name: str
    data: dict[str, Any]
    data_text: str

    def started(self, name: str, digest: str | None, status: MachineStatus) -> Rows:
        context = {"name": name, "initial_state": self.state_name, "definition_hash": digest}
        output = {"status": status.value}
        return [self._row("machine_started", input=self.data, output=output, context=context, state_before=None)]

    def entered(self, status: MachineStatus, trigger: Trigger) -> Rows:
        """For a state with no action. A paused machine gets no row."""
        shown = {"status": status.value} if trigger.name is None else trigger.payload
        columns = {"input": shown, "output": shown, "context": {"state": self.state_name, "event": trigger.name}}
        return [self._row(_ENTRY_EVENTS[status], trigger, **columns)] if status in _ENTRY_EVENTS else []

    def received(self, trigger: Trigger, before: dict[str, Any]) -> Rows:
        shown = {"input": trigger.payload, "output": trigger.payload, "context": {"event": trigger.name}}
        return with_sender([self._row("event_received", trigger, **shown, state_before=before)], trigger.by)

    def rejected(self, trigger: Trigger, failure: Failure) -> Rows:
        shown = {"output": {"rejected": True, "message": failure.message}, "context": {"event": trigger.name}}
        row = self._row("event_rejected", trigger, input=trigger.payload, **shown, error=failure.as_json())
        return with_sender([row], trigger.by)

    def guarded(self, trigger: Trigger, answers: Sequence[GuardAnswer]) -> Iterator[MachineEvent]:
        for transition, guard, allowed, duration_ms, failure in answers:
            context = {"from": self.state_name, "to": transition.target, "event": trigger.name}
            shared = self._call(guard, trigger) | {"transition_name": transition.name, "context": context}
            yield self._row("guard_started", **shared, output=trigger.payload)
            if failure:
                yield self._row("guard_failed", **shared, duration_ms=duration_ms, error=failure.as_json())
            else:
                yield self._row("guard_completed", **shared, duration_ms=duration_ms, output={"allowed": allowed})

    def transitioned(self, trigger: Trigger, transition: Transition) -> Rows:
        ends, name = {"from": self.state_name, "to": transition.target}, transition.name
        shown = {"input": trigger.payload, "output": ends | {"name": name, "event": trigger.name}, "context": ends}
        return [self._row("transitioned", trigger, transition_name=name, **shown)]

    def enqueued(self, action: ActionOrGuard, trigger: Trigger, job: NewJob, job_id: int) -> MachineEvent:
        output = {"job_id": job_id, "handler": action.name, "queue": job.queue, "priority": job.priority}
        shown = self._call(action, trigger) | {"context": {"state": self.state_name, "event": trigger.name}}
        return self._row("action_enqueued", job_id=job_id, queue=job.queue, output=output, **shown)

    def action_completed(self, attempt: ActionRecord, output: dict[str, Any], data: dict[str, Any]) -> Rows:
        """`data` is the machine's after the action."""
        opening, ending = self._attempt(attempt, output)
        return [self._row("action_started", **opening), self._row("action_completed", **ending, state_after=data)]

    def action_failed(self, attempt: ActionRecord, failure: Failure) -> Rows:
        opening, ending = self._attempt(attempt, None)
        states = dict.fromkeys(("state_before", "state_after"), self.data or None)
        ending |= states | {"output": None, "error": failure.as_json()}
        return [self._row("action_started", **opening | states), self._row("action_failed", **ending)]

    def waiting(self, trigger: Trigger) -> Rows:
        """After an action that named no event."""
        shown, context = {"event": trigger.name}, {"state": self.state_name, "event": None}
        return [self._row("machine_waiting", input=shown, output=shown, context=context)]

    def abandoned(self, job: Job, message: str) -> Rows:
        return [self._row("action_failed", **_of_job(job), error={"message": message})]

    def failed(self, job: Job, message: str) -> Rows:
        return [self._row("machine_failed", **_of_job(job), error={"message": message})]

    def resumed(self, job: Job | None = None) -> Rows:
        return [self._row("machine_resumed", **_of_job(job) if job else {}, context={"state": self.state_name})]

    def _attempt(self, attempt: ActionRecord, output: Any) -> tuple[dict[str, Any], dict[str, Any]]:
        action, trigger, job, trace, duration_ms = attempt
        context = {"action": action.name, "state": self.state_name, "event": trigger.name}
        opening = self._call(action, trigger) | _of_job(job) | {"context": context, "output": trigger.payload}
        ending = {"output": output, **trace, "context": context | trace.get("context", {}), "duration_ms": duration_ms}
        return opening, opening | ending

    def _call(self, reference: ActionOrGuard, trigger: Trigger) -> dict[str, Any]:
        event = {"event": trigger.name, "event_payload": trigger.payload}
        input = {"state": self.data, **event, "payload": reference.payload}
        return {"handler": reference.name, "event_name": trigger.name, "input": input}

    def _row(self, event: str, trigger: Trigger | None = None, /, **columns: Any) -> MachineEvent:
        row: dict[str, Any] = {"state_before": self.data_text, "state_after": self.data_text}
        row["event_name"] = trigger and trigger.name
        for name, value in columns.items():
            row[name] = codec.encode(value) if name in JSON_COLUMNS and value is not None else value
        return MachineEvent(event, self.machine_id, self.state_name, **row)


def with_sender(rows: Rows, by: str | None) -> Rows:
    """The rows with the name of the person who caused them, if that is known."""
    return [row._replace(context=codec.encode(read_map(row.context) | {"by": by})) if by else row for row in rows]


def sender_of(context: Any) -> str | None:
    """The name that `with_sender` put in a row's decoded context."""
    return options.name(as_map(context).get("by"))


def _of_job(job: Job) -> dict[str, Any]:
    return {"job_id": job.id, "queue": job.queue, "attempt": job.attempts}
