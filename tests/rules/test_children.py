"""`run_workflow` and `start_workflows`."""

from datetime import timedelta

import pytest

from queuety import BudgetExceeded
from queuety.compat import started_runs
from queuety.values.definitions import RunWorkflow, StartWorkflows
from queuety.values.options import JobOptions
from queuety.values.statuses import WorkflowStatus as Status
from queuety.workflows import control, ending
from queuety.workflows.facts import Child, Facts
from tests.rules.harness import BIG, NOW, workflow

CHILD = RunWorkflow(workflow=workflow("a", name="child", options=JobOptions(queue="own")))
COMPLETED = Child(2, Status.COMPLETED, result={"n": 1})


def end_child(rules, child, child_id=2):
    rules.apply(rules.rules.child_ended, rules.run, Facts(child=child), child._replace(id=child_id))


def test_a_child_gets_the_public_state_and_its_parent_waits_with_no_job(rules):
    rules.start(CHILD, state={"given": 1}, limits={"max_transitions": 9})
    rules.work()
    (child,) = rules.started
    assert (child.name, child.parent_id, child.parent_step, child.state.public) == ("child", 1, 0, {"given": 1})
    assert [(job.workflow_id, job.handler, job.queue) for job in rules.changes.new_jobs] == [(2, "a", "own")]
    assert (rules.run.status, rules.jobs, child.state.note("dispatched")) == ("running", [], True)


def test_a_second_placeholder_starts_no_second_child(rules):
    rules.start(CHILD)
    assert rules.work(child=Child(2, Status.WAITING_FOR_SIGNAL)).outcome == "completed"
    assert rules.started == []


@pytest.mark.parametrize("status", [Status.COMPLETED, Status.CANCELLED])
def test_the_ended_child_of_an_earlier_pass_is_followed_by_a_new_one(rules, status):
    rules.start(CHILD)
    rules.work(child=Child(7, status))
    assert len(rules.started) == 1


def test_a_parent_takes_its_childs_state_and_holds_back_a_php_step(rules):
    rules.start(CHILD, "App\\Publish", state={"given": 1})
    rules.work()
    end_child(rules, COMPLETED)
    assert (rules.state, rules.run.current_step) == ({"given": 1, "n": 1}, 1)
    assert rules.changes.new_jobs[0].available_at == NOW + timedelta(seconds=3)


@pytest.mark.parametrize(
    ("child", "error"),
    [
        (Child(2, Status.FAILED, "boom"), "Its child, workflow #2, failed: boom"),
        (Child(2, Status.CANCELLED), "Its child, workflow #2, was cancelled."),
    ],
)
def test_a_child_that_does_not_complete_fails_its_parent_with_the_cause(rules, child, error):
    rules.start(CHILD)
    end_child(rules, child)
    assert rules.error == error


def test_the_end_of_an_older_child_changes_nothing(rules):
    rules.start(CHILD)
    end_child(rules, Child(3, Status.RUNNING))
    assert (rules.columns, rules.state) == ({}, {})


def test_a_child_never_revives_a_cancelled_parent(rules):
    rules.start(CHILD)
    rules.apply(ending.cancel, rules.run)
    end_child(rules, COMPLETED)
    assert (rules.run.status, rules.state) == ("cancelled", {})


def test_a_paused_parent_takes_the_result_and_starts_nothing(rules):
    rules.start(CHILD, "b")
    rules.work()
    rules.apply(control.pause, rules.run)
    end_child(rules, COMPLETED)
    assert (rules.run.status, rules.run.current_step, rules.jobs) == ("paused", 1, [])


@pytest.mark.parametrize("why", ["budget", "deadline"])
def test_a_result_that_the_parent_could_not_take_is_kept_for_its_retry(rules, why):
    child = Child(2, Status.COMPLETED, result=BIG)
    rules.start(CHILD, limits={"max_state_bytes": 50})
    rules.work()
    if why == "deadline":
        rules.apply(ending.miss_deadline, rules.run)
    end_child(rules, child)
    assert (rules.run.status, rules.state) == ("failed", {})
    rules.retry(max_state_bytes=500)
    rules.work(child=child)
    assert (rules.run.status, rules.state, len(rules.started)) == ("completed", BIG, 1)


@pytest.mark.parametrize(
    ("child", "lacked", "status", "jobs"),
    [
        (None, True, "running", 1),
        (Child(2, Status.RUNNING), False, "running", 0),
        (Child(2, Status.FAILED), True, "failed", 0),
        (COMPLETED, True, "completed", 0),
        (COMPLETED._replace(is_of_this_pass=False), True, "running", 1),
    ],
)
def test_a_parent_without_a_job_is_given_what_it_lacks(rules, child, lacked, status, jobs):
    rules.start(CHILD)
    assert rules.apply(rules.rules.resume, rules.run, Facts(child=child)) == lacked
    assert (rules.run.status, len(rules.changes.new_jobs)) == (status, jobs)


def group(child=None, **fields):
    return StartWorkflows(workflow=child or workflow("a"), items_key="xs", result_key="ids", **fields)


def test_a_group_is_independent_and_its_ids_are_the_output(rules):
    rules.start(group(group_key="g"), state={"xs": [1, 2]}, limits={"max_started_workflows": 2})
    rules.work()
    assert (rules.run.status, rules.state["ids"], started_runs.group(rules.run.state, "g")) == (
        "completed",
        [2, 3],
        [2, 3],
    )
    assert [(run.parent_id, started_runs.starter_id(run.state)) for run in rules.started] == [(None, 1), (None, 1)]
    assert [job.workflow_id for job in rules.changes.new_jobs] == [2, 3]
    assert rules.run.state.counters.started_workflows == 2


@pytest.mark.parametrize(("inherit", "shared"), [(True, {"brief": 7}), (False, {})])
def test_every_kind_of_item_reaches_its_child(rules, inherit, shared):
    items = ["text", [1, 2], {"topic": "t", "_steps": []}, [], {}, {"0": 1}]
    rules.start(group(inherit_state=inherit), state={"xs": items, "brief": 7, "ids": "old"})
    rules.work()
    own = [{"item": "text"}, {"item": [1, 2]}, {"topic": "t"}, {"item": []}, {}, {"0": 1}]
    assert [run.state.public for run in rules.started] == [
        shared | given | {"start_item_index": index} for index, given in enumerate(own)
    ]


def test_a_group_is_started_whole_or_not_at_all(rules):
    rules.start(group(), group(), state={"xs": [1, 2]}, limits={"max_started_workflows": 3})
    rules.work_all()
    assert ("max_started_workflows" in rules.error, rules.run.current_step) == (True, 1)
    assert rules.run.state.counters.started_workflows == len(rules.started) == 2


def test_nothing_is_listed_when_the_ids_break_the_parents_budget(rules):
    rules.start(group(), state={"xs": [1, 2]}, limits={"max_state_bytes": 20})
    with pytest.raises(BudgetExceeded, match="max_state_bytes"):
        rules.work()
    assert (rules.changes.new_jobs, rules.changes.logs, rules.changes.job_updates) == ([], [], {})


def test_a_child_too_large_to_start_names_its_own_limit(rules):
    rules.start(group(workflow("a", limits={"max_state_bytes": 50})), state={"xs": [1, "x" * 50]}, attempts=3)
    rules.work()
    assert "child for item 1" in rules.error and "its own max_state_bytes of 50" in rules.error
    assert rules.started == []
