"""Fills in `bridge.php` for one app. Names and options go in only as PHP's string and number literals."""

import hashlib
import re
from collections.abc import Mapping, Sequence
from importlib.resources import files
from typing import Any, NamedTuple

from ...values.definitions import STEP_TYPES
from ...values.errors import InvalidArgument
from ...values.options import JobOptions
from ..bridge import COLUMNS, TYPE_ADVICE

FILE_NAME = "queuety-python.php"
TABLES = ("jobs", "workflows", "workflow_events", "py_bridge", "py_tasks", "py_workers")

_BASES = {"job": "PythonJob", "step": "PythonStep", "item": "PythonStep", "action": "PythonJob", "hook": "PythonHook"}
_RESERVED = re.compile(
    r"\\.*|(.*\\)?(array|bool|callable|false|float|int|iterable|mixed|never|null|object|parent|self|static|string"
    r"|true|void|_)|queuetybridge\\.*",
    re.DOTALL,
)
_PLAIN = re.compile(r"[\w .:/,@`()-]*", re.ASCII)
_DIGEST = re.compile(r"'digest' => '([0-9a-f]{64})'")


class Exposed(NamedTuple):
    """A Python handler, as PHP is to see it."""

    name: str
    kind: str
    options: JobOptions


def render(handlers: Sequence[Exposed], tables: Mapping[str, str], php_queues: Sequence[str]) -> str:
    """`tables` are the names without the site's prefix, since all sites of a network share the file."""
    exposed = sorted((each for each in handlers if each.kind in _BASES), key=lambda each: each.name)
    _check_names([each.name for each in exposed])
    template = files(__package__).joinpath("bridge.php").read_text(encoding="utf-8")
    settings = {
        "tables": {base: tables[base] for base in TABLES},
        "php_queues": [queue.lower() for queue in php_queues],
        "step_types": [step.type for step in STEP_TYPES],
        "type_advice": TYPE_ADVICE,
    }
    classes = "".join(f"\n        {_class_of(each)}," for each in exposed)
    settings["digest"] = hashlib.sha256(f"{template}{_literal(settings)}{classes}".encode()).hexdigest()
    lines = "".join(f"\n    {_literal(key)} => {_literal(value)}," for key, value in settings.items())
    parts = {"settings": f"{lines}\n", "handlers": f"{classes}\n    "}
    return re.sub(r"/\* (settings|handlers) \*/", lambda slot: parts[slot[1]], template)


def digest_in(text: str) -> str | None:
    """What identifies a bridge's code and handlers. None for a text that is no bridge."""
    return found[1] if (found := _DIGEST.search(text)) else None


def _check_names(names: Sequence[str]) -> None:
    seen: dict[bytes, str] = {}
    for name in names:
        if _RESERVED.fullmatch(name.lower()):
            raise InvalidArgument(f"PHP allows no class named {name!r}. Give that handler another name=.")
        if (other := seen.setdefault(name.encode().lower(), name)) != name:
            raise InvalidArgument(f"To PHP, {other!r} and {name!r} are the same class. Give one another name=.")


def _class_of(handler: Exposed) -> str:
    shown = {key: value for key, value in handler.options.as_dict().items() if key in (*COLUMNS, "delay")}
    name, options = _literal(handler.name), _literal(shown)
    return (
        f"{name} => fn () => new class extends {_BASES[handler.kind]} {{ const NAME = {name}, OPTIONS = {options}; }}"
    )


def _literal(value: Any) -> str:
    if isinstance(value, Mapping):
        return f"[{', '.join(f'{_literal(key)} => {_literal(each)}' for key, each in value.items())}]"
    if isinstance(value, (list, tuple)):
        return f"[{', '.join(map(_literal, value))}]"
    if not isinstance(value, str):
        return str(int(value))
    if _PLAIN.fullmatch(value):
        return f"'{value}'"
    escaped = (chr(byte) if _PLAIN.fullmatch(chr(byte)) else f"\\x{byte:02x}" for byte in value.encode())
    return f'"{"".join(escaped)}"'
