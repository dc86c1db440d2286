"""PHP has one type for lists and maps, so whatever it stores may come back as either."""

from collections.abc import Iterable
from typing import Any

from ..values import codec
from ..values.errors import InvalidArgument, NotFound


def as_map(value: Any) -> dict[str, Any]:
    """Read a PHP array as a map: a list has the keys "0", "1", ... Anything else is empty."""
    if isinstance(value, dict):
        return value
    return {str(index): item for index, item in enumerate(value)} if isinstance(value, list) else {}


def as_list(value: Any) -> list[Any]:
    """The values of a PHP array. Anything else is empty."""
    if isinstance(value, list):
        return value
    return list(value.values()) if isinstance(value, dict) else []


def as_array(entries: dict[Any, Any]) -> Any:
    """A map as PHP stores it: as a list if it is empty, or if its keys are 0, 1, ..."""
    in_order = all(str(key) == str(position) for position, key in enumerate(entries))
    return list(entries.values()) if in_order else {str(key): entry for key, entry in entries.items()}


def with_maps(value: Any, lists: list[Any]) -> Any:
    """A copy in which these very lists are the maps that they were before PHP stored them."""
    ids = set(map(id, lists))

    def mended(each: Any) -> Any:
        if isinstance(each, dict) or id(each) in ids:
            return {key: mended(member) for key, member in as_map(each).items()}
        return [mended(member) for member in each] if isinstance(each, list) else each

    return mended(value) if lists else value


def at_path(value: Any, path: Iterable[str]) -> Any:
    """The part of a stored value that these keys or positions lead to."""
    for key in path:
        inside = as_map(value)
        if key not in inside:
            raise NotFound(f"There is no {key[:100]!r} in that value. It may have changed since the page was shown.")
        value = inside[key]
    return value


def is_array(value: Any) -> bool:
    return isinstance(value, (dict, list))


def read_array(text: str | None) -> Any:
    """A JSON column as a map or a list, which is empty if the column holds anything else."""
    return value if is_array(value := codec.decode_or_text(text)) else {}


def read_map(text: str | None) -> dict[str, Any]:
    """A JSON column as a map, which is empty if the column holds anything but an array."""
    return as_map(codec.decode_or_text(text))


def shown(text: str | None) -> Any:
    """A JSON column that should hold a map, for display. Whatever else it holds is given as it is."""
    return codec.decode_or_text(text) or {}


def require_map(text: str, what: str) -> dict[str, Any]:
    """A JSON column that work depends on, as a map. Raises if it cannot be read or written back."""
    value = codec.decode(text, what=what, finite=True)
    if not is_array(value):
        raise InvalidArgument(f"The {what} is not a JSON object.")
    return as_map(value)
