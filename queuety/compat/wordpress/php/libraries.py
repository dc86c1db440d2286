"""The Composer libraries that sites are configured with: Bedrock's Dotenv, Env and Config, and Platform.sh's reader."""

import io
import re
from contextlib import suppress
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

from dotenv.parser import parse_stream

from ....values.errors import InvalidArgument
from .builtins import FUNCTIONS
from .interpreter import PROCESS_ENV, Interpreter
from .system import getenv, has_kind, locate, read
from .values import Unknown, Unsupported, from_text, to_bool, to_int, to_string, truth, unknown_in
from .variables import member

_PENDING = ("process", "Config")
_ARRAYS = ((0, "_SERVER"), (0, "_ENV"))
_VALUE = re.compile(r"""\s*+(?:'([^']*+)'|"((?:[^"\\]|\\.)*+)"|([^\s#'"][^\s#]*+|))\s*+(?:#.*+\s*+)?""", re.DOTALL)
_ESCAPED = dict(zip('nrtvf\\$"', '\n\r\t\v\f\\$"', strict=True))

PLATFORM_CLASS = "platformsh\\configreader\\config"


@dataclass(frozen=True)
class Loader:
    """A Dotenv object, or the repository that one is built from."""

    files: tuple[Path, ...] = ()
    first_only: bool = True
    overwrites: bool = False
    putenv: bool = True


def env(php: Interpreter, name: Any, default: Any = None) -> Any:
    """`env()` turns true, false, null and digits into values, and drops enclosing quotes."""
    value = member(php, php.bindings[0, "_ENV"], name)
    value = getenv(php, name) if value is None else value
    if not isinstance(value, str):
        return default if value is False else value
    if value.lower() in ("true", "false", "null"):
        return {"true": True, "false": False}.get(value.lower())
    if value.isascii() and value.isdigit():
        return to_int(value)
    return value[1:-1] if value and value[0] == value[-1] in "'\"" else value


def call_static(php: Interpreter, name: str, method: str, arguments: list[Any]) -> Any:
    """The result of `Name::method()`, or of `new Name()` when the method is "new"."""
    if name == "roots\\wpconfig\\config":
        return _config(php, method, *arguments)
    if name in ("env", "env\\env"):
        return env(php, *arguments) if method == "get" else None
    if name == "symfony\\component\\dotenv\\dotenv":
        return Loader(putenv=False)
    if name == "dotenv\\repository\\repositorybuilder":
        return Loader(overwrites=True)
    if name not in ("dotenv", "dotenv\\dotenv"):
        if "dotenv" in name:
            return _lose_environment(php, php.unknown("the Dotenv library"))
        return php.unknown("a library's class")
    loader = Loader(
        overwrites=method.endswith("mutable") and not method.endswith("immutable"),
        putenv="unsafe" in method or not method.endswith("mutable"),
    )
    if arguments and isinstance(arguments[0], Loader):
        loader, *arguments = arguments
    try:
        if method == "createarraybacked":
            raise Unsupported
        loader = _with_files(php, loader, *arguments)
    except (Unsupported, TypeError):
        return _lose_environment(php, php.unknown("the Dotenv call"))
    return call_method(php, loader, method, []) if method in ("load", "overload") else loader


def call_method(php: Interpreter, loader: Loader, method: str, arguments: list[Any]) -> Any:
    if method in ("immutable", "useputenv"):
        return replace(loader, overwrites=False) if method == "immutable" else replace(loader, putenv=True)
    if method in ("loadenv", "bootenv", "populate", "allowlist") or (
        method.endswith("load") and not all(isinstance(each, str) for each in arguments)
    ):
        return _lose_environment(php, php.unknown("the Dotenv call"))
    if not method.endswith("load"):
        return loader
    if arguments:
        loader = replace(loader, files=tuple(locate(php, each) for each in arguments), first_only=False)
    try:
        _load(php, replace(loader, overwrites=loader.overwrites or method == "overload"))
    except InvalidArgument as error:
        return _lose_environment(php, Unknown(f"a .env file ({str(error).rstrip('.')})"))
    except Unsupported:
        return _lose_environment(php, php.unknown("a .env file that cannot be read"))
    return Unknown(f"the result of Dotenv {php.place}")


def _config(php: Interpreter, method: str, name: Any = None, value: Any = None) -> Any:
    """Config holds its values back until `apply()`, so here the last definition wins."""
    pending = php.bindings.setdefault(_PENDING, {})
    if isinstance(name, Unknown) or not isinstance(pending, dict):
        return php.skip("the Config call", variables=False)
    if method == "define":
        php.bindings[_PENDING] = pending | {to_string(name): value}
    elif method == "remove":
        php.bindings[_PENDING] = {key: each for key, each in pending.items() if key != name}
    elif method == "apply":
        for key, each in pending.items():
            php.define(key, each)
    return member(php, pending, name) if method == "get" else None


def _with_files(php: Interpreter, loader: Loader, folders: Any, names: Any = None, first: Any = True) -> Any:
    def each(value: Any) -> list[str]:
        return [to_string(item) for item in (value.values() if isinstance(value, dict) else [value])]

    if unknown_in(folders, names, first):
        raise Unsupported
    files = (locate(php, f"{folder}/{name}") for folder in each(folders) for name in each(names or ".env"))
    return replace(loader, files=tuple(files), first_only=to_bool(first))


def _lose_environment(php: Interpreter, unknown: Unknown) -> Unknown:
    php.bindings.update(dict.fromkeys((PROCESS_ENV, *_ARRAYS), unknown))
    return unknown


def _load(php: Interpreter, loader: Loader) -> None:
    targets = (*_ARRAYS, PROCESS_ENV) if loader.putenv else _ARRAYS
    if unknown := next((php.bindings[t] for t in targets if not isinstance(php.bindings[t], dict)), None):
        _lose_environment(php, unknown_in(unknown) or php.unknown("the Dotenv call"))
        return
    existing = {name: value for target in targets for name, value in php.bindings[target].items()}
    visible, loaded = dict(existing), {}
    files = [path for path in loader.files if has_kind(path)]
    for path in files[: 1 if loader.first_only else None]:
        for name, raw in _entries(read(path).decode("utf-8-sig", "replace"), path):
            if loader.overwrites or name not in existing:
                loaded[name] = visible[name] = _expand(php, raw, visible)
    for target in targets:
        php.bindings[target] = php.bindings[target] | loaded


def _entries(content: str, path: Path) -> list[tuple[str, re.Match[str]]]:
    """python-dotenv finds the entries. Their values follow PHP's rules for quotes and `#`, not its own."""
    entries = []
    for binding in parse_stream(io.StringIO(content, newline=None)):
        source = binding.original.string
        if binding.error or binding.value is not None or "\0" in source:
            value = _VALUE.fullmatch(source.partition("=")[2])
            line = binding.original.line + source[: len(source) - len(source.lstrip())].count("\n")
            if "\0" in source or "\ufffd" in f"{binding.key}{binding.value}":
                raise InvalidArgument(f"line {line} of {path} is not UTF-8 text; save the file as UTF-8")
            if binding.key is None or value is None:
                raise InvalidArgument(f"line {line} of {path} is not NAME=value; quote a value with spaces")
            entries.append((from_text(binding.key), value))
    return entries


def _expand(php: Interpreter, raw: re.Match[str], variables: dict[str, Any]) -> Any:
    single, double, bare = raw.groups()
    if single is not None:
        return from_text(single)

    def fill(match: re.Match[str]) -> str:
        if match[1] is None:
            return _ESCAPED.get(match[0][1], match[0])
        value = to_string(variables.get(match[1], match[0]))
        php.count_size(value)
        return value

    pattern = r"\$\{([A-Za-z0-9_.]++)\}" + (r"|\\." if bare is None else "")
    return re.sub(pattern, fill, from_text(bare or double or ""))


@dataclass(frozen=True, repr=False)
class PlatformConfig:
    """The library by which a site on Platform.sh finds its database in the environment."""

    environment: Any

    def call(self, php: Interpreter, method: str, arguments: list[Any]) -> Any:
        name = "PLATFORM_APPLICATION_NAME" if method == "isvalidplatform" else "PLATFORM_RELATIONSHIPS"
        value = member(php, self.environment, name)
        if value is None:
            php.unset_variables[name] = None
        if method == "isvalidplatform":
            return truth(value)
        if method not in ("hasrelationship", "credentials") or len(arguments) != 1 or unknown_in(value):
            raise Unsupported
        with suppress(ValueError):
            relationships = value and FUNCTIONS["json_decode"](FUNCTIONS["base64_decode"](value))
            services = member(php, relationships or None, arguments[0])
            if method == "hasrelationship":
                return truth(services)
            return member(php, services, 0) or php.exit()
        raise Unsupported
