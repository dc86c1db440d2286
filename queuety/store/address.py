"""Turns a database URL or a SQLAlchemy engine into a dialect that can connect to it."""

import re
from collections.abc import Mapping
from dataclasses import dataclass, field
from functools import partial
from typing import Any
from urllib.parse import parse_qsl, unquote

from sqlalchemy import Engine

from ..values.errors import ConfigurationError
from ..values.settings import Settings
from .dialect import Dialect, RawConnection
from .mysql import MySQL
from .sqlite import SQLite

_URL = re.compile(
    r"(?:(?P<user>[^:/@]*)(?::(?P<password>.*))?@)?(?P<hosts>[^/?@]*)(?:/(?P<database>[^?@]*))?(?:\?(?P<query>[^@]*))?",
    re.DOTALL,
)
_HOST = re.compile(r"(?:\[(?P<v6>[^\]]+)\]|(?P<name>[^:\[\]]*))(?::(?P<port>[0-9]{1,5}))?")
_OPTIONS = (
    "unix_socket",
    "ssl",
    "ssl_ca",
    "ssl_cert",
    "ssl_key",
    "ssl_verify_cert",
    "ssl_verify_identity",
    "charset",
)
_LOCAL = ("localhost", "127.0.0.1", "::1")
_EXAMPLES = "Use mysql://user:password@host:3306/database or sqlite:///path/to/file.db."


@dataclass(frozen=True)
class Address:
    """A parsed URL. Several hosts, separated by commas, are nodes of one cluster."""

    scheme: str
    database: str
    user: str | None = None
    password: str = field(default="", repr=False)
    hosts: tuple[tuple[str, int | None], ...] = ()
    options: Mapping[str, str] = field(default_factory=dict)

    @classmethod
    def parse(cls, url: str) -> "Address":
        # No message quotes the URL, since a mistyped one may have its password anywhere.
        scheme, separator, rest = url.strip().partition("://")
        scheme = scheme.partition("+")[0].lower()
        if not separator or scheme not in ("sqlite", "mysql", "mariadb"):
            raise ConfigurationError(f"The database URL is not a MySQL, MariaDB or SQLite one. {_EXAMPLES}")
        if scheme == "sqlite":
            if rest and not rest.startswith("/"):
                raise ConfigurationError("A SQLite URL has three slashes before its path: sqlite:///queuety.db.")
            return cls(scheme, rest[1:].partition("?")[0])
        parts = _URL.fullmatch(rest)
        hosts = [_HOST.fullmatch(host) for host in parts["hosts"].split(",")] if parts else []
        if not parts or not parts["database"] or not all(hosts):
            raise ConfigurationError(f"The database URL lacks a valid host, port or database. {_EXAMPLES}")
        options = dict(parse_qsl(parts["query"] or ""))
        if options.keys() - _OPTIONS:
            raise ConfigurationError(f"The database URL has an unknown option. Use {', '.join(_OPTIONS)}.")
        return cls(
            "mysql",
            unquote(parts["database"]),
            parts["user"] and unquote(parts["user"]),
            unquote(parts["password"] or "", errors="surrogateescape"),
            tuple((h["v6"] or h["name"] or "localhost", int(h["port"] or 0) or None) for h in hosts if h),
            options,
        )

    def __str__(self) -> str:
        if self.scheme == "sqlite":
            return f"sqlite:///{self.database}"
        hosts = ",".join(
            (f"[{host}]" if ":" in host else host) + (f":{port}" if port else "") for host, port in self.hosts
        )
        return f"mysql://{self.user + '@' if self.user else ''}{hosts}/{self.database}"


def address_of(source: str | Engine) -> Address:
    if isinstance(source, str):
        return Address.parse(source)
    if not isinstance(source, Engine):
        raise ConfigurationError(f"The database must be a URL or a SQLAlchemy Engine. {_EXAMPLES}")
    url = source.url
    if source.name == "sqlite":
        return Address("sqlite", url.database or "")
    if source.driver not in ("pymysql", "mysqldb"):
        raise ConfigurationError(f"Queuety cannot use a {url.drivername} engine. Use mysql+pymysql or sqlite.")
    return Address("mysql", url.database or "", url.username, hosts=((url.host or "localhost", url.port),))


def dialect_for(source: str | Engine, settings: Settings) -> Dialect:
    address = address_of(source)
    if address.scheme == "sqlite":
        if isinstance(source, Engine) and address.database in ("", ":memory:"):
            raise ConfigurationError("An in-memory SQLite engine cannot be shared with workers. Give it a file.")
        return SQLite(address.database)
    if isinstance(source, Engine):
        return MySQL([partial(_detach, source)], str(address), settings)
    return MySQL([partial(_open, address, *host, settings) for host in address.hosts], str(address), settings)


def _detach(engine: Engine) -> RawConnection:
    """Take a connection out of the caller's pool for good, as we change its session settings."""
    pooled = engine.raw_connection()
    connection = pooled.dbapi_connection
    pooled.detach()
    return connection


def _open(address: Address, host: str, port: int | None, settings: Settings) -> RawConnection:
    import pymysql

    return pymysql.connect(
        host=host,
        port=port or 3306,
        unix_socket=address.options.get("unix_socket"),
        user=address.user,
        password=address.password.encode(errors="surrogateescape"),
        database=address.database,
        charset="utf8mb4",
        connect_timeout=5,
        read_timeout=settings.read_timeout,
        write_timeout=settings.read_timeout,
        **_tls(address.options, is_local=host in _LOCAL or "unix_socket" in address.options),
    )


def _tls(options: Mapping[str, str], *, is_local: bool) -> dict[str, Any]:
    """A CA turns on verification of the certificate and the host's name, unless an option says otherwise."""

    def switch(name: str, default: bool) -> bool:
        return options.get(name, str(default)).lower() in ("1", "true", "yes", "on")

    if not switch("ssl", any(name.startswith("ssl_") for name in options)):
        # Left to itself, the driver uses TLS where the server offers it. On this machine that only costs time.
        return {"ssl_disabled": is_local or "ssl" in options}
    import ssl

    try:
        context = ssl.create_default_context(cafile=options.get("ssl_ca"))
        if "ssl_cert" in options:
            context.load_cert_chain(options["ssl_cert"], options.get("ssl_key"))
    except OSError as error:
        raise ConfigurationError(f"Cannot read ssl_ca, ssl_cert or ssl_key: {error}.") from None
    # The certificates that MySQL generates for itself do not pass the strict checks of Python 3.13.
    context.verify_flags &= ~ssl.VERIFY_X509_STRICT
    verify = switch("ssl_verify_cert", "ssl_ca" in options or switch("ssl_verify_identity", False))
    context.check_hostname = verify and switch("ssl_verify_identity", True)
    context.verify_mode = ssl.CERT_REQUIRED if verify else ssl.CERT_NONE
    return {"ssl": context}
