"""The `chunks` table: what a streaming step has produced so far."""

from datetime import datetime

from ..values.rows import Job, Row
from .tx import Tx


def add(tx: Tx, job: Job, index: int, content: str, now: datetime) -> None:
    owner = {"job_id": job.id, "workflow_id": job.workflow_id, "step_index": job.step_index}
    tx.insert("chunks", owner | {"chunk_index": index, "content": content, "created_at": now})


def of_job(tx: Tx, job: Job) -> list[str]:
    # A replay keeps the job ids of another database, so the id alone does not identify a chunk's job.
    sql = "SELECT content FROM {chunks:idx_job} WHERE job_id = ? AND workflow_id = ? ORDER BY chunk_index"
    return tx.column(sql, job.id, job.workflow_id)


def of_run(tx: Tx, workflow_id: int) -> list[Row]:
    return tx.rows("SELECT * FROM {chunks} WHERE workflow_id = ? ORDER BY step_index, chunk_index", workflow_id)


def clear(tx: Tx, job: Job) -> None:
    tx.send("DELETE FROM {chunks} WHERE job_id = ? AND workflow_id = ?", job.id, job.workflow_id)
