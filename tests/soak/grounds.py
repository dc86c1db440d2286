"""The databases that a soak can run on, and how each is made to fail."""

import os
import time

from tests.support.galera import Cluster
from tests.support.servers import Server

NAME = "soak"


class SQLite:
    """It has no server to restart and no connection to drop."""

    is_server = False
    php_environment = None

    def __init__(self, folder):
        self._url = f"sqlite:///{folder / 'soak.db'}"

    def url(self, place=0):
        return self._url

    def close(self):
        pass


class OneServer:
    is_server = True
    php_environment = None

    def __init__(self, kind):
        self._server = Server(kind, durable=False)
        self._url = self._server.create_database(NAME)

    def url(self, place=0):
        return self._url

    def drop_connections(self, chance):
        self._server.disconnect(NAME)

    def restart(self, chance, number):
        """A crash and a clean shutdown in turn."""
        (self._server.stop if number % 2 else self._server.kill)()
        time.sleep(chance.uniform(1, 3))  # Past every lease.
        self._server.start()

    def close(self):
        self._server.close()


class WithPlugin(OneServer):
    def __init__(self):
        from tests.support.php import php_environment

        if not os.environ.get("QUEUETY_PHP"):
            raise RuntimeError("A mixed fleet needs the real plugin: set QUEUETY_PHP to a checkout of it.")
        super().__init__("mariadb")
        self._server.options.append("--default-time-zone=+00:00")
        self._server.query("SET GLOBAL time_zone = '+00:00'")
        self.php_environment = php_environment(self._url)


class Galera:
    is_server = True
    php_environment = None

    def __init__(self):
        self._cluster = Cluster()
        self._cluster.nodes[0].create_database(NAME)

    def url(self, place=0):
        return self._cluster.url(NAME, first=place % len(self._cluster.nodes))

    def drop_connections(self, chance):
        chance.choice(self._cluster.nodes).disconnect(NAME)

    def restart(self, chance, number):
        """Kill one node, and let it join again. The others keep their quorum."""
        node = self._cluster.nodes[number % len(self._cluster.nodes)]
        node.kill()
        node.start()

    def close(self):
        self._cluster.close()


GROUNDS = {
    "sqlite": SQLite,
    "mariadb": lambda _: OneServer("mariadb"),
    "mysql": lambda _: OneServer("mysql"),
    "mixed": lambda _: WithPlugin(),
    "galera": lambda _: Galera(),
}
