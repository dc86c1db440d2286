"""Makes up for what PHP workers leave undone in a batch."""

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
    counts = store.batches.job_counts(unit.tx, batch_id)
    if tally is None or tally.finished_at or counts.keys() & {"pending", "processing"}:
        return None
    failed = store.batches.unsuccessful_jobs(unit.tx, batch_id)
    deleted = tally.failed.keys() - {job.id for job in store.jobs.find(unit.tx, tally.failed)}
    if (missing := tally.total - sum(counts.values()) - len(deleted)) > 0:
        return f"{missing} of its jobs have no row, so nobody can tell whether they ran. Cancel the batch."
    return _finish(tally, sorted([*failed, *deleted]))


def _finish(tally: Tally, failed: list[int]) -> str | None:
    counted, tally.failed = tally.failed, dict.fromkeys(failed)
    first_failure = [CATCH] * bool(failed and not counted)
    if missing := tally.lacking(first_failure + tally.closing_callbacks()):
        tally.failed = counted
        return f"Finishing it calls for {', '.join(missing)}, which this process does not have."
    tally.owe(first_failure)
    tally.finish()
    return None
