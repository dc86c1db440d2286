"""Handlers for worker processes. Each call is written to the file that LEDGER names."""

import os
import signal
import time
from pathlib import Path

from queuety import Queuety, current

app = Queuety()


def _write(line):
    with Path(os.environ["LEDGER"]).open("a") as ledger:
        ledger.write(line + "\n")


@app.node(name="note")
def note(name, seconds=0, die_at=()):
    visit = f"{name}#{current().iteration}"
    is_first = visit not in Path(os.environ["LEDGER"]).read_text().split()
    _write(f"begin {visit}")
    if is_first and current().iteration in die_at:
        os.kill(os.getpid(), signal.SIGKILL)
    time.sleep(seconds)
    _write(f"end {visit}")


@app.node(name="poison")
def poison():
    os.kill(os.getpid(), signal.SIGKILL)


if __name__ == "__main__":
    app.worker(threads=int(os.environ.get("THREADS", "1"))).run()
