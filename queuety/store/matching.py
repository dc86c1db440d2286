"""Filters as SQL, and the rows that match them."""

from collections.abc import Iterable, Mapping
from typing import Any

from ..values.rows import Row
from .tx import Tx

WILDCARD = "*"
ERROR_HEAD = 200
"""How much of an error a listing reads."""

IN_CANCELLED_BATCH = (
    "(batch_id IS NOT NULL AND EXISTS (SELECT 1 FROM {batches} b WHERE b.id = batch_id AND b.cancelled_at IS NOT NULL))"
)
CAN_RETRY = f"(workflow_id IS NULL AND NOT {IN_CANCELLED_BATCH})"
"""For a buried job. A step is retried through its run."""


def newest(tx: Tx, table: str, equal: Row, before: int | None, limit: int, columns: str = "*") -> list[Row]:
    """The rows with ids below `before` whose columns have these values, newest first."""
    where = "".join(f" AND {column} = ?" for column in equal)
    sql = f"SELECT {columns} FROM {{{table}}} WHERE id < ?{where} ORDER BY id DESC LIMIT ?"
    return tx.rows(sql, before or 2**63 - 1, *equal.values(), limit)


def is_pattern(value: object) -> bool:
    return isinstance(value, str) and WILDCARD in value


def like(column: str, pattern: str) -> dict[str, str]:
    """The test that a column matches a pattern in which `*` is any text, whatever its case."""
    escaped = pattern.replace("!", "!!").replace("%", "!%").replace("_", "!_")
    return {f"{column} LIKE ? ESCAPE '!'": escaped.replace(WILDCARD, "%")}


def contains(column: str, part: str | None) -> dict[str, str]:
    return like(column, f"{WILDCARD}{part}{WILDCARD}") if part else {}


def has_any(column: str, markers: Iterable[str]) -> str:
    """The test that a column has one of these texts. They go into the SQL as they are, so they must be constants."""
    return "(" + " OR ".join(f"INSTR({column}, '{marker}') > 0" for marker in markers) + ")"


def job_tests(filters: Mapping[str, Any]) -> dict[str, Any]:
    """Each condition with its value. `error` is any part of the message. Other keys are columns."""
    tests: dict[str, Any] = {}
    for name, value in filters.items():
        if name == "error":
            tests |= contains("error_message", value)
        else:
            tests |= like(name, value) if is_pattern(value) else {f"{name} = ?": value}
    return tests


def buried_after(tx: Tx, filters: Mapping[str, Any], after: int, limit: int) -> list[int]:
    source, params = _buried(filters)
    return tx.column(f"SELECT id FROM {source} AND id > ? ORDER BY id LIMIT ?", *params, after, limit)


def buried_groups(tx: Tx, filters: Mapping[str, Any], limit: int) -> list[Row]:
    """Counts the newest `limit` by handler, by the start of the error, and by whether they can be retried."""
    source, params = _buried(filters)
    latest = (
        f"SELECT id, handler, SUBSTR(error_message, 1, {ERROR_HEAD}) AS error, {CAN_RETRY} AS can_retry"
        f" FROM {source} ORDER BY id DESC LIMIT ?"
    )
    sql = (
        f"SELECT handler, error, can_retry, COUNT(*) AS jobs, MAX(id) AS last_id FROM ({latest}) AS newest"
        " GROUP BY handler, error, can_retry"
    )
    return tx.rows(sql, *params, limit)


def _buried(filters: Mapping[str, Any]) -> tuple[str, list[Any]]:
    tests = job_tests({**filters, "status": "buried"})
    index = "idx_handler_status" if "handler = ?" in tests else "idx_status"
    return f"{{jobs:{index}}} WHERE {' AND '.join(tests)}", list(tests.values())
