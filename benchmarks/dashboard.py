"""Times each page of the dashboard on a million jobs and 100,000 runs: `python -m benchmarks.dashboard`.

Runs that the engine has really made are copied in SQL. The dashboard is a process of its own, asked over HTTP.
"""

import argparse
import re
import statistics
import sys
import tempfile
import time
from contextlib import ExitStack
from datetime import UTC, datetime, timedelta

import httpx2
import sqlalchemy

from queuety import Queuety
from tests.support import Process
from tests.support.servers import Server

LIMIT_MS = 300
DAYS = 7

app = Queuety()


@app.step
def write(state):
    return {"text": "A sentence of the draft. " * 30}


@app.item
def look_up(state, item):
    return {"found": item}


@app.node(name="count")
def count():
    return {}


def make_samples(items):
    """The ids of a completed run, one at a gate, one with many items, and a long flow."""
    research = app.workflow("research").version("v1").max_cost_units(40).then(write).wait_for_approval().then(write)
    completed, waiting = research.dispatch(), research.dispatch()
    app.workflows.approve(completed)
    wide = app.workflow("wide").for_each("items", look_up).wait_for_signal("go").dispatch({"items": [*range(items)]})
    nodes = [{"id": f"n{n}", "type": "task", "handler": "count", "next": [f"n{n + 1}"]} for n in range(items // 10)]
    flow = app.flows.start({"nodes": [*nodes, {"id": f"n{len(nodes)}", "type": "stop"}]})
    app.flush()
    return completed, waiting, wide, flow


def copy_in_sql(url, jobs, runs, completed, waiting):
    """One job in ten is pending, and one run in ten at a gate. Each job has two log rows, spread over a week."""
    engine = sqlalchemy.create_engine(url.replace("mysql://", "mysql+pymysql://"))
    start = f"{datetime.now(UTC) - timedelta(days=DAYS):%Y-%m-%d %H:%M:%S}"

    def moment(total):
        seconds = f"n * {DAYS * 86400 / total}"
        if engine.name == "sqlite":
            return f"datetime('{start}', '+' || ({seconds}) || ' seconds')"
        return f"'{start}' + INTERVAL FLOOR({seconds}) SECOND"

    def pick(*names):
        return f"CASE n % {len(names)} {' '.join(f'WHEN {n} THEN {name!r}' for n, name in enumerate(names))} END"

    queue, handler = pick("default", "mail", "search"), pick(*(f"handler_{n}" for n in range(7)))
    statements = [
        "CREATE TABLE thousand (n INTEGER PRIMARY KEY)",
        "INSERT INTO thousand VALUES " + ",".join(f"({n})" for n in range(1000)),
        "CREATE TABLE numbers (n INTEGER PRIMARY KEY)",
        "INSERT INTO numbers SELECT a.n * 1000 + b.n FROM thousand a, thousand b"
        f" WHERE a.n * 1000 + b.n < {max(jobs, runs)} ORDER BY 1",
        "INSERT INTO wp_queuety_jobs (queue, handler, payload, status, attempts, available_at, created_at)"
        f" SELECT {queue}, {handler}, '[]',"
        f" CASE WHEN n >= {jobs * 0.9} THEN 'pending' WHEN n % 100 = 0 THEN 'buried' ELSE 'completed' END,"
        f" 1, {moment(jobs)}, {moment(jobs)} FROM numbers WHERE n < {jobs} ORDER BY n",
        "DELETE FROM wp_queuety_logs",
        "INSERT INTO wp_queuety_logs (job_id, queue, handler, event, created_at)"
        f" SELECT n, {queue}, {handler},"
        " CASE WHEN half = 0 THEN 'started' WHEN n % 100 = 0 THEN 'buried' ELSE 'completed' END,"
        f" {moment(jobs)} FROM numbers, (SELECT 0 AS half UNION SELECT 1) halves WHERE n < {jobs} ORDER BY n, half",
        "INSERT INTO wp_queuety_workflows (name, status, state, current_step, total_steps, started_at)"
        f" SELECT name, status, state, current_step, total_steps, {moment(runs)} FROM numbers, wp_queuety_workflows"
        f" WHERE n < {runs} AND id = CASE WHEN n % 10 = 0 THEN {waiting} ELSE {completed} END ORDER BY n",
        "INSERT INTO wp_queuety_workflow_dispatch_keys (dispatch_key, workflow_id)"
        " SELECT id, id FROM wp_queuety_workflows",
    ]
    with engine.begin() as connection:
        for statement in statements:
            connection.execute(sqlalchemy.text(statement))
    engine.dispose()


def paths(waiting, wide, flow):
    return [
        *("/", "/?period=7d", "/inbox", "/batches", "/schedules", "/machines"),
        *("/workflows", "/workflows?status=completed&before=500", "/workflows?key=500"),
        *("/workflows?name=research", "/workflows?name=absent", "/workflows?version=v1", "/workflows?version=absent"),
        *(f"/workflows/{waiting}", f"/workflows/{wide}", f"/workflows/{flow}"),
        *("/jobs", "/jobs/500", "/jobs?status=buried", "/jobs?status=completed&before=50000", f"/jobs?workflow={wide}"),
        *("/jobs?queue=mail", "/jobs?queue=mail&before=50000", "/jobs?handler=handler_3&queue=absent"),
    ]


def measure(url, asked):
    """Prints the first answer, which finds nothing remembered, and the median. Returns the highest median."""
    app.configure(database=url)
    app.install()
    completed, waiting, wide, flow = make_samples(asked.items)
    app.close()
    copy_in_sql(url, asked.jobs, asked.runs, completed, waiting)
    command = sys.executable, "-m", "queuety_cli", "dashboard", "--port", "0", "--token", "bench"
    medians = []
    with Process(*command, env={"QUEUETY_DATABASE_URL": url}) as dashboard:
        dashboard.wait_for_output("token=")
        base = re.search(r"http://[^/]+", dashboard.output)[0]
        with httpx2.Client(base_url=base, headers={"Authorization": "Bearer bench"}, trust_env=False) as client:
            print(f"{'page':<44}{'first':>9}{'median':>9}")
            for path in paths(waiting, wide, flow):
                times = []
                for _ in range(asked.repeats):
                    began = time.perf_counter()
                    client.get(path, timeout=60).raise_for_status()
                    times.append((time.perf_counter() - began) * 1000)
                medians.append(statistics.median(times))
                print(f"{path:<44}{times[0]:>6.0f} ms{medians[-1]:>6.0f} ms", flush=True)
    return max(medians)


def main():
    parser = argparse.ArgumentParser(description="Time the dashboard's pages on large tables.")
    parser.add_argument("--database", action="append", choices=["sqlite", "mariadb", "mysql"])
    parser.add_argument("--jobs", type=int, default=1_000_000, help="at most a million")
    parser.add_argument("--runs", type=int, default=100_000)
    parser.add_argument("--items", type=int, default=5000, help="in the widest run")
    parser.add_argument("--repeats", type=int, default=9)
    asked, slowest = parser.parse_args(), 0
    for kind in asked.database or ["sqlite", "mariadb"]:
        print(f"\n{kind}: {asked.jobs:,} jobs and {asked.runs:,} runs", flush=True)
        with ExitStack() as stack:
            if kind == "sqlite":
                url = f"sqlite:///{stack.enter_context(tempfile.TemporaryDirectory())}/bench.db"
            else:
                server = Server(kind, durable=False, options=["--innodb-buffer-pool-size=1G"])
                url = stack.enter_context(server).create_database()
            slowest = max(slowest, measure(url, asked))
    print(f"\nThe slowest median is {slowest:.0f} ms, and the limit {LIMIT_MS} ms.")
    return int(slowest > LIMIT_MS)


if __name__ == "__main__":
    sys.exit(main())
