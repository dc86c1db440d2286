"""Answers "why is this run not moving?" in a sentence or two."""

from ... import store
from ...engine.run import Run
from ...values.clock import span
from ...values.statuses import JobStatus, WorkflowStatus
from ...values.waits import WaitVisit
from ...workflows import hooks, partition
from ...workflows.facts import Facts
from ...workflows.rules import rules_for
from ...workflows.steps.wait import parked_at
from ..core import Unit
from ..jobs.explain import explain_job
from ..languages import Languages, for_this_site
from . import spend

_SAMPLE = 50
_MOST_NAMED = 5


def explain(unit: Unit, run: Run, facts: Facts) -> str | None:
    text = _cause(unit, run, facts)
    return text and for_this_site(unit, text)


def _cause(unit: Unit, run: Run, facts: Facts) -> str | None:
    if run.status.finished:
        return _hooks_owed(unit, run) or (spend.why_waiting(unit, run) if run.workflow.caps.asks else None)
    if run.status is WorkflowStatus.PAUSED:
        return f"It is paused. Go on with `queuety workflow resume {run.id}`."
    if partition.is_held_back(run):
        return _held_back(unit, run)
    if reason := spend.why_waiting(unit, run):
        return reason
    if wait := parked_at(run):
        return f"{wait.explain(run, facts)}{_expiry(unit, wait.visit(unit.ctx, run, facts))}"
    jobs = store.jobs.open_of_run(unit.tx, run.id, _SAMPLE) if run.status is WorkflowStatus.RUNNING else []
    if not jobs:
        stranded = "It has no job, so nothing will move it. `queuety doctor --fix` mends that."
        return rules_for(run.step).explain(run, facts) or stranded
    job = min(jobs, key=lambda each: (each["status"] != JobStatus.PROCESSING, each["available_at"]))
    return explain_job(unit, job, run)


def _held_back(unit: Unit, run: Run) -> str:
    line, most = partition.line_of(run), run.workflow.partitioning.max_active_runs
    holders = sorted(run_id for run_id, _ in store.run_lines.with_slots(unit.tx, line))
    active = ", ".join(f"#{each}" for each in holders[:_MOST_NAMED]) + ", ..." * (len(holders) > _MOST_NAMED)
    ahead = store.run_lines.ahead_of(unit.tx, line, run.id)
    place = f"It is number {ahead + 1} in line." if ahead else "It is next in line."
    why = f"It is held back by max_active_runs={most} of the partition {partition.name_of(run)!r}."
    return f"{why} Active: {active}. {place}" if holders else f"{why} {place} Any running worker will start it."


def _expiry(unit: Unit, visit: WaitVisit) -> str:
    if visit.expires_at is None:
        return ""
    if visit.is_overdue(unit.now):
        return f" Its time was up at {visit.expires_at} UTC, and any running worker will end the wait."
    return f" It expires in {span(visit.expires_at - unit.now)}, at {visit.expires_at} UTC."


def _hooks_owed(unit: Unit, run: Run) -> str | None:
    cause = run.state.note("ended_by")
    names = hooks.names(hooks.owed(unit.ctx, run, cause)) if cause else ()
    if not names:
        return None
    if reason := spend.why_waiting(unit, run):
        return f"It still owes {', '.join(names)}. {reason}"
    languages = Languages(unit)
    if php := next(filter(languages.is_php, names), None):
        return f"It still owes {', '.join(names)}. {languages.advice_for_hook(php)}"
    return f"It still owes {', '.join(names)}, which a worker that has them will run."
