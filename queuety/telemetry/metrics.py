"""Prometheus gauges of the whole database, read at each scrape."""

import logging
import os
import threading
from collections.abc import Iterator, Mapping
from typing import Any

from prometheus_client import CollectorRegistry
from prometheus_client.core import GaugeMetricFamily, Metric
from prometheus_client.registry import Collector

from ..api.overview import activity, load, read
from ..app import Queuety
from ..values.errors import QueuetyError
from . import spend

log = logging.getLogger("queuety")

_RECENT_SECONDS = 60

# A pool forks while scrapes go on, and its child must not inherit a connection that is in use.
_reading = threading.Lock()
if hasattr(os, "register_at_fork"):
    os.register_at_fork(before=_reading.acquire, after_in_parent=_reading.release, after_in_child=_reading.release)


class _Database(Collector):
    def __init__(self, app: Queuety) -> None:
        self._app = app

    def collect(self) -> Iterator[Metric]:
        up = "queuety_database_up", "Whether the database could be read."
        try:
            with _reading:
                now = read(self._app, load.load, exact=True)
                recent = read(self._app, activity.recent, _RECENT_SECONDS)
                spending = read(self._app, spend.gauges)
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
        yield from spending


def _gauge(name: str, meaning: str, labels: list[str], samples: Mapping[Any, float]) -> Metric:
    family = GaugeMetricFamily(f"queuety_{name}", meaning, labels=labels)
    for values, value in samples.items():
        family.add_metric(values, value)
    return family


def database_registry(app: Queuety) -> CollectorRegistry:
    registry = CollectorRegistry()
    registry.register(_Database(app))
    return registry
