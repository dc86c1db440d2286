"""Workers that are killed, frozen, stopped and forked."""

import signal
import sys
import time
from datetime import datetime
from pathlib import Path

import pytest

from queuety.values import clock
from queuety.values.lease import Heartbeat
from tests.faults.conftest import LEASE, jobs, log_events, work_calls
from tests.support.databases import execute, rows
from tests.support.waiting import wait_until


def test_a_killed_workers_job_runs_again_without_backoff(app, fleet):
    app.dispatch("work", {"key": "a", "gate": "go"})
    first = fleet.start()
    fleet.wait_for_call("a")
    first.kill()
    fleet.open("go")
    second = fleet.start()
    fleet.wait_for_jobs("completed", 1)
    assert fleet.calls()["a"] == [first.pid, second.pid]
    assert log_events(fleet.url) == ["started", "retried", "started", "completed"]
    assert [(job["attempts"], job["heartbeat_data"]) for job in jobs(fleet.url)] == [(2, None)]


@pytest.mark.parametrize("late", ["succeeds", "throws"])
@pytest.mark.databases("mariadb", "mysql")  # A process frozen inside a transaction would keep SQLite's only lock.
def test_the_write_of_a_worker_frozen_past_its_lease_is_refused(app, fleet, late):
    frozen = fleet.start()
    app.dispatch("work", {"key": "a", "gate": "go", "fail_in": frozen.pid if late == "throws" else None})
    fleet.wait_for_call("a")
    frozen.send_signal(signal.SIGSTOP)
    fleet.open("go")
    fleet.start()
    fleet.wait_for_jobs("completed", 1)
    before = jobs(fleet.url), log_events(fleet.url)
    frozen.send_signal(signal.SIGCONT)
    frozen.wait_for_output("discarded")
    assert (jobs(fleet.url), log_events(fleet.url)) == before


def test_a_step_that_outlasts_every_timeout_runs_once(app, fleet):
    run_id = app.workflow("slow").then("count").dispatch({"gate": "go"})
    for _ in range(2):
        fleet.start(QUEUETY_STALE_TIMEOUT=1)
    fleet.wait_for_call("step1.0")
    stamps = set()
    wait_until(lambda: stamps.add(jobs(fleet.url)[0]["reserved_at"]) or len(stamps) > 2 * LEASE, what="renewals")
    fleet.open("go")
    assert app.workflows.wait(run_id, timeout=30).state["n"] == 1
    assert len(fleet.calls()["step1.0"]) == 1


@pytest.mark.parametrize("flags", [(), ("--threads", "4")], ids=["in a batch", "among threads"])
@pytest.mark.databases("mariadb", "mysql")
def test_a_job_that_ends_its_process_is_buried_and_its_neighbours_lose_nothing(app, fleet, flags):
    calls = work_calls(30)
    calls[10] = {"handler": "work", "payload": {"key": "poison", "die": True}, "max_attempts": 2}
    app.jobs.dispatch_many(calls)
    worker = None

    def supervise():
        nonlocal worker
        if worker is None or worker.returncode is not None:
            worker = fleet.start(*flags, QUEUETY_LEASE_SECONDS=0.6)
        return not jobs(fleet.url, "status IN ('pending', 'processing')")

    wait_until(supervise, timeout=120)
    (buried,) = jobs(fleet.url, "status = 'buried'")
    assert (buried["id"], buried["attempts"]) == (11, 2)
    assert "died" in buried["error_message"]
    assert [job["attempts"] for job in jobs(fleet.url, "status = 'completed'")] == [1] * 29


def test_a_crash_costs_neighbours_with_one_attempt_nothing(app, fleet):
    calls = [call | {"max_attempts": 1} for call in work_calls(3, gate="go")]
    app.jobs.dispatch_many(calls)
    first = fleet.start("--threads", "4", QUEUETY_LEASE_SECONDS=0.6)
    fleet.wait_for_jobs("processing", 3)
    first.kill()
    fleet.open("go")
    fleet.start("--threads", "4", QUEUETY_LEASE_SECONDS=0.6)
    fleet.wait_for_jobs("completed", 3, timeout=20)
    assert [job["attempts"] for job in jobs(fleet.url)] == [1] * 3


@pytest.mark.databases("sqlite")
def test_the_tasks_of_a_killed_worker_lose_no_attempt_and_a_pool_finishes_them(app, fleet):
    app.jobs.dispatch_many([{"handler": "awaits", "payload": {"key": str(n)}} for n in range(20)])
    first = fleet.start("--concurrency", "20", QUEUETY_LEASE_SECONDS=0.6)
    fleet.wait_for_jobs("processing", 20)
    first.kill()
    fleet.open("go")
    fleet.start("--concurrency", "5", "--workers", "2", QUEUETY_LEASE_SECONDS=0.6)
    fleet.wait_for_jobs("completed", 20, timeout=30)
    assert [(job.attempts, job.progress) for job in app.jobs.list()] == [(1, {"key": str(n)}) for n in range(20)][::-1]


def expiries(url):
    """When the job's lease, the hook's task and the lock run out."""
    leases = [Heartbeat.read(job["heartbeat_data"]).expires for job in jobs(url, "status = 'processing'")]
    tasks = [row["due"] for row in rows(url, "SELECT due FROM wp_queuety_py_tasks")]
    locks = [str(row["expires_at"]) for row in rows(url, "SELECT expires_at FROM wp_queuety_locks")]
    return leases + tasks + [clock.unix(datetime.fromisoformat(text)) for text in locks]


def start_holding_the_gil(app, fleet, *flags, **options):
    """A worker that is inside a C call for good, with no transaction open."""
    app.dispatch("holds-gil", {"key": "a", "seconds": 600})
    worker = fleet.start(*flags, **{"QUEUETY_LEASE_SECONDS": 1} | options)
    fleet.wait_for_call("a")
    fleet.open("start")
    fleet.wait_for_call("holding")
    return worker


def wait_until_renewed_past_a_lease(url, count=2):
    held_at = time.time()
    wait_until(lambda: sum(end > held_at + 2 for end in expiries(url)) == count, what="renewals")


@pytest.mark.parametrize("end", [signal.SIGKILL, signal.SIGSTOP], ids=["killed", "frozen"])
def test_a_worker_keeps_its_leases_while_a_call_holds_the_gil_until_it_is(app, fleet, end):
    app.dispatch("fails")
    worker = start_holding_the_gil(app, fleet, "--threads", "2")
    wait_until_renewed_past_a_lease(fleet.url, 3)
    assert app.jobs.recover() == 0
    worker.send_signal(end)
    wait_until(lambda: expiries(fleet.url)[0] < time.time(), what="the lease's end", timeout=10)


@pytest.mark.thorough
def test_a_call_that_holds_the_gil_past_every_timeout_loses_its_job(app, fleet):
    start_holding_the_gil(app, fleet, QUEUETY_MAX_EXECUTION_TIME=1)
    wait_until(lambda: expiries(fleet.url)[0] < time.time() - 0.5, what="the lease's end", timeout=10)


_ON_AN_ENGINE = (
    "import os, sqlalchemy; from tests.faults.app import app;"
    "url = sqlalchemy.make_url(os.environ['QUEUETY_DATABASE_URL']).set(drivername='mysql+pymysql');"
    "engine = sqlalchemy.create_engine(url.set(database='other'), connect_args={'database': url.database});"
    "app.configure(database=engine); app.flush()"
)


@pytest.mark.databases("mariadb", "mysql")
def test_a_flush_on_an_engine_keeps_its_leases_while_a_call_holds_the_gil(app, fleet):
    start_holding_the_gil(app, fleet, program=(sys.executable, "-c", _ON_AN_ENGINE))
    wait_until_renewed_past_a_lease(fleet.url)


@pytest.mark.parametrize("number", [signal.SIGTERM, signal.SIGINT], ids=["SIGTERM", "Ctrl-C"])
def test_a_signal_lets_the_job_in_hand_finish_and_starts_no_other(app, fleet, number):
    app.jobs.dispatch_many(work_calls(3, gate="go"))
    worker = fleet.start()
    fleet.wait_for_call("job0")
    worker.send_signal(number)
    worker.wait_for_output("Stopping")
    fleet.open("go")
    assert worker.wait() == 0
    assert [(job["status"], job["attempts"]) for job in jobs(fleet.url)] == [("completed", 1), *[("pending", 0)] * 2]


def test_a_second_signal_hands_the_job_back(app, fleet):
    app.dispatch("work", {"key": "a", "gate": "never"})
    worker = fleet.start()
    fleet.wait_for_call("a")
    worker.send_signal(signal.SIGTERM)
    worker.wait_for_output("Stopping")
    assert worker.stop() == 0
    assert [(job["status"], job["attempts"], job["heartbeat_data"]) for job in jobs(fleet.url)] == [
        ("pending", 0, None)
    ]


def test_a_handlers_forked_children_have_their_own_connections_and_can_be_terminated(app, fleet):
    app.dispatch("forks")
    fleet.start()
    fleet.wait_for_jobs("completed", 2)
    assert set(fleet.calls()) == {f"forked:0:{-signal.SIGTERM}", "from the child"}


def test_a_child_that_is_terminated_as_it_is_forked_ends(app, fleet):
    app.dispatch("terminates", {"children": 20})
    fleet.start()
    fleet.wait_for_jobs("completed", 1)
    assert list(fleet.calls()) == [f"child{number}:{-signal.SIGTERM}" for number in range(20)]


def test_a_child_forked_while_another_thread_writes_can_write_too(app, fleet):
    app.dispatch("forks-while-busy", {"children": 20})
    fleet.start(QUEUETY_LEASE_SECONDS=30)
    fleet.wait_for_jobs("completed", 21)
    assert list(fleet.calls()) == [f"child{number}" for number in range(20)]


def test_several_processes_run_each_step_once(app, fleet):
    workflow = app.workflow("w").then("count").then("count").then("count")
    ids = [workflow.dispatch() for _ in range(60)]
    workers = [fleet.start(QUEUETY_LEASE_SECONDS=30) for _ in range(3)]
    assert {app.workflows.wait(each, timeout=60).state["n"] for each in ids} == {3}
    assert [worker.wait_for_output("Working") or worker.stop() for worker in workers] == [0, 0, 0]
    assert [len(pids) for pids in fleet.calls().values()] == [1] * 180


_SKEWED = (
    "import sys; from queuety.values import clock; from queuety_cli.main import main;"
    "clock.advance(float(sys.argv.pop(1))); main()"
)


@pytest.mark.parametrize(("holder", "other"), [(0, 60), (-60, 0)], ids=["thief is ahead", "holder is behind"])
def test_a_host_whose_clock_is_a_minute_off_steals_no_lease(app, fleet, server, holder, other):
    app.dispatch("work", {"key": "a", "gate": "go"})
    execute(fleet.url, "UPDATE wp_queuety_jobs SET available_at = '2020-01-01'")
    fleet.start(program=(sys.executable, "-c", _SKEWED, holder), QUEUETY_LEASE_SECONDS=30)
    fleet.wait_for_call("a")
    assert fleet.start(command="recover", program=(sys.executable, "-c", _SKEWED, other)).wait() == 0
    assert [(job["status"], job["attempts"]) for job in jobs(fleet.url)] == [("processing", 1)]


@pytest.mark.long
def test_on_default_settings_a_killed_workers_job_runs_again_within_30_seconds(app, fleet):
    app.dispatch("work", {"key": "a", "gate": "never"})
    first = fleet.start(QUEUETY_LEASE_SECONDS=15)
    fleet.wait_for_call("a")
    first.kill()
    killed = time.monotonic()
    fleet.start(QUEUETY_LEASE_SECONDS=15)
    fleet.wait_for_call("a", times=2, timeout=30)
    print(f"ran again after {time.monotonic() - killed:.1f} s")


@pytest.mark.long
@pytest.mark.timeout(900)
def test_a_workers_memory_stays_flat_over_200_000_jobs(app, fleet):
    worker = fleet.start("--quiet", QUEUETY_LEASE_SECONDS=15)

    def megabytes_after(count):
        for _ in range(count // 10_000):
            app.jobs.dispatch_many([{"handler": "nothing", "payload": {"i": i}} for i in range(10_000)])
            wait_until(lambda: not rows(fleet.url, _ANY_OPEN), timeout=120)
        status = (Path("/proc") / str(worker.pid) / "status").read_text()
        return int(status.split("VmRSS:")[1].split()[0]) / 1024

    early, late = megabytes_after(20_000), megabytes_after(180_000)
    print(f"{early:.1f} MB after 20,000 jobs, {late:.1f} MB after 200,000")
    assert app.jobs.stats().completed == 200_000
    assert late - early < 3


_ANY_OPEN = "SELECT 1 FROM wp_queuety_jobs WHERE status IN ('pending', 'processing') LIMIT 1"


@pytest.mark.databases("mariadb", "mysql")
def test_a_killed_durable_function_repeats_only_the_call_in_hand_as_its_second_attempt(app, fleet):
    run_id = app.durable(name="steps")(lambda run, gates: None).dispatch({"a": None, "b": "go", "c": None})
    first = fleet.start()
    fleet.wait_for_call("b")
    first.kill()
    fleet.open("go")
    second = fleet.start()
    assert app.workflows.wait(run_id, timeout=60).state["result"] == [None] * 3
    assert fleet.calls() == {"a": [first.pid], "b": [first.pid, second.pid], "c": [second.pid]}
    calls = [each for each in app.workflows.timeline(run_id) if each.event == "step_completed"][:-1]
    assert [(each.input["key"], each.attempt) for each in calls] == [("a", 1), ("b", 2), ("c", 1)]
