import contextlib
from concurrent.futures import ThreadPoolExecutor

import pytest

from queuety import InvalidState, NotFound, Queuety
from queuety.values import clock
from tests.support import execute, rows
from tests.support.databases import engine


def in_parallel(work, times=8):
    with ThreadPoolExecutor(times) as pool:
        return list(pool.map(work, range(times)))


def test_only_public_keys_are_merged(app, door):
    machine_id = door.dispatch({"_kept": 1, "a": {"x": 1}})
    app.machines.send(machine_id, " open ", {"a": {"y": 2}, "_hidden": 1, 7: 1, "07": 1})
    status = app.machines.status(machine_id)
    assert status.state == {"_kept": 1, "a": {"y": 2}, "7": 1, "07": 1}
    assert (status.current_state, status.available_events) == ("ajar", ["shut", "remove"])


def test_a_rejected_event_is_recorded_and_its_data_is_never_shown_as_the_machines(app, history):
    app.hook(name="never")(lambda: False)
    machine_id = app.machine("m").state("a").on("no", "a", "never").on("yes", "a").dispatch({"n": 0})
    with pytest.raises(InvalidState, match="No guard allows"):
        app.machines.send(machine_id, "no", {"n": 1})
    with pytest.raises(InvalidState, match="Its events: 'no', 'yes'"):
        app.machines.send(machine_id, "other", {"n": 2})
    app.machines.send(machine_id, "yes", {"n": 3})

    assert history(machine_id).count("event_rejected") == 2
    seen = [app.machines.state_at(machine_id, entry.id)["n"] for entry in app.machines.timeline(machine_id)]
    assert seen == [0] * 8 + [3] * 3
    assert app.machines.state_at(machine_id, 0) is None


def test_a_guard_that_answers_with_the_text_false_is_a_likely_mistake(app, caplog):
    app.hook(name="textual")(lambda: "false")
    machine_id = app.machine("m").state("a").on("go", "b", "textual").state("b").dispatch()
    app.machines.send(machine_id, "go")
    assert app.machines.status(machine_id).current_state == "b"
    assert "textual returned the text 'false', which counts as true" in caplog.text


def test_an_unknown_machine(app, database_url):
    for operation in (lambda id: app.machines.send(id, "go"), app.machines.cancel, app.machines.trace):
        with pytest.raises(NotFound):
            operation(9)
    assert app.machines.status(9) is None
    assert rows(database_url, "SELECT id FROM wp_queuety_state_machine_events") == []


def test_a_guard_that_raises_or_is_missing_never_lets_the_event_through(app, history):
    @app.hook
    def broken():
        raise KeyError("role")

    builder = app.machine("m").state("a").on("x", "b", broken).on("x", "b").on("y", "b", "App\\Guard").state("b")
    machine_id = builder.dispatch()
    with pytest.raises(KeyError):
        app.machines.send(machine_id, "x")
    with pytest.raises(InvalidState, match="lacks the guard App"):
        app.machines.send(machine_id, "y")
    assert history(machine_id)[2:] == ["event_received", "guard_started", "guard_failed", "event_rejected"] * 2
    assert app.machines.status(machine_id).current_state == "a"


def test_a_guard_holds_no_lock_and_is_asked_again_if_the_machine_moved(app):
    seen = []

    @app.hook
    def has_stock(data):
        seen.append(data["stock"])
        if len(seen) == 1:
            app.machines.send(machine_id, "sell", {"stock": 0})
        allowed, data["stock"] = data["stock"] > 0, "scribbled"
        return allowed

    machine_id = (
        app.machine("m").state("a").on("ship", "b", has_stock).on("sell", "a").state("b").dispatch({"stock": 1})
    )
    with pytest.raises(InvalidState, match="No guard allows"):
        app.machines.send(machine_id, "ship")
    assert seen == [1, 0]
    assert app.machines.status(machine_id).state == {"stock": 0}


def test_of_racing_events_one_wins(app, history):
    app.hook(name="yes")(lambda: True)
    machine_id = app.machine("m").state("a").on("take", "b", "yes").state("b").dispatch()

    def take(number):
        with contextlib.suppress(InvalidState):
            app.machines.send(machine_id, "take", {"by": number})
            return number

    (winner,) = [number for number in in_parallel(take) if number is not None]
    assert app.machines.status(machine_id).state == {"by": winner}
    assert (history(machine_id).count("transitioned"), history(machine_id).count("event_rejected")) == (1, 7)


def test_a_key_starts_one_machine_however_it_is_spelt_or_raced(app, database_url):
    spellings = ["Café", "cafe", "CAFÉ", " café "]

    def start(number):
        with contextlib.closing(Queuety(database_url)) as own:
            return own.machine(f"m{number}").state("a").action("A").idempotency_key(spellings[number % 4]).dispatch()

    assert len(set(in_parallel(start))) == 1
    assert (len(app.machines.list()), len(app.jobs.list())) == (1, 1)


def test_the_key_of_a_deleted_machine_can_be_used_again(app, door, database_url):
    first = door.idempotency_key("café").dispatch()
    execute(database_url, "DELETE FROM wp_queuety_state_machines")
    second = door.idempotency_key("cafe").dispatch()
    assert first != second == door.idempotency_key("cafe").dispatch() == door.idempotency_key("CAFÉ").dispatch()


@pytest.mark.parametrize("commit", [True, False])
def test_a_start_and_an_event_in_the_callers_transaction(app, database_url, commit):
    app.hook(name="yes")(lambda: True)
    with engine(database_url).connect() as connection:
        builder = app.machine("m").state("a").on("go", "b", "yes").state("b").action("A")
        app.machines.send(builder.dispatch(connection=connection), "go", connection=connection)
        (connection.commit if commit else connection.rollback)()
    assert [each.current_state for each in app.machines.list()] == ["b"] * commit
    assert len(app.jobs.list()) == commit


def test_listing(app, door):
    first, second, third = door.dispatch(), door.dispatch(), app.machine("other").state("a").dispatch()
    app.machines.cancel(second)

    def ids(**filters):
        return [each.machine_id for each in app.machines.list(**filters)]

    assert ids() == [third, second, first]
    assert ids(status="cancelled") == ids(before=third, limit=1) == [second]
    assert ids(name="other") == [third]


class TestKeptEvents:
    @pytest.fixture
    def notes(self):
        return []

    @pytest.fixture
    def inbox(self, app, notes):
        app.action(name="note")(lambda data, event, event_payload: notes.append(event_payload.get("n")))
        return app.machine("inbox").state("reading").action("note").on("mail", "reading")

    def test_they_are_delivered_once_each_and_in_order(self, app, inbox, notes, database_url):
        machine_id = inbox.dispatch()
        with pytest.raises(InvalidState, match="keep=True"):
            app.machines.send(machine_id, "mail", {"n": "lost"})
        for number in range(5):
            app.machines.send(machine_id, "mail", {"n": number}, keep=True)
        app.flush()
        assert notes == [None, 0, 1, 2, 3, 4]
        assert rows(database_url, "SELECT id FROM wp_queuety_py_tasks") == []

    def test_a_later_one_does_not_overtake(self, app, inbox, notes, database_url):
        machine_id = inbox.dispatch()
        app.machines.send(machine_id, "mail", {"n": 1}, keep=True)
        # As PHP leaves it after running the action.
        execute(database_url, "UPDATE wp_queuety_state_machines SET status = 'waiting_event'")
        app.machines.send(machine_id, "mail", {"n": 2}, keep=True)
        app.flush()
        assert notes == [1, 2]

    def test_one_that_does_not_apply_is_rejected_and_blocks_nothing(self, app, inbox, notes, history):
        machine_id = inbox.dispatch()
        app.machines.send(machine_id, "spam", keep=True)
        app.machines.send(machine_id, "mail", {"n": 1}, keep=True)
        app.flush()
        assert (notes, history(machine_id).count("event_rejected")) == ([None, 1], 1)

    def test_they_outlast_a_retry(self, app):
        failures = [RuntimeError("once")]

        @app.action
        def flaky():
            if failures:
                raise failures.pop()

        machine_id = app.machine("m").state("a").action(flaky).on("go", "b").state("b").dispatch()
        app.machines.send(machine_id, "go", keep=True)
        app.flush()
        assert app.machines.status(machine_id).status == "running"
        clock.advance(60)
        app.flush()
        assert app.machines.status(machine_id).current_state == "b"

    def test_a_machine_that_is_not_busy_answers_at_once(self, app, door):
        machine_id = door.dispatch()
        app.machines.send(machine_id, "open", keep=True)
        assert app.machines.status(machine_id).current_state == "ajar"
        app.machines.cancel(machine_id)
        with pytest.raises(InvalidState, match="cancelled"):
            app.machines.send(machine_id, "shut", keep=True)
