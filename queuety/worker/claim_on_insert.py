"""The steps that a commit adds. Where they are next in line, it claims them too and inserts them with their lease.

That spares finding, locking and updating rows that it has only just made.
"""

from collections.abc import Collection, Sequence

from .. import store
from ..jobs.attempt import Attempt
from ..runtime import leases
from ..runtime.core import Unit
from ..values.partitions import is_partition
from ..values.rows import Job, NewJob
from .candidates import Candidates
from .lanes import Place

MANY_RUNS = 32
TURN_STEPS = 8
"""That many runs in one batch keep their turn for up to this many steps, ahead of older jobs of their priority."""


class ClaimOnInsert:
    def __init__(self, candidates: Candidates, queues: Collection[str], handlers: Collection[str]) -> None:
        self._candidates = candidates
        self._queues = queues
        self._handlers = frozenset(handlers)
        self._steps_in_turn = 1

    def take(self, unit: Unit, count: int, *, allowed: bool) -> list[NewJob]:
        """Take the unit's new jobs off its list. Return them if they are next in line, and otherwise insert them."""
        jobs, unit.changes.new_jobs = unit.changes.new_jobs, []
        if not jobs:
            return []
        if allowed and self._are_next(unit, jobs, count):
            self._steps_in_turn += 1
            return jobs
        self._steps_in_turn = 1
        self.insert(unit, jobs, [])
        return []

    def insert(self, unit: Unit, jobs: Sequence[NewJob], claimed: Sequence[Attempt]) -> None:
        """Insert them all in their order, and give the claimed ones their real ids."""
        by_position = {-attempt.job.id - 1: attempt for attempt in claimed}
        holders = {attempt.lease: attempt for attempt in claimed}
        texts = {lease: leases.text(unit, attempt) for lease, attempt in holders.items()}
        count = max(by_position, default=-1) + 1
        columns = [texts[by_position[each].lease] if each in by_position else None for each in range(count)]
        ids = store.claims.insert_reserved(unit.tx, jobs[:count], columns, unit.now)
        for position, attempt in by_position.items():
            attempt.job.id = ids[position]
        store.jobs.insert(unit.tx, jobs[count:], unit.now)
        self._candidates.expect_more()

    def _are_next(self, unit: Unit, jobs: Sequence[NewJob], count: int) -> bool:
        place = self._common_place(unit, jobs)
        if place is None:
            return False
        keeps_turn = self._steps_in_turn < TURN_STEPS and len({job.workflow_id for job in jobs}) >= MANY_RUNS
        paused = store.jobs.paused_among(unit.tx, [place.queue])  # Asked first, so that it shares a round trip.
        is_behind = self._candidates.sees_work_before(unit.tx, unit.now, count, place, or_in_it=not keeps_turn)
        return not is_behind and not paused.rows

    def _common_place(self, unit: Unit, jobs: Sequence[NewJob]) -> Place | None:
        """Their queue and priority, if they have those in common and all are for this worker to start now."""
        place = Place(jobs[0].queue, jobs[0].priority)
        are_alike = place.queue in self._queues and all((job.queue, job.priority) == place for job in jobs)
        are_ours = all(job.workflow_id and job.handler in self._handlers for job in jobs)
        if any(job.concurrency_group and is_partition(job.concurrency_group) for job in jobs):
            return None  # They wait for their turn.
        return place if are_alike and are_ours and all(job.available_at <= unit.now for job in jobs) else None


def preview(jobs: Sequence[NewJob]) -> list[Job]:
    """Their rows. Until they are inserted, their ids are -1, -2 and so on."""
    return [job.as_stored(-number) for number, job in enumerate(jobs, start=1)]
