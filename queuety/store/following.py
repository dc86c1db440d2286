"""What the followers of runs read."""

from collections.abc import Collection
from typing import NamedTuple

from ..values.rows import Row
from . import texts
from .tx import Tx


class FollowedRow(NamedTuple):
    """What followers poll of a run. It changes whenever there may be a new event for them."""

    status: str
    current_step: int
    event_id: int | None
    chunk_id: int | None


def positions(tx: Tx, ids: Collection[int]) -> dict[int, FollowedRow]:
    rows = tx.all(
        "SELECT w.id, w.status, w.current_step,"
        " (SELECT id FROM {workflow_events:idx_timeline} WHERE workflow_id = w.id ORDER BY id DESC LIMIT 1),"
        " (SELECT id FROM {chunks:idx_workflow_step} WHERE workflow_id = w.id AND step_index = w.current_step"
        " ORDER BY id DESC LIMIT 1) FROM {workflows} w WHERE w.id IN (??)",
        ids,
    )
    return {row[0]: FollowedRow(*row[1:]) for row in rows}


def newest_job(tx: Tx, workflow_id: int, step_index: int) -> Row | None:
    sql = (
        "SELECT id, status, heartbeat_data FROM {jobs:idx_workflow} WHERE workflow_id = ? AND step_index = ?"
        " ORDER BY id DESC LIMIT 1"
    )
    return tx.row(sql, workflow_id, step_index)


def chunks_from(tx: Tx, workflow_id: int, job_id: int, first_index: int, limit: int) -> list[Row]:
    sql = (
        "SELECT id, step_index, content FROM {chunks:idx_job} WHERE job_id = ? AND workflow_id = ?"
        " AND chunk_index >= ? ORDER BY chunk_index LIMIT ?"
    )
    return tx.rows(sql, job_id, workflow_id, first_index, limit)


def events_after(tx: Tx, workflow_id: int, event_id: int, kinds: Collection[str], limit: int) -> list[Row]:
    sql = (
        "SELECT id, event, step_index, step_name, step_type, output, chunks FROM {workflow_events:idx_timeline}"
        " WHERE workflow_id = ? AND id > ? AND event IN (??) ORDER BY id LIMIT ?"
    )
    return texts.expand(tx, workflow_id, tx.rows(sql, workflow_id, event_id, kinds, limit))
