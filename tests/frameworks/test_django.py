"""Django's settings belong to a process, so each test starts one, on the shop in examples/."""

import importlib.util
import os
import shutil
import subprocess
import sys
from pathlib import Path

import pytest

from tests.support import rows
from tests.support.processes import environment, run

HERE = Path(__file__).parent
ROOT = HERE.parents[1]
PATH = os.pathsep.join(map(str, (HERE, ROOT)))


@pytest.fixture
def shop(tmp_path):
    folder = shutil.copytree(
        ROOT / "examples" / "django_shop", tmp_path / "shop", ignore=shutil.ignore_patterns("*.db*")
    )

    def python(*words):
        env = environment({"PYTHONPATH": PATH})
        done = subprocess.run(
            [sys.executable, *words], cwd=folder, env=env, capture_output=True, text=True, timeout=170
        )
        assert done.returncode == 0, done.stdout + done.stderr
        return done.stdout + done.stderr

    python.folder = folder
    return python


def run_cases(shop, url, driver=""):
    files = str(HERE / "in_django"), "shop/tests.py"
    flags = "-c", "pytest.ini", "-o", "python_files=*cases.py tests.py", "--ds=in_django.settings", "--no-migrations"
    flags += "-o", "markers=driver", "--tb=short", "-m", "driver" if driver else ""
    plugins = "-p", "pytest_django.plugin", "-p", "queuety.testing.plugin"
    env = {"SHOP_DATABASE_URL": url, "SHOP_DRIVER": driver, "PYTEST_DISABLE_PLUGIN_AUTOLOAD": "1"}
    # PyMySQL would read all of the system's certificates for each connection, although the server has no TLS.
    env |= {"SSL_CERT_FILE": os.devnull, "PYTHONPATH": PATH}
    command = sys.executable, "-m", "pytest", "-q", "--confcutdir", files[0], *plugins, *flags, *files
    done = run(*command, env=env, cwd=shop.folder, timeout=170)
    assert done.returncode == 0, done.stdout + done.stderr


@pytest.mark.databases("sqlite")
def test_the_cases_on_sqlite(shop, empty_url):
    run_cases(shop, empty_url)


@pytest.mark.parametrize("driver", ["pymysql", "MySQLdb"])
@pytest.mark.thorough
def test_the_cases_on_a_server(shop, server, empty_url, driver):
    if not importlib.util.find_spec(driver):
        pytest.skip("needs mysqlclient, which `make test-mysqlclient` builds")
    run_cases(shop, empty_url, driver)


@pytest.mark.thorough
def test_the_shop_from_migrate_to_a_receipt(shop, spawn):
    assert "tables for Queuety" in shop("manage.py", "migrate")
    post = "print(Client(HTTP_HOST='localhost').post('/orders', {'product': 'teapot', 'email': 'a@b.de'}).status_code)"
    shop("manage.py", "shell", "-c", f"from django.test import Client; {post}; {post}")
    worker = spawn(sys.executable, "manage.py", "queuety", "work", "--workers=2", "--reload", cwd=shop.folder)
    worker.wait_for_output("To 'a@b.de': thank you")
    assert worker.stop() == 0
    url = f"sqlite:///{shop.folder}/shop.db"
    assert rows(url, "SELECT status FROM wp_queuety_jobs") == [{"status": "completed"}]
    assert rows(url, "SELECT receipt_sent FROM shop_order") == [{"receipt_sent": 1}]


@pytest.mark.parametrize(
    ("change", "command", "exits", "message"),
    [
        ("QUEUETY = {'AUTOPURGE': True}", ["check"], 1, "QUEUETY has no option AUTOPURGE"),
        ("del DATABASES['default']['OPTIONS']", ["check"], 0, "queuety.W001"),
        ("DATABASES['default']['NAME'] = ':memory:'", ["queuety", "status"], 1, "name it in QUEUETY['DATABASE']"),
    ],
)
def test_unfit_settings_are_named(shop, change, command, exits, message):
    (shop.folder / "changed.py").write_text(f"from config.settings import *\n{change}\n")
    done = run(sys.executable, "manage.py", *command, "--settings", "changed", cwd=shop.folder)
    assert (done.returncode, message in done.stdout + done.stderr) == (exits, True), done.stdout + done.stderr
