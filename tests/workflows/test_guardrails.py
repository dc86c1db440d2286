"""Versions, idempotency keys and the five budgets."""

import pytest
import sqlalchemy

from queuety import BudgetExceeded, InvalidArgument, InvalidState
from queuety.values import clock

BIG = {"text": "x" * 200}


def assert_stopped(kit, run, budget, step):
    assert (run.status, run.current_step) == ("failed", step)
    assert budget in run.error
    assert kit.open_jobs() == []


def test_version_hash_and_key_are_in_the_status(app):
    demo = app.workflow("demo").then("App\\Fetch").delay(5)
    run = app.workflow_status(demo.dispatch())
    assert run.definition_hash == "c98e3998fc911b3216c30e83f91b061afc2f7a0a5f3d9c0c06cf89979ab42b6d"
    assert (run.definition_version, run.idempotency_key, run.budget) == (None, None, None)

    other = app.workflow_status(demo.version("v2").idempotency_key(" k ").dispatch())
    assert (other.definition_version, other.idempotency_key) == ("v2", "k")
    assert other.definition_hash != run.definition_hash


def test_a_used_key_returns_the_first_run_whatever_its_name_or_status(kit):
    first = kit.run(kit.flow("one").idempotency_key("k").then(kit.step("a")))
    again = kit.flow("two").idempotency_key("k").then(kit.step("b"))
    assert again.dispatch({"other": 1}) == first.workflow_id
    assert kit.app.workflows.start(again) == first.workflow_id
    assert kit.app.workflows.start({"steps": ["b"]}, idempotency_key="k") == first.workflow_id
    assert (len(kit.rows("workflows")), len(kit.rows("jobs"))) == (1, 1)


def test_keys_ignore_case_and_accents_and_take_all_emoji_for_one(app):
    same = [("Brief", "bRIEF"), ("café", "CAFE"), ("straße", "strasse"), ("é1", "e\u03011"), ("go😀", "go🎉")]
    different = [("a1", "a2"), ("x y", "xy"), ("日本", "中国"), ("up😀", "up"), ("k-1", "k_1"), ("да", "до")]

    def collide(pair):
        return len({app.workflow("w").idempotency_key(key).then("A").dispatch() for key in pair}) == 1

    assert [pair for pair in same + different if collide(pair)] == same


def test_a_key_is_free_again_when_the_callers_transaction_rolls_back(kit):
    builder = kit.flow().idempotency_key("k").then("A")
    with kit.connect() as connection:
        first = builder.dispatch({"n": 1}, connection=connection)
        assert builder.dispatch({"n": 2}, connection=connection) == first
        connection.rollback()
    assert kit.status(builder.dispatch({"n": 3})).state == {"n": 3}
    assert len(kit.rows("workflows")) == len(kit.rows("jobs")) == 1


def test_the_budget_shows_limits_and_usage_and_a_limit_may_be_reached(kit):
    builder = kit.flow().max_transitions(5).max_for_each_items(1).max_state_bytes(999).max_cost_units(4)
    builder = builder.max_started_workflows(2).then(kit.step("a")).delay(0).wait_for_signal("go")
    run_id = builder.then(kit.step("dear", cost_units=3)).then(kit.step("free"), cost_units=0).dispatch()
    kit.app.signal(run_id, "go", {"s": "é/"})
    run = kit.work(run_id)
    assert run.status == "completed"
    assert run.budget == {
        "max_transitions": 5,
        "max_for_each_items": 1,
        "max_state_bytes": 999,
        "max_cost_units": 4,
        "max_started_workflows": 2,
        "transitions": 5,
        "cost_units": 4,
        "started_workflows": 0,
        "public_state_bytes": len(r'{"a":1,"s":"\u00e9\/","dear":1,"free":1}'),
    }


def test_only_a_step_definition_may_cost_nothing(app):
    with pytest.raises(InvalidArgument, match="Only a step definition"):
        app.step(cost_units=0)


def test_an_initial_state_over_budget_is_refused_and_uses_no_key(kit):
    with pytest.raises(BudgetExceeded) as caught:
        kit.flow().idempotency_key("k").max_state_bytes(50).then("A").dispatch(BIG)
    assert (caught.value.budget, caught.value.limit, caught.value.value) == ("max_state_bytes", 50, 211)
    assert kit.rows("workflows") == kit.rows("workflow_dispatch_keys") == []


@pytest.mark.parametrize("budget", ["max_state_bytes", "max_cost_units"])
def test_the_first_step_can_break_a_budget_and_is_not_retried(kit, budget):
    builder = getattr(kit.flow().max_attempts(5), budget)(20)
    run = kit.run(builder.then(kit.step("a", BIG, cost_units=21 if "cost" in budget else 1)).then(kit.step("b")))
    assert_stopped(kit, run, budget, 0)
    assert kit.calls == ([] if "cost" in budget else ["a"])
    assert (run.state, run.budget["cost_units"], run.budget["transitions"]) == ({}, 0, 0)


def test_an_endless_loop_stops_at_max_transitions(kit):
    run = kit.run(kit.flow().max_transitions(4).then(kit.step("a", {"_next_step": "a"}), "a"))
    assert_stopped(kit, run, "max_transitions", 0)
    assert (len(kit.calls), run.budget["transitions"]) == (5, 4)


def test_too_many_items_fail_the_step_that_listed_them(kit):
    builder = kit.flow().max_for_each_items(2).then(kit.step("plan", {"xs": [1, 2, 3]})).for_each("xs", kit.item())
    assert_stopped(kit, kit.run(builder), "max_for_each_items", 0)
    assert kit.calls == ["plan"]


@pytest.mark.parametrize("mode", ["all", "first_success", "quorum", "settled"])
def test_an_item_that_breaks_a_budget_fails_the_run_in_every_mode(kit, mode):
    kit.broken = {"item:1"} if mode == "first_success" else set()
    item = kit.item(cost_units=5 if mode == "first_success" else 3, queue="python")
    builder = kit.flow().max_cost_units(4).for_each("xs", item, "out", mode=mode, quorum=3)
    run = kit.run(builder, {"xs": [1, 2, 3, 4]})
    assert_stopped(kit, run, "max_cost_units", 0)
    assert run.budget["cost_units"] == (0 if mode == "first_success" else 3)


@pytest.mark.parametrize("mode", ["all", "first_success", "quorum", "settled"])
def test_results_too_large_for_the_state_fail_the_run_and_are_kept_for_a_retry(kit, mode):
    item = kit.item(output=lambda _: BIG, queue="python")
    builder = kit.flow().max_state_bytes(100).for_each("xs", item, "out", mode=mode, quorum=1)
    run = kit.run(builder, {"xs": [1]})
    assert_stopped(kit, run, "max_state_bytes", 0)
    kit.app.workflows.retry(run.workflow_id, max_state_bytes=2000)
    assert kit.work(run.workflow_id).state["out"]["results"][0]["output"] == BIG
    assert kit.calls == ["item:1"]


@pytest.mark.parametrize("budget", ["max_state_bytes", "max_cost_units"])
def test_budgets_are_checked_at_every_branch(kit, budget):
    branches = [kit.step("a", BIG, cost_units=21 if "cost" in budget else 1), kit.step("b"), kit.step("c")]
    run_id = getattr(kit.flow(), budget)(20).parallel(branches).dispatch()
    kit.once()
    assert_stopped(kit, kit.status(run_id), budget, 0)
    assert (kit.calls, kit.status(run_id).state) == ([] if "cost" in budget else ["a"], {})


def test_a_signal_over_budget_is_refused_and_a_later_one_accepted(kit):
    run = kit.run(kit.flow().max_state_bytes(50).wait_for_signal("go").then(kit.step("a")))
    with pytest.raises(BudgetExceeded) as caught:
        kit.app.signal(run.workflow_id, "go", BIG)
    assert (caught.value.budget, caught.value.limit, caught.value.value) == ("max_state_bytes", 50, 211)
    assert (kit.status(run.workflow_id), kit.rows("signals")) == (run, [])
    kit.app.signal(run.workflow_id, "go", {"ok": True})
    assert kit.work(run.workflow_id).state == {"ok": True, "a": 1}


def test_a_signal_over_budget_leaves_the_callers_transaction_usable(kit):
    run_id = kit.run(kit.flow().max_state_bytes(50).wait_for_signal("go")).workflow_id
    with kit.connect() as connection:
        kit.app.dispatch("Before", connection=connection)
        with pytest.raises(BudgetExceeded):
            kit.app.signal(run_id, "go", BIG, connection=connection)
        assert connection.scalar(sqlalchemy.text("SELECT COUNT(*) FROM wp_queuety_signals")) == 0
        kit.app.signal(run_id, "go", {"ok": True}, connection=connection)
        assert kit.status(run_id).status == "waiting_for_signal"
        connection.commit()
    assert (kit.status(run_id).status, kit.status(run_id).state) == ("completed", {"ok": True})
    assert [job["handler"] for job in kit.open_jobs()] == ["Before"]


def test_a_signal_that_lists_too_many_items_is_refused(kit):
    run = kit.run(kit.flow().max_for_each_items(1).wait_for_signal("go").for_each("xs", kit.item()))
    with pytest.raises(BudgetExceeded, match="max_for_each_items"):
        kit.app.signal(run.workflow_id, "go", {"xs": [1, 2]})
    assert kit.status(run.workflow_id).status == "waiting_for_signal"


def test_an_early_signal_over_budget_fails_the_run_at_the_wait(kit):
    run_id = kit.flow().max_attempts(3).max_state_bytes(50).then(kit.step("a")).wait_for_signal("go").dispatch()
    kit.app.signal(run_id, "go", BIG)
    assert_stopped(kit, kit.work(run_id), "max_state_bytes", 1)
    kit.app.workflows.retry(run_id, max_state_bytes=500)
    assert kit.work(run_id).state == {"a": 1, **BIG}


def test_a_waiting_run_whose_budget_refuses_every_signal_can_be_given_more(kit):
    run_id = kit.run(kit.flow().max_transitions(1).then(kit.step("a")).wait_for_signal("go")).workflow_id
    with pytest.raises(BudgetExceeded, match="max_transitions"):
        kit.app.signal(run_id, "go")
    with pytest.raises(InvalidState, match="Only a failed"):
        kit.app.workflows.retry(run_id)
    kit.app.workflows.retry(run_id, max_transitions=2)
    assert kit.open_jobs() == []
    kit.app.signal(run_id, "go")
    assert kit.status(run_id).status == "completed"


def test_a_childs_return_over_budget_fails_the_parent_and_keeps_the_childs_work(kit):
    run = kit.run(kit.flow().max_state_bytes(50).run_workflow("child", kit.flow().then(kit.step("a", BIG))))
    assert_stopped(kit, run, "max_state_bytes", 0)
    assert kit.status(run.workflow_id + 1).status == "completed"
    kit.app.workflows.retry(run.workflow_id, max_state_bytes=500)
    assert kit.work(run.workflow_id).state == BIG
    assert (kit.calls, len(kit.rows("workflows"))) == (["a"], 2)


def test_a_waiter_over_budget_fails_and_the_run_that_woke_it_does_not(kit):
    awaited = kit.flow().wait_for_signal("go").then(kit.step("a", BIG)).dispatch()
    waiter = kit.run(kit.flow().max_state_bytes(50).wait_for_workflow(awaited)).workflow_id
    kit.app.signal(awaited, "go")
    assert kit.work(awaited).status == "completed"
    assert_stopped(kit, kit.status(waiter), "max_state_bytes", 0)
    assert {job["status"] for job in kit.rows("jobs")} == {"completed"}


def test_a_group_is_started_whole_or_not_at_all(kit):
    child = kit.flow("child").wait_for_signal("never")
    run = kit.run(
        kit.flow().max_started_workflows(3).start_workflows("xs", child).start_workflows("xs", child), {"xs": [1, 2]}
    )
    assert_stopped(kit, run, "max_started_workflows", 1)
    assert (run.budget["started_workflows"], len(kit.rows("workflows", "name = 'child'"))) == (2, 2)


def test_no_child_is_left_when_their_ids_break_the_parents_budget(kit):
    run = kit.run(kit.flow().max_state_bytes(20).start_workflows("xs", kit.flow().then("A")), {"xs": [1, 2]})
    assert_stopped(kit, run, "max_state_bytes", 0)
    assert len(kit.rows("workflows")) == 1


@pytest.mark.parametrize(
    ("budget", "low", "enough"),
    [
        ("max_transitions", 2, 3),
        ("max_for_each_items", 1, 2),
        ("max_state_bytes", 30, 900),
        ("max_cost_units", 2, 3),
        ("max_started_workflows", 1, 2),
    ],
)
def test_a_retry_can_raise_each_limit(kit, budget, low, enough):
    builder = getattr(kit.flow(), budget)(low).for_each("xs", kit.item(), "out")
    run = kit.run(builder.start_workflows("xs", kit.flow().delay(0)).then(kit.step("end")), {"xs": [1, 2]})
    assert_stopped(kit, run, budget, run.current_step)
    with pytest.raises(InvalidState, match=f"{budget} must be at least"):
        kit.app.workflows.retry(run.workflow_id)
    kit.app.workflows.retry(run.workflow_id, **{budget: enough})
    run = kit.work(run.workflow_id)
    assert (run.status, run.error, run.budget[budget]) == ("completed", None, enough)
    assert [run.budget[used] for used in ("transitions", "cost_units", "started_workflows")] == [3, 3, 2]
    assert (kit.counts["item:1"], kit.counts["item:2"]) == (1, 1)


def test_a_child_too_large_to_start_names_its_own_limit(kit):
    child = kit.flow().max_state_bytes(50).then(kit.step("a"))
    run = kit.work(kit.flow().start_workflows("items", child).dispatch({"items": [1, "x" * 50]}))
    assert run.status == "failed" and len(kit.rows("workflows")) == 1
    assert "child for item 1" in run.error and "its own max_state_bytes of 50" in run.error


@pytest.mark.parametrize("how", ["retry", "rewind"])
def test_a_run_that_goes_on_after_its_deadline_gets_its_full_time_again(app, how):
    first = app.step(name="first")(lambda state: {})
    run_id = app.workflow("w").must_complete_within(hours=1).then(first).wait_for_approval().dispatch()
    app.flush()
    clock.advance(7200)
    app.flush()
    assert "deadline" in app.workflow_status(run_id).error
    app.workflows.retry(run_id) if how == "retry" else app.workflows.rewind(run_id, 0)
    app.flush()
    run = app.workflow_status(run_id)
    assert run.status == "waiting_for_signal"
    assert (run.deadline_at - run.started_at).total_seconds() == pytest.approx(3 * 3600, abs=60)
