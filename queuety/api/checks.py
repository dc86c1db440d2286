"""Checks of what users pass to several parts of the interface: ids, names, jobs and hooks."""

import math
from collections.abc import Iterable, Mapping
from dataclasses import replace
from enum import StrEnum
from typing import Any

from ..jobs import arguments
from ..jobs.dispatch import JobCall, checked_call
from ..values import limits
from ..values.errors import InvalidArgument
from .hub import Hub

GivenCall = JobCall | Mapping[str, Any]
"""`job.prepare(...)`, or a dict with `handler` and, as needed, `payload` and options."""


def row_id(value: object) -> int:
    return limits.whole(value, "An id", 0)


def optional_id(value: object) -> int | None:
    return None if value is None else row_id(value)


def wait_seconds(timeout: object) -> float:
    """A caller's `timeout` in seconds, which is infinite for None."""
    limit = math.inf if timeout is None else timeout
    if not isinstance(limit, (int, float)) or not limit >= 0:
        raise InvalidArgument(f"timeout must be a number of seconds, or None for no limit, not {timeout!r:.40}.")
    return limit


def optional_name(value: object, what: str) -> str | None:
    """Check that a filter is text. A server would compare anything else loosely, and find the wrong rows or none."""
    if value is not None and not isinstance(value, str):
        raise InvalidArgument(f"The {what} must be text, not {type(value).__name__}.")
    return value


def handler_name(handler: object) -> str:
    """The name of a job that is given by name or as its function."""
    return limits.text(getattr(handler, "name", handler), "handler's name", limits.NAME)


def without_none(**filters: Any) -> dict[str, Any]:
    """Those filters that are not None."""
    return {column: value for column, value in filters.items() if value is not None}


def member(kind: type[StrEnum], value: str) -> str:
    """The stored text of one of an enum's values."""
    try:
        return kind(value).value
    except ValueError:
        raise InvalidArgument(f"{value!r} is not one of {', '.join(kind)}.") from None


def person(by: str | None) -> str | None:
    return optional_name(by, "name given as `by`")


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
        raise InvalidArgument(f"{call.handler} is registered with @app.{handler.kind}, so it cannot run as a job.")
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
