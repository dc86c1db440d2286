"""The one source of time. Stored times are naive UTC in whole seconds, as the plugin's columns are."""

import datetime as standard
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from contextvars import ContextVar
from datetime import UTC, datetime, timedelta
from functools import partial
from typing import Any

# Elapsed real time, for timeouts and pacing. The partial hides it from freezegun, which would stop it.
monotonic = partial(time.monotonic)

on_delay: ContextVar[Callable[[float], None]] = ContextVar("queuety_on_delay")
"""Set in a worker's handlers and hooks. Is told of the seconds that they lose to a blocked event loop or an outage."""

_shift = timedelta()


def precise() -> datetime:
    """The current UTC time, with its fraction of a second."""
    # Through the module: freezegun leaves alone the imports of any package whose name starts with "queue".
    return standard.datetime.now(UTC).replace(tzinfo=None) + _shift


def now() -> datetime:
    """The current UTC time as it is stored."""
    return precise().replace(microsecond=0)


def unix(moment: datetime) -> float:
    """The Unix time of a stored time."""
    return moment.replace(tzinfo=UTC).timestamp()


def aware(moment: datetime | None) -> datetime | None:
    """A stored time as users get it: marked as UTC."""
    return moment and moment.replace(tzinfo=UTC)


def all_aware(row: dict[str, Any]) -> dict[str, Any]:
    """A row with every time in it marked as UTC."""
    return {key: aware(value) if isinstance(value, datetime) else value for key, value in row.items()}


def span(length: timedelta) -> str:
    """A length of time for a message, as in `5 min`."""
    seconds = max(0, int(length.total_seconds()))
    for size, name in ((86400, "d"), (3600, "h"), (60, "min")):
        if seconds >= 2 * size:
            return f"{seconds // size} {name}"
    return f"{seconds} s"


def advance(seconds: float) -> None:
    """Move this process's clock forward, for tests. Use it inside `restored`."""
    global _shift
    _shift += timedelta(seconds=seconds)


@contextmanager
def restored() -> Iterator[None]:
    """Undo on exit whatever `advance` did inside."""
    global _shift
    before = _shift
    try:
        yield
    finally:
        _shift = before
