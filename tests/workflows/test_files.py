"""Templates, and definitions and exports as files."""

import contextlib
import json

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from queuety import InvalidArgument, NotFound, QueuetyError


def everything(kit):
    """A workflow with every type of step, which stops at its last."""
    child = kit.flow("child").then(kit.step("a", {"a": 1}))
    builder = kit.flow().version("v1").max_transitions(30).must_complete_within(days=1).prune_state_after(20)
    builder = (
        builder.then("a", "top", cost_units=2)
        .compensate_with(kit.hook("undo"))
        .parallel([kit.step("b", {"b": 1}), "a"])
    )
    builder = builder.for_each("xs", kit.item(), mode="quorum", quorum=1, reducer=kit.hook("reduce")).delay(0)
    builder = builder.repeat_while("top", "again", max_iterations=2).run_workflow("child", child)
    return builder.start_agents("xs", child, group_key="agents").wait_for_agent_group().wait_for_decision()


def write(folder, value):
    path = folder / "flow.json"
    path.write_text(json.dumps(value))
    return path


def test_a_builders_definition_starts_from_a_file_or_as_a_template(kit, tmp_path):
    builder, workflows = everything(kit), kit.app.workflows
    path = write(tmp_path, builder.definition())
    assert (workflows.register(builder), workflows.register(path, name="filed")) == ("test", "filed")
    ids = [workflows.start(source, {"xs": [1]}) for source in (path, str(path), "test", "filed")]
    ends = {(run.status, run.current_step, run.definition_hash) for run in map(kit.work, ids)}
    assert ends == {("waiting_for_signal", 8, builder.definition()["definition_hash"])}
    with pytest.raises(NotFound, match="Registered: test, filed"):
        workflows.start("other")


@pytest.mark.databases("sqlite")
def test_a_mistake_in_a_definition_file_is_named(kit, tmp_path):
    def step(**keys):
        return {"steps": [{"class": "A", "name": "first"}, keys]}

    mistakes = {
        "Put max_cost_units inside": {"steps": ["A"], "max_cost_units": 5},
        "Use max_cost_units": {"steps": ["A"], "workflow_budget": {"max_cost_unit": 5}},
        "max_transitions must be a whole number": {"steps": ["A"], "workflow_budget": {"max_transitions": "5"}},
        "priority": {"steps": ["A"], "priority": "hihg"},
        "true or false": {"steps": ["A"], "compensate_on_failure": "false"},
        "from 1 to 255 steps": {},
        "must be a dict": ["A"],
        "Step 1: .* Use for_each": step(type="foreach"),
        "Step 1: .* Use max_iterations": step(type="repeat", max_iteration=3),
        "Step 1: .* Use any": step(type="wait_for_signal", signal_name="go", wait_mode="anny"),
        "Step 1: .* needs items_key": step(type="start_workflows"),
        "Step 1: cost_units must be": step(**{"class": "A", "cost_units": "3"}),
        "Step 1: `target_step`": step(type="repeat", target_step="frist", state_key="k"),
        "Step 1: Step 0: .* Use delay": step(type="run_workflow", workflow_steps=[{"type": "dealy"}]),
    }
    for message, definition in mistakes.items():
        with pytest.raises(InvalidArgument, match=message):
            kit.app.workflows.start(write(tmp_path, definition))
    assert kit.rows("workflows") == []


WORDS = ["", " ", "a", "top", "xs", "0", "9" * 30, "x" * 300, "for_each", "repeat", "parallel", "quorum", "paused"]
WORDS += ["waiting_for_workflows", "failed", "completed", "0001-01-01T00:00:00+09:00", "\ud800", "\0", "_steps"]
SCALARS = st.sampled_from([None, True, False, 0, 1, 2, 5, -1, 255, 256, 2**32, 2**63 - 1, 10**30, 1.5, *WORDS])
VALUES = st.recursive(
    SCALARS, lambda inner: st.lists(inner, max_size=2) | st.dictionaries(st.sampled_from(WORDS), inner, max_size=2)
)
FEWER = settings(max_examples=settings().max_examples // 3)


def places(value):
    members = value.items() if isinstance(value, dict) else enumerate(value) if isinstance(value, list) else ()
    for key, member in members:
        yield value, key
        yield from places(member)


def damage(document, random, values):
    """A copy of a document with values swapped in, or keys dropped, at random places."""
    document = json.loads(json.dumps(document))
    for value in values:
        section = random.choice([each for each in (document, document.get("workflow")) if isinstance(each, dict)])
        for owner, key in random.sample(found := list(places(section)), min(1, len(found))):
            owner.pop(key) if random.random() < 0.2 else owner.__setitem__(key, value)
    return document


def assert_usable(kit, run_id, caplog):
    """The run moves or fails without an error of the engine's own, and can be looked at and ended."""
    caplog.clear()
    kit.app.flush()
    for operation in ("status", "export", "retry", "resume", "fork", "approve", "cancel"):
        with contextlib.suppress(QueuetyError):
            if operation == "fork":
                kit.app.workflows.cancel(kit.app.workflows.fork(run_id))
            else:
                getattr(kit.app.workflows, operation)(run_id)
    buried = kit.rows("logs", f"workflow_id >= {run_id} AND job_id > 0 AND error_class NOT LIKE 'queuety.%'")
    assert [log["error_trace"] for log in buried] + [r.exc_text for r in caplog.records if r.exc_info] == []


@pytest.mark.fuzz
def test_any_definition_file_starts_a_usable_run_or_is_refused(kit, tmp_path, caplog):
    definition = everything(kit).definition()

    @FEWER
    @given(st.randoms(use_true_random=True), st.lists(VALUES, min_size=1, max_size=2), st.booleans())
    def check(random, values, as_file):
        damaged = damage(definition, random, values)
        try:
            run_id = kit.app.workflows.start(write(tmp_path, damaged) if as_file else damaged, {"xs": [1]})
        except InvalidArgument:
            return
        assert_usable(kit, run_id, caplog)

    check()


@pytest.mark.fuzz
def test_any_export_file_gives_a_usable_run_or_is_refused(kit, tmp_path, caplog):
    run_id, exports = everything(kit).dispatch({"xs": [1, 2]}), []
    kit.app.workflows.put_artifact(run_id, "report", {"n": 1})
    kit.app.signal(run_id, "other")
    while kit.app.worker().run_once():
        export = kit.app.workflows.export(run_id)
        exports.append(export | {"events": export["events"][-1:], "logs": export["logs"][-1:], "jobs": []})

    @FEWER
    @given(st.randoms(use_true_random=True), st.lists(VALUES, min_size=1, max_size=4))
    def check(random, values):
        try:
            copy = kit.app.workflows.replay(write(tmp_path, damage(random.choice(exports), random, values)))
        except InvalidArgument:
            return
        assert_usable(kit, copy, caplog)

    check()


@pytest.mark.databases("sqlite")
def test_any_bytes_are_refused_as_a_definition_and_as_an_export(kit, tmp_path):
    @given(st.binary(max_size=30) | VALUES.map(lambda value: json.dumps(value).encode()))
    def check(data):
        (tmp_path / "any.json").write_bytes(data)
        for read in (kit.app.workflows.start, kit.app.workflows.replay):
            with pytest.raises(InvalidArgument):
                read(tmp_path / "any.json")

    check()
