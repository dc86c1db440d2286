"""Reads the files and the JSON or YAML that users give."""

import json
import math
import os
import select
import stat
from collections import Counter
from functools import partial
from typing import Any

from .errors import InvalidArgument

PIPE_WAIT_SECONDS = 2.0
"""How long a named pipe may have no writer."""
YAML_SUFFIXES = (".yaml", ".yml")
SUFFIXES = (".json", *YAML_SUFFIXES)


def read_document(path: str | os.PathLike[str], *, what: str, max_bytes: int) -> Any:
    """The value of a YAML file, if its name says so, or else of a JSON file or pipe. `what` names it in errors."""
    data = read_bytes(path, what=what, max_bytes=max_bytes)
    if not str(path).lower().endswith(YAML_SUFFIXES):
        return parse_json(data, f"{what} {path}")
    from . import yaml_text

    return yaml_text.parse(data, f"{what} {path}", max_bytes)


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


def parse_json(source: str | bytes, what: str) -> Any:
    """The value of strict JSON. Refuses what Python's parser accepts but no database can store."""
    try:
        value = json.loads(
            source,
            object_pairs_hook=_object,
            parse_constant=partial(_number, float),
            parse_float=partial(_number, float),
            parse_int=partial(_number, int),
        )
        json.dumps(value, ensure_ascii=False).encode()  # Fails on half of a surrogate pair.
    except json.JSONDecodeError as error:
        reason = error.msg.removesuffix(" at").removesuffix(" starting")
        problem = f"is not valid JSON at line {error.lineno}, column {error.colno}: {reason}"
        if error.doc.startswith(("/", "#", "`", "}", "]"), error.pos):
            problem += ". JSON has no comments, code fences or commas before a closing bracket"
        if not error.doc.strip():
            problem = "is empty, but should hold JSON"
    except UnicodeDecodeError as error:
        line = error.object.count(b"\n", 0, error.start) + 1
        problem = f"is not valid {error.encoding.upper()} text at line {line}. Save it as UTF-8"
    except UnicodeEncodeError:
        problem = "is not valid JSON: it has half of a surrogate pair, or bytes that are not UTF-8"
    except ValueError as error:
        problem = str(error)
    except RecursionError:
        problem = "is nested too deeply"
    else:
        return value
    raise InvalidArgument(f"The {what} {problem}.")


def _object(pairs: list[tuple[str, Any]]) -> dict[str, Any]:
    members = dict(pairs)
    if len(members) < len(pairs):
        [(key, _)] = Counter(key for key, _ in pairs).most_common(1)
        raise ValueError(f"has the key {key[:60]!r} more than once in one object. Keep one of them")
    return members


def _number(kind: type[int] | type[float], text: str) -> float:
    if not math.isfinite(float(text)):
        raise ValueError(f"is not valid JSON: {text[:30]} is {'too large' if text[-1].isdigit() else 'not a number'}")
    return kind(text)


def _open_without_waiting(path: str, flags: int) -> int:
    return os.open(path, flags | getattr(os, "O_NONBLOCK", 0))
