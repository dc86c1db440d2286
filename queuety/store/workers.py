"""The `py_workers` table."""

from ..values.rows import Row
from .tx import Tx

SILENT_SECONDS = 30
"""A worker that has not reported for this long counts as gone."""


def report(tx: Tx, values: Row) -> None:
    now = tx.server_time()
    tx.upsert("py_workers", values | {"seen": now}, keys=["token"], update=["busy", "processed", "seen"])
    for token in tx.column("SELECT token FROM {py_workers} WHERE seen < ? LIMIT 100", now - 10 * SILENT_SECONDS):
        remove(tx, token)


def remove(tx: Tx, token: str) -> None:
    tx.execute("DELETE FROM {py_workers} WHERE token = ?", token)


def alive(tx: Tx) -> list[Row]:
    return tx.rows("SELECT * FROM {py_workers} WHERE seen >= ? ORDER BY started_at", tx.server_time() - SILENT_SECONDS)
