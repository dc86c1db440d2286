"""The metrics port of a worker or a pool: the database's gauges, and counters of the attempts made here."""

import json
import os
import socket
import threading
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager, suppress

from prometheus_client import CollectorRegistry, Counter, Histogram, start_http_server

from ..app import Queuety
from ..values.errors import ConfigurationError
from ..worker.recorder import JobReport, Listener
from .metrics import database_registry

_BUCKETS = (0.005, 0.025, 0.1, 0.25, 1, 2.5, 10, 30, 60, 300, 1800)
_LONGEST_MESSAGE = 2048
_SEND_SECONDS = 1


class _Attempts:
    """Counts in the process that made it. A forked worker sends its reports there, so the counts outlive it."""

    def __init__(self, registry: CollectorRegistry) -> None:
        labels = "queue", "handler"
        self._count = Counter("queuety_attempts", "Attempts made here.", (*labels, "outcome"), registry=registry)
        self._seconds = Histogram(
            "queuety_attempt_seconds", "How long they took.", labels, buckets=_BUCKETS, registry=registry
        )
        self._pid = os.getpid()
        self._outbox: socket.socket | None = None

    def report(self, report: JobReport) -> None:
        fields = report.queue, report.handler, report.outcome, report.seconds
        if os.getpid() == self._pid:
            self._add(*fields)
        elif self._outbox and os.getppid() == self._pid:
            with suppress(OSError):
                self._outbox.send(json.dumps(fields, ensure_ascii=False).encode())

    @contextmanager
    def receiving(self) -> Iterator[None]:
        inbox, self._outbox = socket.socketpair(type=socket.SOCK_DGRAM)
        self._outbox.settimeout(_SEND_SECONDS)

        def receive() -> None:
            while fields := json.loads(inbox.recv(_LONGEST_MESSAGE)):
                self._add(*fields)

        thread = threading.Thread(target=receive, name="queuety-metrics", daemon=True)
        with inbox, self._outbox:
            thread.start()
            try:
                yield
            finally:
                self._outbox.send(b"[]")
                thread.join()

    def _add(self, queue: str, handler: str, outcome: str, seconds: float) -> None:
        self._seconds.labels(queue, handler).observe(seconds)
        self._count.labels(queue, handler, outcome).inc()


@contextmanager
def serving(app: Queuety, host: str, port: int) -> Iterator[Listener]:
    """Answer scrapes on a thread. Gives the `on_result` for a worker or a pool."""
    registry = database_registry(app)
    attempts = _Attempts(registry)
    try:
        server, _ = start_http_server(port, host, registry)
    except OSError as error:
        raise ConfigurationError(f"Cannot serve metrics on {host}:{port}: {error.strerror}.") from None
    with server, ExitStack() as stack:
        stack.callback(server.shutdown)
        if hasattr(os, "fork"):
            # Otherwise a worker that outlives its pool would hold the port, and the next pool could not listen.
            os.register_at_fork(after_in_child=server.socket.close)
            stack.enter_context(attempts.receiving())
        yield attempts.report
