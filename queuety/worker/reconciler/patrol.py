"""A worker's rounds of the tables, taken a page at a time.

The plugin holds no lock between its transactions, so what looks stranded may be about to move. A case is
mended only once it has been seen, and is found unchanged after the grace period.
"""

import logging
from collections.abc import Iterator
from datetime import datetime, timedelta
from typing import Any

from ...runtime.core import Runtime
from ...store import strays
from ...values import clock
from .case import OLDEST, Case, cases_among
from .kinds import REPAIRS

log = logging.getLogger("queuety")

_PER_STEP = 50
_MOST_WATCHED = 5000
_LOOK_AGAIN = timedelta(hours=1)
"""How long a case that is left to an operator is passed over, so that a heap of them costs little."""

Key = tuple[str, Any]


class Patrol:
    def __init__(self, runtime: Runtime) -> None:
        self._runtime = runtime
        self._repairs = [kind(runtime) for kind in REPAIRS]
        self._round: Iterator[None] | None = None
        self._watched: dict[Key, tuple[datetime, Case]] = {}
        """In the order in which they were first seen."""
        self._left: dict[Key, datetime] = {}

    @property
    def is_busy(self) -> bool:
        return self._round is not None or bool(self._ripe())

    def step(self) -> int:
        """Mend a few cases whose grace has passed, and look at the next page. Returns how many were mended."""
        mended = sum(self._watched.pop(key)[1].mend() for key in self._ripe())
        current, self._round = self._round or self._make_round(), None
        for _ in current:
            self._round = current
            break
        return mended

    def _ripe(self) -> list[Key]:
        seen_by = clock.precise() - timedelta(seconds=self._runtime.settings.reconcile_grace)
        return [key for key, (seen_at, _) in self._watched.items() if seen_at <= seen_by][:_PER_STEP]

    def _make_round(self) -> Iterator[None]:
        """Pauses after each bounded piece of work."""
        began, attached_at = clock.precise(), self._runtime.db.read(strays.attached_at)
        left: dict[Key, datetime] = {}
        for repair in self._repairs:
            for page in repair.suspects(max(attached_at, began - OLDEST)):
                keys = [(repair.kind, subject) for subject in page]
                left |= {key: self._left[key] for key in keys if self._left.get(key, datetime.min) > began}
                new = [key[1] for key in keys if key not in left and key not in self._watched]
                for start in range(0, len(new), _PER_STEP):
                    if start:
                        yield
                    for case in cases_among(repair, new[start : start + _PER_STEP]):
                        self._file(case, attached_at, left)
                yield
        if left.keys() - self._left.keys():
            log.warning("Stranded, and left to an operator: %d in all. `queuety doctor` lists them.", len(left))
        self._left = left

    def _file(self, case: Case, attached_at: datetime, left: dict[Key, datetime]) -> None:
        key, now = (case.repair.kind, case.subject), clock.precise()
        if case.symptom.obstacle or case.reason_to_ask(now, attached_at):
            left[key] = now + _LOOK_AGAIN
        elif len(self._watched) < _MOST_WATCHED:
            self._watched[key] = now, case
