"""`max_cost_units` and `max_spend`, through a real worker."""

import threading
from decimal import Decimal
from itertools import pairwise
from types import SimpleNamespace

import pytest
from freezegun import freeze_time

from queuety import InvalidArgument, InvalidState, JobTimeout, Settings, current
from tests.spending.conftest import usd

sqlite = pytest.mark.databases("sqlite")


@pytest.mark.parametrize("threads", [1, 8])
def test_max_cost_units_starts_only_what_fits_and_failures_make_room(app, shop, threads):
    calls = []

    @app.item(cost_units=5, max_attempts=1)
    def item(state, item):
        calls.append(item)
        return {"ok": 1 / (item > 2)}

    builder = app.workflow("w").max_cost_units(22).for_each("xs", item, mode="quorum", quorum=20)
    run = shop.run(builder, threads, xs=[*range(30)])
    assert (len(calls), run.budget["cost_units"], run.exceeded) == (3 + 4, 20, "max_cost_units")
    assert "25 is over the limit of 22" in run.error
    with pytest.raises(InvalidState, match="must be at least 25"):
        shop.again(run, max_cost_units=24)


def test_a_cap_fails_the_run_and_a_retry_repeats_nothing(app, shop):
    builder = app.workflow("w").max_spend(usd="0.55").then(shop.step, "plan").for_each("xs", shop.item, name="fan")
    run = shop.run(builder, 8, xs=[*range(9)])
    assert (run.status, usd(run), float(shop.total)) == ("failed", (0.55, 0.5, 0), 0.5)
    assert run.spend["usd"].is_exhausted and "0.50 of 0.55 usd is spent, and the next call needs 0.10" in run.error
    for limits in ({}, {"max_spend": {"usd": "0.59"}}, {"max_spend": {"usd": "0.1"}}, {"max_spend": {"uds": 9}}):
        with pytest.raises(InvalidState):
            shop.again(run, **limits)
    run = shop.again(run, max_spend={"usd": 1})
    assert (run.status, usd(run), len(shop.paid), run.spend["usd"].is_exhausted) == ("completed", (1, 1, 0), 10, False)
    assert {name: each["usd"].spent for name, each in run.spending.by_step.items()} == {
        "plan": Decimal("0.1"),
        "fan": Decimal("0.9"),
    }


@sqlite
def test_asking_waits_for_a_higher_cap_and_keeps_its_attempts(app, shop):
    builder = app.workflow("w").max_spend(usd="0.2", on_exhausted="ask").max_attempts(1).for_each("xs", shop.item)
    run = shop.run(builder, xs=[*range(5)])
    assert (run.status, run.spending.is_asking, len(shop.paid)) == ("running", True, 2)
    assert "--max-spend usd=" in run.explanation
    run = shop.again(run, max_spend={"usd": "0.5"})
    assert (run.status, run.spending.is_asking, len(shop.paid)) == ("completed", False, 5)


def test_a_cap_covers_children_and_agents_and_one_retry_revives_them_all(app, shop):
    leaf = app.workflow("leaf").then(shop.step).then(shop.step)
    agent = app.workflow("agent").run_workflow("leaf", leaf)
    builder = app.workflow("w").max_spend(usd="0.35").start_agents("xs", agent).wait_for_agents()
    run = shop.run(builder, xs=[1, 2, 3])
    assert (run.status, usd(run), len(shop.paid)) == ("failed", (0.35, 0.3, 0), 3)
    with pytest.raises(InvalidState, match=f"Raise that of workflow #{run.workflow_id}"):
        app.workflows.retry(run.workflow_id + 3, max_spend={"usd": 1})
    run = shop.again(run, max_spend={"usd": "0.6"})
    assert (run.status, len(shop.paid)) == ("completed", 6)
    assert [(each.name, *usd(each)) for each in run.spending.by_child.values()] == [("agent", None, 0.2, 0)] * 3


@sqlite
@pytest.mark.parametrize("is_started_by_php", [False, True])
def test_a_child_may_have_a_tighter_cap(app, shop, is_started_by_php):
    child = app.workflow("child").max_spend(usd="0.1").then(shop.step).then(shop.step)
    run_id = app.workflow("w").max_spend(usd=5).run_workflow("child", child).dispatch()
    app.worker().run_once()
    if is_started_by_php:
        sql = "UPDATE {workflows} SET state = JSON_REMOVE(state, '$._py') WHERE id > ?"
        assert app._hub.runtime.db.write(lambda tx: tx.execute(sql, run_id))
    app.flush()
    run = app.workflow_status(run_id)
    assert (run.status, usd(run), usd(run.spending.by_child[run_id + 1])) == ("failed", (5, 0.1, 0), (0.1, 0.1, 0))
    app.workflows.retry(run_id + 1, max_spend={"usd": 1})
    app.flush()
    assert (app.workflow_status(run_id).status, len(shop.paid)) == ("completed", 2)


@sqlite
def test_cancelling_an_asking_run_fails_the_agents_that_wait_for_its_cap(app, shop):
    agent = app.workflow("agent").then(shop.step)
    builder = app.workflow("w").max_spend(usd="0.1", on_exhausted="ask").start_agents("xs", agent).wait_for_agents()
    run = shop.run(builder, xs=[1, 2])
    assert run.spending.is_asking and "is exhausted" in run.explanation
    app.workflows.cancel(run.workflow_id)
    app.flush()
    assert [each.status for each in app.workflows.list()] == ["failed", "completed", "cancelled"]


@sqlite
def test_max_spend_in_cost_units_counts_every_attempt_in_the_tree(app, shop):
    @app.item(cost_units=5, backoff=[0])
    def failing(state, item):
        shop.paid.append((0, item, 5))
        raise RuntimeError

    child = app.workflow("child").for_each("xs", failing, mode="settled")
    run = shop.run(app.workflow("w").max_spend(cost_units=50).run_workflow("child", child), xs=[*range(30)])
    assert (run.status, shop.total, run.spend["cost_units"].spent) == ("failed", 50, 50)


@sqlite
def test_what_an_attempt_is_charged(app, shop):
    reports = {"less": "0.01", "none": None, "more": "0.5", "negative": -1, "nan": float("nan"), "text": "0,05"}

    @app.step(reserve={"usd": "0.1", "tokens": 100})
    def ask(state):
        if (amount := reports.get(state["case"])) is not None:
            current().spend(usd=amount, tokens=1)
            current().spend(tokens=2)
        if state["case"] == "misspelt":
            current().spend(uds=1, tokens=3)
        return {"answer": 42}

    got = {}
    for case in (*reports, "misspelt"):
        run = shop.run(app.workflow("w").max_spend(usd="0.2").then(ask), case=case)
        assert run.state["answer"] == 42
        got[case] = usd(run)[1], run.spend["tokens"].spent, len(run.warnings)
    assert got == {"less": (0.01, 3, 0), "none": (0.1, 100, 0), "more": (0.5, 3, 1)} | dict.fromkeys(
        ("negative", "nan", "text", "misspelt"), (0.1, 3, 1)
    )


@sqlite
def test_without_a_reservation_only_what_is_declared_free_starts_at_the_cap(app, shop):
    free = app.step(name="free", reserve={})(lambda state: {"free": True})
    unreserved = app.step(name="unreserved")(lambda state: shop.pay(state))
    run = shop.run(app.workflow("w").max_spend(usd="0.1").then(unreserved).then(free).then(unreserved))
    assert (run.status, run.state["free"], len(shop.paid), "reserve={}" in run.error) == ("failed", True, 1, True)


@sqlite
def test_a_report_is_stored_at_once(app, shop):
    seen = []

    @app.step(reserve={"usd": 1})
    def ask(state):
        current().spend(usd="0.25")
        seen.append(usd(app.workflow_status(current().workflow_id)))

    assert (usd(shop.run(app.workflow("w").max_spend(usd=2).then(ask))), seen) == ((2, 0.25, 0), [(2, 0.25, 0.75)])


@sqlite
def test_a_run_without_a_cap_shows_what_its_tree_has_reported(app, shop):
    run = shop.run(app.workflow("w").then(shop.step).run_workflow("c", app.workflow("c").then(shop.step)))
    assert (usd(run), run.warnings) == ((None, 0.2, 0), [])


@sqlite
def test_reserve_may_be_a_function_of_the_arguments(app, shop):
    @app.item(reserve=lambda state, item: {"usd": item}, max_attempts=1)
    async def item(state, item, index):
        shop.paid.append((0, item, item))

    run = shop.run(app.workflow("w").max_spend(usd=7).for_each("xs", item), 3, xs=[3, 3, 3])
    assert (run.status, usd(run), shop.total) == ("failed", (7, 6, 0), 6)
    assert (shop.again(run, max_spend={"usd": 9}).status, shop.total) == ("completed", 9)


@sqlite
def test_an_item_that_lost_the_race_is_charged_when_it_ends(app, shop):
    both = threading.Barrier(2)

    @app.item(reserve={"usd": 1})
    def item(state, item):
        both.wait(10)
        while item and not current().cancelled:
            threading.Event().wait(0.05)
        current().spend(usd="0.5")

    run = shop.run(app.workflow("w").max_spend(usd=2).for_each("xs", item, mode="first_success"), 4, xs=[0, 1, 2, 3])
    assert (run.status, usd(run)) == ("completed", (2, 1, 0))


@sqlite
def test_a_step_that_max_transitions_refused_is_not_paid_for_again_in_vain(app, shop):
    run = shop.run(app.workflow("w").max_transitions(1).then(shop.step).then(shop.step))
    for limits in ({}, {"max_transitions": 1}, {"max_cost_units": 9}):
        with pytest.raises(InvalidState, match="max_transitions must be at least 2"):
            shop.again(run, **limits)
    assert (shop.again(run, max_transitions=2).status, len(shop.paid)) == ("completed", 3)


@sqlite
@pytest.mark.parametrize("limit", ["max_state_bytes", "max_for_each_items"])
def test_a_bare_retry_of_a_handler_that_may_now_return_less_is_accepted_with_a_warning(app, shop, caplog, limit):
    app.configure(settings=Settings(strict=True))
    sizes = [99, 0]
    plan = app.step(name="plan")(lambda state: {"xs": [1] * sizes.pop(0)})
    builder = getattr(app.workflow("w"), limit)(20).then(plan)
    run = shop.run(builder if "bytes" in limit else builder.for_each("xs", shop.item))
    assert run.exceeded == limit
    run = shop.again(run)
    assert (run.error, sizes) == (None, [])
    assert f"retried with {limit} still at 20" in run.warnings[0] and run.warnings[0] in caplog.text


@sqlite
def test_a_bare_retry_is_refused_where_the_result_that_broke_the_limit_is_kept(app, shop):
    big = app.step(name="big")(lambda state: {"text": "x" * 99})
    run = shop.run(app.workflow("w").max_state_bytes(50).run_workflow("child", app.workflow("child").then(big)))
    with pytest.raises(InvalidState, match="max_state_bytes must be at least 110"):
        shop.again(run)


@sqlite
@pytest.mark.parametrize("is_capped", [False, True])
def test_what_max_cost_units_leaves_out_is_warned_of_and_is_no_error(app, shop, is_capped):
    app.configure(settings=Settings(strict=True))
    failing = app.item(name="failing", max_attempts=1)(lambda state, item: 1 / 0)
    builder = app.workflow("w").max_cost_units(9).for_each("xs", failing, mode="settled", name="fan")
    builder = builder.run_workflow("sub", app.workflow("child").delay(0))
    run = shop.run(builder.max_spend(cost_units=9) if is_capped else builder, xs=[1, 2])
    uncounted = [] if is_capped else ["the failed attempts of step fan", "the runs that step 1 starts"]
    advice = "To cap those too, use max_spend(cost_units=9)."
    assert run.status == "completed"
    assert run.warnings == [f"max_cost_units does not count {each}. {advice}" for each in uncounted]


@pytest.mark.parametrize("kind", ["run_workflow", "durable", "own cap"])
def test_a_deadline_that_passes_while_a_run_asks_repeats_no_finished_work(app, shop, kind):
    cap = {"usd": "0.1", "on_exhausted": "ask"}
    leaf = app.workflow("leaf").then(shop.step).then(shop.step)
    middle = app.workflow("middle").run_workflow("leaf", leaf.max_spend(**cap) if kind == "own cap" else leaf)
    builder = app.workflow("w").must_complete_within(hours=1).run_workflow("middle", middle)
    if kind == "durable":
        inner = app.durable(name="inner")(lambda run: [run.call(shop.job), run.call(shop.job)])
        options = {"max_spend": {"usd": "0.1"}, "on_exhausted": "ask", "must_complete_within": 3600}
        builder = SimpleNamespace(dispatch=lambda _: outer.dispatch())
        outer = app.durable(name="outer", **options)(lambda run: run.call(inner))
    with freeze_time("2030-01-01") as clock:
        run = shop.run(builder.max_spend(**cap) if kind == "run_workflow" else builder)
        clock.tick(3601)
        app.flush()
        assert "deadline" in app.workflow_status(run.workflow_id).error
        if kind == "own cap":
            app.workflows.retry(run.workflow_id + 2, max_spend={"usd": 1})
        run = shop.again(run, max_spend=None if kind == "own cap" else {"usd": 1})
    assert (run.status, len(shop.paid)) == ("completed", 2)


@sqlite
@pytest.mark.parametrize("asks", [False, True])
def test_children_are_cancelled_at_a_deadline_if_none_asks_and_otherwise_with_their_parent(app, shop, asks):
    child = app.workflow("child").then(shop.step).wait_for_signal("go").then(shop.step)
    builder = app.workflow("w").max_spend(usd="0.1", on_exhausted="ask").must_complete_within(hours=1)
    with freeze_time("2030-01-01") as clock:
        run_id = shop.run(builder.run_workflow("child", child)).workflow_id
        if asks:
            app.signal(run_id + 1, "go")
            app.flush()
        clock.tick(3601)
        app.flush()
        if asks:
            assert "--max-spend" in app.workflow_status(run_id).explanation
            app.workflows.cancel(run_id)
    assert app.workflow_status(run_id + 1).status == "cancelled"


@sqlite
def test_caps_are_checked_and_survive_being_data(app, shop):
    for bad in ({}, {"usd": -1}, {"usd": "NaN"}, {"usd": "$5"}, {"usd": True}, {"usd": 1, "on_exhausted": "wait"}):
        with pytest.raises(InvalidArgument):
            app.workflow("w").max_spend(**bad)
    definition = app.workflow("w").max_spend(usd=0.1).then(shop.step).definition()
    with pytest.raises(InvalidArgument, match="usd in max_spend"):
        app.workflows.start(definition | {"max_spend": {"usd": "lots"}})
    assert app.workflow_status(app.workflows.start(definition)).spend["usd"].limit == Decimal("0.1")
    php, typo = app.workflow("w").max_spend(usd=1).then("App\\Ask"), app.workflow("w").max_spend(USD=1).then(shop.step)
    warnings = [app.workflow_status(each.dispatch()).warnings for each in (php, typo)]
    assert "PHP cannot reserve" in warnings[0][0] and "limits USD, but the handlers reserve usd" in warnings[1][0]


@sqlite
def test_a_durable_function_asks_for_more_and_repeats_no_call(app, shop):
    @app.durable
    def inner(run):
        return run.call(shop.job)

    @app.durable(max_spend={"usd": "0.15"}, on_exhausted="ask", max_cost_units=2)
    def outer(run):
        return [run.call(shop.job), run.call(inner), run.call(shop.job)]

    run = shop.run(SimpleNamespace(dispatch=lambda state: outer.dispatch()))
    assert (run.spending.is_asking, usd(run)) == (True, (0.15, 0.1, 0))
    run = shop.again(run, max_spend={"usd": "0.3"})
    assert (run.status, usd(run), len(shop.paid)) == ("completed", (0.3, 0.3, 0), 3)


@sqlite
def test_a_flow_stops_at_its_cap_and_at_its_own_limits_and_a_retry_raises_each(app, shop):
    app.node(name="pay", reserve={"usd": "0.10"})(lambda: shop.pay({}))
    nodes = [
        {"id": f"n{each}", "type": "task", "handler": "pay", "next": [f"n{each + 1}"] * (each < 3)} for each in range(4)
    ]
    flow = {"name": "f", "start": "n0", "nodes": nodes, "settings": {"maxNodeExecutions": 3}}
    run_id = app.flows.start(flow, max_spend={"usd": "0.25"})
    app.flush()
    run = app.workflow_status(run_id)
    assert (run.status, usd(run), list(run.spending.by_step)) == ("failed", (0.25, 0.2, 0), ["n0", "n1"])
    assert "maxNodeExecutions" in shop.again(run, max_spend={"usd": 1}).error
    others = {"max_state_bytes": 10**6}, {"max_cost_units": 99}, {"max_spend": {"usd": 2}}
    for limits in ({}, {"max_transitions": 3}, *others):
        with pytest.raises(InvalidState, match=f"#{run_id} (could not go on|is a flow's run)"):
            shop.again(run, **limits)
    app.flows.retry(run_id, max_node_executions=4)
    app.flush()
    assert (app.flows.inspect(run_id).outcome, len(shop.paid)) == ("success", 4)


@sqlite
@pytest.mark.parametrize("reserve", [None, {"usd": "0.001"}])
def test_a_batch_of_calls_that_spend_beyond_their_reservations_stops_at_the_cap(app, shop, reserve):
    item = app.item(name="quick", reserve=reserve)(lambda state, item: shop.pay(state, item))
    run = shop.run(app.workflow("w").max_spend(usd="0.5").for_each("xs", item), xs=[*range(100)])
    assert (run.status, usd(run), len(run.warnings)) == ("failed", (0.5, 0.5, 0), 1)


@sqlite
def test_the_report_of_a_quick_handler_is_stored_once_it_turns_out_slow(app, shop):
    @app.item(reserve={"usd": 1}, max_attempts=1, timeout=10)
    def item(state, item):
        current().spend(usd="0.5")
        while item == 3 and usd(app.workflow_status(1)) != (9, 2, 0.5):
            threading.Event().wait(0.02)

    assert shop.run(app.workflow("w").max_spend(usd=9).for_each("xs", item), xs=[0, 1, 2, 3]).status == "completed"


@sqlite
def test_a_call_that_times_out_is_charged_its_whole_reservation(app, shop):
    @app.step(reserve={"usd": 1}, max_attempts=1)
    def ask(state):
        current().spend(usd="0.25")
        raise JobTimeout

    assert usd(shop.run(app.workflow("w").max_spend(usd=2).then(ask))) == (2, 1, 0)


def test_a_report_that_a_timeout_interrupts_is_still_stored(app, shop, server):
    """The account is locked until the attempt has been recorded, so the report is still on its way then."""
    is_locked, is_recorded = threading.Event(), threading.Event()

    def hold_the_account(unit):
        unit.tx.all("SELECT account FROM {py_accounts} {for_update}")
        is_locked.set()
        is_recorded.wait(10)

    @app.step(timeout=1, max_attempts=1)
    def ask(state):
        threading.Thread(target=app._hub.runtime.transact, args=[hold_the_account]).start()
        is_locked.wait(10)
        current().spend(usd="0.25")

    run_id = app.workflow("w").max_spend(usd=2).then(ask).dispatch()
    worker = app.worker(on_result=lambda _: is_recorded.set())
    (thread := threading.Thread(target=worker.flush)).start()
    thread.join()
    assert usd(app.workflow_status(run_id)) == (2, 0.25, 0)


@sqlite
def test_a_stream_that_a_cancel_stops_is_charged_its_whole_reservation(app, shop):
    @app.step(reserve={"usd": 1})
    def ask(state):
        current().spend(usd="0.25")
        app.workflows.cancel(current().workflow_id)
        yield "paid for, and not yet reported"
        current().spend(usd="0.5")

    assert usd(shop.run(app.workflow("w").max_spend(usd=2).then(ask))) == (2, 1, 0)


@sqlite
def test_a_purge_keeps_a_capped_run_while_its_agents_are_live(app, shop):
    agent = app.workflow("agent").wait_for_signal("go").then(shop.step)
    with freeze_time("2030-01-01") as clock:
        shop.run(app.workflow("w").max_spend(usd="0.1").then(shop.step))
        root = shop.run(app.workflow("w").max_spend(usd="0.1").then(shop.step).start_agents("xs", agent), xs=[1])
        clock.tick(60)
        assert app.workflows.purge(0) == 1
        app.signal(root.workflow_id + 1, "go")
        app.flush()
        assert (app.workflow_status(root.workflow_id + 1).status, len(shop.paid)) == ("failed", 2)
        shop.again(root, max_spend={"usd": "0.2"})
        clock.tick(60)
        assert (app.workflows.purge(0), len(shop.paid)) == (2, 3)
        assert app._hub.runtime.db.read(lambda tx: tx.column("SELECT workflow_id FROM {py_accounts}")) == [2]


def test_a_fork_of_a_child_stays_under_a_cap_that_can_be_raised_after_its_run_has_completed(app, shop):
    child = app.workflow("child").wait_for_signal("go").then(shop.step)
    with freeze_time("2030-01-01") as clock:
        root = shop.run(app.workflow("w").max_spend(usd="0.1").run_workflow("child", child))
        fork = app.workflows.fork(root.workflow_id + 1)
        for run_id in (root.workflow_id + 1, fork):
            app.signal(run_id, "go")
            app.flush()
            clock.tick(60)
            app.workflows.purge(0)
        assert (app.workflow_status(fork).status, len(shop.paid)) == ("failed", 1)
        shop.again(root, max_spend={"usd": "0.2"})
    assert (app.workflow_status(fork).status, len(shop.paid)) == ("completed", 2)


@sqlite
def test_a_jobs_reserve_function_gets_its_defaults_and_must_fit_its_parameters(app):
    app.budgets.set("b", tokens=100)
    job = app.job(name="j", charge_to="b", reserve=lambda text, most: {"tokens": len(text) + most})
    job(lambda text, most=30: None).dispatch("abc")
    app.flush()
    assert app.budgets.get("b")["tokens"].spent == 33
    with pytest.raises(InvalidArgument, match="takes prompt, which k does not"):
        app.job(name="k", reserve=lambda prompt: {})(lambda text: None)


def test_no_edge_catches_a_cap_in_a_subflow_and_a_retry_repeats_no_node(app, shop):
    app.node(name="pay", reserve={"usd": "0.10"})(lambda: shop.pay({}))

    def flow(*nodes):
        ends = [{"id": port, "type": "return", "params": {"value": port}} for port in ("success", "failure")]
        ids = [*(node["id"] for node in nodes), "success"]
        links = [
            (a, port, b if port == "success" else port) for a, b in pairwise(ids) for port in ("success", "failure")
        ]
        edges = [{"id": a + port, "fromNodeId": a, "fromPort": port, "toNodeId": b} for a, port, b in links]
        return {"name": "f", "nodes": [*nodes, *ends], "edges": edges}

    document = flow(*({"id": name, "type": "task", "handler": "pay"} for name in "abc"))
    for _ in range(2):
        document = flow({"id": "inner", "type": "subflow", "flow": document})
    run_id = app.flows.start(document, max_spend={"usd": "0.1"})
    app.flush()
    run = app.workflow_status(run_id)
    assert (run.status, "max_spend" in run.error, len(shop.paid)) == ("failed", True, 1)
    assert (shop.again(run, max_spend={"usd": "0.2"}).status, len(shop.paid)) == ("failed", 2)
    assert (shop.again(run, max_spend={"usd": "0.3"}).state["result"], len(shop.paid)) == ("success", 3)
    assert [each.state["result"] for each in app.workflows.list()] == ["success"] * 3
