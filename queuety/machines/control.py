"""Checking a definition, and starting, cancelling, retrying and mending a machine."""

from typing import NamedTuple

from ..compat import machine_definition
from ..compat.machine_events import with_sender
from ..engine.changes import Context
from ..values import limits
from ..values.errors import InvalidArgument, InvalidState
from ..values.machines import MachineDefinition, Trigger
from ..values.options import JobOptions
from ..values.rows import Job, MachineRow
from ..values.statuses import OPEN_JOB_STATUSES, JobStatus, MachineStatus
from .machine import Machine

VERSION_LENGTH = 64

_NO_EVENT = Trigger(None, {})


def check(definition: MachineDefinition) -> None:
    """Refuse a definition that is inconsistent, or does not fit the tables."""
    if not definition.states:
        raise InvalidArgument("A state machine needs at least one state. Add one with .state(name).")
    limits.text(definition.name, "machine's name", limits.NAME)
    limits.text(definition.version or "-", "version", VERSION_LENGTH)
    limits.text(definition.hash or "-", "definition's hash", VERSION_LENGTH)
    JobOptions.checked(definition.options.as_dict())
    if definition.initial not in definition.states:
        raise InvalidArgument(f"The initial state {definition.initial!r} is not one of the machine's states.")
    for state in definition.states.values():
        limits.text(state.name, "state's name", limits.KEY)
        if state.action and state.terminal_status:
            raise InvalidArgument(f"The state {state.name!r} is terminal, so its action would never run. Remove one.")
        for transition in state.transitions:
            limits.text(transition.event, "event's name", limits.KEY)
            limits.text(transition.name, "transition's name", limits.KEY)
            if transition.target not in definition.states:
                raise InvalidArgument(
                    f"The event {transition.event!r} of the state {state.name!r} leads to {transition.target!r}, "
                    "which is not one of the machine's states."
                )
        for reference in filter(None, (state.action, *(each.guard for each in state.transitions))):
            limits.text(reference.name, "handler's name", limits.NAME)


class LastJob(NamedTuple):
    """The job of a machine's latest action."""

    job: Job
    status: str
    error_message: str | None


def new(ctx: Context, definition_text: str, data_text: str) -> Machine:
    """A machine in its initial state. Once it has an id, `start` it."""
    definition = machine_definition.read(definition_text)
    status = definition.state(definition.initial).status
    machine = Machine(MachineRow(0, status, definition.initial, data_text, definition_text))
    machine.set_status(ctx, status)
    return machine


def start(ctx: Context, machine: Machine) -> None:
    definition = machine.definition
    ctx.changes.machine_events += machine.snapshot().started(definition.name, definition.hash, machine.status)
    machine.begin_visit(ctx, _NO_EVENT)


def cancel(ctx: Context, machine: Machine, last: LastJob | None, by: str | None = None) -> None:
    if machine.status.finished:
        raise InvalidState(f"State machine #{machine.id} is {machine.status}, so there is nothing to cancel.")
    if last and last.status in OPEN_JOB_STATUSES:
        ctx.changes.bury(last.job.id, "The state machine was cancelled.", ctx.now)
    machine.set_status(ctx, MachineStatus.CANCELLED)
    ctx.changes.machine_events += with_sender(machine.snapshot().entered(machine.status, _NO_EVENT), by)


def retry(ctx: Context, machine: Machine, trigger: Trigger, by: str | None = None) -> None:
    """`trigger` is the event that led to its state."""
    if machine.status is not MachineStatus.FAILED:
        raise InvalidState(f"State machine #{machine.id} is {machine.status}. Only a failed one can be retried.")
    if machine.state.terminal_status:
        raise InvalidState(
            f"State machine #{machine.id} ended in its terminal state {machine.state.name!r}, so it has no action "
            "to retry. Start a new machine."
        )
    _enter_again(ctx, machine, trigger, by)


def mend(ctx: Context, machine: Machine, last: LastJob | None, trigger: Trigger) -> bool:
    """Give a running machine with no open job a new one, or fail it if its job was buried. False if it has one."""
    if machine.status is not MachineStatus.RUNNING or (last and last.status in OPEN_JOB_STATUSES):
        return False
    if last and last.status != JobStatus.COMPLETED:
        machine.fail(ctx, last.job, last.error_message or "The action's job was buried.")
    else:
        _enter_again(ctx, machine, trigger)
    return True


def _enter_again(ctx: Context, machine: Machine, trigger: Trigger, by: str | None = None) -> None:
    ctx.changes.machine_events += with_sender(machine.snapshot().resumed(), by)
    machine.set_status(ctx, machine.state.status)
    machine.begin_visit(ctx, trigger)
