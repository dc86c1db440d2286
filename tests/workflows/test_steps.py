"""Single steps, branches, loops, delays, pruning and what a step is told about itself."""

import json
from datetime import timedelta

import pytest

from queuety import InvalidArgument, current
from queuety.values import clock


def test_a_step_gets_a_copy_of_the_public_state_and_can_jump(kit):
    def meddle(state):
        state["list"].append(2)
        return {"_next_step": "end", "_private": 1, "none": None}

    builder = kit.flow().then(kit.step("a", meddle)).then(kit.step("skipped")).then(kit.step("end"), "end")
    run = kit.run(builder, {"list": [1]})
    assert kit.seen["end"] == {"list": [1], "none": None}
    assert (run.status, kit.calls, "_private" in kit.stored(run.workflow_id)) == ("completed", ["a", "end"], False)


def test_a_jump_to_no_step_names_those_that_exist(kit):
    run = kit.run(kit.flow().then(kit.step("a", {"_next_step": "nowhere", "n": 1}), "first"))
    assert (run.status, run.state) == ("failed", {})
    assert "'nowhere'" in run.error and "first" in run.error


def test_a_step_waits_on_its_own_queue(kit):
    run_id = kit.flow().then(kit.step("a"), queue="slow").then(kit.step("b")).dispatch()
    assert [kit.app.flush(queue) for queue in ("default", "slow", "slow", "default")] == [0, 1, 0, 1]
    assert kit.status(run_id).status == "completed"


def test_a_delay_waits_and_it_and_a_start_step_log_one_completion(kit):
    run = kit.run(kit.flow().delay(minutes=5).start_workflows("none", kit.flow().delay(0)))
    assert kit.work(run.workflow_id, after=290).current_step == 0
    assert kit.work(run.workflow_id, after=10).status == "completed"
    assert sorted(log["step_index"] for log in kit.rows("logs", "event = 'completed'")) == [0, 1]


def test_a_handlers_list_of_backoffs_is_stored_and_followed(kit):
    kit.broken = {"a"}
    kit.step("a", backoff=[100, 1000], max_attempts=3)
    run_id = kit.app.workflow("w").then("a").dispatch()
    assert json.loads(kit.open_jobs()[0]["payload"])["__queuety_runtime"]["backoff"] == [100, 1000]
    attempts = [kit.work(run_id, after=wait) and len(kit.calls) for wait in (0, 90, 10, 990, 10)]
    assert (attempts, kit.status(run_id).status) == ([1, 1, 2, 2, 3], "failed")


def test_the_step_after_branches_and_after_a_child_sees_their_output(kit):
    builder = kit.flow().parallel([kit.step("a"), kit.step("b")]).then(kit.step("c"))
    kit.run(builder.run_workflow("child", kit.flow().then(kit.step("d"))).then(kit.step("e")))
    assert (kit.seen["c"], kit.seen["e"]) == ({"a": 1, "b": 1}, {"a": 1, "b": 1, "c": 1, "d": 1})


@pytest.mark.parametrize("before", ["branches", "child", "failed attempt", "plain step"])
def test_a_php_step_waits_until_no_cached_state_can_be_stale(kit, before):
    a, start = kit.step("a", backoff=[0], max_attempts=2), kit.flow()
    builder = {"branches": start.parallel([a, kit.step("b")]), "child": start.run_workflow("c", start.then(a))}
    builder.get(before, start.then(a)).then("App\\Publish").dispatch()
    if before == "failed attempt":
        kit.broken = {"a"}
        kit.once()
        kit.broken = set()
    kit.app.flush()
    (job,) = kit.open_jobs()
    held = job["available_at"] - job["created_at"]
    assert (job["handler"], held) == ("App\\Publish", timedelta(seconds=0 if before == "plain step" else 3))


def test_branches_start_afresh_on_each_pass(kit):
    builder = kit.flow().parallel([kit.step("a"), kit.step("b"), kit.step("c")], name="fan")
    run = kit.run(builder.repeat_until("fan", "a", expected=3))
    assert (run.status, run.state, len(kit.calls)) == ("completed", {"a": 3, "b": 3, "c": 3}, 9)


def test_a_retry_runs_only_the_branches_that_have_not_succeeded_even_if_their_jobs_are_purged(kit):
    kit.broken = {"b"}
    run_id = kit.flow().parallel([kit.step("a"), kit.step("b"), kit.step("c")]).dispatch()
    kit.once(2)
    assert (kit.status(run_id).error, kit.status(run_id).progress) == ("b is broken", (1, 0, 3))
    kit.sql("DELETE FROM wp_queuety_jobs WHERE status = 'completed'")
    kit.broken = set()
    kit.app.workflows.retry(run_id)
    assert kit.work(run_id).state == {"a": 1, "b": 1, "c": 1}
    assert kit.counts == {"a": 1, "b": 2, "c": 1}


def test_a_parallel_step_without_a_branch_is_refused_or_fails(kit):
    empty = {"type": "parallel", "handlers": [5]}
    with pytest.raises(InvalidArgument, match="at least one handler"):
        kit.app.workflows.start({"steps": [empty]})
    run_id = kit.flow().then(kit.step("a")).then("B").dispatch()
    state = kit.stored(run_id)
    kit.store(run_id, json.dumps(state | {"_steps": [state["_steps"][0], empty]}))  # PHP stores it unchecked.
    assert "no branch" in kit.work(run_id).error


def test_a_plain_job_as_a_step_is_refused_or_fails(kit):
    job = kit.app.job(name="mail")(lambda: kit.calls.append("mail"))
    with pytest.raises(InvalidArgument, match=r"needs @app\.step"):
        kit.flow().then(job)
    run = kit.run(kit.flow().then("mail"))
    assert (run.status, "needs @app.step" in run.error, kit.calls) == ("failed", True, [])


def test_a_repeat_can_expect_none(kit):
    pages = kit.step("page", lambda state: {"cursor": True if state["cursor"] == 5 else None})
    run = kit.run(kit.flow().then(pages, "page").repeat_until("page", "cursor", expected=None), {"cursor": 5})
    assert (run.status, kit.calls) == ("completed", ["page", "page"])


def test_a_repeat_follows_its_condition_up_to_max_iterations(kit):
    start = kit.flow().max_attempts(3).then(kit.step("a"), "a")
    under_four = kit.hook("under_four", lambda state, _: state["a"] < 4)
    assert kit.run(start.repeat_while("a", condition=under_four, max_iterations=3)).state == {"a": 4}
    run = kit.run(start.repeat_while("a", condition=under_four, max_iterations=2))
    assert (run.status, run.state, "max_iterations" in run.error) == ("failed", {"a": 3}, True)


def test_pruning_drops_old_outputs(kit):
    builder = kit.flow().prune_state_after(2).then(kit.step("a")).then(kit.step("b")).then(kit.step("c"))
    assert kit.run(builder, {"given": 1}).state == {"given": 1, "b": 1, "c": 1}


@pytest.mark.parametrize("writer", ["step", "branch", "child"])
def test_pruning_spares_a_key_that_was_written_again(kit, writer):
    start, rewrite = kit.flow().prune_state_after(2).then(kit.step("first", {"k": 1, "old": 1})), kit.step("k")
    builder = {
        "step": start.then(rewrite),
        "branch": start.parallel([rewrite, kit.step("other", {})]),
        "child": start.run_workflow("child", kit.flow().then(rewrite)),
    }[writer]
    assert kit.run(builder.then(kit.step("last"))).state == {"k": 2, "last": 1}


def test_a_token_lasts_through_retries_and_changes_with_the_work(kit):
    tokens = {}

    def work(state, item=None):
        seen = tokens.setdefault((current().workflow_id, current().handler, state.get("pass"), item), [])
        seen.append(current().token)
        if len(seen) < 3:
            raise RuntimeError("not yet")

    for name in ("single", "left", "right", "item"):
        kit.app.step(name=name, backoff=[0], max_attempts=2)(work)
    builder = kit.app.workflow("w").then(kit.step("pass"), "top").then("single").parallel(["left", "right"])
    builder = builder.for_each("xs", "item").repeat_until("top", "pass", expected=2)
    for run_id in (builder.dispatch({"xs": [1, 2]}), builder.dispatch({"xs": [1, 2]})):
        while kit.work(run_id).status == "failed":
            kit.app.workflows.retry(run_id)
    assert len(tokens) == 20 and all(len(seen) >= 3 and len(set(seen)) == 1 for seen in tokens.values())
    assert len({seen[0] for seen in tokens.values()}) == 20


def test_a_token_changes_after_a_rewind_and_when_a_reducer_repeats_its_own_step(kit):
    item = kit.item(output=lambda _: kit.calls.append(current().token))
    again = kit.hook("again", lambda state, *_: {"_next_step": None if "done" in state else "each", "done": 1})
    run = kit.run(kit.flow().delay(0).for_each("xs", item, reducer=again, name="each"), {"xs": [1]})
    kit.app.workflows.rewind(run.workflow_id, 0)
    kit.app.flush()
    assert len(set(kit.calls) - {"item:1", "again"}) == kit.counts["item:1"] == 4


def test_artifacts_and_traces_reach_the_timeline(kit):
    def step(state):
        current().put_artifact("notes", "# Hi", kind="markdown")
        current().trace(input={"prompt": "p"}, context={"model": "m"})
        return {"n": 1}

    run = kit.run(kit.flow().then(kit.step("a", step)))
    started, completed = kit.app.workflows.timeline(run.workflow_id)
    assert (started.event, completed.input, completed.context) == ("step_started", {"prompt": "p"}, {"model": "m"})
    assert (completed.artifacts[0]["key"], run.artifact_keys) == ("notes", ["notes"])
    assert kit.app.workflows.artifact(run.workflow_id, "notes").content == "# Hi"
    assert kit.app.workflows.state_at(run.workflow_id, 0) == {"n": 1}


@pytest.mark.parametrize(("returned", "state"), [(None, {}), ({"t": (1, 2)}, {"t": [1, 2]}), ({"n": b""}, None)])
def test_what_a_middleware_returns_is_checked_like_any_output(kit, returned, state):
    run = kit.run(kit.flow().then(kit.step("a", middleware=[lambda _, proceed: returned])))
    assert (run.status, run.state) == (("failed", {}) if state is None else ("completed", state))
    assert state is not None or "output.n" in run.error


def sync_stream(state, chunks):
    for word in state["words"][len(chunks) :]:
        yield word
        if current().attempt == 1:
            raise RuntimeError("the connection dropped")


async def async_stream(state, chunks):
    for word in sync_stream(state, chunks):
        yield word


@pytest.mark.parametrize("stream", [sync_stream, async_stream])
def test_a_stream_goes_on_from_its_stored_chunks(kit, stream):
    kit.app.step(on_complete=lambda state, chunks: {"text": " ".join(chunks)}, backoff=[60])(stream)
    run = kit.run(kit.app.workflow("w").then(stream), {"words": ["a", "b", "c"]})
    assert [chunk["content"] for chunk in kit.rows("chunks")] == ["a"]
    assert kit.work(run.workflow_id, after=60).state["text"] == "a b c"
    traced = kit.app.workflows.timeline(run.workflow_id)[-1].chunks
    assert [(chunk["chunk_index"], chunk["content"]) for chunk in traced] == [(0, "a"), (1, "b"), (2, "c")]
    assert kit.rows("chunks") == []


def test_chunks_outlast_an_output_that_was_not_committed(kit):
    @kit.app.step(backoff=[60])
    def stream(state, chunks):
        yield from ["a", "b"][len(chunks) :]
        return {"_next_step": "nowhere"} if not chunks else {"resumed": chunks}

    run = kit.run(kit.app.workflow("w").then(stream))
    assert len(kit.rows("chunks")) == 2
    clock.advance(60)
    assert kit.work(run.workflow_id).state == {"resumed": ["a", "b"]}


def test_a_stream_stops_when_its_run_is_cancelled(kit):
    @kit.app.step
    def stream():
        yield "a"
        kit.app.workflows.cancel(current().workflow_id)
        yield "b"
        kit.calls.append("went on")

    assert kit.run(kit.flow().then(stream)).status == "cancelled"
    assert (kit.calls, len(kit.rows("chunks"))) == ([], 1)
