"""A signal's data, which PHP may send as a list, and how a wait matches and takes it."""

from collections.abc import Mapping
from typing import Any, NamedTuple

from ..values import codec, fields
from ..values.definitions import SignalWait
from . import phpjson
from .arrays import as_list, as_map, is_array
from .options import whole
from .state import public


class Signal(NamedTuple):
    id: int
    name: str
    payload: Any
    by: str | None = None

    @classmethod
    def read(cls, signal_id: int, name: str, text: str | None, by: str | None) -> "Signal":
        """A column that holds neither a map nor a list counts as empty."""
        payload = codec.decode_or_text(text)
        return cls(signal_id, name, payload if is_array(payload) else {}, by)

    @property
    def output(self) -> dict[str, Any]:
        """What it adds to the state, at a wait that has no `result_key`."""
        return public(as_map(self.payload))


class UsedNote(NamedTuple):
    """Python's note of the signals that a run has used, as it is after PHP may have rewritten the state."""

    ids: list[int]
    floors: dict[str, int]
    left: list[int]
    passes: dict[str, int]

    @classmethod
    def read(cls, note: Mapping[str, Any]) -> "UsedNote":
        return cls(
            _ids(note.get("ids")),
            _id_by_key(note.get("floors")),
            _ids(note.get("left")),
            _id_by_key(note.get("passes")),
        )


def matches(step: SignalWait, data: Any, state: Mapping[str, Any]) -> bool:
    """Whether the data has the wait's `match_payload`, and the state's value under its `correlation_key`."""
    given, key = as_map(data), step.correlation_key
    correlates = key is None or (key in given and key in state and phpjson.equal(given[key], state[key]))
    return correlates and phpjson.contains(given, step.match_payload)


def correlation_value(step: SignalWait, data: Any) -> Any:
    return as_map(data).get(step.correlation_key or "")


def dropped_keys(step: SignalWait, data: Any) -> list[str]:
    """The keys of the data that will not reach the state."""
    return [] if step.result_key else [key for key in as_map(data) if key[:1] == "_"]


def filled(step: SignalWait, data: Any) -> Any:
    """The data, checked against the fields that the wait asks for."""
    if not step.fields:
        return data
    return fields.filled(step.fields, as_map(data), [*step.match_payload, step.correlation_key])


def with_defaults(data: Any, defaults: dict[str, Any]) -> Any:
    return defaults | as_map(data) if defaults else data


def last_in_time(expiry: Mapping[str, Any]) -> int:
    """Out of the note of a wait's expiry, the id of the last signal that had come by then."""
    return whole(expiry.get("last_signal")) or 0


def _ids(stored: Any) -> list[int]:
    return [each for each in as_list(stored) if type(each) is int]


def _id_by_key(stored: Any) -> dict[str, int]:
    return {key: whole(each) or 0 for key, each in as_map(stored).items()}
