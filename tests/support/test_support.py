"""The tests' own tools: a leak between tests, or a stray server, would hide faults elsewhere."""

import socket
import sys
from pathlib import Path

import pytest

from tests.support import execute, rows, wait_until
from tests.support.databases import InstalledDatabase


def install_two_tables(url):
    execute(url, "CREATE TABLE things (id INT AUTO_INCREMENT PRIMARY KEY)")
    execute(url, "CREATE TABLE py_schema (version INT)")
    execute(url, "INSERT INTO py_schema VALUES (1)")


@pytest.mark.parametrize(
    "statements",
    [
        ["INSERT INTO things VALUES (7)"],
        ["INSERT INTO things VALUES (7)", "DELETE FROM things"],
        ["DROP TABLE things"],
        ["ALTER TABLE things ADD extra INT"],
        ["UPDATE py_schema SET version = 99"],
    ],
)
def test_reset_undoes_what_a_test_did(server, statements):
    database = InstalledDatabase(server, install_two_tables, name="support_test")
    url = database.reset()
    for statement in statements:
        execute(url, statement)

    database.reset()

    execute(url, "INSERT INTO things () VALUES ()")
    assert rows(url, "SELECT * FROM things") == [{"id": 1}]
    assert rows(url, "SELECT * FROM py_schema") == [{"version": 1}]


def test_a_server_dies_with_the_process_that_started_it(server, spawn):
    program = (
        "import time; from tests.support.servers import Server\n"
        f"server = Server({server.kind!r}, durable=False)\n"
        "print(server.port, server.directory, 'ready'); time.sleep(120)"
    )
    owner = spawn(sys.executable, "-c", program, cwd=Path(__file__).parents[2])
    owner.wait_for_output("ready", timeout=120)
    port, directory, _ = owner.output.split()

    def listening():
        with socket.socket() as probe:
            return probe.connect_ex(("127.0.0.1", int(port))) == 0

    assert listening()
    owner.kill()
    wait_until(lambda: not listening() and not Path(directory).exists())
