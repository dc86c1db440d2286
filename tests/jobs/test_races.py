"""Eight processes, released together."""

import contextlib
import os
from itertools import accumulate

import pytest

from queuety import Queuety
from tests.support import galera


@pytest.fixture
def race(program):
    def run(kind="work"):
        process = program("race", kind)
        assert process.wait(90) == 0, process.output

    return run


def most_at_once(lines):
    return max(accumulate(1 if line == "in" else -1 for line in lines))


def test_fifty_unique_payloads_make_fifty_jobs(app, race, notes):
    race("unique")
    assert (app.jobs.stats().pending, len(notes()), len(set(notes()))) == (50, 8, 1)


def test_five_a_minute_means_five(app, race, notes):
    app.jobs.dispatch_many([{"handler": "visit", "rate_limit": (5, 60)}] * 60)
    race()
    assert (notes().count("in"), app.jobs.stats().pending) == (5, 55)


@pytest.mark.parametrize(
    "limit", [{"concurrency_group": "g", "concurrency_limit": 3}, {"queue": "budgeted", "cost_units": 2}]
)
def test_no_more_run_at_once_than_the_limit(app, race, notes, limit):
    app.jobs.dispatch_many([{"handler": "visit", **limit}] * 30)
    race()
    assert app.jobs.stats().completed == 30
    assert 1 < most_at_once(notes()) <= 3


def test_a_lock_has_one_holder(app, race, notes):
    app.jobs.dispatch_many([{"handler": "locked"}] * 30)
    race()
    assert most_at_once(notes()) == 1


def test_a_batch_ends_once(app, race, notes):
    app.batches.create([{"handler": "visit"}] * 100).then("report").dispatch()
    race()
    assert (notes().count("out"), notes().count("report 0"), notes()[-1]) == (100, 1, "report 0")


@pytest.mark.skipif(not os.environ.get("QUEUETY_TEST_GALERA"), reason="starts a cluster: set QUEUETY_TEST_GALERA=1")
@pytest.mark.databases("sqlite")
@pytest.mark.timeout(600)
def test_the_same_across_the_nodes_of_a_cluster(program, notes, tmp_path):
    with galera.Cluster() as cluster:
        cluster.nodes[0].create_database("site")
        urls = [cluster.url("site", first=number) for number in range(3)]

        def race(kind):
            (tmp_path / "notes").write_text("")
            process = program("race", kind, *urls)
            assert process.wait(120) == 0, process.output
            return notes()

        with contextlib.closing(Queuety(urls[0])) as app:
            app.install()
            app.jobs.dispatch_many([{"handler": "visit", "rate_limit": (5, 60)}] * 60)
            assert race("work").count("in") == 5
            grouped = {"handler": "visit", "concurrency_group": "g", "concurrency_limit": 3}
            app.batches.create([grouped] * 40).then("report").dispatch()
            *visits, last = race("work")
            assert (len(visits), last) == (80, "report 0")
            assert most_at_once(visits) <= 3
            assert len(set(race("unique"))) == 1
            assert app.jobs.stats().pending == 55 + 50
