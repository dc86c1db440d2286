"""`app.machines`: sending events to state machines, inspecting and controlling them."""

import builtins
from collections.abc import Mapping
from functools import partial
from typing import Any

from .. import store
from ..compat import machine_definition
from ..compat.machine_views import MachineEntry, MachineRun, MachineSummary, MachineTrace
from ..engine import typed
from ..machines.control import check
from ..machines.machine import Machine
from ..runtime.core import Unit
from ..runtime.locked import LockedMachines
from ..runtime.machines import control, sending
from ..store.tx import Tx
from ..values import codec, limits
from ..values.errors import InvalidState
from ..values.machines import Trigger
from ..values.statuses import MachineStatus
from . import hints
from .checks import member, optional_id, optional_name, person, row_id, without_none
from .hub import Hub, Namespace
from .twins import twin


class Machines(Namespace):
    def dispatch_definition(
        self,
        definition: Mapping[str, Any],
        state: typed.Fields | None = None,
        *,
        idempotency_key: str | None = None,
        connection: hints.Connection | None = None,
    ) -> int:
        """Start a machine from a definition given as data, and return its id."""
        with self._hub.watch():
            stored, data = codec.normalize_map(definition, what="definition"), typed.plain_map(state, what="state")
        text = codec.encode(stored)
        check(machine_definition.read(text))
        key = stored.get("idempotency_key") if idempotency_key is None else idempotency_key
        key = None if key is None else limits.text(key, "idempotency key", limits.KEY)
        return self._runtime.transact(lambda unit: control.start(unit, text, data, key), connection)

    dispatch_definition_async = twin(dispatch_definition)

    def send(
        self,
        machine_id: int,
        event: str,
        payload: typed.Fields | None = None,
        *,
        keep: bool = False,
        by: str | None = None,
        connection: hints.Connection | None = None,
    ) -> None:
        """Apply an event to a waiting machine. Raises `InvalidState` if it is rejected, or what a guard raised.

        With `keep`, an event that comes during an action is stored, and a worker delivers it afterwards.
        """
        trigger = _trigger(self._hub, event, payload, by)
        sending.send(self._runtime, row_id(machine_id), trigger, connection, keep=keep)

    send_async = twin(send)

    def cancel(self, machine_id: int, *, by: str | None = None) -> None:
        """End a machine in the state that it is in. The result of an action that is running is discarded."""
        self._runtime.transact(partial(control.cancel, machine_id=row_id(machine_id), by=person(by)))

    cancel_async = twin(cancel)

    def retry(self, machine_id: int, *, by: str | None = None) -> None:
        """Run the action that failed a machine again, with a fresh set of attempts."""
        self._runtime.transact(partial(control.retry, machine_id=row_id(machine_id), by=person(by)))

    def status(self, machine_id: int) -> MachineRun | None:
        """A machine as it is now, or None if there is no such machine."""
        row = self._runtime.db.read(lambda tx: store.machines.get(tx, row_id(machine_id)))
        return None if row is None else MachineRun.from_row(row)

    status_async = twin(status)

    def timeline(self, machine_id: int, *, limit: int = 100, offset: int = 0) -> builtins.list[MachineEntry]:
        """A machine's event rows, oldest first."""
        window = row_id(machine_id), limits.whole(limit, "limit", 1), limits.whole(offset, "offset", 0)
        rows = self._runtime.db.read(lambda tx: store.machines.events_of(tx, *window))
        return [MachineEntry.from_row(row) for row in rows]

    def state_at(self, machine_id: int, event_id: int) -> dict[str, Any] | None:
        """The data as it was after a row of the timeline, or None before the first."""
        return self._runtime.db.read(lambda tx: control.data_at(tx, row_id(machine_id), row_id(event_id)))

    def trace(self, machine_id: int) -> MachineTrace:
        def read(tx: Tx) -> MachineTrace:
            if (row := store.machines.get(tx, row_id(machine_id))) is None:
                raise LockedMachines.not_found(machine_id)
            events = store.machines.events_of(tx, machine_id)
            return MachineTrace.from_rows(row, events, *store.machines.jobs_and_logs(tx, machine_id))

        return self._runtime.db.read(read)

    def list(
        self,
        *,
        status: hints.MachineStatusName | None = None,
        name: str | None = None,
        before: int | None = None,
        limit: int = 50,
    ) -> builtins.list[MachineSummary]:
        """The newest machines, or those older than the id `before`."""
        filters = without_none(
            status=status and member(MachineStatus, status), name=optional_name(name, "machine's name")
        )
        below, most = optional_id(before), limits.whole(limit, "limit", 1)
        rows = self._runtime.db.read(lambda tx: store.machines.newest(tx, filters, below, most))
        return [MachineSummary.from_row(row) for row in rows]


def offer(
    hub: Hub,
    machine_id: int,
    state: str | None,
    visit: int | None,
    event: str,
    payload: typed.Fields | None,
    by: str | None,
) -> BaseException | None:
    """Send an event only while the machine is at that `visit` to `state`, where given. Returns why it was rejected."""

    def lock(unit: Unit) -> Machine:
        machine = unit.machines.require(row_id(machine_id))
        if state not in (None, now := machine.state.name):
            raise InvalidState(f"Machine #{machine_id} has moved from `{state}` to `{now}`, so `{event}` was not sent.")
        if visit is not None and visit != store.machines.last_transition(unit.tx, machine.id):
            raise InvalidState(f"Machine #{machine_id} has entered `{now}` again meanwhile, so `{event}` was not sent.")
        return machine

    return sending.offer(hub.runtime, lock, _trigger(hub, event, payload, by))


def _trigger(hub: Hub, event: str, payload: typed.Fields | None, by: str | None) -> Trigger:
    name = limits.text(event, "event's name", limits.KEY)
    with hub.watch():
        return Trigger(name, typed.plain_map(payload, what="payload"), person(by))
