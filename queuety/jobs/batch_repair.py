"""Makes up for what PHP workers leave undone in a batch."""

from copy import copy
from datetime import timedelta

from .. import store
from ..runtime.unit import Unit
from .batch import Tallies, Tally
from .callbacks import CATCH

_PER_PASS = 100


def skipped(unit: Unit) -> list[int]:
    """Batches with Python callbacks that PHP has passed over."""
    return store.batches.with_skipped_callbacks(unit.tx, _PER_PASS)


def owe_skipped(unit: Unit, ids: list[int]) -> None:
    """Make those callbacks due."""
    tallies = unit.part(Tallies)
    tallies.lock_all(ids)
    for tally in filter(None, map(tallies.lock, ids)):
        reached = [CATCH] * bool(tally.failed) + (tally.closing_callbacks() if tally.finished_at else [])
        recorded = store.batches.callbacks(unit.tx, tally.id)
        tally.owe(kind for kind in reached if recorded.get(kind) is False)
        tally.save()
        if tally.finished_at:
            store.batches.drop_callbacks_not_due(unit.tx, tally.id)


def stalled(unit: Unit, *, after: int = 0, limit: int = _PER_PASS) -> list[int]:
    """Unfinished batches with no job left to finish them: PHP buried a stale job, crashed, or made one empty.

    Young ones are left out, since PHP inserts a batch before its jobs, with no transaction.
    """
    return store.batches.stalled(unit.tx, unit.now - timedelta(seconds=unit.settings.reconcile_grace), after, limit)


def recount(unit: Unit, batch_id: int) -> str | None:
    """Finish a stalled batch by what its jobs' rows say. Returns why not, if it is still stalled."""
    tally = unit.part(Tallies).lock(batch_id)
    if tally is None or not is_stalled(unit, tally):
        return None
    if reason := obstacle(unit, tally):
        return reason
    failed = _failed(unit, tally)
    tally.owe([CATCH] * bool(failed and not tally.failed))
    tally.failed = failed
    tally.finish()
    return None


def is_stalled(unit: Unit, tally: Tally) -> bool:
    return not tally.finished_at and not store.batches.job_counts(unit.tx, tally.id).keys() & {"pending", "processing"}


def obstacle(unit: Unit, tally: Tally) -> str | None:
    """Why this process cannot finish a stalled batch. Only reads."""
    ending = copy(tally)
    ending.failed = _failed(unit, tally)
    completed = store.batches.job_counts(unit.tx, tally.id).get("completed", 0)
    if (missing := tally.total - completed - len(ending.failed)) > 0:
        return f"{missing} of its jobs have no row, so nobody can tell whether they ran. Cancel the batch."
    if names := tally.lacking([CATCH] * bool(ending.failed and not tally.failed) + ending.closing_callbacks()):
        return f"Finishing it calls for {', '.join(names)}, which this process does not have."
    return None


def _failed(unit: Unit, tally: Tally) -> dict[int, None]:
    deleted = tally.failed.keys() - {job.id for job in store.jobs.find(unit.tx, tally.failed)}
    return dict.fromkeys(sorted([*store.batches.unsuccessful_jobs(unit.tx, tally.id), *deleted]))
