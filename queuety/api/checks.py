"""Checks of what users pass to several parts of the interface: ids, names, filters and timeouts."""

import math
from enum import StrEnum
from typing import Any

from ..values import limits
from ..values.errors import InvalidArgument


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
