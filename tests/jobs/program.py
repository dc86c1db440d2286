"""What the tests' processes run: `python program.py FOLDER race KIND [URL...]`, or `FOLDER pool OPTIONS_AS_JSON`."""

import json
import logging
import multiprocessing
import os
import signal
import sys
import time
from pathlib import Path

from queuety import Queuety, Settings
from queuety.middleware import UniqueJob

RACERS = 8

folder = Path(sys.argv[1])
app = Queuety(settings=Settings(resource_queue_cost_budgets={"budgeted": 6}))


def note(line):
    with (folder / "notes").open("a") as file:
        file.write(f"{line}\n")


@app.job(name="visit")
def visit():
    note("in")
    time.sleep(0.02)
    note("out")


app.job(name="locked", middleware=[UniqueJob(retry_after=1)])(lambda: visit())


@app.job(name="hold")
def hold():
    note(os.getpid())
    while not (folder / "release").exists():
        time.sleep(0.01)


@app.hook(name="report")
def report(batch):
    note(f"report {batch.pending_jobs}")


@app.hook(name="die_once")
def die_once():
    if not (folder / "died").exists():
        (folder / "died").touch()
        os.kill(os.getpid(), signal.SIGKILL)
    note("survived")


def race(kind, url, barrier):
    app.configure(database=url)
    app.jobs.stats()
    barrier.wait()
    if kind == "unique":
        note([app.dispatch("visit_later", {"n": n}, unique=True) for n in range(50)])
    else:
        app.worker("default,budgeted", threads=2).flush()


if sys.argv[2] == "race":
    context = multiprocessing.get_context("fork")
    start = context.Barrier(RACERS)
    urls = sys.argv[4:] or [None]
    racers = [context.Process(target=race, args=(sys.argv[3], urls[n % len(urls)], start)) for n in range(RACERS)]
    for racer in racers:
        racer.start()
    for racer in racers:
        racer.join()
    sys.exit(any(racer.exitcode for racer in racers))
logging.basicConfig(level=logging.INFO)
app.pool(**json.loads(sys.argv[3])).run()
