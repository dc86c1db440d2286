"""The step of a durable function. What the function comes to in a turn is given, and no function runs."""

from dataclasses import replace
from datetime import timedelta

import pytest

from queuety import CallFailed, WaitExpired
from queuety.durable import children, operations, outcomes, turns
from queuety.durable.requests import Blocked, Calls, Children, Raised, Returned, Yielded, signed
from queuety.durable.rules import DurableRules
from queuety.engine.changes import AddEntries, ForgetEntries
from queuety.values import clock
from queuety.values.definitions import MAX_NESTING, Durable
from queuety.values.failure import Failure
from queuety.values.options import JobOptions
from queuety.values.statuses import WorkflowStatus as Status
from queuety.workflows import ending
from queuety.workflows.facts import Facts, Signal
from queuety.workflows.steps.wait import parked_at
from tests.rules.harness import BIG, NOW, Harness, workflow

FUNCTION = Durable(handler="function", name="function")


@pytest.fixture
def rules():
    rules = Harness()
    rules.register("function", lambda run, n=0: None, "durable")
    rules.register("double", lambda n: 2 * n, "job")
    return rules


def calls(rules, *numbers):
    signatures, payloads = signed(rules.ctx.registry.get("double"), [((n,), {}) for n in numbers])
    return Calls(signatures, "double", JobOptions(), payloads, is_map=len(numbers) > 1)


def child_calls(rules, *numbers):
    signatures, payloads = signed(rules.ctx.registry.get("function"), [((), {"n": n}) for n in numbers])
    return Children(signatures, workflow(FUNCTION, name="child"), payloads, is_map=len(numbers) > 1)


def block(rules, request, missing=None, **facts):
    """End the function's turn at a request whose first position is 5."""
    rules.work(Blocked(request, 5, missing or range(len(request.signatures))), **facts)


def journalled(rules):
    return [entry for write in rules.writes(AddEntries) for entry in write.entries]


def handlers(rules):
    return [job.handler for job in rules.jobs]


def end_child(rules, child, error=None):
    def rule(ctx):
        if error:
            ending.fail(ctx, child, error)
        else:
            child.state.set(Durable.RESULT, child.id * 10)
            ending.complete(ctx, child)
        rules.rules.child_ended(ctx, rules.run, Facts(), child)

    rules.apply(rule)


def test_what_the_function_returns_completes_the_run(rules):
    rules.start(FUNCTION, state={"n": 1})
    assert isinstance(rules.rules, DurableRules)
    rules.work(Returned([1, 2]))
    assert (rules.run.status, rules.state, rules.jobs) == ("completed", {"n": 1, "result": [1, 2]}, [])


def test_a_result_over_the_size_limit_fails_the_run(rules):
    rules.start(FUNCTION, limits={"max_state_bytes": 100})
    rules.work(Returned(BIG))
    assert "max_state_bytes" in rules.error and rules.state == {}


def test_a_function_that_is_now_a_plain_job_fails_the_run(rules):
    rules.start(Durable(handler="double", name="double"))
    rules.work()
    assert "no longer registered with @app.durable" in rules.error


def test_a_function_that_yields_gets_a_new_job_at_the_given_time(rules):
    rules.start(FUNCTION)
    rules.work(Yielded(int(clock.unix(NOW)) + 30))
    assert [(job.handler, job.available_at) for job in rules.changes.new_jobs] == [
        ("function", NOW + timedelta(seconds=30))
    ]
    assert (turns.get(rules.run, "turn"), journalled(rules)) == (2, [])


def test_a_sleep_is_journalled_with_its_end(rules):
    rules.start(FUNCTION)
    block(rules, operations.sleep(60).request)
    assert [(entry.position, entry.result) for entry in journalled(rules)] == [(5, str(int(clock.unix(NOW)) + 60))]
    assert [job.available_at for job in rules.changes.new_jobs] == [NOW + timedelta(seconds=60)]


def test_each_call_is_journalled_at_its_position_and_the_last_wakes_the_function(rules):
    rules.start(FUNCTION)
    block(rules, calls(rules, 1, 2))
    assert handlers(rules) == ["double", "double"]
    rules.work(job=1)
    assert [(entry.position, entry.result) for entry in journalled(rules)] == [(6, "4")]
    assert handlers(rules) == ["double"]
    rules.work()
    assert [(entry.position, entry.result) for entry in journalled(rules)] == [(5, "2")]
    assert handlers(rules) == ["function"]


def test_only_the_calls_that_the_journal_lacks_are_made(rules):
    rules.start(FUNCTION)
    block(rules, calls(rules, 1, 2, 3), missing=[1])
    join = rules.rules.join(rules.run, Facts())
    assert (join.total, join.succeeded) == (3, 2)
    rules.work()
    assert [(entry.position, entry.result) for entry in journalled(rules)] == [(6, "4")]
    assert handlers(rules) == ["function"]


def test_only_the_last_failed_attempt_of_a_call_is_journalled_and_the_run_goes_on(rules):
    rules.start(FUNCTION, attempts=2)
    block(rules, calls(rules, 1))
    rules.work(ValueError("first"))
    assert (journalled(rules), handlers(rules)) == ([], ["double"])
    rules.work(ValueError("second"))
    assert (rules.run.status, handlers(rules)) == ("running", ["function"])
    with pytest.raises(CallFailed, match="second"):
        outcomes.values(journalled(rules))


def test_a_failure_that_the_function_lets_out_is_forgotten_for_the_retry(rules):
    rules.start(FUNCTION)
    block(rules, calls(rules, 1, 2))
    epoch = turns.get(rules.run, "epoch")
    rules.work(ValueError("boom"))
    cause = journalled(rules)
    rules.work()
    rules.work(Raised(Failure.of(ValueError("boom"), final=True), cause + journalled(rules)))
    assert "boom" in rules.error
    assert rules.writes(ForgetEntries) == [ForgetEntries(1, [5], 6)]
    rules.retry()
    assert (rules.run.status, handlers(rules)) == ("running", ["function"])
    assert turns.get(rules.run, "epoch") not in (None, epoch)


@pytest.mark.parametrize("asks_for", [calls, child_calls])
@pytest.mark.parametrize("limit", ["max_for_each_items", "max_transitions"])
def test_a_map_over_a_limit_starts_nothing(rules, asks_for, limit):
    rules.start(FUNCTION, limits={limit: 2})
    block(rules, asks_for(rules, 1, 2, 3))
    assert limit in rules.error
    assert (rules.changes.new_jobs, rules.started) == ([], [])


@pytest.mark.parametrize(("others", "jobs"), [(["{}"], []), ([], ["function"])])
def test_a_job_of_an_earlier_turn_starts_nothing_unless_it_is_the_only_job(rules, others, jobs):
    rules.start(FUNCTION)
    (stray,) = rules.jobs
    rules.work(Yielded())
    rules.jobs = [replace(stray, id=9)]
    block(rules, calls(rules, 1), open_payloads=[stray.payload, *others])
    assert (rules.run.status, handlers(rules)) == ("running", jobs)


def test_a_wait_parks_the_run_and_its_signal_is_journalled_outside_the_state(rules):
    rules.start(FUNCTION)
    wait = operations.wait_for_signal("go", None)
    block(rules, wait.request)
    assert (rules.run.status, rules.jobs) == ("waiting_for_signal", [])
    assert rules.apply(parked_at(rules.run).try_to_end, rules.run, Facts([Signal(1, "go", {"n": 1})]))
    assert (rules.run.status, rules.state, handlers(rules)) == ("running", {}, ["function"])
    assert (wait.finish(journalled(rules)), journalled(rules)[0].position) == ({"n": 1}, 5)


def test_a_decision_that_came_before_the_question_does_not_answer_it(rules):
    rules.start(FUNCTION)
    wait, early = operations.wait_for_decision(None, None, None), Signal(1, "approved", {})
    block(rules, wait.request, signals=[early])
    assert not rules.apply(parked_at(rules.run).try_to_end, rules.run, Facts([early]))
    assert rules.apply(parked_at(rules.run).try_to_end, rules.run, Facts([early, Signal(2, "rejected", {}, "ann")]))
    decision = wait.finish(journalled(rules))
    assert (decision.approved, decision.by) == (False, "ann")


def test_an_expired_wait_is_journalled_for_the_function_to_catch(rules):
    rules.start(FUNCTION)
    wait = operations.wait_for_signal("go", 60)
    block(rules, wait.request)
    rules.ctx.now += timedelta(seconds=60)
    rules.apply(parked_at(rules.run).expire, rules.run, Facts())
    assert (rules.run.status, handlers(rules)) == ("running", ["function"])
    with pytest.raises(WaitExpired):
        wait.finish(journalled(rules))


def test_each_childs_outcome_is_journalled_once_and_the_last_wakes_the_function(rules):
    rules.start(FUNCTION)
    block(rules, child_calls(rules, 7, 8))
    first, second = rules.started
    assert [(child.parent_id, child.state.public) for child in rules.started] == [(1, {"n": 7}), (1, {"n": 8})]
    assert rules.rules.explain(rules.run, Facts()) == "Waiting for its child, workflow #2, and 1 more."
    end_child(rules, second)
    assert ([(entry.position, entry.result) for entry in journalled(rules)], rules.jobs) == ([(6, "30")], [])
    rules.apply(rules.rules.child_ended, rules.run, Facts(), second)
    assert (journalled(rules), rules.jobs) == ([], [])
    end_child(rules, first, "boom")
    assert [(entry.position, outcomes.failed_run(entry)) for entry in journalled(rules)] == [(5, 2)]
    assert (rules.run.status, handlers(rules)) == ("running", ["function"])


def test_a_child_that_a_cap_stopped_fails_the_run_after_the_others_and_is_retried_with_it(rules):
    rules.start(FUNCTION)
    block(rules, child_calls(rules, 7, 8))
    first, second = rules.started
    turns.update(first, over_cap=True)
    end_child(rules, first, "over its cap")
    assert (rules.run.status, journalled(rules)) == ("running", [])
    end_child(rules, second)
    assert rules.error == "Its child, workflow #2, failed: over its cap"
    rules.retry()
    assert [task[:2] for task in rules.changes.tasks] == [(children.RETRY_CHILD, 2)]
    assert (rules.run.status, rules.jobs) == ("running", [])


@pytest.mark.parametrize(("status", "jobs"), [(Status.RUNNING, []), (Status.COMPLETED, ["function"])])
def test_a_run_without_a_job_gets_one_unless_a_child_is_active(rules, status, jobs):
    rules.start(FUNCTION)
    block(rules, child_calls(rules, 7))
    assert rules.apply(rules.rules.resume, rules.run, Facts(awaited={2: status})) == bool(jobs)
    assert handlers(rules) == jobs


@pytest.mark.parametrize(("depth", "status", "started"), [(MAX_NESTING - 1, "running", 1), (MAX_NESTING, "failed", 0)])
def test_functions_nest_to_the_stated_depth(rules, depth, status, started):
    rules.start(FUNCTION)
    turns.update(rules.run, depth=depth)
    block(rules, child_calls(rules, 7))
    assert (rules.run.status, len(rules.started)) == (status, started)
