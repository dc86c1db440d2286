"""Waits that expire, the visits of a gate, its fields, and loops that count for each entry."""

from datetime import date, timedelta
from decimal import Decimal
from typing import Literal

import pytest

from queuety import InvalidArgument, StaleAnswer
from queuety.compat import compensations, visits
from queuety.compat.signals import Signal
from queuety.engine.changes import AddAction, AwaitRuns, IndexWait
from queuety.values import fields
from queuety.values.definitions import Hook, Repeat, SignalWait, WorkflowWait
from queuety.values.statuses import WorkflowStatus
from queuety.workflows import gates
from queuety.workflows.facts import Facts
from queuety.workflows.steps.signal_wait import SignalWaitRules
from queuety.workflows.steps.wait import parked_at
from tests.rules.harness import NOW

HOUR = timedelta(hours=1)


def gate(**keys):
    return SignalWait(**{"name": "ask", "signals": ("approval",), "gate": "approval", "expires_in": 3600} | keys)


def park(rules, *steps, **settings):
    rules.start(*steps, **settings)
    rules.work()


def expire(rules, **facts):
    rules.ctx.now += HOUR
    rules.apply(parked_at(rules.run).expire, rules.run, Facts(**facts))


def current(rules, **facts):
    return gates.current(rules.ctx, rules.run, Facts(**facts))


def test_without_a_step_to_go_to_the_run_fails_and_a_retry_waits_anew(rules):
    park(rules, gate(title="Refund"), "a")
    assert rules.writes(IndexWait) == [IndexWait(1, 0, 1, True, NOW + HOUR)]
    first = current(rules)
    expire(rules)
    assert rules.error == "The wait 'Refund' expired after 60 min."
    assert rules.writes(AddAction) == [AddAction(1, "expired", 0, None, "Refund", first.id)]
    rules.retry()
    gates.require_in_time(rules.ctx, rules.run, Facts(), None)
    rules.work()
    assert (current(rules) != first, current(rules).seconds_left) == (True, 3600)


def test_it_goes_to_its_step_with_no_result_and_nothing_to_compensate(rules):
    rules.hooks("undo")
    wait = gate(on_expiry="b", result_key="approval", compensation=Hook("undo"))
    park(rules, wait, "a", "b", state={"approval": "of an earlier pass", "n": 1})
    expire(rules)
    assert (rules.events, compensations.stack(rules.run.state), visits.wait_of(rules.run.state).type) == (
        ["step_completed"],
        [],
        None,
    )
    rules.work_all()
    assert (rules.run.status, rules.state) == ("completed", {"n": 1, "b": 1})


@pytest.mark.parametrize(("outcomes", "removed"), [({"approval": "approved"}, True), ({}, False)])
def test_an_earlier_verdict_does_not_stand_in_for_a_decision_that_expires(rules, outcomes, removed):
    verdict = {"decision_outcome": "approved", "decision_signal": "approval"}
    park(rules, gate(on_expiry="a", outcomes=outcomes), "a", state=verdict)
    expire(rules)
    assert rules.state == ({} if removed else verdict)


def test_a_wait_for_runs_expires_too(rules):
    active = {"awaited": {7: WorkflowStatus.RUNNING}}
    rules.start(WorkflowWait(ids=(7,), expires_in=5, on_expiry="b"), "a", "b")
    rules.work(**active)
    expire(rules, **active)
    assert (rules.run.step.name, rules.writes(AwaitRuns)) == ("b", [AwaitRuns(1)])


def test_a_signal_that_was_stored_unnoticed_wins(rules):
    park(rules, gate(on_expiry="b"), "a", "b")
    expire(rules, signals=[Signal(1, "approval", {})])
    assert (rules.run.step.name, rules.writes(AddAction)) == ("a", [])


def test_an_expiry_counts_as_a_transition(rules):
    park(rules, gate(on_expiry="ask"), limits={"max_transitions": 1})
    expire(rules)
    rules.work()
    expire(rules)
    assert "expired after 60 min. Budget max_transitions exceeded" in rules.error


@pytest.mark.parametrize("name", [None, "approval"])
def test_a_sender_is_late_from_the_second_of_the_expiry_until_the_next_visit(rules, name):
    def send():
        gates.require_in_time(rules.ctx, rules.run, Facts(), name)

    park(rules, gate(on_expiry="ask"))
    rules.ctx.now += HOUR - timedelta(seconds=1)
    send()
    rules.ctx.now += timedelta(seconds=1)
    for then in (lambda: expire(rules), rules.work):
        with pytest.raises(StaleAnswer, match="'ask' of workflow #1 expired at 2030-01-31 13:00:00 UTC"):
            send()
        gates.require_in_time(rules.ctx, rules.run, Facts(), "other")
        then()
    send()
    assert current(rules).expires_at.replace(tzinfo=None) == NOW + 3 * HOUR


def test_a_late_signal_that_the_plugin_stored_does_not_answer_the_next_pass(rules):
    park(rules, gate(on_expiry="ask"))
    expire(rules)
    late = [Signal(1, "approval", {})]
    rules.work(signals=late)
    assert not rules.apply(rules.rules.try_to_end, rules.run, Facts(late))
    assert rules.apply(rules.rules.try_to_end, rules.run, Facts([*late, Signal(2, "approval", {})]))


def test_a_gate_tells_its_place_and_what_to_show(rules):
    steps = gate(), SignalWait(signals=("go",)), gate(title="Refund", show=("amount", "ibn"))
    rules.start(*steps, state={"amount": 5, "iban": "x"})
    sent = [Signal(1, "approval", {}), Signal(2, "go", {})]
    rules.work(signals=sent)
    rules.work()
    assert current(rules) is None
    rules.apply(rules.rules.try_to_end, rules.run, Facts(sent))
    rules.work(signals=sent)
    seen = current(rules)
    assert (seen.title, seen.number, seen.total, seen.show) == ("Refund", 2, 2, {"amount": 5, "ibn": None})
    assert rules.warnings == ["Step ask shows state['ibn'], which is missing, so the person sees no value."]


def test_a_wait_inside_a_step_reports_to_its_owner(rules):
    ends = []

    class Question(SignalWaitRules, owner="test"):
        def go_on(self, ctx, run, outcome):
            ends.append((run.status, outcome.output, outcome.by))

        def go_on_expired(self, ctx, run):
            ends.append((run.status, "expired"))

    def ask():
        rules.apply(Question(gate(result_key="x")).park, rules.run, 1, show={"plan": [1]})
        return current(rules)

    rules.start("a")
    first, answered = ask(), Facts([Signal(1, "approval", {"n": 1}, "ann")])
    assert (first.show, first.total, gates.reply(rules.run, "approve", {}).signal) == ({"plan": [1]}, None, "approval")
    rules.apply(parked_at(rules.run).try_to_end, rules.run, answered)
    assert ask() != first
    expire(rules, signals=answered.signals)
    assert (ends, rules.run.current_step) == ([("running", {"x": {"n": 1}}, "ann"), ("running", "expired")], 0)


def test_on_expiry_must_name_a_step(rules):
    with pytest.raises(InvalidArgument, match=r"on_expiry is 'c', but no step has that name\. They are: ask, a"):
        rules.start(gate(on_expiry="c"), "a")


@pytest.mark.parametrize(
    ("per_entry", "inner", "ends"), [(True, 3, "completed"), (False, 3, "failed"), (True, 4, "failed")]
)
def test_max_iterations_can_count_for_each_entry(rules, per_entry, inner, ends):
    rules.register("lap", lambda state: {"n": (n := state.get("n", 0) + 1), "more": n % inner > 0, "again": n < 9})
    loop = Repeat(target="lap", state_key="more", max_iterations=2, per_entry=per_entry)
    rules.start("lap", loop, Repeat(target="lap", state_key="again"))
    rules.work_all()
    assert rules.run.status == ends


def test_per_entry_is_refused_where_php_may_run_the_loop(rules):
    rules.beside_php()
    loop = Repeat(target="Site\\Step", state_key="more", max_iterations=2, per_entry=True)
    with pytest.raises(InvalidArgument, match="does not know per_entry"):
        rules.start("Site\\Step", loop)


FORM = fields.declared(
    {"n": int, "x": float, "sum": Decimal, "ok": bool, "day": date, "size": Literal[1, 2], "note": str | None}
)
TYPED = {"n": " 12", "x": "0.5", "sum": "19.90", "ok": "Yes", "day": "2030-01-31", "size": "2", "note": ""}


def test_text_is_converted_to_the_type_of_its_field():
    values = {"n": 12, "x": 0.5, "sum": "19.90", "ok": True, "day": "2030-01-31", "size": 2, "note": None}
    assert fields.filled(FORM, TYPED) == fields.filled(FORM, values) == values


@pytest.mark.parametrize(
    ("change", "problem"),
    [
        ({"n": "1.5"}, "n must be a whole number"),
        ({"n": True}, "n must be a whole number"),
        ({"x": "nan"}, "x must be a number"),
        ({"sum": "19,90"}, "sum must be a number such as 12.50, not '19,90'"),
        ({"ok": "maybe"}, "ok must be yes or no"),
        ({"day": "31.1.2030"}, "day must be a date"),
        ({"size": 3}, "size must be one of 1, 2"),
        ({"note": 5}, "note must be text"),
        ({"n": " ", "m": 1}, "there is no field 'm'; n is required"),
    ],
)
def test_input_that_does_not_fit_names_its_field(change, problem):
    with pytest.raises(InvalidArgument, match=problem):
        fields.filled(FORM, TYPED | change)
