"""PHP has one type for lists and maps, so whatever it stores may come back as either."""

from typing import Any

from ..values import codec
from ..values.errors import InvalidArgument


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


def is_array(value: Any) -> bool:
    return isinstance(value, (dict, list))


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
