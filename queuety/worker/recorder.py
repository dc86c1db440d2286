"""Stores what the runners have done. One commit takes any number of results, and the next claim with them."""

import logging
from collections.abc import Callable
from dataclasses import dataclass

from ..engine import mistakes
from ..engine.invoke import Result
from ..jobs.attempt import DISCARDED, Attempt, Outcome, Verdict
from ..runtime import leases, spending
from ..runtime.core import Unit
from ..values.errors import DatabaseUnavailable
from . import kinds
from .budget_admission import confirm_failure
from .runners import Completions

log = logging.getLogger("queuety")

_LINE = "Job #%d %s%s on %s: %s after %d ms%s"
_SUMMARY_LENGTH = 200
_OUTAGE_DELAY = 5
_EVENTS_AHEAD = 64
"""In a large batch of steps, the server stores this many events while the next results are decided."""


@dataclass(frozen=True, slots=True)
class JobReport:
    """How one attempt ended."""

    job_id: int
    handler: str
    queue: str
    workflow_id: int | None
    attempt: int
    outcome: str
    """`completed`, `retried`, `buried`, `snoozed`, `handed back` or `discarded`."""
    seconds: float
    error: str | None


Listener = Callable[[JobReport], object]


def record(unit: Unit, completions: Completions, *, is_first_try: bool) -> list[Verdict]:
    """List the changes for what the runners have done, and return a verdict for each finished attempt."""
    finished = [attempt for attempt, _ in completions.finished]
    kinds.lock_owners_of(unit, finished)
    ending = finished + completions.unstarted
    is_checked_late = is_first_try and leases.check_when_written(unit, ending)
    held = set(ending) if is_checked_late else leases.still_held(unit.tx, ending)
    verdicts = []
    for attempt, result in completions.finished:
        attempt.announce_once(unit.ctx)
        # An earlier result in this very commit may have ended the run or its step.
        is_wanted = attempt in held and attempt.job.workflow_id not in unit.changes.burials
        verdicts.append(_record_one(unit, attempt, result) if is_wanted else DISCARDED)
        if attempt.meters and not verdicts[-1].continuation:
            spending.settle(unit, attempt, result)
        if len(unit.changes.events) >= _EVENTS_AHEAD and unit.tx.can_send_ahead:
            unit.send_history_ahead()
    for attempt in completions.slow:
        if attempt not in finished:
            attempt.announce_once(unit.ctx)
            spending.watch(unit, attempt)
    for attempt in completions.unstarted:
        spending.settle(unit, attempt, None)
        if attempt in held:
            attempt.hand_back(unit.ctx)
    if is_checked_late:
        leases.check_unwritten(unit, ending)
    return verdicts


def _record_one(unit: Unit, attempt: Attempt, result: Result) -> Verdict:
    """A handler that the database has let down runs again, and loses no attempt."""
    if result.failure and isinstance(result.failure.error, DatabaseUnavailable):
        attempt.hand_back(unit.ctx, delay=_OUTAGE_DELAY)
        return Verdict(Outcome.HANDED_BACK, result.failure)
    if attempt.shortfall and not confirm_failure(unit, attempt, attempt.shortfall):
        return attempt.hand_back(unit.ctx)
    if attempt.mistakes:
        mistakes.keep(unit.runs.lock(attempt.job.workflow_id), attempt.mistakes)
    verdict = kinds.of(attempt).record(unit, attempt, result)
    unit.follow_through()
    return verdict


def report(attempt: Attempt, result: Result, verdict: Verdict, listener: Listener | None) -> None:
    """One log line for each attempt."""
    job, failure = attempt.job, verdict.failure
    level = logging.INFO if failure is None else logging.ERROR if verdict.outcome is Outcome.BURIED else logging.WARNING
    if listener is None and not log.isEnabledFor(level):
        return
    error = failure.message if failure else None
    summary = JobReport(
        job.id,
        job.handler,
        job.queue,
        job.workflow_id,
        job.attempts,
        str(verdict.outcome),
        result.seconds,
        error,
    )
    run = "" if job.workflow_id is None else f" of workflow #{job.workflow_id}"
    cause = "" if error is None else f" (attempt {job.attempts} of {attempt.max_attempts}): {error[:_SUMMARY_LENGTH]!r}"
    if log.isEnabledFor(level):
        # `log.log` would search the stack for this file's name, which takes as long as all else here.
        values = job.id, job.handler, run, job.queue, summary.outcome, result.duration_ms, cause
        log.handle(log.makeRecord(log.name, level, __file__, 0, _LINE, values, None, "report", {"job": summary}))
    if listener:
        try:
            listener(summary)
        except Exception:  # The commit has claimed more jobs, which must still run.
            log.exception("on_result failed for job #%d", job.id)
