"""What the real plugin can do with a flow's run."""

import json

import pytest

from queuety.values import clock
from tests.flows.documents import HERE, flow, node, task
from tests.support import rows
from tests.support.php import needs_plugin, php

pytestmark = needs_plugin

NAP = node("nap", "sleep", params={"seconds": 60}, next=["after"])
SLEEPER = flow(NAP, node("after", "return", params={"value": "{{n * 2}}"}), variables={"n": 21}, layout={})


@pytest.fixture
def plugin(server_url):
    return lambda action, id=0: json.loads(php(HERE / "plugin.php", action, id, url=server_url))


def started(app, document, **options):
    run_id = app.flows.start(document, queue="python", **options)
    app.flush("python")
    return run_id


def wake(app):
    clock.advance(61)
    app.flush("python")


def test_status_and_wait_for_workflow(app, plugin):
    run_id = started(app, SLEEPER, version="v3")
    status = plugin("status", run_id)
    assert (status["name"], status["status"], status["definition_version"]) == ("test", "running", "v3")
    waiter = plugin("wait_for", run_id)
    plugin("flush")
    assert plugin("status", waiter)["status"] == "waiting_for_workflows"
    wake(app)
    assert plugin("status", run_id)["state"]["outcome"] == "success"
    status = plugin("status", waiter)
    assert (status["status"], status["state"]["flow"]["result"]) == ("completed", 42)


def test_cancel_cuts_a_sleep_short(app, plugin):
    run_id = started(app, SLEEPER)
    plugin("cancel", run_id)
    run = app.flows.inspect(run_id)
    assert (run.outcome, [(each.node, each.status) for each in run.visits]) == ("cancelled", [("nap", "cancelled")])
    wake(app)
    assert app.flows.inspect(run_id) == run
    assert app.flows.document(run_id) == SLEEPER


def test_cancel_stops_a_run_in_the_middle_of_its_job(app, plugin):
    app.node(name="cancel")(lambda: plugin("cancel", 1))
    run = app.flows.inspect(started(app, flow(task("A", next=["B"]), task("B", "cancel", next=["C"]), task("C"))))
    assert (run.outcome, [each.node for each in run.visits]) == ("cancelled", ["A"])


def test_cancel_stops_subflows_at_any_depth_before_their_next_node(app, server_url, plugin):
    inner = flow(NAP, node("after", "delivery", handler="Elsewhere"))
    plugin("cancel", started(app, flow(node("A", "subflow", flow=flow(node("B", "subflow", flow=inner))))))
    wake(app)
    assert [run.outcome for run in app.flows.list()] == ["cancelled"] * 3
    assert rows(server_url, "SELECT id FROM wp_queuety_jobs WHERE handler = 'Elsewhere'") == []


def test_the_reconciler_moves_a_parent_whose_subflow_php_cancelled(app, plugin):
    run_id = started(app, flow(node("A", "subflow", flow=SLEEPER)))
    assert app.reconcile() == []
    plugin("cancel", app.flows.list()[0].id)
    clock.advance(120)
    assert len(app.reconcile(fix=True)) == 1
    app.flush("python")
    assert app.flows.inspect(run_id).outcome == "cancelled"


def test_the_jobs_that_resume_adds_change_nothing(app, server_url, plugin):
    run_id = started(app, SLEEPER)
    plugin("pause_and_resume", run_id)
    assert len(rows(server_url, "SELECT id FROM wp_queuety_jobs WHERE status = 'pending'")) == 2
    clock.advance(2)
    app.flush("python")
    assert app.flows.inspect(run_id).visits == []
    wake(app)
    assert [each.node for each in app.flows.inspect(run_id).visits] == ["nap", "after"]


def test_php_runs_a_registered_flow_as_a_step(app, plugin):
    app.flows.register(SLEEPER)
    run_id = plugin("run_flow", 4)
    app.flush("python")
    wake(app)
    assert plugin("status", run_id)["state"] == {"n": 4, "result": 8, "outcome": "success"}
