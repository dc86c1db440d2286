"""Pausing, cancelling and retrying, the ways in which a run ends, and the hooks that it then owes."""

import pytest

from queuety import InvalidState
from queuety.compat import compensations
from queuety.compat.new_state import new_state
from queuety.engine.changes import CancelChildren, EnsureTask
from queuety.engine.run import Run
from queuety.values.definitions import Hook, SignalWait, Single
from queuety.values.failure import Failure
from queuety.values.rows import WorkflowRow
from queuety.workflows import control, ending, hooks
from queuety.workflows.facts import Facts
from tests.rules.harness import NOW, workflow

HOOKS = ("undo a", "undo b", "cancelled", "late")


def book(rules, known=HOOKS, **settings):
    """A run that has finished two steps with compensations, and is at a third."""
    rules.hooks(*known)
    steps = (Single(handler=name, compensation=Hook(f"undo {name}")) for name in "ab")
    rules.start(*steps, "c", on_cancel=Hook("cancelled"), on_deadline=Hook("late"), **settings)
    rules.work()
    rules.work()


def cancel(rules, reason=None):
    rules.apply(control.cancel, rules.run, reason, [rules.run])


def owed(rules):
    return hooks.owed(rules.ctx, rules.run, rules.run.state.note("ended_by"))


def call_next(rules, failure=None):
    rules.apply(hooks.mark_done, rules.run, owed(rules)[0], failure)
    return hooks.names(hooks.settle(rules.ctx, rules.run, rules.run.state.note("ended_by")))


def test_a_step_in_hand_finishes_during_a_pause_and_the_next_waits(rules):
    rules.start("a", "b")
    attempt = rules.claim()
    assert [rules.apply(control.pause, rules.run) for _ in range(2)] == [True, False]
    rules.record(attempt)
    assert (rules.run.status, rules.run.current_step, rules.state, rules.jobs) == ("paused", 1, {"a": 1}, [])
    rules.apply(control.resume, rules.run)
    assert (rules.run.status, rules.logs) == ("running", ["workflow_resumed"])
    with pytest.raises(InvalidState, match="Only a paused"):
        rules.apply(control.resume, rules.run)


@pytest.mark.parametrize(
    ("end", "status", "logs"),
    [
        (ending.cancel, "cancelled", ["workflow_cancelled"]),
        (ending.miss_deadline, "failed", ["workflow_failed", "workflow_deadline_exceeded"]),
        (lambda ctx, run: ending.fail(ctx, run, "boom"), "failed", ["workflow_failed"]),
    ],
)
def test_a_run_that_stops_buries_its_jobs_cancels_its_children_and_tells_the_others(rules, end, status, logs):
    rules.start("a")
    rules.apply(end, rules.run)
    assert (rules.run.status, rules.logs, rules.jobs) == (status, logs, [])
    assert (rules.changes.writes, [run.id for run in rules.changes.ended_runs]) == ([CancelChildren(1)], [1])


def test_a_cancel_keeps_its_reason_and_happens_once(rules):
    rules.start("a")
    cancel(rules, "Not needed.")
    assert rules.columns == {"status": "cancelled", "completed_at": NOW, "error_message": "Not needed."}
    with pytest.raises(InvalidState, match="nothing left to cancel"):
        cancel(rules)


def test_a_cancel_compensates_newest_first_whatever_fails_and_then_calls_its_hook(rules):
    book(rules)
    cancel(rules)
    assert [write.task.needs for write in rules.writes(EnsureTask)] == [("undo b", "undo a", "cancelled")]
    assert [each.state for each in owed(rules)] == [{"a": 1, "b": 1}, {"a": 1}, {"a": 1, "b": 1}]
    assert (call_next(rules, Failure("boom")), compensations.are_done(rules.run.state)) == (
        ("undo a", "cancelled"),
        False,
    )
    assert [(log.event, log.handler, log.error_message) for log in rules.changes.logs] == [("debug", "undo b", "boom")]
    assert (call_next(rules), compensations.are_done(rules.run.state)) == (("cancelled",), True)
    assert call_next(rules) == ()


def test_a_failure_compensates_only_if_asked(rules):
    book(rules)
    rules.work(RuntimeError())
    assert rules.writes(EnsureTask) == []
    rules.retry()
    assert (rules.run.status, rules.columns["error_message"], len(rules.jobs)) == ("running", None, 1)


def test_a_compensated_failure_cannot_be_retried_and_a_cancel_does_not_compensate_it_again(rules):
    book(rules, compensate_on_failure=True)
    rules.work(RuntimeError())
    for left in (("undo a",), ()):
        with pytest.raises(InvalidState, match="compensated"):
            rules.retry()
        assert call_next(rules) == left
    cancel(rules)
    assert hooks.names(owed(rules)) == ("cancelled",)


def test_a_deadline_calls_its_hook_first_and_a_cancel_just_after_it_drops_none(rules):
    book(rules, compensate_on_failure=True)
    rules.apply(ending.miss_deadline, rules.run)
    assert hooks.names(owed(rules)) == ("late", "undo b", "undo a")
    cancel(rules)
    assert hooks.names(owed(rules)) == ("late", "undo b", "undo a", "cancelled")


def test_a_process_without_the_hooks_refuses_to_cancel_unless_forced(rules):
    book(rules, known=["undo a"])
    with pytest.raises(InvalidState, match="calls undo b, cancelled, which this process does not have"):
        cancel(rules)
    assert rules.run.changed == {}
    rules.apply(control.cancel, rules.run, None, [])
    assert (hooks.names(owed(rules)), compensations.are_done(rules.run.state)) == (
        ("undo b", "undo a", "cancelled"),
        False,
    )


def test_after_php_has_ended_a_run_only_pythons_hooks_are_owed(rules):
    book(rules, known=["undo a"])
    compensations.set_done(rules.run.state, "cancel")
    rules.apply(hooks.schedule, rules.run, "cancel", after_php=True)
    assert hooks.names(owed(rules)) == ("undo a",)


def relative(run_id, status="failed"):
    return Run(WorkflowRow(run_id, "w", status, 0, 1, None, None, ""), new_state(workflow("a"), {}))


def test_a_retry_revives_the_failed_relatives_and_runs_the_lowest_again(rules):
    run, above, below = relative(3), [relative(2), relative(1)], [relative(4), relative(5)]
    assert control.retry(rules.ctx, run, Facts(), above, below, {}) is below[-1]
    assert {each.status for each in (run, *above, *below)} == {"running"}


def test_a_retry_stops_at_a_relative_that_cannot_go_on(rules):
    run, above, below = relative(3), [relative(2, "cancelled"), relative(1)], [relative(4), relative(5)]
    compensations.set_done(below[0].state, "failure")
    assert control.retry(rules.ctx, run, Facts(), above, below, {}) is run
    assert [each.status for each in (*above, *below)] == ["cancelled", "failed", "failed", "failed"]


def test_a_waiting_run_is_not_retried_but_can_be_given_higher_limits(rules):
    rules.start(SignalWait(signals=("go",)), limits={"max_transitions": 1, "max_cost_units": 5})
    rules.work()
    with pytest.raises(InvalidState, match="Only a failed"):
        rules.retry()
    rules.retry(max_transitions=2)
    assert (rules.run.status, rules.jobs) == ("waiting_for_signal", [])
    assert rules.run.workflow.limits == {"max_transitions": 2, "max_cost_units": 5}
