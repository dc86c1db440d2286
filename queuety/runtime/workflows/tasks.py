"""The tasks that follow a run's end or retry: calling the hooks that it owes, and telling its waiters and children."""

from functools import partial

from ... import store
from ...durable import children
from ...engine import accounts
from ...engine.changes import AwaitRuns, DeleteTask
from ...engine.middleware import TRACE_KEY
from ...engine.run import Run
from ...values import codec
from ...values.errors import BudgetExceeded, InvalidArgument, InvalidState
from ...values.failure import Failure
from ...values.rows import Task
from ...values.statuses import WorkflowStatus
from ...workflows import ending, hooks
from ...workflows.control import obstacle_to_retry
from ...workflows.steps.wait import parked_at
from .. import facts, payers, relay
from ..core import Runtime, Unit, report_missing_hooks
from ..hooks import Postponed, Subject, call_once
from ..tasks import Later
from . import control

Called = tuple[hooks.Owed, Failure | None]


def run_hooks(runtime: Runtime, task: Task) -> Later | None:
    """Call what an ended run owes: its compensations, and its cancel or deadline hook.

    Behind one that does not fit its budget, only those that are not known to spend are called.
    """
    called: Called | None = None
    postponed: Postponed | None = None
    while found := runtime.transact(partial(_still_owed, task=task, called=called, only_free=bool(postponed))):
        pending, owed, subject = found
        if owed is None and postponed:
            raise postponed
        if owed is None:
            task = task._replace(needs=hooks.names(pending))
            report_missing_hooks(task)
            return Later(task)
        try:
            called = owed, _call(runtime, task, owed, subject._replace(occasion=(task.id, owed.mark)))
        except Postponed as error:
            called, postponed = None, error
    return None


def subject_of(run: Run) -> Subject:
    return Subject(f"workflow #{run.id}", workflow_id=run.id, queue=run.queue, trace_parent=run.state.note(TRACE_KEY))


def _call(runtime: Runtime, task: Task, owed: hooks.Owed, subject: Subject) -> Failure | None:
    name, payload = owed.hook.name, owed.hook.arguments()
    if handler := runtime.registry.get(name):
        return call_once(runtime, task, handler, subject, owed.state, payload)
    arguments = [owed.state, payload] if payload else [owed.state]
    return relay.ask(runtime, name, f"{subject.label} ({owed.mark})", {"arguments": arguments})


def _still_owed(
    unit: Unit, task: Task, called: Called | None, only_free: bool
) -> tuple[list[hooks.Owed], hooks.Owed | None, Subject] | None:
    """All that is owed, and the first of it that this process can call."""

    def can_call(owed: hooks.Owed) -> bool:
        handler = unit.registry.get(owed.hook.name)
        return unit.ctx.can_call(owed.hook.name) and not (only_free and handler and handler.is_known_to_spend)

    run = unit.runs.lock(task.subject)
    if run and run.status.finished:
        if called:
            hooks.mark_done(unit.ctx, run, *called)
        if pending := hooks.settle(unit.ctx, run, run.state.note("ended_by")):
            return pending, next(filter(can_call, pending), None), subject_of(run)
    # Under the run's lock, so that no other commit counts on this task in vain.
    unit.changes.writes.append(DeleteTask(task.id))
    return None


def wake(runtime: Runtime, task: Task) -> None:
    """Runs after the commit that ended or parked a run.

    Of a waiter and its dependency, the one that commits second is sure to see the other here.
    """
    ids = codec.copy_of(task.payload)
    waiters = runtime.db.read(lambda tx: store.dependencies.waiters_of(tx, ids["ended"])) if ids["ended"] else []
    for waiter_id in (*waiters, *ids["parked"]):
        try:
            runtime.transact(partial(_reconsider, waiter_id=waiter_id, has_news=waiter_id in waiters))
        except InvalidArgument as error:  # The results are too large for the server, and will stay so.
            runtime.transact(partial(_reconsider, waiter_id=waiter_id, error=str(error)))


def _reconsider(unit: Unit, waiter_id: int, *, has_news: bool = False, error: str | None = None) -> None:
    run = unit.runs.lock(waiter_id)
    if run is None or (wait := parked_at(run)) is None:
        unit.changes.writes.append(AwaitRuns(waiter_id))
    elif error:
        wait.fail(unit.ctx, run, error)
    elif not wait.reconsider(unit.ctx, run, found := facts.read(unit.runs, run)) and has_news:
        completed = [each for each, status in found.awaited.items() if status is WorkflowStatus.COMPLETED]
        store.dependencies.satisfy(unit.tx, run.id, completed, unit.now)


def cancel_child(runtime: Runtime, task: Task) -> None:
    def cancel(unit: Unit) -> None:
        if (child := unit.runs.lock(task.subject)) is None or child.status.finished:
            return
        parent = unit.runs.get(child.parent_id)
        may_be_retried = parent is not None and not obstacle_to_retry(parent)
        if may_be_retried and _waits_for_person(unit, child):
            return
        # A retry goes on with a failed child. It replaces a cancelled one, whose hook may have undone its work.
        if may_be_retried and child.is_durable and not child.workflow.on_cancel:
            ending.fail(unit.ctx, child, f"Its parent, workflow #{child.parent_id}, has failed.")
        else:
            ending.cancel_as_child(unit.ctx, child)

    runtime.transact(cancel)


def _waits_for_person(unit: Unit, child: Run) -> bool:
    """A child that waits for a person to raise a cap outlasts its parent's failure, so that a retry goes on with it."""
    runs = [child, *control.descendants(unit, child)]
    keys = {accounts.run_key(each.run_id) for run in runs for each in payers.levels(unit, run) if each.caps.asks}
    return bool(keys and store.refusals.by_accounts(unit.tx, keys, 1))


def retry_child(runtime: Runtime, task: Task) -> None:
    """Let a durable function's child go on when its parent is retried."""
    parent_id, child_id = int(task.payload), task.subject or 0
    try:
        runtime.transact(lambda unit: _revive(unit, parent_id, child_id))
    except (InvalidState, BudgetExceeded) as error:
        runtime.transact(partial(_give_up, parent_id=parent_id, child_id=child_id, reason=str(error)))


def _revive(unit: Unit, parent_id: int, child_id: int) -> None:
    child = unit.runs.get(child_id)
    if child is None or child.parent_id != parent_id:
        children.not_retried(unit.ctx, unit.runs.require(parent_id), child_id, None, "")
    elif children.is_awaited(unit.runs.get(parent_id), child):
        control.retry(unit, child_id, {})


def _give_up(unit: Unit, parent_id: int, child_id: int, reason: str) -> None:
    child = unit.runs.require(child_id)
    children.not_retried(unit.ctx, unit.runs.require(parent_id), child_id, child, reason)
