import contextlib
import sys
import threading
from pathlib import Path

import pytest

import queuety


@pytest.fixture
def make_app(database_url):
    """Gives another app on the same database, with these settings and no handlers."""
    with contextlib.ExitStack() as stack:
        yield lambda **settings: stack.enter_context(
            contextlib.closing(queuety.Queuety(database_url, settings=queuety.Settings(**settings)))
        )


@pytest.fixture
def start_worker(database_url):
    """Runs a worker on a thread until the test ends."""
    started = []

    def start(app, *queues, **options):
        worker = app.worker(*queues, **options)
        thread = threading.Thread(target=worker.run, daemon=True)
        started.append((worker, thread))
        thread.start()
        return worker

    yield start
    for worker, _ in started:
        worker.stop(0)
    for _, thread in started:
        thread.join()


@pytest.fixture
def program(spawn, database_url, tmp_path):
    """Starts program.py on the test's database. Keyword arguments are settings."""

    def start(*arguments, **settings):
        env = {f"QUEUETY_{name.upper()}": value for name, value in (settings | {"database_url": database_url}).items()}
        return spawn(sys.executable, Path(__file__).with_name("program.py"), tmp_path, *arguments, env=env)

    return start


@pytest.fixture
def notes(tmp_path):
    """Gives the lines that program.py's handlers have written."""
    (tmp_path / "notes").touch()
    return lambda: (tmp_path / "notes").read_text().splitlines()
