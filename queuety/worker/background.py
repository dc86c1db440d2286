"""The thread on which a worker does its duties, each at its own interval."""

import logging
import threading
from collections.abc import Callable

from ..runtime.core import Runtime
from ..values import clock
from ..values.errors import DatabaseUnavailable
from .coordinator import Coordinator
from .duties.base import Duty
from .duties.cleanup import GateSweeper, LockSweeper, Purger, RateSweeper
from .duties.reporting import DebugLog, Presence
from .duties.rescue import Reconciler, Rescuer, ReservationSweeper, SlotSweeper
from .duties.tasks import SkippedCallbacks, TaskTaker, WebhookSender
from .duties.timers import Deadlines, Expiries, Scheduler, WaitIndexer

DUTIES: tuple[type[Duty], ...] = (
    Presence,
    Rescuer,
    ReservationSweeper,
    Deadlines,
    WaitIndexer,
    Expiries,
    SkippedCallbacks,
    SlotSweeper,
    TaskTaker,
    WebhookSender,
    GateSweeper,
    RateSweeper,
    LockSweeper,
    DebugLog,
    Scheduler,
    Reconciler,
    Purger,
)

log = logging.getLogger("queuety")


class Background:
    def __init__(self, runtime: Runtime, coordinator: Coordinator, lasting: bool) -> None:
        self._tasks, self._lasting = coordinator.tasks, lasting
        self._duties = [duty(runtime, coordinator, lasting) for duty in DUTIES]
        self._stopping = threading.Event()
        self._thread = threading.Thread(target=self._do_duties, name="queuety-duties", daemon=True)

    def __enter__(self) -> None:
        if self._lasting:
            self._thread.start()

    def __exit__(self, *_: object) -> None:
        self._stopping.set()
        if self._lasting:
            self._thread.join()
        else:
            for duty in (duty for duty in self._duties if duty.on_exit):
                self._guarded(duty, duty.run)
        self._tasks.close()

    def catch_up(self) -> None:
        """Do whatever is due now and wait for it, for a worker that is about to end."""
        self._tasks.wait()
        while sum(duty.run() for duty in self._duties if duty.on_flush):
            self._tasks.wait()

    def _do_duties(self) -> None:
        due = dict.fromkeys(self._duties, 0.0)
        while not self._stopping.wait(max(0, min(due.values()) - clock.monotonic())):
            duty = min(due, key=due.__getitem__)
            self._guarded(duty, duty.run)
            due[duty] = clock.monotonic() + duty.interval()
        for duty in self._duties:
            self._guarded(duty, duty.stop)

    def _guarded(self, duty: Duty, action: Callable[[], object]) -> None:
        try:
            action()
        except DatabaseUnavailable as error:
            log.debug("%s is waiting for the database: %s", type(duty).__name__, error)
        except Exception:
            log.exception("%s failed, and will try again", type(duty).__name__)
