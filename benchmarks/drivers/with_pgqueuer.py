"""pgqueuer on PostgreSQL, with asyncpg, uvloop and its default batch size."""

import json

import asyncpg
import uvloop
from pgqueuer import AsyncpgDriver, Queries, QueueManager
from pgqueuer.types import QueueExecutionMode

from .protocol import URL, serve

calls = 0


async def install(queries):
    await queries.install()
    return {"count": 0}


async def seed(queries, count):
    for start in range(0, count, 1000):
        payloads = [json.dumps({"i": i}).encode() for i in range(start, min(start + 1000, count))]
        await queries.enqueue(["noop"] * len(payloads), payloads, [0] * len(payloads))
    return {"count": count}


async def seed_single(queries, count):
    for i in range(count):
        await queries.enqueue("noop", json.dumps({"i": i}).encode())
    return {"count": count}


async def drain(queries):
    manager = QueueManager(queries)

    @manager.entrypoint("noop")
    async def noop(job):
        global calls
        calls += 1

    await manager.run(mode=QueueExecutionMode.drain)
    return {"count": calls}


if __name__ == "__main__":
    loop = uvloop.new_event_loop()

    async def connect():
        return Queries(AsyncpgDriver(await asyncpg.connect(URL)))

    connected = loop.run_until_complete(connect())
    commands = {"install": install, "seed-jobs": seed, "seed-jobs-single": seed_single, "drain": drain}
    serve({name: lambda *n, run=run: loop.run_until_complete(run(connected, *n)) for name, run in commands.items()})
