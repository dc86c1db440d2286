"""Checks of arguments that several parts of the interface take."""

from enum import StrEnum

from ..values import limits
from ..values.errors import InvalidArgument


def row_id(value: object) -> int:
    return limits.whole(value, "An id", 0)


def member(kind: type[StrEnum], value: str) -> str:
    """The stored text of one of an enum's values."""
    try:
        return kind(value).value
    except ValueError:
        raise InvalidArgument(f"{value!r} is not one of {', '.join(kind)}.") from None
