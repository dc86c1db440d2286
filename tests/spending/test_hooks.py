"""Hooks under caps and named budgets."""

import pytest
from freezegun import freeze_time

from queuety import BudgetExceeded, InvalidState
from tests.spending.conftest import usd

sqlite = pytest.mark.databases("sqlite")


@pytest.fixture
def paid_hook(app, shop):
    def make(returns=None, **options):
        def hook(*arguments):
            shop.pay({}, "hook")
            return returns

        return app.hook(name="paid_hook", reserve={"usd": "0.10"}, **options)(hook)

    return make


@pytest.mark.parametrize("end", ["cancelled", "failed"])
def test_a_compensation_that_does_not_fit_waits_and_says_why_while_free_ones_run(app, shop, paid_hook, end):
    undone = []
    free = app.hook(name="free")(lambda state: undone.append("free"))
    builder = app.workflow("w").max_spend(usd="0.2").compensate_on_failure()
    builder = builder.then(shop.step).compensate_with(free).then(shop.step).compensate_with(paid_hook())
    run = shop.run(builder.wait_for_signal("go") if end == "cancelled" else builder.then(shop.step))
    if end == "cancelled":
        app.workflows.cancel(run.workflow_id)
    app.flush()
    run = app.workflow_status(run.workflow_id)
    assert (run.status, usd(run), undone, run.spend["usd"].is_exhausted) == (end, (0.2, 0.2, 0), ["free"], True)
    assert "It still owes paid_hook. Budget max_spend" in run.explanation
    with pytest.raises(InvalidState, match="could not go on"):
        shop.again(run, max_spend={"usd": "0.25"})
    run = shop.again(run, max_spend={"usd": "0.3"})
    assert (run.status, usd(run), undone, run.explanation, run.warnings) == (end, (0.3, 0.3, 0), ["free"], None, [])
    with pytest.raises(InvalidState):
        shop.again(run, max_spend={"usd": 9})


@sqlite
def test_a_hook_that_declares_nothing_runs_at_the_cap_and_is_counted_and_warned_of(app, shop):
    undo = app.hook(name="undo")(lambda state: shop.pay({}))
    run = shop.run(app.workflow("w").max_spend(usd="0.1").then(shop.step).compensate_with(undo).wait_for_signal("go"))
    app.workflows.cancel(run.workflow_id)
    run = app.workflow_status(run.workflow_id)
    assert usd(run) == (0.1, 0.2, 0) and "undo has spent more than the 0 usd" in run.warnings[0]


@sqlite
@pytest.mark.parametrize("kind", ["condition", "reducer", "compensation"])
def test_a_hook_that_has_spent_with_no_reservation_does_not_start_at_the_cap(app, shop, kind):
    hook = app.hook(name="hook")(lambda state: shop.pay({}) if kind == "reducer" else bool(shop.pay({})))
    free = app.step(name="free", reserve={})(lambda state: {})
    builder = app.workflow("w").max_spend(usd="0.2")
    for place in range(4):
        if kind == "condition":
            builder = builder.then(free, name=f"s{place}").repeat_while(f"s{place}", condition=hook)
        elif kind == "reducer":
            builder = builder.for_each("xs", app.item(name=f"i{place}", reserve={})(lambda state: {}), reducer=hook)
        else:
            builder = builder.then(free).compensate_with(hook).compensate_on_failure()
    run = shop.run(builder.then(app.step(name="last", reserve={}, max_attempts=1)(lambda state: 1 / 0)), xs=[1])
    assert (usd(run), run.spend["usd"].is_exhausted) == ((0.2, 0.2, 0), True)
    assert (usd(shop.again(run, max_spend={"usd": 1})), len(shop.paid)) == ((1, 0.4, 0), 4)


@sqlite
@pytest.mark.parametrize("on_exhausted", ["fail", "ask"])
@pytest.mark.parametrize("kind", ["reducer", "condition"])
def test_a_reducer_or_condition_must_fit_and_no_other_call_is_repeated(app, shop, paid_hook, kind, on_exhausted):
    builder = app.workflow("w").max_spend(usd="0.2", on_exhausted=on_exhausted)
    if kind == "reducer":
        builder = builder.for_each("xs", shop.item, reducer=paid_hook({}))
    else:
        builder = builder.for_each("xs", shop.item, name="fan").repeat_while("fan", condition=paid_hook(False))
    run = shop.run(builder, xs=[1, 2])
    assert (run.status, len(shop.paid)) == ("failed" if on_exhausted == "fail" else "running", 2)
    run = shop.again(run, max_spend={"usd": "0.3"})
    assert (run.status, usd(run), len(shop.paid), run.warnings) == ("completed", (0.3, 0.3, 0), 3, [])


@sqlite
@pytest.mark.parametrize("kind", ["failed", "callback", "reducer"])
def test_a_hook_waits_for_its_named_budget(app, shop, paid_hook, caplog, kind):
    app.budgets.set("b", usd="0.15")
    if kind == "failed":
        job = app.job(name="j", reserve={"usd": "0.1"}, max_attempts=1, failed=paid_hook())(lambda: 1 / 0)
        job.options(charge_to="b").dispatch()
    elif kind == "callback":
        app.batches.create([shop.job.options(charge_to="b").prepare()]).then(paid_hook(charge_to="b")).dispatch()
    else:
        app.workflow("w").for_each("xs", shop.item, reducer=paid_hook({}), charge_to="b").dispatch({"xs": [1]})
    app.flush()
    assert (usd(app.budgets.get("b")), app.budgets.get("b").waiting) == ((0.15, 0.1, 0), 1)
    assert "waits. The budget 'b' is exhausted" in caplog.text
    app.budgets.set("b", usd="0.2")
    app.flush()
    assert (usd(app.budgets.get("b")), app.budgets.get("b").waiting) == ((0.2, 0.2, 0), 0)


@sqlite
def test_a_guard_that_does_not_fit_rejects_its_event(app, shop, paid_hook):
    app.budgets.set("b", usd="0.1")
    guard = paid_hook(True, charge_to="b")
    machine_id = app.machine("m").state("a").on("go", "a", guard=guard).dispatch()
    app.machines.send(machine_id, "go")
    with pytest.raises(BudgetExceeded, match="'b' is exhausted"):
        app.machines.send(machine_id, "go")
    assert (usd(app.budgets.get("b")), len(shop.paid)) == ((0.1, 0.1, 0), 1)


@sqlite
def test_the_budget_of_a_reducer_is_not_ignored_in_silence(app, shop, paid_hook):
    run = shop.run(app.workflow("w").for_each("xs", shop.item, reducer=paid_hook({}, charge_to="b")), xs=[1])
    assert "its charge_to= is ignored" in run.warnings[0]


def test_a_purge_keeps_the_cap_that_a_hook_below_it_waits_for(app, shop, paid_hook):
    agent = app.workflow("agent").then(shop.step).compensate_with(paid_hook()).wait_for_signal("go")
    with freeze_time("2030-01-01") as clock:
        root = shop.run(app.workflow("w").max_spend(usd="0.1").start_agents("xs", agent), xs=[1])
        app.workflows.cancel(root.workflow_id + 1)
        clock.tick(30)
        assert app.workflows.purge(0) == 0
        assert usd(shop.again(root, max_spend={"usd": 1})) == (1, 0.2, 0)


@sqlite
def test_a_hook_goes_on_when_its_budget_renews(app, shop, paid_hook):
    with freeze_time("2030-01-01 23:59") as clock:
        app.budgets.set("b", usd="0.1", per="day")
        run = shop.run(app.workflow("w").charge_to("b").on_cancel(paid_hook()).then(shop.step).wait_for_signal("go"))
        app.workflows.cancel(run.workflow_id)
        assert "It renews at 2030-01-02" in app.workflow_status(run.workflow_id).explanation
        clock.tick(61)
        app.flush()
    assert len(shop.paid) == 2


@sqlite
def test_a_hook_whose_budget_is_not_set_says_so(app, shop, paid_hook):
    run = shop.run(app.workflow("w").on_cancel(paid_hook(charge_to="b")).wait_for_signal("go"))
    app.workflows.cancel(run.workflow_id)
    assert "'b' has not been set" in app.workflow_status(run.workflow_id).explanation
    app.budgets.set("b", usd=1)
    app.flush()
    assert len(shop.paid) == 1


@sqlite
@pytest.mark.parametrize("on_exhausted", ["fail", "ask"])
def test_a_durable_function_that_spends_in_its_own_code_stops_at_the_cap(app, shop, on_exhausted):
    @app.durable(name="d", max_spend={"usd": "0.2"}, on_exhausted=on_exhausted)
    def function(run):
        run.call(shop.job)
        shop.pay({})
        run.wait_for_signal("go")
        shop.pay({})

    run_id = function.dispatch()
    app.flush()
    app.signal(run_id, "go")
    app.flush()
    run = app.workflow_status(run_id)
    assert (run.status, usd(run)) == ("failed" if on_exhausted == "fail" else "running", (0.2, 0.2, 0))
    run = shop.again(run, max_spend={"usd": 1})
    assert (run.status, run.spend["usd"].spent) == ("completed", shop.total)
