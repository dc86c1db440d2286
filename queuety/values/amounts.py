"""Amounts of money, tokens or any other unit, as exact decimals."""

import json
import re
from collections.abc import Iterable, Mapping
from decimal import ROUND_CEILING, Context, Decimal, InvalidOperation
from numbers import Integral

from .errors import InvalidArgument

Amounts = Mapping[str, Decimal]
"""By unit. Never changed in place."""

NOTHING: Amounts = {}
ZERO = Decimal(0)
MOST_UNITS = 32

_LARGEST = Decimal(10**18)
_PLACES = 18
_UNIT = re.compile(r"[^\W\d][\w.-]{0,63}")
# Our own, since a program may have given the thread's context fewer digits.
_EXACT = Context(prec=60, rounding=ROUND_CEILING)
plus, minus = _EXACT.add, _EXACT.subtract


def amount(value: object, what: str) -> Decimal:
    """A number or its text. A float counts as it prints, and places past the 18th round up."""
    try:
        is_text = isinstance(value, (str, float, Decimal))
        number = Decimal(str(value)) if is_text else Decimal(int(value)) if isinstance(value, Integral) else None
    except InvalidOperation:
        number = None
    if number is None or isinstance(value, bool) or not number.is_finite() or not ZERO <= number <= _LARGEST:
        shown = repr(value)[:40] if number is None or number.adjusted() < 40 else "a larger one"
        raise InvalidArgument(f'{what} must be a number from 0 to 1e18, such as 3 or "0.05", not {shown}.')
    if not -_PLACES <= (exponent := int(number.as_tuple().exponent)) <= 0:
        number = _EXACT.quantize(number, Decimal(1 if exponent > 0 else f"1e-{_PLACES}"))
    return number.copy_abs()


def unit(name: object, what: str) -> str:
    if not isinstance(name, str) or not _UNIT.fullmatch(name):
        raise InvalidArgument(f"A unit in {what} must be one word of up to 64 characters, as usd, not {name!r:.40}.")
    return name


def checked(given: object, what: str) -> dict[str, Decimal]:
    """Amounts from what a user passed."""
    if not isinstance(given, Mapping):
        raise InvalidArgument(f'{what} takes amounts by unit, as {{"usd": "0.05"}}, not {type(given).__name__}.')
    if len(given) > MOST_UNITS:
        raise InvalidArgument(f"{what} takes at most {MOST_UNITS} units.")
    return {unit(name, what): amount(value, f"{name} in {what}") for name, value in given.items()}


def add(first: Amounts, second: Amounts) -> Amounts:
    return total((first, second)) if first and second else first or second


def times(each: Amounts, count: int) -> Amounts:
    return {name: _EXACT.multiply(number, count) for name, number in each.items()}


def total(many: Iterable[Amounts]) -> Amounts:
    sums: dict[str, Decimal] = {}
    for each in many:
        for name, number in each.items():
            sums[name] = plus(sums.get(name, ZERO), number)
    return sums


def above(first: Amounts, second: Amounts) -> Amounts:
    """By how much `first` is larger, for the units in which it is."""
    return {name: minus(each, other) for name, each in first.items() if each > (other := second.get(name, ZERO))}


def larger(first: Amounts, second: Amounts) -> Amounts:
    return {name: max(first.get(name, ZERO), second.get(name, ZERO)) for name in {**first, **second}}


def text(number: Decimal) -> str:
    return format(number, "f")


def to_json(amounts: Amounts) -> dict[str, str]:
    return {name: text(each) for name, each in amounts.items()}


def from_json(stored: Mapping[str, str]) -> Amounts:
    return {name: Decimal(each) for name, each in stored.items()}


def encode(amounts: Amounts) -> str:
    return json.dumps(to_json(amounts))


def decode(stored: str) -> Amounts:
    return from_json(json.loads(stored))
