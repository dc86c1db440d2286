"""Starting a machine, and sending it an event from outside."""

from functools import partial
from typing import Any, NamedTuple

from .. import store
from ..runtime.core import Runtime
from ..runtime.unit import Unit
from ..values import phpjson
from ..values.errors import InvalidState
from ..values.failure import Failure
from ..values.rows import MachineRow
from ..values.statuses import MachineStatus
from . import definition
from .choice import Choice, Trigger, asks_guards, choose, public
from .machine import Machine

_GUARD_ROUNDS = 100
"""How often guards are asked again because another event got in first."""


def start(unit: Unit, definition_text: str, data: dict[str, Any], key: str | None) -> int:
    """Start a machine and return its id, or that of the machine that has used `key` before."""
    if key is not None and (known := store.machines.with_key(unit.tx, key)) is not None:
        return known
    defined = definition.read(definition_text)
    status = defined.state(defined.initial).status.value
    row = {"status": status, "current_state": defined.initial, "state": phpjson.encode(data)}
    fixed = {
        "name": defined.name,
        "definition": definition_text,
        "definition_hash": defined.hash,
        "definition_version": defined.version,
        "idempotency_key": key,
        "started_at": unit.now,
        "updated_at": unit.now,
    }
    machine_id = store.machines.insert(unit.tx, row | fixed)
    machine = Machine(unit, MachineRow(machine_id, **row, definition=definition_text))
    context = {"name": defined.name, "initial_state": defined.initial, "definition_hash": defined.hash}
    machine.note("machine_started", input=data, output={"status": status}, context=context, state_before=None)
    machine.enter(defined.initial, Trigger(None, {}))
    machine.save()
    return machine_id


class _Answer(NamedTuple):
    """What the guards chose for a machine as it was then."""

    row: MachineRow
    choice: Choice


def send(runtime: Runtime, machine_id: int, trigger: Trigger, connection: Any = None) -> None:
    """Apply an event. One that is refused is recorded, and then its error is raised."""
    answer = None
    for _ in range(_GUARD_ROUNDS):
        outcome = runtime.transact(partial(_apply, machine_id=machine_id, trigger=trigger, answer=answer), connection)
        if outcome is None:
            return
        if isinstance(outcome, Exception):
            raise outcome
        answer = _Answer(outcome.row, _choose(outcome, trigger))
    raise InvalidState(f"State machine #{machine_id} kept moving while its guards ran. Send the event again.")


def _apply(unit: Unit, machine_id: int, trigger: Trigger, answer: _Answer | None) -> Machine | Exception | None:
    """Returns the machine, untouched, if its guards have yet to see it as it is now."""
    machine = Machine.require(unit, machine_id)
    if machine.status is not MachineStatus.WAITING_EVENT:
        advice = " Send it once the action has finished." * (machine.status is MachineStatus.RUNNING)
        problem = f"State machine #{machine_id} is {machine.status}, so it cannot take the event {trigger.name!r}."
        return _reject(machine, trigger, InvalidState(problem + advice))
    if answer and answer.row == machine.row:
        choice = answer.choice
    elif asks_guards(machine.definition, machine.state.name, trigger.name or ""):
        return machine
    else:
        choice = _choose(machine, trigger)
    before, payload = machine.data, trigger.payload
    machine.data = before | public(payload)
    context = {"event": trigger.name}
    machine.note(
        "event_received", event_name=trigger.name, input=payload, output=payload, context=context, state_before=before
    )
    machine.note_rulings(choice.rulings, trigger)
    if choice.transition is None:
        assert choice.error is not None
        machine.data = before
        return _reject(machine, trigger, choice.error)
    machine.follow(choice.transition, trigger)
    machine.save()
    return None


def _choose(machine: Machine, trigger: Trigger) -> Choice:
    merged = machine.data | public(trigger.payload)
    return choose(machine.unit.registry, machine.definition, machine.state.name, merged, trigger)


def _reject(machine: Machine, trigger: Trigger, error: Exception) -> Exception:
    failure = Failure.of(error)
    machine.note(
        "event_rejected",
        event_name=trigger.name,
        input=trigger.payload,
        output={"rejected": True, "message": failure.message},
        context={"event": trigger.name},
        error=failure.as_json(),
    )
    machine.save()
    return error
