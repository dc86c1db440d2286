"""Connects as a caller's SQLAlchemy engine does. Only programs that pass one import this, and SQLAlchemy with it."""

import math
from contextlib import suppress
from contextvars import ContextVar
from typing import Any

from sqlalchemy import Engine, event

from ..values.settings import Settings
from .dialect import RawConnection
from .mysql_channel import MULTI_STATEMENTS

_our_timeout: ContextVar[int | None] = ContextVar("queuety_timeout", default=None)


def open_like(engine: Engine, settings: Settings) -> RawConnection:
    """A new connection, made as the engine makes its own. The caller's pool and sessions are left alone."""
    if not event.contains(engine, "do_connect", _connect_with_timeout):
        event.listen(engine, "do_connect", _connect_with_timeout)
    token = _our_timeout.set(math.ceil(settings.read_timeout))
    try:
        pooled = engine.pool.recreate().connect()
    finally:
        _our_timeout.reset(token)
    connection: RawConnection = pooled.dbapi_connection
    pooled.detach()
    if engine.driver == "pymysql":
        # An engine with a `creator` passes over our listener, and PyMySQL has no public way to set these later.
        connection._read_timeout = connection._write_timeout = settings.read_timeout
    connection.set_character_set("utf8mb4")
    return connection


def driver_arguments(engine: Engine) -> dict[str, Any]:
    """What the engine gives its driver to connect. Raises `ValueError` if it has a `creator` instead."""
    seen = []

    def note(_dialect: object, _record: object, _args: object, arguments: dict[str, Any]) -> None:
        seen.append(dict(arguments))

    pool = engine.pool.recreate()
    event.listen(engine, "do_connect", note)
    try:
        with suppress(Exception):  # Only the arguments matter, and the worker reports an outage itself.
            pool.connect().close()
    finally:
        event.remove(engine, "do_connect", note)
        pool.dispose()
    if not seen:
        raise ValueError("The engine has a creator of its own.")
    return seen[0]


def _connect_with_timeout(dialect: Any, _record: Any, args: Any, params: Any) -> RawConnection | None:
    """Limits the handshake too. For the caller's own connections it returns None, and the engine goes on."""
    if (seconds := _our_timeout.get()) is None:
        return None
    flags = params.get("client_flag", 0) | MULTI_STATEMENTS
    return dialect.connect(*args, **params | {"read_timeout": seconds, "write_timeout": seconds, "client_flag": flags})
