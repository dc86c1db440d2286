"""Ordinary JSON, within the limits that every reader of the tables has, and with errors that say where."""

import json
import math
import re
import sys
from collections.abc import Mapping
from typing import Any, NoReturn

from .errors import InvalidArgument
from .limits import printable
from .reporting import report

MAX_DEPTH = 512
"""How many levels can be written. One fewer can be read."""

MAX_VALUE_DEPTH = 500
"""What a user's value may have, which leaves room for the bookkeeping that gets wrapped around it."""

_DIGITS_TO_ZERO = bytes.maketrans(b"123456789E", b"000000000e")
_TO_BRACKETS = bytes.maketrans(b"{}", b"[]")
_NOT_STRUCTURE = bytes(set(range(256)) - set(b'[]{}"'))
_HUGE_INTEGER = b"0" * 309
_CONVERTED_KEY = re.compile(r'":(?:(?<=\d":)|(?<="true":)|(?<="null":)|(?<="false":))')
_SURROGATE_ESCAPE = re.compile(r"\\u[dD][89a-fA-F]")
_SURROGATE = re.compile("[\ud800-\udfff]")
_ANNOTATE = "Use text, numbers, booleans, None, lists and dicts, or name the type in the handler's annotations."


def _as_dict(value: Any) -> dict[Any, Any]:
    if not isinstance(value, Mapping):
        raise TypeError
    return dict(value)


def _refuse_constant(name: str) -> NoReturn:
    raise ValueError(f"{name} is not a JSON number")


_dumps = json.JSONEncoder(separators=(",", ":"), allow_nan=False, check_circular=False, default=_as_dict).encode
_decoder = json.JSONDecoder(parse_constant=_refuse_constant)


def encode(value: Any, *, what: str = "value", max_depth: int = MAX_DEPTH) -> str:
    """The text for a value of our own, or for one that `encode_given` has passed before."""
    try:
        text = _dumps(value)
    except (TypeError, ValueError, RecursionError):
        _inspect(value, [what], set(), max_depth)
        raise
    if _deeper_than(text, max_depth):
        _inspect(value, [what], set(), max_depth)
    return text


def encode_given(value: Any, *, what: str = "value", max_depth: int = MAX_VALUE_DEPTH) -> str:
    """The text for a user's value. Refuses what would not read back whole, and reports keys that become text."""
    text = encode(value, what=what, max_depth=max_depth)
    # The text shows cheaply whether there is anything to look for.
    if "\\ud" in text or _CONVERTED_KEY.search(text) or (len(text) > 308 and _HUGE_INTEGER in _zeroed(text)):
        _inspect(value, [what], set(), max_depth)
    return text


def decode(text: str | bytes, *, what: str = "text", finite: bool = False) -> Any:
    """The value of stored JSON. `1e999` reads as infinity, which cannot be written back: `finite` refuses it."""
    try:
        if isinstance(text, bytes):
            text = text.decode()
        elif not text.isascii():
            text.encode()  # Refuses half of a surrogate pair.
        value = _decoder.decode(text)
        if _SURROGATE_ESCAPE.search(text) and _SURROGATE.search(json.dumps(value, ensure_ascii=False)):
            raise ValueError("it has half of a surrogate pair")
        if finite and (b"e000" in (zeroed := _zeroed(text)) or b"e+000" in zeroed or _HUGE_INTEGER in zeroed):
            json.loads(text, parse_int=_require_finite, parse_float=_require_finite)
        if _deeper_than(text, MAX_DEPTH - 1):
            raise RecursionError
    except RecursionError:
        raise InvalidArgument(f"The {what} is nested more than {MAX_DEPTH - 1} levels deep.") from None
    except ValueError as error:
        raise InvalidArgument(f"The {what} is not valid JSON: {error}.") from None
    return value


def decode_or_text(text: str | None) -> Any:
    """A JSON column for display: its value, or its text as it is if that is not JSON."""
    try:
        return None if text is None else decode(text)
    except InvalidArgument:
        return text


def normalize(value: Any, *, what: str = "value") -> Any:
    """A private copy of a user's value, as it will read back once stored."""
    return copy_of(encode_given(value, what=what))


def normalize_map(value: Any, *, what: str) -> dict[str, Any]:
    """Like `normalize`, for a value that must be a dict. None and an empty list count as an empty one."""
    if value is None or (isinstance(value, (dict, list)) and not value):
        return {}
    if not isinstance(value, (dict, Mapping)):
        raise InvalidArgument(f"The {what} must be a dict, not {type(value).__name__}.")
    copy: dict[str, Any] = normalize(value, what=what)
    return copy


def copy_of(text: str) -> Any:
    """A fresh value for text that `encode` wrote, and that therefore needs no checks."""
    return _decoder.raw_decode(text)[0]


def _zeroed(text: str) -> bytes:
    """With every digit as 0, so that a plain search finds numbers by their length."""
    return text.encode().translate(_DIGITS_TO_ZERO)


def _require_finite(digits: str) -> None:
    if math.isinf(float(digits)):
        raise ValueError("it has a number that is too large")


def _deeper_than(text: str, limit: int) -> bool:
    """Reduces valid JSON to the brackets outside its strings, and takes off the innermost pairs level by level."""
    if len(text) <= 2 * limit or text.count("[") + text.count("{") <= limit:
        return False
    marks = text.encode().replace(b"\\\\", b"").replace(b'\\"', b"").translate(_TO_BRACKETS, _NOT_STRUCTURE)
    brackets = b"".join(marks.replace(b'""', b"").split(b'"')[::2])
    for levels_left in range(limit, 0, -1):
        if len(brackets) <= 2 * levels_left:
            return False
        brackets = brackets.replace(b"[]", b"")
    return bool(brackets)


def _inspect(value: Any, path: list[str], open_ids: set[int], max_depth: int) -> None:
    """Raise for the first part of the value that cannot be stored, and report what it loses."""
    if not isinstance(value, (dict, list, tuple, Mapping)):
        _inspect_scalar(value, path)
        return
    if id(value) in open_ids:
        _refuse(path, "contains itself")
    if len(open_ids) >= max_depth:
        _refuse(path, f"is nested more than {max_depth} levels deep")
    open_ids.add(id(value))
    if not isinstance(value, (list, tuple)):
        _inspect_keys(value, path)
    for key, member in enumerate(value) if isinstance(value, (list, tuple)) else value.items():
        path.append(f".{key}" if isinstance(key, str) else f"[{key}]")
        _inspect(member, path, open_ids, max_depth)
        path.pop()
    open_ids.remove(id(value))


def _inspect_keys(value: Mapping[Any, Any], path: list[str]) -> None:
    converted = None
    for key in value:
        if key is not None and not isinstance(key, (str, int, float)):
            _refuse(path, f"has a key of type {type(key).__name__}")
        _inspect_scalar(key, path)
        if isinstance(key, str):
            continue
        if (stored := _dumps(key)) in value:
            _refuse(path, f"has both {key!r} and {stored!r} as keys", "Keys are stored as text, so keep one of them.")
        converted = converted or type(key).__name__
    if converted:
        where = re.sub(r"\[[^]]*\]", "[...]", _shown(path))
        report(
            f"{where} has keys of type {converted}, which come back as text. "
            "Make them text, or annotate the value as in dict[int, str]."
        )


def _inspect_scalar(value: Any, path: list[str]) -> None:
    if isinstance(value, str):
        if _SURROGATE.search(value):
            _refuse(path, "has half of a surrogate pair")
    elif isinstance(value, float):
        if not math.isfinite(value):
            _refuse(path, f"is {value}")
    elif isinstance(value, int):
        if abs(value) > sys.float_info.max:
            _refuse(path, "is a number above 1.8e308", "Pass it as text.")
    elif value is not None:
        _refuse(path, f"is of type {type(value).__name__}", _ANNOTATE)


def _refuse(
    path: list[str], problem: str, fix: str = "Use text, numbers, booleans, None, lists and dicts."
) -> NoReturn:
    raise InvalidArgument(f"{_shown(path)} {problem}, which JSON cannot store. {fix}") from None


def _shown(path: list[str]) -> str:
    shown = path if len(path) <= 12 else [*path[:8], "...", *path[-3:]]
    return printable("".join(shown))
