"""Takes jobs: locks candidates, forms batches of them, and writes their leases."""

from collections.abc import Callable, Collection, Iterator, Sequence
from typing import NamedTuple

from .. import store
from ..jobs.attempt import Attempt
from ..runtime import leases
from ..runtime.core import Runtime, Unit
from ..store import claims
from ..values import clock, limits
from ..values.lease import Lease
from ..values.rows import Job, NewJob
from . import claim_on_insert, kinds
from .admission import Admission
from .batch_sizer import BatchSizer
from .candidates import Candidates

Claim = Sequence[Attempt]
"""Jobs that one thread runs in a row."""

ALONE_AFTER_CRASHES = 2
"""A job that was there at this many crashes gets a process to itself, so that the next one shows whose it is."""

_LOOK_BEHIND_SECONDS = 0.5
_MOST_POSTPONED = 500
"""How many jobs one transaction postpones at most."""
_FIRST_SPARE = 15
_MOST_SPARE = 255


class Focus(NamedTuple):
    """Narrows a worker to the jobs of these handlers that it `accepts`."""

    handlers: tuple[str, ...]
    accepts: Callable[[Attempt], bool]


class Claimer:
    def __init__(self, runtime: Runtime, queues: Sequence[str], capacity: int, batch: int, focus: Focus) -> None:
        self._focus = focus
        self._runtime = runtime
        self._is_shared = capacity > 1
        self._spare = _FIRST_SPARE
        """For how many further slots to lock jobs at once. Behind a limit, most would be locked in vain."""
        self.waits_to_run_alone = False
        """Whether the last job that it locked must run alone."""
        self.sizer = BatchSizer(batch)
        self.candidates = Candidates(queues, claims.Wanted(self._focus.handlers), runtime.settings.poll_interval)
        self._on_insert = claim_on_insert.ClaimOnInsert(self.candidates, queues, self._focus.handlers)
        self._admission = Admission(runtime.settings)
        self._look_behind_at = 0.0
        self._regrouped = 0
        self.exclusions: frozenset[claims.Exclusion] = frozenset()

    @property
    def postponed(self) -> int:
        """How many jobs it has left until their budget is raised or renewed, or moved to their partition."""
        return self._admission.budgets.postponed + self._regrouped

    def sees_work(self, *, is_alone: bool) -> bool:
        """A look that takes no lock, for a worker that has nothing to write."""

        def look(unit: Unit) -> bool:
            self._review(unit, is_alone)
            return self.candidates.sees_work(unit.tx, unit.now, self.sizer.size)

        has_work = self._runtime.read(look)
        self.waits_to_run_alone &= has_work
        return has_work

    def claim(self, unit: Unit, slots: int, most: int | None, *, is_alone: bool) -> list[Claim]:
        """A batch for each of `slots`, as far as there is work, with `most` jobs in all. `is_alone`: nothing runs."""
        self.waits_to_run_alone = False
        batches: list[Claim] = []
        room = limits.ID if most is None else most
        if slots and room:
            self._review(unit, is_alone)
        postponed_before = self.postponed
        while len(batches) < slots and room and (postponed := self.postponed - postponed_before) < _MOST_POSTPONED:
            # Lock more at once after postponing some, since many others may wait for the same budget.
            count = min(room, self.sizer.size + min(slots - len(batches) - 1, self._spare) + postponed)
            new = self._on_insert.take(unit, count, allowed=not self.exclusions)
            jobs = claim_on_insert.preview(new[:count]) or self.candidates.lock_next(unit.tx, unit.now, count)
            if not jobs:
                break
            if not new and self.candidates.begin_turns(jobs):
                continue
            startable = self._startable(kinds.load(unit, jobs))
            self._store_groups(unit, startable)
            attempts = self._admission.admit(unit, startable, is_alone=is_alone and not batches)
            has_refused = len(attempts) < len(startable)
            self._spare = len(attempts) if has_refused else min(2 * self._spare + 1, _MOST_SPARE)
            formed: list[Claim] = []
            while attempts and len(batches) + len(formed) < slots:
                if must_run_alone(attempts[0]):
                    # It waits for the others to finish, and nothing starts meanwhile.
                    size, slots = int(is_alone and not batches and not formed), 0
                    self.waits_to_run_alone = True
                else:
                    size = self.sizer.batch_from(attempts)
                formed += [attempts[:size]] * bool(size)
                attempts, room = attempts[size:], room - size
            if not new:
                self.candidates.put_back(attempt.job.id for attempt in attempts)
                for group, until in self._admission.spent_rates.items():
                    self.candidates.hold(group, until)
            self._lease(unit, formed, new)
            batches += formed
            if has_refused:
                self._exclude(unit)
                if not new and any(each.column == "concurrency_group" for each in self.exclusions):
                    self.candidates.meet_full_group()
                if batches and not self._may_look_behind():
                    break
        return batches

    def _review(self, unit: Unit, is_alone: bool) -> None:
        self._admission.review(unit, is_alone=is_alone)
        self._exclude(unit)

    def _exclude(self, unit: Unit) -> None:
        self.exclusions = self._admission.exclusions(unit.now)
        self.candidates.want(claims.Wanted(self._focus.handlers, self.exclusions))

    def _may_look_behind(self) -> bool:
        """Reading past a long line of refused jobs is slow, so a claim that has work does it only now and then."""
        if clock.monotonic() < self._look_behind_at:
            return False
        self._look_behind_at = clock.monotonic() + _LOOK_BEHIND_SECONDS
        return True

    def _startable(self, attempts: list[Attempt]) -> list[Attempt]:
        for attempt in attempts:
            attempt.is_ours = attempt.is_ours and self._focus.accepts(attempt)
            if not attempt.is_ours:
                self.candidates.pass_over(attempt.job.id)
        return [attempt for attempt in attempts if attempt.is_ours and attempt.is_ready]

    def _store_groups(self, unit: Unit, attempts: Sequence[Attempt]) -> None:
        """Before admission, so that a job which is refused waits in the line of its partition."""
        for job in (attempt.job for attempt in attempts if attempt.is_regrouped):
            columns = {"concurrency_group": job.concurrency_group, "concurrency_limit": job.concurrency_limit}
            store.jobs.update(unit.tx, [job.id], columns)
            self._regrouped += 1

    def _lease(self, unit: Unit, batches: list[Claim], new: Sequence[NewJob]) -> None:
        shared, alone = Lease.new(shared=True), Lease.new(shared=False)
        for batch in batches:
            for attempt in batch:
                attempt.job.attempts = min(attempt.job.attempts + 1, limits.ATTEMPTS)
                has_neighbours = len(batch) > 1 or (self._is_shared and not must_run_alone(attempt))
                attempt.lease = shared if has_neighbours else alone
                attempt.defers_reports = bool(attempt.payers) and self.sizer.is_quick(attempt)
        claimed = [attempt for batch in batches for attempt in batch]
        if new:
            self._on_insert.insert(unit, new, claimed)
        else:
            leases.write(unit, claimed)
        self._admission.budgets.confirm(unit, claimed)
        # The rest of a larger batch may never start, so each of its jobs is announced once it has.
        for batch in batches:
            if len(batch) == 1:
                batch[0].announce_once(unit.ctx)
        if claimed:
            claims.prove_by_claim(unit.tx, claimed[0].job.id, claimed[0].lease.token)


def must_run_alone(attempt: Attempt) -> bool:
    return attempt.heartbeat.crashes >= ALONE_AFTER_CRASHES


class Slots(NamedTuple):
    """A number of calls at once."""

    threads: int = 0
    tasks: int = 0


class Claimers:
    """A worker's claimers: one for its threads and, with `concurrency`, one for its async handlers.

    Each searches for its own handlers, so a line of jobs for which there is no slot holds up none of the other kind.
    """

    def __init__(
        self,
        runtime: Runtime,
        queues: Sequence[str],
        size: Slots,
        batch: int,
        focus: Focus | None,
        async_handlers: Collection[str],
    ) -> None:
        handlers, accepts = focus or Focus(kinds.handlers(runtime), lambda _: True)
        plain = Focus(tuple(name for name in handlers if name not in async_handlers), accepts)
        self._size = size
        self._all = [Claimer(runtime, queues, sum(size), batch, plain)]
        if size.tasks:
            # A task ends with its job, so that no job inherits another's cancellation. Hence no batches.
            self._all.append(Claimer(runtime, queues, sum(size), 1, Focus(tuple(async_handlers), accepts)))
        self.sizer = self._all[0].sizer

    def __iter__(self) -> Iterator[Claimer]:
        return iter(self._all)

    @property
    def postponed(self) -> int:
        return sum(claimer.postponed for claimer in self._all)

    def sees_work(self, free: Slots) -> bool:
        return any(claimer.sees_work(is_alone=free == self._size) for claimer, _ in self._able(free))

    def claim(self, unit: Unit, free: Slots, most: int | None) -> list[Claim]:
        batches: list[Claim] = []
        for claimer, slots in self._able(free):
            room = None if most is None else most - sum(map(len, batches))
            batches += claimer.claim(unit, slots, room, is_alone=free == self._size and not batches)
            if claimer.waits_to_run_alone:
                break
        return batches

    def start_over(self) -> None:
        for claimer in self._all:
            claimer.candidates.start_over()

    def scatter(self) -> None:
        for claimer in self._all:
            claimer.candidates.scatter()

    def expect_more(self, unit: Unit, finished: Sequence[Job]) -> None:
        for claimer in self._all:
            claimer.candidates.expect_more()
            claimer.candidates.follow(unit.tx, unit.now, finished)

    def _able(self, free: Slots) -> Iterator[tuple[Claimer, int]]:
        """Those that have slots. While the next job of one must run alone, the other starts nothing."""
        for claimer, slots in reversed(list(zip(self._all, free, strict=False))):
            if slots and (claimer.waits_to_run_alone or not any(each.waits_to_run_alone for each in self._all)):
                yield claimer, slots
