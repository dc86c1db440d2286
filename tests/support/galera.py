"""A MariaDB Galera cluster on loopback.

with Cluster() as cluster:
    cluster.nodes[0].create_database("site")
    url = cluster.url("site", first=1)
"""

import contextlib
import os
import shutil
from pathlib import Path

import pymysql

from tests.support.servers import Server, find_server, free_port

PROVIDER = next(
    (path for root in ("/usr/lib", "/usr/lib64") for path in Path(root).glob("galera*/libgalera_smm.so")), None
)
HOW_TO_GET = "install MariaDB, Galera and rsync (Debian: mariadb-server galera-4 rsync)"


def is_available():
    return bool(PROVIDER and find_server("mariadb") and shutil.which("rsync"))


class Node(Server):
    """After `kill` or `stop`, `start` joins the others again."""

    def __init__(self, group_port, group_ports, founder):
        self._founder = founder
        provider_options = (
            f"gmcast.listen_addr=tcp://{self.host}:{group_port}",
            f"ist.recv_addr={self.host}:{free_port()}",
            f"ist.recv_bind={self.host}",
            "gcache.size=32M",
            "pc.recovery=false",
        )
        options = [
            "--wsrep-on=ON",
            f"--wsrep-provider={PROVIDER}",
            f"--wsrep-provider-options={';'.join(provider_options)}",
            f"--wsrep-cluster-address=gcomm://{','.join(f'{self.host}:{port}' for port in group_ports)}",
            f"--wsrep-cluster-name=queuety{group_ports[0]}",
            f"--wsrep-node-name=node{group_port}",
            f"--wsrep-node-address={self.host}:{group_port}",
            f"--wsrep-sst-receive-address={self.host}:{free_port()}",
            "--wsrep-sst-method=rsync",
            "--binlog-format=ROW",
            "--innodb-autoinc-lock-mode=2",
        ]
        super().__init__("mariadb", durable=False, options=options if founder else [*options, "--wsrep-new-cluster"])
        self.options = options

    def _fill(self, data):
        super()._fill(data)
        if os.geteuid() == 0:
            # Started by root, the rsync daemon that receives a node's data would run as nobody and be refused.
            self._storage[self._storage.index("--user=root")] = "--user=nobody"
            for path in (self.directory, *self.directory.rglob("*")):
                shutil.chown(path, "nobody")

    def _create_user(self):
        if self._founder:
            self.password = self._founder.password
        else:
            super()._create_user()

    def _answers(self):
        with contextlib.suppress(pymysql.MySQLError):
            return super()._answers() and self.status("wsrep_local_state_comment") == "Synced"
        return False

    def status(self, name):
        return self.query("SHOW GLOBAL STATUS LIKE %s", [name])[0]["Value"]


class Cluster:
    """Running once constructed."""

    def __init__(self, size=3):
        if not is_available():
            raise RuntimeError(f"No Galera here: {HOW_TO_GET}.")
        ports = [free_port() for _ in range(size)]
        self.nodes = []
        try:
            for port in ports:
                self.nodes.append(Node(port, ports, self.nodes[0] if self.nodes else None))
        except BaseException:
            self.close()
            raise

    def url(self, database, first=0):
        """A URL with every node's address, that of node `first` in front."""
        nodes = self.nodes[first:] + self.nodes[:first]
        hosts = ",".join(f"{node.host}:{node.port}" for node in nodes)
        return f"mysql://{nodes[0].user}:{nodes[0].password}@{hosts}/{database}"

    def close(self):
        for node in self.nodes:
            node.close()

    def __enter__(self):
        return self

    def __exit__(self, *_):
        self.close()
