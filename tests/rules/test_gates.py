"""Which signal an approval, a rejection or an input becomes."""

from dataclasses import replace

import pytest

from queuety import InvalidState
from queuety.values.definitions import Delay, Repeat, SignalWait
from queuety.workflows import gates

APPROVAL = SignalWait(name="gate", signals=("approval",), gate="approval")
INPUT = SignalWait(signals=("form",), gate="input")
DECISION = SignalWait(
    signals=("yes", "no"), mode="any", gate="decision", outcomes={"yes": "approved", "no": "rejected"}
)


@pytest.mark.parametrize("before", [(), ("a",)])
@pytest.mark.parametrize(
    ("gate", "answer", "signal"),
    [
        (APPROVAL, "approve", "approval"),
        (replace(APPROVAL, signals=("signed",)), "approve", "signed"),
        (SignalWait(signals=("approval", "rejected"), mode="any"), "reject", "rejected"),
        (DECISION, "approve", "yes"),
        (DECISION, "reject", "no"),
        (INPUT, "input", "form"),
    ],
)
def test_the_current_or_next_gate_gets_the_signal_that_it_listens_for(rules, before, gate, answer, signal):
    rules.start(*before, gate)
    assert gates.reply(rules.run, answer, {"by": "ann"}) == (signal, {"by": "ann"})


@pytest.mark.parametrize(
    ("data", "reason"), [({}, "."), ({"reason": "Too long."}, ": Too long."), ({"see": "a/b"}, ': {"see":"a/b"}')]
)
def test_rejecting_a_plain_approval_gives_a_reason_to_cancel(rules, data, reason):
    rules.start(APPROVAL)
    assert gates.reply(rules.run, "reject", data) == (None, f"Rejected at gate{reason}")


@pytest.mark.parametrize(("first", "second", "answer"), [(INPUT, APPROVAL, "approve"), (APPROVAL, INPUT, "input")])
def test_input_and_approval_do_not_answer_each_other(rules, first, second, answer):
    rules.start(first, second)
    with pytest.raises(InvalidState, match=f"asks for {first.gate}"):
        gates.reply(rules.run, answer, {})


@pytest.mark.parametrize("answer", ["approve", "reject", "input"])
def test_a_run_with_no_gate_left_says_so(rules, answer):
    rules.start(APPROVAL, INPUT, Delay())
    rules.run.set(current_step=2)
    with pytest.raises(InvalidState, match="no gate left"):
        gates.reply(rules.run, answer, {})


def test_a_gate_that_a_loop_returns_to_is_still_left(rules):
    rules.start(APPROVAL, "a", Repeat(target="gate", state_key="again"))
    rules.run.set(current_step=1)
    assert gates.reply(rules.run, "approve", {}).signal == "approval"


def test_an_answer_fills_in_what_the_gate_requires_and_cannot_contradict_it(rules):
    gate = replace(APPROVAL, correlation_key="order", match_payload={"role": "editor"})
    rules.start(gate, state={"order": 7})
    assert gates.reply(rules.run, "approve", {"by": "ann"}).data == {"role": "editor", "order": 7, "by": "ann"}
    with pytest.raises(InvalidState, match="accepts only"):
        gates.reply(rules.run, "approve", {"order": 8})
    rules.start(gate)
    with pytest.raises(InvalidState, match="the run's own order, which it does not have yet"):
        gates.reply(rules.run, "approve", {"order": 7})


def test_an_answer_is_refused_at_another_step_and_after_the_end(rules):
    rules.start(APPROVAL)
    with pytest.raises(InvalidState, match="no longer waiting at step 0"):
        gates.require_open(rules.run, 0)
    rules.work()
    gates.require_open(rules.run, 0)
    with pytest.raises(InvalidState, match="no longer waiting at step 1"):
        gates.require_open(rules.run, 1)
    rules.start("a")
    rules.work()
    with pytest.raises(InvalidState, match=r"is completed\. It takes no more signals"):
        gates.require_open(rules.run, None)


@pytest.mark.parametrize("before", [(), ("a",)])
@pytest.mark.parametrize(
    ("gate", "yes", "no"),
    [
        (DECISION, "yes", "no"),
        (replace(DECISION, outcomes={"no": "approved", "yes": "rejected"}), "no", "yes"),
        (replace(APPROVAL, signals=("signed", "rejected"), mode="any"), "signed", "rejected"),
        (SignalWait(signals=("approval", "rejected"), mode="any"), "approval", "rejected"),
    ],
)
def test_an_answer_cannot_send_the_signal_of_its_opposite(rules, before, gate, yes, no):
    rules.start(*before, gate)
    rules.work()
    for answer, own, opposite in (("approve", yes, no), ("reject", no, yes)):
        gates.require_meaning(rules.run, answer, own)
        with pytest.raises(InvalidState, match=f"so `{answer}` cannot send it"):
            gates.require_meaning(rules.run, answer, opposite)


@pytest.mark.parametrize("answer", ["approve", "reject", "input"])
def test_any_answer_can_send_a_signal_that_means_neither_yes_nor_no(rules, answer):
    rules.start(SignalWait(signals=("stop",)))
    gates.require_meaning(rules.run, answer, "stop")
