"""PHP's values and the rules by which it casts and compares them.

A PHP string is bytes, held here as a `str` of one character per byte. An array is a `dict` that is
never changed in place.
"""

import math
import re
from dataclasses import dataclass, replace
from typing import Any

Array = dict[int | str, Any]

MAX_STRING = 256 * 1024
INT64 = range(-(2**63), 2**63)
_NUMBER = re.compile(r"[ \t\n\r\v\f]*+([+-]?(?:\d++\.?\d*+|\.\d++)(?:[eE][+-]?\d++)?)[ \t\n\r\v\f]*+")
_INTEGER = re.compile(r"[+-]?\d{1,19}")
_INTEGER_KEY = re.compile(r"0|-?[1-9]\d{0,18}")


@dataclass(frozen=True)
class Unknown:
    """A value that only a running PHP could tell."""

    cause: str
    maybe_unset: bool = False
    start: str = ""
    end: str = ""
    """The known text on either side, if this is a string with an unknown middle."""


class Unsupported(Exception):
    """PHP would fail on these values, or treat them in a way that is not modelled."""


def from_text(text: str) -> str:
    return text.encode("utf-8", "surrogateescape").decode("latin-1")


def to_text(string: str) -> str:
    return string.encode("latin-1").decode("utf-8", "surrogateescape")


def to_python(value: Any) -> Any:
    """The value with real text, and with lists for arrays whose keys count from 0."""
    if isinstance(value, dict):
        items = {to_python(key): to_python(item) for key, item in value.items()}
        return list(items.values()) if list(items) == list(range(len(items))) else items
    return to_text(value) if isinstance(value, str) else value


def from_python(value: Any) -> Any:
    if isinstance(value, list):
        value = dict(enumerate(value))
    if isinstance(value, dict):
        return {to_key(from_python(key)): from_python(item) for key, item in value.items()}
    if isinstance(value, int) and value not in INT64:
        raise Unsupported
    return from_text(value) if isinstance(value, str) else value


def unknown_in(*values: Any) -> Unknown | None:
    """The first unknown among the values or inside them."""
    for value in values:
        found = unknown_in(*value.values()) if isinstance(value, dict) else value
        if isinstance(found, Unknown):
            return Unknown(found.cause)
    return None


def concatenate(*values: Any) -> str | Unknown:
    if not (unknown := unknown_in(*values)):
        return "".join(map(to_string, values))
    gaps = [index for index, value in enumerate(values) if isinstance(value, Unknown)]
    texts = ["" if index in gaps else to_string(value) for index, value in enumerate(values)]
    start, end = "".join(texts[: gaps[0]]) + values[gaps[0]].start, values[gaps[-1]].end + "".join(texts[gaps[-1] :])
    return Unknown(unknown.cause, start=start[:1024], end=end[-1024:])


def to_bool(value: Any) -> bool:
    return bool(value) and value != "0"


def truth(value: Any) -> bool | Unknown:
    if isinstance(value, dict) and all(map(may_be_unset, value.values())):
        return unknown_in(value) or False
    return Unknown(value.cause) if isinstance(value, Unknown) else to_bool(value)


def may_be_unset(value: Any) -> bool:
    """Whether even the presence of this variable, constant or array member is unknown."""
    return isinstance(value, Unknown) and value.maybe_unset


def to_string(value: Any) -> str:
    if isinstance(value, str):
        return value
    if value is None or isinstance(value, bool):
        return "1" if value else ""
    if isinstance(value, int) or (isinstance(value, float) and (value == 0 or 1e-4 <= abs(value) < 1e13)):
        return str(value) if isinstance(value, int) else f"{value:.14g}"
    raise Unsupported


def to_number(value: Any) -> int | float:
    """The operand of arithmetic. Text counts for the number that it starts with."""
    if value is None or isinstance(value, bool):
        return int(bool(value))
    if isinstance(value, int | float):
        return value
    if isinstance(value, str) and (match := _NUMBER.match(value)):
        digits = match[1]
        return int(digits) if _INTEGER.fullmatch(digits) and int(digits) in INT64 else float(digits)
    raise Unsupported


def to_int(value: Any) -> int:
    if isinstance(value, dict):
        return int(bool(value))
    number = 0 if isinstance(value, str) and not _NUMBER.match(value) else to_number(value)
    if not math.isfinite(number) or int(number) not in INT64:
        raise Unsupported
    return int(number)


def to_key(value: Any) -> int | str:
    if isinstance(value, str):
        return int(value) if _INTEGER_KEY.fullmatch(value) and int(value) in INT64 else value
    if isinstance(value, int | float):
        return to_int(value)
    return to_string(value)


def next_key(array: Array) -> int:
    if any(map(may_be_unset, array.values())):
        raise Unsupported
    return max((key + 1 for key in array if isinstance(key, int) and key >= 0), default=0)


def is_numeric(value: Any) -> bool:
    return type(value) in (int, float) or (isinstance(value, str) and bool(_NUMBER.fullmatch(value)))


def identical(left: Any, right: Any) -> bool:
    """PHP's `===`. Unknowns that differ only in their cause count as identical, which is what joining paths needs."""
    if left is right or type(left) is not type(right):
        return left is right
    if isinstance(left, dict):
        return list(left) == list(right) and all(identical(left[key], right[key]) for key in left)
    return bool(replace(left, cause=right.cause) == right if isinstance(left, Unknown) else left == right)


def compare(left: Any, right: Any) -> int:
    """PHP 8's `<=>`, which also defines `==`."""
    kinds = {type(left), type(right)}
    if kinds == {str, type(None)}:
        left, right = left or "", right or ""
    elif kinds & {bool, type(None)}:
        left, right = to_bool(left), to_bool(right)
    elif is_numeric(left) and is_numeric(right):
        left, right = to_number(left), to_number(right)
    else:
        left, right = to_string(left), to_string(right)
    return int(left > right) - int(left < right)
