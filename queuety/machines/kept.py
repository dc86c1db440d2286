"""Events that are kept while an action runs, and then delivered in the order in which they were sent.

Each is a stored task, deleted in the commit that applies or rejects it.
"""

import logging
from functools import partial
from typing import Any

from .. import store
from ..runtime.core import Runtime
from ..runtime.followups import Later
from ..runtime.unit import Unit
from ..values import phpjson
from ..values.rows import Task
from ..values.statuses import MachineStatus
from . import events
from .choice import Trigger
from .machine import KEPT_EVENT, Machine

log = logging.getLogger("queuety")

_POLL_SECONDS = 2
"""PHP does not tell us when one of its actions ends."""


def send(runtime: Runtime, machine_id: int, trigger: Trigger, connection: Any = None) -> None:
    def keep_or_apply(unit: Unit, answer: events.Answer | None) -> events.Reply:
        machine = Machine.require(unit, machine_id)
        if machine.status is not MachineStatus.RUNNING and (machine.status.finished or not _kept(unit, machine_id)):
            return events.apply(machine, trigger, answer)
        payload = phpjson.encode({"event": trigger.name, "payload": trigger.payload})
        unit.follow_up(Task(KEPT_EVENT, machine_id, payload, _guards(machine, trigger)), here=False)
        return None

    if error := events.settle(runtime, keep_or_apply, trigger, connection):
        raise error


def deliver(runtime: Runtime, own: Task) -> Later | None:
    """Deliver a machine's kept events, the oldest first, as far as this one."""
    previous = None
    while True:
        oldest = runtime.transact(partial(_oldest, machine_id=own.subject or 0))
        if oldest is None or oldest.id > own.id:
            return None
        if oldest == previous:
            return Later(own, _POLL_SECONDS)
        stored, previous = phpjson.as_map(phpjson.decode(oldest.payload)), oldest
        trigger = Trigger(stored["event"], phpjson.as_map(stored["payload"]))
        if error := events.settle(runtime, partial(_deliver, task=oldest, trigger=trigger), trigger):
            log.warning("State machine #%s rejected the kept event %r: %r", own.subject, trigger.name, str(error))


def _deliver(unit: Unit, answer: events.Answer | None, task: Task, trigger: Trigger) -> events.Reply:
    machine, reply = Machine.lock(unit, task.subject or 0), None
    if task.id not in [each.id for each in _kept(unit, task.subject or 0)]:
        return None
    if machine:
        guards = (each.guard.name for each in machine.state.transitions if each.guard and each.event == trigger.name)
        if machine.status is MachineStatus.RUNNING:
            return None
        if machine.status is MachineStatus.WAITING_EVENT and not all(name in unit.registry for name in guards):
            return None
        reply = events.apply(machine, trigger, answer)
    if not isinstance(reply, Machine):
        store.tasks.delete(unit.tx, task.id)
    return reply


def _oldest(unit: Unit, machine_id: int) -> Task | None:
    Machine.lock(unit, machine_id)  # Always before its tasks.
    return min(_kept(unit, machine_id), key=lambda task: task.id, default=None)


def _kept(unit: Unit, machine_id: int) -> list[Task]:
    return [task for task, _ in store.tasks.about(unit.tx, KEPT_EVENT, machine_id)]


def _guards(machine: Machine, trigger: Trigger) -> tuple[str, ...]:
    """Those that the event may meet, in whichever state it is delivered."""
    transitions = (each for state in machine.definition.states.values() for each in state.transitions)
    return tuple(sorted({each.guard.name for each in transitions if each.guard and each.event == trigger.name}))
