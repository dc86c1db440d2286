"""A durable function's run as any run: waits, limits and control."""

import asyncio
import contextlib
import json
import re
import threading
from decimal import Decimal

import pytest

from queuety import CallFailed, InvalidArgument, InvalidState, Snooze, StaleAnswer, WaitExpired, current
from queuety.runtime import execution_cache, signal_facts
from queuety.runtime.durable import driver
from tests.dashboard.visiting import client_of, read

on_one_database = pytest.mark.databases("sqlite")


def test_signals_are_used_once_whether_they_come_early_or_late(app, sandbox, monkeypatch):
    monkeypatch.setattr(signal_facts, "_FIRST_PAGE", 2)
    f = app.durable(name="f")(lambda run: [run.wait_for_signal("go")["n"] for _ in range(5)])
    run_id = f.dispatch()
    app.signal(run_id, "go", {"n": 1})
    sandbox.drain()
    assert app.workflow_status(run_id).waiting_for == ["go"]
    for n in range(2, 6):
        app.signal(run_id, "go", {"n": n})
    sandbox.drain()
    assert f.result(run_id, timeout=0) == [1, 2, 3, 4, 5]


def test_each_decision_is_a_gate_of_its_own_and_can_expire(app, sandbox):
    @app.durable
    def f(run):
        answers = []
        for draft in range(3):
            try:
                decision = run.wait_for_decision(title="Publish", show={"draft": draft}, expires_in=60)
                answers.append([decision.approved, decision.data, decision.by])
            except WaitExpired as error:
                answers.append(str(error))
        return [*answers, run.wait_for_input(fields={"count": int})]

    run_id = f.dispatch()
    sandbox.drain()
    first = app.workflow_status(run_id).gate
    assert (first.title, first.show) == ("Publish", {"draft": 0})
    app.workflows.reject(run_id, {"note": "no"}, gate=first, by="ann")
    sandbox.drain()
    with pytest.raises(StaleAnswer):
        app.workflows.approve(run_id, gate=first)
    sandbox.run_for(61)
    app.workflows.approve(run_id, by="bob")
    sandbox.drain()
    app.workflows.submit_input(run_id, {"count": "3"})
    sandbox.drain()
    expired = "The wait 'Publish' expired after 60 s."
    assert f.result(run_id, timeout=0) == [[False, {"note": "no"}, "ann"], expired, [True, {}, "bob"], {"count": 3}]


@on_one_database
def test_a_retry_waits_again_after_an_expiry_that_failed_the_run(app, sandbox):
    f = app.durable(name="f")(lambda run: run.wait_for_signal("go", expires_in=60))
    run_id = f.dispatch()
    sandbox.run_for(61)
    assert "expired" in app.workflow_status(run_id).error
    assert [(each.step, each.data) for each in app.workflows.follow(run_id)][1] == ("wait_for_go", {"expired": True})
    app.workflows.retry(run_id)
    sandbox.drain()
    app.signal(run_id, "go", {"ok": True})
    sandbox.drain()
    assert f.result(run_id, timeout=0) == {"ok": True}


@on_one_database
def test_a_suspension_cannot_be_swallowed(app, sandbox, double, made):
    @app.durable
    def careful(run):
        try:
            run.sleep(60)
        except Exception:
            made.append("caught")
        except BaseException:
            return "too early"
        finally:
            run.call(double, 1)
        return "awake"

    @app.durable
    def stubborn(run):
        while True:
            try:
                return run.sleep(60)
            except BaseException:
                continue

    first, second = careful.dispatch(), stubborn.dispatch()
    sandbox.drain()
    assert (made, app.workflow_status(first).status) == ([], "running")
    assert "Catch Exception, not BaseException" in app.workflow_status(second).error
    sandbox.run_to_end()
    assert (made, careful.result(first)) == ([1], "awake")


def test_a_pause_and_a_cancel_take_effect_after_the_call_in_hand(app, sandbox, made):
    @app.job
    def steer(n):
        made.append(n)
        if action := {1: app.workflows.pause, 3: app.workflows.cancel}.get(n):
            action(current().workflow_id)

    f = app.durable(name="f", on_cancel=app.hook(name="h")(lambda state: made.append(state)))(
        lambda run, count: [run.call(steer, n) for n in range(count)]
    )
    run_id = f.options(idempotency_key="k").dispatch(9)
    sandbox.drain()
    assert made == [0, 1]
    app.workflows.resume(run_id)
    sandbox.drain()
    assert made == [0, 1, 2, 3, {"count": 9}]
    assert f.options(idempotency_key="k").dispatch(5) == run_id


@on_one_database
def test_a_cancel_reaches_the_children_and_a_cancelled_child_raises(app, sandbox):
    child = app.durable(name="child")(lambda run: run.wait_for_signal("never"))
    parent = app.durable(name="parent")(lambda run: run.call(child))
    first, second = parent.dispatch(), parent.dispatch()
    sandbox.drain()
    assert app.workflow_status(first).explanation == "Waiting for its child, workflow #3."
    app.workflows.cancel(first)
    app.workflows.cancel(4, reason="Not needed.")
    sandbox.drain()
    assert app.workflow_status(3).status == "cancelled"
    assert app.workflow_status(second).error == "child (workflow #4) failed: Not needed."


@on_one_database
@pytest.mark.parametrize("limit", ["max_transitions", "max_cost_units"])
def test_a_limit_stops_the_run_before_the_call_and_cannot_be_caught(app, sandbox, double, made, limit):
    @app.durable(**{limit: 2})
    def f(run):
        try:
            return [run.call(double, n) for n in range(3)]
        except Exception:
            return "swallowed"

    run_id = f.dispatch()
    sandbox.drain()
    assert (made, limit in app.workflow_status(run_id).error) == ([0, 1], True)
    app.workflows.retry(run_id, **{limit: 3})
    sandbox.drain()
    assert (made, f.result(run_id)) == ([0, 1, 2], [0, 2, 4])


@on_one_database
def test_a_long_function_goes_on_without_a_replay_until_its_journal_is_cut(app, sandbox, flaky, monkeypatch):
    monkeypatch.setattr(execution_cache, "LEAST_ENTRIES", 2)
    starts, flaky.broken = [], {9}

    @app.durable
    def f(run):
        starts.append(threading.current_thread())
        try:
            return sum(run.call(flaky.options(priority="high"), n) for n in range(10)) + current().cancelled
        finally:
            run.sleep(1)

    run_id = f.dispatch()
    sandbox.run_to_end()
    assert (len(starts), app.workflow_status(run_id).status) == (3, "failed")
    flaky.broken.clear()
    app.workflows.retry(run_id)
    sandbox.drain()
    app.close()
    starts[-1].join(5)
    assert not starts[-1].is_alive()
    sandbox.run_to_end()
    assert (len(starts), f.result(run_id)) == (5, 45)


@on_one_database
def test_a_function_lets_other_work_have_its_turn(app, sandbox, double, made, monkeypatch):
    monkeypatch.setattr(driver, "TURN_SECONDS", 1e-6)
    monkeypatch.setattr(driver, "_WORK_PER_REPLAY", 0)
    app.durable(name="f")(lambda run: [run.call(double, n) for n in (1, 2)]).dispatch()
    double.dispatch(9)
    sandbox.drain()
    assert made == [1, 9, 2]


def test_a_purge_takes_the_journal_too(app, sandbox, double):
    app.durable(name="f")(lambda run: run.call(double, 1)).dispatch()
    sandbox.drain()
    sandbox.advance(days=9)
    assert app.workflows.purge() == 1
    assert app._hub.runtime.db.read(lambda tx: tx.value("SELECT COUNT(*) FROM {py_journal}")) == 0


@on_one_database
def test_an_export_and_a_fork_carry_the_journal(app, sandbox, double, made):
    f = app.durable(name="f")(lambda run: [run.call(double, 0), run.wait_for_decision().approved, run.call(double, 1)])
    run_id = f.dispatch()
    sandbox.drain()
    exported = json.loads(json.dumps(app.workflows.export(run_id)))
    assert [(each["label"], each["result"]) for each in exported["journal"]] == [("double(n=0)", 0)]
    copies = app.workflows.replay(exported), app.workflows.fork(run_id)
    sandbox.drain()
    for each in copies:
        app.workflows.approve(each)
    sandbox.drain()
    assert ([f.result(each, timeout=0) for each in copies], made) == ([[0, True, 2]] * 2, [0, 1, 1])
    steps = [(each.step, each.data) for each in app.workflows.follow(copies[0]) if each.step == "double"]
    assert steps == [("double", 0), ("double", 2)]
    with pytest.raises(InvalidArgument, match="`journal` must be a list"):
        app.workflows.replay(exported | {"journal": None})


def test_a_cap_holds_across_calls_maps_and_children(app, sandbox, made):
    @app.job(reserve={"usd": 1})
    def paid(n):
        made.append(n)
        current().spend(usd=1)

    child = app.durable(name="child")(lambda run, n: [run.call(paid, n), *run.map(paid, [n + 1])])

    @app.durable(max_spend={"usd": 3})
    def f(run):
        with contextlib.suppress(CallFailed):
            run.call(paid, 1)
            run.map(child, [10, 20])
            run.call(child, 30)

    run_id = f.dispatch()
    sandbox.drain()
    status = app.workflow_status(run_id)
    assert (made, status.status, status.spend["usd"].spent) == ([1, 10, 20], "failed", 3)
    for usd, outcome in ((6, "failed"), (7, "completed")):
        app.workflows.retry(run_id, max_spend={"usd": usd})
        sandbox.drain()
        assert (len(made), app.workflow_status(run_id).status) == (usd, outcome)
    assert sorted(made) == [1, 10, 11, 20, 21, 30, 31]


@on_one_database
def test_an_effect_outside_the_journal_is_warned_of(app, sandbox, double):
    relay = app.job(name="relay")(lambda: [double.dispatch(1), current().spend(usd=1)])
    run_id = app.durable(name="f")(lambda run: [run.call(relay), double(1), double.dispatch(1)]).dispatch()
    sandbox.drain()
    status = app.workflow_status(run_id)
    assert [each.partition(" outside")[0] for each in status.warnings] == ["f calls double", "f dispatches double"]
    assert status.spend["usd"].spent == 1


@on_one_database
def test_the_dashboard_shows_each_call_and_the_gate(app, sandbox, double):
    @app.durable
    def f(run):
        run.map(double, ["long" * 500])
        run.wait_for_decision(show={"sum": Decimal(run.call(double, 21))})

    run_id = f.dispatch()
    sandbox.drain()
    assert app.workflow_status(run_id).gate.show == {"sum": "42"}
    with client_of(app) as web:
        page = read(web, f"/workflows/{run_id}")
    assert re.search(r"double completed .*Arguments .*21.* Result 42 double completed .*Arguments .*longlong", page)


@pytest.fixture
def family(app, flaky):
    """A function with three children, which end ten seconds apart. At first all fail."""
    flaky.broken = {1, 2, 3}
    child = app.durable(name="child")(lambda run, n: [run.call(flaky, n), run.sleep(10 * n)][0])
    return app.durable(name="parent")(lambda run: run.map(child, [1, 2, 3]))


@on_one_database
def test_a_child_that_was_retried_alone_makes_no_other_start_twice(app, sandbox, family, flaky, made):
    run_id = family.dispatch()
    sandbox.run_to_end()
    flaky.broken, made[:] = set(), []
    for each in (run_id + 1, run_id):
        app.workflows.retry(each)
        sandbox.run_to_end()
    assert (family.result(run_id, timeout=0), made, len(app.workflows.list())) == ([1, 2, 3], [1, 2, 3], 4)


@on_one_database
def test_a_replay_has_children_of_its_own(app, sandbox, family, flaky):
    failed = family.dispatch()
    sandbox.run_to_end()
    flaky.broken = set()
    paused = family.dispatch()
    sandbox.drain()
    app.workflows.pause(paused)
    first, second = (app.workflows.replay(app.workflows.export(each)) for each in (failed, paused))
    app.workflows.retry(first)
    app.workflows.resume(second)
    sandbox.run_to_end()
    assert family.result(first, timeout=0) == family.result(second, timeout=0) == [1, 2, 3]
    assert app.workflow_status(failed + 1).status == "failed"


@on_one_database
def test_a_retry_takes_a_child_that_has_completed_since_and_a_fork_starts_its_own(app, sandbox, flaky, made):
    child = app.durable(name="child")(lambda run: run.call(flaky, 1))

    @app.durable
    def parent(run):
        try:
            return run.call(child)
        except CallFailed:
            run.sleep(3600)
            raise

    run_id = parent.dispatch()
    sandbox.run_for(60)
    fork = app.workflows.fork(run_id)
    flaky.broken, made[:] = set(), []
    app.workflows.retry(run_id + 1)
    sandbox.run_to_end()
    for each, calls in ((run_id, [1]), (fork, [1, 1])):
        app.workflows.retry(each)
        sandbox.run_to_end()
        assert (parent.result(each, timeout=0), made) == (1, calls)


@on_one_database
def test_a_call_that_a_cap_has_stopped_is_counted_once(app, sandbox, double):
    limits = {"max_cost_units": 3, "max_transitions": 3, "max_spend": {"cost_units": 1}}
    f = app.durable(name="f", **limits)(lambda run: run.map(double, [1, 2, 3]))
    run_id = f.dispatch()
    sandbox.drain()
    app.workflows.retry(run_id, max_spend={"cost_units": 3})
    sandbox.drain()
    assert (f.result(run_id, timeout=0), app.workflow_status(run_id).budget["cost_units"]) == ([2, 4, 6], 3)


@on_one_database
def test_a_forgotten_await_is_a_likely_mistake(app, sandbox, double):
    @app.durable(name="f")
    async def f(run, forgets):
        later = [run.call(double, n) for n in range(2)]
        if forgets:
            run.sleep(60)
        await run.now()
        return await asyncio.gather(*later)

    right, wrong = f.dispatch(False), f.dispatch(True)
    sandbox.drain()
    assert app.workflow_status(right).warnings == []
    assert app.workflow_status(wrong).warnings == [
        "f has not awaited run.sleep(...), so that has not taken place. Add `await`."
    ]


def test_a_gate_takes_no_answer_that_came_before_it(app, sandbox):
    f = app.durable(name="f")(lambda run: run.wait_for_decision(show="Pay?").approved)
    run_id = f.dispatch()
    with pytest.raises(InvalidState, match="only while it waits"):
        app.workflows.approve(run_id, signal_name="approved")
    app.signal(run_id, "approved")
    sandbox.drain()
    app.workflows.reject(run_id)
    sandbox.drain()
    assert f.result(run_id, timeout=0) is False


@on_one_database
def test_input_comes_in_the_types_of_its_fields(app, sandbox):
    f = app.durable(name="f")(lambda run: str(2 * run.wait_for_input(fields={"price": Decimal})["price"]))
    run_id = f.dispatch()
    sandbox.drain()
    app.workflows.submit_input(run_id, {"price": "1.10"})
    sandbox.drain()
    assert f.result(run_id, timeout=0) == "2.20"


@on_one_database
def test_another_runs_limit_is_an_error_like_any_and_a_snooze_names_the_fix(app, sandbox):
    small = app.workflow("small").max_state_bytes(5).delay(1)
    start = app.job(name="start")(lambda: small.dispatch({"text": "too long"}))

    @app.durable
    def f(run):
        try:
            run.call(start)
        except CallFailed:
            raise Snooze(5) from None

    run_id = f.dispatch()
    sandbox.run_to_end()
    assert app.workflow_status(run_id).error == "A durable function cannot raise Snooze. Use run.sleep."
