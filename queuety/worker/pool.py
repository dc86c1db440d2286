"""A pool of worker processes. The parent only supervises: it runs no job, and holds no lease."""

import logging
import math
import multiprocessing
import os
import signal
import sys
import threading
import time
from collections.abc import Iterable
from contextlib import suppress
from multiprocessing.connection import Connection

from ..runtime.core import Runtime, Unit
from ..store import claims
from ..values import clock, limits
from ..values.errors import ConfigurationError, DatabaseError, InvalidArgument, QueuetyError
from ..values.statuses import Priority
from . import kinds, memory
from .signals import STOP_SIGNALS, handle_stop_signals, on_stop_signals
from .worker import STOP_GRACE_SECONDS, Worker

log = logging.getLogger("queuety")

_EXIT_SECONDS = 4
"""How long a child gets to hand back its jobs once its grace is over."""

MAX_WORKERS = 256

_TICK_SECONDS = 0.05
_HEALTHY_SECONDS = 5
_LONGEST_PAUSE = 10


class _WorkerProcess:
    """One process of a pool, and the pipe through which it is told to stop.

    The parent sends the seconds of grace for a stop. The pipe closes when the parent dies, even by SIGKILL, and
    that stops the child too.
    """

    def __init__(self, worker: Worker, siblings: Iterable["_WorkerProcess"]) -> None:
        context = multiprocessing.get_context("fork")
        from_parent, self._pipe = context.Pipe(duplex=False)
        inherited = [child._pipe for child in (self, *siblings)]
        self._process = context.Process(target=_serve, args=(worker, from_parent, inherited), name="queuety-worker")
        # Until the child has its own handlers, a signal would run the parent's.
        mask = signal.pthread_sigmask(signal.SIG_BLOCK, STOP_SIGNALS)
        try:
            self._process.start()
        finally:
            signal.pthread_sigmask(signal.SIG_SETMASK, mask)
            from_parent.close()
        self.pid = self._process.pid
        self.started_at = clock.monotonic()
        self.is_leaving = False
        self._kill_at = math.inf

    def stop(self, grace: float) -> None:
        self.is_leaving = True
        self._kill_at = min(self._kill_at, clock.monotonic() + grace + _EXIT_SECONDS)
        with suppress(OSError):
            self._pipe.send(grace)

    def poll(self) -> int | None:
        """The exit status, once it has ended. A child that is overdue is killed."""
        if self._process.is_alive() and clock.monotonic() > self._kill_at:
            log.warning("Worker %s did not stop, so it is killed. Its jobs will be recovered.", self.pid)
            self._process.kill()
            self._process.join()
        status = self._process.exitcode
        if status is not None:
            self._pipe.close()
            self._process.close()
        return status


def _serve(worker: Worker, from_parent: Connection, inherited: list[Connection]) -> None:
    for pipe in inherited:
        pipe.close()
    # A terminal or a supervisor signals the whole group, so only the parent can tell a second signal from a first.
    handle_stop_signals(worker.stop)
    signal.pthread_sigmask(signal.SIG_UNBLOCK, STOP_SIGNALS)
    threading.Thread(target=_stop_when_told, args=(worker, from_parent), name="queuety-orders", daemon=True).start()
    try:
        worker.run()
    except QueuetyError as error:
        log.error("Worker %d cannot go on: %s", os.getpid(), error)
        sys.exit(1)


def _stop_when_told(worker: Worker, from_parent: Connection) -> None:
    with suppress(EOFError):
        while True:
            worker.stop(from_parent.recv())
    worker.stop()
    threading.Event().wait(STOP_GRACE_SECONDS + _EXIT_SECONDS)
    os._exit(1)  # Nobody is left to kill this process.


class WorkerPool:
    """Made by `app.pool()`."""

    def __init__(self, runtime: Runtime, worker: Worker, threads: int, least: int, most: int) -> None:
        if not hasattr(os, "fork"):
            raise ConfigurationError("A pool needs fork(), which this system lacks. Start several workers instead.")
        self.queues = worker.queues
        self._runtime = runtime
        self._worker = worker  # Never run here. Each child has a copy.
        self._threads = threads
        self._least, self._most = least, most
        self._wanted = least
        self._children: list[_WorkerProcess] = []
        self._graces: list[float] = []
        self._crashes = 0
        self._start_at = self._scale_at = self._busy_at = 0.0

    def run(self) -> None:
        """Keep the workers going until stopped, and return when the last has ended."""
        self._runtime.db.check_plugin_tables()  # A wrong address or schema is raised here, and not in each child.
        with on_stop_signals(lambda: self.stop(0 if self._graces else STOP_GRACE_SECONDS)):
            try:
                while not self._graces:
                    self._reap()
                    self._scale()
                    self._fill()
                    time.sleep(_TICK_SECONDS)
            finally:
                self._stop_children()

    def stop(self, grace: float = STOP_GRACE_SECONDS) -> None:
        """Start nothing more. Handlers still running after `grace` seconds are stopped, and their jobs handed back."""
        self._graces.append(grace)

    def _reap(self) -> None:
        for child in list(self._children):
            if (status := child.poll()) is None:
                continue
            self._children.remove(child)
            if status == 0:
                self._crashes = 0
                continue
            log.warning("Worker %s ended with status %d.", child.pid, status)
            # Pause between crashes that follow quickly, but never give up: the cause may be an outage.
            self._crashes = self._crashes + 1 if clock.monotonic() - child.started_at < _HEALTHY_SECONDS else 0
            self._start_at = clock.monotonic() + min(0.1 * 2 ** min(self._crashes, 10), _LONGEST_PAUSE)

    def _fill(self) -> None:
        staying = [child for child in self._children if not child.is_leaving]
        for child in staying[: max(len(staying) - self._wanted, 0)]:
            child.stop(math.inf)  # No job is cut short for the pool to shrink.
        if clock.monotonic() < self._start_at:
            return
        for _ in range(min(self._wanted - len(staying), self._most - len(self._children))):
            try:
                self._children.append(_WorkerProcess(self._worker, self._children))
            except OSError as error:
                log.warning("Could not start a worker: %s", error)
                self._start_at = clock.monotonic() + _LONGEST_PAUSE
                return
            log.info("Worker %s started.", self._children[-1].pid)

    def _scale(self) -> None:
        settings, now = self._runtime.settings, clock.monotonic()
        if self._least == self._most or now < self._scale_at:
            return
        self._scale_at = now + settings.worker_pool_scale_interval
        try:
            waiting = self._runtime.read(self._backlog)
        except DatabaseError as error:
            log.debug("The pool keeps its size: %s", error)
            return
        if waiting:
            self._busy_at = now
            extra = min(math.ceil(waiting / self._threads), self._room_in_memory())
            self._wanted = min(self._most, max(self._wanted, len(self._children) + extra))
        elif now - self._busy_at >= settings.worker_pool_idle_grace:
            self._wanted = self._least

    def _backlog(self, unit: Unit) -> int:
        """The jobs that a new worker could claim, counted as far as matters."""
        wanted, enough, found = claims.Wanted(kinds.handlers(self._runtime)), self._most * self._threads, 0
        for queue in self.queues:
            for priority in Priority:
                found += len(claims.candidates(unit.tx, queue, int(priority), 0, wanted, unit.now, enough - found))
        return found

    def _room_in_memory(self) -> int:
        """How many more workers fit."""
        settings = self._runtime.settings
        free = memory.free_mb() if settings.resource_system_memory_awareness else None
        if free is None:
            return self._most
        each = settings.worker_max_memory or max(memory.used_mb(), 1)
        return max(0, int((free - settings.resource_system_memory_headroom_mb) // each))

    def _stop_children(self) -> None:
        graces, passed_on = self._graces, 0
        if not graces:
            self.stop()
        while self._children:
            for grace in graces[passed_on:]:
                passed_on += 1
                for child in self._children:
                    child.stop(grace)
            time.sleep(_TICK_SECONDS)
            self._reap()
        graces.clear()


def sizes(workers: int | None, min_workers: int | None, max_workers: int | None) -> tuple[int, int]:
    """The least and the most processes that a user has asked for."""
    if workers is not None and min_workers is None and max_workers is None:
        return (limits.whole(workers, "workers", 1, MAX_WORKERS),) * 2
    if workers is not None or max_workers is None:
        raise InvalidArgument("Give either workers, for a fixed pool, or max_workers, for one that adapts.")
    least = 1 if min_workers is None else limits.whole(min_workers, "min_workers", 1, MAX_WORKERS)
    return least, limits.whole(max_workers, "max_workers", least, MAX_WORKERS)
