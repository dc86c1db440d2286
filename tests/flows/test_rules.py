"""What flows list as changes and make of a call's result, with no database."""

import json
from datetime import datetime, timedelta

import pytest

from queuety import DoNotRetry, InvalidState, NodeResult, Settings, Snooze
from queuety.compat.new_state import new_state
from queuety.engine.changes import AddFlow, AddVisit, Changes, Context, DropPendingJobs
from queuety.engine.invoke import Result, invoke
from queuety.engine.registry import Handler, Registry
from queuety.flows import calls, catalog, rows, runs, start, steps
from queuety.flows.document import compile_flow
from queuety.flows.position import Move, NodeWork, OpenVisit, Position, WorkResult
from queuety.flows.results import Ending, FlowOutcome
from queuety.flows.runs import FlowAttempt
from queuety.jobs.attempt import COMPLETED, DISCARDED
from queuety.values import clock
from queuety.values.definitions import FlowCall, Workflow
from queuety.values.failure import Failure
from queuety.values.options import JobOptions
from queuety.values.rows import Job
from queuety.values.statuses import WorkflowStatus
from queuety.workflows import ending
from queuety.workflows.attempt import StepAttempt
from queuety.workflows.facts import Child, Facts
from queuety.workflows.start import new_run
from tests.flows.documents import flow, node, task

NOW = datetime(2030, 1, 1)
FLOW = compile_flow(flow(task("A"), variables={"n": 1}))


@pytest.fixture
def ctx():
    return Context(NOW, Registry(), Settings())


def job(handler="__queuety_flow", attempts=1):
    return Job(5, "default", handler, attempts, 10, 1, 0, None, None, None, 0, "[]", None)


def insert(ctx, run_id):
    """Do what the writer does for the one run that has been listed."""
    ((run,), then, _) = ctx.changes.new_runs.pop(0)
    run.id = run_id
    then()
    return run


@pytest.fixture
def run(ctx):
    start.run(ctx, FLOW, {}, JobOptions(queue="default"))
    started = insert(ctx, 1)
    ctx.changes = Changes()
    return started


def work_at(spec, timeout=None):
    (only,) = compile_flow(flow(spec)).nodes.values()
    return NodeWork(
        Position(started=0), OpenVisit(node=only.id, iteration=0, through_next=True, began=0), only, {}, timeout
    )


def meaning(function, spec=None):
    work = work_at(spec or task("A"))
    return calls.interpret(work, invoke(calls.call_of(Handler("echo", "node", function), work), Registry(), None, 60))


def raising(error):
    def handler():
        raise error

    return handler


def test_a_start_lists_the_document_and_one_job(ctx):
    start.run(ctx, FLOW, {"n": 2}, JobOptions(queue="slow", priority=2), "v2", "once")
    run = insert(ctx, 7)
    (added,) = (each for each in ctx.changes.writes if isinstance(each, AddFlow))
    assert (added.run_id, added.document, added.variables) == (7, FLOW.text, '{"n":2}')
    assert [(each.handler, each.queue, each.priority) for each in ctx.changes.new_jobs] == [
        ("__queuety_flow", "slow", 2)
    ]
    assert (run.step.needs, run.workflow.version, run.workflow.hash) == (("echo",), "v2", FLOW.hash)
    assert (run.state.public, run.state.idempotency_key) == ({"outcome": None}, "once")


def test_a_subflow_knows_its_callers(ctx, run):
    start.child(ctx, FLOW, {}, run, "default")
    start.child(ctx, FLOW, {}, insert(ctx, 2), "default")
    inner = insert(ctx, 3)
    assert (runs.callers(inner), inner.parent_id, FlowAttempt(ctx, job(), inner).root_id) == ([1, 2], 2, 1)


def test_a_new_job_replaces_the_pending_ones_and_is_never_early(ctx, run):
    runs.schedule(ctx, run, clock.unix(NOW) + 1.2)
    assert ctx.changes.writes == [DropPendingJobs(1)]
    assert [each.available_at for each in ctx.changes.new_jobs] == [NOW + timedelta(seconds=2)]


@pytest.mark.parametrize(
    ("outcome", "status", "error"),
    [
        ("success", "completed", None),
        ("expired", "completed", None),
        ("failure", "failed", "CODE: why"),
        ("fatal", "failed", "CODE: why"),
        ("cancelled", "cancelled", "why"),
    ],
)
def test_outcomes_have_their_statuses(ctx, run, outcome, status, error):
    end = Ending(FlowOutcome(outcome), "CODE", "why", [3])
    rows.list_changes(ctx, run, FLOW, Move(Position(started=0, variables={"n": 2}), ending=end), job())
    assert (run.status, run.changed.get("error_message")) == (status, error)
    assert run.state.public == {"outcome": outcome, "code": "CODE", "result": [3], "variables": {"n": 2}}


def test_a_delivery_is_a_job_outside_the_run(ctx, run):
    rows.list_changes(ctx, run, FLOW, Move(Position(started=0), delivery=("mail", {"to": "a"})), job())
    (sent,) = ctx.changes.new_jobs
    assert (sent.handler, json.loads(sent.payload), sent.workflow_id) == ("mail", {"to": "a"}, None)
    assert (run.status, ctx.changes.writes) == ("running", [AddVisit(1, None, [])])


def test_a_position_keeps_the_keys_of_release_0_1():
    visit = OpenVisit(node="A", iteration=1, through_next=False, began=2.5, wake=9.0)
    position = Position(started=1.0, visits=3, open_visit=visit)
    place = rows.place_of(position)
    assert json.loads(place)["hand"]["node"] == "A"
    assert rows.position_from({"place": place}) == position


def test_a_run_that_is_ended_from_outside_gets_its_outcome(ctx, run):
    ending.cancel(ctx, run)
    assert run.state.public == {"outcome": "cancelled"}


def test_a_run_needs_a_job_unless_it_waits_for_a_subflow(ctx, run):
    rules = steps.FlowDriverRules(run.step)
    assert (rules.resume(ctx, run, Facts(flow=True, children=[2])), ctx.changes.new_jobs) == (False, [])
    assert rules.explain(run, Facts(children=[2])) == "Waiting for its subflow, run #2."
    assert (rules.resume(ctx, run, Facts(flow=True)), len(ctx.changes.new_jobs)) == (True, 1)
    rules.child_ended(ctx, run, Facts(), Child(2, WorkflowStatus.COMPLETED))
    assert len(ctx.changes.new_jobs) == 2


def test_a_subflow_that_a_cap_stopped_fails_its_caller_and_is_read_for_the_retry(ctx, run):
    rules = steps.FlowDriverRules(run.step)
    start.child(ctx, FLOW, {}, run, "default")
    inner = insert(ctx, 2)
    inner.state.set_note(runs.OVER_CAP, True)
    ending.fail(ctx, inner, "over its cap")
    assert not rules.reads(run, None).child
    rules.child_ended(ctx, run, Facts(), inner)
    assert (run.status, run.changed["error_message"]) == ("failed", "Its subflow, run #2, failed: over its cap")
    assert rules.reads(run, None).child


def test_a_retry_gives_the_run_a_job(ctx, run):
    steps.FlowDriverRules(run.step).retry(ctx, run, Facts(flow=True))
    assert [each.handler for each in ctx.changes.new_jobs] == ["__queuety_flow"]


def test_a_copy_of_a_run_cannot_be_retried(ctx, run):
    with pytest.raises(InvalidState, match="cannot be forked"):
        steps.FlowDriverRules(run.step).retry(ctx, run, Facts(flow=False))


def test_a_job_is_for_workers_that_have_the_handlers(ctx, run):
    assert not FlowAttempt(ctx, job(), run).is_ours
    ctx.registry.add(Handler("echo", "node", dict))
    assert FlowAttempt(ctx, job(), run).is_ours


def test_a_job_of_an_ended_run_is_discarded(ctx, run):
    attempt = FlowAttempt(ctx, job(), run)
    assert attempt.record(ctx, run, Result()) is COMPLETED
    run.set(status=WorkflowStatus.CANCELLED)
    assert attempt.record(ctx, run, Result()) is DISCARDED


@pytest.mark.parametrize(("attempts", "status"), [(9, "running"), (10, "failed")])
def test_a_run_fails_with_the_last_attempt_of_its_job(ctx, run, attempts, status):
    FlowAttempt(ctx, job(attempts=attempts), run).record(ctx, run, Result(failure=Failure("died")))
    assert run.status == status


def test_a_step_starts_a_registered_flow_and_takes_its_result(ctx):
    catalog.add(ctx.registry, FLOW, JobOptions(queue="flows"))
    outer = new_run(ctx, "outer", new_state(Workflow(steps=(FlowCall(handler="flow:test"),)), {"m": 2}))
    outer.id = 1
    attempt = StepAttempt(ctx, job("flow:test"), outer)
    assert attempt.record(ctx, (outer, Facts()), Result()) is COMPLETED
    child = insert(ctx, 2)
    assert (child.parent_id, child.queue, ctx.changes.writes[0].variables) == (1, "flows", '{"n":1,"m":2}')
    done = Child(2, WorkflowStatus.COMPLETED, result={"outcome": "success", "result": 8, "variables": {}})
    attempt.rules.child_ended(ctx, outer, Facts(child=done), done)
    assert (outer.status, outer.state.public) == ("completed", {"m": 2, "result": 8, "outcome": "success"})


@pytest.mark.parametrize(
    ("outcome", "status"),
    [("success",) * 2, ("failure",) * 2, ("fatal",) * 2, ("cancelled",) * 2, ("expired", "timeout")],
)
def test_a_subflows_outcome_is_the_visits_status(outcome, status):
    result = start.subflow_result(2, Ending(FlowOutcome(outcome), reason="why", result=[1]))
    assert (result.status, result.output) == (status, [1])


def test_subflows_nest_to_the_stated_depth(ctx):
    work = work_at(node("A", "subflow", flow="test"))
    assert start.prepare_subflow(ctx.registry, work, 0).error == "No flow is registered as test."
    catalog.add(ctx.registry, FLOW, JobOptions())
    assert start.prepare_subflow(ctx.registry, work, 9).flow is FLOW
    assert start.prepare_subflow(ctx.registry, work, 10) == WorkResult("fatal", error="Subflows may nest 10 deep.")


@pytest.mark.parametrize(
    ("handler", "expected"),
    [
        (lambda: [1], WorkResult(output=[1])),
        (lambda: NodeResult("failure", "left", 2), WorkResult("failure", "left", 2)),
        (raising(RuntimeError("boom")), WorkResult("failure", error="RuntimeError: boom")),
        (raising(KeyError("k")), WorkResult("failure", error="KeyError: 'k'")),
        (raising(DoNotRetry("no")), WorkResult("failure", error="DoNotRetry: no", final=True)),
    ],
)
def test_what_a_handler_returns_or_raises(handler, expected):
    assert meaning(handler) == expected


def test_an_output_that_is_not_json_is_not_retried():
    result = meaning(lambda: {"at": {1}})
    assert (result.final, "output.at is of type set" in result.error) == (True, True)


def test_a_snooze_an_empty_poll_and_a_notification_leave_no_output():
    assert meaning(raising(Snooze(3))).seconds == 3
    assert meaning(lambda: None, node("A", "poll", handler="echo")) is None
    assert meaning(lambda: {1}, node("A", "notify", handler="echo")) == WorkResult()


def test_only_a_poll_keeps_to_its_handlers_own_timeout():
    handler, settings = Handler("echo", "node", dict, JobOptions(timeout=5)), Settings()
    works = work_at(task("A")), work_at(task("A"), 9), work_at(node("A", "poll", handler="echo"), 9)
    assert [calls.timeout_of(handler, work, settings) for work in works] == [5, 9, 5]
