"""Races and crashes, with real processes."""

import contextlib
import json
import signal
import sys
from pathlib import Path

import pytest

from tests.support import wait_until
from tests.workflows import cast
from tests.workflows.kit import Kit


@pytest.fixture
def kit(database_url, tmp_path):
    with contextlib.closing(cast.make_app(database_url, tmp_path)) as app:
        yield Kit(app, database_url)


@pytest.fixture
def play(spawn, database_url, tmp_path):
    root = Path(__file__).parents[2]
    return lambda part: spawn(sys.executable, "-m", cast.__name__, part, database_url, tmp_path, cwd=root)


def test_racing_processes_start_one_run_for_each_key(kit, play):
    racers = play("race")
    assert racers.wait(90) == 0, racers.output
    answers = [json.loads(line) for line in racers.output.splitlines()]
    assert answers == [answers[0]] * 8
    assert sorted(answers[0]) == sorted(row["id"] for row in kit.rows("workflows"))
    assert len(set(answers[0])) == len(kit.rows("jobs", "handler = 'work'")) == 2 * cast.KEYS
    assert len(kit.rows("jobs", "handler = 'Receipt'")) == 8 * cast.KEYS


def test_hooks_survive_the_death_of_the_process_that_cancelled(kit, play, tmp_path):
    builder = kit.flow().on_cancel("cancelled").then("work").compensate_with("undo first")
    kit.run(builder.then("work").compensate_with("undo second").wait_for_approval())
    (tmp_path / "die in undo first").touch()
    assert play("cancel").wait() == -signal.SIGKILL
    ledger = tmp_path / "hooks"
    assert (kit.status(1).status, ledger.read_text()) == ("cancelled", "undo second\n")
    wait_until(lambda: kit.work(1).explanation is None)
    assert ledger.read_text().splitlines() == ["undo second", "undo first", "cancelled"]


@pytest.mark.thorough
def test_every_parent_wakes_when_its_children_end_together(kit, play):
    builder = kit.flow().start_agents("xs", kit.flow("child").then("work")).wait_for_agents().then("work")
    for _ in range(100):
        builder.dispatch({"xs": [1, 2]})
    workers = play("work")
    wait_until(lambda: not kit.rows("workflows", "status NOT IN ('completed', 'failed') LIMIT 1"), timeout=60)
    assert [row["error_message"] for row in kit.rows("workflows", "status = 'failed'")] == []
    assert len(kit.rows("workflows", "name = 'child'")) == 200
    assert len(kit.rows("workflow_events", "event = 'workflow_resumed'")) == 100
    assert len(kit.rows("jobs")) == len(kit.rows("jobs", "status = 'completed' AND attempts = 1")) == 500
    assert "Traceback" not in workers.output
