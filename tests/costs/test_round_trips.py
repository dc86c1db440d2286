"""What one call costs when it is not batched."""

import pytest

from tests.support.databases import rows

pytestmark = pytest.mark.usefixtures("slow_clock")

CALLS = 40


def jobs(app):
    job = app.job(name="job")(lambda: None)
    app.jobs.dispatch_many([job.prepare()] * CALLS)


def chain(app, links=CALLS):
    app.jobs.chain([{"handler": "link"}] * links).dispatch()


def items(app):
    item = app.item(name="item")(lambda state, item: {})
    app.workflow("w").for_each("items", item).dispatch({"items": list(range(101))})


def steps(app):
    step, workflow = app.step(name="step")(lambda state: {}), app.workflow("w")
    for _ in range(10):
        workflow = workflow.then(step)
    for _ in range(CALLS // 10):
        workflow.dispatch({})


@pytest.mark.parametrize(("dispatch", "most"), [(jobs, 3), (items, 4), (steps, 5), (chain, 4)])
def test_round_trips_for_each_call(metered, dispatch, most):
    app, proxy = metered
    app.job(name="link")(lambda: None)

    def flush():
        packets = []
        proxy.rule = packets.append
        calls = app.worker(batch=1).flush()
        # A further connection is opened only if two threads happen to overlap.
        return calls, sum(not each.startswith(("SET ", "SHOW VARIABLES")) for each in packets)

    flush()
    _, to_start_and_stop = flush()
    dispatch(app)
    calls, trips = flush()
    assert calls >= CALLS
    assert (trips - to_start_and_stop) / calls <= most


def test_a_link_does_not_read_the_links_that_wait(metered, server_url):
    app, _ = metered
    app.job(name="link")(lambda: None)

    def rows_read():
        counters = rows(server_url, "SHOW GLOBAL STATUS LIKE 'Handler_read%'")
        return sum(int(each["Value"]) for each in counters)

    chain(app, 100)
    before = rows_read()
    assert app.flush() == 100
    assert rows_read() - before < 40 * 100
