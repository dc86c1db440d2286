"""JSON as the plugin's bytes, for the places where those are hashed, compared or counted."""

import hashlib
import json
import re
from collections.abc import Mapping
from decimal import Decimal
from typing import Any

from ..values import codec
from .arrays import as_array, as_map, is_array

_INT64 = range(-(2**63), 2**63)
# Passes over strings and short integers, and captures the next number that PHP may write otherwise.
_UP_TO_A_NUMBER = re.compile(r'((?:"(?:[^"\\]++|\\.)*+"|[^"\d-]++|-?\d{1,18}+(?![\d.e]))*+)([-+.e\d]*+)')


def encode(value: Any) -> str:
    """The text that PHP's `json_encode` gives after PHP has read `value` into arrays."""
    return _rewrite(codec.encode(value))


def digest(value: Any) -> str:
    """The hash of a definition, or of a unique job's payload."""
    return hashlib.sha256(encode(value).encode()).hexdigest()


def size(text: str) -> int:
    """The length that PHP would give this text of `codec.encode`."""
    return len(_rewrite(text))


def spellings(members: Mapping[str, Any]) -> list[str]:
    """What to search stored JSON for, to find these members whichever language wrote them."""
    return list(dict.fromkeys(text[1:-1] for text in (codec.encode(members), encode(members))))


def equal(left: Any, right: Any) -> bool:
    """Equality as signals and repeats define it, which holds whether or not a value has passed through PHP.

    Key order is ignored. 1 equals 1.0 and `{}` equals `[]`, but 1, "1" and true differ.
    """
    if is_array(left) and is_array(right):
        ours, theirs = as_map(left), as_map(right)
        return ours.keys() == theirs.keys() and all(map(equal, ours.values(), map(theirs.get, ours)))
    if {type(left), type(right)} == {int, float}:
        return float(left) == float(right)
    return bool(left == right) and isinstance(left, bool) == isinstance(right, bool)


def contains(data: Any, wanted: Any) -> bool:
    """Whether `data` has all that `wanted` has, at every level."""
    if not is_array(wanted):
        return equal(data, wanted)
    have = as_map(data)
    return is_array(data) and all(key in have and contains(have[key], each) for key, each in as_map(wanted).items())


def _rewrite(text: str) -> str:
    if "{}" in text or '{"0":' in text:
        text = codec.encode(json.loads(text, object_hook=as_array))
    text = _UP_TO_A_NUMBER.sub(lambda found: found[1] + (found[2] and _number(found[2])), text)
    return text.replace("\\\\", "\0").replace("\\u007f", "\x7f").replace("\0", "\\\\").replace("/", "\\/")


def _number(digits: str) -> str:
    if "e" not in digits and ("." in digits or int(digits) in _INT64):
        return digits.removesuffix(".0")
    exact = Decimal(repr(float(digits)))
    if -4 <= exact.adjusted() < 17:
        return format(exact, "f")
    figures = "".join(map(str, exact.as_tuple().digits)).rstrip("0")
    return f"{'-' * exact.is_signed()}{figures[:1]}.{figures[1:] or 0}e{exact.adjusted():+d}"
