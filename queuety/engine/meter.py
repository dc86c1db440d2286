"""What one call has reserved and reported, and what that comes to."""

import secrets
import threading
from collections.abc import Iterator, Sequence
from typing import NamedTuple

from ..values import amounts
from ..values.amounts import Amounts
from ..values.spending import COST_UNITS, Account, Reservation
from .accounts import Shortfall, explain


class DoesNotFit(BaseException):
    """A call that reserves as it starts has found no room. Its job goes back to the queue, and waits for this need."""

    def __init__(self, shortfall: Shortfall) -> None:
        super().__init__(explain(*shortfall[1:]))
        self.shortfall, self.need = shortfall, shortfall.need


class AccountChange(NamedTuple):
    """What to change in each of a call's accounts."""

    released: Amounts
    spent: Amounts


class Meter:
    has_started = False
    is_closed = False

    def __init__(self, accounts: Sequence[Account], reserved: Amounts) -> None:
        self.accounts = accounts
        self.reserved = reserved
        self.id = secrets.randbits(62) + 1 if any(reserved.values()) else None
        """That of its row. A call that reserves nothing has none."""
        self.reported: Amounts = {}
        self.unclear: set[str] = set()
        """Units in which a report could not be read."""
        self.covered = reserved
        """What has been charged, or will be even if this process dies."""
        self.lock = threading.Lock()

    def add(self, spent: Amounts) -> None:
        with self.lock:
            self.reported = amounts.add(self.reported, spent)

    def take_excess(self, total: Amounts) -> Amounts:
        """The part of `total` that is not covered, which the caller must now store."""
        with self.lock:
            excess, self.covered = amounts.above(total, self.covered), amounts.larger(self.covered, total)
        return excess

    def give_back(self, excess: Amounts) -> None:
        """It could not be stored."""
        with self.lock:
            self.covered = amounts.above(self.covered, excess)

    def close(self, *, is_cut_short: bool) -> Amounts:
        """What the call is charged in all. One that was cut short may be spending still."""
        self.is_closed = True
        if not self.has_started:
            return self.reported
        assumed = {
            unit: amount
            for unit, amount in self.reserved.items()
            if is_cut_short or unit in self.unclear or unit not in self.reported
        }
        return amounts.larger(self.reported, assumed)

    @property
    def limited(self) -> list[str]:
        return list(dict.fromkeys(unit for account in self.accounts for unit in account.limits))

    def overruns(self, handler: str) -> Iterator[str]:
        """A warning for each limited unit in which the call has reported more than it reserved."""
        for unit in amounts.above(self.reported, self.reserved):
            if unit in self.limited:
                most = amounts.text(self.reserved.get(unit, amounts.ZERO))
                yield (
                    f"{handler} has spent more than the {most} {unit} that it reserved. That is charged in full, and "
                    f'can take a budget past its limit. Declare the most it spends: reserve={{"{unit}": ...}}.'
                )

    def misspellings(self, handler: str) -> Iterator[str]:
        """Once the call has returned: a warning if it reported in another unit than the one that is limited."""
        others = [unit for unit in self.reported if unit not in self.limited and unit not in self.reserved]
        for unit in self.limited if others else ():
            if unit not in (*self.reported, *self.unclear, COST_UNITS) and self.reserved.get(unit) != 0:
                yield (
                    f"{handler} has reported {others[0]}, which no budget limits, and no {unit}, which one does. "
                    f"Correct the unit's name, or add spend({unit}=0)."
                )


def entry(row: Reservation, total: Amounts, *, is_last: bool) -> AccountChange:
    """For a call that has spent `total` by now. Making it again changes nothing."""
    held = amounts.above(row.amounts, row.charged)
    spent = amounts.above(total, row.charged)
    return AccountChange(held if is_last else amounts.above(held, amounts.above(row.amounts, total)), spent)


def forfeit(row: Reservation) -> AccountChange:
    """For a call whose worker has died."""
    return entry(row, row.amounts, is_last=True)
