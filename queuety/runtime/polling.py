"""One poll for all who wait in this process, for a run's end, a job's result or a run's next event.

A thread asks about all their rows together, and wakes those whose row has changed. It exists only while someone waits.
"""

import copy
import math
import threading
import time
from collections.abc import Callable, Collection, Mapping
from contextlib import suppress
from dataclasses import dataclass
from functools import partial
from typing import Any

from ..engine.suspension import can_suspend, suspend
from ..engine.timeouts import WAIT_STEP_SECONDS
from ..store.database import Database
from ..store.tx import Tx
from ..values import clock

Probe = Callable[[Tx, Collection[int]], Mapping[int, Any]]
"""Reads something small about many rows at once, by id. Waiters share a query if they give the same function."""

_SHORTEST_SECONDS = 0.02
_LONGEST_SECONDS = 0.5
_REST = 4
"""The pause between two polls is at least this many times as long as the first took."""
_IDS_PER_QUERY = 1000


@dataclass(eq=False)
class _Waiter:
    probe: Probe
    row_id: int
    is_enough: Callable[[Any], object]
    began: float
    wake: Callable[[], object] = lambda: None
    error: Exception | None = None


class Poller:
    def __init__(self, db: Database) -> None:
        self._db = db
        self._waiters: set[_Waiter] = set()
        self._lock = threading.Lock()
        self._joined = threading.Event()
        self._thread: threading.Thread | None = None

    def wait(self, probe: Probe, row_id: int, is_enough: Callable[[Any], object], seconds: float) -> bool:
        """Wait until what `probe` reads for a row, or None if it is gone, `is_enough`. False if time ran out first.

        A task is suspended meanwhile, and holds no thread.
        """
        if seconds <= 0:
            return False
        self._db.refuse_in_transaction("Waiting for a worker")
        waiter = _Waiter(probe, row_id, is_enough, clock.monotonic())
        try:
            was_woken = suspend(self._sleep(waiter, seconds)) if can_suspend() else self._block(waiter, seconds)
        finally:
            with self._lock:
                self._waiters.discard(waiter)
        if waiter.error:
            raise copy.copy(waiter.error) from waiter.error
        return was_woken

    def _block(self, waiter: _Waiter, seconds: float) -> bool:
        woken = threading.Event()
        self._join(waiter, woken.set)
        while (left := waiter.began + seconds - clock.monotonic()) > 0:
            if woken.wait(min(left, WAIT_STEP_SECONDS)):
                return True
        return False

    async def _sleep(self, waiter: _Waiter, seconds: float) -> bool:
        import asyncio

        woken = asyncio.Event()
        self._join(waiter, partial(asyncio.get_running_loop().call_soon_threadsafe, woken.set))
        with suppress(TimeoutError):
            async with asyncio.timeout(None if seconds == math.inf else seconds):
                await woken.wait()
        return woken.is_set()

    def _join(self, waiter: _Waiter, wake: Callable[[], object]) -> None:
        waiter.wake = wake
        with self._lock:
            self._waiters.add(waiter)
            self._joined.set()
            if self._thread is None or not self._thread.is_alive():
                self._thread = threading.Thread(target=self._run, name="queuety-poll", daemon=True)
                self._thread.start()

    def _run(self) -> None:
        while True:
            with self._lock:
                self._joined.clear()
                if not (waiters := list(self._waiters)):
                    self._thread = None
                    return
            began = clock.monotonic()
            for probe in {waiter.probe for waiter in waiters}:
                self._poll(probe, [waiter for waiter in waiters if waiter.probe == probe])
            now = clock.monotonic()
            time.sleep(max(_SHORTEST_SECONDS, min(_REST * (now - began), _LONGEST_SECONDS)))
            # Poll less often once every waiter has waited for long.
            self._joined.wait(min((now - max(waiter.began for waiter in waiters)) / 20, _LONGEST_SECONDS))

    def _poll(self, probe: Probe, waiters: list[_Waiter]) -> None:
        ids = sorted({waiter.row_id for waiter in waiters})
        pages = [ids[start : start + _IDS_PER_QUERY] for start in range(0, len(ids), _IDS_PER_QUERY)]
        try:
            found = self._db.read(lambda tx: {key: row for page in pages for key, row in probe(tx, page).items()})
            waiters = [waiter for waiter in waiters if waiter.is_enough(found.get(waiter.row_id))]
        except Exception as error:
            for waiter in waiters:
                waiter.error = error
        with self._lock:
            self._waiters.difference_update(waiters)
        for waiter in waiters:
            with suppress(RuntimeError):  # Its loop has closed.
                waiter.wake()
