"""How much of each limit is in use, by the jobs of both languages."""

from collections.abc import Collection, Sequence
from datetime import datetime
from typing import Any, NamedTuple

from .machines import RUNS_ACTION
from .tx import Tx

_LARGE_RATE = 2000
_PROFILE_ROWS = 400


class Rate(NamedTuple):
    running: int
    completed: int
    """Counted no further than the limit."""
    oldest_at: datetime | None
    newest_id: int | None


def of_groups(tx: Tx, groups: Collection[str]) -> Sequence[tuple[Any, ...]]:
    """Each group that has running jobs, with their number and their cost."""
    return tx.all(
        "SELECT concurrency_group, COUNT(*), SUM(cost_units) FROM {jobs:idx_group_status}"
        " WHERE concurrency_group IN (??) AND status = 'processing' GROUP BY concurrency_group",
        groups,
    )


def cost_of_queue(tx: Tx, queue: str) -> int:
    sql = "SELECT SUM(cost_units) FROM {jobs:idx_queue_claim} WHERE queue = ? AND status = 'processing'"
    return int(tx.value(sql, queue) or 0)


def rate(tx: Tx, handler: str, action: str | None, since: datetime, expired_id: int, most: int) -> Rate:
    """Of the rows in the very second `since`, only those after `expired_id` count.

    It is one statement, so that a job which completes meanwhile is counted exactly once.
    """
    # No index has both the handler and the time. So read either the handler's last rows, or the window's.
    completed, recent = "handler = ? AND event = 'completed'", "created_at >= ? ORDER BY created_at DESC, id DESC"
    running = "handler = ? AND status = 'processing'"
    params: tuple[Any, ...]
    if action:  # The log has all actions under one handler, so the machines' event rows are counted.
        running += f" AND {RUNS_ACTION}"
        newest = f"{{state_machine_events:idx_created}} WHERE handler = ? AND event = 'action_completed' AND {recent}"
        params = (action, action, since)
    elif most > _LARGE_RATE:
        newest, params = f"{{logs:idx_created}} WHERE {completed} AND {recent}", (handler, since)
    else:
        newest, params = f"{{logs:idx_handler}} WHERE {completed} ORDER BY id DESC", (handler,)
    (row,) = tx.rows(
        f"SELECT (SELECT COUNT(*) FROM {{jobs:idx_handler_status}} WHERE {running}) AS running,"
        " COUNT(*) AS completed, MIN(created_at) AS oldest_at, MAX(id) AS newest_id"
        f" FROM (SELECT id, created_at FROM {newest} LIMIT ?) newest"
        " WHERE created_at > ? OR (created_at = ? AND id > ?)",
        *(handler, *params, most, since, since, expired_id),
    )
    return Rate(**row)


def peak_memory_kb(tx: Tx, handler: str, since: datetime) -> int:
    """The most that a process has used, by the handler's latest log rows."""
    sql = (
        "SELECT MAX(memory_peak_kb) FROM (SELECT memory_peak_kb, created_at FROM {logs:idx_handler}"
        f" WHERE handler = ? ORDER BY id DESC LIMIT {_PROFILE_ROWS}) newest WHERE created_at >= ?"
    )
    return int(tx.value(sql, handler, since) or 0)
