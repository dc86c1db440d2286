"""The limits of documents and values."""

import json
from collections.abc import Mapping
from typing import Any

from ..values import codec
from ..values.errors import InvalidArgument
from ..values.limits import one_line

MAX_DOCUMENT_BYTES = 2_000_000
MAX_NODES = 10_000
MAX_EDGES = 20_000
MAX_TARGETS = 1_000
MAX_ID_LENGTH = 100
MAX_NAME_LENGTH = 191
MAX_SUBFLOW_DEPTH = 10
MAX_SLEEP_SECONDS = 3600
MAX_PROBLEMS = 1_000

MAX_EXPRESSION_LENGTH = 1_000
MAX_EXPRESSION_DEPTH = 50
MAX_EXPRESSION_TEXT = 250_000
"""Characters in all the different expressions of one document."""
MAX_EXPRESSION_WORK = 4_000_000
"""The data that a node's `params`, `outputs` or conditions may compare and build, as `least_size` counts it."""

MAX_VALUE_BYTES = 1_000_000
"""For each of these as JSON: a run's variables, a visit's parameters and a visit's output."""
MAX_VALUE_DEPTH = 100

dumps = json.JSONEncoder(separators=(",", ":"), ensure_ascii=False, default=dict).encode
"""Compact JSON for a value that has been checked."""


def least_size(value: Any, *, what: str = "value", limit: int = MAX_VALUE_BYTES) -> int:
    """A lower bound of the value's size as JSON.

    It gives up at the limit, so a small value that holds one list a billion times over is cheap to refuse.
    """
    size = 0
    level = [value]
    for _ in range(MAX_VALUE_DEPTH + 1):
        below: list[Any] = []
        for item in level:
            if isinstance(item, str):
                size += len(item) + 1
            elif item is None or isinstance(item, (int, float)):
                size += 1
            elif isinstance(item, (list, tuple, Mapping)):
                size += len(item) + 1
                if size <= limit:
                    below.extend([*item, *item.values()] if isinstance(item, Mapping) else item)
            if size > limit:
                raise _too_large(what, limit)
        if not below:
            return size
        level = below
    raise InvalidArgument(f"The {what} is nested more than {MAX_VALUE_DEPTH} levels deep, or contains itself.")


def checked(value: Any, *, what: str, limit: int = MAX_VALUE_BYTES) -> Any:
    """A private copy of a value as it will read back, if it is JSON and within the limits."""
    if value is None:
        return None
    least_size(value, what=what, limit=limit)
    codec.encode_given(value, what=what)
    text = dumps(value)
    if len(text.encode()) > limit:
        raise _too_large(what, limit)
    return json.loads(text)


def name_problem(value: Any, longest: int = MAX_ID_LENGTH) -> str | None:
    """What an id, a port or a name should have been, if it is not one."""
    if not isinstance(value, str):
        return "text in quotes"
    if not value.strip() or len(value) > longest:
        return f"1 to {longest} characters long, and not blank"
    if any(char < " " or "\x7f" <= char <= "\x9f" or "\ud800" <= char <= "\udfff" for char in value):
        return "free of control characters"
    return None


def shown(value: Any, width: int = 60) -> str:
    """A checked value, short and on one line, for a message."""
    text = dumps(value[: width + 1] if isinstance(value, str) else value)
    return one_line(text if len(text) <= width else text[: width - 3] + "...")


def _too_large(what: str, limit: int) -> InvalidArgument:
    return InvalidArgument(
        f"The {what} would take more than {limit:,} bytes as JSON. Store it elsewhere and pass its id."
    )
