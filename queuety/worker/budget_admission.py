"""Reserves, inside the claim, what each call may spend.

A job that waits for calls in flight is not written to, and is excluded from the search until it fits. One that needs
a higher limit is postponed, so that no worker has to read past it. One that fails its run is claimed once the run's
other calls have ended, and fails without its handler being called. `confirm_failure` has the last word on that.
"""

from collections.abc import Sequence
from datetime import datetime
from decimal import Decimal
from functools import partial
from itertools import groupby
from typing import NamedTuple

from .. import store
from ..compat import payloads
from ..engine import accounts
from ..engine.accounts import OnShortfall, Shortfall
from ..jobs.attempt import Attempt
from ..runtime.core import Unit
from ..store.claims import Exclusion
from ..values import amounts
from ..values.spending import COST_UNITS, Account, AccountKind, BudgetRefusal, Need


class _Request(NamedTuple):
    accounts: Sequence[Account]
    need: Need
    is_kept: bool = True
    """False if the call reserves for itself as it starts, so that the claim only makes sure of the room."""


class BudgetAdmission:
    def __init__(self) -> None:
        self.postponed = 0
        """How many jobs, in all."""
        self._waiting: dict[Exclusion, _Request] = {}
        self._admitted: list[tuple[list[Attempt], _Request]] = []

    @property
    def exclusions(self) -> list[Exclusion]:
        return list(self._waiting)

    def review(self, unit: Unit) -> None:
        """End the waits of as many as there is room for, the oldest first."""
        if not self._waiting:
            return
        found = unit.accounts.peek(each for request in self._waiting.values() for each in request.accounts)
        for exclusion, (wanted, need, _) in list(self._waiting.items()):
            lack = accounts.shortfall([found[each.key] for each in wanted], need)
            if not (lack and _must_wait(unit, lack, exclusion)):
                del self._waiting[exclusion]
            if lack is None:
                found |= {each.key: accounts.reserve(found[each.key], need.amounts) for each in wanted}

    def admit(self, unit: Unit, attempts: list[Attempt]) -> list[Attempt]:
        """Those that may be claimed. Room is held for them until `confirm`."""
        self._admitted = []
        groups = [(list(alike), terms) for terms, alike in groupby(attempts, _terms)]
        limited = {group[0]: _accounts(group[0]) for group, terms in groups if terms}
        if not limited:
            return attempts
        unit.accounts.lock((each for cost, own in limited.values() for each in (*cost, *own)), may_skip=True)
        # Read under the account's lock, so that a result counts as reserved or as spent, and never as neither.
        locked = unit.accounts.locked
        costs = {each.run_id or 0: each.key for cost, _ in limited.values() for each in cost if each.key in locked}
        for run in unit.runs.peek(costs).values():
            locked[costs[run.id]] = accounts.with_cost(locked[costs[run.id]], run)
        behind: set[Exclusion] = set()
        refused_before = len(unit.accounts.refusals)
        admitted: list[Attempt] = []
        for group, terms in groups:
            admitted += self._admit(unit, group, *limited[group[0]], behind) if terms else group
        # Written at once, so that this claim does not find them again.
        if postponed := [each.id for each in unit.accounts.refusals[refused_before:]]:
            store.jobs.update(unit.tx, postponed, {"available_at": accounts.next_review(unit.now)})
            self.postponed += len(postponed)
        return admitted

    def confirm(self, unit: Unit, claimed: Sequence[Attempt]) -> None:
        """Make reservations for the admitted jobs that were claimed, and free the room of the others."""
        if not self._admitted:
            return
        taken = set(claimed)
        for group, (wanted, need, is_kept) in self._admitted:
            kept = [each for each in group if is_kept and each in taken]
            if spare := len(group) - len(kept):
                unit.accounts.release((each.key for each in wanted), amounts.times(need.amounts, spare))
            for attempt, meter in zip(kept, unit.accounts.add_meters(kept, wanted, need.amounts), strict=True):
                attempt.meters.append(meter)
                if wanted[0].kind is not AccountKind.COST:
                    attempt.meter = meter
        self._admitted = []

    def _admit(
        self, unit: Unit, group: list[Attempt], cost: Sequence[Account], own: Sequence[Account], behind: set[Exclusion]
    ) -> list[Attempt]:
        """Attempts that ask for the same are admitted together if all fit, and otherwise one by one.

        `behind` has the lines of jobs in which one has had to wait, so that those after it do not overtake it.
        """
        attempt, current = group[0], unit.accounts.current
        if not cost and not own:
            return group
        line = _exclusion(attempt)
        if line in behind or any(each.key not in unit.accounts.locked for each in (*cost, *own)):
            self._waiting.setdefault(line, _Request((), Need({})))
            return []
        requests = _requests(attempt, cost, current(own))
        needs = [(each, Need(amounts.times(each.need.amounts, len(group)), each.need.is_free)) for each in requests]
        lacks = [(lack, each) for each, need in needs if (lack := accounts.shortfall(current(each.accounts), need))]
        if not lacks:
            for request, need in needs:
                unit.accounts.hold(request.accounts, need.amounts)
                self._admitted.append((group, request))
            for each in group if attempt.heartbeat.need else ():
                each.heartbeat = each.heartbeat._replace(need=None)
            return group
        if len(group) > 1:
            return [each for each in group if self._admit(unit, [each], cost, own, behind)]
        lack, request = max(lacks, key=lambda pair: pair[0].action)
        if lack.action is OnShortfall.POSTPONE:
            if attempt.job.id > 0:
                unit.on_commit.append(partial(unit.registry.warned.warn, f"Work waits. {accounts.explain(*lack[1:])}"))
                unit.accounts.refusals.append(_refusal(attempt, lack, accounts.next_review(unit.now)))
            return []
        behind.add(line)
        self._waiting[line] = request
        if any(_exclusion(others[0]) == line for others, _ in self._admitted) or _must_wait(unit, lack, line):
            return []
        attempt.shortfall, attempt.refusal = lack, accounts.error(*lack[1:])
        return group


def confirm_failure(unit: Unit, attempt: Attempt, lack: Shortfall) -> bool:
    """In the commit that would fail the run: since the claim, a cheaper call may have started or the cap risen."""
    if store.jobs.lock_open(unit.tx, attempt.job.workflow_id or 0).count("processing") > 1:
        return False
    if lack.account.kind is AccountKind.COST:
        return True
    unit.accounts.lock([lack.account])
    now = accounts.shortfall(unit.accounts.current([lack.account]), lack.need)
    if now is None or now.action is not OnShortfall.FAIL:
        return False
    unit.accounts.refusals.append(_refusal(attempt, now))
    return True


def _must_wait(unit: Unit, lack: Shortfall, line: Exclusion) -> bool:
    """Failing a run discards the results of its running calls, and those may hold no reservation, or none any more."""
    if lack.action is OnShortfall.FAIL:
        return store.jobs.run_is_processing(unit.tx, int(line.name))
    return lack.action is OnShortfall.WAIT


def _terms(attempt: Attempt) -> object:
    """What decides the room that an attempt needs. None if nothing limits it."""
    if not (attempt.payers or attempt.has_cost_limit) or attempt.is_obsolete or attempt.problem or attempt.refusal:
        return None
    job = attempt.job
    return job.workflow_id, job.cost_units, attempt.handler, attempt.payers, attempt.label, attempt.heartbeat.need


def _accounts(attempt: Attempt) -> tuple[Sequence[Account], Sequence[Account]]:
    """That of `max_cost_units`, and the others."""
    cost = [accounts.of_cost(attempt.job.workflow_id or 0)] if attempt.has_cost_limit else []
    return cost, attempt.accounts(attempt.label) if attempt.is_paid or attempt.heartbeat.need else ()


def _requests(attempt: Attempt, cost: Sequence[Account], found: Sequence[Account]) -> list[_Request]:
    handler, units = attempt.handler, attempt.job.cost_units
    requests = [_Request(cost, Need({COST_UNITS: Decimal(units)}))] if cost else []
    if found and handler and attempt.is_paid and not callable(handler.reserve):
        requests.append(_Request(found, accounts.need_of(handler.reserve, units, found)))
    elif found and attempt.heartbeat.need:
        requests.append(_Request(found, attempt.heartbeat.need, is_kept=False))
    return requests


def _refusal(attempt: Attempt, lack: Shortfall, until: datetime | None = None) -> BudgetRefusal:
    return BudgetRefusal(attempt.job.id, attempt.job.workflow_id, lack.account.key, lack.unit, lack.need, until)


def _exclusion(attempt: Attempt) -> Exclusion:
    """The jobs that wait in one line with this one."""
    job = attempt.job
    if job.workflow_id:
        return Exclusion("workflow_id", str(job.workflow_id))
    if attempt.handler and attempt.handler.kind == "action":
        return Exclusion("handler", job.handler, "action", attempt.handler.name)
    if mark := payloads.charge_mark(job.payload):
        return Exclusion("handler", job.handler, "payload", mark)
    return Exclusion("handler", job.handler, "lacks", payloads.CHARGE_KEY)
