"""A private PostgreSQL server on loopback, at its default durability."""

import os
import shutil
import subprocess
import tempfile
from pathlib import Path

from tests.support.processes import Watchdog
from tests.support.servers import free_port


def find_programs():
    """The folder with `initdb`, or None."""
    found = shutil.which("initdb") or max(Path("/usr/lib/postgresql").glob("*/bin/initdb"), default=None)
    return found and Path(found).resolve().parent


class Postgres:
    def __init__(self):
        self._programs = find_programs()
        self._port = free_port()
        self._folder = Path(tempfile.mkdtemp(prefix="queuety-postgres-"))
        # PostgreSQL refuses to run as root.
        self._user = "nobody" if os.geteuid() == 0 else None
        if self._user:
            shutil.chown(self._folder, self._user)
        self._run("initdb", "-D", "data", "-U", "bench", "--auth=trust", "-E", "UTF8")
        options = f"-p {self._port} -c listen_addresses=127.0.0.1 -k {self._folder}"
        self._run("pg_ctl", "start", "--wait", "-D", "data", "-l", "log", "-o", options)
        self._watchdog = Watchdog('kill -s QUIT "$(head -n 1 "$1/data/postmaster.pid")"', self._folder)

    def create_database(self):
        """Replace the one database with an empty one, and return its URL."""
        address = ("-h", "127.0.0.1", "-p", str(self._port), "-U", "bench")
        self._run("dropdb", *address, "--if-exists", "--force", "bench")
        self._run("createdb", *address, "bench")
        return f"postgresql://bench@127.0.0.1:{self._port}/bench"

    def __enter__(self):
        return self

    def __exit__(self, *_):
        self._run("pg_ctl", "stop", "-D", "data", "-m", "immediate")
        self._watchdog.dismiss()
        shutil.rmtree(self._folder)

    def _run(self, program, *arguments):
        command = [self._programs / program, *arguments]
        subprocess.run(command, cwd=self._folder, user=self._user, check=True, capture_output=True)
