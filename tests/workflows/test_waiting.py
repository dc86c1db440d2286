"""Expiry, stale answers and the record of who did what, through the database."""

import contextlib
import json
import threading
from datetime import date, timedelta
from decimal import Decimal

import pytest

from queuety import InvalidArgument, Queuety, StaleAnswer, WaitExpired
from queuety.api import overview
from queuety.api.overview import inbox, timeline
from queuety.testing import isolated
from queuety.values import clock
from tests.cli.conftest import Command
from tests.dashboard.visiting import client_of, source, text_of
from tests.support import wait_until


def done(app, run_id):
    return [(each.action, each.by) for each in app.workflows.actions(run_id)]


def test_an_answer_belongs_to_the_draft_that_the_person_saw(app, kit):
    review = kit.flow().then(kit.step("draft"), "draft").wait_for_decision(title="Publish?", show=["draft"])
    rejected = kit.hook("rejected", lambda state, _: state["decision"]["outcome"] == "rejected")
    first = kit.run(review.repeat_while("draft", condition=rejected).wait_for_approval())
    run_id = first.workflow_id
    app.workflows.reject(run_id, gate=first.gate, by="ann")
    with pytest.raises(StaleAnswer, match=r"'Publish\?' of workflow #1 was rejected by ann at .* is now running"):
        app.workflows.approve(run_id, gate=first.gate, by="bob")
    second = kit.work(run_id).gate
    assert (second.show, second.round, second.number, second.total) == ({"draft": 2}, 2, 1, 2)
    with pytest.raises(StaleAnswer, match="is now at another gate"):
        app.workflows.approve(run_id, gate=first.gate.id, by="bob")

    app.workflows.approve(run_id, gate=str(second), by="bob")
    last = kit.work(run_id).gate
    with pytest.raises(StaleAnswer, match="was approved by bob"):
        app.workflows.approve(run_id, gate=second)
    app.workflows.reject(run_id, gate=last, by="cy")
    assert done(app, run_id) == [("rejected", "ann"), ("approved", "bob"), ("rejected", "cy")]
    assert (len(kit.rows("signals")), kit.rows("py_waits")) == (2, [])
    shown = [(entry["event"], entry["by"]) for entry in overview.read(app, timeline.of_run, run_id, None).items]
    assert shown[:4] == [
        ("rejected", "cy"),
        ("workflow_waiting", None),
        ("step_completed", None),
        ("workflow_resumed", None),
    ]
    assert [each["by"] for each in app.workflows.export(run_id)["actions"]] == ["ann", "bob", "cy"]


def test_an_expiry_removes_what_earlier_passes_merged_into_the_state(app, kit):
    draft = kit.step("draft", lambda state: {"text": "the step's"})
    loop = kit.flow().then(draft, "draft").wait_for_signal("review", expires_in=10, on_expiry="draft")
    run_id = kit.run(loop.repeat_while("draft", "order", expected=7), {"order": 7, "ok": False}).workflow_id
    for _ in ("the first expiry", "and the next"):
        for data in ({"first": 1}, {"last": 1}):
            app.signal(run_id, "review", {"order": 7, "ok": True, "text": "edited"} | data)
            assert kit.work(run_id).state["ok"]
        kit.work(run_id, after=10)
        assert kit.seen["draft"] == {"order": 7, "text": "the step's"}


def test_an_expiry_removes_what_an_awaited_run_left_in_an_earlier_pass(app, kit):
    finished = kit.run(kit.flow().then(kit.step("check", {"ok": True}))).workflow_id
    awaited = [kit.run(kit.flow().wait_for_signal("never")).workflow_id, finished]
    pick = kit.step("pick", lambda state: {"other": awaited.pop()})
    loop = kit.flow().then(pick, "pick").wait_for_workflow("other", expires_in=10, on_expiry="end")
    run = kit.run(loop.repeat_while("pick", "ok").then(kit.step("end"), "end"))
    assert (run.state["ok"], set(kit.work(run.workflow_id, after=10).state)) == (True, {"other", "end"})


def test_each_pass_gets_its_own_time_and_a_late_sender_is_told(app, kit):
    builder = kit.flow().then(kit.step("remind"), "remind")
    run = kit.run(builder.wait_for_approval(expires_in=timedelta(hours=1), on_expiry="remind"))
    run_id = run.workflow_id
    assert "It expires in " in run.explanation
    assert kit.work(run_id, after=3590).gate == run.gate
    clock.advance(10)
    with pytest.raises(StaleAnswer, match="came too late"):
        app.workflows.approve(run_id, gate=run.gate)
    second = kit.work(run_id).gate
    with pytest.raises(StaleAnswer, match="'wait_for_approval' of workflow #1 expired at"):
        app.workflows.approve(run_id, gate=run.gate)
    assert kit.work(run_id, after=3590).gate == second

    copy = app.workflows.replay(app.workflows.export(run_id))
    app.workflows.approve(run_id, gate=second)
    assert (kit.status(run_id).status, kit.counts["remind"]) == ("completed", 2)
    assert done(app, run_id) == [("expired", None), ("approved", None)]
    assert (kit.work(copy, after=3590).state["remind"], kit.work(copy, after=10).state["remind"]) == (2, 3)


@pytest.mark.databases("mariadb")
def test_an_answer_that_holds_the_run_wins_over_the_expiry(app, kit, server):
    run = kit.run(kit.flow().wait_for_approval(expires_in=60).then(kit.step("pay")))
    with kit.connect() as connection:
        with connection.begin() as transaction:
            app.workflows.approve(run.workflow_id, gate=run.gate, by="ann", connection=connection)
            transaction.rollback()
        assert (kit.status(run.workflow_id).gate, done(app, run.workflow_id)) == (run.gate, [])
        with connection.begin():
            app.workflows.approve(run.workflow_id, gate=run.gate, by="bob", connection=connection)
            clock.advance(60)
            sweep = threading.Thread(target=app.flush)
            sweep.start()
            wait_until(
                lambda: server.query("SHOW GLOBAL STATUS LIKE 'Innodb_row_lock_current_waits'")[0]["Value"] != "0"
            )
    sweep.join()
    assert (kit.work(run.workflow_id).status, done(app, run.workflow_id)) == ("completed", [("approved", "bob")])


def test_the_inbox_counts_gates_whether_or_not_they_are_indexed(app, kit):
    for builder in (kit.flow().wait_for_input(), kit.flow().wait_for_signal("go").wait_for_approval()):
        for _ in range(2):
            builder.dispatch()
    app.flush()
    kit.sql("DELETE FROM wp_queuety_py_waits WHERE workflow_id IN (1, 3)")
    assert overview.read(app, inbox.total) == 2
    assert [card.run_id for card in overview.read(app, inbox.cards, None).items] == [2, 1]


@pytest.mark.databases("sqlite")
def test_the_inbox_counts_and_lists_the_runs_that_ask_for_a_higher_cap(app, kit):
    asking = kit.flow().max_spend(usd=1, on_exhausted="ask").then(kit.step("costly", reserve={"usd": 2}))
    for builder in [asking] * 52 + [kit.flow().wait_for_approval()] * 2:
        builder.dispatch()
    app.flush()
    page, cli = source(client_of(app), "/inbox"), Command(QUEUETY_DATABASE_URL=kit.url)
    assert "Inbox 54 " in text_of(page) and "54 workflows waiting for a person" in text_of(page)
    assert "the first 50 that ask for a higher cap" in page
    for limit in (50, 53, 54):
        listed = cli("workflow", "inbox", f"--limit={limit}", "--format=json")
        assert (len(json.loads(listed.stdout)), f"These are {limit} of 54." in listed.stderr) == (limit, limit < 54)


def store_as_the_plugin_does(kit, name):
    kit.sql(
        "INSERT INTO wp_queuety_signals (workflow_id, signal_name, payload, received_at)"
        " VALUES (1, :name, '[]', '2030-01-01 00:00:00')",
        name=name,
    )


@pytest.mark.parametrize("then", ["retry", "rewind", "pass"])
def test_a_late_signal_from_php_is_reported_and_answers_no_later_visit(app, kit, then):
    builder = kit.flow().then(kit.step("a"), "a")
    builder = builder.wait_for_approval(title="Go?", expires_in=60, on_expiry="nap" if then == "pass" else None)
    kit.run(builder.delay(100, name="nap").repeat_until("a", "a", expected=2))
    assert kit.work(1, after=60).warnings == []
    store_as_the_plugin_does(kit, "approval")
    (warning,) = kit.status(1).warnings
    assert warning.startswith("The signal 'approval' from PHP came after the wait 'Go?' had expired, and was ignored.")
    if then != "pass":
        app.workflows.retry(1) if then == "retry" else app.workflows.rewind(1, 0)
    run = kit.work(1, after=100)
    assert (run.status, run.warnings) == ("waiting_for_signal", [warning])
    app.workflows.approve(1, {"n": 1})
    assert kit.status(1).state["approval"] == {"n": 1}


def test_nor_does_it_answer_the_next_wait_of_a_durable_function(app, kit):
    @app.durable(name="twice")
    def twice(run):
        with contextlib.suppress(WaitExpired):
            run.wait_for_signal("go", expires_in=60)
        run.sleep(100)
        return run.wait_for_signal("go")

    kit.work(twice.dispatch())
    kit.work(1, after=60)
    store_as_the_plugin_does(kit, "go")
    run = kit.work(1, after=101)
    assert run.status == "waiting_for_signal" and "was ignored" in run.warnings[0]


@pytest.mark.databases("mariadb")
def test_a_wait_expires_although_the_plugin_parked_the_run(app, kit):
    run_id = kit.run(kit.flow().wait_for_approval(expires_in=60)).workflow_id
    state = kit.stored(run_id)
    del state["_wait"]["_py"]
    kit.store(run_id, json.dumps(state, separators=(",", ":")))
    kit.sql("DELETE FROM wp_queuety_py_waits")
    gate = kit.status(run_id).gate
    assert kit.work(run_id, after=50).gate == gate
    kit.sql("DELETE FROM wp_queuety_workflow_events")
    assert kit.work(run_id, after=10).error == "The wait 'wait_for_approval' expired after 60 s."


def test_who_steered_a_run_is_kept_until_it_is_purged(app, kit):
    kit.broken.add("a")
    run_id = kit.flow().then(kit.step("a")).dispatch()
    app.workflows.pause(run_id, by="ann")
    assert not app.workflows.pause(run_id, by="nobody")
    app.workflows.resume(run_id, by="bob")
    app.flush()
    app.workflows.cancel(other := kit.flow().then("a").dispatch(), by="Zoë")
    kit.broken.clear()
    app.workflows.retry(run_id, by="cy")
    assert done(app, run_id) == [("paused", "ann"), ("resumed", "bob"), ("retried", "cy")]
    kit.work(run_id)
    clock.advance(3 * 86400)
    app.workflows.purge(1)
    assert (done(app, run_id), done(app, other)) == ([], [("cancelled", "Zoë")])


@pytest.mark.databases("sqlite")
def test_who_steered_a_machine_is_in_its_timeline(app):
    machine_id = app.machine("door").state("shut").on("open", "ajar").state("ajar").on("shut", "shut").dispatch()
    app.machines.send(machine_id, "open", by="ann")
    app.machines.cancel(machine_id, by="bob")
    expected = [("event_received", "ann"), ("machine_cancelled", "bob")]
    assert [(row.event, row.by) for row in app.machines.timeline(machine_id) if row.by] == expected
    assert overview.read(app, timeline.of_machine, machine_id, None).items[0]["by"] == "bob"


@pytest.mark.databases("sqlite")
def test_fields_hold_also_for_an_early_signal(app, kit):
    run_id = kit.flow().wait_for_input(fields={"n": int}, correlation_key="order").dispatch({"order": 7})
    with pytest.raises(InvalidArgument, match="n is required"):
        app.signal(run_id, "input", {"order": 7})
    app.workflows.submit_input(run_id, {"n": "3"})
    assert kit.work(run_id).state["input"] == {"order": 7, "n": 3}


@pytest.mark.databases("sqlite")
def test_a_decimal_or_a_date_needs_its_field(app, kit):
    given = {"sum": Decimal("1.50"), "day": date(2030, 1, 2)}
    with pytest.raises(InvalidArgument, match=r"data\.sum is of type Decimal"):
        app.workflows.submit_input(kit.flow().wait_for_input().dispatch(), given)
    run_id = kit.flow().wait_for_input(fields={"sum": Decimal, "day": date}).dispatch()
    app.workflows.submit_input(run_id, given)
    assert kit.work(run_id).state["input"] == {"sum": "1.50", "day": "2030-01-02"}


@pytest.mark.databases("sqlite")
@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"expires_in": 0}, "more than 0 seconds"),
        ({"expires_in": "2 days"}, "expires_in must be from"),
        ({"on_expiry": "a"}, "on_expiry needs expires_in"),
        ({"show": "amount"}, "show must be a list"),
        ({"fields": "name"}, "fields must be a list"),
        ({"fields": {"n": list}}, "The field 'n' cannot be"),
    ],
)
def test_the_builder_refuses(kit, options, message):
    with pytest.raises(InvalidArgument, match=message):
        kit.flow().wait_for_input(**options)


def test_the_sandbox_skips_ahead_to_each_expiry():
    app, reminders = Queuety(), []
    remind = app.step(name="remind")(lambda state: reminders.append(sandbox.now))
    with isolated(app) as sandbox:
        app.workflow("ask").then(remind, "remind").wait_for_input(expires_in=86400, on_expiry="remind").dispatch()
        sandbox.run_for(days=2, hours=1)
    assert [round((each - reminders[0]) / timedelta(hours=1)) for each in reminders] == [0, 24, 48]
