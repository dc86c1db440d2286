"""A job's `payload` column: the user's keys, and beside them the plugin's, which start with two underscores."""

import re
from collections.abc import Mapping
from functools import lru_cache
from typing import Any, NamedTuple

from ..values import codec
from ..values.errors import InvalidArgument
from ..values.options import NO_OPTIONS, JobOptions
from ..values.rows import Timetable
from . import options, phpjson
from .arrays import as_list, as_map, read_map

_RUNTIME = "__queuety_runtime"
_CHAIN_CATCH = "__chain_catch"
_ITEM = "__for_each"
_DURABLE = "__durable"
_TRACE = "trace"
_UNROUTED = "unrouted"
_BARE = f'{{"{_RUNTIME}":'
"""How a payload with nothing but options begins. Most steps have one of the same few."""
_LONGEST_BARE = 200

CHARGE_KEY = '"charge_to":"'
_CHARGE = re.compile(CHARGE_KEY + r'(?:[^"\\]|\\.)*"')


class Payload(NamedTuple):
    values: dict[str, Any]
    options: JobOptions = NO_OPTIONS
    """Those that came with the job."""
    trace: Any = None
    problem: str | None = None
    """Why the column cannot be read."""


def read(text: str) -> Payload:
    if len(text) < _LONGEST_BARE and text.startswith(_BARE) and not (bare := _read_once(text)).values:
        return Payload({}, *bare[1:])
    return _read(text)


def _read(text: str) -> Payload:
    try:
        values = as_map(codec.decode(text, what="job's payload", finite=True))
    except InvalidArgument as error:
        return Payload({}, problem=str(error))
    block = values.pop(_RUNTIME, None)
    if type(block) is not dict:
        return Payload(values)
    return Payload(values, options.of_runtime_block(block), block.get(_TRACE))


_read_once = lru_cache(maxsize=256)(_read)


def of_schedule(timetable: Timetable) -> Payload:
    """That of each job that a schedule queues. Its options are spelt like a step's."""
    values = as_map(codec.decode(timetable.payload, what="schedule's payload"))
    return Payload(values, options.of_step(read_map(timetable.options)))


def are_same(first: str, second: str) -> bool:
    """Whether two stored payloads have the same values, whichever language wrote each."""
    return read_map(first) == read_map(second)


def has_values(stored: Any, wanted: Mapping[str, Any] | None) -> bool:
    """Whether a stored payload or state has these keys with equal values. A nested value must match whole."""
    have, as_stored = as_map(stored), codec.copy_of(codec.encode(wanted or {}))
    return all(key in have and phpjson.equal(have[key], value) for key, value in as_stored.items())


def checked(given: Any) -> Mapping[str, Any]:
    """What a user has passed as a payload. Like the plugin, it takes a list too."""
    if isinstance(given, (dict, Mapping)):
        return given
    if given is not None and not isinstance(given, list):
        raise InvalidArgument(f"The payload must be a dict, not {type(given).__name__}.")
    return as_map(given)


def digest(values: Mapping[str, Any]) -> str:
    """The `payload_hash` by which both languages know a unique job."""
    return phpjson.digest(values)


def write(values: Mapping[str, Any], given: JobOptions = NO_OPTIONS, trace: Any = None) -> str:
    """A plain job's payload, with those of its options that have no column."""
    if block := (options.runtime_block(given) if given is not NO_OPTIONS else {}) | ({_TRACE: trace} if trace else {}):
        values = {**values, _RUNTIME: block}
    return codec.encode_given(values, what="payload") if values else "{}"


def write_for_step(values: Mapping[str, Any], given: JobOptions) -> str:
    bare = _write_bare(given)
    return f"{codec.encode(values, what='payload')[:-1]},{bare[1:]}" if values else bare


@lru_cache(maxsize=256)
def _write_bare(given: JobOptions) -> str:
    return codec.encode({_RUNTIME: options.runtime_block(given)})


def with_unrouted(text: str, queue: str, given: JobOptions) -> str:
    """Notes what routing a job must know later: its queue unless its class names one, and the options that stand."""
    values = as_map(codec.copy_of(text))
    block = as_map(values.get(_RUNTIME)) | {_UNROUTED: {"queue": queue, "given": list(given.columns())}}
    return codec.encode(values | {_RUNTIME: block}, what="payload")


def unrouted(text: str) -> tuple[str, list[Any]]:
    note = as_map(as_map(read_map(text).get(_RUNTIME)).get(_UNROUTED))
    return options.name(note.get("queue")) or "default", as_list(note.get("given"))


def has_runtime_block(text: str) -> bool:
    return _RUNTIME in text


def charge_mark(text: str) -> str | None:
    """The text by which to find other jobs that were dispatched with the same `charge_to`."""
    return next(reversed(_CHARGE.findall(text)), None)


def with_chain_catch(values: Mapping[str, Any], hook: str) -> dict[str, Any]:
    return {**values, _CHAIN_CATCH: hook}


def pop_chain_catch(values: dict[str, Any]) -> str | None:
    hook = values.pop(_CHAIN_CATCH, None)
    return hook if hook and isinstance(hook, str) else None


def for_item(index: int, item: Any) -> dict[str, Any]:
    return {_ITEM: {"item_index": index, "item": item}}


def item_of(values: Mapping[str, Any]) -> tuple[int | None, Any]:
    """The index and the item. The index is None for a job that is not an item's."""
    fields = as_map(values.get(_ITEM))
    return options.whole(fields.get("item_index")), fields.get("item")


def for_placeholder(step_index: int, *, settle: bool = False) -> dict[str, Any]:
    """`settle` marks the placeholder that ends a `for_each`, as opposed to the one that starts it."""
    return {"step_index": step_index, "settle": True} if settle else {"step_index": step_index}


def is_settling(values: Mapping[str, Any]) -> bool:
    return bool(values.get("settle"))


def durable_mark(values: Mapping[str, Any]) -> dict[str, Any]:
    """The turn of a durable function's job, and for a call its position and signature. Empty for any other job."""
    return as_map(values.get(_DURABLE))


def with_durable_mark(values: Mapping[str, Any], mark: Mapping[str, Any]) -> dict[str, Any]:
    return {**values, _DURABLE: mark}


def without_durable_mark(values: Mapping[str, Any]) -> dict[str, Any]:
    return {key: value for key, value in values.items() if key != _DURABLE}
