"""What one dashboard keeps between requests."""

import logging
import threading
from collections.abc import Callable, Hashable, Sequence
from typing import TYPE_CHECKING, Any, TypeVar

from ..api.overview.activity import Activity
from ..values import clock
from ..values.errors import QueuetyError

if TYPE_CHECKING:
    from ..app import Queuety
    from ..worker.reconciler.findings import Finding

T = TypeVar("T")

_CHEAP_SECONDS = 0.1
_KEPT_PER_SECOND_OF_WORK = 30
_LONGEST_SECONDS = 60

log = logging.getLogger("queuety")

_REST_SECONDS = 60
_REST_PER_SECOND_OF_WORK = 30
_WAIT_SECONDS = 0.05


class Memo:
    """Keeps the answers of counts that took long, so that open pages cannot keep the database busy."""

    def __init__(self) -> None:
        self._answers: dict[Hashable, tuple[float, Any]] = {}

    def get(self, key: Hashable, count: Callable[[], T]) -> T:
        began, answers = clock.monotonic(), self._answers
        for old, (until, _) in answers.copy().items():
            if until <= began:
                answers.pop(old, None)
        answer: T = kept[1] if (kept := answers.get(key)) else count()
        if not kept and (took := clock.monotonic() - began) > _CHEAP_SECONDS:
            answers[key] = began + min(took * _KEPT_PER_SECOND_OF_WORK, _LONGEST_SECONDS), answer
        return answer

    def clear(self) -> None:
        """Counts that are under way write to the old dict, and so are dropped too."""
        self._answers = {}


class FindingsCache:
    """The reconciler's latest findings. It reads every active run, so no page waits long for it."""

    def __init__(self, app: "Queuety") -> None:
        self._app = app
        self._findings: Sequence[Finding] = ()
        self._due = 0.0
        self._looking = threading.Lock()

    def latest(self) -> "Sequence[Finding]":
        if clock.monotonic() >= self._due and self._looking.acquire(blocking=False):
            thread = threading.Thread(target=self._look, name="queuety-checkup", daemon=True)
            thread.start()
            thread.join(_WAIT_SECONDS)
        return self._findings

    def mend(self) -> "Sequence[Finding]":
        with self._looking:
            found = self._app.reconcile(fix=True)
            self._findings, self._due = (), 0.0
        return found

    def _look(self) -> None:
        began = clock.monotonic()
        try:
            self._findings = self._app.reconcile()
        except QueuetyError as error:
            log.warning("The dashboard could not look for stranded work: %s", error)
        finally:
            ended = clock.monotonic()
            self._due = ended + max(_REST_SECONDS, (ended - began) * _REST_PER_SECOND_OF_WORK)
            self._looking.release()


class Dashboard:
    def __init__(self, app: "Queuety") -> None:
        self.app = app
        self.activity = Activity()
        self.findings = FindingsCache(app)
        self.memo = Memo()
