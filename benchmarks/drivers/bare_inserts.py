"""The least that a dispatch and a durable call can cost with PyMySQL: statements that are ready but for one number."""

from contextlib import closing

import pymysql
import sqlalchemy
from pymysql.constants import CLIENT

from queuety import Queuety

from .protocol import URL, serve

INSERT = """INSERT INTO wp_queuety_jobs (handler, payload) VALUES ('noop', '{"i":%d}')"""

CALL = """
INSERT INTO wp_queuety_py_journal (workflow_id, position, digest, label, result) SELECT workflow_id, %d, 'a', 'b', '{}'
FROM wp_queuety_jobs WHERE id = 1 AND status = 'processing' AND INSTR(heartbeat_data, 'token') LOCK IN SHARE MODE;
INSERT INTO wp_queuety_workflow_events (workflow_id, job_id, step_index, step_name, step_type, handler, event, output)
VALUES (1, 1, 0, 'add_one', 'call', 'add_one', 'step_completed', '{}');
COMMIT"""
"""A journal entry under the job's lease and its event, in one round trip."""


def install():
    with closing(Queuety(URL)) as app:
        app.install()
    return {"count": 0}


def seed_jobs_single(count):
    for i in range(count):
        cursor.execute(INSERT % i)
        connection.commit()
    return {"count": count}


def run_calls(count):
    cursor.execute(
        "INSERT INTO wp_queuety_jobs (handler, payload, workflow_id, status, heartbeat_data)"
        """ VALUES ('sequence', '{}', 1, 'processing', '"token"')"""
    )
    for position in range(count):
        cursor.execute(CALL % position)
        while cursor.nextset():
            pass
    return {"count": count}


if __name__ == "__main__":
    address = sqlalchemy.make_url(URL).translate_connect_args(username="user")
    connection = pymysql.connect(**address, ssl_disabled=True, client_flag=CLIENT.MULTI_STATEMENTS)
    cursor = connection.cursor()
    serve({"install": install, "seed-jobs-single": seed_jobs_single, "run-calls": run_calls})
