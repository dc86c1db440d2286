"""What one call has reserved and reported, and what that comes to."""

import threading
from collections.abc import Iterator, Sequence

from ..values import amounts
from ..values.amounts import Amounts
from ..values.spending import COST_UNITS, Account, Reservation
from .accounts import Shortfall, explain


class DoesNotFit(BaseException):
    """A call that reserves as it starts has found no room. Its job goes back to the queue, and waits for this need."""

    def __init__(self, shortfall: Shortfall) -> None:
        super().__init__(explain(*shortfall[1:]))
        self.shortfall, self.need = shortfall, shortfall.need


class Meter:
    has_started = False
    charge: tuple[Amounts, Amounts] | None = None
    """Once it is closed: what the call is charged in all, and the part of that which was not covered."""

    def __init__(self, accounts: Sequence[Account], reserved: Amounts, row: Reservation | None = None) -> None:
        """A call that reserves nothing has no `row`."""
        self.accounts, self.reserved, self.row = accounts, reserved, row
        self.reported = amounts.NOTHING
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

    def close(self, *, is_cut_short: bool) -> tuple[Amounts, Amounts]:
        """The call's `charge`. One that was cut short may be spending still. A later report stores itself."""
        with self.lock:
            if self.charge is None:
                total = self.reported
                for unit, amount in self.reserved.items() if self.has_started else ():
                    if is_cut_short or unit in self.unclear or unit not in total:
                        total = amounts.larger(total, {unit: amount})
                self.charge, self.covered = (total, amounts.above(total, self.covered)), total
            return self.charge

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
        others = [unit for unit in self.reported if unit not in self.reserved and unit not in self.limited]
        for unit in self.limited if others else ():
            if unit not in (*self.reported, *self.unclear, COST_UNITS) and self.reserved.get(unit) != 0:
                yield (
                    f"{handler} has reported {others[0]}, which no budget limits, and no {unit}, which one does. "
                    f"Correct the unit's name, or add spend({unit}=0)."
                )


def account_change(reserved: Amounts, charged: Amounts, total: Amounts, *, is_last: bool) -> tuple[Amounts, Amounts]:
    """What is released and what is spent, once a call that has been `charged` this much has spent `total`."""
    held = amounts.above(reserved, charged) if charged else reserved
    return held if is_last else amounts.above(held, amounts.above(reserved, total)), amounts.above(total, charged)
