"""Declares tables, with the plugin's MySQL types and their SQLite equivalents, and writes them as DDL.

These are plain values, since importing SQLAlchemy would take two fifths of the time that a command needs to start.
"""

from typing import NamedTuple


class Type(NamedTuple):
    server: str
    sqlite: str


def varchar(length: int) -> Type:
    return Type(f"VARCHAR({length})", f"VARCHAR({length}) COLLATE NOCASE")


def enum(*values: str) -> Type:
    return Type(f"ENUM({','.join(map(repr, values))})", "VARCHAR")


ID = Type("BIGINT UNSIGNED", "INTEGER")
BYTE = Type("TINYINT UNSIGNED", "INTEGER")
SIGNED_BYTE = Type("TINYINT", "INTEGER")
FLAG = Type("TINYINT(1)", "INTEGER")
SMALL = Type("SMALLINT UNSIGNED", "INTEGER")
COUNT = Type("INTEGER UNSIGNED", "INTEGER")
DOUBLE = Type("DOUBLE", "DOUBLE")
LONGTEXT = Type("LONGTEXT", "TEXT")
JSON = Type("JSON", "TEXT")
TEXT = Type("TEXT", "TEXT")
TIME = Type("DATETIME", "DATETIME")


class Column(NamedTuple):
    name: str
    type: Type
    clauses: str = ""
    server_clause: str = ""
    is_key: bool = False

    @property
    def server_ddl(self) -> str:
        return " ".join(filter(None, (self.name, self.type.server, self.clauses, self.server_clause)))

    @property
    def sqlite_ddl(self) -> str:
        return f"`{self.name}` {self.type.sqlite} {self.clauses}"


def required(name: str, kind: Type, default: int | str | None = None) -> Column:
    return Column(name, kind, "NOT NULL" if default is None else f"NOT NULL DEFAULT {default!r}")


def optional(name: str, kind: Type) -> Column:
    return Column(name, kind)


def key(name: str, kind: Type) -> Column:
    """A part of a natural primary key."""
    return Column(name, kind, "NOT NULL", is_key=True)


def serial() -> Column:
    return Column("id", ID, "NOT NULL", "AUTO_INCREMENT", is_key=True)


def created(name: str = "created_at") -> Column:
    return Column(name, TIME, "NOT NULL DEFAULT CURRENT_TIMESTAMP")


def updated() -> Column:
    return created("updated_at")._replace(server_clause="ON UPDATE CURRENT_TIMESTAMP")


class Index:
    def __init__(self, name: str, *columns: str, kind: str = "") -> None:
        self.name, self.columns, self.kind = name, ", ".join(columns), kind
        self.server_ddl = f"{kind}KEY {name} ({self.columns})"


def unique(name: str, *columns: str) -> Index:
    return Index(name, *columns, kind="UNIQUE ")


class Table:
    def __init__(self, *parts: Column | Index) -> None:
        self.columns = [part for part in parts if isinstance(part, Column)]
        self.indexes = sorted((part for part in parts if isinstance(part, Index)), key=lambda index: index.name)
        self.key = [column.name for column in self.columns if column.is_key]
        self._key_ddl = f"PRIMARY KEY ({', '.join(self.key)})"

    def server_ddl(self, name: str) -> str:
        """One statement with the indexes inside, so that a table never exists without them."""
        columns, indexes = [each.server_ddl for each in self.columns], [each.server_ddl for each in self.indexes]
        body = ",\n".join(f"    {line}" for line in (*columns, self._key_ddl, *indexes))
        # In the older row formats, which a server may have as its default, our indexes are too long.
        options = "ENGINE=InnoDB DEFAULT CHARSET=utf8mb4 COLLATE=utf8mb4_unicode_ci ROW_FORMAT=DYNAMIC"
        return f"CREATE TABLE IF NOT EXISTS `{name}` (\n{body}\n) {options}"

    def sqlite_ddl(self, name: str) -> list[str]:
        lines = [column.sqlite_ddl for column in self.columns]
        if self.columns[0] == serial():  # Without AUTOINCREMENT, SQLite gives the id of a deleted row to the next one.
            lines[0] += " PRIMARY KEY AUTOINCREMENT"
        else:
            lines.append(self._key_ddl)
        # SQLite's index names are shared by all tables.
        return [f"CREATE TABLE IF NOT EXISTS `{name}` ({', '.join(lines)})"] + [
            f"CREATE {index.kind}INDEX IF NOT EXISTS `{name}_{index.name}` ON `{name}` ({index.columns})"
            for index in self.indexes
        ]
