"""What is measured. Each workload starts on an empty database, and checks that all of its work was done."""

import json
import statistics
import time
from functools import partial

from . import real_work, tenants
from .contenders import BARE, MYSQLCLIENT, THE_PLUGIN, finish
from .measuring import Workload, cpu_split, expect, expect_rows

JOBS = 5000
RUNS, STEPS = 200, 5
PINGS = 20


def expect_jobs_done(contender, count):
    expect_rows(contender, "jobs", "handler = 'noop' AND status = 'completed' AND attempts = 1", count)
    for event in ("started", "completed"):
        expect_rows(contender, "logs", f"event = '{event}'", count)


def drain(contender, *, count=JOBS, batch=(), ahead=None):
    if ahead:
        contender.value(ahead)
    contender.call("seed-jobs", count)
    result = contender.call("drain", *batch)
    expect("handler calls", result["count"], count)
    expect_jobs_done(contender, count)
    return {"value": count / result["seconds"], "megabytes of memory": result["max_rss_kb"] / 1024} | cpu_split(
        result, count
    )


def drain_with_two(contender):
    contender.call("seed-jobs", JOBS)
    start = time.time() + 2
    results = [finish(each) for each in [contender.start("drain", BENCH_START=start) for _ in range(2)]]
    expect("handler calls", sum(result["count"] for result in results), JOBS)
    expect_jobs_done(contender, JOBS)
    ended = max(result["started"] + result["seconds"] for result in results)
    return {"value": JOBS / (ended - min(result["started"] for result in results))}


def urgent(contender):
    """How long urgent jobs wait while a backlog is drained in full batches."""
    contender.call("seed-jobs", 10 * JOBS)
    worker = contender.start("drain")
    time.sleep(0.5)
    contender.call("seed-urgent", PINGS)
    waits = finish(worker)["latencies"]
    expect("urgent jobs that overtook the backlog", len(waits), PINGS)
    return {"value": max(waits), "ms at the median": statistics.median(waits)}


def behind(count, handler="noop", status="pending", hours=0):
    """Workload A, with other rows ahead of its jobs in the same queue."""
    sql = (
        "INSERT INTO wp_queuety_jobs (handler, payload, status, available_at)"
        f" SELECT '{handler}', '[]', '{status}', UTC_TIMESTAMP() + INTERVAL {hours} HOUR FROM seq_1_to_{count}"
    )
    return partial(drain, ahead=sql)


def workflows(contender):
    if contender.server:
        contender.call("seed-workflows", RUNS, STEPS)
    result = contender.call("drain") if contender.server else contender.call("run-workflows", RUNS, STEPS)
    expect("handler calls", result["count"], RUNS * STEPS)
    expect_rows(contender, "workflows", f"status = 'completed' AND JSON_VALUE(state, '$.n') = {STEPS}", RUNS)
    expect_rows(contender, "workflow_events", "TRUE", 2 * RUNS * STEPS)
    expect_rows(contender, "logs", "TRUE", 2 * RUNS * STEPS + 2 * RUNS)
    return {"value": RUNS * STEPS / result["seconds"]} | cpu_split(result, RUNS * STEPS)


def for_each(contender, *, items=1000, beside_php=False):
    if not contender.server:
        result = contender.call("run-for-each", items)
        expect("handler calls", result["count"], items)
        return {"value": result["seconds"]}
    contender.call("seed-for-each", items)
    result = contender.call("drain", **{"QUEUETY_PHP_QUEUES": "default"} if beside_php else {})
    expect("handler calls", result["count"], items)
    state = json.loads(contender.value("SELECT state FROM wp_queuety_workflows WHERE status = 'completed'"))
    expect("results", [each["output"]["value"] for each in state["results"]["results"]], list(range(0, 2 * items, 2)))
    expect_rows(contender, "workflow_events", "event IN ('step_started', 'step_item_completed')", 2 * items + 1)
    columns = "input, output, state_before, state_after, context"
    stored = contender.value(
        f"SELECT (SELECT SUM(LENGTH(CONCAT_WS('', {columns}))) FROM wp_queuety_workflow_events)"
        " + (SELECT SUM(LENGTH(state)) FROM wp_queuety_workflows) + (SELECT SUM(LENGTH(payload)) FROM wp_queuety_jobs)"
    )
    if contender.name != THE_PLUGIN:
        stored += contender.value("SELECT SUM(LENGTH(body)) FROM wp_queuety_py_texts") or 0
    return {"value": result["seconds"], "megabytes stored": float(stored) / 1e6} | cpu_split(result, items)


def paid_items(contender, *, is_capped, items=2000):
    """Under a cap, each item reserves five cents and reports one."""
    contender.call("seed-paid-items", items, int(is_capped))
    result = contender.call("drain", BENCH_QUEUE="python")
    expect("handler calls", result["count"], items)
    expect_rows(contender, "workflows", "status = 'completed'", 1)
    spent = f"kind = 'run' AND JSON_VALUE(figures, '$[1].usd') = '{items / 100:.2f}'"
    expect_rows(contender, "py_accounts", spent, int(is_capped))
    expect_rows(contender, "py_reservations", "TRUE", 0)
    return {"value": result["seconds"]}


def waits(contender, *, count=2000, seconds=2):
    contender.call("seed-waits", count, seconds)
    result = contender.call("drain-waits", count)
    expect("handler calls", result["count"], count)
    expect_rows(contender, "jobs", "status = 'completed' AND attempts = 1", count)
    return {
        "value": result["seconds"],
        "threads": result["threads"],
        "megabytes of memory": result["max_rss_kb"] / 1024,
    }


def durable_calls(contender, *, count, queued=False):
    result = contender.call("run-calls", count, *[1] * queued)
    expect("handler calls", result["count"], count)
    expect_rows(contender, "py_journal", "TRUE", count)
    expect_rows(contender, "workflow_events", "step_type = 'call' AND event = 'step_completed'", count)
    return {"value": count / result["seconds"], "s": result["seconds"], "s of CPU": result["cpu_seconds"]}


def enqueue(contender, *, command, count):
    result = contender.call(command, count)
    expect_rows(contender, "jobs", "status = 'pending'", count)
    return {"value": count / result["seconds"]} | cpu_split(result, count)


def latency(contender):
    listener = contender.start("listen", PINGS)
    time.sleep(1)
    contender.call("seed-pings", PINGS)
    result = finish(listener)
    expect("pings", result["count"], PINGS)
    return {"value": result["median_ms"]}


def idle(contender):
    return {"value": contender.call("idle", 10)["percent"]}


QUEUES = (MYSQLCLIENT, THE_PLUGIN, "huey", "pgqueuer")
ENGINES = (MYSQLCLIENT, THE_PLUGIN, "DBOS")

WORKLOADS = (
    Workload("A", "5,000 no-op jobs", "jobs/s", drain, QUEUES),
    Workload("A-100", "100 jobs", "jobs/s", partial(drain, count=100), (THE_PLUGIN,)),
    Workload("A-single", "5,000 jobs with --batch 1", "jobs/s", partial(drain, batch=[1]), (MYSQLCLIENT,)),
    Workload("A-two", "5,000 jobs with 2 workers", "jobs/s", drain_with_two),
    Workload("A-urgent", "longest wait of 20 urgent jobs behind 50,000", "ms", urgent),
    Workload("A-async", "2,000 async jobs that wait 2 s, with --concurrency 2000", "s", waits),
    Workload("B", "200 workflows of 5 steps", "steps/s", workflows, ENGINES),
    Workload("C", "for_each of 1,000 items", "s", for_each, ENGINES),
    Workload("C-php", "1,000 items on a queue that PHP serves", "s", partial(for_each, beside_php=True)),
    Workload("C-10k", "10,000 items", "s", partial(for_each, items=10_000)),
    Workload("C-uncapped", "2,000 items with no cap", "s", partial(paid_items, is_capped=False)),
    Workload("C-capped", "2,000 items that reserve and report under a cap", "s", partial(paid_items, is_capped=True)),
    Workload(
        "D",
        "enqueue one at a time",
        "jobs/s",
        partial(enqueue, command="seed-jobs-single", count=2000),
        (*QUEUES, BARE),
    ),
    Workload(
        "D-bulk",
        "enqueue 1,000 at a time",
        "jobs/s",
        partial(enqueue, command="seed-jobs", count=20_000),
        (THE_PLUGIN, "pgqueuer"),
    ),
    Workload("E", "idle, from dispatch to start", "ms", latency, (THE_PLUGIN,)),
    Workload("E-cpu", "idle worker", "% of a core", idle),
    Workload("F-delayed", "A behind 200,000 delayed jobs", "jobs/s", behind(200_000, hours=24)),
    Workload("F-done", "A behind 200,000 completed jobs", "jobs/s", behind(200_000, status="completed")),
    Workload("F-php", "A behind 50,000 that only PHP can run", "jobs/s", behind(50_000, handler="PhpOnly")),
    Workload("G", "1,000 calls in one durable function", "calls/s", partial(durable_calls, count=1000), ("DBOS", BARE)),
    Workload("G-10k", "10,000 calls in one", "calls/s", partial(durable_calls, count=10_000)),
    Workload("G-queued", "1,000 calls through the queue", "calls/s", partial(durable_calls, count=1000, queued=True)),
    Workload("G-queued-10k", "10,000 of those", "calls/s", partial(durable_calls, count=10_000, queued=True)),
    *real_work.WORKLOADS,
    *tenants.WORKLOADS,
)
