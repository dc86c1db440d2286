"""The accounts that a transaction has locked, and the calls that it settles.

Accounts are locked after runs and jobs, in the order of their keys. So a settlement is only listed at first, and is
made once the jobs have been written.
"""

from collections import defaultdict
from collections.abc import Collection, Iterable, Sequence
from functools import partial
from typing import NamedTuple

from .. import store
from ..engine import accounts, meter
from ..engine.changes import Context
from ..engine.meter import AccountChange, Meter
from ..store.tx import Tx
from ..values import amounts
from ..values.amounts import Amounts
from ..values.spending import Account, BudgetRefusal, Reservation


class _Report(NamedTuple):
    meter: Meter
    total: Amounts
    is_last: bool
    excess: Amounts


class Accounts:
    def __init__(self, tx: Tx, ctx: Context) -> None:
        self.tx = tx
        self.ctx = ctx
        self.locked: dict[str, Account] = {}
        self.new_reservations: list[Reservation] = []
        self.refusals: list[BudgetRefusal] = []
        self._stored: dict[str, Account] = {}
        self._reports: list[_Report] = []
        self._forfeits: list[Reservation] = []

    def report(self, call: Meter, total: Amounts, *, is_last: bool, excess: Amounts) -> None:
        """The call has spent `total`. If it has no reservation, or none any more, `excess` is what to charge."""
        self._reports.append(_Report(call, total, is_last, excess))

    def forfeit(self, rows: Iterable[Reservation]) -> None:
        """Charge these in full, since nobody is left to say what was spent."""
        self._forfeits += rows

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

    def enter(self, keys: Iterable[str], entry: AccountChange) -> None:
        for key in keys:
            if account := self.locked.get(key):  # A purge may have taken it.
                self.locked[key] = accounts.settle(account, *entry)

    def add_reservation(self, call: Meter, job_id: int, token: str) -> None:
        """For what has been held on its behalf."""
        if call.id:
            keys = tuple(each.key for each in call.accounts)
            self.new_reservations.append(Reservation(call.id, job_id, token, keys, call.reserved, {}))

    def settle(self) -> None:
        """Apply what has been reported and forfeited."""
        reports, forfeits, self._reports, self._forfeits = self._reports, self._forfeits, [], []
        if not reports and not forfeits:
            return
        self._lock({key for row in forfeits for key in row.accounts})
        self.lock(account for each in reports for account in each.meter.accounts)
        ids = [each.meter.id for each in reports if each.meter.id] + [row.id for row in forfeits]
        rows = store.reservations.find(self.tx, ids)
        ended = set(rows)
        entries: dict[tuple[str, ...], list[AccountChange]] = defaultdict(list)
        for call, total, is_last, excess in reports:
            if (row := rows.pop(call.id or 0, None)) is None:
                entries[tuple(each.key for each in call.accounts)].append(AccountChange({}, excess))
                continue
            entries[row.accounts].append(meter.entry(row, total, is_last=is_last))
            if is_last:
                self.ctx.on_commit.append(partial(setattr, call, "covered", total))
            else:
                rows[row.id] = row._replace(charged=amounts.larger(row.charged, total))
                store.reservations.charge(self.tx, row.id, rows[row.id].charged)
        for row in forfeits:
            if latest := rows.pop(row.id, None):
                entries[latest.accounts].append(meter.forfeit(latest))
        for keys, alike in entries.items():
            self.enter(keys, AccountChange(*map(amounts.total, zip(*alike, strict=True))))
        store.reservations.delete(self.tx, ended - rows.keys())

    def save(self) -> None:
        changed = [each for key, each in sorted(self.locked.items()) if each != self._stored.get(key)]
        store.accounts.insert(self.tx, [each for each in changed if each.key not in self._stored])
        store.accounts.update(self.tx, [each for each in changed if each.key in self._stored])
        self._stored = dict(self.locked)
        if self.new_reservations:
            store.reservations.insert(self.tx, self.new_reservations, self.expiry())
        if self.refusals:
            store.refusals.put(self.tx, self.refusals)
        self.new_reservations, self.refusals = [], []

    def renew(self, calls: Sequence[Meter]) -> None:
        if ids := [each.id for each in calls if each.id and not each.is_closed]:
            store.reservations.renew(self.tx, ids, self.expiry())

    def expiry(self) -> float:
        return self.tx.server_time() + self.ctx.settings.lease_seconds

    def _lock(self, keys: Collection[str], *, wait: bool = True) -> None:
        if new := set(keys) - self.locked.keys():
            found = store.accounts.lock(self.tx, new, wait=wait)
            self._stored |= found
            self.locked |= {key: accounts.renewed(each, self.ctx.now) for key, each in found.items()}
