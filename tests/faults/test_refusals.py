"""Databases that answer, but refuse to write for a while: no job is blamed, and no handler runs again."""

import collections
import contextlib
import itertools
import resource
import threading
import time

import pytest

from queuety import ConfigurationError, DatabaseUnavailable, current
from queuety.api.overview import load
from queuety.store import database
from tests.faults.conftest import jobs, log_events, working
from tests.faults.test_connections import counting_workflow, run_through
from tests.support.databases import execute, rows
from tests.support.servers import Server
from tests.support.waiting import wait_until


def refuse(proxy, code, matching):
    """Refusing COMMIT still lets a new connection set READ COMMITTED."""
    proxy.rule = lambda statement: code if matching in statement.replace("COMMITTED", "") else None


def accept(proxy):
    proxy.rule = lambda statement: None


def health(app, **options):
    try:
        return load.health(app, **options)["status"]
    except DatabaseUnavailable as error:
        return str(error)


@pytest.mark.thorough
@pytest.mark.parametrize(("matching", "step"), [("COMMIT", 1), ("", 5)])
def test_an_error_at_any_statement_repeats_no_handler_and_fails_no_run(proxy, server_url, connect, matching, step):
    app, calls = connect(proxy.url), collections.Counter()
    workflow, codes = counting_workflow(app, calls), itertools.cycle([1114, 1226, 1792, 3032, 3101, 1030, 9999])
    for runs, skip in enumerate(itertools.count(0, step), start=1):
        proxy.spoil(next(codes), matching, skip=skip)
        assert run_through(app, workflow).status == "completed"
        if proxy.spoiled < runs:
            break
    assert runs > 8
    assert list(calls.values()) == [1] * 4 * runs
    assert [(job["status"], job["attempts"]) for job in jobs(server_url)] == [("completed", 1)] * 6 * runs


@pytest.mark.parametrize(("code", "matching"), [(1114, "INSERT"), (3032, "COMMIT"), (1142, "UPDATE")])
def test_a_worker_keeps_its_result_and_says_that_it_waits(proxy, server_url, connect, caplog, code, matching):
    app, calls = connect(proxy.url), []
    app.job(name="job", max_attempts=1)(lambda: (calls.append(1), refuse(proxy, code, matching))).dispatch()
    with working(app):
        wait_until(lambda: "Waiting for the database" in caplog.text)
        assert "made up by the proxy" in caplog.text
        with pytest.raises(DatabaseUnavailable, match="made up by the proxy"):
            load.health(app, worker=True)
        accept(proxy)
        wait_until(lambda: "The database is back" in caplog.text)
    assert (calls, log_events(server_url)) == ([1], ["started", "completed"])


def test_one_refused_result_holds_up_no_other_and_shows_in_health(proxy, server_url, connect, caplog):
    app, calls = connect(proxy.url, lease_seconds=1), collections.Counter()

    @app.step(name="step", max_attempts=1)
    def step(state):
        calls[state["n"]] += 1
        return {"text": "too much" if state["n"] == 5 else ""}

    refuse(proxy, 1114, "too much")
    workflow, monitor = app.workflow("w").then(step), connect(server_url)
    for number in range(10):
        workflow.dispatch({"n": number})
    with working(app):
        wait_until(lambda: "refuses writes of the worker" in health(monitor))
        workflow.dispatch({"n": 10})
        wait_until(lambda: app.jobs.stats().completed == 10)
        assert "The result of job #6 is kept" in caplog.text
        lease = jobs(server_url, "id = 6")[0]["heartbeat_data"]
        wait_until(lambda: jobs(server_url, "id = 6")[0]["heartbeat_data"] != lease, what="a renewal")
        accept(proxy)
        wait_until(lambda: app.jobs.stats().completed == 11 and health(monitor, worker=True) == "ok")
    assert list(calls.values()) == [1] * 11


@pytest.mark.thorough
def test_calls_inside_handlers_and_hooks_wait_without_using_up_the_timeout(proxy, server_url, connect):
    app, calls = connect(proxy.url), []

    def outage(name, table):
        calls.append(name)
        refuse(proxy, 1114, f"INTO `wp_queuety_{table}`")
        threading.Timer(1.4, accept, [proxy]).start()

    @app.step(name="artifact", max_attempts=1, timeout=1)
    def artifact(state):
        outage("artifact", "artifacts")
        current().put_artifact("key", "content")

    @app.step(name="stream", max_attempts=1)
    def stream(state, chunks):
        outage("stream", "chunks")
        yield "piece"

    @app.node(name="node")
    def node():
        outage("node", "jobs")
        app.dispatch("from a node")

    @app.hook(name="undo")
    def undo(state):
        outage("undo", "jobs")
        app.dispatch("from a hook")

    runs = [
        app.workflow("w").then(artifact).then(stream).dispatch(),
        app.flows.start({"name": "f", "nodes": [{"id": "a", "type": "task", "handler": "node", "timeoutMs": 1000}]}),
    ]
    app.flush()
    fails = app.step(name="fails", max_attempts=1)(lambda state: 1 / 0)
    done = app.step(name="done")(lambda state: None)
    app.workflow("w").compensate_on_failure().then(done).compensate_with(undo).then(fails).dispatch()
    app.flush()
    assert [app.workflow_status(each).status for each in runs] == ["completed"] * 2
    assert sorted(calls) == ["artifact", "node", "stream", "undo"]
    assert [job["handler"] for job in jobs(server_url, "status = 'pending'")] == ["from a node", "from a hook"]


def test_a_handler_that_gives_up_waiting_loses_no_attempt(proxy, server_url, connect, monkeypatch):
    monkeypatch.setattr(database, "_HANDLER_PATIENCE", 0)
    app = connect(proxy.url)
    app.job(name="job", max_attempts=1)(lambda: app.dispatch("refused")).dispatch()
    app.node(name="node")(lambda: app.dispatch("refused"))
    run_id = app.flows.start({"name": "f", "nodes": [{"id": "a", "type": "task", "handler": "node"}]})
    refuse(proxy, 1114, "'refused'")
    app.flush()
    assert [(job["status"], job["attempts"]) for job in jobs(server_url)] == [("pending", 0)] * 2
    accept(proxy)
    execute(server_url, "UPDATE wp_queuety_jobs SET available_at = created_at")
    app.flush()
    assert (app.jobs.get(1).status, app.workflow_status(run_id).status) == ("completed", "completed")


def test_no_lease_is_taken_over_because_nobody_could_renew_it(proxy, server_url, connect):
    holder, other = (connect(proxy.url, lease_seconds=1) for _ in range(2))
    started, go_on = threading.Event(), threading.Event()
    holder.job(name="job", max_attempts=1)(lambda: (started.set(), go_on.wait(30))).dispatch()
    with working(holder), working(other):
        assert started.wait(30)
        proxy.rule = lambda statement: 1290 if statement.startswith(("UPDATE", "INSERT")) else None
        time.sleep(1.8)
        accept(proxy)
        time.sleep(0.5)
        go_on.set()
    assert log_events(server_url) == ["started", "completed"]


@pytest.mark.databases("sqlite")
def test_a_full_disk_fails_no_run_on_sqlite(app, fleet):
    run_id = app.workflow("w").then("count").dispatch({"gate": "full", "pad": "x" * 100_000})
    worker = fleet.start()
    fleet.wait_for_call(f"step{run_id}.0")
    resource.prlimit(worker.pid, resource.RLIMIT_FSIZE, (40_000, resource.RLIM_INFINITY))
    fleet.open("full")
    worker.wait_for_output("Waiting for the database: SQLite: disk I/O error")
    resource.prlimit(worker.pid, resource.RLIMIT_FSIZE, (resource.RLIM_INFINITY,) * 2)
    fleet.wait_for_jobs("completed", 1)
    assert (app.workflow_status(run_id).status, len(fleet.calls()[f"step{run_id}.0"])) == ("completed", 1)


@contextlib.contextmanager
def second_host(server, kind):
    """Another server that has the same account."""
    with Server(kind, durable=False) as other:
        other.query("ALTER USER %s@'%%' IDENTIFIED BY %s", [other.user, server.password])
        other.password = server.password
        yield other


def test_a_read_only_host_is_passed_over_and_doctor_names_it(database_kind, server, server_url, connect):
    with second_host(server, database_kind) as replica:
        replica_url = replica.create_database(server_url.rpartition("/")[2])
        connect(replica_url).install()
        both = server_url.replace("@", f"@{replica.host}:{replica.port},")
        replica.query("SET GLOBAL read_only = ON")  # This account could write all the same.
        assert connect(both).dispatch("job") == 1
        assert connect(both).jobs.stats().pending == 1

        twice = connect(replica_url.replace("@", f"@{replica.host}:{replica.port},"))
        assert twice.jobs.stats().pending == 0
        with pytest.raises(DatabaseUnavailable, match="read-only"):
            twice.dispatch("job")

        replica.stop()
        replica.options.append("--innodb-read-only")
        replica.start()
        assert connect(both).dispatch("job") == 2
        errors = [check.message for check in connect(replica_url).doctor.run() if check.result == "error"]
        assert errors == ["The server is read-only: innodb_read_only is on."]
        assert "read only" in health(connect(replica_url)).replace("-", " ")
        assert rows(replica_url, "SELECT id FROM wp_queuety_jobs") == []


def test_a_flush_that_holds_nothing_reports_a_withdrawn_privilege_at_once(proxy, connect):
    app = connect(proxy.url)
    app.job(name="job")(lambda: None).dispatch()
    refuse(proxy, 1142, "UPDATE")
    with pytest.raises(ConfigurationError, match="privileges"):
        app.flush()
