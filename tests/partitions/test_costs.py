"""The rows that a worker reads do not grow with the lines that wait."""

import threading

import pytest

from queuety.values import clock
from queuety.worker.claimer import Claimers
from tests.support import execute, rows

pytestmark = pytest.mark.usefixtures("slow_clock")

CALLS = 20


def multiply(url, job_id, count, group="concurrency_group"):
    """Many copies of a job, made by the server."""
    columns = "queue, handler, payload, available_at, concurrency_limit"
    digits = "(" + " UNION ALL ".join(f"SELECT {each} AS n" for each in range(10)) + ")"
    numbers = f"SELECT a.n + 10 * b.n + 100 * c.n + 1000 * d.n AS n FROM {digits} a, {digits} b, {digits} c, {digits} d"
    execute(
        url,
        f"INSERT INTO wp_queuety_jobs ({columns}, concurrency_group) SELECT {columns}, {group}"
        f" FROM wp_queuety_jobs, ({numbers}) numbers WHERE id = {job_id} AND n < {count}",
    )


def rows_read(url):
    """With those that an index's own condition has ruled out."""
    status = {each["Variable_name"]: int(each["Value"]) for each in rows(url, "SHOW GLOBAL STATUS LIKE 'Handler_%'")}
    read = sum(value for name, value in status.items() if name.startswith("Handler_read"))
    return read + status.get("Handler_icp_attempts", 0) - status.get("Handler_icp_match", 0)


def rows_for_calls(app, url, backlog, options, *, group="concurrency_group", each_call=lambda: None):
    """From the third call on, so that starting the worker does not count."""
    execute(url, "DELETE FROM wp_queuety_jobs")
    counts, calls = [], []

    def work():
        calls.append(None)
        each_call()
        if len(calls) in (3, 3 + CALLS):
            counts.append(rows_read(url))
        if len(counts) == 2:
            worker.stop()

    job_id = app.job(name=f"work{backlog}", **options)(work).dispatch()
    # Jobs that came due within the last second start one sweep at the next, which may or may not fall among the calls.
    execute(url, "UPDATE wp_queuety_jobs SET available_at = available_at - INTERVAL 1 MINUTE")
    multiply(url, job_id, backlog, group)
    worker = app.worker(threads=2, batch=1)
    worker.flush()
    return counts[1] - counts[0]


def test_a_limited_job_does_not_read_its_groups_line(app, server_url, monkeypatch):
    looks, sees_work = threading.Semaphore(0), Claimers.sees_work
    monkeypatch.setattr(Claimers, "sees_work", lambda *given: (sees_work(*given), looks.release())[0])

    def let_the_idle_thread_look():
        while looks.acquire(blocking=False):
            pass
        assert looks.acquire(timeout=20)

    options = {"concurrency_group": "api", "concurrency_limit": 1}
    few, many = (
        rows_for_calls(app, server_url, backlog, options, each_call=let_the_idle_thread_look)
        for backlog in (500, 10_000)
    )
    assert many <= 2 * few


def test_a_job_does_not_read_every_partition(app, server_url):
    options, group = {"partition": "all"}, "CONCAT('work[partition=', n, ']')"
    assert rows_for_calls(app, server_url, 10_000, options, group=group) < 10_000 / 2 * CALLS


@pytest.mark.parametrize(
    "options", [{"partition": "big", "rate_limit": (1, 60)}, {"rate_limit": (1, 60)}], ids=["partition", "handler"]
)
def test_other_jobs_do_not_read_a_line_that_waits_for_its_rate(app, server_url, options):
    counts = []

    def free(left):
        counts.append(rows_read(server_url))
        if left:
            clock.advance(62)
            again.dispatch(left - 1)
        else:
            worker.stop()

    again = app.job(name="free")(free)
    multiply(server_url, app.job(name="limited", **options)(lambda: None).dispatch(), 10_000)
    again.dispatch(3)
    worker = app.worker(batch=1)
    with clock.restored():
        worker.flush()
    assert (len(counts), app.jobs.stats().completed > 5) == (4, True)
    assert counts[3] - counts[1] < 10_000


def test_work_without_partitions_or_limits_touches_none_of_this(app, monkeypatch):
    from queuety.store.statements import Statements

    seen, bind = [], Statements.bind
    monkeypatch.setattr(Statements, "bind", lambda self, sql, *rest: seen.append(sql) or bind(self, sql, *rest))
    app.jobs.dispatch_many([app.job(name="job")(lambda: None).prepare()] * 300)
    app.workflow("w").then(app.step(name="step")(lambda state: {})).dispatch({})
    assert app.flush() == 301
    ours = {sql for sql in seen if any(name in sql for name in ("idx_group_status", "py_rates", "py_run_lines"))}
    assert [sql for sql in ours if not sql.startswith("SELECT DISTINCT line")] == []
