"""One process of a pool, and the pipe that steers it.

The parent sends the seconds of grace for a stop. The pipe closes when the parent dies, even by SIGKILL, and
that stops the child too.
"""

import logging
import math
import multiprocessing
import os
import signal
import sys
import threading
from collections.abc import Iterable
from contextlib import suppress
from multiprocessing.connection import Connection

from ..values import clock
from ..values.errors import QueuetyError
from .signals import STOP_SIGNALS, heed_stop_signals
from .worker import STOP_GRACE_SECONDS, Worker

log = logging.getLogger("queuety")

_EXIT_SECONDS = 4
"""How long a child gets to hand back its jobs once its grace is over."""


class Child:
    def __init__(self, worker: Worker, siblings: Iterable["Child"]) -> None:
        context = multiprocessing.get_context("fork")
        orders, self._pipe = context.Pipe(duplex=False)
        inherited = [child._pipe for child in (self, *siblings)]
        self._process = context.Process(target=_serve, args=(worker, orders, inherited), name="queuety-worker")
        # Until the child has its own handlers, a signal would run the parent's.
        mask = signal.pthread_sigmask(signal.SIG_BLOCK, STOP_SIGNALS)
        try:
            self._process.start()
        finally:
            signal.pthread_sigmask(signal.SIG_SETMASK, mask)
            orders.close()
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


def _serve(worker: Worker, orders: Connection, inherited: list[Connection]) -> None:
    for pipe in inherited:
        pipe.close()
    # A terminal or a supervisor signals the whole group, so only the parent can tell a second signal from a first.
    heed_stop_signals(worker.stop)
    signal.pthread_sigmask(signal.SIG_UNBLOCK, STOP_SIGNALS)
    threading.Thread(target=_obey, args=(worker, orders), name="queuety-orders", daemon=True).start()
    try:
        worker.run()
    except QueuetyError as error:
        log.error("Worker %d cannot go on: %s", os.getpid(), error)
        sys.exit(1)


def _obey(worker: Worker, orders: Connection) -> None:
    with suppress(EOFError):
        while True:
            worker.stop(orders.recv())
    worker.stop()
    threading.Event().wait(STOP_GRACE_SECONDS + _EXIT_SECONDS)
    os._exit(1)  # Nobody is left to kill this process.
