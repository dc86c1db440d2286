"""The sizes that the plugin's columns allow, and checks that refuse a value before any write."""

import math
from collections.abc import Collection
from datetime import timedelta
from difflib import get_close_matches

from .errors import InvalidArgument

QUEUE = 64
NAME = 255
"""Handler, workflow and signal names."""
KEY = 191
"""Step names, idempotency keys, artifact keys and concurrency groups."""
STEPS = 255
ATTEMPTS = 255
COST_UNITS = 2**32 - 1
CONCURRENCY = 2**16 - 1
ID = 2**63 - 1
SECONDS = 100 * 365 * 86400
"""Delays, timeouts and deadlines."""
ERROR_BYTES = 16_000
"""Longer error texts and tracebacks lose their middle."""
BLANKS = " \t\n\r\0\v"
"""What the plugin trims from a name."""


def text(value: object, what: str, longest: int) -> str:
    """`value` without surrounding spaces, if it is text that fits its column."""
    if not isinstance(value, str):
        raise InvalidArgument(f"The {what} must be text, not {type(value).__name__}.")
    trimmed = value.strip(BLANKS)
    if not trimmed:
        raise InvalidArgument(f"The {what} must not be blank.")
    if len(trimmed) > longest:
        raise InvalidArgument(f"The {what} has {len(trimmed)} characters, and the limit is {longest}.")
    if not trimmed.isascii() and printable(trimmed) != trimmed:
        raise InvalidArgument(f"The {what} is not valid Unicode.")
    return trimmed


def whole(value: object, what: str, least: int, most: int = ID) -> int:
    """`value`, if it is an integer within bounds."""
    if isinstance(value, bool) or not isinstance(value, int) or not least <= value <= most:
        bounds = f"of at least {least}" if most == ID else f"from {least} to {most}"
        raise InvalidArgument(f"{what} must be a whole number {bounds}, not {value!r:.40}.")
    return int(value)


def seconds(value: object, what: str) -> int:
    """A duration in whole seconds, rounded up so that nothing happens early."""
    number = value.total_seconds() if isinstance(value, timedelta) else value
    if isinstance(number, bool) or not isinstance(number, (int, float)) or not 0 <= number <= SECONDS:
        raise InvalidArgument(f"{what} must be from 0 seconds to 100 years, not {value!r:.40}.")
    return math.ceil(number)


def require_known(word: str, known: Collection[str], what: str) -> None:
    if word not in known:
        hint = get_close_matches(word[:60], known, n=1) or known
        raise InvalidArgument(f"There is no {what} {word!r:.60}. Use {', '.join(hint)}.")


def printable(value: str) -> str:
    """`value` with lone surrogates, which no database can store, spelt out."""
    return value.encode(errors="backslashreplace").decode()


def one_line(value: str) -> str:
    """`value` with line breaks and other invisible characters spelt out, for a message."""
    return "".join(char if char.isprintable() else ascii(char)[1:-1] for char in value)


def error_text(value: str) -> str:
    """Any text, made safe for an error column."""
    data = value.encode(errors="backslashreplace")
    if len(data) > ERROR_BYTES:
        half = ERROR_BYTES // 2
        data = data[:half] + f" [{len(data) - 2 * half} bytes left out] ".encode() + data[-half:]
    return data.decode(errors="ignore")
