"""examples/webapp under uvicorn, and the worker in its lifespan."""

import asyncio
import json
import re
import shutil
import signal
import sys
from pathlib import Path

import httpx2
import pytest

import queuety
from tests.support import rows

EXAMPLE = Path(__file__).parents[2] / "examples" / "webapp"


def events_of(response):
    blocks = [dict(re.findall(r"^(\w+): (.*)", block, re.MULTILINE)) for block in response.text.split("\n\n")]
    return [(block.get("id"), block["event"], json.loads(block["data"])) for block in blocks if block]


@pytest.mark.thorough
def test_the_shop(spawn, empty_url, tmp_path):
    folder = shutil.copytree(EXAMPLE, tmp_path / "shop", ignore=shutil.ignore_patterns("*.db*"))
    url = empty_url.replace("mysql://", "mysql+aiomysql://").replace("sqlite://", "sqlite+aiosqlite://")
    shop = spawn(sys.executable, "-m", "uvicorn", "shop:api", "--port=0", cwd=folder, env={"SHOP_DATABASE_URL": url})
    shop.wait_for_output("Press CTRL+C")
    with httpx2.Client(base_url=re.search(r"http://[\d.:]+", shop.output)[0], timeout=60, trust_env=False) as client:
        bodies = [{"product": "teapot", "email": name} for name in ("ann", "bob")] + [{}]
        assert [client.post("/orders", json=body).status_code for body in bodies] == [201, 409, 422]

        events = events_of(client.get("/orders/1/events"))
        assert [kind for _, kind, _ in events] == ["step", *["chunk"] * 9, "step", "end"]
        assert events[-2][2]["data"] == {"receipt": "Thank you, ann. Your teapot is in parcel P-1. "}
        assert events[-1][2]["data"] == "completed"
        again = events_of(client.get("/orders/1/events", headers={"Last-Event-ID": events[3][0]}))
        assert [event[1:] for event in again] == [event[1:] for event in events[4:]]
        assert events_of(client.get("/orders/1/events", headers={"Last-Event-ID": "x"}))[0][1] == "refused"
        assert client.get("/orders/2/events").status_code == 404

        assert client.get("/quote", params={"product": "cup", "units": 3}).json() == {"total": "18.00"}
        assert "EventSource" in client.get("/").text
        assert client.get("/queuety/workflows").status_code == 401
        client.get(re.search(r"/queuety/\?token=\S+", shop.output)[0])
        assert "fulfil" in client.get("/queuety/workflows").text
    shop.send_signal(signal.SIGINT)
    assert (shop.wait(), "Traceback" in shop.output) == (0, False)
    assert rows(empty_url, "SELECT status, run_id FROM orders") == [{"status": "shipped", "run_id": 1}]
    assert len(rows(empty_url, "SELECT id FROM wp_queuety_workflows")) == 1


@pytest.mark.databases("sqlite")
def test_leaving_the_block_lets_a_running_job_finish(app):
    async def serve():
        loop, started = asyncio.get_running_loop(), asyncio.Event()

        @app.job(name="slow")
        async def slow():
            loop.call_soon_threadsafe(started.set)
            await asyncio.sleep(0.1)

        job_id = await slow.dispatch_async()
        async with app.worker().running():
            await started.wait()
        return await app.jobs.get_async(job_id)

    assert asyncio.run(serve()).status == "completed"


def test_a_worker_that_cannot_start_keeps_the_service_from_starting(tmp_path):
    async def serve():
        async with queuety.Queuety(f"sqlite:///{tmp_path}/absent/shop.db").worker().running():
            pytest.fail("The block has begun.")

    with pytest.raises(queuety.ConfigurationError, match="Check the path"):
        asyncio.run(serve())
