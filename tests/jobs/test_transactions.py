"""Jobs inside the caller's own transaction."""

from contextlib import closing

import pytest
from sqlalchemy import text
from sqlalchemy.orm import Session

from queuety import InvalidArgument, NotFound
from tests.support import rows
from tests.support.databases import engine

ORDER = text("INSERT INTO wp_queuety_queue_states (queue) VALUES ('the callers own row')")


@pytest.fixture(params=["connection", "session"])
def caller(request, database_url):
    with engine(database_url).connect() if request.param == "connection" else Session(engine(database_url)) as opened:
        yield opened


@pytest.fixture
def work(app):
    return app.job(name="work")(lambda n=0: None)


@pytest.mark.parametrize("commits", [True, False])
def test_jobs_chains_and_batches_share_the_callers_fate(app, work, caller, database_url, commits):
    called = []
    app.hook(name="done")(lambda batch: called.append(batch.total_jobs))
    work.options(connection=caller, unique=True).dispatch()
    caller.execute(ORDER)
    app.dispatch("work", connection=caller)
    app.jobs.dispatch_many([work.prepare()] * 2, connection=caller)
    app.jobs.chain([work.prepare()] * 2).dispatch(connection=caller)
    for size in (0, 2):
        app.batches.create([work.prepare()] * size).then("done").dispatch(connection=caller)
    assert (app.jobs.list(), called) == ([], [])
    caller.commit() if commits else caller.rollback()
    assert (app.flush(), sorted(called)) == ((8, [0, 2]) if commits else (0, []))
    assert len(rows(database_url, "SELECT * FROM wp_queuety_queue_states")) == commits


def test_a_refused_dispatch_leaves_the_transaction_usable(app, work, caller, database_url):
    caller.execute(ORDER)
    with pytest.raises(NotFound):
        app.batches.create([work.options(after=99).prepare()]).dispatch(connection=caller)
    work.options(connection=caller).dispatch()
    caller.commit()
    assert (app.jobs.stats().pending, app.batches.list()) == (1, [])
    assert len(rows(database_url, "SELECT * FROM wp_queuety_queue_states")) == 1


def test_an_old_snapshot_still_sees_a_new_twin_and_a_new_dependency(server, app, work, caller):
    count = text("SELECT COUNT(*) FROM wp_queuety_jobs")
    assert caller.scalar(count) == 0
    first = work.options(unique=True).dispatch(1)
    assert caller.scalar(count) == 0
    assert work.options(unique=True, connection=caller).dispatch(1) == first
    second = work.options(after=first, connection=caller).dispatch(2)
    caller.commit()
    assert [job.id for job in app.jobs.list()] == [second, first]


def test_an_old_snapshot_does_not_take_a_completed_job_for_a_twin(server, app, work, caller):
    first = work.options(unique=True).dispatch()
    assert caller.scalar(text("SELECT status FROM wp_queuety_jobs")) == "pending"
    app.flush()
    assert work.options(unique=True, connection=caller).dispatch() != first


def test_an_open_transaction_holds_up_no_worker(server, app, work, caller):
    work.dispatch()
    work.options(connection=caller).dispatch()
    assert app.flush() == 1


def test_anything_else_is_refused_as_a_connection(app, database_url):
    with pytest.raises(InvalidArgument, match="Connection or Session"):
        app.dispatch("work", connection=engine(database_url))
    with closing(engine(database_url).raw_connection()) as raw, pytest.raises(InvalidArgument, match="or Session"):
        app.dispatch("work", connection=raw)
