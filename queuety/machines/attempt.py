"""An attempt at a state's action.

The action and its guards run against the machine as it was at the claim. Their result counts only if, under the
row's lock, the machine is still on the same visit to that state. A visit is known by its job: the one named in the
machine's last `action_enqueued` row, which both languages write.
"""

from typing import Any, NamedTuple, TypeGuard

from ..compat import machine_definition, machine_payloads
from ..compat.machine_events import ActionRecord
from ..compat.machine_payloads import argument
from ..compat.state import public
from ..engine import mistakes, outputs
from ..engine.changes import Context
from ..engine.invoke import Call, Result
from ..jobs.attempt import COMPLETED, DISCARDED, Attempt, Verdict
from ..values.errors import DoNotRetry, InvalidArgument, InvalidState
from ..values.failure import Failure
from ..values.machines import ActionOrGuard, GuardAnswer, Transition, Trigger
from ..values.rows import Job, MachineRow
from ..values.statuses import MachineStatus
from .events import CallGuard, choose
from .machine import Machine


class _Plan(NamedTuple):
    """What an action's output leads to."""

    output: dict[str, Any]
    data: dict[str, Any]
    move: tuple[Trigger, tuple[GuardAnswer, ...], Transition] | None = None


class ActionAttempt(Attempt[Machine | None]):
    action = ActionOrGuard("")
    _row: MachineRow
    _copy: dict[str, Any] | None = None
    """The data that the action was given."""

    def __init__(self, ctx: Context, job: Job) -> None:
        super().__init__(ctx, job)
        self.machine_id, self.state_name, self.trigger = machine_payloads.of_action(self.payload)

    def prepare(self, ctx: Context, row: MachineRow | None, last_job_id: int | None) -> None:
        """Take the machine as it is at the claim."""
        if row is None or row.status != MachineStatus.RUNNING or not self._is_visit(row.current_state, last_job_id):
            self.is_obsolete = True
            return
        self._row, self.weight = row, len(row.state)
        state = machine_definition.read(row.definition).state(self.state_name)
        if state.action is None:
            self.problem = f"The machine's definition has no action for the state {self.state_name!r}."
            return
        self.action = state.action
        self.is_ours = not ctx.lacks(state.action.name, *state.guards())
        if handler := ctx.registry.get(state.action.name):
            self.use(ctx, handler)
            if handler.kind != "action":
                self.problem = f"{handler.name} is registered with @app.{handler.kind}, so it cannot run as an action."

    def call(self) -> Call:
        handler, event, payload = self.handler, self.trigger.name, self.trigger.payload
        assert handler is not None

        def act() -> Any:
            self._copy = self._data()
            return handler.output(self._copy, event, argument(payload), argument(self.action.payload))

        return Call(handler, act, self._plan)

    def with_transition(self, result: Result, call_guard: CallGuard) -> Result:
        """The call's result, with the transition for the event that it names. Outside any transaction."""
        plan: _Plan | None = result.output
        if plan is None or (event := machine_payloads.emitted(plan.output)) is None:
            return result
        definition = machine_definition.read(self._row.definition)
        outcome, answers = choose(definition, self.state_name, plan.data, event, call_guard)
        if isinstance(outcome, Failure):
            return Result(None, outcome, result.seconds)
        return result._replace(output=plan._replace(move=(event, answers, outcome)))

    def record(self, ctx: Context, machine: Machine | None, result: Result) -> Verdict:
        if not self._is_awaited_by(machine):
            self.complete(ctx, result)
            return DISCARDED
        if self.is_obsolete:  # It was at the claim, but the machine has been retried since.
            return self.hand_back(ctx)
        return super().record(ctx, machine, result)

    def succeed(self, ctx: Context, machine: Machine | None, result: Result) -> Verdict:
        assert machine is not None
        rows, (output, data, move) = ctx.changes.machine_events, result.output
        rows += machine.snapshot().action_completed(self._record(result), output, data)
        machine.set_data(data)
        if move:
            event, answers, transition = move
            rows += machine.snapshot().guarded(event, answers)
            machine.follow(ctx, transition, event)
        else:
            machine.set_status(ctx, MachineStatus.WAITING_EVENT)
            rows += machine.snapshot().waiting(self.trigger)
        self.complete(ctx, result)
        return COMPLETED

    def note_failure(self, ctx: Context, machine: Machine | None, result: Result | None, failure: Failure) -> None:
        if self._is_awaited_by(machine):
            if result:
                ctx.changes.machine_events += machine.snapshot().action_failed(self._record(result), failure)
            elif self.is_last:
                ctx.changes.machine_events += machine.snapshot().abandoned(self.job, failure.message)

    def give_up(self, ctx: Context, machine: Machine | None, failure: Failure) -> None:
        if self._is_awaited_by(machine):
            machine.fail(ctx, self.job, failure.message)

    def revive(self, ctx: Context, machine: Machine | None) -> None:
        if self._is_awaited_by(machine, MachineStatus.FAILED):
            machine.set_status(ctx, MachineStatus.RUNNING)
            ctx.changes.machine_events += machine.snapshot().resumed(self.job)
        elif not self._is_awaited_by(machine):
            raise InvalidState(f"State machine #{self.machine_id} no longer wants job #{self.job.id} to run.")

    def _is_visit(self, state_name: str, last_job_id: int | None) -> bool:
        return state_name == self.state_name and last_job_id in (None, self.job.id)

    def _is_awaited_by(self, machine: Machine | None, status: str = MachineStatus.RUNNING) -> TypeGuard[Machine]:
        """Whether the machine has this status, and this job's visit is its latest."""
        return (
            machine is not None and machine.status == status and self._is_visit(machine.state.name, machine.last_job_id)
        )

    def _data(self) -> dict[str, Any]:
        return machine_payloads.data_of(self._row, strict=True)

    def _plan(self, returned: Any) -> _Plan:
        try:
            output = machine_payloads.output(returned)
        except InvalidArgument as error:
            raise DoNotRetry(f"{error} An action returns a dict, an event's name or None.") from None
        self.trace.take_from(output)
        data, name, copy, self._copy = self._data(), self.action.name, self._copy, None
        if dropped := outputs.reserved_keys(output, machine_payloads.DIRECTIONS):
            mistakes.report(f"{name} returned {dropped}, which is dropped, since it starts with _. Rename it.")
        if copy is not None and (changed := outputs.changed_keys(copy, data, output)):
            mistakes.report(outputs.changed_in_place(name, changed, "machine's data"))
        return _Plan(output, data | public(output))

    def _record(self, result: Result) -> ActionRecord:
        return ActionRecord(self.action, self.trigger, self.job, self.trace, result.duration_ms)
