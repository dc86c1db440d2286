"""Raises a run's cap on spending, and finds the work that can then go on."""

from ... import store
from ...engine import accounts, caps
from ...engine.caps import Level
from ...engine.run import Run
from ...values.amounts import Amounts
from ...values.limits import ID
from ...values.statuses import WorkflowStatus
from ...workflows.control import obstacle_to_retry
from .. import payers
from ..core import Unit


def failed_by_cap(unit: Unit, run_id: int) -> list[int]:
    """The independent runs below this one that have failed by its cap, or by a run below them that has."""
    refusals = store.refusals.by_accounts(unit.tx, [accounts.run_key(run_id)], ID)
    stopped = {each.workflow_id or 0 for each in refusals if not each.is_hook}
    lines = (payers.levels(unit, run) for run in unit.runs.peek(stopped).values())
    below = unit.runs.peek(level.run_id for line in lines for level in line if level.run_id > run_id).values()
    return [run.id for run in below if run.status is WorkflowStatus.FAILED and not run.parent_id]


def raise_cap(unit: Unit, run: Run, raised: Amounts, ids: list[int], *, is_revived: bool) -> None:
    """Refuse limits under which the stopped work still cannot start.

    `ids` are the run and its failed children, whose calls another cap than this run's may have stopped.
    """
    line = payers.levels(unit, run)
    if not raised and not any(level.caps for level in line) and ids == [run.id]:
        return
    own = caps.payers(line or [Level.of(run)])[0]
    refusals = store.refusals.by_accounts(unit.tx, [own.key], ID) + store.refusals.of_runs(unit.tx, ids, ID)
    # A run that goes on no longer owes its hooks, and one that cannot has no use for the call that failed it.
    refusals = [r for r in refusals if not (r.is_hook if is_revived else r.workflow_id in ids and not r.until)]
    found = store.accounts.find(unit.tx, {each.account for each in refusals}) if refusals else {}
    if own.limits:
        unit.accounts.lock([own])
        own = unit.accounts.locked[own.key]
    if run.status.finished and not (is_revived or refusals):
        if run.status is WorkflowStatus.FAILED:
            raise run.refusal(obstacle_to_retry(run) or "")
        if not (line and line[0].is_outlived):
            raise run.refusal("Nothing is left that a higher cap would let go on.")
    own = caps.raised(run, own, raised, line[1:])
    found[own.key] = own
    caps.require_room(run, [(found[each.account], each) for each in refusals if each.account in found])
    if raised:
        unit.accounts.locked[own.key] = own
        run.state.set_caps(line[0].caps._replace(max_spend=own.limits))
    store.refusals.lift(unit.tx, [own.key], unit.now)


def stop_asking(unit: Unit, run: Run) -> None:
    """For a run that is cancelled. The independent runs that wait for its cap then fail."""
    line = payers.levels(unit, run)
    if line and line[0].caps.asks and line[0].is_outlived:
        own = caps.payers(line)[0]
        unit.flush()  # Its jobs are locked before its account.
        unit.accounts.lock([own])
        unit.accounts.locked[own.key] = unit.accounts.locked[own.key]._replace(asks=False)
        store.refusals.lift(unit.tx, [own.key], unit.now)
