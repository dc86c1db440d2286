"""The program that `stand_in` starts. It stays small by importing Queuety only once a worker stops reporting."""

import marshal
import os
import sys
import time
from _thread import start_new_thread
from collections.abc import Callable
from contextlib import suppress

_reports: dict[int, tuple[float, float, float, bytes]] = {}
"""For each worker: when its last renewal began, its lease, how long to renew for it, and how to connect."""


def main(parent: int, prefix: str) -> None:
    start_new_thread(_listen, ())
    renewers, last_error, pause = {}, "", 0.05
    while os.getppid() == parent:
        for renewed_at, lease, longest, target in list(_reports.values()):
            pause = lease / 20
            if lease * 0.4 < time.monotonic() - renewed_at < longest + lease and not _is_stopped(parent):
                try:
                    if target not in renewers:
                        renewers[target] = _connect(target)
                    renewers[target](prefix, lease)
                except Exception as error:
                    if last_error != (last_error := repr(error)):
                        print(f"Could not renew the leases of the busy worker {parent}: {error}", file=sys.stderr)
        time.sleep(min(pause, 1))
    os._exit(0)  # A normal exit would wait for the lock on stdin, which `_listen` holds.


def _listen() -> None:
    try:
        while True:
            key, report = marshal.load(sys.stdin.buffer)
            if report:
                _reports[key] = (time.monotonic() - report[0], *report[1:])
            else:
                _reports.pop(key, None)
    finally:
        os._exit(0)  # The pipe has closed, so the worker's process is gone.


def _is_stopped(pid: int) -> bool:
    """By SIGSTOP or a debugger."""
    if sys.platform == "linux":
        with open(f"/proc/{pid}/stat", "rb") as stat:  # noqa: PTH123
            return stat.read().rpartition(b")")[2].split()[0] in b"Tt"
    with os.popen(f"ps -o stat= -p {pid}") as state:
        return "T" in state.read()


def _connect(target: bytes) -> Callable[[str, float], None]:
    sys.path[:], url, arguments, table_prefix, chosen = marshal.loads(target)
    from queuety.store.database import Database
    from queuety.store.renewal import renew_all
    from queuety.values.errors import DatabaseUnavailable
    from queuety.values.settings import Settings

    source = url
    if arguments is not None:
        from sqlalchemy import create_engine

        source = create_engine(url, connect_args=arguments)
    database = Database(source, table_prefix, Settings(**chosen))

    def renew(prefix: str, seconds: float) -> None:
        with suppress(DatabaseUnavailable):  # The worker logs an outage itself.
            database.write(lambda tx: renew_all(tx, prefix, seconds))

    return renew


if __name__ == "__main__":
    main(int(sys.argv[1]), sys.argv[2])
