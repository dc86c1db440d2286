"""One machine as it is under its row's lock, and the moves that it can make."""

from datetime import timedelta
from functools import partial
from typing import Any

from ..compat import machine_definition, machine_payloads
from ..compat.machine_events import Snapshot
from ..engine.changes import Context
from ..values import codec
from ..values.machines import ActionOrGuard, Transition, Trigger
from ..values.options import NO_OPTIONS
from ..values.rows import Job, MachineRow, NewJob, Row
from ..values.statuses import MachineStatus

KEPT_EVENT = "machine_event"
"""A kind of task."""

_NOT_INSERTED = 0


class Machine:
    def __init__(self, row: MachineRow, last_job_id: int | None = None) -> None:
        self.row = row
        """As it was read."""
        self.id = row.id
        self.status = MachineStatus(row.status)
        self.definition = machine_definition.read(row.definition)
        self.state = self.definition.state(row.current_state)
        self.set_data(machine_payloads.data_of(row))
        self.last_job_id = last_job_id
        """The job of the latest visit to a state with an action. None if the event rows do not tell."""
        self.changed: Row = {}

    def set_data(self, data: dict[str, Any]) -> None:
        self.data, self._data_text = data, codec.encode(data, what="machine's data")

    def snapshot(self) -> Snapshot:
        return Snapshot(self.id, self.state.name, self.data, self._data_text)

    def follow(self, ctx: Context, transition: Transition, trigger: Trigger) -> None:
        ctx.changes.machine_events += self.snapshot().transitioned(trigger, transition)
        self.state = self.definition.state(transition.target)
        self.set_status(ctx, self.state.status)
        self.begin_visit(ctx, trigger)

    def begin_visit(self, ctx: Context, trigger: Trigger) -> None:
        """Enqueue the action of the state that it has just entered, or note that there is none to run."""
        if self.state.action and self.status is MachineStatus.RUNNING:
            self._enqueue(ctx, self.state.action, trigger)
        else:
            ctx.changes.machine_events += self.snapshot().entered(self.status, trigger)

    def set_status(self, ctx: Context, status: MachineStatus, error_message: str | None = None) -> None:
        """The current state and data are stored with it."""
        self.status = status
        self.changed = {
            "status": status.value,
            "current_state": self.state.name,
            "state": self._data_text,
            "completed_at": ctx.now if status in (MachineStatus.COMPLETED, MachineStatus.CANCELLED) else None,
            "failed_at": ctx.now if status is MachineStatus.FAILED else None,
            "error_message": error_message,
            "updated_at": ctx.now,
        }

    def fail(self, ctx: Context, job: Job, message: str) -> None:
        """The action has failed for good."""
        self.set_status(ctx, MachineStatus.FAILED, message)
        ctx.changes.machine_events += self.snapshot().failed(job, message)

    def _enqueue(self, ctx: Context, action: ActionOrGuard, trigger: Trigger) -> None:
        handler = ctx.registry.get(action.name)
        options = action.options.over(handler.options if handler else NO_OPTIONS).over(self.definition.options)
        job = NewJob(
            options.queue or "default",
            machine_payloads.ACTION_HANDLER,
            machine_payloads.for_action(self.id, self.state.name, trigger),
            ctx.now + timedelta(seconds=options.delay or 0),
            options.priority or 0,
            options.max_attempts or 1,
            options.cost_units or 1,
            concurrency_group=options.concurrency_group,
            concurrency_limit=options.concurrency_limit,
        )
        ctx.changes.linked_jobs.append((job, partial(self.snapshot().enqueued, action, trigger, job)))
        self.last_job_id = _NOT_INSERTED
