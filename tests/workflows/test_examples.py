"""The programs in examples/, run as their READMEs say."""

import http.client
import json
import re
import shlex
import shutil
import subprocess
import sys
from pathlib import Path

from tests.support import rows, run_cli
from tests.support.processes import CLI, environment

EXAMPLES = Path(__file__).parents[2] / "examples"


def test_the_research_pipeline_waits_for_approval_and_keeps_to_its_budget(tmp_path):
    shutil.copytree(EXAMPLES / "research", tmp_path, dirs_exist_ok=True, ignore=shutil.ignore_patterns("*.db*"))
    outputs = []
    for line in re.findall(r"^(?:python|queuety) .*", (tmp_path / "README.md").read_text(), re.MULTILINE):
        program, *arguments = shlex.split(line, comments=True)
        command = [*(CLI if program == "queuety" else [sys.executable]), *arguments]
        done = subprocess.run(command, cwd=tmp_path, env=environment(), capture_output=True, text=True, timeout=60)
        assert done.returncode == 0, f"{line}\n{done.stderr}"
        outputs.append(done.stdout)
    assert "- An approval is a signal from a person (Approvals)" in outputs[0]
    assert "Workflow #1 is waiting_for_signal" in outputs[0]
    assert "Workflow #4 is failed. Budget max_started_workflows" in outputs[4]
    first, second = rows(
        f"sqlite:///{tmp_path}/queuety.db", "SELECT * FROM wp_queuety_workflows WHERE name = 'research'"
    )
    assert (first["status"], json.loads(first["state"])["published_by"]) == ("completed", "ann")
    assert second["status"] == "waiting_for_signal"


def test_the_shop_queues_a_receipt_only_for_an_order_that_commits(spawn, empty_url, tmp_path):
    shutil.copy(EXAMPLES / "webapp" / "shop.py", tmp_path)
    env = {"SHOP_DATABASE_URL": empty_url.replace("mysql://", "mysql+pymysql://")}
    shop = spawn(sys.executable, "shop.py", "0", cwd=tmp_path, env=env)
    shop.wait_for_output("/orders")

    def post(**body):
        connection = http.client.HTTPConnection(re.search(r"http://(.*?)/", shop.output)[1], timeout=30)
        try:
            connection.request("POST", "/orders", json.dumps(body))
            return connection.getresponse().status
        finally:
            connection.close()

    assert [post(product="teapot", email="ann"), post(product="teapot", email="bob"), post()] == [201, 409, 400]
    assert len(rows(empty_url, "SELECT id FROM wp_queuety_jobs")) == 1
    assert "To 'ann': thank you" in run_cli("--app", "shop:app", "flush", cwd=tmp_path, env=env).stdout
    assert rows(empty_url, "SELECT email, receipt_sent FROM orders") == [{"email": "ann", "receipt_sent": 1}]
