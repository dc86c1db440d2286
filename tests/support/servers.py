"""A private MariaDB or MySQL server on loopback, with its data in a temporary folder.

with Server("mariadb", durable=False) as server:
    url = server.create_database("site")
"""

import functools
import os
import secrets
import shutil
import socket
import subprocess
import tempfile
from pathlib import Path

import pymysql
from pymysql.cursors import DictCursor

from tests.support.processes import Process, Watchdog
from tests.support.waiting import wait_until

HOW_TO_GET = {
    "mariadb": "install MariaDB (Debian: mariadb-server)",
    "mysql": "set QUEUETY_MYSQLD to the mysqld of MySQL 8",
}

# Commits still reach the operating system, so they survive `kill`, though not a power cut.
_WITHOUT_FSYNC = (
    "--innodb-flush-log-at-trx-commit=2",
    "--innodb-flush-method=nosync",
    "--innodb-doublewrite=0",
    "--innodb-file-per-table=0",
    "--innodb-stats-persistent=0",
    "--performance-schema=0",
    "--skip-log-bin",
)
_WITHOUT_FSYNC_ON = {"mariadb": ("--debug-no-sync", "--innodb-log-file-size=16M"), "mysql": ()}

# Each lasts as long as this process.
_sweepers = []


def find_server(kind):
    """The path of the server program of `mariadb` or `mysql`, or None."""
    if kind == "mysql":
        return shutil.which(os.environ.get("QUEUETY_MYSQLD", ""))
    return _which("mariadbd") if _which("mariadb-install-db") else None


def _which(program):
    return shutil.which(program) or shutil.which(program, path="/usr/sbin:/usr/local/sbin:/usr/libexec")


def free_port():
    with socket.socket() as probe:
        probe.bind(("127.0.0.1", 0))
        return probe.getsockname()[1]


def _storage_options(kind, durable, directory):
    return [
        f"--datadir={directory / 'data'}",
        f"--tmpdir={directory}",
        *(["--user=root"] if os.geteuid() == 0 else []),
        *(() if durable else _WITHOUT_FSYNC + _WITHOUT_FSYNC_ON[kind]),
    ]


@functools.cache
def _initialized(kind, durable):
    """The data folder of a new server. Copying it is far quicker than making another."""
    directory = Path(tempfile.mkdtemp(prefix=f"queuety-{kind}-new-"))
    _sweepers.append(Watchdog('rm -rf "$1"', directory))
    if kind == "mysql":
        command = [find_server(kind), "--no-defaults", "--initialize-insecure"]
    else:
        installer = _which("mariadb-install-db")
        command = [installer, "--no-defaults", "--auth-root-authentication-method=normal", "--skip-test-db"]
    done = subprocess.run([*command, *_storage_options(kind, durable, directory)], capture_output=True, text=True)
    if done.returncode:
        raise RuntimeError(f"Could not set up {kind}:\n{done.stdout}{done.stderr}")
    return directory / "data"


class Server:
    """Running once constructed. `stop`, `kill` and `start` keep the data and port; `close` deletes all."""

    host = "127.0.0.1"
    user = "queuety"

    def __init__(self, kind="mariadb", *, durable=True, options=(), port=None):
        self.kind = kind
        self.program = find_server(kind)
        if self.program is None:
            raise RuntimeError(f"No {kind} server here: {HOW_TO_GET[kind]}.")
        self.options = list(options)
        self.password = secrets.token_hex(12)
        self.port = port or free_port()
        self.directory = Path(tempfile.mkdtemp(prefix=f"queuety-{kind}-"))
        self.socket = str(self.directory / "socket")
        self.process = None
        self._sweeper = Watchdog('sleep 1; rm -rf "$1"', self.directory)
        self._storage = _storage_options(kind, durable, self.directory)
        try:
            self._fill(_initialized(kind, durable))
            self.start()
            self._create_user()
        except BaseException:
            self.close()
            raise

    def url(self, database):
        return f"mysql://{self.user}:{self.password}@{self.host}:{self.port}/{database}"

    def create_database(self, name=None):
        """Make an empty database, replacing one of that name, and return its URL."""
        name = name or f"test_{secrets.token_hex(4)}"
        self.drop_database(name)
        self.query(f"CREATE DATABASE `{name}` CHARACTER SET utf8mb4")
        return self.url(name)

    def drop_database(self, name):
        self.disconnect(name)
        self.query(f"DROP DATABASE IF EXISTS `{name}`")

    def disconnect(self, database):
        """Cut every connection to a database, and return how many there were."""
        sessions = self.query("SELECT id FROM information_schema.processlist WHERE db = %s", [database])
        for session in sessions:
            try:
                self.query("KILL CONNECTION %s", [session["id"]])
            except pymysql.MySQLError as error:
                # Galera refuses for a session whose commit has been replicated.
                if error.args[0] not in (pymysql.constants.ER.NO_SUCH_THREAD, pymysql.constants.ER.KILL_DENIED_ERROR):
                    raise
        return len(sessions)

    def connect(self, database=None):
        """A PyMySQL connection as root, which commits each statement and gives rows as dicts."""
        return pymysql.connect(
            unix_socket=self.socket,
            user="root",
            database=database,
            autocommit=True,
            cursorclass=DictCursor,
            ssl_disabled=True,
        )

    def query(self, sql, params=None, *, database=None):
        """Run one statement as root, with `%s` for parameters, and return its rows as dicts."""
        with self.connect(database) as connection, connection.cursor() as cursor:
            cursor.execute(sql, params)
            return list(cursor.fetchall())

    def start(self):
        """Start the server unless it runs, and wait until it answers."""
        if self.process is not None and self.process.returncode is None:
            return
        self.kill()
        self.process = Process(
            self.program,
            "--no-defaults",
            *self._storage,
            f"--socket={self.socket}",
            f"--pid-file={self.directory / 'pid'}",
            f"--bind-address={self.host}",
            f"--port={self.port}",
            *(["--mysqlx=OFF"] if self.kind == "mysql" else []),
            *self.options,
        )
        wait_until(self._answers, timeout=120, what=f"{self.kind} to start")

    def stop(self):
        """Shut down cleanly."""
        if self.process is not None:
            self.process.stop(timeout=120)
        self.kill()

    def kill(self):
        """Crash the server."""
        if self.process is not None:
            self.process.close()
            self.process = None

    def close(self):
        self.kill()
        shutil.rmtree(self.directory, ignore_errors=True)
        self._sweeper.dismiss()

    def __enter__(self):
        return self

    def __exit__(self, *_):
        self.close()

    def _fill(self, data):
        shutil.copytree(data, self.directory / "data")

    def _create_user(self):
        self.query("CREATE USER %s@'%%' IDENTIFIED BY %s", [self.user, self.password])
        self.query("GRANT ALL ON *.* TO %s@'%%' WITH GRANT OPTION", [self.user])

    def _answers(self):
        if self.process.returncode is not None:
            raise RuntimeError(f"{self.kind} did not start:\n{self.process.output}")
        try:
            self.query("SELECT 1")
        except pymysql.OperationalError:
            return False
        return True
