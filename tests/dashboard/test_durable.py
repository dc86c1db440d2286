"""How the pages show a durable function."""

import pytest

from queuety import WaitExpired
from queuety.values import clock

from .visiting import read


def test_gates_are_numbered_and_an_expiry_has_no_state_to_compare(app, web):
    @app.durable(name="f")
    def f(run):
        run.wait_for_signal("go")
        with pytest.raises(WaitExpired):
            run.wait_for_decision(expires_in=10)
        run.wait_for_decision()
        run.wait_for_decision()

    run_id = f.dispatch()
    app.signal(run_id, "go")
    app.flush()
    assert app.workflow_status(run_id).gate.number == 1
    clock.advance(10)
    app.flush()
    assert "Gate 2" in read(web, "/inbox")
    app.workflows.approve(run_id)
    app.flush()
    page, gate = read(web, f"/workflows/{run_id}"), app.workflow_status(run_id).gate
    assert (gate.number, gate.total, "Gate 3" in page, "too large" in page) == (3, None, True, False)


@pytest.mark.parametrize("length", [200, 5000, 20_000])
def test_long_arguments_and_results_read_like_short_ones(app, web, length):
    echo = app.job(name="echo")(lambda text: {"got": text})
    run_id = app.durable(name="f")(lambda run: bool(run.call(echo, "é" * length))).dispatch()
    app.flush()
    page = read(web, f"/workflows/{run_id}")
    if length == 20_000:
        assert "Arguments Too large to show here. Show all Result Too large to show here. Show all" in page
    else:
        assert 'Arguments {"text": "éé' in page and 'Result {"got": "éé' in page
