import collections
import contextlib
import threading
from pathlib import Path

import pytest

from queuety import Queuety, Settings
from tests.support.databases import rows
from tests.support.processes import CLI
from tests.support.proxy import Proxy
from tests.support.waiting import wait_until

ROOT = Path(__file__).parents[2]
LEASE = 2


class Fleet:
    """Worker processes on one database, and the record of what their handlers did."""

    def __init__(self, url, folder, spawn):
        self.url = url
        self._ledger = folder / "ledger"
        self._ledger.touch()
        self._spawn = spawn

    def start(self, *flags, command="work", program=CLI, **variables):
        env = {"LEDGER": self._ledger, "QUEUETY_DATABASE_URL": self.url, "QUEUETY_LEASE_SECONDS": LEASE} | variables
        return self._spawn(*program, "--app", "tests.faults.app:app", command, *flags, env=env, cwd=ROOT)

    def calls(self):
        """Key to the process of each call."""
        found = collections.defaultdict(list)
        for line in self._ledger.read_text().splitlines():
            key, pid = line.rsplit(" ", 1)
            found[key].append(int(pid))
        return found

    def wait_for_call(self, key, times=1, timeout=30):
        return wait_until(
            lambda: (pids := self.calls()[key])[times - 1 :] and pids, what=f"call {times} of {key}", timeout=timeout
        )

    def open(self, gate):
        self._ledger.with_name(gate).touch()

    def wait_for_jobs(self, status, count, timeout=60):
        wait_until(
            lambda: len(jobs(self.url, f"status = '{status}'")) == count, what=f"{count} {status}", timeout=timeout
        )


@pytest.fixture
def fleet(database_url, tmp_path, spawn):
    return Fleet(database_url, tmp_path, spawn)


@pytest.fixture
def connect():
    """`connect(url, **settings)` gives an app that is closed with the test."""
    with contextlib.ExitStack() as stack:
        yield lambda url, **settings: stack.enter_context(
            contextlib.closing(Queuety(url, settings=Settings(**settings)))
        )


def jobs(url, where="1 = 1"):
    return rows(url, f"SELECT * FROM wp_queuety_jobs WHERE {where} ORDER BY id")


def log_events(url, where="1 = 1"):
    return [row["event"] for row in rows(url, f"SELECT event FROM wp_queuety_logs WHERE {where} ORDER BY id")]


def work_calls(count, **payload):
    return [{"handler": "work", "payload": {"key": f"job{number}", **payload}} for number in range(count)]


@contextlib.contextmanager
def working(app, **options):
    """A lasting worker on a thread of this process."""
    worker = app.worker(**options)
    thread = threading.Thread(target=worker.run)
    thread.start()
    try:
        yield worker
    finally:
        while thread.is_alive():
            worker.stop(1)
            thread.join(0.05)


@pytest.fixture
def proxy(server_url):
    with Proxy(server_url) as running:
        yield running
