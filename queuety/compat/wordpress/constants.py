"""Turns a site's constants into settings: `DB_HOST` and TLS as mysqli does, and `QUEUETY_*` as the plugin does."""

import re
from collections.abc import Callable, Mapping
from functools import partial
from pathlib import Path
from typing import Any

from ...values.errors import ConfigurationError
from ...values.limits import BLANKS
from ...values.settings import Settings
from .php.values import Unsupported, to_bool, to_int, to_string, to_text

DEFAULT_SOCKETS = (
    "/run/mysqld/mysqld.sock",
    "/var/run/mysqld/mysqld.sock",
    "/var/lib/mysql/mysql.sock",
    "/run/mysql/mysql.sock",
    "/tmp/mysql.sock",
)
"""Where the usual packages of PHP look for the server."""

_TLS_FILES = {"MYSQL_SSL_CA": "ssl_ca", "MYSQL_SSL_CERT": "ssl_cert", "MYSQL_SSL_KEY": "ssl_key"}
TLS_CONSTANTS = ("MYSQL_CLIENT_FLAGS", *_TLS_FILES)
_DONT_VERIFY, _SSL, _VERIFY = 64, 2048, 1 << 30

_IPV6 = re.compile(r"\[?([0-9a-fA-F:.]++)(?:\](?::([0-9]*+))?)?")
_NAME = re.compile(r"([\w.-]*+)(?::([0-9]*+))?")

TABLES = (
    "jobs", "workflows", "logs", "schedules", "queue_states", "webhooks", "signals",
    "workflow_dependencies", "workflow_dispatch_keys", "locks", "batches", "chunks", "workflow_events",
    "artifacts", "state_machines", "state_machine_events",
)  # fmt: skip


def split_host(db_host: str) -> tuple[str, int | None, str | None]:
    """The host, port and socket in a DB_HOST. An empty host is localhost."""
    db_host = db_host.strip()
    address, colon, path = (":" + db_host if db_host.startswith("/") else db_host).partition(":/")
    match = (_IPV6 if address.count(":") > 1 else _NAME).fullmatch(address)
    digits = (match[2] or "") if match else ""
    if not match or path.startswith("/") or len(digits) > 5 or int(digits or 0) > 65535:
        raise ConfigurationError(
            "DB_HOST is not host, host:port, [IPv6]:port or host:/socket. Correct it, or give --database."
        )
    return match[1] or "localhost", int(digits or 0) or None, "/" + path if colon else None


def default_socket() -> str | None:
    for path in DEFAULT_SOCKETS:
        try:
            if Path(path).is_socket():
                return path
        except OSError:
            continue
    return None


def tls_options(constants: Mapping[str, Any]) -> dict[str, str]:
    """As with mysqli, the certificate is checked only given an authority, or the flag that asks for it."""
    digits = str(constants.get("MYSQL_CLIENT_FLAGS"))
    flags = int(digits) if re.fullmatch(r"[0-9]{1,18}", digits) else 0
    files = {
        option: to_text(constants[name])
        for name, option in _TLS_FILES.items()
        if constants.get(name) and isinstance(constants[name], str)
    }
    if not files and not flags & (_SSL | _VERIFY):
        return {}
    verify = ("ssl_ca" in files or flags & _VERIFY) and not flags & _DONT_VERIFY
    return {"ssl": "true", **files, "ssl_verify_cert": "true" if verify else "false"}


def _is_scalar(value: Any) -> bool:
    return isinstance(value, str | int | float)


def _text(value: Any) -> str:
    return to_text(to_string(value)) if _is_scalar(value) else ""


def _integer(value: Any, at_least: int | None = None) -> int | None:
    if not _is_scalar(value):
        return None
    return to_int(value) if at_least is None else max(at_least, to_int(value))


def _table_prefix(value: Any) -> str:
    prefix = _text(value).strip(BLANKS)
    return prefix and prefix.rstrip("_") + "_"


def _budgets(value: Any) -> dict[str, int]:
    items = value.items() if isinstance(value, dict) else ()
    budgets = ((_text(name).strip(BLANKS), _integer(units) or 0) for name, units in items)
    return {name: units for name, units in budgets if name and units >= 1}


_CASTS: dict[str, Callable[[Any], Any]] = {
    "table_prefix": _table_prefix,
    "retention_days": _integer,
    "max_execution_time": _integer,
    "stale_timeout": _integer,
    "retry_backoff": lambda value: value if value in ("linear", "fixed") else None,
    "debug": to_bool,
    "worker_max_jobs": partial(_integer, at_least=1),
    "worker_pool_scale_interval": partial(_integer, at_least=1),
    "worker_pool_idle_grace": partial(_integer, at_least=0),
    "resource_admission": to_bool,
    "resource_profile_window_minutes": partial(_integer, at_least=1),
    "resource_profile_ttl": partial(_integer, at_least=1),
    "resource_memory_headroom_mb": partial(_integer, at_least=0),
    "resource_system_memory_awareness": to_bool,
    "resource_system_memory_headroom_mb": partial(_integer, at_least=0),
    "resource_queue_cost_budgets": _budgets,
    "resource_group_cost_budgets": _budgets,
}
"""By setting, whose constant is the same name in capitals. None keeps the default.

`worker_max_memory` is left out: a limit chosen for PHP is often less than a Python process needs to start.
"""

_OVERRIDES = {f"QUEUETY_TABLE_{table.upper()}": table for table in TABLES}
NEEDED = (*(f"QUEUETY_{setting.upper()}" for setting in _CASTS), *_OVERRIDES)
"""The constants that a Python worker acts on."""


def to_settings(constants: Mapping[str, Any]) -> Settings:
    values: dict[str, Any] = {}
    table_names = {}
    for name in filter(constants.__contains__, NEEDED):
        setting = name.removeprefix("QUEUETY_").lower()
        try:
            if name in _OVERRIDES:
                table_names[_OVERRIDES[name]] = _text(constants[name])
            elif (value := _CASTS[setting](constants[name])) is not None:
                values[setting] = value
        except Unsupported:
            raise ConfigurationError(f"{name} is out of range. Define it as a smaller number.") from None
    return Settings(default_queue="python", table_names=table_names, **values)
