"""How keys compare, and keys that are taken once: idempotency keys, and gates that serialise a check with its write."""

import hashlib
import logging
import unicodedata
from collections.abc import Collection, Sequence
from datetime import datetime

from ..values import clock
from .tx import Tx

log = logging.getLogger("queuety")

# Letters that the collation treats otherwise than their decomposition suggests.
_SPECIAL = {"œ": "oe", "й": "й", "ї": "ї", "ў": "ў", "ѓ": "ѓ", "ќ": "ќ"}
_VIRAMA = 9


def enter_gates(tx: Tx, names: Collection[str]) -> None:
    """Exclude other transactions from these names until this one ends.

    A write does it, rather than a lock, so that it also holds between the nodes of a cluster.
    """
    if tx.dialect.is_server and names:
        write_gates(tx, sorted({_digest(fold(name)) for name in names}))


def write_gates(tx: Tx, gates: Sequence[str]) -> None:
    now = clock.now()
    tail = tx.dialect.on_conflict(["gate"], ["turn = turn + 1", "used_at = ?"])
    sql = f"INSERT INTO {{py_gates}} (gate, used_at) VALUES {','.join(['(?, ?)'] * len(gates))} {tail}"
    tx.send(sql, *(value for gate in gates for value in (gate, now)), now)


def workflow_of(tx: Tx, key: str) -> int | None:
    sql = "SELECT workflow_id, dispatch_key FROM {workflow_dispatch_keys} WHERE dispatch_key = ?"
    return holder(tx, "workflow", key, sql)


def holder(tx: Tx, scope: str, key: str, sql: str) -> int | None:
    """The id of the run or machine that has an idempotency key. `sql` selects that id and the stored key."""
    # In an old snapshot only a locking read finds a new key. But for a missing one it locks a gap, on
    # which two callers would deadlock, so it waits until an insert has shown that the key is there.
    for found, stored in tx.all(sql + " {latest}" * tx.met_duplicate, first_spelling(tx, scope, key)):
        if stored != key:
            log.warning(
                "The idempotency key %r counts as %r, which %s #%d has: keys ignore case and accents, and all emoji "
                "are one. If the two are different work, use hex digests as keys.",
                *(key, stored, scope, found),
            )
        return int(found)
    return None


def take(tx: Tx, key: str, workflow_id: int, now: datetime) -> None:
    """Raises `Duplicate` if another transaction was first."""
    remember_spelling(tx, "workflow", key)
    tx.insert("workflow_dispatch_keys", {"dispatch_key": key, "workflow_id": workflow_id, "created_at": now})


def first_spelling(tx: Tx, scope: str, key: str) -> str:
    """The stored key that a server would take `key` for. SQLite's own rule covers only ASCII."""
    if tx.dialect.is_server:
        return key
    return tx.value("SELECT spelling FROM {py_spellings} WHERE folded = ?", _folded(scope, key)) or key


def remember_spelling(tx: Tx, scope: str, key: str) -> None:
    if not tx.dialect.is_server:
        tx.upsert("py_spellings", {"folded": _folded(scope, key), "spelling": key}, keys=["folded"], update=[])


def forget_spelling(tx: Tx, scope: str, key: str) -> None:
    if not tx.dialect.is_server:
        tx.execute("DELETE FROM {py_spellings} WHERE folded = ?", _folded(scope, key))


def exact(tx: Tx, column: str) -> str:
    """A column as an expression that compares character by character. No index serves it."""
    if tx.dialect.is_server:
        return f"CONVERT({column} USING utf8mb4) COLLATE utf8mb4_bin"
    return f"{column} COLLATE BINARY"


def fold(text: str) -> str:
    """Equal for texts that `utf8mb4_unicode_ci` finds equal: it ignores case and accents, and all emoji are one."""
    if text.isascii() and text.isprintable():
        return text.lower().rstrip(" ")
    return "".join(map(_fold_character, text.casefold())).rstrip(" ")


def _fold_character(character: str) -> str:
    if character > "\uffff":
        return "\ufffd"
    if character in _SPECIAL:
        return _SPECIAL[character]
    return "".join(part for part in unicodedata.normalize("NFKD", character).casefold() if not _ignored(part))


def _ignored(character: str) -> bool:
    if unicodedata.category(character) in ("Cc", "Cf"):
        return character not in "\t\n\v\f\r"
    return unicodedata.combining(character) not in (0, _VIRAMA) or "\ufe00" <= character <= "\ufe0f"


def _folded(scope: str, key: str) -> str:
    return _digest(f"{scope} {fold(key)}")


def _digest(text: str) -> str:
    return hashlib.sha256(text.encode()).hexdigest()[:40]
