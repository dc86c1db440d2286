"""The comparison notices small changes, and allows no difference that the manual does not list."""

import copy
import dataclasses
import random
import re
import sys

import pytest

from tests.compat.adjustments import ADJUSTMENTS, OWN_STATE_KEY
from tests.compat.departures import DEPARTURES, find_departure
from tests.compat.notation import ANY_VALUE, SCENARIO_TIME, seconds
from tests.compat.recording import HERE, own_recording, recordings_in
from tests.compat.replay import Mismatch
from tests.compat.turn import Turn

pytestmark = pytest.mark.databases("sqlite")

ROOT = HERE.parents[1]


def leaves(value, path=()):
    if isinstance(value, dict | list) and value:
        for key, member in value.items() if isinstance(value, dict) else enumerate(value):
            yield from leaves(member, (*path, key))
    elif value not in ANY_VALUE:
        yield path, value


def nudged(value):
    if isinstance(value, str):
        return f"@{seconds(value) + 1}" if SCENARIO_TIME.fullmatch(value) else f"{value}x"
    return not value if isinstance(value, bool) else value + 1 if isinstance(value, int | float) else "x"


def edited(recording, number, path, change):
    actions = copy.deepcopy(recording.actions)
    *way, last = (number, *path)
    holder = actions
    for key in way:
        holder = holder[key]
    holder[last] = change(holder[last])
    return dataclasses.replace(recording, actions=actions)


def assert_fails_at(number, recording, stage):
    replay, python = stage(recording)
    replay.take_over_at(number)
    with pytest.raises(Mismatch, match=f"action {number} "):
        replay.step(python, number)
    python.close()


@pytest.mark.parametrize(
    "name", ["steps/sequence", "for_each/all-with-reducer", "signals/all", "jobs/backoff-and-bury"]
)
def test_a_recording_with_one_value_changed_fails(name, stage):
    recording = own_recording(name)
    places = [
        (action["n"], path)
        for action in recording.actions
        for path, _ in leaves({key: action[key] for key in ("returns", "calls", "changes") if key in action})
        if len(path) > 1 and path[-1] not in ("id", "next_id", "handler")
    ]
    for number, path in random.Random(name).sample(places, 12):
        assert_fails_at(number, edited(recording, number, path, nudged), stage)


@pytest.mark.parametrize(
    ("path", "change"),
    [
        pytest.param(("changes", "jobs", "update", 0, "attempts"), float, id="1.0 for 1"),
        pytest.param(("changes", "jobs", "update", 0, "attempts"), bool, id="true for 1"),
        pytest.param(("changes", "jobs", "insert", 0, "id"), nudged, id="the id of a job"),
        pytest.param(
            ("changes", "workflows", "update", 0, "state"),
            lambda state: dict(reversed(state.items())),
            id="the order of keys",
        ),
        pytest.param(("changes", "workflow_events", "insert", 0, "context"), dict, id="{} for []"),
        pytest.param(("changes", "logs", "insert"), lambda rows: rows[1:], id="a row less"),
        pytest.param(("changes", "jobs", "update", 0), lambda row: {"id": row["id"]}, id="an update less"),
        pytest.param(
            ("changes", "jobs", "insert", 0),
            lambda row: row | {"error_message": "<text>"},
            id="a placeholder for NULL",
        ),
        pytest.param(("calls",), lambda calls: calls * 2, id="a call more"),
    ],
)
def test_types_order_and_counts_matter(path, change, stage):
    assert_fails_at(3, edited(own_recording("steps/sequence"), 3, path, change), stage)


def departing_actions():
    for recording in recordings_in(HERE / "recordings"):
        for number in range(len(recording.actions)):
            if name := find_departure(Turn(recording, number, recording.tables_before(number)))[0]:
                yield pytest.param(recording, number, id=f"{name}-{recording.name}-{number}")


def stray_writes(recording, number):
    """Changes that no departure names: a row in a table of any kind, and a column of each job and run."""
    yield "queue_states", "insert", {"queue": "stray", "paused": 1}
    yield "logs", "insert", {"id": 999, "handler": "stray", "queue": "default", "event": "debug", "created_at": "@0"}
    before, after = recording.tables_before(number), recording.tables_before(number + 1)
    for job_id in before["jobs"].keys() & after["jobs"].keys():
        yield "jobs", "update", {"id": job_id, "priority": 7}
    for run in after["workflows"].values():
        yield "workflows", "update", {"id": run["id"], "deadline_at": "@12345"}
        yield "workflows", "update", {"id": run["id"], "state": run["state"] | {"_stray": 1}}


@pytest.mark.parametrize(("recording", "number"), list(departing_actions()))
def test_a_departure_hides_nothing_that_it_does_not_name(recording, number, stage):
    replay, python = stage(recording)
    replay.take_over_at(number)
    before = replay.expected
    outcome, _ = python.perform(Turn(recording, number, before).action, replay.origin)
    assert replay.compare(Turn(recording, number, before), outcome)

    for table, kind, row in stray_writes(recording, number):
        falsified = Turn(recording, number, before)
        changes = falsified.action["changes"] = falsified.action["changes"] or {}
        changes.setdefault(table, {}).setdefault(kind, []).append(row)
        with pytest.raises(Mismatch, match=rf"edits it:\n  {table}"):
            replay.compare(falsified, outcome)
    with pytest.raises(Mismatch, match=r"outcome\.calls"):
        replay.compare(Turn(recording, number, before), outcome | {"calls": [*outcome["calls"], {"handler": "stray"}]})


@pytest.mark.parametrize(
    ("name", "number", "error"),
    [
        ("lifecycle/cancel", 6, "InvalidState"),
        ("lifecycle/cancel", 7, "NotFound"),
        ("guardrails/refused-settings", 7, "InvalidArgument"),
        ("guardrails/state-bytes-at-dispatch", 0, "BudgetExceeded"),
    ],
)
def test_one_error_stands_for_each_runtime_exception(name, number, error, stage):
    recording = own_recording(name)
    replay, _ = stage(recording)
    replay.take_over_at(number)
    before = replay.expected

    replay.compare(Turn(recording, number, before), {"throws": error, "calls": []})
    for other in {"InvalidState", "NotFound", "InvalidArgument", "BudgetExceeded"} - {error}:
        with pytest.raises(Mismatch, match=r"outcome\.throws"):
            replay.compare(Turn(recording, number, before), {"throws": other, "calls": []})


@pytest.mark.thorough
def test_recordings_can_come_from_another_folder(tmp_path, spawn):
    text = own_recording("signals/early").path.read_text(encoding="utf-8")
    (tmp_path / "deeper").mkdir()
    (tmp_path / "deeper" / "same.json").write_text(text, encoding="utf-8")
    (tmp_path / "changed.json").write_text(text.replace('"cost_units":1', '"cost_units":2', 1), encoding="utf-8")
    command = (sys.executable, "-m", "pytest", "-p", "no:cacheprovider", HERE / "test_recordings.py")

    run = spawn(*command, env={"QUEUETY_RECORDINGS": tmp_path, "QUEUETY_TEST_DATABASES": "sqlite"}, cwd=ROOT)

    assert run.wait(timeout=120) == 1
    assert "1 failed, 1 passed" in run.output
    assert "changed, action 0 (dispatch_workflow) differs" in run.output


def test_every_rule_is_needed_by_a_recording():
    used = set()
    for recording in recordings_in(HERE / "recordings"):
        for number in range(len(recording.actions)):
            turn = Turn(recording, number, recording.tables_before(number))
            if name := find_departure(turn)[0]:
                used.add(name)
                continue
            for name, rule in ADJUSTMENTS.items():
                before = None if name in used else repr(turn.action)
                rule(turn)
                if before and repr(turn.action) != before:
                    used.add(name)
    assert used == {*ADJUSTMENTS, *DEPARTURES}


def test_each_rule_is_one_row_of_the_manual():
    page = (ROOT / "docs" / "compatibility.md").read_text(encoding="utf-8")
    section = page.split("\n## Where the rows differ\n")[1].split("\n## ")[0]
    documented = re.findall(r"^\| `([a-z-]+)` \|", section, re.MULTILINE)
    assert sorted(documented) == sorted([OWN_STATE_KEY, *ADJUSTMENTS, *DEPARTURES])
