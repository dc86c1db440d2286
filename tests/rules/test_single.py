"""Single steps and delays: the jobs that they get, and how a run advances."""

import json
from datetime import timedelta

import pytest

from queuety import InvalidArgument
from queuety.compat import compensations
from queuety.compat.new_state import new_state
from queuety.engine.run import Run
from queuety.values.definitions import Delay, Hook, Parallel, RunWorkflow, SignalWait, Single
from queuety.values.options import JobOptions
from queuety.values.rows import WorkflowRow
from queuety.workflows import advance, control, start
from tests.rules.harness import NOW, step, workflow


def test_a_step_ends_its_job_moves_the_run_and_lists_the_next_job(rules):
    rules.start("a", "b", state={"given": 1})
    assert (rules.logs, [job.handler for job in rules.jobs]) == (["workflow_started"], ["a"])
    assert rules.work().outcome == "completed"
    assert rules.changes.job_updates == {1: {"status": "completed", "completed_at": NOW, "heartbeat_data": None}}
    assert (rules.columns, [(job.handler, job.step_index) for job in rules.jobs]) == ({"current_step": 1}, [("b", 1)])
    (event,) = rules.changes.events
    assert (event.event, event.step_name, event.output) == ("step_completed", "a", '{"a":1}')
    assert (event.state_before, event.state_after) == ('{"given":1}', '{"given":1,"a":1}')


def test_the_last_step_completes_the_run(rules):
    rules.start("a")
    rules.work()
    assert rules.columns == {"status": "completed", "completed_at": NOW, "current_step": 1}
    assert (rules.logs, rules.jobs) == (["completed", "workflow_completed"], [])
    assert [run.id for run in rules.changes.ended_runs] == [1]


def test_a_step_gets_a_copy_of_the_public_state_and_can_jump(rules):
    def meddle(state):
        assert state == {"list": [1]}
        state["list"].append(2)
        return {"_next_step": "c", "_private": 1, "none": None}

    rules.register("meddle", meddle)
    rules.start("meddle", "b", "c", state={"list": [1]})
    rules.work_all()
    assert (rules.state, rules.calls) == ({"list": [1], "none": None, "c": 1}, ["meddle", "c"])
    assert "_private" not in rules.run.state.values


def test_a_jump_to_no_step_names_those_that_exist(rules):
    rules.start("a")
    rules.work({"_next_step": "nowhere", "n": 1})
    assert (rules.state, "'nowhere'" in rules.error, "It has: a." in rules.error) == ({}, True, True)


def test_deciding_changes_nothing(rules):
    rules.start(Single(handler="a", compensation=Hook("undo")), "b", limits={"max_transitions": 5})
    before = rules.run.state.encode()
    decided = advance.decide(rules.run, {"n": 1}, cost=2)
    assert (decided.next_step, decided.state.counters, decided.state.public) == (1, (1, 2, 0), {"n": 1})
    assert compensations.stack(decided.state) == [(0, Hook("undo"), {"n": 1})]
    assert (rules.run.state.encode(), rules.run.changed) == (before, {})


def test_a_failed_attempt_is_retried_and_the_last_fails_the_run(rules):
    rules.start(step("a", max_attempts=2, backoff=(100,)))
    assert rules.work(RuntimeError("boom")).outcome == "retried"
    assert rules.changes.job_updates[1]["available_at"] == NOW + timedelta(seconds=100)
    assert (rules.run.status, rules.events) == ("running", ["step_failed"])
    assert rules.work(RuntimeError("boom")).outcome == "buried"
    assert (rules.error, rules.logs) == ("boom", ["buried", "workflow_failed"])
    blame = {"workflow_id": 1, "job_id": 1, "handler": "a", "error_message": "boom"}
    assert ("workflow.failed", blame) in rules.changes.webhooks


@pytest.mark.parametrize("outcome", [{"n": 1}, RuntimeError("too late")])
@pytest.mark.parametrize("meanwhile", ["cancelled", "moved on"])
def test_a_result_that_the_run_no_longer_awaits_is_discarded(rules, outcome, meanwhile):
    rules.start("a", "b", attempts=3)
    rules.jobs *= 2
    late = rules.claim()
    rules.work({}) if meanwhile == "moved on" else rules.apply(control.cancel, rules.run, None, [])
    assert rules.record(late, outcome).outcome == "discarded"
    assert (rules.changes.job_updates[1]["status"], rules.state, rules.columns) == ("buried", {}, {})


def test_a_step_outranks_its_handler_which_outranks_the_run(rules):
    rules.register("dear", queue="own", priority=1, cost_units=4, max_attempts=7)
    rules.start(step("dear", priority=3), "a", options=JobOptions(queue="run", priority=2, max_attempts=5))
    (job,) = rules.changes.new_jobs
    assert (job.queue, job.priority, job.max_attempts, job.cost_units) == ("own", 3, 7, 4)
    rules.work()
    (job,) = rules.changes.new_jobs
    assert (job.queue, job.priority, job.max_attempts, job.cost_units) == ("run", 2, 5, 1)


@pytest.mark.parametrize(("handler", "block"), [("a", {"max_attempts": 5}), ("App\\Publish", {})])
def test_the_runs_attempts_do_not_overrule_those_of_a_php_handler(rules, handler, block):
    rules.start(handler, attempts=5)
    assert json.loads(rules.jobs[0].payload) == {"__queuety_runtime": block}
    assert rules.claim().is_ours == (handler == "a")


@pytest.mark.parametrize(("failures", "held"), [(0, 0), (1, 3)])
def test_a_php_step_is_held_back_after_a_failed_attempt_since_php_may_have_cached_the_state(rules, failures, held):
    rules.start("a", "App\\Publish", attempts=2)
    for _ in range(failures):
        rules.work(RuntimeError())
    rules.work()
    assert rules.changes.new_jobs[0].available_at == NOW + timedelta(seconds=held)


def test_a_plain_job_as_a_step_fails_the_run_uncalled(rules):
    rules.register("mail", pytest.fail, "job")
    rules.start("mail", attempts=3)
    rules.work()
    assert "needs @app.step" in rules.error


def test_a_state_that_cannot_be_read_fails_the_run_and_keeps_its_bytes(rules):
    rules.start("a", attempts=3)
    rules.run = Run(WorkflowRow(1, "test", "running", 0, 1, None, None, "{broken"))
    rules.work()
    assert ("JSON" in rules.error, rules.run.stored_text) == (True, "{broken")


def test_a_delay_is_a_free_placeholder_that_is_due_later(rules):
    rules.start(Delay(seconds=300), "a")
    (job,) = rules.changes.new_jobs
    assert (job.handler, job.cost_units, job.available_at) == ("__queuety_delay", 0, NOW + timedelta(minutes=5))
    rules.work()
    assert (rules.run.current_step, rules.state, rules.events) == (1, {}, ["step_completed"])


@pytest.mark.parametrize(
    ("steps", "is_ours"), [((Delay(), "a"), True), ((Delay(), "App\\Publish"), False), ((Delay(),), False)]
)
def test_a_placeholder_of_a_run_that_php_dispatched_is_ours_if_we_have_a_part_in_it(rules, steps, is_ours):
    rules.beside_php()
    rules.start(*steps)
    rules.run.state.set_note("dispatched", None)
    assert rules.claim().is_ours == is_ours


@pytest.mark.parametrize(
    ("steps", "cause"),
    [
        ((), "from 1 to 255 steps"),
        (("a", Single()), "Step 1: .*handler"),
        ((Parallel(),), "at least one handler"),
        ((step("a", queue="q" * 65),), "64"),
        ((RunWorkflow(workflow=workflow(SignalWait(signals=("s" * 256,)))),), "Step 0: Step 0: .*255"),
    ],
)
def test_a_definition_that_cannot_run_is_refused(rules, steps, cause):
    with pytest.raises(InvalidArgument, match=cause):
        start.validate(rules.ctx, workflow(*steps))


def test_a_deadline_counts_from_the_dispatch(rules):
    run = start.new_run(rules.ctx, "w", new_state(workflow("a", deadline_seconds=60), {}))
    assert run.changed == {"deadline_at": NOW + timedelta(seconds=60)}
