"""The `py_workers` table, and the rows of `py_gates` that tell whether writes succeed."""

from ..values.rows import Row
from .keys import write_gates
from .tx import Tx

SILENT_SECONDS = 30
"""A worker that has not reported for this long counts as gone."""

_REFUSED = "refused:"


def report(tx: Tx, values: Row) -> None:
    now = tx.server_time()
    tx.upsert("py_workers", values | {"seen": now}, keys=["token"], update=["busy", "processed", "seen"])
    for token in tx.column("SELECT token FROM {py_workers} WHERE seen < ? LIMIT 100", now - 10 * SILENT_SECONDS):
        remove(tx, token)


def remove(tx: Tx, token: str) -> None:
    tx.execute("DELETE FROM {py_workers} WHERE token = ?", token)


def probe(tx: Tx) -> None:
    write_gates(tx, ["probe"])


def mark_refused(tx: Tx, token: str, is_refused: bool) -> None:
    """Note whether the database refuses some of this worker's writes."""
    if is_refused:
        write_gates(tx, [_REFUSED + token])
    else:
        tx.execute("DELETE FROM {py_gates} WHERE gate = ?", _REFUSED + token)


def refused(tx: Tx) -> list[Row]:
    """The live workers that are marked so."""
    marks = tx.column("SELECT gate FROM {py_gates} WHERE gate BETWEEN ? AND ?", _REFUSED, _REFUSED + "z")
    return [row for row in alive(tx) if _REFUSED + row["token"] in marks] if marks else []


def alive(tx: Tx) -> list[Row]:
    return tx.rows("SELECT * FROM {py_workers} WHERE seen >= ? ORDER BY started_at", tx.server_time() - SILENT_SECONDS)
