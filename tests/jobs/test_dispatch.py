import asyncio
import json
from datetime import timedelta

import pytest

from queuety import InvalidArgument, InvalidState, NotFound
from queuety.values import clock
from tests.support import execute, rows


@pytest.fixture
def ran():
    return []


@pytest.fixture
def work(app, ran):
    @app.job(name="work")
    def work(n, note=""):
        ran.append(n)

    return work


def test_a_job_runs_and_leaves_the_plugins_log_rows(app, work, ran):
    job_id = work.dispatch(1, note="é")
    assert (app.jobs.get(job_id).payload, app.jobs.logs()) == ({"n": 1, "note": "é"}, [])
    assert (app.flush(), ran) == (1, [1])
    assert [(entry.event, entry.attempt) for entry in app.jobs.logs()] == [("started", 1), ("completed", 1)]


def test_an_async_handler_is_awaited(app, ran):
    @app.job
    async def fetch(n):
        await asyncio.sleep(0)
        ran.append(n)

    fetch.dispatch(n=1)
    app.flush()
    assert ran == [1]


@pytest.mark.parametrize("arguments", [{}, {"n": 1, "other": 2}])
def test_arguments_are_checked_at_dispatch(app, work, arguments):
    for dispatch in (lambda: work.dispatch(**arguments), lambda: app.dispatch("work", arguments)):
        with pytest.raises(TypeError, match="Cannot dispatch work"):
            dispatch()
    assert app.jobs.list() == []


def test_every_key_of_a_payload_reaches_a_handler_that_takes_it(app, ran):
    app.job(name="App\\Job")(lambda id, **rest: ran.append((id, rest)))
    app.dispatch("App\\Job", {"id": 1, "extra": 2}, timeout=5)
    app.flush()
    assert ran == [(1, {"extra": 2})]


def test_bulk_dispatch_is_all_or_nothing_and_gives_ids_in_order(app, work):
    with pytest.raises(InvalidArgument):
        app.jobs.dispatch_many([work.prepare(1), work.prepare(float("nan"))])
    ids = app.jobs.dispatch_many([work.prepare(0), {"handler": "work", "payload": {"n": 1}}, work.prepare(2)])
    assert [app.jobs.get(job_id).payload["n"] for job_id in ids] == [0, 1, 2]
    assert app.jobs.stats().pending == 3


def test_queues_then_priorities_then_ids_give_the_order(app, work, ran):
    for n, options in enumerate([{"queue": "b", "priority": 3}, {}, {"priority": "high"}, {}, {"priority": "urgent"}]):
        work.options(**options).dispatch(n)
    app.flush("default,b")
    assert ran == [4, 2, 1, 3, 0]


def test_a_delayed_job_and_its_dependant_wait(app, work, ran):
    first = work.options(delay=timedelta(minutes=1)).dispatch("first")
    work.options(after=first, priority="urgent").dispatch("second")
    clock.advance(50)
    assert app.flush() == 0
    with pytest.raises(InvalidState, match="waiting for job"):
        app.jobs.delete(first)
    clock.advance(11)
    app.flush()
    assert ran == ["first", "second"]
    with pytest.raises(NotFound):
        work.options(after=99).dispatch(0)


def test_a_unique_job_is_one_while_it_is_open_in_any_queue(app, work):
    unique = work.options(unique=True)
    first = unique.dispatch(1)
    assert app.jobs.dispatch_many([unique.options(queue="b").prepare(1), unique.prepare(2), unique.prepare(2)]) == [
        first,
        first + 1,
        first + 1,
    ]
    app.flush()
    assert unique.dispatch(1) > first + 1


def test_the_unique_hash_is_phps(app):
    job_id = app.dispatch("App\\Job", {"u": "a/é", "n": 1, "e": {}}, unique=True)
    assert app.jobs.get(job_id).payload_hash == "df3409784f32ee49db4da592ecfe04092e612fea9c7381266a738af905c492cc"


def test_a_paused_queue_runs_nothing_and_logs_nothing(app, work, ran):
    app.jobs.pause("default")
    work.dispatch(1)
    assert (app.jobs.is_paused("default"), app.flush(), app.jobs.logs()) == (True, 0, [])
    app.jobs.resume("default")
    assert app.flush() == 1


def test_jobs_that_only_php_can_run_are_left_alone(app, work, database_url):
    app.dispatch("App\\Job")
    app.dispatch("__queuety_cron_daily", {"wp_hook": "daily", "wp_args": []})
    before = rows(database_url, "SELECT * FROM wp_queuety_jobs")
    assert app.flush() == 0
    assert rows(database_url, "SELECT * FROM wp_queuety_jobs") == before


def test_rows_that_would_crash_php_run_or_are_buried(app, work, ran, database_url):
    with pytest.raises(InvalidArgument, match="priority"):
        work.options(priority=4)
    sql = "INSERT INTO wp_queuety_jobs (handler, payload, priority, attempts) VALUES ('work', :p, :priority, :attempts)"
    for n, (priority, attempts) in enumerate([(9, 0), (-1, 0), (0, 255)]):
        execute(database_url, sql, {"p": json.dumps({"n": n}), "priority": priority, "attempts": attempts})
    execute(database_url, sql, {"p": "{broken", "priority": 0, "attempts": 0})
    app.flush()
    broken = app.jobs.get(4)
    assert (ran, broken.status, broken.payload) == ([0, 2, 1], "buried", "{broken")


def test_the_servers_time_zone_changes_nothing(server, app, work, ran):
    with server.connect() as connection, connection.cursor() as cursor:
        try:
            for zone in ("+02:00", "-05:00"):
                cursor.execute("SET GLOBAL time_zone = %s", [zone])
                app.close()
                app.jobs.dispatch_many([work.prepare(zone), work.options(delay=600).prepare("late")])
                app.flush()
        finally:
            cursor.execute("SET GLOBAL time_zone = DEFAULT")
    assert ran == ["+02:00", "-05:00"]
