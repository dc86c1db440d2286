"""What runs have spent, and why one waits for a budget."""

from collections.abc import Collection
from dataclasses import dataclass, field
from typing import NamedTuple

from ... import store
from ...engine import accounts, caps
from ...engine.caps import Level
from ...engine.run import Run
from ...values import clock
from ...values.amounts import ZERO
from ...values.spending import Account, BudgetRefusal, Spend
from .. import payers
from ..core import Unit
from .control import descendants

MOST_CHILDREN = 1000
_SAMPLE = 50

Figures = dict[str, Spend]
"""By unit."""


class ChildSpend(NamedTuple):
    name: str
    spend: Figures


@dataclass(frozen=True)
class Spending:
    """The parts of a run's spending."""

    by_step: dict[str, Figures] = field(default_factory=dict)
    """That of its own calls, by the name of the step or of the flow's node."""
    by_child: dict[int, ChildSpend] = field(default_factory=dict)
    """By the id of each run that it has started, with the runs below that one. The first 1,000."""
    charged_to: tuple[str, ...] = ()
    """The named budgets."""
    is_asking: bool = False
    """Its cap has stopped work, which waits for a person to raise it."""


def totals(unit: Unit, runs: Collection[Run]) -> dict[int, Figures]:
    """By run. Each includes the runs below it."""
    found = unit.accounts.peek(Level.of(run).account() for run in runs)
    figures = _reports(unit, found.values())
    # A unit that only a run above limits is listed too, before anything has been spent in it.
    nothing = Spend(None, ZERO, ZERO)
    return {
        run.id: {name: nothing for level in caps.above(run) for name in level.caps.max_spend}
        | figures[accounts.run_key(run.id)]
        for run in runs
    }


def parts(unit: Unit, run: Run, total: Figures) -> Spending:
    charged_to = tuple(dict.fromkeys(name for each in payers.levels(unit, run) for name in each.caps.charge_to))
    if not total:
        return Spending(charged_to=charged_to)
    steps = store.accounts.of_steps(unit.tx, run.id)
    children = store.accounts.of_children(unit.tx, run.id, MOST_CHILDREN)
    figures = _reports(unit, children)
    refused = store.refusals.by_accounts(unit.tx, [accounts.run_key(run.id)], 1) if run.workflow.caps.asks else []
    return Spending(
        {each.name: report for each in steps if (report := accounts.report(each))},
        {each.run_id or 0: ChildSpend(each.name, figures[each.key]) for each in children},
        charged_to,
        any(each.until for each in refused),
    )


def why_waiting(unit: Unit, run: Run) -> str | None:
    """If a budget has postponed one of the run's jobs or hooks, or its own cap a job below it."""
    refusals = store.refusals.of_runs(unit.tx, [run.id], _SAMPLE)
    if not refusals and run.workflow.caps.asks:
        refusals = store.refusals.by_accounts(unit.tx, [accounts.run_key(run.id)], 1)
    return next((explain(unit, each) for each in refusals if each.until), None)


def asked_until(unit: Unit, run_id: int) -> float:
    """When a cap that asks, at or above a run, was last raised, in Unix time. A minute from now while one is asking."""
    run = unit.runs.get(run_id)
    asking = [each.run_id for each in payers.levels(unit, run) if each.caps.asks] if run else []
    if not run or not asking:
        return 0
    keys, below = set(map(accounts.run_key, asking)), [each.id for each in descendants(unit, run)]
    if below and any(each.until and each.account in keys for each in store.refusals.of_runs(unit.tx, below, _SAMPLE)):
        return clock.unix(unit.now) + 60
    retries = (store.actions.last_retry(unit.tx, each) for each in asking)
    return max((each.created_at.timestamp() for each in retries if each), default=0)


def explain(unit: Unit, refusal: BudgetRefusal) -> str:
    account = store.accounts.find(unit.tx, [refusal.account])[refusal.account]
    if account.is_set and refusal.unit not in account.limits:
        return "It is due, now that its budget has changed."
    renewal = None if accounts.lacking(account, refusal.need, {}) else accounts.renewal(account, unit.now)
    return accounts.explain(account, refusal.unit, refusal.need, renewal)


def _reports(unit: Unit, found: Collection[Account]) -> dict[str, Figures]:
    stopped = store.refusals.counts(unit.tx, [each.key for each in found if each.limits])
    return {each.key: accounts.report(each, stopped.get(each.key, ())) for each in found}
