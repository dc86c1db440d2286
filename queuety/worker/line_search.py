"""Finds out which lines a lane has, without reading their jobs.

Each poll reads the newest jobs and those that have just come due, so a new line is found at once. A sweep finds
the rest. It pages through the lane's jobs and through the index of groups by turns, and stops at the end of either.
So it is short if there are few jobs, and also if there are few groups.
"""

from collections.abc import Iterator
from datetime import datetime, timedelta

from ..store import lines
from ..store.tx import Tx
from ..values import clock

Found = dict[str | None, int]
"""By group, an id from which its line should be read."""

_SWEEP_SECONDS = 0.5
_SWEEP_SPACING = 20
"""How many times its own duration passes between one sweep and the next."""
_URGENT_STEPS = 3


class LineSearch:
    def __init__(self, queue: str, priority: int, interval: float) -> None:
        self._queue, self._priority, self._interval = queue, priority, interval
        self.found_no_group = False
        """In the last sweep."""
        self.is_urgent = True
        """Lines may have been missed, so the sweep goes on at every look."""
        self.cost = 0.0
        """The seconds spent since the last sweep began, on that and on lines that turned out to be empty."""
        self._look_at = self._step_at = self._swept_at = -float("inf")
        self._top = 0
        self._due_at: datetime | None = None
        self._after_job = 0
        self._after_group = ""
        self._has_group = False
        self._must_repeat = False

    def sweep_now(self) -> None:
        """Begin a whole sweep at the next look, or after the one that is under way."""
        self.is_urgent, self._must_repeat, self._look_at = True, bool(self._after_job), -float("inf")

    def expect_more(self) -> None:
        self._look_at = -float("inf")

    def arrivals(self, tx: Tx, now: datetime) -> Found:
        """The lines of jobs that are new or newly due, in the reverse of the order in which to serve them."""
        if clock.monotonic() < self._look_at:
            return {}
        self._look_at = clock.monotonic() + self._interval
        since, self._due_at = self._due_at or now, now
        # A second more, for jobs that were committed after others with higher ids.
        due = lines.come_due(tx, self._queue, since - timedelta(seconds=1), now) if now > since else None
        newest = lines.newest(tx, self._queue, self._priority, self._top, now).rows
        self._top = newest[0][0] if newest else self._top
        jobs = [(job_id, group) for job_id, group, is_due in newest if is_due]
        jobs += [(job_id, group) for job_id, group, priority in (due.rows if due else ()) if priority == self._priority]
        is_cut_short = lines.PAGE in (len(newest), len(due.rows) if due else 0)
        if is_cut_short:
            self.is_urgent, self._must_repeat = True, bool(self._after_job)
        # After a mass of jobs, the newest line is the likeliest to have been dispatched behind it.
        found: Found = {}
        for job_id, group in sorted(jobs, key=lambda job: job[0], reverse=not is_cut_short):
            found.pop(group, None)
            found[group] = 0 if is_cut_short else job_id
        return found

    def sweep(self, tx: Tx, now: datetime) -> Iterator[str | None]:
        """Take the sweep further, if it is time to."""
        began = clock.monotonic()
        starts_at = self._swept_at + max(_SWEEP_SECONDS, self.cost * _SWEEP_SPACING)
        if not self.is_urgent and began < (self._step_at if self._after_job else starts_at):
            return
        if not self._after_job:
            self.cost = 0.0
        for _ in range(_URGENT_STEPS if self.is_urgent else 1):
            began = clock.monotonic()
            groups = self._step(tx, now)
            self.cost += max(0, clock.monotonic() - began - 2 * tx.latency)
            yield from groups
            if not self._after_job:
                break
        self._step_at = clock.monotonic() + self._interval

    def _step(self, tx: Tx, now: datetime) -> list[str | None]:
        jobs = lines.oldest(tx, self._queue, self._priority, self._after_job, now)
        found = [job.group for job in jobs if job.is_due]
        if len(jobs) == lines.PAGE and not self._after_job:
            found.append(None)  # The index of groups would not show it.
        self._has_group |= any(job.group is not None for job in jobs)
        if len(jobs) == lines.PAGE:
            groups, last = lines.groups_after(tx, self._after_group)
            found += groups
            self._has_group |= bool(groups)
            if last is not None:
                self._after_job, self._after_group = jobs[-1].id, last
                return found
        self.found_no_group, self.is_urgent = not self._has_group, self._must_repeat
        self._after_job, self._after_group, self._has_group, self._must_repeat = 0, "", False, False
        self._swept_at = clock.monotonic()
        return found
