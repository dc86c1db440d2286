"""An attempt at a state's action.

The action and its guards run against the machine as it was at the claim. Their result counts only if, under the
row's lock, the machine is still on the same visit to that state. A visit is known by its job: the one named in the
machine's last `action_enqueued` row, which both languages write.
"""

from collections.abc import Iterable, Sequence
from typing import Any, NamedTuple, Self

from .. import store
from ..jobs.attempt import Attempt
from ..jobs.current import Current
from ..jobs.results import COMPLETED, Outcome, Result, Verdict
from ..runtime.calling import Interrupted
from ..runtime.core import Runtime
from ..runtime.unit import Unit
from ..values import limits, phpjson, stored_options
from ..values.errors import DoNotRetry, InvalidArgument, InvalidState
from ..values.failure import Failure
from ..values.rows import Job, MachineRow
from ..values.statuses import MachineStatus
from . import definition
from .choice import Choice, Trigger, choose, private_copy, public
from .definition import Reference
from .machine import ACTION_HANDLER, Machine

_TRACE_KEY = "_queuety_trace"


class _Plan(NamedTuple):
    """What an action's result leads to."""

    output: dict[str, Any]
    data: dict[str, Any]
    emitted: Trigger
    choice: Choice | None


class ActionAttempt(Attempt):
    is_obsolete = False
    """The job's visit is over, so the action is not called."""
    _row: MachineRow
    _action = Reference("", [])

    def __init__(self, runtime: Runtime, job: Job) -> None:
        super().__init__(runtime, job)
        event = self.payload.get("event_name")
        self.machine_id = stored_options.whole(self.payload.get("machine_id"), 1, limits.ID) or 0
        self.state_name = str(self.payload.get("state_name"))
        self.trigger = Trigger(None if event is None else str(event), phpjson.as_map(self.payload.get("event_payload")))

    @classmethod
    def handlers(cls, runtime: Runtime) -> Iterable[str]:
        return [ACTION_HANDLER] if runtime.registry.names("action") else []

    @classmethod
    def owns(cls, job: Job) -> bool:
        return job.handler == ACTION_HANDLER

    @classmethod
    def load(cls, unit: Unit, jobs: Sequence[Job]) -> Sequence[Self]:
        attempts = [cls(unit.runtime, job) for job in jobs]
        ids = {attempt.machine_id for attempt in attempts}
        rows = {row.id: row for row in store.machines.find(unit.tx, ids)}
        visits = store.machines.last_jobs(unit.tx, ids)
        for attempt in attempts:
            attempt._prepare(rows.get(attempt.machine_id), visits.get(attempt.machine_id))
        return attempts

    @classmethod
    def lock(cls, unit: Unit, jobs: Sequence[Job]) -> None:
        store.machines.find(unit.tx, {cls(unit.runtime, job).machine_id for job in jobs}, lock=True)

    def _prepare(self, row: MachineRow | None, visit: int | None) -> None:
        if row is None or not self._is_on(row, visit, MachineStatus.RUNNING):
            self.is_obsolete = True
            return
        self._row, self.weight = row, len(row.state)
        state = definition.read(row.definition).state(self.state_name)
        if state.action is None:
            self.problem = f"The machine's definition has no action for the state {self.state_name!r}."
            return
        self._action, registry = state.action, self.runtime.registry
        handler = registry.get(state.action.name)
        guards = (transition.guard.name for transition in state.transitions if transition.guard)
        self.is_ours = handler is not None and all(name in registry for name in guards)
        if handler:
            self.use(handler)
            if handler.kind != "action":
                self.problem = f"{handler.name} is registered with @app.{handler.kind}, so it cannot run as an action."

    def _is_on(self, row: MachineRow, visit: int | None, status: MachineStatus) -> bool:
        return row.status == status and row.current_state == self.state_name and visit in (None, self.job.id)

    def _machine(self, unit: Unit, status: MachineStatus = MachineStatus.RUNNING) -> Machine | None:
        """The locked machine, if it has this status and this job's visit is its latest."""
        machine = Machine.lock(unit, self.machine_id)
        visit = store.machines.last_jobs(unit.tx, [self.machine_id]).get(self.machine_id)
        return machine if machine and self._is_on(machine.row, visit, status) else None

    def context(self) -> Current:
        return _CurrentAction(self)

    def call(self) -> Any:
        if self.is_obsolete or self.handler is None:
            return None
        given = self._data(), self.trigger.name, private_copy(self.trigger.payload), private_copy(self._action.payload)
        return self.handler.call(*given)

    def run(self) -> Result:
        result = super().run()
        if result.failure or self.is_obsolete:
            return result
        try:
            return result._replace(output=self._plan(result.output))
        except (Interrupted, KeyboardInterrupt):
            raise
        except BaseException as error:
            return Result(None, Failure.of(error), result.seconds)

    def _data(self) -> dict[str, Any]:
        return phpjson.as_map(phpjson.decode(self._row.state, what="machine's data", finite=True))

    def _plan(self, returned: Any) -> _Plan:
        try:
            output = phpjson.normalize_map(
                {"_event": returned} if isinstance(returned, str) else returned, what="output"
            )
        except InvalidArgument as error:
            raise DoNotRetry(f"{error} An action returns a dict, an event's name or None.") from None
        self.add_trace(phpjson.as_map(output.pop(_TRACE_KEY, None)))
        merged, event = public(output), output.get("_event")
        data = self._data() | merged
        name = event.strip(" \t\n\r\0\v") if isinstance(event, str) else ""
        emitted = Trigger(name, phpjson.as_map(output.get("_event_payload")) or merged)
        if not name:
            return _Plan(output, data, emitted, None)
        choice = choose(self.runtime.registry, definition.read(self._row.definition), self.state_name, data, emitted)
        if choice.error:
            raise choice.error
        return _Plan(output, data, emitted, choice)

    def record(self, unit: Unit, result: Result) -> Verdict:
        machine = self._machine(unit)
        if machine is None:
            self.complete(unit, result)
            return Verdict(Outcome.DISCARDED)
        if self.is_obsolete:  # Only at the claim: the machine was retried meanwhile.
            self.hand_back(unit)
            return Verdict(Outcome.HANDED_BACK)
        if result.failure:
            return super().record(unit, result)
        self._advance(machine, result, result.output)
        self.complete(unit, result)
        return COMPLETED

    def _advance(self, machine: Machine, result: Result, plan: _Plan) -> None:
        before = machine.data
        columns = self._columns(before)
        machine.note("action_started", **columns, output=self.trigger.payload)
        machine.data = plan.data
        ended = self._traced(columns | {"output": plan.output}, result)
        machine.note("action_completed", **ended, state_before=before)
        if plan.choice and plan.choice.transition:
            machine.note_rulings(plan.choice.rulings, plan.emitted)
            machine.follow(plan.choice.transition, plan.emitted)
        else:
            machine.become(MachineStatus.WAITING_EVENT)
            shown, context = {"event": self.trigger.name}, {"state": self.state_name, "event": None}
            machine.note("machine_waiting", input=shown, output=shown, context=context)
        machine.save()

    def note_failure(self, unit: Unit, result: Result, failure: Failure) -> None:
        if machine := self._machine(unit):
            data = machine.data or None
            columns = self._columns(machine.data) | {"state_before": data, "state_after": data}
            machine.note("action_started", **columns, output=self.trigger.payload)
            machine.note("action_failed", **self._traced(columns, result) | {"output": None}, error=failure.as_json())
            machine.save()

    def abandon(self, unit: Unit, failure: Failure, *, wait: bool) -> None:
        if self.is_last and (machine := self._machine(unit)):
            machine.note("action_failed", **self._job_columns(), error={"message": failure.message})
            machine.save()
        super().abandon(unit, failure, wait=wait)

    def give_up(self, unit: Unit, failure: Failure) -> None:
        if machine := self._machine(unit):
            machine.fail(failure.message, **self._job_columns())
            machine.save()

    def revive(self, unit: Unit) -> None:
        if machine := self._machine(unit, MachineStatus.FAILED):
            machine.become(MachineStatus.RUNNING)
            machine.note("machine_resumed", **self._job_columns(), context={"state": self.state_name})
            machine.save()
        elif self._machine(unit) is None:
            raise InvalidState(f"State machine #{self.machine_id} no longer wants job #{self.job.id} to run.")

    def _job_columns(self) -> dict[str, Any]:
        return {"job_id": self.job.id, "queue": self.job.queue, "attempt": self.job.attempts}

    def _columns(self, data: dict[str, Any]) -> dict[str, Any]:
        return self._job_columns() | {
            "handler": self._action.name,
            "event_name": self.trigger.name,
            "input": self.trigger.input(data, self._action),
            "context": {"action": self._action.name, "state": self.state_name, "event": self.trigger.name},
        }

    def _traced(self, columns: dict[str, Any], result: Result) -> dict[str, Any]:
        context = columns["context"] | self.trace.get("context", {})
        return columns | self.trace | {"context": context, "duration_ms": result.duration_ms}


class _CurrentAction(Current):
    _attempt: ActionAttempt

    @property
    def machine_id(self) -> int:
        return self._attempt.machine_id

    @property
    def handler(self) -> str:
        return self._attempt._action.name or super().handler

    def _identity(self) -> object:
        """Not the job's id, since retrying a machine makes a new job for the same visit."""
        read = self._attempt.runtime.db.read
        visit = read(lambda tx: store.machines.transition_before(tx, self.machine_id, self.job_id))
        return ACTION_HANDLER, self.machine_id, visit, self._attempt.job.payload
