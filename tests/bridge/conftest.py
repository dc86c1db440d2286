import contextlib
import re
import shlex
import threading
from pathlib import Path

import pytest

from queuety import store
from tests.bridge import shop
from tests.cli.conftest import Command
from tests.support.php import WORDPRESS, make_site, php
from tests.support.waiting import wait_until

SHOP = Path(__file__).with_name("shop.php")


class Site:
    """A site with the real plugin and shop.php, and the app in shop.py."""

    def __init__(self, folder):
        self.folder, self.app = folder, shop.app
        self.cli = Command(QUEUETY_WP_CONFIG=str(folder), QUEUETY_APP="tests.bridge.shop:app")

    def php(self, code, **env):
        return php(WORDPRESS, self.folder, code, env=env)

    def flush_php(self, queue="default", **env):
        return self.php(f"Queuety::flush_queue('{queue}')", **env)

    def install_bridge(self):
        self.cli("wordpress", "bridge")
        self.app.install()
        self.flush_php("nothing")

    def flush(self):
        """Also the tasks that are waiting for PHP, and with what PHP has published just now."""
        self.app.close()
        self.execute("UPDATE {py_tasks} SET due = 0")
        return self.app.flush()

    def settle(self, queues="default"):
        """Let the languages take turns until neither has work."""
        for _ in range(12):
            self.flush()
            if not [job for job in self.app.jobs.list(status="pending") if job.queue in queues.split(",")]:
                return
            self.flush_php(queues)
        raise AssertionError("The work does not end.")

    def execute(self, sql):
        self.app._hub.runtime.db.write(lambda tx: tx.execute(sql))

    @contextlib.contextmanager
    def working(self):
        """A lasting Python worker."""
        worker = self.app.worker("python")
        thread = threading.Thread(target=worker.run)
        thread.start()
        try:
            wait_until(lambda: self.app._hub.runtime.db.read(store.workers.alive))
            yield
        finally:
            worker.stop()
            thread.join()

    @property
    def calls(self):
        return (self.folder / "calls").read_text().splitlines()

    def complaints(self, *checks):
        return [row for row in self.cli.json("doctor") if row["result"] != "ok" and row["check"] in checks]

    def follow(self, advice):
        """Run each command in a piece of advice. A worker's is run until it has nothing to do."""
        commands = [shlex.split(each) for each in re.findall(r"`([^`]+)`", advice)]
        assert commands, advice
        for program, *words in commands:
            if program == "queuety":
                self.cli(*("flush" if word == "work" else word for word in words))
                continue
            flags = dict(word.split("=") for word in words if "=" in word)
            assert [word for word in words if "=" not in word] == ["queuety", "work"]
            self.flush_php(
                flags.get("--queue", "default"), SITE=flags.get("--url", "").partition("/site")[2].strip("/")
            )


@pytest.fixture
def plain_site(server, server_url, tmp_path, monkeypatch):
    """A site without the bridge."""
    zone = server.query("SELECT @@global.time_zone AS zone")[0]["zone"]
    server.query("SET GLOBAL time_zone = '+00:00'")
    monkeypatch.chdir(tmp_path)
    (tmp_path / "calls").touch()
    shop.app.configure(wp_config=make_site(tmp_path, server_url, SHOP))
    yield Site(tmp_path)
    shop.app._hub.reset(type(shop.app._hub.overrides)())
    server.query("SET GLOBAL time_zone = %s", [zone])


@pytest.fixture
def site(plain_site):
    plain_site.install_bridge()
    return plain_site
