"""Intervals such as `1 hour 30 minutes`: the part of PHP's relative dates that means what it says."""

import re
from datetime import datetime, timedelta

from ..values import limits
from ..values.errors import InvalidArgument

_DAY = 86400
_SECONDS = {"second": 1, "sec": 1, "minute": 60, "min": 60, "hour": 3600, "day": _DAY, "week": 7 * _DAY}
_SECONDS["fortnight"] = 14 * _DAY
_MONTHS = {"month": 1, "year": 12}
_MEAN_MONTH = 365 * _DAY // 12
_TERM = re.compile(rf"([0-9]{{1,10}}) *({'|'.join([*_SECONDS, *_MONTHS])})s? *", re.ASCII | re.IGNORECASE)


def text_of(every: object) -> str:
    """An interval as it is stored, given its text, a timedelta or a number of seconds."""
    if isinstance(every, str):
        text = limits.text(every, "interval", limits.NAME)
    else:
        text = f"{limits.seconds(every, 'every')} seconds"
    _length(text)
    return text


def next_run(text: str, after: datetime) -> datetime:
    months, seconds = _length(text)
    year, month = divmod(after.year * 12 + after.month - 1 + months, 12)
    # Days past the end of a month spill into the next, as in PHP: 31 January and a month is in March.
    return after.replace(year=year, month=month + 1, day=1) + timedelta(days=after.day - 1, seconds=seconds)


def _length(text: str) -> tuple[int, int]:
    """The months and the seconds."""
    if not text or _TERM.sub("", text):
        raise InvalidArgument(
            f"{text!r:.80} is not an interval. Use whole numbers with seconds, minutes, hours, days, weeks, "
            "fortnights, months or years, as in '1 hour 30 minutes'."
        )
    terms = [(int(count), unit.lower()) for count, unit in _TERM.findall(text)]
    months = sum(count * _MONTHS.get(unit, 0) for count, unit in terms)
    seconds = sum(count * _SECONDS.get(unit, 0) for count, unit in terms)
    if not 0 < months * _MEAN_MONTH + seconds <= limits.SECONDS:
        raise InvalidArgument(f"An interval must be from 1 second to 100 years, not {text!r:.80}.")
    return months, seconds
