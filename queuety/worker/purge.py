"""Deletes old rows in small transactions, so that work goes on meanwhile. `store.retention` says what stays."""

import json
from collections.abc import Callable, Iterator
from datetime import datetime, timedelta
from functools import partial
from itertools import accumulate

from .. import store
from ..engine import caps
from ..engine.run import Run
from ..runtime.core import Runtime, Unit
from ..store import retention
from ..values import clock, limits
from ..values.definitions import WorkflowWait
from ..values.rows import Task
from ..workflows.steps.workflow_wait import WorkflowWaitRules

SIDE_ROWS = "purge"

OnProgress = Callable[[int], object]
"""Called after each transaction with the number of rows deleted so far."""

_RUNS_PER_READ = 100


def purge(runtime: Runtime, rule: retention.Rule, days: int | None, on_progress: OnProgress | None) -> int:
    count = 0
    for count in accumulate(pages(runtime, rule, days)):
        if on_progress:
            on_progress(count)
    return count


def pages(runtime: Runtime, rule: retention.Rule, days: int | None, *, side_rows_here: bool = True) -> Iterator[int]:
    """Each item is one transaction, and tells how many rows that deleted."""
    days = runtime.settings.retention_days if days is None else days
    cutoff = clock.now() - timedelta(days=limits.whole(days, "older_than_days", 0, limits.SECONDS // 86400))
    rest = runtime.db.read(lambda tx: retention.span(tx, rule, cutoff))
    needed = set(_needed_runs(runtime)) if rest and rule.table == "workflows" else set()
    delete = partial(_delete, rule=rule, cutoff=cutoff, side_rows_here=side_rows_here)
    while rest and (ids := runtime.db.read(partial(retention.page, rule=rule, cutoff=cutoff, ids=rest))):
        yield runtime.transact(partial(delete, ids=set(ids) - needed))
        rest = range(ids[-1] + 1, rest.stop)


def delete_side_rows(runtime: Runtime, task: Task) -> None:
    """A task, so that a purge that is cut short leaves nothing behind for good."""
    ids = json.loads(task.payload)
    while runtime.db.write(lambda tx: retention.delete_side_rows(tx, ids)):
        pass
    runtime.db.write(partial(store.accounts.delete_of_runs, run_ids=ids))
    runtime.db.write(partial(store.refusals.forget_runs, run_ids=ids))
    for run_id, tables in runtime.db.read(lambda tx: retention.with_own_rows(tx, ids)).items():
        while runtime.db.write(partial(retention.delete_own_rows, workflow_id=run_id, tables=tables)):
            pass


def _delete(unit: Unit, rule: retention.Rule, cutoff: datetime, ids: set[int], side_rows_here: bool) -> int:
    if rule.rate_event:
        ids = ids.difference(_counted_by_rates(unit, rule, ids))
    deleted = retention.delete(unit.tx, rule, cutoff, ids)
    if deleted and rule.table == "workflows":
        tasks = unit.changes.tasks if side_rows_here else unit.changes.worker_tasks
        tasks.append(Task(SIDE_ROWS, payload=json.dumps(deleted)))
    return len(deleted)


def _counted_by_rates(unit: Unit, rule: retention.Rule, ids: set[int]) -> Iterator[int]:
    for handler in unit.registry:
        if rate := handler.options.rate_limit:
            since = unit.now - timedelta(seconds=rate[1])
            yield from retention.counted_by_rates(unit.tx, rule, ids, handler.name, since)


def _needed_runs(runtime: Runtime) -> Iterator[int]:
    """Runs that a live one is going to wait for, or whose cap it may need raised. Nothing but its state says so."""
    ids = [0]
    while ids := runtime.db.read(partial(retention.runs_that_need_others, after=ids[-1], limit=_RUNS_PER_READ)):
        for run in map(Run, runtime.db.read(partial(store.workflows.find, ids=ids))):
            yield from (level.run_id for level in caps.above(run) if level.caps.max_spend)
            for step in run.steps():
                if isinstance(step, WorkflowWait):
                    yield from WorkflowWaitRules(step).ids(run)
