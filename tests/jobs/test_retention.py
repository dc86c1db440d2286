"""Purging, and the metrics that are read from what is kept."""

from dataclasses import astuple
from datetime import timedelta

import pytest

import queuety
from queuety.store import rates, retention
from queuety.store.install import TABLES
from queuety.values import clock
from queuety.values.rows import Log
from queuety.worker.duties.cleanup import GateSweeper, LockSweeper, Purger, RateSweeper
from tests.support import execute, rows

DAY = 86400


@pytest.fixture
def ping(app):
    app.step(name="step")(lambda state: queuety.current().put_artifact("note", "text"))
    return app.job(name="ping")(lambda: None)


def column(url, table, name="id"):
    return sorted({row[name] for row in rows(url, f"SELECT {name} FROM wp_queuety_{table}")})


def test_jobs_go_in_pages_and_by_age(app, ping, database_url):
    app.jobs.dispatch_many([ping.prepare()] * (retention.PAGE + 5))
    app.flush()
    app.jobs.bury(buried := ping.dispatch())
    clock.advance(6 * DAY)
    recent = ping.dispatch()
    app.flush()
    assert app.jobs.purge() == 0
    clock.advance(2 * DAY)
    seen = []
    assert app.jobs.purge(on_progress=seen.append) == retention.PAGE + 5
    assert (seen, column(database_url, "jobs")) == ([retention.PAGE, retention.PAGE + 5], [buried, recent])
    assert app.jobs.purge_logs(7) == 2 * (retention.PAGE + 5)
    with pytest.raises(queuety.InvalidArgument, match="older_than_days"):
        app.jobs.purge(-1)


def test_what_dependants_batches_and_live_runs_need_stays(app, ping, database_url):
    ping.options(after=ping.dispatch(), delay=9 * DAY).dispatch()
    app.batches.create([ping.prepare(), ping.options(delay=9 * DAY).prepare()]).dispatch()
    run_id = app.workflow("w").then("step").wait_for_signal("go").dispatch()
    app.flush()
    clock.advance(8 * DAY)
    assert (app.jobs.purge(), app.workflows.purge_events(), app.batches.purge(), app.workflows.purge()) == (0, 0, 0, 0)
    assert app.jobs.purge_logs() == 4
    clock.advance(2 * DAY)
    app.signal(run_id, "go")
    app.flush()
    clock.advance(8 * DAY)
    assert min(app.jobs.purge(), app.workflows.purge_events(), app.batches.purge()) > 0
    assert [column(database_url, table) for table in ("jobs", "workflow_events", "batches")] == [[], [], []]


def test_a_cancelled_batch_stays_until_its_jobs_are_buried(app, ping):
    app.batches.cancel(app.batches.create([ping.prepare()]).dispatch())
    clock.advance(8 * DAY)
    assert app.batches.purge() == 0
    app.flush()
    assert app.batches.purge() == 1


def test_logs_that_a_rate_limit_counts_stay(app):
    app.job(name="monthly", rate_limit=(1, 30 * DAY))(lambda: None).dispatch()
    app.flush()
    clock.advance(8 * DAY)
    app.jobs.purge_logs()
    assert [entry.event for entry in app.jobs.logs()] == ["completed"]


def test_a_run_goes_with_its_rows_unless_it_is_keyed_or_awaited(app, ping, database_url):
    work = app.workflow("w").then("step")
    plain = work.wait_for_signal("go").dispatch()
    app.signal(plain, "go")
    keyed, awaited, awaited_later = work.idempotency_key("k").dispatch(), work.dispatch(), work.dispatch()
    slow = app.workflow("slow").wait_for_signal("go").dispatch()
    waiter = app.workflow("waiter").wait_for_workflows([awaited, slow]).wait_for_workflow("other")
    waiter_id = waiter.dispatch({"other": awaited_later})
    app.flush()
    clock.advance(8 * DAY)
    assert app.workflows.purge() == 1
    assert column(database_url, "workflows") == [keyed, awaited, awaited_later, slow, waiter_id]
    for table in ("jobs", "logs", "workflow_events", "signals", "artifacts"):
        assert plain not in column(database_url, table, "workflow_id")
    assert keyed in column(database_url, "artifacts", "workflow_id")
    app.signal(slow, "go")
    app.flush()
    assert app.workflow_status(waiter_id).status == "completed"


def test_idle_gates_are_swept(app, ping, server_url):
    sweeper = GateSweeper(app._hub.runtime, None, True)
    app.dispatch("old", unique=True)
    clock.advance(2 * 3600)
    app.dispatch("new", unique=True)
    assert (sweeper.run(), len(column(server_url, "py_gates", "gate"))) == (1, 1)


def test_calls_that_no_longer_count_towards_a_rate_are_swept(app, database_url):
    runtime, now = app._hub.runtime, clock.unix(clock.now())
    runtime.db.write(lambda tx: [rates.add(tx, line, now + left) for line, left in [("old", -90), ("recent", -30)]])
    assert (RateSweeper(runtime, None, True).run(), column(database_url, "py_rates", "line")) == (1, ["recent"])


def test_the_sweep_of_locks_goes_on_at_once_after_a_full_page(app):
    runtime, long_ago = app._hub.runtime, clock.now() - timedelta(hours=1)
    expired = [(f"lock {number}", "gone", long_ago, long_ago) for number in range(retention.PAGE + 1)]
    runtime.db.write(lambda tx: tx.insert_many("locks", ("lock_key", "owner", "acquired_at", "expires_at"), expired))
    sweeper = LockSweeper(runtime, None, True)
    assert [(sweeper.run(), sweeper.interval()) for _ in range(2)] == [(retention.PAGE, 0.1), (1, 60)]


def test_metrics_follow_the_plugins_formulas(app):
    def write(*logs):
        app._hub.runtime.transact(lambda unit: unit.changes.logs.extend(logs))

    write(Log("completed", "a", duration_ms=9999))
    clock.advance(3700)
    write(*(Log("completed", "a", duration_ms=ms) for ms in [*range(1, 21), 20]), Log("completed", "a"))
    write(Log("failed", "a", duration_ms=500), Log("buried", "a"), Log("started", "a"), Log("buried", "b"))
    assert [astuple(each) for each in app.jobs.metrics()] == [
        ("a", 22, 2, 10.95, 20, 0.0833, 22 / 60),
        ("b", 0, 1, 0, 0, 1, 0),
    ]
    write(*(Log("completed", "c", duration_ms=ms) for ms in range(1, 101)))
    assert [each.p95_ms for each in app.jobs.metrics(120, handler="c")] == [95]
    assert app.jobs.metrics(handler="nobody") == []


def test_a_worker_purges_one_page_in_a_pass_and_only_if_asked(app, ping, database_url):
    app.jobs.dispatch_many([ping.prepare()] * (retention.PAGE + 5))
    done = app.workflow("w").then("step").dispatch()
    live = app.workflow("w").then("step").wait_for_signal("go").dispatch()
    app.batches.create([ping.prepare()]).dispatch()
    door = app.machine("door").state("open").on("close", "closed").state("closed", "completed")
    closed, still_open, keyed = door.dispatch(), door.dispatch(), door.idempotency_key("k").dispatch()
    for machine_id in (closed, keyed):
        app.machines.send(machine_id, "close")
    app.flush()
    clock.advance(9 * DAY)
    recent = ping.dispatch()
    app.flush()

    def advice():
        return next(each.fix for each in app.doctor.run() if each.check == "retention")

    assert Purger(app._hub.runtime, None, True).run() == 0
    assert "QUEUETY_AUTO_PURGE=1" in advice()
    app.configure(settings=queuety.Settings(auto_purge=True))
    assert "Check that a worker runs" in advice()
    purger = Purger(app._hub.runtime, None, True)
    passes = [purger.run()]
    while purger.interval() < 1:
        passes.append(purger.run())
    app.flush()
    assert max(passes) == retention.PAGE and advice() == ""
    assert [(job.id == recent, job.workflow_id) for job in app.jobs.list()][:2] == [(True, None), (False, live)]
    assert done not in column(database_url, "artifacts", "workflow_id")
    kept = [column(database_url, table) for table in ("workflows", "batches", "state_machines")]
    assert kept == [[live], [], [still_open, keyed]]
    assert column(database_url, "state_machine_events", "machine_id") == [still_open]


def test_a_sweep_deletes_ended_work_of_every_kind_from_every_table(app, ping, database_url, monkeypatch):
    monkeypatch.setattr(retention, "PAGE", 2)
    app.configure(settings=queuety.Settings(auto_purge=True))

    @app.job(name="paid", reserve={"usd": 1})
    def paid(number):
        queuety.current().spend(usd=1)
        return number

    @app.durable(name="journalled", max_spend={"usd": 9})
    def journalled(run):
        run.map(paid, range(2))
        for number in range(3):
            run.call(paid, number)
        run.wait_for_signal("go")

    app.item(name="item")(lambda state, item: {"item": item})
    app.node(name="node")(lambda: None)
    paid.options(unique=True).dispatch(1)
    child = app.workflow("child").then("step")
    work = app.workflow("w").max_spend(usd=5).then("step").for_each("items", "item", "results")
    work = work.start_workflows("items", child).wait_for_approval()
    approved, cancelled = (work.dispatch({"items": [1, 2], "text": "long " * 5000}) for _ in range(2))
    signalled, abandoned = journalled.dispatch(), journalled.dispatch()
    app.flows.start({"name": "f", "nodes": [{"id": "a", "type": "task", "handler": "node"}]})
    app.machines.cancel(app.machine("door").state("open").on("close", "open").dispatch())
    app.flush()
    app.workflows.approve(approved, by="ann")
    app.signal(signalled, "go")
    for run_id in (cancelled, abandoned):
        app.workflows.cancel(run_id)
    app.flush()

    def used():
        return {name for name in TABLES if rows(database_url, f"SELECT 1 FROM wp_queuety_{name} LIMIT 1")}

    assert used() >= {"py_results", "py_journal", "py_accounts", "py_actions", "py_texts", "py_flow_visits"}
    clock.advance(8 * DAY)
    for duty in (Purger, GateSweeper):
        sweeper = duty(app._hub.runtime, None, True)
        while sweeper.run() or sweeper.interval() < 1:
            pass
    app.flush()
    assert used() == {"py_schema", "py_accounts"}
    # The runs that these two have started are charged to their caps, and might have outlived them.
    kept = rows(database_url, "SELECT workflow_id, kind FROM wp_queuety_py_accounts ORDER BY workflow_id")
    assert kept == [{"workflow_id": run_id, "kind": "run"} for run_id in (approved, cancelled)]


def test_the_setting_reaches_a_worker_from_the_environment(app, ping, database_url, spawn_cli):
    ping.dispatch()
    app.flush()
    execute(database_url, "UPDATE wp_queuety_jobs SET completed_at = '2020-01-01 00:00:00'")
    worker = spawn_cli("work", "--database", database_url, env={"QUEUETY_AUTO_PURGE": "1"})
    worker.wait_for_output("Purged old rows from wp_queuety_jobs: 1")
    assert (worker.stop(), app.jobs.list()) == (0, [])
