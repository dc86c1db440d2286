"""Examines what each kind of repair has found, mends it, and reports it to an operator."""

import logging
from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass
from datetime import UTC, datetime, timedelta
from functools import partial
from typing import Any

from ...runtime.core import Runtime, Unit
from ...store import stranded
from ...values import clock, codec
from ...values.errors import DatabaseUnavailable
from ...values.rows import Log
from .jobs import IdleMachines, LeftoverJobs, OrphanedDependants, OrphanedLocks, StaleJobs, UnfinishedBatches
from .repair import Problem, Repair
from .runs import IdleRuns, OrphanedChildren, OverdueRuns, OwedHooks, SatisfiedWaits, SpentTasks

REPAIRS: tuple[type[Repair], ...] = (
    OrphanedChildren,  # First, or an orphan might be given a job just before it is cancelled.
    OverdueRuns,
    StaleJobs,
    IdleRuns,
    SatisfiedWaits,
    LeftoverJobs,
    OrphanedDependants,
    SpentTasks,
    OwedHooks,
    UnfinishedBatches,
    IdleMachines,
    OrphanedLocks,
)
"""In the order in which they are looked for."""

log = logging.getLogger("queuety")

RunTasks = Callable[[Callable[[], None]], object]
"""Runs the tasks that a repair leaves, or hands them to other threads. They call users' hooks, which may be slow."""

OLDEST = timedelta(days=1)
"""Reviving work that has been stranded for longer may cost money that nobody expects to spend."""


@dataclass(frozen=True, slots=True)
class Stranded:
    """One subject with a problem: whether a worker may mend it unasked, and the transaction that does."""

    repair: Repair
    subject: Any
    problem: Problem
    php_only: bool

    def reason_to_ask(self, now: datetime, attached_at: datetime) -> str | None:
        """Why only an operator may have it mended."""
        if self.php_only and not self.repair.runtime.settings.mend_php_work:
            return self.repair.why_left_to_php
        if self.repair.revives_work and self.problem.since < attached_at:
            return "It was stranded before Python first used this database."
        if self.repair.revives_work and now - self.problem.since > OLDEST:
            return "It has been stranded for more than a day."
        return self.problem.doubt

    def mend(self, run_tasks: RunTasks) -> bool:
        """Mend it if, under its lock, it is still exactly as it was seen. Tells whether it was."""
        try:
            return self.repair.runtime.commit(self._mend, run_tasks)
        except DatabaseUnavailable:
            raise
        except Exception:
            log.exception("Could not mend this: %s", self.problem.description)
            return False

    def _mend(self, unit: Unit) -> bool:
        repair, subject, text = self.repair, self.subject, self.problem.description
        repair.lock(unit, subject)
        if repair.examine(unit, subject) != self.problem:
            return False
        context = codec.encode({"type": "reconciled", "kind": repair.kind, repair.noun: subject, "problem": text})
        unit.changes.logs.append(repair.with_subject(unit, subject, Log("debug", stranded.AUTHOR, context=context)))
        repair.mend(unit, subject)
        unit.on_commit.append(partial(log.warning, "Mended: %r", text))
        return True


def stranded_among(repair: Repair, subjects: Iterable[Any]) -> Iterator[Stranded]:
    """One row that cannot be read must not hide the rest."""
    for subject in subjects:
        try:
            found = repair.runtime.read(partial(_examine, repair=repair, subject=subject))
        except DatabaseUnavailable:
            raise
        except Exception:
            log.exception("Could not examine %s %r", repair.noun, subject)
            continue
        if found:
            yield found


def _examine(unit: Unit, repair: Repair, subject: Any) -> Stranded | None:
    problem = repair.examine(unit, subject)
    return Stranded(repair, subject, problem, not repair.is_ours(unit, subject)) if problem else None


@dataclass(frozen=True, slots=True)
class Finding:
    """Something that has been stranded for at least `Settings.reconcile_grace`."""

    kind: str
    """`idle_run`, `satisfied_wait`, `orphaned_child`, `owed_hooks`, `spent_task`, `leftover_job`,
    `orphaned_dependant`, `unfinished_batch`, `idle_machine`, `orphaned_lock`, `stale_job` or `overdue_run`."""
    subject: int | str
    """The id of the run, job, batch or machine, or the lock's key."""
    problem: str
    since: datetime
    """When it last changed."""
    mended: bool
    advice: str
    """What will mend it. Empty once it is mended."""
    php_only: bool = False
    """It is PHP's own work, so workers leave it alone unless `Settings.mend_php_work` is on."""

    def __str__(self) -> str:
        return f"{self.problem} {self.advice or 'Mended.'}"


def survey(runtime: Runtime, *, fix: bool) -> list[Finding]:
    now, attached_at = clock.precise(), runtime.db.read(stranded.attached_at)
    findings = []
    for repair in (kind(runtime) for kind in REPAIRS):
        for page in repair.candidates(datetime(1970, 1, 1)):
            for found in stranded_among(repair, page):
                problem = found.problem
                if (now - problem.since).total_seconds() < runtime.settings.reconcile_grace:
                    continue
                mended = fix and not problem.obstacle and found.mend(runtime.tasks.drive)
                advice = "" if mended else _advice(found, now, attached_at, tried=fix)
                since = problem.since.replace(tzinfo=UTC)
                findings.append(
                    Finding(repair.kind, found.subject, problem.description, since, mended, advice, found.php_only)
                )
    return findings


def _advice(found: Stranded, now: datetime, attached_at: datetime, *, tried: bool) -> str:
    if found.problem.obstacle:
        return found.problem.obstacle
    if tried:
        return "It changed meanwhile or could not be mended, as the log tells. Look again."
    if reason := found.reason_to_ask(now, attached_at):
        return f"{reason} `queuety doctor --fix` mends it."
    return "A running worker will mend it. So does `queuety doctor --fix`."
