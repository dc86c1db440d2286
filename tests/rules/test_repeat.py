import pytest

from queuety.compat import repeat_counts
from queuety.values.definitions import Hook, Repeat


@pytest.mark.parametrize(
    ("mode", "expected", "value", "goes_to"),
    [
        ("until", True, True, 2),
        ("until", True, 1, 0),
        ("until", None, None, 2),
        ("until", None, True, 0),
        ("until", 3, "3", 0),
        ("while", True, True, 0),
        ("while", True, False, 2),
    ],
)
def test_it_compares_the_state_strictly(rules, mode, expected, value, goes_to):
    rules.start("a", Repeat(mode=mode, target="a", state_key="key", expected=expected), "b")
    rules.work({"key": value})
    rules.work()
    assert (rules.run.current_step, repeat_counts.iterations(rules.run.state, 1)) == (goes_to, int(goes_to == 0))


@pytest.mark.parametrize(("most", "status", "passes"), [(3, "completed", 4), (2, "failed", 3)])
def test_it_follows_its_condition_up_to_max_iterations(rules, most, status, passes):
    rules.register("under four", lambda state: state["a"] < 4, "hook")
    rules.start("a", Repeat(target="a", condition=Hook("under four"), max_iterations=most), attempts=3)
    rules.work_all()
    assert (rules.run.status, rules.state, rules.calls.count("under four")) == (status, {"a": passes}, passes)
    assert status == "completed" or "max_iterations" in rules.error


def test_a_condition_that_raises_is_a_failed_attempt(rules):
    rules.register("broken", lambda: 1 / 0, "hook")
    rules.start("a", Repeat(target="a", condition=Hook("broken")), attempts=2)
    assert [rules.work().outcome for _ in range(3)] == ["completed", "retried", "buried"]
    assert rules.error == "division by zero"


def test_a_worker_without_the_condition_leaves_the_placeholder_to_others(rules):
    rules.start("a", Repeat(target="a", condition=Hook("App\\Condition")))
    rules.work()
    assert not rules.claim().is_ours
