"""Counts of jobs and runs, the live workers, and the health check."""

import json
import socket
from collections.abc import Callable
from dataclasses import dataclass
from datetime import datetime
from functools import partial
from typing import NamedTuple

from ... import store
from ...runtime.core import Unit
from ...store import overview
from ...values.errors import ConfigurationError, DatabaseUnavailable, InvalidState
from ...values.statuses import WorkflowStatus
from ..hub import App

MAX_QUEUES = 100
LONG_WAIT_SECONDS = 300


class Count(NamedTuple):
    value: int
    is_capped: bool = False
    """There are at least this many."""


@dataclass(frozen=True)
class LiveWorker:
    host: str
    pid: int
    version: str
    queues: list[str]
    threads: int
    busy: int
    processed: int
    started_at: datetime


@dataclass(frozen=True)
class Queue:
    name: str
    is_paused: bool
    due: Count
    delayed: Count
    processing: Count
    buried: Count
    oldest_wait: float | None
    """In seconds, for the job that has been due the longest."""
    workers: int

    @property
    def is_behind(self) -> bool:
        return not self.is_paused and (self.oldest_wait or 0) > LONG_WAIT_SECONDS


@dataclass(frozen=True)
class Load:
    queues: list[Queue]
    workers: list[LiveWorker]
    runs: dict[WorkflowStatus, Count]
    """Those that are active or have failed."""

    def total(self, kind: str) -> Count:
        counts: list[Count] = [getattr(queue, kind) for queue in self.queues]
        return Count(sum(each.value for each in counts), any(each.is_capped for each in counts))

    @property
    def oldest_wait(self) -> float | None:
        return max((queue.oldest_wait for queue in self.queues if queue.oldest_wait is not None), default=None)


class _Counter:
    """Counts up to a cap, and lowers the cap once much has been counted."""

    def __init__(self, exact: bool) -> None:
        self._exact = exact
        self._counted = 0

    def __call__(self, count: Callable[[int | None], int]) -> Count:
        cap = 100_000 if self._counted < 50_000 else 10_000 if self._counted < 200_000 else 1000
        value = count(None if self._exact else cap)
        self._counted += value
        return Count(value, not self._exact and value == cap)


def load(unit: Unit, *, exact: bool = False) -> Load:
    tx, count, alive = unit.tx, _Counter(exact), workers(unit)
    paused = _by_key(overview.paused_queues(tx))
    served = [_by_key(worker.queues) for worker in alive]
    names = {key: name for each in served for key, name in each.items()} | paused
    queues = []
    for key, name in sorted((names | _by_key(overview.queue_names(tx, MAX_QUEUES))).items()):
        first = overview.first_due(tx, name)
        queues.append(
            Queue(
                name,
                key in paused,
                due=count(partial(overview.jobs_due, tx, name, unit.now)),
                delayed=count(partial(overview.jobs_delayed, tx, name, unit.now)),
                processing=count(partial(overview.jobs_with, tx, name, "processing")),
                buried=count(partial(overview.jobs_with, tx, name, "buried")),
                oldest_wait=(unit.now - first).total_seconds() if first and first <= unit.now else None,
                workers=sum(key in each for each in served),
            )
        )
    statuses = (each for each in WorkflowStatus if not each.finished or each is WorkflowStatus.FAILED)
    return Load(queues, alive, {each: count(partial(overview.runs_with, tx, each.value)) for each in statuses})


def workers(unit: Unit) -> list[LiveWorker]:
    plain = ("host", "pid", "version", "threads", "busy", "processed", "started_at")
    return [
        LiveWorker(**{column: row[column] for column in plain}, queues=json.loads(row["queues"]))
        for row in store.workers.alive(unit.tx)
    ]


def health(app: App, *, worker: bool = False) -> dict[str, object]:
    """Raises unless the database takes all writes and, with `worker`, one on this host has reported lately."""
    db, host = app._hub.runtime.db, socket.gethostname()[:255]
    hosts = [row["host"] for row in db.read(store.workers.alive)]
    try:
        db.check_writable()
    except ConfigurationError:
        if worker:  # A monitor's own account may only be allowed to read.
            raise
    for row in db.read(store.workers.refused):
        if not worker or row["host"] == host:
            raise DatabaseUnavailable(
                f"The database refuses writes of the worker {row['pid']} on {row['host']}, which keeps its results "
                "and waits. Its log has the cause."
            )
    if worker and host not in hosts:
        raise InvalidState(
            f"No worker on {host} has reported in the last {store.workers.SILENT_SECONDS} s. See that worker's log."
        )
    return {"status": "ok", "workers": len(hosts), "workers_here": hosts.count(host)}


def _by_key(names: list[str]) -> dict[str, str]:
    """By lower-case name, since the tables compare queue names without regard to case."""
    return {name.lower(): name for name in names}
