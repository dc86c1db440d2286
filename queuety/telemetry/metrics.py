"""Prometheus metrics: gauges of the whole database, read at each scrape, and counters of this host's attempts."""

import logging
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from typing import TYPE_CHECKING, Any

from prometheus_client import CollectorRegistry, Counter, Histogram, generate_latest, start_http_server
from prometheus_client.core import GaugeMetricFamily, Metric
from prometheus_client.registry import Collector

from ..api.overview import activity, load, read
from ..values.errors import ConfigurationError, QueuetyError
from ..worker.recorder import JobReport, Listener

if TYPE_CHECKING:
    from ..app import Queuety

log = logging.getLogger("queuety")

_RECENT_SECONDS = 60
_BUCKETS = (0.005, 0.025, 0.1, 0.25, 1, 2.5, 10, 30, 60, 300, 1800)


class _Database(Collector):
    def __init__(self, app: "Queuety") -> None:
        self._app = app

    def collect(self) -> Iterator[Metric]:
        up = "queuety_database_up", "Whether the database could be read."
        try:
            now = read(self._app, load.load, exact=True)
            recent = read(self._app, activity.recent, _RECENT_SECONDS)
        except QueuetyError as error:
            log.warning("The metrics could not be read: %s", error)
            yield GaugeMetricFamily(*up, 0)
            return
        yield GaugeMetricFamily(*up, 1)
        states = ("due", "delayed", "processing", "buried")
        jobs = {(queue.name, state): getattr(queue, state).value for queue in now.queues for state in states}
        waits = {(queue.name,): queue.oldest_wait or 0 for queue in now.queues}
        paused = {(queue.name,): queue.is_paused for queue in now.queues}
        workers = {(queue.name,): queue.workers for queue in now.queues}
        runs = {(status.value,): count.value for status, count in now.runs.items()}
        ended = {(outcome,): getattr(recent, outcome) for outcome in ("completed", "retried", "buried")}
        yield _gauge("jobs", "Jobs that have not completed.", ["queue", "state"], jobs)
        yield _gauge("oldest_wait_seconds", "How long the oldest due job has waited.", ["queue"], waits)
        yield _gauge("queue_paused", "Whether the queue is paused.", ["queue"], paused)
        yield _gauge("workers", "Live Python workers that serve the queue.", ["queue"], workers)
        yield _gauge("workflows", "Runs that are active or have failed.", ["status"], runs)
        yield _gauge("attempts_last_minute", "Attempts that ended in the last minute, anywhere.", ["outcome"], ended)


def _gauge(name: str, meaning: str, labels: list[str], samples: Mapping[Any, float]) -> Metric:
    family = GaugeMetricFamily(f"queuety_{name}", meaning, labels=labels)
    for values, value in samples.items():
        family.add_metric(values, value)
    return family


def database_registry(app: "Queuety") -> CollectorRegistry:
    registry = CollectorRegistry()
    registry.register(_Database(app))
    return registry


def exposition(registry: CollectorRegistry) -> tuple[bytes, str]:
    """The answer to a scrape, and its media type."""
    return generate_latest(registry), "text/plain; version=0.0.4; charset=utf-8"


@contextmanager
def serving(app: "Queuety", host: str, port: int) -> Iterator[Listener]:
    """Answer scrapes on a thread. Gives the `on_result` that counts a worker's attempts."""
    registry = database_registry(app)
    labels = "queue", "handler"
    attempts = Counter("queuety_attempts", "Attempts made here.", (*labels, "outcome"), registry=registry)
    seconds = Histogram("queuety_attempt_seconds", "How long they took.", labels, buckets=_BUCKETS, registry=registry)

    def count(report: JobReport) -> None:
        attempts.labels(report.queue, report.handler, report.outcome).inc()
        seconds.labels(report.queue, report.handler).observe(report.seconds)

    try:
        server, _ = start_http_server(port, host, registry)
    except OSError as error:
        raise ConfigurationError(f"Cannot serve metrics on {host}:{port}: {error.strerror}.") from None
    try:
        yield count
    finally:
        server.shutdown()
        server.server_close()
