"""The fixtures that every test can use.

A test that asks for `app`, `database_url` or `empty_url` runs once for each database in
QUEUETY_TEST_DATABASES (`sqlite`, `mariadb`, `mysql`). If that is not set, it runs on either SQLite or
MariaDB, always the same one, so that a file's tests cover both in half the time. Asking for `server` or
`server_url` leaves SQLite out, and `@pytest.mark.databases("sqlite")` names the kinds outright.
"""

import compileall
import contextlib
import fcntl
import functools
import gc
import os
import zlib

import pytest
from hypothesis import HealthCheck, settings, strategies

import queuety
from queuety.testing import Sandbox
from queuety.values import clock
from tests.support.databases import InstalledDatabase, InstalledFile
from tests.support.processes import CLI, Process
from tests.support.servers import HOW_TO_GET, Server, find_server

KINDS = ("sqlite", "mariadb", "mysql")
TEST_VARIABLES = ("QUEUETY_TEST_", "QUEUETY_PHP", "QUEUETY_MYSQLD", "QUEUETY_RECORDINGS", "QUEUETY_FUZZ")

ASKED = [kind.strip() for kind in (os.environ.get("QUEUETY_TEST_DATABASES") or "sqlite,mariadb").split(",")]
MISSING = [kind for kind in ASKED if kind in HOW_TO_GET and not find_server(kind)]

_patient = settings(deadline=None, suppress_health_check=list(HealthCheck), print_blob=True)
settings.register_profile("quick", _patient, max_examples=40, derandomize=True)
settings.register_profile(
    "fuzz", _patient, max_examples=int(os.environ.get("QUEUETY_FUZZ_EXAMPLES", "2000")), derandomize=False
)
settings.load_profile("quick")


def pytest_configure(config):
    # A developer's own settings must never lead a test to a real database.
    for name in list(os.environ):
        if name.startswith("QUEUETY_") and not name.startswith(TEST_VARIABLES):
            del os.environ[name]
    # Where PYTHONDONTWRITEBYTECODE is set, each of the many child processes would compile the package anew.
    if not hasattr(config, "workerinput"):
        for package in ("queuety", "cli"):
            compileall.compile_dir(config.rootpath / package, quiet=2)
    if unknown := set(ASKED) - set(KINDS):
        raise pytest.UsageError(f"QUEUETY_TEST_DATABASES has {sorted(unknown)}. Choose from {KINDS}.")
    if MISSING and (os.environ.get("CI") == "true" or os.environ.get("QUEUETY_TEST_DATABASES")):
        raise pytest.UsageError(f"This run must cover {MISSING[0]}: {HOW_TO_GET[MISSING[0]]}.")


@pytest.hookimpl(wrapper=True)
def pytest_collection(session):
    if session.config.pluginmanager.has_plugin("dsession"):
        # Hypothesis takes seconds to make its table of characters. This stores it while xdist's workers collect.
        strategies.text().validate()
    # What is imported and collected stays to the end, so the garbage collector need never look at it.
    gc.disable()
    try:
        return (yield)
    finally:
        gc.freeze()
        gc.set_threshold(20_000)
        gc.enable()


@pytest.hookimpl(wrapper=True)
def pytest_make_collect_report(collector):
    """All xdist workers collect the same files at the same time. The first compiles a file, and the rest wait."""
    if not isinstance(collector, pytest.Module):
        return (yield)
    with collector.path.open() as file:
        fcntl.flock(file, fcntl.LOCK_EX)
        return (yield)


def pytest_itemcollected(item):
    if getattr(getattr(item, "obj", None), "is_hypothesis_test", False):
        item.add_marker(pytest.mark.fuzz)


def pytest_generate_tests(metafunc):
    if "database_kind" not in metafunc.fixturenames:
        return
    marker = metafunc.definition.get_closest_marker("databases")
    suitable = set(marker.args if marker else KINDS)
    if "server" in metafunc.fixturenames:
        suitable.discard("sqlite")
    kinds = [kind for kind in ASKED if kind in suitable and kind not in MISSING]
    skip = pytest.mark.skip(reason=f"needs {' or '.join(sorted(suitable))}")
    metafunc.parametrize("database_kind", kinds or [pytest.param("none", marks=skip)])


def pytest_collection_modifyitems(config, items):
    if os.environ.get("QUEUETY_TEST_DATABASES"):
        return
    variants = {}
    for item in (item for item in items if not item.get_closest_marker("thorough")):
        kind = item.callspec.params.get("database_kind", "") if hasattr(item, "callspec") else ""
        name, _, parameters = item.nodeid.partition("[")
        variants.setdefault(name + parameters.replace(kind, "", 1), []).append(item)
    chosen = {same[zlib.crc32(name.encode()) % len(same)] for name, same in variants.items()}
    config.hook.pytest_deselected(items=[item for item in items if item not in chosen])
    items[:] = [item for item in items if item in chosen]


def pytest_terminal_summary(terminalreporter):
    if not os.environ.get("QUEUETY_TEST_DATABASES") and not MISSING:
        terminalreporter.write_line("Left out: each test's second database, and the thorough tests. See make test-all.")
    for kind in MISSING:
        terminalreporter.write_line(f"Left out: every test on {kind}. To run them, {HOW_TO_GET[kind]}.")
    if not os.environ.get("QUEUETY_PHP"):
        terminalreporter.write_line("Left out: the tests beside the real plugin. Set QUEUETY_PHP to run them.")


def _install(url):
    with contextlib.closing(queuety.Queuety(url)) as app:
        app.install()


@pytest.fixture(autouse=True)
def _clock_restored():
    """A clock that stayed ahead would make later tests' jobs not yet due for other processes."""
    with clock.restored():
        yield


@pytest.fixture(scope="session")
def _servers():
    """Gives this process's server of a kind, which starts when first asked for."""
    with contextlib.ExitStack() as stack:
        yield functools.cache(lambda kind: stack.enter_context(Server(kind, durable=False)))


@pytest.fixture(scope="session")
def _installed(_servers, tmp_path_factory):
    @functools.cache
    def of_kind(kind):
        if kind == "sqlite":
            return InstalledFile(tmp_path_factory.mktemp("installed") / "queuety.db", _install)
        return InstalledDatabase(_servers(kind), _install)

    return of_kind


@pytest.fixture
def server(database_kind, _servers):
    """The running server that this process's tests share. Undo any global setting that you change."""
    shared = _servers(database_kind)
    shared.start()
    return shared


@pytest.fixture
def fresh_url(database_kind, _installed, tmp_path_factory):
    """A function that gives the URL of an installed, empty database: call it once per generated example.

    On a server it is the same database each time, so a call wipes what the last one gave.
    """
    installed = _installed(database_kind)
    if database_kind != "sqlite":
        return installed.reset
    folder = tmp_path_factory.mktemp("db")
    numbers = iter(range(10**9))
    return lambda: installed.copy_to(folder / f"queuety{next(numbers)}.db")


@pytest.fixture
def database_url(fresh_url):
    """The URL of a database with the default tables installed and empty, and ids that start at 1."""
    return fresh_url()


@pytest.fixture
def server_url(server, database_url):
    """`database_url`, for a test that makes no sense on SQLite."""
    return database_url


@pytest.fixture
def empty_url(database_kind, _servers, tmp_path_factory):
    """The URL of a database without any table."""
    if database_kind == "sqlite":
        return f"sqlite:///{tmp_path_factory.mktemp('db') / 'empty.db'}"
    _servers(database_kind).start()
    return _servers(database_kind).create_database("queuety_empty")


@pytest.fixture
def app(database_url):
    with contextlib.closing(queuety.Queuety(database_url)) as instance:
        instance._hub.runtime.db.read(lambda tx: None)  # So that no test counts the first use's check of the schema.
        yield instance


@pytest.fixture
def sandbox(app):
    with clock.restored():
        yield Sandbox(app)


@pytest.fixture
def spawn():
    """`spawn(*command, env=, cwd=)` starts a `Process`, which ends with the test at the latest."""
    with contextlib.ExitStack() as stack:
        yield lambda *command, **options: stack.enter_context(Process(*command, **options))


@pytest.fixture
def spawn_cli(spawn):
    """`spawn_cli("work", "--database", url)` starts that `queuety` command in the background."""
    return functools.partial(spawn, *CLI)


@pytest.fixture
def slow_clock(monkeypatch):
    """Next to no time passes, so that counts do not depend on how busy the machine is."""
    real, start = clock.monotonic, clock.monotonic()
    monkeypatch.setattr(clock, "monotonic", lambda: start + (real() - start) / 1000)
