"""An operator's changes to a run: pause, resume, cancel, retry, rewind and fork."""

from collections.abc import Mapping

from ... import store
from ...compat.events import recorded_state
from ...engine.changes import AddAction
from ...engine.run import Run
from ...values.amounts import Amounts
from ...values.definitions import Parallel
from ...values.errors import InvalidState
from ...values.statuses import WorkflowStatus
from ...workflows import control, ending, gates, partition, raised_limits, time_travel
from ...workflows.facts import NO_FACTS, Facts
from ...workflows.hooks import HOOKS
from ...workflows.rules import rules_for
from ...workflows.steps.signal_wait import ignore_late
from .. import facts, signal_facts
from ..core import Unit
from . import raising


def pause(unit: Unit, workflow_id: int, by: str | None = None) -> bool:
    run = unit.runs.require(workflow_id)
    if was_running := control.pause(unit.ctx, run):
        unit.changes.writes.append(_action(unit, run, "paused", by))
    return was_running


def resume(unit: Unit, workflow_id: int, by: str | None = None) -> None:
    run = unit.runs.require(workflow_id)
    control.resume(unit.ctx, run)
    unit.changes.writes.append(_action(unit, run, "resumed", by))
    move(unit, run)


def move(unit: Unit, run: Run) -> None:
    """Give a running run whatever it lacks to move."""
    if partition.is_held_back(run):
        return
    if run.current_step >= run.total_steps:
        ending.complete(unit.ctx, run)
    elif not store.jobs.step_is_open(unit.tx, run.id, run.current_step):
        rules_for(run.step).resume(unit.ctx, run, facts.read(unit.runs, run))


def cancel(
    unit: Unit,
    workflow_id: int,
    reason: str | None,
    *,
    force: bool,
    by: str | None = None,
    action: AddAction | None = None,
) -> None:
    """`action` is recorded in place of the cancellation, if that follows from it."""
    run = unit.runs.require(workflow_id)
    unit.changes.writes.append(action or _action(unit, run, "cancelled", by))
    control.cancel(unit.ctx, run, reason, [] if force else [run, *descendants(unit, run)])
    raising.stop_asking(unit, run)


def retry(
    unit: Unit, workflow_id: int, raised: Mapping[str, int], by: str | None = None, max_spend: Amounts | None = None
) -> bool:
    """Run the failed step again. A parent and the child that failed it go on together, as does what a cap stopped.

    False if the run itself only gets the higher limits.
    """
    above, below = _failed_relatives(unit, workflow_id)
    unit.runs.lock_all([*above, workflow_id, *below])
    run = unit.runs.require(workflow_id)
    is_active = not run.status.finished
    is_revived = not (max_spend and control.obstacle_to_retry(run)) or (bool(raised) and not is_active)
    raising.raise_cap(unit, run, max_spend or {}, [workflow_id, *below], is_revived=is_revived)
    unit.changes.writes.append(_action(unit, run, "retried", by))
    # Only now, under the lock of its account, can the cap fail no more of them.
    for other in filter(None, map(unit.runs.lock, sorted(raising.failed_by_cap(unit, run.id), reverse=True))):
        _revive_stopped(unit, other, run)
    if is_revived:
        _revive(unit, run, above, below, raised)
    elif is_active and not run.problem:
        raised_limits.keep(unit.ctx, run, _finished_branches(unit, run), raised)
    return is_revived


def _revive_stopped(unit: Unit, run: Run, capped: Run) -> None:
    """A run that cannot go on is no reason to refuse, since its own retry needs the higher cap first."""
    below = _failed_relatives(unit, run.id)[1]
    try:
        _revive(unit, run, [], below, {})
    except InvalidState as error:
        store.refusals.forget_failures(unit.tx, [run.id, *below])
        raised_limits.warn(unit.ctx, capped, f"A run below it stays as it is. {error}")


def _revive(unit: Unit, run: Run, above: list[int], below: list[int], raised: Mapping[str, int]) -> None:
    parents, children = ([each for each in map(unit.runs.lock, ids) if each] for ids in (above, below))
    for each in (*parents, run, *children):
        ignore_late(each, signal_facts.late(unit.runs, each))
    if lowest := control.retry(unit.ctx, run, _finished_branches(unit, run), parents, children, raised):
        store.refusals.forget_failures(unit.tx, [*above, run.id, *below])
        _renew_deadlines(unit, [*parents, run, *children])
        rules_for(lowest.step).retry(unit.ctx, lowest, facts.read(unit.runs, lowest))


def _finished_branches(unit: Unit, run: Run) -> Facts:
    return facts.read(unit.runs, run) if isinstance(run.step, Parallel) else NO_FACTS


def rewind(unit: Unit, workflow_id: int, to_step: int, by: str | None = None) -> None:
    run, tx = unit.runs.require(workflow_id), unit.tx
    time_travel.check_steps(run.steps())
    if run.is_durable:
        raise InvalidState(f"Workflow #{run.id} is a durable function's, which has no earlier step. Retry or fork it.")
    snapshot = recorded_state(store.history.state_after(tx, run.id, to_step))
    if snapshot is None or run.problem:
        raise InvalidState(f"Workflow #{run.id} has no state on record for step {to_step}. See `workflow timeline`.")
    if not store.tasks.delete_unless_held(tx, HOOKS, run.id):
        raise run.refusal("Its hooks are running. Try again when they have finished.")
    last_job, (last_child, _) = store.jobs.last_of_run(tx, run.id), store.workflows.last_child(tx, run.id) or (0, "")
    unit.changes.writes.append(_action(unit, run, "rewound", by))
    store.refusals.forget_runs(tx, [run.id])
    ignore_late(run, signal_facts.late(unit.runs, run))
    time_travel.rewind(unit.ctx, run, to_step, snapshot, last_job, last_child)
    _renew_deadlines(unit, [run])


def fork(unit: Unit, workflow_id: int) -> int:
    source = unit.runs.require(workflow_id)
    copy = time_travel.fork(unit.ctx, source, facts.item_results(unit.runs, source))
    unit.follow_through()
    if source.is_durable:
        store.journal.add(unit.tx, copy.id, store.journal.page(unit.tx, source.id))
    return copy.id


def _renew_deadlines(unit: Unit, runs: list[Run]) -> None:
    deadlines = store.workflows.deadlines(unit.tx, [run.id for run in runs])
    for run in runs:
        control.renew_deadline(unit.ctx, run, deadlines.get(run.id))


def _action(unit: Unit, run: Run, action: str, by: str | None) -> AddAction:
    """The record of a change that is about to be made."""
    gate = gates.current(unit.ctx, run, facts.of_visit(unit.runs, run))
    return AddAction(run.id, action, run.current_step, by, *((gate.title, gate.id) if gate else ()))


def _failed_relatives(unit: Unit, workflow_id: int) -> tuple[list[int], list[int]]:
    """The runs that wait for this one, and the failed ones that it waits for, each with the nearest first."""

    def failed_child(run_id: int | None) -> int | None:
        child = facts.read(unit.runs, run).child if (run := unit.runs.get(run_id)) else None
        return child.id if child and child.status is WorkflowStatus.FAILED else None

    above, below = [workflow_id], [workflow_id]
    while child_id := failed_child(below[-1]):
        below.append(child_id)
    while (top := unit.runs.get(above[-1])) and top.parent_id and failed_child(top.parent_id) == top.id:
        above.append(top.parent_id)
    return above[1:], below[1:]


def descendants(unit: Unit, run: Run) -> list[Run]:
    found: list[Run] = []
    ids = store.workflows.active_children(unit.tx, run.id)
    while ids:
        found += unit.runs.peek(ids).values()
        ids = [child for each in ids for child in store.workflows.active_children(unit.tx, each)]
    return found
