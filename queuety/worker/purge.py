"""Deletes old rows in small transactions, so that work goes on meanwhile. `store.retention` says what stays."""

import json
from collections.abc import Callable, Iterator
from datetime import datetime, timedelta
from functools import partial

from .. import store
from ..runtime.core import Runtime
from ..runtime.unit import Unit
from ..store import retention
from ..values import clock, limits
from ..values.rows import Task
from ..workflows.run import Run
from ..workflows.steps.workflow_wait import WorkflowWait

SIDE_ROWS = "purge"

Progress = Callable[[int], object]
"""Called after each transaction with the number of rows deleted so far."""

_RUNS_PER_READ = 100


def purge(runtime: Runtime, rule: retention.Rule, days: int | None, on_progress: Progress | None) -> int:
    days = runtime.settings.retention_days if days is None else days
    cutoff = clock.now() - timedelta(days=limits.whole(days, "older_than_days", 0, limits.SECONDS // 86400))
    rest = runtime.db.read(lambda tx: retention.span(tx, rule, cutoff))
    awaited = set(_awaited_runs(runtime)) if rest and rule is retention.WORKFLOWS else set()
    count = 0
    while rest and (ids := runtime.db.read(partial(retention.page, rule=rule, cutoff=cutoff, ids=rest))):
        count += runtime.transact(partial(_delete, rule=rule, cutoff=cutoff, ids=set(ids) - awaited))
        rest = range(ids[-1] + 1, rest.stop)
        if on_progress:
            on_progress(count)
    return count


def delete_side_rows(runtime: Runtime, task: Task) -> None:
    """A task, so that a purge that is cut short leaves nothing behind for good."""
    ids = json.loads(task.payload)
    while runtime.db.write(lambda tx: retention.delete_side_rows(tx, ids)):
        pass
    for run_id in runtime.db.read(lambda tx: retention.with_own_rows(tx, ids)):
        runtime.db.write(partial(retention.delete_own_rows, workflow_ids=[run_id]))


def _delete(unit: Unit, rule: retention.Rule, cutoff: datetime, ids: set[int]) -> int:
    if rule is retention.LOGS:
        ids = ids.difference(_counted_by_rates(unit, ids))
    deleted = retention.delete(unit.tx, rule, cutoff, ids)
    if deleted and rule is retention.WORKFLOWS:
        unit.follow_up(Task(SIDE_ROWS, payload=json.dumps(deleted)))
    return len(deleted)


def _counted_by_rates(unit: Unit, ids: set[int]) -> Iterator[int]:
    for handler in unit.registry:
        if rate := handler.options.rate_limit:
            yield from retention.counted_by_rates(unit.tx, ids, handler.name, unit.now - timedelta(seconds=rate[1]))


def _awaited_runs(runtime: Runtime) -> Iterator[int]:
    """Runs that a live one is going to wait for. Nothing but its state says so until it gets to that step."""
    ids = [0]
    while ids := runtime.db.read(partial(retention.runs_that_wait, after=ids[-1], limit=_RUNS_PER_READ)):
        for run in map(Run, runtime.db.read(partial(store.workflows.find, ids=ids))):
            for step in run.steps():
                if isinstance(step, WorkflowWait):
                    yield from step.ids(run)
