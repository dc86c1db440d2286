"""What all commands share: options, the app, errors and formats."""

import csv
import dataclasses
import inspect
import io
import json
import os
import subprocess
import sys
import unicodedata
from pathlib import Path

import click
import pytest
import yaml
from hypothesis import given
from hypothesis import strategies as st
from queuety_cli.loading import AppCommand
from queuety_cli.main import main
from queuety_cli.text import harmless

from queuety import Settings
from tests.support.processes import CLI

pytestmark = pytest.mark.databases("sqlite")

ROOT = Path(__file__).parents[2]
LISTINGS = [
    "list",
    "log",
    "metrics",
    "workflow list",
    "batch list",
    "machine list",
    "schedule list",
    "webhook list",
]


def every_command(command=main, path=()):
    yield path
    if isinstance(command, click.Group):
        ctx = click.Context(command)
        for name in command.list_commands(ctx):
            yield from every_command(command.get_command(ctx, name), (*path, name))


def write_app(folder, name, source):
    (folder / f"{name}.py").write_text(f"from queuety import Queuety\n{source}\n")


def test_help_loads_no_heavy_library():
    script = (
        "import sys; from queuety_cli.main import main; main(['--help'], standalone_mode=False); print(*sys.modules)"
    )
    words = subprocess.run([sys.executable, "-c", script], capture_output=True, text=True, check=True).stdout.split()
    assert "workflow" in words and "click" in words
    assert not {"sqlalchemy", "rich", "yaml", "pymysql", "queuety.app"} & set(words)


def test_every_setting_is_in_the_manual():
    manual = (ROOT / "docs" / "commands.md").read_text()
    assert [each.name for each in dataclasses.fields(Settings) if f"`{each.name}`" not in manual] == []


def test_every_command_has_help_and_the_global_options_and_is_in_the_manual(bare):
    manual = (ROOT / "docs" / "commands.md").read_text()
    for path in every_command():
        assert "--wp-config" in bare(*path, "--help").stdout
        assert f"`{' '.join(path)}" in manual, path


def test_every_command_takes_the_arguments_that_it_is_given():
    for path in every_command():
        command = main
        for name in path:
            command = command.get_command(click.Context(command), name)
        names = [each.name for each in command.params if each.expose_value]
        if isinstance(command, AppCommand):
            inspect.signature(command.callback).bind(app=None, **dict.fromkeys(names))
        else:
            assert "app" not in inspect.signature(command.callback).parameters, path


@pytest.mark.parametrize("position", range(3))
def test_options_go_before_between_or_after(bare, position):
    words = ["workflow", "list"]
    words.insert(position, "--database=sqlite:///chosen.db")
    bare(*words, env={"QUEUETY_DATABASE_URL": "sqlite:///other.db"})
    assert [path.name for path in Path().glob("*.db")] == ["chosen.db"]


def test_a_flag_outranks_the_code_and_that_the_environment(bare, tmp_path):
    write_app(tmp_path, "ranked", "app = Queuety('sqlite:///code.db', prefix='code_')")
    env = {"QUEUETY_DATABASE_URL": "sqlite:///env.db", "QUEUETY_PREFIX": "env_"}

    def chosen(*flags):
        config = bare.json("config", *flags, env=env)
        return config["database"], config["prefix"]

    assert chosen() == ("env.db", "env_")
    assert chosen("--app=ranked") == ("code.db", "code_")
    assert chosen("--app=ranked", "--database=sqlite:///flag.db", "--prefix=") == ("flag.db", "")


@pytest.mark.parametrize("spelling", ["spelt:queue", "spelt", "spelt.py", "./spelt.py:queue"])
def test_spellings_of_the_app(bare, tmp_path, spelling):
    write_app(tmp_path, "spelt", "queue = Queuety()\n@queue.job\ndef ping(): ...")
    handler = {"class": "spelt.ping", "type": "job", "name": "spelt.ping", "queue": "default"}
    assert bare.json("discover", "--app", spelling) == [handler]


def test_an_app_that_cannot_be_loaded(bare, tmp_path):
    write_app(tmp_path, "misnamed", "queue = Queuety()")
    write_app(tmp_path, "broken", "import no_such_library")
    assert "no module 'absent'" in bare.error("status", "--app=absent:app")
    assert "Use --app misnamed:queue" in bare.error("status", "--app=misnamed:app")
    output = bare("status", "--app=broken:app", exits=1).stderr
    assert 'broken.py", line 2' in output and "No module named 'no_such_library'" in output


@pytest.mark.parametrize(
    ("words", "message"),
    [
        (["wrok"], "Did you mean 'work'?"),
        (["inspect", "abc"], "'abc' is not a valid"),
        (["inspect", "9" * 30], "not in the range"),
        (["dispatch", "x", "--payload={a}"], "not valid JSON"),
        (["dispatch", "x", '--payload={"to": 1, "to": 2}'], "the key 'to' more than once"),
        (["dispatch", "x", "--payload=7"], "must be a JSON object"),
        (["dispatch", "x", "--payload=" + "[" * 100_000], "nested too deeply"),
        (["dispatch", "x", "--payload=@absent.json"], "absent.json"),
        (["dispatch", "x", "--priority=9"], "is not one of"),
        (["list", "--format=xml"], "is not one of"),
        (["log", "--since=whenever"], "2 hours ago"),
        (["log", "purge"], "--older-than"),
        (["log", "--job=1", "purge", "--older-than=0"], "by age alone"),
        (["status", "--database="], "It is empty"),
        (["discover"], "--app"),
        (["discover", "src/Jobs", "App", "--register"], "scans no folder"),
    ],
    ids=lambda value: str(value)[:40],
)
def test_a_wrong_call_exits_with_2_and_touches_nothing(bare, words, message):
    assert message in bare(*words, exits=2).stderr
    assert not list(Path().iterdir())


@pytest.mark.parametrize(
    ("words", "exits"),
    [
        (["mysql://u:hunter2@db/site", "status"], 2),
        (["status", "mysql://u:hunter2@db/site"], 2),
        (["status", "--database=postgres://u:hunter2@db/site"], 1),
        (["status", "--wp-config=mysql://u:hunter2@db/site"], 1),
        (["status", "--app=mysql://u:hunter2@db/site"], 1),
        (["config", "--database=mysql://u:hunter2@db/site"], 0),
        (["config", "--database=mysql://u:hunter2@db/site", "--format=yaml"], 0),
    ],
)
def test_no_password_is_printed(bare, words, exits):
    assert "hunter2" not in bare(*words, exits=exits, env={"QUEUETY_WEBHOOK_SECRET": "hunter2"}).output


@pytest.mark.parametrize("listing", LISTINGS)
def test_an_empty_listing_is_valid_in_every_format(cli, listing):
    words = listing.split()
    assert cli.json(*words) == []
    assert yaml.safe_load(cli(*words, "--format=yaml").stdout) == []
    assert list(csv.reader(io.StringIO(cli(*words, "--format=csv").stdout))) == [cli(*words).stdout[:-1].split("\t")]


def test_other_peoples_text_stays_text(cli, app):
    name = '=cmd|"/c calc"!A1\x1b[2J\x9b\u202e\n[bold]é'
    app.dispatch(name, {"note": "\x1b]0;title\x07\x7f"}, queue="-2+3")
    assert cli.json("list")[0]["handler"] == yaml.safe_load(cli("list", "--format=yaml").stdout)[0]["handler"] == name
    (row,) = csv.DictReader(io.StringIO(cli("list", "--format=csv").stdout))
    assert (row["queue"], row["handler"]) == ("'-2+3", r"""'=cmd|"/c calc"!A1\x1b[2J\x9b\u202e\n[bold]é""")
    for form in ("table", "json", "csv", "yaml"):
        for words in (["list"], ["inspect", 1]):
            assert cli(*words, "--format", form).stdout.replace("\n", "").replace("\t", "").isprintable()


@given(st.text(st.characters()))
def test_harmless_text_has_no_controls(text):
    assert not {unicodedata.category(char) for char in harmless(text)} & {"Cc", "Cs", "Zl", "Zp"}
    assert harmless(text) == text or not text.isprintable()


def test_ordinary_writing_is_left_alone():
    text = "12\u00a0km, \u65e5\u3000\u672c, \U0001f468\u200d\U0001f4bb"
    assert harmless(text) == text


def test_a_terminal_that_lacks_a_character(cli, app):
    app.dispatch("\u65e5")
    env = os.environ | cli.env | {"PYTHONIOENCODING": "latin-1"}  # Read as the interpreter starts, so a fork won't do.
    assert b"\\u65e5" in subprocess.check_output([sys.executable, "-m", "queuety_cli", "list"], env=env, cwd=ROOT)


@pytest.mark.parametrize("call", ["purge --older-than", "log purge --older-than", "metrics --minutes", "list --limit"])
def test_a_huge_number_gets_a_clear_error(cli, call):
    assert "whole number" in cli.error(*call.split(), 10**30)


@pytest.mark.parametrize("form", ["table", "json", "csv", "yaml"])
def test_the_deepest_payload_can_be_shown(cli, form):
    cli("dispatch", "deep", "--payload", '{"a":' * 490 + '"core"' + "}" * 490)
    assert "core" in cli("inspect", 1, "--format", form).stdout


def test_a_closed_pipe_is_no_error_message():
    reading, writing = os.pipe()
    os.close(reading)
    done = subprocess.run([*CLI, "install", "--sql"], stdout=writing, stderr=subprocess.PIPE)
    os.close(writing)
    assert done.stderr == b""


def test_payloads_come_from_files_and_standard_input(cli, tmp_path):
    (tmp_path / "payload.json").write_text(json.dumps({"to": "é"}), encoding="utf-16")
    cli("dispatch", "shop.mail", "--payload=@payload.json")
    cli("dispatch", "shop.mail", "--payload=@-", input='{"to": "é"}')
    assert [cli.json("inspect", job_id)["payload"] for job_id in (1, 2)] == [{"to": "é"}] * 2


@pytest.mark.parametrize(
    ("typed", "offered"),
    [
        ("queuety wor", ["work", "workflow", "wordpress"]),
        ("queuety workflow app", ["approve"]),
        ("queuety list --format y", ["yaml"]),
    ],
)
def test_completion(bare, typed, offered):
    assert "_QUEUETY_COMPLETE" in bare("completion", "zsh").stdout
    env = {"_QUEUETY_COMPLETE": "bash_complete", "COMP_WORDS": typed, "COMP_CWORD": str(typed.count(" "))}
    assert bare(env=env).stdout.split() == [f"plain,{word}" for word in offered]
