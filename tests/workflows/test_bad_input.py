"""Values and names that the tables cannot hold."""

import json
import re

import pytest

from queuety import InvalidArgument, InvalidState


def nested(levels):
    value = []
    for _ in range(levels - 1):
        value = [value]
    return value


def cycle():
    value = []
    value.append(value)
    return value


BAD = {
    r"\.a\[0\] is nan": [float("nan")],
    r"\.a\.b is of type bytes": {"b": b"x"},
    r"\.a\[0\] contains itself": cycle(),
    r"\.a\[0\].* nested more than 500 levels": nested(600),
    r"\.a has half of a surrogate": "\ud800",
}


@pytest.mark.parametrize("source", ["step", "branch", "item", "reducer"])
def test_an_output_that_json_cannot_hold_fails_at_once_naming_the_path(kit, source):
    flow, output = kit.app.workflow("w"), {}
    step, item, reducer = kit.step("s", output), kit.item("i", lambda _: output), kit.hook("r", lambda *_: output)
    for path, value in BAD.items():
        kit.calls, output["a"] = [], value
        builders = {"step": flow.then(step), "branch": flow.parallel([step]), "item": flow.for_each("xs", item)}
        run = kit.run(builders.get(source, flow.for_each("none", item, reducer=reducer)), {"xs": [1]})
        assert (run.status, len(kit.calls), run.state) == ("failed", 1, {"xs": [1]})
        assert re.match(f"output{path}", run.error)


def test_an_output_must_be_a_dict(kit):
    assert kit.run(kit.app.workflow("w").then(kit.step("a", ["x"]))).error == "The output must be a dict, not list."


def test_a_bad_state_or_signal_is_refused_before_any_write(kit):
    run_id = kit.flow().wait_for_signal("go").dispatch()
    for path, value in BAD.items():
        with pytest.raises(InvalidArgument, match=f"state{path}"):
            kit.flow().then("A").dispatch({"a": value})
        with pytest.raises(InvalidArgument, match=f"data{path}"):
            kit.app.signal(run_id, "go", {"a": value})
    with pytest.raises(InvalidArgument, match="keeps for itself"):
        kit.flow().then("A").dispatch({"_workflow_budget": {}})
    assert (len(kit.rows("workflows")), kit.rows("signals")) == (1, [])


def test_the_deepest_value_allowed_passes_through_every_kind_of_step(kit):
    deep = {"deep": nested(499)}
    builder = kit.flow().for_each("xs", kit.item(output=lambda _: deep), "out").compensate_with(kit.hook("undo"))
    builder = builder.run_workflow("child", kit.flow().delay(0)).start_agents("xs", kit.flow().delay(0))
    run = kit.run(builder.wait_for_agents(), {"xs": [1]})
    assert run.status == "completed"
    assert kit.status(kit.app.workflows.replay(kit.app.workflows.export(run.workflow_id))).status == "completed"


def test_a_waiter_fails_if_the_result_is_too_deep_to_store(kit):
    ids = [kit.flow().wait_for_signal("go").dispatch({"deep": nested(499)})]
    for _ in range(14):
        ids.append(kit.flow().wait_for_workflow(ids[-1], "inner").dispatch())
    kit.app.flush()
    kit.app.signal(ids[0], "go")
    assert "levels deep" in kit.work(ids[-1]).error
    assert kit.rows("py_tasks") == []


def test_a_waiter_fails_if_the_results_are_too_large_to_store_and_the_next_still_wakes(server, kit):
    (usual,) = server.query("SELECT @@global.max_allowed_packet AS size")
    server.query("SET GLOBAL max_allowed_packet = 262144")
    try:
        kit.app.close()
        ids = [kit.flow().wait_for_signal("go").dispatch({"text": "x" * 20_000}) for _ in range(14)]
        greedy = kit.flow().wait_for_workflows(ids, "all", "results").dispatch()
        modest = kit.run(kit.flow().wait_for_workflow(ids[-1])).workflow_id
        for each in ids:
            kit.app.signal(each, "go")
    finally:
        server.query("SET GLOBAL max_allowed_packet = %s", [usual["size"]])
    assert (kit.status(greedy).status, kit.status(modest).status) == ("failed", "completed")
    assert "max_allowed_packet is 262144" in kit.status(greedy).error


@pytest.mark.parametrize("text", ['{"_steps":["a"],"n":NaN}', "{broken", "5"])
def test_a_state_that_cannot_be_read_fails_the_run_and_keeps_its_bytes(kit, text):
    run_id = kit.flow().then(kit.step("a")).dispatch()
    kit.store(run_id, text)
    run = kit.work(run_id)
    assert (run.status, "JSON" in run.error, kit.calls) == ("failed", True, [])
    with pytest.raises(InvalidState, match="JSON"):
        kit.app.workflows.retry(run_id)
    kit.app.workflows.cancel(run_id)
    assert kit.rows("workflows")[0]["state"] == kit.app.workflows.export(run_id)["workflow"]["state"] == text


@pytest.mark.parametrize("where", ["step", "item"])
def test_a_huge_error_text_is_shortened_and_recorded(kit, where):
    def explode(_):
        raise RuntimeError("😀\ud800" + "x" * 100_000 + "end")

    builder = kit.flow().then(kit.step("a", explode)) if where == "step" else kit.flow()
    run = kit.run(builder.for_each("xs", kit.item(output=explode)), {"xs": [1]})
    assert (run.status, run.error[:7], run.error[-3:], kit.open_jobs()) == ("failed", "😀\\ud800", "end", [])
    assert len(run.error) < 20_000


def test_what_does_not_fit_its_column_is_refused_naming_the_limit(kit):
    app, flow = kit.app, kit.flow().then("A")
    run_id, longest = flow.dispatch(), kit.flow()
    for _ in range(255):
        longest = longest.then("A")

    def start(step):
        return app.workflows.start({"steps": [step]})

    attempts = [
        (255, lambda: longest.then("A")),
        (255, lambda: app.workflows.start({"steps": ["A"] * 256})),
        (255, lambda: flow.max_attempts(256)),
        (255, lambda: flow.then("A", max_attempts=256)),
        (255, lambda: app.workflows.start({"steps": ["A"], "max_attempts": 256})),
        (255, lambda: app.workflow("n" * 256)),
        (255, lambda: flow.then("h" * 256)),
        (255, lambda: app.signal(run_id, "s" * 256)),
        (255, lambda: start({"type": "run_workflow", "workflow_name": "n" * 256, "workflow_steps": ["A"]})),
        (191, lambda: flow.then("A", "n" * 192)),
        (191, lambda: start({"class": "A", "name": "n" * 192})),
        (191, lambda: flow.idempotency_key("k" * 192)),
        (191, lambda: app.workflows.start(flow, idempotency_key="k" * 192)),
        (191, lambda: app.workflows.put_artifact(run_id, "k" * 192, 1)),
        (191, lambda: start({"type": "parallel", "branches": [{"class": "A", "concurrency_group": "g" * 192}]})),
        (64, lambda: flow.on_queue("q" * 65)),
        (64, lambda: start({"class": "A", "queue": "q" * 65})),
    ]
    for limit, attempt in attempts:
        with pytest.raises(InvalidArgument, match=rf"\b{limit}\b"):
            attempt()
    assert (len(kit.rows("workflows")), kit.rows("signals"), kit.rows("artifacts")) == (1, [], [])
    assert kit.status(longest.dispatch()).total_steps == 255


def test_the_longest_names_work_and_copies_shorten_theirs(kit):
    builder = kit.app.workflow("😀" * 255).idempotency_key("é" * 191).then(kit.step("h" * 255), "s" * 191)
    run_id, workflows = kit.run(builder.wait_for_signal("g" * 255)).workflow_id, kit.app.workflows
    keys = [f"{number}".ljust(191, "k") for number in range(8)]
    for key in keys:
        workflows.put_artifact(run_id, key, 1)
    assert kit.status(run_id).artifact_keys == keys
    for copy in (workflows.fork(run_id), workflows.replay(json.loads(json.dumps(workflows.export(run_id))))):
        kit.app.signal(copy, "g" * 255)
        assert (kit.work(copy).status, len(kit.status(copy).name)) == ("completed", 255)


@pytest.mark.parametrize("before", ["7", -1, 2**70])
def test_a_listing_of_runs_checks_the_id_to_go_on_from(app, before):
    with pytest.raises(InvalidArgument, match="An id"):
        app.workflows.list(before=before)
