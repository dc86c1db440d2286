"""SQLite: one writer at a time, so a transaction that has begun holds every lock that it could ask for."""

import os
import shutil
import sqlite3
import tempfile
import weakref
from collections.abc import Mapping, Sequence
from datetime import datetime
from pathlib import Path
from typing import Any, ClassVar

from ..values.errors import ConfigurationError, DatabaseError, InvalidArgument, QueuetyError
from .dialect import AlreadyDone, Channel, Conflict, Dialect, Duplicate, OnResult, RawConnection, Refused

_OLDEST = (3, 35)
_BAD_VALUES = ("SQLITE_CONSTRAINT", "SQLITE_TOOBIG", "SQLITE_MISMATCH")
_BAD_VALUE_TEXTS = ("malformed JSON", "too many SQL variables", "integer overflow")


class SQLite(Dialect):
    is_server = False
    placeholder = "?"
    fragments: ClassVar[Mapping[str, str]] = {
        "for_update": "",
        "skip_locked": "",
        "for_share": "",
        "lease_stamp": "'|' || attempts || '|' || reserved_at || '|'",
    }
    list_tables = "SELECT name FROM sqlite_master WHERE type = 'table'"
    max_statement_bytes = 1_000_000_000

    def __init__(self, path: str | None) -> None:
        self._cleanup = None
        if not path or path == ":memory:":
            # Workers use several connections, and an in-memory database belongs to one.
            folder = tempfile.mkdtemp(prefix="queuety-")
            self._cleanup = weakref.finalize(self, _remove, folder, os.getpid())
            path = f"{folder}/queuety.db"
        # The form that Django gives a test's database. The connections of one process share it.
        self._is_uri = path.startswith("file:") and "mode=memory" in path
        self.path = Path(path) if self._is_uri else Path(path).absolute()

    def connect(self, *, writer: bool) -> RawConnection:
        if sqlite3.sqlite_version_info < _OLDEST:
            raise ConfigurationError(f"Queuety needs SQLite 3.35 or later, not {sqlite3.sqlite_version}.")
        # A statement with a list of ids is large and never comes again, so few are worth keeping.
        connection = sqlite3.connect(
            self.path, timeout=2, isolation_level=None, check_same_thread=False, cached_statements=8, uri=self._is_uri
        )
        try:
            connection.execute("PRAGMA journal_mode = WAL")
        except BaseException:
            connection.close()
            raise
        return connection

    def begin(self, connection: RawConnection) -> None:
        if not connection.in_transaction:
            connection.execute("BEGIN IMMEDIATE")

    def in_autocommit(self, connection: RawConnection) -> bool:
        # `autocommit=True` overrides the isolation level, and makes `commit()` do nothing.
        is_on = connection.isolation_level is None or getattr(connection, "autocommit", None) is True
        return is_on and not connection.in_transaction

    def channel(self, connection: RawConnection, *, borrowed: bool) -> Channel:
        return _Channel(connection, borrowed=borrowed)

    def translate(self, error: Exception) -> QueuetyError | None:
        if isinstance(error, OverflowError):
            return InvalidArgument("A number is too large for the database.")
        if not isinstance(error, sqlite3.Error):
            return None
        name, text = getattr(error, "sqlite_errorname", ""), str(error)
        if name.startswith(("SQLITE_BUSY", "SQLITE_LOCKED", "SQLITE_PROTOCOL")):
            return Conflict(f"{self.path} stayed locked by another transaction.")
        if name in ("SQLITE_CONSTRAINT_UNIQUE", "SQLITE_CONSTRAINT_PRIMARYKEY"):
            return Duplicate(text)
        if name.startswith(("SQLITE_CANTOPEN", "SQLITE_NOTADB", "SQLITE_READONLY")):
            return ConfigurationError(f"Cannot use {self.path}: {text}. Check the path and its permissions.")
        if text.startswith("no such table"):
            return ConfigurationError(f"SQLite has {text}. Run `queuety install`.")
        if "duplicate column" in text:
            return AlreadyDone(text)
        # An error without a name is the driver's, about a value that it cannot convert.
        is_about_values = not name or name.startswith(_BAD_VALUES) or text.startswith(_BAD_VALUE_TEXTS)
        return (DatabaseError if is_about_values else Refused)(f"SQLite: {text}.")

    def indexed(self, table: str, index: str) -> str:
        return f"`{table}` NOT INDEXED" if index == "PRIMARY" else f"`{table}` INDEXED BY `{table}_{index}`"

    def on_conflict(self, keys: Sequence[str], assignments: Sequence[str]) -> str:
        action = f"UPDATE SET {', '.join(assignments)}" if assignments else "NOTHING"
        return f"ON CONFLICT ({', '.join(keys)}) DO {action}"

    def describe(self) -> str:
        return f"sqlite:///{self.path}"

    def close(self) -> None:
        if self._cleanup:
            self._cleanup()


def _remove(folder: str, owner: int) -> None:
    if os.getpid() == owner:
        shutil.rmtree(folder, ignore_errors=True)


def _with_times_as_text(_cursor: sqlite3.Cursor, row: Any) -> tuple[Any, ...]:
    """A caller's connection may convert values by their column's type, as Django's does."""
    return tuple(str(value) if isinstance(value, datetime) else value for value in row)


class _Channel:
    """There are no round trips to save, so nothing is queued."""

    can_queue = False

    def __init__(self, connection: sqlite3.Connection, *, borrowed: bool) -> None:
        self._connection = connection
        self._cursor = connection.cursor()
        if borrowed:
            self._cursor.row_factory = _with_times_as_text

    def execute(self, sql: str, params: Sequence[Any]) -> Any:
        return self._cursor.execute(sql, [str(value) if isinstance(value, datetime) else value for value in params])

    def send(self, sql: str, params: Sequence[Any], then: OnResult | None) -> None:
        cursor = self.execute(sql, params)
        if then:
            then(cursor)

    def insert(self, table: str, columns: Sequence[str], rows: Sequence[Sequence[Any]]) -> list[int]:
        sql = f"INSERT INTO `{table}` ({', '.join(columns)}) VALUES ({','.join('?' * len(rows[0]))})"
        return [self.execute(sql, row).lastrowid for row in rows]

    def send_rows(
        self, table: str, columns: Sequence[str], rows: Sequence[Sequence[Any]], then: OnResult | None
    ) -> None:
        self.insert(table, columns, rows[:1])
        if then:
            then(self._cursor)
        if rows[1:]:
            self.insert(table, columns, rows[1:])

    def send_ahead(self) -> None:
        pass

    def catch_up(self) -> None:
        pass

    def commit(self) -> None:
        self._connection.commit()
