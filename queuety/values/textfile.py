"""Reads the text and JSON files that people write, however their editor or shell saved them."""

import codecs
import json
import math
import os
import re
import select
import stat
from typing import Any

from .errors import InvalidArgument

MAX_DEPTH = 512
MAX_NUMBER_LENGTH = 400
"""Characters in one number. The largest float has 309 digits."""

PIPE_WAIT_SECONDS = 2.0
"""How long a named pipe may have no writer."""

# UTF-32 comes first, because its little-endian mark begins with UTF-16's.
_MARKS = (
    (codecs.BOM_UTF32_LE, "utf-32-le"),
    (codecs.BOM_UTF32_BE, "utf-32-be"),
    (codecs.BOM_UTF16_LE, "utf-16-le"),
    (codecs.BOM_UTF16_BE, "utf-16-be"),
    (codecs.BOM_UTF8, "utf-8"),
)
_TOKEN = re.compile(r'"(?:[^"\\]++|\\.)*+"?|[\[\]{}]|NaN|-?Infinity|-?[0-9][0-9.eE+-]*+', re.DOTALL)
_SURROGATE = re.compile("[\ud800-\udfff]")
_SURROGATE_ESCAPE = re.compile(r"\\u[dD][89a-fA-F]")


def read_text(path: str | os.PathLike[str], *, what: str, max_bytes: int) -> str:
    """The text of a file or pipe, with every line ending as a line feed. `what` names it in errors."""
    return decode_text(read_bytes(path, what=what, max_bytes=max_bytes), f"{what} {path}")


def read_json(path: str | os.PathLike[str], *, what: str, max_bytes: int) -> Any:
    """The value of a JSON file, keeping empty objects and the order of keys."""
    return parse_json(read_text(path, what=what, max_bytes=max_bytes), f"{what} {path}")


def read_bytes(path: str | os.PathLike[str], *, what: str, max_bytes: int) -> bytes:
    """All of a file or pipe, or an error if it holds more than `max_bytes`."""
    try:
        with open(path, "rb", opener=_open_without_waiting) as file:
            is_pipe = os.name == "posix" and stat.S_ISFIFO(os.fstat(file.fileno()).st_mode)
            silent = is_pipe and not select.select([file], [], [], PIPE_WAIT_SECONDS)[0]
            if os.name == "posix":
                os.set_blocking(file.fileno(), True)
            data = file.read(max_bytes + 1)
    except (FileNotFoundError, NotADirectoryError):
        raise InvalidArgument(f"The {what} {path} does not exist. Check the path.") from None
    except IsADirectoryError:
        raise InvalidArgument(f"The {what} {path} is a folder. Give the path of a file.") from None
    except (OSError, ValueError) as error:
        reason = getattr(error, "strerror", None) or error
        raise InvalidArgument(f"The {what} {path} cannot be read: {reason}.") from None
    if silent and not data:
        raise InvalidArgument(f"The {what} {path} is a pipe that nothing writes to.")
    if len(data) > max_bytes:
        raise InvalidArgument(f"The {what} {path} is larger than the limit of {max_bytes:,} bytes.")
    return data


def decode_text(data: bytes, what: str) -> str:
    """Decode UTF-8, UTF-16 or UTF-32, with or without a byte order mark."""
    mark, encoding = next((pair for pair in _MARKS if data.startswith(pair[0])), (b"", _unmarked(data)))
    data = data[len(mark) :]
    try:
        text = data.decode(encoding)
    except UnicodeDecodeError as error:
        line = data[: error.start].decode(encoding, "replace").count("\n") + 1
        raise InvalidArgument(
            f"The {what} is not valid {encoding.upper()} text at line {line}. Save it as UTF-8."
        ) from None
    if "\0" in text:
        raise InvalidArgument(f"The {what} has NUL bytes, so it is not text. Save it as UTF-8.")
    return text.lstrip("\ufeff").replace("\r\n", "\n").replace("\r", "\n")


def parse_json(text: str, what: str) -> Any:
    """The value of strict JSON text. An error gives the line and column."""
    if not text.strip():
        raise InvalidArgument(f"The {what} is empty, but should hold JSON.")
    try:
        _check_limits(text)
        return json.loads(text)
    except json.JSONDecodeError as error:
        raise InvalidArgument(
            f"The {what} is not valid JSON at line {error.lineno}, column {error.colno}: "
            f"{error.msg.removesuffix(' at').removesuffix(' starting')}."
        ) from None
    except RecursionError:
        raise InvalidArgument(f"The {what} is nested too deeply.") from None


def _open_without_waiting(path: str, flags: int) -> int:
    return os.open(path, flags | getattr(os, "O_NONBLOCK", 0))


def _unmarked(data: bytes) -> str:
    """Tell the encoding from where the zero bytes are, since these files are mostly ASCII."""
    head = data[:4096]
    if b"\0" not in head:
        return "utf-8"
    if len(head) % 4 == 0 and not any(head[3::4]) and max(head[2::4]) <= 0x10 and head[2] == 0:
        return "utf-32-le"
    if len(head) % 4 == 0 and not any(head[0::4]) and max(head[1::4]) <= 0x10 and head[1] == 0:
        return "utf-32-be"
    even, odd = head[0::2].count(0), head[1::2].count(0)
    if max(even, odd) * 8 < len(head):
        return "utf-8"
    return "utf-16-be" if even > odd else "utf-16-le"


def _check_limits(text: str) -> None:
    """Refuse what Python's parser would accept, or choke on, but no database can store."""
    depth = 0
    for match in _TOKEN.finditer(text):
        token, problem = match[0], ""
        if token[0] == '"':
            if _SURROGATE_ESCAPE.search(token) and _has_half_a_pair(token):
                problem = "this text has half of a surrogate pair"
        elif token in "[]{}":
            depth += 1 if token in "[{" else -1
            if depth > MAX_DEPTH:
                problem = f"it is nested more than {MAX_DEPTH} levels deep"
        elif token[-1] in "Ny":
            problem = f"{token} is not a JSON number"
        elif len(token) > MAX_NUMBER_LENGTH:
            problem = f"this number has more than {MAX_NUMBER_LENGTH} digits"
        elif _overflows(token):
            problem = "this number is too large"
        if problem:
            raise json.JSONDecodeError(problem, text, match.start())


def _has_half_a_pair(token: str) -> bool:
    try:
        return _SURROGATE.search(json.loads(token)) is not None
    except ValueError:
        return False


def _overflows(token: str) -> bool:
    try:
        return math.isinf(float(token))
    except ValueError:
        return False
