"""Sends signals, and answers the gates at which a run waits for a person."""

from typing import Any, NamedTuple

from ... import store
from ...compat.signals import filled
from ...engine import mistakes
from ...engine.changes import AddAction, AddSignal
from ...engine.run import Run
from ...values import codec
from ...workflows import gates, review
from ...workflows.steps.signal_wait import listening, next_listening
from .. import facts
from ..core import Unit
from . import control

_ACTIONS = {"approve": "approved", "reject": "rejected", "input": "submitted", None: "signalled"}


class Sender(NamedTuple):
    """Who sends a signal, and where they saw the run."""

    by: str | None = None
    gate: str | None = None
    step: int | None = None
    visit: str | None = None
    """The id of the run's stay at a wait that need not be a gate."""

    @property
    def names_a_wait(self) -> bool:
        return self.gate is not None or self.step is not None


def send(unit: Unit, workflow_id: int, name: str, data: Any, sender: Sender, what: gates.Answer | None = None) -> None:
    """Store a signal, and end the wait that it satisfies. A broken budget reaches the caller and undoes both."""
    run = unit.runs.require(workflow_id)
    action = _admit(unit, run, sender, what, name)
    if what and run.is_durable and not listening(run, name):
        raise run.refusal(
            f"A durable function takes an answer only while it waits for it, and {name!r} is not awaited."
        )
    if what:
        gates.require_meaning(run, what, name)
        data = gates.for_current_wait(run, name, data) if sender.names_a_wait else data
    _deliver(unit, run, name, data, action)


def answer(unit: Unit, workflow_id: int, what: gates.Answer, data: Any, sender: Sender, *, force: bool) -> str | None:
    """Send what the current or next gate listens for, and return its name. None if the answer cancelled the run."""
    run = unit.runs.require(workflow_id)
    action = _admit(unit, run, sender, what, None)
    reply = gates.reply(run, what, data)
    if reply.signal is None:
        control.cancel(unit, run.id, reply.data, force=force, action=action)
    else:
        data = gates.for_current_wait(run, reply.signal, data) if sender.names_a_wait else reply.data
        _deliver(unit, run, reply.signal, data, action)
    return reply.signal


def _admit(unit: Unit, run: Run, sender: Sender, what: gates.Answer | None, name: str | None) -> AddAction:
    """Refuse a signal that is stale or late. Returns the record of one that is not."""
    found = facts.of_visit(unit.runs, run)
    gate = gates.current(unit.ctx, run, found)
    if sender.gate is not None and (gate is None or gate.id != sender.gate):
        raise gates.stale(run, sender.gate, gate, store.actions.last_at_gate(unit.tx, run.id, sender.gate))
    if sender.visit is not None:
        gates.require_visit(run, found, sender.visit, gate)
    gates.require_in_time(unit.ctx, run, found, name)
    gates.require_open(run, sender.step)
    if gate and (name is None or listening(run, name)):
        return AddAction(run.id, _ACTIONS[what], run.current_step, sender.by, gate.title, gate.id)
    return AddAction(run.id, _ACTIONS[what], run.current_step, sender.by, name)


def _deliver(unit: Unit, run: Run, name: str, data: Any, action: AddAction) -> None:
    wait = listening(run, name)
    receiver = wait or next_listening(run, name)
    payload = codec.encode_given(filled(receiver.step, data) if receiver else data, what="data")
    for message in review.at_signal(run, receiver.step if receiver else None, name, data):
        mistakes.warn(unit.ctx, run, message)
    is_routine = action.action == _ACTIONS[None] and not (action.by or action.gate)
    unit.changes.writes.append(AddSignal(run.id, name, payload, None if is_routine else action))
    if wait:
        unit.flush()
        wait.try_to_end(unit.ctx, run, facts.read(unit.runs, run))
