"""Rewind, fork, export and replay."""

import json

import pytest

from queuety import InvalidArgument, InvalidState


def test_a_rewind_forgets_what_later_steps_left_but_not_what_they_spent(kit):
    builder = kit.flow().max_transitions(99).then(kit.step("a")).compensate_with(kit.hook("undo a"))
    builder = builder.then(kit.step("b"), "b").compensate_with(kit.hook("undo b"))
    run_id = kit.run(builder.repeat_until("b", "b", expected=2, max_iterations=1).wait_for_approval()).workflow_id
    kit.app.workflows.rewind(run_id, 0)
    run = kit.status(run_id)
    assert (run.status, run.current_step, run.state, run.wait_type) == ("running", 1, {"a": 1}, None)
    run = kit.work(run_id)
    assert (run.status, run.budget["transitions"]) == ("waiting_for_signal", 9)
    kit.app.workflows.cancel(run_id)
    assert kit.calls[5:] == ["undo b", "undo b", "undo a"]


def test_a_rewind_asks_for_approval_again_and_cancels_the_child_in_hand(kit):
    builder = kit.flow().delay(0).wait_for_approval().run_workflow("child", kit.flow().wait_for_input())
    run_id = builder.dispatch()
    kit.app.workflows.approve(run_id)
    kit.app.flush()
    kit.app.workflows.rewind(run_id, 0)
    assert (kit.work(run_id).status, kit.status(2).status) == ("waiting_for_signal", "cancelled")
    with pytest.raises(InvalidState, match="no state on record for step 2"):
        kit.app.workflows.rewind(run_id, 2)


def test_rewinding_to_the_last_step_or_forking_a_completed_run_completes(kit):
    run_id = kit.run(kit.flow().then(kit.step("a"))).workflow_id
    kit.app.workflows.rewind(run_id, 0)
    runs = [kit.status(run_id), kit.status(kit.app.workflows.fork(run_id))]
    assert [(run.status, run.state) for run in runs] == [("completed", {"a": 1})] * 2


def test_a_fork_goes_its_own_way(kit):
    run_id = kit.run(kit.flow().then(kit.step("a")).wait_for_decision()).workflow_id
    fork = kit.app.workflows.fork(run_id)
    kit.app.workflows.approve(run_id)
    kit.app.workflows.reject(fork)
    assert [kit.work(each).state["decision"]["outcome"] for each in (run_id, fork)] == ["approved", "rejected"]
    assert kit.calls == ["a"]


def test_a_replay_goes_on_from_every_kind_of_step(kit):
    kit.step("a"), kit.item()
    steps = [
        "a",
        {"type": "newer_than_us", "class": "a", "name": "top"},
        {"type": "repeat", "target_step": "top", "state_key": "never"},
        {"type": "start_workflows", "items_key": "none", "workflow_definition": {"steps": ["a"]}},
        {"type": "parallel", "handlers": ["a"]},
        {"type": "for_each", "items_key": "xs", "class": "item", "result_key": "out"},
        {"type": "run_workflow", "workflow_steps": ["a"]},
        {"type": "delay", "delay_seconds": 0},
    ]
    run_id, exports = kit.app.workflows.start({"steps": steps}, {"xs": [1]}), []
    while not kit.status(run_id).status.finished:
        exports.append(kit.app.workflows.export(run_id))
        kit.once()
    copies = [kit.app.workflows.replay(export) for export in exports]
    kit.app.flush()
    assert {export["workflow"]["current_step"] for export in exports} == set(range(8))
    assert {(run.status, run.state["a"]) for run in map(kit.status, copies)} == {("completed", 4)}


def test_an_export_file_carries_identity_artifacts_and_used_signals(kit, tmp_path):
    builder = kit.flow().version("v1").idempotency_key("k").wait_for_approval().wait_for_approval().wait_for_approval()
    run_id = builder.dispatch()
    for key, content in {"number": 42, "text": "a/é", "nothing": None}.items():
        kit.app.workflows.put_artifact(run_id, key, content)
    kit.app.workflows.approve(run_id)
    kit.app.workflows.approve(run_id)
    source, export = kit.work(run_id), kit.app.workflows.export(run_id)
    identity = [export["workflow"][key] for key in ("definition_version", "definition_hash", "idempotency_key")]
    assert identity == ["v1", source.definition_hash, "k"]
    (tmp_path / "run.json").write_text(json.dumps(export), encoding="utf-16")

    copy = kit.app.workflows.replay(tmp_path / "run.json")
    artifacts = kit.app.workflows.artifacts(copy, include_content=True)
    assert {each.key: each.content for each in artifacts} == {"number": 42, "text": "a/é", "nothing": None}
    assert (kit.status(copy).current_step, kit.status(copy).wait_details["matched"]) == (2, [])
    kit.app.workflows.approve(copy)
    assert (kit.status(copy).status, kit.status(run_id).status) == ("completed", "waiting_for_signal")


def test_a_replayed_waiter_is_woken_even_if_the_export_has_only_its_row(kit):
    awaited = kit.flow().wait_for_signal("go").dispatch()
    row = kit.app.workflows.export(kit.run(kit.flow().wait_for_workflow(awaited)).workflow_id)["workflow"]
    copy = kit.app.workflows.replay({"workflow": row})
    kit.app.signal(awaited, "go")
    assert kit.status(copy).status == "completed"
    with pytest.raises(InvalidArgument, match="not such a wait"):
        kit.app.workflows.replay({"workflow": row | {"status": "waiting_for_signal"}})
