"""The duties that take back what dead workers and ended runs held, and mend what is stranded."""

from ... import store
from ...runtime.core import Unit
from ...runtime.keeper import RENEWALS_PER_LEASE
from ...runtime.workflows import slots
from ...store.retention import PAGE
from ...values import clock
from ...values.spending import Reservation
from .. import recovery
from ..reconciler.scanner import ROUNDS_PER_GRACE, Scanner
from .base import Duty

_Held = tuple[int, str | None]
"""A job's id and its lease."""

_LINES_PER_PASS = 100
_REST_PER_SECOND_WORKED = 50


class Rescuer(Duty):
    """Recovers the jobs of dead Python workers, and those of our handlers that a dead PHP worker held.

    After an outage every lease has run out, those of live workers too, and a lease cannot be renewed while its row is
    locked. So a lease must be seen expired, and unchanged, for long enough that its holder could have renewed it.
    """

    on_flush = True

    def __post_init__(self) -> None:
        self._first_seen: dict[_Held, float] = {}
        self._tried: set[_Held] = set()

    def interval(self) -> float:
        return self.runtime.settings.lease_seconds / 10

    def run(self) -> int:
        abandoned = self.runtime.read(recovery.abandoned)
        ours = [(job.id, job.lease) for job in abandoned if recovery.is_ours(job, self.runtime.registry)]
        patience = self.runtime.settings.lease_seconds / RENEWALS_PER_LEASE * 1.5 if self.lasting else 0
        first_seen, self._first_seen, began = self._first_seen, {}, clock.monotonic()
        if any(lease for _, lease in ours):
            self.runtime.db.check_writable()
        locked, now = self._locked(self._tried.intersection(ours)), clock.monotonic()
        if now - began > patience:
            first_seen = {}  # Whatever held up this write, such as SQLite's one lock, held up the renewals too.
        watched = {held: first_seen.get(held, now) for held in ours if held not in locked}
        expired = [held for held, since in watched.items() if now - since >= patience]
        # One that is still there at the next pass was locked. It is watched anew once it is free.
        self._tried = locked.union(expired)
        self._first_seen = {held: since for held, since in watched.items() if held not in self._tried}
        return recovery.recover(self.runtime, [job_id for job_id, _ in expired], grace=patience)

    def _locked(self, jobs: set[_Held]) -> set[_Held]:
        if not jobs:
            return jobs
        free = self.runtime.transact(lambda unit: recovery.abandoned(unit, [job_id for job_id, _ in jobs], lock=True))
        return jobs - {(job.id, job.lease) for job in free}


class ReservationSweeper(Duty):
    """Charges dead workers' reservations that the rescuer does not meet, since their jobs were ended meanwhile."""

    on_flush = True

    def interval(self) -> float:
        return self.runtime.settings.lease_seconds / 2

    def run(self) -> int:
        runtime = self.runtime
        orphans, past = runtime.read(lambda unit: (_orphans(unit), store.refusals.past(unit.tx, unit.now)))
        if past:
            runtime.transact(lambda unit: store.refusals.delete_past(unit.tx, past, unit.now))
        # After an outage, live workers have yet to renew theirs.
        is_past_outage = not self.lasting or clock.monotonic() - runtime.db.last_outage > self.interval()
        if not orphans or not is_past_outage:
            return 0
        runtime.transact(lambda unit: unit.accounts.forfeit(orphans))
        return len(orphans)


def _orphans(unit: Unit) -> list[Reservation]:
    rows = store.reservations.expired(unit.tx, unit.tx.server_time(), PAGE)
    tokens = {row.token: [each.job_id for each in rows if each.token == row.token] for row in rows}
    held = {(token, job_id) for token, ids in tokens.items() for job_id in store.claims.leased(unit.tx, ids, token, "")}
    return [row for row in rows if (row.token, row.job_id) not in held]


class SlotSweeper(Duty):
    """Passes on the slots of runs that PHP has ended, since it knows nothing of `max_active_runs`."""

    on_flush = True
    pause = 10

    def run(self) -> int:
        lines = self.runtime.read(
            lambda unit: store.run_lines.with_ended_runs(unit.tx, _LINES_PER_PASS) if unit.ctx.may_have_php else []
        )
        for line in lines:
            slots.admit_all(self.runtime, line)
        return len(lines)


class Reconciler(Duty):
    """Mends stranded work, in a small share of the worker's time."""

    def __post_init__(self) -> None:
        self._scanner = Scanner(self.runtime, self.coordinator.tasks.submit)
        self._worked = 0.0

    def interval(self) -> float:
        between_rounds = max(self.runtime.settings.reconcile_grace / ROUNDS_PER_GRACE, 0.1)
        between_pages = min(self._worked * _REST_PER_SECOND_WORKED, between_rounds / 10)
        return between_pages if self._scanner.is_busy else between_rounds

    def run(self) -> int:
        began = clock.monotonic()
        try:
            return self._scanner.step()
        finally:
            self._worked = clock.monotonic() - began
