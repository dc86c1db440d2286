"""Plain SQL on the soak's tables. It borrows the app's connections, which know a cluster's hosts."""

import contextlib
import sqlite3
import time
from datetime import datetime

from queuety.values.lease import Heartbeat
from tests.soak.handlers import app


def rows(sql, *params):
    return app._hub.runtime.db.read(lambda tx: tx.rows(sql, *params))


def jobs_with_expired_leases():
    held = rows("SELECT id, heartbeat_data FROM {jobs} WHERE status = 'processing'")
    return {row["id"] for row in held if 0 < Heartbeat.read(row["heartbeat_data"]).expires < time.time()}


def unsettled():
    """The ids of whatever has yet to end, by table."""
    conditions = {
        "jobs": "status IN ('pending', 'processing')",
        "workflows": "status NOT IN ('completed', 'failed', 'cancelled')",
        "batches": "finished_at IS NULL",
        "state_machines": "status NOT IN ('completed', 'failed', 'cancelled')",
        "py_tasks": "1 = 1",
    }
    found = {
        table: [row["id"] for row in rows(f"SELECT id FROM {{{table}}} WHERE {where}")]
        for table, where in conditions.items()
    }
    if owed := rows("SELECT batch_id FROM {py_callbacks}"):
        found["py_callbacks"] = [row["batch_id"] for row in owed]
    return {table: ids for table, ids in found.items() if ids}


def dump(path):
    """Copy every table into a SQLite file, since the server is about to go."""
    with contextlib.closing(sqlite3.connect(path)) as copy, copy:
        for table in app._hub.runtime.db.names:
            if found := rows(f"SELECT * FROM {{{table}}}"):
                copy.execute(f"CREATE TABLE {table} ({', '.join(f'`{column}`' for column in found[0])})")
                plain = [[str(each) if isinstance(each, datetime) else each for each in row.values()] for row in found]
                copy.executemany(f"INSERT INTO {table} VALUES ({', '.join('?' * len(found[0]))})", plain)
