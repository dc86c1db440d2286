"""The tasks that carry a run's end to others: to those that wait for it, and to its children."""

from functools import partial

from .. import store
from ..runtime.core import Runtime
from ..runtime.unit import Unit
from ..values import phpjson
from ..values.errors import InvalidArgument
from ..values.rows import Task
from ..values.statuses import WorkflowStatus
from . import ending
from .run import Runs
from .steps.workflow_wait import WorkflowWait


def wake(runtime: Runtime, task: Task) -> None:
    """Runs after the commit that ended or parked a run.

    Of a waiter and its dependency, the one that commits second is sure to see the other here.
    """
    ids = phpjson.copy_of(task.payload)
    waiters = runtime.db.read(lambda tx: store.dependencies.waiters_of(tx, ids["ended"])) if ids["ended"] else []
    for waiter_id in waiters:
        _wake_one(runtime, waiter_id, just_parked=False)
    for waiter_id in ids["parked"]:
        _wake_one(runtime, waiter_id, just_parked=True)


def _wake_one(runtime: Runtime, waiter_id: int, *, just_parked: bool) -> None:
    try:
        runtime.transact(partial(reconsider, waiter_id=waiter_id, just_parked=just_parked))
    except InvalidArgument as error:  # The results are too large or too deep to store, and will stay so.
        runtime.transact(partial(_give_up, waiter_id=waiter_id, message=str(error)))


def _give_up(unit: Unit, waiter_id: int, message: str) -> None:
    run = unit.part(Runs).lock(waiter_id)
    if run and run.status is WorkflowStatus.WAITING_FOR_WORKFLOWS and isinstance(run.step, WorkflowWait):
        run.step.fail(unit, run, message)


def reconsider(unit: Unit, waiter_id: int, *, just_parked: bool = False) -> bool:
    """End a run's wait for workflows if it can be ended, and tell whether it was."""
    run = unit.part(Runs).lock(waiter_id)
    if run is None or run.status is not WorkflowStatus.WAITING_FOR_WORKFLOWS:
        store.dependencies.remove(unit.tx, waiter_id)
        return False
    if run.step.reconsider(unit, run):
        return True
    if not just_parked:
        ids = [row["dependency_workflow_id"] for row in store.dependencies.of_run(unit.tx, run.id)]
        statuses = store.workflows.statuses(unit.tx, ids)
        completed = [each for each, status in statuses.items() if status == WorkflowStatus.COMPLETED]
        store.dependencies.satisfy(unit.tx, run.id, completed, unit.now)
    return False


def cancel_child(runtime: Runtime, task: Task) -> None:
    def cancel(unit: Unit) -> None:
        child = unit.part(Runs).lock(task.subject or 0)
        if child and not child.status.finished:
            ending.cancel_as_child(unit, child)

    runtime.transact(cancel)
