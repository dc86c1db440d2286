"""Finds a site's `wp-config.php`, and either knows each setting in it or says which it cannot."""

import os
import re
from collections.abc import Mapping
from dataclasses import dataclass, field
from pathlib import Path
from typing import TYPE_CHECKING, Any
from urllib.parse import quote

from ...values.errors import ConfigurationError, InvalidArgument
from ...values.limits import one_line
from ...values.settings import Settings
from .constants import NEEDED, TLS_CONSTANTS, default_socket, split_host, tls_options, to_settings
from .php.values import Unknown, is_numeric, to_bool, to_number, to_python, to_text, unknown_in

if TYPE_CHECKING:
    from .php.interpreter import Interpreter

_CREDENTIALS = ("DB_NAME", "DB_USER", "DB_PASSWORD", "DB_HOST")
_PREFIX = re.compile(r"[A-Za-z0-9_]*")
_DATABASE_FIX = "Give --database."
_CONSTANT_FIX = (
    "Define it with a plain value at the top of the file, "
    "or leave the file out and give --database, --prefix and an --app with its own Settings."
)


@dataclass(frozen=True, kw_only=True)
class Site:
    """What a site's `wp-config.php` says. Credentials are None only if they were not needed."""

    path: Path
    database: str | None
    user: str | None
    password: str | None = field(repr=False)
    host: str | None
    port: int | None
    socket: str | None
    prefix: str
    """WordPress's table prefix, with the site's number on a multisite."""
    constants: Mapping[str, Any] = field(repr=False)
    """The `QUEUETY_*` constants as PHP evaluates them."""
    settings: Settings
    tls: Mapping[str, str] = field(default_factory=dict)
    unread: tuple[str, ...] = ()
    """Code that could not be followed. A constant that only such code defines is missed."""
    number: int | None = None
    """The site's id in its network. None if it is in none."""
    network_prefix: str = ""
    """The prefix without the site's number."""
    mu_plugins: Path | None = None
    """The folder of must-use plugins, if it can be told."""

    def url(self) -> str:
        """The database's URL, with its password. As in PHP, localhost means the Unix socket."""
        if self.database is None or self.user is None or self.password is None or self.host is None:
            raise ConfigurationError(f"The database settings in {self.path} are not known. {_DATABASE_FIX}")
        socket = (self.socket or default_socket()) if self.host.lower() == "localhost" else None
        options = {**({"unix_socket": socket} if socket else {}), **self.tls}
        query = "&".join(f"{name}={_quote(value, safe='/')}" for name, value in options.items())
        host = f"[{self.host}]" if ":" in self.host else self.host
        address = f"{host}:{self.port}" if self.port else host
        url = f"mysql://{_quote(self.user)}:{_quote(self.password)}@{address}/{_quote(self.database)}"
        return f"{url}?{query}" if query else url


def read_site(
    path: str | os.PathLike[str],
    *,
    site: int | None = None,
    environ: Mapping[str, str] | None = None,
    prefix: str | None = None,
    need_database: bool = True,
) -> Site:
    """Read the file, or the one that WordPress would find from that folder.

    `site` picks a site of a multisite, by default the main one. `prefix` replaces `$table_prefix`.
    """
    from .php.program import evaluate  # The parser is slow to load, and few callers need it.

    if site is not None and (type(site) is not int or site < 1):
        raise InvalidArgument(f"--site must be a site's id, counting from 1, not {site!r}.")
    if prefix is not None and not _PREFIX.fullmatch(prefix):
        raise InvalidArgument(f"--prefix may have only letters, digits and underscores, not {prefix!r}.")
    file, wordpress = _locate(path)
    reading = _Reading(evaluate(file, os.environ if environ is None else environ, wordpress))
    database, user, password, db_host = (reading.credential(name) for name in _CREDENTIALS)
    tls = tls_options(reading.known(TLS_CONSTANTS, _DATABASE_FIX))
    if not need_database:
        reading.problems.clear()
    network_prefix, site_part = reading.table_prefix() if prefix is None else prefix, reading.site_part(site)
    needed = reading.known(NEEDED, _CONSTANT_FIX)
    reading.check(file)
    try:
        host, port, socket = (None, None, None) if db_host is None else split_host(db_host)
    except ConfigurationError:
        if need_database:
            raise
        host, port, socket = None, None, None
    return Site(
        path=file,
        database=database,
        user=user,
        password=password,
        host=host,
        port=port,
        socket=socket,
        prefix=network_prefix + site_part,
        constants=reading.plugin_constants(),
        settings=to_settings(needed),
        tls=tls,
        unread=reading.unread,
        number=int(site_part[:-1]) if site_part else 1 if reading.is_network() else None,
        network_prefix=network_prefix,
        mu_plugins=reading.mu_plugins(wordpress or file.parent),
    )


def _quote(text: str, safe: str = "") -> str:
    return quote(text, safe=safe, errors="surrogateescape")


def _locate(given: str | os.PathLike[str]) -> tuple[Path, Path | None]:
    """The settings file, and WordPress's own folder if it is nearby."""
    try:
        path = Path(given).expanduser().absolute()
        if not path.is_dir():
            file, folder = path.resolve() if path.is_file() else path, path.parent
        else:
            folder = path.resolve()
            places = [folder, folder / "web"]
            if not (folder.parent / "wp-settings.php").exists():  # Else that is another site.
                places.append(folder.parent)
            found = [place / "wp-config.php" for place in places if (place / "wp-config.php").exists()]
            if not found:
                raise ConfigurationError(
                    f"There is no wp-config.php in {folder}, its web folder or the folder above. Give the file's path."
                )
            file = found[0].resolve()
        cores = (folder, file.parent, file.parent / "wp", file.parent / "wordpress")
        return file, next((core for core in cores if (core / "wp-load.php").exists()), None)
    except (OSError, ValueError, RuntimeError) as error:
        reason = getattr(error, "strerror", None) or error
        raise ConfigurationError(f"Cannot look for wp-config.php at {given}: {reason}.") from None


class _Reading:
    """Takes settings from what a file has defined, and gathers those it cannot, to report them all at once."""

    def __init__(self, php: "Interpreter") -> None:
        self._php = php
        self.constants = {name: value for (kind, name), value in php.bindings.items() if kind == "constant"}
        """As PHP values, any of which may be unknown."""
        self.unread = tuple(php.unread)
        self.problems: dict[tuple[str, str], list[str]] = {}

    def credential(self, name: str) -> str | None:
        value = self.constants.get(name)
        if name == "DB_PASSWORD" and name in self.constants and value in (None, False):
            return "0" if type(value) is int else ""
        if value == "" and name in ("DB_NAME", "DB_USER"):
            self._add(name, "empty", _DATABASE_FIX)
            return None
        return self._text(name, value, _DATABASE_FIX)

    def table_prefix(self) -> str:
        prefix = self._text("$table_prefix", self._php.lookup((0, "table_prefix")), "Give --prefix.") or ""
        if not _PREFIX.fullmatch(prefix):
            self._add("$table_prefix", "may have only letters, digits and underscores", "Give --prefix.")
        return prefix

    def is_network(self) -> bool:
        multisite = self.constants.get("MULTISITE")
        return not isinstance(multisite, Unknown) and to_bool(multisite)

    def mu_plugins(self, wordpress: Path) -> Path | None:
        for name, rest in (("WPMU_PLUGIN_DIR", ""), ("WP_CONTENT_DIR", "mu-plugins")):
            if name in self.constants:
                folder = self.constants[name]
                return Path(folder, rest) if isinstance(folder, str) and Path(folder, rest).parent.is_dir() else None
        return wordpress / "wp-content" / "mu-plugins" if (wordpress / "wp-content").is_dir() else None

    def site_part(self, site: int | None) -> str:
        implied = any(name in self.constants for name in ("SUBDOMAIN_INSTALL", "VHOST", "SUNRISE"))
        multisite = self.constants.get("MULTISITE", implied)
        if not isinstance(multisite, Unknown) and not to_bool(multisite):
            if site not in (None, 1) and not self.unread:
                self._add("MULTISITE", f"not on, so there is no site {site}", "Leave --site out.")
            return "" if site in (None, 1) else f"{site}_"
        if site is None:
            main = self.constants.get("BLOG_ID_CURRENT_SITE", 1)
            site = 1
            if is_numeric(main) and type(number := to_number(main)) is int:
                site = max(number, 1)
            else:
                self._text("BLOG_ID_CURRENT_SITE", unknown_in(main), "Give --site.")
            if site != 1 or "MULTISITE" not in self.constants:
                self.known(("MULTISITE", "SUBDOMAIN_INSTALL", "VHOST", "SUNRISE"), "Give --site.")
        # A network that began as WordPress MU has no MULTISITE, and numbers its first site too.
        return "" if site == 1 and "MULTISITE" in self.constants else f"{site}_"

    def known(self, names: tuple[str, ...], fix: str) -> dict[str, Any]:
        """Those of the constants that are defined. Each that is unknown is a problem."""
        defined = {name: self.constants[name] for name in names if name in self.constants}
        for name, value in defined.items():
            if unknown := unknown_in(value):
                self._text(name, unknown, fix)
        return {name: value for name, value in defined.items() if not unknown_in(value)}

    def plugin_constants(self) -> dict[str, Any]:
        return {
            to_text(name): to_python(value)
            for name, value in self.constants.items()
            if name.startswith("QUEUETY_") and not unknown_in(value)
        }

    def check(self, file: Path) -> None:
        lines = [f"{', '.join(names)}: {why}. {fix}" for (why, fix), names in self.problems.items()]
        if lines:
            raise ConfigurationError(one_line(" ".join([f"Cannot tell the site's settings from {file}.", *lines])))

    def _text(self, name: str, value: Any, fix: str) -> str | None:
        if isinstance(value, str) or type(value) is int:
            return to_text(str(value))
        if isinstance(value, Unknown) or (value is None and self.unread):
            cause = value.cause if value else self.unread[0]
            self._add(name, f"unknown without running PHP, because of {cause}", fix)
        elif value in (None, False) and (unset := self._php.unset_variables):
            names = ", ".join(sorted(unset, key=lambda each: "DB" not in each)[:10])
            self._add(name, f"not set; the file reads environment variables that are not set here ({names})", fix)
        else:
            self._add(name, "not set" if value in (None, False) else "not text", fix)
        return None

    def _add(self, name: str, why: str, fix: str) -> None:
        self.problems.setdefault((why, fix), []).append(name)
