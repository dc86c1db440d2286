import contextlib
import functools
import json
import sys

import pytest
import sqlalchemy
from click.testing import CliRunner
from queuety_cli.main import main

from tests.cli import shop


class Command:
    """Runs `queuety ...` in this process, and checks its exit status."""

    def __init__(self, **env):
        self.env = env

    def __call__(self, *words, exits=0, env=None, input=None):
        result = CliRunner().invoke(
            main, list(map(str, words)), env=self.env | (env or {}), input=input, catch_exceptions=False, color=False
        )
        assert result.exit_code == exits, result.output
        return result

    def json(self, *words, **options):
        return json.loads(self(*words, "--format=json", **options).stdout)

    def error(self, *words, **options):
        """The one line that a failure prints."""
        result = self(*words, exits=1, **options)
        (line,) = result.stderr.splitlines()
        assert line.startswith("Error: ") and not result.stdout
        return line


@pytest.fixture(autouse=True)
def _isolated(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setattr(sys, "path", list(sys.path))
    yield
    shop.app._hub.reset(type(shop.app._hub.overrides)())


@pytest.fixture
def bare():
    """The command with no database and no app given."""
    return Command()


@pytest.fixture
def cli(database_url):
    """The command on an installed database, with the app in shop.py."""
    return Command(QUEUETY_DATABASE_URL=database_url, QUEUETY_APP="tests.cli.shop:app")


@pytest.fixture
def wp_config(tmp_path):
    """`wp_config(url)` writes the wp-config.php of a site on that database."""

    def write(url, more=""):
        parts = sqlalchemy.make_url(url)
        values = {"NAME": parts.database, "USER": parts.username, "PASSWORD": parts.password}
        values["HOST"] = f"{parts.host}:{parts.port}"
        defines = "".join(f"define('DB_{name}', '{value}');\n" for name, value in values.items())
        path = tmp_path / "wp-config.php"
        path.write_text(f"<?php\n{defines}$table_prefix = 'wp_';\n{more}\n")
        return path

    return write


@pytest.fixture
def server_setting(server):
    """`server_setting(name, value)` sets a global variable until the test ends."""
    with contextlib.ExitStack() as stack:

        def change(name, value):
            assign = functools.partial(server.query, f"SET GLOBAL {name} = %s")
            stack.callback(assign, [server.query(f"SELECT @@global.{name} AS was")[0]["was"]])
            assign([value])

        yield change
