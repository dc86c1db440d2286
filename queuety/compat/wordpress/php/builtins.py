"""The functions of PHP that settings files use, as far as they depend on their arguments alone."""

import base64
import json
import re
from collections.abc import Callable
from typing import Any
from urllib.parse import unquote, unquote_plus

from ....values.limits import BLANKS
from .values import (
    MAX_STRING,
    Array,
    Unsupported,
    compare,
    from_python,
    identical,
    is_numeric,
    to_bool,
    to_int,
    to_string,
    to_text,
)

_URL = re.compile(
    r"(?P<scheme>[A-Za-z][A-Za-z0-9+.-]*+)://(?:(?P<user>[^:/?#]*)(?::(?P<pass>[^/?#]*))?@)?"
    r"(?P<host>\[[^\]/?#@]*+\]|[^:/?#@]++)(?::(?P<port>\d{1,5}))?(?P<path>/[^?#]*+)?"
    r"(?:\?(?P<query>[^#]*+))?(?:#(?P<fragment>.*+))?"
)
_SIMPLE_PATTERN = re.compile(
    r"([/#~])((?:[$^|)]|\((?!\?)|\)\?|"
    r"(?:[^][(){}\\*+?|^$]|\\[dsw\W]|\[\^?+(?:[^][\\]|\\[dsw\W])++\])(?:[*+?]\??)?)*)\1(i?)"
)
"""What PHP and Python read alike. No group repeats, which could take exponential time."""
_URL_PARTS = ("scheme", "host", "port", "user", "pass", "path", "query", "fragment")


def _within_limit(size: int) -> None:
    if size > MAX_STRING:
        raise Unsupported


def _array(value: Any) -> Array:
    if not isinstance(value, dict):
        raise Unsupported
    return value


def _trim(strip: Callable[[str, str], str]) -> Callable[..., str]:
    def trim(string: Any, characters: Any = BLANKS) -> str:
        if ".." in to_string(characters):
            raise Unsupported
        return strip(to_string(string), "".join(set(to_string(characters))))

    return trim


def _lower(string: Any) -> str:
    return to_string(string).encode("latin-1").lower().decode("latin-1")


def _position(index: int) -> int | bool:
    return index if index >= 0 else False


def _substr(string: Any, offset: Any, length: Any = None) -> str:
    rest = to_string(string)[to_int(offset) :]
    return rest if length is None else rest[: to_int(length)]


def _str_replace(search: Any, replacement: Any, subject: Any) -> str:
    subject = to_string(subject)
    needles = list(search.values()) if isinstance(search, dict) else [search]
    _within_limit(len(needles) * len(subject))
    others = iter(replacement.values() if isinstance(replacement, dict) else [replacement] * len(needles))
    for needle in map(to_string, needles):
        other = to_string(next(others, ""))
        if needle:
            _within_limit(len(needles) * (len(subject) + subject.count(needle) * len(other)))
            subject = subject.replace(needle, other)
    return str(subject)


def _explode(separator: Any, string: Any, limit: Any = MAX_STRING) -> Array:
    if to_int(limit) < 1:
        raise Unsupported
    return dict(enumerate(to_string(string).split(to_string(separator), to_int(limit) - 1)))


def _implode(separator: Any, array: Any) -> str:
    _within_limit(len(to_string(separator)) * len(_array(array)))
    return to_string(separator).join(map(to_string, array.values()))


def _sprintf(template: Any, *values: Any) -> str:
    kinds = re.findall(r"%(.?)", to_string(template))
    if not set(kinds) <= {"s", "d"}:
        raise Unsupported
    casts = (to_string if kind == "s" else to_int for kind in kinds)
    return to_string(template) % tuple(cast(value) for cast, value in zip(casts, values, strict=True))


def _dirname(path: Any, levels: Any = 1) -> str:
    result = to_string(path)
    if to_int(levels) not in range(1, 64):
        raise Unsupported
    for _ in range(to_int(levels) if result else 0):
        parent, slash, _ = result.rstrip("/").rpartition("/")
        result = parent.rstrip("/") or ("/" if slash or result.startswith("/") else ".")
    return result


def _parse_url(url: Any, component: Any = -1) -> Any:
    match = _URL.fullmatch(url) if isinstance(url, str) and len(url) <= 2048 else None
    if not match or int(match["port"] or 0) > 65535:
        raise Unsupported
    found = {name: match[name] for name in _URL_PARTS if match[name] is not None}
    array = {name: int(value) if name == "port" else value for name, value in found.items()}
    return array if component == -1 else array.get(_URL_PARTS[to_int(component)])


def _filter_var(value: Any, kind: Any) -> bool:
    if kind != 258:
        raise Unsupported
    return _lower(value).strip(" \t\r\v\n") in ("1", "true", "on", "yes")


def _in_array(needle: Any, array: Any, strict: Any = False) -> bool:
    members = _array(array).values()
    return any(identical(needle, m) if to_bool(strict) else compare(needle, m) == 0 for m in members)


def _array_merge(*arrays: Any) -> Array:
    merged: Array = {}
    position = 0
    for key, value in (item for array in arrays for item in _array(array).items()):
        merged[key if isinstance(key, str) else position] = value
        position += isinstance(key, int)
    return merged


def _pattern(pattern: Any) -> re.Pattern[str]:
    match = _SIMPLE_PATTERN.fullmatch(to_string(pattern))
    if not match or match[1] in re.sub(r"\\.", "", match[2]):
        raise Unsupported
    return re.compile(match[2], re.ASCII | (re.IGNORECASE if match[3] else 0))


def _preg_replace(pattern: Any, replacement: Any, subject: Any) -> str:
    """The replacement may have `$1` and `\\1`."""
    if not re.fullmatch(r"(?:[^\\$]|[\\$][1-9](?![0-9]))*+", to_string(replacement)):
        raise Unsupported
    _within_limit(len(to_string(replacement)) * len(to_string(subject)))
    return _pattern(pattern).sub(to_string(replacement).replace("$", "\\"), to_string(subject))


FUNCTIONS: dict[str, Callable[..., Any]] = {
    "trim": _trim(str.strip),
    "ltrim": _trim(str.lstrip),
    "rtrim": _trim(str.rstrip),
    "strtolower": _lower,
    "strtoupper": lambda string: to_string(string).encode("latin-1").upper().decode("latin-1"),
    "strlen": lambda string: len(to_string(string)),
    "strpos": lambda string, needle: _position(to_string(string).find(to_string(needle))),
    "stripos": lambda string, needle: _position(_lower(string).find(_lower(needle))),
    "str_contains": lambda string, needle: to_string(needle) in to_string(string),
    "str_starts_with": lambda string, start: to_string(string).startswith(to_string(start)),
    "str_ends_with": lambda string, end: to_string(string).endswith(to_string(end)),
    "substr": _substr,
    "str_replace": _str_replace,
    "preg_match": lambda pattern, subject: int(bool(_pattern(pattern).search(to_string(subject)))),
    "preg_replace": _preg_replace,
    "explode": _explode,
    "implode": _implode,
    "sprintf": _sprintf,
    "dirname": _dirname,
    "basename": lambda path: to_string(path).rstrip("/").rpartition("/")[2],
    "parse_url": _parse_url,
    "urldecode": lambda string: unquote_plus(to_string(string), "latin-1"),
    "rawurldecode": lambda string: unquote(to_string(string), "latin-1"),
    "base64_decode": lambda string: base64.b64decode(to_string(string)).decode("latin-1"),
    "json_decode": lambda string, as_array=None: from_python(json.loads(to_text(to_string(string)))),
    "intval": to_int,
    "strval": to_string,
    "boolval": to_bool,
    "filter_var": _filter_var,
    "is_null": lambda value: value is None,
    "is_string": lambda value: isinstance(value, str),
    "is_array": lambda value: isinstance(value, dict),
    "is_numeric": is_numeric,
    "count": lambda array: len(_array(array)),
    "in_array": _in_array,
    "array_keys": lambda array: dict(enumerate(_array(array))),
    "array_merge": _array_merge,
}
