"""`app.schedules` and `@app.schedule`: jobs that are queued again and again."""

import builtins
from collections.abc import Callable, Mapping
from datetime import timedelta, tzinfo
from functools import partial
from typing import Any, Unpack

from .. import store
from ..compat.job_views import Schedule
from ..jobs.dispatch import declared_options
from ..jobs.partition import group_of
from ..runtime import schedules
from ..runtime.schedules import Ticker, run_now
from ..schedules import timing
from ..schedules.job import options_text
from ..values import codec, limits
from ..values.errors import InvalidArgument
from ..values.rows import Timetable
from ..values.settings import Settings
from . import hints
from .builder_base import choice
from .checks import handler_name
from .given_jobs import to_call
from .hub import Hub, Namespace
from .job_function import JobFunction, JobKeywords, NamedJob
from .registration import decorator

Every = str | float | timedelta
"""Text such as `5 minutes`, a number of seconds or a timedelta."""
_Times = tuple[str, str, str | None]
"""What `timing.checked` returns."""


class ScheduleKeywords(JobKeywords, total=False):
    every: Every | None
    cron: str | None
    timezone: str | tzinfo | None
    overlap: hints.Overlap
    key: str | None
    payload: Mapping[str, Any] | None


class Schedules(Namespace):
    def add(
        self,
        handler: NamedJob,
        payload: Mapping[str, Any] | None = None,
        *,
        every: Every | None = None,
        cron: str | None = None,
        queue: str | None = None,
        overlap: hints.Overlap = "allow",
        timezone: str | tzinfo | None = None,
        key: str | None = None,
        replace: bool = False,
    ) -> int:
        """Set a schedule, and return its id. Its next run moves only if its times have changed.

        A handler has one schedule for each `key`. Changing one's times or payload gives a warning, unless `replace`.
        """
        times = timing.checked(every, cron, timezone)
        timetable = _timetable(self._hub, handler, payload, queue, times, overlap, _key(key))
        return schedules.put(self._runtime, timetable(self._runtime.settings), replace=replace)

    def get(self, handler: NamedJob, *, key: str | None = None) -> Schedule | None:
        found = self._runtime.db.read(partial(store.schedules.find, handler=handler_name(handler), key=_key(key)))
        return Schedule.from_stored(found[0]) if found else None

    def remove(self, handler: NamedJob, *, key: str | None = None) -> bool:
        """Delete a handler's schedule, and tell whether it had one. Jobs already queued stay."""
        return self._runtime.transact(partial(schedules.remove, handler=handler_name(handler), key=_key(key)))

    def enable(self, handler: NamedJob, *, key: str | None = None) -> None:
        """Let a schedule run again. If it has missed runs, it makes one at once."""
        self._runtime.transact(
            partial(schedules.set_enabled, handler=handler_name(handler), key=_key(key), enabled=True)
        )

    def disable(self, handler: NamedJob, *, key: str | None = None) -> None:
        """Stop a schedule until it is enabled, even if it is added or declared again."""
        self._runtime.transact(
            partial(schedules.set_enabled, handler=handler_name(handler), key=_key(key), enabled=False)
        )

    def run_now(self, handler: NamedJob, *, key: str | None = None) -> int:
        """Queue a schedule's job once more, even if it is disabled, and return that job's id. The next run stays."""
        return self._runtime.transact(partial(run_now, handler=handler_name(handler), key=_key(key)))

    def sync(self) -> None:
        """Store the schedules that `@app.schedule` has declared. A worker does this when it starts."""
        schedules.sync(self._runtime)

    def run(self) -> int:
        """Sync, then queue the jobs that are due, and return how many. Running workers do this by themselves."""
        self.sync()
        return Ticker(self._runtime).tick()

    def list(self) -> builtins.list[Schedule]:
        return [Schedule.from_stored(each) for each in self._runtime.db.read(store.schedules.every)]


def declare(hub: Hub, **given: Unpack[ScheduleKeywords]) -> Callable[[Any], Any]:
    """What `@app.schedule(...)` does. Nothing connects."""
    options: dict[str, Any] = dict(given)
    payload, overlap = options.pop("payload", None), options.pop("overlap", "allow")
    key = _key(options.pop("key", None))
    times = timing.checked(options.pop("every", None), options.pop("cron", None), options.pop("timezone", None))

    def register(function: Any) -> Any:
        queue = None
        if isinstance(function, JobFunction):
            job, queue = function, options.get("queue")
            if key in job._schedule_keys:
                raise InvalidArgument(f"{job.name} can have only one schedule for each key=. Give this one its own.")
            if options.keys() - {"queue"}:
                raise InvalidArgument(f"{job.name} is a job already, so give its options to @app.job.")
        else:
            job = decorator(hub, "job", function, options, wraps=getattr(function, "_handler", None))
        hub.registry.schedules[job.name, key] = _timetable(hub, job, payload, queue, times, overlap, key)
        job._schedule_keys += (key,)
        return job

    return register


def _key(key: str | None) -> str:
    return "" if key is None else limits.text(key, "schedule's key", limits.KEY)


def _timetable(
    hub: Hub, handler: NamedJob, payload: Any, queue: str | None, times: _Times, overlap: str, key: str
) -> Callable[[Settings], Timetable]:
    """Checks everything now. The app's default queue is known only later, so the result takes the settings."""
    call = to_call(hub, {"handler": handler_name(handler), "payload": payload, "queue": queue})
    with hub.watch_definition():
        text = codec.encode_given(call.payload, what="payload")
    if (known := hub.registry.get(call.handler)) and known.options.partition:
        group_of(known.name, known, known.options, call.payload)
    expression, kind, zone = times
    policy = choice(overlap, timing.OVERLAP_POLICIES, "overlap policy")

    def with_settings(settings: Settings) -> Timetable:
        options = call.options.over(declared_options(hub.registry.get(call.handler), settings))
        return Timetable(
            call.handler, text, options.queue or "default", expression, kind, policy, zone, options_text(options), key
        )

    return with_settings
