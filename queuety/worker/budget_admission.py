"""Reserves, inside the claim, what each call may spend.

A job that waits for calls in flight is not written to, and is excluded from the search until it fits. One that needs
a higher limit is postponed, so that no worker has to read past it. One that fails its run is claimed, and fails
without its handler being called.
"""

import logging
from collections.abc import Sequence
from decimal import Decimal
from functools import partial
from typing import NamedTuple

from .. import store
from ..compat import payloads
from ..engine import accounts
from ..engine.accounts import OnShortfall, Shortfall
from ..engine.meter import AccountChange, Meter
from ..jobs.attempt import Attempt
from ..runtime.core import Unit
from ..store.claims import Exclusion
from ..values.spending import COST_UNITS, Account, AccountKind, Need, BudgetRefusal

log = logging.getLogger("queuety")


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
        self._admitted: dict[Attempt, list[_Request]] = {}
        self._failing: dict[Attempt, Shortfall] = {}
        self._logged: set[str] = set()
        """The accounts that this transaction has warned of."""

    @property
    def exclusions(self) -> list[Exclusion]:
        return list(self._waiting)

    def review(self, unit: Unit) -> None:
        """End the waits of as many as there is room for, the oldest first."""
        self._logged.clear()
        if not self._waiting:
            return
        found = unit.accounts.peek(each for request in self._waiting.values() for each in request.accounts)
        for exclusion, (wanted, need, _) in list(self._waiting.items()):
            lack = accounts.shortfall([found[each.key] for each in wanted], need)
            if lack is None or lack.action is not OnShortfall.WAIT:
                del self._waiting[exclusion]
            if lack is None:
                found |= {each.key: accounts.reserve(found[each.key], need.amounts) for each in wanted}

    def admit(self, unit: Unit, attempts: list[Attempt]) -> list[Attempt]:
        """Those that may be claimed. Room is held for them until `confirm`."""
        self._admitted, self._failing = {}, {}
        limited = {
            each: each.accounts(each.label) if each.is_paid or each.heartbeat.need else ()
            for each in attempts
            if (each.payers or each.has_cost_limit) and not (each.is_obsolete or each.problem or each.refusal)
        }
        if not limited:
            return attempts
        costs = {each.job.workflow_id or 0: cost for each in limited for cost in _cost_account(each)}
        unit.accounts.lock([*costs.values(), *(each for own in limited.values() for each in own)], may_skip=True)
        # Read under the account's lock, so that a result counts as reserved or as spent, and never as neither.
        locked = unit.accounts.locked
        for run in unit.runs.peek(run_id for run_id, each in costs.items() if each.key in locked).values():
            locked[costs[run.id].key] = accounts.with_cost(locked[costs[run.id].key], run)
        behind: set[Exclusion] = set()
        refused_before = len(unit.accounts.refusals)
        admitted = [each for each in attempts if each not in limited or self._admit(unit, each, limited[each], behind)]
        # Written at once, so that this claim does not find them again.
        if postponed := [each.id for each in unit.accounts.refusals[refused_before:]]:
            store.jobs.update(unit.tx, postponed, {"available_at": accounts.next_review(unit.now)})
            self.postponed += len(postponed)
        return admitted

    def confirm(self, unit: Unit, claimed: Sequence[Attempt]) -> None:
        """Make reservations for the admitted jobs that were claimed, and free the room of the others."""
        if not self._admitted and not self._failing:
            return
        taken = set(claimed)
        for attempt, requests in self._admitted.items():
            for wanted, need, is_kept in requests:
                if not (is_kept and attempt in taken):
                    unit.accounts.enter((each.key for each in wanted), AccountChange(need.amounts, {}))
                    continue
                attempt.meters.append(meter := Meter(wanted, need.amounts))
                unit.accounts.add_reservation(meter, attempt.job.id, attempt.lease.token)
                if wanted[0].kind is not AccountKind.COST:
                    attempt.meter = meter
        failing = [(each, lack) for each, lack in self._failing.items() if lack.account.kind is not AccountKind.COST]
        unit.accounts.refusals += [_refusal(each, lack) for each, lack in failing if each in taken]
        self._admitted, self._failing = {}, {}

    def _admit(self, unit: Unit, attempt: Attempt, wanted: Sequence[Account], behind: set[Exclusion]) -> bool:
        """`behind` has the lines of jobs in which one has had to wait, so that those after it do not overtake it."""
        cost, locked = _cost_account(attempt), unit.accounts.locked
        if not cost and not wanted:
            return True
        line = _exclusion(attempt)
        if line in behind or any(each.key not in locked for each in (*cost, *wanted)):
            self._waiting.setdefault(line, _Request((), Need({})))
            return False
        requests = _requests(attempt, cost, unit.accounts.current(wanted))
        lacks = [
            (lack, each) for each in requests if (lack := accounts.shortfall(unit.accounts.current(each[0]), each.need))
        ]
        if not lacks:
            for each in requests:
                unit.accounts.hold(each.accounts, each.need.amounts)
            self._admitted[attempt], attempt.heartbeat = requests, attempt.heartbeat._replace(need=None)
            return True
        lack, request = max(lacks, key=lambda pair: pair[0].action)
        if lack.action is OnShortfall.POSTPONE and attempt.job.id > 0:
            self._say_why(unit, lack)
            unit.accounts.refusals.append(_refusal(attempt, lack)._replace(until=accounts.next_review(unit.now)))
        elif lack.action is OnShortfall.FAIL:
            behind.add(line)
            self._failing[attempt], attempt.refusal = lack, accounts.error(*lack[1:])
            return True
        elif lack.action is OnShortfall.WAIT:
            behind.add(line)
            self._waiting[line] = request
        return False

    def _say_why(self, unit: Unit, lack: Shortfall) -> None:
        if lack.account.key not in self._logged:
            self._logged.add(lack.account.key)
            unit.on_commit.append(partial(log.warning, "Work waits. %s", accounts.explain(*lack[1:])))


def _cost_account(attempt: Attempt) -> list[Account]:
    return [accounts.of_cost(attempt.job.workflow_id or 0)] if attempt.has_cost_limit else []


def _requests(attempt: Attempt, cost: Sequence[Account], found: Sequence[Account]) -> list[_Request]:
    handler, units = attempt.handler, attempt.job.cost_units
    requests = [_Request(cost, Need({COST_UNITS: Decimal(units)}))] if cost else []
    if found and handler and attempt.is_paid and not callable(handler.reserve):
        requests.append(_Request(found, accounts.need_of(handler.reserve, units, found)))
    elif found and attempt.heartbeat.need:
        requests.append(_Request(found, attempt.heartbeat.need, is_kept=False))
    return requests


def _refusal(attempt: Attempt, lack: Shortfall) -> BudgetRefusal:
    return BudgetRefusal(attempt.job.id, attempt.job.workflow_id, lack.account.key, lack.unit, lack.need, None)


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
