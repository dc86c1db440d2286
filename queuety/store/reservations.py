"""The table `py_reservations`. A row is charged or deleted only under the lock of its accounts."""

from collections.abc import Collection, Sequence
from itertools import groupby

from ..values import amounts
from ..values.amounts import Amounts
from ..values.spending import Reservation
from .retention import delete_rows
from .tx import CommitProof, Tx

_COLUMNS = ("id", "job_id", "token", "accounts", "amounts")


def insert(tx: Tx, rows: Sequence[Reservation], expires: float) -> None:
    values = []
    for (keys, held), alike in groupby(rows, lambda row: row[3:]):
        rest = ",".join(keys), amounts.encode(held), "{}", expires
        values += [row[:3] + rest for row in alike]
    tx.insert_many("py_reservations", (*_COLUMNS, "charged", "expires"), values)
    tx.proof = tx.proof or CommitProof("py_reservations", {"id": rows[0].id})


def charges(tx: Tx, ids: Collection[int]) -> dict[int, Amounts]:
    """What each of these calls has reported so far, if its row is still there."""
    rows = tx.all("SELECT id, charged FROM {py_reservations:PRIMARY} WHERE id IN (??)", ids) if ids else ()
    return {row_id: amounts.NOTHING if text == "{}" else amounts.decode(text) for row_id, text in rows}


def of_jobs(tx: Tx, job_ids: Collection[int]) -> list[Reservation]:
    return _select(tx, "job_id IN (??)", job_ids)


def expired(tx: Tx, now: float, limit: int) -> list[Reservation]:
    return _select(tx, "expires < ? ORDER BY expires LIMIT ?", now, limit)


def charge(tx: Tx, row_id: int, total: Amounts) -> None:
    tx.update("py_reservations", [row_id], {"charged": amounts.encode(total)})


def renew(tx: Tx, ids: Collection[int], expires: float) -> None:
    """A row that is locked is being settled, and must not hold up the others."""
    if free := tx.column("SELECT id FROM {py_reservations:PRIMARY} WHERE id IN (??) {skip_locked}", ids):
        tx.update("py_reservations", free, {"expires": expires})


def delete(tx: Tx, ids: Collection[int]) -> None:
    delete_rows(tx, "py_reservations", ids)


def _select(tx: Tx, condition: str, *params: object) -> list[Reservation]:
    rows = tx.all(f"SELECT {', '.join(_COLUMNS)} FROM {{py_reservations}} WHERE {condition}", *params)
    return [
        Reservation(row_id, job_id, token, tuple(keys.split(",")), amounts.decode(held))
        for row_id, job_id, token, keys, held in rows
    ]
