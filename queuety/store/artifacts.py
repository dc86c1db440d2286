"""The `artifacts` table. Keys match exactly, but its index holds only one of two that the collation finds equal."""

from collections.abc import Collection
from datetime import datetime

from ..values.errors import InvalidArgument
from ..values.rows import Row
from . import keys
from .tx import Tx

_WITHOUT_CONTENT = "id, workflow_id, artifact_key, kind, step_index, metadata, created_at, updated_at"
_BY_KEY = "WHERE workflow_id = ? AND artifact_key = ?"
_REPLACED = ("kind", "content", "metadata", "step_index", "updated_at")


def put(tx: Tx, values: Row, now: datetime) -> None:
    workflow_id, key = values["workflow_id"], values["artifact_key"]
    keys.remember_spelling(tx, _scope(workflow_id), key)
    spelling = keys.first_spelling(tx, _scope(workflow_id), key)
    row = {"created_at": now, "updated_at": now} | values | {"artifact_key": spelling}
    tx.upsert("artifacts", row, keys=["workflow_id", "artifact_key"], update=_REPLACED)
    # Checked after the write, whose lock settles a race. The error undoes it.
    if (stored := tx.value(f"SELECT artifact_key FROM {{artifacts}} {_BY_KEY}", workflow_id, spelling)) != key:
        raise InvalidArgument(
            f"Workflow #{workflow_id} has the artifact {stored!r}, which the table cannot tell from {key!r}: "
            "it ignores case and accents, and takes all emoji for one. Use another key, such as a hex digest."
        )


def get(tx: Tx, workflow_id: int, key: str) -> Row | None:
    row = tx.row(f"SELECT * FROM {{artifacts}} {_BY_KEY}", workflow_id, key)
    return row if row and row["artifact_key"] == key else None


def of_run(tx: Tx, workflow_id: int, *, content: bool) -> list[Row]:
    sql = (
        f"SELECT {'*' if content else _WITHOUT_CONTENT} FROM {{artifacts}} WHERE workflow_id = ? ORDER BY artifact_key"
    )
    return tx.rows(sql, workflow_id)


def keys_of(tx: Tx, workflow_ids: list[int]) -> dict[int, list[str]]:
    found: dict[int, list[str]] = {each: [] for each in workflow_ids}
    sql = "SELECT workflow_id, artifact_key FROM {artifacts} WHERE workflow_id IN (??) ORDER BY artifact_key"
    for workflow_id, key in tx.all(sql, workflow_ids):
        found[workflow_id].append(key)
    return found


def delete(tx: Tx, workflow_id: int, key: str) -> bool:
    if tx.value(f"SELECT artifact_key FROM {{artifacts}} {_BY_KEY} {{for_update}}", workflow_id, key) != key:
        return False
    keys.forget_spelling(tx, _scope(workflow_id), key)
    return tx.execute(f"DELETE FROM {{artifacts}} {_BY_KEY}", workflow_id, key) > 0


def forget_spellings(tx: Tx, ids: Collection[int]) -> None:
    """Free the keys of artifacts that are about to be deleted."""
    if not tx.dialect.is_server:
        for workflow_id, key in tx.all("SELECT workflow_id, artifact_key FROM {artifacts} WHERE id IN (??)", ids):
            keys.forget_spelling(tx, _scope(workflow_id), key)


def _scope(workflow_id: int) -> str:
    return f"artifact {workflow_id}"
