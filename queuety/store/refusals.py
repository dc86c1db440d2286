"""The table `py_refusals`: the jobs and hooks that a budget has postponed, and the jobs whose run it has failed."""

import json
from collections.abc import Collection, Sequence
from datetime import datetime

from ..values.spending import TASK_IDS, BudgetRefusal, Need
from .retention import PAGE, delete_rows
from .tx import Tx

_POSTPONED = "EXISTS (SELECT 1 FROM {jobs} j WHERE j.id = r.id AND j.status = 'pending' AND j.available_at = until_at)"
_FAILED = "EXISTS (SELECT 1 FROM {workflows} w WHERE w.id = r.workflow_id AND w.status = 'failed')"
_OWED = f"EXISTS (SELECT 1 FROM {{py_tasks}} t WHERE t.id = (r.id & {TASK_IDS - 1}))"
_STANDS = f"CASE WHEN until_at IS NULL THEN {_FAILED} WHEN r.id > {TASK_IDS} THEN {_OWED} ELSE {_POSTPONED} END"
"""Either language may have buried the job or revived the run since."""
_ASKING = f"{{py_refusals}} r WHERE account > 'run' AND {_POSTPONED}"


def put(tx: Tx, refusals: Sequence[BudgetRefusal]) -> None:
    delete_rows(tx, "py_refusals", [each.id for each in refusals])
    rows = [(*each[:4], json.dumps(each.need.to_json()), each.until) for each in refusals]
    tx.insert_many("py_refusals", ("id", "workflow_id", "account", "unit", "need", "until_at"), rows)


def by_accounts(tx: Tx, keys: Collection[str], limit: int) -> list[BudgetRefusal]:
    return _select(tx, "account IN (??)", keys, limit)


def of_runs(tx: Tx, run_ids: Collection[int], limit: int) -> list[BudgetRefusal]:
    return _select(tx, "workflow_id IN (??)", run_ids, limit)


def of_job(tx: Tx, job_id: int) -> BudgetRefusal | None:
    return next(iter(_select(tx, "id IN (??)", [job_id], 1)), None)


def counts(tx: Tx, keys: Collection[str]) -> dict[str, dict[str, int]]:
    """How many jobs each of these accounts has stopped, by the unit that lacked."""
    sql = f"SELECT account, unit, COUNT(*) FROM {{py_refusals}} r WHERE account IN (??) AND {_STANDS} GROUP BY 1, 2"
    found: dict[str, dict[str, int]] = {}
    for key, unit, count in tx.all(sql, keys) if keys else ():
        found.setdefault(key, {})[unit] = count
    return found


def asking(tx: Tx, limit: int) -> list[BudgetRefusal]:
    """One postponed job for each run whose cap has postponed any, the oldest run first."""
    ids = tx.column(f"SELECT MIN(id) FROM {_ASKING} GROUP BY account ORDER BY account LIMIT ?", limit)
    return sorted(_select(tx, "id IN (??)", ids, limit), key=lambda each: each.account) if ids else []


def asking_count(tx: Tx) -> int:
    return int(tx.value(f"SELECT COUNT(DISTINCT account) FROM {_ASKING}"))


def exhausted_runs(tx: Tx, limit: int) -> list[int]:
    """The newest runs whose cap has stopped work, whether or not they have ended."""
    stopping = f"SELECT account FROM {{py_refusals}} r WHERE account > 'run' AND {_STANDS}"
    sql = f"SELECT workflow_id FROM {{py_accounts}} WHERE account IN ({stopping}) ORDER BY account DESC LIMIT ?"
    return tx.column(sql, limit)


def lift(tx: Tx, keys: Collection[str], now: datetime) -> None:
    """Make what these accounts have postponed due. What has failed a run stays until that run is retried."""
    ids = tx.column("SELECT id FROM {py_refusals} WHERE account IN (??) AND until_at IS NOT NULL", keys)
    for start in range(0, len(ids), PAGE):
        sql = "UPDATE {jobs:PRIMARY} SET available_at = ? WHERE id IN (??) AND status = 'pending' AND available_at > ?"
        tx.send(sql, now, ids[start : start + PAGE], now)
        if tasks := [each - TASK_IDS for each in ids[start : start + PAGE] if each > TASK_IDS]:
            tx.send("UPDATE {py_tasks:PRIMARY} SET due = 0 WHERE id IN (??) AND owner IS NULL", tasks)
        delete_rows(tx, "py_refusals", ids[start : start + PAGE])


def forget_runs(tx: Tx, run_ids: Collection[int]) -> None:
    delete_rows(tx, "py_refusals", tx.column("SELECT id FROM {py_refusals} WHERE workflow_id IN (??)", run_ids))


def forget_failures(tx: Tx, run_ids: Collection[int]) -> None:
    sql = "SELECT id FROM {py_refusals} WHERE workflow_id IN (??) AND until_at IS NULL"
    delete_rows(tx, "py_refusals", tx.column(sql, run_ids))


def past(tx: Tx, now: datetime) -> list[int]:
    return tx.column(f"SELECT id FROM {{py_refusals:idx_until}} WHERE until_at <= ? LIMIT {PAGE}", now)


def delete_past(tx: Tx, ids: Collection[int], now: datetime) -> None:
    sql = "SELECT id FROM {py_refusals:PRIMARY} WHERE id IN (??) AND until_at <= ? {skip_locked}"
    delete_rows(tx, "py_refusals", tx.column(sql, ids, now))


def _select(tx: Tx, condition: str, values: Collection[object], limit: int) -> list[BudgetRefusal]:
    rows = tx.rows(f"SELECT * FROM {{py_refusals}} r WHERE {condition} AND {_STANDS} LIMIT ?", values, limit)
    return [
        BudgetRefusal(
            *(row["id"], row["workflow_id"], row["account"], row["unit"]),
            *(Need.from_json(json.loads(row["need"])) or Need({}), row["until_at"]),
        )
        for row in rows
    ]
