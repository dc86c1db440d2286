"""Turns the jobs that users give, prepared or as dicts, into checked calls."""

from collections.abc import Iterable, Mapping
from dataclasses import replace
from typing import Any

from ..jobs import arguments
from ..jobs.dispatch import JobCall, checked_call
from ..jobs.plain import why_not_a_job
from ..values.errors import InvalidArgument
from .hub import Hub

GivenCall = JobCall | Mapping[str, Any]
"""`job.prepare(...)`, or a dict with `handler` and, as needed, `payload` and options."""


def to_call(hub: Hub, given: GivenCall) -> JobCall:
    """A call from either form, checked against the handler's signature if this process has it."""
    if isinstance(given, JobCall):
        return given
    if not isinstance(given, Mapping) or "handler" not in given:
        raise InvalidArgument("A job is given as job.prepare(...), or as a dict with `handler` and `payload`.")
    options = dict(given)
    name = options.pop("handler")
    call = checked_call(getattr(name, "name", name), options.pop("payload", None), options)
    if (handler := hub.registry.get(call.handler)) and handler.kind == "job":
        return replace(call, payload=arguments.to_payload(handler, (), call.payload, hub.warn))
    if handler:
        raise InvalidArgument(why_not_a_job(handler))
    return call


def to_calls(hub: Hub, given: Iterable[GivenCall]) -> list[JobCall]:
    if not isinstance(given, Iterable):
        raise InvalidArgument(f"Give a list of jobs, not {type(given).__name__}.")
    return [each if isinstance(each, JobCall) else replace(to_call(hub, each), in_bulk=True) for each in given]


def members(hub: Hub, given: Iterable[GivenCall], what: str) -> tuple[JobCall, ...]:
    """The jobs of a batch or chain."""
    calls = tuple(to_calls(hub, given))
    if any(call.unique or call.debounce for call in calls):
        raise InvalidArgument(f"A {what} needs a row for each of its jobs, so none can be unique=True or debounced.")
    return calls
