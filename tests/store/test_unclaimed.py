"""The query that tells whether a handler's jobs are left waiting."""

from queuety.store import jobs
from queuety.values import clock


def test_an_unclaimed_job_counts_only_for_exactly_its_handler(app):
    app.dispatch("Resize")
    clock.advance(60)
    read = app._hub.runtime.db.read
    assert read(lambda tx: jobs.has_unclaimed(tx, "Resize", clock.now()))
    assert not read(lambda tx: jobs.has_unclaimed(tx, "resize", clock.now()))
