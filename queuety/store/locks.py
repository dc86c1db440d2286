"""The `locks` table, which the middleware of both languages shares."""

from datetime import datetime

from ..values.rows import Row
from . import keys
from .retention import PAGE
from .tx import Tx


def get(tx: Tx, key: str) -> Row | None:
    return tx.row("SELECT owner, expires_at FROM {locks} WHERE lock_key = ?", key)


def lock(tx: Tx, key: str) -> Row | None:
    """Like `get`, and keeps other Python processes from the key until the transaction ends."""
    keys.enter_gates(tx, [f"lock {key}"])
    return tx.row("SELECT owner, expires_at FROM {locks} WHERE lock_key = ? {for_update}", key)


def replace(tx: Tx, key: str, owner: str, now: datetime, expires_at: datetime, *, exists: bool) -> None:
    """Write a row that `lock` has read. Raises `Duplicate` if PHP has inserted it since."""
    if exists:
        sql = "UPDATE {locks} SET owner = ?, acquired_at = ?, expires_at = ? WHERE lock_key = ?"
    else:
        sql = "INSERT INTO {locks} (owner, acquired_at, expires_at, lock_key) VALUES (?, ?, ?, ?)"
    tx.execute(sql, owner, now, expires_at, key)


def renew(tx: Tx, key: str, owner: str, expires_at: datetime) -> None:
    tx.execute("UPDATE {locks} SET expires_at = ? WHERE lock_key = ? AND owner = ?", expires_at, key, owner)


def release(tx: Tx, key: str, owner: str) -> None:
    tx.execute("DELETE FROM {locks} WHERE lock_key = ? AND owner = ?", key, owner)


def lock_row(tx: Tx, key: str) -> None:
    """Only the row, which unlike `lock` writes nothing."""
    tx.all("SELECT 1 FROM {locks} WHERE lock_key = ? {for_update}", key)


def delete(tx: Tx, key: str) -> None:
    tx.execute("DELETE FROM {locks} WHERE lock_key = ?", key)


def expired(tx: Tx, before: datetime) -> list[str]:
    """Leaves out the error counts of `ThrottlesExceptions`: PHP goes on counting from an expired one."""
    sql = "SELECT lock_key FROM {locks} WHERE expires_at < ? AND INSTR(lock_key, 'throttle_exceptions:') <> 1 LIMIT ?"
    return tx.column(sql, before, PAGE)


def delete_expired(tx: Tx, lock_keys: list[str], before: datetime) -> int:
    return tx.execute("DELETE FROM {locks} WHERE lock_key IN (??) AND expires_at < ?", lock_keys, before)
