"""The duties by which a worker tells others about itself."""

import json
import os
import secrets
import socket

from ... import store
from ...values import clock, codec
from ...values.rows import Log
from ...values.version import VERSION
from .base import Duty

_REFUSAL_SECONDS = 2
"""How long a refusal counts for. What was refused is tried again sooner than this."""


class Presence(Duty):
    """Stores that this worker is alive, what it serves, and whether the database refuses its writes."""

    pause = 0.5

    def __post_init__(self) -> None:
        self._token = secrets.token_hex(8)
        self._started_at = clock.now()
        self._report_at = 0.0
        self._was_refused = False

    def run(self) -> int:
        coordinator, db, now = self.coordinator, self.runtime.db, clock.monotonic()
        is_refused = bool(coordinator.unstored) or now - db.last_refusal < _REFUSAL_SECONDS
        if is_refused == self._was_refused and now < self._report_at:
            return 0
        row = {
            "token": self._token,
            "host": socket.gethostname()[:255],
            "pid": os.getpid(),
            "version": VERSION,
            "queues": json.dumps(coordinator.queues),
            "handlers": json.dumps([handler.name for handler in self.runtime.registry]),
            "threads": sum(coordinator.size),
            "busy": coordinator.runners.busy,
            "processed": coordinator.processed,
            "started_at": self._started_at,
        }
        db.write(lambda tx: store.workers.report(tx, row))
        if is_refused or self._was_refused:
            db.write(lambda tx: store.workers.mark_refused(tx, self._token, is_refused))
        self._was_refused, self._report_at = is_refused, now + store.workers.SILENT_SECONDS / 5
        return 0

    def stop(self) -> None:
        self.runtime.db.write(lambda tx: store.workers.remove(tx, self._token))


class DebugLog(Duty):
    """With the `debug` setting, tells the `logs` table when a worker starts, stops or holds jobs back."""

    _last: str | None = None

    def interval(self) -> float:
        return 1 if self.runtime.settings.debug else 3600

    def run(self) -> int:
        coordinator = self.coordinator
        held = sorted({f"{each.column} {each.name}" for one in coordinator.claimers for each in one.exclusions})
        holding = f", and holds back the jobs with {', '.join(held[:20])}" if held else ""
        self._write(f"serves {', '.join(coordinator.queues)}{holding}")
        return 0

    def stop(self) -> None:
        self._write(f"stops after {self.coordinator.processed} attempts")

    def _write(self, message: str) -> None:
        if self.runtime.settings.debug and message != self._last:
            context = codec.encode({"message": f"Worker {os.getpid()} on {socket.gethostname()} {message}."})
            entry = Log("debug", "_worker", self.coordinator.queues[0], context=context)
            self.runtime.transact(lambda unit: unit.changes.logs.append(entry))
            self._last = message
