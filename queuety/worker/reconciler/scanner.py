"""A worker's rounds of the tables, taken a page at a time.

The plugin holds no lock between its transactions, so what looks stranded may be about to move. A subject is
mended only once it has been seen, and is found unchanged after the grace period.
"""

import logging
from collections.abc import Iterator
from datetime import datetime, timedelta
from typing import Any

from ...runtime.core import Runtime
from ...store import stranded
from ...values import clock
from .findings import OLDEST, REPAIRS, RunTasks, Stranded, stranded_among
from .repair import Repair

log = logging.getLogger("queuety")

ROUNDS_PER_GRACE = 4

_PER_STEP = 50
_MOST_WATCHED = 2000
_LOOK_AGAIN = timedelta(hours=1)
"""How long a subject that is left to an operator is passed over, so that many of them cost little."""


class Scanner:
    """Each kind of repair has its own rounds, so that one long table delays no other."""

    def __init__(self, runtime: Runtime, run_tasks: RunTasks) -> None:
        self._rounds = [_Rounds(kind(runtime), run_tasks) for kind in REPAIRS]

    @property
    def is_busy(self) -> bool:
        return any(rounds.is_busy for rounds in self._rounds)

    def step(self) -> int:
        """Do a bounded piece of each round that is due, and return how many things were mended."""
        is_fresh_start = not self.is_busy
        return sum(rounds.step(begin=is_fresh_start or rounds.is_due) for rounds in self._rounds)


class _Rounds:
    def __init__(self, repair: Repair, run_tasks: RunTasks) -> None:
        self._repair = repair
        self._run_tasks = run_tasks
        self._grace = timedelta(seconds=repair.runtime.settings.reconcile_grace)
        self._round: Iterator[None] | None = None
        self._began = datetime.min
        self._watched: dict[Any, tuple[datetime, Stranded]] = {}
        self._left: dict[Any, datetime] = {}

    @property
    def is_busy(self) -> bool:
        return self._round is not None or bool(self._past_grace())

    @property
    def is_due(self) -> bool:
        return clock.precise() - self._began > max(self._grace / ROUNDS_PER_GRACE, timedelta(seconds=10))

    def step(self, *, begin: bool) -> int:
        mended = sum(self._watched.pop(subject)[1].mend(self._run_tasks) for subject in self._past_grace())
        current, self._round = self._round or (self._make_round() if begin else iter(())), None
        for _ in current:
            self._round = current
            break
        return mended

    def _past_grace(self) -> list[Any]:
        seen_by = clock.precise() - self._grace
        return [subject for subject, (seen_at, _) in self._watched.items() if seen_at <= seen_by][:_PER_STEP]

    def _make_round(self) -> Iterator[None]:
        """Pauses after each bounded piece of work."""
        repair, began = self._repair, clock.precise()
        self._began = began
        left: dict[Any, datetime] = {}
        for page in repair.candidates(began - OLDEST):
            left |= {each: self._left[each] for each in page if self._left.get(each, datetime.min) > began}
            new = [each for each in page if each not in left and each not in self._watched]
            for start in range(0, len(new), _PER_STEP):
                if start:
                    yield
                self._watch_or_leave(list(stranded_among(repair, new[start : start + _PER_STEP])), left)
            yield
        if left.keys() - self._left.keys():
            log.warning("Stranded, and left to an operator: %d (%s). See `queuety doctor`.", len(left), repair.kind)
        self._left = left

    def _watch_or_leave(self, examined: list[Stranded], left: dict[Any, datetime]) -> None:
        if not examined:
            return
        now, attached_at = clock.precise(), self._repair.runtime.db.read(stranded.attached_at)
        for found in examined:
            if found.problem.obstacle or found.reason_to_ask(now, attached_at):
                left[found.subject] = now + _LOOK_AGAIN
            elif len(self._watched) < _MOST_WATCHED:
                self._watched[found.subject] = now, found
