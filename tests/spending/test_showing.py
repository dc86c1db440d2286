"""Spending on the command line, in the dashboard and in Prometheus."""

import pytest

from tests.cli.conftest import Command
from tests.dashboard.visiting import client_of, post, read, source

pytestmark = pytest.mark.databases("sqlite")


@pytest.fixture
def asking(app, shop):
    app.budgets.set("tenant", usd=9, per="day")
    child = app.workflow("kid").then(shop.step).then(shop.step)
    builder = app.workflow("w").max_spend(usd="0.25", on_exhausted="ask").charge_to("tenant")
    return shop.run(builder.then(shop.step, "plan").run_workflow("kid", child))


def test_the_commands(app, database_url, asking):
    cli = Command(QUEUETY_DATABASE_URL=database_url)
    status = cli("workflow", "status", 1).stdout
    assert "0.20 of 0.25 usd spent, 0 reserved (exhausted)" in status
    assert "step plan: 0.10 usd spent" in status and "child #2 kid: 0.10 usd spent" in status
    assert [(row["ID"], row["Kind"]) for row in cli.json("workflow", "inbox")] == [(1, "budget")]
    assert "UNIT=AMOUNT" in cli("workflow", "retry", 1, "--max-spend", "5", exits=2).stderr
    assert "could not go on" in cli.error("workflow", "retry", 1, "--max-spend", "usd=0.29")
    cli("workflow", "retry", 1, "--max-spend", "usd=0.3")
    app.flush()
    assert cli.json("workflow", "status", 1)["spend"]["usd"]["spent"] == "0.30"

    assert "must be a number" in cli.error("budget", "set", "tenant", "usd=$5")
    assert "had no unit tokens" in cli("budget", "set", "tenant", "tokens=1e6").stderr
    rows = [(row["unit"], row["limit"], row["spent"], row["per"]) for row in cli.json("budget", "list")]
    assert rows == [("usd", "9", "0.30", "day"), ("tokens", "1000000", "0", "day")]
    assert "0.30 of 9 usd spent" in cli("budget", "show", "tenant").stdout
    cli("budget", "remove", "tenant")
    assert all("no budget 'tenant'" in cli.error("budget", verb, "tenant") for verb in ("show", "remove"))


def test_the_dashboard_and_its_metrics(app, shop, asking):
    with client_of(app) as web:
        assert "usd Exhausted 0.20 0 0.25 Step plan usd 0.10 0 kid #2 usd 0.10 0" in read(web, "/workflows/1")
        assert "0.20 of 0.25 spent, and the next call takes that to 0.30" in read(web, "/inbox")
        metrics = source(web, "/metrics")
        for sample in (
            'queuety_run_exhausted{run="1",unit="usd",workflow="w"} 1.0',
            'queuety_run_part_spent{child="2",run="1",step="",unit="usd",workflow="w"} 0.1',
            'queuety_run_part_spent{child="",run="1",step="plan",unit="usd",workflow="w"} 0.1',
            'queuety_budget_limit{budget="tenant",unit="usd"} 9.0',
        ):
            assert sample in metrics
        post(web, "/workflows/1/raise", unit="usd", amount=" 1 ")
        assert (app.flush(), "Raise the cap" in read(web, "/inbox")) == (1, False)
        shop.run(app.workflow("w").max_transitions(5).max_cost_units(1).then(shop.step, cost_units=2))
        assert "Cost units 0 of 1 Stopped the run" in read(web, "/workflows/3")


def test_metrics_mark_the_cap_that_has_failed_a_run_until_it_is_raised(app, shop):
    run = shop.run(app.workflow("w").max_spend(usd="0.15").then(shop.step).then(shop.step))
    with client_of(app) as web:
        assert 'queuety_run_exhausted{run="1",unit="usd",workflow="w"} 1.0' in source(web, "/metrics")
        shop.again(run, max_spend={"usd": 1})
        assert 'run="1"' not in source(web, "/metrics")


@pytest.mark.databases("sqlite", "mariadb", "mysql")
def test_metrics_mark_any_other_limit_that_has_failed_a_run_until_it_is_raised(app, shop):
    costly = shop.run(app.workflow("w").max_transitions(5).max_cost_units(1).for_each("xs", shop.item), xs=[1, 2])
    shop.run(app.workflow("long").max_transitions(1).then(shop.step).then(shop.step))

    def marked():
        return [line for line in source(web, "/metrics").splitlines() if line.startswith("queuety_run_exceeded")]

    with client_of(app) as web:
        by_transitions = 'queuety_run_exceeded{limit="max_transitions",run="2",workflow="long"} 1.0'
        assert set(marked()) == {
            'queuety_run_exceeded{limit="max_cost_units",run="1",workflow="w"} 1.0',
            by_transitions,
        }
        shop.again(costly, max_cost_units=2)
        assert marked() == [by_transitions]
