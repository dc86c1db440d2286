"""Cancelling and retrying a machine, and mending one that has lost its job."""

from .. import store
from ..runtime.unit import Unit
from ..values import phpjson
from ..values.errors import InvalidState
from ..values.rows import Row
from ..values.statuses import JobStatus, MachineStatus
from .choice import Trigger
from .machine import ACTION_HANDLER, Machine

_OPEN = (JobStatus.PENDING, JobStatus.PROCESSING)


def cancel(unit: Unit, machine_id: int) -> None:
    machine = Machine.require(unit, machine_id)
    if machine.status.finished:
        raise InvalidState(f"State machine #{machine_id} is {machine.status}, so there is nothing to cancel.")
    job = _last_job(unit, machine_id) if machine.status is MachineStatus.RUNNING else None
    if job and job["status"] in _OPEN:
        burial = {"status": "buried", "failed_at": unit.now, "error_message": "The state machine was cancelled."}
        unit.changes.job_updates[job["id"]] = burial
    machine.become(MachineStatus.CANCELLED)
    shown = {"status": machine.status.value}
    machine.note("machine_cancelled", input=shown, output=shown, context={"state": machine.state.name, "event": None})
    machine.save()


def retry(unit: Unit, machine_id: int) -> None:
    machine = Machine.require(unit, machine_id)
    if machine.status is not MachineStatus.FAILED:
        raise InvalidState(f"State machine #{machine_id} is {machine.status}. Only a failed one can be retried.")
    if machine.state.terminal_status:
        raise InvalidState(
            f"State machine #{machine_id} ended in its terminal state {machine.state.name!r}, so it has no action "
            "to retry. Start a new machine."
        )
    _enter_again(machine)


def stranded(unit: Unit, after: int = 0, limit: int = 100) -> list[int]:
    """The ids, above `after`, of machines that seem to be `running` with no job. Takes no locks."""
    return store.machines.running_without_job(unit.tx, after, limit)


def is_stranded(unit: Unit, machine_id: int) -> bool:
    """Takes no locks."""
    if not store.machines.lacks_its_job(unit.tx, machine_id):
        return False
    return store.machines.open_job_by_payload(unit.tx, ACTION_HANDLER, machine_id) is None


def mend(unit: Unit, machine_id: int) -> bool:
    """Give a stranded machine a new job, or fail it if its job was buried. False if it is not stranded."""
    machine = Machine.lock(unit, machine_id)
    if machine is None or machine.status is not MachineStatus.RUNNING:
        return False
    job = _last_job(unit, machine_id)
    if job and job["status"] in _OPEN:
        return False
    if job and job["status"] != JobStatus.COMPLETED:
        message = job["error_message"] or "The action's job was buried."
        machine.fail(message, job_id=job["id"], queue=job["queue"], attempt=job["attempts"])
        machine.save()
    else:
        _enter_again(machine)
    return True


def _last_job(unit: Unit, machine_id: int) -> Row | None:
    job_id = store.machines.last_jobs(unit.tx, [machine_id])[machine_id]
    job_id = job_id or store.machines.open_job_by_payload(unit.tx, ACTION_HANDLER, machine_id)
    return None if job_id is None else store.jobs.lock(unit.tx, job_id)


def _enter_again(machine: Machine) -> None:
    """Enqueue the state's action with the event that first led to it."""
    tx = machine.unit.tx
    last = store.machines.last_enqueued(tx, machine.id) or {"job_id": 0, "event_name": None, "input": None}
    # A very large event row is stored without its input, and a job can be deleted. Either has the payload.
    source = last["input"] or (store.jobs.get(tx, last["job_id"]) or {}).get("payload")
    payload = phpjson.as_map(phpjson.decode_or_text(source)).get("event_payload")
    machine.note("machine_resumed", context={"state": machine.state.name})
    machine.enter(machine.state.name, Trigger(last["event_name"], phpjson.as_map(payload)))
    machine.save()
