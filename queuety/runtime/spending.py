"""Spending as a call sees it: reserving what the claim could not, reporting, and settling."""

from collections.abc import Callable, Mapping
from contextlib import suppress
from functools import partial
from typing import Any

from ..engine import accounts, caps, mistakes
from ..engine.invoke import Call, Result
from ..engine.meter import DoesNotFit, Meter
from ..engine.offloading import write_off_loop
from ..engine.registry import Handler, on_reserve
from ..engine.timeouts import Interrupted
from ..jobs.attempt import Attempt
from ..values import amounts, clock
from ..values.amounts import Amounts
from ..values.errors import DatabaseUnavailable, DoNotRetry, InvalidArgument, JobTimeout
from ..values.spending import Account, Need
from . import leases, payers
from .core import Runtime, Unit


class Spender:
    """One call's way to its accounts."""

    is_leased = True
    """False for a hook that has no job."""

    def __init__(self, runtime: Runtime, attempt: Attempt, handler: Handler | None, step: str | None) -> None:
        """`step` is what its run's status lists the spending under."""
        self._runtime, self._attempt, self._handler, self._step = runtime, attempt, handler, step
        self._name = handler.name if handler else attempt.job.handler
        self.meter = attempt.meter if handler is attempt.handler else None

    def metered(self, call: Call) -> Call:
        """The call, which now starts only with its reservation. Middleware that never proceeds spends nothing."""
        return Call(call.handler, partial(self._run, call.function), *call[2:]) if call.handler else call

    def spend(self, given: Mapping[str, Any]) -> None:
        spent, problems = _read(given)
        meter = self.meter = self.meter or self._unreserved()
        if problems:
            meter.unclear |= given.keys() - spent.keys()
        meter.add(spent)
        if self._handler and self._handler.reserve is None:
            self._handler.undeclared_units.update(amounts.above(spent, {}))
        is_covered = not meter.charge and not amounts.above(meter.reported, meter.reserved)
        if meter.accounts and spent and not (is_covered and self._attempt.defers_reports):
            write_off_loop(self._store, meter)  # As a whole: a task that is cancelled must not undo what was stored.
        for problem in problems:
            mistakes.report(f"{self._name}: {problem} It is charged what it reserved instead.")
        for overrun in () if is_covered else meter.overruns(self._name):
            mistakes.report(overrun)

    def settle(self, unit: Unit, result: Result) -> None:
        """For a call that ends before its job does."""
        if self.meter:
            _close(unit, self.meter, result)
            unit.on_commit.append(partial(self._forget, self.meter))

    def _run(self, function: Callable[[], Any]) -> Any:
        handler = self._handler
        assert handler is not None
        if not handler.is_paid:
            return function()
        if callable(handler.reserve):
            on_reserve.set(self._reserve_computed)
        else:
            self._start(handler.reserve)
        output = function()
        for warning in self.meter.misspellings(self._name) if self.meter else ():
            mistakes.report(warning)
        return output

    def _reserve_computed(self, returned: Any) -> None:
        on_reserve.set(None)
        try:
            reserve = amounts.checked(returned, f"the reserve= of {self._name}")
        except InvalidArgument as error:
            raise DoNotRetry(str(error)) from None
        self._start(reserve)

    def _start(self, reserve: Amounts | None) -> None:
        # Middleware may have reported already, or may call the handler again. Each call needs its own reservation.
        if self.meter is None or self.meter.has_started:
            write_off_loop(self._add_meter, reserve)
        elif self._runtime.caches.overdrawn:
            self._check_again(self.meter, Need(self.meter.reserved, reserve == {}))
        assert self.meter is not None
        self.meter.has_started = True
        if self.meter.charge:  # The worker has given up on the call just now.
            raise Interrupted

    def _add_meter(self, reserve: Amounts | None) -> None:
        self.meter = self._runtime.transact(partial(self._reserve, reserve))
        self._attempt.meters.append(self.meter)

    def _check_again(self, meter: Meter, need: Need) -> None:
        """The calls before it in its batch may have spent more than they reserved."""
        overdrawn = self._runtime.caches.overdrawn
        if suspects := [each for each in meter.accounts if each.key in overdrawn]:
            found = self._runtime.read(lambda unit: unit.accounts.peek(suspects)).values()
            overdrawn.difference_update([each.key for each in found if not accounts.is_overdrawn(each)])
            if lack := accounts.shortfall([each._replace(reserved={}) for each in found], need):
                raise DoesNotFit(lack)

    def _reserve(self, reserve: Amounts | None, unit: Unit) -> Meter:
        attempt, wanted = self._attempt, self._attempt.accounts(self._step)
        if self.is_leased and not leases.still_held(unit.tx, [attempt]):
            raise leases.LeaseLost
        unit.accounts.lock(wanted)
        found = unit.accounts.current(wanted)
        need = accounts.need_of(reserve, 0 if attempt.continuation else attempt.job.cost_units, found)
        if lack := accounts.shortfall(found, need):
            raise DoesNotFit(lack)
        unit.accounts.hold(found, need.amounts)
        return unit.accounts.add_meters([attempt], found, need.amounts)[0]

    def _unreserved(self) -> Meter:
        """For a hook, for middleware, or in a run without a cap."""

        def read(unit: Unit) -> list[Account]:
            if self._attempt.payers or (run := unit.runs.get(self._attempt.job.workflow_id)) is None:
                return list(self._attempt.accounts(self._step))
            return [accounts.of_step(run.id, self._step or self._name), *caps.payers(payers.lineage(unit, run))]

        meter = Meter(self._runtime.read(read), {})
        meter.has_started = True
        self._attempt.meters.append(meter)
        return meter

    def _store(self, meter: Meter) -> None:
        total, began = meter.reported, clock.monotonic()
        excess = meter.take_excess(total)

        def store(unit: Unit) -> None:
            unit.accounts.report(meter, total, excess, is_last=False)
            unit.accounts.settle()
            found = unit.accounts.current(meter.accounts) if excess else ()
            unit.caches.overdrawn.update(each.key for each in found if accounts.is_overdrawn(each))

        try:
            self._runtime.transact(store)
        except BaseException as error:
            meter.give_back(excess)
            if isinstance(error, Interrupted) and meter.charge:  # Its result has been recorded without this.
                self._store(meter)
            if not isinstance(error, DatabaseUnavailable):  # After an outage it is stored with the result.
                raise
        self._attempt.reporting_seconds += clock.monotonic() - began

    def _forget(self, meter: Meter) -> None:
        with suppress(ValueError):
            self._attempt.meters.remove(meter)


def settle(unit: Unit, attempt: Attempt, result: Result | None) -> None:
    """Close all that an attempt has reserved. There is no `result` if it was taken back."""
    for meter in list(attempt.meters):
        _close(unit, meter, result)


def watch(unit: Unit, attempt: Attempt) -> None:
    """A call has turned out slow, so store what it has reported, and from now on each report at once."""
    attempt.defers_reports = False
    for meter in attempt.meters:
        if meter.row and meter.reported:
            unit.accounts.report(meter, meter.reported, {}, is_last=False)


def _close(unit: Unit, meter: Meter, result: Result | None) -> None:
    error = result and result.failure and result.failure.error
    total, excess = meter.close(is_cut_short=result is None or isinstance(error, (JobTimeout, Interrupted)))
    if excess or meter.row:
        unit.accounts.report(meter, total, excess, is_last=True)


def _read(given: Mapping[str, Any]) -> tuple[Amounts, list[str]]:
    """The amounts that can be read, and what is wrong with the others. Raising would lose the work just paid for."""
    spent: dict[str, Any] = {}
    problems = [] if given else ['spend() needs an amount, as in spend(usd="0.05").']
    for unit, value in given.items():
        try:
            spent[unit] = amounts.amount(value, f"{amounts.unit(unit, 'spend()')} in spend()")
        except InvalidArgument as error:
            problems.append(str(error))
    return spent, problems
