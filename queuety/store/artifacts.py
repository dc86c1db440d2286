"""The `artifacts` table."""

from datetime import datetime

from ..values.rows import Row
from . import keys
from .tx import Tx

_WITHOUT_CONTENT = "id, workflow_id, artifact_key, kind, step_index, metadata, created_at, updated_at"
_REPLACED = ("kind", "content", "metadata", "step_index", "updated_at")


def put(tx: Tx, values: Row, now: datetime) -> None:
    scope = _scope(values["workflow_id"])
    keys.remember_spelling(tx, scope, values["artifact_key"])
    row = {"created_at": now, "updated_at": now} | values
    row["artifact_key"] = keys.first_spelling(tx, scope, values["artifact_key"])
    tx.upsert("artifacts", row, keys=["workflow_id", "artifact_key"], update=_REPLACED)


def get(tx: Tx, workflow_id: int, key: str) -> Row | None:
    sql = "SELECT * FROM {artifacts} WHERE workflow_id = ? AND artifact_key = ?"
    return tx.row(sql, workflow_id, keys.first_spelling(tx, _scope(workflow_id), key))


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
    spelling = keys.first_spelling(tx, _scope(workflow_id), key)
    keys.forget_spelling(tx, _scope(workflow_id), key)
    return tx.execute("DELETE FROM {artifacts} WHERE workflow_id = ? AND artifact_key = ?", workflow_id, spelling) > 0


def _scope(workflow_id: int) -> str:
    return f"artifact {workflow_id}"
