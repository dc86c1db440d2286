"""Stores schedules, and queues the jobs of those that are due."""

import logging
import shlex
from datetime import timedelta
from functools import partial

from .. import store
from ..compat import payloads
from ..engine import mistakes
from ..schedules import job, timing
from ..values import clock
from ..values.errors import DatabaseUnavailable, InvalidArgument, InvalidState, NotFound, QueuetyError
from ..values.rows import StoredSchedule, Timetable
from ..values.statuses import OPEN_JOB_STATUSES
from .core import Runtime, Unit
from .jobs.dispatch import dispatch

log = logging.getLogger("queuety")

_UNCLAIMED_MINUTES = 10


def sync(runtime: Runtime) -> None:
    """Store the schedules that this process's decorators declare."""
    for timetable in list(runtime.registry.schedules.values()):
        put(runtime, timetable(runtime.settings), replace=True)


def put(runtime: Runtime, wanted: Timetable, *, replace: bool) -> int:
    """Store a schedule. Doing so again, from any number of processes, changes only what differs.

    `replace` tells that the caller means to change the schedule, if there is one.
    """
    shared = timing.can_be_shared(wanted)
    found = runtime.db.read(lambda tx: store.schedules.find(tx, wanted.handler, wanted.schedule_key))
    if [(each.shared, each.timetable) for each in found] == [(shared, wanted)]:
        return found[0].id
    return runtime.transact(partial(_put, wanted=wanted, shared=shared, replace=replace))


def _put(unit: Unit, wanted: Timetable, shared: bool, replace: bool) -> int:
    found = _lock(unit, wanted.handler, wanted.schedule_key)
    kept = next((each for each in found if each.shared == shared), None)
    before = kept or next(iter(found), None)
    if before and (change := _change(before.timetable, wanted)):
        message = f"The schedule of {label(wanted.handler, wanted.schedule_key)} replaces one with {change}."
        if replace:
            unit.on_commit.append(partial(log.info, "%s", message))
        else:
            mistakes.warn(
                unit.ctx, None, f"{message} To keep both, give each a key. If that is meant, pass replace=True."
            )
    for other in found:
        if other is not kept:
            store.schedules.delete(unit.tx, other)
    if before and timing.has_same_times(before, wanted):
        next_run = before.next_run
    else:
        next_run = timing.next_run(wanted, unit.now, shared=shared)
    if kept:
        store.schedules.replace(unit.tx, kept, wanted, next_run)
        return kept.id
    past = (before.last_run, before.enabled, before.created_at) if before else (None, True, unit.now)
    return store.schedules.insert(unit.tx, StoredSchedule(0, shared, wanted, next_run, *past))


def _change(old: Timetable, new: Timetable) -> str | None:
    """What makes the two look like different schedules."""
    if (old.expression, old.timezone) != (new.expression, new.timezone):
        return f"other times ({old.expression})"
    return None if payloads.are_same(old.payload, new.payload) else "another payload"


def label(handler: str, key: str) -> str:
    return f"{handler} with the key {key!r}" if key else handler


def remove(unit: Unit, handler: str, key: str) -> bool:
    found = _named(unit, handler, key)
    for schedule in found:
        store.schedules.delete(unit.tx, schedule)
    return bool(found)


def set_enabled(unit: Unit, handler: str, key: str, enabled: bool) -> None:
    for schedule in require(unit, handler, key):
        store.schedules.update(unit.tx, schedule, {"enabled": int(enabled)})


def require(unit: Unit, handler: str, key: str) -> list[StoredSchedule]:
    if found := _named(unit, handler, key):
        return found
    raise NotFound(f"There is no schedule for {label(handler, key)}. `queuety schedule list` shows those that exist.")


def _named(unit: Unit, handler: str, key: str) -> list[StoredSchedule]:
    """Refuses if the caller seems to have left out the key."""
    found = _lock(unit, handler, key)
    if not found and not key and (keys := store.schedules.keys_of(unit.tx, handler)):
        raise InvalidArgument(f"The schedules of {handler} have keys, such as {keys[0]!r}. Say which one is meant.")
    return found


def _lock(unit: Unit, handler: str, key: str) -> list[StoredSchedule]:
    # No index can keep a handler unique across two tables.
    store.keys.enter_gates(unit.tx, [f"schedule {handler}"])
    return store.schedules.find(unit.tx, handler, key, lock=True)


class Ticker:
    """Queues the jobs of schedules that are due.

    A schedule's job and its new `next_run` are one commit, made under the row's lock, as in PHP. That row always
    changes, so on a cluster, where a lock holds on one node only, the second of two such commits is refused.
    """

    def __init__(self, runtime: Runtime, *, ticks_php: bool = True) -> None:
        self._runtime = runtime
        self._ticks_php = ticks_php
        self._reported: set[Timetable] = set()
        self._unreadable: set[Timetable] = set()
        self._unclaimed: set[str] = set()

    def tick(self) -> int:
        """Return the number of jobs queued. With nothing due, this is one read of two indexes."""
        due = self._runtime.db.read(lambda tx: store.schedules.due(tx, clock.now()))
        wanted = (each for each in due if self._ticks_php or not self._is_phps(each))
        return sum(self._fire(schedule) for schedule in wanted if schedule.timetable not in self._unreadable)

    def php_handlers(self) -> list[str]:
        """The handlers of PHP's enabled schedules, if this ticks them."""
        schedules = self._runtime.db.read(store.schedules.every) if self._ticks_php else []
        return [each.timetable.handler for each in schedules if each.enabled and self._is_phps(each)]

    def _is_phps(self, schedule: StoredSchedule) -> bool:
        """A row does not say who stored it, so one in the plugin's table is PHP's unless we have its handler."""
        return schedule.shared and schedule.timetable.handler not in self._runtime.registry

    def _fire(self, schedule: StoredSchedule) -> bool:
        """Each schedule has its own transaction, so that a bad one costs the others nothing."""
        timetable = schedule.timetable
        try:
            self._warn_if_unclaimed(timetable.handler)
            # A buffered run can wait for hours, and should take no lock each second meanwhile.
            if timetable.overlap_policy == "buffer" and self._runtime.read(partial(_overlaps, schedule=schedule)):
                return False
            return self._runtime.transact(partial(_fire, seen=schedule))
        except DatabaseUnavailable:
            raise
        except QueuetyError as error:
            if isinstance(error, InvalidArgument):
                self._unreadable.add(timetable)
            if timetable not in self._reported:
                self._reported.add(timetable)
                log.warning("The schedule for %r is left as it is: %s", timetable.handler, error)
            return False

    def _warn_if_unclaimed(self, handler: str) -> None:
        registry, since = self._runtime.registry, clock.now() - timedelta(minutes=_UNCLAIMED_MINUTES)
        if handler in self._unclaimed:
            return
        if self._runtime.db.read(lambda tx: store.jobs.has_unclaimed(tx, handler, since)):
            self._unclaimed.add(handler)
            fix = (
                "See whether a worker serves its queue, with `queuety doctor`."
                if handler in registry
                else f"This app lacks it. If it is gone, run `queuety schedule remove {shlex.quote(handler)}`."
            )
            problem = f"The schedule for {handler} is due again, and nobody has taken an earlier job of it"
            registry.warned.warn(f"{problem} for over {_UNCLAIMED_MINUTES} minutes. {fix}")


def _fire(unit: Unit, seen: StoredSchedule) -> bool:
    schedule = store.schedules.lock_if_due(unit.tx, seen, unit.now)
    if schedule is None or schedule.timetable != seen.timetable:
        return False
    timetable = schedule.timetable
    overlaps = timetable.overlap_policy != "allow" and _overlaps(unit, schedule)
    if overlaps and timetable.overlap_policy == "buffer":
        return False  # It stays due, and runs as soon as the job before it has ended.
    next_run = timing.next_run(timetable, unit.now, shared=schedule.shared)
    store.schedules.update(unit.tx, schedule, {"last_run": unit.now, "next_run": next_run})
    if not overlaps:
        _queue(unit, schedule)
    return not overlaps


def run_now(unit: Unit, handler: str, key: str) -> int:
    """Queue one more job, and return its id. The next run stays as it is."""
    schedule = require(unit, handler, key)[0]
    timetable = schedule.timetable
    if timetable.overlap_policy != "allow" and _overlaps(unit, schedule):
        raise InvalidState(f"A job of {handler} is still open, and its schedule allows no overlap.")
    store.schedules.update(unit.tx, schedule, {"last_run": unit.now})
    return _queue(unit, schedule)


def _queue(unit: Unit, schedule: StoredSchedule) -> int:
    (job_id,) = dispatch(unit, [job.off_php_queues(unit.ctx, job.call_of(schedule.timetable))])
    if schedule.timetable.schedule_key:
        store.schedules.update(unit.tx, schedule, {"last_job": job_id})
    return job_id


def _overlaps(unit: Unit, schedule: StoredSchedule) -> bool:
    """One with a key waits only for its own job, and not for those of the handler's other schedules."""
    if not schedule.timetable.schedule_key:
        return store.schedules.has_open_job(unit.tx, schedule.timetable.handler)
    last = store.jobs.statuses(unit.tx, [schedule.last_job or 0]).values()
    return any(status in OPEN_JOB_STATUSES for status in last)
