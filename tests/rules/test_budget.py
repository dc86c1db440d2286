"""The five limits of a run."""

import pytest

from queuety import BudgetExceeded, InvalidState
from queuety.compat.state import Counters
from queuety.engine import budget
from queuety.values.definitions import ITEM_MODES, Delay, ForEach, Parallel, Single, StartWorkflows
from queuety.values.options import JobOptions
from queuety.workflows import ending
from queuety.workflows.facts import Facts
from tests.rules.harness import BIG, step, workflow


def each(**fields):
    return ForEach(items_key="xs", handler="item", result_key="out", **fields)


def assert_stopped(rules, limit, at_step):
    assert (limit in rules.error, rules.run.current_step, rules.jobs) == (True, at_step, [])


def test_a_limit_may_be_reached_and_the_state_is_measured_as_php_writes_it(rules):
    limits = {"max_transitions": 3, "max_state_bytes": 16, "max_cost_units": 3}
    rules.start(step("a", cost_units=3), Delay(), step("b", cost_units=0), limits=limits)
    for output in ({"s": "é/"}, None, {}):
        rules.work(output)
    used = {"transitions": 3, "cost_units": 3, "started_workflows": 0, "public_state_bytes": len(r'{"s":"\u00e9\/"}')}
    assert (rules.run.status, budget.report(rules.run.state)) == ("completed", limits | used)


def test_a_run_without_limits_keeps_no_counters(rules):
    rules.start("a")
    rules.work()
    assert (budget.report(rules.run.state), "_workflow_counters" in rules.run.state.values) == (None, False)


def test_an_initial_state_over_budget_is_refused(rules):
    with pytest.raises(BudgetExceeded, match="211 is over the limit of 50"):
        rules.start("a", state=BIG, limits={"max_state_bytes": 50})


@pytest.mark.parametrize("limit", ["max_state_bytes", "max_cost_units"])
@pytest.mark.parametrize("is_branch", [False, True])
def test_a_step_or_branch_that_breaks_a_limit_is_not_retried_and_leaves_nothing(rules, limit, is_branch):
    first = step("a", cost_units=21)
    steps = [Parallel(branches=(first, Single(handler="b")))] if is_branch else [first, "b"]
    rules.start(*steps, attempts=5, limits={limit: 20})
    rules.work(BIG)
    assert_stopped(rules, limit, 0)
    assert (rules.state, rules.run.state.counters) == ({}, (0, 0, 0))


def test_an_endless_loop_stops_at_max_transitions(rules):
    rules.register("again", lambda: {"_next_step": "again"})
    rules.start("again", limits={"max_transitions": 4})
    rules.work_all()
    assert_stopped(rules, "max_transitions", 0)
    assert (len(rules.calls), rules.run.state.counters.transitions) == (5, 4)


def test_too_many_items_fail_the_step_that_listed_them(rules):
    rules.start("a", each(), limits={"max_for_each_items": 2})
    rules.work({"xs": [1, 2, 3]})
    assert_stopped(rules, "max_for_each_items", 0)


@pytest.mark.parametrize("mode", ITEM_MODES)
def test_an_item_that_breaks_a_limit_fails_the_run_in_every_mode(rules, mode):
    cost, counted = (5, 0) if mode == "first_success" else (3, 3)
    step = each(mode=mode, quorum=3, options=JobOptions(cost_units=cost))
    rules.start(step, state={"xs": [1, 2, 3, 4]}, limits={"max_cost_units": 4})
    rules.work_all()
    assert_stopped(rules, "max_cost_units", 0)
    assert rules.run.state.counters.cost_units == counted


@pytest.mark.parametrize("mode", ITEM_MODES)
def test_results_too_large_for_the_state_fail_the_run_and_are_kept_for_a_retry(rules, mode):
    rules.start(each(mode=mode, quorum=1), state={"xs": [1]}, limits={"max_state_bytes": 100})
    rules.work()
    rules.work(BIG)
    assert_stopped(rules, "max_state_bytes", 0)
    rules.retry(max_state_bytes=2000)
    rules.work_all()
    assert (rules.state["out"]["results"][0]["output"], rules.calls) == (BIG, ["item"])


@pytest.mark.parametrize(
    ("limit", "low", "enough"),
    [
        ("max_transitions", 2, 3),
        ("max_for_each_items", 1, 2),
        ("max_state_bytes", 30, 900),
        ("max_cost_units", 2, 3),
        ("max_started_workflows", 1, 2),
    ],
)
def test_a_retry_can_raise_each_limit(rules, limit, low, enough):
    group = StartWorkflows(items_key="xs", workflow=workflow(Delay()))
    rules.start(each(), group, "a", state={"xs": [1, 2]}, limits={limit: low})
    rules.work_all()
    assert limit in rules.error and budget.exceeded(rules.run.state).budget == limit
    for too_low in ({}, {limit: low}):
        with pytest.raises(InvalidState, match=f"{limit} must be at least"):
            rules.retry(**too_low)
    rules.retry(**{limit: enough})
    rules.work_all()
    assert (rules.run.status, rules.run.state.counters, rules.calls.count("item")) == ("completed", (3, 3, 2), 2)


def test_a_retry_is_refused_if_the_unfinished_branches_cannot_fit(rules):
    branches = step("a", cost_units=1), step("b", cost_units=9), step("c", cost_units=2)
    rules.start(Parallel(branches=branches), limits={"max_cost_units": 5})
    rules.work_all()
    for too_low in ({}, {"max_cost_units": 11}):
        with pytest.raises(InvalidState, match="max_cost_units must be at least 12"):
            rules.retry(**too_low)
    rules.retry(max_cost_units=12)
    rules.work_all()
    assert (rules.run.status, rules.calls.count("a")) == ("completed", 1)


def test_a_retry_with_no_transition_left_is_refused_whatever_failed_the_run(rules):
    rules.start("a", "b", attempts=1, limits={"max_transitions": 1})
    rules.work()
    rules.work(ValueError("down"))
    assert "down" in rules.error
    with pytest.raises(InvalidState, match="max_transitions must be at least 2"):
        rules.retry()
    rules.retry(max_transitions=2)
    rules.work_all()
    assert rules.run.status == "completed"


@pytest.mark.parametrize("mode", ["settled", "quorum"])
@pytest.mark.parametrize("limit", ["max_cost_units", "max_transitions"])
def test_raising_a_limit_repeats_no_item_that_failed_by_itself(rules, mode, limit):
    rules.start(
        "a", each(mode=mode, quorum=2), state={"xs": [1, 2, 3]}, limits={limit: 1 + (limit == "max_cost_units")}
    )
    for outcome in (None, None, ValueError("no such page")):
        rules.work(outcome)
    rules.work_all()
    assert limit in rules.error
    rules.retry(**{limit: 9})
    rules.work_all()
    assert [each["item"] for each in rules.state["out"]["results"]] == [2, 3]
    assert [each["error_message"] for each in rules.state["out"]["failures"]] == ["no such page"]


def test_a_retry_after_the_deadline_repeats_no_item_that_failed_by_itself(rules):
    rules.start(each(mode="settled"), state={"xs": [1, 2]})
    rules.work()
    rules.work(ValueError("no such page"))
    rules.apply(ending.miss_deadline, rules.run)
    rules.retry()
    rules.work_all()
    assert (rules.state["out"]["failed"], rules.calls) == (1, ["item", "item"])


def test_a_branch_that_php_has_finished_needs_no_more_room_at_a_retry(rules):
    rules.start(Parallel(branches=(step("a"), step("b"))), limits={"max_cost_units": 2})
    by_php = rules.jobs.pop(0)
    rules.run.state.set_counters(Counters(0, 1, 0))
    rules.work(ValueError("down"))
    rules.retry(Facts(completed_jobs=[by_php]))
    assert [job.handler for job in rules.jobs] == ["b"]
