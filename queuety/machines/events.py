"""Starting a machine, and sending it an event from outside."""

from collections.abc import Callable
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


class Answer(NamedTuple):
    """What the guards chose for a machine as it was then."""

    row: MachineRow
    choice: Choice


Reply = Machine | Exception | None
"""The machine, untouched, if its guards have yet to see it as it is now. Otherwise why the event was rejected."""


def send(runtime: Runtime, machine_id: int, trigger: Trigger, connection: Any = None) -> None:
    """Apply an event. One that is rejected is recorded, and then its error is raised."""

    def offer(unit: Unit, answer: Answer | None) -> Reply:
        return apply(Machine.require(unit, machine_id), trigger, answer)

    if error := settle(runtime, offer, trigger, connection):
        raise error


def settle(runtime: Runtime, offer: Callable[..., Reply], trigger: Trigger, connection: Any = None) -> Exception | None:
    """Call `offer(unit, answer)` in a transaction. While it wants the guards asked, ask them outside and call again."""
    answer = None
    for _ in range(_GUARD_ROUNDS):
        reply = runtime.transact(partial(offer, answer=answer), connection)
        if not isinstance(reply, Machine):
            return reply
        answer = Answer(reply.row, _choose(reply, trigger))
    raise InvalidState("The state machine kept moving while its guards ran. Send the event again.")


def apply(machine: Machine, trigger: Trigger, answer: Answer | None) -> Reply:
    if machine.status is not MachineStatus.WAITING_EVENT:
        advice = " With keep=True it would wait for the action to end." * (machine.status is MachineStatus.RUNNING)
        problem = f"State machine #{machine.id} is {machine.status}, so it cannot take the event {trigger.name!r}."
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
