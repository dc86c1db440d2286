"""Gives the free slots of a line to the runs that have waited longest. A lock keeps the count exact."""

from functools import partial

from ... import store
from ...engine.run import Run
from ...values import codec
from ...values.errors import InvalidState
from ...values.rows import Task
from ...values.statuses import WorkflowStatus
from ...workflows import ending, partition
from ..core import Runtime, Unit
from . import control

_PER_COMMIT = 20


def admit(runtime: Runtime, task: Task) -> None:
    line, revived_id = codec.copy_of(task.payload)
    if revived_id:
        runtime.transact(lambda unit: unit.runs.lock(revived_id))  # Saving it puts it in its line.
    admit_all(runtime, line)


def admit_all(runtime: Runtime, line: str) -> None:
    while runtime.transact(partial(_admit_some, line=line)):
        pass


def _admit_some(unit: Unit, line: str) -> bool:
    """Tells whether there may be more to admit."""
    tx = unit.tx
    store.keys.enter_gates(tx, [f"runs {line}"])
    holders = store.run_lines.with_slots(tx, line)
    taken = sum(1 for run_id, is_active in holders if is_active or _still_active(unit, run_id))
    waiting = store.run_lines.waiting(tx, line, _PER_COMMIT)
    for run_id, most in waiting:
        if taken >= most:
            return False
        if run := _still_active(unit, run_id):
            taken += 1
            store.run_lines.give_slot(tx, run_id)
            partition.take_slot(run)
            _start(unit, run)
    return len(waiting) == _PER_COMMIT


def _still_active(unit: Unit, run_id: int) -> Run | None:
    """The run, locked. If it has ended or is gone, it leaves its line."""
    run = unit.runs.lock(run_id)
    if run and not run.status.finished:
        return run
    store.run_lines.leave(unit.tx, run_id)
    return None


def _start(unit: Unit, run: Run) -> None:
    try:
        if run.status is WorkflowStatus.RUNNING and not run.problem:
            control.move(unit, run)
    except InvalidState as error:
        ending.fail(unit.ctx, run, str(error))
