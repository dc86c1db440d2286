"""The key `_wait` of a parked run's state, and Python's record of the visit inside it.

Either language removes the key when the wait ends.
"""

from datetime import UTC, datetime
from typing import Any, NamedTuple

from ..values import clock
from ..values.waits import WaitVisit
from .arrays import as_list, as_map
from .options import name, whole
from .state import NOTES, State

_LATEST = 2**37


class StoredWait(NamedTuple):
    type: str | None = None
    mode: str | None = None
    waiting_for: list[str] | None = None


def wait_of(state: State) -> StoredWait:
    if wait := state.map_at("_wait"):
        return StoredWait(wait.get("type"), wait.get("wait_mode"), [*map(str, as_list(wait.get("waiting_for")))])
    signal = name(state.get("_waiting_for_signal"))  # As older versions of the plugin have it.
    return StoredWait("wait_for_signal", "all", [signal]) if signal else StoredWait()


def set_wait(state: State, wait: dict[str, Any] | None) -> None:
    state.set("_waiting_for_signal", None)
    state.set("_wait", wait)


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
