from queuety.compat import compensations, repeat_counts, visits
from queuety.engine.changes import AwaitRuns, CancelChildren
from queuety.values.definitions import ForEach, Hook, Repeat, SignalWait, Single
from queuety.workflows import ending, hooks, time_travel

EACH = ForEach(items_key="xs", handler="item", result_key="out")


def undoable(name):
    return Single(handler=name, name=name, compensation=Hook(f"undo {name}"))


def rewind(rules, to_step, snapshot):
    rules.apply(time_travel.rewind, rules.run, to_step, snapshot, 9, 0)


def fork(rules, item_results=None):
    return rules.apply(time_travel.fork, rules.run, item_results or {})


def test_a_rewind_forgets_what_later_steps_left_but_not_what_they_spent(rules):
    loop = Repeat(mode="until", target="b", state_key="b", expected=2, max_iterations=1)
    steps = undoable("a"), undoable("b"), loop, EACH, SignalWait(signals=("go",))
    rules.start(*steps, state={"xs": [1]}, limits={"max_transitions": 99})
    rules.work_all()
    rewind(rules, 0, {"a": 1})
    state = rules.run.state
    assert (rules.run.status, rules.state, [job.handler for job in rules.jobs]) == ("running", {"a": 1}, ["b"])
    assert (
        visits.wait_of(state).type,
        repeat_counts.iterations(state, 2),
        rules.run.items(3),
        state.counters.transitions,
    ) == (
        None,
        0,
        None,
        6,
    )
    assert [each.hook.name for each in compensations.stack(state)] == ["undo a"]
    assert (rules.changes.writes, list(rules.changes.burials)) == ([AwaitRuns(1), CancelChildren(1)], [1])


def test_a_step_that_was_compensated_is_not_compensated_again_after_a_rewind(rules):
    rules.start(undoable("a"), undoable("b"), "c")
    rules.work()
    rules.work()
    rules.apply(ending.cancel, rules.run)
    rules.apply(hooks.mark_done, rules.run, hooks.owed(rules.ctx, rules.run, "cancel")[0], None)
    rewind(rules, 1, {})
    assert hooks.names(hooks.owed(rules.ctx, rules.run, "cancel")) == ("undo a",)


def test_rewinding_to_the_last_step_or_forking_a_completed_run_completes(rules):
    rules.start("a")
    rules.work()
    rewind(rules, 0, {"a": 1})
    assert [(run.status, run.state.public) for run in (rules.run, fork(rules))] == [("completed", {"a": 1})] * 2


def test_a_fork_begins_the_current_step_anew_and_leaves_its_source_alone(rules):
    rules.start("a", SignalWait(signals=("go",)), deadline_seconds=60)
    rules.work_all()
    before, copy = rules.run.stored_text, fork(rules)
    assert (copy.name, copy.status, copy.current_step) == ("test_fork_1896091200", "running", 1)
    assert (copy.state.public, visits.wait_of(copy.state).type, "deadline_at" in copy.changed) == (
        {"a": 1},
        None,
        False,
    )
    assert [(job.workflow_id, job.step_index) for job in rules.changes.new_jobs] == [(2, 1)]
    assert [(log.event, log.workflow_id) for log in rules.changes.logs] == [("workflow_forked", n) for n in (1, 2)]
    assert (rules.run.status, rules.run.stored_text) == ("waiting_for_signal", before)


def test_a_fork_of_a_failed_large_step_takes_the_results_into_its_state_and_forgets_the_failures(rules):
    rules.start(EACH, state={"xs": list(range(101))})
    rules.work()
    rules.work()
    table = rules.unsaved_results
    rules.work(RuntimeError())
    items = fork(rules, table).items(0)
    assert (items.bits, items.results({}), items.failures({}), len(table)) == (None, table, {}, 1)
