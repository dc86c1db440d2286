"""A commit of many steps sends their history ahead, and reads the server's answers later."""

import collections

import pytest

from queuety import current
from tests.support.databases import execute, rows

pytestmark = pytest.mark.usefixtures("slow_clock")

RUNS = 100
AHEAD = "DO 0;"


def run_many(app, size=0):
    """Returns how often each step of each run was called."""
    calls = collections.Counter()

    @app.step(name="count")
    def count(state):
        calls[current().workflow_id, current().step_index] += 1
        return {"n": state["n"] + 1}

    workflow = app.workflow("w").then(count).then(count)
    for _ in range(RUNS):
        workflow.dispatch({"n": 0, "text": "x" * size})
    app.flush()
    return calls


@pytest.mark.parametrize(("fate", "size"), [("drop", 0), ("drop after", 600), (1213, 600)])
def test_a_fault_in_what_was_sent_ahead_leaves_each_event_once(proxy, server_url, connect, fate, size):
    app = connect(proxy.url)
    proxy.spoil(fate, AHEAD)
    calls = run_many(app, size)
    assert proxy.spoiled == 1
    assert list(calls.values()) == [1] * 2 * RUNS
    for run_id in {run_id for run_id, _ in calls}:
        seen = [(each.event, each.state_before["n"], each.input["text"]) for each in app.workflows.timeline(run_id)]
        assert seen == [(event, n, "x" * size) for n in (0, 1) for event in ("step_started", "step_completed")]


def test_an_event_that_the_server_refuses_fails_only_its_own_run(proxy, server_url, connect):
    app, packets = connect(proxy.url), []
    proxy.rule = packets.append
    execute(
        server_url,
        "CREATE TRIGGER refuse BEFORE INSERT ON wp_queuety_workflow_events FOR EACH ROW"
        " IF NEW.workflow_id = 5 AND NEW.event = 'step_completed' THEN SIGNAL SQLSTATE '45000'; END IF",
    )
    try:
        calls = run_many(app)
    finally:
        execute(server_url, "DROP TRIGGER refuse")
    assert any(each.startswith(AHEAD) for each in packets)
    assert set(calls.values()) == {1}
    unfinished = rows(server_url, "SELECT id, status FROM wp_queuety_workflows WHERE status <> 'completed'")
    assert [(each["id"], each["status"]) for each in unfinished] == [(5, "failed")]
