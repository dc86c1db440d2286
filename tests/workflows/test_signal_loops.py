"""A loop over a wait reads a bounded number of rows at each pass, and still uses each signal once."""

import json

import pytest

from queuety import store
from queuety.runtime import signal_facts
from queuety.workflows import used_signals

PASSES = 24


@pytest.fixture(autouse=True)
def _small_bounds(monkeypatch):
    monkeypatch.setattr(signal_facts, "_FIRST_PAGE", 6)
    monkeypatch.setattr(used_signals, "_ABOVE_FLOOR", 2)
    monkeypatch.setattr(used_signals, "_ALWAYS_LISTED", 3)


@pytest.fixture
def rows_read(monkeypatch):
    """The size of each read of signals or of passes."""
    sizes = []

    def counted(read):
        def counting(*args, **keys):
            sizes.append(len(rows := read(*args, **keys)))
            return rows

        return counting

    for module, name in ((store.signals, "after"), (store.signals, "with_ids"), (store.waits, "settled_passes")):
        monkeypatch.setattr(module, name, counted(getattr(module, name)))
    return sizes


def loop(kit, **matching):
    """It collects the `n` of each signal, and counts its passes in `order`."""
    note = kit.step("note", lambda state: {"got": [*state["got"], state["sent"]["n"]], "order": state["order"] + 1})
    builder = kit.flow().wait_for_signal("go", "sent", step_name="wait", **matching).then(note)
    return builder.repeat_until("wait", "order", expected=PASSES).dispatch({"got": [], "order": 0})


@pytest.mark.parametrize(("are_early", "key"), [(False, None), (True, None), (False, "order")])
def test_no_pass_reads_the_signals_of_all_earlier_ones(app, kit, rows_read, are_early, key):
    run_id = loop(kit, correlation_key=key)
    if key:
        app.signal(run_id, "go", {"order": "never", "n": -1})
        app.signal(run_id, "go", {"order": PASSES - 1, "n": PASSES - 1})
    for n in range(PASSES - bool(key)):
        are_early or app.flush()
        app.signal(run_id, "go", {"order": n, "n": n})
    assert kit.work(run_id).state["got"] == list(range(PASSES))
    assert max(rows_read) <= 6 and len(kit.stored(run_id)["_py"]["signals"]["ids"]) <= 7


@pytest.mark.databases("sqlite")
def test_signals_that_come_in_reverse_are_all_found(app, kit):
    run_id = loop(kit, correlation_key="order")
    for n in reversed(range(PASSES)):
        app.signal(run_id, "go", {"order": n, "n": n})
    assert kit.work(run_id).state["got"] == list(range(PASSES))


@pytest.mark.databases("sqlite")
@pytest.mark.parametrize("key", [None, "order"])
def test_a_replay_and_a_run_that_php_has_moved_use_no_signal_again(app, kit, key):
    run_id = loop(kit, correlation_key=key)
    for n in range(12):
        app.signal(run_id, "go", {"order": n, "n": n})
    app.flush()
    copy = app.workflows.replay(app.workflows.export(run_id))
    if key:  # As if PHP had made every pass.
        kit.store(run_id, json.dumps(kit.stored(run_id) | {"_py": {"dispatched": True}}))
    for each in (run_id, copy):
        for n in (12, 13):
            app.signal(each, "go", {"order": n, "n": n})
        assert kit.work(each).state["got"] == list(range(14))
