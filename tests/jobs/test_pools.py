import json
import os
import re
import signal
import subprocess

import pytest

from queuety import InvalidArgument
from tests.support import wait_until

on_sqlite = pytest.mark.databases("sqlite")


@pytest.fixture
def pool(program):
    return lambda settings=None, **options: program("pool", json.dumps(options), **settings or {})


def started(process):
    return [int(pid) for pid in re.findall(r"Worker (\d+) started", process.output)]


def alive(process):
    """The pool's children. An orphan may stay a zombie, where nothing reaps it."""
    pids = ",".join(map(str, started(process)))
    listing = subprocess.run(["ps", "-o", "pid=,stat=", "-p", pids], capture_output=True, text=True).stdout
    return [int(pid) for pid, state in map(str.split, listing.splitlines()) if not state.startswith("Z")]


def hold(app, count):
    app.jobs.dispatch_many([{"handler": "hold"}] * count)


@on_sqlite
@pytest.mark.parametrize("stop", ["SIGTERM", "Ctrl-C", "SIGTERM to the group", "SIGKILL"])
def test_a_stopped_pool_finishes_its_jobs_and_leaves_no_child(app, pool, notes, tmp_path, stop):
    hold(app, 2)
    process = pool(workers=3)
    wait_until(lambda: len(notes()) == 2 and len(started(process)) == 3)
    number = {"Ctrl-C": signal.SIGINT, "SIGKILL": signal.SIGKILL}.get(stop, signal.SIGTERM)
    (os.kill if stop in ("SIGTERM", "SIGKILL") else os.killpg)(process.pid, number)
    wait_until(lambda: len(alive(process)) == 2)
    (tmp_path / "release").touch()
    assert process.wait() == (-9 if stop == "SIGKILL" else 0)
    wait_until(lambda: not alive(process))
    assert (app.jobs.stats().completed, len(notes())) == (2, 2)


@on_sqlite
def test_a_second_signal_hands_the_jobs_back(app, pool, notes):
    hold(app, 1)
    process = pool(workers=2)
    wait_until(lambda: notes() and len(started(process)) == 2)
    process.send_signal(signal.SIGTERM)
    wait_until(lambda: len(alive(process)) == 1)
    assert process.stop(10) == 0
    assert [(job.status, job.attempts) for job in app.jobs.list()] == [("pending", 0)]


def test_a_child_that_dies_in_a_callback_is_replaced_and_the_callbacks_still_run(app, pool, notes):
    app.batches.create([{"handler": "visit"}]).then("die_once").finally_("report").dispatch()
    process = pool({"lease_seconds": 1}, workers=1)
    wait_until(lambda: "report 0" in notes())
    assert (notes(), len(started(process))) == (["in", "out", "survived", "report 0"], 2)
    assert process.stop() == 0


@on_sqlite
def test_a_child_at_its_job_limit_is_replaced(app, pool):
    app.jobs.dispatch_many([{"handler": "visit"}] * 5)
    process = pool({"worker_max_jobs": 2}, workers=1)
    wait_until(lambda: app.jobs.stats().completed == 5)
    assert len(started(process)) == 3


@on_sqlite
def test_an_adaptive_pool_grows_with_the_backlog_and_shrinks_without_cutting_a_job(app, pool, notes, tmp_path):
    hold(app, 5)
    process = pool({"worker_pool_scale_interval": 0.05, "worker_pool_idle_grace": 0.1}, max_workers=3)
    wait_until(lambda: len(set(notes())) == 3)
    assert len(started(process)) == 3
    (tmp_path / "release").touch()
    wait_until(lambda: len(alive(process)) == 1 and app.jobs.stats().completed == 5)
    assert len(notes()) == 5


@on_sqlite
@pytest.mark.parametrize(
    "sizes",
    [{}, {"workers": 0}, {"workers": 2, "max_workers": 3}, {"min_workers": 2}, {"min_workers": 3, "max_workers": 2}],
)
def test_sizes_that_make_no_sense_are_refused(app, sizes):
    with pytest.raises(InvalidArgument, match="workers"):
        app.pool(**sizes)
