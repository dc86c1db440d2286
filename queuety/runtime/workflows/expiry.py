"""Ends the runs and the waits whose time is up, and indexes the waits at which the plugin parked a run."""

import logging
from collections.abc import Sequence
from dataclasses import replace
from functools import partial

from ... import store
from ...compat import visits
from ...engine.changes import UnindexWait
from ...engine.run import Run
from ...values import clock
from ...values.errors import InvalidArgument
from ...values.statuses import WorkflowStatus
from ...workflows import ending, hooks
from ...workflows.steps.wait import parked_at
from .. import facts
from ..core import Runtime, Unit

log = logging.getLogger("queuety")

PER_SWEEP = 100
_PER_SEARCH = 1000
_PER_COMMIT = 20


def sweep_deadlines(runtime: Runtime, after: int = 0) -> tuple[int, int]:
    """Fail some overdue runs with ids above `after`. Returns how many, and the next `after` or 0."""

    def find(unit: Unit) -> tuple[list[int], int]:
        ids = store.workflows.overdue(unit.tx, unit.now, after, PER_SWEEP)
        ours = sorted(run.id for run in unit.runs.peek(ids).values() if _is_ours(unit, run))
        return ours, ids[-1] if len(ids) == PER_SWEEP else 0

    ids, cursor = runtime.read(find)
    return sum(runtime.transact(partial(_miss_deadline, workflow_id=each)) for each in ids), cursor


def _is_ours(unit: Unit, run: Run) -> bool:
    hook = run.workflow.on_deadline
    has_our_hook = hook is not None and hook.name in unit.registry and run.status is not WorkflowStatus.RUNNING
    if not (has_our_hook or run.is_ours(unit.registry, on_php_queue=unit.ctx.php_serves(run.queue))):
        return False
    lacking = hooks.lacking(unit.ctx, run, "deadline")
    if lacking and run.status is not WorkflowStatus.RUNNING:
        # PHP ends only running runs. So this one ends here, and owes the classes that the bridge refuses to call.
        return all(unit.ctx.bridge().get(name).language == "php" for name in lacking)
    return not lacking


def _miss_deadline(unit: Unit, workflow_id: int) -> bool:
    run = unit.runs.lock(workflow_id)
    if run is None or run.status.finished or not _is_ours(unit, run):
        return False
    ending.miss_deadline(unit.ctx, run)
    return True


def sweep_waits(runtime: Runtime) -> int:
    """Deal with the rows of the index that are due first, and return how many there were."""
    ids = runtime.db.read(lambda tx: store.waits.due(tx, clock.now(), PER_SWEEP))
    for run_id in ids:
        try:
            runtime.transact(partial(_expire, run_id=run_id))
        except InvalidArgument as error:  # A row is too large for the server, and will stay so.
            runtime.transact(partial(_expire, run_id=run_id, error=str(error)))
    return len(ids)


def search(runtime: Runtime, status: str, after: int) -> tuple[int, int]:
    """Index some parked runs with ids above `after`. Returns how many of them can expire, and the next `after` or 0."""
    page = runtime.db.read(lambda tx: store.waits.parked(tx, status, after, _PER_SEARCH))
    ids = [run_id for run_id, is_missing in page if is_missing]
    groups = (ids[start : start + _PER_COMMIT] for start in range(0, len(ids), _PER_COMMIT))
    found = sum(runtime.transact(partial(_index_all, ids=group)) for group in groups)
    return found, page[-1][0] if len(page) == _PER_SEARCH else 0


def _expire(unit: Unit, run_id: int, error: str | None = None) -> None:
    run = unit.runs.lock(run_id)
    if run is None or (wait := parked_at(run)) is None:
        unit.changes.writes.append(UnindexWait(run_id))
    elif not wait.visit(unit.ctx, run, found := facts.read(unit.runs, run)).is_overdue(unit.now):
        _index(unit, run)
    elif error:
        wait.fail(unit.ctx, run, error)
    else:
        if wait.step.on_expiry and not wait.step.result_key:
            found = replace(found, merged_keys=facts.merged_keys(unit.runs, run))
        wait.expire(unit.ctx, run, found)
        unit.on_commit.append(partial(log.info, "Workflow #%s: the time of its wait %r is up", run.id, wait.title))


def _index_all(unit: Unit, ids: Sequence[int]) -> int:
    unit.runs.lock_all(ids)
    return sum(_index(unit, run) for run in map(unit.runs.lock, ids) if run)


def _index(unit: Unit, run: Run) -> bool:
    """Tells whether the run is at a wait that can expire."""
    if (wait := parked_at(run)) is None:
        return False
    visit = wait.visit(unit.ctx, run, facts.of_visit(unit.runs, run))
    if visit.expires_at:
        visits.write(run.state, visit)  # The plugin may prune the event that its time counts from.
    wait.index(unit.ctx, run, visit, store.jobs.last_of_run(unit.tx, run.id))
    return visit.expires_at is not None
