"""Spending across the database: the caps that wait for a person, and the figures of runs."""

from decimal import Decimal
from typing import NamedTuple

from ... import store
from ...engine import accounts, budget
from ...runtime.core import Unit
from ...runtime.workflows import spend
from ...runtime.workflows.spend import Figures, Spending
from ...values.amounts import ZERO, plus

MOST_RUNS = 100
_FAILURES_SEARCHED = 1000


class Question(NamedTuple):
    """A run with `on_exhausted="ask"` whose cap has stopped work."""

    run_id: int
    run_name: str
    spend: Figures
    waiting: int
    """How many jobs."""
    least: dict[str, Decimal]
    """For each unit that is short, the limit under which the next call would just fit."""
    cancels: int
    """The run to cancel on a refusal: this one or, if it has ended, an independent run below it that waits."""


class RunSpend(NamedTuple):
    run_id: int
    name: str
    spend: Figures
    parts: Spending


class Exceeded(NamedTuple):
    run_id: int
    name: str
    limit: str


def questions(unit: Unit, most: int) -> list[Question]:
    refusals = store.refusals.asking(unit.tx, most)
    if not refusals:
        return []
    found = store.accounts.find(unit.tx, [each.account for each in refusals])
    stopped = store.refusals.counts(unit.tx, found)
    active = {
        run.id
        for run in unit.runs.peek(each.run_id or 0 for each in found.values()).values()
        if not run.status.finished
    }
    asked = []
    for refusal in (each for each in refusals if each.account in found):
        account, counts = found[refusal.account], stopped.get(refusal.account, {})
        run_id, needed = account.run_id or 0, refusal.need.amounts
        least = {name: plus(account.spent.get(name, ZERO), needed.get(name, ZERO)) for name in counts}
        cancels = run_id if run_id in active else refusal.workflow_id or run_id
        asked.append(
            Question(run_id, account.name, accounts.report(account, counts), sum(counts.values()), least, cancels)
        )
    return asked


def of_runs(unit: Unit) -> list[RunSpend]:
    """The newest active runs that have spent or reserved anything, and the newest whose cap has stopped work."""
    ids = {*store.accounts.active_runs(unit.tx, MOST_RUNS), *store.refusals.exhausted_runs(unit.tx, MOST_RUNS)}
    runs = unit.runs.peek(ids).values()
    totals = spend.totals(unit, runs)
    return [RunSpend(run.id, run.name, totals[run.id], spend.parts(unit, run, totals[run.id])) for run in runs]


def exceeded(unit: Unit) -> list[Exceeded]:
    """The newest runs that one of the five limits has failed."""
    runs = unit.runs.peek(store.workflows.failed_by_limit(unit.tx, _FAILURES_SEARCHED, MOST_RUNS)).values()
    return [Exceeded(run.id, run.name, error.budget) for run in runs if (error := budget.exceeded(run.state))]
