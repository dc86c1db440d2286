"""Rows that somebody else has spoilt, and errors that do not fit a column."""

import pytest

from tests.faults.conftest import jobs
from tests.support.databases import execute, rows


@pytest.fixture
def done(app):
    numbers = []
    job = app.job(name="job")(lambda number: numbers.append(number))
    app.jobs.dispatch_many([job.prepare(number) for number in range(1, 6)])
    return numbers


def test_rows_with_255_attempts_or_an_odd_priority_run_with_the_rest(app, database_url, done):
    for job_id, change in {1: "attempts = 255", 2: "priority = -7", 4: "priority = 99", 5: "max_attempts = 0"}.items():
        execute(database_url, f"UPDATE wp_queuety_jobs SET {change} WHERE id = {job_id}")
    assert app.flush() == 5
    assert done == [4, 1, 3, 5, 2]


@pytest.mark.parametrize(
    "text",
    ['{"number": 1', '{"number": NaN}', '{"number": 1E+999}', '"\\ud83d"', "[" * 100_000, ""],
    ids=lambda text: text[:15],
)
def test_a_payload_that_is_not_json_is_buried_and_kept(app, database_url, done, text):
    execute(database_url, "UPDATE wp_queuety_jobs SET payload = :text WHERE id = 3", {"text": text})
    app.flush()
    (buried,) = jobs(database_url, "status = 'buried'")
    assert (buried["payload"], buried["attempts"], done) == (text, 1, [1, 2, 4, 5])
    assert "payload" in buried["error_message"]


@pytest.mark.parametrize(
    "data", ['"text"', "[1]", '{"_py_lease": 5, "_py_strikes": "x"}', '{"_py_lease": "a|b|c|d|e"}']
)
def test_odd_heartbeat_data_stops_nothing(app, database_url, done, data):
    execute(database_url, "UPDATE wp_queuety_jobs SET heartbeat_data = :data", {"data": data})
    assert (app.flush(), app.jobs.stats().completed) == (5, 5)


@pytest.mark.databases("sqlite", "mariadb")  # MySQL's own JSON type refuses it.
def test_heartbeat_data_that_could_not_be_written_back_stops_nothing(app, database_url, done):
    execute(database_url, "UPDATE wp_queuety_jobs SET heartbeat_data = :data", {"data": '{"done": 1e999}'})
    assert (app.flush(), app.jobs.stats().completed) == (5, 5)


@pytest.mark.parametrize("text", ['{"cut": ', '{"n": -1e999}', f'{{"n": {"9" * 400}}}'], ids=lambda text: text[:15])
@pytest.mark.parametrize("first", ["step", "delay"])
def test_a_state_that_is_not_json_fails_its_run_and_is_kept(app, database_url, first, text):
    step = app.step(name="step")(lambda state: {"ran": True})
    workflow = app.workflow("w").then(step) if first == "step" else app.workflow("w").delay(0)
    spoilt, sound = workflow.dispatch(), workflow.dispatch()
    execute(database_url, "UPDATE wp_queuety_workflows SET state = :text WHERE id = 1", {"text": text})
    app.flush()
    assert [app.workflow_status(each).status for each in (spoilt, sound)] == ["failed", "completed"]
    assert "not valid JSON" in app.workflow_status(spoilt).error
    assert rows(database_url, "SELECT state FROM wp_queuety_workflows WHERE id = 1") == [{"state": text}]


def test_a_huge_error_with_an_emoji_and_a_lone_surrogate_is_recorded_shortened(app):
    @app.step(max_attempts=1)
    def rant(state):
        raise RuntimeError("😀 \ud83d start " + "é" * 100_000 + " end")

    run_id = app.workflow("w").then(rant).dispatch()
    app.flush()
    texts = (
        app.workflow_status(run_id).error,
        app.jobs.get(1).error_message,
        app.workflows.timeline(run_id)[-1].error_message,
    )
    for text in texts:
        assert text.startswith("😀 \\ud83d start é")
        assert text.endswith("é end")
        assert "bytes left out" in text


class Unprintable(Exception):
    def __str__(self):
        raise ValueError


@pytest.mark.parametrize(
    "error", [SystemExit(3), GeneratorExit(), Unprintable()], ids=lambda error: type(error).__name__
)
def test_whatever_a_handler_raises_is_a_failed_attempt(app, done, error):
    @app.job(name="odd", max_attempts=1, priority=3)
    def odd():
        raise error

    odd.dispatch()
    app.flush()
    assert (app.jobs.stats().buried, done) == (1, [1, 2, 3, 4, 5])
    assert app.jobs.logs(event="buried")[0].error_class.endswith(type(error).__name__)
