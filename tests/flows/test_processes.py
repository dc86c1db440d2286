"""Runs under real worker processes that die, and that get duplicate jobs."""

import json
import random
import sys
from collections import Counter

import pytest

from tests.flows.documents import HERE, flow, node, task
from tests.support import execute, rows, wait_until

DUPLICATE = (
    "INSERT INTO wp_queuety_jobs (queue, handler, payload, workflow_id, step_index, available_at)"
    " VALUES ('default', '__queuety_flow', '[]', :id, 0, '2020-01-01 00:00:00')"
)


@pytest.fixture
def ledger(tmp_path):
    (path := tmp_path / "ledger").touch()
    return path


@pytest.fixture
def worker(spawn, database_url, ledger):
    environment = {"QUEUETY_DATABASE_URL": database_url, "LEDGER": str(ledger), "QUEUETY_LEASE_SECONDS": 1}
    return lambda **more: spawn(sys.executable, str(HERE / "ledger_app.py"), env=environment | more)


def delivering(rounds, **params):
    work = task("work", "note", params={"name": "work", **params}, next=["send"])
    send = node("send", "delivery", handler="Elsewhere", params={"n": "{{iteration}}"}, costUnits=2, next=["work"])
    return flow(work, send, settings={"maxVisitsPerStep": rounds})


def check_once(app, url, run_id, rounds):
    run = app.flows.inspect(run_id)
    assert (run.outcome, run.cost_units) == ("success", 2 * rounds)
    assert [(each.node, each.iteration) for each in run.visits] == [
        (name, n) for n in range(rounds) for name in ("work", "send")
    ]
    sent = rows(url, "SELECT payload FROM wp_queuety_jobs WHERE handler = 'Elsewhere' ORDER BY id")
    assert [json.loads(job["payload"])["n"] for job in sent] == list(range(rounds))


def begun(ledger):
    return [line.split()[1] for line in ledger.read_text().splitlines() if line.startswith("begin")]


def test_after_kill_9_a_run_goes_on_from_the_node_in_hand(app, database_url, ledger, worker):
    run_id = app.flows.start(delivering(5, die_at=[2]))
    assert worker().wait() == -9
    assert len(app.flows.inspect(run_id).visits) == 4
    worker()
    wait_until(lambda: app.flows.inspect(run_id).outcome)
    check_once(app, database_url, run_id, 5)
    assert begun(ledger) == [f"work#{n}" for n in (0, 1, 2, 2, 3, 4)]


@pytest.mark.thorough
def test_kills_at_any_moment_double_no_visit_and_no_delivery(app, database_url, ledger, worker):
    run_id, chance, kills = app.flows.start(delivering(200, seconds=0.002)), random.Random(4), 2
    for _ in range(kills):
        process, goal = worker(), len(begun(ledger)) + chance.randint(5, 30)
        wait_until(lambda: len(begun(ledger)) >= goal)  # noqa: B023
        process.kill()
    worker()
    wait_until(lambda: app.flows.inspect(run_id).outcome)
    check_once(app, database_url, run_id, 200)
    assert sum(Counter(begun(ledger)).values()) <= 200 + kills


def test_duplicate_jobs_never_run_two_nodes_at_once(app, database_url, ledger, worker):
    run_id = app.flows.start(delivering(30, seconds=0.04))
    for _ in range(3):
        execute(database_url, DUPLICATE, {"id": run_id})
    for _ in range(2):
        worker(THREADS=3, QUEUETY_LEASE_SECONDS=15)

    def add_another():
        execute(database_url, DUPLICATE, {"id": run_id})
        return app.flows.inspect(run_id).outcome

    wait_until(add_another)
    check_once(app, database_url, run_id, 30)
    assert ledger.read_text().splitlines() == [f"{end} work#{n}" for n in range(30) for end in ("begin", "end")]


def test_duplicate_jobs_neither_shorten_a_sleep_nor_pile_up(app, database_url):
    run_id = app.flows.start(flow(node("call", "subflow", flow=flow(node("nap", "sleep", params={"seconds": 60})))))
    app.flush()
    for each in (run_id, run_id, run_id + 1, run_id + 1):
        execute(database_url, DUPLICATE, {"id": each})
    app.flush()
    assert [(run.outcome, run.visit_count) for run in app.flows.list()] == [(None, 0), (None, 0)]
    assert rows(database_url, "SELECT workflow_id FROM wp_queuety_jobs WHERE status = 'pending'") == [
        {"workflow_id": run_id + 1}
    ]


@pytest.mark.databases("sqlite")
def test_a_node_that_kills_every_worker_fails_its_run(app, database_url, worker):
    run_id = app.flows.start(flow(task("A", "poison")))
    execute(database_url, "UPDATE wp_queuety_jobs SET attempts = 9")
    assert worker().wait() == -9
    worker()
    wait_until(lambda: app.flows.inspect(run_id).outcome)
    assert "worker died" in app.flows.inspect(run_id).reason
    assert app.workflow_status(run_id).state["outcome"] == "failure"
