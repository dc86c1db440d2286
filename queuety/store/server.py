"""Queries about the server, its tables, and the work that waits in them."""

import json
from collections.abc import Callable
from datetime import datetime, timedelta

from ..values import clock
from ..values.rows import Row, WorkflowRow
from . import install
from .keys import exact
from .tx import Tx
from .workflows import ACTIVE

_VARIABLES = (
    *("version", "time_zone", "system_time_zone", "max_allowed_packet", "innodb_flush_log_at_trx_commit"),
    *("log_bin", "binlog_format", "read_only", "innodb_read_only"),
)
_ZONE_MINUTES = "TIMESTAMPDIFF(MINUTE, ?, CONVERT_TZ(?, '+00:00', @@global.time_zone))"
_RUN_COLUMNS = ", ".join(WorkflowRow._fields)
_CLOCK_SKEW = timedelta(minutes=5)


def variables(tx: Tx) -> dict[str, str]:
    """The server's own settings, which a PHP connection gets unchanged."""
    if not tx.dialect.is_server:
        return {"version": tx.value("SELECT sqlite_version()")}
    return dict(tx.all("SHOW GLOBAL VARIABLES WHERE Variable_name IN (??)", _VARIABLES))


def tls_cipher(tx: Tx) -> str:
    """Empty if this connection is not encrypted."""
    return str(tx.all("SHOW SESSION STATUS LIKE 'Ssl_cipher'")[0][1])


def is_utc(tx: Tx, year: int) -> bool:
    """Whether the server's zone agrees with UTC in winter and in summer."""
    return not any(_zone_offsets(tx, datetime(year, 1, 15), datetime(year, 7, 15)))


def utc_converter(tx: Tx) -> Callable[[datetime], datetime]:
    """Converts a past time that Python wrote in UTC, or the plugin in the server's zone. The row does not say which.

    It takes the latest reading that is not in the future, so that nothing looks older than it is.
    """
    now = clock.now()
    # The earlier offset covers a time written just before the clocks changed.
    offsets = {timedelta(0), *_zone_offsets(tx, now, now - timedelta(hours=2))}

    def to_utc(stored: datetime) -> datetime:
        readings = [stored - offset for offset in offsets]
        return max((each for each in readings if each <= now + _CLOCK_SKEW), default=min(readings))

    return to_utc


def _zone_offsets(tx: Tx, first: datetime, second: datetime) -> list[timedelta]:
    if not tx.dialect.is_server:
        return []
    (row,) = tx.all(f"SELECT {_ZONE_MINUTES}, {_ZONE_MINUTES}", first, first, second, second)
    return [timedelta(minutes=minutes or 0) for minutes in row]


def table_names(tx: Tx) -> set[str]:
    """The names of all tables in the database, in lower case."""
    return set(map(str.lower, tx.column(tx.dialect.list_tables)))


def has_table(tx: Tx, name: str) -> bool:
    return name.lower() in table_names(tx)


def has_signs_of_php(tx: Tx, prefix: str) -> bool:
    """WordPress's tables, a table that the plugin made, the bridge's rows, or a recent job for a PHP class."""
    sql = (
        # We name a row format when we make a table, and the plugin does not.
        f"SELECT EXISTS (SELECT 1 FROM information_schema.tables {install.IN_TABLES}"
        " AND (table_name <> ? OR INSTR(LOWER(create_options), 'row_format') = 0))"
        " OR EXISTS (SELECT 1 FROM {py_bridge})"
        " OR EXISTS (SELECT 1 FROM (SELECT handler FROM {jobs} ORDER BY id DESC LIMIT 200) j WHERE INSTR(handler, ?))"
    )
    return bool(tx.value(sql, [f"{prefix}options", tx.names["jobs"]], tx.names["jobs"], "\\"))


def without_transactions(tx: Tx) -> list[str]:
    """The tables that are not InnoDB."""
    sql = f"SELECT table_name FROM information_schema.tables {install.IN_TABLES} AND engine <> 'InnoDB' ORDER BY 1"
    return tx.column(sql, list(tx.names.values())) if tx.dialect.is_server else []


def pending_groups(tx: Tx, limit: int) -> list[Row]:
    """How many jobs wait for each queue and handler, and when the first of them is due."""
    sql = (
        "SELECT queue, MIN(handler) AS handler, COUNT(*) AS jobs, MIN(available_at) AS available_at FROM {jobs}"
        f" WHERE status = 'pending' GROUP BY queue, {exact(tx, '{jobs}.handler')} ORDER BY 1, 2 LIMIT ?"
    )
    return tx.rows(sql, limit)


def newest_active_runs(tx: Tx, limit: int) -> list[WorkflowRow]:
    sql = f"SELECT {_RUN_COLUMNS} FROM {{workflows}} WHERE {ACTIVE} ORDER BY id DESC LIMIT ?"
    return [WorkflowRow(*row) for row in tx.all(sql, limit)]


def active_runs_after(tx: Tx, run_id: int, limit: int) -> list[WorkflowRow]:
    sql = f"SELECT {_RUN_COLUMNS} FROM {{workflows:PRIMARY}} WHERE id > ? AND {ACTIVE} ORDER BY id LIMIT ?"
    return [WorkflowRow(*row) for row in tx.all(sql, run_id, limit)]


def owed_hooks(tx: Tx, limit: int) -> list[tuple[list[str], int, int | None]]:
    """For each set of hooks that tasks are waiting for: their names, how many tasks, and one task's subject."""
    sql = (
        "SELECT needs, COUNT(*), MIN(subject) FROM {py_tasks} WHERE needs <> '[]' AND (owner IS NULL OR due <= ?)"
        " GROUP BY needs ORDER BY needs LIMIT ?"
    )
    return [(json.loads(needs), tasks, subject) for needs, tasks, subject in tx.all(sql, tx.server_time(), limit)]
