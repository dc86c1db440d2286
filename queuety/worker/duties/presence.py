"""Tells the dashboard and `doctor` that this worker is alive, and what it serves."""

import json
import os
import secrets
import socket

from ... import store
from ...values import clock
from ...values.version import VERSION
from .base import Duty, Post


class Presence(Duty):
    def __init__(self, post: Post) -> None:
        super().__init__(post)
        self._token = secrets.token_hex(8)
        self._started_at = clock.now()

    def interval(self) -> float:
        return store.workers.SILENT_SECONDS / 5

    def run(self) -> int:
        coordinator = self.post.coordinator
        row = {
            "token": self._token,
            "host": socket.gethostname()[:255],
            "pid": os.getpid(),
            "version": VERSION,
            "queues": json.dumps(coordinator.queues),
            "handlers": json.dumps([handler.name for handler in self.runtime.registry]),
            "threads": coordinator.threads,
            "busy": coordinator.runners.busy,
            "processed": coordinator.processed,
            "started_at": self._started_at,
        }
        self.runtime.db.write(lambda tx: store.workers.report(tx, row))
        return 0

    def stop(self) -> None:
        self.runtime.db.write(lambda tx: store.workers.remove(tx, self._token))
