"""Knows which jobs to try next, without sorting or locking a queue.

Each priority of each queue is a lane, read in id order from a cursor. New jobs have higher ids, so a look
from the cursor finds them. A job behind the cursor can become ready too (its delay ends, its run resumes),
so a survey puts the cursors back. Surveys are spaced by what they cost: every poll on a tidy queue, and
less often behind a mass of jobs that this worker cannot take.

While a lane supplies jobs, each poll surveys only the lanes above it, and the dependants of a completed job are
looked up by its id. So neither a backlog nor the waiting links of a chain are read again for each job.

A lane that has partitions, or a long line behind a group's limit, is left to `Turns`, and no survey reads it.
"""

import random
from collections.abc import Iterable, Sequence
from datetime import datetime

from ..store import claims
from ..store import jobs as job_rows
from ..store.keys import fold
from ..store.tx import Answer, Tx
from ..values import clock, partitions
from ..values.rows import Job
from .lanes import Lane, Place, Surveyor
from .turns import Turns

_SURVEY_SPACING = 20
"""How many times its own duration passes between one survey and the next."""
_EAGER_SPACING = 4
"""The same, when the worker has just run out of work."""
_BUSY_SECONDS = 0.5
_ROWS_PER_SECOND = 1500
"""A worker that has jobs leaves at least that long between surveys, and they read that many rows on average."""
_CHAIN_SPACING = 6
_LONGEST_SPACING = 10
"""The waiting links of a chain cost a survey several reads each, so it comes that much later, up to these seconds."""
_CHEAP_SECONDS = 0.003
_FORGET_SECONDS = 60
_LOOK_AHEAD = 4
_SCATTER_SECONDS = 2


class Candidates:
    def __init__(self, queues: Sequence[str], wanted: claims.Wanted, interval: float) -> None:
        self._queues = queues
        self._wanted = wanted
        self._interval = interval * 0.8
        self._lanes: list[Lane] = []
        self._turns: dict[Place, Turns] = {}
        self._current: Lane | None = None
        self._surveyor = Surveyor(wanted.handlers, self._interval, self._turns.keys())
        self._surveyed_at = -float("inf")
        self._cost = 0.0
        self._rows = 0
        self._follows_chain = False
        self._look_above_at = 0.0
        self._dependants: Answer | None = None
        self._news: Answer | None = None
        self._quiet_from = 0.0
        self._eager = False
        self._foreign: set[int] = set()
        self._forget_at = 0.0
        self._scatter_until = -float("inf")

    def want(self, wanted: claims.Wanted) -> None:
        """When an exclusion ends, rewind the cursors: they have passed its jobs. A new one drops the ids in hand."""
        if wanted == self._wanted:
            return
        has_ended = bool(self._wanted.exclusions - wanted.exclusions)
        for lane in self._lanes:
            lane.has_skipped = False
            self._drop_ids(lane)
            if has_ended:
                lane.rewind()
            else:
                lane.unread_ids()
        for turns in self._turns.values():
            turns.want(wanted)
        self._wanted = wanted

    def start_over(self) -> None:
        """Make the next search a complete one."""
        self._surveyed_at, self._dependants = -float("inf"), None
        for turns in self._turns.values():
            turns.start_over()

    def begin_turns(self, jobs: Sequence[Job]) -> bool:
        """If some of the jobs just locked have partitions, their lane takes turns from now on. Tells if that is new."""
        return any(partitions.is_partition(job.concurrency_group) for job in jobs) and self._begin_turns()

    def meet_full_group(self) -> None:
        """A group's limit has refused one of the jobs just locked."""
        if self._current and self._current.is_long:
            self._begin_turns()

    def hold(self, group: str, until: datetime) -> None:
        """The rate limit of a partition has refused one of the jobs just locked."""
        self._begin_turns()
        if self._current:
            self._turns[self._current.place].hold(group, until)

    def _begin_turns(self) -> bool:
        lane = self._current
        if lane is None or lane.place in self._turns:
            return False
        self._turns[lane.place], lane.ids = Turns(lane.place, self._wanted, self._interval), []
        return True

    def _drop_ids(self, lane: Lane) -> None:
        if turns := self._turns.get(lane.place):
            turns.put_back(lane.ids)
            lane.ids = []

    def scatter(self) -> None:
        """For a while, choose at random among the next few jobs.

        A cluster's nodes do not see each other's locks, so workers that all take the first job collide at COMMIT.
        """
        self._scatter_until = clock.monotonic() + _SCATTER_SECONDS

    def expect_more(self) -> None:
        """A result was recorded, which may have made other jobs ready."""
        self._eager = True
        for turns in self._turns.values():
            turns.search.expect_more()

    def follow(self, tx: Tx, now: datetime, recorded: Sequence[Job]) -> None:
        """Ask for the jobs that were waiting for these. The answer is waited for only if there is no other work."""
        self._add_dependants()
        if ids := [job.id for job in recorded if job.workflow_id is None]:
            self._dependants = claims.dependants(tx, ids, self._queues, self._wanted, now)

    def pass_over(self, job_id: int) -> None:
        """This job is another worker's to run."""
        self._foreign.add(job_id)

    def put_back(self, ids: Iterable[int]) -> None:
        """These were among the jobs just locked, but were not taken."""
        if self._current:
            self._current.ids[:0] = ids
            self._drop_ids(self._current)

    def sees_work(self, tx: Tx, now: datetime, count: int) -> bool:
        return self._find_lane(tx, now, count) is not None

    def sees_work_before(self, tx: Tx, now: datetime, count: int, place: Place, *, or_in_it: bool) -> bool:
        """Whether a better lane than this one has jobs."""
        lane = self._find_lane(tx, now, count)
        # With the lane's own jobs ahead, no news could change the answer.
        if not (lane and lane.place == place and or_in_it) and self._has_news(tx):
            lane = self._find_lane(tx, now, count)
        if lane is None or lane.place == place:
            return lane is not None and or_in_it
        return self._rank(lane.place) < self._rank(place)

    def lock_next(self, tx: Tx, now: datetime, count: int) -> list[Job]:
        """Lock up to `count` of the best jobs, all from one lane."""
        jobs = self._lock_first(tx, now, count)
        if not self._has_news(tx):
            return jobs
        self.put_back(job.id for job in jobs)
        return self._lock_first(tx, now, count)

    def _lock_first(self, tx: Tx, now: datetime, count: int) -> list[Job]:
        while lane := self._find_lane(tx, now, count):
            if lane.place in self._turns:
                if jobs := self._lock_in_turn(tx, now, count, lane):
                    self._current = lane
                    return jobs
                continue
            # More than are needed, since other workers have the same ids in mind.
            window = lane.ids[: count * 2 + 8]
            if clock.monotonic() < self._scatter_until:
                random.shuffle(window)
                window[:count] = sorted(window[:count])
                lane.ids[: len(window)], window = window, window[:count]
            jobs = claims.lock_pending(tx, window, now, count)
            del lane.ids[: window.index(jobs[-1].id) + 1 if len(jobs) == count else len(window)]
            if jobs:
                self._current = lane
                return jobs
            self._eager = False  # The rest is in others' hands, and a new survey would only find it again.
        return []

    def _lock_in_turn(self, tx: Tx, now: datetime, count: int, lane: Lane) -> list[Job]:
        chosen, lane.ids = lane.ids[:count], lane.ids[count:]
        self._drop_ids(lane)
        locked = {job.id: job for job in claims.lock_pending(tx, chosen, now, count)}
        return [locked[each] for each in chosen if each in locked]

    def _find_lane(self, tx: Tx, now: datetime, count: int) -> Lane | None:
        spacing = max(self._interval, self._cost * _SURVEY_SPACING)
        if self._current:
            by_rows = self._rows / _ROWS_PER_SECOND * (_CHAIN_SPACING if self._follows_chain else 1)
            spacing = max(spacing, _BUSY_SECONDS, min(by_rows, _LONGEST_SPACING))
        if self._age() >= spacing:
            self._survey(tx, now)
        elif self._current and clock.monotonic() >= self._look_above_at:
            self._look_above(tx, now, self._current)
        if self._dependants and (self._dependants.has_come or not any(lane.ids for lane in self._lanes)):
            self._add_dependants()
        lane = self._first_with_ids(tx, now, count)
        if lane is None and self._eager:
            self._eager = False
            if self._cost < _CHEAP_SECONDS or self._age() >= self._cost * _EAGER_SPACING:
                self._survey(tx, now)
            else:
                for each in self._lanes:
                    each.look_at = 0
            lane = self._first_with_ids(tx, now, count)
        if lane is None:
            self._current = None
        return lane

    def _look_above(self, tx: Tx, now: datetime, current: Lane) -> None:
        """Look for jobs in better lanes. While there have been none, only queue a cheap query and read it later."""
        moment, (queue, priority) = clock.monotonic(), current.place
        if not current.ids or moment < self._quiet_from:
            self._survey_above(tx, now, current.place)
            return
        self._news = claims.has_news_above(tx, self._queues, self._queues.index(queue), priority, now)
        self._look_above_at = moment + self._interval
        for lane in self._lanes:
            if self._rank(lane.place) < self._rank(current.place):
                lane.look_at = self._look_above_at + self._interval

    def _has_news(self, tx: Tx) -> bool:
        """Whether `_look_above` has found a job above or a paused queue. If so, the next search surveys those lanes."""
        news, self._news = self._news, None
        if news is None or (news.can_come_in(tx) and not news.rows[0][0]):
            return False
        self._look_above_at, self._quiet_from = 0, clock.monotonic() + _BUSY_SECONDS
        return True

    def _add_dependants(self) -> None:
        answer, self._dependants = self._dependants, None
        found: dict[tuple[str, int], set[int]] = {}
        for queue, priority, job_id in answer.rows if answer else ():
            found.setdefault((fold(queue), priority), set()).add(job_id)
        for lane in self._lanes if found else ():
            # The look from the cursor will find the others.
            ids = found.get((fold(lane.place.queue), lane.place.priority), set())
            ids = ids if lane.place in self._turns else {each for each in ids if each < lane.cursor}
            if ids - self._foreign:
                lane.ids, self._eager = sorted(ids - self._foreign | set(lane.ids)), False
                self._follows_chain = True

    def _rank(self, place: Place) -> tuple[int, int]:
        return self._queues.index(place.queue), -place.priority

    def _age(self) -> float:
        return clock.monotonic() - self._surveyed_at

    def _first_with_ids(self, tx: Tx, now: datetime, count: int) -> Lane | None:
        moment = clock.monotonic()
        for lane in self._lanes:
            if self._turns and (turns := self._turns.get(lane.place)):
                while not lane.ids and (ids := turns.next_ids(tx, now, count)):
                    lane.ids = [each for each in ids if each not in self._foreign]
            else:
                while len(lane.ids) < count and lane.look_at <= moment and (lane.has_more or not lane.ids):
                    self._look(tx, lane, now, max(count * _LOOK_AHEAD, 64))
            if lane.ids:
                return lane
        return None

    def _look(self, tx: Tx, lane: Lane, now: datetime, limit: int) -> None:
        began = clock.monotonic()
        lane.skip_excluded(tx, now, self._wanted, self._surveyor.top)
        ids = claims.candidates(tx, *lane.place, lane.cursor, self._wanted, now, limit)
        ended = clock.monotonic()
        lane.cursor = ids[-1] + 1 if ids else lane.cursor
        lane.has_more = len(ids) == limit
        if not lane.has_more:
            lane.cursor = max(lane.cursor, self._surveyor.top + 1)
        lane.look_at = 0 if ids else ended + self._interval
        lane.ids += [each for each in ids if each not in self._foreign] if self._foreign else ids
        if lane.fresh:
            self._cost += max(0, ended - began - tx.latency)
            lane.fresh = bool(ids) and not lane.ids

    def _survey(self, tx: Tx, now: datetime) -> None:
        began = clock.monotonic()
        for lane in self._lanes:
            self._drop_ids(lane)
        for place in [place for place, turns in self._turns.items() if turns.is_over]:
            del self._turns[place]
        self._lanes, self._rows = self._surveyor.of_queues(tx, now, self._queues)
        self._current, self._eager, self._follows_chain = None, False, False
        self._surveyed_at, self._cost = began, max(0, clock.monotonic() - began - tx.latency)
        self._look_above_at = began + self._interval
        if began > self._forget_at:
            self._foreign, self._forget_at = set(), began + _FORGET_SECONDS

    def _survey_above(self, tx: Tx, now: datetime, place: Place) -> None:
        began, position = clock.monotonic(), self._queues.index(place.queue)
        paused = job_rows.paused_among(tx, self._queues)
        above, own_rows = self._surveyor.above(tx, now, place)
        lanes, rows = self._surveyor.of_queues(tx, now, self._queues[:position]) if position else ([], 0)
        lanes = [lane for lane in lanes + above if lane.place not in self._turns]
        renewed = {lane.place for lane in lanes}
        lanes += [lane for lane in self._lanes if lane.place not in renewed]
        self._lanes = sorted(lanes, key=lambda lane: self._rank(lane.place))
        self._look_above_at = began + max(self._interval, (rows + own_rows) / _ROWS_PER_SECOND)
        stopped = {fold(queue) for (queue,) in paused.rows}
        for lane in self._lanes if stopped else ():
            if fold(lane.place.queue) in stopped:
                lane.unread_ids()
