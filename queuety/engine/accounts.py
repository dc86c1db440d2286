"""Whether a call fits its accounts, and what it adds to them: for `max_cost_units`, `max_spend` and named budgets."""

import hashlib
import shlex
from collections.abc import Container, Iterable
from datetime import datetime, time, timedelta
from decimal import Decimal
from enum import IntEnum
from functools import lru_cache
from typing import NamedTuple

from ..values import amounts
from ..values.amounts import ZERO, Amounts, plus
from ..values.errors import BudgetExceeded
from ..values.spending import COST_UNITS, Account, AccountKind, Need, Period, Spend
from .run import Run

_PERIODS = {"day": "%Y-%m-%d", "month": "%Y-%m"}


class OnShortfall(IntEnum):
    """For a call that does not fit. If its accounts differ, the highest counts."""

    WAIT = 1
    """Calls in flight hold the room, or are to finish before the run fails."""
    POSTPONE = 2
    """Only a higher limit or a new period makes room."""
    FAIL = 3


class Shortfall(NamedTuple):
    action: OnShortfall
    account: Account
    unit: str
    need: Need


# Keys sort in the order in which accounts are locked: named budgets, then runs from the oldest.


def of_budget(name: str) -> Account:
    return Account(f"budget {_digest(name)}", AccountKind.BUDGET, name, is_set=False)


def run_key(run_id: int) -> str:
    return f"run {run_id:019}"


def of_step(run_id: int, label: str) -> Account:
    return Account(f"{run_key(run_id)} {_digest(label)}", AccountKind.STEP, label, run_id)


def of_cost(run_id: int) -> Account:
    return Account(f"{run_key(run_id)} cost", AccountKind.COST, "", run_id)


def with_cost(account: Account, run: Run) -> Account:
    """An account for `max_cost_units`, with the figures that the run's state has."""
    limit = run.workflow.limits.get("max_cost_units")
    limits = {} if limit is None else {COST_UNITS: Decimal(limit)}
    return account._replace(limits=limits, spent={COST_UNITS: Decimal(run.state.counters.cost_units)})


def need_of(reserve: Amounts | None, cost: int, accounts: Iterable[Account]) -> Need:
    """From what a handler and its job declare."""
    is_costed = any(COST_UNITS in account.limits for account in accounts)
    return Need({COST_UNITS: Decimal(cost), **(reserve or {})} if is_costed else reserve or {}, reserve == {})


def shortfall(accounts: Iterable[Account], need: Need) -> Shortfall | None:
    """None if the call may start."""
    found = [each for account in accounts if (each := _shortfall(account, need))]
    return max(found, key=lambda each: each.action, default=None)


def lacking(account: Account, need: Need, used: Amounts) -> str | None:
    """The first unit in which the need does not fit beside what is `used`."""
    for unit, limit in account.limits.items():
        wanted, taken = need.amounts.get(unit), used.get(unit, ZERO)
        # A call that has not said what it spends may start while anything is left.
        if (not need.is_free and taken >= limit) if wanted is None else (wanted and plus(taken, wanted) > limit):
            return unit
    return None


def is_overdrawn(account: Account) -> bool:
    return lacking(account, Need({}), amounts.add(account.spent, account.reserved)) is not None


def _shortfall(account: Account, need: Need) -> Shortfall | None:
    if not account.is_set:
        return None if need.is_free and not need.amounts else Shortfall(OnShortfall.POSTPONE, account, "", need)
    if not account.limits or not (unit := lacking(account, need, amounts.add(account.spent, account.reserved))):
        return None
    if not (spent_unit := lacking(account, need, account.spent)):
        return Shortfall(OnShortfall.WAIT, account, unit, need)
    if account.asks or account.kind is AccountKind.BUDGET:
        return Shortfall(OnShortfall.POSTPONE, account, spent_unit, need)
    # Failing the run now would discard results that are being paid for.
    return Shortfall(OnShortfall.WAIT if account.reserved else OnShortfall.FAIL, account, spent_unit, need)


def reserve(account: Account, held: Amounts) -> Account:
    return account._replace(reserved=amounts.add(account.reserved, amounts.above(held, {})))


def settle(account: Account, released: Amounts, spent: Amounts) -> Account:
    total = account.spent if account.kind is AccountKind.COST else amounts.add(account.spent, spent)
    return account._replace(spent=total, reserved=amounts.above(account.reserved, released))


def renewed(account: Account, now: datetime) -> Account:
    """A new period starts with nothing spent. Calls in flight keep their reservations, and are charged to it."""
    period = _period(account.per, now)
    return account._replace(spent={}, period=period) if period > account.period else account


def with_limits(budget: Account, limits: Amounts, per: Period | None, now: datetime) -> Account:
    """A named budget as someone sets it. One that has or had no limits starts with nothing spent."""
    changed = budget._replace(limits=limits, spent=budget.spent if limits and budget.limits else {}, is_set=True)
    return changed if per == budget.per else changed._replace(per=per, period=_period(per, now))


def _period(per: Period | None, now: datetime) -> str:
    return now.strftime(_PERIODS[per]) if per else ""


def renewal(account: Account, now: datetime) -> datetime | None:
    """When the next period starts."""
    if account.per == "month":
        return datetime.combine((now.replace(day=1) + timedelta(days=31)).replace(day=1), time())
    return next_review(now) if account.per else None


def next_review(now: datetime) -> datetime:
    """When a postponed job is looked at again, unless a limit is raised first. Every period starts at such a time."""
    return datetime.combine(now + timedelta(days=1), time())


def error(account: Account, unit: str, need: Need) -> BudgetExceeded:
    limit, value = account.limits.get(unit, ZERO), plus(account.spent.get(unit, ZERO), need.amounts.get(unit, ZERO))
    if account.kind is AccountKind.COST:
        return BudgetExceeded("max_cost_units", int(limit), int(value))
    return BudgetExceeded("max_spend", limit, value, explain(account, unit, need))


def explain(account: Account, unit: str, need: Need, renews_at: datetime | None = None) -> str:
    """Why the need does not fit, and what to do about it."""
    command = f"queuety budget set {shlex.quote(account.name)}"
    if not account.is_set:
        return f"The budget {account.name!r} has not been set. Set it with `{command} UNIT=AMOUNT`."
    command = f"queuety workflow retry {account.run_id} --max-spend" if account.run_id else command
    whose = f"Budget max_spend of workflow #{account.run_id}" if account.run_id else f"The budget {account.name!r}"
    spent, limit = amounts.text(account.spent.get(unit, ZERO)), amounts.text(account.limits[unit])
    wanted = need.amounts.get(unit)
    call = "does not say what it spends (reserve={} if nothing)" if wanted is None else f"needs {amounts.text(wanted)}"
    held = f", {amounts.text(account.reserved[unit])} is reserved" if unit in account.reserved else ""
    later = f" It renews at {renews_at} UTC." if renews_at else ""
    return (
        f"{whose} is exhausted: {spent} of {limit} {unit} is spent{held}, and the next call {call}.{later} "
        f"Raise it with `{command} {unit}=AMOUNT`."
    )


def report(account: Account, refused: Container[str] = ()) -> dict[str, Spend]:
    """By unit. `refused` are the units in which it has stopped work."""
    found = {}
    for unit in {**account.limits, **account.spent, **account.reserved}:
        limit, spent = account.limits.get(unit), account.spent.get(unit, ZERO)
        is_exhausted = limit is not None and (unit in refused or spent > limit)
        found[unit] = Spend(limit, spent, account.reserved.get(unit, ZERO), is_exhausted)
    return found


@lru_cache(maxsize=1024)
def _digest(name: str) -> str:
    """Names are exact, and a key's collation is not."""
    return hashlib.sha256(name.encode(errors="backslashreplace")).hexdigest()[:32]
