"""Laying an output over the state, and pruning."""

from queuety.compat.new_state import new_state
from queuety.values.definitions import Parallel, Single
from queuety.workflows.advance import merge
from tests.rules.harness import workflow


def pruning(**given):
    return new_state(workflow(*"abcabc", prune_after=2), given)


def after(state, *outputs):
    for index, output in enumerate(outputs):
        state = merge(state, output, index)
    return state.public


def test_an_output_replaces_whole_values_and_cannot_write_the_engines_keys():
    state = new_state(workflow("a"), {"box": {"old": 1}, "kept": 1})
    merged = merge(state, {"box": {"new": 1}, "_steps": [], "_queue": "other"}, 0)
    assert merged.values == state.values | {"box": {"new": 1}}
    assert state.get("box") == {"old": 1}


def test_pruning_drops_old_outputs_and_never_the_given_state():
    assert after(pruning(given=1), {"a": 1}, {"b": 1}, {"c": 1}) == {"given": 1, "b": 1, "c": 1}


def test_pruning_spares_a_key_that_a_later_step_wrote_again():
    assert after(pruning(), {"k": 1, "old": 1}, {"k": 2}, {"last": 1}) == {"k": 2, "last": 1}


def test_pruning_spares_a_key_that_a_child_changed_but_not_one_that_it_passed_through():
    state = merge(pruning(), {"k": 1, "old": 1}, 0)
    state = merge(state, {"k": 2, "old": 1}, 1, prune=False)
    assert merge(state, {"last": 1}, 2).public == {"k": 2, "last": 1}


def test_pruning_spares_a_key_that_an_earlier_branch_wrote_again(rules):
    rules.start("a", Parallel(branches=(Single(handler="a"), Single(handler="b"))), "c", prune_after=2)
    for output in ({"k": 1, "old": 1}, {"k": 2}, {}, {"last": 1}):
        rules.work(output)
    assert rules.state == {"k": 2, "last": 1}
