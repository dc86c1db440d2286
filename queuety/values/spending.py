"""Caps on spending, and the rows that count it."""

from collections.abc import Mapping
from datetime import datetime
from decimal import Decimal
from enum import StrEnum
from typing import Any, Literal, NamedTuple

from . import amounts, limits
from .amounts import NOTHING, Amounts
from .errors import InvalidArgument

OnExhausted = Literal["fail", "ask"]
Period = Literal["day", "month"]

COST_UNITS = "cost_units"
"""The one unit that needs no `reserve`, since every job declares it."""
CAP_KEYS = ("max_spend", "on_exhausted", "charge_to")
TASK_IDS = 2**62
"""Added to a task's id in a refusal, so that it is no job's."""


class Caps(NamedTuple):
    """What limits the spending of a run and of all the runs below it."""

    max_spend: Amounts = NOTHING
    asks: bool = False
    charge_to: tuple[str, ...] = ()
    problem: str | None = None
    """Why stored caps cannot be read. Nothing starts under those."""

    def __bool__(self) -> bool:
        return bool(self.max_spend or self.charge_to or self.problem)

    @classmethod
    def checked(cls, max_spend: Any = None, on_exhausted: Any = None, charge_to: Any = None) -> "Caps":
        """Caps from what a user passed. `charge_to` is one name or several."""
        if on_exhausted not in (None, "fail", "ask"):
            raise InvalidArgument(f'on_exhausted must be "fail" or "ask", not {on_exhausted!r:.40}.')
        most = {} if max_spend is None else amounts.checked(max_spend, "max_spend")
        if not most and (max_spend is not None or on_exhausted):
            raise InvalidArgument('max_spend needs at least one amount, as in usd="2.50".')
        names = [] if charge_to is None else charge_to if isinstance(charge_to, (list, tuple)) else [charge_to]
        return cls(most, on_exhausted == "ask", tuple(dict.fromkeys(map(budget_name, names))))

    @classmethod
    def read(cls, stored: Mapping[str, Any]) -> "Caps":
        """From the `CAP_KEYS` of a definition."""
        given = [stored.get(key) for key in CAP_KEYS]
        try:
            return NO_CAPS if given == [None] * len(given) else cls.checked(*given)
        except InvalidArgument as error:
            return cls(problem=str(error))

    def written(self) -> dict[str, Any]:
        values = amounts.to_json(self.max_spend), self.asks and "ask", list(self.charge_to)
        return {key: value for key, value in zip(CAP_KEYS, values, strict=True) if value}


NO_CAPS = Caps()


def budget_name(name: object) -> str:
    return limits.text(name, "budget's name", limits.KEY)


class AccountKind(StrEnum):
    BUDGET = "budget"
    RUN = "run"
    """Counts a run and all the runs below it."""
    STEP = "step"
    COST = "cost"
    """For `max_cost_units`. What is spent is the plugin's counter, which only accepted work adds to."""


class Account(NamedTuple):
    """What has been spent and reserved against some limits."""

    key: str
    kind: AccountKind
    name: str = ""
    run_id: int | None = None
    parent_id: int | None = None
    is_kept: bool = False
    """Runs that it pays for may outlive its own, so a purge leaves it."""
    limits: Amounts = NOTHING
    spent: Amounts = NOTHING
    reserved: Amounts = NOTHING
    asks: bool = False
    per: Period | None = None
    period: str = ""
    """The day or month that `spent` is of."""
    is_set: bool = True
    """False for a named budget that work is charged to, and that nobody has set yet."""


class Need(NamedTuple):
    """What a call asks to reserve."""

    amounts: Amounts
    is_free: bool = False
    """It has declared that it spends in no other unit."""

    def to_json(self) -> dict[str, Any]:
        return {"amounts": amounts.to_json(self.amounts), "is_free": self.is_free}

    @classmethod
    def from_json(cls, stored: Any) -> "Need | None":
        """None if it is not one."""
        try:
            return cls(amounts.checked(stored["amounts"], "need"), stored["is_free"])
        except (TypeError, KeyError, InvalidArgument):
            return None


class Reservation(NamedTuple):
    """What one call holds of its accounts until it ends."""

    id: int
    job_id: int
    token: str
    """That of the job's lease."""
    accounts: tuple[str, ...]
    amounts: Amounts


class BudgetRefusal(NamedTuple):
    """A job, or the hook of a task, that an account had no room for."""

    id: int
    workflow_id: int | None
    account: str
    unit: str
    need: Need
    until: datetime | None
    """When it is due again. None if it has failed its run instead."""

    @property
    def is_hook(self) -> bool:
        return self.id > TASK_IDS


class Spend(NamedTuple):
    """One unit of a run or of a named budget."""

    limit: Decimal | None
    spent: Decimal
    reserved: Decimal
    """Held by calls that are running, beyond what those have reported."""
    is_exhausted: bool = False
    """The limit has stopped work, or has been passed."""
