"""Python's record of a visit to a wait. It is inside `_wait`, which either language removes when the wait ends."""

from datetime import UTC, datetime
from typing import Any

from ..values import clock
from ..values.waits import WaitVisit
from .arrays import as_map
from .options import name, whole
from .state import NOTES, State

_LATEST = 2**37


def read(state: State) -> WaitVisit | None:
    """None if the run is at no wait, or if the plugin or an earlier release parked it."""
    stored = as_map(as_map(state.get("_wait")).get(NOTES))
    token, since = name(stored.get("token")), _time(stored.get("since"))
    if token is None or since is None:
        return None
    owned = name(stored.get("owner")), stored.get("definition"), as_map(stored.get("show"))
    return WaitVisit(token, since, _time(stored.get("expires_at")), *owned)


def write(state: State, visit: WaitVisit) -> None:
    stored = {
        key: int(clock.unix(value)) if isinstance(value, datetime) else value
        for key, value in visit._asdict().items()
        if value
    }
    state.set("_wait", as_map(state.get("_wait")) | {NOTES: stored})


def _time(stored: Any) -> datetime | None:
    seconds = whole(stored, 0, _LATEST)
    return None if seconds is None else datetime.fromtimestamp(seconds, UTC).replace(tzinfo=None)
