"""Visits a second in one run of a flow, and how time and bytes grow from 500 visits to 5,000.

    python -m benchmarks.flows [--database URL] [--repeats 3]

Without a URL it starts a private MariaDB that flushes its log at each commit. A run is timed from `start` to
its end, with the worker in this process. Bytes are the server's own counts, so give it a server that is idle.
"""

import argparse
import contextlib
import statistics
import sys
import time

import sqlalchemy

from queuety import Queuety

SMALL, LARGE = 500, 5000
LEAST_RATE, MOST_GROWTH = 300, 12
COUNTERS = {"wire": ("Bytes_received", "Bytes_sent"), "log": ("Innodb_os_log_written",)}


def task(name, **rest):
    return {"id": name, "type": "task", "handler": "echo", "params": {"i": "{{iteration}}"}, **rest}


def loop(visits):
    """One node that counts, and edges that choose by the count."""
    edge = {"fromNodeId": "count", "fromPort": "success"}
    return {
        "variables": {"n": 1},
        "settings": {"maxNodeExecutions": visits},
        "nodes": [task("count", outputs={"n": "{{n + 1}}"}), {"id": "done", "type": "stop"}],
        "edges": [
            {**edge, "id": "again", "toNodeId": "count", "condition": f"n < {visits}"},
            {**edge, "id": "out", "toNodeId": "done"},
        ],
    }


def fan(visits):
    """Five nodes that each queue two, so that the queue grows by one with every visit."""
    nodes = [task(f"n{i}", next=[f"n{(i + 1) % 5}", f"n{(i + 2) % 5}"]) for i in range(5)]
    return {"settings": {"maxVisitsPerStep": visits // 5}, "nodes": nodes}


def chain(visits):
    """A node for each visit, so that the document grows with the run."""
    return {"nodes": [task(f"n{i}", next=[f"n{i + 1}"] * (i + 1 < visits)) for i in range(visits)]}


def counters(engine):
    if engine.dialect.name == "sqlite":
        return {}
    with engine.connect() as connection:
        status = dict(connection.exec_driver_sql("SHOW GLOBAL STATUS").all())
    return {name: sum(int(status[key]) for key in keys) for name, keys in COUNTERS.items()}


def measure(app, engine, document, visits):
    before, began = counters(engine), time.perf_counter()
    run_id = app.flows.start(document)
    app.flush()
    seconds, after = time.perf_counter() - began, counters(engine)
    run = app.flows.inspect(run_id)
    if (run.outcome, len(run.visits)) != ("success", visits):
        sys.exit(f"The run ended as {run.outcome} after {len(run.visits)} of {visits} visits. {run.reason}")
    return {"time": seconds} | {name: after[name] - before[name] for name in after}


def report(url, repeats):
    """Print one line for each shape, and tell whether all met the targets."""
    app = Queuety(url, prefix="bench_flows_")
    app.install()
    app.node(name="echo")(lambda **params: params)
    address = sqlalchemy.make_url(url)
    engine = sqlalchemy.create_engine(
        address if address.get_backend_name() == "sqlite" else address.set(drivername="mysql+pymysql")
    )
    measure(app, engine, loop(50), 50)  # Imports and connections are not part of the figures.
    met = True
    for shape in (loop, fan, chain):
        runs = [[measure(app, engine, shape(size), size) for size in (SMALL, LARGE)] for _ in range(repeats)]
        small, large = (
            {key: statistics.median(run[key] for run in each) for key in each[0]} for each in zip(*runs, strict=True)
        )
        rate, growth = LARGE / large["time"], {key: large[key] / small[key] for key in large}
        sizes = "".join(f", {large[key] / LARGE:,.0f} {key} bytes a visit" for key in large if key != "time")
        ratios = ", ".join(f"{key} x{ratio:.1f}" for key, ratio in growth.items())
        print(f"{shape.__name__:5} {rate:6,.0f} visits/s{sizes}; {SMALL} to {LARGE} visits: {ratios}", flush=True)
        met = met and rate >= LEAST_RATE and max(growth.values()) <= MOST_GROWTH
    app.close()
    engine.dispose()
    return met


def main():
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("--database", metavar="URL", help="a scratch database; it gets tables named bench_flows_*")
    parser.add_argument("--repeats", type=int, default=3, help="the figures are medians of this many runs")
    options = parser.parse_args()
    with contextlib.ExitStack() as stack:
        if not options.database:
            from tests.support.servers import Server

            options.database = stack.enter_context(Server("mariadb", durable=True)).create_database("bench")
        if not report(options.database, options.repeats):
            sys.exit(f"Missed: the targets are {LEAST_RATE} visits/s, and growth of at most x{MOST_GROWTH}.")


if __name__ == "__main__":
    main()
