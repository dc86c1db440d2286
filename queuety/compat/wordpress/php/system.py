"""The functions of PHP that look at constants, the environment and files."""

import os
import re
import stat
from collections.abc import Callable
from contextlib import suppress
from functools import partial
from pathlib import Path
from typing import Any

from ....values.errors import InvalidArgument
from ....values.textfile import read_bytes
from .interpreter import PROCESS_ENV, Interpreter
from .values import (
    MAX_STRING,
    Array,
    Unknown,
    Unsupported,
    from_text,
    may_be_unset,
    to_int,
    to_key,
    to_string,
    to_text,
    unknown_in,
)
from .variables import BUILT_IN_CONSTANTS, FROM_THE_REQUEST, UNSET, member

MAX_CANDIDATES = 50
_INI_LINE = re.compile(r"""([\w.-]++)[ \t]*+=[ \t]*+(?:"([^"\\$]*+)"|'([^']*+)'|([\w./:@+-]*+))\s*+(?:;.*)?""")
_INI_WORDS = dict.fromkeys(("true", "on", "yes"), "1") | dict.fromkeys(("false", "off", "no", "none", "null"), "")


def locate(php: Interpreter, name: Any) -> Path:
    """The file that PHP means. A relative name starts from WordPress's folder, as in a request."""
    if not to_string(name) or "\0" in to_string(name) or "://" in to_string(name):
        raise Unsupported
    base = php.bindings.get(("constant", "ABSPATH"))
    return Path(to_text(base) if isinstance(base, str) else php.frame.source.path.parent, to_text(str(name)))


def candidates(name: Unknown) -> list[str]:
    """The files that a name such as `/etc/site/config-$host.php` can mean."""
    folder, stem = os.path.split(to_text(name.start))
    if not Path(folder).is_absolute() or not stem.strip("."):
        raise Unsupported
    try:
        found = sorted(each for each in Path(folder).iterdir() if each.name.startswith(stem))
    except FileNotFoundError:
        return []
    except (OSError, ValueError):
        raise Unsupported from None
    # With a folder among them, the unknown part could lead anywhere.
    if len(found) > MAX_CANDIDATES or any(has_kind(each, stat.S_ISDIR) for each in found):
        raise Unsupported
    return [from_text(str(each)) for each in found if each.name[len(stem) :].endswith(to_text(name.end))]


def has_kind(path: Path, is_kind: Callable[[int], Any] = bool) -> bool:
    try:
        return bool(is_kind(path.stat().st_mode))
    except (FileNotFoundError, NotADirectoryError):
        return False
    except (OSError, ValueError):
        raise Unsupported from None


def read(path: Path) -> bytes:
    """A regular file's bytes. A device or a pipe could block, or give something else each time."""
    if has_kind(path, lambda mode: not stat.S_ISREG(mode)):
        raise InvalidArgument(f"{path} is not a regular file.")
    return read_bytes(path, what="file", max_bytes=MAX_STRING)


def getenv(php: Interpreter, name: Any = None, local_only: Any = False) -> Any:
    if name is None:
        return php.bindings[PROCESS_ENV]
    value = member(php, php.bindings[PROCESS_ENV], name)
    if value is None:
        php.unset_variables[to_text(to_string(name))] = None
    return False if value is None else value


def _putenv(php: Interpreter, setting: Any) -> bool:
    unknown = unknown_in(setting)
    name, equals, value = (setting.start if isinstance(setting, Unknown) else to_string(setting)).partition("=")
    variables = unknown if unknown and not equals else php.bindings[PROCESS_ENV]
    if isinstance(variables, dict):
        variables = {key: each for key, each in variables.items() if key != name}
        variables |= {name: unknown or value} if equals else {}
    php.bindings[PROCESS_ENV] = variables
    return True


def _define(php: Interpreter, name: Any, value: Any, ignore_case: Any = False) -> Any:
    if isinstance(name, Unknown):
        return php.skip("the define() of an unknown name", variables=False)
    return php.define(to_string(name), value)


def _defined(php: Interpreter, name: Any) -> Any:
    value = _constant(php, name, UNSET)
    if isinstance(name, Unknown) or may_be_unset(value):
        return unknown_in(value)
    if value is UNSET and name.startswith(("PHP_", "MYSQLI_", "E_", "STD")):
        raise Unsupported
    return value is not UNSET


def _constant(php: Interpreter, name: Any, default: Any = None) -> Any:
    if isinstance(name, Unknown):
        return unknown_in(name)
    value = BUILT_IN_CONSTANTS.get(to_string(name)) or php.lookup(("constant", name), UNSET)
    if not isinstance(name, str) or (value is UNSET and default is None):
        raise Unsupported
    return value


def _array_key_exists(php: Interpreter, key: Any, array: Any) -> Any:
    if not isinstance(array, dict) or isinstance(key, Unknown):
        return unknown_in(key, array) or php.unknown("array_key_exists()")
    value = array.get(to_key(key))
    is_server = array is php.bindings[0, "_SERVER"] and isinstance(key, str)
    if may_be_unset(value) or (value is None and is_server and FROM_THE_REQUEST.fullmatch(key)):
        return unknown_in(value) or php.unknown(f"$_SERVER['{key}']")
    return to_key(key) in array


def _file_test(is_kind: Callable[[int], Any], php: Interpreter, name: Any) -> Any:
    if not isinstance(name, Unknown):
        return bool(name) and has_kind(locate(php, name), is_kind)
    with suppress(Unsupported):
        if not candidates(name):
            return False
    return unknown_in(name)


def _file_get_contents(php: Interpreter, name: Any) -> Any:
    try:
        return unknown_in(name) or read(locate(php, name)).decode("latin-1")
    except InvalidArgument as error:
        return php.unknown(f"a file that cannot be read ({str(error).partition('. ')[0].rstrip('.')})")


def _file(php: Interpreter, name: Any, flags: Any = 0) -> Any:
    content = _file_get_contents(php, name)
    if unknown := unknown_in(content, flags):
        return unknown
    lines = re.findall(r"[^\n]*+\n|[^\n]++", content)
    if to_int(flags) & 2:
        lines = [line[:-1].removesuffix("\r") if line[-1] == "\n" else line for line in lines]
    return dict(enumerate(line for line in lines if line or not to_int(flags) & 4))


def _parse_ini_file(php: Interpreter, name: Any, with_sections: Any = False) -> Any:
    """Plain `name = value` lines. PHP's expressions, arrays and escapes make the file unknown."""
    content = _file_get_contents(php, name)
    if unknown := unknown_in(content, with_sections):
        return unknown
    whole: Array = {}
    section = whole
    for line in (line.strip(" \t\r") for line in content.removeprefix("\xef\xbb\xbf").split("\n")):
        if line.startswith("[") and line.endswith("]"):
            if with_sections:
                section = whole[to_key(line[1:-1])] = {}
        elif (match := _INI_LINE.fullmatch(line)) and match[1].lower() not in _INI_WORDS:
            key, double, single, bare = match.groups()
            is_constant = bare in BUILT_IN_CONSTANTS or ("constant", bare) in php.bindings
            value = (double or single or "") if bare is None else _INI_WORDS.get(bare.lower(), bare)
            section[to_key(key)] = php.unknown("a constant in an INI file") if is_constant else value
        elif line and not line.startswith(";") and not (line.startswith("#") and "=" not in line):
            raise Unsupported
    return whole


def _realpath(php: Interpreter, name: Any) -> Any:
    if isinstance(name, Unknown):
        return unknown_in(name)
    path = locate(php, name)
    return has_kind(path) and from_text(os.path.realpath(path))


FUNCTIONS: dict[str, Callable[..., Any]] = {
    "define": _define,
    "defined": _defined,
    "constant": lambda php, name: _constant(php, name),
    "getenv": getenv,
    "putenv": _putenv,
    "array_key_exists": _array_key_exists,
    "file_exists": partial(_file_test, bool),
    # A file that this user cannot read may be readable to the site's user, so it counts.
    "is_readable": partial(_file_test, bool),
    "is_file": partial(_file_test, stat.S_ISREG),
    "is_dir": partial(_file_test, stat.S_ISDIR),
    "file_get_contents": _file_get_contents,
    "file": _file,
    "parse_ini_file": _parse_ini_file,
    "realpath": _realpath,
}
