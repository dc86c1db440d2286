"""Links that drop or go silent, statements that fail, and servers that go away."""

import collections
import itertools
import threading
import time

import pytest

from queuety import ConfigurationError, DatabaseUnavailable, current
from tests.faults.conftest import Fleet, jobs, log_events, work_calls, working
from tests.support.databases import rows
from tests.support.servers import Server, free_port
from tests.support.waiting import wait_until


def counting_workflow(app, calls):
    @app.step(name="count")
    def count(state):
        calls[current().workflow_id, current().step_index] += 1
        return {"n": state["n"] + 1}

    @app.item(name="item")
    def item(state, value, index):
        calls[current().workflow_id, value] += 1

    return app.workflow("w").max_cost_units(9).then(count).for_each("items", item).wait_for_signal("go").then(count)


def run_through(app, workflow):
    run_id = workflow.dispatch({"n": 0, "items": ["a", "b"]})
    app.flush()
    app.signal(run_id, "go")
    app.flush()
    return app.workflow_status(run_id)


@pytest.mark.thorough
@pytest.mark.parametrize(
    ("fate", "matching"),
    [("drop", "COMMIT"), ("drop after", "COMMIT"), (1213, "COMMIT"), ("drop", ""), (1213, ""), (1205, ""), (1020, "")],
)
def test_a_fault_at_any_statement_repeats_no_handler_and_applies_nothing_twice(
    proxy, server_url, connect, fate, matching
):
    app, calls = connect(proxy.url), collections.Counter()
    workflow = counting_workflow(app, calls)
    # The three kinds of error take turns at the statements, as they share one path.
    first, step = {1205: (1, 3), 1020: (2, 3)}.get(fate, (0, 1 if matching else 3))
    for runs, skip in enumerate(itertools.count(first, step), start=1):
        proxy.spoil(fate, matching, skip=skip)
        status = run_through(app, workflow)
        assert (status.status, status.state["n"], status.budget["cost_units"]) == ("completed", 2, 4)
        if proxy.spoiled < runs:
            break
    assert runs > 8
    assert list(calls.values()) == [1] * 4 * runs
    assert collections.Counter((job["status"], job["attempts"]) for job in jobs(server_url)) == {
        ("completed", 1): 6 * runs
    }
    expected = {"started": 6 * runs, "completed": 6 * runs, "workflow_started": runs, "workflow_completed": runs}
    assert collections.Counter(log_events(server_url)) == expected
    assert len(rows(server_url, "SELECT id FROM wp_queuety_signals")) == runs


@pytest.mark.parametrize("fate", ["drop", "drop after"])
def test_a_lost_commit_doubles_no_dispatch_no_batch_and_no_visit(proxy, server_url, connect, fate):
    app, calls = connect(proxy.url), collections.Counter()
    job = app.job(name="job")(lambda key: calls.update([key]))
    app.node(name="node")(lambda: calls.update([(current().workflow_id, current().iteration)]))
    flow = {
        "name": "f",
        "settings": {"maxVisitsPerStep": 3},
        "nodes": [{"id": "a", "type": "task", "handler": "node", "next": ["a"]}],
    }
    for runs in itertools.count(1):
        proxy.spoil(fate, "COMMIT", skip=runs - 1)
        job.dispatch(f"single {runs}")
        app.jobs.dispatch_many([job.prepare(f"bulk {runs}.{number}") for number in range(5)])
        run_id = app.flows.start(flow)
        app.flush()
        assert app.workflow_status(run_id).status == "completed"
        if proxy.spoiled < runs:
            break
    assert list(calls.values()) == [1] * 9 * runs
    assert [(each["status"], each["attempts"]) for each in jobs(server_url, "handler = 'job'")] == [
        ("completed", 1)
    ] * 6 * runs
    assert len(rows(server_url, "SELECT 1 FROM wp_queuety_py_flow_visits")) == 3 * runs


def test_a_silent_link_times_out_and_is_replaced(proxy, server_url, connect):
    app = connect(proxy.url, read_timeout=1)
    app.job(name="job")(lambda: None).dispatch()
    proxy.spoil("silence", "SKIP LOCKED")
    assert app.flush() == 1
    assert (proxy.spoiled, jobs(server_url)[0]["status"]) == (1, "completed")


def test_a_handler_outlasts_the_servers_wait_timeout(server, server_url, connect):
    database = server_url.rpartition("/")[2]
    sessions = "SELECT id FROM information_schema.processlist WHERE db = %s"
    server.query("SET GLOBAL wait_timeout = 1")
    try:
        app = connect(server_url, lease_seconds=60)

        @app.job(name="slow")
        def slow():
            before = {row["id"] for row in server.query(sessions, [database])}
            wait_until(lambda: before - {row["id"] for row in server.query(sessions, [database])}, what="a timeout")

        slow.dispatch()
        assert app.flush() == 1
    finally:
        server.query("SET GLOBAL wait_timeout = DEFAULT")
    assert log_events(server_url) == ["started", "completed"]


def test_a_claim_in_progress_holds_up_neither_another_claim_nor_a_dispatch(proxy, server_url, connect):
    slow, other = connect(proxy.url), connect(server_url)
    done, in_claim, go_on = [], threading.Event(), threading.Event()
    for app in (slow, other):
        job = app.job(name="job")(lambda number: done.append(number))
    job.dispatch(1)
    job.dispatch(2)

    def stall(statement):
        if "_py_lease" in statement:
            in_claim.set()
            go_on.wait(30)

    proxy.rule = stall
    claimer = threading.Thread(target=slow.worker().run_once)
    claimer.start()
    try:
        assert in_claim.wait(30)
        job.dispatch(3)
        assert other.flush() == 2
        assert done == [2, 3]
    finally:
        go_on.set()
        claimer.join()
    assert done == [2, 3, 1]


def test_the_next_host_is_tried_when_one_does_not_answer(server_url, connect):
    app = connect(server_url.replace("@", f"@127.0.0.1:{free_port()},"))
    assert app.dispatch("job") == 1


def test_errors_name_the_cause_and_never_the_password(server, server_url, connect):
    for url, kind, words in [
        (server_url.replace(str(server.port), str(free_port())), DatabaseUnavailable, "Cannot reach mysql://queuety@"),
        (server_url.replace("queuety:", "nobody:"), ConfigurationError, "Check the user"),
        (server_url + "_missing", ConfigurationError, "Create the database"),
        (server_url.replace("mysql:", "postgres:"), ConfigurationError, "Use mysql://"),
        (server_url.rpartition("/")[0], ConfigurationError, "lacks a valid host, port or database"),
    ]:
        with pytest.raises(kind, match=words) as raised:
            connect(url).dispatch("job")
        assert server.password not in str(raised.value)


@pytest.mark.parametrize("outage", [0, pytest.param(25, marks=pytest.mark.long)])
@pytest.mark.databases("mariadb", "mysql")
def test_workers_outlive_a_crash_of_the_server_and_record_what_they_hold(
    database_kind, tmp_path, spawn, connect, outage
):
    with Server(database_kind, durable=False) as server:
        fleet = Fleet(server.create_database(), tmp_path, spawn)
        app = connect(fleet.url)
        app.install()
        app.jobs.dispatch_many(
            [{"handler": "work", "payload": {"key": key, "gate": key}} for key in ("held", "running")]
        )
        workers = [fleet.start(QUEUETY_LEASE_SECONDS=15 if outage else 5) for _ in range(2)]
        fleet.wait_for_call("held")
        fleet.wait_for_call("running")
        app.jobs.dispatch_many(work_calls(300))
        server.kill()
        fleet.open("held")
        wait_until(lambda: any("Waiting for the database" in worker.output for worker in workers))
        time.sleep(outage)
        server.start()  # MySQL now has a cold authentication cache too.
        fleet.wait_for_jobs("completed", 301)
        fleet.open("running")
        fleet.wait_for_jobs("completed", 302)
        assert [worker.stop() for worker in workers] == [0, 0]
        assert [len(pids) for pids in fleet.calls().values()] == [1] * 302


def test_a_worker_goes_on_when_all_its_connections_are_cut(server, server_url, connect):
    app = connect(server_url)
    job = app.job(name="job")(lambda: server.disconnect(server_url.rpartition("/")[2]))
    with working(app):
        for number in range(1, 4):
            job.dispatch()
            wait_until(lambda: app.jobs.stats().completed == number)  # noqa: B023
    assert log_events(server_url) == ["started", "completed"] * 3
