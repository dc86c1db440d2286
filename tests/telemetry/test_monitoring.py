import json
import subprocess
import sys

import httpx2
import pytest
from freezegun import freeze_time
from prometheus_client.parser import text_string_to_metric_families

from tests.dashboard.visiting import client_of, read, source
from tests.support import run_cli, wait_until
from tests.support.servers import free_port

from . import APP

on_sqlite = pytest.mark.databases("sqlite")


def samples(text):
    """By name and label values, the latter in the order of their labels' names."""
    found = (sample for family in text_string_to_metric_families(text) for sample in family.samples)
    return {(each.name, *(value for _, value in sorted(each.labels.items()))): each.value for each in found}


def test_the_dashboard_has_gauges_of_the_whole_database(app):
    queue = 'a "quoted\\" name'
    with freeze_time("2030-01-01") as time:
        app.jobs.dispatch_many([{"handler": "Php", "queue": queue}] * 3)
        app.dispatch("Php", queue=queue, delay=600)
        app.jobs.pause(queue)
        time.tick(90)
        app.workflow("w").wait_for_approval().dispatch()
        app.flush()
        found = samples(source(client_of(app), "/metrics"))
    expected = {
        ("queuety_database_up",): 1,
        ("queuety_jobs", queue, "due"): 3,
        ("queuety_jobs", queue, "delayed"): 1,
        ("queuety_oldest_wait_seconds", queue): 90,
        ("queuety_queue_paused", queue): 1,
        ("queuety_workflows", "waiting_for_signal"): 1,
        ("queuety_attempts_last_minute", "completed"): 1,
    }
    assert {key: found[key] for key in expected} == expected


@on_sqlite
@pytest.mark.parametrize("workers", ["1", "2"], ids=["alone", "in a pool whose workers come and go"])
def test_a_worker_counts_its_attempts_and_logs_json(app, database_url, spawn_cli, workers):
    app.jobs.dispatch_many([{"handler": "greet", "payload": {"name": name}} for name in ["nobody", *"abcdefg"]])
    port = free_port()
    flags = "--workers", workers, "--metrics-port", str(port), "--log-format", "json"
    env = {"QUEUETY_WORKER_MAX_JOBS": "3" if workers == "2" else "100"}
    worker = spawn_cli("work", *APP, "--database", database_url, *flags, env=env)
    worker.wait_for_output("Working on")

    def scrape():
        return samples(httpx2.get(f"http://127.0.0.1:{port}/metrics", trust_env=False, timeout=30).text)

    def attempts(outcome):
        return scrape().get(("queuety_attempts_total", "greet", outcome, "default"))

    wait_until(lambda: (attempts("completed"), attempts("buried")) == (7, 1))
    assert scrape()["queuety_attempt_seconds_count", "greet", "default"] == 8
    assert scrape()["queuety_jobs", "default", "buried"] == 1
    assert worker.stop() == 0
    lines = [json.loads(line) for line in worker.output.splitlines()]
    (buried,) = (line for line in lines if line.get("outcome") == "buried")
    assert (buried["level"], buried["job_id"], buried["error"]) == ("error", 1, "Nobody is there.")
    assert "Hello,\na" in [line["message"] for line in lines if line.get("logger") == "shop"]


@on_sqlite
def test_health_asks_for_the_database_and_if_told_for_a_worker(app, database_url, spawn_cli, tmp_path):
    missing = run_cli("health", "--database", f"sqlite:///{tmp_path}/missing/queuety.db")
    assert missing.returncode == 1 and "Check the path" in missing.stderr
    idle = run_cli("health", "--worker", "--database", database_url)
    assert idle.returncode == 1 and "No worker on" in idle.stderr
    web, worker = client_of(app), spawn_cli("work", "--threads", "3", "--database", database_url)
    wait_until(lambda: web.get("/health").json() == {"status": "ok", "workers": 1, "workers_here": 1})
    assert f"pid {worker.pid} default 0/3" in read(web, "/")
    assert run_cli("health", "--worker", "--database", database_url).returncode == 0


@pytest.mark.parametrize(
    ("absent", "command", "extra"),
    [("jinja2", ["dashboard"], "dashboard"), ("prometheus_client", ["work", "--metrics-port", "1"], "telemetry")],
)
def test_a_missing_extra_is_one_line_with_the_pip_command(tmp_path, absent, command, extra):
    program = f"import sys; sys.modules['{absent}'] = None; from queuety_cli.main import main; main()"
    done = subprocess.run([sys.executable, "-c", program, *command], capture_output=True, text=True, cwd=tmp_path)
    assert (done.returncode, done.stderr) == (
        1,
        f"Error: {absent} is not installed. It comes with queuety[{extra}]: in a clone, run pip install '.[{extra}]'\n",
    )


def test_json_logs_take_in_a_handlers_own_lines_and_no_password(app, database_url, tmp_path):
    (tmp_path / "shop.py").write_text(
        "import logging, warnings, queuety\n"
        "app = queuety.Queuety()\n"
        "@app.job(name='job')\n"
        "def job():\n"
        "    warnings.warn('old api')\n"
        "    logging.getLogger('shop').info('connecting')\n"
        "    raise ConnectionError('cannot reach mysql://shop:hunter2@db/shop')\n"
    )
    app.dispatch("job")
    flags = "--app", "shop:app", "--database", database_url, "--log-format", "json"
    output = run_cli("work", "--once", *flags, cwd=tmp_path).stderr
    lines = {line["logger"]: line for line in map(json.loads, output.splitlines())}
    assert (lines["shop"]["message"], "old api" in lines["py.warnings"]["message"]) == ("connecting", True)
    assert ('"error":"cannot reach mysql://shop:***@db/shop"' in output, "hunter2" in output) == (True, False)
