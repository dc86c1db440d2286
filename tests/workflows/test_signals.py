"""Signals, and the gates at which a run waits for a person."""

import json

import pytest

from queuety import InvalidArgument, InvalidState, NotFound


def test_an_early_signal_is_kept_until_its_wait(kit):
    run_id = kit.flow().then(kit.step("a")).wait_for_signal("go", "answer").dispatch()
    kit.app.signal(run_id, "go", {"n": 1})
    assert kit.work(run_id).state == {"a": 1, "answer": {"n": 1}}


def test_all_signals_are_needed_and_any_takes_the_first(kit):
    run_id = kit.run(kit.flow().wait_for_signals(["a", "b"], "all", "both").wait_for_signals(["c", "d"], "any"))
    run_id = run_id.workflow_id
    kit.app.signal(run_id, "b", {"n": 2})
    details = kit.status(run_id).wait_details
    assert (details["matched"], details["remaining"]) == (["b"], ["a"])
    for name, data in [("d", {"won": "d"}), ("c", {"won": "c"}), ("a", {"n": 1})]:
        kit.app.signal(run_id, name, data)
    assert kit.work(run_id).state == {"both": {"a": {"n": 1}, "b": {"n": 2}}, "won": "d"}


def test_only_a_matching_and_correlated_signal_counts(kit):
    builder = kit.flow().wait_for_signal("paid", "by", match_payload={"ok": True}, correlation_key="order")
    run_id = kit.run(builder, {"order": 7}).workflow_id
    for wrong in ({"ok": True}, {"ok": 1, "order": 7}, {"ok": True, "order": "7"}):
        kit.app.signal(run_id, "paid", wrong)
        assert kit.status(run_id).status == "waiting_for_signal"
    kit.app.signal(run_id, "paid", {"ok": True, "order": 7, "n": 4})
    assert kit.status(run_id).state["by"]["n"] == 4


def test_a_name_in_another_case_is_another_signal(kit):
    run_id = kit.run(kit.flow().wait_for_signals(["go", "stop"], "any", "got")).workflow_id
    kit.app.signal(run_id, "GO", {"n": 1})
    assert kit.status(run_id).status == "waiting_for_signal"
    kit.app.signal(run_id, "stop", {"n": 2})
    assert kit.status(run_id).state == {"got": {"stop": {"n": 2}}}


def test_a_signals_data_cannot_steer_the_run(kit):
    run_id = kit.run(kit.flow().max_transitions(9).wait_for_signal("go").then(kit.step("a")).then(kit.step("b"), "b"))
    kit.app.signal(run_id.workflow_id, "go", {"_next_step": "b", "_workflow_budget": [], "_steps": []})
    assert kit.work(run_id.workflow_id).budget["max_transitions"] == 9
    assert kit.calls == ["a", "b"]


def test_a_gate_in_a_loop_waits_on_every_pass(kit):
    builder = kit.flow().then(kit.step("draft"), "draft").wait_for_approval().repeat_until("draft", "draft", expected=3)
    run_id = builder.dispatch()
    for round_ in (1, 2, 3):
        run = kit.work(run_id)
        assert (run.status, run.state["draft"]) == ("waiting_for_signal", round_)
        kit.app.workflows.approve(run_id, {"round": round_})
    assert kit.work(run_id).state == {"draft": 3, "approval": {"round": 3}}


def test_one_approval_never_passes_two_gates(kit):
    builder = kit.flow().wait_for_approval(result_key="first").wait_for_approval(result_key="second")
    run_id = builder.dispatch()
    assert kit.app.workflows.approve(run_id, {"by": "ann"}) == "approval"
    run = kit.work(run_id)
    assert (run.status, run.current_step, run.wait_details["matched"]) == ("waiting_for_signal", 1, [])
    kit.app.workflows.approve(run_id, {"by": "bob"})
    assert kit.status(run_id).state == {"first": {"by": "ann"}, "second": {"by": "bob"}}


def test_a_signal_that_php_used_is_not_used_again(kit):
    run_id = kit.run(kit.flow().wait_for_approval().wait_for_approval()).workflow_id
    kit.app.workflows.approve(run_id)
    kit.store(run_id, json.dumps(kit.stored(run_id) | {"_py": {"dispatched": True}}))  # PHP leaves no note.
    assert kit.work(run_id).status == "waiting_for_signal"


def test_a_missing_or_finished_run_takes_no_signal(kit):
    done = kit.run(kit.flow().delay(0)).workflow_id
    with pytest.raises(InvalidState, match="completed"):
        kit.app.signal(done, "go")
    with pytest.raises(NotFound):
        kit.app.signal(done + 1, "go")
    assert kit.rows("signals") == []


def test_a_signal_rolls_back_with_the_callers_transaction(kit):
    run = kit.run(kit.flow().wait_for_signal("go").then(kit.step("a")))
    with kit.connect() as connection:
        kit.app.signal(run.workflow_id, "go", connection=connection)
        connection.rollback()
    assert (kit.work(run.workflow_id), kit.rows("signals"), kit.calls) == (run, [], [])


def test_a_run_ended_in_a_callers_transaction_still_wakes_its_waiter(kit):
    awaited = kit.flow().wait_for_signal("go").dispatch()
    waiter = kit.run(kit.flow().wait_for_workflow(awaited)).workflow_id
    with kit.connect() as connection:
        kit.app.signal(awaited, "go", {"n": 1}, connection=connection)
        connection.commit()
    assert kit.work(waiter).state == {"n": 1}


@pytest.mark.parametrize("early", [False, True])
@pytest.mark.parametrize(
    ("answer", "signal", "outcome"), [("approve", "yes", "approved"), ("reject", "no", "rejected")]
)
def test_a_decision_gets_the_signal_that_it_listens_for(kit, early, answer, signal, outcome):
    run_id = kit.flow().then(kit.step("a")).wait_for_decision(approve_signal="yes", reject_signal="no").dispatch()
    if not early:
        kit.app.flush()
    assert getattr(kit.app.workflows, answer)(run_id, {"by": "ann"}) == signal
    run = kit.work(run_id)
    assert run.status == "completed"
    assert run.state["decision"] == {"outcome": outcome, "signal": signal, "data": {"by": "ann"}}


def test_a_decisions_data_cannot_overturn_it(kit):
    run_id = kit.run(kit.flow().wait_for_decision(result_key=None)).workflow_id
    kit.app.workflows.reject(run_id, {"decision_outcome": "approved"})
    assert kit.status(run_id).state["decision_outcome"] == "rejected"


def test_rejecting_a_plain_approval_cancels_the_run_and_keeps_the_reason(kit):
    builder = kit.flow().then(kit.step("a")).compensate_with(kit.hook("undo")).wait_for_approval().then(kit.step("b"))
    run_id = kit.run(builder).workflow_id
    assert kit.app.workflows.reject(run_id, {"reason": "Too long."}) is None
    run = kit.work(run_id)
    assert (run.status, run.error) == ("cancelled", "Rejected at wait_for_approval: Too long.")
    assert kit.calls == ["a", "undo"]


def test_input_and_approval_do_not_answer_each_other(kit):
    run_id = kit.run(kit.flow().wait_for_input(signal_name="form").wait_for_approval()).workflow_id
    with pytest.raises(InvalidState, match="asks for input"):
        kit.app.workflows.approve(run_id)
    assert kit.app.workflows.submit_input(run_id, {"title": "Hi"}) == "form"
    assert kit.work(run_id).state == {"input": {"title": "Hi"}}
    with pytest.raises(InvalidState, match="asks for approval"):
        kit.app.workflows.submit_input(run_id, {"title": "Again"})
    assert len(kit.rows("signals")) == 1


@pytest.mark.parametrize("answer", ["approve", "reject", "submit_input"])
def test_a_run_with_no_gate_left_says_so(kit, answer):
    run_id = kit.run(kit.flow().wait_for_approval().delay(hours=1)).workflow_id
    kit.app.workflows.approve(run_id)
    with pytest.raises(InvalidState, match="no gate left"):
        getattr(kit.app.workflows, answer)(run_id)
    assert (kit.status(run_id).status, len(kit.rows("signals"))) == ("running", 1)


def test_a_gate_that_a_loop_returns_to_is_still_left(kit):
    builder = kit.flow().wait_for_approval(name="gate").then(kit.step("a")).repeat_until("gate", "a", expected=2)
    run_id = kit.run(builder).workflow_id
    kit.app.workflows.approve(run_id)
    kit.app.workflows.approve(run_id)
    assert kit.work(run_id).status == "completed"


@pytest.mark.parametrize("signal_name", [None, "approval"])
def test_an_answer_for_one_step_is_refused_at_another(kit, signal_name):
    run_id = kit.run(kit.flow().wait_for_approval().wait_for_approval()).workflow_id
    kit.app.workflows.approve(run_id, step=0, signal_name=signal_name)
    kit.app.flush()
    with pytest.raises(InvalidState, match="no longer waiting at step 0"):
        kit.app.workflows.approve(run_id, step=0, signal_name=signal_name)
    assert len(kit.rows("signals")) == 1


@pytest.mark.parametrize("place", ["gate", "step"])
def test_an_answer_that_names_one_gate_cannot_reach_another(kit, place):
    first = kit.flow().wait_for_approval(signal_name="one", name="first", match_payload={"role": "editor"})
    run = kit.run(first.wait_for_approval(signal_name="two", name="second").wait_for_approval(signal_name="one"))
    run_id, named, workflows = run.workflow_id, {place: run.gate if place == "gate" else 0}, kit.app.workflows
    with pytest.raises(InvalidState, match="does not listen for 'two'"):
        workflows.approve(run_id, signal_name="two", **named)
    with pytest.raises(InvalidState, match="accepts only"):
        workflows.approve(run_id, {"role": "guest"}, signal_name="one", **named)
    with pytest.raises(InvalidState, match="'one' means `approve`"):
        workflows.reject(run_id, signal_name="one", **named)
    assert (kit.rows("signals"), workflows.actions(run_id)) == ([], [])
    workflows.approve(run_id, signal_name="one", **named)
    assert kit.work(run_id).gate.title == "second"


def test_an_answer_fills_in_what_the_gate_requires(kit):
    builder = kit.flow().wait_for_approval(correlation_key="order", match_payload={"role": "editor"})
    run_id = kit.run(builder, {"order": 7}).workflow_id
    with pytest.raises(InvalidState, match="accepts only"):
        kit.app.workflows.approve(run_id, {"order": 8})
    with pytest.raises(InvalidArgument, match="dict or a list"):
        kit.app.workflows.approve(run_id, "yes")
    kit.app.workflows.approve(run_id, {"by": "ann"})
    assert kit.status(run_id).state["approval"] == {"role": "editor", "order": 7, "by": "ann"}
