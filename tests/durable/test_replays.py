"""What a replay or a retry must not get wrong: gates, asyncio's races, children, and work that was undone."""

import asyncio
from asyncio import as_completed
from contextlib import suppress
from types import SimpleNamespace

import pytest

from queuety import CallFailed, DoNotRetry, current
from queuety.engine.journal import Signature
from tests.support.databases import execute

pytestmark = pytest.mark.databases("sqlite")


@pytest.mark.parametrize("change", [{"title": "Refund"}, {"fields": {"iban": str}}, {"fields": {"amount": str}}])
def test_an_answer_holds_only_for_the_title_and_fields_that_the_person_saw(app, sandbox, change):
    gate = {"title": "Discount", "fields": {"amount": int}}
    run_id = app.durable(name="f")(lambda run: run.wait_for_input(**gate)).dispatch()
    sandbox.drain()
    app.workflows.submit_input(run_id, {"amount": 5})
    gate |= change
    sandbox.drain()
    assert 'was run.wait_for_input(fields={"amount": "integer"}, title="Discount")' in app.workflow_status(run_id).error


def test_a_gate_that_was_journalled_without_its_title_still_matches(app, sandbox, database_url):
    f = app.durable(name="f")(lambda run: run.wait_for_decision(title="Refund", show={"amount": 5}).approved)
    run_id = f.dispatch()
    sandbox.drain()
    app.workflows.approve(run_id)
    older = Signature.of("run.wait_for_decision", {"show": {"amount": 5}})._asdict()
    assert execute(database_url, "UPDATE wp_queuety_py_journal SET digest = :digest, label = :label", older) == 1
    sandbox.drain()
    assert f.result(run_id, timeout=0) is True


async def in_any_order(run):
    return [await each for each in as_completed([run.now()])]


async def through_a_helper(run):
    await in_any_order(run)


async def with_a_timeout(run):
    async def inner():
        await asyncio.wait_for(run.wait_for_signal("go"), 60)

    await inner()


async def whichever_is_first(run):
    tasks = [asyncio.create_task(each) for each in (run.wait_for_signal("go"), run.sleep(60))]
    await asyncio.wait(tasks, return_when="FIRST_COMPLETED")


async def all_of_them(run):
    options = SimpleNamespace(timeout=60)
    waits = run.wait_for_signal("go", expires_in=options.timeout), run.now()
    await asyncio.wait([asyncio.create_task(each) for each in waits])


@pytest.mark.parametrize(
    ("function", "used"),
    [
        (through_a_helper, ["asyncio.as_completed,"]),
        (with_a_timeout, ["asyncio.wait_for,"]),
        (whichever_is_first, ["asyncio.FIRST_COMPLETED,"]),
        (all_of_them, []),
    ],
)
def test_the_parts_of_asyncio_that_a_replay_cannot_repeat_are_likely_mistakes(app, sandbox, function, used):
    run_id = app.durable(function).dispatch()
    sandbox.drain()
    assert [each.split()[2] for each in app.workflow_status(run_id).warnings] == used


def test_the_tasks_that_a_function_leaves_behind_take_no_operation(app, sandbox, double, made):
    @app.job(name="broken")
    def broken():
        raise DoNotRetry("no")

    @app.durable(name="raises")
    async def raises(run):
        async def both():
            await asyncio.gather(run.call(broken), run.wait_for_decision())

        await asyncio.gather(both(), run.now())

    @app.durable(name="returns")
    async def returns(run):
        task = asyncio.create_task(run.call(double, 1))
        await asyncio.sleep(0)
        return task.done()

    first, second = raises.dispatch(), returns.dispatch()
    sandbox.drain()
    assert (app.workflow_status(first).error, returns.result(second), made) == ("broken failed: no", False, [])
    assert "has not awaited run.call" in app.workflow_status(second).warnings[0]


def test_tasks_that_are_cancelled_or_that_a_failure_leaves_behind_are_no_mistake(app, sandbox, double, flaky):
    @app.durable
    async def f(run, fails):
        if fails:
            with suppress(CallFailed):
                await asyncio.gather(run.call(flaky, 1), run.call(double, 1))
        else:
            first, second = (asyncio.create_task(run.call(double, n)) for n in (2, 3))
            await first
            second.cancel()

    ids = f.dispatch(True), f.dispatch(False)
    sandbox.run_to_end()
    assert [(run.status, run.warnings) for run in map(app.workflow_status, ids)] == [("completed", [])] * 2


def test_a_parent_cannot_catch_its_childs_mismatch_and_both_go_on_after_the_fix(app, sandbox, double, made):
    numbers = [1]
    child = app.durable(name="child")(lambda run: [run.call(double, numbers[-1]), run.sleep(10)][0])

    @app.durable
    def parent(run):
        try:
            return run.call(child)
        except CallFailed:
            return "caught"

    run_id = parent.dispatch()
    sandbox.drain()
    numbers.append(2)
    sandbox.run_to_end()
    assert "no longer matches its journal" in app.workflow_status(run_id).error
    numbers.pop()
    app.workflows.retry(run_id)
    sandbox.drain()
    assert (parent.result(run_id), made) == (2, [1])


@pytest.mark.parametrize("count", [1, 2])
@pytest.mark.parametrize("is_undone", [False, True])
def test_a_retry_after_a_deadline_repeats_a_childs_calls_only_if_its_hook_ran(
    app, sandbox, double, made, count, is_undone
):
    hook = app.hook(name="undo")(lambda state: None) if is_undone else None
    child = app.durable(name="child", on_cancel=hook)(lambda run, n: [run.call(double, n), run.sleep(60)][0])
    parent = app.durable(name="parent", must_complete_within=40)(lambda run: run.map(child, range(count)))
    run_id = parent.dispatch()
    sandbox.run_for(41)
    assert app.workflow_status(run_id + 1).status == ("cancelled" if is_undone else "failed")
    app.workflows.retry(run_id)
    sandbox.run_for(30)
    assert made == [*range(count)] * (1 + is_undone)
    assert app.workflow_status(run_id).status == ("running" if is_undone else "completed")


def test_a_childs_error_has_its_class_and_a_dropped_argument_is_a_likely_mistake(app, sandbox):
    child = app.durable(name="child")(lambda run, **given: given["_id"])

    @app.durable
    def parent(run):
        try:
            return run.call(child, _id=7)
        except CallFailed as error:
            return error.error_class

    run_id = parent.dispatch()
    sandbox.drain()
    with pytest.raises(CallFailed) as caught:
        child.result(run_id + 1)
    assert (parent.result(run_id), caught.value.error_class) == ("KeyError", "KeyError")
    assert "child will not get _id" in app.workflow_status(run_id).warnings[0]


@pytest.mark.parametrize("undoes", [False, True])
def test_a_run_that_went_on_after_the_failure_that_ended_it_warns_of_a_retry(app, sandbox, double, flaky, undoes):
    @app.durable
    def saga(run):
        run.call(double, 1)
        try:
            run.call(flaky, 1)
        finally:
            if undoes:
                run.call(double, -1)

    run_id = saga.dispatch()
    sandbox.run_to_end()
    expected = "After flaky(n=1) had failed, the function went on as far as double(n=-1)"
    assert [each.split(". ")[0] for each in app.workflow_status(run_id).warnings] == [expected] * undoes


def test_crashes_in_the_functions_own_code_cost_its_next_call_one_attempt_at_most(app, sandbox, database_url):
    job = app.job(name="job", max_attempts=2)(lambda: current().attempt)
    f = app.durable(name="f")(lambda run: run.call(job))
    run_id = f.dispatch()
    execute(database_url, "UPDATE wp_queuety_jobs SET attempts = 2")
    sandbox.drain()
    assert f.result(run_id) == 2
