"""Reads what the rules need to start, cancel, retry or mend a machine, and its data at an earlier time."""

from typing import Any

from ... import store
from ...compat.events import recorded_state
from ...compat.machine_payloads import ACTION_HANDLER, event_payload
from ...machines import control
from ...machines.machine import Machine
from ...store.tx import Tx
from ...values import codec
from ...values.machines import Trigger
from ...values.rows import Job
from ...values.statuses import MachineStatus
from ..core import Unit


def start(unit: Unit, definition_text: str, data: dict[str, Any], key: str | None) -> int:
    """Start a machine and return its id, or that of the machine that has used `key` before."""
    if key is not None and (known := store.machines.with_key(unit.tx, key)) is not None:
        return known
    machine = control.new(unit.ctx, definition_text, codec.encode(data))
    unit.machines.insert(machine, key)
    control.start(unit.ctx, machine)
    return machine.id


def cancel(unit: Unit, machine_id: int, by: str | None = None) -> None:
    machine = unit.machines.require(machine_id)
    control.cancel(unit.ctx, machine, _last_job(unit, machine), by)


def retry(unit: Unit, machine_id: int, by: str | None = None) -> None:
    control.retry(unit.ctx, unit.machines.require(machine_id), _last_trigger(unit, machine_id), by)


def mend(unit: Unit, machine_id: int) -> bool:
    if (machine := unit.machines.lock(machine_id)) is None:
        return False
    return control.mend(unit.ctx, machine, _last_job(unit, machine), _last_trigger(unit, machine_id))


def is_stranded(unit: Unit, machine_id: int) -> bool:
    """Whether it is running with no open job. Takes no locks."""
    if not store.machines.lacks_its_job(unit.tx, machine_id):
        return False
    return store.machines.open_job_by_payload(unit.tx, ACTION_HANDLER, machine_id) is None


def data_at(tx: Tx, machine_id: int, event_id: int) -> dict[str, Any] | None:
    row = store.machines.last_with_data(tx, machine_id, event_id)
    if row and row["event"].startswith(("event_received", "guard_")):
        # These rows show the data with the event's payload in it, which a rejection never saved.
        row = store.machines.rejection(tx, machine_id, row["id"]) or row
    return None if row is None else recorded_state(row["state_after"]) or {}


def _last_job(unit: Unit, machine: Machine) -> control.LastJob | None:
    """That of a running machine, locked."""
    if machine.status is not MachineStatus.RUNNING:
        return None
    job_id = machine.last_job_id or store.machines.open_job_by_payload(unit.tx, ACTION_HANDLER, machine.id)
    if job_id is None or (row := store.jobs.lock(unit.tx, job_id)) is None:
        return None
    return control.LastJob(Job(*(row[name] for name in Job.__match_args__)), row["status"], row["error_message"])


def _last_trigger(unit: Unit, machine_id: int) -> Trigger:
    """The event that led to the machine's latest action."""
    if (last := store.machines.last_enqueued(unit.tx, machine_id)) is None:
        return Trigger(None, {})
    # A very large event row is stored without its input, and a job can be deleted. Either has the payload.
    source = last["input"] or (store.jobs.get(unit.tx, last["job_id"]) or {}).get("payload")
    return Trigger(last["event_name"], event_payload(source))
