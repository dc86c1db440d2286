"""Shorthands for declaring tables, with the plugin's MySQL types and their SQLite stand-ins."""

from typing import Any

from sqlalchemy import Column, DateTime, Index, Integer, MetaData, String, Table, Text, text
from sqlalchemy.dialects import mysql
from sqlalchemy.types import TypeEngine


def _either(sqlite: TypeEngine[Any], server: TypeEngine[Any]) -> TypeEngine[Any]:
    return sqlite.with_variant(server, "mysql")


def varchar(length: int) -> TypeEngine[Any]:
    return _either(String(length, collation="NOCASE"), String(length))


def enum(*values: str) -> TypeEngine[Any]:
    return _either(String(), mysql.ENUM(*values))


ID = _either(Integer(), mysql.BIGINT(unsigned=True))
BYTE = _either(Integer(), mysql.TINYINT(unsigned=True))
SIGNED_BYTE = _either(Integer(), mysql.TINYINT())
FLAG = _either(Integer(), mysql.TINYINT(1))
SMALL = _either(Integer(), mysql.SMALLINT(unsigned=True))
COUNT = _either(Integer(), mysql.INTEGER(unsigned=True))
LONGTEXT = _either(Text(), mysql.LONGTEXT())
JSON = _either(Text(), mysql.JSON())
TEXT = Text()
TIME = DateTime()

NOW = text("CURRENT_TIMESTAMP")


def required(name: str, kind: TypeEngine[Any], default: Any = None) -> Column[Any]:
    return Column(name, kind, nullable=False, server_default=text(str(default)) if type(default) is int else default)


def optional(name: str, kind: TypeEngine[Any]) -> Column[Any]:
    return Column(name, kind, nullable=True)


def key(name: str, kind: TypeEngine[Any]) -> Column[Any]:
    """A part of a natural primary key."""
    return Column(name, kind, primary_key=True, autoincrement=False)


def serial() -> Column[Any]:
    return Column("id", ID, primary_key=True, autoincrement=True)


def created(name: str = "created_at") -> Column[Any]:
    return required(name, TIME, NOW)


def updated() -> Column[Any]:
    """Set by a MySQL server on each update."""
    return Column("updated_at", TIME, nullable=False, server_default=NOW, info={"on_update": True})


def unique(name: str, *columns: str) -> Index:
    return Index(name, *columns, unique=True)


def table(metadata: MetaData, name: str, *parts: Column[Any] | Index) -> Table:
    # Without AUTOINCREMENT, SQLite gives the id of a deleted row to the next one.
    has_serial = any(isinstance(part, Column) and part.autoincrement is True for part in parts)
    return Table(name, metadata, *parts, sqlite_autoincrement=has_serial)
