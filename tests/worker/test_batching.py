"""Quick jobs share claims and commits, and that costs none of them anything."""

import collections
import threading

from queuety import current
from tests.faults.conftest import fleet, jobs, log_events, work_calls, working  # noqa: F401
from tests.support.databases import rows
from tests.support.waiting import wait_until


def largest_claim(app, url, count, batch=None, **options):
    held = []
    job = app.job(name="job", **options)(
        lambda number: number == count // 2 and held.append(len(jobs(url, "status = 'processing'")))
    )
    app.jobs.dispatch_many([job.options(**options).prepare(number) for number in range(count)])
    assert app.worker(batch=batch).flush() == count
    return held[0]


def test_quick_jobs_are_claimed_together_and_logged_like_any_other(app, database_url):
    commits = collections.Counter()
    job = app.job(name="job")(lambda number: commits.update([current()._attempt.lease.token]))
    app.jobs.dispatch_many([job.prepare(number) for number in range(300)])
    assert app.flush() == 300
    assert len(commits) < 150
    logged = rows(database_url, "SELECT job_id, event, attempt FROM wp_queuety_logs ORDER BY job_id, id")
    assert logged == [
        {"job_id": n, "event": event, "attempt": 1} for n in range(1, 301) for event in ("started", "completed")
    ]


def test_batch_1_turns_batching_off(app, database_url):
    assert largest_claim(app, database_url, 40, batch=1) == 1


def test_a_job_on_its_last_attempt_is_never_batched(app, database_url):
    assert largest_claim(app, database_url, 40, max_attempts=1) == 1


def test_a_batch_that_turns_slow_records_what_is_done_and_hands_back_the_rest(app, database_url):
    seen = []

    @app.job(name="job")
    def job(number):
        if number == 50:
            wait_until(lambda: len(jobs(database_url, "status = 'processing'")) == 1)
            seen.extend((each["status"], each["attempts"]) for each in jobs(database_url))
            wait_until(lambda: log_events(database_url, "job_id = 50") == ["started"])

    app.jobs.dispatch_many([job.prepare(number) for number in range(1, 101)])
    assert app.flush() == 100
    assert seen == [("completed", 1)] * 49 + [("processing", 1)] + [("pending", 0)] * 50
    assert collections.Counter(log_events(database_url)) == {"started": 100, "completed": 100}


def test_jobs_that_turn_slow_spread_over_all_workers(app, fleet):  # noqa: F811
    app.jobs.dispatch_many(
        [*work_calls(20), *({"handler": "work", "payload": {"key": key, "gate": "go"}} for key in "abc")]
    )
    workers = [fleet.start() for _ in range(3)]
    assert {fleet.wait_for_call(key)[0] for key in "abc"} == {worker.pid for worker in workers}


def test_an_urgent_job_overtakes_a_backlog(app):
    order = []

    @app.job(name="job")
    def job(number):
        order.append(number)
        if number == 100:
            job.options(priority="urgent").dispatch("urgent")
            threading.Event().wait(0.1)

    app.jobs.dispatch_many([job.prepare(number) for number in range(3000)])
    app.flush()
    assert order.index("urgent") < 1000
    assert [number for number in order if number != "urgent"] == list(range(3000))


def test_a_job_that_becomes_ready_behind_the_cursor_is_found(app):
    job = app.job(name="job")(lambda: None)
    parked = job.options(delay=3600).dispatch()
    with working(app):
        job.dispatch()
        wait_until(lambda: app.jobs.stats().completed == 1)
        app.jobs.retry(parked)
        wait_until(lambda: app.jobs.stats().completed == 2)


def test_jobs_are_found_behind_more_foreign_ones_than_a_survey_reads(app):
    order = []
    job = app.job(name="job")(lambda name: order.append(name))
    app.jobs.dispatch_many([{"handler": "App\\Theirs"}] * 6500)
    app.jobs.dispatch_many([job.prepare("low"), job.options(priority=2).prepare("high")])
    assert (app.flush(), order) == (2, ["high", "low"])


def test_a_step_starts_only_once_the_one_before_is_committed(app, database_url):
    early = []

    @app.step(name="step")
    def step(state):
        if current().workflow_id % 20 == 0:
            (row,) = rows(
                database_url, f"SELECT current_step FROM wp_queuety_workflows WHERE id = {current().workflow_id}"
            )
            early.append(row["current_step"] != current().step_index)

    workflow = app.workflow("w").then(step).then(step).then(step)
    for _ in range(60):
        workflow.dispatch()
    assert (app.flush(), early) == (180, [False] * 9)
