"""A run that a cap or a limit has stopped keeps all that was paid for, and goes on from there."""

import time

import pytest

from queuety import DoNotRetry, InvalidState, current
from tests.spending.conftest import usd

sqlite = pytest.mark.databases("sqlite")


@pytest.mark.parametrize("reserve", [{"usd": "0.10"}, {}])
def test_a_cap_fails_its_run_only_after_calls_that_hold_no_reservation_have_ended(app, shop, reserve):
    @app.step(reserve=reserve)
    def slow(state):
        shop.pay({"price": reserve.get("usd", "0")}, "slow")
        time.sleep(0.4)
        return {"slow": True}

    dear = app.step(name="dear", reserve={"usd": 1})(lambda state: shop.pay({}, "dear"))
    run = shop.run(app.workflow("w").max_spend(usd="0.10").parallel([slow, dear]), threads=2)
    assert (run.status, run.state) == ("failed", {"slow": True})
    assert shop.again(run, max_spend={"usd": 2}).status == "completed"
    assert [name for _, name, _ in shop.paid] == ["slow", "dear"]


def test_a_cheap_branch_that_starts_beside_the_one_that_fails_the_run_is_paid_for_once(app, shop):
    def branch(number, amount):
        def pay(state):
            shop.pay({"price": amount}, number)
            time.sleep(0.05)

        return app.step(name=f"branch{number}", reserve={"usd": amount})(pay)

    branches = [branch(*each) for each in enumerate([1, 1, 100, 1, 1])]
    run = shop.run(app.workflow("w").max_spend(usd=10).parallel(branches), threads=2)
    assert (run.status, shop.again(run, max_spend={"usd": 104}).status) == ("failed", "completed")
    assert sorted(number for _, number, _ in shop.paid) == [0, 1, 2, 3, 4]


def test_a_cap_that_is_raised_just_after_the_claim_that_would_fail_the_run_lets_it_go_on(app, shop):
    run_id = app.workflow("w").max_spend(usd="0.10").then(shop.step).then(shop.step).dispatch()
    outcomes = []

    def on_result(report):
        outcomes.append(report.outcome)
        if len(outcomes) == 1:
            app.workflows.retry(run_id, max_spend={"usd": 1})

    app.worker(on_result=on_result).flush()
    assert (app.workflow_status(run_id).status, outcomes) == ("completed", ["completed", "handed back", "completed"])


@pytest.mark.parametrize("count", [6, 120])
def test_raising_a_cap_repeats_no_item_that_failed_by_itself(app, shop, count):
    @app.item(reserve={"usd": 1})
    def fetch(state, item):
        shop.pay({"price": 1}, item)
        if item < 3:
            raise DoNotRetry("no such page")

    run = shop.run(app.workflow("w").max_spend(usd=4).for_each("xs", fetch, "out", mode="settled"), xs=[*range(count)])
    assert run.status == "failed"
    run = shop.again(run, max_spend={"usd": count})
    assert (run.state["out"]["failed"], [item for _, item, _ in shop.paid]) == (3, [*range(count)])


@sqlite
def test_a_run_that_asks_can_have_its_other_limits_raised_with_its_cap(app, shop):
    builder = app.workflow("w").max_transitions(1).max_spend(usd="0.10", on_exhausted="ask")
    run = shop.run(builder.then(shop.step).then(shop.step))
    with pytest.raises(InvalidState, match="max_transitions must be at least 2"):
        shop.again(run, max_spend={"usd": 1})
    assert (shop.again(run, max_spend={"usd": 1}, max_transitions=2).status, len(shop.paid)) == ("completed", 2)


@sqlite
def test_an_agent_that_its_own_limit_keeps_from_going_on_is_named_and_can_then_be_retried(app, shop):
    agent = app.workflow("agent").max_transitions(1).then(shop.step).then(shop.step)
    run = shop.run(app.workflow("w").max_spend(usd="0.10").start_agents("xs", agent).wait_for_agents(), xs=[1])
    run = shop.again(run, max_spend={"usd": 1})
    assert "#2 is failed. It could not go on: max_transitions must be at least 2" in run.warnings[0]
    shop.again(app.workflow_status(2), max_transitions=2)
    assert (shop.again(run).status, len(shop.paid)) == ("completed", 2)


@sqlite
def test_a_childs_cap_can_be_raised_while_its_parent_has_no_transition_left(app, shop):
    child = app.workflow("child").max_spend(usd="0.10").then(shop.step).then(shop.step)
    run = shop.run(app.workflow("w").max_transitions(1).then(shop.step).run_workflow("child", child))
    assert shop.again(app.workflow_status(2), max_spend={"usd": 1}).status == "completed"
    assert (shop.again(run, max_transitions=2).status, len(shop.paid)) == ("completed", 3)


@pytest.fixture
def paying(app, shop):
    """Makes a flow whose three nodes each pay."""
    app.node(name="pay", reserve={"usd": "0.10"})(lambda: shop.pay({}, current().workflow_id))
    nodes = [{"id": f"n{n}", "type": "task", "handler": "pay", "next": [f"n{n + 1}"] * (n < 2)} for n in range(3)]
    return lambda **settings: {"name": "paying", "nodes": nodes, "settings": settings}


def calling(flow, node=None, **settings):
    return {
        "name": "caller",
        "nodes": [{"id": "sub", "type": "subflow", "flow": flow} | (node or {})],
        "settings": settings,
    }


def flushed(app, run_id):
    app.flush()
    return app.workflow_status(run_id)


def test_a_subflows_limit_can_be_raised_and_its_callers_go_on_with_it(app, shop, paying):
    run_id = app.flows.start(calling(calling(paying(maxNodeExecutions=2)), maxNodeExecutions=1))
    assert (flushed(app, run_id).status, "`queuety flow retry 3`" in app.workflow_status(2).error) == ("failed", True)
    with pytest.raises(InvalidState, match="must be at least 3"):
        app.flows.retry(3)
    app.flows.retry(3, max_node_executions=3)
    assert (flushed(app, run_id).status, len(shop.paid)) == ("completed", 3)
    assert [(each.node, each.status) for each in app.flows.inspect(run_id).visits] == [("sub", "success")]


@sqlite
def test_a_subflow_that_its_caller_has_replaced_cannot_be_retried(app, paying):
    run_id = app.flows.start(calling(paying(maxNodeExecutions=2)))
    app.flush()
    app.flows.retry(run_id)
    app.flush()
    with pytest.raises(InvalidState, match=f"#{run_id}, no longer waits for it"):
        app.flows.retry(2, max_node_executions=3)


@sqlite
def test_a_callers_own_time_limit_is_no_reason_to_refuse_the_retry_of_its_open_visit(app, shop, paying, sandbox):
    run_id = app.flows.start(calling(paying(), maxRuntimeDurationMs=60_000), max_spend={"usd": "0.20"})
    sandbox.run_for(3600)
    run = shop.again(app.workflow_status(run_id), max_spend={"usd": "0.30"})
    assert (run.status, usd(run), len(shop.paid)) == ("completed", (0.3, 0.3, 0), 3)


@sqlite
@pytest.mark.parametrize("asking", [55, 600])
@pytest.mark.parametrize(("rest", "status"), [(20, "completed"), (3000, "failed")])
def test_a_subflows_timeout_starts_again_when_the_cap_that_asked_is_raised(
    app, shop, paying, sandbox, asking, rest, status
):
    flow = paying()
    flow["nodes"][-1]["next"] = ["rest"]
    flow["nodes"].append({"id": "rest", "type": "sleep", "params": {"seconds": rest}})
    run_id = app.flows.start(calling(flow, {"timeoutMs": 60_000}), max_spend={"usd": "0.20"}, on_exhausted="ask")
    sandbox.run_for(asking)
    app.workflows.retry(run_id, max_spend={"usd": "0.30"})
    sandbox.run_for(10)
    assert not app.workflow_status(run_id).spending.is_asking
    sandbox.run_for(120)
    assert (app.workflow_status(run_id).status, len(shop.paid)) == (status, 3)
