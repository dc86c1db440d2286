"""Leaves rows as a PHP worker would."""

from queuety.values import clock
from tests.support import execute


def claim(url, job_id):
    sql = "UPDATE wp_queuety_jobs SET status = 'processing', attempts = attempts + 1, reserved_at = :now WHERE id = :id"
    execute(url, sql, {"id": job_id, "now": clock.now()})


def set_columns(url, table, row_id, **values):
    assignments = ", ".join(f"{column} = :{column}" for column in values)
    execute(url, f"UPDATE wp_queuety_{table} SET {assignments} WHERE id = :id", values | {"id": row_id})
