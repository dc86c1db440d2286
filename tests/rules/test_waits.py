"""Waiting for signals and for other runs."""

import pytest

from queuety import BudgetExceeded
from queuety.compat import started_runs, visits
from queuety.compat.signals import Signal
from queuety.engine.changes import AwaitRuns
from queuety.values.definitions import SignalWait, WorkflowWait
from queuety.values.statuses import WorkflowStatus as Status
from queuety.workflows import control
from queuety.workflows.facts import Facts
from tests.rules.harness import BIG, NOW

GO = SignalWait(signals=("go",))


def signals(*pairs):
    return [Signal(number, *pair) for number, pair in enumerate(pairs, start=1)]


def send(rules, *pairs, **facts):
    """Tells whether the wait ends, given that these are all the signals that the run has had."""
    return rules.apply(rules.rules.try_to_end, rules.run, Facts(signals(*pairs), **facts))


def park(rules, *steps, **settings):
    rules.start(*steps, **settings)
    rules.work()


def test_a_run_is_parked_with_no_job_until_its_signal(rules):
    park(rules, GO, "a")
    assert (rules.run.status, rules.jobs, rules.events) == ("waiting_for_signal", [], ["workflow_waiting"])
    assert visits.wait_of(rules.run.state) == ("signal", "all", ["go"])
    assert send(rules, ("go", {"n": 1}))
    assert (rules.run.status, rules.state, rules.events) == ("running", {"n": 1}, ["workflow_resumed"])
    assert (visits.wait_of(rules.run.state).type, [job.handler for job in rules.jobs]) == (None, ["a"])


def test_an_early_signal_ends_the_wait_at_its_placeholder(rules):
    rules.start(SignalWait(signals=("go",), result_key="answer"))
    rules.work(signals=signals(("go", {"n": 1})))
    assert (rules.run.status, rules.state, rules.events) == ("completed", {"answer": {"n": 1}}, ["workflow_resumed"])


def test_all_signals_are_needed(rules):
    park(rules, SignalWait(signals=("a", "b"), result_key="both"))
    early = [("b", {"n": 2}), ("b", {"n": 3})]
    assert not send(rules, *early)
    details = rules.rules.wait_details(rules.run, Facts(signals(*early)))
    assert (details["matched"], details["remaining"]) == (["b"], ["a"])
    assert send(rules, *early, ("a", {"n": 1}))
    assert rules.state == {"both": {"a": {"n": 1}, "b": {"n": 2}}}


def test_any_takes_the_first_to_arrive(rules):
    park(rules, SignalWait(signals=("c", "d"), mode="any"))
    send(rules, ("d", {"won": "d"}), ("c", {"won": "c"}))
    assert rules.state == {"won": "d"}


def test_only_a_matching_and_correlated_signal_counts(rules):
    wait = SignalWait(signals=("paid",), match_payload={"ok": True, "by": {"role": "x"}}, correlation_key="order")
    park(rules, wait, state={"order": 7})
    right = {"ok": True, "by": {"role": "x", "name": "ann"}, "order": 7}
    for wrong in ({"ok": 1}, {"order": "7"}, {"order": None}, {"by": {"role": "y"}}, {"by": "x"}):
        assert not send(rules, ("paid", right | wrong))
    assert not send(rules, ("PAID", right))
    assert send(rules, ("paid", {"ok": True}), ("paid", right))
    assert rules.state == right


def test_a_signals_data_cannot_steer_the_run(rules):
    park(rules, GO, "a", "b", limits={"max_transitions": 9})
    send(rules, ("go", {"_next_step": "b", "_workflow_budget": [], "_steps": [], "_workflow_groups": {"g": [1]}}))
    assert (rules.run.current_step, rules.run.workflow.limits) == (1, {"max_transitions": 9})
    assert started_runs.group(rules.run.state, "g") is None


def test_a_signal_is_used_once(rules):
    park(rules, GO, GO)
    send(rules, first := ("go", {"n": 1}))
    rules.work(signals=signals(first))
    assert (rules.run.status, rules.run.current_step) == ("waiting_for_signal", 1)
    assert send(rules, first, ("go", {"n": 2}))
    assert rules.state == {"n": 2}


def test_a_signal_that_php_used_is_not_used_again(rules):
    rules.start(GO, GO)
    rules.run.set(current_step=1, status=Status.WAITING_FOR_SIGNAL)
    assert [wait.index for wait in rules.rules.rivals(rules.run)] == [0, 1]
    assert not send(rules, ("go", {}), settled_passes={0: {1: {}}})
    assert send(rules, ("go", {}), ("go", {}), settled_passes={0: {1: {}}})


@pytest.mark.parametrize(
    ("key", "state"),
    [
        ("d", {"d": {"outcome": "rejected", "signal": "no", "data": {"decision_outcome": "approved"}}}),
        (None, {"decision_outcome": "rejected", "decision_signal": "no"}),
    ],
)
def test_a_decisions_data_cannot_overturn_it(rules, key, state):
    outcomes = {"yes": "approved", "no": "rejected"}
    park(rules, SignalWait(signals=("yes", "no"), mode="any", outcomes=outcomes, result_key=key))
    send(rules, ("no", {"decision_outcome": "approved"}))
    assert rules.state == state


def test_a_signal_over_budget_raises_with_nothing_listed(rules):
    park(rules, GO, limits={"max_state_bytes": 50})
    with pytest.raises(BudgetExceeded) as caught:
        send(rules, ("go", BIG))
    assert (caught.value.budget, caught.value.limit, caught.value.value) == ("max_state_bytes", 50, 211)
    assert (rules.run.changed, rules.run.state.is_changed, rules.events) == ({}, False, [])


def test_an_early_signal_over_budget_fails_the_run_at_the_wait(rules):
    rules.start(GO, attempts=3, limits={"max_state_bytes": 50})
    rules.work(signals=signals(("go", BIG)))
    assert ("max_state_bytes" in rules.error, rules.changes.job_updates[1]["completed_at"]) == (True, NOW)
    rules.retry(max_state_bytes=500)
    rules.work(signals=signals(("go", BIG)))
    assert rules.state == BIG


def test_the_placeholder_of_a_paused_run_is_handed_back(rules):
    rules.start(GO)
    attempt = rules.claim()
    rules.apply(control.pause, rules.run)
    assert rules.record(attempt, signals=signals(("go", {}))).outcome == "handed back"
    assert (rules.run.status, rules.jobs[0].attempts, rules.claim().is_ready) == ("paused", 0, False)


def standing(endings):
    """The facts about the runs 2, 3 and so on: `+` has completed, `-` has failed and `.` is active."""
    statuses = {"+": Status.COMPLETED, "-": Status.FAILED, ".": Status.RUNNING}
    awaited = {number: statuses[ending] for number, ending in enumerate(endings, start=2)}
    results = {number: {"n": number} for number in awaited if awaited[number] is Status.COMPLETED}
    return {"awaited": awaited, "results": results, "first_error": "boom"}


@pytest.mark.parametrize(
    ("mode", "endings", "status", "counted"),
    [
        ("all", "++.", "waiting_for_workflows", None),
        ("all", "+++", "completed", ["2", "3", "4"]),
        ("all", ".-.", "failed", None),
        ("any", "--.", "waiting_for_workflows", None),
        ("any", "-++", "completed", ["3"]),
        ("any", "---", "failed", None),
        ("quorum", "+-.", "waiting_for_workflows", None),
        ("quorum", "+-+", "completed", ["2", "4"]),
        ("quorum", "--.", "failed", None),
    ],
)
def test_a_wait_for_runs_ends_as_soon_as_its_outcome_is_certain(rules, mode, endings, status, counted):
    rules.start(WorkflowWait(ids=(2, 3, 4), mode=mode, quorum=2, result_key="out"))
    rules.work(**standing("..."))
    assert (rules.writes(AwaitRuns), rules.changes.parked_runs) == ([(1, 0, [2, 3, 4])], [1])
    has_ended = rules.apply(rules.rules.reconsider, rules.run, Facts(**standing(endings)))
    assert (rules.run.status, counted and list(rules.state["out"])) == (status, counted)
    assert (has_ended, rules.writes(AwaitRuns)) == ((False, []) if "waiting" in status else (True, [AwaitRuns(1)]))
    if status == "failed":
        assert rules.error == f"It waited for workflow #{endings.index('-') + 2}, which did not complete: boom"


@pytest.mark.parametrize(("key", "state"), [("out", {"out": {"n": 2}}), (None, {"n": 2})])
def test_the_result_of_one_run_is_not_keyed_by_its_id(rules, key, state):
    rules.start(WorkflowWait(ids=(2,), result_key=key))
    rules.work(**standing("+"))
    assert rules.state == state


@pytest.mark.parametrize(
    ("given", "ids"), [(2, [2]), ("3", [3]), ([2, "2", 3.0, 0, "x", None], [2, 3]), ({"a": 4}, [4]), (None, [])]
)
def test_the_ids_are_read_from_the_state_as_php_reads_them(rules, given, ids):
    rules.start(WorkflowWait(ids_key="ids"), state={"ids": given})
    assert rules.rules.reads(rules.run, None).awaited == ids


@pytest.mark.parametrize(
    ("wait", "cause"),
    [
        (WorkflowWait(ids=(1,)), "#1, which does not exist or is itself"),
        (WorkflowWait(ids=(99,)), "#99, which does not exist or is itself"),
        (WorkflowWait(ids=(2,), mode="quorum", quorum=2), "needed 2 workflows to complete, and waited for only 1"),
    ],
)
def test_a_wait_that_can_never_end_fails(rules, wait, cause):
    rules.start(wait)
    rules.work(awaited={1: Status.RUNNING, 2: Status.RUNNING})
    assert cause in rules.error


def test_a_waiter_whose_budget_refuses_the_results_fails(rules):
    rules.start(WorkflowWait(ids=(2,)), limits={"max_state_bytes": 50})
    rules.work(**standing("."))
    rules.apply(rules.rules.reconsider, rules.run, Facts(awaited={2: Status.COMPLETED}, results={2: BIG}))
    assert ("max_state_bytes" in rules.error, visits.wait_of(rules.run.state).type, rules.state) == (True, None, {})
