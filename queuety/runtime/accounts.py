"""The accounts that a transaction has locked, and the calls that it settles.

Accounts are locked after runs and jobs, in the order of their keys. So a settlement is only listed at first, and is
made once the jobs have been written.
"""

import itertools
import secrets
from collections import defaultdict
from collections.abc import Collection, Iterable, Sequence

from .. import store
from ..engine import accounts
from ..engine.changes import Context
from ..engine.meter import Meter, account_change
from ..jobs.attempt import Attempt
from ..store.tx import Tx
from ..values import amounts
from ..values.amounts import NOTHING, Amounts
from ..values.spending import Account, BudgetRefusal, Reservation

_Report = tuple[Reservation | None, Sequence[Account], Amounts, Amounts, bool]
"""A call's row and accounts, and the rest as for `Accounts.report`."""


class Accounts:
    def __init__(self, tx: Tx, ctx: Context) -> None:
        self.tx = tx
        self.ctx = ctx
        self.locked: dict[str, Account] = {}
        self.refusals: list[BudgetRefusal] = []
        self._new_reservations: list[Reservation] = []
        self._stored: dict[str, Account] = {}
        self._reports: list[_Report] = []

    def report(self, call: Meter, total: Amounts, excess: Amounts, *, is_last: bool) -> None:
        """The call has spent `total`. If it has no reservation, or none any more, `excess` is what to charge."""
        self._reports.append((call.row, call.accounts, total, excess, is_last))

    def forfeit(self, rows: Iterable[Reservation]) -> None:
        """Charge these in full, since nobody is left to say what was spent."""
        self._reports += [(row, (), row.amounts, NOTHING, True) for row in rows]

    def lock(self, wanted: Iterable[Account], *, may_skip: bool = False) -> None:
        """An account that has no row starts as given. With `may_skip`, one that could cause a deadlock is left out."""
        blank = {each.key: each for each in wanted if each.key not in self.locked}
        waits = not (may_skip and blank and self.locked and min(blank) < max(self.locked))
        self._lock(blank, wait=waits)
        missing = blank.keys() - self.locked.keys()
        if missing and not waits and self.tx.dialect.is_server:
            missing -= store.accounts.find(self.tx, missing).keys()
        self.locked |= {key: blank[key]._replace(spent={}, reserved={}) for key in missing}

    def current(self, wanted: Iterable[Account]) -> list[Account]:
        return [self.locked[each.key] for each in wanted]

    def peek(self, wanted: Iterable[Account]) -> dict[str, Account]:
        """Accounts to read but not to change. Takes no lock."""
        blank = {each.key: each for each in wanted}
        rest = blank.keys() - self.locked.keys()
        found = blank | (store.accounts.find(self.tx, rest) if rest else {})
        return {key: self.locked.get(key) or accounts.renewed(each, self.ctx.now) for key, each in found.items()}

    def hold(self, wanted: Iterable[Account], held: Amounts) -> None:
        for each in wanted:
            self.locked[each.key] = accounts.reserve(self.locked[each.key], held)

    def release(self, keys: Iterable[str], released: Amounts, spent: Amounts = NOTHING) -> None:
        for key in keys:
            if account := self.locked.get(key):  # A purge may have taken it.
                self.locked[key] = accounts.settle(account, released, spent)

    def add_meters(self, attempts: Iterable[Attempt], wanted: Sequence[Account], held: Amounts) -> list[Meter]:
        """One for each attempt, on whose behalf this much has been held."""
        if not any(held.values()):
            return [Meter(wanted, held) for _ in attempts]
        keys, ids = tuple(each.key for each in wanted), itertools.count(secrets.randbits(62) + 1)
        rows = [Reservation(next(ids), each.job.id, each.lease.token, keys, held) for each in attempts]
        self._new_reservations += rows
        return [Meter(wanted, held, row) for row in rows]

    def settle(self) -> None:
        """Apply what has been reported and forfeited. Making a report again changes nothing."""
        reports, self._reports = self._reports, []
        if not reports:
            return
        self._lock({key for row, wanted, *_ in reports if row and not wanted for key in row.accounts})
        self.lock(itertools.chain.from_iterable(each[1] for each in reports))
        charges = store.reservations.charges(self.tx, [row.id for row, *_ in reports if row])
        ended = []
        changes: dict[tuple[str, ...], list[tuple[Amounts, Amounts]]] = defaultdict(list)
        for row, wanted, total, excess, is_last in reports:
            if row is None or (charged := charges.pop(row.id, None)) is None:
                changes[tuple(each.key for each in wanted)].append((NOTHING, excess))
                continue
            changes[row.accounts].append(account_change(row.amounts, charged, total, is_last=is_last))
            if is_last:
                ended.append(row.id)
            else:
                charges[row.id] = amounts.larger(charged, total)
                store.reservations.charge(self.tx, row.id, charges[row.id])
        for keys, alike in changes.items():
            self.release(keys, *map(amounts.total, zip(*alike, strict=True)))
        store.reservations.delete(self.tx, ended)

    def save(self) -> None:
        changed = [each for key, each in sorted(self.locked.items()) if each != self._stored.get(key)]
        store.accounts.insert(self.tx, [each for each in changed if each.key not in self._stored])
        store.accounts.update(self.tx, [each for each in changed if each.key in self._stored])
        self._stored = dict(self.locked)
        if self._new_reservations:
            store.reservations.insert(self.tx, self._new_reservations, self.expiry())
        if self.refusals:
            store.refusals.put(self.tx, self.refusals)
        self._new_reservations, self.refusals = [], []

    def renew(self, calls: Sequence[Meter]) -> None:
        if ids := [each.row.id for each in calls if each.row and not each.charge]:
            store.reservations.renew(self.tx, ids, self.expiry())

    def expiry(self) -> float:
        return self.tx.server_time() + self.ctx.settings.lease_seconds

    def _lock(self, keys: Collection[str], *, wait: bool = True) -> None:
        if new := set(keys) - self.locked.keys():
            found = store.accounts.lock(self.tx, new, wait=wait)
            self._stored |= found
            self.locked |= {key: accounts.renewed(each, self.ctx.now) for key, each in found.items()}
