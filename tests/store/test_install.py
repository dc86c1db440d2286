"""Creating tables, and the version of our own."""

import contextlib
import re
import sys
from pathlib import Path

import pytest
import sqlalchemy

from queuety import ConfigurationError, Queuety, Settings
from queuety.store import install, own_schema
from tests.faults.test_server_settings import setting
from tests.support.databases import engine, execute, rows

ROOT = Path(__file__).parents[2]


def tables(url):
    return set(sqlalchemy.inspect(engine(url)).get_table_names())


def using(source, **options):
    return contextlib.closing(Queuety(source, **options))


def test_schema_sql_is_current():
    assert (ROOT / "schema.sql").read_text() == install.script(install.table_names("wp_", Settings())), "make schema"


def test_install_is_safe_to_repeat_and_honours_the_prefix(empty_url):
    with using(empty_url, prefix="shop_") as app:
        created = app.install()
        app.dispatch("job")
        assert (app.install(), app.jobs.stats().pending) == ([], 1)
    assert set(created) == tables(empty_url)
    assert all(name.startswith("shop_queuety_") for name in created)


@pytest.mark.databases("sqlite")
def test_sqlite_installs_on_first_use(empty_url):
    with using(empty_url) as app:
        assert app.dispatch("job") == 1


@pytest.mark.databases("mariadb", "mysql")
def test_on_a_server_missing_plugin_tables_name_the_command_and_nothing_is_created(empty_url):
    with using(empty_url) as app, pytest.raises(ConfigurationError, match=r"wp_queuety_jobs .* `queuety install`"):
        app.flush()
    assert tables(empty_url) == set()


@pytest.mark.parametrize("prefix", ["wp`; --", "x" * 50, "a b"])
def test_a_prefix_that_cannot_be_part_of_a_name_is_refused(prefix):
    with pytest.raises(ConfigurationError, match="cannot be a table's name"):
        Queuety("sqlite://", prefix=prefix).install()


def test_an_engine_serves_as_the_database_and_keeps_its_own_session_settings(database_url, database_kind):
    own = sqlalchemy.create_engine(engine(database_url).url, pool_size=1)
    with using(own) as app:
        app.job(name="job")(lambda: None).dispatch()
        assert app.flush() == 1
    with own.connect() as connection:
        assert connection.get_isolation_level() == ("SERIALIZABLE" if database_kind == "sqlite" else "REPEATABLE READ")
    own.dispose()


_START_TOGETHER = """
import pathlib, sys, time
from queuety import Queuety
from queuety.store import install
if sys.argv[2] == "next release":
    install.MIGRATIONS.append(lambda tx: tx.execute("ALTER TABLE {py_tasks} ADD COLUMN added INTEGER"))
print("ready")
while not pathlib.Path(sys.argv[3]).exists():
    time.sleep(0.001)
Queuety(sys.argv[1]).flush()
"""


def start_together(spawn, url, release, folder):
    workers = [spawn(sys.executable, "-c", _START_TOGETHER, url, release, folder / "go") for _ in range(4)]
    for worker in workers:
        worker.wait_for_output("ready")
    (folder / "go").touch()
    assert [(worker.wait(), worker.output) for worker in workers] == [(0, "ready\n")] * 4


@pytest.fixture
def installed(empty_url):
    with using(empty_url) as app:
        app.install()
        app.dispatch("App\\Kept")
    return empty_url


def test_workers_that_start_together_on_a_plugins_database_add_our_tables(installed, spawn, tmp_path):
    everything = tables(installed)
    for name in own_schema.TABLES:
        execute(installed, f"DROP TABLE wp_queuety_{name}")
    start_together(spawn, installed, "this release", tmp_path)
    assert tables(installed) == everything
    assert rows(installed, "SELECT version FROM wp_queuety_py_schema") == [{"version": 2}]


def test_workers_that_start_together_migrate_once_and_an_older_release_then_refuses(installed, spawn, tmp_path):
    start_together(spawn, installed, "next release", tmp_path)
    assert rows(installed, "SELECT version FROM wp_queuety_py_schema ORDER BY version") == [
        {"version": 2},
        {"version": 3},
    ]
    assert rows(installed, "SELECT added FROM wp_queuety_py_tasks") == []
    with using(installed) as app, pytest.raises(ConfigurationError, match=r"version 3.*Upgrade the queuety package"):
        app.flush()
    assert len(rows(installed, "SELECT id FROM wp_queuety_jobs")) == 1


def test_install_does_not_depend_on_the_servers_row_format(server, empty_url):
    with setting(server, "innodb_default_row_format", "compact"), using(empty_url) as app:
        assert set(app.install()) == tables(empty_url) != set()


@pytest.mark.databases("mariadb", "mysql")
@pytest.mark.parametrize("lacks_a_table", [False, True])
def test_an_older_plugins_tables_are_refused_with_the_statements_that_update_them(installed, spawn_cli, lacks_a_table):
    def definitions():
        return [rows(installed, f"SHOW CREATE TABLE {name}") for name in sorted(tables(installed))]

    execute(installed, "ALTER TABLE wp_queuety_jobs DROP cost_units, DROP INDEX idx_queue_claim")
    execute(installed, "ALTER TABLE wp_queuety_workflows MODIFY status ENUM('running', 'waiting_signal') NOT NULL")
    execute(installed, "INSERT INTO wp_queuety_workflows (name, status, state, total_steps) VALUES ('w', 2, '{}', 1)")
    if lacks_a_table:
        execute(installed, "DROP TABLE wp_queuety_artifacts")
    before = definitions()
    commands = [["install"], ["work"], ["work", "--workers", "2"]]
    processes = [spawn_cli(*command, "--database", installed) for command in commands]
    assert [process.wait() for process in processes] == [1] * 3
    statements, *others = (re.findall(r"^ALTER .*;$", process.output, re.MULTILINE) for process in processes)
    assert len(statements) == 2 and others == [statements] * 2 and definitions() == before

    for statement in statements:
        execute(installed, statement)
    assert rows(installed, "SELECT status FROM wp_queuety_workflows") == [{"status": "waiting_signal"}]
    with using(installed) as app:
        app.install()
        run_id = app.workflow("w").wait_for_signal("go").dispatch()
        app.flush()
        assert app.workflow_status(run_id).status == "waiting_for_signal"
