"""Whether a call fits its accounts, and what it is charged."""

import decimal
from datetime import datetime
from decimal import Decimal

import pytest

from queuety.engine import accounts, meter
from queuety.engine.accounts import OnShortfall
from queuety.values import amounts
from queuety.values.spending import Account, AccountKind, Need


def usd(amount):
    return {} if amount is None else {"usd": Decimal(amount)}


def account(spent=None, reserved=None, kind=AccountKind.RUN, **fields):
    return Account("key", kind, limits=usd(10), spent=usd(spent), reserved=usd(reserved), **fields)


@pytest.mark.parametrize(
    ("given", "need", "action"),
    [
        (account(4, 3), Need(usd(3)), None),
        (account(4, 3), Need(usd(4)), OnShortfall.WAIT),
        (account(4), Need(usd(7)), OnShortfall.FAIL),
        (account(4, 3), Need(usd(7)), OnShortfall.WAIT),
        (account(4, 3, asks=True), Need(usd(7)), OnShortfall.POSTPONE),
        (account(4, 3, AccountKind.BUDGET), Need(usd(7)), OnShortfall.POSTPONE),
        (account(9), Need({}), None),
        (account(9, 1), Need({}), OnShortfall.WAIT),
        (account(10), Need({"tokens": Decimal(1)}), OnShortfall.FAIL),
        (account(11), Need({}, is_free=True), None),
        (account(11), Need(usd(0)), None),
    ],
)
def test_what_becomes_of_a_call(given, need, action):
    lack = accounts.shortfall([given], need)
    assert (lack and lack.action) == action


def test_a_cap_that_fails_outranks_a_budget_to_wait_for():
    lack = accounts.shortfall([account(10, kind=AccountKind.BUDGET), account(10)], Need(usd(1)))
    assert lack.action is OnShortfall.FAIL


def test_a_new_period_keeps_reservations_and_a_slow_clock_renews_nothing():
    budget = account(7, 2, per="month", period="2030-12")
    assert accounts.renewal(budget, datetime(2030, 12, 31, 23)) == datetime(2031, 1, 1)
    assert accounts.renewed(budget, datetime(2031, 1, 1)) == account(None, 2, per="month", period="2031-01")
    assert accounts.renewed(budget, datetime(2030, 11, 30)) == budget


@pytest.mark.parametrize(
    ("charged", "total", "is_last", "released", "spent"),
    [
        (None, 2, False, 2, 2),
        (2, 2, False, None, None),
        (2, 9, False, 3, 7),
        (2, 3, True, 3, 1),
        (9, 9, True, None, None),
    ],
)
def test_reports_against_a_reservation_of_five(charged, total, is_last, released, spent):
    assert meter.account_change(usd(5), usd(charged), usd(total), is_last=is_last) == (usd(released), usd(spent))


def test_amounts_are_exact_whatever_the_programs_own_context():
    with decimal.localcontext(prec=2):
        parts = [amounts.checked({"usd": each}, "it") for each in (0.1, "1e17", 1e-30, -0.0, 0.2)]
        assert amounts.to_json(amounts.total(parts)) == {"usd": "100000000000000000.300000000000000001"}
