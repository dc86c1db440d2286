import asyncio
import json
from datetime import timedelta
from typing import Annotated

import pytest

from queuety import InvalidArgument, InvalidState, NotFound, Snooze
from queuety.values import clock
from tests.support import execute, rows
from tests.support.databases import connect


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


def test_a_dispatchs_options_do_not_make_a_unique_job_another_one(work):
    first = work.options(unique=True, timeout=5).dispatch(1)
    assert work.options(unique=True).dispatch(1) == first
    assert work.options(unique=True, backoff="fixed").dispatch(1) == first
    assert work.options(unique=True, timeout=5).dispatch(2) != first


def test_a_prepared_call_does_not_silently_drop_its_connection(work, database_url):
    with connect(database_url) as connection, pytest.raises(InvalidArgument, match="whatever dispatches it"):
        work.options(connection=connection).prepare(1)


def test_a_class_is_no_job(app):
    class SendMail:
        def handle(self): ...

    with pytest.raises(InvalidArgument, match="is a class"):
        app.job(SendMail)


def test_an_empty_dict_arrives_as_one_however_the_parameter_asks_for_it(app, ran):
    @app.job
    def take(a: "None | dict", b: Annotated[dict, "note"], c={}, d=()):  # noqa: B006, RUF036
        ran.extend([a, b, c, d])

    take.dispatch({}, {}, {}, [])
    app.flush()
    assert ran == [{}, {}, {}, []]


def test_a_snooze_takes_a_timedelta(app):
    @app.job
    def later():
        raise Snooze(timedelta(hours=1))

    job_id = later.dispatch()
    app.flush()
    job = app.jobs.get(job_id)
    assert job.attempts == 0
    assert job.available_at - job.created_at >= timedelta(hours=1)


def test_a_filter_takes_a_jobs_function(app, work):
    work.dispatch(1)
    app.flush()
    assert [row.event for row in app.jobs.logs(handler=work)] == ["started", "completed"]
    assert [row.completed for row in app.jobs.metrics(handler=work)] == [1]


def test_a_filter_of_the_wrong_type_is_refused(app):
    for call, filters in [
        (app.jobs.list, {"queue": ["mail"]}),
        (app.jobs.list, {"before": "x"}),
        (app.jobs.stats, {"queue": 0}),
        (app.jobs.logs, {"since": "yesterday"}),
        (app.jobs.logs, {"job_id": "1x"}),
        (app.batches.list, {"before": "x"}),
        (app.machines.list, {"name": 0}),
    ]:
        with pytest.raises(InvalidArgument):
            call(**filters)


def test_an_exception_serves_as_the_reason_for_a_burial(app, work):
    job_id = work.dispatch(1)
    app.jobs.bury(job_id, ValueError("No such order."))
    assert app.jobs.get(job_id).error_message == "No such order."
