"""Reading and writing a test database behind the library's back, alike on every engine."""

import functools
import shutil
from contextlib import contextmanager
from datetime import datetime

import sqlalchemy
from sqlalchemy.pool import NullPool


def rows(url, sql, params=None):
    """The rows of a query as dicts. Parameters are named, as in `WHERE id = :id`.

    Times come back as text such as `2030-01-31 12:00:00` on every engine, and JSON as its stored text.
    """
    with connect(url) as connection:
        result = connection.execute(sqlalchemy.text(sql), _plain(params or {}))
        return [_plain(row) for row in result.mappings()]


def execute(url, sql, params=None):
    """Run and commit one statement, and return the number of rows that it matched."""
    with connect(url) as connection:
        return connection.execute(sqlalchemy.text(sql), _plain(params or {})).rowcount


@contextmanager
def connect(url):
    """A SQLAlchemy connection of its own, in a transaction that commits on exit."""
    with engine(url).begin() as connection:
        yield connection


@functools.lru_cache(maxsize=8)
def engine(url):
    """A plain SQLAlchemy engine that keeps no connection open, as a user's own code might have."""
    parsed = sqlalchemy.make_url(url)
    if parsed.get_backend_name() == "sqlite":
        return sqlalchemy.create_engine(parsed, poolclass=NullPool, connect_args={"timeout": 30})
    # Setting up TLS costs more than most queries.
    return sqlalchemy.create_engine(
        parsed.set(drivername="mysql+pymysql"), poolclass=NullPool, connect_args={"ssl_disabled": True}
    )


def _plain(values):
    return {key: str(value) if isinstance(value, datetime) else value for key, value in values.items()}


class InstalledFile:
    """Hands out copies of one installed SQLite database."""

    def __init__(self, path, install):
        self._path = path
        install(f"sqlite:///{path}")
        assert not path.with_name(f"{path.name}-wal").exists(), "A copy would lack what is still in the log."

    def copy_to(self, path):
        return f"sqlite:///{shutil.copyfile(self._path, path)}"


class InstalledDatabase:
    """One installed database on a server, put back between tests far faster than it could be installed."""

    _SCHEMA_CHANGES = ("alter_table", "create_index", "create_trigger", "drop_index", "drop_table")

    def __init__(self, server, install, name="queuety_test"):
        self._server = server
        self._install = install
        self._name = name
        self._as_installed = None

    def reset(self):
        """Empty the tables, restart their ids at 1, and return the URL."""
        self._server.start()
        self._server.disconnect(self._name)
        with self._server.connect() as connection, connection.cursor() as cursor:
            if self._server.kind == "mysql":
                cursor.execute("SET information_schema_stats_expiry = 0")
            next_ids = self._next_ids(cursor)
            if self._fingerprint(cursor, next_ids) == self._as_installed:
                self._empty(cursor, next_ids)
            else:
                self._install(self._server.create_database(self._name))
                self._as_installed = self._fingerprint(cursor, self._next_ids(cursor))
        return self._server.url(self._name)

    def _next_ids(self, cursor):
        cursor.execute(
            "SELECT table_name AS name, auto_increment AS next_id FROM information_schema.tables"
            " WHERE table_schema = %s",
            [self._name],
        )
        return {f"`{self._name}`.`{row['name']}`": row["next_id"] or 1 for row in cursor}

    def _fingerprint(self, cursor, tables):
        """A value that changes when a test may have tampered with the schema or with its version."""
        counters = [f"Com_{statement}" for statement in self._SCHEMA_CHANGES]
        cursor.execute("SHOW GLOBAL STATUS WHERE variable_name IN %s", [counters])
        fingerprint = [sorted(tables), cursor.fetchall()]
        for table in filter(_holds_the_version, tables):
            cursor.execute(f"SELECT * FROM {table}")
            fingerprint.append(cursor.fetchall())
        return fingerprint

    def _empty(self, cursor, next_ids):
        tables = [table for table in next_ids if not _holds_the_version(table)]
        cursor.execute(" UNION ALL ".join(f"(SELECT '{name}' AS name FROM {name} LIMIT 1)" for name in tables))
        with_rows = {row["name"] for row in cursor}
        for table in tables:
            if table in with_rows or next_ids[table] > 1:
                cursor.execute(f"TRUNCATE TABLE {table}")


def _holds_the_version(table):
    return table.endswith("py_schema`")
